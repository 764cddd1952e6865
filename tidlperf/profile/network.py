"""A `Profile`: one network as it ran, with its total at each level of time and its latency.

A *floor* is the fewest cycles in which the hardware could run a layer; it is used when there is no trace or estimate.
A *reference* is the runtime's own timer around a whole subgraph. A *doubt* is a reason why a figure may be wrong.
"""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.evaluation import Accuracy, Evaluation
from tidlperf.model.types import CompileOptions, Model, OnnxGraph, Shape
from tidlperf.profile.doubts import Doubt, gravest_first
from tidlperf.profile.types import (
    ESTIMATED,
    REFERENCES_PRINTED_AS_TIME,
    SAMPLE_FRAMES,
    UNTRACED_WALL_SOURCES,
    AnyLayer,
    ArmNode,
    Call,
    Clock,
    Conditions,
    CycleOrigin,
    Diagnosis,
    Environment,
    Hardware,
    KindTotal,
    Layer,
    LayerKey,
    Section,
    SectionLayers,
    SectionPath,
    SectionsBy,
    Subgraph,
    Threads,
    TimedSubgraph,
    TotalBreakdown,
    TrafficSource,
    Weights,
    evenly_spaced_indices,
    sum_per_inference,
)
from tidlperf.records import recast
from tidlperf.units import shape, to_ms

# Each level holds the one before; `parts` is the network with copy-in.
TimeLevel = Literal["layers", "network", "parts", "call"]
Basis = Literal[TimeLevel, "estimate"]
LEVEL_NAMES: dict[TimeLevel, str] = {
    "layers": "the layers",
    "network": "the network",
    "parts": "the C7x and copy-in",
    "call": "the whole call",
}
BASIS_NAMES: dict[Basis, str] = {
    "call": "the call",
    "parts": "the C7x and copy-in",
    "network": "the C7x alone",
    "layers": "the layers alone",
    "estimate": "the compiler's estimate",
}
# The doubts that also apply to a call timed with tracing on. Lost rows or tables do not, since the timer covers it all.
_DOUBTS_ON_A_TRACED_CALL: tuple[Doubt, ...] = (
    "last-run-failed",
    "inflated",
    "network-missing",
    "guessed",
    "name-guessed",
    "mixed",
)
_DOUBTS_ON_LAYERS_ONLY: tuple[Doubt, ...] = ("multi-core", "one-round")  # a reference covers all cores and rounds


def narrowest_basis(bases: Iterable[Basis]) -> Basis:
    """The basis that covers the least of a call: the last of them in `BASIS_NAMES`."""
    return max(bases, key=list(BASIS_NAMES).index)


class Timing(Struct, frozen=True, kw_only=True):
    """A time, with what it takes to judge a change in it."""

    ms: float
    frames: Sequence[float] = ()  # a sample of them, where each frame has this time
    plausible_ms: float | None = None  # only an estimate has it: the time without the implausible layers


class Total(Timing, frozen=True, kw_only=True):
    """The time at one level, for one inference."""

    level: TimeLevel
    timers: frozenset[str | None] = frozenset()
    from_cycles: bool = False  # it was counted in cycles, so it is only as right as the clock
    first_frame_ms: float | None = None
    doubts: tuple[Doubt, ...] = ()

    @property
    def basis(self) -> Basis:
        return "estimate" if "estimate" in self.doubts else self.level


class CoreUse(Struct, frozen=True, kw_only=True):
    """What a network at its rate takes of its core, and what the others there cost it."""

    rate_hz: float  # as given; or inferred from its calls, beside a network whose rate was given
    load: float
    wait_ms: float | None
    worst_latency_ms: float | None
    call_ms: float | None  # at the percentile, with no wait

    @property
    def period_ms(self) -> float:
        return 1000 / self.rate_hz


