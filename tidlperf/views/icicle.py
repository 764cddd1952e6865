"""The cells of an icicle chart: each section as wide as its share, with its inner sections and layers below it."""

from collections.abc import Iterator

from msgspec import Struct

from tidlperf.model.names import best_name
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer, LayerKey, Section
from tidlperf.views.text import ShortNames, without_parent_prefix


class Cell(Struct, frozen=True):
    depth: int
    start: float  # its left edge. This and `share`, its width, are fractions of the whole network
    share: float
    name: str
    section_or_layer: Section | Layer


def icicle_cells(profile: Profile) -> list[Cell]:
    """A cell for each section and layer, in the model's order, with each section before what it holds."""
    names = ShortNames(map(best_name, profile.layers))
    first_layers: dict[str, LayerKey] = {}  # each section's first layer, by the section's name
    for key, operator in profile.operator_layers.items():
        for section_name in profile.section_paths[operator.section]:
            first_layers.setdefault(section_name, key)
    children: dict[str | None, list[Section | Layer]] = {}
    for section in profile.sections:
        children.setdefault(section.parent, []).append(section)
    for layer in profile.layers:
        children.setdefault(layer.section, []).append(layer)

    def place_in_model(part: Section | Layer) -> LayerKey:
        return part.key if isinstance(part, Layer) else first_layers[part.name]

    def cells_under(parent: str | None, depth: int, start: float) -> Iterator[Cell]:
        for part in sorted(children.get(parent, ()), key=place_in_model):
            share = profile.share_of(part)
            if isinstance(part, Layer):
                name = names.short_name_in_section(best_name(part), parent)
                if name.isdigit():  # after the layer's id, a number would read as a second id
                    name = ""
                yield Cell(depth, start, share, f"{part.label} {name}".strip(), part)
            else:
                yield Cell(depth, start, share, without_parent_prefix(part.name, parent), part)
                yield from cells_under(part.name, depth + 1, start)
            start += share

    return list(cells_under(parent=None, depth=0, start=0))
