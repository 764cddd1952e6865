"""What the hardware could do at best with one layer. Data-sheet rates only: nothing here is fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tidlperf.model.types import ModelLayer

MMA_TYPES = ("Convolution", "InnerProduct")
_WEIGHTED_TYPES = (*MMA_TYPES, "Deconv2D")
# These read part of their input, or may work in place, so their tensors' sizes are no bound on their traffic.
_PARTIAL_MOVERS = (
    *("Slice", "Split", "Crop", "Concat", "Reshape", "Flatten", "Squeeze", "BatchReshape", "Gather", "GridSample"),
    *("ScatterElements", "RoiPooling", "DetectionOutput", "OdOutputReformat", "OdPostProcessing", "Custom"),
)
_ESTIMATE_SLACK = 8
_ESTIMATE_SLACK_BYTES = 64 << 10


@dataclass(frozen=True)
class Rates:
    macs_per_cycle: int | None
    ddr_bytes_per_cycle: float | None


def kind_of(layer: ModelLayer) -> str | None:
    if layer.type == "Convolution" and layer.kernel and layer.groups:
        if layer.groups > 1:
            return "Conv depthwise" if layer.groups == layer.in_channels else "Conv grouped"
        return "Conv pointwise" if layer.kernel == (1, 1) else "Conv dense"
    if layer.type == "BatchNorm" and layer.activation:
        return f"{layer.activation} (BatchNorm)"
    return layer.type


def is_16_bit(layer: ModelLayer) -> bool:
    return layer.bits == 16 or (layer.type in _WEIGHTED_TYPES and layer.weight_bits == 16)


def tensor_bytes(layer: ModelLayer | None) -> int | None:
    """Of its output. An unknown precision counts as 8 bits, which keeps this a lower bound."""
    return math.prod(layer.output_shape) * (layer.bits or 8) // 8 if layer and layer.output_shape else None


def weight_bytes(layer: ModelLayer) -> int | None:
    if layer.type in _WEIGHTED_TYPES and layer.in_channels and layer.out_channels and layer.weight_bits:
        area = 1 if layer.type == "InnerProduct" else math.prod(layer.kernel or (0,))
        count = area * layer.in_channels * layer.out_channels // (layer.groups or 1)
        # A graph drawn before quantization says 32 bits, which is not what runs.
        if count and layer.weight_bits <= 16:
            return count * (1 if layer.weight_bits <= 8 else 2)
    return layer.estimate.weight_bytes if layer.estimate and layer.type in _WEIGHTED_TYPES else None


def has_weights(layer: ModelLayer) -> bool:
    return layer.type in _WEIGHTED_TYPES


def floor_fields(
    layer: ModelLayer, cycles: int | None, layers: Mapping[int, ModelLayer], rates: Rates
) -> dict[str, Any]:
    """The `Layer` fields that compare it with the hardware."""
    sources = [layers[source] for source in dict.fromkeys(layer.inputs or ()) if source in layers]
    ddr_bytes = _ddr_bytes(layer, sources)
    weights = weight_bytes(layer)
    fields: dict[str, Any] = {"weight_bytes": weights, "ddr_bytes": ddr_bytes}
    bounds = {}
    if ddr_bytes and rates.ddr_bytes_per_cycle:
        bounds["memory"] = ddr_bytes / rates.ddr_bytes_per_cycle
    if layer.type in MMA_TYPES and layer.macs:
        precision_known = layer.bits in (8, 16) or layer.weight_bits in (8, 16)
        sizes = [*map(tensor_bytes, [layer, *sources]), weights]
        if precision_known and sources and all(sizes):
            fields["ops_per_byte"] = 2 * layer.macs / sum(filter(None, sizes))
        if rates.macs_per_cycle:
            bounds["compute"] = layer.macs / rates.macs_per_cycle * (4 if is_16_bit(layer) else 1)
            fields["mma_use"] = bounds["compute"] / cycles if cycles and precision_known else None
    if bounds:
        bound = max(bounds, key=bounds.__getitem__)
        fields |= {"floor_cycles": max(1, round(bounds[bound])), "floor_bound": bound}
    return fields


def _ddr_bytes(layer: ModelLayer, sources: list[ModelLayer]) -> int | None:
    if layer.type in _PARTIAL_MOVERS or not any(tensor.memory for tensor in (layer, *sources)):
        return None
    read = sum(tensor_bytes(source) or 0 for source in sources if source.memory == "DDR")
    if layer.kernel and layer.stride and all(layer.kernel):  # a stride past the kernel skips input
        read = read * min(layer.kernel[0], layer.stride[0]) // max(layer.stride[0], 1)
    return read + ((tensor_bytes(layer) or 0) if layer.memory == "DDR" else 0)


def contradiction(layer: ModelLayer, layers: Mapping[int, ModelLayer]) -> tuple[str, int, int] | None:
    """The part, stated bytes and real bytes of an estimate that is far from the layer's own shapes."""
    if not layer.estimate:
        return None
    inputs = sum(tensor_bytes(layers.get(source)) or 0 for source in layer.inputs or ())
    inputs = inputs or math.prod(layer.input_shape or (0,))
    for part, stated, actual in (
        ("input", layer.estimate.input_bytes, inputs),
        ("output", layer.estimate.output_bytes, tensor_bytes(layer)),
    ):
        if stated and actual and stated > _ESTIMATE_SLACK * actual + _ESTIMATE_SLACK_BYTES:
            return part, stated, actual
    return None
