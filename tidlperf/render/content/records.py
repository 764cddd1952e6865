"""Results as flat rows with typed columns, for CSV and for DataFrames."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from tidlperf.comparison.types import Difference, MovedLayer, MovedSection, Series
from tidlperf.render.content.grids import in_order
from tidlperf.render.view import Order
from tidlperf.result.types import BREAKDOWN_PARTS, Call, Finding, Layer, Result, Section
from tidlperf.units import to_ms

TEXT, WHOLE, REAL, TRUTH = "string", "Int64", "Float64", "boolean"


class Records(Struct, frozen=True):
    dtypes: dict[str, str]
    rows: list[dict[str, Any]]


_LAYER_COLUMNS = {
    "subgraph": TEXT,
    "id": WHOLE,
    "name": TEXT,
    "type": TEXT,
    "kind": TEXT,
    "cycles": WHOLE,
    **dict.fromkeys(("ms", "share", "cumulative_share"), REAL),
    **dict.fromkeys(("position", "min_cycles", "p95_cycles", "max_cycles", "first_frame_cycles"), WHOLE),
    **dict.fromkeys(("activation", "inputs", "input_shape", "output_shape", "kernel", "stride", "memory"), TEXT),
    **dict.fromkeys(
        ("groups", "bits", "macs", "weight_bytes", "floor_cycles", "twin_cycles", "estimate_cycles"), WHOLE
    ),
    **dict.fromkeys(("mma_use", "ops_per_byte"), REAL),
    "estimate_implausible": TRUTH,
    "onnx_nodes": TEXT,
    **{f"inferred_{part}": WHOLE for part in BREAKDOWN_PARTS},
    "source": TEXT,
    "reconciliation": TEXT,
    "network": WHOLE,
    "network_name": TEXT,
    "calls_per_inference": REAL,
    "section": TEXT,
    "key": TEXT,
    "subgraph_index": WHOLE,
}


def _joined(values: Iterable[object] | None, separator: str) -> str | None:
    return None if values is None else separator.join(map(str, values))


def _layer_row(result: Result, layer: Layer) -> dict[str, Any]:
    subgraph = result.subgraphs[layer.subgraph]
    row = {name: getattr(layer, name, None) for name in _LAYER_COLUMNS}
    row |= {name: _joined(row[name], "x") for name in ("input_shape", "output_shape", "kernel", "stride")}
    row |= {f"{name}_cycles": getattr(layer.spread, name, None) for name in ("min", "p95", "max")}
    row |= {f"inferred_{part}": getattr(layer.breakdown, part, None) for part in BREAKDOWN_PARTS}
    return row | {
        "key": result.label(layer.key),
        "subgraph_index": layer.subgraph,
        "subgraph": subgraph.name,
        "inputs": _joined(layer.inputs, " "),
        "onnx_nodes": _joined(layer.onnx_nodes, ","),
        "estimate_cycles": layer.estimate.cycles if layer.estimate else None,
        "source": result.source,
        "reconciliation": subgraph.reconciliation.status,
        "network": subgraph.network,
        "network_name": result.networks[subgraph.network].name,
    }


def layer_records(result: Result, order: Order = "cycles") -> Records:
    layers = result.ranked() if order == "cycles" else in_order(result)
    counters = {
        name: f"counter_{name}" if name in _LAYER_COLUMNS else name for layer in layers for name in layer.counters
    }
    rows = [
        _layer_row(result, layer) | {column: layer.counters.get(name) for name, column in counters.items()}
        for layer in layers
    ]
    dtypes = {
        column: "UInt64" if any((row[column] or 0) >= 2**63 for row in rows) else WHOLE for column in counters.values()
    }
    return Records(_LAYER_COLUMNS | dtypes, rows)


def sheet(subject: Result | Difference | Series, order: Order) -> Records:
    """The one table of a CSV."""
    if isinstance(subject, Result):
        return _with_call(layer_records(subject, order), subject)
    if isinstance(subject, Series):
        return run_records(subject)
    return section_change_records(subject) if subject.basis == "work" else change_records(subject)


def _with_call(layers: Records, result: Result) -> Records:
    """A CSV has one table, so the parts of a network's call stand on each of its rows."""
    calls = [network.call for network in result.networks] or [result.call]
    parts = [_call_cells(call) if call else {} for call in calls]
    if not (columns := {name: REAL for own in parts for name in own}):
        return layers
    rows = layers.rows or [dict.fromkeys(layers.dtypes)]
    return Records(layers.dtypes | columns, [row | dict.fromkeys(columns) | parts[row["network"] or 0] for row in rows])


def _call_cells(call: Call) -> dict[str, float | None]:
    return {"call_ms": call.wall_ms} | {f"call_{part.part.replace('-', '_')}_ms": part.ms for part in call.parts}


def _network_name(result: Result, number: int | None) -> dict[str, str | None]:
    return {"network_name": result.networks[number].name if result.networks and number is not None else None}


def network_records(result: Result) -> Records:
    dtypes = {"name": TEXT, "subgraphs": WHOLE, "calls": WHOLE, "total_cycles": WHOLE, "total_ms": REAL}
    dtypes |= {"reference_ms": REAL, "call_ms": REAL, "complete": TRUTH, "macs": WHOLE, "compiler_total_cycles": WHOLE}
    rows = [
        asdict(network)
        | {
            "subgraphs": len(result.subgraphs_of(number)),
            "total_ms": to_ms(network.total_cycles, result.clock.mhz) if result.has_times else None,
            "reference_ms": network.reference_cycles and to_ms(network.reference_cycles, result.clock.mhz),
            "call_ms": network.call and network.call.wall_ms,
        }
        for number, network in enumerate(result.networks)
    ]
    return Records(dtypes, rows)


