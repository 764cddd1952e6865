"""Subgraphs with no trace: the compiler's estimates, or else the hardware's floors."""

from tidlperf.analysis.hardware import Target
from tidlperf.analysis.layers.floors import Rates, limits_of
from tidlperf.analysis.measure.pairing import timed_ids
from tidlperf.analysis.measure.timings import Timings, chosen
from tidlperf.errors import InputError
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph
from tidlperf.result.types import Conditions, Reconciliation, TimedLayer, TimedSubgraph
from tidlperf.result.warnings import Warn, notice
from tidlperf.socs import SOCS


def estimate(model: Model, target: Target, wanted: str | None) -> Timings:
    # Estimates and floors are never added together, so the estimates must cover every subgraph.
    by_compiler = all(any(_estimated(layer) for layer in subgraph.layers) for subgraph in model.subgraphs)
    soc_assumed = target.soc is None and not by_compiler
    rates = Rates(max(soc.macs_per_cycle or 0 for soc in SOCS)) if soc_assumed else target.rates
    subgraphs = [_subgraph(subgraph, by_compiler, rates) for subgraph in model.subgraphs]
    # A subgraph with no figure at all is left out, and not shown as costing nothing.
    known = [subgraph for subgraph in subgraphs if subgraph.layers]
    unknown = tuple(subgraph.name for subgraph in subgraphs if not subgraph.layers)
    if not known:
        raise InputError(
            "no-table",
            f"{model.inputs[0].name if model.inputs else 'The model'}: there is no trace, and these artifacts have "
            "neither estimates nor MACs. Add a trace, or pass the whole artifacts folder.",
        )
    without_floor = sum(len(timed_ids(own)) for own in model.subgraphs) - sum(len(own.layers) for own in known)
    warnings = [
        notice(Warn.ESTIMATE_ONLY_COMPILER) if by_compiler else notice(Warn.ESTIMATE_ONLY_FLOOR, missing=without_floor)
    ]
    if unknown:
        warnings.append(notice(Warn.SUBGRAPH_MISSING_ESTIMATE, subgraphs=unknown))
    if soc_assumed:
        warnings.append(notice(Warn.SOC_ASSUMED))
    return Timings(
        warnings=warnings,
        subgraphs=[known[index] for index in chosen([subgraph.name for subgraph in known], wanted)],
        rates=rates,
        conditions=Conditions(subgraph_missing=bool(unknown), subgraph_chosen=wanted is not None),
        estimate_basis="compiler" if by_compiler else "floor",
    )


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
