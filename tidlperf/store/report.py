"""The JSON report: its keys, and how a result is written under them.

A profile is one network as it ran. `recast(record, cls, **others)` copies a record's fields into a `cls` by name, and
`others` add or replace fields.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from tidlperf import limits
from tidlperf.files import Input
from tidlperf.levels import LevelName
from tidlperf.model.evaluation import Accuracy, Evaluation
from tidlperf.model.types import CompileOptions, LayerSource, ModelLayer, OnnxGraph, Partition, Setting, Suggestion
from tidlperf.profile.network import Basis, Profile
from tidlperf.profile.result import (
    MEDIAN,
    Application,
    Budget,
    CoreLoad,
    Experiment,
    PreEmption,
    Question,
    Result,
    Round,
)
from tidlperf.profile.types import (
    ArmNode,
    AssessedLayer,
    Breakdown,
    Call,
    Clock,
    Conditions,
    Diagnosis,
    Environment,
    Hardware,
    KindTotal,
    SectionFigures,
    SectionsBy,
    Subgraph,
    SubgraphFigures,
    Threads,
    TotalBreakdown,
    TrafficSource,
    Weights,
)
from tidlperf.records import Number, recast
from tidlperf.store.common import (
    SCHEMA,
    StoredFinding,
    StoredNotice,
    layer_key_fields,
    stored_findings,
    stored_notices,
)
from tidlperf.views.commands import bench_command
from tidlperf.views.document import View

_MOST_CYCLES = limits.LAYER_CYCLES * limits.ROWS
_Cycles = Annotated[int, msgspec.Meta(ge=0, lt=_MOST_CYCLES)]


class StoredLayer(AssessedLayer, frozen=True, kw_only=True):
    """Its cycles and `ms` are of one table, and `inference_ms` is of all its calls in one inference."""

    cycles: _Cycles
    samples: tuple[_Cycles, ...] = ()
    share: Annotated[float, msgspec.Meta(ge=0, le=1)]
    ms: Annotated[float, msgspec.Meta(ge=0, lt=_MOST_CYCLES)]
    inference_ms: float | None = None
    subgraph_index: int = 0
    inferred_split: Breakdown | None = None


class StoredUntimedLayer(ModelLayer, frozen=True, kw_only=True):
    section: str | None = None


class StoredSubgraph(SubgraphFigures, frozen=True, kw_only=True):
    total_cycles: _Cycles
    network: int = 0
    layers: tuple[StoredLayer, ...]
    untimed: tuple[StoredUntimedLayer, ...] = ()

    @property
    def every_layer(self) -> tuple[StoredLayer | StoredUntimedLayer, ...]:
        return (*self.layers, *self.untimed)


class StoredSection(SectionFigures, frozen=True, kw_only=True):
    layers: tuple[int, ...]
    layer_subgraphs: tuple[int, ...]


class StoredBreakdown(Struct, frozen=True):
    inferred_split: Breakdown
    layers: int
    cycles: int


class StoredNetwork(Struct, frozen=True, kw_only=True):
    """One compiled model, as it ran. Its totals are of one inference, with each subgraph as often as it is called."""

    name: str = ""
    latency_ms: float | None = None
    latency_basis: Basis | None = None
    total_cycles: int
    reference_cycles: int | None = None
    complete: bool = True
    calls: int | None = None
    batch: int | None = None
    items_per_second: float | None = None
    core: int | None = None
    cores_used: int | UnsetType = UNSET  # UNSET, here and below, lets an upgrade see that a report lacks the key
    rate_hz: float | None = None
    rate_inferred: bool = False
    worst_latency_ms: float | None = None
    conditions: Conditions = Conditions()
    sections_by: SectionsBy | None = None
    breakdown: StoredBreakdown | None = None
    weights: Weights | None = None
    call: Call | None = None
    load_ms: float | None = None
    first_call_ms: float | None = None
    ddr_mb: float | None = None
    ddr_source: TrafficSource | None = None
    ddr_implausible_mb: float | None = None
    ddr_use: float | None = None
    environment: Environment = Environment()
    settings: tuple[Setting, ...] = ()  # only with several networks; the report's own are all of theirs
    nodes_on_arm: int | UnsetType | None = UNSET
    onnx: OnnxGraph | None = None
    macs: int | None = None
    compiler_total_cycles: int | None = None
    accuracy: Accuracy = field(default_factory=dict)
    options: CompileOptions | None = None


class StoredModel(Struct, frozen=True, kw_only=True):
    """What the analysis reads of a compiled model, beside its layers and settings, which other keys have."""

    partition: Partition = Partition()
    layer_source: LayerSource = "artifacts"
    net_version: int | None = None
    suggestions: tuple[Suggestion, ...] = ()
    inputs: tuple[Input, ...] = ()  # only its ONNX file


class StoredMeasurements(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What it takes to analyze a network again, beyond what the other keys show. These are for tidlperf itself."""

    model: StoredModel = field(default_factory=StoredModel)
    evaluation: Evaluation | None = None
    runtime_ddr_mb: float | None = None
    soc: Hardware | None = None  # only where it is not the report's
    threads: Threads | None = None  # only with several networks