class MeasuredNetwork(Struct, frozen=True, kw_only=True, dict=True):
    """What the logs and artifacts show of one network, before anything is worked out from its layers.

    With a diagnosis and no subgraph, it stands for a run that timed no layer.
    """

    name: str
    origin: CycleOrigin
    clock: Clock
    soc: Hardware | None
    subgraphs: tuple[TimedSubgraph, ...]
    model: Model = field(default_factory=Model)  # without its layers, which are in the subgraphs
    diagnosis: Diagnosis | None = None  # why there is no subgraph, or why an Arm profile shows none at work
    conditions: Conditions = Conditions()
    calls: int | None = None  # inferences seen, warm-up included
    batch: int | None = None  # the items in one call
    core: int | None = None  # from 1; the first, if it uses several
    cores_used: int = 1
    rate_hz: float | None = None  # the calls a second that the user wants of it
    sections_by: SectionsBy | None = None
    section_layers: tuple[SectionLayers, ...] = ()  # empty until the network has been divided
    call: Call | None = None
    load_ms: float | None = None
    first_call_ms: float | None = None
    runtime_ddr_mb: float | None = None  # an inference's traffic, where the runtime reported it
    evaluation: Evaluation | None = None  # from result.yaml. It counts only if the run does not contradict it
    arm_nodes: tuple[ArmNode, ...] = ()
    nodes_on_arm: int | None = None  # start-up lines count them, where nothing lists them
    threads: Threads | None = None
    environment: Environment = Environment()
    onnx: OnnxGraph | None = None
    compiler_total_cycles: int | None = None  # as result.yaml states it
    options: CompileOptions = field(default_factory=CompileOptions)

    def ms(self, cycles: float) -> float:
        return to_ms(cycles, self.clock.mhz)

    @property
    def total_cycles(self) -> int:
        """The layers' cycles in one inference, with each subgraph as often as it is called."""
        return round(sum_per_inference(self.subgraphs, lambda subgraph: subgraph.call_cycles) or 0)

    @property
    def reference_cycles(self) -> int | None:
        """The cycles of one inference by the runtime's own timer around each subgraph. None if one lacks it."""
        cycles = sum_per_inference(self.subgraphs, lambda subgraph: subgraph.reconciliation.reference_cycles)
        return round(cycles) if cycles else None

    @property
    def call_is_from_result(self) -> bool:
        """Whether the call's time came from the artifacts' result.yaml, and was not taken in this run."""
        return self.call is not None and self.call.wall_source == "result-yaml"

    @property
    def call_was_timed(self) -> bool:
        """Whether its whole call was timed in this run, or by the user."""
        return bool(self.call and self.call.wall_ms) and not self.call_is_from_result

    @property
    def printing_ms(self) -> float | None:
        """The copy-out of one traced inference, which holds the printing of its tables."""
        return sum_per_inference(self.subgraphs, lambda subgraph: subgraph.copy_out_and_printing_ms)

    @property
    def complete(self) -> bool:
        """Whether every subgraph's table has all its rows."""
        return all(subgraph.reconciliation.status != "incomplete" for subgraph in self.subgraphs)

    @property
    def input_shapes(self) -> list[Shape]:
        """The first subgraph's inputs, which are the model's unless nodes on Arm come first. Empty when unknown."""
        if self.conditions.omits_a_subgraph or not self.subgraphs:  # the subgraph that was left out may be the first
            return []
        first = self.subgraphs[0]
        # TIDL gives each input and each output a Data layer. The inputs are those that read no other layer.
        inputs = [layer for layer in first.untimed if layer.type == layer_types.DATA and not layer.inputs]
        shapes = [layer.output_shape for layer in inputs]
        if not any(shapes):  # fall back on what the first timed layer reads
            first_layer = min(first.layers, key=lambda layer: layer.id)
            shapes = [first_layer.input_shape]
        return [dimensions for dimensions in shapes if dimensions]


