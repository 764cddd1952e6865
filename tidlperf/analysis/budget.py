"""Whether the frames fit their budget, and whether faster layers alone could make them fit."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidlperf.analysis.application import calls_bounds, frame_bounds, over_budget
from tidlperf.analysis.builds import are_builds_of_one_model
from tidlperf.analysis.call_bounds import LEAST_MEASURED_SHARE
from tidlperf.analysis.expectations import is_under_floor
from tidlperf.analysis.options import Options
from tidlperf.analysis.rounds import bounds_at, time_round
from tidlperf.analysis.sharing import share
from tidlperf.analysis.turn import turn_too_short, with_turn_divided
from tidlperf.errors import usage
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.bounds import Bounds, Ruling, all_fit
from tidlperf.profile.doubts import gravest_first
from tidlperf.profile.network import Profile, narrowest
from tidlperf.profile.result import MEDIAN, Application, Budget, Goal, Result, Round, RoundTimes
from tidlperf.units import at_rank, millis

_WORST_LAST = (True, None, False)  # the values of `Budget.met`
# The codes of the warnings that follow from a budget, and go when it is judged again.
OF_A_BUDGET = (Warn.FRAMES_OVER_BUDGET.value.code, Warn.FEW_FRAMES.value.code, Warn.APPLICATION_OVER_BUDGET.value.code)


def goal_of(options: Options, earlier: Goal | None = None, *, has_rates: bool = False) -> Goal:
    """The goal that the options set. What they do not give stays as it was in the earlier goal."""
    options.check()
    goal = earlier or Goal()
    if options.fps:
        goal = replace(goal, budget_ms=1000 / options.fps, fps=float(options.fps))
    elif options.budget_ms:
        goal = replace(goal, budget_ms=float(options.budget_ms), fps=None)
    if not options.percentile:
        return goal
    if not (goal.budget_ms or has_rates):
        raise usage("{--percentile} needs {--budget-ms} or {--fps}.")
    percentile = float(options.percentile)
    if percentile.is_integer():  # so that it prints as 95, and not 95.0
        percentile = int(percentile)
    return replace(goal, percentile=percentile, percentile_named=True)


def goal_for(result: Result, options: Options) -> Goal:
    """The result's goal, changed by the options."""
    return goal_of(options, result.goal, has_rates=any(profile.rate_hz for profile in result.profiles))


def judged(result: Result, goal: Goal) -> Result:
    """The result with its verdict, the worst of any round. Networks in turns share the budget, unless rated."""
    kept_warnings = tuple(warning for warning in result.warnings if warning.code not in OF_A_BUDGET)
    if too_short := turn_too_short(result):
        kept_warnings = ordered([*kept_warnings, too_short])
    result = replace(result, goal=goal, budget=None, round_times=(), warnings=kept_warnings)
    if shared := share(result):
        profiles = tuple(replace(profile, core_use=shared.core_uses.get(profile.number)) for profile in result.profiles)
        result = replace(result, profiles=profiles, sharing=shared.sharing)
    budget_ms = goal.budget_ms
    if not budget_ms:
        return result
    rated = shared.times if shared else {}
    timed = with_turn_divided(result)
    round_times = list(rated.values())
    for a_round in result.rounds:
        if a_round.networks[0] in rated:
            continue
        if times := time_round(timed, a_round, budget_ms):
            round_times.append(times)
    budget = None
    if round_times:
        budget = _judge_rounds(timed, round_times, budget_ms)
    elif result.application:
        budget = _judge_calls(result.application, goal, budget_ms)
    if budget and goal.fps and result.application:
        budget = _with_application(budget, result.application)
    warnings = ordered([*kept_warnings, *_budget_warnings(result, budget, round_times, budget_ms)])
    return replace(result, budget=budget, round_times=tuple(round_times), warnings=warnings)


def _budget_warnings(
    result: Result, budget: Budget | None, round_times: Sequence[RoundTimes], budget_ms: float
) -> Iterator[Notice]:
    if not result.goal.fps:  # with a frame rate, the application's frame is part of the verdict itself
        if slow_application := over_budget(result.application, budget_ms):
            yield slow_application
    if budget and (late_frames := frames_over(budget)):
        yield late_frames
    if few_frames := _few_frames(round_times, result.goal):
        yield few_frames


def frames_over(budget: Budget) -> Notice | None:
    """The warning that some frames are over the budget, if any are."""
    if not budget.frames_over:
        return None
    return notice(
        Warn.FRAMES_OVER_BUDGET_WAITING if budget.wait_ms else Warn.FRAMES_OVER_BUDGET,
        over=budget.frames_over,
        frames=budget.frames,
        budget_ms=budget.budget_ms,
        worst_ms=budget.worst_ms,
    )


def judged_at(result: Result, budget: Budget) -> str:
    """The words for which frame the verdict is on, with a space before them. Empty where that needs no saying.

    A typical frame that holds a share of some network's call is no real frame, and so is called an average.
    """
    if budget.percentile == MEDIAN:
        has_part_of_a_call = result.judged_round and min(result.judged_round.calls) < 1
        return " on average" if has_part_of_a_call else ""
    if budget.percentile_named or (budget.frames or 0) > 1:
        return f" {at_rank(budget.percentile)}"
    return ""


