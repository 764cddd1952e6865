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
    """The graph by sections, or of every layer if there are few.

    `featured` are the layers to show inside their boxes, the most notable first. By default, the slowest.
    """
    if sum(len(subgraph.layers) + len(subgraph.untimed) for subgraph in result.subgraphs) <= DRAWN_WHOLE:
        return every_layer(result)
    nodes: list[GraphNode] = []
    for profile in result.networks:
        shown = _slowest(profile, profile.layers) if featured is None else featured
        subgraphs = _subgraph_boxes(profile)
        inner = [replace(whole, layers=list(filter(_is_operator, whole.layers))) for whole in subgraphs]
        sizes = _sizes_by_network(result, subgraphs)[profile.number]
        boxes = _nodes(overview_boxes(inner), shown, sizes)
        for whole in subgraphs:
            ends = [layer for layer in whole.layers if layer.type == layer_types.DATA and not _is_operator(layer)]
            inputs = [layer for layer in ends if not layer.inputs]
            outputs = [layer for layer in ends if layer.inputs]
            nodes += _end_node(whole.subgraph, inputs)
            nodes += (node for node in boxes if node.subgraph == whole.subgraph)
            nodes += _end_node(whole.subgraph, outputs)
    return _connected_view(result, nodes)


def every_layer(result: Result) -> GraphView:
    wholes = [whole for profile in result.profiles for whole in _subgraph_boxes(profile)]
    boxes = [replace(whole, layers=[layer]) for whole in wholes for layer in whole.layers]
    nodes = _nodes_by_network(result, boxes, (), _sizes_by_network(result, wholes))
    return _connected_view(result, _in_frames_if_few(nodes))


class PartViews:
    """Draws parts of one report. The order and the edges are worked out once, since a page draws hundreds of parts."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._wiring = Wiring(result)
        self._subgraph_boxes = [whole for profile in result.profiles for whole in _subgraph_boxes(profile)]
        # For each layer: the number of its subgraph's box, and its place in that box.
        self._places = {
            layer.key: (number, place)
            for number, whole in enumerate(self._subgraph_boxes)
            for place, layer in enumerate(whole.layers)
        }
        self._sizes = _sizes_by_network(result, self._subgraph_boxes)

    def layers(self, title: str, keys: Collection[LayerKey]) -> GraphView:
        """The graph of these layers, with a stub for each neighbour."""
        boxes = [replace(whole, layers=[layer]) for whole in self._boxes_of(keys) for layer in whole.layers]
        return self._view(title, boxes, ())

    def boxes(
        self, title: str, keys: Collection[LayerKey], most_layers: int, featured: Sequence[LayerKey] | None
    ) -> GraphView:
        """The graph of a part with too many layers to draw: its inner sections, or else even pieces."""
        boxes = [box for whole in self._boxes_of(keys) for box in part_boxes(whole, most_layers)]
        profile = self._result.profile_of(boxes[0].layers[0].key)
        ranked = [layer for layer in profile.layers if layer.key in keys]
        if featured is None:
            featured = _slowest(profile, ranked) if ranked else []
        return self._view(title, boxes, featured)

    def _boxes_of(self, keys: Collection[LayerKey]) -> list[Box]:
        """These layers in drawing order, as one box for each subgraph."""
        by_box: dict[int, list[AnyLayer]] = {}
        for number, place in sorted(self._places[key] for key in keys if key in self._places):
            by_box.setdefault(number, []).append(self._subgraph_boxes[number].layers[place])
        return [replace(self._subgraph_boxes[number], layers=layers) for number, layers in by_box.items()]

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
    slowest_first = sorted(shares, key=lambda key: -shares[key])
    return [key for key in slowest_first[:_SLOWEST_SHOWN] if shares[key] >= least]


def _is_operator(layer: AnyLayer) -> bool:
    """Whether a layer does work, unlike an input, an output or a constant."""
    return isinstance(layer, Layer) or layer.type not in layer_types.NEVER_TIMED


def _subgraph_boxes(profile: Profile) -> list[Box]:
    """A box for each of a network's subgraphs, with all its layers in drawing order."""
    return [
        Box(subgraph.index, drawing_order(subgraph, profile.paths), profile.paths) for subgraph in profile.subgraphs
    ]


