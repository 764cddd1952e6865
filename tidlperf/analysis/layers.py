"""Gives a network's layers their place in its profile: ranked, in ms of one inference, with their expected times."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf import layer_types
from tidlperf.analysis.expectations import find_twins, limits_of, misestimated_tensor, tensor_bytes, usual_cycles
from tidlperf.analysis.hardware import TargetHardware
from tidlperf.analysis.kinds import kind_of, macs_of, totals_by_kind
from tidlperf.analysis.traffic import counts_traffic, layer_load, layer_traffic
from tidlperf.model.types import THROUGHPUT_MODE, Model
from tidlperf.profile.network import MeasuredNetwork, Profile
from tidlperf.profile.types import (
    BREAKDOWN_PARTS,
    Breakdown,
    Hardware,
    Layer,
    LayerKey,
    Subgraph,
    TimedSubgraph,
    TotalBreakdown,
    UntimedLayer,
    Weights,
)
from tidlperf.records import recast

_BREAKDOWN_TIMERS = ("kernelOnlyCycles", "coreLoopCycles", "LayerSetupCycles", "dmaPipeupCycles")


class NetworkPosition(Struct, frozen=True):
    """Where one network stands in its report."""

    network: int
    first_subgraph: int
    numbered: bool  # the report has several subgraphs, so a layer's label says which
    shows_network_name: bool  # the report has several networks, so each is shown with its name


def with_layers(profile: Profile, timed: Sequence[TimedSubgraph], place: NetworkPosition) -> Profile:
    """The profile with those subgraphs, their ranked layers, and the totals by kind, of weights and of MACs."""
    subgraphs = _ranked(dict(enumerate(timed, place.first_subgraph)), profile, place)
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    # Every layer but the inputs, outputs and constants, each with how often it runs in one inference.
    operators = [
        (layer, subgraph.runs_per_inference)
        for subgraph in subgraphs
        for layer in subgraph.layers_in_model_order
        if layer.type not in layer_types.NEVER_TIMED
    ]
    return replace(
        profile,
        subgraphs=subgraphs,
        kinds=totals_by_kind(layers, profile.clock.mhz),
        breakdown=_total_breakdown(layers),
        weights=_weights_against_memory(subgraphs, profile.model, profile.soc) if subgraphs else None,
        macs=None if profile.conditions.subgraph_missing else macs_of(operators),
    )


def batch_of(network: MeasuredNetwork) -> int | None:
    """The batch size: from the first dimension of the network's inputs, or else from its settings."""
    # Only a shape of four or more dimensions, such as NCHW, is taken to start with the batch.
    first_dimensions = [dimensions[0] for dimensions in network.input_shapes if len(dimensions) > 3]
    # In throughput mode the network is compiled for one item, so its shapes do not show the batch.
    if not first_dimensions or network.model.inference_mode == THROUGHPUT_MODE:
        return network.model.stated_batch
    return math.gcd(*first_dimensions) or None  # where the inputs differ, the batch divides each of them


def _ranked(subgraphs: Mapping[int, TimedSubgraph], profile: Profile, place: NetworkPosition) -> tuple[Subgraph, ...]:
    """The subgraphs, with their layers sorted from the slowest down, and each layer's share and expected times added.

    `subgraphs` are keyed by their index in the report. Shares are of the whole network. A layer's twins do exactly the
    same work as it does, and its peers are the layers of the same kind.
    """
    origin = profile.origin
    target = TargetHardware(profile.clock, profile.soc, [])
    rates = target.rates(origin, profile.model, multi_core=profile.conditions.multi_core)
    layers_by_id = {index: subgraph.layers_by_id for index, subgraph in subgraphs.items()}
    has_ddr_counters = {index: counts_traffic(subgraph) for index, subgraph in subgraphs.items()}
    timed = {LayerKey(index, layer.id): layer for index, subgraph in subgraphs.items() for layer in subgraph.layers}

    inference_cycles = {key: layer.cycles * subgraphs[key.subgraph].runs_per_inference for key, layer in timed.items()}
    slowest_first = sorted(timed, key=lambda key: (-inference_cycles[key], key))
    running_totals = list(accumulate(inference_cycles[key] for key in slowest_first))
    network_cycles = sum(inference_cycles[key] for key in slowest_first) or 1

    # Layers are compared with each other by measured cycles or plausible estimates, and never by floors.
    implausible = {key for key, layer in timed.items() if misestimated_tensor(layer, layers_by_id[key.subgraph])}
    comparable = {}
    if origin.has_times:
        comparable = {key: timed[key] for key in sorted(timed) if origin.measured or key not in implausible}
    twins = find_twins(comparable, layers_by_id)
    peer_cycles = usual_cycles(comparable)

    ranked: dict[int, list[Layer]] = {index: [] for index in subgraphs}
    for key, running_total in zip(slowest_first, running_totals, strict=True):
        layer = timed[key]
        subgraph_layers = layers_by_id[key.subgraph]
        runs_per_inference = subgraphs[key.subgraph].runs_per_inference
        measured_cycles = layer.cycles if origin.measured else None
        own_twins = twins.get(key)
        assessed = recast(
            layer,
            Layer,
            **asdict(limits_of(layer, measured_cycles, subgraph_layers, rates)),
            **asdict(layer_traffic(layer, subgraph_layers, counted=has_ddr_counters[key.subgraph])),
            key=key,
            label=key.label(numbered=place.numbered),
            network=place.network,
            ms=profile.ms(layer.cycles) * runs_per_inference,
            table_ms=profile.ms(layer.cycles),
            share=inference_cycles[key] / network_cycles,
            cumulative_share=running_total / network_cycles,
            calls_per_inference=runs_per_inference,
            kind=kind_of(layer),
            breakdown=_break_down(layer.cycles, layer.counters),
            twins=own_twins.others if own_twins else None,
            twin_group=own_twins.group if own_twins else None,
            twin_cycles=own_twins.median_cycles if own_twins else None,
            peer_cycles=peer_cycles.get(key),
            estimate_implausible=(key in implausible) if layer.estimate else None,
        )
        ranked[key.subgraph].append(replace(assessed, **asdict(layer_load(assessed, profile, rates))))
    return tuple(_placed_subgraph(subgraphs[index], index, place, layers) for index, layers in ranked.items())


