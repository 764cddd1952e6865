"""Each rule has a case where it fires and a near one where it stays quiet."""

import random

import pytest
from helpers import base, findings, ort_profile, partition, recorded, report, utils, write
from synthetic import Net, chain, device_config, frame, log, noisy_frames, start_up, table

from tidlperf.analysis.findings import RULES

CASES = {}


def case(code):
    return lambda build: CASES.setdefault(code, build)


def around(folder, layer_type, source=(32, 64, 64), shape=None, cycles=900_000, **fields):
    """A network with one layer of interest, id 2."""
    net = Net()
    first = net.conv("first", net.input("x", (3, *source[1:])), source[0], fields.pop("first_kernel", 3))
    net.output(net.conv("last", net.add(layer_type, "subject", [first], shape, **fields), 8))
    return {"traces": table({1: 700_000, 2: cycles, 3: 500_000}), "model": net.write(folder)}


def twins(folder, slow, count=5, widths=None):
    net = Net()
    last = net.conv("stem", net.input("x", (3, 32, 32)), 64, 3)
    for index in range(count):
        last = net.conv(f"c{index}", last, widths[index] if widths else 64)
    net.output(last)
    return {"traces": table(dict.fromkeys(net.cycles(), 100_000) | slow), "model": net.write(folder)}


def with_config(folder, text, traces=None, **options):
    return {"traces": traces or frame(base(6)), "config": write(folder / "config", text), **options}


def on_arm(folder, op, note="not supported", offloaded=((0,),)):
    return {"traces": frame(base(6)), "model": partition(folder, offloaded, [("a", "Conv", "a note"), ("b", op, note)])}


def threaded(loads, offloaded=0, **facts):
    tables = start_up(1, offloaded, 40) + frame(base(6)) if offloaded else ""
    return {"traces": recorded(loads, libraries=["libonnxruntime.so"], **facts) + tables}


def mostly_set_up(kernel, ids=range(1, 13)):
    counters = {"kernelOnlyCycles": kernel, "coreLoopCycles": kernel, "LayerSetupCycles": 15_000}
    return table(dict.fromkeys(ids, 35_000), counters=dict.fromkeys(ids, counters))


