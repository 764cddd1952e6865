"""Runs `bench` on each model, here or over ssh, and reads the recordings as any others."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import goal_of
from tidlperf.analysis.naming import distinct_names
from tidlperf.board.bench import passes
from tidlperf.board.bench.compiled import CompiledModel, find_model, model_name_from_path
from tidlperf.board.job import BenchJob, CannotRun
from tidlperf.board.log_file import LogFile, record_bench, recording_path
from tidlperf.errors import InputError, UsageError, usage_error
from tidlperf.files import cannot_read, path_text, refuse_overwriting
from tidlperf.inputs.loading import LoadedRun
from tidlperf.inputs.request import Request
from tidlperf.model.package import unpacked, without_package_suffix
from tidlperf.remote.ssh import bench_over_ssh

_INTERRUPTED_STATUSES = (128 + signal.SIGINT, 128 + signal.SIGTERM)  # the exit statuses after those signals
_USAGE_STATUS = 2
Load = Callable[[Request], LoadedRun]


class BenchRequest(Struct, frozen=True, kw_only=True):
    """The arguments of `bench` that say what to run, and where."""

    models: Sequence[Path]
    ssh: str | None = None
    login: bool = False
    python: str | None = None
    calls: int | None = None
    inputs: Sequence[tuple[str, str]] = ()  # each input's name, which may be empty, and its .npy file
    model_file: Path | None = None
    trace: str | None = None  # as typed, since a slash at its end makes it a folder
    baseline: str | None = None  # one of the models, or an earlier run's file

    @property
    def baseline_file(self) -> Path | None:
        """The baseline's path, where it is a file and not one of the models."""
        return Path(self.baseline) if self.baseline and os.path.isfile(self.baseline) else None  # noqa: PTH113

    @property
    def kind(self) -> Literal["report", "diff", "comparison"]:
        """The kind of result: a report for one run, a diff for two, and a comparison for more."""
        run_count = len(self.models)
        if self.baseline_file:
            run_count += 1
        if run_count <= 1:
            return "report"
        # A diff is always against its first run. Only a comparison can take any of the models as its baseline.
        baseline_is_a_model = self.baseline and not self.baseline_file
        if run_count == 2 and not baseline_is_a_model:
            return "diff"
        return "comparison"

    @property
    def baseline_label(self) -> str | None:
        """The label of the model that --baseline names, by name or by path. None with no baseline, or if it is a file.

        A lone model cannot be its own baseline, so naming it is an error.
        """
        if not self.baseline or self.baseline_file:
            return None
        names = _model_names(self.models)
        for path, name in zip(self.models, names, strict=True):
            if len(names) > 1 and (self.baseline == name or Path(self.baseline) == path):
                return name
        raise usage_error("{--baseline} {name} is neither a file nor one of several models.", name=repr(self.baseline))


class _BenchPlan(Struct, frozen=True):
    """One model's bench. `model` is None where only the board has it."""

    name: str
    model: CompiledModel | None
    run: Callable[[LogFile], int]  # it writes to the log, and returns an exit status


def run_bench(bench: BenchRequest, request: Request, load: Load) -> list[LoadedRun]:
    """Benches each model, and loads its recording with the options in `request`. A baseline file becomes the first run.

    All models are checked before the first is run, and a failure ends the rest.
    """
    request.sections.check()
    calls_needed = goal_of(request.options).frames_needed  # enough to judge the budget's percentile
    if not bench.models:
        raise usage_error("bench needs a compiled model: the folder that has its file and its artifacts.")
    is_only_model = len(bench.models) == 1
    if bench.trace and not is_only_model and Path(bench.trace).is_file():
        raise usage_error(
            "With several models, {--trace} is a folder, and {name} is a file.", name=path_text(bench.trace)
        )
    if bench.kind != "report":
        request = request.shared_without_budget()
    runs = []
    if bench.baseline_file:
        runs.append(load(replace(request, traces=[bench.baseline_file], label=None)))
    with contextlib.ExitStack() as stack:
        # A model in an archive is unpacked to a temporary folder. Any other is used where it is.
        locations = [stack.enter_context(unpacked(path)) for path in bench.models]
        stack.enter_context(_translating_board_errors())
        names = _model_names(bench.models)
        plans = [
            _plan(bench, location.path, name, calls_needed) for location, name in zip(locations, names, strict=True)
        ]
        for plan, location in zip(plans, locations, strict=True):
            output = recording_path(bench.trace, plan.name.replace("/", "-"), is_only_model=is_only_model)
            if bench.baseline_file:
                refuse_overwriting(output, [bench.baseline_file])
            log, status = record_bench(plan.name, output, plan.run)
            if status in _INTERRUPTED_STATUSES:
                raise KeyboardInterrupt
            models = list(request.models)
            if plan.model and not models:
                # Without --model, use the artifacts that ran.
                models = [Path(location.with_package_path(str(plan.model.artifacts)))]
            label = request.label if is_only_model else plan.name
            runs.append(load(replace(request, traces=[log.path], models=models, label=label)))
    return runs


