"""`--ssh`, with the real client, against an OpenSSH server that these tests start on loopback. No board was used."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import base, only, recorded, report, write
from loopback import SSHD, serving, wait_for
from recording import OLDEST, record
from synthetic import log

import tidlperf
from tidlperf.board import host
from tidlperf.remote import ssh

pytestmark = pytest.mark.skipif(not (SSHD and sys.platform == "linux"), reason="it needs OpenSSH's server")
FOR_EVER = "import os, time\nprint(open({!r}).read(), 'pid', os.getpid(), flush=True)\nwhile True: time.sleep(0.05)"


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """Its `python3` is 3.8 if this machine has that."""
    yield from serving(tmp_path_factory.mktemp("board"), OLDEST)


def start(board, tmp_path, *arguments, host="board"):
    command = [sys.executable, "-m", "tidlperf", "record", f"--ssh={host}", "-o", tmp_path / "t.txt", *arguments]
    environment = os.environ | {"PATH": f"{board}/client:{os.environ['PATH']}"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, start_new_session=True, text=True, **pipes)


def finished(process):
    shown, said = process.communicate(timeout=60)
    return process.returncode, shown, said


def running_for_ever(board, tmp_path, host="board"):
    script = FOR_EVER.format(str(write(tmp_path / "source", log(base(4)))))
    process = start(board, tmp_path, "--enable-tracing", "--", "python3", "-c", script, host=host)
    line = next(line for line in process.stdout if "pid" in line)
    return process, Path(f"/proc/{line.split()[-1]}")


def test_arguments_arrive_as_typed(board, tmp_path):
    words = ["two words", "", "$(touch x)", "`id`; *", 'it\'s "so"', "a\nb\\", "-o", "名前", os.fsdecode(b"\xff"), "~"]
    script = "import json, os, sys; print(json.dumps([os.fsencode(word).hex() for word in sys.argv[1:]])); sys.exit(7)"
    status, shown, _ = finished(start(board, tmp_path, "--", "python3", "-c", script, *words))
    assert (status, json.loads(shown)) == (7, [os.fsencode(word).hex() for word in words])


def test_one_command_gives_a_trace_here_and_leaves_nothing_there(board, tmp_path):
    session = "class InferenceSession:\n def __init__(self, path, providers, provider_options):\n"
    session += f"  print({log(base(4))!r} * provider_options[0].get('debug_level', 0), flush=True)"
    write(tmp_path / "app/onnxruntime.py", session)
    script = "import onnxruntime, time\nonnxruntime.InferenceSession('m', providers=['TIDLExecutionProvider'], "
    app = write(tmp_path / "app/app.py", script + "provider_options=[{}])\nwhile True: time.sleep(0.05)")
    status, shown, said = finished(start(board, tmp_path, "--enable-tracing", "--seconds", "3", "--", "python3", app))
    data = report(tmp_path / "t.txt", soc="tda4vm")
    assert (status, only(data)["frames"], data["warnings"], data["threads"]["existing"]) == (0, 6, [], 1)
    assert ("Layer Cycles" in shown, "tidlperf-record" in shown) == (True, False)
    assert "saved 6 tables" in said.splitlines()[-1]
    assert list((board / "tmp").iterdir()) == []


@pytest.mark.parametrize("host", ["board", "shared", "commanded"])
def test_ctrl_c_stops_the_remote_application_whatever_the_users_config(host, board, tmp_path):
    finished(start(board, tmp_path, "--", "true", host=host))  # so that a shared connection is already there
    process, application = running_for_ever(board, tmp_path, host)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does, to ssh too
    assert (finished(process)[0], application.exists()) == (130, False)
    text = (tmp_path / "t.txt").read_text()
    assert ("KeyboardInterrupt" in text, '"thread"' in text) == (True, True)


def test_a_dropped_connection_keeps_what_came_and_stops_the_application(board, tmp_path):
    process, application = running_for_ever(board, tmp_path)
    commands = {own.parent.name: own for own in Path("/proc").glob("[0-9]*/stat")}
    (client,) = (
        int(pid)
        for pid, stat in commands.items()
        if f"(ssh) S {process.pid} " in host.read_text(stat).replace(") R ", ") S ")
    )
    os.kill(client, signal.SIGKILL)
    status, _, said = finished(process)
    assert (status, "ended early" in said) == (255, True)
    assert only(report(tmp_path / "t.txt"))["frames"] == 6
    wait_for(lambda: not application.exists() and not list((board / "tmp").iterdir()))


@pytest.mark.parametrize(
    ("host", "status", "said"),
    [("board", 127, "on board: no-such: no such program"), ("nobody-here@board", 255, "nothing was run")],
)
def test_a_run_that_never_starts_loses_nothing(host, status, said, board, tmp_path):
    write(tmp_path / "t.txt", recorded())
    ended, _, message = finished(start(board, tmp_path, "--", "no-such", host=host))
    assert (ended, said in message) == (status, True)
    assert [(own.name, own.read_text()) for own in tmp_path.iterdir()] == [("t.txt", recorded())]


def test_no_ticket_holds_the_ssh_host(board, tmp_path):
    script = write(tmp_path / "app.py", f"print({log(base(4))!r})")
    start(board, tmp_path, "--", "python3", script, host="qsshhost").communicate(timeout=60)
    sent = tidlperf.load(tmp_path / "t.txt")
    for level in ("paths", "names", "all"):
        with zipfile.ZipFile(sent.ticket(tmp_path / f"{level}.zip", redact=level).path) as archive:
            assert b"qsshhost" not in b"".join(map(archive.read, archive.namelist()))


def test_the_release_is_the_applications(board, tmp_path):
    finished(start(board, tmp_path, "--", "env", "EDGEAI_SDK_VERSION=10_01_00", "sleep", "1"))
    assert '"sdk": "10_01_00"' in (tmp_path / "t.txt").read_text()


@pytest.mark.parametrize("hangs", [True, False])
@pytest.mark.any_version
def test_a_board_that_hangs_is_told_from_a_quiet_application(hangs, board, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", f"{board}/client:{os.environ['PATH']}")
    monkeypatch.setattr(ssh, "_SILENCE_SECONDS", 5)
    script = f"echo began; kill -{'STOP' if hangs else 'CONT'} $PPID; sleep 7; kill -CONT $PPID"
    status = record(["sh", "-c", script.replace(";", "; sleep 1;", 1)], tmp_path / "t.txt", ssh="board")
    assert (status, "may have hung" in capfd.readouterr().err) == ((255, True) if hangs else (0, False))
    assert "began\n" in (tmp_path / "t.txt").read_text()