CASES |= {
    "outside-the-network": lambda f, on: {"traces": log({1: 10**7}) + utils(15.2, 140 if on else 24)},
    "outside-tidl": lambda f, on: {"traces": log({1: 10**7}), "wall_ms": 25 if on else 15},
    "deconvolution": lambda f, on: around(f, "Deconv2D", kernel=4, cycles=900_000 if on else 20_000),
    "resize-ratio": lambda f, on: around(f, "Resize", shape=(32, 192, 192) if on else (32, 128, 128)),
    "large-inner-product": lambda f, on: around(f, "InnerProduct", (1, 1, 4096 if on else 1024), (1, 1, 2048)),
    "16-bit-flatten-or-batchnorm": lambda f, on: around(
        f, "BatchNorm", bits=16, activation="NoAct" if on else "Sigmoid", cycles=100_000
    ),
    "lone-depth-to-space": lambda f, on: around(f, "DepthToSpace", first_kernel=3 if on else 1),
    "inefficient-layer": lambda f, on: around(f, "Pooling", kernel=4 if on else 3),
    "large-global-pooling": lambda f, on: around(
        f,
        "Pooling",
        (32, 32, 32) if on else (32, 31, 32),
        (32, 1, 1),
        kernel=0,
        detail="poolingtype=TIDL_AveragePooling",
    ),
    "deep-softmax": lambda f, on: around(f, "SoftMax", (2000 if on else 1000, 1, 16)),
    "am62a-activation": lambda f, on: (
        around(f, "BatchNorm", activation="Sigmoid") | {"soc": "am62a" if on else "am67a"}
    ),
    "slow-detection": lambda f, on: around(f, "DetectionOutput", cycles=900_000 if on else 20_000),
    "compiler-suggestion": lambda f, on: (
        around(f, "Pooling")
        | {
            "config": write(
                f / "log", f"SUGGESTION: [TIDL_PoolingLayer] {'subject' if on else 'fused/away'} is not efficient\n"
            )
        }
    ),
    "weights-not-persistent": lambda f, on: with_config(f, device_config(persist=int(not on))),
    "msmc-undersized": lambda f, on: with_config(f, device_config(msmc=1000 if on else 2944, device=1)),
    "network-switch": lambda f, on: {
        "traces": "".join(log(base(n), layout=17, announce=False) for n in (6, 7 if on else 6))
    },
    "slower-than-twins": lambda f, on: twins(f, {3: 400_000 if on else 140_000}),
    "slow-for-its-kind": lambda f, on: twins(f, {6: 900_000 if on else 200_000}, widths=(60, 64, 68, 72, 76)),
    "16-bit-layers": lambda f, on: around(f, "EltWise", bits=16 if on else 8),
    "conversion-layers": lambda f, on: around(f, "DataConvert", cycles=900_000 if on else 90_000),
    "tensors-in-ddr": lambda f, on: around(f, "EltWise", (32, 256, 256), memory="DDR" if on else "MSMC"),
    "tiny-layers": lambda f, on: {"traces": mostly_set_up(1000 if on else 15_000)},
    "idle-cores": lambda f, on: {"traces": table({1: 9 * 10**6}), "soc": "am69a" if on else "am68a"},
    "outside-kernel": lambda f, on: {"traces": table(base(6), counters={2: {"kernelOnlyCycles": 900}} if on else {})},
    "arm-fallback": lambda f, on: on_arm(f, "Erf", offloaded=[(0,)] if on else [(0, 1)]),
    "subgraph-limit": lambda f, on: (
        on_arm(f, "Erf") | {"config": write(f / "log", f"max_num_subgraphs = {1 if on else 2}")}
    ),
    "many-subgraphs": lambda f, on: {"traces": log(*(base(n + 3, n) for n in range(5 if on else 4)))},
    "detection-on-arm": lambda f, on: on_arm(f, "NonMaxSuppression" if on else "Gather"),
    "repairable-arm-node": lambda f, on: on_arm(f, "MaxPool", f"kernel size {'5x5' if on else '2x1'} not supported"),
    "conversion-on-arm": lambda f, on: {
        "traces": frame(base(4), copy_in=900 if on else 50),
        "model": chain(4).write(f),
    },
    "copies-dominate": lambda f, on: {"traces": frame(base(6), copy_in=5000 if on else 300)},
    "more-threads-than-cores": lambda f, on: threaded([5, 5, 5, 5], busy_threads=4 if on else 2),
    "one-saturated-thread": lambda f, on: threaded([9.5, 0, 0.1] if on else [9.5, 8]),
    "spinning-pool": lambda f, on: threaded([1, 9], offloaded=40 if on else 20),
    "thread-variable-too-high": lambda f, on: threaded([1], variables={"OMP_NUM_THREADS": "8" if on else "2"}),
}


@case("activation-every-frame")
def activation(_, on):
    return {"traces": "".join(frame(base(6), 17, outside=0.3 if on or n == 0 else 0.02) for n in range(5))}


@case("slower-than-estimate")
def estimate(folder, on):
    text = f"lyrNum,LyrType,procCycle\n1,Conv,700000\n2,Pool,{100_000 if on else 800_000}\n3,Conv,500000\n"
    write(folder / "net_tidl_net/tempDir_net_tidl_net_x.csv", text)
    return around(folder, "Pooling")


