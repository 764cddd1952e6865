"""The JSON of `diff` and of `compare`. No command reads them back.

A *floor* is the least time that a layer's MACs could take. Where one side has only floors and no measured times, the
diff is *by work*: it compares MACs. The *reference* is the runtime's own total for a network, as against the sum of its
layers. `recast(record, cls, **others)` copies a record's fields into a `cls` by name, with `others` on top.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from msgspec import Struct, field

from tidlperf.comparison.align import Alignment
from tidlperf.comparison.compare import ComparedRun, CompareResult, MovedLayer, MovedSection
from tidlperf.comparison.diff import DiffResult, GoneFinding, KindChange, LayerChange, NetworkDiff, SubgraphChange
from tidlperf.comparison.history import ChangePoint
from tidlperf.comparison.judge import TotalChange, Verdict
from tidlperf.comparison.significance import frames_needed
from tidlperf.files import Input
from tidlperf.levels import LevelName
from tidlperf.messages import Audience
from tidlperf.model.evaluation import Accuracy
from tidlperf.model.options import OptionChange
from tidlperf.model.types import OptionValue
from tidlperf.profile.doubts import Doubt
from tidlperf.profile.network import Basis, Profile, TimeLevel
from tidlperf.profile.result import MEDIAN, Budget, Result
from tidlperf.profile.types import Clock
from tidlperf.records import Number, recast
from tidlperf.store.common import SCHEMA, StoredFinding, StoredNotice, stored_findings, stored_notices
from tidlperf.version import __version__


class StoredTotalChange(Struct, frozen=True, kw_only=True):
    """One of the totals of an inference, where both sides have it. `parts` is the network with its copy-in."""

    total: TimeLevel
    before_ms: float
    after_ms: float
    change: float
    verdict: Verdict
    p_value: float | None = None
    mean_change: float | None = None  # over every frame but each side's slowest
    measured_alike: bool = True  # False when the sides' figures come from unlike timers
    doubts: tuple[Doubt, ...] = ()


class StoredLayerChange(Struct, frozen=True, kw_only=True):
    before_id: int | None
    after_id: int | None
    before_cycles: int | None
    after_cycles: int | None
    verdict: Verdict
    delta_ms: float  # in one inference, with the after side's calls
    change: float | None = None
    p_value: float | None = None
    aligned_by: Alignment | None = None
    name: str | None = None
    kind: str | None = None


class StoredSubgraphChange(Struct, frozen=True, kw_only=True):
    name: str
    before_index: int | None
    after_index: int | None
    before_cycles: int | None
    after_cycles: int | None
    verdict: Verdict
    change: float | None = None
    aligned: bool = False
    layers: tuple[StoredLayerChange, ...] = ()


class StoredSectionChange(Struct, frozen=True, kw_only=True):
    name: str
    parent: str | None
    before_ms: float | None
    after_ms: float | None
    delta_ms: float | None  # null between a measured time and a floor
    verdict: Verdict
    change: float | None = None
    p_value: float | None = None
    before_macs: int | None = None
    after_macs: int | None = None


class StoredStep(Struct, frozen=True, kw_only=True):
    """One bar of the waterfall. The steps add up to `delta_ms`."""

    what: Literal["layer", "kind", "others", "calls", "residue"]
    delta_ms: float
    start_ms: float
    subgraph: int | None = None
    index: int | None = None  # in that subgraph's layers, or in the kinds
    count: int | None = None


class StoredGoneFinding(StoredFinding, frozen=True, kw_only=True):
    """`max_saving_ms` is the most that was expected."""

    measured_saving_ms: float | None = None
    measured_on: Literal["layers", "latency"] = "latency"


class StoredSide(Struct, frozen=True, kw_only=True):
    clock: Clock
    latency_ms: float | None = None
    latency_basis: Basis | None = None
    batch: int | None = None
    items_per_second: float | None = None
    total_cycles: int | None  # this and the next are None for a side that has only its calls
    total_ms: float | None
    frames: int
    inputs: tuple[Input, ...]
    reference_ms: float | None = None
    call_ms: float | None = None
    application_ms: float | None = None  # its frame
    macs: int | None = None
    label: str | None = None
    redaction: LevelName | None = None
    release: str | None = None
    input_size: str | None = None
    accuracy: Accuracy = field(default_factory=dict)


class StoredNetworkDiff(Struct, frozen=True, kw_only=True):
    """`verdict` and `change` are of the `basis`. By work, `change` is of the MACs, and ms are of floors."""

    latency_verdict: Verdict | None = None
    latency_change: float | None = None
    latency_total: TimeLevel | None = None  # the highest that both sides have
    verdict: Verdict
    change: float | None  # null where the sides share no figure
    delta_ms: float | None  # null between a measured time and a floor
    p_value: float | None
    basis: Literal["layers", "network", "work", "call"]
    before: StoredSide
    after: StoredSide
    options_changed: tuple[OptionChange, ...] = ()
    subgraphs: tuple[StoredSubgraphChange, ...]
    by_type: tuple[KindChange, ...]
    steps: tuple[StoredStep, ...]
    frames_needed: int  # on each side, for a verdict on the total
    frames_needed_for_layers: int
    findings_added: tuple[StoredFinding, ...]
    findings_removed: tuple[StoredGoneFinding, ...]
    network_change: float | None = None  # of the reference total, where both sides have the same kind
    call_change: float | None = None
    totals: tuple[StoredTotalChange, ...] = ()
    sections: tuple[StoredSectionChange, ...] = ()
    budget: Budget | None = None  # of the whole after side, and so only at the top


class StoredPairing(Struct, frozen=True, kw_only=True):
    """One of several networks. One that was added or removed has no figures."""

    name: str
    verdict: Verdict
    change: float | None = None
    latency_verdict: Verdict | None = None
    latency_change: float | None = None
    diff: StoredNetworkDiff | None = None


class StoredDiff(StoredNetworkDiff, frozen=True):
    """With several networks, `networks` has each, and the other figures are of the one that fared worst."""

    # Not being keywords alone, these stand first in the file, where they tell it from a report.
    schema: int
    kind: Literal["diff"]
    tool_version: str
    warnings: tuple[StoredNotice, ...]
    networks: tuple[StoredPairing, ...] = ()


class StoredRun(Struct, frozen=True, kw_only=True):
    """Changes are fractions, against the baseline. `verdict` and `change` are as a diff's."""

    label: str
    soc: str | None
    release: str | None
    precision: str | None
    input_size: str | None
    clock: Clock | None  # None, as its figures are, if it cannot be read
    unreadable: str | None = None  # why
    latency_ms: float | None = None
    latency_basis: Basis | None = None
    total_ms: float | None  # the layers; None for a build with neither a trace nor an estimate
    network_ms: float | None
    call_ms: float | None
    application_ms: float | None = None  # its frame
    frames_per_second: float | None
    batch: int | None = None
    items_per_second: float | None = None
    frames: int
    spread: float | None
    arm_nodes: int | None
    macs: int | None = None
    work_change: float | None = None
    latency_change: float | None = None
    latency_verdict: Verdict | None = None
    change: float | None = None
    verdict: Verdict | None = None
    totals: tuple[StoredTotalChange, ...] = ()
    budget: Budget | None = None
    doubts: tuple[Doubt, ...] = ()
    inputs: tuple[Input, ...] = ()
    options: dict[str, OptionValue | None] = field(default_factory=dict)  # those of `options_varied` that it states
    accuracy: Accuracy = field(default_factory=dict)
    unbeaten: bool | None = None


