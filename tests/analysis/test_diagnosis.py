"""Logs with no table, and sound traces that only look doubtful. The lines follow TI's source; no board printed them."""

import pytest
from helpers import base, error_of, partition, recorded, report, warnings, write
from synthetic import chain, frame, loaded, log, start_up, table

import tidlperf

VERSIONS = "[C7x_1 ] 8.1 s: VX_ZONE_ERROR: [create:1196] Network version - 0x{}, Expected version - 0x{}\n"
VERIFY = " 8.2 s: VX_ZONE_ERROR: [ TIDL subgraph 191 ] Graph verify failed\n"
TFLITE = " Number of subgraphs:1 , 40 nodes delegated out of 40 nodes\n"


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        (VERSIONS.format("20250429", "20251208"), ["by release 11.00.06", "from release 11.02.04"]),
        (VERSIONS.format("20240401", "20270101"), ["9.2 (inferred) (0x20240401)", "dated 2027-01-01 (0x20270101)"]),
        (VERSIONS.format("20250630", "20260423"), ["by release 11.00.07 or 11.00.08", "from release 11.02.12"]),
        ("IPC: ERROR: Unable to create TX channels for CPU [c7x_1] !!!\n", ["does not answer", "Reboot"]),
        ("1.1 s: VX_ZONE_ERROR: [ownAllocObject:19] Exceeded max object descriptors\n", ["were killed", "Reboot"]),
        ("MEM: ERROR: Alloc failed with status = 12 !!!\n", ["were killed", "Reboot"]),
        ("[C7x_1 ] 7.1 s: Output Transpose is not supported on this device..\n", ["Softmax", "deny_list"]),
        ("Fail: [ONNXRuntimeError] : 1 : FAIL : TIDL Compute Invoke Failed.\n", ["a call failed", "Invoke Failed"]),
        ("TVMError: Failed to initialize TIDLRT for subgraph 0\n", ["Failed to initialize TIDLRT"]),
        (
            "1.1 s: VX_ZONE_ERROR: [tivxNew:12] heap handle is null\n",
            ["(VX_ZONE_ERROR: [tivxNew:12] heap handle is null)"],
        ),
        ("TIDL_RT_OVX: ERROR: Unable to map buffer\n", ["(TIDL_RT_OVX: ERROR: Unable to map buffer)"]),
        ("[C7x_2 ]  7.1 s: Error: invalid heap\n", ["Error: invalid heap"]),
        ("Failed to Allocate memory record 7 @ space = 17 and size = 9000 !!!\n", ["out of memory", "size = 9000"]),
        (" Invoke  : ERROR: Unable to open IO config file /home/qj/io.bin\n", ["missing on the board", "IO config"]),
        ("ERROR : artifacts_folder not a directory\n", ["missing on the board"]),
        ("Error type TIDL_E_X in group TIDL_GROUP_CONV occured\n", ["TIDL_E_X", "tidlrt.md"]),
        ("TVM_RT_OVX: ERROR: Verify OpenVX graph failed\n", ["Verify OpenVX graph failed"]),
        ("TIDLRT_create failed\n", ["TIDLRT_create failed"]),
        ("[C7x_1 ] 7.1 s: MMALIB_CNN_pool_ixX_oxX_init 6002\n", ["MMALIB_CNN_pool_ixX_oxX_init 6002", "refused"]),
    ],
)
def test_a_failure_has_its_cause_its_line_and_no_advice_on_tracing(line, parts, tmp_path):
    error = error_of(start_up() + line + VERIFY)
    assert (error.code, error.message.startswith("pasted text:3: ")) == ("runtime-failed", True)
    assert all(part in error.message for part in parts)
    assert "tracing" not in error.message.lower()
    ticket = tidlperf.load(start_up() + line + VERIFY, require_table=False).ticket(tmp_path / "t.zip", redact="all")
    assert parts[0] in report(ticket.path)["warnings"][0]["message"]
    assert "qj" not in ticket.summary
    later = report(log(base(4)) + start_up() + line, soc="tda4vm")
    assert (warnings(later), parts[0] in later["warnings"][0]["message"]) == (["failed-run"], True)


@pytest.mark.parametrize(
    "line", ["ModuleNotFoundError: No module named 'cv2'", "Segmentation fault (core dumped)", "ERROR: no camera"]
)
def test_an_error_of_the_applications_own_is_quoted_and_nothing_is_guessed(line):
    error = error_of(start_up() + line + "\nValueError: a later one\n")
    assert (error.code, error.message.startswith("pasted text:3: "), line in error.message) == ("no-table", True, True)
    assert "CPUExecutionProvider" not in error.message
    assert warnings(report(line + "\n" + log(base(4)), soc="tda4vm")) == []
    assert warnings(report(log(base(4)) + line, soc="tda4vm")) == ["command-failed"]


