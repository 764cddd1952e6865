"""The tables that the terminal, Markdown and HTML share, as text cells."""

from msgspec import Struct, field
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.names import best_name
from tidlperf.render.content import phrases
from tidlperf.render.content.naming import Names
from tidlperf.render.content.text import bar
from tidlperf.render.view import Order
from tidlperf.result.types import Call, Layer, Result, Subgraph
from tidlperf.units import count, giga, millis, percent, plural

_MOST_TOTALS = 20
_CHART_WIDTH = 40


class Grid(Struct, kw_only=True):
    """`align` has a letter a column: `r`, `l`, or `n` for a name, which loses its beginning when room is short."""

    headers: list[str]
    align: str
    rows: list[list[str]] = field(default_factory=list)
    bars: list[float] = field(default_factory=list)  # from 0 to 1, for the first rows
    footer: str | None = None
    links: list[str | None] = field(default_factory=list)  # on a page, what each of the first rows selects
    is_chart: bool = False  # its bars are its point, so every format draws them
    mark: float | None = None  # a line across the bars
    may_wrap: tuple[str, ...] = ()  # the headers of columns that go below the rest on a narrow screen

    def with_columns(self, kept: list[int]) -> "Grid":
        rows = [[row[index] for index in kept] for row in self.rows]
        return replace(
            self, headers=[self.headers[i] for i in kept], align="".join(self.align[i] for i in kept), rows=rows
        )

    def without_empty_columns(self, empty: tuple[str, ...] = ("",)) -> "Grid":
        return self.with_columns([i for i in range(len(self.headers)) if any(row[i] not in empty for row in self.rows)])

    def text_bars(self) -> list[str]:
        """Of a chart, for formats that draw no others. Spaces that do not break keep the mark in line."""
        return [bar(length, _CHART_WIDTH, self.mark).replace(" ", "\xa0") for length in self.bars if self.is_chart]


def totals(result: Result) -> Grid:
    """A row for each network; or for each subgraph of a lone network; or a lone subgraph's two totals."""
    if not result.has_times:
        return _work_totals(result)
    if len(result.networks) > 1:
        return _network_totals(result)
    if len(result.subgraphs) > 1:
        return subgraph_totals(result, 0)
    subgraph = result.subgraphs[0]
    found = subgraph.reconciliation
    grid = Grid(headers=[""] * 4, align="lrrl")

    def add(label: str, cycles: int, note: str) -> None:
        grid.rows.append([label, f"{phrases.ms(cycles, result)} ms", f"{count(cycles)} cycles", note])

    if found.reference and found.reference_cycles:
        add("Network", found.reference_cycles, phrases.REFERENCES[found.reference])
    match = {"ids-match": ", ids match the model", "unconfirmed": ", match unconfirmed", None: ""}[subgraph.model_match]
    label = "Layers" if result.source == "measured" else "Estimate"
    add(label, subgraph.total_cycles, plural(len(subgraph.layers), "layer") + match)
    return grid


def _work_totals(result: Result) -> Grid:
    grid = Grid(headers=[""] * 3, align="nrl")
    for number, network in enumerate(result.networks):
        layers = sum(
            own.type not in layer_types.NEVER_TIMED
            for part in result.subgraphs_of(number)
            for own in part.placed_layers
        )
        work = "unknown" if network.macs is None else f"{giga(network.macs)} GMACs"
        grid.rows.append([result.name_if_several(number) or "Work", work, plural(layers, "layer")])
    return _shortened(grid)


def _network_totals(result: Result) -> Grid:
    grid = Grid(headers=["Network", "Layers", "Calls", "Frames", "Layers ms", "Network ms", "Totals"], align="nrrrrrl")
    for number, network in enumerate(result.networks):
        own = result.subgraphs_of(number)
        layers = str(sum(len(subgraph.layers) for subgraph in own))
        row = [network.name, layers, "", "", phrases.ms(network.total_cycles, result), "", ""]
        if result.source == "measured":
            fewest = min(own, key=lambda subgraph: subgraph.frames_used)
            frames = f"{fewest.frames_used}/{fewest.frames}"
            status = next(
                (_status(subgraph) for subgraph in own if subgraph.reconciliation.status != "agrees"), "agrees"
            )
            row[2:4], row[5:] = (count(network.calls), frames), (phrases.ms(network.reference_cycles, result), status)
        grid.rows.append(row)
    return _shortened(grid)


