"""Whether the frames fit their budget, and whether faster layers alone could make them fit.

A round is what one core runs for a frame: one call of its most frequent network, and the others' calls in between. A
miss needs a lower bound over the budget, and a pass needs an upper bound within it. Otherwise the verdict is None, and
"doubts" name the reasons. A layer's floor is the least time that the hardware needs for it.
"""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidlperf.analysis.application import application_budget_warning, calls_bounds, frame_bounds
from tidlperf.analysis.builds import are_builds_of_one_model
from tidlperf.analysis.call_bounds import LEAST_MEASURED_SHARE
from tidlperf.analysis.expectations import is_under_floor
from tidlperf.analysis.options import Options
from tidlperf.analysis.rounds import bounds_at, time_round
from tidlperf.analysis.sharing import assess_core_sharing
from tidlperf.analysis.turn import short_turn_warning, with_turn_divided
from tidlperf.errors import usage_error
from tidlperf.notices import Notice, Warn, notice, sort_by_severity
from tidlperf.profile.bounds import Bounds, Ruling, combine_rulings
from tidlperf.profile.doubts import gravest_first
from tidlperf.profile.network import Profile, narrowest_basis
from tidlperf.profile.result import MEDIAN, Application, Budget, Goal, Result, Round, RoundTimes
from tidlperf.units import millis, percentile_phrase

_WORST_LAST = (True, None, False)  # the values of `Budget.met`
# The codes of the warnings that follow from a budget, and go when it is judged again.
BUDGET_WARNING_CODES = (
    Warn.FRAMES_OVER_BUDGET.value.code,
    Warn.FEW_FRAMES.value.code,
    Warn.APPLICATION_OVER_BUDGET.value.code,
)


def goal_of(options: Options, earlier: Goal | None = None, *, has_rates: bool = False) -> Goal:
    """The budget and percentile that the options set. What they do not give stays as it was in the earlier goal.

    `has_rates` says that some network has a --rate, for which a percentile is useful even with no budget.
    """
    options.check()
    goal = earlier or Goal()
    if options.fps:
        goal = replace(goal, budget_ms=1000 / options.fps, fps=float(options.fps))
    elif options.budget_ms:
        goal = replace(goal, budget_ms=float(options.budget_ms), fps=None)
    if not options.percentile:
        return goal
    if not (goal.budget_ms or has_rates):
        raise usage_error("{--percentile} needs {--budget-ms} or {--fps}.")
    percentile = float(options.percentile)
    if percentile.is_integer():  # so that it prints as 95, and not 95.0
        percentile = int(percentile)
    return replace(goal, percentile=percentile, percentile_named=True)


def goal_for(result: Result, options: Options) -> Goal:
    """The result's goal, changed by the options."""
    return goal_of(options, result.goal, has_rates=any(profile.rate_hz for profile in result.profiles))


def with_budget_verdict(result: Result, goal: Goal) -> Result:
    """The result with its verdict on the goal, which is the worst verdict of any round.

    Networks that take turns must fit the budget together. One with a --rate is judged alone, with its worst wait.
    """
    kept_warnings = tuple(warning for warning in result.warnings if warning.code not in BUDGET_WARNING_CODES)
    if too_short := short_turn_warning(result):
        kept_warnings = sort_by_severity([*kept_warnings, too_short])
    result = replace(result, goal=goal, budget=None, round_times=(), warnings=kept_warnings)
    if core_sharing := assess_core_sharing(result):
        profiles = tuple(
            replace(profile, core_use=core_sharing.core_uses.get(profile.number)) for profile in result.profiles
        )
        result = replace(result, profiles=profiles, sharing=core_sharing.sharing)
    budget_ms = goal.budget_ms
    if not budget_ms:
        return result
    times_of_rated_networks = core_sharing.times if core_sharing else {}
    # Where --wall-ms timed a whole turn of several networks, each gets a share of it as the time of its call.
    with_turn_as_calls = with_turn_divided(result)
    round_times = list(times_of_rated_networks.values())
    for a_round in result.rounds:
        if a_round.networks[0] in times_of_rated_networks:
            continue
        if times := time_round(with_turn_as_calls, a_round, budget_ms):
            round_times.append(times)
    budget = None
    if round_times:
        budget = _judge_rounds(with_turn_as_calls, round_times, budget_ms)
    elif result.application:  # no network has a time, but the application may have timed its calls or its frame
        budget = _judge_calls(result.application, goal, budget_ms)
    if budget and goal.fps and result.application:
        budget = _with_application(budget, result.application)
    warnings = sort_by_severity([*kept_warnings, *_budget_warnings(result, budget, round_times, budget_ms)])
    return replace(result, budget=budget, round_times=tuple(round_times), warnings=warnings)


