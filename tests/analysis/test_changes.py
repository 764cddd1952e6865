"""The table of changes: its order, its sums, and what stands ready to paste. All timings are synthetic."""

import ast
import json
import random
import shlex
import shutil

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, base, cli, findings, partition, report, warnings, write
from synthetic import Net, chain, device_config, frame, loaded, log, start_up, table
from test_findings import CASES, around, found, mostly_set_up, on_arm, twins

import tidlperf

COSTS = ["setting", "recompile", "graph-edit", "retrain"]


def any_network(rng, folder):
    """With many reasons to be slow, on layers that overlap."""
    net = Net()
    last = net.input("x", (32, 128, 128))
    for number in range(rng.randrange(6, 30)):
        fields = {"bits": rng.choice((8, 16)), "memory": rng.choice(("DDR", "MSMC"))}
        kind = rng.choice(("conv", "conv", "Deconv2D", "BatchNorm", "Transpose", "DepthToSpace", "DetectionOutput"))
        if kind == "conv":
            last = net.conv(f"t{number}", last, 32, **fields)
        else:
            last = net.add(kind, f"t{number}", [last], activation="Sigmoid", **fields)
    net.output(last)
    cycles = {layer: rng.choice((30_000, 400_000, 3_000_000)) for layer in net.cycles()}
    counters = {layer: {"kernelOnlyCycles": 900} for layer in cycles if rng.random() < 0.5}
    config = write(folder / "device", device_config(msmc=rng.choice((900, 3072)), persist=rng.randrange(2)))
    soc = rng.choice(("am69a", "am62a", "tda4vm"))
    mhz = 850 if soc == "am62a" else 1000
    text = start_up() + frame(cycles, counters=counters, mhz=mhz, copy_in=rng.choice((100, 9000))) * 3
    return text, {"model": net.write(folder / "m"), "config": config, "soc": soc}


