"""Divides the time between a thread's model calls among lines of the application, by the samples of its stack.

A "place" is a line of the application that a sample found, and a "stage" is one or more places that are shown as one.
The sampler is a Python thread, so it needs the GIL: `sample.late` is how long it waited for that, in microseconds.
"""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tidlperf.trace.calls import HookedCall, HookedProcess, SampledPlace, StackSample
from tidlperf.trace.loops import Stage

_MOST_STAGES = 12
_WAITING_CPU_SHARE = 0.25  # a thread that has the CPU for less than this share of the time counts as waiting
_WAKE_UP_US = 500  # a sample that is later than this had to wait for the GIL
_IN_A_CALL = -1  # stands for the place of a sample that was taken during one of the timed calls


class _StageKey(NamedTuple):
    """What the places of one stage have in common."""

    waits: bool
    code: tuple[str, str, str, int | None] | None  # the file, the function, its caller, and for a library call the line


class _Spent:
    """The time spent at one place, in microseconds."""

    def __init__(self) -> None:
        self.time = 0.0
        self.python_time = 0.0  # the part of `time` in plain Python, as opposed to a library's native code
        # Wall time and CPU time between samples: of all intervals that end here, and of those that also begin here.
        self.any_time = self.any_cpu = 0.0
        self.steady_time = self.steady_cpu = 0.0

    @property
    def waits(self) -> bool:
        """Whether the thread mostly waits there, and does not work."""
        # An interval that begins at another place includes that place's CPU time, so it is only the fallback.
        if self.steady_time:
            return self.steady_cpu < _WAITING_CPU_SHARE * self.steady_time
        return self.any_cpu < _WAITING_CPU_SHARE * self.any_time


def stages_of(process: HookedProcess, calls: Sequence[HookedCall], until: int, outside_ms: float) -> tuple[Stage, ...]:
    """The largest stages of a frame's time outside its model calls, which is `outside_ms` in all.

    `calls` are one thread's, in order. The samples from the first call up to the time `until` are used. Plain Python
    makes one stage for each function, and calls into libraries make one for each line.
    """
    thread, since = calls[0].thread, calls[0].start
    samples = [sample for sample in process.samples if sample.thread == thread and since <= sample.taken <= until]
    samples.sort(key=lambda sample: sample.taken)
    spent_by_place = _time_by_place(samples, calls, process.switch_us)
    places = {place.number: place for place in process.places}
    callers: dict[tuple[str, str], set[str]] = defaultdict(set)
    for sampled in places.values():
        callers[sampled.file, sampled.function].add(sampled.caller)
    sampled_us = sum(spent.time for spent in spent_by_place.values())
    # The samples give only the proportions. They are scaled so that the stages add up to `outside_ms`.
    scale = max(0.0, outside_ms) / (sampled_us or 1)
    names: dict[_StageKey, str] = {}
    times: dict[_StageKey, float] = defaultdict(float)
    # The largest place comes first, and so names its stage.
    for number, spent in sorted(spent_by_place.items(), key=lambda entry: -entry[1].time):
        place = None if number is None else places.get(number)
        if place:
            # Native code has no stack frame of its own. It shows as a line that waits, or that runs little Python.
            runs_little_python = spent.python_time < spent.time / 3
            is_library_call = place.in_library or spent.waits or runs_little_python
            callees = place.callees if is_library_call else ()
            line = place.line if callees else None
            key = _StageKey(spent.waits, (place.file, place.function, place.caller, line))
            name = _stage_name(place, callees, is_shared=len(callers[place.file, place.function]) > 1)
        else:  # the thread was inside the call of a model that was not given to TIDL
            key = _StageKey(waits=False, code=None)
            name = "a model on Arm"
        names.setdefault(key, name[:200])
        times[key] += max(0.0, spent.time) * scale
    largest = sorted(times, key=times.__getitem__, reverse=True)[:_MOST_STAGES]
    return tuple(Stage(names[key], round(times[key], 4), waiting=key.waits) for key in largest)


