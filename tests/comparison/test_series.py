"""Many runs in one table."""

import csv
import io
import json
import zipfile
from importlib.resources import files
from itertools import pairwise

import jsonschema
import pandas as pd
import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, base, cli, report, warnings, write
from synthetic import frame, loaded, log, scaled, start_up

import tidlperf

CYCLES = base(12)
MS = sum(CYCLES.values()) / 1e6


def night(number, cycles=CYCLES):
    return log(scaled(cycles, 1.015**number), frames=12, seed=number)


def compared(*runs, **options):
    return tidlperf.compare(runs, **options).to_dict()


def column(data, key):
    return [run[key] for run in data["runs"]]


@pytest.fixture
def nightly(tmp_path):
    for number in (0, 1, 2, 9, 10):
        tidlperf.load(night(number)).save(write(tmp_path / "nightly" / f"night-{number}.json", ""))
    return tmp_path / "nightly"


def test_a_creep_that_passes_each_night_fails_over_the_series(tmp_path):
    logs = [write(tmp_path / f"night-{number}.txt", night(number)) for number in range(4)]
    assert [cli("diff", *pair, "--fail-above", 2).exit_code for pair in pairwise(logs)] == [0] * 3
    done = cli("compare", *logs, "--fail-above", 2, "--format", "json")
    data = json.loads(done.stdout)
    assert (done.exit_code, data["kind"], column(data, "verdict")) == (1, "comparison", [None, *["slower"] * 3])
    assert column(data, "change")[1:] == pytest.approx([0.015, 0.030, 0.046], abs=0.002)
    assert cli("compare", *logs, logs[1], "--fail-above", 2).exit_code == 0


def test_a_folder_gives_its_reports_in_the_order_of_their_numbers(nightly):
    write(nightly / "notes.txt", "hello")
    assert cli("compare", nightly, "-o", nightly / "table.json").exit_code == 0
    data = tidlperf.compare(nightly).to_dict()
    assert column(data, "label") == ["night-0", "night-1", "night-2", "night-9", "night-10"]
    assert data["warnings"][0]["evidence"]["names"] == ["notes.txt", "table.json"]


def test_a_folder_of_logs_is_one_run(tmp_path):
    for name in ("old/a.txt", "old/b.txt", "new/a.txt"):
        write(tmp_path / name, night(0))
    tidlperf.load(night(9)).save(tmp_path / "old/report.json")
    data = compared(tmp_path / "old", tmp_path / "new")
    assert (column(data, "label"), column(data, "verdict")) == (["old", "new"], [None, "same"])


def test_a_row_has_what_is_known_of_its_run():
    demo = tidlperf.load(DEMO_TRACE, model=DEMO, soc="am62a", wall_ms=50, label="demo")
    other = tidlperf.load(start_up(1, 37, 40) + log(CYCLES, announce=False), clock_mhz=500)
    comparison = tidlperf.compare([demo, other])
    first, second = comparison.runs.to_dict("records")
    assert (first["label"], first["soc"], first["precision"], first["call_ms"]) == ("demo", "AM62A", "8-bit", 50)
    assert first["input_size"] == "3x256x256"
    assert (second["arm_nodes"], second["clock_mhz"], second["total_ms"]) == (3, 500, pytest.approx(2 * MS, rel=0.01))
    assert second["frames_per_second"] == pytest.approx(1000 / other.latency_ms)
    assert 0 < second["spread"] < 0.01
    assert all(pd.isna(second[key]) for key in ("soc", "precision", "input_size", "call_ms"))
    assert "SoC" in repr(comparison)
    assert "SoC" not in repr(tidlperf.compare([other, other])).split()


def test_only_runs_of_one_network_lend_a_clock():
    known = tidlperf.load(log(CYCLES, frames=12, mhz=850), soc="am62a")
    data = compared(known, log(CYCLES, frames=12, mhz=850, seed=1), log(base(5), frames=12))
    assert [clock["mhz"] for clock in column(data, "clock")] == [850, 850, 1000]
    assert column(data, "verdict") == [None, "same", "unknown"]
    assert {"clock-borrowed", "clock-assumed"} <= set(warnings(data))


