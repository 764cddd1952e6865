"""Causes that spread over the whole network. Most do not explain why one layer is slower than similar layers.

"The lists" are the two compile options in which a user names the tensors to keep in 16 bits.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.expectations import is_16_bit
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.fixes import (
    BATCH_MODE,
    INFERENCE_MODE,
    Fix,
    option_name_for,
    turned_off_for,
)
from tidlperf.analysis.findings.layer_advice import USE_RELU
from tidlperf.analysis.findings.rule import Context, Hit, Rules, all_cycles, cycles_above_floor, cycles_outside_kernel
from tidlperf.analysis.kinds import is_smooth_activation
from tidlperf.messages import Evidence
from tidlperf.model.config import OUTPUTS_IN_16_BITS, WEIGHTS_IN_16_BITS
from tidlperf.model.types import LATENCY_MODE, Model, has_name_in, original_tensor_name
from tidlperf.profile.result import OptionValue
from tidlperf.profile.types import Layer
from tidlperf.units import comma_list, plural

RULES = Rules()
_USE_8_BITS, _FEWER_LAYERS = "Use 8 bits", "Use fewer, larger layers"
# The lists of tensors to keep in 16 bits: each one's key among the settings, and its option.
_LISTS = {"output_feature_16bit_names_list": OUTPUTS_IN_16_BITS, "params_16bit_names_list": WEIGHTS_IN_16_BITS}
_NEARLY_ALL = 0.95  # of the MACs
_CHEAP = 0.01  # a layer is cheap if it takes under this share of the time
_LEAST_SHARE_IN_16_BITS = 0.15
_MOST_SAVED_BY_8_BITS = 0.75  # the MMA is four times as fast
_LEAST_SAVED_BY_8_BITS = 0.5  # the bytes to move halve
_KERNEL_SHARE = 1 / 3  # a tiny layer spends less than this in its kernel
_MOST_FIXED_CYCLES = 100_000  # that a tiny layer spends outside its kernel
_LEAST_MICROSECONDS_TO_DIVIDE = 5000  # a faster network is not told to use more cores
_FEWEST_TINY = 5
_FEWEST_ACTIVATIONS = 3
_MOST_SETUP_CYCLES = 40_000  # of one layer, as published for a J722S


@RULES.add(
    "16-bit-layers",
    "Much of the network runs in 16 bits",
    when="16-bit layers take 15% of the time, or with no times of the MACs. The bytes to move halve and the MMA is "
    "four times as fast, so the saving is from half to three quarters of what is not set-up (inferred). Where set-up "
    "was not measured, the low end allows 40,000 cycles a layer. It can be more unless all tensors and weights are "
    "known to be on chip already",
    message="{count:#layer} {run} in 16 bits{cost}.{beyond}",
    fix=Fix("recompile", _USE_8_BITS, "Recheck accuracy.{fallback}", {"tensor_bits": 8}),
    source=sources.QUANTIZATION,
    pool="share-of-layers",
)
def _sixteen_bits(context: Context) -> Hit | None:
    model, has_times = context.model, context.profile.origin.has_times
    # An import config has two keys for the width. Setting either to 16 raises the other, so the larger counts.
    widest = max(model.int_setting(key) or 0 for key in ("numFeatureBits", "numParamBits"))
    stated_bits = model.int_setting("tensor_bits") or widest or None
    layers = [
        layer for layer in context.layers_timed_or_not if is_16_bit(layer) or (stated_bits == 16 and layer.bits is None)
    ]
    all_macs = _macs(context.layers_timed_or_not)
    nearly_all = all_macs > 0 and _macs(layers) >= _NEARLY_ALL * all_macs
    is_16_bit_build = stated_bits == 16 or (stated_bits is None and nearly_all)
    if not has_times and _macs(layers) < _LEAST_SHARE_IN_16_BITS * all_macs:
        return None
    # In a 16-bit build, the layers on the lists would stay in 16 bits, so they save nothing. In an 8-bit build, the
    # advice is to take layers off the lists, though not the cheap ones.
    if is_16_bit_build:
        layers = [layer for layer in layers if not _is_listed(layer, model)]
    elif has_times:
        layers = [layer for layer in layers if not _is_listed(layer, model) or layer.share >= _CHEAP]
    fix = None if is_16_bit_build else _off_the_lists(layers, model)
    # `context.hit` holds the saving against this share, so the limit on the layers' time is scaled to a saving.
    least_share = _MOST_SAVED_BY_8_BITS * _LEAST_SHARE_IN_16_BITS
    hit = context.hit(layers, _most_from_8_bits, least_share, fix, count=len(layers))
    if not hit:
        return None
    words = {"fallback": _if_accuracy_falls(context), "run": "runs" if len(layers) == 1 else "run", "beyond": ""}
    if not has_times:
        return replace(hit, template_words=words)
    may_save_more = not all(map(_is_on_chip, layers))
    if may_save_more:
        words["beyond"] = " The saving can be larger if the halved weights and tensors then fit on chip."
    return replace(hit, template_words=words, least_saving_of=_least_from_8_bits, may_save_more=may_save_more)


def _most_from_8_bits(layer: Layer) -> float:
    """The most cycles that 8 bits would save in the layer. Its set-up takes as long as before."""
    setup = layer.breakdown.setup if layer.breakdown else 0
    return _MOST_SAVED_BY_8_BITS * (layer.cycles - setup)


def _least_from_8_bits(layer: Layer) -> float:
    """The least cycles that 8 bits would save in the layer.

    No saving is certain if the layer's time depends on its data's values, or if only its weights have 16 bits. Where
    its set-up was not measured, the largest published set-up is assumed.
    """
    if layer.type in layer_types.DATA_DEPENDENT or layer.bits == 8:
        return 0
    setup = layer.breakdown.setup if layer.breakdown else _MOST_SETUP_CYCLES
    return _LEAST_SAVED_BY_8_BITS * max(0, layer.cycles - setup)


def _is_on_chip(layer: Layer) -> bool:
    """Whether the layer's output, and its weights if it has any, are known to lie on chip."""
    places = [layer.memory]
    if layer.type in layer_types.WITH_WEIGHTS:
        places.append(layer.estimate.weight_memory if layer.estimate else None)
    return all(place in ("MSMC", "L2") for place in places)


