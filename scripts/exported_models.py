"""Makes tickets of models that PyTorch really exported, and runs their models in ONNX Runtime.

pip install torch onnxscript onnxruntime && python scripts/exported_models.py

There is no TIDL compiler here, so the artifacts and the traces are synthetic: one layer for each heavy node.
"""

import contextlib
import io
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from synthetic import Net, log
from torch import nn

import tidlperf

TYPES = {"Conv": "Convolution", "MatMul": "InnerProduct", "Gemm": "InnerProduct", "Softmax": "SoftMax"}


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU6())
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1, groups=16), nn.Hardswish(), nn.Conv2d(16, 16, 1), nn.PReLU(16))
            for _ in range(12)
        )
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = x + block(x)
        x = nn.functional.interpolate(nn.functional.pad(x, (1, 1, 1, 1)), scale_factor=2)
        return self.head(x.mean((2, 3)))


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.position = nn.Parameter(torch.randn(1, 20, 64))
        self.block = nn.TransformerEncoderLayer(64, 4, 128, 0, "gelu", batch_first=True)

    def forward(self, x):
        return self.block(x + self.position)[:, 0]


class Quantized(nn.Module):
    """Each exporter has its own way to QDQ nodes."""

    def __init__(self, dynamo):
        super().__init__()
        self.dynamo, self.convs = dynamo, nn.ModuleList(nn.Conv2d(8 if n else 3, 8, 3, 1, 1) for n in range(4))

    def rounded(self, x, scale):
        if not self.dynamo:
            return torch.fake_quantize_per_tensor_affine(x, scale, 3, -128, 127)
        how = (torch.tensor(scale), torch.tensor(3, dtype=torch.int8))
        whole = torch.onnx.ops.symbolic("QuantizeLinear", (x, *how), dtype=torch.int8, shape=x.shape, version=18)
        return torch.onnx.ops.symbolic("DequantizeLinear", (whole, *how), dtype=x.dtype, shape=x.shape, version=18)

    def forward(self, x):
        for conv in self.convs:
            x = nn.functional.conv2d(
                self.rounded(x, 0.03718), self.rounded(conv.weight, 0.002931), conv.bias, 1, 1
            ).relu()
        return x


def exported(module, shape, path, dynamo):
    open_batch = {"dynamic_shapes": ({0: "qbatch"},)} if dynamo else {"dynamic_axes": {"x": {0: "qbatch"}}}
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(
            module.eval(),
            (torch.randn(2, *shape),),
            path,
            input_names=["x"],
            dynamo=dynamo,
            opset_version=18,
            **open_batch,
        )
    return onnx.load(path)


def tensors_of(model, feeds):
    """Every node's first output, from a real run."""
    probed = onnx.ModelProto.FromString(model.SerializeToString())
    names = [node.output[0] for node in probed.graph.node if node.op_type != "Constant"]
    del probed.graph.output[:]
    probed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = onnxruntime.InferenceSession(probed.SerializeToString(), providers=["CPUExecutionProvider"])
    return dict(zip(names, session.run(None, feeds), strict=True))


def artifacts_for(model, tensors, shape):
    net, sizes = Net(), {each.name: each.dims for each in model.graph.initializer}
    sizes |= {name: tensor.shape for name, tensor in tensors.items()}
    last = net.input("x", (1,) * (3 - len(shape)) + shape)
    for node in (node for node in model.graph.node if node.op_type in TYPES):
        made = (1, 1, *tensors[node.output[0]].shape)
        stated = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        fields = (
            {"kernel": sizes[node.input[1]][-1], "groups": stated.get("group", 1)} if node.op_type == "Conv" else {}
        )
        last = net.add(TYPES[node.op_type], node.output[0], [last], (int(np.prod(made[:-2])), *made[-2:]), **fields)
    net.output(last)
    return net


def in_ticket(report, path, **options):
    with zipfile.ZipFile(report.ticket(path, with_model=True, force=True, **options).path) as archive:
        model, whole = (
            onnx.load_model_from_string(archive.read("model/model.onnx")),
            b"".join(map(archive.read, archive.namelist())),
        )
        feeds = {
            each.name: np.load(io.BytesIO(archive.read(f"model/calibration/1/{place}.npy")))
            for place, each in enumerate(model.graph.input)
        }
    return model, tensors_of(model, feeds), whole


def operators(model):
    return Counter(node.op_type for node in model.graph.node if node.op_type != "Constant")


def check(module, shape, dynamo, folder):
    original = exported(module, shape, folder / "m.onnx", dynamo)
    truth = tensors_of(original, {"x": np.random.rand(1, *shape).astype(np.float32)})
    net = artifacts_for(original, truth, shape)
    report = tidlperf.load(
        log(net.cycles()), model=net.write(folder / "model", ("layer_info", "netlog")), onnx=folder / "m.onnx"
    )
    model, tensors, whole = in_ticket(report, folder / "t.zip", redact="names")
    assert operators(model) == operators(original)
    assert [each.shape for each in tensors.values()] == [each.shape for each in truth.values()]
    floats = [each for each in tensors.values() if each.dtype == np.float32]
    assert all(np.isfinite(each).all() for each in floats) and floats[-1].std() > 1e-3
    weights = [
        each.raw_data for each in original.graph.initializer if each.data_type == 1 and len(set(each.raw_data)) > 30
    ]
    private = [
        b"qbatch",
        b"pytorch",
        Path(__file__).name.encode(),
        np.float32(0.03718).tobytes(),
        *(each[:12] for each in weights),
    ]
    assert weights and not [each for each in private if each in whole]
    for layer in report.layers.id:
        _, cut, _ = in_ticket(report, folder / "t.zip", layers=int(layer))
        assert cut and all(each.shape == truth[name].shape and np.isfinite(each).all() for name, each in cut.items())
    quantizing, largest = operators(model)["QuantizeLinear"], max(np.abs(each).max() for each in floats)
    return f"{len(truth)} nodes ({quantizing} quantize), values up to {largest:.1f}, {len(report.layers)} cuts"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for dynamo in (False, True):
        for module, shape in (
            (Convolutional(), (3, 32, 48)),
            (Attending(), (20, 64)),
            (Quantized(dynamo), (3, 16, 16)),
        ):
            with tempfile.TemporaryDirectory() as name:
                print(f"{type(module).__name__}, dynamo={dynamo}: {check(module, shape, dynamo, Path(name))}")
