"""A report's graph: its text, its colours by time, and the part of the model that `--open` names.

A box is a node of several layers, and a frame is the outline around a section's nodes. A hot layer is one that is slow
enough to highlight. Without times (`has_times`), layers are sized by their MACs.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.kinds import kind_of, macs_of, main_kind
from tidlperf.analysis.sections.by_user import id_range, near_names
from tidlperf.analysis.sections.outline import OTHER_SECTION, id_ranges
from tidlperf.errors import UsageError, input_error, usage_error
from tidlperf.messages import Audience, Message, message
from tidlperf.model.names import best_name
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import AnyLayer, Layer, LayerKey, Section
from tidlperf.units import comma_list, gmacs_text, millis, percent, plural, shape
from tidlperf.views import palette, phrases
from tidlperf.views.document import View
from tidlperf.views.drawing import FONT_SIZE, SMALL_FONT_SIZE, Arrow, Drawing, Enclosure, Legend, Mark, Swatch, TextRow
from tidlperf.views.graph.selection import PartViews, overview, view_of_every_layer
from tidlperf.views.graph.types import ArmGroup, GraphNode, GraphView, NodeStyle, RemovedLayer, StyleOf
from tidlperf.views.grids import section_anchors
from tidlperf.views.text import ShortNames, truncate_start, without_parent_prefix

_MOST_LATENCIES = 4
_MOST_HOT = 10
_HOT_SHARE = 0.03
_HOT_TIMES_MEAN = 2.5
_SMALL_NETWORK_HOT_SHARE, _SMALL_NETWORK_HOT_TIMES_MEAN = 0.2, 2
_ALWAYS_HOT_SHARE = 0.6
_NAMED_IN_A_BOX = 3  # Arm nodes
_POINTS_PER_EMPHASIS = 12  # the text grows by this, times the square root of the emphasis


def timed_graph(result: Result, view: View) -> Drawing:
    """The drawing for `tidlperf graph`: the overview, every layer, or one opened part, with a heading and legend."""
    if not result.subgraphs:
        raise input_error(
            "no-table", "There is no cycle table to draw.", "Run {tidlperf report} on this input to see why."
        )
    if view.opened_part is None:
        shown = view_of_every_layer(result) if view.whole_graph else overview(result)
    elif view.whole_graph:
        raise usage_error(
            "{--open} draws every layer of one section, and {--all} of the whole model.", "Give one of them."
        )
    else:
        title, keys = _part_named(result, view.opened_part)
        shown = PartViews(result).view_of_layers(title, keys)
    latencies = (
        phrases.with_network_name(profile, phrases.latency(profile.latency))
        for profile in result.profiles
        if profile.latency
    )
    heading = [
        " · ".join(phrases.heading(result, Audience.COMMAND_LINE)),
        *islice(latencies, _MOST_LATENCIES),
        *_notes(result, shown),
    ]
    drawing = Labeller(result, style_by_time(result)).drawing(shown)
    return replace(drawing, heading=heading, legend=timing_legend(on_arm=bool(shown.arm_groups)))


def hot_layers(result: Result) -> set[LayerKey]:
    """The layers to highlight: those with 3% of the time and 2.5 times the mean.

    In a small network, 20% and twice the mean will do, and 60% always does.
    """
    return {layer.key for profile in result.profiles for layer in _hot_among(profile.layers)}


def _hot_among(slowest_first: list[Layer]) -> list[Layer]:
    mean_share = 1 / max(1, len(slowest_first))
    # With few layers the mean share is large, so each multiple of it is capped.
    least_share = max(
        _HOT_SHARE,
        min(_ALWAYS_HOT_SHARE, _SMALL_NETWORK_HOT_TIMES_MEAN * mean_share),
        min(_SMALL_NETWORK_HOT_SHARE, _HOT_TIMES_MEAN * mean_share),
    )
    return [layer for layer in slowest_first[:_MOST_HOT] if layer.share >= least_share]


def style_by_time(result: Result) -> StyleOf:
    """A function that colours a node by its layers' share, and emphasizes a lone hot layer."""
    hot = hot_layers(result) if result.origin.has_times else set()

    def style_of(layers: Sequence[Layer]) -> NodeStyle:
        share = sum(result.profiles[layer.network].share_of(layer) for layer in layers)
        is_hot = len(layers) == 1 and layers[0].key in hot
        return NodeStyle(palette.heat_fill(share), emphasis=share if is_hot else 0)

    return style_of


