"""What a release wrote, or offered, keeps working. The files in stored/ are synthetic, and are never rewritten."""

import json
import zipfile

import pytest
from helpers import DEMO, DEMO_TRACE, GUIDE, ROOT, base, cli, error_of, report, write
from synthetic import frame, log, start_up

import tidlperf

STORED = ROOT / "tests/stored/1"


def assert_holds(old, new, where="$"):
    """Later releases may add keys, and nothing else."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(value, new[key], f"{where}.{key}")
    elif isinstance(old, list):
        for index, pair in enumerate(zip(old, new, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert old == new, where


def test_a_stored_report_opens_whole(tmp_path):
    loaded = tidlperf.load(STORED / "report.json")
    assert_holds(json.loads((STORED / "report.json").read_text()), loaded.to_dict())
    assert "conv2/out" in loaded.save(tmp_path / "r.html").read_text(encoding="utf-8")
    assert len(loaded.frames) == 15


def test_a_stored_ticket_opens_whole():
    with zipfile.ZipFile(STORED / "ticket.zip") as archive:
        sent = json.loads(archive.read("report.json"))
    received = report(STORED / "ticket.zip")
    for key in ("clock", "subgraphs", "call", "arm_nodes", "threads", "environment", "settings"):
        assert_holds(sent[key], received[key], key)
    assert tidlperf.diff(STORED / "ticket.zip", STORED / "report.json").verdict == "same"


def test_a_stored_ticket_of_two_networks_opens_whole():
    path = ROOT / "tests/stored/2/ticket.zip"
    with zipfile.ZipFile(path) as archive:
        sent = json.loads(archive.read("report.json"))
    received = report(path)
    assert [network["calls"] for network in received["networks"]] == [18, 6]
    for key in ("clock", "networks", "subgraphs", "combined"):
        assert_holds(sent[key], received[key], key)


def test_a_stored_recording_opens_whole():
    stored, data = json.loads((STORED / "report.json").read_text()), report(STORED / "recording.txt")
    assert (data["clock"], data["warnings"]) == ({"mhz": 850, "source": "log"}, [])
    for key in ("threads", "environment"):
        assert_holds(stored[key], data[key], key)


def as_first_released(data):
    for network in data["networks"]:
        del network["conditions"]
    del data["diagnosis"]
    return json.dumps(data)


@pytest.mark.parametrize(
    ("text", "options", "fact"),
    [
        (start_up(level=3) + frame(base(3)), {}, "inflated"),
        (frame(base(3), counters={2: {"Multic7xContextCopyCycles": 9}}), {}, "multi_core"),
        (start_up(3) + log(base(3), base(4), announce=False), {}, "subgraph_missing"),
        (log(base(3), base(4)), {"subgraph": 2}, "subgraph_chosen"),
        (log(base(3)), {}, None),
    ],
    ids=["inflated", "multi-core", "missing", "chosen", "plain"],
)
def test_the_first_releases_facts_are_recovered_from_its_warnings(text, options, fact, tmp_path):
    (network,) = report(write(tmp_path / "r.json", as_first_released(report(text, **options))))["networks"]
    assert [name for name, holds in network["conditions"].items() if holds] == ([fact] if fact else [])
    assert network["conditions"] == report(text, **options)["networks"][0]["conditions"] | {"chosen_place": None}


def test_a_warning_of_a_later_release_is_kept(tmp_path):
    data = report(GUIDE)
    data["warnings"][0]["code"] = "not-yet-invented"
    assert report(write(tmp_path / "r.json", json.dumps(data))) == data


def test_a_report_saved_by_powershell_opens(tmp_path):
    text = cli("report", DEMO_TRACE, "--model", DEMO, "--format", "json").stdout
    assert report(write(tmp_path / "r", text.replace("\n", "\r\n").encode("utf-16"))) == json.loads(text)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"schema": 2}, "newer-format"),
        ({"kind": "diff"}, "unreadable"),
        ({"networks": []}, "unreadable"),
        ({"clock": 1}, "unreadable"),
    ],
)
def test_other_json_is_refused(change, code, tmp_path):
    text = json.dumps(json.loads((STORED / "report.json").read_text()) | change)
    assert error_of(write(tmp_path / "r.json", text)).code == code


def test_a_saved_report_does_not_pretend_to_take_options():
    assert error_of(STORED / "report.json", warmup=2).code == "usage"
    assert report(STORED / "report.json", budget_ms=9)["budget"]["met"] is True


def test_little_is_exported():
    assert all(getattr(tidlperf, name) for name in tidlperf.__all__)
    assert dir(tidlperf) == [
        "Comparison",
        "Diff",
        "InputError",
        "Report",
        "TidlperfError",
        "UsageError",
        "__version__",
        "compare",
        "diff",
        "load",
    ]
