"""How much work layers do. A sum is unknown when a part of it is."""

import math
from collections.abc import Iterable, Sequence

from tidlperf import layer_types
from tidlperf.model.types import ModelLayer

Called = tuple[ModelLayer, float]  # a layer, and how often an inference calls it


def macs_of(layers: Sequence[Called]) -> int | None:
    """Only layers with weights must have a count: TI's count for the others is small, and often absent."""
    known = [layer.macs * calls for layer, calls in layers if layer.macs is not None]
    lacking = (layer for layer, _ in layers if layer.macs is None)
    if not known or any(layer.type is None or layer.type in layer_types.WEIGHTED for layer in lacking):
        return None
    return round(sum(known))


def output_elements_of(layers: Iterable[Called]) -> int | None:
    sizes = [math.prod(layer.output_shape) * calls if layer.output_shape else None for layer, calls in layers]
    return None if None in sizes else round(sum(filter(None, sizes)))
