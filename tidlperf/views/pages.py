"""A report, a diff or a comparison as a page: its parts, in order. One template draws them all."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from pathlib import PurePath
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.comparison.compare import CompareResult
from tidlperf.comparison.diff import DiffResult, NetworkDiff
from tidlperf.errors import usage
from tidlperf.files import Input
from tidlperf.messages import Message, Voice
from tidlperf.notices import Notice, once_for_all_runs
from tidlperf.profile.network import BASIS_NAMES, Profile, Rung
from tidlperf.profile.result import Result
from tidlperf.profile.types import Call
from tidlperf.units import count, millis, percent, plural
from tidlperf.version import __version__
from tidlperf.views import charts, grids, palette, phrases
from tidlperf.views.application import Bar, ladder, stage_grid
from tidlperf.views.budget import late_frames
from tidlperf.views.changes import change_grid, experiment_lines, outlook, ticket_command
from tidlperf.views.comparison import (
    chart_title,
    comparison_title,
    has_chart,
    moved_layer_grid,
    moved_note,
    moved_section_grid,
    notable_runs,
    run_grid,
)
from tidlperf.views.diff import (
    answer,
    diff_facts,
    diff_title,
    frame_lines,
    has_several_networks,
    layer_label,
    network_grid,
    of_tickets,
    section_grid,
    step_grids,
    subgraph_grid,
    total_grid,
)
from tidlperf.views.document import CONTINUED, TOP, Alert, Code, Grid, Line, Link, View
from tidlperf.views.drawing import Swatch
from tidlperf.views.explorer import Explorer, by_change, by_time
from tidlperf.views.grids import section_anchors
from tidlperf.views.history import move_lines, summary
from tidlperf.views.summary import details, summary_of
from tidlperf.views.text import keep_end

_VOICE = Voice.COMMAND_LINE
_FEWEST_ON_A_ROOFLINE = 5
_MOST_LINKS = 24
_STEADY, _FAR = 0.05, 1.5


class FactList(Struct, frozen=True):
    """Lines with their labels in a column."""

    lines: Sequence[Line]


class Tile(Struct, frozen=True):
    label: str
    text: str
    target: str | None = None


class Tiles(Struct, frozen=True):
    tiles: Sequence[Tile]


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


class Ladder(Struct, frozen=True):
    """Bars, on one scale, each of which is the first part of the one above."""

    bars: Sequence[Bar]


class Article(Struct, frozen=True):
    heading: Link
    tags: Sequence[str]
    lines: Sequence[Line | Code]


class Files(Struct, frozen=True):
    """Each with its hash."""

    files: Sequence[tuple[str, str | None]]


Item = Line | Code | Alert | Grid | FactList | Tiles | Charts | Meter | Ladder | Article | Files


class Part(Struct, frozen=True):
    heading: str | None
    items: Sequence[Item]
    id: str | None = None


class Page(Struct, frozen=True, kw_only=True):
    """The explorer stands after its first part. With no title, it is a notebook's cell."""

    title: str | None
    subtitle: str | None = None
    parts: Sequence[Part]
    explorer: Explorer | None = None
    footer: Sequence[Item] = ()


def explorer_of(subject: Result | DiffResult, top: int) -> Explorer | None:
    if isinstance(subject, Result):
        return Explorer(by_time(subject), top) if subject.subgraphs else None
    return Explorer(by_change(subject), top) if any(network.layers for network in subject.networks) else None


def explorer_page(subject: Result | DiffResult) -> Page:
    if not (explorer := explorer_of(subject, TOP)):
        raise usage("There are no layers to explore. The summary says why.")
    invalid, _ = phrases.invalid_and_others(subject.warnings)
    return Page(title=None, parts=[Part(None, phrases.alerts(invalid, Voice.PYTHON, None))], explorer=explorer)


def _alerts(notices: Iterable[Notice]) -> list[Alert]:
    return phrases.alerts(notices, _VOICE, None)


def _files(inputs: Iterable[Input]) -> Files:
    return Files([(f"{PurePath(file.name).name} ({count(file.bytes)} bytes)", file.sha256) for file in inputs])


