"""The application's threads and libraries, as /proc shows them."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from typing import Any

from tidlperf.board.host import environment_in, noted_variables, process_ids, read_text, release_in

_LIBRARIES = re.compile(
    r"/([\w.+-]*(?:openblas|libmkl|libblis|libblas|libgomp|libomp|libiomp|onnxruntime|tflite|tensorflowlite|litert"
    r"|libtensorflow_|libtorch_cpu|tidl|tivision|libtvm|libdlr)[\w.+-]*\.so[\w.]*)$",
    re.MULTILINE,
)
_SHORTEST_INTERVAL = 0.2
_SAMPLING_SHARE = 0.008  # of one core: the interval grows until a sample costs no more than this
_MOST_THREADS = 2000


class ThreadSampler:
    """Follows a process tree's threads through /proc."""

    def __init__(self, pid: int) -> None:
        self.threads: dict[int, dict[str, Any]] = {}
        self.libraries: set[str] = set()
        self.variables: dict[str, str] = {}
        self.release: str | None = None
        self.cores: set[int] = set()
        self.started = self._sampled = time.monotonic()
        self.due = self.started + _SHORTEST_INTERVAL / 2
        self._tree, self._strangers = {pid}, set(process_ids()) - {pid}
        self._sizes: dict[int, str] = {}
        self._busy: list[int] = []

    def sample(self) -> None:
        spent, now = time.process_time(), time.monotonic()
        alive = process_ids()
        self._tree.intersection_update(alive)
        self._strangers.intersection_update(alive)
        for pid in alive:
            if pid not in self._tree and pid not in self._strangers:
                fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
                ours = len(fields) > 3 and not self._tree.isdisjoint((int(fields[1]), int(fields[3])))
                (self._tree if ours else self._strangers).add(pid)
        window, self._sampled = now - self._sampled, now
        self.cores = self._usable_cores() or self.cores
        busy = sum(self._sample_thread(pid, tid) >= window / 2 for pid in self._tree for tid in self._tids(pid))
        if window >= _SHORTEST_INTERVAL / 2:
            self._busy.append(busy)
        self.due = now + max(_SHORTEST_INTERVAL, (time.process_time() - spent) / _SAMPLING_SHARE)

    @staticmethod
    def _tids(pid: int) -> list[int]:
        try:
            return [int(name) for name in os.listdir(f"/proc/{pid}/task")]  # noqa: PTH208
        except OSError:
            return []

    def _usable_cores(self) -> set[int]:
        """The command may narrow them, with taskset or by itself."""
        cores: set[int] = set()
        for tid in (tid for pid in self._tree for tid in self._tids(pid)):
            with contextlib.suppress(OSError):
                cores |= os.sched_getaffinity(tid)
        return cores

    def _sample_thread(self, pid: int, tid: int) -> float:
        """Note a thread's counters, and return how long it has wanted a core since the last sample."""
        folder = f"/proc/{pid}/task/{tid}"
        head, _, tail = read_text(f"{folder}/stat").rpartition(")")
        fields = tail.split()
        if len(fields) < 21 or (tid not in self.threads and len(self.threads) >= _MOST_THREADS):
            return 0
        if tid == pid and self._sizes.get(pid) != fields[20]:  # its memory changed, so it may have loaded something
            self._sizes[pid] = fields[20]
            self._note_process(pid)
        before = self.threads.get(tid, {})
        cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        scheduling = read_text(f"{folder}/schedstat").split()
        wait = round(int(scheduling[1]) / 1e9, 3) if len(scheduling) > 2 and scheduling[0] != "0" else None
        counts = [] if wait is not None else re.findall(r"ctxt_switches:\s*(\d+)", read_text(f"{folder}/status"))
        switches = int(scheduling[2]) if wait is not None else sum(map(int, counts)) if counts else None
        name = head.partition("(")[2]
        self.threads[tid] = {
            "pid": pid,
            "tid": tid,
            "name": name,
            "cpu_seconds": cpu,
            "wait_seconds": wait,
            "switches": switches,
        }
        ran = float(cpu - before.get("cpu_seconds", 0))
        if wait is None:  # this kernel does not count waiting, so a runnable thread stands for one that waited
            return float("inf") if fields[0] == "R" and ran > 0 else ran
        return ran + wait - float(before.get("wait_seconds") or 0)

    def _note_process(self, pid: int) -> None:
        mapped = {line[line.rfind("/") :] for line in read_text(f"/proc/{pid}/maps").splitlines() if ".so" in line}
        self.libraries.update(_LIBRARIES.findall("\n".join(mapped)))
        environment = environment_in(f"/proc/{pid}/environ")
        self.variables.update(noted_variables(environment))
        self.release = release_in(environment) or self.release

    def facts(self) -> Iterator[dict[str, Any]]:
        yield from ({"thread": thread} for thread in self.threads.values())
        busy = sorted(self._busy)
        yield {
            "libraries": sorted(self.libraries),
            "busy_threads": busy[len(busy) * 3 // 4] if busy else None,
            "seconds": round(time.monotonic() - self.started, 3),
            **({"cores": len(self.cores)} if self.cores else {}),
            **({"variables": self.variables} if self.variables else {}),
            **({"sdk": self.release} if self.release else {}),
        }
