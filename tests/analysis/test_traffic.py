"""DDR traffic. All figures are synthetic."""

import json

import pytest
from helpers import base, cli, findings, layers_of, report, write
from synthetic import Net, table

import tidlperf

CYCLES = {1: 400_000, 2: 400_000, 3: 4_000_000}
MEAN = (
    "# NETWORK_EXECUTION_TIME =     5.00 (in ms, c7x @1GHz) with DDR_BANDWIDTH (Read + Write) = "
    "{:8.2f}, {:8.2f}, {:8.2f} (in Mega Bytes/frame) ...\n"
)


def compiled(folder, read_mb=(2, 2, 2.1), input_kb=(2048,) * 3, transfers=(390_000, 100_000, 390_000)):
    """Three layers that each read and write 2 MB in DDR."""
    net = Net()
    last = net.input("x", (32, 256, 256))
    for name in "abc":
        last = net.conv(name, last, 32, memory="DDR")
    net.output(last)
    rows = [
        f"{layer}, TIDL_ConvolutionLayer, {CYCLES[layer]}, {io}, {kb}, {'DDR' if layer == 3 else 'MSMC'}, {mb}, 2.00,\n"
        for layer, io, kb, mb in zip(CYCLES, transfers, input_kb, read_mb, strict=True)
    ]
    header = "lyrNum, LyrType, LayerCycles, IOcyles, inVol(KB), dstMem-WT, DDRBW-R(M), DDRBW-W(M),\n"
    write(net.write(folder) / "net_tidl_net/tempDir_net_tidl_net_x.csv", header + "".join(rows))
    return folder


def traffic(data):
    (network,) = data["networks"]
    return network["ddr_mb"], network["ddr_source"], network["ddr_implausible_mb"]


def column(data, key):
    return [layer[key] for _, layer in sorted(layers_of(data).items())]


def screen(*arguments):
    return " ".join(cli("report", *arguments).stdout.split())


def test_the_compilers_rows_add_up_and_stay_apart_from_the_lower_bound(tmp_path):
    data = report(model=compiled(tmp_path), soc="tda4vm")
    assert traffic(data) == (12.1, "estimate", None)
    assert data["networks"][0]["ddr_use"] == pytest.approx(12.1 / 4.8 / 17.1)
    assert column(data, "ddr_mb") == [4, 4, 4.1]
    assert column(data, "ddr_bytes") == [4 << 20] * 3
    assert column(data, "weight_memory") == ["MSMC", "MSMC", "DDR"]
    assert column(data, "ddr_bound") == [True, False, False]
    assert "DDR 12.1 MB a call (estimated), 15% of the 17.1 GB/s peak" in screen("-m", tmp_path, "--soc", "tda4vm")
    shown = screen("-m", tmp_path, "--soc", "tda4vm", "--layer", 1)
    assert "Output in DDR Weights in MSMC DDR traffic 4.00 MB (estimated), 58% of the peak Bound by DDR" in shown


@pytest.mark.parametrize("input_kb", [2048, 500_000], ids=["the traffic alone", "its tensor too"])
def test_an_absurd_row_is_left_out_even_if_result_yaml_repeats_it(input_kb, tmp_path):
    model = compiled(tmp_path, read_mb=(500, 2, 2), input_kb=(input_kb, 2048, 2048))
    write(model / "result.yaml", "result:\n  perfsim_ddr_transfer_mb: 510.0\n")
    data = report(model=model, soc="tda4vm")
    assert traffic(data) == (8, "estimate", 502)
    assert (column(data, "ddr_mb"), column(data, "ddr_bound")[0]) == ([None, 4, 4], None if input_kb > 2048 else True)
    assert "leaves out an implausible 502.0 MB" in screen("-m", model)


def test_a_pcs_result_gives_an_estimate_and_is_no_option(tmp_path):
    configs = [write(tmp_path / f"{mb}/result.yaml", f"result:\n  perfsim_ddr_transfer_mb: {mb}\n") for mb in (7.5, 0)]
    sides = [tidlperf.load(table(CYCLES), config=config) for config in configs]
    assert [traffic(side.to_dict()) for side in sides] == [(7.5, "estimate", None), (None, None, None)]
    assert tidlperf.diff(*sides).to_dict()["options_changed"] == []


