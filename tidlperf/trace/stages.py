"""Divides the time between a thread's calls among lines of the application, by the samples of its stack."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tidlperf.trace.calls import HookedCall, HookedProcess, SampledPlace, StackSample
from tidlperf.trace.loops import Stage

_MOST_STAGES = 12
_WAITING = 0.25  # a thread that has the CPU for less of the time waits
_PROMPT_US = 500  # a sample that is later had to wait for the interpreter
_IN_A_CALL = -1


class _StageKey(NamedTuple):
    """What the places of one stage have in common."""

    waits: bool
    code: tuple[str, str, str, int | None] | None  # the file, the function, its caller, and for a library call the line


class _Spent:
    """The time spent at one place, in microseconds."""

    def __init__(self) -> None:
        self.time = 0.0
        self.interpreted = 0.0  # the part of `time` in plain Python
        self.steady_time = self.steady_cpu = 0.0  # between two samples that both found the place
        self.any_time = self.any_cpu = 0.0  # before each sample that found it

    @property
    def waits(self) -> bool:
        """Whether the thread mostly waits there, and does not work."""
        if self.steady_time:
            return self.steady_cpu < _WAITING * self.steady_time
        return self.any_cpu < _WAITING * self.any_time


def stages_of(process: HookedProcess, calls: Sequence[HookedCall], until: int, outside_ms: float) -> tuple[Stage, ...]:
    """The largest stages among which a frame's `outside_ms` between the calls divide, by the samples up to `until`.

    `calls` are one thread's, in order. Plain Python counts by function, and a call into a library by line.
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
    scale = max(0.0, outside_ms) / (sampled_us or 1)
    names: dict[_StageKey, str] = {}
    times: dict[_StageKey, float] = defaultdict(float)
    # The largest place comes first, and so names its stage.
    for number, spent in sorted(spent_by_place.items(), key=lambda entry: -entry[1].time):
        place = None if number is None else places.get(number)
        if place:
            is_library_call = place.in_library or spent.waits or spent.interpreted < spent.time / 3
            callees = place.callees if is_library_call else ()
            line = place.line if callees else None
            key = _StageKey(spent.waits, (place.file, place.function, place.caller, line))
            name = _stage_name(place, callees, is_shared=len(callers[place.file, place.function]) > 1)
        else:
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


def _time_by_place(
    samples: Sequence[StackSample], calls: Sequence[HookedCall], switch_us: int
) -> dict[int | None, _Spent]:
    """The time spent at each place. The place None is a model that was not given to TIDL.

    Plain Python keeps the sampler waiting for `switch_us`. A sample that waited less got its turn as the next
    step let go of the interpreter, and shows that step: its time belongs to the Python that usually comes before.
    """
    starts = [call.start for call in calls]

    def place_of(sample: StackSample) -> int | None:
        call = calls[bisect.bisect(starts, sample.taken) - 1]
        return _IN_A_CALL if call.start <= sample.taken <= call.end else sample.place

    steps = [(earlier, place_of(earlier), sample, place_of(sample)) for earlier, sample in pairwise(samples)]
    # For each place, the places in plain Python that were seen to come just before it.
    python_before: dict[int | None, Counter[int | None]] = defaultdict(Counter)
    # Over 0 for a place whose samples mostly waited less than the interval. Another thread can prolong any one wait.
    promptness: Counter[int | None] = Counter()
    for earlier, earlier_place, sample, sampled_place in steps:
        if earlier_place != sampled_place and _PROMPT_US < sample.late < switch_us <= earlier.late:
            python_before[sampled_place][earlier_place] += 1
        promptness[sampled_place] += 1 if sample.late < switch_us else -1
    spent: dict[int | None, _Spent] = defaultdict(_Spent)
    for earlier, earlier_place, sample, sampled_place in steps:
        follows_python = earlier_place != sampled_place and sampled_place in python_before
        shows_next_step = follows_python and sample.late > _PROMPT_US and promptness[sampled_place] > 0
        if not shows_next_step:
            place = sampled_place
        elif earlier.late >= switch_us:
            place = earlier_place
        else:
            place = python_before[sampled_place].most_common()[0][0]
        time = sample.taken - earlier.taken
        cpu = sample.cpu - earlier.cpu
        # The two places share the time until the sample was due. The wait after that is all the later one's.
        spent[earlier_place].time += (time - sample.late) / 2
        here = spent[place]
        here.time += (time + sample.late) / 2
        if shows_next_step or switch_us <= sample.late < 2 * switch_us:
            here.interpreted += (time + sample.late) / 2
        here.any_time += time
        here.any_cpu += cpu
        if place == earlier_place:
            here.steady_time += time
            here.steady_cpu += cpu
    spent.pop(_IN_A_CALL, None)
    return spent
