"""Every column of a report's tables. The terminal, the page, CSV, DataFrames and the manual all take them from here.

A `Column` takes its key, its heading on screens, its unit, its meaning for the manual, and then optional functions for
its value and for its text on screens.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.messages import Audience
from tidlperf.model.names import best_name
from tidlperf.notices import Notice
from tidlperf.profile.network import Profile
from tidlperf.profile.result import CoreLoad, Finding, Result
from tidlperf.profile.types import (
    BREAKDOWN_PARTS,
    AnyLayer,
    ArmNode,
    CallPart,
    History,
    KindTotal,
    Layer,
    LayerKey,
    Section,
    Subgraph,
    ThreadWork,
)
from tidlperf.trace.loops import Stage
from tidlperf.units import comma_list, count, millis, percent, shape
from tidlperf.views import phrases
from tidlperf.views.document import (
    BOOLEAN,
    BYTES,
    COUNT,
    GMACS,
    INTEGER,
    KEY,
    LIST,
    MS,
    NAME,
    RATE,
    REAL,
    SHARE,
    TEXT,
    Column,
    Columns,
    LayerOrder,
    Sheet,
    Unit,
)
from tidlperf.views.text import ShortNames


class LayerRow(Struct, frozen=True):
    layer: Layer
    subgraph: Subgraph
    profile: Profile
    short_name: str


class SectionRow(Struct, frozen=True):
    section: Section
    profile: Profile
    result: Result
    shown_as: str = ""


class StageRow(Struct, frozen=True):
    stage: Stage
    frame_ms: float | None


class CoreRow(Struct, frozen=True):
    core: CoreLoad
    result: Result


class KindRow(Struct, frozen=True):
    total: KindTotal
    profile: Profile


class SubgraphRow(Struct, frozen=True):
    subgraph: Subgraph
    profile: Profile


class FindingRow(Struct, frozen=True):
    finding: Finding
    result: Result


class FrameRows(Struct, frozen=True):
    """All the rows of one subgraph in the table of frames, which has a row for each layer in each frame.

    So each column's value is an array, ordered by frame and then by layer.
    """

    history: History
    subgraph: Subgraph
    profile: Profile

    def by_frame(self, values: Any) -> Any:
        """A column from one value for each frame."""
        return np.repeat(values, len(self.history.ids))

    def by_layer(self, values: Any) -> Any:
        """A column from one value for each layer."""
        return np.tile(values, len(self.history.frames))

    def in_every_row(self, value: Any) -> Any:
        return np.full(self.history.cycles.size, value)


def _joined(values: Iterable[object] | None, separator: str) -> str | None:
    return None if values is None else separator.join(map(str, values))


def _dimensions_column(
    key: str, heading: str, meaning: str, text: Callable[[LayerRow], str | None] | None = None
) -> Column[LayerRow]:
    """A column for the layer's tuple called `key`, written as in `3x3`."""
    return Column(key, heading, TEXT, meaning, lambda row: _joined(getattr(row.layer, key), "x"), text)


def _dimension(dimensions: Sequence[int] | None, place: int) -> int | None:
    """The dimension at `place`, which is negative and counts from the end. None if the shape is too short."""
    return dimensions[place] if dimensions and len(dimensions) >= -place else None


def _spread_column(part: str, heading: str, meaning: str) -> Column[LayerRow]:
    """A column for one field of the layer's spread over the frames: `min`, `p95` or `max`."""
    return Column(f"{part}_cycles", heading, COUNT, meaning, lambda row: getattr(row.layer.spread, part, None))


def _breakdown_column(part: str) -> Column[LayerRow]:
    meaning = f"Its {BREAKDOWN_PARTS[part]} cycles (inferred)"
    return Column(f"inferred_{part}", None, COUNT, meaning, lambda row: getattr(row.layer.breakdown, part, None))


def _input_shapes(row: LayerRow) -> str | None:
    """The shapes of a layer's inputs.

    A layer records only its first input's shape. The others are the output shapes of the layers that it reads.
    """
    layer, by_id = row.layer, row.subgraph.layers_by_id
    shapes = [by_id[source].output_shape if source in by_id else None for source in layer.inputs or ()]
    if len(shapes) > 1:
        shapes[0] = layer.input_shape or shapes[0]
        return comma_list(map(shape, shapes), 8)
    return shape(layer.input_shape) if layer.input_shape else None


