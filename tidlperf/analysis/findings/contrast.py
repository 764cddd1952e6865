"""How a slow layer differs from the faster ones that it is held against."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median

from msgspec import Struct

from tidlperf.analysis.findings.memory import weight_memory
from tidlperf.analysis.findings.referral import ASK_TI
from tidlperf.analysis.findings.rule import Context
from tidlperf.result.types import BREAKDOWN_PARTS, Layer
from tidlperf.units import percent

_IN_DDR = "Keep its data on chip: set advanced_options:high_resolution_optimization = 1, or make its tensors smaller. "


class Contrast(Struct, frozen=True):
    sentences: str
    in_ddr: bool  # it has a tensor in DDR that they have on chip

    @property
    def action(self) -> str:
        return (_IN_DDR if self.in_ddr else "No option is known for this. ") + ASK_TI


def contrast(context: Context, slow: Layer, others: Sequence[Layer]) -> Contrast:
    def inputs(layer: Layer) -> str | None:
        return " and ".join(sorted({source.memory for source in context.sources_of(layer) if source.memory})) or None

    places: dict[str, Callable[[Layer], str | None]] = {
        "input is": inputs,
        "output is": lambda layer: layer.memory,
        "weights are": weight_memory,
    }
    theirs = "the others'" if len(others) > 1 else "the other's"
    differences, known, in_ddr = [], False, False
    for what, place_of in places.items():
        own, elsewhere = place_of(slow), sorted(set(filter(None, map(place_of, others))))
        known |= bool(own and elsewhere)
        if own and "DDR" in own and elsewhere and own not in elsewhere:
            differences.append(f"Its {what} in {own}, and {theirs} in {' or '.join(elsewhere)}.")
            in_ddr |= what != "weights are"
    placement = differences or [
        "Where their tensors live does not explain it." if known else "Where their tensors live is not known."
    ]
    return Contrast(" ".join([*placement, *_extra_cycles(slow, others)]), in_ddr)


def _extra_cycles(slow: Layer, others: Sequence[Layer]) -> Iterator[str]:
    if not slow.breakdown or not (theirs := [other.breakdown for other in others if other.breakdown]):
        return
    extra = {
        label: (getattr(slow.breakdown, part) or 0) - median(getattr(own, part) or 0 for own in theirs)
        for part, label in BREAKDOWN_PARTS.items()
    }
    label = max(extra, key=extra.__getitem__)
    if whole := sum(cycles for cycles in extra.values() if cycles > 0):
        yield f"Of its extra cycles, {percent(extra[label] / whole, 0)} are '{label}'."
