"""--fail-above and --fail-over-budget: pass, fail, or cannot judge."""

import json
import re

import pytest
import simulate_gate
from helpers import DEMO, GUIDE, base, cli, partition, recorded, report, warnings, write
from synthetic import chain, frame, loaded, log, scaled, start_up, table

import tidlperf

CYCLES, OTHER = base(20), base(6, 1)
SLOWER = scaled(CYCLES, 1.1)
FAILURE = "TIDL_RT_OVX: ERROR: Verify OpenVX graph failed\n"
SEVERAL_CORES = {"counters": {2: {"Multic7xContextCopyCycles": 9}}}
NOISY = (1.2, 0.96, 1.04, 0.98, 1.02, 1, 0.97, 1.03, 0.99, 1.01)


def frames(*factors, times=1):
    return "".join(frame(scaled(CYCLES, factor * times)) for factor in factors)


def per_object(objects, factor=1):
    return loaded("net", 2) + (frame(scaled(CYCLES, factor)) + frame(scaled(OTHER, factor)) * objects) * 8


def called(ms):
    return log(CYCLES) + f"Completed_Model : 1, Name : net, Total time : {ms}, Offload Time : 6.00 , DDR RW MBs : 0\n"


SLIPPED = log(CYCLES, OTHER) + frame(CYCLES) + (frame(CYCLES) + frame(OTHER)) * 4
GUESSED = (frame(CYCLES) + frame(SLOWER)) * 2
GATES = {
    "slower": (log(CYCLES), log(SLOWER), 1),
    "within": (log(CYCLES), log(scaled(CYCLES, 1.015)), 0),
    "faster": (log(SLOWER), log(CYCLES), 0),
    "one frame": (table(CYCLES), table(SLOWER), 1),
    "one frame, unchanged": (table(CYCLES), table(CYCLES), 0),
    "a warm-up is no baseline": (frames(1.5, 1), frames(1.5, 1.2), 1),
    "a spike excuses nothing": (frames(1.5, 1, 1, 1, 1, 2), frames(1.5, 1.45, 1.45, 1.45, 1.45, 1.45), 1),
    "a spike in half the frames": (frames(1.5, 1, 2), log(SLOWER), 1),
    "a spike in the only frame": (frames(1.3, 2), frames(1.3, 1.1), 3),
    "spikes that only the first frame shows": (frames(1, 1.08, 1.1), log(SLOWER), 1),
    "a spiked capture against itself": (frames(1.5, 1, 1, 2), frames(1.5, 1, 1, 2), 0),
    "noise": (frames(*NOISY), frames(*NOISY, times=1.025), 0),
    "more than noise": (frames(*NOISY), frames(*NOISY, times=1.1), 1),
    "one fast frame is no noise": (frames(*[1] * 6), frames(*[1.1] * 5, 0.999), 1),
    "too noisy to tell": (frames(*(f**3 for f in NOISY)), frames(*(f**3 for f in NOISY), times=1.01), 3),
    "outside the layers": (log(CYCLES), log(CYCLES, outside=0.5), 1),
    "by another timer": (log(CYCLES, layout=9), log(CYCLES, outside=0.2), 3),
    "the call": (called(9), called(90), 1),
    "the call, unchanged": (called(9), called(9.1), 0),
    "copy-in": (log(CYCLES), log(CYCLES, copy_in=3000), 1),
    "more calls": (per_object(2), per_object(6), 1),
    "fewer calls": (per_object(6), per_object(2), 0),
    "fewer calls of a slower build": (per_object(6), per_object(2, 1.2), 1),
    "a lone old frame may be cold": (frames(1.5), frames(1.8, 1.2, 1.2), 3),
    "a lone old frame is like the warm ones": (frames(1), log(CYCLES), 0),
    "moved to Arm": (log(CYCLES), start_up(1, 10, 40) + log(base(8), announce=False), 3),
    "moved to Arm, from an uncounted number": (
        log(CYCLES, announce=False),
        start_up(1, 10, 40) + log(base(8), announce=False),
        3,
    ),
    "on Arm, and no layer is gone": (log(CYCLES, announce=False), start_up(1, 10, 40) + log(CYCLES, announce=False), 0),
    "cut": (GUIDE.read_text(), GUIDE.read_text(), 3),
    "inflated": (log(CYCLES), start_up(level=3) + log(CYCLES, announce=False), 3),
    "a subgraph is missing": (log(CYCLES, OTHER), start_up(3) + log(CYCLES, OTHER, announce=False), 3),
    "two runs": (log(CYCLES), log(CYCLES) + log(SLOWER), 3),
    "a step at the end": (log(CYCLES), frames(*[1] * 12, *[1.3] * 4), 3),
    "the last run failed": (log(CYCLES), log(CYCLES) + loaded("net") + FAILURE, 3),
    "it failed with no start-up line": (log(CYCLES), log(CYCLES) + FAILURE, 3),
    "the last run printed nothing": (log(CYCLES), log(CYCLES) + loaded("net"), 3),
    "an earlier run failed": (log(CYCLES), loaded("net") + FAILURE + loaded("net") + log(CYCLES, announce=False), 0),
    "the command crashed": (log(CYCLES), log(CYCLES) + recorded(exit_status=139), 3),
    "the command was interrupted": (log(CYCLES), log(CYCLES) + recorded(exit_status=130), 0),
    "a subgraph is gone, with no start-up lines": (log(CYCLES, OTHER, announce=False), log(CYCLES, announce=False), 3),
    "a subgraph is gone, and the rest is slower still": (
        log(OTHER, base(3), announce=False),
        log(CYCLES, announce=False),
        1,
    ),
    "subgraphs were joined, and all is offloaded": (log(CYCLES, OTHER), log(CYCLES), 0),
    "a model has no tables": (log(CYCLES), loaded("idle", 3) + loaded("net") + log(CYCLES, announce=False), 3),
    "the sorting slipped": (log(CYCLES, OTHER), SLIPPED, 3),
    "a guessed sorting fails nothing": (log(CYCLES), GUESSED, 3),
    "several cores": (log(CYCLES), log(CYCLES, **SEVERAL_CORES), 0),
    "several cores and no total": (log(CYCLES), table(CYCLES, **SEVERAL_CORES), 3),
}


