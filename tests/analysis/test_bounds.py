"""The bounds that each kind of evidence puts on a call, in round figures that can be checked by hand."""

import json

import pytest
from helpers import base, cli, lasting, ort_profile, recorded, report, utils, warnings, without_row, write
from synthetic import chain, loaded, start_up, table

import tidlperf

MHZ = {"clock_mhz": 1000}
LAYERS, LATE_LAYERS = {1: 600_000, 2: 1_400_000}, {1: 600_000, 2: 4_400_000}
# The layers take 2 ms, the C7x 2.1, copy-in 0.3, and copy-out with printing 9. A late frame takes 3 ms more.
TIMED, LATE_TIMED = table(LAYERS, stats=(300, 2100, 9000)), table(LATE_LAYERS, stats=(300, 5100, 9000))
CYCLES, LATE_CYCLES = table(LAYERS), table(LATE_LAYERS)
ONE_LATE_TIMED, ONE_LATE_CYCLES = TIMED * 4 + LATE_TIMED + TIMED * 4, CYCLES * 4 + LATE_CYCLES + CYCLES * 4
OLD_EXAMPLE = "Completed_Model : 1, Name : m, Total time : 2.50, Offload Time : 2.10 , DDR RW MBs : 0\n"


def bounds(*traces, budget_ms=1000, **options):
    budget = tidlperf.load(*traces, budget_ms=budget_ms, **options).budget
    return budget.at_least_ms, budget.at_most_ms


def loop(*calls, **facts):
    return recorded(loops=[{"source": "profile-loop", "calls": list(calls), "overlapping": False} | facts])


def call(ms, name="m", **facts):
    return {"name": name, "ms": ms, "ms_a_frame": ms, "count": 1} | facts


def taking(ms, layers, seed, **options):
    return table(lasting(ms, layers, seed), **options)


EVIDENCE = {
    "the C7x's time": (start_up() + TIMED * 6, {}, 2.4, 2.4 / 0.75),
    "the C7x's time, with a late frame": (start_up() + ONE_LATE_TIMED, {}, 5.4, 5.4 / 0.75),
    "cycles, with a late frame": (start_up() + ONE_LATE_CYCLES, MHZ, 5, 5 / 0.75),
    "cycles, which take twice as long at 500 MHz": (start_up() + ONE_LATE_CYCLES, {}, 5, 10 / 0.75),
    "a call's time, with a late frame": (ONE_LATE_CYCLES, MHZ | {"wall_ms": 10}, 13, 13),
    "a call's time, and a frame that is 6 ms late at 500 MHz": (ONE_LATE_CYCLES, {"wall_ms": 10}, 13, 16),
    "a call's time, and a frame that is late at any clock": (ONE_LATE_TIMED, {"wall_ms": 10}, 13, 13),
    "a traced call, with and without its printing": (TIMED * 6 + utils(14.2, 90), {}, 5.2, 14.2),
    "a traced call, with a late frame": (ONE_LATE_TIMED + utils(14.2, 90), {}, 8.2, 17.2),
    "a traced call whose printing is unknown": (CYCLES * 6 + utils(14.2, 90), MHZ, 2, 14.2),
    "the same, where the layers may be 90% of a delay": (ONE_LATE_CYCLES + utils(14.2, 90), MHZ, 5, 14.2 + 3 / 0.9),
    "a total that leaves out both copies": (TIMED * 6 + OLD_EXAMPLE, {}, 2.8, 11.8),
    "the same, where no table timed the copies": (CYCLES * 6 + OLD_EXAMPLE, MHZ, 2, 2.5 / 0.75),
}


@pytest.mark.parametrize(("text", "options", "low", "high"), EVIDENCE.values(), ids=list(EVIDENCE))
def test_what_the_evidence_proves_of_the_worst_frame(text, options, low, high):
    assert bounds(text, **options) == pytest.approx((low, high))


def test_a_call_that_takes_exactly_its_budget_is_not_over_it():
    budget = tidlperf.load(CYCLES * 6, wall_ms=8, budget_ms=8, **MHZ).budget
    assert (budget.met, budget.frames_over) == (True, 0)


