"""Mutates good input for each reader, and reports any outcome other than a result or tidlperf's own error.

python scripts/fuzz.py [SECONDS for each target] [TARGET ...]
"""

import gzip
import json
import random
import re
import sys
import tempfile
import time
import traceback
import zipfile
from pathlib import Path

import synthetic
from onnx import helper

import tidlperf
from tidlperf.ticket import archive

_PIECES = [
    b",",
    b"\n",
    b"\r",
    b" ",
    b"|",
    b'"',
    b";",
    b"-1",
    b"0",
    b"9" * 30,
    b"\xff",
    b"\0",
    b"<",
    b"[",
    b"{",
    b"nan",
    b"=",
    b"1e999",
]
_PIECES += [
    b"Layer, Layer Cycles,",
    b" Sum of Layer Cycles 1",
    b"Network Cycles 0",
    "\u0663\u00b2".encode(),
    b"&a",
    b"*a",
]
_VALUES = [None, 0, -1, 1, 2, 10**30, -(10**30), 0.5, 1e-300, 1e30, "", "x", "\ud800", [], {}, [0], [0, 0], True]
_COMPILE_LOG = """\
| TIDL Tools Version | 11_01_06_00 |
\x1b[34m[TIDL Import] [PARSER]\x1b[0m SUGGESTION: TIDL_SoftMaxLayer b0/softmax: is slow -- [check.cpp, 12]
| C7x | 2 | 1 |
| CPU | 1 | x |
| Node | Node Name | Reason |
-----
| MaxPool | pool | Only 3x3 is supported |
"""
MOST_SECONDS, MOST_BYTES = 20, 3 << 30


def mutate(rng, data):
    for _ in range(rng.choice((1, 1, 2, 4, 12))):
        at, span = rng.randrange(len(data) + 1), rng.choice((1, 2, 9, 60, 700))
        lines, numbers = data.splitlines(keepends=True) or [b""], list(re.finditer(rb"\d+", data))
        choice = rng.randrange(7)
        if choice == 0:
            data = data[:at] + data[at + span :]
        elif choice == 1:
            data = data[:at] + rng.choice(_PIECES) + data[at:]
        elif choice == 2:
            data = data[:at] + data[rng.randrange(len(data) + 1) :][:span] + data[at:]
        elif choice == 3:
            data = data[:at] if rng.random() < 0.5 else data[at:]
        elif choice == 4:
            lines[rng.randrange(len(lines))] = rng.choice([b"", rng.choice(lines)])
            data = b"".join(lines)
        elif numbers:
            number = rng.choice(numbers)
            new = b"%d" % rng.choice((0, 0, 1, 2, 7, 999_999, 2**32, 10**12, 2**64 - 1))
            data = data[: number.start()] + new.rjust(len(number[0])) + data[number.end() :]
    return data


def mutate_json(rng, data):
    """Changes values, since most changes of bytes would stop at the JSON parser."""
    if rng.random() < 0.1:
        return mutate(rng, data)
    root = json.loads(data)
    for _ in range(rng.choice((1, 1, 3))):
        node = root
        while node:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if isinstance(node[key], (dict, list)) and node[key] and rng.random() < 0.9:
                node = node[key]
            elif rng.random() < 0.15:
                del node[key]
                break
            else:
                node[key] = json.loads(json.dumps(rng.choice(_VALUES)))
                break
    return json.dumps(root).encode()


def _onnx_file(net, path):
    names = {layer.id: layer.name for layer in net.layers}
    operators = {"Convolution": "Conv", "InnerProduct": "MatMul", "EltWise": "Add", "SoftMax": "Softmax"}
    nodes = [
        helper.make_node(
            operators.get(layer.type, layer.type),
            [names[source] for source in layer.inputs],
            [layer.name],
            f"node{layer.id}",
        )
        for layer in net.timed()
    ]
    path.write_bytes(helper.make_model(helper.make_graph(nodes, "net", [], [])).SerializeToString())
    return path


