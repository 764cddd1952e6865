"""Results as flat rows with typed columns, for CSV and for DataFrames."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tidlperf.comparison.types import Difference
from tidlperf.render.content.grids import in_order
from tidlperf.render.content.phrases import BREAKDOWN_PARTS
from tidlperf.render.view import Order
from tidlperf.result.types import Layer, Result

TEXT, WHOLE, REAL, TRUTH = "string", "Int64", "Float64", "boolean"


class Records(NamedTuple):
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
        "subgraph": subgraph.name,
        "inputs": _joined(layer.inputs, " "),
        "onnx_nodes": _joined(layer.onnx_nodes, ","),
        "estimate_cycles": layer.estimate.cycles if layer.estimate else None,
        "source": result.source,
        "reconciliation": subgraph.reconciliation.status,
        "network": subgraph.network,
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


def sheet(subject: Result | Difference, order: Order) -> Records:
    """The one table of a CSV."""
    if isinstance(subject, Result):
        return _with_call(layer_records(subject, order), subject)
    return change_records(subject)


def _with_call(layers: Records, result: Result) -> Records:
    """A CSV has one table, so the parts of the call stand on each of its rows."""
    if not result.call:
        return layers
    parts = {"call_ms": result.call.wall_ms} | {f"call_{p.part.replace('-', '_')}_ms": p.ms for p in result.call.parts}
    rows = layers.rows or [dict.fromkeys(layers.dtypes)]
    return Records(layers.dtypes | dict.fromkeys(parts, REAL), [row | parts for row in rows])


def kind_records(result: Result) -> Records:
    dtypes = {"kind": TEXT, "layers": WHOLE, "cycles": WHOLE, "ms": REAL, "share": REAL}
    return Records(dtypes, [vars(total) for total in result.by_type])


def finding_records(result: Result) -> Records:
    dtypes = {"code": TEXT, "title": TEXT, "max_saving_cycles": WHOLE, "layers": "object"}
    dtypes |= dict.fromkeys(("message", "action", "basis", "source"), TEXT)
    return Records(dtypes, [vars(finding) | {"layers": list(finding.layers)} for finding in result.findings])


def change_records(difference: Difference) -> Records:
    dtypes = {"subgraph": TEXT, "before_id": WHOLE, "after_id": WHOLE, "name": TEXT, "kind": TEXT}
    dtypes |= {"before_cycles": WHOLE, "after_cycles": WHOLE, "delta_ms": REAL, "change": REAL, "p_value": REAL}
    dtypes |= {"verdict": TEXT, "aligned_by": TEXT}
    rows = [vars(layer) | {"subgraph": subgraph.name} for subgraph in difference.subgraphs for layer in subgraph.layers]
    return Records(dtypes, sorted(rows, key=lambda row: -abs(row["delta_ms"])))
