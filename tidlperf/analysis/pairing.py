"""Pairs each subgraph's tables with its artifacts, within one network and one model.

A merged model is one that the compiler cut into parts and merged again: one call prints a table for each part, but the
runtime's files and its start-up line count only one subgraph. The tables after the first are its "later parts".
"""

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.errors import InputError, input_error
from tidlperf.files import model_name
from tidlperf.model.types import Model, ModelSubgraph
from tidlperf.sorting.types import KnownModel, NetworkFrames, SubgraphFrames
from tidlperf.trace.types import TVM_COLUMNS
from tidlperf.units import layer_list, plural


class ArtifactFit(Struct, frozen=True, kw_only=True):
    """How a subgraph's rows and a model's layers differ."""

    model: ModelSubgraph
    absent: tuple[int, ...]  # rows that are no layer of the model
    on_data: tuple[int, ...]  # rows that fall on a Data layer
    missing: tuple[int, ...]  # layers without a row
    possible_constants: tuple[int, ...]  # layers of unknown type without a row, which may be inputs or constants
    other_types: tuple[int, ...]  # rows of TVM's table that name another type than their layer has
    by_index_alone: bool  # it is TVM's table, and the types cannot show that its indices are the layers' ids
    refused: bool  # the rows cannot be of this model


def timed_ids(compiled: ModelSubgraph) -> frozenset[int]:
    return frozenset(layer.id for layer in compiled.layers if layer.type not in layer_types.NEVER_TIMED)


def _fit(subgraph: SubgraphFrames, compiled: ModelSubgraph) -> ArtifactFit:
    """How the subgraph's rows differ from one compiled subgraph's layers, and whether that rules it out."""
    types = {layer.id: layer.type for layer in compiled.layers}
    absent = sorted(subgraph.ids - types.keys())
    on_data = sorted(layer for layer in subgraph.ids if types.get(layer) == layer_types.DATA)
    missing = sorted(timed_ids(compiled) - subgraph.ids)
    excused = []
    # A complete table lacks only the layers that are never timed. Those of unknown type may be such layers.
    has_unknown_types = all(types[layer] is None for layer in missing)
    if subgraph.has_confirmed_ids and has_unknown_types and _may_be_inputs_or_constants(missing, subgraph):
        excused = missing
        missing = []
    printed_types = _types_by_index(subgraph)
    other_types = [
        index for index, printed_type in printed_types.items() if _types_differ(printed_type, types.get(index))
    ]
    # Layers without a row rule the model out only if the table is known to be complete. Otherwise rows may be lost.
    refused = bool(absent or on_data or other_types or (missing and subgraph.has_confirmed_ids))
    return ArtifactFit(
        model=compiled,
        absent=tuple(absent),
        on_data=tuple(on_data),
        missing=tuple(missing),
        possible_constants=tuple(excused),
        other_types=tuple(other_types),
        by_index_alone=bool(printed_types) and not _types_confirm(printed_types, compiled),
        refused=refused,
    )


def _may_be_inputs_or_constants(layer_ids: list[int], subgraph: SubgraphFrames) -> bool:
    """Whether these layers, which have no row, stand where inputs or untimed constants would."""
    # From release 11.2, which added the DDR columns, constants have no row either.
    constants_have_no_row = "DDRBWReadInBytes" in subgraph.frames[0].table.columns
    if constants_have_no_row and len(layer_ids) < len(subgraph.ids):
        limit = max(subgraph.ids, default=0)  # a constant comes before some layer that uses it
    else:
        limit = min(subgraph.ids, default=0)  # inputs come before every timed layer
    return all(layer_id < limit for layer_id in layer_ids)


def _types_by_index(subgraph: SubgraphFrames) -> dict[int, str]:
    """The type of each row of TVM's table, whose `Idx` need not be a layer's id. Empty for any other table."""
    if subgraph.frames[0].table.columns != TVM_COLUMNS:
        return {}
    # Prefer an undamaged table. The tables may come from different logs, so its columns are checked too.
    frame = next(filter(subgraph.is_whole, subgraph.frames), subgraph.frames[0])
    if frame.table.columns != TVM_COLUMNS:
        return {}
    numbers = frame.cells[TVM_COLUMNS.index("LayerType")].tolist()
    return dict(zip(frame.layout.sorted_ids.tolist(), map(layer_types.type_numbered, numbers), strict=True))


