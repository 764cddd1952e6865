"""What `--fail-above` and `--fail-over-budget` decide: pass, fail, or an error when they cannot judge."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import frames_over, judged_at
from tidlperf.comparison.judge import SPIKE, Judgement, TotalChange
from tidlperf.errors import InputError, refusal, usage
from tidlperf.messages import Message, Voice, message
from tidlperf.profile.doubts import against, explained, gravest_first
from tidlperf.profile.network import BASIS_NAMES, RUNG_NAMES, Rung
from tidlperf.profile.result import Budget, Result
from tidlperf.units import listing, millis

_MOST_HIDDEN = 0.05  # how far over the limit noise may leave the true growth, in a pass


class Check(Struct, frozen=True):
    """One thing that a gate watched."""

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
    text = Voice.COMMAND_LINE.say(error.said)
    return Outcome(False, text, [Check(gate, "can be judged", None, text)], error)


def attempted(gate: str, decide: Callable[[], Outcome]) -> Outcome:
    """For a command, which still has to write its report."""
    try:
        return decide()
    except InputError as error:
        return unjudged(gate, error)


class Watch(Struct, frozen=True):
    """What `--fail-above` is a limit on."""

    judgements: Sequence[Judgement]
    sides: tuple[str, str]  # what to call them
    unpaired: Sequence[str] = ()  # the networks that only one side has
    obstacle: Message | None = None  # why there is nothing to judge


def gate_change(watch: Watch, percent: float) -> Outcome:
    if not 0 <= percent < 1e9:
        raise usage("{--fail-above} must be a percentage of 0 or more, and is {percent}.", percent=percent)
    if watch.obstacle:
        raise InputError("invalid-trace", message("{--fail-above} cannot judge this:").then(watch.obstacle))
    limit = percent / 100
    checks = [check for judgement in watch.judgements for check in _checks(judgement, limit, watch.sides)]
    if failures := list(filter(None, (_failure(judgement, limit) for judgement in watch.judgements))):
        return Outcome(False, f"Slower by more than the {percent:g}% allowed: {'; '.join(failures)}.", checks)
    for judgement in watch.judgements:
        if reason := _doubt(judgement, limit, watch.sides) or _uncertainty(judgement, limit):
            raise InputError("invalid-trace", reason)
    if watch.unpaired:
        raise refusal(
            "invalid-trace",
            "{--fail-above} cannot pass this: only one side has {names:list}.",
            "Capture the same networks on both sides, or pick one with {--subgraph NAME}.",
            names=watch.unpaired,
        )
    chosen = any(judgement.after.conditions.subgraph_chosen for judgement in watch.judgements)
    covered = "; ".join(
        _told(judgement, _watched(judgement, judgement.totals), limit) for judgement in watch.judgements
    )
    return Outcome(
        True, f"Passed --fail-above {percent:g}{', for one subgraph only' if chosen else ''}: {covered}.", checks
    )


def _checks(judgement: Judgement, limit: float, sides: tuple[str, str]) -> Iterator[Check]:
    failed = {
        total.rung: total
        for totals in (judgement.at_same_calls, judgement.totals)
        for total in _over(judgement, totals, limit)
    }
    reason = _doubt(judgement, limit, sides) or _uncertainty(judgement, limit)
    for total in _watched(judgement, judgement.totals):
        name = RUNG_NAMES[total.rung] + (f" of {judgement.after.title}" if judgement.after.title else "")
        if reason and total.rung not in failed:
            yield Check("fail-above", name, None, Voice.COMMAND_LINE.say(reason))
        else:
            told = f"{_told(judgement, [failed.get(total.rung, total)], limit)}, with {100 * limit:g}% allowed"
            yield Check("fail-above", name, total.rung not in failed, told)


def _over(judgement: Judgement, totals: Mapping[Rung, TotalChange], limit: float) -> list[TotalChange]:
    over = (total for total in _watched(judgement, totals) if total.growth > limit and not total.is_noise)
    return [total for total in over if not against("failure", total.doubts)]


def _watched(judgement: Judgement, totals: Mapping[Rung, TotalChange]) -> list[TotalChange]:
    """Every total that is listed, from the C7x's own up."""
    rungs = [total.rung for total in judgement.listed]
    return [totals[rung] for rung in rungs[rungs.index(judgement.on_c7x.rung) :] if rung in totals]


def _failure(judgement: Judgement, limit: float) -> str | None:
    for how, totals in (("", judgement.totals), (", with the same calls of each subgraph", judgement.at_same_calls)):
        if failed := _over(judgement, totals, limit):
            return _told(judgement, failed, limit) + how
    return None


def _told(judgement: Judgement, totals: Sequence[TotalChange], limit: float) -> str:
    told = ", ".join(
        f"{RUNG_NAMES[total.rung]} {total.growth:+.1%}{' (noise)' if total.growth > limit and total.is_noise else ''}"
        for total in totals
    )
    whose = f"in {judgement.after.title}, " if judgement.after.title else ""
    return whose + told + (", leaving out spikes" if any(total.spikes_left_out for total in totals) else "")


