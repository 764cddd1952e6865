"""How a user wants a result shown. None of it changes a figure."""

from typing import Literal

from msgspec import Struct, field

Order = Literal["cycles", "execution"]
TOP = 10


class Screen(Struct, frozen=True):
    width: int = 80
    colour: bool = False
    unicode: bool = True


class View(Struct, frozen=True, kw_only=True):
    top: int | None = None
    order: Order = "cycles"
    layer: str | None = None
    whole_graph: bool = False
    opened: str | None = None  # the part of the model whose layers a graph shows
    screen: Screen = field(default_factory=Screen)
