"""Rules for the layers that TI's documents call slow. The limits on sizes and channels are those documents'."""

import math
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.fixes import Fix, no_known_fix, optimizer_fix
from tidlperf.analysis.findings.rule import Context, Hit, Rules, all_cycles, cycles_above_floor
from tidlperf.analysis.kinds import is_smooth_activation
from tidlperf.model.types import Model
from tidlperf.profile.result import OptionValue
from tidlperf.profile.types import Layer

RULES = Rules()
USE_RELU = Fix("retrain", "Use ReLU for the other activations", "ReLU fuses. TI's convert_to_lite_fx makes the swap.")
_FEED_BYTES = "Feed 8-bit input"
_FOLD_BY_HAND = Fix("graph-edit", _FEED_BYTES, "Start the model with a Cast from uint8, then the mean and the scale.")
_POOL_BY_HAND = Fix(
    "graph-edit",
    "Pool with a matrix product",
    "Reshape the plane to one row, and multiply it by a constant column. TI's optimizer does that only for a "
    "GlobalAveragePool, and this is an AveragePool.",
)
_SOFTMAX_BY_HAND = Fix(
    "graph-edit",
    "Reshape around the Softmax",
    "If it runs over the width, move a factor of the channels into the height before it, and back after it. "
    "TI's optimizer fails on this model's shape.",
)
_THRESHOLD, _TOP_K = 0.3, 200  # the confidence threshold and top-k of TI's published measurement
_MOST_INNER_PRODUCT_WEIGHTS = 2048 * 2048
_LARGE_POOL_PIXELS = 1024
_MOST_SOFTMAX_CHANNELS = 1024
_LONGEST_SUGGESTION = 300  # characters that are quoted from a compile log
_MOST_SUGGESTIONS = 3
_KEEP_FEWER = Fix(
    "recompile",
    "Keep fewer detections",
    "That changes the results. One published SSD went from 149 to 6 ms, and a YOLOv7 from 13 to 12.",
)


def _add_layer_rule(
    code: str,
    what: str,
    test: Callable[[Layer, Context], bool],
    fix: Fix,
    source: str,
    basis: Literal["documented", "inferred"] = "documented",
    instead: Callable[[Context], Fix | None] = lambda _: None,
) -> None:
    """Adds a rule on the layers that pass `test`. `what` describes them, in the rule's title and message.

    `instead` returns a replacement for `fix` where that would fail on the model, and otherwise None.
    """

    def check(context: Context) -> Hit | None:
        layers = [layer for layer in context.unexplained_layers(context.layers_timed_or_not) if test(layer, context)]
        return context.hit(layers, cycles_above_floor, fix=instead(context))

    message = what + ", in {layers}{cost}."
    RULES.add(code, what, when=what, message=message, fix=fix, source=source, basis=basis, explains_its_layers=True)(
        check
    )


def _awkward_resize(layer: Layer, _: Context) -> bool:
    """Whether the layer is a Resize whose height and width ratios differ, or are not a power of two."""
    if layer.type != layer_types.RESIZE or len(layer.input_shape or ()) < 2 or len(layer.output_shape or ()) < 2:
        return False
    assert layer.input_shape and layer.output_shape
    height_ratio = layer.output_shape[-2] / layer.input_shape[-2]
    width_ratio = layer.output_shape[-1] / layer.input_shape[-1]
    return height_ratio != width_ratio or not math.log2(height_ratio).is_integer()


def _large_inner_product(layer: Layer, _: Context) -> bool:
    if layer.type != layer_types.INNER_PRODUCT or not layer.output_shape:
        return False
    inputs = layer.in_channels
    if not inputs:
        inputs = layer.input_shape[-1] if layer.input_shape else 0
    outputs = layer.out_channels or layer.output_shape[-1]
    return inputs * outputs > _MOST_INNER_PRODUCT_WEIGHTS


def _lone_depth_to_space(layer: Layer, context: Context) -> bool:
    """Whether the layer is a DepthToSpace with no 1x1 convolution before it."""
    if layer.type != layer_types.DEPTH_TO_SPACE:
        return False
    source = next(iter(context.layers_feeding(layer)), None)
    return not (source and source.type == layer_types.CONVOLUTION and source.kernel == (1, 1))


def _large_global_pool(layer: Layer, _: Context) -> bool:
    plane = (layer.input_shape or ())[-2:]  # height and width
    is_global = layer.kernel in ((0, 0), plane)  # TIDL gives a GlobalAveragePool the kernel 0x0
    averages_all = layer.type == layer_types.POOLING and layer.pooling == "Average" and is_global
    return averages_all and math.prod(plane) >= _LARGE_POOL_PIXELS


def _deep_softmax(layer: Layer, _: Context) -> bool:
    """Whether the layer is a Softmax with many channels that may run over the width, which is TI's slow case."""
    shape = layer.input_shape or ()
    if layer.type != layer_types.SOFTMAX or len(shape) <= 2:
        return False
    channels, _height, width = shape[-3:]
    return channels > _MOST_SOFTMAX_CHANNELS and width > 1


