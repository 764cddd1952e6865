"""Comparing builds with no board: by the compiler's estimates, or by work. All figures are synthetic."""

import html
import json
import re

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, cli, write
from synthetic import pyramid

import tidlperf


def build(folder, changes=None, **options):
    return pyramid().write_estimates(folder, pyramid().cycles() | (changes or {}), **options)


def diffed(before, after):
    done = cli("diff", "--model", before, "--model-after", after, "--format", "json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_estimates_are_compared_without_a_test(tmp_path):
    data = diffed(build(tmp_path / "a", {7: 900_000}), build(tmp_path / "b"))
    layers = {layer["before_id"]: layer["verdict"] for layer in data["subgraphs"][0]["layers"]}
    assert (data["verdict"], layers[7], layers[8]) == ("faster", "faster", "same")
    assert [own["name"] for own in data["sections"] if own["verdict"] != "same"] == ["32x32 down (6-9)"]
    assert [item["code"] for item in data["warnings"]] == ["estimate-only"]
    assert "by the compiler's estimates" in " ".join(repr(tidlperf.diff(tmp_path / "a", tmp_path / "b")).split())
    assert cli("diff", tmp_path / "a", tmp_path / "b", "--fail-above", 2).exit_code == 3


def test_a_change_in_an_implausible_estimate_is_no_verdict(tmp_path):
    data = diffed(
        build(tmp_path / "a", {7: 900_000}, input_kb={7: 90_000}), build(tmp_path / "b", input_kb={7: 90_000})
    )
    assert data["verdict"] == data["subgraphs"][0]["layers"][0]["verdict"] == "unknown"


def test_with_no_estimates_work_is_compared_and_never_called_faster():
    data = diffed(DEMO, FIXED)
    assert (data["basis"], data["verdict"], data["totals"]) == ("work", "unknown", [])
    assert data["change"] == pytest.approx(data["after"]["macs"] / data["before"]["macs"] - 1)
    text = cli("diff", "--model", DEMO, "--model-after", FIXED).stdout
    assert "Less work: -18.3%" in text
    assert "up2" in text and " ms" not in text and "added" not in text.lower()


def test_an_estimate_is_never_set_beside_a_floor(tmp_path):
    data = diffed(build(tmp_path / "a"), pyramid().write(tmp_path / "b"))
    assert (data["basis"], data["change"], data["verdict"]) == ("work", 0, "same")
    write(tmp_path / "b/result.yaml", "result:\n  perfsim_time_ms: 90.0\n")
    (total,) = diffed(tmp_path / "a", tmp_path / "b")["totals"]
    assert (total["after_ms"], total["verdict"]) == (90, "slower")
    text = " ".join(cli("diff", tmp_path / "a", tmp_path / "b").stdout.split())
    assert "to 90.000 ms, by the compiler's estimates. The same MACs" in text and "only their work" not in text


@pytest.mark.parametrize("form", ["txt", "md", "html"])
@pytest.mark.parametrize("measured_side", ["before", "after"])
def test_a_measurement_and_a_floor_get_no_percentage(measured_side, form, tmp_path):
    measured = tidlperf.load(DEMO_TRACE, model=DEMO / "artifacts")
    floors = tidlperf.load(model=DEMO / "artifacts")
    diff = tidlperf.diff(measured, floors) if measured_side == "before" else tidlperf.diff(floors, measured)
    text = diff.save(tmp_path / f"diff.{form}").read_text(encoding="utf-8")
    text = " ".join(html.unescape(text).split())
    assert f"only the {measured_side} side's layers were measured, at {measured.total_ms:.3f} ms" in text
    assert f"has only a floor: {floors.layers.ms.sum():.3f} ms" in text
    assert "The same MACs" in text
    assert not re.search(r"Unknown: \\?[-+]|Estimate|an estimate|Change ms|Removed|Added", text)
    data = diff.to_dict()
    assert (data["basis"], data["verdict"], data["change"], data["totals"]) == ("work", "unknown", 0, [])
    assert {part["change"] for part in (*data["sections"], *data["subgraphs"])} == {None}


def test_a_log_with_no_model_has_no_work_to_set_beside_a_floor():
    done = cli("diff", DEMO_TRACE, FIXED / "artifacts", "--fail-above", 2)
    assert done.exit_code == 3 and "one side was measured, and the other was not" in done.stderr
    text = " ".join(done.stdout.split())
    assert "has only a floor" in text and "both sides need their model's files" in text
    assert "%" not in text
    diff = tidlperf.diff(DEMO_TRACE, FIXED / "artifacts")
    assert (diff.change, diff.to_dict()["change"], diff.to_dict()["delta_ms"]) == (None, None, None)


def test_floors_are_no_total_even_beside_a_timed_call():
    before, after = tidlperf.load(model=DEMO, wall_ms=5), tidlperf.load(model=FIXED, wall_ms=9)
    diff, series = tidlperf.diff(before, after).to_dict(), tidlperf.compare([before, after]).to_dict()["runs"][1]
    assert [total["after_ms"] for total in diff["totals"]] == [9]
    assert (diff["latency_verdict"], series["latency_verdict"], series["verdict"]) == (
        "slower",
        "slower",
        diff["verdict"],
    )


@pytest.mark.parametrize("form", ["txt", "md", "html", "csv", "json"])
def test_every_format_holds_builds(form, tmp_path):
    folders = [build(tmp_path / "first"), pyramid(widen=2).write(tmp_path / "wider")]
    for shown in (
        tidlperf.diff(*folders),
        tidlperf.compare(folders),
        tidlperf.compare([folders[1], DEMO / "artifacts"]),
    ):
        assert shown.save(tmp_path / f"out.{form}").stat().st_size


def test_compare_takes_artifact_folders_and_a_folder_of_them(tmp_path):
    build(tmp_path / "v9", {7: 900_000})
    build(tmp_path / "v10")
    pyramid(widen=2).write(tmp_path / "v11")
    runs = tidlperf.compare(tmp_path, budget_ms=1.5).to_dict()["runs"]
    assert [(run["label"], run["verdict"]) for run in runs] == [("v9", None), ("v10", "faster"), ("v11", "unknown")]
    assert (runs[2]["total_ms"], runs[2]["frames_per_second"], runs[2]["budget"]["met"]) == (None, None, None)
    assert runs[2]["work_change"] > 0


def test_a_folder_with_a_trace_beside_its_artifacts_is_still_a_trace():
    assert tidlperf.diff(DEMO, FIXED).to_dict()["before"]["frames"] == 11


@pytest.mark.parametrize(
    "arguments", [[], [DEMO_TRACE], ["--model", DEMO], [DEMO_TRACE, "--model", DEMO, "--model-after", FIXED]]
)
def test_a_diff_needs_two_sides(arguments):
    assert cli("diff", *arguments).exit_code == 2