def test_a_doubtful_run_keeps_its_row_and_gets_no_verdict():
    comparison = tidlperf.compare([night(0), start_up(level=3) + log(scaled(CYCLES, 2), frames=12, announce=False)])
    run = comparison.to_dict()["runs"][1]
    assert (run["verdict"], run["doubts"]) == ("unknown", ["inflated"])
    assert "% inflated" in " ".join(repr(comparison).split())


def test_layers_are_followed_through_the_runs_that_align():
    runs = [log(CYCLES | {3: CYCLES[3] * times}, frames=12, seed=times) for times in (1, 3, 2)]
    comparison = tidlperf.compare([log(base(5)), *runs])
    (layer,) = comparison.to_dict()["moved_layers"]
    assert (layer["layer"], layer["ms"][0]) == ("3", None)
    assert layer["ms"][1:] == pytest.approx([CYCLES[3] * times / 1e6 for times in (1, 3, 2)], rel=0.01)
    assert list(comparison.moved_layers["ms"].isna()) == [True, False, False, False]
    assert compared(log(base(5)), log(base(6)))["aligned_runs"] == []


def test_a_rebuilt_models_layers_are_followed_by_name():
    runs = [tidlperf.load(folder / DEMO_TRACE.name, model=folder) for folder in (DEMO, FIXED)]
    data = compared(*runs)
    assert (data["aligned_runs"], column(data, "label")) == (
        [0, 1],
        ["demo/synthetic-trace", "demo-fixed/synthetic-trace"],
    )


def test_a_layer_that_came_or_went_has_moved_by_its_whole_time():
    comparison = tidlperf.compare([tidlperf.load(folder / DEMO_TRACE.name, model=folder) for folder in (DEMO, FIXED)])
    gone, new, _ = comparison.to_dict()["moved_layers"]
    assert (gone["name"], gone["ms"]) == ("decoder/up2/deconv", [gone["range_ms"], None])
    assert (new["name"], new["ms"]) == ("decoder/up2/resize", [None, new["range_ms"]])
    assert {"added", "removed"} <= set(repr(comparison).split())


def test_a_warning_of_many_runs_is_given_once():
    runs = [tidlperf.load(start_up(level=3) + log(CYCLES, announce=False), label=label) for label in "abc"]
    assert [(item["code"], item["network"]) for item in compared(*runs)["warnings"]] == [("debug-level", "a, b, c")]


def test_every_format_that_can_has_the_chart_and_its_line(nightly, tmp_path):
    budget = round(1.15 * MS, 2)
    comparison = tidlperf.compare(nightly, budget_ms=budget)
    assert [run["budget"]["met"] for run in comparison.to_dict()["runs"]] == [None, None, None, False, False]
    for text in (repr(comparison), comparison.save(tmp_path / "c.md").read_text("utf-8"), comparison._repr_html_()):
        bars = [line.partition("┃")[2] for line in text.splitlines() if "┃" in line]
        assert [any(block in beyond for block in "█▏▎▍▌▋▊▉") for beyond in bars] == [False, False, False, True, True]
    assert f"budget, {budget:g} ms" in comparison.save(tmp_path / "c.html").read_text("utf-8").partition("<svg")[2]
    assert list(comparison.plot_runs().lines[0].get_xdata()) == [budget, budget]


def test_the_json_fits_the_schema_that_ships(nightly):
    schema = json.loads((files("tidlperf") / "schemas/comparison.json").read_text())
    data = compared(nightly, tidlperf.load(DEMO_TRACE, model=DEMO), tidlperf.load(model=DEMO), budget_ms=3)
    jsonschema.validate(data, schema)
    del data["runs"][0]["label"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, schema)


def test_one_run_is_a_table_and_none_is_wrong_usage(tmp_path):
    one = tidlperf.load(night(0)).save(tmp_path / "one.json")
    assert [cli("compare", *runs).exit_code for runs in ((), (one,), (tmp_path,), ("-", "-"))] == [2, 0, 0, 2]
    with pytest.raises(tidlperf.UsageError):
        tidlperf.compare([])
    with pytest.raises(tidlperf.UsageError, match="order"):
        tidlperf.compare(tmp_path.glob("*"))


