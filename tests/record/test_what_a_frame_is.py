"""What a frame is. The applications run on a clock of the test's own, so no figure rests on this machine's speed."""

import subprocess
import sys
import textwrap

import frame_accuracy
import pytest
from helpers import cli, write
from recording import OLDEST, board_pyz

import tidlperf

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="record needs Linux")
CLOCK = """
import sys, time, onnxruntime
now, cpu = [0.0], [0.0]
def sleep(seconds): now[0] += seconds
def work(ms): sleep(ms / 1000); cpu[0] += ms / 1000
time.sleep, time.perf_counter = sleep, lambda: now[0]
sys.modules["_tidlperf_hook.events"].monotonic = time.perf_counter
sys.modules["_tidlperf_hook.calls"].thread_time = lambda: cpu[0]
"""
SIDE_BY_SIDE = [name for name in frame_accuracy.LOOPS if name.startswith(("three work", "a pool"))]


def recorded(name, tmp_path):
    write(tmp_path / "onnxruntime.py", frame_accuracy.RUNTIME)
    clock = "" if name in SIDE_BY_SIDE else CLOCK  # those need a real one, and must give no figure
    source = frame_accuracy.START + clock + textwrap.dedent(frame_accuracy.LOOPS[name][0]) + frame_accuracy.END
    command = [
        OLDEST,
        board_pyz(),
        "record",
        "--profile-loop",
        "--",
        sys.executable,
        write(tmp_path / "app.py", source),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1]), tmp_path / "trace.txt"


@pytest.mark.parametrize("name", frame_accuracy.LOOPS)
@pytest.mark.any_version
def test_a_frame_is_right_or_absent(name, tmp_path):
    true_ms, log = recorded(name, tmp_path)
    found, is_settled = tidlperf.load(log).application, frame_accuracy.LOOPS[name][1]
    assert found.frame_ms == (pytest.approx(true_ms, rel=0.03) if is_settled else None)
    assert all(call["per_second"] for call in found.calls)


def test_with_no_frame_the_rates_are_given_and_the_user_can_say(tmp_path):
    true_ms, log = recorded("four cameras in turn", tmp_path)
    said = " ".join(cli("report", log).stdout.split())
    assert f"It calls detector {4000 / true_ms:.1f} times a second" in said
    gate = ("report", log, "--fps", 20, "--fail-over-budget")
    assert [cli(*gate, *more).exit_code for more in ((), ("--calls-per-frame", 4), ("--calls-per-frame", 1))] == [
        3,
        1,
        0,
    ]
    told = tidlperf.load(log, calls_per_frame={"detector": 4})
    ticket = told.ticket(tmp_path / "t.zip").path
    assert [each.application.frame_ms for each in (told, tidlperf.load(ticket))] == pytest.approx(
        [true_ms] * 2, rel=0.01
    )
    assert "option-unused" in list(tidlperf.load(log, calls_per_frame={"other": 4}).warnings.code)
