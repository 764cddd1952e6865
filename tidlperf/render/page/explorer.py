"""What the explorer shows, with every figure already in words: the script only shows, hides and marks."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence

from markupsafe import Markup
from msgspec import Struct, field

from tidlperf.model.names import best_name
from tidlperf.render import palette
from tidlperf.render.content import icicle, phrases
from tidlperf.render.content.layer_facts import Fact
from tidlperf.render.content.section_grids import indented
from tidlperf.render.graph.dot import LookOf
from tidlperf.render.graph.labels import LegendRow
from tidlperf.render.graph.types import RemovedLayer
from tidlperf.render.page.atlas import Atlas, Sheet
from tidlperf.result.types import Layer, LayerKey, Result
from tidlperf.units import millis, percent, plural

_THINNEST_CELL = 0.001
_MOST_ARM_NODES = 300
Facts = list[tuple[str, str]]


class Lens(Struct, frozen=True, kw_only=True):
    """What differs between a report's explorer and a diff's."""

    result: Result
    layers: Sequence[Layer]  # the table's rows, in order
    label_of: Callable[[Layer], str]
    facts_of: Callable[[Layer], Sequence[Fact | None]]  # the same places for every layer
    total_of: Callable[[Sequence[Layer]], str]
    section_facts: Callable[[int], Facts]
    look_of: LookOf
    legend: list[LegendRow]
    notes: list[str]
    first: Sequence[Layer]  # what the details list while nothing is selected
    first_heading: str
    featured: Sequence[LayerKey] | None = None
    with_findings: bool = True


class Column(Struct, frozen=True):
    label: str
    numeric: bool
    minor: bool  # left off paper and narrow screens


class Row(Struct, frozen=True):
    layer: Layer
    label: str
    cells: list[str]
    view: str
    name: str  # the whole name, for a search by a path
    inputs: str


class Card(Struct, frozen=True, kw_only=True):
    """The details of anything that can be selected and is no layer."""

    id: str
    title: str
    view: str
    layers: str = ""  # their anchors
    node: str = ""  # where it is drawn, if that is under another key
    facts: Facts = field(default_factory=list)
    findable: bool = False


class Cell(Struct, frozen=True):
    cell: icicle.Cell
    target: str
    fill: str
    ink: str
    share: str


class Explorer:
    def __init__(self, lens: Lens) -> None:
        self.lens, self._result = lens, lens.result
        self.atlas = Atlas(lens.result, lens.featured)
        self._timed = {layer.key: layer for layer in lens.layers}
        self._overview = self.atlas.sheets[0]
        self.columns, self.left_out, self.rows = self._table()
        self.kinds = sorted({layer.kind for layer in lens.layers if layer.kind})

    def drawn(self) -> list[tuple[Sheet, Markup]]:
        return list(zip(self.atlas.sheets, self.atlas.drawings(self.lens.look_of), strict=False))

    def _table(self) -> tuple[list[Column], list[str], list[Row]]:
        """A column that says nothing is left out: one that is empty, all zeros, or the same as an earlier one."""
        facts = [self.lens.facts_of(layer) for layer in self.lens.layers]
        columns, zeros, texts = [], [], []
        seen = {tuple(layer.id for layer in self.lens.layers)}
        for place in zip(*facts, strict=True):
            if not (first := next(filter(None, place), None)):
                continue
            numbers = tuple(fact.number if fact else None for fact in place)
            if first.minor and first.number is not None and not any(numbers):
                zeros.append(first.label)
            elif not (first.minor and first.number is not None and numbers in seen):
                columns.append(Column(first.label, first.number is not None, first.minor))
                texts.append([fact.text if fact else "" for fact in place])
                seen.add(numbers)  # type: ignore[arg-type]
        rows = []
        for layer, cells in zip(self.lens.layers, zip(*texts, strict=True), strict=True):
            sources = (LayerKey(layer.subgraph, source) for source in dict.fromkeys(layer.inputs or ()))
            view = self.atlas.homes.get(layer.key, self._overview).id
            rows.append(
                Row(layer, self.lens.label_of(layer), list(cells), view, best_name(layer), self._anchors(sources))
            )
        return columns, zeros, rows

    def _anchors(self, keys: Iterable[LayerKey]) -> str:
        return " ".join(key.anchor for key in keys if key in self._timed)

    def _held(self, keys: Iterable[LayerKey]) -> list[Layer]:
        return [self._timed[key] for key in sorted(keys) if key in self._timed]

    def _summary(self, layers: Sequence[Layer]) -> str:
        return f"{plural(len(layers), 'layer')}, {self.lens.total_of(layers)}" if layers else "no timed layer"

    def totals(self) -> str:
        """As JSON: for each section and kind that the filter offers, its count of rows and their time."""
        sections = {part.id: self._held(part.keys) for part in self.atlas.parts if part.id.startswith("section")}
        totals: dict[str, dict[str, tuple[int, str]]] = {}
        for section, layers in {"": list(self.lens.layers), **sections}.items():
            kinds = {"": layers} | {kind: [own for own in layers if own.kind == kind] for kind in self.kinds}
            totals[section] = {kind: (len(own), self.lens.total_of(own)) for kind, own in kinds.items() if own}
        return json.dumps(totals, separators=(",", ":"))

    def section_options(self) -> Iterator[tuple[str, str]]:
        result, place = self._result, 0
        for network in range(len(result.networks)):
            for name in indented(result.sections_of(network)):
                yield f"section-{place}", ": ".join(filter(None, (result.name_if_several(network), name)))
                place += 1

    def icicles(self) -> Iterator[tuple[str | None, list[Cell]]]:
        result = self._result
        places = {id(section): place for place, section in enumerate(result.sections)}
        for network in range(len(result.networks)):
            cells = []
            for cell in icicle.cells(result, network):
                if cell.share < _THINNEST_CELL or isinstance(cell.of, RemovedLayer):
                    continue
                is_layer = isinstance(cell.of, Layer)
                target = cell.of.key.anchor if isinstance(cell.of, Layer) else f"section-{places[id(cell.of)]}"
                layers = (
                    [cell.of] if isinstance(cell.of, Layer) else self._held(self.atlas.parts[places[id(cell.of)]].keys)
                )
                fill = self.lens.look_of(layers).fill
                cells.append(Cell(cell, target, fill, palette.ink_on(fill), percent(cell.share, 1 if is_layer else 0)))
            yield result.name_if_several(network), cells

    def cards(self) -> Iterator[Card]:
        for place, part in enumerate(self.atlas.parts):
            facts = [("Holds", self._summary(self._held(part.keys)))]
            facts += self.lens.section_facts(place) if place < len(self._result.sections) else []
            yield Card(
                id=part.id, title=part.title, view=part.sheet, layers=self._anchors(sorted(part.keys)), facts=facts
            )
        yield from self._subgraph_cards()
        yield from self._arm_cards()
        for number, finding in enumerate(self._result.findings if self.lens.with_findings else (), 1):
            homes = {self.atlas.homes.get(key, self._overview).id for key in finding.keys}
            yield Card(
                id=f"finding-{number}",
                title=phrases.finding_title(finding, self._result),
                view=homes.pop() if len(homes) == 1 else self._overview.id,
                layers=self._anchors(finding.keys),
                facts=[
                    ("Found", finding.message),
                    ("Try", finding.action),
                    ("At stake", f"{phrases.saving(finding, self._result)} ({finding.basis})"),
                ],
            )

    def _subgraph_cards(self) -> Iterator[Card]:
        result = self._result
        for index, subgraph in enumerate(result.subgraphs if len(result.subgraphs) > 1 else ()):
            layers = self._held(layer.key for layer in subgraph.layers)
            facts = [("Holds", self._summary(layers))]
            if subgraph.frames:
                facts += [("Frames", phrases.frames_left_out(subgraph)), ("Totals", phrases.reconciliation(subgraph))]
            title = f"Subgraph {index + 1}: {phrases.subgraph_name(subgraph, result)}"
            anchors = self._anchors(layer.key for layer in layers)
            yield Card(
                id=f"subgraph-{index}", title=title, view=self._overview.id, layers=anchors, facts=facts, findable=True
            )

    def _arm_cards(self) -> Iterator[Card]:
        view, groups = self._overview.id, self._overview.view.arm_groups
        drawn_in = {id(node): group.key for group in groups for node in group.nodes}
        for place, node in enumerate(self._result.arm_nodes[:_MOST_ARM_NODES]):
            time = None if node.ms is None else f"{millis(node.ms)} ms"
            known = {"Operator": node.op, "Time": time, "Why it stayed": node.reason}
            known |= {"After": ", ".join(node.after), "Before": ", ".join(node.before)}
            facts = [(label, text) for label, text in known.items() if text]
            title = " ".join(filter(None, ("Arm node", node.op, node.name)))
            yield Card(
                id=f"arm-node-{place}", title=title, view=view, node=drawn_in[id(node)], facts=facts, findable=True
            )
        for group in groups:
            facts = [] if group.ms is None else [("Time", f"{millis(group.ms)} ms")]
            yield Card(id=group.key, title=f"{plural(len(group.nodes), 'node')} on Arm", view=view, facts=facts)