def test_an_error_between_tables_keeps_a_budget_from_passing():
    text = log(base(4)) + " 9.1 s: VX_ZONE_ERROR: [ownNew:7] it broke\n" + frame(base(4)) * 3
    data = report(text, soc="tda4vm", budget_ms=1000)
    assert (warnings(data), data["budget"]["met"]) == (["failed-run"], None)
    assert "it broke" in data["warnings"][0]["message"]


def test_lines_that_only_look_like_errors_are_none():
    harmless = (
        " 6.2 s: VX_ZONE_ERROR:Enabled\n 6.3 s: VX_ZONE_INFO: Globally Enabled VX_ZONE_ERROR\n0 errors\n"
        + VERSIONS.format("20250821", "20250821")
    )
    assert warnings(report(harmless + log(base(4)), soc="tda4vm")) == []


@pytest.mark.parametrize(
    ("text", "advised"),
    [
        (start_up(level=0), "provider_options"),
        (TFLITE, "load_delegate"),
        ("loading tvmgen_default\n", "TIDL_RT_DEBUG=1"),
        ("Processing config file #0 : infer.txt\n", "enableLayerPerfTraces"),
        (recorded(libraries=["libvx_tidl_rt.so"]), "traceLogLevel"),
    ],
)
def test_tracing_advice_is_for_the_runtime_that_the_log_shows(text, advised):
    message = report(text, require_table=False)["warnings"][0]["message"]
    every = ("provider_options", "load_delegate", "TIDL_RT_DEBUG=1", "enableLayerPerfTraces", "traceLogLevel")
    assert [word for word in every if word in message] == [advised]


def test_a_log_at_level_1_is_not_told_to_turn_tracing_on():
    error = error_of(start_up(level=1))
    assert (error.code, error.message.startswith("pasted text:1: Tracing is on")) == ("no-table", True)


def test_the_compilers_files_are_named_for_what_they_are(tmp_path):
    compiled = "\x1b[34m[TIDL Import] [PARSER] WARNING: x\x1b[0m\n" + start_up()
    assert "config=" in error_of(compiled).message
    emulated = error_of(compiled + table(dict.fromkeys(range(1, 5), 0)))
    assert (emulated.code, "config=" in emulated.message) == ("host-emulation", True)
    estimates = " lyrNum , LyrType, LayerCycles,kernelOnlyCycles,\n 1, Conv, 9000.5, 8000.0,\n"
    assert "model=" in error_of(estimates).message
    assert "--model" in report(estimates, log(base(4)), soc="tda4vm")["warnings"][0]["message"]


def test_a_deployed_folder_is_told_apart_from_a_missing_trace(tmp_path):
    model = partition(tmp_path, [(0,)], [("a", "Conv", "")])
    assert "tempDir" in error_of(model=model).message
    assert "tempDir" in repr(tidlperf.load(frame(base(4)), model=model))


@pytest.mark.parametrize(
    ("head", "layout", "config", "expected"),
    [
        ("", 18, "enableLayerPerfTraces = 1\ndebugTraceLevel = 0", []),
        ("", 18, "enableLayerPerfTraces = 0\ndebugTraceLevel = 1", []),
        ("", 18, "enableLayerPerfTraces = 0\ndebugTraceLevel = 0", ["tracing-off"]),
        ("", 18, "enableLayerPerfTraces = 1\ndebugTraceLevel = 2", []),
        ("", 18, "enableLayerPerfTraces = 1\nwriteTraceLevel = 1", ["debug-level"]),
        ("enableLayerPerfTraces = 1\ndebugTraceLevel = 2\n", 18, "numFrames = 1", []),
        ("TIDL_RT_DEBUG=3 python3 app.py\n", 18, "numFrames = 1", []),
        (recorded(variables={"TIDL_RT_DEBUG": "3"}), 18, "numFrames = 1", []),
        ("TIDL_RT_DEBUG=3 python3 app.py\n", 17, "numFrames = 1", ["debug-level"]),
        ("", 18, "inference_mode = 1\nnum_cores = 4\nNUMCORES = 4", []),
        ("", 18, "tidl_tensor_bits = 8\nInference mode   = 2\nNumber of cores  = 4", ["multi-core"]),
    ],
)
def test_which_settings_make_a_trace_invalid(head, layout, config, expected, tmp_path):
    trace = head + frame(base(4), layout)
    assert warnings(report(trace, soc="tda4vm", config=write(tmp_path / "c", config))) == expected


