"""What a user can tell the analysis."""

from numbers import Real
from typing import Literal, get_args

from msgspec import Struct

from tidlperf import limits
from tidlperf.errors import usage_error
from tidlperf.socs import soc_named

SectionMethod = Literal["name", "stage"]  # to divide a model into sections, as --by takes it


class Options(Struct, frozen=True, kw_only=True):
    soc: str | None = None
    clock_mhz: float | None = None
    warmup: int | None = None
    subgraph: str | None = None
    split: tuple[int, ...] | None = None
    budget_ms: float | None = None
    fps: float | None = None
    wall_ms: float | None = None
    percentile: float | None = None
    rates: tuple[tuple[str, float], ...] | None = None  # each with the name of its network
    cores: tuple[tuple[str, float], ...] | None = None  # each with the name of its network

    def check(self) -> None:
        """Raises a usage error for an unknown SoC, two budgets, or a number outside its range."""
        if self.soc is not None:
            soc_named(self.soc)  # it raises for an unknown one
        if self.fps is not None and self.budget_ms is not None:
            raise usage_error("{--fps} and {--budget-ms} are two ways to set the budget.", "Give one of them.")
        _require_range("{--clock-mhz}", self.clock_mhz, 1, 100_000)
        _require_range("{--warmup}", self.warmup, 0, limits.TABLES)
        for size in self.split or ():
            _require_range("{--split}", size, 1, limits.SUBGRAPHS)
        if self.split:
            _require_range("The sum of {--split}", sum(self.split), 1, limits.SUBGRAPHS)
        _require_range("{--budget-ms}", self.budget_ms, 0.001, 10**9)
        _require_range("{--fps}", self.fps, 0.001, 10**6)
        _require_range("{--wall-ms}", self.wall_ms, 0.001, 10**9)
        _require_range("{--percentile}", self.percentile, 1, 100)
        for _, rate in self.rates or ():
            _require_range("{--rate}", rate, 0.001, 10**6)


def _require_range(what: str, value: float | str | None, least: float, most: float) -> None:
    """Refuses a value that is given and is not a number from `least` to `most`. `what` starts the message."""
    if value is None or (isinstance(value, Real) and least <= float(value) <= most):
        return
    raise usage_error(
        what + " must be from {least:,} to {most:,}, but is {value}.",
        least=least,
        most=most,
        value=repr(value) if isinstance(value, str) else value,
    )


class SectionChoice(Struct, frozen=True):
    """How a user wants a model divided into sections: by --by, or by --section. It is false where neither was given."""

    by: SectionMethod | None = None
    sections: tuple[tuple[str, str], ...] = ()  # each a NAME and its SPEC

    def __bool__(self) -> bool:
        return bool(self.by or self.sections)

    def check(self) -> None:
        if self.by not in (None, *get_args(SectionMethod)):
            raise usage_error("{--by} must be name or stage, not {given}.", given=self.by)
        if self.by and self.sections:
            raise usage_error("{--by} and {--section} are two ways to divide the model.", "Give one of them.")
