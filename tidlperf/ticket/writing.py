"""Makes a ticket: redact, analyze again as the receiver will, render, search for leaks, and only then write.

A ticket's *key* is a second file, which the sender keeps. It maps the aliases in the ticket back to the real names.
"""

import contextlib
import getpass
import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import formats, limits
from tidlperf.analysis.analyze import Analysis, analyze
from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.comparison.diff import DiffResult
from tidlperf.errors import InputError, input_error, usage_error
from tidlperf.files import (
    content_at_risk,
    parse_json,
    path_text,
    read_bytes,
    refuse_overwriting,
    staged_write,
    write_atomically,
)
from tidlperf.levels import LevelName, RedactionLevel, redaction_level_named
from tidlperf.messages import Audience, message
from tidlperf.profile.result import Question, Result
from tidlperf.profile.types import Layer
from tidlperf.records import to_json
from tidlperf.ticket import archive, options, post
from tidlperf.ticket.contents import contents_of
from tidlperf.ticket.redaction import RELEASE_PATTERN, Redactor
from tidlperf.ticket.runs import are_two_runs, diff_between_two_runs, joint_and_newer_layers, with_latency_change_note
from tidlperf.ticket.text import TextCleaner
from tidlperf.units import comma_list
from tidlperf.views.document import Alert, Block, Code, Document, Line, View
from tidlperf.views.layer import find_layers

_ATTACHED = "not-redacted/"


@dataclass(frozen=True, kw_only=True)
class Ticket:
    """What `Report.ticket` wrote."""

    path: Path
    key_path: Path | None
    """The file that maps aliases back to names. Keep it; never attach it."""
    members: tuple[str, ...]
    missing: tuple[str, ...]
    """What TI asks for that the ticket lacks, each with how to get it."""
    frames: str
    summary: str
    """The Markdown to paste as the post."""
    note: str | None = None
    """The question as the ticket has it, after redaction."""
    unknown_layers: tuple[str, ...] = ()
    """The ids that the question names, and that no timed layer has."""
    named_layers: tuple[str, ...] = ()
    """The layers that the question was taken to name, each with its kind and time."""
    redact: LevelName = "paths"
    diff: str | None = None
    """For a ticket of two runs: what their diff covers, or why there is none."""
    options_left_out: tuple[str, ...] = ()
    """The compile options that the model's script lacks, each with the reason."""

    def _repr_html_(self) -> str:
        from tidlperf.render.html import summary_html

        return summary_html(
            [*receipt(self, Audience.PYTHON), [Line("The post", "heading"), Code(self.summary.strip())]]
        )


def receipt(ticket: Ticket, audience: Audience = Audience.COMMAND_LINE) -> Document:
    """What the sender is told of a ticket that was written: its contents, its privacy, and what it lacks."""
    top_entries = dict.fromkeys(map(_top_entry, ticket.members))
    contents: Block = [
        Line(f"Wrote {path_text(ticket.path)}. Paste its summary.md as the post, and attach the zip.", "title"),
        Line(comma_list(top_entries, 12), label="Contents"),
        Line(ticket.frames, label="Frames"),
    ]
    if ticket.diff:
        contents.append(Line(ticket.diff, label="Diff"))
    if ticket.named_layers:
        noun = "layer" if len(ticket.named_layers) == 1 else "layers"
        contents.append(Line(f"names {noun} {comma_list(ticket.named_layers, 4)}", label="Question"))
    contents.append(Line(redaction_level_named(ticket.redact).description, label="Privacy"))
    contents.append(Line(_sentence_on_names(ticket, audience), label="Names"))
    if "model/" in top_entries:  # the ticket was made with --with-model
        contents.append(Alert("model/ shows your architecture (with random weights), and tickets are public.", "note"))
    contents += (Alert(f"The script leaves out {line}.", "note") for line in ticket.options_left_out)
    attached = (name for name in ticket.members if name.startswith(_ATTACHED))
    contents += (
        Alert(f"{name} is an exact copy of your file, and tickets are public.", "warning") for name in attached
    )
    if ticket.key_path:
        contents.append(
            Line(
                f"{path_text(ticket.key_path)} has the real name for each alias. Keep it, and do not attach it.",
                label="Aliases",
            )
        )
    missing: Block = [
        Line("TI will probably also ask for", "heading"),
        *(Line(request, label="-") for request in ticket.missing),
    ]
    return [contents, missing] if ticket.missing else [contents]