def _estimate_cycles(row: LayerRow) -> int | None:
    return row.layer.estimate.cycles if row.layer.estimate else None


def _cycles_with_note(cycles: int | None, note: str | None) -> str | None:
    if not cycles:
        return None
    return f"{count(cycles)} ({note})" if note else count(cycles)


def _breakdown_text(row: LayerRow) -> str | None:
    if row.layer.breakdown:
        return phrases.breakdown(row.layer.breakdown, row.layer.cycles)
    if "coreLoopCycles" in row.layer.counters:  # it has the timers that a breakdown is made from
        return "withheld: the timers do not add up"
    return None


def _calls_unless_one(calls: float) -> str | None:
    return None if calls == 1 else phrases.call_count(calls)


def _ddr_limit(row: LayerRow) -> str | None:
    if not row.layer.ddr_bound:
        return None
    return "DDR (inferred)" if row.profile.origin.measured else "DDR, by the compiler's estimates"


_FLOORS: dict[str | None, str] = {"compute": "for its MACs", "memory": "for its tensors in DDR"}
_NETWORK = "The name of its network"
_CALLS = "How often an inference calls its subgraph"

LAYERS = Columns[LayerRow](
    Column("subgraph", None, TEXT, "The name of its subgraph", lambda row: row.subgraph.name),
    Column("id", None, INTEGER, "TIDL's id, which restarts in each subgraph"),
    Column("name", "Whole name", TEXT, "Its name in the artifacts"),
    Column("operation", None, TEXT, value=lambda row: phrases.operation(row.layer)),
    Column("short_name", None, NAME, value=attrgetter("short_name")),
    Column("type", None, TEXT, "TIDL's type"),
    Column("kind", "Kind", TEXT, "Finer than the type: depthwise, pointwise and dense convolutions are separate kinds"),
    Column("cycles", "Cycles", COUNT, "Its cycles in one call of its subgraph: the median over the frames used"),
    Column("ms", None, MS, "Its time in one call of its subgraph", lambda row: row.layer.table_ms),
    Column("share", "Share", SHARE, "Its share of its network's layer time, in one inference"),
    Column("cumulative_share", "Cumulative", SHARE, "Its share plus the shares of all slower layers"),
    Column("position", "Step", COUNT, "Its place in the order of execution"),
    _spread_column("min", "Min", "Its cycles in the fastest frame"),
    _spread_column("p95", "p95", "The 95th percentile"),
    _spread_column("max", "Max", "Its cycles in the slowest frame"),
    Column("first_frame_cycles", "First frame", COUNT, "Its cycles in the warm-up frame"),
    Column("activation", "Activation", TEXT, "The function that is fused into it"),
    Column(
        "inputs",
        "Inputs",
        TEXT,
        "The ids of the layers that it reads",
        lambda row: _joined(row.layer.inputs, " "),
        lambda row: comma_list(row.layer.inputs or (), 40),
    ),
    _dimensions_column("input_shape", "Input shape", "Of its first input", _input_shapes),
    _dimensions_column(
        "output_shape",
        "Output shape",
        "Of its output",
        lambda row: shape(row.layer.output_shape) if row.layer.output_shape else None,
    ),
    _dimensions_column(
        "kernel",
        "Kernel",
        "Height and width; 0x0 is global",
        lambda row: "global" if row.layer.kernel == (0, 0) else _joined(row.layer.kernel, "x"),
    ),
    _dimensions_column("stride", "Stride", "Height and width"),
    Column(
        "dilation",
        "Dilation",
        TEXT,
        text=lambda row: None if row.layer.dilation == (1, 1) else _joined(row.layer.dilation, "x"),
    ),
    Column("memory", "Output in", TEXT, "Where its output lives"),
    Column("weights_in", "Weights in", TEXT, text=lambda row: row.layer.weight_memory),
    Column("traffic", "DDR traffic", TEXT, text=lambda row: phrases.layer_traffic(row.layer)),
    Column("limit", "Bound by", TEXT, text=_ddr_limit),
    Column("groups", "Groups", COUNT, "A convolution's number of groups"),
    Column("bits", "Precision", Unit("Int64", "{}-bit".format), "The bits in one output element"),
    Column("macs", "MACs", COUNT, "Its multiply-accumulates"),
    Column("weight_bytes", "Weights", BYTES, "The size of its weights"),
    Column(
        "floor_cycles",
        "Floor",
        COUNT,
        "The fewest cycles that the hardware could take",
        text=lambda row: _cycles_with_note(row.layer.floor_cycles, _FLOORS.get(row.layer.floor_bound)),
    ),
    Column(
        "twin_cycles",
        "Twins' median",
        COUNT,
        "The median of the layers that do the same work",
        text=lambda row: _cycles_with_note(row.layer.twin_cycles, f"of {row.layer.twins}"),
    ),
    Column("peer_cycles", "Its cycles at the usual rate for its kind", COUNT),
    Column(
        "estimate_cycles",
        "Compiler's estimate",
        COUNT,
        "The compiler's estimate",
        _estimate_cycles,
        lambda row: _cycles_with_note(_estimate_cycles(row), "implausible" if row.layer.estimate_implausible else None),
    ),
    Column("mma_use", "MMA use", SHARE, "The floor for its MACs, as a share of its cycles"),
    Column("ops_per_byte", "Ops a byte", REAL, "Operations for each byte of its tensors and weights"),
    Column("estimate_implausible", None, BOOLEAN, "Whether the estimate contradicts the layer's shapes"),
    Column(
        "onnx_nodes",
        "ONNX nodes",
        TEXT,
        "The original model's nodes",
        lambda row: _joined(row.layer.onnx_nodes, ","),
        lambda row: _joined(row.layer.onnx_nodes, ", "),
    ),
    Column("breakdown", "Breakdown (inferred)", TEXT, text=_breakdown_text),
    *map(_breakdown_column, BREAKDOWN_PARTS),
    Column(
        "source",
        None,
        TEXT,
        "`measured` or `estimate`",
        lambda row: "measured" if row.profile.origin.measured else "estimate",
    ),
    Column(
        "reconciliation",
        None,
        TEXT,
        "How its subgraph's totals compare",
        lambda row: row.subgraph.reconciliation.status,
    ),
    Column("network", None, INTEGER, "The number of its network, from 0"),
    Column("network_name", "Network", TEXT, _NETWORK, lambda row: row.profile.name, lambda row: row.profile.title),
    Column(
        "calls_per_inference",
        "Calls",
        Unit("Float64", unknown=""),
        _CALLS,
        text=lambda row: _calls_unless_one(row.layer.calls_per_inference),
    ),
    Column("section", "Section", TEXT, "The innermost section that contains it"),
    Column("key", None, KEY, "`7`, or `2:7` for layer 7 of the second subgraph", lambda row: row.layer.label),
    Column("subgraph_index", None, INTEGER, "The number of its subgraph, from 0", lambda row: row.subgraph.index),
    Column(
        "inference_ms", "ms", MS, "With all its calls in one inference, as screens show it", lambda row: row.layer.ms
    ),
    Column(
        "in_channels",
        None,
        INTEGER,
        "The channels of its first input",
        lambda row: row.layer.in_channels or _dimension(row.layer.input_shape, -3),
    ),
    Column(
        "out_channels",
        None,
        INTEGER,
        "The channels of its output",
        lambda row: row.layer.out_channels or _dimension(row.layer.output_shape, -3),
    ),
    Column("height", None, INTEGER, "The height of its output", lambda row: _dimension(row.layer.output_shape, -2)),
    Column("width", None, INTEGER, "The width of its output", lambda row: _dimension(row.layer.output_shape, -1)),
    Column("ddr_bytes", None, BYTES, "The size of its tensors in DDR: a lower bound, without its weights"),
    Column(
        "estimate_basis",
        None,
        TEXT,
        "`compiler`, or `floor` where the cycles are only the least possible",
        lambda row: row.profile.origin.estimate_basis,
    ),
    Column("weight_memory", None, TEXT, "Where the compiler has its weights while it runs"),
    Column("ddr_mb", None, REAL, "What it reads and writes in DDR, in one table"),
    Column("ddr_source", None, TEXT, "Whether that is `measured` or an `estimate`"),
    Column("ddr_implausible_mb", None, REAL, "The compiler's figure, where that is implausible and so no `ddr_mb`"),
    Column("ddr_use", None, SHARE, "Its traffic over its time, as a share of DDR's peak"),
    Column("ddr_bound", None, BOOLEAN, "Whether DDR's rate limits it (inferred). Missing without evidence"),
    within="layer",
)


