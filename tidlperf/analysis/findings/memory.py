"""Layers whose tensors or weights are in DDR while they run."""

from statistics import median

from tidlperf import layer_types
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.referral import ASK_TI
from tidlperf.analysis.findings.rule import Context, Hit, Rules, above_floor
from tidlperf.analysis.layers.floors import tensor_bytes
from tidlperf.analysis.layers.peers import elements_of
from tidlperf.result.types import Layer
from tidlperf.units import size

RULES = Rules()
_LARGE_TENSOR = 256 << 10
_TRANSFERS = 4  # the most that moving a tensor is taken to cost, in times its size at DDR's peak
_FEWEST_TO_COMPARE, _FEWEST_FOR_A_PATTERN = 3, 5


@RULES.add(
    "tensors-in-ddr",
    "Slow layers work out of DDR",
    when="Layers that each take 2% of the time and move 256 KB or more through DDR, or whose output exceeds MSMC, "
    "spend 5% of the time outside their kernels. With no breakdown, a layer's saving is at most four times what moving "
    "its tensors takes at DDR's peak",
    message="{layers}: {ms}, {share} of the time, with tensors that do not stay on chip (up to {largest}).",
    action="Set advanced_options:high_resolution_optimization = 1 if it is off, or use smaller tensors.",
    source=sources.OPTIONS,
)
def _tensors(context: Context) -> Hit | None:
    weights, soc = context.figures.weights, context.figures.soc
    msmc = (weights and weights.msmc_bytes) or (soc and soc.msmc_kb and soc.msmc_kb * 1024)

    def spilled(layer: Layer) -> int:
        own = tensor_bytes(layer) or 0
        too_large = layer.memory is None and layer.bits != 32 and msmc and own > msmc
        return own if too_large else layer.ddr_bytes or 0

    def cost(layer: Layer) -> float:
        if parts := layer.breakdown:
            return layer.cycles - parts.kernel - parts.setup
        if not (soc and soc.ddr_gb_per_s):
            return above_floor(layer)
        return min(
            above_floor(layer), _TRANSFERS * spilled(layer) * context.figures.clock.mhz / 1000 / soc.ddr_gb_per_s
        )

    layers = [
        layer
        for layer in context.unexplained()
        if layer.share >= 0.02 and layer.type not in layer_types.REARRANGING and spilled(layer) >= _LARGE_TENSOR
    ]
    hit = context.hit(layers, cost, 0.05, largest=size(max(map(spilled, layers), default=0)))
    if hit:  # a layer that is slow for the most part in its kernel still needs a reason
        context.explained.update(layer.key for layer in layers if 2 * cost(layer) >= layer.cycles)
    return hit


def weight_memory(layer: Layer) -> str | None:
    return layer.estimate.weight_memory if layer.estimate and layer.type in layer_types.WEIGHTED else None


@RULES.add(
    "weights-in-ddr",
    "Layers that read their weights from DDR are much slower",
    when="The compiler's estimates leave the weights of five or more layers in DDR that take three times the "
    "cycles, for a MAC and for an element, of three or more of their kind whose weights go on chip; and the excess is "
    "5% of the time",
    message="{layers}{cost}. The compiler leaves their weights in DDR. For the same work, they take {ratio:.0f} times "
    "as long as layers of their kind whose weights are on chip.",
    action="Make these layers' weights or tensors smaller: 8 bits, or fewer channels. Recompile, and see with "
    "'tidlperf diff --model A --model-after B' whether they moved. TI does not document this choice. " + ASK_TI,
    source=sources.OURS,
    basis="inferred",
)
def _weights(context: Context) -> Hit | None:
    on_chip: dict[tuple[str | None, int | None], list[Layer]] = {}
    for layer in context.layers:
        if layer.macs and weight_memory(layer) in ("MSMC", "L2"):
            on_chip.setdefault((layer.kind, layer.bits), []).append(layer)
    rates = {
        kind: (
            median(own.cycles / (own.macs or 1) for own in peers),
            median(own.cycles / elements_of(own) for own in peers),
        )
        for kind, peers in on_chip.items()
        if len(peers) >= _FEWEST_TO_COMPARE
    }
    expected = {
        layer.key: max(rate[0] * (layer.macs or 0), rate[1] * elements_of(layer), 1)
        for layer in context.layers
        if weight_memory(layer) == "DDR" and (rate := rates.get((layer.kind, layer.bits)))
    }
    slow = [layer for layer in context.layers if layer.key in expected and layer.cycles >= 3 * expected[layer.key]]
    if len(slow) < _FEWEST_FOR_A_PATTERN:  # fewer are outliers, and that finding says where their weights are
        return None
    ratio = sum(layer.cycles for layer in slow) / (sum(expected[layer.key] for layer in slow) or 1)
    return context.hit(slow, lambda layer: layer.cycles - expected[layer.key], 0.05, ratio=ratio)
