"""Compares the sum of a subgraph's layers with a "reference": a total that the runtime timed independently.

The gap is the reference less the layers. A call may run its layers `batch_rounds` times: a table then shows one of
those rounds, while the reference covers them all.
"""

from collections.abc import Callable
from statistics import fmean, median

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.frames import FrameSelection, rounded_median
from tidlperf.profile.types import REFERENCES_PRINTED_AS_TIME, Reconciliation, Reference, Status, TimedSubgraph
from tidlperf.sorting.frames import Frame
from tidlperf.trace.types import MeanTime
from tidlperf.units import to_ms

# The layers agree with the reference while they are within these shares of it.
EXCESS_LIMIT = 0.01  # above it
GAP_LIMIT = 0.10  # below it

# The references that each table has of its own, the best first: their cycles, from the frame and the clock in MHz.
_PER_FRAME: dict[Reference, Callable[[Frame, float], float | None]] = {
    "network-cycles": lambda frame, _: frame.table.network_cycles,
    "subgraph-stats": lambda frame, mhz: frame.table.call_times.process * mhz if frame.table.call_times else None,
    "tsc": lambda frame, _: frame.table.tsc_cycles,
}


class _Pair(Struct, frozen=True):
    """A reference's cycles, and the layers' cycles that it covers."""

    reference: float
    layers: float


def reference_of(frame: Frame, reference: Reference | None, mhz: float) -> float | None:
    """A frame's cycles by that kind of reference. None where the frame lacks it, or that kind is a mean."""
    if reference not in _PER_FRAME:
        return None
    return _PER_FRAME[reference](frame, mhz) or None


def reconcile(
    selection: FrameSelection, total: int, batch_rounds: int, mhz: float, *, rows_missing: bool, whole: bool
) -> Reconciliation:
    """Compares the layers' typical `total` with the best reference that the frames have.

    `whole` says that a sum line or the model confirms that no row is missing.
    """
    kind, pairs = _best_reference(selection, total, mhz)
    if kind is None:
        return Reconciliation(status="incomplete" if rows_missing else "no-reference")
    reference = rounded_median([pair.reference for pair in pairs])
    gaps = [pair.reference - pair.layers * batch_rounds for pair in pairs]
    gap = rounded_median(gaps)
    mean_ms = None
    # This reference is a mean that includes the warm-up. Make a typical one from the typical layers and the gap.
    if kind == "execution-time":
        mean_ms = to_ms(reference, mhz)
        reference = total * batch_rounds + gap
    # Unconfirmed rows that add up to less than half of the reference are taken to be a table that was cut off.
    is_under_half = (reference - gap) * 2 < reference - _resolution(kind, mhz)
    is_incomplete = rows_missing or (is_under_half and not whole)
    first = selection.frames[0]  # its gap is reported apart, if there are other frames
    first_reference = reference_of(first, kind, mhz) if len(selection.frames) > 1 else None
    first_gap = None
    if first_reference and first not in selection.damaged:
        first_gap = round(first_reference - first.total * batch_rounds)
    return Reconciliation(
        status="incomplete" if is_incomplete else _status(kind, reference, gap, mhz),
        reference=kind,
        reference_cycles=reference,
        gap_cycles=gap,
        first_frame_gap_cycles=first_gap,
        least_gap_cycles=round(min(gaps)),
        mean_ms=mean_ms,
    )


def _best_reference(selection: FrameSelection, total: int, mhz: float) -> tuple[Reference | None, list[_Pair]]:
    """The best kind of reference that the frames have, with each of its values paired with the layers that it covers.

    The kind is None where they have no reference.
    """
    for kind in _PER_FRAME:
        if pairs := _pairs_per_frame(selection, kind, total, mhz):
            return kind, pairs
    if pairs := _pairs_of_means(selection, mhz):
        return "execution-time", pairs
    return None, []


