"""Which layers `--open` means."""

from tidlperf.analysis.sections.by_user import id_range, near_names
from tidlperf.analysis.sections.outline import members_of, paths_of
from tidlperf.errors import usage
from tidlperf.result.types import LayerKey, Result, Section
from tidlperf.units import listing


def layers_in(result: Result, section: Section) -> set[LayerKey]:
    """Those with no timing too."""
    paths = paths_of(result.sections_of(section.network))
    return {key for key, layer in members_of(result, section.network).items() if section.name in paths[layer.section]}


def part_named(result: Result, wanted: str) -> tuple[str, set[LayerKey]]:
    """Its title and its layers. `wanted` is a section's name or a unique piece of it, a layer in it, or a range."""
    exact = [section for section in result.sections if section.name == wanted]
    if not exact and (ids := id_range(wanted)):
        members = (members_of(result, network).items() for network in range(len(result.networks)))
        held = {key: layer for own in members for key, layer in own if ids.holds(key)}
        if not held:
            raise usage(f"--open: there is no layer {wanted}. {_choices(result)}")
        homes = {(result.subgraphs[key.subgraph].network, layer.section) for key, layer in held.items()}
        exact = [own for own in result.sections if (own.network, own.name) in homes and ids.first == ids.last]
        if not exact:
            return f"layers {wanted}", set(held)
    bare = wanted.strip().removesuffix("*").strip("/")
    ending = [section for section in result.sections if f"/{section.name}".endswith(f"/{bare}")]
    found = exact or ending or [section for section in result.sections if bare and bare.lower() in section.name.lower()]
    if len(found) == 1:
        return found[0].name, layers_in(result, found[0])
    if len({section.network for section in found}) > 1:
        raise usage(f"--open: several networks have a section {wanted}. Pick one with --subgraph NAME.")
    if found:
        raise usage(f"--open: {wanted} could be {_quoted([section.name for section in found])}. Give one of them.")
    near = near_names(bare, [section.name for section in result.sections]) if bare else []
    raise usage(
        f"--open: there is no section {wanted}. " + (f"Near names: {_quoted(near)}." if near else _choices(result))
    )


def _quoted(names: list[str]) -> str:
    return listing((f"'{name}'" for name in names), 12)


def _choices(result: Result) -> str:
    names = [section.name for section in result.sections if section.parent is None]
    return f"The sections are {_quoted(names)}." if names else "Give a range of ids, such as 1-20, or add --model."
