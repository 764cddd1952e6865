"""What a user can tell the analysis."""

from numbers import Real
from typing import Literal, get_args

from msgspec import Struct

from tidlperf import limits
from tidlperf.errors import usage
from tidlperf.socs import soc_named

Way = Literal["name", "stage"]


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
    rates: tuple[tuple[str, float], ...] | None = None  # each with the name of its network, as the next
    cores: tuple[tuple[str, float], ...] | None = None

    def check(self) -> None:
        if self.soc is not None:
            soc_named(self.soc)
        if self.fps is not None and self.budget_ms is not None:
            raise usage("{--fps} and {--budget-ms} are two ways to set the budget.", "Give one of them.")
        for what, value, least, most in (
            ("{--clock-mhz}", self.clock_mhz, 1, 100_000),
            ("{--warmup}", self.warmup, 0, limits.TABLES),
            *(("{--split}", size, 1, limits.SUBGRAPHS) for size in self.split or ()),
            ("The sum of {--split}", sum(self.split) if self.split else None, 1, limits.SUBGRAPHS),
            ("{--budget-ms}", self.budget_ms, 0.001, 10**9),
            ("{--fps}", self.fps, 0.001, 10**6),
            ("{--wall-ms}", self.wall_ms, 0.001, 10**9),
            ("{--percentile}", self.percentile, 1, 100),
            *(("{--rate}", rate, 0.001, 10**6) for _, rate in self.rates or ()),
        ):
            if value is not None and not (isinstance(value, Real) and least <= float(value) <= most):
                raise usage(
                    what + " must be from {least:,} to {most:,}, but is {value}.",
                    least=least,
                    most=most,
                    value=repr(value) if isinstance(value, str) else value,
                )


class Choice(Struct, frozen=True):
    """How a user wants a model divided."""

    by: Way | None = None
    sections: tuple[tuple[str, str], ...] = ()  # each a NAME and its SPEC

    def __bool__(self) -> bool:
        return bool(self.by or self.sections)

    def check(self) -> None:
        if self.by not in (None, *get_args(Way)):
            raise usage("{--by} must be name or stage, not {given}.", given=self.by)
        if self.by and self.sections:
            raise usage("{--by} and {--section} are two ways to divide the model.", "Give one of them.")
