"""Pools the frames of several runs, where nothing says that they differ and their timings agree."""

import math
from collections.abc import Hashable, Iterator, Sequence
from pathlib import PurePosixPath
from statistics import median

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.sorting.frames import Frame
from tidlperf.sorting.signatures import middle
from tidlperf.sorting.types import Group, NetworkFrames, SubgraphFrames
from tidlperf.trace.types import LEVEL_INDICATORS, Array, Facts

DRIFT = 0.03  # of a total, from one run of a build to the next
_LOOSER_DRIFT = 2 * DRIFT  # of single layers, and of times that the Arm side takes
_SAMPLE = 100  # the most tables that a typical one is taken from


class _TypicalTable(Struct, frozen=True):
    """A subgraph's usual table, times its calls in one inference."""

    subgraph: SubgraphFrames
    layers: Array
    reference: float | None


class _Candidate:
    """One run's group of networks, with the typical tables by which it is compared."""

    def __init__(self, group: Group) -> None:
        self.group = group
        # In an order that does not depend on which subgraph or network a log happens to start with.
        typical = {network: sorted(map(_typical_table, network.subgraphs), key=_sort_key) for network in group}
        networks = sorted(typical, key=lambda network: list(map(_sort_key, typical[network])))
        self.typical = {network: typical[network] for network in networks}
        self.total = sum(float(table.layers.sum()) for tables in typical.values() for table in tables)
        # The ids of each network's subgraphs. Only groups of one shape can be pooled.
        self.shape: Hashable = tuple(tuple(table.subgraph.ids for table in tables) for tables in self.typical.values())


def pool(groups: Sequence[Group]) -> list[Group]:
    """The pooled groups, in the order given. Runs are compared fastest first, so the files' order changes no figure."""
    candidates = list(map(_Candidate, groups))
    pools_by_shape: dict[Hashable, list[list[_Candidate]]] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.total):
        pools = pools_by_shape.setdefault(candidate.shape, [])
        for members in pools:
            fastest, slowest = members[0], members[-1]
            is_near = candidate.total <= fastest.total * (1 + DRIFT)
            if is_near and _may_be_pooled(fastest, candidate) and _may_be_pooled(slowest, candidate):
                members.append(candidate)
                break
        else:
            pools.append([candidate])
    place = {candidate: index for index, candidate in enumerate(candidates)}
    in_order = [sorted(members, key=place.__getitem__) for pools in pools_by_shape.values() for members in pools]
    in_order.sort(key=lambda members: place[members[0]])
    return list(map(_pooled_group, in_order))


def _typical_table(subgraph: SubgraphFrames) -> _TypicalTable:
    """The median of a sample of the subgraph's whole tables after its warm-up. With none, its first table stands in."""
    whole = [frame for frame in subgraph.frames if subgraph.is_whole(frame)]
    if len(whole) > 1 and whole[0] is subgraph.frames[0]:
        whole = whole[1:]
    if whole:
        stride = math.ceil(len(whole) / _SAMPLE)
        frames = whole[::stride]
    else:
        frames = subgraph.frames[:1]
    layers = middle(np.array([frame.cycles for frame in frames], float)) * subgraph.calls_per_inference
    references = [frame.reference for frame in frames if frame.reference]
    reference = median(references) * subgraph.calls_per_inference if references else None
    return _TypicalTable(subgraph, layers, reference)


def _sort_key(typical: _TypicalTable) -> tuple[list[int], float]:
    return sorted(typical.subgraph.ids), float(typical.layers.sum())


def _may_be_pooled(first: _Candidate, second: _Candidate) -> bool:
    """Whether two groups of one shape agree in each network's stated facts, share of the calls and timings."""
    for (ours, our_tables), (theirs, their_tables) in zip(first.typical.items(), second.typical.items(), strict=True):
        if _stated_to_differ(ours, theirs):
            return False
        our_rate = ours.calls / _most_calls(first.group)
        their_rate = theirs.calls / _most_calls(second.group)
        if not _near(our_rate, their_rate, _LOOSER_DRIFT) or not _timed_alike(our_tables, their_tables):
            return False
    return True


def _most_calls(group: Group) -> int:
    return max(network.calls for network in group)


def _stated_to_differ(first: NetworkFrames, second: NetworkFrames) -> bool:
    """Whether the logs say that two networks are of other builds or boards, or ran under other debug settings."""
    if _slowing_settings(first.facts) != _slowing_settings(second.facts):
        return True
    pairs = zip(_stated_facts(first), _stated_facts(second), strict=True)
    return any(ours is not None and theirs is not None and ours != theirs for ours, theirs in pairs)


def _stated_facts(network: NetworkFrames) -> Iterator[object]:
    """What is known of the network's build and board, with None for what is not."""
    recording = network.facts.recording
    names = {subgraph.name for subgraph in network.subgraphs}
    yield PurePosixPath(network.folder) if network.folder else None
    yield None if None in names else names
    yield network.facts.offloaded_nodes
    yield network.facts.core
    yield recording.c7x_mhz if recording else None
    yield recording.soc if recording else None


def _slowing_settings(facts: Facts) -> set[tuple[str, str]]:
    """The debug settings of a run that add to its times, each as its kind and its level."""
    stated = {
        (str(indicator.kind), indicator.value) for indicator in facts.indicators_of(*LEVEL_INDICATORS, "layer-prints")
    }
    if facts.recording:
        stated.add(("rt-debug", facts.recording.variables.get("TIDL_RT_DEBUG", "1")))
    # TIDL_RT_DEBUG sets no level under the runtimes that count their nodes.
    without_effect = {"perf-traces", "rt-debug"} if facts.total_nodes else {"perf-traces"}
    harmless = {(kind, level) for kind in LEVEL_INDICATORS for level in ("0", "1")} - {("write-trace-level", "1")}
    return {(kind, level) for kind, level in stated - harmless if kind not in without_effect}


