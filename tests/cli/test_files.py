"""What an output may replace, and what becomes of an earlier JUnit file."""

import functools
import io
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, GUIDE, ROOT, cli, looped, write
from PIL import Image

import tidlperf
from tidlperf import files, formats
from tidlperf.render.layout import lay_out

FIXED_TRACE = FIXED / DEMO_TRACE.name
REPORT = ("report", DEMO_TRACE, "--model", DEMO)
GATE = ("--budget-ms", 10, "--fail-over-budget")
DIFF = ("diff", DEMO_TRACE, FIXED_TRACE)
COMPARE = ("compare", DEMO_TRACE, FIXED_TRACE)
GRAPH = ("graph", DEMO_TRACE, "--model", DEMO)
TRACE = DEMO_TRACE.read_bytes()


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@functools.cache
def printed(command, name):
    done = cli(*command, "--format", name, "-o", "-")
    assert done.exit_code == 0, done.stderr
    return done.stdout_bytes


def command_for(name):
    return GRAPH if name in formats.PICTURES else REPORT + GATE


def assert_refused(path, content, *command):
    write(path, content)
    before = path.read_bytes()
    done = cli(*command, "-o", path)
    assert (done.exit_code, path.read_bytes()) == (3, before)
    assert f"error: {path}: " in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((command + GATE, name) for command in (REPORT, DIFF, COMPARE) for name in formats.COMMAND_LINE_DOCUMENTS),
        *((GRAPH, name) for name in ("svg", "png", "pdf", "dot")),
        *(
            (command, name)
            for name in ("text", "md", "csv")
            for command in (
                ("report", GUIDE),
                ("report", "--model", DEMO),
                ("report", ROOT / "sample_traces/synthetic-loop.txt"),
                (*REPORT, "--label", "a label so long that the title of the report has to be wrapped"),
                ("diff", "--model", DEMO, "--model-after", FIXED),
                ("compare", DEMO / "artifacts", FIXED / "artifacts"),
            )
        ),
    ],
)
def test_an_output_replaces_its_own_whether_redirected_or_written(command, name, tmp_path):
    path = write(tmp_path / "out", printed(command, name))
    for _ in range(2):
        os.utime(path, (0, 0))
        assert cli(*command, "--format", name, "-o", path).exit_code == 0
        assert path.stat().st_mtime > 0


@pytest.mark.parametrize("name", ["netron", "model-explorer"])
def test_a_viewers_file_replaces_only_its_own(name, tmp_path):
    options = write(tmp_path / "param.yaml", "session:\n  session_name: tflitert\n  model_path: m.tflite\n")
    command = (*GRAPH, "--config", options, "--format", name)
    assert [cli(*command, "-o", "v.json").exit_code for _ in range(2)] == [0, 0]
    theirs = (tmp_path / "v.json").read_text().replace("TIDL layer", "Owner").replace("#7f0000", "red")
    assert_refused(tmp_path / "v.json", theirs, *command)
    assert_refused(tmp_path / "v.json", printed(REPORT, "json"), *command)


def test_no_format_takes_a_trace_or_another_format_for_its_own(tmp_path):
    samples = {
        name: printed(command_for(name), name) for name in (*formats.COMMAND_LINE_DOCUMENTS, "svg", "png", "pdf", "dot")
    }
    ticket = tidlperf.load(GUIDE).ticket(tmp_path / "t.zip").path.read_bytes()
    recording = looped(2.0, {"resize": 1.0}).encode()
    for form in formats.FORMATS.values():
        others = [content for name, content in samples.items() if name != form.name]
        own = samples.get(form.name, b"")
        pasted = [own + TRACE, TRACE + own, own + recording, b"My notes\n" + own, b"My notes\n\n" + own]
        taken = [content[:60] for content in (*others, *pasted, TRACE, ticket, recording) if form.is_own(content)]
        assert taken == [], form.name


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("b.txt", TRACE),
        ("notes.txt", "Old board against new\n\nLatency   3 ms, says tidlperf\n"),
        ("notes.md", "### tidlperf against the profiler\n\n- **Latency:** 3 ms\n"),
        ("data.csv", "subgraph,id,name\n0,1,conv\n"),
        ("index.html", "<!DOCTYPE html>\n<head><title>Results · tidlperf</title></head></html>\n"),
        ("options.json", '{"schema": 1, "kind": "report"}'),
        ("junit.xml", '<testsuites><testsuite name="pytest"><testcase classname="a"/></testsuite></testsuites>'),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_users_file_is_refused(file, content, tmp_path):
    assert "already exists, and is not" in assert_refused(tmp_path / file, content, *REPORT, *GATE)


