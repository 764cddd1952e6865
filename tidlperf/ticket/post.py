"""A ticket's post, which is the text that the sender pastes into TI's forum; and the list of what the ticket lacks.

Throughout, `runs` is the diff of the ticket's two runs of one model. It is None if the ticket has no such pair.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.sections.by_user import id_range
from tidlperf.comparison.diff import DiffResult, LayerChange
from tidlperf.levels import RedactionLevel
from tidlperf.messages import Audience, Message, message
from tidlperf.model.names import is_tflite
from tidlperf.profile.result import Question, Result
from tidlperf.profile.types import Hardware, Layer
from tidlperf.render import markdown
from tidlperf.socs import SOCS
from tidlperf.store.ticket import HeldFrames
from tidlperf.ticket.places import PROSE_WORD
from tidlperf.trace.types import ERROR_INDICATORS
from tidlperf.units import comma_list, count, layer_list, millis
from tidlperf.views import phrases
from tidlperf.views.changes import MOST_CHANGES_EXPLAINED
from tidlperf.views.columns import LAYERS, layer_rows
from tidlperf.views.diff import diff_document
from tidlperf.views.document import Block, Line, View
from tidlperf.views.report import report_document
from tidlperf.views.summary import sender_lines as question_lines

_UNKNOWN = "(unknown: please fill in)"
_DESCRIBING = (
    *("cycles", "twin_cycles", "activation", "input_shape", "output_shape", "kernel", "stride", "dilation"),
    *("groups", "bits", "macs", "memory"),
)
_VIEW = View(audience=Audience.TICKET)
_IDS = r"(?:\d{1,6}:)?\d{1,6}(?:-\d{1,6})?"
_LAYERS_NAMED = re.compile(rf"\blayers?(?: ids?)? ((?:#?{_IDS}(?:, and |, | and | or )?)+)", re.IGNORECASE)
_LAYERS_OF_EACH = 3  # how many layers the post describes for a diff, or for one finding
_MOST_LAYERS = 12


def held_frames_phrase(frames: Sequence[HeldFrames]) -> str:
    """The phrase for which of the log's frames the ticket holds."""
    if not frames:
        return "none"
    if all(len(held.frames) == held.of for held in frames):  # `of` counts the subgraph's frames in the original log
        return "all"
    counts = [f"{len(held.frames):,} of {held.of:,}" for held in frames]
    if len(set(counts)) == 1:
        text = counts[0] if len(counts) == 1 else f"{counts[0]} for each subgraph"
    else:
        text = f"{comma_list(counts, 4)} (by subgraph)"
    return (
        f"{text}: the warm-up frame, the slowest outliers and an evenly spaced sample. "
        "Layer times are medians of these frames. Frame numbers are those of the original log."
    )


def diff_scope(inputs: Inputs, level: RedactionLevel, runs: DiffResult | None) -> str | None:
    """What the diff of two runs covers, or why there is none. None for a ticket of one run."""
    if runs is None:
        run_count = len({network.group for network in inputs.ticket_networks or ()})  # networks that ran together
        if run_count < 2:
            return None
        return "none, because the logs are not exactly two runs of the same model"
    has_layer_changes = bool(runs.worst_network.layers)
    if has_layer_changes:
        return "run 2 against run 1, in diff.html"
    if level.keeps_architecture:
        return "totals only, because the layers of the two runs could not be matched"
    return "totals only, because the layer ids differ between the runs, and their names and shapes are redacted"


