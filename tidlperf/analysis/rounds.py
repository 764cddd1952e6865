"""The time of each real round: all that ran from one call of the most frequent network to its next."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from tidlperf.analysis.call_bounds import SORTING_DOUBTS, CallBounds, call_bounds
from tidlperf.analysis.frames import NOTABLY_SLOWER
from tidlperf.profile.bounds import Bounds, summed
from tidlperf.profile.doubts import Doubt, may_be_too_high, may_be_too_low, with_effect
from tidlperf.profile.network import Profile, Total
from tidlperf.profile.result import MEDIAN, LateFrames, Lateness, Result, Round, RoundTimes, at_percentile
from tidlperf.profile.types import LayerKey, Subgraph, Timeline
from tidlperf.trace.types import Array

_FRAMES_NAMED, _LAYERS_NAMED = 5, 3
_LASTING = 3  # frames in a row at a new level make a step


def time_round(result: Result, of: Round, budget_ms: float | None = None) -> RoundTimes | None:
    """The times of a round and their bounds. None where its networks have no time at all."""
    members = [(profile, calls) for profile, calls in result.members(of) if profile.highest]
    if not members:
        return None
    bounds = {profile.number: call_bounds(profile) for profile, _ in members}
    typical_ms = sum(profile.highest.ms * calls for profile, calls in members if profile.highest)
    nothing = np.empty(0)
    unknown = RoundTimes(
        of=of,
        typical_ms=typical_ms,
        ms=nothing,
        numbers=nothing,
        layers_ms=nothing,
        queued_ms=nothing,
        bounds=_typical_bounds(members, bounds),
        low_ms=nothing,
        high_ms=nothing,
    )
    from_tables = _with_the_tables(unknown, members, bounds, budget_ms)
    if len(members) == 1 and len(members[0][0].untraced_calls_ms) > 1:
        return _with_the_calls(from_tables, members[0][0])
    return from_tables


def _with_the_calls(times: RoundTimes, profile: Profile) -> RoundTimes:
    """Calls that were timed one by one, with tracing off, are the frames. The tables are of other calls."""
    ms = np.array(profile.untraced_calls_ms)
    beyond_typical = ms - times.typical_ms
    layers_ms = profile.total_ms("layers") or 0
    if len(times.layers_ms):
        layers_ms = float(times.layers_ms.mean())
    return replace(
        times,
        ms=ms,
        numbers=np.arange(len(ms)) + 1,
        layers_ms=np.full(len(ms), layers_ms),
        queued_ms=np.zeros(len(ms)),
        low_ms=beyond_typical + times.bounds.low if times.bounds.low else np.zeros(len(ms)),
        high_ms=beyond_typical + times.bounds.high,
        lost=0,
        from_one_figure=False,
        from_the_calls=True,
        late=(),
    )


def _with_the_tables(
    unknown: RoundTimes,
    members: Sequence[tuple[Profile, float]],
    bounds: dict[int, CallBounds],
    budget_ms: float | None,
) -> RoundTimes:
    leader, _ = max(members, key=lambda member: member[1])
    anchor = next((subgraph for subgraph in leader.subgraphs if subgraph.calls_per_inference == 1), None)
    subgraphs = [(profile, calls, subgraph) for profile, calls in members for subgraph in profile.subgraphs]
    if not (anchor and anchor.timeline):
        return unknown
    each = [
        _Calls(
            profile,
            calls,
            subgraph,
            subgraph.timeline,
            anchor.timeline,
            leads=profile is leader,
            early=subgraph.index < anchor.index,
        )
        for profile, calls, subgraph in subgraphs
        if subgraph.timeline
    ]
    if len(each) < len(subgraphs):
        return unknown
    counted = ~np.any([calls.warm_up for calls in each], axis=0)
    lost = np.any([calls.lost for calls in each], axis=0)
    # A capture may begin or end in the middle of a round, which is then no part of it.
    new_run = np.diff(anchor.timeline.runs) != 0
    at_an_end = np.append(new_run, True) | np.insert(new_run, 0, True)
    ms = np.sum([calls.ms for calls in each], axis=0)
    if _is_unsure(members):
        low_ms = np.full(len(ms), unknown.bounds.low)
    else:
        low_ms = np.sum([calls.lower_bounds(bounds[calls.profile.number]) for calls in each], axis=0)
    high_ms = np.sum([calls.upper_bounds(bounds[calls.profile.number]) for calls in each], axis=0)
    # What is left of a round may be too long already, whatever the rest of it took.
    is_over = (low_ms > (budget_ms or np.inf)) & ~np.isin(np.arange(len(ms)), anchor.timeline.warm_up)
    whole = (counted & ~lost) | is_over
    late = is_over & ~lost & (ms > unknown.typical_ms * (1 + NOTABLY_SLOWER))
    return replace(
        unknown,
        ms=ms[whole],
        numbers=np.flatnonzero(whole) + 1,
        layers_ms=np.sum([calls.layers_ms for calls in each], axis=0)[whole],
        queued_ms=np.sum([calls.excess["waiting"].clip(0) for calls in each], axis=0)[whole],
        low_ms=low_ms[whole],
        high_ms=np.maximum(high_ms, low_ms)[whole],
        lost=int((counted & ~whole & ~at_an_end).sum()) + max(profile.conditions.tables_lost for profile, _ in members),
        from_one_figure=any(_timed_each_frame(profile) is not profile.highest for profile, _ in members),
        late=tuple(_late_frames(each, ms, late)),
    )


def _is_unsure(members: Sequence[tuple[Profile, float]]) -> bool:
    calls = [profile.call for profile, _ in members]
    if len(calls) > 1 and all(call and call.wall_source == "option" and not call.is_too_short for call in calls):
        return False  # a turn that the user timed takes that long, however its tables are sorted
    return any(doubt in SORTING_DOUBTS for profile, _ in members for doubt in profile.doubts)


def _typical_bounds(members: Sequence[tuple[Profile, float]], bounds: dict[int, CallBounds]) -> Bounds:
    each = [bounds[profile.number].typical.times(calls) for profile, calls in members]
    if _is_unsure(members):  # one network's tables may have been read as two, so their times cannot be added
        whole = summed(each)
        unsure = (doubt for profile, _ in members for doubt in profile.doubts if doubt in SORTING_DOUBTS)
        return replace(whole, low=max(part.low for part in each), below=(*whole.below, *unsure))
    return summed(each)


def bounds_at(result: Result, times: RoundTimes) -> Bounds:
    """Bounds on the round's whole calls, at the goal's percentile."""
    goal = result.goal
    members = result.members(times.of)
    on_frames: list[Doubt] = []
    if not times.from_the_calls:
        on_frames = [doubt for profile, _ in members for doubt in _frame_doubts(profile)]
    is_uneven = bool(with_effect(on_frames, "uneven"))
    has_frames = len(times.ms) > 0 and (goal.percentile != MEDIAN or is_uneven)
    bounds = times.bounds
    if has_frames and not may_be_too_high(on_frames):
        bounds = replace(bounds, low=at_percentile(np.append(times.low_ms, np.zeros(times.lost)), goal.percentile))
        if bounds.low < at_percentile(times.low_ms, goal.percentile):
            bounds = replace(bounds, below=(*bounds.below, "frames-lost"))
    if math.isinf(bounds.high):
        return bounds if times.at(goal) else bounds.doubted(["no-frames"])
    late_calls_ms = 0 if times.from_the_calls else _late_calls_ms(members, goal.percentile)
    with_late_calls = bounds.high + late_calls_ms
    # A call that was timed apart does not rest on a doubtful trace, and is then one figure.
    is_timed_apart = may_be_too_low(on_frames) and not set(on_frames) & set(bounds.above)
    if has_frames and not is_timed_apart:
        bounds = _with_the_slow_frames(bounds, times, goal.percentile, is_uneven=is_uneven)
    elif goal.percentile > MEDIAN:
        bounds = _from_one_figure(result, times, bounds)
    if with_late_calls > bounds.high:
        bounds = replace(bounds, high=with_late_calls, above=(*bounds.above, "calls-vary"))
    is_an_average = all("call" in profile.totals for profile, _ in members) and goal.percentile <= MEDIAN
    frames = len(times.ms) + times.lost
    if not frames:
        frames = min(profile.frames_used for profile, _ in members)
    if goal.percentile_named and frames < goal.frames_needed and not is_an_average:
        return bounds.doubted(["few-frames" if frames > 1 else "no-frames"])
    return bounds


def _late_calls_ms(members: Sequence[tuple[Profile, float]], percentile: float) -> float:
    """How far the timed calls at the percentile are over the typical ones. The tables may show none of that."""
    late_ms = 0.0
    for profile, calls in members:
        if profile.call and profile.call.each_ms and profile.call.wall_ms and percentile > MEDIAN:
            beyond_ms = at_percentile(np.array(profile.call.each_ms), percentile) - profile.call.wall_ms
            late_ms += max(0.0, beyond_ms) * max(1, calls)
    return late_ms


def _with_the_slow_frames(bounds: Bounds, times: RoundTimes, percentile: float, *, is_uneven: bool) -> Bounds:
    high = at_percentile(np.append(times.high_ms, np.full(times.lost, np.inf)), percentile)
    if high > at_percentile(times.high_ms, percentile):
        bounds = replace(bounds, above=(*bounds.above, "frames-lost"))
    # After a step, the last frames show what it takes now, however few they are.
    latest = float(times.high_ms[-_LASTING:].min())
    if is_uneven and latest > high:
        return replace(bounds, high=latest, above=(*bounds.above, "mixed"))
    return replace(bounds, high=high)


def _from_one_figure(result: Result, times: RoundTimes, bounds: Bounds) -> Bounds:
    """A timed call, or a lone table, stands for every frame unless a percentile was named."""
    members = result.members(times.of)
    is_all_there_is = all("call" in profile.totals or profile.frames_used <= 1 for profile, _ in members)
    if result.goal.percentile_named or not is_all_there_is:
        return bounds.doubted(["no-frames"])
    # A frame may hold a whole call of a network that runs only now and then.
    rare = ((profile, calls) for profile, calls in members if calls < 1)
    more_ms = sum(call_bounds(profile).typical.high * (1 - calls) for profile, calls in rare)
    if not more_ms:
        return bounds
    return replace(bounds, high=bounds.high + more_ms, above=(*bounds.above, "no-frames"))


def _timed_each_frame(profile: Profile) -> Total:
    """The highest level that the tables have figures of their own for."""
    timelines = [subgraph.timeline for subgraph in profile.subgraphs]
    if "parts" in profile.totals and all(timeline and timeline.process_us for timeline in timelines):
        return profile.totals["parts"]
    if "network" in profile.totals and all(timeline and timeline.network_cycles for timeline in timelines):
        return profile.totals["network"]
    return profile.totals["layers"]


def _frame_doubts(profile: Profile) -> tuple[Doubt, ...]:
    """A call that was timed apart takes its frames from the trace, and with them the trace's doubts."""
    below = _timed_each_frame(profile).doubts if profile.subgraphs else ()
    return tuple(doubt for doubt in below if doubt in profile.doubts)


