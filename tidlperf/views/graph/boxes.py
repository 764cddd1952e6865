"""Groups a network's layers into the boxes of its overview: its sections, opened where the time is.

A box is a span of one order of the layers, which is chosen so that boxes never make a loop.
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
from tidlperf.analysis.sections.by_stage import cut
from tidlperf.analysis.sections.outline import OTHER
from tidlperf.model.names import shared_root
from tidlperf.profile.types import AnyLayer, Layer, SectionPath, Subgraph
from tidlperf.views.graph.types import RemovedLayer

FEWEST_BOXES, MOST_BOXES = 8, 28  # an input and an output come on top
LARGEST_SHARE = 0.35
_ROOMY_BOXES = 20
_WORTH_OPENING = 0.15  # a section with this share shows its inner ones, if there is room
_SMALL_SHARE = 0.08


class Box(Struct, frozen=True, dict=True):
    """Layers of one subgraph that follow one another in the drawing order."""

    subgraph: int
    layers: Sequence[AnyLayer]
    paths: Mapping[str | None, SectionPath]  # of its network's sections, by name

    @cached_property
    def share(self) -> float:
        return sum(map(_share, self.layers))

    @cached_property
    def path(self) -> SectionPath:
        """The sections that all its layers lie in."""
        return shared_root({self.paths[layer.section] for layer in self.layers})

    @property
    def sizes(self) -> Counter[str]:
        """How many of its layers each section has."""
        return Counter(name for layer in self.layers for name in self.paths[layer.section])

    def by_section(self) -> list["Box"]:
        """The box divided at each change of section, one level below the sections that all its layers share."""
        depth = len(self.path)
        runs = groupby(self.layers, key=lambda layer: self.paths[layer.section][depth : depth + 1])
        return self.split(list(run) for _, run in runs)

    def opened(self) -> list["Box"]:
        """The box in smaller ones: its inner sections; or else a layer with half its time and the rest; or halves."""
        inner = self.by_section()
        if len(inner) > 1:
            return inner
        shares = list(map(_share, self.layers))
        if 2 * max(shares) >= self.share:
            place = shares.index(max(shares))
            return self.split((self.layers[:place], self.layers[place : place + 1], self.layers[place + 1 :]))
        return self.split(cut(self.layers, shares, 2))

    def split(self, parts: Iterable[Sequence[AnyLayer]]) -> list["Box"]:
        """A box of the same subgraph for each part that has layers."""
        return [Box(self.subgraph, layers, self.paths) for layers in parts if layers]


def _share(layer: AnyLayer) -> float:
    return layer.share if isinstance(layer, Layer) else 0


def overview_boxes(subgraphs: Sequence[Box]) -> list[Box]:
    """The boxes of one network's overview, from a box for each of its subgraphs."""
    boxes = []
    for whole in subgraphs:
        boxes += [whole] if whole.path else whole.by_section()
    while box := _next_to_open(boxes):
        place = next(place for place, candidate in enumerate(boxes) if candidate is box)
        boxes[place : place + 1] = box.opened()
    return _with_neighbours_joined(boxes)


def part_boxes(part: Box, most_layers: int) -> list[Box]:
    """A large part's boxes: its inner sections, or else even pieces of under `most_layers` layers if there is room."""
    if len(part.layers) == 1:
        return [part]
    inner = part.by_section()
    if len(inner) > 1:
        joined = _with_neighbours_joined(inner)
        if len(joined) > 1:
            return joined
    pieces = min(_ROOMY_BOXES, 1 + math.ceil(len(part.layers) / most_layers))
    return part.split(cut(part.layers, [1] * len(part.layers), pieces))


def _next_to_open(boxes: Sequence[Box]) -> Box | None:
    """The slowest box that should be divided, or None when the overview is done."""
    divisible = [box for box in boxes if len(box.layers) > 1]
    for box in sorted(divisible, key=lambda box: -box.share):
        if box.share > LARGEST_SHARE or len(boxes) < FEWEST_BOXES:
            return box
        if box.share >= _WORTH_OPENING:
            added = len(box.by_section()) - 1
            if added > 0 and len(boxes) + added <= _ROOMY_BOXES:
                return box
    return None


