"""A document as text for a terminal or a pipe."""

import textwrap
from collections.abc import Iterator

from msgspec.structs import replace

from tidlperf.views.document import Alert, Block, Code, Document, Grid, Line, Screen
from tidlperf.views.text import bar, printable, truncate_start, width_of

# The ANSI colour codes (SGR parameters) of each style.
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
_NAME_WIDTH = 12  # the narrowest that a column of names may become
_NARROWEST_TEXT = 20  # text is never wrapped to fewer columns than this
_NARROWEST_BAR, _WIDEST_BAR, _WIDEST_CHART = 8, 20, 50
_ROOM_FOR_BARS = 72  # the narrowest screen on which a table has bars


def render(document: Document, screen: Screen) -> str:
    return "\n".join("".join(f"{line}\n" for line in _block(block, screen)) for block in document)


def _block(block: Block, screen: Screen) -> Iterator[str]:
    for item in block:
        if isinstance(item, Line):
            yield from _line(item.text, item.style, item.label, screen)
        elif isinstance(item, Code):
            yield from (_styled(screen, _displayable(screen, line), "code") for line in item.text.split("\n"))
        elif isinstance(item, Alert):
            yield from _line(item.text_with_code, style=item.severity, label="!", screen=screen)
        else:
            grid = item.with_sparklines_as_text(unicode=screen.unicode)
            for number, part in enumerate(_split_if_wide(grid, screen.width)):
                if number > 0:  # a blank line between the two halves of a table that was split
                    yield ""
                yield from _grid(part, screen)


def _split_if_wide(grid: Grid, room: int) -> list[Grid]:
    """The table itself if it fits in `room` columns, or else two tables to print one below the other.

    Only the columns that `grid.wrappable_headers` names can move to the second table, which repeats the first column.
    """
    below = [index for index, header in enumerate(grid.headers) if header in grid.wrappable_headers]
    if not below:
        return [grid]
    width = sum(max(map(width_of, column)) + 1 for column in zip(grid.headers, *grid.rows, strict=True))
    if width <= room:
        return [grid]
    above = [index for index in range(len(grid.headers)) if index not in below]
    return [grid.with_columns(above), replace(grid.with_columns([0, *below]), footer=None)]


def _styled(screen: Screen, text: str, style: str) -> str:
    """The text between the style's colour codes, if the screen has colour."""
    if screen.colour and style in _STYLES and text:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    return text


def _displayable(screen: Screen, text: str) -> str:
    """The text without control characters, and in ASCII if the screen has no Unicode."""
    text = printable(text).replace("\xa0", " ")
    if screen.unicode:
        return text
    return text.replace("·", "|").encode("ascii", "backslashreplace").decode()


def _line(text: str, style: str, label: str, screen: Screen) -> Iterator[str]:
    """The text wrapped to the screen, with the label before its first line and the others indented to match."""
    label = _displayable(screen, label)
    is_word = len(label) > 3 or label.isalpha()  # words line up in a column; a mark such as "!" or "1." needs no room
    if is_word:
        label = label.ljust(_LABEL_WIDTH)
    if label:
        label += " "
    room = max(_NARROWEST_TEXT, screen.width - len(label))
    # The text may be a list with " · " between its items. Pack whole items into lines first, so that a line breaks
    # inside an item only if that item is too long by itself.
    pieces: list[str] = []
    for item in text.split(" · "):
        if pieces and len(f"{pieces[-1]} · {item}") <= room:
            pieces[-1] += f" · {item}"
        else:
            pieces.append(item)
    prefix = label
    for piece in pieces:
        for line in textwrap.wrap(_displayable(screen, piece), room, break_on_hyphens=False):
            yield _styled(screen, prefix + line, style)
            prefix = " " * len(label)


def _grid(grid: Grid, screen: Screen) -> Iterator[str]:
    """The lines of a table, fitted to the screen: its headers, its rows with their bars, and its footer."""
    rows = [[_displayable(screen, cell) for cell in row] for row in (grid.headers, *grid.rows)]
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    gap, bar_width = _fit_columns(widths, grid, screen.width)
    last_column_start = sum(widths[:-1]) + gap * (len(widths) - 1)
    for number, row in enumerate(rows):  # number 0 is the headers
        cells, wrapped_lines = _padded_cells(row, widths, grid.align, screen)
        line = (" " * gap).join(cells)
        drawn_bar = ""
        if bar_width and 1 <= number <= len(grid.bars):  # only the first rows may have a bar
            drawn_bar = bar(grid.bars[number - 1], bar_width, grid.bar_marker_at, unicode=screen.unicode)
        if number == 0:
            yield _styled(screen, line.rstrip(), "heading")
        elif drawn_bar:
            yield line + " " * gap + _styled(screen, drawn_bar, "bar")
        else:
            yield line.rstrip()
        for text in wrapped_lines:
            yield " " * last_column_start + text
    if grid.footer:
        yield from _line(grid.footer, "dim", "", screen)


def _padded_cells(row: list[str], widths: list[int], aligns: str, screen: Screen) -> tuple[list[str], list[str]]:
    """The row's cells at their columns' widths, and the further lines of a last cell whose text wraps.

    `aligns` has a letter for each column: `r` for right, `l` for left, or `n` for a name. A cell that is too wide loses
    its beginning, unless it is left-aligned text in the last column, which wraps.
    """
    ellipsis = "…" if screen.unicode else "..."
    cells = []
    overflow: list[str] = []
    for column, (cell, width, align) in enumerate(zip(row, widths, aligns, strict=True)):
        text = cell
        if width_of(cell) > width and align == "l" and column == len(row) - 1:
            text, *overflow = textwrap.wrap(cell, width)
        text = truncate_start(text, width, ellipsis)
        padding = " " * (width - width_of(text))
        cells.append(padding + text if align == "r" else text + padding)
    return cells, overflow


def _fit_columns(widths: list[int], grid: Grid, room: int) -> tuple[int, int]:
    """Narrows the text columns in `widths`, in place, so that the table fits a screen that is `room` columns wide.

    Returns the gap between columns, and the bars' width, which is 0 for no bars.
    """
    has_bars = bool(grid.bars) and (room >= _ROOM_FOR_BARS or grid.is_chart)

    def excess(gap: int) -> int:
        """By how much the table is wider than the room, with this gap and the narrowest bars."""
        width = sum(widths) + gap * (len(widths) - 1)
        if has_bars:
            width += gap + _NARROWEST_BAR
        return width - room

    # A column of names (`n`) can lose its beginning, and a last column of left-aligned text (`l`) can wrap.
    last = len(widths) - 1
    flexible = [index for index, align in enumerate(grid.align) if align == "n" or (align == "l" and index == last)]
    # Give up room in stages: narrow those columns to a comfortable width, then the gaps, then the columns further.
    comfortable_width = 2 * _NAME_WIDTH
    spare = sum(max(0, widths[index] - comfortable_width) for index in flexible)
    gap = 2 if excess(gap=2) <= spare else 1
    for least_width in (comfortable_width, _NAME_WIDTH):
        for index in flexible:
            widths[index] -= max(0, min(excess(gap), widths[index] - least_width))
    if not has_bars:
        return gap, 0
    left_over = max(0, -excess(gap))
    widest = _WIDEST_CHART if grid.is_chart else _WIDEST_BAR
    return gap, min(widest, _NARROWEST_BAR + left_over)
