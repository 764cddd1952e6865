"""Layers that TI's documents call slow: a row of data each."""

import math
from collections.abc import Callable
from typing import Literal

from tidlperf import layer_types
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.rule import Context, Hit, Rules, above_floor, all_of
from tidlperf.analysis.kinds import is_smooth_activation
from tidlperf.profile.types import Layer

RULES = Rules()


def _row(
    code: str,
    what: str,
    test: Callable[[Layer, Context], bool],
    action: str,
    source: str,
    basis: Literal["documented", "inferred"] = "documented",
) -> None:
    def check(context: Context) -> Hit | None:
        return context.hit(
            [layer for layer in context.unexplained(context.structure) if test(layer, context)], above_floor
        )

    message = "{layers}{cost}."
    RULES.add(code, what, when=what, message=message, action=action, source=source, basis=basis, explains=True)(check)


def _awkward_resize(layer: Layer, _: Context) -> bool:
    if layer.type != layer_types.RESIZE or len(layer.input_shape or ()) < 2 or len(layer.output_shape or ()) < 2:
        return False
    assert layer.input_shape and layer.output_shape
    high, wide = (layer.output_shape[axis] / layer.input_shape[axis] for axis in (-2, -1))
    return high != wide or not math.log2(high).is_integer()


def _large_inner_product(layer: Layer, _: Context) -> bool:
    if layer.type != layer_types.INNER_PRODUCT or not layer.output_shape:
        return False
    inputs = layer.in_channels or (layer.input_shape or (0,))[-1]
    return inputs * (layer.out_channels or layer.output_shape[-1]) > 2048 * 2048


def _lone_depth_to_space(layer: Layer, context: Context) -> bool:
    if layer.type != layer_types.DEPTH_TO_SPACE:
        return False
    source = next(iter(context.sources_of(layer)), None)
    return not (source and source.type == layer_types.CONVOLUTION and source.kernel == (1, 1))


def _large_global_pool(layer: Layer, _: Context) -> bool:
    averages_all = layer.type == layer_types.POOLING and layer.pooling == "Average" and layer.kernel == (0, 0)
    return averages_all and math.prod((layer.input_shape or ())[-2:]) > 1024


def _deep_softmax(layer: Layer, _: Context) -> bool:
    shape = layer.input_shape or ()
    return layer.type == layer_types.SOFTMAX and len(shape) > 2 and shape[-3] > 1024 and shape[-1] > 1


def _untabled_activation(layer: Layer, context: Context) -> bool:
    soc = context.profile.soc
    return (
        soc is not None
        and soc.candidates == ("AM62A",)
        and (is_smooth_activation(layer) or layer.type == layer_types.SOFTMAX)
    )


