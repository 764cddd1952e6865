"""What a graph draws: the overview by section, every layer, or the layers of one part; and what connects them.

A box is a node of several layers. A frame is the outline drawn around a section's nodes. A stub is a note that
stands for a node drawn far away, or not at all.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from operator import attrgetter

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import OTHER_SECTION
from tidlperf.model.types import Shape
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import AnyLayer, ArmNode, Layer, LayerKey, SectionPath
from tidlperf.views.graph.boxes import Box, drawing_order, has_known_edges, overview_boxes, part_boxes
from tidlperf.views.graph.types import ArmGroup, Edge, GraphNode, GraphView, RemovedLayer, Stub

DRAWN_WHOLE = 16  # a model of up to this many layers is drawn without boxes
_SLOWEST_SHOWN = 8
# A layer listed in its box takes at least this fraction of the slowest one's time, and this many times the mean.
_LEAST_OF_THE_SLOWEST, _LEAST_TIMES_MEAN = 1 / 6, 1.5
_SHOWN_IN_A_BOX = 3
_MOST_NODES_IN_FRAMES = 200  # frames slow a layout down
_MANY_READERS = 12
# An edge's span is the number of ranks (rows of the layout) that it crosses.
_SHORT_SPAN = 3
# The total span that a layout can afford: a fixed allowance, and more for each node.
_SPAN_FOR_ANY_GRAPH, _SPAN_FOR_A_NODE = 600, 3


def overview(result: Result, listed_in_boxes: Sequence[LayerKey] | None = None) -> GraphView:
    """The graph by sections, or of every layer if there are few.

    `listed_in_boxes` are the layers to show inside their boxes, the most notable first. By default, the slowest.
    """
    if sum(len(subgraph.layers) + len(subgraph.untimed) for subgraph in result.subgraphs) <= DRAWN_WHOLE:
        return view_of_every_layer(result)
    nodes: list[GraphNode] = []
    for profile in result.networks:
        keys_to_list = _slowest(profile, profile.layers) if listed_in_boxes is None else listed_in_boxes
        subgraphs = _subgraph_boxes(profile)
        operator_boxes = [
            replace(subgraph_box, layers=list(filter(_is_operator, subgraph_box.layers))) for subgraph_box in subgraphs
        ]
        section_sizes = _sizes_by_network(result, subgraphs)[profile.number]
        operator_nodes = _nodes(overview_boxes(operator_boxes), keys_to_list, section_sizes)
        for subgraph_box in subgraphs:
            # Inputs and outputs are both Data layers. An input reads no other layer, and an output does.
            data_layers = [
                layer for layer in subgraph_box.layers if layer.type == layer_types.DATA and not _is_operator(layer)
            ]
            inputs = [layer for layer in data_layers if not layer.inputs]
            outputs = [layer for layer in data_layers if layer.inputs]
            nodes += _input_or_output_node(subgraph_box.subgraph, inputs)
            nodes += (node for node in operator_nodes if node.subgraph == subgraph_box.subgraph)
            nodes += _input_or_output_node(subgraph_box.subgraph, outputs)
    return _connected_view(result, nodes)


def view_of_every_layer(result: Result) -> GraphView:
    subgraph_boxes = [subgraph_box for profile in result.profiles for subgraph_box in _subgraph_boxes(profile)]
    boxes = [replace(subgraph_box, layers=[layer]) for subgraph_box in subgraph_boxes for layer in subgraph_box.layers]
    nodes = _nodes_by_network(result, boxes, listed_in_boxes=(), sizes=_sizes_by_network(result, subgraph_boxes))
    return _connected_view(result, _in_frames_if_few(nodes))


class PartViews:
    """Draws parts of one report. The order and the edges are worked out once, since a page draws hundreds of parts."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._wiring = Wiring(result)
        self._subgraph_boxes = [box for profile in result.profiles for box in _subgraph_boxes(profile)]
        # For each layer: the number of its subgraph's box, and its place in that box.
        self._places = {
            layer.key: (number, place)
            for number, box in enumerate(self._subgraph_boxes)
            for place, layer in enumerate(box.layers)
        }
        self._sizes = _sizes_by_network(result, self._subgraph_boxes)

    def view_of_layers(self, title: str, keys: Collection[LayerKey]) -> GraphView:
        """The graph of these layers, with a stub for each neighbour."""
        boxes = [replace(box, layers=[layer]) for box in self._boxes_of(keys) for layer in box.layers]
        return self._view(title, boxes, listed_in_boxes=())

    def view_of_boxes(
        self, title: str, keys: Collection[LayerKey], most_layers: int, listed_in_boxes: Sequence[LayerKey] | None
    ) -> GraphView:
        """The graph of a part with too many layers to draw: its inner sections, or else even pieces."""
        boxes = [box for subgraph_box in self._boxes_of(keys) for box in part_boxes(subgraph_box, most_layers)]
        profile = self._result.profile_of(boxes[0].layers[0].key)
        timed_layers = [layer for layer in profile.layers if layer.key in keys]
        if listed_in_boxes is None:
            listed_in_boxes = _slowest(profile, timed_layers) if timed_layers else []
        return self._view(title, boxes, listed_in_boxes)

    def _boxes_of(self, keys: Collection[LayerKey]) -> list[Box]:
        """These layers in drawing order, as one box for each subgraph."""
        by_box: dict[int, list[AnyLayer]] = {}
        for number, place in sorted(self._places[key] for key in keys if key in self._places):
            by_box.setdefault(number, []).append(self._subgraph_boxes[number].layers[place])
        return [replace(self._subgraph_boxes[number], layers=layers) for number, layers in by_box.items()]

    def _view(self, title: str, boxes: Sequence[Box], listed_in_boxes: Sequence[LayerKey]) -> GraphView:
        """The graph of these boxes, with a stub for each neighbour outside them."""
        nodes = _in_frames_if_few(_nodes_by_network(self._result, boxes, listed_in_boxes, self._sizes))
        stubs, stub_edges = self._wiring.neighbour_stubs(nodes)
        view = GraphView(
            nodes=tuple(nodes),
            edges=(*self._wiring.edges_among(nodes), *stub_edges),
            stubs=tuple(stubs),
            subgraphs_without_edges=self._wiring.subgraphs_without_edges(nodes),
            opened_part=title,
        )
        return with_long_edges_as_stubs(view)