def timing_legend(*, on_arm: bool) -> Legend:
    palest, *darker = palette.HEAT_SHADES
    swatches = [Swatch(palest.fill, f"under {darker[0].least_share:.0%}")]
    swatches += (Swatch(shade.fill, f"{shade.least_share:.0%}+") for shade in darker)
    if on_arm:
        swatches.append(Swatch(palette.ARM, "on Arm"))
    return Legend("Share", swatches)


def _notes(result: Result, view: GraphView) -> list[str]:
    """The sentences under a graph's heading, on how to read it and how far to trust it."""
    notes = []
    if not result.origin.measured:
        if result.origin.has_times:
            notes.append("Not measured.")
        else:
            notes.append("Not measured. These are MACs, which are a poor guide to time.")
    else:
        codes = dict.fromkeys(warning.code for warning in result.warnings if warning.severity == "invalid")
        if codes:
            notes.append(f"Read the report's warnings first: {', '.join(codes)}.")
    notes += filter(None, [phrases.missing_rows_note(result.profiles), phrases.redaction(result)])
    if view.opened_part:
        notes.append(f"Only {view.opened_part}. Shares are of the whole network.")
    if view.subgraphs_without_edges:
        subgraphs = {node.subgraph for node in view.nodes}
        which = "" if len(view.subgraphs_without_edges) == len(subgraphs) else " in some subgraphs"
        notes.append(f"The connections are unknown{which}, so dotted lines only show the order of the rows.")
    boxes_list_layers = any(node.listed_layers for node in view.nodes)
    if boxes_list_layers:
        notes.append(f"The {'slowest' if result.origin.has_times else 'largest'} layers are listed inside their boxes.")
    if view.stubs and not view.opened_part:  # in an opened part, stubs also stand for its neighbours
        notes.append("'from layer N' replaces an arrow that would be too long.")
    # Inputs and outputs never have a timing, so they do not call for this note.
    if any(not node.timed_layers and not is_input_or_output(node) for node in view.nodes):
        notes.append("Dashed layers have no timing.")
    return notes


def _layers_in(profile: Profile, section: Section) -> set[LayerKey]:
    """The section's layers, including those with no timing."""
    return {
        key for key, layer in profile.operator_layers.items() if section.name in profile.section_paths[layer.section]
    }


def _part_named(result: Result, wanted: str) -> tuple[str, set[LayerKey]]:
    """The title and the layers of the part that `--open` asks for, or a usage error.

    `wanted` is a section's name, a unique piece of that name, the id of a layer in the section, or a range of ids.
    """
    sections = [section for section in result.sections if section.name == wanted]
    ids = None if sections else id_range(wanted)  # a section's name wins, even if it looks like a range
    if ids:
        layers = {
            key: layer
            for profile in result.profiles
            for key, layer in profile.operator_layers.items()
            if ids.holds(key)
        }
        if not layers:
            missing = message("{--open}: there is no layer {wanted}.", wanted=wanted)
            raise UsageError("usage", missing.followed_by(_section_choices(result)))
        its_sections = {(result.profile_of(key).number, layer.section) for key, layer in layers.items()}
        sections = [section for section in result.sections if (section.network, section.name) in its_sections]
        is_a_range = ids.first != ids.last
        if is_a_range or not sections:  # only a single id opens its layer's whole section, if it lies in one
            return f"layers {wanted}", set(layers)
    section = _only_section(result, wanted, sections)
    return section.name, _layers_in(result.profiles[section.network], section)


