import json

import pytest
from helpers import error_of, ort_profile, partition, recorded, report, warnings, write
from synthetic import table

import tidlperf

ONE = table({1: 600_000, 2: 1_400_000}, stats=(300, 2100, 9000))
TWO = ONE + table({1: 500_000}, stats=(100, 550, 4000))
EXAMPLE = "Completed_Model :     1, Name : m, Total time : {:10.2f}, Offload Time :       2.10 , DDR RW MBs : 0\n"


def parts(data):
    return {part["part"]: None if part["ms"] is None else round(part["ms"], 6) for part in data["call"]["parts"]}


def benchmark(path, copy_out):
    spans = {
        "run": 3.5 + copy_out,
        "subgraph_a_b_copy_in": 0.25,
        "subgraph_a_b_proc": 2.05,
        "subgraph_a_b_copy_out": copy_out,
    }
    start = 1_700_000_000 * 10**9
    return write(
        path,
        json.dumps(
            {f"ts:{k}_{e}": start + n for k, ms in spans.items() for e, n in (("start", 0), ("end", round(ms * 1e6)))}
        ),
    )


def test_printing_is_not_blamed_on_copies():
    data = report(ONE, wall_ms=4)
    assert parts(data) == {
        "layers": 2,
        "other-c7x": 0.1,
        "copy-in": 0.3,
        "copy-out": None,
        "arm-nodes": None,
        "remainder": 1.6,
    }
    assert data["findings"] == []
    assert parts(report(ONE))["remainder"] is None


def test_parts_that_exceed_the_call_are_said_to():
    data = report(ONE, wall_ms=1)
    assert (parts(data)["remainder"], warnings(data)) == (None, ["call-exceeds"])


def test_the_examples_total_leaves_copies_out_for_one_subgraph_only():
    single, several = report(ONE + EXAMPLE.format(2.5)), report(TWO + EXAMPLE.format(17))
    assert (single["call"]["wall_ms"], parts(single)["remainder"]) == (2.8, 0.4)
    assert (parts(several)["copy-out-and-printing"], parts(several)["remainder"]) == (13, 0.95)


def test_benchmark_data_with_tracing_off_and_on(tmp_path):
    quiet = parts(report(ONE, arm_profile=benchmark(tmp_path / "b", 0.2)))
    assert quiet == {
        "layers": 2,
        "other-c7x": 0.05,
        "copy-in": 0.25,
        "copy-out": 0.2,
        "arm-nodes": None,
        "remainder": 1.2,
    }
    assert parts(report(ONE, arm_profile=benchmark(tmp_path / "b", 8.5)))["copy-out-and-printing"] == 8.5


def test_a_profile_ranks_arm_nodes_and_places_them_between_subgraphs(tmp_path):
    nodes = [("TIDL_0", None, 2500), ("pool", "MaxPool", 400), ("TIDL_1", None, 750), ("head", "MatMul", 900)]
    model = partition(tmp_path, [(0,), (2,)], [("a", "Conv", ""), ("pool", "MaxPool", "too wide"), ("c", "Conv", "")])
    loaded = tidlperf.load(TWO, arm_profile=ort_profile(tmp_path / "p", nodes, 5000), model=model)
    data = loaded.to_dict()
    assert parts(data) == {
        "layers": 2.5,
        "other-c7x": 0.15,
        "copy-in": 0.4,
        "copy-out": 0.2,
        "arm-nodes": 1.3,
        "remainder": 0.45,
    }
    assert [(n["name"], n["ms"], n["reason"], n["breaks"]) for n in data["arm_nodes"]] == [
        ("head", 0.9, None, False),
        ("pool", 0.4, "too wide", True),
    ]
    assert '"layer-0-2" -> "arm-1"' in loaded.graph().source
    assert '"arm-1" -> "layer-1-1"' in loaded.graph().source
    assert "call_arm_nodes_ms" in loaded.save(tmp_path / "r.csv").read_text()
    for form in ("txt", "md", "html"):
        assert "nodes on Arm" in loaded.save(tmp_path / f"r.{form}").read_text(encoding="utf-8")


def test_nodes_in_parallel_count_once(tmp_path):
    events = [{"name": f"{n}_kernel_time", "ts": ts, "dur": 600, "args": {}} for n, ts in (("a", 0), ("b", 200))]
    data = report(arm_profile=write(tmp_path / "p", json.dumps([*events, {"name": "model_run", "ts": 0, "dur": 1000}])))
    assert (parts(data)["arm-nodes"], parts(data)["layers"], data["subgraphs"]) == (0.8, None, [])
    assert warnings(data) == ["not-offloaded"]


@pytest.mark.parametrize(
    "content", ["[]", "{}", "[" * 10**5, '{"ts:run_start": 0, "ts:run_end": 0}', "text"], ids=range(5)
)
def test_other_files_are_no_profile(content, tmp_path):
    assert error_of(ONE, arm_profile=write(tmp_path / "p", content)).code == "unreadable"


def test_a_recording_with_no_table_still_has_its_threads():
    data = report(recorded([8, 3, 0, 0.01]))
    assert (data["threads"]["existing"], data["threads"]["working"], warnings(data)) == (4, 2, ["no-table"])


def test_a_recordings_text_is_only_data():
    assert warnings(report(recorded(command=["app", "debug_level=3", "TIDL_RT_OVX: ERROR"]) + ONE)) == []


def test_a_newer_recording_is_left_out_with_a_warning():
    data = report(recorded(c7x_mhz=850).replace("record 1", "record 2") + ONE)
    assert (data["clock"]["source"], warnings(data)) == ("assumed", ["recording-unreadable"])
