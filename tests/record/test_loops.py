"""`--profile-loop` and `--login`. How close the times come is for `scripts/loop_accuracy.py` to say."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import recorded, report, write
from recording import OLDEST, board_pyz

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="record needs Linux")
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


def run(tmp_path, script, *flags, python=OLDEST, **variables):
    for name, text in STAND_INS.items():
        write(tmp_path / name, text)
    command = [
        OLDEST,
        board_pyz(),
        "record",
        *flags,
        "-o",
        tmp_path / "t.txt",
        "--",
        python,
        write(tmp_path / "app.py", script),
    ]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=90)


@pytest.mark.parametrize("runtime", CALLS)
def test_a_wait_is_named_by_its_line(runtime, tmp_path):
    script = (
        f"import time\n{CALLS[runtime]}\ndef grab():\n    time.sleep(0.03)\nfor _ in range(20):\n    grab()\n    call()"
    )
    assert "saved the times of 20 calls" in run(tmp_path, script, "--profile-loop").stderr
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
    assert "saw no Python process call a model" in run(tmp_path, "pass", "--profile-loop").stderr


def test_samples_that_waited_for_plain_python_are_not_given_to_the_next_step():
    """Each turn is a call of 2 ms, 18 ms of Python that holds the interpreter, and a wait of 20 ms."""
    now, samples = 0, []
    for count in range(1100):
        due = now + int(8000 * (0.5 + count * 0.618034 % 1))
        turns, phase = divmod(due, 40_000)
        now = min(due + 5000, turns * 40_000 + 20_001) if 2000 < phase < 20_000 else due
        turns, phase = divmod(now, 40_000)
        samples.append([0, now, now - due, turns * 20_000 + min(phase, 20_000), int(phase >= 20_000)])
    facts = {
        "models": [[7, None, None, False, None, None]],
        "sites": [{"number": 1, "loops": []}],
        "places": [[0, "a.py", "decode", 1, False, "", []], [1, "a.py", "grab", 2, False, "", []]],
        "calls": [[0, 7, 1, n * 40_000, n * 40_000 + 2000, 0, 0] for n in range(200)],
        "samples": samples,
    }
    stages = report(recorded() + f"# tidlperf-record 1 {json.dumps({'process': 0} | facts)}\n")["application"]["stages"]
    assert [(stage["name"], stage["ms"], stage["waiting"]) for stage in stages[:2]] == [
        ("grab, a.py:2", pytest.approx(20, abs=1), True),
        ("decode, a.py:1", pytest.approx(18, abs=1), False),
    ]


def test_login_takes_the_shells_environment_and_keeps_the_hook(tmp_path):
    profile = "echo Welcome; ulimit -S -n 777; export PYTHONPATH=/opt/theirs SOC=am62a EDGEAI_SDK_VERSION=11_00_00"
    shell = write(tmp_path / "shell", f'#!/bin/sh\n{profile}\nexec sh -c "$3"')
    shell.chmod(0o755)
    script = "import dlr, json, os, resource, sys; files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]\n"
    script += "print(json.dumps([os.getenv('TIDL_RT_DEBUG'), '/opt/theirs' in sys.path, files]))"
    done = run(tmp_path, script, "--enable-tracing", "--login", SHELL=str(shell))
    assert json.loads(done.stdout) == ["1", True, 777]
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


def test_a_helper_that_two_steps_share_is_named_with_each(tmp_path):
    steps = "def pause(seconds): time.sleep(seconds)\ndef prepare(): pause(0.015)\ndef draw(): pause(0.04)"
    loop = "for _ in range(16):\n    prepare()\n    call()\n    draw()"
    run(tmp_path, f"import time\n{CALLS['onnxruntime']}\n{steps}\n{loop}", "--profile-loop")
    names = [stage["name"] for stage in report(tmp_path / "t.txt")["application"]["stages"][:2]]
    assert names == ["time.sleep in pause in draw, app.py:3", "time.sleep in pause in prepare, app.py:3"]


PYTHONS = sorted({OLDEST, Path(sys.executable), *(Path.home() / ".pyenv/versions").glob("3.13*/bin/python")})


@pytest.mark.parametrize("python", PYTHONS, ids=range(len(PYTHONS)))
def test_objects_die_when_they_would_have(python, tmp_path):
    """With the collector off, only a reference can keep one alive."""
    script = f"""{CALLS["onnxruntime"]}
import gc, json, sys, time, weakref
gc.disable()
sys.setswitchinterval(1e-5)  # so that the sampler is interrupted wherever it can be
class Buffer: pass
def turn():
    held, until = Buffer(), time.perf_counter() + 0.0002
    while time.perf_counter() < until: pass
    call()
    return weakref.ref(held)
kept = sum(turn()() is not None for _ in range(6000))
gone = weakref.ref(session)
del session
print(json.dumps([kept, gone() is None, gc.collect() < 500]))"""
    done = run(tmp_path, script, "--profile-loop", python=python)
    assert json.loads(done.stdout) == [0, True, True]
    assert (tmp_path / "t.txt").read_text().count('"samples": [[') > 0


def test_the_hook_hides_no_module_and_holds_no_file(tmp_path):
    for name in ("json", "signal", "select", "typing"):
        write(tmp_path / f"{name}.py", "MINE = True")
    script = """import json, signal, select, typing, os, sys
before = os.listdir("/proc/self/fd")
import dlr
model = dlr.DLRModel()
[model.run() for _ in range(300)]
same_files = before == os.listdir("/proc/self/fd")
print(json.MINE, signal.MINE, select.MINE, typing.MINE, same_files, "tidlperf" in sys.modules)"""
    assert run(tmp_path, script, "--enable-tracing").stdout.split() == [*["True"] * 5, "False"]


def test_a_worker_that_ends_with_no_exit_handler_keeps_its_calls(tmp_path):
    script = f"{CALLS['onnxruntime']}\nimport os\n"
    script += "if not os.fork():\n    [call() for _ in range(9)]\n    os._exit(0)\nos.wait()"
    assert "saved the times of 9 calls" in run(tmp_path, script, "--profile-loop").stderr
