"""What `--fail-above` and `--fail-over-budget` decide: pass, fail, or an error when they cannot judge."""

from msgspec import Struct

from tidlperf.analysis.call.budget import judge_budget
from tidlperf.comparison.align import of_the_same_part
from tidlperf.comparison.caveats import parts_differ
from tidlperf.comparison.growth import Growth, growths_between, may_be_a_warm_up
from tidlperf.comparison.sides import at_known_clock, more_on_arm, with_calls_of
from tidlperf.comparison.types import TotalName
from tidlperf.errors import InputError, usage
from tidlperf.result.doubts import BUDGET_BASES, TOTAL_NAMES, doubts_about, explained
from tidlperf.result.types import Doubt, Result
from tidlperf.units import millis

_LEAVE_A_FAILURE: tuple[Doubt, ...] = ("guessed", "mixed")  # they forbid a pass, but growth is still growth
_MOST_HIDDEN = 0.05  # how far over the limit noise may leave the true growth, in a pass


class Outcome(Struct, frozen=True):
    passed: bool
    message: str  # what was covered, or what failed


def gate_change(before: Result, after: Result, percent: float, sides: tuple[str, str]) -> Outcome:
    """Each result is of one network. `sides` are what to call them."""
    if not 0 <= percent < 1e9:
        raise usage(f"--fail-above must be a percentage of 0 or more, and is {percent}.")
    limit = percent / 100
    before, after = at_known_clock(before, after.clock), at_known_clock(after, before.clock)
    if not of_the_same_part(before, after):
        cause = parts_differ(before, after).message
        raise InputError("invalid-trace", f"--fail-above cannot judge one subgraph against anything else. {cause}")
    growths = growths_between(before, after)
    doubts = _doubts(before, after, sides, [own.name for own in growths])
    _refuse([(side, doubt) for side, doubt in doubts if doubt not in _LEAVE_A_FAILURE])
    same_calls = with_calls_of(before, after)
    views = {
        "": growths,
        ", with the same calls of each subgraph": growths_between(before, same_calls) if same_calls else [],
    }
    for how, each in views.items():
        if failed := [own for own in each if own.observed > limit and own.measured_alike and not own.is_noise]:
            return Outcome(False, f"Slower by more than the {percent:g}% allowed: {_told(failed, limit)}{how}.")
    _refuse(doubts)
    if reason := _why_no_pass(before, after, growths, limit):
        raise InputError("invalid-trace", f"--fail-above cannot pass this. {reason}")
    scope = ", for one subgraph only" if after.networks[0].conditions.subgraph_chosen else ""
    return Outcome(True, f"Passed --fail-above {percent:g}{scope}: {_told(growths, limit)}.")


def _told(growths: list[Growth], limit: float) -> str:
    told = ", ".join(
        f"{TOTAL_NAMES[own.name]} {own.observed:+.1%}{' (noise)' if own.observed > limit and own.is_noise else ''}"
        for own in growths
    )
    return told + (", leaving out spikes" if any(own.spikes_left_out for own in growths) else "")


def _doubts(before: Result, after: Result, sides: tuple[str, str], watched: list[TotalName]) -> list[tuple[str, Doubt]]:
    excused: set[Doubt] = set() if "layers" in watched else {"multi-core"}
    if all(side.networks[0].conditions.subgraph_chosen for side in (before, after)):
        excused.add("subgraph-chosen")
    return [
        (side, doubt)
        for side, result in zip(sides, (before, after), strict=True)
        for doubt in doubts_about(result, result.networks[0])
        if doubt not in excused
    ]


def _refuse(doubts: list[tuple[str, Doubt]]) -> None:
    if doubts:
        side, doubt = doubts[0]
        raise InputError("invalid-trace", f"--fail-above cannot judge {side}: {explained(doubt)}")


def _why_no_pass(before: Result, after: Result, growths: list[Growth], limit: float) -> str | None:
    call_is_watched = any(own.name == "call" and own.measured_alike for own in growths)
    if (on_arm := more_on_arm(before, after)) and not call_is_watched:
        return (
            f"The nodes on Arm went from {on_arm[0]} to {on_arm[1]}, and their time is in no total. Compare reports "
            "that were saved with --wall-ms."
        )
    if may_be_a_warm_up(before, after, limit):
        return "The old side's only frame may be a warm-up, and the new side's first is slower. Capture more frames."
    for own in growths:
        name = TOTAL_NAMES[own.name]
        if own.observed > limit and not own.measured_alike:
            return f"The time of {name} is {own.observed:+.1%}, but by another timer. Capture both in one way."
        if own.could_be > limit + _MOST_HIDDEN:
            return f"The frames are so noisy that {name} may be up to {own.could_be:.0%} slower. Capture more frames."
    return None


def gate_budget(result: Result) -> Outcome:
    if not result.budget and (result.networks or (result.call and result.call.wall_ms)):
        raise usage("--fail-over-budget needs --budget-ms.")
    if not result.budget:
        cause = "no table and no call's time was found. Capture with tracing on."
        raise InputError(result.diagnosis or "no-table", f"--fail-over-budget cannot judge this: {cause}")
    # A saved report's verdict may be that of a release with looser rules.
    budget = judge_budget(result, result.budget.budget_ms)
    if budget is None or budget.met is None or "estimate" in budget.doubts:
        doubt = budget.doubts[0] if budget and budget.doubts else "estimate"
        raise InputError("invalid-trace", f"--fail-over-budget cannot judge this: {explained(doubt)}")
    took = f"{millis(budget.frame_ms)} ms for {BUDGET_BASES[budget.basis]}"
    return Outcome(budget.met, f"{'Within' if budget.met else 'Over'} the {budget.budget_ms:g} ms budget: {took}.")
