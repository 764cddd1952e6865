"""The graph to draw: which layers are hot, which fold together, and what connects them."""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tidlperf import layer_types
from tidlperf.model.types import ModelLayer, Shape
from tidlperf.result.types import ArmNode, Layer, LayerKey, Result, Subgraph

DRAWN_WHOLE = 26
_KEPT = 10
_KEPT_FOR_FINDINGS = 6
_HOT_SHARE = 0.03
_HOT_TIMES_MEAN = 2.5


@dataclass(frozen=True, kw_only=True)
class Node:
    """One layer, or a fold of several."""

    key: str
    subgraph: int
    layers: tuple[ModelLayer, ...]
    cycles: int | None
    share: float | None
    hot: bool

    @property
    def kinds(self) -> list[tuple[str, int]]:
        return Counter(layer.type for layer in self.layers if layer.type).most_common()


@dataclass(frozen=True)
class ArmGroup:
    key: str
    nodes: tuple[ArmNode, ...]
    ms: float | None


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    shape: Shape | None = None
    real: bool = True  # False when it only shows an order


@dataclass(frozen=True)
class GraphView:
    nodes: tuple[Node, ...]
    arm_groups: tuple[ArmGroup, ...]
    edges: tuple[Edge, ...]
    without_topology: tuple[int, ...]  # the subgraphs whose edges are unknown
    folded: bool

    @property
    def span(self) -> int:
        """How many ranks the edges cross in all, which is what makes a layout slow."""
        sources: dict[str, list[str]] = {}
        for edge in self.edges:
            sources.setdefault(edge.target, []).append(edge.source)
        depth: dict[str, int] = {}
        for node in self.nodes:
            depth[node.key] = 1 + max((depth.get(source, 0) for source in sources.get(node.key, ())), default=0)
        return sum(abs(depth.get(edge.target, 0) - depth.get(edge.source, 0)) for edge in self.edges)


class _Ends(NamedTuple):
    """The keys of a subgraph's first and last nodes."""

    first: str
    last: str


def hot_layers(result: Result) -> set[LayerKey]:
    """Layers with 3% of the time and 2.5 times the mean. In a small network, 20% and twice the mean will do."""
    return {key for network in range(len(result.networks)) for key in _hot_among(result.ranked(network))}


def _hot_among(ranked: list[Layer]) -> set[LayerKey]:
    mean = 1 / max(1, len(ranked))
    least = max(_HOT_SHARE, min(0.6, 2 * mean), min(0.2, _HOT_TIMES_MEAN * mean))
    return {layer.key for layer in ranked[:_KEPT] if layer.share >= least}


def worth_keeping(result: Result) -> set[LayerKey]:
    kept: set[LayerKey] = set()
    for ranked in map(result.ranked, range(len(result.networks))):
        hot = _hot_among(ranked)
        # Beside hot layers, ordinary ones would only make the picture longer.
        kept |= hot | {layer.key for layer in ranked[: _KEPT if len(hot) < 5 else 5]}
    named = [key for finding in result.findings for key in finding.keys[:3]]
    return kept | set(list(dict.fromkeys(key for key in named if key not in kept))[:_KEPT_FOR_FINDINGS])


def graph_view(result: Result, *, whole: bool = False, keep: set[LayerKey] | None = None) -> GraphView:
    count = sum(len(subgraph.layers) + len(subgraph.untimed) for subgraph in result.subgraphs)
    kept = None if whole or count <= DRAWN_WHOLE else worth_keeping(result) if keep is None else keep
    hot = hot_layers(result)
    nodes: list[Node] = []
    edges: list[Edge] = []
    ends: list[_Ends | None] = []
    without_topology = []
    for index, subgraph in enumerate(result.subgraphs):
        layers = subgraph.by_id()
        wired = any(layer.inputs for layer in layers.values())
        order = _topological(layers) if wired else _row_order(subgraph)
        own = [_node(index, group, hot) for group in _groups(order, index, kept)]
        nodes += own
        ends.append(_Ends(own[0].key, own[-1].key) if own else None)
        if wired:
            edges += _edges(own, layers)
        else:
            without_topology.append(index)
            edges += [Edge(a.key, b.key, real=False) for a, b in pairwise(own)]
    groups = _arm_groups(result.arm_nodes)
    edges += _between_subgraphs(result.subgraphs, ends, groups)
    folded = any(len(node.layers) > 1 for node in nodes)
    return GraphView(tuple(nodes), tuple(groups), tuple(edges), tuple(without_topology), folded)