def gated(folder, count, activation="Sigmoid"):
    """Convolutions that are each followed by SiLU, as TIDL has it."""
    net = Net()
    last = net.input("x", (32, 32, 32))
    for number in range(count):
        conv = net.conv(f"c{number}", last, 32 + number, 3)
        last = net.add(
            "EltWise", f"m{number}", [conv, net.add("BatchNorm", f"s{number}", [conv], activation=activation)]
        )
    net.output(net.add("BatchNorm", "score", [last], activation="Sigmoid"))
    return {"traces": table(net.cycles()), "model": net.write(folder)}


CASES["separate-activations"] = lambda f, on: gated(f, 3 if on else 2)


@case("float-input")
def float_input(folder, on):
    net = Net()
    net.output(net.conv("y", net.add("DataConvert", "x_netFormat", [net.input("x", (3, 64, 64))]), 8))
    net.layers[0].bits = 32 if on else 8
    return {"traces": table({1: 50_000, 2: 900_000}), "model": net.write(folder)}


@case("weights-in-ddr")
def weights_in_ddr(folder, on):
    net = chain(16)
    cycles = {layer: own * (12 if on and layer > 10 else 1) for layer, own in net.cycles().items()}
    return {"traces": (), "model": net.write_estimates(folder, cycles, weights_in_ddr=range(11, 17))}


@case("varies-between-frames")
def varying(_, on):
    frames = noisy_frames(random.Random(0), base(6), 30)
    slow = range(0, 30, 3) if on else [7]
    return {
        "traces": start_up() + "".join(table(c | ({2: c[2] * 2} if n in slow else {})) for n, c in enumerate(frames))
    }


def found(options):
    return findings(report(options.pop("traces"), **options))


@pytest.mark.parametrize("code", [rule.code for rule in RULES])
def test_rule(code, tmp_path):
    assert code in CASES, "add a @case for the rule, whose input raises it when `on`, and only just does not otherwise"
    fired = found(CASES[code](tmp_path / "on", True))
    assert code in fired
    assert all(fired[code][key] for key in ("message", "action", "source", "basis"))
    assert code not in found(CASES[code](tmp_path / "off", False))


def test_a_healthy_network_has_none(tmp_path):
    net = chain(20)
    assert report(log(net.cycles(), frames=20), model=net.write(tmp_path), soc="tda4vm")["findings"] == []


def test_slow_twins_are_one_finding_and_cannot_hide_each_other(tmp_path):
    fired = found(twins(tmp_path, {2: 300_000, 4: 400_000, 5: 300_000}))
    assert list(fired) == ["slower-than-twins"]
    assert (fired["slower-than-twins"]["layers"], fired["slower-than-twins"]["max_saving_cycles"]) == (
        [4, 2, 5],
        700_000,
    )


def test_a_small_change_comes_after_a_large_one_however_cheap(tmp_path):
    options = around(tmp_path, "Deconv2D", kernel=4) | {"config": write(tmp_path / "c", device_config(persist=0))}
    savings = [item["max_saving_cycles"] for item in found(options).values()]
    assert len(savings) == 2
    assert savings == sorted(savings, reverse=True)


def test_arm_nodes_group_by_reason_with_their_breaks(tmp_path):
    note = "TIDL ALLOWLISTING LAYER CHECK -- TIDL_PoolingLayer '{0}': kernel size 2x1 not supported,  Node name -{0}"
    nodes = [(name, "MaxPool" if name in "bd" else "Conv", note.format(name)) for name in "abcd"]
    options = {"traces": start_up(2, 2, 4) + log(base(4), base(6, 1), announce=False)}
    options["model"] = partition(tmp_path, [(0,), (2,)], nodes)
    message = found(dict(options))["arm-fallback"]["message"]
    assert (
        message == "2 nodes run on Arm, and 1 of them cuts the model into 2 subgraphs. "
        "2 x MaxPool: 'kernel size 2x1 not supported'."
    )
    profile = ort_profile(
        tmp_path / "p.json",
        [("T0", None, 2000), ("b", "MaxPool", 700), ("T1", None, 2500), ("d", "MaxPool", 300)],
        6000,
    )
    assert found(options | {"arm_profile": profile})["arm-fallback"]["max_saving_cycles"] == 1_000_000


