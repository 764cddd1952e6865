"""The time of each real round: all that ran from one call of the most frequent network to its next.

To users, a round is a frame. Its `members` are its networks, each with its calls in a typical round.
The levels of time, each holding the one before, are "layers", "network" (all the C7x's time),
"parts" (with the copy-in) and "call".
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from tidlperf.analysis.call_bounds import SORTING_DOUBTS, CallBounds, call_bounds
from tidlperf.analysis.frames import NOTABLY_SLOWER
from tidlperf.profile.bounds import Bounds, sum_bounds
from tidlperf.profile.doubts import Doubt, may_be_too_high, may_be_too_low, with_effect
from tidlperf.profile.network import Profile, TimeLevel, Total
from tidlperf.profile.result import MEDIAN, LateFrameCause, LateFrames, Result, Round, RoundTimes, at_percentile
from tidlperf.profile.types import LayerKey, Subgraph, Timeline
from tidlperf.trace.types import Array

_FRAMES_NAMED, _LAYERS_NAMED = 5, 3
_LASTING = 3  # so many frames in a row at a new time show a lasting change


def time_round(result: Result, of: Round, budget_ms: float | None = None) -> RoundTimes | None:
    """The typical time of the round `of`, the time of each of its frames, and bounds on both. None if it has no time.

    `budget_ms` decides which frames count as late.
    """
    members = [(profile, calls) for profile, calls in result.profiles_with_calls(of) if profile.highest_total]
    if not members:
        return None
    bounds = {profile.number: call_bounds(profile) for profile, _ in members}
    typical_ms = sum(profile.highest_total.ms * calls for profile, calls in members if profile.highest_total)
    no_frames = np.empty(0)
    without_frames = RoundTimes(
        round=of,
        typical_ms=typical_ms,
        ms=no_frames,
        frame_numbers=no_frames,
        layers_ms=no_frames,
        queued_ms=no_frames,
        bounds=_typical_bounds(members, bounds),
        low_ms=no_frames,
        high_ms=no_frames,
    )
    from_tables = _with_the_tables(without_frames, members, bounds, budget_ms)
    # A lone network's calls that were timed with tracing off are better frames than its tables.
    first_profile, _ = members[0]
    if len(members) == 1 and len(first_profile.untraced_calls_ms) > 1:
        return _with_the_calls(from_tables, first_profile)
    return from_tables


def _with_the_calls(times: RoundTimes, profile: Profile) -> RoundTimes:
    """The times, with one frame for each call that was timed with tracing off.

    The tables are from other calls. So every frame gets their mean time for the layers, and no late frame gets a cause.
    """
    ms = np.array(profile.untraced_calls_ms)
    beyond_typical = ms - times.typical_ms
    layers_ms = profile.total_ms("layers") or 0
    if len(times.layers_ms):
        layers_ms = float(times.layers_ms.mean())
    return replace(
        times,
        ms=ms,
        frame_numbers=np.arange(len(ms)) + 1,
        layers_ms=np.full(len(ms), layers_ms),
        queued_ms=np.zeros(len(ms)),
        # Each frame's bounds are the typical call's, shifted by its difference. A lower bound of 0 means that none is
        # known.
        low_ms=beyond_typical + times.bounds.low if times.bounds.low else np.zeros(len(ms)),
        high_ms=beyond_typical + times.bounds.high,
        frames_lost=0,
        from_one_figure=False,
        is_timed_by_caller=True,
        late=(),
    )


def _with_the_tables(
    without_frames: RoundTimes,
    members: Sequence[tuple[Profile, float]],
    bounds: dict[int, CallBounds],
    budget_ms: float | None,
) -> RoundTimes:
    """The times, with a frame for each round that the tables show. Unchanged where they show none.

    The rounds are counted by the anchor: a subgraph that the most frequent network calls once in each inference.
    """
    most_frequent, _ = max(members, key=lambda member: member[1])
    anchor = next((subgraph for subgraph in most_frequent.subgraphs if subgraph.calls_per_inference == 1), None)
    if not (anchor and anchor.timeline):
        return without_frames
    subgraph_calls = _calls_in_each_round(members, most_frequent, anchor.index, anchor.timeline)
    if not subgraph_calls:
        return without_frames
    # From here on, each array has one entry a round.
    after_warm_up = ~np.any([calls.warm_up for calls in subgraph_calls], axis=0)
    lost = np.any([calls.lost for calls in subgraph_calls], axis=0)
    ms = np.sum([calls.ms for calls in subgraph_calls], axis=0)
    if _is_sorting_unsure(members):  # the tables may not all belong to the round, so their sum is no lower bound
        low_ms = np.full(len(ms), without_frames.bounds.low)
    else:
        low_ms = np.sum([calls.lower_bounds(bounds[calls.profile.number]) for calls in subgraph_calls], axis=0)
    high_ms = np.sum([calls.upper_bounds(bounds[calls.profile.number]) for calls in subgraph_calls], axis=0)
    # Rounds with a lost table or a warm-up table are left out, unless the rest of the round is over the budget already.
    # The anchor's own warm-up is always left out.
    anchor_warms_up = np.isin(np.arange(len(ms)), anchor.timeline.warm_up)
    is_surely_over_budget = (low_ms > (budget_ms or np.inf)) & ~anchor_warms_up
    kept = (after_warm_up & ~lost) | is_surely_over_budget
    late = is_surely_over_budget & ~lost & (ms > without_frames.typical_ms * (1 + NOTABLY_SLOWER))
    # A capture may begin or end in the middle of a round. Such a round is incomplete, but does not count as damaged.
    damaged_rounds = int((after_warm_up & ~kept & ~_starts_or_ends_a_run(anchor.timeline)).sum())
    return replace(
        without_frames,
        ms=ms[kept],
        frame_numbers=np.flatnonzero(kept) + 1,
        layers_ms=np.sum([calls.layers_ms for calls in subgraph_calls], axis=0)[kept],
        queued_ms=np.sum([calls.excess["waiting"].clip(0) for calls in subgraph_calls], axis=0)[kept],
        low_ms=low_ms[kept],
        high_ms=np.maximum(high_ms, low_ms)[kept],
        frames_lost=damaged_rounds + max(profile.conditions.tables_lost for profile, _ in members),
        from_one_figure=any(_highest_timed_by_tables(profile) is not profile.highest_total for profile, _ in members),
        late=tuple(_late_frames(subgraph_calls, ms, late)),
    )


def _starts_or_ends_a_run(timeline: Timeline) -> Array:
    """For each of the timeline's calls, whether it is the first or the last of its run."""
    run_changes = np.diff(timeline.runs) != 0
    starts_a_run: Array = np.insert(run_changes, 0, True)
    ends_a_run: Array = np.append(run_changes, True)
    return starts_a_run | ends_a_run


