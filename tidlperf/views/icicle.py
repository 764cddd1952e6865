"""The cells of an icicle: each section as wide as its share, with its inner sections and its layers below it."""

from collections.abc import Iterator

from msgspec import Struct

from tidlperf.model.names import best_name
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer, Section
from tidlperf.views.text import Names, local_name


class Cell(Struct, frozen=True):
    depth: int
    start: float  # both as shares of the network
    share: float
    name: str
    of: Section | Layer


def icicle_cells(profile: Profile) -> list[Cell]:
    names = Names(map(best_name, profile.layers))
    firsts = {name: key for key, layer in reversed(profile.operators.items()) for name in profile.paths[layer.section]}
    inside: dict[str | None, list[Section | Layer]] = {}
    for section in profile.sections:
        inside.setdefault(section.parent, []).append(section)
    for layer in profile.layers:
        inside.setdefault(layer.section, []).append(layer)

    def below(parent: str | None, depth: int, start: float) -> Iterator[Cell]:
        for part in sorted(
            inside.get(parent, ()), key=lambda part: part.key if isinstance(part, Layer) else firsts[part.name]
        ):
            share = profile.share_of(part)
            if isinstance(part, Layer):
                name = names.inside(best_name(part), parent)
                yield Cell(depth, start, share, f"{part.label} {'' if name.isdigit() else name}".strip(), part)
            else:
                yield Cell(depth, start, share, local_name(part.name, parent), part)
                yield from below(part.name, depth + 1, start)
            start += share

    return list(below(None, 0, 0))