def _pool_by_hand(context: Context) -> Fix | None:
    """The manual fix, or None where TI's optimizer can rewrite every large pooling layer.

    The optimizer rewrites only a GlobalAveragePool, which TIDL gives the kernel 0x0.
    """
    kernels = {layer.kernel for layer in context.layers_timed_or_not if _large_global_pool(layer, context)}
    return None if kernels == {(0, 0)} else _POOL_BY_HAND


def _softmax_by_hand(context: Context) -> Fix | None:
    """The manual fix, or None where TI's optimizer can reshape every deep Softmax. One failure stops its whole pass."""
    softmaxes = (layer for layer in context.layers_timed_or_not if layer.type == layer_types.SOFTMAX)
    shapes = {layer.input_shape[-3:] for layer in softmaxes if layer.input_shape and len(layer.input_shape) > 2}
    for channels, height, width in shapes:
        if channels > _MOST_SOFTMAX_CHANNELS and not _can_be_made_taller(channels, height, width):
            return _SOFTMAX_BY_HAND
    return None


def _can_be_made_taller(channels: int, height: int, width: int) -> bool:
    """Whether the optimizer's pass can move a factor of the channels into the height.

    The new height must divide channels times height, leave a remainder over 32 when divided by 64, and keep height
    times width within 32,768. No power of two leaves such a remainder, so the pass fails on those.
    """
    heights = range(height + 1, 32_768 // max(width, 1) + 1)
    return any(channels * height % taller == 0 and taller % 64 > 32 for taller in heights)


def _untabled_activation(layer: Layer, context: Context) -> bool:
    """Whether the layer is an activation such as Sigmoid on an AM62A, which has no lookup table for it up to 11.0.

    An activation that only gives an output of the model, such as a score, does not count: ReLU cannot replace it.
    """
    soc, release = context.profile.soc, context.model.release
    if soc is None or soc.candidates != ("AM62A",):
        return False
    if release is not None and release > (11, 0):
        return False
    return is_smooth_activation(layer) and layer.key in context.readers_by_layer


_add_layer_rule(
    "deconvolution",
    "Deconvolution",
    lambda layer, _: layer.type == layer_types.DECONVOLUTION,
    Fix("retrain", "Upsample with Resize", "A Resize and a convolution can stand in for it."),
    f"{sources.OPS}; {sources.CHECKER}",
    "inferred",
)
_add_layer_rule(
    "resize-ratio",
    "Resize by unequal ratios, or by no power of two",
    _awkward_resize,
    Fix("retrain", "Resize by 2x or 4x", "Use the same ratio in both directions."),
    sources.CHECKER,
)
_add_layer_rule(
    "large-inner-product",
    "InnerProduct over 2048 x 2048",
    _large_inner_product,
    Fix("retrain", "Make the InnerProduct smaller"),
    f"{sources.OPS}; {sources.CHECKER}",
)
_add_layer_rule(
    "lone-depth-to-space",
    "DepthToSpace with no 1x1 convolution before it",
    _lone_depth_to_space,
    optimizer_fix("Put a convolution before DepthToSpace", insert_1x1_conv_before_depthtospace=True),
    f"{sources.CHECKER}; {sources.PASSES}",
)
_add_layer_rule(
    "inefficient-layer",
    "ShuffleChannel or 4x4 pooling",
    lambda layer, _: (
        layer.type == layer_types.SHUFFLE_CHANNEL or (layer.type == layer_types.POOLING and layer.kernel == (4, 4))
    ),
    no_known_fix("TI calls these inefficient, but gives no fix."),
    sources.CHECKER,
)
_add_layer_rule(
    "large-global-pooling",
    "Global average pooling over 1024 pixels or more",
    _large_global_pool,
    optimizer_fix(
        "Pool with a matrix product",
        condition="The node must be a GlobalAveragePool.",
        convert_large_global_avg_pooling_to_matmul=True,
    ),
    f"{sources.OPS}; {sources.PASSES}",
    instead=_pool_by_hand,
)
_add_layer_rule(
    "deep-softmax",
    "Softmax with more than 1024 channels",
    _deep_softmax,
    optimizer_fix(
        "Reshape around the Softmax",
        condition="It must run over the width.",
        push_large_channel_dim_to_height_for_width_wise_softmax=True,
    ),
    sources.PASSES,
    instead=_softmax_by_hand,
)
_add_layer_rule(
    "am62a-activation",
    "Sigmoid, GELU, Tanh or the like on an AM62A",
    _untabled_activation,
    replace(USE_RELU, action="The AM62A has no lookup-table acceleration for these (releases 9.1 to 11.0)."),
    sources.OPS,
    "inferred",
)


def fewer_detections(model: Model) -> Fix:
    """The fix that makes a detection layer keep fewer boxes. It sets only the options that are not yet strict.

    An unknown confidence_threshold or top_k is set too. keep_top_k is set only where it is known to be larger.
    """
    options: dict[str, OptionValue] = {}
    if max(model.numbers_in_setting("confidence_threshold"), default=0) < _THRESHOLD:
        options["object_detection:confidence_threshold"] = _THRESHOLD
    if (model.int_setting("top_k") or math.inf) > _TOP_K:
        options["object_detection:top_k"] = _TOP_K
    if (model.int_setting("keep_top_k") or 0) > _TOP_K:
        options["object_detection:keep_top_k"] = _TOP_K
    return replace(_KEEP_FEWER, options=options) if options else no_known_fix("Its thresholds are already strict.")


@RULES.add(
    "slow-detection",
    "Detection layer",
    when=(
        "TIDL's detection layer takes 3% of the time. With a threshold of 0.3 and a top-k of 200 already, "
        "it is a question"
    ),
    message="Detection, in {layers}{cost}.",
    fix=fewer_detections(Model()),
    source=sources.OPTIONS,
    basis="inferred",
    explains_its_layers=True,
)
def _detection(context: Context) -> Hit | None:
    layers = [layer for layer in context.layers if layer.type == layer_types.DETECTION_OUTPUT]
    return context.hit(layers, cycles_above_floor, fix=fewer_detections(context.model))


@RULES.add(
    "float-input",
    "The input is float, and the first layer converts it",
    when="The model's input has 32 bits, and the DataConvert layer that narrows it takes 1% of the time",
    message="The input is converted from float by {layers}{cost}. It is four times the size of 8-bit data.",
    fix=Fix(
        "graph-edit",
        _FEED_BYTES,
        "Fold the mean and scale into the model: from 11.2, TI's optimizer does that with add_input_normalization.",
    ),
    source=sources.TENSORS,
    basis="inferred",
    explains_its_layers=True,
)
def _float_input(context: Context) -> Hit | None:
    profile = context.profile
    # The rule is about the user's own input. The first subgraph may not receive that if another subgraph was left out
    # of the profile, or if a node on Arm feeds it.
    if not profile.subgraphs or profile.conditions.omits_a_subgraph:
        return None
    if any(profile.subgraphs[0].name in node.before for node in profile.arm_nodes):  # `before` is what the node feeds
        return None
    first = profile.subgraphs[0]

    def narrows_float_input(layer: Layer) -> bool:
        if layer.type != layer_types.DATA_CONVERT or layer.bits not in (8, 16):
            return False
        return any(source.type == layer_types.DATA and source.bits == 32 for source in context.layers_feeding(layer))

    layers = [
        layer
        for layer in context.layers_timed_or_not
        if layer.key.subgraph == first.index and narrows_float_input(layer)
    ]
    mean = context.model.numbers_in_setting("input_mean")
    scale = context.model.numbers_in_setting("input_scale")
    inputs = [layer for layer in first.layers_by_id.values() if layer.type == layer_types.DATA and not layer.inputs]
    if len(inputs) > 1:  # the optimizer's pass fails on a model with several inputs
        return context.hit(layers, all_cycles, least_share=0.01, fix=_FOLD_BY_HAND)
    if not (mean and scale):  # the pass needs both, so only the rule's general advice can be given
        return context.hit(layers, all_cycles, least_share=0.01)
    fix = optimizer_fix(
        _FEED_BYTES,
        "The application must then stop scaling its input. The input's name gains _net_in.",
        "The model must have one input.",
        add_input_normalization={"input_mean": mean, "input_scale": scale},
    )
    return context.hit(layers, all_cycles, least_share=0.01, fix=fix)


@RULES.add(
    "compiler-suggestion",
    "The compiler has a suggestion for slow layers",
    when="A compile log's `SUGGESTION:` lines fit layers by name, or by type where they give no name",
    message="{layers}{cost}. The compile log says: {suggestions:slashes}",
    fix=Fix("retrain", "Follow the compiler's suggestion", "Most suggestions need a different type or shape of layer."),
    source=sources.CHECKER,
    explains_its_layers=True,
)
def _suggestions(context: Context) -> Hit | None:
    names = {layer.name for layer in context.layers_timed_or_not}
    named: dict[tuple[str, str], str] = {}  # the suggestions, by the layer's type and name
    unnamed: dict[str, str] = {}  # those that name no layer, by type
    for suggestion in context.model.suggestions:
        first_word, _, rest = suggestion.text.partition(" ")
        if first_word in names:
            named[suggestion.type, first_word] = rest.strip()
        elif first_word.isalpha() or not rest:  # anything else is taken to name a layer that was fused away
            unnamed[suggestion.type] = suggestion.text
    layers = []
    advice = []
    for layer in context.unexplained_layers(context.layers_timed_or_not):
        layer_type = layer.type or ""
        text = named.get((layer_type, layer.name or "")) or unnamed.get(layer_type)
        if text:
            layers.append(layer)
            advice.append(text[:_LONGEST_SUGGESTION])
    texts = tuple(dict.fromkeys(advice))[:_MOST_SUGGESTIONS]
    return context.hit(layers, cycles_above_floor, suggestions=texts)
