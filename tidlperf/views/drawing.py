"""A graph as it is to be drawn: boxes with their words and colours, in frames, and the arrows between them."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

POINTS, SMALL_POINTS = 12, 11


class TextRow(Struct, frozen=True):
    text: str | None
    size: float = POINTS
    bold: bool = False
    fill: str | None = None  # for a row that stands for something inside its box
    link: str | None = None  # that thing's anchor


class Mark(Struct, frozen=True):
    """A node of the graph."""

    key: str
    rows: Sequence[TextRow]
    form: Literal["single", "group", "outside", "note"] = "single"
    fill: str | None = None  # None draws a dashed outline
    strong: bool = False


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
    nodes: int
    layout_size: int  # what makes a layout slow
    heading: Sequence[str] = ()
    legend: Legend | None = None
