"""Tells the kind of each path from its content, so that users need no option to say what a file is.

*Artifacts* are the files that TI's compiler writes for a model, and a *package* is an archive of them.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from tidlperf.board.bench.compiled import artifacts_near
from tidlperf.errors import input_error, usage_error
from tidlperf.files import decode_text, path_text
from tidlperf.inputs.opening import is_log_name, path_of
from tidlperf.inputs.request import Request, Source
from tidlperf.model.compile_log import shows_compiling
from tidlperf.model.discover import holds_artifacts, is_artifact
from tidlperf.model.package import package_of

PathKind = Literal["trace", "model", "onnx", "config", "arm-profile"]
_COPYING_SECONDS = 2  # the modification times of files that were copied together may differ by this much
_START_BYTES = 4096
_SNIFFED_BYTES = 4 << 20
# An ONNX file starts with its version, and goes on with another of the model's fields.
_ONNX_START = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")
_TFLITE_MARK = slice(4, 8)  # where a TFLite file has the letters TFL3
_TRACE_TEXT = re.compile(r"layer[ _]{0,4}cycles *[,;|\t]|# tidlperf-record|per-layer cycle trace", re.IGNORECASE)
_CONFIG_TEXT = re.compile(
    r"^[ \t]{0,20}(?:MSMCSIZE_KB|L2MEMSIZE_KB|inputNetFile|netBinFile) *=|^session:"
    r"|\A\s*\{[^\[]{0,2000}\"tensor_bits\"\s*:",
    re.MULTILINE,
)
_ARM_PROFILE_TEXT = re.compile(
    r'\A\s*[\[{].*?"(?:model_loading_uri|model_loading_array|model_run|ts:run_start)"', re.DOTALL
)


def with_paths_classified(request: Request) -> Request:
    """The request, with each model, ONNX file, config and Arm profile moved from `traces` to the field of its kind.

    Users pass all of them as plain arguments, which arrive in `traces`.
    """
    traces, arguments = _traces_and_other_paths(request.traces)
    model_arguments = arguments["model"]
    if not traces:  # look for logs in the model's folder, since an application may keep both in one place
        for folder in filter(Path.is_dir, model_arguments):
            logs = traces_in(folder)
            _refuse_logs_of_earlier_build(logs, folder)
            traces += logs
    model_options = [path for path in request.models if kind_of(path) != "onnx"]  # --model also takes an ONNX file
    onnx_files = [*arguments["onnx"], *(path for path in request.models if path not in model_options)]
    if not (traces or model_options or model_arguments or onnx_files):
        return request  # there are only configs or profiles; the log reader will tell the user what each one is
    is_one_folder_with_logs = len(request.traces) == 1 and model_arguments and traces
    if model_arguments and request.is_shared_by_runs and not is_one_folder_with_logs:
        # This run of a diff or a comparison has its own model, so --model is meant for the other runs.
        # Changing `model_option` keeps this run from counting as one that used --model.
        request = replace(request, model_option="traces")
        model_options = []
    elif model_options and is_one_folder_with_logs:
        model_arguments = []  # the user chose another model for the folder's logs
    models = [*model_options, *model_arguments]
    onnx = _only_one(request.onnx, onnx_files, "ONNX file")
    if onnx and traces and not models:  # a trace's layers are described by the artifacts, so look for those nearby
        artifacts = artifacts_near(onnx)
        models = [artifacts] if artifacts else []
    return replace(
        request,
        traces=traces,
        models=models,
        onnx=onnx,
        configs=[*arguments["config"], *request.configs],
        arm_profile=_only_one(request.arm_profile, arguments["arm-profile"], "profile"),
    )


def _traces_and_other_paths(sources: Sequence[Source]) -> tuple[list[Source], dict[PathKind, list[Path]]]:
    """The sources that are traces, and the other paths by their kind."""
    traces: list[Source] = []
    others: dict[PathKind, list[Path]] = {"model": [], "onnx": [], "config": [], "arm-profile": []}
    for source in sources:
        path = path_of(source)
        kind = kind_of(path) if path else "trace"
        if path and kind != "trace":
            others[kind].append(path)
        else:
            traces.append(source)
    return traces, others


def _refuse_logs_of_earlier_build(logs: list[Path], folder: Path) -> None:
    """Refuses a log that is older than the folder's compiled networks, since it may come from an earlier build.

    The later check of layer ids would not always catch that, because two builds can have the same ids.
    """
    net_files = [file for place in (folder, folder / "artifacts") for file in place.glob("*_net.bin") if file.is_file()]
    compiled_at = max((file.stat().st_mtime for file in net_files), default=0)
    for log in logs:
        if log.stat().st_mtime < compiled_at - _COPYING_SECONDS:
            raise input_error(
                "model-mismatch",
                "{log}: is older than the artifacts beside it, so it may come from an earlier build.",
                "Name the log that you want with the folder, or run {tidlperf bench} again.",
                log=path_text(log),
            )


def _only_one(by_option: Path | None, others: list[Path], what: str) -> Path | None:
    """The one file of a kind, given by its option or as an argument. None for none, and an error for several."""
    paths = [by_option, *others] if by_option else others
    if len(set(paths)) > 1:
        raise usage_error(
            "A report takes one {what}, but got {count}: {names:list}.",
            "Use {tidlperf diff} or {tidlperf compare} to compare models.",
            what=what,
            count=len(paths),
            names=list(map(path_text, paths)),
        )
    return paths[0] if paths else None


def kind_of(path: Path) -> PathKind:
    """What a path holds, judged by its content. A TFLite file counts as `onnx`.

    Anything that is not recognized counts as a trace, so that the trace reader will say what is wrong with it.
    """
    if os.path.isdir(path):  # noqa: PTH112 - it never raises
        return "model" if _is_model_folder(path) else "trace"
    if package := package_of(path):
        # The path is an archive, or leads into one, as in yolox.tar.gz/model/yolox.onnx.
        is_onnx_in_package = package != path and path.suffix.lower() == ".onnx"
        return "onnx" if is_onnx_in_package else "model"
    start = _start_of(path, _START_BYTES)
    if not start:
        return "trace"
    if _ONNX_START.match(start) or start[_TFLITE_MARK] == b"TFL3" or path.suffix.lower() == ".onnx":
        return "onnx"
    if is_artifact(path):
        return "model"
    text = decode_text(start)
    if _TRACE_TEXT.search(text) or '"schema"' in text:  # a saved report goes with the traces
        return "trace"
    return _kind_of_text(decode_text(_start_of(path, _SNIFFED_BYTES)))


def _kind_of_text(text: str) -> PathKind:
    """Whether a file is an Arm profile, a config or a trace. `text` is from its first `_SNIFFED_BYTES`."""
    if _ARM_PROFILE_TEXT.match(text):
        return "arm-profile"
    # Logs can contain settings too, and a long log's first table may lie beyond `text`. So only a short file is
    # taken for a config because of its settings.
    is_short = len(text) < _SNIFFED_BYTES // 4
    has_settings = shows_compiling(text) or (is_short and _CONFIG_TEXT.search(text))
    if has_settings and not _TRACE_TEXT.search(text):  # a compile log may hold tables, from emulation
        return "config"
    return "trace"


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
    """Whether the folder holds artifacts, or else has no logs and a subfolder that holds artifacts."""
    if holds_artifacts(folder):
        return True
    try:
        children = list(folder.iterdir())
    except OSError:
        return False
    has_logs = any(is_log_name(child) and child.is_file() and kind_of(child) == "trace" for child in children)
    return not has_logs and any(child.is_dir() and holds_artifacts(child) for child in children)


def traces_in(folder: Path) -> list[Path]:
    """The traces in a model's folder. Its other text files, such as class lists and compile logs, are left out."""
    try:
        files = sorted(file for file in folder.iterdir() if is_log_name(file) and not is_artifact(file))
    except (OSError, ValueError):
        return []
    traces = []
    for file in files:
        text = decode_text(_start_of(file, _SNIFFED_BYTES))
        is_gzipped_log = file.suffix == ".gz" and not package_of(file)
        # The compiler's estimates have a column of layer cycles too, beside one called lyrNum.
        has_measurements = _TRACE_TEXT.search(text) and not shows_compiling(text) and "lyrNum" not in text
        if is_gzipped_log or has_measurements:
            traces.append(file)
    return traces


