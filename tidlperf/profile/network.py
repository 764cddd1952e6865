"""A `Profile`: one network as it ran, with its total at each level of time and its latency."""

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
    SAMPLE_FRAMES,
    TIME_REFERENCES,
    TIMED_APART,
    AnyLayer,
    ArmNode,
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
    SectionLayers,
    SectionPath,
    SectionsBy,
    Subgraph,
    Threads,
    TimedSubgraph,
    TotalBreakdown,
    TrafficSource,
    Weights,
    evenly_spaced,
    per_inference,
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
# A call that the traced application timed holds all of its inference, whichever tables were lost.
_SPOIL_A_TRACED_CALL: tuple[Doubt, ...] = (
    "last-run-failed",
    "inflated",
    "network-missing",
    "guessed",
    "name-guessed",
    "mixed",
)
_SPOIL_ONLY_THE_LAYERS: tuple[Doubt, ...] = ("multi-core", "one-round")  # a reference covers all cores and rounds


def narrowest(bases: Iterable[Basis]) -> Basis:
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
    origin: Origin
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
        return round(per_inference(self.subgraphs, lambda subgraph: subgraph.call_cycles) or 0)

    @property
    def reference_cycles(self) -> int | None:
        cycles = per_inference(self.subgraphs, lambda subgraph: subgraph.reconciliation.reference_cycles)
        return round(cycles) if cycles else None

    @property
    def call_is_from_result(self) -> bool:
        """Its time came with the artifacts, and was not taken in this run."""
        return self.call is not None and self.call.wall_source == "result-yaml"

    @property
    def call_was_timed(self) -> bool:
        """Whether its whole call was timed in this run, or by the user."""
        return bool(self.call and self.call.wall_ms) and not self.call_is_from_result

    @property
    def printing_ms(self) -> float | None:
        """The copy-out of one traced inference, which holds the printing of its tables."""
        return per_inference(self.subgraphs, lambda subgraph: subgraph.copy_out_and_printing_ms)

    @property
    def complete(self) -> bool:
        """No row is missing."""
        return all(subgraph.reconciliation.status != "incomplete" for subgraph in self.subgraphs)

    @property
    def input_shapes(self) -> list[Shape]:
        """The first subgraph's inputs, which are the model's unless nodes on Arm come first. Empty when unknown."""
        if self.conditions.partial or not self.subgraphs:
            return []
        first = self.subgraphs[0]
        fed = [layer.output_shape for layer in first.untimed if layer.type == layer_types.DATA and not layer.inputs]
        if not any(fed):
            fed = [min(first.layers, key=lambda layer: layer.id).input_shape]
        return [dimensions for dimensions in fed if dimensions]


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
    def operators(self) -> dict[LayerKey, AnyLayer]:
        """All layers but the inputs, outputs and constants, timed or not, in the model's order."""
        return {
            layer.key: layer
            for subgraph in self.subgraphs
            for layer in subgraph.placed_layers
            if isinstance(layer, Layer) or layer.type not in layer_types.NEVER_TIMED
        }

    @cached_property
    def paths(self) -> dict[str | None, SectionPath]:
        """Each section's path, by its name."""
        paths: dict[str | None, SectionPath] = {None: ()}
        for section in self.sections:
            paths[section.name] = (*paths[section.parent], section.name)
        return paths

    def subgraph_of(self, key: LayerKey) -> Subgraph:
        return self.subgraphs[key.subgraph - self.subgraphs[0].index]

    @property
    def untraced_calls_ms(self) -> tuple[float, ...]:
        """Each call, where they were timed with tracing off."""
        return self.call.each_ms if self.call and self.call.wall_source in TIMED_APART else ()

    @property
    def has_only_calls(self) -> bool:
        """It ran with tracing off, and its calls were timed."""
        return not self.subgraphs and self.diagnosis == "no-table" and "call" in self.totals

    @property
    def frames_used(self) -> int:
        return min((subgraph.frames_used for subgraph in self.subgraphs), default=0)

    @property
    def frames_timed(self) -> int:
        """Its tables that were used; or with no table, its calls."""
        return self.frames_used if self.subgraphs else len(self.untraced_calls_ms)

    @cached_property
    def work(self) -> int | None:
        """Its MACs where they, and not floors, give its layers and sections their sizes."""
        outermost = sum(section.macs or 0 for section in self.sections if section.parent is None)
        if self.origin.has_times:
            return None
        return self.macs or outermost or None

    def share_of(self, part: Layer | Section) -> float:
        return (part.macs or 0) / self.work if self.work else part.share

    @property
    def only_floors(self) -> bool:
        """Nothing says what it takes: neither a trace, nor any estimate of the compiler's."""
        return not (self.origin.has_times or self.compiler_total_cycles)

    @cached_property
    def doubts(self) -> tuple[Doubt, ...]:
        """What keeps the layers' total from being that of one whole, undisturbed inference."""
        conditions = self.conditions
        facts: dict[Doubt, bool] = {
            "estimate": not self.origin.measured,
            "not-offloaded": self.diagnosis not in (None, "no-table"),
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
            "name-guessed": conditions.name_guessed and conditions.chosen_by_name,
            "mixed": conditions.mixed,
        }
        return gravest_first(doubt for doubt, holds in facts.items() if holds)

    @cached_property
    def totals(self) -> dict[TimeLevel, Total]:
        """The levels that it has, from the lowest up."""
        totals: list[Total] = []
        if self.subgraphs and self.origin.measured:
            totals += _measured_totals(self)
        elif self.subgraphs:
            totals.append(_estimated_total(self))
        totals += _call_total(self)
        return {total.level: total for total in totals}

    @property
    def highest(self) -> Total | None:
        return next(reversed(self.totals.values()), None)

    @property
    def latency(self) -> Total | None:
        """The one time that leads every screen: as much of a call as is known."""
        return None if self.only_floors and "call" not in self.totals else self.highest

    @property
    def latency_ms(self) -> float | None:
        return self.latency.ms if self.latency else None

    @property
    def latency_basis(self) -> Basis | None:
        return self.latency.basis if self.latency else None

    @property
    def cores(self) -> range:
        """The cores that it runs on. TIDL takes the first unless it is told otherwise."""
        return range(self.core or 1, (self.core or 1) + self.cores_used)

    @property
    def items_per_second(self) -> float | None:
        if not self.batch:
            return self.batch
        if not self.latency_ms:
            return self.latency_ms
        return 1000 * self.batch / self.latency_ms

    @property
    def ddr_gb_per_s(self) -> float | None:
        """Its traffic over its latency, unless that time is in doubt."""
        latency = self.latency
        if not (self.ddr_mb and latency) or set(latency.doubts) - {"estimate", "arm-untimed"}:
            return None
        ms = latency.plausible_ms or latency.ms
        return self.ddr_mb / ms if ms else None

    @property
    def ddr_use(self) -> float | None:
        """Its DDR rate as a share of the SoC's peak."""
        if not (self.ddr_gb_per_s and self.soc and self.soc.ddr_gb_per_s):
            return None
        return self.ddr_gb_per_s / self.soc.ddr_gb_per_s

    @property
    def input_size(self) -> str | None:
        items = f"{self.batch}x" if self.batch and self.batch > 1 else ""
        sizes = []
        for dimensions in self.input_shapes:
            of_one = dimensions[1:] if items and dimensions[0] == self.batch else dimensions
            sizes.append(items + shape(of_one))
        return ", ".join(dict.fromkeys(sizes)) or None

    @property
    def precisions(self) -> list[int]:
        """The bits of the layers with weights: a softmax or a conversion gives floats in any build."""
        return sorted({layer.bits or 0 for layer in self.layers if layer.kernel or layer.in_channels} & {8, 16})

    def total_ms(self, level: TimeLevel) -> float | None:
        """None for a level that was not measured, and for mere floors."""
        known = level in self.totals and not (level == "layers" and self.only_floors)
        return self.totals[level].ms if known else None

    def timing_of(self, layers: Sequence[Layer], cycles: float | None = None, calls: float | None = None) -> Timing:
        """The time of some layers. `cycles` is their total, where that is not their sum; `calls` replaces their own."""
        weighted = [(layer, layer.calls_per_inference if calls is None else calls) for layer in layers]
        samples = ([cycles * times for cycles in layer.samples] for layer, times in weighted)
        ms = self.ms(sum(layer.cycles * times for layer, times in weighted) if cycles is None else cycles)
        implausible = sum(layer.cycles * times for layer, times in weighted if layer.estimate_implausible)
        return Timing(
            ms=ms,
            frames=[self.ms(sum(frame)) for frame in zip(*samples, strict=False)],
            plausible_ms=ms - self.ms(implausible) if self.origin is ESTIMATED else None,
        )


