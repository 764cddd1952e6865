"""A report as a document: the first screen, or with `verbose` all of it.

The first screen is the short form that fits a terminal. `in_full` means the long form, which a ticket has too.
"""

from collections.abc import Iterator

from msgspec import Struct

from tidlperf.messages import Audience
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.units import comma_list, plural
from tidlperf.views import changes, grids, phrases
from tidlperf.views.application import stage_grid
from tidlperf.views.commands import ticket_command
from tidlperf.views.document import DEFAULT_TOP_LAYERS, Block, Document, Grid, Line, View
from tidlperf.views.layer import layer_document
from tidlperf.views.summary import Summary, detail_lines, summary_of


class _Amounts(Struct, frozen=True, kw_only=True):
    """How much of each list is shown. None is all."""

    alerts: int | None
    changes: int | None
    explained: int | None  # how many of the changes get a paragraph on how to make them
    experiments: int | None
    networks: int
    layers: int | None


_EVERYTHING = _Amounts(alerts=None, changes=None, explained=None, experiments=None, networks=50, layers=None)
_IN_A_TICKET = _Amounts(
    alerts=6, changes=5, explained=changes.MOST_CHANGES_EXPLAINED, experiments=0, networks=6, layers=DEFAULT_TOP_LAYERS
)
# From the longest to the shortest. A first screen tries each in turn, until it fits the terminal.
FIRST_SCREENS = (
    _Amounts(alerts=6, changes=5, explained=2, experiments=2, networks=3, layers=DEFAULT_TOP_LAYERS),
    _Amounts(alerts=6, changes=5, explained=2, experiments=2, networks=3, layers=7),
    _Amounts(alerts=6, changes=4, explained=1, experiments=2, networks=2, layers=5),
    _Amounts(alerts=4, changes=3, explained=1, experiments=1, networks=1, layers=3),
)
_STAGES = 5
_MOST_SECTIONS = 30
_MOST_ARM_NODES, _ARM_NODES_ON_FIRST_SCREEN = 20, 5
_MOST_THREADS = 4
_FEWEST_LAYERS, _LAYERS_AFTER_SECTIONS = 3, 5


def report_document(result: Result, view: View) -> Document:
    """The report's blocks: whether the figures can be trusted, the answer, what to change, and the slow layers."""
    if view.layer is not None:
        return layer_document(result, view.layer, view.audience)
    in_full = view.verbose or view.audience is Audience.TICKET
    amounts = _amounts(view)
    summary = summary_of(result, view.audience, amounts.alerts)
    more_facts = detail_lines(result) if in_full else []
    blocks: Document = [
        [Line(" · ".join([summary.title, *summary.subtitle]), "title"), *summary.invalid_alerts],
        [*summary.from_the_sender],
        *_answer_blocks(summary, more_facts),
        *_advice_blocks(result, view, amounts, in_full=in_full),
        [*stage_grid(result.application, _STAGES)],
        *_network_blocks(result, view, amounts, in_full=in_full),
    ]
    if in_full or not result.subgraphs:  # with no layers, these blocks are all that there is to show
        blocks += _outside_the_layers(result, view.audience, in_full=in_full)
    notes = [phrases.missing_input_hint(result, view.audience)]
    if not in_full:
        notes.append(_what_is_left_out(result, view, amounts))
    blocks.append([Line(note, "dim") for note in notes if note])
    return [block for block in blocks if block]


def _amounts(view: View) -> _Amounts:
    if view.audience is Audience.TICKET:
        return _IN_A_TICKET
    return _EVERYTHING if view.verbose else FIRST_SCREENS[view.brevity_level]


def _answer_blocks(summary: Summary, more_facts: list[Line]) -> Iterator[Block]:
    """The summary as one block. Where there is a table of the cores' loads, that table starts a second block."""
    block: Block = [*summary.application]
    if summary.latency:
        block.append(Line(summary.latency.text, "heading", "Latency"))
    if summary.networks:
        block.append(summary.networks)
    block += summary.figures
    if summary.sharing:
        yield block
        block = [summary.sharing]
    if summary.verdict:
        block.append(summary.verdict.line)
    block += summary.lateness
    if summary.latency_parts:
        block.append(Line(" · ".join(part.text for part in summary.latency_parts), label="Where"))
    yield [*block, *summary.facts, *more_facts, *summary.warnings]


def _advice_blocks(result: Result, view: View, amounts: _Amounts, *, in_full: bool) -> Iterator[Block]:
    """The changes and experiments. Questions for TI follow in a full report, or where there is no change."""
    block: Block = [changes.change_grid(result, amounts.changes)] if result.fixable_findings else []
    for change in result.fixable_findings[: amounts.explained]:
        block += changes.evidence_and_advice(result, change, view.audience)
    block += changes.budget_plan_lines(result)
    block += changes.experiment_lines(result, view, amounts.experiments, with_reasons=in_full)
    if in_full:
        yield block
        yield [*changes.question_lines(result, most=None), *ticket_command(result, result.findings_without_fix, view)]
    elif result.fixable_findings:
        yield block
    else:
        block += changes.question_lines(result, most=1)
        yield block or [*changes.no_advice_lines(result)]