@pytest.mark.parametrize(("before", "after", "status"), GATES.values(), ids=list(GATES))
def test_the_gate(before, after, status, tmp_path):
    logs = write(tmp_path / "a", before), write(tmp_path / "b", after)
    saved = [tidlperf.load(path).save(path.with_suffix(".json")) for path in logs]
    for command, sides in (("diff", logs), ("diff", saved), ("compare", saved)):
        done = cli(command, *sides, "--fail-above", 2, "--format", "json")
        assert done.exit_code == status, done.stderr
        assert ("error" in json.loads(done.stdout)) == (status > 1)


def test_a_limit_must_be_a_percentage(tmp_path):
    path = write(tmp_path / "a", log(CYCLES))
    assert [cli("diff", path, path, "--fail-above", limit).exit_code for limit in ("nan", -1, 0)] == [2, 2, 0]


def test_a_borrowed_clock_keeps_the_time_outside_the_layers():
    before = tidlperf.load(log(CYCLES, mhz=850), soc="am62a")
    grown = tidlperf.diff(before, log(CYCLES, mhz=850, outside=0.2))
    assert grown.to_dict()["network_change"] == pytest.approx(0.97 / 0.8 - 1, abs=0.001)
    assert grown.slower_by_more_than(2)
    assert not tidlperf.diff(before, log(CYCLES, mhz=850, seed=1)).slower_by_more_than(2)
    assert not tidlperf.diff(log(CYCLES, mhz=850, seed=1), before).slower_by_more_than(2)


