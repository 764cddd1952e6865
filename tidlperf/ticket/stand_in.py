"""Builds an ONNX model anew, with the user's operators and shapes and none of their weights.

The new model is called the stand-in. Each field that it copies is named here, so no other field can leak into a ticket.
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

from tidlperf.errors import input_error, unreadable
from tidlperf.model.onnx_file import Dimensions, dimensions_of
from tidlperf.ticket import vocabulary
from tidlperf.ticket.cutting import constants_of, nodes_including_nested
from tidlperf.ticket.text import TextCleaner
from tidlperf.ticket.weights import NewWeights, is_hand_written, is_hand_written_bound

_RUNTIME_DOMAIN = "com.microsoft"  # the domain of ONNX Runtime's own operators
_CUSTOM_DOMAIN = "custom"  # the domain that every unknown operator is given
_EQUATION = re.compile(r"[A-Za-z,. ]*(?:->[A-Za-z. ]*)?")
# Words that a text attribute may hold, because they come from ONNX or ONNX Runtime and not from the user.
_KNOWN_WORDS = (
    vocabulary.ATTRIBUTE_VALUES
    | vocabulary.RUNTIME_OPERATORS
    | vocabulary.OPERATORS
    | vocabulary.RUNTIME_ATTRIBUTES
    | {""}
)
# By attribute name: the value that replaces a float which training may have learned.
_REPLACEMENT_FLOATS = {"min": -8.0, "max": 8.0, "epsilon": 1e-5}
_LAST_RESORT_FLOAT = 0.5  # for any other attribute, if ONNX gives it no default


class StandInModel:
    """An ONNX model rebuilt with new weights and clean names, in `model`.

    `custom_operators` counts the nodes that lost attributes, because those are not standard.
    `names` maps each original name to its clean form, separately for tensors, nodes and operators.
    """

    def __init__(self, original: Any, path: Path, cleaner: TextCleaner) -> None:
        self._path = path
        self._cleaner = cleaner
        self._rng = np.random.default_rng(0)
        self._original = original
        self.names: dict[str, dict[str, str]] = {"tensor": {}, "node": {}, "op": {}}
        self._versions = {_domain(opset): opset.version for opset in original.opset_import}
        self._domains = {""}  # the operator domains that the stand-in uses; the empty one is standard ONNX
        self.custom_operators = 0
        graph = self._graph(original.graph, outer_weights=None)
        versions = self._versions | {_CUSTOM_DOMAIN: 1}
        opsets = [helper.make_opsetid(domain, versions.get(domain, 1)) for domain in sorted(self._domains)]
        # Before IR version 4, every initializer had to be a graph input too, and the stand-in's are not.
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
        """The shapes of the original model's tensors, including those inside If and Loop nodes.

        They are inferred on first use, since they are needed only to keep new random indices within range.
        """
        main = onnx.shape_inference.infer_shapes(self._original, data_prop=True).graph
        branches = [
            attribute.g
            for node in nodes_including_nested(main.node)
            for attribute in node.attribute
            if attribute.HasField("g")
        ]
        shapes: dict[str, Dimensions] = {}
        for graph in (*branches, main):
            values = (*graph.input, *graph.value_info, *graph.output)
            shapes |= {value.name: dimensions_of(value.type) for value in values}
            shapes |= {name: tuple(tensor.dims) for name, tensor in constants_of(graph).items()}
        return shapes

    def _shape_of(self, tensor: str) -> Dimensions:
        return self._shapes.get(tensor, ())

    def _graph(self, graph: Any, outer_weights: NewWeights | None) -> Any:
        """The graph rebuilt with new weights and clean names. Constants that nothing uses are dropped.

        For the body of an If or a Loop, `outer_weights` belongs to the enclosing graph. For the main graph it is None.
        """
        # ONNX has two ways to hold a constant: as an initializer of the graph, or as a Constant node.
        initializers = constants_of(graph)
        node_constants = {node.output[0]: _tensor_in(node) for node in graph.node if _is_constant(node)}
        weights = self._weights_for(graph, initializers | node_constants, outer_weights)
        graph_outputs = {value.name for value in graph.output}

        def is_used(tensor: str) -> bool:
            return weights.is_read(tensor) or tensor in graph_outputs

        nodes = []
        for node in graph.node:
            if not _is_constant(node):
                nodes.append(self._node(node, weights))
            elif is_used(node.output[0]):
                nodes.append(self._constant_node(node, node_constants[node.output[0]], weights))
        return helper.make_graph(
            nodes,
            name="model",
            # Older files list their initializers among the inputs too.
            inputs=[self._value_info(value) for value in graph.input if value.name not in initializers],
            outputs=[self._value_info(value) for value in graph.output],
            initializer=[self._constant(name, initializers[name], weights) for name in initializers if is_used(name)],
        )

    def _weights_for(self, graph: Any, constants: dict[str, Any], outer_weights: NewWeights | None) -> NewWeights:
        """The object that chooses new values for this graph's constants.

        The body of an If or a Loop may read the enclosing graph's tensors, so it inherits what is known of those.
        """
        constant_shapes: dict[str, Sequence[int]] = {name: tuple(tensor.dims) for name, tensor in constants.items()}
        outer_static: set[str] = set()  # the enclosing graph's tensors that follow from constants and shapes alone
        if outer_weights:
            constant_shapes = outer_weights.sizes | constant_shapes
            outer_static = outer_weights.static
        return NewWeights(graph, constant_shapes, outer_static, self._shape_of, self._rng)

    def _constant_node(self, node: Any, tensor: Any, weights: NewWeights) -> Any:
        """A Constant node rebuilt with clean names and new values. `tensor` is what the original node holds."""
        output = self._name("tensor", node.output[0])
        node_name = self._name("node", node.name)
        constant = self._constant(node.output[0], tensor, weights)
        return helper.make_node("Constant", [], [output], node_name, value=constant)

    def _value_info(self, value: Any) -> Any:
        """A graph's input or output, rebuilt. A dynamic dimension loses its name, which the user chose."""
        name = self._name("tensor", value.name)
        value_type = value.type
        make_value_info = helper.make_tensor_value_info
        if value_type.HasField("sequence_type"):
            make_value_info = helper.make_tensor_sequence_value_info
            value_type = value_type.sequence_type.elem_type
        if not value_type.HasField("tensor_type"):
            return helper.make_empty_tensor_value_info(name)
        shape = dimensions_of(value_type) if value_type.tensor_type.HasField("shape") else None
        return make_value_info(name, value_type.tensor_type.elem_type, shape)

    def _constant(self, name: str, tensor: Any, weights: NewWeights) -> Any:
        """The constant as a dense tensor with the values that `weights` chooses. Strings become empty."""
        is_dense = isinstance(tensor, TensorProto)
        clean_name = self._name("tensor", name)
        element_type = tensor.data_type if is_dense else tensor.values.data_type
        count = math.prod(tensor.dims)
        if element_type == TensorProto.STRING:
            return helper.make_tensor(clean_name, element_type, tensor.dims, [b""] * count)
        dtype = helper.tensor_dtype_to_np_dtype(element_type)
        # The original values are read only on demand, since they may lie in an external file that is absent.
        read_original = functools.partial(self._values_of, tensor) if is_dense else None
        return numpy_helper.from_array(weights.values(name, dtype, tuple(tensor.dims), read_original), clean_name)

    def _values_of(self, tensor: Any) -> Any:
        try:
            return numpy_helper.to_array(tensor, str(self._path.parent))
        except (OSError, ValueError, onnx.checker.ValidationError):
            remedy = "If it keeps its weights in other files, put those beside it."
            raise unreadable(self._path.name, "one of its indices or small constants cannot be read", remedy) from None

    def _node(self, node: Any, weights: NewWeights) -> Any:
        """The node rebuilt, with only the attributes that ONNX or ONNX Runtime defines.

        An unknown operator loses all its attributes and its domain, since those are the user's own.
        """
        domain = _domain(node)
        schema = None
        if not domain:  # only the standard domain has schemas, which list an operator's attributes
            with contextlib.suppress(onnx.defs.SchemaError):
                schema = onnx.defs.get_schema(node.op_type, self._versions.get("", 1))
        if schema:
            attributes = [attribute for attribute in node.attribute if attribute.name in schema.attributes]
        elif domain == _RUNTIME_DOMAIN and node.op_type.lower() in vocabulary.OPERATORS | vocabulary.RUNTIME_OPERATORS:
            attributes = [
                attribute
                for attribute in node.attribute
                if attribute.name in _standard_words() or attribute.name.lower() in _KNOWN_WORDS
            ]
            if len(attributes) < len(node.attribute):
                self.custom_operators += 1
        else:
            domain = _CUSTOM_DOMAIN
            attributes = []
            self.custom_operators += 1
        self._domains.add(domain)
        inputs = [self._name("tensor", name) for name in node.input]
        outputs = [self._name("tensor", name) for name in node.output]
        op = self._name("op", node.op_type) if domain == _CUSTOM_DOMAIN else node.op_type
        rebuilt = helper.make_node(op, inputs, outputs, self._name("node", node.name), domain=domain or None)
        rebuilt.attribute.extend(self._attribute(node.op_type, attribute, schema, weights) for attribute in attributes)
        return rebuilt

    def _attribute(self, op: str, attribute: Any, schema: Any, weights: NewWeights) -> Any:
        """The attribute rebuilt. `schema` is ONNX's definition of the operator, or None if it has none.

        Integers stay. A float is replaced if training may have learned it. Unknown text raises a refusal.
        """
        name = attribute.name
        value = helper.get_attribute_value(attribute)
        default = schema.attributes[name].default_value.f if schema else 0

        def clean_float(number: float) -> float:
            looks_hand_written = is_hand_written_bound if name in ("min", "max") else is_hand_written
            decides_a_shape = name == "scales"  # an Upsample's factors
            if decides_a_shape or looks_hand_written(number) or number == default:
                return number
            return _REPLACEMENT_FLOATS.get(name) or default or _LAST_RESORT_FLOAT

        if attribute.type == AttributeProto.GRAPH:
            value = self._graph(value, weights)
        elif attribute.type == AttributeProto.TENSOR:  # the single value that a ConstantOfShape fills its output with
            values = self._values_of(value)
            is_integer = values.dtype in (np.int32, np.int64)
            fill_value = values.flat[0] if is_integer else clean_float(float(values.flat[0]))
            value = numpy_helper.from_array(np.full(1, fill_value).astype(values.dtype))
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
    """A Constant node's value as a tensor.

    The name of its attribute gives the form: `value`, `sparse_value`, `value_float`, `value_ints` and so on.
    """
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
    """A text attribute's value, if it is a known word. Any other text may be private, and raises a refusal.

    The exception is an Einsum's equation. Its letters could spell a private word, so they are renamed to a, b, c.
    """
    text = value.decode(errors="replace")
    if attribute == "equation" and _EQUATION.fullmatch(text):
        letters = sorted(set(filter(str.isalpha, text)))
        new_letters = dict(zip(letters, string.ascii_letters, strict=False))
        return "".join(new_letters.get(character, character) for character in text)
    if text.lower() not in _KNOWN_WORDS:
        raise input_error(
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


def user_strings(message: Any) -> Iterator[str]:
    """Each string in an ONNX protobuf message that may come from the user, to be searched for private text.

    Standard words such as `Conv` are skipped, unless they are the name of a tensor, a node or a graph.
    """
    for field, value in message.ListFields():
        is_single = isinstance(value, str | bytes | int | float) or hasattr(value, "ListFields")
        items = [value] if is_single else value
        for item in items:
            if hasattr(item, "ListFields"):
                yield from user_strings(item)
            elif isinstance(item, str | bytes) and field.name != "raw_data":  # raw_data holds a tensor's numbers
                text = item if isinstance(item, str) else item.decode(errors="replace")
                is_attribute_name = field.name == "name" and isinstance(message, AttributeProto)
                is_users_name = field.name in ("input", "output", "name") and not is_attribute_name
                is_standard = text in _standard_words() or text.lower() in _KNOWN_WORDS or text == _RUNTIME_DOMAIN
                if is_users_name or not is_standard:
                    yield text
