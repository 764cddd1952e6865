"""Which section each layer lies in, before any figure is added up."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.result.types import Figures, Layer, LayerKey, Section, SectionsBy, UntimedLayer

OTHER = "other"
Path = tuple[str, ...]  # the names of a layer's sections, from the outermost to the deepest
Members = dict[LayerKey, Layer | UntimedLayer]  # a network's layers in the model's order, timed or not


class Outline(Struct, frozen=True):
    by: SectionsBy
    paths: dict[LayerKey, Path]


def members_of(figures: Figures, network: int) -> Members:
    return {
        LayerKey(index, layer.id): layer
        for index, subgraph in enumerate(figures.subgraphs)
        if subgraph.network == network
        for layer in subgraph.placed_layers
        if isinstance(layer, Layer) or layer.type not in layer_types.NEVER_TIMED
    }


def paths_of(sections: Iterable[Section]) -> dict[str | None, Path]:
    """One network's, by name."""
    paths: dict[str | None, Path] = {None: ()}
    for section in sections:
        paths[section.name] = (*paths[section.parent], section.name)
    return paths


def outline_of(figures: Figures, network: int) -> Outline | None:
    """Read back from figures that have their sections."""
    if not (by := figures.networks[network].sections_by):
        return None
    paths = paths_of(figures.sections_of(network))
    return Outline(by, {key: paths[own.section] for key, own in members_of(figures, network).items() if own.section})


def in_tree_order(paths: Iterable[Path]) -> list[Path]:
    """Each before those inside it, and otherwise as they came. Every path's parent is among them."""
    rank = {path: place for place, path in enumerate(paths)}
    return sorted(rank, key=lambda path: [rank[path[:depth]] for depth in range(1, len(path) + 1)])


def id_ranges(figures: Figures, keys: Iterable[LayerKey]) -> list[str]:
    """As `--section` takes them: `1-61`, or `2:1-9`. A range passes over the ids of layers that have no timing."""
    ranges = []
    for subgraph, own in groupby(sorted(keys), key=lambda key: key.subgraph):
        ids = {key.id for key in own}
        timed = sorted(ids | {layer.id for layer in figures.subgraphs[subgraph].layers})
        for inside, run in groupby(timed, key=ids.__contains__):
            first, *rest = run
            if inside:
                ranges.append(figures.label(LayerKey(subgraph, first)) + (f"-{rest[-1]}" if rest else ""))
    return ranges
