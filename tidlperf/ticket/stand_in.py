"""Builds an ONNX model anew, with the user's operators and shapes and none of their weights.

As in `redaction.py`, each field is named here, so any other stays behind.
"""

import contextlib
import functools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from tidlperf.errors import refusal, unreadable
from tidlperf.model.onnx_file import Dimensions, dimensions_of
from tidlperf.ticket import vocabulary
from tidlperf.ticket.cutting import constants_of, nodes_within
from tidlperf.ticket.text import TextCleaner
from tidlperf.ticket.weights import NewWeights, is_common, is_common_bound

_OF_ONNX_RUNTIME, _CUSTOM = "com.microsoft", "custom"
_EQUATION = re.compile(r"[A-Za-z,. ]*(?:->[A-Za-z. ]*)?")
_KNOWN = (
    vocabulary.ATTRIBUTE_VALUES
    | vocabulary.RUNTIME_OPERATORS
    | vocabulary.OPERATORS
    | vocabulary.RUNTIME_ATTRIBUTES
    | {""}
)
_UNCOMMON = {"min": -8.0, "max": 8.0, "epsilon": 1e-5}  # for an attribute with no default; any other gets a half


class StandIn:
    """`custom_operators` counts those that lost their attributes. `names` has each name's new form, by kind."""

    def __init__(self, original: Any, path: Path, cleaner: TextCleaner) -> None:
        self._path = path
        self._cleaner = cleaner
        self._rng = np.random.default_rng(0)
        self._original = original
        self.names: dict[str, dict[str, str]] = {"tensor": {}, "node": {}, "op": {}}
        self._versions = {_domain(each): each.version for each in original.opset_import}
        self._domains = {""}
        self.custom_operators = 0
        graph = self._graph(original.graph, None)
        versions = self._versions | {_CUSTOM: 1}
        opsets = [helper.make_opsetid(domain, versions.get(domain, 1)) for domain in sorted(self._domains)]
        # Before version 4, every constant had to be an input too.
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=max(4, original.ir_version))

    def _name(self, kind: str, text: str) -> str:
        if not text:
            return text
        if text not in self.names[kind]:
            self.names[kind][text] = self._cleaner.name(kind, text)
        return self.names[kind][text]

    @functools.cached_property
    def _shapes(self) -> dict[str, Dimensions]:
        """The shapes of the original's tensors. Only learned indices need them."""
        main = onnx.shape_inference.infer_shapes(self._original, data_prop=True).graph
        branches = [each.g for node in nodes_within(main.node) for each in node.attribute if each.HasField("g")]
        shapes: dict[str, Dimensions] = {}
        for graph in (*branches, main):
            values = (*graph.input, *graph.value_info, *graph.output)
            shapes |= {value.name: dimensions_of(value.type) for value in values}
            shapes |= {name: tuple(tensor.dims) for name, tensor in constants_of(graph).items()}
        return shapes

    def _shape_of(self, tensor: str) -> Dimensions:
        return self._shapes.get(tensor, ())

    def _graph(self, graph: Any, around: NewWeights | None) -> Any:
        constants = constants_of(graph)
        in_nodes = {node.output[0]: _tensor_in(node) for node in graph.node if _is_constant(node)}
        sizes = {name: tuple(tensor.dims) for name, tensor in (constants | in_nodes).items()}
        weights = NewWeights(
            graph, (around.sizes if around else {}) | sizes, around.static if around else (), self._shape_of, self._rng
        )
        ends = {value.name for value in graph.output}
        nodes = []
        for node in graph.node:
            if not _is_constant(node):
                nodes.append(self._node(node, weights))
            elif weights.is_read(node.output[0]) or node.output[0] in ends:
                output = self._name("tensor", node.output[0])
                node_name = self._name("node", node.name)
                constant = self._constant(node.output[0], in_nodes[node.output[0]], weights)
                nodes.append(helper.make_node("Constant", [], [output], node_name, value=constant))
        used = (name for name in constants if weights.is_read(name) or name in ends)
        return helper.make_graph(
            nodes,
            "model",
            [self._value(value) for value in graph.input if value.name not in constants],
            [self._value(value) for value in graph.output],
            [self._constant(name, constants[name], weights) for name in used],
        )

    def _value(self, value: Any) -> Any:
        """An open dimension loses its name."""
        name = self._name("tensor", value.name)
        kind = value.type
        make = helper.make_tensor_value_info
        if kind.HasField("sequence_type"):
            make = helper.make_tensor_sequence_value_info
            kind = kind.sequence_type.elem_type
        if not kind.HasField("tensor_type"):
            return helper.make_empty_tensor_value_info(name)
        return make(
            name, kind.tensor_type.elem_type, dimensions_of(kind) if kind.tensor_type.HasField("shape") else None
        )

    def _constant(self, name: str, tensor: Any, weights: NewWeights) -> Any:
        is_dense = isinstance(tensor, TensorProto)
        clean = self._name("tensor", name)
        element = tensor.data_type if is_dense else tensor.values.data_type
        count = math.prod(tensor.dims)
        if element == TensorProto.STRING:
            return helper.make_tensor(clean, element, tensor.dims, [b""] * count)
        dtype = helper.tensor_dtype_to_np_dtype(element)
        read = functools.partial(self._values_of, tensor) if is_dense else None
        return numpy_helper.from_array(weights.values(name, dtype, tuple(tensor.dims), read), clean)

    def _values_of(self, tensor: Any) -> Any:
        try:
            return numpy_helper.to_array(tensor, str(self._path.parent))
        except (OSError, ValueError, onnx.checker.ValidationError):
            remedy = "If it keeps its weights in other files, put those beside it."
            raise unreadable(self._path.name, "one of its indices or small constants cannot be read", remedy) from None

    def _node(self, node: Any, weights: NewWeights) -> Any:
        domain = _domain(node)
        schema = None
        if not domain:
            with contextlib.suppress(onnx.defs.SchemaError):
                schema = onnx.defs.get_schema(node.op_type, self._versions.get("", 1))
        if schema:
            attributes = [each for each in node.attribute if each.name in schema.attributes]
        elif domain == _OF_ONNX_RUNTIME and node.op_type.lower() in vocabulary.OPERATORS | vocabulary.RUNTIME_OPERATORS:
            attributes = [
                each for each in node.attribute if each.name in _standard_words() or each.name.lower() in _KNOWN
            ]
            if len(attributes) < len(node.attribute):
                self.custom_operators += 1
        else:
            domain, attributes = _CUSTOM, []
            self.custom_operators += 1
        self._domains.add(domain)
        inputs, outputs = ([self._name("tensor", name) for name in names] for names in (node.input, node.output))
        op = self._name("op", node.op_type) if domain == _CUSTOM else node.op_type
        made = helper.make_node(op, inputs, outputs, self._name("node", node.name), domain=domain or None)
        made.attribute.extend(self._attribute(node.op_type, each, schema, weights) for each in attributes)
        return made

    def _attribute(self, op: str, attribute: Any, schema: Any, weights: NewWeights) -> Any:
        name = attribute.name
        value = helper.get_attribute_value(attribute)
        default = schema.attributes[name].default_value.f if schema else 0

        def number(size: float) -> float:
            is_typed = is_common_bound if name in ("min", "max") else is_common
            if name == "scales" or is_typed(size) or size == default:
                return size
            return _UNCOMMON.get(name) or default or 0.5

        if attribute.type == AttributeProto.GRAPH:
            value = self._graph(value, weights)
        elif attribute.type == AttributeProto.TENSOR:  # what ConstantOfShape fills with
            values = self._values_of(value)
            is_count = values.dtype in (np.int32, np.int64)
            filling = values.flat[0] if is_count else number(float(values.flat[0]))
            value = numpy_helper.from_array(np.full(1, filling).astype(values.dtype))
        elif attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
            value = list(map(number, value)) if isinstance(value, list) else number(value)
        elif attribute.type in (AttributeProto.STRING, AttributeProto.STRINGS):
            value = [_word(op, name, each) for each in value] if isinstance(value, list) else _word(op, name, value)
        elif attribute.type not in (AttributeProto.INT, AttributeProto.INTS):
            _word(op, name, b"?")  # refuses the attribute, since "?" is no known word
        return helper.make_attribute(name, value, attr_type=attribute.type)


