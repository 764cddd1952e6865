#!/usr/bin/env python3
"""Run a command, and save its output with the facts of the run, for tidlperf.

    python3 record.py --enable-tracing --seconds 10 -o trace.txt -- python3 app.py
    python3 record.py --profile-loop --seconds 10 -o loop.txt -- python3 app.py
    python3 record.py --ssh root@board --enable-tracing --seconds 10 -o trace.txt -- python3 app.py

This file needs only Python 3.8, so it can be copied alone to a board that is offline. With --ssh it sends itself.
"""

# Its parts, in order: the board's facts; where the output goes; the hook; the loops; running; ssh; the command.

from __future__ import annotations

import argparse
import bisect
import contextlib
import json
import linecache
import mmap
import os
import re
import select
import shlex
import shutil
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple, Protocol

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
_MOST_THREADS, _MOST_MODELS, _MOST_LOOPS, _MOST_STAGES = 2000, 16, 4, 12
_RELEASE_VARIABLES = ("EDGEAI_SDK_VERSION", "EDGEAI_VERSION")
_CALLEE = re.compile(
    r"(?<![\w.])(?<!def )(?!(?:if|elif|while|for|in|not|and|or|return|with|range|len)\b)([A-Za-z_][\w.]*)\("
)
_WAITING = 0.25  # a thread that has the CPU for less of the time waits
_PROMPT = 0.0005  # seconds; a sample that is later had to wait for the interpreter
_UNEVEN = 1 / 3  # of the mean time between a model's calls: under this, they belong to one frame
_MOST_PAUSES, _PAUSE, _SHORTEST_PAUSE = 2, 10, 0.1  # their number; their length in frames, and in seconds
_LOGIN_SECONDS = 60
_HEARTBEAT_SECONDS, _SILENCE_SECONDS = 2, 30
_HEADER = re.compile(rb"Layer Cycles *,")
_LOGGER = "opt/vision_apps/vx_app_arm_remote_log.out"
_ORDINARY_ENDINGS = (0, 130, 143)  # an application that loops is stopped with Ctrl-C or kill
_GRACE_SECONDS = 5  # for an application to end, before the next, harder signal
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM))


class Job(NamedTuple):
    command: Sequence[str]
    enable_tracing: bool = False
    seconds: float | None = None
    profile_loop: bool = False
    login: bool = False


class CannotRun(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"tidlperf record: {message}", file=sys.stderr, flush=True)


# The facts of the board and of the application's threads.