class Profile(MeasuredNetwork, frozen=True, kw_only=True):
    """One network in a report: its measurements, and all that follows from them."""

    number: int  # among the report's networks
    title: str | None  # its name, where the report has others
    subgraphs: tuple[Subgraph, ...]
    core_use: CoreUse | None = None
    sections: tuple[Section, ...] = ()  # in the model's order, each before those inside it
    kinds: tuple[KindTotal, ...] = ()
    breakdown: TotalBreakdown | None = None
    weights: Weights | None = None
    ddr_mb: float | None = None  # an inference's traffic
    ddr_source: TrafficSource | None = None
    ddr_implausible_mb: float | None = None  # the part of the compiler's estimate that `ddr_mb` leaves out
    macs: int | None = None
    accuracy: Accuracy = field(default_factory=dict)

    @cached_property
    def layers(self) -> list[Layer]:
        """The timed layers, the slowest first."""
        layers = (layer for subgraph in self.subgraphs for layer in subgraph.layers)
        return sorted(layers, key=lambda layer: -layer.cycles_per_inference)

    @cached_property
    def operator_layers(self) -> dict[LayerKey, AnyLayer]:
        """All layers but the inputs, outputs and constants, timed or not, in the model's order."""
        return {
            layer.key: layer
            for subgraph in self.subgraphs
            for layer in subgraph.layers_in_model_order
            if isinstance(layer, Layer) or layer.type not in layer_types.NEVER_TIMED
        }

    @cached_property
    def section_paths(self) -> dict[str | None, SectionPath]:
        """Each section's path, by its name."""
        paths: dict[str | None, SectionPath] = {None: ()}  # None is the parent of a top-level section
        for section in self.sections:
            paths[section.name] = (*paths[section.parent], section.name)
        return paths

    def subgraph_of(self, key: LayerKey) -> Subgraph:
        # A key counts the subgraphs of the whole report, in which this network's are consecutive.
        return self.subgraphs[key.subgraph - self.subgraphs[0].index]

    @property
    def untraced_calls_ms(self) -> tuple[float, ...]:
        """The time of each call, where the calls were timed with tracing off. Otherwise empty."""
        if self.call and self.call.wall_source in UNTRACED_WALL_SOURCES:
            return self.call.each_ms
        return ()

    @property
    def has_only_calls(self) -> bool:
        """Whether the network ran with tracing off, and its calls were timed."""
        return not self.subgraphs and self.diagnosis == "no-table" and "call" in self.totals

    @property
    def frames_used(self) -> int:
        return min((subgraph.frames_used for subgraph in self.subgraphs), default=0)

    @property
    def frames_timed(self) -> int:
        """How many frames the figures rest on: the tables used or, with no table, the calls."""
        return self.frames_used if self.subgraphs else len(self.untraced_calls_ms)

    @cached_property
    def macs_for_shares(self) -> int | None:
        """The network's MACs, if its layers have only floors. Shares are then of MACs, since there is no time to share.

        None if the layers have measured or estimated times, or if no MACs are known.
        """
        if self.origin.has_times:
            return None
        in_sections = sum(section.macs or 0 for section in self.sections if section.parent is None)
        return self.macs or in_sections or None

    def share_of(self, part: Layer | Section) -> float:
        """The part's share of the network: of `macs_for_shares` where that is known, and otherwise of its cycles."""
        if self.macs_for_shares:
            return (part.macs or 0) / self.macs_for_shares
        return part.share

    @property
    def has_only_floors(self) -> bool:
        """Whether nothing gives the network's time: neither a trace, nor any estimate of the compiler's."""
        return not (self.origin.has_times or self.compiler_total_cycles)

    @cached_property
    def doubts(self) -> tuple[Doubt, ...]:
        """What keeps the layers' total from being that of one whole, undisturbed inference."""
        conditions = self.conditions
        facts: dict[Doubt, bool] = {
            "estimate": not self.origin.measured,
            "not-offloaded": self.diagnosis not in (None, "no-table"),  # any other means that the C7x did not run it
            "last-run-failed": conditions.last_run_failed,
            "inflated": conditions.inflated,
            "multi-core": conditions.multi_core,
            "rows-missing": not self.complete,
            "subgraph-missing": conditions.subgraph_missing,
            "subgraph-chosen": conditions.subgraph_chosen,
            "network-missing": conditions.network_missing,
            "guessed": conditions.guessed,
            "slipped": conditions.slipped,
            "parts-unsure": conditions.parts_unsure,
            # A wrong name changes the figures only if the user picked the network by that name.
            "name-guessed": conditions.name_guessed and conditions.chosen_by_name,
            "mixed": conditions.mixed,
        }
        return gravest_first(doubt for doubt, holds in facts.items() if holds)

    @cached_property
    def totals(self) -> dict[TimeLevel, Total]:
        """The total at each level of time that is known, from the lowest up."""
        totals: list[Total] = []
        if self.subgraphs and self.origin.measured:
            totals += _measured_totals(self)
        elif self.subgraphs:
            totals.append(_estimated_total(self))
        if call := _call_total(self):
            totals.append(call)
        return {total.level: total for total in totals}

    @property
    def highest_total(self) -> Total | None:
        """The total at the highest known level, even if that is only a sum of floors."""
        return next(reversed(self.totals.values()), None)

    @property
    def latency(self) -> Total | None:
        """The headline time: the total that covers the most of a call. None if there are only floors."""
        if self.has_only_floors and "call" not in self.totals:
            return None
        return self.highest_total

    @property
    def latency_ms(self) -> float | None:
        return self.latency.ms if self.latency else None

    @property
    def latency_basis(self) -> Basis | None:
        return self.latency.basis if self.latency else None

    @property
    def cores(self) -> range:
        """The cores that it runs on. TIDL takes the first unless it is told otherwise."""
        first = self.core or 1
        return range(first, first + self.cores_used)

    @property
    def items_per_second(self) -> float | None:
        """The batch size divided by the latency. If either is None or 0, so is the result."""
        if not self.batch:
            return self.batch
        if not self.latency_ms:
            return self.latency_ms
        return 1000 * self.batch / self.latency_ms

    @property
    def ddr_gb_per_s(self) -> float | None:
        """The DDR traffic divided by the latency. None if either is unknown, or if the latency is in doubt.

        Two doubts are tolerated: that the latency is an estimate, and that it leaves out the nodes on Arm.
        """
        latency = self.latency
        if not (self.ddr_mb and latency):
            return None
        if any(doubt not in ("estimate", "arm-untimed") for doubt in latency.doubts):
            return None
        ms = latency.plausible_ms or latency.ms  # `ddr_mb` leaves out implausible estimates, so the time does too
        return self.ddr_mb / ms if ms else None  # MB per ms is GB per second

    @property
    def ddr_use(self) -> float | None:
        """Its DDR rate as a share of the SoC's peak."""
        if not (self.ddr_gb_per_s and self.soc and self.soc.ddr_gb_per_s):
            return None
        return self.ddr_gb_per_s / self.soc.ddr_gb_per_s

    @property
    def input_size(self) -> str | None:
        """The distinct input shapes as text, each led by the batch if that is over 1. None when unknown."""
        batch_prefix = f"{self.batch}x" if self.batch and self.batch > 1 else ""
        sizes = []
        for dimensions in self.input_shapes:
            starts_with_batch = batch_prefix and dimensions[0] == self.batch
            one_item = dimensions[1:] if starts_with_batch else dimensions
            sizes.append(batch_prefix + shape(one_item))
        return ", ".join(dict.fromkeys(sizes)) or None

    @property
    def precisions(self) -> list[int]:
        """The bit widths of the layers with weights. Others do not count: a softmax gives floats in any build."""
        widths = {layer.bits or 0 for layer in self.layers if layer.kernel or layer.in_channels}
        return sorted(widths & {8, 16})

    def total_ms(self, level: TimeLevel) -> float | None:
        """The time at one level. None if that level is not known, or if its total is only a sum of floors."""
        if level not in self.totals or (level == "layers" and self.has_only_floors):
            return None
        return self.totals[level].ms

    def timing_of(self, layers: Sequence[Layer], cycles: float | None = None, calls: float | None = None) -> Timing:
        """The time that these layers take in one inference, and their time in each sampled frame.

        If given, `cycles` is used instead of the layers' sum, and `calls` instead of each layer's calls per inference.
        """
        with_calls = [(layer, layer.calls_per_inference if calls is None else calls) for layer in layers]
        if cycles is None:
            cycles = sum(layer.cycles * count for layer, count in with_calls)
        ms = self.ms(cycles)
        samples_by_layer = ([sample * count for sample in layer.samples] for layer, count in with_calls)
        frames = [self.ms(sum(frame)) for frame in zip(*samples_by_layer, strict=False)]
        plausible_ms = None
        if self.origin is ESTIMATED:  # the compiler's estimate for a layer can contradict that layer's own shapes
            implausible_cycles = sum(layer.cycles * count for layer, count in with_calls if layer.estimate_implausible)
            plausible_ms = ms - self.ms(implausible_cycles)
        return Timing(ms=ms, frames=frames, plausible_ms=plausible_ms)