def kind_records(result: Result) -> Records:
    dtypes = {"kind": TEXT, "layers": WHOLE, "cycles": WHOLE, "ms": REAL, "share": REAL, "network_name": TEXT}
    return Records(dtypes, [asdict(total) | _network_name(result, total.network) for total in result.by_type])


_LAYER_LISTS = dict.fromkeys(("layers", "layer_subgraphs", "layer_keys"), "object")


def _layer_lists(result: Result, of: Section | Finding) -> dict[str, list[int] | list[str]]:
    keys = list(map(result.label, of.keys))
    return {"layers": list(of.layers), "layer_subgraphs": list(of.layer_subgraphs), "layer_keys": keys}


def warning_records(subject: Result | Difference | Series) -> Records:
    dtypes = dict.fromkeys(("code", "severity", "message", "file"), TEXT) | {"line": WHOLE, "network_name": TEXT}
    return Records(dtypes, [asdict(item) | {"network_name": item.network} for item in subject.warnings])


def subgraph_records(result: Result) -> Records:
    dtypes = {"subgraph_index": WHOLE, "name": TEXT, "network_name": TEXT, "layers": WHOLE, "frames": WHOLE}
    dtypes |= {"frames_used": WHOLE, "calls_per_inference": REAL, "total_cycles": WHOLE, "total_ms": REAL}
    dtypes |= {"reference_ms": REAL, "reconciliation": TEXT}
    rows = [
        asdict(own)
        | _network_name(result, own.network)
        | {
            "subgraph_index": index,
            "layers": len(own.layers),
            "total_ms": to_ms(own.total_cycles, result.clock.mhz) if result.has_times else None,
            "reference_ms": (cycles := own.reconciliation.reference_cycles) and to_ms(cycles, result.clock.mhz),
            "reconciliation": own.reconciliation.status,
        }
        for index, own in enumerate(result.subgraphs)
    ]
    return Records(dtypes, rows)


def section_records(result: Result) -> Records:
    dtypes = {"name": TEXT, "parent": TEXT, "cycles": WHOLE, "ms": REAL, "share": REAL, "macs": WHOLE}
    dtypes |= {"output_elements": WHOLE, "complete": TRUTH, "mma_use": REAL, "kind": TEXT}
    dtypes |= _LAYER_LISTS | {"network_name": TEXT}
    rows = [asdict(own) | _layer_lists(result, own) | _network_name(result, own.network) for own in result.sections]
    return Records(dtypes, rows)


def finding_records(result: Result) -> Records:
    dtypes = {"code": TEXT, "title": TEXT, "max_saving_cycles": WHOLE, "layers": "object"}
    dtypes |= dict.fromkeys(("message", "action", "basis", "source", "network_name"), TEXT) | _LAYER_LISTS
    rows = [asdict(own) | _layer_lists(result, own) | _network_name(result, own.network) for own in result.findings]
    return Records(dtypes, rows)


def change_records(difference: Difference) -> Records:
    dtypes = {"subgraph": TEXT, "before_id": WHOLE, "after_id": WHOLE, "name": TEXT, "kind": TEXT}
    dtypes |= {"before_cycles": WHOLE, "after_cycles": WHOLE, "delta_ms": REAL, "change": REAL, "p_value": REAL}
    dtypes |= {"verdict": TEXT, "aligned_by": TEXT}
    rows = [
        asdict(layer) | {"subgraph": subgraph.name} for subgraph in difference.subgraphs for layer in subgraph.layers
    ]
    return Records(dtypes, sorted(rows, key=lambda row: -abs(row["delta_ms"])))


def section_change_records(difference: Difference) -> Records:
    dtypes = {"name": TEXT, "parent": TEXT} | dict.fromkeys(("before_ms", "after_ms", "delta_ms", "change"), REAL)
    return Records(
        dtypes | {"p_value": REAL, "verdict": TEXT, "before_macs": WHOLE, "after_macs": WHOLE},
        list(map(asdict, difference.sections)),
    )


def run_records(series: Series) -> Records:
    dtypes = dict.fromkeys(("label", "soc", "release", "precision", "input_size"), TEXT)
    dtypes |= dict.fromkeys(("clock_mhz", "total_ms", "network_ms", "call_ms", "frames_per_second", "spread"), REAL)
    dtypes |= {"frames": WHOLE, "arm_nodes": WHOLE, "change": REAL, "verdict": TEXT}
    dtypes |= {"network_change": REAL, "call_change": REAL, "budget_met": TRUTH, "doubts": TEXT}
    dtypes |= {"macs": WHOLE, "work_change": REAL}
    rows = [
        asdict(run)
        | dict.fromkeys(("network_change", "call_change"))
        | {f"{total.total}_change": total.change for total in run.totals}
        | {
            "clock_mhz": run.clock.mhz,
            "budget_met": run.budget and run.budget.met,
            "doubts": " ".join(run.doubts) or None,
        }
        for run in series.runs
    ]
    return Records(dtypes, rows)


def moved_records(series: Series) -> Records:
    return _by_run(series, series.moved_layers, {"layer": TEXT, "name": TEXT, "kind": TEXT})


def moved_section_records(series: Series) -> Records:
    return _by_run(series, series.sections, {"name": TEXT, "parent": TEXT})


def _by_run(series: Series, moved: Iterable[MovedLayer | MovedSection], dtypes: dict[str, str]) -> Records:
    rows = [
        asdict(own) | {"label": run.label, "ms": ms}
        for own in moved
        for run, ms in zip(series.runs, own.ms, strict=True)
    ]
    return Records(dtypes | {"range_ms": REAL, "label": TEXT, "ms": REAL}, rows)
