"""A report, a diff or a comparison as an HTML page: its parts, in order. One template draws them all.

The explorer is the interactive part of a page, with the graph and the table of layers.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import PurePath
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.comparison.compare import CompareResult
from tidlperf.comparison.diff import DiffResult, NetworkDiff
from tidlperf.errors import usage_error
from tidlperf.files import Input
from tidlperf.messages import Audience, Message
from tidlperf.notices import Notice, merge_across_runs
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Finding, Result
from tidlperf.profile.types import Call, Layer, Subgraph
from tidlperf.units import count, plural
from tidlperf.version import __version__
from tidlperf.views import changes, charts, grids, palette, phrases
from tidlperf.views.application import Bar, level_bars, stage_grid
from tidlperf.views.budget import BudgetVerdict, late_frames_by_cause, verdict_of
from tidlperf.views.commands import ticket_command
from tidlperf.views.comparison import (
    chart_title,
    comparison_title,
    has_chart,
    moved_layer_grid,
    moved_layers_note,
    moved_section_grid,
    notable_runs,
    run_grid,
)
from tidlperf.views.diff import diff_document, has_several_networks, section_grid
from tidlperf.views.document import BLANK_LABEL, DEFAULT_TOP_LAYERS, Alert, Code, Grid, Line, Link, View
from tidlperf.views.drawing import Swatch
from tidlperf.views.explorer import Explorer, diff_explorer_mode, report_explorer_mode
from tidlperf.views.history import latency_move_lines
from tidlperf.views.history import summary as history_summary
from tidlperf.views.summary import Latency, Summary, detail_lines, summary_of

_AUDIENCE = Audience.COMMAND_LINE
_FEWEST_ON_A_ROOFLINE = 5
_MOST_LINKS = 24
_MOST_THREADS, _MOST_STAGES, _MOST_ARM_NODES, _MOST_SECTIONS = 12, 40, 100, 30
_LAYERS_ON_THE_FIRST_SCREEN = 4
_MOST_COLUMNS_ON_PAPER = 9
_EXPLANATION = "What explains the change"
_STEADY_SPREAD = 0.05  # frames are steady if the slowest is within this fraction of the fastest
_FAR_SLOWER_FACTOR = 1.5  # a layer is far slower than expected from this many times its expected cycles


class FactList(Struct, frozen=True):
    """Lines with their labels in a column."""

    lines: Sequence[Line]


class Banner(Struct, frozen=True):
    """The verdict, which is the first thing to be read."""

    tone: Literal["met", "missed", "unjudged", "plain"]
    headline: str
    text: str = ""
    lines: Sequence[Line] = ()


class Chart(Struct, frozen=True, kw_only=True):
    draw: Callable[[Any], object]  # on matplotlib's axes
    height: float = 3.4  # inches
    id: str | None = None
    caption: str | None = None


class Charts(Struct, frozen=True):
    charts: Sequence[Chart]


class Meter(Struct, frozen=True):
    """One bar of several colours, each with its length."""

    label: str
    parts: Sequence[tuple[Swatch, float]]


class LevelBars(Struct, frozen=True):
    """Bars on one scale, from the application's frame down to the layers. Each divides a part of a bar above it."""

    bars: Sequence[Bar]


class Article(Struct, frozen=True):
    """One finding: its heading, its short tags such as the saving, and its text."""

    heading: Link
    tags: Sequence[str]
    lines: Sequence[Line | Code]


class Files(Struct, frozen=True):
    """The input files, each with its hash."""

    files: Sequence[tuple[str, str | None]]


class Panel(Struct, frozen=True):
    id: str
    heading: str
    items: "Sequence[Item]"


class Panels(Struct, frozen=True):
    """Panels that stand side by side, where there is room."""

    panels: Sequence[Panel]


Item = Line | Code | Alert | Grid | Latency | FactList | Banner | Panels | Charts | Meter | LevelBars | Article | Files


class Part(Struct, frozen=True):
    """A part of the page, under its heading. `id` is the anchor that links point to."""

    heading: str | None
    items: Sequence[Item]
    id: str | None = None


