"""Networks that share the cores at given rates, and batches."""

import json
import struct
import zipfile

import pytest
from helpers import base, cli, error_of, recorded, report, warnings, write
from synthetic import chain, frame, loaded, log, scaled, start_up, table

import tidlperf


def taking(ms, layers, seed):
    cycles = base(layers, seed)
    return scaled(cycles, ms * 970_000 / sum(cycles.values()))


# With `frame`, these take that long on the C7x, and 0.15 ms more with copy-in.
NETWORKS = {"detector": taking(10, 9, 1), "depth": taking(20, 7, 2), "lanes": taking(5, 5, 3)}


@pytest.fixture
def logs(tmp_path):
    return {name: write(tmp_path / f"{name}.txt", log(cycles)) for name, cycles in NETWORKS.items()}


def words(shown):
    return " ".join(repr(shown).split())


def gate(*arguments):
    return cli("report", *arguments, "--fail-over-budget").exit_code


def test_loads_and_worst_latencies_of_three_networks_on_two_cores(logs):
    shared = tidlperf.load(
        list(logs.values()), soc="am67a", rates={"detector": 30, "depth": 15, "lanes": 60}, cores={"lanes": 2}
    )
    assert list(shared.cores.load) == pytest.approx([0.6, 0.3], rel=0.01)
    assert list(shared.cores.network_names) == [["detector", "depth"], ["lanes"]]
    assert list(shared.networks.worst_latency_ms) == pytest.approx([30.15, 30.15, 5.15], rel=0.01)
    assert shared.budget is None


@pytest.mark.parametrize("form", ["logs", "saved", "mixed", "saved together", "saved with rates", "ticket"])
def test_every_form_gives_the_same_load_and_verdict(form, logs, tmp_path):
    both, rates = [logs["detector"], logs["depth"]], {"detector": 30, "depth": 20}
    saved = [tidlperf.load(path, soc="tda4vm").save(path.with_suffix(".json")) for path in both]
    flags = ["--soc", "tda4vm", "--rate", "detector=30", "--rate", "depth=20 Hz"]
    rated = tidlperf.load(both, soc="tda4vm", rates=rates)
    arguments = {
        "logs": lambda: [*both, *flags],
        "saved": lambda: [*saved, *flags],
        "mixed": lambda: [saved[0], both[1], *flags],
        "saved together": lambda: [tidlperf.load(both).save(tmp_path / "both.json"), *flags],
        "saved with rates": lambda: [rated.save(tmp_path / "rated.json")],
        "ticket": lambda: [rated.ticket(tmp_path / "t.zip", redact="all").path],
    }[form]()
    data = json.loads(cli("report", *arguments, "--format", "json").stdout)
    assert data["cores"] == rated.to_dict()["cores"]
    assert [network["worst_latency_ms"] for network in data["networks"]] == list(rated.networks.worst_latency_ms)
    assert [gate(*arguments, *budget) for budget in ([], ["--budget-ms", 38], ["--budget-ms", 25])] == [0, 0, 1]


def test_saved_reports_keep_their_layers_findings_and_sections_when_joined(tmp_path):
    saved = []
    for name, count in (("a", 12), ("b", 7)):
        net = chain(count)
        net.layers[3].type = "Deconv2D"
        trace = write(tmp_path / name / "trace.txt", log(net.cycles() | {3: 900_000}))
        alone = tidlperf.load(trace, model=net.write(tmp_path / name / "model"), sections={"front": "1-4"})
        saved.append(alone.save(tmp_path / f"{name}.json"))
    joined = tidlperf.load(saved, rates={"a": 30, "b": 30})
    assert {("a", "1:3"), ("b", "2:3")} <= {
        (row.network_name, row.layer_keys[0]) for row in joined.findings.itertuples()
    }
    assert [keys[0][:2] for keys in joined.sections.query("name == 'front'").layer_keys] == ["1:", "2:"]
    assert tidlperf.load(joined.save(tmp_path / "j.json")).to_dict() == joined.to_dict()
    assert "front" in joined.save(tmp_path / "j.html").read_text(encoding="utf-8")
    other = [tidlperf.load(trace, clock_mhz=mhz).save(tmp_path / f"{mhz}.json") for mhz in (850, 1000)]
    assert error_of(other, rates={"850": 1}).code == "clocks-differ"