def _top_entry(member: str) -> str:
    """A member's top folder, with its slash; or its own name, if it is in no folder."""
    top, slash, _ = member.partition("/")
    return top + slash


def _sentence_on_names(ticket: Ticket, audience: Audience) -> str:
    if not redaction_level_named(ticket.redact).keeps_names:
        return "layer, tensor, node and section names are replaced by aliases"
    names_included = message(
        "Your layer names are included, as are tensor, node and section names, with paths and addresses removed.",
        "To hide them, use {--redact names}.",
    )
    return audience.say(names_included)


class TicketRequest(Struct, frozen=True, kw_only=True):
    path: Path
    level: RedactionLevel
    sdk: str | None
    note: str | None
    attachments: tuple[Path, ...]
    force: bool
    audience: Audience  # of the list of what is missing
    with_model: bool = False
    layers: tuple[str, ...] = ()
    onnx: Path | None = None


def write_ticket(
    inputs: Inputs | None, analysis: Analysis | None, sources: Sequence[Path], request: TicketRequest
) -> Ticket:
    """Writes the zip, and its key if names are hidden. `sources` are the files that the inputs were read from."""
    if not (inputs and analysis and (inputs.logs or inputs.models)):  # a saved report keeps none of these
        raise usage_error(
            "A ticket cannot be made from a saved report. Give the original trace, or the artifacts folder."
        )
    _check_request(request, inputs)
    contents = contents_of(inputs, analysis)
    networks = contents.inputs.ticket_networks or ()
    of_two_runs = are_two_runs(networks, analysis.result)
    layers = _layers_called(analysis.result, request.layers, of_two_runs=of_two_runs)
    # What the post calls each layer. With two runs of one model, it shows a report of the newer run alone.
    if of_two_runs:
        labels = {layer.key: alone.label for layer, alone in joint_and_newer_layers(analysis.result)}
    else:
        labels = {layer.key: layer.label for layer in analysis.result.layers}
    key_path = None
    if not request.level.keeps_names:
        key_path = request.path.parent / f"{request.path.stem}.key.json"
    _check_targets(request, key_path, sources)

    # Redact. The question comes last, since it may quote any name that has an alias by then.
    cleaner = _text_cleaner(inputs, networks, sources, request)
    clean = Redactor(cleaner).inputs(contents.inputs)
    stand_in = None
    if request.with_model and request.onnx:
        from tidlperf.ticket import reproduction

        stand_in = reproduction.reproduction(request.onnx, analysis, layers, cleaner, labels)
    model_members = stand_in.members if stand_in else {}
    question = _question(request, layers, inputs.question or Question(), cleaner)
    frames = tuple(replace(held, subgraph=cleaner.name("subgraph", held.subgraph)) for held in contents.frames)
    input_members = archive.input_members(replace(clean, question=question))

    # Analyze and render the clean inputs, as the receiver will.
    received = replace(archive.read_inputs(path_text(request.path), input_members), redaction=request.level.name)
    result = analyze(received, table_required=False).result
    diff_of_runs = diff_between_two_runs(received, result)
    result = with_latency_change_note(diff_of_runs, result)
    summary = post.summary(
        result, received, request.level, frames, diff_of_runs, stand_in.description if stand_in else None
    )
    members = {"summary.md": summary.encode()} | _report_members(result, diff_of_runs) | input_members | model_members

    # Pack, check and write.
    attached = _attachments(request.attachments, cleaner)
    content = archive.pack(members | attached, set(attached), request.level.name, frames)
    # If the zip is too large even without its attachments, the stand-in model is to blame.
    if stand_in and len(content) > limits.TICKET_BYTES + sum(map(len, attached.values())):
        raise reproduction.model_too_large_error(analysis, layers, labels)
    _refuse_large_or_leaking(
        request.path, content, cleaner, set(attached), reproduction.searchable_part if stand_in else None
    )
    _write_zip_and_key(request.path, content, key_path, cleaner.original_by_alias)

    # Tell the sender what was written, and what TI will still ask for.
    suffixes = [PurePath(name).suffix.lower() for name in (*attached, *model_members)]
    has_options = any(map(options.are_stated_in_files, inputs.models))
    missing = post.missing_for_support(
        result, received, suffixes, has_onnx=request.onnx is not None, has_options=has_options
    )
    note = question.note if question else None
    report_in_post = diff_of_runs.after if diff_of_runs else result
    return Ticket(
        path=request.path,
        key_path=key_path,
        members=(*members, *attached, archive.MANIFEST),
        missing=tuple(map(request.audience.say, missing)),
        frames=post.held_frames_phrase(frames),
        summary=summary,
        note=note,
        unknown_layers=tuple(post.unknown_layers(report_in_post, note or "")),
        named_layers=tuple(map(post.label_kind_and_time, post.layers_in_question(report_in_post))),
        diff=post.diff_scope(received, request.level, diff_of_runs),
        redact=request.level.name,
        options_left_out=stand_in.left_out if stand_in else (),
    )