def _slowest(profile: Profile, layers: list[Layer]) -> list[LayerKey]:
    """The keys of the few layers that are much slower than the rest, the slowest first.

    Listing ordinary layers too would only make the picture longer.
    """
    shares = {layer.key: profile.share_of(layer) for layer in layers}
    least_share = max(
        _LEAST_OF_THE_SLOWEST * max(shares.values()), _LEAST_TIMES_MEAN * sum(shares.values()) / len(shares)
    )
    slowest_first = sorted(shares, key=lambda key: -shares[key])
    return [key for key in slowest_first[:_SLOWEST_SHOWN] if shares[key] >= least_share]


def _is_operator(layer: AnyLayer) -> bool:
    """Whether a layer does work, unlike an input, an output or a constant."""
    return isinstance(layer, Layer) or layer.type not in layer_types.NEVER_TIMED


def _subgraph_boxes(profile: Profile) -> list[Box]:
    """A box for each of a network's subgraphs, with all its layers in drawing order."""
    return [
        Box(subgraph.index, drawing_order(subgraph, profile.section_paths), profile.section_paths)
        for subgraph in profile.subgraphs
    ]


def _sizes_by_network(result: Result, subgraph_boxes: Sequence[Box]) -> dict[int, Counter[str]]:
    """For each network's number: how many layers each of its sections has."""
    sizes: dict[int, Counter[str]] = {}
    for box in subgraph_boxes:
        sizes.setdefault(result.subgraphs[box.subgraph].network, Counter()).update(box.layer_count_by_section)
    return sizes


def _nodes_by_network(
    result: Result, boxes: Sequence[Box], listed_in_boxes: Sequence[LayerKey], sizes: dict[int, Counter[str]]
) -> list[GraphNode]:
    """A node for each box, where the boxes may be of several networks."""
    nodes = []
    for network, its_boxes in groupby(boxes, key=lambda box: result.subgraphs[box.subgraph].network):
        nodes += _nodes(list(its_boxes), listed_in_boxes, sizes[network])
    return nodes