def _with_neighbours_joined(boxes: list[Box]) -> list[Box]:
    """The boxes, with the cheapest neighbours joined while there are too many.

    Small blocks of one section are joined to make room. Any neighbours are joined to keep to the limit.
    """
    all_layers = [layer for box in boxes for layer in box.layers]
    sizes = replace(boxes[0], layers=all_layers).sizes

    def sections_around(box: Box) -> SectionPath:
        return tuple(name for name in box.path if sizes[name] > len(box.layers))

    parents = list(map(sections_around, boxes))
    crowded = len(boxes) > MOST_BOXES + MOST_BOXES // 4  # many like blocks, which say no more one by one
    while len(boxes) > _ROOMY_BOXES:
        must_join = crowded or len(boxes) > MOST_BOXES
        candidates = []
        for place, (first, second) in enumerate(pairwise(boxes)):
            share = first.share + second.share
            if first.subgraph != second.subgraph or share > LARGEST_SHARE:
                continue
            siblings = parents[place] == parents[place + 1]
            if must_join or (siblings and parents[place] and share <= _SMALL_SHARE):
                candidates.append((not siblings, share, place))
        if not candidates:
            break
        _, _, place = min(candidates)  # siblings first, and then the smallest share
        joined = Box(boxes[place].subgraph, [*boxes[place].layers, *boxes[place + 1].layers], boxes[place].paths)
        boxes[place : place + 2] = [joined]
        parents[place : place + 2] = [sections_around(joined)]
    return boxes


def is_wired(subgraph: Subgraph) -> bool:
    """Whether the edges between the subgraph's layers are known."""
    return any(layer.inputs for layer in subgraph.placed_layers)


def _with_removed_in_place(layers: Sequence[AnyLayer]) -> list[AnyLayer]:
    """The layers, with each removed one behind the layer that ran before it, since its id says nothing."""
    behind = {layer.follows: layer for layer in layers if isinstance(layer, RemovedLayer)}
    ordered: list[AnyLayer] = []

    def add_those_behind(layer_id: int | None) -> None:
        while removed := behind.get(layer_id):
            ordered.append(removed)
            layer_id = removed.id

    add_those_behind(None)
    for layer in layers:
        if not isinstance(layer, RemovedLayer):
            ordered.append(layer)
            add_those_behind(layer.id)
    return ordered


def drawing_order(subgraph: Subgraph, paths: Mapping[str | None, SectionPath]) -> list[AnyLayer]:
    """The layers in a topological order that keeps each section's together, as far as the edges allow.

    So a layer that TIDL runs early, such as the start of a detection head, waits for the rest of its section.
    """
    layers = {layer.id: layer for layer in subgraph.placed_layers}
    if not is_wired(subgraph):
        rows = (layer for layer in layers.values() if isinstance(layer, Layer) or layer.type != layer_types.DATA)
        return _with_removed_in_place(sorted(rows, key=lambda layer: (layer.position or 0, layer.id)))
    by_id = _with_removed_in_place(list(layers.values()))
    places = {layer.id: place for place, layer in enumerate(by_id)}
    last_places = {name: places[layer.id] for layer in by_id for name in paths[layer.section] if name != OTHER}
    awaited_inputs = {
        layer.id: {source for source in layer.inputs or () if source in layers} for layer in layers.values()
    }
    consumers: dict[int, list[int]] = {}
    for layer_id, sources in awaited_inputs.items():
        for source in sources:
            consumers.setdefault(source, []).append(layer_id)

    def priority(layer_id: int) -> tuple[int, ...]:
        """Where each of the layer's sections ends, from the outermost in; and last, the layer's own place."""
        place = places[layer_id]
        section_ends = [last_places.get(name, place) for name in paths[layers[layer_id].section]]
        return (*section_ends, place)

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
    behind_a_loop = [layers[layer_id] for layer_id in awaited_inputs if awaited_inputs[layer_id]]
    return order + behind_a_loop
