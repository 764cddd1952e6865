"""Per-frame totals in milliseconds, which is what the test on a total takes."""

from tidlperf.result.types import Result, Subgraph
from tidlperf.units import to_ms


def subgraph_samples(subgraph: Subgraph, mhz: float) -> list[float]:
    return [to_ms(sum(frame), mhz) for frame in zip(*(layer.samples for layer in subgraph.layers), strict=True)]


def inference_samples(result: Result, by_reference: bool) -> list[float]:
    mhz = result.clock.mhz
    each = []
    for subgraph in result.subgraphs:
        times = [to_ms(c, mhz) for c in subgraph.sample_references] if by_reference else subgraph_samples(subgraph, mhz)
        each.append([time * subgraph.calls_per_inference for time in times])
    return [sum(frame) for frame in zip(*each, strict=False)]