def _in_frames_if_few(nodes: list[GraphNode]) -> list[GraphNode]:
    return nodes if len(nodes) <= _MOST_NODES_IN_FRAMES else [replace(node, outlined_sections=()) for node in nodes]


def _node_key(subgraph: int, layers: Sequence[AnyLayer]) -> str:
    return layers[0].key.anchor if len(layers) == 1 else f"box-{subgraph}-{layers[0].id}"


def _input_or_output_node(subgraph: int, layers: list[AnyLayer]) -> list[GraphNode]:
    """One node for all of a subgraph's inputs, or for all its outputs; or no node, if there are none."""
    return [GraphNode(key=_node_key(subgraph, layers), subgraph=subgraph, layers=tuple(layers))] if layers else []


def _nodes(boxes: Sequence[Box], listed_in_boxes: Sequence[LayerKey], sizes: Counter[str]) -> list[GraphNode]:
    """A node for each box of one network. `sizes` has the number of layers in each of its sections."""
    framed = _framed_sections(boxes, sizes)
    nodes = []
    for box in boxes:
        timed = {layer.key: layer for layer in box.layers if isinstance(layer, Layer)}
        listed_inside = []
        if len(box.layers) > 1:
            listed_inside = [timed[key] for key in listed_in_boxes if key in timed][:_SHOWN_IN_A_BOX]
        # Frames nest, so stop at the first section, from the outside in, that has no frame.
        frames = tuple(takewhile(lambda name: name in framed, box.common_section_path))
        nodes.append(
            GraphNode(
                key=_node_key(box.subgraph, box.layers),
                subgraph=box.subgraph,
                layers=tuple(box.layers),
                outlined_sections=frames,
                section=box.common_section_path[-1] if box.common_section_path else None,
                whole_sections=_whole_sections(box, sizes),
                listed_layers=tuple(listed_inside),
            )
        )
    return nodes


def _framed_sections(boxes: Sequence[Box], sizes: Counter[str]) -> set[str]:
    """The sections that get a frame: those drawn as several boxes in a row, with none of their layers elsewhere."""
    framed = set()
    for path, run in _runs_by_section([box for box in boxes if box.common_section_path]):
        section = path[-1]
        if len(run) > 1 and sum(len(box.layers) for box in run) == sizes[section]:
            framed.add(section)
    return framed


def _runs_by_section(boxes: Sequence[Box], depth: int = 1) -> Iterator[tuple[SectionPath, list[Box]]]:
    """Each run of consecutive boxes in one subgraph and section, as (the section's path, the boxes).

    It covers the sections at `depth` and, by recursion, all those inside them.
    """
    for (_, path), alike in groupby(boxes, key=lambda box: (box.subgraph, box.common_section_path[:depth])):
        if len(path) == depth:  # a shorter path means that these boxes lie in no section this deep
            run = list(alike)
            yield path, run
            yield from _runs_by_section(run, depth + 1)


def _whole_sections(box: Box, sizes: Counter[str]) -> tuple[str, ...]:
    """The outermost sections that lie wholly in a box. Empty unless they cover all its layers."""
    sizes_in_box = box.layer_count_by_section
    names = []
    for layer in box.layers:
        wholly_inside = [name for name in box.paths[layer.section] if sizes_in_box[name] == sizes[name]]
        if not wholly_inside:
            return ()
        names.append(wholly_inside[0])  # a path starts with its outermost section
    return tuple(dict.fromkeys(names))


def _connected_view(result: Result, nodes: Sequence[GraphNode]) -> GraphView:
    """The graph of these nodes, with their edges and the Arm nodes between subgraphs."""
    wiring = Wiring(result)
    arm_groups, edges_between_subgraphs = _arm_groups_and_edges(result, nodes)
    view = GraphView(
        nodes=tuple(nodes),
        edges=(*wiring.edges_among(nodes), *edges_between_subgraphs),
        arm_groups=tuple(arm_groups),
        subgraphs_without_edges=wiring.subgraphs_without_edges(nodes),
    )
    return with_long_edges_as_stubs(view)


