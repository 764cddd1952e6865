"""Time outside the layers: nodes on Arm, subgraph breaks and copies.

A node of the model runs on Arm when TIDL does not take it. Such a node "breaks" the model if it lies between two
subgraphs.
"""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.fixes import Fix, first_release, optimizer_fix
from tidlperf.analysis.findings.optimizer_calls import (
    EVEN_TO_ODD,
    MEAN_BY_AXIS,
    MEAN_TO_MATMUL,
    NEWER_OPTIMIZER,
    skips_as_qdq,
)
from tidlperf.analysis.findings.rule import Context, Hit, Rules
from tidlperf.messages import Evidence
from tidlperf.model.types import Release
from tidlperf.profile.result import OptionValue
from tidlperf.profile.types import ArmNode
from tidlperf.units import comma_list, millis, plural, to_cycles

RULES = Rules()
_MOST_SUBGRAPHS = 16  # the highest value of max_num_subgraphs
_FEW_SUBGRAPHS = 4  # TI suggests reworking a model with more
_LONGEST_REASON = 160  # characters that are quoted from the compiler
_MOST_REASONS = 3
_ARM_SLOWDOWN = 10
_MANY_NODES = 0.1  # as a share of all nodes. Fewer than that, at either end of a model, usually cost little
_DENY_LISTS = ("deny_list", "deny_list:layer_type", "deny_list:layer_name")
_NMS_OPERATORS = re.compile(r"non_?max_?suppression|detection_?postprocess")
_REWRITE = "Rewrite Arm nodes with TI's optimizer"
_CASCADE = "convert_maxpool_to_cascaded_maxpool"
_NONE_OFFLOADED = Fix(
    "setting",
    "Get the model onto TIDL",
    "List TIDL's provider first, point artifacts_folder at this model's artifacts, and set SOC. If compiling "
    "offloaded no node, its log says why.",
)


def _profiled_cycles(context: Context, nodes: Sequence[ArmNode]) -> int | None:
    """The nodes' time in an Arm profile, as cycles of the C7x. None where none was timed."""
    timed = [node.ms for node in nodes if node.ms is not None]
    return to_cycles(sum(timed), context.profile.clock.mhz) if timed else None


def _untimed_cycles(context: Context) -> int | None:
    """The part of the call that no timer covers, as cycles of the C7x. The nodes on Arm run in that part."""
    call = context.profile.call
    remainder_ms = call.part_ms("remainder") if call else None
    if not remainder_ms or remainder_ms < 0:
        return None
    return to_cycles(remainder_ms, context.profile.clock.mhz)


def _guessed_cycles(context: Context, count: int, breaking: int) -> float:
    """A guess at the cycles of `count` untimed nodes on Arm, of which `breaking` lie between subgraphs.

    Each node is given an equal share of the network's time, times Arm's slowdown. The call's untimed part caps the
    guess. A few nodes that break nothing usually cost little, and get 0.
    """
    partition = context.model.partition
    node_count = context.profile.environment.total_nodes or partition.node_count or len(partition.nodes) or count
    if not breaking and count < _MANY_NODES * node_count:
        return 0
    guess = context.total_cycles * (_ARM_SLOWDOWN * count / node_count)
    return min(guess, _untimed_cycles(context) or guess)


def _subgraph_count(context: Context) -> int:
    return max(len(context.model.partition.offloaded or ()), len(context.profile.subgraphs))


