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
# Indices in a `stat` file of /proc, counted from the field after the name.
_STATE, _PARENT, _SESSION, _USER_TICKS, _SYSTEM_TICKS, _VIRTUAL_SIZE = 0, 1, 3, 11, 12, 20


class ThreadSampler:
    """Follows a process tree's threads through /proc."""

    def __init__(self, pid: int) -> None:
        self.threads: dict[int, dict[str, Any]] = {}
        self.libraries: set[str] = set()
        self.variables: dict[str, str] = {}
        self.release: str | None = None
        self.cores: set[int] = set()
        self.started = self._last_sampled = time.monotonic()
        self.next_sample_time = self.started + _SHORTEST_INTERVAL / 2
        self._tree = {pid}  # the command and the processes that it started
        self._other_pids = set(process_ids()) - {pid}  # known to be outside the tree, and so not read again
        self._virtual_sizes: dict[int, str] = {}  # each process's size when its libraries were last read
        self._busy_counts: list[int] = []  # the number of busy threads in each sample

    def sample(self) -> None:
        """Reads every thread's counters, counts the busy threads, and sets the time of the next sample.

        A thread is busy if it ran, or waited for a core, for at least half of the time since the last sample.
        """
        cpu_at_start = time.process_time()
        now = time.monotonic()
        self._update_tree()
        elapsed = now - self._last_sampled
        self._last_sampled = now
        self.cores = self._usable_cores() or self.cores  # once the threads have ended, the last answer stays
        busy = 0
        for pid in self._tree:
            for tid in self._thread_ids(pid):
                if self._sample_thread(pid, tid) >= elapsed / 2:
                    busy += 1
        if elapsed >= _SHORTEST_INTERVAL / 2:  # the last sample may follow the one before it too closely to count
            self._busy_counts.append(busy)
        cost = time.process_time() - cpu_at_start
        # With many threads a sample is costly, so the interval grows to keep sampling within its share of a core.
        self.next_sample_time = now + max(_SHORTEST_INTERVAL, cost / _SAMPLING_SHARE)

    def _update_tree(self) -> None:
        """Forgets the processes that have ended. A new one joins the tree if its parent or session leader is in it."""
        alive = process_ids()
        self._tree.intersection_update(alive)
        self._other_pids.intersection_update(alive)
        for pid in alive:
            if pid in self._tree or pid in self._other_pids:
                continue
            # The fields after the process's name, which stands in parentheses and may contain spaces.
            fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
            relatives = {int(fields[_PARENT]), int(fields[_SESSION])} if len(fields) > _SESSION else set()
            if relatives & self._tree:
                self._tree.add(pid)
            else:
                self._other_pids.add(pid)

    @staticmethod
    def _thread_ids(pid: int) -> list[int]:
        try:
            return [int(name) for name in os.listdir(f"/proc/{pid}/task")]  # noqa: PTH208
        except OSError:
            return []

    def _usable_cores(self) -> set[int]:
        """The cores that any of the threads may run on. The command may narrow them, with taskset or by itself."""
        cores: set[int] = set()
        for pid in self._tree:
            for tid in self._thread_ids(pid):
                with contextlib.suppress(OSError):
                    cores |= os.sched_getaffinity(tid)
        return cores

    def _sample_thread(self, pid: int, tid: int) -> float:
        """Notes a thread's counters. Returns the seconds that it ran or waited for a core since the last sample."""
        folder = f"/proc/{pid}/task/{tid}"
        # The file has the thread's id, its name in parentheses, and then the fields. It is empty once the thread ends.
        head, _, tail = read_text(f"{folder}/stat").rpartition(")")
        fields = tail.split()
        has_ended = len(fields) <= _VIRTUAL_SIZE
        has_room = tid in self.threads or len(self.threads) < _MOST_THREADS
        if has_ended or not has_room:
            return 0
        # The main thread stands for its process. If the process's size has changed, it may have loaded a library.
        if tid == pid and self._virtual_sizes.get(pid) != fields[_VIRTUAL_SIZE]:
            self._virtual_sizes[pid] = fields[_VIRTUAL_SIZE]
            self._note_process(pid)
        before = self.threads.get(tid, {})
        cpu = (int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS])) / os.sysconf("SC_CLK_TCK")
        wait, switches = _wait_and_switches(folder)
        self.threads[tid] = {
            "pid": pid,
            "tid": tid,
            "name": head.partition("(")[2],
            "cpu_seconds": cpu,
            "wait_seconds": wait,
            "switches": switches,
        }
        ran = float(cpu - before.get("cpu_seconds", 0))
        if wait is not None:
            return ran + wait - float(before.get("wait_seconds") or 0)
        # This kernel does not count the waiting. So a thread that ran, and is runnable ("R") now, is taken as busy.
        if fields[_STATE] == "R" and ran > 0:
            return float("inf")
        return ran

    def _note_process(self, pid: int) -> None:
        """Notes the libraries that a process has loaded, and its variables."""
        # A line of `maps` ends in the mapped file's path. Only the file's name is kept, with the slash before it.
        mapped = {line[line.rfind("/") :] for line in read_text(f"/proc/{pid}/maps").splitlines() if ".so" in line}
        self.libraries.update(_LIBRARIES.findall("\n".join(mapped)))
        environment = environment_in(f"/proc/{pid}/environ")
        self.variables.update(noted_variables(environment))
        self.release = release_in(environment) or self.release

    def facts(self) -> Iterator[dict[str, Any]]:
        """The notes for the recording: one for each thread, and then a summary."""
        for thread in self.threads.values():
            yield {"thread": thread}
        counts = sorted(self._busy_counts)
        # The run's figure is the number of busy threads that a quarter of the samples reach.
        upper_quartile = counts[len(counts) * 3 // 4] if counts else None
        summary: dict[str, Any] = {
            "libraries": sorted(self.libraries),
            "busy_threads": upper_quartile,
            "seconds": round(time.monotonic() - self.started, 3),
        }
        if self.cores:
            summary["cores"] = len(self.cores)
        if self.variables:
            summary["variables"] = self.variables
        if self.release:
            summary["sdk"] = self.release
        yield summary


def _wait_and_switches(folder: str) -> tuple[float | None, int | None]:
    """A thread's seconds of waiting for a core, and its context switches. None for what the kernel does not count."""
    schedstat = read_text(f"{folder}/schedstat").split()
    if len(schedstat) >= 3:
        ran_ns, waited_ns, switches = schedstat[:3]
        if ran_ns != "0":  # a kernel that keeps no scheduler statistics shows zeros
            return round(int(waited_ns) / 1e9, 3), int(switches)
    # The fallback has no waiting time. It lists voluntary and involuntary switches, which are added up.
    counts = re.findall(r"ctxt_switches:\s*(\d+)", read_text(f"{folder}/status"))
    if not counts:
        return None, None
    return None, sum(map(int, counts))