def _is_sorting_unsure(members: Sequence[tuple[Profile, float]]) -> bool:
    """Whether the round's time depends on a guess about which tables belong to which network."""
    calls = [profile.call for profile, _ in members]
    timed_by_user = all(call and call.wall_source == "option" and not call.is_too_short for call in calls)
    if len(calls) > 1 and timed_by_user:
        return False  # a turn that the user timed takes that long, however its tables are sorted
    return any(doubt in SORTING_DOUBTS for profile, _ in members for doubt in profile.doubts)


def _typical_bounds(members: Sequence[tuple[Profile, float]], bounds: dict[int, CallBounds]) -> Bounds:
    """Bounds on a typical round's whole calls. `bounds` are those on one call, by network."""
    parts = [bounds[profile.number].typical.scaled_by(calls) for profile, calls in members]
    # One network's tables may have been read as two networks. Then only the slowest of them is a sure lower bound.
    if _is_sorting_unsure(members):
        whole = sum_bounds(parts)
        sorting_doubts = (doubt for profile, _ in members for doubt in profile.doubts if doubt in SORTING_DOUBTS)
        return replace(
            whole, low=max(part.low for part in parts), doubts_on_low=(*whole.doubts_on_low, *sorting_doubts)
        )
    return sum_bounds(parts)


