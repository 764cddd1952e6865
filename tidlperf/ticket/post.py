"""A ticket's post, its settings, and what TI asks for that it lacks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tidlperf.analysis.inputs import Inputs
from tidlperf.comparison.types import Difference, LayerChange
from tidlperf.render import markdown
from tidlperf.render.content.blocks import SHOWN_FINDINGS, Block, Line, report_blocks
from tidlperf.render.content.diff_blocks import diff_blocks
from tidlperf.render.content.layer_facts import all_facts
from tidlperf.result.types import Layer, Result
from tidlperf.ticket.archive import HeldFrames
from tidlperf.ticket.levels import Level
from tidlperf.ticket.places import PROSE_WORD
from tidlperf.ticket.runs import TwoRuns
from tidlperf.trace.types import ERROR_SIGNS
from tidlperf.units import count, listing

_UNKNOWN = "(unknown: please fill in)"
_LABEL = re.compile(r"(\d{1,6}:)?(\d{1,6})(?:-(\d{1,6}))?")
_LAYERS_NAMED = re.compile(r"\blayers?(?: ids?)? ((?:#?[\d:-]+(?:, and |, | and | or )?)+)", re.IGNORECASE)
_LAYERS_OF_EACH, _MOST_LAYERS = 3, 12
_DESCRIBING = (
    *("Input shape", "Output shape", "Kernel", "Stride", "Dilation", "Groups", "Precision", "Activation", "MACs"),
    *("Output in", "Cycles"),
)


def held_frames(frames: Sequence[HeldFrames]) -> str:
    if all(len(item.frames) == item.of for item in frames):
        return "all" if frames else "none"
    counts = listing((f"{len(item.frames):,} of {item.of:,}" for item in frames), 3)
    return (
        f"{counts}: the first, the worst outliers, and others evenly spaced "
        "(numbered anew; manifest.json has the log's numbers)"
    )


def summary(result: Result, inputs: Inputs, level: Level, frames: Sequence[HeldFrames], runs: TwoRuns | None) -> str:
    """Of two runs of one model, the post gives the change and then the second run, which is the one in question."""
    environment, shown = result.environment, runs.second if runs else result
    change = _without_repeated_warnings(runs) if runs else None
    chosen = any(network.conditions.subgraph_chosen for network in result.networks)
    emulated = result.diagnosis == "host-emulation"
    where = (
        "PC emulation" if emulated else "the board (inferred: cycles were measured)" if result.subgraphs else _UNKNOWN
    )
    facts = {
        "Part number": result.soc.name if result.soc else _UNKNOWN,
        "Board": environment.machine,
        "SDK and firmware": environment.sdk or _UNKNOWN,
        "TIDL tools": environment.tools_release or _UNKNOWN,
        "Ran on": where,
        "Debug level": None if environment.debug_level is None else str(environment.debug_level),
        "Scope": "one subgraph of a network that has more" if chosen else None,
        "Frames in the zip": held_frames(frames),
        "Redaction": level.description,
    }
    note = (result.question and result.question.note) or ""
    question = [Line(text) for text in note.splitlines() if text.strip()]
    errors = [
        sign.value for log in inputs.logs for sign in log.facts.signs_of(*ERROR_SIGNS, "error-line") if sign.value
    ]
    blocks: list[Block] = [
        [Line("Question", "title"), *(question or [Line("(Write your question here, with the steps to reproduce.)")])],
        *(diff_blocks(change) if change else []),
        [Line("Set-up", "title"), *(Line(text, label=label) for label, text in facts.items() if text)],
        [Line(text, label="TIDL error") for text in dict.fromkeys(errors)],
        *(block for block in report_blocks(replace(shown, question=None)) if not _is_hint(block)),
        *_layer_details(shown, _layers_asked_about(shown, note, change)),
        [Line(f"The zip is from tidlperf {result.tool_version}. Open its pages, or give it to 'tidlperf report'.")],
    ]
    return markdown.render(blocks)


def _without_repeated_warnings(runs: TwoRuns) -> Difference:
    """The second run's report follows in the post, with its own warnings."""
    below = tuple(item.message for item in runs.second.warnings if item.severity != "invalid")
    return replace(runs.change, warnings=tuple(own for own in runs.change.warnings if not own.message.endswith(below)))


