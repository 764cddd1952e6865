"""The application around the networks: which of its loops is theirs, what it says of their calls, and its stages.

Each turn of a loop is one frame. A loop is "traced" if it ran with tracing on, so that its times include the printing
of tables. "Printing" in this module always means that.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.timing import TimedNetwork
from tidlperf.files import model_name
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.bounds import Bounds
from tidlperf.profile.doubts import Doubt
from tidlperf.profile.network import MeasuredNetwork
from tidlperf.profile.result import OTHER_STAGES, Application
from tidlperf.profile.types import WallSource
from tidlperf.trace.loops import Loop, LoopSource, Stage, TimedCall
from tidlperf.trace.types import Log

_CAMERA_RATES = (25, 30, 50, 60)
_CAMERA_TOLERANCE = 0.01  # a frame rate within this share of a camera's is taken for that rate
_BUDGET_ROUNDING = 0.01  # a budget that is typed for a camera may be this share short, as 33 ms is for 30 fps
_MOST_STAGES = 5  # that are listed beside the network
_LEAST_STAGE_SHARE = 0.02  # of the frame, for a stage to be listed


class SeenLoop(Struct, frozen=True):
    """An application's loop that a log shows, with its calls matched to the report's networks."""

    loop: Loop
    traced: bool  # its run printed tables
    calls: dict[int, TimedCall]  # by the number of the network that was called

    @property
    def preference(self) -> tuple[int, bool]:
        """A sort key that puts the best evidence first: by the order of `LoopSource`, then untraced before traced."""
        return get_args(LoopSource).index(self.loop.source), self.traced


def application_loops(networks: Sequence[TimedNetwork], logs: Sequence[Log]) -> list[SeenLoop]:
    """The application's loops, sorted by `SeenLoop.preference` and then with the slowest first.

    Callers take the first that serves them, so that the frame and the call come from the same loop.
    """
    seen = _loops_of_logs_without_tables(networks, logs)
    seen += _loops_of_runs_with_tables(networks, logs, already_seen=[seen_loop.loop for seen_loop in seen])
    return sorted(seen, key=lambda seen_loop: (seen_loop.preference, -(seen_loop.loop.frame_ms or 0)))


def _loops_of_logs_without_tables(networks: Sequence[TimedNetwork], logs: Sequence[Log]) -> list[SeenLoop]:
    """The loops that ran with tracing off, the last log's first. They may call any of the networks."""
    all_networks = dict(enumerate(networks))
    seen = []
    for log in reversed(logs):
        if log.tables:
            continue
        loops = log.facts.every_loop
        for loop in loops:
            calls = _calls_by_network(loop, all_networks, is_only_loop=len(loops) == 1)
            seen.append(SeenLoop(loop, traced=False, calls=calls))
    return seen


def _loops_of_runs_with_tables(
    networks: Sequence[TimedNetwork], logs: Sequence[Log], *, already_seen: Sequence[Loop]
) -> list[SeenLoop]:
    """The loops of the runs that printed the networks' tables. Each may call only the networks of its own run."""
    groups: dict[int, dict[int, TimedNetwork]] = {}  # the networks that took turns in one run, by their numbers
    for number, network in enumerate(networks):
        groups.setdefault(network.group, {})[number] = network
    seen = []
    for group in groups.values():
        loops = _first_loops(group.values())
        # The loop's lines may stand outside the run, as when they were pasted after it. With one run, they are its own.
        if not loops and len(groups) == 1:
            loops = tuple(loop for log in logs if log.tables for loop in log.facts.loops)
        for loop in loops:
            if loop in already_seen:
                continue
            alike = [other for other in loops if (other.source, other.traced) == (loop.source, loop.traced)]
            is_only_loop = sum(bool(other.calls) for other in alike) == 1  # of its kind, among those that time calls
            # A bench always times its calls with tracing off. Otherwise some loop printed this run's tables, so a loop
            # that claims to be untraced is believed only if another one was traced.
            is_untraced = loop.source == "bench" or (loop.traced is False and any(other.traced for other in loops))
            seen.append(
                SeenLoop(loop, traced=not is_untraced, calls=_calls_by_network(loop, group, is_only_loop=is_only_loop))
            )
    return seen


