"""Cuts a run of layers where few tensors cross, which is between one block and the next."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from tidlperf.model.types import ModelLayer

L = TypeVar("L", bound=ModelLayer)


def cut(layers: Sequence[L], weights: Sequence[float], pieces: int) -> list[Sequence[L]]:
    """Into at most `pieces` of about equal weight, and into two at least. `layers` are two or more, in order."""
    crossing = _tensors_crossing(layers)
    before = list(accumulate(weights if sum(weights) else [1] * len(layers), initial=0))
    piece = before[-1] / pieces
    places = set()
    for target in (piece * number for number in range(1, pieces)):
        distance = {place: abs(before[place] - target) for place in range(1, len(layers))}
        reach = max(piece / 2, min(distance.values()))
        near = [place for place, far in distance.items() if far <= reach]
        places.add(min(near, key=lambda place: (crossing[place], distance[place])))
    return [layers[start:end] for start, end in pairwise([0, *sorted(places), len(layers)])]


def _tensors_crossing(layers: Sequence[ModelLayer]) -> list[int]:
    """For each layer, how many tensors from before it are read by it or after it."""
    places = {layer.id: place for place, layer in enumerate(layers)}
    last_read = {source: place for place, layer in enumerate(layers) for source in layer.inputs or ()}
    changes = [0] * (len(layers) + 1)
    for source, read in last_read.items():
        if (made := places.get(source, -1)) < read:
            changes[made + 1] += 1
            changes[read + 1] -= 1
    return list(accumulate(changes))