def test_a_traced_profile_proves_the_layers_and_the_nodes_on_arm(tmp_path):
    profile = ort_profile(tmp_path / "p.json", [("TIDL_0", None, 4000), ("head", "MatMul", 900)], 5000)
    assert bounds(CYCLES * 6, arm_profile=profile, **MHZ) == pytest.approx((2.9, 5))
    assert bounds(without_row(table(LAYERS | {3: 500}), 3) * 6, arm_profile=profile, **MHZ)[0] == pytest.approx(2)


@pytest.mark.parametrize(
    ("text", "c7x_ms", "high"),
    [
        (TIMED, 2.2, 4.2),
        (TIMED, 2.0, 4.3),
        (CYCLES, 1.9, 4.3),
        (TIMED, None, 4.2),
        (start_up(level=3) + TIMED, 1.0, 4.2),
    ],
    ids=["faster now", "slower now", "slower layers now", "not stated", "inflated"],
)
def test_a_c7x_that_is_slower_than_in_a_boards_result_adds_to_its_mean_call(text, c7x_ms, high, tmp_path):
    result = {"infer_time_invoke_ms": 4.2, "infer_time_subgraph_ms": c7x_ms}
    write(tmp_path / "result.yaml", f'result: {json.dumps(result)}\nsession: {{"target_machine": "evm"}}\n')
    assert bounds(text, model=chain(2).write(tmp_path), **MHZ) == pytest.approx((4.2 / 1.05, high))


@pytest.mark.parametrize(
    ("text", "budget_ms", "doubt"),
    [
        (start_up() + TIMED * 6, 2.5, "call-untimed"),
        (start_up() + CYCLES * 6, 2.5, "call-untimed"),
        (start_up() + CYCLES * 6, 3, "clock-assumed"),
    ],
)
def test_the_first_doubt_is_the_one_that_keeps_the_measured_time_from_passing(text, budget_ms, doubt):
    assert tidlperf.load(text, budget_ms=budget_ms).budget.doubts[0] == doubt


def test_a_verdict_that_rests_on_a_bound_names_the_bound(tmp_path):
    def said(text, budget_ms, *options):
        trace = write(tmp_path / "t.txt", text)
        return cli(
            "report", trace, "--clock-mhz", 1000, "--budget-ms", budget_ms, *options, "--fail-over-budget"
        ).stderr

    traced = start_up() + CYCLES * 6 + utils(14.2, 90)
    assert "Within the 3 ms budget at p95: at most 2.667 ms with tracing off" in said(traced, 3)
    assert "Over the 1 ms budget at p95: at least 2.000 ms" in said(traced, 1)
    assert "Over the 1 ms budget at p95: 5.000 ms for the layers" in said(ONE_LATE_CYCLES, 1)
    assert "Over the 1 ms budget: 2.000 ms for the layers" in said(ONE_LATE_CYCLES, 1, "--percentile", 50)


@pytest.mark.parametrize("percentile", [50, None])
def test_a_guessed_sorting_proves_only_its_longest_table(percentile):
    text = (taking(4, 20, 0) + taking(4.4, 20, 0)) * 2
    assert bounds(text, percentile=percentile, **MHZ)[0] == pytest.approx(4.4)


def test_a_network_picked_by_a_guessed_name_misses_nothing():
    text = loaded("a") + loaded("b") + (taking(4, 9, 1) + taking(1, 6, 2)) * 6
    budget = tidlperf.load(text, subgraph="a", budget_ms=2, **MHZ).budget
    assert (budget.met, budget.at_least_ms) == (None, None)


def test_a_sorting_that_slipped_has_no_upper_bound():
    first, second = taking(4, 20, 0), taking(1, 6, 1)
    text = start_up(2) + (first + second) * 6 + first + (first + second) * 4
    assert bounds(text, **MHZ) == (pytest.approx(4), None)


def runs(**tables):
    return [loaded(name) + text * 6 for name, text in tables.items()]


def test_a_network_may_wait_for_one_build_of_each_other_model():
    logs = runs(a=taking(6, 9, 1), b_fast=taking(1.5, 6, 2), b_slow=taking(3, 6, 2))
    assert bounds(*logs, **MHZ) == pytest.approx((6, (6 + 3) / 0.75))


