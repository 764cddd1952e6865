"""`--onnx`: is it the same model, what do its names add, and what do other viewers get?"""

import json
import re

import onnx
import pytest
from helpers import DEMO, DEMO_TRACE, GUIDE, cli, error_of, layers_of, report, warnings, write
from onnx import helper
from synthetic import Net, log, table

import tidlperf

MODULES = [f"{part}/block{n}" for part in ("backbone", "head") for n in range(6)]


def numbered_net(size=32, modules=MODULES):
    """As an old exporter leaves it: each module is two convolutions, and every tensor is a number."""
    net = Net()
    last = net.add("DataConvert", "x_netFormat", [net.input("x", (3, size, size))])
    for number in range(2 * len(modules)):
        last = net.conv(str(101 + 2 * number), last, 8 + number, 3)
    net.output(last)
    return net


def onnx_file(path, size=32, op="Conv", named=True, wider=(), modules=MODULES):
    nodes, weights, last, channels = [], [], "x", 3
    for number in range(2 * len(modules)):
        module, out = f"/{modules[number // 2]}/conv{number % 2}", 8 + number + (number in wider)
        made, active = str(100 + 2 * number), str(101 + 2 * number)
        names = (f"{module}/{op}", f"{module}/Relu") if named else ("", "")
        shape = (out, channels, 3, 3)
        weights.append(helper.make_tensor(f"w{number}", onnx.TensorProto.FLOAT, shape, [0.0] * (out * channels * 9)))
        operands = {"inputs": [last, f"w{number}"], "pads": [1] * 4} if op == "Conv" else {"inputs": [last]}
        nodes.append(helper.make_node(op, outputs=[made], name=names[0], **operands))
        nodes.append(helper.make_node("Relu", [made], [active], names[1]))
        last, channels = active, out
    shapes = {"x": ("batch" if size else 1, 3, size or "h", size or "w"), last: None}
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name, shape in shapes.items()]
    return write(path, helper.make_model(helper.make_graph(nodes, "main_graph", *ends, weights)).SerializeToString())


@pytest.fixture
def run(tmp_path):
    net = numbered_net()
    return write(tmp_path / "trace.txt", log(net.cycles())), net.write(tmp_path / "model")


def test_nodes_fused_into_each_layer(tmp_path):
    steps = [("Conv", "c1", "x", "t1"), ("Relu", "r1", "t1", "t2"), ("Conv", "c2", "t2", "y")]
    nodes = [helper.make_node(op, [source], [target], name) for op, name, source, target in steps]
    path = write(tmp_path / "m.onnx", helper.make_model(helper.make_graph(nodes, "g", [], [])).SerializeToString())
    net = Net()
    first = net.conv("t2", net.add("DataConvert", "x_netFormat", [net.input("x", (3, 8, 8))]), 4)
    net.output(net.add("DataConvert", "y", [net.conv("y_netFormat", first, 4)]))
    layers = layers_of(report(table(net.cycles()), model=net.write(tmp_path), onnx=path))
    assert [layers[n]["onnx_nodes"] for n in (1, 2, 3, 4)] == [None, ["c1", "r1"], ["c2"], None]
    assert error_of(DEMO_TRACE, model=DEMO, onnx=path).code == "model-mismatch"
    assert error_of(DEMO_TRACE, model=DEMO, onnx=GUIDE).code == "unreadable"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"op": "Sigmoid"}, "layer 2 is a Convolution, but its node is a Relu"),
        ({"size": 48}, "Its input is ?x3x48x48, and 3x32x32 was compiled"),
        ({"wider": range(24), "size": None}, "but its node outputs 1x9x?x?"),
    ],
)
def test_another_model_with_the_same_tensor_names_is_refused(change, cause, run, tmp_path):
    error = error_of(run[0], model=run[1], onnx=onnx_file(tmp_path / "m.onnx", **change))
    assert error.code == "model-mismatch"
    assert cause in error.message


@pytest.mark.parametrize("size", [32, None])
def test_open_dimensions_are_no_mismatch(size, run, tmp_path):
    data = report(run[0], model=run[1], soc="tda4vm", onnx=onnx_file(tmp_path / "m.onnx", size=size))
    assert sum(bool(layer["onnx_nodes"]) for layer in layers_of(data).values()) == 24
    assert warnings(data) == []