def test_a_measurement_comes_before_an_estimate_and_0_is_none(tmp_path):
    def by(*megabytes):
        return traffic(report(table(CYCLES) * 3 + MEAN.format(*megabytes), model=compiled(tmp_path)))

    assert by(9, 1.5, 10.5) == (10.5, "measured", None)
    assert by(0, 0, 0) == (12.1, "estimate", None)


def counted():
    counters = {1: {"DDRBWReadInBytes": 3_000_000, "DDRBWWriteInBytes": 500_000}, 2: {"DDRBWWriteInBytes": 250_000}}
    return table(CYCLES, 11, counters=counters) * 3


def test_the_tables_columns_give_traffic_but_no_rate_since_they_inflate_the_cycles():
    data = report(counted(), soc="tda4vm")
    assert (traffic(data), data["networks"][0]["ddr_use"]) == ((3.75, "measured", None), None)
    assert (column(data, "ddr_mb"), column(data, "ddr_use")) == ([3.5, 0.25, 0], [None] * 3)
    unfilled = report(table(base(3), 11) * 3)
    assert (traffic(unfilled), column(unfilled, "ddr_mb")) == ((None, None, None), [None] * 3)


@pytest.mark.parametrize(
    ("cycles", "kernel", "bound"),
    [(400_000, 100_000, True), (400_000, 370_000, False), (4_000_000, 100_000, False), (100_000, 20_000, None)],
    ids=["waits", "computes meanwhile", "waits for something else", "impossible"],
)
def test_a_layer_is_bound_by_ddr_only_on_evidence(cycles, kernel, bound, tmp_path):
    counters = {1: {"kernelOnlyCycles": kernel, "coreLoopCycles": cycles - 20_000}}
    trace = write(tmp_path / "t.txt", table(CYCLES | {1: cycles}, counters=counters) * 3)
    arguments = {"model": compiled(tmp_path / "m"), "soc": "tda4vm"}
    assert column(report(trace, **arguments), "ddr_bound")[0] is bound
    shown = screen(trace, "-m", tmp_path / "m", "--soc", "tda4vm", "--layer", 1)
    assert ("Bound by" in shown, "doubtful" in shown) == (bound is True, bound is None)


def test_ddr_is_not_blamed_for_a_layer_of_which_it_explains_little(tmp_path):
    cycles = {1: 400_000, 2: 400_000, 3: 5_000_000}
    counters = {layer: {"kernelOnlyCycles": 100_000} for layer in cycles}
    found = findings(report(table(cycles, counters=counters) * 3, model=compiled(tmp_path), soc="tda4vm"))
    assert found["tensors-in-ddr"]["layers"] == [1, 2]


@pytest.mark.parametrize("trace", [table(CYCLES) * 3, table(CYCLES) * 3 + MEAN.format(9, 1.5, 10.5), counted()])
def test_traffic_survives_a_saved_report_and_a_ticket(trace, tmp_path):
    def figures(data):
        keys = ("ddr_mb", "ddr_source", "ddr_implausible_mb", "ddr_use", "ddr_bound", "weight_memory")
        return traffic(data), data["networks"][0]["ddr_use"], [column(data, key) for key in keys]

    original = tidlperf.load(trace, model=compiled(tmp_path / "m", read_mb=(2, 500, 2)), soc="tda4vm")
    assert original.layers.ddr_mb.notna().any()
    for path in (original.save(tmp_path / "r.json"), original.ticket(tmp_path / "t.zip").path):
        assert figures(report(path)) == figures(original.to_dict())


def test_a_saved_figure_with_no_source_was_measured(tmp_path):
    data = report(table(CYCLES) + MEAN.format(1, 1, 2))
    del data["networks"][0]["ddr_source"]
    assert traffic(report(write(tmp_path / "r.json", json.dumps(data)))) == (2, "measured", None)
