"""Loads, waits and remedies on a shared core, in round figures that can be checked by hand."""

import json

import pytest
from helpers import error_of, lasting, recorded, report, utils, without_row, write
from synthetic import chain, device_config, loaded, table

import tidlperf


def network(name, ms, layers, frames=6, **start_up):
    """A log of its own, with only cycles. Networks with equally many layers are builds of one model."""
    return loaded(name, **start_up) + table(lasting(ms, layers, layers)) * frames


def shared(*logs, **options):
    return report(*logs, **{"soc": "am69a"} | options)


A, B, C = network("a", 6, 9), network("b", 3, 6), network("c", 2, 7)


@pytest.mark.parametrize(("b_hz", "fits"), [(85, True), (115, None), (140, False)])
def test_layers_alone_may_be_only_nine_tenths_of_a_cores_load(b_hz, fits):
    (core,) = shared(A, B, rates={"a": 100, "b": b_hz})["cores"]
    assert (core["load"], core["fits"], core["too_slow"]) == (pytest.approx(0.6 + 0.003 * b_hz), fits, [])


@pytest.mark.parametrize("percentile", [None, 50])
def test_a_wait_adds_to_both_bounds_of_a_call(percentile):
    budget = shared(A, B, rates={"a": 10, "b": 10}, budget_ms=100, percentile=percentile)["budget"]
    assert (budget["judged_ms"], budget["wait_ms"]) == pytest.approx((9, 3))
    assert (budget["at_least_ms"], budget["at_most_ms"]) == pytest.approx((9, 6 / 0.75 + 3 / 0.9))


@pytest.mark.parametrize(
    ("other", "cores", "fits"),
    [(B, {}, None), (B, {"b": 2}, True), (network("b", 3, 9), {}, True)],
    ids=["on its core", "on another", "another build"],
)
def test_a_network_with_no_rate_keeps_only_its_own_core_from_passing(other, cores, fits):
    assert shared(A, other, rates={"a": 10}, cores=cores)["cores"][0]["fits"] is fits


def test_nodes_on_arm_take_nothing_of_a_cores_load():
    (core,) = shared(network("a", 6, 9, offloaded=30), rates={"a": 50}, wall_ms=15)["cores"]
    assert (core["load"], core["fits"], core["doubts"]) == (pytest.approx(0.3), True, [])


def test_a_call_must_end_within_its_period_at_the_percentile():
    usual = lasting(6, 9, 9)
    late = A + table(usual | {2: usual[2] + 6_000_000}) + table(usual) * 3
    data = shared(late, rates={"a": 100})
    assert (data["cores"][0]["too_slow"], data["sharing"]["lower_rates"]) == ([0], [[0, 83]])


def test_a_wait_for_a_network_with_one_table_is_unknown_at_a_named_percentile():
    data = shared(network("a", 6, 9, 12), network("b", 3, 6, 1), rates={"a": 10, "b": 10}, budget_ms=100, percentile=90)
    assert (data["networks"][0]["worst_latency_ms"], data["budget"]["met"]) == (None, None)


def test_the_rate_of_the_rarer_network_gives_the_others():
    text = loaded("a") + loaded("b") + (table(lasting(6, 9, 9)) * 3 + table(lasting(3, 6, 6))) * 8
    assert [each["rate_hz"] for each in shared(text, rates={"b": 10})["networks"]] == pytest.approx([30, 10])


def test_a_lower_rate_under_ten_keeps_two_digits():
    assert shared(network("a", 300, 9), rates={"a": 10})["sharing"]["lower_rates"] == [[0, 3.3]]


def test_no_move_is_offered_while_a_call_is_longer_than_its_period():
    logs = (A + utils(30.2, 40, "a"), B)
    assert shared(*logs, rates={"a": 100, "b": 200})["sharing"]["moves"] == []
    assert shared(*logs, rates={"a": 30, "b": 300})["sharing"]["moves"] == [[1, 2]]


def test_a_move_is_offered_where_only_the_wait_makes_a_call_late():
    assert shared(A, B, rates={"a": 10, "b": 10}, budget_ms=8)["sharing"]["moves"] == [[1, 2]]


def test_pre_emption_is_for_the_most_frequent_network_and_says_that_the_others_stay_late():
    found = shared(A, B, C, soc="tda4vm", rates={"a": 10, "b": 30, "c": 20}, budget_ms=8)["sharing"]["pre_emption"]
    assert (found["urgent"], found["others"], found["others_fit"]) == (1, [0, 2], False)


def test_pre_emption_is_not_offered_on_an_overloaded_core():
    assert shared(A, B, rates={"a": 100, "b": 200}, budget_ms=8)["sharing"]["pre_emption"] is None


def test_a_rate_needs_a_table():
    assert "time on the C7x" in error_of(utils(10.2, 30), rates={"": 10}).message


def test_a_wait_adds_to_a_late_frame_too():
    usual = lasting(6, 9, 9)
    late = A + table(usual | {2: usual[2] + 6_000_000}) + table(usual) * 3
    budget = shared(late, B, rates={"a": 10, "b": 10}, budget_ms=100)["budget"]
    assert (budget["at_least_ms"], budget["at_most_ms"]) == pytest.approx((15, 12 / 0.75 + 3 / 0.9))


