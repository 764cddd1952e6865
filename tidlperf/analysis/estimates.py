"""Cycles with no trace: the compiler's estimates, or else the hardware's floors."""

from tidlperf import layer_types
from tidlperf.analysis.hardware import Target
from tidlperf.analysis.yardsticks import Rates, limits_of
from tidlperf.errors import InputError
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph
from tidlperf.profile.types import Origin, Reconciliation, TimedLayer, TimedSubgraph
from tidlperf.records import recast


def is_estimated(model: Model) -> bool:
    return all(any(map(_estimated_cycles, subgraph.layers)) for subgraph in model.subgraphs)


def unmeasured_subgraphs(model: Model, origin: Origin, target: Target) -> list[TimedSubgraph]:
    """A subgraph with no figure at all is left out, and not shown as costing nothing."""
    rates = target.rates(origin, model)
    subgraphs = (_subgraph(compiled, origin, rates) for compiled in model.subgraphs)
    if known := [subgraph for subgraph in subgraphs if subgraph.layers]:
        return known
    raise InputError(
        "no-table",
        f"{model.inputs[0].name if model.inputs else 'The model'}: there is no trace, and these artifacts have "
        "neither estimates nor MACs. Add a trace, or pass the whole artifacts folder.",
    )


def _estimated_cycles(layer: ModelLayer) -> int | None:
    return layer.estimate.cycles if layer.estimate else None


def _subgraph(compiled: ModelSubgraph, origin: Origin, rates: Rates) -> TimedSubgraph:
    by_id = {layer.id: layer for layer in compiled.layers}
    layers, untimed = [], []
    for layer in compiled.layers:
        cycles = _estimated_cycles(layer) if origin.has_times else limits_of(layer, None, by_id, rates).floor_cycles
        if cycles and layer.type not in layer_types.NEVER_TIMED:
            layers.append(recast(layer, TimedLayer, cycles=cycles))
        else:
            untimed.append(layer)
    return TimedSubgraph(
        name=compiled.name,
        total_cycles=sum(layer.cycles for layer in layers),
        reconciliation=Reconciliation(status="no-reference"),
        layers=tuple(layers),
        untimed=tuple(untimed),
    )
