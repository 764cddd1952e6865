"""The script of `ticket --with-model`, and the options that it gives to TI's provider."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from helpers import write
from onnx import helper, numpy_helper
from synthetic import log
from test_model import convolutions, loaded, members, model_in, with_tail

import tidlperf
from tidlperf.ticket.writing import receipt

OUTPUTS, WEIGHTS = (f"advanced_options:{what}_16bit_names_list" for what in ("output_feature", "params"))
FACTOR, PREQUANTIZED = "advanced_options:mixed_precision_factor", "advanced_options:prequantized_model"
PLAIN = {
    "tensor_bits": 8,
    "model_type": "OD",
    "ti_internal_nc_flag": 1601,
    "deny_list:layer_type": "MaxPool, Relu",
    "object_detection:nms_threshold": 0.45,
    "advanced_options:c7x_firmware_version": "10_01_04_00",
    "advanced_options:max_num_subgraph_nodes": 300,
    "advanced_options:pre_batchnorm_fold": 0,
    "advanced_options:graph_optimization_level": 1,
    "advanced_options:use16BitForNextYear": 1,
}
# In place of TI's build: prints what a session is given, and keeps the providers that are in KEPT.
FAKE_RUNTIME = """
import json, os, types

GraphOptimizationLevel = types.SimpleNamespace(ORT_DISABLE_ALL=0, ORT_ENABLE_BASIC=1, ORT_ENABLE_ALL=99)
SessionOptions = types.SimpleNamespace


def get_available_providers():
    return ["TIDLExecutionProvider", "TIDLCompilationProvider", "CPUExecutionProvider"]


def InferenceSession(path, sess_options, providers, provider_options):
    level, libraries = sess_options.graph_optimization_level, os.environ.get("LD_LIBRARY_PATH")
    print(json.dumps([providers[0], provider_options[0], level, libraries]))
    kept = os.environ["KEPT"].split()
    return types.SimpleNamespace(get_providers=lambda: kept, get_inputs=list, run=lambda *_: [])