def report_page(result: Result, top: int) -> Page:
    title, *subtitle = phrases.heading(result, _VOICE)
    hint, threads = phrases.hint(result, _VOICE), result.threads
    parts = [
        Part(None, list(_answer(result)), "verdict"),
        Part("Changes and questions", list(_findings(result)), "findings"),
        Part("The application's stages", stage_grid(result.application, 40), "stages"),
        *(part for profile in result.networks for part in _tables(result, profile)),
        *(_call(profile, profile.call) for profile in result.profiles if profile.call),
        Part("Nodes on Arm", [grids.arm_nodes(result, 100)] if result.arm_nodes else [], "arm"),
        Part(
            "Threads", [Line(phrases.threads(threads)), grids.threads(threads.work, 12)] if threads else [], "threads"
        ),
        Part("Charts", [Charts(drawn)] if (drawn := list(_charts(result))) else [], "charts"),
        Part(None, [Line(hint, "dim")] if hint else []),
    ]
    return Page(
        title=title,
        subtitle=" · ".join(subtitle),
        parts=parts,
        explorer=explorer_of(result, top),
        footer=list(_footer(result)),
    )


def _answer(result: Result) -> Iterator[Item]:
    said = summary_of(result, _VOICE, None)
    yield FactList(said.from_the_sender)
    yield from said.invalid
    if result.only:
        yield Tiles(list(_tiles(result, result.only)))
    yield from filter(None, (said.networks, said.sharing))
    verdict = [said.verdict.line] if said.verdict else []
    yield FactList([*said.application, *said.figures, *verdict, *said.lateness, *said.facts, *details(result)])
    yield from [Ladder(bars)] if (bars := list(ladder(result))) else []
    yield from said.warnings
    yield from [change_grid(result)] if result.changes else []
    yield FactList([*outlook(result), *_questions(result)])
    if late_frames(result):
        yield Charts([_frames_chart(result)])


def _questions(result: Result) -> Iterator[Line]:
    for place, finding in enumerate(result.questions):
        link = Link(phrases.finding_title(finding, result), f"finding-{len(result.changes) + place + 1}")
        yield Line(phrases.saving(finding), "dim", CONTINUED if place else "Ask TI", [link])


def _frames_chart(result: Result) -> Chart:
    caption = None if charts.has_budget_line(result) else "The layers' total is not the same in every frame."
    return Chart(draw=partial(charts.plot_frames, result), height=2.6, id="frames", caption=caption)


def _tiles(result: Result, profile: Profile) -> Iterator[Tile]:
    if latency := profile.latency:
        yield Tile(f"Latency: {BASIS_NAMES[latency.basis]}", f"{millis(latency.ms)} ms")
    if not (profile.subgraphs and profile.origin.has_times):
        return
    below: dict[Rung, str] = {"network": "Network", "layers": "Layers" if profile.complete else "Layers, incomplete"}
    for rung, label in below.items():
        if (total := profile.totals.get(rung)) and total is not latency:
            yield Tile(label, f"{millis(total.ms)} ms")
    if sum(section.parent is None for section in profile.sections) > 1:
        section = max(profile.sections, key=attrgetter("cycles"))
        anchor = section_anchors(result)[profile.number, section.name]
        yield Tile(f"Slowest section: {_share(section.share, profile)}", keep_end(section.name, 24), anchor)
    yield _slowest_layer(profile)


def _slowest_layer(profile: Profile) -> Tile:
    layer = profile.layers[0]
    label = f"Slowest layer{_whose(profile)}: {_share(layer.share, profile)}"
    return Tile(label, f"{layer.label} {layer.kind or ''}".strip(), layer.key.anchor)


def _share(share: float, profile: Profile) -> str:
    return percent(share) + ("" if profile.complete else " of the surviving rows")


def _whose(profile: Profile) -> str:
    return f" of {profile.title}" if profile.title else ""


def _findings(result: Result) -> Iterator[Item]:
    for number, finding in enumerate(result.findings, 1):
        links = [Link(result.label_of(key), key.anchor) for key in finding.keys[:_MOST_LINKS]]
        layers = [Line("…" if len(finding.keys) > _MOST_LINKS else "", label="Layers:", links=links)] if links else []
        lines: list[Line | Code] = [
            Line(finding.message),
            Line(_VOICE.say(Message(finding.action.fact) if finding.is_to_be_asked else finding.action)),
            *([Code(finding.paste)] if finding.paste else ticket_command(result, [finding], View())),
            *layers,
            Line(f"{finding.code} · {finding.source}", "dim"),
        ]
        title = f"{number}. {finding.change}" if finding.change else finding.title
        cost = f"needs {phrases.needs(finding)}" if finding.needs else "a question for TI"
        heading = Link(phrases.of_network(finding, result, title), f"finding-{number}")
        yield Article(heading, (cost, phrases.saving(finding), finding.basis), lines)
    yield from experiment_lines(result, _VOICE, None, with_reasons=True)


