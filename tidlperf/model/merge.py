"""Joins the files that describe one subgraph's layers.

A layer has a layer id, which traces use, and a data id, which is that of its output buffer. Each kind of file goes by
one of them. Joining by the wrong one gives plausible but wrong figures, so every join is checked.
"""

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
    if not layers:  # no other file has listed them
        return {layer.id: layer for layer in drawn}
    if any(layer.id not in layers for layer in drawn):
        raise FormatError(_ANOTHER_BUILD)
    # The graph cuts long names, so a drawn name need only be the start of the full one.
    name_pairs = [(layer.name, layers[layer.id].name) for layer in drawn]
    _require_most(full.startswith(start.strip()) for start, full in name_pairs if start and full)
    return layers | {layer.id: fill(layers[layer.id], layer) for layer in drawn}


def join_netlog(layers: Layers, rows: Sequence[NetLogRow]) -> Layers:
    """The layers, filled in from the netLog's rows.

    Rows are matched by data id, never by their number: in release 8 that is not the layer id.
    """
    if not layers:
        layers = _layers_by_data_id(rows)
    # Outputs share data id 0 with the first input, so the first layer with each data id wins.
    layer_id_by_data_id: dict[int | None, int] = {}
    for layer in sorted(layers.values(), key=lambda layer: layer.id):
        layer_id_by_data_id.setdefault(layer.data_id, layer.id)
    rows_with_data_id = [row for row in rows if row.data_id is not None]
    if len(rows) != len(layers) or any(row.data_id not in layer_id_by_data_id for row in rows_with_data_id):
        raise FormatError(_ANOTHER_BUILD)
    pairs = [(layers[layer_id_by_data_id[row.data_id]], row) for row in rows_with_data_id]
    _require_most(_same_name(layer.name, row.name_tail) for layer, row in pairs if layer.name)
    # The layers that are still unpaired are the network's outputs, whose rows have no data id.
    taken = {layer.id for layer, _ in pairs}
    outputs = [layers[layer_id] for layer_id in sorted(layers) if layer_id not in taken]
    output_rows = [row for row in rows if row.data_id is None]
    pairs += _pair_outputs(outputs, output_rows, layer_id_by_data_id)
    joined = dict(layers)
    for layer, row in pairs:
        inputs = tuple(layer_id_by_data_id[data_id] for data_id in row.input_data_ids if data_id in layer_id_by_data_id)
        # A Data layer computes nothing, whatever its row says.
        macs = row.macs if row.macs > 0 and row.type != layer_types.DATA else None
        from_row = ModelLayer(
            id=layer.id,
            name=row.name_tail or None,
            type=row.type,
            inputs=inputs,
            input_shape=row.input_shape,
            output_shape=row.output_shape,
            macs=macs,
        )
        # The netLog's inputs replace those known so far. Its other fields only fill gaps.
        joined[layer.id] = fill(replace(layer, inputs=inputs or layer.inputs), from_row)
    return joined


def _layers_by_data_id(rows: Sequence[NetLogRow]) -> Layers:
    """A bare layer for each row, where no other file lists the layers. Data ids stand in for layer ids."""
    layers = {row.data_id: ModelLayer(id=row.data_id, data_id=row.data_id) for row in rows if row.data_id is not None}
    for row in rows:
        if row.data_id is None:  # an output has no data id, so it takes its row number or else a new id
            free_id = row.number if row.number not in layers else max(layers) + 1
            layers[free_id] = ModelLayer(id=free_id, data_id=0, type=layer_types.DATA)
    return layers


def _pair_outputs(
    outputs: list[ModelLayer], rows: list[NetLogRow], by_data_id: dict[int | None, int]
) -> list[tuple[ModelLayer, NetLogRow]]:
    """Pairs each output layer with its netLog row. `by_data_id` maps data ids to layer ids.

    Outputs have no data id of their own. They are paired by the layer that feeds them if that is known for all of them,
    and otherwise by their order.
    """
    row_by_source_layer = {by_data_id.get(row.input_data_ids[0]): row for row in rows if row.input_data_ids}
    if all(layer.inputs and layer.inputs[0] in row_by_source_layer for layer in outputs):
        return [(layer, row_by_source_layer[layer.inputs[0]]) for layer in outputs if layer.inputs]
    return list(zip(outputs, rows, strict=False))


