"""A graph as it is to be drawn: boxes with their words and colours, in frames, and the arrows between them."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

FONT_SIZE, SMALL_FONT_SIZE = 12, 11


class TextRow(Struct, frozen=True):
    text: str | None
    size: float = FONT_SIZE
    bold: bool = False
    fill: str | None = None  # the row's own colour, where it lists a layer inside a box
    link: str | None = None  # that layer's anchor


class Mark(Struct, frozen=True):
    """A node of the graph."""

    key: str
    rows: Sequence[TextRow]
    # One layer, a box of layers, the nodes on Arm, or a note that stands for a distant node.
    form: Literal["single", "group", "outside", "note"] = "single"
    fill: str | None = None  # None draws a dashed outline
    is_emphasized: bool = False


class Enclosure(Struct, frozen=True):
    """A frame around nodes: a section or a subgraph."""

    key: str
    anchor: str
    rows: Sequence[TextRow]
    inside: "Sequence[Mark | Enclosure]"


class Arrow(Struct, frozen=True):
    source: str
    target: str
    label: str | None = None
    dotted: bool = False


class Swatch(Struct, frozen=True):
    fill: str
    meaning: str


class Legend(Struct, frozen=True):
    label: str | None
    swatches: Sequence[Swatch]


class Drawing(Struct, frozen=True, kw_only=True):
    """A whole graph. With no heading it is for a page, which has its own legend and background, and has links."""

    items: Sequence[Mark | Enclosure]
    arrows: Sequence[Arrow]
    node_count: int
    layout_size: int  # a measure of Graphviz's work: the nodes, and the ranks that the arrows cross
    heading: Sequence[str] = ()
    legend: Legend | None = None
