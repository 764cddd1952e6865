"""The figures and outcomes that a gate reports, in round figures that can be checked by hand."""

import json
from xml.etree import ElementTree

import pytest
from helpers import cli, looped, recorded, utils, write
from synthetic import chain, start_up, table

import tidlperf

MHZ = ("--clock-mhz", 1000)
SHARES = {1: 0.1, 2: 0.4, 3: 0.05, 4: 0.25, 5: 0.2}


def taking(ms, **options):
    return table({layer: round(share * ms * 1e6) for layer, share in SHARES.items()}, **options)


def run(*frames_ms, first_ms=20):
    """A warm-up, and then frames whose layers take that long."""
    return start_up() + "".join(map(taking, (first_ms, *frames_ms)))


def scattered(median_ms, step):
    """Nine frames. Their median distance from the median is two steps."""
    return run(*(median_ms * (1 + step * steps) for steps in (-4, 4, -2, 2, 0, -3, 3, -1, 1)))


def timed(ms, c7x_ms, copy_in_ms=0.1):
    return start_up() + taking(ms, stats=(1000 * copy_in_ms, 1000 * c7x_ms, 3900)) * 8


def gated(before, after, limit, folder, *options):
    return cli("diff", write(folder / "a.txt", before), write(folder / "b.txt", after), "--fail-above", limit, *options)


def outcomes(done):
    """Each JUnit case's name and outcome."""
    cases = ElementTree.fromstring(done.stdout).iter("testcase")
    return {case.get("name"): next((part.tag for part in case if part.tag != "system-out"), "pass") for case in cases}


STEADY = run(*[10] * 9)
TOLD = {
    "the median rose": (STEADY, run(*[11] * 9), 1, "the layers +10.0%."),
    "the median rose, and the mean more": (run(*[10] * 41), run(*[11, 13, 11, 13, 11] * 8, 13), 1, "layers +10.0%."),
    "only the mean rose": (run(*[10] * 41), run(*[10, 13, 10, 13, 10] * 8, 13), 1, "the layers +12.0% on average."),
    "a rise within the limit": (STEADY, run(*[10.1] * 9), 0, "the layers +1.0%."),
    "a rise within the noise": (scattered(10, 0.01), scattered(10.25, 0.01), 0, "the layers +2.5% (noise)."),
    "a spike hid the rise": (run(10, 20), run(11, 11), 1, "the layers +10.0%, leaving out spikes."),
    # 1.5% + 2 x 1.2533 x 1.4826 x 6% x sqrt(2 / 9)
    "too noisy to pass": (scattered(10, 0.03), scattered(10.15, 0.03), 3, "may be up to 12% slower"),
}


@pytest.mark.parametrize(("before", "after", "status", "words"), TOLD.values(), ids=list(TOLD))
def test_the_gate_gives_the_growth_that_decided(before, after, status, words, tmp_path):
    done = gated(before, after, 2, tmp_path, *MHZ)
    assert done.exit_code == status
    assert words in done.stderr


def test_a_rise_within_the_frames_spread_counts_once_their_ranks_show_it():
    before, after = (run(*[ms * factor for factor in (1, 1.03, 0.97, 1.01, 0.99)] * 10) for ms in (10, 10.3))
    assert tidlperf.diff(before, after, clock_mhz=1000).slower_by_more_than(2)


def test_a_rise_far_beyond_the_old_frames_spread_is_no_noise_though_the_ranks_overlap():
    assert tidlperf.diff(run(*[10] * 9), run(11, 9.9, 11, 9.9, 11, 9.9, 11, 11, 11)).slower_by_more_than(2)


@pytest.mark.parametrize(("first_ms", "status"), [(12.5, 0), (13.5, 3)])
def test_a_lone_old_frame_stops_a_pass_only_if_the_new_warm_up_is_over_the_limit(first_ms, status, tmp_path):
    done = gated(start_up() + taking(12), run(10, 10, 10, first_ms=first_ms), 10, tmp_path, *MHZ)
    assert done.exit_code == status


def test_a_total_by_another_timer_stops_a_pass_only_if_it_rose(tmp_path):
    before = start_up() + taking(10, layout=9, network=10_300_000) * 8
    assert [gated(before, timed(10, ms), 2, tmp_path, *MHZ).exit_code for ms in (10.3, 11)] == [0, 3]