class EdgeRow(Struct, frozen=True):
    source: AnyLayer
    target: AnyLayer
    subgraph: Subgraph


EDGES = Columns[EdgeRow](
    Column(
        "source",
        None,
        KEY,
        "The `key` of the layer that makes the tensor. An input has no row in `layers`",
        lambda row: row.source.label,
    ),
    Column("target", None, KEY, "The `key` of the layer that reads it", lambda row: row.target.label),
    Column("subgraph_index", None, INTEGER, "The number of their subgraph, from 0", lambda row: row.subgraph.index),
    Column("shape", None, TEXT, "The tensor's shape", lambda row: _joined(row.source.output_shape, "x")),
    Column("memory", None, TEXT, "Where it lives", lambda row: row.source.memory),
)


def edge_rows(result: Result) -> Iterator[EdgeRow]:
    """A row for each tensor that one layer passes to another in the same subgraph."""
    for subgraph in result.subgraphs:
        by_id = {layer.id: layer for layer in subgraph.layers_in_model_order}
        for layer in by_id.values():
            for source in layer.inputs or ():
                if source in by_id:
                    yield EdgeRow(by_id[source], layer, subgraph)


def layer_rows(result: Result, layers: Iterable[Layer]) -> list[LayerRow]:
    """A row for each of these layers, with a short name that tells it from the others in its network."""
    names = [ShortNames(map(best_name, profile.layers)) for profile in result.profiles]
    return [
        LayerRow(
            layer,
            result.subgraphs[layer.key.subgraph],
            result.profiles[layer.network],
            names[layer.network].short_name(best_name(layer)),
        )
        for layer in layers
    ]


