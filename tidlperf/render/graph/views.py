"""The three graphs of a report: its overview by section, every layer, and the layers of one part."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, takewhile

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import Path, paths_of
from tidlperf.render.content.emphasis import shown_share
from tidlperf.render.graph.boxes import Box, Tree, overview_boxes, part_boxes
from tidlperf.render.graph.order import drawing_order
from tidlperf.render.graph.types import AnyLayer, GraphView, Node
from tidlperf.render.graph.wiring import Wiring, around_subgraphs, with_long_edges_as_stubs
from tidlperf.result.types import Layer, LayerKey, Result

DRAWN_WHOLE = 16
_SLOWEST_SHOWN = 8
_LEAST_OF_THE_SLOWEST, _LEAST_TIMES_MEAN = 1 / 6, 1.5
_SHOWN_IN_A_BOX = 3
_MOST_NODES_IN_FRAMES = 200  # frames slow a layout down


def overview(result: Result, featured: Sequence[LayerKey] | None = None) -> GraphView:
    """`featured` are the layers to show inside their boxes, the most notable first. By default, the slowest."""
    if sum(len(subgraph.layers) + len(subgraph.untimed) for subgraph in result.subgraphs) <= DRAWN_WHOLE:
        return every_layer(result)
    nodes: list[Node] = []
    for network in range(len(result.networks)):
        shown = _slowest(result, result.ranked(network)) if featured is None else featured
        subgraphs = _in_order(result, network)
        inner = [replace(whole, layers=list(filter(_is_operator, whole.layers))) for whole in subgraphs]
        boxes = _nodes(overview_boxes(inner), shown, _sizes_by_network(result, subgraphs)[network])
        for whole in subgraphs:
            ends = [own for own in whole.layers if own.type == layer_types.DATA and not _is_operator(own)]
            nodes += _ends(whole.subgraph, [layer for layer in ends if not layer.inputs])
            nodes += (node for node in boxes if node.subgraph == whole.subgraph)
            nodes += _ends(whole.subgraph, [layer for layer in ends if layer.inputs])
    return _connected(result, nodes)


def every_layer(result: Result) -> GraphView:
    wholes = [whole for network in range(len(result.networks)) for whole in _in_order(result, network)]
    boxes = [replace(whole, layers=[layer]) for whole in wholes for layer in whole.layers]
    return _connected(
        result, _in_frames_if_few(_nodes_by_network(result, boxes, (), _sizes_by_network(result, wholes)))
    )


class Parts:
    """Draws parts of one report. The order and the edges are worked out once, since a page draws hundreds of parts."""

    def __init__(self, result: Result) -> None:
        self._result, self._wiring = result, Wiring(result)
        self._wholes = [whole for network in range(len(result.networks)) for whole in _in_order(result, network)]
        self._places = {
            LayerKey(own.subgraph, layer.id): (number, place)
            for number, own in enumerate(self._wholes)
            for place, layer in enumerate(own.layers)
        }
        self._sizes = _sizes_by_network(result, self._wholes)

    def layers(self, title: str, keys: Collection[LayerKey]) -> GraphView:
        """Each of those layers, with a stub for each neighbour."""
        boxes = [replace(own, layers=[layer]) for own in self._held(keys) for layer in own.layers]
        return self._view(title, boxes, ())

    def boxes(
        self, title: str, keys: Collection[LayerKey], most_layers: int, featured: Sequence[LayerKey] | None
    ) -> GraphView:
        """For a part with too many layers to draw: its inner sections, or else even pieces."""
        boxes = [box for own in self._held(keys) for box in part_boxes(own, most_layers)]
        network = self._result.subgraphs[boxes[0].subgraph].network
        ranked = [layer for layer in self._result.ranked(network) if layer.key in keys]
        return self._view(
            title, boxes, (_slowest(self._result, ranked) if ranked else []) if featured is None else featured
        )

    def _held(self, keys: Collection[LayerKey]) -> list[Box]:
        places = groupby(sorted(self._places[key] for key in keys if key in self._places), key=lambda own: own[0])
        wholes = ((self._wholes[number], own) for number, own in places)
        return [replace(whole, layers=[whole.layers[place] for _, place in own]) for whole, own in wholes]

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
        return with_long_edges_as_stubs(self._result, view)


def _slowest(result: Result, layers: list[Layer]) -> list[LayerKey]:
    """Ordinary layers would only make the picture longer."""
    shares = {layer.key: shown_share(result, layer) for layer in layers}
    least = max(_LEAST_OF_THE_SLOWEST * max(shares.values()), _LEAST_TIMES_MEAN * sum(shares.values()) / len(shares))
    return [
        key for key in sorted(shares, key=shares.__getitem__, reverse=True)[:_SLOWEST_SHOWN] if shares[key] >= least
    ]


def _is_operator(layer: AnyLayer) -> bool:
    return isinstance(layer, Layer) or layer.type not in layer_types.NEVER_TIMED


def _in_order(result: Result, network: int) -> list[Box]:
    tree = Tree(paths_of(result.sections_of(network)))
    own = ((index, subgraph) for index, subgraph in enumerate(result.subgraphs) if subgraph.network == network)
    return [Box(index, drawing_order(subgraph, tree.paths), tree) for index, subgraph in own]


def _sizes_by_network(result: Result, wholes: Sequence[Box]) -> dict[int, Counter[str]]:
    """How many layers each section has."""
    sizes: dict[int, Counter[str]] = {}
    for whole in wholes:
        sizes.setdefault(result.subgraphs[whole.subgraph].network, Counter()).update(whole.tree.sizes(whole.layers))
    return sizes


def _nodes_by_network(
    result: Result, boxes: Sequence[Box], featured: Sequence[LayerKey], sizes: dict[int, Counter[str]]
) -> list[Node]:
    networks = groupby(boxes, key=lambda box: result.subgraphs[box.subgraph].network)
    return [node for network, own in networks for node in _nodes(list(own), featured, sizes[network])]


def _in_frames_if_few(nodes: list[Node]) -> list[Node]:
    return nodes if len(nodes) <= _MOST_NODES_IN_FRAMES else [replace(node, frames=()) for node in nodes]


def _key(subgraph: int, layers: Sequence[AnyLayer]) -> str:
    return LayerKey(subgraph, layers[0].id).anchor if len(layers) == 1 else f"box-{subgraph}-{layers[0].id}"


def _ends(subgraph: int, layers: list[AnyLayer]) -> list[Node]:
    return [Node(key=_key(subgraph, layers), subgraph=subgraph, layers=tuple(layers))] if layers else []


def _nodes(boxes: Sequence[Box], featured: Sequence[LayerKey], sizes: Counter[str]) -> list[Node]:
    """Of one network, whose sections have `sizes`."""
    framed = _framed(boxes, sizes)
    nodes = []
    for box in boxes:
        timed = {layer.key: layer for layer in box.layers if isinstance(layer, Layer)}
        shown = [timed[key] for key in featured if key in timed][:_SHOWN_IN_A_BOX] if len(box.layers) > 1 else []
        frames = tuple(takewhile(framed.__contains__, box.path))
        nodes.append(
            Node(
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


def _runs(boxes: Sequence[Box], depth: int = 1) -> Iterator[tuple[Path, list[Box]]]:
    """Boxes of one subgraph that follow one another in one section, at every depth."""
    for (_, path), alike in groupby(boxes, key=lambda box: (box.subgraph, box.path[:depth])):
        if len(path) == depth:
            run = list(alike)
            yield path, run
            yield from _runs(run, depth + 1)


def _whole_sections(box: Box, sizes: Counter[str]) -> tuple[str, ...]:
    held = box.tree.sizes(box.layers)
    paths = (box.tree.paths[layer.section] for layer in box.layers)
    outermost = [next((name for name in path if held[name] == sizes[name]), None) for path in paths]
    return tuple(dict.fromkeys(filter(None, outermost))) if all(outermost) else ()


def _connected(result: Result, nodes: Sequence[Node]) -> GraphView:
    wiring = Wiring(result)
    groups, between = around_subgraphs(result, nodes)
    view = GraphView(
        nodes=tuple(nodes),
        edges=(*wiring.edges_among(nodes), *between),
        arm_groups=tuple(groups),
        without_topology=wiring.without_topology(nodes),
    )
    return with_long_edges_as_stubs(result, view)