def two_subgraphs(ms, announced=2):
    return start_up(announced) + (taking(ms) + table({1: 400_000, 2: 600_000})) * 8


@pytest.mark.parametrize(("announced", "verdict", "status"), [((3, 2), "unknown", 3), ((2, 3), "slower", 1)])
def test_a_missing_subgraph_can_explain_a_rise_only_if_the_older_run_lacks_it(announced, verdict, status, tmp_path):
    before, after = two_subgraphs(10, announced[0]), two_subgraphs(12, announced[1])
    assert tidlperf.diff(before, after).verdict == verdict
    assert gated(before, after, 2, tmp_path, *MHZ).exit_code == status


@pytest.mark.parametrize("copy_in_ms", [0.5, 2])
def test_junit_gives_each_total_its_own_outcome(copy_in_ms, tmp_path):
    done = gated(timed(10, 10.3), timed(10, 10.3, copy_in_ms), 2, tmp_path, "--format", "junit")
    assert outcomes(done) == {"the layers": "pass", "the network": "pass", "the C7x and copy-in": "failure"}


def test_junit_keeps_a_doubt_to_the_total_that_has_it(tmp_path):
    before = tidlperf.load(taking(10, layout=9, network=10_300_000) * 8, wall_ms=12, clock_mhz=1000)
    after = tidlperf.load(timed(10, 11), wall_ms=20)
    sides = before.save(tmp_path / "a.json"), after.save(tmp_path / "b.json")
    done = cli("diff", *sides, "--fail-above", 2, "--format", "junit")
    assert outcomes(done) == {"the layers": "pass", "the network": "error", "the whole call": "failure"}


@pytest.mark.parametrize(
    "doubtful", [scattered(10, 0.03), start_up(level=3) + taking(10) * 9], ids=["noisy", "inflated"]
)
def test_junit_passes_no_network_that_could_not_be_judged_beside_one_that_failed(doubtful, tmp_path):
    def side(name, cycles):
        write(tmp_path / name / "x.txt", start_up() + table({1: cycles, 2: 300_000}) * 9)
        return write(tmp_path / name / "y.txt", doubtful).parent

    done = cli("diff", side("old", 10**6), side("new", 2 * 10**6), "--fail-above", 2, *MHZ, "--format", "junit")
    assert (done.exit_code, outcomes(done)) == (1, {"the layers of x": "failure", "the layers of y": "error"})


@pytest.mark.parametrize(("copy_in_ms", "listed"), [(0.15, False), (0.3, True)])
def test_copy_in_gets_a_row_under_a_call_when_it_changed_by_a_hundredth_of_the_total(copy_in_ms, listed):
    sides = (tidlperf.load(timed(10, 10.3, ms), wall_ms=12) for ms in (0.1, copy_in_ms))
    assert ("parts" in [total["total"] for total in tidlperf.diff(*sides).to_dict()["totals"]]) == listed


@pytest.mark.parametrize(("call_ms", "verdict"), [(20.6, "slower"), (21.5, "unknown")])
def test_a_small_rise_in_a_call_counts_when_the_c7x_explains_half_of_it(call_ms, verdict):
    before, after = tidlperf.load(timed(10, 10.3), wall_ms=20), tidlperf.load(timed(10.5, 10.8), wall_ms=call_ms)
    assert tidlperf.diff(before, after).to_dict()["latency_verdict"] == verdict


@pytest.mark.parametrize(
    ("after", "verdict"),
    [(scattered(10.15, 0.03), "same"), (scattered(10.3, 0.03), "unknown"), (run(10.01), "unknown")],
    ids=["small", "large", "one frame"],
)
def test_a_change_that_fails_the_test_is_none_only_if_it_is_small_and_was_tested(after, verdict):
    assert tidlperf.diff(scattered(10, 0.03), after).verdict == verdict


def test_an_estimate_and_a_measurement_get_no_verdict(tmp_path):
    net = chain(5)
    estimated = tidlperf.load(model=net.write_estimates(tmp_path, dict.fromkeys(SHARES, 10**6)), soc="tda4vm")
    measured = tidlperf.load(STEADY, soc="tda4vm")
    assert [tidlperf.diff(*sides).verdict for sides in ((estimated, measured), (measured, estimated))] == [
        "unknown"
    ] * 2


