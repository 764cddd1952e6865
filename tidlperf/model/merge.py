"""Joins one subgraph's artifacts. Each kind has its own key, and a wrong key gives plausible wrong figures."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.netlog import NetLogRow
from tidlperf.model.types import FormatError, ModelLayer, Shape

Layers = dict[int, ModelLayer]
_ANOTHER_BUILD = "it describes a different build from the files beside it"
_AGREEMENT = 0.8  # the share of the layers on which two files of one build must agree
_CUT_NAME_LENGTHS = (50, 127, 128)  # where the graph cuts a long name


def fill(layer: ModelLayer, other: ModelLayer) -> ModelLayer:
    """The layer, with each of its unknown fields taken from `other`."""
    unknown = [name for name in layer.__struct_fields__ if getattr(layer, name) is None]
    return replace(layer, **{name: getattr(other, name) for name in unknown})


def join_graph(layers: Layers, drawn: Sequence[ModelLayer]) -> Layers:
    """The layers, filled in from those that the graph draws. The two are matched by layer id."""
    if not layers:
        return {layer.id: layer for layer in drawn}
    if any(layer.id not in layers for layer in drawn):
        raise FormatError(_ANOTHER_BUILD)
    named = [(layer.name, layers[layer.id].name) for layer in drawn]
    _require_most(full.startswith(start.strip()) for start, full in named if start and full)
    return layers | {layer.id: fill(layers[layer.id], layer) for layer in drawn}


def join_netlog(layers: Layers, rows: Sequence[NetLogRow]) -> Layers:
    """The layers, filled in from the netLog's rows.

    Rows are matched by data id, never by their number: in release 8 that is not the layer id.
    """
    if not layers:
        layers = _layers_by_data_id(rows)
    by_data_id: dict[int | None, int] = {}  # the id of the first layer with each data id
    for layer in sorted(layers.values(), key=lambda layer: layer.id):
        by_data_id.setdefault(layer.data_id, layer.id)
    producers = [row for row in rows if row.data_id is not None]
    if len(rows) != len(layers) or any(row.data_id not in by_data_id for row in producers):
        raise FormatError(_ANOTHER_BUILD)
    pairs = [(layers[by_data_id[row.data_id]], row) for row in producers]
    _require_most(_same_name(layer.name, row.name_tail) for layer, row in pairs if layer.name)
    taken = {layer.id for layer, _ in pairs}
    outputs = [layers[layer_id] for layer_id in sorted(layers) if layer_id not in taken]
    output_rows = [row for row in rows if row.data_id is None]
    pairs += _pair_outputs(outputs, output_rows, by_data_id)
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


def _layers_by_data_id(rows: Sequence[NetLogRow]) -> Layers:
    """A bare layer for each row, where no other file lists the layers. Data ids stand in for layer ids."""
    layers = {row.data_id: ModelLayer(id=row.data_id, data_id=row.data_id) for row in rows if row.data_id is not None}
    for row in rows:
        if row.data_id is None:  # an output
            free_id = row.number if row.number not in layers else max(layers) + 1
            layers[free_id] = ModelLayer(id=free_id, data_id=0, type=layer_types.DATA)
    return layers


def _pair_outputs(
    outputs: list[ModelLayer], rows: list[NetLogRow], by_data_id: dict[int | None, int]
) -> list[tuple[ModelLayer, NetLogRow]]:
    """Each output layer with its row.

    Outputs share one data id. Their edges tell them apart where a graph gave those, and otherwise their order.
    """
    by_source = {by_data_id.get(row.input_data_ids[0]): row for row in rows if row.input_data_ids}
    if all(layer.inputs and layer.inputs[0] in by_source for layer in outputs):
        return [(layer, by_source[layer.inputs[0]]) for layer in outputs if layer.inputs]
    return list(zip(outputs, rows, strict=False))


def _same_name(name: str, tail: str) -> bool:
    """Whether a layer's name fits the netLog's end of a name. A name whose own end the graph cut off always does."""
    return tail in name or len(name) in _CUT_NAME_LENGTHS


def _require_most(agreements: Iterable[bool]) -> None:
    """Refuses the file as another build's, unless it agrees on most layers."""
    votes = list(agreements)
    if sum(votes) < _AGREEMENT * len(votes):
        raise FormatError(_ANOTHER_BUILD)


