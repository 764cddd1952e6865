"""Pairs each subgraph's tables with its artifacts, and refuses artifacts of another model."""

from dataclasses import dataclass

from tidlperf.errors import InputError
from tidlperf.model.types import Model, ModelSubgraph
from tidlperf.result.types import Notice
from tidlperf.result.warnings import notice
from tidlperf.sorting.networks import Inference, Stream
from tidlperf.units import layer_list, listing, plural

_NEVER_TIMED = ("Data", "ConstData")


@dataclass(frozen=True)
class Fit:
    """How a subgraph's rows and a model's layers differ."""

    model: ModelSubgraph
    absent: tuple[int, ...]  # rows that are no layer of the model
    on_data: tuple[int, ...]  # rows that fall on a Data layer
    missing: tuple[int, ...]  # layers without a row
    excused: tuple[int, ...]  # layers of unknown type without a row, which may be inputs or constants
    refused: bool


def timed_ids(subgraph: ModelSubgraph) -> frozenset[int]:
    return frozenset(layer.id for layer in subgraph.layers if layer.type not in _NEVER_TIMED)


def _fit(stream: Stream, subgraph: ModelSubgraph) -> Fit:
    types = {layer.id: layer.type for layer in subgraph.layers}
    absent = sorted(stream.ids - types.keys())
    on_data = sorted(layer for layer in stream.ids if types.get(layer) == "Data")
    missing = sorted(timed_ids(subgraph) - stream.ids)
    excused = []
    if stream.vouched and all(types[layer] is None for layer in missing):
        # Inputs come first; constants, which release 12 does not time, come before a layer that uses them.
        hides_constants = "DDRBWReadInBytes" in stream.frames[0].table.columns and len(missing) < len(stream.ids)
        if all(layer < (max if hides_constants else min)(stream.ids) for layer in missing):
            missing, excused = [], missing
    refused = bool(absent or on_data or (missing and stream.vouched))
    return Fit(subgraph, tuple(absent), tuple(on_data), tuple(missing), tuple(excused), refused)


def pair(inferences: list[Inference], model: Model, log_names: list[str]) -> tuple[dict[Stream, Fit], list[Notice]]:
    """Also puts each inference's subgraphs in the model's order, where the log does not show theirs."""
    if not model.subgraphs:
        return {}, []
    fits: dict[Stream, Fit] = {}
    notices: list[Notice] = []
    refusals = []
    for inference in inferences:
        own, ambiguous = _pair_inference(inference, model)
        unpaired = [stream for stream in inference.streams if stream not in own]
        stated = len(model.partition.offloaded or model.partition.names)
        # One subgraph's files may be given alone, but a whole model must explain every table.
        if unpaired and (len(own) < len(model.subgraphs) or 0 < stated < len(inference.streams)):
            taken = [fit.model for fit in own.values()]
            refusals.append((unpaired[0], [s for s in model.subgraphs if s not in taken] or list(model.subgraphs)))
            continue
        fits |= own
        notices += [notice("model-unconfirmed/order")] if ambiguous else []
        _put_in_order(inference, own, model)
    if not fits:
        raise _mismatch(*refusals[0], log_names)
    streams = [stream for inference in inferences for stream in inference.streams]
    if unnamed := [f"subgraph {index}" for index, stream in enumerate(streams, 1) if stream not in fits]:
        notices.append(notice("model-partial", subgraphs=listing(unnamed)))
    return fits, notices


def _pair_inference(inference: Inference, model: Model) -> tuple[dict[Stream, Fit], bool]:
    free = {subgraph.name: subgraph for subgraph in model.subgraphs}
    named = {stream: _fit(stream, free.pop(stream.name)) for stream in inference.streams if stream.name in free}
    fits = {stream: fit for stream, fit in named.items() if not fit.refused}
    ambiguous = False
    for exact in (True, False):
        for stream in inference.streams:
            if stream in fits or stream in named:
                continue
            candidates = [fit for fit in (_fit(stream, subgraph) for subgraph in free.values()) if not fit.refused]
            candidates = [fit for fit in candidates if not (exact and (fit.missing or fit.excused))]
            if candidates:
                fits[stream] = min(candidates, key=lambda fit: len(fit.missing) + len(fit.excused))
                ambiguous |= len(candidates) > 1
                del free[fits[stream].model.name]
    return fits, ambiguous


def _put_in_order(inference: Inference, fits: dict[Stream, Fit], model: Model) -> None:
    streams = inference.streams
    if inference.order_seen or len(fits) < len(streams):
        return
    places = {stream: model.subgraphs.index(fits[stream].model) for stream in streams}
    if all(stream.name for stream in streams):
        streams.sort(key=places.__getitem__)
    elif any(stream.frames[0].table.broken_line == stream.frames[0].table.line for stream in streams):
        # The log starts in mid-table, so it shows the cycle, and not where that begins.
        first = streams.index(min(streams, key=places.__getitem__))
        streams[:] = streams[first:] + streams[:first]


def _mismatch(stream: Stream, candidates: list[ModelSubgraph], log_names: list[str]) -> InputError:
    named = [subgraph for subgraph in candidates if subgraph.name == stream.name]
    fit = min(
        (_fit(stream, subgraph) for subgraph in named or candidates),
        key=lambda fit: len(fit.absent) + len(fit.on_data) + len(fit.missing),
    )
    causes = [
        f"it lacks the trace's {layer_list(fit.absent)}" if fit.absent else "",
        f"the trace has cycles on its Data {layer_list(fit.on_data)}" if fit.on_data else "",
        f"a whole table has no row for its {layer_list(fit.missing)}" if fit.missing and stream.vouched else "",
    ]
    cause = "; ".join(filter(None, causes)) or f"it has only {plural(len(candidates), 'subgraph')}"
    frame = stream.frames[0]
    return InputError(
        "model-mismatch",
        f"{log_names[frame.log]}:{frame.table.line}: the artifacts (subgraph {fit.model.name}) are of another model: "
        f"{cause}. Pass the artifacts that ran, or leave --model out.",
    )