def layer_columns_with_counters(layers: Sequence[Layer]) -> Columns[LayerRow]:
    """The layers' columns, and then TI's counters under their own names."""

    def counter(name: str) -> Column[LayerRow]:
        overflows_int64 = any(layer.counters.get(name, 0) >= 2**63 for layer in layers)
        unit = replace(COUNT, dtype="UInt64") if overflows_int64 else COUNT
        # A counter must not replace one of our own columns that has the same name.
        key = f"counter_{name}" if name in LAYERS.by_key else name
        return Column(key, name, unit, "One of TI's counters", lambda row: row.layer.counters.get(name))

    names = dict.fromkeys(name for layer in layers for name in layer.counters)
    return LAYERS.plus(*map(counter, names))


def _layer_list_columns(keys: Callable[[Any], Sequence[LayerKey]]) -> list[Column[Any]]:
    """The three columns that list a row's layers: by id, by subgraph and by key. `keys` gives a row's layers."""
    return [
        Column("layers", None, LIST, "The ids of its layers", lambda row: [key.id for key in keys(row)]),
        Column(
            "layer_subgraphs",
            None,
            LIST,
            "The `subgraph_index` of each",
            lambda row: [key.subgraph for key in keys(row)],
        ),
        Column("layer_keys", None, LIST, "The `key` of each", lambda row: list(map(row.result.label_of, keys(row)))),
    ]


