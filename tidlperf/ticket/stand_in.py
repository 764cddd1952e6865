"""Builds an ONNX model anew, with the user's operators and shapes and none of their weights.

As in `redaction.py`, each field is named here, so any other stays behind.
"""

import contextlib
import functools
import math
import re
import string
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

_OF_ONNX_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_CUSTOM = "custom"  # the domain that every unknown operator is given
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
    """An ONNX model rebuilt with new weights and clean names, in `model`.

    `custom_operators` counts those that lost their attributes. `names` has each name's new form, by kind.
    """

    def __init__(self, original: Any, path: Path, cleaner: TextCleaner) -> None:
        self._path = path
        self._cleaner = cleaner
        self._rng = np.random.default_rng(0)
        self._original = original
        self.names: dict[str, dict[str, str]] = {"tensor": {}, "node": {}, "op": {}}
        self._versions = {_domain(opset): opset.version for opset in original.opset_import}
        self._domains = {""}
        self.custom_operators = 0
        graph = self._graph(original.graph, None)
        versions = self._versions | {_CUSTOM: 1}
        opsets = [helper.make_opsetid(domain, versions.get(domain, 1)) for domain in sorted(self._domains)]
        # Before version 4, every constant had to be an input too.
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=max(4, original.ir_version))

    def _name(self, kind: str, text: str) -> str:
        """The stand-in's form of a name, which is also noted in `names`. An empty name stays empty."""
        if not text:
            return text
        if text not in self.names[kind]:
            self.names[kind][text] = self._cleaner.name(kind, text)
        return self.names[kind][text]

    @functools.cached_property
    def _shapes(self) -> dict[str, Dimensions]:
        """The shapes of the original's tensors. Only learned indices need them."""
        main = onnx.shape_inference.infer_shapes(self._original, data_prop=True).graph
        branches = [
            attribute.g for node in nodes_within(main.node) for attribute in node.attribute if attribute.HasField("g")
        ]
        shapes: dict[str, Dimensions] = {}
        for graph in (*branches, main):
            values = (*graph.input, *graph.value_info, *graph.output)
            shapes |= {value.name: dimensions_of(value.type) for value in values}
            shapes |= {name: tuple(tensor.dims) for name, tensor in constants_of(graph).items()}
        return shapes

    def _shape_of(self, tensor: str) -> Dimensions:
        return self._shapes.get(tensor, ())

    def _graph(self, graph: Any, around: NewWeights | None) -> Any:
        """The graph rebuilt, without the constants that nothing reads. For a branch, `around` is the outer graph's."""
        constants = constants_of(graph)
        node_constants = {node.output[0]: _tensor_in(node) for node in graph.node if _is_constant(node)}
        all_constants = constants | node_constants
        sizes: dict[str, Sequence[int]] = {name: tuple(tensor.dims) for name, tensor in all_constants.items()}
        static_around: set[str] = set()
        if around:
            sizes = around.sizes | sizes
            static_around = around.static
        weights = NewWeights(graph, sizes, static_around, self._shape_of, self._rng)
        graph_outputs = {value.name for value in graph.output}
        nodes = []
        for node in graph.node:
            if not _is_constant(node):
                nodes.append(self._node(node, weights))
            elif weights.is_read(node.output[0]) or node.output[0] in graph_outputs:
                output = self._name("tensor", node.output[0])
                node_name = self._name("node", node.name)
                constant = self._constant(node.output[0], node_constants[node.output[0]], weights)
                nodes.append(helper.make_node("Constant", [], [output], node_name, value=constant))
        used = (name for name in constants if weights.is_read(name) or name in graph_outputs)
        return helper.make_graph(
            nodes,
            "model",
            [self._value_info(value) for value in graph.input if value.name not in constants],
            [self._value_info(value) for value in graph.output],
            [self._constant(name, constants[name], weights) for name in used],
        )

    def _value_info(self, value: Any) -> Any:
        """A graph's input or output, rebuilt. An open dimension loses its name."""
        name = self._name("tensor", value.name)
        kind = value.type
        make = helper.make_tensor_value_info
        if kind.HasField("sequence_type"):
            make = helper.make_tensor_sequence_value_info
            kind = kind.sequence_type.elem_type
        if not kind.HasField("tensor_type"):
            return helper.make_empty_tensor_value_info(name)
        shape = dimensions_of(kind) if kind.tensor_type.HasField("shape") else None
        return make(name, kind.tensor_type.elem_type, shape)

    def _constant(self, name: str, tensor: Any, weights: NewWeights) -> Any:
        """The constant as a dense tensor with the values that `weights` chooses. Strings become empty."""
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
        """The node rebuilt, with only the attributes that ONNX or ONNX Runtime defines.

        An unknown operator keeps none.
        """
        domain = _domain(node)
        schema = None
        if not domain:
            with contextlib.suppress(onnx.defs.SchemaError):
                schema = onnx.defs.get_schema(node.op_type, self._versions.get("", 1))
        if schema:
            attributes = [attribute for attribute in node.attribute if attribute.name in schema.attributes]
        elif domain == _OF_ONNX_RUNTIME and node.op_type.lower() in vocabulary.OPERATORS | vocabulary.RUNTIME_OPERATORS:
            attributes = [
                attribute
                for attribute in node.attribute
                if attribute.name in _standard_words() or attribute.name.lower() in _KNOWN
            ]
            if len(attributes) < len(node.attribute):
                self.custom_operators += 1
        else:
            domain = _CUSTOM
            attributes = []
            self.custom_operators += 1
        self._domains.add(domain)
        inputs, outputs = ([self._name("tensor", name) for name in names] for names in (node.input, node.output))
        op = self._name("op", node.op_type) if domain == _CUSTOM else node.op_type
        rebuilt = helper.make_node(op, inputs, outputs, self._name("node", node.name), domain=domain or None)
        rebuilt.attribute.extend(self._attribute(node.op_type, attribute, schema, weights) for attribute in attributes)
        return rebuilt

    def _attribute(self, op: str, attribute: Any, schema: Any, weights: NewWeights) -> Any:
        """The attribute rebuilt. Integers stay, a float that may be learned is replaced, and text must be known."""
        name = attribute.name
        value = helper.get_attribute_value(attribute)
        default = schema.attributes[name].default_value.f if schema else 0

        def clean_float(number: float) -> float:
            is_typed = is_common_bound if name in ("min", "max") else is_common
            if name == "scales" or is_typed(number) or number == default:
                return number
            return _UNCOMMON.get(name) or default or 0.5

        if attribute.type == AttributeProto.GRAPH:
            value = self._graph(value, weights)
        elif attribute.type == AttributeProto.TENSOR:  # what ConstantOfShape fills with
            values = self._values_of(value)
            is_count = values.dtype in (np.int32, np.int64)
            filling = values.flat[0] if is_count else clean_float(float(values.flat[0]))
            value = numpy_helper.from_array(np.full(1, filling).astype(values.dtype))
        elif attribute.type == AttributeProto.FLOAT:
            value = clean_float(value)
        elif attribute.type == AttributeProto.FLOATS:
            value = [clean_float(number) for number in value]
        elif attribute.type == AttributeProto.STRING:
            value = _clean_string(op, name, value)
        elif attribute.type == AttributeProto.STRINGS:
            value = [_clean_string(op, name, text) for text in value]
        elif attribute.type not in (AttributeProto.INT, AttributeProto.INTS):
            _clean_string(op, name, b"?")  # refuses the attribute, since "?" is no known word
        return helper.make_attribute(name, value, attr_type=attribute.type)