class _Calls:
    """What one subgraph's calls add to each round. The `anchor` is called once in each.

    `share` is its network's calls in a typical round. It `leads` if that network is the anchor's, and is `early` if it
    also runs before the anchor.
    """

    def __init__(
        self,
        profile: Profile,
        share: float,
        subgraph: Subgraph,
        timeline: Timeline,
        anchor: Timeline,
        *,
        leads: bool,
        early: bool,
    ) -> None:
        self.profile = profile
        self.subgraph = subgraph
        self.leads = leads
        self._grown = timeline.grown
        self._count = len(anchor.places)
        rounds = np.searchsorted(anchor.places, timeline.places, "right")
        if not (leads and early):  # the table belongs to the anchor's last call, and not to its next
            rounds -= 1
        inside = (rounds >= 0) & (rounds < self._count)
        inside &= np.take(anchor.runs, rounds, mode="clip") == timeline.runs
        self._rounds = np.where(inside, rounds, self._count)  # an extra bin takes the tables of no round

        timed = _timed_each_frame(profile)
        ms_a_cycle = profile.ms(1)
        known = np.array(timeline.cycles) > 0
        warm_up = np.isin(np.arange(len(known)), timeline.warm_up)
        self.warm_up = self._added(warm_up) > 0
        self._rounds[warm_up] = self._count
        calls = self._added(np.ones(len(known)))
        in_layers = np.array(timeline.cycles, float) * subgraph.batch_rounds * ms_a_cycle
        usual_ms = subgraph.call_cycles * ms_a_cycle
        self.ms = self._added(in_layers)
        self.layers_ms = self._added(np.where(known, in_layers, usual_ms))
        self.excess: dict[Lateness, Array] = {"layers": self.layers_ms - calls * usual_ms}
        self.excess["waiting"] = np.zeros(self._count)
        if timed.level != "layers":
            if timed.level == "parts":
                on_c7x = np.array(timeline.process_us) / 1000
                usual_ms = subgraph.process_ms or 0
            else:
                on_c7x = np.array(timeline.network_cycles) * ms_a_cycle
                usual_ms = (subgraph.reconciliation.reference_cycles or 0) * ms_a_cycle
            self.ms = self._added(np.where(on_c7x > 0, on_c7x, in_layers))
            # A table that lost rows still has its call's time, but no longer shows what was a wait.
            beside_layers = self.ms - calls * usual_ms - self.excess["layers"]
            is_damaged = self._added(~known) > 0
            self.excess["waiting"] = np.where(is_damaged, 0, beside_layers)
            known = on_c7x > 0
        if timed.level == "parts":
            usual_copy_ms = subgraph.copy_in_ms or 0
            if timeline.copy_in_us:
                copy_ms = self._added(np.array(timeline.copy_in_us) / 1000)
            else:
                copy_ms = calls * usual_copy_ms
            self.excess["copy-in"] = copy_ms - calls * usual_copy_ms
            self.ms = self.ms + copy_ms
            usual_ms += usual_copy_ms
        self._inferences = np.zeros(self._count)  # only one subgraph of a network counts them
        if profile.highest and subgraph is min(profile.subgraphs, key=lambda part: abs(part.calls_per_inference - 1)):
            self._inferences = calls / subgraph.calls_per_inference
            rest_ms = (profile.highest.ms - timed.ms) / subgraph.calls_per_inference
            self.ms = self.ms + calls * rest_ms
            usual_ms += rest_ms
        self.excess["calls"] = (calls - share * subgraph.calls_per_inference) * usual_ms
        self.lost = self._added(~known) > 0
        if leads and subgraph.calls_per_inference == 1:  # every round must have exactly one of its calls
            self.lost |= calls != 1

    def _added(self, by_table: Array) -> Array:
        return np.bincount(self._rounds, by_table, self._count + 1)[: self._count]

    def lower_bounds(self, bounds: CallBounds) -> Array:
        if not bounds.typical.low:
            return np.zeros(self._count)
        return self._following(bounds.typical.low, bounds.low_slope)

    def upper_bounds(self, bounds: CallBounds) -> Array:
        if math.isinf(bounds.typical.high):
            return np.full(self._count, np.inf)
        return self._following(bounds.typical.high, bounds.high_slope)

    def _following(self, bound_ms: float, slope: float) -> Array:
        """A bound on the typical call, moved by each round's difference from the typical one."""
        typical_ms = self.profile.highest.ms if self.profile.highest else 0
        moved: Array = slope * self.ms + self._inferences * (bound_ms - slope * typical_ms)
        return moved

    def grown_in(self, rounds: Array) -> Counter[LayerKey]:
        """The extra cycles of its layers, in the rounds that are marked."""
        marked = np.append(rounds, False)[self._rounds]
        grown = Counter[LayerKey]()
        for table, layer, extra in self._grown:
            if marked[table]:
                grown[LayerKey(self.subgraph.index, layer)] += extra
        return grown


