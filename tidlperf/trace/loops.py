"""What an application prints of its own frames: edgeai-gst-apps, gst_tracers and OpenVX."""

import re
from collections import Counter
from statistics import median
from typing import Annotated, Literal

from msgspec import Meta, Struct

LoopSource = Literal["bench", "profile-loop", "edgeai-gst-apps", "openvx", "gst-tracers"]  # the most telling first
_Ms = Annotated[float, Meta(ge=0, le=1e12)]

_MOST_NAMES, _MOST_CALLS = 200, 100_000
_FEWEST_WHOLE, _CUT_OFF_MS = 3, 0.5
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,6})?"
_TRACER_ROW = re.compile(rf"\| ?(\S{{1,200}}?)( *)({_NUMBER})( +)({_NUMBER}) +[0-9]{{1,9}} +([0-9]{{1,12}}) *\|")
_BORDER = re.compile(r"[\s+|=-]*")
_NAME_WIDTH, _LATENCY_WIDTH = 30, 13


class Stage(Struct, frozen=True):
    name: str
    ms: _Ms  # in one frame
    waiting: bool = False  # it is not working for that long
    is_network: bool = False


class TimedCall(Struct, frozen=True, kw_only=True):
    """Of one model, as its caller saw it, with any printing of tables."""

    name: str | None  # its own, or its folder's path
    ms: _Ms  # the usual one
    ms_a_frame: _Ms
    count: _Ms = 1  # in one frame
    # Only the recorder knows the rest.
    per_second: _Ms | None = None
    each_ms: tuple[_Ms, ...] = ()  # after the warm-up
    load_ms: _Ms | None = None
    first_ms: _Ms | None = None
    # By the runtime's own figures.
    copy_in_ms: _Ms | None = None
    on_c7x_ms: _Ms | None = None
    copy_out_ms: _Ms | None = None
    ddr_mb: _Ms | None = None


class Loop(Struct, frozen=True, kw_only=True):
    source: LoopSource
    traced: bool | None = None  # whether its calls printed tables; None where only its log's tables tell
    frame_ms: _Ms | None = None  # from one frame to the next, with any wait
    frames: int | None = None
    frame_given: bool = False  # the user said how many calls make one
    calls: tuple[TimedCall, ...] = ()
    stages: tuple[Stage, ...] = ()
    overlapping: bool = True  # its stages run side by side, and so do not add up


class _ModelLines:
    def __init__(self) -> None:
        self.calls: list[float] = []
        self.frame_ms: float | None = None