def join_numbered(layers: Layers, rows: Sequence[ModelLayer]) -> Layers:
    """The layers, filled in from the rows of one of the compiler's tables.

    These tables number by layer id or by data id, depending on the release. Types and shapes decide which.
    """
    if not layers:
        return {row.id: row for row in rows}
    # Of the layers that share a data id, the first wins.
    by_data_id = {layer.data_id: layer for layer in sorted(layers.values(), key=lambda layer: -layer.id)}
    working = [row for row in rows if row.type != layer_types.DATA]

    def score(index: dict[int, ModelLayer] | dict[int | None, ModelLayer]) -> float:
        return sum(_likeness(index.get(row.id), row) for row in working)

    by_id_score = score(layers)
    by_data_id_score = score(by_data_id)
    if max(by_id_score, by_data_id_score) < _AGREEMENT * len(working):
        raise FormatError(_ANOTHER_BUILD)
    ids_differ = any(layer.data_id not in (None, 0, layer.id) for layer in layers.values())
    if ids_differ and by_id_score == by_data_id_score:
        raise FormatError("nothing shows whether it counts by layer id or by data id")
    index = layers if by_id_score >= by_data_id_score else by_data_id
    joined = dict(layers)
    for row in rows:
        layer = index.get(row.id)
        if layer and _likeness(layer, row) > 0:
            joined[layer.id] = fill(replace(layer, memory=row.memory or layer.memory), row)
    return joined


def _likeness(layer: ModelLayer | None, row: ModelLayer) -> float:
    """How well the row fits the layer: 1 if nothing differs, 0.5 for another size, 0.4 for another type, or 0."""
    if layer is None or (layer.type == layer_types.DATA) != (row.type == layer_types.DATA):
        return 0
    if layer.type and row.type:
        same_start = layer.type[:4] == row.type[:4]  # the compiler abbreviates types, in ways that differ by release
        if not (same_start or layer_types.same_type(layer.type, row.type)):
            return 0.4
    if not layer.output_shape:
        return 1
    elements = math.prod(layer.output_shape)
    if row.output_shape:
        same_size = math.prod(row.output_shape) == elements
    elif row.estimate and row.estimate.output_bytes:
        # An element has 1 to 4 bytes, and the bounds leave room for rounding and padding.
        same_size = elements * 0.9 <= row.estimate.output_bytes <= elements * 5 + 4096
    else:
        same_size = True
    return 1 if same_size else 0.5


def complete(layers: Layers) -> tuple[ModelLayer, ...]:
    """The layers in order, with the input shapes, channels and MACs that follow from what is known."""
    completed = []
    for layer_id in sorted(layers):
        layer = layers[layer_id]
        source = layers.get(layer.inputs[0]) if layer.inputs else None
        if source and not layer.input_shape:
            layer = replace(layer, input_shape=source.output_shape)
        if layer.type in layer_types.CONVOLVING and layer.input_shape and layer.output_shape:
            in_channels = _channels(layer.input_shape)
            out_channels = _channels(layer.output_shape)
            layer = fill(layer, ModelLayer(id=layer_id, in_channels=in_channels, out_channels=out_channels))
        completed.append(replace(layer, macs=layer.macs or _macs(layer)))
    return tuple(completed)


def _channels(shape: Shape) -> int | None:
    """A feature map's channels, which stand before its height and width."""
    return shape[-3] if len(shape) > 2 else None


def _macs(layer: ModelLayer) -> int | None:
    """The MACs of a convolution or an inner product. None for another layer, or if a parameter is unknown."""
    if not (layer.output_shape and layer.in_channels):
        return None
    per_output = 0
    if layer.type == layer_types.CONVOLUTION and layer.kernel and layer.groups:
        per_output = math.prod(layer.kernel) * layer.in_channels // layer.groups
    elif layer.type == layer_types.INNER_PRODUCT:
        per_output = layer.in_channels
    return math.prod(layer.output_shape) * per_output or None
