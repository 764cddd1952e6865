"""The application around the network, from what it prints and from what the recorder noted. All of it is synthetic."""

import zipfile

import pytest
from helpers import cli, findings, looped, recorded, report, utils, warnings, write
from synthetic import loaded, log

import tidlperf

NETWORK = {1: 6_000_000, 2: 4_000_000}
TRACERS = "|element                       latency      out-latancy      out-fps     frames     |\n"
OPENVX = """GRAPH:         my_graph (#nodes =   3, #executions =    300)
 NODE:       CAPTURE1:             capture_node: avg =  48000 usecs, min/max =  9050 /  59600 usecs, #executions = 300
 NODE:       DSP_C7-1:                 detector: avg =   9120 usecs, min/max =  9050 /   9600 usecs, #executions = 300
 NODE:          DSP-1:  draw:  21.27 FPS (avg =  47000 usecs, min/max =   9050 /   9600 usecs, #executions =    300)
 NODE:          DSP-2:                   unused: avg =      0 usecs, min/max = 4294967295 / 0 usecs, #executions = 0
 PERF:            TOTAL:   20. 7 FPS
"""


def element(name, inside, between=80):
    return f"|{name:30}{inside:<13.2f}{between:<17.2f}{1000 // between:<12}{900:<11}|\n"


def stages(data):
    return {stage["name"]: round(stage["ms"], 2) for stage in data["application"]["stages"]}


def test_with_no_such_data_there_is_no_application():
    assert report(log(NETWORK))["application"] is None


def test_the_last_mean_is_the_frame():
    found = report(utils(11.25, 90) + utils(11.25, 140.5))["application"]
    assert (found["frame_ms"], found["network_ms"]) == (140.5, 11.25)


def test_the_cpp_application_cuts_off_half_a_millisecond():
    assert report(utils(11, 40))["application"]["network_ms"] == 11.5


def test_a_pasted_status_screen():
    screen = (
        "| dl-inference   :   11.30 ms   from  412  samples |\n| total time     :   70.10 ms   from  411  samples |\n"
    )
    data = report(screen)
    assert (data["application"]["frame_ms"], list(findings(data))) == (70.1, ["outside-the-network"])


def test_a_pipeline_at_a_cameras_rate_is_not_slow():
    data = report(log(NETWORK) + utils(15.2, 33.35), budget_ms=33.3)
    assert "outside-the-network" not in findings(data)
    assert "application-over-budget" not in warnings(data)


def test_the_budget_stays_the_calls():
    data = report(log(NETWORK) + utils(15.2, 140), budget_ms=33)
    assert (data["budget"]["met"], "application-over-budget" in warnings(data)) == (True, True)
    assert data["findings"][0]["code"] == "outside-the-network"


def test_tracers_name_the_stage_and_a_queue_only_waits():
    rows = element("queue0", 95) + element("a_software_videoconvert_element10", 70.25) + element("scaler", 4.12)
    data = report(utils(11.2, 80) + TRACERS + rows)
    assert stages(data) == {
        "queue0": 95,
        "a_software_videoconvert_element10": 70.25,
        "the network": 11.2,
        "scaler": 4.12,
    }
    assert findings(data)["outside-the-network"]["evidence"]["stage"] == "a_software_videoconvert_element10"
    assert data["application"]["frame_ms"] == 80


def test_openvx_gets_its_stages_and_another_route(tmp_path):
    data = report(OPENVX)
    assert stages(data) == {"capture_node": 48, "draw": 47, "detector": 9.12}
    assert data["application"]["frame_ms"] == pytest.approx(1000 / 20.07)
    assert findings(data)["outside-the-network"]["evidence"]["stage"] == "draw"
    done = cli("report", write(tmp_path / "vx.txt", OPENVX))
    assert (done.exit_code, "do not add up" in done.stdout, "test application" in " ".join(done.stdout.split())) == (
        0,
        True,
        True,
    )


def test_a_loop_that_waits_is_not_slow():
    assert "outside-the-network" not in findings(report(looped(11, {"wait, app.py:3": 50, "draw, app.py:9": 4})))
    slow = findings(report(looped(11, {"wait, app.py:3": 50, "draw, app.py:9": 40})))["outside-the-network"]
    assert (slow["evidence"]["stage"], slow["max_saving_ms"]) == ("draw, app.py:9", pytest.approx(40))


