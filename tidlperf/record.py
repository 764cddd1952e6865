#!/usr/bin/env python3
"""Run a command, and save its output with the facts of the run, for tidlperf.

    python3 record.py -o trace.txt -- python3 app.py

This file needs only Linux and Python 3.8, so it can be copied alone to a board that is offline.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

FORMAT_VERSION = 1
_VARIABLES = re.compile(
    r"SOC|TIDL_RT_\w+|(?:OMP|OPENBLAS|GOTO|MKL|BLIS|NUMEXPR|TVM)_NUM_THREADS|TF_NUM_INT(?:RA|ER)OP_THREADS"
    r"|OMP_WAIT_POLICY|GOMP_SPINCOUNT|KMP_BLOCKTIME"
)
_LIBRARIES = re.compile(
    r"/([\w.+-]*(?:openblas|libmkl|libblis|libblas|libgomp|libomp|libiomp|onnxruntime|tflite|tensorflowlite|litert"
    r"|libtensorflow_|libtorch_cpu|tidl|tivision|libtvm|libdlr)[\w.+-]*\.so[\w.]*)$",
    re.MULTILINE,
)
_SOC = re.compile(r"ti,(j721e|j721s2|j784s4|j742s2|j722s|am62a|tda54)")
_SHORTEST_INTERVAL = 0.2
_SAMPLING_SHARE = 0.008  # of one core: the interval grows until a sample costs no more than this
_MOST_THREADS = 2000
_NO_TABLE = (
    "no cycle table was printed. Set debug_level = 1 (ONNX Runtime, TFLite), TIDL_RT_DEBUG=1 (TVM), or "
    "enableLayerPerfTraces = 1 and debugTraceLevel = 1 (TIDL-RT); and first run "
    "'source /opt/vision_apps/vision_apps_init.sh'."
)


def _read(path: str | Path) -> str:
    """Empty when it is absent: a thread can end between any two reads."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path for each read would double a sample's cost
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _allowed(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value[:200] for name, value in sorted(environment.items()) if _VARIABLES.fullmatch(name)}


def board_facts(root: Path = Path("/")) -> dict[str, Any]:
    tree = root / "proc/device-tree"
    soc = _SOC.search(_read(tree / "compatible"))
    release = _read(root / "etc/os-release")
    system = re.search(r'^PRETTY_NAME="?([^"\n]*(?:Arago|Processor SDK)[^"\n]*)', release, re.MULTILINE)
    return {
        "machine": _read(tree / "model").strip("\0\n") or None,
        "architecture": os.uname().machine,
        "soc": soc[1] if soc else None,
        "c7x_mhz": _c7x_mhz(),
        "sdk": os.environ.get("EDGEAI_SDK_VERSION") or os.environ.get("EDGEAI_VERSION") or (system and system[1]),
        "cores": len(os.sched_getaffinity(0)),
        "variables": _allowed(os.environ),
    }


def _c7x_mhz() -> float | None:
    try:
        command = ["k3conf", "dump", "processors"]
        table = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    clocks = set(re.findall(rb"\|\s*\w*C7[1X]\w*\s*\|\s*DEVICE_STATE_ON\s*\|\s*([1-9]\d{7,10})\s*\|", table))
    return int(clocks.pop()) / 1e6 if len(clocks) == 1 else None  # cores that differ give no one clock


