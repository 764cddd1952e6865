"""What a comparison finds. These types are the JSON of `diff` and of `compare`, key for key."""

from typing import Literal

from msgspec import Struct

from tidlperf.files import Input
from tidlperf.result.notice import Notice
from tidlperf.result.types import Budget, Clock, Doubt, Finding, Result

Verdict = Literal["slower", "faster", "same", "added", "removed", "unknown"]
Alignment = Literal["name", "shape", "id"]
TotalName = Literal["layers", "network", "parts", "call"]  # `parts` is the network with its copy-in


class TotalChange(Struct, frozen=True, kw_only=True):
    """One of the totals of an inference, where both sides have it."""

    total: TotalName
    before_ms: float
    after_ms: float
    change: float
    verdict: Verdict
    p_value: float | None = None
    measured_alike: bool = True  # False when the sides' figures come from unlike timers


class LayerChange(Struct, frozen=True, kw_only=True):
    before_id: int | None
    after_id: int | None
    before_cycles: int | None
    after_cycles: int | None
    verdict: Verdict
    delta_ms: float  # in one inference, with the after side's calls
    change: float | None = None  # of its time: 0.1 is 10% slower
    p_value: float | None = None
    aligned_by: Alignment | None = None
    name: str | None = None
    kind: str | None = None


class SubgraphChange(Struct, frozen=True, kw_only=True):
    name: str
    before_index: int | None
    after_index: int | None
    before_cycles: int | None
    after_cycles: int | None
    verdict: Verdict
    change: float | None = None
    aligned: bool = False
    layers: tuple[LayerChange, ...] = ()  # largest change first


class KindChange(Struct, frozen=True):
    kind: str
    before_ms: float | None  # None where that side has no layer of the kind
    after_ms: float | None
    delta_ms: float


class SectionChange(Struct, frozen=True, kw_only=True):
    name: str
    parent: str | None
    before_ms: float | None  # None where that side has none of its layers
    after_ms: float | None
    delta_ms: float
    verdict: Verdict
    change: float | None = None
    p_value: float | None = None
    before_macs: int | None = None
    after_macs: int | None = None


class Step(Struct, frozen=True, kw_only=True):
    """One bar of the waterfall. The steps add up to the change in the total."""

    what: Literal["layer", "kind", "others", "calls", "residue"]
    delta_ms: float
    start_ms: float  # the sum of the steps before it
    subgraph: int | None = None
    index: int | None = None  # in that subgraph's layers, or in the kinds
    count: int | None = None

    @property
    def explains(self) -> bool:
        return self.what not in ("others", "residue")


class Side(Struct, frozen=True, kw_only=True):
    clock: Clock
    total_cycles: int
    total_ms: float
    frames: int
    inputs: tuple[Input, ...]
    reference_ms: float | None = None
    call_ms: float | None = None
    macs: int | None = None
    label: str | None = None


class Difference(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    change: float
    delta_ms: float
    p_value: float | None
    basis: Literal["layers", "network", "work"]  # by work, `change` is of the MACs, and ms are of floors
    before: Side
    after: Side
    subgraphs: tuple[SubgraphChange, ...]
    by_type: tuple[KindChange, ...]
    steps: tuple[Step, ...]
    frames_needed: int  # on each side, for a verdict on the total
    frames_needed_for_layers: int
    findings_added: tuple[Finding, ...]
    findings_removed: tuple[Finding, ...]
    warnings: tuple[Notice, ...]
    tool_version: str
    network_change: float | None = None  # of the reference total, where both sides have the same kind
    call_change: float | None = None
    totals: tuple[TotalChange, ...] = ()
    sections: tuple[SectionChange, ...] = ()
    results: tuple[Result, ...] = ()
    same_part: bool = True  # False sets one subgraph against something else


class Run(Struct, frozen=True, kw_only=True):
    """One row of a comparison. Changes are fractions, against the first run, which has none itself."""

    label: str
    soc: str | None
    release: str | None
    precision: str | None
    input_size: str | None
    clock: Clock
    total_ms: float | None  # the layers; None for a build with neither a trace nor an estimate
    network_ms: float | None
    call_ms: float | None
    frames_per_second: float | None
    frames: int
    spread: float | None  # from the fastest frame to the 95th percentile, as a fraction of the layers' total
    arm_nodes: int | None
    macs: int | None = None
    work_change: float | None = None  # of the MACs
    change: float | None = None
    verdict: Verdict | None = None
    totals: tuple[TotalChange, ...] = ()
    budget: Budget | None = None
    doubts: tuple[Doubt, ...] = ()
    inputs: tuple[Input, ...] = ()


class MovedLayer(Struct, frozen=True, kw_only=True):
    """A layer through the series, by its id in the first run that has it."""

    layer: str
    name: str | None
    kind: str | None
    ms: tuple[float | None, ...]  # in one inference of each run; None where the run has no such layer
    range_ms: float


class MovedSection(Struct, frozen=True, kw_only=True):
    name: str
    parent: str | None
    ms: tuple[float | None, ...]  # in one inference of each run; None where the run has no such section
    range_ms: float


class Series(Struct, frozen=True, kw_only=True):
    runs: tuple[Run, ...]
    rate_basis: TotalName  # the widest total that every run has, from which the frames a second come
    budget_ms: float | None
    aligned_runs: tuple[int, ...]  # those whose layers could be followed
    moved_layers: tuple[MovedLayer, ...]  # largest range first
    warnings: tuple[Notice, ...]
    tool_version: str
    sections: tuple[MovedSection, ...] = ()  # in the model's order
    ends: tuple[Result, ...] = ()  # first and last
