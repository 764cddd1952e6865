"""The cells of an icicle: each section as wide as its share, with its inner sections and its layers below it."""

from collections.abc import Iterator

from msgspec import Struct

from tidlperf.analysis.sections.outline import members_of, paths_of
from tidlperf.model.names import best_name
from tidlperf.render.content.naming import Names, own_name
from tidlperf.render.content.section_grids import share_in, shows_work
from tidlperf.result.types import Layer, Result, Section


class Cell(Struct, frozen=True):
    depth: int
    start: float  # both as shares of the network
    share: float
    name: str
    of: Section | Layer


def cells(result: Result, network: int) -> list[Cell]:
    sections, layers, share = result.sections_of(network), result.ranked(network), share_in(result, network)
    names, work = Names(map(best_name, layers)), shows_work(result, network)
    whole_macs = sum(section.macs or 0 for section in sections if section.parent is None) or 1
    paths = paths_of(sections)
    firsts = {name: key for key, own in reversed(members_of(result, network).items()) for name in paths[own.section]}
    inside: dict[str | None, list[Section | Layer]] = {}
    for section in sections:
        inside.setdefault(section.parent, []).append(section)
    for layer in layers:
        inside.setdefault(layer.section, []).append(layer)

    def below(parent: str | None, depth: int, start: float) -> Iterator[Cell]:
        for own in sorted(
            inside.get(parent, ()), key=lambda own: own.key if isinstance(own, Layer) else firsts[own.name]
        ):
            if isinstance(own, Layer):
                width = (own.macs or 0) * own.calls_per_inference / whole_macs if work else own.share
                name = names.inside(best_name(own), parent)
                yield Cell(
                    depth, start, width, " ".join((result.label(own.key), "" if name.isdigit() else name)).strip(), own
                )
            else:
                width = share(own)
                yield Cell(depth, start, width, own_name(own.name, parent), own)
                yield from below(own.name, depth + 1, start)
            start += width

    return list(below(None, 0, 0))
