"""Pools the frames of several runs, where nothing says that they differ and their timings agree.

A group is the networks of one run that share the C7x. To pool groups is to join their frames, so that one median stands
for them all. A whole table is one that has no fault and lost no rows.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from pathlib import PurePosixPath
from statistics import median

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.sorting.frames import Frame
from tidlperf.sorting.signatures import fast_median
from tidlperf.sorting.types import NetworkFrames, NetworkGroup, SubgraphFrames
from tidlperf.trace.types import DEBUG_LEVEL_INDICATORS, Array, Facts

DRIFT = 0.03  # the share by which a total may differ between two runs of one build
_LOOSER_DRIFT = 2 * DRIFT  # the same for single layers, for call rates, and for times that the Arm side takes
_SAMPLE = 100  # the most tables that a typical one is taken from


class _TypicalTable(Struct, frozen=True):
    """A subgraph's usual table, times its calls in one inference."""

    subgraph: SubgraphFrames
    layers: Array  # each layer's cycles
    reference: float | None  # the total that was printed beside the table, if any


class _Candidate:
    """One run's group of networks, with the typical tables by which it is compared."""

    def __init__(self, group: NetworkGroup) -> None:
        self.group = group
        # Sort subgraphs and networks by ids and cycles, so that two runs pair off whichever one each log starts with.
        typical = {network: sorted(map(_typical_table, network.subgraphs), key=_sort_key) for network in group}
        networks = sorted(typical, key=lambda network: list(map(_sort_key, typical[network])))
        self.typical = {network: typical[network] for network in networks}
        self.total = sum(float(table.layers.sum()) for tables in typical.values() for table in tables)
        # The ids of each network's subgraphs. Only groups of one shape can be pooled.
        self.shape: Hashable = tuple(tuple(table.subgraph.ids for table in tables) for tables in self.typical.values())


def pool_like_runs(groups: Sequence[NetworkGroup]) -> list[NetworkGroup]:
    """The groups, with those that agree joined into one. They keep the order given.

    Groups are compared from the fastest to the slowest, so that the order of the files changes no figure.
    """
    candidates = list(map(_Candidate, groups))
    pools_by_shape: dict[Hashable, list[list[_Candidate]]] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.total):
        pools = pools_by_shape.setdefault(candidate.shape, [])
        for members in pools:
            # A pool's members were added in order of speed. A new one must agree with both extremes.
            fastest, slowest = members[0], members[-1]
            is_near = candidate.total <= fastest.total * (1 + DRIFT)
            if is_near and _may_be_pooled(fastest, candidate) and _may_be_pooled(slowest, candidate):
                members.append(candidate)
                break
        else:  # no pool took it
            pools.append([candidate])
    # Restore the given order, within each pool and among the pools.
    place = {candidate: index for index, candidate in enumerate(candidates)}
    in_order = [sorted(members, key=place.__getitem__) for pools in pools_by_shape.values() for members in pools]
    in_order.sort(key=lambda members: place[members[0]])
    return list(map(_pooled_group, in_order))


def _typical_table(subgraph: SubgraphFrames) -> _TypicalTable:
    """Each layer's median over a sample of the subgraph's whole tables, times its calls in one inference.

    The warm-up is left out if there are other whole tables. If no table is whole, the first table stands in.
    """
    whole = [frame for frame in subgraph.frames if subgraph.is_whole(frame)]
    if len(whole) > 1 and whole[0] is subgraph.frames[0]:
        whole = whole[1:]
    if whole:
        stride = math.ceil(len(whole) / _SAMPLE)
        frames = whole[::stride]
    else:
        frames = subgraph.frames[:1]
    layers = fast_median(np.array([frame.cycles for frame in frames], float)) * subgraph.calls_per_inference
    references = [frame.printed_network_total for frame in frames if frame.printed_network_total]
    reference = median(references) * subgraph.calls_per_inference if references else None
    return _TypicalTable(subgraph, layers, reference)


def _sort_key(typical: _TypicalTable) -> tuple[list[int], float]:
    return sorted(typical.subgraph.ids), float(typical.layers.sum())


def _may_be_pooled(first: _Candidate, second: _Candidate) -> bool:
    """Whether two groups with the same ids agree, network by network: in stated facts, call rates and timings."""
    for (ours, our_tables), (theirs, their_tables) in zip(first.typical.items(), second.typical.items(), strict=True):
        if _stated_to_differ(ours, theirs):
            return False
        # Runs differ in length, so each network's calls are taken relative to the most called network in its group.
        our_rate = ours.calls / _most_calls(first.group)
        their_rate = theirs.calls / _most_calls(second.group)
        if not _near(our_rate, their_rate, _LOOSER_DRIFT) or not _timed_alike(our_tables, their_tables):
            return False
    return True


def _most_calls(group: NetworkGroup) -> int:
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
        (str(indicator.kind), indicator.value)
        for indicator in facts.indicators_of(*DEBUG_LEVEL_INDICATORS, "layer-prints")
    }
    if facts.recording:  # where the variable is not set, the recorder traces at level 1
        stated.add(("rt-debug", facts.recording.variables.get("TIDL_RT_DEBUG", "1")))
    # enableLayerPerfTraces only turns the tables on. TIDL_RT_DEBUG slows nothing under ONNX Runtime and TFLite,
    # which are the runtimes that print a count of nodes.
    without_effect = {"perf-traces", "rt-debug"} if facts.total_nodes else {"perf-traces"}
    # Level 1 only prints the tables. The exception is writeTraceLevel, which dumps tensors from level 1 on.
    harmless = {(kind, level) for kind in DEBUG_LEVEL_INDICATORS for level in ("0", "1")} - {("write-trace-level", "1")}
    return {(kind, level) for kind, level in stated - harmless if kind not in without_effect}