@pytest.mark.parametrize(("others", "verdict"), [(10**6, "unknown"), (2 * 10**6, "slower")])
def test_a_change_between_estimates_must_show_without_the_implausible_ones(others, verdict, tmp_path):
    def estimated(name, first, rest):
        return chain(4).write_estimates(tmp_path / name, {1: first, 2: rest, 3: rest, 4: rest}, input_kb={1: 90_000})

    before, after = estimated("old", 4 * 10**6, 10**6), estimated("new", 8 * 10**6, others)
    assert tidlperf.diff(before, after, soc="tda4vm").verdict == verdict


def test_equal_work_in_other_bits_is_not_the_same(tmp_path):
    for bits in (8, 16):
        write(
            chain(4).write(tmp_path / str(bits)) / "param.yaml",
            f"session:\n  runtime_options:\n    tensor_bits: {bits}\n",
        )
    assert tidlperf.diff(tmp_path / "8", tmp_path / "16").verdict == "unknown"


def budget_gate(text, folder, *options):
    done = cli("report", write(folder / "t.txt", text), *MHZ, *options, "--fail-over-budget")
    return done.exit_code, done.stderr


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (("--rate", 50), 0, "Load (inferred): core 1 51.5% busy."),
        (("--rate", 100), 1, "Cannot keep up (inferred): core 1 103.0% busy, and a call of t takes longer"),
        (("--rate", 50, "--budget-ms", 10), 1, "Over the 10 ms budget at p95: 10.400 ms for the C7x and copy-in."),
        (("--rate", 50, "--budget-ms", 20), 0, "Within the 20 ms budget at p95: 10.400 ms"),
    ],
)
def test_the_budget_gate_says_what_decided(options, status, words, tmp_path):
    code, said = budget_gate(timed(10, 10.3), tmp_path, *options)
    assert code == status
    assert words in said


def test_a_missed_frame_rate_is_blamed_on_the_application_only_if_its_frame_missed(tmp_path):
    loop = write(tmp_path / "loop.txt", looped(11, {"draw": 39}))
    assert "50.000 ms for the application's frame" in budget_gate(timed(10, 10.3), tmp_path, loop, "--fps", 30)[1]
    assert "11.000 ms for the call" in budget_gate(timed(10, 10.3), tmp_path, loop, "--fps", 10)[1]


def test_the_budget_gate_gives_the_wait_for_another_network(tmp_path):
    other = write(tmp_path / "other.txt", start_up() + table({1: 10**6, 2: 2 * 10**6}) * 8)
    _, said = budget_gate(STEADY, tmp_path, other, "--rate", "t=10", "--rate", "other=10", "--budget-ms", 12)
    assert "13.000 ms for the layers alone, with a wait of" in said


def test_a_miss_stands_though_an_option_could_not_be_applied(tmp_path):
    saved = tidlperf.load(STEADY, soc="tda4vm", wall_ms=12).save(tmp_path / "r.json")
    assert cli("report", saved, "--wall-ms", 99, "--budget-ms", 5, "--fail-over-budget").exit_code == 1


def test_a_rise_between_estimates_fails_no_gate(tmp_path):
    builds = [chain(4).write_estimates(tmp_path / str(ms), dict.fromkeys(range(1, 5), ms * 10**6)) for ms in (1, 2)]
    assert cli("diff", *builds, "--soc", "tda4vm", "--fail-above", 2).exit_code == 3


@pytest.mark.parametrize(
    "before", [run(10.4, 10, 10.4), run(*[10.4] * 4, 9.6, *[10.4] * 4)], ids=["within a spike's 5%", "many frames"]
)
def test_one_fast_frame_in_the_older_run_does_not_make_spikes_of_the_rest(before):
    assert not tidlperf.diff(before, run(*[10.4] * 9), clock_mhz=1000).slower_by_more_than(2)


