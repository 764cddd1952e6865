"""Divides the time between a thread's calls among lines of the application, by the samples of its stack."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from tidlperf.trace.calls import HookedCall, HookedProcess, SampledPlace, StackSample
from tidlperf.trace.loops import Stage

_MOST_STAGES = 12
_WAITING = 0.25  # a thread that has the CPU for less of the time waits
_PROMPT_US = 500  # a sample that is later had to wait for the interpreter
_IN_A_CALL = -1


class _Spent:
    """The time spent at one place, in microseconds."""

    def __init__(self) -> None:
        self.time = self.interpreted = 0.0
        self.steady_time = self.steady_cpu = 0.0  # between two samples that both found it
        self.any_time = self.any_cpu = 0.0

    @property
    def waits(self) -> bool:
        if self.steady_time:
            return self.steady_cpu < _WAITING * self.steady_time
        return self.any_cpu < _WAITING * self.any_time


def stages_of(process: HookedProcess, calls: Sequence[HookedCall], until: int, outside_ms: float) -> tuple[Stage, ...]:
    """`calls` are one thread's, in order, and a frame has `outside_ms` between them.

    Plain Python counts by function, and a call into a library by line.
    """
    thread, since = calls[0].thread, calls[0].start
    samples = [sample for sample in process.samples if sample.thread == thread and since <= sample.taken <= until]
    spent = _time_by_place(sorted(samples, key=lambda sample: sample.taken), calls, process.switch_us)
    places = {place.number: place for place in process.places}
    callers = Counter(
        called for called, _ in {((place.file, place.function), place.caller) for place in places.values()}
    )
    scale = max(0.0, outside_ms) / (sum(each.time for each in spent.values()) or 1)
    names: dict[tuple[bool, object], str] = {}
    times: dict[tuple[bool, object], float] = defaultdict(float)
    for number, each in sorted(spent.items(), key=lambda item: -item[1].time):
        key: tuple[bool, object] = (False, None)
        name = "a model on Arm"
        if number is not None and (place := places.get(number)):
            is_call = place.in_library or each.waits or each.interpreted < each.time / 3
            callees = place.callees if is_call else ()
            key = (each.waits, (place.file, place.function, place.caller, place.line if callees else None))
            name = _name(place, callees, is_shared=callers[place.file, place.function] > 1)
        names.setdefault(key, name[:200])
        times[key] += max(0.0, each.time) * scale
    largest = sorted(times, key=times.__getitem__, reverse=True)[:_MOST_STAGES]
    return tuple(Stage(names[key], round(times[key], 4), waiting=key[0]) for key in largest)


def _name(place: SampledPlace, callees: Sequence[str], *, is_shared: bool) -> str:
    """A helper that several steps share is named with its caller."""
    parts = [" or ".join(callees), place.function, place.caller if is_shared else ""]
    what = " in ".join(part for part in parts if part not in ("<module>", ""))
    where = f"{place.file}:{place.line}"
    return f"{what}, {where}" if what else where


def _time_by_place(
    samples: Sequence[StackSample], calls: Sequence[HookedCall], switch: int
) -> dict[int | None, _Spent]:
    """The time spent at each place. The place None is a model that was not given to TIDL.

    Plain Python keeps the sampler waiting for the `switch` interval. A sample that waited less got its turn as the next
    step let go of the interpreter, and shows that step: its time belongs to the Python that usually comes before.
    """
    starts = [call.start for call in calls]

    def place_of(sample: StackSample) -> int | None:
        call = calls[bisect.bisect(starts, sample.taken) - 1]
        return _IN_A_CALL if call.start <= sample.taken <= call.end else sample.place

    steps = [(earlier, place_of(earlier), sample, place_of(sample)) for earlier, sample in pairwise(samples)]
    python_before: dict[int | None, Counter[int | None]] = defaultdict(Counter)
    promptness: Counter[int | None] = Counter()  # by the step, since another thread can prolong any one wait
    for earlier, before, sample, after in steps:
        if before != after and _PROMPT_US < sample.late < switch <= earlier.late:
            python_before[after][before] += 1
        promptness[after] += 1 if sample.late < switch else -1
    spent: dict[int | None, _Spent] = defaultdict(_Spent)
    for earlier, before, sample, after in steps:
        let_go = before != after and after in python_before and sample.late > _PROMPT_US and promptness[after] > 0
        place = after
        if let_go:
            place = before if earlier.late >= switch else python_before[after].most_common()[0][0]
        time, cpu = sample.taken - earlier.taken, sample.cpu - earlier.cpu
        spent[before].time += (time - sample.late) / 2
        here = spent[place]
        here.time += (time + sample.late) / 2
        if let_go or switch <= sample.late < 2 * switch:
            here.interpreted += (time + sample.late) / 2
        here.any_time += time
        here.any_cpu += cpu
        if place == before:
            here.steady_time += time
            here.steady_cpu += cpu
    spent.pop(_IN_A_CALL, None)
    return spent
