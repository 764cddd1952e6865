"""Finds the tensors of an ONNX graph that end up as the indices of a Gather or a Scatter, and draws new values.

Indices that follow from the model's sizes may be sent in a ticket. Any others, such as a codebook's, may have
been learned in training, and are replaced. A *slot* is an input's position in its node.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from tidlperf.model.onnx_file import Dimensions
from tidlperf.trace.types import Array


def _operators(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Operators whose second input indexes their first.
INDEXING_OPERATORS = _operators("Gather GatherElements GatherND Scatter ScatterElements ScatterND")
# Operators whose last input is a mask. They select the positions where the mask is not zero.
MASKING_OPERATORS = _operators("Compress NonZero")
# Operators that pass on the values of their first input. The first set keeps their order, and the second does not.
_RESHAPING = _operators("Identity Cast CastLike Reshape Flatten Squeeze Unsqueeze Floor Ceil Round")
_REORDERING = INDEXING_OPERATORS | _operators("Transpose Expand Tile Slice Split Pad Compress ReduceMax ReduceMin")
_JOINING = _operators("Concat Where")
_COMPUTING = _operators(
    """
    Add Sub Mul Div Mod Pow Neg Abs Sum Min Max Clip Relu CumSum ReduceSum BitShift BitwiseAnd BitwiseOr BitwiseXor
    Equal Less Greater LessOrEqual GreaterOrEqual And Or Not
    """
)
_FEW_DIVISORS = 8  # one for each dimension, as when a flat index is taken apart
_EXACT_IN_ANY_FLOAT = 256  # bfloat16's limit

ShapeOf = Callable[[str], Dimensions]


class IndexUse(Struct, frozen=True):
    """One way in which a tensor reaches an index."""

    reader: Any = None  # the Gather or Scatter that takes the index; None if the values are changed on the way
    in_order: bool = False  # its values also keep their order on the way
    divisor_of: str | None = None  # Div or Mod, if it is the divisor of one

    @property
    def has_coordinates(self) -> bool:
        """Whether the tensor's last axis holds the coordinates of one position, as for a GatherND or ScatterND."""
        return self.in_order and bool(self.reader.op_type.endswith("ND"))


def index_uses(nodes: Sequence[Any]) -> dict[str, list[IndexUse]]:
    """The ways in which each tensor reaches an index. `nodes` are in topological order.

    The walk goes backwards from each Gather or Scatter, through the nodes that compute its indices.
    """
    uses: dict[str, list[IndexUse]] = {}
    for node in reversed(nodes):
        output_uses = [use for name in node.output for use in uses.get(name, ())]
        for slot, name in enumerate(node.input):
            if slot == 1 and node.op_type in INDEXING_OPERATORS:
                input_uses = [IndexUse(node, in_order=True)]
            elif _passes_on(node, slot):
                input_uses = [_use_of_input(node, slot, use) for use in output_uses]
            else:
                continue
            for use in input_uses:
                if use not in uses.get(name, ()):
                    uses.setdefault(name, []).append(use)
    return uses


def operands_of(names: Iterable[str], nodes: Sequence[Any]) -> set[str]:
    """These tensors, and those that they are rearranged or computed from. `nodes` are in topological order."""
    operands = set(names)
    for node in reversed(nodes):
        if not operands.isdisjoint(node.output):
            operands.update(name for slot, name in enumerate(node.input) if _passes_on(node, slot))
    return operands


def _passes_on(node: Any, slot: int) -> bool:
    """Whether the values of this input of the node go into the values of its output."""
    if node.op_type in _RESHAPING | _REORDERING:
        return slot == 0
    return node.op_type in _JOINING | _COMPUTING


def _use_of_input(node: Any, slot: int, use: IndexUse) -> IndexUse:
    """How a node's input reaches an index, given `use`, which is how the node's output reaches it."""
    if node.op_type in _RESHAPING:
        return use
    is_condition = node.op_type == "Where" and slot == 0
    if node.op_type in _COMPUTING or is_condition:  # the input's own values do not arrive, so there is no `reader`
        divides = node.op_type in ("Div", "Mod") and slot == 1
        return IndexUse(divisor_of=node.op_type if divides else None)
    return IndexUse(use.reader, in_order=False, divisor_of=use.divisor_of)  # the node reorders or joins the values


def are_whole_numbers(values: Array) -> bool:
    """Whether every value is a finite whole number."""
    numbers = values.astype(np.float64)
    return bool(np.isfinite(numbers).all() and (numbers == np.round(numbers)).all())


