"""`ticket --with-model`: learned indices are replaced, plain ones stay, and the model still runs."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from test_model import convolutions, model_in, outputs_of, sent, with_tail

INT32, INT64, FLOAT = TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT


def node(op, inputs, outputs, **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def stand_in(folder, nodes, constants, *, in_nodes=False):
    """Its constants, once it has given the original's shape. The nodes read `x`, of 1x8x16x24."""
    tensors = [numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()]
    nodes = [node("Identity", "qactive5", "x"), *nodes]
    if in_nodes:
        nodes, tensors = [*(node("Constant", "", each.name, value=each) for each in tensors), *nodes], []
    model, net = convolutions()
    model = with_tail(model, nodes, tensors)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (expected,) = session.run(None, {"qin": np.ones((1, 3, 16, 24), np.float32)})
    held = sent(folder, model, net)
    assert outputs_of(held)[0].shape == expected.shape
    graph = model_in(held).graph
    found = {each.name: each for each in graph.initializer}
    found |= {each.output[0]: each.attribute[0].t for each in graph.node if each.op_type == "Constant"}
    return {name: numpy_helper.to_array(found[name]) for name in constants}


def codebook(rng, dtype, size=16):
    nodes = [
        node("Cast", "learned", "a", to=INT64),
        node("Reshape", "a shape", "b"),
        node("Gather", "book b", "w"),
        node("Conv", "x w", "qout"),
    ]
    learned = rng.integers(1, size - 1, 32).astype(dtype)
    return nodes, {"learned": learned, "shape": [4, 8, 1, 1], "book": np.ones(size, np.float32)}


def coordinates(rng, count):
    return np.stack([rng.integers(0, size, count) for size in (1, 8, 16)], axis=-1)


LEARNED = {
    **{
        f"codebook of {dtype}": lambda rng, dtype=dtype: codebook(rng, dtype)
        for dtype in ("int64", "int32", "int16", "uint8", "float32")
    },
    "more entries than int8 counts": lambda rng: (
        codebook(rng, "int8")[0],
        codebook(rng, "int8")[1] | {"book": np.ones(1000, np.float32)},
    ),
    "two": lambda rng: ([node("Gather", "x learned", "qout", axis=-1)], {"learned": rng.permutation(8)[:2] * 3}),
    "permutation": lambda rng: ([node("Gather", "x learned", "qout", axis=1)], {"learned": rng.permutation(8)}),
    "elements": lambda rng: (
        [node("GatherElements", "x learned", "qout", axis=2)],
        {"learned": rng.integers(-16, 16, (1, 8, 2, 24), np.int32)},
    ),
    "coordinates": lambda rng: ([node("GatherND", "x learned", "qout")], {"learned": coordinates(rng, 9)}),
    "transposed coordinates": lambda rng: (
        [node("Transpose", "learned", "a"), node("Squeeze", "x", "b"), node("GatherND", "b a", "qout")],
        {"learned": coordinates(rng, 9)[:, 1:].T},
    ),
    "scattered rows": lambda rng: (
        [node("ScatterND", "x learned rows", "qout")],
        {"learned": coordinates(rng, 5), "rows": np.ones((5, 24), np.float32)},
    ),
    "scattered elements": lambda rng: (
        [node("ScatterElements", "x learned x", "qout", axis=3)],
        {"learned": rng.integers(0, 24, (1, 8, 16, 24))},
    ),
    "table of indices": lambda rng: (
        [node("ArgMax", "x", "a", axis=1), node("Gather", "learned a", "b"), node("Gather", "x b", "qout", axis=2)],
        {"learned": rng.integers(0, 16, 8)},
    ),
    "mask": lambda rng: ([node("Compress", "x learned", "qout", axis=3)], {"learned": rng.permutation(24) < 10}),
    "places of a mask": lambda rng: (
        [node("NonZero", "learned", "a"), node("Gather", "x a", "qout", axis=3)],
        {"learned": rng.permutation(24) < 10},
    ),
}


@pytest.mark.parametrize("in_nodes", [False, True])
@pytest.mark.parametrize("kind", LEARNED)
def test_what_replaces_learned_indices_does_not_depend_on_them(kind, in_nodes, tmp_path):
    one, other = (LEARNED[kind](np.random.default_rng(seed)) for seed in (11, 12))
    assert not np.array_equal(one[1]["learned"], other[1]["learned"])
    first = stand_in(tmp_path / "a", *one, in_nodes=in_nodes)["learned"]
    second = stand_in(tmp_path / "b", *other, in_nodes=in_nodes)["learned"]
    assert np.array_equal(first, second)
    assert (first.dtype, first.min() >= 0, len(np.unique(first)) > 1) == (one[1]["learned"].dtype, True, True)


