"""An order of a subgraph's layers in which any stretch can be one box without making a loop."""

import heapq
from collections.abc import Mapping

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import OTHER, Path
from tidlperf.render.graph.types import AnyLayer
from tidlperf.result.types import Layer, Subgraph


def is_wired(subgraph: Subgraph) -> bool:
    return any(layer.inputs for layer in subgraph.placed_layers)


def drawing_order(subgraph: Subgraph, paths: Mapping[str | None, Path]) -> list[AnyLayer]:
    """As far as the edges allow, a section's layers are together. A head that TIDL runs early waits for its others."""
    layers = {layer.id: layer for layer in subgraph.placed_layers}
    if not is_wired(subgraph):
        rows = (layer for layer in layers.values() if isinstance(layer, Layer) or layer.type != layer_types.DATA)
        return sorted(rows, key=lambda layer: (layer.position or 0, layer.id))
    last_ids = {name: layer.id for layer in layers.values() for name in paths[layer.section] if name != OTHER}
    waiting = {layer.id: {source for source in layer.inputs or () if source in layers} for layer in layers.values()}
    consumers: dict[int, list[int]] = {}
    for layer_id, sources in waiting.items():
        for source in sources:
            consumers.setdefault(source, []).append(layer_id)

    def priority(layer_id: int) -> tuple[int, ...]:
        return (*(last_ids.get(name, layer_id) for name in paths[layers[layer_id].section]), layer_id)

    ready = sorted(priority(layer_id) for layer_id, sources in waiting.items() if not sources)
    order = []
    while ready:
        layer_id = heapq.heappop(ready)[-1]
        order.append(layers[layer_id])
        for consumer in consumers.get(layer_id, ()):
            waiting[consumer].discard(layer_id)
            if not waiting[consumer]:
                heapq.heappush(ready, priority(consumer))
    return order + [layers[layer_id] for layer_id in waiting if waiting[layer_id]]
