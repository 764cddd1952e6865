"""Finds the artifacts under the path that a user gave, and tells their kinds."""

import glob
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tidlperf import limits
from tidlperf.board.bench.compiled import NOT_THE_BUILD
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
_SNIFFED_LOG_BYTES = 4 << 20
_NET_SUFFIX = re.compile(r"(?:_tidl_net|_net|_tidl_io_?1?)?(?:\.bin)?$")


class Artifact(Struct, frozen=True):
    path: Path
    kind: Kind
    subgraph: str

    @property
    def describes_layers(self) -> bool:
        """A deployed folder has no such file."""
        return bool(self.subgraph) and self.kind not in ("io", "net")


def discover(path: Path) -> list[Artifact]:
    try:
        path.stat()
        if path.is_dir():
            return _in_model_folder(path)
        if path.suffix == ".bin":  # the network itself is opaque, and its descriptions lie beside it
            found = [artifact for artifact in _in_folder(path.parent) if artifact.subgraph == _subgraph(path.name)]
            return found if any(artifact.describes_layers for artifact in found) else [_lone_file(path)]
        return [_lone_file(path)]
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(path), error) from None


def _subgraph(stem: str) -> str:
    return path_text(_NET_SUFFIX.sub("", stem)) or "model"


def _by_name(path: Path) -> Artifact | None:
    if path.name == "config.yaml" and not _is_of_tis_tools(path):
        return None
    if kind := _BY_NAME.get(path.name):
        return Artifact(path, kind, "")
    for suffix, kind in _BY_SUFFIX:
        if match := re.search(suffix + "$", path.name):
            return Artifact(path, kind, _subgraph(path.name[: match.start()]))
    return None


def _is_of_tis_tools(config: Path) -> bool:
    """An application's own config often has the same name, and its keys mean other things."""
    try:
        with config.open("rb") as file:
            return re.search(r"^session:", decode_text(file.read(limits.YAML_BYTES)), re.MULTILINE) is not None
    except OSError:
        return False


def _lone_file(path: Path) -> Artifact:
    if (artifact := _by_name(path)) and artifact.kind not in ("compile_log", "net"):
        return artifact
    if path.suffix in (".onnx", ".tflite", ".bin"):
        raise unreadable(
            path_text(path),
            "is a model's weights",
            "{--model} takes the artifacts folder that the compiler wrote for it.",
        )
    with path.open("rb") as file:
        start = decode_text(file.read(8192))
    kind: Kind = next((kind for pattern, kind in _BY_CONTENT if re.search(pattern, start)), "config")
    in_net_folder = kind in ("estimates", "buffers") and path.absolute().parent.name.endswith("_net")
    return Artifact(path, kind, _subgraph(path.absolute().parent.name if in_net_folder else path.stem))


def _in_folder(folder: Path) -> list[Artifact]:
    found: list[Artifact] = []
    if not folder.is_dir():
        return found
    for path in sorted(folder.iterdir()):
        if path.name.startswith("._") or re.search(r"_calib(?:\.bin)?[._](?:layer_info|netLog|svg|html)", path.name):
            continue  # a Mac's resource fork, or the network used for calibration
        if path.is_dir():
            found += _in_compiler_folder(path)
        elif artifact := _by_name(path):
            found.append(artifact)
    return found


def _in_compiler_folder(folder: Path) -> list[Artifact]:
    """The stand-alone importer calls the folder `x` when the network is `tidl_net_x.bin`."""
    imported = any(folder.parent.glob(f"tidl_net_{glob.escape(folder.name)}.bin*"))
    subgraph = _subgraph(f"tidl_net_{folder.name}" if imported else folder.name)
    if not (imported or "_net" in folder.name):
        return []
    found = []
    for path in sorted(folder.glob("*.csv")):
        if re.fullmatch(r"bufinfolog(?:_0)?\.csv", path.name):
            found.append(Artifact(path, "buffers", subgraph))
        elif folder.name.removesuffix(".bin") in path.name:
            found.append(Artifact(path, "estimates", subgraph))
    return found


def _in_model_folder(folder: Path) -> list[Artifact]:
    found = _below(folder)
    if not any(artifact.describes_layers for artifact in found):
        children = [child for child in sorted(folder.iterdir()) if child.is_dir() and child.name not in NOT_THE_BUILD]
        holders = list(filter(_has_layers, children))
        if not holders and not found:
            holders = list(filter(holds_artifacts, children))
        if len(holders) == 1:
            found += _below(holders[0])
        elif holders or not found:
            names = ", ".join(path_text(holder.name) for holder in holders[:5])
            raise unreadable(
                path_text(folder),
                f"holds several models ({names})" if holders else "holds no TIDL artifacts",
                "Pass one model's artifacts folder: it has *.layer_info.txt or *_netLog.txt, often in tempDir.",
            )
    # Files on the whole model sit above tempDir and artifacts.
    inner, relative = folder.resolve(), folder
    while inner.name in ("tempDir", "artifacts"):
        inner = inner.parent
        relative = relative.parent if relative.parent.resolve() == inner else inner
        for name in _BY_NAME:
            if (inner / name).is_file() and (artifact := _by_name(relative / name)):
                found.append(artifact)
    return found


def _below(folder: Path) -> list[Artifact]:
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
    artifact = _by_name(path)
    return artifact is not None and artifact.kind not in ("config", "compile_log")


def holds_artifacts(folder: Path) -> bool:
    """Whether the folder, its `artifacts` or its `tempDir` holds any of the compiler's files."""
    try:
        return any(artifact.kind not in ("config", "compile_log") for artifact in _below(folder))
    except (OSError, ValueError):
        return False


def _has_layers(folder: Path) -> bool:
    try:
        return any(artifact.describes_layers for artifact in _below(folder))
    except OSError:
        return False