@pytest.mark.parametrize("timer", ["one result.yaml", "unlike timers"])
def test_calls_that_do_not_compare_do_not_cover_nodes_that_moved_to_arm(timer, tmp_path):
    on_arm = start_up(offloaded=30) + taking(10) * 9
    if timer == "one result.yaml":
        write(tmp_path / "result.yaml", "result:\n  infer_time_invoke_ms: 12\nsession:\n  target_machine: evm\n")
        sides = [tidlperf.load(text, model=chain(5).write(tmp_path), clock_mhz=1000) for text in (STEADY, on_arm)]
    else:
        sides = [tidlperf.load(STEADY, wall_ms=12.2), tidlperf.load(on_arm + utils(12.2, 30))]
    with pytest.raises(tidlperf.InputError, match="Arm"):
        tidlperf.diff(*sides).slower_by_more_than(2)


def test_one_round_of_a_batch_compares_only_with_another_round(tmp_path):
    config = write(tmp_path / "c.txt", "inference_mode = 1\nnum_cores = 4\n")
    one_round, whole = tidlperf.load(STEADY, config=config), tidlperf.load(STEADY)
    pairs = ((one_round, one_round), (one_round, whole), (whole, one_round))
    assert [tidlperf.diff(*pair).verdict for pair in pairs] == ["same", "unknown", "unknown"]


def test_slower_layers_fail_though_the_call_stayed_the_same():
    before, after = (tidlperf.load(run(*[ms] * 9), wall_ms=20, clock_mhz=1000) for ms in (10, 11))
    assert tidlperf.diff(before, after).slower_by_more_than(2)


def test_a_few_slow_frames_outside_the_layers_stop_a_pass(tmp_path):
    before, after = (
        start_up() + "".join(taking(10, stats=(100, 1000 * ms, 3900)) for ms in (10.3, *[10.3, slow, 10.3] * 3))
        for slow in (10.3, 20.6)
    )
    done = gated(before, after, 2, tmp_path)
    assert done.exit_code == 3
    assert "make the mean 25% longer" in done.stderr  # 2 of the 8 frames that count take twice as long


def test_a_rise_that_the_ranks_show_fails_though_the_mean_fell():
    before = run(*[10, 10.3, 9.7, 10.1, 9.9, 10.2, 9.8, 10, 10, 15] * 5)
    after = run(*[10.3, 10.6, 10, 10.4, 10.2, 10.5, 10.1, 10.3, 10.3, 10.3] * 5)
    assert tidlperf.diff(before, after, clock_mhz=1000).slower_by_more_than(2)


def test_the_spikes_that_hid_a_rise_do_not_excuse_it_as_noise(tmp_path):
    done = gated(run(10, 10.2, 10.4, 13, 14, 15), run(*[11.22] * 6), 2, tmp_path, *MHZ)
    assert done.exit_code == 1
    assert "the layers +10.0%, leaving out spikes" in done.stderr  # from 10.2, the median of the steady frames


def test_subgraphs_that_were_joined_pass_if_the_new_run_has_nothing_on_arm(tmp_path):
    before = (taking(10) + table({1: 400_000, 2: 600_000})) * 9
    assert gated(before, STEADY, 2, tmp_path, *MHZ).exit_code == 0


def test_untraced_builds_with_equal_calls_in_their_results_pass(tmp_path):
    for name in "ab":
        chain(5).write(tmp_path / name)
        write(tmp_path / name / "result.yaml", "result:\n  infer_time_invoke_ms: 12\nsession:\n  target_machine: evm\n")
    assert cli("diff", tmp_path / "a", tmp_path / "b", "--fail-above", 2).exit_code == 0


def test_a_timed_call_does_not_make_an_untraced_build_comparable_with_a_traced_one(tmp_path):
    untraced = tidlperf.load(model=chain(5).write(tmp_path), wall_ms=12, soc="tda4vm")
    with pytest.raises(tidlperf.InputError, match="one side was measured"):
        tidlperf.diff(tidlperf.load(STEADY, wall_ms=12, soc="tda4vm"), untraced).slower_by_more_than(2)


def test_a_small_rise_in_a_call_is_explained_by_the_layers_where_the_networks_timers_differ():
    before = tidlperf.load(start_up() + taking(10, layout=9, network=10_800_000) * 8, wall_ms=20, clock_mhz=1000)
    assert tidlperf.diff(before, tidlperf.load(timed(10.5, 10.8), wall_ms=20.6)).latency_verdict == "slower"


