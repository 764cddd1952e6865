"""Every diagram of an HTML page: the overview, and the parts of the model that a click opens.

A box is a node that stands for several layers. A part is a section or a box, and can be selected by a click.
"""

from collections.abc import Sequence

from msgspec import Struct

from tidlperf.profile.result import Result
from tidlperf.profile.types import LayerKey
from tidlperf.views.graph.selection import PartViews, overview
from tidlperf.views.graph.timed import Labeller, is_input_or_output
from tidlperf.views.graph.types import GraphNode, GraphView

MOST_LAYERS_IN_A_DRAWING = 60
MOST_LAYERS_IN_A_PAGE = 5000  # past this, only the overview is drawn
Keys = frozenset[LayerKey]


class Diagram(Struct, frozen=True):
    id: str
    title: str
    view: GraphView
    parent: str | None  # the id of the diagram that this one is opened from
    click_targets: dict[str, str]  # for a node's key, the id of what a click on that node selects


class Selectable(Struct, frozen=True):
    """What a click can select: a section, or a box of layers that is no section."""

    id: str
    title: str
    keys: Keys
    diagram: str  # the id of the diagram that shows its layers


class DiagramSet:
    """The diagrams of one page, the overview first; and its selectable parts, the sections first."""

    def __init__(self, result: Result, labeller: Labeller, listed_in_boxes: Sequence[LayerKey] | None = None) -> None:
        """Choose all the diagrams now, since the script in the page cannot lay out a graph.

        `listed_in_boxes` are the layers to list by name inside their boxes. By default, those are the slowest.
        """
        self.diagrams: list[Diagram] = []
        self.parts: list[Selectable] = []
        self.diagram_by_layer: dict[LayerKey, Diagram] = {}  # one that draws it as a node of its own
        self.has_every_layer = len(result.layers) <= MOST_LAYERS_IN_A_PAGE
        self._listed_in_boxes = listed_in_boxes
        self._part_views = PartViews(result)
        self._part_by_keys: dict[Keys, Selectable] = {}
        self._single_layers: dict[str, Keys] = {}  # by a diagram's id: the layers that it draws as nodes of their own
        whole_model = self._add_diagram("Whole model", overview(result, listed_in_boxes), parent=None)
        self._add_sections(result, whole_model)
        self._add_boxes(labeller)

    def _add_sections(self, result: Result, whole_model: Diagram) -> None:
        """Add a part for each section. `result.sections` lists a section before those inside it."""
        diagram_ids: dict[tuple[int, str | None], str] = {}  # by network and section
        for place, (section, keys) in enumerate(zip(result.sections, _section_keys(result), strict=True)):
            parent = diagram_ids.get((section.network, section.parent), whole_model.id)
            part = self._add_part(f"section-{place}", section.name, keys, parent)
            diagram_ids[section.network, section.name] = part.diagram

    def _add_boxes(self, labeller: Labeller) -> None:
        """Make each box of each diagram clickable. A box gets a new part, unless one has the same layers already."""
        # A new part may append a diagram to this list. The loop then visits that diagram's boxes too.
        for diagram in self.diagrams:
            boxes = [node for node in diagram.view.nodes if len(node.layers) > 1 and not is_input_or_output(node)]
            for box in boxes:
                keys = _keys(box)
                if keys not in self._part_by_keys:
                    self._add_part(f"box-{len(self.parts)}", labeller.title(box), keys, diagram.id)
                diagram.click_targets[box.key] = self._part_by_keys[keys].id

    def _add_part(self, part_id: str, title: str, keys: Keys, parent: str) -> Selectable:
        part = Selectable(part_id, title, keys, self._diagram_for(title, keys, parent))
        self.parts.append(part)
        self._part_by_keys.setdefault(keys, part)
        return part

    def _diagram_for(self, title: str, keys: Keys, parent: str) -> str:
        """The id of the diagram that shows these layers. A new one is added unless an earlier one shows them.

        `parent` is the id of the diagram that they are opened from.
        """
        if keys in self._part_by_keys:
            return self._part_by_keys[keys].diagram
        if not self.has_every_layer:  # the model is so large that only its overview is drawn
            return parent
        # Reuse a diagram that draws each of these layers as its own node. Any one layer will do to look it up.
        home = self.diagram_by_layer.get(min(keys))
        if home and keys <= self._single_layers[home.id]:
            return home.id
        if len(keys) <= MOST_LAYERS_IN_A_DRAWING:
            view = self._part_views.view_of_layers(title, keys)
        else:
            view = self._part_views.view_of_boxes(title, keys, MOST_LAYERS_IN_A_DRAWING, self._listed_in_boxes)
        return self._add_diagram(title, view, parent).id

    def _add_diagram(self, title: str, view: GraphView, parent: str | None) -> Diagram:
        """Add a diagram, and record the layers that it draws as nodes of their own."""
        # A stub is a note that stands for a layer drawn elsewhere. A click on it selects that layer.
        targets = {stub.key: stub.leads_to for stub in view.stubs if stub.leads_to}
        diagram = Diagram(f"view-{len(self.diagrams)}", title, view, parent, targets)
        self.diagrams.append(diagram)
        single_layers = frozenset(node.layers[0].key for node in view.nodes if len(node.layers) == 1)
        self._single_layers[diagram.id] = single_layers
        for key in single_layers:
            # A layer is best shown among single layers, so replace a diagram that has boxes.
            if key not in self.diagram_by_layer or self.diagram_by_layer[key].view.has_boxes:
                self.diagram_by_layer[key] = diagram
        return diagram


def _keys(node: GraphNode) -> Keys:
    return frozenset(layer.key for layer in node.layers)


def _section_keys(result: Result) -> list[Keys]:
    """The keys of each section's layers, timed or not, in the order of `result.sections`.

    A layer counts in its own section, and in every section around that one.
    """
    keys: dict[tuple[int, str], set[LayerKey]] = {}
    for profile in result.profiles:
        for key, layer in profile.operator_layers.items():
            for name in profile.section_paths[layer.section]:
                keys.setdefault((profile.number, name), set()).add(key)
    return [frozenset(keys[section.network, section.name]) for section in result.sections]
