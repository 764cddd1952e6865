"""A document as Markdown, to paste into an issue, a pull request or a forum post."""

import re
from collections.abc import Iterator

from tidlperf.views.document import Alert, Code, Document, Grid, Line
from tidlperf.views.text import printable, truncate_start

# An underscore inside a word is plain in Markdown, and option names read better without backslashes.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<!\w)#|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\w):(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;"})
_NAME_WIDTH = 48


def escape(text: str) -> str:
    """The text, made to show as it is: Markdown's marks get a backslash, and HTML's become entities."""
    parts = re.split(f"({_SPECIAL.pattern})", printable(text))
    escaped = []
    for index, part in enumerate(parts):
        is_special = index % 2 == 1  # re.split puts the captured matches at the odd indices
        escaped.append("\\" + part if is_special else part.translate(_ENTITIES))
    return "".join(escaped)


def render(document: Document) -> str:
    paragraphs: list[str] = []
    for block in document:
        for item in block:
            text = _item(item)
            if (
                paragraphs and text.startswith("- ") and paragraphs[-1].startswith("- ")
            ):  # the next item of the same list
                paragraphs[-1] += "\n" + text
            elif paragraphs and text.startswith("   "):  # an indented line continues the paragraph above
                paragraphs[-1] += "  \n" + text  # two trailing spaces are Markdown's line break
            else:
                paragraphs.append(text)
    return "\n\n".join(paragraphs) + "\n"


def _item(item: Line | Code | Alert | Grid) -> str:
    if isinstance(item, Grid):
        return "\n".join(_grid(item.with_sparklines_as_text()))
    if isinstance(item, Code):
        return _code(item)
    return _line(item)


def _code(code: Code) -> str:
    longest_run = max(map(len, re.findall("`+", code.text)), default=0)
    fence = "`" * max(3, longest_run + 1)  # so that nothing in the code closes it
    return "\n".join([fence, *map(printable, code.text.split("\n")), fence])


def _line(line: Line | Alert) -> str:
    """One line as Markdown. Its label, which stands to its left, is a word, a number such as `1.`, or blanks."""
    if isinstance(line, Alert):
        heading = "Note" if line.severity == "note" else "Warning"
        return f"> **{heading}:** {escape(line.text_with_code)}"
    text = escape(line.text)
    label = line.label.strip()
    if line.style == "title":
        return f"### {text}"
    if line.style == "heading" and not label.isalpha():  # a heading with a word for its label becomes a list item below
        return f"{label} **{text}**".lstrip()
    if label:
        colon = "" if label.endswith(".") else ":"
        return f"- **{escape(label)}{colon}** {text}"
    if line.label:  # a blank label continues the line above
        return f"   {text}"
    return text


def _grid(grid: Grid) -> Iterator[str]:
    """The lines of a Markdown table. In `grid.align`, `n` marks a column of names, and `r` a right-aligned one."""

    def cells(row: list[str]) -> list[str]:
        return [
            escape(truncate_start(cell, _NAME_WIDTH) if align == "n" else cell)
            for cell, align in zip(row, grid.align, strict=True)
        ]

    headers = cells(grid.headers)
    aligns = grid.align
    rows = [cells(row) for row in grid.rows]
    if bars := grid.text_bars():  # a chart's bars go into an extra column, as code so that their width is fixed
        headers.append("")
        aligns += "l"
        for row, drawn in zip(rows, bars, strict=True):
            row.append(f"`{drawn}`" if drawn else "")
    yield f"| {' | '.join(headers)} |"
    rules = ["--:" if align == "r" else "---" for align in aligns]
    yield f"|{'|'.join(rules)}|"
    yield from (f"| {' | '.join(row)} |" for row in rows)
    if grid.footer:
        yield f"\n{escape(grid.footer)}"
