"""Subgraphs with no trace: the compiler's estimates, or else the hardware's floors."""

from typing import Literal

from tidlperf.analysis.layers.floors import Rates, limits_of
from tidlperf.analysis.measure.pairing import timed_ids
from tidlperf.errors import InputError
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph
from tidlperf.result.types import Notice, Reconciliation, TimedLayer, TimedSubgraph
from tidlperf.result.warnings import notice
from tidlperf.units import listing, plural


def estimate(model: Model, rates: Rates) -> tuple[list[TimedSubgraph], Literal["compiler", "floor"], list[Notice]]:
    # Estimates and floors are never added together, so the estimates must cover every subgraph.
    by_compiler = all(any(_estimated(layer) for layer in subgraph.layers) for subgraph in model.subgraphs)
    subgraphs = [_subgraph(subgraph, by_compiler, rates) for subgraph in model.subgraphs]
    if not any(subgraph.layers for subgraph in subgraphs):
        raise InputError(
            "no-table",
            f"{model.inputs[0].name if model.inputs else 'The model'}: there is no trace, and these artifacts have "
            "neither estimates nor MACs. Add a trace, or pass the whole artifacts folder.",
        )
    # A subgraph with no figure at all is left out, and not shown as costing nothing.
    known = [subgraph for subgraph in subgraphs if subgraph.layers]
    unknown = [subgraph.name for subgraph in subgraphs if not subgraph.layers]
    notices = [notice("subgraph-missing/estimate", subgraphs=listing(unknown))] if unknown else []
    if by_compiler:
        return known, "compiler", [notice("estimate-only/compiler"), *notices]
    missing = sum(len(timed_ids(s)) for s in model.subgraphs) - sum(len(s.layers) for s in subgraphs)
    return known, "floor", [notice("estimate-only/floor", missing=plural(missing, "layer")), *notices]


def _estimated(layer: ModelLayer) -> int | None:
    return layer.estimate.cycles if layer.estimate else None


def _subgraph(subgraph: ModelSubgraph, by_compiler: bool, rates: Rates) -> TimedSubgraph:
    by_id = {layer.id: layer for layer in subgraph.layers}
    timed = timed_ids(subgraph)
    layers, untimed = [], []
    for layer in subgraph.layers:
        cycles = _estimated(layer) if by_compiler else limits_of(layer, None, by_id, rates).floor_cycles
        if cycles and layer.id in timed:
            layers.append(TimedLayer(**vars(layer), cycles=cycles))
        else:
            untimed.append(layer)
    total = sum(layer.cycles for layer in layers)
    return TimedSubgraph(
        name=subgraph.name,
        total_cycles=total,
        reconciliation=Reconciliation(status="no-reference"),
        layers=tuple(layers),
        untimed=tuple(untimed),
    )
