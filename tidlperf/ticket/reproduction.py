"""What TI needs to reproduce a ticket: a model with new weights, inputs to calibrate it, the options and a script.

That model is called the stand-in. Throughout, `compiled` describes the artifacts of the user's own build.
"""

import io
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import CycleError
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from msgspec import Struct

from tidlperf import layer_types, limits
from tidlperf.analysis.analyze import Analysis
from tidlperf.errors import InputError, input_error, unreadable, usage_error
from tidlperf.files import path_text
from tidlperf.model import config
from tidlperf.model.onnx_file import MOST_ONNX_BYTES, dimensions_of, parse_onnx
from tidlperf.model.package import read_unpacked
from tidlperf.model.types import Model
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer, LayerKey
from tidlperf.ticket import cutting, options
from tidlperf.ticket.stand_in import StandInModel, user_strings
from tidlperf.ticket.text import TextCleaner
from tidlperf.ticket.weights import calibration_input
from tidlperf.units import layer_list, plural

MODEL, SCRIPT = "model/model.onnx", "model/compile_and_run.py"
_SAMPLES = 3  # of calibration input
_MOST_BYTES = limits.TICKET_UNPACKED_BYTES * 3 // 4
_MOST_SUGGESTED = 3
_FLOAT_BYTES = 4
_REASONS: dict[options.Reason, str] = {
    "text": "the value is a path or other text that may be private",
    "no-names": "none of the listed names is in this model",
    "unknown": "not a known TIDL option, so its name may be private",
    "importer": "an import config option with no known ONNX Runtime equivalent",
    "value": "the value has no known counterpart in ONNX Runtime",
    "listed": "random weights would pick other layers, so the build's 16-bit tensors are listed instead",
}


class Reproduction(Struct, frozen=True):
    members: dict[str, bytes]
    description: str  # for the post
    left_out: tuple[str, ...]  # the options that the script lacks. Only the sender sees this, so it names every key


def reproduction(
    path: Path, analysis: Analysis, layers: Sequence[Layer], cleaner: TextCleaner, labels: Mapping[LayerKey, str]
) -> Reproduction:
    """The reproduction of these layers, or of the whole model if `layers` is empty.

    `path` is the user's ONNX file. `labels` are what the ticket's post calls the layers.
    """
    profile = _network_in_question(analysis, layers)
    original = parse_onnx(path_text(path), read_unpacked(path, MOST_ONNX_BYTES))
    compiled = analysis.networks[profile.number].model
    optimization_level, level_sentence = _optimization_level(compiled, original)
    try:
        wanted_nodes = cutting.nodes_around(layers, profile) if layers else None
        cutting.cut_model(original, compiled, wanted_nodes)
        if _estimated_bytes(original.graph) > _MOST_BYTES:
            raise model_too_large_error(analysis, layers, labels)
        stand_in = StandInModel(original, path, cleaner)
        model = _with_shapes(stand_in.model)
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, CycleError) as error:
        raise unreadable(
            path_text(path), f"could not be rebuilt as a valid ONNX model ({str(error).splitlines()[0][:200]})"
        ) from None

    script_options = options.for_stand_in(compiled, stand_in.names, cleaner)
    precision_sentences = _match_precision(script_options, compiled, profile, stand_in, is_cut=bool(layers))
    left_out = _left_out_lines(script_options, may_name=lambda key: options.is_key_safe(key, cleaner))
    members = {
        MODEL: model.SerializeToString(),
        SCRIPT: resources.files("tidlperf.ticket").joinpath(Path(SCRIPT).name).read_bytes(),
        "model/options.json": json.dumps(script_options.values, indent=2).encode(),
        "model/script.json": json.dumps(
            {"graph_optimization_level": optimization_level, "left_out": left_out}, indent=2
        ).encode(),
        **dict(_calibration_files(model.graph)),
    }

    # The post's description of the stand-in and its limits.
    if layers:
        what = f"{layer_list([labels[layer.key] for layer in layers])} and the adjacent layers"
    else:
        what = "the whole model"
    sentences = [f"{MODEL} has {what}, with random weights. {SCRIPT} has not been run on TI's compiler."]
    if layers:
        sentences.append(
            "Cut out of the model, these layers may be placed in memory differently, so their timing may differ."
        )
    if not options.are_stated_in_files(compiled):
        sentences.append("The compile options are not known, so the script uses the defaults.")
    sentences += [*precision_sentences, level_sentence, *(f"The script leaves out {line}." for line in left_out)]
    if stand_in.custom_operators:
        sentences.append(f"The attributes of {plural(stand_in.custom_operators, 'custom operator')} are left out.")
    if any(layer.type == layer_types.DETECTION_OUTPUT for layer in layers or profile.layers):
        sentences.append("The detector's prototxt is not included.")
    return Reproduction(members, " ".join(sentences), _left_out_lines(script_options, may_name=lambda _: True))