class Sampler:
    """Follows a process tree's threads through /proc."""

    def __init__(self, pid: int) -> None:
        self.threads: dict[int, dict[str, Any]] = {}
        self.libraries: set[str] = set()
        self.variables: dict[str, str] = {}
        self.cores: set[int] = set()
        self.started = self._sampled = time.monotonic()
        self.due = self.started + _SHORTEST_INTERVAL / 2
        self._tree, self._strangers = {pid}, set(self._pids()) - {pid}
        self._sizes: dict[int, str] = {}
        self._busy: list[int] = []

    @staticmethod
    def _pids() -> list[int]:
        return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())  # noqa: PTH208

    def sample(self) -> None:
        spent, now = time.process_time(), time.monotonic()
        alive = self._pids()
        self._tree.intersection_update(alive)
        self._strangers.intersection_update(alive)
        for pid in alive:
            if pid not in self._tree and pid not in self._strangers:
                fields = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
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
        head, _, tail = _read(f"{folder}/stat").rpartition(")")
        fields = tail.split()
        if len(fields) < 21 or (tid not in self.threads and len(self.threads) >= _MOST_THREADS):
            return 0
        if tid == pid and self._sizes.get(pid) != fields[20]:  # its memory changed, so it may have loaded something
            self._sizes[pid] = fields[20]
            self._note_process(pid)
        before = self.threads.get(tid, {})
        cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        scheduling = _read(f"{folder}/schedstat").split()
        wait = round(int(scheduling[1]) / 1e9, 3) if len(scheduling) > 2 and scheduling[0] != "0" else None
        counts = [] if wait is not None else re.findall(r"ctxt_switches:\s*(\d+)", _read(f"{folder}/status"))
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
        if (
            wait is None
        ):  # this kernel does not count waiting, so a thread that is runnable now stands for one that waited
            return float("inf") if fields[0] == "R" and ran > 0 else ran
        return ran + wait - float(before.get("wait_seconds") or 0)

    def _note_process(self, pid: int) -> None:
        mapped = {line[line.rfind("/") :] for line in _read(f"/proc/{pid}/maps").splitlines() if ".so" in line}
        self.libraries.update(_LIBRARIES.findall("\n".join(mapped)))
        pairs = (item.partition("=") for item in _read(f"/proc/{pid}/environ").split("\0"))
        self.variables.update(_allowed({name: value for name, _, value in pairs}))

    def facts(self) -> Iterator[dict[str, Any]]:
        yield from ({"thread": thread} for thread in self.threads.values())
        busy = sorted(self._busy)
        yield {
            "libraries": sorted(self.libraries),
            "busy_threads": busy[len(busy) * 3 // 4] if busy else None,
            "seconds": round(time.monotonic() - self.started, 3),
            **({"cores": len(self.cores)} if self.cores else {}),
            **({"variables": self.variables} if self.variables else {}),
        }


class Log:
    """The file and the screen. When either fails, the command still runs to its end."""

    def __init__(self, file: BinaryIO) -> None:
        self.error: OSError | None = None
        self.has_table = False
        self._file = file
        self._showing = True
        self._tail = b"\n"

    def output(self, data: bytes) -> None:
        self.has_table = self.has_table or b"Layer Cycles" in self._tail + data
        self._save(data)
        try:
            if self._showing:
                _write_all(1, data)
        except OSError:
            self._showing = False

    def note(self, facts: Mapping[str, Any]) -> None:
        start = b"" if self._tail.endswith(b"\n") else b"\n"
        self._save(start + f"# tidlperf-record {FORMAT_VERSION} {json.dumps(facts)}\n".encode())

    def _save(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-16:]
        try:
            if not self.error:
                _write_all(self._file.fileno(), data)
        except OSError as error:
            self.error = error


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _in_foreground() -> bool:
    try:
        return os.isatty(0) and os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _start(command: Sequence[str], interactive: bool) -> tuple[subprocess.Popen[bytes], int]:
    """Under a pseudo-terminal, C's output is flushed line by line, so no row is split."""
    import fcntl
    import termios

    ours, theirs = os.openpty()
    try:
        if not interactive:
            modes = termios.tcgetattr(theirs)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(theirs, termios.TCSANOW, modes)
        _copy_window_size(ours)
        child = subprocess.Popen(
            command,
            stdin=theirs if interactive else None,  # a pipe or a file goes straight through, with its end
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
        )
    finally:
        os.close(theirs)
    os.set_blocking(ours, False)
    return child, ours


def _copy_window_size(terminal: int) -> None:
    import fcntl
    import termios

    with contextlib.suppress(OSError):
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))