def _read(path: str | Path) -> str:
    """Empty when it is absent: a thread can end between any two reads."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path for each read would double a sample's cost
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _allowed(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value[:200] for name, value in sorted(environment.items()) if _VARIABLES.fullmatch(name)}


def _release_in(environment: Mapping[str, str]) -> str | None:
    return next(filter(None, (environment.get(name, "")[:200] for name in _RELEASE_VARIABLES)), None)


def _environment_in(path: str | Path) -> dict[str, str]:
    """From a file as /proc has it."""
    with contextlib.suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
        pairs = (os.fsdecode(item).partition("=") for item in file.read().split(b"\0"))
        return {name: value for name, _, value in pairs if name}
    return {}


def board_facts(root: Path, environment: Mapping[str, str]) -> dict[str, Any]:
    tree = root / "proc/device-tree"
    soc = _SOC.search(_read(tree / "compatible"))
    release = _read(root / "etc/os-release")
    system = re.search(r'^PRETTY_NAME="?([^"\n]*(?:Arago|Processor SDK)[^"\n]*)', release, re.MULTILINE)
    return {
        "machine": _read(tree / "model").strip("\0\n") or None,
        "architecture": os.uname().machine,
        "soc": soc[1] if soc else None,
        "c7x_mhz": _c7x_mhz(),
        "sdk": _release_in(environment) or (system and system[1]),
        "cores": len(os.sched_getaffinity(0)),
        "variables": _allowed(environment),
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
        self.release: str | None = None
        self.cores: set[int] = set()
        self.started = self._sampled = time.monotonic()
        self.due = self.started + _SHORTEST_INTERVAL / 2
        self._tree, self._strangers = {pid}, set(self.pids()) - {pid}
        self._sizes: dict[int, str] = {}
        self._busy: list[int] = []

    @staticmethod
    def pids() -> list[int]:
        return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())  # noqa: PTH208

    def sample(self) -> None:
        spent, now = time.process_time(), time.monotonic()
        alive = self.pids()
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
        environment = _environment_in(f"/proc/{pid}/environ")
        self.variables.update(_allowed(environment))
        self.release = _release_in(environment) or self.release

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


# Where the output goes.


class Sink(Protocol):
    def output(self, data: bytes) -> None: ...
    def note(self, facts: Mapping[str, Any]) -> None: ...


class Destination:
    """Where a log is saved, and what becomes of an earlier one, which stays where it is until the run has ended.

    Only a run that ends with status 0, and holds every kind of thing that the earlier recording did, destroys that.
    """

    _START = b"# tidlperf-record"
    _CONTENTS = (
        _HEADER,
        re.compile(rb"Layer Cycles *,.*\n.{0,200}?\d *, *\d+ *,"),  # a table with a row
        re.compile(rb"Sum of Layer Cycles"),  # a table that came to its end
        re.compile(rb'"loops": \[\{'),  # a loop that --profile-loop noted
        re.compile(rb"dl-inference"),  # a loop that TI's applications timed
    )

    def __init__(self, wanted: Path) -> None:
        self.path = self._wanted = wanted
        self._target = Path(os.path.realpath(wanted)) if wanted.is_symlink() else wanted
        wanted.parent.mkdir(parents=True, exist_ok=True)
        self._created = not wanted.exists()
        if wanted.is_file() and wanted.stat().st_size:
            if not self._is_recording():
                remedy = "Choose another output name, or remove that file."
                raise CannotRun(f"{wanted}: already exists, and is not a recording. {remedy}", 3)
            self.path, self._created = self._new_side_file("new"), True

    def _is_recording(self) -> bool:
        with self._target.open("rb") as file:
            return file.read(len(self._START)) == self._START

    def _new_side_file(self, suffix: str) -> Path:
        """An empty file, under the first of `.new`, `.new-2` and so on that is free."""
        path, number = Path(f"{self._target}.{suffix}"), 1
        while True:
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path
            number += 1
            path = Path(f"{self._target}.{suffix}-{number}")

    def _contents(self, path: Path) -> set[re.Pattern[bytes]]:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
            return {kind for kind in self._CONTENTS if kind.search(log)}

    def abandon(self) -> None:
        """For a run that never started."""
        if self._created:
            self.path.resolve().unlink()

    def settle(self, status: int, *, whole: bool) -> str:
        """Gives the log the wanted name, unless the run failed. Returns what became of an earlier recording."""
        if self.path == self._wanted:
            return ""
        fate = f" {self._wanted} is as it was."
        with contextlib.suppress(OSError, ValueError):
            if not (whole and status in _ORDINARY_ENDINGS and self._is_recording()):
                return fate
            earlier, new = self._contents(self._target), self._contents(self.path)
            holds_less = not earlier <= new
            if status and (holds_less or not new):
                return fate
            # After status 0 even a log that holds less takes the name, or a script would go on to report the old one.
            if holds_less or status:
                previous = self._target.replace(self._new_side_file("previous"))
                fate = f" The earlier one is now {previous.name}."
                self.path.replace(self._target)
            else:
                self.path.replace(self._target)
                fate = ""
            self.path = self._wanted
        return fate


class Log:
    """The file and the screen. When either fails, the command still runs to its end."""

    def __init__(self, path: Path) -> None:
        self.error: OSError | None = None
        self.tables = 0
        self.frame_ms = 0.0
        try:
            self._destination = Destination(path)
            self._file: BinaryIO = self.path.open("ab", buffering=0)
        except OSError as error:
            raise CannotRun(f"{path}: cannot be written ({error.strerror}). Choose another place.", 3) from None
        self._started, self._showing = False, True
        self._tail = b"\n"

    @property
    def path(self) -> Path:
        return self._destination.path

    def output(self, data: bytes) -> None:
        self.tables += sum(found.end() > len(self._tail) for found in _HEADER.finditer(self._tail + data))
        self._save(data)
        try:
            if self._showing:
                _write_all(1, data)
        except OSError:
            self._showing = False

    def note(self, facts: Mapping[str, Any]) -> None:
        self.frame_ms = max([self.frame_ms, *(loop["frame_ms"] for loop in facts.get("loops", ()))])
        start = b"" if self._tail.endswith(b"\n") else b"\n"
        self._save(start + f"# tidlperf-record {FORMAT_VERSION} {json.dumps(facts)}\n".encode())

    def _save(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-32:]
        self._started = True
        try:
            if not self.error:
                _write_all(self._file.fileno(), data)
        except OSError as error:
            self.error = error

    def close(self, status: int) -> str:
        """Returns what became of an earlier recording."""
        self._file.close()
        if not self._started:
            self._destination.abandon()
            return ""
        return self._destination.settle(status, whole=not self.error)


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


# The hook. It runs inside the application's own Python, from its start, and must never break it.
# It wraps the calls that hand options to TIDL, and with --profile-loop those that run a model. What it sees, it leaves
# in files beside itself. `TRACING` and `PROFILING` are set above it.

_SITECUSTOMIZE = """
import _thread, atexit, functools, importlib, importlib.util, json, os, signal, sys
from time import clock_gettime, perf_counter, sleep
import time

HERE, START = os.path.dirname(os.path.abspath(__file__)), os.path.abspath(".") if os.path.exists(".") else "/"
ORT, TIDL = "ONNX Runtime", "TIDLExecutionProvider"
FOLDERS = {}  # of the sessions and delegates that use TIDL, by their ids


def leave(name, line):
    try:
        with open(os.path.join(HERE, name), "a") as file:
            file.write(line + "\\n")
    except (OSError, ValueError):
        pass


# TIDL's options.


def report(key, before, where):
    was = "" if before is None else " (it already was)" if str(before) == "1" else " (it was %s)" % before
    leave("changes", "%s = 1 for %s%s" % (key, where, was))


def core_in(options, key):
    text = str(options.get(key, 1)).strip()
    return int(text) if text in tuple("123456789") else None


def seen(options, where):
    options = options or {}
    cores = {"core": core_in(options, "core_number"), "first_core": core_in(options, "core_start_idx")}
    leave("placements", json.dumps(dict(cores, folder=folder_in(options) or None)))
    if TRACING:
        report("debug_level", options.get("debug_level"), where)
    return dict(options, debug_level=1) if TRACING else options


def folder_in(options):
    return str((options or {}).get("artifacts_folder", ""))[:400]


def with_tidl_options(session, providers, options):
    pairs = [own if isinstance(own, tuple) else (own, {}) for own in providers]
    pairs = pairs if options is None else [(pair[0], own) for pair, own in zip(pairs, options)]
    names = [name for name, _ in pairs]
    if "CPUExecutionProvider" in names[: names.index(TIDL)]:
        leave("cpu-first", "")
    FOLDERS[id(session)] = folder_in(pairs[names.index(TIDL)][1])
    pairs = [(name, seen(own, ORT) if name == TIDL else own) for name, own in pairs]
    if options is None and not all(isinstance(own, str) for own in providers):
        return {"providers": pairs, "provider_options": None}
    return {"providers": providers, "provider_options": [own for _, own in pairs]}


