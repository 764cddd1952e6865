"""The whole analysis, in the order that matters: are the figures valid, where did the call go, which layer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tidlperf.analysis import validity
from tidlperf.analysis.call.arm import arm_nodes
from tidlperf.analysis.call.budget import judge_budget
from tidlperf.analysis.call.parts import account
from tidlperf.analysis.call.threads import summarize_threads
from tidlperf.analysis.findings import find
from tidlperf.analysis.hardware import identify
from tidlperf.analysis.layers.breakdown import total_breakdown
from tidlperf.analysis.layers.floors import Rates
from tidlperf.analysis.layers.kinds import totals_by_kind
from tidlperf.analysis.layers.ranking import rank, yardstick_warnings
from tidlperf.analysis.layers.weights import weigh
from tidlperf.analysis.measure.estimated import estimate
from tidlperf.analysis.measure.measured import Measured, measure, warnings_of
from tidlperf.analysis.measure.pairing import pair, timed_ids
from tidlperf.analysis.options import Options
from tidlperf.errors import InputError, usage
from tidlperf.model.types import Model
from tidlperf.result.types import Clock, Environment, Hardware, Network, Notice, Result, Subgraph, TimedSubgraph
from tidlperf.result.warnings import located, notice, ordered
from tidlperf.socs import SOCS
from tidlperf.sorting.networks import Sorting, sort_tables
from tidlperf.trace.arm_profile import ArmProfile
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import Log
from tidlperf.units import listing
from tidlperf.version import __version__


@dataclass(frozen=True)
class Inputs:
    logs: tuple[Log, ...] = ()
    model: Model = field(default_factory=Model)
    profile: ArmProfile | None = None
    options: Options = field(default_factory=Options)
    carried: tuple[Notice, ...] = ()  # doubts about the original logs, which a ticket's tables no longer show

    @property
    def recording(self) -> Recording | None:
        return next((log.facts.recording for log in reversed(self.logs) if log.facts.recording), None)


@dataclass(frozen=True)
class Analysis:
    result: Result
    measured: tuple[Measured, ...]  # which table is whose, for a ticket


def analyze(inputs: Inputs, *, table_required: bool = True) -> Analysis:
    logs, model, options = inputs.logs, inputs.model, inputs.options
    options.check()
    clock, hardware, notices = identify(options, inputs.recording, model)
    notices += [notice("artifact-unreadable", problem.file, cause=problem.cause) for problem in model.problems]
    notices += [*validity.recording_warnings(logs), *inputs.carried]
    if all_on_arm := validity.nothing_offloaded(inputs.profile):
        notices.append(all_on_arm)
    sorting = sort_tables(logs, [timed_ids(subgraph) for subgraph in model.subgraphs], options.split)
    result = Result(
        source="measured", clock=clock, warnings=(), findings=(), subgraphs=(), tool_version=__version__, soc=hardware
    )
    measured: list[Measured] = []
    subgraphs: list[TimedSubgraph] = []
    rates = _rates(hardware, clock)
    if sorting.networks:
        measured = _measure_all(inputs, sorting, clock, notices)
        subgraphs = [item.subgraph for item in measured]
    elif not logs and model.subgraphs:
        if rates.macs_per_cycle is None and hardware is None:
            rates = Rates(max(soc.macs_per_cycle or 0 for soc in SOCS), None)
        subgraphs, basis, estimate_notices = estimate(model, rates)
        notices += estimate_notices + ([notice("soc-assumed")] if basis == "floor" and hardware is None else [])
        subgraphs = [subgraphs[i] for i in _chosen([subgraph.name for subgraph in subgraphs], options.subgraph)]
        rates = rates if basis == "floor" else _rates(hardware, clock)
        result = replace(result, source="estimate", estimate_basis=basis)
    else:
        diagnosis = validity.diagnose(logs, sorting.unmeasured)
        if table_required and not (inputs.recording or inputs.profile):
            raise InputError(diagnosis.code, _with_config_hint(diagnosis, model))
        notices += [] if all_on_arm and diagnosis.code == "no-table" else [diagnosis]
    if (cores := validity.several_cores(model, subgraphs)) and measured:
        notices.append(cores)
        most = model.number("NUMCORES", "num_cores") or (hardware and hardware.cores) or 4
        rates = replace(rates, macs_per_cycle=rates.macs_per_cycle and rates.macs_per_cycle * max(2, most))
    ranked = rank(subgraphs, clock.mhz, rates, measured=result.source == "measured") if subgraphs else ()
    result = replace(result, subgraphs=ranked, networks=tuple(_networks(ranked)), warnings=tuple(notices))
    return Analysis(_conclude(result, inputs), tuple(measured))


def _conclude(result: Result, inputs: Inputs) -> Result:
    """Add what follows from the ranked subgraphs."""
    logs, model, profile, options = inputs.logs, inputs.model, inputs.profile, inputs.options
    if options.subgraph and (options.wall_ms or profile):
        raise usage("--wall-ms and --arm-profile are of a whole call, so they cannot be used with --subgraph.")
    call, call_notices = (None, []) if options.subgraph else account(result, logs, profile, options.wall_ms)
    result = replace(
        result,
        warnings=ordered([*result.warnings, *yardstick_warnings(result), *call_notices]),
        by_type=totals_by_kind(result.layers, result.clock.mhz),
        breakdown=total_breakdown(result.layers),
        weights=weigh(result, model) if result.subgraphs else None,
        call=call,
        arm_nodes=arm_nodes(model.partition, profile, [subgraph.name for subgraph in result.subgraphs]),
        threads=summarize_threads(inputs.recording, profile),
        environment=_environment(inputs),
        settings=tuple({(setting.kind, setting.key): setting for setting in model.settings}.values()),
        inputs=(*(log.source for log in logs), *model.inputs, *([profile.source] if profile else [])),
    )
    budget = judge_budget(result, options.budget_ms, one_subgraph=bool(options.subgraph)) if options.budget_ms else None
    return replace(result, budget=budget, findings=find(result, model))


def _measure_all(inputs: Inputs, sorting: Sorting, clock: Clock, notices: list[Notice]) -> list[Measured]:
    logs, model, options = inputs.logs, inputs.model, inputs.options
    log_names = [log.source.name for log in logs]
    fits, pairing_notices = pair(sorting.networks, model, log_names)
    subgraphs = [(number, s) for number, network in enumerate(sorting.networks) for s in network.subgraphs]
    names = [
        fits[subgraph].model.name if subgraph in fits else subgraph.name or f"sg{number}"
        for number, (_, subgraph) in enumerate(subgraphs, 1)
    ]
    chosen = _chosen(names, options.subgraph)
    shown = list(dict.fromkeys(subgraphs[index][0] for index in chosen))
    measured = [
        measure(subgraph, fits.get(subgraph), names[index], shown.index(number), clock, options.warmup, log_names)
        for index in chosen
        for number, subgraph in [subgraphs[index]]
    ]
    for item in measured:
        notices += warnings_of(item, clock, log_names, len(subgraphs) > 1)
    notices += [*sorting.notices, *pairing_notices, *validity.log_warnings(logs, sorting.unmeasured)]
    notices += filter(
        None, [validity.inflation(logs, model, [m.subgraph for m in measured]), validity.tracing_off(model)]
    )
    if len(shown) > 1:
        notices.append(notice("several-networks", count=len(shown)))
    elif options.subgraph is None:
        network = sorting.networks[0]
        in_model = len(model.partition.offloaded or model.partition.names or model.subgraphs)
        for source, expected in (("The start-up line", network.announced or 0), ("The model", in_model)):
            if expected > len(network.subgraphs):
                notices.append(
                    notice("subgraph-missing", source=source, expected=expected, found=len(network.subgraphs))
                )
                break
    return measured


def _chosen(names: Sequence[str], wanted: str | None) -> list[int]:
    """A subgraph is picked by its name, or else by its number in run order."""
    if wanted is None:
        return list(range(len(names)))
    by_name = [index for index, name in enumerate(names) if name == wanted]
    if chosen := by_name or [index for index in range(len(names)) if str(index + 1) == wanted]:
        return chosen
    known = listing((f"{number} ({name})" for number, name in enumerate(names, 1)), 16)
    raise usage(f"There is no subgraph {wanted!r}. Give a number or a name: {known}.")


def _rates(hardware: Hardware | None, clock: Clock) -> Rates:
    if hardware is None:
        return Rates(None, None)
    return Rates(hardware.macs_per_cycle, hardware.ddr_gb_per_s and hardware.ddr_gb_per_s * 1000 / clock.mhz)


def _networks(subgraphs: Sequence[Subgraph]) -> Iterator[Network]:
    for network in dict.fromkeys(subgraph.network for subgraph in subgraphs):
        own = [subgraph for subgraph in subgraphs if subgraph.network == network]
        references = [subgraph.reconciliation.reference_cycles or 0 for subgraph in own]
        yield Network(
            sum(subgraph.total_cycles for subgraph in own),
            sum(references) if all(references) else None,
            all(subgraph.reconciliation.status != "incomplete" for subgraph in own),
        )


def _environment(inputs: Inputs) -> Environment:
    recording, release = inputs.recording, inputs.model.setting("version")
    facts = next((log.facts for log in reversed(inputs.logs) if log.facts.total_nodes), None)
    return Environment(
        machine=recording.machine if recording else None,
        sdk=recording.sdk if recording else None,
        tools_release=release.value if release else None,
        debug_level=validity.debug_level(inputs.logs, inputs.model),
        offloaded_nodes=facts.offloaded_nodes if facts else None,
        total_nodes=facts.total_nodes if facts else None,
    )


def _with_config_hint(diagnosis: Notice, model: Model) -> str:
    off = validity.tracing_off(model)
    hint = f" {off.file} has {off.evidence['setting']}." if off and diagnosis.code == "no-table" else ""
    return located(diagnosis) + hint