def _tables(result: Result, profile: Profile) -> Iterator[Part]:
    whose = _whose(profile)
    if len(profile.sections) > 1:
        yield Part(f"Sections{whose}", [grids.sections(result, profile, 30)])
    if profile.origin.has_times and len(profile.subgraphs) > 1:
        yield Part(f"Subgraphs{whose}", [grids.subgraphs(profile)])
    if profile.origin.has_times and len(profile.kinds) > 1:
        yield Part(f"Time by kind{whose}", [grids.kinds(profile)])


def _call(profile: Profile, call: Call) -> Part:
    parts = [
        (Swatch(palette.CALL[part.part], phrases.CALL_PART_NAMES[part.part]), part.ms) for part in call.parts if part.ms
    ]
    meter = [Meter("The parts of the call", parts)] if call.wall_ms else []
    return Part(phrases.call(profile, _VOICE), [*meter, grids.call(call)])


def _charts(result: Result) -> Iterator[Chart]:
    """Only those that say something: a chart of steady frames is a flat line."""
    varying = (subgraph for subgraph in result.subgraphs if len(subgraph.sample_frames) > 1)
    varies = any(
        part.outliers or (part.spread and part.spread.max > (1 + _STEADY) * part.spread.min) for part in varying
    )
    if (varies or charts.has_budget_line(result)) and not late_frames(result):  # then it stands with the verdict
        yield _frames_chart(result)
    beside = (
        (layer.cycles, cycles)
        for layer in result.layers
        for cycles in (layer.twin_cycles, layer.estimate and layer.estimate.cycles)
    )
    if result.origin.measured and any(yardstick and cycles >= _FAR * yardstick for cycles, yardstick in beside):
        caption = (
            "A dot is a layer. The higher above the line, the slower it is than that yardstick. No "
            "real layer reaches its floor."
        )
        yield Chart(draw=partial(charts.plot_expected, result), id="expected", caption=caption)
    if sum(bool(layer.ops_per_byte and layer.mma_use) for layer in result.layers) >= _FEWEST_ON_A_ROOFLINE:
        caption = (
            "Roofline. Layers whose tensors stay on chip can pass the dashed line. Depthwise "
            "convolutions cannot fill the MMA."
        )
        yield Chart(draw=partial(charts.plot_roofline, result), id="roofline", caption=caption)


def _footer(result: Result) -> Iterator[Item]:
    environment = result.environment
    known = {
        "tidlperf ": result.tool_version,
        "clock ": phrases.clock(result, _VOICE),
        "SoC ": result.soc and result.soc.name,
        "": environment.machine,
        "SDK ": environment.sdk,
    }
    yield Line(" · ".join(label + text for label, text in known.items() if text))
    for subgraph in (subgraph for subgraph in result.subgraphs if subgraph.frames):
        profile = result.profile_of(subgraph)
        frames = "; ".join(filter(None, (phrases.frames_left_out(subgraph), phrases.spread(subgraph, profile))))
        yield Line(
            f"Frames of {phrases.subgraph_name(subgraph, result)}: {frames}. "
            f"{phrases.totals_checked(subgraph)} {phrases.first_frame_gap(subgraph, profile) or ''}"
        )
    if result.only and (breakdown := phrases.total_breakdown(result.only)):
        yield Line(f"Breakdown of the layers' cycles (inferred): {breakdown}.")
    if result.only and (weights := phrases.weights(result.only)):
        yield Line(f"Weights: {weights}.")
    yield _files(result.inputs)