def _sizes_by_network(result: Result, wholes: Sequence[Box]) -> dict[int, Counter[str]]:
    """For each network's number: how many layers each of its sections has."""
    sizes: dict[int, Counter[str]] = {}
    for whole in wholes:
        sizes.setdefault(result.subgraphs[whole.subgraph].network, Counter()).update(whole.sizes)
    return sizes


def _nodes_by_network(
    result: Result, boxes: Sequence[Box], featured: Sequence[LayerKey], sizes: dict[int, Counter[str]]
) -> list[GraphNode]:
    """A node for each box, where the boxes may be of several networks."""
    nodes = []
    for network, its_boxes in groupby(boxes, key=lambda box: result.subgraphs[box.subgraph].network):
        nodes += _nodes(list(its_boxes), featured, sizes[network])
    return nodes


def _in_frames_if_few(nodes: list[GraphNode]) -> list[GraphNode]:
    return nodes if len(nodes) <= _MOST_NODES_IN_FRAMES else [replace(node, frames=()) for node in nodes]


def _node_key(subgraph: int, layers: Sequence[AnyLayer]) -> str:
    return layers[0].key.anchor if len(layers) == 1 else f"box-{subgraph}-{layers[0].id}"


def _end_node(subgraph: int, layers: list[AnyLayer]) -> list[GraphNode]:
    """One node for all of a subgraph's inputs, or for all its outputs; or no node, if there are none."""
    return [GraphNode(key=_node_key(subgraph, layers), subgraph=subgraph, layers=tuple(layers))] if layers else []


def _nodes(boxes: Sequence[Box], featured: Sequence[LayerKey], sizes: Counter[str]) -> list[GraphNode]:
    """A node for each box of one network, whose sections have `sizes`."""
    framed = _framed_sections(boxes, sizes)
    nodes = []
    for box in boxes:
        timed = {layer.key: layer for layer in box.layers if isinstance(layer, Layer)}
        shown = []
        if len(box.layers) > 1:
            shown = [timed[key] for key in featured if key in timed][:_SHOWN_IN_A_BOX]
        frames = tuple(takewhile(lambda name: name in framed, box.path))
        nodes.append(
            GraphNode(
                key=_node_key(box.subgraph, box.layers),
                subgraph=box.subgraph,
                layers=tuple(box.layers),
                frames=frames,
                section=box.path[-1] if box.path else None,
                whole_sections=_whole_sections(box, sizes),
                featured=tuple(shown),
            )
        )
    return nodes


def _framed_sections(boxes: Sequence[Box], sizes: Counter[str]) -> set[str]:
    """The sections that are drawn as several boxes in a row, with none of their layers elsewhere."""
    framed = set()
    for names, run in _runs_by_section([box for box in boxes if box.path]):
        if len(run) > 1 and sum(len(box.layers) for box in run) == sizes[names[-1]]:
            framed.add(names[-1])
    return framed


def _runs_by_section(boxes: Sequence[Box], depth: int = 1) -> Iterator[tuple[SectionPath, list[Box]]]:
    """Each run of boxes that follow one another in one subgraph and section, at every depth, after its path."""
    for (_, path), alike in groupby(boxes, key=lambda box: (box.subgraph, box.path[:depth])):
        if len(path) == depth:
            run = list(alike)
            yield path, run
            yield from _runs_by_section(run, depth + 1)


def _whole_sections(box: Box, sizes: Counter[str]) -> tuple[str, ...]:
    """The outermost sections that lie wholly in a box. Empty unless they cover all its layers."""
    sizes_in_box = box.sizes
    names = []
    for layer in box.layers:
        whole = [name for name in box.paths[layer.section] if sizes_in_box[name] == sizes[name]]
        if not whole:
            return ()
        names.append(whole[0])
    return tuple(dict.fromkeys(names))


