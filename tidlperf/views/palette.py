"""Colours that stay distinct under the common kinds of colour blindness."""

from msgspec import Struct


class Shade(Struct, frozen=True):
    least_share: float
    fill: str


# From the Okabe-Ito palette.
BLUE = "#0072b2"
SKY = "#56b4e9"
ORANGE = "#e69f00"
VERMILION = "#d55e00"
GREEN = "#009e73"
PURPLE = "#cc79a7"
YELLOW = "#f0e442"
GREY = "#9aa3ad"
BREAKDOWN = {
    "kernel": BLUE,
    "waiting": ORANGE,
    "setup": GREEN,
    "dma_ramp": SKY,
    "padding": PURPLE,
    "cross_core": VERMILION,
    "unattributed": GREY,
}
CALL = {
    "layers": BLUE,
    "other-c7x": SKY,
    "copy-in": GREEN,
    "copy-out": PURPLE,
    "copy-out-and-printing": PURPLE,
    "arm-nodes": ORANGE,
    "remainder": GREY,
}
PALE_BLUE, PALE_VERMILION = "#cfe6f5", "#fadcc6"
PALE_SKY, PALE_YELLOW = "#dcf7f7", "#fbf7c0"
PLAIN = "#f7fafd"
ARM = "#e7dcf0"
OUTLINE = "#8b95a1"
FAINT_INK = "#5b6673"
INK = "#1c2430"
# It darkens all the way, so it survives grey print.
HEAT = (
    Shade(0.0, "#fffdf7"),
    Shade(0.01, "#fff0d6"),
    Shade(0.03, "#fdd49e"),
    Shade(0.06, "#fdae6b"),
    Shade(0.10, "#f9824c"),
    Shade(0.15, "#d7301f"),
    Shade(0.25, "#7f0000"),
)
_DARK_FILLS = ("#d7301f", "#7f0000", BLUE, VERMILION, GREEN)


def fill_for(share: float) -> str:
    return next((shade.fill for shade in reversed(HEAT) if share >= shade.least_share), HEAT[0].fill)


def ink_on(fill: str) -> str:
    return "white" if fill in _DARK_FILLS else INK