def _budget_warnings(
    result: Result, budget: Budget | None, round_times: Sequence[RoundTimes], budget_ms: float
) -> Iterator[Notice]:
    if not result.goal.fps:  # with a frame rate, the application's frame is part of the verdict itself
        if slow_application := application_budget_warning(result.application, budget_ms):
            yield slow_application
    if budget and (late_frames := frames_over_warning(budget)):
        yield late_frames
    if few_frames := _few_frames(round_times, result.goal):
        yield few_frames


def frames_over_warning(budget: Budget) -> Notice | None:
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


def judged_frame_phrase(result: Result, budget: Budget) -> str:
    """The words that say which frame the verdict is on, with a space before them. Empty where that needs no saying."""
    if budget.percentile == MEDIAN:
        # If a network runs only in some frames, the typical frame holds a fraction of its call, and is an average.
        has_part_of_a_call = result.budget_round and min(result.budget_round.calls) < 1
        return " on average" if has_part_of_a_call else ""
    if budget.percentile_named or (budget.frames or 0) > 1:
        return f" {percentile_phrase(budget.percentile)}"
    return ""


def deciding_bound_phrase(budget: Budget) -> str | None:
    """The words for the bound that decided the verdict, where the measured time alone would mislead. Otherwise None.

    That is a pass although the measured time is over the budget, or a miss that is proven only for a shorter time.
    """
    measured_ms = budget.judged_ms or budget.frame_ms
    if budget.network_met and measured_ms > budget.budget_ms:
        return f"at most {millis(budget.at_most_ms)} ms with tracing off (inferred)"
    overstates_miss = measured_ms > (budget.at_least_ms or 0) + 1e-6  # beyond float error
    if budget.network_met is False and budget.basis != "estimate" and overstates_miss:
        return f"at least {millis(budget.at_least_ms)} ms"
    return None


def _few_frames(round_times: Sequence[RoundTimes], goal: Goal) -> Notice | None:
    """The warning that a round has more than one frame, but too few for the percentile that the user named."""
    fewest = min((len(times.ms) for times in round_times if len(times.ms)), default=0)
    if not 1 < fewest < goal.frames_needed:
        return None
    return notice(Warn.FEW_FRAMES, frames=fewest, needed=goal.frames_needed, percentile=goal.percentile)


def _judge_rounds(result: Result, round_times: Sequence[RoundTimes], budget_ms: float) -> Budget:
    """The budget of the round with the worst verdict, with the counts of frames over all rounds."""
    bounds_without_waits = {times.round: bounds_at(result, times) for times in round_times}
    budgets = (
        _judge_round(result, times, _bounds_with_waits(result, times.round, bounds_without_waits), budget_ms)
        for times in round_times
    )
    # Among rounds with the same verdict, the slowest is reported.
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
        frames_lost=sum(times.frames_lost for times in with_frames),
        worst_ms=max(float(times.ms.max()) for times in with_frames),
        frames_from_one_figure=any(times.from_one_figure for times in with_frames),
        late=tuple(sorted(late_frames, key=lambda late: -late.most_ms)),
    )


def _bounds_with_waits(result: Result, own_round: Round, without_waits: dict[Round, Bounds]) -> Bounds:
    """The bounds on `own_round`, with the upper one raised by a wait for each other round on its cores.

    Networks that were given together may run together, so each may have to wait for all the others.
    """
    bounds = without_waits[own_round]
    # Group the other rounds by model. Only one build of a model runs, so each group adds only its slowest build.
    builds_by_model: list[list[Round]] = []
    for other in _on_the_same_core(result, own_round, list(without_waits)):
        for builds in builds_by_model:
            if _are_builds(result, builds[0], other):
                builds.append(other)
                break
        else:
            builds_by_model.append([other])
    if not builds_by_model:
        return bounds
    others_ms = sum(max(without_waits[build].high for build in builds) for builds in builds_by_model)
    # Another round has no upper bound. Pass on its doubts, since they tell the user what to measure.
    if math.isinf(others_ms):
        unbounded = (
            without_waits[build]
            for builds in builds_by_model
            for build in builds
            if math.isinf(without_waits[build].high)
        )
        return replace(bounds, high=math.inf, doubts_on_high=(*bounds.doubts_on_high, *next(unbounded).doubts_on_high))
    return replace(bounds, high=bounds.high + others_ms, doubts_on_high=(*bounds.doubts_on_high, "core-shared"))


def _on_the_same_core(result: Result, own_round: Round, rounds: Sequence[Round]) -> Iterator[Round]:
    """The other rounds that `own_round` may have to wait for: those that share a core, and are of other models."""

    def cores(a_round: Round) -> set[int]:
        return {core for profile, _ in result.profiles_with_calls(a_round) for core in profile.cores}

    def has_rate(a_round: Round) -> bool:
        return result.profiles[a_round.networks[0]].core_use is not None

    for other in rounds:
        # The times of networks with rates already include their waits for each other.
        is_counted_already = other == own_round or (has_rate(own_round) and has_rate(other))
        if not is_counted_already and cores(own_round) & cores(other) and not _are_builds(result, own_round, other):
            yield other


