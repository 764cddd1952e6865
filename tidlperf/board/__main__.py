"""tidlperf's recorder, for a board that has only Python 3.8. `tidlperf pack` makes this file."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from tidlperf.board.job import Job
from tidlperf.board.log_file import record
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_record(commands.add_parser("record", help="run an application, and save its log"))
    given = parser.parse_args()
    sys.exit(given.action(given))


if __name__ == "__main__":
    main()