class Page(Struct, frozen=True, kw_only=True):
    """A whole page, whose explorer stands after its first part. With no title, it is a notebook's cell."""

    title: str | None
    subtitle: str | None = None
    parts: Sequence[Part]
    explorer: Explorer | None = None
    footer: Sequence[Item] = ()


def explorer_of(subject: Result | DiffResult, top: int) -> Explorer | None:
    """The explorer for a report or a diff. None where there are no layers to show."""
    if isinstance(subject, Result):
        return Explorer(report_explorer_mode(subject), top) if subject.subgraphs else None
    return Explorer(diff_explorer_mode(subject), top) if any(network.layers for network in subject.networks) else None


def explorer_page(subject: Result | DiffResult) -> Page:
    """The explorer alone, for a notebook's cell. Only the warnings that make the figures invalid stand above it."""
    if not (explorer := explorer_of(subject, DEFAULT_TOP_LAYERS)):
        raise usage_error("There are no layers to explore. The summary says why.")
    invalid, _ = phrases.invalid_and_others(subject.warnings)
    return Page(title=None, parts=[Part(None, phrases.alerts(invalid, Audience.PYTHON, most=None))], explorer=explorer)


def _alerts(notices: Iterable[Notice]) -> list[Alert]:
    return phrases.alerts(notices, _AUDIENCE, most=None)


def _files(inputs: Iterable[Input]) -> Files:
    return Files([(f"{PurePath(file.name).name} ({count(file.bytes)} bytes)", file.sha256) for file in inputs])


def _with_facts_aligned(items: Iterable[Item]) -> Iterator[Item]:
    """The items, with each run of labelled lines as one list, so that their labels line up as in the terminal."""
    for is_fact, group in groupby(items, key=lambda item: isinstance(item, Line) and bool(item.label)):
        if is_fact:
            yield FactList([item for item in group if isinstance(item, Line)])
        else:
            yield from group


def report_page(result: Result, top: int) -> Page:
    summary = summary_of(result, _AUDIENCE, most_alerts=None)
    first_screen = list(_first_screen(result, summary))
    if hint := phrases.missing_input_hint(result, _AUDIENCE):
        first_screen.append(Line(hint, "dim"))
    threads: list[Item] = []
    if result.threads:
        threads = [Line(phrases.threads(result.threads)), grids.threads(result.threads.work, _MOST_THREADS)]
    useful_charts = list(_charts(result))
    parts = [
        Part(None, first_screen, "verdict"),
        Part("Changes and questions", list(_findings(result)), "findings"),
        Part("The application's stages", stage_grid(result.application, _MOST_STAGES), "stages"),
        *(part for profile in result.networks for part in _tables(result, profile)),
        *(_call_part(profile, profile.call) for profile in result.profiles if profile.call),
        Part("Nodes on Arm", [grids.arm_nodes(result, _MOST_ARM_NODES)] if result.arm_nodes else [], "arm"),
        Part("Threads", threads, "threads"),
        Part("Charts", [Charts(useful_charts)] if useful_charts else [], "charts"),
        Part("About these figures", list(_with_facts_aligned(detail_lines(result))), "figures"),
    ]
    return Page(
        title=summary.title,
        subtitle=" · ".join(summary.subtitle),
        parts=parts,
        explorer=explorer_of(result, top),
        footer=list(_footer(result)),
    )


def _first_screen(result: Result, summary: Summary) -> Iterator[Item]:
    """The top of the page, which says what the terminal's first screen does."""
    yield FactList(summary.from_the_sender)  # only a report from a ticket has these
    yield from summary.invalid_alerts
    if summary.verdict:
        yield _budget_banner(summary.verdict, changes.budget_plan_lines(result))
    panels = (_speed_panel(summary), _time_panel(result, summary), _advice_panel(result))
    yield Panels([panel for panel in panels if panel.items])
    if summary.sharing:
        yield summary.sharing
    yield from summary.warnings
    if len(result.fixable_findings) > 1:  # the advice panel already shows the first change
        yield changes.change_grid(result)
    yield FactList([*summary.lateness, *summary.facts, *_question_links(result)])
    if bars := list(level_bars(result)):
        yield LevelBars(bars)
    if late_frames_by_cause(result):
        yield Charts([_frames_chart(result)])


