import json
import zipfile

import pytest
from helpers import (
    DEMO,
    DEMO_TRACE,
    base,
    cli,
    error_of,
    findings,
    only,
    ort_profile,
    partition,
    recorded,
    report,
    warnings,
    without_row,
    write,
)
from synthetic import Net, chain, device_config, log, start_up, table

import tidlperf
from tidlperf import limits
from tidlperf.levels import redaction_level_named
from tidlperf.model.types import ModelLayer
from tidlperf.ticket import archive, redaction
from tidlperf.ticket.text import TextCleaner

LEVELS = ("paths", "names", "all")
PLACES = [
    "qjdoe",
    "qhost",
    "qproject",
    "qscript",
    "qargument",
    "qvariable",
    "10.9.8.7",
    "qchatter",
    "qfolder",
    "qrange",
]
NAMES = ["qmodel", "qtensor", "qnode", "qcustomop", "qreason", "qdenied", "qmachine", "qcolumn", "qprofiled", "qfile"]
ARCHITECTURE = ["Convolution", "1237", "MaxPool"]


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def planted(root):
    """Inputs with a marker wherever something private can be."""
    folder = root / "qfolder"
    net = Net("qmodel")
    first = net.conv(
        "/qtensor/one;qtensor/two", net.input("qtensor_in", (3, 8, 8)), 1237, detail="minTensorValue=qrange"
    )
    net.output(net.add("Pooling", "353", [net.conv("qtensor.3", first, 8)], kernel=2))
    net.write(folder)
    nodes = [
        ("qnode/a", "Conv", ""),
        ("qnode/b", "qcustomop", "Layer qreason in qnodes, see /home/qjdoe/x.cpp"),
        ("qnode/c", "MaxPool", ""),
    ]
    partition(folder, [(0,)], nodes)
    write(
        folder / "param.yaml",
        "session:\n  run_dir: /home/qjdoe/qproject/run\n  runtime_options: {deny_list:layer_name: qdenied}\n",
    )
    write(folder / "qmodel_tidl_io_.perf_sim_config.txt", device_config() + "OUTPUT_DIR = /home/qjdoe/qproject\n")
    write(folder / "qmodel_tidl_net/bufinfolog.csv", "qchatter")
    facts = {"command": ["python3", "/opt/qscript.py", "qargument"], "machine": "qmachine", "c7x_mhz": 900}
    text = "qjdoe@qhost:~/qproject# ./qscript.py\nartifacts_folder = /home/qjdoe/qproject \nqchatter from 10.9.8.7\n"
    text += recorded([5], variables={"TIDL_RT_DIR": "/qvariable/x"}, **facts).replace(
        '"python3", "cpu', '"qscript.py", "cpu'
    )
    text += log(net.cycles(), mhz=900).replace("RestoreCycles", "      qcolumn")
    return tidlperf.load(
        write(folder / "qfile.txt", text),
        model=folder,
        config=write(
            folder / "qfile.log", "SUGGESTION: [TIDL_PoolingLayer] 353 is slow after qtensor.3 in /home/qjdoe/a\n"
        ),
        arm_profile=ort_profile(folder / "qfile.json", [("TIDL_0", None, 400), ("qprofiled", "MaxPool", 900)], 2000),
    )


@pytest.mark.parametrize("level", LEVELS)
def test_no_marker_leaves(level, tmp_path):
    made = planted(tmp_path).ticket(
        tmp_path / "t.zip", redact=level, note="See /home/qjdoe/qproject on qhost, 10.9.8.7"
    )
    held = members(made.path)
    text = "\n".join([*held, *held.values()])
    data = "\n".join(held[name] for name in held if not name.endswith((".html", ".svg", "manifest.json")))
    assert [marker for marker in PLACES + NAMES * (level != "paths") if marker in text.lower()] == []
    assert [marker for marker in ("qtensor", "qnode", "qmodel") if marker in text] == ["qtensor", "qnode", "qmodel"] * (
        level == "paths"
    )
    assert [marker for marker in ARCHITECTURE if f"{marker}," in data or f'"{marker}"' in data] == ARCHITECTURE * (
        level != "all"
    )
    assert ('"353"' in text) == (level == "paths")
    assert (made.key_path is None) == (level == "paths")
    if level == "names":
        assert "'Layer ... in ..." in held["summary.md"]
        assert json.loads(made.key_path.read_text())["aliases"]["subgraph#1"] == "qmodel"


@pytest.mark.parametrize("level", LEVELS)
def test_the_models_hashes_leave_only_with_its_names(level, tmp_path):
    """A hash would tell which public model it is."""
    sent = tidlperf.load(DEMO_TRACE, model=DEMO)
    hashes = [item["sha256"] for item in sent.to_dict()["inputs"] if item["kind"] != "trace"]
    text = "".join(members(sent.ticket(tmp_path / "t.zip", redact=level).path).values())
    assert {sha256 in text for sha256 in hashes} == {level == "paths"}


