"""`--enable-tracing`, on the real ONNX Runtime and on stand-ins for TI's TFLite and TVM."""

import json
import os
import subprocess
import sys

import pytest
from helpers import base, report, write
from recording import board_pyz
from synthetic import loaded, log, table

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="record needs Linux")
# The stock build has no TIDL provider, so this looks at what reaches its check of the providers.
ON_REAL_ONNX_RUNTIME = """
import json, warnings, numpy, onnxruntime
from onnx import helper as h
from onnxruntime import InferenceSession
from onnxruntime.capi import onnxruntime_inference_collection as inner
warnings.simplefilter("ignore")
seen = []
def check(providers, options, available, real=inner.check_and_normalize_provider_args):
    given = dict(zip(*real(providers, options, available)))
    seen.append(given)
    return ["CPUExecutionProvider"], [{}]
inner.check_and_normalize_provider_args = check
graph = h.make_graph([h.make_node("Abs", ["x"], ["y"])], "g", *([h.make_tensor_value_info(n, 1, [1])] for n in "xy"))
model = h.make_model(graph, ir_version=8, opset_imports=[h.make_opsetid("", 13)]).SerializeToString()
tidl, cpu, own = "TIDLExecutionProvider", "CPUExecutionProvider", {"artifacts_folder": "a", "debug_level": 3}
sessions = [
    InferenceSession(model, providers=[tidl, cpu], provider_options=[own, {}]),
    onnxruntime.InferenceSession(model, None, [cpu, tidl], [{}, own]),
    InferenceSession(model, providers=[(tidl, own), cpu]),
    InferenceSession(model, providers=[tidl, cpu]),
    InferenceSession(model, providers=["TIDLCompilationProvider"], provider_options=[own]),
    InferenceSession(model, providers=[cpu]),
]
answers = [float(session.run(None, {"x": numpy.float32([-2])})[0][0]) for session in sessions]
print(json.dumps([seen, own, answers]))
"""


def recorded(tmp_path, script, path=(), flag="--enable-tracing", **variables):
    """What the application printed last, and what the recorder said."""
    command = [sys.executable, board_pyz(), "record", flag, "-o", tmp_path / "t.txt", "--"]
    (tmp_path / "tmp").mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path)), "TMPDIR": str(tmp_path / "tmp")}
    done = subprocess.run(
        [*command, sys.executable, "-c", script],
        capture_output=True,
        text=True,
        env=environment | variables,
        timeout=90,
    )
    assert done.returncode == 0, done.stdout
    assert list((tmp_path / "tmp").glob("tidlperf*")) == []
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_only_tidls_provider_gets_level_1_in_every_form_of_the_call(tmp_path):
    pytest.importorskip("onnxruntime")
    (seen, own, answers), said = recorded(tmp_path, ON_REAL_ONNX_RUNTIME)
    traced = {"TIDLExecutionProvider": {"artifacts_folder": "a", "debug_level": "1"}, "CPUExecutionProvider": {}}
    assert seen[:3] == [traced] * 3
    assert seen[3] == {"TIDLExecutionProvider": {"debug_level": "1"}, "CPUExecutionProvider": {}}
    assert seen[4:] == [
        {"TIDLCompilationProvider": {"artifacts_folder": "a", "debug_level": "3"}},
        {"CPUExecutionProvider": {}},
    ]
    assert (own["debug_level"], answers) == (3, [2] * 6)
    assert "set debug_level = 1 for ONNX Runtime (it was 3)" in said


def test_tflite_and_only_its_tidl_delegate(tmp_path):
    write(tmp_path / "site/tflite_runtime/__init__.py", "")
    write(tmp_path / "site/tflite_runtime/interpreter.py", "def load_delegate(library, options=None): return options")
    script = "import json; from tflite_runtime.interpreter import load_delegate as load\n"
    script += "print(json.dumps([load('/usr/lib/libtidl_tfl_delegate.so', {'import': 'no'}), load('libgpu.so', {})]))"
    printed, said = recorded(tmp_path, script, [tmp_path / "site"])
    assert printed == [{"import": "no", "debug_level": 1}, {}]
    assert "debug_level = 1 for TFLite." in said


