"""What the tests share. All timings here are synthetic."""

import inspect
import json
import random
from pathlib import Path

import pytest
from synthetic import random_cycles, scaled
from typer.testing import CliRunner

import tidlperf
from tidlperf.cli import app

ROOT = Path(__file__).parents[1]
DEMO = ROOT / "sample_traces/demo"
FIXED = ROOT / "sample_traces/demo-fixed"
DEMO_TRACE = DEMO / "synthetic-trace.txt"
GUIDE = ROOT / "sample_traces/guide.txt"


def base(count, seed=0):
    return random_cycles(random.Random(seed), count)


def lasting(ms, count, seed=0):
    """Cycles like `base`, which add up to exactly that time at 1000 MHz."""
    cycles = base(count, seed)
    cycles = scaled(cycles, ms * 1e6 / sum(cycles.values()))
    cycles[1] += round(ms * 1e6) - sum(cycles.values())
    return cycles


def report(*traces, **options):
    return tidlperf.load(*traces, **options).to_dict()


def only(data):
    (subgraph,) = data["subgraphs"]
    return subgraph


def totals(data):
    return {network["name"]: network["total_cycles"] for network in data["networks"]}


def cycles_of(subgraph):
    return {layer["id"]: layer["cycles"] for layer in subgraph["layers"]}


def layers_of(data):
    return {layer["id"]: layer for layer in only(data)["layers"]}


def warnings(data):
    return [item["code"] for item in data["warnings"]]


def findings(data):
    return {item["code"]: item for item in data["findings"]}


def near(cycles):
    return pytest.approx(cycles, rel=0.02)


def error_of(*traces, **options):
    with pytest.raises(tidlperf.TidlperfError) as caught:
        tidlperf.load(*traces, **options)
    return caught.value


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def cli(*arguments, **options):
    apart = {"mix_stderr": False} if "mix_stderr" in inspect.signature(CliRunner).parameters else {}  # click 8.1
    return CliRunner(**apart).invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def without_row(text, layer, occurrence=0):
    lines = text.splitlines(keepends=True)
    del lines[[n for n, line in enumerate(lines) if line.lstrip().startswith(f"{layer},")][occurrence]]
    return "".join(lines)


def recorded(threads=(), **facts):
    """Lines as `tidlperf record` writes them. Each thread is its CPU seconds; the first is the main one."""
    lines = [{"command": ["python3", "app.py"], "cores": 2, "seconds": 10.0} | facts]
    lines += [{"thread": {"pid": 1, "tid": n, "name": "python3", "cpu_seconds": s}} for n, s in enumerate(threads, 1)]
    return "".join(f"# tidlperf-record 1 {json.dumps(line)}\n" for line in lines)


def partition(folder, offloaded, nodes):
    """`nodes` are (name, op, note), wired in a row."""
    write(
        folder / "allowedNode.txt", "\n".join(map(str, [len(offloaded), *(n for s in offloaded for n in (len(s), *s))]))
    )
    lines = [
        f"{i} {name} {op} outputAdjNodes 1 {i + 1} inputAdjNodes {f'1 {i - 1}' if i else '0 input'} "
        f"additionalOutput 0 diagInfo {note}"
        for i, (name, op, note) in enumerate(nodes)
    ]
    write(folder / "graphvizInfo.txt", "\n".join([str(len(nodes)), *lines]))
    return folder


def ort_profile(path, nodes, wall, calls=3):
    """`nodes` are (name, op, microseconds) in run order; an op of None is a TIDL subgraph."""
    events = []
    for call in range(calls):
        start = clock = call * 10**6
        for name, op, duration in nodes:
            args = {"op_name": op or name, "provider": "CPUExecutionProvider" if op else "TIDLExecutionProvider"}
            events.append({"name": f"{name}_fence_before", "ts": clock, "dur": 77, "args": args})
            events.append({"name": f"{name}_kernel_time", "ts": clock, "dur": duration, "args": args})
            clock += duration
        events.append({"name": "model_run", "ts": start, "dur": wall * (1 if call else 5)})
    return write(path, json.dumps(events))


def utils(call_ms, frame_ms, model="m", frames=5):
    """Lines as edgeai-gst-apps prints them with -n and -v."""
    call = f"[UTILS] [{model}] Time for 'dl-inference': {call_ms:5.2f} ms (avg {call_ms:5.2f} ms)\n"
    return (call + f"[UTILS] [{model}] Metric 'total time': {frame_ms:5.2f} ms\n") * frames


def looped(call_ms, stages, name=None):
    """As `record --profile-loop` notes a loop. A stage whose name starts with "wait" waits."""
    loop = {"source": "profile-loop", "frame_ms": call_ms + sum(stages.values()), "frames": 50, "overlapping": False}
    loop["calls"] = [{"name": name, "ms": call_ms, "ms_a_frame": call_ms, "count": 1}]
    loop["stages"] = [{"name": name, "ms": ms, "waiting": name.startswith("wait")} for name, ms in stages.items()]
    return recorded(loops=[loop])
