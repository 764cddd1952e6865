"""Runs a bench on this machine: a pass with tracing off for the call's time, and one with it on for the layers.

Each pass is a child process, the "runner", which loads and calls the model. To "note" a fact is to write it into the
recording.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tidlperf.board import host
from tidlperf.board.bench import setup
from tidlperf.board.bench.compiled import CompiledModel, find_model
from tidlperf.board.bench.runner import Pass, Stage
from tidlperf.board.bench.sessions import Failure
from tidlperf.board.job import ROWS_A_LINE, BenchJob, CannotRun, Sink, say
from tidlperf.board.relaying import forwarding_signals, relay, say_still_running, without_new_csv_files
from tidlperf.board.releases import release_name
from tidlperf.board.stopping import Stopper, handling_signals
from tidlperf.board.terminal import Terminal, c7x_logger, read_available

FAILED = 3
MOST_CALLS = 100_000
_USUAL_CALLS = 200
_WARM_UP = Stage("warming up", calls=10, fewest_calls=1, seconds=5)
_TIMED = Stage("timing calls", calls=_USUAL_CALLS, fewest_calls=5, seconds=45)
_TRACED = Stage("tracing layers", calls=21, fewest_calls=3, seconds=10)  # the first table is a warm-up
_SILENT_SECONDS = 300  # with no progress, after which a load or a call has hung
_POLL_SECONDS = 0.1
_C7X_TIME = 2  # its index among a call's figures, where the runtime gives any
# After these the runtime goes on, and its times mean nothing. The PC tells which error it was.
_ERROR = re.compile(rb"VX_ZONE_ERROR *:(?! *Enabled)[^\n]*\n|_RT_OVX: *ERROR[^\n]*\n")
_OFFLOADED = re.compile(rb"Offloaded Nodes[- ]+([0-9]+)\b.*\n|\b([0-9]+) nodes delegated")
_TABLE = re.compile(rb"Layer Cycles *,")


def named_inputs(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Each --input as its name and its file. It is NAME=FILE, or a FILE alone, whose name is then ""."""
    pairs = []
    for text in texts:
        name, _, file = text.partition("=")
        # If the whole text names an existing file, its "=" is part of the file's name.
        if file and not os.path.exists(text):  # noqa: PTH110
            pairs.append((name, file))
        else:
            pairs.append(("", text))
    return pairs


def check_job(job: BenchJob) -> None:
    """Refuses a number of calls that is out of range, and inputs that cannot be told apart.

    An input without a name (its name is "") is allowed only if it is the only one.
    """
    if job.calls is not None and not 1 <= job.calls <= MOST_CALLS:
        raise CannotRun(f"--calls must be from 1 to {MOST_CALLS:,}.", status=2)
    names = [name for name, _ in job.inputs]
    if len(set(names)) < len(names) or ("" in names and len(names) > 1):
        raise CannotRun("Give --input once for each input of the model, as NAME=FILE.npy.", status=2)


class _Stopped(Exception):
    """The signal with that `number` has asked the bench to stop."""

    def __init__(self, number: int) -> None:
        self.number = number


def _raise_stopped(number: int, _: object) -> None:
    raise _Stopped(number)


def bench(job: BenchJob, sink: Sink, root: Path = Path("/"), *, served: bool = False) -> int:
    """Runs a bench. Returns 0, `FAILED`, or 128 plus the signal that stopped it. The recording says why it failed."""
    host.require_linux()
    run = _Bench(job, sink, root, served=served)
    status, failure = FAILED, None
    try:
        with handling_signals((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), _raise_stopped):
            run.measure_in_temporary_folder()
        status = 0
    except Failure as error:
        failure = {"cause": error.cause, "detail": error.detail[:1000]}
    except _Stopped as stopped:
        status = 128 + stopped.number
        failure = {"cause": "stopped"}
    run.note_start(dict(os.environ))  # does nothing unless the bench failed before it noted its start
    if failure:
        sink.note({"bench_failure": failure})
    sink.note({"exit_status": status})
    return status