def _row_order(subgraph: Subgraph) -> list[ModelLayer]:
    layers = [*subgraph.layers, *(layer for layer in subgraph.untimed if layer.type != layer_types.DATA)]
    return sorted(layers, key=lambda layer: (layer.position or 0, layer.id))


def _topological(layers: Mapping[int, ModelLayer]) -> list[ModelLayer]:
    """As close to execution order as the edges allow, so that a fold is a stretch of time and makes no loop."""
    waiting = {layer.id: {source for source in layer.inputs or () if source in layers} for layer in layers.values()}
    consumers: dict[int, list[int]] = {}
    for layer_id, sources in waiting.items():
        for source in sources:
            consumers.setdefault(source, []).append(layer_id)

    def priority(layer_id: int) -> tuple[int, int]:
        position = layers[layer_id].position
        return layer_id if position is None else position, layer_id

    ready = sorted(priority(layer_id) for layer_id, sources in waiting.items() if not sources)
    order = []
    while ready:
        layer_id = heapq.heappop(ready)[1]
        order.append(layers[layer_id])
        for consumer in consumers.get(layer_id, ()):
            waiting[consumer].discard(layer_id)
            if not waiting[consumer]:
                heapq.heappush(ready, priority(consumer))
    return order + [layers[layer_id] for layer_id in sorted(waiting) if waiting[layer_id]]


def _groups(order: Iterable[ModelLayer], index: int, kept: set[LayerKey] | None) -> Iterator[list[ModelLayer]]:
    fold: list[ModelLayer] = []
    for layer in order:
        if kept is None or LayerKey(index, layer.id) in kept:
            if fold:
                yield fold
            fold = []
            yield [layer]
        else:
            fold.append(layer)
    if fold:
        yield fold


def _node(index: int, layers: list[ModelLayer], hot: set[LayerKey]) -> Node:
    timed = [layer for layer in layers if isinstance(layer, Layer)]
    first = LayerKey(index, layers[0].id)
    return Node(
        key=first.anchor if len(layers) == 1 else f"fold-{index}-{first.id}",
        subgraph=index,
        layers=tuple(layers),
        cycles=sum(layer.cycles for layer in timed) if timed else None,
        share=sum(layer.share for layer in timed) if timed else None,
        hot=len(layers) == 1 and first in hot,
    )


def _edges(nodes: Sequence[Node], layers: Mapping[int, ModelLayer]) -> Iterator[Edge]:
    owner = {layer.id: node.key for node in nodes for layer in node.layers}
    shapes: dict[tuple[str, str], set[Shape | None]] = {}
    for layer in layers.values():
        for source in layer.inputs or ():
            if source in owner and owner[source] != owner[layer.id]:
                shapes.setdefault((owner[source], owner[layer.id]), set()).add(layers[source].output_shape)
    for (source_key, target_key), carried in shapes.items():
        yield Edge(source_key, target_key, carried.pop() if len(carried) == 1 else None)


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


def _between_subgraphs(
    subgraphs: Sequence[Subgraph], ends: Sequence[_Ends | None], groups: Sequence[ArmGroup]
) -> Iterator[Edge]:
    """Which tensor crosses is not known, so these edges show the order only."""
    bridged = set()
    for group in groups:
        node = group.nodes[0]
        by_name = {
            own.name: end for own, end in zip(subgraphs, ends, strict=True) if end and own.network == node.network
        }
        yield from (Edge(by_name[name].last, group.key, real=False) for name in node.after if name in by_name)
        yield from (Edge(group.key, by_name[name].first, real=False) for name in node.before if name in by_name)
        bridged |= {(node.network, after, before) for after in node.after for before in node.before}
    for index in range(len(subgraphs) - 1):
        first, second = subgraphs[index : index + 2]
        earlier, later = ends[index : index + 2]
        if (
            earlier
            and later
            and first.network == second.network
            and (first.network, first.name, second.name) not in bridged
        ):
            yield Edge(earlier.last, later.first, real=False)