SECTIONS = Columns[SectionRow](
    Column("name", None, TEXT, "Unique in its network"),
    Column("shown_as", "Section", NAME, value=attrgetter("shown_as")),
    Column("parent", None, TEXT, "Its parent section. Sections with no parent add up to their network's layers"),
    Column("cycles", None, COUNT, "In one inference, with the sections inside it"),
    Column("ms", "ms", MS, "The same in ms"),
    Column(
        "share",
        "Share",
        SHARE,
        "Its share of its network's layer time",
        text=lambda row: percent(row.profile.share_of(row.section)),
    ),
    Column("macs", "GMACs", GMACS, "Its multiply-accumulates"),
    Column(
        "output_elements",
        "M outputs",
        Unit("Int64", lambda elements: f"{elements / 1e6:,.2f}"),
        "How many elements its layers write",
    ),
    Column("complete", None, BOOLEAN, "False when some of its layers have no time"),
    Column(
        "mma_use",
        "MMA use",
        Unit("Float64", partial(percent, digits=0)),
        "Measured over all its time, including layers with no MACs",
    ),
    Column("kind", "Main kind", TEXT, "The kind that takes most of its time"),
    *_layer_list_columns(lambda row: row.section.keys),
    Column("network_name", None, TEXT, _NETWORK, lambda row: row.profile.name),
    within="section",
)

KINDS = Columns[KindRow](
    Column("kind", "Kind", TEXT, "As in `layers`"),
    Column("layers", "Layers", INTEGER, "The number of layers of this kind"),
    Column("cycles", None, COUNT, "In one inference"),
    Column("ms", "ms", MS, "The same in ms"),
    Column("share", "Share", SHARE, "Its share of its network's layer time"),
    Column("network_name", None, TEXT, _NETWORK, lambda row: row.profile.name),
    within="total",
)


def _frames_used(subgraph: Subgraph) -> str | None:
    return f"{subgraph.frames_used}/{subgraph.frames}" if subgraph.frames else None


def _totals_status(subgraphs: Sequence[Subgraph]) -> str | None:
    """How the layers' sum compares with the network's own total, as a table's cell.

    It is that of the first subgraph whose totals do not agree, if there is one. None where nothing was measured.
    """
    differing = [subgraph for subgraph in subgraphs if subgraph.reconciliation.status != "agrees"]
    subgraph = (differing or subgraphs)[0]
    check = subgraph.reconciliation
    if check.status == "gap" and check.gap_cycles and check.reference_cycles:
        return f"gap {percent(check.gap_cycles / check.reference_cycles)}"
    return check.status.replace("-", " ") if subgraph.frames else None


def _reference_ms(row: SubgraphRow) -> float | None:
    cycles = row.subgraph.reconciliation.reference_cycles
    return row.profile.ms(cycles) if cycles else cycles


SUBGRAPHS = Columns[SubgraphRow](
    Column(
        "subgraph_index",
        "",
        INTEGER,
        "Its number, from 0",
        lambda row: row.subgraph.index,
        lambda row: str(row.subgraph.index + 1),
    ),
    Column("name", "Subgraph", NAME, "From the artifacts, or `sg1`, `sg2` and so on"),
    Column("network_name", None, TEXT, _NETWORK, lambda row: row.profile.name),
    Column("layers", "Layers", INTEGER, "The number of timed layers", lambda row: len(row.subgraph.layers)),
    Column("frames", None, INTEGER, "Its tables in the log"),
    Column(
        "frames_used",
        "Frames",
        INTEGER,
        "The frames that are neither warm-up nor damaged",
        text=lambda row: _frames_used(row.subgraph),
    ),
    Column(
        "calls_per_inference",
        "Calls",
        Unit("Float64", unknown=""),
        "How often an inference calls it",
        text=lambda row: _calls_unless_one(row.subgraph.calls_per_inference),
    ),
    Column(
        "total_cycles", None, COUNT, "The sum of its layers' cycles, in one call", lambda row: row.subgraph.call_cycles
    ),
    Column(
        "total_ms",
        "Layers ms",
        MS,
        "The same in ms",
        lambda row: row.profile.ms(row.subgraph.call_cycles) if row.profile.origin.has_times else None,
    ),
    Column(
        "reference_ms",
        "Network ms",
        MS,
        "The C7x's own total for one call",
        _reference_ms,
    ),
    Column(
        "reconciliation",
        "Totals",
        TEXT,
        "How those two compare",
        lambda row: row.subgraph.reconciliation.status,
        lambda row: _totals_status([row.subgraph]),
    ),
    within="subgraph",
)