def _budget_banner(verdict: BudgetVerdict, plan: Sequence[Line] = ()) -> Banner:
    return Banner(verdict.state, f"Budget {verdict.word}", f"The limit is {verdict.limit}. {verdict.reason}", plan)


def _speed_panel(summary: Summary) -> Panel:
    """The panel with the latency, or with the table of several networks. With no times, it describes the model."""
    items: list[Item] = [*summary.figures, *summary.application]
    if summary.networks:
        return Panel("networks", "Networks", [summary.networks, *items])
    if summary.latency:
        items.insert(0, summary.latency)
    return Panel("speed", "Latency" if summary.latency or summary.application else "The model", items)


def _time_panel(result: Result, summary: Summary) -> Panel:
    """The panel with the parts of the latency, and a lone network's slowest layers."""
    items: list[Item] = []
    if summary.latency_parts:
        parts = [(Swatch(palette.BY_LATENCY_PART[part.kind], part.text), part.ms) for part in summary.latency_parts]
        items.append(Meter("The parts of the latency", parts))
    profile = result.sole_profile
    if profile and profile.layers and profile.origin.has_times:
        grid = grids.layers(result, profile, _LAYERS_ON_THE_FIRST_SCREEN)
        if summary.latency_parts:  # beside the parts of the latency, "Share" would read as a share of the latency
            grid.headers = ["Of layers" if header == "Share" else header for header in grid.headers]
        # Drop the name columns, whose alignment is "n". There is no room for them here, and the explorer has them.
        items.append(grid.with_columns([place for place, align in enumerate(grid.align) if align != "n"]))
    return Panel("time", "Where the time goes", items)


def _advice_panel(result: Result) -> Panel:
    if result.fixable_findings:
        first = result.fixable_findings[0]
        return Panel("advice", "Change this first", [_article(result, first, _how_to(result, first))])
    experiment = changes.experiment_lines(result, View(audience=_AUDIENCE), most=1, with_reasons=False)
    return Panel("advice", "What to change", list(experiment) or changes.no_advice_lines(result))


def _anchor(result: Result, finding: Finding) -> str:
    return f"finding-{result.findings.index(finding) + 1}"


def _question_links(result: Result) -> Iterator[Line]:
    for place, finding in enumerate(result.findings_without_fix):
        link = Link(phrases.finding_title(finding, result), _anchor(result, finding))
        yield Line(phrases.saving(finding), "dim", BLANK_LABEL if place else "Ask TI", [link])


def _frames_chart(result: Result) -> Chart:
    caption = None if charts.has_budget_line(result) else "The layers' total time varies from frame to frame."
    return Chart(draw=partial(charts.plot_frames, result), height=2.6, id="frames", caption=caption)


def _of_network(profile: Profile) -> str:
    return f" of {profile.title}" if profile.title else ""


def _how_to(result: Result, change: Finding) -> list[Line | Code]:
    """How to make a change, without its number, which the heading has."""
    steps = changes.evidence_and_advice(result, change, _AUDIENCE)
    return [replace(step, label="") if isinstance(step, Line) else step for step in steps]


def _article(result: Result, finding: Finding, lines: Sequence[Line | Code]) -> Article:
    title, tags = finding.title, ["a question for TI"]
    if finding.change:
        title = f"{result.findings.index(finding) + 1}. {finding.change}"
        tags = [phrases.saving(finding), f"needs {phrases.effort_needed(finding)}"]
    return Article(Link(phrases.with_network_of_finding(finding, result, title), _anchor(result, finding)), tags, lines)


def _layers_and_source(result: Result, finding: Finding) -> Iterator[Line]:
    if links := [Link(result.label_of(key), key.anchor) for key in finding.keys[:_MOST_LINKS]]:
        more = len(finding.keys) - len(links)
        yield Line(f"and {more:,} more" if more else "", label="Layers", links=links)
    yield Line(f"Source: {finding.source} [{finding.code}]", "dim")


