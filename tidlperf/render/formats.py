"""Which renderer writes which format. Each is imported only when it is wanted, to keep the terminal fast."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tidlperf.errors import InputError, usage
from tidlperf.render import terminal
from tidlperf.render.content import blocks
from tidlperf.render.content.grids import Order
from tidlperf.result.types import Result

if TYPE_CHECKING:
    from tidlperf.comparison.types import Difference
    from tidlperf.render.graph.dot import Digraph

DOCUMENTS = ("text", "md", "html", "json", "csv")
WITH_HASHES = ("html", "json")
PICTURES = ("svg", "png", "pdf", "dot")
_SUFFIXES = {"txt": "text", "log": "text", "markdown": "md", "htm": "html", "gv": "dot"}


@dataclass(frozen=True)
class View:
    top: int | None = None
    order: Order = "cycles"
    layer: str | None = None
    whole_graph: bool = False
    screen: terminal.Screen = field(default_factory=terminal.Screen)


def choose_format(path: Path | None, named: str | None, allowed: tuple[str, ...]) -> str:
    suffix = path.suffix[1:].lower() if path else ""
    chosen = named or _SUFFIXES.get(suffix, suffix) or allowed[0]
    if chosen not in allowed:
        raise usage(f"Cannot write {chosen!r} here. Use an extension or a format among: {', '.join(allowed)}.")
    return chosen


def timed_graph(result: Result, whole: bool) -> "Digraph":
    from tidlperf.render.graph import dot
    from tidlperf.render.graph.fold import graph_view

    if not result.subgraphs:
        raise InputError("no-table", "There is no cycle table to draw. Run 'tidlperf report' on this input to see why.")
    return dot.timed_graph(result, graph_view(result, whole=whole))


def report_bytes(result: Result, form: str, view: View) -> bytes:
    if form in PICTURES:
        from tidlperf.render.graph.layout import lay_out

        source: str = timed_graph(result, view.whole_graph).source
        return source.encode() if form == "dot" else lay_out(source, form)
    if view.layer is not None:
        if form not in ("text", "md"):
            raise usage("--layer is for text and Markdown. The other formats have all that is known of every layer.")
        return _from_blocks(blocks.layer_blocks(result, view.layer), form, view)
    if form == "html":
        from tidlperf.render.page import html

        return html.report_page(result, view.top or blocks.TOP).encode()
    if form == "csv":
        from tidlperf.render import spreadsheet
        from tidlperf.render.content import records

        return spreadsheet.render(records.with_call(records.layer_records(result, view.order), result)).encode()
    return (
        _json(result)
        if form == "json"
        else _from_blocks(blocks.report_blocks(result, view.top, view.order), form, view)
    )


def diff_bytes(difference: "Difference", form: str, view: View) -> bytes:
    from tidlperf.render import spreadsheet
    from tidlperf.render.content import diff_blocks, records

    if form == "html":
        from tidlperf.render.page import html

        return html.diff_page(difference).encode()
    if form == "csv":
        return spreadsheet.render(records.change_records(difference)).encode()
    return _json(difference) if form == "json" else _from_blocks(diff_blocks.diff_blocks(difference), form, view)


def _json(value: "Result | Difference") -> bytes:
    from tidlperf import saved

    return saved.dumps(saved.to_data(value)).encode()


def _from_blocks(content: list[blocks.Block], form: str, view: View) -> bytes:
    if form == "text":
        return terminal.render(content, view.screen).encode()
    from tidlperf.render import markdown

    return markdown.render(content).encode()
