"""The application's loops, from the calls that the recorder timed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from statistics import median

from msgspec import Struct

from tidlperf.files import model_name
from tidlperf.trace.calls import CallSite, HookedCall, HookedProcess, LoadedModel
from tidlperf.trace.frame_starts import frame_starts, loops_around, steady
from tidlperf.trace.loops import Loop, TimedCall
from tidlperf.trace.stages import stages_of

CallsPerFrame = tuple[tuple[str, float], ...]  # as the user gave them, each with a model's name or none
_MOST_LOOPS, _MOST_MODELS = 8, 16
_MUCH_LONGER = 3


class _Call(Struct, frozen=True):
    timed: HookedCall
    model: LoadedModel
    name: tuple[object, ...]  # the same for every session of one model
    is_first: bool  # of its session, and so a warm-up


class _Phase(Struct, eq=False, dict=True):
    """The calls of one thread from one outermost loop, in order."""

    process: HookedProcess
    calls: list[_Call]

    @property
    def start(self) -> int:
        return self.calls[0].timed.start

    @property
    def end(self) -> int:
        return self.calls[-1].timed.end

    @property
    def length(self) -> int:
        return self.end - self.start

    @cached_property
    def models(self) -> set[tuple[object, ...]]:
        return {call.name for call in self.calls}

    @cached_property
    def has_unnamed(self) -> bool:
        return any(not (call.model.folder or call.model.file) for call in self.calls)

    def overlaps(self, other: "_Phase") -> bool:
        return self.start < other.end and other.start < self.end

    def may_share_a_model(self, other: "_Phase") -> bool:
        """Sessions with no name, which run side by side, may be copies of one model."""
        return bool(self.models & other.models) or (self.has_unnamed and other.has_unnamed and self.overlaps(other))


def hooked_loops(processes: Sequence[HookedProcess], calls_per_frame: CallsPerFrame = ()) -> tuple[Loop, ...]:
    """A loop for each set of models that are called together."""
    on_tidl = any(model.folder is not None for process in processes for model in process.models)
    phases = [phase for number, process in enumerate(processes) for phase in _phases(process, number, on_tidl)]
    groups: list[list[_Phase]] = []
    for phase in phases:
        sharing = [group for group in groups if any(map(phase.may_share_a_model, group))]
        groups = [group for group in groups if group not in sharing]
        groups.append([*(other for group in sharing for other in group), phase])
    groups.sort(key=lambda group: min(phase.start for phase in group))
    return tuple(_loop(group, calls_per_frame) for group in groups[:_MOST_LOOPS])


def _sites(process: HookedProcess) -> dict[int | None, CallSite]:
    return {site.number: site for site in process.sites}


def _phases(process: HookedProcess, number: int, on_tidl: bool) -> Iterable[_Phase]:
    """Where some models run on TIDL, the others are the application's own work."""
    models = {model.number: model for model in process.models}
    sites = _sites(process)
    phases: dict[tuple[int, int | None], _Phase] = {}
    called: set[int] = set()
    for timed in sorted(process.calls, key=lambda call: call.start):
        model = models.get(timed.model)
        if model is None or timed.end < timed.start or (on_tidl and model.folder is None):
            continue
        name = (model.folder or model.file or (number, model.number), model.traced)
        loops = loops_around(sites.get(timed.site))
        phase = phases.setdefault((timed.thread, loops[0].id if loops else None), _Phase(process, []))
        phase.calls.append(_Call(timed, model, name, is_first=model.number not in called))
        called.add(model.number)
    return phases.values()


