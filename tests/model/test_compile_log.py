"""Compile logs, in each release's wording. These are made up from TI's formats."""

import zipfile

import pytest
from helpers import base, findings, partition, report, warnings, write
from synthetic import chain, frame, table

import tidlperf
from tidlperf.analysis.arm import reason_of
from tidlperf.model.config import read_config

VERSION = "|      TIDL Tools Version      |      \x1b[32;1m11_02_04_00\x1b[0m      |\r\n"
COUNTS = "| C7x   |   38 |   1 |\n| CPU   |   \x1b[31m2\x1b[0m |   x |\n" + "-" * 30 + "\n"
ON_ARM = (
    "-" * 30 + "\n| Node | Node Name | Reason |\n" + "-" * 30 + "\n| Erf | qgate/Erf | Layer type not supported |\n"
)
ON_ARM += "| Conv | 1071 | Padding is too wide |\n" + "-" * 30 + "\n| TIDL_ReLULayer | 74 | 0 |\n"


def with_log(tmp_path, text, **options):
    return report(frame(base(4)), config=write(tmp_path / "compile.log", text), **options)


@pytest.mark.parametrize(
    "text",
    [
        COUNTS,
        "Final number of subgraphs created are : 3, - Offloaded Nodes - 9, Total Nodes - 40\n"
        "Final number of subgraphs created are : 1, - Offloaded Nodes - 38, Total Nodes - 40\n",
        " Number of subgraphs:1 , 38 nodes delegated out of 40 nodes\n",
    ],
)
def test_the_last_counts_are_read_in_every_form(text, tmp_path):
    data = with_log(tmp_path, text)
    assert (data["environment"]["offloaded_nodes"], data["environment"]["total_nodes"]) == (38, 40)
    assert findings(data)["arm-fallback"]["evidence"]["count"] == 2


def test_a_log_that_says_nothing_else_is_still_a_compile_log(tmp_path):
    assert with_log(tmp_path, VERSION)["environment"]["tools_release"] == "11.02.04.00"
    quiet = "INFO:\x1b[33m2022: import completed - \x1b[39mnet\nresults - {'infer_time_core_ms': 272.9}\n"
    assert with_log(tmp_path, quiet)["settings"] == []
    assert "compile-failed" in warnings(with_log(tmp_path, "Error: TIDL_E_DATAFLOW_INFO_NULL\n"))


def test_only_the_last_pass_of_the_last_compile_can_fail(tmp_path):
    float_pass, fixed_pass = "* Running float import *\n", "* Running fixed point mode for calibration *\n"
    unplanned, start = "WARNING: [TIDL_E_DATAFLOW_INFO_NULL] error\n", "== [Model Compilation Started] ==\n"
    for text, failed in (
        (float_pass + unplanned + fixed_pass, False),
        (float_pass + unplanned + fixed_pass + unplanned + fixed_pass, True),
        (float_pass + fixed_pass + unplanned + float_pass + unplanned + fixed_pass, False),
        (start + unplanned + start, False),
    ):
        assert ("compile-failed" in warnings(with_log(tmp_path, text))) == failed


def test_options_under_their_echoed_names(tmp_path):
    text = "tidl_tensor_bits = 8\ntidl_calibration_accuracy_level = 7\n"
    text += "m_params_16bit_names_list = a, b\nInference mode = 0\n"
    settings = {own["key"]: own["value"] for own in with_log(tmp_path, text)["settings"]}
    assert settings == {"tensor_bits": "8", "params_16bit_names_list": "a, b", "inference_mode": "0"}


def test_the_table_of_nodes_on_arm_gives_their_reasons(tmp_path):
    expected = [("qgate/Erf", "Erf", "Layer type not supported"), ("1071", "Conv", "Padding is too wide")]

    def nodes(**options):
        return [
            (own["name"], own["op"], own["reason"])
            for own in with_log(tmp_path, COUNTS + ON_ARM, **options)["arm_nodes"]
        ]

    assert nodes() == expected
    model = partition(tmp_path / "m", [(0,)], [("a", "Conv", ""), ("qgate/Erf", "Erf", ""), ("1071", "Conv", "")])
    assert nodes(model=model) == expected
    (model / "graphvizInfo.txt").unlink()
    write(model / "onnxrtMetaData.txt", "numGraphNodes=2\n")  # another build, with one node on Arm
    assert nodes(model=model) == [("node 1", None, None)]
    assert "config-conflict" in warnings(with_log(tmp_path, COUNTS, model=model))


