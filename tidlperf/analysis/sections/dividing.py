"""Gives figures their sections: chooses a way for each network, and adds up its layers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.layers.kinds import kind_of
from tidlperf.analysis.layers.work import macs_of, output_elements_of
from tidlperf.analysis.sections.by_name import by_name, groups_usefully
from tidlperf.analysis.sections.by_stage import by_stage
from tidlperf.analysis.sections.by_user import Rule, by_user, read_rules, require_matches
from tidlperf.analysis.sections.choice import Choice
from tidlperf.analysis.sections.outline import Members, Outline, Path, in_tree_order, members_of
from tidlperf.errors import usage
from tidlperf.model.types import ModelLayer
from tidlperf.result.types import Figures, Layer, LayerKey, Section, Subgraph, UntimedLayer
from tidlperf.units import to_ms

F = TypeVar("F", bound=Figures)
L = TypeVar("L", Layer, UntimedLayer)
_NEEDS = {
    "name": "--by name needs layer names with a / in them, from --model or --onnx. Try --by stage, or --section.",
    "stage": "--by stage needs the layers' shapes. Add --model with the whole artifacts folder, or use --section.",
}


def divide(figures: F, choice: Choice) -> F:
    """A network that the choice does not suit is divided in the usual way. `require_met` says if it suits none."""
    rules = read_rules(choice.sections)
    return with_outlines(figures, [outline_for(figures, n, choice, rules) for n in range(len(figures.networks))])


def require_met(choice: Choice, reports: Sequence[Figures]) -> None:
    if choice.sections:
        require_matches(read_rules(choice.sections), reports)
    elif choice.by and not any(own.sections_by == choice.by for report in reports for own in report.networks):
        raise usage(_NEEDS[choice.by])


def outline_for(figures: Figures, network: int, choice: Choice, rules: Sequence[Rule] = ()) -> Outline | None:
    members = members_of(figures, network)
    if own := by_user(members, rules):
        return own
    named = by_name(members)
    if named and (choice.by == "name" or (choice.by is None and groups_usefully(named, members))):
        return named
    return by_stage(figures, members)


def with_outlines(figures: F, outlines: Sequence[Outline | None]) -> F:
    sections = tuple(
        section for network, own in enumerate(outlines) if own for section in _sections(figures, network, own)
    )
    listed = {(section.network, section.name) for section in sections}
    deepest = {
        key: next((name for name in reversed(path) if (network, name) in listed), None)
        for network, outline in enumerate(outlines)
        for key, path in (outline.paths.items() if outline else ())
    }
    ways = [outline.by if outline else None for outline in outlines]
    return replace(
        figures,
        sections_by=ways[0] if len(set(ways)) == 1 else None,
        sections=sections,
        networks=tuple(replace(own, sections_by=by) for own, by in zip(figures.networks, ways, strict=True)),
        subgraphs=tuple(_placed(subgraph, index, deepest) for index, subgraph in enumerate(figures.subgraphs)),
    )


def _placed(subgraph: Subgraph, index: int, sections: dict[LayerKey, str | None]) -> Subgraph:
    def placed(layer: L) -> L:
        section = sections.get(LayerKey(index, layer.id))
        return layer if section == layer.section else replace(layer, section=section)  # a copy is costly

    return replace(
        subgraph,
        layers=tuple(map(placed, subgraph.layers)),
        untimed=tuple(map(placed, subgraph.untimed)),
    )


def _sections(figures: Figures, network: int, outline: Outline) -> Iterator[Section]:
    """A section none of whose layers is timed has no figure to give, and is left out; unless its figure is its work."""
    members = members_of(figures, network)
    inside: dict[Path, Members] = {}
    for key, path in outline.paths.items():
        for depth in range(1, len(path) + 1):
            inside.setdefault(path[:depth], {})[key] = members[key]
    for path in in_tree_order(inside):
        timed = [layer for layer in inside[path].values() if isinstance(layer, Layer)]
        if timed or not figures.has_times:
            cycles = round(sum(layer.cycles_per_inference for layer in timed))
            called = [
                (layer, figures.subgraphs[key.subgraph].calls_per_inference) for key, layer in inside[path].items()
            ]
            yield Section(
                name=path[-1],
                parent=path[-2] if len(path) > 1 else None,
                network=network,
                cycles=cycles,
                ms=to_ms(cycles, figures.clock.mhz),
                share=min(1.0, sum(layer.share for layer in timed)),
                complete=len(timed) == len(inside[path]),
                macs=macs_of(called),
                output_elements=output_elements_of(called),
                mma_use=_mma_use(timed, cycles),
                kind=_main_kind(inside[path].values(), by_work=not figures.has_times),
                layers=tuple(layer.id for layer in timed),
                layer_subgraphs=tuple(layer.subgraph for layer in timed),
            )


def _mma_use(layers: Sequence[Layer], cycles: int) -> float | None:
    on_mma = [layer for layer in layers if layer.type in layer_types.ON_MMA]
    if not (on_mma and cycles) or any(layer.mma_use is None for layer in on_mma):
        return None
    return sum((layer.mma_use or 0) * layer.cycles_per_inference for layer in on_mma) / cycles


def _main_kind(layers: Iterable[ModelLayer], *, by_work: bool) -> str | None:
    weights: Counter[str | None] = Counter()
    for layer in layers:
        cycles = round(layer.cycles_per_inference) if isinstance(layer, Layer) else 0
        weights[kind_of(layer)] += layer.macs or 0 if by_work else cycles
    return weights.most_common(1)[0][0]