"""


def ticket(folder, config=None, built=None, **asked):
    text = config if isinstance(config, str) else json.dumps(config)
    given = {"config": write(folder / "options", text)} if config else {}
    return loaded(folder, *(built or convolutions()), **given).ticket(folder / "t.zip", with_model=True, **asked)


def options_in(made):
    return json.loads(members(made)["model/options.json"])


def script_in(made):
    return json.loads(members(made)["model/script.json"])


def run(made, step, *, fake=True, **variables):
    folder = made.path.parent
    zipfile.ZipFile(made.path).extractall(folder / "ti")
    environment = {name: text for name, text in os.environ.items() if name != "TIDL_TOOLS_PATH"} | variables
    if fake:
        environment["PYTHONPATH"] = str(write(folder / "onnxruntime.py", FAKE_RUNTIME).parent)
    command = [sys.executable, folder / "ti/model/compile_and_run.py", step]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("level", ["paths", "names"])
def test_every_option_goes_with_the_models_names(level, tmp_path):
    lists = {
        "allow_list:layer_name": "/qblock1/Conv, /qblock2/Relu",
        "advanced_options:single_core_layers_names_list": "qactive2,qactive3",
        "advanced_options:pairs_of_next_year": "(qactive0,qactive1)",
    }
    made = ticket(tmp_path, PLAIN | lists | {"artifacts_folder": "out", "debug_level": 3}, redact=level)
    nodes = model_in(members(made)).graph.node
    active = [node.output[0] for node in nodes[1::2]]
    renamed = [f"{nodes[2].name}, {nodes[5].name}", f"{active[2]}, {active[3]}", f"({active[0]},{active[1]})"]
    assert (options_in(made), made.options_left_out) == (PLAIN | dict(zip(lists, renamed, strict=True)), ())
    assert b"c7x_firmware_version = 10_01_04_00" in members(made)["settings.txt"]
    assert (b"qactive" in b"".join(members(made).values())) == (level == "paths")


@pytest.mark.parametrize("level", ["paths", "names"])
def test_private_options_are_left_out_and_named(level, tmp_path):
    private = {
        "advanced_options:quant_params_proto_path": "qsecret/ranges",
        "object_detection:meta_layers_names_list": "qsecret.prototxt",
        "advanced_options:network_name": "qsecret",
        "advanced_options:peer": "10.1.2.3",
        "advanced_options:m_channel_split_layers_names_list": "absent",
    }
    others = {"qown_switch": 2, "qown_token": "qsecret", "advanced_options:tiling": "qword"}
    made = ticket(tmp_path, {"tensor_bits": 8} | private | others, redact=level)
    held, kept = members(made), {"qown_switch": 2, "advanced_options:tiling": "qword"} if level == "paths" else {}
    assert options_in(made) == {"tensor_bits": 8} | kept
    hidden = [b"qsecret", b"10.1.2.3", *([] if kept else [b"qown", b"qword"])]
    assert [word for word in hidden if word in b"".join(held.values())] == []
    for text in (str(script_in(made)), held["summary.md"].decode().replace("\\", "")):
        assert [key for key in private if key not in text] == []
        assert ("2 unnamed options" in text) == (level == "names")
    assert [key for key in private | others if key not in kept and key not in str(receipt(made))] == []


@pytest.mark.parametrize(
    "config",
    [
        "modelType = 2\nnumParamBits = 16\nnumFeatureBits = 8\nquantizationStyle = 3\nfoldPreBnConv2D = 0\n"
        'singleCoreLayersNames = "qactive1"\ninputNetFile = a.onnx',
        "tidl_tensor_bits = 16\npower_of_2_quantization = 3\npre_batchnorm_fold = 0\n"
        "m_single_core_layers_names_list = qactive1\nSize of odBackboneNodeIds = 189",
        "session:\n  model_id: a\n  tensor_bits: 8\n  runtime_options:\n    tensor_bits: 16\n    advanced_options:\n"
        "      quantization_scale_type: 1\n      pre_batchnorm_fold: 0\n"
        "      single_core_layers_names_list: [qactive1]",
    ],
    ids=["import config", "compile log", "param.yaml"],
)
def test_each_kind_of_file_gives_the_providers_names(config, tmp_path):
    made = ticket(tmp_path, config)
    assert options_in(made) == {
        "tensor_bits": 16,
        "advanced_options:quantization_scale_type": 1,
        "advanced_options:pre_batchnorm_fold": 0,
        "advanced_options:single_core_layers_names_list": "qactive1",
    }
    assert made.options_left_out == ()


def test_a_list_of_assignments_gives_every_option(tmp_path):
    made = ticket(tmp_path, "tensor_bits = 8\nnext_year = 2\nadvanced_options:use_file_cache = 1\nmodel_type = OD")
    assert options_in(made) == {
        "tensor_bits": 8,
        "next_year": 2,
        "advanced_options:use_file_cache": 1,
        "model_type": "OD",
    }


def test_what_only_the_importer_takes_is_named(tmp_path):
    made = ticket(tmp_path, "modelType = 2\nquantizationStyle = 10\ninElementType = 0")
    assert (options_in(made), [line.split()[0] for line in made.options_left_out]) == (
        {},
        ["inElementType", "quantizationStyle"],
    )


@pytest.mark.parametrize(("config", "expected"), [(None, 1), ({"tensor_bits": 8}, 1), ({PREQUANTIZED: 0}, 0)])
def test_a_qdq_model_is_prequantized_unless_the_user_said_otherwise(config, expected, tmp_path):
    model, net = convolutions()
    nodes = [
        helper.make_node("QuantizeLinear", ["qactive5", "s"], ["qa"]),
        helper.make_node("DequantizeLinear", ["qa", "s"], ["qout"]),
    ]
    model = with_tail(model, nodes, [numpy_helper.from_array(np.float32(0.03), "s")])
    assert options_in(ticket(tmp_path, config, (model, net)))[PREQUANTIZED] == expected


def mixed():
    model, net = convolutions()
    for layer in net.layers:
        layer.bits = 16 if layer.name in ("qactive1", "qactive4") else 8
    return model, net


@pytest.mark.parametrize("level", ["paths", "names"])
@pytest.mark.parametrize("config", [{FACTOR: 1.2}, None])
def test_the_builds_16_bit_tensors_are_listed(config, level, tmp_path):
    made = ticket(tmp_path, config, mixed(), redact=level)
    nodes = model_in(members(made)).graph.node
    assert options_in(made) == {OUTPUTS: f"{nodes[3].output[0]}, {nodes[9].output[0]}"}
    assert (FACTOR in str(made.options_left_out)) == bool(config)


def test_16_bit_weights_have_their_own_list_and_a_cut_lists_only_its_layers(tmp_path):
    model, net = mixed()
    onnx.save(model, tmp_path / "m.onnx")
    folder = net.write(tmp_path / "model")
    (graph,) = folder.rglob("*.svg")
    graph.write_text(graph.read_text("utf-8").replace("SizeInBits=8", "SizeInBits=16"), "utf-8")
    config = write(tmp_path / "o.json", json.dumps({FACTOR: 1.2}))
    report = tidlperf.load(log(net.cycles()), model=folder, onnx=tmp_path / "m.onnx", config=config)
    made = report.ticket(tmp_path / "t.zip", with_model=True, layers=7)
    assert options_in(made) == {OUTPUTS: "qactive4", WEIGHTS: "qactive3, qactive5"}


def test_the_factor_stays_with_a_warning_if_no_artifact_shows_the_bits(tmp_path):
    model, net = mixed()
    onnx.save(model, tmp_path / "m.onnx")
    folder = net.write(tmp_path / "model", ("layer_info", "netlog"))
    config = write(tmp_path / "o.json", json.dumps({FACTOR: 1.2}))
    report = tidlperf.load(log(net.cycles()), model=folder, onnx=tmp_path / "m.onnx", config=config)
    made = report.ticket(tmp_path / "t.zip", with_model=True)
    assert (options_in(made), "will pick others" in made.summary) == ({FACTOR: 1.2}, True)


@pytest.mark.parametrize(
    ("config", "level", "said"),
    [
        (None, "ORT_DISABLE_ALL", "level is not known"),
        ("12 nodes delegated out of 12 nodes", "ORT_DISABLE_ALL", "saw 12 nodes"),
        ("6 nodes delegated out of 6 nodes", "ORT_ENABLE_ALL", "saw 6 nodes"),
        ({"graph_optimization_level": "GraphOptimizationLevel.ORT_ENABLE_BASIC"}, "ORT_ENABLE_BASIC", "as given"),
        ({"onnxruntime:graph_optimization_level": 99}, "ORT_ENABLE_ALL", "as given"),
    ],
)
def test_the_optimization_level(config, level, said, tmp_path):
    made = ticket(tmp_path, config)
    assert (script_in(made)["graph_optimization_level"], said in made.summary, options_in(made)) == (level, True, {})


@pytest.mark.parametrize(("step", "provider"), [("compile", "Compilation"), ("run", "Execution")])
def test_stock_onnx_runtime_is_refused(step, provider, tmp_path):
    done = run(ticket(tmp_path), step, fake=False, TIDL_TOOLS_PATH="tools")
    assert (done.returncode, done.stdout, f"has no TIDL{provider}Provider" in done.stderr) == (1, "", True)
    assert not (tmp_path / "ti/model/artifacts").exists()


def test_both_steps_get_the_options_the_level_and_the_libraries(tmp_path):
    made = ticket(tmp_path, PLAIN | {"graph_optimization_level": 1, "advanced_options:log_file_name": "a.txt"})
    variables = {"KEPT": "TIDLExecutionProvider", "LD_LIBRARY_PATH": "own"}
    artifacts = tmp_path.resolve() / "ti/model/artifacts"
    common = PLAIN | {"artifacts_folder": str(artifacts)}
    assert "TIDL_TOOLS_PATH is not set" in run(made, "compile", **variables).stderr
    assert "'compile' first" in run(made, "run", **variables).stderr
    done = run(made, "compile", TIDL_TOOLS_PATH="tools", **variables)
    left_out, given, *_ = done.stdout.splitlines()
    compiling = common | {"tidl_tools_path": "tools", "advanced_options:calibration_frames": 3}
    assert (done.returncode, json.loads(given)) == (0, ["TIDLCompilationProvider", compiling, 1, "tools:own"])
    assert "log_file_name" in left_out
    write(artifacts / "allowedNode.txt", "1")
    given = run(made, "run", **variables).stdout.splitlines()[1]
    assert json.loads(given) == ["TIDLExecutionProvider", common | {"debug_level": 1}, 1, "own"]
    assert "earlier build" in run(made, "compile", TIDL_TOOLS_PATH="tools", **variables).stderr


def test_falling_back_to_the_cpu_is_a_failure(tmp_path):
    done = run(ticket(tmp_path), "compile", TIDL_TOOLS_PATH="tools", KEPT="CPUExecutionProvider")
    assert (done.returncode, "fell back to the CPU" in done.stderr, "shapes" in done.stdout) == (1, True, False)
