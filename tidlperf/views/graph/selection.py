"""What a graph draws: the overview by section, every layer, or the layers of one part; and what connects them."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from operator import attrgetter

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import OTHER
from tidlperf.model.types import Shape
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import AnyLayer, ArmNode, Layer, LayerKey, SectionPath
from tidlperf.views.graph.boxes import Box, drawing_order, is_wired, overview_boxes, part_boxes
from tidlperf.views.graph.types import ArmGroup, Edge, GraphNode, GraphView, RemovedLayer, Stub

DRAWN_WHOLE = 16
_SLOWEST_SHOWN = 8
_LEAST_OF_THE_SLOWEST, _LEAST_TIMES_MEAN = 1 / 6, 1.5
_SHOWN_IN_A_BOX = 3
_MOST_NODES_IN_FRAMES = 200  # frames slow a layout down
_MANY_READERS = 12
_SHORT_SPAN = 3
_SPAN_FOR_ANY_GRAPH, _SPAN_FOR_A_NODE = 600, 3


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
        if featured is None:
            featured = _slowest(profile, ranked) if ranked else []
        return self._view(title, boxes, featured)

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
    """The few layers that stand out. Ordinary ones would only make the picture longer."""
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
    """A node for each box of one network, whose sections have `sizes`."""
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


def _by_subgraph(nodes: Sequence[GraphNode]) -> dict[int, list[GraphNode]]:
    return {index: list(subgraph_nodes) for index, subgraph_nodes in groupby(nodes, key=lambda node: node.subgraph)}


def _merged(tensors: Sequence[tuple[str, str, Shape | None]]) -> Iterator[Edge]:
    """One edge for each pair of nodes, with a shape if all its tensors have the same."""
    shapes: dict[tuple[str, str], set[Shape | None]] = {}
    for source, target, shape in tensors:
        shapes.setdefault((source, target), set()).add(shape)
    return (
        Edge(*ends, edge_shapes.pop() if len(edge_shapes) == 1 else None)
        for ends, edge_shapes in shapes.items()
        if ends[0] != ends[1]
    )


class Wiring:
    """The tensors of one report's subgraphs."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._wired = list(map(is_wired, result.subgraphs))
        self._paths = [profile.paths for profile in result.profiles]
        # By each of its two layers: a tensor's maker, and one of its readers.
        self._tensors: dict[LayerKey, list[tuple[AnyLayer, AnyLayer]]] = {}
        for subgraph in result.subgraphs:
            layers = {layer.id: layer for layer in subgraph.placed_layers}
            for read in layers.values():
                for made in filter(None, map(layers.get, read.inputs or ())):
                    for end in (made, read):
                        self._tensors.setdefault(end.key, []).append((made, read))

    def without_topology(self, nodes: Sequence[GraphNode]) -> tuple[int, ...]:
        return tuple(index for index in _by_subgraph(nodes) if not self._wired[index])

    def _touching(self, index: int, ids: Iterable[int]) -> Iterator[tuple[AnyLayer, AnyLayer]]:
        return (tensor for layer_id in ids for tensor in self._tensors.get(LayerKey(index, layer_id), ()))

    def edges_among(self, nodes: Sequence[GraphNode]) -> Iterator[Edge]:
        for index, subgraph_nodes in _by_subgraph(nodes).items():
            if not self._wired[index]:
                yield from (Edge(first.key, second.key, real=False) for first, second in pairwise(subgraph_nodes))
            owner = {layer.id: node.key for node in subgraph_nodes for layer in node.layers}
            inside = (
                (made, read) for made, read in self._touching(index, owner) if made.id in owner and read.id in owner
            )
            yield from _merged([(owner[made.id], owner[read.id], made.output_shape) for made, read in inside])
            if not self._wired[index]:
                continue
            for node in subgraph_nodes:
                first = node.layers[0]  # where only the older build's edges are unknown, it would float to the top
                if isinstance(first, RemovedLayer) and not first.inputs and first.follows in owner:
                    yield Edge(owner[first.follows], node.key, real=False)

    def neighbour_stubs(self, nodes: Sequence[GraphNode]) -> tuple[list[Stub], list[Edge]]:
        """For a part of the model: a stub for each section that feeds it, and for each that it feeds."""
        stubs: dict[tuple[int, str], Stub] = {}
        tensors = []
        for index, subgraph_nodes in _by_subgraph(nodes).items():
            owner = {layer.id: node.key for node in subgraph_nodes for layer in node.layers}
            paths = self._paths[self._result.subgraphs[index].network]
            around = {None, OTHER, *(name for node in subgraph_nodes for name in paths[node.section])}
            for made, read in self._touching(index, owner):
                entering = read.id in owner
                if entering == (made.id in owner):  # the tensor stays inside the part
                    continue
                outside = made if entering else read
                place = f"layer {outside.label}" if outside.section in around else outside.section
                if outside.type in layer_types.NEVER_TIMED:
                    if outside.type == layer_types.DATA:
                        place = "the input" if entering else "the output"
                    else:
                        place = "a constant"
                text = f"{'from' if entering else 'to'} {place}"
                stub = stubs.setdefault((index, text), Stub(f"stub-{len(stubs)}", text, outside.key.anchor))
                ends = (stub.key, owner[read.id]) if entering else (owner[made.id], stub.key)
                tensors.append((*ends, made.output_shape))
        return list(stubs.values()), list(_merged(tensors))


