"""One subgraph's figures, from its tables and its artifacts; and the warnings on its damage and its match.

A frame here is one printed table. A reference is a total that the runtime timed itself, apart from the layers.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median
from typing import Literal, Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf import layer_types
from tidlperf.analysis.frames import (
    FrameSelection,
    Medians,
    find_outliers,
    layer_medians,
    rounded_median,
    select_frames,
    spread_of,
    timeline_of,
)
from tidlperf.analysis.pairing import ArtifactFit
from tidlperf.analysis.reconcile import reconcile, reference_of
from tidlperf.layer_types import type_numbered
from tidlperf.messages import Datum
from tidlperf.model.types import ModelLayer
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.types import SAMPLE_FRAMES, Clock, TimedLayer, TimedSubgraph, evenly_spaced_indices
from tidlperf.sorting.frames import Frame
from tidlperf.sorting.steps import Step, find_unlike_timings, slower_than_damaged, slower_than_warm_up
from tidlperf.sorting.types import SubgraphFrames
from tidlperf.trace.types import CYCLES_COLUMN
from tidlperf.units import to_ms


class SubgraphMeasurement(Struct, frozen=True):
    subgraph: TimedSubgraph
    selection: FrameSelection
    fit: ArtifactFit | None  # how its tables match its artifacts, if it has any
    step: Step | None  # a lasting change in the frames' time
    first_unlike_frame: Frame | None  # the first frame that the median cannot stand for


def measure(
    printed: SubgraphFrames,
    fit: ArtifactFit | None,
    name: str,
    clock: Clock,
    warmup: int | None,
    log_names: list[str],
    batch_rounds: int,
) -> SubgraphMeasurement:
    """One subgraph's figures, from the tables that it `printed`. `fit` is how those match its artifacts, if it has any.

    `warmup` is the value of --warmup. `batch_rounds` is how often one call runs the layers, of which a table shows one.
    """
    model_matches = fit is not None and not fit.missing
    selection = select_frames(printed, warmup, ids_confirmed=model_matches)
    medians = layer_medians(selection)
    used = selection.used_frames
    first = selection.frames[0]
    totals = sorted(frame.total for frame in used)
    if selection.has_intact_table:
        total = rounded_median(totals)
    else:  # every table lacks rows, so the total is pieced together from the layers
        total = sum(medians.columns[CYCLES_COLUMN])
    checksummed = any(frame.matches_printed_sum for frame in used)
    rows_missing = not selection.has_intact_table or bool(fit and fit.missing)
    reconciliation = reconcile(
        selection, total, batch_rounds, clock.mhz, rows_missing=rows_missing, whole=checksummed or model_matches
    )
    # The first frame is reported apart, if it is intact and there are others to compare it with.
    has_first_frame = len(selection.frames) > 1 and first not in selection.damaged and selection.has_intact_table
    sample_indices = evenly_spaced_indices(len(used), SAMPLE_FRAMES) if selection.has_intact_table else []
    outlier_count, outliers = find_outliers(selection, medians, log_names)
    compiled_layers = fit.model.layers if fit else ()
    subgraph = TimedSubgraph(
        name=name,
        total_cycles=total,
        reconciliation=reconciliation,
        layers=_layers(selection, medians, fit, sample_indices, has_first_frame=has_first_frame),
        calls_per_inference=printed.calls_per_inference,
        batch_rounds=batch_rounds,
        frames=len(selection.frames),
        frames_used=len(used),
        frames_damaged=len(selection.damaged),
        frames_warmup=len(selection.warmup - selection.damaged.keys()),
        checksummed=checksummed,
        model_match=_model_match(fit),
        spread=spread_of(totals) if selection.has_intact_table and len(used) > 1 else None,
        first_frame_cycles=first.total if has_first_frame else None,
        outlier_count=outlier_count,
        outliers=outliers,
        untimed=tuple(layer for layer in compiled_layers if layer.id not in printed.ids),
        history=medians.history,
        timeline=timeline_of(selection, medians, total),
    )
    subgraph = _with_sample(subgraph, used, sample_indices, clock)
    subgraph = _with_call_times(subgraph, used)
    # Check that one median can stand for the frames. Layers whose time depends on the data are allowed to vary.
    step = atypical_frame = None
    if selection.has_intact_table:
        data_dependent = [layer.id for layer in subgraph.layers if layer.type in layer_types.DATA_DEPENDENT]
        step, atypical_frame = find_unlike_timings(used, data_dependent, known_mixed=printed.has_mixed_timings)
    if _is_a_lone_spike(selection, check_warm_up=has_first_frame and warmup is None):
        atypical_frame = used[0]
    return SubgraphMeasurement(subgraph, selection, fit, step, atypical_frame)


def _with_sample(
    subgraph: TimedSubgraph, used: Sequence[Frame], sample_indices: list[int], clock: Clock
) -> TimedSubgraph:
    """The subgraph with its sample of frames, which is what a saved report keeps: their numbers and their references.

    `sample_indices` point into `used`. The references are kept only if every sampled frame has one.
    """
    if history := subgraph.history:
        numbers = history.frames[history.used][sample_indices]
        subgraph = replace(subgraph, sample_frames=tuple(numbers.tolist()))
    kind = subgraph.reconciliation.reference
    references = [reference_of(used[index], kind, clock.mhz) for index in sample_indices]
    if all(references):
        subgraph = replace(subgraph, sample_references=tuple(round(cycles) for cycles in references if cycles))
    return subgraph


def _with_call_times(subgraph: TimedSubgraph, used: Sequence[Frame]) -> TimedSubgraph:
    """The subgraph with the medians of the times that the runtime printed for each call, if it did."""
    calls = [frame.table.call_times for frame in used if frame.table.call_times]  # their times are in microseconds
    if not calls:
        return subgraph
    return replace(
        subgraph,
        copy_in_ms=median(call.copy_in for call in calls) / 1000,
        process_ms=median(call.process for call in calls) / 1000,
        copy_out_and_printing_ms=median(call.copy_out for call in calls) / 1000,
    )


def _is_a_lone_spike(selection: FrameSelection, *, check_warm_up: bool) -> bool:
    """Whether only one frame is used, and the warm-up or the damaged frames show that it is unusually slow."""
    if len(selection.used_frames) != 1:
        return False
    (frame,) = selection.used_frames
    if check_warm_up and slower_than_warm_up(frame, selection.frames[0]):
        return True
    return slower_than_damaged(frame, list(selection.damaged.keys() - selection.warmup))


def _model_match(fit: ArtifactFit | None) -> Literal["ids-match", "unconfirmed"] | None:
    """How surely the table's rows are the model's layers. None where there is no model."""
    if fit is None:
        return None
    # A sure match needs real layer ids on both sides, and a row for every layer.
    if fit.model.ids_checked and not (fit.missing or fit.possible_constants or fit.by_index_alone):
        return "ids-match"
    return "unconfirmed"


def _layers(
    selection: FrameSelection,
    medians: Medians,
    fit: ArtifactFit | None,
    sample_indices: list[int],
    *,
    has_first_frame: bool,
) -> tuple[TimedLayer, ...]:
    """Each layer with its medians, and what the artifacts say of it.

    `sample_indices` are the used frames to keep as samples. `has_first_frame` says that the first is intact and worth
    reporting apart.
    """
    compiled = {layer.id: layer for layer in fit.model.layers} if fit else {}
    positions = _printed_positions(selection)
    samples = np.array([selection.used_frames[index].cycles for index in sample_indices]).T.tolist()  # a row a layer
    first_frame_cycles = selection.frames[0].cycles.tolist() if has_first_frame else None
    layers = []
    for index, layer_id in enumerate(medians.ids):
        counters = {name: values[index] for name, values in medians.columns.items()}
        fields = asdict(compiled.get(layer_id) or ModelLayer(id=layer_id)).copy()
        # Where the artifacts lack a layer's type or its position, take them from the table.
        if counters.get("LayerType") == layer_types.UNKNOWN_NUMBER:
            del counters["LayerType"]
        if fields["type"] is None and "LayerType" in counters:
            fields["type"] = type_numbered(counters["LayerType"])
        if fields["position"] is None:
            fields["position"] = positions.get(layer_id)
        layers.append(
            TimedLayer(
                **fields,
                cycles=counters.pop(CYCLES_COLUMN),
                counters=counters,
                spread=medians.spreads[index] if medians.spreads else None,
                first_frame_cycles=first_frame_cycles[index] if first_frame_cycles else None,
                samples=tuple(samples[index]) if sample_indices else (),
            )
        )
    return tuple(layers)


def _printed_positions(selection: FrameSelection) -> dict[int, int]:
    """Each layer's place in the order of execution, from 1, by its id. Empty where the rows do not show that order.

    Some releases print the rows in the order of execution, and others by id. So the order counts only if the rows are
    sorted neither by id nor, as a spreadsheet might leave them, by cycles.
    """
    frame = selection.used_frames[0]
    table = frame.table
    printed_ids = [layer for layer in dict.fromkeys(table.ids.tolist()) if layer in frame.layout.ids]
    differences = np.diff(table.cycles.astype(float))
    has_enough_rows = len(differences) > 3  # the cycles of fewer rows may well be in order by chance
    sorted_by_cycles = has_enough_rows and ((differences <= 0).all() or (differences >= 0).all())
    if (
        not selection.has_intact_table
        or sorted_by_cycles
        or printed_ids in (sorted(printed_ids), sorted(printed_ids, reverse=True))
    ):
        return {}
    return {layer: position for position, layer in enumerate(printed_ids, 1)}


class _Warner(Protocol):
    def __call__(self, which: Warn, /, **evidence: Datum | None) -> Notice: ...


def warnings_about(
    measured: SubgraphMeasurement, clock: Clock, log_names: list[str], *, named: bool
) -> Iterator[Notice]:
    """The warnings on a subgraph's damage, its frames and its match with the model.

    `named` says that the report has other subgraphs, so the warnings must say which they mean.
    """
    subgraph, selection = measured.subgraph, measured.selection
    name = subgraph.name if named else None

    def warner_at(frame: Frame, line: int | None = None) -> _Warner:
        """A function that makes warnings about this subgraph, at the frame's place in its log."""
        return partial(notice, file=log_names[frame.log_index], line=line or frame.table.line, subgraph=name)

    if first_damaged := next(iter(selection.damaged), None):
        yield _damage_warning(measured, first_damaged, warner_at(first_damaged, first_damaged.table.broken_line))
    yield from _missing_row_warnings(measured, warner_at(selection.used_frames[0]))
    if step := measured.step:
        before_ms = to_ms(step.before_cycles, clock.mhz)
        after_ms = to_ms(step.after_cycles, clock.mhz)
        yield warner_at(step.frame)(Warn.TIMING_STEP, before_ms=before_ms, after_ms=after_ms)
    if measured.first_unlike_frame:
        yield warner_at(measured.first_unlike_frame)(Warn.UNLIKE_FRAMES)
    if selection.has_intact_table and not subgraph.checksummed:
        yield from _checksum_warnings(measured, warner_at(selection.used_frames[0]))
    yield from _match_warnings(measured, partial(notice, subgraph=name))


