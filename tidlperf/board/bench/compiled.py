"""Finds a compiled model's file and artifacts, on the PC or on the board.

The "artifacts" are the files that TI's compiler writes. A "work folder" has them in `artifacts/`, with the model file
in `model/` and YAML configs beside both.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tidlperf.board.bench.onnx_file import read_onnx_facts
from tidlperf.board.host import read_text
from tidlperf.board.job import CannotRun
from tidlperf.board.releases import net_version

MODEL_SUFFIXES = (".onnx", ".tflite")
_ALLOWED, _METADATA = "allowedNode.txt", "onnxrtMetaData.txt"
_NETWORK, _IO = "*_net.bin", "*_io_1.bin"
NON_ARTIFACT_FOLDERS = ("tidl32", "inspect", "tidl", "tempDir")  # a float build, an inspector, and a link to the folder
_GENERIC_NAMES = ("", "artifacts", "tempDir", "model")
_CONFIGS = ("param.yaml", "config.yaml", "result.yaml")
_STATED_MODEL = re.compile(r"^[ \t]*(?:- )?model_path: *[\"']?([^\"'\r\n]+)", re.MULTILINE)
_STATED_DETECTOR = re.compile(r"task_type: *[\"']?\w*detection|meta_arch_type[\"']?: *[0-9]")


class CompiledModel(NamedTuple):
    file: Path
    artifacts: Path

    @property
    def is_onnx(self) -> bool:
        return self.file.suffix.lower() == ".onnx"

    @property
    def net_version(self) -> int | None:
        """The version of the newest `*_net.bin`, since an earlier build's may lie beside it."""
        return net_version(max(self.artifacts.glob(_NETWORK), key=lambda path: path.stat().st_mtime))

    @property
    def compiled_nodes(self) -> int | None:
        """How many nodes the compiler saw, after ONNX Runtime's optimization."""
        counts = re.findall(r"^numGraphNodes=([0-9]+)", read_text(self.artifacts / _METADATA), re.MULTILINE)
        return int(counts[-1]) if counts else None

    @property
    def offloaded_nodes(self) -> int:
        """How many nodes run on the C7x, by allowedNode.txt. 0 where that is empty."""
        numbers = re.findall(r"[0-9]+", read_text(self.artifacts / _ALLOWED))
        if not numbers:
            return 0
        # The file has the count of subgraphs, and for each one its count of nodes and then their numbers.
        subgraphs = int(numbers[0])
        return len(numbers) - 1 - subgraphs

    @property
    def is_detector(self) -> bool:
        """Whether the model detects objects, by its configs or by its operators."""
        if _STATED_DETECTOR.search(_config_text(self.artifacts)):
            return True
        if not self.is_onnx:
            return b"TFLite_Detection_PostProcess" in self.file.read_bytes()
        facts = read_onnx_facts(self.file)
        return facts is not None and "NonMaxSuppression" in facts.operators

    def files_to_load(self) -> dict[str, Path]:
        """The files that a bench needs, by their paths in a work folder. The rest of the folder is often far larger."""
        files = {f"model/{self.file.name}": self.file}
        facts = read_onnx_facts(self.file) if self.is_onnx else None
        weight_files = facts.weight_files if facts else []
        for name in weight_files:
            if os.path.isabs(name) or ".." in Path(name).parts:  # noqa: PTH117
                raise CannotRun(
                    f"{self.file}: keeps weights outside its folder, in {name}. Save it as one file.", status=3
                )
            files[f"model/{name}"] = self.file.parent / name
        for pattern in (_ALLOWED, _METADATA, _NETWORK, _IO):
            files.update({f"artifacts/{path.name}": path for path in sorted(self.artifacts.glob(pattern))})
        # The configs say whether it is a detector.
        files.update({path.name: path for path in _configs(self.artifacts)})
        return files


def model_name_from_path(path: Path) -> str:
    """What a user would call the model at that path: its last part that is not a generic name, such as `artifacts`."""
    path = _absolute(path)
    if path.suffix.lower() in MODEL_SUFFIXES:
        path = path.with_suffix("")
    for part in reversed(path.parts[1:]):  # without the root
        if part not in _GENERIC_NAMES:
            return part
    return "model"


def find_model(path: Path, model_file: Path | None = None) -> CompiledModel:
    """The compiled model at `path`: a work folder, an artifacts folder, or a model file beside or under either."""
    try:
        path.stat()  # raises for a missing path, with its name and the cause
        if model_file:
            model_file.stat()
        if path.is_dir():
            artifacts = _artifacts_in(path)
        elif path.suffix.lower() in MODEL_SUFFIXES:
            artifacts = _artifacts_of_file(path)
            model_file = model_file or path
        else:
            raise CannotRun(
                f"{path}: is not a compiled model. Name the folder that has the model and its artifacts.", status=3
            )
        model = CompiledModel(model_file or _model_file_for(artifacts, path), artifacts)
        _require_all_files(model)
    except OSError as error:
        raise CannotRun(
            f"{error.filename or path}: cannot be read ({error.strerror}). Check the path.", status=3
        ) from None
    return model


def model_file_near(path: Path) -> Path | None:
    """The one model file that belongs to the artifacts at that path, if there is one."""
    try:
        return _model_file_for(_artifacts_in(path), path)
    except (CannotRun, OSError, ValueError):
        return None