def test_a_network_with_no_upper_bound_leaves_none_to_those_beside_it():
    on_arm = loaded("b", offloaded=30) + taking(1, 6, 2) * 6
    budget = tidlperf.load(*runs(a=taking(6, 9, 1)), on_arm, budget_ms=100, **MHZ).budget
    assert (budget.met, budget.doubts[0]) == (None, "arm-untimed")


@pytest.mark.parametrize("rated", ["a", "b"])
def test_networks_wait_for_each_other_when_only_one_has_a_rate(rated):
    logs = runs(a=taking(6, 9, 1), b=taking(3, 6, 2))
    assert bounds(*logs, rates={rated: 10}, **MHZ)[1] == pytest.approx((6 + 3) / 0.75)


def test_of_several_networks_the_verdict_is_on_the_one_with_the_slowest_late_frame():
    logs = [loaded("steady") + taking(3, 9, 1) * 9, loaded("late") + ONE_LATE_CYCLES]
    budget = tidlperf.load(*logs, budget_ms=1, **MHZ).budget
    assert (budget.networks, budget.judged_ms, budget.worst_ms, budget.needed_ms) == ([1], 5, 5, 4)


def test_too_few_frames_are_those_of_the_shortest_capture():
    logs = [loaded("a") + taking(3, 9, 1) * 30, loaded("b") + taking(1, 6, 2) * 6]
    assert "few-frames" in warnings(report(*logs, budget_ms=100, percentile=90, **MHZ))


def test_a_percentile_needs_a_rate_for_only_one_network():
    logs = runs(a=taking(6, 9, 1), b=taking(3, 6, 2))
    assert report(*logs, rates={"a": 10}, percentile=50, **MHZ)["cores"][0]["load"] == pytest.approx(0.06)


@pytest.mark.parametrize(("percentile", "met"), [(None, True), (50, True), (90, None)])
def test_several_models_typical_calls_prove_no_higher_percentile(percentile, met):
    text = loop(call(10, "a"), call(20, "b"), frame_ms=50, frames=40)
    assert tidlperf.load(text, budget_ms=31, percentile=percentile).budget.met is met


def test_a_frame_with_no_call_is_held_to_a_frame_rate_and_not_to_a_calls_budget():
    text = loop(frame_ms=50, frames=40, stages=[{"name": "draw", "ms": 50, "waiting": False}])
    assert [tidlperf.load(text, fps=fps).budget.met for fps in (10, 30)] == [True, False]
    assert tidlperf.load(text, budget_ms=100).budget is None


def test_a_frame_rate_cannot_pass_while_it_is_open_what_a_frame_is():
    text = loop(call(10, per_second=20, each_ms=[10] * 40))
    by_rate, by_call = (tidlperf.load(text, **goal).budget for goal in ({"fps": 10}, {"budget_ms": 100}))
    assert (by_rate.met, by_rate.doubts, by_call.met) == (None, ["frame-unknown"], True)


def test_the_best_case_takes_out_the_layers_as_often_as_they_run():
    often, rare = table(LAYERS, stats=(300, 2100, 9000)), table(base(6), stats=(600, 2400, 9000))
    text = loaded("a") + loaded("b") + (often * 3 + rare) * 8
    beside_the_rare_layers = 3 - sum(base(6).values()) / 1e6
    assert tidlperf.load(text, budget_ms=1, **MHZ).budget.best_ms == pytest.approx(0.4 + beside_the_rare_layers / 3)


def test_there_is_no_best_case_where_rows_are_missing():
    budget = tidlperf.load(without_row(table(base(6)), 3) * 6, budget_ms=0.1, **MHZ).budget
    assert (budget.met, budget.best_ms, budget.reachable) == (False, None, None)


SOME_LATE = [10] * 17 + [16] * 3


