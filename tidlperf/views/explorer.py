"""What the explorer shows. It is a page's interactive part: an icicle chart, the graph and a table of layers.

Every figure is put into words here, since the page's script only shows, hides and marks. An anchor is an element's id
in the page. The explorer has two modes: a report's time, and a diff's change.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from tidlperf.analysis.kinds import kind_of
from tidlperf.comparison.diff import DiffResult
from tidlperf.messages import Audience
from tidlperf.model.names import best_name
from tidlperf.profile.result import Finding, Result
from tidlperf.profile.types import AnyLayer, Layer, LayerKey, Section, UntimedLayer
from tidlperf.units import gmacs_text, millis, percent, plural, shape, signed_ms
from tidlperf.views import changes, palette, phrases
from tidlperf.views.columns import ARM_NODES, LAYERS, SECTIONS, SectionRow, layer_columns_with_counters, layer_rows
from tidlperf.views.diff import SECTION_CHANGES, change_columns_with_names, layer_label
from tidlperf.views.document import Code, Columns, Link
from tidlperf.views.drawing import Drawing, Legend
from tidlperf.views.graph.changed import merge_builds
from tidlperf.views.graph.diagrams import Diagram, DiagramSet
from tidlperf.views.graph.timed import Labeller, style_by_time, timing_legend
from tidlperf.views.graph.types import RemovedLayer, StyleOf
from tidlperf.views.grids import indented_section_names, section_anchors
from tidlperf.views.icicle import Cell, icicle_cells
from tidlperf.views.text import ShortNames

_THINNEST_CELL = 0.0002  # as a share of the icicle's width
_MOST_ARM_NODES = 300
_MOST_CHANGES_IN_BOXES = 12
# A phone has room for four columns: the first of these that a table has.
_FOR_A_PHONE = ("inference_ms", "share", "delta_ms", "verdict", "short_name", "network_name", "change", "kind", "macs")
_COLUMNS_ON_A_PHONE = 4
R = TypeVar("R")

_Facts = list[tuple[str, str]]


class TableColumn(Struct, frozen=True):
    key: str
    label: str
    align: str  # as in a grid
    importance: Literal["essential", "usual", "minor"]  # a phone shows only the essential, and paper omits the minor
    cells: list[str]


class ExplorerMode(Struct, frozen=True, kw_only=True):
    """What differs between a report's explorer and a diff's."""

    result: Result
    layers: Sequence[Layer]  # the table's rows, in order
    labels: Mapping[LayerKey, str]
    columns: list[TableColumn]
    all_zero_headings: list[str]  # the headings of the columns that are 0 for every layer
    total_of: Callable[[Sequence[Layer]], str]
    section_facts: Callable[[Section], _Facts]
    style_of: StyleOf
    legend: Legend
    notes: list[str]
    top_layers: Sequence[Layer]  # the layers that the details pane lists while nothing is selected
    top_layers_heading: str
    heading: str
    untimed: Sequence[UntimedLayer] = ()  # the table's last rows, of which only the model is known
    section_fill: str | None = None  # in the icicle; None colours a section as its layers
    listed_in_boxes: Sequence[LayerKey] | None = None  # None lists the slowest layers
    findings: Sequence[Finding] = ()


def report_explorer_mode(result: Result) -> ExplorerMode:
    """The explorer's mode for a report: layers ranked and coloured by their time, or with no times by their MACs."""
    has_times = result.origin.has_times
    layers = result.layers if has_times else sorted(result.layers, key=lambda layer: -(layer.macs or 0))
    # The leading columns are what most readers look for. The minor ones follow them, and are left out on paper.
    leading = ["network_name", "kind", "short_name"]
    if has_times:
        leading += ["inference_ms", "calls_per_inference", "share"]
    leading += ["output_shape", "macs", "mma_use", "section"]
    # The whole name is the last column, and is blank where the short name is the same.
    whole_name = replace(
        LAYERS.by_key["name"], text=lambda row: row.layer.name if row.layer.name != row.short_name else None
    )
    columns = layer_columns_with_counters(layers).plus(whole_name)
    minor = [key for key in columns.screen_keys() if key not in (*leading, "name", "inputs", "inference_ms", "share")]
    minor.append("name")
    headings = {"short_name": "Name", "cycles": result.origin.cycles}
    ids = [layer.id for layer in layers]
    table, all_zero_headings = _table_columns(columns, layer_rows(result, layers), leading, minor, headings, ids)

    # Layers with no timing get rows too, at the end of the table.
    operators = (layer for profile in result.profiles for layer in profile.operator_layers.values())
    untimed = [layer for layer in operators if isinstance(layer, UntimedLayer)]
    for cells in _untimed_cells(result, untimed):
        for column in table:
            column.cells.append(cells.get(column.key, ""))

    def total_of(selected: Sequence[Layer]) -> str:
        if not has_times:
            return f"{gmacs_text(sum(layer.macs or 0 for layer in selected))} GMACs"
        if len({layer.network for layer in selected}) > 1:
            return "of several networks"
        profile = result.profiles[selected[0].network]
        ms = sum(layer.ms for layer in selected)
        share = sum(layer.share for layer in selected)
        share_of_what = (profile.title or "the time") if profile.complete else "the rows that were found"
        estimated = "" if result.origin.measured else " (estimated)"
        return f"{millis(ms)} ms{estimated}, {percent(share)} of {share_of_what}"

    def section_facts(section: Section) -> _Facts:
        keys = ("macs", "mma_use", "kind") if has_times else ("kind",)  # with no times, its total is its MACs
        return SECTIONS.headings_and_texts(SectionRow(section, result.profiles[section.network], result), keys)

    return ExplorerMode(
        result=result,
        layers=layers,
        labels={layer.key: layer.label for layer in layers} | {layer.key: layer.label for layer in untimed},
        columns=table,
        all_zero_headings=all_zero_headings,
        total_of=total_of,
        section_facts=section_facts,
        style_of=style_by_time(result),
        legend=timing_legend(on_arm=bool(result.arm_nodes)),
        notes=list(filter(None, [phrases.missing_rows_note(result.profiles)])),
        top_layers=sorted(layers, key=lambda layer: -layer.ms) if has_times else layers,
        top_layers_heading="Slowest layers" if has_times else "Layers with the most MACs",
        heading="Time by section and layer" if has_times else "MACs by section and layer",
        untimed=untimed,
        section_fill=palette.SECTION,
        findings=result.findings,
    )


