"""Budgets at a percentile, against frames whose true times the test chose."""

import json
import math
import random

import numpy as np
import pytest
from helpers import ROOT, base, cli, error_of, report, warnings, without_row, write
from matplotlib.figure import Figure
from synthetic import chain, frame, loaded, log, noisy_frames, random_cycles, scaled, start_up, table

import tidlperf

A, B = base(9, 1), base(6, 2)
MHZ = {"clock_mhz": 1000}


def call(cycles, wait_us=0, copy_in=150):
    """A table, and its true ms."""
    process = round(sum(cycles.values()) / 1000) + 40 + wait_us
    return table(cycles, stats=(copy_in, process, 3900)), (process + copy_in) / 1000


def run_of(calls, subgraphs=1):
    return start_up(subgraphs) + "".join(text for text, _ in calls)


def with_late(count, late, seed=0, **how):
    """After a warm-up. In the frames numbered `late`, layer 5 takes 3 ms more, unless `how` gives another cause."""
    frames = noisy_frames(random.Random(seed), A, count + 1, 0.001)
    return [
        call(cycles if how else cycles | {5: cycles[5] + 3_000_000}, **how) if number in late else call(cycles)
        for number, cycles in enumerate(frames, 1)
    ]


def application(rng):
    """A log, and the true ms of each round after the warm-up."""
    shape = rng.choice(("alone", "two subgraphs", "for each object", "in turns"))
    first, second, every = random_cycles(rng, 8), random_cycles(rng, 5), rng.choice((1, 2, 3))
    text = loaded("a") + loaded("b") if shape == "in turns" else start_up(1 if shape == "alone" else 2)
    truth = []
    for index in range(rng.choice((12, 40, 260))):
        times = {"alone": 0, "two subgraphs": 1, "for each object": rng.randint(1, 4), "in turns": index % every == 0}
        calls = []
        for cycles in [first, *[second] * times[shape]]:
            cycles = {layer: round(value * rng.gauss(1 if index else 1.5, 0.002)) for layer, value in cycles.items()}
            if rng.random() < 0.1:
                cycles[3] += rng.randrange(4_000_000)
            calls.append(call(cycles, rng.randrange(5000) * (rng.random() < 0.05), rng.randrange(140, 160)))
        text += "".join(printed for printed, _ in calls)
        truth.append(sum(ms for _, ms in calls))
    return text, truth[1:]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.any_version
def test_every_form_counts_the_true_frames(seed, tmp_path):
    rng = random.Random(seed)
    text, truth = application(rng)
    percentile, budget_ms = rng.choice((75, 90, 95, 99, 99.9, 100)), rng.choice(truth) + 0.0005
    judged = sorted(truth)[math.ceil(round(len(truth) * percentile / 100, 6)) - 1]
    live = tidlperf.load(text, budget_ms=budget_ms, percentile=percentile, **MHZ)
    stored = [tidlperf.load(text, **MHZ).save(tmp_path / "r.json")]
    stored += [live.ticket(tmp_path / "t.zip", redact="all").path] if seed % 4 == 0 else []
    for budget in (
        live.budget,
        *(tidlperf.load(path, budget_ms=budget_ms, percentile=percentile).budget for path in stored),
    ):
        assert (budget.frames, budget.frames_over) == (len(truth), sum(ms > budget_ms for ms in truth))
        assert (budget.judged_ms, budget.worst_ms) == pytest.approx((judged, max(truth)))
        assert budget.met is (None if judged <= budget_ms else False) or judged <= 0.75 * budget_ms


def test_a_pass_says_what_is_over(tmp_path):
    calls = with_late(40, {6, 17})
    trace, worst = write(tmp_path / "t.txt", run_of(calls)), max(calls[5][1], calls[16][1])
    done = cli("report", trace, "--clock-mhz", 1000, "--budget-ms", 5, "--fail-over-budget")
    said = f"Frames over 5 ms: 2 of 40, and the worst takes {worst:.3f} ms."
    assert (done.exit_code, " ".join(done.stdout.split()).count(said), said in done.stderr) == (0, 1, True)
    assert "95% within" in done.stdout and "MET: 5 ms" in done.stdout
    assert warnings(report(trace, budget_ms=4, **MHZ)) == ["frames-over-budget"]
    gates = {p: cli("report", trace, "--budget-ms", 5, "--percentile", p, "--fail-over-budget") for p in (95, 96)}
    assert [done.exit_code for done in gates.values()] == [0, 1]
    assert "Plan" not in gates[96].stdout


@pytest.mark.parametrize(
    ("how", "cause", "words"),
    [
        ({}, "layers", "In frames 4, 9, layer 5 grew by up to 3.0"),
        ({"wait_us": 3000}, "waiting", "the layers were steady, and the call waited up to 3.0"),
        ({"copy_in": 3150}, "copy-in", "copy-in grew by up to 3.000 ms"),
    ],
)
def test_late_frames_have_their_cause_also_when_saved(how, cause, words, tmp_path):
    saved = tidlperf.load(run_of(with_late(200, {4, 9}, **how)), **MHZ).save(tmp_path / "r.json")
    judged = tidlperf.load(saved, budget_ms=4)
    assert [(late["cause"], late["frames"]) for late in judged.budget.late] == [(cause, [4, 9])]
    assert words in " ".join(repr(judged).split())