def sides_of_a_diff(paths: Sequence[Path], shared: Request, model_after: Sequence[Path] | None) -> list[Request]:
    """The requests for before and after, or one request for a lone ticket, which may hold both runs.

    `shared` has the options of both sides. If the paths include two models, the first belongs to the before side.
    A single model serves both sides, unless `model_after` is given.
    """
    before = shared
    after = shared.with_model_after(model_after)
    if list(map(str, paths)).count("-") > 1:
        raise usage_error("Only one side can be standard input.")
    if len(paths) == 1 and paths[0].suffix.lower() == ".zip" and not model_after:
        return [replace(before, traces=paths)]
    has_only_model_options = not paths and shared.models and model_after  # diff --model OLD --model-after NEW
    if len(paths) == 2 or has_only_model_options:
        return [replace(before, traces=paths[:1]), replace(after, traces=paths[1:])]
    traces = [path for path in paths if kind_of(path) == "trace"]
    models = [path for path in paths if kind_of(path) == "model"]
    if len(traces) != 2 or len(models) > 2:
        raise usage_error("diff needs two runs: two logs, with one model or with one for each; or two models.")
    others = [path for path in paths if path not in (*traces, *models)]  # such as configs, which both sides get
    models_after = [] if model_after else models[-1:]
    return [
        replace(before, traces=[traces[0], *models[:1], *others]),
        replace(after, traces=[traces[1], *models_after, *others]),
    ]


def is_model_without_trace(path: Path) -> bool:
    """Whether the path is one model, with no trace beside it."""
    if os.path.isdir(path):  # noqa: PTH112 - it never raises
        return holds_artifacts(path) and not traces_in(path)
    return kind_of(path) in ("model", "onnx")
