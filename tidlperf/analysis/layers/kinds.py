"""Kinds of layer: finer than TIDL's types, since a depthwise convolution is nothing like a dense one."""

from collections.abc import Sequence

from tidlperf import layer_types
from tidlperf.model.types import ModelLayer
from tidlperf.result.types import KindTotal, Layer
from tidlperf.units import to_ms

DENSE, DEPTHWISE, POINTWISE = "Conv dense", "Conv depthwise", "Conv pointwise"
_SMOOTH_ACTIVATIONS = {"sigmoid", "hardsigmoid", "gelu", "tanh", "elu", "silu", "swish", "hardswish", "mish"}


def kind_of(layer: ModelLayer) -> str | None:
    if layer.type == layer_types.CONVOLUTION and layer.kernel and layer.groups:
        if layer.groups > 1:
            return DEPTHWISE if layer.groups == layer.in_channels else "Conv grouped"
        return POINTWISE if layer.kernel == (1, 1) else DENSE
    if layer.type == layer_types.BATCH_NORM and layer.activation:
        return f"{layer.activation} ({layer.type})"
    return layer.type


def is_smooth_activation(layer: ModelLayer) -> bool:
    """One that is a layer of its own, where ReLU would fuse. TIDL gives most of them the type BatchNorm."""
    function = layer.activation if layer.type == layer_types.BATCH_NORM else layer.type
    return (function or "").lower() in _SMOOTH_ACTIVATIONS


def totals_by_kind(layers: Sequence[Layer], mhz: float) -> tuple[KindTotal, ...]:
    """The largest first. Empty when no layer's kind is known."""
    if not any(layer.kind for layer in layers):
        return ()
    kinds: dict[str, list[Layer]] = {}
    for layer in layers:
        kinds.setdefault(layer.kind or "unknown", []).append(layer)
    totals = []
    for kind, own in kinds.items():
        cycles, share = round(sum(layer.cycles_per_inference for layer in own)), sum(layer.share for layer in own)
        totals.append(KindTotal(kind=kind, layers=len(own), cycles=cycles, ms=to_ms(cycles, mhz), share=share))
    return tuple(sorted(totals, key=lambda total: -total.cycles))
