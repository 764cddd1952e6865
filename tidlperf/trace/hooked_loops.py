"""Works out the application's loops from the model calls that the recorder timed.

A "session" is one loaded instance of a model. A "phase" is the calls that one thread makes from one outermost loop in
the source. Phases that call the same models make one `Loop`, such as a warm-up and then the main loop.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from statistics import median

from msgspec import Struct

from tidlperf.files import model_name
from tidlperf.trace.calls import CallSite, HookedCall, HookedProcess, LoadedModel
from tidlperf.trace.frame_starts import frame_starts, loops_around, steady_starts
from tidlperf.trace.loops import Loop, Stage, TimedCall
from tidlperf.trace.stages import stages_of

CallsPerFrame = tuple[tuple[str, float], ...]  # as the user gave them, each with a model's name or none
_MOST_LOOPS, _MOST_MODELS = 8, 16
_MUCH_LONGER = 3  # to count as the main loop, a phase must be this many times as long as any phase after it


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
        """Whether it calls a model whose folder and file are both unknown."""
        return any(not (call.model.folder or call.model.file) for call in self.calls)

    def overlaps(self, other: "_Phase") -> bool:
        return self.start < other.end and other.start < self.end

    def may_share_a_model(self, other: "_Phase") -> bool:
        """Whether both phases may call one model. Unnamed sessions that run side by side may be copies of one."""
        if self.models & other.models:
            return True
        return self.has_unnamed and other.has_unnamed and self.overlaps(other)


def hooked_loops(processes: Sequence[HookedProcess], calls_per_frame: CallsPerFrame = ()) -> tuple[Loop, ...]:
    """A loop for each set of models that are called together."""
    any_on_tidl = any(model.folder is not None for process in processes for model in process.models)
    phases: list[_Phase] = []
    for number, process in enumerate(processes):
        phases += _phases(process, number, only_tidl=any_on_tidl)
    groups: list[list[_Phase]] = []
    for phase in phases:  # the groups that share a model with this phase are merged, and the phase is added
        sharing = [group for group in groups if any(map(phase.may_share_a_model, group))]
        groups = [group for group in groups if group not in sharing]
        groups.append([*(other for group in sharing for other in group), phase])
    groups.sort(key=lambda group: min(phase.start for phase in group))
    return tuple(_loop(group, calls_per_frame) for group in groups[:_MOST_LOOPS])


def _sites_by_number(process: HookedProcess) -> dict[int | None, CallSite]:
    return {site.number: site for site in process.sites}


def _phases(process: HookedProcess, process_number: int, *, only_tidl: bool) -> Iterable[_Phase]:
    """A process's calls, divided by thread and by outermost loop.

    With `only_tidl`, calls of a model that was not given to TIDL are left out, and so count as the application's own
    work. Such a model has no artifacts folder.
    """
    models = {model.number: model for model in process.models}
    sites = _sites_by_number(process)
    phases: dict[tuple[int, int | None], _Phase] = {}
    called_models: set[int] = set()
    for timed in sorted(process.calls, key=lambda call: call.start):
        model = models.get(timed.model)
        if model is None or timed.end < timed.start or (only_tidl and model.folder is None):
            continue
        # A model is known by its folder or file, or else by its session. Traced and untraced sessions are kept apart,
        # since printing the tables lengthens a call.
        name = (model.folder or model.file or (process_number, model.number), model.traced)
        loops = loops_around(sites.get(timed.site))
        outermost_loop = loops[0].id if loops else None
        phase = phases.setdefault((timed.thread, outermost_loop), _Phase(process, []))
        phase.calls.append(_Call(timed, model, name, is_first=model.number not in called_models))
        called_models.add(model.number)
    return phases.values()


def _loop(group: Sequence[_Phase], calls_per_frame: CallsPerFrame) -> Loop:
    """The loop of a group of phases that share models.

    The longest phase is taken as the application's main loop, and earlier phases as its warm-up. Where the frames
    cannot be told apart, the result has only each model's times.
    """
    main = max(group, key=lambda phase: phase.length)
    concurrent = [phase for phase in group if phase is main or phase.overlaps(main)]
    if all(len(phase.calls) == 1 for phase in group):  # as when each call has a thread of its own
        concurrent = list(group)
    with_warm_up = _calls_by_start(group)
    calls = _calls_by_start(concurrent)
    # Each session's first call is a warm-up. It is left out, unless no other call would remain.
    calls = [call for call in calls if not call.is_first] or calls
    # A later phase of similar length could just as well be the main loop, which makes the frame unclear.
    has_long_later_phase = any(phase.start >= main.end and _MUCH_LONGER * phase.length > main.length for phase in group)
    starts: list[int] = []
    frames: float = 0
    by_users_count = _frames_by_users_count(calls, calls_per_frame)
    if by_users_count:
        starts, frames = by_users_count
    elif len(concurrent) == 1 and not has_long_later_phase:  # several threads' calls show no single frame
        starts = frame_starts([call.timed for call in calls], _sites_by_number(main.process))
        frames = len(starts) - 1
    traced = any(call.model.traced for call in calls)
    if not starts:
        without_frames = _timed_calls(calls, in_frames=calls, with_warm_up=with_warm_up, frames_and_ms=None)
        return Loop(source="profile-loop", traced=traced, calls=tuple(without_frames))
    in_frames = [call for call in calls if starts[0] <= call.timed.start < starts[-1]]
    frame_ms = (starts[-1] - starts[0]) / 1000 / frames
    timed_calls = tuple(_timed_calls(calls, in_frames, with_warm_up, (frames, frame_ms)))
    overlapping = len(concurrent) > 1
    stages: tuple[Stage, ...] = ()
    if not overlapping:  # stages divide one thread's time, so they need all calls to be in that thread
        outside_ms = frame_ms - sum(call.ms_a_frame for call in timed_calls)
        stages = stages_of(main.process, [call.timed for call in in_frames], starts[-1], outside_ms)
    return Loop(
        source="profile-loop",
        traced=traced,
        frame_ms=round(frame_ms, 4),
        frames=round(frames),
        frame_given=by_users_count is not None,
        calls=timed_calls,
        stages=stages,
        overlapping=overlapping,
    )


def _calls_by_start(phases: Sequence[_Phase]) -> list[_Call]:
    return sorted((call for phase in phases for call in phase.calls), key=lambda call: call.timed.start)


def _frames_by_users_count(calls: Sequence[_Call], calls_per_frame: CallsPerFrame) -> tuple[list[int], float] | None:
    """Finds the frames from the user's --calls-per-frame. None unless one of its counts applies to exactly one model.

    It returns start times of that model's calls, and how many frames lie between the first time and the last.
    """
    for name, count in calls_per_frame:
        counted = [call for call in calls if not name or name == model_name(call.model.folder or "")]
        if len({call.name for call in counted}) != 1:
            continue
        # With a whole count, every `count`th call begins a frame. With a fraction, such as 0.2, every call's start is
        # kept, and the number of frames is scaled.
        is_whole_number = count >= 1 and count == int(count)
        stride = int(count) if is_whole_number else 1
        starts = steady_starts([call.timed.start for call in counted[::stride]])
        if starts:
            return starts, (len(starts) - 1) * stride / count
    return None


def _timed_calls(
    calls: Sequence[_Call],
    in_frames: Sequence[_Call],
    with_warm_up: Sequence[_Call],
    frames_and_ms: tuple[float, float] | None,
) -> Iterator[TimedCall]:
    """One `TimedCall` for each model. Its typical times come from `calls`, and its first call from `with_warm_up`.

    `in_frames` are those of `calls` that lie in whole frames. `frames_and_ms` is the number of those frames and the
    time of one, or None where frames are unknown.
    """
    for name in list(dict.fromkeys(call.name for call in in_frames))[:_MOST_MODELS]:
        model_calls = [call.timed for call in calls if call.name == name]
        first = next(call for call in with_warm_up if call.name == name)
        each_ms = tuple((call.end - call.start) / 1000 for call in model_calls)
        if frames_and_ms:
            frames, frame_ms = frames_and_ms
            counted = [call.timed for call in in_frames if call.name == name]
            count = len(counted) / frames
            ms_a_frame = sum(call.end - call.start for call in counted) / 1000 / frames
            per_second: float | None = 1000 * count / frame_ms
        else:  # with no known frame, one call stands for a frame
            count = 1
            ms_a_frame = median(each_ms)
            span = model_calls[-1].start - model_calls[0].start
            per_second = 1e6 * (len(model_calls) - 1) / span if span > 0 else None
        load_ms = None
        if first.model.load_start is not None and first.model.load_end is not None:
            load_ms = max(0, first.model.load_end - first.model.load_start) / 1000
        # The runtime's own figures count only for calls in which it measured a time on the C7x.
        with_figures = [call for call in model_calls if (call.on_c7x or 0) > 0]
        yield TimedCall(
            name=first.model.folder or None,
            ms=round(median(each_ms), 4),
            ms_a_frame=round(ms_a_frame, 4),
            count=count,
            per_second=per_second,
            each_ms=each_ms,
            load_ms=load_ms,
            first_ms=(first.timed.end - first.timed.start) / 1000,
            copy_in_ms=median_in_unit([call.copy_in for call in with_figures], 1e3),
            on_c7x_ms=median_in_unit([call.on_c7x for call in with_figures], 1e3),
            copy_out_ms=median_in_unit([call.copy_out for call in with_figures], 1e3),
            ddr_mb=median_in_unit([call.ddr_bytes for call in with_figures], 1e6) or None,  # 0 means not measured
        )


def median_in_unit(figures: Sequence[int | None], unit: float) -> float | None:
    """The median of the known figures, divided by `unit`. A negative one (a wrapped counter) is left out."""
    known = [figure for figure in figures if figure is not None and figure >= 0]
    return median(known) / unit if known else None
