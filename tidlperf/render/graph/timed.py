"""A report's graph, coloured by time on one scale for boxes and layers alike."""

from collections.abc import Sequence

from tidlperf.errors import InputError, usage
from tidlperf.render import palette
from tidlperf.render.content import phrases
from tidlperf.render.content.emphasis import hot_layers, shown_share
from tidlperf.render.graph import views
from tidlperf.render.graph.dot import Digraph, Look, LookOf, to_dot
from tidlperf.render.graph.labels import LegendRow, Swatch, is_an_end, key
from tidlperf.render.graph.parts import part_named
from tidlperf.render.graph.types import GraphView
from tidlperf.result.types import Layer, Result


def graph_of(result: Result, *, whole: bool = False, part: str | None = None) -> Digraph:
    if not result.subgraphs:
        raise InputError("no-table", "There is no cycle table to draw. Run 'tidlperf report' on this input to see why.")
    if part is None:
        return timed_graph(result, views.every_layer(result) if whole else views.overview(result))
    if whole:
        raise usage("--open draws every layer of one section, and --all of the whole model. Give one of them.")
    return timed_graph(result, views.Parts(result).layers(*part_named(result, part)))


def timed_graph(result: Result, view: GraphView) -> Digraph:
    heading = [" · ".join(phrases.heading(result)), *graph_notes(result, view)]
    return to_dot(result, view, look_by_time(result), key(heading, timing_legend(on_arm=bool(view.arm_groups))))


def look_by_time(result: Result) -> LookOf:
    hot = hot_layers(result) if result.has_times else set()

    def look_of(layers: Sequence[Layer]) -> Look:
        share = sum(shown_share(result, layer) for layer in layers)
        return Look(palette.fill_for(share), share if len(layers) == 1 and layers[0].key in hot else 0)

    return look_of


def timing_legend(*, on_arm: bool) -> list[LegendRow]:
    palest, *darker = palette.HEAT
    swatches = [Swatch(palest.fill, f"under {darker[0].least_share:.0%}")]
    swatches += (Swatch(shade.fill, f"{shade.least_share:.0%}+") for shade in darker)
    return [LegendRow("Share", [*swatches, *([Swatch(palette.ARM, "on Arm")] if on_arm else [])])]


def graph_notes(result: Result, view: GraphView) -> list[str]:
    notes = []
    if result.source == "estimate":
        notes.append(
            "Not measured." if result.has_times else "Not measured: this is work, which is a poor guide to time."
        )
    elif codes := list(dict.fromkeys(item.code for item in result.warnings if item.severity == "invalid")):
        notes.append(f"Read the report's warnings first: {', '.join(codes)}.")
    notes += filter(None, [phrases.share_note(result)])
    if view.opened:
        notes.append(f"Only {view.opened}. Shares are of the whole network.")
    if view.without_topology:
        which = (
            "" if len(view.without_topology) == len({node.subgraph for node in view.nodes}) else " in some subgraphs"
        )
        notes.append(f"The edges are unknown{which}: dotted lines show the rows' order, which is not the topology.")
    if any(node.featured for node in view.nodes):
        notes.append(f"The {'slowest' if result.has_times else 'largest'} layers are listed inside their boxes.")
    if view.stubs and not view.opened:
        notes.append("A long edge is written as 'from layer N' beside its reader.")
    if any(not node.timed and not is_an_end(node) for node in view.nodes):
        notes.append("A dashed outline has no timing.")
    return notes
