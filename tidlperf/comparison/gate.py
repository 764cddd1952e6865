"""What `--fail-above` and `--fail-over-budget` decide: pass, fail, or an error when they cannot judge."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import deciding_bound, frames_over, judged_at
from tidlperf.comparison.judge import SPIKE, Judgement, TotalChange
from tidlperf.errors import InputError, refusal, usage
from tidlperf.messages import Audience, Message, message
from tidlperf.profile.bounds import Bounds, Ruling, all_fit
from tidlperf.profile.doubts import explained, gravest_first
from tidlperf.profile.network import BASIS_NAMES, LEVEL_NAMES, TimeLevel
from tidlperf.profile.result import Budget, CoreLoad, Result
from tidlperf.units import budget_name, listing, millis

_MOST_HIDDEN = 0.05  # how far over the limit noise may leave the true growth, in a pass


class Check(Struct, frozen=True):
    """One thing that a gate checked."""

    gate: str
    name: str
    passed: bool | None  # None where it could not be judged
    message: str


class Outcome(Struct, frozen=True):
    passed: bool
    message: str  # what was covered, or what failed
    checks: Sequence[Check]
    error: InputError | None = None  # why it could not judge

    def of_run(self, label: str) -> "Outcome":
        checks = [replace(check, message=f"{label}: {check.message}") for check in self.checks]
        return replace(self, message=f"{self.message} The run judged is {label}.", checks=checks)


def unjudged(gate: str, error: InputError) -> Outcome:
    text = Audience.COMMAND_LINE.say(error.said)
    return Outcome(False, text, [Check(gate, "can be judged", None, text)], error)


def attempted(gate: str, decide: Callable[[], Outcome]) -> Outcome:
    """The gate's outcome, with any error as part of it, since a command still has to write its report."""
    try:
        return decide()
    except InputError as error:
        return unjudged(gate, error)


class GateInput(Struct, frozen=True):
    """What `--fail-above` is a limit on."""

    judgements: Sequence[Judgement]
    sides: tuple[str, str]  # what to call them
    unpaired: Sequence[str] = ()  # the networks that only one side has
    obstacle: Message | None = None  # why there is nothing to judge


def gate_change(gate_input: GateInput, percent: float) -> Outcome:
    if not 0 <= percent < 1e9:
        raise usage("{--fail-above} must be a percentage of 0 or more, but is {percent}.", percent=percent)
    if gate_input.obstacle:
        raise InputError("invalid-trace", message("{--fail-above} cannot judge this:").then(gate_input.obstacle))
    limit = percent / 100
    checks = [check for judgement in gate_input.judgements for check in _checks(judgement, limit, gate_input.sides)]
    failures = []
    for judgement in gate_input.judgements:
        if failure := _failure(judgement, limit):
            failures.append(failure)
    if failures:
        return Outcome(False, f"Slower by more than the {percent:g}% allowed: {'; '.join(failures)}.", checks)
    for judgement in gate_input.judgements:
        if reason := _doubt(judgement, limit, gate_input.sides) or _uncertainty(judgement, limit):
            raise InputError("invalid-trace", reason)
    if gate_input.unpaired:
        raise refusal(
            "invalid-trace",
            "{--fail-above} cannot pass this: only one side has {names:list}.",
            "Capture the same networks on both sides, or pick one with {--subgraph NAME}.",
            names=gate_input.unpaired,
        )
    chosen = any(judgement.after.conditions.subgraph_chosen for judgement in gate_input.judgements)
    covered = "; ".join(
        _told(judgement, _gated(judgement, judgement.totals), limit) for judgement in gate_input.judgements
    )
    scope = ", for one subgraph only" if chosen else ""
    return Outcome(True, f"Passed --fail-above {percent:g}{scope}: {covered}.", checks)


