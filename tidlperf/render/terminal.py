"""A document as text for a terminal or a pipe."""

import textwrap
from collections.abc import Iterator

from msgspec.structs import replace

from tidlperf.views.document import Alert, Block, Code, Document, Grid, Line, Screen
from tidlperf.views.text import bar, keep_end, printable, width_of

_STYLES = {
    "title": "1",
    "heading": "1",
    "met": "1;32",
    "missed": "1;31",
    "unjudged": "1;33",
    "invalid": "1;31",
    "warning": "33",
    "note": "2",
    "dim": "2",
    "bar": "36",
    "code": "32",
}
_LABEL_WIDTH = 9
_NAME_WIDTH = 12
_NARROWEST_BAR, _WIDEST_BAR, _WIDEST_CHART = 8, 20, 50
_ROOM_FOR_BARS = 72


def render(document: Document, screen: Screen) -> str:
    return "\n".join("".join(f"{line}\n" for line in _block(block, screen)) for block in document)


def _block(block: Block, screen: Screen) -> Iterator[str]:
    for item in block:
        if isinstance(item, Line):
            yield from _line(item.text, item.style, item.label, screen)
        elif isinstance(item, Code):
            yield from (_styled(screen, _safe(screen, line), "code") for line in item.text.split("\n"))
        elif isinstance(item, Alert):
            yield from _line(item.with_code, item.severity, "!", screen)
        else:
            for number, part in enumerate(_wrapped(item.with_sparks_as_text(unicode=screen.unicode), screen.width)):
                if number:
                    yield ""
                yield from _grid(part, screen)


def _wrapped(grid: Grid, room: int) -> list[Grid]:
    """The grid itself if it fits, or two grids that both begin with its first column."""
    below = [index for index, header in enumerate(grid.headers) if header in grid.may_wrap]
    if not below:
        return [grid]
    width = sum(max(map(width_of, column)) + 1 for column in zip(grid.headers, *grid.rows, strict=True))
    if width <= room:
        return [grid]
    above = [index for index in range(len(grid.headers)) if index not in below]
    return [grid.with_columns(above), replace(grid.with_columns([0, *below]), footer=None)]


def _styled(screen: Screen, text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if screen.colour and style in _STYLES and text else text


def _safe(screen: Screen, text: str) -> str:
    text = printable(text).replace("\xa0", " ")
    return text if screen.unicode else text.replace("·", "|").encode("ascii", "backslashreplace").decode()


def _line(text: str, style: str, label: str, screen: Screen) -> Iterator[str]:
    label = _safe(screen, label)
    is_word = len(label) > 3 or label.isalpha()  # words line up in a column; a mark such as "!" or "1." needs no room
    if label:
        label = label.ljust(_LABEL_WIDTH if is_word else 0) + " "
    room = max(20, screen.width - len(label))
    pieces: list[str] = []  # a line breaks between the items of a list, where it can
    for item in text.split(" · "):
        if pieces and len(f"{pieces[-1]} · {item}") <= room:
            pieces[-1] += f" · {item}"
        else:
            pieces.append(item)
    wrapped = [line for piece in pieces for line in textwrap.wrap(_safe(screen, piece), room, break_on_hyphens=False)]
    for index, line in enumerate(wrapped):
        yield _styled(screen, (" " * len(label) if index else label) + line, style)


def _grid(grid: Grid, screen: Screen) -> Iterator[str]:
    rows = [[_safe(screen, cell) for cell in row] for row in (grid.headers, *grid.rows)]
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    gap, bar_width = _fit(widths, grid, screen.width)
    bars = [0.0, *grid.bars]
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
        drawn = ""
        if bar_width and 0 < number < len(bars):
            drawn = bar(bars[number], bar_width, grid.mark, unicode=screen.unicode)
        if number == 0:
            yield _styled(screen, line.rstrip(), "heading")
        elif drawn:
            yield line + " " * gap + _styled(screen, drawn, "bar")
        else:
            yield line.rstrip()
        yield from (" " * (sum(widths[:-1]) + gap * (len(widths) - 1)) + text for text in overflow)
    if grid.footer:
        yield from _line(grid.footer, "dim", "", screen)


def _fit(widths: list[int], grid: Grid, room: int) -> tuple[int, int]:
    """Narrow `widths` to the room: first the gaps, then the text columns. Returns the gap and the bars' width."""
    bars = _NARROWEST_BAR if grid.bars and (room >= _ROOM_FOR_BARS or grid.is_chart) else 0

    def excess(gap: int) -> int:
        gaps = len(widths) if bars else len(widths) - 1
        return sum(widths) + gap * gaps + bars - room

    flexible = [i for i, align in enumerate(grid.align) if align == "n" or (align == "l" and i == len(widths) - 1)]
    spare = sum(max(0, widths[i] - 2 * _NAME_WIDTH) for i in flexible)
    gap = 2 if excess(2) <= spare else 1
    for least in (2 * _NAME_WIDTH, _NAME_WIDTH):
        for index in flexible:
            widths[index] -= max(0, min(excess(gap), widths[index] - least))
    if not bars:
        return gap, 0
    left_over = max(0, -excess(gap))
    widest = _WIDEST_CHART if grid.is_chart else _WIDEST_BAR
    return gap, min(widest, bars + left_over)
