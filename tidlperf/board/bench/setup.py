"""Gets a board ready for a bench: the files, the Python that has TI's runtime, and the options that the compile had.

The "runner" is `runner.py`, which loads and calls the model in that Python.
"""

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
        """Runs one of the runner's short tasks, "check" or "count". The status is 1 if it cannot run or hangs.

        These tasks do not use the C7x, so it is safe to kill one that hangs.
        """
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


def receive_uploads(uploads: Sequence[tuple[str, int]], folder: Path | None) -> None:
    """Saves the PC's files from standard input in `folder`. `uploads` has each file's name and size.

    Every byte is read even if it cannot be saved, or `folder` is None. The first error is raised at the end.
    """
    problem = None
    for name, size in uploads:
        blocks = _read_blocks(size)
        try:
            if folder and not problem:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    file.writelines(blocks)
        except OSError as error:
            problem = error
        for _ in blocks:  # discards any blocks that were not written
            pass
    if problem:
        raise problem


def _read_blocks(size: int) -> Iterator[bytes]:
    """The next `size` bytes of standard input, in blocks."""
    while size:
        block = os.read(0, min(size, _BLOCK_BYTES))
        if not block:
            raise Failure("connection")
        size -= len(block)
        yield block


def install_runner(folder: Path) -> Path:
    """Writes the runner as a folder that any Python can run, since the one with TI's runtime may lack tidlperf."""
    runner = folder / "runner"
    for name in _RUNNERS_MODULES:
        path = runner / "tidlperf/board" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pkgutil.get_data(board.__name__, f"{name}.py") or b"")
    (runner / "tidlperf/__init__.py").touch()
    (runner / "__main__.py").write_text("from tidlperf.board.bench.runner import main\n\nmain()\n")
    return runner


def choose_runner(job: BenchJob, model: CompiledModel, folder: Path) -> Runner:
    """The first pair of a Python and an environment that has TI's runtime.

    If none has it, the closest one is returned all the same, since running it reports what is missing.
    """
    names = [job.python] if job.python else [sys.executable, "python3"]
    failed: list[Runner] = []
    without_provider: list[Runner] = []  # these have ONNX Runtime, but not TI's build
    for login in _environments(job):
        programs = [shutil.which(name, path=login.environment.get("PATH")) for name in names]
        for python in dict.fromkeys(filter(None, programs)):
            runner = Runner(python, folder, login)
            status = runner.ask("check", model.file.suffix.lower()).returncode
            if status == 0:
                return runner
            failed.append(runner)
            if status == NO_PROVIDER:
                without_provider.append(runner)
    if not failed:  # no Python was found to try
        raise CannotRun(f"{job.python}: no such program, or it cannot be run.", status=3)
    return without_provider[0] if without_provider else failed[0]


def _environments(job: BenchJob) -> Iterator[host.Login]:
    """The environments to try, ours and a login shell's. One that has the variable SOC comes first.

    TI's login script sets SOC, the paths and the limit on open files. A plain ssh command has none of them.
    """
    if job.login:
        yield host.login()
        return
    ours = host.Login(dict(os.environ))
    if "SOC" in ours.environment:
        yield ours
        yield from _login_if_any()
        return
    # The login shell's environment goes first only if it has SOC.
    yield from sorted([ours, *_login_if_any()], key=lambda login: "SOC" not in login.environment)


def _login_if_any() -> Iterator[host.Login]:
    """Yields a login shell's environment, or nothing where that shell fails."""
    with contextlib.suppress(CannotRun):
        yield host.login()


def was_optimized(model: CompiledModel, runner: Runner) -> bool:
    """Whether ONNX Runtime's graph optimization was on during the compile, which the bench must match.

    allowedNode.txt numbers the nodes that were left after it, so another setting would offload the wrong nodes.
    """
    facts = read_onnx_facts(model.file) if model.is_onnx else None
    # If the compiler saw another number of nodes than the file has, it was on. On is also the default for the unknown.
    if facts is None or len(facts.operators) != model.compiled_nodes:
        return True
    # The compiler saw the file's own nodes, so off is safe. With no node on Arm, turning it on would gain nothing.
    if model.offloaded_nodes >= len(facts.operators):
        return False
    # Optimization may have been on and changed nothing. It is left on only if it keeps the number of nodes.
    answer = runner.ask("count", str(model.file), str(runner.folder / "optimized.onnx")).stdout
    optimized_nodes = re.search(rb"^nodes: ([0-9]+)", answer, re.MULTILINE)
    return optimized_nodes is not None and int(optimized_nodes[1]) == model.compiled_nodes


def zoo_versions(root: Path) -> list[int]:
    """The network versions of the models that came with the board's image, and so were made for its firmware."""
    folders = sorted((root / "opt/model_zoo").glob("*/artifacts"))[:_MOST_ZOO_MODELS]
    versions = {net_version(file) for folder in folders for file in folder.glob("*_net.bin")}
    return sorted(version for version in versions if version)
