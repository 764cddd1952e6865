"""Follows layers through a series of runs, and finds those whose time moved most."""

from collections.abc import Hashable, Sequence

from tidlperf.comparison.align import match_subgraphs
from tidlperf.comparison.significance import LEAST_LAYER_CHANGE
from tidlperf.comparison.types import MovedLayer
from tidlperf.result.types import Layer, LayerKey, Result

Paired = dict[int, dict[LayerKey, LayerKey]]  # by run: which of its layers each of the anchor's is
_MOST_LAYERS = 12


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


def moved_layers(results: Sequence[Result], paired: Paired) -> tuple[MovedLayer, ...]:
    """Ranked by the range of their medians, with no test: a series is read for its trend.

    A layer that some of the aligned runs lack has moved by its whole time.
    """
    followed: dict[Hashable, dict[int, Layer]] = {}
    for index, partners in paired.items():
        in_anchor = {theirs: ours for ours, theirs in partners.items()}
        for layer in results[index].layers:
            identity = in_anchor.get(layer.key) or (layer.key, layer.name, layer.type)
            followed.setdefault(identity, {})[index] = layer
    moved = []
    for by_run in followed.values():
        times = {index: layer.ms * layer.calls_per_inference for index, layer in by_run.items()}
        least, most = min(times.values()) if len(times) == len(paired) else 0, max(times.values())
        if most > least * (1 + LEAST_LAYER_CHANGE):
            index, layer = next(iter(by_run.items()))
            moved.append(
                MovedLayer(
                    layer=results[index].label(layer.key),
                    name=next((own.name for own in by_run.values() if own.name), None),
                    kind=next((own.kind for own in by_run.values() if own.kind), None),
                    ms=tuple(map(times.get, range(len(results)))),
                    range_ms=most - least,
                )
            )
    return tuple(sorted(moved, key=lambda own: -own.range_ms)[:_MOST_LAYERS])