@pytest.mark.parametrize(
    ("line", "layers"),
    [
        ("SUGGESTION: [TIDL_ConvolutionLayer] conv2/out Try another kernel", [2]),
        (
            "\x1b[34;1m[TIDL Import] [PARSER] SUGGESTION: TIDL_ConvolutionLayer conv2/out: "
            "Try another kernel -- [c.cpp, 15]",
            [2],
        ),
        ("[TIDL Import] [PARSER] SUGGESTION: TIDL_ConvolutionLayer: Try another kernel -- [c.cpp, 15]", [1, 2, 3]),
    ],
)
def test_both_forms_of_suggestion(line, layers, tmp_path):
    data = report(
        table(dict.fromkeys((1, 2, 3), 90_000)), model=chain(3).write(tmp_path), config=write(tmp_path / "c", line)
    )
    finding = findings(data)["compiler-suggestion"]
    assert (finding["layers"], finding["evidence"]["suggestions"]) == (layers, ["Try another kernel"])


@pytest.mark.parametrize(
    ("note", "reason"),
    [
        (
            "[PARSER] UNSUPPORTED: Allowlisting : Layer name - /a/Pool : Kernel (2x1) : too wide -- [t.cpp, 85]",
            "Kernel (2x1) : too wide",
        ),
        ("[TIDL Import] [PARSER] UNSUPPORTED: Axis is wrong -- Node name - /a/Pool -- [t.cpp, 85]", "Axis is wrong"),
        ("UNSUPPORTED: Axis is wrong -- [t.cpp, 85]", "Axis is wrong"),
        ("[PARSER] SUPPORTED: Layer type supported -- [t.cpp, 85]", None),
    ],
)
def test_a_reason_loses_its_wrapping(note, reason):
    assert reason_of(note) == reason


@pytest.mark.parametrize("level", ["paths", "names"])
def test_run_log_is_picked_up_and_its_paths_stay_out_of_tickets(level, tmp_path):
    net = chain(3)
    net.write(tmp_path / "m/artifacts/tempDir")
    paths = "file : /qdisk/home/quser/qproject/m.onnx\n"
    paths += "SUGGESTION: [TIDL_ConvolutionLayer] see /qdisk/home/quser/qproject/x\n"
    write(tmp_path / "m/run.log", VERSION + paths + COUNTS + ON_ARM)
    for given in ("m", "m/artifacts/tempDir"):
        loaded = tidlperf.load(table(dict.fromkeys(net.cycles(), 90_000)), model=tmp_path / given)
        assert loaded.to_dict()["environment"]["tools_release"] == "11.02.04.00"
    with zipfile.ZipFile(loaded.ticket(tmp_path / "t.zip", redact=level).path) as archive:
        text = b"".join(map(archive.read, archive.namelist())).decode()
    assert [word for word in ("qdisk", "quser", "qproject", "qgate") if word in text] == ["qgate"] * (level == "paths")
    assert report(tmp_path / "t.zip")["arm_nodes"][1]["reason"] == "Padding is too " + (
        "wide" if level == "paths" else "..."
    )


def test_a_run_log_that_is_something_else_is_passed_over(tmp_path):
    net = chain(3)
    net.write(tmp_path / "artifacts")
    write(tmp_path / "run.log", "debugTraceLevel = 3\n" + table(net.cycles()))
    assert warnings(report(table(net.cycles()), model=tmp_path, soc="tda4vm")) == []
    assert tidlperf.diff(tmp_path, tmp_path).to_dict()["before"]["frames"] == 1


@pytest.mark.parametrize("order", ["{banner}{echo}", "{echo}{banner}", "{echo}"])
def test_only_the_last_compile_of_a_log_counts(order, tmp_path):
    def compile_of(bits, release, more=""):
        start = order.format(banner="== [Model Compilation Started] ==\n", echo=f"tidl_tensor_bits = {bits}\n")
        return f"{start}| TIDL Tools Version | {release} |\n{more}"

    earlier = "tidl_denylist = Add\n3 nodes delegated out of 9 nodes\nSUGGESTION: [TIDL_ResizeLayer] r is slow\n"
    text = compile_of(16, "10_00_08_00", earlier) + compile_of(8, "11_00_06_00")
    config = read_config("run.log", text)
    assert {each.key: each.value for each in config.settings} == {"tensor_bits": "8", "version": "11.00.06.00"}
    assert config.suggestions == []
