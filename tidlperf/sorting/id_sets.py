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
    """The frames by their set of ids, in order of first appearance. Several subgraphs may share one set.

    A damaged frame goes to the set that it fits best. `name` is the log's, for an error.
    """
    sets, strays = _candidate_sets(frames, name)
    most_frames = max(len(id_set.frames) for id_set in sets)
    kept = []
    for id_set in sets:
        # Among so many damaged tables that some were set aside, two may have lost the same rows by chance.
        may_be_chance = strays and not id_set.vouched and len(id_set.frames) < _FEWEST_TO_RECUR
        if not may_be_chance and _is_a_subgraph(id_set, most_frames, len(frames)):
            kept.append(id_set)
    if not kept:
        kept = sets[:1]
    strays += [frame for id_set in sets if id_set not in kept for frame in id_set.frames]
    for frame in strays:
        nearest = min(kept, key=lambda id_set: _misfit_by_shape(frame, id_set))
        nearest.frames.append(frame)
    place = {frame: index for index, frame in enumerate(frames)}
    for id_set in kept:
        id_set.frames.sort(key=place.__getitem__)
        if not id_set.vouched:
            id_set.ids = whole_ids(id_set.frames)
    return sorted(kept, key=lambda id_set: place[id_set.frames[0]])


def _candidate_sets(frames: Sequence[Frame], name: str) -> tuple[list[SubgraphFrames], list[Frame]]:
    """The sets that may be subgraphs, and the frames that were set aside because too many sets were unproven."""
    batches: dict[tuple[frozenset[int], bool], list[Frame]] = {}
    for frame in frames:
        batches.setdefault((frame.layout.ids, frame.vouched), []).append(frame)
    sets: list[SubgraphFrames] = []
    strays: list[Frame] = []
    for batch in sorted(batches.values(), key=_likeliest_source_first):
        ids, vouched = batch[0].layout.ids, batch[0].vouched
        members = batch if vouched and len(batch) > 1 else _move_damaged_copies(batch, sets)
        if not members:
            continue
        new = SubgraphFrames(frames=members, ids=ids, vouched=vouched)
        with_same_ids = next((id_set for id_set in sets if id_set.ids == ids), None)
        if with_same_ids:
            with_same_ids.frames += members
        elif _is_unproven(new) and sum(map(_is_unproven, sets)) >= _MOST_UNPROVEN:
            strays += members
        else:
            sets.append(new)
        if len(sets) > limits.SUBGRAPHS:
            raise too_large(name, "different sets of layer ids", limits.SUBGRAPHS)
    return sets, strays


def _likeliest_source_first(batch: list[Frame]) -> tuple[int, int]:
    """A sort key: batches that are surely whole, and then the largest, so that a cut table finds its source."""
    if batch[0].vouched:
        return 0, -len(batch)
    rank = 2 if batch[0].fault == "tangled" else 1
    return rank, -len(batch[0].layout.ids)


def _move_damaged_copies(members: list[Frame], sets: list[SubgraphFrames]) -> list[Frame]:
    """Adds each of these tables, which have equal ids, to any set that it is a damaged copy of. Returns the rest."""
    sources = [id_set for id_set in sets if _may_be_cut_from(members[0], id_set)]
    if not sources:
        return members
    misfits = np.array([_misfits(members, source) for source in sources])
    rest = []
    for frame, nearest, misfit in zip(members, misfits.argmin(axis=0), misfits.min(axis=0), strict=True):
        source = None
        if misfit < _ALIKE and not _has_its_own_total(frame, sources[nearest]):
            source = sources[nearest]
        elif frame.looks_damaged or len(members) < _FEWEST_TO_RECUR:
            source = _source_by_gap(frame, sources)
        if source:
            source.frames.append(frame)
        else:
            rest.append(frame)
    return rest


def _source_by_gap(frame: Frame, sources: Sequence[SubgraphFrames]) -> SubgraphFrames | None:
    """The set that a one-off table with a gap was cut from. That may hold only a warm-up, so proportions decide."""

    def misfit(source: SubgraphFrames) -> float:
        _, by_proportions = _misfit_by_shape(frame, source)
        return by_proportions

    fitting = [source for source in sources if _lacks_rows_of(frame, source) and misfit(source) < _ALIKE]
    return min(fitting, key=misfit, default=None)


def _lacks_rows_of(frame: Frame, source: SubgraphFrames) -> bool:
    """Whether a table looks like one of `source` that lost rows.

    One that only ends early may be a shorter subgraph, unless it is damaged or has the total of the source's tables.
    """
    ids = frame.layout.ids
    shares_most_ids = 2 * len(ids & source.ids) > len(ids)
    if frame.vouched or not shares_most_ids:
        return False
    has_sources_total = any(
        frame.reference and other.reference and abs(frame.reference / other.reference - 1) < _ALIKE / 4
        for other in source.frames[-_SAMPLES:]
    )
    last_id = max(ids)
    has_inner_gap = any(missing < last_id for missing in source.ids - ids)
    return frame.looks_damaged or has_sources_total or has_inner_gap


def _may_be_cut_from(frame: Frame, source: SubgraphFrames) -> bool:
    """Whether a table's ids allow it to be a damaged copy of the tables of `source`."""
    ids = frame.layout.ids
    if not frame.vouched:
        return not ids.isdisjoint(source.ids)
    # A sum covers the cycles and not the ids, so one id may be garbled: into a new one, or into another row's.
    new_ids = ids - source.ids
    new_repeats = set(frame.layout.repeated) - set(source.frames[0].layout.repeated)
    has_one_garbled_id = len(new_ids) + len(new_repeats) == 1 and len(source.ids - ids) <= 1
    return has_one_garbled_id and len(source.frames) > 1 and len(ids) > 1