def _are_cheap(context: Context, nodes: Sequence[ArmNode]) -> bool:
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
    fix=Fix("graph-edit", "Move the nodes off Arm", "Use operators that TIDL supports instead{first}."),
    remedy="{--arm-profile} gives each node's time.",
    source=f"{sources.FAQ}; {sources.OPTIONS}",
    pool="arm",
)
def _fallback(context: Context) -> Hit | None:
    nodes, environment = context.profile.arm_nodes, context.profile.environment
    # Where nothing lists the nodes on Arm, the log's start-up lines still count them.
    count = len(nodes) or (environment.total_nodes or 0) - (environment.offloaded_nodes or 0)
    breaking = sum(node.breaks for node in nodes)
    if count <= 0 or (not breaking and _are_cheap(context, nodes)):
        return None
    subgraphs = _subgraph_count(context)
    reasons = _reason_sentences(nodes)
    times_ms = [node.ms for node in nodes if node.ms is not None]
    # A reason names its operators, so they are listed here only where there is none.
    operators = list(dict.fromkeys(node.op for node in nodes if node.op))
    operator_list = f" ({comma_list(operators, 4)})" if operators and not reasons else ""
    words = {
        "first": ", starting with those between subgraphs" if breaking else "",
        "nodes": f"1 node{operator_list} runs" if count == 1 else f"{count:,} nodes{operator_list} run",
        "arm_time": f" for {millis(sum(times_ms))} ms" if times_ms else "",
        "breaks": _breaks_clause(count, breaking, subgraphs),
        "reasons": " ".join(reasons) or "For the reason, see the compile log or tempDir/graphvizInfo.txt.",
    }
    saving = _profiled_cycles(context, nodes) if times_ms else _untimed_cycles(context)
    evidence: Evidence = {"count": count, "breaking": breaking, "subgraphs": subgraphs}
    fix = _NONE_OFFLOADED if _none_offloaded(context) else _deny_list_fix(context, count)
    return Hit(
        saving=saving,
        evidence=evidence,
        template_words=words,
        fix=fix,
        ranking_cycles=_guessed_cycles(context, count, breaking),
    )


def _reason_sentences(nodes: Sequence[ArmNode]) -> list[str]:
    """A sentence for each of the first few reasons, with its operators. Nodes between subgraphs come first."""
    by_reason: dict[str, Counter[str]] = {}
    for node in sorted(nodes, key=lambda node: not node.breaks):
        if node.reason:
            by_reason.setdefault(node.reason, Counter())[node.op or "node"] += 1
    sentences = []
    for reason, counts in by_reason.items():
        operators = [f"{count} x {op}" if count > 1 else op for op, count in counts.items()]
        sentences.append(f"{comma_list(operators, 3)}: '{reason[:_LONGEST_REASON].rstrip('.')}'.")
    if len(sentences) <= _MOST_REASONS:
        return sentences
    return [*sentences[:_MOST_REASONS], f"And {plural(len(sentences) - _MOST_REASONS, 'other reason')}."]


def _breaks_clause(count: int, breaking: int, subgraphs: int) -> str:
    """The words on how the model is cut, where `breaking` of the `count` nodes on Arm lie between subgraphs."""
    if breaking:
        which = "it" if count == 1 else f"{breaking} of them"
        verb = "cuts" if breaking == 1 else "cut"
        return f", and {which} {verb} the model into {subgraphs} subgraphs"
    if subgraphs > 1:
        return f", and the model has {subgraphs} subgraphs"
    return ""


def _none_offloaded(context: Context) -> bool:
    """Whether the whole model is known to run on Arm."""
    profile = context.profile
    count_is_zero = context.model.partition.offloaded == () or profile.environment.offloaded_nodes == 0
    return not profile.subgraphs and (count_is_zero or profile.diagnosis == "not-offloaded")


def _deny_list_fix(context: Context, count: int) -> Fix | None:
    """The fix that empties the user's deny lists. None unless those lists can explain all `count` nodes on Arm.

    A node whose operator is unknown, as in TFLite, which only numbers them, is assumed to be on a list.
    """
    nodes = context.profile.arm_nodes
    lists = {key: context.model.names_in_setting(key) for key in _DENY_LISTS}
    denied = {name for names in lists.values() for name in names}
    # With no operator known, blame the lists only if they have an entry for each node.
    if count > len(denied) and not any(node.op for node in nodes):
        return None
    if not denied:
        return None
    for node in nodes:
        is_denied = node.op in denied or node.name in denied or "deny" in (node.reason or "").lower()
        if node.op and not is_denied:
            return None
    options: dict[str, OptionValue] = {key: "" for key, names in lists.items() if names}
    return Fix("recompile", "Take the nodes off the deny list", "Arm computes in float, so recheck accuracy.", options)


