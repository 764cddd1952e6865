"""What an analysis finds. These types are the JSON report, key for key: add fields, with defaults; never rename."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct, field

from tidlperf.files import Input
from tidlperf.model.types import ModelLayer, OnnxGraph, Setting
from tidlperf.records import Number
from tidlperf.result.notice import Evidence, Notice
from tidlperf.trace.types import Array

Status = Literal["incomplete", "no-reference", "exceeds", "agrees", "gap"]
BudgetBasis = Literal["call", "parts", "network", "layers", "estimate"]
Reference = Literal["network-cycles", "subgraph-stats", "tsc", "execution-time"]
WallSource = Literal["option", "arm-profile", "example-line"]
SectionsBy = Literal["name", "stage", "user"]
Diagnosis = Literal["no-table", "host-emulation", "not-offloaded", "runtime-failed"]
Doubt = Literal[
    "estimate",
    "not-offloaded",
    "last-run-failed",
    "inflated",
    "multi-core",
    "rows-missing",
    "subgraph-missing",
    "subgraph-chosen",
    "guessed",
    "mixed",
    "arm-untimed",
    "clock-assumed",
    "implausible-estimate",
]
# These are printed as time, so it takes the clock to hold them against cycles.
TIME_REFERENCES: tuple[Reference, ...] = ("subgraph-stats", "execution-time")


class LayerKey(Struct, frozen=True, order=True):
    """Which layer of a result. An id alone does not say, since each subgraph counts its own."""

    subgraph: int  # its index in the result's subgraphs
    id: int

    @property
    def anchor(self) -> str:
        """Its name in a page's address and in a graph."""
        return f"layer-{self.subgraph}-{self.id}"

    @property
    def full_label(self) -> str:
        """`2:7` is layer 7 of the second subgraph."""
        return f"{self.subgraph + 1}:{self.id}"


class Finding(Struct, frozen=True, kw_only=True):
    code: str
    title: str
    message: str
    action: str
    source: str
    basis: Literal["documented", "inferred"]
    layers: tuple[int, ...] = ()
    layer_subgraphs: tuple[int, ...] = ()  # for each of `layers`, its index in the report's subgraphs
    max_saving_cycles: int | None = None  # in one inference
    layer_savings: tuple[int, ...] = ()  # how that divides among `layers`
    network: int | None = 0  # None when it is about several
    evidence: Evidence = field(default_factory=dict)

    @property
    def keys(self) -> list[LayerKey]:
        return list(map(LayerKey, self.layer_subgraphs, self.layers))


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
    """A layer with its own cycles, before it is ranked."""

    cycles: int
    spread: Spread | None = None
    first_frame_cycles: int | None = None
    counters: dict[str, int] = field(default_factory=dict)
    samples: tuple[int, ...] = ()  # its cycles in the subgraph's `sample_frames`


class UntimedLayer(ModelLayer, frozen=True, kw_only=True):
    """A Data layer, or one whose row was lost."""

    section: str | None = None


class Limits(Struct, frozen=True, kw_only=True):
    """A layer beside what the hardware could do."""

    weight_bytes: int | None = None
    ddr_bytes: int | None = None
    ops_per_byte: float | None = None
    floor_cycles: int | None = None
    floor_bound: Literal["compute", "memory"] | None = None
    mma_use: float | None = None


class Layer(TimedLayer, frozen=True, kw_only=True):
    """A layer with its share of its network's time, and what it is measured against."""

    weight_bytes: int | None = None
    ddr_bytes: int | None = None
    ops_per_byte: float | None = None
    floor_cycles: int | None = None
    floor_bound: Literal["compute", "memory"] | None = None
    mma_use: float | None = None
    subgraph: int = field(name="subgraph_index")
    ms: float
    share: float
    cumulative_share: float
    calls_per_inference: Number = 1
    kind: str | None = None
    section: str | None = None  # the deepest that it lies in
    breakdown: Breakdown | None = field(default=None, name="inferred_split")
    twins: int | None = None
    twin_group: int | None = None  # the same for the twins of one network
    twin_cycles: int | None = None
    peer_cycles: int | None = None
    estimate_implausible: bool | None = None

    @property
    def key(self) -> LayerKey:
        return LayerKey(self.subgraph, self.id)

    @property
    def cycles_per_inference(self) -> float:
        return self.cycles * self.calls_per_inference


class Reconciliation(Struct, frozen=True, kw_only=True):
    status: Status
    reference: Reference | None = None
    reference_cycles: int | None = None
    gap_cycles: int | None = None
    first_frame_gap_cycles: int | None = None
    least_gap_cycles: int | None = None

    def may_be_the_clock(self, clock: Clock) -> bool:
        """Whether a wrongly assumed clock would explain the gap."""
        return self.status == "gap" and self.reference in TIME_REFERENCES and clock.source == "assumed"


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


