"""A diff's graph: the newer build with the layers that it lost, coloured by change."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.comparison.diff import DiffResult, LayerChange
from tidlperf.comparison.judge import Verdict
from tidlperf.profile.result import Result
from tidlperf.profile.types import Layer, LayerKey, Subgraph
from tidlperf.records import recast
from tidlperf.units import signed_ms, signed_percent
from tidlperf.views import palette
from tidlperf.views.columns import in_order
from tidlperf.views.drawing import Legend, Swatch
from tidlperf.views.graph.boxes import is_wired
from tidlperf.views.graph.types import NodeStyle, RemovedLayer

_FILLS = {
    "slower": palette.VERMILION,
    "faster": palette.BLUE,
    "added": palette.PURPLE,
    "removed": palette.GREEN,
    "maybe slower": palette.YELLOW,
    "maybe faster": palette.SKY,
}
_BOX_FILLS = {
    "slower": palette.PALE_VERMILION,
    "faster": palette.PALE_BLUE,
    "maybe slower": palette.PALE_YELLOW,
    "maybe faster": palette.PALE_SKY,
}


def _direction(delta_ms: float, *, proven: bool) -> str:
    word = "slower" if delta_ms > 0 else "faster"
    return word if proven else f"maybe {word}"


def _word_for(change: LayerChange) -> str:
    """The legend's word for a layer that stands out."""
    return _direction(change.delta_ms, proven=False) if change.verdict == "unknown" else change.verdict


class Merged(Struct, frozen=True):
    """Both builds as one report: the newer, with the older's removed layers put in, and each layer's change."""

    result: Result
    changes: dict[LayerKey, LayerChange]  # the largest first
    before_ms: float
    sections: dict[frozenset[LayerKey], Verdict]  # by their layers

    def standing_out(self) -> list[LayerKey]:
        return [key for key, change in self.changes.items() if change.stands_out]

    def style_of(self, layers: Sequence[Layer]) -> NodeStyle:
        """A node's colour and text. A section has that of its verdict, and any other box that of its changes' sum."""
        compared = [self.changes[layer.key] for layer in layers if layer.key in self.changes]
        changed = [change for change in compared if change.stands_out]
        delta = sum(change.delta_ms for change in compared)
        ms = f"{signed_ms(delta)} ms"
        largest = max((abs(change.delta_ms) for change in changed), default=abs(delta))
        # A section's verdict takes fewer frames than a layer's, so it may be the only one known.
        verdict = self.sections.get(frozenset(layer.key for layer in layers if not isinstance(layer, RemovedLayer)))
        if verdict and verdict in _BOX_FILLS and len(layers) > 1:
            return NodeStyle(_BOX_FILLS[verdict], line=f"change {ms}", change_ms=largest)
        if not changed:
            return NodeStyle(palette.PLAIN, line=f"change {ms}" if compared else None)
        if len(layers) > 1:
            proven = [change for change in changed if change.verdict != "unknown"]
            word = _direction(sum(change.delta_ms for change in proven or changed), proven=bool(proven))
            line = f"change {ms}" if proven else f"change {ms}, unproven"
            return NodeStyle(_BOX_FILLS[word], line=line, change_ms=largest)
        word = _word_for(changed[0])
        ratio = signed_percent(changed[0].change)
        line = f"{word} {ms} ({ratio})" if ratio else f"{word} {ms}"
        emphasis = max(0.01, abs(delta) / self.before_ms)
        return NodeStyle(_FILLS[word], emphasis, line, largest)

    def legend(self) -> Legend:
        """A legend of only the colours that the graph uses."""
        used = {_word_for(self.changes[key]) for key in self.standing_out()}
        swatches = [Swatch(fill, word) for word, fill in _FILLS.items() if word in used]
        swatches += (
            Swatch(_BOX_FILLS[word], f"{word} section")
            for word in ("slower", "faster")
            if word in self.sections.values()
        )
        return Legend(None, [*swatches, Swatch(palette.PLAIN, "no change seen")])


def merged(diff: DiffResult) -> Merged:
    """Both sides of a diff as one report, which one graph can draw."""
    profiles = list(diff.after.profiles)
    changes: dict[LayerKey, LayerChange] = {}
    by_layers: dict[frozenset[LayerKey], Verdict] = {}
    for network in diff.networks:
        subgraphs = {subgraph.index: subgraph for subgraph in network.after.subgraphs}
        for change in network.subgraphs:
            if change.layers and change.before and change.after:
                ids = _ids_in_newer(change.layers, change.after)
                index = change.after.index
                subgraphs[index] = _with_removed(change.before, change.after, ids, network.after.paths)
                for layer in change.layers:
                    key = layer.after.key if layer.after else LayerKey(index, ids[layer.sides[0].id])
                    changes[key] = layer
        profiles[network.after.number] = replace(network.after, subgraphs=tuple(subgraphs.values()))
        verdicts = {section.name: section.verdict for section in network.sections}
        by_layers |= {
            frozenset(section.keys): verdicts[section.name]
            for section in network.after.sections
            if section.name in verdicts
        }
    largest_first = sorted(changes, key=lambda key: (-abs(changes[key].delta_ms), key))
    ranked = {key: changes[key] for key in largest_first}
    return Merged(replace(diff.after, profiles=tuple(profiles)), ranked, diff.worst.overall.before_ms or 1, by_layers)


def _ids_in_newer(changes: Sequence[LayerChange], newer: Subgraph) -> dict[int, int]:
    """For each layer of the older build: its partner's id, or a free one."""
    free = max(newer.by_id) + 1
    return {
        change.before.id: change.after.id if change.after else free + change.before.id
        for change in changes
        if change.before
    }


def _with_removed(older: Subgraph, newer: Subgraph, ids: dict[int, int], sections: Collection[str | None]) -> Subgraph:
    """The newer subgraph, with the older's removed layers and their edges put in.

    `ids` maps the older's ids to those in the graph, and `sections` names the newer build's sections.
    """
    gone = {layer.id for layer in older.layers if ids[layer.id] not in newer.by_id}
    order = [layer.id for layer in in_order(older.layers)]
    follows = {second: ids[first] for first, second in pairwise(order)}
    # Edges are kept only if the newer build has its own. The older's alone would pass for the whole topology.
    linked = ids if is_wired(newer) else {}

    def as_removed(layer: Layer) -> RemovedLayer:
        return recast(
            layer,
            RemovedLayer,
            id=ids[layer.id],
            old_id=layer.id,
            follows=follows.get(layer.id),
            key=LayerKey(newer.index, ids[layer.id]),
            network=newer.network,
            inputs=tuple(ids[source] for source in layer.inputs or () if source in linked),
            section=layer.section if layer.section in sections else None,
            position=None,
            twin_group=None,
            cycles=0,
            ms=0,
            share=0,
        )

    removed = [as_removed(layer) for layer in older.layers if layer.id in gone]
    lost_inputs = {
        ids[layer.id]: tuple(ids[source] for source in layer.inputs or () if source in gone)
        for layer in older.layers
        if linked
    }
    layers = []
    for layer in newer.layers:
        if lost := lost_inputs.get(layer.id):
            layers.append(replace(layer, inputs=(*(layer.inputs or ()), *lost)))
        else:
            layers.append(layer)
    return replace(newer, layers=(*layers, *removed))
