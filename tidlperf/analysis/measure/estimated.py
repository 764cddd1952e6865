"""Subgraphs with no trace: the compiler's estimates, or else the hardware's floors."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from tidlperf.analysis.hardware import Target, identify, on_one_clock
from tidlperf.analysis.layers.floors import Rates, limits_of
from tidlperf.analysis.measure.naming import distinct_names
from tidlperf.analysis.measure.pairing import timed_ids
from tidlperf.analysis.measure.picking import pick, place_of
from tidlperf.analysis.measure.timings import Timings
from tidlperf.analysis.options import Options
from tidlperf.errors import InputError
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph
from tidlperf.result.types import Conditions, Reconciliation, TimedLayer, TimedSubgraph, UntimedLayer
from tidlperf.result.warnings import Warn, notice
from tidlperf.socs import SOCS


def estimate_all(models: Sequence[Model], options: Options) -> list[Timings]:
    # Estimates and floors are never put side by side, so the estimates must cover every subgraph.
    by_compiler = all(any(map(_estimated, subgraph.layers)) for model in models for subgraph in model.subgraphs)
    names = distinct_names([model.name or model.subgraphs[0].name for model in models])
    targets = on_one_clock([identify(options, None, model) for model in models], names, [])
    networks = [
        _estimate(model, target, name, group, by_compiler)
        for group, (model, target, name) in enumerate(zip(models, targets, names, strict=True))
    ]
    picked = pick([(own.name, [subgraph.name for subgraph in own.subgraphs]) for own in networks], options.subgraph)
    return [
        networks[number] if indices is None else _only(networks[number], indices) for number, indices in picked.items()
    ]


def _only(timings: Timings, indices: list[int]) -> Timings:
    conditions = replace(
        timings.conditions, subgraph_chosen=True, chosen_place=place_of(indices, len(timings.subgraphs))
    )
    return replace(timings, subgraphs=[timings.subgraphs[index] for index in indices], conditions=conditions)


def _estimate(model: Model, target: Target, name: str, group: int, by_compiler: bool) -> Timings:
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
    warnings = [notice(Warn.ESTIMATE_ONLY_COMPILER if by_compiler else Warn.ESTIMATE_ONLY_FLOOR)]
    if unknown:
        warnings.append(notice(Warn.SUBGRAPH_MISSING_ESTIMATE, subgraphs=unknown))
    if soc_assumed:
        warnings.append(notice(Warn.SOC_ASSUMED))
    if model.spare:
        warnings.append(notice(Warn.MODEL_SPARE, subgraphs=tuple(spare.name for spare in model.spare)))
    return Timings(
        name=name,
        group=group,
        model=model,
        target=target,
        warnings=warnings,
        subgraphs=known,
        rates=rates,
        conditions=Conditions(subgraph_missing=bool(unknown)),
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
            layers.append(TimedLayer(**asdict(layer), cycles=cycles))
        else:
            untimed.append(UntimedLayer(**asdict(layer)))
    total = sum(layer.cycles for layer in layers)
    return TimedSubgraph(
        name=subgraph.name,
        total_cycles=total,
        reconciliation=Reconciliation(status="no-reference"),
        layers=tuple(layers),
        untimed=tuple(untimed),
    )
