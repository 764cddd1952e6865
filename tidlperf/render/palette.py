"""Colours that stay distinct under the common kinds of colour blindness."""

# From the Okabe-Ito palette.
BLUE, SKY, ORANGE, VERMILION, GREEN, PURPLE, GREY = (
    "#0072b2",
    "#56b4e9",
    "#e69f00",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#9aa3ad",
)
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
# Each step is the least share and its fill. Both scales also darken, so they survive grey print.
HOT = ((0.0, "#fdbb84"), (0.06, "#fc8d59"), (0.12, "#d7301f"), (0.25, "#7f0000"))
COOL = ((0.0, "#f7fafd"), (0.01, "#e4edf6"), (0.05, "#cddeee"), (0.15, "#aec9e3"))
DARK_FILLS = ("#d7301f", "#7f0000", BLUE, VERMILION)
ARM = "#e7dcf0"
INK = "#1c2430"


def fill_for(share: float, scale: tuple[tuple[float, str], ...]) -> str:
    return [scale[0][1], *(fill for least, fill in scale if share >= least)][-1]
