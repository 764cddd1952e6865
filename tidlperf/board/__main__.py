"""tidlperf's recorder, for a board that has only Python 3.8. `tidlperf pack` makes this file."""

from __future__ import annotations

import argparse
import shlex
import statistics
import sys
from functools import partial
from pathlib import Path

from tidlperf.board.bench.compiled import find_model, model_name_from_path
from tidlperf.board.bench.passes import bench, check_job, named_inputs
from tidlperf.board.job import BenchJob, CannotRun, Job, say
from tidlperf.board.log_file import record, record_bench, recording_path
from tidlperf.board.running import run


def _add_record_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("trace.txt"), help="default: trace.txt")
    parser.add_argument("--enable-tracing", action="store_true", help="set TIDL's level 1 in a Python application")
    parser.add_argument("--profile-loop", action="store_true", help="find where a Python application's time goes")
    parser.add_argument("--login", action="store_true", help="run it with a login shell's environment")
    parser.add_argument("--seconds", type=float, metavar="N", help="end it after this long, as Ctrl-C would")
    parser.add_argument("command", nargs="+", help="the application and its arguments, after --")
    parser.set_defaults(action=_record)


def _record(arguments: argparse.Namespace) -> int:
    job = Job(arguments.command, arguments.enable_tracing, arguments.seconds, arguments.profile_loop, arguments.login)
    return record(job, arguments.output, run)


def _add_bench_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="a folder with a model and its artifacts")
    parser.add_argument("--trace", "-o", metavar="PATH", help="the recording, or a folder for several")
    parser.add_argument("--calls", type=int, metavar="N", help="how many calls to time; default: 200")
    parser.add_argument("--input", action="append", default=[], metavar="NAME=FILE.npy", help="a real input")
    parser.add_argument("--onnx", metavar="FILE", help="the model file, if the folder has none or several")
    parser.add_argument("--login", action="store_true", help="always use a login shell's environment")
    parser.add_argument("--python", metavar="PATH", help="the Python that has TI's runtime")
    parser.set_defaults(action=_bench)


def _bench(arguments: argparse.Namespace) -> int:
    """Benches each model in turn, and returns the exit status. It stops at the first one that fails."""
    try:
        job = BenchJob(
            model="",  # set for each model below
            model_file=arguments.onnx,
            inputs=named_inputs(arguments.input),
            calls=arguments.calls,
            login=arguments.login,
            python=arguments.python,
        )
        check_job(job)
        for model in arguments.models:  # a wrong path is refused before any model runs
            find_model(model, arguments.onnx and Path(arguments.onnx))
        recordings = []
        for model in arguments.models:
            name = model_name_from_path(model)
            output = recording_path(arguments.trace, name, is_only_model=len(arguments.models) == 1)
            log, status = record_bench(name, output, partial(bench, job._replace(model=str(model))))
            if status:
                say(f"{name} did not run ({log.failure}). For the cause, on a PC: {_next_command([log.path])}")
                return status
            say(f"{name} takes {statistics.median(log.bench_ms):,.3f} ms per call (median).")
            recordings.append(log.path)
    except CannotRun as error:
        say(str(error))
        return error.status
    say(f"Next, on a PC: {_next_command(recordings)}")
    return 0


def _next_command(recordings: list[Path]) -> str:
    """The command that reads the recordings on a PC."""
    command = {1: "report", 2: "diff"}.get(len(recordings), "compare")
    return shlex.join(["tidlperf", command, *map(str, recordings)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_bench_options(commands.add_parser("bench", help="time a compiled model, and save the recording"))
    _add_record_options(commands.add_parser("record", help="run an application, and save its log"))
    arguments = parser.parse_args()
    sys.exit(arguments.action(arguments))


if __name__ == "__main__":
    main()
