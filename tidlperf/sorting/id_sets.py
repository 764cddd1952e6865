"""Groups a run's tables by their layer ids, telling another subgraph from a table that lost rows.

A table that matches its printed sum lost no rows. Without that proof, timings decide: a table that lost rows is timed
like the whole tables of its subgraph, which are called its source. A misfit is a difference between logarithms of
cycles, so 0.1 is about 10%.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tidlperf import limits
from tidlperf.errors import too_large
from tidlperf.sorting.frames import Frame
from tidlperf.sorting.signatures import fast_median
from tidlperf.sorting.types import SubgraphFrames
from tidlperf.trace.types import Array

_ALIKE = 0.1  # two printings of one subgraph differ by less than this in most layers
_SAME_TOTAL = _ALIKE / 4  # two printed totals that differ by less than this share are taken as equal
_SAMPLES = 12  # tables to compare with, from each end of a set
_MOST_UNPROVEN = 24  # limits the unproven sets, since each later table is compared with all of them
_FEWEST_TO_RECUR = 3  # from this many tables on, the same ids are no accident of damage


def group_by_ids(frames: Sequence[Frame], name: str) -> list[SubgraphFrames]:
    """The frames by their set of ids, in order of first appearance. Several subgraphs may share one set.

    A damaged frame goes to the set that it fits best. `name` is the log's, for an error.
    """
    sets, strays = _candidate_sets(frames, name)
    most_frames = max(len(id_set.frames) for id_set in sets)
    kept = []
    for id_set in sets:
        # Strays mean that the log has very many damaged tables. Then two may have lost the same rows by chance.
        may_be_chance = strays and not id_set.has_confirmed_ids and len(id_set.frames) < _FEWEST_TO_RECUR
        if not may_be_chance and _is_a_subgraph(id_set, most_frames, len(frames)):
            kept.append(id_set)
    if not kept:
        kept = sets[:1]
    # The frames of the rejected sets join the kept set whose timings are most like theirs.
    strays += [frame for id_set in sets if id_set not in kept for frame in id_set.frames]
    for frame in strays:
        nearest = min(kept, key=lambda id_set: _misfit_by_shape(frame, id_set))
        nearest.frames.append(frame)
    place = {frame: index for index, frame in enumerate(frames)}
    for id_set in kept:
        id_set.frames.sort(key=place.__getitem__)
        if not id_set.has_confirmed_ids:
            id_set.ids = ids_of_whole_table(id_set.frames)
    return sorted(kept, key=lambda id_set: place[id_set.frames[0]])


def _candidate_sets(frames: Sequence[Frame], name: str) -> tuple[list[SubgraphFrames], list[Frame]]:
    """The sets of frames that may be subgraphs, and the strays: frames that were put in no set.

    Frames become strays when they would start another unproven set, and there are too many of those already.
    """
    batches: dict[tuple[frozenset[int], bool], list[Frame]] = {}
    for frame in frames:
        batches.setdefault((frame.layout.ids, frame.matches_printed_sum), []).append(frame)
    sets: list[SubgraphFrames] = []
    strays: list[Frame] = []
    for batch in sorted(batches.values(), key=_likeliest_source_first):
        ids, matches_printed_sum = batch[0].layout.ids, batch[0].matches_printed_sum
        # Ids that recur in tables with a matching sum are surely a subgraph's. Other tables may be damaged copies.
        members = batch if matches_printed_sum and len(batch) > 1 else _move_damaged_copies(batch, sets)
        if not members:
            continue
        new = SubgraphFrames(frames=members, ids=ids, has_confirmed_ids=matches_printed_sum)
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
    """A sort key that puts a source before the tables that were cut from it.

    Batches that match their printed sums come first, by their number of tables. The others follow by their number of
    ids, except that tangled ones, which hold another table's rows, come last.
    """
    if batch[0].matches_printed_sum:
        return 0, -len(batch)
    rank = 2 if batch[0].fault == "tangled" else 1
    return rank, -len(batch[0].layout.ids)


def _move_damaged_copies(members: list[Frame], sets: list[SubgraphFrames]) -> list[Frame]:
    """Moves each of `members` into the set that it is a damaged copy of, if any. Returns the members that are left.

    All the members have the same ids.
    """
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
            # A damaged or rare table is unlikely to be a subgraph of its own, so try a looser comparison.
            source = _source_by_gap(frame, sources)
        if source:
            source.frames.append(frame)
        else:
            rest.append(frame)
    return rest


def _source_by_gap(frame: Frame, sources: Sequence[SubgraphFrames]) -> SubgraphFrames | None:
    """The set that a table with missing rows was cut from, or None.

    The set may so far hold only a warm-up, which is slower. So the layers' proportions are compared, not their cycles.
    """

    def misfit(source: SubgraphFrames) -> float:
        _, by_proportions = _misfit_by_shape(frame, source)
        return by_proportions

    fitting = [source for source in sources if _lacks_rows_of(frame, source) and misfit(source) < _ALIKE]
    return min(fitting, key=misfit, default=None)


def _lacks_rows_of(frame: Frame, source: SubgraphFrames) -> bool:
    """Whether a table looks like one of the tables of `source` that lost rows.

    Ids that are missing in the middle show that. A table that only ends early may be a shorter subgraph instead, so it
    must also look damaged, or have the same printed total as a recent table of `source`.
    """
    ids = frame.layout.ids
    shares_most_ids = 2 * len(ids & source.ids) > len(ids)
    if frame.matches_printed_sum or not shares_most_ids:
        return False
    has_sources_total = any(
        frame.printed_network_total
        and other.printed_network_total
        and abs(frame.printed_network_total / other.printed_network_total - 1) < _SAME_TOTAL
        for other in source.frames[-_SAMPLES:]
    )
    last_id = max(ids)
    has_inner_gap = any(missing < last_id for missing in source.ids - ids)
    return frame.looks_damaged or has_sources_total or has_inner_gap


def _may_be_cut_from(frame: Frame, source: SubgraphFrames) -> bool:
    """Whether a table's ids allow it to be a damaged copy of the tables of `source`."""
    ids = frame.layout.ids
    if not frame.matches_printed_sum:
        return not ids.isdisjoint(source.ids)
    # The printed sum agrees, so no row was lost. But the sum does not cover the ids, so one id may be garbled: into an
    # id that the source lacks, or into another row's id.
    new_ids = ids - source.ids
    new_repeats = set(frame.layout.repeated_ids) - set(source.frames[0].layout.repeated_ids)
    has_one_garbled_id = len(new_ids) + len(new_repeats) == 1 and len(source.ids - ids) <= 1
    # The source's ids must recur to count as the right ones, and the table needs a second id to compare by.
    return has_one_garbled_id and len(source.frames) > 1 and len(ids) > 1