def test_one_layer_that_differs_gets_no_node_and_a_warning(run, tmp_path):
    data = report(run[0], model=run[1], soc="tda4vm", onnx=onnx_file(tmp_path / "m.onnx", wider=[23]))
    assert warnings(data) == ["onnx-differs"]
    assert layers_of(data)[25]["onnx_nodes"] is None


def test_names_alone_must_nearly_all_be_found(tmp_path):
    net = numbered_net()
    inputs = {"model": net.write(tmp_path, ["layer_info"])}
    assert report(table(net.cycles()), onnx=onnx_file(tmp_path / "m.onnx"), **inputs)["sections_by"] == "name"
    shorter = onnx_file(tmp_path / "m.onnx", modules=MODULES[:8])
    assert error_of(table(net.cycles()), onnx=shorter, **inputs).code == "model-mismatch"


def test_the_nodes_names_serve_when_the_layers_are_numbers(run, tmp_path):
    assert report(run[0], model=run[1])["sections_by"] == "stage"
    named = tidlperf.load(run[0], model=run[1], onnx=onnx_file(tmp_path / "m.onnx"))
    sections = {section["name"]: section["layers"] for section in named.to_dict()["sections"]}
    assert (sections["backbone"], sections["head/block5"]) == (list(range(2, 14)), [24, 25])
    assert re.search(r"25 +Conv 3x3, \S+ \S+ +head/block5/conv1 ", repr(named))
    assert layers_of(named.to_dict())[25]["name"] == "147"
    own = report(run[0], model=run[1], onnx=tmp_path / "m.onnx", sections={"last": "*/block5/*"})
    assert own["sections"][1]["layers"] == [12, 13, 24, 25]


def for_viewer(form, run, *options):
    done = cli("graph", run[0], "--model", run[1], *options, "--format", form, "-o", "-")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_a_fused_layers_time_counts_once_in_both_viewers(run, tmp_path):
    option = "--onnx", onnx_file(tmp_path / "m.onnx")
    layers = layers_of(report(run[0], model=run[1]))
    expected = {f"/{MODULES[n // 2]}/conv{n % 2}/Conv": pytest.approx(layers[n + 2]["ms"]) for n in range(24)}
    netron, said = for_viewer("netron", run, *option)
    assert netron["signature"] == "netron:attachment"
    assert {(item["kind"], item["name"]) for item in netron["metrics"]} == {("node", "ms")}
    assert {item["target"]: item["value"] for item in netron["metrics"]} == expected
    assert f"{layers[1]['ms']:.3f} ms is not shown: the model has no node for layer 1." in said
    explorer, _ = for_viewer("model-explorer", run, *option)
    assert {node: own["value"] for node, own in explorer["main_graph"]["results"].items()} == expected


def test_nodes_with_no_name_go_by_their_output_or_their_place(run, tmp_path):
    option = "--onnx", onnx_file(tmp_path / "m.onnx", named=False)
    assert ("value", "102") in {
        (own["kind"], own["target"]) for own in for_viewer("netron", run, *option)[0]["metrics"]
    }
    assert {"node", "node_2"} < set(for_viewer("model-explorer", run, *option)[0]["main_graph"]["results"])


def test_a_tflite_model_needs_no_file_and_an_onnx_model_does(run, tmp_path):
    done = cli("graph", run[0], "--model", run[1], "--format", "model-explorer", "-o", tmp_path / "none.json")
    assert (done.exit_code, "--onnx" in done.stderr, (tmp_path / "none.json").exists()) == (2, True, False)
    net = Net()
    converted = net.add("DataConvert", "a/Relu;a/Conv2D", [net.input("x", (3, 8, 8))])
    net.output(net.conv("b/Relu;b/Conv2D", net.conv("a/Relu;a/Conv2D", converted, 4), 4))
    lite = write(tmp_path / "lite.txt", table(net.cycles())), net.write(tmp_path / "lite")
    results = for_viewer("model-explorer", lite)[0]["main"]["results"]
    assert results == {layer.name: {"value": net.cycles()[layer.id] / 1e6} for layer in net.layers[2:4]}