def summary(
    result: Result,
    inputs: Inputs,
    level: RedactionLevel,
    frames: Sequence[HeldFrames],
    runs: DiffResult | None,
    model: str | None,
) -> str:
    """The post, as Markdown. For two runs of one model, it gives the change and then the second run's report.

    `model` describes the stand-in model, if the ticket has one.
    """
    shown_report = runs.after if runs else result
    question = shown_report.question or Question()
    diff = _without_repeated_warnings(runs) if runs else None
    facts = _setup_facts(result, runs) | {
        "Frames in the zip": held_frames_phrase(frames),
        "Diff": diff_scope(inputs, level, runs),
        "Redaction": level.description,
        "Model": model,
    }
    footer = f"Made with tidlperf {result.tool_version}. Open the zip's report.html, or run 'tidlperf report' on it."
    blocks = [_question_block(question)]
    if diff:
        blocks += diff_document(diff, _VIEW)
    blocks += [
        [Line("Set-up", "title"), *(Line(text, label=label) for label, text in facts.items() if text)],
        [Line(text, label="TIDL error") for text in _errors_in(inputs)],
        *report_document(shown_report, _VIEW),
        *_layer_details(shown_report, _layers_asked_about(shown_report, question, diff)),
        [Line(footer)],
    ]
    # A report and a diff repeat the question, which the post has at its top.
    repeated = list(question_lines(shown_report))
    if runs:
        repeated += question_lines(runs.before)
    return markdown.render([[item for item in block if item not in repeated] for block in blocks])


def _question_block(asked: Question) -> Block:
    """The top of the post: the sender's note, or a prompt to write one."""
    note = asked.note or ""
    if asked.layers:
        note = f"About {layer_list(asked.layers)}.\n{note}"
    block: Block = [Line("Question", "title")]
    block += [Line(text) for text in note.splitlines() if text.strip()]
    if not asked.note:
        block.append(Line("(Write your question here, with the steps to reproduce.)"))
    return block


def _setup_facts(result: Result, runs: DiffResult | None) -> dict[str, str | None]:
    """The board and the software that the logs came from, by label. A fact that is None is not shown."""
    environment = result.environment
    # Two runs may differ in their software, so each gets its own lines. The suffix tells their labels apart.
    environment_by_suffix = {"": environment}
    if runs:
        environment_by_suffix = {", run 1": runs.before.environment, ", run 2": runs.after.environment}
    facts: dict[str, str | None] = {"Part number": _part_number(result), "Board": environment.machine}
    for suffix, run_environment in environment_by_suffix.items():
        facts[f"SDK and firmware{suffix}"] = run_environment.sdk or _UNKNOWN
    for suffix, run_environment in environment_by_suffix.items():
        facts[f"TIDL tools{suffix}"] = run_environment.tools_release or _UNKNOWN
    facts["Ran on"] = _ran_on(result)
    if environment.debug_level is not None:
        facts["Debug level"] = str(environment.debug_level)
    if any(network.conditions.subgraph_chosen for network in result.networks):  # --subgraph left others out
        facts["Scope"] = phrases.chosen_subgraph_note(result) or "only one subgraph"
    return facts


def _errors_in(inputs: Inputs) -> list[str]:
    """The text of each error in the logs, once."""
    errors = []
    for log in inputs.logs:
        indicators = log.facts.indicators_of(*ERROR_INDICATORS, "error-line")
        errors += [indicator.value for indicator in indicators if indicator.value]
    return list(dict.fromkeys(errors))


def _ran_on(result: Result) -> str:
    """The post's phrase for where the model ran. A result without subgraphs has no table that would show it."""
    if result.diagnosis == "host-emulation":
        return "PC emulation"
    if not result.subgraphs:
        return _UNKNOWN
    if result.origin.measured:
        return "the board (inferred, since the log has cycle counts)"
    return "not run; the figures are from the compiler's files"


def _part_number(result: Result) -> str:
    if not result.soc:
        return _UNKNOWN
    if parts := _parts_it_may_be(result.soc):
        return f"{result.soc.name} (please fill in the part, such as {parts[0]})"
    return result.soc.name


def _parts_it_may_be(soc: Hardware) -> list[str]:
    """The part numbers that the SoC may have. The list is empty if its exact part is known.

    Artifacts and device trees name only a family, such as J721E. A family's aliases are its part numbers.
    """
    families = [family for family in SOCS if family.name in soc.candidates and soc.part in (None, family.name)]
    return [part for family in families for part in family.aliases]


def _without_repeated_warnings(runs: DiffResult) -> DiffResult:
    """The diff without the warnings that the second run's report repeats further down in the post.

    A warning that makes the figures invalid stays, since it must stand above the diff's figures too.
    """
    repeated = {warning.message for warning in runs.after.warnings if warning.severity != "invalid"}
    return replace(runs, warnings=tuple(warning for warning in runs.warnings if warning.message not in repeated))