def _layers_asked_about(result: Result, note: str, change: Difference | None) -> list[Layer]:
    """Those that the note names, then those that moved most, then those of the findings; or else the slowest."""
    said = set(_labels_in(note, one_subgraph=len(result.subgraphs) == 1))
    said |= {word for word in PROSE_WORD.findall(note) if not word.isalnum()}
    named = [layer for layer in result.layers if said & {str(layer.id), layer.key.full_label, layer.name}]
    moved = []
    if change:
        changes = [own for subgraph in change.subgraphs for own in subgraph.layers if _may_be_slower(own)]
        worst = sorted(changes, key=lambda own: -own.delta_ms)[:_LAYERS_OF_EACH]
        wanted = {(own.after_id, own.after_cycles) for own in worst}
        moved = [layer for layer in result.ranked() if (layer.id, layer.cycles) in wanted]
    found = []
    for finding in result.findings[:SHOWN_FINDINGS]:
        keys = set(finding.keys)
        found += [layer for layer in result.ranked() if layer.key in keys][:_LAYERS_OF_EACH]
    chosen = {layer.key: layer for layer in (*named, *moved, *found)}
    return list(chosen.values())[:_MOST_LAYERS] or result.ranked()[:_LAYERS_OF_EACH]


def _labels_in(note: str, *, one_subgraph: bool) -> Iterator[str]:
    """`layers 2:3 and 7-9` names four. A report of one subgraph does not number it."""
    for found in _LAYERS_NAMED.findall(note):
        for subgraph, first, last in _LABEL.findall(found):
            ids = range(int(first), int(last or first) + 1)[:_MOST_LAYERS]
            yield from (f"{'' if one_subgraph else subgraph}{number}" for number in ids)


def _may_be_slower(change: LayerChange) -> bool:
    return change.delta_ms > 0 and change.verdict != "same"


def _layer_details(result: Result, layers: Sequence[Layer]) -> Iterator[Block]:
    if layers:
        yield [
            Line("The layers in question", "title"),
            *(Line(_described(result, layer), label=f"Layer {result.label(layer.key)}") for layer in layers),
        ]


def _described(result: Result, layer: Layer) -> str:
    facts = (f"{fact.label} {fact.text}" for fact in all_facts(result, layer) if fact.label in _DESCRIBING)
    counters = (f"{name} {count(value)}" for name, value in layer.counters.items() if value)
    zeros = ["the other counters are 0"] if 0 in layer.counters.values() else []
    return "; ".join(filter(None, [layer.kind, *facts, *counters, *zeros]))


def _is_hint(block: Block) -> bool:
    """What the sender could add is nothing to tell the receiver."""
    return len(block) == 1 and isinstance(block[0], Line) and block[0].style == "dim"


def settings(result: Result) -> str:
    kinds = dict.fromkeys(setting.kind for setting in result.settings)
    return "\n".join(
        f"# {kind}\n" + "".join(f"{s.key} = {s.value}\n" for s in result.settings if s.kind == kind) for kind in kinds
    )


def missing(result: Result, inputs: Inputs, attached: Sequence[str]) -> Iterator[str]:
    """TI's list, less what the ticket has. `attached` are the attachments' suffixes."""
    if not result.subgraphs:
        yield "A cycle table: the summary says why there is none, and what to set."
    if not result.soc or len(result.soc.candidates) > 1:
        yield "The part number: add --soc."
    if not result.environment.sdk:
        yield "The SDK and firmware release: add --sdk ('echo $EDGEAI_SDK_VERSION' on the board may tell)."
    if not result.environment.tools_release:
        yield "The TIDL tools release: add --config with the compile log, or say it in --note."
    if not any(model.subgraphs for model in inputs.models):
        yield "The compiled model's description: add --model with the artifacts folder."
    for suffixes, item in (
        ((".py", ".sh", ".cpp", ".ipynb"), "The compile and inference scripts: --attach each."),
        ((".onnx", ".tflite"), "A representative model (random weights will do): --attach it."),
        ((".npy", ".npz", ".bin", ".jpg", ".png", ".zip"), "Calibration inputs: --attach a few."),
        ((".log", ".txt", ".gz"), "Compile and inference logs at debug levels 1 and 3: read them, then --attach them."),
    ):
        if not set(suffixes) & set(attached):
            yield item
