"""What a diff and a history say changed, in round figures that can be checked by hand. All timings are synthetic."""

import pytest
from helpers import lasting, recorded, warnings, write
from synthetic import Net, chain, loaded, scaled, start_up, table

import tidlperf

MHZ = {"clock_mhz": 1000}
TEN_MS = {1: 1_000_000, 2: 4_000_000, 3: 500_000, 4: 2_500_000, 5: 2_000_000}
TWELVE_MS = TEN_MS | {2: 6_000_000}


def run(cycles, frames=9, **options):
    return start_up() + table(cycles, **options) * frames


def diffed(before, after, **options):
    return tidlperf.diff(before, after, **MHZ, **options).to_dict()


def compared(*runs, **options):
    """Each run is a log, or a log and its own options. They are labelled n0, n1 and so on."""
    runs = [each if isinstance(each, tuple) else (each, {}) for each in runs]
    reports = [tidlperf.load(text, label=f"n{n}", **MHZ, **own, **options) for n, (text, own) in enumerate(runs)]
    return tidlperf.compare(reports).to_dict()


def timed_calls(each_ms):
    call = {"name": "m", "ms": 10, "ms_a_frame": 10, "count": 1, "each_ms": each_ms}
    return recorded(loops=[{"source": "profile-loop", "frame_ms": 15, "frames": len(each_ms), "calls": [call]}])


def three_of_nine(usual, slow):
    """After the warm-up. A mean leaves out the slowest frame, so a quarter of its frames are slow."""
    return usual + (usual + slow + usual) * 3


MEANS = {
    "Sub Graph Stats": (
        table(TEN_MS, stats=(600, 10_400, 900)),
        table(TWELVE_MS, stats=(2600, 14_400, 900)),
        {"layers": 0.5 / 10, "network": 1 / 10.4, "parts": 1.5 / 11},
    ),
    "Network Cycles": (
        table(TEN_MS, 9, network=10_400_000),
        table(TWELVE_MS, 9, network=14_400_000),
        {"layers": 0.5 / 10, "network": 1 / 10.4},
    ),
}


@pytest.mark.parametrize(("usual", "slow", "expected"), MEANS.values(), ids=list(MEANS))
def test_each_level_has_the_mean_of_its_own_timer(usual, slow, expected):
    totals = diffed(start_up() + usual * 10, start_up() + three_of_nine(usual, slow))["totals"]
    assert {total["total"]: total["mean_change"] for total in totals} == pytest.approx(expected)


def test_a_subgraphs_mean_counts_for_each_of_its_calls():
    before, after = (start_up(2) + (table(TEN_MS) + table(lasting(ms, 7)) * 2) * 9 for ms in (1, 2))
    assert diffed(before, after)["totals"][0]["mean_change"] == pytest.approx(14 / 12 - 1)


def test_timed_calls_have_a_mean_and_a_spread_of_their_own():
    steady, uneven = timed_calls([10] * 21), timed_calls([9, *[10] * 16, 12, 13, 14, 30])
    assert diffed(steady, uneven)["totals"][0]["mean_change"] == pytest.approx(8 / 20 / 10)
    assert compared(steady, uneven)["runs"][1]["spread"] == pytest.approx((14 - 9) / 10)


@pytest.mark.parametrize(
    ("after", "verdict"),
    [((1.5, 1.6, 1.55), "slower"), ((1.5, 1.6), "unknown"), ((1.5, 1.7, 1.6), "unknown"), ((1.2, 1.2), "unknown")],
    ids=["three frames", "two frames", "scattered", "under a quarter"],
)
def test_too_few_frames_for_the_test_count_only_when_far_apart(after, verdict):
    def frames(*factors):
        return start_up() + "".join(table(scaled(TEN_MS, factor)) for factor in (2, *factors))

    assert diffed(frames(1, 1, 1), frames(*after))["verdict"] == verdict


WARNED = {
    "outside-layers-changed": (run(TEN_MS, stats=(100, 10_300, 900)), run(TEN_MS, stats=(100, 11_000, 900))),
    "debug-levels-differ": (run(TEN_MS), start_up(level=2) + table(TEN_MS) * 9),
    "offload-fell": (run(TEN_MS), start_up(offloaded=30) + table(TEN_MS) * 9),
}


@pytest.mark.parametrize("code", WARNED)
def test_a_diff_warns_of_what_changed_beside_the_layers(code):
    before, after = WARNED[code]
    assert code in warnings(diffed(before, after))
    assert code not in warnings(diffed(after, after))


def test_layers_that_explain_the_networks_change_raise_no_warning():
    assert warnings(diffed(run(TEN_MS, stats=(100, 10_300, 900)), run(TWELVE_MS, stats=(100, 12_400, 900)))) == []


def test_of_several_networks_the_one_that_slowed_most_leads():
    def side(*factors):
        networks = zip("abc", (9, 6, 7), factors, strict=True)
        return "".join(loaded(name) + table(lasting(4 * factor, count)) * 9 for name, count, factor in networks)

    data = diffed(side(1, 1, 1), side(1.1, 1.3, 0.5))
    assert (data["verdict"], data["change"]) == ("slower", pytest.approx(0.3))


def test_a_batch_is_judged_by_its_items_a_second(tmp_path):
    def of_batch(batch, ms):
        netlog = chain(5).write(tmp_path / str(batch), ("layer_info", "netlog")) / "net_tidl_net.bin_netLog.txt"
        netlog.write_text(netlog.read_text().replace("|        1 ", f"|{batch:>9} "))
        return tidlperf.load(run(scaled(TEN_MS, ms / 10)), model=netlog.parent, **MHZ)

    assert "items/s +50%" in " ".join(repr(tidlperf.compare([of_batch(2, 10), of_batch(6, 20)])).split())


