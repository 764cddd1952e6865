"""The words on a graph, as Graphviz's HTML-like labels. Users' text passes through `_text`, and nowhere else."""

import html
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.analysis.layers.kinds import kind_of
from tidlperf.analysis.layers.work import macs_of
from tidlperf.analysis.sections.outline import OTHER, id_ranges
from tidlperf.model.names import best_name
from tidlperf.render import palette
from tidlperf.render.content import phrases
from tidlperf.render.content.naming import Names, own_name
from tidlperf.render.content.text import keep_end, printable
from tidlperf.render.graph.types import AnyLayer, ArmGroup, Node, RemovedLayer
from tidlperf.result.types import Layer, LayerKey, Result
from tidlperf.units import giga, listing, millis, percent, plural

POINTS, SMALL_POINTS = 11, 9
_NAMED_IN_A_BOX = 3


class Row(Struct, frozen=True):
    text: str | None
    size: float = POINTS
    bold: bool = False
    fill: str | None = None  # for a layer that is shown inside a box
    link: str | None = None  # that layer's anchor


class Swatch(Struct, frozen=True):
    fill: str
    meaning: str


class LegendRow(Struct, frozen=True):
    label: str | None
    swatches: list[Swatch]


def _text(text: str) -> str:
    return html.escape(printable(text)).replace("\\", "\\\\").replace("]", "&#93;")


def _filled(text: str, size: float, fill: str, link: str | None = None) -> str:
    font = f'<font point-size="{size:.0f}" color="{palette.ink_on(fill)}">{text}</font>'
    href = f' href="#{link}"' if link else ""
    return f'<td{href} bgcolor="{fill}" border="1" color="{palette.OUTLINE}" cellpadding="2" align="left">{font}</td>'


def label(rows: Iterable[Row]) -> str:
    cells = []
    for row in rows:
        if row.text and row.text.strip():
            text = f"<b>{_text(row.text)}</b>" if row.bold else _text(row.text)
            plain = f'<td><font point-size="{row.size:.0f}">{text}</font></td>'
            cells.append(f"<tr>{_filled(text, row.size, row.fill, row.link) if row.fill else plain}</tr>")
    return f'<<table border="0" cellspacing="0" cellpadding="1">{"".join(cells)}</table>>' if cells else ""


def key(heading: list[str], legend: list[LegendRow]) -> str:
    rows = []
    for row in legend:
        cells = [f'<td align="right"><font point-size="10">{_text(row.label)}</font></td>'] if row.label else []
        cells += (_filled(_text(swatch.meaning), 10, swatch.fill) for swatch in row.swatches)
        rows.append(f"<tr>{''.join(cells)}</tr>")
    lines = [
        f"<b>{_text(keep_end(heading[0], 110))}</b>",
        *(f'<font point-size="10">{_text(line)}</font>' for line in heading[1:]),
        f'<table border="0" cellspacing="3" cellpadding="3">{"".join(rows)}</table>',
    ]
    return f'<<table border="0">{"".join(f"<tr><td>{line}</td></tr>" for line in lines)}</table>>'


