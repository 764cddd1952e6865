"""What `--fail-above` and `--fail-over-budget` decide: pass, fail, or an error when they cannot judge.

A total is a network's time at one level, such as its layers or its whole call. Its growth and the `limit` are fractions
of the old time. A doubt is a reason why a figure may be wrong. A ruling's `fits` is None if it cannot be judged.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import deciding_bound_phrase, frames_over_warning, judged_frame_phrase
from tidlperf.comparison.judge import SPIKE_MARGIN, Judgement, TotalChange
from tidlperf.errors import InputError, input_error, usage_error
from tidlperf.messages import Audience, Message, message
from tidlperf.profile.bounds import Bounds, Ruling, combine_rulings
from tidlperf.profile.doubts import doubt_message, gravest_first
from tidlperf.profile.network import BASIS_NAMES, LEVEL_NAMES, TimeLevel
from tidlperf.profile.result import Budget, CoreLoad, Result
from tidlperf.units import budget_name, comma_list, millis

_MOST_HIDDEN = 0.05  # a pass is refused if noise could hide a growth this far over the limit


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

    def with_run_label(self, label: str) -> "Outcome":
        """The outcome, with the run that was judged named in each message."""
        checks = [replace(check, message=f"{label}: {check.message}") for check in self.checks]
        return replace(self, message=f"{self.message} The run judged is {label}.", checks=checks)


def outcome_of_error(gate: str, error: InputError) -> Outcome:
    """The outcome of a gate that the error kept from judging."""
    text = Audience.COMMAND_LINE.say(error.said)
    return Outcome(passed=False, message=text, checks=[Check(gate, "can be judged", None, text)], error=error)


def run_gate(gate: str, decide: Callable[[], Outcome]) -> Outcome:
    """The gate's outcome, with any error as part of it, since a command still has to write its report."""
    try:
        return decide()
    except InputError as error:
        return outcome_of_error(gate, error)


class GateInput(Struct, frozen=True):
    """What `--fail-above` is a limit on."""

    judgements: Sequence[Judgement]
    sides: tuple[str, str]  # what messages call the old run and the new run
    unpaired: Sequence[str] = ()  # the networks that only one side has
    obstacle: Message | None = None  # why there is nothing to judge


def gate_change(gate_input: GateInput, percent: float) -> Outcome:
    """The outcome of --fail-above.

    A proven failure in any network decides it. Otherwise it raises InputError, unless every network is proven to pass.
    """
    if not 0 <= percent < 1e9:  # also refuses NaN and infinity
        raise usage_error("{--fail-above} must be a percentage of 0 or more, but is {percent}.", percent=percent)
    if gate_input.obstacle:
        raise InputError("invalid-trace", message("{--fail-above} cannot judge this:").followed_by(gate_input.obstacle))
    limit = percent / 100
    checks = [check for judgement in gate_input.judgements for check in _checks(judgement, limit, gate_input.sides)]
    failures = []
    for judgement in gate_input.judgements:
        if failure := _failure(judgement, limit):
            failures.append(failure)
    if failures:
        text = f"Slower by more than the {percent:g}% allowed: {'; '.join(failures)}."
        return Outcome(passed=False, message=text, checks=checks)
    for judgement in gate_input.judgements:
        if reason := _why_no_pass(judgement, _gated_totals(judgement, judgement.totals), limit, gate_input.sides):
            raise InputError("invalid-trace", reason)
    if gate_input.unpaired:
        raise input_error(
            "invalid-trace",
            "{--fail-above} cannot pass this: only one side has {names:list}.",
            "Capture the same networks on both sides, or pick one with {--subgraph NAME}.",
            names=gate_input.unpaired,
        )
    only_one_subgraph = any(judgement.after.conditions.subgraph_chosen for judgement in gate_input.judgements)
    covered = "; ".join(
        _growths_text(judgement, _gated_totals(judgement, judgement.totals), limit)
        for judgement in gate_input.judgements
    )
    scope = ", for one subgraph only" if only_one_subgraph else ""
    return Outcome(passed=True, message=f"Passed --fail-above {percent:g}{scope}: {covered}.", checks=checks)


def _checks(judgement: Judgement, limit: float, sides: tuple[str, str]) -> Iterator[Check]:
    """A check for each total that the limit applies to.

    A total also fails if it would be over the limit with each subgraph called as often as before, since fewer calls can
    hide a slower build.
    """
    # Where a level fails both ways, the real total comes last, and so is the one that is reported.
    failed = {
        total.level: total
        for totals in (judgement.totals_at_same_calls, judgement.totals)
        for total in _totals_over_limit(judgement, totals, limit)
    }
    for total in _gated_totals(judgement, judgement.totals):
        name = LEVEL_NAMES[total.level]
        if judgement.after.title:
            name += f" of {judgement.after.title}"
        why_unjudged = _why_no_pass(judgement, [total], limit, sides)
        if why_unjudged and total.level not in failed:
            yield Check("fail-above", name, None, Audience.COMMAND_LINE.say(why_unjudged))
        else:
            growth = _growths_text(judgement, [failed.get(total.level, total)], limit)
            yield Check("fail-above", name, total.level not in failed, f"{growth}, with {100 * limit:g}% allowed")


