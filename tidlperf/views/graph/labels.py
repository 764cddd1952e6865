"""Gives what a graph shows its words and its colours."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from tidlperf import layer_types
from tidlperf.analysis.kinds import kind_of, macs_of, main_kind
from tidlperf.analysis.sections.outline import OTHER, id_ranges
from tidlperf.model.names import best_name
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import AnyLayer, Layer, Section
from tidlperf.units import giga, listing, millis, percent, plural, shape
from tidlperf.views import palette, phrases
from tidlperf.views.drawing import POINTS, SMALL_POINTS, Arrow, Drawing, Enclosure, Mark, TextRow
from tidlperf.views.graph.types import ArmGroup, GraphNode, GraphView, LookOf, RemovedLayer
from tidlperf.views.grids import section_anchors
from tidlperf.views.text import Names, keep_end, local_name

_NAMED_IN_A_BOX = 3


class Labeller:
    """Of one report. A page draws hundreds of parts, so the names are worked out once."""

    def __init__(self, result: Result, look_of: LookOf) -> None:
        self._result, self._look_of = result, look_of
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
        items += (Mark(stub.key, [TextRow(keep_end(stub.text, 48), SMALL_POINTS + 1)], "note") for stub in view.stubs)
        arrows = [
            Arrow(edge.source, edge.target, shape(edge.shape) if edge.shape else None, not edge.real)
            for edge in view.edges
        ]
        return Drawing(items=items, arrows=arrows, nodes=len(view.nodes), layout_size=view.size)

    def _in_frames(self, nodes: list[GraphNode], depth: int) -> Iterator[Mark | Enclosure]:
        """Each inside the frames of its sections."""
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
            return Mark(node.key, [TextRow(text, POINTS - 1)])
        look = self._look_of(node.timed)
        fill = look.fill if node.timed else None
        if len(node.layers) > 1:
            rows = [*self._box(node), TextRow(look.line), *(self._featured(node, layer) for layer in node.featured)]
            return Mark(node.key, rows, "group", fill)
        size, bold = POINTS + min(POINTS / 2, 12 * math.sqrt(look.emphasis)), look.emphasis > 0
        return Mark(node.key, [*self._layer(node, size, bold), TextRow(look.line, size, bold)], "single", fill, bold)

    def _timing(self, layers: Sequence[AnyLayer]) -> str:
        profile, timed = self._result.profile_of(layers[0].key), [layer for layer in layers if isinstance(layer, Layer)]
        if not profile.origin.has_times and (macs := macs_of([(layer, 1) for layer in layers])) is not None:
            return f"{giga(macs)} GMACs" + (f" · {percent(macs / profile.work)}" if profile.work else "")
        if not (timed and profile.origin.has_times):
            return "no timing"
        ms, share = sum(layer.ms for layer in timed), sum(layer.share for layer in timed)
        return f"{millis(ms)} ms · {percent(share)}{'' if profile.origin.measured else ' (est.)'}"

    def _layer(self, node: GraphNode, size: float, bold: bool) -> list[TextRow]:
        (layer,) = node.layers
        if isinstance(layer, RemovedLayer):
            return [
                TextRow(f"{_shown_id(layer)} {layer.kind or ''}", size, bold=True),
                TextRow(keep_end(best_name(layer), 32), size * 0.8),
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
            TextRow(keep_end(name, 32), size * 0.8),
            TextRow(self._timing(node.layers) + step, size * 0.9, bold),
        ]

    def _box(self, node: GraphNode) -> list[TextRow]:
        origin = self._result.origin
        kind = main_kind(node.layers, origin)
        main = f", most {'time' if origin.has_times else 'work'} in {kind}" if kind else ""
        return [
            TextRow(f"{keep_end(self.title(node), 48)} · {self._timing(node.layers)}", POINTS + 1, bold=True),
            TextRow(f"{len(node.layers):,} layers{main}", SMALL_POINTS),
        ]

    def title(self, node: GraphNode) -> str:
        around = node.frames[-1] if node.frames else None
        if names := [local_name(name, around) for name in node.whole_sections]:
            return names[0] if len(names) == 1 else f"{keep_end(names[0], 22)} to {keep_end(names[-1], 22)}"
        ids = listing(
            id_ranges(self._profile(node), (layer for layer in node.layers if not isinstance(layer, RemovedLayer))), 2
        )
        return f"layers {ids}" if node.section in (None, around) else f"{local_name(node.section or '', around)}: {ids}"

    def _featured(self, node: GraphNode, layer: Layer) -> TextRow:
        look, name = self._look_of([layer]), self._names[layer.network].inside(best_name(layer), node.section)
        parts = f"{_shown_id(layer)} {layer.kind or ''}".strip(), keep_end(name, 24), look.line or self._timing([layer])
        return TextRow(" · ".join(filter(None, parts)), SMALL_POINTS + 1, fill=look.fill, link=layer.key.anchor)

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
        return [
            TextRow(network, POINTS + 2, bold=True),
            TextRow(f"{index + 1}. {keep_end(subgraph.name, 40)}{time}", bold=True),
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
