"""What TI needs to reproduce a ticket: a model with new weights, inputs to calibrate it, the options and a script."""

import io
import json
import math
from collections.abc import Iterator, Sequence
from graphlib import CycleError
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from msgspec import Struct

from tidlperf import layer_types, limits
from tidlperf.analysis.analyze import Analysis
from tidlperf.analysis.findings.fixes import as_runtime_options
from tidlperf.errors import InputError, refusal, unreadable, usage
from tidlperf.files import path_text, read_bytes
from tidlperf.model.onnx_file import LARGEST_ONNX, dimensions_of, parse_onnx
from tidlperf.model.types import Model
from tidlperf.profile.types import Layer
from tidlperf.ticket import cutting
from tidlperf.ticket.stand_in import StandIn, own_words
from tidlperf.ticket.text import TextCleaner
from tidlperf.ticket.weights import calibration_input
from tidlperf.units import layer_list, plural

MODEL, SCRIPT = "model/model.onnx", "model/compile_and_run.py"
_SAMPLES = 3
_MOST_BYTES = limits.TICKET_UNPACKED_BYTES * 3 // 4
_MOST_SUGGESTED = 3


class Reproduction(Struct, frozen=True):
    members: dict[str, bytes]
    description: str  # for the post


def reproduction(
    path: Path, analysis: Analysis, layers: Sequence[Layer], clean_models: Sequence[Model], cleaner: TextCleaner
) -> Reproduction:
    """Of these layers, or else of the whole model. `clean_models` are those of the networks, after redaction."""
    fitting = [profile for profile in analysis.result.profiles if profile.onnx]
    # Of two runs of one model, the second is the one in question.
    profile = analysis.result.profiles[layers[0].network] if layers else fitting[-1] if fitting else None
    if not (profile and profile.onnx) or any(layer.network != profile.number for layer in layers):
        raise usage("{--with-model} is for layers of one network, which was compiled from the {--onnx} file.")
    original = parse_onnx(path_text(path), read_bytes(path, LARGEST_ONNX))
    try:
        cutting.cut(
            original, analysis.networks[profile.number].model, cutting.nodes_around(layers, profile) if layers else None
        )
        if _bytes_in(original.graph) > _MOST_BYTES:
            raise too_large(analysis, layers)
        stand_in = StandIn(original, path, cleaner)
        model = _with_shapes(stand_in.model)
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, CycleError) as error:
        raise unreadable(
            path_text(path), f"gives no model that onnx's checker takes ({str(error).splitlines()[0][:200]})"
        ) from None
    options = as_runtime_options(clean_models[profile.number], set(own_words(model.graph)))
    options_known = bool(options)
    if profile.precisions == [16]:
        options.setdefault("tensor_bits", 16)
    members = {
        MODEL: model.SerializeToString(),
        SCRIPT: resources.files("tidlperf.ticket").joinpath(Path(SCRIPT).name).read_bytes(),
        "model/options.json": json.dumps(options, indent=2).encode(),
        **dict(_calibration(model.graph)),
    }
    what = (
        f"{layer_list([layer.label for layer in layers])}, with what lies next to it" if layers else "the whole model"
    )
    told = [f"{MODEL} has {what}, with random weights. {SCRIPT} has not been run on TI's compiler."]
    told += ["A cut may be placed in memory differently, and so take another time."] if layers else []
    if not options_known:
        bits = {(16,): ", with 16 bits", (8, 16): ", and 8 bits where this build has 16"}.get(tuple(profile.precisions))
        told.append(f"The compile options are not known, so it uses the defaults{bits or ''}.")
    if stand_in.custom_operators:
        told.append(f"The attributes of {plural(stand_in.custom_operators, 'custom operator')} are left out.")
    if any(layer.type == layer_types.DETECTION_OUTPUT for layer in layers or profile.layers):
        told.append("The detector's prototxt is not included.")
    return Reproduction(members, " ".join(told))


def too_large(analysis: Analysis, layers: Sequence[Layer]) -> InputError:
    asked = [key for finding in analysis.result.questions for key in finding.keys]
    with_nodes = [layer for layer in layers or analysis.result.layers if layer.onnx_nodes]
    first = sorted(with_nodes, key=lambda layer: layer.key not in asked)[: 1 if layers else _MOST_SUGGESTED]
    if len(layers) == 1:
        return refusal(
            "too-large", "That layer and its neighbours are past GitHub's 25 MB.", "Leave out {--with-model}."
        )
    return refusal(
        "too-large",
        "With that much of the model, the ticket is past GitHub's 25 MB.",
        "Send only the layers in question, with {--layer ID}: such as {ids:list}.",
        ids=[layer.label for layer in first],
    )


def searchable(member: str, content: bytes) -> bytes:
    """Random numbers spell any short word by chance, and the script is the package's own file."""
    if member == MODEL:
        return "\n".join(own_words(onnx.load_model_from_string(content))).encode()
    return b"" if member == SCRIPT or member.endswith(".npy") else content


def _bytes_in(graph: Any) -> int:
    read = {name for node in graph.node for name in cutting.read_by(node)}
    tensors = [tensor for name, tensor in cutting.constants_of(graph).items() if name in read]
    weights = sum(math.prod(tensor.dims) * (4 if getattr(tensor, "data_type", 1) == 1 else 1) for tensor in tensors)
    return int(
        weights + 4 * _SAMPLES * sum(math.prod(filter(None, dimensions_of(value.type))) for value in graph.input)
    )


def _with_shapes(model: Any) -> Any:
    """TI's compiler needs them. Where inference stops, the checker still wants a type for each output."""
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for value in model.graph.output:
        if not value.type.HasField("sequence_type"):
            value.type.tensor_type.elem_type = value.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
            value.type.tensor_type.shape.SetInParent()
    return model


def _calibration(graph: Any) -> Iterator[tuple[str, bytes]]:
    rng = np.random.default_rng(1)
    for sample in range(1, _SAMPLES + 1):
        for place, value in enumerate(graph.input):
            dtype, file = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type), io.BytesIO()
            np.save(file, calibration_input(rng, dtype, [size or 1 for size in dimensions_of(value.type)]))
            yield f"model/calibration/{sample}/{place}.npy", file.getvalue()