def _placed_subgraph(timed: TimedSubgraph, index: int, place: NetworkPosition, layers: Iterable[Layer]) -> Subgraph:
    """The subgraph at that `index` of the report, with its ranked `layers`, and its untimed ones labelled too."""
    untimed = []
    for layer in timed.untimed:
        key = LayerKey(index, layer.id)
        untimed.append(recast(layer, UntimedLayer, key=key, label=key.label(numbered=place.numbered)))
    return recast(timed, Subgraph, index=index, network=place.network, layers=tuple(layers), untimed=tuple(untimed))


def _break_down(cycles: int, counters: dict[str, int]) -> Breakdown | None:
    """Splits a layer's cycles by the table's other timers, which are in `counters`. None where they do not add up.

    TI does not document these timers, so the split is inferred. The kernel runs inside the core loop, whose remainder
    counts as waiting. The other timers lie outside that loop.
    """
    if any(name not in counters for name in _BREAKDOWN_TIMERS):
        return None
    kernel, loop, setup, pipe_up = (counters[name] for name in _BREAKDOWN_TIMERS)
    ramp = pipe_up + counters.get("dmaPipeDownCycles", 0)
    padding = None
    if "paddingTrigger" in counters:
        padding = counters["paddingTrigger"] + counters.get("paddingWait", 0)
    cross_core = counters.get("Multic7xContextCopyCycles")
    rest = cycles - loop - setup - ramp - (padding or 0) - (cross_core or 0)
    # A kernel time of 0 means that the layer's code has no timers, and not that all of its time is overhead.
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
    with_breakdown = [layer for layer in layers if layer.breakdown]
    if not with_breakdown:
        return None

    def total(part: str) -> Any:
        """That part's cycles in one inference. None where no layer has it."""
        by_layer = []
        for layer in with_breakdown:
            cycles = getattr(layer.breakdown, part)
            if cycles is not None:
                by_layer.append(cycles * layer.calls_per_inference)
        return round(sum(by_layer)) if by_layer else None

    parts = Breakdown(**{part: total(part) for part in BREAKDOWN_PARTS})
    covered_cycles = round(sum(layer.cycles_per_inference for layer in with_breakdown))
    return TotalBreakdown(parts, layers=len(with_breakdown), cycles=covered_cycles)


def _weights_against_memory(subgraphs: Sequence[Subgraph], model: Model, soc: Hardware | None) -> Weights | None:
    """The size of one network's weights, and the most of them that could stay on the chip."""
    total_bytes = _weight_bytes(subgraphs)
    persistence = model.int_setting("ENABLE_PERSIT_WT_ALLOC")  # TI's spelling; whether weights may stay on the chip
    if total_bytes is None and persistence is None:
        return None
    msmc_kb = model.int_setting("MSMCSIZE_KB") or (soc.msmc_kb if soc else None)
    l2_kb = model.int_setting("L2MEMSIZE_KB") or (soc.l2_kb if soc else None)
    on_chip_bytes = None
    if total_bytes and msmc_kb and l2_kb:
        # The on-chip memories are MSMC and L2. No artifact says how much of MSMC TIDL needs for tensors, but it is at
        # least the largest one that is placed there.
        in_msmc = (layer for subgraph in subgraphs for layer in subgraph.layers if layer.memory == "MSMC")
        working_bytes = max((tensor_bytes(layer) or 0 for layer in in_msmc), default=0)
        on_chip_bytes = min(total_bytes, max(0, msmc_kb * 1024 - working_bytes) + l2_kb * 1024)
    return Weights(
        bytes=total_bytes,
        msmc_bytes=None if msmc_kb is None else msmc_kb * 1024,
        l2_bytes=None if l2_kb is None else l2_kb * 1024,
        max_on_chip_bytes=on_chip_bytes,
        persistent=None if persistence is None else persistence != 0,
    )


def _weight_bytes(subgraphs: Sequence[Subgraph]) -> int | None:
    """The total size of the network's weights. None if a row, a layer's type or a layer's weight size is missing."""
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    sizes = [layer.weight_bytes for layer in layers if layer.type in layer_types.WITH_WEIGHTS]
    rows_missing = any(subgraph.reconciliation.status == "incomplete" for subgraph in subgraphs)
    if rows_missing or not sizes or None in sizes or not all(layer.type for layer in layers):
        return None
    return sum(filter(None, sizes))
