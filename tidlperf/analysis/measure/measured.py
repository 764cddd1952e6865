"""One subgraph's figures, from its tables and its artifacts."""

from statistics import median

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from tidlperf.analysis.measure import medians as stats
from tidlperf.analysis.measure.pairing import Fit
from tidlperf.analysis.measure.reconcile import reconcile, reference_of
from tidlperf.analysis.measure.selection import Selection, select
from tidlperf.layer_types import type_numbered
from tidlperf.model.types import ModelLayer
from tidlperf.result.types import Clock, TimedLayer, TimedSubgraph, UntimedLayer
from tidlperf.sorting.frames import Frame
from tidlperf.sorting.steps import Step, find_step, find_unlike, slower_than_warm_up
from tidlperf.sorting.types import SubgraphFrames
from tidlperf.trace.types import CYCLES_COLUMN


class Measured(Struct, frozen=True):
    subgraph: TimedSubgraph
    selection: Selection
    fit: Fit | None
    step: Step | None
    unlike: Frame | None  # the first frame that the median cannot stand for


def measure(
    printed: SubgraphFrames,
    fit: Fit | None,
    name: str,
    clock: Clock,
    warmup: int | None,
    log_names: list[str],
) -> Measured:
    matches = fit is not None and not fit.missing
    selection = select(printed, warmup, matches)
    medians = stats.summarize(selection)
    used, first = selection.used, selection.frames[0]
    totals = sorted(frame.total for frame in used)
    total = stats.rounded_median(totals) if selection.intact else sum(medians.columns[CYCLES_COLUMN])
    checksummed = any(frame.vouched for frame in used)
    rows_missing = not selection.intact or bool(fit and fit.missing)
    reconciliation = reconcile(selection, total, clock.mhz, rows_missing, checksummed or matches)
    has_first = len(selection.frames) > 1 and first not in selection.damaged and selection.intact
    picks = stats.evenly_spaced(len(used), stats.SAMPLE_FRAMES) if selection.intact else []
    references = [reference_of(used[pick], reconciliation.reference, clock.mhz) for pick in picks]
    calls = [frame.table.call for frame in used if frame.table.call]
    outlier_count, outliers = stats.find_outliers(selection, medians, log_names)
    history = medians.history
    confirmed = fit is not None and fit.model.ids_checked and not (fit.missing or fit.excused)
    subgraph = TimedSubgraph(
        name=name,
        total_cycles=total,
        reconciliation=reconciliation,
        layers=_layers(selection, medians, fit, picks, has_first),
        calls_per_inference=printed.calls_per_inference,
        frames=len(selection.frames),
        frames_used=len(used),
        frames_damaged=len(selection.damaged),
        frames_warmup=len(selection.warmup - selection.damaged.keys()),
        checksummed=checksummed,
        model_match=None if fit is None else "ids-match" if confirmed else "unconfirmed",
        spread=stats.spread_of(totals) if selection.intact and len(used) > 1 else None,
        first_frame_cycles=first.total if has_first else None,
        outlier_count=outlier_count,
        outliers=outliers,
        copy_in_ms=median(call.copy_in for call in calls) / 1000 if calls else None,
        process_ms=median(call.process for call in calls) / 1000 if calls else None,
        copy_out_and_printing_ms=median(call.copy_out for call in calls) / 1000 if calls else None,
        untimed=tuple(
            UntimedLayer(**asdict(layer)) for layer in (fit.model.layers if fit else ()) if layer.id not in printed.ids
        ),
        sample_frames=tuple(history.frames[history.used][picks].tolist()) if history else (),
        sample_references=tuple(round(value) for value in references if value) if all(references) else (),
        history=history,
    )
    step = find_step(used) if selection.intact else None
    unlike = find_unlike(used, known_mixed=printed.mixed) if selection.intact and not step else None
    if has_first and warmup is None and len(used) == 1 and slower_than_warm_up(used[0], first):
        unlike = used[0]
    return Measured(subgraph, selection, fit, step, unlike)


def _layers(
    selection: Selection, medians: stats.Medians, fit: Fit | None, picks: list[int], has_first: bool
) -> tuple[TimedLayer, ...]:
    known = {layer.id: layer for layer in fit.model.layers} if fit else {}
    positions = _printed_positions(selection)
    samples = np.array([selection.used[pick].cycles for pick in picks]).T.tolist()
    first = selection.frames[0].cycles.tolist() if has_first else None
    layers = []
    for index, layer_id in enumerate(medians.ids):
        counters = {name: values[index] for name, values in medians.columns.items()}
        fields = asdict(known.get(layer_id) or ModelLayer(id=layer_id)).copy()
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
                first_frame_cycles=first[index] if first else None,
                samples=tuple(samples[index]) if picks else (),
            )
        )
    return tuple(layers)


def _printed_positions(selection: Selection) -> dict[int, int]:
    """Rows that do not ascend are in execution order, unless a spreadsheet sorted them. Others prove nothing."""
    frame = selection.used[0]
    table = frame.table
    order = [layer for layer in dict.fromkeys(table.ids.tolist()) if layer in frame.layout.ids]
    steps = np.diff(table.cycles.astype(float))
    by_cycles = len(steps) > 3 and ((steps <= 0).all() or (steps >= 0).all())
    if not selection.intact or by_cycles or order in (sorted(order), sorted(order, reverse=True)):
        return {}
    return {layer: position for position, layer in enumerate(order, 1)}