def _is_listed(layer: Layer, model: Model) -> bool:
    """Whether the user put the layer on a list of tensors to keep in 16 bits."""
    return any(has_name_in(layer, model.names_in_setting(key)) for key in _LISTS)


def _if_accuracy_falls(context: Context) -> str:
    """A sentence on what to do if 8 bits lose accuracy. Empty where the user has already listed tensors."""
    if any(map(context.model.names_in_setting, _LISTS)):
        return ""
    # The last layers with weights are the usual ones to keep in 16 bits.
    weighted = [layer for layer in context.layers_timed_or_not if layer.type in layer_types.WITH_WEIGHTS]
    # A layer that no other layer reads gives an output of the model.
    output_layers = [layer for layer in weighted if layer.key not in context.readers_by_layer]
    names = comma_list(
        (repr(original_tensor_name(layer.name)) for layer in output_layers if layer.name and layer.inputs), 3
    )
    such_as = f", such as {names}" if names else ""
    return f" If it falls, list the sensitive tensors in {option_name_for(OUTPUTS_IN_16_BITS, context.model)}{such_as}."


def _off_the_lists(layers: Sequence[Layer], model: Model) -> Fix:
    """The fix that takes these layers off the lists of 16-bit tensors.

    If no list is known, the fix empties both. The tensor to blame may be none of these layers, since a 16-bit Concat
    widens its inputs.
    """
    options: dict[str, OptionValue] = {"tensor_bits": 8}
    no_list_is_known = not any(map(model.names_in_setting, _LISTS))
    for key, option in _LISTS.items():
        names = model.names_in_setting(key)
        if names or no_list_is_known:
            kept = [name for name in names if not any(has_name_in(layer, [name]) for layer in layers)]
            options[option] = ", ".join(kept)
    if max(model.numbers_in_setting("mixed_precision_factor"), default=0) > 1:
        options["advanced_options:mixed_precision_factor"] = -1  # turns automatic mixed precision off
    return Fix(
        "recompile", _USE_8_BITS, "Recheck accuracy, and keep 16 bits only for the tensors that need them.", options
    )


