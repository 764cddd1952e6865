"""TI's result.yaml, the options that differ, and runs with only their calls. All figures are synthetic."""

import json
import random
import zipfile

import pytest
from helpers import cli, looped, recorded, report, warnings, write
from synthetic import log, pyramid

import tidlperf

C7X_MS = sum(pyramid().cycles().values()) / 1e6
CALL_MS = round(2 * C7X_MS, 3)
LISTED = "advanced_options:output_feature_16bit_names_list"
HIGH = "advanced_options:high_resolution_optimization"


def work(folder, options=None, *, call=CALL_MS, c7x=C7X_MS, scores=None, **session):
    """A work folder. JSON is YAML too, but TI's files are told by their first lines."""
    pyramid().write(folder / "artifacts/tempDir")
    session = {"target_machine": "evm", "target_device": "TDA4VM", **session}
    session["runtime_options"] = {"tensor_bits": 8} | (options or {})
    result = {"infer_time_invoke_ms": call, "infer_time_subgraph_ms": c7x, "ddr_transfer_mb": 12.5}
    result |= {"accuracy_top1%": 71.2} if scores is None else scores
    write(folder / "param.yaml", f"session: {json.dumps(session)}\n")
    write(folder / "result.yaml", f"result: {json.dumps(result)}\nsession: {json.dumps(session)}\n")
    return folder


def trace(factor=1):
    return log({layer: round(cycles * factor) for layer, cycles in pyramid().cycles().items()}, frames=12)


def network(*traces, **options):
    return report(*traces, **options)["networks"][0]


def words(shown):
    return " ".join(repr(shown).split())


@pytest.mark.parametrize("traces", [(), (trace(),)], ids=["alone", "traced"])
def test_a_boards_result_is_the_call_and_survives_storing(traces, tmp_path):
    loaded = tidlperf.load(*traces, model=work(tmp_path / "w"))
    assert "the mean in result.yaml" in words(loaded) and "Nothing was measured" not in words(loaded)
    loaded.ticket(tmp_path / "t.zip")
    for again in (loaded, tidlperf.load(loaded.save(tmp_path / "r.json")), tidlperf.load(tmp_path / "t.zip")):
        (found,) = again.to_dict()["networks"]
        assert (found["latency_ms"], found["latency_basis"], found["ddr_mb"]) == (CALL_MS, "call", 12.5)
        assert again.accuracy == {"top1": 71.2}


@pytest.mark.parametrize("how", [{"target_machine": "pc"}, {"options": {"debug_level": 1}}, {"tidl_offload": False}])
def test_a_pcs_or_a_traced_or_a_float_run_times_nothing(how, tmp_path):
    found = network(trace(), model=work(tmp_path, **how))
    assert (found["latency_basis"] != "call", found["ddr_mb"]) == (True, None)
    assert found["accuracy"] == ({} if "tidl_offload" in how else {"top1": 71.2})


@pytest.mark.parametrize("call", [0, -1, "fast", ".nan", "inf", None, [1, 2]])
def test_a_time_that_is_no_number_is_unknown(call, tmp_path):
    assert network(model=work(tmp_path, call=call))["latency_ms"] is None


def test_any_other_timing_wins(tmp_path):
    folder = work(tmp_path / "w")
    saved = tidlperf.load(trace(), model=folder).save(tmp_path / "r.json")
    assert network(trace(), model=folder, wall_ms=99)["latency_ms"] == network(saved, wall_ms=99)["latency_ms"] == 99
    assert network(trace(), looped(88, {"read": 1}), model=folder)["latency_ms"] == 88


def test_a_result_is_no_time_of_a_run_that_timed_nothing(tmp_path):
    loaded = tidlperf.load(recorded(exit_status=1), model=work(tmp_path), budget_ms=1000)
    assert (loaded.latency_ms, loaded.budget) == (None, None)


@pytest.mark.parametrize(("share", "met"), [(1.03, True), (0.98, None), (0.9, False)])
def test_a_mean_misses_only_by_more_than_its_first_frame_could_add(share, met, tmp_path):
    for traces in ((), (trace(),)):
        assert report(*traces, model=work(tmp_path), budget_ms=share * CALL_MS)["budget"]["met"] is met


def test_a_mean_proves_no_named_percentile_and_no_slower_trace(tmp_path):
    assert report(model=work(tmp_path), budget_ms=9 * CALL_MS, percentile=99)["budget"]["met"] is None
    assert report(trace(1.06), model=tmp_path, budget_ms=1.02 * CALL_MS)["budget"]["met"] is None


@pytest.mark.parametrize(
    ("factor", "stated", "options"), [(1.3, {}, {}), (0.3, {}, {}), (3, {"c7x": 0}, {}), (1, {}, {"soc": "am68a"})]
)
def test_a_result_that_the_run_contradicts_is_left_out(factor, stated, options, tmp_path):
    data = report(trace(factor), model=work(tmp_path, **stated), **options)
    (found,) = data["networks"]
    assert "result-differs" in warnings(data)
    assert (found["latency_basis"] != "call", found["accuracy"], found["ddr_mb"]) == (True, {}, None)


