"""Sections as a ticket carries them. Its names may be aliases and its shapes gone, so they cannot be found again."""

from collections.abc import Sequence

from tidlperf.analysis.inputs import SentNetwork, SentSection
from tidlperf.analysis.sections.choice import Choice
from tidlperf.analysis.sections.dividing import outline_for
from tidlperf.analysis.sections.outline import OTHER, Outline, Path, members_of, outline_of
from tidlperf.result.types import Figures


def sent_sections(figures: Figures, network: int) -> tuple[SentSection, ...]:
    """Stages are not sent: they follow from the shapes, and must not go where those do not."""
    outline = outline_of(figures, network)
    ids: dict[tuple[Path, str], list[int]] = {}
    for key, path in outline.paths.items() if outline and outline.by != "stage" else ():
        ids.setdefault((path, figures.subgraphs[key.subgraph].name), []).append(key.id)
    return tuple(SentSection(path, subgraph, tuple(own)) for (path, subgraph), own in ids.items())


def outlines_as_sent(figures: Figures, sent: Sequence[SentNetwork]) -> list[Outline | None]:
    """Found in the usual way where nothing was sent."""
    by_name = {network.name: network for network in sent}
    outlines: list[Outline | None] = []
    for number, network in enumerate(figures.networks):
        own = by_name.get(network.name)
        if not (own and own.sections_by and own.sections):
            outlines.append(
                outline_for(figures, number, Choice("stage" if own and own.sections_by == "stage" else None))
            )
            continue
        paths = {(section.subgraph, layer): section.path for section in own.sections for layer in section.layers}
        places = {key: (figures.subgraphs[key.subgraph].name, key.id) for key in members_of(figures, number)}
        outlines.append(Outline(own.sections_by, {key: paths.get(place) or (OTHER,) for key, place in places.items()}))
    return outlines
