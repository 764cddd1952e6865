"""A network with a trace: its subgraphs measured, and the conditions that it ran under."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidlperf.analysis import validity
from tidlperf.analysis.hardware import Target
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.layers.floors import Rates
from tidlperf.analysis.measure.measured import measure
from tidlperf.analysis.measure.naming import NamedNetwork
from tidlperf.analysis.measure.subgraph_warnings import warnings_about
from tidlperf.analysis.measure.timings import Timings
from tidlperf.model.types import Model
from tidlperf.result.notice import Notice
from tidlperf.result.types import Conditions
from tidlperf.result.warnings import Warn, notice
from tidlperf.sorting.types import NetworkFrames

_MOST_CORES = 4


def measure_network(network: NamedNetwork, inputs: Inputs, target: Target, *, last_run_failed: bool) -> Timings:
    frames, model, log_names = network.frames, network.model, inputs.log_names
    several = len(frames.subgraphs) > 1
    fits = network.pairing.fits if network.pairing else {}
    measured = tuple(
        measure(printed, fits.get(printed), name, target.clock, inputs.options.warmup, log_names)
        for printed, name in network.subgraphs.items()
    )
    subgraphs = [item.subgraph for item in measured]
    sent = network.sent.conditions if network.sent else Conditions()
    chosen = network.subgraph_chosen or sent.subgraph_chosen
    missing = None if chosen else next(_missing_subgraphs(frames, model), None)
    inflation = validity.inflation(log_names[frames.first_frame.log], frames.facts, model, subgraphs)
    cores = validity.several_cores(model, subgraphs)
    warnings = [
        *(own for item in measured for own in warnings_about(item, target.clock, log_names, named=several)),
        *frames.doubts,
        *network.warnings,
        inflation and inflation.warning(),
        validity.tracing_off(model),
        missing,
        cores and cores.warning(),
    ]
    return Timings(
        name=network.name,
        group=network.group,
        folder=frames.folder,
        calls=frames.calls,
        model=model,
        target=target,
        facts=frames.facts,
        warnings=[warning for warning in warnings if warning],
        subgraphs=subgraphs,
        rates=_on_all_cores(target, model) if cores else target.rates,
        conditions=Conditions(
            subgraph_missing=missing is not None or sent.subgraph_missing,
            subgraph_chosen=chosen,
            chosen_place=network.chosen_place or sent.chosen_place,
            inflated=inflation is not None,
            multi_core=cores is not None,
            mixed=any(item.step or item.unlike for item in measured),
            guessed=frames.guessed or sent.guessed,
            last_run_failed=last_run_failed or sent.last_run_failed,
        ),
        measured=measured,
    )


def _missing_subgraphs(network: NetworkFrames, model: Model) -> Iterator[Notice]:
    in_model = model.stated_subgraphs or len(model.subgraphs)
    for stated_by, expected in (("start-up", network.announced or 0), ("model", in_model)):
        if expected > len(network.subgraphs):
            yield notice(Warn.SUBGRAPH_MISSING, stated_by=stated_by, expected=expected, found=len(network.subgraphs))


def _on_all_cores(target: Target, model: Model) -> Rates:
    cores = model.number("NUMCORES", "num_cores") or (target.soc and target.soc.cores) or _MOST_CORES
    one_core = target.rates.macs_per_cycle
    return replace(target.rates, macs_per_cycle=one_core and one_core * max(2, cores))