@pytest.mark.parametrize("command", ["diff", "compare"])
@pytest.mark.parametrize(("factor", "status"), [(0.5, 0), (2, 1)])
def test_a_rebuild_with_other_layers_borrows_the_baselines_clock(command, factor, status, tmp_path):
    baseline = tidlperf.load(table(CYCLES), soc="am62a").save(tmp_path / "a.json")
    rebuilt = write(tmp_path / "b.txt", table(dict.fromkeys(range(1, 8), round(sum(CYCLES.values()) * factor / 7))))
    assert cli(command, baseline, rebuilt, "--fail-above", 2).exit_code == status


def test_a_call_that_is_too_short_stops_a_pass_though_the_other_side_has_none(tmp_path):
    short = tidlperf.load(log(CYCLES), wall_ms=0.01).save(tmp_path / "b.json")
    done = cli("diff", write(tmp_path / "a.txt", log(CYCLES)), short, "--fail-above", 2)
    assert (done.exit_code, "the after side: the call's time is shorter" in done.stderr) == (3, True)


def test_a_change_in_the_calls_is_told_apart_from_the_builds():
    runs = per_object(6), per_object(2, 1.2)
    for data in (tidlperf.diff(*runs).to_dict(), tidlperf.compare(runs).to_dict()):
        (warning,) = data["warnings"]
        assert (warning["code"], warning["evidence"]["change"]) == ("calls-differ", pytest.approx(0.2, abs=0.001))


def test_the_waterfall_gives_the_calls_their_own_step():
    steps = {
        step["what"]: step["delta_ms"] for step in tidlperf.diff(per_object(6), per_object(2, 1.2)).to_dict()["steps"]
    }
    assert (steps["calls"], steps["residue"]) == pytest.approx((-4 * sum(OTHER.values()) / 1e6, 0), abs=1e-4)


def test_a_pass_says_what_it_covered(tmp_path):
    path = write(tmp_path / "a", log(CYCLES, OTHER))
    whole, one = (cli("diff", path, path, "--fail-above", 2, *more) for more in ((), ("--subgraph", 2)))
    assert "Passed --fail-above 2: the layers +0.0%, the network +0.0%, the C7x and copy-in +0.0%." in whole.stderr
    assert (one.exit_code, "for one subgraph only" in one.stderr) == (0, True)


def test_one_subgraph_never_passes_for_the_whole():
    text = log(CYCLES, OTHER)
    with pytest.raises(tidlperf.InputError, match="one subgraph"):
        tidlperf.diff(text, tidlperf.load(text, subgraph=2)).slower_by_more_than(2)


def test_the_calls_time_covers_nodes_that_moved_to_arm():
    before, text = tidlperf.load(log(CYCLES), wall_ms=9), start_up(1, 10, 40) + log(base(8), announce=False)
    assert [tidlperf.diff(before, tidlperf.load(text, wall_ms=ms)).slower_by_more_than(2) for ms in (8, 12)] == [
        False,
        True,
    ]


def test_the_gate_reads_facts_and_not_warnings(tmp_path):
    data = report(log(CYCLES) + FAILURE)
    assert warnings(data) == ["failed-run"]
    silent = write(tmp_path / "silent.json", json.dumps(data | {"warnings": []}))
    ticket = tidlperf.load(log(CYCLES) + FAILURE).ticket(tmp_path / "t.zip", redact="all").path
    for after in (silent, ticket):
        with pytest.raises(tidlperf.InputError, match="last run"):
            tidlperf.diff(log(CYCLES), after).slower_by_more_than(2)


def test_a_failure_in_an_older_part_of_a_rotated_log_is_not_the_last(tmp_path):
    write(tmp_path / "app.log.1", loaded("net") + FAILURE)
    write(tmp_path / "app.log", loaded("net") + log(CYCLES, announce=False))
    assert not tidlperf.diff(log(CYCLES), tmp_path).slower_by_more_than(2)


def test_no_simulated_regression_passes_and_unchanged_builds_do():
    regressions, unchanged = simulate_gate.simulate(150)
    assert regressions["pass"] == 0
    assert regressions["fail"] >= 135
    assert unchanged["pass"] >= 147