@RULES.add(
    "subgraph-limit",
    "The model reached the limit on subgraphs",
    when="Nodes are on Arm, and the number of subgraphs equals `max_num_subgraphs`, which is under 16",
    message="The model reached its limit of {count:#subgraph}, so the rest of it runs on Arm.",
    fix=Fix("recompile", "Allow more subgraphs", options={"max_num_subgraphs": _MOST_SUBGRAPHS}),
    source=sources.OPTIONS,
    pool="arm",
)
def _at_limit(context: Context) -> Hit | None:
    profile = context.profile
    count = _subgraph_count(context)
    on_arm = profile.arm_nodes or profile.nodes_on_arm
    limit = context.model.int_setting("max_num_subgraphs") or _MOST_SUBGRAPHS
    if not (on_arm and limit <= count < _MOST_SUBGRAPHS):  # at _MOST_SUBGRAPHS, the limit cannot be raised
        return None
    # The stake is half of the guess for all the nodes on Arm.
    return Hit(
        evidence={"count": count}, ranking_cycles=_guessed_cycles(context, profile.nodes_on_arm or 1, breaking=1) / 2
    )


@RULES.add(
    "many-subgraphs",
    "The model is cut into many subgraphs",
    when="There are more than four subgraphs, and no nodes on Arm are known to cause them",
    message="Each of the {count:#subgraph} adds time for signalling, copies and conversions.",
    fix=Fix(
        "graph-edit",
        "Join the subgraphs",
        "Rework the operators that cause the breaks: TI suggests this for more than three or four subgraphs.",
    ),
    source=sources.FAQ,
    pool="overhead",
)
def _many(context: Context) -> Hit | None:
    count = _subgraph_count(context)
    if count <= _FEW_SUBGRAPHS or "arm-fallback" in context.earlier_finding_codes:
        # That finding already names the breaks.
        return None
    call = context.profile.call
    saving = None
    if call:
        overhead_ms = sum(call.part_ms(part) or 0 for part in ("other-c7x", "copy-in", "copy-out"))
        saving = to_cycles(overhead_ms, context.profile.clock.mhz) or None
    return Hit(saving=saving, evidence={"count": count})


@RULES.add(
    "detection-on-arm",
    "A detector's decoding and NMS run on Arm",
    when="A NonMaxSuppression or detection post-processing node is on Arm",
    message="{op} runs on Arm. In all, Arm runs {count:#node} after the last subgraph.",
    fix=Fix(
        "recompile",
        "Let TIDL do the decoding and NMS",
        "Set object_detection:meta_arch_type for your kind of detector, and "
        "object_detection:meta_layers_names_list to its prototxt (8.6 or later). One published YOLOv5s went from 66 to "
        "13 ms.",
    ),
    source=sources.DETECTION,
    pool="arm",
)
def _detection(context: Context) -> Hit | None:
    nodes = context.profile.arm_nodes
    nms_nodes = [node for node in nodes if _NMS_OPERATORS.search((node.op or "").lower())]
    # The tail is the nodes that feed no subgraph: the detector's decoding and its non-maximum suppression.
    tail = [node for node in nodes if not node.breaks and not node.before] or nms_nodes
    if not nms_nodes or _are_cheap(context, tail) or _none_offloaded(context):
        return None
    evidence: Evidence = {"op": nms_nodes[0].op or "", "count": len(tail)}
    saving = _profiled_cycles(context, tail) or None
    if saving is None and len(tail) == len(nodes):  # no other node on Arm shares the untimed part
        saving = _untimed_cycles(context)
    return Hit(saving=saving, evidence=evidence, ranking_cycles=_guessed_cycles(context, len(tail), breaking=0) / 2)


class _Repair(Struct, frozen=True):
    """A pass of TI's optimizer that rewrites a node so that TIDL can run it."""

    name: str
    condition: str = ""  # a sentence on what the pass needs, which the user must check
    since: Release | None = None  # the first release whose pass can do this, if later than the pass itself


