"""Groups a run's tables by their layer ids, telling another subgraph from a table that lost rows.

A sum line settles it. Without one, a table that lost rows is timed like the table that it was cut from.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tidlperf import limits
from tidlperf.errors import too_large
from tidlperf.sorting.frames import Frame
from tidlperf.sorting.signatures import middle
from tidlperf.sorting.types import SubgraphFrames
from tidlperf.trace.types import Array

_ALIKE = 0.1  # two printings of one subgraph differ by less than this in most layers
_SAMPLES = 12
_MOST_UNPROVEN = 24  # each later table is compared with all of these sets
_FEWEST_TO_RECUR = 3


def group_by_ids(frames: Sequence[Frame], name: str) -> list[SubgraphFrames]:
    """The frames by their set of ids, in order of first appearance. Several subgraphs may share one set."""
    batches: dict[tuple[frozenset[int], bool], list[Frame]] = {}
    for frame in frames:
        batches.setdefault((frame.layout.ids, frame.vouched), []).append(frame)
    sets: list[SubgraphFrames] = []
    strays: list[Frame] = []
    for batch in sorted(batches.values(), key=_likeliest_source_first):
        ids, vouched = batch[0].layout.ids, batch[0].vouched
        members = batch if vouched and len(batch) > 1 else _give_away(batch, sets)
        new = SubgraphFrames(frames=members, ids=ids, vouched=vouched)
        if known := next((id_set for id_set in sets if id_set.ids == ids), None):
            known.frames += members
        elif members and _is_unproven(new) and sum(map(_is_unproven, sets)) >= _MOST_UNPROVEN:
            strays += members
        elif members:
            sets.append(new)
        if len(sets) > limits.SUBGRAPHS:
            raise too_large(name, "different sets of layer ids", limits.SUBGRAPHS)
    most = max(len(id_set.frames) for id_set in sets)
    # Among so many damaged tables that some were set aside, two may have lost the same rows by chance.
    by_chance = [id_set for id_set in sets if strays and not id_set.vouched and len(id_set.frames) < _FEWEST_TO_RECUR]
    kept = [id_set for id_set in sets if id_set not in by_chance and _is_a_subgraph(id_set, most, len(frames))]
    if not kept:
        kept = sets[:1]
    for frame in strays + [frame for id_set in sets if id_set not in kept for frame in id_set.frames]:
        min(kept, key=lambda id_set: _misfit_by_shape(frame, id_set)).frames.append(frame)
    place = {frame: index for index, frame in enumerate(frames)}
    for id_set in kept:
        id_set.frames.sort(key=place.__getitem__)
        if not id_set.vouched:
            id_set.ids = whole_ids(id_set.frames)
    return sorted(kept, key=lambda id_set: place[id_set.frames[0]])


def _likeliest_source_first(batch: list[Frame]) -> tuple[int, int]:
    """A sort key: batches that are surely whole, and then the largest, so that a cut table finds its source."""
    if batch[0].vouched:
        return 0, -len(batch)
    rank = 2 if batch[0].fault == "tangled" else 1
    return rank, -len(batch[0].layout.ids)


def _give_away(members: list[Frame], sets: list[SubgraphFrames]) -> list[Frame]:
    """Hand each table to the set that it is a damaged copy of. Returns the rest."""
    homes = [id_set for id_set in sets if _may_be_cut_from(members[0], id_set)]
    if not homes:
        return members
    misfits = np.array([_misfits(members, home) for home in homes])
    rest = []
    for frame, nearest, misfit in zip(members, misfits.argmin(axis=0), misfits.min(axis=0), strict=True):
        if misfit < _ALIKE and not _has_its_own_total(frame, homes[nearest]):
            homes[nearest].frames.append(frame)
        elif (frame.looks_damaged or len(members) < _FEWEST_TO_RECUR) and (source := _source_of(frame, homes)):
            source.frames.append(frame)
        else:
            rest.append(frame)
    return rest


def _source_of(frame: Frame, homes: Sequence[SubgraphFrames]) -> SubgraphFrames | None:
    """The set that a one-off table with a gap was cut from. That may hold only a warm-up, so proportions decide."""
    gapped = [home for home in homes if _has_a_gap(frame, home) and _misfit_by_shape(frame, home)[1] < _ALIKE]
    return min(gapped, key=lambda home: _misfit_by_shape(frame, home)[1], default=None)


def _has_a_gap(frame: Frame, home: SubgraphFrames) -> bool:
    """A table that only ends early may be a shorter subgraph, unless a total says that rows are missing."""
    ids = frame.layout.ids
    if frame.vouched or 2 * len(ids & home.ids) <= len(ids):
        return False
    has_its_total = any(
        frame.reference and each.reference and abs(frame.reference / each.reference - 1) < _ALIKE / 4
        for each in home.frames[-_SAMPLES:]
    )
    return frame.looks_damaged or has_its_total or min(home.ids - ids, default=max(ids)) < max(ids)


def _may_be_cut_from(frame: Frame, home: SubgraphFrames) -> bool:
    ids = frame.layout.ids
    if frame.vouched:  # a sum covers the cycles and not the ids, so one id may be garbled: to a new one, or another's
        garbled = len(ids - home.ids) + len(set(frame.layout.repeated) - set(home.frames[0].layout.repeated))
        return len(home.frames) > 1 and garbled == 1 and len(home.ids - ids) <= 1 and len(ids) > 1
    return not ids.isdisjoint(home.ids)


def _samples(home: SubgraphFrames) -> list[Frame]:
    """The set's first tables, which hold the warm-up and every subgraph that shares these ids, and its last."""
    ends = home.frames if len(home.frames) <= 2 * _SAMPLES else home.frames[:_SAMPLES] + home.frames[-_SAMPLES:]
    return [frame for frame in ends if frame.layout.ids == home.ids] or home.frames[:1]


