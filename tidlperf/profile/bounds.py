"""The one rule behind every budget and gate: a miss needs a lower bound, and a pass needs an upper bound."""

import math
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.profile.doubts import Doubt, gravest_first, may_be_too_high, may_be_too_low


class Ruling(Struct, frozen=True):
    """Whether a figure is within its limit."""

    fits: bool | None  # None when the evidence allows both
    doubts: tuple[Doubt, ...] = ()  # why `fits` is None


class Bounds(Struct, frozen=True):
    """What the evidence proves of a figure: the true one is from `low` to `high`."""

    low: float
    high: float
    doubts_on_low: tuple[Doubt, ...] = ()  # why `low` is under the figure that was measured
    doubts_on_high: tuple[Doubt, ...] = ()  # why `high` is over it

    def widened_by(self, doubts: Iterable[Doubt]) -> "Bounds":
        """These bounds, widened to 0 if the figure may be too high, and to infinity if it may be too low."""
        doubts = tuple(doubts)
        bounds = self
        if too_high := may_be_too_high(doubts):
            bounds = replace(bounds, low=0.0, doubts_on_low=(*bounds.doubts_on_low, *too_high))
        if too_low := may_be_too_low(doubts):
            bounds = replace(bounds, high=math.inf, doubts_on_high=(*bounds.doubts_on_high, *too_low))
        return bounds

    def scaled_by(self, factor: float) -> "Bounds":
        return replace(self, low=self.low * factor, high=self.high * factor)

    def check_limit(self, limit: float, measured: float) -> Ruling:
        """Whether the figure is within the limit. If the limit lies between the bounds, the ruling lists the doubts."""
        if self.low > limit:
            return Ruling(fits=False)
        if self.high <= limit:
            return Ruling(fits=True)
        # List first the doubts that block the verdict which the measurement suggests. A measurement over the limit
        # suggests a miss, and that is blocked by the doubts on the lower bound. A pass is blocked by the upper bound's.
        if measured > limit:
            doubts = [*gravest_first(self.doubts_on_low), *gravest_first(self.doubts_on_high)]
        else:
            doubts = [*gravest_first(self.doubts_on_high), *gravest_first(self.doubts_on_low)]
        return Ruling(None, tuple(dict.fromkeys(doubts)))


def sum_bounds(parts: Iterable[Bounds]) -> Bounds:
    """The bounds on the sum of several figures."""
    total = Bounds(0.0, 0.0)
    for part in parts:
        total = Bounds(
            total.low + part.low,
            total.high + part.high,
            total.doubts_on_low + part.doubts_on_low,
            total.doubts_on_high + part.doubts_on_high,
        )
    return total


def combine_rulings(rulings: Iterable[Ruling]) -> Ruling:
    """One ruling for several: a miss if any misses, a pass if all pass, and otherwise no verdict."""
    rulings = list(rulings)
    if any(ruling.fits is False for ruling in rulings):
        return Ruling(fits=False)
    if all(ruling.fits for ruling in rulings):
        return Ruling(fits=True)
    return Ruling(None, tuple(dict.fromkeys(doubt for ruling in rulings for doubt in ruling.doubts)))
