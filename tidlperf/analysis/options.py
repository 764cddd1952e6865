"""What a user can tell the analysis."""

import math

from msgspec import Struct

from tidlperf import limits
from tidlperf.errors import usage
from tidlperf.socs import soc_named


class Options(Struct, frozen=True, kw_only=True):
    soc: str | None = None
    clock_mhz: float | None = None
    warmup: int | None = None
    subgraph: str | None = None
    split: tuple[int, ...] | None = None
    budget_ms: float | None = None
    wall_ms: float | None = None

    def check(self) -> None:
        if self.soc is not None:
            soc_named(self.soc)
        for flag, value, least, most in (
            ("--clock-mhz", self.clock_mhz, 1, 100_000),
            ("--warmup", self.warmup, 0, limits.TABLES),
            *(("--split", size, 1, limits.SUBGRAPHS) for size in self.split or ()),
            ("the sum of --split", sum(self.split) if self.split else None, 1, limits.SUBGRAPHS),
            ("--budget-ms", self.budget_ms, 0.001, 10**9),
            ("--wall-ms", self.wall_ms, 0.001, 10**9),
        ):
            if value is not None and not (math.isfinite(value) and least <= value <= most):
                raise usage(f"{flag} must be from {least:,} to {most:,}, and is {value}.")
