"""The JSON report: its keys, how a result is written under them, and how each release's is read back."""

import re
from array import array
from collections.abc import Sequence
from itertools import repeat
from typing import Annotated, Any, Literal, cast, get_args

import msgspec
from msgspec import UNSET, DecodeError, Struct, UnsetType, field
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.analysis.arm import count_on_arm
from tidlperf.analysis.findings import BY_CODE, in_table_order
from tidlperf.analysis.findings.fixes import unknown
from tidlperf.analysis.frames import grown_layers
from tidlperf.analysis.hardware import Target
from tidlperf.analysis.layers import Place, batch_of, placed_subgraph
from tidlperf.analysis.options import Choice
from tidlperf.analysis.plan import with_budget
from tidlperf.analysis.sections.dividing import divided
from tidlperf.errors import refusal, unreadable
from tidlperf.files import Input, decode_text
from tidlperf.levels import LevelName
from tidlperf.model.evaluation import Accuracy
from tidlperf.model.options import options_in
from tidlperf.model.types import MOST_BATCH, THROUGHPUT_MODE, CompileOptions, Model, ModelLayer, OnnxGraph, Setting
from tidlperf.notices import Notice
from tidlperf.profile.network import Basis, Profile
from tidlperf.profile.result import (
    MEDIAN,
    Application,
    Budget,
    CoreLoad,
    Experiment,
    Finding,
    Goal,
    PreEmption,
    Question,
    Result,
    Round,
)
from tidlperf.profile.types import (
    ESTIMATED,
    FLOORS,
    MEASURED,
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
    Layer,
    LayerKey,
    Origin,
    Section,
    SectionFigures,
    SectionsBy,
    Spread,
    Subgraph,
    SubgraphFigures,
    Threads,
    Timeline,
    TotalBreakdown,
    TrafficSource,
    Weights,
)
from tidlperf.records import Number, from_json, recast
from tidlperf.socs import MOST_CORES
from tidlperf.store.common import (
    SCHEMA,
    StoredFinding,
    StoredNotice,
    first_conditions,
    read_findings,
    read_notices,
    require_known_version,
    stored_findings,
    stored_keys,
    stored_notices,
    with_later_conditions,
)

_MOST_SAMPLES = 200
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
    cores_used: int | UnsetType = UNSET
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
    experiments: tuple[Experiment, ...] = ()
    estimate_basis: Literal["compiler", "floor"] | None = None
    diagnosis: Diagnosis | UnsetType | None = UNSET  # the first release lacks this, and `sections`
    soc: Hardware | None = None
    networks: tuple[StoredNetwork, ...] = ()
    combined: tuple[StoredRound, ...] = ()
    sections_by: SectionsBy | None = None  # null too where the networks' ways differ
    sections: tuple[StoredSection, ...] | UnsetType = UNSET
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


class _LayerInBrief(StoredLayer, frozen=True, kw_only=True):
    """No report has these keys, so the decoder passes over the real ones, which are half of a layer's size."""

    counters: dict[str, int] = field(name="-counters", default_factory=dict)
    spread: Spread | None = field(name="-spread", default=None)
    inferred_split: Breakdown | None = field(name="-inferred_split", default=None)


class _SubgraphInBrief(StoredSubgraph, frozen=True, kw_only=True):
    layers: tuple[_LayerInBrief, ...]


class _ReportInBrief(StoredReport, frozen=True, kw_only=True):
    subgraphs: tuple[_SubgraphInBrief, ...]


class _Head(Struct, frozen=True):
    """Enough of any JSON of ours to tell what it is."""

    schema: Any = None
    kind: Any = None
    error: Any = None