def _timed_alike(ours: list[_TypicalTable], theirs: list[_TypicalTable]) -> bool:
    """Whether two networks agree in their totals, layer by layer, and in any total printed beside their tables."""
    if [len(table.layers) for table in ours] != [len(table.layers) for table in theirs]:
        return False  # neither has a whole table
    our_layers = np.concatenate([table.layers for table in ours])
    their_layers = np.concatenate([table.layers for table in theirs])
    if not _near(our_layers.sum(), their_layers.sum(), DRIFT):
        return False
    if np.abs(our_layers - their_layers).sum() > _LOOSER_DRIFT * our_layers.sum():
        return False
    if not all(table.reference for table in (*ours, *theirs)):
        return True
    our_reference = sum(table.reference or 0 for table in ours)
    their_reference = sum(table.reference or 0 for table in theirs)
    return _near(our_reference, their_reference, _LOOSER_DRIFT)


def _near(first: float, second: float, share: float) -> bool:
    """Whether the larger figure exceeds the smaller by no more than that share."""
    return max(first, second) <= min(first, second) * (1 + share)


def _pooled_group(members: list[_Candidate]) -> Group:
    """One group with the frames of all the members, in the order of the first one's networks."""
    if len(members) == 1:
        return members[0].group
    pooled_networks = {}
    # The members have one shape, so their networks pair off by position, and so do the subgraphs of each.
    for same_network in zip(*(member.typical.items() for member in members), strict=True):
        networks = [network for network, _ in same_network]
        pooled_subgraphs = {}
        for same_subgraph in zip(*(tables for _, tables in same_network), strict=True):
            subgraphs = [table.subgraph for table in same_subgraph]
            pooled_subgraphs[subgraphs[0]] = _pooled_subgraph(subgraphs)
        pooled_networks[networks[0]] = _pooled_network(networks, pooled_subgraphs)
    return [pooled_networks[network] for network in members[0].group]


def _pooled_subgraph(runs: Sequence[SubgraphFrames]) -> SubgraphFrames:
    """One subgraph with its frames from all the runs. A table that another run has too is a copy, and counts once."""
    frames: list[Frame] = []
    kept_by_total: dict[int, list[Frame]] = {}

    def is_copy(frame: Frame) -> bool:
        """No two tables have all the same counters by chance."""
        return any(np.array_equal(frame.cells, kept.cells) for kept in kept_by_total.get(frame.total, ()))

    inferences = 0.0
    most_whole_first = sorted(runs, key=lambda run: -sum(map(run.is_whole, run.frames)))
    for run in most_whole_first:
        new = [frame for frame in run.frames if not is_copy(frame)]
        for frame in new:
            kept_by_total.setdefault(frame.total, []).append(frame)
        frames += new
        inferences += len(new) / run.calls_per_inference
    is_called_once = all(run.calls_per_inference == 1 for run in runs)
    return replace(
        runs[0],
        frames=sorted(frames, key=lambda frame: frame.run),
        vouched=any(run.vouched for run in runs),
        name=next((run.name for run in runs if run.name), None),
        calls_per_inference=1 if is_called_once else len(frames) / inferences,
        mixed=any(run.mixed for run in runs),
    )


def _pooled_network(runs: list[NetworkFrames], pooled: dict[SubgraphFrames, SubgraphFrames]) -> NetworkFrames:
    """One network from its several runs. `pooled` has the pooled subgraph for each of the first run's."""
    subgraphs = [pooled[subgraph] for subgraph in runs[0].subgraphs]
    pooled_frames = sum(len(subgraph.frames) for subgraph in subgraphs)
    all_frames = sum(len(subgraph.frames) for run in runs for subgraph in run.subgraphs)
    share_without_copies = pooled_frames / all_frames
    return replace(
        runs[0],
        subgraphs=subgraphs,
        calls=round(sum(run.calls for run in runs) * share_without_copies),
        facts=_pooled_facts([run.facts for run in runs]),
        folder=next((run.folder for run in runs if run.folder), None),
        split_given=any(run.split_given for run in runs),
        parts=next((run.parts for run in runs if run.parts), ()),
        announced=next((run.announced for run in runs if run.announced), None),
        guessed=any(run.guessed for run in runs),
        largest_factor=max(run.largest_factor for run in runs),
        slipped=any(run.slipped for run in runs),
        name_guessed=any(run.name_guessed for run in runs),
        beside_idle_model=any(run.beside_idle_model for run in runs),
        doubts=[doubt for run in runs for doubt in run.doubts],
    )


def _pooled_facts(by_run: list[Facts]) -> Facts:
    """The facts of the run that has the most, with the median of the call times that TI's examples printed."""

    def fullness(facts: Facts) -> tuple[bool, bool, bool]:
        has_timed_loops = bool(facts.recording and facts.recording.loops)
        return has_timed_loops, facts.recording is not None, facts.total_nodes is not None

    timed = [facts for facts in by_run if facts.example_total_ms]
    timed = [facts for facts in timed if facts.example_with_copies] or timed  # the two forms count other things
    return replace(
        max(by_run, key=fullness),
        indicators=by_run[0].indicators,
        loops=next((facts.loops for facts in reversed(by_run) if facts.loops), ()),
        core=next((facts.core for facts in by_run if facts.core), None),
        example_total_ms=median(facts.example_total_ms or 0 for facts in timed) if timed else None,
        example_offload_ms=median(facts.example_offload_ms or 0 for facts in timed) if timed else None,
        example_with_copies=any(facts.example_with_copies for facts in timed),
    )
