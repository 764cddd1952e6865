"""Lower and upper bounds on the time of one network's whole call, with tracing off.

The C7x's times and a timed call each give bounds, and the tighter ones stand. So more evidence never loosens them.
"""

import math

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.hardware import clock_range
from tidlperf.analysis.reconcile import GAP_LIMIT
from tidlperf.profile.bounds import Bounds
from tidlperf.profile.doubts import Doubt, may_be_too_high
from tidlperf.profile.network import Profile, Total
from tidlperf.profile.types import UNTRACED_WALL_SOURCES, Call

# The least share of a call that the C7x's part is taken to be, when no node runs on Arm.
# In a public report of a fully offloaded model it was 78%.
LEAST_MEASURED_SHARE = 0.75
# The most that the first frame is taken to add to a mean: as if it took twice as long, among 20.
_FIRST_FRAME_SHARE = 0.05
# Doubts that leave open which tables make one inference. It holds at least one table, and at most all of them.
SORTING_DOUBTS: tuple[Doubt, ...] = ("guessed", "slipped", "parts-unsure", "name-guessed")


class CallBounds(Struct, frozen=True):
    """Bounds on a typical call. A frame that is 1 ms over the typical one moves each bound by its slope."""

    typical: Bounds
    low_slope: float = 1
    high_slope: float = 1


def call_bounds(profile: Profile) -> CallBounds:
    """Bounds on the network's typical call. The profile must have some total."""
    # The totals are in rising order: the layers, the network, then with copy-in. So the last is the most complete.
    totals_below_call = [total for total in profile.totals.values() if total.level != "call"]
    if not (profile.call and "call" in profile.totals):
        return _from_the_c7x(profile, totals_below_call[-1])
    from_call = _from_the_call(profile, profile.call, profile.totals["call"])
    if not (totals_below_call and profile.origin.measured):
        return CallBounds(from_call)
    traced = totals_below_call[-1]
    from_c7x = _from_the_c7x(profile, traced)
    # A frame's difference from the typical one comes from the trace. If that was counted in cycles, its time depends on
    # the clock, and so the clock's uncertainty sets the slopes and adds its doubts.
    low_slope, high_slope = clock_range(profile.clock) if traced.from_cycles else (1, 1)
    # Where only the layers were traced, the C7x's untimed work around them may grow with them.
    if traced.level == "layers" and from_call.doubts_on_high:
        high_slope /= 1 - GAP_LIMIT
    clock_bounds = on_any_clock(profile, traced)
    from_call = replace(
        from_call,
        doubts_on_low=from_call.doubts_on_low + clock_bounds.doubts_on_low,
        doubts_on_high=from_call.doubts_on_high + clock_bounds.doubts_on_high,
    )
    bounds = CallBounds(from_call, low_slope, high_slope)
    if from_c7x.typical.low > from_call.low:
        bounds = CallBounds(replace(from_call, low=from_c7x.typical.low), from_c7x.low_slope, high_slope)
    # The upper bound from the C7x only assumes how long the rest of the call takes. It is not used if the timed call
    # proves a longer time.
    if from_call.low <= from_c7x.typical.high < from_call.high:
        bounds = CallBounds(replace(bounds.typical, high=from_c7x.typical.high), bounds.low_slope, from_c7x.high_slope)
    return bounds


def on_any_clock(profile: Profile, total: Total) -> Bounds:
    """Bounds on the total over all the clocks that the board may have. They are equal unless the clock is assumed."""
    if not (total.from_cycles and profile.clock.source == "assumed"):
        return Bounds(total.ms, total.ms)
    fastest, slowest = clock_range(profile.clock)
    # `fastest` and `slowest` are factors on the time. The lower bound is in doubt only if a faster clock is possible.
    below: tuple[Doubt, ...] = ("clock-assumed",) if fastest < 1 else ()
    return Bounds(total.ms * fastest, total.ms * slowest, below, ("clock-assumed",))


def _from_the_c7x(profile: Profile, total: Total) -> CallBounds:
    """Bounds on the call from a `total` that covers only a part of it, such as the layers.

    The upper bound allows for the untimed rest of the call, by `LEAST_MEASURED_SHARE`.
    """
    measured = on_any_clock(profile, total)
    bounds = replace(
        measured, high=measured.high / LEAST_MEASURED_SHARE, doubts_on_high=(*measured.doubts_on_high, "call-untimed")
    )
    # Estimates that contradict their layers' shapes prove nothing, so the lower bound leaves them out.
    if total.plausible_ms is not None and total.plausible_ms < total.ms:
        bounds = replace(bounds, low=total.plausible_ms, doubts_on_low=("implausible-estimate",))
    if profile.nodes_on_arm is None and not profile.arm_nodes:  # nodes may run on Arm, for any length of time
        bounds = bounds.widened_by(["offload-unknown"])
    sorting_doubts = tuple(doubt for doubt in total.doubts if doubt in SORTING_DOUBTS)
    # Each bound is a multiple of the total, so it moves by that multiple when a frame is slower.
    low_slope = bounds.low / (total.ms or 1)
    high_slope = measured.high / (total.ms or 1) / LEAST_MEASURED_SHARE
    if sorting_doubts:
        # It is unsure which tables make one inference. The lower bound falls to one table, whatever the frame, and the
        # upper bound rises to all the tables that could belong to it.
        factor = _largest_factor(profile, sorting_doubts)
        fastest, _ = clock_range(profile.clock)
        least_ms = _one_table_ms(profile) * fastest
        bounds = Bounds(
            least_ms,
            bounds.high * factor,
            bounds.doubts_on_low + sorting_doubts,
            bounds.doubts_on_high + sorting_doubts,
        )
        low_slope = 0
        high_slope *= factor
    other_doubts = (doubt for doubt in total.doubts if doubt not in sorting_doubts)
    return CallBounds(bounds.widened_by(other_doubts), low_slope, high_slope)