def _checks(judgement: Judgement, limit: float, sides: tuple[str, str]) -> Iterator[Check]:
    failed = {
        total.level: total
        for totals in (judgement.at_same_calls, judgement.totals)
        for total in _over(judgement, totals, limit)
    }
    reason = _doubt(judgement, limit, sides) or _uncertainty(judgement, limit)
    for total in _gated(judgement, judgement.totals):
        name = LEVEL_NAMES[total.level] + (f" of {judgement.after.title}" if judgement.after.title else "")
        if reason and total.level not in failed:
            yield Check("fail-above", name, None, Audience.COMMAND_LINE.say(reason))
        else:
            told = f"{_told(judgement, [failed.get(total.level, total)], limit)}, with {100 * limit:g}% allowed"
            yield Check("fail-above", name, total.level not in failed, told)


def _over(judgement: Judgement, totals: Mapping[TimeLevel, TotalChange], limit: float) -> list[TotalChange]:
    return [total for total in _gated(judgement, totals) if _ruling(total, limit).fits is False]


def _ruling(total: TotalChange, limit: float) -> Ruling:
    """The ruling on the growth of the median or of the mean, whichever is larger once noise is ruled out."""
    growth = max(0 if total.is_noise else total.growth, _proven_in_the_mean(total))
    # Unlike timers may stay on a total that kept to the limit anyway.
    doubts = tuple(doubt for doubt in total.doubts if doubt != "unlike-timers" or total.growth > limit)
    is_proven = not total.may_be_less and "estimate" not in doubts  # neither side is then a board's time
    bounds = Bounds(growth if is_proven else -1, math.inf if doubts else growth, above=doubts)
    return bounds.held_to(limit, growth)


def _proven_in_the_mean(total: TotalChange) -> float:
    return total.mean.growth if total.mean and not total.mean.is_noise else 0


def _gated(judgement: Judgement, totals: Mapping[TimeLevel, TotalChange]) -> list[TotalChange]:
    """Every total that is listed, from the C7x's own up. Estimates and floors add nothing to calls that were timed."""
    if "call" in totals and not (judgement.before.origin.measured or judgement.after.origin.measured):
        return [totals["call"]]
    levels = [total.level for total in judgement.listed]
    return [totals[level] for level in levels[levels.index(judgement.on_c7x.level) :] if level in totals]


def _failure(judgement: Judgement, limit: float) -> str | None:
    for how, totals in (
        ("", judgement.totals),
        (", with each subgraph called equally often in both runs", judgement.at_same_calls),
    ):
        if failed := _over(judgement, totals, limit):
            return _told(judgement, failed, limit) + how
    return None


def _told(judgement: Judgement, totals: Sequence[TotalChange], limit: float) -> str:
    told = ", ".join(f"{LEVEL_NAMES[total.level]} {_growth(total, limit)}" for total in totals)
    whose = f"in {judgement.after.title}, " if judgement.after.title else ""
    return whose + told + (", leaving out spikes" if any(total.spikes_left_out for total in totals) else "")


def _growth(total: TotalChange, limit: float) -> str:
    in_the_median = total.growth > limit and not total.is_noise
    if not in_the_median and _proven_in_the_mean(total) > limit:
        return f"{_proven_in_the_mean(total):+.1%} on average"
    if not in_the_median and total.growth > limit:
        return f"{total.growth:+.1%} (noise)"
    return f"{total.growth:+.1%}"


def _doubt(judgement: Judgement, limit: float, sides: tuple[str, str]) -> Message | None:
    rulings = (_ruling(total, limit) for total in _gated(judgement, judgement.totals))
    doubts = gravest_first(doubt for ruling in rulings for doubt in ruling.doubts) or judgement.doubts_on_one_side
    if not doubts:
        return None
    what = "this"
    for side, profile in zip(sides, (judgement.before, judgement.after), strict=True):
        if any(doubts[0] in total.doubts for total in profile.totals.values()):
            what = side
            break
    if judgement.after.title:
        what = f"{judgement.after.title} in {what}"
    return message("{--fail-above} cannot judge {what}:", what=what).then(explained(doubts[0]))


def _may_be_a_warm_up(judgement: Judgement, limit: float) -> bool:
    """The old side's only frame lies between the new side's usual frame and its first, and so may be either kind."""
    if not judgement.has_layers or any(subgraph.frames != 1 for subgraph in judgement.before.subgraphs):
        return False
    old, new = judgement.before.totals["layers"], judgement.after.totals["layers"]
    return new.ms * (1 + SPIKE) < old.ms < (new.first_frame_ms or 0) / (1 + limit)