def _doubt(judgement: Judgement, limit: float, sides: tuple[str, str]) -> Message | None:
    """A pass needs totals with no doubt. Only unlike timers may stay, on a total that kept to the limit anyway."""
    doubts = (
        gravest_first(
            doubt
            for total in _watched(judgement, judgement.totals)
            for doubt in total.doubts
            if doubt != "unlike-timers" or total.growth > limit
        )
        or judgement.doubts_on_one_side
    )
    if not doubts:
        return None
    profiles = zip(sides, (judgement.before, judgement.after), strict=True)
    whose = (side for side, profile in profiles if any(doubts[0] in total.doubts for total in profile.totals.values()))
    what = " ".join(filter(None, (judgement.after.title and f"{judgement.after.title} in", next(whose, "this"))))
    return message("{--fail-above} cannot judge {what}:", what=what).then(explained(doubts[0]))


def _uncertainty(judgement: Judgement, limit: float) -> Message | None:
    old, new = judgement.before.totals["layers"], judgement.after.totals["layers"]
    lone = all(subgraph.frames == 1 for subgraph in judgement.before.subgraphs)
    # Such a frame lies between the new side's usual frame and its first, and so may be either kind.
    if lone and new.ms * (1 + SPIKE) < old.ms < (new.first_frame_ms or 0) / (1 + limit):
        cause = "The old side's only frame may be a warm-up, and the new side's first is slower"
    elif noisy := [total for total in _watched(judgement, judgement.totals) if total.could_be > limit + _MOST_HIDDEN]:
        cause = f"The frames are so noisy that {RUNG_NAMES[noisy[0].rung]} may be up to {noisy[0].could_be:.0%} slower"
    else:
        return None
    return message("{--fail-above} cannot pass this. {cause}.", "Capture more frames.", cause=cause)


def gate_budget(result: Result, unused_options: Collection[str], obstacle: Message | None = None) -> Outcome:
    cannot = message("{--fail-over-budget} cannot judge this:")
    if obstacle:
        raise InputError("invalid-trace", cannot.then(obstacle))
    budget, cores = result.budget, result.sharing.cores if result.sharing else ()
    if not (budget or cores):
        if any(profile.totals for profile in result.profiles):
            raise usage("{--fail-over-budget} needs {--budget-ms} or {--rate}.")
        cause = message("there is no table, and no time of one model's call.", "Capture with tracing on.")
        raise InputError(result.diagnosis or "no-table", cannot.then(cause))
    verdicts = [*((core.fits, core.doubts) for core in cores), *([(budget.met, budget.doubts)] if budget else [])]
    # A report may say what an estimate suggests. A gate needs a measurement.
    verdicts = [(None, ("estimate",)) if "estimate" in doubts else (met, doubts) for met, doubts in verdicts]
    passed = not any(met is False for met, _ in verdicts)
    if passed and (doubts := next((doubts for met, doubts in verdicts if met is None), None)):
        raise InputError("invalid-trace", cannot.then(explained(doubts[0], of_several=not result.only)))
    if passed and unused_options:  # the time is then not the one that the user asked about
        cause = message(
            "{option:option} could not be applied.",
            "Leave it out, or give the trace of one network.",
            option=min(unused_options).replace("_", "-"),
        )
        raise InputError("invalid-trace", cannot.then(cause))
    loads = ", ".join(f"core {core.core} {core.load:.1%}" for core in cores)
    overloaded = any(core.fits is False for core in cores)
    told = [f"{'Overloaded' if overloaded else 'Load'} (inferred): {loads}."] if cores else []
    if budget and not overloaded:
        told.append(f"{'Within' if passed else 'Over'} the {budget.budget_ms:g} ms budget{_judged(result, budget)}.")
        told += [Voice.COMMAND_LINE.say(late.message)] if (late := frames_over(budget)) else []
    if cores and (unrated := [profile.name for profile in result.profiles if not profile.tenancy]):
        told.append(f"With no rate, and so taken to have a C7x alone: {listing(unrated)}.")
    watched = [(f"core {core.core}", f"load {core.load:.1%} (inferred)") for core in cores]
    watched += [("the budget", f"{budget.budget_ms:g} ms{_judged(result, budget)}")] if budget else []
    checks = (
        Check("fail-over-budget", name, met, text) for (name, text), (met, _) in zip(watched, verdicts, strict=True)
    )
    return Outcome(passed, " ".join(told), list(checks))


def _judged(result: Result, budget: Budget) -> str:
    wait = f", with a wait of {millis(budget.wait_ms)} ms" if budget.wait_ms else ""
    return f"{judged_at(result, budget)}: {millis(budget.judged_ms)} ms for {BASIS_NAMES[budget.basis]}{wait}"