def with_long_edges_as_stubs(view: GraphView) -> GraphView:
    """A tensor that feeds very many layers, and the longest edges of a heavy graph, get a stub beside each reader."""
    drawn = {node.key for node in view.nodes}
    texts = {stub.key: stub for stub in (*view.stubs, *(_stub_for(node) for node in view.nodes))}
    readers = Counter(edge.source for edge in view.edges)
    spans = view.spans()
    excess = sum(spans) - _SPAN_FOR_ANY_GRAPH - _SPAN_FOR_A_NODE * len(view.nodes)
    edges, stubs = list(view.edges), list(view.stubs)
    for place in sorted(
        range(len(edges)), key=lambda place: (readers[edges[place].source] <= _MANY_READERS, -spans[place])
    ):
        edge = edges[place]
        crowded = readers[edge.source] > _MANY_READERS
        long = spans[place] > _SHORT_SPAN or (crowded and edge.source not in drawn)
        if edge.real and edge.target in drawn and long and (crowded or excess > 0):
            stubs.append(replace(texts[edge.source], key=f"stub-{len(stubs)}"))
            edges[place] = Edge(stubs[-1].key, edge.target)
            excess -= spans[place]
    used = {key for edge in edges for key in (edge.source, edge.target)}
    return replace(view, edges=tuple(edges), stubs=tuple(stub for stub in stubs if stub.key in used))


def _stub_for(node: GraphNode) -> Stub:
    first = min(node.layers, key=attrgetter("id"))
    last = f"-{max(layer.id for layer in node.layers)}" if len(node.layers) > 1 else ""
    return Stub(node.key, f"from layer{'s' if last else ''} {first.label}{last}", first.key.anchor)


def around_subgraphs(result: Result, nodes: Sequence[GraphNode]) -> tuple[list[ArmGroup], list[Edge]]:
    """Which tensor leaves a subgraph for where is not known, so these edges show the order only."""
    by_subgraph = _by_subgraph(nodes)
    groups = _arm_groups(result.arm_nodes)
    by_name = {(subgraph.network, subgraph.name): by_subgraph[index] for index, subgraph in enumerate(result.subgraphs)}
    pairs = []
    bridged = set()
    for group in groups:
        node = group.nodes[0]
        for name in node.after:
            if feeding := by_name.get((node.network, name)):
                pairs.append((feeding[-1].key, group.key))
        for name in node.before:
            if fed := by_name.get((node.network, name)):
                pairs.append((group.key, fed[0].key))
        bridged |= {(node.network, after, before) for after in node.after for before in node.before}
    for index, (first, second) in enumerate(pairwise(result.subgraphs)):
        if first.network == second.network and (first.network, first.name, second.name) not in bridged:
            pairs.append((by_subgraph[index][-1].key, by_subgraph[index + 1][0].key))
    return groups, [Edge(source, target, real=False) for source, target in pairs]


def _arm_groups(nodes: Sequence[ArmNode]) -> list[ArmGroup]:
    """Arm nodes at the same place between subgraphs are drawn as one."""
    places: dict[Hashable, list[ArmNode]] = {}
    for node in nodes:
        places.setdefault((node.network, node.after, node.before), []).append(node)
    groups = []
    for number, members in enumerate(places.values()):
        timed = [node.ms for node in members if node.ms is not None]
        groups.append(ArmGroup(f"arm-{number}", tuple(members), sum(timed) if timed else None))
    return groups