class Words:
    """What the nodes of one report's graph are called."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._sections = {(own.network, own.name): place for place, own in enumerate(result.sections)}
        self._names = [
            Names(best_name(layer) for subgraph in result.subgraphs_of(network) for layer in subgraph.placed_layers)
            for network in range(len(result.networks))
        ]

    def timing(self, subgraph: int, layers: Sequence[AnyLayer]) -> str:
        result, timed = self._result, [layer for layer in layers if isinstance(layer, Layer)]
        if not result.has_times and (macs := macs_of([(layer, 1) for layer in layers])) is not None:
            whole = result.networks[result.subgraphs[subgraph].network].macs
            return f"{giga(macs)} GMACs" + (f" · {percent(macs / whole)}" if whole else "")
        if not (timed and result.has_times):
            return "no timing"
        ms, share = phrases.ms(sum(layer.cycles for layer in timed), result), sum(layer.share for layer in timed)
        return f"{ms} ms · {percent(share)}{'' if result.source == 'measured' else ' (est.)'}"

    def layer(self, node: Node, size: float, bold: bool) -> list[Row]:
        (layer,) = node.layers
        if isinstance(layer, RemovedLayer):
            return [
                Row(f"{_shown_id(layer)} {layer.kind or ''}", size, bold=True),
                Row(keep_end(best_name(layer), 32), size * 0.8),
            ]
        step = "" if layer.position in (None, layer.id) else f" · step {layer.position}"
        names = self._names[self._result.subgraphs[node.subgraph].network]
        name = names.inside(best_name(layer), node.frames[-1]) if node.frames else names.alone(best_name(layer))
        unsaid = [own for own in node.whole_sections if own != OTHER and not node.frames and not name.startswith(own)]
        return [
            *(Row(keep_end(section, 40), SMALL_POINTS) for section in unsaid),
            Row(f"{layer.id} {kind_of(layer)}" if layer.type else f"Layer {layer.id}", size, bold=True),
            Row(keep_end(name, 32), size * 0.8),
            Row(self.timing(node.subgraph, node.layers) + step, size * 0.9, bold),
        ]

    def ends(self, node: Node) -> list[Row]:
        """With no name: TI's files often give these the name of another tensor."""
        first, count = node.layers[0], len(node.layers)
        what = "output" if first.inputs else "input"
        return [Row(plural(count, what) if count > 1 else f"{first.id} {what}", POINTS - 1)]

    def box(self, node: Node) -> list[Row]:
        kinds: Counter[str | None] = Counter()
        for layer in node.layers:
            cycles = layer.cycles if isinstance(layer, Layer) else 0
            kinds[kind_of(layer)] += cycles if self._result.has_times else layer.macs or 0
        what = "time" if self._result.has_times else "work"
        main = next((f", most {what} in {kind}" for kind, _ in kinds.most_common(1) if kind), "")
        return [
            Row(f"{keep_end(self.title(node), 48)} · {self.timing(node.subgraph, node.layers)}", POINTS + 1, bold=True),
            Row(f"{len(node.layers):,} layers{main}", SMALL_POINTS),
        ]

    def title(self, node: Node) -> str:
        around = node.frames[-1] if node.frames else None
        if names := [own_name(name, around) for name in node.whole_sections]:
            return names[0] if len(names) == 1 else f"{keep_end(names[0], 22)} to {keep_end(names[-1], 22)}"
        ids = listing(
            id_ranges(
                self._result,
                (LayerKey(node.subgraph, layer.id) for layer in node.layers if not isinstance(layer, RemovedLayer)),
            ),
            2,
        )
        return f"layers {ids}" if node.section in (None, around) else f"{own_name(node.section or '', around)}: {ids}"

    def featured(self, node: Node, layer: Layer, figure: str) -> str:
        name = self._names[self._result.network_of(layer)].inside(best_name(layer), node.section)
        return " · ".join(filter(None, (f"{_shown_id(layer)} {layer.kind or ''}".strip(), keep_end(name, 24), figure)))

    def frame(self, subgraph: int, name: str) -> dict[str, str]:
        place = self._sections[self._result.subgraphs[subgraph].network, name]
        section = self._result.sections[place]
        figures = (
            f"{millis(section.ms)} ms · {percent(section.share)}"
            if self._result.has_times
            else f"{giga(section.macs)} GMACs"
        )
        text = f"{keep_end(own_name(name, section.parent), 40)} · {figures}"
        return {"label": label([Row(text, bold=True)]), "id": f"section-{place}"}

    def subgraph(self, index: int) -> str:
        result, subgraph = self._result, self._result.subgraphs[index]
        calls = "" if subgraph.calls_per_inference == 1 else f" {phrases.times(subgraph.calls_per_inference)}"
        time = f" · {phrases.ms(subgraph.total_cycles, result)} ms{calls}" if result.has_times else ""
        name = f"{index + 1}. {keep_end(subgraph.name, 40)}{time}"
        network = keep_end(result.name_if_several(subgraph.network) or "", 40)
        return label([Row(network, POINTS + 2, bold=True), Row(name, bold=True)])


def _shown_id(layer: Layer) -> str:
    return f"{layer.old_id} (old)" if isinstance(layer, RemovedLayer) else str(layer.id)


def is_an_end(node: Node) -> bool:
    return not node.timed and node.layers[0].type == layer_types.DATA


def arm_label(group: ArmGroup) -> str:
    heading = f"Arm: {plural(len(group.nodes), 'node')}" + ("" if group.ms is None else f" · {millis(group.ms)} ms")
    names = [f"{node.op or ''} {keep_end(node.name, 26)}" for node in group.nodes]
    shown = names if len(names) <= _NAMED_IN_A_BOX else [*names[:_NAMED_IN_A_BOX], "…"]
    return label([Row(heading, bold=True), *(Row(name, SMALL_POINTS) for name in shown)])