def figures(data):
    return [
        (
            s["total_cycles"],
            s["frames"],
            s["frames_used"],
            s["reconciliation"],
            [(x["id"], x["cycles"], x["counters"]) for x in s["layers"]],
        )
        for s in data["subgraphs"]
    ]


@pytest.mark.parametrize("level", LEVELS)
def test_the_receiver_gets_the_same_figures(level, tmp_path):
    sent = tidlperf.load(DEMO_TRACE, model=DEMO)
    path = sent.ticket(tmp_path / "t.zip", redact=level).path
    received = report(path)
    assert figures(received) == figures(sent.to_dict())
    assert list(findings(received)) == (["outside-kernel"] if level == "all" else list(findings(sent.to_dict())))
    assert received == json.loads(members(path)["report.json"])
    assert figures(report(members(path)["trace.txt"])) == figures(received)
    assert tidlperf.diff(path, sent).verdict == "same"


@pytest.mark.parametrize(
    "text",
    [
        log(base(5), base(5, 1), announce=False),
        without_row(log(base(9), layout=17), 4, 2),
        log(base(5)) + log(base(7)),
        start_up(3) + log(base(5), base(7), announce=False),
        table(base(5), 17)[:-40],
        table(base(5)) * 3 + "# NETWORK_EXECUTION_TIME = 2.00 (in ms, c7x @1GHz)" + "\n" + table(base(5)),
        table([(2, 5), (1, 7), (2, 9)], 13) + "TSC Mega Cycles = 0.01\n",
    ],
    ids=["guessed split", "damage", "two networks", "missing subgraph", "cut", "mean", "tiles"],
)
def test_doubts_and_structure_survive_the_round_trip(text, tmp_path):
    received = report(tidlperf.load(text).ticket(tmp_path / "t.zip").path)
    assert figures(received) == figures(report(text))
    assert sorted(warnings(received)) == sorted(warnings(report(text)))


def test_a_long_log_sends_representative_frames_and_says_which(tmp_path):
    text = (
        log(base(3), frames=700)
        + table({i: c * 9 for i, c in base(3).items()})
        + log(base(3), frames=9, announce=False)
    )
    sent = tidlperf.load(text)
    made = sent.ticket(tmp_path / "t.zip")
    (held,) = json.loads(members(made.path)["manifest.json"])["frames"]
    assert (held["of"], held["frames"][0], 701 in held["frames"]) == (710, 1, True)
    assert only(report(made.path))["frames"] == len(held["frames"]) <= 200
    every = sent.frames
    assert only(report(made.path))["layers"][0]["cycles"] == round(
        every[every.frame.isin(held["frames"][1:]) & (every.id == sent.layers.id[0])].cycles.median()
    )


def test_a_log_with_no_table_makes_a_ticket_with_known_errors_only(tmp_path):
    text = start_up() + "TIDL_RT_OVX: ERROR: Verify OpenVX graph failed for qsecret\nVX_ZONE_ERROR: qsecret\n"
    done = cli("ticket", write(tmp_path / "log", text), "-o", tmp_path / "t.zip", "--sdk", "10.01.00.04")
    held = members(tmp_path / "t.zip")
    assert "Verify OpenVX graph failed" in held["summary.md"]
    assert "10.01.00.04" in held["summary.md"]
    assert "qsecret" not in "".join(held.values())
    assert ("--soc" in done.stdout, "--sdk" in done.stdout) == (True, False)
    assert warnings(report(tmp_path / "t.zip")) == ["runtime-failed"]


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ("1.1 s: VX_ZONE_ERROR: [tivxNew:12] heap handle is null", "heap handle is null). [runtime-failed]"),
        ("MMALIB_CNN_convolve_init status = 3", "on Arm with a deny list. [runtime-failed]"),
    ],
)
def test_making_a_ticket_gives_no_advice_to_make_one(error, kept, tmp_path):
    failed = write(tmp_path / "log", f"{start_up()}{error}\n")
    assert "'tidlperf ticket'" in cli("report", failed).stderr
    done = cli("ticket", failed, "-o", tmp_path / "t.zip")
    assert done.exit_code == 0
    assert kept in done.stderr
    assert "tidlperf ticket" not in done.stdout + done.stderr


def test_a_leak_is_refused_and_nothing_written(tmp_path, monkeypatch):
    monkeypatch.setattr(redaction.Redactor, "_layer", lambda self, layer: layer)
    with pytest.raises(tidlperf.InputError, match="qtensor"):
        planted(tmp_path).ticket(tmp_path / "t.zip", redact="names")
    assert [path.name for path in tmp_path.iterdir()] == ["qfolder"]