def _first_loops(networks: Iterable[TimedNetwork]) -> tuple[Loop, ...]:
    """The loops of the first network whose run has any."""
    for network in networks:
        if network.facts.every_loop:
            return network.facts.every_loop
    return ()


def _calls_by_network(loop: Loop, networks: dict[int, TimedNetwork], *, is_only_loop: bool) -> dict[int, TimedCall]:
    """Each network's call in the loop, by the network's number. Calls are matched to networks by the model's name.

    A single call and a single network are matched even without equal names, unless the names show different models.
    That needs `is_only_loop`, which says that no other loop could be this network's.
    """
    names: dict[int, str | None] = {}
    for number, network in networks.items():
        folder = network.folder or ""
        names[number] = model_name(folder) if "/" in folder else network.name
    calls = {model_name(call.name or ""): call for call in loop.calls}
    name_counts = Counter(names.values())
    matched = {number: calls[name] for number, name in names.items() if name in calls and name_counts[name] == 1}
    is_one_call_and_one_network = is_only_loop and len(loop.calls) == 1 and len(networks) == 1
    if matched or not is_one_call_and_one_network:
        return matched
    number, network = next(iter(networks.items()))
    call = loop.calls[0]
    # Where the call and the network are both named after a model's folder, unequal names mean different models.
    is_named_by_path = "/" in (call.name or "")
    is_named_by_gst_apps = loop.source == "edgeai-gst-apps" and call.name and "/" in (network.folder or "")
    if network.measured_subgraphs and network.folder and (is_named_by_path or is_named_by_gst_apps):
        return {}
    return {number: call}


def call_timed_in(seen: Sequence[SeenLoop], network: int) -> tuple[TimedCall, WallSource] | None:
    """The network's call as the application timed it, and its source. A loop with tracing off is preferred."""
    timed = [seen_loop for seen_loop in seen if network in seen_loop.calls]
    if not timed:
        return None
    best = min(timed, key=lambda seen_loop: seen_loop.traced)
    call = best.calls[network]
    if not call.ms:
        return None
    source: WallSource = "application" if best.traced else "untraced-application"
    return call, source


def application_of(seen: Sequence[SeenLoop], profiles: Sequence[MeasuredNetwork]) -> Application | None:
    """The application's frame and stages, with the time of printing tables taken out.

    `seen` must be in the order that `application_loops` gives. The first loop with a frame or stages is used, which is
    the slowest one from the best source.
    """
    relevant = _loops_of_these_networks(seen, profiles)
    with_frames = [seen_loop for seen_loop in relevant if seen_loop.loop.frame_ms or seen_loop.loop.stages]
    if not with_frames:
        return _without_a_frame(relevant)
    chosen = with_frames[0]
    loop = chosen.loop
    stages = loop.stages
    # edgeai-gst-apps times only the network's call. If gst_tracers ran too, its table has the other stages.
    if not stages:
        from_tracers = [other.loop.stages for other in with_frames if other.loop.source == "gst-tracers"]
        stages = from_tracers[0] if from_tracers else ()
    printing_ms = _printing_ms(chosen, profiles)
    traced_network_ms = sum(call.ms_a_frame for call in loop.calls)
    if not traced_network_ms:
        traced_network_ms = max((stage.ms for stage in stages if stage.is_network), default=0)
    # Tables are printed inside the network's calls, so the printing must be shorter than those. If it is not, or the
    # calls were not timed, it counts as unknown and nothing is subtracted.
    if printing_ms >= traced_network_ms:
        printing_ms = 0
    network_ms = (traced_network_ms - printing_ms) or None
    paced_by_camera = _is_paced_by_a_camera(loop, stages)
    # Where a camera sets the pace, the frame is as long without printing: the loop only waits longer for the camera.
    frame_ms = loop.frame_ms
    if frame_ms and not paced_by_camera and printing_ms < frame_ms:
        frame_ms -= printing_ms
    if network_ms:
        stages = _with_network_stage(stages, network_ms)
    whole_ms = None if loop.overlapping else frame_ms  # a pipeline's stages overlap, and do not add up to the frame
    stages = _largest_stages(stages, whole_ms, more_waiting_ms=printing_ms if paced_by_camera else 0)
    networks = tuple(chosen.calls)
    if not networks and len(profiles) == 1:  # no call was matched, so the loop is taken to run the only network
        networks = (0,)
    return Application(
        source=loop.source,
        frame_ms=frame_ms,
        frames=loop.frames,
        frame_given=loop.frame_given,
        loops=sum(seen_loop.preference == chosen.preference for seen_loop in with_frames),
        network_ms=network_ms,
        network_share=min(1, network_ms / frame_ms) if network_ms and frame_ms else None,
        networks=networks,
        calls=_calls_in(seen, like=chosen),
        traced=chosen.traced and any(profile.subgraphs for profile in profiles),
        printing_ms=printing_ms or None,
        waiting_ms=None if loop.overlapping else sum(stage.ms for stage in stages if stage.waiting),
        at_a_cameras_rate=paced_by_camera,
        overlapping=loop.overlapping,
        stages=stages,
    )


