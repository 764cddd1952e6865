"""A diff's graph: the newer build, coloured by change."""

from collections.abc import Sequence

from tidlperf.comparison.types import Difference, LayerChange
from tidlperf.render import palette
from tidlperf.render.graph import views
from tidlperf.render.graph.dot import Digraph, Look, to_dot
from tidlperf.render.graph.labels import LegendRow, Swatch
from tidlperf.result.types import Layer, LayerKey
from tidlperf.units import signed_ms

_MOST_CHANGED_SHOWN = 12
_FILLS = {"slower": palette.VERMILION, "faster": palette.BLUE, "added": palette.PURPLE}


def change_legend() -> list[LegendRow]:
    changed = [Swatch(fill, verdict) for verdict, fill in _FILLS.items()]
    return [LegendRow(None, [*changed, Swatch(palette.PLAIN, "same or unknown")])]


def change_graph(difference: Difference) -> Digraph:
    changes: dict[LayerKey, LayerChange] = {
        LayerKey(subgraph.after_index, layer.after_id): layer
        for subgraph in difference.subgraphs
        for layer in subgraph.layers
        if subgraph.after_index is not None and layer.after_id is not None
    }
    ranked = sorted(changes, key=lambda key: (changes[key].verdict not in _FILLS, -abs(changes[key].delta_ms)))
    featured = [key for key in ranked[:_MOST_CHANGED_SHOWN] if changes[key].verdict != "same"]

    def look_of(layers: Sequence[Layer]) -> Look:
        own = [changes[layer.key] for layer in layers if layer.key in changes]
        delta = sum(change.delta_ms for change in own)
        if len(own) != 1 or own[0].verdict not in _FILLS:
            return Look(palette.PLAIN, line=f"change {signed_ms(delta)} ms" if own else None)
        emphasis = max(0.01, abs(delta) / difference.before.total_ms)
        return Look(_FILLS[own[0].verdict], emphasis, f"{own[0].verdict} {signed_ms(delta)} ms")

    after = difference.results[1]
    return to_dot(after, views.overview(after, featured), look_of, None)
