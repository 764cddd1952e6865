"""A report's tables, as the terminal, Markdown and the page show them: which rows, and which of their columns."""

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
    in_order,
    layer_rows,
)
from tidlperf.views.document import NAME, Column, Grid, LayerOrder
from tidlperf.views.text import local_name

INDENT = "\xa0\xa0"  # spaces that no format drops
_MOST_TOTALS = 20
_MOST_OF_THE_LATENCY = 0.8


class _InTree(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def parent(self) -> str | None: ...


S = TypeVar("S", bound=_InTree)


def networks(result: Result) -> Grid:
    timed = ("latency_ms", "calls", "frames", "total_ms", "reference_ms", "reconciliation")
    placed = ("core",) if len({profile.cores for profile in result.profiles}) > 1 and not result.sharing else ()
    if result.origin.has_times:
        return _shortened(NETWORKS.grid(result.profiles, ("name", *placed, *timed)))
    return _shortened(NETWORKS.grid(result.profiles, ("name", "latency_ms", "macs")))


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
    if not profile.title:
        whole = dict(NETWORKS.facts(profile, ("layers", "total_ms", "reference_ms")), Subgraph="Whole inference")
        grid.rows.append([whole.get(header, "") for header in grid.headers])
    return _shortened(grid)


def _shortened(grid: Grid) -> Grid:
    if len(grid.rows) > _MOST_TOTALS + 1:
        grid.footer = f"and {len(grid.rows) - _MOST_TOTALS:,} more rows, in the JSON"
        del grid.rows[_MOST_TOTALS:]
    return grid


def order_known(result: Result) -> bool:
    return all(layer.position is not None for layer in result.layers)


def layers(result: Result, profile: Profile, top: int | None, order: LayerOrder = "cycles") -> Grid:
    ranked = profile.layers
    shown = ranked[:top] if order == "cycles" else in_order(ranked[:top])
    by_work = profile.conditions.layer_source != "artifacts"
    keys = ["key", "operation", "short_name", "calls_per_inference", "macs" if by_work else "inference_ms", "share"]
    keys = keys if order == "cycles" else ["position", *keys]
    headings = {"key": "Layer", "operation": "Operation", "short_name": "Name", "inference_ms": profile.origin.ms}
    grid = LAYERS.grid(layer_rows(result, shown), keys, **headings)
    grid.links = [layer.key.anchor for layer in shown]
    grid.bars = [layer.share / (ranked[0].share or 1) for layer in shown]
    notes = []
    if rest := ranked[len(shown) :]:
        figures = percent(sum(layer.share for layer in rest))
        if not by_work:
            figures = f"{millis(sum(layer.ms for layer in rest))} ms, {figures}"
        notes.append(f"{plural(len(rest), 'other layer')}: {figures}")
    layers_ms = profile.total_ms("layers")
    if profile.complete and layers_ms and layers_ms < _MOST_OF_THE_LATENCY * (profile.latency_ms or 0):
        notes.append("Shares count only the time in layers")
    if len(result.subgraphs) > 1 and profile.number == 0:
        notes.append(f"{shown[0].label} is layer {shown[0].id} of subgraph {shown[0].key.subgraph + 1}")
    if not (profile.origin.has_times or by_work):
        notes.append("Only layers whose least time is known are listed")
    if cut := phrases.share_note([profile]):
        notes.append(cut.rstrip("."))
    if order == "execution" and not order_known(result):
        notes.append("Sorted by id, since the order in which they ran is not known")
    grid.footer = ". ".join(notes) or None
    return grid


def kinds(profile: Profile) -> Grid:
    shown = profile.kinds
    bars = [total.cycles / (shown[0].cycles or 1) for total in shown]
    return replace(KINDS.grid([KindRow(total, profile) for total in shown], KINDS.shown()), bars=bars)


def sections(result: Result, profile: Profile, most: int | None = None) -> Grid:
    """An indented tree for names, and a list in the model's order for stages.

    With `most`, it keeps the largest, unless they are the user's own. One row adds up the others of each level.
    """
    largest_ones = largest(profile.sections, profile.share_of, None if profile.sections_by == "user" else most)
    named = list(_with_the_rest(profile.sections, {section.name for section in largest_ones}, None))
    rows = [
        SectionRow(section, profile, result, name + ("" if profile.work or section.complete else " (part)"))
        for name, section in named
    ]
    if profile.work:
        keys = ("share", "macs", "output_elements", "mma_use", "kind")
    else:
        keys = ("ms", "share", "macs", "mma_use", "kind")
    heading = "Stage (layers)" if profile.sections_by == "stage" else "Section"
    grid = SECTIONS.grid(rows, ("shown_as", *keys), shown_as=heading, ms=profile.origin.ms)
    anchors = section_anchors(result)
    grid.links = [anchors.get((profile.number, section.name)) for _, section in named]
    shares = [profile.share_of(section) for _, section in named]
    grid.bars = [share / (max(shares) or 1) for share in shares]
    if profile.work:
        grid.footer = "Shares count MACs, not time. M outputs: millions of elements written."
    elif not all(section.complete for section in profile.sections):
        grid.footer = "(part): some of its layers have no time, so its time is too low."
    return grid


def section_anchors(result: Result) -> dict[tuple[int, str], str]:
    """By network and name: what each is called in a page's address."""
    return {(section.network, section.name): f"section-{place}" for place, section in enumerate(result.sections)}


def _with_the_rest(every: Sequence[Section], shown: set[str], parent: str | None) -> Iterator[tuple[str, Section]]:
    """The rows under `parent`, each with its name."""
    inside = [section for section in every if section.parent == parent]
    rest = [section for section in inside if section.name not in shown]
    if len(rest) == len(inside):
        return
    for section in inside:
        if section.name in shown or len(rest) == 1:
            yield local_name(section.name, parent), section
            yield from ((INDENT + name, inner) for name, inner in _with_the_rest(every, shown, section.name))
    if len(rest) > 1:
        yield f"{len(rest):,} more", _together(rest)


def _together(sections: Sequence[Section]) -> Section:
    parts = {
        name: [getattr(section, name) for section in sections]
        for name in ("cycles", "ms", "share", "macs", "output_elements")
    }
    sums: dict[str, Any] = {name: None if None in values else sum(values) for name, values in parts.items()}
    return Section(name="", complete=all(section.complete for section in sections), keys=(), **sums)


def largest(sections: Sequence[S], size: Callable[[S], float], most: int | None) -> list[S]:
    """The largest sections, at most about `most`, each with the sections around it, in the order given."""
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


def indented(sections: Sequence[_InTree]) -> list[str]:
    depths: dict[str | None, int] = {None: -1}
    for section in sections:
        depths[section.name] = depths.get(section.parent, -1) + 1
    return [INDENT * depths[section.name] + local_name(section.name, section.parent) for section in sections]


def call(divided: Call) -> Grid:
    grid = CALL_PARTS.grid(divided.parts, CALL_PARTS.by_key)
    for row, part in zip(grid.rows, divided.parts, strict=True):
        if part.part == "other-c7x" and part.ms and divided.ms_of("layers") is None:
            row[0] = "All C7x time"
    return grid


def arm_nodes(result: Result, most: int) -> Grid:
    every = result.arm_nodes
    columns = ARM_NODES.plus(Column("network", "Network", NAME, text=lambda node: result.profiles[node.network].title))
    grid = columns.grid(every[:most], ("network", "name", "op", "ms", "breaks", "reason"))
    grid.links = [f"arm-node-{place}" for place in range(len(grid.rows))]
    grid.footer = f"and {plural(len(every) - most, 'more node')}" if len(every) > most else None
    return grid


def threads(work: Sequence[ThreadWork], most: int) -> Grid:
    footer = f"and {plural(len(work) - most, 'more working thread')}" if len(work) > most else None
    return replace(THREADS.grid(work[:most], THREADS.by_key), footer=footer)
