"""Sections as tables: an indented tree for names, and a list in the model's order for stages."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from tidlperf.render.content.grids import Grid
from tidlperf.render.content.naming import own_name
from tidlperf.result.types import Result, Section
from tidlperf.units import UNKNOWN, giga, millis, percent

INDENT = "\xa0\xa0"  # spaces that no format drops
_HEADERS = {"name": "Section", "stage": "Stage (layers)", "user": "Section", None: "Section"}


class _InTree(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def parent(self) -> str | None: ...


S = TypeVar("S", bound=_InTree)


def largest(sections: Sequence[S], size: Callable[[S], float], most: int | None) -> list[S]:
    """At most about `most`, each with the sections around it, in the order given."""
    parents = {section.name: section.parent for section in sections}
    chosen: set[str] = set()
    for section in sorted(sections, key=size, reverse=True):
        if most is not None and len(chosen) >= most:
            break
        name: str | None = section.name
        while name is not None:
            chosen.add(name)
            name = parents.get(name)
    return [section for section in sections if section.name in chosen]


def indented(sections: Sequence[_InTree]) -> list[str]:
    depths: dict[str | None, int] = {None: -1}
    for section in sections:
        depths[section.name] = depths.get(section.parent, -1) + 1
    return [INDENT * depths[section.name] + own_name(section.name, section.parent) for section in sections]


def shows_work(result: Result, network: int) -> bool:
    """Floors are no forecast of time, so with nothing better the sections are sized by their MACs."""
    return not result.has_times and any(own.macs for own in result.sections_of(network))


def share_in(result: Result, network: int) -> Callable[[Section], float]:
    if not shows_work(result, network):
        return lambda section: section.share
    whole = sum(section.macs or 0 for section in result.sections_of(network) if section.parent is None)
    return lambda section: (section.macs or 0) / (whole or 1)


def sections(result: Result, network: int, most: int | None = None) -> Grid:
    """With `most`, a tree keeps its largest sections, and one row adds up the others of each level."""
    every, share, work = result.sections_of(network), share_in(result, network), shows_work(result, network)
    by = result.networks[network].sections_by
    shown = largest(every, share, most if by == "name" else None)
    rows = list(_with_the_rest(every, {section.name for section in shown}, None))
    time = "ms" if result.source == "measured" else "Est. ms"
    grid = Grid(headers=[_HEADERS[by], time, "Share", "GMACs", "M outputs", "MMA use", "Main kind"], align="nrrrrrl")
    longest = max(sum(map(share, own)) for _, own in rows) or 1
    for name, own in rows:
        macs = None if any(section.macs is None for section in own) else sum(section.macs or 0 for section in own)
        ms, part = sum(section.ms for section in own), sum(map(share, own))
        elements = [section.output_elements for section in own]
        outputs = f"{sum(filter(None, elements)) / 1e6:,.2f}" if work and None not in elements else UNKNOWN
        name += "" if work or all(section.complete for section in own) else " (part)"
        traits = (percent(own[0].mma_use, 0), own[0].kind or UNKNOWN) if len(own) == 1 else ("", "")
        grid.rows.append([name, UNKNOWN if work else millis(ms), percent(part), giga(macs), outputs, *traits])
        grid.links.append(f"section-{result.sections.index(own[0])}" if len(own) == 1 else None)
        grid.bars.append(part / longest)
    grid.footer = (
        "Shares are of the MACs, which are work and not time. Outputs are the elements written." if work else None
    )
    if not work and not all(section.complete for section in every):
        grid.footer = "(part): some of its layers have no time, so its time is too low."
    return grid.without_empty_columns(("", UNKNOWN))


def _with_the_rest(every: list[Section], shown: set[str], parent: str | None) -> Iterator[tuple[str, list[Section]]]:
    """The rows under `parent`: each a name, and the sections that it adds up."""
    inside = [section for section in every if section.parent == parent]
    rest = [section for section in inside if section.name not in shown]
    if len(rest) == len(inside):
        return
    for section in inside:
        if section.name in shown or len(rest) == 1:
            yield own_name(section.name, parent), [section]
            yield from ((INDENT + name, own) for name, own in _with_the_rest(every, shown, section.name))
    if len(rest) > 1:
        yield f"{len(rest):,} more", rest
