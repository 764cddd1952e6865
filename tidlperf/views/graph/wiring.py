"""What connects a graph's nodes: tensors, the order of subgraphs and Arm nodes, and stubs."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import OTHER
from tidlperf.model.types import Shape
from tidlperf.profile.result import Result
from tidlperf.profile.types import AnyLayer, ArmNode, LayerKey
from tidlperf.views.graph.boxes import is_wired
from tidlperf.views.graph.types import ArmGroup, Edge, GraphNode, GraphView, Stub

_MANY_READERS = 12
_SHORT_SPAN = 3
_SPAN_FOR_ANY_GRAPH, _SPAN_FOR_A_NODE = 600, 3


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

    def neighbour_stubs(self, nodes: Sequence[GraphNode]) -> tuple[list[Stub], list[Edge]]:
        """For a part of the model: a stub for each section that feeds it, and for each that it feeds."""
        stubs: dict[tuple[int, str], Stub] = {}
        tensors = []
        for index, subgraph_nodes in _by_subgraph(nodes).items():
            owner = {layer.id: node.key for node in subgraph_nodes for layer in node.layers}
            paths = self._paths[self._result.subgraphs[index].network]
            around = {None, OTHER, *(name for node in subgraph_nodes for name in paths[node.section])}
            for made, read in self._touching(index, owner):
                if (entering := read.id in owner) == (made.id in owner):
                    continue
                outside = made if entering else read
                place = f"layer {outside.label}" if outside.section in around else outside.section
                if outside.type in layer_types.NEVER_TIMED:
                    place = (
                        "a constant" if outside.type != layer_types.DATA else "the input" if entering else "the output"
                    )
                text = f"{'from' if entering else 'to'} {place}"
                stub = stubs.setdefault((index, text), Stub(f"stub-{len(stubs)}", text, outside.key.anchor))
                ends = (stub.key, owner[read.id]) if entering else (owner[made.id], stub.key)
                tensors.append((*ends, made.output_shape))
        return list(stubs.values()), list(_merged(tensors))


def with_long_edges_as_stubs(view: GraphView) -> GraphView:
    """A tensor that feeds very many layers, and the longest edges of a heavy graph, get a stub beside each reader."""
    drawn = {node.key for node in view.nodes}
    texts = {stub.key: stub for stub in (*view.stubs, *(_stub_for(node) for node in view.nodes))}
    readers, spans = Counter(edge.source for edge in view.edges), view.spans()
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
    by_subgraph, groups = _by_subgraph(nodes), _arm_groups(result.arm_nodes)
    by_name = {(subgraph.network, subgraph.name): by_subgraph[index] for index, subgraph in enumerate(result.subgraphs)}
    pairs = []
    bridged = set()
    for group in groups:
        node = group.nodes[0]
        pairs += [(fed[-1].key, group.key) for name in node.after if (fed := by_name.get((node.network, name)))]
        pairs += [(group.key, fed[0].key) for name in node.before if (fed := by_name.get((node.network, name)))]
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
