"""What an application prints of its own frames: edgeai-gst-apps, gst_tracers and OpenVX."""

import re
from collections import Counter
from statistics import median
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

LoopSource = Literal["bench", "profile-loop", "edgeai-gst-apps", "openvx", "gst-tracers"]  # the most telling first
_Ms = Annotated[float, Meta(ge=0, le=1e12)]

_MOST_NAMES, _MOST_CALLS = 200, 100_000
_FEWEST_WHOLE = 3  # this many times, all in whole milliseconds, show that the application truncates them
_CUT_OFF_MS = 0.5  # what truncating takes off a time, on average
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,6})?"
_TRACER_ROW = re.compile(rf"\| ?(\S{{1,200}}?)( *)({_NUMBER})( +)({_NUMBER}) +[0-9]{{1,9}} +([0-9]{{1,12}}) *\|")
_BORDER = re.compile(r"[\s+|=-]*")
_NAME_WIDTH, _LATENCY_WIDTH = 30, 13  # of the first two columns of gst_tracers' table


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


class _Element(NamedTuple):
    """A row of gst_tracers' table."""

    inside_ms: float
    between_outputs_ms: float
    frames: int


class _Node(NamedTuple):
    """A node of an OpenVX graph."""

    graph: str
    target: str  # the core that runs it
    name: str


class _Point(NamedTuple):
    """A span that an OpenVX application times by itself, on a `PERF:` line."""

    ms: float
    frames: int | None  # None where only its frames a second were printed


class _ModelLines:
    """What edgeai-gst-apps has printed of one model, in ms."""

    def __init__(self) -> None:
        self.calls: list[float] = []
        self.frame_ms: float | None = None


