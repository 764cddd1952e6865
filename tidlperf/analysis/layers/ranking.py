"""Ranks one network's layers, and sets each beside its yardsticks: the floor, its twins and its estimate."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

from msgspec.structs import asdict

from tidlperf.analysis.layers import peers
from tidlperf.analysis.layers.breakdown import break_down
from tidlperf.analysis.layers.floors import Rates, contradiction, limits_of
from tidlperf.analysis.layers.kinds import kind_of
from tidlperf.result.notice import Notice
from tidlperf.result.types import Figures, Layer, LayerKey, Subgraph, TimedSubgraph
from tidlperf.result.warnings import Warn, notice
from tidlperf.units import to_ms

_UNDER_FLOOR = 0.9


def rank(subgraphs: list[TimedSubgraph], mhz: float, rates: Rates, estimate_basis: str | None) -> tuple[Subgraph, ...]:
    timed = {LayerKey(index, layer.id): layer for index, own in enumerate(subgraphs) for layer in own.layers}
    cost = {key: layer.cycles * subgraphs[key.subgraph].calls_per_inference for key, layer in timed.items()}
    order = sorted(timed, key=lambda key: (-cost[key], key))
    whole = sum(cost[key] for key in order) or 1
    by_id = [subgraph.by_id() for subgraph in subgraphs]
    measured = estimate_basis is None
    implausible = {key for key, layer in timed.items() if contradiction(layer, by_id[key.subgraph])}
    sound = {
        key: layer
        for key, layer in timed.items()
        if measured or (estimate_basis == "compiler" and key not in implausible)
    }
    twins, usual = peers.find_twins(sound, by_id), peers.usual_cycles(sound)
    ranked: list[list[Layer]] = [[] for _ in subgraphs]
    for key, running in zip(order, accumulate(cost[key] for key in order), strict=True):
        layer, neighbours = timed[key], by_id[key.subgraph]
        ranked[key.subgraph].append(
            Layer(
                **asdict(layer),
                **asdict(limits_of(layer, layer.cycles if measured else None, neighbours, rates)),
                subgraph=key.subgraph,
                ms=to_ms(layer.cycles, mhz),
                share=cost[key] / whole,
                cumulative_share=running / whole,
                calls_per_inference=subgraphs[key.subgraph].calls_per_inference,
                kind=kind_of(layer),
                breakdown=break_down(layer.cycles, layer.counters),
                twins=twins[key].others if key in twins else None,
                twin_group=twins[key].group if key in twins else None,
                twin_cycles=twins[key].median_cycles if key in twins else None,
                peer_cycles=usual.get(key),
                estimate_implausible=key in implausible if layer.estimate else None,
            )
        )
    return tuple(map(_with_layers, subgraphs, ranked))


def _with_layers(subgraph: TimedSubgraph, layers: list[Layer]) -> Subgraph:
    fields: dict[str, Any] = {**asdict(subgraph), "layers": tuple(layers)}
    return Subgraph(**fields)


def is_under_floor(layer: Layer) -> bool:
    """Then the floors are not those of the SoC and the model that ran."""
    return 0 < layer.cycles < _UNDER_FLOOR * (layer.floor_cycles or 0)


def yardstick_warnings(figures: Figures, label: Callable[[LayerKey], str]) -> Iterator[Notice]:
    layers = figures.ranked()
    too_fast = list(filter(is_under_floor, layers))
    if too_fast and figures.source == "measured":
        yield notice(Warn.UNDER_FLOOR, layers=tuple(label(layer.key) for layer in too_fast))
    doubted = [layer for layer in layers if layer.estimate_implausible]
    if doubted and (found := contradiction(doubted[0], figures.subgraphs[doubted[0].subgraph].by_id())):
        yield notice(
            Warn.IMPLAUSIBLE_ESTIMATE,
            layers=tuple(label(layer.key) for layer in doubted),
            tensor=found.tensor,
            stated_bytes=found.stated_bytes,
            actual_bytes=found.actual_bytes,
            share=_estimated_cycles(doubted) / (_estimated_cycles(layers) or 1),
        )


def _estimated_cycles(layers: list[Layer]) -> int:
    return sum(layer.estimate.cycles or 0 for layer in layers if layer.estimate)