def deciding_bound(budget: Budget) -> str | None:
    """The words for the bound that the verdict rests on.

    None unless the measured time would give another verdict, or overstates the miss.
    """
    measured_ms = budget.judged_ms or budget.frame_ms
    if budget.network_met and measured_ms > budget.budget_ms:
        return f"at most {millis(budget.at_most_ms)} ms with tracing off (inferred)"
    overstates = measured_ms > (budget.at_least_ms or 0) + 1e-6  # beyond float error
    if budget.network_met is False and budget.basis != "estimate" and overstates:
        return f"at least {millis(budget.at_least_ms)} ms"
    return None


def _few_frames(round_times: Sequence[RoundTimes], goal: Goal) -> Notice | None:
    """The warning that a round has several frames, but too few for the named percentile."""
    fewest = min((len(times.ms) for times in round_times if len(times.ms)), default=0)
    if not 1 < fewest < goal.frames_needed:
        return None
    return notice(Warn.FEW_FRAMES, frames=fewest, needed=goal.frames_needed, percentile=goal.percentile)


def _judge_rounds(result: Result, round_times: Sequence[RoundTimes], budget_ms: float) -> Budget:
    """The budget of the round with the worst verdict, with the counts of frames over all rounds."""
    alone = {times.of: bounds_at(result, times) for times in round_times}
    budgets = (
        _judge_round(result, times, _bounds_with_waits(result, times.of, alone), budget_ms) for times in round_times
    )
    budget = max(budgets, key=lambda budget: (_WORST_LAST.index(budget.met), budget.judged_ms or budget.frame_ms))
    with_frames = [times for times in round_times if len(times.ms)]
    if not with_frames:
        return budget
    frames_surely_over = None
    if any(times.low_ms.any() for times in with_frames):  # with no lower bounds, a count of 0 would prove nothing
        frames_surely_over = sum(int((times.low_ms > budget_ms).sum()) for times in with_frames)
    late_frames = [late for times in with_frames for late in times.late]
    return replace(
        budget,
        frames=sum(len(times.ms) for times in with_frames),
        frames_over=frames_surely_over,
        frames_lost=sum(times.lost for times in with_frames),
        worst_ms=max(float(times.ms.max()) for times in with_frames),
        frames_from_one_figure=any(times.from_one_figure for times in with_frames),
        late=tuple(sorted(late_frames, key=lambda late: -late.most_ms)),
    )


def _bounds_with_waits(result: Result, of: Round, alone: dict[Round, Bounds]) -> Bounds:
    """The bounds on the round `of`, with the upper one raised by a wait for each other round on its cores.

    Networks that were given together may run together. `alone` has each round's bounds with no wait.
    """
    bounds = alone[of]
    models: list[list[Round]] = []  # the others, with the builds of one model together, since only one of those runs
    for other in _on_the_same_core(result, of, list(alone)):
        for builds in models:
            if _are_builds(result, builds[0], other):
                builds.append(other)
                break
        else:
            models.append([other])
    if not models:
        return bounds
    others_ms = sum(max(alone[build].high for build in builds) for builds in models)
    if math.isinf(others_ms):  # the unbounded network's own doubt says what to do
        unbounded = (alone[build] for builds in models for build in builds if math.isinf(alone[build].high))
        return replace(bounds, high=math.inf, above=(*bounds.above, *next(unbounded).above))
    return replace(bounds, high=bounds.high + others_ms, above=(*bounds.above, "core-shared"))


def _on_the_same_core(result: Result, of: Round, rounds: Sequence[Round]) -> Iterator[Round]:
    """The other rounds that `of` may wait for. Networks with rates have their waits for each other already."""

    def cores(a_round: Round) -> set[int]:
        return {core for profile, _ in result.members(a_round) for core in profile.cores}

    def has_rate(a_round: Round) -> bool:
        return result.profiles[a_round.networks[0]].core_use is not None

    for other in rounds:
        is_counted = other == of or (has_rate(of) and has_rate(other))
        if not is_counted and cores(of) & cores(other) and not _are_builds(result, of, other):
            yield other


def _are_builds(result: Result, first: Round, second: Round) -> bool:
    """Whether two rounds hold builds of the same models."""
    first_profiles = [profile for profile, _ in result.members(first)]
    second_profiles = [profile for profile, _ in result.members(second)]
    if len(first_profiles) != len(second_profiles):
        return False
    return all(any(are_builds_of_one_model(profile, other) for other in second_profiles) for profile in first_profiles)


