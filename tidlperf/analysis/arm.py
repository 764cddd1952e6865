"""The Arm side: the nodes that stayed there, with why, where and at what cost; and the threads that worked."""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from tidlperf.files import Input
from tidlperf.model.types import Node, Partition
from tidlperf.profile.types import ArmNode, Conditions, Environment, Threads, ThreadWork
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import ArmProfile

_MOST_UNNAMED = 10_000  # nodes that are listed by their index alone
_WORKING_SHARE = 0.02  # of a core, for a thread to count as working
_LEAST_CPU_SECONDS = 0.03  # the kernel counts in hundredths
_LONGEST_NOTE = 1000  # characters; the rest of a note is ignored
_PROPAGATION_PASSES = 3  # node indices are nearly in topological order, so a few passes reach every node
# The prefixes and suffixes that TIDL's releases print around the reason why a node stays on Arm.
_WRAPPINGS = (
    r"^(?:\[[\w ]{1,20}\] ?){0,3}(?:UNSUPPORTED ?: ?)?",
    r"^(?:TIDL )?(?i:ALLOWLISTING)(?: LAYER CHECK)? ?(?:--|:) ?",
    r"^Layer name - .*? : ",
    r"TIDL_\w{1,40}Layer '.*?': ",
    r" ?--+ (?:layer type|file info).*",
    r"(?: ?--|,)? ?Node name ?-.*",
    r" ?-- \[[\w.]+, ?\d+\]$",
    r"^SUPPORTED ?:.*",  # said of a node that could run, and so no reason
)


def reason_of(note: str | None) -> str | None:
    """The reason in the compiler's note on a node, without names and places, so that equal causes have equal text."""
    reason = " ".join((note or "")[:_LONGEST_NOTE].split())
    for wrapping in _WRAPPINGS:
        reason = re.sub(wrapping, "", reason).strip()
    return reason or None


def arm_nodes(partition: Partition, profile: ArmProfile | None, subgraph_names: list[str]) -> tuple[ArmNode, ...]:
    """The nodes on Arm: slowest first where a profile timed them, and otherwise in the model's order."""
    subgraph_count = len(partition.offloaded or ())
    # A list of names can be matched to the partition's subgraphs only if it has one name for each.
    if len(partition.names) == subgraph_count:
        names = list(partition.names)
    elif len(subgraph_names) == subgraph_count:
        names = subgraph_names
    else:
        names = []
    listed = _with_compile_log(_from_partition(partition, names), partition)
    if not profile:
        return tuple(listed)
    nodes = _with_profile_times(listed, profile, subgraph_names)
    if profile.nodes and not (partition.nodes or partition.on_arm):
        # The partition had only indices, so each node is now listed twice: as "node 7", and by its name in the profile.
        # Keep the profile's, which have times.
        nodes = [node for node in nodes if node.ms is not None]
    return tuple(sorted(nodes, key=lambda node: -(node.ms or 0)))


def _with_profile_times(listed: list[ArmNode], profile: ArmProfile, subgraph_names: list[str]) -> list[ArmNode]:
    """The listed nodes with their times, and any others that the profile shows on Arm."""
    by_name = {node.name: node for node in listed}
    subgraph_count = sum(node.offloaded for node in profile.nodes)  # in a profile, a subgraph is one node
    names = subgraph_names if len(subgraph_names) == subgraph_count else []
    subgraphs_passed = 0
    for node in profile.nodes:
        if node.offloaded:
            subgraphs_passed += 1
        elif node.name in by_name:
            by_name[node.name] = replace(by_name[node.name], ms=node.ms, op=by_name[node.name].op or node.op)
        else:
            by_name[node.name] = ArmNode(
                name=node.name,
                op=node.op,
                ms=node.ms,
                # The profile is in run order, so these are the subgraphs just before and just after the node.
                after=tuple(names[max(0, subgraphs_passed - 1) : subgraphs_passed]),
                before=tuple(names[subgraphs_passed : subgraphs_passed + 1]),
                breaks=0 < subgraphs_passed < subgraph_count,  # it lies between two subgraphs
            )
    return list(by_name.values())


def count_on_arm(
    listed: Sequence[ArmNode], files: Iterable[Input], environment: Environment, conditions: Conditions
) -> int | None:
    """The number of nodes on Arm, or None where it is unknown.

    An empty `listed` does not prove that there are none. That takes the runtime's list of offloaded nodes
    (allowedNode.txt, or TVM's graph), a start-up line, or TI's test application, which runs nothing on Arm.
    """
    if listed or any(file.kind in ("allowed", "tvm_graph") for file in files):
        return len(listed)
    if environment.total_nodes is not None and environment.offloaded_nodes is not None:
        return environment.total_nodes - environment.offloaded_nodes
    return 0 if conditions.test_application else None


