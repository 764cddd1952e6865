"""The table of output formats, and the way from each kind of result to them.

A view or a renderer is imported only when it is wanted, to keep the terminal fast.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import files, limits
from tidlperf.errors import input_error, usage_error
from tidlperf.records import to_json
from tidlperf.render import marks
from tidlperf.views.document import DEFAULT_TOP_LAYERS, FIRST_SCREEN_LINES, Document, View

if TYPE_CHECKING:
    from tidlperf.comparison.compare import CompareResult
    from tidlperf.comparison.diff import DiffResult
    from tidlperf.profile.result import Result

    Subject = Result | DiffResult | CompareResult

_SavedName = Literal["text", "md", "html", "json", "csv"]
DocumentName = Literal[_SavedName, "junit"]
PictureName = Literal["svg", "png", "pdf", "dot", "netron", "model-explorer"]
DOCUMENTS: tuple[str, ...] = get_args(_SavedName)
COMMAND_LINE_DOCUMENTS: tuple[str, ...] = get_args(DocumentName)
PICTURES: tuple[str, ...] = get_args(PictureName)
_OTHER_NAME = "Choose another output name, or remove that file."


class Format(Struct, frozen=True, kw_only=True):
    name: str
    title: str  # what a message calls such a file
    write: Callable[[Any, View], bytes]
    is_own: Callable[[bytes], bool]  # whether a file's content is an earlier output in this format
    mark: Callable[[bytes], bytes] | None = None  # for `is_own` to find, in a file and never on a screen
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
    def file(self) -> Path | None:
        """The file to write. None for standard output."""
        return None if str(self.path) == "-" else self.path


def choose_outputs(paths: Sequence[Path] | None, named: str | None, allowed: tuple[str, ...]) -> list[Output]:
    """Each output path with its format. `named` is the value of --format, and `allowed` lists the default first."""
    targets = [Output(choose_format(path, name, allowed), path) for path, name in _format_names(paths, named, allowed)]
    if named and all(target.form.name != named for target in targets):
        raise usage_error(
            "{--format} would change nothing: with several {--output}, each file's extension sets its format."
        )
    _refuse_repeats(target.file for target in targets if target.file)
    return targets


def _refuse_repeats(paths: Iterable[Path]) -> None:
    for first, second in itertools.combinations(paths, 2):
        if files.is_same_file(first, second) and not files.is_stream(first):
            raise usage_error(
                "{name}: {--output} names it twice.", "Give each output its own file.", name=files.path_text(second)
            )


def junit_outputs(paths: Sequence[Path] | None, named: str | None) -> list[Output]:
    """The outputs whose format is JUnit. Unlike `choose_outputs`, this does not raise if another output is invalid."""
    return [
        Output(FORMATS[name], path)
        for path, name in _format_names(paths, named, COMMAND_LINE_DOCUMENTS)
        if name == "junit"
    ]


def _format_names(
    paths: Sequence[Path] | None, named: str | None, allowed: tuple[str, ...]
) -> Iterator[tuple[Path | None, str]]:
    """Each path with its format's name. The path is None for standard output.

    `named` is the value of --format. With one path it overrides the extension. With several, it applies only to paths
    whose extension is not an allowed format. The default is the first of `allowed`.
    """
    if not paths:
        yield None, named or allowed[0]
        return
    for path in paths:
        by_suffix = _format_of_suffix(path)
        if len(paths) > 1 and by_suffix in allowed:
            yield path, by_suffix
        else:
            yield path, named or by_suffix or allowed[0]


def _format_of_suffix(path: Path | None) -> str:
    """The format's name for the path's extension, as `text` for `.txt`. An unknown extension is returned as it is."""
    suffix = path.suffix[1:].lower() if path else ""
    for form in FORMATS.values():
        if suffix in form.other_suffixes:
            return form.name
    return suffix


def choose_format(path: Path | None, named: str | None, allowed: tuple[str, ...]) -> Format:
    """The format that was named, or else that of the path's extension, or else the first that is allowed."""
    name = named or _format_of_suffix(path) or allowed[0]
    if name not in allowed:
        raise usage_error(
            "Cannot write {name} here.",
            "Use an extension or a format among: {known}.",
            name=repr(name),
            known=", ".join(allowed),
        )
    return FORMATS[name]