def _layer_details(result: Result, layers: Sequence[Layer]) -> Iterator[Block]:
    if layers:
        yield [
            Line("The layers in question", "title"),
            *(Line(_layer_description(result, layer), label=f"Layer {layer.label}") for layer in layers),
        ]


def _layer_description(result: Result, layer: Layer) -> str:
    """One line with the layer's kind, its figures and TI's counters for it."""
    (row,) = layer_rows(result, [layer])
    facts = (f"{heading} {text}" for heading, text in LAYERS.headings_and_texts(row, _DESCRIBING))
    counters = (f"{name} {count(value)}" for name, value in layer.counters.items() if value)
    zeros = ["the other counters are 0"] if 0 in layer.counters.values() else []
    return "; ".join(filter(None, [layer.kind, *facts, *counters, *zeros]))


def settings(result: Result) -> str:
    """The text of settings.txt: the settings as `key = value` lines, under a heading for each kind of config."""
    kinds = dict.fromkeys(setting.kind for setting in result.settings)
    groups = []
    for kind in kinds:
        lines = [f"{setting.key} = {setting.value}\n" for setting in result.settings if setting.kind == kind]
        groups.append(f"# {kind}\n" + "".join(lines))
    return "\n".join(groups)


def missing_for_support(
    result: Result, inputs: Inputs, attached: Sequence[str], *, has_onnx: bool, has_options: bool
) -> Iterator[Message]:
    """What TI asks for that the ticket lacks, each with how to add it.

    `attached` has the file suffixes of the attachments and of the stand-in model's files. `has_onnx` says that the
    user gave an ONNX file, and `has_options` that some input states the compile options.
    """
    if not inputs.logs:
        yield message("A trace from the board:", "capture one with {tidlperf record}.")
    elif not result.subgraphs:  # there is a log, but it has no table
        yield message("The per-layer cycle table:", "run {tidlperf report} on the ticket to see why the log has none.")
    if not result.soc:
        yield message("The part number:", "add {--soc}.")
    elif parts := _parts_it_may_be(result.soc):
        yield message("The exact part number:", "give {--soc}, such as {parts}.", parts=comma_list(parts, 4))
    if not result.environment.sdk:
        yield message("The SDK and firmware release:", "add {--sdk} (try 'echo $EDGEAI_SDK_VERSION' on the board).")
    if not result.environment.tools_release:
        yield message("The TIDL tools release:", "add {--config} with the compile log, or say it in {--note}.")
    if ".onnx" in attached and not has_options:  # TI needs them to compile the model that is sent
        yield message(
            "The compile options:", "add {--config} with a JSON file of the options, or with the compile log."
        )
    if not any(model.subgraphs for model in inputs.models):
        yield message("The compiled model's layer information:", "add {--model} with the artifacts folder.")
    yield from _missing_files(result, attached, has_onnx=has_onnx)


def _missing_files(result: Result, attached: Sequence[str], *, has_onnx: bool) -> Iterator[Message]:
    """The kinds of file that TI asks for, and that none of the `attached` suffixes belongs to."""
    if is_tflite(result.settings, (layer.name or "" for layer in result.layers)):
        model_remedy = "add it with {--attach}."  # --with-model can rebuild only an ONNX model
    elif has_onnx:
        model_remedy = "add {--with-model}."
    else:
        model_remedy = "add {--with-model} and {--onnx}."
    for suffixes, fact, remedy in (
        ((".py", ".sh", ".cpp", ".ipynb"), "The compile and inference scripts:", "add each with {--attach}."),
        ((".onnx", ".tflite"), "A representative model (random weights will do):", model_remedy),
        ((".npy", ".npz", ".bin", ".jpg", ".png", ".zip"), "Calibration inputs:", "add a few with {--attach}."),
        (
            (".log", ".txt", ".gz"),
            "Compile and inference logs at debug levels 1 and 3:",
            "check them for private data, then add them with {--attach}.",
        ),
    ):
        if not set(suffixes) & set(attached):
            yield message(fact, remedy)