def test_a_round_that_holds_both_networks_is_late_for_that():
    text = loaded("fast") + loaded("slow") + (frame(A) * 3 + frame(B)) * 8
    typical = report(text, budget_ms=100, **MHZ)["budget"]["frame_ms"]
    judged = tidlperf.load(text, budget_ms=typical * 1.05, percentile=90, **MHZ)
    assert (judged.budget.met, judged.budget.frames_over) == (False, 7)
    assert "slow ran too" in " ".join(repr(judged).split())


def test_a_late_frame_of_a_faster_network_is_not_hidden_by_a_slower_one(tmp_path):
    quick = write(tmp_path / "quick.txt", run_of(with_late(20, {7})))
    slow = write(tmp_path / "slow.txt", log(scaled(B, 3.5e6 / sum(B.values()))))
    budget = report(quick, slow, budget_ms=4.5, **MHZ)["budget"]
    assert (budget["networks"], budget["frames_over"]) == ([1], 1)


def test_one_figure_for_the_call_varies_as_the_frames_do():
    calls = with_late(20, {7})
    judged = tidlperf.load(run_of(calls), wall_ms=10, budget_ms=12, percentile=100, **MHZ)
    assert (judged.budget.basis, judged.budget.judged_ms) == ("call", pytest.approx(13, abs=0.02))
    assert "its spread is taken from the trace" in " ".join(repr(judged).split())
    inflated = run_of(calls).replace("= 1 ", "= 3 ")
    assert [report(inflated, wall_ms=10, budget_ms=20, percentile=p)["budget"]["met"] for p in (50, 99)] == [True, None]


@pytest.mark.parametrize(
    ("count", "percentile", "few"), [(19, 95, True), (20, 95, False), (99, 100, True), (3, 50, False)]
)
def test_too_few_frames_cannot_pass_a_named_percentile(count, percentile, few):
    data = report(log(A, frames=count + 1), budget_ms=100, percentile=percentile)
    assert (data["budget"]["met"], "few-frames" in warnings(data)) == (None if few else True, few)


def test_what_has_no_frames_has_no_percentile(tmp_path):
    net = chain(4)
    estimates = net.write_estimates(tmp_path / "m", net.cycles())
    for data in (report(frame(A), budget_ms=100, percentile=99), report(model=estimates, budget_ms=100, percentile=99)):
        assert (data["budget"]["met"], data["budget"]["judged_ms"], "no-frames" in data["budget"]["doubts"]) == (
            None,
            None,
            True,
        )


def test_a_damaged_frame_may_be_late_but_the_end_of_a_capture_is_none():
    text = start_up() + table(A) * 102
    damaged = without_row(text, 4, occurrence=9)
    verdicts = {p: tidlperf.load(damaged, budget_ms=100, percentile=p).budget for p in (95, 100)}
    assert [(budget.met, budget.frames_lost) for budget in verdicts.values()] == [(True, 1), (None, 1)]
    assert tidlperf.load(damaged, budget_ms=0.1, percentile=100).budget.met is False
    cut = tidlperf.load(text[:-900], budget_ms=100, percentile=100).budget
    assert (cut.met, cut.frames, cut.frames_lost) == (True, 100, 0)


@pytest.mark.parametrize(("late", "met"), [((), True), ({5}, False)])
def test_a_table_that_lost_a_row_still_has_its_calls_time(late, met):
    budget = tidlperf.load(without_row(run_of(with_late(9, late)), 3, occurrence=4), budget_ms=5).budget
    assert (budget.met, budget.frames, budget.frames_lost) == (met, 9, 0)


@pytest.mark.parametrize(("count", "met"), [(40, False), (300, None)])
def test_a_report_of_an_earlier_release_is_judged_as_far_as_its_sample_goes(count, met, tmp_path):
    data = report(run_of(with_late(count, {3})), **MHZ)
    del data["subgraphs"][0]["timeline"], data["networks"][0]["cores_used"]
    old = write(tmp_path / "old.json", json.dumps(data))
    assert tidlperf.load(old, budget_ms=4, percentile=100).budget.met is met
    few_must_fit = " ".join(repr(tidlperf.load(old, budget_ms=5, percentile=15)).split())
    assert ("leaves out 240 damaged or unsaved frames" in few_must_fit) == (met is None)
    assert tidlperf.load(ROOT / "tests/stored/1/report.json", budget_ms=1000, percentile=80).budget.frames == 5