def _are_builds(result: Result, first: Round, second: Round) -> bool:
    """Whether two rounds hold builds of the same models."""
    first_profiles = [profile for profile, _ in result.profiles_with_calls(first)]
    second_profiles = [profile for profile, _ in result.profiles_with_calls(second)]
    if len(first_profiles) != len(second_profiles):
        return False
    return all(any(are_builds_of_one_model(profile, other) for other in second_profiles) for profile in first_profiles)


def _judge_round(result: Result, times: RoundTimes, bounds: Bounds, budget_ms: float) -> Budget:
    """The verdict and figures of one round, whose whole calls take a time within `bounds`.

    Where networks have rates, a pass also needs the round's cores not to be overloaded.
    """
    members = result.profiles_with_calls(times.round)
    goal = result.goal
    totals = [(profile.highest_total, calls) for profile, calls in members if profile.highest_total]
    frame_ms = sum(total.ms * calls for total, calls in totals)
    judged_ms = times.ms_at_percentile(goal)
    measured_ms = judged_ms or frame_ms
    # The doubt "call-untimed" says that too little of the budget is left for the untimed rest of the call. Where enough
    # is left, report only the other doubts, if there are any.
    if measured_ms / LEAST_MEASURED_SHARE <= budget_ms:
        other_doubts = tuple(doubt for doubt in bounds.doubts_on_high if doubt != "call-untimed")
        bounds = replace(bounds, doubts_on_high=other_doubts or bounds.doubts_on_high)
    calls_ruling = bounds.check_limit(budget_ms, measured_ms)
    every_core = result.sharing.cores if result.sharing else ()
    cores = [core for core in every_core if times.round.networks[0] in core.networks]
    ruling = combine_rulings([calls_ruling, *(Ruling(core.fits, core.doubts) for core in cores)])
    total_doubts = gravest_first(doubt for total, _ in totals for doubt in total.doubts)
    has_every_layer = all(profile.subgraphs and profile.complete for profile, _ in members)
    best_ms = None  # the frame's time if every layer ran at its floor
    if has_every_layer:
        best_ms = max(0.0, frame_ms - sum(_ms_above_floors(profile) * calls for profile, calls in members))
    return replace(
        _budget(goal, budget_ms, frame_ms, bounds, ruling),
        network_met=calls_ruling.fits,
        judged_ms=judged_ms,
        wait_ms=times.wait_ms,
        basis=narrowest_basis(total.basis for total, _ in totals),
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
    if goal.percentile_named and goal.percentile > MEDIAN:  # typical times cannot bound a higher percentile
        bounds = bounds.widened_by(["no-frames"])
    return _budget(goal, budget_ms, measured_ms, bounds, bounds.check_limit(budget_ms, measured_ms))


def _budget(goal: Goal, budget_ms: float, frame_ms: float, bounds: Bounds, ruling: Ruling) -> Budget:
    """A `Budget` with the verdict and its bounds. The fields that need layers are left unknown."""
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
    """The budget with the application's whole frame judged too, which --fps asks for."""
    if application.frame_ms:
        frame_ruling = frame_bounds(application).check_limit(budget.budget_ms, application.frame_ms)
    elif application.has_ambiguous_frame:
        frame_ruling = Ruling(None, ("frame-unknown",))
    else:
        return budget
    ruling = combine_rulings([Ruling(budget.met, budget.doubts), frame_ruling])
    # The frame's doubts are reported only where the networks pass, since only then do they alone block the verdict.
    frame_doubts = frame_ruling.doubts if budget.met else ()
    return replace(
        budget,
        met=ruling.fits,
        application_met=frame_ruling.fits,
        doubts=tuple(dict.fromkeys([*frame_doubts, *budget.doubts])),
    )


def implausible_ms(members: Sequence[tuple[Profile, float]]) -> float:
    """The part of a round's time that comes from compiler estimates which contradict their layers' shapes.

    `members` are the round's networks, each with its calls in one round.
    """
    parts_ms = []
    for profile, calls in members:
        total = profile.highest_total
        if total and total.plausible_ms is not None:
            parts_ms.append((total.ms - total.plausible_ms) * calls)
    return sum(parts_ms)


def _has_floors(profile: Profile) -> bool:
    """Whether the layers have usable floors. If any layer beats its floor, the floors are not those of this board."""
    return any(layer.floor_cycles for layer in profile.layers) and not any(map(is_under_floor, profile.layers))


def _ms_above_floors(profile: Profile) -> float:
    """The ms that ideal layers would save. A layer whose floor is unknown could take no time at all."""
    if profile.origin.has_times:
        layers_ms = sum(layer.ms for layer in profile.layers)
    else:  # the layers have only floors, but the total may be the compiler's estimate from result.yaml
        layers_ms = profile.totals["layers"].ms
    floors_ms = 0.0
    if _has_floors(profile):
        floors_ms = profile.ms(sum((layer.floor_cycles or 0) * layer.calls_per_inference for layer in profile.layers))
    return max(0.0, layers_ms - floors_ms)