@pytest.mark.parametrize(
    "summary",
    [
        "Average performance metrics for net across 6 frames:\ntotal_time     : 9.10 ms\ncore_time : 6.54 ms\n",
        "\tInference latency (wall clock):\t\t9.100 ms\n\tInference latency (core runtime):\t6.540 ms\n",
    ],
)
def test_the_newer_summaries_are_of_the_whole_call_with_its_printing(summary):
    data = report(log(base(4)) + summary, budget_ms=6)
    assert (data["call"]["wall_ms"], data["budget"]["frame_ms"]) == (9.1, pytest.approx(9.1 - 3.9))
    assert report(log(base(4)) + "total_time : 9.10 ms\n")["call"]["wall_ms"] is None


def test_the_newer_layer_types():
    data = report(table(base(3), 13, counters={1: {"LayerType": 46}, 2: {"LayerType": 57}, 3: {"LayerType": 77}}))
    assert {own["id"]: own["type"] for own in data["subgraphs"][0]["layers"]} == {
        1: "Tile",
        2: "Attention",
        3: "Type77",
    }


def test_tvms_node_trace_is_an_arm_profile(tmp_path):
    def call(core, extra):
        nodes = (("fused_add", 100), ("tidl_0", 2000), ("fused_add", 50 + extra), ("Graph", 2200 + extra))
        return f"Trace size: 9 version: 0x1 device: J7 core: {core}\n" + "".join(
            f"node {n}: {name}  {time} microseconds\n" for n, (name, time) in enumerate(nodes)
        )

    path = write(tmp_path / "tvm.txt", call("Arm", 9000) + call("Arm", 0) + call("C7x", 7000) * 3 + call("Arm", 0))
    data = report(frame(base(4), 17), arm_profile=path)
    assert (data["call"]["wall_ms"], [(own["name"], own["ms"]) for own in data["arm_nodes"]]) == (
        2.2,
        [("fused_add", pytest.approx(0.15))],
    )
    assert error_of(frame(base(4)), arm_profile=write(path, call("C7x", 0))).code == "unreadable"


def test_the_stand_alone_importers_folder(tmp_path):
    net = chain(3, "x")
    net.write_estimates(tmp_path, {1: 111, 2: 222, 3: 333})
    for path in list(tmp_path.iterdir()):
        path.rename(tmp_path / ("depth" if path.is_dir() else path.name.replace("x_tidl_net", "tidl_net_depth")))
    next((tmp_path / "depth").iterdir()).rename(tmp_path / "depth/onnx_depth_DSP1.csv")
    assert report(model=tmp_path)["networks"][0]["total_cycles"] == 666


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        (
            start_up() + "FAIL : Create state function failed. Return value:-1\n",
            "runtime-failed",
            "same release",
        ),
        (start_up() + "frame 0: 1520 ms\n", "no-table", "CPUExecutionProvider"),
        ('[\n{"cat" : "Session", "dur" :4228, "name" :"model_loading_uri"}]\n', "no-table", "arm_profile="),
        ('{\n"ts:run_start": 1, "ts:run_end": 2}\n', "no-table", "arm_profile="),
    ],
)
def test_what_is_no_matter_of_tracing_is_not_told_to_turn_it_on(text, code, said):
    error = error_of(text)
    assert (error.code, said in error.message, "Turn tracing on" in error.message) == (code, True, False)


@pytest.mark.parametrize("finished", [True, False])
def test_a_calibration_that_never_finished(finished, tmp_path):
    steps = ["Model Compilation Started", "Quantization & Calibration for subgraph_0 Started"]
    text = "tensor_bits = 8\n" + "".join(
        f"==== [{step}] ====\n" for step in steps + ["Quantization & Calibration Completed"] * finished
    )
    assert warnings(report(log(base(4)), config=write(tmp_path / "run.log", text))) == ["compile-failed"] * (
        not finished
    )


def test_advice_never_asks_for_the_wall_time_that_was_given():
    text = (loaded("a") + loaded("b")).replace("Offloaded Nodes - 40", "Offloaded Nodes - 30")
    shown = " ".join(
        repr(
            tidlperf.load(text + log(base(4), base(6, 1), announce=False), wall_ms=9, budget_ms=50, rates={"a": 1})
        ).split()
    )
    assert ("CANNOT JUDGE" in shown, "Add wall_ms" in shown) == (True, False)
