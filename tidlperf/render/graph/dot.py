"""A graph view as DOT. What its colours mean is the caller's to say."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import graphviz
from msgspec import Struct

from tidlperf import limits
from tidlperf.errors import InputError
from tidlperf.render import palette
from tidlperf.render.content.text import keep_end
from tidlperf.render.graph.labels import POINTS, SMALL_POINTS, Row, Words, arm_label, is_an_end, label
from tidlperf.render.graph.layout import lay_out
from tidlperf.render.graph.types import GraphView, Node
from tidlperf.result.types import Layer, Result
from tidlperf.units import shape

FONT = "DejaVu Sans,Verdana,sans-serif"
_FRAME = {"style": "rounded", "color": "#b6bec8", "labeljust": "l", "labelloc": "t"}
_ORDER_ONLY = {"style": "dotted", "color": palette.FAINT_INK, "penwidth": "1.5", "label": " "}
_NO_TIMING = {"style": "dashed,rounded,filled", "fillcolor": "white", "fontcolor": palette.FAINT_INK}
_STUB = {"shape": "plaintext", "style": "", "fontcolor": palette.FAINT_INK, "margin": "0", "height": "0.15"}


class Digraph(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that shows and pipes itself without a system Graphviz."""

    layout_size = 0

    def pipe(self, format: str | None = None, *_: Any, encoding: str | None = None, **__: Any) -> bytes | str:
        drawn = self.laid_out(format or self.format)
        return drawn.decode(encoding) if encoding else drawn

    def laid_out(self, image_format: str, seconds: float = limits.LAYOUT_SECONDS) -> bytes:
        if self.layout_size > limits.LAYOUT_SIZE:
            step = "Draw one section with --open SECTION, some ids with --open 1-200, or write DOT (-o graph.dot)."
            raise InputError("layout-failed", f"The graph has too many layers and edges to lay out. {step}")
        return lay_out(self.source, image_format, seconds)

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        svg = self.laid_out("svg").decode()
        fitted = '<svg style="max-width:100%;height:auto"' + svg.partition("<svg")[2]  # a picture would keep its width
        return {
            "text/html": f'<div class="mathjax_ignore tex2jax_ignore">{fitted}</div>',
            "image/svg+xml": svg,
            "text/plain": "<timed graph>",
        }


class Look(Struct, frozen=True):
    fill: str
    emphasis: float = 0.0  # a share; 0 for an ordinary node
    line: str | None = None


LookOf = Callable[[Sequence[Layer]], Look]


def to_dot(result: Result, view: GraphView, look_of: LookOf, key: str | None, words: Words | None = None) -> Digraph:
    """With no `key` it is for a page, which has its own legend and background, and follows links."""
    graph, words = Digraph("tidlperf", format="svg"), words or Words(result)
    graph.layout_size = view.size
    graph.attr(fontname=FONT, fontsize="12", fontcolor=palette.INK, ranksep="0.2", nodesep="0.3", pad="0.2")
    graph.attr(labelloc="t", label=key or "", bgcolor="white" if key else "transparent")
    if len(view.nodes) > 100:  # bound the passes that grow fastest with long edges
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
    graph.attr("edge", fontname=FONT, fontsize="9", fontcolor=palette.FAINT_INK, color=palette.OUTLINE, arrowsize="0.6")
    attributes_of = partial(_node_attributes, words, look_of, not key)
    for index, nodes in groupby(view.nodes, key=lambda node: node.subgraph):
        if len(result.subgraphs) == 1:
            _add_nodes(graph, list(nodes), 0, attributes_of, words)
            continue
        with graph.subgraph(name=f"cluster_{index}") as frame:
            frame.attr(label=words.subgraph(index), id=f"subgraph-{index}", **_FRAME)
            _add_nodes(frame, list(nodes), 0, attributes_of, words)
    for group in view.arm_groups:
        graph.node(group.key, arm_label(group), id=group.key, fillcolor=palette.ARM, shape="octagon", style="filled")
    for stub in view.stubs:
        graph.node(stub.key, label([Row(keep_end(stub.text, 48), SMALL_POINTS + 1)]), id=stub.key, **_STUB)
    for edge in view.edges:
        attributes = {"label": f" {shape(edge.shape)}"} if edge.shape else {} if edge.real else _ORDER_ONLY
        graph.edge(edge.source, edge.target, **attributes)
    return graph


def _add_nodes(
    graph: graphviz.Digraph,
    nodes: list[Node],
    depth: int,
    attributes_of: Callable[[Node], dict[str, str]],
    words: Words,
) -> None:
    """Each inside the frames of its sections."""
    by_frame: dict[tuple[str, ...], list[Node]] = {}
    for node in nodes:
        by_frame.setdefault(node.frames[depth : depth + 1], []).append(node)
    for names, inside in by_frame.items():
        if not names:
            for node in inside:
                graph.node(node.key, id=node.key, **attributes_of(node))
            continue
        with graph.subgraph(name=f"cluster_{depth}_{inside[0].key}") as frame:
            frame.attr(**words.frame(inside[0].subgraph, names[0]), **_FRAME)
            _add_nodes(frame, inside, depth + 1, attributes_of, words)


def _node_attributes(words: Words, look_of: LookOf, linked: bool, node: Node) -> dict[str, str]:
    if is_an_end(node):
        return _NO_TIMING | {"label": label(words.ends(node))}
    look = look_of(node.timed)
    attributes = {"fillcolor": look.fill, "fontcolor": palette.ink_on(look.fill)} if node.timed else dict(_NO_TIMING)
    if len(node.layers) > 1:
        rows = [*words.box(node), Row(look.line)]
        for layer in node.featured:
            own = look_of([layer])
            rows.append(
                Row(
                    words.featured(node, layer, own.line or words.timing(node.subgraph, [layer])),
                    SMALL_POINTS + 1,
                    fill=own.fill,
                    link=layer.key.anchor if linked else None,
                )
            )
        return attributes | {"label": label(rows), "margin": "0.14,0.07"}
    if look.emphasis:
        attributes |= {"penwidth": "2", "color": palette.INK}
    size = POINTS + min(POINTS / 2, 12 * math.sqrt(look.emphasis))
    bold = look.emphasis > 0
    return attributes | {"label": label([*words.layer(node, size, bold), Row(look.line, size, bold)])}
