"""What a layer's time is compared with: its floor, its twins, and other layers of its kind. Nothing here is fitted.

A floor is the least number of cycles that the hardware needs for a layer, at the peak rate of the MMA (the matrix
accelerator) or of DDR. Twins are layers of one network that do exactly the same work.
"""

import math
from collections.abc import Hashable, Mapping
from statistics import median
from typing import Literal

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.analysis.kinds import kind_of
from tidlperf.model.types import ModelLayer
from tidlperf.profile.types import Layer, LayerKey, TimedLayer

SLOWDOWN_AT_16_BITS = 4  # of the MMA's peak rate, against 8 bits
# The compiler's figure for a size is wrong when it is over this many times the true one, plus these bytes.
_ESTIMATE_SLACK = 8
_ESTIMATE_SLACK_BYTES = 64 << 10
_UNDER_FLOOR = 0.9  # of its floor; a layer that is faster contradicts it
_FEWEST_OF_A_KIND = 5
_Layers = dict[LayerKey, TimedLayer]


class PeakRates(Struct, frozen=True):
    macs_per_cycle: int | None = None
    ddr_bytes_per_cycle: float | None = None


class Limits(Struct, frozen=True, kw_only=True):
    """A layer beside what the hardware could do."""

    weight_bytes: int | None
    weight_memory: str | None
    ddr_bytes: int | None
    ops_per_byte: float | None
    floor_cycles: int | None
    floor_bound: Literal["compute", "memory"] | None
    mma_use: float | None


class Contradiction(Struct, frozen=True):
    tensor: Literal["input", "output"]
    stated_bytes: int
    actual_bytes: int


def is_16_bit(layer: ModelLayer) -> bool:
    return layer.bits == 16 or (layer.type in layer_types.WITH_WEIGHTS and layer.weight_bits == 16)


def tensor_bytes(layer: ModelLayer | None) -> int | None:
    """The size of a layer's output. An unknown precision counts as 8 bits, which keeps this a lower bound."""
    if not (layer and layer.output_shape):
        return None
    return math.prod(layer.output_shape) * (layer.bits or 8) // 8


def _weight_bytes(layer: ModelLayer) -> int | None:
    """The size of the layer's weights: from its channels and kernel, or else from the compiler's estimate."""
    if layer.type not in layer_types.WITH_WEIGHTS:
        return None
    if layer.in_channels and layer.out_channels and layer.weight_bits:
        # An unknown kernel gives a count of 0, which falls back on the estimate.
        kernel_area = 1 if layer.type == layer_types.INNER_PRODUCT else math.prod(layer.kernel or (0,))
        weight_count = kernel_area * layer.in_channels * layer.out_channels // (layer.groups or 1)
        # A graph that was drawn before quantization says 32 bits, which is not the precision that runs.
        if weight_count and layer.weight_bits <= 16:
            bytes_each = 1 if layer.weight_bits <= 8 else 2
            return weight_count * bytes_each
    return layer.estimate.weight_bytes if layer.estimate else None