def stored_report(result: Result) -> StoredReport:
    only = result.only
    ways = {profile.sections_by for profile in result.profiles}
    return StoredReport(
        schema=SCHEMA,
        label=result.label,
        source="measured" if result.origin.measured else "estimate",
        estimate_basis=result.origin.estimate_basis,
        clock=result.clock,
        warnings=stored_notices(result.warnings),
        findings=stored_findings(result.findings),
        experiments=result.experiments,
        subgraphs=tuple(map(_stored_subgraph, result.subgraphs)),
        diagnosis=result.diagnosis,
        soc=result.soc,
        networks=tuple(map(_stored_network, result.networks)),
        combined=tuple(_stored_round(result, turns) for turns in result.in_turns),
        sections_by=ways.pop() if len(ways) == 1 else None,
        sections=tuple(recast(section, StoredSection, **stored_keys(section.keys)) for section in result.sections),
        by_type=tuple(total for profile in result.profiles for total in profile.kinds),
        split=_stored_breakdown(only.breakdown) if only else None,
        weights=only.weights if only else None,
        call=only.call if only else None,
        compiler_total_cycles=only.compiler_total_cycles if only else None,
        accuracy=only.accuracy if only else {},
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
    )


def _stored_subgraph(subgraph: Subgraph) -> StoredSubgraph:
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


def _stored_network(profile: Profile) -> StoredNetwork:
    core_use = profile.core_use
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
        rate_inferred=bool(core_use and not profile.rate_hz),
        worst_latency_ms=core_use.worst_latency_ms if core_use else None,
        breakdown=_stored_breakdown(profile.breakdown),
    )


def _stored_round(result: Result, turns: Round) -> StoredRound:
    reference = result.added_up(turns, lambda profile: profile.reference_cycles)
    return recast(
        turns,
        StoredRound,
        total_cycles=round(result.added_up(turns, lambda profile: profile.total_cycles) or 0),
        reference_cycles=round(reference) if reference else reference,
        latency_ms=result.added_up(turns, lambda profile: profile.latency_ms),
        wall_ms=result.turn_ms,
    )


def read_report(name: str, content: bytes, *, in_brief: bool = False) -> Result:
    """`in_brief` leaves out each layer's counters, for one who reads hundreds of reports and shows none."""
    text = decode_text(content)
    try:
        stored = from_json(_ReportInBrief if in_brief else StoredReport, text)
        require_known_version(name, stored.schema, SCHEMA)
        _check(stored)
    except DecodeError as error:
        _require_a_report(name, text)
        raise unreadable(name, f"is a damaged report ({error})", "Make it again from the trace.") from None
    if stored.diagnosis is UNSET:
        stored = _as_later_releases_store_it(stored)
    result = result_of(stored)
    if stored.sections is UNSET:
        result = replace(result, profiles=tuple(divided(profile, Choice()) for profile in result.profiles))
    # A stored verdict may be that of a release with looser rules.
    return with_budget(result, _goal(stored))


def _goal(stored: StoredReport) -> Goal:
    """A report keeps its own percentile. Where none is said to be named, the median was the default."""
    judging = stored.budget or stored.sharing
    if not judging:
        return Goal()
    named = judging.percentile_named
    if named is None:
        named = judging.percentile != MEDIAN
    if stored.budget:
        return Goal(stored.budget.budget_ms, judging.percentile, named, stored.budget.fps)
    return Goal(None, judging.percentile, named)


def _require_a_report(name: str, text: str) -> None:
    try:
        head = from_json(_Head, text)
    except DecodeError as error:
        raise unreadable(name, f"is not valid JSON ({str(error)[:80]})") from None
    require_known_version(name, head.schema, SCHEMA)
    if head.error:
        said = head.error.get("message") if isinstance(head.error, dict) else None
        raise refusal(
            "unreadable", "{name}: holds an error, not a report. {said}", name=name, said=str(said or "")[:500]
        )
    if head.kind in ("diff", "comparison"):
        raise unreadable(
            name, f"holds a {head.kind}, not a report", "Save one with: tidlperf report TRACE -o report.json"
        )