def render(subject: Subject, form: Format, view: View) -> bytes:
    if view.layer is not None and not form.shows_one_layer:
        raise usage_error("{--layer} is for text and Markdown. The other formats have the details of every layer.")
    return form.write(subject, view)


def check_overwrite(path: Path, form: Format, kind: str | None = None, inputs: Iterable[Path] = ()) -> None:
    """Refuses to overwrite one of the `inputs`, or any file but an empty one or our own earlier output in this format.

    `kind` is what will be written. A saved report may be somebody's baseline, so only another report may replace it.
    """
    files.refuse_overwriting(path, inputs)
    earlier = files.content_at_risk(path, limits.JSON_BYTES)
    if not earlier:
        return
    if not form.is_own(earlier):
        raise input_error(
            "unwritable",
            "{name}: already exists, and is not {title} as written by tidlperf.",
            _OTHER_NAME,
            name=files.path_text(path),
            title=form.title,
        )
    if form.name == "json" and kind != "report" and marks.json_kind(earlier) == "report":
        raise input_error(
            "unwritable",
            "{name}: is a saved report, which a {kind} does not replace.",
            _OTHER_NAME,
            name=files.path_text(path),
            kind=kind,
        )


def with_own_mark(content: bytes, form: Format, path: Path) -> bytes:
    """The content, marked so that a later run recognizes the file as ours. A pipe or a device gets no mark."""
    if form.mark is None or files.is_stream(path):
        return content
    return form.mark(content)


def save(subject: Subject, form: Format, path: Path, inputs: Iterable[Path]) -> None:
    content = render(subject, form, View())
    check_overwrite(path, form, subject.kind, inputs)
    files.write_atomically(path, with_own_mark(content, form, path))


def document_of(subject: Subject, view: View) -> Document:
    if subject.kind == "report":
        from tidlperf.views.report import report_document

        return report_document(subject, view)
    from tidlperf.views.comparison import comparison_document
    from tidlperf.views.diff import diff_document

    if subject.kind == "diff":
        return diff_document(subject, view)
    return comparison_document(subject, view)


def json_record(subject: Subject) -> Struct:
    """The result as the record that is written to JSON."""
    if subject.kind == "report":
        from tidlperf.store.report import stored_report

        return stored_report(subject)
    from tidlperf.store.comparisons import stored_comparison, stored_diff

    if subject.kind == "diff":
        return stored_diff(subject)
    return stored_comparison(subject)


def _text(subject: Subject, view: View) -> bytes:
    return screen_text(subject, view).encode()


def screen_text(subject: Subject, view: View) -> str:
    """The result as text for a terminal.

    By default a report must fit one screen. Ever shorter layouts are tried until one fits, or else the last is used.
    """
    from tidlperf.render import terminal
    from tidlperf.views.report import FIRST_SCREENS

    must_fit_one_screen = subject.kind == "report" and not (view.verbose or view.top or view.order == "execution")
    layout_count = len(FIRST_SCREENS) if must_fit_one_screen else 1
    for layout in range(layout_count):
        text = terminal.render(document_of(subject, replace(view, brevity_level=layout)), view.screen)
        if text.count("\n") <= FIRST_SCREEN_LINES:
            break
    return text


def _markdown(subject: Subject, view: View) -> bytes:
    from tidlperf.render import markdown

    return markdown.render(document_of(subject, view)).encode()


def _page(subject: Subject, view: View) -> bytes:
    from tidlperf.render.html import page_html
    from tidlperf.views import pages

    if subject.kind == "comparison":
        return page_html(pages.comparison_page(subject)).encode()
    top = view.top or DEFAULT_TOP_LAYERS
    if subject.kind == "diff":
        return page_html(pages.diff_page(subject, top)).encode()
    return page_html(pages.report_page(subject, top)).encode()


def _json(subject: Subject, _view: View) -> bytes:
    return to_json(json_record(subject)).encode()


