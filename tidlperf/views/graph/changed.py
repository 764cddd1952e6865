"""A diff's graph: the newer build with the layers that it lost, coloured by change."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.comparison.diff import DiffResult, LayerChange
from tidlperf.comparison.judge import Verdict
from tidlperf.profile.result import Result
from tidlperf.profile.types import Layer, LayerKey, Subgraph
from tidlperf.records import recast
from tidlperf.units import signed_ms
from tidlperf.views import palette
from tidlperf.views.drawing import Legend, Swatch
from tidlperf.views.graph.types import Look, RemovedLayer

_MOST_CHANGED_SHOWN = 12
_FILLS = {"slower": palette.VERMILION, "faster": palette.BLUE, "added": palette.PURPLE, "removed": palette.GREEN}
_PALE_FILLS = {"slower": palette.PALE_VERMILION, "faster": palette.PALE_BLUE}


class Merged(Struct, frozen=True):
    result: Result
    changes: dict[LayerKey, LayerChange]
    before_ms: float
    sections: dict[frozenset[LayerKey], Verdict]  # by their layers

    def featured(self) -> list[LayerKey]:
        changed = (key for key, change in self.changes.items() if change.verdict != "same")
        ranked = sorted(
            changed, key=lambda key: (self.changes[key].verdict not in _FILLS, -abs(self.changes[key].delta_ms))
        )
        return ranked[:_MOST_CHANGED_SHOWN]

    def look_of(self, layers: Sequence[Layer]) -> Look:
        """A section takes the colour of its verdict, and any other box that of what its changed layers add up to."""
        compared = [self.changes[layer.key] for layer in layers if layer.key in self.changes]
        changed = [change for change in compared if change.verdict in _FILLS]
        delta = sum(change.delta_ms for change in compared)
        # A section's verdict takes fewer frames than a layer's, so it may be the only one known.
        verdict = self.sections.get(frozenset(layer.key for layer in layers if not isinstance(layer, RemovedLayer)))
        if verdict and verdict in _PALE_FILLS and len(layers) > 1:
            return Look(_PALE_FILLS[verdict], line=f"change {signed_ms(delta)} ms")
        if not changed:
            return Look(palette.PLAIN, line=f"change {signed_ms(delta)} ms" if compared else None)
        if len(layers) > 1:
            slower = sum(change.delta_ms for change in changed) > 0
            return Look(_PALE_FILLS["slower" if slower else "faster"], line=f"change {signed_ms(delta)} ms")
        return Look(
            _FILLS[compared[0].verdict],
            max(0.01, abs(delta) / self.before_ms),
            f"{compared[0].verdict} {signed_ms(delta)} ms",
        )


def change_legend() -> Legend:
    changed = [Swatch(fill, verdict) for verdict, fill in _FILLS.items()]
    return Legend(None, [*changed, Swatch(palette.PLAIN, "same or unknown")])


def merged(diff: DiffResult) -> Merged:
    profiles = list(diff.after.profiles)
    changes: dict[LayerKey, LayerChange] = {}
    by_layers: dict[frozenset[LayerKey], Verdict] = {}
    for network in diff.networks:
        subgraphs = {subgraph.index: subgraph for subgraph in network.after.subgraphs}
        for change in network.subgraphs:
            if change.layers and change.before and change.after:
                ids, index = _ids_in_newer(change.layers, change.after), change.after.index
                subgraphs[index] = _with_removed(change.before, change.after, ids, network.after.paths)
                changes |= {
                    layer.after.key if layer.after else LayerKey(index, ids[layer.sides[0].id]): layer
                    for layer in change.layers
                }
        profiles[network.after.number] = replace(network.after, subgraphs=tuple(subgraphs.values()))
        verdicts = {section.name: section.verdict for section in network.sections}
        by_layers |= {
            frozenset(section.keys): verdicts[section.name]
            for section in network.after.sections
            if section.name in verdicts
        }
    return Merged(replace(diff.after, profiles=tuple(profiles)), changes, diff.worst.overall.before_ms or 1, by_layers)


def _ids_in_newer(changes: Sequence[LayerChange], newer: Subgraph) -> dict[int, int]:
    """For each layer of the older build: its partner's id, or a free one."""
    free = max(newer.by_id) + 1
    return {
        change.before.id: change.after.id if change.after else free + change.before.id
        for change in changes
        if change.before
    }


def _with_removed(older: Subgraph, newer: Subgraph, ids: dict[int, int], sections: Collection[str | None]) -> Subgraph:
    gone = {layer.id for layer in older.layers if ids[layer.id] not in newer.by_id}

    def drawn_in(layer: Layer) -> RemovedLayer:
        return recast(
            layer,
            RemovedLayer,
            id=ids[layer.id],
            old_id=layer.id,
            key=LayerKey(newer.index, ids[layer.id]),
            network=newer.network,
            inputs=tuple(ids[source] for source in layer.inputs or () if source in ids),
            section=layer.section if layer.section in sections else None,
            position=None,
            twin_group=None,
            cycles=0,
            ms=0,
            share=0,
        )

    removed = [drawn_in(layer) for layer in older.layers if layer.id in gone]
    lost_inputs = {
        ids[layer.id]: tuple(ids[source] for source in layer.inputs or () if source in gone) for layer in older.layers
    }
    layers = (
        replace(layer, inputs=(*(layer.inputs or ()), *lost)) if (lost := lost_inputs.get(layer.id)) else layer
        for layer in newer.layers
    )
    return replace(newer, layers=(*layers, *removed))
