"""Which of a subgraph's tables count, and their medians, spread and outliers.

A frame here is one printed table.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from statistics import median
from typing import Literal

import numpy as np
from msgspec import Struct

from tidlperf import limits
from tidlperf.errors import usage_error
from tidlperf.parallel import map_ahead
from tidlperf.profile.result import nearest_rank
from tidlperf.profile.types import History, Outlier, Spread, Timeline
from tidlperf.sorting.frames import Fault, Frame
from tidlperf.sorting.types import SubgraphFrames
from tidlperf.trace.types import CYCLES_COLUMN, Array

Damage = Literal[Fault, "rows-lost", "stray-rows", "cut", "other-repeats"]
MAD_TO_DEVIATION = 1.4826  # for normal noise
NOTABLY_SLOWER = 0.02  # a cause is looked for in a frame that is this much slower than the typical one
_MOST_OUTLIERS = 10
_FEWEST_FOR_OUTLIERS = 4  # frames
# An outlier is over the median by this share, and by this many standard deviations.
_OUTLIER_SHARE = 0.05
_OUTLIER_DEVIATIONS = 6
_MOST_CAUSES = 3  # layers that are named for one slow frame
_LEAST_CAUSE_SHARE = 0.15  # of a slow frame's extra cycles, for a layer to be named
_FEWEST_TO_PIECE_TOGETHER = 3  # damaged tables, for their surviving rows to stand for a whole one
_STACK_BYTES = 4 << 20  # about how much of the tables is copied at a time


class FrameSelection(Struct, frozen=True, kw_only=True):
    ids: frozenset[int]  # the layer ids of a whole table
    frames: list[Frame]
    numbers: list[int]  # each frame's number, as users see it
    damaged: dict[Frame, Damage]
    warmup: frozenset[Frame]
    used_frames: list[Frame]
    has_intact_table: bool  # if False, `used_frames` are the damaged ones


def select_frames(subgraph: SubgraphFrames, warmup: int | None, *, ids_confirmed: bool) -> FrameSelection:
    """Chooses the frames to use: all but the damaged ones and the warm-up.

    `warmup` is how many frames to skip in each run; None skips each run's first inference. `ids_confirmed` says that
    the model's artifacts have no layer for which the tables lack a row.
    """
    frames = subgraph.frames
    damaged = _damaged(subgraph, ids_confirmed=ids_confirmed)
    by_run: dict[int, list[Frame]] = {}
    for frame in frames:
        by_run.setdefault(frame.run_number, []).append(frame)
    if warmup is None:
        left_out = _first_inferences(by_run.values(), subgraph.calls_per_inference)
        only_warm_up_is_intact = all(frame in left_out for frame in frames if frame not in damaged)
        # If only the warm-up is intact, use it after all, unless there are enough damaged tables to piece together.
        if only_warm_up_is_intact and len(frames) - len(left_out) < _FEWEST_TO_PIECE_TOGETHER:
            left_out = frozenset()
    else:
        left_out = frozenset(frame for run_frames in by_run.values() for frame in run_frames[:warmup])
    remaining = [frame for frame in frames if frame not in left_out]
    if not remaining:
        longest = max(map(len, by_run.values()))
        raise usage_error(
            "{--warmup:warmup} would skip every frame of a subgraph with {longest:#frame}.",
            "Lower it.",
            warmup=warmup,
            longest=longest,
        )
    used = [frame for frame in remaining if frame not in damaged]
    return FrameSelection(
        ids=subgraph.ids,
        frames=frames,
        numbers=_numbers(frames),
        damaged=damaged,
        warmup=left_out,
        used_frames=used or remaining,
        has_intact_table=bool(used),
    )


def _first_inferences(runs: Iterable[list[Frame]], calls_per_inference: float) -> frozenset[Frame]:
    """The frames of each run's first inference, which is its warm-up."""
    warm_up: set[Frame] = set()
    for frames in runs:
        label = frames[0].table.label
        # A perf.csv file holds only the last table of its run, which is no warm-up.
        if label and label.last_frame:
            continue
        # `calls_per_inference` is a mean. A fraction shows that the count varies, so the first one's is unknown.
        count_is_fixed = calls_per_inference % 1 == 0
        is_called_repeatedly = count_is_fixed and 1 < calls_per_inference < len(frames)
        tables_to_skip = int(calls_per_inference) if is_called_repeatedly else 1
        warm_up.update(frames[:tables_to_skip])
    return frozenset(warm_up)


def _numbers(frames: Sequence[Frame]) -> list[int]:
    """The frames' numbers as users see them, from 1.

    A ticket may hold only some of a log's frames. Those keep their original numbers, if the stored ones are valid.
    """
    labels = [frame.table.label for frame in frames if frame.table.label]
    ticket_numbers = [label.frame - labels[0].frames_in_earlier_logs for label in labels if label.frame]
    rise_within_limit = all(a < b for a, b in pairwise([0, *ticket_numbers, limits.TABLES + 1]))
    if len(ticket_numbers) == len(frames) and rise_within_limit:
        return ticket_numbers
    return list(range(1, len(frames) + 1))


