"""Holds the layers' total against an independent total of the network."""

from collections.abc import Callable
from statistics import fmean, median

from msgspec.structs import replace

from tidlperf.analysis.frames import Selection, rounded_median
from tidlperf.profile.types import TIME_REFERENCES, Reconciliation, Reference, Status, TimedSubgraph
from tidlperf.sorting.frames import Frame
from tidlperf.trace.types import MeanTime

EXCESS_LIMIT = 0.01
GAP_LIMIT = 0.10

_PER_FRAME: dict[Reference, Callable[[Frame, float], float | None]] = {
    "network-cycles": lambda frame, _: frame.table.network_cycles,
    "subgraph-stats": lambda frame, mhz: frame.table.call.process * mhz if frame.table.call else None,
    "tsc": lambda frame, _: frame.table.tsc_cycles,
}


def reference_of(frame: Frame, reference: Reference | None, mhz: float) -> float | None:
    if reference not in _PER_FRAME:
        return None
    return _PER_FRAME[reference](frame, mhz) or None


def reconcile(
    selection: Selection, total: int, batch_rounds: int, mhz: float, *, rows_missing: bool, whole: bool
) -> Reconciliation:
    """The layers' total against the best reference. `whole` says that a sum line or the model vouches for the rows."""
    for kind in (*_PER_FRAME, "execution-time"):
        pairs = _means(selection, mhz) if kind == "execution-time" else _per_frame(selection, kind, total, mhz)
        if pairs:
            break
    else:
        return Reconciliation(status="incomplete" if rows_missing else "no-reference")
    reference = rounded_median([outer for outer, _ in pairs])
    gaps = [outer - inner * batch_rounds for outer, inner in pairs]
    gap = rounded_median(gaps)
    if kind == "execution-time":  # a mean holds the warm-up, which the typical frame does not
        reference = total * batch_rounds + gap
    cut_off = not whole and (reference - gap) * 2 < reference - _resolution(kind, mhz)
    status: Status = "incomplete" if rows_missing or cut_off else _status(kind, reference, gap, mhz)
    first = selection.frames[0]
    first_reference = reference_of(first, kind, mhz) if len(selection.frames) > 1 else None
    first_gap = None
    if first_reference and first not in selection.damaged:
        first_gap = round(first_reference - first.total * batch_rounds)
    return Reconciliation(
        status=status,
        reference=kind,
        reference_cycles=reference,
        gap_cycles=gap,
        first_frame_gap_cycles=first_gap,
        least_gap_cycles=round(min(gaps)),
    )


def _resolution(kind: Reference, mhz: float) -> float:
    return {"network-cycles": 0, "subgraph-stats": mhz, "tsc": 10_000, "execution-time": 10 * mhz}[kind]


def _status(kind: Reference, reference: int, gap: int, mhz: float) -> Status:
    if -gap > EXCESS_LIMIT * reference + _resolution(kind, mhz):
        return "exceeds"
    return "agrees" if gap <= GAP_LIMIT * reference + _resolution(kind, mhz) else "gap"


def at_other_clock(subgraph: TimedSubgraph, old_mhz: float, mhz: float) -> TimedSubgraph:
    """The subgraph at another clock. A reference that was printed as a time keeps its time, so its cycles change."""
    found = subgraph.reconciliation
    scale = mhz / old_mhz
    if not (found.reference and found.reference in TIME_REFERENCES and found.reference_cycles):
        return subgraph
    reference = round(found.reference_cycles * scale)
    more = reference - found.reference_cycles
    gap = (found.gap_cycles or 0) + more
    first = (subgraph.first_frame_cycles or 0) * subgraph.batch_rounds
    first_gap = found.first_frame_gap_cycles
    return replace(
        subgraph,
        reconciliation=replace(
            found,
            status="incomplete" if found.status == "incomplete" else _status(found.reference, reference, gap, mhz),
            reference_cycles=reference,
            gap_cycles=gap,
            first_frame_gap_cycles=None if first_gap is None else round((first + first_gap) * scale) - first,
            least_gap_cycles=None if found.least_gap_cycles is None else found.least_gap_cycles + more,
        ),
        sample_references=tuple(round(cycles * scale) for cycles in subgraph.sample_references),
    )


def _per_frame(selection: Selection, kind: Reference, total: int, mhz: float) -> list[tuple[float, float]]:
    references = ((reference_of(frame, kind, mhz), frame) for frame in selection.used)
    return [(outer, frame.total if selection.intact else total) for outer, frame in references if outer]


def _means(selection: Selection, mhz: float) -> list[tuple[float, float]]:
    """A mean is compared with the mean of the very tables that it covers, warm-up included."""
    covered: dict[tuple[int, MeanTime], list[Frame]] = {}
    for frame in selection.frames:
        if frame.table.mean and frame.table.mean.ms:
            covered.setdefault((frame.log, frame.table.mean), []).append(frame)
    used = set(selection.used)
    typical = median(frame.total for frame in used)

    def total(frame: Frame) -> float:
        if frame in selection.damaged and selection.intact:
            return frame.table.printed_sum or typical
        return frame.total

    return [
        (mean.ms * 1000 * mhz, fmean(map(total, frames)))
        for (_, mean), frames in covered.items()
        if not used.isdisjoint(frames)
    ]
