"""The application's frame: its line, its stages, and the levels of time from it down to the layers."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.files import model_name
from tidlperf.messages import Audience
from tidlperf.profile.network import Profile
from tidlperf.profile.result import OTHER_STAGES, Application, Result
from tidlperf.trace.loops import LoopSource
from tidlperf.units import comma_list, per_second, percent
from tidlperf.views import palette, phrases
from tidlperf.views.columns import STAGES, StageRow
from tidlperf.views.document import Grid, Line
from tidlperf.views.drawing import Swatch

_SOURCES: dict[LoopSource, str] = {
    "bench": "bench",
    "profile-loop": "the recorder",
    "edgeai-gst-apps": "edgeai-gst-apps",
    "openvx": "OpenVX",
    "gst-tracers": "gst_tracers",
}
_STAGE_FILLS = (palette.ORANGE, palette.VERMILION, palette.PURPLE, palette.GREEN, palette.SKY)
_NAMED_LAYERS = 3
_NOTABLE_WAIT = 0.1  # a wait of this share of the frame is mentioned


class Bar(Struct, frozen=True):
    """One level of time, such as the call or the layers, divided into parts whose ms add up to its own."""

    label: str
    parts: list[tuple[Swatch, float]]

    @property
    def ms(self) -> float:
        return sum(ms for _, ms in self.parts)


def _rates_line(application: Application, audience: Audience) -> Line:
    """How often the application calls each model, for when its frame is not known."""
    rates = []
    for call in application.calls:
        if call.per_second:
            name = model_name(call.name or "") or "a model"
            rates.append(f"{name} {per_second(call.per_second)} times a second")
    traced = ", with tracing on" if application.traced else ""
    advice = audience.advise("To get its frame rate, give {--calls-per-frame}.")
    return Line(
        f"It calls {comma_list(rates)}{traced}. That does not show where a frame starts. {advice}".rstrip(), label="App"
    )


def frame_line(result: Result, audience: Audience) -> list[Line]:
    """The line on the application's frame time, or no line where no log shows the application."""
    application = result.application
    if not application:
        return []
    if application.has_ambiguous_frame:
        return [_rates_line(application, audience)]
    frame_ms = application.frame_ms
    if not frame_ms:
        return []
    # The time to print the trace was taken off the frame, if that time is known. Where a camera sets the pace it was
    # not, since there the printing only shortened the wait.
    printing = ""
    if application.printing_ms and not application.at_a_cameras_rate:
        printing = ", not counting the time to print tables"
    elif application.traced and not application.printing_ms:
        printing = ", with tracing on"
    slowest = f", in the slowest of {application.loops} loops" if application.loops > 1 else ""
    text = f"{frame_ms:,.1f} ms a frame ({per_second(1000 / frame_ms)} fps)"
    text += f"{slowest}, by {_SOURCES[application.source]}{printing}."
    if application.network_share is not None:
        names = "" if result.sole_profile else comma_list(result.names_of(application.networks))
        which = f" ({names})" if names else ""
        text += f" The network{which} is {percent(application.network_share, 0)} of that."
    if application.waiting_ms and application.waiting_ms >= _NOTABLE_WAIT * frame_ms:
        text += f" It spends {percent(application.waiting_ms / frame_ms, 0)} waiting, e.g. for a camera or a thread."
    elif application.at_a_cameras_rate:
        text += " A camera may set that rate (inferred)."
    return [Line(text, "heading", "App")]


def stage_grid(application: Application | None, most: int) -> list[Grid]:
    """The table of the application's stages. There is no table where the network is the only stage that was timed.

    `most` applies only where stages overlap. Otherwise all are shown, since they must add up to the frame.
    """
    if not (application and application.stages):
        return []
    stages = application.stages
    if len(stages) == 1 and application.frame_ms:
        return []
    # Leave out the catch-all stage if it would show as 0.000 ms.
    shown = [stage for stage in stages if stage.name != OTHER_STAGES or round(stage.ms, 3)]
    footer = None
    if application.overlapping:
        shown = [stage for place, stage in enumerate(stages) if place < most or stage.is_network]
        footer = "Stages overlap, so they do not add up."
        if len(shown) < len(stages):
            footer += f" {len(stages) - len(shown)} more are in the JSON."
    grid = STAGES.grid([StageRow(stage, application.frame_ms) for stage in shown], STAGES.by_key)
    longest_ms = max(stage.ms for stage in shown) or 1
    return [replace(grid, bars=[stage.ms / longest_ms for stage in shown], footer=footer)]


def level_bars(result: Result) -> Iterator[Bar]:
    """A bar for each known level of time: the application's frame, the call, the network, and the layers."""
    application = result.application
    if not (application and application.frame_ms and application.network_ms):
        return
    network_ms = min(application.network_ms, application.frame_ms)
    # Overlapping stages do not add up to the frame, so they cannot be parts of its bar.
    other_stages = [] if application.overlapping else [stage for stage in application.stages if not stage.is_network]
    fills = iter(_STAGE_FILLS)
    parts = []
    for stage in other_stages:
        if stage.waiting:
            swatch = Swatch(palette.PALE_BLUE, f"{stage.name} (waits)")
        elif stage.name == OTHER_STAGES:
            swatch = Swatch(palette.GREY, stage.name)
        else:
            swatch = Swatch(next(fills, palette.GREY), stage.name)
        parts.append((swatch, stage.ms))
    if not parts:
        parts.append((Swatch(palette.GREY, "the rest of the frame"), application.frame_ms - network_ms))
    yield Bar("Application", [(Swatch(palette.BLUE, "the network's calls"), network_ms), *parts])
    for number in application.networks:
        yield from _network_bars(result.profiles[number])


def _network_bars(profile: Profile) -> Iterator[Bar]:
    """The bars of one network: its call, its time on the C7x, and its layers."""
    call = profile.call
    layers_ms = profile.total_ms("layers") or 0
    if not (call and call.ms and profile.layers) or call.is_too_short:
        return  # a call that is shorter than its own parts cannot be divided into them
    c7x_ms = (call.part_ms("layers") or 0) + (call.part_ms("other-c7x") or 0)
    call_parts = [(Swatch(palette.BLUE, "the C7x"), c7x_ms)]
    for part in call.parts:
        # The first two are in `c7x_ms` already, and the call's time does not count the printing.
        if part.ms and part.part not in ("layers", "other-c7x", "copy-out-and-printing"):
            swatch = Swatch(palette.BY_CALL_PART[part.part], phrases.CALL_PART_NAMES[part.part].lower())
            call_parts.append((swatch, part.ms))
    yield Bar(phrases.with_network_name(profile, "Call"), call_parts)
    if c7x_ms > layers_ms:
        outside = (Swatch(palette.SKY, "outside the layers"), c7x_ms - layers_ms)
        yield Bar(
            phrases.with_network_name(profile, "Network"), [(Swatch(palette.BLUE, "the layers"), layers_ms), outside]
        )
    slowest = [
        (Swatch(fill, f"layer {layer.label}"), layer.ms)
        for layer, fill in zip(profile.layers[:_NAMED_LAYERS], _STAGE_FILLS, strict=False)
    ]
    rest_ms = max(0.0, layers_ms - sum(ms for _, ms in slowest))
    yield Bar(phrases.with_network_name(profile, "Layers"), [*slowest, (Swatch(palette.GREY, "the others"), rest_ms)])