def _samples(source: SubgraphFrames) -> list[Frame]:
    """The set's tables to compare with: its first ones and its last ones, as far as they have all its ids.

    The first ones include the warm-up, and a table of every subgraph that shares these ids.
    """
    frames = source.frames
    if len(frames) > 2 * _SAMPLES:
        frames = frames[:_SAMPLES] + frames[-_SAMPLES:]
    with_all_ids = [frame for frame in frames if frame.layout.ids == source.ids]
    return with_all_ids or source.frames[:1]


def _log_cycles_of_shared_layers(members: list[Frame], source: SubgraphFrames) -> tuple[Array, Array]:
    """The logarithms of the cycles, in the layers that `members` and `source` both have.

    The first array has a row for each member, and the second a row for each sample table of `source`.
    """
    samples = _samples(source)
    _, member_columns, sample_columns = np.intersect1d(
        members[0].layout.sorted_ids, samples[0].layout.sorted_ids, return_indices=True
    )
    member_cycles = [frame.cycles[member_columns] for frame in members]
    sample_cycles = [frame.cycles[sample_columns] for frame in samples]
    return np.log(np.array(member_cycles) + 1.0), np.log(np.array(sample_cycles) + 1.0)


def _misfits(members: list[Frame], source: SubgraphFrames) -> Array:
    """For each member, how far its timings are from the nearest sample table of `source`.

    The distance is the 60th percentile of the layers' differences, which lets a table have spikes in the other layers.
    """
    member_cycles, sample_cycles = _log_cycles_of_shared_layers(members, source)
    layers = member_cycles.shape[1]
    percentile_index = layers * 3 // 5  # the 60th percentile, in a sorted row
    index_of_80th = layers * 4 // 5
    # Spikes do not move the median of several sound tables. If that median differs from the source at the 80th
    # percentile, the differences are real, and each member is judged at that stricter percentile.
    if sum(not frame.looks_damaged for frame in members) >= _FEWEST_TO_RECUR:
        usual_differences = np.sort(np.abs(fast_median(member_cycles) - sample_cycles), axis=1)
        if usual_differences[:, index_of_80th].min() > _ALIKE:
            percentile_index = index_of_80th
    by_sample = [np.sort(np.abs(member_cycles - sample), axis=1)[:, percentile_index] for sample in sample_cycles]
    nearest: Array = np.min(by_sample, axis=0)
    return nearest


