"""Joins one subgraph's artifacts. Each kind has its own key, and a wrong key gives plausible wrong figures."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.netlog import NetLogRow
from tidlperf.model.types import FormatError, ModelLayer

Layers = dict[int, ModelLayer]
_ANOTHER_BUILD = "it describes a different build from the files beside it"
_AGREEMENT = 0.8


def fill(layer: ModelLayer, other: ModelLayer) -> ModelLayer:
    """What is known stays, and the other file adds the rest."""
    return replace(
        layer, **{name: getattr(other, name) for name in layer.__struct_fields__ if getattr(layer, name) is None}
    )


def join_graph(layers: Layers, drawn: Sequence[ModelLayer]) -> Layers:
    """The graph's titles carry layer ids."""
    if not layers:
        return {layer.id: layer for layer in drawn}
    if any(layer.id not in layers for layer in drawn):
        raise FormatError(_ANOTHER_BUILD)
    named = [(layer.name, layers[layer.id].name) for layer in drawn]
    _require_most(full.startswith(start.strip()) for start, full in named if start and full)
    return layers | {layer.id: fill(layers[layer.id], layer) for layer in drawn}


def join_netlog(layers: Layers, rows: Sequence[NetLogRow]) -> Layers:
    """Joins the rows by data id, never by their number: in release 8 that is not the layer id."""
    if not layers:
        layers = {
            row.data_id: ModelLayer(id=row.data_id, data_id=row.data_id) for row in rows if row.data_id is not None
        }
        for row in rows:
            if row.data_id is None:
                free = row.number if row.number not in layers else max(layers) + 1
                layers[free] = ModelLayer(id=free, data_id=0, type=layer_types.DATA)
    by_data_id: dict[int | None, int] = {}
    for layer in sorted(layers.values(), key=lambda layer: layer.id):
        by_data_id.setdefault(layer.data_id, layer.id)
    producers = [row for row in rows if row.data_id is not None]
    if len(rows) != len(layers) or any(row.data_id not in by_data_id for row in producers):
        raise FormatError(_ANOTHER_BUILD)
    pairs = [(layers[by_data_id[row.data_id]], row) for row in producers]
    _require_most(_same_name(layer.name, row.name_tail) for layer, row in pairs if layer.name)
    taken = {layer.id for layer, _ in pairs}
    outputs = [layers[layer] for layer in sorted(layers) if layer not in taken]
    pairs += _pair_outputs(outputs, [row for row in rows if row.data_id is None], by_data_id)
    joined = dict(layers)
    for layer, row in pairs:
        inputs = tuple(by_data_id[data_id] for data_id in row.input_data_ids if data_id in by_data_id)
        macs = row.macs if row.macs > 0 and row.type != layer_types.DATA else None
        listed = ModelLayer(
            id=layer.id,
            name=row.name_tail or None,
            type=row.type,
            inputs=inputs,
            input_shape=row.input_shape,
            output_shape=row.output_shape,
            macs=macs,
        )
        joined[layer.id] = fill(replace(layer, inputs=inputs or layer.inputs), listed)
    return joined


def _pair_outputs(
    outputs: list[ModelLayer], rows: list[NetLogRow], by_data_id: dict[int | None, int]
) -> list[tuple[ModelLayer, NetLogRow]]:
    """Outputs share one data id. Their edges tell them apart where a graph gave those, and otherwise their order."""
    by_source = {by_data_id.get(row.input_data_ids[0]): row for row in rows if row.input_data_ids}
    if all(layer.inputs and layer.inputs[0] in by_source for layer in outputs):
        return [(layer, by_source[layer.inputs[0]]) for layer in outputs if layer.inputs]
    return list(zip(outputs, rows, strict=False))


def _same_name(name: str, tail: str) -> bool:
    # A name that came from the graph is cut at its end, and cannot be compared with a tail.
    return name.endswith(tail) or len(name) in (50, 127, 128) or tail in name


def _require_most(agreements: Iterable[bool]) -> None:
    votes = list(agreements)
    if sum(votes) < _AGREEMENT * len(votes):
        raise FormatError(_ANOTHER_BUILD)


def join_numbered(layers: Layers, rows: Sequence[ModelLayer]) -> Layers:
    """The compiler's tables number by layer id or by data id, depending on the release. Types and shapes decide."""
    if not layers:
        return {row.id: row for row in rows}
    by_data_id = {layer.data_id: layer for layer in sorted(layers.values(), key=lambda layer: -layer.id)}
    working = [row for row in rows if row.type != layer_types.DATA]

    def score(index: dict[int, ModelLayer] | dict[int | None, ModelLayer]) -> float:
        return sum(_likeness(index.get(row.id), row) for row in working)

    by_id_score, by_data_id_score = score(layers), score(by_data_id)
    if max(by_id_score, by_data_id_score) < _AGREEMENT * len(working):
        raise FormatError(_ANOTHER_BUILD)
    ids_differ = any(layer.data_id not in (None, 0, layer.id) for layer in layers.values())
    if ids_differ and by_id_score == by_data_id_score:
        raise FormatError("nothing shows whether it counts by layer id or by data id")
    index = layers if by_id_score >= by_data_id_score else by_data_id
    joined = dict(layers)
    for row in rows:
        if (layer := index.get(row.id)) and _likeness(layer, row):
            joined[layer.id] = fill(replace(layer, memory=row.memory or layer.memory), row)
    return joined


def _likeness(layer: ModelLayer | None, row: ModelLayer) -> float:
    if layer is None or (layer.type == layer_types.DATA) != (row.type == layer_types.DATA):
        return 0
    # The compiler abbreviates types, in ways that differ by release.
    if layer.type and row.type and not layer_types.same_type(layer.type, row.type) and layer.type[:4] != row.type[:4]:
        return 0.4
    if not layer.output_shape:
        return 1
    elements = math.prod(layer.output_shape)
    if row.output_shape:
        return 1 if math.prod(row.output_shape) == elements else 0.5
    stated = row.estimate.output_bytes if row.estimate else None
    return 1 if not stated or elements * 0.9 <= stated <= elements * 5 + 4096 else 0.5


def complete(layers: Layers) -> tuple[ModelLayer, ...]:
    """Add what follows from a layer's neighbours and its own parameters."""
    completed = []
    for layer_id in sorted(layers):
        layer = layers[layer_id]
        source = layers.get(layer.inputs[0]) if layer.inputs else None
        layer = replace(layer, input_shape=layer.input_shape or (source.output_shape if source else None))
        if layer.type in layer_types.CONVOLVING and layer.input_shape and layer.output_shape:
            channels = [shape[-3] if len(shape) > 2 else None for shape in (layer.input_shape, layer.output_shape)]
            layer = fill(layer, ModelLayer(id=layer_id, in_channels=channels[0], out_channels=channels[1]))
        completed.append(replace(layer, macs=layer.macs or _macs(layer)))
    return tuple(completed)


def _macs(layer: ModelLayer) -> int | None:
    if not (layer.output_shape and layer.in_channels):
        return None
    per_output = 0
    if layer.type == layer_types.CONVOLUTION and layer.kernel and layer.groups:
        per_output = math.prod(layer.kernel) * layer.in_channels // layer.groups
    elif layer.type == layer_types.INNER_PRODUCT:
        per_output = layer.in_channels
    return math.prod(layer.output_shape) * per_output or None