def bounds_at(result: Result, times: RoundTimes) -> Bounds:
    """Bounds on the round's whole calls, at the goal's percentile.

    They start as the bounds on the typical round, and are replaced by those of the single frames where these are
    usable.
    """
    goal = result.goal
    members = result.profiles_with_calls(times.round)
    frame_doubts: list[Doubt] = []
    if not times.is_timed_by_caller:
        frame_doubts = [doubt for profile, _ in members for doubt in _frame_doubts(profile)]
    # "Uneven" frames differ too much for any one to be typical, so even the median is then taken from the frames.
    is_uneven = bool(with_effect(frame_doubts, "uneven"))
    judge_by_frames = len(times.ms) > 0 and (goal.percentile != MEDIAN or is_uneven)
    bounds = times.bounds

    # The lower bound.
    if judge_by_frames and not may_be_too_high(frame_doubts):
        with_lost_frames = np.append(times.low_ms, np.zeros(times.frames_lost))  # a lost frame may have taken no time
        bounds = replace(bounds, low=at_percentile(with_lost_frames, goal.percentile))
        if bounds.low < at_percentile(times.low_ms, goal.percentile):
            bounds = replace(bounds, doubts_on_low=(*bounds.doubts_on_low, "frames-lost"))

    # The upper bound. If there is none, only add the doubt that the frames are too few to give the percentile.
    if math.isinf(bounds.high):
        return bounds if times.ms_at_percentile(goal) else bounds.widened_by(["no-frames"])
    late_calls_ms = 0 if times.is_timed_by_caller else _late_calls_ms(members, goal.percentile)
    high_with_late_calls = bounds.high + late_calls_ms
    # The tables' times may be too low, yet the upper bound has none of their doubts. So it comes from a call that was
    # timed apart from the trace, and only that one figure can be used.
    is_timed_apart = may_be_too_low(frame_doubts) and not set(frame_doubts) & set(bounds.doubts_on_high)
    if judge_by_frames and not is_timed_apart:
        bounds = _with_the_slow_frames(bounds, times, goal.percentile, is_uneven=is_uneven)
    elif goal.percentile > MEDIAN:
        bounds = _from_one_figure(result, times, bounds)
    if high_with_late_calls > bounds.high:
        bounds = replace(bounds, high=high_with_late_calls, doubts_on_high=(*bounds.doubts_on_high, "calls-vary"))
    return _doubted_if_too_few(bounds, result, times)


def _doubted_if_too_few(bounds: Bounds, result: Result, times: RoundTimes) -> Bounds:
    """The bounds, without the upper one where the user named a percentile that so few frames cannot show."""
    goal = result.goal
    members = result.profiles_with_calls(times.round)
    # A timed call is a typical time already, so it needs no frames to show the median or a lower percentile.
    timed_call_suffices = all("call" in profile.totals for profile, _ in members) and goal.percentile <= MEDIAN
    frames = len(times.ms) + times.frames_lost
    if not frames:
        frames = min(profile.frames_used for profile, _ in members)
    if goal.percentile_named and frames < goal.frames_needed and not timed_call_suffices:
        return bounds.widened_by(["few-frames" if frames > 1 else "no-frames"])
    return bounds


def _late_calls_ms(members: Sequence[tuple[Profile, float]], percentile: float) -> float:
    """How much longer the timed calls take at the percentile than typically. The tables may show none of that delay."""
    late_ms = 0.0
    for profile, calls in members:
        if profile.call and profile.call.each_ms and profile.call.wall_ms and percentile > MEDIAN:
            beyond_ms = at_percentile(np.array(profile.call.each_ms), percentile) - profile.call.wall_ms
            # A network that runs in only some rounds still adds its whole delay to those.
            late_ms += max(0.0, beyond_ms) * max(1, calls)
    return late_ms


