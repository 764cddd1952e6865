"""Whether evidence is good enough. Every budget, verdict and gate asks here, and none reads a warning.

A pass needs evidence with no doubt at all. Some doubts still allow a lesser conclusion: a time that is too low, and
yet over its budget, is a miss.
"""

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
    "name-guessed",
    "mixed",
    "call-too-short",
    "arm-untimed",
    "one-round",
    "clock-assumed",
    "implausible-estimate",
    "no-frames",
    "frames-lost",
    "queued",
    # These are of two runs together.
    "parts-differ",
    "unlike-origins",
    "clocks-unknown",
    "more-on-arm",
    "subgraph-gone",
    "layers-gone",
    "unlike-timers",
]
Conclusion = Literal[
    "fit",  # the time may be within its budget
    "miss",  # it is over its budget
    "verdict",  # it is the same as the other run's, or faster
    "slower",
    "failure",  # it grew by more than a gate's limit
]
# The smallest figure that a doubt spoils. It spoils all the larger ones too.
Reach = Literal["layer", "sum", "inference"]


class Terms(Struct, frozen=True, kw_only=True):
    word: str  # for a table's cell
    cause: str
    remedy: str
    reach: Reach = "inference"
    allows: tuple[Conclusion, ...] = ()
    too_low: bool = False  # the true time is longer


# The gravest first.
TERMS: dict[Doubt, Terms] = {
    "parts-differ": Terms(
        word="other part",
        cause="it sets one subgraph against something else",
        remedy="Pick the same one on both sides with {--subgraph}, or none on either.",
        reach="layer",
    ),
    "unlike-origins": Terms(
        word="estimate",
        cause="one side is an estimate, and the other a measurement",
        remedy="Add a trace from the board.",
        reach="layer",
    ),
    "estimate": Terms(
        word="estimate",
        cause="nothing was measured",
        remedy="Add a trace from the board.",
        allows=("fit", "miss", "verdict", "slower"),
    ),
    "not-offloaded": Terms(
        word="on Arm", cause="the profile shows nothing on the C7x", remedy="Give the profile of this run."
    ),
    "last-run-failed": Terms(
        word="last run failed",
        cause="the last run in the log failed or printed no table",
        remedy="Run again, or cut the log.",
        reach="layer",
    ),
    "inflated": Terms(
        word="inflated",
        cause="prints or dumps ran inside the timers",
        remedy="Capture at debug level 1.",
        reach="layer",
    ),
    "multi-core": Terms(
        word="multi-core",
        cause="on several cores the layers' sum is not the latency",
        remedy="Capture the lines around the tables too.",
    ),
    "rows-missing": Terms(
        word="incomplete",
        cause="rows of the table are missing",
        remedy="Capture the whole log.",
        reach="sum",
        allows=("miss",),
        too_low=True,
    ),
    "subgraph-missing": Terms(
        word="incomplete",
        cause="a subgraph has no figure",
        remedy="Capture the whole log.",
        allows=("miss",),
        too_low=True,
    ),
    "subgraph-chosen": Terms(
        word="one subgraph",
        cause="it covers one subgraph only",
        remedy="Use the trace without {--subgraph}.",
        allows=("miss",),
        too_low=True,
    ),
    "guessed": Terms(
        word="guessed",
        cause="it was guessed which tables make one inference",
        remedy="Give {--split} or {--model}.",
        reach="layer",
    ),
    "slipped": Terms(
        word="tables lost",
        cause="whole tables seem to be lost, so the calls of a subgraph are uncertain",
        remedy="Capture over ssh or with {tidlperf record}.",
    ),
    "name-guessed": Terms(
        word="name guessed",
        cause="only the order of loading gave the network its name",
        remedy="Give each network's {--model}, or capture each alone.",
        reach="layer",
    ),
    "call-too-short": Terms(
        word="call too short",
        cause="the call's time is shorter than its layers need",
        remedy="Give {--wall-ms} in milliseconds, from the same build, and check the clock.",
        allows=("miss",),
        too_low=True,
    ),
    "clocks-unknown": Terms(
        word="clock assumed",
        cause="the clocks differ, and one is only assumed",
        remedy="Set {--soc} or {--clock-mhz}.",
        reach="layer",
    ),
    "network-missing": Terms(
        word="model missing",
        cause="more models were loaded than have tables",
        remedy="Capture each process alone, or pick this network with {--subgraph NAME}.",
        allows=("miss", "verdict", "slower", "failure"),
        too_low=True,
    ),
    "mixed": Terms(
        word="mixed",
        cause="the frames are timed too differently for one median",
        remedy="Cut the log, or capture more frames.",
        reach="layer",
        allows=("miss", "failure"),
    ),
    "arm-untimed": Terms(
        word="part on Arm",
        cause="its nodes on Arm were not timed",
        remedy="Add {--wall-ms} or {--arm-profile}.",
        allows=("miss",),
        too_low=True,
    ),
    "one-round": Terms(
        word="one round",
        cause="a table shows one round of a batch whose size is unknown",
        remedy="Give {--model} the folder with *_tidl_io_1.bin.",
        allows=("miss",),
        too_low=True,
    ),
    "more-on-arm": Terms(
        word="more on Arm",
        cause="more nodes run on Arm than before, and their time is in no total",
        remedy="Compare reports that were saved with {--wall-ms}.",
        allows=("slower", "failure"),
    ),
    "subgraph-gone": Terms(
        word="subgraph gone",
        cause="a subgraph is gone, and may have fallen to Arm",
        remedy="Capture the start-up lines too, or compare reports that were saved with {--wall-ms}.",
        allows=("slower", "failure"),
    ),
    "layers-gone": Terms(
        word="layers gone",
        cause="layers are gone, and may be among the nodes that now run on Arm",
        remedy="Capture the start-up lines on both sides, or compare reports that were saved with {--wall-ms}.",
        allows=("slower", "failure"),
    ),
    "unlike-timers": Terms(
        word="unlike timers", cause="the two sides were measured by different timers", remedy="Capture both in one way."
    ),
    "clock-assumed": Terms(
        word="clock assumed",
        cause="the clock is assumed, and at 850 MHz it would be over",
        remedy="Set {--soc} or {--clock-mhz}.",
    ),
    "implausible-estimate": Terms(
        word="doubtful estimate", cause="that rests on an implausible estimate", remedy="Add a trace."
    ),
    "queued": Terms(
        word="waited",
        cause="a network's time may hold a wait for another, which would then count twice",
        remedy="Capture each network alone.",
        allows=("fit",),
    ),
    "no-frames": Terms(
        word="no frames",
        cause="a percentile needs the time of each frame, and there is only one figure",
        remedy="Give the trace itself, with many frames, or leave out {--percentile}.",
    ),
    "frames-lost": Terms(
        word="frames lost",
        cause="too many frames are damaged or were not saved, and they may be the late ones",
        remedy="Give the trace itself, captured over ssh or with {tidlperf record}.",
    ),
}


