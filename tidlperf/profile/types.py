"""The parts of a profile: its layers, subgraphs and sections, its call, and what it ran on.

Each call of a subgraph prints one *table* of layer cycles. A *reference* is the runtime's own timer around that call,
and the *gap* is how far it exceeds the table's sum. A *floor* is the fewest cycles that the hardware could need.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Literal

import numpy as np
from msgspec import Struct, field

from tidlperf.model.types import LayerSource, ModelLayer
from tidlperf.records import Number
from tidlperf.trace.bench import BenchInputs
from tidlperf.trace.types import Array

Status = Literal["incomplete", "no-reference", "exceeds", "agrees", "gap"]
Reference = Literal["network-cycles", "subgraph-stats", "tsc", "execution-time"]
WallSource = Literal["option", "arm-profile", "untraced-application", "application", "example-line", "result-yaml"]
SectionsBy = Literal["name", "stage", "user"]
SectionPath = tuple[str, ...]  # the names of a layer's sections, from the outermost to the deepest
Diagnosis = Literal["no-table", "host-emulation", "not-offloaded", "runtime-failed"]

# Comparing one of these with cycles needs the clock.
REFERENCES_PRINTED_AS_TIME: tuple[Reference, ...] = ("subgraph-stats", "execution-time")
UNTRACED_WALL_SOURCES: tuple[WallSource, ...] = ("option", "untraced-application", "result-yaml")
SAMPLE_FRAMES = 60
MEDIAN_SLACK = 0.02  # medians of parts need not add up to the median of the whole

TrafficSource = Literal["measured", "estimate"]


class CycleOrigin(Struct, frozen=True):
    """Where a profile's cycles come from, and so what its figures are called."""

    measured: bool
    has_times: bool  # floors say what the hardware could do, and not what a layer takes
    # The headings and the unit under which its figures are shown.
    cycles: str
    ms: str
    unit: str

    @property
    def estimate_basis(self) -> Literal["compiler", "floor"] | None:
        """What the estimated cycles come from. None where they were measured."""
        if self.measured:
            return None
        return "compiler" if self.has_times else "floor"


MEASURED = CycleOrigin(measured=True, has_times=True, cycles="Cycles", ms="ms", unit="ms")
ESTIMATED = CycleOrigin(measured=False, has_times=True, cycles="Est. cycles", ms="Est. ms", unit="estimated ms")
FLOORS = CycleOrigin(measured=False, has_times=False, cycles="Floor cycles", ms="Floor ms", unit="floor ms")


class Clock(Struct, frozen=True):
    mhz: Number
    source: Literal["option", "log", "soc", "assumed"]


class Hardware(Struct, frozen=True, kw_only=True):
    """The SoC, or what its candidates share when the inputs leave several."""

    candidates: tuple[str, ...]
    source: Literal["option", "log", "param", "config"]
    cores: int | None = None
    macs_per_cycle: int | None = None
    l2_kb: int | None = None
    msmc_kb: int | None = None
    ddr_gb_per_s: float | None = None
    part: str | None = None  # the name that was given for it

    @property
    def name(self) -> str:
        return self.part or " or ".join(self.candidates)


class LayerKey(Struct, frozen=True, order=True):
    """Which layer of a report. An id alone does not say, since each subgraph counts its own."""

    subgraph: int  # its index among the report's subgraphs
    id: int

    @property
    def anchor(self) -> str:
        """The layer's name in a page's address and in a graph."""
        return f"layer-{self.subgraph}-{self.id}"

    def label(self, *, numbered: bool = True) -> str:
        """What users call the layer: `2:7` is layer 7 of the second subgraph. A lone subgraph needs no number."""
        return f"{self.subgraph + 1}:{self.id}" if numbered else str(self.id)


class Breakdown(Struct, frozen=True, kw_only=True):
    """Where cycles went. Inferred: TI does not document these timers."""

    kernel: int
    waiting: int
    setup: int
    dma_ramp: int
    padding: int | None
    cross_core: int | None
    unattributed: int


BREAKDOWN_PARTS = {
    "kernel": "kernel",
    "waiting": "waiting",
    "setup": "set-up",
    "dma_ramp": "DMA ramp",
    "padding": "padding",
    "cross_core": "cross-core copy",
    "unattributed": "unattributed",
}


class Spread(Struct, frozen=True):
    min: int
    p95: int
    max: int


class TimedLayer(ModelLayer, frozen=True, kw_only=True):
    """A layer with its cycles in one table, before it has a place in a profile."""

    cycles: int
    spread: Spread | None = None
    first_frame_cycles: int | None = None
    counters: dict[str, int] = field(default_factory=dict)
    samples: Sequence[int] = ()  # its cycles in the subgraph's `sample_frames`