def _damage_warning(measured: SubgraphMeasurement, first: Frame, warn: _Warner) -> Notice:
    """The warning on all the damaged tables, with the details of the `first`."""
    selection = measured.selection
    lost = selection.ids - first.layout.ids
    stray = first.layout.ids - selection.ids
    return warn(
        Warn.DAMAGED_TABLE if selection.has_intact_table else Warn.INCOMPLETE_TABLE_DAMAGED,
        count=len(selection.damaged),
        frames=len(selection.frames),
        damage=selection.damaged[first],
        layers=tuple(sorted(lost or stray)),
        rows_total=first.total,
        printed_sum=first.table.printed_sum,
    )


def _missing_row_warnings(measured: SubgraphMeasurement, warn: _Warner) -> Iterator[Notice]:
    """The warning that rows are missing: the model has layers without one, or the rows fall short of the reference."""
    reconciliation, fit = measured.subgraph.reconciliation, measured.fit
    gap_share = None
    if reconciliation.gap_cycles and reconciliation.reference_cycles:
        gap_share = reconciliation.gap_cycles / reconciliation.reference_cycles
    if fit and fit.missing:
        yield warn(Warn.INCOMPLETE_TABLE_MODEL, layers=fit.missing)
    elif reconciliation.status == "incomplete" and measured.selection.has_intact_table and gap_share:
        # Where no table is intact, `_damage_warning` has said so already.
        yield warn(Warn.INCOMPLETE_TABLE_SHORT, missing=gap_share)