class StoredComparison(Struct, frozen=True, kw_only=True):
    schema: int
    kind: Literal["comparison"] = "comparison"
    runs: tuple[StoredRun, ...]
    rate_basis: TimeLevel  # the least that any run's frames a second cover
    budget_ms: float | None
    percentile: Number = MEDIAN
    fps: float | None = None
    aligned_runs: tuple[int, ...]
    moved_layers: tuple[MovedLayer, ...]
    warnings: tuple[StoredNotice, ...]
    tool_version: str
    sections: tuple[MovedSection, ...] = ()
    baseline: str = ""  # its label
    history_basis: TimeLevel | None = None  # what the next three are of; None where they were not looked for
    change_points: tuple[ChangePoint, ...] = ()
    creeps: tuple[ChangePoint, ...] = ()
    lone_runs: tuple[ChangePoint, ...] = ()
    options_varied: tuple[str, ...] = ()
    metric: str | None = None  # the accuracy that `unbeaten` goes by


def stored_diff(diff: DiffResult) -> StoredDiff:
    """The diff's JSON. Its top figures are those of the network that fared worst."""
    pairings = []
    each_side_is_one_network = diff.before.sole_profile and diff.after.sole_profile
    if not each_side_is_one_network:
        for network in diff.networks:
            details = _stored_network(diff, network)
            pairings.append(recast(details, StoredPairing, name=network.after.name, diff=details))
        pairings += [StoredPairing(name=profile.name, verdict="added") for profile in diff.added]
        pairings += [StoredPairing(name=profile.name, verdict="removed") for profile in diff.removed]
    return recast(
        _stored_network(diff, diff.worst_network),
        StoredDiff,
        schema=SCHEMA,
        kind="diff",
        networks=tuple(pairings),
        budget=diff.after.budget,
        warnings=stored_notices(diff.warnings),
        tool_version=__version__,
    )