def result_of(stored: StoredReport) -> Result:
    warnings = read_notices(stored.warnings)
    # A run that timed no layer has no network, and keeps its call at the top.
    networks = stored.networks or [recast(stored, StoredNetwork, total_cycles=0)]
    if any(item.needs is UNSET for item in stored.findings):
        findings = _as_changes(stored.findings)
    else:
        findings = read_findings(stored.findings)
    return Result(
        profiles=tuple(_profile(stored, network, number, warnings) for number, network in enumerate(networks)),
        in_turns=tuple(recast(turns, Round) for turns in stored.combined),
        turn_ms=stored.combined[0].wall_ms if stored.combined else None,
        warnings=warnings,
        findings=findings,
        experiments=stored.experiments,
        application=stored.application,
        soc=stored.soc,
        environment=stored.environment,
        settings=stored.settings,
        inputs=stored.inputs,
        question=stored.question,
        redaction=stored.redaction,
        label=stored.label,
        tool_version=stored.tool_version,
    )


def _as_changes(stored: Sequence[StoredFinding]) -> tuple[Finding, ...]:
    """The findings of a release that did not say what each needs. A finding's rule tells, and its sentences stay."""
    staked = []
    stake = 0
    # Those releases sorted findings by the cycles at stake, so one with no saving had at least the next one's.
    for finding in reversed(read_findings(stored)):
        fix = BY_CODE[finding.code].fix if finding.code in BY_CODE else unknown()
        stake = finding.max_saving_cycles or stake
        staked.append((replace(finding, needs=fix.needs, change=fix.change), stake))
    return in_table_order(staked[::-1])


def _profile(stored: StoredReport, network: StoredNetwork, number: int, warnings: Sequence[Notice]) -> Profile:
    alone = len(stored.networks) <= 1
    place = Place(number, 0, len(stored.subgraphs) > 1)
    subgraphs = (
        _subgraph(subgraph, index, place)
        for index, subgraph in enumerate(stored.subgraphs)
        if subgraph.network == number
    )
    sections = (
        recast(section, Section, keys=tuple(map(LayerKey, section.layer_subgraphs, section.layers)))
        for section in stored.sections or ()
        if section.network == number
    )
    on_arm = tuple(node for node in stored.arm_nodes if node.network == number)
    nodes_on_arm = network.nodes_on_arm
    if nodes_on_arm is UNSET:
        nodes_on_arm = count_on_arm(on_arm, stored.inputs if alone else (), network.environment, network.conditions)
    ddr_source = network.ddr_source
    if network.ddr_mb and not ddr_source:
        ddr_source = "measured"  # all traffic was measured in the releases that lack the key
    about_it = (item for item in warnings if item.network in (None, network.name))
    split = network.breakdown
    profile = recast(
        network,
        Profile,
        number=number,
        title=None if alone else network.name,
        origin=_origin(stored),
        clock=stored.clock,
        soc=stored.soc,
        subgraphs=tuple(subgraphs),
        diagnosis=stored.diagnosis or None,
        conditions=with_later_conditions(network.conditions, about_it, alone=alone),
        sections=tuple(sections),
        kinds=tuple(total for total in stored.by_type if total.network == number),
        breakdown=TotalBreakdown(split.inferred_split, split.layers, split.cycles) if split else None,
        arm_nodes=on_arm,
        nodes_on_arm=nodes_on_arm,
        threads=stored.threads,
        ddr_source=ddr_source,
        options=network.options or options_in(stored.settings if alone else network.settings),
        rate_hz=None if network.rate_inferred else network.rate_hz,
    )
    return profile if network.cores_used else _with_later_figures(profile, stored)


def _origin(stored: StoredReport) -> Origin:
    if stored.source == "measured":
        return MEASURED
    return FLOORS if stored.estimate_basis == "floor" else ESTIMATED


