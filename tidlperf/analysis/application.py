"""The application around the networks: which of its loops is theirs, what it says of their calls, and its stages."""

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
_NEAR = 0.01  # a frame rate within this share of a camera's is taken for that rate
_MOST_STAGES, _LEAST_STAGE = 5, 0.02


class SeenLoop(Struct, frozen=True):
    loop: Loop
    traced: bool  # its run printed tables
    calls: dict[int, TimedCall]  # by the number of the network that was called

    @property
    def rank(self) -> tuple[int, bool]:
        """A sort key, the most telling loop first: by its source, and then untraced before traced."""
        return get_args(LoopSource).index(self.loop.source), self.traced


def loops_around(networks: Sequence[TimedNetwork], logs: Sequence[Log]) -> list[SeenLoop]:
    """The application's loops: the most telling first, and of those the slowest.

    The frame and the call are thus taken from the same loop. A loop from a log without tables counts as these
    networks', unless the names contradict that.
    """
    groups: dict[int, dict[int, TimedNetwork]] = {}
    for number, network in enumerate(networks):
        groups.setdefault(network.group, {})[number] = network
    all_networks = dict(enumerate(networks))
    seen = []
    for log in reversed(logs):
        if log.tables:
            continue
        loops = log.facts.every_loop
        for loop in loops:
            calls = _calls_by_network(loop, all_networks, alone=len(loops) == 1)
            seen.append(SeenLoop(loop, traced=False, calls=calls))
    without_tables = [seen_loop.loop for seen_loop in seen]
    for group in groups.values():
        loops = _first_loops(group.values())
        if not loops and len(groups) == 1:  # they may stand after the run, as when they were pasted there
            loops = tuple(loop for log in logs if log.tables for loop in log.facts.loops)
        for loop in loops:
            if loop in without_tables:
                continue
            peers = [other for other in loops if (other.source, other.traced) == (loop.source, loop.traced)]
            alone = sum(bool(other.calls) for other in peers) == 1
            # Some loop printed the tables. So one with tracing off is clear of them only if another had it on.
            is_untraced = loop.source == "bench" or (loop.traced is False and any(other.traced for other in loops))
            seen.append(SeenLoop(loop, traced=not is_untraced, calls=_calls_by_network(loop, group, alone=alone)))
    return sorted(seen, key=lambda seen_loop: (seen_loop.rank, -(seen_loop.loop.frame_ms or 0)))


def _first_loops(networks: Iterable[TimedNetwork]) -> tuple[Loop, ...]:
    """The loops of the first network whose run has any."""
    for network in networks:
        if network.facts.every_loop:
            return network.facts.every_loop
    return ()


def _calls_by_network(loop: Loop, networks: dict[int, TimedNetwork], *, alone: bool) -> dict[int, TimedCall]:
    """Each network's call in the loop, matched by name.

    A lone call is a lone network's, unless their folders differ. `alone` says that no other loop could be the
    network's.
    """
    names: dict[int, str | None] = {}
    for number, network in networks.items():
        folder = network.folder or ""
        names[number] = model_name(folder) if "/" in folder else network.name
    calls = {model_name(call.name or ""): call for call in loop.calls}
    name_counts = Counter(names.values())
    matched = {number: calls[name] for number, name in names.items() if name in calls and name_counts[name] == 1}
    is_lone_pair = alone and len(loop.calls) == 1 and len(networks) == 1
    if matched or not is_lone_pair:
        return matched
    number, network = next(iter(networks.items()))
    call = loop.calls[0]
    is_named_by_path = "/" in (call.name or "")
    is_named_by_gst_apps = loop.source == "edgeai-gst-apps" and call.name and "/" in (network.folder or "")
    if network.measured and network.folder and (is_named_by_path or is_named_by_gst_apps):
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
    """The application's frame and stages. Of several loops, such as one for each model, the slowest is taken."""
    relevant = _loops_of_these_networks(seen, profiles)
    framed = [seen_loop for seen_loop in relevant if seen_loop.loop.frame_ms or seen_loop.loop.stages]
    if not framed:
        return _without_a_frame(relevant)
    chosen = framed[0]
    loop = chosen.loop
    stages = loop.stages
    if not stages:  # edgeai-gst-apps times no stage but the network, and gst_tracers all but that
        from_tracers = [other.loop.stages for other in framed if other.loop.source == "gst-tracers"]
        stages = from_tracers[0] if from_tracers else ()
    printing_ms = _printing_ms(chosen, profiles)
    traced_network_ms = sum(call.ms_a_frame for call in loop.calls)
    if not traced_network_ms:
        traced_network_ms = max((stage.ms for stage in stages if stage.is_network), default=0)
    if printing_ms >= traced_network_ms:
        printing_ms = 0
    network_ms = (traced_network_ms - printing_ms) or None
    paced = _is_paced_by_a_camera(loop, stages)
    # Where a camera sets the pace, the printing only shortened the wait for it.
    frame_ms = loop.frame_ms
    if frame_ms and not paced and printing_ms < frame_ms:
        frame_ms -= printing_ms
    if network_ms:
        stages = _with_network_stage(stages, network_ms)
    whole_ms = None if loop.overlapping else frame_ms
    stages = _largest_stages(stages, whole_ms, more_waiting_ms=printing_ms if paced else 0)
    networks = tuple(chosen.calls)
    if not networks and len(profiles) == 1:
        networks = (0,)
    return Application(
        source=loop.source,
        frame_ms=frame_ms,
        frames=loop.frames,
        frame_given=loop.frame_given,
        loops=sum(seen_loop.rank == chosen.rank for seen_loop in framed),
        network_ms=network_ms,
        network_share=min(1, network_ms / frame_ms) if network_ms and frame_ms else None,
        networks=networks,
        calls=_calls_in(seen, like=chosen),
        traced=chosen.traced and any(profile.subgraphs for profile in profiles),
        printing_ms=printing_ms or None,
        waiting_ms=None if loop.overlapping else sum(stage.ms for stage in stages if stage.waiting),
        at_a_cameras_rate=paced,
        overlapping=loop.overlapping,
        stages=stages,
    )