def _untimed_cells(result: Result, untimed: Sequence[UntimedLayer]) -> list[dict[str, str]]:
    """The cells of each untimed layer, by their columns' keys."""
    names = [ShortNames(map(best_name, profile.operator_layers.values())) for profile in result.profiles]
    rows = []
    for layer in untimed:
        profile = result.profile_of(layer.key)
        cells = {
            "network_name": profile.title,
            "kind": kind_of(layer),
            "short_name": names[profile.number].short_name(best_name(layer)),
            "output_shape": shape(layer.output_shape) if layer.output_shape else None,
            "section": layer.section,
            "name": layer.name,
        }
        rows.append({key: text for key, text in cells.items() if text})
    return rows


def diff_explorer_mode(diff: DiffResult) -> ExplorerMode:
    """The explorer's mode for a diff: the newer build's layers and the removed ones, ranked by their change."""
    both_builds = merge_builds(diff)
    changes = both_builds.changes
    standing_out = both_builds.notable_layer_keys()  # the layers with a proven or a large change, the largest first
    by_key = {layer.key: layer for layer in both_builds.result.layers}
    rows = list(changes.values())
    leading = ("kind", "short_name", "verdict", "delta_ms", "change", "before_cycles", "after_cycles")
    minor = ("section", "output_shape", "aligned_by")
    table, all_zero_headings = _table_columns(
        change_columns_with_names(rows), rows, leading, minor, headings={}, ids=[]
    )
    sections = {
        (network.after.number, section.name): section for network in diff.networks for section in network.sections
    }
    notes = ["Widths show the newer build's times. The graph also has the layers that were removed."]
    if any(changes[key].verdict == "unknown" for key in standing_out):
        notes.insert(0, "“Maybe” marks a large change that these runs cannot prove.")

    def section_facts(section: Section) -> _Facts:
        change = sections.get((section.network, section.name))
        return SECTION_CHANGES.headings_and_texts(change, ("before_ms", "after_ms", "verdict")) if change else []

    return ExplorerMode(
        result=both_builds.result,
        layers=[by_key[key] for key in changes],
        labels={key: layer_label(change) for key, change in changes.items()},
        columns=table,
        all_zero_headings=all_zero_headings,
        total_of=lambda selected: f"change {signed_ms(sum(changes[layer.key].delta_ms for layer in selected))} ms",
        section_facts=section_facts,
        style_of=both_builds.style_of,
        legend=both_builds.legend(),
        notes=notes,
        top_layers=[by_key[key] for key in standing_out],
        top_layers_heading="Largest changes" if standing_out else "No change seen in any layer",
        heading="Change by section and layer",
        listed_in_boxes=standing_out[:_MOST_CHANGES_IN_BOXES],
    )