def _by_subgraph(nodes: Sequence[GraphNode]) -> dict[int, list[GraphNode]]:
    return {index: list(subgraph_nodes) for index, subgraph_nodes in groupby(nodes, key=lambda node: node.subgraph)}


def _edges_of(tensors: Sequence[tuple[str, str, Shape | None]]) -> Iterator[Edge]:
    """One edge for each pair of nodes, with a shape if all the pair's tensors have the same shape.

    Each tensor is (the source node's key, the target node's key, its shape). One that stays inside a box gets no edge.
    """
    shapes: dict[tuple[str, str], set[Shape | None]] = {}
    for source, target, shape in tensors:
        shapes.setdefault((source, target), set()).add(shape)
    for (source, target), edge_shapes in shapes.items():
        if source != target:
            yield Edge(source, target, edge_shapes.pop() if len(edge_shapes) == 1 else None)


class Wiring:
    """The tensors that connect the layers of one report, from which the edges of any of its graphs are made."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._edges_are_known = list(map(has_known_edges, result.subgraphs))
        self._paths = [profile.section_paths for profile in result.profiles]
        # Each tensor as a (producer, consumer) pair, listed under both of those layers.
        self._tensors: dict[LayerKey, list[tuple[AnyLayer, AnyLayer]]] = {}
        for subgraph in result.subgraphs:
            layers = {layer.id: layer for layer in subgraph.layers_in_model_order}
            for consumer in layers.values():
                producers = [layers[source] for source in consumer.inputs or () if source in layers]
                for producer in producers:
                    for end in (producer, consumer):
                        self._tensors.setdefault(end.key, []).append((producer, consumer))

    def subgraphs_without_edges(self, nodes: Sequence[GraphNode]) -> tuple[int, ...]:
        """The indices of those of the nodes' subgraphs whose edges are unknown."""
        return tuple(index for index in _by_subgraph(nodes) if not self._edges_are_known[index])

    def _tensors_touching(self, index: int, ids: Iterable[int]) -> Iterator[tuple[AnyLayer, AnyLayer]]:
        """The (producer, consumer) pairs that have one of these layers of subgraph `index` at either end."""
        return (tensor for layer_id in ids for tensor in self._tensors.get(LayerKey(index, layer_id), ()))

    def edges_among(self, nodes: Sequence[GraphNode]) -> Iterator[Edge]:
        """The edges between these nodes. Where a subgraph's real edges are unknown, its nodes are chained in order."""
        for index, subgraph_nodes in _by_subgraph(nodes).items():
            if not self._edges_are_known[index]:
                yield from (
                    Edge(first.key, second.key, is_known_tensor=False) for first, second in pairwise(subgraph_nodes)
                )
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
                if isinstance(first, RemovedLayer) and not first.inputs and first.previous_layer_id in node_keys:
                    yield Edge(node_keys[first.previous_layer_id], node.key, is_known_tensor=False)

    def neighbour_stubs(self, nodes: Sequence[GraphNode]) -> tuple[list[Stub], list[Edge]]:
        """The stubs and their edges, for the tensors that enter or leave the part that these nodes make up.

        A stub names the tensor's other end, as in `from backbone`. Tensors with the same text share a stub.
        """
        stubs: dict[tuple[int, str], Stub] = {}
        tensors = []
        for index, subgraph_nodes in _by_subgraph(nodes).items():
            node_keys = {layer.id: node.key for node in subgraph_nodes for layer in node.layers}
            paths = self._paths[self._result.subgraphs[index].network]
            # These names would not say where a neighbour is: the catch-all section, and the part's own sections.
            vague_sections = {OTHER_SECTION, *(name for node in subgraph_nodes for name in paths[node.section])}
            for producer, consumer in self._tensors_touching(index, node_keys):
                entering = consumer.id in node_keys
                if entering == (producer.id in node_keys):  # both ends are inside the part
                    continue
                outside = producer if entering else consumer
                if outside.type == layer_types.DATA:
                    other_end = "the input" if entering else "the output"
                elif outside.type in layer_types.NEVER_TIMED:
                    other_end = "a constant"
                elif outside.section is None or outside.section in vague_sections:
                    other_end = f"layer {outside.label}"
                else:
                    other_end = outside.section
                text = f"{'from' if entering else 'to'} {other_end}"
                stub = stubs.setdefault((index, text), Stub(f"stub-{len(stubs)}", text, outside.key.anchor))
                ends = (stub.key, node_keys[consumer.id]) if entering else (node_keys[producer.id], stub.key)
                tensors.append((*ends, producer.output_shape))
        return list(stubs.values()), list(_edges_of(tensors))