@pytest.mark.parametrize("tables", ["", start_up() + TIMED * 6], ids=["alone", "with a trace"])
def test_calls_that_were_timed_one_by_one_are_the_frames(tables, tmp_path):
    calls = write(tmp_path / "calls.txt", loop(call(10, each_ms=SOME_LATE), frame_ms=30, frames=20, traced=False))
    budget = tidlperf.load(*filter(None, [tables, calls]), budget_ms=12).budget
    assert (budget.met, budget.frames, budget.frames_over) == (False, 20, 3)
    assert (budget.at_least_ms, budget.at_most_ms) == pytest.approx((16, 16))


@pytest.mark.parametrize(("percentile", "high", "met"), [(None, 16, None), (50, 10, True)])
def test_traced_calls_that_were_late_stop_a_pass_though_the_tables_are_steady(percentile, high, met):
    text = CYCLES * 21 + loop(call(10, each_ms=SOME_LATE), frame_ms=30, frames=20, traced=True)
    budget = tidlperf.load(text, budget_ms=12, percentile=percentile, **MHZ).budget
    assert (budget.at_most_ms, budget.met) == (pytest.approx(high), met)


@pytest.mark.parametrize(("percentile", "met"), [(None, True), (50, True), (90, None)])
def test_one_figure_for_a_call_stands_for_every_frame_unless_a_higher_percentile_is_named(percentile, met):
    assert tidlperf.load(utils(10.2, 30), budget_ms=12, percentile=percentile).budget.met is met


def test_inflated_frames_prove_no_percentile_of_a_call_that_was_timed_apart():
    text = start_up(level=3) + CYCLES * 12
    assert tidlperf.load(text, wall_ms=10, budget_ms=20, percentile=90, **MHZ).budget.met is None


def test_after_a_step_the_last_frames_bound_the_median_too():
    text = start_up() + taking(2, 20, 0) * 12 + taking(6, 20, 0) * 4
    assert bounds(text, percentile=50, **MHZ) == pytest.approx((2, 6 / 0.75))


def test_a_frame_is_lost_when_any_of_its_subgraphs_lost_a_row():
    first, second = taking(4, 9, 1), taking(1, 6, 2)
    text = start_up(2) + (first + second) * 5 + first + without_row(second, 3) + (first + second) * 5
    budget = tidlperf.load(text, budget_ms=100, **MHZ).budget
    assert (budget.met, budget.frames, budget.frames_lost) == (None, 9, 1)


def test_the_networks_own_cycles_show_a_wait_that_the_layers_do_not():
    usual, waited = (table(LAYERS, 9, network=cycles) for cycles in (2_100_000, 5_100_000))
    budget = tidlperf.load(start_up() + usual * 4 + waited + usual * 4, budget_ms=4, **MHZ).budget
    assert (budget.met, budget.worst_ms) == (False, pytest.approx(5.1))
    assert [(late["cause"], late["most_ms"]) for late in budget.late] == [("waiting", pytest.approx(3))]


def test_late_frames_give_the_most_that_their_cause_added():
    usual, busy, busier = (table(LAYERS, stats=(copy_in, 2100, 9000)) for copy_in in (300, 2300, 3300))
    text = start_up() + usual * 4 + busy + usual * 3 + busier + usual * 3
    (late,) = tidlperf.load(text, budget_ms=4, **MHZ).budget.late
    assert (late["cause"], late["frames"], late["most_ms"]) == ("copy-in", [5, 9], pytest.approx(3))


def test_a_subgraph_that_ran_more_often_is_named_with_what_that_added():
    first, each_object = taking(4, 9, 1, stats=(100, 4100, 900)), taking(1, 6, 2, stats=(100, 1100, 900))
    text = start_up(2) + "".join(first + each_object * objects for objects in (2, 2, 2, 1, 2, 5, 2, 2, 2, 2))
    budget = tidlperf.load(text, budget_ms=9, **MHZ).budget
    (late,) = budget.late
    assert (late["cause"], late["subgraph"], late["frames"]) == ("calls", "sg2", [6])
    assert budget.worst_ms == pytest.approx(4.2 + 5 * 1.2)
    assert late["most_ms"] == pytest.approx(budget.worst_ms - budget.frame_ms)


