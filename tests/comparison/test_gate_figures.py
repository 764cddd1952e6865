"""The figures and outcomes that a gate reports, in round figures that can be checked by hand."""

from xml.etree import ElementTree

import pytest
from helpers import cli, looped, utils, write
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
