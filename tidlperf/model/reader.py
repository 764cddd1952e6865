"""Reads the artifacts and configs that a user points at into one `Model`.

The partition is the runtime's own list of the model's subgraphs. A folder may also hold files that an earlier build
left behind, and that list tells them apart.
"""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tidlperf import layer_types, limits
from tidlperf.errors import InputError, too_large, unreadable
from tidlperf.files import Input, decode_text, describe_input, model_name, natural_sort_key, path_text, read_bytes
from tidlperf.model import merge
from tidlperf.model.compiler_csv import read_buffers, read_estimates
from tidlperf.model.config import Config, read_config, read_io_header, release_in
from tidlperf.model.discover import Artifact, Kind, discover, is_compile_log
from tidlperf.model.graph_file import read_graph
from tidlperf.model.layer_info import read_layer_info
from tidlperf.model.net_file import NetHeader, read_net_header
from tidlperf.model.netlog import read_netlog
from tidlperf.model.partition import read_allowed_nodes, read_metadata, read_nodes
from tidlperf.model.tvm_graph import read_tvm_graph
from tidlperf.model.types import FormatError, Model, ModelLayer, ModelSubgraph, Partition, Problem, has_name_in

T = TypeVar("T")
_LATER_PART = re.compile(r"subgraph_[1-9][0-9]*")
_LAYER_KINDS = ("layer_info", "graph", "netlog", "buffers", "estimates")


def read_model(path: Path | None, configs: Sequence[Path] = ()) -> tuple[Model, list[Path]]:
    """The model in the artifacts at `path` and in `configs`, and the paths of all the files that belong to it."""
    reader = _ArtifactReader(discover(path) if path else [])
    partition = reader.partition()
    subgraphs_with_layer_files = {artifact.subgraph for artifact in reader.artifacts if artifact.kind in _LAYER_KINDS}
    names = sorted(subgraphs_with_layer_files, key=natural_sort_key)
    if len(names) > limits.SUBGRAPHS:
        raise too_large(path_text(path or ""), "subgraphs", limits.SUBGRAPHS)
    # For a merged model, the runtime lists only the first part, although each part has its files. The other parts
    # look just like an earlier build's leftovers, so they are kept apart as spare subgraphs.
    spare = []
    if partition.names == ("subgraph_0",):
        spare = [name for name in names if _LATER_PART.fullmatch(name)]
    runtime_lists_them = not subgraphs_with_layer_files.isdisjoint(partition.names)
    if runtime_lists_them:
        names = [name for name in dict.fromkeys(partition.names) if name in names]  # the rest are an earlier build's
    subgraphs = tuple(filter(None, map(reader.subgraph, names)))
    for artifact in reader.artifacts:
        is_of_earlier_build = runtime_lists_them and artifact.subgraph not in ("", *names)
        if artifact.kind == "compile_log":
            reader.add_compile_log(artifact)
        elif artifact.kind == "config" and not is_of_earlier_build:
            reader.add_config(artifact)
    # A bad file is only reported, unless it leaves nothing: no usable layer file where some exist, or no usable file.
    if reader.problems and not subgraphs and (names or not reader.inputs):
        first = reader.problems[0]
        raise unreadable(first.file, first.cause, "Pass the artifacts folder that the compiler wrote.")
    for config in configs:
        reader.require_config(config)
    reader.add_io_header(names or partition.names)  # last, so that the build's own header overrides any config
    headers = reader.net_headers(partition.names or names)
    spare_reader = _ArtifactReader(reader.artifacts)  # a spare subgraph's problems are not the model's
    spare_subgraphs = [spare_reader.subgraph(name) for name in spare if name not in names]
    arm_nodes = next((parsed.arm_nodes for parsed in reversed(reader.configs) if parsed.arm_nodes), ())
    model = Model(
        name=_model_name_of(reader.artifacts),
        subgraphs=subgraphs,
        spare=tuple(filter(None, spare_subgraphs)),
        partition=replace(partition, on_arm=tuple(arm_nodes)),
        layer_counts=tuple(header.layers for header in headers),
        net_version=headers[0].version if headers else None,
        settings=tuple(setting for config in reader.configs for setting in config.settings),
        suggestions=tuple(dict.fromkeys(suggestion for config in reader.configs for suggestion in config.suggestions)),
        problems=tuple(reader.problems),
        inputs=tuple(reader.inputs),
        private=frozenset(text for config in reader.configs for text in config.private),
    )
    return with_16_bit_layers(model), [*(artifact.path for artifact in reader.artifacts), *configs]


