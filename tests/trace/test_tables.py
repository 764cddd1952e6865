import pytest
from helpers import GUIDE, base, cycles_of, error_of, layers_of, only, report, warnings
from synthetic import LAYOUTS, counters_for, frame, table

from tidlperf.socs import SOCS

CYCLES = base(6)
TOTAL = sum(CYCLES.values())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_binds_by_name(layout):
    data = report("prose before\n" + frame(CYCLES, layout) + "prose, 1, 2, after\n")
    assert cycles_of(only(data)) == CYCLES
    expected = {name: counters_for(CYCLES[3]).get(name, 0) for name in LAYOUTS[layout] if name != "Layer Cycles"}
    assert layers_of(data)[3]["counters"] == expected
    assert only(data)["reconciliation"]["status"] == "agrees"
    assert warnings(data) == []


def test_the_guide_is_a_cut_table_and_not_overhead():
    data = report(GUIDE)
    found = only(data)["reconciliation"]
    assert [layer["id"] for layer in only(data)["layers"]] == [1, 2, 4, 8, 3, 6, 5, 7]
    assert (only(data)["total_cycles"], found["status"], found["gap_cycles"]) == (363_672, "incomplete", 5_930_601)
    assert warnings(data) == ["incomplete-table"]
    assert layers_of(data)[7]["cumulative_share"] == 1
    assert layers_of(data)[5]["inferred_split"] == {
        **{"kernel": 5996, "waiting": 44, "setup": 871, "dma_ramp": 3441},
        **{"padding": None, "cross_core": None, "unattributed": 19_638},
    }


@pytest.mark.parametrize("cells", [{"kernelOnlyCycles": 0}, {"coreLoopCycles": 1}, {"LayerSetupCycles": 10**7}])
def test_a_breakdown_that_does_not_add_up_is_withheld(cells):
    data = report(table(CYCLES, counters={2: cells}))
    assert layers_of(data)[2]["inferred_split"] is None
    assert data["split"]["layers"] == 5


def test_unknown_columns_are_kept_and_text_columns_dropped():
    data = report("Layer,NewCycles,Layer Cycles,Notes\n1,7,500,slow\n2,8,900,\n")
    assert layers_of(data)[2]["counters"] == {"NewCycles": 8}
    assert cycles_of(only(data)) == {1: 500, 2: 900}


def test_layer_type_numbers_give_types():
    layers = layers_of(report(table(CYCLES, 13, counters={2: {"LayerType": 2}, 3: {"LayerType": 99}})))
    assert [layers[n]["type"] for n in (1, 2, 3)] == ["Convolution", "Pooling", "Type99"]


def test_counters_widen_past_32_bits():
    text = table(CYCLES | {3: 5 * 10**9}, counters={4: {"paddingWait": 2**64 - 1}})
    layers = layers_of(report(text))
    assert (layers[3]["cycles"], layers[4]["counters"]["paddingWait"]) == (5 * 10**9, 2**64 - 1)


def test_only_unsorted_rows_give_an_execution_order():
    assert layers_of(report(table(CYCLES)))[2]["position"] is None
    assert layers_of(report(table([(2, 500), (3, 900), (1, 700)], 11)))[1]["position"] == 3
    by_cycles = sorted(CYCLES.items(), key=lambda row: -row[1])
    assert layers_of(report(table(by_cycles)))[2]["position"] is None


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"network": round(TOTAL / 0.901)}, "agrees"),
        ({"network": round(TOTAL / 0.899)}, "gap"),
        ({"network": round(TOTAL / 1.009)}, "agrees"),
        ({"network": round(TOTAL / 1.011)}, "exceeds"),
        ({"network": TOTAL * 3}, "gap"),
        ({"network": TOTAL * 3, "summed": False}, "incomplete"),
        ({"network": round(TOTAL * 1.9), "summed": False}, "gap"),
        ({}, "no-reference"),
    ],
)
def test_reconciliation_limits(options, status):
    assert only(report(table(CYCLES, **options)))["reconciliation"]["status"] == status


def test_the_first_reference_wins():
    tsc = " TSC Mega Cycles =     9.00 ...\n"
    for text, reference, cycles in [
        (table(CYCLES, network=TOTAL + 5, stats=(1, 7000, 1)) + tsc, "network-cycles", TOTAL + 5),
        (table(CYCLES, stats=(1, 7000, 1)) + tsc, "subgraph-stats", 7_000_000),
        (table(CYCLES) + tsc, "tsc", 9_000_000),
        (table(CYCLES) + " TSC Mega Cycles =     9.00 with Over Flow\n", None, None),
        (table(CYCLES) + "# NETWORK_EXECUTION_TIME = 2.00 (in ms, c7x @1.5GHz)", None, None),
    ]:
        found = only(report(text))["reconciliation"]
        assert (found["reference"], found["reference_cycles"]) == (reference, cycles)


def test_a_coarse_reference_is_allowed_its_resolution():
    assert (
        only(report(table({1: 60_000, 2: 34_000}) + "TSC Mega Cycles = 0.09\n"))["reconciliation"]["status"] == "agrees"
    )


def test_execution_time_is_held_against_the_mean_with_warm_up():
    text = "".join(table({1: n, 2: n}) for n in (2_000_000, 500_000, 500_000, 500_000))
    subgraph = only(report(text + "# NETWORK_EXECUTION_TIME =     1.80 (in ms, c7x @1GHz) with DDR_BANDWIDTH"))
    assert subgraph["total_cycles"] == 1_000_000
    assert (subgraph["reconciliation"]["status"], subgraph["reconciliation"]["gap_cycles"]) == ("agrees", 50_000)


def test_a_total_that_another_writer_cut_is_no_total():
    text = table(CYCLES, 17, network=TOTAL).replace(f"{TOTAL} ", f"{TOTAL // 1000}[MCU2_0] hello\n123 ")
    assert only(report(text))["reconciliation"]["status"] == "no-reference"


def test_an_assumed_clock_is_the_first_suspect():
    text = frame(CYCLES, mhz=850, outside=0.01)
    assert warnings(report(text)) == ["clock-assumed"]
    assert only(report(text, soc="am62a"))["reconciliation"]["status"] == "agrees"
    assert warnings(report(text, clock_mhz=500)) == ["layers-exceed"]


def test_every_soc_name_is_taken_in_any_case():
    for soc in SOCS:
        for name in (soc.name, *soc.aliases):
            assert report(GUIDE, soc=name.swapcase())["clock"] == {"mhz": soc.mhz, "source": "soc"}
    assert report(GUIDE, soc="am62a", clock_mhz=1000)["clock"] == {"mhz": 1000, "source": "option"}
    assert "Did you mean TDA4VM?" in error_of(GUIDE, soc="tda4mv").message


@pytest.mark.parametrize("option", [{"clock_mhz": 0}, {"clock_mhz": float("nan")}, {"warmup": -1}, {"warmup": 1}])
def test_options_that_make_no_sense(option):
    assert error_of(GUIDE, **option).code == "usage"