@pytest.mark.parametrize("name", ["svg", "png", "pdf"])
def test_another_picture_of_graphvizs_is_refused(name, tmp_path):
    path = tmp_path / f"g.{name}"
    assert_refused(path, lay_out("digraph { a -> b }", name), *GRAPH)


def test_a_marked_png_is_still_valid():
    image = Image.open(io.BytesIO(printed(GRAPH, "png")))
    assert image.info["Software"] == "tidlperf"
    image.verify()


def test_a_page_with_no_generator_tag_is_known_by_its_title(tmp_path):
    before, tag, after = printed(DIFF, "html").partition(b'<meta name="generator" content="tidlperf">\n')
    assert tag
    assert cli(*DIFF, "-o", write(tmp_path / "d.html", before + after)).exit_code == 0


@pytest.mark.parametrize("name", ["text", "md"])
def test_only_a_file_gets_a_checksum_and_an_edited_one_is_kept(name, tmp_path):
    command, path = (*DIFF, "--format", name), tmp_path / "out"
    cli(*command, "-o", path)
    written = path.read_bytes()
    assert (b"checksum" in written, b"checksum" in printed(DIFF, name)) == (True, False)
    assert cli(*command, "-o", write(path, written.replace(b"\n", b"\r\n"))).exit_code == 0
    for edited in (written + b"My notes\n", TRACE + written, written.replace(b"\n\n", b"\nAsk Ada.\n", 1)):
        assert_refused(path, edited, *command)


def test_a_saved_report_is_replaced_only_by_a_report_and_an_error_by_anything(tmp_path):
    path, saved = tmp_path / "night.json", (ROOT / "tests/stored/1/report.json").read_bytes()
    for command in (DIFF, COMPARE):
        assert "is a saved report" in assert_refused(path, saved, *command)
    assert cli(*REPORT, "-o", path).exit_code == 0
    write(path, cli("report", "absent.txt", "--format", "json").stdout)
    assert cli(*DIFF, "-o", path).exit_code == 0
    assert json.loads(path.read_text())["kind"] == "diff"


def test_save_keeps_to_the_same_rule(tmp_path):
    report, path = tidlperf.load(GUIDE), write(tmp_path / "r.txt", "")
    report.save(report.save(path))
    with pytest.raises(tidlperf.InputError) as caught:
        report.save(write(path, TRACE))
    assert (caught.value.code, path.read_bytes()) == ("unwritable", TRACE)


def test_a_file_is_found_behind_a_link_or_a_folder_that_is_not_there(tmp_path):
    trace = write(tmp_path / "b.txt", TRACE)
    (tmp_path / "link.txt").symlink_to(trace)
    assert [cli(*REPORT, "-o", name).exit_code for name in ("link.txt", "absent/../b.txt")] == [3, 3]
    assert trace.read_bytes() == TRACE


@pytest.mark.parametrize("bad", ["notes.md", "notes.md/r.md", "folder.md"])
def test_when_one_output_cannot_be_written_none_is(bad, tmp_path):
    write(tmp_path / "notes.md", "mine")
    (tmp_path / "folder.md").mkdir()
    assert cli(*REPORT, "-o", "first.csv", "-o", bad, "-o", "last.json").exit_code == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.md", "notes.md"]