def test_a_result_of_an_earlier_compile_is_left_out_with_its_options(tmp_path):
    write(work(tmp_path / "w") / "param.yaml", "session:\n  runtime_options:\n    tensor_bits: 16\n")
    loaded = tidlperf.load(trace(), model=tmp_path / "w")
    loaded.ticket(tmp_path / "t.zip")
    for data in (loaded.to_dict(), report(tmp_path / "t.zip")):
        (found,) = data["networks"]
        assert (found["accuracy"], found["options"]["values"]) == ({}, {"tensor_bits": 16})
        assert found["latency_basis"] != "call" and "artifact-unreadable" in warnings(data)


def test_one_result_for_two_traces_hides_no_change(tmp_path):
    folder = work(tmp_path)
    runs = [tidlperf.load(trace(factor), model=folder) for factor in (1, 1, 1, 1.06, 1.06, 1.06)]
    assert runs[0].latency_ms == runs[-1].latency_ms == CALL_MS
    assert tidlperf.diff(runs[0], runs[-1]).latency_verdict == "slower"
    assert list(tidlperf.compare(runs).change_points.change) == [pytest.approx(0.06, abs=0.01)]


@pytest.mark.parametrize(("level", "kept"), [("paths", {"top1": 71.2}), ("names", {})])
def test_a_ticket_keeps_only_tis_metrics_and_only_with_the_names(level, kept, tmp_path):
    folder = work(tmp_path / "w", scores={"accuracy_top1%": 71.2, "accuracy_acmeface%": 3})
    tidlperf.load(trace(), model=folder).ticket(tmp_path / "t.zip", redact=level)
    with zipfile.ZipFile(tmp_path / "t.zip") as archive:
        assert not any(b"acmeface" in archive.read(name) for name in archive.namelist())
    again = tidlperf.load(tmp_path / "t.zip")
    assert (again.accuracy, again.latency_ms) == (kept, CALL_MS)


def test_a_diff_leads_with_what_changed_and_what_it_cost(tmp_path):
    old = work(tmp_path / "a", {"tensor_bits": 16}, call=CALL_MS / 0.69, scores={"accuracy_top1%": 71.9})
    saved = tidlperf.load(model=old).save(tmp_path / "a.json")
    for before in (old, saved):
        diff = tidlperf.diff(before, work(tmp_path / "b"))
        data = diff.to_dict()
        assert "tensor_bits 16 to 8: 31% faster, top-1 71.9 to 71.2" in repr(diff).splitlines()
        assert data["options_changed"] == [{"name": "tensor_bits", "before": 16, "after": 8}]
        assert diff.options_changed.to_dict("records") == data["options_changed"]
        assert diff.accuracy.to_dict("records") == [{"metric": "top1", "before": 71.9, "after": 71.2}]
        assert (data["after"]["accuracy"], diff.slower_by_more_than(1)) == ({"top1": 71.2}, False)
    assert "tensor_bits 16 to 8" in diff.save(tmp_path / "d.html").read_text()
    assert tidlperf.diff(tmp_path / "b", old).slower_by_more_than(1)


def given(**options):
    return json.dumps({"tensor_bits": 8} | options)


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        (given(), given(**{HIGH: 1}), [(HIGH, None, 1)]),
        (given(), given(**{HIGH: 0}), []),
        (given(**{HIGH: True}), "tidl_tensor_bits = 8\nenable_high_resolution_optimization = 1\n", []),
        (given(**{HIGH: 1}), "tidl_tensor_bits = 16\n", [("tensor_bits", 8, 16)]),
        (given(**{HIGH: 1}), "MSMCSIZE_KB = 2944\n", []),
        (given(accuracy_level=1), "numParamBits = 16\nnumFeatureBits = 8\n", [("tensor_bits", 8, 16)]),
        (given(**{LISTED: "a, b"}), given(**{LISTED: "b,a"}), []),
        (given(**{LISTED: "/a/x"}), given(**{LISTED: "/b/x"}), [(LISTED, "/a/x", "/b/x")]),
        (given(), given(debug_level=2, artifacts_folder="b", **{"advanced_options:temp_buffer_dir": "shm"}), []),
        (given(**{"object_detection:top_k": 200}), given(**{"object_detection:top_k": 200.0}), []),
        ("1 nodes delegated out of 2 nodes", "2 nodes delegated out of 2 nodes", []),
    ],
)
def test_an_option_is_changed_only_where_both_sides_know_it(before, after, changed, tmp_path):
    sides = [
        tidlperf.load(trace(), config=write(tmp_path / name, text)) for name, text in (("a", before), ("b", after))
    ]
    for order, expected in ((1, changed), (-1, [(name, new, old) for name, old, new in changed])):
        found = tidlperf.diff(*sides[::order]).to_dict()["options_changed"]
        assert [tuple(change.values()) for change in found] == expected