def _core_use_getter(name: str) -> Callable[[Profile], Any]:
    """A function that reads one field of a network's `core_use`, and gives None if it has none."""
    return lambda profile: getattr(profile.core_use, name, None)


def _core_range(profile: Profile) -> str:
    first, last = profile.cores[0], profile.cores[-1]
    return str(first) if first == last else f"{first}-{last}"


def _rate_text(profile: Profile) -> str | None:
    """A network's calls a second, after a `~` if the rate was inferred and not given."""
    if not profile.core_use:
        return None
    inferred = "" if profile.rate_hz else "~"
    return f"{inferred}{profile.core_use.rate_hz:,.5g}"


NETWORKS = Columns[Profile](
    Column("name", "Network", NAME, "From its artifacts folder, or its log"),
    Column("subgraphs", None, INTEGER, "The number of subgraphs", lambda profile: len(profile.subgraphs)),
    Column("layers", "Layers", INTEGER, value=lambda profile: len(profile.layers)),
    Column("calls", "Calls", COUNT, "The inferences seen, warm-up included"),
    Column(
        "frames",
        "Frames",
        INTEGER,
        text=lambda profile: _frames_used(min(profile.subgraphs, key=attrgetter("frames_used"))),
    ),
    Column("total_cycles", None, COUNT, "The sum of its layers' cycles, in one inference"),
    Column("total_ms", "Layers ms", MS, "The same in ms", lambda profile: profile.total_ms("layers")),
    Column("reference_ms", "Network ms", MS, "The C7x's own total", lambda profile: profile.total_ms("network")),
    Column(
        "call_ms", None, MS, "One whole call, without the printing of tables", lambda profile: profile.total_ms("call")
    ),
    Column("reconciliation", "Totals", TEXT, text=lambda profile: _totals_status(profile.subgraphs)),
    Column("complete", None, BOOLEAN, "False when rows are missing"),
    Column("macs", "GMACs", GMACS, "Its multiply-accumulates"),
    Column("compiler_total_cycles", None, COUNT, "The estimate in `result.yaml`"),
    Column("latency_ms", "Latency ms", MS, "The call, or as much of it as is known"),
    Column("latency_basis", None, TEXT, "What that covers: `call`, `parts`, `network`, `layers` or `estimate`"),
    Column("batch", "Batch", INTEGER, "The items in one call"),
    Column("items_per_second", "Items/s", RATE, "The batch size divided by the latency"),
    Column("load_ms", None, MS, "The time to create its session, as the recorder measured it"),
    Column("first_call_ms", None, MS, "Its first call, which is not part of the latency"),
    Column("ddr_mb", None, REAL, "What one inference reads and writes in DDR"),
    Column("ddr_source", None, TEXT, "Whether that is `measured` or an `estimate`"),
    Column("ddr_implausible_mb", None, REAL, "The part of the compiler's estimate that was left out of it"),
    Column("ddr_use", None, SHARE, "Its traffic over its latency, as a share of DDR's peak"),
    Column("accuracy", None, LIST, "By metric, from `result.yaml`", lambda profile: dict(profile.accuracy) or None),
    Column("core", "Core", INTEGER, "From `--core` or the log; its first, if it uses several", text=_core_range),
    Column(
        "rate_hz", "Rate Hz", REAL, "From `--rate`, or inferred from its calls", _core_use_getter("rate_hz"), _rate_text
    ),
    Column("load", "Load", SHARE, "The share of its core's time that it needs at that rate", _core_use_getter("load")),
    Column(
        "wait_ms",
        "Waits ms",
        MS,
        "Its longest wait for the other networks on its core (inferred)",
        _core_use_getter("wait_ms"),
    ),
    Column("worst_latency_ms", "Worst ms", MS, "Its latency with that wait", _core_use_getter("worst_latency_ms")),
)

CORES = Columns[CoreRow](
    Column("core", None, INTEGER, "From 1"),
    Column("load", None, SHARE, "The share of its time that its networks need"),
    Column("fits", None, BOOLEAN, "Whether that is under 1, and each call ends within its period. Missing if unknown"),
    Column(
        "network_names", None, LIST, "The networks that run on it", lambda row: row.result.names_of(row.core.networks)
    ),
    within="core",
)