def test_each_models_core_is_noted_from_its_options(tmp_path):
    write(tmp_path / "site/tflite_runtime/__init__.py", "")
    write(tmp_path / "site/tflite_runtime/interpreter.py", "def load_delegate(library, options=None): pass")
    write(tmp_path / "log", loaded("a") + log(base(5), announce=False) + loaded("b") + log(base(7), announce=False))
    script = f"""from tflite_runtime.interpreter import load_delegate as load
load('libtidl_tfl_delegate.so', dict(artifacts_folder='/opt/zoo/b/artifacts', core_number='2'))
load('libtidl_tfl_delegate.so', dict(artifacts_folder='/opt/zoo/a/artifacts'))
print(open({str(tmp_path / "log")!r}).read(), 0)"""
    recorded(tmp_path, script, [tmp_path / "site"])
    assert [(network["name"], network["core"]) for network in report(tmp_path / "t.txt")["networks"]] == [
        ("a", 1),
        ("b", 2),
    ]


@pytest.mark.parametrize("package", ["tvm", "dlr"])
def test_tvm_in_a_child_process(package, tmp_path):
    write(tmp_path / f"site/{package}.py", "import os; os.system('echo $TIDL_RT_DEBUG')  # as its library is loaded")
    inner = f"import {package}"
    script = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])"
    printed, said = recorded(tmp_path, script, [tmp_path / "site"], TIDL_RT_DEBUG="4")
    assert (printed, "TIDL_RT_DEBUG = 1 for TVM (it was 4)" in said) == (1, True)


def test_an_existing_sitecustomize_still_runs_and_nothing_else_changes(tmp_path):
    write(tmp_path / "site/sitecustomize.py", "import sys; sys.ran = getattr(sys, 'ran', 0) + 1; MINE = True")
    script = "import json, os, sys, sitecustomize as own\n"
    script += (
        "print(json.dumps([sys.ran, own.MINE, os.getenv('TIDL_RT_DEBUG'), [p for p in sys.path if 'tidlperf-' in p]]))"
    )
    printed, said = recorded(tmp_path, script, [tmp_path / "site"])
    assert printed == [1, True, None, []]
    assert "found nothing to change" in said
    assert "found nothing to change" in report(tmp_path / "t.txt")["warnings"][0]["message"]


TIDLRUNTIME = """
import time
class InferenceSession:
    def __init__(self, options):
        self.level = options.get("debugLevel", 0)
        time.sleep(0.05)
    def run(self, inputs):
        time.sleep(0.004)
        print(TABLE * self.level, end="")
    def get_performance(self):
        spans = {"copy_in": 200_000, "proc": 3_000_000, "copy_out": 100_000}
        stamps = {f"ts:{name}_start": 5 for name in spans} | {f"ts:{name}_end": 5 + ns for name, ns in spans.items()}
        return stamps | {"ddr:read_start": 10, "ddr:read_end": 5_000_010, "ddr:write_start": 0, "ddr:write_end": 10**6}
"""
CALLING = (
    "import tidlruntime\nsession = tidlruntime.InferenceSession({})\nfor _ in range(12): session.run({})\nprint(0)"
)


def test_a_traced_recording_has_its_calls_and_its_load_and_so_can_pass(tmp_path):
    write(tmp_path / "site/tidlruntime.py", f"TABLE = {table(base(9))!r}{TIDLRUNTIME}")
    _, said = recorded(tmp_path, CALLING, [tmp_path / "site"])
    data = report(tmp_path / "t.txt", budget_ms=1000)
    (network,) = data["networks"]
    assert "debugLevel = 1 for tidlruntime" in said
    assert (network["latency_basis"], data["budget"]["met"], network["ddr_mb"]) == ("call", True, 6)
    assert (network["load_ms"] >= 50, network["first_call_ms"] >= 4, len(network["call"]["each_ms"])) == (
        True,
        True,
        11,
    )


def test_the_runtimes_own_figures_divide_an_untraced_call(tmp_path):
    write(tmp_path / "site/tidlruntime.py", f"TABLE = ''{TIDLRUNTIME}")
    recorded(tmp_path, CALLING, [tmp_path / "site"], flag="--profile-loop")
    parts = {part["part"]: part["ms"] for part in report(tmp_path / "t.txt")["call"]["parts"]}
    assert (parts["copy-in"], parts["other-c7x"], parts["copy-out"]) == (0.2, 3, 0.1)