def _only_section(result: Result, wanted: str, exact: list[Section]) -> Section:
    """The one section that `wanted` means, or a usage error.

    `exact` has the sections that matched already. If it is empty, look for names that end with `wanted`, and then for
    names that contain it.
    """
    piece = wanted.strip().removesuffix("*").strip("/")  # `backbone/*` means `backbone`
    matches = exact or [section for section in result.sections if f"/{section.name}".endswith(f"/{piece}")]
    if piece and not matches:
        matches = [section for section in result.sections if piece.lower() in section.name.lower()]
    if len(matches) == 1:
        return matches[0]
    if len({section.network for section in matches}) > 1:
        raise usage_error(
            "{--open}: several networks have a section {wanted}.", "Pick one with {--subgraph NAME}.", wanted=wanted
        )
    if matches:
        names = _quoted([section.name for section in matches])
        raise usage_error("{--open}: {wanted} could be {names}.", "Give one of them.", wanted=wanted, names=names)
    near = near_names(piece, [section.name for section in result.sections]) if piece else []
    hint = message("Near names: {names}.", names=_quoted(near)) if near else _section_choices(result)
    raise UsageError("usage", message("{--open}: there is no section {wanted}.", wanted=wanted).followed_by(hint))


def _quoted(names: list[str]) -> str:
    return comma_list((f"'{name}'" for name in names), 12)


def _section_choices(result: Result) -> Message:
    """The hint that ends an error about `--open`: the outermost sections, or what to do where there are none."""
    if names := [section.name for section in result.sections if section.parent is None]:
        return message("The sections are {names}.", names=_quoted(names))
    return message("", "Give a range of ids, such as 1-20, or add {--model}.")


