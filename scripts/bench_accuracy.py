"""Holds `tidlperf bench` against calls of a known length, on the stand-in for TI's runtime. All is synthetic.

python scripts/bench_accuracy.py
"""

import os
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import helper
from stand_in.stand_in_c7x import compiled

import tidlperf

CALLS_MS = (2, 10, 40)
PAIRS = 5


def work_folder(folder, call_ms):
    compiled(folder / "artifacts", call_ms=call_ms)
    ends = [[helper.make_tensor_value_info(name, 1, (1, 3, 32, 32))] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "g", *ends)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, str(folder / "model.onnx"))
    return folder


def worst_error(folder):
    errors = []
    for call_ms in CALLS_MS:
        report = tidlperf.bench(work_folder(folder / f"m{call_ms}", call_ms), trace=folder)
        read_ms = report.networks["latency_ms"][0]
        errors.append(abs(read_ms / call_ms - 1))
        print(f"A call of {call_ms} ms is read as {read_ms:.3f} ms, which is {errors[-1]:.2%} off.")
    return max(errors)


def times_failed(folder, after_ms):
    before, after = work_folder(folder / "before", 10), work_folder(folder / "after", after_ms)
    diffs = (tidlperf.bench(before, after, soc="tda4vm", trace=folder) for _ in range(PAIRS))
    failed = sum(diff.slower_by_more_than(5) for diff in diffs)
    print(f"From 10 ms to {after_ms} ms, a gate of 5% failed {failed} of {PAIRS} times.")
    return failed


if __name__ == "__main__":
    os.environ.update(PYTHONPATH=str(Path(__file__).parent / "stand_in"), SOC="am68pa")
    with tempfile.TemporaryDirectory() as name:
        results = worst_error(Path(name)), times_failed(Path(name), 11), times_failed(Path(name), 10)
    sys.exit(results[0] > 0.03 or results[1:] != (PAIRS, 0))