def test_two_outputs_may_share_a_device_but_not_a_file(tmp_path):
    (tmp_path / "link.md").symlink_to("r.csv")
    assert [cli(*REPORT, "-o", "r.csv", "-o", name).exit_code for name in (tmp_path / "r.csv", "link.md")] == [2, 2]
    assert not (tmp_path / "r.csv").exists()
    assert cli(*REPORT, "-o", os.devnull, "-o", os.devnull).exit_code == 0


@pytest.fixture
def passing(tmp_path):
    return write(tmp_path / "junit.xml", printed(REPORT + GATE, "junit"))


def errors(path):
    return [error.text for error in ElementTree.parse(path).iter("error")]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((*REPORT, *GATE, "-o", "notes.md"), 3, "notes.md: already exists"),
        ((*DIFF, *GATE, "-o", "notes.md/r.csv"), 3, "cannot be written"),
        ((*COMPARE, *GATE, "-o", "r.docx"), 2, "Cannot write 'docx'"),
        ((*REPORT, *GATE, "--section", "a=1", "--rate", "fast"), 2, "--rate"),
        ((*COMPARE, "--fail-over-budget"), 2, "needs --budget-ms"),
        (("diff", DEMO_TRACE, "--fail-above", 2), 2, "needs two runs"),
        (REPORT, 2, "needs --fail-above"),
        (("report", "absent.txt", *GATE), 3, "absent.txt"),
    ],
)
def test_an_error_replaces_the_earlier_junit_file(arguments, status, cause, passing, tmp_path):
    write(tmp_path / "notes.md", "mine")
    assert cli(*arguments, "-o", passing).exit_code == status
    (error,) = errors(passing)
    assert cause in error


def test_a_gate_that_cannot_judge_keeps_its_own_junit_file(passing):
    assert cli("report", GUIDE, *GATE, "-o", passing).exit_code == 3
    assert ElementTree.parse(passing).find(".//testcase").get("classname") == "tidlperf.fail-over-budget"


def test_ctrl_c_leaves_no_pass(passing, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(formats, "render", interrupt)
    assert cli(*REPORT, *GATE, "-o", passing).exit_code == 130
    assert "was stopped" in errors(passing)[0]


def test_a_kill_leaves_no_pass(passing):
    command = [sys.executable, "-m", "tidlperf", "report", "-", *map(str, GATE), "-o", passing]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(TRACE * 20)  # more than a pipe holds, so the command has begun to read
        process.kill()
    assert "was stopped" in errors(passing)[0]


def test_a_full_disk_leaves_no_pass(passing, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", full)
    assert (cli(*REPORT, *GATE, "-o", passing).exit_code, passing.read_bytes()) == (3, b"")


def test_an_error_does_not_replace_another_tools_junit_file(tmp_path):
    theirs = '<testsuites><testsuite name="tidlperf"><testcase classname="tests.a"/></testsuite></testsuites>'
    path = write(tmp_path / "junit.xml", theirs)
    assert (cli("report", "absent.txt", *GATE, "-o", path).exit_code, path.read_text()) == (3, theirs)


def test_junit_has_the_warnings_and_they_are_not_tests(tmp_path):
    cli("report", GUIDE, *GATE, "-o", "j.xml", "-o", "r.json")
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    codes = [item["code"] for item in json.loads((tmp_path / "r.json").read_text())["warnings"]]
    assert "incomplete-table" in codes
    assert [line.rpartition(" ")[2] for line in suite.findtext("system-err").splitlines()] == [f"[{c}]" for c in codes]
    assert (suite.get("tests"), len(suite.findall("testcase"))) == ("1", 1)


@pytest.mark.parametrize("name", ["t.zip", "t.key.json"])
def test_a_forced_ticket_replaces_only_a_ticket_and_its_key(name, tmp_path):
    command = ("ticket", DEMO_TRACE, "--redact", "names", "--force", "-o", tmp_path / "t.zip")
    assert [cli(*command).exit_code for _ in range(2)] == [0, 0]
    mine = write(tmp_path / name, '{"format": "my notes"}')
    assert (cli(*command).exit_code, mine.read_text()) == (3, '{"format": "my notes"}')