def test_frames_that_are_over_as_a_rule_have_no_cause_of_their_own():
    budget = tidlperf.load(start_up() + TIMED * 4 + table(LAYERS, stats=(310, 2100, 9000)) + TIMED, budget_ms=2).budget
    assert (budget.frames_over, budget.late) == (5, [])


def benchmark_data(folder):
    spans_us = {"run": 3700, "subgraph_a_copy_in": 300, "subgraph_a_proc": 2100, "subgraph_a_copy_out": 200}
    stamps = {}
    for name, us in spans_us.items():
        stamps |= {f"ts:{name}_start": 10**18, f"ts:{name}_end": 10**18 + 1000 * us}
    return write(folder / "b.json", json.dumps(stamps))


def test_a_profile_whose_copy_out_is_too_short_for_printing_is_exact(tmp_path):
    assert bounds(TIMED * 6, arm_profile=benchmark_data(tmp_path)) == pytest.approx((3.7, 3.7))


def test_a_time_over_the_budget_names_first_what_may_make_it_too_high(tmp_path):
    model = chain(4).write_estimates(tmp_path, {1: 4_000_000, 2: 10**6, 3: 10**6, 4: 10**6}, input_kb={1: 90_000})
    first = [tidlperf.load(model=model, soc="tda4vm", budget_ms=ms).budget.doubts[0] for ms in (5, 8)]
    assert first == ["implausible-estimate", "estimate"]


def test_a_timed_call_does_not_make_up_for_too_few_frames():
    budget = tidlperf.load(TIMED * 6, wall_ms=10, budget_ms=100, percentile=90).budget
    assert (budget.met, budget.doubts) == (None, ["few-frames"])


def test_the_rest_of_a_timed_call_counts_once_however_often_a_subgraph_runs():
    first, each_object = taking(4, 9, 1), taking(1, 6, 2)
    text = start_up(2) + "".join(first + each_object * objects for objects in (2, 2, 2, 1, 2, 5, 2, 1, 1, 2))
    assert bounds(text, wall_ms=20, **MHZ) == pytest.approx((23, 23))


def test_a_frame_rate_needs_no_application():
    assert [tidlperf.load(start_up() + TIMED * 6, fps=fps).budget.met for fps in (100, 500)] == [True, False]


def test_only_frames_with_a_lower_bound_count_as_over():
    inflated = loaded("b", level=3) + ONE_LATE_CYCLES
    assert tidlperf.load(inflated, budget_ms=1, **MHZ).budget.frames_over is None
    assert tidlperf.load(*runs(a=taking(6, 9, 1)), inflated, budget_ms=1, **MHZ).budget.frames_over == 5


def test_a_network_with_no_rate_waits_for_one_that_has_one():
    logs = runs(a=taking(6, 9, 1), b=taking(3, 6, 2))
    assert bounds(*logs, rates={"b": 10}, budget_ms=10, **MHZ) == pytest.approx((6, (6 + 3) / 0.75))


A, B = taking(4, 9, 1), taking(1, 6, 2)


def in_turns(text, names="ab"):
    return "".join(map(loaded, names)) + text


@pytest.mark.parametrize(
    ("other", "together_ms"),
    [
        (in_turns((taking(8, 9, 1) + taking(2, 6, 2)) * 6, "cd"), 10),
        (in_turns((taking(8, 9, 1) + taking(2, 7, 3)) * 6, "cd"), 15),
        (loaded("c") + taking(10, 9, 1) * 6, 15),
    ],
    ids=["builds of both", "a build and another model", "a build of one"],
)
def test_two_captures_are_alternatives_only_if_all_their_models_are_the_same(other, together_ms):
    assert bounds(in_turns((A + B) * 6), other, **MHZ) == pytest.approx((10, together_ms / 0.75))


def test_there_is_no_best_case_unless_every_network_has_all_its_layers():
    for text in (utils(10.2, 30), in_turns((A + without_row(B, 3)) * 6)):
        assert tidlperf.load(text, budget_ms=1, **MHZ).budget.best_ms is None


BOARDS_RESULT = "result:\n  infer_time_invoke_ms: 4.2\n  infer_time_subgraph_ms: 2\nsession:\n  target_machine: evm\n"