def _with_the_slow_frames(bounds: Bounds, times: RoundTimes, percentile: float, *, is_uneven: bool) -> Bounds:
    """The bounds, with the upper one taken from the frames at the percentile."""
    # A lost frame may have taken any time.
    with_lost_frames = np.append(times.high_ms, np.full(times.frames_lost, np.inf))
    high = at_percentile(with_lost_frames, percentile)
    if high > at_percentile(times.high_ms, percentile):
        bounds = replace(bounds, doubts_on_high=(*bounds.doubts_on_high, "frames-lost"))
    # After a lasting slowdown, the last frames show the current time, even if they are too few to reach the percentile.
    last_frames_ms = float(times.high_ms[-_LASTING:].min())
    if is_uneven and last_frames_ms > high:
        return replace(bounds, high=last_frames_ms, doubts_on_high=(*bounds.doubts_on_high, "mixed"))
    return replace(bounds, high=high)


def _from_one_figure(result: Result, times: RoundTimes, bounds: Bounds) -> Bounds:
    """The bounds at a percentile above the median, where only a typical time is known and not each frame's.

    A timed call, or a lone table, stands for every frame unless the user named the percentile. Otherwise there is no
    upper bound.
    """
    members = result.profiles_with_calls(times.round)
    has_only_one_figure = all("call" in profile.totals or profile.frames_used <= 1 for profile, _ in members)
    if result.goal.percentile_named or not has_only_one_figure:
        return bounds.widened_by(["no-frames"])
    # The typical round has only a fraction of a call of a network that runs now and then. A real frame may have all of
    # it.
    occasional = ((profile, calls) for profile, calls in members if calls < 1)
    more_ms = sum(call_bounds(profile).typical.high * (1 - calls) for profile, calls in occasional)
    if not more_ms:
        return bounds
    return replace(bounds, high=bounds.high + more_ms, doubts_on_high=(*bounds.doubts_on_high, "no-frames"))


def _highest_timed_by_tables(profile: Profile) -> Total:
    """The network's most complete total for which the log has a figure with each table, and not only a mean."""
    timelines = [subgraph.timeline for subgraph in profile.subgraphs]
    if "parts" in profile.totals and all(timeline and timeline.process_us for timeline in timelines):
        return profile.totals["parts"]
    if "network" in profile.totals and all(timeline and timeline.network_cycles for timeline in timelines):
        return profile.totals["network"]
    return profile.totals["layers"]


def _frame_doubts(profile: Profile) -> tuple[Doubt, ...]:
    """The doubts that apply to the frames' times from the tables.

    They apply even where the typical call was timed separately, since the frames' variation still comes from the
    tables.
    """
    if not profile.subgraphs:
        return ()
    return tuple(doubt for doubt in _highest_timed_by_tables(profile).doubts if doubt in profile.doubts)


