"""Where a layer's cycles go, from TI's other timers. Inferred, and withheld where it does not add up."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import fields

from tidlperf.result.types import Breakdown, Layer, TotalBreakdown

_NEEDED = ("kernelOnlyCycles", "coreLoopCycles", "LayerSetupCycles", "dmaPipeupCycles")


def break_down(cycles: int, counters: dict[str, int]) -> Breakdown | None:
    if any(name not in counters for name in _NEEDED):
        return None
    kernel, loop, setup, pipe_up = (counters[name] for name in _NEEDED)
    ramp = pipe_up + counters.get("dmaPipeDownCycles", 0)
    padding = counters["paddingTrigger"] + counters.get("paddingWait", 0) if "paddingTrigger" in counters else None
    cross_core = counters.get("Multic7xContextCopyCycles")
    rest = cycles - loop - setup - ramp - (padding or 0) - (cross_core or 0)
    # A kernel of 0 is a path without timers, and not pure overhead.
    if kernel == 0 or loop < kernel or rest < 0:
        return None
    return Breakdown(
        kernel=kernel,
        waiting=loop - kernel,
        setup=setup,
        dma_ramp=ramp,
        padding=padding,
        cross_core=cross_core,
        unattributed=rest,
    )


def total_breakdown(layers: Iterable[Layer]) -> TotalBreakdown | None:
    """Over one inference, of the layers that have one."""
    known = [layer for layer in layers if layer.breakdown]
    if not known:
        return None

    def total(part: str) -> Any:
        timed = [(getattr(layer.breakdown, part), layer.calls_per_inference) for layer in known]
        cycles = [cycles * calls for cycles, calls in timed if cycles is not None]
        return round(sum(cycles)) if cycles else None

    parts = Breakdown(**{field.name: total(field.name) for field in fields(Breakdown)})
    return TotalBreakdown(parts, layers=len(known), cycles=round(sum(layer.cycles_per_inference for layer in known)))