def _with_compile_log(listed: list[ArmNode], partition: Partition) -> list[ArmNode]:
    """The nodes on Arm, with the names and reasons that the compile log gives.

    `listed` are from the runtime's own files, which are trusted over the log on which nodes are on Arm.
    """
    logged = [
        ArmNode(name=node.name or f"node {node.index}", op=node.op, reason=reason_of(node.note))
        for node in partition.on_arm
    ]
    if partition.offloaded is None:  # the runtime's files are missing, so the log is all there is
        return logged
    if partition.nodes:  # the listed nodes have names, and lack only the reasons
        reasons = {node.name: node.reason for node in logged}
        return [replace(node, reason=node.reason or reasons.get(node.name)) for node in listed]
    # The listed nodes have only indices. The log's nodes replace them, unless another count shows another build's log.
    return logged if len(logged) == len(listed) else listed


def _from_partition(partition: Partition, names: list[str]) -> list[ArmNode]:
    """The nodes that no subgraph holds, in the model's order. `names` are the subgraphs', or empty if unknown."""
    # The nodes' notes cannot replace the list of offloaded nodes, since offloaded nodes have notes too.
    if partition.offloaded is None:
        return []
    subgraph_of = {index: subgraph for subgraph, indices in enumerate(partition.offloaded) for index in indices}
    node_count = partition.node_count or max(subgraph_of, default=-1) + 1
    nodes = {node.index: node for node in partition.nodes}
    if not nodes and node_count - len(subgraph_of) <= _MOST_UNNAMED:  # no node is described: list bare indices
        nodes = {index: Node(index) for index in range(node_count)}
    consumers: dict[int, list[int]] = {}
    for node in nodes.values():
        for source in node.inputs:
            consumers.setdefault(source, []).append(node.index)
    on_arm_indices = [index for index in sorted(nodes) if index not in subgraph_of]
    upstream = _subgraphs_reached(
        on_arm_indices, {index: list(node.inputs) for index, node in nodes.items()}, subgraph_of
    )
    downstream = _subgraphs_reached(on_arm_indices[::-1], consumers, subgraph_of)

    def names_of(subgraphs: set[int]) -> tuple[str, ...]:
        if not names:
            return ()
        return tuple(names[subgraph] for subgraph in sorted(subgraphs))

    return [
        ArmNode(
            name=nodes[index].name or f"node {index}",
            op=nodes[index].op,
            reason=reason_of(nodes[index].note),
            after=names_of(upstream[index]),
            before=names_of(downstream[index]),
            breaks=bool(upstream[index] and downstream[index]),  # it lies between two subgraphs
        )
        for index in on_arm_indices
    ]


def _subgraphs_reached(
    order: list[int], links: Mapping[int, list[int]], subgraph_of: Mapping[int, int]
) -> dict[int, set[int]]:
    """For each Arm node, the subgraphs that it reaches along `links` by passing only through other Arm nodes.

    `links` are each node's inputs, or its consumers. `order` has the Arm nodes, with link targets first if possible.
    """
    reached: dict[int, set[int]] = {index: set() for index in order}
    for _ in range(_PROPAGATION_PASSES):
        for index in order:
            for linked in links.get(index, ()):
                if linked in subgraph_of:
                    reached[index].add(subgraph_of[linked])
                else:
                    reached[index] |= reached.get(linked, set())
    return reached


def summarize_threads(recording: Recording | None, profile: ArmProfile | None) -> Threads | None:
    """The threads that worked, from a recording; or only their count, from a profile. None with neither."""
    if recording and recording.threads:
        seconds = recording.seconds or 0
        work = tuple(
            ThreadWork(
                name=thread.name,
                tid=thread.tid,
                cpu_seconds=thread.cpu_seconds,
                core_share=min(1.0, thread.cpu_seconds / seconds) if seconds > 0 else None,
                wait_seconds=thread.wait_seconds,
                switches=thread.switches,
                main=thread.pid == thread.tid,
            )
            for thread in sorted(recording.threads, key=lambda thread: -thread.cpu_seconds)
            if thread.cpu_seconds >= max(_LEAST_CPU_SECONDS, _WORKING_SHARE * seconds)
        )
        return Threads(
            existing=len(recording.threads),
            working=len(work),
            busy=recording.busy_threads,
            cores=recording.cores,
            seconds=seconds or None,
            work=work,
            libraries=recording.libraries,
            variables=recording.variables,
        )
    if profile and profile.threads and profile.working_threads:
        return Threads(existing=profile.threads, working=profile.working_threads, libraries=("libonnxruntime",))
    return None
