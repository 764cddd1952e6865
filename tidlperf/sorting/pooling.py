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
_SAMPLE = 100


class _Typical(Struct, frozen=True):
    """A subgraph's usual table, times its calls in one inference."""

    subgraph: SubgraphFrames
    layers: Array
    reference: float | None


class _Candidate:
    def __init__(self, group: Group) -> None:
        self.group = group
        # In an order that does not depend on which subgraph or network a log happens to start with.
        typical = {network: sorted(map(_typical, network.subgraphs), key=_size) for network in group}
        self.typical = dict(sorted(typical.items(), key=lambda item: list(map(_size, item[1]))))
        self.total = sum(float(table.layers.sum()) for subgraphs in typical.values() for table in subgraphs)
        self.shape: Hashable = tuple(
            tuple(table.subgraph.ids for table in subgraphs) for subgraphs in self.typical.values()
        )


def pool(groups: Sequence[Group]) -> list[Group]:
    """The pooled groups, in the order given. Runs are compared fastest first, so the files' order changes no figure."""
    candidates = list(map(_Candidate, groups))
    pools: dict[Hashable, list[list[_Candidate]]] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.total):
        alike = pools.setdefault(candidate.shape, [])
        for members in alike:
            is_near = candidate.total <= members[0].total * (1 + DRIFT)
            if is_near and _agree(members[0], candidate) and _agree(members[-1], candidate):
                members.append(candidate)
                break
        else:
            alike.append([candidate])
    place = {candidate: index for index, candidate in enumerate(candidates)}
    in_order = [sorted(members, key=place.__getitem__) for alike in pools.values() for members in alike]
    return [_pooled(members) for members in sorted(in_order, key=lambda members: place[members[0]])]


def _typical(subgraph: SubgraphFrames) -> _Typical:
    whole = [frame for frame in subgraph.frames if subgraph.is_whole(frame)]
    warm = whole[1:] if len(whole) > 1 and whole[0] is subgraph.frames[0] else whole
    if warm:
        stride = math.ceil(len(warm) / _SAMPLE)
        frames = warm[::stride]
    else:
        frames = subgraph.frames[:1]
    references = [frame.reference for frame in frames if frame.reference]
    layers = middle(np.array([frame.cycles for frame in frames], float)) * subgraph.calls_per_inference
    return _Typical(subgraph, layers, median(references) * subgraph.calls_per_inference if references else None)


def _size(typical: _Typical) -> tuple[list[int], float]:
    return sorted(typical.subgraph.ids), float(typical.layers.sum())


def _agree(first: _Candidate, second: _Candidate) -> bool:
    for (ours, our_tables), (theirs, their_tables) in zip(first.typical.items(), second.typical.items(), strict=True):
        rates = ours.calls / _most_calls(first.group), theirs.calls / _most_calls(second.group)
        if (
            _said_to_differ(ours, theirs)
            or not _near(*rates, _LOOSER_DRIFT)
            or not _timed_alike(our_tables, their_tables)
        ):
            return False
    return True


def _most_calls(group: Group) -> int:
    return max(network.calls for network in group)


def _said_to_differ(first: NetworkFrames, second: NetworkFrames) -> bool:
    if _inflation(first.facts) != _inflation(second.facts):
        return True
    pairs = zip(_statements(first), _statements(second), strict=True)
    return any(ours is not None and theirs is not None and ours != theirs for ours, theirs in pairs)


def _statements(network: NetworkFrames) -> Iterator[object]:
    """What is known of the network's build and board, with None for what is not."""
    recording = network.facts.recording
    names = {subgraph.name for subgraph in network.subgraphs}
    yield PurePosixPath(network.folder) if network.folder else None
    yield None if None in names else names
    yield network.facts.offloaded_nodes
    yield network.facts.core
    yield recording.c7x_mhz if recording else None
    yield recording.soc if recording else None