def test_an_overloaded_core_misses_any_budget_and_each_remedy_is_enough(logs):
    both, rates = [logs["detector"], logs["depth"]], {"detector": 60, "depth": 30}
    over = tidlperf.load(both, soc="am69a", rates=rates, budget_ms=100)
    assert (list(over.cores.fits), over.budget.met) == ([False], False)
    assert "Run depth on core 2 (core_number = 2)" in words(over)
    assert tidlperf.load(both, soc="am69a", rates=rates, cores={"depth": 2}, budget_ms=100).budget.met
    lower = over.to_dict()["sharing"]["lower_rates"]
    assert len(lower) == 2
    for (_, hz), name in zip(lower, rates, strict=True):
        assert [
            tidlperf.load(both, soc="am69a", rates=rates | {name: rate}).cores.fits[0] for rate in (hz, hz + 1)
        ] == [True, False]
    assert "core 2" not in words(tidlperf.load(both, soc="tda4vm", rates=rates))
    assert "every rate on core 1" in words(tidlperf.load(both, rates={"detector": 200, "depth": 100}))


def test_pre_emption_needs_both_options_and_leaves_the_longest_layer(logs):
    shared = tidlperf.load(
        logs["detector"], logs["depth"], soc="tda4vm", rates={"detector": 30, "depth": 5}, budget_ms=18
    )
    found = shared.to_dict()["sharing"]["pre_emption"]
    assert found["wait_ms"] == pytest.approx(max(NETWORKS["depth"].values()) / 1e6, rel=0.01)
    assert (found["latency_ms"], found["fits"]) == (pytest.approx(10.15 + found["wait_ms"], rel=0.01), True)
    assert "priority = 1 and max_pre_empt_delay = 0 for depth" in words(shared)


def test_the_gstreamer_application_is_not_told_an_option_that_it_sets_itself(logs):
    write(logs["depth"], logs["depth"].read_text() + "[UTILS] [Time] 'dl-inference': 20.10 ms (avg 20.1 ms)\n")
    said = words(tidlperf.load(logs["detector"], logs["depth"], soc="am69a", rates={"detector": 60, "depth": 30}))
    assert ("core-id" in said, "core_number" in said) == (True, False)


def test_the_load_is_of_the_mean_frame():
    usual = NETWORKS["detector"]
    busy = start_up() + (frame(usual) * 4 + frame(usual | {9: usual[9] + 50_000_000})) * 8 + frame(usual)
    assert tidlperf.load(busy, clock_mhz=1000, rates={"": 10}).cores.load[0] == pytest.approx(0.2, rel=0.01)


def together(*, waits=(0,), folders=("detector", "depth")):
    """The detector at three times the other's rate. Its calls wait that many microseconds, in turn."""
    detector = (table(NETWORKS["detector"], stats=(150, 10_000 + wait, 3900)) for wait in waits * 24)
    turns = ("".join(next(detector) for _ in range(3)) + frame(NETWORKS["depth"]) for _ in range(8))
    return "".join(map(loaded, folders)) + "".join(turns)


def test_in_one_log_a_rate_follows_from_the_calls_and_a_measured_wait_counts_once():
    shared = tidlperf.load(together(waits=(0, 12_000, 12_000)), clock_mhz=1000, rates={"detector": 30})
    assert list(shared.networks.rate_hz) == pytest.approx([30, 10])
    assert shared.cores.load[0] == pytest.approx(0.5, rel=0.01)
    assert shared.networks.worst_latency_ms[0] == pytest.approx(30.15, rel=0.01)


def test_a_wait_in_every_frame_cannot_be_told_from_overhead():
    each = [
        report(together(waits=(20_000,)), clock_mhz=1000, rates={"detector": hz, "depth": hz}) for hz in (5, 25, 60)
    ]
    assert [data["cores"][0]["fits"] for data in each] == [True, None, False]


def test_joined_reports_keep_their_deadline_and_must_be_of_one_board(logs, tmp_path):
    def saved(name, **options):
        return tidlperf.load(logs[name], **options).save(tmp_path / f"{name}.json")

    rates = {"detector": 1, "depth": 1}
    budget = tidlperf.load(saved("detector", budget_ms=12, percentile=99), saved("depth"), rates=rates).budget
    assert (budget.budget_ms, budget.percentile, budget.met) == (12, 99, False)
    assert (
        "different budgets"
        in error_of(saved("detector", budget_ms=9), saved("depth", budget_ms=8), rates=rates).message
    )
    assert "the same SoC" in error_of(saved("detector", soc="am69a"), saved("depth", soc="tda4vm"), rates=rates).message


