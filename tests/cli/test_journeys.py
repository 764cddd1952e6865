"""What a user meets from one command to the next. All timings are synthetic."""

import json
import shlex

from helpers import DEMO, DEMO_TRACE, FIXED, base, cli, looped, recorded, report, without_row, write
from synthetic import frame, loaded, log, start_up

import tidlperf

A, B = {1: 6_000_000, 2: 4_000_000}, {1: 9_000_000, 2: 5_000_000, 3: 4_000_000}


def said(result):
    return " ".join((result.stdout + result.stderr).split())


def test_a_diff_holds_the_new_run_to_the_saved_budget(tmp_path):
    before = tidlperf.load(DEMO_TRACE, model=DEMO, budget_ms=2.3).save(tmp_path / "before.json")
    diff = ["diff", before, FIXED / DEMO_TRACE.name, "--model", FIXED, "--fail-over-budget"]
    assert [cli(*diff, *more).exit_code for more in ([], ["--budget-ms", 3.2])] == [1, 0]
    assert cli("diff", DEMO_TRACE, DEMO_TRACE, "--fail-over-budget").exit_code == 2


def test_a_night_whose_report_was_refused_says_why_and_passes_no_gate(tmp_path):
    trace = write(tmp_path / "trace.txt", log(base(60)))
    tidlperf.load(trace).save(write(tmp_path / "nightly/1.json", ""))
    refused = cli("report", trace, "--model", DEMO, "--format", "json").stdout
    write(tmp_path / "nightly/2.json", refused)
    done = cli("compare", tmp_path / "nightly", "--fail-above", 2)
    assert (done.exit_code, json.loads(refused)["error"]["message"][-60:] in done.stderr) == (3, True)


def test_the_ticket_command_gives_the_same_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = cli(
        "report", DEMO_TRACE, "--model", DEMO, "--wall-ms", 4, "--budget-ms", 3, "--percentile", 90, "-v"
    ).stdout
    command = shown[shown.index("tidlperf ticket") :].replace("\\\n", "").splitlines()[0]
    assert cli(*shlex.split(command)[1:]).exit_code == 0
    budget = report("ticket.zip")["budget"]
    assert (budget["frame_ms"], budget["budget_ms"], budget["percentile"]) == (4, 3, 90)


def test_a_recording_is_not_told_to_use_the_recorder():
    damaged = without_row(log(A), 2, 3)
    advised = ["record" in report(start + damaged)["warnings"][0]["message"] for start in ("", recorded())]
    assert advised == [True, False]


def test_a_typical_frame_with_a_share_of_a_network_is_called_an_average(tmp_path):
    text = loaded("fast") + frame(A) + loaded("slow") + frame(B) + (frame(A) * 3 + frame(B)) * 8
    gate = ("--budget-ms", 15, "--percentile", 50, "--fail-over-budget")
    done = cli("report", write(tmp_path / "t.txt", text), "--soc", "tda4vm", *gate)
    assert "copy-in on average" in said(done) and "budget on average" in done.stderr


def test_a_network_with_no_rate_keeps_a_gate_from_passing(tmp_path):
    logs = [
        write(tmp_path / f"{name}.txt", loaded(name) + log(net, announce=False))
        for name, net in zip("ab", (A, B), strict=True)
    ]
    done = cli("report", *logs, "--soc", "tda4vm", "--rate", "a=6", "--budget-ms", 200, "--fail-over-budget")
    assert (done.exit_code, "Give each one's --rate" in done.stderr) == (3, True)
    assert "no rate is known: b." in said(done) and "compare" not in done.stdout


def test_a_faster_application_shows_in_a_diff_and_a_comparison(tmp_path):
    trace = write(tmp_path / "trace.txt", start_up() + frame(A) * 6)
    loops = [write(tmp_path / f"{ms}.txt", looped(11, {"draw": ms})) for ms in (120, 55)]
    before, after = (tidlperf.load(trace, loop).save(loop.with_suffix(".json")) for loop in loops)
    assert tidlperf.compare([before, after]).runs.application_ms.tolist() == [131, 66]
    assert tidlperf.diff(before, after).to_dict()["after"]["application_ms"] == 66
    for form in ("text", "html"):
        assert "Its frame went from 131.0 to 66.0 ms" in cli("diff", before, after, "--format", form).stdout
