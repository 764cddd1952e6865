"""What a comparison finds. These types are the JSON of a diff, key for key."""

from dataclasses import dataclass, field
from typing import Literal

from tidlperf.codec import NOT_STORED
from tidlperf.files import Input
from tidlperf.result.notice import Notice
from tidlperf.result.types import Clock, Finding, Result

Verdict = Literal["slower", "faster", "same", "added", "removed", "unknown"]
Alignment = Literal["name", "shape", "id"]


@dataclass(frozen=True, kw_only=True)
class LayerChange:
    before_id: int | None
    after_id: int | None
    before_cycles: int | None
    after_cycles: int | None
    verdict: Verdict
    delta_ms: float
    change: float | None = None  # of its time: 0.1 is 10% slower
    p_value: float | None = None
    aligned_by: Alignment | None = None
    name: str | None = None
    kind: str | None = None


@dataclass(frozen=True, kw_only=True)
class SubgraphChange:
    name: str
    before_index: int | None
    after_index: int | None
    before_cycles: int | None
    after_cycles: int | None
    verdict: Verdict
    change: float | None = None
    aligned: bool = False
    layers: tuple[LayerChange, ...] = ()  # largest change first


@dataclass(frozen=True)
class KindChange:
    kind: str
    before_ms: float | None  # None where that side has no layer of the kind
    after_ms: float | None
    delta_ms: float


@dataclass(frozen=True, kw_only=True)
class Step:
    """One bar of the waterfall. The steps add up to the change in the total."""

    what: Literal["layer", "kind", "others", "residue"]
    delta_ms: float
    start_ms: float  # the sum of the steps before it
    subgraph: int | None = None
    index: int | None = None  # in that subgraph's layers, or in the kinds
    count: int | None = None


@dataclass(frozen=True, kw_only=True)
class Side:
    clock: Clock
    total_cycles: int
    total_ms: float
    frames: int
    inputs: tuple[Input, ...]
    reference_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class Difference:
    verdict: Verdict
    change: float
    delta_ms: float
    p_value: float | None
    basis: Literal["layers", "network"]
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
    results: tuple[Result, ...] = field(default=(), compare=False, repr=False, metadata=NOT_STORED)