def _doubts_below_the_call(profile: Profile) -> tuple[Doubt, ...]:
    """The doubts on any total short of the whole call.

    They are the profile's own doubts, plus those for work that a table omits: Arm nodes, and a batch's other rounds.
    """
    doubts = list(profile.doubts)
    if profile.arm_nodes or profile.nodes_on_arm:
        doubts.append("arm-untimed")
    if profile.conditions.rounds_unknown:
        doubts.append("one-round")
    return gravest_first(doubts)


def _estimated_total(profile: Profile) -> Total:
    """The layers' total without a trace: their estimates, else the total in result.yaml, else their floors."""
    if profile.origin.has_times:
        timing = profile.timing_of(profile.layers, profile.total_cycles)
    elif stated := profile.compiler_total_cycles:
        timing = Timing(ms=profile.ms(stated), plausible_ms=profile.ms(stated))
    else:
        timing = Timing(ms=profile.ms(profile.total_cycles))
    return recast(timing, Total, level="layers", doubts=_doubts_below_the_call(profile))


def _measured_totals(profile: Profile) -> Iterator[Total]:
    """The totals that a trace gives, from the lowest level up.

    There is always the layers' total. The network's total needs a reference, and the next level needs copy-in times.
    """
    subgraphs = profile.subgraphs
    doubts = _doubts_below_the_call(profile)

    def inferences_ms(samples_by_subgraph: Iterable[Iterable[int]], repeats: Sequence[float]) -> list[float]:
        """The time of each sampled inference, in which each subgraph's cycles count as often as `repeats` says."""
        frames = zip(*samples_by_subgraph, strict=False)
        return [profile.ms(sum(map(operator.mul, frame, repeats))) for frame in frames]

    first_cycles = sum_per_inference(subgraphs, lambda subgraph: subgraph.first_frame_cycles, of_table=True)
    yield Total(
        level="layers",
        ms=profile.ms(profile.total_cycles),
        frames=inferences_ms(
            map(_sampled_table_cycles, subgraphs), [subgraph.runs_per_inference for subgraph in subgraphs]
        ),
        from_cycles=True,
        first_frame_ms=first_cycles and profile.ms(first_cycles),
        doubts=doubts,
    )
    if not profile.reference_cycles:
        return
    timers = frozenset(subgraph.reconciliation.reference for subgraph in subgraphs)
    # The gap is the time that the reference counts beyond the layers' sum.
    first_gap = sum_per_inference(subgraphs, lambda subgraph: subgraph.reconciliation.first_frame_gap_cycles)
    first_frame_ms = None
    if first_cycles and first_gap is not None:
        first_frame_ms = profile.ms(first_cycles + first_gap)
    network = Total(
        level="network",
        ms=profile.ms(profile.reference_cycles),
        frames=inferences_ms(
            (subgraph.sample_references for subgraph in subgraphs),
            [subgraph.calls_per_inference for subgraph in subgraphs],
        ),
        timers=timers,
        from_cycles=not timers.issubset(REFERENCES_PRINTED_AS_TIME),
        first_frame_ms=first_frame_ms,
        doubts=tuple(doubt for doubt in doubts if doubt not in _DOUBTS_ON_LAYERS_ONLY),
    )
    yield network
    if with_copy_in := _total_with_copy_in(profile, network):
        yield with_copy_in


