"""The table of output formats. A renderer is imported only when it is wanted, to keep the terminal fast."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from msgspec import Struct

from tidlperf.errors import usage
from tidlperf.records import to_json
from tidlperf.render.view import TOP, View

if TYPE_CHECKING:
    from tidlperf.comparison.types import Difference, Series
    from tidlperf.render.content.blocks import Block
    from tidlperf.result.types import Result

    Subject = Result | Difference | Series

Document = Literal["text", "md", "html", "json", "csv"]
Picture = Literal["svg", "png", "pdf", "dot", "netron", "model-explorer"]
DOCUMENTS: tuple[str, ...] = get_args(Document)
PICTURES: tuple[str, ...] = get_args(Picture)


class Format(Struct, frozen=True, kw_only=True):
    name: str
    write: Callable[[Subject, View], bytes]
    other_suffixes: tuple[str, ...] = ()
    shows_warnings: bool = False  # where a person who reads it on standard output will see them
    shows_hashes: bool = False
    shows_one_layer: bool = False
    default_file: str | None = None  # where that is not `graph.` and its name
    note: Callable[[Subject], str | None] | None = None  # what the file itself has no place to say


def choose(path: Path | None, named: str | None, allowed: tuple[str, ...]) -> Format:
    """The format that was named, or else that of the path's extension, or else the first that is allowed."""
    suffix = path.suffix[1:].lower() if path else ""
    by_suffix = next((form.name for form in FORMATS.values() if suffix in form.other_suffixes), suffix)
    name = named or by_suffix or allowed[0]
    if name not in allowed:
        raise usage(f"Cannot write {name!r} here. Use an extension or a format among: {', '.join(allowed)}.")
    return FORMATS[name]


def render(subject: Subject, form: Format, view: View) -> bytes:
    if view.layer is not None and not form.shows_one_layer:
        raise usage("--layer is for text and Markdown. The other formats have all that is known of every layer.")
    return form.write(subject, view)


def blocks_of(subject: Subject, view: View) -> list[Block]:
    from tidlperf.render.content.blocks import layer_blocks, report_blocks
    from tidlperf.result.types import Result

    if isinstance(subject, Result):
        return report_blocks(subject, view.top, view.order) if view.layer is None else layer_blocks(subject, view.layer)
    from tidlperf.comparison.types import Series
    from tidlperf.render.content.diff_blocks import diff_blocks
    from tidlperf.render.content.series_blocks import series_blocks

    return series_blocks(subject) if isinstance(subject, Series) else diff_blocks(subject)


def _text(subject: Subject, view: View) -> bytes:
    from tidlperf.render import terminal

    return terminal.render(blocks_of(subject, view), view.screen).encode()


def _markdown(subject: Subject, view: View) -> bytes:
    from tidlperf.render import markdown

    return markdown.render(blocks_of(subject, view)).encode()


def _page(subject: Subject, view: View) -> bytes:
    from tidlperf.render.page import html

    return html.page(subject, view.top or TOP).encode()


def _json(subject: Subject, view: View) -> bytes:
    from tidlperf import saved

    return to_json(saved.to_data(subject)).encode()


def _csv(subject: Subject, view: View) -> bytes:
    from tidlperf.render import spreadsheet
    from tidlperf.render.content import records

    return spreadsheet.render(records.sheet(subject, view.order)).encode()


def _report(subject: Subject) -> Result:
    from tidlperf.result.types import Result

    assert isinstance(subject, Result), "only a report is offered as a picture, or to a viewer"
    return subject


def _picture(name: str, subject: Subject, view: View) -> bytes:
    from tidlperf.render.graph.timed import graph_of

    graph = graph_of(_report(subject), whole=view.whole_graph, part=view.opened)
    return str(graph.source).encode() if name == "dot" else graph.laid_out(name)


def _for_viewer(name: str, subject: Subject, view: View) -> bytes:
    from tidlperf.render import viewers

    if view.whole_graph or view.opened is not None:
        raise usage("--all and --open are for pictures. A viewer gets every layer's time.")
    return (viewers.netron if name == "netron" else viewers.model_explorer)(_report(subject)).encode()


def _left_out(subject: Subject) -> str | None:
    from tidlperf.render import viewers

    return viewers.left_out_note(_report(subject))


FORMATS = {
    form.name: form
    for form in (
        Format(name="text", write=_text, other_suffixes=("txt", "log"), shows_warnings=True, shows_one_layer=True),
        Format(name="md", write=_markdown, other_suffixes=("markdown",), shows_warnings=True, shows_one_layer=True),
        Format(name="html", write=_page, other_suffixes=("htm",), shows_hashes=True),
        Format(name="json", write=_json, shows_warnings=True, shows_hashes=True),
        Format(name="csv", write=_csv),
        Format(name="svg", write=partial(_picture, "svg")),
        Format(name="png", write=partial(_picture, "png")),
        Format(name="pdf", write=partial(_picture, "pdf")),
        Format(name="dot", write=partial(_picture, "dot"), other_suffixes=("gv",)),
        *(
            Format(name=name, write=partial(_for_viewer, name), default_file=f"{name}.json", note=_left_out)
            for name in ("netron", "model-explorer")
        ),
    )
}