def _loops_of_these_networks(seen: Sequence[SeenLoop], profiles: Sequence[MeasuredNetwork]) -> list[SeenLoop]:
    """The loops that call one of these networks, and those that time no call and so may be anyone's."""
    if not profiles[0].subgraphs:  # there are no tables, and so no network to match
        return list(seen)
    matching = [seen_loop for seen_loop in seen if seen_loop.calls or not seen_loop.loop.calls]
    # If none matches, a traced loop is still theirs, since it printed their tables. With several networks all loops are
    # kept, because the networks' names may be guesses.
    return matching or [seen_loop for seen_loop in seen if seen_loop.traced or len(profiles) > 1]


def _with_network_stage(stages: tuple[Stage, ...], network_ms: float) -> tuple[Stage, ...]:
    """The stages, with the network's stage added or set to `network_ms`.

    Several network stages stay as they are, since `network_ms` is only their total.
    """
    network_names = [stage.name for stage in stages if stage.is_network]
    if len(network_names) > 1:
        return stages
    name = network_names[0] if network_names else "the network"
    others = [stage for stage in stages if not stage.is_network]
    return (Stage(name, network_ms, is_network=True), *others)


def _is_paced_by_a_camera(loop: Loop, stages: Sequence[Stage]) -> bool:
    """Whether the loop runs at a camera's rate, and is a pipeline or has a stage that waits."""
    if not loop.frame_ms:
        return False
    at_a_cameras_rate = any(abs(loop.frame_ms * rate / 1000 - 1) < _CAMERA_TOLERANCE for rate in _CAMERA_RATES)
    return at_a_cameras_rate and (loop.overlapping or any(stage.waiting for stage in stages))


def _without_a_frame(seen: Sequence[SeenLoop]) -> Application | None:
    """The application with only each model's calls a second, for when no loop has a frame time.

    Those rates hold however a frame is defined. None where no loop has them.
    """
    with_rates = [seen_loop for seen_loop in seen if any(call.per_second for call in seen_loop.loop.calls)]
    if not with_rates:
        return None
    chosen = with_rates[0]
    return Application(
        source=chosen.loop.source,
        frame_ms=None,
        network_ms=None,
        network_share=None,
        networks=tuple(chosen.calls),
        calls=_calls_in(seen, like=chosen),
        traced=chosen.traced,
        overlapping=True,
    )


def _calls_in(seen: Sequence[SeenLoop], *, like: SeenLoop) -> tuple[TimedCall, ...]:
    """The calls of all the loops that have the same source and tracing as `like`.

    The time of each single call is left out, since each network's own profile keeps those.
    """
    alike = [seen_loop.loop for seen_loop in seen if seen_loop.preference == like.preference]
    return tuple(replace(call, each_ms=()) for loop in alike for call in loop.calls)