def _check_request(request: TicketRequest, inputs: Inputs) -> None:
    """Refuses options that contradict each other, or that need an input which is absent."""
    if not (inputs.logs or request.level.keeps_architecture):
        raise usage_error("With no trace, {--redact all} would leave nothing to send.", "Use {--redact names}.")
    if request.with_model and not request.level.keeps_architecture:
        raise usage_error(
            "{--redact all} hides the architecture, which {--with-model} would show.", "Use {--redact names}."
        )
    if request.with_model and not request.onnx:
        raise usage_error(
            "{--with-model} needs {--onnx} with your model.",
            "For TFLite, make a copy with random weights yourself, and add it with {--attach}.",
        )


def _check_targets(request: TicketRequest, key_path: Path | None, sources: Sequence[Path]) -> None:
    """Refuses to write the zip or its key over an existing file.

    --force allows it, but only over an earlier ticket or key, and never over an input.
    """
    for target in filter(None, (request.path, key_path)):
        refuse_overwriting(target, [*sources, *request.attachments])
        if target.exists() and not request.force:
            raise input_error(
                "unwritable",
                "{name}: already exists.",
                "Use {--force} to replace it, or choose another name.",
                name=path_text(target),
            )
        is_key = target is key_path
        if not _is_replaceable(target, is_key=is_key):
            what = "a ticket's key" if is_key else "a ticket"
            raise input_error(
                "unwritable",
                "{name}: exists, and is not {what}.",
                "Choose another name.",
                name=path_text(target),
                what=what,
            )


def _text_cleaner(
    inputs: Inputs, networks: Sequence[TicketNetwork], sources: Sequence[Path], request: TicketRequest
) -> TextCleaner:
    """A cleaner that knows this ticket's private texts: its files' paths, its sections, and this user and host."""
    paths = [path_text(path.absolute()) for path in (*sources, *request.attachments)]
    section_names: set[str] = set()
    for network in networks:
        for section in network.sections:
            section_names.update(section.path)
    return TextCleaner(inputs, request.level, paths, _this_user_and_host(), section_names)


def _write_zip_and_key(path: Path, content: bytes, key_path: Path | None, aliases: dict[str, str]) -> None:
    """Writes the zip, and the key if there is a path for one. Both files change, or neither does."""
    if key_path is None:
        write_atomically(path, content)
        return
    key = to_json({"format": 1, "aliases": aliases}).encode()
    with staged_write(key_path, key, private=True):  # the key is moved into place only if this block succeeds
        write_atomically(path, content)


def _layers_called(result: Result, ids: Sequence[str], *, of_two_runs: bool) -> list[Layer]:
    """The layers that --layer names, each once.

    In a ticket of two runs, an id means the newer run's layer. Otherwise, if several networks have that id, it means
    the layer of the last of them.
    """
    layers: list[Layer] = []
    for wanted in ids:
        by_label = _in_newer_run(result, wanted) if of_two_runs else _in_last_network(result, wanted)
        if len(by_label) > 1:
            raise usage_error(
                "Several subgraphs have a layer {id}.", "Give one of {keys:list}.", id=wanted, keys=[*by_label]
            )
        layers += by_label.values()
    return list({layer.key: layer for layer in layers}.values())


def _in_last_network(result: Result, wanted: str) -> dict[str, Layer]:
    """The layers with this id or name in the last network that has one, by their labels."""
    matching = find_layers(result, wanted)
    return {layer.label: layer for layer in matching if layer.network == matching[-1].network}


def _in_newer_run(result: Result, wanted: str) -> dict[str, Layer]:
    """The newer run's layers with this id or name, by their labels in a report of that run alone.

    The joint report of both runs numbers the subgraphs differently. An id is first read as in the report of the newer
    run alone, and failing that as in the joint report. The layers that are returned are the joint report's.
    """
    pairs = joint_and_newer_layers(result)  # each layer as in the joint report, and as in a report of its run alone
    layers_alone = [alone for _, alone in pairs]
    if not any(wanted == alone.key.label() for alone in layers_alone):
        wanted = next((alone.key.label() for layer, alone in pairs if layer.label == wanted), wanted)
    in_joint_report = {alone.key: layer for layer, alone in pairs}
    return {alone.label: in_joint_report[alone.key] for alone in find_layers(result, wanted, layers_alone)}