def _network_blocks(result: Result, view: View, amounts: _Amounts, *, in_full: bool) -> Iterator[Block]:
    """Each network's tables. Where there is room for only some networks, the slowest come first."""
    tables_asked_for = bool(view.top or view.order == "execution" or view.with_sections)
    profiles = result.networks
    if not (in_full or tables_asked_for):
        profiles = sorted(profiles, key=lambda profile: -profile.total_cycles)
    most_networks = _EVERYTHING.networks if tables_asked_for else amounts.networks
    for profile in profiles[:most_networks]:
        first, *others = _tables(result, profile, view, amounts, in_full=in_full)
        yield [Line(profile.title, "heading"), first] if profile.title else [first]
        for grid in others:
            yield [grid]


def _tables(result: Result, profile: Profile, view: View, amounts: _Amounts, *, in_full: bool) -> Iterator[Grid]:
    """A network's tables of subgraphs, sections and layers, of which there is at least one."""
    if in_full and len(profile.subgraphs) > 1 and profile.origin.has_times:
        yield grids.subgraphs(profile)
    layers_asked_for = bool(view.top or view.order == "execution")
    # Compiled layers with no times have only floors (their cycles at the hardware's peak rate).
    # Floors would rank the layers wrongly, so sections are shown instead, unless layers were asked for.
    ranked_by_floors = profile.macs_for_shares and profile.conditions.layer_source == "artifacts"
    only_sections = ranked_by_floors and profile.sections and not layers_asked_for
    sections_asked_for = view.with_sections or profile.sections_by == "user"
    sections_are_useful = len(profile.sections) > 1 and (in_full or not profile.origin.has_times)
    with_sections = profile.sections and (only_sections or sections_asked_for or sections_are_useful)
    if with_sections:
        yield grids.sections(result, profile, _MOST_SECTIONS if view.verbose else amounts.layers)
    if only_sections:
        return
    top = view.top if layers_asked_for else amounts.layers  # None is all
    if top and not layers_asked_for:
        if profile.title:  # only one of several networks has a title, and the others need room too
            top = max(_FEWEST_LAYERS, top // 2)
        if with_sections and not in_full:
            top = min(top, _LAYERS_AFTER_SECTIONS)
    yield grids.layers(result, profile, top, view.order)


def _outside_the_layers(result: Result, audience: Audience, *, in_full: bool) -> Iterator[Block]:
    """The blocks on the parts of the call, the nodes on Arm, and the threads."""
    for profile in result.profiles:
        if in_full and profile.call and profile.call.wall_ms:
            yield [Line(phrases.call_heading(profile, audience), "heading"), grids.call_parts(profile.call)]
    # The Arm nodes get a table if any was timed. A full report also lists them if only their operators are known.
    if any(node.ms is not None or (in_full and node.op) for node in result.arm_nodes):
        yield [grids.arm_nodes(result, _MOST_ARM_NODES if in_full else _ARM_NODES_ON_FIRST_SCREEN)]
    if in_full and result.threads:
        block: Block = [Line(phrases.threads(result.threads), label="Threads")]
        if work := result.threads.work:
            block.append(grids.threads(work, _MOST_THREADS))
        yield block


def _what_is_left_out(result: Result, view: View, amounts: _Amounts) -> str | None:
    """The first screen's last line, which says what a full report would add. None if it would add nothing."""
    if not (result.subgraphs or result.findings or result.threads):
        return None
    parts = []
    if unexplained := result.fixable_findings[amounts.explained :]:
        parts.append(f"how to make {plural(len(unexplained), 'more change')}")
    if result.findings_without_fix and result.fixable_findings:
        parts.append(f"{plural(len(result.findings_without_fix), 'question')} for TI")
    elif len(result.findings_without_fix) > 1:  # with no change, the screen has the first question
        parts.append(f"{plural(len(result.findings_without_fix) - 1, 'more question')} for TI")
    elif any(question.advises_ticket for question in result.findings_without_fix):
        parts.append("the command to ask TI")
    if len(result.networks) > amounts.networks:
        parts.append("the other networks")
    if any(len(profile.sections) > 1 for profile in result.networks) and result.origin.has_times:
        parts.append("sections")
    parts.append("all layers" if result.subgraphs and result.origin.has_times else "details")
    what = parts[0] if len(parts) == 1 else f"{comma_list(parts[:-1])} and {parts[-1]}"
    if view.audience is Audience.PYTHON:
        return f'More with .save("report.html"): {what}.'
    return f"More with -v or -o report.html: {what}."
