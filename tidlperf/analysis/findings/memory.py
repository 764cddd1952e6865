"""Where tensors and weights live: in DDR while a layer runs, or on chip between frames.

The on-chip memories are L2 and MSMC. A layer's kernel is the part of its time that is spent computing.
"""

from statistics import median

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.expectations import elements_of, tensor_bytes
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.fixes import HIGH_RESOLUTION, Fix, no_known_fix
from tidlperf.analysis.findings.rule import Context, Hit, Rules, cycles_above_floor
from tidlperf.analysis.reconcile import GAP_LIMIT
from tidlperf.messages import Evidence
from tidlperf.model.types import LATENCY_MODE
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer
from tidlperf.socs import SOCS, find_soc
from tidlperf.units import size

RULES = Rules()
_LARGE_TENSOR = 256 << 10
_TRANSFERS = 4  # moving a tensor is assumed to cost at most this many transfers of it at DDR's peak rate
_EXPLAINS = 0.25  # the least share of a layer's time that DDR must be able to account for
_FEWEST_TO_COMPARE, _FEWEST_FOR_A_PATTERN = 3, 5  # layers
_SLOWER_FROM_DDR = 3  # times the cycles that are expected with the weights on chip
ON_CHIP_RULES = Rules()  # the rules from the TIDL User Guide's advice on keeping weights on chip between frames
_DDR_EFFICIENCY = 0.6  # what TI's compiler assumes in its own estimates
_LARGE_WEIGHTS = 64 << 10
_SLOWEST_DDR = min(soc.ddr_gb_per_s for soc in SOCS if soc.ddr_gb_per_s)
KEEP_ON_CHIP = Fix("recompile", "Keep large tensors on chip", options={HIGH_RESOLUTION: 1})
_MORE_MSMC = Fix(
    "recompile",
    "Give the compiler more MSMC",
    "Check how much the firmware gives TIDL, and set no more than that.",
    goes_in="device config",
)


def refuses_high_resolution(context: Context) -> bool:
    """Whether the compiler refuses the high-resolution option: on several cores, or in release 9.2 with a batch."""
    on_several_cores = context.model.inference_mode == LATENCY_MODE or context.profile.conditions.multi_core
    return on_several_cores or (context.model.release == (9, 2) and (context.profile.batch or 1) > 1)


def may_keep_on_chip(context: Context) -> bool:
    """Whether the high-resolution option can be advised: it is off, and the compiler takes it."""
    return not (context.model.int_setting("high_resolution_optimization") or refuses_high_resolution(context))


def most_ddr_cycles(byte_count: int, profile: Profile) -> float:
    """The most cycles that moving so many bytes through DDR can explain. An unknown SoC gets the slowest DDR."""
    gb_per_s = _SLOWEST_DDR
    if profile.soc and profile.soc.ddr_gb_per_s:
        gb_per_s = profile.soc.ddr_gb_per_s
    return _TRANSFERS * byte_count * profile.clock.mhz / 1000 / gb_per_s


