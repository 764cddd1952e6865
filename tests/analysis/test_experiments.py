"""Savings as ranges, and the options that are only worth trying. All timings are synthetic."""

import json

import pytest
from helpers import cli, report, write
from synthetic import chain, log

import tidlperf

HIGH_RESOLUTION = "advanced_options:high_resolution_optimization"
CYCLES = dict.fromkeys(range(1, 5), 2_000_000)
SETUP = 5200  # of each synthetic layer


def in_16_bits(tmp_path, **options):
    config = write(tmp_path / "options.json", json.dumps({"tensor_bits": 16}))
    return tidlperf.load(log(CYCLES), config, soc="tda4vm", **options)


def test_8_bits_save_from_half_to_three_quarters_of_what_is_not_set_up(tmp_path):
    loaded = in_16_bits(tmp_path)
    (finding,) = (each for each in loaded.to_dict()["findings"] if each["code"] == "16-bit-layers")
    rest_ms = loaded.total_ms - 4 * SETUP / 1e6
    assert finding["min_saving_ms"] == pytest.approx(0.5 * rest_ms, rel=0.002)
    assert finding["max_saving_ms"] == pytest.approx(0.75 * rest_ms, rel=0.002)
    assert (finding["may_save_more"], "ms, maybe more" in repr(loaded)) == (True, True)
    assert (
        report(loaded.save(tmp_path / "r.json"), budget_ms=1)["findings"][0]["min_saving_ms"]
        == finding["min_saving_ms"]
    )


@pytest.mark.parametrize(
    ("budget_ms", "should", "may", "suffice", "words"),
    [
        (6, 1, 1, True, "should fit"),
        (3, None, 1, True, "may fit"),
        (1.5, None, None, None, "only if"),
        (0.1, None, None, False, ""),
    ],
)
def test_only_the_low_end_says_that_it_should_fit(tmp_path, budget_ms, should, may, suffice, words):
    loaded = in_16_bits(tmp_path, budget_ms=budget_ms)
    budget, shown = loaded.to_dict()["budget"], " ".join(repr(loaded).split())
    assert (budget["changes_to_be_sure"], budget["changes_needed"], budget["findings_suffice"]) == (
        should,
        may,
        suffice,
    )
    assert words in shown and ("should fit" in shown) == bool(should)


def test_more_cores_have_no_low_end_and_say_what_they_assume():
    data = report(log(CYCLES), soc="am69a", budget_ms=4)
    (finding,) = data["findings"]
    assert (finding["min_saving_ms"], data["budget"]["changes_to_be_sure"]) == (None, None)
    assert "perfect scaling" in finding["message"]


def experiments(tmp_path, side=512, soc="tda4vm", **options):
    net = chain(4, side=side)
    for layer in net.layers:
        layer.bits = options.get("tensor_bits", 8)
    net.write(tmp_path / "net")
    config = [write(tmp_path / "options.json", json.dumps({"tensor_bits": 8} | options))] if options else []
    return {each["code"]: each for each in report(tmp_path / "net", config=config, soc=soc)["experiments"]}


@pytest.mark.parametrize(
    ("release", "batch", "is_offered"), [("09_02_09_00", 2, False), ("09_02_09_00", 1, True), ("10_00_08_00", 2, True)]
)
def test_release_9_2_is_offered_no_high_resolution_for_a_batch(release, batch, is_offered, tmp_path):
    folder = chain(4, side=512).write(tmp_path / "net", ["layer_info", "netlog"])
    netlog = folder / "net_tidl_net.bin_netLog.txt"
    netlog.write_text(netlog.read_text().replace("|        1 ", f"|{batch:>9} "))
    compile_log = write(tmp_path / "run.log", f"| TIDL Tools Version | {release} |\ntidl_tensor_bits = 8\n")
    data = report(folder, config=compile_log, soc="tda4vm")
    assert data["networks"][0]["batch"] == batch
    assert ("high-resolution" in [each["code"] for each in data["experiments"]]) is is_offered


def test_a_large_input_is_offered_the_option_that_is_made_for_it(tmp_path):
    unknown = experiments(tmp_path)["high-resolution"]
    assert (unknown["options"], json.loads(unknown["paste"])) == ({HIGH_RESOLUTION: 1},) * 2
    assert (unknown["may_be_on"], unknown["command"]) == (
        True,
        "tidlperf bench /path/to/net /path/to/net-new --ssh root@board",
    )
    assert "if it is not on already" in " ".join(cli(tmp_path / "net").stdout.split())
    assert not experiments(tmp_path, **{HIGH_RESOLUTION: 0})["high-resolution"]["may_be_on"]
    assert "high-resolution" not in experiments(tmp_path, **{HIGH_RESOLUTION: 1})
    assert "high-resolution" not in experiments(tmp_path, **{"advanced_options:inference_mode": 2})
    assert experiments(tmp_path, side=224) == {}


def test_experiments_count_towards_no_budget_and_survive_saving(tmp_path):
    chain(4, side=512).write(tmp_path / "net")
    loaded = tidlperf.load(log(CYCLES), tmp_path / "net", soc="tda4vm", budget_ms=1)
    data = loaded.to_dict()
    assert data["experiments"] and data["budget"]["findings_suffice"] is False
    assert report(loaded.save(tmp_path / "r.json"))["experiments"] == data["experiments"]
    assert "net-new" not in json.dumps(report(loaded.ticket(tmp_path / "t.zip").path))


def test_other_options_are_offered_only_where_they_apply(tmp_path):
    assert "mixed-precision" in experiments(tmp_path, tensor_bits=16)
    assert "mixed-precision" not in experiments(tmp_path, tensor_bits=8)
    assert experiments(tmp_path, side=2048, soc="am69a")["several-cores"]["options"]["advanced_options:num_cores"] == 4
    assert "several-cores" not in experiments(tmp_path, side=2048)
    assert "conversion-on-c7x" in experiments(tmp_path)
    assert "conversion-on-c7x" not in experiments(tmp_path, **{"advanced_options:add_data_convert_ops": 3})
