"""Change points, and what a nightly job types. All runs are synthetic."""

import json
import re
from xml.etree import ElementTree

import pytest
import simulate_history
from helpers import base, cli, recorded, warnings, write
from synthetic import chain, log, scaled, table

import tidlperf

CYCLES = base(12)
SLOW = CYCLES | {4: CYCLES[4] + sum(CYCLES.values()) // 10}
MS = sum(CYCLES.values()) / 1e6


def nights(folder, *every, frames=12):
    for number, cycles in enumerate(every):
        write(folder / f"night-{number}.txt", log(cycles, frames=frames, seed=number) if cycles else "")
    return folder


def compared(*runs, **options):
    return tidlperf.compare(runs, **options).to_dict()


def steps(data):
    return [(point["run"], point["layers"], point["confirmed"]) for point in data["change_points"]]


@pytest.mark.parametrize("at", range(1, 6))
@pytest.mark.parametrize("frames", [2, 12])
def test_a_step_is_placed_on_its_night_and_in_its_layer(at, frames, tmp_path):
    data = compared(nights(tmp_path, *[CYCLES] * at, *[SLOW] * (6 - at), frames=frames))
    assert (steps(data), data["moved_layers"][0]["moved_at"]) == ([(f"night-{at}", ["4"], at < 5)], f"night-{at}")
    assert data["change_points"][0]["change"] == pytest.approx(0.095, abs=0.01)


@pytest.mark.parametrize("bad", [[1], [4], [2, 3], [1, 4]])
def test_bad_nights_are_no_change_point(bad, tmp_path):
    data = compared(nights(tmp_path, *(SLOW if night in bad else CYCLES for night in range(8))))
    assert (steps(data), [point["run"] for point in data["lone_runs"]]) == ([], [f"night-{night}" for night in bad])


def test_a_creep_is_called_a_creep(tmp_path):
    found = tidlperf.compare(nights(tmp_path, *(scaled(CYCLES, 1.008**night) for night in range(14))))
    (creep,) = found.to_dict()["creeps"]
    assert (len(found.change_points), creep["run"], creep["until"], creep["layers"]) == (0, "night-0", "night-13", [])
    assert "11% slower gradually from night-0 to night-13" in repr(found)


def test_a_layer_too_small_to_move_the_latency_still_has_its_night(tmp_path):
    small = CYCLES | {13: 20_000}
    data = compared(nights(tmp_path, small, *[small | {13: 28_000}] * 5))
    assert (steps(data), [(layer["layer"], layer["moved_at"]) for layer in data["moved_layers"]]) == (
        [],
        [("13", "night-1")],
    )


def test_what_else_changed_there(tmp_path):
    runs = [recorded(sdk=sdk) + log(cycles, frames=12) for sdk, cycles in [("10.1", CYCLES)] * 2 + [("11.0", SLOW)] * 2]
    assert list(tidlperf.compare(runs).change_points.also_changed) == ["release from 10.1 to 11.0"]


def test_a_doubtful_night_is_passed_over(tmp_path):
    nights(tmp_path, CYCLES, CYCLES, CYCLES)
    write(tmp_path / "night-3.txt", "debug_level = 3\n" + log(SLOW, announce=False))
    assert steps(compared(tmp_path)) == []


def test_unlike_networks_have_no_history():
    assert compared(*(log(base(count, count)) for count in (5, 9, 30, 14)))["history_basis"] is None


def test_the_simulation_keeps_its_aims():
    _, placed, _, false, creeps = simulate_history.shares(150).values()
    assert (placed > 0.94, false < 0.04, creeps > 0.94) == (True, True, True)


def test_a_lost_night_is_a_row_and_only_bars_a_gate_at_the_ends(tmp_path):
    data = compared(nights(tmp_path / "a", CYCLES, None, CYCLES, SLOW, SLOW))
    lost = data["runs"][1]
    assert (lost["latency_ms"], lost["clock"], "night-1.txt" in lost["unreadable"]) == (None, None, True)
    assert (warnings(data), steps(data)) == (["run-unreadable"], [("night-3", ["4"], True)])
    assert cli("compare", tmp_path / "a", "--fail-above", 20).exit_code == 0
    for name, every in {"first": (None, CYCLES, CYCLES), "last": (CYCLES, CYCLES, None)}.items():
        assert cli("compare", nights(tmp_path / name, *every), "--fail-above", 20).exit_code == 3
    assert cli("compare", tmp_path / "last", "--budget-ms", 99, "--fail-over-budget").exit_code == 3
    assert cli("compare", nights(tmp_path / "all", None, None)).exit_code == 3


@pytest.mark.parametrize("where", ["nightly", "."])
@pytest.mark.parametrize("spelling", ["baseline.json", "{}/baseline.json"])
def test_a_baseline_that_sorts_last_or_lies_elsewhere_comes_first(where, spelling, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, cycles in {f"{where}/baseline": CYCLES, "nightly/2026-01-01": CYCLES, "nightly/2026-01-02": SLOW}.items():
        tidlperf.load(log(cycles, frames=12)).save(f"{name}.json")
    done = cli("compare", "nightly", "--baseline", spelling.format(where), "--fail-above", "2%", "--format", "json")
    assert (done.exit_code, [run["label"] for run in json.loads(done.stdout)["runs"]]) == (
        1,
        ["baseline", "2026-01-01", "2026-01-02"],
    )


def test_a_baseline_that_is_the_last_or_no_run_passes_nothing(tmp_path):
    nights(tmp_path, CYCLES, SLOW)
    assert cli("compare", tmp_path, "--baseline", "night-1", "--fail-above", 2).exit_code == 3
    done = cli("compare", tmp_path, "--baseline", "night-7")
    assert (done.exit_code, "night-0, night-1" in done.stderr) == (2, True)


def test_a_folder_keeps_a_rotated_log_together_and_may_hold_a_folder_for_each_night(tmp_path):
    write(nights(tmp_path / "a", CYCLES, CYCLES) / "night-1.txt.1", log(CYCLES))
    nights(tmp_path / "b/monday", CYCLES), nights(tmp_path / "b/tuesday", SLOW)
    assert [[run["label"] for run in compared(tmp_path / name)["runs"]] for name in "ab"] == [
        ["night-0", "night-1"],
        ["monday", "tuesday"],
    ]


def cases(path):
    return {case.get("name"): case[0].tag for case in ElementTree.parse(path).iter("testcase")}


def test_junit_has_a_case_for_each_thing_checked_and_every_output_is_written(tmp_path):
    old, new = sorted(nights(tmp_path / "a", CYCLES, SLOW).iterdir())
    outputs = ("-o", tmp_path / "new/j.xml", "-o", tmp_path / "new/d.json")
    done = cli("diff", old, new, "--fail-above", "2%", "--budget-ms", 3 * MS, "--fail-over-budget", *outputs)
    assert (done.exit_code, json.loads((tmp_path / "new/d.json").read_text())["budget"]["met"]) == (1, True)
    failed = dict.fromkeys(("the layers", "the network", "the C7x and copy-in"), "failure")
    assert cases(tmp_path / "new/j.xml") == failed | {"the budget": "system-out"}


def test_a_gate_that_cannot_judge_still_writes_why(tmp_path):
    *_, lost = logs = sorted(nights(tmp_path / "a", CYCLES, CYCLES, None).iterdir())
    done = cli("compare", *logs, "--fail-above", 2, "-o", tmp_path / "c.xml", "-o", tmp_path / "c.html")
    assert (done.exit_code, "run-unreadable" in (tmp_path / "c.html").read_text()) == (3, True)
    assert cli("diff", logs[0], lost, "--fail-above", 2, "-o", tmp_path / "d.xml").exit_code == 3
    assert [list(cases(tmp_path / name).values()) for name in ("c.xml", "d.xml")] == [["error"]] * 2


@pytest.mark.parametrize(
    "arguments",
    [
        ("compare", "--format", "junit"),
        ("compare", "--fail-over-budget"),
        ("ticket", "-o", "a.zip", "-o", "b.zip"),
        ("report", "--format", "csv", "-o", "a.md", "-o", "b.html"),
    ],
)
def test_what_would_be_dropped_in_silence_is_a_usage_error(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(nights(tmp_path, CYCLES))
    assert (cli(*arguments, "night-0.txt").exit_code, len(list(tmp_path.iterdir()))) == (2, 1)


def test_the_page_leads_with_the_answer_and_keeps_each_runs_time(tmp_path):
    nights(tmp_path / "a", *[CYCLES] * 10, *[SLOW] * 10)
    page = tidlperf.compare(tmp_path / "a", budget_ms=1.48 * MS).save(tmp_path / "c.html").read_text()
    assert "<h1>10 of 20 meet the budget, and 10 cannot be judged; 10% slower since night-10, in layer 4</h1>" in page
    assert page.count("<title>night-") == 20


def test_two_layers_that_share_an_id_are_told_apart(tmp_path):
    nets = [chain(8), chain(8)]
    nets[1].layers[3].name, nets[1].layers[3].type = "another", "Pooling"
    runs = [
        tidlperf.load(log(net.cycles()), model=net.write(tmp_path / name), label=name)
        for name, net in zip("ab", nets, strict=True)
    ]
    shown = repr(tidlperf.compare(runs))
    assert ("3 in a" in shown, "3 in b" in shown) == (True, True)


def test_two_steps_in_four_runs(tmp_path):
    data = compared(nights(tmp_path, CYCLES, SLOW, SLOW, scaled(SLOW, 1.2)))
    assert steps(data) == [("night-1", ["4"], True), ("night-3", [], False)]


def test_the_headline_names_every_step(tmp_path):
    shown = " ".join(
        repr(tidlperf.compare(nights(tmp_path, *[CYCLES] * 3, *[SLOW] * 3, *[scaled(SLOW, 1.2)] * 3))).split()
    )
    assert "2 changes: 10% slower in night-3, in layer 4; then 19% slower since night-6; overall, night-8 is" in shown


def test_of_many_steps_the_headline_names_the_largest_and_the_latest(tmp_path):
    every = [scaled(CYCLES, factor) for factor in (1, 1.1, 2, 2.2, 2.4) for _ in range(4)]
    shown = " ".join(repr(tidlperf.compare(nights(tmp_path, *every))).split())
    assert re.search(r"4 changes; the largest: \d+% slower in night-8; the latest: \d+% slower since night-16", shown)


def with_slow_frames(factor):
    slow = table(scaled(CYCLES, factor))
    return "".join(table(CYCLES) * 9 + slow for _ in range(4))


@pytest.mark.parametrize("factor", [1.15, 1.6])
def test_a_step_at_the_budgets_percentile_is_found_though_the_median_stays(factor):
    runs = [tidlperf.load(with_slow_frames(f), label=f"n{n}") for n, f in enumerate([1] * 3 + [factor] * 3)]
    found = tidlperf.compare(runs, budget_ms=99, percentile=95)
    (point,) = found.to_dict()["change_points"]
    assert (point["run"], point["percentile"], point["change"]) == ("n3", 95, pytest.approx(factor - 1, abs=0.01))
    assert "slower at p95 since n3" in " ".join(repr(found).split())
    assert tidlperf.compare(runs, budget_ms=99, percentile=50).to_dict()["change_points"] == []


def test_a_step_in_every_frame_is_one_step_under_a_percentile(tmp_path):
    data = compared(nights(tmp_path, *[CYCLES] * 3, *[SLOW] * 3), budget_ms=99, percentile=90)
    assert steps(data) == [("night-3", ["4"], True)]


def saved(folder, **every):
    for name, cycles in every.items():
        tidlperf.load(log(cycles, frames=12)).save(folder / f"{name}.json")
    return folder


def test_a_baseline_in_the_folder_is_never_the_last_night_nor_part_of_the_history(tmp_path):
    saved(tmp_path, **{"2026-01-01": CYCLES, "2026-01-02": CYCLES, "2026-01-03": scaled(SLOW, 1.2), "baseline": SLOW})
    done = cli("compare", tmp_path, "--fail-above", 2)
    assert (done.exit_code, "judged is 2026-01-03" in done.stderr) == (1, True)
    assert [run for run, _, _ in steps(compared(tmp_path))] == ["2026-01-03"]


@pytest.mark.parametrize(("reports", "last", "status"), [(3, SLOW, 1), (3, None, 3), (1, SLOW, 1)])
def test_a_last_night_with_only_a_log_is_judged(reports, last, status, tmp_path):
    nights(tmp_path, CYCLES, CYCLES, CYCLES, last)
    saved(tmp_path, **{f"night-{number}": CYCLES for number in range(reports)})
    write(tmp_path / "notes.txt", "to do")
    assert cli("compare", tmp_path, "--fail-above", 2).exit_code == status
    assert [run["label"] for run in compared(tmp_path)["runs"]] == [f"night-{number}" for number in range(4)]
    assert cli("compare", tmp_path, "-o", tmp_path / "night-0.txt").exit_code == 3


def test_a_name_with_a_hash_keeps_its_place(tmp_path):
    saved(tmp_path, **{"1-a2b": CYCLES, "2-9fe": CYCLES, "3-0c0ffe": SLOW})
    assert cli("compare", tmp_path, "--baseline", "3-0c0ffe", "--fail-above", 2).exit_code == 3


def test_one_night_with_no_call_hides_no_step_in_it():
    walls = [10, 10, None, 10, 15, 15, 15]
    found = tidlperf.compare([tidlperf.load(log(CYCLES), wall_ms=wall, label=f"n{n}") for n, wall in enumerate(walls)])
    assert "50% slower since n4, outside the layers" in repr(found)


def test_a_bad_night_just_before_a_step(tmp_path):
    data = compared(nights(tmp_path, *[CYCLES] * 6, scaled(SLOW, 1.2), SLOW))
    assert [(point["run"], point["change"] > 0) for point in data["change_points"]] == [("night-6", True)]


def test_the_layers_of_the_latest_build_are_followed(tmp_path):
    assert steps(compared(nights(tmp_path, *[base(9, 3)] * 8, *[CYCLES] * 3, *[SLOW] * 3)))[-1] == (
        "night-11",
        ["4"],
        True,
    )


def test_a_change_of_timer_is_no_change_point():
    cycles = base(8)
    by_network_cycles = [log(cycles, frames=12, seed=seed, layout=17, outside=0.01) for seed in range(4)]
    by_sub_graph_stats = [log(cycles, frames=12, seed=seed, layout=18, outside=0.09) for seed in range(4, 8)]
    assert compared(*by_network_cycles, *by_sub_graph_stats, soc="tda4vm")["change_points"] == []
