"""The whole analysis, stage by stage. Each stage returns a value of its own, and changes nothing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from tidlperf.analysis import validity
from tidlperf.analysis.call.arm import arm_nodes
from tidlperf.analysis.call.budget import judge_budget
from tidlperf.analysis.call.parts import call_warnings, divide_call
from tidlperf.analysis.call.threads import summarize_threads
from tidlperf.analysis.findings import find
from tidlperf.analysis.hardware import Target, identify
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.layers.breakdown import total_breakdown
from tidlperf.analysis.layers.kinds import totals_by_kind
from tidlperf.analysis.layers.ranking import rank, yardstick_warnings
from tidlperf.analysis.layers.weights import weights_against_memory
from tidlperf.analysis.measure.estimated import estimate
from tidlperf.analysis.measure.measured import Measured
from tidlperf.analysis.measure.pairing import timed_ids
from tidlperf.analysis.measure.timings import Timings
from tidlperf.analysis.measure.traced import measure_all
from tidlperf.errors import InputError
from tidlperf.result.notice import Notice, located, ordered
from tidlperf.result.types import Conditions, Diagnosis, Environment, Figures, Network, Result, Subgraph
from tidlperf.result.warnings import Warn, notice
from tidlperf.sorting.networks import Sorting, sort_tables
from tidlperf.version import __version__


class Analysis(NamedTuple):
    result: Result
    measured: tuple[Measured, ...]  # which table is whose, for a ticket


def analyze(inputs: Inputs, *, table_required: bool = True) -> Analysis:
    model, options = inputs.model, inputs.options
    options.check(has_profile=inputs.profile is not None)
    target = identify(options, inputs.recording, model)
    sorting = sort_tables(inputs.logs, [timed_ids(subgraph) for subgraph in model.subgraphs], options.split)
    timings = _time_layers(inputs, sorting, target, table_required)
    figures = _work_out_figures(inputs, timings, target)
    warnings = [
        *target.warnings,
        *_input_warnings(inputs),
        *timings.warnings,
        *yardstick_warnings(figures),
        *call_warnings(figures.call),
    ]
    result = Result(
        **vars(figures),
        warnings=ordered(warnings),
        findings=find(figures, model),
        budget=judge_budget(figures, options.budget_ms) if options.budget_ms else None,
        tool_version=__version__,
    )
    return Analysis(result, timings.measured)


def _time_layers(inputs: Inputs, sorting: Sorting, target: Target, table_required: bool) -> Timings:
    if sorting.networks:
        return measure_all(inputs, sorting, target)
    if inputs.model.subgraphs and not inputs.logs:
        return estimate(inputs.model, target, inputs.options.subgraph)
    cause = validity.diagnose(inputs.logs, sorting.unmeasured)
    diagnosis = cast(Diagnosis, cause.code)
    if table_required and not (inputs.recording or inputs.profile):
        off = validity.tracing_off(inputs.model) if diagnosis == "no-table" else None
        raise InputError(diagnosis, located(cause) + (f" {off.file} has {off.evidence['key']} = 0." if off else ""))
    if diagnosis == "no-table" and validity.nothing_offloaded(inputs.profile):
        return Timings(warnings=[], diagnosis="not-offloaded")  # the profile's own warning says it
    return Timings(warnings=[cause], diagnosis=diagnosis)


def _work_out_figures(inputs: Inputs, timings: Timings, target: Target) -> Figures:
    model, profile, mhz = inputs.model, inputs.profile, target.clock.mhz
    measured = timings.estimate_basis is None
    subgraphs = rank(timings.subgraphs, mhz, timings.rates, measured=measured)
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    networks = tuple(_add_up(subgraphs, timings.conditions))
    first = [subgraph for subgraph in subgraphs if subgraph.network == 0]
    whole_call = len(networks) < 2 and inputs.options.subgraph is None
    return Figures(
        source="measured" if measured else "estimate",
        estimate_basis=timings.estimate_basis,
        diagnosis=timings.diagnosis or ("not-offloaded" if validity.nothing_offloaded(profile) else None),
        clock=target.clock,
        soc=target.soc,
        subgraphs=subgraphs,
        networks=networks,
        by_type=totals_by_kind(layers, mhz),
        breakdown=total_breakdown(layers),
        weights=weights_against_memory(first, model, target.soc) if first else None,
        call=divide_call(inputs, networks[0] if networks and measured else None, first if measured else [], mhz)
        if whole_call
        else None,
        arm_nodes=arm_nodes(model.partition, profile, [subgraph.name for subgraph in subgraphs]),
        threads=summarize_threads(inputs.recording, profile),
        environment=_environment(inputs),
        settings=tuple({(setting.kind, setting.key): setting for setting in model.settings}.values()),
        inputs=(*(log.source for log in inputs.logs), *model.inputs, *([profile.source] if profile else [])),
    )


def _input_warnings(inputs: Inputs) -> Iterator[Notice]:
    for problem in inputs.model.problems:
        yield notice(Warn.ARTIFACT_UNREADABLE, problem.file, error=problem.cause)
    yield from validity.recording_warnings(inputs.logs)
    yield from inputs.carried
    if inputs.profile and validity.nothing_offloaded(inputs.profile):
        yield notice(Warn.NOT_OFFLOADED_PROFILE, inputs.profile.source.name)


def _add_up(subgraphs: Sequence[Subgraph], conditions: Conditions) -> Iterator[Network]:
    for network in dict.fromkeys(subgraph.network for subgraph in subgraphs):
        own = [subgraph for subgraph in subgraphs if subgraph.network == network]
        references = [subgraph.reconciliation.reference_cycles or 0 for subgraph in own]
        yield Network(
            total_cycles=sum(subgraph.total_cycles for subgraph in own),
            reference_cycles=sum(references) if all(references) else None,
            complete=all(subgraph.reconciliation.status != "incomplete" for subgraph in own),
            conditions=conditions,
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
