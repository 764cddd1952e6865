"""tidlperf's recorder, for a board that has only Python 3.8. `tidlperf pack` makes this file."""

from __future__ import annotations

import argparse
import shlex
import statistics
import sys
from functools import partial
from pathlib import Path

from tidlperf.board.bench.compiled import find_model, name_of
from tidlperf.board.bench.passes import bench, check_job, named_inputs
from tidlperf.board.job import BenchJob, CannotRun, Job, say
from tidlperf.board.log_file import record, record_bench, recording_path
from tidlperf.board.running import run


def _add_record(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("trace.txt"), help="default: trace.txt")
    parser.add_argument("--enable-tracing", action="store_true", help="set TIDL's level 1 in a Python application")
    parser.add_argument("--profile-loop", action="store_true", help="find where a Python application's time goes")
    parser.add_argument("--login", action="store_true", help="run it with a login shell's environment")
    parser.add_argument("--seconds", type=float, metavar="N", help="end it after this long, as Ctrl-C would")
    parser.add_argument("command", nargs="+", help="the application and its arguments, after --")
    parser.set_defaults(action=_record)


def _record(given: argparse.Namespace) -> int:
    job = Job(given.command, given.enable_tracing, given.seconds, given.profile_loop, given.login)
    return record(job, given.output, run)


def _add_bench(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="a folder with a model and its artifacts")
    parser.add_argument("--trace", "-o", metavar="PATH", help="the recording, or a folder for several")
    parser.add_argument("--calls", type=int, metavar="N", help="how many calls to time; default: 200")
    parser.add_argument("--input", action="append", default=[], metavar="NAME=FILE.npy", help="a real input")
    parser.add_argument("--onnx", metavar="FILE", help="the model file, if the folder has none or several")
    parser.add_argument("--login", action="store_true", help="always use a login shell's environment")
    parser.add_argument("--python", metavar="PATH", help="the Python that has TI's runtime")
    parser.set_defaults(action=_bench)


def _bench(given: argparse.Namespace) -> int:
    try:
        job = BenchJob("", given.onnx, named_inputs(given.input), given.calls, login=given.login, python=given.python)
        check_job(job)
        for model in given.models:
            find_model(model, given.onnx and Path(given.onnx))
        recordings = []
        for model in given.models:
            name = name_of(model)
            output = recording_path(given.trace, name, is_only_model=len(given.models) == 1)
            log, status = record_bench(name, output, partial(bench, job._replace(model=str(model))))
            if status:
                say(f"{name} did not run ({log.failure}). For the cause, on a PC: {_on_a_pc([log.path])}")
                return status
            say(f"{name} takes {statistics.median(log.bench_ms):,.3f} ms per call (median).")
            recordings.append(log.path)
    except CannotRun as error:
        say(str(error))
        return error.status
    say(f"Next, on a PC: {_on_a_pc(recordings)}")
    return 0


def _on_a_pc(recordings: list[Path]) -> str:
    command = {1: "report", 2: "diff"}.get(len(recordings), "compare")
    return shlex.join(["tidlperf", command, *map(str, recordings)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_bench(commands.add_parser("bench", help="time a compiled model, and save the recording"))
    _add_record(commands.add_parser("record", help="run an application, and save its log"))
    given = parser.parse_args()
    sys.exit(given.action(given))


if __name__ == "__main__":
    main()
