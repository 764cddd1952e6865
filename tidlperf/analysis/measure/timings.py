"""What the measuring stage gives, whether from a trace or from the model alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from tidlperf.analysis.layers.floors import Rates
from tidlperf.analysis.measure.measured import Measured
from tidlperf.errors import usage
from tidlperf.result.notice import Notice
from tidlperf.result.types import Conditions, Diagnosis, TimedSubgraph
from tidlperf.units import listing


@dataclass(frozen=True, kw_only=True)
class Timings:
    warnings: list[Notice]
    subgraphs: list[TimedSubgraph] = field(default_factory=list)
    rates: Rates = field(default_factory=Rates)  # of all the cores that ran them
    conditions: Conditions = field(default_factory=Conditions)
    estimate_basis: Literal["compiler", "floor"] | None = None
    diagnosis: Diagnosis | None = None
    measured: tuple[Measured, ...] = ()


def chosen(names: Sequence[str], wanted: str | None) -> list[int]:
    """The subgraphs that --subgraph picks: by name, or else by number in run order."""
    if wanted is None:
        return list(range(len(names)))
    by_name = [index for index, name in enumerate(names) if name == wanted]
    if picked := by_name or [index for index in range(len(names)) if str(index + 1) == wanted]:
        return picked
    known = listing((f"{number} ({name})" for number, name in enumerate(names, 1)), 16)
    raise usage(f"There is no subgraph {wanted!r}. Give a number or a name: {known}.")