class AssessedLayer(TimedLayer, frozen=True, kw_only=True):
    """A timed layer with what follows from its cycles and shapes: its share, and the times that are expected of it."""

    share: float
    cumulative_share: float
    calls_per_inference: Number = 1
    kind: str | None = None
    section: str | None = None  # the deepest that it lies in
    weight_bytes: int | None = None
    weight_memory: str | None = None
    ddr_bytes: int | None = None  # the size of its tensors in DDR: a lower bound, and no estimate of its traffic
    ddr_mb: float | None = None  # its traffic in one table
    ddr_source: TrafficSource | None = None
    ddr_implausible_mb: float | None = None  # the compiler's figure, where its shapes contradict that
    ddr_use: float | None = None  # its traffic over its time, as a share of DDR's peak
    ddr_bound: bool | None = None
    ops_per_byte: float | None = None
    floor_cycles: int | None = None
    floor_bound: Literal["compute", "memory"] | None = None  # which floor is higher, and not what limits it
    mma_use: float | None = None
    twins: int | None = None
    twin_group: int | None = None  # the same for the twins of one network
    twin_cycles: int | None = None
    peer_cycles: int | None = None
    estimate_implausible: bool | None = None


class Layer(AssessedLayer, frozen=True, kw_only=True):
    key: LayerKey
    label: str
    network: int
    ms: float  # in one inference, with all its calls
    table_ms: float  # in one table, as its cycles are
    breakdown: Breakdown | None = None

    @property
    def cycles_per_inference(self) -> float:
        return self.cycles * self.calls_per_inference


class UntimedLayer(ModelLayer, frozen=True, kw_only=True):
    """A Data layer, or one whose row was lost."""

    key: LayerKey
    label: str
    section: str | None = None


AnyLayer = Layer | UntimedLayer


class Reconciliation(Struct, frozen=True, kw_only=True):
    status: Status
    reference: Reference | None = None
    reference_cycles: int | None = None
    gap_cycles: int | None = None
    first_frame_gap_cycles: int | None = None
    least_gap_cycles: int | None = None
    mean_ms: float | None = None  # as it was printed, where the reference is a mean that holds the warm-up

    def may_be_the_clock(self, clock: Clock) -> bool:
        """Whether a wrongly assumed clock would explain the gap."""
        return self.status == "gap" and self.reference in REFERENCES_PRINTED_AS_TIME and clock.source == "assumed"


class Outlier(Struct, frozen=True):
    frame: int
    file: str
    line: int
    total_cycles: int
    layers: tuple[int, ...]


class History(Struct, frozen=True, eq=False):
    """Every intact frame. A saved report keeps only a sample of it."""

    frames: Array
    used: Array
    ids: Array
    cycles: Array  # one row a frame


class Timeline(Struct, frozen=True, kw_only=True):
    """The totals of every table of a subgraph, in order. 0 stands for one that is not known, as in a damaged table."""

    cycles: tuple[int, ...]
    network_cycles: tuple[int, ...] = ()  # this and the next two are empty where the log has none
    process_us: tuple[int, ...] = ()
    copy_in_us: tuple[int, ...] = ()
    places: tuple[int, ...]  # among all the tables of the logs
    runs: tuple[int, ...]
    warm_up: tuple[int, ...] = ()  # the indices of those tables
    grown: tuple[tuple[int, int, int], ...] = ()  # of slow tables: an index, a layer's id, and its extra cycles

    @property
    def is_well_formed(self) -> bool:
        """Whether a timeline that was read from a file is valid: equal columns, indices in range, places increasing."""
        count = len(self.cycles)
        if count == 0:
            return False
        optional = [column for column in (self.network_cycles, self.process_us, self.copy_in_us) if column]
        for column in (self.cycles, self.places, self.runs, *optional):
            if len(column) != count or min(column) < 0 or max(column) >= 2**63:  # numpy reads them as int64
                return False
        slow_tables = [index for index, _, _ in self.grown]
        if not all(0 <= index < count for index in (*self.warm_up, *slow_tables)):
            return False
        return all(earlier < later for earlier, later in pairwise(self.places))


