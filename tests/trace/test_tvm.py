"""The table of TI's newer TVM. All timings here are synthetic."""

import io
import re

import pytest
from helpers import base, cli, cycles_of, error_of, layers_of, only, report, warnings, write
from synthetic import Net, chain, frame, scaled, tvm_table

import tidlperf
from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs
from tidlperf.board.log_file import LogFile
from tidlperf.layer_types import UNKNOWN_NUMBER, number_of_short_name, type_numbered
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph
from tidlperf.trace.reader import read_log

A, B = base(4, 1), base(6, 2)
TYPES = {1: "DataConv", 4: "Pool"}
TABLE = tvm_table(A, TYPES)
LOG = tvm_table(scaled(A, 1.5), TYPES) + TABLE * 4


def each_line(change, text=LOG):
    return "".join(change(line) + "\n" for line in text.splitlines())


def without(pattern, text=TABLE):
    return re.sub(rf"(?m)^.*(?:{pattern}).*\n", "", text)


def net(types=("DataConvert", "Convolution", "Convolution", "Pooling")):
    made = Net()
    last = made.input("image", (8, 32, 32))
    for number, layer_type in enumerate(types, 1):
        last = made.add(layer_type, f"layer{number}", [last], kernel=3)
    made.output(last)
    return made


def test_rows_have_their_types_and_counters_and_no_breakdown():
    data = report(LOG)
    layers = layers_of(data)
    assert (cycles_of(only(data)), only(data)["frames"], only(data)["frames_used"]) == (A, 5, 4)
    assert [layers[layer]["type"] for layer in A] == ["DataConvert", "Convolution", "Convolution", "Pooling"]
    layer = next(layer for layer in tidlperf.load(LOG)._result.layers if layer.id == 2)
    counters = layer.counters
    assert (counters["kernelOnlyCycles"], counters["dmaPipeupCycles"]) == (A[2] * 6 // 10, A[2] // 30)
    assert layer.breakdown is None
    assert "do not add up" not in cli("report", "-", "--format", "html", input=LOG).stdout


FORMS = {
    "logger": each_line(lambda line: f"[C7x_1 ]    123.456789 s: {line}\r"),
    "dates": each_line(lambda line: f"2026-01-02 10:15:00,123 INFO {line}"),
    "colours": each_line(lambda line: f"\x1b[32m{line}\x1b[0m"),
    "quoted": each_line(lambda line: f'"{line}"'),
    "sheet": each_line(lambda line: ",".join(line.split()) if "==" not in line else line),
    "markdown": each_line(lambda line: f"| {' | '.join(line.split())} |" if "==" not in line else line),
    "grouped": re.sub(r"\d{4,}", lambda number: f"{int(number[0]):,}", LOG),
    "one line": LOG.replace("\n", " ") + "\n",
    "strays": each_line(lambda line: f"{line}\n[MCU2_0] frame 3 took 10 20 30\ntotal 48\napp: TOTAL 5 frames"),
    "no banners": without("=====", LOG),
    "no headers": without("Idx", LOG),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_figures(form):
    data = report(FORMS[form])
    assert (cycles_of(only(data)), only(data)["frames_used"], warnings(data)) == (A, 4, warnings(report(LOG)))


def test_a_long_log_and_a_table_of_tidls_own_after_it():
    assert only(report(TABLE * 200))["frames"] == 200
    assert [cycles_of(part) for part in report((TABLE + frame(B)) * 60)["subgraphs"]] == [A, B]


DAMAGED = {
    "lost row": without("Pool"),
    "lost row and total": without("Pool|TOTAL"),
    "row twice": re.sub(r"(?m)^.*Pool.*\n", lambda row: row[0] * 2, TABLE),
    "another writer": TABLE.replace(str(A[3]), f"{str(A[3])[:2]}[MCU2_0] ready\n{str(A[3])[2:]}"),
    "cut": TABLE[: TABLE.index("Pool")],
    "lost start": TABLE[TABLE.index("   3  Conv") :],
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_table_is_left_out(damage):
    data = report(LOG + DAMAGED[damage])
    assert (cycles_of(only(data)), only(data)["frames_used"]) == (A, 4)
    assert "damaged-table" in warnings(data)


def test_a_log_that_starts_in_mid_table_says_so():
    assert "damaged-table" in warnings(report(DAMAGED["lost start"] + LOG))


@pytest.mark.parametrize("damage", ["lost row", "cut"])
def test_a_lone_damaged_table_is_invalid(damage):
    assert "incomplete-table" in warnings(report(DAMAGED[damage]))


def test_subgraphs_and_an_emulators_zeros():
    assert [cycles_of(part) for part in report((TABLE + tvm_table(B)) * 4)["subgraphs"]] == [A, B]
    assert error_of(tvm_table(dict.fromkeys(A, 0))).code == "host-emulation"


def test_short_names():
    full = {"DataConv": "DataConvert", "DetOut": "DetectionOutput", "Softmax": "SoftMax", "ArgMax": "ArgOp"}
    assert {name: type_numbered(number_of_short_name(name)) for name in full} == full
    assert {number_of_short_name(name) for name in ("Res", "Other", "???", "Type(7")} == {UNKNOWN_NUMBER}
    data = report(tvm_table(A, {2: "Other"}))
    assert (cycles_of(only(data)), layers_of(data)[2]["type"]) == (A, None)


def test_a_model_is_joined_only_if_its_types_agree(tmp_path):
    data = report(LOG, model=net().write(tmp_path / "same"))
    assert (layers_of(data)[4]["name"], only(data)["model_match"]) == ("layer4", "ids-match")
    assert "model-unconfirmed" not in warnings(data)
    error = error_of(LOG, model=chain(4).write(tmp_path / "other"))
    assert error.code == "model-mismatch"
    assert "different types for layers 1" in str(error)


def test_a_join_that_types_cannot_confirm_is_a_warning(tmp_path):
    data = report(LOG, model=net().write(tmp_path, ["layer_info"]))
    assert "model-unconfirmed" in warnings(data)
    assert only(data)["model_match"] == "unconfirmed"


@pytest.mark.parametrize(
    ("positions", "confirmed"),
    [((1, 2, 3, 4), True), ((1, 3, 2, 4), False), ((1, 2, 4, 3), True), ((None,) * 4, False)],
)
def test_types_confirm_nothing_if_they_fit_the_order_of_execution_too(positions, confirmed):
    types = ("DataConvert", "Convolution", "Convolution", "Pooling")
    layers = (ModelLayer(id=index + 1, type=types[index], position=positions[index]) for index in range(4))
    model = Model(subgraphs=(ModelSubgraph("net", tuple(layers)),))
    result = analyze(Inputs(logs=(read_log("trace.txt", io.BytesIO(LOG.encode())),), models=(model,))).result
    assert (result.subgraphs[0].model_match == "ids-match") is confirmed


@pytest.mark.parametrize("command", [("report", "saved.json"), ("ticket", "ticket.zip")])
def test_it_survives_being_stored(tmp_path, command):
    trace = write(tmp_path / "trace.txt", (LOG + DAMAGED["lost row"]).replace("Pool", "Acme"))
    assert cli(command[0], trace, "-o", tmp_path / command[1]).exit_code == 0
    before, after = report(trace), report(tmp_path / command[1])
    assert (layers_of(after), warnings(after)) == (layers_of(before), warnings(before))


def test_the_recorder_counts_them(tmp_path):
    recording = LogFile(tmp_path / "run.txt")
    for start in range(0, len(LOG), 7):
        recording.output(LOG[start : start + 7].encode())
    recording.close(0)
    assert recording.tables == 5