def make_seeds(folder):
    """Good input of every kind. Returns each target's files, and the keywords that load them."""
    net = synthetic.transformer(16)
    model = net.write(folder / "model", ("layer_info", "netlog", "graph", "buffers"))
    base, other = net.cycles(), synthetic.random_cycles(random.Random(1), 4)
    estimates = "".join(f"{layer.id}, {layer.type}, 900.5, 16, 16, DDR\n" for layer in net.layers)
    node = {
        "op_name": "Add",
        "provider": "CPUExecutionProvider",
        "thread_scheduling_stats": {"sub_threads": {"1": {"num_run": 2}}},
    }
    events = [{"name": "a_kernel_time", "ts": 5, "dur": 9, "args": node}, {"name": "model_run", "ts": 1, "dur": 9000}]
    events.append({"name": "TIDLExecutionProvider_TIDL_0_0_kernel_time", "ts": 20, "dur": 4000})
    stamps = [f"subgraph_n_{phase}" for phase in ("copy_in", "proc", "copy_out")] + ["run"]
    recorded = {"command": ["a"], "c7x_mhz": 850, "cores": 2, "seconds": 2.0, "variables": {"OMP_NUM_THREADS": "4"}}
    recorded["thread"] = {"pid": 1, "tid": 1, "name": "a", "cpu_seconds": 1.5}
    texts = {
        "trace.txt": synthetic.log(base, frames=5) + f"# tidlperf-record 1 {json.dumps(recorded)}\n",
        "cycle.txt": synthetic.log(base, other, other, frames=4, layout=17, announce=False),
        "typed.txt": synthetic.log(other, base, layout=13, frames=3)
        + "# NETWORK_EXECUTION_TIME = 2.69 (in ms, c7x @1GHz)",
        "sheet.txt": re.sub(r" *, *", ";", synthetic.table(other)),
        "pasted.txt": re.sub(" +", " ", synthetic.log(synthetic.random_cycles(random.Random(2), 60), frames=6)),
        "models.txt": "".join(synthetic.loaded(name) for name in ("det", "seg"))
        + synthetic.log(base, other, frames=4, announce=False)
        + synthetic.merged_call([base, other]) * 3,
        "model/run.log": _COMPILE_LOG,
        "tvm.txt": "Trace size: 9 version: 0x1 device: J7 core: Arm\nnode 0: fused_add  100 microseconds\n"
        "node 1: tidl_0  2000 microseconds\nnode 2: Graph  2200 microseconds\n",
        "model/net_tidl_net/tempDir_net_tidl_net_x.csv": "lyrNum,LyrType,procCycle,inVol(KB),outVol(KB),dstMem-OUT\n"
        + estimates,
        "model/allowedNode.txt": "1\n2\n0\n1\n",
        "model/onnxrtMetaData.txt": "numGraphNodes=3\n0:subGraphName=net\n",
        "model/graphvizInfo.txt": "3\n2 pool MaxPool outputAdjNodes 0 y inputAdjNodes 1 1 diagInfo 5x5\n",
        "model/param.yaml": "session:\n  target_device: AM62A\n  runtime_options: {tensor_bits: 8, version: '9.2'}\n",
        "device.cfg": synthetic.device_config(persist=0) + "NUMCORES = 1\n",
        "compile.log": "tensor_bits = 16\nSUGGESTION: [TIDL_SoftMaxLayer] b0/softmax is slow\n",
        "infer.txt": "enableLayerPerfTraces = 1\ndebugTraceLevel = 1\n",
        "ort.json": json.dumps(events),
        "ti.json": json.dumps({f"ts:{s}_{end}": n * 10**6 for s in stamps for end, n in (("start", 1), ("end", 2))}),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "trace.gz").write_bytes(gzip.compress(texts["trace.txt"].encode()))
    report = tidlperf.load(folder / "trace.txt", model=model, arm_profile=folder / "ort.json", budget_ms=1)
    report.save(folder / "saved.json")
    report.ticket(folder / "ticket.zip")
    trace, onnx_file = folder / "trace.txt", _onnx_file(net, folder / "net.onnx")
    return {
        "trace": [
            (folder / n, [folder / n], {})
            for n in ("trace.txt", "cycle.txt", "typed.txt", "sheet.txt", "trace.gz", "pasted.txt", "models.txt")
        ]
        + [(trace, [trace], {"model": model})],
        "artifacts": [
            (path, traces, {"model": source})
            for path in sorted(model.rglob("*.*"))
            for traces, source in (([trace], model), ([trace], path), ([], model))
        ],
        "configs": [
            (folder / n, [trace], {"config": folder / n})
            for n in ("device.cfg", "compile.log", "infer.txt", "model/param.yaml", "model/run.log")
        ],
        "profiles": [
            (folder / n, traces, {"arm_profile": folder / n})
            for n in ("ort.json", "ti.json", "tvm.txt")
            for traces in ([trace], [])
        ],
        "onnx": [(onnx_file, [trace], {"model": model, "onnx": onnx_file})],
        "reports": [(folder / "saved.json", [folder / "saved.json"], {})],
        "tickets": [(folder / "ticket.zip", [folder / "ticket.zip"], {})],
    }


