"""A page as one offline HTML file, and a document as a notebook's summary."""

import functools
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from tidlperf.errors import InputError
from tidlperf.render.dot import to_dot
from tidlperf.render.layout import lay_out_each
from tidlperf.views import palette
from tidlperf.views.document import Document
from tidlperf.views.explorer import Explorer, TableColumn
from tidlperf.views.graph.diagrams import Diagram
from tidlperf.views.pages import Chart, Charts, Item, Page, Panels
from tidlperf.views.text import printable, scaled_heights, truncate_start

_INK = "#010203"  # stands for the page's text colour, so that one chart serves light and dark
_CHART_WIDTH = 5.2  # inches: its text can still be read on a phone
# The iframe must fit the browser's window. The minimum is for notebooks that put each output in a viewport of its own,
# which is only as high as its content.
_FRAME_HEIGHT = "clamp(540px,78vh,1000px)"
# A frame takes its colour scheme from its element. These are the themes of JupyterLab, VS Code and Colab.
_NOTEBOOK_THEMES = (
    "<style>:is([data-jp-theme-light=false],.vscode-dark,[theme=dark]) iframe.tidlperf{color-scheme:dark}"
    ":is([data-jp-theme-light=true],.vscode-light,[theme=light]) iframe.tidlperf{color-scheme:light}</style>"
)
_DIAGRAMS_FOR_TWO_PROCESSES = 24  # with fewer, one Graphviz process is done before the charts are drawn


def _asset(name: str) -> str:
    return (files("tidlperf.render") / "page" / name).read_text(encoding="utf-8")


def _cell_classes(column: TableColumn) -> str:
    """The CSS classes of a column's cells: t for text, n for a name, w for wide screens only, and m for minor.

    They are single letters, since every cell repeats them.
    """
    content_class = {"r": "", "l": "t", "n": "t n"}[column.align]  # right-aligned figures, left-aligned text, names
    importance_class = {"essential": "", "usual": "w", "minor": "m"}[column.importance]
    return f"{content_class} {importance_class}".strip()


def _themed(colour: str) -> str:
    """The colour as a CSS variable, which a dark page overrides."""
    return f"var(--{colour.lstrip('#')},{colour})"


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Take control characters out of every plain string. Markup is a subclass of str, and must stay as it is.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        asset=lambda name: Markup(_asset(name)),
        bar_fill=palette.BLUE,
        truncate_start=truncate_start,
        scaled_heights=scaled_heights,
    )
    environment.globals["on_dark"] = palette.DARK_THEME_COLOURS
    environment.filters["themed"] = _themed
    environment.filters["kind"] = lambda item: type(item).__name__
    environment.filters["cell_classes"] = _cell_classes
    return environment


def summary_html(document: Document) -> str:
    return _templates().get_template("summary.html").render(document=document)


def _charts_in(items: Iterable[Item]) -> Iterator[Chart]:
    for item in items:
        if isinstance(item, Charts):
            yield from item.charts
        elif isinstance(item, Panels):
            yield from _charts_in(inner for panel in item.panels for inner in panel.items)


def page_html(page: Page) -> str:
    charts = [chart for part in page.parts for chart in _charts_in(part.items)]
    with ThreadPoolExecutor(1) as pool:  # Graphviz works in its own process while matplotlib draws here
        laid_out = pool.submit(_diagrams, page.explorer)
        drawn = {chart: _chart_svg(chart) for chart in charts}
        template = _templates().get_template("page.html")
        return template.render(page=page, explorer=page.explorer, charts=drawn, diagrams=laid_out.result())


def page_in_iframe(page: Page) -> str:
    """The page for a notebook's cell, in a frame, so that neither can restyle or script the other."""
    frame = Markup(
        '<iframe class="tidlperf" title="tidlperf explorer" sandbox="allow-scripts" '
        'style="width:100%;height:{};border:0" srcdoc="{}"></iframe>'
    )
    return str(frame.format(_FRAME_HEIGHT, page_html(page))) + _NOTEBOOK_THEMES


