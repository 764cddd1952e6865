"""Facts about the board, and the environment that a login shell gives."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tidlperf.board.job import CannotRun

_VARIABLES = re.compile(
    r"SOC|TIDL_RT_\w+|(?:OMP|OPENBLAS|GOTO|MKL|BLIS|NUMEXPR|TVM)_NUM_THREADS|TF_NUM_INT(?:RA|ER)OP_THREADS"
    r"|OMP_WAIT_POLICY|GOMP_SPINCOUNT|KMP_BLOCKTIME"
)
_SOC = re.compile(r"ti,(j721e|j721s2|j784s4|j742s2|j722s|am62a|tda54)")
_RELEASE_VARIABLES = ("EDGEAI_SDK_VERSION", "EDGEAI_VERSION")
_LOGIN_SECONDS = 60
_OPEN_FILES = re.compile(r"^Max open files +(\d+) +(\d+)", re.MULTILINE)


def require_linux() -> None:
    if not sys.platform.startswith("linux"):
        raise CannotRun("it cannot run here, because it needs Linux. Run it on the board, or add --ssh.", status=3)


def read_text(path: str | Path) -> str:
    """A file's text, or "" where it cannot be read: a thread's files in /proc can vanish at any time."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path for each read would double a sample's cost
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def noted_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that a recording keeps: those that bear on TIDL or on thread pools."""
    return {name: value[:200] for name, value in sorted(environment.items()) if _VARIABLES.fullmatch(name)}


def release_in(environment: Mapping[str, str]) -> str | None:
    """The SDK release that the environment names, if any."""
    for name in _RELEASE_VARIABLES:
        if environment.get(name):
            return environment[name][:200]
    return None


def environment_in(path: str | Path) -> dict[str, str]:
    """The variables in a file such as /proc/PID/environ. Empty where it cannot be read."""
    with contextlib.suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
        pairs = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
        return {name: value for name, _, value in pairs if name}
    return {}


def board_facts(root: Path, environment: Mapping[str, str]) -> dict[str, Any]:
    """What a recording says of the board: its SoC, clock, SDK and cores. `root` is "/" except in tests."""
    device_tree = root / "proc/device-tree"
    soc = _SOC.search(read_text(device_tree / "compatible"))
    os_release = read_text(root / "etc/os-release")
    # The system's name stands in for the SDK release only on TI's own Linux, which is called Arago or Processor SDK.
    system_name = re.search(r'^PRETTY_NAME="?([^"\n]*(?:Arago|Processor SDK)[^"\n]*)', os_release, re.MULTILINE)
    return {
        "machine": read_text(device_tree / "model").strip("\0\n") or None,
        "architecture": os.uname().machine,
        "soc": soc[1] if soc else None,
        "c7x_mhz": _c7x_mhz(),
        "sdk": release_in(environment) or (system_name and system_name[1]),
        "cores": len(os.sched_getaffinity(0)),
        "variables": noted_variables(environment),
    }


def _c7x_mhz() -> float | None:
    """The clock of the running C7x cores, by k3conf. None where k3conf does not tell, or the cores differ."""
    try:
        command = ["k3conf", "dump", "processors"]
        table = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    # A row reads `| C7X256V0_C7XV_CORE_0 | DEVICE_STATE_ON | 850000000 |`, with the clock in hertz.
    clocks = set(re.findall(rb"\|\s*\w*C7[1X]\w*\s*\|\s*DEVICE_STATE_ON\s*\|\s*([1-9]\d{7,10})\s*\|", table))
    return int(clocks.pop()) / 1e6 if len(clocks) == 1 else None


def process_ids() -> list[int]:
    return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())  # noqa: PTH208


class Login(NamedTuple):
    """What a command starts with."""

    environment: dict[str, str]
    open_files: tuple[int, int] | None = None  # the soft and the hard limit; None keeps ours


def login() -> Login:
    """The environment and the limit on open files that a login shell would give a command.

    They are read from a separate shell. Running the command in one would lose the hook, since TI's login script
    replaces PYTHONPATH.
    """
    shell = os.environ.get("SHELL") or "/bin/sh"
    try:
        with tempfile.TemporaryDirectory(prefix="tidlperf-") as folder:
            variables = Path(folder, "environ")
            limits = Path(folder, "limits")
            # `cat` inherits both from the shell, and copies them from its own /proc entry into the two files.
            script = f"cat /proc/self/limits > {shlex.quote(str(limits))}; "
            script += f"exec cat /proc/self/environ > {shlex.quote(str(variables))}"
            quiet = subprocess.DEVNULL  # a program that the login script starts may hold a pipe open for ever
            subprocess.run([shell, "-l", "-c", script], stdin=quiet, stdout=quiet, stderr=quiet, timeout=_LOGIN_SECONDS)
            if environment := environment_in(variables):
                open_files = _OPEN_FILES.search(read_text(limits))
                if not open_files:
                    return Login(environment)
                return Login(environment, (int(open_files[1]), int(open_files[2])))
            cause = "it ran no command"
    except subprocess.TimeoutExpired:
        cause = f"it took over {_LOGIN_SECONDS} s"
    except OSError as error:
        cause = error.strerror or "it cannot be run"
    raise CannotRun(
        f"--login got no environment from {shell} ({cause}). Check that '{shell} -l -c env' works.", status=3
    )