def _largest_factor(profile: Profile, sorting_doubts: tuple[Doubt, ...]) -> float:
    """How many times longer the call could be if the tables were grouped into networks in another way."""
    if "slipped" in sorting_doubts or "parts-unsure" in sorting_doubts:  # whole tables, or rows, were lost
        return math.inf
    return profile.conditions.largest_factor or math.inf


def _one_table_ms(profile: Profile) -> float:
    """The time of the slowest subgraph's table, which some network takes however the tables are grouped.

    It is 0 where --subgraph picked the network or subgraph, since that table may then belong to another one.
    """
    if profile.conditions.chosen_by_name or profile.conditions.subgraph_chosen:
        return 0
    # A subgraph that runs in only some inferences counts in proportion. One that runs repeatedly counts once.
    return max(
        profile.ms(subgraph.total_cycles) * min(1, subgraph.runs_per_inference) for subgraph in profile.subgraphs
    )


def _from_the_call(profile: Profile, call: Call, total: Total) -> Bounds:
    """Bounds on the call from its own timing, which may hold the printing of tables or lack the copy-out."""
    wall_ms = call.wall_ms or total.ms
    printing_ms = profile.printing_ms
    if profile.call_is_from_result:
        bounds = _from_a_mean(profile, call, total)
    elif not _is_traced(profile, call):
        bounds = Bounds(total.ms, total.ms)
    elif call.without_copy_out and printing_ms is not None:
        # The call lacks its copy-out, which takes at most as long as the traced one with its printing.
        bounds = Bounds(wall_ms, wall_ms + printing_ms, doubts_on_high=("call-traced",))
    else:
        least_ms = _least_without_printing(profile, call, wall_ms)
        bounds = Bounds(least_ms, wall_ms, ("call-traced",), ("call-traced",))
    # With no figure for the missing copy-out, allow for it as for any untimed rest of a call.
    if call.without_copy_out and printing_ms is None:
        bounds = replace(bounds, high=wall_ms / LEAST_MEASURED_SHARE, doubts_on_high=("call-untimed",))
    return bounds.widened_by(total.doubts)


def _from_a_mean(profile: Profile, call: Call, total: Total) -> Bounds:
    """Bounds from the mean time of a call in result.yaml.

    That mean includes the slow first frame, so the typical call may be a little shorter.
    """
    bounds = Bounds(total.ms / (1 + _FIRST_FRAME_SHARE), total.ms, doubts_on_low=("call-mean",))
    traced = profile.totals.get("network") or profile.totals.get("layers")
    if not (traced and call.c7x_ms and profile.origin.measured):
        return bounds
    # The mean is from another run. If the C7x is surely slower in this one, the call may be longer by the difference.
    if traced.ms > call.c7x_ms and not may_be_too_high(traced.doubts):
        return replace(bounds, high=total.ms + traced.ms - call.c7x_ms, doubts_on_high=("call-mean",))
    return bounds


def _least_without_printing(profile: Profile, call: Call, wall_ms: float) -> float:
    """The least time that a traced call of `wall_ms` would take with tracing off. 0 where nothing bounds it."""
    if profile.printing_ms is not None:
        return max(0.0, wall_ms - profile.printing_ms)
    # The printing was not timed, so it may be everything but the layers and the nodes on Arm.
    arm_ms = call.part_ms("arm-nodes")
    if arm_ms and not profile.doubts:
        return min(wall_ms, arm_ms + on_any_clock(profile, profile.totals["layers"]).low)
    return 0.0


def _is_traced(profile: Profile, call: Call) -> bool:
    """Whether the call's time may hold the printing of tables."""
    if call.wall_source in UNTRACED_WALL_SOURCES or not (profile.subgraphs and profile.origin.measured):
        return False
    # A traced call has a plain "copy-out" part only if the Arm profile's copy-out was far shorter than the trace's.
    # That profile was then taken with tracing off.
    has_untraced_copy_out = profile.printing_ms is not None and call.part_ms("copy-out") is not None
    return not has_untraced_copy_out
