"""The rule behind every verdict, against boards whose true times the test chose."""

import json
import math
import random
from dataclasses import dataclass, replace

import mixtures
import pytest
from helpers import base, cli, looped, recorded, report, utils, warnings, without_row, write
from synthetic import chain, frame, loaded, log, noisy_frames, random_cycles, scaled, start_up, table

import tidlperf
from tidlperf.ticket import archive

A, B = base(9, 1), base(6, 2)
MS = sum(A.values()) / 970_000 + 0.15  # of `frame(A)`, with its copy-in
EVIDENCE = ("start-up", "clock", "call times", "untraced call", "traced call", "whole tables")


@dataclass
class Board:
    """The truth. The rest of a call is under a quarter of it, unless nodes run on Arm."""

    frames: list  # each one's subgraphs, the warm-up first
    mhz: int
    rest_ms: float
    arm_ms: float
    printing_ms: float
    damaged: tuple  # the tables that lose a row in a bad capture

    def on_c7x_ms(self, cycles):
        return round(sum(cycles.values()) / 0.98 / self.mhz) / 1000

    @property
    def calls_ms(self):
        return [sum(map(self.on_c7x_ms, parts)) + self.rest_ms + self.arm_ms for parts in self.frames[1:]]

    @property
    def typical_ms(self):
        """Each subgraph's median, as a report takes it."""
        columns = [sorted(map(self.on_c7x_ms, column)) for column in zip(*self.frames[1:], strict=True)]
        middles = ((column[(len(column) - 1) // 2] + column[len(column) // 2]) / 2 for column in columns)
        return sum(middles) + self.rest_ms + self.arm_ms


def random_board(rng):
    parts = [random_cycles(rng, size) for size in rng.sample((7, 10, 14), rng.choice((1, 1, 2)))]
    frames = [list(each) for each in zip(*(noisy_frames(rng, part, 31) for part in parts), strict=True)]
    frames, jitter = frames[: rng.choice((4, 12, 31))], rng.choice((0, 0, 0.05, 0.3))
    for each in frames[1:]:
        if rng.random() < jitter:
            each[0] = {layer: round(cycles * rng.uniform(1, 2.5)) for layer, cycles in each[0].items()}
    board = Board(frames, rng.choice((500, 850, 1000)), 0, 0, rng.uniform(1, 9), ())
    return replace(
        board,
        rest_ms=rng.uniform(0.05, 0.28) * min(board.calls_ms),
        arm_ms=rng.choice((0, 0, rng.uniform(0.5, 20))),
        damaged=tuple(rng.sample(range(1, len(frames)), rng.choice((0, 1, 2)))),
    )


def judged(board, evidence, **goal):
    """From as much of the truth as the evidence shows."""
    count = len(board.frames[0])
    text = start_up(count, 30 if board.arm_ms else 40, 40) if "start-up" in evidence else ""
    for number, parts in enumerate(board.frames):
        for cycles in parts:
            stats = (10, board.on_c7x_ms(cycles) * 1000, round(1000 * (board.printing_ms + board.rest_ms / 4) / count))
            printed = table(cycles, stats=stats if "call times" in evidence else None)
            text += without_row(printed, 3) if number in board.damaged and "whole tables" not in evidence else printed
    if "traced call" in evidence:
        text += utils(board.typical_ms + board.printing_ms + 0.005, 500)
    options = {"clock_mhz": board.mhz} if "clock" in evidence else {}
    if "untraced call" in evidence:
        options["wall_ms"] = board.typical_ms
    return tidlperf.load(text, **options, **goal).budget


def trial(seed):
    """The true time, the budget, and the verdicts as one piece of evidence after another is added."""
    rng = random.Random(seed)
    board, percentile = random_board(rng), rng.choice((None, None, 50, 75, 90))
    ordered = sorted(board.calls_ms)
    true_ms = board.typical_ms if percentile == 50 else ordered[math.ceil(len(ordered) * (percentile or 95) / 100) - 1]
    budget_ms = true_ms * rng.choice((0.3, 0.7, 0.92, 1.08, 1.3, 1.6, 3, 10))
    pieces = rng.sample(EVIDENCE, len(EVIDENCE))
    goal = {"budget_ms": budget_ms, "percentile": percentile}
    return true_ms <= budget_ms, pieces, [judged(board, pieces[:count], **goal) for count in range(len(pieces) + 1)]


@pytest.mark.parametrize("first", range(0, 160, 20))
@pytest.mark.any_version
def test_no_verdict_is_wrong_and_more_evidence_takes_none_away(first):
    settled = 0
    for seed in range(first, first + 20):
        fits, pieces, budgets = trial(seed)
        verdicts = [budget.met for budget in budgets]
        assert set(verdicts) <= {None, fits}, (seed, pieces, verdicts)
        assert verdicts == sorted(verdicts, key=lambda met: met is not None), (seed, pieces, verdicts)
        assert all(budget.doubts for budget in budgets if budget.met is None), seed
        settled += verdicts[-1] is not None
    assert settled >= 16  # the rest have too few frames for their percentile


def test_tables_that_all_lost_rows_miss_no_budget_that_they_meet():
    for seed in range(200):
        made, _ = mixtures.lossy(seed)
        ((_, cycles),) = made.truth
        true_ms = cycles / 0.9e6 + 0.4  # with the most that the generator puts around the layers
        assert tidlperf.load(made.files[0], budget_ms=1.25 * true_ms, clock_mhz=1000).budget.met is not False, seed


def test_tables_that_all_lost_rows_still_miss_by_far():
    made, _ = mixtures.lossy(1)
    assert tidlperf.load(made.files[0], budget_ms=0.1, clock_mhz=1000).budget.met is False


def test_a_third_of_the_frames_being_late_is_a_miss_unless_the_median_is_asked_for():
    text = start_up() + (frame(A) * 2 + frame(A | {5: A[5] + 9_000_000})) * 10
    budgets = [tidlperf.load(text, budget_ms=2 * MS, percentile=p).budget for p in (None, 50)]
    assert [(budget.met, budget.percentile) for budget in budgets] == [(False, 95), (True, 50)]


@pytest.mark.parametrize("seed", range(10))
def test_a_jittery_log_passes_when_its_worst_frame_fits(seed):
    rng = random.Random(seed)
    frames = ({layer: round(cycles * rng.lognormvariate(0, 0.3)) for layer, cycles in A.items()} for _ in range(30))
    assert tidlperf.load(start_up() + "".join(map(frame, frames)), budget_ms=10 * MS).budget.met is True


@pytest.mark.parametrize(
    ("text", "options", "remedy"),
    [
        (log(A), {"budget_ms": 1.1 * MS}, "wall_ms="),
        (log(A, announce=False), {"budget_ms": 9 * MS}, "model="),
        (start_up() + table(A) * 5, {"budget_ms": 2 * MS}, "clock_mhz="),
        (log(A), {"budget_ms": 9 * MS, "percentile": 99}, "Capture more"),
        (log(A) + utils(MS + 3.9, 30), {"budget_ms": 1.1 * MS}, "record --profile-loop"),
        (
            loaded("a") + log(A, announce=False) + loaded("b") + log(B, announce=False),
            {"budget_ms": 1.5 * MS},
            "rates=",
        ),
    ],
)
def test_no_verdict_names_what_would_settle_it(text, options, remedy):
    shown = " ".join(repr(tidlperf.load(text, **options)).split())
    assert remedy in shown.partition("CANNOT JUDGE")[2][:260]


def test_a_traced_call_proves_a_pass_but_no_miss_by_its_printing():
    text = start_up(1, 30, 40) + table(A) * 6 + utils(40, 90)
    assert [tidlperf.load(text, budget_ms=ms).budget.met for ms in (41, 39, 1)] == [True, None, False]


def test_networks_fit_together_unless_they_have_cores_of_their_own_or_are_builds_of_one_model(tmp_path):
    def met(second, **options):
        logs = [loaded(name) + log(cycles, announce=False) for name, cycles in (("a", A), ("b", second))]
        return tidlperf.load(*logs, soc="am69a", budget_ms=1.5 * MS, **options).budget.met

    same_ids = scaled(base(9, 5), sum(A.values()) / sum(base(9, 5).values()))
    assert [met(B), met(same_ids)] == [None, None]
    assert [met(B, cores={"b": 2}), met(B, subgraph="a"), met(scaled(A, 0.6))] == [True, True, True]


def test_a_call_must_end_within_its_period(tmp_path):
    trace = write(tmp_path / "t.txt", log(A))
    done = [cli("report", trace, "--wall-ms", 40, "--rate", hz, "--fail-over-budget") for hz in (45, 20)]
    assert [each.exit_code for each in done] == [1, 0]
    said = " ".join(done[0].stdout.split())
    assert "cannot run 45 times a second" in said and "Lower t to 24 Hz" in said


def test_changes_are_enough_only_if_the_core_keeps_up(tmp_path):
    net = chain(4)
    net.layers[2].bits = 16
    trace, model = log({1: 10**6, 2: 8 * 10**6, 3: 10**6, 4: 10**6}), net.write(tmp_path)
    budgets = [report(trace, model=model, soc="tda4vm", budget_ms=10, rates={"": hz})["budget"] for hz in (50, 300)]
    assert [(budget["met"], budget["findings_suffice"]) for budget in budgets] == [(False, True), (False, False)]


@pytest.mark.parametrize(("draw_ms", "met"), [(20, True), (60, False)])
def test_a_frame_rate_is_the_applications_in_every_form(draw_ms, met, tmp_path):
    logs = [write(tmp_path / "t.txt", log(A)), write(tmp_path / "l.txt", looped(1.1 * MS, {"draw": draw_ms}))]
    live = tidlperf.load(*logs, fps=30)
    saved, ticket = live.save(tmp_path / "r.json"), live.ticket(tmp_path / "t.zip").path
    budgets = [live.budget, *(tidlperf.load(path).budget for path in (saved, ticket))]
    budgets += [tidlperf.diff(saved, saved).budget, tidlperf.diff(ticket, ticket, fps=30).budget]
    assert {(budget.met, budget.fps, budget.budget_ms) for budget in budgets} == {(met, 30, 1000 / 30)}
    assert list(tidlperf.compare([saved, saved], fps=30).runs.budget_met) == [met, met]
    for command in (["report", *logs], ["diff", saved, saved], ["compare", saved, saved]):
        assert cli(*command, "--fps", 30, "--fail-over-budget").exit_code == (0 if met else 1)
    for path in (saved, ticket):  # a budget in ms is the call's alone
        assert tidlperf.load(path, budget_ms=33).budget.met is True
    assert cli("report", saved, "--fps", 30, "--budget-ms", 33).exit_code == 2


@pytest.mark.parametrize(("budget_ms", "met"), [(31, True), (29, False)])
def test_several_models_calls_with_no_table_get_a_verdict(budget_ms, met):
    calls = [{"name": name, "ms": ms, "ms_a_frame": ms, "count": 1} for name, ms in (("a", 10), ("b", 20))]
    loop = {"source": "profile-loop", "frame_ms": 50, "frames": 40, "overlapping": False, "calls": calls}
    judged = tidlperf.load(recorded(loops=[loop]), budget_ms=budget_ms)
    assert judged.budget.met is met
    assert "30.000 ms for all the models' calls" in " ".join(repr(judged).split())


def test_a_report_saved_when_the_median_was_the_default_keeps_it(tmp_path):
    data = report(start_up() + frame(A) * 9 + frame(A | {5: 10**7}), budget_ms=2 * MS, percentile=50)
    del data["budget"]["percentile_named"]
    budget = tidlperf.load(write(tmp_path / "old.json", json.dumps(data))).budget
    assert (budget.met, budget.percentile) == (True, 50)


@pytest.mark.parametrize(("slow", "count", "status"), [(20, 60, 1), (1, 20, 0), (3, 20, 3), (0, 60, 0)])
def test_the_gate_checks_the_mean_and_one_stray_frame_is_no_rise(slow, count, status, tmp_path):
    rng = random.Random(1)
    frames = noisy_frames(rng, A, count + 1)
    for number in rng.sample(range(1, count), slow):
        frames[number] = frames[number] | {5: A[5] + 5_000_000}
    before = write(tmp_path / "before.txt", log(A, frames=count + 1))
    after = write(tmp_path / "after.txt", start_up() + "".join(map(frame, frames)))
    saved = tidlperf.load(after).save(tmp_path / "after.json")
    done = [cli(*command, "--fail-above", 5) for command in (("diff", before, after), ("compare", before, saved))]
    assert [each.exit_code for each in done] == [status, status]
    assert ("the mean changed" in " ".join(done[0].stdout.split())) == (status == 1)


@pytest.mark.parametrize(
    "in_time",
    [
        ("night-1", "night-2", "night-9", "night-10"),
        ("night-9", "night-10"),
        ("build-95", "build-102", "build-130"),
        ("9/trace", "10/trace", "11/trace"),
        ("29-11-2026", "30-11-2026", "01-12-2026"),
        ("run_12.30.2026", "run_12.31.2026", "run_01.01.2027"),
        ("30Nov2026", "1Dec2026", "2Dec2026"),
        ("nov-30", "dec-1"),
        ("30112026", "01122026"),
        ("2026-11-30", "2026-12-01"),
        ("int16", "int8"),
    ],
)
def test_a_shells_order_is_not_taken_for_the_order_in_time(in_time, tmp_path):
    paths = [write(tmp_path / f"{name}.txt", log(scaled(A, 1.3 if name == in_time[-1] else 1))) for name in in_time]
    done = cli("compare", *sorted(map(str, paths)), "--fail-above", 2, "--format", "json")
    assert done.exit_code == 1
    assert [run["inputs"][0]["name"] for run in json.loads(done.stdout)["runs"]] == list(map(str, paths))


@pytest.mark.parametrize("names", [("01-12-2026", "02-11-2026", "03-11-2026"), ("lr-120", "lr-55")])
def test_a_gate_refuses_an_order_that_reads_both_ways(names, tmp_path):
    paths = [write(tmp_path / f"{name}.txt", log(A)) for name in names]
    for gate in (("--fail-above", 2), ("--budget-ms", 99, "--fail-over-budget")):
        assert cli("compare", *paths, *gate).exit_code == 3
    assert warnings(tidlperf.compare(paths).to_dict()) == ["order-unknown"]
    assert cli("compare", *paths[:2], "--baseline", names[0], "--fail-above", 2).exit_code == 0


def test_an_order_that_no_shell_gives_is_the_users_own(tmp_path):
    paths = [write(tmp_path / f"night-{number}.txt", log(A)) for number in (3, 1, 2)]
    assert list(tidlperf.compare(paths).runs.label) == ["night-3", "night-1", "night-2"]


@pytest.mark.parametrize("totals", [(8, 6), (8, 8), (None, 6), (None, None)])
@pytest.mark.parametrize("layers", [4, 5])
def test_a_diff_by_work_and_a_comparison_give_one_verdict(totals, layers, tmp_path):
    builds = [chain(count).write(tmp_path / name) for name, count in (("old", 4), ("new", layers))]
    for build, ms in zip(builds, totals, strict=True):
        if ms:
            write(build / "result.yaml", f"result:\n  perfsim_time_ms: {ms}\n")
    verdict = tidlperf.diff(*builds).verdict
    assert verdict == tidlperf.compare(builds).runs.verdict[1]
    by_estimates = {(8, 6): "faster", (8, 8): "same"}
    assert verdict == by_estimates.get(totals, "same" if layers == 4 else "unknown")


def test_a_mean_that_holds_the_warm_up_is_not_the_typical_frame():
    frames = noisy_frames(random.Random(1), A, 6, warm_up=1.6)
    mean_ms = sum(sum(each.values()) for each in frames) / 6 / 970_000
    data = report("".join(map(table, frames)) + f"# NETWORK_EXECUTION_TIME = {mean_ms:.2f} (in ms, c7x @1GHz)\n")
    assert data["networks"][0]["latency_ms"] == pytest.approx(sum(A.values()) / 970_000, rel=0.01)


def test_a_core_from_the_log_is_not_blamed_on_the_option():
    text = loaded("a") + log(A, announce=False) + "core_number = 2\n" + loaded("b") + log(B, announce=False)
    with pytest.raises(tidlperf.UsageError, match=r"b ran on core 2, but the TDA4VM has 1 C7x core\. Set soc="):
        tidlperf.load(text, soc="tda4vm", budget_ms=50)


def test_a_ticket_made_when_the_median_was_the_default_keeps_it(tmp_path, monkeypatch):
    text = start_up() + frame(A) * 9 + frame(A | {5: 10**7})
    made = tidlperf.load(text, budget_ms=2 * MS)
    assert tidlperf.load(made.ticket(tmp_path / "new.zip").path).budget.percentile == 95
    written = archive.to_json
    monkeypatch.setattr(archive, "to_json", lambda value: written(value).replace('"default_percentile"', '"absent"'))
    budget = tidlperf.load(made.ticket(tmp_path / "old.zip").path).budget
    assert (budget.met, budget.percentile) == (True, 50)


def test_a_start_up_line_from_a_word_processor_still_shows_the_offload():
    assert tidlperf.load(log(A).replace(" - ", " \u2013 "), budget_ms=2 * MS).budget.met is True
