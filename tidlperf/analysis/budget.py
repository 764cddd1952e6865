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

_WORST_LAST = (True, None, False)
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
    return replace(goal, percentile=int(percentile) if percentile.is_integer() else percentile, percentile_named=True)


def goal_for(result: Result, options: Options) -> Goal:
    return goal_of(options, result.goal, has_rates=any(profile.rate_hz for profile in result.profiles))


def judged(result: Result, goal: Goal) -> Result:
    """The result with its verdict, the worst of any round. Networks in turns share the budget, unless rated."""
    kept = tuple(item for item in result.warnings if item.code not in OF_A_BUDGET)
    if too_short := turn_too_short(result):
        kept = ordered([*kept, too_short])
    result = replace(result, goal=goal, budget=None, round_times=(), warnings=kept)
    if shared := share(result):
        profiles = tuple(replace(profile, core_use=shared.core_uses.get(profile.number)) for profile in result.profiles)
        result = replace(result, profiles=profiles, sharing=shared.sharing)
    if not (budget_ms := goal.budget_ms):
        return result
    rated = shared.times if shared else {}
    timed = with_turn_divided(result)
    unrated = (time_round(timed, each, budget_ms) for each in result.rounds if each.networks[0] not in rated)
    every = (*rated.values(), *filter(None, unrated))
    budget = None
    if every:
        budget = _judge_rounds(timed, every, budget_ms)
    elif result.application:
        budget = _judge_calls(result.application, goal, budget_ms)
    if budget and goal.fps and result.application:
        budget = _with_application(budget, result.application)
    warnings = [
        None if goal.fps else over_budget(result.application, budget_ms),
        frames_over(budget) if budget else None,
        _few_frames(every, goal),
    ]
    return replace(result, budget=budget, round_times=every, warnings=ordered([*kept, *filter(None, warnings)]))


def frames_over(budget: Budget) -> Notice | None:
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
    """Which frame the verdict is on. A typical one that holds a share of some network's call is no real frame."""
    if budget.percentile == MEDIAN:
        return " on average" if result.judged_round and min(result.judged_round.calls) < 1 else ""
    if budget.percentile_named or (budget.frames or 0) > 1:
        return f" {at_rank(budget.percentile)}"
    return ""


def deciding_bound(budget: Budget) -> str | None:
    """What the verdict rests on, where the time that was measured would not give it or overstates the miss."""
    measured_ms = budget.judged_ms or budget.frame_ms
    if budget.network_met and measured_ms > budget.budget_ms:
        return f"at most {millis(budget.at_most_ms)} ms with tracing off (inferred)"
    if budget.network_met is False and budget.basis != "estimate" and measured_ms > (budget.at_least_ms or 0) + 1e-6:
        return f"at least {millis(budget.at_least_ms)} ms"
    return None


def _few_frames(every: Sequence[RoundTimes], goal: Goal) -> Notice | None:
    fewest = min((len(times.ms) for times in every if len(times.ms)), default=0)
    if not 1 < fewest < goal.frames_needed:
        return None
    return notice(Warn.FEW_FRAMES, frames=fewest, needed=goal.frames_needed, percentile=goal.percentile)


def _judge_rounds(result: Result, every: Sequence[RoundTimes], budget_ms: float) -> Budget:
    alone = {times.of: bounds_at(result, times) for times in every}
    budgets = (_judge_round(result, times, _beside_the_others(result, times.of, alone), budget_ms) for times in every)
    budget = max(budgets, key=lambda budget: (_WORST_LAST.index(budget.met), budget.judged_ms or budget.frame_ms))
    known = [times for times in every if len(times.ms)]
    if not known:
        return budget
    over = sum(int((times.low_ms > budget_ms).sum()) for times in known)
    return replace(
        budget,
        frames=sum(len(times.ms) for times in known),
        frames_over=over if any(times.low_ms.any() for times in known) else None,
        frames_lost=sum(times.lost for times in known),
        worst_ms=max(float(times.ms.max()) for times in known),
        frames_from_one_figure=any(times.from_one_figure for times in known),
        late=tuple(sorted((late for times in known for late in times.late), key=lambda late: -late.most_ms)),
    )