def _totals_over_limit(
    judgement: Judgement, totals: Mapping[TimeLevel, TotalChange], limit: float
) -> list[TotalChange]:
    return [total for total in _gated_totals(judgement, totals) if _ruling(total, limit).fits is False]


def _ruling(total: TotalChange, limit: float) -> Ruling:
    """Whether the total's growth is within the limit. The larger of the median's and the mean's growth is judged.

    A growth that is only noise counts as 0. A failure needs a lower bound over the limit, and a pass needs an upper
    bound within it.
    """
    median_growth = 0 if total.is_noise else total.growth
    growth = max(median_growth, _proven_mean_growth(total))
    # That the sides used different timers does not block a pass, if the total is within the limit anyway.
    doubts = tuple(doubt for doubt in total.doubts if doubt != "unlike-timers" or total.growth > limit)
    # An estimate proves nothing about a board.
    is_proven = not total.overstating_doubts and "estimate" not in doubts
    least_growth = growth if is_proven else -1  # no time falls by more than 100%
    most_growth = math.inf if doubts else growth
    return Bounds(least_growth, most_growth, doubts_on_high=doubts).check_limit(limit, growth)


def _proven_mean_growth(total: TotalChange) -> float:
    """The growth of the mean. 0 where it is unknown, or within the noise."""
    if total.mean and not total.mean.is_noise:
        return total.mean.growth
    return 0


def _gated_totals(judgement: Judgement, totals: Mapping[TimeLevel, TotalChange]) -> list[TotalChange]:
    """Those of `totals` that the limit applies to: the C7x's total, and each higher level that a diff would list.

    If neither side has a trace, only the timed call is gated, since the lower levels are then mere estimates.
    """
    if "call" in totals and not (judgement.before.origin.measured or judgement.after.origin.measured):
        return [totals["call"]]
    levels = [total.level for total in judgement.listed_totals]
    lowest = levels.index(judgement.c7x_total.level)
    return [totals[level] for level in levels[lowest:] if level in totals]


def _failure(judgement: Judgement, limit: float) -> str | None:
    """The words for the totals that grew by more than the limit. None if none did."""
    if failed := _totals_over_limit(judgement, judgement.totals, limit):
        return _growths_text(judgement, failed, limit)
    if failed := _totals_over_limit(judgement, judgement.totals_at_same_calls, limit):
        return _growths_text(judgement, failed, limit) + ", with each subgraph called equally often in both runs"
    return None


def _growths_text(judgement: Judgement, totals: Sequence[TotalChange], limit: float) -> str:
    """The totals' growths in words, such as `the layers +2.0%, the network +1.8%`."""
    text = ", ".join(f"{LEVEL_NAMES[total.level]} {_growth_text(total, limit)}" for total in totals)
    if judgement.after.title:
        text = f"in {judgement.after.title}, {text}"
    if any(total.spikes_left_out for total in totals):
        text += ", leaving out spikes"
    return text


def _growth_text(total: TotalChange, limit: float) -> str:
    """The growth as text: the mean's where only that is over the limit, and otherwise the median's."""
    median_is_over = total.growth > limit and not total.is_noise
    mean_growth = _proven_mean_growth(total)
    if not median_is_over and mean_growth > limit:
        return f"{mean_growth:+.1%} on average"
    if not median_is_over and total.growth > limit:
        return f"{total.growth:+.1%} (noise)"
    return f"{total.growth:+.1%}"


def _why_no_pass(
    judgement: Judgement, totals: Sequence[TotalChange], limit: float, sides: tuple[str, str]
) -> Message | None:
    """Why these totals are not proven to pass, given that none of them failed. None if they are."""
    return _refusal_for_doubt(judgement, totals, limit, sides) or _refusal_for_noise(judgement, totals, limit)


def _refusal_for_doubt(
    judgement: Judgement, totals: Sequence[TotalChange], limit: float, sides: tuple[str, str]
) -> Message | None:
    """The message for the gravest doubt that blocks a verdict. None if no doubt does.

    It names the side that has the doubt, or says "this" for a doubt about the pair.
    """
    rulings = (_ruling(total, limit) for total in totals)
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
    return message("{--fail-above} cannot judge {what}:", what=what).followed_by(doubt_message(doubts[0]))


def _may_be_a_warm_up(judgement: Judgement, limit: float) -> bool:
    """Whether the old run has a single frame, and that may be a slow warm-up frame which hides a regression.

    That is suspected when the frame is clearly slower than the new run's usual frame. The new run's own first frame
    must also be slower than it by more than the limit.
    """
    if not judgement.has_layers or any(subgraph.frames != 1 for subgraph in judgement.before.subgraphs):
        return False
    old, new = judgement.before.totals["layers"], judgement.after.totals["layers"]
    return new.ms * (1 + SPIKE_MARGIN) < old.ms < (new.first_frame_ms or 0) / (1 + limit)