def _layers_asked_about(result: Result, asked: Question, change: DiffResult | None) -> list[Layer]:
    """The layers that the post describes in detail. With --layer, they are only those that it and the note name.

    Otherwise they are the layers in the note, and those that slowed down most between two runs. If the note names none,
    the layers of the first findings are added. If all that gives no layer, the slowest layers are taken.
    """
    note = asked.note or ""
    if asked.layers:
        return layers_in_question(result)
    slowed_down = _layers_slowed_most(result, change) if change else []
    in_the_note = layers_named(result, note)
    in_findings = [] if in_the_note else _layers_of_first_findings(result)
    distinct = {layer.key: layer for layer in (*in_the_note, *slowed_down, *in_findings)}
    slowest = result.layers[:_LAYERS_OF_EACH]  # a result lists a network's layers slowest first
    return list(distinct.values())[:_MOST_LAYERS] or slowest


def _layers_slowed_most(second_run: Result, diff: DiffResult) -> list[Layer]:
    """The second run's layers that gained the most time against the first run."""
    slower = sorted(filter(_may_be_slower, diff.worst_network.layers), key=lambda change: -change.delta_ms)
    keys = {change.after.key for change in slower[:_LAYERS_OF_EACH] if change.after}
    return [layer for layer in second_run.layers if layer.key in keys]


def _layers_of_first_findings(result: Result) -> list[Layer]:
    """A few layers of each of the first findings. Questions for TI come before findings that have a known fix."""
    layers = []
    for finding in [*result.findings_without_fix, *result.fixable_findings][:MOST_CHANGES_EXPLAINED]:
        keys = set(finding.keys)
        layers += [layer for layer in result.layers if layer.key in keys][:_LAYERS_OF_EACH]
    return layers


def layers_in_question(result: Result) -> list[Layer]:
    """The layers that --layer and the note name."""
    asked = result.question or Question()
    # The ids of --layer are worded as a note would have them, so that one parser reads both.
    return layers_named(result, f"layers {', '.join(asked.layers)}. {asked.note or ''}")


def layers_named(result: Result, note: str) -> list[Layer]:
    """The layers that a note mentions: by id, as in `layer 7`, or by a name that is more than a plain word."""
    by_id = {layer.key for text in _ids_in(note) for layer in _layers_with_ids(result, text)}
    names = {word for word in PROSE_WORD.findall(note) if not word.isalnum()}
    return [layer for layer in result.layers if layer.key in by_id or names & {layer.name, layer.key.label()}]


def label_kind_and_time(layer: Layer) -> str:
    """A layer's label, kind and time, so that the sender can recognize it: --subgraph may have changed its number."""
    time = f"{millis(layer.ms)} ms"
    return f"{layer.label} ({layer.kind}, {time})" if layer.kind else f"{layer.label} ({time})"


def unknown_layers(result: Result, note: str) -> list[str]:
    """The ids in a note that no timed layer has. With no table at all, there is nothing to check them against."""
    return [text for text in dict.fromkeys(_ids_in(note)) if result.subgraphs and not _layers_with_ids(result, text)]


def _ids_in(note: str) -> Iterator[str]:
    """The ids and ranges that a note gives as layers: `2:3` and `7-9`, for `layers 2:3 and 7-9`."""
    return (text for listed in _LAYERS_NAMED.findall(note) for text in re.findall(_IDS, listed))


def _layers_with_ids(result: Result, text: str) -> list[Layer]:
    """The layers with the id or in the range that the text gives, such as `7` or `2:7-9`."""
    if len(result.subgraphs) == 1:
        # A report of one subgraph has no subgraph numbers in its ids, so drop the `2:` of `2:7`. But if --subgraph
        # chose that subgraph out of several, a number of another subgraph names no layer here.
        subgraph_number, _, text = text.rpartition(":")
        chosen_place = result.profiles[0].conditions.chosen_place  # (2, 3) for the second of three subgraphs
        if subgraph_number and chosen_place and int(subgraph_number) != chosen_place[0]:
            return []
    ids = id_range(text)
    return [layer for layer in result.layers if ids and ids.holds(layer.key)]


def _may_be_slower(change: LayerChange) -> bool:
    return change.delta_ms > 0 and change.verdict != "same"