def _diagrams(explorer: Explorer | None) -> list[tuple[Diagram, Markup]]:
    """Each of the explorer's diagrams with its SVG. If Graphviz fails, the list is empty and the page goes without."""
    if explorer is None:
        return []
    sources = [to_dot(drawing).source for drawing in explorer.drawings()]
    batches = [sources]
    if len(sources) >= _DIAGRAMS_FOR_TWO_PROCESSES:
        half = len(sources) // 2
        batches = [sources[:half], sources[half:]]
    try:
        with ThreadPoolExecutor(len(batches)) as pool:  # each thread waits for one Graphviz process
            drawn = [svg for batch in pool.map(lay_out_each, batches) for svg in batch]
    except InputError:
        return []
    return [
        (diagram, _svg_for_page(svg, diagram.click_targets))
        for diagram, svg in zip(explorer.diagram_set.diagrams, drawn, strict=True)
    ]


def _svg_for_page(svg: str, targets: Mapping[str, str]) -> Markup:
    """Graphviz's SVG, made smaller and ready to embed in a page. `targets` maps a node's id to what a click selects.

    Its ids become `data-key` attributes, since several drawings on one page repeat them. Attributes that the page's
    CSS sets anyway are taken out.
    """

    def keyed_group(match: re.Match[str]) -> str:
        """The opening tag of a node or a cluster, with `data-key` in place of its id."""
        key = match[1].replace("&#45;", "-")  # Graphviz escapes every hyphen
        classes = match[2]
        if key.startswith("stub"):  # a stub is a note that stands for a node that is drawn far away, or not at all
            classes = f"{classes} stub"
        return f'<g data-key="{targets.get(key, key)}" class="{classes}"'

    def shortened_tag(match: re.Match[str]) -> str:
        """Any tag, without the attributes that the page does not need. A link is taken out of the Tab order."""
        text = match[0].replace("xlink:href", 'tabindex="-1" href').replace("&#45;", "-")
        text = re.sub(
            r'\s(?:id|font-family|xml:space|xlink:title|xmlns(?::\w+)?)="[^"]*"| text-anchor="start"', "", text
        )
        if text.startswith(("<path", "<poly", "<text")):
            return re.sub(r"(\.\d)\d+", r"\1", text)  # one decimal is enough for a coordinate
        return text

    svg = re.sub(r"<!--.*?-->|<title>.*?</title>", "", svg, flags=re.DOTALL)
    svg = re.sub(r'<g id="([^"]*)" class="(node|cluster)"', keyed_group, svg)
    return Markup(re.sub(r"<[^>]*>", shortened_tag, svg).replace(">\n", ">"))


def _chart_svg(chart: Chart) -> Markup:
    """The chart as SVG to stand in a page, whatever style the user has set in matplotlib."""
    import matplotlib
    from matplotlib.figure import Figure

    colours = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
    style: dict[Any, Any] = dict.fromkeys(colours, _INK)
    # Keep text as text rather than outlines. A fixed salt gives the same element ids on every run.
    style |= {"svg.fonttype": "none", "svg.hashsalt": "tidlperf", "font.size": 9}
    # Reading the default backend would start pyplot.
    defaults: dict[Any, Any] = {
        key: matplotlib.rcParamsDefault[key] for key in matplotlib.rcParamsDefault if key != "backend"
    }
    text = io.StringIO()
    with matplotlib.rc_context(defaults | style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure = Figure(figsize=(_CHART_WIDTH, chart.height), layout="constrained")
        chart.draw(figure.add_subplot())
        figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    # Drop the XML prologue, then styles, comments, group ids and namespaces, which an embedded SVG does not need.
    svg = text.getvalue()[text.getvalue().index("<svg") :]
    svg = re.sub(r'<style.*?</style>|<!--.*?-->|(?<=<g) id="[^"]*"| xmlns(?::\w+)?="[^"]*"', "", svg, flags=re.DOTALL)
    return Markup(re.sub(r">\s+<", "><", svg).replace(_INK, "currentColor"))