def with_long_edges_as_stubs(view: GraphView) -> GraphView:
    """The graph with some long edges replaced by a stub beside their target, since long edges slow the layout.

    Every long edge from a node with very many readers is replaced. Then the longest other edges are replaced, until the
    edges' total span is within the allowance.
    """
    node_keys = {node.key for node in view.nodes}
    stub_for_source = {stub.key: stub for stub in (*view.stubs, *map(_stub_for, view.nodes))}
    readers = Counter(edge.source for edge in view.edges)
    spans = view.ranks_crossed()
    excess_span = sum(spans) - _SPAN_FOR_ANY_GRAPH - _SPAN_FOR_A_NODE * len(view.nodes)
    edges = list(view.edges)
    stubs = list(view.stubs)
    has_busy_source = [readers[edge.source] > _MANY_READERS for edge in edges]
    busy_then_longest_first = sorted(range(len(edges)), key=lambda place: (not has_busy_source[place], -spans[place]))
    for place in busy_then_longest_first:
        edge = edges[place]
        if not edge.is_known_tensor or edge.target not in node_keys:
            continue
        # An edge from a stub always has a span of 1, so one from a stub with many readers is taken to be long.
        is_from_busy_stub = has_busy_source[place] and edge.source not in node_keys
        is_long = spans[place] > _SHORT_SPAN or is_from_busy_stub
        if is_long and (has_busy_source[place] or excess_span > 0):
            stub = replace(stub_for_source[edge.source], key=f"stub-{len(stubs)}")
            stubs.append(stub)
            edges[place] = Edge(stub.key, edge.target)
            excess_span -= spans[place]
    used = {key for edge in edges for key in (edge.source, edge.target)}
    return replace(view, edges=tuple(edges), stubs=tuple(stub for stub in stubs if stub.key in used))


def _stub_for(node: GraphNode) -> Stub:
    first = min(node.layers, key=attrgetter("id"))
    if len(node.layers) == 1:
        return Stub(node.key, f"from layer {first.label}", first.key.anchor)
    last_id = max(layer.id for layer in node.layers)
    return Stub(node.key, f"from layers {first.label}-{last_id}", first.key.anchor)


def _arm_groups_and_edges(result: Result, nodes: Sequence[GraphNode]) -> tuple[list[ArmGroup], list[Edge]]:
    """The groups of Arm nodes, and the edges between them and the subgraphs.

    Which tensor leaves a subgraph for where is not known, so these edges show the order only.
    """
    by_subgraph = _by_subgraph(nodes)
    groups = _arm_groups(result.arm_nodes)
    nodes_by_name = {
        (subgraph.network, subgraph.name): by_subgraph[index] for index, subgraph in enumerate(result.subgraphs)
    }
    pairs = []
    bridged = set()  # pairs of subgraphs with Arm nodes between them, which need no edge of their own
    for group in groups:
        # A group's nodes all run `after` the same subgraphs and `before` the same subgraphs, so any one will do.
        arm_node = group.nodes[0]
        for name in arm_node.after:
            if feeding := nodes_by_name.get((arm_node.network, name)):
                pairs.append((feeding[-1].key, group.key))
        for name in arm_node.before:
            if fed := nodes_by_name.get((arm_node.network, name)):
                pairs.append((group.key, fed[0].key))
        bridged |= {(arm_node.network, after, before) for after in arm_node.after for before in arm_node.before}
    for index, (first, second) in enumerate(pairwise(result.subgraphs)):
        if first.network == second.network and (first.network, first.name, second.name) not in bridged:
            pairs.append((by_subgraph[index][-1].key, by_subgraph[index + 1][0].key))
    return groups, [Edge(source, target, is_known_tensor=False) for source, target in pairs]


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