def _repair(node: ArmNode, context: Context, *, older_pass_is_safe: bool) -> _Repair | None:
    """The optimizer's pass that would let TIDL run the node, if there is one.

    The node's kernel and strides are known only from the compiler's reason for leaving it on Arm.
    """
    reason = (node.reason or "").lower()
    release = context.model.release
    kernel, strides = _kernel_and_strides(node)  # sets of lengths: {4} for 4x4, and empty if unknown
    if node.op == "MaxPool":
        return _pool_repair(kernel, strides, release, older_pass_is_safe=older_pass_is_safe)
    if node.op == "ReduceMean":
        if release and release >= NEWER_OPTIMIZER:
            return _Repair(MEAN_BY_AXIS, "The mean must be over several axes.", NEWER_OPTIMIZER)
        return _Repair(MEAN_TO_MATMUL, "Each mean must be over height and width, in an opset below 18.")
    has_even_kernel = "even" in reason or ("kernel" in reason and any(side % 2 == 0 for side in kernel))
    may_be_a_small_square = len(kernel) <= 1 and max(kernel, default=0) <= 6
    if node.op == "Conv" and has_even_kernel and may_be_a_small_square:
        size = "" if kernel else "The kernel must be square, up to 6x6. "
        return _Repair(EVEN_TO_ODD, f"{size}Every Conv must state its pads and kernel_shape.")
    if node.op == "Resize" and re.search(r"\bsizes?\b", reason):
        return _Repair("convert_resize_params_size_to_scale", "The sizes of the Resize must be an initializer.")
    return None


def _pool_repair(
    kernel: set[int], strides: set[int], release: Release | None, *, older_pass_is_safe: bool
) -> _Repair | None:
    """The repair of a MaxPool with a square kernel over 3x3, if the optimizer of this release has one.

    `kernel` and `strides` are sets of lengths, so a square kernel has one item. `older_pass_is_safe` says that the pass
    from before 11.2 can handle every MaxPool of the model. Otherwise the repair needs 11.2.
    """
    if len(kernel) != 1 or max(kernel) <= 3:
        return None
    padded = "Each MaxPool over 3x3 must be padded by half its kernel"
    is_newer = release is not None and release >= NEWER_OPTIMIZER
    if older_pass_is_safe and not is_newer:
        return _Repair(_CASCADE, f"{padded}." if strides else f"{padded}, and have stride 1.")
    if release and not is_newer:
        return None
    # From here on, the release is 11.2 or later, or is unknown.
    if _older_pass_takes(kernel, strides):
        return _Repair(_CASCADE, f"{padded}.", None if is_newer else NEWER_OPTIMIZER)
    if strides == {2}:  # from 11.2, the pass also takes any kernel with stride 2
        return _Repair(_CASCADE, "The MaxPool must be padded.", NEWER_OPTIMIZER)
    return None


def _kernel_and_strides(node: ArmNode) -> tuple[set[int], set[int]]:
    """The kernel and the strides that the compiler's reason states, each as a set of lengths: {5} for 5x5.

    A set is empty if the reason does not state that size. The kernel comes before the word "stride".
    """
    kernel, _, strides = (node.reason or "").lower().partition("stride")
    return _sides(kernel), _sides(strides)


def _older_pass_takes(kernel: set[int], strides: set[int]) -> bool:
    """Whether the pass from before 11.2 can rewrite such a MaxPool: an odd, square kernel with stride 1.

    On any other MaxPool over 3x3 it fails, or breaks the model and says nothing.
    """
    return len(kernel) == 1 and max(kernel) % 2 == 1 and strides <= {1}


def _older_pass_is_safe(context: Context) -> bool:
    """Whether the pass from before 11.2 can rewrite every MaxPool over 3x3 in the model.

    The pass rewrites them all, so the pooling layers on the C7x count as well as the nodes on Arm.
    """
    pools = [_kernel_and_strides(node) for node in context.profile.arm_nodes if node.op == "MaxPool"]
    pools += [
        (set(layer.kernel), set(layer.stride or ()))
        for layer in context.layers_timed_or_not
        if layer.type == layer_types.POOLING and layer.kernel and layer.pooling != "Average"
    ]
    return all(_older_pass_takes(kernel, strides) for kernel, strides in pools if max(kernel, default=0) > 3)


def _repairs(context: Context) -> dict[ArmNode, _Repair]:
    older_pass_is_safe = _older_pass_is_safe(context)
    repairs = {}
    for node in context.profile.arm_nodes:
        if repair := _repair(node, context, older_pass_is_safe=older_pass_is_safe):
            repairs[node] = repair
    return repairs


def _sides(text: str) -> set[int]:
    """The distinct numbers of the first size in the text: {5} for `5x5`. Empty with none."""
    match = re.search(r"(\d{1,3}) ?x ?(\d{1,3})", text)
    return set(map(int, match.groups())) if match else set()


