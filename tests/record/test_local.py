"""Real processes are recorded. `k3conf` and the device tree are stand-in files: no board was used."""

import os
import select
import shlex
import signal
import subprocess
import sys
import zipfile

import pytest
from helpers import base, cli, findings, only, recorded, report, write
from recording import OLDEST, record
from synthetic import log

import tidlperf
from tidlperf.board import stopping, terminal

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="record needs Linux")
K3CONF = """#!/bin/sh
echo '|   135     |      32      | A53SS0_CORE_0        | DEVICE_STATE_ON | 1250000000          |'
echo '|   208     |       4      | C7X256V0_C7XV_CORE_0 | DEVICE_STATE_ON | 850000000           |'
"""
# Hashing releases the interpreter. Each thread works for a set CPU time, so a loaded machine changes no count.
THREADS = """
import hashlib, sys, threading, time
def work():
    while time.thread_time() < 0.5:
        hashlib.sha256(bytes(1 << 20))
done = threading.Event()
sleepers = [threading.Thread(target=done.wait) for _ in range(3)]
workers = [threading.Thread(target=lambda: (work(), ready.wait(), done.wait())) for _ in range(int(sys.argv[1]))]
ready = threading.Barrier(len(workers) + 1)
[thread.start() for thread in sleepers + workers]
ready.wait()
done.set()
"""


def command(tmp_path, script, *arguments, flags=()):
    return [
        sys.executable,
        "-m",
        "tidlperf",
        "record",
        "-o",
        tmp_path / "t.txt",
        *flags,
        "--",
        sys.executable,
        "-c",
        script,
        *arguments,
    ]


def run(tmp_path, script, *arguments, flags=(), **options):
    return subprocess.run(
        command(tmp_path, script, *arguments, flags=flags), capture_output=True, text=True, timeout=90, **options
    )


def test_output_input_and_status_pass_through(tmp_path):
    done = run(tmp_path, "import sys; print(sys.stdout.isatty(), sys.stdin.read(), end=''); sys.exit(7)", input="typed")
    assert (done.returncode, done.stdout) == (7, "True typed")
    assert "debug_level = 1" in done.stderr
    assert "\nTrue typed\n# tidlperf-record 1 " in (tmp_path / "t.txt").read_text()


