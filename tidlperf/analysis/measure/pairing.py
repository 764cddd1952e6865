"""Pairs each subgraph's tables with its artifacts, and refuses artifacts of another model."""

from dataclasses import dataclass

from tidlperf import layer_types
from tidlperf.errors import InputError
from tidlperf.model.types import Model, ModelSubgraph
from tidlperf.result.notice import Notice
from tidlperf.result.warnings import Warn, notice
from tidlperf.sorting.networks import NetworkFrames, SubgraphFrames
from tidlperf.units import layer_list, plural


@dataclass(frozen=True, kw_only=True)
class Fit:
    """How a subgraph's rows and a model's layers differ."""

    model: ModelSubgraph
    absent: tuple[int, ...]  # rows that are no layer of the model
    on_data: tuple[int, ...]  # rows that fall on a Data layer
    missing: tuple[int, ...]  # layers without a row
    excused: tuple[int, ...]  # layers of unknown type without a row, which may be inputs or constants
    refused: bool


def timed_ids(compiled: ModelSubgraph) -> frozenset[int]:
    return frozenset(layer.id for layer in compiled.layers if layer.type not in layer_types.NEVER_TIMED)


def _fit(subgraph: SubgraphFrames, compiled: ModelSubgraph) -> Fit:
    types = {layer.id: layer.type for layer in compiled.layers}
    absent = sorted(subgraph.ids - types.keys())
    on_data = sorted(layer for layer in subgraph.ids if types.get(layer) == layer_types.DATA)
    missing = sorted(timed_ids(compiled) - subgraph.ids)
    excused = []
    if subgraph.vouched and all(types[layer] is None for layer in missing):
        # Inputs come first; constants, which release 12 does not time, come before a layer that uses them.
        hides_constants = "DDRBWReadInBytes" in subgraph.frames[0].table.columns and len(missing) < len(subgraph.ids)
        if all(layer < (max if hides_constants else min)(subgraph.ids) for layer in missing):
            missing, excused = [], missing
    refused = bool(absent or on_data or (missing and subgraph.vouched))
    return Fit(
        model=compiled,
        absent=tuple(absent),
        on_data=tuple(on_data),
        missing=tuple(missing),
        excused=tuple(excused),
        refused=refused,
    )


def pair(
    networks: list[NetworkFrames], model: Model, log_names: list[str]
) -> tuple[dict[SubgraphFrames, Fit], list[Notice]]:
    """Also puts each network's subgraphs in the model's order, where the log does not show theirs."""
    if not model.subgraphs:
        return {}, []
    fits: dict[SubgraphFrames, Fit] = {}
    notices: list[Notice] = []
    refusals = []
    for network in networks:
        own, ambiguous = _pair_network(network, model)
        unpaired = [subgraph for subgraph in network.subgraphs if subgraph not in own]
        stated = len(model.partition.offloaded or model.partition.names)
        # One subgraph's files may be given alone, but a whole model must explain every table.
        if unpaired and (len(own) < len(model.subgraphs) or 0 < stated < len(network.subgraphs)):
            taken = [fit.model for fit in own.values()]
            refusals.append((unpaired[0], [s for s in model.subgraphs if s not in taken] or list(model.subgraphs)))
            continue
        fits |= own
        notices += [notice(Warn.MODEL_UNCONFIRMED_ORDER)] if ambiguous else []
        _put_in_order(network, own, model)
    if not fits:
        raise _mismatch(*refusals[0], log_names)
    subgraphs = [subgraph for network in networks for subgraph in network.subgraphs]
    if unnamed := tuple(index for index, subgraph in enumerate(subgraphs, 1) if subgraph not in fits):
        notices.append(notice(Warn.MODEL_PARTIAL, subgraphs=unnamed))
    return fits, notices


def _pair_network(network: NetworkFrames, model: Model) -> tuple[dict[SubgraphFrames, Fit], bool]:
    free = {compiled.name: compiled for compiled in model.subgraphs}
    named = {
        subgraph: _fit(subgraph, free.pop(subgraph.name)) for subgraph in network.subgraphs if subgraph.name in free
    }
    fits = {subgraph: fit for subgraph, fit in named.items() if not fit.refused}
    ambiguous = False
    for exact in (True, False):
        for subgraph in network.subgraphs:
            if subgraph in fits or subgraph in named:
                continue
            candidates = [fit for fit in (_fit(subgraph, compiled) for compiled in free.values()) if not fit.refused]
            candidates = [fit for fit in candidates if not (exact and (fit.missing or fit.excused))]
            if candidates:
                fits[subgraph] = min(candidates, key=lambda fit: len(fit.missing) + len(fit.excused))
                ambiguous |= len(candidates) > 1
                del free[fits[subgraph].model.name]
    return fits, ambiguous


def _put_in_order(network: NetworkFrames, fits: dict[SubgraphFrames, Fit], model: Model) -> None:
    subgraphs = network.subgraphs
    if network.order_seen or len(fits) < len(subgraphs):
        return
    places = {subgraph: model.subgraphs.index(fits[subgraph].model) for subgraph in subgraphs}
    if all(subgraph.name for subgraph in subgraphs):
        subgraphs.sort(key=places.__getitem__)
    elif any(subgraph.frames[0].table.broken_line == subgraph.frames[0].table.line for subgraph in subgraphs):
        # The log starts in mid-table, so it shows the cycle, and not where that begins.
        first = subgraphs.index(min(subgraphs, key=places.__getitem__))
        subgraphs[:] = subgraphs[first:] + subgraphs[:first]


def _mismatch(subgraph: SubgraphFrames, candidates: list[ModelSubgraph], log_names: list[str]) -> InputError:
    named = [compiled for compiled in candidates if compiled.name == subgraph.name]
    fit = min(
        (_fit(subgraph, compiled) for compiled in named or candidates),
        key=lambda fit: len(fit.absent) + len(fit.on_data) + len(fit.missing),
    )
    causes = [
        f"it lacks the trace's {layer_list(fit.absent)}" if fit.absent else "",
        f"the trace has cycles on its Data {layer_list(fit.on_data)}" if fit.on_data else "",
        f"a whole table has no row for its {layer_list(fit.missing)}" if fit.missing and subgraph.vouched else "",
    ]
    cause = "; ".join(filter(None, causes)) or f"it has only {plural(len(candidates), 'subgraph')}"
    frame = subgraph.frames[0]
    return InputError(
        "model-mismatch",
        f"{log_names[frame.log]}:{frame.table.line}: the artifacts (subgraph {fit.model.name}) are of another model: "
        f"{cause}. Pass the artifacts that ran, or leave --model out.",
    )