class StoredExperiment(Experiment, frozen=True, kw_only=True):
    command: str = ""  # the bench that would judge it


class StoredRound(Round, frozen=True, kw_only=True):
    """Networks that take turns on the C7x: one call of the most frequent, and the others' calls in proportion."""

    total_cycles: int
    reference_cycles: int | None = None
    latency_ms: float | None = None
    wall_ms: float | None = None


class StoredSharing(Struct, frozen=True, kw_only=True):
    """The percentile of the worst latencies, and what would make the networks fit."""

    percentile: Number = MEDIAN
    percentile_named: bool | None = None
    moves: tuple[tuple[int, int], ...] = ()
    lower_rates: tuple[tuple[int, float], ...] = ()
    pre_emption: PreEmption | None = None


class StoredReport(Struct, frozen=True, kw_only=True):
    """With several networks, `split`, `weights`, `call` and `compiler_total_cycles` are null, and each has its own."""

    schema: int
    kind: Literal["report"] = "report"
    label: str | None = None
    source: Literal["measured", "estimate"]
    clock: Clock
    warnings: tuple[StoredNotice, ...]
    findings: tuple[StoredFinding, ...]
    subgraphs: tuple[StoredSubgraph, ...]
    experiments: tuple[StoredExperiment, ...] = ()
    estimate_basis: Literal["compiler", "floor"] | None = None
    diagnosis: Diagnosis | UnsetType | None = UNSET
    soc: Hardware | None = None
    networks: tuple[StoredNetwork, ...] = ()
    combined: tuple[StoredRound, ...] = ()
    sections_by: SectionsBy | None = None  # null too where the networks' ways differ
    sections: tuple[StoredSection, ...] = ()
    by_type: tuple[KindTotal, ...] = ()
    split: StoredBreakdown | None = None
    weights: Weights | None = None
    call: Call | None = None
    compiler_total_cycles: int | None = None
    accuracy: Accuracy = field(default_factory=dict)  # with several networks, each has its own
    arm_nodes: tuple[ArmNode, ...] = ()
    threads: Threads | None = None
    environment: Environment = Environment()
    settings: tuple[Setting, ...] = ()
    inputs: tuple[Input, ...] = ()
    application: Application | None = None
    budget: Budget | None = None
    cores: tuple[CoreLoad, ...] = ()
    sharing: StoredSharing | None = None
    question: Question | None = None
    redaction: LevelName | None = None
    tool_version: str = ""
    measurements: tuple[StoredMeasurements, ...] = ()  # one for each network, or for a run that timed no layer