def _network_in_question(analysis: Analysis, layers: Sequence[Layer]) -> Profile:
    """The network to reproduce. It must have been compiled from the ONNX file, and hold all these layers."""
    with_onnx = [profile for profile in analysis.result.profiles if profile.onnx]
    profile = None
    if layers:
        profile = analysis.result.profiles[layers[0].network]
    elif with_onnx:
        profile = with_onnx[-1]  # of two runs of one model, the second is the one in question
    if not (profile and profile.onnx) or any(layer.network != profile.number for layer in layers):
        raise usage_error(
            "{--with-model} needs all the layers to be in the network that was compiled from the {--onnx} file."
        )
    return profile


def _optimization_level(compiled: Model, original: Any) -> tuple[str, str]:
    """ONNX Runtime's graph optimization level for the script, and a sentence on where it comes from.

    Unless the user stated it, it is inferred. Optimization fuses nodes, so it was on if the compiler saw another
    number of nodes than the ONNX file has.
    """
    if stated := options.stated_optimization(compiled):
        return stated, f"The graph optimization level is {stated}, as given."
    disabled, default = config.OPTIMIZATION_LEVELS["0"], config.OPTIMIZATION_LEVELS["99"]
    compiled_nodes = (
        compiled.partition.node_count or len(compiled.partition.nodes) or compiled.int_setting("total_nodes")
    )
    if not compiled_nodes or original.functions:  # a function counts as one node only until it is inlined
        return disabled, f"The graph optimization level is not known, so the script uses {disabled}."
    # Constant nodes are not counted, since ONNX Runtime turns them into initializers at any level.
    file_nodes = sum(node.op_type != "Constant" for node in original.graph.node)
    level = disabled if compiled_nodes == file_nodes else default
    counts = f"the compiler saw {plural(compiled_nodes, 'node')}, and the file has {file_nodes:,}"
    return level, f"The graph optimization level is inferred to be {level}: {counts}."


def _match_precision(
    script_options: options.ScriptOptions, compiled: Model, profile: Profile, stand_in: StandInModel, *, is_cut: bool
) -> list[str]:
    """Sets the options that give each layer the bits that it has in the user's build.

    Returns the post's sentences on what was set. `is_cut` says that the stand-in is only a part of the model.
    """
    values = script_options.values
    sentences = []
    # A QDQ model is quantized already: it has QuantizeLinear and DequantizeLinear nodes.
    is_qdq = any(node.op_type == "DequantizeLinear" for node in stand_in.model.graph.node)
    if is_qdq and config.PREQUANTIZED not in values:
        values[config.PREQUANTIZED] = 1
        sentences.append("The script sets prequantized_model, because this is a QDQ model.")
    # With a mixed_precision_factor, the compiler picks the 16-bit layers itself, and its choice depends on the weights.
    factor = values.get(config.MIXED_PRECISION)
    is_automatic = isinstance(factor, int | float) and factor > 0
    if is_automatic and not options.precision_is_known(compiled):
        unknown = "The artifacts do not show which layers have 16 bits"
        return [*sentences, f"{unknown}, and mixed_precision_factor will pick others on random weights."]
    user_listed_tensors = bool(compiled.setting("output_feature_16bit_names_list", "params_16bit_names_list"))
    if profile.precisions == [16] and not (is_automatic or user_listed_tensors or "tensor_bits" in values):
        values["tensor_bits"] = 16
        sentences.append("The script sets 16 bits, as in the artifacts.")
    # Only layers with input channels count here, such as convolutions and inner products.
    has_16_bit_weights = any(
        layer.bits == 8 and layer.weight_bits == 16 and layer.in_channels for layer in compiled.layers
    )
    is_mixed = profile.precisions == [8, 16] or has_16_bit_weights
    options_state_the_bits = (
        user_listed_tensors or values.get(config.PREQUANTIZED) == 1 or values.get("tensor_bits") == 16
    )
    if is_automatic:
        script_options.leave_out(config.MIXED_PRECISION, reason="listed")  # the lists below replace it
    elif is_mixed and not options_state_the_bits:
        sentences.append("The script lists the tensors that have 16 bits in the artifacts.")
    else:
        return sentences  # the options already give every layer its bits
    lacking = options.list_16_bit_tensors(script_options, compiled, stand_in.names["tensor"])
    if lacking and not is_cut:  # a cut model is expected to lack most tensors
        sentences.append(
            f"The 16-bit lists leave out {plural(len(lacking), 'layer')} with no matching tensor in the ONNX file."
        )
    return sentences