def _connected_view(result: Result, nodes: Sequence[GraphNode]) -> GraphView:
    """The graph of these nodes, with their edges and the Arm nodes between subgraphs."""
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


def _edges_of(tensors: Sequence[tuple[str, str, Shape | None]]) -> Iterator[Edge]:
    """One edge for each pair of nodes, with a shape if all its tensors have the same."""
    shapes: dict[tuple[str, str], set[Shape | None]] = {}
    for source, target, shape in tensors:
        shapes.setdefault((source, target), set()).add(shape)
    for (source, target), edge_shapes in shapes.items():
        if source != target:
            yield Edge(source, target, edge_shapes.pop() if len(edge_shapes) == 1 else None)


class Wiring:
    """The tensors of one report's subgraphs."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._wired = list(map(is_wired, result.subgraphs))
        self._paths = [profile.paths for profile in result.profiles]
        # Each tensor as a (producer, consumer) pair, listed under both of those layers.
        self._tensors: dict[LayerKey, list[tuple[AnyLayer, AnyLayer]]] = {}
        for subgraph in result.subgraphs:
            layers = {layer.id: layer for layer in subgraph.placed_layers}
            for consumer in layers.values():
                producers = [layers[source] for source in consumer.inputs or () if source in layers]
                for producer in producers:
                    for end in (producer, consumer):
                        self._tensors.setdefault(end.key, []).append((producer, consumer))

    def without_topology(self, nodes: Sequence[GraphNode]) -> tuple[int, ...]:
        """The indices of those of the nodes' subgraphs whose edges are unknown."""
        return tuple(index for index in _by_subgraph(nodes) if not self._wired[index])

    def _tensors_touching(self, index: int, ids: Iterable[int]) -> Iterator[tuple[AnyLayer, AnyLayer]]:
        """The (producer, consumer) pairs that have one of these layers of subgraph `index` at either end."""
        return (tensor for layer_id in ids for tensor in self._tensors.get(LayerKey(index, layer_id), ()))

    def edges_among(self, nodes: Sequence[GraphNode]) -> Iterator[Edge]:
        """The edges between these nodes. Where a subgraph's own are unknown, they only show the order."""
        for index, subgraph_nodes in _by_subgraph(nodes).items():
            if not self._wired[index]:
                yield from (Edge(first.key, second.key, real=False) for first, second in pairwise(subgraph_nodes))
                continue
            node_keys = {layer.id: node.key for node in subgraph_nodes for layer in node.layers}
            tensors = [
                (node_keys[producer.id], node_keys[consumer.id], producer.output_shape)
                for producer, consumer in self._tensors_touching(index, node_keys)
                if producer.id in node_keys and consumer.id in node_keys
            ]
            yield from _edges_of(tensors)
            for node in subgraph_nodes:
                # A removed layer whose own edges are unknown would float to the top without this edge.
                first = node.layers[0]
                if isinstance(first, RemovedLayer) and not first.inputs and first.follows in node_keys:
                    yield Edge(node_keys[first.follows], node.key, real=False)

    def neighbour_stubs(self, nodes: Sequence[GraphNode]) -> tuple[list[Stub], list[Edge]]:
        """For a part of the model: a stub for each section that feeds it or that it feeds, and the stubs' edges."""
        stubs: dict[tuple[int, str], Stub] = {}
        tensors = []
        for index, subgraph_nodes in _by_subgraph(nodes).items():
            node_keys = {layer.id: node.key for node in subgraph_nodes for layer in node.layers}
            paths = self._paths[self._result.subgraphs[index].network]
            around = {OTHER, *(name for node in subgraph_nodes for name in paths[node.section])}
            for producer, consumer in self._tensors_touching(index, node_keys):
                entering = consumer.id in node_keys
                if entering == (producer.id in node_keys):  # the tensor stays inside the part
                    continue
                outside = producer if entering else consumer
                if outside.type == layer_types.DATA:
                    place = "the input" if entering else "the output"
                elif outside.type in layer_types.NEVER_TIMED:
                    place = "a constant"
                elif outside.section is None or outside.section in around:  # its section would not say where it is
                    place = f"layer {outside.label}"
                else:
                    place = outside.section
                text = f"{'from' if entering else 'to'} {place}"
                stub = stubs.setdefault((index, text), Stub(f"stub-{len(stubs)}", text, outside.key.anchor))
                ends = (stub.key, node_keys[consumer.id]) if entering else (node_keys[producer.id], stub.key)
                tensors.append((*ends, producer.output_shape))
        return list(stubs.values()), list(_edges_of(tensors))


