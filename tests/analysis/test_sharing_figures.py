"""Loads, waits and remedies on a shared core, in round figures that can be checked by hand."""

import pytest
from helpers import error_of, lasting, report, utils
from synthetic import loaded, table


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
