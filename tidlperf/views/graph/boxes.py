"""Groups a network's layers into the boxes of its overview. A box is drawn as one node.

The boxes start as the sections, and the slow ones are then "opened", which divides them into smaller boxes. Each box is
a consecutive run of one topological order, so the edges between boxes never form a cycle.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby, pairwise

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.sections.by_stage import cut_by_weight
from tidlperf.analysis.sections.outline import OTHER_SECTION
from tidlperf.model.names import common_path_prefix
from tidlperf.profile.types import AnyLayer, Layer, SectionPath, Subgraph
from tidlperf.views.graph.types import RemovedLayer

FEWEST_BOXES, MOST_BOXES = 8, 28  # not counting the nodes for the inputs and outputs
LARGEST_SHARE = 0.35  # of the time, in a box of several layers
_PREFERRED_BOXES = 20  # the count to aim for; MOST_BOXES is the upper limit
_WORTH_OPENING = 0.15  # a section with this share shows its inner ones, if there is room
_SMALL_SHARE = 0.08  # neighbours with no more than this share together may be joined


class Box(Struct, frozen=True, dict=True):
    """Layers of one subgraph that follow one another in the drawing order."""

    subgraph: int
    layers: Sequence[AnyLayer]
    paths: Mapping[str | None, SectionPath]  # of its network's sections, by name

    @cached_property
    def share(self) -> float:
        return sum(map(_share, self.layers))

    @cached_property
    def common_section_path(self) -> SectionPath:
        """The sections that all its layers lie in."""
        return common_path_prefix({self.paths[layer.section] for layer in self.layers})

    @property
    def layer_count_by_section(self) -> Counter[str]:
        """How many of its layers each section has."""
        return Counter(name for layer in self.layers for name in self.paths[layer.section])

    def by_section(self) -> list["Box"]:
        """The box divided at each change of section, one level below the sections that all its layers share."""
        depth = len(self.common_section_path)
        runs = groupby(self.layers, key=lambda layer: self.paths[layer.section][depth : depth + 1])
        return self.split(list(run) for _, run in runs)

    def opened(self) -> list["Box"]:
        """The box divided into smaller ones.

        It is divided into its inner sections, if it has several. Otherwise a layer that takes half of its time gets a
        box of its own. Failing that, it is cut into two halves of about equal time.
        """
        inner = self.by_section()
        if len(inner) > 1:
            return inner
        shares = list(map(_share, self.layers))
        if 2 * max(shares) >= self.share:
            place = shares.index(max(shares))
            return self.split((self.layers[:place], self.layers[place : place + 1], self.layers[place + 1 :]))
        return self.split(cut_by_weight(self.layers, weights=shares, pieces=2))

    def split(self, parts: Iterable[Sequence[AnyLayer]]) -> list["Box"]:
        """A box of the same subgraph for each part that has layers."""
        return [Box(self.subgraph, layers, self.paths) for layers in parts if layers]


def _share(layer: AnyLayer) -> float:
    return layer.share if isinstance(layer, Layer) else 0


def overview_boxes(subgraphs: Sequence[Box]) -> list[Box]:
    """The boxes of one network's overview, from a box for each of its subgraphs."""
    boxes = []
    for whole in subgraphs:
        # A subgraph that lies inside one section starts as one box. Any other starts as its outermost sections.
        boxes += [whole] if whole.common_section_path else whole.by_section()
    while box := _next_to_open(boxes):
        place = next(place for place, candidate in enumerate(boxes) if candidate is box)
        boxes[place : place + 1] = box.opened()
    return _with_neighbours_joined(boxes)


def part_boxes(part: Box, most_layers: int) -> list[Box]:
    """The boxes of a part that is too large to draw layer by layer.

    They are its inner sections, if it has several. Otherwise they are equal pieces of under `most_layers` layers, or
    larger pieces if that would make too many boxes.
    """
    if len(part.layers) == 1:
        return [part]
    inner = part.by_section()
    if len(inner) > 1:
        joined = _with_neighbours_joined(inner)
        if len(joined) > 1:
            return joined
    pieces = min(_PREFERRED_BOXES, 1 + math.ceil(len(part.layers) / most_layers))
    return part.split(cut_by_weight(part.layers, weights=[1] * len(part.layers), pieces=pieces))


def _next_to_open(boxes: Sequence[Box]) -> Box | None:
    """The slowest box that should be divided, or None when the overview is done."""
    divisible = [box for box in boxes if len(box.layers) > 1]
    for box in sorted(divisible, key=lambda box: -box.share):
        if box.share > LARGEST_SHARE or len(boxes) < FEWEST_BOXES:
            return box
        # A fairly slow box is opened only if it has inner sections, and there is room for them.
        if box.share >= _WORTH_OPENING:
            extra_boxes = len(box.by_section()) - 1
            if extra_boxes > 0 and len(boxes) + extra_boxes <= _PREFERRED_BOXES:
                return box
    return None