def _csv(subject: Subject, view: View) -> bytes:
    from tidlperf.render.sheets import to_csv
    from tidlperf.views import columns, comparison, diff

    if subject.kind == "report":
        sheet = columns.layer_sheet(subject, view.order, with_call=True)
    elif subject.kind == "comparison":
        sheet = comparison.run_sheet(subject)
    elif subject.worst_network.compares_macs:  # a side of the diff has no layer times
        sheet = diff.section_changes(subject)
    else:
        sheet = diff.layer_changes(subject)
    return to_csv(sheet).encode()


def _junit(subject: Subject, view: View) -> bytes:
    from tidlperf.render import junit

    if not view.checks:
        raise usage_error("JUnit lists the results of a gate, so it needs {--fail-above} or {--fail-over-budget}.")
    return junit.render(view.checks, subject.warnings)


def _picture(format_name: str, result: Result, view: View) -> bytes:
    """The timed graph as DOT source, or as the image that Graphviz makes of it."""
    from tidlperf.render.dot import to_dot
    from tidlperf.views.graph.timed import timed_graph

    graph = to_dot(timed_graph(result, view))
    if format_name == "dot":
        return str(graph.source).encode()
    return graph.to_image(format_name)


def _png(result: Result, view: View) -> bytes:
    return marks.png_with_our_mark(_picture("png", result, view))


def _pdf(result: Result, view: View) -> bytes:
    return marks.pdf_with_our_mark(_picture("pdf", result, view))


def _for_viewer(name: str, result: Result, view: View) -> bytes:
    """The layers' times as a file for the named viewer: Netron or Model Explorer."""
    from tidlperf.views import viewers

    if view.whole_graph or view.opened_part is not None:
        raise usage_error("{--all} and {--open} are for pictures. A viewer gets every layer's time.")
    if name == "netron":
        return viewers.netron(result).encode()
    return viewers.model_explorer(result).encode()


def _left_out_note(result: Result) -> str | None:
    from tidlperf.views import viewers

    return viewers.left_out_note(result)


FORMATS = {
    form.name: form
    for form in (
        Format(
            name="text",
            title="a text report",
            write=_text,
            is_own=marks.is_our_text,
            mark=marks.text_with_our_mark,
            other_suffixes=("txt", "log"),
            shows_warnings=True,
            shows_one_layer=True,
        ),
        Format(
            name="md",
            title="a Markdown report",
            write=_markdown,
            is_own=marks.is_our_markdown,
            mark=marks.markdown_with_our_mark,
            other_suffixes=("markdown",),
            shows_warnings=True,
            shows_one_layer=True,
        ),
        Format(
            name="html",
            title="an HTML page",
            write=_page,
            is_own=marks.is_our_page,
            other_suffixes=("htm",),
            shows_hashes=True,
        ),
        Format(
            name="json",
            title="a JSON result",
            write=_json,
            is_own=marks.is_our_json,
            shows_warnings=True,
            shows_hashes=True,
        ),
        Format(name="csv", title="a CSV table", write=_csv, is_own=marks.is_our_csv),
        Format(name="junit", title="a JUnit file", write=_junit, is_own=marks.is_our_junit, other_suffixes=("xml",)),
        Format(name="svg", title="an SVG graph", write=partial(_picture, "svg"), is_own=marks.is_our_svg),
        Format(name="png", title="a PNG graph", write=_png, is_own=marks.is_our_png),
        Format(name="pdf", title="a PDF graph", write=_pdf, is_own=marks.is_our_pdf),
        Format(
            name="dot",
            title="a DOT graph",
            write=partial(_picture, "dot"),
            is_own=marks.is_our_dot,
            other_suffixes=("gv",),
        ),
        Format(
            name="netron",
            title="a file for Netron",
            write=partial(_for_viewer, "netron"),
            is_own=marks.is_our_netron_file,
            default_file="netron.json",
            note=_left_out_note,
        ),
        Format(
            name="model-explorer",
            title="a file for Model Explorer",
            write=partial(_for_viewer, "model-explorer"),
            is_own=marks.is_our_model_explorer_file,
            default_file="model-explorer.json",
            note=_left_out_note,
        ),
    )
}
