"""Finds which of a thread's model calls begin a frame. Where the calls allow two answers, it gives none.

A "site" is a place in the source that calls a model. A "gap" is the application's own time between two calls. A "burst"
is a group of calls with short gaps between them and a long gap before, such as the tiles of one frame.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median

from tidlperf.trace.calls import CallSite, HookedCall, SourceLoop

_FEWEST_FRAMES = 2
_MOST_PAUSES = 2  # more pauses than this count as part of the application's normal pace
_PAUSE_FRAMES, _SHORTEST_PAUSE_US = 10, 100_000  # a pause is longer than this many usual frames, and than this time
_BURST_GAP_RATIO = 3  # a gap between bursts is over this many times as long as a gap within one
_FEWEST_BURSTS, _LARGEST_BURST = 4, 16
_REGULAR_SHARE = 0.8  # the share of bursts that must have the usual size, and keep in step
_WARM_UP_DIFFERENCE = 0.2  # the first frames are a warm-up if their time differs from the rest by this share
_WAITING_CPU_SHARE = 0.25  # a thread that has the CPU for less than this share of a gap counts as waiting


def loops_around(site: CallSite | None) -> tuple[SourceLoop, ...] | None:
    """The loops around a call site, from the outermost in. None where its source could not be read.

    The list begins at the innermost endless loop, such as `while True`, if there is one. Any loop outside that one only
    restarts it, for example after the camera was lost.
    """
    if site is None or site.loops is None:
        return None
    first = max((depth for depth, loop in enumerate(site.loops) if loop.endless), default=0)
    return site.loops[first:]


def frame_starts(calls: Sequence[HookedCall], sites: Mapping[int | None, CallSite]) -> list[int]:
    """The times at which frames begin, or [] if that is unclear. A frame is one iteration of the outermost loop.

    `calls` are in order, and come from one thread and one outermost loop.
    """
    indices_by_site: dict[int | None, list[int]] = {}
    for index, call in enumerate(calls):
        indices_by_site.setdefault(call.site, []).append(index)
    # Each inner list has the indices of one site's calls.
    once_per_iteration: list[list[int]] = []  # the sites that run once in each iteration of the outermost loop
    repeated: list[list[int]] = []  # the sites that an inner loop repeats
    any_may_be_skipped = False
    for site, indices in indices_by_site.items():
        loops = loops_around(sites.get(site))
        if loops is None:
            return []
        # A call that some iterations leave out cannot mark the frames.
        may_be_skipped = bool(loops and loops[0].may_skip)
        if may_be_skipped:
            any_may_be_skipped = True
        sessions = 0
        has_one_inner_loop = len(loops) == 2
        if has_one_inner_loop and not may_be_skipped:
            sessions = _sessions_in_turn(calls, indices)
        if sessions:  # the inner loop goes through the models, so the first model is called once per iteration
            once_per_iteration.append(indices[::sessions])
        elif len(loops) > 1:
            repeated.append(indices)
        elif not may_be_skipped and len(indices) > _FEWEST_FRAMES:
            once_per_iteration.append(indices)
    if once_per_iteration:
        firsts = _iteration_starts(calls, once_per_iteration, repeated)
    elif len(repeated) == len(indices_by_site) and not any_may_be_skipped:
        # Every call is in an inner loop, so only the timing can show where an iteration begins.
        firsts = _burst_starts(calls, range(len(calls)))
    else:
        firsts = []
    return steady_starts([calls[index].start for index in firsts])


def _sessions_in_turn(calls: Sequence[HookedCall], indices: Sequence[int]) -> int:
    """How many model sessions the calls at `indices` cycle through in a fixed order, as `for model in models` does.

    It returns 0 if they do not cycle, or if they all use one session.
    """
    models = [calls[index].model for index in indices]
    count = len(set(models))
    order_repeats = 1 < count < len(models) and models[count:] == models[:-count]
    return count if order_repeats else 0


def _iteration_starts(
    calls: Sequence[HookedCall], once_per_iteration: list[list[int]], repeated: list[list[int]]
) -> list[int]:
    """The indices of the calls that begin each iteration of the outermost loop, or [] if that is unclear.

    Each inner list has the indices of one site's calls. The site that was called first comes first.
    """
    firsts = once_per_iteration[0]
    # A hidden inner loop, such as `map`, makes a site run more often than the others, or in bursts. The frame is then
    # unclear. The counts may differ by one, since the last iteration can be cut short.
    counts_differ = any(abs(len(other) - len(firsts)) > 1 for other in once_per_iteration)
    if counts_differ or _burst_starts(calls, firsts):
        return []
    if all(_is_within_a_frame(calls, firsts, indices) for indices in repeated):
        return firsts
    return []


def _is_within_a_frame(calls: Sequence[HookedCall], firsts: list[int], repeated: list[int]) -> bool:
    """Whether an inner loop runs within one frame, as for each detected object, rather than over frames of its own.

    `firsts` are the indices of the calls that begin each outer iteration, and `repeated` those of the inner loop.
    """
    inner = set(repeated)
    inner_call_counts = [len(inner.intersection(range(first, following))) for first, following in pairwise(firsts)]
    back_to_back = [index for index in repeated if index - 1 in inner]
    if not back_to_back:  # the inner loop never calls twice in a row, so it has no frames of its own
        return True
    # A few outer iterations with very many inner calls look like a loop over videos, and then over their frames.
    if max(inner_call_counts) > _LARGEST_BURST * _FEWEST_BURSTS and len(inner_call_counts) < _FEWEST_BURSTS:
        return False
    # The number of objects varies from frame to frame, so a varying number of inner calls suggests objects.
    counts_vary = len(set(inner_call_counts)) > 2
    inner_gap = median(_gap_before(calls, index) for index in back_to_back)
    outer_gap = median(_gap_before(calls, index) for index in firsts[1:])
    # Fetching a new frame shows as a longer gap. Where the outer gaps are clearly longer, the outer loop fetches.
    if 2 * inner_gap <= outer_gap:
        return max(inner_call_counts) <= _LARGEST_BURST or counts_vary
    # The gaps' lengths do not decide it. The loop that waits, as for a camera, is then the one that fetches frames.
    if _waits_before(calls, back_to_back):
        return False
    return _waits_before(calls, firsts[1:]) or counts_vary


def _gap_before(calls: Sequence[HookedCall], index: int) -> int:
    """The application's own time before a call."""
    return calls[index].start - calls[index - 1].end