@pytest.mark.parametrize(
    ("library", "setting"),
    [
        ("libonnxruntime.so", "intra_op_num_threads"),
        ("libtensorflowlite.so", "num_threads="),
        ("libtorch_cpu.so", "torch.set_num_threads"),
        ("libscipy_openblas64_.so", "OPENBLAS_NUM_THREADS"),
    ],
)
def test_thread_advice_names_the_setting_of_what_was_loaded(library, setting):
    action = findings(report(recorded([5] * 4, busy_threads=4, libraries=[library])))["more-threads-than-cores"][
        "action"
    ]
    assert setting in action
    assert ";" not in action


def test_weights_save_no_more_than_fetching_them_takes(tmp_path):
    options = around(tmp_path, "EltWise") | {"config": write(tmp_path / "c", device_config(persist=0))}
    finding = found(options)["weights-not-persistent"]
    assert finding["max_saving_cycles"] == round((3 * 32 * 9 + 32 * 8) / (0.6 * 17.1))


@pytest.mark.parametrize(
    "code", ["deconvolution", "resize-ratio", "16-bit-flatten-or-batchnorm", "separate-activations", "float-input"]
)
def test_rules_on_structure_need_no_trace_and_then_give_no_saving(code, tmp_path):
    fired = found(CASES[code](tmp_path, True) | {"traces": ()})[code]
    assert (fired["max_saving_cycles"], "ms" in fired["message"].split()) == (None, False)
    assert fired["layers"]


def test_no_layer_is_called_slow_by_its_floor(tmp_path):
    assert found(twins(tmp_path / "a", {3: 400_000}) | {"traces": ()}) == {}
    assert found(around(tmp_path / "b", "DetectionOutput") | {"traces": ()}) == {}


def test_activations_count_with_their_multiplies_but_not_the_one_that_gives_an_output(tmp_path):
    fired = found(gated(tmp_path / "a", 3))["separate-activations"]
    assert sorted(fired["layers"]) == [2, 3, 5, 6, 8, 9]
    assert sorted(found(gated(tmp_path / "b", 3, "GELU"))["separate-activations"]["layers"]) == [2, 5, 8]


def test_a_cause_that_all_layers_share_hides_no_outlier(tmp_path):
    net = chain(12)
    for layer in net.layers:
        layer.bits = 16
    cycles = net.cycles() | {9: 16 * net.cycles()[9]}
    fired = found({"traces": (), "model": net.write_estimates(tmp_path, cycles, weights_in_ddr=[9])})
    assert set(fired) == {"16-bit-layers", "slow-for-its-kind"}
    assert fired["slow-for-its-kind"]["layers"] == [9]
    assert all(item["message"].startswith("By the compiler's estimates") for item in fired.values())
    assert "DDR" not in fired["slow-for-its-kind"]["message"]  # 113 KB explain no 1.1 ms


def test_a_small_layer_that_takes_far_longer_than_any_fixed_cost_is_an_outlier(tmp_path):
    net = chain(12)
    for cycles, expected in ((60_000, []), (3_000_000, ["slow-for-its-kind"])):
        assert list(found({"traces": table(net.cycles() | {1: cycles}), "model": net.write(tmp_path)})) == expected


def test_ddr_explains_only_what_it_could_cost(tmp_path):
    net = Net()
    last = net.input("x", (32, 96, 96))
    for number in range(8):
        last = net.conv(f"c{number}", last, 32 + number, 3, memory="DDR")
    cycles = net.cycles() | {7: 40 * net.cycles()[7]}
    fired = found({"traces": (), "model": net.write_estimates(tmp_path, cycles), "soc": "tda4vm"})
    assert fired["slow-for-its-kind"]["layers"] == [7]