def _table_columns(
    columns: Columns[R],
    rows: Sequence[R],
    leading: Sequence[str],
    minor: Sequence[str],
    headings: Mapping[str, str],
    ids: list[int],
) -> tuple[list[TableColumn], list[str]]:
    """The table's columns, and the headings of those that were left out for being all zeros.

    `leading` and `minor` are the keys of the main columns and of the others. An empty column is left out. So is a minor
    column of numbers that are all 0, or that only repeat the layers' `ids` or an earlier column.
    """
    kept = {}
    all_zero_headings = []
    numbers_shown = [ids]
    for key in (*leading, *minor):
        column = columns.by_key[key]
        cells = [columns.text(key, row) or "" for row in rows]
        if not any(cells):
            continue
        heading = headings.get(key) or column.heading or key
        is_numeric = column.unit.align == "r"  # numbers are aligned to the right
        numbers = [columns.value(key, row) for row in rows] if is_numeric else []
        if is_numeric and key in minor:
            if not any(numbers):
                all_zero_headings.append(heading)
                continue
            if numbers in numbers_shown:
                continue
        # "n" marks a name, which loses its beginning when room is short.
        align = "n" if key in ("short_name", "section", "network_name") else column.unit.align
        kept[key] = TableColumn(key, heading, align, "minor" if key in minor else "usual", cells)
        numbers_shown.append(numbers)
    for_a_phone = [key for key in _FOR_A_PHONE if key in kept and key in leading]
    for key in for_a_phone[:_COLUMNS_ON_A_PHONE]:
        kept[key] = replace(kept[key], importance="essential")
    return list(kept.values()), all_zero_headings


class TableRow(Struct, frozen=True, kw_only=True):
    anchor: str
    label: str
    diagram_id: str
    name: str  # the whole name, for a search by a path
    input_anchors: str
    twin_group_id: str | None  # shared by the layers that do the same work


class Card(Struct, frozen=True, kw_only=True):
    """The details of anything that can be selected and is no layer."""

    id: str
    title: str
    diagram_id: str
    layer_anchors: str = ""
    node: str = ""  # the key of the graph's node that stands for it, if that differs from `id`
    facts: _Facts = field(default_factory=list)
    findable: bool = False  # the search box can find it


class IcicleCell(Struct, frozen=True):
    cell: Cell
    target: str
    fill: str
    ink: str
    share: str

    @property
    def uncut_words(self) -> list[str]:
        """The words at the start of the name that must be shown whole or not at all.

        Those are a layer's id, or all of a section's name that starts with a digit. A cut number would read as another.
        """
        if not self.cell.name[:1].isdigit():
            return []
        words = self.cell.name.split(" ")
        return words[:1] if isinstance(self.cell.section_or_layer, Layer) else words

    @property
    def rest_of_name(self) -> str:
        """The name after `uncut_words`, which may lose its beginning to fit."""
        return self.cell.name.removeprefix(" ".join(self.uncut_words)).lstrip()


