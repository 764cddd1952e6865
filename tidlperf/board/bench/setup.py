"""Gets a board ready for a bench: the files, the Python that has TI's runtime, and the options that the compile had."""

from __future__ import annotations

import contextlib
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tidlperf import board
from tidlperf.board import host
from tidlperf.board.bench.compiled import CompiledModel
from tidlperf.board.bench.onnx_file import read_onnx_facts
from tidlperf.board.bench.runner import NO_PROVIDER
from tidlperf.board.bench.sessions import Failure
from tidlperf.board.job import BenchJob, CannotRun
from tidlperf.board.releases import net_version

_RUNNERS_MODULES = (
    *("__init__", "job", "hook/__init__", "hook/figures"),
    *("bench/__init__", "bench/onnx_file", "bench/runner", "bench/sessions"),
)
_CHECK_SECONDS = 120
_BLOCK_BYTES = 1 << 20
_MOST_ZOO_MODELS = 200


class Runner(NamedTuple):
    """How the runner is started."""

    python: str
    folder: Path
    login: host.Login

    def command(self, *arguments: str) -> list[str]:
        return [self.python, str(self.folder), *arguments]

    def ask(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        """For a task that leaves the C7x alone, and so may be killed."""
        command = self.command(*arguments)
        try:
            return subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=self.login.environment,
                timeout=_CHECK_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return subprocess.CompletedProcess(command, 1, b"", b"")


def receive(uploads: Sequence[tuple[str, int]], folder: Path | None) -> None:
    """Takes the files from standard input. All is read even when it cannot be written, since the PC sends it all."""
    problem = None
    for name, size in uploads:
        blocks = _blocks(size)
        try:
            if folder and not problem:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    file.writelines(blocks)
        except OSError as error:
            problem = error
        for _ in blocks:
            pass
    if problem:
        raise problem


def _blocks(size: int) -> Iterator[bytes]:
    while size:
        if not (block := os.read(0, min(size, _BLOCK_BYTES))):
            raise Failure("connection")
        size -= len(block)
        yield block


def install_runner(folder: Path) -> Path:
    """As a folder that any Python can run. The one that has TI's runtime need not have tidlperf."""
    runner = folder / "runner"
    for name in _RUNNERS_MODULES:
        path = runner / "tidlperf/board" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pkgutil.get_data(board.__name__, f"{name}.py") or b"")
    (runner / "tidlperf/__init__.py").touch()
    (runner / "__main__.py").write_text("from tidlperf.board.bench.runner import main\n\nmain()\n")
    return runner


def choose_runner(job: BenchJob, model: CompiledModel, folder: Path) -> Runner:
    """The first that has TI's runtime. Failing that, the one that comes nearest, whose run will say what it lacks."""
    statuses: list[tuple[Runner, int]] = []
    for login in _environments(job):
        path = login.environment.get("PATH")
        names = [job.python] if job.python else [sys.executable, "python3"]
        for python in dict.fromkeys(filter(None, (shutil.which(name, path=path) for name in names))):
            runner = Runner(python, folder, login)
            status = runner.ask("check", model.file.suffix.lower()).returncode
            if status == 0:
                return runner
            statuses.append((runner, status))
    if not statuses:
        raise CannotRun(f"{job.python}: no such program, or it cannot be run.", 3)
    return next((runner for runner, status in statuses if status == NO_PROVIDER), statuses[0][0])


def _environments(job: BenchJob) -> Iterator[host.Login]:
    """TI's login script sets SOC, the paths and the limit on open files. A plain ssh command has none of them."""
    if job.login:
        yield host.login()
        return
    ours = host.Login(dict(os.environ))
    if "SOC" in ours.environment:
        yield ours
        yield from _login_if_any()
        return
    yield from sorted([ours, *_login_if_any()], key=lambda login: "SOC" not in login.environment)


def _login_if_any() -> Iterator[host.Login]:
    with contextlib.suppress(CannotRun):
        yield host.login()


def was_optimized(model: CompiledModel, runner: Runner) -> bool:
    """Whether the compile left ONNX Runtime's graph optimization on. allowedNode.txt numbers the nodes after it."""
    facts = read_onnx_facts(model.file) if model.is_onnx else None
    if facts is None or len(facts.operators) != model.compiled_nodes:
        return True
    # The compiler saw the nodes of the file. With none of them on Arm, optimization has nothing to speed up.
    if model.offloaded_nodes >= len(facts.operators):
        return False
    answer = runner.ask("count", str(model.file), str(runner.folder / "optimized.onnx")).stdout
    optimized_nodes = re.search(rb"^nodes: ([0-9]+)", answer, re.MULTILINE)
    return optimized_nodes is not None and int(optimized_nodes[1]) == model.compiled_nodes


def zoo_versions(root: Path) -> list[int]:
    """Of the models that came with the board's image, and so were made for its firmware."""
    folders = sorted((root / "opt/model_zoo").glob("*/artifacts"))[:_MOST_ZOO_MODELS]
    return sorted(
        {version for folder in folders for file in folder.glob("*_net.bin") if (version := net_version(file))}
    )