@RULES.add(
    "16-bit-flatten-or-batchnorm",
    "Flatten, or BatchNorm that is not an activation, in 16 bits",
    when="Such layers take 3% of the time, and `16-bit-layers` does not cover them",
    message="Flatten or BatchNorm in 16 bits, in {layers}{cost}.",
    fix=Fix("recompile", _USE_8_BITS, "Take them off the lists of 16-bit tensors."),
    source=sources.CHECKER,
    explains_its_layers=True,
)
def _wide_flatten(context: Context) -> Hit | None:
    if "16-bit-layers" in context.earlier_finding_codes:
        return None
    wide = [layer for layer in context.layers_timed_or_not if layer.bits == 16]
    # An activation has the type BatchNorm too, but another kind. So BatchNorm is tested by kind.
    layers = [layer for layer in wide if layer.type == layer_types.FLATTEN or layer.kind == layer_types.BATCH_NORM]
    return context.hit(layers, cycles_above_floor, fix=_off_the_lists(layers, context.model))


def _macs(layers: list[Layer]) -> int:
    return sum(layer.macs or 0 for layer in layers)


@RULES.add(
    "conversion-layers",
    "Time goes to converting and rearranging data",
    when="DataConvert, Transpose, Reshape and like layers take 10% of the time",
    message="{layers}: {ms}, {share} of the time, with no arithmetic.",
    fix=Fix(
        "graph-edit",
        "Convert and rearrange less",
        "Pass inputs and outputs in the network's own type and layout (8-bit, NCHW), and use fewer subgraphs: each "
        "converts at both ends.",
    ),
    source=f"{sources.OPTIONS}; {sources.TENSORS}",
    basis="inferred",
    explains_its_layers=True,
)
def _conversions(context: Context) -> Hit | None:
    layers = [layer for layer in context.unexplained_layers() if layer.type in layer_types.REARRANGING]
    return context.hit(layers, all_cycles, least_share=0.10)


@RULES.add(
    "separate-activations",
    "Activations run as layers of their own",
    when="Three or more layers such as Sigmoid, Hardswish or GELU feed other layers. With the multiplies that follow "
    "them, as in SiLU and squeeze-and-excite blocks, they take 5% of the time",
    message="{count:#activation} ({functions:list}){multiplies} do not fuse into a convolution{cost}.",
    fix=USE_RELU,
    source=sources.SURGERY,
)
def _separate_activations(context: Context) -> Hit | None:
    readers = context.readers_by_layer
    # An activation with no reader gives an output of the model, such as a score, and ReLU cannot replace it.
    activations = [
        layer for layer in context.layers_timed_or_not if is_smooth_activation(layer) and layer.key in readers
    ]
    if len(activations) < _FEWEST_ACTIVATIONS:
        return None
    # In SiLU and in squeeze-and-excite blocks, an element-wise multiplication follows the sigmoid.
    sigmoids = (layer for layer in activations if "sigmoid" in (layer.kind or "").lower())
    multiplies = {
        reader.key: reader
        for sigmoid in sigmoids
        for reader in readers[sigmoid.key]
        if reader.type == layer_types.ELEMENTWISE
    }
    functions = tuple(dict.fromkeys(layer.activation or layer.type or "" for layer in activations))
    layers = [*activations, *multiplies.values()]
    hit = context.hit(layers, all_cycles, least_share=0.05, count=len(activations), functions=functions)
    if not hit:
        return None
    multiplies_clause = f" and {plural(len(multiplies), 'multiplication')}" if multiplies else ""
    return replace(hit, template_words={"multiplies": multiplies_clause})


@RULES.add(
    "tiny-layers",
    "Fixed costs of many tiny layers",
    when="Five or more layers have under a third of their cycles in the kernel, and at most 100,000 outside "
    "it; and that is 15% of the time. A plain batch is told to be stitched",
    message="{count:#small layer} take {ms}, {share} of the time, and {fixed:.0%} of that is outside their kernels.",
    fix=Fix(
        "retrain",
        _FEWER_LAYERS,
        "For several inputs per frame, stack them along the height, or stitch a batch with "
        "advanced_options:batch_mode = 1 (10.0 or later): a plain batch pays the set-up for each item.",
    ),
    source=sources.CORES,
    basis="inferred",
    explains_its_layers=True,
)
def _tiny(context: Context) -> Hit | None:
    layers = [
        layer
        for layer in context.unexplained_layers()
        if (1 - _KERNEL_SHARE) * layer.cycles < cycles_outside_kernel(layer) <= _MOST_FIXED_CYCLES
    ]
    if len(layers) < _FEWEST_TINY:
        return None
    fixed_share = sum(map(cycles_outside_kernel, layers)) / (sum(map(all_cycles, layers)) or 1)
    model, batch = context.model, context.profile.batch or 1
    # Stitching lays a batch's items side by side, so that one pass serves all. Before 10.0 it is automatic.
    stitched_anyway = bool(model.release and model.release < (10,))
    has_multi_core_mode = bool(model.inference_mode)
    may_stitch = batch > 1 and not (has_multi_core_mode or model.int_setting("batch_mode") or stitched_anyway)
    if not may_stitch:
        fix = None
        if batch > 1 or model.int_setting("batch_mode"):  # leave out the advice on batches, which is of no use here
            fix = Fix("retrain", _FEWER_LAYERS)
        return context.hit(
            layers, cycles_outside_kernel, least_share=0.15, fix=fix, count=len(layers), fixed=fixed_share
        )

    def saved_by_stitching(layer: Layer) -> float:
        """The fixed cost is then paid once, and not for each item."""
        return cycles_outside_kernel(layer) * (1 - 1 / batch)

    fix = Fix("recompile", "Stitch the batch", "A plain batch pays the set-up for each item.", {BATCH_MODE: 1})
    # Stitching the smallest batch, of 2, saves half of the fixed cost. So the least share is halved too.
    return context.hit(layers, saved_by_stitching, least_share=0.15 / 2, fix=fix, count=len(layers), fixed=fixed_share)


