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
_SETTLING = 0.2  # the first frames are a warm-up if they differ from the rest by this much
_WAITING = 0.25  # a thread that has the CPU for less of a gap waits


def loops_around(site: CallSite | None) -> tuple[SourceLoop, ...] | None:
    """Loops around an endless one only start it again, as after a lost camera."""
    if site is None or site.loops is None:
        return None
    first = max((depth for depth, loop in enumerate(site.loops) if loop.endless), default=0)
    return site.loops[first:]


def frame_starts(calls: Sequence[HookedCall], sites: Mapping[int | None, CallSite]) -> list[int]:
    """`calls` are in order, and of one thread and one outermost loop. A frame is one turn of that loop."""
    by_site: dict[int | None, list[int]] = {}
    for index, call in enumerate(calls):
        by_site.setdefault(call.site, []).append(index)
    around = {site: loops_around(sites.get(site)) for site in by_site}
    outer, inner = [], []
    for site, loops in around.items():
        if loops is None:
            return []
        sessions = 0
        if len(loops) == 2 and not loops[0].may_skip:
            sessions = _sessions_in_turn(calls, by_site[site])
        if sessions:
            by_site[site] = by_site[site][::sessions]
            outer.append(site)
        elif len(loops) > 1:
            inner.append(site)
        elif not (loops and loops[0].may_skip) and len(by_site[site]) > _FEWEST_FRAMES:
            outer.append(site)
    if outer:
        firsts = _once_a_turn(calls, [by_site[site] for site in outer], [by_site[site] for site in inner])
    elif len(inner) == len(by_site) and not any(loops and loops[0].may_skip for loops in around.values()):
        firsts = _burst_starts(calls, range(len(calls)))
    else:
        firsts = []
    return steady([calls[index].start for index in firsts])


def _sessions_in_turn(calls: Sequence[HookedCall], indices: Sequence[int]) -> int:
    """How many sessions an inner loop goes through, once each, as `for model in models` does. 0 if it does not."""
    models = [calls[index].model for index in indices]
    count = len(set(models))
    return count if 1 < count < len(models) and models[count:] == models[:-count] else 0


def _once_a_turn(calls: Sequence[HookedCall], outer: list[list[int]], inner: list[list[int]]) -> list[int]:
    """The calls that begin each turn, or none if that is unclear. Each list has the indices of one site's calls."""
    firsts = outer[0]
    # A loop that the source does not show, as in `map`, calls a site more often than the others, or in bursts.
    if any(abs(len(other) - len(firsts)) > 1 for other in outer) or _burst_starts(calls, firsts):
        return []
    return firsts if all(_is_within_a_frame(calls, firsts, repeated) for repeated in inner) else []


def _is_within_a_frame(calls: Sequence[HookedCall], firsts: list[int], repeated: list[int]) -> bool:
    """Whether an inner loop goes over a frame's objects, and not over the frames that follow a detection."""
    inside = set(repeated)
    counts = [sum(index in inside for index in range(first, following)) for first, following in pairwise(firsts)]
    again = [index for index in repeated if index - 1 in inside]
    if not again:
        return True
    if max(counts) > _LARGEST_BURST * _FEWEST_BURSTS and len(counts) < _FEWEST_BURSTS:  # as for each of a few videos
        return False
    between_turns = firsts[1:]
    if 2 * median(_gap(calls, index) for index in again) <= median(_gap(calls, index) for index in between_turns):
        return max(counts) <= _LARGEST_BURST or len(set(counts)) > 2
    if _waits(calls, again):
        return False
    return _waits(calls, between_turns) or len(set(counts)) > 2


def _gap(calls: Sequence[HookedCall], index: int) -> int:
    """The application's own time before a call."""
    return calls[index].start - calls[index - 1].end


def _waits(calls: Sequence[HookedCall], indices: Sequence[int]) -> bool:
    cpu = sum(calls[index].cpu_at_start - calls[index - 1].cpu_at_end for index in indices)
    return cpu < _WAITING * sum(_gap(calls, index) for index in indices)


def _burst_starts(calls: Sequence[HookedCall], indices: Sequence[int]) -> list[int]:
    """The first call of each burst, where these come in bursts of one size, as a frame's tiles do."""
    gaps = [sum(_gap(calls, index) for index in range(last + 1, this + 1)) for last, this in pairwise(indices)]
    if not gaps:
        return []
    within = sorted(gaps)[len(gaps) // 3]
    # A gap must also be long beside the calls, or a little work on every fifth frame would pass for a frame's.
    least = max(_UNEVEN * within, median(call.end - call.start for call in calls) / 2)
    places = [place for place, gap in enumerate(gaps, 1) if gap > least]
    sizes = Counter(following - place for place, following in pairwise(places))
    if sizes.total() < _FEWEST_BURSTS:
        return []
    ((size, count),) = sizes.most_common(1)
    if not (1 < size <= _LARGEST_BURST and count >= 0.8 * sizes.total()):
        return []
    first = next(place for place, following in pairwise(places) if following - place == size)
    if sum((place - first) % size == 0 for place in places) < 0.8 * len(places):
        return []
    return list(indices[first::size])


def steady(starts: list[int]) -> list[int]:
    """The starts without a warm-up, and without the few long stops, as for opening a camera. Empty if too few."""
    turns = [following - start for start, following in pairwise(starts)]
    longest = max(_PAUSE_FRAMES * median(turns or [0]), _SHORTEST_PAUSE_US)
    pauses = [place for place, turn in enumerate(turns, 1) if turn > longest]
    if len(pauses) <= _MOST_PAUSES:
        starts = max((starts[first:end] for first, end in pairwise([0, *pauses, len(starts)])), key=len)
        turns = [following - start for start, following in pairwise(starts)]
    quarter = len(turns) // 4
    if quarter > 1 and abs(fmean(turns[:quarter]) - fmean(turns[quarter:])) > _SETTLING * fmean(turns[quarter:]):
        starts = starts[2 * quarter :]
    return starts if len(starts) > _FEWEST_FRAMES and starts[-1] > starts[0] else []