def test_estimates_do_not_change_the_bounds_of_a_timed_call(tmp_path):
    model = chain(2).write_estimates(tmp_path / "m", {1: 4_000_000, 2: 4_000_000})
    profile = ort_profile(tmp_path / "p.json", [("TIDL_0", None, 4000)], 5000)
    assert bounds(model=model, wall_ms=5, **MHZ) == pytest.approx((5, 5))
    assert bounds(model=model, arm_profile=profile, **MHZ) == pytest.approx((5, 5))
    write(model / "result.yaml", BOARDS_RESULT)
    assert bounds(model=model, **MHZ) == pytest.approx((4.2 / 1.05, 4.2))


def test_a_call_with_no_table_holds_no_printing(tmp_path):
    profile = ort_profile(tmp_path / "p.json", [("TIDL_0", None, 4000)], 5000)
    assert bounds(start_up(), arm_profile=profile) == pytest.approx((5, 5))


def test_a_profiles_copy_out_may_be_printing_where_the_tables_do_not_time_theirs(tmp_path):
    assert bounds(CYCLES * 6, arm_profile=benchmark_data(tmp_path), **MHZ) == pytest.approx((2, 3.7))


def test_no_doubt_is_named_that_does_not_apply(tmp_path):
    assert tidlperf.load(start_up() + CYCLES * 6, budget_ms=2.5, **MHZ).budget.doubts == ["call-untimed"]
    model = chain(2).write_estimates(tmp_path, LAYERS)
    assert "implausible-estimate" not in tidlperf.load(model=model, budget_ms=10, **MHZ).budget.doubts


# B may run in every other inference, which then takes 4.5 ms on average. Or all three tables may be one, of 9 ms.
GUESSED_CALLS = start_up(2) + (A + B + A) * 8
# Networks of 4 and 1 + 2 ms, or of 4 + 1 and 2.
GUESSED_PAIR = loaded("a") + loaded("b", 2) + (A + B + taking(2, 7, 3)) * 6


def test_the_slowest_frame_of_a_guessed_sorting_may_be_longer_in_proportion():
    assert bounds(GUESSED_CALLS, **MHZ) == pytest.approx((4, 5 * (9 / 4.5) / 0.75))


def test_no_frame_of_a_guessed_sorting_is_over_by_the_sum_of_its_tables():
    assert tidlperf.load(GUESSED_PAIR, budget_ms=5, **MHZ).budget.frames_over == 0
    assert tidlperf.load(GUESSED_CALLS, wall_ms=20, budget_ms=20.2, **MHZ).budget.frames_over == 0


@pytest.mark.parametrize("percentile", [50, None])
@pytest.mark.parametrize(("wall_ms", "low"), [(None, 4), (20, 20), (1, 4)], ids=["untimed", "timed", "too short"])
def test_guessed_networks_prove_only_the_longest_table_unless_their_turn_was_timed(wall_ms, low, percentile):
    assert bounds(GUESSED_PAIR, wall_ms=wall_ms, percentile=percentile, **MHZ)[0] == pytest.approx(low)


def test_guessed_networks_prove_only_the_longer_of_their_calls(tmp_path):
    calls = write(tmp_path / "calls.txt", timed_apart(a=[10] * 20, b=[6] * 20))
    assert bounds(GUESSED_PAIR, calls, **MHZ)[0] == pytest.approx(10)


@pytest.mark.parametrize(
    ("text", "low"), [(start_up(2) + (B + A + B) * 8, 4 / 2), ((A + B + A + A) * 8, 4)], ids=["half", "three times"]
)
def test_a_guessed_sorting_counts_a_table_at_most_once_and_a_rare_one_in_part(text, low):
    assert bounds(text, **MHZ)[0] == pytest.approx(low)


def test_one_subgraph_of_a_guessed_sorting_misses_nothing():
    assert bounds(GUESSED_CALLS, subgraph=1, **MHZ) == (None, None)


def test_a_guessed_sorting_that_also_slipped_has_no_upper_bound():
    assert bounds(start_up(2) + (A * 2 + B) * 2, percentile=50, **MHZ) == (pytest.approx(4), None)


