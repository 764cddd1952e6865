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
_NAMED_IN_A_BOX = 3
_POINTS, _SMALL_POINTS = 11, 9
_CHANGE_FILLS = {"slower": palette.VERMILION, "faster": palette.BLUE, "added": palette.PURPLE}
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


@dataclass(frozen=True)
class _LabelLine:
    text: str | None
    size: float  # in points
    bold: bool = False


@dataclass(frozen=True)
class Swatch:
    fill: str
    meaning: str


@dataclass(frozen=True)
class LegendRow:
    label: str | None
    swatches: list[Swatch]


def _text(text: str) -> str:
    return html.escape(printable(text)).replace("\\", "\\\\").replace("]", "&#93;")


def _label(lines: Iterable[_LabelLine]) -> str:
    rows = []
    for line in lines:
        if line.text and line.text.strip():
            text = f"<b>{_text(line.text)}</b>" if line.bold else _text(line.text)
            rows.append(f'<tr><td><font point-size="{line.size:.0f}">{text}</font></td></tr>')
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


def timing_legend(view: GraphView) -> list[LegendRow]:
    rows = []
    if any(node.hot for node in view.nodes):
        rows.append(LegendRow("Hot layers", _swatches(palette.HOT)))
    others = "Other layers" if rows else "Layers"
    rows.append(LegendRow(f"{others} and folds" if view.folded else others, _swatches(palette.COOL)))
    if view.arm_groups:
        rows.append(LegendRow("Outside TIDL", [Swatch(palette.ARM, "on Arm")]))
    return rows


def _swatches(scale: tuple[palette.Shade, ...]) -> list[Swatch]:
    palest, *darker = scale
    first = Swatch(palest.fill, f"under {darker[0].least_share:.0%}")
    return [first, *(Swatch(shade.fill, f"{shade.least_share:.0%}+") for shade in darker)]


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
        notes.append(
            f"No layer stands out: the slowest has {percent(max(layer.share for layer in result.layers))} of the time."
        )
    shapes = []
    if view.folded:
        shapes.append("a stacked box folds several layers")
    if any(node.cycles is None for node in view.nodes):
        shapes.append("a dashed outline has no timing")
    if shapes:
        notes.append("; ".join(shapes).capitalize() + ".")
    return notes


def change_legend() -> list[LegendRow]:
    changed = [Swatch(fill, verdict) for verdict, fill in _CHANGE_FILLS.items()]
    return [LegendRow(None, [*changed, Swatch(palette.PLAIN, "same or unknown")])]


def change_graph(difference: Difference) -> Digraph:
    """The newer build's graph, folded around the layers that changed."""
    changes: dict[LayerKey, LayerChange] = {
        LayerKey(subgraph.after_index, layer.after_id): layer
        for subgraph in difference.subgraphs
        for layer in subgraph.layers
        if subgraph.after_index is not None and layer.after_id is not None
    }
    ranked = sorted(changes, key=lambda key: (changes[key].verdict not in _CHANGE_FILLS, -abs(changes[key].delta_ms)))
    kept = [key for key in ranked[:_MOST_CHANGED_KEPT] if changes[key].verdict != "same"]

    def look(node: Node) -> _Look:
        own = [changes[key] for layer in node.layers if (key := LayerKey(node.subgraph, layer.id)) in changes]
        delta = sum(change.delta_ms for change in own)
        line = f"{diff_blocks.signed_ms(delta)} ms" if own else None
        if len(node.layers) > 1 or not own or own[0].verdict not in _CHANGE_FILLS:
            return _Look(palette.PLAIN, line=line and f"change {line}")
        return _Look(
            _CHANGE_FILLS[own[0].verdict],
            max(0.01, abs(delta) / difference.before.total_ms),
            f"{own[0].verdict} {line}",
        )

    after = difference.results[1]
    return _graph(after, graph_view(after, keep=set(kept)), look, None)


