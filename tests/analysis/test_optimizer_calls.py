"""The calls of TI's optimizer, run against an imitation of each release's interface. All timings are synthetic."""

import sys
from types import ModuleType, SimpleNamespace

import onnx
import pytest
from helpers import partition, report, write
from synthetic import Net, table
from test_findings import CASES, around, found, on_arm

import tidlperf
from tidlperf.analysis.findings.optimizer_calls import optimizer_call
from tidlperf.files import Input
from tidlperf.model.types import Model

POOL, DEPTH = "convert_large_global_avg_pooling_to_matmul", "insert_1x1_conv_before_depthtospace"
MEAN, AXES = "convert_reducemean_to_matmul", "expand_multiaxes_reducemean_to_single_axis_reducemeans"
NORMALIZE, CASCADE = "add_input_normalization", "convert_maxpool_to_cascaded_maxpool"
PASSES = {
    "9.2": [POOL, CASCADE, MEAN],
    "10.0": [POOL, CASCADE, MEAN],
    "10.1": [POOL, CASCADE, MEAN],
    "11.0": [POOL, CASCADE, MEAN, DEPTH],
    "11.2": [POOL, CASCADE, AXES, DEPTH, NORMALIZE],
}


def run(paste, release, files=("model.onnx", "model-optimized.onnx")):
    """The passes that would run. Here every pass is on by default."""
    ran = {}

    def optimize(*given, custom_optimizers=None, **keywords):
        assert given == files
        chosen = dict.fromkeys(PASSES[release], True)
        if custom_optimizers and release != "9.2":
            assert {"shape_inference_mode", "simplify_mode"} <= custom_optimizers.keys()
            chosen = custom_optimizers
        ran.update({name: value for name, value in (chosen | keywords).items() if value and name in PASSES[release]})

    parent = "" if release in ("9.2", "11.2") else "osrt_model_tools.onnx_tools."
    module = ModuleType(f"{parent}tidl_onnx_model_optimizer")
    module.optimize, module.ops = optimize, SimpleNamespace(opt_ops=dict.fromkeys(PASSES[release]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        exec(paste, {})
    return ran


def state(folder, release, more=""):
    write(folder / "param.yaml", f"session:\n  version: '{release}'\n{more}")


def change_of(code, folder):
    return found(CASES[code](folder, True))[code]


@pytest.mark.parametrize("release", PASSES)
@pytest.mark.parametrize("is_stated", [True, False])
def test_a_call_runs_its_pass_and_no_other(release, is_stated, tmp_path):
    state(tmp_path, release if is_stated else "")
    change = change_of("large-global-pooling", tmp_path)
    assert run(change["paste"], release) == {POOL: True}
    assert ("try:" in change["paste"], "load that one on the board" in change["action"]) == (not is_stated, True)


@pytest.mark.parametrize("release", ["11.0", "11.2"])
@pytest.mark.parametrize("build", ["9.2", "10.1", "11.1"])
def test_a_call_suits_any_optimizer_that_it_may_be_given_to(build, release, tmp_path):
    state(tmp_path, build)
    change = change_of("lone-depth-to-space", tmp_path)
    assert (run(change["paste"], release), change["since"]) == ({DEPTH: True}, "11.0")


def test_a_tflite_model_gets_no_call(tmp_path):
    state(tmp_path, "11.0", "  session_name: tflitert\n")
    assert change_of("lone-depth-to-space", tmp_path)["paste"] is None


@pytest.mark.parametrize(
    ("version", "release"),
    [(0x20241120, (10, 1)), (0x20250630, (11, 0)), (0x20240401, None), (0x20990101, None), (None, None)],
)
def test_only_a_known_version_gives_the_release(version, release):
    assert Model(net_version=version).release == release


def test_any_file_name_survives():
    model = Model(inputs=(Input('work/it\'s "\U0001f600".onnx', "onnx", 1, None),))
    files = ('it\'s "\U0001f600".onnx', 'it\'s "\U0001f600"-optimized.onnx')
    assert run(optimizer_call({POOL: True}, model, (9, 2)), "11.0", files) == {POOL: True}


def again(options, folder):
    """The findings of the saved report, worked out anew, which must be those of the files."""
    traces = options.pop("traces")
    tidlperf.load(traces, **options).save(folder / "r.json")
    reworked = report(folder / "r.json", soc="am68a")["findings"]
    assert reworked == report(traces, soc="am68a", **options)["findings"]
    return {change["code"]: change for change in reworked}


def test_a_saved_report_keeps_the_networks_release_and_the_files_name(tmp_path):
    net = Net()
    net.output(net.add("Pooling", "y", [net.input("x", (8, 32, 32))], (8, 1, 1), kernel=0, detail=AVERAGE))
    folder = net.write(tmp_path / "work/artifacts")
    write(folder / "net_tidl_net.bin", HEADER)
    x, y = (onnx.helper.make_tensor_value_info(name, 1, shape) for name, shape in (("x", [1, 8, 32, 32]), ("y", None)))
    graph = onnx.helper.make_graph([onnx.helper.make_node("GlobalAveragePool", ["x"], ["y"])], "g", [x], [y])
    write(tmp_path / "work/model/pool.onnx", onnx.helper.make_model(graph).SerializeToString())
    paste = again({"traces": table({1: 900_000}), "model": tmp_path / "work"}, tmp_path)["large-global-pooling"][
        "paste"
    ]
    assert paste.startswith("# For the optimizer of 10.1\n")
    assert run(paste, "10.1", ("pool.onnx", "pool-optimized.onnx")) == {POOL: True}


AVERAGE = "poolingtype=TIDL_AveragePooling"
HEADER = b"".join(number.to_bytes(4, "little") for number in (0x20241120, 0, 3)) + bytes(200)
SCALES = "  input_mean: [123.5, 116, 103]\n  input_scale: [0.017, 0.018, 0.017]\n"


def test_the_inputs_mean_and_scale_are_this_models(tmp_path):
    state(tmp_path, "10.1", SCALES)
    change = change_of("float-input", tmp_path)
    values = {"input_mean": [123.5, 116, 103], "input_scale": [0.017, 0.018, 0.017]}
    assert run(change["paste"], "11.2") == {NORMALIZE: values}
    assert "11.2 or later, but this was built with 10.1" in change["action"]


def test_several_inputs_are_normalized_by_hand(tmp_path):
    state(tmp_path, "11.2", SCALES)
    net = Net()
    narrowed = [net.add("DataConvert", f"{name}_netFormat", [net.input(name, (3, 64, 64))]) for name in "ab"]
    net.output(net.add("EltWise", "y", narrowed))
    net.layers[0].bits = 32
    change = found({"traces": table(dict.fromkeys(net.cycles(), 90_000)), "model": net.write(tmp_path)})["float-input"]
    assert (change["paste"], "Cast from uint8" in change["action"]) == (None, True)


@pytest.mark.parametrize(
    ("shape", "works"),
    [((2000, 1, 16), True), ((2048, 1, 16), False), ((2048, 3, 16), True), ((1031, 1, 64), False)],
)
def test_a_softmax_gets_the_pass_only_if_that_finds_a_shape(shape, works, tmp_path):
    change = found(around(tmp_path, "SoftMax", shape))["deep-softmax"]
    assert (bool(change["paste"]), change["needs"]) == (works, "graph-edit")


def test_an_average_pool_over_the_plane_is_edited_by_hand(tmp_path):
    change = found(around(tmp_path, "Pooling", (32, 32, 32), (32, 1, 1), kernel=32, detail=AVERAGE))
    assert (change["large-global-pooling"]["paste"], change["large-global-pooling"]["needs"]) == (None, "graph-edit")


@pytest.mark.parametrize(
    ("pools", "release", "since"),
    [
        ([("5x5", 1)], "11.0", "9.2"),
        ([("5x5", 2)], "11.0", None),
        ([("4x4", 1)], "11.0", None),
        ([("4x4", 2)], "11.0", None),
        ([("4x4", 2)], "11.2", "11.2"),
        ([("4x4", 1)], "11.2", None),
        ([("5x5", 1), ("5x3", 1)], "11.0", None),
        ([("5x5", 1), ("4x4", 1)], "11.0", None),
        ([("5x5", 1), ("4x4", 1)], "", "11.2"),
    ],
)
def test_max_pools_get_the_pass_only_where_it_breaks_none(pools, release, since, tmp_path):
    options = on_arm(tmp_path, "MaxPool")
    nodes = [(f"p{kernel}", "MaxPool", f"kernel size {kernel} with stride {step}x{step}") for kernel, step in pools]
    partition(tmp_path, [(0,)], [("a", "Conv", ""), *nodes])
    state(tmp_path, release)
    assert found(options).get("repairable-arm-node", {}).get("since") == since


@pytest.mark.parametrize(("kernel", "works"), [("4x4", True), ("4x2", False), ("8x8", False)])
def test_an_even_kernel_must_be_square_and_small(kernel, works, tmp_path):
    assert ("repairable-arm-node" in found(on_arm(tmp_path, "Conv", f"kernel size {kernel}"))) == works


@pytest.mark.parametrize(("release", "works"), [("10.0", True), ("10.1", False), ("", False), ("11.2", True)])
@pytest.mark.parametrize("shown_by", ["option", "node"])
def test_a_qdq_model_gets_no_pass_that_would_skip_it(shown_by, release, works, tmp_path):
    options = CASES["large-global-pooling"](tmp_path, True)
    first = "QuantizeLinear" if shown_by == "node" else "Conv"
    partition(tmp_path, [(0,)], [("a", first, ""), ("b", "ReduceMean", "no")])
    option = "  runtime_options:\n    advanced_options:prequantized_model: 1\n"
    state(tmp_path, release, option if shown_by == "option" else "")
    changes = again(options, tmp_path)
    assert (bool(changes["large-global-pooling"]["paste"]), "repairable-arm-node" in changes) == (works, works)


def test_what_the_artifacts_do_not_show_is_a_condition(tmp_path):
    action = found(on_arm(tmp_path, "ReduceMean"))["repairable-arm-node"]["action"]
    assert ("opset below 18" in action, "must not be QDQ" in action) == (True, True)


def test_a_call_repeats_the_passes_above_it_for_an_optimizer_that_has_them_all(tmp_path):
    options = CASES["float-input"](tmp_path, True)
    partition(tmp_path, [(0,)], [("a", "Conv", ""), ("b", "ReduceMean", "no")])
    state(tmp_path, "10.1", SCALES)
    _, last = (change["paste"] for change in found(options).values() if change["paste"])
    assert run(last, "11.2").keys() == {NORMALIZE, AXES}


def test_the_softmax_pass_is_not_taken_from_a_release_in_which_it_fails(tmp_path):
    state(tmp_path, "10.0")
    assert "10.1 or later, but this was built with 10.0" in change_of("deep-softmax", tmp_path)["action"]


def test_a_convolution_is_added_only_after_the_even_kernels_are_rewritten():
    paste = optimizer_call({DEPTH: True, "convert_conv_even_filter_to_odd": True}, Model(), (11, 0))
    first, second = paste.split('optimize("model.onnx", "model-optimized.onnx"')
    assert ("even_filter" in first, DEPTH in first, DEPTH in second) == (True, False, True)
    assert 'optimize("model-optimized.onnx", "model-optimized.onnx"' in second