def test_each_kind_of_layer_has_its_own_change(tmp_path):
    net = chain(5)
    net.layers[2].type = "Pooling"
    kinds = diffed(run(TEN_MS), run(TWELVE_MS | {3: 400_000}), model=net.write(tmp_path))["by_type"]
    assert [kind["delta_ms"] for kind in kinds] == pytest.approx([2, -0.1])


def test_the_work_changes_as_the_macs_do(tmp_path):
    for channels in (16, 24):
        net = Net()
        net.output(net.conv("a", net.input("x", (8, 32, 32)), channels, 3))
        net.write(tmp_path / str(channels))
    assert tidlperf.compare([tmp_path / "16", tmp_path / "24"]).to_dict()["runs"][1]["work_change"] == pytest.approx(
        0.5
    )


def test_a_step_gives_its_part_in_the_layers_and_the_innermost_section(tmp_path):
    net = chain(5)
    for layer, module in zip(net.timed(), ("body/a", "body/b", "body/b", "head/a", "head/b"), strict=True):
        layer.name = f"{module}/{layer.name}"
    before, after = (run(TEN_MS), {"wall_ms": 15}), (run(TWELVE_MS), {"wall_ms": 20})
    (point,) = compared(*[before] * 3, *[after] * 3, model=net.write(tmp_path))["change_points"]
    assert (point["before_ms"], point["after_ms"], point["layers_ms"]) == pytest.approx((15, 20, 2))
    assert (point["layers"], point["sections"]) == (["2"], ["body/b"])


def test_a_step_names_every_layer_that_has_a_tenth_of_it():
    slower = TEN_MS | {1: 2_000_000, 2: 6_000_000, 3: 600_000}
    (point,) = compared(*[run(TEN_MS)] * 3, *[run(slower)] * 3)["change_points"]
    assert point["layers"] == ["2", "1"]


def test_a_layer_that_moved_twice_is_dated_by_its_larger_step():
    levels = [4_000_000] * 3 + [8_000_000] * 3 + [9_000_000] * 3
    (layer,) = compared(*(run(TEN_MS | {2: cycles}) for cycles in levels))["moved_layers"]
    assert (layer["layer"], layer["moved_at"], layer["range_ms"]) == ("2", "n3", pytest.approx(5))


def test_a_step_names_the_option_that_changed_there(tmp_path):
    option = "advanced_options:high_resolution_optimization"
    configs = [write(tmp_path / str(value), f"tensor_bits = 8\n{option} = {value}\n") for value in (1, 0)]
    before, after = (run(TEN_MS), {"config": configs[0]}), (run(TWELVE_MS), {"config": configs[1]})
    (point,) = compared(before, before, after, after)["change_points"]
    assert [list(each.values()) for each in point["also_changed"]] == [[option, "1", "0"]]


def test_the_start_and_the_end_of_a_creep_are_no_steps():
    factors = [1] * 6 + [1.02**night for night in range(1, 10)] + [1.02**10] * 6
    data = compared(*(run(scaled(TEN_MS, factor)) for factor in factors))
    assert (len(data["creeps"]), data["change_points"]) == (1, [])


def test_a_step_after_a_creep_is_measured_from_where_the_creep_ended():
    factors = [1.02**night for night in range(8)] + [1.02**7 * 1.3] * 4
    (point,) = compared(*(run(scaled(TEN_MS, factor)) for factor in factors))["change_points"]
    assert (point["run"], point["change"], point["layers_ms"]) == ("n8", pytest.approx(0.3), pytest.approx(3 * 1.02**7))


def test_a_lone_run_beside_a_step_is_measured_from_the_nearer_level():
    factors = [1] * 4 + [2] + [1.25] * 4
    (lone,) = compared(*(run(scaled(TEN_MS, factor)) for factor in factors))["lone_runs"]
    assert (lone["run"], lone["before_ms"], lone["after_ms"]) == ("n4", pytest.approx(12.5), pytest.approx(20))


def test_a_step_at_a_percentile_is_not_explained_by_the_medians_step_in_another_run():
    def night(usual, slow):
        return start_up() + (table(scaled(TEN_MS, usual)) * 4 + table(scaled(TEN_MS, slow))) * 2 + table(TEN_MS)

    def steps(*nights):
        runs = [tidlperf.load(night(*each), label=f"n{n}", **MHZ) for n, each in enumerate(nights)]
        points = tidlperf.compare(runs, budget_ms=99).to_dict()["change_points"]
        return [(point["run"], point["percentile"], point["confirmed"]) for point in points]

    assert steps(*[(1, 1.3)] * 3, *[(1.2, 1.3)] * 3, *[(1.2, 1.6)] * 3) == [("n3", 50, True), ("n6", 95, True)]
    assert steps(*[(1, 1.3)] * 3, *[(1, 1.6)] * 3, *[(1.2, 1.6)] * 3) == [("n3", 95, True), ("n6", 50, True)]


def test_equal_cycles_at_half_the_clock_take_twice_as_long():
    sides = (tidlperf.load(run(TEN_MS, layout=9, network=10_400_000), clock_mhz=mhz) for mhz in (1000, 500))
    totals = tidlperf.diff(*sides).to_dict()["totals"]
    assert [(total["verdict"], total["mean_change"]) for total in totals] == [("slower", pytest.approx(1))] * 2
