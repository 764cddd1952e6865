"""A report's tables, as the terminal, Markdown and the page show them: which rows, and which of their columns.

A network with no times has its sections sized by MACs instead of by time.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import Call, Section, ThreadWork
from tidlperf.units import millis, percent, plural
from tidlperf.views import phrases
from tidlperf.views.columns import (
    ARM_NODES,
    CALL_PARTS,
    KINDS,
    LAYERS,
    NETWORKS,
    SECTIONS,
    SUBGRAPHS,
    THREADS,
    KindRow,
    SectionRow,
    SubgraphRow,
    in_execution_order,
    layer_rows,
)
from tidlperf.views.document import NAME, Column, Grid, LayerOrder
from tidlperf.views.text import without_parent_prefix

INDENT = "\xa0\xa0"  # spaces that no format drops
_MOST_TOTALS = 20
_MOST_OF_THE_LATENCY = 0.8  # if the layers take less of the latency than this, a note says what their shares are of


class _InTree(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def parent(self) -> str | None: ...


S = TypeVar("S", bound=_InTree)


def networks(result: Result) -> Grid:
    """The table of networks, with their cores if those differ and no other table shows them."""
    if not result.origin.has_times:
        return _cut_to_length(NETWORKS.grid(result.profiles, ("name", "latency_ms", "macs")))
    keys = ["name"]
    if len({profile.cores for profile in result.profiles}) > 1 and not result.sharing:
        keys.append("core")
    keys += ["latency_ms", "calls", "frames", "total_ms", "reference_ms", "reconciliation"]
    return _cut_to_length(NETWORKS.grid(result.profiles, keys))


def subgraphs(profile: Profile) -> Grid:
    """The subgraphs' times for one call each. A lone network's whole inference is the last row."""
    rows = [SubgraphRow(subgraph, profile) for subgraph in profile.subgraphs]
    grid = SUBGRAPHS.grid(
        rows,
        (
            "subgraph_index",
            "name",
            "layers",
            "frames_used",
            "calls_per_inference",
            "total_ms",
            "reference_ms",
            "reconciliation",
        ),
    )
    grid.links = [f"subgraph-{subgraph.index}" for subgraph in profile.subgraphs]
    if not profile.title:  # a network has a title only in a report of several
        total_row = dict(
            NETWORKS.headings_and_texts(profile, ("layers", "total_ms", "reference_ms")), Subgraph="Whole inference"
        )
        grid.rows.append([total_row.get(header, "") for header in grid.headers])
    return _cut_to_length(grid)


def _cut_to_length(grid: Grid) -> Grid:
    """The table with its last rows replaced by their count, if it has too many."""
    if len(grid.rows) > _MOST_TOTALS + 1:  # "1 more" would take as much room as the row itself
        grid.footer = f"and {len(grid.rows) - _MOST_TOTALS:,} more rows, in the JSON"
        del grid.rows[_MOST_TOTALS:]
    return grid


def is_order_known(result: Result) -> bool:
    return all(layer.position is not None for layer in result.layers)


def layers(result: Result, profile: Profile, top: int | None, order: LayerOrder = "cycles") -> Grid:
    """The table of a network's `top` slowest layers, or of all of them, with its notes as the footer."""
    slowest_first = profile.layers
    shown = slowest_first[:top] if order == "cycles" else in_execution_order(slowest_first[:top])
    # Layers that come from an ONNX file, and not from the compiler's artifacts, have MACs but no times.
    shows_macs = profile.conditions.layer_source != "artifacts"
    keys = ["key", "operation", "short_name", "calls_per_inference", "macs" if shows_macs else "inference_ms", "share"]
    if order == "execution":
        keys.insert(0, "position")
    headings = {"key": "Layer", "operation": "Operation", "short_name": "Name", "inference_ms": profile.origin.ms}
    grid = LAYERS.grid(layer_rows(result, shown), keys, **headings)
    grid.links = [layer.key.anchor for layer in shown]
    grid.bars = [layer.share / (slowest_first[0].share or 1) for layer in shown]
    notes = []
    if rest := slowest_first[len(shown) :]:
        figures = percent(sum(layer.share for layer in rest))
        if not shows_macs:
            figures = f"{millis(sum(layer.ms for layer in rest))} ms, {figures}"
        notes.append(f"{plural(len(rest), 'other layer')}: {figures}")
    layers_ms = profile.total_ms("layers")
    if profile.complete and layers_ms and layers_ms < _MOST_OF_THE_LATENCY * (profile.latency_ms or 0):
        notes.append("Shares count only the time in layers")
    # Explain labels such as `2:7` once, under the first network's table.
    if len(result.subgraphs) > 1 and profile.number == 0:
        notes.append(f"{shown[0].label} is layer {shown[0].id} of subgraph {shown[0].key.subgraph + 1}")
    if not (profile.origin.has_times or shows_macs):
        notes.append("Only layers whose least time is known are listed")
    if rows_missing := phrases.missing_rows_note([profile]):
        notes.append(rows_missing.rstrip("."))
    if order == "execution" and not is_order_known(result):
        notes.append("Sorted by id, since the order in which they ran is not known")
    grid.footer = ". ".join(notes) or None
    return grid


