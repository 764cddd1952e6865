"""Finds the artifacts under the path that a user gave, and tells their kinds."""

import glob
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tidlperf import limits
from tidlperf.board.bench.compiled import NON_ARTIFACT_FOLDERS
from tidlperf.errors import unreadable
from tidlperf.files import cannot_read, decode_text, path_text
from tidlperf.model.compile_log import shows_compiling, without_colours

Kind = Literal[
    "layer_info",
    "netlog",
    "graph",
    "estimates",
    "buffers",
    "config",
    "allowed",
    "metadata",
    "nodes",
    "tvm_graph",
    "compile_log",
    "io",
    "net",
]

_BY_NAME: dict[str, Kind] = {
    "allowedNode.txt": "allowed",
    "onnxrtMetaData.txt": "metadata",
    "graphvizInfo.txt": "nodes",
    "deploy_graph.json": "tvm_graph",
    "config.yaml": "config",
    "result.yaml": "config",
    "param.yaml": "config",
    "run.log": "compile_log",
}
_BY_SUFFIX: tuple[tuple[str, Kind], ...] = (
    (r"\.layer_info\.txt", "layer_info"),
    (r"_netLog\.txt", "netlog"),
    (r"\.bin(?:[._-]\w{1,20})?\.(?:svg|html)", "graph"),
    (r"\.perf_sim_config\.txt", "config"),
    (r"(?<=_tidl_io_)1\.bin", "io"),
    (r"(?<=_net)\.bin", "net"),
)
_BY_CONTENT: tuple[tuple[str, Kind], ...] = (
    (r"<svg\b|<html\b|<\?xml", "graph"),
    (r"Num of Layer Detected|\|TIDL_\w+Layer", "netlog"),
    (r"lyrNum", "estimates"),
    (r"Out-Write-memSpace", "buffers"),
    (r"outputAdjNodes", "nodes"),
    (r"subGraphName=", "metadata"),
    (r"\A[0-9]+ +[0-9]+ +\S", "layer_info"),
)
_SNIFFED_FILE_BYTES = 8192
_SNIFFED_LOG_BYTES = 4 << 20
_NET_SUFFIX = re.compile(r"(?:_tidl_net|_net|_tidl_io_?1?)?(?:\.bin)?$")


class Artifact(Struct, frozen=True):
    path: Path
    kind: Kind
    subgraph: str  # empty for a file on the whole model

    @property
    def describes_layers(self) -> bool:
        """Whether this is a text file about one subgraph. A deployed folder often has only the binaries."""
        return bool(self.subgraph) and self.kind not in ("io", "net")


def discover(path: Path) -> list[Artifact]:
    """The artifacts that a path stands for: those in a model's folder, those beside a `.bin` file, or one file."""
    try:
        path.stat()  # raises if the path does not exist
        if path.is_dir():
            return _in_model_folder(path)
        if path.suffix == ".bin":  # the network itself is opaque, and its descriptions lie beside it
            subgraph = _subgraph_name(path.name)
            beside = [artifact for artifact in _in_folder(path.parent) if artifact.subgraph == subgraph]
            if any(artifact.describes_layers for artifact in beside):
                return beside
        return [_lone_file(path)]
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(path), error) from None


def _subgraph_name(stem: str) -> str:
    """The subgraph that a file or a folder is named for: `subgraph_0`, for `subgraph_0_tidl_net.bin`."""
    return path_text(_NET_SUFFIX.sub("", stem)) or "model"


def _artifact_by_name(path: Path) -> Artifact | None:
    """The file as an artifact, or None if its name is not one that TI's tools give."""
    if path.name == "config.yaml" and not _is_config_of_tis_tools(path):
        return None
    if kind := _BY_NAME.get(path.name):
        return Artifact(path, kind, "")
    for suffix, kind in _BY_SUFFIX:
        if match := re.search(suffix + "$", path.name):
            return Artifact(path, kind, _subgraph_name(path.name[: match.start()]))
    return None


def _is_config_of_tis_tools(config: Path) -> bool:
    """Whether TI's tools wrote this config.yaml, as its `session` key shows. Applications use that file name too."""
    try:
        with config.open("rb") as file:
            return re.search(r"^session:", decode_text(file.read(limits.YAML_BYTES)), re.MULTILINE) is not None
    except OSError:
        return False


def _lone_file(path: Path) -> Artifact:
    """A file that the user named, as an artifact. If its name does not tell its kind, its content does."""
    artifact = _artifact_by_name(path)
    # Two names do not settle it: a `run.log` may hold anything, and a lone network binary is refused below.
    if artifact and artifact.kind not in ("compile_log", "net"):
        return artifact
    if path.suffix in (".onnx", ".tflite", ".bin"):
        raise unreadable(
            path_text(path),
            "is a model's weights",
            "{--model} takes the artifacts folder that the compiler wrote for it.",
        )
    with path.open("rb") as file:
        start = decode_text(file.read(_SNIFFED_FILE_BYTES))
    # A file whose content matches no other kind is read as a config, which includes compile logs.
    kind: Kind = next((kind for pattern, kind in _BY_CONTENT if re.search(pattern, start)), "config")
    folder_name = path.absolute().parent.name
    if kind in ("estimates", "buffers") and folder_name.endswith("_net"):  # the compiler names it for the subgraph
        return Artifact(path, kind, _subgraph_name(folder_name))
    return Artifact(path, kind, _subgraph_name(path.stem))