def edited(path, edit):
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    edit(model.graph)
    return write(path, model.SerializeToString())


def sized(height, width):
    def edit(graph):
        dimensions = graph.input[0].type.tensor_type.shape.dim
        dimensions[2].dim_value, dimensions[3].dim_value = height, width

    return edit


def behind_a_contrib_operator(graph):
    graph.node.insert(0, helper.make_node("Gelu", ["x"], ["smooth"], domain="com.microsoft"))
    graph.node[1].input[0] = "smooth"
    del graph.value_info[:]
    graph.output[0].type.tensor_type.ClearField("shape")


@pytest.mark.parametrize("size", [(16, 64), (64, 64)])
def test_another_input_is_refused_whatever_shapes_the_file_states(size, run, tmp_path):
    error = error_of(run[0], model=run[1], onnx=edited(onnx_file(tmp_path / "m.onnx"), sized(*size)))
    assert "Its input is ?x3x{}x{}, and 3x32x32 was compiled".format(*size) in error.message


def test_where_inference_stops_the_weights_still_tell_and_the_rest_is_said(run, tmp_path):
    wide = edited(onnx_file(tmp_path / "wide.onnx", wider=range(24)), behind_a_contrib_operator)
    assert "has 8 channels, but its node has 9" in error_of(run[0], model=run[1], onnx=wide).message
    same = edited(onnx_file(tmp_path / "m.onnx"), behind_a_contrib_operator)
    assert warnings(report(run[0], model=run[1], onnx=same)) == ["onnx-unchecked"]


@pytest.mark.parametrize(("kernel", "groups", "said"), [(7, 1, "its node has 7x7"), (3, 2, "its node has 2")])
def test_another_kernel_or_grouping_in_one_layer(kernel, groups, said, run, tmp_path):
    def edit(graph):
        graph.initializer[2].dims[2:] = [kernel, kernel]
        graph.node[4].CopyFrom(
            helper.make_node("Conv", graph.node[4].input, graph.node[4].output, pads=[kernel // 2] * 4, group=groups)
        )

    (warning,) = report(run[0], model=run[1], onnx=edited(onnx_file(tmp_path / "m.onnx"), edit))["warnings"]
    assert (warning["code"], said in warning["message"]) == ("onnx-differs", True)


def test_the_node_that_does_the_work_names_the_layer(tmp_path):
    steps = [
        ("Conv", "/stem/Conv", "x"),
        ("Relu", "/relu/Relu", "/stem/Conv_output_0"),
        ("Reshape", "/head/Reshape", "/relu/Relu_output_0"),
        ("NonMaxSuppression", "/head/NMS", "/head/Reshape_output_0"),
        ("Gather", "/head/Gather", "/head/NMS_output_0"),
    ]
    nodes = [helper.make_node(op, [source], [f"{name}_output_0"], name) for op, name, source in steps]
    path = write(tmp_path / "m.onnx", helper.make_model(helper.make_graph(nodes, "g", [], [])).SerializeToString())
    net = Net()
    last = net.add(
        "Reshape", "/head/Reshape_output_08", [net.conv("/relu/Relu_output_0", net.input("x", (3, 8, 8)), 4)]
    )
    net.output(net.add("DetectionOutput", "/head/Gather_output_0_det", [last]))
    data = report(table(net.cycles()), model=net.write(tmp_path), onnx=path, by="name")
    assert [layers_of(data)[n]["onnx_node"] for n in (1, 2, 3)] == ["/stem/Conv", "/head/Reshape", "/head/NMS"]
    assert [section["name"] for section in data["sections"]] == ["stem", "head"]


def test_a_tflite_folder_is_told_that_it_needs_none(tmp_path):
    net = Net()
    net.output(net.conv("model/relu;model/conv", net.input("x", (3, 8, 8)), 4))
    error = error_of(table(net.cycles()), model=net.write(tmp_path), onnx=onnx_file(tmp_path / "m.onnx"))
    assert "come from a TFLite model" in error.message


def test_a_deeper_model_of_the_same_family_is_noticed(run, tmp_path):
    deeper = onnx_file(tmp_path / "m.onnx", modules=MODULES * 2, named=False)
    assert warnings(report(run[0], model=run[1], onnx=deeper)) == ["onnx-differs"]