def subgraph_totals(result: Result, network: int) -> Grid:
    measured = result.source == "measured"
    own = {number: subgraph for number, subgraph in enumerate(result.subgraphs, 1) if subgraph.network == network}
    calls_vary = any(subgraph.calls_per_inference != 1 for subgraph in own.values())
    grid = Grid(
        headers=["", "Subgraph", "Layers", "Frames", "Calls", "Layers ms", "Network ms", "Totals"], align="rnrrrrrl"
    )
    for number, subgraph in own.items():
        grid.links.append(f"subgraph-{number - 1}")
        grid.rows.append(
            [
                str(number),
                subgraph.name,
                str(len(subgraph.layers)),
                f"{subgraph.frames_used}/{subgraph.frames}" if measured else "",
                phrases.times(subgraph.calls_per_inference) if calls_vary else "",
                phrases.ms(subgraph.total_cycles, result),
                phrases.ms(subgraph.reconciliation.reference_cycles, result) if measured else "",
                _status(subgraph) if measured else "",
            ]
        )
    if len(result.networks) == 1:
        whole = result.networks[0]
        reference = phrases.ms(whole.reference_cycles, result) if measured else ""
        total = phrases.ms(whole.total_cycles, result)
        grid.rows.append(["", "Whole inference", str(len(result.layers)), "", "", total, reference, ""])
    return _shortened(grid)


def _status(subgraph: Subgraph) -> str:
    found = subgraph.reconciliation
    if found.status == "gap" and found.gap_cycles and found.reference_cycles:
        return f"gap {percent(found.gap_cycles / found.reference_cycles)}"
    return found.status.replace("-", " ")


def _shortened(grid: Grid) -> Grid:
    if len(grid.rows) > _MOST_TOTALS + 1:
        grid.footer = f"and {len(grid.rows) - _MOST_TOTALS:,} more rows, in the JSON"
        del grid.rows[_MOST_TOTALS:]
    return grid.without_empty_columns()


def verdicts(result: Result) -> list[str]:
    """What the reconciliation means. Among several subgraphs, only those that do not simply agree."""
    if result.source != "measured":
        return []
    if len(result.subgraphs) == 1:
        return [phrases.reconciliation(result.subgraphs[0])]
    gaps = [(n, subgraph) for n, subgraph in enumerate(result.subgraphs, 1) if subgraph.reconciliation.status == "gap"]
    if all(subgraph.reconciliation.status == "agrees" for subgraph in result.subgraphs):
        return [] if len(result.networks) > 1 else ["The totals agree in every subgraph."]
    return [f"Subgraph {number}: {phrases.reconciliation(subgraph)}" for number, subgraph in gaps[:3]]


def in_order(result: Result) -> list[Layer]:
    return sorted(result.layers, key=lambda layer: (layer.subgraph, layer.position or 0, layer.id))


def order_known(result: Result) -> bool:
    return all(layer.position is not None for layer in result.layers)


