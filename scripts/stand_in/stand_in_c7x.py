"""A stand-in for TI's runtime, for tests and trials with no board. Every time that it gives is synthetic.

Put this folder on PYTHONPATH, and set SOC. A model's `*_net.bin` may say how it behaves, as JSON after the header.
"""

import json
import os
import signal
import struct
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
import synthetic

_HEADER = struct.Struct("<3I")
_CALL_MS, _COPY_MS = 4.0, 0.1
_PRINTING_MS = 3


def compiled(artifacts, subgraph="out", version=0x20241120, nodes=1, on_arm=0, **behaviour):
    """Writes the files that loading needs. `behaviour` may have call_ms, cycles, fault, fault_at, and events."""
    artifacts.mkdir(parents=True, exist_ok=True)
    layers = len(behaviour.get("cycles", range(4))) + 2
    (artifacts / f"{subgraph}_tidl_net.bin").write_bytes(
        _HEADER.pack(version, 0, layers) + json.dumps(behaviour).encode()
    )
    (artifacts / f"{subgraph}_tidl_io_1.bin").write_bytes(bytes(64))
    (artifacts / "allowedNode.txt").write_text("\n".join(map(str, [1, nodes - on_arm, *range(nodes - on_arm)])))
    (artifacts / "onnxrtMetaData.txt").write_text(f"numGraphNodes={nodes}\n0:subGraphName={subgraph}\n")


class Network:
    def __init__(self, options, start_up):
        self.folder, self.level = Path(options["artifacts_folder"]), int(options.get("debug_level", 0))
        networks = sorted(self.folder.glob("*_net.bin"))
        self.behaviour = json.loads(networks[0].read_bytes()[_HEADER.size :] or "{}")
        self.calls, self.stamps, self.subgraphs = 0, {}, []
        self.on_arm = self.has_fault("on-arm", "silently-on-arm") or "SOC" not in os.environ
        self.event("load", level=self.level, files=sorted(path.name for path in self.folder.parent.rglob("*.*")))
        call_ms = self.behaviour.get("call_ms", _CALL_MS)
        for number, network in enumerate(networks):
            count = _HEADER.unpack_from(network.read_bytes())[2] - 2
            weights = self.behaviour.get("cycles") or {layer: layer + number for layer in range(1, count + 1)}
            scale = (call_ms - 3 * _COPY_MS) * 0.97e6 / len(networks) / sum(weights.values())
            self.subgraphs.append({int(layer): round(weight * scale) for layer, weight in weights.items()})
        self.call_seconds = call_ms / 1000
        print("     1.000000 s:  VX_ZONE_ERROR:Enabled\n     1.000001 s:  VX_ZONE_INFO: Globally Enabled VX_ZONE_ERROR")
        if self.level:
            print(f"artifacts_folder                                = {self.folder} ")
        numbers = (self.folder / "allowedNode.txt").read_text().split()
        offloaded = 0 if self.on_arm else len(numbers) - 1 - len(networks)
        if not self.has_fault("silently-on-arm"):
            print(start_up(len(networks), offloaded), flush=True)
        if self.has_fault("load"):
            raise RuntimeError("[ONNXRuntimeError] : 1 : FAIL : Create state function failed. Return value:-1")
        time.sleep(0.05)

    def __del__(self):
        self.event("release", calls=self.calls)

    def has_fault(self, *names):
        return self.behaviour.get("fault") in names

    def event(self, kind, **facts):
        if path := self.behaviour.get("events"):
            with open(path, "a") as file:  # noqa: PTH123
                print(json.dumps({"event": kind, "pid": os.getpid(), **facts}), file=file)

    def call(self, start):
        """Ends when the call that began at `start` has taken its time."""
        self.calls += 1
        if self.calls == self.behaviour.get("fault_at", 15) and self.level == self.behaviour.get("fault_level", 0):
            self._fail()
        if self.on_arm:
            return
        end = start + self.call_seconds * (3 if self.calls == 1 else 1)
        if self.level and not self.has_fault("no-table"):
            for cycles in self.subgraphs:
                cycles = {
                    layer: 0 if self.has_fault("emulation") else value + self.calls % 7
                    for layer, value in cycles.items()
                }
                stats = (_COPY_MS * 1000, round(sum(cycles.values()) / 970), _PRINTING_MS * 1000)
                print(synthetic.table(cycles, stats=stats), end="", flush=True)
            end += _PRINTING_MS / 1000
        self._stamp()
        time.sleep(max(0, end - time.perf_counter() - 0.002))
        while time.perf_counter() < end:
            pass

    def _fail(self):
        if self.has_fault("printed-error"):
            print("    71.1 s:  VX_ZONE_ERROR: [ownCheckNodeCompleted:12] kernel returned failure", flush=True)
        elif self.has_fault("raised-error"):
            raise RuntimeError("[ONNXRuntimeError] : 1 : FAIL : TIDL Compute Invoke Failed.")
        elif self.has_fault("crash"):
            os.kill(os.getpid(), signal.SIGSEGV)
        elif self.has_fault("hang"):
            time.sleep(self.behaviour["hang_seconds"])
        elif self.has_fault("dropped-provider"):
            self.on_arm = True

    def _stamp(self):
        self.stamps = {"ddr:read_start": 0, "ddr:read_end": 9_000_000, "ddr:write_start": 0, "ddr:write_end": 3_000_000}
        for number, cycles in enumerate(self.subgraphs):
            copy_ns = _COPY_MS * 1e6 / len(self.subgraphs)
            for phase, ns in (("copy_in", copy_ns), ("proc", sum(cycles.values()) / 0.97), ("copy_out", copy_ns)):
                self.stamps[f"ts:subgraph_{number}_{phase}_start"] = 0
                self.stamps[f"ts:subgraph_{number}_{phase}_end"] = round(ns)
