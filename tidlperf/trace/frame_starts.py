"""Which of a thread's calls begin a frame. Where the facts allow two answers, it gives none."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median

from tidlperf.trace.calls import CallSite, HookedCall, SourceLoop

_FEWEST_FRAMES = 2
_MOST_PAUSES, _PAUSE_FRAMES, _SHORTEST_PAUSE_US = 2, 10, 100_000
_UNEVEN = 3  # between bursts, a gap is this many times those within one
_FEWEST_BURSTS, _LARGEST_BURST = 4, 16
_REGULAR_SHARE = 0.8  # the share of bursts that must have the usual size, and keep in step
_SETTLING = 0.2  # the first frames are a warm-up if they differ from the rest by this much
_WAITING = 0.25  # a thread that has the CPU for less of a gap waits


def loops_around(site: CallSite | None) -> tuple[SourceLoop, ...] | None:
    """The loops around a call site, from the outermost in. None where its source could not be read.

    Loops outside an endless one are left out, since they only start it again, as after a lost camera.
    """
    if site is None or site.loops is None:
        return None
    first = max((depth for depth, loop in enumerate(site.loops) if loop.endless), default=0)
    return site.loops[first:]


def frame_starts(calls: Sequence[HookedCall], sites: Mapping[int | None, CallSite]) -> list[int]:
    """The times at which frames begin, or none if that is unclear. A frame is one turn of the outermost loop.

    `calls` are in order, and of one thread and one outermost loop.
    """
    indices_by_site: dict[int | None, list[int]] = {}
    for index, call in enumerate(calls):
        indices_by_site.setdefault(call.site, []).append(index)
    # The calls of each site that runs once a turn, and of each that an inner loop repeats.
    once_a_turn: list[list[int]] = []
    repeated: list[list[int]] = []
    any_may_be_skipped = False
    for site, indices in indices_by_site.items():
        loops = loops_around(sites.get(site))
        if loops is None:
            return []
        may_be_skipped = bool(loops and loops[0].may_skip)
        if may_be_skipped:
            any_may_be_skipped = True
        sessions = 0
        if len(loops) == 2 and not may_be_skipped:
            sessions = _sessions_in_turn(calls, indices)
        if sessions:
            once_a_turn.append(indices[::sessions])
        elif len(loops) > 1:
            repeated.append(indices)
        elif not may_be_skipped and len(indices) > _FEWEST_FRAMES:
            once_a_turn.append(indices)
    if once_a_turn:
        firsts = _turn_starts(calls, once_a_turn, repeated)
    elif len(repeated) == len(indices_by_site) and not any_may_be_skipped:
        firsts = _burst_starts(calls, range(len(calls)))
    else:
        firsts = []
    return steady_starts([calls[index].start for index in firsts])


def _sessions_in_turn(calls: Sequence[HookedCall], indices: Sequence[int]) -> int:
    """How many sessions an inner loop goes through, once each, as `for model in models` does. 0 if it does not."""
    models = [calls[index].model for index in indices]
    count = len(set(models))
    order_repeats = 1 < count < len(models) and models[count:] == models[:-count]
    return count if order_repeats else 0


def _turn_starts(calls: Sequence[HookedCall], once_a_turn: list[list[int]], repeated: list[list[int]]) -> list[int]:
    """The calls that begin each turn, or none if that is unclear. Each list has the indices of one site's calls."""
    firsts = once_a_turn[0]
    # A loop that the source does not show, as in `map`, calls a site more often than the others, or in bursts.
    counts_differ = any(abs(len(other) - len(firsts)) > 1 for other in once_a_turn)
    if counts_differ or _burst_starts(calls, firsts):
        return []
    if all(_is_within_a_frame(calls, firsts, indices) for indices in repeated):
        return firsts
    return []