def _refusal_for_noise(judgement: Judgement, totals: Sequence[TotalChange], limit: float) -> Message | None:
    """The message that the frames are too few or too noisy to prove a pass. None where they prove it."""
    noisy = [total for total in totals if total.most_growth_within_noise > limit + _MOST_HIDDEN]
    mean_growth = max((total.mean.growth for total in totals if total.mean), default=0)
    if _may_be_a_warm_up(judgement, limit):
        cause = "The earlier run's only frame may be a warm-up, and the later run's first frame is slower"
    elif noisy:
        most_growth = noisy[0].most_growth_within_noise
        cause = f"The frames are so noisy that {LEVEL_NAMES[noisy[0].level]} may be up to {most_growth:.0%} slower"
    elif mean_growth > limit + _MOST_HIDDEN:
        cause = f"A few slow frames make the mean {mean_growth:.0%} longer, but that may be chance"
    else:
        return None
    return message("{--fail-above} cannot pass this. {cause}.", "Capture more frames.", cause=cause)


def gate_budget(result: Result, unused_options: Collection[str], obstacle: Message | None = None) -> Outcome:
    """The outcome of --fail-over-budget, which judges the time budget and each core's load at the given rates.

    Raises InputError where they cannot be judged. `unused_options` are the user's options that could not be applied,
    and `obstacle` is any reason that the caller has not to judge.
    """
    cannot = message("{--fail-over-budget} cannot judge this:")
    if obstacle:
        raise InputError("invalid-trace", cannot.followed_by(obstacle))
    budget = result.budget
    cores = result.sharing.cores if result.sharing else ()
    if not (budget or cores):
        if any(profile.totals for profile in result.profiles):
            raise usage_error("{--fail-over-budget} needs {--budget-ms}, {--fps} or {--rate}.")
        cause = message("there is no cycle table, and no call time for a single model.", "Capture with tracing on.")
        raise InputError(result.diagnosis or "no-table", cannot.followed_by(cause))
    rulings = [Ruling(budget.met, budget.doubts)] if budget else []
    ruling = combine_rulings([*rulings, *(Ruling(core.fits, core.doubts) for core in cores)])
    if ruling.fits is None:
        raise InputError(
            "invalid-trace", cannot.followed_by(doubt_message(ruling.doubts[0], of_several=not result.sole_profile))
        )
    if ruling.fits and unused_options:  # without those options, this is not the time that the user asked about
        cause = message(
            "{option:option} could not be applied.",
            "Leave it out, or give the trace of one network.",
            option=min(unused_options).replace("_", "-"),
        )
        raise InputError("invalid-trace", cannot.followed_by(cause))
    return _budget_outcome(result, cores, passed=ruling.fits)


def _budget_outcome(result: Result, cores: Sequence[CoreLoad], *, passed: bool) -> Outcome:
    """The words and the checks for a verdict on the budget and on the cores' loads."""
    budget = result.budget
    checks = [Check("fail-over-budget", f"core {core.core}", core.fits, _load_text(result, core)) for core in cores]
    overloaded = any(core.fits is False for core in cores)
    sentences = []
    if cores:
        heading = "Cannot keep up" if overloaded else "Load"
        loads = ", ".join(f"core {core.core} {_load_text(result, core)}" for core in cores)
        sentences.append(f"{heading} (inferred): {loads}.")
    if budget:
        limit = budget_name(budget.budget_ms, budget.fps)
        time_text = _judged_time_text(result, budget)
        checks.append(Check("fail-over-budget", "the budget", budget.met, f"{limit}{time_text}"))
    if budget and not overloaded:  # with an overloaded core, `passed` is False whatever the budget's own verdict
        verdict = "Within" if passed else "Over"
        sentences.append(f"{verdict} the {limit} budget{time_text}.")
        if late := frames_over_warning(budget):
            sentences.append(Audience.COMMAND_LINE.say(late.message))
    return Outcome(passed, " ".join(sentences), checks)


def _load_text(result: Result, core: CoreLoad) -> str:
    if core.too_slow:
        names = comma_list(result.names_of(core.too_slow))
        return f"{core.load:.1%} busy, and a call of {names} takes longer than its period"
    return f"{core.load:.1%} busy"


def _judged_time_text(result: Result, budget: Budget) -> str:
    """The end of a sentence about the budget, which gives the time that decided the verdict.

    That is the application's frame if it missed the budget. Otherwise it is the network's time, or a proven bound on
    it.
    """
    if budget.application_met is False:
        return f": {millis(result.application_ms)} ms for the application's frame"
    wait = f", with a wait of {millis(budget.wait_ms)} ms" if budget.wait_ms else ""
    if bound := deciding_bound_phrase(budget):
        return f"{judged_frame_phrase(result, budget)}: {bound}{wait}"
    took = millis(budget.judged_ms or budget.frame_ms)
    return f"{judged_frame_phrase(result, budget)}: {took} ms for {BASIS_NAMES[budget.basis]}{wait}"
