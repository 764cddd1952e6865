"""The three graphs of a report: its overview by section, every layer, and the layers of one part."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, takewhile

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import AnyLayer, Layer, LayerKey, SectionPath
from tidlperf.views.graph.boxes import Box, drawing_order, overview_boxes, part_boxes
from tidlperf.views.graph.types import GraphNode, GraphView
from tidlperf.views.graph.wiring import Wiring, around_subgraphs, with_long_edges_as_stubs

DRAWN_WHOLE = 16
_SLOWEST_SHOWN = 8
_LEAST_OF_THE_SLOWEST, _LEAST_TIMES_MEAN = 1 / 6, 1.5
_SHOWN_IN_A_BOX = 3
_MOST_NODES_IN_FRAMES = 200  # frames slow a layout down


def overview(result: Result, featured: Sequence[LayerKey] | None = None) -> GraphView:
    """`featured` are the layers to show inside their boxes, the most notable first. By default, the slowest."""
    if sum(len(subgraph.layers) + len(subgraph.untimed) for subgraph in result.subgraphs) <= DRAWN_WHOLE:
        return every_layer(result)
    nodes: list[GraphNode] = []
    for profile in result.networks:
        shown = _slowest(profile, profile.layers) if featured is None else featured
        subgraphs = _in_order(profile)
        inner = [replace(whole, layers=list(filter(_is_operator, whole.layers))) for whole in subgraphs]
        boxes = _nodes(overview_boxes(inner), shown, _sizes_by_network(result, subgraphs)[profile.number])
        for whole in subgraphs:
            ends = [layer for layer in whole.layers if layer.type == layer_types.DATA and not _is_operator(layer)]
            nodes += _ends(whole.subgraph, [layer for layer in ends if not layer.inputs])
            nodes += (node for node in boxes if node.subgraph == whole.subgraph)
            nodes += _ends(whole.subgraph, [layer for layer in ends if layer.inputs])
    return _connected(result, nodes)


def every_layer(result: Result) -> GraphView:
    wholes = [whole for profile in result.profiles for whole in _in_order(profile)]
    boxes = [replace(whole, layers=[layer]) for whole in wholes for layer in whole.layers]
    return _connected(
        result, _in_frames_if_few(_nodes_by_network(result, boxes, (), _sizes_by_network(result, wholes)))
    )


class PartViews:
    """Draws parts of one report. The order and the edges are worked out once, since a page draws hundreds of parts."""

    def __init__(self, result: Result) -> None:
        self._result, self._wiring = result, Wiring(result)
        self._wholes = [whole for profile in result.profiles for whole in _in_order(profile)]
        self._places = {
            layer.key: (number, place)
            for number, whole in enumerate(self._wholes)
            for place, layer in enumerate(whole.layers)
        }
        self._sizes = _sizes_by_network(result, self._wholes)

    def layers(self, title: str, keys: Collection[LayerKey]) -> GraphView:
        """Each of those layers, with a stub for each neighbour."""
        boxes = [replace(whole, layers=[layer]) for whole in self._held(keys) for layer in whole.layers]
        return self._view(title, boxes, ())

    def boxes(
        self, title: str, keys: Collection[LayerKey], most_layers: int, featured: Sequence[LayerKey] | None
    ) -> GraphView:
        """For a part with too many layers to draw: its inner sections, or else even pieces."""
        boxes = [box for whole in self._held(keys) for box in part_boxes(whole, most_layers)]
        profile = self._result.profile_of(boxes[0].layers[0].key)
        ranked = [layer for layer in profile.layers if layer.key in keys]
        return self._view(title, boxes, (_slowest(profile, ranked) if ranked else []) if featured is None else featured)

    def _held(self, keys: Collection[LayerKey]) -> list[Box]:
        places = groupby(
            sorted(self._places[key] for key in keys if key in self._places), key=lambda position: position[0]
        )
        wholes = ((self._wholes[number], positions) for number, positions in places)
        return [replace(whole, layers=[whole.layers[place] for _, place in positions]) for whole, positions in wholes]

    def _view(self, title: str, boxes: Sequence[Box], featured: Sequence[LayerKey]) -> GraphView:
        nodes = _in_frames_if_few(_nodes_by_network(self._result, boxes, featured, self._sizes))
        stubs, crossing = self._wiring.neighbour_stubs(nodes)
        view = GraphView(
            nodes=tuple(nodes),
            edges=(*self._wiring.edges_among(nodes), *crossing),
            stubs=tuple(stubs),
            without_topology=self._wiring.without_topology(nodes),
            opened=title,
        )
        return with_long_edges_as_stubs(view)


def _slowest(profile: Profile, layers: list[Layer]) -> list[LayerKey]:
    """Ordinary layers would only make the picture longer."""
    shares = {layer.key: profile.share_of(layer) for layer in layers}
    least = max(_LEAST_OF_THE_SLOWEST * max(shares.values()), _LEAST_TIMES_MEAN * sum(shares.values()) / len(shares))
    return [
        key for key in sorted(shares, key=shares.__getitem__, reverse=True)[:_SLOWEST_SHOWN] if shares[key] >= least
    ]


def _is_operator(layer: AnyLayer) -> bool:
    return isinstance(layer, Layer) or layer.type not in layer_types.NEVER_TIMED


def _in_order(profile: Profile) -> list[Box]:
    return [
        Box(subgraph.index, drawing_order(subgraph, profile.paths), profile.paths) for subgraph in profile.subgraphs
    ]


def _sizes_by_network(result: Result, wholes: Sequence[Box]) -> dict[int, Counter[str]]:
    """How many layers each section has."""
    sizes: dict[int, Counter[str]] = {}
    for whole in wholes:
        sizes.setdefault(result.subgraphs[whole.subgraph].network, Counter()).update(whole.sizes)
    return sizes


def _nodes_by_network(
    result: Result, boxes: Sequence[Box], featured: Sequence[LayerKey], sizes: dict[int, Counter[str]]
) -> list[GraphNode]:
    networks = groupby(boxes, key=lambda box: result.subgraphs[box.subgraph].network)
    return [
        node for network, network_boxes in networks for node in _nodes(list(network_boxes), featured, sizes[network])
    ]


def _in_frames_if_few(nodes: list[GraphNode]) -> list[GraphNode]:
    return nodes if len(nodes) <= _MOST_NODES_IN_FRAMES else [replace(node, frames=()) for node in nodes]


def _key(subgraph: int, layers: Sequence[AnyLayer]) -> str:
    return layers[0].key.anchor if len(layers) == 1 else f"box-{subgraph}-{layers[0].id}"


def _ends(subgraph: int, layers: list[AnyLayer]) -> list[GraphNode]:
    return [GraphNode(key=_key(subgraph, layers), subgraph=subgraph, layers=tuple(layers))] if layers else []


def _nodes(boxes: Sequence[Box], featured: Sequence[LayerKey], sizes: Counter[str]) -> list[GraphNode]:
    """Of one network, whose sections have `sizes`."""
    framed = _framed(boxes, sizes)
    nodes = []
    for box in boxes:
        timed = {layer.key: layer for layer in box.layers if isinstance(layer, Layer)}
        shown = [timed[key] for key in featured if key in timed][:_SHOWN_IN_A_BOX] if len(box.layers) > 1 else []
        frames = tuple(takewhile(framed.__contains__, box.path))
        nodes.append(
            GraphNode(
                key=_key(box.subgraph, box.layers),
                subgraph=box.subgraph,
                layers=tuple(box.layers),
                frames=frames,
                section=box.path[-1] if box.path else None,
                whole_sections=_whole_sections(box, sizes),
                featured=tuple(shown),
            )
        )
    return nodes


def _framed(boxes: Sequence[Box], sizes: Counter[str]) -> set[str]:
    """The sections that are drawn as several boxes in a row, with none of their layers elsewhere."""
    framed = set()
    for names, run in _runs([box for box in boxes if box.path]):
        if len(run) > 1 and sum(len(box.layers) for box in run) == sizes[names[-1]]:
            framed.add(names[-1])
    return framed


def _runs(boxes: Sequence[Box], depth: int = 1) -> Iterator[tuple[SectionPath, list[Box]]]:
    """Boxes of one subgraph that follow one another in one section, at every depth."""
    for (_, path), alike in groupby(boxes, key=lambda box: (box.subgraph, box.path[:depth])):
        if len(path) == depth:
            run = list(alike)
            yield path, run
            yield from _runs(run, depth + 1)


def _whole_sections(box: Box, sizes: Counter[str]) -> tuple[str, ...]:
    held = box.sizes
    paths = (box.paths[layer.section] for layer in box.layers)
    outermost = [next((name for name in path if held[name] == sizes[name]), None) for path in paths]
    return tuple(dict.fromkeys(filter(None, outermost))) if all(outermost) else ()


def _connected(result: Result, nodes: Sequence[GraphNode]) -> GraphView:
    wiring = Wiring(result)
    groups, between = around_subgraphs(result, nodes)
    view = GraphView(
        nodes=tuple(nodes),
        edges=(*wiring.edges_among(nodes), *between),
        arm_groups=tuple(groups),
        without_topology=wiring.without_topology(nodes),
    )
    return with_long_edges_as_stubs(view)