def _timed_alike(ours: list[_TypicalTable], theirs: list[_TypicalTable]) -> bool:
    """Whether two networks agree in their totals, layer by layer, and in any total printed beside their tables."""
    if [len(table.layers) for table in ours] != [len(table.layers) for table in theirs]:
        return False  # the ids are the same, so a table that lost rows stands in on one side
    our_layers = np.concatenate([table.layers for table in ours])
    their_layers = np.concatenate([table.layers for table in theirs])
    if not _near(our_layers.sum(), their_layers.sum(), DRIFT):
        return False
    if np.abs(our_layers - their_layers).sum() > _LOOSER_DRIFT * our_layers.sum():
        return False
    if not all(table.reference for table in (*ours, *theirs)):
        return True  # without every printed total, the layers alone decide
    our_reference = sum(table.reference or 0 for table in ours)
    their_reference = sum(table.reference or 0 for table in theirs)
    return _near(our_reference, their_reference, _LOOSER_DRIFT)


def _near(first: float, second: float, share: float) -> bool:
    """Whether the larger figure exceeds the smaller by no more than that share."""
    return max(first, second) <= min(first, second) * (1 + share)


def _pooled_group(members: list[_Candidate]) -> NetworkGroup:
    """One group with the frames of all the members, in the order of the first one's networks."""
    if len(members) == 1:
        return members[0].group
    pooled_networks = {}
    # The members have the same ids in the same sorted order, so their networks pair off by position. So do the
    # subgraphs of each network.
    for same_network in zip(*(member.typical.items() for member in members), strict=True):
        networks = [network for network, _ in same_network]
        pooled_subgraphs = {}
        for same_subgraph in zip(*(tables for _, tables in same_network), strict=True):
            subgraphs = [table.subgraph for table in same_subgraph]
            pooled_subgraphs[subgraphs[0]] = _pooled_subgraph(subgraphs)
        pooled_networks[networks[0]] = _pooled_network(networks, pooled_subgraphs)
    return [pooled_networks[network] for network in members[0].group]


def _pooled_subgraph(runs: Sequence[SubgraphFrames]) -> SubgraphFrames:
    """One subgraph with the frames from all its runs. A table that also stands in another run counts only once."""
    frames: list[Frame] = []
    kept_by_total: dict[int, list[Frame]] = {}

    def is_copy(frame: Frame) -> bool:
        """Whether a kept table has all the same counters. That never happens by chance."""
        return any(np.array_equal(frame.cells, kept.cells) for kept in kept_by_total.get(frame.total, ()))

    inferences = 0.0
    # Of two copies of a table, keep the one in the run that has more whole tables.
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
        frames=sorted(frames, key=lambda frame: frame.run_number),
        has_confirmed_ids=any(run.has_confirmed_ids for run in runs),
        name=next((run.name for run in runs if run.name), None),
        calls_per_inference=1 if is_called_once else len(frames) / inferences,
        has_mixed_timings=any(run.has_mixed_timings for run in runs),
    )


def _pooled_network(runs: list[NetworkFrames], pooled: dict[SubgraphFrames, SubgraphFrames]) -> NetworkFrames:
    """One network from its several runs. `pooled` maps each subgraph of the first run to its pooled subgraph."""
    subgraphs = [pooled[subgraph] for subgraph in runs[0].subgraphs]
    pooled_frames = sum(len(subgraph.frames) for subgraph in subgraphs)
    all_frames = sum(len(subgraph.frames) for run in runs for subgraph in run.subgraphs)
    # Pooling dropped the tables that were copies, so the count of calls shrinks in the same proportion.
    share_without_copies = pooled_frames / all_frames
    return replace(
        runs[0],
        subgraphs=subgraphs,
        calls=round(sum(run.calls for run in runs) * share_without_copies),
        facts=_pooled_facts([run.facts for run in runs]),
        folder=next((run.folder for run in runs if run.folder), None),
        is_set_by_split=any(run.is_set_by_split for run in runs),
        part_loads=next((run.part_loads for run in runs if run.part_loads), ()),
        announced_subgraphs=next((run.announced_subgraphs for run in runs if run.announced_subgraphs), None),
        is_sorting_guessed=any(run.is_sorting_guessed for run in runs),
        largest_factor=max(run.largest_factor for run in runs),
        may_lack_tables=any(run.may_lack_tables for run in runs),
        name_guessed=any(run.name_guessed for run in runs),
        run_has_idle_model=any(run.run_has_idle_model for run in runs),
        warnings=[warning for run in runs for warning in run.warnings],
    )


def _pooled_facts(by_run: list[Facts]) -> Facts:
    """The facts of the best documented run, with the median of the call times that TI's examples printed."""

    def fullness(facts: Facts) -> tuple[bool, bool, bool]:
        has_timed_loops = bool(facts.recording and facts.recording.loops)
        return has_timed_loops, facts.recording is not None, facts.total_nodes is not None

    timed = [facts for facts in by_run if facts.example_total_ms]
    # TI's newer example includes the tensor copies in its time, and the older one does not. Never mix the two.
    timed = [facts for facts in timed if facts.example_with_copies] or timed
    return replace(
        max(by_run, key=fullness),
        indicators=by_run[0].indicators,
        loops=next((facts.loops for facts in reversed(by_run) if facts.loops), ()),
        core=next((facts.core for facts in by_run if facts.core), None),
        example_total_ms=median(facts.example_total_ms or 0 for facts in timed) if timed else None,
        example_offload_ms=median(facts.example_offload_ms or 0 for facts in timed) if timed else None,
        example_with_copies=any(facts.example_with_copies for facts in timed),
    )
