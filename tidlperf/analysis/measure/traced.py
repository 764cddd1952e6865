"""Subgraphs with a trace: paired with the model, measured, and checked."""

from collections.abc import Iterator

from tidlperf.analysis import validity
from tidlperf.analysis.hardware import Target
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.layers.floors import Rates
from tidlperf.analysis.measure.doubts import doubts_about
from tidlperf.analysis.measure.measured import measure
from tidlperf.analysis.measure.pairing import pair
from tidlperf.analysis.measure.timings import Timings, chosen
from tidlperf.model.types import Model
from tidlperf.result.notice import Notice
from tidlperf.result.types import Conditions
from tidlperf.result.warnings import Warn, notice
from tidlperf.sorting.networks import NetworkFrames, Sorting

_MOST_CORES = 4


def measure_all(inputs: Inputs, sorting: Sorting, target: Target) -> Timings:
    logs, model, options = inputs.logs, inputs.model, inputs.options
    log_names = [log.source.name for log in logs]
    fits, pairing_warnings = pair(sorting.networks, model, log_names)
    printed = [subgraph for network in sorting.networks for subgraph in network.subgraphs]
    owners = [number for number, network in enumerate(sorting.networks) for _ in network.subgraphs]
    names = [fits[own].model.name if own in fits else own.name or f"sg{n}" for n, own in enumerate(printed, 1)]
    picked = chosen(names, options.subgraph)
    shown = list(dict.fromkeys(owners[index] for index in picked))
    measured = tuple(
        measure(
            printed[i], fits.get(printed[i]), names[i], shown.index(owners[i]), target.clock, options.warmup, log_names
        )
        for i in picked
    )
    subgraphs = [item.subgraph for item in measured]
    whole_network = len(shown) == 1 and options.subgraph is None
    missing = next(_missing_subgraphs(sorting.networks[0], model), None) if whole_network else None
    inflation = validity.inflation(logs, model, subgraphs)
    cores = validity.several_cores(model, subgraphs)
    warnings = [
        *(doubt for item in measured for doubt in doubts_about(item, target.clock, log_names, named=len(printed) > 1)),
        *sorting.notices,
        *pairing_warnings,
        *validity.log_warnings(logs, sorting.unmeasured),
        inflation and inflation.warning(),
        validity.tracing_off(model),
        notice(Warn.SEVERAL_NETWORKS, count=len(shown)) if len(shown) > 1 else None,
        missing,
        cores and cores.warning(),
    ]
    return Timings(
        warnings=[warning for warning in warnings if warning],
        subgraphs=subgraphs,
        rates=_on_all_cores(target, model) if cores else target.rates,
        conditions=Conditions(
            subgraph_missing=missing is not None or inputs.carried_conditions.subgraph_missing,
            subgraph_chosen=options.subgraph is not None,
            inflated=inflation is not None,
            multi_core=cores is not None,
        ),
        measured=measured,
    )


def _missing_subgraphs(network: NetworkFrames, model: Model) -> Iterator[Notice]:
    in_model = len(model.partition.offloaded or model.partition.names or model.subgraphs)
    for stated_by, expected in (("start-up", network.announced or 0), ("model", in_model)):
        if expected > len(network.subgraphs):
            yield notice(Warn.SUBGRAPH_MISSING, stated_by=stated_by, expected=expected, found=len(network.subgraphs))


def _on_all_cores(target: Target, model: Model) -> Rates:
    cores = model.number("NUMCORES", "num_cores") or (target.soc and target.soc.cores) or _MOST_CORES
    one_core = target.rates.macs_per_cycle
    return target.rates._replace(macs_per_cycle=one_core and one_core * max(2, cores))