def _sampled_table_cycles(subgraph: Subgraph) -> list[int]:
    """The sum of the layers' cycles in each sampled table."""
    tables = zip(*(layer.samples for layer in subgraph.layers), strict=True)
    return [sum(table) for table in tables]


def _total_with_copy_in(profile: Profile, network: Total) -> Total | None:
    """The total at the level `parts`: the C7x's processing time plus copying the input in. None if either is unknown.

    Its sampled frames are the `network` total's frames, each shifted by the difference between the two totals.
    """
    process_ms = sum_per_inference(profile.subgraphs, lambda subgraph: subgraph.process_ms)
    copy_in_ms = sum_per_inference(profile.subgraphs, lambda subgraph: subgraph.copy_in_ms)
    if not process_ms or copy_in_ms is None:
        return None
    added_ms = process_ms + copy_in_ms - network.ms
    return replace(
        network,
        level="parts",
        ms=process_ms + copy_in_ms,
        frames=[ms + added_ms for ms in network.frames],
        from_cycles=False,
        first_frame_ms=network.first_frame_ms and network.first_frame_ms + added_ms,
    )


def _call_total(profile: Profile) -> Total | None:
    """The total of the whole call. None where the call was not timed."""
    call = profile.call
    if not (call and call.ms and call.ms > 0):
        return None
    timed_without_tracing = call.wall_source in UNTRACED_WALL_SOURCES
    doubts: list[Doubt] = []
    if not timed_without_tracing:  # the call's time comes from the traced run, so it shares that run's doubts
        doubts = [doubt for doubt in profile.doubts if doubt in _DOUBTS_ON_A_TRACED_CALL]
    # A call cannot be faster than its layers. With no trace, their floors are the only firm lower bound.
    under_floors = False
    if not profile.origin.measured:
        floor_cycles = sum(layer.floor_cycles or 0 for layer in profile.layers)
        under_floors = call.ms < profile.ms(floor_cycles)
    # Cycles that debug prints have inflated may rightly exceed the call.
    under_its_parts = call.is_too_short and not profile.conditions.inflated
    if under_floors or under_its_parts:
        doubts.append("call-too-short")
    # A traced call includes the printing of tables, so the spread of such calls is meaningless.
    each_ms = call.each_ms if timed_without_tracing else ()
    return Total(
        level="call",
        ms=call.ms,
        frames=[each_ms[index] for index in evenly_spaced_indices(len(each_ms), SAMPLE_FRAMES)],
        timers=frozenset([call.wall_source]),
        doubts=gravest_first(doubts),
    )
