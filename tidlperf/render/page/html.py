"""One offline HTML page for a report or a comparison, and what a notebook shows of them."""

import functools
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup
from msgspec.structs import replace

from tidlperf import units
from tidlperf.comparison.types import Difference, Series
from tidlperf.render import palette
from tidlperf.render.content import diff_blocks, emphasis, grids, phrases, section_grids, series_blocks
from tidlperf.render.content.blocks import Block, Line, located_briefly
from tidlperf.render.content.section_changes import section_changes
from tidlperf.render.content.text import keep_end, printable
from tidlperf.render.page import lenses
from tidlperf.render.page.explorer import Explorer
from tidlperf.result.types import Result

if TYPE_CHECKING:
    from tidlperf.render.content.grids import Grid

_CHART_SIZE = (5.2, 3.4)  # inches: its text can still be read on a phone
_FEWEST_ON_A_ROOFLINE = 5
_FRAME_HEIGHT = 1000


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
        units=units,
        phrases=phrases,
        grids=grids,
        section_grids=section_grids,
        section_changes=section_changes,
        palette=palette,
        changes=diff_blocks,
        runs=series_blocks,
        located=located_briefly,
        file_name=lambda path: PurePath(path).name,
        keep_end=keep_end,
    )
    environment.tests["line"] = lambda item: isinstance(item, Line)
    return environment


def _render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render({"explorer": None} | context)


def summary(blocks: list[Block]) -> str:
    return _render("summary.html", blocks=blocks)


def page(subject: Result | Difference | Series, top: int) -> str:
    if isinstance(subject, Series):
        return _series_page(subject)
    explorer = _explorer(subject)
    with ThreadPoolExecutor(1) as pool:  # Graphviz works in its own process while matplotlib draws here
        drawing = pool.submit(explorer.drawn if explorer else list)
        own = _report_context(subject) if isinstance(subject, Result) else _diff_context(subject, explorer)
        template = "report.html" if isinstance(subject, Result) else "diff.html"
        return _render(template, explorer=explorer, drawn=drawing.result(), top=top, **own)


def explorer_in_a_frame(subject: Result | Difference, top: int) -> str | None:
    """For a notebook's cell. In a frame of its own, the page and the notebook cannot restyle or script each other."""
    if not (explorer := _explorer(subject)):
        return None
    inner = _render("embedded.html", explorer=explorer, drawn=explorer.drawn(), top=top, warnings=subject.warnings)
    frame = Markup(
        '<iframe title="tidlperf explorer" sandbox="allow-scripts" style="width:100%;height:{}px;border:0" '
        'srcdoc="{}"></iframe>'
    )
    return str(frame.format(_FRAME_HEIGHT, inner))


def _explorer(subject: Result | Difference) -> Explorer | None:
    if isinstance(subject, Result):
        return Explorer(lenses.by_time(subject)) if subject.subgraphs else None
    return Explorer(lenses.by_change(subject)) if any(own.layers for own in subject.subgraphs) else None


def _report_context(result: Result) -> dict[str, Any]:
    on_a_roofline = [layer for layer in result.layers if layer.ops_per_byte and layer.mma_use]
    wanted = {
        "frames": emphasis.frames_say_something(result),
        "expected": emphasis.yardsticks_say_something(result),
        "roofline": len(on_a_roofline) >= _FEWEST_ON_A_ROOFLINE,
    }
    drawn = {}
    for name in filter(wanted.__getitem__, wanted):
        from tidlperf.render import charts

        drawn[name] = Markup(
            charts.inline_svg(functools.partial(getattr(charts, f"plot_{name}"), result), *_CHART_SIZE)
        )
    return {"result": result, "charts": drawn}


def _diff_context(difference: Difference, explorer: Explorer | None) -> dict[str, Any]:
    waterfall = None
    if any(step.explains for step in difference.steps):
        from tidlperf.render import charts

        height = 1.1 + 0.3 * len(difference.steps)
        waterfall = Markup(
            charts.inline_svg(functools.partial(charts.plot_waterfall, difference), _CHART_SIZE[0], height)
        )
    return {"difference": difference, "waterfall": waterfall, "steps": _linked_steps(difference, explorer)}


def _linked_steps(difference: Difference, explorer: Explorer | None) -> "Grid":
    anchors = {row.label: row.layer.key.anchor for row in explorer.rows} if explorer else {}
    grid = diff_blocks.steps(difference)
    return replace(grid, links=[anchors.get(row[0]) for row in grid.rows])


def _series_page(series: Series) -> str:
    from tidlperf.render import charts

    chart = charts.inline_svg(functools.partial(charts.plot_runs, series), _CHART_SIZE[0], 1 + 0.24 * len(series.runs))
    return _render("series.html", series=series, chart=Markup(chart))