def _stage_name(place: SampledPlace, callees: Sequence[str], *, is_shared: bool) -> str:
    """A name such as "resize in prepare, app.py:12". A function that several callers share is named with its caller."""
    parts = [" or ".join(callees), place.function, place.caller if is_shared else ""]
    what = " in ".join(part for part in parts if part not in ("<module>", ""))
    where = f"{place.file}:{place.line}"
    return f"{what}, {where}" if what else where


class _Interval(NamedTuple):
    """Two consecutive samples, and the numbers of the places that they found."""

    earlier: StackSample
    earlier_place: int | None
    later: StackSample
    later_place: int | None


def _intervals(samples: Sequence[StackSample], calls: Sequence[HookedCall]) -> list[_Interval]:
    """The intervals between consecutive samples. A sample taken during one of `calls` gets the place `_IN_A_CALL`."""
    starts = [call.start for call in calls]

    def place_of(sample: StackSample) -> int | None:
        last_begun = calls[bisect.bisect(starts, sample.taken) - 1]
        return _IN_A_CALL if last_begun.start <= sample.taken <= last_begun.end else sample.place

    return [_Interval(earlier, place_of(earlier), later, place_of(later)) for earlier, later in pairwise(samples)]


def _python_before_gil_releases(intervals: Sequence[_Interval], switch_us: int) -> dict[int | None, int | None]:
    """Maps each place that releases the GIL by itself to the place in plain Python that usually runs just before it.

    Plain Python holds the GIL until it is forced to release it, after the switch interval `switch_us`. So a shorter
    wait means that the thread reached a line that releases the GIL by itself, such as a library call.
    """
    predecessors: dict[int | None, Counter[int | None]] = defaultdict(Counter)
    # Short waits less long ones. The majority decides, since another thread can prolong any one wait.
    short_wait_majority: Counter[int | None] = Counter()
    for earlier, earlier_place, later, later_place in intervals:
        earlier_found_python = earlier.late >= switch_us
        later_found_release = _WAKE_UP_US < later.late < switch_us
        if earlier_place != later_place and earlier_found_python and later_found_release:
            predecessors[later_place][earlier_place] += 1
        short_wait_majority[later_place] += 1 if later.late < switch_us else -1
    return {
        place: counts.most_common()[0][0] for place, counts in predecessors.items() if short_wait_majority[place] > 0
    }


def _time_by_place(
    samples: Sequence[StackSample], calls: Sequence[HookedCall], switch_us: int
) -> dict[int | None, _Spent]:
    """The time spent at each place outside `calls`. The place None is a model that was not given to TIDL.

    Both sequences are in order of time. `switch_us` is how long plain Python holds the GIL before it must release it.
    """
    intervals = _intervals(samples, calls)
    python_before = _python_before_gil_releases(intervals, switch_us)
    spent: dict[int | None, _Spent] = defaultdict(_Spent)
    for earlier, earlier_place, later, later_place in intervals:
        # A sample that was due during plain Python may get the GIL only as the next library call releases it.
        # It then shows that call, but its time belongs to the Python that ran before.
        waited_for_gil = later.late > _WAKE_UP_US
        missed_python = waited_for_gil and earlier_place != later_place and later_place in python_before
        if not missed_python:
            place = later_place
        elif earlier.late >= switch_us:  # the earlier sample found that Python
            place = earlier_place
        else:
            place = python_before[later_place]
        time = later.taken - earlier.taken
        cpu = later.cpu - earlier.cpu
        # The two places share equally the time until the later sample was due. Its wait for the GIL goes to `place`.
        earlier_share = (time - later.late) / 2
        later_share = (time + later.late) / 2
        spent[earlier_place].time += earlier_share
        here = spent[place]
        here.time += later_share
        # Plain Python releases the GIL after one switch interval. Native code can hold it for longer.
        waited_one_switch_interval = switch_us <= later.late < 2 * switch_us
        if missed_python or waited_one_switch_interval:
            here.python_time += later_share
        here.any_time += time
        here.any_cpu += cpu
        if place == earlier_place:
            here.steady_time += time
            here.steady_cpu += cpu
    spent.pop(_IN_A_CALL, None)
    return spent
