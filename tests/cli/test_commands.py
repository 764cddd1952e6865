import gzip
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import DEMO, DEMO_TRACE, GUIDE, base, cli, error_of, write
from synthetic import log, table

from tidlperf import limits

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")
COMMAND = [sys.executable, "-m", "tidlperf"]


def run(*arguments, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], env=os.environ | (env or {}), **options)


@pytest.mark.parametrize(
    ("arguments", "status", "code", "said"),
    [
        (["absent.txt"], 3, "unreadable", "absent.txt: cannot be read"),
        ([GUIDE, "--soc", "am62"], 2, "usage", "Did you mean AM62A?"),
        ([], 2, "usage", "Give a trace"),
    ],
)
def test_errors_are_a_line_and_json(arguments, status, code, said):
    done = run("report", *arguments, "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (status, code)
    assert said in done.stderr.decode()
    assert done.stderr.count(b"\n") == 1


def test_standard_input():
    done = run("report", "-", "--format", "json", input=gzip.compress(GUIDE.read_bytes()))
    assert json.loads(done.stdout)["subgraphs"][0]["total_cycles"] == 363_672


def test_output_never_goes_over_an_input(tmp_path):
    demo = shutil.copytree(DEMO, tmp_path / "é demo")
    trace, graph = demo / DEMO_TRACE.name, demo / "artifacts/demo_tidl_net.bin.svg"
    os.link(trace, tmp_path / "link.txt")
    for command, output in (("report", trace), ("report", tmp_path / "link.txt"), ("graph", graph)):
        before = output.read_bytes()
        assert cli(command, trace, "--model", demo, "-o", output).exit_code == 3
        assert output.read_bytes() == before


@posix
def test_odd_paths(tmp_path):
    folder = shutil.copytree(DEMO, tmp_path / os.fsdecode(b"a::b \xc3\xa9 \xff"))
    for name in ("r.html", "r.json", "g.png"):
        done = run(
            "graph" if name[0] == "g" else "report", folder / DEMO_TRACE.name, "--model", folder, "-o", folder / name
        )
        assert (done.returncode, (folder / name).stat().st_size > 1000) == (0, True)


@pytest.mark.parametrize("step", ["fsync", "open"], ids=["full disk", "read-only folder"])
def test_a_failed_write_leaves_the_old_file(step, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No room, or no right")

    old = write(tmp_path / "r.json", "old")
    monkeypatch.setattr(os, step, fail)
    assert cli("report", GUIDE, "-o", old).exit_code == 3
    monkeypatch.undo()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_warnings_are_seen_when_the_report_goes_elsewhere(tmp_path):
    assert b"looks cut off" in run("report", GUIDE, "--format", "csv").stderr
    assert run("report", GUIDE, "-o", tmp_path / "r.xlsx").returncode == 2


@posix
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = run("report", GUIDE, stdout=writer)
    assert (done.returncode, done.stderr) == (0, b"")


@posix
def test_ctrl_c_ends_quietly():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([*COMMAND, "report", "-"], preexec_fn=default, **pipes) as process:
        process.stdin.write(b"\n" * 300_000)  # more than a pipe holds, so it is reading by now
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30), process.returncode) == ((b"", b""), 130)


def on_terminal(env):
    ours, theirs = os.openpty()
    run("report", GUIDE, stdout=theirs, env={"TERM": "xterm", "NO_COLOR": "", "LC_ALL": "C.UTF-8"} | env)
    return os.read(ours, 1 << 16)


@posix
def test_colour_and_unicode_only_where_they_work():
    assert b"\x1b[" in on_terminal({})
    assert b"\x1b" not in on_terminal({"NO_COLOR": "1"}) + run("report", GUIDE).stdout
    for env in ({"LC_ALL": "C"}, {"PYTHONIOENCODING": "latin-1"}):
        assert on_terminal(env).isascii()


@posix
def test_a_slow_read_shows_progress_on_a_terminal():
    ours, theirs = os.openpty()
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": theirs,
        "env": os.environ | {"TERM": "xterm"},
    }
    with subprocess.Popen([*COMMAND, "report", "-"], **options) as process:
        os.close(theirs)
        seen = b""
        while b"Reading" not in seen:
            seen += os.read(ours, 999)
        assert b"6.29 ms" in process.communicate(GUIDE.read_bytes())[0]


def test_help_version_and_completion():
    for command in ("report", "graph", "diff", "ticket", "record"):
        assert f"tidlperf {command} " in cli(command, "-h").stdout.partition("Example")[2]
    assert cli("--version").stdout.startswith("tidlperf 0.")
    assert b"_TIDLPERF_COMPLETE" in run("--show-completion", "zsh").stdout
    words = {"_TIDLPERF_COMPLETE": "complete_bash", "COMP_WORDS": "tidlperf report --soc am68", "COMP_CWORD": "3"}
    assert run(env=words).stdout.split() == [b"am68pa", b"am68a"]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_gets_its_own_script(shell):
    assert f"_TIDLPERF_COMPLETE=complete_{shell}" in run("--show-completion", shell).stdout.decode()


@pytest.mark.parametrize(
    "arguments", [[], ["nothing"], ["report", "--top", 0], ["report", "--format", "xls"], ["diff", GUIDE], ["record"]]
)
def test_a_command_line_that_cannot_be_parsed_is_wrong_usage(arguments):
    assert cli(*arguments).exit_code == 2


def test_a_format_is_taken_in_any_case():
    assert json.loads(cli("report", GUIDE, "--format", "JSON").stdout)["kind"] == "report"


@posix
def test_arguments_that_are_not_utf8_arrive(tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    assert run("ticket", GUIDE, "--note", odd, "-o", tmp_path / "t.zip").returncode == 0
    assert run("record", "-o", tmp_path / "t.txt", "echo", "-n", odd).stdout == b"caf\xe9"


def test_help_loads_no_numpy():
    script = "import sys, tidlperf.cli; print(*sys.modules)"
    assert b"numpy" not in subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout


def test_the_same_inputs_give_the_same_page():
    pages = [
        run("report", DEMO_TRACE, "--model", DEMO, "--format", "html", env={"PYTHONHASHSEED": seed}).stdout
        for seed in "12"
    ]
    assert pages[0] == pages[1] != b""


def test_the_terminal_path_loads_nothing_heavy():
    script = "import sys; from tidlperf.cli import app; app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, "report", DEMO_TRACE, "--model", DEMO], capture_output=True)
    loaded = set(done.stdout.decode().splitlines()[-1].split())
    assert "numpy" in loaded
    assert loaded.isdisjoint({"pandas", "matplotlib", "jinja2", "pygraphviz", "graphviz"})


@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        ("LINE_BYTES", 10**6, lambda: b"7," * 10**6),
        ("LOG_BYTES", 10**6, lambda: b"\n" * 2 * 10**6),
        ("PACKED_LOG_FREE_BYTES", 10**6, lambda: gzip.compress(b"\0\0\0\n" * 10**7)),
        ("ROWS", 10, lambda: table(base(11)).encode()),
        ("COLUMNS", 10, lambda: table(base(2)).encode()),
        ("TABLES", 5, lambda: log(base(2)).encode()),
        ("SUBGRAPHS", 2, lambda: log(base(2), base(3), base(4)).encode()),
    ],
)
def test_limits(limit, value, content, tmp_path, monkeypatch):
    path = write(tmp_path / "log", content())
    monkeypatch.setattr(limits, limit, value)
    assert error_of(path).code == "too-large"