def unmatched_call_warnings(seen: Sequence[SeenLoop], profiles: Sequence[MeasuredNetwork]) -> list[Notice]:
    """The warning that the application timed calls, but none of the traced networks. Otherwise empty."""
    names = tuple(model_name(call.name or "") or "?" for seen_loop in seen for call in seen_loop.loop.calls)
    is_used = application_of(seen, profiles) or any(seen_loop.calls for seen_loop in seen)
    if names and profiles[0].subgraphs and not is_used:
        return [notice(Warn.APPLICATION_UNUSED, names=names)]
    return []


def _printing_ms(seen: SeenLoop, profiles: Sequence[MeasuredNetwork]) -> float:
    """The time that printing tables added to one frame of the loop."""
    if not seen.traced:
        return 0
    calls_a_frame = {number: call.count for number, call in seen.calls.items()}
    # No call was matched. A lone network is taken to run once a frame; of several, it is unknown which ones run.
    if not calls_a_frame:
        if len(profiles) != 1:
            return 0.0
        calls_a_frame = {0: 1.0}
    return sum((profiles[number].printing_ms or 0) * count for number, count in calls_a_frame.items())


def _largest_stages(stages: Sequence[Stage], whole_ms: float | None, more_waiting_ms: float) -> tuple[Stage, ...]:
    """The stages, the largest first.

    `whole_ms` is the frame, if the stages add up to it. Then the small stages are merged into one, and the longest wait
    gains `more_waiting_ms`: the time that the loop would wait in place of printing.
    """
    ordered = sorted(stages, key=lambda stage: -stage.ms)
    if not whole_ms:
        return tuple(ordered)
    for index, stage in enumerate(ordered):
        if stage.waiting:
            ordered[index] = replace(stage, ms=stage.ms + more_waiting_ms)
            break
    notable = [stage for stage in ordered if not stage.is_network and stage.ms >= _LEAST_STAGE_SHARE * whole_ms]
    others = notable[:_MOST_STAGES]
    kept = sorted((stage for stage in ordered if stage.is_network or stage in others), key=lambda stage: -stage.ms)
    rest_ms = max(0.0, whole_ms - sum(stage.ms for stage in kept))
    return (*kept, Stage(OTHER_STAGES, rest_ms))


def calls_bounds(application: Application) -> Bounds:
    """Bounds on the time of all the models' calls in one frame."""
    together_ms = sum(call.ms_a_frame for call in application.calls)
    if application.loops == 1 and not application.overlapping:
        return Bounds(together_ms, together_ms)
    # Calls from several threads or loops may run at once, or include a wait for each other. So they take from the
    # longest call up to the sum of all.
    longest_ms = max(call.ms for call in application.calls)
    return Bounds(longest_ms, max(longest_ms, together_ms), ("core-shared",))


def frame_bounds(application: Application) -> Bounds:
    """Bounds on the application's frame with tracing off. The application must have a frame time."""
    frame_ms = application.frame_ms or 0
    # An application that keeps up with its camera must not miss a budget that means that camera's rate.
    if application.at_a_cameras_rate:
        frame_ms /= 1 + _CAMERA_TOLERANCE + _BUDGET_ROUNDING
    if not (application.traced or application.printing_ms):
        return Bounds(frame_ms, frame_ms)
    traced_doubt: tuple[Doubt, ...] = ("call-traced",)
    if not application.printing_ms:  # the frame still holds the printing
        return Bounds(0.0, frame_ms, doubts_on_low=traced_doubt)
    if application.at_a_cameras_rate:  # the camera sets the frame, with or without printing
        return Bounds(frame_ms, frame_ms)
    # TIDL prints a table while it copies the outputs back, and one timer covers both. So `printing_ms`, which was
    # subtracted from the frame, includes a copy that remains with tracing off.
    return Bounds(frame_ms, frame_ms + application.printing_ms, doubts_on_high=traced_doubt)


def application_budget_warning(application: Application | None, budget_ms: float) -> Notice | None:
    """The warning that the application's frame is surely over the budget, if it is."""
    if not (application and application.frame_ms and frame_bounds(application).low > budget_ms):
        return None
    return notice(Warn.APPLICATION_OVER_BUDGET, frame_ms=application.frame_ms, budget_ms=budget_ms)
