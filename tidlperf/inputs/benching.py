"""Runs `bench` on each model, here or over ssh, and reads the recordings as any others."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import goal_of
from tidlperf.analysis.naming import distinct_names
from tidlperf.board.bench import passes
from tidlperf.board.bench.compiled import CompiledModel, find_model, name_of
from tidlperf.board.job import BenchJob, CannotRun
from tidlperf.board.log_file import LogFile, record_bench, recording_path
from tidlperf.errors import InputError, UsageError, usage
from tidlperf.files import cannot_read, path_text, refuse_overwriting
from tidlperf.inputs.loading import Loaded
from tidlperf.inputs.request import Request
from tidlperf.model.package import unpacked, without_suffix
from tidlperf.remote.ssh import bench_over_ssh

_STOPPED = (128 + signal.SIGINT, 128 + signal.SIGTERM)
Load = Callable[[Request], Loaded]


class BenchRequest(Struct, frozen=True, kw_only=True):
    models: Sequence[Path]
    ssh: str | None = None
    login: bool = False
    python: str | None = None
    calls: int | None = None
    inputs: Sequence[tuple[str, str]] = ()  # each input's name, or none, and its .npy file
    model_file: Path | None = None
    trace: str | None = None  # as typed, since a slash at its end makes it a folder
    baseline: str | None = None  # one of the models, or an earlier run's file

    @property
    def earlier_run(self) -> Path | None:
        return Path(self.baseline) if self.baseline and os.path.isfile(self.baseline) else None  # noqa: PTH113

    @property
    def kind(self) -> Literal["report", "diff", "comparison"]:
        runs = len(self.models)
        if self.earlier_run:
            runs += 1
        if runs <= 1:
            return "report"
        names_a_model = self.baseline and not self.earlier_run
        return "diff" if runs == 2 and not names_a_model else "comparison"

    @property
    def baseline_label(self) -> str | None:
        """The label of the model that the baseline names, by its name or its path."""
        if not self.baseline or self.earlier_run:
            return None
        names = _names(self.models)
        for path, name in zip(self.models, names, strict=True):
            if len(names) > 1 and (self.baseline == name or Path(self.baseline) == path):
                return name
        raise usage("{--baseline} {name} is neither a file nor one of several models.", name=repr(self.baseline))


class _Planned(Struct, frozen=True):
    """One model's bench. `model` is None where only the board has it."""

    name: str
    model: CompiledModel | None
    run: Callable[[LogFile], int]


def run_bench(wanted: BenchRequest, request: Request, load: Load) -> list[Loaded]:
    """`request` says how to read each recording. All is checked before the first run, and a failure ends the rest."""
    request.sections.check()
    calls_needed = goal_of(request.options).frames_needed
    if not wanted.models:
        raise usage("bench needs a compiled model: the folder that has its file and its artifacts.")
    is_only_model = len(wanted.models) == 1
    if wanted.trace and not is_only_model and Path(wanted.trace).is_file():
        raise usage("With several models, {--trace} is a folder, and {name} is a file.", name=path_text(wanted.trace))
    if wanted.kind != "report":
        request = request.for_every_run()
    runs = []
    if wanted.earlier_run:
        runs.append(load(replace(request, traces=[wanted.earlier_run], label=None)))
    with contextlib.ExitStack() as stack:
        places = [stack.enter_context(unpacked(path)) for path in wanted.models]
        stack.enter_context(_with_our_errors())
        names = _names(wanted.models)
        plans = [_plan(wanted, place.path, name, calls_needed) for place, name in zip(places, names, strict=True)]
        for plan, place in zip(plans, places, strict=True):
            output = recording_path(wanted.trace, plan.name.replace("/", "-"), is_only_model=is_only_model)
            if wanted.earlier_run:
                refuse_overwriting(output, [wanted.earlier_run])
            log, status = record_bench(plan.name, output, plan.run)
            if status in _STOPPED:
                raise KeyboardInterrupt
            models = list(request.models)
            if plan.model and not models:
                models = [Path(place.shown(str(plan.model.artifacts)))]
            label = request.label if is_only_model else plan.name
            runs.append(load(replace(request, traces=[log.path], models=models, label=label)))
    return runs


@contextlib.contextmanager
def _with_our_errors() -> Iterator[None]:
    try:
        yield
    except CannotRun as error:
        if error.status in _STOPPED:
            raise KeyboardInterrupt from None
        if error.status == 2:
            raise UsageError("usage", str(error)) from None
        raise InputError("not-run", str(error)) from None


def _names(paths: Sequence[Path]) -> list[str]:
    """Models of one name, such as `old/yolox` and `new/yolox`, get the folder above too."""
    names = [without_suffix(path_text(name_of(path))) for path in paths]
    longer = []
    for path, name in zip(paths, names, strict=True):
        parts = Path(os.path.abspath(path)).parts  # noqa: PTH100 - a link keeps its name
        above = [parts[index - 1] for index, part in enumerate(parts) if part == name and index > 1]
        longer.append(f"{path_text(above[-1])}/{name}" if names.count(name) > 1 and above else name)
    return distinct_names(longer if len(set(longer)) > len(set(names)) else names)


def _plan(wanted: BenchRequest, path: Path, name: str, calls_needed: int) -> _Planned:
    job = BenchJob(
        model=str(path),
        model_file=str(wanted.model_file) if wanted.model_file else None,
        inputs=list(wanted.inputs),
        calls=wanted.calls,
        calls_needed=calls_needed,
        login=wanted.login,
        python=wanted.python,
    )
    passes.check_job(job)
    if wanted.ssh is None:
        for _, file in wanted.inputs:
            _require_readable(Path(file))
        return _Planned(name, find_model(path, wanted.model_file), partial(passes.bench, job))
    # What is not on this machine is taken to be on the board.
    files: dict[str, Path] = {}
    model = None
    if os.path.lexists(path):
        model = find_model(path, wanted.model_file)
        folder = f"sent-models/{name_of(path)}"
        files = {f"{folder}/{relative}": file for relative, file in model.files_to_load().items()}
        job = job._replace(model=folder, model_file=f"{folder}/model/{model.file.name}")
    elif wanted.model_file and wanted.model_file.exists():
        files[f"sent-models/{wanted.model_file.name}"] = wanted.model_file
        job = job._replace(model_file=f"sent-models/{wanted.model_file.name}")
    inputs = []
    for number, (input_name, file) in enumerate(wanted.inputs):
        sent_as = f"sent-inputs/{number}.npy"
        if model or os.path.lexists(file):
            files[sent_as] = _require_readable(Path(file))
        inputs.append((input_name, sent_as if sent_as in files else file))
    return _Planned(name, model, partial(bench_over_ssh, wanted.ssh, job._replace(inputs=inputs), files))


def _require_readable(path: Path) -> Path:
    try:
        path.open("rb").close()
    except OSError as error:
        raise cannot_read(path_text(path), error) from None
    return path