def test_the_log_is_kept_after_a_crash(tmp_path):
    done = run(tmp_path, f"import os; print({log(base(4))!r}); os.abort()")
    assert done.returncode == 128 + signal.SIGABRT
    assert only(report(tmp_path / "t.txt"))["frames"] == 6


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_are_passed_on(number, tmp_path):
    script = "import signal, sys, time\nfor n in (2, 15): signal.signal(n, lambda n, _: sys.exit(n))\n"
    # Python handles a signal that comes just before a sleep only once that sleep ends, so the sleeps are short.
    script += "print('up')\nfor _ in range(1200): time.sleep(0.05)"
    with subprocess.Popen(command(tmp_path, script), stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(number)
        assert process.wait(30) == number
    assert f'"exit_status": {int(number)}' in (tmp_path / "t.txt").read_text()


def test_keys_and_ctrl_c_reach_the_command_through_a_terminal(tmp_path):
    import fcntl
    import termios

    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    script = "import signal, time; signal.signal(2, signal.SIG_DFL); print(input('name? ').upper()); time.sleep(60)"
    own_terminal = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    with subprocess.Popen(
        command(tmp_path, script), stdin=theirs, stdout=theirs, stderr=theirs, **own_terminal
    ) as process:
        seen = b""
        for awaited, keys in ((b"name? ", b"ada\r"), (b"ADA", b"\x03")):
            while awaited not in seen:
                assert select.select([ours], [], [], 30)[0], seen
                seen += os.read(ours, 999)
            os.write(ours, keys)
        assert process.wait(30) == 130
    assert termios.tcgetattr(theirs) == modes


def test_more_busy_threads_than_cores(tmp_path):
    one_core = {min(os.sched_getaffinity(0))}
    run(tmp_path, THREADS, "4", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    data = report(tmp_path / "t.txt")
    workers = [thread for thread in data["threads"]["work"] if not thread["main"]]
    assert (data["threads"]["existing"], len(workers), data["threads"]["cores"]) == (8, 4, 1)
    assert "more-threads-than-cores" in findings(data)


def test_sleeping_threads_exist_and_do_not_work(tmp_path):
    run(tmp_path, THREADS, "1")
    data = report(tmp_path / "t.txt")
    assert (data["threads"]["existing"], sum(not thread["main"] for thread in data["threads"]["work"])) == (5, 1)
    assert "more-threads-than-cores" not in findings(data)


def test_blas_and_variables_of_a_child_process(tmp_path):
    inner = "import numpy, time; numpy.ones((99, 99)) @ numpy.ones((99, 99)); time.sleep(1.5)"
    script = f"import subprocess, sys; subprocess.run(['env', 'OMP_NUM_THREADS=999', sys.executable, '-c', {inner!r}])"
    run(tmp_path, script, env=os.environ | {"API_TOKEN": "qsecret"})
    assert "OPENBLAS_NUM_THREADS" in findings(report(tmp_path / "t.txt"))["thread-variable-too-high"]["action"]
    assert "qsecret" not in (tmp_path / "t.txt").read_text()


def test_a_real_onnx_runtime_session_and_its_profile(tmp_path):
    pytest.importorskip("onnxruntime")
    script = """
import time, numpy, onnxruntime
from onnx import helper as h
tensors = [[h.make_tensor_value_info(name, 1, [384, 384])] for name in "xz"]
nodes = [h.make_node("MatMul", ["x", "x"], ["y"], "big"), h.make_node("Abs", ["y"], ["z"], "small")]
graph = h.make_graph(nodes, "g", *tensors)
options = onnxruntime.SessionOptions()
options.enable_profiling, options.intra_op_num_threads = True, 3
model = h.make_model(graph, ir_version=8, opset_imports=[h.make_opsetid("", 13)]).SerializeToString()
session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
[session.run(None, {"x": numpy.ones((384, 384), "float32")}) for _ in range(20)]
session.end_profiling()
time.sleep(1.5)
"""
    assert run(tmp_path, script, cwd=tmp_path).returncode == 0
    (profile,) = tmp_path.glob("onnxruntime_profile*")
    data = report(tmp_path / "t.txt", arm_profile=profile)
    assert {(node["name"], node["op"]) for node in data["arm_nodes"]} == {("big", "MatMul"), ("small", "Abs")}
    assert any("onnxruntime" in library for library in data["threads"]["libraries"])
    assert (data["threads"]["existing"] >= 3, report(arm_profile=profile)["threads"]["existing"]) == (True, 3)


def test_the_boards_facts_reach_the_report_and_the_ticket(tmp_path, monkeypatch):
    write(tmp_path / "proc/device-tree/compatible", "ti,am62a7-sk\0ti,am62a7\0")
    write(tmp_path / "proc/device-tree/model", "Texas Instruments AM62A7 SK\0")
    write(tmp_path / "bin/k3conf", K3CONF.replace("850", "500")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("EDGEAI_SDK_VERSION", "10_01_00")
    source = write(tmp_path / "qsecret.log", log(base(4), mhz=500))
    assert record(["cat", str(source)], tmp_path / "t.txt", root=tmp_path) == 0
    path = tidlperf.load(tmp_path / "t.txt").ticket(tmp_path / "t.zip").path
    for data in (report(tmp_path / "t.txt"), report(path)):
        assert (data["clock"], data["soc"]["candidates"]) == ({"mhz": 500, "source": "log"}, ["AM62A"])
        assert (data["environment"]["sdk"], only(data)["reconciliation"]["status"]) == ("10_01_00", "agrees")
    with zipfile.ZipFile(path) as archive:
        assert not any(b"qsecret" in archive.read(name) for name in archive.namelist())


def test_the_packed_file_needs_only_python_3_8_and_replaces_only_its_own_kind(tmp_path):
    assert [cli("pack", "-o", tmp_path / "board.pyz").exit_code for _ in range(2)] == [0, 0]
    command = [OLDEST, "-I", "-S", "board.pyz", "record", "--enable-tracing", "--", "echo", "hello"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"hello\n")
    assert report(tmp_path / "trace.txt")["threads"]["existing"] == 1
    assert cli("pack", "-o", tmp_path / "trace.txt").exit_code == 3


def test_it_loses_nothing_when_it_cannot_run(tmp_path, monkeypatch, capsys):
    old = write(tmp_path / "old.txt", recorded())
    assert record(["no-such-program"], old) == 127
    assert record(["cat", str(old)], old) == 3
    assert record(["true"], old / "t.txt") == 3
    monkeypatch.setattr(sys, "platform", "darwin")
    assert record(["true"], old) == 3
    assert "needs Linux" in capsys.readouterr().err
    assert (old.read_text(), list(tmp_path.iterdir())) == (recorded(), [old])


def test_the_last_line_counts_the_tables_and_gives_the_next_command(tmp_path):
    done = run(tmp_path, f"print({log(base(4), frames=7)!r})")
    path = tmp_path / "t.txt"
    assert done.stderr.splitlines()[-1] == f"tidlperf: saved 7 tables in {path}. Next: tidlperf report {path}"


def test_an_application_that_closes_its_output_and_opens_it_again(tmp_path):
    source = write(tmp_path / "long.txt", log(base(40), frames=40))
    script = f"exec >/dev/null 2>&1; sleep 1; cat {source} >/dev/tty"
    command = [sys.executable, "-m", "tidlperf", "record", "-o", tmp_path / "t.txt", "--", "sh", "-c", script]
    assert subprocess.run(command, capture_output=True, timeout=60).returncode == 0
    assert only(report(tmp_path / "t.txt"))["frames"] == 40


def test_seconds_end_an_application_as_ctrl_c_would_and_that_is_no_failure(tmp_path):
    source = write(tmp_path / "source", log(base(4)))
    script = f"trap 'echo bye; exit 130' INT; cat {source}; while true; do sleep 0.05; done"
    assert record(["sh", "-c", script], tmp_path / "t.txt", seconds=1.5) == 0
    assert "bye" in (tmp_path / "t.txt").read_text()
    assert report(tmp_path / "t.txt", soc="tda4vm")["warnings"] == []
    assert record(["true"], tmp_path / "u.txt", seconds=0) == 2


@pytest.mark.parametrize("served_by", ["python", "a shell"])
def test_an_application_gets_the_time_that_it_needs_to_let_go(served_by, tmp_path):
    script = (
        "import sys, time\ntry:\n    time.sleep(60)\nfinally:\n    time.sleep(1)\n    open(sys.argv[1], 'w').close()"
    )
    command = [sys.executable, "-c", script, str(tmp_path / "released")]
    if served_by == "a shell":
        command = ["sh", "-c", shlex.join(command) + "; true"]
    assert record(command, tmp_path / "t.txt", seconds=1) == 0
    assert (tmp_path / "released").exists()


@pytest.mark.parametrize("on_term", ["", "trap 'exit 0' TERM;"])
def test_an_application_that_will_not_stop_is_never_killed(on_term, tmp_path, monkeypatch, capsys):
    """SIGTERM goes only where it has a handler."""
    monkeypatch.setattr(stopping, "_GRACE_SECONDS", 0.5)
    script = f"trap '' INT; {on_term} until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo on; touch {tmp_path}/done"
    status = record(["sh", "-c", script], tmp_path / "t.txt", seconds=0.5)
    said = capsys.readouterr().err
    assert (status, "still running" in said and "reboot" in said) == ((0, False) if on_term else (3, True))
    (tmp_path / "go").touch()
    if not on_term:
        subprocess.run(["sh", "-c", f"until [ -e {tmp_path}/done ]; do sleep 0.05; done"], timeout=30)


def test_the_runtimes_csv_files_are_removed_but_not_earlier_ones(tmp_path):
    earlier = write(tmp_path / "tmp/tidl_trace_old_perf.csv", "mine")
    command = ["touch", str(tmp_path / "tmp/tidl_trace_new_perf.csv")]
    assert record(command, tmp_path / "t.txt", root=tmp_path, enable_tracing=True) == 0
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.fixture
def logger(tmp_path, monkeypatch):
    """A stand-in for TI's, with a name of its own so that no other test finds it running."""
    monkeypatch.setattr(terminal, "_LOGGER", f"opt/logger-{os.getpid()}.out")
    stale = "[C7x_1 ] 1.0 s: Failed to Allocate memory record 7"
    script = f"#!/bin/sh\necho '{stale}'\necho $$ >{tmp_path}/pid\nuntil [ -e {tmp_path}/go ]; do sleep 0.02; done\n"
    path = write(tmp_path / terminal._LOGGER, script + f"cat {tmp_path}/go\ntouch {tmp_path}/done\nsleep 100\n")
    path.chmod(0o755)
    return path


def test_the_c7xs_text_is_captured_but_not_what_an_earlier_run_left(logger, tmp_path, monkeypatch):
    waiting = terminal.Terminal.read_until_quiet  # it waits longer, for a loaded machine
    monkeypatch.setattr(terminal.Terminal, "read_until_quiet", lambda own, **_: waiting(own, 1, 9))
    write(tmp_path / "table", "".join(f"[C7x_1 ] 2.0 s: {line}\n" for line in log(base(4)).splitlines()))
    script = f"cd {tmp_path}; mv table go; until [ -e done ]; do sleep 0.02; done"
    assert record(["sh", "-c", script], tmp_path / "t.txt", root=tmp_path) == 0
    data = report(tmp_path / "t.txt", soc="tda4vm")
    assert (only(data)["frames"], data["warnings"]) == (6, [])
    assert "Failed to Allocate" in (tmp_path / "t.txt").read_text()
    assert not os.path.exists(f"/proc/{(tmp_path / 'pid').read_text().strip()}")  # noqa: PTH110


def test_it_says_when_the_c7xs_text_will_be_missing(logger, tmp_path, capsys):
    with subprocess.Popen([logger], stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        record(["true"], tmp_path / "t.txt", root=tmp_path)
        running.kill()
    assert "already running" in capsys.readouterr().err
    logger.unlink()
    record(["true"], tmp_path / "t.txt", root=tmp_path)
    assert "text from the C7x will be missing" in capsys.readouterr().err