def _waits_before(calls: Sequence[HookedCall], indices: Sequence[int]) -> bool:
    """Whether the thread mostly waits, and does not work, in the gaps before those calls."""
    cpu = sum(calls[index].cpu_at_start - calls[index - 1].cpu_at_end for index in indices)
    return cpu < _WAITING_CPU_SHARE * sum(_gap_before(calls, index) for index in indices)


def _burst_starts(calls: Sequence[HookedCall], indices: Sequence[int]) -> list[int]:
    """The index of each burst's first call, if the calls at `indices` come in bursts of one size. Otherwise []."""
    gaps = []  # the application's own time between consecutive calls at `indices`, without any other calls
    for earlier, later in pairwise(indices):
        gaps.append(sum(_gap_before(calls, index) for index in range(earlier + 1, later + 1)))
    if not gaps:
        return []
    # In bursts of two or more, at least half of the gaps lie within a burst. So a gap in the shortest third does.
    gap_within_burst = sorted(gaps)[len(gaps) // 3]
    # A gap between bursts must also exceed half of a call. Otherwise a little extra work on every fifth frame
    # would make five frames look like one burst.
    long_gap = max(_BURST_GAP_RATIO * gap_within_burst, median(call.end - call.start for call in calls) / 2)
    starts = [position for position, gap in enumerate(gaps, 1) if gap > long_gap]  # positions in `indices`
    sizes = Counter(following - start for start, following in pairwise(starts))
    if sizes.total() < _FEWEST_BURSTS:
        return []
    size, count = sizes.most_common(1)[0]
    if not (1 < size <= _LARGEST_BURST and count >= _REGULAR_SHARE * sizes.total()):
        return []
    # From the first burst of the usual size on, most bursts must begin at a multiple of that size.
    first = next(start for start, following in pairwise(starts) if following - start == size)
    in_step = [start for start in starts if (start - first) % size == 0]
    if len(in_step) < _REGULAR_SHARE * len(starts):
        return []
    return list(indices[first::size])


def steady_starts(starts: list[int]) -> list[int]:
    """The frames' start times, without a warm-up and without long pauses, such as for opening a camera.

    It returns [] if too few frames remain.
    """
    frame_times = [following - start for start, following in pairwise(starts)]
    longest_frame = max(_PAUSE_FRAMES * median(frame_times or [0]), _SHORTEST_PAUSE_US)
    pauses = [position for position, time in enumerate(frame_times, 1) if time > longest_frame]
    if len(pauses) <= _MOST_PAUSES:
        # Only the longest run of frames without a pause is kept.
        between_pauses = [starts[first:end] for first, end in pairwise([0, *pauses, len(starts)])]
        starts = max(between_pauses, key=len)
        frame_times = [following - start for start, following in pairwise(starts)]
    # Where the first quarter is unlike the rest, the first half is left out as a warm-up.
    quarter = len(frame_times) // 4
    if quarter > 1:
        early = fmean(frame_times[:quarter])
        later = fmean(frame_times[quarter:])
        if abs(early - later) > _WARM_UP_DIFFERENCE * later:
            starts = starts[2 * quarter :]
    if len(starts) > _FEWEST_FRAMES and starts[-1] > starts[0]:
        return starts
    return []
