"""The guide's tip on keeping weights on chip between frames."""

from tidlperf import layer_types
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.rule import Context, Hit, Rules
from tidlperf.analysis.measure.reconcile import GAP_LIMIT
from tidlperf.result.notice import Evidence
from tidlperf.socs import find_soc
from tidlperf.units import size

RULES = Rules()
_DDR_EFFICIENCY = 0.6  # what TI's compiler assumes in its own estimates


def _time_outside_kernels(context: Context) -> int | None:
    """Fetching weights can only show as waiting or as DMA ramp."""
    breakdowns = [
        layer.breakdown for layer in context.layers if layer.type is None or layer.type in layer_types.WEIGHTED
    ]
    return sum(parts.waiting + parts.dma_ramp for parts in breakdowns if parts) if any(breakdowns) else None


@RULES.add(
    "weights-not-persistent",
    "Weights are fetched on every frame",
    when="The device config has `ENABLE_PERSIT_WT_ALLOC = 0`. The saving is the weighted layers' waiting and DMA ramp, "
    "or less: the time to fetch what could stay on chip, at the 60% of DDR's peak that TI's compiler assumes",
    message="ENABLE_PERSIT_WT_ALLOC is 0, so no weights stay in spare MSMC and L2 between frames{room}.",
    action="Set ENABLE_PERSIT_WT_ALLOC = 1 (TI's spelling) in the perfSimConfig file, and import again. It helps most "
    "for a small network run on many frames.",
    source=sources.GUIDE,
)
def _not_persistent(context: Context) -> Hit | None:
    weights = context.figures.weights
    if not weights or weights.persistent is not False:
        return None
    room = (
        f". Up to {size(weights.max_on_chip_bytes)} of the {size(weights.bytes)} could stay there"
        if weights.max_on_chip_bytes
        else ""
    )
    sizes = {"weight_bytes": weights.bytes, "max_on_chip_bytes": weights.max_on_chip_bytes}
    evidence: Evidence = {"ENABLE_PERSIT_WT_ALLOC": 0} | {name: value for name, value in sizes.items() if value}
    saving, soc = _time_outside_kernels(context), context.figures.soc
    if weights.max_on_chip_bytes and soc and soc.ddr_gb_per_s:
        fetch = weights.max_on_chip_bytes / (_DDR_EFFICIENCY * soc.ddr_gb_per_s * 1000) * context.figures.clock.mhz
        saving = round(fetch) if saving is None else min(saving, round(fetch))
    return Hit(saving=saving if context.figures.has_times else None, evidence=evidence, words={"room": room})


@RULES.add(
    "msmc-undersized",
    "The compiler was given little of the SoC's MSMC",
    when="`MSMCSIZE_KB` is under half the usual figure of every SoC that it may be. The saving is the "
    "weighted layers' waiting and DMA ramp",
    message="MSMCSIZE_KB is {given:,}, and a {socs:or} usually gives TIDL {usual:,}.",
    action="Check what the firmware gives TIDL, and set MSMCSIZE_KB to that and no more in the perfSimConfig file.",
    source=sources.GUIDE,
)
def _small_msmc(context: Context) -> Hit | None:
    given, hardware = context.model.number("MSMCSIZE_KB"), context.figures.soc
    socs = list(filter(None, map(find_soc, hardware.candidates))) if hardware else []
    if given is None or not socs or given * 2 >= (usual := min(soc.msmc_kb for soc in socs)):
        return None
    names = tuple(soc.name for soc in socs)
    return Hit(saving=_time_outside_kernels(context), evidence={"given": given, "usual": usual, "socs": names})


def _under_a_runtime(context: Context) -> bool:
    """ONNX Runtime, TFLite and TVM call TIDL themselves, and offer no way to deactivate a network."""
    figures, session = context.figures, context.model.setting("session_name")
    in_the_log = figures.environment.total_nodes or any(own.process_ms is not None for own in figures.subgraphs)
    in_the_model = context.model.stated_subgraphs or (session and session.value != "tidlrt")
    return bool(in_the_log or in_the_model or any(item.kind == "arm-profile" for item in figures.inputs))


@RULES.add(
    "activation-every-frame",
    "The network may be activated on every frame",
    when="One subgraph, three frames or more, each with a gap over 10%, and the first frame's under 1.5 times the "
    "usual one. Not where an assumed clock could explain the gap, and never under ONNX Runtime, TFLite or TVM",
    message="Every frame spends {gap:,} cycles ({gap_share:.0%}) outside the layers, and the first frame little more. "
    "Activation should cost the first frame alone.",
    action="With TIDL's own API, call TIDL_deactivate only when you switch networks, not after each frame. In 11.1 and "
    "11.2, TIDLRT_deactivate does nothing.",
    source=sources.GUIDE,
    basis="inferred",
    pool="overhead",
)
def _always_activated(context: Context) -> Hit | None:
    figures = context.figures
    if len(figures.subgraphs) != 1 or figures.subgraphs[0].frames_used < 3 or _under_a_runtime(context):
        return None
    found = figures.subgraphs[0].reconciliation
    if found.may_be_the_clock(figures.clock):
        return None
    gap, reference = found.gap_cycles, found.reference_cycles
    if found.status != "gap" or not gap or not reference or (found.least_gap_cycles or 0) <= GAP_LIMIT * reference:
        return None
    if (found.first_frame_gap_cycles or 0) > 1.5 * gap or not context.matters(gap):
        return None
    return Hit(saving=gap, evidence={"gap": gap, "gap_share": gap / reference})


@RULES.add(
    "network-switch",
    "The log switches between networks",
    when="One log holds networks with different layers. Never under ONNX Runtime, TFLite or TVM",
    message="{count} different networks run in this log. Each keeps weights in the same on-chip memory while active.",
    action="With TIDL's own API, call TIDL_deactivate on one network before you run another, and at no other time.",
    source=sources.GUIDE,
)
def _switches(context: Context) -> Hit | None:
    count = context.networks_in_log
    return (
        Hit(evidence={"count": count}, of_several_networks=True)
        if count > 1 and not _under_a_runtime(context)
        else None
    )
