"""Where a layer's cycles go, from TI's other timers. Inferred, and withheld where it does not add up."""

from collections.abc import Iterable

from tidlperf.result.types import CycleSplit, Layer, NetworkSplit

_NEEDED = ("kernelOnlyCycles", "coreLoopCycles", "LayerSetupCycles", "dmaPipeupCycles")


def split_cycles(cycles: int, counters: dict[str, int]) -> CycleSplit | None:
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
    return CycleSplit(kernel, loop - kernel, setup, ramp, padding, cross_core, rest)


def network_split(layers: Iterable[Layer]) -> NetworkSplit | None:
    split = [layer for layer in layers if layer.inferred_split]
    if not split:
        return None
    parts = [vars(layer.inferred_split) for layer in split]
    known = {name: [part[name] for part in parts if part[name] is not None] for name in parts[0]}
    totals = CycleSplit(**{name: sum(values) if values else None for name, values in known.items()})  # type: ignore[arg-type]
    return NetworkSplit(totals, len(split), sum(layer.cycles for layer in split))