def _key(heading: list[str], legend: list[LegendRow]) -> str:
    def cell(text: str, style: str, colour: str = palette.INK) -> str:
        return f'<td {style}><font point-size="10" color="{colour}">{_text(text)}</font></td>'

    rows = []
    for row in legend:
        cells = [cell(row.label, 'align="right"')] if row.label else []
        for swatch in row.swatches:
            style = f'bgcolor="{swatch.fill}" border="1" color="#8b95a1"'
            cells.append(cell(swatch.meaning, style, palette.ink_on(swatch.fill)))
        rows.append(f"<tr>{''.join(cells)}</tr>")
    lines = [
        f"<b>{_text(keep_end(heading[0], 110))}</b>",
        *(f'<font point-size="10">{_text(line)}</font>' for line in heading[1:]),
        f'<table border="0" cellspacing="3" cellpadding="3">{"".join(rows)}</table>',
    ]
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
    for index in range(len(result.subgraphs)):
        target = graphviz.Digraph(f"cluster_{index}") if len(result.subgraphs) > 1 else graph
        for node in view.nodes:
            if node.subgraph == index:
                target.node(node.key, **_node_attributes(result, node, look(node)))
        if target is not graph:
            target.attr(label=_subgraph_label(result, index), style="rounded", color="#b6bec8", labeljust="l")
            graph.subgraph(target)
    for group in view.arm_groups:
        graph.node(group.key, _arm_label(group), id=group.key, fillcolor=palette.ARM, shape="octagon", style="filled")
    for edge in view.edges:
        attributes = {"label": f" {shape(edge.shape)}"} if edge.shape else {} if edge.real else _ORDER_ONLY
        graph.edge(edge.source, edge.target, **attributes)
    return graph


def _subgraph_label(result: Result, index: int) -> str:
    subgraph = result.subgraphs[index]
    calls = "" if subgraph.calls_per_inference == 1 else f" {phrases.times(subgraph.calls_per_inference)}"
    name = f"{index + 1}. {keep_end(subgraph.name, 40)} · {phrases.ms(subgraph.total_cycles, result)} ms{calls}"
    network = keep_end(result.name_if_several(subgraph.network) or "", 40)
    return _label([_LabelLine(network, _POINTS + 2, bold=True), _LabelLine(name, _POINTS, bold=True)])


def _node_attributes(result: Result, node: Node, look: _Look) -> dict[str, str]:
    attributes = {"id": node.key, "fillcolor": look.fill, "fontcolor": palette.ink_on(look.fill)}
    if len(node.layers) > 1:
        attributes |= {"shape": "box3d", "style": "filled", "margin": "0.16,0.09"}
    if node.cycles is None:
        attributes |= {"style": "dashed,rounded,filled", "fillcolor": "white", "fontcolor": "#5b6673"}
    elif look.emphasis:
        attributes |= {"penwidth": "2", "color": palette.INK}
    # The text's area follows the share, up to twice the usual height.
    size = _POINTS + min(_POINTS, 24 * math.sqrt(look.emphasis))
    bold = look.emphasis > 0
    lines = [*_node_lines(node, _timing(result, node), size, bold), _LabelLine(look.line, size, bold)]
    return attributes | {"label": _label(lines)}


def _timing(result: Result, node: Node) -> str:
    if node.cycles is None:
        return "no timing"
    timing = f"{phrases.ms(node.cycles, result)} ms · {percent(node.share)}"
    return timing if result.source == "measured" else f"{timing} (est.)"


def _node_lines(node: Node, timing: str, size: float, bold: bool) -> list[_LabelLine]:
    first = node.layers[0]
    if len(node.layers) > 1:
        ids = [layer.id for layer in node.layers]
        kinds = _first_few([f"{number} {kind}" for kind, number in node.kinds])
        return [
            _LabelLine(f"{len(ids)} layers, ids {min(ids)} to {max(ids)}", _POINTS),
            _LabelLine(", ".join(kinds), _SMALL_POINTS),
            _LabelLine(timing, _POINTS),
        ]
    if first.type == layer_types.DATA:
        return [
            _LabelLine(f"{first.id} {'output' if first.inputs else 'input'}", _POINTS - 1),
            _LabelLine(keep_end(short_name(first.name), 28), _SMALL_POINTS),
        ]
    step = "" if first.position is None else f" · step {first.position}"
    return [
        _LabelLine(f"{first.id} {kind_of(first)}" if first.type else f"Layer {first.id}", size, bold=True),
        _LabelLine(keep_end(short_name(first.name), 32), size * 0.8),
        _LabelLine(timing + step, size * 0.9, bold),
    ]


def _arm_label(group: ArmGroup) -> str:
    heading = f"Arm: {plural(len(group.nodes), 'node')}" + ("" if group.ms is None else f" · {millis(group.ms)} ms")
    names = _first_few([f"{node.op or ''} {keep_end(node.name, 26)}" for node in group.nodes])
    return _label([_LabelLine(heading, _POINTS, bold=True), *(_LabelLine(name, _SMALL_POINTS) for name in names)])


def _first_few(texts: list[str]) -> list[str]:
    return texts if len(texts) <= _NAMED_IN_A_BOX else [*texts[:_NAMED_IN_A_BOX], "…"]