def _types_differ(printed: str, compiled: str | None) -> bool:
    """Whether two types are both known to TIDL, and are not the same."""
    if compiled is None or not {printed, compiled} <= layer_types.TYPE_NAMES:
        return False
    return not layer_types.same_type(printed, compiled)


def _types_confirm(printed: dict[int, str], compiled: ModelSubgraph) -> bool:
    """Whether the layer types in TVM's table show that its `Idx` column holds the layers' ids.

    The alternative is that `Idx` counts the layers in the order of execution. `printed` has each row's type by its
    `Idx`. The caller checks separately that no type differs when `Idx` is read as the id.
    """
    layers = [layer for layer in compiled.layers if layer.id in printed]
    comparable_count = sum({printed[layer.id], layer.type} <= layer_types.TYPE_NAMES for layer in layers)
    if comparable_count * 2 <= len(printed):  # over half of the rows must have a known type on both sides
        return False
    if any(layer.position is None for layer in layers):  # with no order of execution, the alternative cannot be tested
        return False
    indices = sorted(layer.id for layer in layers)
    in_execution_order = sorted(layers, key=lambda layer: (layer.position, layer.id))
    if [layer.id for layer in in_execution_order] == indices:  # by id or by order, the pairs are the same
        return True
    # The pairs differ, so the alternative must be ruled out by a row that would then have the wrong type.
    return any(
        _types_differ(printed[index], layer.type) for index, layer in zip(indices, in_execution_order, strict=True)
    )


class Pairing(Struct, frozen=True):
    model: Model
    fits: dict[SubgraphFrames, ArtifactFit]
    ambiguous: bool  # several of its subgraphs fit the same tables


def known_model(model: Model, *, one_of_several: bool) -> KnownModel | None:
    """What the sorting of tables may assume about the model's subgraphs. None where their number is not certain.

    A model with one subgraph may be just one subgraph's files from a larger model. So it is believed only if the
    runtime's files count its subgraphs, or if it is `one_of_several` models that the user gave.
    """
    if not model.subgraphs or not (model.stated_subgraphs or len(model.subgraphs) > 1 or one_of_several):
        return None

    def count_fitting_subgraphs(subgraph: SubgraphFrames) -> int:
        """How many of the model's subgraphs fit these tables, with a row for every layer."""
        named = [compiled for compiled in model.subgraphs if subgraph.name in (None, compiled.name)]
        fits = (_fit(subgraph, compiled) for compiled in named)
        return sum(not fit.refused and not fit.missing for fit in fits)

    return KnownModel(model.name, len(model.subgraphs), count_fitting_subgraphs)


def pair(network: NetworkFrames, model: Model) -> Pairing | None:
    """The network's tables paired with the model's subgraphs. None when the artifacts are of another model."""
    model = _with_merged_parts(network, model)
    fits, ambiguous = _pair_network(network, model)
    # Tables may stay unpaired if the user gave only some subgraphs' files. That cannot be the reason where some of
    # the given subgraphs fit nothing, or where the runtime's files count fewer subgraphs than the log has.
    subgraphs_in_log = sum(not subgraph.is_later_merged_part for subgraph in network.subgraphs)
    has_unpaired_tables = len(fits) < len(network.subgraphs)
    has_unused_subgraphs = len(fits) < len(model.subgraphs)
    has_too_few_subgraphs = 0 < model.stated_subgraphs < subgraphs_in_log
    if not fits or (has_unpaired_tables and (has_unused_subgraphs or has_too_few_subgraphs)):
        return None
    return Pairing(model, fits, ambiguous)