def test_a_core_that_the_soc_lacks_hides_no_load(logs, tmp_path):
    both = tidlperf.load(logs["detector"], logs["depth"], rates={"detector": 60, "depth": 30}, cores={"depth": 4})
    saved = both.save(tmp_path / "r.json")
    assert [gate(saved, "--soc", "tda4vm", *more) for more in ([], ["--core", "depth=1"])] == [2, 1]


def test_guessed_names_matter_only_where_swapping_them_would():
    fits = [
        report(together(), clock_mhz=1000, rates={"detector": hz, "depth": 10})["cores"][0]["fits"] for hz in (30, 70)
    ]
    assert fits == [True, None]


def test_a_doubt_on_one_network_reaches_the_one_that_waits_for_it(logs):
    write(logs["depth"], logs["depth"].read_text().replace("= 1 ", "= 3 "))
    both = [logs["detector"], logs["depth"], "--rate", "detector=1", "--rate", "depth=1"]
    assert [gate(*both), gate(*both, "--budget-ms", 1000)] == [3, 3]


def test_a_percentile_holds_for_the_wait_too(logs):
    usual = NETWORKS["depth"]
    write(logs["depth"], log(usual, frames=10) + frame(usual | {2: usual[2] + 9_700_000}) + frame(usual) * 9)
    options = {"clock_mhz": 1000, "rates": {"detector": 10, "depth": 10}, "budget_ms": 38}
    each = [tidlperf.load(logs["detector"], logs["depth"], percentile=p, **options) for p in (50, 100)]
    assert [shared.networks.worst_latency_ms[0] for shared in each] == pytest.approx([30.15, 39.85], rel=0.01)
    assert [shared.budget.met for shared in each] == [True, False]


def test_the_core_comes_from_the_log_or_the_recording_and_the_option_wins():
    printed = together().replace("depth/artifacts \n", "depth/artifacts \ncore_number       = 2 \ncore_start_idx = 1\n")
    placements = [
        {"folder": f"/opt/zoo/{name}/artifacts", "core": core} for name, core in (("depth", 2), ("detector", 1))
    ]
    for text, first in ((printed, None), (recorded(placements=placements) + together(), 1)):
        assert [network["core"] for network in report(text)["networks"]] == [first, 2]
        assert [
            report(text, soc="am69a", budget_ms=21, cores=cores)["budget"]["networks"] for cores in ({}, {"depth": 1})
        ] == [[1], [0, 1]]


@pytest.mark.parametrize(
    ("flags", "listed"),
    [
        (["--rate", "detecter=30"], "detector, depth"),
        (["--rate", "30"], "detector, depth"),
        (["--rate", "detector=7,5"], "detector=2"),
        (["--rate", "detector=0"], "from 0.001"),
        (["--rate", "detector=nan"], "is not a number"),
        (["--rate", "depth=1", "--rate", "depth=2"], "twice"),
        (["--soc", "tda4vm", "--core", "depth=2"], "can be 1."),
        (["--soc", "am67a", "--core", "depth=0"], "can be 1 or 2."),
        (["--core", "depth=1.5"], "can be 1 or 2 or 3 or 4."),
    ],
)
def test_what_cannot_be_is_refused_with_what_can(flags, listed, logs):
    done = cli("report", logs["detector"], logs["depth"], *flags)
    assert (done.exit_code, listed in done.stderr) == (2, True)


NET = chain(5)


def built(folder, *header, batch=1):
    NET.write(folder, ("layer_info", "netlog"))
    netlog = folder / "net_tidl_net.bin_netLog.txt"
    netlog.write_text(netlog.read_text().replace("|        1 ", f"|{batch:>9} "))
    if header:
        write(folder / "net_tidl_io_1.bin", struct.pack("<6i", *header) + b"SECRET_TENSOR\0" * 9)
    return folder


def in_rounds(rounds):
    return log(NET.cycles(), outside=1 - 0.97 / rounds)


def test_a_batch_is_slower_a_call_and_faster_an_item(tmp_path):
    one = tidlperf.load(log(NET.cycles(), copy_in=0), model=built(tmp_path / "1"), label="one")
    four = tidlperf.load(log(scaled(NET.cycles(), 2), copy_in=0), model=built(tmp_path / "4", batch=4), label="four")
    assert (four.networks.batch[0], four.networks.items_per_second[0]) == (4, pytest.approx(4000 / four.latency_ms))
    change, table = tidlperf.diff(one, four), tidlperf.compare([one, four])
    assert repr(change).splitlines()[1].startswith("! The input changed from 8x32x32 to 4x8x32x32")
    assert (change.latency_verdict, "in items per second" in words(change)) == ("slower", True)
    assert table.runs.items_per_second[1] / table.runs.items_per_second[0] == pytest.approx(2, rel=0.01)
    assert ("Items/s" in repr(table), "Batch" in repr(one), warnings(tidlperf.diff(one, one).to_dict())) == (
        True,
        False,
        [],
    )
    assert report(log(NET.cycles()))["networks"][0]["batch"] is None


