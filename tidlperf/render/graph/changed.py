"""A diff's graph: the newer build with the layers that it lost, coloured by change."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf.comparison.types import Difference, LayerChange, SubgraphChange, Verdict
from tidlperf.render import palette
from tidlperf.render.graph.dot import Look
from tidlperf.render.graph.labels import LegendRow, Swatch
from tidlperf.render.graph.types import RemovedLayer
from tidlperf.result.types import Layer, LayerKey, Result, Subgraph
from tidlperf.units import signed_ms

_MOST_CHANGED_SHOWN = 12
FILLS = {"slower": palette.VERMILION, "faster": palette.BLUE, "added": palette.PURPLE, "removed": palette.GREEN}
_PALE_FILLS = {"slower": palette.PALE_VERMILION, "faster": palette.PALE_BLUE}


class Merged(Struct, frozen=True):
    result: Result
    changes: dict[LayerKey, LayerChange]
    before_ms: float
    sections: dict[frozenset[LayerKey], Verdict]  # by their layers

    def featured(self) -> list[LayerKey]:
        changed = (key for key, change in self.changes.items() if change.verdict != "same")
        ranked = sorted(
            changed, key=lambda key: (self.changes[key].verdict not in FILLS, -abs(self.changes[key].delta_ms))
        )
        return ranked[:_MOST_CHANGED_SHOWN]

    def look_of(self, layers: Sequence[Layer]) -> Look:
        """A section takes the colour of its verdict, and any other box that of what its changed layers add up to."""
        own = [self.changes[layer.key] for layer in layers if layer.key in self.changes]
        changed = [change for change in own if change.verdict in FILLS]
        delta = sum(change.delta_ms for change in own)
        # A section's verdict takes fewer frames than a layer's, so it may be the only one known.
        verdict = self.sections.get(frozenset(layer.key for layer in layers if not isinstance(layer, RemovedLayer)))
        if verdict and verdict in _PALE_FILLS and len(layers) > 1:
            return Look(_PALE_FILLS[verdict], line=f"change {signed_ms(delta)} ms")
        if not changed:
            return Look(palette.PLAIN, line=f"change {signed_ms(delta)} ms" if own else None)
        if len(layers) > 1:
            slower = sum(change.delta_ms for change in changed) > 0
            return Look(_PALE_FILLS["slower" if slower else "faster"], line=f"change {signed_ms(delta)} ms")
        return Look(
            FILLS[own[0].verdict], max(0.01, abs(delta) / self.before_ms), f"{own[0].verdict} {signed_ms(delta)} ms"
        )


def change_legend() -> list[LegendRow]:
    changed = [Swatch(fill, verdict) for verdict, fill in FILLS.items()]
    return [LegendRow(None, [*changed, Swatch(palette.PLAIN, "same or unknown")])]


def merged(difference: Difference) -> Merged:
    before, after = difference.results
    subgraphs = list(after.subgraphs)
    changes: dict[LayerKey, LayerChange] = {}
    for change in difference.subgraphs:
        if change.aligned and change.before_index is not None and (index := change.after_index) is not None:
            ids = _ids_in_newer(change, subgraphs[index])
            sections = {section.name for section in after.sections}
            subgraphs[index] = _with_removed(
                before.subgraphs[change.before_index], subgraphs[index], index, ids, sections
            )
            changes |= {
                LayerKey(index, own.after_id if own.after_id is not None else ids[own.before_id]): own
                for own in change.layers
            }
    verdicts = {section.name: section.verdict for section in difference.sections}
    by_layers = {frozenset(own.keys): verdicts[own.name] for own in after.sections if own.name in verdicts}
    return Merged(replace(after, subgraphs=tuple(subgraphs)), changes, difference.before.total_ms, by_layers)


def _ids_in_newer(change: SubgraphChange, newer: Subgraph) -> dict[int | None, int]:
    """For each layer of the older build: its partner's id, or a free one."""
    free = max(newer.by_id()) + 1
    older = (layer for layer in change.layers if layer.before_id is not None)
    return {own.before_id: free + (own.before_id or 0) if own.after_id is None else own.after_id for own in older}


def _with_removed(
    older: Subgraph, newer: Subgraph, index: int, ids: dict[int | None, int], sections: set[str]
) -> Subgraph:
    kept = newer.by_id()
    gone = {layer.id for layer in older.layers if ids[layer.id] not in kept}

    def drawn_in(layer: Layer) -> RemovedLayer:
        inputs = tuple(ids[own] for own in layer.inputs or () if own in ids)
        moved = replace(layer, id=ids[layer.id], subgraph=index, inputs=inputs, position=None, twin_group=None)
        section = layer.section if layer.section in sections else None
        return RemovedLayer(**asdict(replace(moved, cycles=0, ms=0, share=0, section=section)), old_id=layer.id)

    removed = [drawn_in(layer) for layer in older.layers if layer.id in gone]
    lost_inputs = {
        ids[layer.id]: tuple(ids[own] for own in layer.inputs or () if own in gone) for layer in older.layers
    }
    layers = (
        replace(own, inputs=(*(own.inputs or ()), *lost)) if (lost := lost_inputs.get(own.id)) else own
        for own in newer.layers
    )
    return replace(newer, layers=(*layers, *removed))