@pytest.mark.parametrize("level", ["paths", "names", "all"])
def test_what_a_ticket_hid_is_no_change(level, tmp_path):
    loaded = tidlperf.load(trace(), model=work(tmp_path / "w", {LISTED: "mine", "object_detection:top_k": 9}))
    loaded.ticket(tmp_path / "t.zip", redact=level)
    assert tidlperf.diff(loaded, tmp_path / "t.zip").options_changed.empty


@pytest.mark.parametrize(("after", "named"), [("11.00.06.00", True), ("10.1.4", True), ("10.01.04.00", False)])
def test_a_release_is_named_unless_only_its_spelling_differs(after, named, tmp_path):
    diff = tidlperf.diff(work(tmp_path / "a", {"version": "10.1.2"}), work(tmp_path / "b", {"version": after}))
    assert (f"release 10.1.2 to {after}" in words(diff), diff.options_changed.empty) == (named, True)


@pytest.mark.parametrize(
    ("key", "unbeaten"),
    [
        ("accuracy_ap[.5:.95]%", [True, True, False, None]),
        ("accuracy_mean_iou%", [True, True, False, None]),
        ("accuracy_rmse", [False, True, True, None]),
    ],
)
def test_a_sweep_is_a_table_with_its_best_builds_marked(key, unbeaten, tmp_path):
    work(tmp_path / "s/a", {"tensor_bits": 16}, call=90, scores={key: 42.9})
    work(tmp_path / "s/b", {HIGH: 1}, call=50, scores={key: 41.04})
    work(tmp_path / "s/c", call=60, scores={key: 41.01})
    work(tmp_path / "s/d", call=1, scores={key: 50}, target_machine="pc")
    comparison = tidlperf.compare(tmp_path / "s")
    data = comparison.to_dict()
    assert [run["unbeaten"] for run in data["runs"]] == unbeaten
    assert comparison.options_varied == data["options_varied"] == ["tensor_bits", HIGH]
    assert list(comparison.runs["tensor_bits"]) == [16, 8, 8, 8]
    assert "b 8 1 50.000 41.04 *" in words(comparison) and "c 8 unset 60.000 41.01" in words(comparison)
    assert key.rstrip("%") in comparison.save(tmp_path / "c.csv").read_text()


def calls(path, ms, **facts):
    noise = random.Random(path.name)
    each = [ms * noise.uniform(0.995, 1.005) for _ in range(40)]
    call = {"name": "m", "ms": ms, "ms_a_frame": ms, "count": 1, "each_ms": each}
    loop = {"source": "profile-loop", "frame_ms": ms + 5, "frames": 40, "calls": [call], "overlapping": False}
    return write(path, recorded(loops=[loop], **facts))


@pytest.mark.parametrize(("ms", "verdict", "status"), [(20, "same", 0), (21, "slower", 1), (15, "faster", 0)])
def test_calls_alone_are_compared_and_gated(ms, verdict, status, tmp_path):
    before, after = calls(tmp_path / "a.txt", 20), calls(tmp_path / "b.txt", ms)
    saved = tidlperf.load(before).save(tmp_path / "a.json")
    for old in (before, saved):
        data = tidlperf.diff(old, after).to_dict()
        assert (data["verdict"], data["latency_verdict"], data["basis"]) == (verdict, verdict, "call")
        assert (data["before"]["total_ms"], data["before"]["call_ms"], data["before"]["frames"]) == (None, 20, 40)
        (_, run) = tidlperf.compare([old, after]).to_dict()["runs"]
        assert (run["latency_verdict"], run["doubts"]) == (verdict, [])
    for command in ("diff", "compare"):
        for suffix in ("html", "md", "csv"):
            output = tmp_path / f"{command}.{suffix}"
            assert cli(command, before, after, "--fail-above", 2, "-o", output).exit_code == status
        assert cli(command, before, after, "--budget-ms", 20.5, "--fail-over-budget").exit_code == status


def test_calls_alone_have_a_history(tmp_path):
    for night, ms in enumerate((20, 20, 20, 24, 24, 24)):
        calls(tmp_path / f"night-{night}.txt", ms)
    assert "20% slower since night-3" in words(tidlperf.compare(tmp_path))


def test_calls_are_never_set_against_layers(tmp_path):
    sides = calls(tmp_path / "a.txt", 20), write(tmp_path / "b.txt", trace())
    for command in ("diff", "compare"):
        for order in (1, -1):
            done = cli(command, *sides[::order], "--fail-above", 2)
            assert done.exit_code == 3 and "no time in common" in " ".join(done.stderr.split())
    both = write(tmp_path / "c.txt", trace()), calls(tmp_path / "d.txt", 30)
    assert tidlperf.diff(sides[0], tidlperf.load(*both)).verdict == "slower"