def test_a_rate_needs_more_than_floors(tmp_path):
    assert "time on the C7x" in error_of(model=chain(3).write(tmp_path), rates={"": 10}).message


B_ON_CORE_2 = B.replace("artifacts \n", "artifacts \ncore_number = 2 \n")


@pytest.mark.parametrize(
    ("logs", "options"),
    [([A, B_ON_CORE_2], {"fps": 30}), ([A, B_ON_CORE_2], {"rates": {"a": 10}}), ([B_ON_CORE_2], {"rates": {"": 10}})],
    ids=["a frame rate", "another network's rate", "its own rate"],
)
def test_a_logged_core_that_the_soc_lacks_is_refused_where_it_would_decide(logs, options):
    assert "ran on core 2" in error_of(*logs, soc="tda4vm", **options).message


def test_a_logged_core_that_the_soc_lacks_is_refused_with_a_saved_budget_too(tmp_path):
    saved = tidlperf.load(A, B_ON_CORE_2, budget_ms=10).save(tmp_path / "r.json")
    assert "ran on core 2" in error_of(saved, soc="tda4vm").message


def test_a_logged_core_that_decides_nothing_is_accepted():
    assert shared(A, B_ON_CORE_2, soc="tda4vm")["networks"][1]["core"] == 2
    assert shared(B_ON_CORE_2, soc="tda4vm", budget_ms=10)["budget"]["met"] is True


def test_any_core_is_accepted_that_the_soc_may_have(tmp_path):
    j721s2_or_j784s4 = write(tmp_path / "device_config.cfg", device_config(msmc=2944, device=1))
    for soc in ({"config": j721s2_or_j784s4}, {"soc": "tda54"}):
        assert report(A, rates={"": 10}, cores={"": 4}, **soc)["cores"][0]["core"] == 4


def test_with_no_soc_a_network_may_move_to_any_core_that_is_in_use():
    data = report(A, B, C, rates={"a": 100, "b": 200, "c": 10}, cores={"c": 2})
    assert data["sharing"]["moves"] == [[1, 2]]


def test_of_two_rates_in_one_log_the_higher_gives_the_third():
    tables = "".join(table(lasting(2, layers, layers)) for layers in (9, 6, 7))
    data = shared("".join(map(loaded, "abc")) + tables * 6, rates={"a": 10, "b": 20})
    assert [each["rate_hz"] for each in data["networks"]] == [10, 20, 20]


def test_another_build_of_any_rated_network_does_not_share_its_core():
    assert shared(A, B, network("a2", 4, 9), rates={"a": 10, "b": 10})["cores"][0]["fits"] is True


def test_the_load_is_of_the_mean_table_also_where_the_calls_were_timed_apart(tmp_path):
    timed = {"name": "a", "ms": 20, "ms_a_frame": 20, "count": 1, "each_ms": [20] * 20}
    loop = {"source": "profile-loop", "calls": [timed], "overlapping": False, "traced": False}
    calls = write(tmp_path / "calls.txt", recorded(loops=[loop]))
    usual = lasting(6, 9, 9)
    one_late = A + table(usual | {2: usual[2] + 9_000_000}) + table(usual) * 3
    assert shared(one_late, calls, rates={"": 10})["cores"][0]["load"] == pytest.approx(0.07)
    incomplete = without_row(table({1: 4_000_000, 2: 1000, 3: 2_000_000}), 2) * 6
    assert shared(incomplete, calls, rates={"": 10})["cores"][0]["load"] == pytest.approx(0.06)


def test_at_the_median_a_network_waits_for_the_others_typical_time():
    tables = [table({1: 1_000_000, 2: cycles}) for cycles in (2_000_000, 2_000_000, 2_020_000)]
    data = shared(A, loaded("b") + "".join(tables), rates={"a": 10, "b": 10}, percentile=50)
    assert data["networks"][0]["worst_latency_ms"] == pytest.approx(6 + 3.01)


def on_c7x(ms, layers, outside_ms=0):
    """A table whose call takes that much longer on the C7x than its layers, and has no copy-in."""
    return table(lasting(ms, layers, layers), stats=(0, 1000 * (ms + outside_ms), 900))


def together(*outside_ms):
    """`a` with 6 ms of layers and `b` with 3 in one log. The calls of `a` take those times more, in turn."""
    turns = "".join(on_c7x(6, 9, ms) + on_c7x(3, 6) for ms in outside_ms)
    return loaded("a") + loaded("b") + turns * 4


@pytest.mark.parametrize("percentile", [50, None])
def test_a_wait_that_was_measured_is_part_of_the_worst_wait(percentile):
    data = shared(together(0, 1, 1, 1, 2), rates={"a": 10, "b": 10}, percentile=percentile)
    assert data["networks"][0]["worst_latency_ms"] == pytest.approx(6 + 3)