def layers(result: Result, network: int, top: int | None, order: Order = "cycles") -> Grid:
    ranked = result.ranked(network)
    calls_vary = any(layer.calls_per_inference != 1 for layer in ranked)
    shown = ranked[:top]
    if order == "execution":
        chosen = {layer.key for layer in shown}
        shown = [layer for layer in in_order(result) if layer.key in chosen]
    cycles = "Cycles" if result.source == "measured" else "Estimate" if result.estimate_basis == "compiler" else "Floor"
    grid = Grid(headers=["Step", "Layer", "Kind", "Name", cycles, "ms", "Calls", "Share", "Cum."], align="rrlnrrrrr")
    names = Names(map(best_name, ranked))
    for layer in shown:
        step = str(layer.position) if order == "execution" and layer.position is not None else ""
        cumulative = percent(layer.cumulative_share) if order == "cycles" else ""
        calls = phrases.times(layer.calls_per_inference) if calls_vary else ""
        figures = [count(layer.cycles), millis(layer.ms), calls, percent(layer.share), cumulative]
        grid.rows.append([step, result.label(layer.key), layer.kind or "", names.alone(best_name(layer)), *figures])
        grid.links.append(layer.key.anchor)
        grid.bars.append(layer.share / (ranked[0].share or 1))
    notes = []
    if rest := list(ranked[len(shown) :]):
        time, share = (
            millis(sum(layer.ms * layer.calls_per_inference for layer in rest)),
            percent(sum(layer.share for layer in rest)),
        )
        notes.append(f"{plural(len(rest), 'other layer')}: {time} ms, {share}")
    if len(result.subgraphs) > 1 and shown and network == 0:
        layer = shown[0]
        notes.append(f"{result.label(layer.key)} is layer {layer.id} of subgraph {layer.subgraph + 1}")
    if not result.has_times:
        notes.append("Layers that have no floor are not listed")
    if cut := phrases.share_note(result, network):
        notes.append(cut.rstrip("."))
    if order == "execution" and not order_known(result):
        notes.append("In order of id: the execution order is not known")
    grid.footer = ". ".join(notes) or None
    return grid.without_empty_columns()


def kinds(result: Result, network: int, most: int | None = None) -> Grid:
    totals = [total for total in result.by_type if total.network == network]
    shown = totals[:most] if most and len(totals) > most + 1 else totals
    grid = Grid(headers=["Kind", "Layers", "ms", "Share"], align="lrrr")
    grid.rows = [[total.kind, str(total.layers), millis(total.ms), percent(total.share)] for total in shown]
    grid.bars = [total.cycles / (shown[0].cycles or 1) for total in shown]
    if rest := totals[len(shown) :]:
        layers, time = sum(total.layers for total in rest), sum(total.ms for total in rest)
        share = sum(total.share for total in rest)
        grid.rows.append([f"{len(rest)} other kinds", str(layers), millis(time), percent(share)])
    return grid


def call(divided: Call) -> Grid:
    grid = Grid(headers=["Part", "ms", "Share", ""], align="lrrl")
    for part in divided.parts:
        time = "not measured" if part.ms is None else millis(part.ms)
        share = "" if part.share is None else percent(part.share)
        whole = part.part == "other-c7x" and part.ms and divided.ms_of("layers") is None
        grid.rows.append(["All C7x time" if whole else phrases.CALL_PARTS[part.part], time, share, part.note or ""])
    return grid.without_empty_columns()


def arm_nodes(result: Result, most: int) -> Grid:
    grid = Grid(headers=["Network", "Arm node", "Operator", "ms", "Breaks", "Why it stayed"], align="nnlrll")
    for node in result.arm_nodes[:most]:
        time = "" if node.ms is None else millis(node.ms)
        grid.rows.append(
            [
                result.name_if_several(node.network) or "",
                node.name,
                node.op or "",
                time,
                "yes" if node.breaks else "",
                node.reason or "",
            ]
        )
    grid.links = [f"arm-node-{place}" for place in range(len(grid.rows))]
    if rest := len(result.arm_nodes) - len(grid.rows):
        grid.footer = f"and {plural(rest, 'more node')}"
    return grid.without_empty_columns()


def threads(result: Result, most: int) -> Grid:
    grid = Grid(headers=["Thread", "Id", "CPU s", "Of a core", "Waited s", "Switches"], align="lrrrrr")
    work = result.threads.work if result.threads else ()
    for thread in work[:most]:
        waited = "" if thread.wait_seconds is None else f"{thread.wait_seconds:.2f}"
        figures = [f"{thread.cpu_seconds:.2f}", percent(thread.core_share, 0), waited, count(thread.switches)]
        grid.rows.append([thread.name, str(thread.tid), *figures])
    if rest := len(work) - len(grid.rows):
        grid.footer = f"and {plural(rest, 'more working thread')}"
    return grid.without_empty_columns()
