"""Causes that spread over the whole network."""

from tidlperf import layer_types
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.rule import Context, Hit, Rules
from tidlperf.analysis.layers.floors import is_16_bit, tensor_bytes
from tidlperf.result.types import Layer
from tidlperf.units import size

RULES = Rules()
_TINY_CYCLES = 25_000


@RULES.add(
    "16-bit-layers",
    "Much of the time is in 16-bit layers",
    when="16-bit layers take 15% of the time. The saving is three quarters of it",
    message="{count} 16-bit layers take {ms}, {share} of the time. The MMA has a quarter of its rate there.",
    action="Use tensor_bits 8, with only the sensitive layers in advanced_options:output_feature_16bit_names_list, or "
    "set advanced_options:mixed_precision_factor. Recheck accuracy. A 16-bit Concat widens all its inputs.",
    source=sources.QUANTIZATION,
    explains=True,
)
def _sixteen_bits(context: Context) -> Hit | None:
    everywhere = context.model.number("tensor_bits", "numFeatureBits") == 16
    layers = [layer for layer in context.layers if is_16_bit(layer) or (everywhere and layer.bits is None)]
    return context.hit(layers, 0.75 * sum(layer.cycles for layer in layers), 0.75 * 0.15, count=len(layers))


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
    return context.hit(layers, sum(layer.cycles for layer in layers), 0.10)


def _ddr_cost(layer: Layer) -> int:
    """The cycles outside the kernel where those are known, and otherwise those above the floor."""
    parts = layer.breakdown
    return layer.cycles - parts.kernel - parts.setup if parts else max(0, layer.cycles - (layer.floor_cycles or 0))


@RULES.add(
    "tensors-in-ddr",
    "Slow layers work out of DDR",
    when="Layers that each take 2% of the time and move 256 KB or more through DDR, or whose output exceeds MSMC, "
    "spend 5% of the time outside their kernels",
    message="{layers}: {ms}, {share} of the time, with tensors that do not stay on chip (up to {largest}).",
    action="Set advanced_options:high_resolution_optimization = 1 if it is off, or use smaller tensors.",
    source=sources.OPTIONS,
    explains=True,
)
def _in_ddr(context: Context) -> Hit | None:
    weights, soc = context.figures.weights, context.figures.soc
    msmc = (weights and weights.msmc_bytes) or (soc and soc.msmc_kb and soc.msmc_kb * 1024)

    def spilled(layer: Layer) -> int:
        own = tensor_bytes(layer) or 0
        too_large = layer.memory is None and layer.bits != 32 and msmc and own > msmc
        return own if too_large else layer.ddr_bytes or 0

    layers = [
        layer
        for layer in context.unexplained()
        if layer.share >= 0.02 and layer.type not in layer_types.REARRANGING and spilled(layer) >= 256 << 10
    ]
    return context.hit(
        layers,
        sum(_ddr_cost(layer) for layer in layers),
        0.05,
        largest=size(max((spilled(layer) for layer in layers), default=0)),
    )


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
    fixed = sum(layer.cycles - layer.breakdown.kernel for layer in layers if layer.breakdown)
    if len(layers) < 10:
        return None
    return context.hit(layers, fixed, 0.15, count=len(layers), fixed=fixed / sum(layer.cycles for layer in layers))


@RULES.add(
    "idle-cores",
    "Only one of the SoC's C7x cores is used",
    when="The SoC surely has several C7x cores, one ran the network, and it takes 5 ms or more. The saving assumes a "
    "perfect division of the work",
    message="The {soc} has up to {cores} C7x cores, and this network ran on one.",
    action="For latency, set advanced_options:inference_mode = 2 and advanced_options:num_cores (not for transformers, "
    "as of 11.0); for batches, inference_mode = 1; for several models, core_number. These need release 9.0 or later.",
    source=sources.CORES,
)
def _idle_cores(context: Context) -> Hit | None:
    figures = context.figures
    multi_core = any(network.conditions.multi_core for network in figures.networks)
    if not figures.soc or (cores := figures.soc.cores or 1) < 2 or multi_core:
        return None
    if figures.source != "measured" or context.total < 5000 * figures.clock.mhz:
        return None
    return Hit(saving=context.total * (1 - 1 / cores), evidence={"soc": figures.soc.name, "cores": cores})