def _loop(group: Sequence[_Phase], calls_per_frame: CallsPerFrame) -> Loop:
    """The phase that lasts longest is the application's loop, and those before it are warm-ups."""
    main = max(group, key=lambda phase: phase.length)
    together = [phase for phase in group if phase is main or phase.overlaps(main)]
    if all(len(phase.calls) == 1 for phase in group):  # as when each call has a thread of its own
        together = list(group)
    every = sorted((call for phase in group for call in phase.calls), key=lambda call: call.timed.start)
    calls = sorted((call for phase in together for call in phase.calls), key=lambda call: call.timed.start)
    calls = [call for call in calls if not call.is_first] or calls
    has_a_rival = any(phase.start >= main.end and _MUCH_LONGER * phase.length > main.length for phase in group)
    frames: float
    if told := _told(calls, calls_per_frame):
        starts, frames = told
    else:
        is_one_loop = len(together) == 1 and not has_a_rival
        starts = frame_starts([call.timed for call in calls], _sites(main.process)) if is_one_loop else []
        frames = len(starts) - 1
    traced = any(call.model.traced for call in calls)
    if not starts:
        return Loop(source="profile-loop", traced=traced, calls=tuple(_timed_calls(calls, calls, every, None)))
    inside = [call for call in calls if starts[0] <= call.timed.start < starts[-1]]
    frame_ms = (starts[-1] - starts[0]) / 1000 / frames
    timed_calls = tuple(_timed_calls(calls, inside, every, (frames, frame_ms)))
    outside_ms = frame_ms - sum(call.ms_a_frame for call in timed_calls)
    overlapping = len(together) > 1
    stages = () if overlapping else stages_of(main.process, [call.timed for call in inside], starts[-1], outside_ms)
    return Loop(
        source="profile-loop",
        traced=traced,
        frame_ms=round(frame_ms, 4),
        frames=round(frames),
        frame_given=told is not None,
        calls=timed_calls,
        stages=stages,
        overlapping=overlapping,
    )


def _told(calls: Sequence[_Call], calls_per_frame: CallsPerFrame) -> tuple[list[int], float] | None:
    """The starts of the model whose calls the user counted, and the frames between the first and the last."""
    for wanted, count in calls_per_frame:
        own = [call for call in calls if not wanted or wanted == model_name(call.model.folder or "")]
        if len({call.name for call in own}) != 1:
            continue
        step = int(count) if count >= 1 and count == int(count) else 1
        if starts := steady([call.timed.start for call in own[::step]]):
            return starts, (len(starts) - 1) * step / count
    return None


def _timed_calls(
    calls: Sequence[_Call], inside: Sequence[_Call], every: Sequence[_Call], framed: tuple[float, float] | None
) -> Iterator[TimedCall]:
    """`inside` are the `calls` of whole frames, and `every` has the warm-up too. `framed` is their count and ms."""
    for name in list(dict.fromkeys(call.name for call in inside))[:_MOST_MODELS]:
        own = [call.timed for call in calls if call.name == name]
        first = next(call for call in every if call.name == name)
        each_ms = tuple((call.end - call.start) / 1000 for call in own)
        if framed:
            frames, frame_ms = framed
            counted = [call.timed for call in inside if call.name == name]
            count = len(counted) / frames
            ms_a_frame = sum(call.end - call.start for call in counted) / 1000 / frames
            per_second: float | None = 1000 * count / frame_ms
        else:
            count = 1
            ms_a_frame = median(each_ms)
            span = own[-1].start - own[0].start
            per_second = 1e6 * (len(own) - 1) / span if span > 0 else None
        load_start, load_end = first.model.load_start, first.model.load_end
        with_figures = [call for call in own if (call.on_c7x or 0) > 0]
        yield TimedCall(
            name=first.model.folder or None,
            ms=round(median(each_ms), 4),
            ms_a_frame=round(ms_a_frame, 4),
            count=count,
            per_second=per_second,
            each_ms=each_ms,
            load_ms=None if load_start is None or load_end is None else max(0, load_end - load_start) / 1000,
            first_ms=(first.timed.end - first.timed.start) / 1000,
            copy_in_ms=median_of([call.copy_in for call in with_figures], 1e3),
            on_c7x_ms=median_of([call.on_c7x for call in with_figures], 1e3),
            copy_out_ms=median_of([call.copy_out for call in with_figures], 1e3),
            ddr_mb=median_of([call.ddr_bytes for call in with_figures], 1e6) or None,
        )


def median_of(figures: Sequence[int | None], unit: float) -> float | None:
    """The median of the known figures, in `unit`s. A figure under 0 is of a wrapped counter, and is left out."""
    known = [figure for figure in figures if figure is not None and figure >= 0]
    return median(known) / unit if known else None