@RULES.add(
    "tensors-in-ddr",
    "Slow layers work out of DDR",
    when="Layers that each take 2% of the time and move 256 KB or more through DDR, or whose output exceeds MSMC, "
    "spend 5% of the time outside their kernels. A layer's saving is at most four times what moving its "
    "tensors, or its traffic if that is less, takes at DDR's peak, and must be a quarter of its time. "
    "Where the option is on already, or refused, only smaller tensors help",
    message="{layers}: {ms}, {share} of the time, with tensors that do not stay on chip (up to {largest}).",
    fix=KEEP_ON_CHIP,
    source=sources.OPTIONS,
)
def _tensors(context: Context) -> Hit | None:
    weights, soc = context.profile.weights, context.profile.soc
    msmc_bytes = weights.msmc_bytes if weights else None
    if not msmc_bytes and soc and soc.msmc_kb:
        msmc_bytes = soc.msmc_kb * 1024

    def off_chip_bytes(layer: Layer) -> int:
        """The size of the layer's tensors in DDR.

        An output whose memory is unknown is assumed to be in DDR if MSMC cannot hold it, unless it has 32 bits.
        """
        output_bytes = tensor_bytes(layer) or 0
        exceeds_msmc = layer.memory is None and layer.bits != 32 and msmc_bytes and output_bytes > msmc_bytes
        if exceeds_msmc:
            return output_bytes
        return layer.ddr_bytes or 0

    def moved_bytes(layer: Layer) -> int:
        if layer.ddr_mb is None:
            return off_chip_bytes(layer)
        # A tensor that is made in tiles may never reach DDR, so the layer's DDR traffic is a limit too.
        traffic_bytes = round(layer.ddr_mb * 1e6)
        return min(off_chip_bytes(layer), traffic_bytes)

    def ddr_cycles(layer: Layer) -> float:
        """The most cycles of the layer that its tensors in DDR can explain."""
        parts = layer.breakdown
        if parts:
            excess = layer.cycles - parts.kernel - parts.setup
        else:
            excess = cycles_above_floor(layer)
        return min(excess, most_ddr_cycles(moved_bytes(layer), context.profile))

    # Layers that only rearrange data are left out. They have their own rule, `conversion-layers`.
    layers = [
        layer
        for layer in context.unexplained_layers()
        if layer.share >= 0.02
        and layer.type not in layer_types.REARRANGING
        and moved_bytes(layer) >= _LARGE_TENSOR
        and ddr_cycles(layer) >= _EXPLAINS * layer.cycles
    ]
    option_can_help = may_keep_on_chip(context)
    fix = None
    if not option_can_help:
        fix = Fix("retrain", "Use smaller tensors", "The option that tiles them is already on, or cannot be used.")
    largest_bytes = max(map(off_chip_bytes, layers), default=0)
    hit = context.hit(layers, ddr_cycles, least_share=0.05, fix=fix, largest=size(largest_bytes))
    if hit:  # DDR explains a layer only if it accounts for half of its time. Later rules still look at the others
        context.explained_layer_keys.update(layer.key for layer in layers if 2 * ddr_cycles(layer) >= layer.cycles)
    return hit


def weight_memory(layer: Layer) -> str | None:
    return layer.weight_memory


@RULES.add(
    "weights-in-ddr",
    "Layers that read their weights from DDR are much slower",
    when="The compiler's estimates leave in DDR the weights, of 64 KB or more, of five or more layers that "
    "take three times the cycles, for a MAC and for an element, of three or more of their kind whose weights go on "
    "chip; and the excess is 5% of the time",
    message="{layers}{cost}. The compiler leaves their weights in DDR. For the same work, they take {ratio:.0f} times "
    "as long as layers of their kind whose weights are on chip.",
    fix=no_known_fix("TI does not document this choice. Smaller weights or tensors may move them on chip."),
    source=sources.OWN_COMPARISON,
    basis="inferred",
    explains_its_layers=True,
)
def _weights(context: Context) -> Hit | None:
    on_chip: dict[tuple[str | None, int | None], list[Layer]] = {}
    for layer in context.layers:
        if layer.macs and weight_memory(layer) in ("MSMC", "L2"):
            on_chip.setdefault((layer.kind, layer.bits), []).append(layer)
    # For each kind and precision: the usual cycles for a MAC and for an element, when the weights are on chip.
    rates = {
        kind: (
            median(peer.cycles / (peer.macs or 1) for peer in peers),
            median(peer.cycles / elements_of(peer) for peer in peers),
        )
        for kind, peers in on_chip.items()
        if len(peers) >= _FEWEST_TO_COMPARE
    }
    expected = {}
    for layer in context.unexplained_layers():
        rate = rates.get((layer.kind, layer.bits))
        if rate and weight_memory(layer) == "DDR" and (layer.weight_bytes or 0) >= _LARGE_WEIGHTS:
            per_mac, per_element = rate
            # Either arithmetic or data can set a layer's time, so the rate that allows more cycles counts.
            expected[layer.key] = max(per_mac * (layer.macs or 0), per_element * elements_of(layer), 1)
    slow = [
        layer
        for layer in context.layers
        if layer.key in expected and layer.cycles >= _SLOWER_FROM_DDR * expected[layer.key]
    ]
    if len(slow) < _FEWEST_FOR_A_PATTERN:  # the rules on unusually slow layers report these, and name their memory
        return None
    ratio = sum(layer.cycles for layer in slow) / sum(expected[layer.key] for layer in slow)
    return context.hit(slow, lambda layer: layer.cycles - expected[layer.key], least_share=0.05, ratio=ratio)


