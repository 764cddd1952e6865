"""Finds the tensors of an ONNX graph that end up as indices, tells plain ones from learned ones, and draws new ones."""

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
INDEXING = _operators("Gather GatherElements GatherND Scatter ScatterElements ScatterND")
# Operators whose last input is a mask, whose ones are the positions that they give.
MASKED = _operators("Compress NonZero")
# Operators that hand on the values of their first input: in its order, or in another.
_RESHAPING = _operators("Identity Cast CastLike Reshape Flatten Squeeze Unsqueeze Floor Ceil Round")
_REORDERING = INDEXING | _operators("Transpose Expand Tile Slice Split Pad Compress ReduceMax ReduceMin")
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

    reader: Any = None  # the node that it indexes for, if its values get there unchanged
    in_order: bool = False
    divisor_of: str | None = None  # Div or Mod

    @property
    def has_coordinates(self) -> bool:
        """A GatherND or ScatterND reads the last axis as the coordinates of one position."""
        return self.in_order and bool(self.reader.op_type.endswith("ND"))


def index_uses(nodes: Sequence[Any]) -> dict[str, list[IndexUse]]:
    """The ways in which each tensor reaches an index. `nodes` are in topological order."""
    uses: dict[str, list[IndexUse]] = {}
    for node in reversed(nodes):
        later = [use for name in node.output for use in uses.get(name, ())]
        for slot, name in enumerate(node.input):
            if slot == 1 and node.op_type in INDEXING:
                found = [IndexUse(node, in_order=True)]
            elif _passes_on(node, slot):
                found = [_before(node, slot, use) for use in later]
            else:
                continue
            for use in found:
                if use not in uses.get(name, ()):
                    uses.setdefault(name, []).append(use)
    return uses


def operands_of(names: Iterable[str], nodes: Sequence[Any]) -> set[str]:
    """These tensors, and those that they are rearranged or computed from."""
    found = set(names)
    for node in reversed(nodes):
        if not found.isdisjoint(node.output):
            found.update(name for slot, name in enumerate(node.input) if _passes_on(node, slot))
    return found


def _passes_on(node: Any, slot: int) -> bool:
    if node.op_type in _RESHAPING | _REORDERING:
        return slot == 0
    return node.op_type in _JOINING | _COMPUTING


def _before(node: Any, slot: int, use: IndexUse) -> IndexUse:
    """The use of a node's input, from that of its output."""
    if node.op_type in _RESHAPING:
        return use
    is_condition = node.op_type == "Where" and slot == 0
    if node.op_type in _COMPUTING or is_condition:
        divides = node.op_type in ("Div", "Mod") and slot == 1
        return IndexUse(divisor_of=node.op_type if divides else None)
    return IndexUse(use.reader, divisor_of=use.divisor_of)


def are_whole(values: Array) -> bool:
    numbers = values.astype(np.float64)
    return bool(np.isfinite(numbers).all() and (numbers == np.round(numbers)).all())


def are_plain(values: Array, uses: Sequence[IndexUse]) -> bool:
    """Whether the values follow from sizes: one position, a few divisors, or a range along each axis."""
    if not are_whole(values):
        return values.size == 1 and _is_reciprocal(float(values.flat[0]))
    if values.size <= _FEW_DIVISORS and all(use.divisor_of for use in uses):
        return True
    whole = values.astype(np.int64)
    if whole.ndim > 1 and all(use.has_coordinates for use in uses):
        return all(map(_is_range, np.moveaxis(whole, -1, 0)))
    return _is_range(whole)


def _is_reciprocal(value: float) -> bool:
    """Exporters turn a division by a size into a product."""
    return 1e-5 < value < 1 and math.isclose(1 / value, round(1 / value), rel_tol=2e-7)


def _is_range(values: Array) -> bool:
    steps = [np.diff(values, axis=axis) for axis, size in enumerate(values.shape) if size > 1]
    if any(step.min() != step.max() for step in steps):
        return False
    # Any two numbers are evenly spaced, so two count as a range only if they are neighbours.
    return values.size > 2 or all(abs(step.max()) <= 1 for step in steps)


def sizes_indexed(uses: Sequence[IndexUse], shape_of: ShapeOf) -> tuple[int, ...] | None:
    """The size that each coordinate must stay under. None if one is unknown, or if the values change on the way."""
    every: set[tuple[int, ...]] = set()
    for use in uses:
        sizes = _sizes_at(use.reader, shape_of) if use.reader else ()
        if not sizes or None in sizes:
            return None
        every.add(tuple(filter(None, sizes)))
    if len(every) == 1 and all(use.in_order for use in uses):
        return every.pop()
    return (min(map(min, every)),)


def _sizes_at(node: Any, shape_of: ShapeOf) -> Dimensions:
    attributes = {each.name: each.i for each in node.attribute}
    data, indices = shape_of(node.input[0]), shape_of(node.input[1])
    if not node.op_type.endswith("ND"):
        return data[attributes.get("axis", 0) :][:1]
    if not (indices and indices[-1]):
        return ()
    return data[attributes.get("batch_dims", 0) :][: indices[-1]]


def drawn(rng: np.random.Generator, sizes: Sequence[int], dtype: Any, dimensions: Sequence[int]) -> Array:
    """Random indices. None comes twice if there are enough, since a Scatter's result would then be undefined."""
    sizes = [min(size, _count_of_values(dtype)) for size in sizes]
    count = math.prod(dimensions) // len(sizes)
    positions = math.prod(sizes)
    chosen = rng.choice(positions, count, replace=count > positions)
    return np.stack(np.unravel_index(chosen, sizes), axis=-1).reshape(dimensions)


def _count_of_values(dtype: Any) -> int:
    """How many indices from 0 up the type holds exactly."""
    kind = np.dtype(dtype)
    if np.issubdtype(kind, np.integer):
        return int(np.iinfo(kind).max) + 1
    return _EXACT_IN_ANY_FLOAT if "float" in kind.name else 2


def neutral(values: Array, uses: Sequence[IndexUse]) -> float:
    """One number to stand for all of an operand, so that the index that it goes into gets no larger."""
    numbers = values.astype(np.float64)
    divides = any(use.divisor_of == "Div" for use in uses)
    if are_whole(values):
        return float(numbers.max() if divides else np.clip(0, numbers.min(), numbers.max()))
    value = float(numbers.flat[0])
    exponent = math.frexp(value)[1]  # of the next power of two
    return math.copysign(2.0 ** (exponent if divides else exponent - 1), value)
