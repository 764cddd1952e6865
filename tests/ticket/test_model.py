"""`ticket --with-model`: the operators and shapes go, and nothing else of the file."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import cli, write
from onnx import TensorProto, helper, numpy_helper
from synthetic import Net, log

import tidlperf
from tidlperf import limits

RNG = np.random.default_rng(5)
LEARNED = 0.8371349


def value(name, shape, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def weight(name, *shape):
    return numpy_helper.from_array(RNG.normal(size=shape).astype(np.float32), name)


def ints(name, *values):
    return numpy_helper.from_array(np.array(values, np.int64), name)


def convolutions(count=6, channels=8):
    """With an open batch and size, and its artifacts."""
    net, nodes, weights, last, before = Net(), [], [], "qin", 3
    layer = net.add("DataConvert", "qin_netFormat", [net.input("qin", (3, 16, 24))])
    for n in range(count):
        weights.append(weight(f"qblock{n}.weight", channels, before, 3, 3))
        nodes.append(
            helper.make_node("Conv", [last, weights[-1].name], [f"qmade{n}"], f"/qblock{n}/Conv", pads=[1] * 4)
        )
        nodes.append(helper.make_node("Relu", [f"qmade{n}"], [f"qactive{n}"], f"/qblock{n}/Relu"))
        last, before, layer = f"qactive{n}", channels, net.conv(f"qactive{n}", layer, channels, 3)
    net.output(layer)
    graph = helper.make_graph(nodes, "qgraph", [value("qin", ("qbatch", 3, "qh", "qw"))], [value(last, None)], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), net


def with_tail(model, nodes, constants=()):
    """The nodes read `qactive5`, and make `qout`."""
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(constants)
    model.graph.output[0].name = "qout"
    return model


def loaded(folder, model, net, **options):
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "qnet.onnx", **options.pop("saving", {}))
    return tidlperf.load(log(net.cycles()), model=net.write(folder / "model"), onnx=folder / "qnet.onnx", **options)


def members(ticket):
    with zipfile.ZipFile(ticket.path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def sent(folder, model, net, **options):
    return members(loaded(folder, model, net).ticket(folder / "t.zip", with_model=True, **options))


def outputs_of(held):
    session = onnxruntime.InferenceSession(held["model/model.onnx"], providers=["CPUExecutionProvider"])
    files = (io.BytesIO(held[f"model/calibration/1/{place}.npy"]) for place in range(len(session.get_inputs())))
    return session.run(None, {each.name: np.load(file) for each, file in zip(session.get_inputs(), files, strict=True)})


def model_in(held):
    return onnx.load_model_from_string(held["model/model.onnx"])


def mark_every_field(message):
    """Every free text, and every list of notes, at any depth."""
    for field in message.DESCRIPTOR.fields:
        if field.name in ("doc_string", "denotation", "producer_name", "producer_version"):
            setattr(message, field.name, "qmarker")
        elif field.name == "metadata_props":
            message.metadata_props.add(key="qmarker", value="/qmarker/net.py:12")
    for field, held in message.ListFields():
        for item in ([held] if hasattr(held, "ListFields") else held) if field.message_type else ():
            mark_every_field(item)


def hiding_places():
    model, net = convolutions()
    hidden = {name: weight(name, 8, 1, 1) for name in ("qnode", "qthen", "qelse", "qfunction", "qsparse", "qtraining")}

    def constant(name):
        return helper.make_node("Constant", [], [name], value=hidden[name])

    def branch(name, stored):
        nodes = [*([] if stored else [constant(name)]), helper.make_node("Add", ["qa", name], [f"{name}_out"])]
        return helper.make_graph(nodes, "qmarker", [], [value(f"{name}_out", None)], [hidden[name]] * stored)

    listed = weight("qlisted", 24)
    body = [constant("qfunction"), helper.make_node("Mul", ["qx", "qfunction"], ["qy"])]
    model.functions.append(helper.make_function("qmarker", "QMarkerBlock", ["qx"], ["qy"], body, model.opset_import))
    model.opset_import.add(domain="qmarker", version=1)
    sparse = numpy_helper.from_array(numpy_helper.to_array(hidden["qsparse"]).ravel(), "qsparse")
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(sparse, ints("qat", *range(8)), (8, 1, 1)))
    model.training_info.add().initialization.initializer.append(hidden["qtraining"])
    model.graph.quantization_annotation.add(tensor_name="qmarker")
    model.domain, model.model_version = "qmarker", 0x716D61726B
    nodes = [
        constant("qnode"),
        helper.make_node("Add", ["qactive5", "qnode"], ["qa"]),
        helper.make_node("If", ["qif"], ["qb"], then_branch=branch("qthen", 0), else_branch=branch("qelse", 1)),
        helper.make_node("QMarkerBlock", ["qb"], ["qc"], domain="qmarker"),
        helper.make_node("Constant", [], ["qlisted"], value_floats=numpy_helper.to_array(listed).tolist()),
        helper.make_node("Constant", [], ["qscalar"], value_float=LEARNED),
        helper.make_node("Sum", ["qc", "qlisted", "qscalar", "qsparse"], ["qd"]),
        helper.make_node("LeakyRelu", ["qd"], ["qe"], alpha=LEARNED, qmarker="qmarker"),
        helper.make_node("QuantizeLinear", ["qe", "qscale", "qzero"], ["qf"]),
        helper.make_node("DequantizeLinear", ["qf", "qscale", "qzero"], ["qg"]),
        helper.make_node("Clip", ["qg", "", "qbound"], ["qi"]),
        helper.make_node("Resize", ["qi", "", "qscales"], ["qj"], mode="linear"),
        helper.make_node("Einsum", ["qj"], ["qk"], equation="qmar->qmra"),
        helper.make_node("Reshape", ["qk", "qshape"], ["qout"]),
    ]
    scalars = {"qif": np.bool_(1), "qscale": np.float32(2**-9), "qzero": np.uint8(77), "qbound": np.float32(32)}
    scalars |= {"qscales": np.float32([1, 1, 1.5, 2.125]), "qunused": np.frombuffer(b"qmarker!", np.int64)}
    constants = [numpy_helper.from_array(np.asarray(held), name) for name, held in scalars.items()]
    model = with_tail(model, nodes, [*constants, ints("qshape", 1, 8, -1)])
    secrets = [tensor.raw_data for tensor in (*model.graph.initializer[:6], *hidden.values(), listed)]
    mark_every_field(model)
    return model, net, secrets


@pytest.mark.parametrize("level", ["paths", "names"])
@pytest.mark.parametrize(
    "saving", [{}, {"save_as_external_data": True, "location": "qmarker.bin", "size_threshold": 40}]
)
def test_no_marker_and_no_run_of_the_weights_is_in_the_zip(level, saving, tmp_path):
    model, net, secrets = hiding_places()
    held = members(
        loaded(tmp_path, model, net, saving=saving).ticket(tmp_path / "t.zip", with_model=True, redact=level)
    )
    whole = b"".join(held.values())
    words = [
        b"qmar",
        b"kramq",
        b"qbatch",
        b"qgraph",
        *([b"qblock", b"qactive", b"qmade", b"qscale", b"QMarker"] * (level == "names")),
    ]
    runs = [secret[start : start + 8] for secret in secrets for start in range(0, len(secret) - 8, 28)]
    assert [found for found in (*words, *runs, np.float32(LEARNED).tobytes()) if found in whole] == []
    (output,) = outputs_of(held)
    assert (output.shape, np.isfinite(output).all(), output.std() > 0.01) == ((1, 8, 24 * 51), True, True)
    graph = model_in(held).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    read = [
        [constants[name].item() for name in node.input[1:] if name]
        for node in graph.node
        if node.op_type in ("QuantizeLinear", "Clip")
    ]
    assert read == [[1 / 16, 128], [8]]


def test_the_numbers_by_which_tidl_knows_an_activation_stay(tmp_path):
    model, net = convolutions()
    steps = {"Div": 2**0.5, "Add": 1, "Mul": 0.5, "Sub": 1e-5}
    names = ["qactive5", "qa", "qb", "qc", "qout"]
    nodes = [helper.make_node(op, [names[n], op], [names[n + 1]]) for n, op in enumerate(steps)]
    constants = [numpy_helper.from_array(np.float32(held), op) for op, held in steps.items()]
    assert list(model_in(sent(tmp_path, with_tail(model, nodes, constants), net)).graph.initializer[6:]) == constants


def test_a_custom_operator_loses_its_attributes_and_the_post_says_so(tmp_path):
    model, net = convolutions()
    node = helper.make_node("QFancy", ["qactive5"], ["qout"], domain="qcorp", qtable=[0x716D61], qtext="qmarker")
    held = sent(tmp_path, with_tail(model, [node]), net, redact="names")
    assert [word for word in (b"QFancy", b"qcorp", b"qtable", b"qmarker") if word in b"".join(held.values())] == []
    assert b"1 custom operator" in held["summary.md"]


def test_a_deep_network_stays_finite_and_alive_and_the_same_every_time(tmp_path):
    held = sent(tmp_path / "a", *convolutions(60))
    assert np.isfinite(outputs_of(held)[0]).all() and outputs_of(held)[0].std() > 0
    assert held["model/model.onnx"] == sent(tmp_path / "b", *convolutions(60))["model/model.onnx"]


def test_layers_go_with_their_neighbours_under_the_traces_aliases(tmp_path):
    held = sent(tmp_path, *convolutions(12), layers=[4, "11"], redact="names")
    graph, layers = (
        model_in(held).graph,
        {each["id"]: each for each in json.loads(held["report.json"])["subgraphs"][0]["layers"]},
    )
    assert [node.name for node in graph.node] == [
        name for id in (3, 4, 5, 10, 11, 12) for name in layers[id]["onnx_nodes"]
    ]
    assert [[each.name for each in ends] for ends in (graph.input, graph.output)] == [
        [layers[id]["name"] for id in ids] for ids in ((2, 9), (5, 12))
    ]
    assert [output.shape for output in outputs_of(held)] == [(1, 8, 16, 24)] * 2
    post = held["summary.md"].decode()
    assert ("About layers 4, 11." in post, post.count("**Layer "), "placed in memory differently" in post) == (
        True,
        2,
        True,
    )
    assert "It is about layers 4, 11." in repr(tidlperf.load(tmp_path / "t.zip"))


def test_the_script_runs_on_the_cpu_and_a_cut_lists_only_its_own_tensors(tmp_path):
    config = "modelType = 2\nnumParamBits = 16\noutputFeature16bitNamesList = qactive1, qactive5"
    report = loaded(tmp_path, *convolutions(), config=write(tmp_path / "c", config))
    made = report.ticket(tmp_path / "t.zip", with_model=True, layers=2)
    zipfile.ZipFile(made.path).extractall(tmp_path / "ti")
    script = tmp_path / "ti/model/compile_and_run.py"
    assert "(1, 8, 16, 24)" in subprocess.run([sys.executable, script, "cpu"], capture_output=True, text=True).stdout
    assert [item for item in made.missing if "representative" in item or "Calibration" in item] == []
    wanted = {"tensor_bits": 16, "advanced_options:output_feature_16bit_names_list": "qactive1"}
    assert json.loads(members(made)["model/options.json"]) == wanted


def test_past_the_limit_it_says_which_layer_to_give(tmp_path, monkeypatch):
    report = loaded(tmp_path, *convolutions(16, 128))
    monkeypatch.setattr(limits, "TICKET_BYTES", 700_000)
    with pytest.raises(tidlperf.InputError, match=r"such as \d+, ") as caught:
        report.ticket(tmp_path / "t.zip", with_model=True)
    assert (caught.value.code, (tmp_path / "t.zip").exists()) == ("too-large", False)
    assert "model/model.onnx" in report.ticket(tmp_path / "t.zip", with_model=True, layers=5).members


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--onnx", "qnet.onnx", "--redact", "all"], "hides the architecture"),
        ([], "needs --onnx"),
        (["--onnx", "m.tflite"], "is a TFLite model"),
        (["--onnx", "qnet.onnx", "--layer", "99"], "is not in this report"),
    ],
)
def test_refusals(flags, said, tmp_path, monkeypatch):
    model, net = convolutions()
    loaded(tmp_path, model, net)
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "m.tflite", b"\x1c\0\0\0TFL3\0\0")
    done = cli("ticket", write(tmp_path / "trace.txt", log(net.cycles())), "--model", "model", "--with-model", *flags)
    assert (done.exit_code, said in done.stderr, (tmp_path / "ticket.zip").exists()) == (2, True, False)


def test_what_stands_under_a_root_or_a_logarithm_stays_positive_in_any_order_of_nodes(tmp_path):
    model, net = convolutions()
    nodes = [
        helper.make_node("Add", ["qvariance", "qepsilon"], ["qa"]),
        helper.make_node("Sqrt", ["qa"], ["qb"]),
        helper.make_node("Div", ["qactive5", "qb"], ["qc"]),
        helper.make_node("Clip", ["qc", "qepsilon"], ["qd"]),
        helper.make_node("Log", ["qd"], ["qout"]),
    ]
    constants = [weight("qvariance", 8, 1, 1), numpy_helper.from_array(np.float32(1e-3), "qepsilon")]
    assert np.isfinite(outputs_of(sent(tmp_path, with_tail(model, nodes[::-1], constants), net))[0]).all()


def test_a_short_quantized_bias_is_no_index(tmp_path):
    model, net = convolutions()
    model.opset_import.add(domain="com.microsoft", version=1)
    nodes = [
        helper.make_node("QuantizeLinear", ["qactive5", "s", "z"], ["qa"]),
        helper.make_node(
            "QLinearGlobalAveragePool", ["qa", "s", "z", "s", "z"], ["qb"], domain="com.microsoft", channels_last=0
        ),
        helper.make_node("Flatten", ["qb"], ["qc"]),
        helper.make_node("QGemm", ["qc", "s", "z", "w", "s", "z", "bias"], ["qout"], domain="com.microsoft"),
    ]
    given = {
        "s": np.float32(0.0371),
        "z": np.uint8(7),
        "w": np.ones((8, 3), np.uint8),
        "bias": np.int32([-24753, 49708, 18084]),
    }
    held = sent(
        tmp_path, with_tail(model, nodes, [numpy_helper.from_array(each, name) for name, each in given.items()]), net
    )
    assert (given["bias"].tobytes()[:4] in held["model/model.onnx"], outputs_of(held)[0].shape) == (False, (1, 3))


def test_the_artifacts_give_the_precision_and_the_sender_is_asked_for_the_other_options(tmp_path):
    model, net = convolutions()
    for layer in net.layers:
        layer.bits = 16
    found = loaded(tmp_path, model, net)
    ticket = found.ticket(tmp_path / "t.zip", with_model=True)
    assert json.loads(members(ticket)["model/options.json"]) == {"tensor_bits": 16}
    assert any("compile options" in item for item in ticket.missing)
    assert not any("onnx" in item for item in found.ticket(tmp_path / "u.zip").missing)
