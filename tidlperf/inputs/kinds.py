"""Tells what each of a user's paths is by what is in it, so that none needs an option."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from tidlperf.board.bench.compiled import artifacts_near
from tidlperf.errors import refusal, usage
from tidlperf.files import decode_text, path_text
from tidlperf.inputs.opening import is_log_name, path_of
from tidlperf.inputs.request import Request, Source
from tidlperf.model.compile_log import shows_compiling
from tidlperf.model.discover import holds_artifacts, is_artifact
from tidlperf.model.package import package_of

PathKind = Literal["trace", "model", "onnx", "config", "arm-profile"]
_COPYING_SECONDS = 2  # files that were copied together differ by this much
_START_BYTES = 4096
_SNIFFED_BYTES = 4 << 20
# An ONNX file starts with its version, and goes on with another of the model's fields.
_ONNX_START = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")
_TFLITE_MARK = slice(4, 8)
_MEASURED = re.compile(r"layer[ _]{0,4}cycles *[,;|\t]|# tidlperf-record|per-layer cycle trace", re.IGNORECASE)
_SETTINGS = re.compile(
    r"^[ \t]{0,20}(?:MSMCSIZE_KB|L2MEMSIZE_KB|inputNetFile|netBinFile) *=|^session:"
    r"|\A\s*\{[^\[]{0,2000}\"tensor_bits\"\s*:",
    re.MULTILINE,
)
_PROFILE = re.compile(r'\A\s*[\[{].*?"(?:model_loading_uri|model_loading_array|model_run|ts:run_start)"', re.DOTALL)


def with_paths_sorted(request: Request) -> Request:
    """Each of the request's `traces` goes where it belongs."""
    paths: dict[PathKind, list[Path]] = {"model": [], "onnx": [], "config": [], "arm-profile": []}
    traces: list[Source] = []
    for source in request.traces:
        path = path_of(source)
        kind = kind_of(path) if path else "trace"
        if path and kind != "trace":
            paths[kind].append(path)
        else:
            traces.append(source)
    if not traces:  # an application's folder may hold its model and its logs
        for folder in filter(Path.is_dir, paths["model"]):
            traces += _of_this_build(traces_in(folder), folder)
    named = [path for path in request.models if kind_of(path) != "onnx"]
    onnx_files = [*paths["onnx"], *(path for path in request.models if path not in named)]
    if not (traces or named or paths["model"] or onnx_files):
        return request  # read as logs, these files will each say what they are
    if paths["model"] and request.shared and (not traces or len(request.traces) > 1):
        # The run has a model of its own, and --model serves the others.
        request = replace(request, model_option="traces")
        named = []
    elif paths["model"] and named and len(request.traces) == 1 and traces:
        paths["model"] = []  # the user chose another model for the folder's logs
    models = [*named, *paths["model"]]
    onnx = _only_one(request.onnx, onnx_files, "ONNX file")
    if onnx and traces and not models:
        artifacts = artifacts_near(onnx)
        models = [artifacts] if artifacts else []
    return replace(
        request,
        traces=traces,
        models=models,
        onnx=onnx,
        configs=[*paths["config"], *request.configs],
        arm_profile=_only_one(request.arm_profile, paths["arm-profile"], "profile"),
    )


def _of_this_build(logs: list[Path], folder: Path) -> list[Path]:
    """Recompiling leaves an earlier build's logs in place, and their layers may well fit the new one."""
    networks = [file for place in (folder, folder / "artifacts") for file in place.glob("*_net.bin") if file.is_file()]
    compiled_at = max((file.stat().st_mtime for file in networks), default=0)
    for log in logs:
        if log.stat().st_mtime < compiled_at - _COPYING_SECONDS:
            raise refusal(
                "model-mismatch",
                "{log}: is older than the artifacts beside it, so it may come from an earlier build.",
                "Name the log that you want with the folder, or run {tidlperf bench} again.",
                log=path_text(log),
            )
    return logs


