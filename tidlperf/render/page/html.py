"""One offline HTML page for a report or a comparison, and the short summary that a notebook shows."""

import functools
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import jinja2
from markupsafe import Markup

from tidlperf import units
from tidlperf.comparison.types import Difference, Series
from tidlperf.errors import InputError
from tidlperf.model.names import best_name
from tidlperf.render import palette
from tidlperf.render.content import diff_blocks, grids, phrases, section_grids, series_blocks
from tidlperf.render.content.blocks import Block, Line, located_briefly
from tidlperf.render.content.layer_facts import Fact, main_facts, more_facts
from tidlperf.render.content.naming import Names
from tidlperf.render.content.text import keep_end, printable
from tidlperf.render.graph import changed, timed, views
from tidlperf.render.graph.dot import Digraph
from tidlperf.render.graph.types import GraphView
from tidlperf.result.types import BREAKDOWN_PARTS, LayerKey, Result

_FOLDED_SECONDS = 20
_WHOLE_SECONDS = 10
# Whether the whole graph is drawn must not depend on the machine's mood, so it is decided by size.
_LARGEST_WHOLE = 2400


@dataclass(frozen=True)
class _Column:
    label: str
    numeric: bool
    group: str  # main, more or counter


def _asset(name: str) -> str:
    return (files("tidlperf.render.page") / name).read_text(encoding="utf-8")


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        asset=lambda name: Markup(_asset(name)),
        LayerKey=LayerKey,
        BREAKDOWN_PARTS=BREAKDOWN_PARTS,
        units=units,
        phrases=phrases,
        grids=grids,
        section_grids=section_grids,
        palette=palette,
        changes=diff_blocks,
        runs=series_blocks,
        located=located_briefly,
        file_name=lambda path: PurePath(path).name,
        best_name=best_name,
        keep_end=keep_end,
    )
    environment.tests["line"] = lambda item: isinstance(item, Line)
    return environment


def summary(blocks: list[Block]) -> str:
    return _templates().get_template("summary.html").render(blocks=blocks)


def page(subject: Result | Difference | Series, top: int) -> str:
    if isinstance(subject, Series):
        return _series_page(subject)
    return _report_page(subject, top) if isinstance(subject, Result) else _diff_page(subject)


def _report_page(result: Result, top: int) -> str:
    context: dict[str, Any] = {"result": result, "top": top, "names": Names(map(best_name, result.layers))}
    if result.subgraphs:
        context |= _charts(result) | _graphs(result) | _table(result)
    return _templates().get_template("report.html").render(context)


def _diff_page(difference: Difference) -> str:
    from tidlperf.render import charts

    height = 1.1 + 0.32 * len(difference.steps)
    waterfall = charts.inline_svg(lambda axes: charts.plot_waterfall(difference, axes), 10, height)
    aligned = any(subgraph.aligned for subgraph in difference.subgraphs) and difference.basis != "work"
    return (
        _templates()
        .get_template("diff.html")
        .render(
            difference=difference,
            waterfall=Markup(waterfall),
            graph=_drawing(changed.change_graph(difference), _FOLDED_SECONDS) if aligned else None,
            legend=changed.change_legend(),
        )
    )


def _series_page(series: Series) -> str:
    from tidlperf.render import charts

    chart = charts.inline_svg(functools.partial(charts.plot_runs, series), 10, 1 + 0.24 * len(series.runs))
    return _templates().get_template("series.html").render(series=series, chart=Markup(chart))


def _charts(result: Result) -> dict[str, Any]:
    from tidlperf.render import charts

    wanted = {
        "sections": (charts.plot_sections, len(result.sections) > 1, (10, 2.8 * len(result.networks[:4]))),
        "order": (charts.plot_order, True, (10, 2.6)),
        "frames": (charts.plot_frames, charts.has_frames(result), (10, 2.6)),
        "expected": (charts.plot_expected, bool(charts.expectations(result)), (5, 3.8)),
        "roofline": (charts.plot_roofline, bool(charts.roofline_points(result)), (5, 3.8)),
    }
    drawn = {
        name: Markup(charts.inline_svg(functools.partial(plot, result), *size)) if possible else None
        for name, (plot, possible, size) in wanted.items()
    }
    return {"charts": drawn}


def _graphs(result: Result) -> dict[str, Any]:
    def drawn(view: GraphView, seconds: float) -> Markup | None:
        return _drawing(timed.timed_graph(result, view, titled=False), seconds)

    view = views.overview(result)
    whole = views.every_layer(result) if view.folded else None
    small = whole and whole.size <= _LARGEST_WHOLE
    return {
        "view": view,
        "graph": drawn(view, _FOLDED_SECONDS),
        "whole_graph": drawn(whole, _WHOLE_SECONDS) if whole and small else None,
        "graph_notes": timed.graph_notes(result, view),
        "legend": timed.timing_legend(view),
    }


def _drawing(graph: Digraph, seconds: float) -> Markup | None:
    """Graphviz's SVG for use inside a page. Nodes keep their keys as data, since two drawings repeat them."""
    try:
        svg = graph.laid_out("svg", seconds).decode()
    except InputError:
        return None
    svg = re.sub(r"<!--.*?-->|<title>.*?</title>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(
        r'<g id="([^"]*)" class="node"', lambda m: f'<g data-key="{m[1].replace("&#45;", "-")}" class="node"', svg
    )
    svg = re.sub(
        r"<[^>]*>", lambda tag: re.sub(r'\s(?:id|font-family|xml:space|xmlns(?::\w+)?)="[^"]*"', "", tag[0]), svg
    )
    return Markup(svg.replace(">\n", ">"))


def _table(result: Result) -> dict[str, Any]:
    ranked = result.ranked()
    counters = list(dict.fromkeys(name for layer in ranked for name in layer.counters))
    rows: list[list[Fact | None]] = [
        [
            *main_facts(result, layer),
            *more_facts(result, layer),
            *(
                Fact(n, units.count(value), value) if (value := layer.counters.get(n)) is not None else None
                for n in counters
            ),
        ]
        for layer in ranked
    ]
    main = len(main_facts(result, ranked[0]))
    columns, kept = [], []
    for place, facts in enumerate(zip(*rows, strict=True)):
        if fact := next(filter(None, facts), None):
            group = "main" if place < main else "counter" if place >= len(rows[0]) - len(counters) else "more"
            columns.append(_Column(fact.label, fact.number is not None, group))
            kept.append(place)
    cells = ([row[place] for place in kept] for row in rows)
    return {"columns": columns, "rows": list(zip(ranked, cells, strict=True))}
