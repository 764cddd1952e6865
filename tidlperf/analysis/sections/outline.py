"""Which section each layer lies in, before any figure is added up."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from tidlperf.profile.network import Profile
from tidlperf.profile.types import AnyLayer, LayerKey, SectionPath, SectionsBy

OTHER_SECTION = "other"

OperatorsByKey = dict[LayerKey, AnyLayer]  # a network's operators


class Outline(Struct, frozen=True):
    by: SectionsBy  # how the network was divided
    paths: dict[LayerKey, SectionPath]  # the names of each layer's sections, from the outermost in


def outline_of(profile: Profile) -> Outline | None:
    """The outline, read back from a profile that has its sections."""
    if not profile.sections_by:
        return None
    paths = {
        key: profile.section_paths[layer.section] for key, layer in profile.operator_layers.items() if layer.section
    }
    return Outline(profile.sections_by, paths)


def in_tree_order(paths: Iterable[SectionPath]) -> list[SectionPath]:
    """The paths in depth-first order: a parent before its children, and siblings in the order given.

    The parent of every path must be among the paths.
    """
    position = {path: place for place, path in enumerate(paths)}
    return sorted(position, key=lambda path: [position[path[:depth]] for depth in range(1, len(path) + 1)])


def id_ranges(profile: Profile, layers: Iterable[AnyLayer]) -> list[str]:
    """The layers' ids as ranges in the form that `--section` takes: `1-61`, or `2:1-9` in the second subgraph.

    A range ends only at a timed layer that is not among `layers`. It may span the ids of untimed layers.
    """
    ranges = []
    for _, in_subgraph in groupby(sorted(layers, key=attrgetter("key")), key=lambda layer: layer.key.subgraph):
        wanted = {layer.id: layer for layer in in_subgraph}
        subgraph = profile.subgraph_of(next(iter(wanted.values())).key)
        ids = sorted(wanted.keys() | {layer.id for layer in subgraph.layers})
        for is_wanted, consecutive_ids in groupby(ids, key=lambda layer_id: layer_id in wanted):
            if not is_wanted:
                continue
            first, *rest = consecutive_ids
            text = wanted[first].label  # the id, after its subgraph's number if there are several
            if rest:
                text += f"-{rest[-1]}"
            ranges.append(text)
    return ranges