@pytest.mark.parametrize("text", [A * 6, GUESSED_CALLS], ids=["sure", "guessed"])
def test_a_clock_that_was_borrowed_for_a_diff_may_really_be_faster(text):
    before, after = tidlperf.load(text, soc="am62a"), tidlperf.load(text)
    budget = tidlperf.diff(before, after, budget_ms=4.2).budget
    assert (budget.met, budget.at_least_ms) == (None, pytest.approx(4))
    assert "clock-assumed" in budget.doubts[:2]


def timed_apart(**calls_ms):
    """A recording with tracing off, from each network's calls. The first of each list is the typical one."""
    calls = (call(each[0], name, each_ms=each) for name, each in calls_ms.items())
    return loop(*calls, frame_ms=50, frames=20, traced=False)


def test_one_networks_calls_are_not_the_frames_of_two(tmp_path):
    calls = write(tmp_path / "calls.txt", timed_apart(a=[10] * 20, b=[5] * 20))
    assert bounds(in_turns((A + B) * 6), calls, **MHZ) == pytest.approx((15, 15))


def test_a_rare_networks_late_calls_count_in_full(tmp_path):
    calls = write(tmp_path / "calls.txt", timed_apart(a=[10] * 20, b=[3] * 17 + [15] * 3))
    assert bounds(in_turns((A * 3 + B) * 8), calls, **MHZ)[1] == pytest.approx(10 + 3 / 3 + 12)


def test_a_frame_with_a_rare_network_is_late_by_the_rest_of_that_call(tmp_path):
    calls = write(tmp_path / "calls.txt", timed_apart(a=[10] * 20, b=[6] * 20))
    (late,) = tidlperf.load(in_turns((A * 3 + B) * 8), calls, budget_ms=13, **MHZ).budget.late
    assert (late["cause"], late["most_ms"]) == ("calls", pytest.approx(6 - 6 / 3))


def test_timed_calls_count_as_frames_however_few_the_tables(tmp_path):
    calls = write(tmp_path / "calls.txt", timed_apart(m=[10] * 20))
    assert tidlperf.load(start_up() + TIMED * 3, calls, budget_ms=12, percentile=90).budget.met is True


def saved_without_frames(folder, *traces, **options):
    """A saved report that has only typical times, as some from earlier releases do."""
    data = report(*traces, **MHZ, **options)
    for subgraph in data["subgraphs"]:
        del subgraph["timeline"]
    return write(folder / "saved.json", json.dumps(data))


def test_with_only_typical_times_a_frame_may_hold_all_of_a_rare_networks_call(tmp_path):
    calls = write(tmp_path / "calls.txt", timed_apart(a=[10] * 20, b=[6] * 20))
    saved = saved_without_frames(tmp_path, in_turns((A * 3 + B) * 8), calls)
    assert bounds(saved) == pytest.approx((10 + 6 / 3, 10 + 6))
    assert bounds(saved, percentile=50) == pytest.approx((10 + 6 / 3, 10 + 6 / 3))


@pytest.mark.parametrize(
    ("text", "by_default", "at_the_median"),
    [
        (start_up() + A, True, None),
        (start_up() + A * 6, None, True),
        (in_turns((A + B) * 6) + utils(10.2, 30, "a"), None, True),
        (in_turns(A * 6 + B + A * 6) + utils(10.2, 30, "a"), True, None),
    ],
    ids=["one table", "several", "one of two calls timed", "one call timed and one table"],
)
def test_a_typical_time_stands_for_every_frame_only_if_no_others_were_seen(text, by_default, at_the_median, tmp_path):
    saved = saved_without_frames(tmp_path, text)
    verdicts = [tidlperf.load(saved, budget_ms=100, percentile=percentile).budget.met for percentile in (None, 50)]
    assert verdicts == [by_default, at_the_median]


def test_there_are_no_frames_where_one_subgraph_has_no_whole_table():
    budget = tidlperf.load(start_up(2) + (A + without_row(B, 3)) * 6, budget_ms=100, **MHZ).budget
    assert (budget.met, budget.frames) == (None, None)