class LoopLines:
    """What one run prints of its frames. The figures are means since the start, so the last of each counts."""

    def __init__(self) -> None:
        self.model_on_screen: str | None = None
        self.in_tracer_table = False
        self._models: dict[str | None, _ModelLines] = {}
        self._elements: dict[str, tuple[float, float, int]] = {}  # the ms inside, the ms between outputs, the frames
        self._graph = ""
        self._in_graph: Counter[tuple[str, str]] = Counter()
        self._nodes: dict[tuple[str, str, str], float] = {}
        self._points: dict[str, tuple[float, int | None]] = {}

    def add_call(self, model: str | None, ms: float, *, is_mean: bool) -> None:
        lines = self._lines_of(model)
        if is_mean:
            lines.calls = []
        if len(lines.calls) < _MOST_CALLS:
            lines.calls.append(ms)

    def add_frame(self, model: str | None, ms: float) -> None:
        self._lines_of(model).frame_ms = ms

    def _lines_of(self, model: str | None) -> _ModelLines:
        has_room = len(self._models) < _MOST_NAMES or model in self._models
        return self._models.setdefault(model, _ModelLines()) if has_room else _ModelLines()

    def takes_as_tracer_row(self, text: str) -> bool:
        if not (row := _TRACER_ROW.search(text[:400])):
            self.in_tracer_table = bool(_BORDER.fullmatch(text))
            return False
        name, gap, inside, padding, between, frames = row.groups()
        if not gap and len(name + inside) > _NAME_WIDTH:
            # A long name runs into its number. The next column shows where that begins, or else a name ends in a digit.
            joined = name + inside
            width = _LATENCY_WIDTH - len(padding)
            if not (len(padding) > 1 and 0 < width <= len(inside)):
                width = len(inside) - 1 if inside[1:2].isdigit() else len(inside)
            name, inside = joined[:-width], joined[-width:]
        if int(frames) and (len(self._elements) < _MOST_NAMES or name in self._elements):
            self._elements[name] = float(inside), float(between), int(frames)
        return True

    def begin_graph(self, name: str) -> None:
        self._graph, self._in_graph = name, Counter()

    def add_node(self, target: str, name: str, ms: float) -> None:
        """Two nodes of one graph may have one name."""
        if self._graph:
            self._in_graph[target, name] += 1
        times = self._in_graph[target, name]
        if times > 1:
            name += f" ({times})"
        if len(self._nodes) < _MOST_NAMES or (self._graph, target, name) in self._nodes:
            self._nodes[self._graph, target, name] = ms

    def add_point(self, name: str, ms: float, frames: int | None) -> None:
        """A point that has only its frames a second gives way to one with its time, which is more exact."""
        if len(self._points) < _MOST_NAMES and (frames or not self._points.get(name, (0, None))[1]):
            self._points[name] = ms, frames

    def loops(self) -> tuple[Loop, ...]:
        loops = [_of_a_model(name, lines) for name, lines in self._models.items()]
        if self._nodes or self._points:
            loops.append(self._of_openvx())
        if self._elements:
            loops.append(self._of_tracers())
        return tuple(loops)

    def _of_openvx(self) -> Loop:
        """The application names its nodes and points as it likes. With several cores, TIDL's node is on Arm."""
        on_c7x = [key for key in self._nodes if key[1].upper().startswith("DSP_C7")]
        on_arm = [key for key in self._nodes if key[1].upper().startswith("MPU")]
        named = {key for key in self._nodes if "tidl" in key[2].lower()}
        networks = [key for key in on_c7x if key in named] or [key for key in on_arm if key in named] or on_c7x
        nodes = [
            Stage(key[2], ms, waiting=key[1].upper().startswith(("CAPTURE", "DISPLAY")), is_network=key in networks)
            for key, ms in self._nodes.items()
        ]
        whole = max(self._points, key=lambda name: (name.upper() == "TOTAL", self._points[name][0]), default=None)
        if whole and self._points[whole][0] < max((node.ms for node in nodes if not node.waiting), default=0) / 2:
            whole = None  # it times some small step, and not the frame
        frame_ms, frames = self._points[whole] if whole else (None, None)
        points = [Stage(name, ms) for name, (ms, _) in self._points.items() if name != whole]
        calls: tuple[TimedCall, ...] = ()
        if len(networks) == 1:
            network_ms = self._nodes[networks[0]]
            calls = (TimedCall(name=None, ms=network_ms, ms_a_frame=network_ms),)
        return Loop(source="openvx", frame_ms=frame_ms, frames=frames, calls=calls, stages=(*nodes, *points))

    def _of_tracers(self) -> Loop:
        stages = (
            Stage(name, inside, waiting="queue" in name.lower(), is_network=name.lower().startswith("tidlinferer"))
            for name, (inside, _, _) in self._elements.items()
        )
        _, frame_ms, frames = max(self._elements.values(), key=lambda element: element[1])
        return Loop(source="gst-tracers", frame_ms=frame_ms or None, frames=frames, stages=tuple(stages))


def _of_a_model(name: str | None, lines: _ModelLines) -> Loop:
    """The C++ application cuts every sample down to whole milliseconds."""
    cut_off = _CUT_OFF_MS if len(lines.calls) >= _FEWEST_WHOLE and all(ms.is_integer() for ms in lines.calls) else 0
    call_ms = median(lines.calls[1:] or lines.calls) + cut_off if lines.calls else None
    return Loop(
        source="edgeai-gst-apps",
        frame_ms=lines.frame_ms + cut_off if lines.frame_ms else None,
        calls=(TimedCall(name=name, ms=call_ms, ms_a_frame=call_ms),) if call_ms else (),
    )