def _damaged(subgraph: SubgraphFrames, *, ids_confirmed: bool) -> dict[Frame, Damage]:
    """The frames that cannot be used, each with the kind of its damage."""
    whole = [frame for frame in subgraph.frames if not frame.fault and frame.layout.ids == subgraph.ids]
    # A stray piece of a row harms nothing, if something else shows that no row is missing.
    no_row_is_missing = (
        ids_confirmed or subgraph.has_confirmed_ids or any(not frame.table.broken_line for frame in whole)
    )
    matching_sum = [frame for frame in whole if frame.matches_printed_sum]
    # Old releases may print one id in several rows. The usual row count is the commonest one, or in a tie the smaller.
    row_counts = Counter(frame.layout.row_count for frame in matching_sum or whole)
    usual_rows = max(row_counts, key=lambda rows: (row_counts[rows], -rows), default=0)
    damaged: dict[Frame, Damage] = {}
    for frame in subgraph.frames:
        ids = frame.layout.ids
        if frame.fault:
            damaged[frame] = frame.fault
        elif ids is not subgraph.ids and ids != subgraph.ids:  # most frames share one set, and `is` is quicker
            damaged[frame] = "rows-lost" if subgraph.ids - ids else "stray-rows"
        elif frame.matches_printed_sum:
            continue
        elif frame.table.broken_line and not no_row_is_missing:
            damaged[frame] = "cut"
        elif frame.layout.row_count != usual_rows:
            damaged[frame] = "other-repeats"
    return damaged


class Medians(Struct, frozen=True):
    """The layers' medians in each column. Each list has one entry for each of `ids`."""

    ids: list[int]
    columns: dict[str, list[int]]
    spreads: list[Spread] | None = None
    history: History | None = None


def rounded_median(values: Sequence[float]) -> int:
    return round(median(values))


def spread_of(ordered: Sequence[int] | Array) -> Spread:
    p95 = ordered[nearest_rank(len(ordered), 95) - 1]
    return Spread(min=int(ordered[0]), p95=int(p95), max=int(ordered[-1]))


