"""Time outside the layers: nodes on Arm, subgraph breaks and copies."""

import re
from collections import Counter
from collections.abc import Sequence

from tidlperf import layer_types
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.rule import Context, Hit, Rules
from tidlperf.messages import Evidence
from tidlperf.profile.types import ArmNode
from tidlperf.units import listing, millis, plural, to_cycles

RULES = Rules()
_MOST_SUBGRAPHS = 16
_ARM_SLOWDOWN = 10
_MANY_NODES = 0.1  # of all; fewer at either end of a model usually cost little


def _cycles(context: Context, nodes: Sequence[ArmNode]) -> int | None:
    timed = [node.ms for node in nodes if node.ms is not None]
    return to_cycles(sum(timed), context.profile.clock.mhz) if timed else None


def _untimed_cycles(context: Context) -> int | None:
    """The part of the call that nothing timed, which holds the Arm nodes."""
    remainder = context.profile.call.ms_of("remainder") if context.profile.call else None
    return to_cycles(remainder, context.profile.clock.mhz) if remainder and remainder > 0 else None


def _stake(context: Context, count: int, breaking: int) -> float:
    """With no time for them: Arm is over ten times slower than the C7x, and a break also costs copies."""
    partition = context.model.partition
    every = context.profile.environment.total_nodes or partition.node_count or len(partition.nodes) or count
    guess = context.total * (_ARM_SLOWDOWN * count / every if breaking or count >= _MANY_NODES * every else 0)
    return min(guess, _untimed_cycles(context) or guess)


def _subgraph_count(context: Context) -> int:
    return max(len(context.model.partition.offloaded or ()), len(context.profile.subgraphs))


def _cheap(context: Context, nodes: Sequence[ArmNode]) -> bool:
    """Whether a profile shows that these nodes cost under 3% of the call."""
    call = context.profile.call
    timed = [node.ms for node in nodes if node.ms is not None]
    return bool(timed and call and call.wall_ms and sum(timed) < 0.03 * call.wall_ms)


@RULES.add(
    "arm-fallback",
    "Nodes run on Arm",
    when="`allowedNode.txt` lacks nodes, or the log or a profile shows nodes on Arm; unless a profile shows that they "
    "cost under 3% of the call and none lies between subgraphs. With no profile, the saving is the call's remainder",
    message="{nodes} on Arm{arm_time}{breaks}. {reasons}",
    action="Replace those between subgraphs first; nodes at either end usually cost little. Review deny_list, "
    "deny_list:layer_type and deny_list:layer_name.",
    remedy="{--arm-profile} gives each node's time.",
    source=f"{sources.FAQ}; {sources.OPTIONS}",
    pool="arm",
)
def _fallback(context: Context) -> Hit | None:
    nodes, environment = context.profile.arm_nodes, context.profile.environment
    count = len(nodes) or (environment.total_nodes or 0) - (environment.offloaded_nodes or 0)
    breaking = sum(node.breaks for node in nodes)
    if count <= 0 or (not breaking and _cheap(context, nodes)):
        return None
    subgraphs = _subgraph_count(context)
    by_reason: dict[str, Counter[str]] = {}
    for node in sorted(nodes, key=lambda node: not node.breaks):
        if node.reason:
            by_reason.setdefault(node.reason, Counter())[node.op or "node"] += 1
    groups = [
        f"{listing((f'{n} x {op}' if n > 1 else op for op, n in ops.items()), 3)}: '{reason[:160].rstrip('.')}'."
        for reason, ops in by_reason.items()
    ]
    more = [f"And {plural(len(groups) - 3, 'other reason')}."] if len(groups) > 3 else []
    timed = [node.ms for node in nodes if node.ms is not None]
    cut = f", and {breaking} of them cut the model into {subgraphs} subgraphs" if breaking else ""
    words = {
        "nodes": "1 node runs" if count == 1 else f"{count:,} nodes run",
        "arm_time": f" for {millis(sum(timed))} ms" if timed else "",
        "breaks": cut or (f", and the model has {subgraphs} subgraphs" if subgraphs > 1 else ""),
        "reasons": " ".join(groups[:3] + more)
        or "Why is not known here; the compile log or tempDir/graphvizInfo.txt says.",
    }
    saving = _cycles(context, nodes) if timed else _untimed_cycles(context)
    evidence: Evidence = {"count": count, "breaking": breaking, "subgraphs": subgraphs}
    return Hit(saving=saving, evidence=evidence, words=words, stake=_stake(context, count, breaking))