def test_small_stages_are_other_and_all_add_up():
    data = report(looped(10, {f"step{n}": 20 - n for n in range(9)}))
    assert len(stages(data)) == 7
    assert sum(stages(data).values()) == pytest.approx(data["application"]["frame_ms"])


def test_two_recordings_give_the_tables_of_one_and_the_times_of_the_other(tmp_path):
    traced = write(tmp_path / "trace.txt", looped(19, {"draw": 30}) + log(NETWORK))
    plain = write(tmp_path / "loop.txt", looped(12, {"draw": 30}))
    for files in ((traced, plain), (plain, traced)):
        both = tidlperf.load(*files)
        assert (both.latency_ms, both.application.frame_ms, both.total_ms) == (12, 42, pytest.approx(10, rel=0.02))
        assert "empty-log" not in warnings(both.to_dict())


def test_printing_tables_is_taken_out_of_the_frame():
    found = report(looped(19, {"draw": 30}) + log(NETWORK))["application"]
    assert found["printing_ms"] > 0
    assert found["frame_ms"] == pytest.approx(49 - found["printing_ms"])


def test_each_model_gets_its_own_call():
    tables = (
        loaded("a") + log(NETWORK, announce=False) + loaded("b") + log({1: 10**6, 5: 10**6, 6: 10**6}, announce=False)
    )
    data = report(tables, utils(4.25, 50, "b") + utils(12.25, 50, "a"))
    assert {network["name"]: network["latency_ms"] for network in data["networks"]} == {"a": 12.25, "b": 4.25}


def test_a_saved_report_keeps_it(tmp_path):
    first = tidlperf.load(looped(12, {"draw": 30}) + log(NETWORK))
    first.save(tmp_path / "r.json")
    again = report(tmp_path / "r.json", budget_ms=20)
    assert (again["application"], "application-over-budget" in warnings(again)) == (
        first.to_dict()["application"],
        True,
    )


@pytest.mark.parametrize("level", ["paths", "names", "all"])
def test_a_ticket_hides_functions_and_files(level, tmp_path):
    text = looped(12, {"cv2.qblur in qsecret, qfile.py:41": 70}, "/home/quser/qmodel") + log(NETWORK)
    sent = tidlperf.load(text).ticket(tmp_path / "t.zip", redact=level)
    with zipfile.ZipFile(sent.path) as archive:
        whole = b"".join(map(archive.read, archive.namelist()))
    assert [word for word in (b"qblur", b"qsecret", b"qfile", b"quser", b"qmodel") if word in whole] == []
    assert 70 in stages(report(sent.path)).values()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (recorded(cpu_provider_first=True), "CPUExecutionProvider is listed before"),
        ("[WARNING] SOC env var not specified. Defaulting target to arm.\n" + utils(400, 450), "SOC is not set"),
    ],
)
def test_why_tidl_was_not_used(text, said):
    assert said in report(text, require_table=False)["warnings"][0]["message"]


def test_openvx_nodes_of_one_name_stay_apart_and_a_small_point_is_no_frame():
    node = " NODE: DSP_C7-1: tidl_node: avg = {} usecs, min/max = 1 / 1 usecs, #executions = 300\n"
    graph = OPENVX.splitlines(keepends=True)[0] + node.format(30000) + node.format(5000)
    data = report(graph * 2 + " PERF: FILEIO: avg = 1200 usecs, min/max = 1 / 1 usecs, #executions = 300\n")
    assert (stages(data), data["application"]["frame_ms"]) == (
        {"tidl_node": 30, "tidl_node (2)": 5, "FILEIO": 1.2},
        None,
    )


def test_another_models_times_are_left_out_and_that_is_said():
    data = report(loaded("a") + log(NETWORK, announce=False), utils(12.25, 50, "b"))
    assert (data["application"], data["networks"][0]["latency_basis"], warnings(data)) == (
        None,
        "parts",
        ["application-unused"],
    )


def test_of_two_loops_the_slowest_gives_both_the_frame_and_the_call_and_the_line_says_so(tmp_path):
    trace = write(tmp_path / "trace.txt", log(NETWORK))
    slow, fast = (write(tmp_path / f"{ms}.txt", looped(call, {"draw": ms})) for call, ms in ((11, 120), (12, 50)))
    for loops in ((slow, fast), (fast, slow)):
        found = tidlperf.load(trace, *loops)
        assert (found.application.frame_ms, found.latency_ms) == (131, 11)
        assert "slowest of 2 loops" in repr(found)
