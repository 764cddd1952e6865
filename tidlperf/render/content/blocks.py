"""A report as a list of blocks. The terminal, Markdown and the notebook summary differ only in how they draw them."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.errors import usage
from tidlperf.render.content import emphasis, grids, phrases, section_grids
from tidlperf.render.content.grids import Grid
from tidlperf.render.content.layer_facts import all_facts
from tidlperf.render.view import TOP, Order
from tidlperf.result.notice import Notice, located
from tidlperf.result.types import Finding, Layer, Result
from tidlperf.units import listing, plural

_FEW_LAYERS = 5
_SECTIONS = 8
_NETWORKS = 6
SHOWN_FINDINGS = 3
_CONTINUED = " " * 9  # the label of a line that belongs to the one above
_WARNINGS = 6


class Line(Struct, frozen=True):
    """`label` hangs to the left of the text."""

    text: str
    style: Literal["plain", "title", "heading", "invalid", "warning", "dim"] = "plain"
    label: str = ""
    verbatim: bool = False  # a user wrote it, so it is never reworded


Block = list[Line | Grid]


def reworded(blocks: Iterable[Block], reword: Callable[[str], str]) -> list[Block]:
    """For a reader who has no command line. A line of which nothing is left goes."""

    def changed(item: Line | Grid) -> Line | Grid | None:
        if not isinstance(item, Line) or item.verbatim:
            return item
        return replace(item, text=text) if (text := reword(item.text)) else None

    return [list(filter(None, map(changed, block))) for block in blocks]


def located_briefly(item: Notice) -> str:
    """Reports get passed on, so they name files without their folders."""
    return located(replace(item, file=item.file and PurePath(item.file).name))


def warning_lines(notices: list[Notice]) -> Block:
    lines: Block = [
        Line(
            f"{located_briefly(item)} [{item.code}]",
            "dim" if item.severity == "note" else item.severity,
            "!",
        )
        for item in notices[:_WARNINGS]
    ]
    more = len(notices) - _WARNINGS
    return (
        [*lines, Line(f"And {plural(more, 'more warning')}: see the HTML or JSON.", "warning", "!")]
        if more > 0
        else lines
    )


def report_blocks(result: Result, top: int | None = None, order: Order = "cycles", *, hint: bool = True) -> list[Block]:
    """Whether the figures can be trusted, then the answer, then the detail."""
    invalid = [item for item in result.warnings if item.severity == "invalid"]
    blocks: list[Block] = [[Line(" · ".join(phrases.heading(result)), "title"), *warning_lines(invalid)]]
    blocks.append([Line(text, label=label or _CONTINUED, verbatim=True) for label, text in phrases.question(result)])
    floors_shown = top or order == "execution" or (result.budget and result.budget.met is False)
    idle = () if floors_shown else ("soc-assumed",)
    others = warning_lines([item for item in result.warnings if item.severity != "invalid" and item.code not in idle])
    facts: Block = [Line(text, label=label or _CONTINUED) for label, text in phrases.facts(result, brief=True)]
    if result.subgraphs:
        blocks.append([grids.totals(result), *map(Line, grids.verdicts(result)), *facts, *others])
        blocks += _each_network(result, top, order) if len(result.networks) > 1 else _one_network(result, top, order)
    else:
        blocks.append([*facts, *others])
    blocks += _arm_side(result)
    blocks.append(list(finding_lines(result, result.findings, SHOWN_FINDINGS)))
    if hint and (text := phrases.hint(result)):
        blocks.append([Line(text, "dim")])
    return [block for block in blocks if block]


def _one_network(result: Result, top: int | None, order: Order) -> Iterator[Block]:
    for grid in _where_time_goes(result, 0, top, order, TOP):
        yield [grid]
    if emphasis.kinds_say_something(result):
        yield [grids.kinds(result, 0, 4)]


def _each_network(result: Result, top: int | None, order: Order) -> Iterator[Block]:
    for number, network in enumerate(result.networks[:_NETWORKS]):
        tables = (
            [grids.subgraph_totals(result, number)] if len(result.subgraphs_of(number)) > 1 and result.has_times else []
        )
        tables += _where_time_goes(result, number, top, order, _FEW_LAYERS)
        yield [Line(network.name, "heading"), tables[0]]
        for grid in tables[1:]:
            yield [grid]
    if more := result.networks[_NETWORKS:]:
        yield [Line(f"The layers of {plural(len(more), 'more network')} are in the HTML, CSV and JSON.", "dim")]


def _where_time_goes(result: Result, network: int, top: int | None, order: Order, usual_top: int) -> list[Grid]:
    """The sections and the layers, whichever gives the answer first."""
    divided, leads = (
        len(result.sections_of(network)) > 1 or result.sections_by == "user",
        emphasis.sections_lead(result, network),
    )
    layers = grids.layers(
        result, network, top or (None if order == "execution" else _FEW_LAYERS if divided else usual_top), order
    )
    if not result.has_times and not top and order == "cycles" and section_grids.shows_work(result, network):
        return [section_grids.sections(result, network, _SECTIONS)]  # floors would rank the layers wrongly
    if not divided:
        return [layers]
    sections = section_grids.sections(result, network, min(usual_top, _SECTIONS))
    return [sections, layers] if leads else [layers, sections]


def _arm_side(result: Result) -> Iterator[Block]:
    for name, call in phrases.calls(result)[:_NETWORKS]:
        if call.wall_ms:
            yield [Line(phrases.call(call, name), "heading"), grids.call(call)]
        elif name is None:
            known = (f"{label} {time}" for label, time, *_ in grids.call(call).rows if time[0].isdigit())
            text = f"{', '.join(known)} ms. The rest was not measured. Add --wall-ms or --arm-profile."
            yield [Line(text, label="Call")]
    if any(node.ms is not None for node in result.arm_nodes):
        yield [grids.arm_nodes(result, 5)]
    if summary := phrases.threads(result):
        work = grids.threads(result, 4)
        yield [Line(summary, label="Threads"), *([work] if work.rows else [])]


def finding_lines(result: Result, findings: tuple[Finding, ...], most: int) -> Iterator[Line]:
    for number, finding in enumerate(findings[:most], 1):
        yield Line(
            f"{phrases.finding_title(finding, result)} ({phrases.saving(finding, result)}; {finding.basis})",
            "heading",
            f"{number}.",
        )
        yield Line(finding.message, label="  ")
        yield Line(f"Try: {finding.action}", label="  ")
    if rest := findings[most:]:
        yield Line(f"More in the HTML or JSON: {listing(finding.code for finding in rest)}.", "dim")


def layers_called(result: Result, wanted: str) -> list[Layer]:
    """`wanted` is an id, or `2:7` for layer 7 of the second subgraph."""
    matches = [layer for layer in result.layers if wanted in (str(layer.id), layer.key.full_label)]
    if not matches:
        untimed = [layer for subgraph in result.subgraphs for layer in subgraph.untimed if str(layer.id) == wanted]
        ids = listing((result.label(layer.key) for layer in grids.in_order(result)), 12)
        why = f"is a {untimed[0].type or 'model'} layer with no timing" if untimed else "is not in this report"
        raise usage(f"Layer {wanted} {why}. The timed layers are: {ids or 'none'}.")
    return matches


def layer_blocks(result: Result, wanted: str) -> list[Block]:
    matches = layers_called(result, wanted)
    blocks: list[Block] = [[Line(" · ".join(phrases.heading(result)), "title"), *warning_lines(list(result.warnings))]]
    for layer in matches:
        facts = list(all_facts(result, layer))
        width = max(len(fact.label) for fact in facts)
        heading = Line(
            f"Layer {layer.id} of subgraph {phrases.subgraph_name(result.subgraphs[layer.subgraph], result)}", "heading"
        )
        blocks.append([heading, *(Line(fact.text, label=fact.label.ljust(width + 1)) for fact in facts)])
        own = tuple(finding for finding in result.findings if layer.key in finding.keys)
        blocks.append(list(finding_lines(result, own, len(own))))
    return [block for block in blocks if block]