def _domain(node_or_opset: Any) -> str:
    """The domain of a node or an opset. The standard one is empty, however the file spells it."""
    return "" if node_or_opset.domain == "ai.onnx" else str(node_or_opset.domain)


def _is_constant(node: Any) -> bool:
    return (
        node.op_type == "Constant"
        and not _domain(node)
        and any("value" in attribute.name for attribute in node.attribute)
    )


def _tensor_in(node: Any) -> Any:
    """A Constant node's tensor, in whichever attribute it stands."""
    attribute = next(candidate for candidate in node.attribute if "value" in candidate.name)
    value = helper.get_attribute_value(attribute)
    if attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
        return value
    if "float" in attribute.name:
        element = TensorProto.FLOAT
    elif "int" in attribute.name:
        element = TensorProto.INT64
    else:
        element = TensorProto.STRING
    if isinstance(value, list):
        return helper.make_tensor("", element, [len(value)], value)
    return helper.make_tensor("", element, [], [value])


def _clean_string(op: str, attribute: str, value: bytes) -> str:
    """A text attribute's value, which must be a known word. An Einsum's equation gets new letters instead."""
    text = value.decode(errors="replace")
    if attribute == "equation" and _EQUATION.fullmatch(text):  # its letters could spell something
        letters = sorted(set(filter(str.isalpha, text)))
        new_letters = dict(zip(letters, string.ascii_letters, strict=False))
        return "".join(new_letters.get(character, character) for character in text)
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
    """The names of all of ONNX's operators and of their attributes."""
    schemas = onnx.defs.get_all_schemas_with_history()
    return frozenset(word for schema in schemas for word in (schema.name, *schema.attributes))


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
                is_attribute_name = field.name == "name" and isinstance(message, AttributeProto)
                is_users_name = field.name in ("input", "output", "name") and not is_attribute_name
                is_standard = text in _standard_words() or text.lower() in _KNOWN or text == _OF_ONNX_RUNTIME
                if is_users_name or not is_standard:
                    yield text