def _domain(item: Any) -> str:
    return "" if item.domain == "ai.onnx" else str(item.domain)


def _is_constant(node: Any) -> bool:
    return node.op_type == "Constant" and not _domain(node) and any("value" in each.name for each in node.attribute)


def _tensor_in(node: Any) -> Any:
    """A Constant node's tensor, in whichever attribute it stands."""
    attribute = next(each for each in node.attribute if "value" in each.name)
    value = helper.get_attribute_value(attribute)
    if attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
        return value
    if "float" in attribute.name:
        element = TensorProto.FLOAT
    elif "int" in attribute.name:
        element = TensorProto.INT64
    else:
        element = TensorProto.STRING
    values: Sequence[Any] = value if isinstance(value, list) else [value]
    return helper.make_tensor("", element, [len(value)] if isinstance(value, list) else [], values)


def _word(op: str, attribute: str, value: bytes) -> str:
    text = value.decode(errors="replace")
    if attribute == "equation" and _EQUATION.fullmatch(text):  # its letters could spell something
        letters = sorted(set(filter(str.isalpha, text)))
        return text.translate(
            {ord(letter): chr(ord("a" if place < 26 else "A") + place % 26) for place, letter in enumerate(letters)}
        )
    if text.lower() not in _KNOWN:
        raise refusal(
            "redaction-failed",
            "The attribute {attribute} of a {op} has a value that is not known to be safe to send.",
            "Give {--layer} for other layers, or make the ticket without {--with-model}.",
            attribute=attribute,
            op=op,
        )
    return text


@functools.cache
def _standard_words() -> frozenset[str]:
    schemas = onnx.defs.get_all_schemas_with_history()
    return frozenset(word for each in schemas for word in (each.name, *each.attributes))


def own_words(message: Any) -> Iterator[str]:
    """All the text in a model, or in a part of one, that is no word of the standard's."""
    for field, value in message.ListFields():
        is_single = isinstance(value, str | bytes | int | float) or hasattr(value, "ListFields")
        items = [value] if is_single else value
        for item in items:
            if hasattr(item, "ListFields"):
                yield from own_words(item)
            elif isinstance(item, str | bytes) and field.name != "raw_data":
                text = item if isinstance(item, str) else item.decode(errors="replace")
                is_name = field.name in ("input", "output") or (
                    field.name == "name" and not isinstance(message, AttributeProto)
                )
                if is_name or not (text in _standard_words() or text.lower() in _KNOWN or text == _OF_ONNX_RUNTIME):
                    yield text