def _judge_round(result: Result, times: RoundTimes, bounds: Bounds, budget_ms: float) -> Budget:
    """The budget of one round, whose whole calls lie within `bounds`. Its cores' loads must fit too."""
    members = result.members(times.of)
    goal = result.goal
    totals = [(profile.highest, calls) for profile, calls in members if profile.highest]
    frame_ms = sum(total.ms * calls for total, calls in totals)
    judged_ms = times.at(goal)
    measured_ms = judged_ms or frame_ms
    if measured_ms / LEAST_MEASURED_SHARE <= budget_ms:  # the allowance for the rest of the call is not what decides
        others = tuple(doubt for doubt in bounds.above if doubt != "call-untimed")
        bounds = replace(bounds, above=others or bounds.above)
    calls_ruling = bounds.held_to(budget_ms, measured_ms)
    every_core = result.sharing.cores if result.sharing else ()
    cores = [core for core in every_core if times.of.networks[0] in core.networks]
    ruling = all_fit([calls_ruling, *(Ruling(core.fits, core.doubts) for core in cores)])
    total_doubts = gravest_first(doubt for total, _ in totals for doubt in total.doubts)
    whole = all(profile.subgraphs and profile.complete for profile, _ in members)
    best_ms = None
    if whole:
        best_ms = max(0.0, frame_ms - sum(_ms_above_floors(profile) * calls for profile, calls in members))
    return replace(
        _budget(goal, budget_ms, frame_ms, bounds, ruling),
        network_met=calls_ruling.fits,
        judged_ms=judged_ms,
        wait_ms=times.wait_ms,
        basis=narrowest(total.basis for total, _ in totals),
        best_ms=best_ms,
        reachable=None if best_ms is None else best_ms <= budget_ms,
        floors_known=any(_has_floors(profile) for profile, _ in members),
        networks=tuple(profile.number for profile, _ in members if profile.subgraphs),
        doubts=tuple(dict.fromkeys([*ruling.doubts, *total_doubts])),
    )


def _judge_calls(application: Application, goal: Goal, budget_ms: float) -> Budget | None:
    """The verdict on an application that timed its models' calls, or only its frame, and printed no table."""
    if application.calls:
        bounds = calls_bounds(application)
    elif goal.fps and application.frame_ms:
        bounds = frame_bounds(application)
    else:
        return None
    measured_ms = bounds.high
    if goal.percentile_named and goal.percentile > MEDIAN:
        bounds = bounds.doubted(["no-frames"])
    return _budget(goal, budget_ms, measured_ms, bounds, bounds.held_to(budget_ms, measured_ms))


def _budget(goal: Goal, budget_ms: float, frame_ms: float, bounds: Bounds, ruling: Ruling) -> Budget:
    """A budget with what follows from the bounds alone, as for calls that have no layers."""
    return Budget(
        budget_ms=budget_ms,
        frame_ms=frame_ms,
        percentile=goal.percentile,
        percentile_named=goal.percentile_named,
        fps=goal.fps,
        judged_ms=frame_ms,
        at_least_ms=bounds.low or None,
        at_most_ms=None if math.isinf(bounds.high) else bounds.high,
        basis="call",
        met=ruling.fits,
        network_met=ruling.fits,
        needed_ms=None if ruling.fits is None else max(0.0, bounds.low - budget_ms),
        best_ms=None,
        reachable=None,
        floors_known=False,
        doubts=ruling.doubts,
    )


def _with_application(budget: Budget, application: Application) -> Budget:
    """The budget, with the application's frame judged too, since a frame rate is the application's."""
    if application.frame_ms:
        frame_ruling = frame_bounds(application).held_to(budget.budget_ms, application.frame_ms)
    elif application.frame_is_open:
        frame_ruling = Ruling(None, ("frame-unknown",))
    else:
        return budget
    ruling = all_fit([Ruling(budget.met, budget.doubts), frame_ruling])
    frame_doubts = frame_ruling.doubts if budget.met else ()
    return replace(
        budget,
        met=ruling.fits,
        application_met=frame_ruling.fits,
        doubts=tuple(dict.fromkeys([*frame_doubts, *budget.doubts])),
    )


def implausible_ms(members: Sequence[tuple[Profile, float]]) -> float:
    """The part of a round's time that rests on implausible estimates."""
    parts_ms = []
    for profile, calls in members:
        total = profile.highest
        if total and total.plausible_ms is not None:
            parts_ms.append((total.ms - total.plausible_ms) * calls)
    return sum(parts_ms)


def _has_floors(profile: Profile) -> bool:
    """Whether the layers have floors that hold. Floors that a measured layer is under are not this board's."""
    return any(layer.floor_cycles for layer in profile.layers) and not any(map(is_under_floor, profile.layers))


def _ms_above_floors(profile: Profile) -> float:
    """The ms that ideal layers would save. A layer whose floor is unknown could take no time at all."""
    if profile.origin.has_times:
        layers_ms = sum(layer.ms for layer in profile.layers)
    else:
        layers_ms = profile.totals["layers"].ms
    floors_ms = 0.0
    if _has_floors(profile):
        floors_ms = profile.ms(sum((layer.floor_cycles or 0) * layer.calls_per_inference for layer in profile.layers))
    return max(0.0, layers_ms - floors_ms)
