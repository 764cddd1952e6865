import pytest
from helpers import DEMO, DEMO_TRACE, GUIDE, error_of, layers_of, only, partition, report, warnings, write
from synthetic import Net, chain, frame, start_up, table

import tidlperf


def one_convolution(folder, **fields):
    net = Net()
    source = net.add("Pooling", "pool", [net.input("x", (64, 64, 64))], memory=fields.pop("source_memory", "MSMC"))
    net.output(net.conv("conv", source, 64, **fields))
    return net.write(folder)


@pytest.mark.parametrize(
    ("fields", "soc", "floor", "bound"),
    [
        ({"kernel": 3}, "tda4vm", 36_864, "compute"),
        ({"kernel": 3, "bits": 16}, "tda4vm", 147_456, "compute"),
        ({"kernel": 3}, "am62a", 147_456, "compute"),
        ({"memory": "DDR", "source_memory": "DDR"}, "tda4vm", round(2 * 64**3 / 17.1), "memory"),
        ({"kernel": 3}, None, None, None),
    ],
)
def test_floors(fields, soc, floor, bound, tmp_path):
    layer = layers_of(report(table({1: 90_000, 2: 368_640}), model=one_convolution(tmp_path, **fields), soc=soc))[2]
    assert (layer["floor_cycles"], layer["floor_bound"]) == (floor, bound)
    assert bound != "compute" or layer["mma_use"] == pytest.approx(floor / 368_640)
    assert layer["ops_per_byte"] > 0


def test_a_layer_under_its_floor_is_a_warning(tmp_path):
    model = one_convolution(tmp_path, kernel=3)
    assert warnings(report(table({1: 90_000, 2: 50_000}), model=model, soc="am62a")) == ["under-floor"]
    assert warnings(report(table({1: 90_000, 2: 50_000}), model=model, soc="tda4vm")) == []


def test_with_no_trace_the_floors_are_marked_as_such(tmp_path):
    data = report(model=one_convolution(tmp_path, kernel=3))
    assert (data["source"], data["estimate_basis"], only(data)["total_cycles"]) == ("estimate", "floor", 36_864)
    assert (warnings(data), data["findings"]) == (["estimate-only", "soc-assumed"], [])
    assert [layer["id"] for layer in only(data)["untimed"]] == [0, 1, 3]
    assert error_of(model=chain(3).write(tmp_path / "bare", ["layer_info"])).code == "no-table"


@pytest.mark.parametrize(("kilobytes", "expected"), [(256, []), (37_632, ["implausible-estimate"])])
def test_an_estimate_that_contradicts_the_shapes(kilobytes, expected, tmp_path):
    text = f"lyrNum,LyrType,procCycle,inVol(KB)\n1,Pool,7000,256\n2,Conv,50000,{kilobytes}\n"
    write(one_convolution(tmp_path) / "net_tidl_net/tempDir_net_tidl_net_x.csv", text)
    data = report(model=tmp_path)
    assert (only(data)["total_cycles"], warnings(data)) == (57_000, ["estimate-only", *expected])


def test_weights_against_on_chip_memory(tmp_path):
    net = Net()
    net.output(net.conv("big", net.input("x", (512, 16, 16)), 512, 3))
    weights = report(table({1: 10**7}), model=net.write(tmp_path), soc="am62a")["weights"]
    assert weights["bytes"] == 512 * 512 * 9
    assert weights["max_on_chip_bytes"] == (1024 - 128 + 224) * 1024
    assert report(DEMO_TRACE, model=DEMO)["weights"]["persistent"] is True


@pytest.mark.parametrize(
    ("options", "met", "reachable"),
    [
        ({"budget_ms": 0.9}, True, True),
        ({"budget_ms": 0.6}, False, True),
        ({"budget_ms": 0.3}, False, True),
        ({"budget_ms": 0.08}, False, False),
        ({"budget_ms": 1, "wall_ms": 2}, False, False),
    ],
)
def test_budget(options, met, reachable, tmp_path):
    text = start_up() + frame({1: 90_000, 2: 360_000}, outside=0.1)
    budget = report(text, model=one_convolution(tmp_path, kernel=3), soc="tda4vm", **options)["budget"]
    assert (budget["met"], budget["reachable"]) == (met, reachable)


def test_a_cut_table_never_meets_a_budget_by_being_cut():
    assert report(GUIDE, budget_ms=1)["budget"]["met"] is False
    assert report(table({1: 500, 2: 600}).replace("1100", "99999"), budget_ms=1)["budget"]["met"] is None


def test_an_inflated_trace_never_misses_a_budget(tmp_path):
    """Nor does its saved report."""
    for level, met in ((1, False), (3, None)):
        loaded = tidlperf.load(start_up(level=level) + frame({1: 2_000_000}), budget_ms=1)
        assert loaded.to_dict()["budget"]["met"] is met
        assert report(loaded.save(tmp_path / "r.json"), budget_ms=1)["budget"]["met"] is met


def test_a_part_of_the_call_never_meets_a_budget(tmp_path):
    on_arm = partition(tmp_path, [(0,)], [("a", "Conv", ""), ("b", "Erf", "")])
    assert report(frame({1: 500}), model=on_arm, budget_ms=1)["budget"]["met"] is None
    assert report(frame({1: 500}), subgraph=1, budget_ms=1)["budget"]["met"] is None
    assert error_of(frame({1: 500}), subgraph=1, wall_ms=5).code == "usage"


def test_a_subgraph_with_no_figure_is_not_shown_as_free(tmp_path):
    chain(3, "bare").write(one_convolution(tmp_path), ["layer_info"])
    data = report(model=tmp_path, soc="tda4vm")
    assert (only(data)["name"], warnings(data)) == ("net", ["estimate-only", "subgraph-missing"])
