"""Every drawing of a page, chosen ahead: the overview, and the parts that a click opens."""

from collections.abc import Sequence

from msgspec import Struct

from tidlperf.profile.result import Result
from tidlperf.profile.types import LayerKey
from tidlperf.views.graph.selection import PartViews, overview
from tidlperf.views.graph.timed import Labeller, is_an_end
from tidlperf.views.graph.types import GraphNode, GraphView

MOST_LAYERS_IN_A_DRAWING = 60
MOST_LAYERS_IN_A_PAGE = 5000  # past this, only the overview is drawn
Keys = frozenset[LayerKey]


class Diagram(Struct, frozen=True):
    id: str
    title: str
    view: GraphView
    parent: str | None  # the way back
    targets: dict[str, str]  # by a node's key: what a click on it selects


class Selectable(Struct, frozen=True):
    """A section, or a box that is none."""

    id: str
    title: str
    keys: Keys
    diagram: str


class DiagramSet:
    def __init__(self, result: Result, labeller: Labeller, featured: Sequence[LayerKey] | None = None) -> None:
        self.diagrams: list[Diagram] = []
        self.parts: list[Selectable] = []
        self.homes: dict[LayerKey, Diagram] = {}  # where each layer is drawn as a node of its own
        self.has_every_layer = len(result.layers) <= MOST_LAYERS_IN_A_PAGE
        self._featured = featured
        self._drawer = PartViews(result)
        self._by_keys: dict[Keys, Selectable] = {}
        self._held: dict[str, Keys] = {}
        whole = self._add_diagram("Whole model", overview(result, featured), None)
        diagrams: dict[tuple[int, str | None], str] = {}
        for place, (section, keys) in enumerate(zip(result.sections, _section_keys(result), strict=True)):
            parent = diagrams.get((section.network, section.parent), whole.id)
            diagrams[section.network, section.name] = self._add_part(
                f"section-{place}", section.name, keys, parent
            ).diagram
        for diagram in self.diagrams:  # a large box adds a diagram, whose own boxes then follow
            for node in (node for node in diagram.view.nodes if len(node.layers) > 1 and not is_an_end(node)):
                keys = _keys(node)
                part = self._by_keys.get(keys) or self._add_part(
                    f"box-{len(self.parts)}", labeller.title(node), keys, diagram.id
                )
                diagram.targets[node.key] = part.id

    def _add_part(self, part_id: str, title: str, keys: Keys, parent: str) -> Selectable:
        if same := self._by_keys.get(keys):
            diagram = same.diagram
        elif not self.has_every_layer:
            diagram = parent
        elif (home := self.homes.get(min(keys))) and keys <= self._held[home.id]:
            diagram = home.id
        elif len(keys) <= MOST_LAYERS_IN_A_DRAWING:
            diagram = self._add_diagram(title, self._drawer.layers(title, keys), parent).id
        else:
            diagram = self._add_diagram(
                title, self._drawer.boxes(title, keys, MOST_LAYERS_IN_A_DRAWING, self._featured), parent
            ).id
        self.parts.append(Selectable(part_id, title, keys, diagram))
        self._by_keys.setdefault(keys, self.parts[-1])
        return self.parts[-1]

    def _add_diagram(self, title: str, view: GraphView, parent: str | None) -> Diagram:
        targets = {stub.key: stub.leads_to for stub in view.stubs if stub.leads_to}
        diagram = Diagram(f"view-{len(self.diagrams)}", title, view, parent, targets)
        self.diagrams.append(diagram)
        self._held[diagram.id] = frozenset(key for node in view.nodes if len(node.layers) == 1 for key in _keys(node))
        for key in self._held[diagram.id]:
            if key not in self.homes or self.homes[key].view.folded:  # among other layers, rather than among boxes
                self.homes[key] = diagram
        return diagram


def _keys(node: GraphNode) -> Keys:
    return frozenset(layer.key for layer in node.layers)


def _section_keys(result: Result) -> list[Keys]:
    keys: dict[tuple[int, str], set[LayerKey]] = {}
    for profile in result.profiles:
        for key, layer in profile.operators.items():
            for name in profile.paths[layer.section]:
                keys.setdefault((profile.number, name), set()).add(key)
    return [frozenset(keys[section.network, section.name]) for section in result.sections]
