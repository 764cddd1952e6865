"""The table of output formats, and the way from each kind of result to them.

A view or a renderer is imported only when it is wanted, to keep the terminal fast.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from msgspec import Struct

from tidlperf.errors import usage
from tidlperf.records import to_json
from tidlperf.views.document import TOP, Document, View

if TYPE_CHECKING:
    from tidlperf.comparison.compare import CompareResult
    from tidlperf.comparison.diff import DiffResult
    from tidlperf.profile.result import Result

    Subject = Result | DiffResult | CompareResult

_SavedName = Literal["text", "md", "html", "json", "csv"]
DocumentName = Literal[_SavedName, "junit"]
PictureName = Literal["svg", "png", "pdf", "dot", "netron", "model-explorer"]
DOCUMENTS: tuple[str, ...] = get_args(_SavedName)
OF_A_COMMAND: tuple[str, ...] = get_args(DocumentName)
PICTURES: tuple[str, ...] = get_args(PictureName)


class Format(Struct, frozen=True, kw_only=True):
    name: str
    write: Callable[[Any, View], bytes]
    other_suffixes: tuple[str, ...] = ()
    shows_warnings: bool = False  # where a person who reads it on standard output will see them
    shows_hashes: bool = False
    shows_one_layer: bool = False
    default_file: str | None = None  # where that is not `graph.` and its name
    note: Callable[[Result], str | None] | None = None  # what the file itself has no place to say


class Output(Struct, frozen=True):
    form: Format
    path: Path | None

    @property
    def is_stdout(self) -> bool:
        return str(self.path or "-") == "-"


def choose_each(paths: Sequence[Path] | None, named: str | None, allowed: tuple[str, ...]) -> list[Output]:
    """Of several, the named format is for those whose extensions name none."""
    if not paths or len(paths) == 1:
        path = paths[0] if paths else None
        return [Output(choose(path, named, allowed), path)]
    is_plain = {path: _by_suffix(path) in allowed for path in paths}
    targets = [Output(choose(path, None if is_plain[path] else named, allowed), path) for path in paths]
    if named and all(target.form.name != named for target in targets):
        raise usage("{--format} would change nothing: with several {--output}, each one's extension picks.")
    return targets


def _by_suffix(path: Path | None) -> str:
    suffix = path.suffix[1:].lower() if path else ""
    return next((form.name for form in FORMATS.values() if suffix in form.other_suffixes), suffix)


def choose(path: Path | None, named: str | None, allowed: tuple[str, ...]) -> Format:
    """The format that was named, or else that of the path's extension, or else the first that is allowed."""
    name = named or _by_suffix(path) or allowed[0]
    if name not in allowed:
        raise usage(
            "Cannot write {name} here.",
            "Use an extension or a format among: {known}.",
            name=repr(name),
            known=", ".join(allowed),
        )
    return FORMATS[name]


def render(subject: Subject, form: Format, view: View) -> bytes:
    if view.layer is not None and not form.shows_one_layer:
        raise usage("{--layer} is for text and Markdown. The other formats have all that is known of every layer.")
    return form.write(subject, view)


def document_of(subject: Subject, view: View) -> Document:
    if subject.kind == "report":
        from tidlperf.views.report import report_document

        return report_document(subject, view)
    from tidlperf.views.comparison import comparison_document
    from tidlperf.views.diff import diff_document

    return diff_document(subject, view) if subject.kind == "diff" else comparison_document(subject, view)


def stored(subject: Subject) -> Struct:
    if subject.kind == "report":
        from tidlperf.store.report import stored_report

        return stored_report(subject)
    from tidlperf.store.comparisons import stored_comparison, stored_diff

    return stored_diff(subject) if subject.kind == "diff" else stored_comparison(subject)


def _text(subject: Subject, view: View) -> bytes:
    from tidlperf.render import terminal

    return terminal.render(document_of(subject, view), view.screen).encode()


def _markdown(subject: Subject, view: View) -> bytes:
    from tidlperf.render import markdown

    return markdown.render(document_of(subject, view)).encode()


def _page(subject: Subject, view: View) -> bytes:
    from tidlperf.render.html import page_html
    from tidlperf.views import pages

    if subject.kind == "comparison":
        return page_html(pages.comparison_page(subject)).encode()
    top = view.top or TOP
    return page_html(
        pages.diff_page(subject, top) if subject.kind == "diff" else pages.report_page(subject, top)
    ).encode()


def _json(subject: Subject, view: View) -> bytes:
    return to_json(stored(subject)).encode()


def _csv(subject: Subject, view: View) -> bytes:
    from tidlperf.render.sheets import to_csv
    from tidlperf.views import columns, comparison, diff

    if subject.kind == "report":
        sheet = columns.layer_sheet(subject, view.order, with_call=True)
    elif subject.kind == "diff":
        sheet = diff.section_changes(subject) if subject.worst.by_work else diff.layer_changes(subject)
    else:
        sheet = comparison.RUNS.sheet(subject.runs)
    return to_csv(sheet).encode()


def _junit(subject: Subject, view: View) -> bytes:
    from tidlperf.render import junit

    if not view.checks:
        raise usage("JUnit lists what a gate watched, so it needs {--fail-above} or {--fail-over-budget}.")
    return junit.render(view.checks)


def _picture(name: str, result: Result, view: View) -> bytes:
    from tidlperf.render.dot import to_dot
    from tidlperf.views.graph.timed import timed_graph

    graph = to_dot(timed_graph(result, view))
    return str(graph.source).encode() if name == "dot" else graph.laid_out(name)


def _for_viewer(name: str, result: Result, view: View) -> bytes:
    from tidlperf.views import viewers

    if view.whole_graph or view.opened is not None:
        raise usage("{--all} and {--open} are for pictures. A viewer gets every layer's time.")
    return (viewers.netron if name == "netron" else viewers.model_explorer)(result).encode()


def _left_out(result: Result) -> str | None:
    from tidlperf.views import viewers

    return viewers.left_out_note(result)


FORMATS = {
    form.name: form
    for form in (
        Format(name="text", write=_text, other_suffixes=("txt", "log"), shows_warnings=True, shows_one_layer=True),
        Format(name="md", write=_markdown, other_suffixes=("markdown",), shows_warnings=True, shows_one_layer=True),
        Format(name="html", write=_page, other_suffixes=("htm",), shows_hashes=True),
        Format(name="json", write=_json, shows_warnings=True, shows_hashes=True),
        Format(name="csv", write=_csv),
        Format(name="junit", write=_junit, other_suffixes=("xml",)),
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
