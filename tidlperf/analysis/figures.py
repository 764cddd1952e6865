"""One network's figures, as if it were alone."""

from tidlperf import layer_types
from tidlperf.analysis import validity
from tidlperf.analysis.call.arm import arm_nodes
from tidlperf.analysis.call.parts import divide_call
from tidlperf.analysis.call.threads import summarize_threads
from tidlperf.analysis.layers.breakdown import total_breakdown
from tidlperf.analysis.layers.kinds import totals_by_kind
from tidlperf.analysis.layers.ranking import rank
from tidlperf.analysis.layers.weights import weights_against_memory
from tidlperf.analysis.layers.work import macs_of
from tidlperf.analysis.measure.timings import Timings
from tidlperf.errors import usage
from tidlperf.result.types import Environment, Figures, Network, per_inference, reference_per_inference
from tidlperf.trace.types import ArmProfile


def work_out_figures(timings: Timings, profile: ArmProfile | None, wall_ms: float | None) -> Figures:
    model, conditions, target = timings.model, timings.conditions, timings.target
    if conditions.subgraph_chosen and (wall_ms or profile):
        raise usage("--wall-ms and --arm-profile are of a whole call, so they cannot be used with one subgraph.")
    measured = timings.estimate_basis is None
    subgraphs = rank(timings.subgraphs, target.clock.mhz, timings.rates, timings.estimate_basis)
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    breakdown = total_breakdown(layers)
    weights = weights_against_memory(subgraphs, model, target.soc) if subgraphs else None
    call = None if conditions.subgraph_chosen else divide_call(timings, profile, wall_ms)
    environment = _environment(timings)
    compiler_total = None if conditions.subgraph_chosen else model.compiler_total_cycles
    operators = [
        (layer, subgraph.calls_per_inference)
        for subgraph in subgraphs
        for layer in subgraph.placed_layers
        if layer.type not in layer_types.NEVER_TIMED
    ]
    network = Network(
        name=timings.name,
        total_cycles=round(per_inference(subgraphs, lambda subgraph: subgraph.total_cycles) or 0),
        reference_cycles=reference_per_inference(subgraphs),
        complete=all(subgraph.reconciliation.status != "incomplete" for subgraph in subgraphs),
        calls=timings.calls,
        conditions=conditions,
        breakdown=breakdown,
        weights=weights,
        call=call,
        environment=environment,
        onnx=model.onnx,
        macs=None if conditions.subgraph_missing else macs_of(operators),
        compiler_total_cycles=compiler_total,
    )
    return Figures(
        source="measured" if measured else "estimate",
        estimate_basis=timings.estimate_basis,
        diagnosis=timings.diagnosis or ("not-offloaded" if validity.nothing_offloaded(profile) else None),
        clock=target.clock,
        soc=target.soc,
        subgraphs=subgraphs,
        networks=(network,) if subgraphs else (),
        by_type=totals_by_kind(layers, target.clock.mhz),
        breakdown=breakdown,
        weights=weights,
        call=call,
        compiler_total_cycles=compiler_total,
        arm_nodes=arm_nodes(model.partition, profile, [subgraph.name for subgraph in subgraphs]),
        threads=summarize_threads(timings.facts.recording, profile),
        environment=environment,
        settings=tuple({(setting.kind, setting.key): setting for setting in model.settings}.values()),
        inputs=(*model.inputs, *([profile.source] if profile else [])),
    )


def _environment(timings: Timings) -> Environment:
    facts, release = timings.facts, timings.model.setting("version")
    offloaded, total = facts.offloaded_nodes, facts.total_nodes
    if not total and timings.model.partition.offloaded is None:  # a compile log may be another build's
        offloaded, total = timings.model.number("offloaded_nodes"), timings.model.number("total_nodes")
    return Environment(
        machine=facts.recording.machine if facts.recording else None,
        sdk=facts.recording.sdk if facts.recording else None,
        tools_release=release.value if release else None,
        debug_level=validity.debug_level(facts, timings.model, timings.subgraphs),
        offloaded_nodes=offloaded if total else None,
        total_nodes=total or None,
    )