def _with_neighbours_joined(boxes: list[Box]) -> list[Box]:
    """The boxes, with the fastest pairs of neighbours joined while there are too many boxes.

    Above `MOST_BOXES`, any neighbours in one subgraph may be joined. From there down to `_PREFERRED_BOXES`, only small
    siblings are joined. Siblings are boxes inside the same section.
    """
    all_layers = [layer for box in boxes for layer in box.layers]
    section_sizes = replace(boxes[0], layers=all_layers).layer_count_by_section

    def enclosing_sections(box: Box) -> SectionPath:
        """The sections that hold this box and other layers too."""
        return tuple(name for name in box.common_section_path if section_sizes[name] > len(box.layers))

    parents = list(map(enclosing_sections, boxes))
    # Far too many boxes means many similar blocks, which say little one by one. Then any neighbours may be joined, all
    # the way down to the preferred count.
    far_too_many = len(boxes) > MOST_BOXES + MOST_BOXES // 4
    while len(boxes) > _PREFERRED_BOXES:
        must_join = far_too_many or len(boxes) > MOST_BOXES
        candidates = []
        for place, (first, second) in enumerate(pairwise(boxes)):
            share = first.share + second.share
            if first.subgraph != second.subgraph or share > LARGEST_SHARE:
                continue
            are_siblings = parents[place] == parents[place + 1]
            are_small_siblings = are_siblings and parents[place] and share <= _SMALL_SHARE
            if must_join or are_small_siblings:
                candidates.append((not are_siblings, share, place))
        if not candidates:
            break
        _, _, place = min(candidates)  # siblings first, and then the smallest share
        joined = Box(boxes[place].subgraph, [*boxes[place].layers, *boxes[place + 1].layers], boxes[place].paths)
        boxes[place : place + 2] = [joined]
        parents[place : place + 2] = [enclosing_sections(joined)]
    return boxes


def has_known_edges(subgraph: Subgraph) -> bool:
    """Whether the edges between the subgraph's layers are known."""
    return any(layer.inputs for layer in subgraph.layers_in_model_order)


def _with_removed_in_place(layers: Sequence[AnyLayer]) -> list[AnyLayer]:
    """The layers, with each layer that a diff removed moved to just after the layer that ran before it.

    A removed layer's id is made up, so sorting by id does not put it in its place.
    """
    removed_after = {layer.previous_layer_id: layer for layer in layers if isinstance(layer, RemovedLayer)}
    ordered: list[AnyLayer] = []

    def add_removed_after(layer_id: int | None) -> None:
        while removed := removed_after.get(layer_id):
            ordered.append(removed)
            layer_id = removed.id

    add_removed_after(None)  # the removed layers that ran first
    for layer in layers:
        if not isinstance(layer, RemovedLayer):
            ordered.append(layer)
            add_removed_after(layer.id)
    return ordered


def drawing_order(subgraph: Subgraph, paths: Mapping[str | None, SectionPath]) -> list[AnyLayer]:
    """The layers in a topological order that keeps each section's together, as far as the edges allow.

    So a layer that TIDL runs early, such as the start of a detection head, waits for the rest of its section.
    """
    layers = {layer.id: layer for layer in subgraph.layers_in_model_order}
    if not has_known_edges(subgraph):
        # With no edges known, use the execution order, or else the ids. Untimed inputs and outputs are left out.
        rows = (layer for layer in layers.values() if isinstance(layer, Layer) or layer.type != layer_types.DATA)
        return _with_removed_in_place(sorted(rows, key=lambda layer: (layer.position or 0, layer.id)))
    by_id = _with_removed_in_place(list(layers.values()))
    places = {layer.id: place for place, layer in enumerate(by_id)}
    # Where each section ends. OTHER_SECTION collects the layers of no section, so it is not kept together.
    last_places = {name: places[layer.id] for layer in by_id for name in paths[layer.section] if name != OTHER_SECTION}
    awaited_inputs = {
        layer.id: {source for source in layer.inputs or () if source in layers} for layer in layers.values()
    }
    consumers: dict[int, list[int]] = {}
    for layer_id, sources in awaited_inputs.items():
        for source in sources:
            consumers.setdefault(source, []).append(layer_id)

    def priority(layer_id: int) -> tuple[int, ...]:
        """The layer's sort key: where each of its sections ends, the outermost first, and then its own place."""
        place = places[layer_id]
        section_ends = [last_places.get(name, place) for name in paths[layers[layer_id].section]]
        return (*section_ends, place)

    # Kahn's algorithm: of the layers whose inputs are all placed, take the one whose sections end first.
    ready = sorted(priority(layer_id) for layer_id, sources in awaited_inputs.items() if not sources)
    order = []
    while ready:
        place = heapq.heappop(ready)[-1]
        layer_id = by_id[place].id
        order.append(layers[layer_id])
        for consumer in consumers.get(layer_id, ()):
            awaited_inputs[consumer].discard(layer_id)
            if not awaited_inputs[consumer]:
                heapq.heappush(ready, priority(consumer))
    stuck_in_a_cycle = [layers[layer_id] for layer_id in awaited_inputs if awaited_inputs[layer_id]]
    return order + stuck_in_a_cycle
