"""`--profile-loop` and `--login`. How close the times come is for `scripts/loop_accuracy.py` to say."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import report, write

from tidlperf import record

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="record needs Linux")
OLDEST = next((Path.home() / ".pyenv/versions").glob("3.8*/bin/python"), Path(sys.executable))
STAND_INS = {
    "onnxruntime.py": "class InferenceSession:\n def __init__(self, *args, **keywords): pass\n"
    " def run(self, given): return 1 / given",
    "tflite_runtime/__init__.py": "",
    "tflite_runtime/interpreter.py": "def load_delegate(library, options=None): return object()\n"
    "class Interpreter:\n def __init__(self, **keywords): pass\n def invoke(self): pass",
    "dlr.py": "class DLRModel:\n def run(self): pass",
}
CALLS = {
    "onnxruntime": "import onnxruntime; session = onnxruntime.InferenceSession(); call = lambda: session.run(1)",
    "tflite": "from tflite_runtime.interpreter import *; call = Interpreter().invoke",
    "tvm": "import dlr; call = dlr.DLRModel().run",
}


def run(tmp_path, script, *flags, **variables):
    for name, text in STAND_INS.items():
        write(tmp_path / name, text)
    command = [
        OLDEST,
        record.__file__,
        *flags,
        "-o",
        tmp_path / "t.txt",
        "--",
        OLDEST,
        write(tmp_path / "app.py", script),
    ]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=90)


@pytest.mark.parametrize("runtime", CALLS)
def test_a_wait_is_named_by_its_line(runtime, tmp_path):
    script = (
        f"import time\n{CALLS[runtime]}\ndef grab():\n    time.sleep(0.03)\nfor _ in range(20):\n    grab()\n    call()"
    )
    assert "saved a loop" in run(tmp_path, script, "--profile-loop").stderr
    found = report(tmp_path / "t.txt")["application"]
    assert (found["frames"], found["stages"][0]["name"], found["stages"][0]["waiting"]) == (
        18,
        "time.sleep in grab, app.py:4",
        True,
    )


def test_the_application_runs_as_without_the_hook(tmp_path):
    script = f"""{CALLS["onnxruntime"]}
import json, os, signal, threading, time
rung = []
signal.signal(signal.SIGALRM, lambda *_: rung.append(1))
signal.setitimer(signal.ITIMER_REAL, 0.01)
workers = [threading.Thread(target=lambda: [call() for _ in range(50)]) for _ in range(20)]
[worker.start() for worker in workers], [worker.join() for worker in workers]
if not (child := os.fork()):
    os._exit(int(sum(call() for _ in range(7))))
try:
    session.run(0)
except ZeroDivisionError:
    time.sleep(0.05)
    print(json.dumps([os.waitpid(child, 0)[1] >> 8, rung, threading.active_count(), session.run.__name__]))