def with_providers(method, place):
    @functools.wraps(method)
    def wrapper(self, *args, **keywords):
        given = dict(zip(("providers", "provider_options"), args[place:]), **keywords)
        providers, options = given.get("providers"), given.get("provider_options")
        FOLDERS.pop(id(self), None)
        try:  # what cannot be read is the runtime's to refuse
            if len(args) <= place + 2 and (options is None or len(options) == len(providers)):
                changed = with_tidl_options(self, providers, options) if isinstance(providers, (list, tuple)) else {}
                if TRACING and changed:
                    args, keywords = args[:place], dict(given, **changed)
        except Exception:
            pass
        return method(self, *args, **keywords)

    return wrapper


# The loop. A thread of our own looks at the stacks of those that call a model, so no signal is needed.


class Watch:
    INTERVAL, MOST_EVENTS, MOST_THREADS = 0.008, 200000, 16

    def __init__(self):
        self.pid, self.events, self.written = os.getpid(), [], 0
        self.clocks, self.places, self.kinds = {}, {}, {}
        self.lock = _thread.allocate_lock()
        self.library = os.path.dirname(os.__file__) + os.sep
        atexit.register(self.flush)
        _thread.start_new_thread(self.run, ())

    def note_call(self, model, start, end):
        thread = _thread.get_ident()
        if thread in self.clocks or len(self.clocks) < self.MOST_THREADS:
            self.clocks[thread] = time.pthread_getcpuclockid(thread)
        if self.written < self.MOST_EVENTS:
            self.events.append(["call", thread, start, end, id(model), FOLDERS.get(id(model))])

    def run(self):
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            count = 0
            while self.written < self.MOST_EVENTS:
                count += 1
                pause = self.INTERVAL * (0.5 + count * 0.618034 % 1)  # uneven, so as not to keep step with the loop
                due = perf_counter() + pause
                sleep(pause)
                self.sample(due)
                if count % 32 == 0:
                    self.flush()
        except BaseException:
            pass

    def sample(self, due):
        now, frames = perf_counter(), sys._current_frames()
        late = now - due
        for thread, clock in list(self.clocks.items()):
            try:
                self.events.append(["sample", thread, now, late, clock_gettime(clock), self.place(frames[thread])])
            except (KeyError, OSError):
                self.clocks.pop(thread, None)

    def kind(self, file):
        if file not in self.kinds:
            installed, standard = "-packages" + os.sep in file, file.startswith((self.library, "<frozen"))
            self.kinds[file] = "hook" if file.startswith(HERE) else "package" if installed else standard and "standard"
        return self.kinds[file]

    def place(self, frame):
        # The innermost of the user's own code; or of a package, if the application is one. None within a model's call.
        innermost, found = frame, {}
        while frame:
            kind, name = self.kind(frame.f_code.co_filename), frame.f_code.co_name
            if kind == "hook":
                return None
            if name[0] != "<" or name == "<module>":
                found.setdefault(kind, []).append(frame)
            frame = frame.f_back
        frame, *callers = found.get(False) or found.get("package") or [innermost]
        in_library = self.kind(innermost.f_code.co_filename) != self.kind(frame.f_code.co_filename)
        place = (frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno or 0, in_library)
        place += tuple(caller.f_code.co_name for caller in callers[:1])
        if place not in self.places:
            self.places[place] = len(self.places)
            self.events.append(["place", os.path.join(START, place[0]), *place[1:]])
        return self.places[place]

    def flush(self):
        if self.pid == os.getpid():
            with self.lock:
                events = self.events[:]
                del self.events[: len(events)]
                self.written += len(events)
                leave("loop-%d" % self.pid, json.dumps([["switch", sys.getswitchinterval()], *events]))


WATCHES = {}  # by process, since a fork leaves the thread behind
STARTING = _thread.allocate_lock()


def time_calls(owner, name):
    method = getattr(owner, name, None)

    @functools.wraps(method)
    def wrapper(self, *args, **keywords):
        start = perf_counter()
        result = method(self, *args, **keywords)
        end = perf_counter()
        try:
            if os.getpid() not in WATCHES and STARTING.acquire(False):
                WATCHES[os.getpid()] = None
                STARTING.release()
                WATCHES[os.getpid()] = Watch()
            WATCHES[os.getpid()].note_call(self, start, end)
        except Exception:
            pass
        return result

    if method and PROFILING:
        setattr(owner, name, wrapper)


# Each runtime.


def patch_onnx_runtime(module):
    session = module.InferenceSession
    for name, place in (("__init__", 2), ("set_providers", 0)):
        if hasattr(session, name):
            setattr(session, name, with_providers(getattr(session, name), place))
    for name in ("run", "run_with_iobinding", "run_with_ort_values"):
        time_calls(session, name)


def patch_tflite(module):
    load = module.load_delegate

    @functools.wraps(load)
    def load_delegate(library, options=None):
        is_tidl = "tidl_tfl_delegate" in str(library) and isinstance(options or {}, dict)
        delegate = load(library, (seen(options, "TFLite") or options) if is_tidl else options)
        FOLDERS[id(delegate)] = folder_in(options) if is_tidl else None
        return delegate

    module.load_delegate = load_delegate
    create = module.Interpreter.__init__

    @functools.wraps(create)
    def __init__(self, *args, **keywords):
        create(self, *args, **keywords)
        delegates = keywords.get("experimental_delegates") or (args[2] if len(args) > 2 else None) or ()
        folders = [FOLDERS.get(id(delegate)) for delegate in delegates]
        FOLDERS[id(self)] = next((folder for folder in folders if folder is not None), None)

    if PROFILING:
        module.Interpreter.__init__ = __init__
        time_calls(module.Interpreter, "invoke")


def patch_tvm(module):
    if TRACING:
        report("TIDL_RT_DEBUG", os.environ.get("TIDL_RT_DEBUG"), "TVM")
        os.environ["TIDL_RT_DEBUG"] = "1"
    time_calls(getattr(module, "DLRModel", None), "run")