class SubgraphFigures(Struct, frozen=True, kw_only=True):
    """The figures of one call of a subgraph, apart from its layers."""

    name: str
    total_cycles: int
    reconciliation: Reconciliation
    calls_per_inference: Number = 1
    batch_rounds: int = 1  # how often one call runs its layers. A table shows the last time, and a reference all
    frames: int = 0
    frames_used: int = 0
    frames_damaged: int = 0
    frames_warmup: int = 0
    checksummed: bool = False
    model_match: Literal["ids-match", "unconfirmed"] | None = None
    spread: Spread | None = None
    first_frame_cycles: int | None = None
    outlier_count: int = 0
    outliers: tuple[Outlier, ...] = ()
    copy_in_ms: float | None = None
    process_ms: float | None = None
    copy_out_and_printing_ms: float | None = None
    sample_frames: tuple[int, ...] = ()
    sample_references: tuple[int, ...] = ()
    timeline: Timeline | None = None

    @property
    def call_cycles(self) -> int:
        """The cycles of its layers in one call."""
        return self.total_cycles * self.batch_rounds

    @property
    def runs_per_inference(self) -> float:
        """How often its layers run in one inference."""
        return self.calls_per_inference * self.batch_rounds


class TimedSubgraph(SubgraphFigures, frozen=True, kw_only=True, dict=True):
    """A subgraph with its layers, before it has a place in a profile."""

    layers: tuple[TimedLayer, ...]
    untimed: tuple[ModelLayer, ...] = ()
    history: History | None = None

    @cached_property
    def layers_by_id(self) -> dict[int, ModelLayer]:
        """Every layer, timed or not."""
        return {layer.id: layer for layer in (*self.untimed, *self.layers)}

    @property
    def history_or_sample(self) -> History | None:
        """The layers' cycles frame by frame. None if no frames are known.

        A log gives the full `history`. A saved report keeps only a sample of frames, so one is built from that.
        """
        if self.history or not self.sample_frames:
            return self.history
        layers = sorted(self.layers, key=attrgetter("id"))
        return History(
            frames=np.array(self.sample_frames),
            used=np.ones(len(self.sample_frames), bool),
            ids=np.array([layer.id for layer in layers]),
            cycles=np.array([layer.samples for layer in layers]).T,
        )


class Subgraph(TimedSubgraph, frozen=True, kw_only=True):
    index: int  # among the report's subgraphs
    network: int
    layers: tuple[Layer, ...]  # slowest first
    untimed: tuple[UntimedLayer, ...] = ()

    @property
    def layers_in_model_order(self) -> list[AnyLayer]:
        """Every layer, timed or not, in the model's order."""
        layers: list[AnyLayer] = [*self.layers, *self.untimed]
        return sorted(layers, key=attrgetter("id"))