class Labeller:
    """Gives the graphs of one report their text. A page draws hundreds, so the short names are worked out once."""

    def __init__(self, result: Result, style_of: StyleOf) -> None:
        self._result = result
        self._style_of = style_of
        self._anchors = section_anchors(result)
        self._sections = {(section.network, section.name): section for section in result.sections}
        self._names = [
            ShortNames(best_name(layer) for subgraph in profile.subgraphs for layer in subgraph.layers_in_model_order)
            for profile in result.profiles
        ]

    def drawing(self, view: GraphView) -> Drawing:
        """The view with its text and colours. Where the report has several subgraphs, each gets an outline."""
        items: list[Mark | Enclosure] = []
        for index, nodes in groupby(view.nodes, key=lambda node: node.subgraph):
            inside = list(self._in_frames(list(nodes), depth=0))
            if len(self._result.subgraphs) == 1:
                items += inside
            else:
                items.append(Enclosure(str(index), f"subgraph-{index}", self._subgraph_rows(index), inside))
        items += (Mark(group.key, _arm_rows(group), form="outside", fill=palette.ARM) for group in view.arm_groups)
        items += (
            Mark(stub.key, [TextRow(truncate_start(stub.text, 48), SMALL_FONT_SIZE)], form="note")
            for stub in view.stubs
        )
        arrows = [
            Arrow(edge.source, edge.target, shape(edge.shape) if edge.shape else None, dotted=not edge.is_known_tensor)
            for edge in view.edges
        ]
        return Drawing(items=items, arrows=arrows, node_count=len(view.nodes), layout_size=view.layout_size)

    def _in_frames(self, nodes: list[GraphNode], depth: int) -> Iterator[Mark | Enclosure]:
        """The nodes, each inside the frames of its sections. `depth` counts the frames that are open already."""
        # The key holds the name of the node's frame at this depth. It is empty for a node with no such frame.
        by_frame: dict[tuple[str, ...], list[GraphNode]] = {}
        for node in nodes:
            by_frame.setdefault(node.outlined_sections[depth : depth + 1], []).append(node)
        for names, inside in by_frame.items():
            if not names:
                yield from map(self._mark, inside)
                continue
            section_key = (self._profile(inside[0]).number, names[0])
            rows = [TextRow(self._frame_title(self._sections[section_key]), bold=True)]
            yield Enclosure(
                f"{depth}_{inside[0].key}", self._anchors[section_key], rows, list(self._in_frames(inside, depth + 1))
            )

    def _profile(self, node: GraphNode) -> Profile:
        return self._result.profile_of(node.layers[0].key)

    def _mark(self, node: GraphNode) -> Mark:
        """A node as it is drawn: an input or output, a box of layers, or one layer, which is larger if it is hot."""
        if is_input_or_output(node):
            # An input or output is drawn without its name, since TI's files often give it the name of another tensor.
            what = "output" if node.layers[0].inputs else "input"
            text = plural(len(node.layers), what) if len(node.layers) > 1 else f"{node.layers[0].id} {what}"
            return Mark(node.key, [TextRow(text, SMALL_FONT_SIZE)])
        style = self._style_of(node.timed_layers)
        fill = style.fill if node.timed_layers else None
        if len(node.layers) > 1:
            rows = [
                *self._box_rows(node),
                TextRow(style.change_text),
                *(self._listed_layer_row(node, layer) for layer in node.listed_layers),
            ]
            return Mark(node.key, rows, "group", fill)
        size = FONT_SIZE + min(FONT_SIZE / 2, _POINTS_PER_EMPHASIS * math.sqrt(style.emphasis))
        bold = style.emphasis > 0
        rows = [*self._layer_rows(node, size, bold=bold), TextRow(style.change_text, size, bold)]
        return Mark(node.key, rows, "single", fill, is_emphasized=bold)

    def _timing_text(self, layers: Sequence[AnyLayer]) -> str:
        """The layers' time and share. In a report with no times it is their MACs and share, or empty if unknown."""
        profile = self._result.profile_of(layers[0].key)
        if not profile.origin.has_times:
            macs = macs_of([(layer, 1) for layer in layers])  # each layer counts for one call
            if macs is None:
                return ""
            share_of_work = f" · {percent(macs / profile.macs_for_shares)}" if profile.macs_for_shares else ""
            return f"{gmacs_text(macs)} GMACs{share_of_work}"
        timed = [layer for layer in layers if isinstance(layer, Layer)]
        if not timed:
            return "no timing"
        ms = sum(layer.ms for layer in timed)
        share = sum(layer.share for layer in timed)
        estimated = "" if profile.origin.measured else " (est.)"
        return f"{millis(ms)} ms · {percent(share)}{estimated}"

    def _layer_rows(self, node: GraphNode, size: float, *, bold: bool) -> list[TextRow]:
        """The text in one layer's node: its id and kind, its name, and its time."""
        (layer,) = node.layers
        if isinstance(layer, RemovedLayer):
            return [
                TextRow(f"{_shown_id(layer)} {layer.kind or ''}", size, bold=True),
                TextRow(truncate_start(best_name(layer), 32), SMALL_FONT_SIZE),
            ]
        # The layer's place in the execution order is shown only where it differs from its id.
        execution_step = "" if layer.position in (None, layer.id) else f" · step {layer.position}"
        names = self._names[self._profile(node).number]
        if node.outlined_sections:
            name = names.short_name_in_section(best_name(layer), node.outlined_sections[-1])
        else:
            name = names.short_name(best_name(layer))
        # A section may consist of this layer alone. Name it, unless a frame or the layer's name shows it already.
        sections = []
        if not node.outlined_sections:
            sections = [
                section for section in node.whole_sections if section != OTHER_SECTION and not name.startswith(section)
            ]
        return [
            *(TextRow(truncate_start(section, 40), SMALL_FONT_SIZE) for section in sections),
            TextRow(f"{layer.id} {kind_of(layer)}" if layer.type else f"Layer {layer.id}", size, bold=True),
            TextRow(truncate_start(name, 32), SMALL_FONT_SIZE),
            TextRow(
                (self._timing_text(node.layers) + execution_step).removeprefix(" · "),
                max(SMALL_FONT_SIZE, size * 0.9),
                bold,
            ),
        ]

    def _box_rows(self, node: GraphNode) -> list[TextRow]:
        """The text at the top of a box: its title and time, then its count of layers and their main kind."""
        origin = self._result.origin
        kind = main_kind(node.layers, origin)
        measure = "time" if origin.has_times else "work"
        main_kind_text = f", most {measure} in {kind}" if kind else ""
        heading = truncate_start(self.title(node), 48), self._timing_text(node.layers)
        return [
            TextRow(" · ".join(filter(None, heading)), FONT_SIZE + 1, bold=True),
            TextRow(f"{len(node.layers):,} layers{main_kind_text}", SMALL_FONT_SIZE),
        ]

    def title(self, node: GraphNode) -> str:
        """What a box is called: by its sections if it holds them whole, and otherwise by its layers' ids.

        The name of the innermost frame around the box is left out, since the frame shows it.
        """
        frame = node.outlined_sections[-1] if node.outlined_sections else None
        names = [without_parent_prefix(name, frame) for name in node.whole_sections]
        if len(names) == 1:
            return names[0]
        if names:
            return f"{truncate_start(names[0], 22)} to {truncate_start(names[-1], 22)}"
        remaining_layers = [layer for layer in node.layers if not isinstance(layer, RemovedLayer)]
        if not remaining_layers:
            return "removed layers"
        ids = comma_list(id_ranges(self._profile(node), remaining_layers), 2)
        if node.section is None or node.section == frame:
            return f"layers {ids}"
        return f"{without_parent_prefix(node.section, frame)}: {ids}"

    def _listed_layer_row(self, node: GraphNode, layer: Layer) -> TextRow:
        """The row for a layer that is listed inside its box."""
        style = self._style_of([layer])
        name = self._names[layer.network].short_name_in_section(best_name(layer), node.section)
        parts = (
            f"{_shown_id(layer)} {layer.kind or ''}".strip(),
            truncate_start(name, 24),
            style.change_text or self._timing_text([layer]),
        )
        return TextRow(" · ".join(filter(None, parts)), SMALL_FONT_SIZE, fill=style.fill, link=layer.key.anchor)

    def _frame_title(self, section: Section) -> str:
        timed = self._result.origin.has_times
        figures = (
            f"{millis(section.ms)} ms · {percent(section.share)}" if timed else f"{gmacs_text(section.macs)} GMACs"
        )
        return f"{truncate_start(without_parent_prefix(section.name, section.parent), 40)} · {figures}"

    def _subgraph_rows(self, index: int) -> list[TextRow]:
        """The heading of a subgraph's outline: its network's name, then its own number, name and time."""
        subgraph = self._result.subgraphs[index]
        profile = self._result.profile_of(subgraph)
        calls = "" if subgraph.calls_per_inference == 1 else f" {phrases.call_count(subgraph.calls_per_inference)}"
        time = f" · {phrases.ms(subgraph.total_cycles, profile)} ms{calls}" if profile.origin.has_times else ""
        network = truncate_start(profile.title or "", 40)
        # A name such as `subgraph_0` would only repeat the number.
        name = "" if subgraph.name.lower().startswith("subgraph") else f" ({truncate_start(subgraph.name, 40)})"
        return [
            TextRow(network, FONT_SIZE + 2, bold=True),
            TextRow(f"Subgraph {index + 1}{name}{time}", bold=True),
        ]


def _shown_id(layer: Layer) -> str:
    return f"{layer.old_id} (old)" if isinstance(layer, RemovedLayer) else str(layer.id)


def is_input_or_output(node: GraphNode) -> bool:
    """Whether a node is a subgraph's input or output."""
    return not node.timed_layers and node.layers[0].type == layer_types.DATA


def _arm_rows(group: ArmGroup) -> list[TextRow]:
    heading = f"Arm: {plural(len(group.nodes), 'node')}"
    if group.ms is not None:
        heading += f" · {millis(group.ms)} ms"
    names = [f"{node.op or ''} {truncate_start(node.name, 26)}" for node in group.nodes]
    shown = names if len(names) <= _NAMED_IN_A_BOX else [*names[:_NAMED_IN_A_BOX], "…"]
    return [TextRow(heading, bold=True), *(TextRow(name, SMALL_FONT_SIZE) for name in shown)]