PATCHES = {
    "onnxruntime": patch_onnx_runtime,
    "tflite_runtime.interpreter": patch_tflite,
    "ai_edge_litert.interpreter": patch_tflite,
    "tensorflow.lite.python.interpreter": patch_tflite,
    "tvm": patch_tvm,
    "dlr": patch_tvm,
    "tvm.contrib.graph_executor": lambda module: time_calls(module.GraphModule, "run"),
}


class PatchingLoader:
    def __init__(self, loader):
        self.loader = loader

    def __getattr__(self, name):
        return getattr(self.loader, name)

    def exec_module(self, module):
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        try:
            PATCHES[module.__spec__.name](module)
        except Exception:
            pass


class Finder:
    def find_spec(self, name, path=None, target=None):
        if name not in PATCHES:
            return None
        others = [own for own in sys.meta_path if own is not self and hasattr(own, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = PatchingLoader(spec.loader)
        return spec


sys.meta_path.insert(0, Finder())
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
ours = sys.modules.pop("sitecustomize")
try:
    if importlib.util.find_spec("sitecustomize"):  # the one that this file hides
        importlib.import_module("sitecustomize")
finally:
    sys.modules.setdefault("sitecustomize", ours)
"""
_OUT_OF_REACH = (
    "The hook cannot reach C++, python -E, -I or -S, or a script that replaces PYTHONPATH: for a login script, give "
    "--login in place of bash -l."
)


@contextlib.contextmanager
def _hooked(job: Job, environment: Mapping[str, str], sink: Sink) -> Iterator[dict[str, str]]:
    """The environment that installs the hook. At its end, what the hook saw is noted and said."""
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidlperf-")))
            switches = f"TRACING, PROFILING = {job.enable_tracing}, {job.profile_loop}"
            (folder / "sitecustomize.py").write_text(switches + _SITECUSTOMIZE)
        except OSError as error:
            raise CannotRun(f"the hook needs a temporary folder ({error.strerror}). Set TMPDIR.", 3) from None
        yield {**environment, "PYTHONPATH": os.pathsep.join(filter(None, (str(folder), environment.get("PYTHONPATH"))))}
        if placements := list(dict.fromkeys(_read(folder / "placements").splitlines()))[:_MOST_MODELS]:
            sink.note({"placements": list(_json_lines(placements))})
        if (folder / "cpu-first").exists():
            sink.note({"cpu_provider_first": True})
            _say(
                "CPUExecutionProvider stands before TIDL's, and so takes every node. List TIDLExecutionProvider first."
            )
        if job.enable_tracing:
            changes = list(dict.fromkeys(_read(folder / "changes").splitlines()))
            sink.note({"tracing_enabled": bool(changes)})
            none = "found nothing to change: no Python process gave TIDL to ONNX Runtime or TFLite, or imported TVM."
            _say(
                f"--enable-tracing set {'; '.join(changes)}." if changes else f"--enable-tracing {none} {_OUT_OF_REACH}"
            )
        if job.profile_loop:
            files = sorted(folder.glob("loop-*"), key=lambda file: -file.stat().st_size)[:_MOST_LOOPS]
            loops = [loop for file in files for loop in loops_in(_read(file).splitlines())][:_MOST_LOOPS]
            sink.note({"loops": loops})
            if not loops:
                _say(f"--profile-loop saw no Python process call a model three times. {_OUT_OF_REACH}")


def _json_lines(lines: Iterable[str]) -> Iterator[Any]:
    for line in lines:
        with contextlib.suppress(ValueError):  # a kill or a full disk may have cut it
            yield json.loads(line)


# From the hook's events to the application's loops. Times are in seconds until they are noted.


class Call(NamedTuple):
    thread: int
    start: float
    end: float
    model: int
    folder: str | None  # None for a model that was not given to TIDL


class Sample(NamedTuple):
    thread: int
    taken: float
    late: float  # how long a thread that held the interpreter kept it waiting
    cpu: float
    place: int | None  # None within a model's call


class Place(NamedTuple):
    file: str
    function: str
    line: int
    in_library: bool
    caller: str = ""


def loops_in(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Of one process: a loop for each thread that calls a model, or one for all where threads share their models."""
    events: dict[str, list[Any]] = {"call": [], "sample": [], "place": [], "switch": []}
    for kind, *fields in (event for batch in _json_lines(lines) for event in batch):
        events[kind].append(fields)
    every = sorted((Call(*fields) for fields in events["call"]), key=lambda call: call.start)
    networks = [call for call in every if call.folder is not None] or every
    # The first call of a model is its warm-up, which may well be another thread's.
    firsts = set({call.model: call for call in reversed(networks)}.values())
    later = [call for call in networks if call not in firsts]
    threads = dict.fromkeys(call.thread for call in later)
    shared = len({(call.model, call.thread) for call in later}) > len({call.model for call in later})
    pending = [later] if shared else [[call for call in later if call.thread == thread] for thread in threads]
    for calls in pending:
        if len(starts := _without_pauses(_frame_starts(calls, overlapping=shared))) < 2:
            continue
        turns, inside = len(starts) - 1, [call for call in calls if starts[0] <= call.start < starts[-1]]
        models = dict.fromkeys(call.model for call in inside)
        pending.append([call for call in calls if call.model not in models])  # which have a loop of their own
        frame = (starts[-1] - starts[0]) / turns
        in_calls = sum(call.end - call.start for call in inside) / turns
        samples = [
            sample
            for sample in (Sample(*fields) for fields in events["sample"])
            if sample.thread == calls[0].thread and starts[0] <= sample.taken <= starts[-1] and not shared
        ]
        spent = _time_by_place(samples, inside, events["switch"][-1][0])
        yield {
            "source": "profile-loop",
            "frame_ms": round(frame * 1000, 4),
            "frames": turns,
            "overlapping": shared,
            "calls": [_call_figures([call for call in inside if call.model == model], turns) for model in models][
                :_MOST_MODELS
            ],
            "stages": _stages(spent, [Place(*fields) for fields in events["place"]], frame - in_calls),
        }


def _frame_starts(calls: Sequence[Call], *, overlapping: bool) -> list[float]:
    """The calls of the most frequent model that has the application's own work before each of them.

    A model that runs for each tile or object has it only before the first, which begins the frame if no other does.
    """
    idle: dict[int, list[tuple[float, float]]] = defaultdict(list)  # each start, and the time outside calls until then
    in_calls = 0.0
    for call in calls:
        idle[call.model].append((call.start, call.start - in_calls))
        in_calls += call.end - call.start
    in_bursts: list[float] = []
    for marks in sorted(idle.values(), key=len, reverse=True):
        gaps = [marks[at][1] - marks[at - 1][1] for at in range(1, len(marks))]
        if not gaps:
            break
        cut = statistics.mean(gaps) * _UNEVEN
        firsts = [start for (start, _), gap in zip(marks[1:], gaps) if gap > cut]  # noqa: B905 - Python 3.8
        if overlapping or statistics.median(gaps) >= cut or len(firsts) <= _MOST_PAUSES:
            return [start for start, _ in marks]
        in_bursts = in_bursts or firsts
    return in_bursts


def _without_pauses(starts: list[float]) -> list[float]:
    """The longest stretch between the few long stops, such as that for opening a camera after the warm-up."""
    turns = [starts[at] - starts[at - 1] for at in range(1, len(starts))]
    long = _PAUSE * statistics.median(turns or [0])
    cuts = [0, *(at for at, turn in enumerate(turns, 1) if turn > max(long, _SHORTEST_PAUSE)), len(starts)]
    return (
        starts
        if len(cuts) > _MOST_PAUSES + 2
        else max((starts[cuts[at - 1] : cuts[at]] for at in range(1, len(cuts))), key=len)
    )


def _call_figures(calls: Sequence[Call], turns: int) -> dict[str, Any]:
    times = [(call.end - call.start) * 1000 for call in calls]
    return {
        "name": calls[0].folder or None,
        "ms": round(statistics.median(times), 4),
        "ms_a_frame": round(sum(times) / turns, 4),
        "count": len(times) / turns,
    }


class Spent:
    def __init__(self) -> None:
        self.seconds = self.interpreted = 0.0
        self.steady_seconds = self.steady_cpu = 0.0  # between two samples that both found it
        self.any_seconds = self.any_cpu = 0.0

    @property
    def waits(self) -> bool:
        seconds, cpu = (
            (self.steady_seconds, self.steady_cpu) if self.steady_seconds else (self.any_seconds, self.any_cpu)
        )
        return cpu < _WAITING * seconds


def _time_by_place(samples: Sequence[Sample], calls: Sequence[Call], switch: float) -> dict[int | None, Spent]:
    """None is for a model that was not given to TIDL.

    Plain Python keeps the sampler waiting for `switch` seconds. A sample that waited less got its turn as the next step
    let go of the interpreter, and shows that step: its time belongs to the Python that usually comes before.
    """
    starts = [call.start for call in calls]

    def place_of(sample: Sample) -> int | None:
        call = calls[bisect.bisect(starts, sample.taken) - 1]
        return -1 if call.start <= sample.taken <= call.end else sample.place

    steps = [(samples[at - 1], place_of(samples[at - 1]), now, place_of(now)) for at, now in enumerate(samples) if at]
    python_before: dict[int | None, Counter[int | None]] = defaultdict(Counter)
    for earlier, before, sample, after in steps:
        if before != after and _PROMPT < sample.late < switch <= earlier.late:
            python_before[after][before] += 1
    promptness: Counter[int | None] = Counter()  # by the step, since another thread can prolong any one wait
    for _, _, sample, after in steps:
        promptness[after] += 1 if sample.late < switch else -1
    spent: dict[int | None, Spent] = defaultdict(Spent)
    for earlier, before, sample, after in steps:
        let_go = before != after and after in python_before and sample.late > _PROMPT and promptness[after] > 0
        place = after if not let_go else before if earlier.late >= switch else python_before[after].most_common()[0][0]
        seconds, cpu = sample.taken - earlier.taken, sample.cpu - earlier.cpu
        spent[before].seconds += (seconds - sample.late) / 2
        here = spent[place]
        here.seconds += (seconds + sample.late) / 2
        here.interpreted += (seconds + sample.late) / 2 * (let_go or switch <= sample.late < 2 * switch)
        here.any_seconds, here.any_cpu = here.any_seconds + seconds, here.any_cpu + cpu
        if place == before:
            here.steady_seconds, here.steady_cpu = here.steady_seconds + seconds, here.steady_cpu + cpu
    spent.pop(-1, None)
    return spent


def _stages(spent: Mapping[int | None, Spent], places: Sequence[Place], outside: float) -> list[dict[str, Any]]:
    """The samples divide the measured time between calls. Plain Python counts by function, and a call by line."""
    scale = 1000 * outside / (sum(each.seconds for each in spent.values()) or 1)
    names: dict[tuple[bool, object], str] = {}
    times: dict[tuple[bool, object], float] = defaultdict(float)
    callers = Counter(called for called, _ in {((place.file, place.function), place.caller) for place in places})
    for number, each in sorted(spent.items(), key=lambda item: -item[1].seconds):
        key: tuple[bool, object]
        if number is None or number >= len(places):
            key, name = (False, None), "a model on Arm"
        else:
            place = places[number]
            is_call = place.in_library or each.waits or each.interpreted < each.seconds / 3
            callees = _CALLEE.findall(linecache.getline(place.file, place.line).partition("#")[0]) if is_call else []
            key = (each.waits, (place.file, place.function, place.caller, place.line if callees else None))
            is_shared = callers[place.file, place.function] > 1  # a helper's own name does not say which step it is
            where = [place.function, *[place.caller] * is_shared]
            where = [function for function in where if function not in ("<module>", "")]
            called = [" or ".join(dict.fromkeys(callees[:3]))] if callees else []
            name = ", ".join(filter(None, (" in ".join(called + where), f"{Path(place.file).name}:{place.line}")))
        names.setdefault(key, name[:200])
        times[key] += each.seconds * scale
    largest = sorted(times, key=times.__getitem__, reverse=True)[:_MOST_STAGES]
    return [{"name": names[key], "ms": round(times[key], 4), "waiting": key[0]} for key in largest]


# Running the application.


@contextlib.contextmanager
def _c7x_logger(root: Path, terminal: Terminal) -> Iterator[bytes]:
    """The C7x prints through TI's logger, and not through the application. Yields what it had left from before."""
    path = root / _LOGGER
    names = (_read(f"/proc/{pid}/cmdline").split("\0")[:2] for pid in Sampler.pids())
    if any(Path(word).name == path.name for words in names for word in words):
        _say("TI's logger is already running, so text from the C7x goes to its terminal, and will be missing here.")
        yield b""
        return
    try:
        logger = subprocess.Popen(
            [path], stdin=subprocess.DEVNULL, stdout=terminal.theirs, stderr=terminal.theirs, start_new_session=True
        )
    except OSError as error:
        _say(f"text from the C7x will be missing, since TI's logger cannot be run ({path}: {error.strerror}).")
        yield b""
        return
    try:
        yield b"".join(terminal.until_quiet(0.3, 3))
    finally:
        with contextlib.suppress(OSError):
            os.killpg(logger.pid, signal.SIGKILL)
        logger.wait()


def _login_environment() -> dict[str, str]:
    """What a login shell would give a command. TI's script replaces PYTHONPATH, so the hook must be added after it."""
    shell = os.environ.get("SHELL") or "/bin/sh"
    try:
        with tempfile.NamedTemporaryFile(prefix="tidlperf-") as file:
            command = [shell, "-l", "-c", f"exec cat /proc/self/environ > {shlex.quote(file.name)}"]
            quiet = subprocess.DEVNULL  # what it starts may hold a pipe open for ever
            subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_LOGIN_SECONDS)
            if environment := _environment_in(file.name):
                return environment
            cause = "it ran no command"
    except subprocess.TimeoutExpired:
        cause = f"it took over {_LOGIN_SECONDS} s"
    except OSError as error:
        cause = error.strerror or "it cannot be run"
    raise CannotRun(f"--login got no environment from {shell} ({cause}). Check that '{shell} -l -c env' works.", 3)


def _in_foreground() -> bool:
    try:
        return os.isatty(0) and os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


class Terminal:
    """A pseudo-terminal, under which C's output is flushed line by line, so that no row is split.

    Both ends stay open here. Otherwise it would hang up on an application that closes its output and opens it again.
    """

    def __init__(self, interactive: bool) -> None:
        import termios

        self.interactive = interactive
        self.ours, self.theirs = os.openpty()
        os.set_blocking(self.ours, False)
        if not interactive:
            modes = termios.tcgetattr(self.theirs)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(self.theirs, termios.TCSANOW, modes)
        self.copy_window_size()

    def copy_window_size(self) -> None:
        import fcntl
        import termios

        with contextlib.suppress(OSError):
            fcntl.ioctl(self.ours, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))

    def start(self, command: Sequence[str], environment: dict[str, str], stdin: int | None) -> subprocess.Popen[bytes]:
        import fcntl
        import termios

        def take_the_terminal() -> None:
            fcntl.ioctl(1, termios.TIOCSCTTY, 0)
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job would inherit that it is ignored

        try:
            return subprocess.Popen(
                command,
                stdin=self.theirs if self.interactive else stdin,  # a pipe or a file goes straight through
                stdout=self.theirs,
                stderr=self.theirs,
                env=environment,
                start_new_session=True,
                preexec_fn=take_the_terminal,
            )
        except OSError as error:
            raise CannotRun(f"{command[0]}: cannot be run ({error.strerror}).", 126) from None

    def until_quiet(self, quiet_seconds: float, most_seconds: float) -> Iterator[bytes]:
        """A process that was left behind may print for ever."""
        deadline = time.monotonic() + most_seconds
        while time.monotonic() < deadline and select.select([self.ours], [], [], quiet_seconds)[0]:
            if not (data := _take(self.ours)):
                return
            yield data

    def close(self) -> None:
        os.close(self.ours)
        os.close(self.theirs)


