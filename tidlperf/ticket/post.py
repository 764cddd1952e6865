"""A ticket's post, its settings, and what TI asks for that it lacks."""

from collections.abc import Iterator, Sequence

from tidlperf.analysis.inputs import Inputs
from tidlperf.render import markdown
from tidlperf.render.content.blocks import Block, Line, report_blocks
from tidlperf.result.types import Result
from tidlperf.ticket.archive import HeldFrames
from tidlperf.ticket.levels import Level
from tidlperf.trace.types import ERROR_SIGNS
from tidlperf.units import listing

_UNKNOWN = "(unknown: please fill in)"


def held_frames(frames: Sequence[HeldFrames]) -> str:
    if all(len(item.frames) == item.of for item in frames):
        return "all" if frames else "none"
    counts = listing((f"{len(item.frames):,} of {item.of:,}" for item in frames), 3)
    return (
        f"{counts}: the first, the worst outliers, and others evenly spaced "
        "(numbered anew; manifest.json has the log's numbers)"
    )


def summary(
    result: Result, inputs: Inputs, level: Level, frames: Sequence[HeldFrames], sdk: str | None, note: str | None
) -> str:
    environment = result.environment
    emulated = result.diagnosis == "host-emulation"
    where = (
        "PC emulation" if emulated else "the board (inferred: cycles were measured)" if result.subgraphs else _UNKNOWN
    )
    facts = {
        "Part number": result.soc.name if result.soc else _UNKNOWN,
        "Board": environment.machine,
        "SDK and firmware": sdk or environment.sdk or _UNKNOWN,
        "TIDL tools": environment.tools_release or _UNKNOWN,
        "Ran on": where,
        "Debug level": None if environment.debug_level is None else str(environment.debug_level),
        "Frames in the zip": held_frames(frames),
        "Redaction": level.description,
    }
    question = [Line(text) for text in (note or "").splitlines() if text.strip()]
    errors = [
        sign.value for log in inputs.logs for sign in log.facts.signs_of(*ERROR_SIGNS, "error-line") if sign.value
    ]
    blocks: list[Block] = [
        [Line("Question", "title"), *(question or [Line("(Write your question here, with the steps to reproduce.)")])],
        [Line("Set-up", "title"), *(Line(text, label=label) for label, text in facts.items() if text)],
        [Line(text, label="TIDL error") for text in dict.fromkeys(errors)],
        *(block for block in report_blocks(result) if not _is_hint(block)),
        [Line(f"The zip is from tidlperf {result.tool_version}. Open report.html, or run: tidlperf report ticket.zip")],
    ]
    return markdown.render(blocks)


def _is_hint(block: Block) -> bool:
    """What the sender could add is nothing to tell the receiver."""
    return len(block) == 1 and isinstance(block[0], Line) and block[0].style == "dim"


def settings(result: Result) -> str:
    kinds = dict.fromkeys(setting.kind for setting in result.settings)
    return "\n".join(
        f"# {kind}\n" + "".join(f"{s.key} = {s.value}\n" for s in result.settings if s.kind == kind) for kind in kinds
    )


def missing(result: Result, inputs: Inputs, sdk: str | None, attached: Sequence[str]) -> Iterator[str]:
    """TI's list, less what the ticket has. `attached` are the attachments' suffixes."""
    if not result.subgraphs:
        yield "A cycle table: the summary says why there is none, and what to set."
    if not result.soc or len(result.soc.candidates) > 1:
        yield "The part number: add --soc."
    if not (sdk or result.environment.sdk):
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
