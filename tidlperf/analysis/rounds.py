"""The time of each real round: all that ran from one call of the most frequent network to its next."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from tidlperf.analysis.frames import NOTABLY_SLOWER
from tidlperf.profile.doubts import Doubt
from tidlperf.profile.network import Profile, Total
from tidlperf.profile.result import LateFrames, Lateness, Result, Round, RoundTimes
from tidlperf.profile.types import LayerKey, Subgraph, Timeline
from tidlperf.trace.types import Array

_FRAMES_NAMED, _LAYERS_NAMED = 5, 3


def time_round(result: Result, of: Round, budget_ms: float | None = None) -> RoundTimes | None:
    """None where its networks have no time at all."""
    members = result.members(of)
    if not (timed := [(profile.highest, calls) for profile, calls in members if profile.highest]):
        return None
    typical_ms, nothing = sum(total.ms * calls for total, calls in timed), np.empty(0)
    unknown = RoundTimes(
        of=of, typical_ms=typical_ms, ms=nothing, numbers=nothing, layers_ms=nothing, queued_ms=nothing
    )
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
    # What is left of a round may be too long already, whatever the rest of it took.
    ms = np.sum([calls.ms for calls in each], axis=0)
    is_over = (ms > (budget_ms or np.inf)) & ~np.isin(np.arange(len(ms)), anchor.timeline.warm_up)
    whole = (counted & ~lost) | is_over
    late = whole & ~lost & (ms > max(budget_ms or np.inf, typical_ms * (1 + NOTABLY_SLOWER)))
    return replace(
        unknown,
        ms=ms[whole],
        numbers=np.flatnonzero(whole) + 1,
        layers_ms=np.sum([calls.layers_ms for calls in each], axis=0)[whole],
        queued_ms=np.sum([calls.excess["waiting"].clip(0) for calls in each], axis=0)[whole],
        lost=int((counted & ~whole & ~at_an_end).sum()) + max(profile.conditions.tables_lost for profile, _ in members),
        from_one_figure=any(_timed_each_frame(profile) is not profile.highest for profile, _ in members),
        late=tuple(_late_frames(each, ms, late)),
    )


def _timed_each_frame(profile: Profile) -> Total:
    """The highest rung that the tables have figures of their own for."""
    timelines = [subgraph.timeline for subgraph in profile.subgraphs]
    if "parts" in profile.totals and all(timeline and timeline.process_us for timeline in timelines):
        return profile.totals["parts"]
    if "network" in profile.totals and all(timeline and timeline.network_cycles for timeline in timelines):
        return profile.totals["network"]
    return profile.totals["layers"]


def frame_doubts(profile: Profile) -> tuple[Doubt, ...]:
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
        self.profile, self.subgraph, self.leads, self._grown = profile, subgraph, leads, timeline.grown
        self._count = len(anchor.places)
        rounds = np.searchsorted(anchor.places, timeline.places, "right") - (0 if leads and early else 1)
        inside = (rounds >= 0) & (rounds < self._count)
        inside &= np.take(anchor.runs, rounds, mode="clip") == timeline.runs
        self._rounds = np.where(inside, rounds, self._count)  # one more takes those of no round

        timed, ms_a_cycle = _timed_each_frame(profile), profile.ms(1)
        known = np.array(timeline.cycles) > 0
        warm_up = np.isin(np.arange(len(known)), timeline.warm_up)
        self.warm_up = self._added(warm_up) > 0
        self._rounds[warm_up] = self._count
        calls = self._added(np.ones(len(known)))
        in_layers = np.array(timeline.cycles, float) * subgraph.batch_rounds * ms_a_cycle
        self.layers_ms = self._added(in_layers)
        self.ms = self.layers_ms
        usual_ms = subgraph.call_cycles * ms_a_cycle
        self.excess: dict[Lateness, Array] = {"layers": self.ms - calls * usual_ms, "waiting": np.zeros(self._count)}
        if timed.rung != "layers":
            if timed.rung == "parts":
                on_c7x, usual_ms = np.array(timeline.process_us) / 1000, subgraph.process_ms or 0
            else:
                on_c7x = np.array(timeline.network_cycles) * ms_a_cycle
                usual_ms = (subgraph.reconciliation.reference_cycles or 0) * ms_a_cycle
            known &= on_c7x > 0
            self.ms = self._added(np.where(on_c7x > 0, on_c7x, in_layers))
            self.excess["waiting"] = self.ms - calls * usual_ms - self.excess["layers"]
        if timed.rung == "parts":
            usual_copy_ms = subgraph.copy_in_ms or 0
            copy_ms = (
                self._added(np.array(timeline.copy_in_us) / 1000) if timeline.copy_in_us else calls * usual_copy_ms
            )
            self.excess["copy-in"] = copy_ms - calls * usual_copy_ms
            self.ms, usual_ms = self.ms + copy_ms, usual_ms + usual_copy_ms
        if profile.highest and subgraph is min(profile.subgraphs, key=lambda part: abs(part.calls_per_inference - 1)):
            rest_ms = (profile.highest.ms - timed.ms) / subgraph.calls_per_inference
            self.ms, usual_ms = self.ms + calls * rest_ms, usual_ms + rest_ms
        self.excess["calls"] = (calls - share * subgraph.calls_per_inference) * usual_ms
        self.lost = (self._added(~known) > 0) | ((calls != 1) & (leads and subgraph.calls_per_inference == 1))

    def _added(self, by_table: Array) -> Array:
        return np.bincount(self._rounds, by_table, self._count + 1)[: self._count]

    def grown_in(self, rounds: Array) -> Counter[LayerKey]:
        """The extra cycles of its layers, in the rounds that are marked."""
        marked, grown = np.append(rounds, False)[self._rounds], Counter[LayerKey]()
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
        if not (frames := late & (added.argmax(axis=0) == index) & (added[index] > 0)).any():
            continue
        grown = sum((calls.grown_in(frames) for calls in group if cause == "layers"), Counter[LayerKey]())
        labels = {layer.key: layer.label for layer in group[0].profile.layers}
        called = max(group, key=lambda calls: float(calls.excess["calls"][frames].sum()))
        yield LateFrames(
            cause=cause,
            network=network,
            count=int(frames.sum()),
            frames=tuple(sorted(int(n) + 1 for n in np.flatnonzero(frames)[np.argsort(-ms[frames])[:_FRAMES_NAMED]])),
            most_ms=float(added[index][frames].max()),
            layers=tuple(labels[key] for key, _ in grown.most_common(_LAYERS_NAMED) if key in labels),
            subgraph=called.subgraph.name if cause == "calls" and called.leads else None,
        )