def evenly_spaced_indices(count: int, most: int) -> list[int]:
    """At most `most` indices, spread evenly from the first of `count` items to the last."""
    if count <= most:
        return list(range(count))
    return [index * (count - 1) // max(1, most - 1) for index in range(most)]


def sum_per_inference(
    subgraphs: Sequence[SubgraphFigures], figure: Callable[[SubgraphFigures], float | None], *, of_table: bool = False
) -> float | None:
    """A figure added up over the subgraphs' calls in one inference. None when a subgraph lacks the figure.

    `figure` normally covers one call of a subgraph. With `of_table` it covers one table, which shows only one round
    of a batch, so it is multiplied by the batch's rounds too.
    """
    if not subgraphs:
        return None
    terms = []
    for subgraph in subgraphs:
        value = figure(subgraph)
        if value is None:
            return None
        repeats = subgraph.runs_per_inference if of_table else subgraph.calls_per_inference
        terms.append(value * repeats)
    return sum(terms)


class Conditions(Struct, frozen=True, kw_only=True):
    """How a network was measured, as far as that limits what its figures can show."""

    subgraph_missing: bool = False  # one of its subgraphs has no figure
    subgraph_chosen: bool = False  # --subgraph left others out
    chosen_place: tuple[int, int] | None = None  # then (2, 3) says that it is the second of three
    inflated: bool = False  # prints or dumps ran inside the timers
    multi_core: bool = False
    rounds_unknown: bool = False  # it runs a batch in rounds, of which a table shows one
    mixed: bool = False  # its frames are of unlike kinds, or step from one timing to another
    guessed: bool = False  # another interpretation of the log gives it another total
    largest_factor: float | None = None  # if its tables or name are guessed, the true total may be this many times ours
    parts_unsure: bool = False  # rows are missing, and nothing confirms how many subgraphs its run has
    last_run_failed: bool = False  # a log ends with a run that failed or measured nothing, so the figures may be stale
    slipped: bool = False  # some inferences lack a table
    tables_lost: int = 0  # calls of its run that printed their time, and no table
    network_missing: bool = False  # its run loaded a model that has no tables
    name_guessed: bool = False  # its name was inferred only from the order in which models were loaded
    chosen_by_name: bool = False  # --subgraph asked for it by that name
    test_application: bool = False  # TI's test application ran it, which runs no nodes on Arm
    layer_source: LayerSource = "artifacts"

    @property
    def omits_a_subgraph(self) -> bool:
        """Whether the figures leave out a subgraph of the network."""
        return self.subgraph_missing or self.subgraph_chosen


class KindTotal(Struct, frozen=True, kw_only=True):
    network: int = 0
    kind: str
    layers: int
    cycles: int
    ms: float
    share: float


class SectionFigures(Struct, frozen=True, kw_only=True):
    """The figures of a part of the user's model in one inference, with the sections inside it."""

    name: str  # unique in its network
    parent: str | None = None
    network: int = 0
    cycles: int
    ms: float
    share: float
    macs: int | None = None
    complete: bool = True  # False when some of its layers have no time, which its time then lacks
    output_elements: int | None = None
    mma_use: float | None = None  # of all its time, that of layers with no MACs too
    kind: str | None = None  # the one that takes most of its time


class Section(SectionFigures, frozen=True, kw_only=True):
    keys: tuple[LayerKey, ...]  # of its timed layers


class SectionLayers(Struct, frozen=True):
    """The layers of one subgraph whose deepest section is the last of `path`."""

    path: SectionPath
    subgraph: str  # its name
    layers: tuple[int, ...]


class TotalBreakdown(Struct, frozen=True):
    parts: Breakdown
    layers: int  # how many had a breakdown that adds up
    cycles: int


class Weights(Struct, frozen=True):
    bytes: int | None = None
    msmc_bytes: int | None = None
    l2_bytes: int | None = None
    max_on_chip_bytes: int | None = None
    persistent: bool | None = None


class CallPart(Struct, frozen=True):
    part: Literal["layers", "other-c7x", "copy-in", "copy-out", "copy-out-and-printing", "arm-nodes", "remainder"]
    ms: float | None
    share: float | None = None
    note: str | None = None


class Call(Struct, frozen=True, kw_only=True):
    wall_ms: float | None
    wall_source: WallSource | None
    parts: tuple[CallPart, ...]
    without_copy_out: bool = False  # TI's older examples leave it out
    each_ms: tuple[float, ...] = ()  # of every call after the warm-up, where `wall_ms` is their median
    c7x_ms: float | None = None  # what result.yaml says the C7x took of it

    @property
    def ms(self) -> float | None:
        """The call's time, as the caller would see it with tracing off."""
        if not self.wall_ms:
            return self.wall_ms
        return self.wall_ms - (self.part_ms("copy-out-and-printing") or 0)

    @property
    def parts_ms(self) -> float:
        return sum(part.ms or 0 for part in self.parts)

    @property
    def is_too_short(self) -> bool:
        """Whether the call is shorter than the sum of its parts. They then come from another run, or a wrong clock."""
        return bool(self.wall_ms and self.parts_ms > self.wall_ms * (1 + MEDIAN_SLACK))

    def part_ms(self, name: str) -> float | None:
        """The time of the call's part with this name. None where it is absent or was not timed."""
        return next((part.ms for part in self.parts if part.part == name), None)


class ArmNode(Struct, frozen=True, kw_only=True):
    name: str
    op: str | None = None
    reason: str | None = None
    ms: float | None = None
    after: tuple[str, ...] = ()  # the subgraphs that feed it
    before: tuple[str, ...] = ()  # the subgraphs that it feeds
    breaks: bool = False  # it lies between subgraphs
    network: int = 0


class ThreadWork(Struct, frozen=True, kw_only=True):
    name: str
    tid: int
    cpu_seconds: float
    core_share: float | None
    wait_seconds: float | None
    switches: int | None
    main: bool = False  # the first thread of its process


class Threads(Struct, frozen=True, kw_only=True):
    existing: int
    working: int
    busy: int | None = None
    cores: int | None = None
    seconds: float | None = None
    work: tuple[ThreadWork, ...] = ()
    libraries: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)


class Environment(Struct, frozen=True, kw_only=True):
    machine: str | None = None
    sdk: str | None = None
    tools_release: str | None = None
    debug_level: int | None = None
    offloaded_nodes: int | None = None
    total_nodes: int | None = None
    gst_apps: bool = False  # edgeai-gst-apps ran it, which chooses the cores itself
    bench_inputs: BenchInputs | None = None  # what `bench` fed it, if that ran it
