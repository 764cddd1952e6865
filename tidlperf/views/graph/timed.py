"""A report's graph: its words, and its colours by time on one scale for boxes and layers. And what `--open` means."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.kinds import kind_of, macs_of, main_kind
from tidlperf.analysis.sections.by_user import id_range, near_names
from tidlperf.analysis.sections.outline import OTHER, id_ranges
from tidlperf.errors import UsageError, refusal, usage
from tidlperf.messages import Audience, Message, message
from tidlperf.model.names import best_name
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import AnyLayer, Layer, LayerKey, Section
from tidlperf.units import giga, listing, millis, percent, plural, shape
from tidlperf.views import palette, phrases
from tidlperf.views.document import View
from tidlperf.views.drawing import POINTS, SMALL_POINTS, Arrow, Drawing, Enclosure, Legend, Mark, Swatch, TextRow
from tidlperf.views.graph.selection import PartViews, every_layer, overview
from tidlperf.views.graph.types import ArmGroup, GraphNode, GraphView, NodeStyle, RemovedLayer, StyleOf
from tidlperf.views.grids import section_anchors
from tidlperf.views.text import Names, keep_end, local_name

_MOST_LATENCIES = 4
_MOST_HOT = 10
_HOT_SHARE = 0.03
_HOT_TIMES_MEAN = 2.5
_NAMED_IN_A_BOX = 3


def timed_graph(result: Result, view: View) -> Drawing:
    if not result.subgraphs:
        raise refusal("no-table", "There is no cycle table to draw.", "Run {tidlperf report} on this input to see why.")
    if view.opened is None:
        shown = every_layer(result) if view.whole_graph else overview(result)
    elif view.whole_graph:
        raise usage("{--open} draws every layer of one section, and {--all} of the whole model.", "Give one of them.")
    else:
        shown = PartViews(result).layers(*_part_named(result, view.opened))
    latencies = (
        phrases.titled(profile, phrases.latency(profile.latency)) for profile in result.profiles if profile.latency
    )
    heading = [
        " · ".join(phrases.heading(result, Audience.COMMAND_LINE)),
        *islice(latencies, _MOST_LATENCIES),
        *_notes(result, shown),
    ]
    drawing = Labeller(result, style_by_time(result)).drawing(shown)
    return replace(drawing, heading=heading, legend=timing_legend(on_arm=bool(shown.arm_groups)))


def hot_layers(result: Result) -> set[LayerKey]:
    """Layers with 3% of the time and 2.5 times the mean. In a small network, 20% and twice the mean will do."""
    return {layer.key for profile in result.profiles for layer in _hot_among(profile.layers)}


def _hot_among(ranked: list[Layer]) -> list[Layer]:
    mean = 1 / max(1, len(ranked))
    least = max(_HOT_SHARE, min(0.6, 2 * mean), min(0.2, _HOT_TIMES_MEAN * mean))
    return [layer for layer in ranked[:_MOST_HOT] if layer.share >= least]


def style_by_time(result: Result) -> StyleOf:
    hot = hot_layers(result) if result.origin.has_times else set()

    def style_of(layers: Sequence[Layer]) -> NodeStyle:
        share = sum(result.profiles[layer.network].share_of(layer) for layer in layers)
        return NodeStyle(palette.fill_for(share), share if len(layers) == 1 and layers[0].key in hot else 0)

    return style_of


def timing_legend(*, on_arm: bool) -> Legend:
    palest, *darker = palette.HEAT
    swatches = [Swatch(palest.fill, f"under {darker[0].least_share:.0%}")]
    swatches += (Swatch(shade.fill, f"{shade.least_share:.0%}+") for shade in darker)
    if on_arm:
        swatches.append(Swatch(palette.ARM, "on Arm"))
    return Legend("Share", swatches)


def _notes(result: Result, view: GraphView) -> list[str]:
    notes = []
    if not result.origin.measured:
        if result.origin.has_times:
            notes.append("Not measured.")
        else:
            notes.append("Not measured. These are MACs, which are a poor guide to time.")
    elif codes := list(dict.fromkeys(item.code for item in result.warnings if item.severity == "invalid")):
        notes.append(f"Read the report's warnings first: {', '.join(codes)}.")
    notes += filter(None, [phrases.share_note(result.profiles), phrases.redaction(result)])
    if view.opened:
        notes.append(f"Only {view.opened}. Shares are of the whole network.")
    if view.without_topology:
        subgraphs = {node.subgraph for node in view.nodes}
        which = "" if len(view.without_topology) == len(subgraphs) else " in some subgraphs"
        notes.append(f"The connections are unknown{which}, so dotted lines only show the order of the rows.")
    if any(node.featured for node in view.nodes):
        notes.append(f"The {'slowest' if result.origin.has_times else 'largest'} layers are listed inside their boxes.")
    if view.stubs and not view.opened:
        notes.append("'from layer N' replaces an arrow that would be too long.")
    if any(not node.timed and not is_an_end(node) for node in view.nodes):
        notes.append("Dashed layers have no timing.")
    return notes


def _layers_in(profile: Profile, section: Section) -> set[LayerKey]:
    """The section's layers, including those with no timing."""
    return {key for key, layer in profile.operators.items() if section.name in profile.paths[layer.section]}


