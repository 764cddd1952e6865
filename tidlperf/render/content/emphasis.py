"""What deserves a place, and which place: a screen has room only for what says something."""

from tidlperf.analysis.layers.kinds import DENSE, POINTWISE
from tidlperf.result.types import Layer, LayerKey, Result

_MOST_HOT = 10
_HOT_SHARE = 0.03
_HOT_TIMES_MEAN = 2.5
_FEW_LAYERS, _FLAT_SHARE = 5, 0.5
_NOTABLE_KINDS_SHARE = 0.25
_LOW_KERNEL_SHARE = 0.5
_STEADY, _FAR = 0.05, 1.5


def hot_layers(result: Result) -> set[LayerKey]:
    """Layers with 3% of the time and 2.5 times the mean. In a small network, 20% and twice the mean will do."""
    return {layer.key for network in range(len(result.networks)) for layer in _hot_among(result.ranked(network))}


def _hot_among(ranked: list[Layer]) -> list[Layer]:
    mean = 1 / max(1, len(ranked))
    least = max(_HOT_SHARE, min(0.6, 2 * mean), min(0.2, _HOT_TIMES_MEAN * mean))
    return [layer for layer in ranked[:_MOST_HOT] if layer.share >= least]


def shown_share(result: Result, layer: Layer) -> float:
    """Of its network's time; or of its MACs, where there are no times."""
    macs = None if result.has_times else result.networks[result.network_of(layer)].macs
    return (layer.macs or 0) / macs if macs else layer.share


def sections_lead(result: Result, network: int) -> bool:
    """On a flat profile, where the five slowest layers take under half the time; and where the user named them."""
    flat = sum(layer.share for layer in result.ranked(network)[:_FEW_LAYERS]) < _FLAT_SHARE
    return flat or not result.has_times or result.networks[network].sections_by == "user"


def kinds_say_something(result: Result) -> bool:
    """That dense and pointwise convolutions take the time is no news, nor is what the slowest layers' rows show."""
    spread = [layer for layer in result.ranked()[_FEW_LAYERS:] if layer.kind not in (None, DENSE, POINTWISE)]
    return result.has_times and sum(layer.share for layer in spread) >= _NOTABLE_KINDS_SHARE


def breakdown_says_something(result: Result) -> bool:
    found = result.breakdown
    return found is not None and found.parts.kernel < _LOW_KERNEL_SHARE * found.cycles


def frames_say_something(result: Result) -> bool:
    """A chart of steady frames is a flat line."""
    return any(
        own.outliers or (own.spread and own.spread.max > (1 + _STEADY) * own.spread.min)
        for own in result.subgraphs
        if len(own.sample_frames) > 1
    )


def yardsticks_say_something(result: Result) -> bool:
    """They do when a layer is far from its twins or from its estimate."""
    beside = (
        (layer.cycles, own)
        for layer in result.layers
        for own in (layer.twin_cycles, layer.estimate and layer.estimate.cycles)
    )
    return result.source == "measured" and any(own and cycles >= _FAR * own for cycles, own in beside)


def weights_say_something(result: Result) -> bool:
    """They do where they are fetched on every frame by choice, or where a finding is about the memory for them."""
    fetched = result.weights is not None and result.weights.persistent is False
    return fetched or any(finding.code == "msmc-undersized" for finding in result.findings)