def with_16_bit_layers(model: Model) -> Model:
    """The model with 16 bits set on the layers that the compile options list as 16-bit.

    Only the graph file states a layer's precision, so this fills it in for layers that have none.
    """
    # The names of the layers that are to have 16-bit outputs, and of those that are to have 16-bit weights.
    outputs, weights = (
        set(model.names_in_setting(f"{what}_16bit_names_list")) for what in ("output_feature", "params")
    )
    if not (outputs or weights):
        return model

    def with_16_bits(layer: ModelLayer) -> ModelLayer:
        if layer.bits is not None or layer.type in layer_types.NEVER_TIMED or not has_name_in(layer, outputs | weights):
            return layer
        # Either list sets the weights to 16 bits. Only the list of outputs sets the output's bits too.
        return replace(layer, bits=16 if has_name_in(layer, outputs) else None, weight_bits=16)

    subgraphs = (replace(subgraph, layers=tuple(map(with_16_bits, subgraph.layers))) for subgraph in model.subgraphs)
    return replace(model, subgraphs=tuple(subgraphs))


def _model_name_of(artifacts: list[Artifact]) -> str | None:
    """The model's name, from the folder that holds its artifacts."""
    for artifact in artifacts:
        if artifact.kind not in ("estimates", "buffers"):  # those are in a folder of their own
            folder = os.path.abspath(artifact.path.parent)  # noqa: PTH100 - a link keeps its name
            return model_name(path_text(folder))
    return None


