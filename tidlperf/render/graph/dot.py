"""A graph view as DOT: colour and size follow cost, or follow change in a comparison."""

import html
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import graphviz

from tidlperf import layer_types
from tidlperf.analysis.layers.kinds import kind_of
from tidlperf.comparison.types import Difference, LayerChange
from tidlperf.errors import InputError
from tidlperf.render import palette
from tidlperf.render.content import diff_blocks, phrases
from tidlperf.render.content.text import keep_end, printable, short_name
from tidlperf.render.graph.fold import ArmGroup, GraphView, Node, graph_view
from tidlperf.render.graph.layout import lay_out
from tidlperf.result.types import LayerKey, Result
from tidlperf.units import millis, percent, plural, shape

FONT = "DejaVu Sans,Verdana,sans-serif"
_MOST_CHANGED_KEPT = 12
_ORDER_ONLY = {"style": "dotted", "color": "#5b6673", "penwidth": "1.5", "label": " "}


class Digraph(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that shows and pipes itself without a system Graphviz."""

    def pipe(self, format: str | None = None, *_: Any, encoding: str | None = None, **__: Any) -> bytes | str:
        drawn = lay_out(self.source, format or self.format)
        return drawn.decode(encoding) if encoding else drawn

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        return {"image/svg+xml": lay_out(self.source, "svg").decode(), "text/plain": "<timed graph>"}


@dataclass(frozen=True)
class _Look:
    fill: str
    emphasis: float = 0.0  # a share; 0 for an ordinary node
    line: str | None = None


def _text(text: str) -> str:
    return html.escape(printable(text)).replace("\\", "\\\\").replace("]", "&#93;")


def _label(lines: Iterable[tuple[str | None, float, bool]]) -> str:
    """Each line is its text, its size and whether it is bold."""
    rows = (
        f'<tr><td><font point-size="{size:.0f}">{f"<b>{_text(text)}</b>" if bold else _text(text)}</font></td></tr>'
        for text, size, bold in lines
        if text and text.strip()
    )
    return f'<<table border="0" cellspacing="0" cellpadding="1">{"".join(rows)}</table>>'


def graph_of(result: Result, *, whole: bool = False) -> Digraph:
    if not result.subgraphs:
        raise InputError("no-table", "There is no cycle table to draw. Run 'tidlperf report' on this input to see why.")
    return timed_graph(result, graph_view(result, whole=whole))


def timed_graph(result: Result, view: GraphView, *, titled: bool = True) -> Digraph:
    def look(node: Node) -> _Look:
        share = node.share or 0
        return (
            _Look(palette.fill_for(share, palette.HOT), share)
            if node.hot
            else _Look(palette.fill_for(share, palette.COOL))
        )

    heading = [" · ".join(phrases.heading(result)), *graph_notes(result, view)]
    return _graph(result, view, look, _key(heading, timing_legend(view)) if titled else None)


def timing_legend(view: GraphView) -> list[list[tuple[str, str]]]:
    """Rows of swatches, each a fill and its meaning."""

    def steps(label: str, scale: tuple[tuple[float, str], ...]) -> list[tuple[str, str]]:
        return [
            ("", label),
            *((fill, f"{least:.0%}+" if least else f"under {scale[1][0]:.0%}") for least, fill in scale),
        ]

    hot = any(node.hot for node in view.nodes)
    label = "Other layers" if hot else "Layers"
    rows = [steps("Hot layers", palette.HOT)] * hot + [steps(label + " and folds" * view.folded, palette.COOL)]
    return rows + [[("", "Outside TIDL"), (palette.ARM, "on Arm")]] * bool(view.arm_groups)


def graph_notes(result: Result, view: GraphView) -> list[str]:
    notes = []
    if result.source == "estimate":
        notes.append("Not measured.")
    elif codes := list(dict.fromkeys(item.code for item in result.warnings if item.severity == "invalid")):
        notes.append(f"Read the report's warnings first: {', '.join(codes)}.")
    if view.without_topology:
        which = "" if len(view.without_topology) == len(result.subgraphs) else " in some subgraphs"
        notes.append(f"The edges are unknown{which}: dotted lines show the rows' order, which is not the topology.")
    if not any(node.hot for node in view.nodes):
        notes.append(f"No layer stands out: the slowest has {percent(result.ranked()[0].share)} of the time.")
    shapes = ["a stacked box folds several layers"] * view.folded
    shapes += ["a dashed outline has no timing"] * any(node.cycles is None for node in view.nodes)
    return notes + ["; ".join(shapes).capitalize() + "."] * bool(shapes)


CHANGE_LEGEND = [
    [
        (palette.VERMILION, "slower"),
        (palette.BLUE, "faster"),
        (palette.PURPLE, "added"),
        (palette.COOL[0][1], "same or unknown"),
    ]
]


def change_graph(difference: Difference) -> Digraph:
    """The newer build's graph, folded around the layers that changed."""
    changes: dict[LayerKey, LayerChange] = {
        LayerKey(subgraph.after_index, layer.after_id): layer
        for subgraph in difference.subgraphs
        for layer in subgraph.layers
        if subgraph.after_index is not None and layer.after_id is not None
    }
    fills = {meaning: fill for fill, meaning in CHANGE_LEGEND[0]}
    ranked = sorted(changes, key=lambda key: (changes[key].verdict not in fills, -abs(changes[key].delta_ms)))
    kept = [key for key in ranked[:_MOST_CHANGED_KEPT] if changes[key].verdict != "same"]

    def look(node: Node) -> _Look:
        own = [changes[key] for layer in node.layers if (key := LayerKey(node.subgraph, layer.id)) in changes]
        delta = sum(change.delta_ms for change in own)
        line = f"{diff_blocks.signed_ms(delta)} ms" if own else None
        if len(node.layers) > 1 or not own or own[0].verdict not in fills:
            return _Look(palette.COOL[0][1], line=line and f"change {line}")
        return _Look(
            fills[own[0].verdict], max(0.01, abs(delta) / difference.before.total_ms), f"{own[0].verdict} {line}"
        )

    after = difference.results[1]
    return _graph(after, graph_view(after, keep=set(kept)), look, None)


def _key(heading: list[str], legend: list[list[tuple[str, str]]]) -> str:
    def swatch(fill: str, meaning: str) -> str:
        colour = "white" if fill in palette.DARK_FILLS else palette.INK
        style = f'bgcolor="{fill}" border="1" color="#8b95a1"' if fill else 'align="right"'
        return f'<td {style}><font point-size="10" color="{colour}">{_text(meaning)}</font></td>'

    lines = [
        f"<b>{_text(keep_end(heading[0], 110))}</b>",
        *(f'<font point-size="10">{_text(line)}</font>' for line in heading[1:]),
    ]
    swatches = "".join(f"<tr>{''.join(swatch(*entry) for entry in row)}</tr>" for row in legend)
    lines.append(f'<table border="0" cellspacing="3" cellpadding="3">{swatches}</table>')
    return f'<<table border="0">{"".join(f"<tr><td>{line}</td></tr>" for line in lines)}</table>>'


def _graph(result: Result, view: GraphView, look: Callable[[Node], _Look], key: str | None) -> Digraph:
    graph = Digraph("tidlperf", format="svg")
    graph.attr(fontname=FONT, fontsize="12", fontcolor=palette.INK, ranksep="0.22", nodesep="0.3", pad="0.2")
    graph.attr(labelloc="t", label=key or "", bgcolor="white")
    if len(view.nodes) > 100:  # bound the passes that grow fastest with long edges
        graph.attr(nslimit="8", mclimit="0.5")
    graph.attr(
        "node", fontname=FONT, shape="box", style="filled,rounded", color="#8b95a1", margin="0.1,0.04", height="0.3"
    )
    graph.attr("edge", fontname=FONT, fontsize="9", fontcolor="#5b6673", color="#8b95a1", arrowsize="0.6")
    for index, subgraph in enumerate(result.subgraphs):
        target = graphviz.Digraph(f"cluster_{index}") if len(result.subgraphs) > 1 else graph
        for node in view.nodes:
            if node.subgraph == index:
                target.node(node.key, **_node_attributes(result, node, look(node)))
        if target is not graph:
            name = f"{index + 1}. {keep_end(subgraph.name, 40)} · {phrases.ms(subgraph.total_cycles, result)} ms"
            target.attr(label=_label([(name, 11, True)]), style="rounded", color="#b6bec8", labeljust="l")
            graph.subgraph(target)
    for group in view.arm_groups:
        graph.node(group.key, _arm_label(group), id=group.key, fillcolor=palette.ARM, shape="octagon", style="filled")
    for edge in view.edges:
        attributes = {"label": f" {shape(edge.shape)}"} if edge.shape else {} if edge.real else _ORDER_ONLY
        graph.edge(edge.source, edge.target, **attributes)
    return graph


def _node_attributes(result: Result, node: Node, look: _Look) -> dict[str, str]:
    size = 11 + min(11, 24 * math.sqrt(look.emphasis))
    first = node.layers[0]
    timing = "no timing" if node.cycles is None else f"{phrases.ms(node.cycles, result)} ms · {percent(node.share)}"
    timing += "" if result.source == "measured" or node.cycles is None else " (est.)"
    attributes = {"id": node.key, "fillcolor": look.fill}
    attributes["fontcolor"] = "white" if look.fill in palette.DARK_FILLS else palette.INK
    if len(node.layers) > 1:
        ids = [layer.id for layer in node.layers]
        kinds = [f"{number} {kind}" for kind, number in node.kinds]
        held = ", ".join(kinds[:3] + ["…"] * (len(kinds) > 3))
        lines = [
            (f"{len(ids)} layers, ids {min(ids)} to {max(ids)}", 11.0, False),
            (held, 9, False),
            (timing, 11, False),
        ]
        attributes |= {"shape": "box3d", "style": "filled", "margin": "0.16,0.09"}
    elif first.type == layer_types.DATA:
        lines = [
            (f"{first.id} {'output' if first.inputs else 'input'}", 10, False),
            (keep_end(short_name(first.name), 28), 9, False),
        ]
    else:
        step = "" if first.position is None else f" · step {first.position}"
        name = keep_end(short_name(first.name), 32)
        heading = f"{first.id} {kind_of(first)}" if first.type else f"Layer {first.id}"
        lines = [(heading, size, True), (name, size * 0.8, False), (timing + step, size * 0.9, bool(look.emphasis))]
    if node.cycles is None:
        attributes |= {"style": "dashed,rounded,filled", "fillcolor": "white", "fontcolor": "#5b6673"}
    elif look.emphasis:
        attributes |= {"penwidth": "2", "color": palette.INK}
    return attributes | {"label": _label([*lines, (look.line, size, bool(look.emphasis))])}


def _arm_label(group: ArmGroup) -> str:
    heading = f"Arm: {plural(len(group.nodes), 'node')}" + ("" if group.ms is None else f" · {millis(group.ms)} ms")
    names = [f"{node.op or ''} {keep_end(node.name, 26)}" for node in group.nodes[:3]] + ["…"] * (len(group.nodes) > 3)
    return _label([(heading, 11, True), *((name, 9, False) for name in names)])