class TimedSubgraph(Struct, frozen=True, kw_only=True):
    """A subgraph with its own cycles, before its layers are ranked."""

    name: str
    total_cycles: int
    reconciliation: Reconciliation
    layers: tuple[TimedLayer, ...]
    network: int = 0
    calls_per_inference: Number = 1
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
    untimed: tuple[UntimedLayer, ...] = ()
    sample_frames: tuple[int, ...] = ()
    sample_references: tuple[int, ...] = ()
    history: Any = None

    def by_id(self) -> dict[int, ModelLayer]:
        """Every layer, timed or not."""
        return {layer.id: layer for layer in (*self.untimed, *self.layers)}


class Subgraph(TimedSubgraph, frozen=True, kw_only=True):
    layers: tuple[Layer, ...]  # slowest first

    @property
    def placed_layers(self) -> list[Layer | UntimedLayer]:
        """Every layer, timed or not, in the model's order."""
        layers: list[Layer | UntimedLayer] = [*self.layers, *self.untimed]
        return sorted(layers, key=lambda layer: layer.id)


def per_inference(subgraphs: Sequence[TimedSubgraph], figure: Callable[[TimedSubgraph], float | None]) -> float | None:
    """A figure of one call of each subgraph, added up over an inference. None when one of them lacks it."""
    figures = [(figure(subgraph), subgraph.calls_per_inference) for subgraph in subgraphs]
    if not figures or any(value is None for value, _ in figures):
        return None
    return sum((value or 0) * calls for value, calls in figures)


def reference_per_inference(subgraphs: Sequence[TimedSubgraph]) -> int | None:
    cycles = per_inference(subgraphs, lambda subgraph: subgraph.reconciliation.reference_cycles)
    return round(cycles) if cycles else None


class Conditions(Struct, frozen=True, kw_only=True):
    """How a network was measured, as far as that limits what its figures can show."""

    subgraph_missing: bool = False  # one of its subgraphs has no figure
    subgraph_chosen: bool = False  # --subgraph left others out
    chosen_place: tuple[int, int] | None = None  # then (2, 3) says that it is the second of three
    inflated: bool = False  # prints or dumps ran inside the timers
    multi_core: bool = False
    mixed: bool = False  # its frames are of unlike kinds, or step from one timing to another
    guessed: bool = False  # another reading of the log gives it another total
    last_run_failed: bool = False  # a log ends with a run that failed or measured nothing, so the figures may be stale

    @property
    def partial(self) -> bool:
        return self.subgraph_missing or self.subgraph_chosen


class KindTotal(Struct, frozen=True, kw_only=True):
    network: int = 0
    kind: str
    layers: int
    cycles: int
    ms: float
    share: float


class Section(Struct, frozen=True, kw_only=True):
    """A part of the user's model. Its figures are of one inference, and include the sections inside it."""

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
    layers: tuple[int, ...]
    layer_subgraphs: tuple[int, ...]

    @property
    def keys(self) -> list[LayerKey]:
        return list(map(LayerKey, self.layer_subgraphs, self.layers))


class TotalBreakdown(Struct, frozen=True):
    parts: Breakdown = field(name="inferred_split")
    layers: int  # how many had a breakdown that adds up
    cycles: int


class Weights(Struct, frozen=True):
    bytes: int | None = None
    msmc_bytes: int | None = None
    l2_bytes: int | None = None
    max_on_chip_bytes: int | None = None
    persistent: bool | None = None


class SmallerInput(Struct, frozen=True, kw_only=True):
    """A rule of thumb, and so inferred: where a frame would fit if its layers' time followed the input's pixels."""

    pixel_share: float
    fixed_ms: float  # the part of the frame that is not scaled
    size: tuple[int, int] | None = None  # the input's height and width, where they are known
    fitting_size: tuple[int, int] | None = None


class Budget(Struct, frozen=True, kw_only=True):
    budget_ms: float
    frame_ms: float
    basis: BudgetBasis
    met: bool | None  # None when it cannot be judged
    best_ms: float | None  # with every layer at its floor, or at 0 where that is unknown
    reachable: bool | None
    floors_known: bool
    networks: tuple[int, ...] = ()  # those that the figures are of: the slowest, with any that it takes turns with
    # What keeps the figure from being whole and valid. Any that blocks a verdict comes first.
    doubts: tuple[Doubt, ...] = ()
    needed_ms: float | None = None  # how much must go
    # The plan, for a budget that is missed.
    findings_ms: float | None = None  # the most that the findings could give, counting no layer twice
    findings_suffice: bool | None = None
    network_to_cut: int | None = None  # the slowest of `networks`, which the sections and the input are of
    sections: tuple[str, ...] = ()  # the fewest that hold `needed_ms`
    sections_ms: float | None = None
    smaller_input: SmallerInput | None = None