def test_a_small_gap_that_varies_is_load_and_not_a_wait():
    assert shared(together(0, 0.3, 0.3), rates={"a": 10, "b": 10})["cores"][0]["load"] == pytest.approx(0.063 + 0.03)


def test_a_wait_is_taken_out_of_the_load_for_each_call_of_a_subgraph():
    of_a = [on_c7x(1, 7) + on_c7x(6, 9, ms) * 2 for ms in (0, 2, 2)]
    of_b = on_c7x(3, 6)
    text = loaded("a", 2) + of_a[0] + loaded("b") + of_b + "".join(call + of_b for call in of_a) * 4
    data = shared(text, rates={"a": 10, "b": 10})
    assert data["cores"][0]["load"] == pytest.approx(0.13 + 0.03)


def test_a_saved_report_with_no_least_gap_takes_the_whole_gap_for_load(tmp_path):
    older = shared(together(0, 2, 2))
    for subgraph in older["subgraphs"]:
        del subgraph["reconciliation"]["least_gap_cycles"]
    data = report(write(tmp_path / "r.json", json.dumps(older)), rates={"a": 10, "b": 10})
    assert data["cores"][0]["load"] == pytest.approx(0.08 + 0.03)


@pytest.mark.parametrize(
    ("outside_ms", "budget_ms", "met"),
    [
        ((2, 2), 9.5, None),
        ((2, 2), 8.5, False),
        ((2, 3, 3), 9.5, None),
        ((2, 3, 3), 8.5, False),
        ((0.5, 0.5), 9.2, False),
    ],
)
@pytest.mark.parametrize("percentile", [50, None])
def test_a_miss_is_not_proven_by_a_large_gap_that_may_be_a_wait(outside_ms, budget_ms, met, percentile):
    """Without its gap, either call ends within 6 + 3 ms."""
    data = shared(together(*outside_ms), rates={"a": 10, "b": 10}, budget_ms=budget_ms, percentile=percentile)
    assert data["budget"]["met"] is met


def test_a_gap_is_no_wait_in_a_network_that_was_captured_alone():
    alone = loaded("a") + on_c7x(6, 9, 2) * 6
    assert shared(alone, B, rates={"a": 10, "b": 10}, budget_ms=9.5)["budget"]["met"] is False


def test_a_gap_in_any_subgraph_may_be_a_wait():
    of_a, of_b = on_c7x(1, 7) + on_c7x(5, 9, 2), on_c7x(3, 6)
    text = loaded("a", 2) + of_a + loaded("b") + (of_b + of_a) * 6
    assert shared(text, rates={"a": 10, "b": 10}, budget_ms=9.5)["budget"]["met"] is None


def test_a_guessed_name_that_decides_the_load_proves_nothing_of_periods_or_calls():
    data = shared(together(0, 0), rates={"a": 200, "b": 10}, budget_ms=100)
    assert (data["cores"][0]["fits"], data["cores"][0]["too_slow"], data["budget"]["at_most_ms"]) == (None, [], None)
    assert data["budget"]["doubts"][0] == "name-guessed"
    assert "calls-vary" not in data["budget"]["doubts"]


def test_six_guessed_names_are_too_many_to_rule_out_a_swap():
    tables = "".join(table(lasting(1, layers, layers)) for layers in range(5, 11))
    (core,) = shared("".join(map(loaded, "abcdef")) + tables * 4, rates={"a": 10})["cores"]
    assert (core["fits"], core["doubts"][0]) == (None, "name-guessed")


def test_a_network_on_two_cores_is_held_to_the_busier_one(tmp_path):
    two_cores = write(tmp_path / "c.txt", "inference_mode = 2\nnum_cores = 2\n")
    wide = tidlperf.load(loaded("a") + on_c7x(6, 9) * 6, config=two_cores, soc="am69a").save(tmp_path / "a.json")
    other = tidlperf.load(loaded("b") + on_c7x(3, 6) * 6, soc="am69a").save(tmp_path / "b.json")
    sharing = shared(wide, other, rates={"a": 100, "b": 200}, budget_ms=8)["sharing"]
    assert (sharing["lower_rates"][0], sharing["pre_emption"]) == ([0, 66], None)


def test_pre_emption_is_not_offered_where_the_layers_have_no_times(tmp_path):
    models = [chain(3, prefix=name).write(tmp_path / name) for name in "ab"]
    for model in models:
        write(model / "result.yaml", "result:\n  perfsim_time_ms: 3\n")
    assert shared(model=models, rates={"a": 30, "b": 10}, budget_ms=4)["sharing"]["pre_emption"] is None


def test_pre_emption_says_that_the_others_stay_late_if_any_does():
    """With their waits, `a` ends after 11 ms, `b` after 9 + 8 and `c` after 8 + 9."""
    logs = (A, B + utils(9.2, 40, "b"), C + utils(8.2, 40, "c"))
    found = shared(*logs, rates={"a": 10, "b": 30, "c": 20}, budget_ms=12)["sharing"]["pre_emption"]
    assert (found["urgent"], found["others_fit"]) == (1, False)