def _samples(source: SubgraphFrames) -> list[Frame]:
    """The set's first tables, which hold the warm-up and every subgraph that shares these ids, and its last."""
    frames = source.frames
    if len(frames) > 2 * _SAMPLES:
        frames = frames[:_SAMPLES] + frames[-_SAMPLES:]
    with_all_ids = [frame for frame in frames if frame.layout.ids == source.ids]
    return with_all_ids or source.frames[:1]


def _log_cycles_of_shared_layers(members: list[Frame], source: SubgraphFrames) -> tuple[Array, Array]:
    """The logarithms of the cycles in the layers that both have: one row a member, and one row a sample of `source`."""
    samples = _samples(source)
    _, ours, theirs = np.intersect1d(members[0].layout.ascending, samples[0].layout.ascending, return_indices=True)
    member_cycles = [frame.cycles[ours] for frame in members]
    sample_cycles = [frame.cycles[theirs] for frame in samples]
    return np.log(np.array(member_cycles) + 1.0), np.log(np.array(sample_cycles) + 1.0)


def _misfits(members: list[Frame], source: SubgraphFrames) -> Array:
    """For each member, the difference from its nearest sample of `source` that most of the shared layers stay within.

    A lone table may have spikes in two layers of five. Tables that recur show their usual timings, and where those
    are unlike the source's, the differences are no spikes: then four layers of five must agree.
    """
    member_cycles, sample_cycles = _log_cycles_of_shared_layers(members, source)
    layers = member_cycles.shape[1]
    rank = layers * 3 // 5
    strict_rank = layers * 4 // 5
    if sum(not frame.looks_damaged for frame in members) >= _FEWEST_TO_RECUR:
        usual_differences = np.sort(np.abs(middle(member_cycles) - sample_cycles), axis=1)
        if usual_differences[:, strict_rank].min() > _ALIKE:
            rank = strict_rank
    by_sample = [np.sort(np.abs(member_cycles - sample), axis=1)[:, rank] for sample in sample_cycles]
    nearest: Array = np.min(by_sample, axis=0)
    return nearest


def _misfit_by_shape(frame: Frame, source: SubgraphFrames) -> tuple[bool, float]:
    """A sort key for a table's source: whether the table has ids that it lacks, and how far their proportions differ.

    A common factor counts for little, since a warm-up or a spike is slower in proportion.
    """
    frame_cycles, sample_cycles = _log_cycles_of_shared_layers([frame], source)
    if not frame_cycles.size:
        return True, np.inf
    ratios = frame_cycles - sample_cycles
    scale = middle(ratios, axis=1)
    misfits = middle(np.abs(ratios - scale[:, None]), axis=1) + _ALIKE * np.abs(scale)
    has_other_ids = not frame.layout.ids <= source.ids
    return has_other_ids, float(misfits.min())


def _has_its_own_total(frame: Frame, source: SubgraphFrames) -> bool:
    """Whether a table's printed total covers just its own rows. One that lost rows still has the total of `source`."""
    whole = _samples(source)[-1]
    if frame.vouched or frame.looks_damaged or not (frame.reference and whole.reference):
        return False
    is_shared = np.isin(whole.layout.ascending, frame.layout.ascending)
    kept = whole.cycles[is_shared].sum() / whole.total  # the share of a whole table's cycles that is in those rows
    covered = (frame.total / frame.reference) / (whole.total / whole.reference)  # 1 if it is whole, and `kept` if cut
    return bool(kept < 1 - _ALIKE and covered > (1 + kept) / 2)


def _is_unproven(id_set: SubgraphFrames) -> bool:
    """Whether the set rests only on damaged tables, or on a single sound one."""
    if id_set.vouched:
        return False
    sound = [frame for frame in id_set.frames if id_set.is_whole(frame) and not frame.looks_damaged]
    return len(sound) < 2


def _is_a_subgraph(id_set: SubgraphFrames, most_frames: int, all_frames: int) -> bool:
    """Whether a set is proven, or else recurs often enough. A table that a loss spliced from two happens only once.

    `most_frames` is the size of the largest set, and `all_frames` that of the run.
    """
    if not _is_unproven(id_set):
        return True
    recurs_like_the_rest = len(id_set.frames) * 2 >= most_frames or most_frames < _FEWEST_TO_RECUR
    return recurs_like_the_rest and len(id_set.frames) * _MOST_UNPROVEN >= all_frames


def whole_ids(frames: Sequence[Frame]) -> frozenset[int]:
    """The ids of a whole table, where no sum line says: all that were seen, less one-offs that replaced another."""
    untangled = [frame for frame in frames if frame.fault != "tangled"]
    tables_by_ids = Counter(frame.layout.ids for frame in untangled or frames)
    tables_by_layer: Counter[int] = Counter()
    for ids, tables in tables_by_ids.items():
        tables_by_layer.update(dict.fromkeys(ids, tables))
    usual_ids, usual_tables = tables_by_ids.most_common(1)[0]
    if usual_tables < _FEWEST_TO_RECUR:
        return frozenset(tables_by_layer)
    # An id that came on top of all the usual ones replaced none of them.
    in_supersets = {layer for ids in tables_by_ids if ids > usual_ids for layer in ids}
    return frozenset(layer for layer, tables in tables_by_layer.items() if tables > 1 or layer in in_supersets)