def with_long_edges_as_stubs(view: GraphView) -> GraphView:
    """The graph with some edges replaced by a stub beside their target, so that it is quick to lay out.

    Those are the long edges from a node with very many readers, and then the longest others while it is too heavy.
    """
    drawn = {node.key for node in view.nodes}
    stub_for_source = {stub.key: stub for stub in (*view.stubs, *map(_stub_for, view.nodes))}
    readers = Counter(edge.source for edge in view.edges)
    spans = view.spans()
    excess = sum(spans) - _SPAN_FOR_ANY_GRAPH - _SPAN_FOR_A_NODE * len(view.nodes)
    edges = list(view.edges)
    stubs = list(view.stubs)
    crowded = [readers[edge.source] > _MANY_READERS for edge in edges]
    crowded_and_longest_first = sorted(range(len(edges)), key=lambda place: (not crowded[place], -spans[place]))
    for place in crowded_and_longest_first:
        edge = edges[place]
        if not edge.real or edge.target not in drawn:
            continue
        is_long = spans[place] > _SHORT_SPAN or (crowded[place] and edge.source not in drawn)
        if is_long and (crowded[place] or excess > 0):
            stub = replace(stub_for_source[edge.source], key=f"stub-{len(stubs)}")
            stubs.append(stub)
            edges[place] = Edge(stub.key, edge.target)
            excess -= spans[place]
    used = {key for edge in edges for key in (edge.source, edge.target)}
    return replace(view, edges=tuple(edges), stubs=tuple(stub for stub in stubs if stub.key in used))


def _stub_for(node: GraphNode) -> Stub:
    first = min(node.layers, key=attrgetter("id"))
    if len(node.layers) == 1:
        return Stub(node.key, f"from layer {first.label}", first.key.anchor)
    last_id = max(layer.id for layer in node.layers)
    return Stub(node.key, f"from layers {first.label}-{last_id}", first.key.anchor)


def around_subgraphs(result: Result, nodes: Sequence[GraphNode]) -> tuple[list[ArmGroup], list[Edge]]:
    """The groups of Arm nodes, and the edges between them and the subgraphs.

    Which tensor leaves a subgraph for where is not known, so these edges show the order only.
    """
    by_subgraph = _by_subgraph(nodes)
    groups = _arm_groups(result.arm_nodes)
    by_name = {(subgraph.network, subgraph.name): by_subgraph[index] for index, subgraph in enumerate(result.subgraphs)}
    pairs = []
    bridged = set()  # pairs of subgraphs with Arm nodes between them, which need no edge of their own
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
    """The Arm nodes, grouped by their place between subgraphs, so that each place is drawn as one box."""
    places: dict[Hashable, list[ArmNode]] = {}
    for node in nodes:
        places.setdefault((node.network, node.after, node.before), []).append(node)
    groups = []
    for number, members in enumerate(places.values()):
        timed = [node.ms for node in members if node.ms is not None]
        groups.append(ArmGroup(f"arm-{number}", tuple(members), sum(timed) if timed else None))
    return groups