class _SubgraphCalls:
    """What one subgraph's calls add to each round. `anchor` is the timeline of a subgraph that is called once in each.

    Its arrays have one entry a round. `ms` is the calls' time, and `excess` is what each cause added to the usual time.
    `warm_up` and `lost` mark the rounds with a table of the warm-up, and those with a call of unknown time.
    """

    def __init__(
        self,
        profile: Profile,
        network_calls_per_round: float,
        subgraph: Subgraph,
        timeline: Timeline,
        anchor: Timeline,
        *,
        in_anchors_network: bool,
        precedes_anchor: bool,
    ) -> None:
        self.profile = profile
        self.subgraph = subgraph
        self.in_anchors_network = in_anchors_network
        self._grown = timeline.grown
        self._count = len(anchor.places)  # of rounds

        # Find each table's round from its place in the log. It belongs to the anchor's last call before it, unless its
        # subgraph runs ahead of the anchor in the same inference: then it belongs to the anchor's next call.
        rounds = np.searchsorted(anchor.places, timeline.places, "right")
        if not (in_anchors_network and precedes_anchor):
            rounds -= 1
        has_a_round = (rounds >= 0) & (rounds < self._count)
        has_a_round &= np.take(anchor.runs, rounds, mode="clip") == timeline.runs  # a round never spans two runs
        self._rounds = np.where(has_a_round, rounds, self._count)  # by table; an extra bin takes the tables of no round
        is_warm_up = np.isin(np.arange(len(timeline.cycles)), timeline.warm_up)
        self.warm_up = self._sum_by_round(is_warm_up) > 0
        self._rounds[is_warm_up] = self._count
        self._calls = self._sum_by_round(np.ones(len(timeline.cycles)))

        # `ms` and `_usual_ms` start as the layers' times, and each step below raises them by one level of time.
        has_rows = np.array(timeline.cycles) > 0
        tables_ms = np.array(timeline.cycles, float) * subgraph.batch_rounds * profile.ms(1)
        self._usual_ms = subgraph.call_cycles * profile.ms(1)  # of one call
        self.ms = self._sum_by_round(tables_ms)
        self.layers_ms = self._sum_by_round(np.where(has_rows, tables_ms, self._usual_ms))
        self.lost = self._sum_by_round(~has_rows) > 0
        self.excess: dict[LateFrameCause, Array] = {
            "layers": self.layers_ms - self._calls * self._usual_ms,
            "waiting": np.zeros(self._count),
        }
        timed = _highest_timed_by_tables(profile)
        if timed.level != "layers":
            self._add_time_around_layers(timeline, tables_ms, timed.level)
        if timed.level == "parts":
            self._add_copy_in(timeline)
        self._inferences = np.zeros(self._count)
        self._add_rest_of_latency(timed)

        # The time that a round gains from having more calls of this subgraph than the typical round.
        self.excess["calls"] = (self._calls - network_calls_per_round * subgraph.calls_per_inference) * self._usual_ms
        if in_anchors_network and subgraph.calls_per_inference == 1:  # every round must have exactly one of its calls
            self.lost |= self._calls != 1

    def _add_time_around_layers(self, timeline: Timeline, tables_ms: Array, level: TimeLevel) -> None:
        """Replaces each call's time for the layers, `tables_ms`, with its whole time on the C7x, where that is known.

        Any extra time outside the layers is counted as waiting.
        """
        if level == "parts":
            on_c7x_ms = np.array(timeline.process_us) / 1000
            self._usual_ms = self.subgraph.process_ms or 0
        else:
            on_c7x_ms = np.array(timeline.network_cycles) * self.profile.ms(1)
            self._usual_ms = (self.subgraph.reconciliation.reference_cycles or 0) * self.profile.ms(1)
        is_timed = on_c7x_ms > 0
        self.ms = self._sum_by_round(np.where(is_timed, on_c7x_ms, tables_ms))
        # A table that lost rows still has its call's time, but no longer shows what was a wait.
        lost_rows = self.lost
        beside_layers = self.ms - self._calls * self._usual_ms - self.excess["layers"]
        self.excess["waiting"] = np.where(lost_rows, 0, beside_layers)
        self.lost = self._sum_by_round(~is_timed) > 0

    def _add_copy_in(self, timeline: Timeline) -> None:
        usual_copy_ms = self.subgraph.copy_in_ms or 0
        if timeline.copy_in_us:
            copy_ms = self._sum_by_round(np.array(timeline.copy_in_us) / 1000)
        else:
            copy_ms = self._calls * usual_copy_ms
        self.excess["copy-in"] = copy_ms - self._calls * usual_copy_ms
        self.ms = self.ms + copy_ms
        self._usual_ms += usual_copy_ms

    def _add_rest_of_latency(self, timed: Total) -> None:
        """Adds the part of the network's latency that the total `timed` lacks. It is the same for every inference.

        So that it is added once, only one subgraph of the network adds it: the one whose calls per inference are
        nearest 1.
        """
        adding_subgraph = min(self.profile.subgraphs, key=lambda subgraph: abs(subgraph.calls_per_inference - 1))
        if not self.profile.highest_total or self.subgraph is not adding_subgraph:
            return
        self._inferences = self._calls / self.subgraph.calls_per_inference
        rest_ms = (self.profile.highest_total.ms - timed.ms) / self.subgraph.calls_per_inference
        self.ms = self.ms + self._calls * rest_ms
        self._usual_ms += rest_ms

    def _sum_by_round(self, by_table: Array) -> Array:
        """A figure of each table, added up for each round."""
        return np.bincount(self._rounds, by_table, self._count + 1)[: self._count]

    def lower_bounds(self, bounds: CallBounds) -> Array:
        if not bounds.typical.low:
            return np.zeros(self._count)
        return self._bound_by_round(bounds.typical.low, bounds.low_slope)

    def upper_bounds(self, bounds: CallBounds) -> Array:
        if math.isinf(bounds.typical.high):
            return np.full(self._count, np.inf)
        return self._bound_by_round(bounds.typical.high, bounds.high_slope)

    def _bound_by_round(self, bound_ms: float, slope: float) -> Array:
        """This subgraph's part of a bound on each round, given `bound_ms`, the bound on its network's typical call.

        Over all the network's subgraphs, the parts add up to `bound_ms + slope * (the round's ms - typical_ms)` for one
        inference. The constant terms count once, since `_inferences` is 0 for all but one subgraph.
        """
        typical_ms = self.profile.highest_total.ms if self.profile.highest_total else 0
        moved: Array = slope * self.ms + self._inferences * (bound_ms - slope * typical_ms)
        return moved

    def grown_in(self, rounds: Array) -> Counter[LayerKey]:
        """The extra cycles of the subgraph's layers, in the rounds that are marked True."""
        marked = np.append(rounds, False)[self._rounds]  # by table; the extra bin is never marked
        grown = Counter[LayerKey]()
        for table, layer, extra in self._grown:
            if marked[table]:
                grown[LayerKey(self.subgraph.index, layer)] += extra
        return grown


