"""Makes a result fit to be compared: one network, on a clock that the other side shares."""

from msgspec.structs import replace

from tidlperf.comparison.align import subgraph_partners
from tidlperf.errors import InputError
from tidlperf.result.types import TIME_REFERENCES, Clock, Result, Subgraph, per_inference, reference_per_inference
from tidlperf.result.warnings import Warn, notice
from tidlperf.units import listing


def require_one_network(result: Result, name: str) -> None:
    if not result.networks or not result.networks[0].total_cycles:
        raise InputError("no-table", f"{name}: has no cycle table to compare. Capture it with tracing on.")
    if len(result.networks) > 1:
        raise InputError(
            "several-networks",
            f"{name}: holds {len(result.networks)} networks ({listing(own.name for own in result.networks)}). "
            "Pick one with --subgraph NAME. For a saved report, give that when you save it.",
        )


def at_known_clock(result: Result, other: Clock) -> Result:
    """An assumed clock is no evidence of a different one, and would show an AM62A's equal cycles as 18% apart."""
    if result.clock.source != "assumed" or other.mhz == result.clock.mhz:
        return result
    scale = result.clock.mhz / other.mhz
    subgraphs = tuple(_rescaled(subgraph, scale) for subgraph in result.subgraphs)
    return replace(
        result,
        clock=Clock(other.mhz, "assumed"),
        subgraphs=subgraphs,
        networks=(replace(result.networks[0], reference_cycles=reference_per_inference(subgraphs)),),
        sections=tuple(replace(section, ms=section.ms * scale) for section in result.sections),
        by_type=tuple(replace(total, ms=total.ms * scale) for total in result.by_type),
        warnings=(
            *(item for item in result.warnings if item.code != "clock-assumed"),
            notice(Warn.CLOCK_BORROWED, mhz=other.mhz),
        ),
    )


def _rescaled(subgraph: Subgraph, scale: float) -> Subgraph:
    """What was printed as cycles keeps its cycles, and what was printed as time keeps its time."""
    subgraph = replace(subgraph, layers=tuple(replace(layer, ms=layer.ms * scale) for layer in subgraph.layers))
    found = subgraph.reconciliation
    if found.reference not in TIME_REFERENCES or not found.reference_cycles:
        return subgraph
    first, first_gap = subgraph.first_frame_cycles or 0, found.first_frame_gap_cycles
    return replace(
        subgraph,
        reconciliation=replace(
            found,
            reference_cycles=round(found.reference_cycles / scale),
            first_frame_gap_cycles=None if first_gap is None else round((first + first_gap) / scale) - first,
        ),
        sample_references=tuple(round(cycles / scale) for cycles in subgraph.sample_references),
    )


def with_calls_of(before: Result, after: Result) -> Result | None:
    """The after side as if it had called each subgraph as often as before. None when it did, or is cut otherwise.

    Fewer objects in view make fewer calls, which can hide a slower build.
    """
    if len(before.subgraphs) != len(after.subgraphs):
        return None
    partners = subgraph_partners(before, after)
    calls = {partner: own.calls_per_inference for own, partner in zip(before.subgraphs, partners, strict=True)}
    if all(own.calls_per_inference == calls[index] for index, own in enumerate(after.subgraphs)):
        return None
    subgraphs = tuple(replace(own, calls_per_inference=calls[index]) for index, own in enumerate(after.subgraphs))
    total = per_inference(subgraphs, lambda subgraph: subgraph.total_cycles)
    network = replace(
        after.networks[0],
        total_cycles=round(total or 0),
        reference_cycles=reference_per_inference(subgraphs),
        call=None,
    )
    return replace(after, subgraphs=subgraphs, networks=(network,))


def nodes_on_arm(result: Result) -> int | None:
    environment = result.environment
    if result.arm_nodes or any(item.kind == "allowed" for item in result.inputs):
        return len(result.arm_nodes)
    if environment.total_nodes is None or environment.offloaded_nodes is None:
        return None
    return environment.total_nodes - environment.offloaded_nodes


def more_on_arm(before: Result, after: Result) -> tuple[int, int] | None:
    """The two counts of nodes, if the second is known to be higher."""
    old, new = nodes_on_arm(before), nodes_on_arm(after)
    return (old, new) if old is not None and new is not None and new > old else None
