"""Ranks layers across subgraphs, and sets each beside its yardsticks: the floor, its twins and its estimate."""

import math
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from tidlperf.analysis.layers.breakdown import break_down
from tidlperf.analysis.layers.floors import MMA_TYPES, Rates, contradiction, floor_fields, kind_of
from tidlperf.model.types import ModelLayer
from tidlperf.result.types import KindTotal, Layer, Notice, Result, Subgraph
from tidlperf.result.warnings import notice
from tidlperf.units import layer_list, size, to_ms

_DATA_DEPENDENT = ("DetectionOutput", "OdPostProcessing", "OdOutputReformat", "Custom", "TopK")
_FEWEST_PEERS = 5
_UNDER_FLOOR = 0.9


def all_layers(subgraph: Subgraph) -> dict[int, ModelLayer]:
    return {layer.id: layer for layer in (*subgraph.untimed, *subgraph.layers)}


def rank(subgraphs: Sequence[Subgraph], mhz: float, rates: Rates, measured: bool) -> tuple[Subgraph, ...]:
    located = [(index, layer) for index, subgraph in enumerate(subgraphs) for layer in subgraph.layers]
    located.sort(key=lambda item: (-item[1].cycles, item[0], item[1].id))
    whole = sum(layer.cycles for _, layer in located) or 1
    neighbours = [all_layers(subgraph) for subgraph in subgraphs]
    twins: dict[Hashable, list[int]] = {}
    peers: dict[Hashable, list[Layer]] = {}
    keys = []
    for index, layer in located:
        network = subgraphs[index].network
        twin = _twin_key(layer, neighbours[index]) if measured else None
        peer = (kind_of(layer), layer.bits) if measured and layer.type and work_of(layer) else None
        keys.append((twin and (network, twin), peer and (network, peer)))
        twins.setdefault(keys[-1][0], []).append(layer.cycles)
        peers.setdefault(keys[-1][1], []).append(layer)
    rate_of = {key: _usual_rates(group) for key, group in peers.items() if key and len(group) >= _FEWEST_PEERS}
    ranked: list[list[Layer]] = [[] for _ in subgraphs]
    running = 0
    for (index, layer), (twin_key, peer_key) in zip(located, keys, strict=True):
        running += layer.cycles
        fields: dict[str, Any] = floor_fields(layer, layer.cycles if measured else None, neighbours[index], rates)
        if twin_key and len(group := twins[twin_key]) > 1:
            fields |= {"twins": len(group) - 1, "twin_cycles": _lower_median_without(group, layer.cycles)}
        if peer_key in rate_of:
            fields["peer_cycles"] = round(max(map(operator.mul, rate_of[peer_key], _loads(layer))))
        if layer.estimate:
            fields["estimate_implausible"] = contradiction(layer, neighbours[index]) is not None
        ranked[index].append(
            replace(
                layer,
                ms=to_ms(layer.cycles, mhz),
                share=layer.cycles / whole,
                cumulative_share=running / whole,
                kind=kind_of(layer),
                breakdown=break_down(layer.cycles, layer.counters),
                **fields,
            )
        )
    return tuple(replace(subgraph, layers=tuple(layers)) for subgraph, layers in zip(subgraphs, ranked, strict=True))


def work_of(layer: ModelLayer) -> int | None:
    """MACs where they are real arithmetic, and otherwise the elements of the larger tensor."""
    if layer.type in _DATA_DEPENDENT or not layer.output_shape:
        return None
    return layer.macs if layer.type in MMA_TYPES else _elements(layer)


def _elements(layer: ModelLayer) -> int:
    return max(math.prod(layer.output_shape or (1,)), math.prod(layer.input_shape or (1,)))


def _loads(layer: Layer) -> tuple[int, int]:
    """A convolution with few channels has few MACs and much data, so either can explain its time."""
    return work_of(layer) or 1, _elements(layer)


def _usual_rates(peers: list[Layer]) -> list[float]:
    return [median(layer.cycles / _loads(layer)[measure] for layer in peers) for measure in (0, 1)]


def _twin_key(layer: Layer, layers: Mapping[int, ModelLayer]) -> Hashable | None:
    if not (layer.type and layer.input_shape and layer.output_shape) or layer.type in _DATA_DEPENDENT:
        return None
    # Without the graph, only MACs show that two layers do the same work.
    if layer.bits is None and not (layer.type in MMA_TYPES and layer.macs):
        return None
    sources = (layers.get(source) for source in layer.inputs or ())
    inputs = tuple((source.output_shape, source.bits) for source in sources if source)
    geometry = (layer.input_shape, layer.output_shape, layer.kernel, layer.stride, layer.dilation, layer.groups)
    return kind_of(layer), geometry, inputs, layer.pooling, layer.bits, layer.weight_bits, layer.kernel or layer.macs


def _lower_median_without(descending: list[int], own: int) -> int:
    """The lower, so that two slow twins cannot hide each other."""
    middle = (len(descending) - 1) // 2
    return descending[middle + 1] if own >= descending[middle] else descending[middle]


def totals_by_kind(subgraphs: Sequence[Subgraph], mhz: float) -> tuple[KindTotal, ...]:
    kinds: dict[str, list[Layer]] = {}
    for layer in (layer for subgraph in subgraphs for layer in subgraph.layers):
        kinds.setdefault(layer.kind or "unknown", []).append(layer)
    totals = []
    for kind, layers in kinds.items():
        cycles = sum(layer.cycles for layer in layers)
        totals.append(KindTotal(kind, len(layers), cycles, to_ms(cycles, mhz), sum(layer.share for layer in layers)))
    return tuple(sorted(totals, key=lambda total: -total.cycles)) if set(kinds) != {"unknown"} else ()


def yardstick_warnings(result: Result) -> Iterator[Notice]:
    located = result.ranked()
    if result.source == "measured" and (
        under := [
            result.layer_label(index, layer.id)
            for index, layer in located
            if layer.floor_cycles and 0 < layer.cycles < _UNDER_FLOOR * layer.floor_cycles
        ]
    ):
        yield notice("under-floor", layers=layer_list(under))
    if doubted := [(index, layer) for index, layer in located if layer.estimate_implausible]:
        found = contradiction(doubted[0][1], all_layers(result.subgraphs[doubted[0][0]]))
        assert found

        def estimated(items: list[tuple[int, Layer]]) -> int:
            return sum(layer.estimate.cycles or 0 for _, layer in items if layer.estimate)

        yield notice(
            "implausible-estimate",
            layers=layer_list([result.layer_label(index, layer.id) for index, layer in doubted]),
            part=found[0],
            stated=size(found[1]),
            actual=size(found[2]),
            share=estimated(doubted) / (estimated(located) or 1),
        )
