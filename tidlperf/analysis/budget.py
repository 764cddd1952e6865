"""Whether the frames fit their budget, and whether faster layers alone could make them fit."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.application import over_budget
from tidlperf.analysis.hardware import slowdown_if_assumed
from tidlperf.analysis.options import Options
from tidlperf.analysis.rounds import frame_doubts, time_round
from tidlperf.analysis.sharing import share
from tidlperf.analysis.yardsticks import is_under_floor
from tidlperf.errors import usage
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.doubts import Doubt, against, concluded
from tidlperf.profile.network import Profile, narrowest
from tidlperf.profile.result import MEDIAN, Budget, Goal, Result, RoundTimes, nearest_rank
from tidlperf.units import at_rank

_WORST_LAST = (True, None, False)
_FRAMES_FOR_THE_WORST = 100
OF_A_BUDGET = (Warn.FRAMES_OVER_BUDGET.value.code, Warn.FEW_FRAMES.value.code, Warn.APPLICATION_OVER_BUDGET.value.code)


def goal_of(options: Options, result: Result | None = None) -> Goal:
    """What is not given stays as the result has it."""
    options.check()
    earlier = result.goal if result else Goal()
    percentile = float(options.percentile or earlier.percentile)
    goal = Goal(
        float(options.budget_ms) if options.budget_ms else earlier.budget_ms,
        int(percentile) if percentile % 1 == 0 else percentile,
    )
    if options.percentile and not (goal.budget_ms or (result and any(profile.rate_hz for profile in result.profiles))):
        raise usage("{--percentile} needs {--budget-ms}.")
    return goal


def judged(result: Result, goal: Goal) -> Result:
    """Networks in turns share the budget, unless they have rates. Any other has all of it. The worst verdict stands."""
    kept = tuple(item for item in result.warnings if item.code not in OF_A_BUDGET)
    result = replace(result, goal=goal, budget=None, round_times=(), warnings=kept)
    if shared := share(result):
        profiles = tuple(replace(profile, tenancy=shared.tenancies.get(profile.number)) for profile in result.profiles)
        result = replace(result, profiles=profiles, sharing=shared.sharing)
    if not (budget_ms := goal.budget_ms):
        return result
    kept = ordered([*kept, *filter(None, [over_budget(result.application, budget_ms)])])
    result = replace(result, warnings=kept)
    rated, doubts = (shared.times, shared.doubts) if shared else ({}, {})
    unrated = (time_round(result, each, budget_ms) for each in result.rounds if each.networks[0] not in rated)
    if not (every := (*rated.values(), *filter(None, unrated))):
        return result
    budgets = (_judge_round(result, times, budget_ms, doubts.get(times.of.networks[0], ())) for times in every)
    budget = max(budgets, key=lambda budget: (_WORST_LAST.index(budget.met), budget.judged_ms or budget.frame_ms))
    if known := [times for times in every if len(times.ms)]:
        budget = replace(
            budget,
            frames=sum(len(times.ms) for times in known),
            frames_over=sum(int((times.ms > budget_ms).sum()) for times in known),
            frames_lost=sum(times.lost for times in known),
            worst_ms=max(float(times.ms.max()) for times in known),
            frames_from_one_figure=any(times.from_one_figure for times in known),
            late=tuple(sorted((late for times in known for late in times.late), key=lambda late: -late.most_ms)),
        )
    warnings = filter(None, (frames_over(budget), _few_frames(known, goal.percentile)))
    return replace(result, budget=budget, round_times=every, warnings=ordered([*kept, *warnings]))


def frames_over(budget: Budget) -> Notice | None:
    """Nothing where a doubt leaves it open that they are."""
    if not budget.frames_over or against("miss", set(budget.doubts) - {"no-frames", "frames-lost", "clock-assumed"}):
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
    if budget.percentile != MEDIAN:
        return f" {at_rank(budget.percentile)}"
    return " on average" if result.judged_round and min(result.judged_round.calls) < 1 else ""


def _few_frames(known: Sequence[RoundTimes], percentile: float) -> Notice | None:
    """With fewer, the percentile is only the worst of them."""
    needed = _FRAMES_FOR_THE_WORST if percentile == 100 else math.ceil(round(100 / (100 - percentile), 6))
    fewest = min((len(times.ms) for times in known), default=0)
    if percentile == MEDIAN or not 1 < fewest < needed:
        return None
    return notice(Warn.FEW_FRAMES, frames=fewest, needed=needed, percentile=percentile)


def _judge_round(result: Result, times: RoundTimes, budget_ms: float, on_its_wait: Sequence[Doubt]) -> Budget:
    members, percentile = result.members(times.of), result.goal.percentile
    totals = [(profile.highest, calls) for profile, calls in members if profile.highest]
    frame_ms = sum(total.ms * calls for total, calls in totals)
    judged_ms = None if "no-frames" in on_its_wait else times.at(percentile)
    ms = judged_ms or frame_ms
    counted_ms = (
        ms / frame_ms * sum(total.ms * calls for total, calls in totals if total.from_cycles) if frame_ms else 0
    )
    disowned_ms = implausible_ms(members)
    doubts = [*(doubt for total, _ in totals for doubt in total.doubts), *on_its_wait]
    if percentile != MEDIAN:
        doubts += [doubt for profile, _ in members for doubt in frame_doubts(profile)]
        doubts += ["no-frames"] if judged_ms is None else ["frames-lost"] * _rests_on_lost(times, budget_ms, percentile)
    if ms <= budget_ms < ms + counted_ms * slowdown_if_assumed(result.clock):
        doubts.append("clock-assumed")
    if ms > budget_ms >= ms - disowned_ms:
        doubts.append("implausible-estimate")
    cores = [core for core in (result.sharing.cores if result.sharing else ()) if times.of.networks[0] in core.networks]
    doubts += [doubt for core in cores for doubt in core.doubts]
    met, doubts = concluded(ms <= budget_ms and all(core.load < 1 for core in cores), doubts)
    if met and any(profile.latency is None for profile, _ in members):  # floors can show only a miss
        met = None
    whole = all(profile.subgraphs and profile.complete for profile, _ in members)
    best_ms = max(0.0, frame_ms - sum(_above_floors(profile) * calls for profile, calls in members)) if whole else None
    return Budget(
        budget_ms=budget_ms,
        frame_ms=frame_ms,
        percentile=percentile,
        judged_ms=judged_ms,
        wait_ms=times.wait_ms,
        basis=narrowest(total.basis for total, _ in totals),
        met=met,
        needed_ms=None if met is None else max(0.0, ms - disowned_ms - budget_ms),
        best_ms=best_ms,
        reachable=None if best_ms is None else best_ms <= budget_ms,
        floors_known=any(_has_floors(profile) for profile, _ in members),
        networks=tuple(profile.number for profile, _ in members if profile.subgraphs),
        doubts=tuple(doubts),
    )


def implausible_ms(members: Sequence[tuple[Profile, float]]) -> float:
    totals = ((profile.highest, calls) for profile, calls in members)
    return sum(
        (total.ms - total.plausible_ms) * calls for total, calls in totals if total and total.plausible_ms is not None
    )


def _rests_on_lost(times: RoundTimes, budget_ms: float, percentile: float) -> bool:
    """Whether the verdict would differ, had the lost frames all been late or all been in time."""
    over, count = int((times.ms > budget_ms).sum()), len(times.ms) + times.lost
    return over <= count - nearest_rank(count, percentile) < over + times.lost


def _has_floors(profile: Profile) -> bool:
    """Floors that a measured layer is under are not this board's."""
    return any(layer.floor_cycles for layer in profile.layers) and not any(map(is_under_floor, profile.layers))


def _above_floors(profile: Profile) -> float:
    """The ms that ideal layers would save. A layer whose floor is unknown could take no time at all."""
    floors = sum((layer.floor_cycles or 0) * layer.calls_per_inference for layer in profile.layers)
    in_layers = sum(layer.ms for layer in profile.layers) if profile.origin.has_times else profile.totals["layers"].ms
    return max(0.0, in_layers - (profile.ms(floors) if _has_floors(profile) else 0))
