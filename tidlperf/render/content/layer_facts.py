"""All that is known of one layer: the lines of `--layer`, and the columns of the page's table."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.model.types import ModelLayer
from tidlperf.render.content import phrases
from tidlperf.result.types import Layer, Result
from tidlperf.units import count, listing, millis, percent, shape, size


class Fact(Struct, frozen=True):
    label: str
    text: str
    number: float | None = None  # what a table sorts by
    minor: bool = False


def _counted(label: str, value: int | None) -> Fact | None:
    return None if value is None else Fact(label, count(value), value)


def _said(label: str, text: str | None) -> Fact | None:
    return Fact(label, text) if text else None


def _pair(value: tuple[int, int] | None) -> str | None:
    return f"{value[0]}x{value[1]}" if value else None


def main_facts(result: Result, layer: Layer) -> list[Fact | None]:
    """The same places for every layer, with None where a fact is unknown."""
    return [
        _said("Network", result.name_if_several(result.network_of(layer))),
        _said("Kind", layer.kind),
        _said("Section", layer.section),
        _said("Name", layer.name),
        _counted(
            "Cycles" if result.source == "measured" else "Estimated cycles" if result.has_times else "Floor cycles",
            layer.cycles,
        ),
        Fact("ms", millis(layer.ms), layer.ms),
        Fact("Calls", phrases.times(calls), calls) if (calls := layer.calls_per_inference) != 1 else None,
        Fact("Share", percent(layer.share), layer.share),
        _counted("Execution step", layer.position),
    ]


def more_facts(layer: Layer, neighbours: Mapping[int, ModelLayer]) -> list[Fact | None]:
    """`neighbours` are the layers of its subgraph, by id."""
    spread, estimate = layer.spread, layer.estimate.cycles if layer.estimate else None
    doubt = " (implausible)" if layer.estimate_implausible else ""
    return [
        _counted("Min", spread.min if spread else None),
        _counted("p95", spread.p95 if spread else None),
        _counted("Max", spread.max if spread else None),
        _counted("First frame", layer.first_frame_cycles),
        Fact("Floor", f"{count(layer.floor_cycles)} ({layer.floor_bound})", layer.floor_cycles)
        if layer.floor_cycles
        else None,
        Fact("MMA use", percent(layer.mma_use), layer.mma_use) if layer.mma_use else None,
        Fact("Twins' median", f"{count(layer.twin_cycles)} (of {layer.twins})", layer.twin_cycles)
        if layer.twins
        else None,
        _counted("At its kind's usual rate", layer.peer_cycles),
        Fact("Compiler's estimate", count(estimate) + doubt, estimate) if estimate else None,
        _said("Breakdown (inferred)", _breakdown(layer)),
        _said("Activation", layer.activation),
        _said("Inputs", listing(layer.inputs, 40) if layer.inputs else None),
        _said("Input shape", _input_shapes(layer, neighbours)),
        _said("Output shape", (layer.output_shape and shape(layer.output_shape)) or None),
        _said("Kernel", "global" if layer.kernel == (0, 0) else _pair(layer.kernel)),
        _said("Stride", _pair(layer.stride)),
        _said("Dilation", _pair(layer.dilation) if layer.dilation != (1, 1) else None),
        _counted("Groups", layer.groups),
        _said("Precision", f"{layer.bits}-bit" if layer.bits else None),
        _counted("MACs", layer.macs),
        Fact("Ops a byte", f"{layer.ops_per_byte:,.1f}", layer.ops_per_byte) if layer.ops_per_byte else None,
        Fact("Weights", size(layer.weight_bytes), layer.weight_bytes) if layer.weight_bytes else None,
        _said("Output in", layer.memory),
        _said("ONNX nodes", ", ".join(layer.onnx_nodes or ())),
    ]


def _input_shapes(layer: Layer, neighbours: Mapping[int, ModelLayer]) -> str | None:
    """A layer states only its first input's. The others' are known from the layers that make them."""
    shapes = [own.output_shape if (own := neighbours.get(source)) else None for source in layer.inputs or ()]
    if len(shapes) > 1:
        return listing(map(shape, [layer.input_shape or shapes[0], *shapes[1:]]), 8)
    return shape(layer.input_shape) if layer.input_shape else None


def table_facts(
    result: Result, layer: Layer, neighbours: Mapping[int, ModelLayer], short_name: str, counters: Sequence[str]
) -> list[Fact | None]:
    """For the page: what most readers look for comes first, and the rest is minor."""
    every = [*main_facts(result, layer), *more_facts(layer, neighbours)]
    known = {fact.label: fact for fact in every if fact}
    leading = ("ms", "Calls", "Share") if result.has_times else ()
    first = [known.get("Network"), known.get("Kind"), _said("Name", short_name)]
    first += map(known.get, (*leading, "Output shape", "MACs", "MMA use", "Section"))
    shown = {fact.label for fact in first if fact} | {"Inputs", "ms", "Share"}
    rest = [None if not fact or fact.label in shown else fact for fact in every]
    rest += [_counted(name, layer.counters.get(name)) for name in counters]
    rest.append(_said("Whole name", layer.name if layer.name != short_name else None))
    return [*first, *(fact and replace(fact, minor=True) for fact in rest)]


def _breakdown(layer: Layer) -> str | None:
    if layer.breakdown:
        return phrases.breakdown(layer.breakdown, layer.cycles)
    return "withheld: the timers do not add up" if "kernelOnlyCycles" in layer.counters else None


def all_facts(result: Result, layer: Layer) -> Iterator[Fact]:
    neighbours = result.subgraphs[layer.subgraph].by_id()
    yield from filter(None, (*main_facts(result, layer), *more_facts(layer, neighbours)))
    yield from (Fact(name, count(value), value) for name, value in layer.counters.items())
