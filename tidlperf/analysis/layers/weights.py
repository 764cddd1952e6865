"""Weights against on-chip memory."""

from tidlperf import layer_types
from tidlperf.analysis.layers.floors import tensor_bytes
from tidlperf.model.types import Model
from tidlperf.result.types import Result, Weights


def weigh(result: Result, model: Model) -> Weights | None:
    layers = [layer for layer in result.layers if result.subgraphs[layer.subgraph].network == 0]
    sizes = [layer.weight_bytes for layer in layers if layer.type in layer_types.WEIGHTED]
    whole = sizes and None not in sizes and all(layer.type for layer in layers) and result.networks[0].complete
    total = sum(filter(None, sizes)) if whole else None
    msmc_kb = model.number("MSMCSIZE_KB") or (result.soc.msmc_kb if result.soc else None)
    l2_kb = model.number("L2MEMSIZE_KB") or (result.soc.l2_kb if result.soc else None)
    setting = model.number("ENABLE_PERSIT_WT_ALLOC")
    if total is None and setting is None:
        return None
    on_chip = None
    if total and msmc_kb and l2_kb:
        # TIDL's own minimum is in no artifact. It is at least the largest tensor that lives in MSMC.
        working = max((tensor_bytes(layer) or 0 for layer in layers if layer.memory == "MSMC"), default=0)
        on_chip = min(total, max(0, msmc_kb * 1024 - working) + l2_kb * 1024)
    persistent = None if setting is None else setting != 0
    return Weights(total, msmc_kb and msmc_kb * 1024, l2_kb and l2_kb * 1024, on_chip, persistent)