def _calls_in_each_round(
    members: Sequence[tuple[Profile, float]], anchors_network: Profile, anchor_index: int, anchor: Timeline
) -> list[_SubgraphCalls]:
    """What each of the members' subgraphs adds to each round. Empty if any of them has no timeline.

    The rounds are the calls in `anchor`, which is the timeline of the subgraph at `anchor_index`.
    """
    subgraph_calls = []
    for profile, calls in members:
        in_anchors_network = profile is anchors_network
        for subgraph in profile.subgraphs:
            if not subgraph.timeline:
                return []
            precedes_anchor = subgraph.index < anchor_index
            subgraph_calls.append(
                _SubgraphCalls(
                    profile,
                    calls,
                    subgraph,
                    subgraph.timeline,
                    anchor,
                    in_anchors_network=in_anchors_network,
                    precedes_anchor=precedes_anchor,
                )
            )
    return subgraph_calls


def _late_frames(subgraph_calls: Sequence[_SubgraphCalls], ms: Array, late: Array) -> Iterator[LateFrames]:
    """The frames marked in `late`, grouped by the cause and the network that added most to each."""
    groups: dict[tuple[LateFrameCause, int], list[_SubgraphCalls]] = {}
    for calls in subgraph_calls:
        for cause in calls.excess:
            groups.setdefault((cause, calls.profile.number), []).append(calls)
    # One row for each cause in each network, and one column a round.
    added_ms = np.array([sum(calls.excess[cause] for calls in group) for (cause, _), group in groups.items()])
    for index, ((cause, network), group) in enumerate(groups.items()):
        is_in_group = late & (added_ms.argmax(axis=0) == index) & (added_ms[index] > 0)
        if not is_in_group.any():
            continue
        grown = Counter[LayerKey]()
        if cause == "layers":
            for calls in group:
                grown += calls.grown_in(is_in_group)
        slowest_first = np.argsort(-ms[is_in_group])
        slowest = np.flatnonzero(is_in_group)[slowest_first[:_FRAMES_NAMED]]
        labels = {layer.key: layer.label for layer in group[0].profile.layers}
        # Where the cause is extra calls, name the subgraph that had most of them.
        most_called = max(group, key=lambda calls: float(calls.excess["calls"][is_in_group].sum()))
        yield LateFrames(
            cause=cause,
            network=network,
            count=int(is_in_group.sum()),
            frames=tuple(sorted(int(n) + 1 for n in slowest)),
            most_ms=float(added_ms[index][is_in_group].max()),
            layers=tuple(labels[key] for key, _ in grown.most_common(_LAYERS_NAMED) if key in labels),
            subgraph=most_called.subgraph.name if cause == "calls" and most_called.in_anchors_network else None,
        )
