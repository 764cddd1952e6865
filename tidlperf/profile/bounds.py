"""The one rule behind every budget and gate: a miss needs a lower bound, and a pass needs an upper bound."""

import math
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.profile.doubts import Doubt, gravest_first, may_be_too_high, may_be_too_low


class Ruling(Struct, frozen=True):
    """Whether a figure is within its limit."""

    fits: bool | None  # None when the evidence allows both
    doubts: tuple[Doubt, ...] = ()  # then, why


class Bounds(Struct, frozen=True):
    """What the evidence proves of a figure: the true one is from `low` to `high`."""

    low: float
    high: float
    below: tuple[Doubt, ...] = ()  # why `low` is under the figure that was measured
    above: tuple[Doubt, ...] = ()  # why `high` is over it

    def doubted(self, doubts: Iterable[Doubt]) -> "Bounds":
        """These bounds, without those that the doubts take away."""
        doubts = tuple(doubts)
        bounds = self
        if too_high := may_be_too_high(doubts):
            bounds = replace(bounds, low=0.0, below=(*bounds.below, *too_high))
        if too_low := may_be_too_low(doubts):
            bounds = replace(bounds, high=math.inf, above=(*bounds.above, *too_low))
        return bounds

    def times(self, factor: float) -> "Bounds":
        return replace(self, low=self.low * factor, high=self.high * factor)

    def held_to(self, limit: float, measured: float) -> Ruling:
        """With no verdict, the first doubts are those that keep the `measured` figure from giving one."""
        if self.low > limit:
            return Ruling(False)
        if self.high <= limit:
            return Ruling(True)
        first, second = (self.below, self.above) if measured > limit else (self.above, self.below)
        return Ruling(None, tuple(dict.fromkeys([*gravest_first(first), *gravest_first(second)])))


def summed(parts: Iterable[Bounds]) -> Bounds:
    total = Bounds(0.0, 0.0)
    for part in parts:
        total = Bounds(total.low + part.low, total.high + part.high, total.below + part.below, total.above + part.above)
    return total


def all_fit(rulings: Iterable[Ruling]) -> Ruling:
    """One miss is a miss, and a pass needs them all."""
    rulings = list(rulings)
    if any(ruling.fits is False for ruling in rulings):
        return Ruling(False)
    if all(ruling.fits for ruling in rulings):
        return Ruling(True)
    return Ruling(None, tuple(dict.fromkeys(doubt for ruling in rulings for doubt in ruling.doubts)))
