"""Gives a profile its sections: chooses a way to divide it, and adds up the layers of each part."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.kinds import macs_of, main_kind, output_elements_of
from tidlperf.analysis.options import SectionChoice
from tidlperf.analysis.sections.by_name import by_name, groups_usefully
from tidlperf.analysis.sections.by_stage import by_stage
from tidlperf.analysis.sections.by_user import by_user, read_selectors, require_matches
from tidlperf.analysis.sections.outline import Outline, in_tree_order
from tidlperf.errors import usage_error
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import AnyLayer, Layer, Section, SectionLayers, SectionPath, UntimedLayer

L = TypeVar("L", Layer, UntimedLayer)
# The usage error for each value of --by, when no network can be divided that way.
_UNMET = {
    "name": (
        "{--by name} needs layer names with a / in them, from {--model} or {--onnx}.",
        "Try {--by stage}, or {--section}.",
    ),
    "stage": (
        "{--by stage} needs the layers' shapes.",
        "Add {--model} with the whole artifacts folder, or use {--section}.",
    ),
}


def divide_into_sections(profile: Profile, choice: SectionChoice) -> Profile:
    """The profile with its sections: the user's, else by name, else by stage.

    If the user's choice does not fit this network, the next way is taken. `check_section_choice` raises the error for
    a choice that fits no network at all.
    """
    members = profile.operator_layers
    if user_outline := by_user(members, read_selectors(choice.sections)):
        return with_outline(profile, user_outline)
    if name_outline := by_name(members):
        if choice.by == "name" or (choice.by is None and groups_usefully(name_outline, members)):
            return with_outline(profile, name_outline)
    return with_outline(profile, by_stage(members))


def check_section_choice(choice: SectionChoice, results: Sequence[Result]) -> None:
    """Raises a usage error if --section or --by suits no network of the results."""
    profiles = [profile for result in results for profile in result.networks]
    if choice.sections:
        require_matches(read_selectors(choice.sections), profiles)
    elif choice.by and not any(profile.sections_by == choice.by for profile in profiles):
        raise usage_error(*_UNMET[choice.by])


def sections_for_ticket(profile: Profile) -> tuple[SectionLayers, ...]:
    """The sections as lists of layer ids, to store in a ticket.

    A ticket may replace layer names by aliases, so its reader could not work the sections out again. Stages are never
    stored: the reader can derive them from shapes, and they would reveal shapes that the ticket hides.
    """
    return () if profile.sections_by == "stage" else profile.section_layers


def with_stored_sections(profile: Profile) -> Profile:
    """The profile with the sections that its ticket or saved report gives, or else divided in the usual way."""
    if not (profile.sections_by and profile.section_layers):
        return divide_into_sections(profile, SectionChoice("stage" if profile.sections_by == "stage" else None))
    stored = {(part.subgraph, layer): part.path for part in profile.section_layers for layer in part.layers}
    paths = {}
    for key in profile.operator_layers:
        if path := stored.get((profile.subgraph_of(key).name, key.id)):
            paths[key] = path
    return with_outline(profile, Outline(profile.sections_by, paths))


def with_outline(profile: Profile, outline: Outline | None) -> Profile:
    """The profile with the outline's sections, and each layer marked with its deepest section.

    An `outline` of None removes the sections.
    """
    sections = tuple(_sections(profile, outline)) if outline else ()
    # A section with no timed layer may have been left out. Its layers are then marked with the nearest outer section.
    listed = {section.name for section in sections}
    paths = outline.paths if outline else {}
    deepest = {key: next((name for name in reversed(path) if name in listed), None) for key, path in paths.items()}

    def with_section(layer: L) -> L:
        section = deepest.get(layer.key)
        return layer if section == layer.section else replace(layer, section=section)

    subgraphs = (
        replace(
            subgraph,
            layers=tuple(map(with_section, subgraph.layers)),
            untimed=tuple(map(with_section, subgraph.untimed)),
        )
        for subgraph in profile.subgraphs
    )
    return replace(
        profile,
        sections_by=outline.by if outline else None,
        sections=sections,
        section_layers=_section_layers(profile, outline) if outline else (),
        subgraphs=tuple(subgraphs),
    )


def _section_layers(profile: Profile, outline: Outline) -> tuple[SectionLayers, ...]:
    """The outline in its stored form: the layer ids of each section in each subgraph.

    Subgraphs are given by name, because their indices depend on the other networks in a report.
    """
    ids: dict[tuple[SectionPath, str], list[int]] = {}
    for key, path in outline.paths.items():
        ids.setdefault((path, profile.subgraph_of(key).name), []).append(key.id)
    return tuple(SectionLayers(path, subgraph, tuple(layers)) for (path, subgraph), layers in ids.items())


def _sections(profile: Profile, outline: Outline) -> Iterator[Section]:
    """Each section with its figures, parents before their children.

    A section with no timed layer is left out. But a profile with no times at all keeps every section, to show its MACs.
    """
    layers_in: dict[SectionPath, list[AnyLayer]] = {}
    for key, path in outline.paths.items():
        for depth in range(1, len(path) + 1):
            layers_in.setdefault(path[:depth], []).append(profile.operator_layers[key])
    for path in in_tree_order(layers_in):
        timed = [layer for layer in layers_in[path] if isinstance(layer, Layer)]
        if timed or not profile.origin.has_times:
            cycles = round(sum(layer.cycles_per_inference for layer in timed))
            layers_with_calls = [
                (layer, profile.subgraph_of(layer.key).runs_per_inference) for layer in layers_in[path]
            ]
            yield Section(
                name=path[-1],
                parent=path[-2] if len(path) > 1 else None,
                network=profile.number,
                cycles=cycles,
                ms=profile.ms(cycles),
                share=min(1.0, sum(layer.share for layer in timed)),
                complete=len(timed) == len(layers_in[path]),
                macs=macs_of(layers_with_calls),
                output_elements=output_elements_of(layers_with_calls),
                mma_use=_mma_use(timed, cycles),
                kind=main_kind(layers_in[path], profile.origin),
                keys=tuple(layer.key for layer in timed),
            )


def _mma_use(layers: Sequence[Layer], cycles: int) -> float | None:
    """The share of the matrix accelerator's (MMA's) peak that a section uses, averaged over all its `cycles`.

    Layers that do not run on the MMA count as no use. None unless the use is known for every layer that does.
    """
    on_mma = [layer for layer in layers if layer.type in layer_types.ON_MMA]
    if not (on_mma and cycles) or any(layer.mma_use is None for layer in on_mma):
        return None
    return sum((layer.mma_use or 0) * layer.cycles_per_inference for layer in on_mma) / cycles