def _with_later_figures(profile: Profile, stored: StoredReport) -> Profile:
    """The profile with its batch, cores and timelines, which early releases did not store."""
    model = Model(settings=stored.settings if len(stored.networks) == 1 else ())
    # The frames' numbers tell which tables made one round only where the subgraphs ran in step.
    in_step = not stored.combined and all(subgraph.calls_per_inference == 1 for subgraph in profile.subgraphs)
    subgraphs = (
        replace(subgraph, timeline=_sample_as_timeline(subgraph, len(stored.subgraphs), profile.clock.mhz))
        for subgraph in profile.subgraphs
    )
    return replace(
        profile,
        subgraphs=tuple(subgraphs) if in_step else profile.subgraphs,
        batch=batch_of(profile, model),
        cores_used=Target(profile.clock, profile.soc, []).cores_of(model, multi_core=profile.conditions.multi_core),
        conditions=replace(profile.conditions, rounds_unknown=model.mode == THROUGHPUT_MODE),
    )


def _sample_as_timeline(subgraph: Subgraph, subgraphs: int, mhz: float) -> Timeline | None:
    """The frames outside the sample are unknown."""
    if not (history := subgraph.frames_known):
        return None
    indices = (history.frames - 1).tolist()
    tables = range(subgraph.frames)
    cycles = dict(zip(indices, history.cycles.sum(axis=1).tolist(), strict=True))
    sampled = dict(zip(indices, subgraph.sample_references, strict=False))
    references = tuple(sampled.get(index, 0) for index in tables) if sampled else ()
    in_time = subgraph.reconciliation.reference == "subgraph-stats"
    usual = [layer.cycles for layer in subgraph.placed_layers if isinstance(layer, Layer)]
    grown = grown_layers(history.cycles, history.ids.tolist(), usual, subgraph.total_cycles)
    timeline = Timeline(
        cycles=tuple(cycles.get(index, 0) for index in tables),
        network_cycles=() if in_time else references,
        process_us=tuple(round(value / mhz) for value in references) if in_time else (),
        places=tuple(index * subgraphs + subgraph.index for index in tables),
        runs=(0,) * len(tables),
        warm_up=tuple([index for index in tables if index not in cycles][: subgraph.frames_warmup]),
        grown=tuple((indices[row], layer, extra) for row, layer, extra in grown),
    )
    return timeline if timeline.is_sound else None


def _subgraph(stored: StoredSubgraph, index: int, place: Place) -> Subgraph:
    def read(layer: StoredLayer) -> Layer:
        key = LayerKey(index, layer.id)
        return recast(
            layer,
            Layer,
            key=key,
            label=key.label(numbered=place.numbered),
            network=place.network,
            ms=layer.ms * layer.calls_per_inference,
            table_ms=layer.ms,
            samples=array("q", layer.samples),  # a quarter of a tuple's size
            breakdown=layer.inferred_split,
        )

    return placed_subgraph(stored, index, place, map(read, stored.layers), stored.untimed)


def _as_later_releases_store_it(first: StoredReport) -> StoredReport:
    """The first release kept the networks' facts at the top, or only in warnings."""
    # Nothing said that --subgraph was given, but only then were a lone subgraph's call times left out of a call, and
    # only then was it numbered above 1.
    chosen = False
    if len(first.subgraphs) == 1:
        (lone,) = first.subgraphs
        left_out_of_a_call = lone.process_ms is not None and first.call is None
        chosen = left_out_of_a_call or bool(re.fullmatch(r"sg(?!1$)\d+", lone.name))
    conditions = replace(first_conditions(read_notices(first.warnings), len(first.networks)), subgraph_chosen=chosen)
    networks = [
        replace(
            network,
            name=f"network {number + 1}",
            calls=min(subgraph.frames for subgraph in first.subgraphs if subgraph.network == number) or None,
            conditions=conditions,
        )
        for number, network in enumerate(first.networks)
    ]
    if len(networks) == 1:
        networks = [
            replace(
                networks[0],
                breakdown=first.split,
                weights=first.weights,
                call=first.call,
                environment=first.environment,
            )
        ]
    causes = (item.code for item in first.warnings if item.severity == "invalid" and item.code in get_args(Diagnosis))
    return replace(first, networks=tuple(networks), diagnosis=cast(Diagnosis | None, next(causes, None)))