def _findings(result: Result) -> Iterator[Item]:
    """An article for each change and for each question to TI, and then the experiments to try."""
    for change in result.fixable_findings:
        yield _article(result, change, [*_how_to(result, change), *_layers_and_source(result, change)])
    for question, line in zip(result.findings_without_fix, changes.question_lines(result, most=None), strict=True):
        action = question.action
        if question.advises_ticket:
            # The message's remedy says to make a ticket. Drop it, since the command to do so follows.
            action = Message(action.fact)
        lines = [Line(line.text), Line(_AUDIENCE.say(action)), *ticket_command(result, [question], View())]
        yield _article(result, question, [*lines, *_layers_and_source(result, question)])
    yield from changes.experiment_lines(result, View(audience=_AUDIENCE), most=None, with_reasons=True)


def _tables(result: Result, profile: Profile) -> Iterator[Part]:
    whose = _of_network(profile)
    if len(profile.sections) > 1:
        yield Part(f"Sections{whose}", [grids.sections(result, profile, _MOST_SECTIONS)])
    if profile.origin.has_times and len(profile.subgraphs) > 1:
        yield Part(f"Subgraphs{whose}", [grids.subgraphs(profile)])
    if profile.origin.has_times and len(profile.kinds) > 1:
        yield Part(f"Time by kind{whose}", [grids.kinds(profile)])


def _call_part(profile: Profile, call: Call) -> Part:
    parts = [
        (Swatch(palette.BY_CALL_PART[part.part], phrases.CALL_PART_NAMES[part.part]), part.ms)
        for part in call.parts
        if part.ms
    ]
    meter = [Meter("The parts of the call", parts)] if call.wall_ms else []
    return Part(phrases.call_heading(profile, _AUDIENCE), [*meter, grids.call_parts(call)])


def _varies_between_frames(subgraph: Subgraph) -> bool:
    """Whether the subgraph has an outlying frame, or frames that are not steady."""
    if len(subgraph.sample_frames) <= 1:
        return False
    if subgraph.outliers:
        return True
    spread = subgraph.spread
    return spread is not None and spread.max > (1 + _STEADY_SPREAD) * spread.min


def _is_far_slower_than_expected(layer: Layer) -> bool:
    """Whether the layer is far slower than its twins (layers that do the same work), or than its estimate."""
    estimate = layer.estimate.cycles if layer.estimate else None
    return any(layer.cycles >= _FAR_SLOWER_FACTOR * expected for expected in (layer.twin_cycles, estimate) if expected)


def _charts(result: Result) -> Iterator[Chart]:
    """The charts that have something to show. For example, a chart of steady frames would be a flat line."""
    frames_vary = any(map(_varies_between_frames, result.subgraphs))
    is_on_first_screen = bool(late_frames_by_cause(result))  # with late frames, their chart stands by the verdict
    if (frames_vary or charts.has_budget_line(result)) and not is_on_first_screen:
        yield _frames_chart(result)
    if result.origin.measured and any(map(_is_far_slower_than_expected, result.layers)):
        caption = (
            "Each dot is a layer. Those far above the line are slower than expected. The hardware "
            "floor is the time at the peak rate, which no real layer reaches."
        )
        yield Chart(draw=partial(charts.plot_expected, result), id="expected", caption=caption)
    on_a_roofline = [layer for layer in result.layers if layer.ops_per_byte and layer.mma_use]
    if len(on_a_roofline) >= _FEWEST_ON_A_ROOFLINE:
        caption = (
            "Roofline. Layers whose tensors stay on chip can pass the dashed line. Depthwise "
            "convolutions cannot fill the MMA."
        )
        yield Chart(draw=partial(charts.plot_roofline, result), id="roofline", caption=caption)


