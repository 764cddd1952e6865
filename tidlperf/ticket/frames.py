"""Which tables a ticket holds: all of a short log, and a representative choice of a long one."""

from collections.abc import Sequence

from tidlperf.analysis.measure.measured import Measured
from tidlperf.analysis.measure.medians import evenly_spaced
from tidlperf.sorting.frames import Frame

_MOST_FRAMES = 200
_MOST_TEXT_BYTES = 40 << 20  # padded digits pack at least three times, which keeps the zip well under its limit
_MOST_OUTLIERS = 3


def choose_frames(measured: Sequence[Measured]) -> list[dict[int, Frame]]:
    """For each subgraph, the chosen frames by their number in the log."""
    inference_bytes = sum(20 * item.selection.used[0].table.cells.size for item in measured)
    most = max(1, min(_MOST_FRAMES, _MOST_TEXT_BYTES // max(1, inference_bytes)))
    everything = all(len(item.selection.frames) <= most for item in measured)
    chosen = []
    for item in measured:
        selection = item.selection
        numbered = dict(enumerate(selection.frames, 1))
        wanted = set(selection.frames) if everything else _representative(item, numbered, most)
        chosen.append({number: frame for number, frame in numbered.items() if frame in wanted})
    return chosen


def _representative(item: Measured, numbered: dict[int, Frame], most: int) -> set[Frame]:
    """Evenly spaced frames, the worst outliers, and each run's first frame, so that it is warm-up again."""
    selection = item.selection
    outliers = {numbered[outlier.frame] for outlier in item.subgraph.outliers[: min(_MOST_OUTLIERS, most // 20)]}
    spaced = {selection.used[index] for index in evenly_spaced(len(selection.used), max(1, most - len(outliers) - 1))}
    runs = {frame.run for frame in spaced | outliers}
    firsts = {frame.run: frame for frame in reversed(selection.frames) if frame.run in runs}
    return spaced | outliers | (set(firsts.values()) & selection.warmup)