def layer_medians(selection: FrameSelection) -> Medians:
    """Each layer's median over the used frames, in every column that they all have, and the spread of its cycles."""
    used = selection.used_frames
    layouts = {frame.table.columns for frame in used}
    columns = [name for name in used[0].table.columns if all(name in layout for layout in layouts)]
    if not selection.has_intact_table:
        return _medians_of_damaged(used, columns)
    numbered = zip(selection.numbers, selection.frames, strict=True)
    by_number = {number: frame for number, frame in numbered if frame not in selection.damaged}
    intact = list(by_number.values())
    history = History(
        frames=np.array(list(by_number)),
        used=np.array([frame not in selection.warmup for frame in intact]),
        ids=used[0].layout.sorted_ids,
        cycles=np.array([frame.cycles for frame in intact]),
    )
    if len(layouts) == 1:
        cells = [frame.cells for frame in used]
    else:
        cells = [frame.cells[[frame.table.columns.index(name) for name in columns]] for frame in used]
    # A few columns at a time, so that a long log is never held twice.
    # Each of `cells` is indexed by column and then by layer.
    columns_at_once = max(1, _STACK_BYTES // (len(used) * cells[0][0].nbytes))

    def partitioned(start: int) -> Array:
        """The next `columns_at_once` columns from `start`, indexed by column, layer and frame.

        Each layer's values are partitioned around their median, with the lower half first.
        """
        stack = np.concatenate([frame_cells[start : start + columns_at_once] for frame_cells in cells], axis=1)
        values: Array = stack.reshape(len(stack), len(used), -1).transpose(0, 2, 1).copy()
        for name, column in zip(columns[start:], values, strict=False):
            if name == CYCLES_COLUMN:
                column.sort()  # its spread needs a full sort
            else:
                column.partition(len(used) // 2)
        return values

    medians = {}
    spreads = None
    by_column = chain.from_iterable(map_ahead(partitioned, range(0, len(columns), columns_at_once)))
    for name, values in zip(columns, by_column, strict=True):
        # The two middle values of each layer, which are one value where the frames are odd in number.
        lower = values[:, : (len(used) + 1) // 2].max(axis=1).tolist()
        upper = values[:, len(used) // 2].tolist()
        medians[name] = [a if a == b else round((a + b) / 2) for a, b in zip(lower, upper, strict=True)]
        if name == CYCLES_COLUMN and len(used) > 1:
            spreads = [spread_of(row) for row in values]
    return Medians(history.ids.tolist(), medians, spreads, history)


def _medians_of_damaged(frames: list[Frame], columns: list[str]) -> Medians:
    """Each layer's medians over the frames that have a row for it."""
    ids = np.concatenate([frame.layout.sorted_ids for frame in frames])
    distinct, counts = np.unique(ids, return_counts=True)
    starts = np.cumsum(counts) - counts  # where each layer's values start, once they are sorted by id
    medians = {}
    for name in columns:
        values = np.concatenate([frame.cells[frame.table.columns.index(name)] for frame in frames])
        ordered = values[np.lexsort((values, ids))]  # by layer id, and then by value
        # The two middle values of each layer, which are the same one where its count is odd.
        lower = ordered[starts + (counts - 1) // 2].tolist()
        upper = ordered[starts + counts // 2].tolist()
        medians[name] = [round((a + b) / 2) for a, b in zip(lower, upper, strict=True)]
    return Medians(distinct.tolist(), medians)


def find_outliers(selection: FrameSelection, medians: Medians, log_names: list[str]) -> tuple[int, tuple[Outlier, ...]]:
    """The number of unusually slow frames, and the slowest of them with the layers that caused it.

    The standard deviation is estimated from the median absolute deviation, which the outliers do not inflate.
    """
    history = medians.history
    if history is None or len(selection.used_frames) < _FEWEST_FOR_OUTLIERS:
        return 0, ()
    totals = np.array([frame.total for frame in selection.used_frames], float)
    median_total = median(totals.tolist())
    median_deviation = median(np.abs(totals - median_total).tolist())
    limit = median_total + max(_OUTLIER_SHARE * median_total, _OUTLIER_DEVIATIONS * MAD_TO_DEVIATION * median_deviation)
    slowest_first = sorted(np.flatnonzero(totals > limit).tolist(), key=lambda index: -totals[index])
    numbers = history.frames[history.used]
    outliers = []
    for index in slowest_first[:_MOST_OUTLIERS]:
        frame = selection.used_frames[index]
        grown = grown_layers(frame.cycles[None], medians.ids, medians.columns[CYCLES_COLUMN], median_total)
        layers = tuple(layer for _, layer, _ in grown)
        outliers.append(Outlier(int(numbers[index]), log_names[frame.log_index], frame.table.line, frame.total, layers))
    return len(slowest_first), tuple(outliers)


def grown_layers(cycles: Array, ids: Sequence[int], usual: Sequence[int], total: float) -> list[tuple[int, int, int]]:
    """The layers that took most of the extra time in each notably slow frame, as (row, layer id, extra cycles).

    `cycles` has a row for each frame and a column for each of `ids`. `usual` has each layer's median cycles, and
    `total` is the typical frame's.
    """
    extra_by_frame = cycles.sum(axis=1, dtype=float) - total
    slow_rows = np.flatnonzero(extra_by_frame > NOTABLY_SLOWER * total)
    extra_by_layer = cycles[slow_rows].astype(float) - np.array(usual, float)
    largest_columns = np.argsort(-extra_by_layer, axis=1, kind="stable")[:, :_MOST_CAUSES]
    return [
        (int(row), ids[column], round(extra[column]))
        for row, extra, columns in zip(slow_rows, extra_by_layer, largest_columns, strict=True)
        for column in columns
        if extra[column] >= _LEAST_CAUSE_SHARE * extra_by_frame[row]
    ]


def timeline_of(selection: FrameSelection, medians: Medians, total: int) -> Timeline | None:
    """The totals of every table, in order. None where no table is intact. `total` is the typical one's cycles."""
    history = medians.history
    if history is None:
        return None
    frames = selection.frames
    grown = grown_layers(history.cycles, medians.ids, medians.columns[CYCLES_COLUMN], total)
    network_cycles = tuple(frame.table.network_cycles or frame.table.tsc_cycles or 0 for frame in frames)
    calls = [frame.table.call_times for frame in frames]
    process_us: tuple[int, ...] = ()
    copy_in_us: tuple[int, ...] = ()
    if any(calls):
        process_us = tuple(round(call.process) if call else 0 for call in calls)
        copy_in_us = tuple(round(call.copy_in) if call else 0 for call in calls)
    indices = np.searchsorted(selection.numbers, history.frames)  # of the intact frames, among all
    return Timeline(
        cycles=tuple(0 if frame in selection.damaged else frame.total for frame in frames),
        network_cycles=network_cycles if any(network_cycles) else (),
        process_us=process_us,
        copy_in_us=copy_in_us,
        places=tuple(frame.index_in_all_logs for frame in frames),
        runs=tuple(frame.run_number for frame in frames),
        warm_up=tuple(index for index, frame in enumerate(frames) if frame in selection.warmup),
        grown=tuple((int(indices[row]), layer, extra) for row, layer, extra in grown if history.used[row]),
    )