def gravest_first(doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    return tuple(sorted(set(doubts), key=list(TERMS).index))


def against(conclusion: Conclusion, doubts: Iterable[Doubt]) -> list[Doubt]:
    """Those that forbid it."""
    return [doubt for doubt in doubts if conclusion not in TERMS[doubt].allows]


def reaching(figure: Reach, doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    """Those that spoil a figure of that size."""
    size = get_args(Reach).index
    return tuple(doubt for doubt in doubts if size(TERMS[doubt].reach) <= size(figure))


def explained(doubt: Doubt, *, of_several: bool = False) -> Message:
    """To follow a colon, or a "but". Among several networks, a call's time is not used, and so is not what to add."""
    if of_several and doubt == "arm-untimed":
        return message(
            "its nodes on Arm were not timed.", "Pick one network with {--subgraph NAME}: a call's time is of one."
        )
    return message("{cause}.", TERMS[doubt].remedy, cause=TERMS[doubt].cause)


def concluded(fits: bool, doubts: Iterable[Doubt]) -> tuple[bool | None, list[Doubt]]:
    """The verdict, or None if a doubt forbids it; and the doubts, with those first."""
    every = gravest_first(doubts)
    blocking = against("fit" if fits else "miss", every)
    return None if blocking else fits, list(dict.fromkeys([*blocking, *every]))
