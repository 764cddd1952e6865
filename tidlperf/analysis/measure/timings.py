"""What the measuring stage gives for one network, whether from a trace or from the model alone."""

from typing import Literal

from msgspec import Struct, field

from tidlperf.analysis.hardware import Target
from tidlperf.analysis.layers.floors import Rates
from tidlperf.analysis.measure.measured import Measured
from tidlperf.model.types import Model
from tidlperf.result.notice import Notice
from tidlperf.result.types import Conditions, Diagnosis, TimedSubgraph
from tidlperf.trace.types import Facts


class Timings(Struct, frozen=True, kw_only=True):
    """With a diagnosis, it has no subgraph, and stands for a run that timed nothing."""

    name: str = ""
    group: int = 0
    folder: str | None = None  # as its start-up lines give it
    calls: int | None = None
    model: Model
    target: Target
    facts: Facts = field(default_factory=Facts)
    warnings: list[Notice]
    subgraphs: list[TimedSubgraph] = field(default_factory=list)
    rates: Rates = field(default_factory=Rates)  # of all the cores that ran them
    conditions: Conditions = field(default_factory=Conditions)
    estimate_basis: Literal["compiler", "floor"] | None = None
    diagnosis: Diagnosis | None = None
    measured: tuple[Measured, ...] = ()