def _mutate_ticket(rng, path):
    """Mostly with hashes that match, so that the change reaches the readers behind them."""
    if rng.random() < 0.2:
        return mutate(rng, path.read_bytes())
    with zipfile.ZipFile(path) as packed:
        members = {name: packed.read(name) for name in ("trace.txt", "inputs.json")}
    name = rng.choice(["trace.txt", "inputs.json", "inputs.json"])
    members[name] = (mutate if name == "trace.txt" else mutate_json)(rng, members[name])
    return archive.pack(members, set(), "paths", ())


def attempt(seeds, seed, scratch, page=False):
    """Raises whatever tidlperf should not have."""
    rng = random.Random(seed)
    path, traces, options = rng.choice(seeds)
    good = path.read_bytes()
    path.write_bytes(
        _mutate_ticket(rng, path)
        if path.suffix == ".zip"
        else (mutate_json if path.suffix == ".json" else mutate)(rng, good)
    )
    try:
        report = tidlperf.load(traces, **options)
        for form in ("txt", "md", "csv", "json", *(["html"] if page else [])):
            report.save(scratch / f"out.{form}")
        try:
            saved = tidlperf.load(scratch / "out.json")
        except tidlperf.TidlperfError as error:
            raise AssertionError(f"a report that was saved does not open: {error}") from None
        report.save(scratch / "out.dot")
        tidlperf.diff(saved, report).save(scratch / "diff.json")
        tidlperf.compare([saved, report], budget_ms=1).save(scratch / "comparison.md")
    except tidlperf.TidlperfError:
        return False
    finally:
        path.write_bytes(good)
    return True


def main():
    import resource
    import signal

    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("too slow"))
    seconds, failures = float(sys.argv[1]) if len(sys.argv) > 1 else 60, {}
    with tempfile.TemporaryDirectory() as name:
        targets = make_seeds(Path(name))
        for target in sys.argv[2:] or targets:
            end, runs, results = time.monotonic() + seconds, 0, 0
            while time.monotonic() < end:
                seed, runs = random.randrange(10**9), runs + 1
                signal.alarm(MOST_SECONDS)
                try:
                    results += attempt(targets[target], seed, Path(name), page=runs % 150 == 0)
                except (Exception, SystemExit) as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    if failures.setdefault((place.filename, place.lineno), seed) == seed:
                        print(f"{target}, seed {seed}:\n{traceback.format_exc(-3)}")
            print(f"{target}: {runs:,} inputs, {results:,} gave a result")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