@contextlib.contextmanager
def _passing_on(pid: int, terminal: int, interactive: bool) -> Iterator[None]:
    """Signals go to the command, and keys too: Ctrl-C then reaches it through its own terminal."""
    import termios
    import tty

    def forward(number: int, _: object) -> None:
        with contextlib.suppress(OSError):
            os.killpg(pid, number)

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
            stack.callback(signal.signal, number, signal.signal(number, forward))
        stack.callback(
            signal.signal, signal.SIGWINCH, signal.signal(signal.SIGWINCH, lambda *_: _copy_window_size(terminal))
        )
        if interactive:
            stack.enter_context(contextlib.suppress(termios.error))  # the terminal may hang up
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        yield


def _take(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except OSError:
        return b""


def _relay(pid: int, terminal: int, log: Log, sampler: Sampler, interactive: bool) -> None:
    sources, typed = [terminal, 0] if interactive else [terminal], b""
    # The command is left unreaped, so that its main thread can be sampled one last time.
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        patience = min(0.2 if terminal in sources else 0.02, max(0, sampler.due - time.monotonic()))
        readable, writable, _ = select.select(sources, [terminal] if typed else [], [], patience)
        for descriptor in readable:
            if not (data := _take(descriptor)):
                sources.remove(descriptor)
            elif descriptor == terminal:
                log.output(data)
            else:
                typed += data
        if writable:
            with contextlib.suppress(OSError):
                typed = typed[os.write(terminal, typed) :]
        if time.monotonic() >= sampler.due:
            sampler.sample()
    sampler.sample()
    deadline = time.monotonic() + 1  # a process that it left behind may print for ever
    while time.monotonic() < deadline and select.select([terminal], [], [], 0.05)[0] and (data := _take(terminal)):
        log.output(data)


def _say(message: str, status: int) -> int:
    with contextlib.suppress(OSError):
        print(f"tidlperf record: {message}", file=sys.stderr)
    return status


def record(command: Sequence[str], output: Path, root: Path = Path("/")) -> int:
    """Returns the command's exit status, as a shell would give it."""
    if not sys.platform.startswith("linux"):
        return _say("it cannot run here, because it needs Linux. Run it on the board.", 3)
    program = shutil.which(command[0])
    if not program:
        return _say(f"{command[0]}: no such program, or it cannot be run.", 127)
    if os.path.realpath(output) in map(os.path.realpath, (program, *command[1:])):
        return _say(f"{output}: is part of the command. Choose another output name.", 3)
    facts, interactive = {"command": [word[:200] for word in command[:40]], **board_facts(root)}, _in_foreground()
    try:
        file = output.open("ab", buffering=0)  # emptied only once the command has started
    except OSError as error:
        return _say(f"{output}: cannot be written ({error.strerror}). Choose another place.", 3)
    with file:
        try:
            child, terminal = _start(command, interactive)
        except OSError as error:
            return _say(f"{command[0]}: cannot be run ({error.strerror}).", 126)
        with _passing_on(child.pid, terminal, interactive):
            with contextlib.suppress(OSError):
                file.truncate(0)
            log, sampler = Log(file), Sampler(child.pid)
            log.note(facts)
            _relay(child.pid, terminal, log, sampler, interactive)
            status = code if (code := child.wait()) >= 0 else 128 - code
            for line in (*sampler.facts(), {"exit_status": status}):
                log.note(line)
        os.close(terminal)
    if log.error:
        return _say(f"{output}: is cut short ({log.error.strerror}). Make room, and record again.", status or 3)
    return _say(f"saved {output}" + (". Next: tidlperf report" if log.has_table else f", but {_NO_TABLE}"), status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=Path("trace.txt"), help="default: trace.txt")
    parser.add_argument("command", nargs="+", help="the application and its arguments, after --")
    arguments = parser.parse_args()
    sys.exit(record(arguments.command, arguments.output))


if __name__ == "__main__":
    main()