def _most_fetch_cycles(context: Context) -> int | None:
    """The most cycles that fetching weights can take. None where no layer's cycles are broken down.

    It is the waiting and DMA ramp of the layers with weights. A layer of unknown type may have weights, so it counts.
    """
    breakdowns = [
        layer.breakdown for layer in context.layers if layer.type is None or layer.type in layer_types.WITH_WEIGHTS
    ]
    if not any(breakdowns):
        return None
    return sum(parts.waiting + parts.dma_ramp for parts in breakdowns if parts)


@ON_CHIP_RULES.add(
    "weights-not-persistent",
    "Weights are fetched on every frame",
    when="The device config has `ENABLE_PERSIT_WT_ALLOC = 0`. The saving is the weighted layers' waiting and DMA ramp, "
    "or less: the time to fetch what could stay on chip, at the 60% of DDR's peak that TI's compiler assumes",
    message="ENABLE_PERSIT_WT_ALLOC is 0, so no weights stay in spare MSMC and L2 between frames{room}.",
    fix=Fix(
        "recompile",
        "Keep weights on chip",
        "It helps most for a small network run on many frames.",
        {"ENABLE_PERSIT_WT_ALLOC": 1},
        "device config",
    ),
    source=sources.GUIDE,
)
def _not_persistent(context: Context) -> Hit | None:
    weights = context.profile.weights
    if not weights or weights.persistent is not False:  # None is unknown, and the setting is on by default
        return None
    room = ""
    if weights.max_on_chip_bytes:
        room = f". Up to {size(weights.max_on_chip_bytes)} of the {size(weights.bytes)} could stay there"
    sizes = {"weight_bytes": weights.bytes, "max_on_chip_bytes": weights.max_on_chip_bytes}
    evidence: Evidence = {"ENABLE_PERSIT_WT_ALLOC": 0} | {name: value for name, value in sizes.items() if value}
    # There are two upper bounds on the saving: the measured waiting, and the time to fetch the weights that would fit
    # on chip. The smaller one counts.
    saving = _most_fetch_cycles(context)
    soc = context.profile.soc
    if weights.max_on_chip_bytes and soc and soc.ddr_gb_per_s:
        bytes_per_microsecond = _DDR_EFFICIENCY * soc.ddr_gb_per_s * 1000
        fetch_cycles = round(weights.max_on_chip_bytes / bytes_per_microsecond * context.profile.clock.mhz)
        saving = fetch_cycles if saving is None else min(saving, fetch_cycles)
    return Hit(
        saving=saving if context.profile.origin.has_times else None, evidence=evidence, template_words={"room": room}
    )


@ON_CHIP_RULES.add(
    "msmc-undersized",
    "The compiler was given little of the SoC's MSMC",
    when="`MSMCSIZE_KB` is under half the usual figure of every SoC that it may be. The saving is the "
    "weighted layers' waiting and DMA ramp",
    message="MSMCSIZE_KB is {given:,}, and a {socs:or} usually gives TIDL {usual:,}.",
    fix=_MORE_MSMC,
    source=sources.GUIDE,
)
def _small_msmc(context: Context) -> Hit | None:
    given = context.model.int_setting("MSMCSIZE_KB")
    candidates = context.profile.soc.candidates if context.profile.soc else ()
    socs = [soc for soc in map(find_soc, candidates) if soc]
    if given is None or not socs:
        return None
    usual = min(soc.msmc_kb for soc in socs)
    if given * 2 >= usual:  # the size must match what the firmware provides, so only a far smaller one is reported
        return None
    names = tuple(soc.name for soc in socs)
    evidence: Evidence = {"given": given, "usual": usual, "socs": names}
    return Hit(
        saving=_most_fetch_cycles(context),
        evidence=evidence,
        fix=replace(_MORE_MSMC, options={"MSMCSIZE_KB": usual}),
    )