def stored_report(result: Result) -> StoredReport:
    lone_network = result.sole_profile  # its figures are repeated at the top level
    # How each network was divided into sections. The top level names the method only if all networks share it.
    section_methods = {profile.sections_by for profile in result.profiles}
    return StoredReport(
        schema=SCHEMA,
        label=result.label,
        source="measured" if result.origin.measured else "estimate",
        estimate_basis=result.origin.estimate_basis,
        clock=result.clock,
        warnings=stored_notices(result.warnings),
        findings=stored_findings(result.findings),
        experiments=tuple(_stored_experiment(result, experiment) for experiment in result.experiments),
        subgraphs=tuple(map(_stored_subgraph, result.subgraphs)),
        diagnosis=result.diagnosis,
        soc=result.soc,
        networks=tuple(_stored_network(profile, is_alone=bool(lone_network)) for profile in result.networks),
        combined=tuple(_stored_round(result, turns) for turns in result.in_turns),
        sections_by=section_methods.pop() if len(section_methods) == 1 else None,
        sections=tuple(recast(section, StoredSection, **layer_key_fields(section.keys)) for section in result.sections),
        by_type=tuple(total for profile in result.profiles for total in profile.kinds),
        split=_stored_breakdown(lone_network.breakdown) if lone_network else None,
        weights=lone_network.weights if lone_network else None,
        call=lone_network.call if lone_network else None,
        compiler_total_cycles=lone_network.compiler_total_cycles if lone_network else None,
        accuracy=lone_network.accuracy if lone_network else {},
        arm_nodes=tuple(result.arm_nodes),
        threads=result.threads,
        environment=result.environment,
        settings=result.settings,
        inputs=result.inputs,
        application=result.application,
        budget=result.budget,
        cores=result.sharing.cores if result.sharing else (),
        sharing=recast(result.sharing, StoredSharing) if result.sharing else None,
        question=result.question,
        redaction=result.redaction,
        tool_version=result.tool_version,
        measurements=tuple(_stored_measurements(profile, result) for profile in result.profiles),
    )


def _stored_experiment(result: Result, experiment: Experiment) -> StoredExperiment:
    return recast(experiment, StoredExperiment, command=bench_command(result, experiment.network, View()))


def _stored_subgraph(subgraph: Subgraph) -> StoredSubgraph:
    """The subgraph's JSON. There a layer's `ms` is of one table, whereas in memory it is of a whole inference."""
    layers = (
        recast(
            layer,
            StoredLayer,
            ms=layer.table_ms,
            samples=tuple(layer.samples),
            inference_ms=layer.ms,
            subgraph_index=subgraph.index,
            inferred_split=layer.breakdown,
        )
        for layer in subgraph.layers
    )
    untimed = (recast(layer, StoredUntimedLayer) for layer in subgraph.untimed)
    return recast(subgraph, StoredSubgraph, layers=tuple(layers), untimed=tuple(untimed))


def _stored_breakdown(total: TotalBreakdown | None) -> StoredBreakdown | None:
    return StoredBreakdown(total.parts, total.layers, total.cycles) if total else None


def _stored_network(profile: Profile, *, is_alone: bool) -> StoredNetwork:
    """A profile's entry in `networks`. If it is the only network, its settings are stored at the top level instead."""
    core_use = profile.core_use  # how often the network runs on its core, and how long it may have to wait there
    return recast(
        profile,
        StoredNetwork,
        latency_ms=profile.latency_ms,
        latency_basis=profile.latency_basis,
        total_cycles=profile.total_cycles,
        reference_cycles=profile.reference_cycles,
        complete=profile.complete,
        items_per_second=profile.items_per_second,
        ddr_use=profile.ddr_use,
        rate_hz=core_use.rate_hz if core_use else None,
        rate_inferred=bool(core_use and not profile.rate_hz),  # `profile.rate_hz` is only a rate that was given
        worst_latency_ms=core_use.worst_latency_ms if core_use else None,
        breakdown=_stored_breakdown(profile.breakdown),
        settings=() if is_alone else profile.model.settings,
    )


def _stored_measurements(profile: Profile, result: Result) -> StoredMeasurements:
    """The extra facts that are needed to analyze a profile again. Those stored elsewhere in the report are left out."""
    return StoredMeasurements(
        model=recast(profile.model, StoredModel),
        evaluation=profile.evaluation,
        runtime_ddr_mb=profile.runtime_ddr_mb,
        soc=None if profile.soc == result.soc else profile.soc,
        threads=None if result.sole_profile else profile.threads,
    )


def _stored_round(result: Result, turns: Round) -> StoredRound:
    """One round of networks that take turns on the C7x. Its totals count each network as often as it runs."""
    total = result.sum_over_round(turns, lambda profile: profile.total_cycles)
    reference = result.sum_over_round(turns, lambda profile: profile.reference_cycles)
    return recast(
        turns,
        StoredRound,
        total_cycles=round(total or 0),
        reference_cycles=round(reference) if reference else reference,
        latency_ms=result.sum_over_round(turns, lambda profile: profile.latency_ms),
        wall_ms=result.turn_ms,
    )