class _Bench:
    """One bench of one model. `served` says that a PC runs it over ssh, and `root` is "/" except in tests."""

    def __init__(self, job: BenchJob, sink: Sink, root: Path, *, served: bool) -> None:
        self._job, self._sink, self._root, self._served = job, sink, root, served
        self._has_started = False
        self._facts: dict[str, Any] = {}  # what is known of the model so far, for `note_start`

    def note_start(self, environment: Mapping[str, str]) -> None:
        """Notes the facts that open a recording, unless that is done. A bench that fails early needs them too."""
        if not self._has_started:
            self._has_started = True
            facts = host.board_facts(self._root, environment)
            self._sink.note({"command": ["tidlperf", "bench"], **facts, "bench": self._facts})

    def measure_in_temporary_folder(self) -> None:
        """Puts the PC's files and the runner in a temporary folder, and measures the model."""
        with contextlib.ExitStack() as stack:
            folder = None
            try:
                try:
                    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidlperf-")))
                finally:  # the PC's files must be read from the connection even if no folder could be made
                    setup.receive_uploads(self._job.uploads, folder)
                runner_folder = setup.install_runner(folder)
            except OSError as error:
                raise Failure("no-room", error.strerror or "") from None
            self._measure(folder, runner_folder)

    def _measure(self, received: Path, runner_folder: Path) -> None:
        """Runs the untraced pass and the traced one. `received` is the folder with the PC's files."""
        job = self._job

        def on_board(path: str) -> Path:
            """Where a path of the job is: under `received` if the PC sent it, or else on the board as it was given."""
            was_sent = any(name == path or name.startswith(f"{path}/") for name, _ in job.uploads)
            return received / path if was_sent else Path(os.path.expanduser(path))  # noqa: PTH111

        model_file = on_board(job.model_file) if job.model_file else None
        model_path = on_board(job.model)
        if self._served and not os.path.lexists(model_path):
            raise CannotRun(f"{job.model}: is neither on your PC nor on the board. Check the path.", status=3)
        model = find_model(model_path, model_file)
        self._compare_releases(model)
        self._sink.progress("starting the runtime", 0, 0)
        runner = setup.choose_runner(job, model, runner_folder)
        self._facts.update(detector=model.is_detector, real_inputs=len(job.inputs))
        self.note_start(runner.login.environment)
        untraced = Pass(
            file=str(model.file.absolute()),
            artifacts=str(model.artifacts.absolute()),
            is_onnx=model.is_onnx,
            optimized=setup.was_optimized(model, runner),
            inputs={name: str(on_board(file)) for name, file in job.inputs},
            debug_level=0,
            stages=[_WARM_UP, _timed_stage(job)],
        )
        with contextlib.ExitStack() as stack:
            terminal = stack.enter_context(contextlib.closing(Terminal(interactive=False)))
            earlier_c7x_text = stack.enter_context(c7x_logger(self._root, terminal))
            stack.enter_context(without_new_csv_files(self._root / "tmp"))
            # An earlier run printed this text, so it is kept as data and not as output.
            for line in earlier_c7x_text.decode(errors="replace").splitlines():
                self._sink.note({"earlier_c7x_text": line[:1000]})
            timed = self._run_pass(untraced, runner, terminal)
            self._note_calls(timed.result)
            traced = self._run_pass(untraced._replace(debug_level=1, stages=[_TRACED]), runner, terminal)
        # A runtime can fall back to Arm without an error, so one of the passes must have shown that the C7x ran.
        if not (timed.used_the_c7x or traced.used_the_c7x):
            raise Failure("on-arm")

    def _compare_releases(self, model: CompiledModel) -> None:
        """Notes which releases compiled the model and the board's own models, and warns if they differ.

        The firmware loads only its own version of network, and the board's own models are taken to have that version.
        """
        version = model.net_version
        board_versions = setup.zoo_versions(self._root)
        self._facts.update(net_version=version, board_versions=board_versions)
        if version and board_versions and version not in board_versions:
            say(
                f"warning: release {release_name(version)} compiled this model, and release "
                f"{release_name(board_versions[-1])} the board's own in /opt/model_zoo. It may not load."
            )

    def _note_calls(self, result: dict[str, Any]) -> None:
        """Notes a pass's result: its single facts in one line, and its calls in as many lines as they need."""
        calls = result.pop("calls")
        self._sink.note({"bench": result})
        for start in range(0, len(calls), ROWS_A_LINE):
            self._sink.note({"bench_calls": calls[start : start + ROWS_A_LINE]})

    def _run_pass(self, wanted: Pass, runner: setup.Runner, terminal: Terminal) -> _PassWatcher:
        """Runs one pass in a process of its own. Returns its watcher, which has the result, or raises why it failed."""
        self._sink.note({"bench_pass": "traced" if wanted.debug_level else "untraced"})
        # TIDL_RT_DEBUG is removed, since it prints in every call. TIDL_RT_PERFSTATS makes TFLite time its own calls.
        environment = {name: value for name, value in runner.login.environment.items() if name != "TIDL_RT_DEBUG"}
        login = runner.login._replace(environment={**environment, "TIDL_RT_PERFSTATS": "1"})
        read_end, write_end = os.pipe()  # for the runner's reports of progress, failure and result
        with open(read_end, "rb", buffering=0), open(write_end, "wb", buffering=0):  # noqa: PTH123 - to close them
            command = runner.command("pass", json.dumps(wanted), str(write_end))
            child = terminal.start(command, login, stdin=subprocess.DEVNULL, pass_fds=[write_end])
            stopper = Stopper(child.pid, _SILENT_SECONDS, ctrl_c_ends_it=True)
            watcher = _PassWatcher(read_end, self._sink, stopper)
            with forwarding_signals(stopper, terminal):
                relay(child.pid, terminal, sink=watcher, sampler=watcher, stopper=stopper, served=self._served)
                for data in terminal.read_until_quiet(quiet_seconds=0.1, most_seconds=1):
                    watcher.output(data)
        if stopper.gave_up:
            terminal.leave_open()
            say_still_running(stopper)
            raise Failure("hung")
        code = child.wait()
        # The watcher stops a failing runner through `stopper`, as a signal would. So its failure is checked first.
        if watcher.failure:
            raise watcher.failure
        if stopper.received_stop_signal:
            raise _Stopped(stopper.received_stop_signal)
        if stopper.time_was_up:  # the runner reported nothing for `_SILENT_SECONDS`
            raise Failure("hung")
        if code or not watcher.result:
            raise Failure("crashed", f"signal {-code}" if code < 0 else f"status {code}")
        return watcher