@pytest.mark.parametrize(
    "content", ["", '{"schema": 1, "subgr', "no table", night(0) + night(9)], ids=["empty", "cut", "text", "two runs"]
)
def test_a_bad_run_is_named_and_the_rest_is_written(content, nightly, tmp_path):
    write(nightly / "night-5.json", content)
    done = cli("compare", nightly, "-o", tmp_path / "table.html")
    assert (done.exit_code, "night-5.json" in done.stderr, (tmp_path / "table.html").exists()) == (0, True, True)


def test_an_error_that_names_no_file_still_names_its_run(tmp_path):
    logs = write(tmp_path / "long.txt", night(0)), write(tmp_path / "short.txt", log(CYCLES, frames=3))
    assert "short.txt: --warmup 5" in cli("compare", *logs, "--warmup", 5).stderr


def test_the_table_is_never_written_over_a_run(nightly):
    assert cli("compare", nightly, "-o", nightly / "night-1.json").exit_code == 3
    assert report(nightly / "night-1.json")["kind"] == "report"


def test_a_label_is_stored_and_stays_out_of_tickets(tmp_path):
    trace, saved = write(tmp_path / "t.txt", night(0)), tmp_path / "r.json"
    cli("report", trace, "--label", "qsecret", "-o", saved)
    assert (report(saved)["label"], report(saved, label="new")["label"], report(trace)["label"]) == (
        "qsecret",
        "new",
        None,
    )
    assert column(compared(saved, trace, saved), "label") == ["qsecret", "t", "qsecret (2)"]
    with zipfile.ZipFile(tidlperf.load(trace, label="qsecret").ticket(tmp_path / "t.zip").path) as archive:
        assert not any(b"qsecret" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    "label", ["=1+1", "<img src=x onerror=alert(1)>", "a|b `c` [d](e)", "$\\x$", "\x1b[31m\n#", "007", "\u591c\u9593"]
)
@pytest.mark.filterwarnings("error:Glyph")
def test_labels_stay_text(label, tmp_path):
    comparison = tidlperf.compare([tidlperf.load(night(0), label=label), night(9)], budget_ms=9)
    saved = {name: comparison.save(tmp_path / f"c.{name}").read_text("utf-8") for name in ("txt", "md", "html", "csv")}
    assert comparison.runs["label"][0] == comparison.to_dict()["runs"][0]["label"] == label
    assert not any("\x1b" in text for text in saved.values())
    assert "<img" not in saved["html"] + saved["md"] + comparison._repr_html_()
    assert "](e)" not in saved["md"].replace("\\]", "")
    assert not next(csv.DictReader(io.StringIO(saved["csv"])))["label"].startswith("=")


def test_labels_that_differ_in_their_beginnings_stay_apart():
    labels = [f"{build} with the long name of a board and its release" for build in ("int8", "int16")]
    text = repr(tidlperf.compare([tidlperf.load(night(0), label=label) for label in labels]))
    assert all(sum(line.startswith(label) for line in text.splitlines()) == 3 for label in labels)


def test_a_report_of_separate_runs_points_to_compare():
    apart, in_turns = night(0) + night(9), loaded("a") + loaded("b") + log(CYCLES, base(5), announce=False)
    assert ["tidlperf compare" in " ".join(repr(tidlperf.load(text)).split()) for text in (apart, in_turns)] == [
        True,
        False,
    ]


def test_of_many_runs_the_first_and_the_last_are_named():
    runs = [tidlperf.load(log(scaled(CYCLES, 2 if n == 2 else 1)), label=f"r{n}") for n in range(5)]
    shown = repr(tidlperf.compare(runs)).partition("Layers that moved most")[2].splitlines()
    assert (shown[1].split()[1], shown[2].split()[-1]) == ("First", "▁▁█▁▁")
    assert shown[-1] == "First is r0, and last is r4."


def test_a_layer_moves_by_all_its_calls_in_an_inference():
    def per_object(crop):
        return loaded("net", 2) + (frame(CYCLES) + frame(crop) * 3) * 8

    crop = base(4, 1)
    (moved,) = compared(per_object(crop), per_object(crop | {2: 2 * crop[2]}))["moved_layers"]
    assert (moved["layer"], moved["ms"]) == ("2:2", pytest.approx([3 * crop[2] / 1e6, 6 * crop[2] / 1e6]))
