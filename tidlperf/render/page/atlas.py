"""Every drawing of a page, laid out ahead: the overview, and the parts that a click opens."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from markupsafe import Markup
from msgspec import Struct

from tidlperf.analysis.sections.outline import members_of, paths_of
from tidlperf.errors import InputError
from tidlperf.render.graph import views
from tidlperf.render.graph.dot import LookOf, to_dot
from tidlperf.render.graph.labels import Words, is_an_end
from tidlperf.render.graph.layout import lay_out_each
from tidlperf.render.graph.types import GraphView, Node
from tidlperf.result.types import LayerKey, Result

MOST_LAYERS_IN_A_DRAWING = 60
MOST_LAYERS_IN_A_PAGE = 5000  # past this, only the overview is drawn
_SHEETS_FOR_TWO_PROCESSES = 24  # fewer are laid out by the time that the charts are drawn
Keys = frozenset[LayerKey]


class Sheet(Struct, frozen=True):
    id: str
    title: str
    view: GraphView
    parent: str | None  # the way back
    targets: dict[str, str]  # by a node's key: what a click on it selects


class Part(Struct, frozen=True):
    """A section, or a box that is none."""

    id: str
    title: str
    keys: Keys
    sheet: str


class Atlas:
    def __init__(self, result: Result, featured: Sequence[LayerKey] | None = None) -> None:
        self.sheets: list[Sheet] = []
        self.parts: list[Part] = []
        self.homes: dict[LayerKey, Sheet] = {}  # where each layer is drawn as a node of its own
        self.has_every_layer = len(result.layers) <= MOST_LAYERS_IN_A_PAGE
        self._result, self._featured = result, featured
        self._drawer, self._words = views.Parts(result), Words(result)
        self._by_keys: dict[Keys, Part] = {}
        self._held: dict[str, Keys] = {}
        overview = self._add_sheet("Whole model", views.overview(result, featured), None)
        sheets: dict[tuple[int, str | None], str] = {}
        for place, (section, keys) in enumerate(zip(result.sections, _section_keys(result), strict=True)):
            parent = sheets.get((section.network, section.parent), overview.id)
            sheets[section.network, section.name] = self._add_part(f"section-{place}", section.name, keys, parent).sheet
        for sheet in self.sheets:  # a large box adds a sheet, whose own boxes then follow
            for node in (node for node in sheet.view.nodes if len(node.layers) > 1 and not is_an_end(node)):
                keys = _keys(node)
                part = self._by_keys.get(keys) or self._add_part(
                    f"box-{len(self.parts)}", self._words.title(node), keys, sheet.id
                )
                sheet.targets[node.key] = part.id

    def _add_part(self, part_id: str, title: str, keys: Keys, parent: str) -> Part:
        if same := self._by_keys.get(keys):
            sheet = same.sheet
        elif not self.has_every_layer:
            sheet = parent
        elif (home := self.homes.get(min(keys))) and keys <= self._held[home.id]:
            sheet = home.id
        elif len(keys) <= MOST_LAYERS_IN_A_DRAWING:
            sheet = self._add_sheet(title, self._drawer.layers(title, keys), parent).id
        else:
            sheet = self._add_sheet(
                title, self._drawer.boxes(title, keys, MOST_LAYERS_IN_A_DRAWING, self._featured), parent
            ).id
        self.parts.append(Part(part_id, title, keys, sheet))
        self._by_keys.setdefault(keys, self.parts[-1])
        return self.parts[-1]

    def _add_sheet(self, title: str, view: GraphView, parent: str | None) -> Sheet:
        targets = {stub.key: stub.leads_to for stub in view.stubs if stub.leads_to}
        sheet = Sheet(f"view-{len(self.sheets)}", title, view, parent, targets)
        self.sheets.append(sheet)
        self._held[sheet.id] = frozenset(key for node in view.nodes if len(node.layers) == 1 for key in _keys(node))
        for key in self._held[sheet.id]:
            if key not in self.homes or self.homes[key].view.folded:  # among other layers, rather than among boxes
                self.homes[key] = sheet
        return sheet

    def drawings(self, look_of: LookOf) -> list[Markup]:
        """One for each sheet; or none, if Graphviz fails."""
        sources = [to_dot(self._result, sheet.view, look_of, None, self._words).source for sheet in self.sheets]
        half = len(sources) // 2
        batches = [sources[:half], sources[half:]] if len(sources) >= _SHEETS_FOR_TWO_PROCESSES else [sources]
        try:
            with ThreadPoolExecutor(len(batches)) as pool:
                drawn = [svg for batch in pool.map(lay_out_each, batches) for svg in batch]
            return list(map(_for_a_page, drawn, self.sheets))
        except InputError:
            return []


def _keys(node: Node) -> Keys:
    return frozenset(LayerKey(node.subgraph, layer.id) for layer in node.layers)


def _section_keys(result: Result) -> list[Keys]:
    keys: dict[tuple[int, str], set[LayerKey]] = {}
    for network in range(len(result.networks)):
        paths = paths_of(result.sections_of(network))
        for key, layer in members_of(result, network).items():
            for name in paths[layer.section]:
                keys.setdefault((network, name), set()).add(key)
    return [frozenset(keys[section.network, section.name]) for section in result.sections]


def _for_a_page(svg: str, sheet: Sheet) -> Markup:
    """Graphviz's ids become data, since several drawings repeat them. What the page's style says is taken out."""

    def group(found: re.Match[str]) -> str:
        key, kind = found[1].replace("&#45;", "-"), found[2]
        return f'<g data-key="{sheet.targets.get(key, key)}" class="{kind}{" stub" * key.startswith("stub")}"'

    def tag(found: re.Match[str]) -> str:
        text = found[0].replace("xlink:href", 'tabindex="-1" href').replace("&#45;", "-")
        text = re.sub(
            r'\s(?:id|font-family|xml:space|xlink:title|xmlns(?::\w+)?)="[^"]*"| text-anchor="start"', "", text
        )
        return re.sub(r"(\.\d)\d+", r"\1", text) if text.startswith(("<path", "<poly", "<text")) else text

    svg = re.sub(r"<!--.*?-->|<title>.*?</title>", "", svg, flags=re.DOTALL)
    svg = re.sub(r'<g id="([^"]*)" class="(node|cluster)"', group, svg)
    return Markup(re.sub(r"<[^>]*>", tag, svg).replace(">\n", ">"))