def _in_folder(folder: Path) -> list[Artifact]:
    """The artifacts in the folder itself, and in the network compiler's folders directly under it."""
    artifacts: list[Artifact] = []
    if not folder.is_dir():
        return artifacts
    for path in sorted(folder.iterdir()):
        if path.name.startswith("._") or re.search(r"_calib(?:\.bin)?[._](?:layer_info|netLog|svg|html)", path.name):
            continue  # a Mac's resource fork, or the network used for calibration
        if path.is_dir():
            artifacts += _in_compiler_folder(path)
        elif artifact := _artifact_by_name(path):
            artifacts.append(artifact)
    return artifacts


def _in_compiler_folder(folder: Path) -> list[Artifact]:
    """The tables of estimates and buffers in a folder that the network compiler wrote for one subgraph.

    The folder's name tells whether it is one. For any other folder the result is empty.
    """
    # The stand-alone importer calls the folder `x` when the network is `tidl_net_x.bin`.
    is_from_importer = any(folder.parent.glob(f"tidl_net_{glob.escape(folder.name)}.bin*"))
    subgraph = _subgraph_name(f"tidl_net_{folder.name}" if is_from_importer else folder.name)
    if not (is_from_importer or "_net" in folder.name):
        return []
    artifacts = []
    for path in sorted(folder.glob("*.csv")):
        if re.fullmatch(r"bufinfolog(?:_0)?\.csv", path.name):
            artifacts.append(Artifact(path, "buffers", subgraph))
        elif folder.name.removesuffix(".bin") in path.name:  # the estimates have the folder's name in theirs
            artifacts.append(Artifact(path, "estimates", subgraph))
    return artifacts


def _in_model_folder(folder: Path) -> list[Artifact]:
    """The artifacts of the one model that is in the folder, or in one of its subfolders."""
    artifacts = _in_usual_places(folder)
    if not any(artifact.describes_layers for artifact in artifacts):
        # Look one level down, but not in a work folder's other parts, such as its float build for the PC.
        children = [
            child for child in sorted(folder.iterdir()) if child.is_dir() and child.name not in NON_ARTIFACT_FOLDERS
        ]
        model_folders = list(filter(_has_layers, children))
        # With no layer files anywhere, settle for a subfolder that has any of the compiler's files.
        if not model_folders and not artifacts:
            model_folders = list(filter(holds_artifacts, children))
        if len(model_folders) == 1:
            artifacts += _in_usual_places(model_folders[0])
        elif model_folders or not artifacts:
            names = ", ".join(path_text(child.name) for child in model_folders[:5])
            raise unreadable(
                path_text(folder),
                f"holds several models ({names})" if model_folders else "holds no TIDL artifacts",
                "Pass one model's artifacts folder: it has *.layer_info.txt or *_netLog.txt, often in tempDir.",
            )
    return artifacts + _in_parent_folders(folder)


def _in_parent_folders(folder: Path) -> list[Artifact]:
    """The files about the whole model that lie above `folder`, if that is a `tempDir` or an `artifacts` folder."""
    artifacts = []
    resolved = folder.resolve()
    as_typed = folder  # keeps the user's spelling of the path
    while resolved.name in ("tempDir", "artifacts"):
        resolved = resolved.parent
        as_typed = as_typed.parent
        if as_typed.resolve() != resolved:  # as after a symbolic link, or for `.`
            as_typed = resolved
        for name in _BY_NAME:
            if (resolved / name).is_file() and (artifact := _artifact_by_name(as_typed / name)):
                artifacts.append(artifact)
    return artifacts


def _in_usual_places(folder: Path) -> list[Artifact]:
    places = (folder / "artifacts" / "tempDir", folder / "tempDir", folder / "artifacts", folder)
    return [artifact for place in places for artifact in _in_folder(place)]


def is_compile_log(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return shows_compiling(without_colours(decode_text(file.read(_SNIFFED_LOG_BYTES))))
    except OSError:
        return False


def is_artifact(path: Path) -> bool:
    """Whether the name is that of one of the compiler's files, other than a config or a log."""
    artifact = _artifact_by_name(path)
    return artifact is not None and artifact.kind not in ("config", "compile_log")


def holds_artifacts(folder: Path) -> bool:
    """Whether the folder, its `artifacts` or its `tempDir` holds any of the compiler's files."""
    try:
        return any(artifact.kind not in ("config", "compile_log") for artifact in _in_usual_places(folder))
    except (OSError, ValueError):
        return False


def _has_layers(folder: Path) -> bool:
    try:
        return any(artifact.describes_layers for artifact in _in_usual_places(folder))
    except OSError:
        return False