def _timed_stage(job: BenchJob) -> Stage:
    """The stage of timed calls: exactly as many as --calls asks for, or else the usual number.

    The usual number is raised to `calls_needed` where the user's --percentile needs more calls.
    """
    if job.calls:
        return _TIMED._replace(calls=job.calls, fewest_calls=job.calls)
    return _TIMED._replace(calls=min(MOST_CALLS, max(_USUAL_CALLS, job.calls_needed)))


class _PassWatcher:
    """Watches one pass, and stops the runner at the first error.

    To `relay` it is both the sink, which gets the runner's output, and the sampler, which polls the runner's reports.
    """

    def __init__(self, pipe: int, sink: Sink, stopper: Stopper) -> None:
        os.set_blocking(pipe, False)
        self.next_sample_time = 0.0  # when `relay` should next call `sample`
        self.result: dict[str, Any] = {}
        self.failure: Failure | None = None
        self.used_the_c7x = False
        self.note, self.progress = sink.note, sink.progress
        self._pipe, self._sink, self._stopper = pipe, sink, stopper
        self._unread_report = self._last_line = b""

    def output(self, data: bytes) -> None:
        """Passes the runner's output on, and looks in it for errors and for proof that the C7x is used."""
        self._sink.output(data)
        text = self._last_line + data
        self._last_line = text.rpartition(b"\n")[2][-1000:]  # the next piece may complete it
        offloaded_counts = [int(match[1] or match[2]) for match in _OFFLOADED.finditer(text)]
        if any(offloaded_counts) or _TABLE.search(text):
            self.used_the_c7x = True
        if error := _ERROR.search(text):
            self._fail(Failure("error-printed", error[0].decode(errors="replace").strip()))
        elif offloaded_counts and not any(offloaded_counts):  # the start-up line says that 0 nodes were offloaded
            self._fail(Failure("on-arm"))

    def sample(self) -> None:
        """Reads the reports that the runner has sent, which are lines of JSON."""
        self.next_sample_time = time.monotonic() + _POLL_SECONDS
        while data := read_available(self._pipe):
            *lines, self._unread_report = (self._unread_report + data).split(b"\n")
            for line in lines:
                self._on_report(json.loads(line))

    def _on_report(self, report: dict[str, Any]) -> None:
        """Takes the runner's progress, failure or result. Any report shows that it has not hung."""
        self._stopper.reset_time_limit(_SILENT_SECONDS)
        if "progress" in report:
            self._sink.progress(*report["progress"])
        elif "failure" in report:
            self.failure = self.failure or Failure(report["failure"], report["detail"])
        else:
            self.result = report
            # A time on the C7x among the runtime's own figures proves that the C7x was used.
            if any(len(call) > _C7X_TIME and call[_C7X_TIME] > 0 for call in report["calls"]):
                self.used_the_c7x = True

    def _fail(self, failure: Failure) -> None:
        """Keeps the first failure, and has the runner stop."""
        self.failure = self.failure or failure
        self._stopper.on_signal(signal.SIGINT)
