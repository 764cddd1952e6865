"""Why a figure may not be the true one, and in which direction. `bounds.py` turns that into verdicts."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

from tidlperf.messages import Message, message

Doubt = Literal[
    "estimate",
    "not-offloaded",
    "last-run-failed",
    "inflated",
    "multi-core",
    "rows-missing",
    "subgraph-missing",
    "subgraph-chosen",
    "network-missing",
    "guessed",
    "slipped",
    "parts-unsure",
    "name-guessed",
    "mixed",
    "call-too-short",
    "arm-untimed",
    "one-round",
    "offload-unknown",
    "call-untimed",
    "call-traced",
    "call-mean",
    "calls-vary",
    "frame-unknown",
    "clock-assumed",
    "implausible-estimate",
    "no-frames",
    "frames-lost",
    "few-frames",
    "queued",
    "core-shared",
    # The doubts from here on are about a comparison of two runs.
    "parts-differ",
    "unlike-origins",
    "clocks-unknown",
    "more-on-arm",
    "subgraph-gone",
    "layers-gone",
    "unlike-timers",
]
Effect = Literal[
    "too-low",  # the true time may be longer, and is no shorter
    "too-high",  # it may be shorter, and is no longer
    "uneven",  # each frame's time is true, and none is typical
    "unknown",
]
# A doubt's reach is the smallest figure that it makes unreliable; it affects all the larger ones too. They are one
# layer's time, the layers' sum, a whole inference, and what the board really does.
Reach = Literal["layer", "sum", "inference", "board"]


class DoubtDetails(Struct, frozen=True, kw_only=True):
    word: str  # for a table's cell
    cause: str
    remedy: str
    reach: Reach = "inference"
    effect: Effect = "unknown"


# The gravest first.
DOUBT_DETAILS: dict[Doubt, DoubtDetails] = {
    "parts-differ": DoubtDetails(
        word="other part",
        cause="it compares one subgraph with something else",
        remedy="Pick the same one on both sides with {--subgraph}, or none on either.",
        reach="layer",
    ),
    "unlike-origins": DoubtDetails(
        word="estimate",
        cause="one side was measured, and the other was not",
        remedy="Add a trace from the board.",
        reach="layer",
    ),
    "estimate": DoubtDetails(
        word="estimate",
        cause="nothing was measured",
        remedy="Add a trace from the board.",
        reach="board",
        effect="too-low",
    ),
    "not-offloaded": DoubtDetails(
        word="on Arm", cause="the profile shows nothing on the C7x", remedy="Give the profile of this run."
    ),
    "last-run-failed": DoubtDetails(
        word="last run failed",
        cause="the last run in the log failed or printed no table",
        remedy="Run again, or cut the log.",
        reach="layer",
    ),
    "inflated": DoubtDetails(
        word="inflated",
        cause="prints or dumps ran inside the timers",
        remedy="Capture at debug level 1.",
        reach="layer",
    ),
    "multi-core": DoubtDetails(
        word="multi-core",
        cause="on several cores the layers' sum is not the latency",
        remedy="Capture the lines around the tables too.",
    ),
    "rows-missing": DoubtDetails(
        word="incomplete",
        cause="rows of the table are missing",
        remedy="Capture the whole log.",
        reach="sum",
        effect="too-low",
    ),
    "subgraph-missing": DoubtDetails(
        word="incomplete",
        cause="a subgraph has no figure",
        remedy="Capture the whole log.",
        effect="too-low",
    ),
    "subgraph-chosen": DoubtDetails(
        word="one subgraph",
        cause="it covers one subgraph only",
        remedy="Use the trace without {--subgraph}.",
        effect="too-low",
    ),
    "guessed": DoubtDetails(
        word="guessed",
        cause="which tables make up one inference is a guess",
        remedy="Give {--split} or {--model}.",
        reach="layer",
    ),
    "slipped": DoubtDetails(
        word="tables lost",
        cause="whole tables seem to be lost, so a subgraph's call count is uncertain",
        remedy="Capture over ssh or with {tidlperf record}.",
    ),
    "parts-unsure": DoubtDetails(
        word="incomplete",
        cause="rows are missing, so one subgraph's tables may have been counted as two",
        remedy="Capture over ssh or with {tidlperf record}.",
    ),
    "name-guessed": DoubtDetails(
        word="name guessed",
        cause="the network was named from the load order alone",
        remedy="Give each network's {--model}, or capture each alone.",
        reach="layer",
    ),
    "call-too-short": DoubtDetails(
        word="call too short",
        cause="the call's time is shorter than its layers need",
        remedy="Give {--wall-ms} in milliseconds, from the same build, and check the clock.",
        effect="too-low",
    ),
    "clocks-unknown": DoubtDetails(
        word="clock assumed",
        cause="the clocks differ, and one is only assumed",
        remedy="Set {--soc} or {--clock-mhz}.",
        reach="layer",
    ),
    "network-missing": DoubtDetails(
        word="model missing",
        cause="some loaded models printed no table",
        remedy="Capture each process alone, or pick this network with {--subgraph NAME}.",
        reach="board",
        effect="too-low",
    ),
    "mixed": DoubtDetails(
        word="mixed",
        cause="the frames' times differ too much for one median",
        remedy="Cut the log, or capture more frames.",
        reach="layer",
        effect="uneven",
    ),
    "arm-untimed": DoubtDetails(
        word="part on Arm",
        cause="its nodes on Arm were not timed",
        remedy="Add {--wall-ms} or {--arm-profile}.",
        effect="too-low",
    ),
    "one-round": DoubtDetails(
        word="one round",
        cause="a table shows one round of a batch whose size is unknown",
        remedy="Give {--model} the folder with *_tidl_io_1.bin.",
        effect="too-low",
    ),
    "more-on-arm": DoubtDetails(
        word="more on Arm",
        cause="more nodes run on Arm than before, and no total includes their time",
        remedy="Compare reports that were saved with {--wall-ms}.",
        effect="too-low",
    ),
    "subgraph-gone": DoubtDetails(
        word="subgraph gone",
        cause="a subgraph is gone, and may have fallen back to Arm",
        remedy="Capture the start-up lines too, or compare reports that were saved with {--wall-ms}.",
        effect="too-low",
    ),
    "layers-gone": DoubtDetails(
        word="layers gone",
        cause="layers are gone, and may be among the nodes that now run on Arm",
        remedy="Capture the start-up lines on both sides, or compare reports that were saved with {--wall-ms}.",
        effect="too-low",
    ),
    "unlike-timers": DoubtDetails(
        word="unlike timers",
        cause="the two sides were measured by different timers",
        remedy="Capture both the same way.",
    ),
    "offload-unknown": DoubtDetails(
        word="offload unknown",
        cause="nothing shows whether part of the model runs on Arm",
        remedy="Time the whole call and give {--wall-ms}, or add {--model}.",
        effect="too-low",
    ),
    "call-untimed": DoubtDetails(
        word="call not timed",
        cause="the whole call was not timed, and less than a quarter of the budget is left for the rest of the call",
        remedy="Time it with tracing off, and give {--wall-ms}.",
        effect="too-low",
    ),
    "call-traced": DoubtDetails(
        word="timed with tracing",
        cause="it was timed with tracing on, and the time spent printing could change the verdict",
        remedy="Time it with tracing off, with {tidlperf record --profile-loop}.",
    ),
    "call-mean": DoubtDetails(
        word="one mean",
        cause="that is one mean from result.yaml, with the first frame in it, and too close to decide",
        remedy="Time each call with {tidlperf bench}.",
    ),
    "calls-vary": DoubtDetails(
        word="calls vary",
        cause="some calls took longer than their tables show",
        remedy="Time this network alone and with tracing off, with {tidlperf record --profile-loop}.",
        effect="too-low",
    ),
    "frame-unknown": DoubtDetails(
        word="frame unknown",
        cause="the application's calls do not show where a frame starts",
        remedy="Give {--calls-per-frame}.",
    ),
    "clock-assumed": DoubtDetails(
        word="clock assumed",
        cause="the clock is assumed, and another one would change the verdict",
        remedy="Set {--soc} or {--clock-mhz}.",
    ),
    "implausible-estimate": DoubtDetails(
        word="doubtful estimate",
        cause="that depends on an implausible estimate",
        remedy="Add a trace.",
        effect="too-high",
    ),
    "queued": DoubtDetails(
        word="waited",
        cause="a network's time may include waiting for another, which would then count twice",
        remedy="Capture each network alone.",
        effect="too-high",
    ),
    "core-shared": DoubtDetails(
        word="core shared",
        cause="another network may need the same C7x at the same time",
        remedy="Give each one's {--rate}, or pick one with {--subgraph NAME}.",
        effect="too-low",
    ),
    "no-frames": DoubtDetails(
        word="no frames",
        cause="a percentile needs the time of each frame, and there is only one figure",
        remedy="Give the trace itself, with many frames.",
        effect="too-low",
    ),
    "frames-lost": DoubtDetails(
        word="frames lost",
        cause="too many frames are damaged or were not saved, and they may be the late ones",
        remedy="Give the trace itself, captured over ssh or with {tidlperf record}.",
    ),
    "few-frames": DoubtDetails(
        word="few frames",
        cause="there are too few frames for that percentile",
        remedy="Capture more, or leave out {--percentile}.",
        effect="too-low",
    ),
}


def gravest_first(doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    """The distinct doubts, in the order of `DOUBT_DETAILS`."""
    return tuple(sorted(set(doubts), key=list(DOUBT_DETAILS).index))


def with_effect(doubts: Iterable[Doubt], *effects: Effect) -> tuple[Doubt, ...]:
    """The doubts that have one of these effects on a figure."""
    return tuple(doubt for doubt in doubts if DOUBT_DETAILS[doubt].effect in effects)


def may_be_too_high(doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    """The doubts that leave a figure with no lower bound."""
    return with_effect(doubts, "too-high", "unknown")


def may_be_too_low(doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    """The doubts that leave a figure with no upper bound."""
    return with_effect(doubts, "too-low", "unknown")


def doubts_affecting(figure: Reach, doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    """The doubts that affect this kind of figure. A doubt about one layer also affects the sum, but not the reverse."""
    smallest_first = get_args(Reach)
    size = smallest_first.index(figure)
    return tuple(doubt for doubt in doubts if smallest_first.index(DOUBT_DETAILS[doubt].reach) <= size)


def doubt_message(doubt: Doubt, *, of_several: bool = False) -> Message:
    """The doubt's cause and remedy, worded to follow a colon or a "but".

    `of_several` says that the report has several networks. --wall-ms can time only one, so it is then not suggested.
    """
    terms = DOUBT_DETAILS[doubt]
    if of_several and "{--wall-ms}" in terms.remedy:
        return message("{cause}.", "Time each call with {tidlperf record --profile-loop}.", cause=terms.cause)
    return message("{cause}.", terms.remedy, cause=terms.cause)