def _part_named(result: Result, wanted: str) -> tuple[str, set[LayerKey]]:
    """A part's title and layers. `wanted` is a section's name or a unique piece of it, a layer in it, or a range."""
    exact = [section for section in result.sections if section.name == wanted]
    if not exact and (ids := id_range(wanted)):
        held = {key: layer for profile in result.profiles for key, layer in profile.operators.items() if ids.holds(key)}
        if not held:
            raise UsageError(
                "usage", message("{--open}: there is no layer {wanted}.", wanted=wanted).then(_choices(result))
            )
        homes = {(result.profile_of(key).number, layer.section) for key, layer in held.items()}
        exact = [
            section for section in result.sections if (section.network, section.name) in homes and ids.first == ids.last
        ]
        if not exact:
            return f"layers {wanted}", set(held)
    bare = wanted.strip().removesuffix("*").strip("/")
    ending = [section for section in result.sections if f"/{section.name}".endswith(f"/{bare}")]
    found = exact or ending or [section for section in result.sections if bare and bare.lower() in section.name.lower()]
    if len(found) == 1:
        return found[0].name, _layers_in(result.profiles[found[0].network], found[0])
    if len({section.network for section in found}) > 1:
        raise usage(
            "{--open}: several networks have a section {wanted}.", "Pick one with {--subgraph NAME}.", wanted=wanted
        )
    if found:
        raise usage(
            "{--open}: {wanted} could be {names}.",
            "Give one of them.",
            wanted=wanted,
            names=_quoted([section.name for section in found]),
        )
    near = near_names(bare, [section.name for section in result.sections]) if bare else []
    hint = message("Near names: {names}.", names=_quoted(near)) if near else _choices(result)
    raise UsageError("usage", message("{--open}: there is no section {wanted}.", wanted=wanted).then(hint))


def _quoted(names: list[str]) -> str:
    return listing((f"'{name}'" for name in names), 12)


def _choices(result: Result) -> Message:
    if names := [section.name for section in result.sections if section.parent is None]:
        return message("The sections are {names}.", names=_quoted(names))
    return message("", "Give a range of ids, such as 1-20, or add {--model}.")