class CallPart(Struct, frozen=True):
    part: Literal["layers", "other-c7x", "copy-in", "copy-out", "copy-out-and-printing", "arm-nodes", "remainder"]
    ms: float | None
    share: float | None = None
    note: str | None = None


class Call(Struct, frozen=True):
    wall_ms: float | None
    wall_source: WallSource | None
    parts: tuple[CallPart, ...]

    @property
    def ms_without_printing(self) -> float | None:
        return self.wall_ms and self.wall_ms - (self.ms_of("copy-out-and-printing") or 0)

    def ms_of(self, name: str) -> float | None:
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


class Network(Struct, frozen=True, kw_only=True):
    """One compiled model, as it ran. Its totals are of one inference, with each subgraph as often as it is called."""

    name: str = ""
    total_cycles: int
    reference_cycles: int | None = None
    complete: bool = True  # no row is missing
    calls: int | None = None  # inferences seen, warm-up included
    conditions: Conditions = Conditions()
    sections_by: SectionsBy | None = None
    breakdown: TotalBreakdown | None = None
    weights: Weights | None = None
    call: Call | None = None
    environment: Environment = Environment()
    onnx: OnnxGraph | None = None
    macs: int | None = None
    compiler_total_cycles: int | None = None  # as result.yaml states it


class CombinedLoad(Struct, frozen=True):
    """Networks that take turns on the C7x: one call of the most frequent, and the others' calls in proportion."""

    networks: tuple[int, ...]
    calls: tuple[float, ...]  # of each, for one of the most frequent
    total_cycles: int
    reference_cycles: int | None = None


class Figures(Struct, frozen=True, kw_only=True):
    """What was measured, and what follows from it by arithmetic.

    With several networks, `breakdown`, `weights`, `call` and `compiler_total_cycles` are null here, and each
    network has its own.
    """

    source: Literal["measured", "estimate"]
    clock: Clock
    subgraphs: tuple[Subgraph, ...]
    estimate_basis: Literal["compiler", "floor"] | None = None
    diagnosis: Diagnosis | None = None  # why there is no subgraph, or why a profile shows none at work
    soc: Hardware | None = None
    networks: tuple[Network, ...] = ()
    combined: tuple[CombinedLoad, ...] = ()
    sections_by: SectionsBy | None = None  # null too where the networks' ways differ
    sections: tuple[Section, ...] = ()  # in the model's order, each before those inside it
    by_type: tuple[KindTotal, ...] = ()
    breakdown: TotalBreakdown | None = field(default=None, name="split")
    weights: Weights | None = None
    call: Call | None = None
    compiler_total_cycles: int | None = None
    arm_nodes: tuple[ArmNode, ...] = ()
    threads: Threads | None = None
    environment: Environment = Environment()
    settings: tuple[Setting, ...] = ()
    inputs: tuple[Input, ...] = ()

    @property
    def has_times(self) -> bool:
        """False with floors alone, which say what the hardware could do and not what a layer takes."""
        return self.estimate_basis != "floor"

    @property
    def layers(self) -> list[Layer]:
        return [layer for subgraph in self.subgraphs for layer in subgraph.layers]

    def ranked(self, network: int | None = None) -> list[Layer]:
        """By their time in one inference: one network's layers, or every network's in turn."""
        layers = (layer for layer in self.layers if network in (None, self.network_of(layer)))
        return sorted(layers, key=lambda layer: (self.network_of(layer), -layer.cycles_per_inference))

    def network_of(self, layer: Layer) -> int:
        return self.subgraphs[layer.subgraph].network

    def name_if_several(self, network: int) -> str | None:
        """A lone network needs no name."""
        return self.networks[network].name if len(self.networks) > 1 else None

    def subgraphs_of(self, network: int) -> list[Subgraph]:
        return [subgraph for subgraph in self.subgraphs if subgraph.network == network]

    def sections_of(self, network: int) -> list[Section]:
        return [section for section in self.sections if section.network == network]

    def label(self, key: LayerKey) -> str:
        """What users call a layer: `7`, or `2:7` where there are several subgraphs."""
        return key.full_label if len(self.subgraphs) > 1 else str(key.id)


class Question(Struct, frozen=True, kw_only=True):
    """What the sender of a ticket wrote."""

    note: str | None = None
    sdk: str | None = None


class Result(Figures, frozen=True, kw_only=True):
    """The figures, with what they mean for the user."""

    warnings: tuple[Notice, ...]
    findings: tuple[Finding, ...]
    budget: Budget | None = None
    question: Question | None = None
    run_label: str | None = field(default=None, name="label")
    tool_version: str = ""
