"""Which section each layer lies in, before any figure is added up."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from tidlperf.profile.network import Profile
from tidlperf.profile.types import AnyLayer, LayerKey, SectionPath, SectionsBy

OTHER = "other"

Members = dict[LayerKey, AnyLayer]  # a network's operators


class Outline(Struct, frozen=True):
    by: SectionsBy
    paths: dict[LayerKey, SectionPath]


def outline_of(profile: Profile) -> Outline | None:
    """The outline, read back from a profile that has its sections."""
    if not profile.sections_by:
        return None
    paths = {key: profile.paths[layer.section] for key, layer in profile.operators.items() if layer.section}
    return Outline(profile.sections_by, paths)


def in_tree_order(paths: Iterable[SectionPath]) -> list[SectionPath]:
    """The paths, each before those inside it, and otherwise as they came. Every path's parent is among them."""
    rank = {path: place for place, path in enumerate(paths)}
    return sorted(rank, key=lambda path: [rank[path[:depth]] for depth in range(1, len(path) + 1)])


def id_ranges(profile: Profile, layers: Iterable[AnyLayer]) -> list[str]:
    """The layers' ids as `--section` takes them: `1-61`, or `2:1-9`. A range passes over the ids of untimed layers."""
    ranges = []
    for _, together in groupby(sorted(layers, key=attrgetter("key")), key=lambda layer: layer.key.subgraph):
        by_id = {layer.id: layer for layer in together}
        subgraph = profile.subgraph_of(next(iter(by_id.values())).key)
        ids = sorted(by_id.keys() | {layer.id for layer in subgraph.layers})
        for is_wanted, run in groupby(ids, key=lambda layer_id: layer_id in by_id):
            if not is_wanted:
                continue
            first, *rest = run
            text = by_id[first].label
            if rest:
                text += f"-{rest[-1]}"
            ranges.append(text)
    return ranges