MS = sum(CYCLES.values()) / 1e6
IN_TURNS = loaded("a") + loaded("b") + log(CYCLES, OTHER, announce=False)
LATE_STEP = start_up() + frames(*[1] * 12, *[3] * 4)
BUDGETS = {
    "met": (log(CYCLES), 2 * MS, (), 0),
    "missed": (log(CYCLES), MS, (), 1),
    "inflated": (start_up(level=3) + frames(1), 9 * MS, (), 3),
    "inflated, with a call that was timed apart": (start_up(level=3) + frames(1), 9 * MS, ("--wall-ms", 2 * MS), 0),
    "one subgraph fits": (log(CYCLES, OTHER), MS, ("--subgraph", 2), 3),
    "one subgraph alone misses": (log(CYCLES, OTHER), MS / 2, ("--subgraph", 1), 1),
    "cut": (GUIDE.read_text(), 1000, (), 3),
    "stale": (log(CYCLES) + FAILURE, 2 * MS, (), 3),
    "a step at the end": (LATE_STEP, 2 * MS, (), 1),
    "a step at the end, and the median fits": (LATE_STEP, 2 * MS, ("--percentile", 50), 3),
    "a step at the end, and its frames fit too": (LATE_STEP, 5 * MS, ("--percentile", 50), 0),
    "several cores": (start_up() + frame(CYCLES, **SEVERAL_CORES), 2 * MS, (), 0),
    "several cores and no total": (table(CYCLES, **SEVERAL_CORES), MS / 2, (), 3),
    "seconds were typed for ms": (log(CYCLES), 1.2 * MS, ("--wall-ms", MS / 1000), 3),
    "a call that is too short still misses": (log(CYCLES), MS / 4, ("--wall-ms", MS / 2), 1),
    "a model has no tables": (loaded("idle", 3) + loaded("net") + log(CYCLES, announce=False), 2 * MS, (), 3),
    "the idle model was set aside": (
        loaded("idle", 3) + loaded("net") + log(CYCLES, announce=False),
        2 * MS,
        ("--subgraph", "net"),
        0,
    ),
    "the sorting slipped": (SLIPPED, 9 * MS, (), 3),
    "only the start-up lines show nodes on Arm": (start_up(1, 30, 40) + log(CYCLES, announce=False), 2 * MS, (), 3),
    "a guessed sorting, of which one reading fits": (GUESSED, 1.5 * MS, (), 3),
    "a guessed sorting, and one table alone misses": (GUESSED, MS / 4, (), 1),
    "a guessed name": (IN_TURNS, 1.5 * MS, ("--subgraph", "a"), 3),
    "a guessed name, and either network fits": (IN_TURNS, 3 * MS, ("--subgraph", "a"), 0),
    "guessed names, and both networks": (IN_TURNS, 3 * MS, (), 0),
    "it would miss at 500 MHz": (start_up() + table(CYCLES), 2.6 * MS, (), 3),
    "it fits at 500 MHz too": (start_up() + table(CYCLES), 2.7 * MS, (), 0),
    "a known clock": (start_up() + table(CYCLES), 1.4 * MS, ("--soc", "tda4vm"), 0),
    "printed as time": (log(CYCLES), 1.5 * MS, (), 0),
    "too close for the rest of the call": (log(CYCLES), 1.3 * MS, (), 3),
    "close, and the call was timed": (log(CYCLES), 1.3 * MS, ("--wall-ms", 1.2 * MS), 0),
    "nothing shows what runs on Arm": (log(CYCLES, announce=False), 9 * MS, (), 3),
    "TI's test application runs nothing on Arm": ("Processing config file #0 : a\n" + frame(CYCLES), 2 * MS, (), 0),
}


@pytest.mark.parametrize(("text", "budget", "options", "status"), BUDGETS.values(), ids=list(BUDGETS))
def test_the_budget_gate(text, budget, options, status, tmp_path):
    trace, saved = write(tmp_path / "t.txt", text), tmp_path / "r.json"
    assert cli("report", trace, "--budget-ms", budget, *options, "-o", saved).exit_code == 0
    assert report(saved)["budget"]["met"] is {0: True, 1: False, 3: None}[status]
    assert cli("report", trace, *options, "--budget-ms", budget, "--fail-over-budget").exit_code == status
    assert cli("report", saved, "--budget-ms", budget, "--fail-over-budget").exit_code == status
    assert cli("report", saved, "--fail-over-budget").exit_code == status