@pytest.mark.parametrize(("side", "explains"), [(96, True), (32, False)])
def test_a_finding_on_twins_names_a_difference_that_is_large_enough(side, explains, tmp_path):
    net = Net()
    last = net.conv("stem", net.input("x", (3, side, side)), 64, 3)
    for number in range(4):
        last = net.conv(f"c{number}", last, 64, memory="DDR" if number == 3 else "MSMC")
    waiting = {5: {"kernelOnlyCycles": 70_000, "coreLoopCycles": 370_000}}
    trace = table(dict.fromkeys(net.cycles(), 100_000) | {5: 400_000}, counters=waiting)
    fired = found({"traces": trace, "model": net.write(tmp_path)})["slower-than-twins"]
    cause = "Its output is in DDR, and the others' in MSMC. " * explains
    assert fired["message"] == (
        f"Layer 5 takes 4.0 times as long as its 3 twins, layers 2, 3, 4. {cause}"
        "Of its extra cycles, 99% are 'waiting'."
    )
    assert fired["options"] == ({"advanced_options:high_resolution_optimization": 1} if explains else {})


@pytest.mark.parametrize("sign", ["stats", "start-up", "session"])
def test_deactivating_is_never_advised_under_a_runtime(sign, tmp_path):
    frames = [frame(base(size), 18 if sign == "stats" else 17, outside=0.3) for size in (6, 7)]
    head = start_up() if sign == "start-up" else ""
    options = (
        {"config": write(tmp_path / "param.yaml", "session:\n  session_name: tflitert\n")} if sign == "session" else {}
    )
    for text in (head + frames[0] * 5, head + frames[0] * 5 + head + frames[1] * 5):
        assert "deactivate" not in str(report(text, soc="tda4vm", **options)["findings"])


@pytest.mark.parametrize(("offloaded", "first"), [(6, True), (139, False)])
def test_many_nodes_on_arm_come_before_a_small_saving(offloaded, first):
    trace = start_up(1, offloaded, 140) + frame(base(6), copy_in=1500)
    order = list(findings(report(trace)))
    assert order == ["arm-fallback", "copies-dominate"][:: 1 if first else -1]


@pytest.mark.parametrize(
    ("release", "old", "new"), [("10.1", True, False), ("11.02.00", False, True), ("", True, True)]
)
def test_the_pass_for_a_mean_follows_the_release(release, old, new, tmp_path):
    options = on_arm(tmp_path, "ReduceMean")
    write(tmp_path / "param.yaml", f"session:\n  version: '{release}'\n")
    action = found(options)["repairable-arm-node"]["paste"]
    assert ("convert_reducemean_to_matmul" in action, "expand_multiaxes" in action) == (old, new)


@pytest.mark.parametrize(("factor", "found"), [(2.8, False), (3.8, True)])
def test_weights_in_ddr_must_cost_three_times_as_much(factor, found, tmp_path):
    net = Net()
    last = net.input("x", (100, 32, 32))
    for number in range(12):
        last = net.conv(f"c{number}", last, 100 + number, 3)
    cycles = {layer: round(200_000 * (factor if layer > 6 else 1)) for layer in net.cycles()}
    model = net.write_estimates(tmp_path, cycles, weights_in_ddr=range(7, 13))
    assert ("weights-in-ddr" in findings(report(model=model))) == found


def test_no_finding_rests_on_an_implausible_estimate(tmp_path):
    net = Net()
    net.output(net.add("Deconv2D", "up", [net.conv("a", net.input("x", (8, 32, 32)), 8)], (8, 64, 64), kernel=4))
    cycles = {1: 500_000, 2: 4_000_000}
    sound, doubted = (
        report(model=net.write_estimates(tmp_path / name, cycles, input_kb=sizes))
        for name, sizes in (("a", None), ("b", {2: 90_000}))
    )
    assert [any(2 in own["layers"] for own in data["findings"]) for data in (sound, doubted)] == [True, False]