def test_common_words_and_numbers_as_names_are_no_leak(tmp_path):
    net = Net("87")
    last = net.input("input", (3, 8, 8))
    for name in ("conv1", "Relu", "1000", "output", "text", "width", "node1", "middle", "layer_1", "a"):
        last = net.conv(name, last, 8)
    net.output(last)
    made = tidlperf.load(log(net.cycles()), model=net.write(tmp_path / "model")).ticket(
        tmp_path / "t.zip", redact="names"
    )
    assert {layer["name"].partition("#")[0] for layer in only(report(made.path))["layers"]} == {"tensor"}


def test_a_new_field_is_private_until_allowed(tmp_path):
    loaded = tidlperf.load(log(base(3)), model=chain(3).write(tmp_path))._loaded

    class Grown(ModelLayer, kw_only=True):
        origin: str = "qsecret"

    redactor = redaction.Redactor(TextCleaner(loaded.inputs, redaction_level_named("paths"), [], [], []))
    assert not hasattr(redactor._layer(Grown(id=1)), "origin")


def test_attachments_are_marked_and_nothing_is_overwritten(tmp_path):
    script, path = write(tmp_path / "run.py", "print('/home/qjdoe')"), tmp_path / "t.zip"
    done = cli("ticket", DEMO_TRACE, "--attach", script, "-o", path)
    first = path.read_bytes()
    listed = json.loads(members(path)["manifest.json"])["members"]
    assert [item["name"] for item in listed if not item["redacted"]] == ["not-redacted/1-run.py"]
    assert "tickets are public" in done.stdout
    assert cli("ticket", DEMO_TRACE, "-o", path).exit_code == 3
    assert cli("ticket", DEMO_TRACE, "--attach", script, "-o", script, "--force").exit_code == 3
    assert cli("ticket", DEMO_TRACE, "--attach", script, "-o", path, "--force").exit_code == 0
    assert path.read_bytes() == first


def test_a_ticket_over_the_limit_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TICKET_BYTES", 1000)
    assert cli("ticket", DEMO_TRACE, "-o", tmp_path / "t.zip").exit_code == 3
    assert list(tmp_path.iterdir()) == []


def repacked(path, change):
    held = members(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in (held | change(held)).items():
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda held: {"trace.txt": held["trace.txt"].replace("1", "2")}, "unreadable"),
        (lambda held: {"manifest.json": json.dumps({"format": archive.FORMAT + 1})}, "newer-format"),
        (lambda held: {"bomb": "0" * 3_000_000}, "too-large"),
        (lambda held: dict.fromkeys(map(str, range(5000)), ""), "too-large"),
    ],
    ids=["changed", "newer", "bomb", "members"],
)
def test_bad_tickets(change, code, tmp_path, monkeypatch):
    path = repacked(tidlperf.load(log(base(3))).ticket(tmp_path / "t.zip").path, change)
    monkeypatch.setattr(limits, "TICKET_UNPACKED_BYTES", 2_000_000)
    assert error_of(path).code == code


def test_a_note_keeps_releases_and_gets_the_layers_own_alias(tmp_path):
    net = chain(3, "_qa_conv2_out", prefix="/qa/conv")
    loaded = tidlperf.load(log(net.cycles()), model=net.write(tmp_path / "m"))
    made = loaded.ticket(tmp_path / "t.zip", redact="names", note="Is /qa/conv2/out slow since 10.01.00.04?")
    (alias,) = (layer["name"] for layer in only(report(made.path))["layers"] if layer["id"] == 2)
    assert f"Is {alias} slow since 10.01.00.04?" in made.summary.replace("\\", "")


@pytest.mark.parametrize("prefix", ["QnetV1/conv", "/data/bn"])
def test_names_that_look_like_folders_stay_at_the_default_level(prefix, tmp_path):
    net = chain(3, prefix=prefix)
    text = "artifacts_folder = /home/qbob/QnetV1/artifacts\n" + log(net.cycles())
    made = tidlperf.load(text, model=net.write(tmp_path / "qnetv1")).ticket(tmp_path / "t.zip")
    assert only(report(made.path))["layers"][0]["name"] == f"{prefix}3/out"


def test_a_file_named_in_the_reports_own_words_is_no_leak(tmp_path):
    loaded = tidlperf.load(write(tmp_path / "am62a-clock.txt", log(base(3))), soc="am62a")
    assert "am62a-clock" not in "".join(members(loaded.ticket(tmp_path / "t.zip", redact="names").path).values())


def test_a_ticket_that_cannot_be_written_keeps_the_old_key(tmp_path):
    (tmp_path / "t.zip").mkdir()
    key = write(tmp_path / "t.key.json", "old")
    assert cli("ticket", DEMO_TRACE, "--redact", "names", "--force", "-o", tmp_path / "t.zip").exit_code == 3
    assert (key.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)