def _change_text(row: FindingRow) -> str | None:
    finding = row.finding
    return finding.change and phrases.with_network_of_finding(finding, row.result, finding.change)


def _network_name(row: FindingRow) -> str | None:
    if row.finding.network is None:
        return None
    return row.result.profiles[row.finding.network].name or None


def _needs_text(row: FindingRow) -> str | None:
    return phrases.effort_needed(row.finding)


_IDS, _SUBGRAPH_INDICES, _KEYS = _layer_list_columns(lambda row: row.finding.keys)


def _saving_text(row: FindingRow) -> str | None:
    return phrases.saving_in_ms(row.finding)


FINDINGS = Columns[FindingRow](
    Column("code", None, TEXT, "Its rule"),
    Column("title", None, TEXT, "What was found"),
    Column("max_saving_cycles", None, COUNT, "The most that it could save in one inference"),
    _IDS,
    Column("message", None, TEXT, "Its evidence, in words"),
    Column("action", None, TEXT, "What to try", lambda row: Audience.PYTHON.say(row.finding.action)),
    Column("basis", None, TEXT, "`documented` or `inferred`"),
    Column("source", None, TEXT, "Where the advice is from"),
    Column(
        "network_name",
        None,
        TEXT,
        _NETWORK,
        _network_name,
    ),
    _SUBGRAPH_INDICES,
    _KEYS,
    Column("number", "#", INTEGER, value=lambda row: row.result.findings.index(row.finding) + 1),
    Column("change", "What to change", TEXT, "What to do, in a few words. Missing for a question", text=_change_text),
    Column(
        "needs",
        "Needs",
        TEXT,
        "`setting`, `recompile`, `graph-edit` or `retrain`. Missing for a question",
        text=_needs_text,
    ),
    Column("max_saving_ms", "Saves", MS, "The most that it could save in one inference", text=_saving_text),
    Column("min_saving_ms", None, MS, "The least that it should save. Missing where no lower bound is known"),
    Column("may_save_more", None, BOOLEAN, "The most holds only while each tensor stays where it is"),
    Column("added_saving_ms", None, MS, "What that adds to the rows above"),
    Column("left_ms", None, MS, "The latency with those rows and this"),
    Column("options", None, LIST, "The options or passes to set, as a dict"),
    Column("paste", None, TEXT, "Those as code"),
    Column("since", None, TEXT, "The first release that has them"),
    within="finding",
)

WARNINGS = Columns[Notice](
    Column("code", None, TEXT, "What to look up in the manual"),
    Column("severity", None, TEXT, "`invalid`, `warning` or `note`"),
    Column(
        "message", None, TEXT, "What happened, and what to do", lambda item: Audience.PYTHON.say(item.message_with_side)
    ),
    Column("file", None, TEXT, "Where it was seen"),
    Column("line", None, INTEGER, "The line in that file"),
    Column("network_name", None, TEXT, "The network that it is about, where there are several", attrgetter("network")),
)

FRAMES = Columns[FrameRows](
    Column("subgraph", None, TEXT, "As in `layers`", lambda rows: rows.in_every_row(rows.subgraph.name)),
    Column(
        "frame",
        None,
        INTEGER,
        "Its number among its subgraph's tables, from 1",
        lambda rows: rows.by_frame(rows.history.frames),
    ),
    Column("id", None, INTEGER, "As in `layers`", lambda rows: rows.by_layer(rows.history.ids).astype(np.int64)),
    Column(
        "cycles", None, COUNT, "Its cycles in that frame", lambda rows: rows.history.cycles.ravel().astype(np.int64)
    ),
    Column("ms", None, MS, "The same in ms", lambda rows: rows.history.cycles.ravel() * rows.profile.ms(1)),
    Column("used", None, BOOLEAN, "False for warm-up", lambda rows: rows.by_frame(rows.history.used)),
    Column("network_name", None, TEXT, _NETWORK, lambda rows: rows.in_every_row(rows.profile.name)),
    Column(
        "key",
        None,
        KEY,
        "As in `layers`",
        lambda rows: rows.by_layer([layer.label for layer in sorted(rows.subgraph.layers, key=attrgetter("id"))]),
    ),
    Column("subgraph_index", None, INTEGER, "As in `layers`", lambda rows: rows.in_every_row(rows.subgraph.index)),
)


