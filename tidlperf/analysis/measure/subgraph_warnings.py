"""The warnings on one measured subgraph: its damage, its totals and its match with the model."""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

from tidlperf import layer_types
from tidlperf.analysis.measure.measured import Measured
from tidlperf.result.notice import Datum, Notice
from tidlperf.result.types import Clock, TimedLayer
from tidlperf.result.warnings import Warn, notice
from tidlperf.sorting.frames import Frame
from tidlperf.units import to_ms


class _Warner(Protocol):
    def __call__(self, which: Warn, /, **evidence: Datum | None) -> Notice: ...


def warnings_about(measured: Measured, clock: Clock, log_names: list[str], *, named: bool) -> Iterator[Notice]:
    """`named` says that the report has other subgraphs, so the warnings must say which they mean."""
    subgraph, selection = measured.subgraph, measured.selection
    name = subgraph.name if named else None

    def at(frame: Frame, line: int | None = None) -> _Warner:
        return partial(notice, file=log_names[frame.log], line=line or frame.table.line, subgraph=name)

    if damaged := next(iter(selection.damaged), None):
        yield _damage(measured, damaged, at(damaged, damaged.table.broken_line))
    yield from _totals(measured, clock, at(selection.used[0]))
    if step := measured.step:
        before_ms, after_ms = to_ms(step.before_cycles, clock.mhz), to_ms(step.after_cycles, clock.mhz)
        yield at(step.frame)(Warn.TIMING_STEP, before_ms=before_ms, after_ms=after_ms)
    if measured.unlike:
        yield at(measured.unlike)(Warn.UNLIKE_FRAMES)
    if selection.intact and not subgraph.checksummed:
        yield from _without_checksum(measured, at(selection.used[0]))
    yield from _match(measured, partial(notice, subgraph=name))


def _damage(measured: Measured, first: Frame, warn: _Warner) -> Notice:
    selection = measured.selection
    lost, stray = selection.ids - first.layout.ids, first.layout.ids - selection.ids
    return warn(
        Warn.DAMAGED_TABLE if selection.intact else Warn.INCOMPLETE_TABLE_DAMAGED,
        count=len(selection.damaged),
        frames=len(selection.frames),
        damage=selection.damaged[first],
        layers=tuple(sorted(lost or stray)),
        rows_total=first.total,
        printed_sum=first.table.printed_sum,
    )


def _totals(measured: Measured, clock: Clock, warn: _Warner) -> Iterator[Notice]:
    found, fit = measured.subgraph.reconciliation, measured.fit
    gap_share = found.gap_cycles / found.reference_cycles if found.gap_cycles and found.reference_cycles else None
    if fit and fit.missing:
        yield warn(Warn.INCOMPLETE_TABLE_MODEL, layers=fit.missing)
    elif found.status == "incomplete" and measured.selection.intact and gap_share:
        yield warn(Warn.INCOMPLETE_TABLE_SHORT, missing=gap_share)
    if found.status == "exceeds" and gap_share:
        yield warn(Warn.LAYERS_EXCEED, excess=-gap_share, mhz=clock.mhz)
    if found.may_be_the_clock(clock):
        yield notice(Warn.CLOCK_ASSUMED)


def _without_checksum(measured: Measured, warn: _Warner) -> Iterator[Notice]:
    used = measured.selection.used
    if repeated := used[0].layout.repeated:
        yield warn(Warn.REPEATED_IDS, layers=repeated)
    subgraph = measured.subgraph
    alone = subgraph.frames - subgraph.frames_damaged < 2
    if subgraph.reconciliation.status == "no-reference" and not measured.fit and alone:
        yield warn(Warn.NO_CHECKSUM)


def _match(measured: Measured, warn: _Warner) -> Iterator[Notice]:
    if (fit := measured.fit) is None:
        return
    if not fit.model.ids_checked:
        yield warn(Warn.MODEL_UNCONFIRMED_IDS)
    if fit.excused:
        yield warn(Warn.MODEL_UNCONFIRMED_CONSTANTS, layers=fit.excused)
    if differing := tuple(layer.id for layer in measured.subgraph.layers if _printed_as_another_type(layer)):
        yield warn(Warn.MODEL_UNCONFIRMED_TYPES, layers=differing)


def _printed_as_another_type(layer: TimedLayer) -> bool:
    if not layer.type or "LayerType" not in layer.counters:
        return False
    printed = layer_types.type_numbered(layer.counters["LayerType"])
    return printed in layer_types.TYPE_NAMES and not layer_types.same_type(printed, layer.type)
