"""Reads the models that a request names, each with the ONNX file that it was compiled from."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.board.bench.compiled import model_file_near, model_name_from_path
from tidlperf.errors import TidlperfError, usage_error
from tidlperf.files import describe_input, path_text, read_bytes
from tidlperf.inputs.request import Request
from tidlperf.model.onnx_file import MOST_ONNX_BYTES
from tidlperf.model.onnx_layers import uncompiled_model, with_onnx_partition
from tidlperf.model.onnx_nodes import add_onnx_nodes, layer_names
from tidlperf.model.onnx_operators import read_operators
from tidlperf.model.package import Unpacked, read_unpacked, unpacked
from tidlperf.model.reader import read_model, with_16_bit_layers
from tidlperf.model.types import Model


class ReadModels(Struct, frozen=True):
    models: tuple[Model, ...]
    config: Model  # the settings of --config alone
    paths: list[Path]  # every file that was read
    onnx: Path | None  # the ONNX file, where all the models have the same one


def read_models(request: Request, stored: Sequence[Model], *, has_trace: bool) -> ReadModels:
    """Reads the models that the request names, and applies the request's configs and ONNX file to them.

    If it names no model, the `stored` models of a ticket are used. An ONNX file that comes alone becomes the model.
    """
    config, paths = read_model(None, request.configs)  # a model that holds only the settings of --config
    # The added settings may list layers as 16-bit, so mark those again.
    models = tuple(with_16_bit_layers(replace(model, settings=model.settings + config.settings)) for model in stored)
    onnx_files: list[Path] = []
    if request.models:
        distinct: dict[frozenset[str], Model] = {}  # keyed by each model's files, since one model may be named twice
        for path in request.models:
            model, files, onnx = _read_one(path, request, has_trace=has_trace)
            distinct[frozenset(map(os.path.realpath, files))] = model
            paths += files
            if onnx:
                onnx_files.append(onnx)
        models = tuple(distinct.values())
    if request.onnx:
        content = read_unpacked(request.onnx, MOST_ONNX_BYTES)
        onnx_files = [request.onnx]
        if models or has_trace:
            models = _with_onnx(models, path_text(request.onnx), content, request, has_trace=has_trace)
        else:
            models = (_uncompiled(request.onnx, content, request, config),)
    only_onnx = onnx_files[0] if len(set(onnx_files)) == 1 else None
    return ReadModels(models, config, [*paths, *onnx_files], only_onnx)


def _read_one(path: Path, request: Request, *, has_trace: bool) -> tuple[Model, list[Path], Path | None]:
    """Reads the model at `path`. Returns it, the files that were read, and the ONNX file that was joined to it, if any.

    Without --onnx, an ONNX file in the model's folder is used, but only if its nodes match the model's layers.
    """
    with unpacked(path) as place:
        model, files = read_model(place.path, request.configs)
        if place.package:  # the model came in an archive, and was read from a temporary folder
            model = _named_for_its_package(model, place)
            files = [place.package, *request.configs]
        onnx = None if request.onnx else model_file_near(place.path)
        if onnx is None or onnx.suffix.lower() != ".onnx":
            return model, files, None
        name = place.with_package_path(path_text(onnx))
        # The user did not ask for this file, so ignore its errors unless it is the only source of layers.
        is_only_source_of_layers = not (has_trace or model.subgraphs)
        try:
            (joined,) = _with_onnx([model], name, read_bytes(onnx, MOST_ONNX_BYTES), request, has_trace=has_trace)
        except TidlperfError:
            if is_only_source_of_layers:
                raise
            return model, files, None
    differs_from_model = joined.onnx_misfits or joined.onnx_surplus  # layers with no node, or nodes with no layer
    if differs_from_model:
        return model, files, None
    # Zeroing `onnx_unchecked` drops the warning that some shapes could not be checked. Only --onnx gets that warning.
    return replace(joined, onnx_unchecked=0), files, Path(name)


def _named_for_its_package(model: Model, place: Unpacked) -> Model:
    """The model, with the archive's path in place of the temporary folder's in every file name."""
    return replace(
        model,
        inputs=tuple(replace(file, name=place.with_package_path(file.name)) for file in model.inputs),
        settings=tuple(replace(setting, file=place.with_package_path(setting.file)) for setting in model.settings),
        problems=tuple(replace(problem, file=place.with_package_path(problem.file)) for problem in model.problems),
    )


def _uncompiled(path: Path, content: bytes, request: Request, config: Model) -> Model:
    """The model of an ONNX file that comes with neither artifacts nor a trace. `content` is the file's."""
    name = path_text(path)
    model = uncompiled_model(read_operators(name, content, request.input_shapes), path_text(model_name_from_path(path)))
    return replace(model, settings=config.settings, inputs=(*config.inputs, describe_input(name, "onnx", content)))


def _with_onnx(
    models: Sequence[Model], name: str, content: bytes, request: Request, *, has_trace: bool
) -> tuple[Model, ...]:
    """The models, joined with the nodes of the ONNX file of that `name` and `content`.

    Nodes are normally matched to layers by name. If no layer has a name, there must be exactly one model. Its
    subgraphs then get the nodes that lie between their input and output tensors.
    """
    if any(map(layer_names, models)):
        joined = add_onnx_nodes(models, name, content)
        return tuple(_with_named_arm_nodes(model, name, content) if model.onnx else model for model in joined)
    if len(models) != 1 or not _names_its_tensors(models[0]):
        raise usage_error(
            "{name}: its nodes cannot be matched with TIDL's layers. That takes the artifacts' tempDir, or an "
            "onnxrtMetaData.txt that lists each subgraph's tensors.",
            "Add the whole folder that the compiler wrote.",
            name=name,
        )
    file = read_operators(name, content, request.input_shapes)
    # ONNX nodes lack TIDL's layer ids, so they stand in for layers only if neither a trace nor the artifacts have any.
    use_nodes_as_layers = not (has_trace or models[0].subgraphs)
    model = with_onnx_partition(models[0], file, with_layers=use_nodes_as_layers)
    return (replace(model, inputs=(*model.inputs, describe_input(name, "onnx", content))),)


def _names_its_tensors(model: Model) -> bool:
    """Whether the artifacts name the input and output tensors of every subgraph."""
    tensors = (*model.partition.input_tensors, *model.partition.output_tensors)
    return bool(tensors) and all(tensors)


def _with_named_arm_nodes(model: Model, name: str, content: bytes) -> Model:
    """The model, with the names of its Arm nodes taken from the ONNX file if the artifacts do not list them.

    That happens when graphvizInfo.txt is missing. If the ONNX file cannot give the names, the model is unchanged.
    """
    if _names_its_tensors(model) and not model.partition.nodes:
        with contextlib.suppress(TidlperfError):
            return with_onnx_partition(model, read_operators(name, content), with_layers=False)
    return model