def _loops_of_these_networks(seen: Sequence[SeenLoop], profiles: Sequence[MeasuredNetwork]) -> list[SeenLoop]:
    """The loops that call these networks, or time no call at all.

    Failing that, they are the loops that printed tables; or with several networks, whose names may be guesses, all.
    """
    if not profiles[0].subgraphs:
        return list(seen)
    matching = [seen_loop for seen_loop in seen if seen_loop.calls or not seen_loop.loop.calls]
    return matching or [seen_loop for seen_loop in seen if seen_loop.traced or len(profiles) > 1]


def _with_network_stage(stages: tuple[Stage, ...], network_ms: float) -> tuple[Stage, ...]:
    """The stages, with one of `network_ms` for the network. They stay as they are if several are networks."""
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
    at_a_cameras_rate = any(abs(loop.frame_ms * rate / 1000 - 1) < _NEAR for rate in _CAMERA_RATES)
    return at_a_cameras_rate and (loop.overlapping or any(stage.waiting for stage in stages))


def _without_a_frame(seen: Sequence[SeenLoop]) -> Application | None:
    """The application, where no loop has a frame time. Each model's calls a second are true, whatever a frame is."""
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
    """The calls of all the loops that rank as `like` does, without the single times, which the networks keep."""
    return tuple(
        replace(call, each_ms=()) for seen_loop in seen if seen_loop.rank == like.rank for call in seen_loop.loop.calls
    )


def of_other_models(seen: Sequence[SeenLoop], profiles: Sequence[MeasuredNetwork]) -> list[Notice]:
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
    counts = {number: call.count for number, call in seen.calls.items()}
    if not counts:  # a lone network is taken to run once a frame
        counts = {0: 1.0 if len(profiles) == 1 else 0.0}
    return sum((profiles[number].printing_ms or 0) * count for number, count in counts.items())


def _largest_stages(stages: Sequence[Stage], whole_ms: float | None, more_waiting_ms: float) -> tuple[Stage, ...]:
    """The largest stages, with the network among them.

    Where `whole_ms` is given, one more stage holds the rest, and the longest wait gains `more_waiting_ms`.
    """
    ordered = sorted(stages, key=lambda stage: -stage.ms)
    if not whole_ms:
        return tuple(ordered)
    for index, stage in enumerate(ordered):
        if stage.waiting:
            ordered[index] = replace(stage, ms=stage.ms + more_waiting_ms)
            break
    notable = [stage for stage in ordered if not stage.is_network and stage.ms >= _LEAST_STAGE * whole_ms]
    others = notable[:_MOST_STAGES]
    kept = sorted((stage for stage in ordered if stage.is_network or stage in others), key=lambda stage: -stage.ms)
    rest_ms = max(0.0, whole_ms - sum(stage.ms for stage in kept))
    return (*kept, Stage(OTHER_STAGES, rest_ms))


def calls_bounds(application: Application) -> Bounds:
    """Bounds on all the models' calls in one frame. Calls of several threads or loops may overlap, or wait."""
    together_ms = sum(call.ms_a_frame for call in application.calls)
    if application.loops == 1 and not application.overlapping:
        return Bounds(together_ms, together_ms)
    longest_ms = max(call.ms for call in application.calls)
    return Bounds(longest_ms, max(longest_ms, together_ms), ("core-shared",))


def frame_bounds(application: Application) -> Bounds:
    """Bounds on the application's frame with tracing off. The application must have a frame time."""
    frame_ms = application.frame_ms or 0
    if application.at_a_cameras_rate:  # a camera's 33.35 ms is no miss of 33.3
        frame_ms /= 1 + 2 * _NEAR
    if not (application.traced or application.printing_ms):
        return Bounds(frame_ms, frame_ms)
    traced: tuple[Doubt, ...] = ("call-traced",)
    if not application.printing_ms:  # the frame still holds the printing
        return Bounds(0.0, frame_ms, traced)
    if application.at_a_cameras_rate:
        return Bounds(frame_ms, frame_ms)
    return Bounds(frame_ms, frame_ms + application.printing_ms, above=traced)


def over_budget(application: Application | None, budget_ms: float) -> Notice | None:
    """The warning that the application's frame is surely over the budget, if it is."""
    if not (application and application.frame_ms and frame_bounds(application).low > budget_ms):
        return None
    return notice(Warn.APPLICATION_OVER_BUDGET, frame_ms=application.frame_ms, budget_ms=budget_ms)
