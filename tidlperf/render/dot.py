"""A drawing as Graphviz's DOT. All text from users passes through `_escape`.

A drawing with a heading is a file of its own. One without is embedded in an HTML page, which has its own legend and
background, and where rows can be links.
"""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import graphviz

from tidlperf import limits
from tidlperf.errors import input_error
from tidlperf.render.layout import DRAW_LESS_ADVICE, lay_out
from tidlperf.views import palette
from tidlperf.views.drawing import SMALL_FONT_SIZE, Drawing, Enclosure, Mark, TextRow
from tidlperf.views.text import printable, truncate_start

FONT = "DejaVu Sans,Verdana,sans-serif"
_LARGE_GRAPH_NODES = 100
_TITLE_WIDTH = 110  # characters; a longer title loses its beginning
_FRAME = {"style": "rounded", "color": "#b6bec8", "labeljust": "l", "labelloc": "t"}
_DOTTED = {"style": "dotted", "color": palette.FAINT_INK, "penwidth": "1.5", "label": " "}
_DASHED = {"style": "dashed,rounded,filled", "fillcolor": "white", "fontcolor": palette.FAINT_INK}
_NOTE = {"shape": "plaintext", "style": "", "fontcolor": palette.FAINT_INK, "margin": "0", "height": "0.15"}


