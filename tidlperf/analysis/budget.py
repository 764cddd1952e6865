"""Whether a frame fits its budget, and whether faster layers alone could make it fit."""

from tidlperf.analysis.yardsticks import is_under_floor
from tidlperf.profile.doubts import against, gravest_first
from tidlperf.profile.network import Profile, narrowest
from tidlperf.profile.result import Budget, Result, Round
from tidlperf.socs import SOCS

_SLOWEST_MHZ = min(soc.mhz for soc in SOCS)
_WORST_LAST = (True, None, False)


def judge_budget(result: Result, budget_ms: float) -> Budget | None:
    """Networks in turns share it, and those of separate runs each have all of it. The worst verdict stands for all."""
    budgets = filter(None, (_judge_round(result, each, budget_ms) for each in result.rounds))
    return max(budgets, key=lambda budget: (_WORST_LAST.index(budget.met), budget.frame_ms), default=None)


def _judge_round(result: Result, judged: Round, budget_ms: float) -> Budget | None:
    members = result.members(judged)
    totals = [(profile.highest, calls) for profile, calls in members if profile.highest]
    if not totals:
        return None
    frame_ms = sum(total.ms * calls for total, calls in totals)
    counted_ms = sum(total.ms * calls for total, calls in totals if total.from_cycles)
    implausible_ms = sum(
        (total.ms - total.plausible_ms) * calls for total, calls in totals if total.plausible_ms is not None
    )
    fits = frame_ms <= budget_ms
    doubts = [doubt for total, _ in totals for doubt in total.doubts]
    at_slowest_clock = frame_ms + counted_ms * (result.clock.mhz / _SLOWEST_MHZ - 1)
    if fits and result.clock.source == "assumed" and at_slowest_clock > budget_ms:
        doubts.append("clock-assumed")
    if not fits and frame_ms - implausible_ms <= budget_ms:
        doubts.append("implausible-estimate")
    blocking = against("fit" if fits else "miss", gravest_first(doubts))
    by_floors = any(profile.latency is None for profile, _ in members)  # which can show only a miss
    met = None if blocking or (fits and by_floors) else fits
    whole = all(profile.subgraphs and profile.complete for profile, _ in members)
    best_ms = max(0.0, frame_ms - sum(_above_floors(profile) * calls for profile, calls in members)) if whole else None
    return Budget(
        budget_ms=budget_ms,
        frame_ms=frame_ms,
        basis=narrowest(total.basis for total, _ in totals),
        met=met,
        needed_ms=None if met is None else max(0.0, frame_ms - implausible_ms - budget_ms),
        best_ms=best_ms,
        reachable=None if best_ms is None else best_ms <= budget_ms,
        floors_known=any(_has_floors(profile) for profile, _ in members),
        networks=tuple(profile.number for profile, _ in members if profile.subgraphs),
        doubts=tuple(dict.fromkeys([*blocking, *gravest_first(doubts)])),
    )


def _has_floors(profile: Profile) -> bool:
    """Floors that a measured layer is under are not this board's."""
    return any(layer.floor_cycles for layer in profile.layers) and not any(map(is_under_floor, profile.layers))


def _above_floors(profile: Profile) -> float:
    """The ms that ideal layers would save. A layer whose floor is unknown could take no time at all."""
    floors = sum((layer.floor_cycles or 0) * layer.calls_per_inference for layer in profile.layers)
    in_layers = sum(layer.ms for layer in profile.layers) if profile.origin.has_times else profile.totals["layers"].ms
    return max(0.0, in_layers - (profile.ms(floors) if _has_floors(profile) else 0))
