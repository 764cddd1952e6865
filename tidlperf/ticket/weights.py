"""Which constants of an ONNX graph give it structure, and new values for all the others."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from tidlperf.ticket import indices
from tidlperf.ticket.cutting import OF_SHAPES, nodes_within, static_tensors
from tidlperf.trace.types import Array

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
# TIDL knows GELU, hard swish and their like by these.
_FAMOUS = (2**0.5, 0.5**0.5, 1 / 3, 1 / 6, 0.044715, (2 / math.pi) ** 0.5, 1.702, 255, 1 / 255)
_SMALL_SCALE = 2**-10  # for a scale whose weights are not known
_FEW = 8  # numbers, as in a shape
_DEVIATION = 21**0.5  # the standard deviation of `_levels`
_STEP = 8  # what a level is multiplied by, to be an 8-bit weight
_RANGE = 8.0  # the largest value that an activation is taken to have


def is_common(value: float) -> bool:
    """Whether the value is a number that someone typed, which no training ends on."""
    size = abs(value)
    if not size or size > 1e30 or math.log2(size).is_integer():
        return True
    to_two_digits = float(f"{size:.1e}")
    return any(math.isclose(size, common, rel_tol=2e-7) for common in (to_two_digits, *_FAMOUS))


def is_common_bound(value: float) -> bool:
    """Whether a Clip's bound is one that someone typed.

    The test is stricter than `is_common`, since training for quantization learns bounds and rounds them.
    """
    guards_a_root = 0 < value <= 0.01 and is_common(value)
    return abs(value) in (0, 1, 3, 6) or abs(value) > 1e30 or guards_a_root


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
    """New values for the constants of one graph. Each of its branches gets its own `NewWeights`."""

    def __init__(
        self,
        graph: Any,
        sizes: dict[str, Sequence[int]],
        static_around: Collection[str],
        shape_of: indices.ShapeOf,
        rng: np.random.Generator,
    ) -> None:
        """`sizes` are the dimensions of the graph's constants, and of those around it."""
        self.static = static_tensors(graph, static_around)
        self.sizes = sizes
        self._shape_of = shape_of
        self._rng = rng
        nodes = list(nodes_within(graph.node))
        self._producers = {name: node for node in nodes for name in node.output}
        self._readers: dict[str, list[tuple[Any, int]]] = {}  # by tensor: each node that reads it, and at which input
        self._structural: set[str] = set()  # the tensors that decide a shape, an axis, a pad or a count
        for node in reversed(nodes):
            gives_structure = node.op_type not in OF_SHAPES and any(
                name in self._structural and name in self.static for name in node.output
            )
            picks_dimensions = node.op_type in indices.INDEXING and self._is_shape(node.input[0])
            for slot, name in enumerate(node.input):
                self._readers.setdefault(name, []).insert(0, (node, slot))
                if gives_structure or picks_dimensions or slot in _STRUCTURAL.get(node.op_type, ()):
                    self._structural.add(name)
        self._index_uses = indices.index_uses(nodes)
        self._of_counts = indices.operands_of(self._structural, nodes)  # such as the limit of a K that is computed

    def is_read(self, name: str) -> bool:
        return name in self._readers

    def values(self, name: str, dtype: Any, dimensions: Sequence[int], read: Callable[[], Array] | None) -> Array:
        """What a constant holds in the stand-in. `read` gives the original, and is None for a sparse tensor."""
        if read is None or not self._needs_reading(name, dtype, math.prod(dimensions)):
            return self._new_values(name, dtype, dimensions)
        original = read()
        if self._keeps_values(name, original):
            return original
        if self._is_used_as(name, "mask"):  # only its count of ones decides a shape
            places = self._rng.permutation(original.size).reshape(dimensions)
            return np.asarray(places < np.count_nonzero(original)).astype(dtype)
        uses = self._index_uses.get(name)
        if uses and (sizes := indices.sizes_indexed(uses, self._shape_of)):
            return indices.random_indices(self._rng, sizes, dtype, dimensions).astype(dtype)
        if uses and (original.size == 1 or indices.are_whole(original)):
            return np.full(dimensions, indices.neutral_value(original, uses)).astype(dtype)
        return self._new_values(name, dtype, dimensions)

    def _is_shape(self, name: str) -> bool:
        """Whether the tensor is the output of a Shape or a Size, perhaps cast or rearranged."""
        node = self._producers.get(name)
        while node and node.op_type in _PASSING:
            node = self._producers.get(node.input[0])
        return bool(node and node.op_type in OF_SHAPES)

    def _is_used_as(self, name: str, *uses: Use) -> bool:
        return any(role.use in uses for role in self._roles(name))

    def _needs_reading(self, name: str, dtype: Any, count: int) -> bool:
        """Whether the constant's own values bear on its new ones. Weights' do not, so their files may be absent."""
        if name in self._structural:
            return count <= _FEW or dtype in (np.int32, np.int64, np.bool_)
        if self._is_used_as(name, "scale", "zero-point"):
            return False
        return count <= _FEW or name in self._index_uses or self._is_used_as(name, "mask")

    def _keeps_values(self, name: str, values: Array) -> bool:
        """Whether the constant is sent as it is: it gives the graph its structure, or cannot have been learned."""
        uses = self._index_uses.get(name)
        is_few = values.size <= _FEW
        if not values.size or (name in self._structural and (is_few or not uses)):
            return True
        if uses and indices.are_plain(values, uses):
            return True
        is_integer = values.dtype in (np.int32, np.int64)
        if is_few and not uses and is_integer and name in self._of_counts:
            return True
        on_integers = values.dtype in (np.int64, np.bool_) and all(role.is_arithmetic for role in self._roles(name))
        if is_few and not uses and on_integers:
            return True
        is_typed = is_common_bound if self._is_used_as(name, "floor", "ceiling") else is_common
        return values.size == 1 and is_typed(float(values.flat[0]))

    def _new_values(self, name: str, dtype: Any, dimensions: Sequence[int]) -> Array:
        """New values for a constant, scaled so that each layer hands on about as much as it gets."""
        roles = self._roles(name)
        role = next((role for role in roles if role.use in ("scale", "zero-point")), roles[0])
        kind = np.dtype(dtype).name
        levels = _levels(self._rng, dimensions)
        has_4_bits = kind.endswith("int4")
        step = 1 if has_4_bits else _STEP
        middle = 0  # of the type's range
        if kind.startswith("uint"):
            middle = 8 if has_4_bits else 128
        values: Any
        if role.use == "zero-point":
            values = np.full(dimensions, middle)
        elif role.use == "scale":
            scale = self._scale_for(role.reader.input[0]) if role.reader else _SMALL_SCALE
            values = np.full(dimensions, scale)
        elif role.use == "ceiling":
            values = np.full(dimensions, _RANGE)
        elif role.use == "floor":
            values = np.full(dimensions, 0 if middle else -_RANGE)
        elif kind in ("int32", "int64", "bool") and not role.converted:
            is_one = role.use == "gain" or kind == "bool"  # a factor of 1 or a term of 0 keeps an index in range
            values = np.full(dimensions, 1 if is_one else 0)
        elif "int" in kind or kind == "bool":
            values = levels.astype(np.int16) * step + middle
        elif role.use == "gain":
            values = 1 + levels / np.float32(32)
        else:
            values = levels * np.float32(self._deviation(name) / _DEVIATION)
            if values.size == 1:  # it may stand under a root
                values = np.abs(values)
        return np.asarray(values).astype(dtype)

    def _roles(self, name: str, *, converted: bool = False) -> list[_Role]:
        """What each reader uses the tensor as, looking through the nodes that only hand it on. Never empty."""
        roles: list[_Role] = []
        for node, slot in self._readers.get(name, ()):
            feeding_ops = (self._producers[other].op_type for other in node.input if other in self._producers)
            if node.op_type == "Mul" and "DynamicQuantizeLinear" in feeding_ops:
                roles.append(_Role("scale"))
            elif node.op_type in indices.MASKED and slot == len(node.input) - 1:
                roles.append(_Role("mask", node, converted))
            elif (slot == 0 and node.op_type in _PASSING) or (node.op_type == "Add" and node.output[0] in self.static):
                converts = node.op_type in ("Cast", "CastLike", *_QUANTIZING)
                roles += self._roles(node.output[0], converted=converted or converts)
            else:
                use = _USES.get(node.op_type, {}).get(slot, "other")
                roles.append(_Role(use, node, converted or node.op_type.startswith("QLinear")))
        return roles or [_Role("other", None, converted)]

    def _deviation(self, name: str) -> float:
        """The standard deviation for a constant's new values: 1 over the root of the inputs that each output sums."""
        use = self._roles(name)[0].use
        dimensions = self.sizes[name]
        inputs_by_use = {"filter": math.prod(dimensions[1:]), "matrix": max(dimensions[-2:], default=1), "gain": 1}
        inputs = inputs_by_use.get(use, 100)  # anything else, such as a bias, gets a deviation of 0.1
        return float(max(1, inputs) ** -0.5)

    def _scale_for(self, tensor: str) -> float:
        """The quantization scale for a tensor: one that suits a constant's new values, or an activation's range."""
        while tensor not in self.sizes:
            node = self._producers.get(tensor)
            if not node or node.op_type not in _PASSING:
                return _RANGE / 128
            tensor = node.input[0]
        return self._deviation(tensor) / _DEVIATION / _STEP


def _levels(rng: np.random.Generator, dimensions: Sequence[int]) -> Array:
    """Random odd numbers from -7 to 7.

    With so few values, weights pack to a sixth of a float's size. None is 0, which TIDL might skip.
    """
    return np.asarray(rng.integers(0, 8, tuple(dimensions), np.int8) * 2 - 7)


def calibration_input(rng: np.random.Generator, dtype: Any, dimensions: Sequence[int]) -> Array:
    """A random array for one of the model's inputs. Integers may be indices, so they are 0 or 1, unless bytes."""
    levels = _levels(rng, dimensions)
    kind = np.dtype(dtype).name
    values: Array
    if kind.endswith("int8"):
        middle = 128 if kind == "uint8" else 0
        values = levels.astype(np.int16) * 16 + middle
    elif "float" in kind:
        values = levels / 4
    else:
        values = levels > 0
    return np.asarray(values).astype(dtype)