def _stored_network(diff: DiffResult, network: NetworkDiff) -> StoredNetworkDiff:
    """The JSON of one network's diff. `diff` is the whole diff, which has each side's label and inputs."""
    judgement = network.judgement
    overall = network.overall
    latency = network.latency
    # The verdict is usually on the sum of the layers. On several cores they do not add up, and it is on the reference.
    by_reference = not network.compares_macs and judgement.c7x_total.level == "network"
    reference = judgement.totals.get("network")
    call = judgement.totals.get("call")
    return StoredNetworkDiff(
        latency_verdict=latency.verdict if latency else None,
        latency_change=latency.change if latency else None,
        latency_total=latency.level if latency else None,
        verdict=overall.verdict,
        change=overall.change,
        delta_ms=None if network.sets_a_time_beside_a_floor else overall.delta_ms,
        p_value=overall.p_value,
        basis=_basis(network),
        options_changed=tuple(network.options_changed),
        before=_stored_side(diff.before, judgement.before, network.before, by_reference=by_reference),
        after=_stored_side(diff.after, judgement.after, network.after, by_reference=by_reference),
        subgraphs=tuple(map(_stored_subgraph, network.subgraphs)),
        by_type=network.kinds,
        steps=tuple(_stored_steps(network)),
        # The more significance tests are made at once, the more frames they need. The total is a single test.
        frames_needed=frames_needed(tests=1),
        frames_needed_for_layers=frames_needed(tests=network.layer_tests),
        findings_added=stored_findings(network.findings_added),
        findings_removed=tuple(map(_stored_gone_finding, network.findings_removed)),
        network_change=reference.change if reference and reference.measured_alike else None,
        call_change=call.change if call else None,
        totals=tuple(map(_stored_total, network.totals)),
        sections=tuple(
            recast(section, StoredSectionChange, delta_ms=section.comparable_delta_ms) for section in network.sections
        ),
    )


def _basis(network: NetworkDiff) -> Literal["layers", "network", "work", "call"]:
    """What the diff's verdict is of: the MACs, the whole call, the network's own total, or the sum of its layers."""
    if network.compares_macs:
        return "work"
    if not network.judgement.has_layers:
        return "call"
    return "network" if network.judgement.c7x_total.level == "network" else "layers"


def _stored_side(result: Result, profile: Profile, detailed: Profile, *, by_reference: bool) -> StoredSide:
    """One side of a network's diff. With `by_reference`, its total is the runtime's and not the sum of its layers.

    `profile` is the network as it ran. `detailed` is the copy whose layers were compared. In a diff by work, that copy
    has floors in place of measured cycles.
    """
    cycles = detailed.total_cycles
    if by_reference and detailed.reference_cycles:
        cycles = detailed.reference_cycles
    label = result.label or None
    if not label and not profile.origin.measured:  # a build with no trace goes by its model's name
        label = profile.name
    return StoredSide(
        clock=profile.clock,
        latency_ms=profile.latency_ms,
        latency_basis=profile.latency_basis,
        batch=profile.batch,
        items_per_second=profile.items_per_second,
        total_cycles=cycles if profile.subgraphs else None,
        total_ms=profile.ms(cycles) if profile.subgraphs else None,
        frames=profile.frames_timed,
        release=profile.environment.tools_release,
        input_size=profile.input_size,
        accuracy=profile.accuracy,
        inputs=result.inputs,
        redaction=result.redaction,
        reference_ms=profile.total_ms("network"),
        call_ms=profile.total_ms("call"),
        application_ms=result.application_ms,
        macs=profile.macs,
        label=label,
    )


def _stored_gone_finding(gone: GoneFinding) -> StoredGoneFinding:
    (stored,) = stored_findings([gone.finding])
    where = "layers" if gone.is_saving_in_layers else "latency"
    return recast(stored, StoredGoneFinding, measured_saving_ms=gone.saved_ms, measured_on=where)