def estimates(folder, *cycles, implausible=(), **options):
    """A build whose layers have these estimates, in millions of cycles."""
    by_layer = {layer: round(count * 10**6) for layer, count in enumerate(cycles, 1)}
    chain(len(cycles)).write_estimates(folder, by_layer, input_kb=dict.fromkeys(implausible, 90_000))
    return tidlperf.load(model=folder, soc="tda4vm", **options)


def test_estimates_do_not_explain_a_small_rise_in_a_call(tmp_path):
    before, after = estimates(tmp_path / "a", 5, 5, wall_ms=20), estimates(tmp_path / "b", 5, 5.5, wall_ms=20.6)
    assert tidlperf.diff(before, after).latency_verdict == "unknown"


def test_a_layer_whose_estimate_is_implausible_on_one_side_gets_no_verdict(tmp_path):
    sides = estimates(tmp_path / "a", 4, 1, 1, 1), estimates(tmp_path / "b", 2, 1, 1, 1, implausible=[1])
    for before, after in (sides, sides[::-1]):
        assert tidlperf.diff(before, after).to_dict()["subgraphs"][0]["layers"][0]["verdict"] == "unknown"


def test_equal_estimates_are_the_same_though_one_is_implausible(tmp_path):
    before, after = (estimates(tmp_path / name, 4, 1, 1, 1, implausible=[1]) for name in "ab")
    layers = tidlperf.diff(before, after).to_dict()["subgraphs"][0]["layers"]
    assert [layer["verdict"] for layer in layers] == ["same"] * 4


@pytest.mark.parametrize(("call_ms", "verdict"), [(12, "same"), (15, "unknown")])
def test_equal_work_is_the_same_only_if_its_calls_are(call_ms, verdict, tmp_path):
    sides = (tidlperf.load(model=chain(5).write(tmp_path), wall_ms=ms) for ms in (12, call_ms))
    assert tidlperf.diff(*sides).verdict == verdict


def test_equal_work_with_other_floors_is_not_the_same(tmp_path):
    sides = (tidlperf.load(model=chain(5).write(tmp_path), soc=soc) for soc in ("tda4vm", "am62a"))
    assert tidlperf.diff(*sides).verdict == "unknown"


@pytest.mark.parametrize("other", ["traced", "calls alone"])
def test_floors_get_no_verdict_against_a_measurement(other, tmp_path):
    model = chain(5).write(tmp_path)
    if other == "traced":
        sides = tidlperf.load(model=model), tidlperf.load(STEADY, model=model)
    else:
        sides = tidlperf.load(model=model, wall_ms=12), tidlperf.load(looped(12, {"draw": 5}))
    for pair in (sides, sides[::-1]):
        assert tidlperf.compare(pair).to_dict()["runs"][1]["verdict"] == "unknown"


def test_the_gate_names_the_network_that_failed(tmp_path):
    for name, cycles in (("old", 10**6), ("new", 2 * 10**6)):
        write(tmp_path / name / "x.txt", start_up() + table({1: cycles, 2: 10**6}) * 9)
        write(tmp_path / name / "y.txt", STEADY)
    assert (
        "allowed: in x, the layers +50.0%." in cli("diff", tmp_path / "old", tmp_path / "new", "--fail-above", 2).stderr
    )


def test_an_overloaded_core_is_not_called_a_missed_budget(tmp_path):
    code, said = budget_gate(timed(10, 10.3), tmp_path, "--rate", 100, "--budget-ms", 20)
    assert (code, "Over the" in said) == (1, False)


def test_compare_judges_against_the_baseline_wherever_it_stands(tmp_path):
    nights = [write(tmp_path / f"night-{n}.txt", run(*[ms] * 9)) for n, ms in enumerate((12, 10, 11), 1)]
    done = cli("compare", *nights, "--baseline", nights[1], "--fail-above", 2)
    assert (done.exit_code, "the layers +10.0%" in done.stderr) == (1, True)


@pytest.mark.parametrize(("offloaded", "code"), [(40, "no-table"), (0, "not-offloaded")])
def test_the_budget_gate_gives_the_code_of_why_there_is_no_table(offloaded, code, tmp_path):
    path = write(tmp_path / "t.txt", recorded([9]) + start_up(offloaded=offloaded))
    done = cli("report", path, "--budget-ms", 5, "--fail-over-budget", "--format", "json")
    assert (done.exit_code, json.loads(done.stdout)["error"]["code"]) == (3, code)
