"""Kinds of layer, and the work that layers do. Kinds are finer than TIDL's types: a depthwise convolution is nothing
like a dense one.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from tidlperf import layer_types
from tidlperf.model.types import ModelLayer
from tidlperf.profile.types import AnyLayer, CycleOrigin, KindTotal, Layer
from tidlperf.units import to_ms

DENSE, DEPTHWISE, POINTWISE = "Conv dense", "Conv depthwise", "Conv pointwise"
_SMOOTH_ACTIVATIONS = {"sigmoid", "hardsigmoid", "gelu", "tanh", "elu", "silu", "swish", "hardswish", "mish"}
Called = tuple[ModelLayer, float]  # a layer, and how often an inference calls it


def kind_of(layer: ModelLayer) -> str | None:
    """The layer's TIDL type, made finer for a convolution and for an activation that runs as a BatchNorm."""
    if layer.type == layer_types.CONVOLUTION and layer.kernel and layer.groups:
        if layer.groups > 1:
            return DEPTHWISE if layer.groups == layer.in_channels else "Conv grouped"
        return POINTWISE if layer.kernel == (1, 1) else DENSE
    if layer.type == layer_types.BATCH_NORM and layer.activation:
        return f"{layer.activation} ({layer.type})"
    return layer.type


def is_smooth_activation(layer: ModelLayer) -> bool:
    """Whether the layer is an activation such as a sigmoid, which needs its own layer where a ReLU would be fused.

    TIDL runs most of these as a layer of type BatchNorm.
    """
    function = layer.activation if layer.type == layer_types.BATCH_NORM else layer.type
    return (function or "").lower() in _SMOOTH_ACTIVATIONS


def totals_by_kind(layers: Sequence[Layer], mhz: float) -> tuple[KindTotal, ...]:
    """One network's time by kind of layer, the largest first. Empty when no layer's kind is known."""
    if not any(layer.kind for layer in layers):
        return ()
    kinds: dict[str, list[Layer]] = {}
    for layer in layers:
        kinds.setdefault(layer.kind or "unknown", []).append(layer)
    totals = []
    for kind, members in kinds.items():
        cycles = round(sum(layer.cycles_per_inference for layer in members))
        share = sum(layer.share for layer in members)
        totals.append(
            KindTotal(
                network=members[0].network,
                kind=kind,
                layers=len(members),
                cycles=cycles,
                ms=to_ms(cycles, mhz),
                share=share,
            )
        )
    return tuple(sorted(totals, key=lambda total: -total.cycles))


def macs_of(layers: Sequence[Called]) -> int | None:
    """The layers' MACs in one inference. None where a layer that has weights, or may have, lacks a count.

    Other layers may lack one, since their MACs are few.
    """
    macs = [layer.macs * calls for layer, calls in layers if layer.macs is not None]
    uncounted = (layer for layer, _ in layers if layer.macs is None)
    if not macs or any(layer.type is None or layer.type in layer_types.WITH_WEIGHTS for layer in uncounted):
        return None
    return round(sum(macs))


def output_elements_of(layers: Iterable[Called]) -> int | None:
    """The elements of all the layers' outputs in one inference. None where a shape is unknown."""
    sizes = []
    for layer, calls in layers:
        if not layer.output_shape:
            return None
        sizes.append(math.prod(layer.output_shape) * calls)
    return round(sum(sizes))


def main_kind(layers: Iterable[AnyLayer], origin: CycleOrigin) -> str | None:
    """The kind of layer that takes the most time among these; or, where they have no times, the most MACs."""
    sizes: Counter[str | None] = Counter()
    for layer in layers:
        if not origin.has_times:
            size = layer.macs or 0
        elif isinstance(layer, Layer):
            size = round(layer.cycles_per_inference)
        else:  # an untimed layer
            size = 0
        sizes[kind_of(layer)] += size
    largest_kind, _ = sizes.most_common(1)[0]
    return largest_kind