def _stored_total(total: TotalChange) -> StoredTotalChange:
    mean_change = total.mean.growth if total.mean else None
    return recast(
        total, StoredTotalChange, total=total.level, measured_alike=total.measured_alike, mean_change=mean_change
    )


def _stored_subgraph(change: SubgraphChange) -> StoredSubgraphChange:
    return recast(
        change,
        StoredSubgraphChange,
        before_index=change.before.index if change.before else None,
        after_index=change.after.index if change.after else None,
        before_cycles=change.before.total_cycles if change.before else None,
        after_cycles=change.after.total_cycles if change.after else None,
        layers=tuple(map(_stored_layer, change.layers)),
    )


def _stored_layer(change: LayerChange) -> StoredLayerChange:
    return recast(
        change,
        StoredLayerChange,
        before_id=change.before.id if change.before else None,
        after_id=change.after.id if change.after else None,
        before_cycles=change.before.cycles if change.before else None,
        after_cycles=change.after.cycles if change.after else None,
        delta_ms=change.delta_ms,
        name=change.name,
        kind=change.kind,
    )


def _stored_steps(network: NetworkDiff) -> Iterator[StoredStep]:
    """The waterfall's bars. Each gives the indices of the layer or the kind that it stands for, if there is one."""
    # Look up the change object that a bar stands for by its identity. A layer's change
    # maps to (subgraph index, layer index), and the change of a kind of layer maps to (None, kind index).
    indices: dict[int, tuple[int | None, int | None]] = {}
    for index, kind in enumerate(network.kinds):
        indices[id(kind)] = (None, index)
    for subgraph_number, subgraph in enumerate(network.subgraphs):
        for index, layer in enumerate(subgraph.layers):
            indices[id(layer)] = (subgraph_number, index)
    for step in network.steps:
        subgraph_index, part_index = indices.get(id(step.layer_or_kind), (None, None))
        yield recast(step, StoredStep, subgraph=subgraph_index, index=part_index)


def stored_comparison(comparison: CompareResult) -> StoredComparison:
    # One run's latency may cover only its layers, and another's its whole call. The JSON states the least that any
    # covers. TimeLevel lists the levels from the least to the most.
    levels = [run.profile.latency.level for run in comparison.runs if run.profile.latency]
    lowest_level = min(levels, key=get_args(TimeLevel).index, default="layers")
    return recast(
        comparison,
        StoredComparison,
        schema=SCHEMA,
        runs=tuple(_stored_run(run, comparison.options_varied) for run in comparison.runs),
        baseline=comparison.baseline.label,
        history_basis=comparison.history.level if comparison.history else None,
        change_points=comparison.moves("step"),  # sudden changes that last
        creeps=comparison.moves("creep"),  # gradual changes
        lone_runs=comparison.moves("lone"),  # single runs that differ from their neighbours
        rate_basis=lowest_level,
        warnings=stored_notices(comparison.warnings),
        tool_version=__version__,
    )


def _stored_run(run: ComparedRun, options_varied: Sequence[str]) -> StoredRun:
    """One run of a comparison. Of its compile options, only those that differ between the runs are stored."""
    profile = run.profile
    return recast(
        run,
        StoredRun,
        soc=run.soc,
        release=run.release,
        clock=run.clock,
        unreadable=Audience.COMMAND_LINE.say(run.unreadable) if run.unreadable else None,
        latency_ms=profile.latency_ms,
        latency_basis=profile.latency_basis,
        batch=profile.batch,
        items_per_second=profile.items_per_second,
        total_ms=profile.total_ms("layers"),
        network_ms=profile.total_ms("network"),
        call_ms=profile.total_ms("call"),
        application_ms=run.result.application_ms,
        frames_per_second=run.frames_per_second,
        frames=profile.frames_timed,
        options={name: value for name, value in profile.options.values.items() if name in options_varied},
        accuracy=profile.accuracy,
        arm_nodes=profile.nodes_on_arm,
        macs=profile.macs,
        work_change=run.work_change,
        latency_change=run.latency_change,
        latency_verdict=run.latency_verdict,
        change=run.change,
        verdict=run.verdict,
        totals=tuple(map(_stored_total, run.totals)),
        doubts=() if run.unreadable else profile.doubts,
        inputs=run.result.inputs,
    )
