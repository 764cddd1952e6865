"""Gives a network's layers their place in its profile: ranked, in ms of one inference, with their expected times."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf import layer_types
from tidlperf.analysis.expectations import Rates, contradiction, find_twins, limits_of, tensor_bytes, usual_cycles
from tidlperf.analysis.kinds import kind_of, macs_of, totals_by_kind
from tidlperf.analysis.traffic import counts_traffic, layer_load, layer_traffic
from tidlperf.model.types import THROUGHPUT_MODE, Model, ModelLayer
from tidlperf.profile.network import Profile
from tidlperf.profile.types import (
    BREAKDOWN_PARTS,
    Breakdown,
    Hardware,
    Layer,
    LayerKey,
    Subgraph,
    SubgraphFigures,
    TimedSubgraph,
    TotalBreakdown,
    UntimedLayer,
    Weights,
)
from tidlperf.records import recast

_BREAKDOWN_TIMERS = ("kernelOnlyCycles", "coreLoopCycles", "LayerSetupCycles", "dmaPipeupCycles")


class Place(Struct, frozen=True):
    """Where one network stands in its report."""

    network: int
    first_subgraph: int
    numbered: bool  # the report has several subgraphs, so a layer's label says which


def with_layers(profile: Profile, timed: Sequence[TimedSubgraph], place: Place, model: Model, rates: Rates) -> Profile:
    """The profile with those subgraphs, and all that follows from their cycles but for the sections and the call."""
    subgraphs = _ranked(dict(enumerate(timed, place.first_subgraph)), profile, place, rates)
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    operators = [
        (layer, subgraph.passes)
        for subgraph in subgraphs
        for layer in subgraph.placed_layers
        if layer.type not in layer_types.NEVER_TIMED
    ]
    return replace(
        profile,
        subgraphs=subgraphs,
        kinds=totals_by_kind(layers, profile.clock.mhz),
        breakdown=_total_breakdown(layers),
        weights=_weights_against_memory(subgraphs, model, profile.soc) if subgraphs else None,
        macs=None if profile.conditions.subgraph_missing else macs_of(operators),
    )


def batch_of(profile: Profile, model: Model) -> int | None:
    """The batch size, from the inputs' first dimension. In throughput mode the layers are those of one item."""
    firsts = [dimensions[0] for dimensions in profile.input_shapes if len(dimensions) > 3]
    if not firsts or model.mode == THROUGHPUT_MODE:
        return model.stated_batch
    return math.gcd(*firsts) or None


def _ranked(
    subgraphs: Mapping[int, TimedSubgraph], profile: Profile, place: Place, rates: Rates
) -> tuple[Subgraph, ...]:
    timed = {LayerKey(index, layer.id): layer for index, subgraph in subgraphs.items() for layer in subgraph.layers}
    cost = {key: layer.cycles * subgraphs[key.subgraph].passes for key, layer in timed.items()}
    order = sorted(timed, key=lambda key: (-cost[key], key))
    whole = sum(cost[key] for key in order) or 1
    by_id = {index: subgraph.by_id for index, subgraph in subgraphs.items()}
    origin = profile.origin
    implausible = {key for key, layer in timed.items() if contradiction(layer, by_id[key.subgraph])}
    sound = {
        key: layer for key, layer in timed.items() if origin.measured or (origin.has_times and key not in implausible)
    }
    twins, usual = find_twins(sound, by_id), usual_cycles(sound)
    counted = {index: counts_traffic(subgraph) for index, subgraph in subgraphs.items()}
    ranked: dict[int, list[Layer]] = {index: [] for index in subgraphs}
    for key, running in zip(order, accumulate(cost[key] for key in order), strict=True):
        layer = timed[key]
        calls = subgraphs[key.subgraph].passes
        placed = recast(
            layer,
            Layer,
            **asdict(limits_of(layer, layer.cycles if origin.measured else None, by_id[key.subgraph], rates)),
            **asdict(layer_traffic(layer, by_id[key.subgraph], counted=counted[key.subgraph])),
            key=key,
            label=key.label(numbered=place.numbered),
            network=place.network,
            ms=profile.ms(layer.cycles) * calls,
            table_ms=profile.ms(layer.cycles),
            share=cost[key] / whole,
            cumulative_share=running / whole,
            calls_per_inference=calls,
            kind=kind_of(layer),
            breakdown=_break_down(layer.cycles, layer.counters),
            twins=twins[key].others if key in twins else None,
            twin_group=twins[key].group if key in twins else None,
            twin_cycles=twins[key].median_cycles if key in twins else None,
            peer_cycles=usual.get(key),
            estimate_implausible=key in implausible if layer.estimate else None,
        )
        ranked[key.subgraph].append(replace(placed, **asdict(layer_load(placed, profile, rates))))
    return tuple(
        placed_subgraph(subgraphs[index], index, place, layers, subgraphs[index].untimed)
        for index, layers in ranked.items()
    )


def placed_subgraph(
    figures: SubgraphFigures, index: int, place: Place, layers: Iterable[Layer], untimed: Iterable[ModelLayer]
) -> Subgraph:
    keys = ((layer, LayerKey(index, layer.id)) for layer in untimed)
    placed = (recast(layer, UntimedLayer, key=key, label=key.label(numbered=place.numbered)) for layer, key in keys)
    return recast(figures, Subgraph, index=index, network=place.network, layers=tuple(layers), untimed=tuple(placed))


def _break_down(cycles: int, counters: dict[str, int]) -> Breakdown | None:
    """Where a layer's cycles go, from TI's other timers. Inferred, and withheld where it does not add up."""
    if any(name not in counters for name in _BREAKDOWN_TIMERS):
        return None
    kernel, loop, setup, pipe_up = (counters[name] for name in _BREAKDOWN_TIMERS)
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


def _total_breakdown(layers: Iterable[Layer]) -> TotalBreakdown | None:
    """The sum of the layers' breakdowns over one inference. Layers without one are left out."""
    known = [layer for layer in layers if layer.breakdown]
    if not known:
        return None

    def total(part: str) -> Any:
        timed = [(getattr(layer.breakdown, part), layer.calls_per_inference) for layer in known]
        cycles = [cycles * calls for cycles, calls in timed if cycles is not None]
        return round(sum(cycles)) if cycles else None

    parts = Breakdown(**{part: total(part) for part in BREAKDOWN_PARTS})
    return TotalBreakdown(parts, layers=len(known), cycles=round(sum(layer.cycles_per_inference for layer in known)))


def _weights_against_memory(subgraphs: Sequence[Subgraph], model: Model, soc: Hardware | None) -> Weights | None:
    """The size of one network's weights, and the most of them that could stay on the chip."""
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
        msmc_bytes=None if msmc_kb is None else msmc_kb * 1024,
        l2_bytes=None if l2_kb is None else l2_kb * 1024,
        max_on_chip_bytes=on_chip,
        persistent=None if persistence is None else persistence != 0,
    )


def _weight_bytes(subgraphs: Sequence[Subgraph]) -> int | None:
    """The size of all weights. None unless every layer is there, and each that has weights has their size."""
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    sizes = [layer.weight_bytes for layer in layers if layer.type in layer_types.WEIGHTED]
    rows_missing = any(subgraph.reconciliation.status == "incomplete" for subgraph in subgraphs)
    if rows_missing or not sizes or None in sizes or not all(layer.type for layer in layers):
        return None
    return sum(filter(None, sizes))