class Explorer:
    def __init__(self, mode: ExplorerMode, top: int) -> None:
        """`top` is how many layers the details pane lists while nothing is selected."""
        self.mode = mode
        self._result = mode.result
        self._labeller = Labeller(mode.result, mode.style_of)
        self.diagram_set = DiagramSet(mode.result, self._labeller, mode.listed_in_boxes)
        self._timed = {layer.key: layer for layer in mode.layers}
        self._overview = self.diagram_set.diagrams[0]
        self._section_ids = section_anchors(mode.result)
        listed: list[AnyLayer] = [*mode.layers, *mode.untimed]
        self._listed_keys = frozenset(layer.key for layer in listed)  # of the table's rows
        self._kinds = {layer.key: layer.kind if isinstance(layer, Layer) else kind_of(layer) for layer in listed}
        self.rows = list(map(self._row, listed))
        self.kinds = sorted(set(filter(None, self._kinds.values())))
        self.top_layer_links = list(map(self._link_and_figure, mode.top_layers[:top]))

    def _link_and_figure(self, layer: Layer) -> tuple[Link, str]:
        """A layer's entry in the opening list: a link to it, and its change or its time."""
        label = self.mode.labels[layer.key]
        operation = phrases.operation(layer)
        link = Link(f"{label} {operation}" if operation else f"Layer {label}", layer.key.anchor)
        return link, self.mode.style_of([layer]).change_text or self.mode.total_of([layer])

    def drawings(self) -> list[Drawing]:
        """A drawing for each diagram."""
        return [self._labeller.drawing(diagram.view) for diagram in self.diagram_set.diagrams]

    def start_node_key(self, diagram: Diagram) -> str:
        """The key of the node that a diagram first scrolls to: the one with the largest change, or else the first."""
        node = max(diagram.view.nodes, key=lambda node: self.mode.style_of(node.timed_layers).change_ms)
        return diagram.click_targets.get(node.key, node.key)

    def _row(self, layer: AnyLayer) -> TableRow:
        """A layer's row in the table, with what the script needs to find it in the graph and mark related layers."""
        twins = None
        if isinstance(layer, Layer) and layer.twin_group is not None:
            twins = f"{layer.network}-{layer.twin_group}"
        sources = [LayerKey(layer.key.subgraph, source) for source in dict.fromkeys(layer.inputs or ())]
        return TableRow(
            anchor=layer.key.anchor,
            label=self.mode.labels[layer.key],
            diagram_id=self.diagram_set.diagram_by_layer.get(layer.key, self._overview).id,
            name=best_name(layer),
            input_anchors=self._anchors(sources),
            twin_group_id=twins,
        )

    def _anchors(self, keys: Iterable[LayerKey]) -> str:
        """The anchors of those of the layers that the table has, separated by spaces."""
        return " ".join(key.anchor for key in keys if key in self._listed_keys)

    def _timed_layers(self, keys: Iterable[LayerKey]) -> list[Layer]:
        return [self._timed[key] for key in sorted(keys) if key in self._timed]

    def _total_text(self, keys: Iterable[LayerKey]) -> str:
        timed = self._timed_layers(keys)
        return self.mode.total_of(timed) if timed else ""

    def _count_and_total(self, keys: Iterable[LayerKey]) -> str:
        """How many of the layers the table has, and their total, as in `12 layers, 1.2 ms, 8% of the time`."""
        listed = [key for key in keys if key in self._listed_keys]
        if not listed:
            return "no timed layer"
        text = plural(len(listed), "layer")
        if total := self._total_text(listed):
            text += f", {total}"
        untimed = [key for key in listed if key not in self._timed]
        if untimed and self._result.origin.has_times:
            text += f" ({len(untimed):,} not timed)"
        return text

    def filter_totals_json(self) -> str:
        """The count of rows and their total time, as JSON, for each choice of section and kind in the table's filters.

        The key "" stands for all sections, or for all kinds.
        """
        sections = {part.id: part.keys for part in self.diagram_set.parts if part.id.startswith("section")}
        totals: dict[str, dict[str, tuple[int, str]]] = {}
        for section, keys in {"": self._listed_keys, **sections}.items():
            listed = [key for key in keys if key in self._listed_keys]
            by_kind = {"": listed}
            for kind in self.kinds:
                by_kind[kind] = [key for key in listed if self._kinds[key] == kind]
            totals[section] = {kind: (len(rows), self._total_text(rows)) for kind, rows in by_kind.items() if rows}
        return json.dumps(totals, separators=(",", ":"))

    def section_options(self) -> list[tuple[str, str]]:
        """The anchor and the indented name of each section, for the filter."""
        return [
            (self._section_ids[profile.number, section.name], phrases.with_network_name(profile, name))
            for profile in self._result.profiles
            for section, name in zip(profile.sections, indented_section_names(profile.sections), strict=True)
        ]

    def icicles(self) -> Iterator[tuple[str | None, list[IcicleCell]]]:
        """Each network's title, and the cells of its icicle that are wide enough to see."""
        keys_by_part = {part.id: part.keys for part in self.diagram_set.parts}
        for profile in self._result.profiles:
            cells = []
            for cell in icicle_cells(profile):
                if cell.share < _THINNEST_CELL or isinstance(cell.section_or_layer, RemovedLayer):
                    continue
                if isinstance(cell.section_or_layer, Layer):
                    target, digits = cell.section_or_layer.key.anchor, 1
                    fill = self.mode.style_of([cell.section_or_layer]).fill
                else:
                    target, digits = self._section_ids[profile.number, cell.section_or_layer.name], 0
                    fill = self.mode.section_fill or self.mode.style_of(self._timed_layers(keys_by_part[target])).fill
                cells.append(IcicleCell(cell, target, fill, palette.text_colour_on(fill), percent(cell.share, digits)))
            yield profile.title, cells

    def cards(self) -> Iterator[Card]:
        """A card for each section, box, subgraph, Arm node and finding."""
        for place, part in enumerate(self.diagram_set.parts):
            facts = [("Contains", self._count_and_total(part.keys))]
            if place < len(self._result.sections):  # the sections come first among the parts
                facts += self.mode.section_facts(self._result.sections[place])
            yield Card(
                id=part.id,
                title=part.title,
                diagram_id=part.diagram,
                layer_anchors=self._anchors(sorted(part.keys)),
                facts=facts,
            )
        yield from self._subgraph_cards()
        yield from self._arm_cards()
        for number, finding in enumerate(self.mode.findings, 1):
            # The diagrams that show the finding's layers. If they are in several, the card opens the overview.
            diagram_ids = {self.diagram_set.diagram_by_layer.get(key, self._overview).id for key in finding.keys}
            yield Card(
                id=f"finding-{number}",
                title=phrases.finding_title(finding, self._result),
                diagram_id=diagram_ids.pop() if len(diagram_ids) == 1 else self._overview.id,
                layer_anchors=self._anchors(finding.keys),
                facts=list(self._finding_facts(finding)),
            )

    def _finding_facts(self, finding: Finding) -> Iterator[tuple[str, str]]:
        """The (label, text) pairs on a finding's card."""
        if not finding.needs:  # it is a question for TI, with no change to make
            yield "Found", finding.message
            yield "Time", phrases.saving(finding)
            return
        for step in changes.evidence_and_advice(self._result, finding, Audience.COMMAND_LINE):
            label = "Paste" if isinstance(step, Code) else "Found"
            yield label, step.text
        yield "Saves", phrases.saving_in_ms(finding) or "unknown"
        yield "Needs", phrases.effort_needed(finding) or ""

    def _subgraph_cards(self) -> Iterator[Card]:
        """A card for each subgraph, if there are several."""
        result = self._result
        if len(result.subgraphs) <= 1:
            return
        for index, subgraph in enumerate(result.subgraphs):
            keys = [layer.key for layer in subgraph.layers_in_model_order]
            facts = [("Contains", self._count_and_total(keys))]
            if subgraph.frames:
                facts += [("Frames", phrases.frames_left_out(subgraph)), ("Totals", phrases.reconciliation(subgraph))]
            title = f"Subgraph {index + 1}: {phrases.subgraph_name(subgraph, result)}"
            anchors = self._anchors(keys)
            yield Card(
                id=f"subgraph-{index}",
                title=title,
                diagram_id=self._overview.id,
                layer_anchors=anchors,
                facts=facts,
                findable=True,
            )

    def _arm_cards(self) -> Iterator[Card]:
        """A card for each node on Arm, and for each group of them that the overview draws as one box."""
        view, groups = self._overview.id, self._overview.view.arm_groups
        group_keys = {id(node): group.key for group in groups for node in group.nodes}
        for place, node in enumerate(self._result.arm_nodes[:_MOST_ARM_NODES]):
            facts = ARM_NODES.headings_and_texts(node, ("op", "ms", "reason", "after", "before"))
            title = " ".join(filter(None, ("Arm node", node.op, node.name)))
            yield Card(
                id=f"arm-node-{place}",
                title=title,
                diagram_id=view,
                node=group_keys[id(node)],
                facts=facts,
                findable=True,
            )
        for group in groups:
            facts = [] if group.ms is None else [("Time", f"{millis(group.ms)} ms")]
            yield Card(id=group.key, title=f"{plural(len(group.nodes), 'node')} on Arm", diagram_id=view, facts=facts)