@RULES.add(
    "subgraph-limit",
    "The model reached the limit on subgraphs",
    when="Nodes are on Arm, and the subgraphs number `max_num_subgraphs`, or 16",
    message="The model has {count} subgraphs, which is the limit, so what did not fit in them runs on Arm.",
    action="Remove breaks between subgraphs, or raise max_num_subgraphs (16 at most). For ONNX, 11.2 keeps the "
    "costliest subgraphs, wherever they lie.",
    source=sources.OPTIONS,
    pool="arm",
)
def _at_limit(context: Context) -> Hit | None:
    count, profile = _subgraph_count(context), context.profile
    on_arm = profile.arm_nodes or profile.environment.offloaded_nodes != profile.environment.total_nodes
    reached = count >= min(context.model.number("max_num_subgraphs") or _MOST_SUBGRAPHS, _MOST_SUBGRAPHS)
    return Hit(evidence={"count": count}) if reached and (on_arm or count >= _MOST_SUBGRAPHS) else None


@RULES.add(
    "many-subgraphs",
    "The model is cut into many subgraphs",
    when="There are more than four subgraphs",
    message="Each of the {count} subgraphs pays for signalling, copies and conversions.",
    action="Rework the operators that cause the breaks: TI suggests that above three or four subgraphs.",
    source=sources.FAQ,
    pool="overhead",
)
def _many(context: Context) -> Hit | None:
    if (count := _subgraph_count(context)) <= 4:
        return None
    call = context.profile.call
    overhead = [call.ms_of(part) or 0 for part in ("other-c7x", "copy-in", "copy-out")] if call else []
    return Hit(saving=to_cycles(sum(overhead), context.profile.clock.mhz) or None, evidence={"count": count})


@RULES.add(
    "detection-on-arm",
    "A detector's decoding and NMS run on Arm",
    when="A NonMaxSuppression or detection post-processing node is on Arm",
    message="{op} runs on Arm, among {count} nodes after the last subgraph.",
    action="Set object_detection:meta_arch_type and object_detection:meta_layers_names_list (8.6 or later), so that "
    "TIDL's own detection layer does this.",
    source=sources.DETECTION,
    pool="arm",
)
def _detection(context: Context) -> Hit | None:
    nodes = context.profile.arm_nodes
    suppressing = [n for n in nodes if re.search(r"non_?max_?suppression|detection_?postprocess", (n.op or "").lower())]
    tail = [node for node in nodes if not node.breaks and not node.before] or suppressing
    if not suppressing or _cheap(context, tail):
        return None
    evidence: Evidence = {"op": suppressing[0].op or "", "count": len(tail)}
    return Hit(saving=_cycles(context, tail), evidence=evidence, stake=_stake(context, len(tail), 0) / 2)


def _mean_pass(release: tuple[int, ...] | None) -> str:
    old, new = "convert_reducemean_to_matmul", "expand_multiaxes_reducemean_to_single_axis_reducemeans"
    if release is None or release == (11, 1):
        return f"{old} (up to 11.0) or {new} (11.2)"
    return old if release <= (11, 0) else new