def limits_of(layer: ModelLayer, cycles: int | None, layers: Mapping[int, ModelLayer], rates: PeakRates) -> Limits:
    """The layer's floor, its sizes and its use of the MMA. The floor is the higher of those for compute and for DDR.

    `cycles` are the layer's measured cycles, or None. `layers` are those of its subgraph, by id.
    """
    sources = [layers[source] for source in dict.fromkeys(layer.inputs or ()) if source in layers]
    ddr_bytes = _ddr_bytes(layer, sources)
    weight_bytes = _weight_bytes(layer)
    ops_per_byte = mma_use = None
    floors: dict[Literal["compute", "memory"], float] = {}
    if ddr_bytes and rates.ddr_bytes_per_cycle:
        floors["memory"] = ddr_bytes / rates.ddr_bytes_per_cycle
    if layer.type in layer_types.ON_MMA and layer.macs:
        precision_known = layer.bits in (8, 16) or layer.weight_bits in (8, 16)
        sizes = [*map(tensor_bytes, [layer, *sources]), weight_bytes]
        if precision_known and sources and all(sizes):
            ops_per_byte = 2 * layer.macs / sum(filter(None, sizes))  # a MAC is a multiply and an add
        if rates.macs_per_cycle:
            slowdown = SLOWDOWN_AT_16_BITS if is_16_bit(layer) else 1
            floors["compute"] = layer.macs / rates.macs_per_cycle * slowdown
            if cycles and precision_known:
                mma_use = floors["compute"] / cycles
    higher_floor = max(floors, key=floors.__getitem__, default=None)
    weight_memory = None
    if layer.estimate and layer.type in layer_types.WITH_WEIGHTS:
        weight_memory = layer.estimate.weight_memory
    return Limits(
        weight_bytes=weight_bytes,
        weight_memory=weight_memory,
        ddr_bytes=ddr_bytes,
        ops_per_byte=ops_per_byte,
        floor_cycles=max(1, round(floors[higher_floor])) if higher_floor else None,
        floor_bound=higher_floor,
        mma_use=mma_use,
    )


def _ddr_bytes(layer: ModelLayer, sources: list[ModelLayer]) -> int | None:
    """The least that the layer reads from and writes to DDR. `sources` are the layers that feed it.

    None where no tensor's memory is known, or where the layer may read only a part of its input or work in place.
    """
    if layer.type in layer_types.PARTIAL_OR_IN_PLACE or not any(tensor.memory for tensor in (layer, *sources)):
        return None
    read = sum(tensor_bytes(source) or 0 for source in sources if source.memory == "DDR")
    if layer.kernel and layer.stride and all(layer.kernel):  # a stride past the kernel skips input
        read = read * min(layer.kernel[0], layer.stride[0]) // max(layer.stride[0], 1)
    written = tensor_bytes(layer) if layer.memory == "DDR" else 0
    return read + (written or 0)


def misestimated_tensor(layer: ModelLayer, layers: Mapping[int, ModelLayer]) -> Contradiction | None:
    """A tensor that the compiler's estimate takes to be far larger than the layer's own shapes say."""
    if not layer.estimate:
        return None
    for candidate in (
        Contradiction("input", layer.estimate.input_bytes or 0, _input_bytes(layer, layers)),
        Contradiction("output", layer.estimate.output_bytes or 0, tensor_bytes(layer) or 0),
    ):
        if (
            candidate.actual_bytes
            and candidate.stated_bytes > _ESTIMATE_SLACK * candidate.actual_bytes + _ESTIMATE_SLACK_BYTES
        ):
            return candidate
    return None


def has_absurd_traffic(layer: ModelLayer, layers: Mapping[int, ModelLayer]) -> bool:
    """Whether the compiler's DDR figure rests on a wrong tensor, or is many times all that the layer moves."""
    if not (layer.estimate and layer.estimate.ddr_mb):
        return False
    if misestimated_tensor(layer, layers):
        return True
    input_bytes = _input_bytes(layer, layers)
    output_bytes = tensor_bytes(layer)
    if not (input_bytes and output_bytes):
        return False
    weight_bytes = max(_weight_bytes(layer) or 0, layer.estimate.weight_bytes or 0)
    return (
        layer.estimate.ddr_mb * 1e6
        > _ESTIMATE_SLACK * (input_bytes + output_bytes + weight_bytes) + _ESTIMATE_SLACK_BYTES
    )


def _input_bytes(layer: ModelLayer, layers: Mapping[int, ModelLayer]) -> int:
    """The size of the layer's inputs: from the layers that feed it, or else its input shape. 0 if unknown."""
    inputs = sum(tensor_bytes(layers.get(source)) or 0 for source in layer.inputs or ())
    return inputs or math.prod(layer.input_shape or (0,))


class Twins(Struct, frozen=True):
    group: int
    others: int
    median_cycles: int