class _ArtifactReader:
    """Reads artifacts, and collects what it read. An unreadable file is noted as a problem, and reading goes on."""

    def __init__(self, artifacts: list[Artifact]) -> None:
        self.artifacts = artifacts
        self.problems: list[Problem] = []
        self.inputs: list[Input] = []
        self.configs: list[Config] = []

    def attempt(self, artifacts: Sequence[Artifact], read: Callable[[list[str]], T]) -> T | None:
        """What `read` makes of the files' texts. If they cannot be used, it notes the problem and returns None."""
        names = [path_text(artifact.path) for artifact in artifacts]
        try:
            contents = [read_bytes(artifact.path, limits.ARTIFACT_BYTES) for artifact in artifacts]
            value = read([decode_text(content) for content in contents])
        except FormatError as error:
            self.problems.append(Problem(names[0], str(error)))
        except InputError as error:
            # The message reads `<file>: <cause>. <remedy>`, and only the cause is kept.
            after_name = error.message.partition(f"{names[0]}: ")[2]
            cause = after_name.partition(". ")[0] or "it cannot be read"
            self.problems.append(Problem(names[0], cause))
        else:
            for name, content in zip(names, contents, strict=True):
                self.inputs.append(describe_input(name, artifacts[0].kind, content))
            return value
        return None

    def first(self, kind: Kind, subgraph: str | None, read: Callable[[str], T]) -> T | None:
        """What `read` makes of the first usable file of this kind and subgraph (any subgraph, for None).

        A package may hold the same file in `artifacts` and in `tempDir`.
        """
        for artifact in self.artifacts:
            if artifact.kind != kind or subgraph not in (None, artifact.subgraph):
                continue
            value = self.attempt([artifact], lambda texts: read(texts[0]))
            if value is not None:
                return value
        return None

    def add_config(self, artifact: Artifact) -> None:
        if config := self.attempt([artifact], lambda texts: read_config(path_text(artifact.path), texts[0])):
            self.configs.append(config)

    def require_config(self, path: Path) -> None:
        """Adds a config that the user named. Unlike one that was only found, it must be usable."""
        earlier_problems = len(self.problems)
        self.add_config(Artifact(path, "config", ""))
        if len(self.problems) > earlier_problems:
            step = "{--config} takes a device, import or inference config, param.yaml, JSON options or a compile log."
            raise unreadable(path_text(path), self.problems[-1].cause, step)

    def add_compile_log(self, artifact: Artifact) -> None:
        """Adds the file's settings if it really is a compile log. A file of that name may be anything."""
        if is_compile_log(artifact.path):
            self.add_config(replace(artifact, kind="config"))

    def add_io_header(self, subgraphs: Sequence[str]) -> None:
        """Adds the settings in the first usable io file. One is enough, since all subgraphs have the same mode.

        Only the io files of `subgraphs` are tried, since others are an earlier build's. If there are none, any is
        tried.
        """
        files = [artifact for artifact in self.artifacts if artifact.kind == "io"]
        of_this_build = [file for file in files if file.subgraph in subgraphs]
        for artifact in of_this_build or files:
            with contextlib.suppress(InputError):
                name = path_text(artifact.path)
                content = read_bytes(artifact.path, limits.ARTIFACT_BYTES)
                if settings := read_io_header(name, content):
                    self.inputs.append(describe_input(name, "io", content))
                    self.configs.append(Config(settings, [], set()))
                    return

    def net_headers(self, subgraphs: Sequence[str]) -> list[NetHeader]:
        """The headers of the compiled networks of `subgraphs`, or of all the networks found if those have none."""
        files = {artifact.subgraph: artifact.path for artifact in self.artifacts if artifact.kind == "net"}
        paths = [path for name, path in files.items() if name in subgraphs] or list(files.values())
        return list(filter(None, map(read_net_header, paths)))

    def partition(self) -> Partition:
        """Which nodes went to which subgraph: from TVM's graph, or else from the runtime's three files."""
        if of_tvm := self.first("tvm_graph", None, read_tvm_graph):
            return of_tvm
        described = self.first("metadata", None, read_metadata) or Partition()
        nodes = self.first("nodes", None, read_nodes) or ()
        return replace(described, offloaded=self.first("allowed", None, read_allowed_nodes), nodes=nodes)

    def subgraph(self, name: str) -> ModelSubgraph | None:
        """The named subgraph, joined from each kind of file that describes it. None if none is usable."""
        listed, multi_core = self.first("layer_info", name, read_layer_info) or ([], False)
        layers = self._with_graph(name, {layer.id: layer for layer in listed})
        ids_checked = bool(layers)  # only layer_info and the graph are sure to give layer ids
        layers = self.first("netlog", name, lambda text: merge.join_netlog(layers, read_netlog(text))) or layers
        layers = self.first("estimates", name, lambda text: self._with_estimates(name, layers, text)) or layers
        layers = (
            self.first("buffers", name, lambda text: merge.join_compiler_table(layers, read_buffers(text))) or layers
        )
        return ModelSubgraph(name, merge.with_derived_fields(layers), ids_checked, multi_core) if layers else None

    def _with_graph(self, name: str, layers: merge.Layers) -> merge.Layers:
        """The layers, filled in from the subgraph's first usable graph.

        A large graph is spread over several files, so files with the same folder and suffix are read together.
        """
        drawings: dict[tuple[Path, str], list[Artifact]] = {}
        for artifact in self.artifacts:
            if artifact.kind == "graph" and artifact.subgraph == name:
                drawings.setdefault((artifact.path.parent, artifact.path.suffix), []).append(artifact)
        for parts in drawings.values():
            if joined := self.attempt(parts, lambda texts: merge.join_graph(layers, read_graph(texts))):
                return joined
        return layers

    def _with_estimates(self, name: str, layers: merge.Layers, text: str) -> merge.Layers:
        """The layers, with the compiler's estimates in `text`. It also records the release that the text names."""
        joined = merge.join_compiler_table(layers, read_estimates(text))
        # Later settings win, so at the front this release yields to one from any other file.
        self.configs.insert(0, Config(release_in(f"{name}'s estimates", text), [], set()))
        return joined