def _repair(node: ArmNode, release: tuple[int, ...] | None = None) -> str | None:
    reason = (node.reason or "").lower()
    kernel = re.search(r"(\d{1,3}) ?x ?(\d{1,3})", reason)
    sides = [int(side) for side in kernel.groups()] if kernel else []
    if node.op == "MaxPool" and max(sides, default=0) > 3:
        return "convert_maxpool_to_cascaded_maxpool"
    if node.op == "ReduceMean":
        return _mean_pass(release)
    if node.op == "Conv" and ("even" in reason or ("kernel" in reason and any(side % 2 == 0 for side in sides))):
        return "convert_conv_even_filter_to_odd"
    return "convert_resize_params_size_to_scale" if node.op == "Resize" and re.search(r"\bsizes?\b", reason) else None


@RULES.add(
    "repairable-arm-node",
    "TI's optimizer can move nodes off Arm",
    when="An Arm node is a MaxPool over 3x3, a ReduceMean, a convolution with an even kernel, or a Resize by sizes",
    message="An optimizer pass can rewrite {count:#node} on Arm ({ops:list}).",
    action="Run tidl_onnx_model_optimizer with {passes:list}, and recompile.",
    source=sources.PASSES,
    pool="arm",
)
def _repairable(context: Context) -> Hit | None:
    nodes = [node for node in context.profile.arm_nodes if _repair(node)]
    if not nodes or (not any(node.breaks for node in nodes) and _cheap(context, nodes)):
        return None
    ops = tuple(dict.fromkeys(filter(None, (node.op for node in nodes))))
    passes = tuple(dict.fromkeys(filter(None, (_repair(node, context.model.release) for node in nodes))))
    stake = _stake(context, len(nodes), sum(node.breaks for node in nodes)) / 2  # after the finding on all of them
    return Hit(
        saving=_cycles(context, nodes), evidence={"count": len(nodes), "ops": ops, "passes": passes}, stake=stake
    )


def _copies(context: Context, least_share: float) -> Hit | None:
    """Copy-out counts only when it was measured without printing."""
    call = context.profile.call
    if not call:
        return None
    copies = (call.ms_of("copy-in") or 0) + (call.ms_of("copy-out") or 0)
    whole = sum(part.ms or 0 for part in call.parts if part.part != "copy-out-and-printing")
    if copies < max(0.5, least_share * whole):
        return None
    return Hit(
        saving=to_cycles(copies, context.profile.clock.mhz),
        evidence={"copies_ms": copies, "copies_share": copies / whole},
    )


def _converts_on_arm(context: Context) -> bool:
    types = {layer.type for layer in context.profile.layers}
    known_absent = bool(types) and None not in types and layer_types.DATA_CONVERT not in types
    return known_absent or (layer_types.DATA_CONVERT not in types and context.model.number("add_data_convert_ops") == 0)


@RULES.add(
    "conversion-on-arm",
    "Arm converts the tensors",
    when="Copies take 0.5 ms and 10% of the call, and the network has no DataConvert layer",
    message="Copies take {copies_ms:.3f} ms, {copies_share:.0%} of the call, and no DataConvert layer helps.",
    action="Set advanced_options:add_data_convert_ops = 3, which moves conversion to the DSP.",
    source=sources.OPTIONS,
    pool="overhead",
)
def _conversion(context: Context) -> Hit | None:
    return _copies(context, 0.10) if _converts_on_arm(context) else None


@RULES.add(
    "copies-dominate",
    "Copies take much of the call",
    when="Copies take 0.5 ms and 25% of the call of a fully offloaded model, and conversion on Arm does not explain it",
    message="Copies take {copies_ms:.3f} ms, {copies_share:.0%} of the call.",
    action="ONNX Runtime and TFLite copy each tensor once each way. TIDL-RT can share buffers instead.",
    source=sources.TENSORS,
    pool="overhead",
)
def _copying(context: Context) -> Hit | None:
    whole = _subgraph_count(context) <= 1 and not context.profile.arm_nodes
    return _copies(context, 0.25) if whole and not _converts_on_arm(context) else None