def diff_page(diff: DiffResult, top: int) -> Page:
    explorer, worst = explorer_of(diff, top), diff.worst
    invalid, others = phrases.invalid_and_others(once_for_all_runs(diff.warnings))
    anchors = {row.label: row.anchor for row in explorer.rows} if explorer else {}
    totals = [network_grid(diff)] if has_several_networks(diff) else [total_grid(worst)] if worst.totals else []
    first, *rest = answer(worst, _VOICE)
    parts = [
        Part(
            first,
            [
                *map(Line, rest),
                FactList(of_tickets(diff)),
                *_alerts([*invalid, *others]),
                *totals,
                FactList(frame_lines(diff, _VOICE)),
            ],
            "verdict",
        )
    ]
    steps = step_grids(diff.networks)
    for network in diff.networks:
        parts += _network_parts(diff, network, steps.get(network.after.number), anchors)
    footer: list[Item] = [
        Line(f"tidlperf {__version__}"),
        Line("Before:"),
        _files(diff.before.inputs),
        Line("After:"),
        _files(diff.after.inputs),
    ]
    return Page(title=diff_title(diff), parts=parts, explorer=explorer, footer=footer)


def _network_parts(
    whole: DiffResult, diff: NetworkDiff, steps: Grid | None, anchors: Mapping[str, str]
) -> Iterator[Part]:
    """`anchors` are those of the explorer's layers, by their labels."""
    several = has_several_networks(whole)

    def part(heading: str, items: Sequence[Item], name: str) -> Part:
        return Part(f"{heading} in {diff.after.name}", items) if several else Part(heading, items, name)

    if several:
        first, *rest = answer(diff, _VOICE)
        yield Part(first, [*map(Line, rest), *([total_grid(diff)] if diff.totals else [])])
    if len(diff.sections) > 1:
        yield part("The change by section", [section_grid(whole, diff)], "sections")
    if steps:
        chart = Chart(draw=partial(charts.plot_waterfall, diff), height=1.1 + 0.3 * len(diff.steps))
        yield part(
            "What explains the change",
            [Charts([chart]), replace(steps, links=[anchors.get(row[0]) for row in steps.rows])],
            "waterfall",
        )
    elif not diff.steps and diff.same_part and diff.judgement.has_layers and not diff.by_work:
        yield Part(
            None, [Line(_VOICE.advise("To see what explains the change, add {--model} and {--model-after}."), "dim")]
        )
    lines = [line for line in diff_facts(diff) if line.label not in ("Added", "Removed")]
    for word in ("added", "removed"):
        if links := [
            Link(layer.sides[0].label, anchors[layer_label(layer)]) for layer in diff.layers if layer.verdict == word
        ]:
            lines.append(Line("", label=word.capitalize(), links=links))
    yield part("The two sides", [*subgraph_grid(diff), FactList(lines)], "sides")


def comparison_page(comparison: CompareResult) -> Page:
    invalid, others = phrases.invalid_and_others(once_for_all_runs(comparison.warnings))
    runs, notable, note, lead = comparison.runs, notable_runs(comparison), moved_note(comparison), summary(comparison)
    chart = Chart(draw=partial(charts.plot_runs, comparison), height=1 + 0.24 * len(runs))
    if comparison.history:
        chart = Chart(draw=partial(charts.plot_history, comparison), height=3)
    whole = [run_grid(comparison, runs, with_budget=True)] if len(notable) < len(runs) else []
    parts = [
        Part(None, [*_alerts(invalid), FactList(list(move_lines(comparison, _MOST_LINKS)))], "verdict"),
        Part(
            chart_title(comparison),
            [Charts([chart])] if has_chart(comparison) else [],
            "history" if comparison.history else "chart",
        ),
        Part(None, [run_grid(comparison, notable, with_budget=True), *_alerts(others)], "runs"),
        Part(
            "Sections that moved most",
            [moved_section_grid(comparison, 20, 2)] if len(comparison.sections) > 1 else [],
            "sections",
        ),
        Part(
            "Layers that moved most",
            [moved_layer_grid(comparison, None, 2)] if comparison.moved_layers else [],
            "moved",
        ),
        Part(None, [Line(note, "dim")] if note else []),
        Part("Every run", whole, "every-run"),
    ]
    footer: list[Item] = [Line(f"tidlperf {__version__}")]
    for run in (run for run in notable if not run.unreadable):
        used = plural(run.profile.frames_timed, "frame")
        clock = f", clock {phrases.clock(run.result, _VOICE)}" if run.clock else ""
        footer.append(Line(f"{run.label}: {used} used{clock}"))
        footer.append(_files(file for file in run.result.inputs if file.kind == "trace"))
    title = comparison_title(comparison)
    return Page(title=lead or title, subtitle=lead and title, parts=parts, footer=footer)