@contextlib.contextmanager
def _translating_board_errors() -> Iterator[None]:
    """Turns the errors of `board/`, which cannot import ours, into those that a command reports."""
    try:
        yield
    except CannotRun as error:
        if error.status in _INTERRUPTED_STATUSES:
            raise KeyboardInterrupt from None
        if error.status == _USAGE_STATUS:
            raise UsageError("usage", str(error)) from None
        raise InputError("not-run", str(error)) from None


def _model_names(paths: Sequence[Path]) -> list[str]:
    """A distinct name for each model. Models that share a name get their parent folder: `old/yolox` and `new/yolox`."""
    names = [without_package_suffix(path_text(model_name_from_path(path))) for path in paths]
    with_folders = []
    for path, name in zip(paths, names, strict=True):
        parts = Path(os.path.abspath(path)).parts  # noqa: PTH100 - a link keeps its name
        # The path may go on below the model's name, as in old/yolox/artifacts. parts[0] is the root.
        folders_above = [folder for folder, part in pairwise(parts[1:]) if part == name]
        if names.count(name) > 1 and folders_above:
            with_folders.append(f"{path_text(folders_above[-1])}/{name}")
        else:
            with_folders.append(name)
    folders_tell_them_apart = len(set(with_folders)) > len(set(names))
    return distinct_names(with_folders if folders_tell_them_apart else names)


def _plan(bench: BenchRequest, path: Path, name: str, calls_needed: int) -> _BenchPlan:
    """How to bench the model at `path`, here or over ssh. Bad options and missing files raise now, before any run."""
    job = BenchJob(
        model=str(path),
        model_file=str(bench.model_file) if bench.model_file else None,
        inputs=list(bench.inputs),
        calls=bench.calls,
        calls_needed=calls_needed,
        login=bench.login,
        python=bench.python,
    )
    passes.check_job(job)
    if bench.ssh is None:
        for _, file in bench.inputs:
            _require_readable(Path(file))
        return _BenchPlan(name, find_model(path, bench.model_file), partial(passes.bench, job))
    return _plan_over_ssh(bench, bench.ssh, path, name, job)


def _plan_over_ssh(bench: BenchRequest, host: str, path: Path, name: str, job: BenchJob) -> _BenchPlan:
    """How to bench one model on `host`: the local files to copy there, and the job rewritten to use those copies.

    A path that does not exist on this machine is assumed to be a path on the board.
    """
    files: dict[str, Path] = {}  # the local files to copy, by their paths on the board
    model = None
    if os.path.lexists(path):
        model = find_model(path, bench.model_file)
        folder = f"sent-models/{model_name_from_path(path)}"
        files = {f"{folder}/{relative}": file for relative, file in model.files_to_load().items()}
        job = job._replace(model=folder, model_file=f"{folder}/model/{model.file.name}")
    elif bench.model_file and bench.model_file.exists():  # the artifacts are on the board, but the model file is local
        files[f"sent-models/{bench.model_file.name}"] = bench.model_file
        job = job._replace(model_file=f"sent-models/{bench.model_file.name}")
    inputs = []
    for number, (input_name, file) in enumerate(bench.inputs):
        path_on_board = file
        if model or os.path.lexists(file):  # a local model's inputs must be local too
            path_on_board = f"sent-inputs/{number}.npy"
            files[path_on_board] = _require_readable(Path(file))
        inputs.append((input_name, path_on_board))
    return _BenchPlan(name, model, partial(bench_over_ssh, host, job._replace(inputs=inputs), files))


def _require_readable(path: Path) -> Path:
    try:
        path.open("rb").close()
    except OSError as error:
        raise cannot_read(path_text(path), error) from None
    return path