def artifacts_near(model_file: Path) -> Path | None:
    """The artifacts folder that belongs to a model file, if there is one."""
    try:
        return _artifacts_of_file(model_file)
    except (CannotRun, OSError, ValueError):
        return None


def _holds_artifacts(folder: Path) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in (_ALLOWED, _NETWORK, "deploy_lib.so*"))


def _artifacts_in(folder: Path) -> Path:
    """The artifacts folder that `folder` is or holds. It refuses a folder with none, or with several."""
    if _absolute(folder).name == "tempDir":  # the compiler's scratch folder, which lies inside the artifacts folder
        folder = _absolute(folder).parent
    for candidate in (folder / "artifacts", folder):
        if _holds_artifacts(candidate):
            return candidate
    children = [
        child for child in sorted(folder.iterdir()) if child.is_dir() and child.name not in NON_ARTIFACT_FOLDERS
    ]
    compiled_models = [child for child in children if _holds_artifacts(child) or _holds_artifacts(child / "artifacts")]
    if len(compiled_models) == 1:
        return _artifacts_in(compiled_models[0])
    if compiled_models:
        raise CannotRun(
            f"{folder}: holds several compiled models ({_first_names(compiled_models)}). Name each one to run.",
            status=3,
        )
    raise CannotRun(f"{folder}: holds no TIDL artifacts, such as {_ALLOWED}. Compile the model first.", status=3)


def _artifacts_of_file(file: Path) -> Path:
    """The artifacts folder beside a model file, or beside the `model` folder that holds it."""
    folder = file.parent
    if folder.name in ("", ".."):  # the path does not show the folder's name
        folder = _absolute(folder)
    if folder.name == "model" and not _holds_artifacts(folder / "artifacts"):
        folder = folder.parent
    for candidate in (folder / "artifacts", folder):  # artifacts in any other folder may be another model's
        if _holds_artifacts(candidate):
            return candidate
    raise CannotRun(
        f"{file}: has no artifacts beside it. Compile it, or name their folder and give it as --onnx.", status=3
    )


def _model_file_for(artifacts: Path, users_path: Path) -> Path:
    """The model file that belongs to the artifacts, from the nearest folder that has any. `users_path` is as typed.

    The one in `model/` comes first, since compiling may have edited the original.
    """
    parent = _absolute(artifacts).parent
    grandparent = parent.parent
    is_onnx = (artifacts / _METADATA).exists()  # only a compile for ONNX Runtime writes this file
    names_in_configs = {Path(name.strip()).name for name in _STATED_MODEL.findall(_config_text(artifacts))}
    for folder in (artifacts / "model", parent / "model", artifacts, parent, grandparent):
        every_file = sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in MODEL_SUFFIXES)
        in_configs = [file for file in every_file if file.name in names_in_configs]
        for_its_runtime = [file for file in every_file if (file.suffix.lower() == ".onnx") == is_onnx]
        files = in_configs or for_its_runtime or every_file
        if folder == grandparent:
            # A file this far up may be another model's, unless a config names it or the user named its folder.
            if len(files) == 1 and (in_configs or _absolute(users_path) == folder):
                return files[0]
        elif len(files) == 1:
            return files[0]
        elif files:
            raise CannotRun(
                f"{folder}: holds several model files ({_first_names(files)}). Name one with --onnx.", status=3
            )
    _refuse_tvm(artifacts)  # TVM's artifacts have no model file, and get a refusal of their own
    raise CannotRun(
        f"{users_path}: has artifacts, but no .onnx or .tflite file. Give the model file with --onnx.", status=3
    )


def _refuse_tvm(artifacts: Path) -> None:
    if next(artifacts.glob("deploy_lib.so*"), None):
        remedy = "Run your own application under 'tidlperf record --enable-tracing'."
        raise CannotRun(f"{artifacts}: was compiled for TVM, which bench does not run. {remedy}", status=3)


def _require_all_files(model: CompiledModel) -> None:
    """Refuses a model that lacks a file, since the runtime might run it on Arm and not say so."""
    _refuse_tvm(model.artifacts)
    if model.file.suffix.lower() not in MODEL_SUFFIXES:
        raise CannotRun(f"{model.file}: is not an .onnx or .tflite file.", status=3)
    needed = [_ALLOWED, _NETWORK, _IO]
    if model.is_onnx:
        needed.append(_METADATA)
    missing = [pattern for pattern in needed if not any(model.artifacts.glob(pattern))]
    if missing:
        remedy = "Copy the whole folder that the compiler wrote, or compile again."
        raise CannotRun(f"{model.artifacts}: has no {' and no '.join(missing)}, so it cannot load. {remedy}", status=3)
    for path in model.files_to_load().values():
        path.open("rb").close()  # raises for a file that cannot be read


def _configs(artifacts: Path) -> list[Path]:
    """The YAML configs in the artifacts folder and in its parent."""
    folders = (artifacts, _absolute(artifacts).parent)
    return [folder / name for folder in folders for name in _CONFIGS if (folder / name).is_file()]


def _config_text(artifacts: Path) -> str:
    return "\n".join(map(read_text, _configs(artifacts)))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - a link keeps its name


def _first_names(paths: Sequence[Path]) -> str:
    return ", ".join(path.name for path in paths[:5])