@pytest.mark.parametrize("deployed", [False, True])
def test_in_throughput_mode_a_table_is_one_round(deployed, tmp_path):
    folder = built(tmp_path / "m", 8, 16, 4, 4, 2, 1)
    for file in folder.glob("*.txt") if deployed else ():
        file.unlink()
    made = tidlperf.load(in_rounds(2), model=folder, soc="am69a", rates={"": 100})
    ticket = made.ticket(tmp_path / "t.zip")
    for data in (made.to_dict(), report(made.save(tmp_path / "r.json")), report(ticket.path)):
        (network,), (subgraph,) = data["networks"], data["subgraphs"]
        assert (network["batch"], network["cores_used"], subgraph["reconciliation"]["status"]) == (8, 4, "agrees")
        assert network["total_cycles"] == 2 * subgraph["total_cycles"]
        assert [core["core"] for core in data["cores"]] == [1, 2, 3, 4]
    with zipfile.ZipFile(ticket.path) as archive:
        assert [
            name for name in archive.namelist() if any(mark in archive.read(name) for mark in (b"SECRET", b"io_1"))
        ] == []


@pytest.mark.parametrize(
    "header",
    [
        (1, 1, 224, 224, 3, 0),
        (4, 4, 2, 2, 2, 7),
        (3, 3, 2, 2, 2, 1),
        (1, 1, 2, 1, 1, 0),
        (4, 4, 2, -2, -2, 1),
        (0,) * 6,
    ],
)
def test_a_header_that_cannot_be_is_ignored(header, tmp_path):
    data = report(log(NET.cycles()), model=built(tmp_path / "m", *header))
    assert (data["networks"][0]["batch"], data["settings"], warnings(data)) == (1, [], [])


def test_the_header_tells_latency_mode_too(tmp_path):
    data = report(log(NET.cycles()), model=built(tmp_path / "m", 1, 1, 2, 2, 1, 2))
    assert (data["networks"][0]["cores_used"], warnings(data)) == (2, ["multi-core"])


def test_throughput_mode_without_the_header_has_no_batch_and_its_layers_meet_no_budget(tmp_path):
    options = {
        "model": built(tmp_path / "m"),
        "config": write(tmp_path / "c.txt", "inference_mode = 1\nnum_cores = 4\n"),
    }
    tables, whole = (report(text, budget_ms=100, **options) for text in (table(NET.cycles()) * 5, in_rounds(2)))
    assert (tables["networks"][0]["batch"], tables["budget"]["met"], whole["budget"]["met"]) == (None, None, True)


def test_the_batched_onnx_file_fits_a_network_of_one_item(tmp_path):
    onnx = pytest.importorskip("onnx")
    make = onnx.helper
    nodes = [make.make_node("Conv", [NET.layers[n].name, "w"], [NET.layers[n + 1].name], f"c{n}") for n in range(5)]
    for batch in (4, 6):
        shapes = [make.make_tensor_value_info(layer.name, 1, (batch, *layer.shape)) for layer in NET.layers[:6]]
        graph = make.make_graph(nodes, "g", shapes[:1], shapes[-1:], value_info=shapes[1:-1])
        write(tmp_path / f"{batch}.onnx", make.make_model(graph).SerializeToString())
    folder = built(tmp_path / "m", 4, 4, 2, 2, 2, 1)
    assert tidlperf.load(in_rounds(2), model=folder, onnx=tmp_path / "4.onnx").layer(1).onnx_nodes == "c0"
    assert error_of(in_rounds(2), model=folder, onnx=tmp_path / "6.onnx").code == "model-mismatch"


def test_a_slow_table_counts_once_for_each_round_of_the_batch(tmp_path):
    usual = NET.cycles()
    slow = {layer: 2 * cycles for layer, cycles in usual.items()}
    trace = table(usual) * 8 + table(slow) + table(usual) * 3
    data = report(trace, model=built(tmp_path / "m", 8, 8, 4, 4, 2, 1), clock_mhz=1000, budget_ms=1000)
    assert data["budget"]["worst_ms"] == pytest.approx(2 * sum(slow.values()) / 1e6)