def _doubts_below_the_call(profile: Profile) -> tuple[Doubt, ...]:
    left_out: dict[Doubt, object] = {
        "arm-untimed": profile.arm_nodes or profile.nodes_on_arm,
        "one-round": profile.conditions.rounds_unknown,
    }
    return gravest_first([*profile.doubts, *(doubt for doubt, holds in left_out.items() if holds)])


def _estimated_total(profile: Profile) -> Total:
    if profile.origin.has_times:
        timing = profile.timing_of(profile.layers, profile.total_cycles)
    elif stated := profile.compiler_total_cycles:
        timing = Timing(ms=profile.ms(stated), plausible_ms=profile.ms(stated))
    else:
        timing = Timing(ms=profile.ms(profile.total_cycles))
    return recast(timing, Total, level="layers", doubts=_doubts_below_the_call(profile))


def _measured_totals(profile: Profile) -> Iterator[Total]:
    subgraphs = profile.subgraphs
    doubts = _doubts_below_the_call(profile)

    def as_inferences(each: Iterable[Iterable[int]], calls: Sequence[float]) -> list[float]:
        return [profile.ms(sum(map(operator.mul, frame, calls))) for frame in zip(*each, strict=False)]

    first = per_inference(subgraphs, lambda subgraph: subgraph.first_frame_cycles, of_table=True)
    tables = (zip(*(layer.samples for layer in subgraph.layers), strict=True) for subgraph in subgraphs)
    yield Total(
        level="layers",
        ms=profile.ms(profile.total_cycles),
        frames=as_inferences((map(sum, frames) for frames in tables), [subgraph.passes for subgraph in subgraphs]),
        from_cycles=True,
        first_frame_ms=first and profile.ms(first),
        doubts=doubts,
    )
    if not profile.reference_cycles:
        return
    timers = frozenset(subgraph.reconciliation.reference for subgraph in subgraphs)
    first_gap = per_inference(subgraphs, lambda subgraph: subgraph.reconciliation.first_frame_gap_cycles)
    network = Total(
        level="network",
        ms=profile.ms(profile.reference_cycles),
        frames=as_inferences(
            (subgraph.sample_references for subgraph in subgraphs),
            [subgraph.calls_per_inference for subgraph in subgraphs],
        ),
        timers=timers,
        from_cycles=not timers.issubset(TIME_REFERENCES),
        first_frame_ms=profile.ms(first + first_gap) if first and first_gap is not None else None,
        doubts=tuple(doubt for doubt in doubts if doubt not in _SPOIL_ONLY_THE_LAYERS),
    )
    yield network
    process = per_inference(subgraphs, lambda subgraph: subgraph.process_ms)
    copy_in = per_inference(subgraphs, lambda subgraph: subgraph.copy_in_ms)
    if process and copy_in is not None:
        more = process + copy_in - network.ms
        yield replace(
            network,
            level="parts",
            ms=process + copy_in,
            frames=[ms + more for ms in network.frames],
            from_cycles=False,
            first_frame_ms=network.first_frame_ms and network.first_frame_ms + more,
        )


def _call_total(profile: Profile) -> Iterator[Total]:
    call = profile.call
    if not (call and call.ms and call.ms > 0):
        return
    timed_apart = call.wall_source in TIMED_APART
    doubts = [doubt for doubt in profile.doubts if doubt in _SPOIL_A_TRACED_CALL and not timed_apart]
    under_floors = False
    if not profile.origin.measured:
        floor_cycles = sum(layer.floor_cycles or 0 for layer in profile.layers)
        under_floors = call.ms < profile.ms(floor_cycles)
    if under_floors or (call.is_too_short and not profile.conditions.inflated):  # inflated cycles contradict nothing
        doubts.append("call-too-short")
    each_ms = call.each_ms if timed_apart else ()  # printing makes a traced call's spread say nothing
    yield Total(
        level="call",
        ms=call.ms,
        frames=[each_ms[index] for index in evenly_spaced(len(each_ms), SAMPLE_FRAMES)],
        timers=frozenset([call.wall_source]),
        doubts=gravest_first(doubts),
    )