def _footer(result: Result) -> Iterator[Item]:
    """The versions and the hardware, how each subgraph's frames were used and checked, and the input files."""
    environment = result.environment
    facts = {
        "tidlperf ": result.tool_version,
        "clock ": phrases.clock(result, _AUDIENCE),
        "SoC ": result.soc and result.soc.name,
        "": environment.machine,
        "SDK ": environment.sdk,
    }
    yield Line(" · ".join(label + text for label, text in facts.items() if text))
    for subgraph in result.subgraphs:
        if not subgraph.frames:
            continue
        profile = result.profile_of(subgraph)
        frames = phrases.frames_left_out(subgraph)
        if spread := phrases.spread(subgraph, profile):
            frames += f"; {spread}"
        yield Line(
            f"Frames of {phrases.subgraph_name(subgraph, result)}: {frames}. "
            f"{phrases.totals_and_id_check(subgraph)} {phrases.first_frame_gap(subgraph, profile) or ''}"
        )
    yield _files(result.inputs)


def diff_page(diff: DiffResult, top: int) -> Page:
    """A diff's page. It reuses the terminal's document, and adds banners, links, charts and the explorer."""
    explorer = explorer_of(diff, top)
    anchors = {row.label: row.anchor for row in explorer.rows} if explorer else {}
    title, *body = (item for block in diff_document(diff, View(verbose=True)) for item in block)
    assert isinstance(title, Line)
    # The warnings and the budget's verdict get places of their own.
    items: list[Item] = [
        _with_layer_links(item, anchors) for item in body if not (isinstance(item, Alert) or _is_a_verdict(item))
    ]
    invalid, others = phrases.invalid_and_others(diff.warnings)
    # Each network has a headline. A lone network's headline becomes the banner.
    headlines = [item for item in items if isinstance(item, Line) and item.style == "heading"]
    banners: list[Item] = []
    if headlines and not has_several_networks(diff):
        items.remove(headlines[0])
        banners = [_diff_banner(diff, headlines[0].text)]
    if verdict := verdict_of(diff.after, _AUDIENCE):
        banners.append(replace(_budget_banner(verdict), headline=f"After: budget {verdict.word}"))
    footer: list[Item] = [
        Line(f"tidlperf {__version__}"),
        Line("Before:"),
        _files(diff.before.inputs),
        Line("After:"),
        _files(diff.after.inputs),
    ]
    items = list(_with_facts_aligned(items))
    waterfall = _waterfall(diff.worst_network)
    if waterfall and not has_several_networks(diff):
        items = [Panels([Panel("changed", "What changed", items), Panel("waterfall", _EXPLANATION, waterfall)])]
    parts = [Part(None, [*_alerts(invalid), *banners, *_alerts(others), *items], "verdict"), *_diff_details(diff)]
    return Page(title=title.text, parts=parts, explorer=explorer, footer=footer)


def _is_a_verdict(item: Item) -> bool:
    """Whether the item is the line with the budget's verdict."""
    return isinstance(item, Line) and item.style in ("met", "missed", "unjudged")


def _waterfall(network: NetworkDiff) -> list[Item]:
    """The waterfall chart, whose steps are the layers or kinds that changed. Empty where no step names a cause."""
    if not any(step.names_a_cause for step in network.steps):
        return []
    return [Charts([Chart(draw=partial(charts.plot_waterfall, network), height=1.1 + 0.3 * len(network.steps))])]


def _diff_banner(diff: DiffResult, headline: str) -> Banner:
    """The headline, in the colour of its verdict: slower as a missed budget, and faster as a met one."""
    worst = diff.worst_network
    # If the two runs cover different subgraphs, their latencies cannot be compared.
    verdict = worst.latency.verdict if worst.latency and worst.covers_same_subgraphs else "unknown"
    if verdict == "slower":
        return Banner("missed", headline)
    if verdict == "faster":
        return Banner("met", headline)
    return Banner("unjudged" if verdict == "unknown" else "plain", headline)


def _with_layer_links(item: Item, anchors: Mapping[str, str]) -> Item:
    """The item with the layers that it names linked to the explorer. `anchors` maps a layer's label to its anchor."""
    if isinstance(item, Grid) and item.headers[:1] == ["Layer"]:
        return replace(item, links=[anchors.get(row[0]) for row in item.rows])
    if isinstance(item, Line) and item.label in ("Added", "Removed"):
        suffix = " new" if item.label == "Added" else " old"  # as the explorer labels them
        labels = item.text.split(", ")
        # A long list ends in "and 4 more", which has no anchor. Such a line stays plain text.
        if all(label + suffix in anchors for label in labels):
            return replace(item, text="", links=[Link(label, anchors[label + suffix]) for label in labels])
    return item