class LoopLines:
    """What one run prints of its frames. The figures are means since the start, so the last of each counts."""

    def __init__(self) -> None:
        self.model_on_screen: str | None = None
        self.in_tracer_table = False
        self._models: dict[str | None, _ModelLines] = {}
        self._elements: dict[str, _Element] = {}
        self._graph = ""
        self._in_graph: Counter[tuple[str, str]] = Counter()  # the current graph's nodes, by target and name
        self._nodes: dict[_Node, float] = {}  # in ms
        self._points: dict[str, _Point] = {}

    def add_call(self, model: str | None, ms: float, *, is_mean: bool) -> None:
        """Adds the time of a model's call. A mean replaces all the times before it."""
        lines = self._lines_of(model)
        if is_mean:
            lines.calls = []
        if len(lines.calls) < _MOST_CALLS:
            lines.calls.append(ms)

    def add_frame(self, model: str | None, ms: float) -> None:
        self._lines_of(model).frame_ms = ms

    def _lines_of(self, model: str | None) -> _ModelLines:
        """A model's record. Once there are too many models, a new one gets a record that is not kept."""
        if len(self._models) < _MOST_NAMES or model in self._models:
            return self._models.setdefault(model, _ModelLines())
        return _ModelLines()

    def takes_as_tracer_row(self, text: str) -> bool:
        """Reads a line of gst_tracers' table, and returns whether it was a row.

        A line that is neither a row nor a border ends the table.
        """
        row = _TRACER_ROW.search(text[:400])
        if not row:
            self.in_tracer_table = bool(_BORDER.fullmatch(text))
            return False
        # `inside` is the ms inside the element, and `between` the ms between its outputs. The spaces before and after
        # `inside` are `gap` and `padding`.
        name, gap, inside, padding, between, frames = row.groups()
        if not gap and len(name + inside) > _NAME_WIDTH:
            # A long name runs into its number, and may itself end in digits. The number's column has a fixed width,
            # so the padding after the number tells how long it is.
            joined = name + inside
            number_width = _LATENCY_WIDTH - len(padding)
            if not (len(padding) > 1 and 0 < number_width <= len(inside)):
                # The padding was lost. Element names end in a digit, as `queue0` does, so the name gets one if it can.
                number_width = len(inside) - 1 if inside[1:2].isdigit() else len(inside)
            name, inside = joined[:-number_width], joined[-number_width:]
        has_room = len(self._elements) < _MOST_NAMES or name in self._elements
        if int(frames) and has_room:
            self._elements[name] = _Element(float(inside), float(between), int(frames))
        return True

    def begin_graph(self, name: str) -> None:
        self._graph = name
        self._in_graph = Counter()

    def add_node(self, target: str, name: str, ms: float) -> None:
        """Adds an OpenVX node's time. A second node of that name in one graph gets " (2)" after its name."""
        if self._graph:  # without a graph's heading, a repeated name is taken as a newer figure for the same node
            self._in_graph[target, name] += 1
        occurrence = self._in_graph[target, name]
        if occurrence > 1:
            name += f" ({occurrence})"
        node = _Node(self._graph, target, name)
        if len(self._nodes) < _MOST_NAMES or node in self._nodes:
            self._nodes[node] = ms

    def add_perf_point(self, name: str, ms: float, frames: int | None) -> None:
        """Adds the mean time of an OpenVX `PERF:` point. `frames` is None for a time derived from a frame rate.

        Such a time is less exact, so it never replaces one that was printed directly.
        """
        earlier = self._points.get(name)
        is_less_exact = not frames and earlier is not None and earlier.frames
        if len(self._points) < _MOST_NAMES and not is_less_exact:
            self._points[name] = _Point(ms, frames)

    def loops(self) -> tuple[Loop, ...]:
        """A loop for each model of edgeai-gst-apps, one for OpenVX and one for gst_tracers, as far as they printed."""
        loops = [_gst_apps_loop(name, lines) for name, lines in self._models.items()]
        if self._nodes or self._points:
            loops.append(self._openvx_loop())
        if self._elements:
            loops.append(self._tracers_loop())
        return tuple(loops)

    def _openvx_loop(self) -> Loop:
        """The loop of an OpenVX application.

        One `PERF:` point may give the frame's time. The other points and the graphs' nodes become stages.
        """
        networks = self._network_nodes()
        nodes = []
        for node, ms in self._nodes.items():
            # The time of a capture or display node includes waiting for the camera or the screen.
            waiting = node.target.upper().startswith(("CAPTURE", "DISPLAY"))
            nodes.append(Stage(node.name, ms, waiting=waiting, is_network=node in networks))
        frame_point = self._frame_point(nodes)
        frame_ms, frames = self._points[frame_point] if frame_point else (None, None)
        points = [Stage(name, point.ms) for name, point in self._points.items() if name != frame_point]
        calls: tuple[TimedCall, ...] = ()
        if len(networks) == 1:  # with several, nothing tells which model each node runs
            network_ms = self._nodes[networks[0]]
            calls = (TimedCall(name=None, ms=network_ms, ms_a_frame=network_ms),)
        return Loop(source="openvx", frame_ms=frame_ms, frames=frames, calls=calls, stages=(*nodes, *points))

    def _network_nodes(self) -> list[_Node]:
        """The nodes that run a network: those with "tidl" in their name, or else all on the C7x.

        An application names its nodes as it likes. For a network on several cores, TIDL's node is on Arm.
        """
        on_c7x = [node for node in self._nodes if node.target.upper().startswith("DSP_C7")]
        on_arm = [node for node in self._nodes if node.target.upper().startswith("MPU")]
        named_on_c7x = [node for node in on_c7x if "tidl" in node.name.lower()]
        named_on_arm = [node for node in on_arm if "tidl" in node.name.lower()]
        return named_on_c7x or named_on_arm or on_c7x

    def _frame_point(self, nodes: list[Stage]) -> str | None:
        """The name of the point that times the whole frame: TOTAL, or else the longest. None if there is none."""
        name = max(self._points, key=lambda name: (name.upper() == "TOTAL", self._points[name].ms), default=None)
        longest_node_ms = max((node.ms for node in nodes if not node.waiting), default=0)
        if name and self._points[name].ms < longest_node_ms / 2:
            return None  # a point far shorter than one node cannot span the whole frame
        return name

    def _tracers_loop(self) -> Loop:
        """The loop of a GStreamer pipeline. Its frame is the time between the outputs of its slowest element."""
        stages = []
        for name, element in self._elements.items():
            is_network = name.lower().startswith("tidlinferer")
            # The time inside a queue is waiting, and not work.
            stages.append(Stage(name, element.inside_ms, waiting="queue" in name.lower(), is_network=is_network))
        slowest = max(self._elements.values(), key=lambda element: element.between_outputs_ms)
        frame_ms = slowest.between_outputs_ms or None
        return Loop(source="gst-tracers", frame_ms=frame_ms, frames=slowest.frames, stages=tuple(stages))


def _gst_apps_loop(name: str | None, lines: _ModelLines) -> Loop:
    """The loop of one model of edgeai-gst-apps."""
    # The C++ application truncates every time to whole milliseconds. That loses 0.5 ms on average, which is added back.
    is_truncated = len(lines.calls) >= _FEWEST_WHOLE and all(ms.is_integer() for ms in lines.calls)
    cut_off = _CUT_OFF_MS if is_truncated else 0
    calls: tuple[TimedCall, ...] = ()
    if lines.calls:
        after_warm_up = lines.calls[1:] or lines.calls
        call_ms = median(after_warm_up) + cut_off
        if call_ms:
            calls = (TimedCall(name=name, ms=call_ms, ms_a_frame=call_ms),)
    frame_ms = lines.frame_ms + cut_off if lines.frame_ms else None
    return Loop(source="edgeai-gst-apps", frame_ms=frame_ms, calls=calls)
