"""A ticket's post, its settings, and what TI asks for that it lacks."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidlperf.analysis.inputs import Inputs
from tidlperf.comparison.types import Difference
from tidlperf.render import markdown
from tidlperf.render.content import phrases
from tidlperf.render.content.blocks import Block, Line, report_blocks, reworded
from tidlperf.render.content.diff_blocks import diff_blocks
from tidlperf.render.content.layer_facts import all_facts
from tidlperf.result.types import Hardware, Layer, Result
from tidlperf.socs import SOCS
from tidlperf.ticket.advice import without_advice
from tidlperf.ticket.archive import HeldFrames
from tidlperf.ticket.asked import layers_asked_about
from tidlperf.ticket.levels import Level
from tidlperf.ticket.runs import TwoRuns
from tidlperf.trace.types import ERROR_SIGNS
from tidlperf.units import count, listing

_UNKNOWN = "(unknown: please fill in)"
_DESCRIBING = (
    *("Input shape", "Output shape", "Kernel", "Stride", "Dilation", "Groups", "Precision", "Activation", "MACs"),
    *("Output in", "Cycles", "Twins' median"),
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
    each = {", run 1": runs.first, ", run 2": runs.second} if runs else {"": result}
    change = _without_repeated_warnings(runs) if runs else None
    chosen = any(network.conditions.subgraph_chosen for network in result.networks)
    emulated = result.diagnosis == "host-emulation"
    where = (
        "PC emulation" if emulated else "the board (inferred: cycles were measured)" if result.subgraphs else _UNKNOWN
    )
    facts = {
        "Part number": _part_number(result),
        "Board": environment.machine,
        **{f"SDK and firmware{run}": own.environment.sdk or _UNKNOWN for run, own in each.items()},
        **{f"TIDL tools{run}": own.environment.tools_release or _UNKNOWN for run, own in each.items()},
        "Ran on": where,
        "Debug level": None if environment.debug_level is None else str(environment.debug_level),
        "Scope": (phrases.scope(result) or "only one subgraph") if chosen else None,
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
        *reworded(diff_blocks(change) if change else [], without_advice),
        [Line("Set-up", "title"), *(Line(text, label=label) for label, text in facts.items() if text)],
        [Line(text, label="TIDL error") for text in dict.fromkeys(errors)],
        *reworded(report_blocks(replace(shown, question=None), hint=False), without_advice),
        *_layer_details(shown, layers_asked_about(shown, note, change)),
        [Line(f"The zip is from tidlperf {result.tool_version}. Open its pages, or give it to 'tidlperf report'.")],
    ]
    return markdown.render(blocks)


def _part_number(result: Result) -> str:
    if not result.soc:
        return _UNKNOWN
    parts = _parts_it_may_be(result.soc)
    return f"{result.soc.name} (please fill in the part, such as {parts[0]})" if parts else result.soc.name


def _parts_it_may_be(soc: Hardware) -> list[str]:
    """Empty when it is known. Artifacts and device trees name only a family, such as J721E."""
    families = [own for own in SOCS if own.name in soc.candidates and soc.part in (None, own.name)]
    return [part for family in families for part in family.aliases]


def _without_repeated_warnings(runs: TwoRuns) -> Difference:
    """The second run's report follows in the post, with its own warnings."""
    below = tuple(item.message for item in runs.second.warnings if item.severity != "invalid")
    return replace(runs.change, warnings=tuple(own for own in runs.change.warnings if not own.message.endswith(below)))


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


def settings(result: Result) -> str:
    kinds = dict.fromkeys(setting.kind for setting in result.settings)
    return "\n".join(
        f"# {kind}\n" + "".join(f"{s.key} = {s.value}\n" for s in result.settings if s.kind == kind) for kind in kinds
    )


def missing(result: Result, inputs: Inputs, attached: Sequence[str]) -> Iterator[str]:
    """TI's list, less what the ticket has. `attached` are the attachments' suffixes."""
    if not result.subgraphs:
        yield "A cycle table: the summary says why there is none, and what to set."
    if not result.soc:
        yield "The part number: add --soc."
    elif parts := _parts_it_may_be(result.soc):
        yield f"The exact part number: give --soc, such as {listing(parts, 4)}."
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