def _check(stored: StoredReport) -> None:
    """Checks the rules that the types cannot state, and that the code which reads a report relies on."""
    subgraphs = stored.subgraphs
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    owners = [subgraph.network for subgraph in subgraphs]
    calls = {part.calls_per_inference for part in subgraphs} | {layer.calls_per_inference for layer in layers}
    numbers = [
        *(finding.network or 0 for finding in stored.findings),
        *(experiment.network for experiment in stored.experiments),
        *(stored.application.networks if stored.application else ()),
        *(total.network for total in stored.by_type),
        *(node.network for node in stored.arm_nodes),
        *(number for turns in stored.combined for number in turns.networks),
    ]
    rules = {
        "the clock": 1 <= stored.clock.mhz <= 100_000,
        "the networks": set(owners) == set(range(len(stored.networks))) and owners == sorted(owners),
        "the layer ids": all(
            part.layers and len({layer.id for layer in part.layers}) == len(part.layers) for part in subgraphs
        ),
        "the frame samples": all(
            {len(layer.samples) for layer in part.layers} == {len(part.sample_frames)}
            and max(len(part.sample_frames), len(part.sample_references)) <= _MOST_SAMPLES
            for part in subgraphs
        ),
        "the reconciliations": all(
            None not in (part.reconciliation.reference_cycles, part.reconciliation.gap_cycles)
            for part in subgraphs
            if part.reconciliation.reference
        ),
        "the findings": all(
            len(finding.layers) == len(finding.layer_subgraphs)
            and set(finding.layer_subgraphs) <= set(range(len(subgraphs)))
            for finding in stored.findings
        ),
        "the calls": all(0 < count <= limits.TABLES for count in calls),
        "the timelines": all(
            part.timeline.is_sound if part.timeline else 0 <= part.frames <= limits.TABLES for part in subgraphs
        ),
        "the rates and cores": all(
            (network.rate_hz or 0) >= 0 and 1 <= (network.core or 1) <= MOST_CORES for network in stored.networks
        ),
        "the percentile": all(1 <= part.percentile <= 100 for part in (stored.budget, stored.sharing) if part),
        "the batches": all(1 <= part.batch_rounds <= MOST_BATCH for part in subgraphs)
        and all(
            (network.batch or 1) >= 1 and 1 <= (network.cores_used or 1) <= MOST_CORES for network in stored.networks
        ),
        "the networks' numbers": all(0 <= number < max(1, len(stored.networks)) for number in numbers),
        "the combined loads": all(
            turns.networks and len(turns.networks) == len(turns.calls) and stored.networks for turns in stored.combined
        ),
        "the sections": _sections_hold(stored),
        "the budget": not stored.budget or (stored.budget.budget_ms > 0 and (stored.budget.fps or 1) > 0),
        "the SoC": not stored.soc or bool(stored.soc.candidates),
    }
    if broken := [what for what, holds in rules.items() if not holds]:
        raise DecodeError(f"{broken[0]} cannot be right")


def _sections_hold(stored: StoredReport) -> bool:
    """Each section follows its parent and lists timed layers of its network, and each layer's section is listed."""
    timed = {(part.network, index, layer.id) for index, part in enumerate(stored.subgraphs) for layer in part.layers}
    listed: set[tuple[int, str | None]] = {(number, None) for number in range(len(stored.networks))}
    for section in stored.sections or ():
        if (section.network, section.parent) not in listed or (section.network, section.name) in listed:
            return False
        if len(section.layers) != len(section.layer_subgraphs) or not 0 <= section.share <= 1:
            return False
        if not timed.issuperset(zip(repeat(section.network), section.layer_subgraphs, section.layers)):
            return False
        listed.add((section.network, section.name))
    named = (
        (part.network, layer.section)
        for part in stored.subgraphs
        for layers in (part.layers, part.untimed)
        for layer in layers
    )
    return listed.issuperset(named)