def _question(
    request: TicketRequest, layers: Sequence[Layer], earlier: Question, cleaner: TextCleaner
) -> Question | None:
    """The sender's note, SDK and layers, cleaned; or None if there are none.

    A ticket that is made from a ticket keeps what the `earlier` one said, unless it is said anew.
    """
    note = path_text(request.note or earlier.note or "").strip()
    sdk = path_text(request.sdk or earlier.sdk or "").strip()
    if not RELEASE_PATTERN.fullmatch(sdk):  # cleaning would take a release such as 10.1.0.4 for an IP address
        sdk = cleaner.prose(sdk)
    labels = tuple(layer.label for layer in layers) or earlier.layers
    if not (note or sdk or labels):
        return None
    return Question(note=cleaner.prose(note) or None, sdk=sdk or None, layers=labels)


def _is_replaceable(path: Path, *, is_key: bool) -> bool:
    """Whether --force may replace the file: it is absent, empty, or an earlier file of the same kind."""
    content = content_at_risk(path, limits.JSON_BYTES)  # what replacing the file would destroy
    if not content:
        return True
    try:
        if is_key:
            key = parse_json(path_text(path), content)
            return isinstance(key, dict) and key.keys() == {"format", "aliases"}
        return {archive.MANIFEST, archive.INPUTS} <= archive.unpack(path_text(path), content).keys()
    except InputError:
        return False


def _this_user_and_host() -> list[str]:
    names = [platform.node()]
    with contextlib.suppress(OSError, KeyError, ImportError):
        names.append(getpass.getuser())
    return names


def _report_members(result: Result, runs: DiffResult | None) -> dict[str, bytes]:
    """The zip's members for people to read, by name: the report, and any graph, diff and settings."""
    forms = {"report.html": "html", "report.json": "json"}
    if result.subgraphs:  # without them there are no layers to draw
        forms["graph.svg"] = "svg"
    members = {name: formats.render(result, formats.FORMATS[form], View()) for name, form in forms.items()}
    if runs:
        members["diff.html"] = formats.render(runs, formats.FORMATS["html"], View())
    if result.settings:
        members["settings.txt"] = post.settings(result).encode()
    return members


def _attachments(paths: Sequence[Path], cleaner: TextCleaner) -> dict[str, bytes]:
    """The user's files by their names in the zip. The names are cleaned, and the contents are not.

    Each name gets a number, so that no two are equal. A suffix is kept only if it looks like an ordinary file type.
    """
    attached = {}
    for number, path in enumerate(paths, 1):
        suffix = path.suffix if re.fullmatch(r"\.[A-Za-z0-9]{1,8}", path.suffix) else ""
        clean_stem = cleaner.name("file", path_text(path.stem))
        name = re.sub(r"[^\w.#-]", "_", clean_stem).replace("#", "")  # the alias `file#1` becomes `file1`
        attached[f"{_ATTACHED}{number}-{name}{suffix}"] = read_bytes(path, limits.TICKET_UNPACKED_BYTES // 2)
    return attached


def _refuse_large_or_leaking(
    path: Path,
    content: bytes,
    cleaner: TextCleaner,
    attached: set[str],
    searchable_part: Callable[[str, bytes], bytes] | None,
) -> None:
    """Refuses a zip that is too large to post, or that has private text in any member but the `attached`.

    `searchable_part` takes a member's name and content, and gives the part to search. If it is None, all is searched.
    """
    name = path_text(path)
    if len(content) > limits.TICKET_BYTES:
        if attached:
            remedy = "Attach fewer files, or send the large ones separately."
        else:
            remedy = "Pick one subgraph with {--subgraph}."
        raise input_error(
            "too-large",
            "{name}: would be {megabytes:.0f} MB, and GitHub's limit is 25 MB.",
            remedy,
            name=name,
            megabytes=len(content) / 1e6,
        )
    for member, member_content in archive.unpack(name, content).items():
        if member in attached:
            continue
        searched = searchable_part(member, member_content) if searchable_part else member_content
        if secret := cleaner.secrets.first_in_member(member, searched):
            raise input_error(
                "redaction-failed",
                "{name}: was not written, because {member} would contain the private text {secret}.",
                "Try a stricter {--redact}, and report this as a bug.",
                name=name,
                member=member,
                secret=repr(secret),
            )