def _stage_name(stage: Stage) -> str:
    return f"{stage.name} (waits)" if stage.waiting else stage.name


STAGES = Columns[StageRow](
    Column("name", "In the application", NAME, text=lambda row: _stage_name(row.stage)),
    Column("ms", "ms", MS),
    Column("share", "Frame share", SHARE, value=lambda row: row.frame_ms and row.stage.ms / row.frame_ms),
    within="stage",
)

CALL_PARTS = Columns[CallPart](
    Column("part", "Part", TEXT, text=lambda part: phrases.CALL_PART_NAMES[part.part]),
    Column("ms", "ms", MS, text=lambda part: "not measured" if part.ms is None else millis(part.ms)),
    Column("share", "Share", replace(SHARE, unknown="")),
    Column("note", "", TEXT),
)

ARM_NODES = Columns[ArmNode](
    Column("name", "Arm node", NAME),
    Column("op", "Operator", TEXT),
    Column("ms", "ms", MS),
    Column("breaks", "Breaks", TEXT, text=lambda node: "yes" if node.breaks else None),
    Column("reason", "Why it is on Arm", TEXT),
    Column("after", "After", TEXT, text=lambda node: ", ".join(node.after)),
    Column("before", "Before", TEXT, text=lambda node: ", ".join(node.before)),
)

_SECONDS = Unit("Float64", "{:.2f}".format)
THREADS = Columns[ThreadWork](
    Column("name", "Thread", TEXT),
    Column("tid", "Id", INTEGER),
    Column("cpu_seconds", "CPU s", _SECONDS),
    Column("core_share", "Core use", Unit("Float64", partial(percent, digits=0))),
    Column("wait_seconds", "Waited s", _SECONDS),
    Column("switches", "Switches", COUNT),
)


def in_execution_order(layers: Iterable[Layer]) -> list[Layer]:
    """The layers in the order in which they ran, if that is known, and otherwise by id."""
    return sorted(layers, key=lambda layer: (layer.key.subgraph, layer.position or 0, layer.id))


def layer_sheet(result: Result, order: LayerOrder = "cycles", *, with_call: bool = False) -> Sheet:
    """A row for each layer. A CSV holds only one table, so `with_call` repeats the call's parts on every row."""
    layers = result.layers if order == "cycles" else in_execution_order(result.layers)
    sheet = layer_columns_with_counters(layers).sheet(layer_rows(result, layers))
    if not (with_call and any(profile.call for profile in result.profiles)):
        return sheet
    call_cells_by_network = [_call_cells(profile) for profile in result.profiles]
    if layers:
        layer_values = sheet.values
        call_rows = [call_cells_by_network[layer.network] for layer in layers]
    else:  # with no layers, the call still needs a row, whose layer cells are empty
        layer_values = {key: [None] for key in sheet.values}
        call_rows = call_cells_by_network
    call_keys = dict.fromkeys(key for cells in call_cells_by_network for key in cells)
    call_values = {key: [row.get(key) for row in call_rows] for key in call_keys}
    return Sheet(sheet.dtypes | dict.fromkeys(call_keys, MS.dtype), {**layer_values, **call_values})


def _call_cells(profile: Profile) -> dict[str, float | None]:
    """The ms of a network's call and of each of its parts, by their CSV keys."""
    cells = {"call_ms": profile.total_ms("call")}
    if profile.call:
        for part in profile.call.parts:
            cells[f"call_{part.part.replace('-', '_')}_ms"] = part.ms
    return cells


def frame_sheet(result: Result) -> Sheet:
    """A row for each layer in each known frame."""
    rows_by_subgraph = []
    for subgraph in result.subgraphs:
        if history := subgraph.history_or_sample:
            rows_by_subgraph.append(FrameRows(history, subgraph, result.profile_of(subgraph)))
    sheet = FRAMES.sheet(rows_by_subgraph)  # each column has an array for each subgraph
    return replace(
        sheet, values={key: np.concatenate(arrays) if arrays else [] for key, arrays in sheet.values.items()}
    )