def test_a_frame_with_any_networks_first_call_is_warm_up():
    assert tidlperf.load(in_turns((A * 3 + B) * 8), budget_ms=100, **MHZ).budget.frames == 24 - 2


def test_a_capture_that_ends_inside_a_frame_leaves_that_frame_out():
    budget = tidlperf.load(start_up(2) + (A + B) * 6 + A, budget_ms=100, **MHZ).budget
    assert (budget.met, budget.frames, budget.frames_lost) == (True, 5, 0)


def test_a_table_that_any_network_lost_may_be_the_late_one():
    first, second = taking(4, 9, 1, stats=(100, 4100, 900)), taking(1, 6, 2, stats=(100, 1100, 900))
    only_its_time = "*******   In TIDL_subgraphRtInvoke  ******** \n" + second.splitlines(keepends=True)[-1]
    text = in_turns((first + second) * 6 + first + only_its_time + (first + second) * 6)
    budget = tidlperf.load(text, budget_ms=100).budget
    assert (budget.met, budget.frames_lost) == (None, 1)


def test_a_rare_network_belongs_to_the_frame_that_it_follows():
    usual = lasting(4, 9, 1)
    late = table(usual | {2: usual[2] + 3_000_000})
    text = in_turns((B + A * 3) * 4 + B + A * 2 + late + (B + A * 3) * 4)
    assert tidlperf.load(text, budget_ms=100, **MHZ).budget.worst_ms == pytest.approx(7 + 1)


def test_the_rest_of_a_timed_call_is_in_every_frame_though_a_subgraph_is_not():
    assert bounds(GUESSED_CALLS, split=[2], wall_ms=20, **MHZ) == pytest.approx((20.5, 20.5))


def test_a_late_frame_that_is_inflated_proves_no_miss_of_a_timed_call():
    assert bounds(start_up(level=3) + ONE_LATE_CYCLES, wall_ms=10, **MHZ) == pytest.approx((10, 10))


def test_one_table_proves_no_median():
    assert tidlperf.load(start_up() + TIMED, budget_ms=100, percentile=50).budget.met is None


def test_frames_before_a_step_down_still_count():
    text = start_up() + taking(6, 20, 0) * 6 + taking(2, 20, 0) * 12
    assert bounds(text, **MHZ) == pytest.approx((6, 6 / 0.75))


def test_one_late_frame_after_a_step_is_not_the_new_time():
    text = start_up() + taking(2, 20, 0) * 12 + taking(6, 20, 0) * 5 + taking(6.3, 20, 0)
    assert bounds(text, percentile=50, **MHZ)[1] == pytest.approx(6 / 0.75)


def test_slightly_slower_last_frames_are_no_step():
    text = start_up() + CYCLES * 31 + table({1: 600_000, 2: 1_420_000}) * 3
    assert bounds(text, percentile=90, **MHZ) == pytest.approx((2, 2 / 0.75))


@pytest.mark.parametrize("first", [TIMED, table(LAYERS, 9, network=2_100_000)], ids=["times", "cycles"])
def test_a_total_that_only_the_warm_up_has_is_not_the_frames(first):
    rest = CYCLES if first == TIMED else table(LAYERS, 9)
    assert bounds(start_up() + first + rest * 6, **MHZ) == pytest.approx((2, 2 / 0.75))


def test_a_mean_around_the_tables_moves_with_each_frames_layers():
    mean = "# NETWORK_EXECUTION_TIME = 2.40 (in ms, c7x @1GHz)\n"  # 0.1 ms over the mean of these ten tables
    assert bounds(ONE_LATE_CYCLES + CYCLES + mean, **MHZ)[0] == pytest.approx(5.1)


def test_a_saved_subgraph_without_its_calls_times_still_shows_a_late_frame_by_its_layers(tmp_path):
    other = taking(1, 6, 2, stats=(100, 1100, 900))
    data = report(start_up(2) + (TIMED + other) * 4 + LATE_TIMED + other + (TIMED + other) * 4, **MHZ)
    data["subgraphs"][0]["timeline"] |= {"process_us": [], "copy_in_us": []}
    assert bounds(write(tmp_path / "saved.json", json.dumps(data)))[0] == pytest.approx(5.4 + 1.2)