def _misfit_by_shape(frame: Frame, source: SubgraphFrames) -> tuple[bool, float]:
    """A sort key for finding a table's source: whether it has ids that `source` lacks, and then their misfit.

    The misfit compares the layers' proportions. A factor that is common to all layers counts for little, since a
    warm-up or a spike is slower in proportion.
    """
    frame_cycles, sample_cycles = _log_cycles_of_shared_layers([frame], source)
    if not frame_cycles.size:
        return True, np.inf  # they share no layer
    log_ratios = frame_cycles - sample_cycles
    common_log_ratio = fast_median(log_ratios, axis=1)
    misfits = fast_median(np.abs(log_ratios - common_log_ratio[:, None]), axis=1) + _ALIKE * np.abs(common_log_ratio)
    has_other_ids = not frame.layout.ids <= source.ids
    return has_other_ids, float(misfits.min())


def _has_its_own_total(frame: Frame, source: SubgraphFrames) -> bool:
    """Whether the total printed beside a table covers just its own rows, which makes it a subgraph of its own.

    A table that lost rows would still be printed with the total of a whole table of `source`.
    """
    whole = _samples(source)[-1]
    if (
        frame.matches_printed_sum
        or frame.looks_damaged
        or not (frame.printed_network_total and whole.printed_network_total)
    ):
        return False
    is_shared = np.isin(whole.layout.sorted_ids, frame.layout.sorted_ids)
    # Coverage is the share of its printed total that a table's rows account for, relative to a whole table.
    coverage = (frame.total / frame.printed_network_total) / (whole.total / whole.printed_network_total)
    coverage_if_cut = whole.cycles[is_shared].sum() / whole.total  # it would be 1 if the table is not cut
    can_tell = coverage_if_cut < 1 - _ALIKE
    is_nearer_to_uncut = coverage > (1 + coverage_if_cut) / 2
    return bool(can_tell and is_nearer_to_uncut)


def _is_unproven(id_set: SubgraphFrames) -> bool:
    """Whether the set rests only on damaged tables, or on a single sound one."""
    if id_set.has_confirmed_ids:
        return False
    sound = [frame for frame in id_set.frames if id_set.is_whole(frame) and not frame.looks_damaged]
    return len(sound) < 2


def _is_a_subgraph(id_set: SubgraphFrames, most_frames: int, all_frames: int) -> bool:
    """Whether a set is a real subgraph: it is proven, or it recurs often enough to be no accident of damage.

    `most_frames` is the number of frames in the largest set, and `all_frames` the number in the whole run.
    """
    if not _is_unproven(id_set):
        return True
    # Lost lines can splice two tables into one with new ids, but that same splice happens only once.
    recurs_like_the_rest = len(id_set.frames) * 2 >= most_frames or most_frames < _FEWEST_TO_RECUR
    has_its_share_of_the_run = len(id_set.frames) * _MOST_UNPROVEN >= all_frames
    return recurs_like_the_rest and has_its_share_of_the_run


def ids_of_whole_table(frames: Sequence[Frame]) -> frozenset[int]:
    """The ids of a whole table, worked out from tables that no printed sum confirms.

    Any table may have lost rows, so every id that was seen counts. The exception is an id that was seen only once, in a
    table that lacks one of the usual ids: it is taken as that id, garbled.
    """
    # A tangled table holds another table's rows, so its ids are used only if there is no other.
    untangled = [frame for frame in frames if frame.fault != "tangled"]
    tables_by_ids = Counter(frame.layout.ids for frame in untangled or frames)
    tables_by_layer: Counter[int] = Counter()
    for ids, tables in tables_by_ids.items():
        tables_by_layer.update(dict.fromkeys(ids, tables))
    usual_ids, usual_tables = tables_by_ids.most_common(1)[0]
    if usual_tables < _FEWEST_TO_RECUR:  # no ids are usual, so none can be called garbled
        return frozenset(tables_by_layer)
    # An id in a table that also has all the usual ids is not one of those, garbled.
    in_supersets = {layer for ids in tables_by_ids if ids > usual_ids for layer in ids}
    return frozenset(layer for layer, tables in tables_by_layer.items() if tables > 1 or layer in in_supersets)