def _checksum_warnings(measured: SubgraphMeasurement, warn: _Warner) -> Iterator[Notice]:
    """The warnings for tables that have no sum line to confirm that their rows are complete."""
    used = measured.selection.used_frames
    if repeated := used[0].layout.repeated_ids:
        yield warn(Warn.REPEATED_IDS, layers=repeated)
    subgraph = measured.subgraph
    # A reference, a model or a second intact table would each show lost rows. Warn only if there is none of them.
    has_one_intact_table = subgraph.frames - subgraph.frames_damaged < 2
    if subgraph.reconciliation.status == "no-reference" and not measured.fit and has_one_intact_table:
        yield warn(Warn.NO_CHECKSUM)


def _match_warnings(measured: SubgraphMeasurement, warn: _Warner) -> Iterator[Notice]:
    """A warning for each reason why the rows may have been joined to the wrong layers of the model."""
    if (fit := measured.fit) is None:
        return
    if not fit.model.ids_checked:
        yield warn(Warn.MODEL_UNCONFIRMED_IDS)
    if fit.by_index_alone:
        yield warn(Warn.MODEL_UNCONFIRMED_INDEX)
    if fit.possible_constants:  # layers without a row that were taken for inputs or constants
        yield warn(Warn.MODEL_UNCONFIRMED_CONSTANTS, layers=fit.possible_constants)
    if differing := tuple(layer.id for layer in measured.subgraph.layers if _printed_as_another_type(layer)):
        yield warn(Warn.MODEL_UNCONFIRMED_TYPES, layers=differing)


def _printed_as_another_type(layer: TimedLayer) -> bool:
    """Whether the table's LayerType column gives a known type that differs from the type in the artifacts."""
    if not layer.type or "LayerType" not in layer.counters:
        return False
    printed = layer_types.type_numbered(layer.counters["LayerType"])
    return printed in layer_types.TYPE_NAMES and not layer_types.same_type(printed, layer.type)