@RULES.add(
    "idle-cores",
    "Only one of the SoC's C7x cores is used",
    when="The SoC surely has several C7x cores, one ran the network, and it takes 5 ms or more. The saving assumes a "
    "perfect division of the work; one published batch ran 1.8 times as fast on two cores. "
    "Networks in turns on one core are told to take a core each",
    message="The {soc} has up to {cores:#C7x core}, and {ran} ran on one.{scaling}",
    fix=Fix(
        "recompile", "Divide the network over the cores", "Up to release 11.0, this does not work for transformers."
    ),
    source=sources.CORES,
    pool="share-of-layers",
)
def _idle_cores(context: Context) -> Hit | None:
    profile = context.profile
    if not profile.soc:
        return None
    cores = profile.soc.cores or 1
    if cores < 2 or profile.cores_used > 1:
        return None
    if not profile.origin.measured or context.total_cycles < _LEAST_MICROSECONDS_TO_DIVIDE * profile.clock.mhz:
        return None
    evidence: Evidence = {"soc": profile.soc.name, "cores": cores}
    if context.other_networks_on_board:  # the advice is then a core for each, given with the first
        on_one_core = all(other.cores == profile.cores for other in context.other_networks_on_board)
        is_first = all(other.number > profile.number for other in context.other_networks_on_board)
        # If the networks have rates, another part of the report says which one to move. edgeai-gst-apps assigns the
        # cores itself.
        if not (on_one_core and is_first) or profile.rate_hz or profile.environment.gst_apps:
            return None
        action = "Set this for one of them, and call it from a thread of its own."
        next_core = profile.cores.start % cores + 1  # cores are numbered from 1
        fix = Fix("setting", "Give each network a core", action, {"core_number": next_core})
        return Hit(
            evidence=evidence,
            template_words={"ran": "these networks", "scaling": ""},
            fix=fix,
            of_several_networks=True,
            ranking_cycles=context.total_cycles,
        )
    division = division_over_cores(context)
    if not division:
        return None
    scaling = " The saving assumes perfect scaling, which no network reaches."
    words = {"ran": "this network", "scaling": scaling}
    return Hit(saving=profile.total_cycles * (1 - 1 / cores), evidence=evidence, template_words=words, fix=division)


def division_over_cores(context: Context) -> Fix | None:
    """The fix that divides the network over the cores. None where the SoC or the release cannot do that."""
    profile, model = context.profile, context.model
    if not profile.soc:
        return None
    cores = profile.soc.cores or 1
    if cores < 2 or profile.cores_used > 1:
        return None
    release = model.release or (99,)  # an unknown release is taken to be recent
    # A LayerNorm is taken as the sign of a transformer, which TIDL cannot divide up to 11.0.
    is_transformer = any(layer.type == layer_types.LAYER_NORM for layer in profile.operator_layers.values())
    if is_transformer and release <= (11, 0):
        return None
    if profile.soc.candidates == ("J722S",) and release <= (9, 2):  # its compiler refuses the latency mode
        return None
    options: dict[str, OptionValue] = {INFERENCE_MODE: LATENCY_MODE, "advanced_options:num_cores": cores}
    options |= turned_off_for(INFERENCE_MODE, model)
    action = "A transformer needs a release after 11.0." if is_transformer and not model.release else ""
    return Fix("recompile", f"Divide the network over {cores} cores", action, options)