def _diff_details(diff: DiffResult) -> Iterator[Part]:
    """The parts of a diff that a terminal has no room for."""
    several = has_several_networks(diff)
    for network in diff.networks:
        whose = f" in {network.after.name}" if several else ""
        waterfall = _waterfall(network)
        # Both runs must cover the same subgraphs, and have layers with times.
        layers_are_comparable = (
            network.covers_same_subgraphs and network.judgement.has_layers and not network.compares_macs
        )
        if several and waterfall:  # a lone network's waterfall stands at the top of the page
            yield Part(_EXPLANATION + whose, waterfall)
        elif layers_are_comparable and not network.steps:
            advice = _AUDIENCE.advise("To see what explains the change, add {--model} and {--model-after}.")
            yield Part(None, [Line(advice, "dim")])
        if len(network.sections) > 1:
            yield Part(f"All sections{whose}", [section_grid(diff, network)], None if several else "sections")


def _split_for_paper(grid: Grid) -> list[Grid]:
    """The table of runs; or where it is too wide for paper, two tables that each start with the runs' names."""
    # Column 0 has the runs' names.
    second_columns = [place for place, header in enumerate(grid.headers) if place and header in grid.wrappable_headers]
    if len(grid.headers) <= _MOST_COLUMNS_ON_PAPER or not second_columns:
        return [grid]
    first_columns = [place for place in range(len(grid.headers)) if place not in second_columns]
    return [grid.with_columns(first_columns), replace(grid.with_columns([0, *second_columns]), footer=None)]


def comparison_page(comparison: CompareResult) -> Page:
    invalid, others = phrases.invalid_and_others(merge_across_runs(comparison.warnings))
    runs = comparison.runs
    shown_runs = notable_runs(comparison)
    note = moved_layers_note(comparison)
    headline = history_summary(comparison)
    if comparison.history:  # the runs are of one network over time
        chart = Chart(draw=partial(charts.plot_history, comparison), height=3)
    else:
        chart = Chart(draw=partial(charts.plot_runs, comparison), height=1 + 0.24 * len(runs))
    # A layer or section "moved" if its time differs between the runs.
    sections_moved = len(comparison.sections) > 1 and any(section.range_ms for section in comparison.sections)
    every_run = []
    if len(shown_runs) < len(runs):  # the first table of a long history shows only some runs
        every_run = _split_for_paper(run_grid(comparison, runs, with_budget=True))
    parts = [
        Part(None, [*_alerts(invalid), FactList(list(latency_move_lines(comparison, _MOST_LINKS)))], "verdict"),
        Part(
            chart_title(comparison),
            [Charts([chart])] if has_chart(comparison) else [],
            "history" if comparison.history else "chart",
        ),
        Part(None, [*_split_for_paper(run_grid(comparison, shown_runs, with_budget=True)), *_alerts(others)], "runs"),
        Part(
            "Sections that moved most",
            [moved_section_grid(comparison, most=20, room=2)] if sections_moved else [],
            "sections",
        ),
        Part(
            "Layers that moved most",
            [moved_layer_grid(comparison, room=2)] if comparison.moved_layers else [],
            "moved",
        ),
        Part(None, [Line(note, "dim")] if note else []),
        Part("Every run", every_run, "every-run"),
    ]
    footer: list[Item] = [Line(f"tidlperf {__version__}")]
    for run in shown_runs:
        if run.unreadable:
            continue
        used = plural(run.profile.frames_timed, "frame")
        clock = f", clock {phrases.clock(run.result, _AUDIENCE)}" if run.clock else ""
        footer.append(Line(f"{run.label}: {used} used{clock}"))
        footer.append(_files(file for file in run.result.inputs if file.kind == "trace"))
    title = comparison_title(comparison)
    return Page(title=headline or title, subtitle=title if headline else None, parts=parts, footer=footer)