def subgraphs_in_model(network: NetworkFrames, model: Model) -> list[SubgraphFrames]:
    """The network's subgraphs that the model describes, whatever the others are."""
    fits, _ = _pair_network(network, model)
    return list(fits)


def _with_merged_parts(network: NetworkFrames, model: Model) -> Model:
    """The model, with the later parts of a merged model added to its subgraphs, as far as the log shows that they ran.

    `model.spare` has the subgraphs that the runtime's files do not list: such parts, or leftovers of an earlier build.
    """
    later_parts = sum(subgraph.is_later_merged_part for subgraph in network.subgraphs)
    names = {subgraph.name for subgraph in network.subgraphs}
    parts = [spare for number, spare in enumerate(model.spare) if number < later_parts or spare.name in names]
    if not parts:
        return model
    return replace(model, subgraphs=(*model.subgraphs, *parts), spare=())


def _pair_network(network: NetworkFrames, model: Model) -> tuple[dict[SubgraphFrames, ArtifactFit], bool]:
    """Each subgraph's fit, where it has one, and whether any had several to choose from.

    Subgraphs are paired by name first, and then by their layer ids.
    """
    unpaired_by_name = {compiled.name: compiled for compiled in model.subgraphs}
    fits_by_name = {}
    for subgraph in network.subgraphs:
        if subgraph.name in unpaired_by_name:
            fits_by_name[subgraph] = _fit(subgraph, unpaired_by_name.pop(subgraph.name))
    fits = {subgraph: fit for subgraph, fit in fits_by_name.items() if not fit.refused}
    ambiguous = False
    # Exact fits go first, so that a loose fit does not take a compiled subgraph that other tables fit exactly.
    for exact in (True, False):
        for subgraph in network.subgraphs:
            if subgraph in fits or subgraph in fits_by_name:  # one whose name matched tries no other
                continue
            tried = [_fit(subgraph, compiled) for compiled in unpaired_by_name.values()]
            candidates = [fit for fit in tried if not fit.refused]
            if exact:
                candidates = [fit for fit in candidates if not (fit.missing or fit.possible_constants)]
            if candidates:
                fits[subgraph] = min(candidates, key=lambda fit: len(fit.missing) + len(fit.possible_constants))
                ambiguous |= len(candidates) > 1
                del unpaired_by_name[fits[subgraph].model.name]
    return fits, ambiguous


def deployed_misfit(network: NetworkFrames, model: Model) -> str | None:
    """The words for how a folder with no layer files, such as a deployed one, contradicts the log. None if it does not.

    Only counts can be compared: of subgraphs, of offloaded nodes, and of layers.
    """
    facts, partition = network.facts, model.partition
    offloaded = sum(map(len, partition.offloaded)) if partition.offloaded else None
    for noun, in_folder, in_log in (
        ("subgraph", model.stated_subgraphs, network.announced_subgraphs),
        ("offloaded node", offloaded, facts.offloaded_nodes),
    ):
        if in_folder and in_log and in_folder != in_log:
            return f"it has {plural(in_folder, noun)}, but the start-up line says {in_log:,}"
    complete_subgraphs = [
        subgraph for subgraph in network.subgraphs if subgraph.has_confirmed_ids and not subgraph.is_later_merged_part
    ]
    # Where the grouping of tables into networks was a guess, extra tables may be another network's.
    if 0 < model.stated_subgraphs < len(complete_subgraphs) and not network.is_sorting_guessed:
        return (
            f"it has {plural(model.stated_subgraphs, 'subgraph')}, but the log has tables for {len(complete_subgraphs)}"
        )
    is_merged = any(subgraph.is_later_merged_part for subgraph in network.subgraphs)
    if is_merged or not model.layer_counts:
        return None
    for subgraph in complete_subgraphs:
        if not any(_fits_layer_count(subgraph, count) for count in model.layer_counts):
            counts = " and ".join(map(str, model.layer_counts))
            return f"its *_net.bin has {counts} layers, but a table's ids end at {max(subgraph.ids)}"
    return None


