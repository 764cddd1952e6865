"""One pass of a bench, in a process of its own: load the model, call it, and let go of the C7x.

It reports to the recorder through a pipe, in lines of JSON. Times are in microseconds.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from tidlperf.board.bench import sessions
from tidlperf.board.bench.onnx_file import read_onnx_facts
from tidlperf.board.bench.sessions import Failure, Session
from tidlperf.board.hook.figures import last_call_figures
from tidlperf.board.job import write_all

NO_RUNTIME, NO_PROVIDER = 10, 11  # the exit statuses of a check
_INTERRUPTED = 128 + signal.SIGINT  # the exit status of a pass that was stopped
_PROGRESS_SECONDS = 0.25


class Stage(NamedTuple):
    """Calls in a row. Once its `seconds` have passed, it ends as soon as it has made `fewest_calls`."""

    title: str
    calls: int
    fewest_calls: int
    seconds: float


class Pass(NamedTuple):
    """What the runner is to load, and how it is to call it."""

    file: str
    artifacts: str
    is_onnx: bool
    optimized: bool
    inputs: dict[str, str]
    debug_level: int
    stages: list[Stage]  # the last one's calls are reported


class _Runner:
    def __init__(self, wanted: Pass, pipe: int) -> None:
        self._wanted, self._pipe = wanted, pipe
        self._failure_cause = "load"  # what an exception would mean at this point
        self._must_stop = False
        self._first_call_us: int | None = None

    def run(self) -> int:
        """Runs the pass, reports its result or its failure, and returns the exit status."""
        try:
            self._load_and_call()
            return _INTERRUPTED if self._must_stop else 0
        except Failure as failure:
            self._report(failure=failure.cause, detail=failure.detail)
        except Exception as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
            self._report(failure=self._failure_cause, detail=f"{type(error).__name__}: {error}")
        return 1

    def _report(self, **facts: Any) -> None:
        """Sends the recorder one line of JSON."""
        try:
            write_all(self._pipe, json.dumps(facts).encode() + b"\n")
        except OSError:  # the recorder has gone
            self._must_stop = True

    def _ask_to_stop(self, *_: object) -> None:
        self._must_stop = True

    def _stop_between_calls_on_signals(self) -> None:
        """Sets handlers that only ask the pass to stop, so that a signal never ends it inside a call."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._ask_to_stop)

    def _load_and_call(self) -> None:
        """Loads the model, runs each stage of calls, and reports the load's time and the last stage's calls."""
        wanted = self._wanted
        module = sessions.import_runtime(is_onnx=wanted.is_onnx)
        self._stop_between_calls_on_signals()
        self._report(progress=["loading", 0, 0])
        options = {"artifacts_folder": wanted.artifacts, "debug_level": wanted.debug_level}
        session: Session
        start = time.perf_counter()
        if wanted.is_onnx:
            session = sessions.OnnxSession(module, wanted.file, options, optimized=wanted.optimized)
        else:
            session = sessions.TfliteSession(module, wanted.file, options)
        load_us = round((time.perf_counter() - start) * 1e6)
        self._stop_between_calls_on_signals()  # the runtime may have set handlers of its own
        session.require_tidl()
        inputs = session.inputs()
        feeds = sessions.feeds_for(inputs, wanted.inputs)
        self._failure_cause = "call"
        # The pass came as JSON, so each stage is a plain list until it is rebuilt here.
        calls_by_stage = [self._run_stage(session, feeds, Stage(*stage)) for stage in wanted.stages]
        calls = calls_by_stage[-1]
        session.require_tidl()  # again, since ONNX Runtime falls back to the CPU after a failed call
        random_inputs = len(inputs) - len(wanted.inputs)
        self._report(load_us=load_us, first_call_us=self._first_call_us, random_inputs=random_inputs, calls=calls)

    def _run_stage(self, session: Session, feeds: list[sessions.Feed], stage: Stage) -> list[list[int]]:
        """Makes a stage's calls. Returns each one's time, followed by the runtime's own figures where it has them."""
        calls: list[list[int]] = []
        deadline = time.perf_counter() + stage.seconds
        next_report = 0.0
        while len(calls) < stage.calls and not self._must_stop:
            now = time.perf_counter()
            if now > deadline and len(calls) >= stage.fewest_calls:
                break
            if now >= next_report:
                self._report(progress=[stage.title, len(calls), stage.calls])
                next_report = now + _PROGRESS_SECONDS
            feed = feeds[len(calls) % len(feeds)]
            start = time.perf_counter()
            session.call(feed)
            took_us = round((time.perf_counter() - start) * 1e6)
            calls.append([took_us, *last_call_figures(session.runtime)])
            if self._first_call_us is None:
                self._first_call_us = took_us
        return calls


def _check_runtime(suffix: str) -> int:
    """The exit status of a check: 0 if this Python has TI's runtime for a model file with that suffix.

    Otherwise it is `NO_RUNTIME` or `NO_PROVIDER`. The check does not use the C7x.
    """
    try:
        module = sessions.import_runtime(is_onnx=suffix == ".onnx")
    except Failure:
        return NO_RUNTIME
    if suffix == ".onnx" and sessions.TIDL_PROVIDER not in module.get_available_providers():
        return NO_PROVIDER
    return 0


def _print_optimized_nodes(file: str, scratch: str) -> int:
    """Prints how many nodes ONNX Runtime would hand to a provider by default: those after its basic optimization."""
    module = sessions.import_runtime(is_onnx=True)
    options = module.SessionOptions()
    options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = scratch
    # Creating the session is what writes the optimized model to `scratch`.
    module.InferenceSession(file, sess_options=options, providers=["CPUExecutionProvider"])
    if facts := read_onnx_facts(Path(scratch)):
        print(f"\nnodes: {len(facts.operators)}")
    return 0


def main() -> None:
    """Does the task that the first argument names: "check" the runtime, "count" the nodes, or run a "pass"."""
    task, *arguments = sys.argv[1:]
    if task == "check":
        sys.exit(_check_runtime(*arguments))
    if task == "count":
        sys.exit(_print_optimized_nodes(*arguments))
    wanted = Pass(*json.loads(arguments[0]))
    pipe = int(arguments[1])
    # No process that the runtime starts should inherit the pipe to the recorder.
    os.set_inheritable(pipe, False)  # noqa: FBT003 - it takes no keyword
    status = _INTERRUPTED
    with contextlib.suppress(KeyboardInterrupt):  # a Ctrl-C before the runner has set its own handlers
        status = _Runner(wanted, pipe).run()
    gc.collect()  # deleting the session frees the C7x, and a failure's traceback may have held it
    sys.exit(status)