@RULES.add(
    "repairable-arm-node",
    "TI's optimizer can move nodes off Arm",
    when="An Arm node is a ReduceMean, a convolution with a square, even kernel up to 6x6, a Resize by sizes, or a "
    "MaxPool over 3x3 with an odd kernel and stride 1. From 11.2, so is such a MaxPool with any kernel and stride 2. "
    "A QDQ model is left out where the optimizer would skip it",
    message="An optimizer pass can rewrite {count:#node} on Arm ({ops:list}).",
    fix=optimizer_fix(_REWRITE, "Run the passes that fit those nodes."),
    source=sources.PASSES,
    pool="arm",
)
def _repairable(context: Context) -> Hit | None:
    repairs = _repairs(context)
    nodes = list(repairs)
    if not nodes:
        return None
    if _are_cheap(context, nodes) and not any(node.breaks for node in nodes):
        return None
    ops = tuple(dict.fromkeys(node.op for node in nodes if node.op))
    passes = dict.fromkeys((repair.name for repair in repairs.values()), True)
    conditions = " ".join(dict.fromkeys(repair.condition for repair in repairs.values()))
    fix = optimizer_fix(_REWRITE, "", conditions, **passes)
    releases = [repair.since for repair in repairs.values() if repair.since]
    since = first_release(fix, max(releases, default=None))
    if skips_as_qdq(context.model, since):
        return None
    breaking = sum(node.breaks for node in context.profile.arm_nodes)
    return Hit(
        saving=_profiled_cycles(context, nodes),
        evidence={"count": len(nodes), "ops": ops, "passes": tuple(passes)},
        fix=fix,
        since=since,
        # This is the stake of `arm-fallback` plus 1, so that this ready-made fix ranks just above that finding.
        ranking_cycles=_guessed_cycles(context, context.profile.nodes_on_arm or len(nodes), breaking) + 1,
    )


def _copies_hit(context: Context, least_share: float) -> Hit | None:
    """A hit if the copies of inputs and outputs take at least 0.5 ms, and at least `least_share` of the call.

    With tracing on, copy-out is timed together with the printing of tables. That part is left out of both figures.
    """
    call = context.profile.call
    if not call:
        return None
    copies_ms = (call.part_ms("copy-in") or 0) + (call.part_ms("copy-out") or 0)
    call_ms = sum(part.ms or 0 for part in call.parts if part.part != "copy-out-and-printing")
    if copies_ms < max(0.5, least_share * call_ms):
        return None
    return Hit(
        saving=to_cycles(copies_ms, context.profile.clock.mhz),
        evidence={"copies_ms": copies_ms, "copies_share": copies_ms / call_ms},
    )


def _converts_on_arm(context: Context) -> bool:
    """Whether the network is known to have no DataConvert layer, which leaves the conversions to Arm."""
    types = {layer.type for layer in context.profile.layers}
    all_known = bool(types) and None not in types
    return layer_types.DATA_CONVERT not in types and (
        all_known or context.model.int_setting("add_data_convert_ops") == 0
    )


@RULES.add(
    "conversion-on-arm",
    "Arm converts the tensors",
    when="Copies take 0.5 ms and 10% of the call, and the network has no DataConvert layer",
    message="Copies take {copies_ms:.3f} ms, {copies_share:.0%} of the call, and the network has no DataConvert layer.",
    fix=Fix("recompile", "Convert tensors on the DSP", options={"advanced_options:add_data_convert_ops": 3}),
    source=sources.OPTIONS,
    pool="overhead",
)
def _conversion(context: Context) -> Hit | None:
    if not _converts_on_arm(context):
        return None
    return _copies_hit(context, least_share=0.10)


@RULES.add(
    "copies-dominate",
    "Copies take much of the call",
    when="Copies take 0.5 ms and 25% of the call of a fully offloaded model, and conversion on Arm does not explain it",
    message="Copies take {copies_ms:.3f} ms, {copies_share:.0%} of the call.",
    fix=Fix(
        "setting",
        "Share buffers through TIDL-RT",
        "ONNX Runtime and TFLite copy each tensor once each way. TIDL-RT can share buffers instead.",
    ),
    source=sources.TENSORS,
    pool="overhead",
)
def _copying(context: Context) -> Hit | None:
    fully_offloaded = _subgraph_count(context) <= 1 and not context.profile.arm_nodes
    if not fully_offloaded or _converts_on_arm(context):
        return None
    return _copies_hit(context, least_share=0.25)
