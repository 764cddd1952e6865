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
BY_BREAKDOWN_PART = {
    "kernel": BLUE,
    "waiting": ORANGE,
    "setup": GREEN,
    "dma_ramp": SKY,
    "padding": PURPLE,
    "cross_core": VERMILION,
    "unattributed": GREY,
}
BY_CALL_PART = {
    "layers": BLUE,
    "other-c7x": SKY,
    "copy-in": GREEN,
    "copy-out": PURPLE,
    "copy-out-and-printing": PURPLE,
    "arm-nodes": ORANGE,
    "remainder": GREY,
}
BY_LATENCY_PART = {
    "layers": BLUE,
    "other-c7x": SKY,
    "copies": GREEN,
    "printing": PURPLE,
    "arm-nodes": ORANGE,
    "rest": GREY,
}
SECTION = "#dde5ee"
PALE_BLUE, PALE_VERMILION = "#cfe6f5", "#fadcc6"
PALE_SKY, PALE_YELLOW = "#dcf7f7", "#fbf7c0"
PLAIN = "#f7fafd"
ARM = "#e7dcf0"
OUTLINE = "#8b95a1"
FAINT_INK = "#5b6673"
INK = "#1c2430"
# The heat scale darkens all the way, so it survives grey print.
HEAT_SHADES = (
    Shade(0.0, "#fffdf7"),
    Shade(0.01, "#fff0d6"),
    Shade(0.03, "#fdd49e"),
    Shade(0.06, "#fdae6b"),
    Shade(0.10, "#f9824c"),
    Shade(0.15, "#d7301f"),
    Shade(0.25, "#7f0000"),
)
_DARK_FILLS = ("#d7301f", "#7f0000", BLUE, VERMILION, GREEN)
# On a dark page, light and dark change places, in fills and inks alike. So the hottest layers are the brightest.
_HEAT_ON_DARK = ("#22272f", "#3a3026", "#56391f", "#7a461a", "#a5501a", "#ff9440", "#ffd166")
DARK_THEME_COLOURS = {shade.fill: fill for shade, fill in zip(HEAT_SHADES, _HEAT_ON_DARK, strict=True)} | {
    "white": "#14181e",
    INK: "#f5f7fa",
    FAINT_INK: "#aab4c0",
    SECTION: "#303b4a",
    PLAIN: "#22272f",
    ARM: "#453659",
    BLUE: "#6fbcec",
    VERMILION: "#ff9440",
    GREEN: "#3fd0a5",
    PURPLE: "#94477a",
    YELLOW: "#6f6810",
    SKY: "#24668c",
    PALE_BLUE: "#1d3a50",
    PALE_VERMILION: "#56341c",
    PALE_SKY: "#1c3738",
    PALE_YELLOW: "#3b3917",
}


def heat_fill(share: float) -> str:
    """The heat colour for a share of the time."""
    for shade in reversed(HEAT_SHADES):
        if share >= shade.least_share:
            return shade.fill
    return HEAT_SHADES[0].fill


def text_colour_on(fill: str) -> str:
    return "white" if fill in _DARK_FILLS else INK
