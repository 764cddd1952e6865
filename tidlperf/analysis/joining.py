"""Puts several networks' figures into one report. They stand side by side, and only networks in turns are added up."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.files import Input
from tidlperf.result.types import CombinedLoad, Environment, Figures, Finding, LayerKey, Network, Subgraph

_FEWEST_CALLS_TO_SHOW_A_RATE = 4


class Place(Struct, frozen=True):
    """Where one network stands in the report."""

    network: int
    first_subgraph: int
    all_subgraphs: int

    def label(self, key: LayerKey) -> str:
        return (
            LayerKey(self.first_subgraph + key.subgraph, key.id).full_label if self.all_subgraphs > 1 else str(key.id)
        )

    def moved(self, finding: Finding) -> Finding:
        subgraphs = tuple(self.first_subgraph + index for index in finding.layer_subgraphs)
        return replace(finding, network=None if finding.network is None else self.network, layer_subgraphs=subgraphs)


def places_of(each: Sequence[Figures]) -> list[Place]:
    *firsts, count = accumulate((len(figures.subgraphs) for figures in each), initial=0)
    return [Place(network, first, count) for network, first in enumerate(firsts)]


def join(each: Sequence[Figures], groups: Sequence[int], logs: Sequence[Input]) -> Figures:
    """`groups` has the same number for networks that took turns."""
    inputs = tuple(dict.fromkeys([*logs, *(item for figures in each for item in figures.inputs)]))
    if len(each) == 1:
        return replace(each[0], inputs=inputs)
    networks = tuple(figures.networks[0] for figures in each)
    placed = list(zip(each, places_of(each), strict=True))
    return Figures(
        source=each[0].source,
        estimate_basis=each[0].estimate_basis,
        clock=each[0].clock,
        soc=_shared([figures.soc for figures in each], key=lambda soc: soc.candidates),
        subgraphs=tuple(_moved(subgraph, place) for figures, place in placed for subgraph in figures.subgraphs),
        networks=networks,
        combined=tuple(_combined_loads(networks, groups)),
        by_type=tuple(replace(total, network=place.network) for figures, place in placed for total in figures.by_type),
        arm_nodes=tuple(
            replace(node, network=place.network) for figures, place in placed for node in figures.arm_nodes
        ),
        threads=next((figures.threads for figures in reversed(each) if figures.threads), None),
        environment=Environment(
            machine=_shared([network.environment.machine for network in networks]),
            sdk=_shared([network.environment.sdk for network in networks]),
            tools_release=_shared([network.environment.tools_release for network in networks]),
            debug_level=_shared([network.environment.debug_level for network in networks]),
        ),
        settings=tuple(dict.fromkeys(setting for figures in each for setting in figures.settings)),
        inputs=inputs,
    )


def _shared(values: list[Any], key: Callable[[Any], object] = lambda value: value) -> Any:
    """What all that know it agree on."""
    known = [value for value in values if value is not None]
    return known[0] if len(set(map(key, known))) == 1 else None


def _moved(subgraph: Subgraph, place: Place) -> Subgraph:
    layers = tuple(replace(layer, subgraph=place.first_subgraph + layer.subgraph) for layer in subgraph.layers)
    return replace(subgraph, network=place.network, layers=layers)


def _combined_loads(networks: Sequence[Network], groups: Sequence[int]) -> Iterator[CombinedLoad]:
    for group in dict.fromkeys(groups):
        members = tuple(number for number, own in enumerate(groups) if own == group)
        if len(members) < 2:
            continue
        counts = [networks[member].calls or 1 for member in members]
        most = max(counts)
        # A log that ends in mid-turn leaves one network a call behind, which is no lower rate.
        calls = tuple(1 if count + 1 >= most >= _FEWEST_CALLS_TO_SHOW_A_RATE else count / most for count in counts)
        each = [(networks[member], rate) for member, rate in zip(members, calls, strict=True)]
        references = [(network.reference_cycles or 0) * rate for network, rate in each]
        total = round(sum(network.total_cycles * rate for network, rate in each))
        yield CombinedLoad(members, calls, total, round(sum(references)) if all(references) else None)