def _fits_layer_count(subgraph: SubgraphFrames, layer_count: int) -> bool:
    """Whether the tables can be from a compiled subgraph that has `layer_count` layers.

    Ids count from 0, and the last layers are the outputs, which have no row. Each output is fed by a layer that has a
    row, so there are at most as many outputs as rows.
    """
    last_id = max(subgraph.ids)
    most_outputs = len(subgraph.ids)
    return last_id < layer_count <= last_id + 1 + most_outputs


def is_deployed_confirmed(network: NetworkFrames, model: Model) -> bool:
    """Whether a folder with no layer files is known to belong to this log, by its name or by matching counts.

    A folder that lists no nodes needs no confirming, since it adds no nodes to the report.
    """
    is_named = model.name is not None and model.name == model_name(network.folder or "")
    lists_no_nodes = model.partition.offloaded is None
    counts_were_compared = bool(model.layer_counts or network.facts.offloaded_nodes)  # by `deployed_misfit`
    return lists_no_nodes or counts_were_compared or is_named


def in_run_order(network: NetworkFrames, pairing: Pairing | None) -> list[SubgraphFrames]:
    """The network's subgraphs as they ran. The model's order stands in where the log does not show the run's."""
    subgraphs = network.subgraphs
    if network.is_order_known or pairing is None or len(pairing.fits) < len(subgraphs):
        return subgraphs
    places = {subgraph: pairing.model.subgraphs.index(pairing.fits[subgraph].model) for subgraph in subgraphs}
    if all(subgraph.name for subgraph in subgraphs):  # named tables come from separate files, or from a ticket
        return sorted(subgraphs, key=places.__getitem__)
    first_tables = [subgraph.frames[0].table for subgraph in subgraphs]
    if any(table.broken_line == table.line for table in first_tables):
        # The log starts in mid-table, so it shows the repeating order but not its start. Rotate the model's first
        # subgraph to the front.
        first = subgraphs.index(min(subgraphs, key=places.__getitem__))
        return subgraphs[first:] + subgraphs[:first]
    return subgraphs


def mismatch_error(network: NetworkFrames, model: Model, log_names: list[str]) -> InputError:
    """The error that says why `pair` refused this network and model."""
    fits, _ = _pair_network(network, model)
    # Take the first subgraph that fits nothing, and describe how it differs from the closest compiled one.
    subgraph = next(subgraph for subgraph in network.subgraphs if subgraph not in fits)
    taken = [fit.model for fit in fits.values()]
    candidates = [compiled for compiled in model.subgraphs if compiled not in taken] or list(model.subgraphs)
    named = [compiled for compiled in candidates if compiled.name == subgraph.name]
    fit = min(
        (_fit(subgraph, compiled) for compiled in named or candidates),
        key=lambda fit: len(fit.absent) + len(fit.on_data) + len(fit.missing) + len(fit.other_types),
    )
    causes = []
    if fit.absent:
        causes.append(f"it lacks the trace's {layer_list(fit.absent)}")
    if fit.on_data:
        causes.append(f"the trace has cycles on its Data {layer_list(fit.on_data)}")
    if fit.missing and subgraph.has_confirmed_ids:
        causes.append(f"a complete table has no row for its {layer_list(fit.missing)}")
    cause = "; ".join(causes) or f"it has only {plural(len(candidates), 'subgraph')}"
    frame = subgraph.frames[0]
    if fit.other_types:
        return input_error(
            "model-mismatch",
            "{log}:{line}: the table and the artifacts (subgraph {name}) give different types for {layers}. "
            "They come from different models, or this table's Idx is not the layer's id.",
            "Pass the artifacts used for this run, or leave them out.",
            log=log_names[frame.log_index],
            line=frame.table.line,
            name=fit.model.name,
            layers=layer_list(fit.other_types),
        )
    return input_error(
        "model-mismatch",
        "{log}:{line}: the artifacts (subgraph {name}) belong to another model: {cause}.",
        "Pass the artifacts used for this run, or leave them out.",
        log=log_names[frame.log_index],
        line=frame.table.line,
        name=fit.model.name,
        cause=cause,
    )