def test_a_budget_does_not_pass_on_an_option_that_changed_nothing(tmp_path):
    saved = tidlperf.load(log(CYCLES), soc="tda4vm", wall_ms=1.5 * MS).save(tmp_path / "r.json")
    for source, option in (
        (saved, ("--wall-ms", 99)),
        (saved, ("--soc", "am62a")),
    ):
        gate = ("report", source, "--budget-ms", 3 * MS, "--fail-over-budget")
        done = cli(*gate, *option)
        assert (cli(*gate).exit_code, done.exit_code, f"{option[0]} could not be" in done.stderr) == (0, 3, True)


@pytest.mark.parametrize(("wall_ms", "status"), [(5, 0), (0.005, 3)])
def test_with_no_trace_a_call_is_held_against_the_floors(wall_ms, status):
    done = cli("report", "--model", DEMO, "--wall-ms", wall_ms, "--budget-ms", 6, "--fail-over-budget")
    assert done.exit_code == status


def test_the_budget_gate_needs_a_budget_and_a_whole_measurement(tmp_path):
    trace, gate = write(tmp_path / "t.txt", log(CYCLES)), ("--budget-ms", 1000, "--fail-over-budget")
    assert cli("report", trace, "--fail-over-budget").exit_code == 2
    on_arm = partition(tmp_path / "m", [[0]], [("conv", "Conv", ""), ("nms", "NonMaxSuppression", "no")])
    for inputs, cause in (
        (("--model", DEMO), "nothing was measured"),
        ((write(tmp_path / "r.txt", recorded([9])),), "no cycle table"),
        ((write(tmp_path / "bare.txt", log(CYCLES, announce=False)), "--model", on_arm), "nodes on Arm"),
    ):
        done = cli("report", *inputs, *gate)
        assert (done.exit_code, cause in done.stderr) == (3, True)


def test_unlike_subgraphs_get_no_verdict(tmp_path):
    text = log(base(6), scaled(base(6), 0.5), base(4), frames=12)
    first, second, whole = (tidlperf.load(text, subgraph=own, sections={"a": "1-3"}) for own in (1, 2, None))
    for before, after, told in ((first, second, "subgraph 2 of 3 with subgraph 1"), (second, whole, "a whole net")):
        change = tidlperf.diff(before, after)
        assert (change.verdict, list(change.warnings.code), len(change.layers)) == ("unknown", ["subgraphs-differ"], 0)
        assert told in change.warnings.message[0]
        assert not re.search("slower|faster|added|removed|sg2", repr(change), re.IGNORECASE)
        series = tidlperf.compare([before, after])
        assert (series.runs.verdict[1], list(series.warnings.code)) == ("unknown", ["subgraphs-differ"])
        assert series.runs.change.isna().all()
        for shown in (change, series):
            with pytest.raises(tidlperf.InputError, match="one subgraph"):
                shown.slower_by_more_than(2)
    assert "--model-after" not in change.save(tmp_path / "d.html").read_text()


def test_a_subgraph_that_keeps_its_name_compares_from_another_place(tmp_path):
    nets = chain(3, "stem"), chain(6, "head")
    for net in nets:
        net.write(tmp_path)
    cycles = [net.cycles() for net in nets]
    sides = (tidlperf.load(log(*own), model=tmp_path, subgraph="head") for own in (cycles, cycles[::-1]))
    assert tidlperf.diff(*sides).verdict == "same"


def test_a_subgraphs_number_is_no_name():
    alone, behind = log(CYCLES, OTHER), loaded("a") + loaded("b", 2) + log(base(3), CYCLES, OTHER, announce=False)
    assert "subgraphs-differ" in list(tidlperf.diff(alone, behind, subgraph="sg2").warnings.code)


