"""The three graphs of a report: its overview by section, every layer, and the layers of one part."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import Path, paths_of
from tidlperf.render.graph.boxes import Box, Tree, overview_boxes
from tidlperf.render.graph.order import drawing_order, is_wired
from tidlperf.render.graph.types import AnyLayer, GraphView, Node
from tidlperf.render.graph.wiring import around_subgraphs, edges_among, neighbour_stubs, with_long_edges_as_stubs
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
        shown = _slowest(result.ranked(network)) if featured is None else featured
        subgraphs = _in_order(result, network)
        inner = [replace(whole, layers=list(filter(_is_operator, whole.layers))) for whole in subgraphs]
        boxes = _nodes(overview_boxes(inner), shown)
        for whole in subgraphs:
            ends = [own for own in whole.layers if own.type == layer_types.DATA and not _is_operator(own)]
            nodes += _ends(whole.subgraph, [layer for layer in ends if not layer.inputs])
            nodes += (node for node in boxes if node.subgraph == whole.subgraph)
            nodes += _ends(whole.subgraph, [layer for layer in ends if layer.inputs])
    return with_long_edges_as_stubs(result, _connected(result, nodes))


def every_layer(result: Result) -> GraphView:
    return with_long_edges_as_stubs(result, _connected(result, _single_layers(result, None)))


def opened(result: Result, title: str, keys: Collection[LayerKey]) -> GraphView:
    """Those layers, with a stub for each neighbour."""
    nodes = _single_layers(result, keys)
    stubs, crossing = neighbour_stubs(result, nodes)
    view = GraphView(
        nodes=tuple(nodes),
        edges=(*edges_among(result, nodes), *crossing),
        stubs=tuple(stubs),
        without_topology=_without_topology(result, nodes),
        opened=title,
    )
    return with_long_edges_as_stubs(result, view)


def _slowest(ranked: list[Layer]) -> list[LayerKey]:
    """Ordinary layers would only make the picture longer."""
    least = max(_LEAST_OF_THE_SLOWEST * ranked[0].share, _LEAST_TIMES_MEAN / len(ranked))
    return [layer.key for layer in ranked[:_SLOWEST_SHOWN] if layer.share >= least]


def _is_operator(layer: AnyLayer) -> bool:
    return isinstance(layer, Layer) or layer.type not in layer_types.NEVER_TIMED


def _in_order(result: Result, network: int) -> list[Box]:
    tree = Tree(paths_of(result.sections_of(network)))
    own = ((index, subgraph) for index, subgraph in enumerate(result.subgraphs) if subgraph.network == network)
    return [Box(index, drawing_order(subgraph, tree.paths), tree) for index, subgraph in own]


def _single_layers(result: Result, keys: Collection[LayerKey] | None) -> list[Node]:
    nodes = []
    for network in range(len(result.networks)):
        boxes = [
            replace(whole, layers=[layer])
            for whole in _in_order(result, network)
            for layer in whole.layers
            if keys is None or LayerKey(whole.subgraph, layer.id) in keys
        ]
        nodes += _nodes(boxes, ())
    return nodes if len(nodes) <= _MOST_NODES_IN_FRAMES else [replace(node, frames=()) for node in nodes]


def _key(subgraph: int, layers: Sequence[AnyLayer]) -> str:
    return LayerKey(subgraph, layers[0].id).anchor if len(layers) == 1 else f"box-{subgraph}-{layers[0].id}"


def _ends(subgraph: int, layers: list[AnyLayer]) -> list[Node]:
    return [Node(key=_key(subgraph, layers), subgraph=subgraph, layers=tuple(layers))] if layers else []


def _nodes(boxes: Sequence[Box], featured: Sequence[LayerKey]) -> list[Node]:
    """Of one network."""
    if not boxes:
        return []
    sizes = boxes[0].tree.sizes(layer for box in boxes for layer in box.layers)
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


def _without_topology(result: Result, nodes: Sequence[Node]) -> tuple[int, ...]:
    return tuple(i for i in dict.fromkeys(node.subgraph for node in nodes) if not is_wired(result.subgraphs[i]))


def _connected(result: Result, nodes: Sequence[Node]) -> GraphView:
    groups, between = around_subgraphs(result, nodes)
    return GraphView(
        nodes=tuple(nodes),
        edges=(*edges_among(result, nodes), *between),
        arm_groups=tuple(groups),
        without_topology=_without_topology(result, nodes),
    )