def _beside_the_others(result: Result, of: Round, alone: dict[Round, Bounds]) -> Bounds:
    """Networks that were given together may run together, and then each may have to wait for the others."""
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

    def cores(each: Round) -> set[int]:
        return {core for profile, _ in result.members(each) for core in profile.cores}

    def has_rate(each: Round) -> bool:
        return result.profiles[each.networks[0]].core_use is not None

    for other in rounds:
        is_counted = other == of or (has_rate(of) and has_rate(other))
        if not is_counted and cores(of) & cores(other) and not _are_builds(result, of, other):
            yield other


def _are_builds(result: Result, first: Round, second: Round) -> bool:
    ours = [profile for profile, _ in result.members(first)]
    theirs = [profile for profile, _ in result.members(second)]
    if len(ours) != len(theirs):
        return False
    return all(any(are_builds_of_one_model(profile, other) for other in theirs) for profile in ours)


def _judge_round(result: Result, times: RoundTimes, bounds: Bounds, budget_ms: float) -> Budget:
    members = result.members(times.of)
    goal = result.goal
    totals = [(profile.highest, calls) for profile, calls in members if profile.highest]
    frame_ms = sum(total.ms * calls for total, calls in totals)
    judged_ms = times.at(goal)
    measured_ms = judged_ms or frame_ms
    if measured_ms / LEAST_MEASURED_SHARE <= budget_ms:  # the allowance for the rest of the call is not what decides
        others = tuple(doubt for doubt in bounds.above if doubt != "call-untimed")
        bounds = replace(bounds, above=others or bounds.above)
    of_calls = bounds.held_to(budget_ms, measured_ms)
    every_core = result.sharing.cores if result.sharing else ()
    cores = [core for core in every_core if times.of.networks[0] in core.networks]
    ruling = all_fit([of_calls, *(Ruling(core.fits, core.doubts) for core in cores)])
    on_totals = gravest_first(doubt for total, _ in totals for doubt in total.doubts)
    whole = all(profile.subgraphs and profile.complete for profile, _ in members)
    best_ms = None
    if whole:
        best_ms = max(0.0, frame_ms - sum(_above_floors(profile) * calls for profile, calls in members))
    return replace(
        _budget(goal, budget_ms, frame_ms, bounds, ruling),
        network_met=of_calls.fits,
        judged_ms=judged_ms,
        wait_ms=times.wait_ms,
        basis=narrowest(total.basis for total, _ in totals),
        best_ms=best_ms,
        reachable=None if best_ms is None else best_ms <= budget_ms,
        floors_known=any(_has_floors(profile) for profile, _ in members),
        networks=tuple(profile.number for profile, _ in members if profile.subgraphs),
        doubts=tuple(dict.fromkeys([*ruling.doubts, *on_totals])),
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
    """A frame rate is the application's, so its frame must fit too."""
    if application.frame_ms:
        of_frame = frame_bounds(application).held_to(budget.budget_ms, application.frame_ms)
    elif application.frame_is_open:
        of_frame = Ruling(None, ("frame-unknown",))
    else:
        return budget
    ruling = all_fit([Ruling(budget.met, budget.doubts), of_frame])
    frame_doubts = of_frame.doubts if budget.met else ()
    return replace(
        budget,
        met=ruling.fits,
        application_met=of_frame.fits,
        doubts=tuple(dict.fromkeys([*frame_doubts, *budget.doubts])),
    )


def implausible_ms(members: Sequence[tuple[Profile, float]]) -> float:
    totals = ((profile.highest, calls) for profile, calls in members)
    return sum(
        (total.ms - total.plausible_ms) * calls for total, calls in totals if total and total.plausible_ms is not None
    )


def _has_floors(profile: Profile) -> bool:
    """Floors that a measured layer is under are not this board's."""
    return any(layer.floor_cycles for layer in profile.layers) and not any(map(is_under_floor, profile.layers))


def _above_floors(profile: Profile) -> float:
    """The ms that ideal layers would save. A layer whose floor is unknown could take no time at all."""
    floors = sum((layer.floor_cycles or 0) * layer.calls_per_inference for layer in profile.layers)
    in_layers = sum(layer.ms for layer in profile.layers) if profile.origin.has_times else profile.totals["layers"].ms
    return max(0.0, in_layers - (profile.ms(floors) if _has_floors(profile) else 0))