def test_a_saved_whole_does_not_pass_for_one_of_its_subgraphs(tmp_path):
    path = tidlperf.load(log(CYCLES, OTHER)).save(tmp_path / "2.json")
    assert [cli("report", path, "--subgraph", own).exit_code for own in ("sg2", 2)] == [2, 2]


@pytest.mark.parametrize("stored", ["one.json", "one.zip"])
def test_a_stored_subgraph_answers_to_the_number_that_it_shows(stored, tmp_path):
    trace = write(tmp_path / "trace.txt", log(base(6), scaled(base(6), 0.5), base(4), frames=12))
    cli("ticket" if stored.endswith("zip") else "report", trace, "--subgraph", 2, "-o", tmp_path / stored)
    same, other = (cli("diff", tmp_path / stored, trace, "--subgraph", n, "--fail-above", 2) for n in (2, 1))
    assert (same.exit_code, "Same: " in same.stdout) == (0, True)
    assert (other.exit_code, cli("report", tmp_path / stored, "--subgraph", 2).exit_code) == (3, 0)


@pytest.mark.parametrize(("stored", "wanted"), [("one.json", 3), ("one.zip", 3), ("net.json", "b"), ("net.zip", "b")])
def test_what_picked_a_stored_run_picks_its_partner_in_a_log(stored, wanted, tmp_path):
    trace = write(
        tmp_path / "trace.txt",
        loaded("a") + log(base(3), announce=False) + loaded("b", 2) + log(CYCLES, OTHER, announce=False),
    )
    cli("ticket" if stored.endswith("zip") else "report", trace, "--subgraph", wanted, "-o", tmp_path / stored)
    assert cli("diff", tmp_path / stored, trace, "--subgraph", wanted, "--fail-above", 2).exit_code == 0


@pytest.mark.parametrize("command", ["diff", "compare"])
def test_a_subgraph_that_no_run_has_is_an_error(command, tmp_path):
    one, trace = tidlperf.load(log(CYCLES, OTHER), subgraph=2), write(tmp_path / "trace.txt", log(CYCLES))
    stored = one.save(tmp_path / "one.json"), one.ticket(tmp_path / "one.zip").path
    assert [cli(command, *stored, "--subgraph", wanted).exit_code for wanted in (2, "sg2", 1, "typo")] == [0, 0, 2, 2]
    assert cli(command, trace, trace, "--subgraph", "network#1").exit_code == 2


def test_compare_judges_runs_of_one_subgraph():
    said = repr(tidlperf.compare([log(OTHER, CYCLES), log(OTHER, SLOWER)], subgraph=2))
    assert re.search(r"\+9.8% +slower", said)


@pytest.mark.parametrize(
    ("text", "code", "fact"),
    [(SLIPPED, "split-slipped", "slipped"), (GUESSED, "split-guessed", "guessed")],
    ids=["slipped", "guessed"],
)
def test_the_doubtful_logs_above_have_the_doubt_that_they_are_named_for(text, code, fact):
    data = report(text)
    assert (code in warnings(data), [network["conditions"][fact] for network in data["networks"]]) == (True, [True])


@pytest.mark.parametrize(("text", "options"), [(SLIPPED, {}), (IN_TURNS, {"subgraph": "a"})], ids=["slipped", "name"])
def test_a_doubt_survives_a_ticket_and_a_report_of_a_release_that_only_warned(text, options, tmp_path):
    made = tidlperf.load(text, budget_ms=(1.5 if options else 9) * MS, **options)
    data = made.to_dict()
    for key in ("slipped", "name_guessed", "chosen_by_name", "network_missing", "largest_factor"):
        del data["networks"][0]["conditions"][key]
    data["budget"] |= {"met": True, "doubts": []}
    for stored in (write(tmp_path / "r.json", json.dumps(data)), made.ticket(tmp_path / "t.zip").path):
        assert (report(stored)["budget"]["met"], cli("report", stored, "--fail-over-budget").exit_code) == (None, 3)