def _uncertainty(judgement: Judgement, limit: float) -> Message | None:
    gated = _gated(judgement, judgement.totals)
    noisy = [total for total in gated if total.could_be > limit + _MOST_HIDDEN]
    in_the_mean = max((total.mean.growth for total in gated if total.mean), default=0)
    if _may_be_a_warm_up(judgement, limit):
        cause = "The earlier run's only frame may be a warm-up, and the later run's first frame is slower"
    elif noisy:
        cause = (
            f"The frames are so noisy that {LEVEL_NAMES[noisy[0].level]} may be up to {noisy[0].could_be:.0%} slower"
        )
    elif in_the_mean > limit + _MOST_HIDDEN:
        cause = f"A few slow frames make the mean {in_the_mean:.0%} longer, but that may be chance"
    else:
        return None
    return message("{--fail-above} cannot pass this. {cause}.", "Capture more frames.", cause=cause)


def gate_budget(result: Result, unused_options: Collection[str], obstacle: Message | None = None) -> Outcome:
    cannot = message("{--fail-over-budget} cannot judge this:")
    if obstacle:
        raise InputError("invalid-trace", cannot.then(obstacle))
    budget = result.budget
    cores = result.sharing.cores if result.sharing else ()
    if not (budget or cores):
        if any(profile.totals for profile in result.profiles):
            raise usage("{--fail-over-budget} needs {--budget-ms}, {--fps} or {--rate}.")
        cause = message("there is no cycle table, and no call time for a single model.", "Capture with tracing on.")
        raise InputError(result.diagnosis or "no-table", cannot.then(cause))
    rulings = [Ruling(budget.met, budget.doubts)] if budget else []
    ruling = all_fit([*rulings, *(Ruling(core.fits, core.doubts) for core in cores)])
    if ruling.fits is None:
        raise InputError("invalid-trace", cannot.then(explained(ruling.doubts[0], of_several=not result.only)))
    if ruling.fits and unused_options:  # the time is then not the one that the user asked about
        cause = message(
            "{option:option} could not be applied.",
            "Leave it out, or give the trace of one network.",
            option=min(unused_options).replace("_", "-"),
        )
        raise InputError("invalid-trace", cannot.then(cause))
    checks = [Check("fail-over-budget", f"core {core.core}", core.fits, _load(result, core)) for core in cores]
    overloaded = any(core.fits is False for core in cores)
    loads = ", ".join(f"core {core.core} {_load(result, core)}" for core in cores)
    told = []
    if cores:
        heading = "Cannot keep up" if overloaded else "Load"
        told.append(f"{heading} (inferred): {loads}.")
    if budget:
        limit = budget_name(budget.budget_ms, budget.fps)
        checks.append(Check("fail-over-budget", "the budget", budget.met, f"{limit}{_judged(result, budget)}"))
    if budget and not overloaded:
        told.append(f"{'Within' if ruling.fits else 'Over'} the {limit} budget{_judged(result, budget)}.")
        if late := frames_over(budget):
            told.append(Audience.COMMAND_LINE.say(late.message))
    return Outcome(ruling.fits, " ".join(told), checks)


def _load(result: Result, core: CoreLoad) -> str:
    if core.too_slow:
        return (
            f"{core.load:.1%} busy, and a call of {listing(result.names_of(core.too_slow))} takes longer "
            "than its period"
        )
    return f"{core.load:.1%} busy"


def _judged(result: Result, budget: Budget) -> str:
    if budget.application_met is False:
        return f": {millis(result.application_ms)} ms for the application's frame"
    wait = f", with a wait of {millis(budget.wait_ms)} ms" if budget.wait_ms else ""
    if bound := deciding_bound(budget):
        return f"{judged_at(result, budget)}: {bound}{wait}"
    took = millis(budget.judged_ms or budget.frame_ms)
    return f"{judged_at(result, budget)}: {took} ms for {BASIS_NAMES[budget.basis]}{wait}"
