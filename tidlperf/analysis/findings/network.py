"""Causes that spread over the whole network. Most do not explain why one layer is slower than its like."""

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.rule import Context, Hit, Rules, all_of, outside_kernel
from tidlperf.analysis.kinds import is_smooth_activation
from tidlperf.analysis.yardsticks import is_16_bit
from tidlperf.profile.types import Layer, LayerKey

RULES = Rules()
_TINY_CYCLES = 25_000
_FEWEST_ACTIVATIONS = 3


@RULES.add(
    "16-bit-layers",
    "Much of the network runs in 16 bits",
    when="16-bit layers take 15% of the time, or with no times of the MACs. The saving is three quarters of it",
    message="16 bits are used in {count:#layer}{cost}. The MMA has a quarter of its rate there.",
    action="Use tensor_bits 8, with only the sensitive layers in advanced_options:output_feature_16bit_names_list, or "
    "set advanced_options:mixed_precision_factor. Recheck accuracy. A 16-bit Concat widens all its inputs.",
    source=sources.QUANTIZATION,
)
def _sixteen_bits(context: Context) -> Hit | None:
    everywhere = context.model.number("tensor_bits", "numFeatureBits") == 16
    layers = [layer for layer in context.structure if is_16_bit(layer) or (everywhere and layer.bits is None)]
    if not context.profile.origin.has_times and _macs(layers) < 0.15 * _macs(context.structure):
        return None
    return context.hit(layers, lambda layer: 0.75 * layer.cycles, 0.75 * 0.15, count=len(layers))


def _macs(layers: list[Layer]) -> int:
    return sum(layer.macs or 0 for layer in layers)


@RULES.add(
    "conversion-layers",
    "Time goes to converting and rearranging data",
    when="DataConvert, Transpose, Reshape and like layers take 10% of the time",
    message="{layers}: {ms}, {share} of the time, and no arithmetic.",
    action="Feed and take tensors in the network's own type and layout (8-bit, NCHW), and have fewer subgraphs: each "
    "converts at both ends. advanced_options:add_data_convert_ops only moves this work between Arm and the DSP.",
    source=f"{sources.OPTIONS}; {sources.TENSORS}",
    basis="inferred",
    explains=True,
)
def _conversions(context: Context) -> Hit | None:
    layers = [layer for layer in context.unexplained() if layer.type in layer_types.REARRANGING]
    return context.hit(layers, all_of, 0.10)


@RULES.add(
    "separate-activations",
    "Activations run as layers of their own",
    when="Three or more layers such as Sigmoid, Hardswish or GELU feed other layers. With the multiplies that follow "
    "them, as in SiLU and squeeze-and-excite blocks, they take 5% of the time",
    message="{count} activations ({functions:list}){multiplies} do not fuse into a convolution{cost}.",
    action="Use ReLU, which fuses. TI's lite models make this swap with convert_to_lite_fx. It needs retraining.",
    source=sources.SURGERY,
)
def _separate_activations(context: Context) -> Hit | None:
    readers: dict[LayerKey, list[Layer]] = {}
    for layer in (candidate for candidate in context.structure if candidate.type not in layer_types.ADDED_BY_TIDL):
        for source in layer.inputs or ():
            readers.setdefault(LayerKey(layer.key.subgraph, source), []).append(layer)
    # One that gives an output, such as a score, cannot be replaced.
    activations = [layer for layer in context.structure if is_smooth_activation(layer) and layer.key in readers]
    if len(activations) < _FEWEST_ACTIVATIONS:
        return None
    gates = (layer for layer in activations if "sigmoid" in (layer.kind or "").lower())
    multiplies = {
        reader.key: reader for gate in gates for reader in readers[gate.key] if reader.type == layer_types.ELEMENTWISE
    }
    functions = tuple(dict.fromkeys(layer.activation or layer.type or "" for layer in activations))
    hit = context.hit([*activations, *multiplies.values()], all_of, 0.05, count=len(activations), functions=functions)
    return hit and replace(hit, words={"multiplies": f" and {len(multiplies):,} multiplies" if multiplies else ""})


@RULES.add(
    "tiny-layers",
    "Fixed costs of many tiny layers",
    when="Ten or more layers under 25,000 cycles spend 15% of the time outside their kernels",
    message="{count} layers of under 25,000 cycles take {ms}, {share} of the time, and {fixed:.0%} of that is outside "
    "their kernels.",
    action="Batch inputs, so that fixed costs and weights are paid once for several; or use fewer, larger layers.",
    source=sources.CORES,
    basis="inferred",
    explains=True,
)
def _tiny(context: Context) -> Hit | None:
    layers = [layer for layer in context.unexplained() if layer.cycles < _TINY_CYCLES and layer.breakdown]
    if len(layers) < 10:
        return None
    fixed = sum(map(outside_kernel, layers)) / (sum(map(all_of, layers)) or 1)
    return context.hit(layers, outside_kernel, 0.15, count=len(layers), fixed=fixed)


@RULES.add(
    "idle-cores",
    "Only one of the SoC's C7x cores is used",
    when="The SoC surely has several C7x cores, one ran the network, and it takes 5 ms or more. The saving assumes a "
    "perfect division of the work",
    message="The {soc} has up to {cores} C7x cores, and this network ran on one.",
    action="For latency, set advanced_options:inference_mode = 2 and advanced_options:num_cores (not for transformers, "
    "up to 11.0); for batches, inference_mode = 1. These need release 9.0 or later.",
    source=sources.CORES,
)
def _idle_cores(context: Context) -> Hit | None:
    profile = context.profile
    if not profile.soc or (cores := profile.soc.cores or 1) < 2 or profile.cores_used > 1:
        return None
    if not profile.origin.measured or context.total < 5000 * profile.clock.mhz:
        return None
    return Hit(saving=context.total * (1 - 1 / cores), evidence={"soc": profile.soc.name, "cores": cores})