def _late_frames(each: Sequence[_Calls], ms: Array, late: Array) -> Iterator[LateFrames]:
    """Each frame goes to the cause that added most to it."""
    groups: dict[tuple[Lateness, int], list[_Calls]] = {}
    for calls in each:
        for cause in calls.excess:
            groups.setdefault((cause, calls.profile.number), []).append(calls)
    added = np.array([sum(calls.excess[cause] for calls in group) for (cause, _), group in groups.items()])
    for index, ((cause, network), group) in enumerate(groups.items()):
        frames = late & (added.argmax(axis=0) == index) & (added[index] > 0)
        if not frames.any():
            continue
        grown = Counter[LayerKey]()
        if cause == "layers":
            for calls in group:
                grown += calls.grown_in(frames)
        slowest = np.flatnonzero(frames)[np.argsort(-ms[frames])[:_FRAMES_NAMED]]
        labels = {layer.key: layer.label for layer in group[0].profile.layers}
        called = max(group, key=lambda calls: float(calls.excess["calls"][frames].sum()))
        yield LateFrames(
            cause=cause,
            network=network,
            count=int(frames.sum()),
            frames=tuple(sorted(int(n) + 1 for n in slowest)),
            most_ms=float(added[index][frames].max()),
            layers=tuple(labels[key] for key, _ in grown.most_common(_LAYERS_NAMED) if key in labels),
            subgraph=called.subgraph.name if cause == "calls" and called.leads else None,
        )
