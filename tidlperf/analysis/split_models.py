"""Joins the artifacts of a model that was split into several files, where --split says that they are one network."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.naming import distinct_names
from tidlperf.analysis.pairing import pair, subgraphs_in_model
from tidlperf.errors import usage_error
from tidlperf.files import joined_model_name, model_name
from tidlperf.model.types import Model, Node, Partition, Setting
from tidlperf.sorting.types import NetworkFrames, NetworkGroup

# Settings that count one file's nodes or time, and say nothing of the whole.
_OF_ONE_FILE = ("offloaded_nodes", "total_nodes", "perfsim_time_ms", "perfsim_ddr_transfer_mb")


def with_models_joined(inputs: Inputs, groups: Sequence[NetworkGroup]) -> Inputs:
    """The inputs, with the models of each split network replaced by one joined model.

    A model that also ran as a network of its own is kept beside the joined one.
    """
    networks = [network for group in groups for network in group]
    ran_alone = {model_name(network.folder or "") for network in networks} - {None}
    joined: list[Model] = []
    used: list[Model] = []
    for network in networks:
        if parts := _parts_of(network, inputs.models, ran_alone):
            used += parts
            whole = _joined_model(parts, network)
            if whole not in joined:
                joined.append(whole)
    kept = (model for model in inputs.models if model not in used or model.name in ran_alone)
    return replace(inputs, models=(*joined, *kept))


def _parts_of(network: NetworkFrames, models: Sequence[Model], ran_alone: set[str | None]) -> list[Model]:
    """The models that make up a split network, in run order. Empty for a network that is not split.

    They are those that its start-up lines name, and those that fit its remaining tables. `ran_alone` has the names of
    the models that are networks of their own, which are not taken merely because they fit.
    """
    loaded_one_folder = network.folder and not network.part_loads
    if not network.is_set_by_split or loaded_one_folder:
        return []
    for model in models:
        pairing = pair(network, model) if model.subgraphs else None
        if pairing and len(pairing.fits) == len(network.subgraphs):  # one model is the whole network
            return []
    loaded_names = {model_name(load.folder or "") for load in network.part_loads} - {None}
    unclaimed = list(network.subgraphs)
    parts: list[tuple[int, Model]] = []  # each with the place of its first subgraph in the run
    named_first = sorted(models, key=lambda model: model.name not in loaded_names)
    for model in named_first:
        its_subgraphs = subgraphs_in_model(replace(network, subgraphs=unclaimed), model)
        fits = len(its_subgraphs) > 0 and len(its_subgraphs) == len(model.subgraphs) and model.name not in ran_alone
        if fits or model.name in loaded_names:
            place = min(map(network.subgraphs.index, its_subgraphs), default=len(network.subgraphs))
            parts.append((place, model))
            unclaimed = [subgraph for subgraph in unclaimed if subgraph not in its_subgraphs]
    # With no start-up lines to show a split, it takes at least two fitting models.
    if len(parts) < 2 and not network.part_loads:
        return []
    return [model for _, model in sorted(parts, key=lambda entry: entry[0])]


def _joined_model(parts: Sequence[Model], network: NetworkFrames) -> Model:
    """One model with the subgraphs and nodes of all the parts, and the settings on which they agree."""
    if len({part.batch_rounds for part in parts}) > 1:
        raise usage_error(
            "These models run their batches in different numbers of rounds, so they cannot be one network.",
            "Leave {--split} out.",
        )
    subgraphs = [subgraph for part in parts for subgraph in part.subgraphs]
    # The compiler numbers each file's subgraphs from 0, so their names repeat.
    names = distinct_names([subgraph.name for subgraph in subgraphs])
    # The later tables of a merged model's call are not counted, since the runtime's files do not list them either.
    subgraphs_in_log = sum(not subgraph.is_later_merged_part for subgraph in network.subgraphs)
    has_all_parts = sum(len(part.partition.offloaded or ()) for part in parts) == subgraphs_in_log
    inputs = dict.fromkeys(file for part in parts for file in part.inputs)
    versions = {part.net_version for part in parts}
    layer_counts: tuple[int, ...] = ()
    if has_all_parts and all(part.layer_counts for part in parts):
        layer_counts = tuple(count for part in parts for count in part.layer_counts)
    return Model(
        name=model_name(network.folder or "") or joined_model_name(part.name for part in parts),
        subgraphs=tuple(replace(subgraph, name=name) for subgraph, name in zip(subgraphs, names, strict=True)),
        spare=tuple(spare for part in parts for spare in part.spare if spare.name not in names),
        # With a part missing, the other parts' nodes on Arm would pass for all of them. So the partition is dropped,
        # and so are the allowedNode.txt files, which would show it as known. The start-up lines still count the nodes.
        partition=_joined_partition(parts) if has_all_parts else Partition(),
        inputs=tuple(file for file in inputs if has_all_parts or file.kind != "allowed"),
        layer_counts=layer_counts,
        net_version=versions.pop() if len(versions) == 1 else None,
        settings=_agreed_settings(parts),
        suggestions=tuple(suggestion for part in parts for suggestion in part.suggestions),
        problems=tuple(problem for part in parts for problem in part.problems),
        private=frozenset(text for part in parts for text in part.private),
    )


def _joined_partition(parts: Sequence[Model]) -> Partition:
    """The parts' partitions as one. Each file's nodes are numbered on from the last of the file before."""
    offloaded: list[tuple[int, ...]] = []
    nodes: list[Node] = []
    offset = 0
    for part in parts:
        partition = part.partition
        renumbered = [tuple(offset + index for index in indices) for indices in partition.offloaded or ()]
        offloaded += renumbered
        for node in partition.nodes:
            nodes.append(
                replace(node, index=offset + node.index, inputs=tuple(offset + index for index in node.inputs))
            )
        # A part may not state its number of nodes. It has at least as many as its highest offloaded index shows.
        after_offloaded = max((index + 1 for indices in renumbered for index in indices), default=offset)
        offset = max(offset + (partition.node_count or len(partition.nodes)), after_offloaded)
    names = distinct_names([name for part in parts for name in part.partition.names])
    return Partition(
        offloaded=tuple(offloaded),
        names=tuple(names) if len(names) == len(offloaded) else (),
        node_count=offset,
        nodes=tuple(nodes) if all(part.partition.nodes for part in parts) else (),
        on_arm=tuple(node for part in parts for node in part.partition.on_arm),
    )


def _agreed_settings(parts: Sequence[Model]) -> tuple[Setting, ...]:
    """The settings that have one value in all the parts that state them."""
    values: dict[tuple[str, str], set[str]] = {}
    for part in parts:
        in_force = {(setting.kind, setting.key): setting.value for setting in part.settings}
        for key, value in in_force.items():
            values.setdefault(key, set()).add(value)
    return tuple(
        setting
        for part in parts
        for setting in part.settings
        if values[setting.kind, setting.key] == {setting.value} and setting.key not in _OF_ONE_FILE
    )