def _only_one(by_option: Path | None, others: list[Path], what: str) -> Path | None:
    paths = [by_option, *others] if by_option else others
    if len(set(paths)) > 1:
        raise usage(
            "A report takes one {what}, but got {count}: {names:list}.",
            "Use {tidlperf diff} or {tidlperf compare} to compare models.",
            what=what,
            count=len(paths),
            names=list(map(path_text, paths)),
        )
    return paths[0] if paths else None


def kind_of(path: Path) -> PathKind:
    """What cannot be told is taken for a trace, whose reader will say what is wrong with it."""
    if os.path.isdir(path):  # noqa: PTH112 - it never raises
        return "model" if _is_model_folder(path) else "trace"
    if package := package_of(path):
        return "onnx" if package != path and path.suffix.lower() == ".onnx" else "model"
    start = _start_of(path, _START_BYTES)
    if not start:
        return "trace"
    if _ONNX_START.match(start) or start[_TFLITE_MARK] == b"TFL3" or path.suffix.lower() == ".onnx":
        return "onnx"
    if is_artifact(path):
        return "model"
    text = decode_text(start)
    if _MEASURED.search(text) or '"schema"' in text:
        return "trace"
    text = decode_text(_start_of(path, _SNIFFED_BYTES))
    if _PROFILE.match(text):
        return "arm-profile"
    # A compile log may hold tables, from emulation. A long log may have its first one further on.
    is_whole = len(text) < _SNIFFED_BYTES // 4 or shows_compiling(text)
    has_settings = shows_compiling(text) or _SETTINGS.search(text)
    return "config" if has_settings and is_whole and not _MEASURED.search(text) else "trace"


def _start_of(path: Path, size: int) -> bytes:
    """The file's first bytes. Empty for a pipe, which can be read only once."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(size)
    except (OSError, ValueError):
        return b""


def _is_model_folder(folder: Path) -> bool:
    if holds_artifacts(folder):
        return True
    try:
        children = list(folder.iterdir())
    except OSError:
        return False
    has_logs = any(is_log_name(child) and child.is_file() and kind_of(child) == "trace" for child in children)
    return not has_logs and any(child.is_dir() and holds_artifacts(child) for child in children)


def traces_in(folder: Path) -> list[Path]:
    """The traces in a model's folder, which also holds text that is no log: class lists, and the compiler's own."""
    try:
        files = sorted(file for file in folder.iterdir() if is_log_name(file) and not is_artifact(file))
    except (OSError, ValueError):
        return []
    traces = []
    for file in files:
        text = decode_text(_start_of(file, _SNIFFED_BYTES))
        is_packed_log = file.suffix == ".gz" and not package_of(file)
        if is_packed_log or (_MEASURED.search(text) and not shows_compiling(text) and "lyrNum" not in text):
            traces.append(file)
    return traces


def sides_of_a_diff(paths: Sequence[Path], shared: Request, model_after: Sequence[Path] | None) -> list[Request]:
    """Before and after; or only a ticket, which may hold both. Of models beside two logs, the first is before's."""
    before = shared
    after = shared.with_model_after(model_after)
    if list(map(str, paths)).count("-") > 1:
        raise usage("Only one side can be standard input.")
    if len(paths) == 1 and paths[0].suffix.lower() == ".zip" and not model_after:
        return [replace(before, traces=paths)]
    if len(paths) == 2 or (not paths and shared.models and model_after):
        return [replace(before, traces=paths[:1]), replace(after, traces=paths[1:])]
    traces = [path for path in paths if kind_of(path) == "trace"]
    models = [path for path in paths if kind_of(path) == "model"]
    if len(traces) != 2 or len(models) > 2:
        raise usage("diff needs two runs: two logs, with one model or with one for each; or two models.")
    others = [path for path in paths if path not in (*traces, *models)]
    models_after = [] if model_after else models[-1:]
    return [
        replace(before, traces=[traces[0], *models[:1], *others]),
        replace(after, traces=[traces[1], *models_after, *others]),
    ]


def is_build(path: Path) -> bool:
    """Whether the path is one model, with no trace beside it."""
    if os.path.isdir(path):  # noqa: PTH112 - it never raises
        return holds_artifacts(path) and not traces_in(path)
    return kind_of(path) in ("model", "onnx")
