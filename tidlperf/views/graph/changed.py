"""A diff's graph: the newer build with the removed layers put back in, coloured by change.

A layer "stands out" if it changed, or if its change is large but unproven. An unproven verdict is "unknown".
"""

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
from tidlperf.views.columns import in_execution_order
from tidlperf.views.drawing import Legend, Swatch
from tidlperf.views.graph.boxes import has_known_edges
from tidlperf.views.graph.types import NodeStyle, RemovedLayer

_LEAST_EMPHASIS = 0.01  # so that even a small change is drawn in bold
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
    before_ms: float  # the older build's total, against which a change is sized
    sections: dict[frozenset[LayerKey], Verdict]  # each section's verdict, by the keys of its layers

    def notable_layer_keys(self) -> list[LayerKey]:
        return [key for key, change in self.changes.items() if change.is_worth_showing]

    def style_of(self, layers: Sequence[Layer]) -> NodeStyle:
        """The colour and text of the node that holds these layers.

        A box that is exactly one section takes that section's verdict. Any other box is coloured by the sum of its
        layers' changes, and a single layer by its own change.
        """
        compared = [self.changes[layer.key] for layer in layers if layer.key in self.changes]
        standing_out = [change for change in compared if change.is_worth_showing]
        delta_ms = sum(change.delta_ms for change in compared)
        delta_text = f"{signed_ms(delta_ms)} ms"
        largest_ms = max((abs(change.delta_ms) for change in standing_out), default=abs(delta_ms))
        newer_keys = frozenset(layer.key for layer in layers if not isinstance(layer, RemovedLayer))
        # Proving a section's change needs fewer frames than proving a layer's, so only the section may have a verdict.
        section_verdict = self.sections.get(newer_keys)
        if section_verdict and section_verdict in _BOX_FILLS and len(layers) > 1:
            return NodeStyle(_BOX_FILLS[section_verdict], change_text=f"change {delta_text}", change_ms=largest_ms)
        if not standing_out:
            return NodeStyle(palette.PLAIN, change_text=f"change {delta_text}" if compared else None)
        if len(layers) > 1:
            proven = [change for change in standing_out if change.verdict != "unknown"]
            # If any changes are proven, only those decide between slower and faster.
            word = _direction(sum(change.delta_ms for change in proven or standing_out), proven=bool(proven))
            line = f"change {delta_text}" if proven else f"change {delta_text}, unproven"
            return NodeStyle(_BOX_FILLS[word], change_text=line, change_ms=largest_ms)
        word = _word_for(standing_out[0])
        ratio = signed_percent(standing_out[0].change)
        line = f"{word} {delta_text} ({ratio})" if ratio else f"{word} {delta_text}"
        emphasis = max(_LEAST_EMPHASIS, abs(delta_ms) / self.before_ms)
        return NodeStyle(_FILLS[word], emphasis, line, largest_ms)

    def legend(self) -> Legend:
        """A legend of only the colours that the graph uses."""
        used = {_word_for(self.changes[key]) for key in self.notable_layer_keys()}
        swatches = [Swatch(fill, word) for word, fill in _FILLS.items() if word in used]
        swatches += (
            Swatch(_BOX_FILLS[word], f"{word} section")
            for word in ("slower", "faster")
            if word in self.sections.values()
        )
        return Legend(None, [*swatches, Swatch(palette.PLAIN, "no change seen")])


def merge_builds(diff: DiffResult) -> Merged:
    """Both sides of a diff as one report, which one graph can draw."""
    profiles = list(diff.after.profiles)
    changes: dict[LayerKey, LayerChange] = {}
    section_verdicts: dict[frozenset[LayerKey], Verdict] = {}
    for network in diff.networks:
        subgraphs = {subgraph.index: subgraph for subgraph in network.after.subgraphs}
        for subgraph_change in network.subgraphs:
            if subgraph_change.layers and subgraph_change.before and subgraph_change.after:
                graph_ids = _ids_in_newer(subgraph_change.layers, subgraph_change.after)
                index = subgraph_change.after.index
                subgraphs[index] = _with_removed(
                    subgraph_change.before, subgraph_change.after, graph_ids, network.after.section_paths
                )
                for layer_change in subgraph_change.layers:
                    if layer_change.after:
                        key = layer_change.after.key
                    else:  # a removed layer has only its older side, and goes under the unused id that it was given
                        key = LayerKey(index, graph_ids[layer_change.sides[0].id])
                    changes[key] = layer_change
        profiles[network.after.number] = replace(network.after, subgraphs=tuple(subgraphs.values()))
        verdicts_by_name = {section.name: section.verdict for section in network.sections}
        section_verdicts |= {
            frozenset(section.keys): verdicts_by_name[section.name]
            for section in network.after.sections
            if section.name in verdicts_by_name
        }
    largest_first = sorted(changes, key=lambda key: (-abs(changes[key].delta_ms), key))
    ranked = {key: changes[key] for key in largest_first}
    return Merged(
        result=replace(diff.after, profiles=tuple(profiles)),
        changes=ranked,
        before_ms=diff.worst_network.overall.before_ms or 1,  # it is a divisor, so it must not be 0
        sections=section_verdicts,
    )


def _ids_in_newer(changes: Sequence[LayerChange], newer: Subgraph) -> dict[int, int]:
    """Map each layer id of the older build to its id in the merged graph.

    That is the id of the matching layer in the newer build. A removed layer gets an id that the newer does not use.
    """
    first_unused_id = max(newer.layers_by_id) + 1
    return {
        change.before.id: change.after.id if change.after else first_unused_id + change.before.id
        for change in changes
        if change.before
    }


def _with_removed(older: Subgraph, newer: Subgraph, ids: dict[int, int], sections: Collection[str | None]) -> Subgraph:
    """The newer subgraph, with the older's removed layers and their edges put in.

    `ids` maps the older's ids to those in the graph, and `sections` names the newer build's sections.
    """
    removed_ids = {layer.id for layer in older.layers if ids[layer.id] not in newer.layers_by_id}
    order = [layer.id for layer in in_execution_order(older.layers)]
    predecessors = {second: ids[first] for first, second in pairwise(order)}
    # Keep the older build's edges only if the newer build's edges are known too. Otherwise those few edges would look
    # like the whole topology.
    ids_with_edges = ids if has_known_edges(newer) else {}

    def as_removed(layer: Layer) -> RemovedLayer:
        return recast(
            layer,
            RemovedLayer,
            id=ids[layer.id],
            old_id=layer.id,
            previous_layer_id=predecessors.get(layer.id),
            key=LayerKey(newer.index, ids[layer.id]),
            network=newer.network,
            inputs=tuple(ids[source] for source in layer.inputs or () if source in ids_with_edges),
            section=layer.section if layer.section in sections else None,
            position=None,
            twin_group=None,
            cycles=0,
            ms=0,
            share=0,
        )

    removed = [as_removed(layer) for layer in older.layers if layer.id in removed_ids]
    # For each layer, by its id in the graph: the removed layers that it read in the older build.
    lost_inputs = {
        ids[layer.id]: tuple(ids[source] for source in layer.inputs or () if source in removed_ids)
        for layer in older.layers
        if ids_with_edges
    }
    layers = []
    for layer in newer.layers:
        if lost := lost_inputs.get(layer.id):
            layers.append(replace(layer, inputs=(*(layer.inputs or ()), *lost)))
        else:
            layers.append(layer)
    return replace(newer, layers=(*layers, *removed))