def work_of(layer: ModelLayer) -> int | None:
    """The amount of work that a layer's time should follow: its MACs on the MMA, and otherwise its tensor's elements.

    None where its shape is unknown, or its time depends on the data.
    """
    if layer.type in layer_types.DATA_DEPENDENT or not layer.output_shape:
        return None
    return layer.macs if layer.type in layer_types.ON_MMA else elements_of(layer)


def elements_of(layer: ModelLayer) -> int:
    """The elements in the larger of the layer's input and output."""
    return max(math.prod(layer.output_shape or (1,)), math.prod(layer.input_shape or (1,)))


def find_twins(layers: _Layers, by_id: Mapping[int, Mapping[int, ModelLayer]]) -> dict[LayerKey, Twins]:
    """The twins of each layer that has any: the layers of its network that do exactly the same work.

    `by_id` has each subgraph's layers.
    """
    groups: dict[Hashable, _Layers] = {}
    for key, layer in layers.items():
        if work := _exact_work(layer, by_id[key.subgraph]):
            groups.setdefault(work, {})[key] = layer
    twins = {}
    twin_groups = [group for group in groups.values() if len(group) > 1]
    for number, group in enumerate(twin_groups):
        descending = sorted((layer.cycles for layer in group.values()), reverse=True)
        for key, layer in group.items():
            twins[key] = Twins(number, len(group) - 1, _lower_median_without(descending, layer.cycles))
    return twins


def _exact_work(layer: ModelLayer, layers: Mapping[int, ModelLayer]) -> Hashable | None:
    """A value that is equal for layers that do exactly the same work. None where too little is known."""
    if not (layer.type and layer.input_shape and layer.output_shape) or layer.type in layer_types.DATA_DEPENDENT:
        return None
    # `bits` is unknown without the compiler's graph file. Then only equal MACs on the MMA can show equal work.
    if layer.bits is None and not (layer.type in layer_types.ON_MMA and layer.macs):
        return None
    sources = (layers.get(source) for source in layer.inputs or ())
    inputs = tuple((source.output_shape, source.bits) for source in sources if source)
    geometry = (layer.input_shape, layer.output_shape, layer.kernel, layer.stride, layer.dilation, layer.groups)
    return kind_of(layer), geometry, inputs, layer.pooling, layer.bits, layer.weight_bits, layer.kernel or layer.macs


def _lower_median_without(descending: list[int], left_out: int) -> int:
    """The median of `descending` with one occurrence of `left_out` removed.

    Of two middle values it takes the lower, so that two slow twins cannot hide each other.
    """
    middle = (len(descending) - 1) // 2
    if left_out >= descending[middle]:  # without it, the later values move up one place
        return descending[middle + 1]
    return descending[middle]


def usual_cycles(layers: _Layers) -> dict[LayerKey, int]:
    """What each layer would take at the median rate of its kind in its network.

    A convolution with few channels has few MACs and much data, so either can explain its time. The rate is taken
    both ways, and the one that allows more cycles counts.
    """
    groups: dict[Hashable, _Layers] = {}
    for key, layer in layers.items():
        if layer.type and work_of(layer):
            groups.setdefault((kind_of(layer), layer.bits), {})[key] = layer
    usual = {}
    for group in groups.values():
        if len(group) < _FEWEST_OF_A_KIND:
            continue
        cycles_per_work = median(layer.cycles / (work_of(layer) or 1) for layer in group.values())
        cycles_per_element = median(layer.cycles / elements_of(layer) for layer in group.values())
        for key, layer in group.items():
            usual[key] = round(max(cycles_per_work * (work_of(layer) or 1), cycles_per_element * elements_of(layer)))
    return usual


def is_under_floor(layer: Layer) -> bool:
    """Whether a layer beats its floor. If so, the floors are not those of the SoC and the model that ran."""
    return 0 < layer.cycles < _UNDER_FLOOR * (layer.floor_cycles or 0)