def test_compare_and_ticket_take_a_percentile(tmp_path):
    runs = [write(tmp_path / f"{name}.txt", run_of(with_late(50, late))) for name, late in (("a", ()), ("b", {5, 9}))]
    assert list(tidlperf.compare(runs, budget_ms=5, percentile=98, **MHZ).runs.budget_met) == [True, False]
    assert "met; 2 of 50 over, worst" in cli("compare", *runs, "--budget-ms", 5).stdout
    assert "Latency at p99" in cli("compare", *runs, "--budget-ms", 5, "--percentile", 99).stdout
    cli("ticket", runs[1], "--budget-ms", 5, "--percentile", 99, "-o", tmp_path / "t.zip")
    assert report(tmp_path / "t.zip")["budget"]["met"] is False


@pytest.mark.parametrize(
    "options", [{"percentile": 99}, *({"budget_ms": 4, "percentile": p} for p in (0, 0.99, 101, math.nan))]
)
def test_a_percentile_that_cannot_be(options):
    assert isinstance(error_of(log(A), **options), tidlperf.UsageError)


def test_the_chart_has_every_frame_and_the_budgets_line(tmp_path):
    calls = with_late(300, {123})
    saved = tidlperf.load(run_of(calls), budget_ms=4, **MHZ).save(tmp_path / "r.json")
    lines = {line.get_label(): line for line in tidlperf.load(saved).plot_frames(Figure().add_subplot()).lines}
    assert list(lines["latency"].get_ydata()) == pytest.approx([ms for _, ms in calls[1:]])
    assert (list(lines["budget, 4 ms"].get_ydata()), list(lines["over budget: 1 of 300"].get_xdata())) == (
        [4, 4],
        [123],
    )
    assert "budget, 4 ms" in cli("report", saved, "--format", "html").stdout


@pytest.mark.parametrize("seed", range(60))
def test_one_layer_that_varies_with_the_scene_is_one_network(seed):
    rng = random.Random(seed)
    frames = noisy_frames(rng, A, rng.choice((4, 6, 8, 12, 30)))
    busy = "".join(frame(cycles | {9: round(cycles[9] * rng.uniform(1, 20))}) for cycles in frames)
    start = rng.choice(("", start_up()))
    data = report(start + busy, budget_ms=100)
    assert (len(data["subgraphs"]), warnings(data), data["budget"]["met"]) == (1, [], bool(start) or None)


def test_a_scene_hides_no_step_and_a_clean_step_in_one_layer_is_said_unless_it_detects(tmp_path):
    rng = random.Random(1)
    frames = [*noisy_frames(rng, A, 10), *noisy_frames(rng, scaled(A, 1.3), 10, warm_up=1)]
    assert warnings(report(start_up() + "".join(frame(f | {9: rng.randrange(10**6)}) for f in frames))) == [
        "timing-step"
    ]
    stepped = log(A, frames=8) + frame(A | {9: A[9] * 9}) * 6
    assert warnings(report(stepped)) == ["timing-step"]
    net = chain(9)
    net.layers[9].type = "DetectionOutput"
    assert warnings(report(stepped, model=net.write(tmp_path / "m"))) == []


def test_calls_that_lost_their_whole_table_are_frames_that_may_be_late():
    bare = "".join(line for line in frame(A).splitlines(keepends=True) if "*" in line or "Stats" in line)
    budget = tidlperf.load(log(A, frames=9) + bare * 2 + frame(A) * 9, budget_ms=100).budget
    assert (budget.met, budget.frames_lost) == (None, 2)


@pytest.mark.parametrize("damage", ["a row", "its stats", "its second subgraph"])
def test_a_last_frame_that_is_late_counts_however_little_is_left_of_it(damage):
    slow = frame(A | {5: 50_000_000})
    text = {
        "a row": log(A, frames=9) + without_row(slow, 3),
        "its stats": log(A, frames=9) + slow.partition("Sub Graph")[0],
        "its second subgraph": log(A, B, frames=9) + slow,
    }[damage]
    assert tidlperf.load(text, budget_ms=20, percentile=100, **MHZ).budget.met is False


@pytest.mark.parametrize(("extra", "met"), [(50_000_000, False), (0, True)])
def test_another_networks_warm_up_neither_counts_nor_hides_a_late_call(extra, met):
    first_turn = frame(A) * 3 + frame(A | {5: A[5] + extra}) + frame(scaled(B, 30))
    text = loaded("fast") + loaded("slow") + first_turn + (frame(A) * 4 + frame(B)) * 4
    assert tidlperf.load(text, budget_ms=20, **MHZ).budget.met is met


def test_numpys_numbers_are_numbers_and_words_are_not(tmp_path):
    judged = tidlperf.load(log(A), budget_ms=np.float64(50), percentile=np.float64(99.9), wall_ms=np.int64(9))
    assert report(judged.save(tmp_path / "r.json"))["budget"]["percentile"] == 99.9
    assert isinstance(error_of(log(A), budget_ms=5, percentile="most"), tidlperf.UsageError)