def _shared_cycles(members: list[Frame], home: SubgraphFrames) -> tuple[Array, Array]:
    samples = _samples(home)
    _, ours, theirs = np.intersect1d(members[0].layout.ascending, samples[0].layout.ascending, return_indices=True)
    member_cycles = [frame.cycles[ours] for frame in members]
    others = [frame.cycles[theirs] for frame in samples]
    return np.log(np.array(member_cycles) + 1.0), np.log(np.array(others) + 1.0)


def _misfits(members: list[Frame], home: SubgraphFrames) -> Array:
    """For each member, the difference from its nearest sample that most of the shared layers stay within.

    A lone table may have spikes in two layers of five. Tables that recur show their usual timings, and where those
    are unlike the home's, the differences are no spikes.
    """
    member_cycles, others = _shared_cycles(members, home)
    rank, strict_rank = member_cycles.shape[1] * 3 // 5, member_cycles.shape[1] * 4 // 5
    recurs = sum(not frame.looks_damaged for frame in members) >= _FEWEST_TO_RECUR
    if recurs and np.sort(np.abs(middle(member_cycles) - others), axis=1)[:, strict_rank].min() > _ALIKE:
        rank = strict_rank
    nearest: Array = np.min([np.sort(np.abs(member_cycles - sample), axis=1)[:, rank] for sample in others], axis=0)
    return nearest


def _misfit_by_shape(frame: Frame, home: SubgraphFrames) -> tuple[bool, float]:
    """A sort key for the homes of a table that is like none: a warm-up or a spike is slower in proportion."""
    frame_cycles, others = _shared_cycles([frame], home)
    if not frame_cycles.size:
        return True, np.inf
    ratios = frame_cycles - others
    scale = middle(ratios, axis=1)
    misfits = middle(np.abs(ratios - scale[:, None]), axis=1) + _ALIKE * np.abs(scale)
    return not frame.layout.ids <= home.ids, float(misfits.min())


def _has_its_own_total(frame: Frame, home: SubgraphFrames) -> bool:
    """A table that lost rows still has the network total of a whole one."""
    whole = _samples(home)[-1]
    if frame.vouched or frame.looks_damaged or not (frame.reference and whole.reference):
        return False
    kept = whole.cycles[np.isin(whole.layout.ascending, frame.layout.ascending)].sum() / whole.total
    covered = (frame.total / frame.reference) / (whole.total / whole.reference)  # 1 if it is whole, and `kept` if cut
    return bool(kept < 1 - _ALIKE and covered > (1 + kept) / 2)


def _is_unproven(id_set: SubgraphFrames) -> bool:
    """Whether the set rests only on damaged tables, or on a single sound one."""
    return not id_set.vouched and sum(id_set.is_whole(frame) and not frame.looks_damaged for frame in id_set.frames) < 2


def _is_a_subgraph(id_set: SubgraphFrames, most_frames: int, all_frames: int) -> bool:
    """Two tables spliced by a loss are like no other. But they happen once, while real subgraphs recur."""
    if not _is_unproven(id_set):
        return True
    recurs_like_the_rest = len(id_set.frames) * 2 >= most_frames or most_frames < _FEWEST_TO_RECUR
    return recurs_like_the_rest and len(id_set.frames) * _MOST_UNPROVEN >= all_frames


def whole_ids(frames: Sequence[Frame]) -> frozenset[int]:
    """The ids of a whole table, where no sum line says: all that were seen, less one-offs that replaced another."""
    untangled = [frame for frame in frames if frame.fault != "tangled"]
    sets = Counter(frame.layout.ids for frame in untangled or frames)
    seen: Counter[int] = Counter()
    for ids, times in sets.items():
        seen.update(dict.fromkeys(ids, times))
    usual, times = sets.most_common(1)[0]
    if times < _FEWEST_TO_RECUR:
        return frozenset(seen)
    additions = {layer for ids in sets if ids > usual for layer in ids}
    return frozenset(layer for layer, times in seen.items() if times > 1 or layer in additions)