raise SystemExit(5)"""
    done = run(tmp_path, script, "--profile-loop")
    assert (done.returncode, json.loads(done.stdout)) == (5, [7, [1], 1, "run"])


def test_no_loop_is_said(tmp_path):
    assert "saw no Python process call a model three times" in run(tmp_path, "pass", "--profile-loop").stderr


def test_samples_that_waited_for_plain_python_are_not_given_to_the_next_step(tmp_path):
    """Each turn is a call of 2 ms, 18 ms of Python that holds the interpreter, and a wait of 20 ms."""
    events = [["switch", 0.005], ["place", "a.py", "decode", 1, False], ["place", "a.py", "grab", 2, False]]
    events += [["call", 1, n * 0.04, n * 0.04 + 0.002, 7, None] for n in range(300)]
    now = 0
    for count in range(1100):
        due = now + 0.008 * (0.5 + count * 0.618034 % 1)
        turns, phase = divmod(due, 0.04)
        now = min(due + 0.005, turns * 0.04 + 0.020001) if 0.002 < phase < 0.02 else due
        turns, phase = divmod(now, 0.04)
        events.append(["sample", 1, now, now - due, turns * 0.02 + min(phase, 0.02), int(phase >= 0.02)])
    (loop,) = record.loops_in([json.dumps(events)])
    assert [(stage["name"], stage["ms"], stage["waiting"]) for stage in loop["stages"]] == [
        ("grab, a.py:2", pytest.approx(20, abs=1), True),
        ("decode, a.py:1", pytest.approx(18, abs=1), False),
    ]


def test_login_takes_the_shells_environment_and_keeps_the_hook(tmp_path):
    profile = "echo Welcome; export PYTHONPATH=/opt/theirs SOC=am62a EDGEAI_SDK_VERSION=11_00_00"
    shell = write(tmp_path / "shell", f'#!/bin/sh\n{profile}\nexec sh -c "$3"')
    shell.chmod(0o755)
    script = "import dlr, json, os, sys; print(json.dumps([os.getenv('TIDL_RT_DEBUG'), '/opt/theirs' in sys.path]))"
    done = run(tmp_path, script, "--enable-tracing", "--login", SHELL=str(shell))
    assert json.loads(done.stdout) == ["1", True]
    assert '"sdk": "11_00_00"' in (tmp_path / "t.txt").read_text()


def test_a_login_shell_that_runs_nothing_is_named(tmp_path):
    done = run(tmp_path, "pass", "--login", SHELL="/bin/false")
    assert (done.returncode, "no environment from /bin/false" in done.stderr) == (3, True)


@pytest.mark.parametrize("order", [1, -1])
def test_the_cpu_provider_before_tidls(order, tmp_path):
    providers = ["CPUExecutionProvider", "TIDLExecutionProvider"][::order]
    done = run(
        tmp_path, f"import onnxruntime; onnxruntime.InferenceSession('m', providers={providers})", "--enable-tracing"
    )
    assert ("List TIDLExecutionProvider first" in done.stderr) == (order == 1)


def loops_of(*steps):
    """Each step is a model with its ms, or None with the application's own."""
    now, events = 0, [["switch", 0.005]]
    for model, ms in steps:
        events += [["call", 1, now, now + ms / 1000, model, None]] * (model is not None)
        now += ms / 1000 + 1e-5
    return [
        (round(loop["frame_ms"]), [round(call["ms_a_frame"]) for call in loop["calls"]])
        for loop in record.loops_in([json.dumps(events)])
    ]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([(1, 10)] * 5 + [(None, 2000)] + [(1, 10), (None, 2)] * 60, [(12, [10])]),
        ([(1, 5)] * 50 + [(2, 20)] * 50, [(5, [5]), (20, [20])]),
        ([(None, 60), *[(1, 5)] * 4] * 30, [(80, [20])]),
        ([(1, 10), *[(2, 3), (None, 10)] * 5] * 30, [(15, [3, 2])]),
        ([(None, 20), (1, 10), *[(None, 0.2), (2, 3)] * 10] * 30, [(62, [10, 30])]),
    ],
    ids=["a pause", "one after the other", "tiles", "every fifth frame", "for each object"],
)
def test_what_a_frame_is(steps, expected):
    assert loops_of(*steps) == expected


def test_a_helper_that_two_steps_share_is_named_with_each(tmp_path):
    steps = "def pause(seconds): time.sleep(seconds)\ndef prepare(): pause(0.015)\ndef draw(): pause(0.04)"
    loop = "for _ in range(16):\n    prepare()\n    call()\n    draw()"
    run(tmp_path, f"import time\n{CALLS['onnxruntime']}\n{steps}\n{loop}", "--profile-loop")
    names = [stage["name"] for stage in report(tmp_path / "t.txt")["application"]["stages"][:2]]
    assert names == ["time.sleep in pause in draw, app.py:3", "time.sleep in pause in prepare, app.py:3"]