def kinds(profile: Profile) -> Grid:
    """The table of time by kind of layer. `profile.kinds` has the slowest first, which sets the bars' scale."""
    shown = profile.kinds
    bars = [total.cycles / (shown[0].cycles or 1) for total in shown]
    return replace(KINDS.grid([KindRow(total, profile) for total in shown], KINDS.screen_keys()), bars=bars)


def sections(result: Result, profile: Profile, most: int | None = None) -> Grid:
    """The table of sections: an indented tree for named sections, and a list in the model's order for stages.

    With `most`, only the largest are shown, and one row at each level adds up the others. Sections that the user
    defined are always all shown.
    """
    if profile.sections_by == "user":
        most = None
    largest_ones = largest_with_parents(profile.sections, profile.share_of, most)
    named = list(_rows_under(profile.sections, {section.name for section in largest_ones}, parent=None))
    rows = []
    for name, section in named:
        # A section is not `complete` if some of its layers have no time.
        suffix = "" if profile.macs_for_shares or section.complete else " (part)"
        rows.append(SectionRow(section, profile, result, name + suffix))
    if profile.macs_for_shares:
        keys = ("share", "macs", "output_elements", "mma_use", "kind")
    else:
        keys = ("ms", "share", "macs", "mma_use", "kind")
    heading = "Stage (layers)" if profile.sections_by == "stage" else "Section"
    grid = SECTIONS.grid(rows, ("shown_as", *keys), shown_as=heading, ms=profile.origin.ms)
    anchors = section_anchors(result)
    grid.links = [anchors.get((profile.number, section.name)) for _, section in named]
    shares = [profile.share_of(section) for _, section in named]
    grid.bars = [share / (max(shares) or 1) for share in shares]
    if profile.macs_for_shares:
        grid.footer = "Shares count MACs, not time. M outputs: millions of elements written."
    elif not all(section.complete for section in profile.sections):
        grid.footer = "(part): some of its layers have no time, so its time is too low."
    return grid


def section_anchors(result: Result) -> dict[tuple[int, str], str]:
    """Each section's anchor in a page, by its network's number and its name."""
    return {(section.network, section.name): f"section-{place}" for place, section in enumerate(result.sections)}


def _rows_under(sections: Sequence[Section], shown: set[str], parent: str | None) -> Iterator[tuple[str, Section]]:
    """The (indented name, section) rows under `parent`. The sections not in `shown` are added up in one last row."""
    children = [section for section in sections if section.parent == parent]
    hidden = [section for section in children if section.name not in shown]
    if len(hidden) == len(children):  # a row for them all would only repeat the parent's row
        return
    for section in children:
        if section.name in shown or len(hidden) == 1:  # "1 more" would take as much room as the section itself
            yield without_parent_prefix(section.name, parent), section
            for name, inner in _rows_under(sections, shown, section.name):
                yield INDENT + name, inner
    if len(hidden) > 1:
        yield f"{len(hidden):,} more", _sum_of(hidden)


def _sum_of(sections: Sequence[Section]) -> Section:
    """A nameless section with their figures added up. A figure that one of them lacks is unknown."""
    sums: dict[str, Any] = {}
    for figure in ("cycles", "ms", "share", "macs", "output_elements"):
        values = [getattr(section, figure) for section in sections]
        sums[figure] = None if None in values else sum(values)
    return Section(name="", complete=all(section.complete for section in sections), keys=(), **sums)


def largest_with_parents(sections: Sequence[S], size: Callable[[S], float], most: int | None) -> list[S]:
    """The largest sections and all their parents, in the order given. The parents may take the count past `most`."""
    parents = {section.name: section.parent for section in sections}
    chosen: set[str] = set()
    for section in sorted(sections, key=size, reverse=True):
        if most is not None and len(chosen) >= most:
            break
        name: str | None = section.name
        while name is not None:
            chosen.add(name)
            name = parents.get(name)
    return [section for section in sections if section.name in chosen]


def indented_section_names(sections: Sequence[_InTree]) -> list[str]:
    """The sections' names, indented by their depth. A parent must come before its sections."""
    depths: dict[str | None, int] = {None: -1}
    for section in sections:
        depths[section.name] = depths.get(section.parent, -1) + 1
    return [INDENT * depths[section.name] + without_parent_prefix(section.name, section.parent) for section in sections]


def call_parts(divided: Call) -> Grid:
    """The table of a call's parts."""
    grid = CALL_PARTS.grid(divided.parts, CALL_PARTS.by_key)
    for row, part in zip(grid.rows, divided.parts, strict=True):
        if part.part == "other-c7x" and part.ms and divided.part_ms("layers") is None:
            row[0] = "All C7x time"  # with no time for the layers, "other" would mislead
    return grid


def arm_nodes(result: Result, most: int) -> Grid:
    nodes = result.arm_nodes
    columns = ARM_NODES.plus(Column("network", "Network", NAME, text=lambda node: result.profiles[node.network].title))
    grid = columns.grid(nodes[:most], ("network", "name", "op", "ms", "breaks", "reason"))
    grid.links = [f"arm-node-{place}" for place in range(len(grid.rows))]
    grid.footer = f"and {plural(len(nodes) - most, 'more node')}" if len(nodes) > most else None
    return grid


def threads(work: Sequence[ThreadWork], most: int) -> Grid:
    footer = f"and {plural(len(work) - most, 'more working thread')}" if len(work) > most else None
    return replace(THREADS.grid(work[:most], THREADS.by_key), footer=footer)
