"""Follows layers through a series of runs, and finds those whose time moved most."""

from collections.abc import Sequence

from tidlperf.comparison.align import match_subgraphs
from tidlperf.comparison.significance import LEAST_LAYER_CHANGE
from tidlperf.comparison.types import MovedLayer
from tidlperf.result.types import LayerKey, Result

Paired = dict[int, dict[LayerKey, LayerKey]]  # by run: which of its layers each of the anchor's is
_MOST_LAYERS = 20


def paired_with(results: Sequence[Result], anchor: int) -> Paired:
    """Of the runs whose subgraphs all align with the anchor's, which is one of them."""
    paired = {}
    for index, result in enumerate(results):
        matches = match_subgraphs(results[anchor], result)
        if all(pairs for _, _, pairs in matches):
            paired[index] = {
                LayerKey(ours or 0, layer): LayerKey(theirs or 0, partner)
                for ours, theirs, pairs in matches
                for layer, (partner, _) in (pairs or {}).items()
            }
    return paired


def moved_layers(results: Sequence[Result], anchor: int, paired: Paired) -> tuple[MovedLayer, ...]:
    """Ranked by the range of their medians, with no test: a series is read for its trend."""
    columns: list[dict[LayerKey, float]] = []
    for index, result in enumerate(results):
        ms = {layer.key: layer.ms * layer.calls_per_inference for layer in result.layers}
        columns.append({ours: ms[theirs] for ours, theirs in paired.get(index, {}).items()})
    moved = []
    for layer in results[anchor].layers:
        key = layer.key
        times = tuple(column.get(key) for column in columns)
        known = [ms for ms in times if ms is not None]
        if known and max(known) > min(known) * (1 + LEAST_LAYER_CHANGE):
            label = results[anchor].label(key)
            moved.append(
                MovedLayer(layer=label, name=layer.name, kind=layer.kind, ms=times, range_ms=max(known) - min(known))
            )
    return tuple(sorted(moved, key=lambda own: -own.range_ms)[:_MOST_LAYERS])