class Labeller:
    """Words the graphs of one report. A page draws hundreds of parts, so the names are worked out once."""

    def __init__(self, result: Result, style_of: StyleOf) -> None:
        self._result, self._style_of = result, style_of
        self._anchors = section_anchors(result)
        self._sections = {(section.network, section.name): section for section in result.sections}
        self._names = [
            Names(best_name(layer) for subgraph in profile.subgraphs for layer in subgraph.placed_layers)
            for profile in result.profiles
        ]

    def drawing(self, view: GraphView) -> Drawing:
        items: list[Mark | Enclosure] = []
        for index, nodes in groupby(view.nodes, key=lambda node: node.subgraph):
            inside = list(self._in_frames(list(nodes), 0))
            lone = len(self._result.subgraphs) == 1
            items += inside if lone else [Enclosure(str(index), f"subgraph-{index}", self._subgraph(index), inside)]
        items += (Mark(group.key, _arm_rows(group), "outside", palette.ARM) for group in view.arm_groups)
        items += (Mark(stub.key, [TextRow(keep_end(stub.text, 48), SMALL_POINTS)], "note") for stub in view.stubs)
        arrows = [
            Arrow(edge.source, edge.target, shape(edge.shape) if edge.shape else None, not edge.real)
            for edge in view.edges
        ]
        return Drawing(items=items, arrows=arrows, nodes=len(view.nodes), layout_size=view.size)

    def _in_frames(self, nodes: list[GraphNode], depth: int) -> Iterator[Mark | Enclosure]:
        """The nodes, each inside the frames of its sections."""
        by_frame: dict[tuple[str, ...], list[GraphNode]] = {}
        for node in nodes:
            by_frame.setdefault(node.frames[depth : depth + 1], []).append(node)
        for names, inside in by_frame.items():
            if not names:
                yield from map(self._mark, inside)
                continue
            place = self._profile(inside[0]).number, names[0]
            rows = [TextRow(self._frame(self._sections[place]), bold=True)]
            yield Enclosure(
                f"{depth}_{inside[0].key}", self._anchors[place], rows, list(self._in_frames(inside, depth + 1))
            )

    def _profile(self, node: GraphNode) -> Profile:
        return self._result.profile_of(node.layers[0].key)

    def _mark(self, node: GraphNode) -> Mark:
        if is_an_end(node):  # with no name: TI's files often give these the name of another tensor
            what = "output" if node.layers[0].inputs else "input"
            text = plural(len(node.layers), what) if len(node.layers) > 1 else f"{node.layers[0].id} {what}"
            return Mark(node.key, [TextRow(text, SMALL_POINTS)])
        style = self._style_of(node.timed)
        fill = style.fill if node.timed else None
        if len(node.layers) > 1:
            rows = [*self._box(node), TextRow(style.line), *(self._featured(node, layer) for layer in node.featured)]
            return Mark(node.key, rows, "group", fill)
        size = POINTS + min(POINTS / 2, 12 * math.sqrt(style.emphasis))
        bold = style.emphasis > 0
        return Mark(node.key, [*self._layer(node, size, bold), TextRow(style.line, size, bold)], "single", fill, bold)

    def _timing(self, layers: Sequence[AnyLayer]) -> str:
        profile = self._result.profile_of(layers[0].key)
        if not profile.origin.has_times:
            macs = macs_of([(layer, 1) for layer in layers])
            if macs is None:
                return ""
            return f"{giga(macs)} GMACs" + (f" · {percent(macs / profile.work)}" if profile.work else "")
        timed = [layer for layer in layers if isinstance(layer, Layer)]
        if not timed:
            return "no timing"
        ms, share = sum(layer.ms for layer in timed), sum(layer.share for layer in timed)
        return f"{millis(ms)} ms · {percent(share)}{'' if profile.origin.measured else ' (est.)'}"

    def _layer(self, node: GraphNode, size: float, bold: bool) -> list[TextRow]:
        (layer,) = node.layers
        if isinstance(layer, RemovedLayer):
            return [
                TextRow(f"{_shown_id(layer)} {layer.kind or ''}", size, bold=True),
                TextRow(keep_end(best_name(layer), 32), SMALL_POINTS),
            ]
        step = "" if layer.position in (None, layer.id) else f" · step {layer.position}"
        names = self._names[self._profile(node).number]
        name = names.inside(best_name(layer), node.frames[-1]) if node.frames else names.alone(best_name(layer))
        unsaid = [
            section
            for section in node.whole_sections
            if section != OTHER and not node.frames and not name.startswith(section)
        ]
        return [
            *(TextRow(keep_end(section, 40), SMALL_POINTS) for section in unsaid),
            TextRow(f"{layer.id} {kind_of(layer)}" if layer.type else f"Layer {layer.id}", size, bold=True),
            TextRow(keep_end(name, 32), SMALL_POINTS),
            TextRow((self._timing(node.layers) + step).removeprefix(" · "), max(SMALL_POINTS, size * 0.9), bold),
        ]

    def _box(self, node: GraphNode) -> list[TextRow]:
        origin = self._result.origin
        kind = main_kind(node.layers, origin)
        main = f", most {'time' if origin.has_times else 'work'} in {kind}" if kind else ""
        heading = keep_end(self.title(node), 48), self._timing(node.layers)
        return [
            TextRow(" · ".join(filter(None, heading)), POINTS + 1, bold=True),
            TextRow(f"{len(node.layers):,} layers{main}", SMALL_POINTS),
        ]

    def title(self, node: GraphNode) -> str:
        around = node.frames[-1] if node.frames else None
        if names := [local_name(name, around) for name in node.whole_sections]:
            return names[0] if len(names) == 1 else f"{keep_end(names[0], 22)} to {keep_end(names[-1], 22)}"
        if not (kept := [layer for layer in node.layers if not isinstance(layer, RemovedLayer)]):
            return "removed layers"
        ids = listing(id_ranges(self._profile(node), kept), 2)
        return f"layers {ids}" if node.section in (None, around) else f"{local_name(node.section or '', around)}: {ids}"

    def _featured(self, node: GraphNode, layer: Layer) -> TextRow:
        style = self._style_of([layer])
        name = self._names[layer.network].inside(best_name(layer), node.section)
        parts = (
            f"{_shown_id(layer)} {layer.kind or ''}".strip(),
            keep_end(name, 24),
            style.line or self._timing([layer]),
        )
        return TextRow(" · ".join(filter(None, parts)), SMALL_POINTS, fill=style.fill, link=layer.key.anchor)

    def _frame(self, section: Section) -> str:
        timed = self._result.origin.has_times
        figures = f"{millis(section.ms)} ms · {percent(section.share)}" if timed else f"{giga(section.macs)} GMACs"
        return f"{keep_end(local_name(section.name, section.parent), 40)} · {figures}"

    def _subgraph(self, index: int) -> list[TextRow]:
        subgraph = self._result.subgraphs[index]
        profile = self._result.profile_of(subgraph)
        calls = "" if subgraph.calls_per_inference == 1 else f" {phrases.times(subgraph.calls_per_inference)}"
        time = f" · {phrases.ms(subgraph.total_cycles, profile)} ms{calls}" if profile.origin.has_times else ""
        network = keep_end(profile.title or "", 40)
        name = "" if subgraph.name.lower().startswith("subgraph") else f" ({keep_end(subgraph.name, 40)})"
        return [
            TextRow(network, POINTS + 2, bold=True),
            TextRow(f"Subgraph {index + 1}{name}{time}", bold=True),
        ]


def _shown_id(layer: Layer) -> str:
    return f"{layer.old_id} (old)" if isinstance(layer, RemovedLayer) else str(layer.id)


def is_an_end(node: GraphNode) -> bool:
    return not node.timed and node.layers[0].type == layer_types.DATA


def _arm_rows(group: ArmGroup) -> list[TextRow]:
    heading = f"Arm: {plural(len(group.nodes), 'node')}" + ("" if group.ms is None else f" · {millis(group.ms)} ms")
    names = [f"{node.op or ''} {keep_end(node.name, 26)}" for node in group.nodes]
    shown = names if len(names) <= _NAMED_IN_A_BOX else [*names[:_NAMED_IN_A_BOX], "…"]
    return [TextRow(heading, bold=True), *(TextRow(name, SMALL_POINTS) for name in shown)]