def _inflation(facts: Facts) -> set[tuple[str, str]]:
    stated = {
        (str(indicator.kind), indicator.value) for indicator in facts.indicators_of(*LEVEL_INDICATORS, "layer-prints")
    }
    if facts.recording:
        stated.add(("rt-debug", facts.recording.variables.get("TIDL_RT_DEBUG", "1")))
    # TIDL_RT_DEBUG sets no level under the runtimes that count their nodes.
    idle = {"perf-traces", "rt-debug"} if facts.total_nodes else {"perf-traces"}
    harmless = {(kind, level) for kind in LEVEL_INDICATORS for level in "01"} - {("write-trace-level", "1")}
    return {(kind, level) for kind, level in stated - harmless if kind not in idle}


def _timed_alike(ours: list[_Typical], theirs: list[_Typical]) -> bool:
    if [len(table.layers) for table in ours] != [len(table.layers) for table in theirs]:
        return False  # neither has a whole table
    first, second = (np.concatenate([table.layers for table in side]) for side in (ours, theirs))
    references = [sum(table.reference or np.nan for table in side) for side in (ours, theirs)]
    return (
        _near(first.sum(), second.sum(), DRIFT)
        and np.abs(first - second).sum() <= _LOOSER_DRIFT * first.sum()
        and (bool(np.isnan(references).any()) or _near(references[0], references[1], _LOOSER_DRIFT))
    )


def _near(first: float, second: float, share: float) -> bool:
    return max(first, second) <= min(first, second) * (1 + share)


def _pooled(members: list[_Candidate]) -> Group:
    if len(members) == 1:
        return members[0].group
    merged = {}
    for entries in zip(*(member.typical.items() for member in members), strict=True):
        networks = [network for network, _ in entries]
        columns = zip(*([table.subgraph for table in tables] for _, tables in entries), strict=True)
        merged[networks[0]] = _one_network(networks, {column[0]: _one_subgraph(column) for column in columns})
    return [merged[network] for network in members[0].group]


def _one_subgraph(runs: Sequence[SubgraphFrames]) -> SubgraphFrames:
    """No two tables have all the same counters by chance, so a table that was seen before is a copy."""
    frames: list[Frame] = []
    by_total: dict[int, list[Frame]] = {}
    inferences = 0.0
    for run in sorted(runs, key=lambda run: -sum(map(run.is_whole, run.frames))):
        new = [
            f for f in run.frames if not any(np.array_equal(f.cells, seen.cells) for seen in by_total.get(f.total, ()))
        ]
        for frame in new:
            by_total.setdefault(frame.total, []).append(frame)
        frames += new
        inferences += len(new) / run.calls_per_inference
    return replace(
        runs[0],
        frames=sorted(frames, key=lambda frame: frame.run),
        vouched=any(run.vouched for run in runs),
        name=next((run.name for run in runs if run.name), None),
        calls_per_inference=1 if all(run.calls_per_inference == 1 for run in runs) else len(frames) / inferences,
        mixed=any(run.mixed for run in runs),
    )


def _one_network(runs: list[NetworkFrames], pooled: dict[SubgraphFrames, SubgraphFrames]) -> NetworkFrames:
    subgraphs = [pooled[subgraph] for subgraph in runs[0].subgraphs]
    pooled_frames = sum(len(subgraph.frames) for subgraph in subgraphs)
    all_frames = sum(len(subgraph.frames) for run in runs for subgraph in run.subgraphs)
    no_copies = pooled_frames / all_frames
    summed = [run.facts for run in runs if run.facts.example_total_ms]
    summed = [facts for facts in summed if facts.example_with_copies] or summed  # the two forms count other things
    fullest = max(
        runs,
        key=lambda run: (
            bool(run.facts.recording and run.facts.recording.loops),
            run.facts.recording is not None,
            run.facts.total_nodes is not None,
        ),
    ).facts
    return replace(
        runs[0],
        subgraphs=subgraphs,
        calls=round(sum(run.calls for run in runs) * no_copies),
        facts=replace(
            fullest,
            indicators=runs[0].facts.indicators,
            loops=next((run.facts.loops for run in reversed(runs) if run.facts.loops), ()),
            core=next((run.facts.core for run in runs if run.facts.core), None),
            example_total_ms=median(facts.example_total_ms or 0 for facts in summed) if summed else None,
            example_offload_ms=median(facts.example_offload_ms or 0 for facts in summed) if summed else None,
            example_with_copies=any(facts.example_with_copies for facts in summed),
        ),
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
