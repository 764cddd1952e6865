"""What a diff and a history say changed, in round figures that can be checked by hand. All timings are synthetic."""

import pytest
from helpers import DEMO, DEMO_TRACE, lasting, looped, recorded, utils, warnings, write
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


def timed_calls(each_ms, ms=10):
    call = {"name": "m", "ms": ms, "ms_a_frame": ms, "count": 1, "each_ms": each_ms}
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
    "both": (
        table(TEN_MS, 9, network=10_400_000, stats=(600, 11_400, 900)),
        table(TWELVE_MS, 9, network=14_400_000, stats=(2600, 17_400, 900)),
        {"layers": 0.5 / 10, "network": 1 / 10.4, "parts": 2 / 12},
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


def of_batch(folder, batch, *traces):
    netlog = chain(5).write(folder / str(batch), ("layer_info", "netlog")) / "net_tidl_net.bin_netLog.txt"
    netlog.write_text(netlog.read_text().replace("|        1 ", f"|{batch:>9} "))
    return tidlperf.load(*traces, model=netlog.parent, **MHZ)


def words(shown):
    return " ".join(repr(shown).split())


def test_a_batch_is_judged_by_its_items_a_second(tmp_path):
    runs = of_batch(tmp_path, 2, run(TEN_MS)), of_batch(tmp_path, 6, run(scaled(TEN_MS, 2)))
    assert "items/s +50%" in words(tidlperf.compare(runs))
    assert "+50.0% in items per second" in words(tidlperf.diff(*runs))


def test_a_change_in_items_a_second_needs_both_batches_and_sound_times(tmp_path):
    of_two, unknown = of_batch(tmp_path, 2, run(TEN_MS)), tidlperf.load(run(TEN_MS), **MHZ)
    inflated = of_batch(tmp_path, 6, start_up(level=3) + table(TEN_MS) * 9)
    floors = of_batch(tmp_path, 2), of_batch(tmp_path, 6)
    for sides in ((of_two, unknown), (unknown, of_two), (of_two, inflated), floors):
        assert "items per second" not in words(tidlperf.diff(*sides))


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
    (lone,) = history(125, 125, 125, 200, 100, 100, 100)["lone_runs"]
    assert lone["before_ms"] == pytest.approx(12.5)


def steps(*nights):
    """The steps at the median and at p95. A night is the factor of its usual frames, and that of its slow ones."""

    def night(usual, slow):
        frames = [usual] * 4 + [slow] + [usual] * 4 + [slow, 1]
        return start_up() + "".join(table(scaled(TEN_MS, factor)) for factor in frames)

    runs = [tidlperf.load(night(*each), label=f"n{n}", **MHZ) for n, each in enumerate(nights)]
    points = tidlperf.compare(runs, budget_ms=99).to_dict()["change_points"]
    return [(point["run"], point["percentile"], point["confirmed"]) for point in points]


def test_a_step_at_a_percentile_is_not_explained_by_the_medians_step_in_another_run():
    assert steps(*[(1, 1.3)] * 3, *[(1.2, 1.3)] * 3, *[(1.2, 1.6)] * 3) == [("n3", 50, True), ("n6", 95, True)]
    assert steps(*[(1, 1.3)] * 3, *[(1, 1.6)] * 3, *[(1.2, 1.6)] * 3) == [("n3", 95, True), ("n6", 50, True)]


def test_a_step_at_a_percentile_is_not_explained_by_a_lone_median():
    assert steps(*[(1, 1.3)] * 3, (1.25, 1.6), *[(1, 1.6)] * 3) == [("n3", 95, True)]


def test_a_step_at_a_percentile_in_the_last_run_is_not_confirmed():
    assert steps(*[(1, 1.3)] * 4, (1, 1.6)) == [("n4", 95, False)]


def test_a_step_at_a_percentile_is_explained_by_a_creep_of_the_median_around_it():
    assert steps(*[(1.02**night, 1.3 if night < 5 else 1.6) for night in range(10)]) == []


def test_a_percentile_is_followed_at_the_level_of_the_last_run():
    def night(slow):
        return start_up() + (table(TEN_MS) * 4 + table(scaled(TEN_MS, slow))) * 2

    runs = [run(TEN_MS, stats=(100, 10_300, 900)), *[night(1.3)] * 3, *[night(1.6)] * 3]
    (point,) = tidlperf.compare(runs, budget_ms=99, **MHZ).to_dict()["change_points"]
    assert (point["percentile"], point["before_ms"], point["after_ms"]) == pytest.approx((95, 13, 16))


def test_equal_cycles_at_half_the_clock_take_twice_as_long():
    sides = (tidlperf.load(run(TEN_MS, layout=9, network=10_400_000), clock_mhz=mhz) for mhz in (1000, 500))
    totals = tidlperf.diff(*sides).to_dict()["totals"]
    assert [(total["verdict"], total["mean_change"]) for total in totals] == [("slower", pytest.approx(1))] * 2


def layer_verdicts(data):
    return {layer["before_id"]: layer["verdict"] for layer in data["subgraphs"][0]["layers"]}


def bars(data):
    """The waterfall, as each bar's meaning and its ms."""
    return [(step["what"], round(step["delta_ms"], 6)) for step in data["steps"]]


def test_a_layer_that_took_no_time_is_slower_once_it_takes_some():
    idle = TEN_MS | {3: 0}
    assert layer_verdicts(diffed(run(idle), run(TEN_MS)))[3] == "slower"
    (layer,) = compared(*[run(idle)] * 2, *[run(TEN_MS)] * 2)["moved_layers"]
    assert layer["ms"] == [0, 0, 0.5, 0.5]


def test_with_one_frame_the_large_differences_still_get_bars():
    data = diffed(run(TEN_MS | {3: 0}, frames=1), run(TWELVE_MS | {4: 2_510_000}, frames=1))
    assert bars(data) == [("layer", 2), ("layer", 0.5), ("others", 0.01), ("residue", 0)]


def test_a_few_frames_that_agree_prove_nothing_among_layers_that_scatter():
    def frames(layer_two, *factors):
        return start_up() + "".join(table(scaled(TEN_MS, factor) | {2: layer_two}) for factor in (2, *factors))

    slower = frames(6_000_000, 1, 1)
    assert layer_verdicts(diffed(frames(4_000_000, 1, 1), slower))[2] == "slower"
    assert layer_verdicts(diffed(frames(4_000_000, 1, 1.1), slower))[2] == "unknown"  # 2 ms is under 10 x 10% of 4 ms


def test_a_typed_call_compares_with_calls_that_were_each_timed():
    typed = tidlperf.load(run(TEN_MS), wall_ms=12, **MHZ)
    for sides in ((typed, timed_calls([10] * 21)), (timed_calls([10] * 21), typed)):
        data = diffed(*sides)
        assert (data["basis"], data["verdict"], data["subgraphs"]) == ("call", "unknown", [])


def test_a_subgraph_has_a_verdict_and_a_change_of_its_own():
    (subgraph,) = diffed(run(TEN_MS), run(TWELVE_MS))["subgraphs"]
    assert (subgraph["verdict"], subgraph["change"]) == ("slower", pytest.approx(0.2))


def test_subgraphs_that_were_picked_on_one_side_are_neither_added_nor_removed():
    text = start_up(2) + (table(TEN_MS) + table(lasting(1, 7))) * 9
    data = diffed(text, tidlperf.load(text, subgraph=2, **MHZ))
    assert {subgraph["verdict"] for subgraph in data["subgraphs"]} == {"unknown"}


def test_a_network_that_slowed_outside_its_layers_leads_one_that_got_faster():
    def side(c7x_us, ms):
        return loaded("a") + table(TEN_MS, stats=(100, c7x_us, 900)) * 9 + loaded("b") + table(lasting(ms, 7)) * 9

    assert diffed(side(10_300, 4), side(15_500, 2))["latency_change"] == pytest.approx(15.6 / 10.4 - 1)


def section_verdicts(before, after, frames):
    data = diffed(run(before, frames), run(after, frames), sections={"a": "1", "b": "2", "c": "3-5"})
    return [section["verdict"] for section in data["sections"]]


def test_a_section_counts_from_the_change_that_moves_the_total_by_a_hundredth():
    assert section_verdicts(TEN_MS, scaled(TEN_MS, 1.03), frames=9) == ["same", "slower", "slower"]


def test_sections_that_traded_much_time_need_few_frames():
    assert section_verdicts(TEN_MS, TEN_MS | {1: 2_000_000, 2: 3_000_000}, frames=5) == ["slower", "faster", "same"]


def built(folder, modules, ms, **options):
    """A run of a chain with a layer in each of `modules`, each of which takes its `ms`."""
    net = chain(len(modules))
    for layer, module in zip(net.timed(), modules, strict=True):
        layer.name = f"{module}/out"
    cycles = {layer: round(each * 1e6) for layer, each in enumerate(ms, 1)}
    return tidlperf.load(run(cycles), model=net.write(folder), **MHZ, **options)


def test_a_layer_that_came_or_went_brings_or_takes_its_whole_time(tmp_path):
    short, long = built(tmp_path / "a", "abcd", (1, 2, 3, 4)), built(tmp_path / "b", "abcde", (1, 2, 3, 4, 5))
    assert bars(tidlperf.diff(short, long).to_dict()) == [("layer", 5), ("others", 0), ("residue", 0)]
    assert bars(tidlperf.diff(long, short).to_dict()) == [("layer", -5), ("others", 0), ("residue", 0)]


def test_a_section_has_each_sides_macs(tmp_path):
    sides = (
        tidlperf.load(run(TEN_MS), model=chain(5, side=side).write(tmp_path / str(side)), sections={"a": "1"})
        for side in (32, 64)
    )
    section = tidlperf.diff(*sides).to_dict()["sections"][0]
    assert (section["before_macs"], section["after_macs"]) == (32 * 32 * 24 * 8 * 9, 64 * 64 * 24 * 8 * 9)


def test_kinds_are_compared_only_if_both_sides_know_them(tmp_path):
    known = tidlperf.load(run(TEN_MS), model=chain(5).write(tmp_path), **MHZ)
    assert diffed(known, run(TEN_MS))["by_type"] == diffed(run(TEN_MS), known)["by_type"] == []


def typed(*subgraphs):
    """A run whose tables give each layer's type. A subgraph is its cycles and its calls in one inference."""
    inference = "".join(table(cycles, 13) * calls for cycles, calls in subgraphs)
    return start_up(len(subgraphs)) + inference * 9


@pytest.mark.parametrize(
    ("after", "delta_ms"),
    [(typed((TWELVE_MS, 1)), 1), (typed((TEN_MS, 1), (lasting(2, 9), 3)), 5)],
    ids=["a subgraph went", "one was rebuilt and is called more"],
)
def test_without_a_partner_for_every_layer_the_waterfall_goes_by_kind(after, delta_ms):
    assert bars(diffed(typed((TEN_MS, 1), (lasting(1, 7), 1)), after)) == [("kind", delta_ms), ("residue", 0)]


def test_a_diff_by_work_takes_floors_on_both_sides_and_times_no_kind(tmp_path):
    data = diffed(chain(5).write_estimates(tmp_path / "a", TEN_MS), chain(5).write(tmp_path / "b"))
    assert (data["delta_ms"], data["by_type"], data["steps"]) == (0, [], [])


def test_floors_give_a_comparison_no_latency_and_no_moved_layers(tmp_path):
    builds = [chain(5, side=side).write(tmp_path / str(side)) for side in (32, 64)]
    comparison = tidlperf.compare(builds, budget_ms=10)
    data = comparison.to_dict()
    assert (data["runs"][1]["latency_change"], data["runs"][1]["latency_verdict"]) == (None, None)
    assert (data["moved_layers"], "ms at p95" in words(comparison)) == ([], False)


def test_a_trace_and_floors_have_a_change_only_in_their_macs(tmp_path):
    floors = tidlperf.load(model=chain(5).write(tmp_path), **MHZ)
    assert diffed(floors, run(TEN_MS))["change"] is diffed(run(TEN_MS), floors)["change"] is None


def test_a_section_has_no_change_in_ms_between_a_trace_and_floors():
    change = tidlperf.diff(tidlperf.load(DEMO_TRACE, model=DEMO), tidlperf.load(model=DEMO))
    assert {section["delta_ms"] for section in change.to_dict()["sections"]} == {None}
    assert "delta_ms" not in change.sections or change.sections["delta_ms"].isna().all()


def test_a_diff_gives_each_sides_own_warnings():
    inflated = start_up(level=3) + table(TEN_MS) * 9
    for before, side in ((run(TEN_MS), "After"), (inflated, "Both runs")):
        assert f"{side}: The cycles are inflated" in words(tidlperf.diff(before, inflated, **MHZ))


def twins(folder, names, *cycles, level=1):
    """A run of convolutions that do equal work, so that a slow one is a finding. Cycles are in thousands."""
    net = Net()
    last = net.input("x", (64, 32, 32))
    for name in names:
        last = net.conv(name, last, 64)
    net.output(last)
    trace = start_up(level=level) + table({layer: 1000 * count for layer, count in enumerate(cycles, 1)}) * 9
    return tidlperf.load(trace, model=net.write(folder), **MHZ)


SAVED = {
    "its layers remain": ("abcdefg", (90, 100, 100, 100, 100, 100, 100), 1, ("layers", 0.6)),
    "a layer came": ("abcdefgh", (90, 100, 100, 100, 100, 100, 100, 100), 1, ("latency", 0.51)),
    "one of its layers went": ("abcdef", (90, 100, 100, 100, 100, 100), 1, ("latency", 0.71)),
    "the new times are inflated": ("abcdefg", (90, 100, 100, 100, 100, 100, 100), 3, ("latency", None)),
}


@pytest.mark.parametrize(("names", "cycles", "level", "expected"), SAVED.values(), ids=list(SAVED))
def test_a_saving_is_measured_in_the_findings_layers_if_the_work_stayed_there(names, cycles, level, expected, tmp_path):
    before = twins(tmp_path / "a", "abcdefg", 100, 100, 100, 100, 100, 400, 400)
    after = twins(tmp_path / "b", names, *cycles, level=level)
    (gone,) = tidlperf.diff(before, after).to_dict()["findings_removed"]
    assert (gone["measured_on"], gone["measured_saving_ms"]) == pytest.approx(expected)


def test_a_finding_gets_no_saving_from_another_models_time(tmp_path):
    before = twins(tmp_path / "a", "abcdefg", 100, 100, 100, 100, 100, 400, 400)
    other = chain(5, side=8)
    after = tidlperf.load(run(other.cycles()), model=other.write(tmp_path / "b"), **MHZ)
    data = tidlperf.diff(before, after).to_dict()
    (gone,) = data["findings_removed"]
    assert gone["measured_saving_ms"] is None
    (warning,) = (item for item in data["warnings"] if item["code"] == "not-aligned")
    assert warning["message"].endswith("Check that both are builds of one model.")


def test_a_finding_that_names_no_layer_saves_what_the_latency_fell_by():
    data = diffed(run(TEN_MS, stats=(10_100, 10_300, 900)), run(TEN_MS, stats=(100, 10_300, 900)))
    (gone,) = data["findings_removed"]
    assert (gone["measured_on"], gone["measured_saving_ms"]) == ("latency", pytest.approx(10))


def test_a_history_is_drawn_at_the_budgets_percentile_over_each_runs_range():
    uneven = start_up() + "".join(table(scaled(TEN_MS, factor)) for factor in (2, 1, 0.98, 1, 1.03, 1))
    both = tidlperf.load(uneven, timed_calls([11, 12, 12, 12, 14], ms=12), **MHZ)
    runs = [tidlperf.load(uneven, **MHZ), tidlperf.load(uneven, wall_ms=15, **MHZ), both]
    axes = tidlperf.compare([*runs, utils(20, 30)], budget_ms=99).plot_history()
    assert axes.lines[0].get_ydata()[0] == pytest.approx(10.3)
    corners = {(x, round(ms, 6)) for x, ms in axes.collections[0].get_paths()[0].vertices}
    assert corners == {(0, 9.8), (0, 10.3), (1, 14.8), (1, 15.3), (2, 11), (2, 14)}


@pytest.mark.parametrize(
    ("bits", "top1", "expected"),
    [(8, 70, [None, None]), (16, 70, [True, False]), (8, 71, [True, True])],
    ids=["one build twice", "another option", "another accuracy"],
)
def test_only_builds_that_differ_are_ranked(bits, top1, expected, tmp_path):
    def build(name, cycles, bits, top1):
        session = f"session:\n  runtime_options:\n    tensor_bits: {bits}\n"
        write(chain(5).write(tmp_path / name) / "param.yaml", session)
        write(tmp_path / name / "result.yaml", f"result:\n  accuracy_top1%: {top1}\n{session}")
        return run(cycles), {"model": tmp_path / name}

    data = compared(build("a", TEN_MS, 8, 70), build("b", TWELVE_MS, bits, top1))
    assert [each["unbeaten"] for each in data["runs"]] == expected


def test_layers_are_followed_only_through_times_like_the_first_runs(tmp_path):
    model = chain(5).write_estimates(tmp_path, scaled(TEN_MS, 3))
    runs = [tidlperf.load(*traces, model=model, **MHZ) for traces in ([run(TEN_MS)], [run(TWELVE_MS)], [])]
    (layer,) = tidlperf.compare(runs).to_dict()["moved_layers"]
    assert layer["ms"] == [4, 6, None]


def test_sections_follow_their_layers_through_a_rebuild_that_shifted_the_ids(tmp_path):
    unrelated = tidlperf.load(run(lasting(3, 9)), **MHZ)
    old = built(tmp_path / "a", "abcd", (1, 2, 3, 4), sections={"head": "3-4"})
    new = built(tmp_path / "b", "zabcd", (5, 1, 2, 3, 4))
    sections = tidlperf.compare([unrelated, old, new]).to_dict()["sections"]
    assert {section["name"]: section["ms"] for section in sections}["head"] == [None, 7, 7]


def test_a_step_names_a_layer_by_its_id_in_the_run_where_it_slowed(tmp_path):
    old = built(tmp_path / "a", "abcd", (1, 2, 3, 4))
    new = built(tmp_path / "b", "zabcd", (0.01, 1, 2, 6, 4))
    (point,) = tidlperf.compare([old, old, new, new]).to_dict()["change_points"]
    assert point["layers"] == ["4"]


def test_a_step_leaves_out_a_section_whose_part_it_names(tmp_path):
    modules = ("body/a/x", "body/a/y", "body/b/x", "body/b/y", "head/a/x", "head/a/y")
    old, new = (built(tmp_path, modules, (2, 2, ms, 2, 2, 2)) for ms in (2, 5))
    (point,) = tidlperf.compare([old, old, new, new]).to_dict()["change_points"]
    assert point["sections"] == ["body/b"]


NAMED = {
    "it is nearly all of the network": ((9, 1), (18, 1), ["1"]),
    "one holds under a tenth of the step": ((4, 0.1, 6), (6, 0.2, 6), ["1"]),
    "one changed by under 5%": ((1, 3, 6), (1.2, 3.12, 6), ["1"]),
}


@pytest.mark.parametrize(("before", "after", "layers"), NAMED.values(), ids=list(NAMED))
def test_the_layers_that_a_step_names(before, after, layers):
    old, new = (run({layer: round(ms * 1e6) for layer, ms in enumerate(side, 1)}) for side in (before, after))
    (point,) = compared(old, old, old, new, new, new)["change_points"]
    assert point["layers"] == layers


def test_a_step_names_the_facts_that_are_known_to_have_changed(tmp_path):
    def night(release, bits, offloaded, **options):
        log = write(tmp_path / release / "compile.log", f"| TIDL Tools Version | {release} |\ntensor_bits = {bits}\n")
        return tidlperf.load(start_up(offloaded=offloaded) + table(TEN_MS) * 9, config=log, **options)

    old = night("10_01_04_00", 8, 40, clock_mhz=1000, wall_ms=12)
    new = night("11_02_04_00", 16, 30, clock_mhz=500, wall_ms=24)
    (point,) = tidlperf.compare([old, old, new, new]).to_dict()["change_points"]
    assert {each["what"]: (each["before"], each["after"]) for each in point["also_changed"]} == {
        "release": ("10.01.04.00", "11.02.04.00"),
        "clock": ("1000 MHz", "500 MHz"),
        "precision": ("8-bit", "16-bit"),
        "nodes on Arm": ("0", "10"),
    }
    unknown = tidlperf.load(table(TWELVE_MS) * 9, wall_ms=24)
    assert tidlperf.compare([old, old, unknown, unknown]).to_dict()["change_points"][0]["also_changed"] == []


def test_unlike_networks_make_no_history():
    one, other = run(TEN_MS), run(lasting(20, 9))
    assert compared(one, other)["history_basis"] is compared(one, other, one)["history_basis"] is None


def test_a_step_between_a_traced_run_and_an_untraced_one_has_no_part_in_the_layers():
    traced, untraced = tidlperf.load(run(TEN_MS), looped(12, {"draw": 5})), tidlperf.load(looped(15, {"draw": 5}))
    for old, new, change in ((traced, untraced, 0.25), (untraced, traced, -0.2)):
        (point,) = tidlperf.compare([old, old, new, new]).to_dict()["change_points"]
        assert (point["change"], point["layers_ms"]) == (pytest.approx(change), None)
        assert tidlperf.compare([old, new]).to_dict()["history_basis"] == "call"


def test_a_history_follows_a_level_that_nearly_all_runs_have():
    assert compared(*[run(TEN_MS)] * 4, *[(run(TEN_MS), {"wall_ms": 15})] * 2)["history_basis"] == "layers"


def test_a_run_on_an_assumed_clock_makes_no_step_among_known_clocks():
    runs = [tidlperf.load(run(TEN_MS), clock_mhz=mhz) for mhz in (500, 500, 498, 498)]
    data = tidlperf.compare([*runs, *[tidlperf.load(run(TEN_MS))] * 2]).to_dict()
    assert (data["change_points"], warnings(data)) == ([], ["clock-assumed"])


def test_a_baseline_of_unknown_date_makes_no_step(tmp_path):
    nights = [write(tmp_path / f"night-{n}.txt", run(TWELVE_MS)) for n in range(4)]
    data = tidlperf.compare([write(tmp_path / "baseline.txt", run(TEN_MS)), *nights]).to_dict()
    assert (data["history_basis"], data["change_points"]) == ("layers", [])


def history(*percents):
    """The history of runs of one frame each, which take these percentages of 10 ms."""
    return compared(*(run(scaled(TEN_MS, percent / 100), frames=1) for percent in percents))


# Each case is the runs' times, and then the runs at which steps, creeps and lone runs begin.
MOVES = {
    "three runs without frames prove no step": ((100, 100, 120), [], [], []),
    "a small step between steady runs": ((100, 100, 100, 102, 102, 102), [3], [], []),
    "a drift within the usual scatter": ((122, 122, 120, 118), [], [], []),
    "scatter alone": ((100, 104, 98, 103, 97, 102, 99, 104), [], [], []),
    "a step amid scatter": ((100, 104, 98, 103, 97, 130, 134, 128, 133), [5], [], []),
    "a step amid a creep": ((100, 102, 104, 106, 108, 115, 117, 119, 121, 123), [5], [0, 5], []),
    "a dip just before a rise": ((100, 100, 100, 100, 50, 125, 125, 125, 125), [5], [], [4]),
    "a rise that overshot twice": ((100, 100, 100, 100, 200, 200, 125, 125, 125, 125), [4], [], [4, 5]),
    "a slow run shortly before a rise": ((100, 100, 120, 100, 120, 120, 120), [4], [], [2]),
    "a slow run shortly before a fall": ((100, 110, 100, 90, 90, 90), [3], [], [1]),
    "a dip before a slow run": ((100, 100, 100, 80, 120, 100, 100, 100), [], [], [3, 4]),
    "two unlike slow runs": ((100, 100, 100, 200, 150, 100, 100, 100), [], [], [3, 4]),
    "a third slow run is no outlier": ((100, 100, 100, 200, 200, 150, 100, 100, 100), [3, 6], [], [3, 4]),
    "four rising runs are too few for a creep": ((100, 103, 106, 109), [2], [], []),
    "five rising runs are a creep": ((100, 103, 106, 109, 112), [], [0], []),
    "a dip just after a rise": ((100, 104, 100, 104, 104, 104), [1], [], [2]),
}


@pytest.mark.parametrize(("percents", "step_runs", "creep_runs", "lone_runs"), MOVES.values(), ids=list(MOVES))
def test_the_moves_in_a_history(percents, step_runs, creep_runs, lone_runs):
    data = history(*percents)
    found = [[int(move["run"][1:]) for move in data[key]] for key in ("change_points", "creeps", "lone_runs")]
    assert found == [step_runs, creep_runs, lone_runs]


def test_a_step_into_a_creep_is_measured_to_where_the_creep_began():
    (point,) = history(*[100] * 4, *(130 * 1.02**night for night in range(7)))["change_points"]
    assert (point["run"], point["change"], point["layers_ms"]) == ("n4", pytest.approx(0.3), pytest.approx(3))


def test_a_steep_creep_has_no_steps():
    data = history(*(100 * 1.1**night for night in range(6)))
    assert ([creep["change"] for creep in data["creeps"]], data["change_points"]) == ([pytest.approx(1.1**5 - 1)], [])


def test_a_lasting_change_of_under_a_hundredth_is_no_step():
    old, new = (tidlperf.load(run(TEN_MS), wall_ms=ms) for ms in (20, 20.18))
    assert tidlperf.compare([old] * 10 + [new] * 10).to_dict()["change_points"] == []


def test_a_small_step_that_the_frames_do_not_bear_out_is_none():
    def night(factor):
        frames = (table(scaled(TEN_MS, factor + 0.015 * offset)) for offset in (50, -4, 4, -2, 2, 0, -3, 3, -1, 1))
        return tidlperf.load(start_up() + "".join(frames))

    assert tidlperf.compare([night(1)] * 60 + [night(1.014)] * 60).to_dict()["change_points"] == []


def test_the_clock_of_a_run_with_only_its_calls_does_not_matter():
    calls = tidlperf.load(looped(12, {"draw": 5}))
    traced = tidlperf.load(run(TEN_MS), looped(12, {"draw": 5}), clock_mhz=850)
    for runs in ([calls, traced, traced], [traced, traced, calls]):
        assert tidlperf.compare(runs).to_dict()["runs"][2]["latency_verdict"] == "same"
