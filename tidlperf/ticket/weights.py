"""Chooses the values of the constants in the stand-in, which is the copy of the user's ONNX model that a ticket holds.

Learned values are private, so they are replaced. A *structural* constant is kept: it decides a shape, an axis, a pad or
a count. A *static* tensor follows from constants and shapes alone. A *slot* is an input's position in its node.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from tidlperf.ticket import indices
from tidlperf.ticket.cutting import SHAPE_OPERATORS, nodes_including_nested, static_tensors
from tidlperf.trace.types import Array

# What a node uses a constant as. A "gain" is a factor, a divisor or the argument of a root or a logarithm, so it must
# stay positive. A "floor" and a "ceiling" are a Clip's bounds. A "scale" and a "zero-point" belong to quantization.
Use = Literal["filter", "matrix", "gain", "scale", "zero-point", "floor", "ceiling", "mask", "other"]

# By operator, the inputs that are shapes, axes, pads or counts.
_STRUCTURAL = {
    **dict.fromkeys(
        ["Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Split", "TopK", "CumSum", "Trilu", "OneHot", "Upsample"],
        (1,),
    ),
    **{
        f"Reduce{way}": (1,)
        for way in ["Mean", "Sum", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
    },
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
    "Resize": (1, 2, 3),
    "Range": (0, 1, 2),
    "ConstantOfShape": (0,),
    "NonMaxSuppression": (2,),
    "Loop": (0, 1),
    "If": (0,),
    "Col2Im": (1, 2),
}
_QUANTIZING = ("QuantizeLinear", "DequantizeLinear")
_QUANTIZED: dict[int, Use] = {1: "scale", 2: "zero-point", 4: "scale", 5: "zero-point", 6: "scale", 7: "zero-point"}
# By operator and input, what a constant there is used as.
_USES: dict[str, dict[int, Use]] = {
    **{op: {1: "filter"} for op in ("Conv", "ConvTranspose", "DeformConv", "FusedConv")},
    **{op: {0: "matrix", 1: "matrix"} for op in ("MatMul", "Gemm", "Einsum")},
    **{op: {1: "matrix", 2: "matrix"} for op in ("LSTM", "GRU", "RNN")},
    **{f"{kind}Normalization": {1: "gain", 4: "gain"} for kind in ("Batch", "Layer", "Instance", "Group", "RMS")},
    **{op: {0: "gain", 1: "gain"} for op in ("Mul", "Div", "Mod", "Pow", "Sqrt", "Log", "Reciprocal")},
    **dict.fromkeys((*_QUANTIZING, "QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), _QUANTIZED),
    **{
        f"QLinear{op}": {1: "scale", 2: "zero-point", 3: "scale", 4: "zero-point"}
        for op in ["AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"]
    },
    "QGemm": {1: "scale", 2: "zero-point", 4: "scale", 5: "zero-point", 7: "scale", 8: "zero-point"},
    "QLinearConcat": {slot: "scale" if slot % 3 == 0 else "zero-point" for slot in range(96) if slot % 3 != 2},
    **{op: {2: "zero-point", 3: "zero-point"} for op in ("ConvInteger", "MatMulInteger")},
    "Clip": {1: "floor", 2: "ceiling"},
}
# Operators that hand on the values of their first input.
_PASSING = (
    "Identity",
    "Cast",
    "CastLike",
    "Reshape",
    "Transpose",
    "Squeeze",
    "Unsqueeze",
    "Expand",
    "Slice",
    *_QUANTIZING,
)
# Operators that may compute or compare indices.
_ON_INDICES = [
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Mod",
    "Min",
    "Max",
    "Equal",
    "Less",
    "Greater",
    "LessOrEqual",
    "GreaterOrEqual",
    "Where",
    "And",
    "Or",
    "Concat",
]
# TIDL recognizes GELU, hard swish and similar patterns by these numbers.
_WELL_KNOWN = (2**0.5, 0.5**0.5, 1 / 3, 1 / 6, 0.044715, (2 / math.pi) ** 0.5, 1.702, 255, 1 / 255)
_SMALL_SCALE = 2**-10  # for a scale whose weights are not known
_FEW = 8  # a constant with no more values than this may be a shape or a list of axes
_LEVEL_DEVIATION = 21**0.5  # the standard deviation of the numbers that `_levels` draws
_LEVEL_TO_8_BITS = 8  # multiplies the numbers that `_levels` draws, to make 8-bit weights of them
_LARGEST_ACTIVATION = 8.0  # the largest value that an activation is taken to have
_NEARLY_INFINITE = 1e30  # a larger value only stands for "no limit"
_FLOAT32_TOLERANCE = 2e-7  # the relative error of a number that was stored as a float32


def is_hand_written(value: float) -> bool:
    """Whether the value looks hand-written rather than learned in training, so that it is safe to send.

    That is 0, infinity, a power of two, a number with two significant digits, or a well-known constant.
    """
    magnitude = abs(value)
    if not magnitude or magnitude > _NEARLY_INFINITE or math.log2(magnitude).is_integer():
        return True
    to_two_digits = float(f"{magnitude:.1e}")
    return any(math.isclose(magnitude, common, rel_tol=_FLOAT32_TOLERANCE) for common in (to_two_digits, *_WELL_KNOWN))


def is_hand_written_bound(value: float) -> bool:
    """Whether a Clip's bound looks hand-written rather than learned in training.

    The test is stricter than `is_hand_written`, since quantization-aware training learns bounds and rounds them.
    """
    is_activation_bound = abs(value) in (0, 1, 3, 6)  # as in ReLU, ReLU6, hard sigmoid and hard swish
    is_epsilon = 0 < value <= 0.01 and is_hand_written(value)  # keeps the argument of a root or a logarithm above 0
    return is_activation_bound or abs(value) > _NEARLY_INFINITE or is_epsilon


class _Role(Struct, frozen=True):
    """What one node uses a constant as."""

    use: Use
    reader: Any = None  # that node
    converted: bool = False  # the constant is cast or quantized on its way there

    @property
    def is_arithmetic(self) -> bool:
        """Whether the constant goes unconverted into an operator that may compute or compare indices."""
        return bool(self.reader and self.reader.op_type in _ON_INDICES and not self.converted)


class NewWeights:
    """New values for the constants of one graph. Each body of an If or a Loop gets its own `NewWeights`."""

    def __init__(
        self,
        graph: Any,
        sizes: dict[str, Sequence[int]],
        outer_static: Collection[str],
        shape_of: indices.ShapeOf,
        rng: np.random.Generator,
    ) -> None:
        """Works out which nodes read each tensor, and which tensors are structural or end up as indices.

        `sizes` has the shape of each constant, including those of any enclosing graph. `outer_static` names the static
        tensors of the enclosing graph.
        """
        self.static = static_tensors(graph, outer_static)
        self.sizes = sizes
        self._shape_of = shape_of
        self._rng = rng
        nodes = list(nodes_including_nested(graph.node))
        self._producers = {name: node for node in nodes for name in node.output}
        self._readers: dict[str, list[tuple[Any, int]]] = {}  # by tensor: each node that reads it, and at which input
        self._structural: set[str] = set()  # the tensors that decide a shape, an axis, a pad or a count
        for node in reversed(nodes):  # backwards, since a node's inputs are structural if its output is
            has_structural_output = any(name in self._structural and name in self.static for name in node.output)
            # A Shape or a Size does not read its input's values, so that input may be an ordinary weight.
            gives_structure = has_structural_output and node.op_type not in SHAPE_OPERATORS
            # A node may index a shape, as in x.shape[2].
            picks_dimensions = node.op_type in indices.INDEXING_OPERATORS and self._is_shape(node.input[0])
            for slot, name in enumerate(node.input):
                self._readers.setdefault(name, []).insert(0, (node, slot))
                if gives_structure or picks_dimensions or slot in _STRUCTURAL.get(node.op_type, ()):
                    self._structural.add(name)
        self._index_uses = indices.index_uses(nodes)
        # The tensors that structural ones are computed from at run time, such as the 100 in a TopK's K = min(n, 100).
        self._structural_operands = indices.operands_of(self._structural, nodes)

    def is_read(self, name: str) -> bool:
        return name in self._readers

    def values(self, name: str, dtype: Any, dimensions: Sequence[int], read: Callable[[], Array] | None) -> Array:
        """The constant's values in the stand-in. `read` loads its original values, and is None for a sparse tensor."""
        if read is None or not self._needs_reading(name, dtype, math.prod(dimensions)):
            return self._new_values(name, dtype, dimensions)
        original = read()
        if self._keeps_values(name, original):
            return original
        if self._is_used_as(name, "mask"):
            # A mask's count of ones decides the output's shape. So keep that count, and scatter the ones at random.
            shuffled = self._rng.permutation(original.size).reshape(dimensions)
            return np.asarray(shuffled < np.count_nonzero(original)).astype(dtype)
        # Indices must stay in range. Where the range is known they are drawn from it; otherwise one safe value is used.
        index_uses = self._index_uses.get(name)
        if index_uses and (axis_sizes := indices.sizes_indexed(index_uses, self._shape_of)):
            return indices.random_indices(self._rng, axis_sizes, dtype, dimensions).astype(dtype)
        if index_uses and (original.size == 1 or indices.are_whole_numbers(original)):
            return np.full(dimensions, indices.neutral_value(original, index_uses)).astype(dtype)
        return self._new_values(name, dtype, dimensions)

    def _is_shape(self, name: str) -> bool:
        """Whether the tensor is the output of a Shape or a Size, perhaps cast or rearranged."""
        node = self._producers.get(name)
        while node and node.op_type in _PASSING:
            node = self._producers.get(node.input[0])
        return bool(node and node.op_type in SHAPE_OPERATORS)

    def _is_used_as(self, name: str, *uses: Use) -> bool:
        return any(role.use in uses for role in self._roles(name))

    def _needs_reading(self, name: str, dtype: Any, count: int) -> bool:
        """Whether the original values of a constant with `count` elements are needed to choose its new ones.

        Ordinary weights and quantization parameters are never read, so their external files may be absent.
        """
        if name in self._structural:
            return count <= _FEW or dtype in (np.int32, np.int64, np.bool_)
        if self._is_used_as(name, "scale", "zero-point"):
            return False
        return count <= _FEW or name in self._index_uses or self._is_used_as(name, "mask")

    def _keeps_values(self, name: str, values: Array) -> bool:
        """Whether the constant is sent as it is: it gives the graph its structure, or cannot have been learned."""
        index_uses = self._index_uses.get(name)
        is_short = values.size <= _FEW
        # A long list of indices may be learned, even if it also decides a shape.
        if not values.size or (name in self._structural and (is_short or not index_uses)):
            return True
        if index_uses and indices.follow_from_model_sizes(values, index_uses):  # such as one position, or a range
            return True
        if is_short and not index_uses:
            if values.dtype in (np.int32, np.int64) and name in self._structural_operands:
                return True
            # An operand of integer arithmetic is kept too, but not as an int32: that is the type of a quantized bias.
            if values.dtype in (np.int64, np.bool_) and all(role.is_arithmetic for role in self._roles(name)):
                return True
        looks_hand_written = is_hand_written_bound if self._is_used_as(name, "floor", "ceiling") else is_hand_written
        return values.size == 1 and looks_hand_written(float(values.flat[0]))

    def _new_values(self, name: str, dtype: Any, dimensions: Sequence[int]) -> Array:
        """New values for a constant, scaled so that each layer's output has about the magnitude of its input."""
        roles = self._roles(name)
        # If the constant has several uses, one as a quantization parameter decides. Otherwise the first use does.
        role = next((role for role in roles if role.use in ("scale", "zero-point")), roles[0])
        type_name = np.dtype(dtype).name
        levels = _levels(self._rng, dimensions)
        has_4_bits = type_name.endswith("int4")
        level_factor = 1 if has_4_bits else _LEVEL_TO_8_BITS
        type_midpoint = 0  # the value that stands for zero in this type
        if type_name.startswith("uint"):
            type_midpoint = 8 if has_4_bits else 128
        values: Any
        if role.use == "zero-point":
            values = np.full(dimensions, type_midpoint)
        elif role.use == "scale":
            scale = self._scale_for(role.reader.input[0]) if role.reader else _SMALL_SCALE
            values = np.full(dimensions, scale)
        elif role.use == "ceiling":
            values = np.full(dimensions, _LARGEST_ACTIVATION)
        elif role.use == "floor":
            values = np.full(
                dimensions, 0 if type_midpoint else -_LARGEST_ACTIVATION
            )  # an unsigned type cannot go below 0
        elif type_name in ("int32", "int64", "bool") and not role.converted:
            # These may go into an index. Multiplying by 1 or adding 0 keeps that index in range.
            is_one = role.use == "gain" or type_name == "bool"
            values = np.full(dimensions, 1 if is_one else 0)
        elif "int" in type_name or type_name == "bool":  # quantized weights
            values = levels.astype(np.int16) * level_factor + type_midpoint
        elif role.use == "gain":
            values = 1 + levels / np.float32(32)  # from about 0.8 to 1.2
        else:
            values = levels * np.float32(self._deviation(name) / _LEVEL_DEVIATION)
            if values.size == 1:  # a single number may be an epsilon under a square root, so keep it positive
                values = np.abs(values)
        return np.asarray(values).astype(dtype)

    def _roles(self, name: str, *, converted: bool = False) -> list[_Role]:
        """What each node that reads the tensor uses it as. The list is never empty.

        Nodes that only pass the values on, such as Reshape, are followed to their own readers. `converted` says that
        a Cast or a quantization was passed on the way here.
        """
        roles: list[_Role] = []
        for node, slot in self._readers.get(name, ()):
            feeding_ops = (self._producers[other].op_type for other in node.input if other in self._producers)
            passes_it_on = slot == 0 and node.op_type in _PASSING
            adds_constants = node.op_type == "Add" and node.output[0] in self.static  # such as variance + epsilon
            if node.op_type == "Mul" and "DynamicQuantizeLinear" in feeding_ops:
                # Dynamic quantization multiplies the activation's scale by a constant, which is the weights' scale.
                roles.append(_Role("scale"))
            elif node.op_type in indices.MASKING_OPERATORS and slot == len(node.input) - 1:
                roles.append(_Role("mask", node, converted))
            elif passes_it_on or adds_constants:
                converts = node.op_type in ("Cast", "CastLike", *_QUANTIZING)
                roles += self._roles(node.output[0], converted=converted or converts)
            else:
                use = _USES.get(node.op_type, {}).get(slot, "other")
                roles.append(_Role(use, node, converted or node.op_type.startswith("QLinear")))
        return roles or [_Role("other", None, converted)]

    def _deviation(self, name: str) -> float:
        """The standard deviation for a constant's new values: 1 / sqrt(fan-in), as in LeCun initialization.

        The fan-in is the number of inputs that are summed for each output.
        """
        use = self._roles(name)[0].use
        dimensions = self.sizes[name]
        if use == "filter":
            fan_in = math.prod(dimensions[1:])  # exact for a Conv, and near enough for a transposed one
        elif use == "matrix":
            # Either of the last two axes may be the summed one. The larger gives the smaller, safer weights.
            fan_in = max(dimensions[-2:], default=1)
        elif use == "gain":
            fan_in = 1
        else:
            return 0.1  # a bias or the like, which has no fan-in
        return float(max(1, fan_in) ** -0.5)

    def _scale_for(self, tensor: str) -> float:
        """The quantization scale for a tensor, which may be an activation or a weight."""
        while tensor not in self.sizes:  # follow it back through Reshape and the like, until it is a constant
            node = self._producers.get(tensor)
            if not node or node.op_type not in _PASSING:
                return _LARGEST_ACTIVATION / 128  # it is an activation, so map its range onto an int8's
            tensor = node.input[0]
        # It is a weight. With this scale, its new 8-bit values dequantize to the intended standard deviation.
        return self._deviation(tensor) / _LEVEL_DEVIATION / _LEVEL_TO_8_BITS


def _levels(rng: np.random.Generator, dimensions: Sequence[int]) -> Array:
    """Random odd numbers from -7 to 7.

    With only eight distinct values, float weights compress to a sixth of their size in the zip. Zero is avoided, since
    TIDL might skip zero weights.
    """
    return np.asarray(rng.integers(0, 8, tuple(dimensions), np.int8) * 2 - 7)


def calibration_input(rng: np.random.Generator, dtype: Any, dimensions: Sequence[int]) -> Array:
    """A random array for one of the model's inputs.

    An 8-bit input spans most of its type's range. A wider integer may be used as an index, so it is only 0 or 1.
    """
    levels = _levels(rng, dimensions)
    type_name = np.dtype(dtype).name
    values: Array
    if type_name.endswith("int8"):
        type_midpoint = 128 if type_name == "uint8" else 0
        values = levels.astype(np.int16) * 16 + type_midpoint
    elif "float" in type_name:
        values = levels / 4
    else:
        values = levels > 0
    return np.asarray(values).astype(dtype)