def _is_within_a_frame(calls: Sequence[HookedCall], firsts: list[int], repeated: list[int]) -> bool:
    """Whether an inner loop goes over a frame's objects, and not over the frames that follow a detection.

    `firsts` are the indices of the calls that begin each outer turn, and `repeated` those of the inner loop's calls.
    """
    inner = set(repeated)
    counts = [len(inner.intersection(range(first, following))) for first, following in pairwise(firsts)]
    back_to_back = [index for index in repeated if index - 1 in inner]
    if not back_to_back:
        return True
    if max(counts) > _LARGEST_BURST * _FEWEST_BURSTS and len(counts) < _FEWEST_BURSTS:  # as for each of a few videos
        return False
    # Getting a new frame shows as a longer gap, or as a wait. The number of objects varies from frame to frame.
    counts_vary = len(set(counts)) > 2
    inner_gap = median(_gap_before(calls, index) for index in back_to_back)
    outer_gap = median(_gap_before(calls, index) for index in firsts[1:])
    if 2 * inner_gap <= outer_gap:
        return max(counts) <= _LARGEST_BURST or counts_vary
    if _waits_before(calls, back_to_back):
        return False
    return _waits_before(calls, firsts[1:]) or counts_vary


def _gap_before(calls: Sequence[HookedCall], index: int) -> int:
    """The application's own time before a call."""
    return calls[index].start - calls[index - 1].end


def _waits_before(calls: Sequence[HookedCall], indices: Sequence[int]) -> bool:
    """Whether the thread mostly waits, and does not work, in the gaps before those calls."""
    cpu = sum(calls[index].cpu_at_start - calls[index - 1].cpu_at_end for index in indices)
    return cpu < _WAITING * sum(_gap_before(calls, index) for index in indices)


def _burst_starts(calls: Sequence[HookedCall], indices: Sequence[int]) -> list[int]:
    """The first of each burst, if the calls at `indices` come in bursts of one size, as a frame's tiles do."""
    gaps = []
    for earlier, later in pairwise(indices):
        gaps.append(sum(_gap_before(calls, index) for index in range(earlier + 1, later + 1)))
    if not gaps:
        return []
    gap_within_burst = sorted(gaps)[len(gaps) // 3]
    # A gap must also be long beside the calls, or a little work on every fifth frame would pass for a frame's.
    long_gap = max(_UNEVEN * gap_within_burst, median(call.end - call.start for call in calls) / 2)
    starts = [position for position, gap in enumerate(gaps, 1) if gap > long_gap]  # positions in `indices`
    sizes = Counter(following - start for start, following in pairwise(starts))
    if sizes.total() < _FEWEST_BURSTS:
        return []
    size, count = sizes.most_common(1)[0]
    if not (1 < size <= _LARGEST_BURST and count >= _REGULAR_SHARE * sizes.total()):
        return []
    first = next(start for start, following in pairwise(starts) if following - start == size)
    in_step = [start for start in starts if (start - first) % size == 0]
    if len(in_step) < _REGULAR_SHARE * len(starts):
        return []
    return list(indices[first::size])


def steady_starts(starts: list[int]) -> list[int]:
    """The start times without a warm-up, and without the few long pauses, as for opening a camera. Empty if too few."""
    turns = [following - start for start, following in pairwise(starts)]
    longest_turn = max(_PAUSE_FRAMES * median(turns or [0]), _SHORTEST_PAUSE_US)
    pauses = [position for position, turn in enumerate(turns, 1) if turn > longest_turn]
    if len(pauses) <= _MOST_PAUSES:
        between_pauses = [starts[first:end] for first, end in pairwise([0, *pauses, len(starts)])]
        starts = max(between_pauses, key=len)
        turns = [following - start for start, following in pairwise(starts)]
    # Where the first quarter is unlike the rest, the first half is left out as a warm-up.
    quarter = len(turns) // 4
    if quarter > 1:
        early = fmean(turns[:quarter])
        later = fmean(turns[quarter:])
        if abs(early - later) > _SETTLING * later:
            starts = starts[2 * quarter :]
    if len(starts) > _FEWEST_FRAMES and starts[-1] > starts[0]:
        return starts
    return []