class Digraph(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that shows and pipes itself without a system Graphviz."""

    layout_size = 0  # a measure of the layers and edges, which predicts how slow the layout is

    def pipe(self, format: str | None = None, *_: Any, encoding: str | None = None, **__: Any) -> bytes | str:
        drawn = self.to_image(format or self.format)
        return drawn.decode(encoding) if encoding else drawn

    def to_image(self, image_format: str, seconds: float = limits.LAYOUT_SECONDS) -> bytes:
        """The graph as an image. One that is too large, or takes over `seconds`, is refused."""
        if self.layout_size > limits.LAYOUT_SIZE:
            raise input_error("layout-failed", "The graph has too many layers and edges to lay out.", DRAW_LESS_ADVICE)
        return lay_out(self.source, image_format, seconds)

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        svg = self.to_image("svg").decode()
        # Inline SVG can shrink to the width of the notebook's cell, whereas an image would keep its own width.
        fitted = '<svg style="max-width:100%;height:auto"' + svg.partition("<svg")[2]
        return {
            # These classes keep MathJax from reading a `$` in a layer's name as mathematics.
            "text/html": f'<div class="mathjax_ignore tex2jax_ignore">{fitted}</div>',
            "image/svg+xml": svg,
            "text/plain": "<timed graph>",
        }


def to_dot(drawing: Drawing) -> Digraph:
    graph = Digraph("tidlperf", format="svg")
    graph.layout_size = drawing.layout_size
    graph.attr(fontname=FONT, fontsize="12", fontcolor=palette.INK, ranksep="0.2", nodesep="0.3", pad="0.2")
    graph.attr(labelloc="t", label=_heading(drawing), bgcolor="white" if drawing.heading else "transparent")
    if drawing.node_count > _LARGE_GRAPH_NODES:
        # Limit the iterations of Graphviz's network simplex and crossing minimization, which long edges make slow.
        graph.attr(nslimit="8", mclimit="0.5")
    graph.attr(
        "node",
        fontname=FONT,
        shape="box",
        style="filled,rounded",
        color=palette.OUTLINE,
        margin="0.1,0.04",
        height="0.3",
    )
    graph.attr(
        "edge",
        fontname=FONT,
        fontsize=str(SMALL_FONT_SIZE),
        fontcolor=palette.FAINT_INK,
        color=palette.OUTLINE,
        arrowsize="0.6",
    )
    is_for_a_page = not drawing.heading
    _add_items(graph, drawing.items, linked=is_for_a_page)
    for arrow in drawing.arrows:
        attributes = {}
        if arrow.label:
            attributes = {"label": f" {arrow.label}"}
        elif arrow.dotted:
            attributes = _DOTTED
        graph.edge(arrow.source, arrow.target, **attributes)
    return graph


def _add_items(graph: graphviz.Digraph, items: Sequence[Mark | Enclosure], *, linked: bool) -> None:
    """Adds each mark as a node, and each enclosure as a cluster. `linked` makes their rows links, for a page."""
    for item in items:
        if isinstance(item, Mark):
            graph.node(item.key, _label(item.rows, linked=linked), id=item.key, **_node_attributes(item))
            continue
        with graph.subgraph(name=f"cluster_{item.key}") as frame:
            frame.attr(label=_label(item.rows, linked=linked), id=item.anchor, **_FRAME)
            _add_items(frame, item.inside, linked=linked)


def _node_attributes(mark: Mark) -> dict[str, str]:
    """Graphviz's attributes for a node. A node without a fill colour gets a dashed outline."""
    if mark.form == "note":
        return _NOTE
    if mark.form == "outside":  # nodes that run on Arm, outside TIDL's subgraphs
        return {"fillcolor": mark.fill or "white", "shape": "octagon", "style": "filled"}
    attributes = _DASHED
    if mark.fill:
        attributes = {"fillcolor": mark.fill, "fontcolor": palette.text_colour_on(mark.fill)}
    if mark.form == "group":  # one box that stands for several layers
        return attributes | {"margin": "0.14,0.07"}
    if mark.is_emphasized:
        return attributes | {"penwidth": "2", "color": palette.INK}
    return attributes


def _escape(text: str) -> str:
    """The text, made safe to stand in one of Graphviz's HTML-like labels."""
    return html.escape(printable(text)).replace("\\", "\\\\").replace("]", "&#93;")


def _filled_cell(text: str, size: float, fill: str, link: str | None = None) -> str:
    """A label's table cell with a coloured background. `text` is escaped already."""
    # A browser draws small text wider than Graphviz measures it, so add one no-break space for every 20 characters.
    padding = "\xa0" * (len(text) // 20)
    font = f'<font point-size="{size:.0f}" color="{palette.text_colour_on(fill)}">{text}{padding}</font>'
    href = f' href="#{link}"' if link else ""
    return f'<td{href} bgcolor="{fill}" border="1" color="{palette.OUTLINE}" cellpadding="2" align="left">{font}</td>'


def _label(rows: Iterable[TextRow], *, linked: bool) -> str:
    """An HTML-like label with a table row for each row that has text; or nothing, if none has."""
    table_rows = []
    for row in rows:
        if not (row.text and row.text.strip()):
            continue
        text = _escape(row.text)
        if row.bold:
            text = f"<b>{text}</b>"
        if row.fill:
            cell = _filled_cell(text, row.size, row.fill, row.link if linked else None)
        else:
            cell = f'<td><font point-size="{row.size:.0f}">{text}</font></td>'
        table_rows.append(f"<tr>{cell}</tr>")
    if not table_rows:
        return ""
    return f'<<table border="0" cellspacing="0" cellpadding="1">{"".join(table_rows)}</table>>'


def _heading(drawing: Drawing) -> str:
    """The label of the whole graph: its title, the lines under that, and its legend. Empty for a page's drawing."""
    legend = drawing.legend
    if not (drawing.heading and legend):
        return ""
    title, *subtitles = drawing.heading
    legend_cells = []
    if legend.label:
        legend_cells.append(f'<td align="right"><font point-size="10">{_escape(legend.label)}</font></td>')
    legend_cells += (_filled_cell(_escape(swatch.meaning), 10, swatch.fill) for swatch in legend.swatches)
    lines = [
        f"<b>{_escape(truncate_start(title, _TITLE_WIDTH))}</b>",
        *(f'<font point-size="10">{_escape(line)}</font>' for line in subtitles),
        f'<table border="0" cellspacing="3" cellpadding="3"><tr>{"".join(legend_cells)}</tr></table>',
    ]
    table_rows = "".join(f"<tr><td>{line}</td></tr>" for line in lines)
    return f'<<table border="0">{table_rows}</table>>'
