"""Where a layer's cycles go, from TI's other timers. Inferred, and withheld where it does not add up."""

from collections.abc import Iterable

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
    """Of the layers that have one."""
    known = [(layer.breakdown, layer.cycles) for layer in layers if layer.breakdown]
    if not known:
        return None
    each = [parts for parts, _ in known]
    total = Breakdown(
        kernel=sum(parts.kernel for parts in each),
        waiting=sum(parts.waiting for parts in each),
        setup=sum(parts.setup for parts in each),
        dma_ramp=sum(parts.dma_ramp for parts in each),
        padding=_sum_where_timed(parts.padding for parts in each),
        cross_core=_sum_where_timed(parts.cross_core for parts in each),
        unattributed=sum(parts.unattributed for parts in each),
    )
    return TotalBreakdown(total, layers=len(known), cycles=sum(cycles for _, cycles in known))


def _sum_where_timed(values: Iterable[int | None]) -> int | None:
    timed = [value for value in values if value is not None]
    return sum(timed) if timed else None
