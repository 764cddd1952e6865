"""What the evidence proves of one network's whole call, with tracing off.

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
from tidlperf.profile.types import TIMED_APART, Call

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
    below = [total for total in profile.totals.values() if total.level != "call"]
    if not (profile.call and "call" in profile.totals):
        return _from_the_c7x(profile, below[-1])
    timed = _from_the_call(profile, profile.call, profile.totals["call"])
    if not (below and profile.origin.measured):
        return CallBounds(timed)
    traced = below[-1]
    on_c7x = _from_the_c7x(profile, traced)
    fastest, slowest = clock_range(profile.clock) if traced.from_cycles else (1, 1)  # factors on a time
    if traced.level == "layers" and timed.above:  # the C7x's time around the layers may grow with them
        slowest /= 1 - GAP_LIMIT
    by_the_clock = on_any_clock(profile, traced)  # the clock decides how far the frames are from the typical one
    timed = replace(timed, below=timed.below + by_the_clock.below, above=timed.above + by_the_clock.above)
    bounds = CallBounds(timed, fastest, slowest)
    if on_c7x.typical.low > timed.low:
        bounds = CallBounds(replace(timed, low=on_c7x.typical.low), on_c7x.low_slope, slowest)
    # The allowance for the rest of a call yields to a measurement that shows more.
    if timed.low <= on_c7x.typical.high < timed.high:
        bounds = CallBounds(replace(bounds.typical, high=on_c7x.typical.high), bounds.low_slope, on_c7x.high_slope)
    return bounds


def on_any_clock(profile: Profile, total: Total) -> Bounds:
    """Bounds on the total over all the clocks that the board may have. They are equal unless the clock is assumed."""
    if not (total.from_cycles and profile.clock.source == "assumed"):
        return Bounds(total.ms, total.ms)
    fastest, slowest = clock_range(profile.clock)
    below: tuple[Doubt, ...] = ("clock-assumed",) if fastest < 1 else ()
    return Bounds(total.ms * fastest, total.ms * slowest, below, ("clock-assumed",))


def _from_the_c7x(profile: Profile, total: Total) -> CallBounds:
    """Bounds on the call from a total below it, with an allowance for the rest of the call."""
    measured = on_any_clock(profile, total)
    bounds = replace(measured, high=measured.high / LEAST_MEASURED_SHARE, above=(*measured.above, "call-untimed"))
    if total.plausible_ms is not None and total.plausible_ms < total.ms:
        bounds = replace(bounds, low=total.plausible_ms, below=("implausible-estimate",))
    if profile.nodes_on_arm is None and not profile.arm_nodes:
        bounds = bounds.doubted(["offload-unknown"])
    sorting_doubts = tuple(doubt for doubt in total.doubts if doubt in SORTING_DOUBTS)
    low_slope = bounds.low / (total.ms or 1)
    high_slope = measured.high / (total.ms or 1) / LEAST_MEASURED_SHARE
    if sorting_doubts:
        factor = _largest_factor(profile, sorting_doubts)
        fastest, _ = clock_range(profile.clock)
        least_ms = _one_table_ms(profile) * fastest
        bounds = Bounds(least_ms, bounds.high * factor, bounds.below + sorting_doubts, bounds.above + sorting_doubts)
        low_slope = 0
        high_slope *= factor
    others = (doubt for doubt in total.doubts if doubt not in sorting_doubts)
    return CallBounds(bounds.doubted(others), low_slope, high_slope)


def _largest_factor(profile: Profile, sorting_doubts: tuple[Doubt, ...]) -> float:
    """How many times longer another sorting could make the call. Where tables or rows were lost, there is no limit."""
    if "slipped" in sorting_doubts or "parts-unsure" in sorting_doubts:
        return math.inf
    return profile.conditions.largest_factor or math.inf


def _one_table_ms(profile: Profile) -> float:
    """The time that some network takes however the tables are sorted. It is 0 for one that was picked by name."""
    if profile.conditions.chosen_by_name or profile.conditions.subgraph_chosen:
        return 0
    return max(profile.ms(subgraph.total_cycles) * min(1, subgraph.passes) for subgraph in profile.subgraphs)


def _from_the_call(profile: Profile, call: Call, total: Total) -> Bounds:
    """Bounds on the call from its own timing, which may hold the printing of tables or lack the copy-out."""
    wall_ms = call.wall_ms or total.ms
    printing_ms = profile.printing_ms
    if profile.call_is_from_result:
        bounds = _from_a_mean(profile, call, total)
    elif not _is_traced(profile, call):
        bounds = Bounds(total.ms, total.ms)
    elif call.without_copy_out and printing_ms is not None:
        bounds = Bounds(wall_ms, wall_ms + printing_ms, above=("call-traced",))
    else:
        least_ms = _least_without_printing(profile, call, wall_ms)
        bounds = Bounds(least_ms, wall_ms, ("call-traced",), ("call-traced",))
    if call.without_copy_out and printing_ms is None:
        bounds = replace(bounds, high=wall_ms / LEAST_MEASURED_SHARE, above=("call-untimed",))
    return bounds.doubted(total.doubts)


def _from_a_mean(profile: Profile, call: Call, total: Total) -> Bounds:
    """Bounds from the mean call in a result.yaml.

    The first frame can only have raised the mean. It is of another run, so a C7x that is slower now adds to it.
    """
    bounds = Bounds(total.ms / (1 + _FIRST_FRAME_SHARE), total.ms, below=("call-mean",))
    traced = profile.totals.get("network") or profile.totals.get("layers")
    if not (traced and call.c7x_ms and profile.origin.measured):
        return bounds
    if traced.ms > call.c7x_ms and not may_be_too_high(traced.doubts):
        return replace(bounds, high=total.ms + traced.ms - call.c7x_ms, above=("call-mean",))
    return bounds


def _least_without_printing(profile: Profile, call: Call, wall_ms: float) -> float:
    """The least that a traced call of `wall_ms` takes with tracing off. 0 where nothing bounds it.

    Printing lies in the copy-out. Where that was not timed, it may be all that the layers and Arm's nodes leave.
    """
    if profile.printing_ms is not None:
        return max(0.0, wall_ms - profile.printing_ms)
    arm_ms = call.ms_of("arm-nodes")
    if arm_ms and not profile.doubts:
        return min(wall_ms, arm_ms + on_any_clock(profile, profile.totals["layers"]).low)
    return 0.0


def _is_traced(profile: Profile, call: Call) -> bool:
    """Whether the call's time may hold the printing of tables."""
    if call.wall_source in TIMED_APART or not (profile.subgraphs and profile.origin.measured):
        return False
    # A profile whose copy-out is far shorter than the trace's was taken with tracing off.
    has_untraced_copy_out = profile.printing_ms is not None and call.ms_of("copy-out") is not None
    return not has_untraced_copy_out