@pytest.mark.parametrize("seed", range(120))
def test_no_time_is_saved_twice_and_the_table_adds_up(seed, tmp_path):
    rng = random.Random(seed)
    text, options = any_network(rng, tmp_path)
    latency = tidlperf.load(text, **options).latency_ms
    data = report(text, budget_ms=latency * rng.uniform(0.1, 0.95), **options)
    times = {layer["id"]: layer["inference_ms"] for layer in data["subgraphs"][0]["layers"]}
    changes, budget = [item for item in data["findings"] if item["needs"]], data["budget"]
    assert data["findings"][: len(changes)] == changes
    assert all(item["added_saving_ms"] is None for item in data["findings"][len(changes) :])
    naming = [item for item in changes if item["layers"]]
    for some in (*([item] for item in naming), naming, rng.sample(naming, len(naming) // 2)):
        named = {layer for item in some for layer in item["layers"]}
        assert sum(item["added_saving_ms"] for item in some) <= sum(times[layer] for layer in named) + 1e-9
    left = latency
    for item in (item for item in changes if item["left_ms"] is not None):
        left -= item["added_saving_ms"]
        assert (0 <= item["added_saving_ms"] <= item["max_saving_ms"], item["left_ms"]) == (True, pytest.approx(left))
    assert bool(budget["findings_suffice"]) == (left <= budget["budget_ms"]) == (budget["cheapest"] is not None)
    assert not (budget["findings_suffice"] and (budget["sections"] or budget["smaller_input"]))
    largest = max((item["max_saving_ms"] or 0 for item in changes), default=0)
    places = [
        ((saving := item["max_saving_ms"] or 0) < largest / 10, COSTS.index(item["needs"]), -saving) for item in changes
    ]
    assert places == sorted(places)
    assert len({(item["change"], item["paste"]) for item in changes}) == len(changes)


def test_a_question_meets_no_budget_and_its_command_makes_the_ticket(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = twins(tmp_path / "my $model", {3: 400_000})
    write(tmp_path / "it's.txt", options["traces"])
    budget = report("it's.txt", model="my $model", budget_ms=0.8)["budget"]
    assert (budget["findings_ms"], budget["findings_suffice"], budget["cheapest"]) == (0, False, None)
    shown = cli("report", "it's.txt", "--model", "my $model", "--soc", "tda4vm", "-v").stdout
    command = shlex.split(shown[shown.index("tidlperf ticket") :].partition("\n\n")[0].replace("\\\n", ""))
    assert "names layer 3" in cli(*command[1:]).stdout
    assert report("ticket.zip")["soc"]["part"] == "TDA4VM"


def in_16_bits(folder, config, kinds=("layer_info", "netlog")):
    net = chain(8)
    return {
        "traces": table(dict.fromkeys(range(1, 8), 500_000) | {8: 9000}),
        "model": net.write(folder, kinds),
        "config": write(folder / "c", config),
    }


@pytest.mark.parametrize(
    "config",
    [
        "advanced_options:output_feature_16bit_names_list = conv2/out, conv7/out, conv8/out",
        (
            '{"onnx": "m", "options": {"advanced_options:output_feature_16bit_names_list": '
            '"conv2/out,conv7/out,conv8/out"}}'
        ),
        '\ufeff[\n\t{"advanced_options:output_feature_16bit_names_list": ["conv2/out", "conv7/out", "conv8/out"]}, {}]',
    ],
)
def test_options_alone_name_the_16_bit_layers_and_the_cheap_one_stays_listed(config, tmp_path):
    change = found(in_16_bits(tmp_path, config))["16-bit-layers"]
    expected = {"tensor_bits": 8, "advanced_options:output_feature_16bit_names_list": "conv8/out"}
    assert (sorted(change["layers"]), change["options"], ast.literal_eval(change["paste"])) == (
        [2, 7],
        expected,
        expected,
    )


def test_an_import_config_gets_its_own_spelling(tmp_path):
    change = found(in_16_bits(tmp_path, "modelType = 2\nnumParamBits = 16\n"))["16-bit-layers"]
    assert (change["paste"], "outputFeature16bitNamesList, such as 'conv8/out'" in change["action"]) == (
        "numParamBits = 8\nnumFeatureBits = 8",
        True,
    )


def test_a_float_graph_is_of_no_build_that_runs(tmp_path):
    net = chain(4)
    assert warnings(report(log(net.cycles()), model=net.write(tmp_path))) == []
    for layer in net.layers:
        layer.bits = 32
    assert warnings(report(log(net.cycles()), model=net.write(tmp_path))) == ["float-build"]


@pytest.mark.parametrize(("threshold", "options"), [(0.05, {"object_detection:confidence_threshold": 0.3}), (0.5, {})])
def test_detection_thresholds_need_a_recompile_unless_they_are_strict(threshold, options, tmp_path):
    config = write(tmp_path / "c", f"confidence_threshold = {threshold}\ntop_k = 100\n")
    change = found(around(tmp_path, "DetectionOutput") | {"config": config})["slow-detection"]
    assert (change["options"], change["needs"]) == (options, "recompile" if options else None)


def test_options_that_the_compiler_refuses_together_are_alternatives(tmp_path):
    options = around(tmp_path, "EltWise", (64, 512, 512), memory="DDR", cycles=9_000_000) | {"soc": "am67a"}
    shown = tidlperf.load(options.pop("traces"), **options)
    assert list(shown.findings.code) == ["idle-cores", "tensors-in-ddr"]
    assert (shown.findings.added_saving_ms[1], "change 1 or change 2, but not both" in repr(shown)) == (0, True)


def test_an_option_that_is_on_is_not_advised_again(tmp_path):
    config = write(tmp_path / "c", "advanced_options:high_resolution_optimization = 1")
    change = found(CASES["tensors-in-ddr"](tmp_path, True) | {"config": config})["tensors-in-ddr"]
    assert (change["needs"], change["options"]) == ("retrain", {})


@pytest.mark.parametrize(("core", "advised"), [(1, {"core_number": 2}), (2, None)])
def test_networks_in_turns_are_told_to_take_a_core_each_unless_they_have(core, advised):
    first, second = ({layer: cycles * 4 for layer, cycles in base(count).items()} for count in (8, 9))
    text = (
        loaded("a")
        + loaded("b").replace("debug_level", f"core_number = {core}\ndebug_level")
        + log(first, second, announce=False)
    )
    assert [item["options"] for item in report(text, soc="am67a")["findings"]] == ([advised] if advised else [])


def test_a_plain_batch_of_tiny_layers_is_told_to_be_stitched(tmp_path):
    one = findings(report(mostly_set_up(1000)))
    assert (list(one), one["tiny-layers"]["needs"]) == (["tiny-layers"], "retrain")
    batched = findings(report(mostly_set_up(1000), config=write(tmp_path / "c", "modelType = 2\nnumBatches = 4")))
    assert batched["tiny-layers"]["options"] == {"batchMode": 1}
    assert batched["tiny-layers"]["max_saving_ms"] == pytest.approx(0.75 * one["tiny-layers"]["max_saving_ms"])


def test_nodes_on_arm_get_the_advice_that_fits(tmp_path):
    none = findings(report(start_up(1, 0, 40), require_table=False))["arm-fallback"]
    assert (none["needs"], "between subgraphs" in none["action"]) == ("setting", False)
    model = partition(tmp_path, [(0,)], [("a", "Conv", ""), ("b", "Softmax", "")])
    denied = findings(report(frame(base(6)), model=model, config=write(tmp_path / "c", "deny_list = Softmax")))
    assert denied["arm-fallback"]["options"] == {"deny_list": ""}


def test_a_finding_counts_the_twins_that_the_layers_details_count(tmp_path):
    data = report((options := twins(tmp_path, {2: 900_000, 4: 800_000}, count=9)).pop("traces"), **options)
    assert f"its {data['subgraphs'][0]['layers'][0]['twins']} twins" in data["findings"][0]["message"]


def test_a_diff_sets_what_was_measured_beside_what_was_expected(tmp_path):
    before = tidlperf.load(DEMO_TRACE, model=DEMO)
    change = tidlperf.diff(before.save(tmp_path / "r.json"), FIXED / DEMO_TRACE.name, model=FIXED)
    (gone,) = change.to_dict()["findings_removed"]
    saved = before.latency_ms * -change.latency_change
    assert (gone["max_saving_ms"], gone["measured_saving_ms"]) == pytest.approx((1.209, saved), abs=0.001)
    assert f"The expected saving was up to 1.21 ms; measured, the latency fell by {saved:.3f} ms" in " ".join(
        repr(change).split()
    )
    slow, mended = (twins(tmp_path / "m", cycles) for cycles in ({3: 400_000, 1: 150_000}, {3: 120_000}))
    (gone,) = tidlperf.diff(slow["traces"], mended["traces"], model=slow["model"]).to_dict()["findings_removed"]
    assert (gone["measured_on"], gone["measured_saving_ms"]) == ("layers", pytest.approx(0.28))


def test_the_first_screen_has_the_changes_and_the_rest_is_elsewhere(tmp_path):
    shutil.copytree(DEMO, tmp_path / "demo")
    arguments = ["report", tmp_path / "demo" / DEMO_TRACE.name, "--model", tmp_path / "demo", "--budget-ms", 2.3]
    lines = cli(*arguments, env={"COLUMNS": "100"}).stdout.splitlines()
    assert "Plan      With change 1 it may fit: in the best case that would leave 2.29 ms at p95." in lines[:16]
    cut = ("1,209,415", "Cum", "Sub Graph Stats", "ids match")
    page, post = (cli(*arguments, "--format", name).stdout for name in ("html", "md"))
    assert [(text in "".join(lines), text in page) for text in cut] == [(False, True)] * 4
    assert all(text in cli(*arguments, "--layer", 25).stdout for text in cut[:2])
    assert ("it may fit" in page, "it may fit" in post, str(tmp_path) in page + post) == (
        True,
        True,
        False,
    )
    assert json.loads(cli(*arguments, "--format", "json").stdout)["budget"]["cheapest"] == "retrain"


def test_help_is_grouped_by_purpose():
    text = cli("report", "-h").stdout
    assert text.index("Deadlines and gates:") < text.index("  --percentile P") < text.index("What to show:")


@pytest.mark.parametrize("order", [1, -1])
def test_either_of_the_importers_keys_makes_16_bits(order, tmp_path):
    config = "".join(["numParamBits = 16\n", "numFeatureBits = 8\n"][::order])
    assert "16-bit-layers" in found(in_16_bits(tmp_path, config))


def test_a_listed_tensor_saves_nothing_when_the_rest_goes_to_8_bits(tmp_path):
    config = "tensor_bits = 16\noutput_feature_16bit_names_list = conv2/out"
    assert sorted(found(in_16_bits(tmp_path, config))["16-bit-layers"]["layers"]) == [1, 3, 4, 5, 6, 7, 8]


def test_several_cores_turn_batch_mode_off(tmp_path):
    config = write(tmp_path / "c", "modelType = 2\nbatchMode = 1")
    change = findings(report(table({1: 9 * 10**6}), soc="am67a", config=config))["idle-cores"]
    assert change["options"] == {"inferenceMode": 2, "numCores": 2, "batchMode": 0}


def test_a_tflite_import_config_gets_no_onnx_optimizer(tmp_path):
    options = CASES["lone-depth-to-space"](tmp_path, True) | {"config": write(tmp_path / "c", "modelType = 3")}
    assert found(options)["lone-depth-to-space"]["paste"] is None


def test_one_denied_name_does_not_explain_thirty_unknown_nodes(tmp_path):
    config = write(tmp_path / "c", "deny_list:layer_name = a")
    assert findings(report(start_up(1, 10, 40) + frame(base(6)), config=config))["arm-fallback"]["options"] == {}


def test_nms_on_the_c7x_comes_before_a_graph_edit(tmp_path):
    changes = found(on_arm(tmp_path, "NonMaxSuppression") | {"wall_ms": 50})
    assert [(code, change["added_saving_ms"] > 40) for code, change in changes.items()] == [
        ("detection-on-arm", True),
        ("arm-fallback", False),
    ]


def test_a_saved_report_knows_whose_each_setting_is(tmp_path):
    nets = {"a": chain(8), "b": chain(9, prefix="other")}
    models = [net.write(tmp_path / name, ("layer_info", "netlog")) for name, net in nets.items()]
    write(tmp_path / "a/param.yaml", "session:\n  runtime_options:\n    tensor_bits: 16\n")
    text = loaded("a") + loaded("b") + log(*(net.cycles() for net in nets.values()), announce=False)
    tidlperf.load(text, model=models).save(tmp_path / "r.json")
    again = report(tmp_path / "r.json", soc="am68a")["findings"]
    assert (again, "16-bit-layers" in [change["code"] for change in again]) == (
        report(text, model=models, soc="am68a")["findings"],
        True,
    )