@pytest.mark.parametrize(
    ("op", "learned", "other", "left"),
    [("Add", [3, 0, 9, 4], 12, 0), ("Sub", [1003, 1000, 1017], 1000, 1000), ("Div", [250, 0, 97, 31], 16, 0)],
)
def test_learned_indices_that_are_computed_with_become_one_number(op, learned, other, left, tmp_path):
    nodes = [node(op, "learned other", "a"), node("Gather", "x a", "qout", axis=3)]
    found = stand_in(tmp_path, nodes, {"learned": learned, "other": other})
    assert (set(found["learned"]), found["other"]) == ({left}, other)


@pytest.mark.parametrize(
    ("nodes", "plain"),
    [
        ([node("Gather", "x plain", "qout", axis=3)], 17),
        ([node("Gather", "x plain", "qout", axis=3)], [4, 5]),
        ([node("Gather", "x plain", "qout", axis=1)], [2, 1, 0]),
        ([node("Gather", "x plain", "qout", axis=3)], np.arange(1, 24, 2, np.int32).reshape(3, 4)),
        ([node("GatherND", "x plain", "qout")], np.moveaxis(np.mgrid[:1, 2:6, 0:16:4], 0, -1)),
        ([node("Shape", "x", "a"), node("Gather", "a plain", "b"), node("Reshape", "x b", "qout")], [0, 3, 1, 2]),
        ([node("Shape", "x", "a"), node("Gather", "a plain", "b"), node("Cast", "b", "qout", to=FLOAT)], [3, 2, 3, 2]),
    ],
)
def test_plain_indices_stay(nodes, plain, tmp_path):
    assert np.array_equal(stand_in(tmp_path, nodes, {"plain": plain})["plain"], plain)


@pytest.mark.parametrize("in_nodes", [False, True])
@pytest.mark.parametrize(
    ("element", "op", "operand"),
    [
        *((element, "Div", 384) for element in (INT64, INT32, FLOAT)),
        (INT32, "Div", [384, 768, 385]),
        (FLOAT, "Mul", 1 / 384),
        (INT32, "Mod", 7),
    ],
)
def test_the_best_scores_still_find_their_rows(element, op, operand, in_nodes, tmp_path):
    nodes = [
        node("Flatten", "x", "scores"),
        node("TopK", "scores k", "best places"),
        node("Transpose", "places", "a"),
        node("Cast", "a", "b", to=element),
        node(op, "b operand", "c"),
        node("Cast", "c", "rows", to=INT64),
        node("Gather", "x rows", "qout", axis=1),
    ]
    constants = {"k": [123], "operand": np.asarray(operand, helper.tensor_dtype_to_np_dtype(element))}
    found = stand_in(tmp_path, nodes, constants, in_nodes=in_nodes)
    assert all(np.array_equal(found[name], constants[name]) for name in constants)


def test_a_look_up_loses_its_learned_scale_and_keeps_its_bounds(tmp_path):
    nodes = [
        node("Mul", "x scale", "a"),
        node("Add", "a bias", "b"),
        node("Clip", "b low high", "c"),
        node("Cast", "c", "d", to=INT64),
        node("Gather", "table d", "qout"),
    ]
    given = {"scale": 91.37, "bias": np.linspace(0.1, 0.9, 24), "low": 0, "high": 4, "table": [0.3, 0.9, 0.2, 0.7, 0.1]}
    found = stand_in(tmp_path, nodes, {name: np.float32(values) for name, values in given.items()})
    assert [name for name in given if np.allclose(found[name], given[name])] == ["low", "high"]


def test_a_divisor_that_fills_a_shape_stays(tmp_path):
    nodes = [
        node("Flatten", "x", "scores"),
        node("ArgMax", "scores", "place", axis=1),
        node("Shape", "place", "a"),
        node("ConstantOfShape", "a", "b", value=numpy_helper.from_array(np.int64([384]))),
        node("Div", "place b", "row"),
        node("Gather", "x row", "qout", axis=1),
    ]
    assert stand_in(tmp_path, nodes, {}) == {}
