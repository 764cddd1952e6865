"""Blocks as text for a terminal or a pipe."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from tidlperf.render.content.blocks import Block, Line
from tidlperf.render.content.grids import Grid
from tidlperf.render.content.text import keep_end, printable, width_of

_STYLES = {"title": "1", "heading": "1", "invalid": "1;31", "warning": "33", "dim": "2", "bar": "36"}
_LABEL_WIDTH = 8
_NAME_WIDTH = 12
_BAR_WIDTHS = (8, 20)


@dataclass(frozen=True)
class Screen:
    width: int = 80
    colour: bool = False
    unicode: bool = True

    def styled(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour and style in _STYLES and text else text

    def safe(self, text: str) -> str:
        text = printable(text)
        return text if self.unicode else text.replace("·", "|").encode("ascii", "backslashreplace").decode()


def render(blocks: list[Block], screen: Screen) -> str:
    drawn = (
        "".join(
            f"{line}\n"
            for item in block
            for line in (_line(item, screen) if isinstance(item, Line) else _grid(item, screen))
        )
        for block in blocks
    )
    return "\n".join(drawn)


def _line(line: Line, screen: Screen) -> Iterator[str]:
    label = screen.safe(line.label)
    label = label.ljust(_LABEL_WIDTH) + " " if len(label) > 3 else label and label + " "
    room = max(20, screen.width - len(label))
    start, _, end = line.text.rpartition(" · ")
    pieces = [start, end] if start and len(line.text) > room else [line.text]
    wrapped = [text for piece in pieces for text in textwrap.wrap(screen.safe(piece), room, break_on_hyphens=False)]
    for index, text in enumerate(wrapped):
        yield screen.styled((" " * len(label) if index else label) + text, line.style)


def _grid(grid: Grid, screen: Screen) -> Iterator[str]:
    rows = [[screen.safe(cell) for cell in row] for row in ([grid.headers] if any(grid.headers) else []) + grid.rows]
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    gap, bar_width = _fit(widths, grid, screen.width)
    bars = [0.0] * any(grid.headers) + grid.bars
    ellipsis = "…" if screen.unicode else "..."
    for number, row in enumerate(rows):
        cells = []
        overflow: list[str] = []
        for column, (text, width, align) in enumerate(zip(row, widths, grid.align, strict=True)):
            if width_of(text) > width and align == "l" and column == len(row) - 1:
                text, *overflow = textwrap.wrap(text, width)
            text = keep_end(text, width, ellipsis)
            padding = " " * (width - width_of(text))
            cells.append(padding + text if align == "r" else text + padding)
        line = (" " * gap).join(cells)
        if number == 0 and any(grid.headers):
            yield screen.styled(line.rstrip(), "heading")
        elif number < len(bars) and bar_width and (bar := _bar(bars[number], bar_width, screen)):
            yield line + " " * gap + screen.styled(bar, "bar")
        else:
            yield line.rstrip()
        yield from (" " * (sum(widths[:-1]) + gap * (len(widths) - 1)) + text for text in overflow)
    if grid.footer:
        yield from _line(Line(grid.footer, "dim"), screen)


def _fit(widths: list[int], grid: Grid, room: int) -> tuple[int, int]:
    """Narrow `widths` to the room: first the gaps, then the text columns. Returns the gap and the bars' width."""
    bar = _BAR_WIDTHS[0] if grid.bars and room >= 72 else 0

    def excess(gap: int) -> int:
        return sum(widths) + gap * (len(widths) - (not bar)) + bar - room

    flexible = [i for i, align in enumerate(grid.align) if align == "n" or (align == "l" and i == len(widths) - 1)]
    spare = sum(max(0, widths[i] - 2 * _NAME_WIDTH) for i in flexible)
    gap = 2 if excess(2) <= spare else 1
    for least in (2 * _NAME_WIDTH, _NAME_WIDTH):
        for index in flexible:
            widths[index] -= max(0, min(excess(gap), widths[index] - least))
    return gap, bar and min(_BAR_WIDTHS[1], bar - min(0, excess(gap)))


def _bar(length: float, width: int, screen: Screen) -> str:
    eighths = round(max(0.0, min(1.0, length)) * width * 8)
    if not screen.unicode:
        return "#" * ((eighths + 4) // 8)
    return ("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8]).rstrip()