def _under_a_runtime(context: Context) -> bool:
    """Whether ONNX Runtime, TFLite or TVM ran the network. Those give the user no way to deactivate a network.

    They leave things that TIDL's own API does not: a count of nodes, a timer, a file or a profile.
    """
    profile = context.profile
    session = context.model.setting("session_name")
    has_runtime_timers = any(subgraph.process_ms is not None for subgraph in profile.subgraphs)
    log_shows_runtime = profile.environment.total_nodes or has_runtime_timers
    artifacts_show_runtime = context.model.stated_subgraphs or (session and session.value != "tidlrt")
    return bool(log_shows_runtime or artifacts_show_runtime or context.has_arm_profile)


@ON_CHIP_RULES.add(
    "activation-every-frame",
    "The network may be activated on every frame",
    when="One subgraph, three frames or more, each with a gap over 10%, and the first frame's under 1.5 times the "
    "usual one. Not where an assumed clock could explain the gap, and never under ONNX Runtime, TFLite or TVM",
    message="Every frame spends {gap:,} cycles ({gap_share:.0%}) outside the layers, and the first frame "
    "spends little more. "
    "Activation should slow only the first frame.",
    fix=Fix(
        "setting",
        "Activate the network once",
        "With TIDL's own API, call TIDL_deactivate only when you switch networks, not after each frame. In 11.1 and "
        "11.2, TIDLRT_deactivate does nothing.",
    ),
    source=sources.GUIDE,
    basis="inferred",
    pool="overhead",
)
def _always_activated(context: Context) -> Hit | None:
    """Looks at the gap: the cycles that the runtime's timer counts for a frame, beyond the sum of its layers.

    Activation falls in that gap, and should happen only on the first frame.
    """
    profile = context.profile
    if len(profile.subgraphs) != 1 or profile.subgraphs[0].frames_used < 3 or _under_a_runtime(context):
        return None
    reconciliation = profile.subgraphs[0].reconciliation
    if reconciliation.may_be_the_clock(profile.clock):  # a wrongly assumed clock would give a gap too
        return None
    gap, timer_cycles = reconciliation.gap_cycles, reconciliation.reference_cycles
    if reconciliation.status != "gap" or not gap or not timer_cycles:
        return None
    in_every_frame = (reconciliation.least_gap_cycles or 0) > GAP_LIMIT * timer_cycles
    first_frame_is_slower = (reconciliation.first_frame_gap_cycles or 0) > 1.5 * gap
    if not in_every_frame or first_frame_is_slower or not context.is_worth_a_finding(gap):
        return None
    return Hit(saving=gap, evidence={"gap": gap, "gap_share": gap / timer_cycles})


@ON_CHIP_RULES.add(
    "network-switch",
    "The log switches between networks",
    when="One log holds networks with different layers. Never under ONNX Runtime, TFLite or TVM",
    message="{count:#different network} run in this log. Each keeps weights in the same on-chip memory while active.",
    fix=Fix(
        "setting",
        "Deactivate only when switching",
        "With TIDL's own API, call TIDL_deactivate on one network before you run another, and at no other time.",
    ),
    source=sources.GUIDE,
)
def _switches(context: Context) -> Hit | None:
    count = context.networks_in_log
    if count <= 1 or _under_a_runtime(context):
        return None
    return Hit(evidence={"count": count}, of_several_networks=True)