_row(
    "deconvolution",
    "Deconvolution",
    lambda layer, _: layer.type == layer_types.DECONVOLUTION,
    "Upsample with Resize instead. That needs retraining.",
    f"{sources.OPS}; {sources.CHECKER}",
    "inferred",
)
_row(
    "resize-ratio",
    "Resize by unequal ratios, or by no power of two",
    _awkward_resize,
    "Resize by 2x or 4x, equally in both directions.",
    sources.CHECKER,
)
_row(
    "large-inner-product",
    "InnerProduct over 2048 x 2048",
    _large_inner_product,
    "Make it smaller.",
    f"{sources.OPS}; {sources.CHECKER}",
)
_row(
    "16-bit-flatten-or-batchnorm",
    "Flatten, or BatchNorm that is no activation, in 16 bits",
    lambda layer, _: layer.bits == 16 and (layer.type == layer_types.FLATTEN or layer.kind == layer_types.BATCH_NORM),
    "Keep it in 8 bits: use tensor_bits 8, and leave it out of advanced_options:output_feature_16bit_names_list.",
    sources.CHECKER,
)
_row(
    "lone-depth-to-space",
    "DepthToSpace with no 1x1 convolution before it",
    _lone_depth_to_space,
    "Run the optimizer pass insert_1x1_conv_before_depthtospace.",
    f"{sources.CHECKER}; {sources.PASSES}",
)
_row(
    "inefficient-layer",
    "ShuffleChannel or 4x4 pooling",
    lambda layer, _: (
        layer.type == layer_types.SHUFFLE_CHANNEL or (layer.type == layer_types.POOLING and layer.kernel == (4, 4))
    ),
    "TI calls these inefficient and names no fix. Design them out if you can.",
    sources.CHECKER,
)
_row(
    "large-global-pooling",
    "Global average pooling over more than 1024 pixels",
    _large_global_pool,
    "Run the optimizer pass convert_large_global_avg_pooling_to_matmul.",
    f"{sources.OPS}; {sources.PASSES}",
)
_row(
    "deep-softmax",
    "Softmax with more than 1024 channels",
    _deep_softmax,
    "If it runs over the width, run the optimizer pass push_large_channel_dim_to_height_for_width_wise_softmax.",
    sources.PASSES,
)
_row(
    "am62a-activation",
    "Sigmoid, GELU, Tanh, Softmax or the like on an AM62A",
    _untabled_activation,
    "The AM62A has no table acceleration for these (releases 9.1 to 11.0). Use ReLU, which needs retraining.",
    sources.OPS,
    "inferred",
)
_row(
    "slow-detection",
    "Detection layer",
    lambda layer, context: layer.type == layer_types.DETECTION_OUTPUT and context.profile.origin.has_times,
    "Raise object_detection:confidence_threshold, or lower object_detection:top_k and object_detection:keep_top_k. "
    "That changes the results.",
    sources.OPTIONS,
    "inferred",
)


@RULES.add(
    "float-input",
    "The input is float, and the first layer converts it",
    when="The model's input has 32 bits, and the DataConvert layer that narrows it takes 1% of the time",
    message="The input is converted from float by {layers}{cost}. It is four times the size of 8-bit data.",
    action="Feed 8-bit data, with the mean and scale folded into the model.",
    source=sources.TENSORS,
    basis="inferred",
    explains=True,
)
def _float_input(context: Context) -> Hit | None:
    profile = context.profile
    # What an Arm node or an earlier subgraph hands over is not the user's input.
    if not profile.subgraphs or profile.conditions.partial:
        return None
    if any(profile.subgraphs[0].name in node.before for node in profile.arm_nodes):
        return None
    layers = [
        layer
        for layer in context.structure
        if layer.key.subgraph == profile.subgraphs[0].index
        and layer.type == layer_types.DATA_CONVERT
        and layer.bits in (8, 16)
        if any(source.type == layer_types.DATA and source.bits == 32 for source in context.sources_of(layer))
    ]
    return context.hit(layers, all_of, 0.01)


@RULES.add(
    "compiler-suggestion",
    "The compiler has a suggestion for slow layers",
    when="A compile log's `SUGGESTION:` lines fit layers by name, or by type where they give no name",
    message="{layers}{cost}. The compile log says: {suggestions:slashes}",
    action="Follow the suggestion, and recompile.",
    source=sources.CHECKER,
    explains=True,
)
def _suggestions(context: Context) -> Hit | None:
    names = {layer.name for layer in context.structure}
    named: dict[tuple[str, str], str] = {}
    unnamed: dict[str, str] = {}
    for suggestion in context.model.suggestions:
        first, _, rest = suggestion.text.partition(" ")
        if first in names:
            named[suggestion.type, first] = rest.strip()
        elif first.isalpha() or not rest:  # a word, and not the name of a layer that was fused away
            unnamed[suggestion.type] = suggestion.text
    advised = [
        (layer, text)
        for layer in context.structure
        if (text := named.get((layer.type or "", layer.name or "")) or unnamed.get(layer.type or ""))
    ]
    layers = [layer for layer, _ in advised]
    texts = tuple(dict.fromkeys(text[:300] for _, text in advised))[:3]
    return context.hit(layers, above_floor, suggestions=texts)