def follow_from_model_sizes(values: Array, uses: Sequence[IndexUse]) -> bool:
    """Whether the values follow from the model's sizes, and so cannot have been learned.

    That holds for a single position, a few divisors, the reciprocal of a size, or a range along each axis.
    """
    if not are_whole_numbers(values):
        return values.size == 1 and _is_reciprocal(float(values.flat[0]))
    if values.size <= _FEW_DIVISORS and all(use.divisor_of for use in uses):
        return True
    whole = values.astype(np.int64)
    if whole.ndim > 1 and all(use.has_coordinates for use in uses):
        return all(map(_is_range, np.moveaxis(whole, -1, 0)))  # test each coordinate by itself
    return _is_range(whole)


def _is_reciprocal(value: float) -> bool:
    """Whether the value is 1 over a whole number. Exporters turn a division by a size into such a product."""
    return 1e-5 < value < 1 and math.isclose(1 / value, round(1 / value), rel_tol=2e-7)


def _is_range(values: Array) -> bool:
    """Whether the values are evenly spaced along each axis."""
    steps = [np.diff(values, axis=axis) for axis, size in enumerate(values.shape) if size > 1]
    if any(step.min() != step.max() for step in steps):
        return False
    # Any two numbers are evenly spaced, so two count as a range only if they are neighbours.
    return values.size > 2 or all(abs(step.max()) <= 1 for step in steps)


def sizes_indexed(uses: Sequence[IndexUse], shape_of: ShapeOf) -> tuple[int, ...] | None:
    """The sizes of the axes that a tensor with these uses indexes, so that new values can stay within them.

    None if a size is unknown, or if the values are changed before they are used as indices.
    """
    distinct: set[tuple[int, ...]] = set()
    for use in uses:
        sizes = _indexed_axes(use.reader, shape_of) if use.reader else ()
        known_sizes = tuple(size for size in sizes if size is not None)
        if not sizes or len(known_sizes) < len(sizes):
            return None
        distinct.add(known_sizes)
    if len(distinct) == 1 and all(use.in_order for use in uses):
        return distinct.pop()
    # It is not known which value indexes which axis. An index under the smallest size is valid on all of them.
    smallest = min(min(sizes) for sizes in distinct)
    return (smallest,)


def _indexed_axes(node: Any, shape_of: ShapeOf) -> Dimensions:
    """The sizes of the axes that a Gather or a Scatter indexes. Empty if those are unknown."""
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    data_shape = shape_of(node.input[0])
    indices_shape = shape_of(node.input[1])
    if node.op_type.endswith("ND"):  # the last axis of the indices holds one coordinate for each indexed axis
        first_axis = attributes.get("batch_dims", 0)
        axis_count = indices_shape[-1] if indices_shape else None
    else:
        first_axis = attributes.get("axis", 0)
        axis_count = 1
    if not axis_count:
        return ()
    return data_shape[first_axis:][:axis_count]  # in two steps, since an axis may be negative


def random_indices(rng: np.random.Generator, sizes: Sequence[int], dtype: Any, dimensions: Sequence[int]) -> Array:
    """An array of shape `dimensions` with random indices into axes of these `sizes`, one coordinate for each axis.

    No position is drawn twice unless there are too few, since a Scatter's result is undefined for a repeated index.
    """
    sizes = [min(size, _count_of_values(dtype)) for size in sizes]
    draw_count = math.prod(dimensions) // len(sizes)
    position_count = math.prod(sizes)
    chosen = rng.choice(position_count, draw_count, replace=draw_count > position_count)
    return np.stack(np.unravel_index(chosen, sizes), axis=-1).reshape(dimensions)


def _count_of_values(dtype: Any) -> int:
    """How many indices from 0 up the type holds exactly."""
    kind = np.dtype(dtype)
    if np.issubdtype(kind, np.integer):
        return int(np.iinfo(kind).max) + 1
    if "float" in kind.name:
        return _EXACT_IN_ANY_FLOAT
    return 2  # of a bool


def neutral_value(values: Array, uses: Sequence[IndexUse]) -> float:
    """One number to replace every element of a constant that an index is computed from.

    It is chosen so that the index gets no larger and stays in range: a Div's divisor grows, and anything else shrinks.
    """
    numbers = values.astype(np.float64)
    divides = any(use.divisor_of == "Div" for use in uses)
    if are_whole_numbers(values):
        if divides:
            return float(numbers.max())
        return float(np.clip(0, numbers.min(), numbers.max()))  # the value in their range that is nearest to 0
    # A fraction becomes a power of two: the next one up for a divisor, and otherwise the next one down.
    value = float(numbers.flat[0])
    _, exponent = math.frexp(value)  # 2 ** (exponent - 1) <= abs(value) < 2 ** exponent
    if not divides:
        exponent -= 1
    return math.copysign(2.0**exponent, value)
