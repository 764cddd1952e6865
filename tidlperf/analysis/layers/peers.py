"""What a layer's twins take, and what the other layers of its kind take for as much work."""

import math
from collections.abc import Hashable, Mapping, Sequence
from statistics import median

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.analysis.layers.kinds import kind_of
from tidlperf.model.types import ModelLayer
from tidlperf.result.types import LayerKey, TimedLayer

_FEWEST_OF_A_KIND = 5
_Group = dict[LayerKey, TimedLayer]


class Twins(Struct, frozen=True):
    group: int
    others: int
    median_cycles: int


def work_of(layer: ModelLayer) -> int | None:
    """MACs where they are real arithmetic, and otherwise the elements of the larger tensor."""
    if layer.type in layer_types.DATA_DEPENDENT or not layer.output_shape:
        return None
    return layer.macs if layer.type in layer_types.ON_MMA else elements_of(layer)


def elements_of(layer: ModelLayer) -> int:
    return max(math.prod(layer.output_shape or (1,)), math.prod(layer.input_shape or (1,)))


def find_twins(layers: _Group, by_id: Sequence[Mapping[int, ModelLayer]]) -> dict[LayerKey, Twins]:
    """Twins are the layers of one network that do exactly the same work. `by_id` has each subgraph's layers."""
    groups: dict[Hashable, _Group] = {}
    for key, layer in layers.items():
        if work := _exact_work(layer, by_id[key.subgraph]):
            groups.setdefault(work, {})[key] = layer
    twins = {}
    for number, group in enumerate(group for group in groups.values() if len(group) > 1):
        descending = sorted((layer.cycles for layer in group.values()), reverse=True)
        for key, layer in group.items():
            twins[key] = Twins(number, len(group) - 1, _lower_median_without(descending, layer.cycles))
    return twins


def _exact_work(layer: ModelLayer, layers: Mapping[int, ModelLayer]) -> Hashable | None:
    if not (layer.type and layer.input_shape and layer.output_shape) or layer.type in layer_types.DATA_DEPENDENT:
        return None
    # Without the graph, only MACs show that two layers do the same work.
    if layer.bits is None and not (layer.type in layer_types.ON_MMA and layer.macs):
        return None
    sources = (layers.get(source) for source in layer.inputs or ())
    inputs = tuple((source.output_shape, source.bits) for source in sources if source)
    geometry = (layer.input_shape, layer.output_shape, layer.kernel, layer.stride, layer.dilation, layer.groups)
    return kind_of(layer), geometry, inputs, layer.pooling, layer.bits, layer.weight_bits, layer.kernel or layer.macs


def _lower_median_without(descending: list[int], own: int) -> int:
    """The lower, so that two slow twins cannot hide each other."""
    middle = (len(descending) - 1) // 2
    return descending[middle + 1] if own >= descending[middle] else descending[middle]


def usual_cycles(layers: _Group) -> dict[LayerKey, int]:
    """What each layer would take at the median rate of its kind in its network.

    A convolution with few channels has few MACs and much data, so either can explain its time. The rate is taken
    both ways, and the one that allows more cycles counts.
    """
    groups: dict[Hashable, _Group] = {}
    for key, layer in layers.items():
        if layer.type and work_of(layer):
            groups.setdefault((kind_of(layer), layer.bits), {})[key] = layer
    usual = {}
    for group in (group for group in groups.values() if len(group) >= _FEWEST_OF_A_KIND):
        for_work = median(layer.cycles / (work_of(layer) or 1) for layer in group.values())
        for_element = median(layer.cycles / elements_of(layer) for layer in group.values())
        for key, layer in group.items():
            usual[key] = round(max(for_work * (work_of(layer) or 1), for_element * elements_of(layer)))
    return usual