def _left_out_lines(script_options: options.ScriptOptions, may_name: Callable[[str], bool]) -> tuple[str, ...]:
    """The options that the script leaves out, one line for each reason. A key that fails `may_name` is only counted."""
    lines = []
    for reason, explanation in _REASONS.items():
        keys = [key for key, its_reason in script_options.left_out.items() if its_reason == reason]
        named = list(filter(may_name, keys))
        if len(named) < len(keys):
            named.append(plural(len(keys) - len(named), "unnamed option"))
        if named:
            lines.append(f"{', '.join(named)} ({explanation})")
    return tuple(lines)


def model_too_large_error(analysis: Analysis, layers: Sequence[Layer], labels: Mapping[LayerKey, str]) -> InputError:
    """The error for a model that makes the ticket too large. `layers` are those that the user asked for, if any.

    It suggests a few layers to send instead, and prefers those that the report's questions for TI are about.
    """
    if len(layers) == 1:
        return input_error(
            "too-large", "That layer and its neighbours exceed GitHub's 25 MB limit.", "Leave out {--with-model}."
        )
    in_questions = [key for finding in analysis.result.findings_without_fix for key in finding.keys]
    candidates = [layer for layer in layers or analysis.result.layers if layer.onnx_nodes and layer.key in labels]
    candidates.sort(key=lambda layer: layer.key not in in_questions)
    most = 1 if layers else _MOST_SUGGESTED  # if several layers were already too large, suggest only one of them
    return input_error(
        "too-large",
        "With this model, the ticket exceeds GitHub's 25 MB limit.",
        "Send only the layers in question, with {--layer}, such as {ids:list}.",
        ids=[labels[layer.key] for layer in candidates[:most]],
    )


def searchable_part(member: str, content: bytes) -> bytes:
    """The part of a member to search for private text.

    It leaves out random numbers, which spell any short word by chance, and the script, which is our own file.
    """
    if member == MODEL:
        return "\n".join(user_strings(onnx.load_model_from_string(content))).encode()
    if member == SCRIPT or member.endswith(".npy"):
        return b""
    return content


def _estimated_bytes(graph: Any) -> int:
    """About how large the graph's weights and calibration inputs are. A weight of any type but float counts 1 byte."""
    tensors_in_use = {name for node in graph.node for name in cutting.tensors_read_by(node)}
    total = 0
    for name, tensor in cutting.constants_of(graph).items():
        if name in tensors_in_use:
            element_type = getattr(tensor, "data_type", onnx.TensorProto.FLOAT)  # a sparse tensor has no such field
            element_bytes = _FLOAT_BYTES if element_type == onnx.TensorProto.FLOAT else 1
            total += math.prod(tensor.dims) * element_bytes
    for value in graph.input:
        elements = math.prod(filter(None, dimensions_of(value.type)))
        total += _SAMPLES * elements * _FLOAT_BYTES
    return total


def _with_shapes(model: Any) -> Any:
    """The model with inferred shapes, which TI's compiler needs.

    ONNX's checker demands a type and a shape for every output. Where inference found none, the type becomes float
    and the shape is left empty.
    """
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for value in model.graph.output:
        if not value.type.HasField("sequence_type"):
            value.type.tensor_type.elem_type = value.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
            value.type.tensor_type.shape.SetInParent()  # protobuf's way to mark the field as present
    return model


def _calibration_files(graph: Any) -> Iterator[tuple[str, bytes]]:
    """Each calibration file's name in the zip and its content: a random array for each sample and input."""
    rng = np.random.default_rng(1)
    for sample in range(1, _SAMPLES + 1):
        for input_index, value in enumerate(graph.input):
            dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            file = io.BytesIO()
            np.save(file, calibration_input(rng, dtype, [size or 1 for size in dimensions_of(value.type)]))
            yield f"model/calibration/{sample}/{input_index}.npy", file.getvalue()