class Stopper:
    """Ends the application at a set time as Ctrl-C would, and then by harder signals if it goes on."""

    def __init__(self, pid: int, seconds: float | None) -> None:
        self.sent = 0
        self._pid, self._due = pid, time.monotonic() + (seconds or float("inf"))

    def send(self, number: int, _: object = None) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._pid, number)

    def stop_now(self) -> None:
        self._due = self._due if self.sent else 0

    def check(self) -> None:
        if time.monotonic() >= self._due:
            self.send(_STOPPING_SIGNALS[min(self.sent, len(_STOPPING_SIGNALS) - 1)])
            self.sent, self._due = self.sent + 1, time.monotonic() + _GRACE_SECONDS


@contextlib.contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, Any], None] | signal.Handlers) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextlib.contextmanager
def _passing_on(stopper: Stopper, terminal: Terminal) -> Iterator[None]:
    """Signals go to the command, and keys too: Ctrl-C then reaches it through its own terminal."""
    import termios
    import tty

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_handling(numbers, stopper.send))
        stack.enter_context(_handling([signal.SIGWINCH], lambda *_: terminal.copy_window_size()))
        if terminal.interactive:
            stack.enter_context(contextlib.suppress(termios.error))  # the terminal may hang up
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        yield


def _take(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except OSError:
        return b""


def _relay(pid: int, terminal: Terminal, sink: Sink, sampler: Sampler, stopper: Stopper, served: bool) -> bool:
    """Until the application ends. Returns False if the connection to whoever it is served to was lost."""
    sources, typed = [terminal.ours, 0] if terminal.interactive or served else [terminal.ours], b""
    # The command is left unreaped, so that its main thread can be sampled one last time.
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        patience = min(0.05, max(0, sampler.due - time.monotonic()))
        readable, writable, _ = select.select(sources, [terminal.ours] if typed else [], [], patience)
        for descriptor in readable:
            if not (data := _take(descriptor)):
                sources.remove(descriptor)
            elif descriptor == terminal.ours:
                sink.output(data)
            elif served:
                for number in data:
                    stopper.send(number)
            else:
                typed += data
        if writable:
            with contextlib.suppress(OSError):
                typed = typed[os.write(terminal.ours, typed) :]
        if served and 0 not in sources:
            stopper.stop_now()
        stopper.check()
        if time.monotonic() >= sampler.due:
            sampler.sample()
    sampler.sample()
    return not served or 0 in sources


def _run(job: Job, sink: Sink, root: Path, *, served: bool = False) -> int:
    """Returns the command's exit status as a shell would give it, or 0 when it ended because its time was up."""
    if not sys.platform.startswith("linux"):
        raise CannotRun("it cannot run here, because it needs Linux. Run it on the board, or add --ssh.", 3)
    environment = _login_environment() if job.login else dict(os.environ)
    if not shutil.which(job.command[0], path=environment.get("PATH")):
        raise CannotRun(f"{job.command[0]}: no such program, or it cannot be run.", 127)
    facts = {"command": [word[:200] for word in job.command[:40]], **board_facts(root, environment)}
    with contextlib.ExitStack() as stack:
        terminal = stack.enter_context(contextlib.closing(Terminal(not served and _in_foreground())))
        earlier = stack.enter_context(_c7x_logger(root, terminal))
        hook = stack.enter_context(contextlib.ExitStack())
        if job.enable_tracing or job.profile_loop:
            environment = hook.enter_context(_hooked(job, environment, sink))
        child = terminal.start(job.command, environment, subprocess.DEVNULL if served else None)
        stopper = Stopper(child.pid, job.seconds)
        with _passing_on(stopper, terminal):
            sampler = Sampler(child.pid)
            sink.note(facts)
            for line in earlier.decode(errors="replace").splitlines():  # an earlier run's, so it is kept as data
                sink.note({"earlier_c7x_text": line[:1000]})
            connected = _relay(child.pid, terminal, sink, sampler, stopper, served)
            for data in terminal.until_quiet(0.1, 1):
                sink.output(data)
            hook.close()  # its notes belong before the last one
            status = code if (code := child.wait()) >= 0 else 128 - code
            # An application that crashes on the way out has still crashed.
            stopped = bool(stopper.sent) and connected and status in (0, 1, *(128 + own for own in _STOPPING_SIGNALS))
            for line_facts in (*sampler.facts(), {"exit_status": status, **({"stopped": True} if stopped else {})}):
                sink.note(line_facts)
    if stopped:
        _say("its time was up, so it was ended as by Ctrl-C. Any KeyboardInterrupt above is no failure.")
    return 0 if stopped else status


# Over ssh. This file goes to the board's Python on standard input, and after it each byte is a signal's number.
# What comes back is a greeting, and then frames: a kind, a length, and that many bytes.

_BOOTSTRAP = """python3 -c 'exec(open(0, "rb", 0, closefd=False).readline())'"""
_GREETING = b"\0tidlperf-record\n"
_FRAME = struct.Struct(">cI")
_OUTPUT, _NOTE, _END, _ALIVE = b"o", b"n", b"e", b"a"
# A command in the user's config would stand in the way of ours. The other ends a connection that hangs before it.
_SSH_OPTIONS = ("-T", "-o", "RemoteCommand=none", "-o", "ServerAliveInterval=10")


class Connection:
    """The board's end. When it is lost, the application is stopped, and what that prints goes nowhere."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def keep_alive(self) -> None:
        """So that an application that prints nothing can be told from a board that hangs."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            self.send(_ALIVE, b"")

    def output(self, data: bytes) -> None:
        self.send(_OUTPUT, data)

    def note(self, facts: Mapping[str, Any]) -> None:
        self.send(_NOTE, json.dumps(facts).encode())

    def send(self, kind: bytes, data: bytes) -> None:
        with self._lock, contextlib.suppress(OSError):
            _write_all(1, _FRAME.pack(kind, len(data)) + data)


def serve(command: Sequence[bytes], *options: Any) -> None:
    """What runs on the board. The arguments come as bytes, since its locale may be another."""
    connection = Connection()
    _write_all(1, _GREETING)
    threading.Thread(target=connection.keep_alive, daemon=True).start()
    try:
        job = Job([os.fsdecode(word) for word in command], *options)
        ending: dict[str, object] = {"status": _run(job, connection, Path("/"), served=True)}
    except CannotRun as error:
        ending = {"status": error.status, "message": str(error)}
    connection.send(_END, json.dumps(ending).encode())


@contextlib.contextmanager
def _without_ctrl_c() -> Iterator[None]:
    """For starting ssh, which a terminal's Ctrl-C would reach too. Under ControlMaster it heeds even an ignored one."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_handling([signal.SIGINT], signal.SIG_IGN))
        if hasattr(signal, "pthread_sigmask"):
            stack.callback(
                signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            )
        yield


def _run_over_ssh(host: str, job: Job, log: Log) -> int:
    call = f"serve({[os.fsencode(word) for word in job.command]!r}, *{tuple(job[1:])!r})"
    source = f"{Path(__file__).read_text(encoding='utf-8')}\n{call}"
    program = f"exec({source!a}, {{'__name__': 'tidlperf_record'}})\n"
    try:
        with _without_ctrl_c():
            command, pipe = ["ssh", *_SSH_OPTIONS, "--", host, _BOOTSTRAP], subprocess.PIPE
            ssh = subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe)
    except OSError as error:
        raise CannotRun(f"ssh cannot be run ({error.strerror}). Install an OpenSSH client.", 127) from None
    assert ssh.stdin and ssh.stdout
    channel, replies = ssh.stdin.fileno(), ssh.stdout
    greeted, signals = False, []

    def pass_on(number: int, _: object) -> None:
        """The second one gives up on a connection that may be dead. The board then stops the application itself."""
        signals.append(number)
        with contextlib.suppress(OSError):
            if greeted and len(signals) == 1:
                os.write(channel, bytes([number]))
            else:
                ssh.terminate()

    with ssh, _handling([signal.SIGINT, signal.SIGTERM], pass_on):
        with contextlib.suppress(OSError):  # ssh has said why
            _write_all(channel, program.encode())
        greeted = any(line.endswith(_GREETING) for line in replies)  # a login script may print first
        ending, why = None, f"the connection to {host} ended early"
        try:
            ending = _receive(replies, log) if greeted else None
        except TimeoutError:
            why = f"{host} has not answered for {_SILENCE_SECONDS} s, and may have hung"
            ssh.kill()
        if ending:  # a process that the application left behind may hold the connection open
            with contextlib.suppress(subprocess.TimeoutExpired):
                ssh.wait(_GRACE_SECONDS)
            ssh.terminate()
    if ending and "message" in ending:
        raise CannotRun(f"on {host}: {ending['message']}", ending["status"])
    if ending:
        return int(ending["status"])
    status = 128 + signals[0] if signals else ssh.returncode if ssh.returncode > 0 else 255
    if not greeted:
        step = f"Check that {shlex.join(['ssh', host, 'python3', '-V'])} works, and gives 3.8 or later."
        raise CannotRun(f"nothing was run on {host}." + ("" if signals else f" {step}"), status)
    _say(f"{why}. What came before that is kept.")
    log.note({"exit_status": status})
    return status


def _receive(replies: IO[bytes], log: Log) -> dict[str, Any] | None:
    """Returns how the run ended, or None when the connection ended first."""
    while len(head := _next_bytes(replies, _FRAME.size)) == _FRAME.size:
        kind, length = _FRAME.unpack(head)
        data = _next_bytes(replies, length)
        if kind == _OUTPUT:
            log.output(data)
        elif len(data) == length and kind == _NOTE:
            log.note(json.loads(data))
        elif len(data) == length and kind == _END:
            return dict(json.loads(data))
    return None


def _next_bytes(replies: IO[bytes], count: int) -> bytes:
    """Fewer where the connection has ended."""
    data = b""
    while len(data) < count:
        if os.name == "posix" and not select.select([replies], [], [], _SILENCE_SECONDS)[0]:
            raise TimeoutError
        if not (more := replies.read(count - len(data))):
            break
        data += more
    return data


# The command.


def record(
    command: Sequence[str],
    output: Path,
    root: Path = Path("/"),
    *,
    ssh: str | None = None,
    enable_tracing: bool = False,
    seconds: float | None = None,
    profile_loop: bool = False,
    login: bool = False,
) -> int:
    """Returns the exit status."""
    job, status = Job(command, enable_tracing, seconds, profile_loop, login), 1
    try:
        if seconds is not None and not 0 < seconds < 1e9:
            raise CannotRun(f"--seconds must be above 0, and is {seconds}.", 2)
        words = [] if ssh is not None else [shutil.which(command[0]) or command[0], *command[1:]]
        if os.path.realpath(output) in map(os.path.realpath, words):
            raise CannotRun(f"{output}: is part of the command. Choose another output name.", 3)
        log = Log(output)
        try:
            status = _run(job, log, root) if ssh is None else _run_over_ssh(ssh, job, log)
        finally:
            earlier = log.close(status)
    except CannotRun as error:
        _say(str(error))
        return error.status
    if log.error:
        _say(f"{log.path}: is cut short ({log.error.strerror}).{earlier} Make room, and record again.")
        return status or 3
    _say(_last_line(log, job, status, earlier))
    return status


def _last_line(log: Log, job: Job, status: int, earlier: str) -> str:
    name = str(log.path)
    report = shlex.join(["tidlperf", "report", f"./{name}" if name.startswith("-") else name])
    if log.tables:
        return f"saved {log.tables:,} table{'s' if log.tables > 1 else ''} in {name}.{earlier} Next: {report}"
    if log.frame_ms:
        return f"saved a loop of {log.frame_ms:.1f} ms in {name}.{earlier} Next, with a trace if you have one: {report}"
    failed = f" The command ended with status {status}." if status else ""
    hint = "" if job.enable_tracing else " Tables need --enable-tracing, or debug_level = 1 in the application."
    return f"saved 0 tables in {name}.{failed}{earlier}{hint} Next, for the cause: {report}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=Path("trace.txt"), help="default: trace.txt")
    parser.add_argument("--ssh", metavar="HOST", help="run it there, with your own ssh, and save the log here")
    parser.add_argument("--enable-tracing", action="store_true", help="set TIDL's level 1 in a Python application")
    parser.add_argument("--profile-loop", action="store_true", help="find where a Python application's time goes")
    parser.add_argument("--login", action="store_true", help="run it with a login shell's environment")
    parser.add_argument("--seconds", type=float, metavar="N", help="end it after this long, as Ctrl-C would")
    parser.add_argument("command", nargs="+", help="the application and its arguments, after --")
    sys.exit(record(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
