"""Weights against on-chip memory."""

from collections.abc import Sequence

from tidlperf import layer_types
from tidlperf.analysis.layers.floors import tensor_bytes
from tidlperf.model.types import Model
from tidlperf.result.types import Hardware, Subgraph, Weights


def weights_against_memory(subgraphs: Sequence[Subgraph], model: Model, soc: Hardware | None) -> Weights | None:
    """Of one network."""
    total = _weight_bytes(subgraphs)
    persistence = model.number("ENABLE_PERSIT_WT_ALLOC")
    if total is None and persistence is None:
        return None
    msmc_kb = model.number("MSMCSIZE_KB") or (soc.msmc_kb if soc else None)
    l2_kb = model.number("L2MEMSIZE_KB") or (soc.l2_kb if soc else None)
    on_chip = None
    if total and msmc_kb and l2_kb:
        # TIDL's own minimum is in no artifact. It is at least the largest tensor that lives in MSMC.
        in_msmc = (layer for subgraph in subgraphs for layer in subgraph.layers if layer.memory == "MSMC")
        working = max((tensor_bytes(layer) or 0 for layer in in_msmc), default=0)
        on_chip = min(total, max(0, msmc_kb * 1024 - working) + l2_kb * 1024)
    return Weights(
        bytes=total,
        msmc_bytes=msmc_kb and msmc_kb * 1024,
        l2_bytes=l2_kb and l2_kb * 1024,
        max_on_chip_bytes=on_chip,
        persistent=None if persistence is None else persistence != 0,
    )


def _weight_bytes(subgraphs: Sequence[Subgraph]) -> int | None:
    """None unless every layer is there, and every layer that has weights has their size."""
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    sizes = [layer.weight_bytes for layer in layers if layer.type in layer_types.WEIGHTED]
    rows_missing = any(subgraph.reconciliation.status == "incomplete" for subgraph in subgraphs)
    if rows_missing or not sizes or None in sizes or not all(layer.type for layer in layers):
        return None
    return sum(filter(None, sizes))