def _resolution(kind: Reference, mhz: float) -> float:
    """The cycles in the last digit that a reference is printed with, and so how far off rounding can put it."""
    return {
        "network-cycles": 0,  # exact
        "subgraph-stats": mhz,  # 1 microsecond
        "tsc": 10_000,  # 0.01 million cycles
        "execution-time": 10 * mhz,  # 0.01 ms
    }[kind]


def _status(kind: Reference, reference: int, gap: int, mhz: float) -> Status:
    """Whether the layers exceed the reference, agree with it or leave a gap. `gap` is the reference less the layers."""
    resolution = _resolution(kind, mhz)
    if -gap > EXCESS_LIMIT * reference + resolution:
        return "exceeds"
    if gap > GAP_LIMIT * reference + resolution:
        return "gap"
    return "agrees"


def at_other_clock(subgraph: TimedSubgraph, old_mhz: float, mhz: float) -> TimedSubgraph:
    """The subgraph at another clock. A reference that was printed as a time keeps its time, so its cycles change."""
    old = subgraph.reconciliation
    if not (old.reference and old.reference in REFERENCES_PRINTED_AS_TIME and old.reference_cycles):
        return subgraph
    scale = mhz / old_mhz
    # Where the log printed a mean, `reference_cycles` was derived from it, so it is the mean that must be scaled.
    printed_cycles = old.mean_ms * 1000 * old_mhz if old.mean_ms else old.reference_cycles
    added_cycles = round(printed_cycles * (scale - 1))  # the layers keep their cycles, so the gap takes all of these
    reference = old.reference_cycles + added_cycles
    gap = (old.gap_cycles or 0) + added_cycles
    new = replace(old, reference_cycles=reference, gap_cycles=gap)
    if old.status != "incomplete":
        new = replace(new, status=_status(old.reference, reference, gap, mhz))
    if old.least_gap_cycles is not None:
        new = replace(new, least_gap_cycles=old.least_gap_cycles + added_cycles)
    if old.first_frame_gap_cycles is None or subgraph.first_frame_cycles is None:
        new = replace(new, first_frame_gap_cycles=None)
    else:
        first_layers = subgraph.first_frame_cycles * subgraph.batch_rounds
        first_reference = round((first_layers + old.first_frame_gap_cycles) * scale)
        new = replace(new, first_frame_gap_cycles=first_reference - first_layers)
    sample_references = tuple(round(cycles * scale) for cycles in subgraph.sample_references)
    return replace(subgraph, reconciliation=new, sample_references=sample_references)


def _pairs_per_frame(selection: FrameSelection, kind: Reference, total: int, mhz: float) -> list[_Pair]:
    """A pair for each used frame that has that reference. Where no table is intact, `total` stands for its layers."""
    pairs = []
    for frame in selection.used_frames:
        if reference := reference_of(frame, kind, mhz):
            pairs.append(_Pair(reference, frame.total if selection.has_intact_table else total))
    return pairs


def _pairs_of_means(selection: FrameSelection, mhz: float) -> list[_Pair]:
    """Each mean time that TI's test application printed, paired with the mean total of the tables that it covers.

    The printed mean includes the warm-up, so the tables' mean does too. A mean that covers no used frame is left out.
    """
    covered: dict[tuple[int, MeanTime], list[Frame]] = {}  # by the log and the mean's line in it
    for frame in selection.frames:
        if frame.table.mean_time and frame.table.mean_time.ms:
            covered.setdefault((frame.log_index, frame.table.mean_time), []).append(frame)
    used = set(selection.used_frames)
    typical = median(frame.total for frame in used)

    def layer_cycles(frame: Frame) -> float:
        """The frame's total. For a damaged one among whole ones, that is its sum line, or else the typical total."""
        if frame in selection.damaged and selection.has_intact_table:
            return frame.table.printed_sum or typical
        return frame.total

    return [
        _Pair(mean.ms * 1000 * mhz, fmean(map(layer_cycles, frames)))
        for (_, mean), frames in covered.items()
        if not used.isdisjoint(frames)
    ]
