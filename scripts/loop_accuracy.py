"""Holds `record --profile-loop` against a stopwatch, on the stock ONNX Runtime and OpenCV, and measures its cost.

pip install opencv-python-headless && python scripts/loop_accuracy.py
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import tidlperf

APPLICATION = """
import json, sys, threading, time
import cv2, numpy as np, onnx, onnxruntime
from onnx import helper, numpy_helper

cv2.setNumThreads(1)
weights = numpy_helper.from_array(np.ones((32, 32, 3, 3), np.float32), "w")
ends = [[helper.make_tensor_value_info(name, 1, None)] for name in "xy"]
graph = helper.make_graph([helper.make_node("Conv", ["x", "w"], ["y"])], "g", *ends, [weights])
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
picture, tensor = np.random.rand(900, 1600, 3).astype(np.float32), np.ones((1, 32, 128, 128), np.float32)


def encode():
    small = np.zeros((480, 640, 3), np.uint8)
    while threading.main_thread().is_alive():
        cv2.imencode(".jpg", small)
        time.sleep(0.01)


def grab():
    time.sleep(0.02)


def recolour():
    return cv2.cvtColor(picture, cv2.COLOR_BGR2Lab)


def decode():
    total = 0
    for number in range(250_000):
        total += number * number
    return total


def infer():
    session.run(None, {"x": tensor})


threading.Thread(target=encode).start()
times = {step: [] for step in (grab, recolour, infer, decode)}
for _ in range(200):
    for step, laps in times.items():
        start = time.perf_counter()
        step()
        laps.append((time.perf_counter() - start) * 1000)
print(json.dumps({step.__name__: sum(laps[2:]) / len(laps[2:]) for step, laps in times.items()}))
"""


# It reads the clock without a pause, so each gap between two readings is time that was taken from it.
BUSY_LOOP = """
import statistics, time, onnxruntime
session, lost = onnxruntime.InferenceSession(), []
for _ in range(300):
    start = last = time.perf_counter()
    session.run()
    gaps = 0
    while last - start < 0.03:
        now = time.perf_counter()
        gaps += now - last if now - last > 5e-6 else 0
        last = now
    lost.append(gaps * 1000)
print(statistics.mean(sorted(lost)[:-3]))
"""


def run(folder, flags):
    """What the application's own stopwatch gave."""
    command = [
        sys.executable,
        *("-m", "tidlperf", "record"),
        *flags,
        "-o",
        folder / "loop.txt",
        "--",
        sys.executable,
        folder / "app.py",
    ]
    (folder / "loop.txt").unlink(missing_ok=True)
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def accuracy(folder):
    truth = run(folder, ["--profile-loop"])
    stages, worst = tidlperf.load(folder / "loop.txt").application.stages, 0
    for step, ms in truth.items():
        (stage,) = (stage for stage in stages if (stage["is_network"] if step == "infer" else step in stage["name"]))
        worst = max(worst, abs(stage["ms"] / ms - 1))
        print(f"{stage['name']:40} {stage['ms']:6.2f} ms, by the stopwatch {ms:6.2f}, waiting: {stage['waiting']}")
        assert stage["waiting"] == (step == "grab")
    print(f"The worst error is {worst:.1%}.")
    return worst


def overhead(folder, pairs=5):
    """Of plain Python that never waits, which would hide the cost."""
    (folder / "onnxruntime.py").write_text("class InferenceSession:\n    def run(self): pass")
    (folder / "app.py").write_text(BUSY_LOOP)
    added_ms = statistics.median(run(folder, ["--profile-loop"]) - run(folder, []) for _ in range(pairs))
    print(f"The hook takes {added_ms:.2f} ms from a loop of 30 ms, which is {added_ms / 30:.1%}.")
    return added_ms / 30


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "app.py").write_text(APPLICATION)
        error = accuracy(Path(name))
        cost = overhead(Path(name))
    sys.exit(error > 0.1 or cost > 0.02)