def _same_name(name: str, tail: str) -> bool:
    """Whether a layer's name fits `tail`, the end of a name as the netLog keeps it.

    The graph cuts off the end of a long name. Such a name cannot be compared with a tail, so it is accepted.
    """
    return tail in name or len(name) in _CUT_NAME_LENGTHS


def _require_most(agreements: Iterable[bool]) -> None:
    """Refuses the file as another build's, unless it agrees on most layers."""
    votes = list(agreements)
    if sum(votes) < _AGREEMENT * len(votes):
        raise FormatError(_ANOTHER_BUILD)


def join_compiler_table(layers: Layers, rows: Sequence[ModelLayer]) -> Layers:
    """The layers, filled in from the rows of one of the compiler's tables.

    These tables number by layer id or by data id, depending on the release. Types and shapes decide which.
    """
    if not layers:
        return {row.id: row for row in rows}
    # Going down from the highest id, the first layer overwrites any later one with the same data id.
    by_data_id = {layer.data_id: layer for layer in sorted(layers.values(), key=lambda layer: -layer.id)}
    computing_rows = [row for row in rows if row.type != layer_types.DATA]

    def score(layer_by_number: dict[int, ModelLayer] | dict[int | None, ModelLayer]) -> float:
        return sum(_likeness(layer_by_number.get(row.id), row) for row in computing_rows)

    by_id_score = score(layers)
    by_data_id_score = score(by_data_id)
    if max(by_id_score, by_data_id_score) < _AGREEMENT * len(computing_rows):
        raise FormatError(_ANOTHER_BUILD)
    # A tie does no harm if each layer's two ids are equal. Data id 0 is ignored, since all outputs have it.
    ids_differ = any(layer.data_id not in (None, 0, layer.id) for layer in layers.values())
    if ids_differ and by_id_score == by_data_id_score:
        raise FormatError("nothing shows whether it counts by layer id or by data id")
    layer_by_number = layers if by_id_score >= by_data_id_score else by_data_id
    joined = dict(layers)
    for row in rows:
        layer = layer_by_number.get(row.id)
        if layer and _likeness(layer, row) > 0:
            # The table's memory replaces the one known so far. Its other fields only fill gaps.
            joined[layer.id] = fill(replace(layer, memory=row.memory or layer.memory), row)
    return joined


def _likeness(layer: ModelLayer | None, row: ModelLayer) -> float:
    """A score for how well a table's row fits a layer.

    It is 1 if nothing is known to differ, 0.5 if the output size differs, and 0.4 if the type differs. It is 0 if there
    is no layer, or if only one of the two is a Data layer.
    """
    if layer is None or (layer.type == layer_types.DATA) != (row.type == layer_types.DATA):
        return 0
    if layer.type and row.type:
        same_start = layer.type[:4] == row.type[:4]  # the compiler abbreviates types, in ways that differ by release
        if not (same_start or layer_types.same_type(layer.type, row.type)):
            return 0.4
    if not layer.output_shape:
        return 1  # there is no size to compare
    elements = math.prod(layer.output_shape)
    if row.output_shape:
        same_size = math.prod(row.output_shape) == elements
    elif row.estimate and row.estimate.output_bytes:
        # An element has 1 to 4 bytes, and the bounds leave room for rounding and padding.
        same_size = elements * 0.9 <= row.estimate.output_bytes <= elements * 5 + 4096
    else:
        same_size = True
    return 1 if same_size else 0.5


def with_derived_fields(layers: Layers) -> tuple[ModelLayer, ...]:
    """The layers in order of id, with the input shapes, channels and MACs that follow from what is known."""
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
    macs_per_output_element = 0
    if layer.type == layer_types.CONVOLUTION and layer.kernel and layer.groups:
        macs_per_output_element = math.prod(layer.kernel) * layer.in_channels // layer.groups
    elif layer.type == layer_types.INNER_PRODUCT:
        macs_per_output_element = layer.in_channels
    return math.prod(layer.output_shape) * macs_per_output_element or None
