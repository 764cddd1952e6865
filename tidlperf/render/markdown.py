"""A document as Markdown, to paste into an issue, a pull request or a forum post."""

import re
from collections.abc import Iterator

from tidlperf.views.document import Alert, Code, Document, Grid, Line
from tidlperf.views.text import keep_end, printable

# An underscore inside a word is plain in Markdown, and option names read better without backslashes.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<!\w)#|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\w):(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;"})
_NAME_WIDTH = 48


def escape(text: str) -> str:
    return "".join(
        part.translate(_ENTITIES) if index % 2 == 0 else "\\" + part
        for index, part in enumerate(re.split(f"({_SPECIAL.pattern})", printable(text)))
    )


def render(document: Document) -> str:
    parts: list[str] = []
    for block in document:
        for item in block:
            text = _item(item)
            # Items of one list, and a finding's two lines, stay together.
            if parts and text.startswith("- ") and parts[-1].startswith("- "):
                parts[-1] += "\n" + text
            elif parts and text.startswith("   "):
                parts[-1] += "  \n" + text
            else:
                parts.append(text)
    return "\n\n".join(parts) + "\n"


def _item(item: Line | Code | Alert | Grid) -> str:
    if isinstance(item, Grid):
        return "\n".join(_grid(item.with_sparks_as_text()))
    if isinstance(item, Code):
        return _code(item)
    return _line(item)


def _code(code: Code) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code.text))])
    return "\n".join([fence, *map(printable, code.text.split("\n")), fence])


def _line(line: Line | Alert) -> str:
    if isinstance(line, Alert):
        return f"> **{'Note' if line.severity == 'note' else 'Warning'}:** {escape(line.with_code)}"
    text, label = escape(line.text), line.label.strip()
    if line.style == "title":
        return f"### {text}"
    if line.style == "heading" and not label.isalpha():
        return f"{label} **{text}**".lstrip()
    if label:
        return f"- **{escape(label)}{'' if label.endswith('.') else ':'}** {text}"
    return f"   {text}" if line.label else text


def _grid(grid: Grid) -> Iterator[str]:
    def cells(row: list[str]) -> list[str]:
        return [
            escape(keep_end(cell, _NAME_WIDTH) if align == "n" else cell)
            for cell, align in zip(row, grid.align, strict=True)
        ]

    headers = cells(grid.headers)
    aligns = grid.align
    rows = [cells(row) for row in grid.rows]
    if bars := grid.text_bars():
        headers.append("")
        aligns += "l"
        for row, drawn in zip(rows, bars, strict=True):
            row.append(f"`{drawn}`" if drawn else "")
    yield f"| {' | '.join(headers)} |"
    yield f"|{'|'.join('--:' if align == 'r' else '---' for align in aligns)}|"
    yield from (f"| {' | '.join(row)} |" for row in rows)
    if grid.footer:
        yield f"\n{escape(grid.footer)}"
