"""The application's frame: its line, its stages, and the levels of time from it down to the layers."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.files import model_name
from tidlperf.messages import Audience
from tidlperf.profile.network import Profile
from tidlperf.profile.result import OTHER_STAGES, Application, Result
from tidlperf.trace.loops import LoopSource
from tidlperf.units import listing, per_second, percent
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


class Bar(Struct, frozen=True):
    """One level. Its parts begin with the level below it, and their ms add up to its own."""

    label: str
    parts: list[tuple[Swatch, float]]

    @property
    def ms(self) -> float:
        return sum(ms for _, ms in self.parts)


def _rates_line(application: Application, audience: Audience) -> Line:
    rates = []
    for call in application.calls:
        if call.per_second:
            name = model_name(call.name or "") or "a model"
            rates.append(f"{name} {per_second(call.per_second)} times a second")
    traced = ", with tracing on" if application.traced else ""
    advice = audience.advise("To get its frame rate, give {--calls-per-frame}.")
    return Line(
        f"It calls {listing(rates)}{traced}. That does not show where a frame starts. {advice}".rstrip(), label="App"
    )


def frame_line(result: Result, audience: Audience) -> list[Line]:
    application = result.application
    if not application:
        return []
    if application.frame_is_open:
        return [_rates_line(application, audience)]
    frame_ms = application.frame_ms
    if not frame_ms:
        return []
    printing = ""
    if application.printing_ms and not application.at_a_cameras_rate:
        printing = ", not counting the time to print tables"
    elif application.traced and not application.printing_ms:
        printing = ", with tracing on"
    slowest = f", in the slowest of {application.loops} loops" if application.loops > 1 else ""
    text = f"{frame_ms:,.1f} ms a frame ({per_second(1000 / frame_ms)} fps)"
    text += f"{slowest}, by {_SOURCES[application.source]}{printing}."
    if application.network_share is not None:
        names = "" if result.only else listing(result.names_of(application.networks))
        which = f" ({names})" if names else ""
        text += f" The network{which} is {percent(application.network_share, 0)} of that."
    if application.waiting_ms and application.waiting_ms >= 0.1 * frame_ms:
        text += f" It spends {percent(application.waiting_ms / frame_ms, 0)} waiting, e.g. for a camera or a thread."
    elif application.at_a_cameras_rate:
        text += " A camera may set that rate (inferred)."
    return [Line(text, "heading", "App")]


def stage_grid(application: Application | None, most: int) -> list[Grid]:
    """The table of stages, or no table where the network is the only stage that was timed."""
    if not (application and application.stages) or (len(application.stages) < 2 and application.frame_ms):
        return []
    stages, frame_ms = application.stages, application.frame_ms
    shown = [
        stage for place, stage in enumerate(stages) if place < most or stage.is_network or not application.overlapping
    ]
    grid = STAGES.grid([StageRow(stage, frame_ms) for stage in shown], STAGES.by_key)
    grid.bars = [stage.ms / (max(stage.ms for stage in shown) or 1) for stage in shown]
    more = f" {len(stages) - len(shown)} more are in the JSON." if len(shown) < len(stages) else ""
    return [replace(grid, footer=f"Stages overlap, so they do not add up.{more}" if application.overlapping else None)]


def level_bars(result: Result) -> Iterator[Bar]:
    """A bar for each level of time, from the frame down, as far as the levels are known."""
    application = result.application
    if not (application and application.frame_ms and application.network_ms):
        return
    network_ms = min(application.network_ms, application.frame_ms)
    others = [] if application.overlapping else [stage for stage in application.stages if not stage.is_network]
    fills = iter(_STAGE_FILLS)
    parts = []
    for stage in others:
        if stage.waiting:
            swatch = Swatch(palette.PALE_BLUE, f"{stage.name} (waits)")
        elif stage.name == OTHER_STAGES:
            swatch = Swatch(palette.GREY, stage.name)
        else:
            swatch = Swatch(next(fills, palette.GREY), stage.name)
        parts.append((swatch, stage.ms))
    rest = [(Swatch(palette.GREY, "the rest of the frame"), application.frame_ms - network_ms)]
    yield Bar("Application", [(Swatch(palette.BLUE, "the network's calls"), network_ms), *(parts or rest)])
    for profile in (result.profiles[number] for number in application.networks):
        yield from _below_the_frame(profile)


def _below_the_frame(profile: Profile) -> Iterator[Bar]:
    call, layers_ms = profile.call, profile.total_ms("layers") or 0
    if not (call and call.ms and profile.layers) or call.is_too_short:
        return
    on_c7x = (call.ms_of("layers") or 0) + (call.ms_of("other-c7x") or 0)
    around = (part for part in call.parts if part.part not in ("layers", "other-c7x", "copy-out-and-printing"))
    parts = [
        (Swatch(palette.CALL[part.part], phrases.CALL_PART_NAMES[part.part].lower()), part.ms)
        for part in around
        if part.ms
    ]
    yield Bar(phrases.titled(profile, "Call"), [(Swatch(palette.BLUE, "the C7x"), on_c7x), *parts])
    if on_c7x > layers_ms:
        outside = (Swatch(palette.SKY, "outside the layers"), on_c7x - layers_ms)
        yield Bar(phrases.titled(profile, "Network"), [(Swatch(palette.BLUE, "the layers"), layers_ms), outside])
    slowest = [
        (Swatch(fill, f"layer {layer.label}"), layer.ms)
        for layer, fill in zip(profile.layers[:_NAMED_LAYERS], _STAGE_FILLS, strict=False)
    ]
    rest_ms = max(0.0, layers_ms - sum(ms for _, ms in slowest))
    yield Bar(phrases.titled(profile, "Layers"), [*slowest, (Swatch(palette.GREY, "the others"), rest_ms)])
