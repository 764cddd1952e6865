"""An ONNX file with no trace and no layer files. The models are built here, with no weights of anyone's."""

import json
import sys

import numpy as np
import onnx
import pytest
from helpers import base, cli, error_of, only, report, write
from onnx import helper, numpy_helper
from synthetic import log

import tidlperf


class Builder:
    def __init__(self, shape=(1, 3, 224, 224), opset=13):
        self.nodes, self.weights, self.shape, self.opset = [], [], shape, opset

    def node(self, op, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}" + "_b" * number for number in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, f"{op}_{len(self.nodes)}", **attributes))
        return names[0] if outputs == 1 else names

    def weight(self, *shape):
        """Its values are in a file that does not exist, as a model's often are."""
        tensor = onnx.TensorProto(name=f"w{len(self.weights)}", data_type=1, dims=shape, data_location=1)
        tensor.external_data.add(key="location", value="absent.data")
        self.weights.append(tensor)
        return tensor.name

    def constant(self, *values):
        return self.node("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def conv(self, x, source, channels, kernel=3, stride=1, groups=1):
        weight = self.weight(channels, source // groups, kernel, kernel)
        return self.node("Conv", x, weight, strides=[stride] * 2, pads=[kernel // 2] * 4, group=groups)

    def classifier(self, x, channels):
        flat = self.node("Flatten", self.node("GlobalAveragePool", x))
        return self.node("Gemm", flat, self.weight(1000, channels), transB=1)

    def save(self, path, *outputs):
        ends = [helper.make_tensor_value_info(name, 1, None) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(
            self.nodes, "g", [helper.make_tensor_value_info("x", 1, self.shape)], ends, self.weights
        )
        return write(
            path, helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)]).SerializeToString()
        )


def mobilenet_v1(net):
    x, source = net.conv("x", 3, 32, stride=2), 32
    for channels, stride in (
        (64, 1),
        (128, 2),
        (128, 1),
        (256, 2),
        (256, 1),
        (512, 2),
        *[(512, 1)] * 5,
        (1024, 2),
        (1024, 1),
    ):
        x = net.node("Relu", net.conv(x, source, source, stride=stride, groups=source))
        x, source = net.node("Relu", net.conv(x, source, channels, kernel=1)), channels
    net.classifier(x, source)


def resnet_18(net):
    x = net.node("MaxPool", net.conv("x", 3, 64, 7, 2), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    source = 64
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // source
        branch = net.conv(net.conv(x, source, channels, stride=stride), channels, channels)
        x, source = net.node("Add", branch, x if stride == 1 else net.conv(x, source, channels, 1, 2)), channels
    net.classifier(x, source)


def vgg_16(net):
    x, source = "x", 3
    for channels, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            x, source = net.conv(x, source, channels), channels
        x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.node("Flatten", x)
    for shape in ((25088, 4096), (4096, 4096), (4096, 1000)):
        x = net.node("MatMul", x, net.weight(*shape))


# Howard and others (2017), table 4; and torchvision's table of models, which calls MACs FLOPS.
@pytest.mark.parametrize(("build", "published"), [(mobilenet_v1, 569e6), (resnet_18, 1.81e9), (vgg_16, 15.47e9)])
def test_well_known_architectures_have_their_published_macs(build, published, tmp_path):
    build(net := Builder())
    data = report(net.save(tmp_path / "m.onnx"), soc="tda4vm")
    (network,) = data["networks"]
    assert network["macs"] == pytest.approx(published, rel=0.005)
    assert (network["latency_ms"], data["findings"], data["source"]) == (None, [], "estimate")
    assert sum(section["macs"] for section in data["sections"] if not section["parent"]) == network["macs"]


def macs_of(net, tmp_path, **options):
    return report(net.save(tmp_path / "m.onnx"), **options)["networks"][0]["macs"]


def test_sizes_that_the_model_computes_are_followed(tmp_path):
    net = Builder((1, 4, 8, 8), opset=11)
    leading = net.node("Slice", net.node("Shape", "x"), net.constant(0), net.constant(2))
    sizes = net.node("Concat", leading, net.node("Mul", net.constant(8, 8), net.constant(2)), axis=0)
    empty = net.node("Constant", value=numpy_helper.from_array(np.zeros(0, np.float32)))
    net.conv(net.node("Resize", "x", empty, empty, sizes), 4, 5, kernel=1)
    layers = only(report(net.save(tmp_path / "m.onnx")))["layers"]
    assert [(layer["type"], layer["macs"]) for layer in layers] == [("Convolution", 16 * 16 * 4 * 5), ("Resize", 0)]


def test_other_products_are_counted_and_what_cannot_be_is_unknown(tmp_path):
    net = Builder((1, 4, 8, 8))
    x = net.node("ConvTranspose", "x", net.weight(4, 6, 2, 2), strides=[2, 2])
    x = net.node("Einsum", x, x, equation="bcij,bckj->bcik")
    net.node("MatMul", x, net.node("Transpose", net.weight(5, 16)))
    assert macs_of(net, tmp_path) == 4 * 64 * 6 * 4 + 6 * 16**3 + 6 * 16 * 16 * 5
    net.node("Mystery", net.nodes[-1].output[0], domain="com.example")
    assert macs_of(net, tmp_path) is None


def test_a_dynamic_size_is_asked_for(tmp_path):
    net = Builder(("batch", 3, "height", 8))
    net.conv("x", 3, 2, kernel=1)
    path = net.save(tmp_path / "m.onnx")
    done = cli(path)
    assert (done.exit_code, "--input-shape x=?x3x?x8" in done.stderr) == (3, True)
    for given in ({"x": (2, 3, 4, 8)}, (2, 3, 4, 8), ["x=2x3x4x8"], "2,3,4,8"):
        assert macs_of(net, tmp_path, input_shape=given) == 2 * 3 * 4 * 8 * 2
    for wrong in ("y=1x3x4x8", "1x3x4x9", "1x3x4", "big"):
        assert cli(path, "--input-shape", wrong).exit_code == 2


def test_a_floor_can_miss_a_budget_and_never_meets_one(tmp_path):
    resnet_18(net := Builder())
    path = net.save(tmp_path / "m.onnx")
    one_core_ms = 1.814e9 / 4096 / 1e6

    def met(soc, budget_ms, source=path):
        return report(source, soc=soc, budget_ms=budget_ms)["budget"]["met"]

    assert [met("tda4vm", one_core_ms * share) for share in (0.98, 1.02, 1000)] == [False, None, None]
    # It may yet be compiled for all four cores.
    assert [met("am69a", one_core_ms * share) for share in (0.24, 0.26)] == [False, None]
    saved = tidlperf.load(path).save(tmp_path / "r.json")
    assert [met("am69a", one_core_ms * share, saved) for share in (0.24, 0.26)] == [False, None]
    assert report(saved, soc="am62a")["findings"] == []
    assert report(tidlperf.load(path).ticket(tmp_path / "t.zip").path)["findings"] == []
    assert cli(path, "--soc", "tda4vm", "--budget-ms", 1000, "--fail-over-budget").exit_code == 3


def deployed(folder, between="t3"):
    """A Split cuts it in two. ONNX Runtime would drop the Identity, so allowedNode.txt counts other nodes."""
    net = Builder((1, 3, 8, 8))
    x = net.node("Identity", net.node("Relu", net.conv("x", 3, 4)))
    first, second = net.node("Split", x, axis=1, outputs=2)
    net.save(folder / "model.onnx", second, net.node("Sigmoid", first))
    write(folder / "artifacts/allowedNode.txt", "2\n2\n0\n1\n1\n3\n")
    metadata = "numGraphNodes=4\n0:subGraphName=a\n0:inDataNames=x\n0:outDataNames=t1\n"
    write(
        folder / "artifacts/onnxrtMetaData.txt",
        f"{metadata}1:subGraphName=b\n1:inDataNames={between}\n1:outDataNames=t4\n",
    )
    return folder


def test_a_deployed_folder_shows_what_cuts_its_model(tmp_path):
    folder = deployed(tmp_path / "net")
    for data in (report(folder), report(model=folder / "artifacts", onnx=folder / "model.onnx")):
        (node,) = data["arm_nodes"]
        assert (node["op"], node["breaks"], node["after"], node["before"]) == ("Split", True, ["a"], ["b"])
        assert [[layer["type"] for layer in part["layers"]] for part in data["subgraphs"]] == [
            ["Convolution", "Relu"],
            ["Sigmoid"],
        ]
        assert [finding["code"] for finding in data["findings"]] == ["arm-fallback"]
    assert "Split" in tidlperf.load(folder).graph().source
    assert json.loads(cli("graph", folder, "--format", "netron", "-o", "-").stdout)
    assert cli(folder, "-o", tmp_path / "page.html").exit_code == 0
    # A trace's ids are TIDL's own, so its layers take nothing from the file.
    traced = report(log(base(2), base(1, 2), announce=False), folder)
    assert ([node["op"] for node in traced["arm_nodes"]], traced["subgraphs"][0]["layers"][0]["type"]) == (
        ["Split"],
        None,
    )


def test_a_file_that_does_not_fit_is_refused_only_where_it_is_needed(tmp_path, monkeypatch):
    folder, trace = deployed(tmp_path / "net", between="absent"), log(base(2), base(1, 2), announce=False)
    assert error_of(folder).code == error_of(trace, folder, folder / "model.onnx").code == "model-mismatch"
    assert [node["op"] for node in report(trace, folder)["arm_nodes"]] == [None]
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install onnx" in error_of(folder).message
    assert report(trace, folder)["source"] == "measured"
