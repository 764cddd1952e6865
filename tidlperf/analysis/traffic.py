"""DDR traffic: a layer's and an inference's, measured or estimated, and whether it is what limits a layer."""

from collections.abc import Mapping, Sequence
from statistics import median

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.analysis.expectations import PeakRates, has_absurd_traffic
from tidlperf.analysis.measure import SubgraphMeasurement
from tidlperf.model.evaluation import Evaluation
from tidlperf.model.types import THROUGHPUT_MODE, ModelLayer
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer, TimedLayer, TimedSubgraph, TrafficSource
from tidlperf.trace.types import DDR_COLUMNS, MeanTime

_MB = 1e6
# Shares of DDR's peak, set by reasoning. Published measurements reach about 60%, which the compiler assumes too.
_BUSY = 1 / 3
_SATURATED = 1 / 2
_MUCH_WAITING = 1 / 3  # of a layer's cycles, by TI's timers
_MOSTLY_TRANSFERS = 0.8  # of a layer's estimated cycles, by the compiler


class Traffic(Struct, frozen=True):
    ddr_mb: float | None = None
    ddr_source: TrafficSource | None = None
    ddr_implausible_mb: float | None = None  # what the compiler states beyond `ddr_mb`, and the shapes contradict


def counts_traffic(subgraph: TimedSubgraph) -> bool:
    """Whether the table's DDR columns were filled. They are all 0 unless the runtime was asked for them."""
    return any(layer.counters.get(name) for layer in subgraph.layers for name in DDR_COLUMNS)


def layer_traffic(layer: TimedLayer, layers: Mapping[int, ModelLayer], *, counted: bool) -> Traffic:
    """A layer's DDR traffic in one table: by its counters if they were `counted`, or else the compiler's estimate.

    `layers` are those of its subgraph, by id.
    """
    if counted:
        return Traffic(sum(layer.counters.get(name, 0) for name in DDR_COLUMNS) / _MB, "measured")
    return _estimate(layer, layers)


def _estimate(layer: ModelLayer, layers: Mapping[int, ModelLayer]) -> Traffic:
    """The compiler's estimate of a layer's traffic, set apart as implausible where the shapes contradict it."""
    if layer.estimate is None or layer.estimate.ddr_mb is None:
        return Traffic()
    if has_absurd_traffic(layer, layers):
        return Traffic(ddr_implausible_mb=layer.estimate.ddr_mb)
    return Traffic(layer.estimate.ddr_mb, "estimate")


class DdrLoad(Struct, frozen=True):
    ddr_use: float | None = None
    ddr_bound: bool | None = None


def layer_load(layer: Layer, profile: Profile, rates: PeakRates) -> DdrLoad:
    """The share of DDR's peak bandwidth that a layer uses, and whether DDR is what limits the layer."""
    if not (profile.origin.has_times and layer.cycles and rates.ddr_bytes_per_cycle):
        return DdrLoad()
    if layer.estimate_implausible and not profile.origin.measured:  # its cycles are an estimate that is in doubt
        return DdrLoad()
    bytes_at_peak = layer.cycles * rates.ddr_bytes_per_cycle
    if layer.ddr_mb is not None and not profile.conditions.inflated:
        use = layer.ddr_mb * _MB / bytes_at_peak
        return DdrLoad(use, _is_bound(layer, use, profile))
    # Either debug output inflated the cycles, or only the tensors' sizes are known. Both give just a lower bound on the
    # use, which can prove that DDR limits the layer, but not that it does not.
    least_bytes = layer.ddr_bytes if layer.ddr_mb is None else layer.ddr_mb * _MB
    if least_bytes and _is_bound(layer, least_bytes / bytes_at_peak, profile):
        return DdrLoad(ddr_bound=True)
    return DdrLoad()


def _is_bound(layer: Layer, use: float, profile: Profile) -> bool | None:
    """Whether DDR limits a layer that uses the share `use` of DDR's peak. None where the evidence does not say.

    Transfers run beside the computation, so heavy traffic need not slow a layer. The table's timers or the compiler's
    estimate must show that the layer waits for it. Without those, the traffic must be near what DDR can really give.
    """
    if use > 1:  # the traffic, the time or the SoC is wrong
        return None
    if use < _BUSY:
        return False
    if parts := layer.breakdown:
        return parts.waiting + parts.dma_ramp >= _MUCH_WAITING * layer.cycles
    if not profile.origin.measured and layer.estimate and layer.estimate.transfer_cycles is not None:
        return layer.estimate.transfer_cycles >= _MOSTLY_TRANSFERS * layer.cycles
    if use >= _SATURATED:
        return True
    return None


def network_traffic(profile: Profile, evaluation: Evaluation | None) -> Traffic:
    """One inference's traffic: as the runtime reported it, from the layers' counters, or as the compiler estimates."""
    in_result_yaml = evaluation.ddr_mb if evaluation else None
    ddr_mb = profile.runtime_ddr_mb or in_result_yaml or _by_counters(profile)
    if ddr_mb:
        return Traffic(ddr_mb, "measured")
    if profile.diagnosis not in (None, "no-table"):  # the build did not run as it was compiled
        return Traffic()
    return _by_compiler(profile)


def ddr_mb_of_test_application(subgraphs: Sequence[SubgraphMeasurement]) -> float | None:
    """One inference's traffic, from the lines that TI's test application prints. None unless each subgraph has one."""
    total = 0.0
    counted_lines: set[tuple[int, MeanTime]] = set()
    for measured in subgraphs:
        # Each table refers to the line with the mean time and traffic that covers it. The log's index tells equal lines
        # apart.
        mean_lines = [
            (frame.log_index, frame.table.mean_time)
            for frame in measured.selection.used_frames
            if frame.table.mean_time
        ]
        figures = [mean.ddr_mb for _, mean in mean_lines if mean.ddr_mb]
        if not figures:
            return None
        if counted_lines.isdisjoint(mean_lines):  # one line may cover the tables of several subgraphs
            total += median(figures) * measured.subgraph.calls_per_inference
        counted_lines.update(mean_lines)
    return total or None


def _layers_make_the_whole(profile: Profile) -> bool:
    """Whether the layers' traffic adds up to an inference's: no subgraph, core or round of a batch is unseen."""
    conditions = profile.conditions
    has_unseen_part = conditions.subgraph_missing or conditions.multi_core or conditions.rounds_unknown
    return bool(profile.subgraphs) and not has_unseen_part


def _by_counters(profile: Profile) -> float | None:
    """One inference's traffic in MB, as the sum of the layers' counters. None unless they cover all of it."""
    if not (_layers_make_the_whole(profile) and profile.complete and all(map(counts_traffic, profile.subgraphs))):
        return None
    return round(sum((layer.ddr_mb or 0) * layer.calls_per_inference for layer in profile.layers), 6)


def _by_compiler(profile: Profile) -> Traffic:
    """One inference's traffic as the compiler estimates it, with the implausible part set apart.

    The sum of the layers' estimates is preferred, if it is complete. Otherwise the compiler's own total is used.
    """
    model = profile.model
    is_per_item = model.inference_mode == THROUGHPUT_MODE  # then the estimates are of one item of a batch
    estimates: list[tuple[Traffic, float]] = []  # each layer's estimate, and how often it runs in one inference
    for subgraph in profile.subgraphs:
        repeats = subgraph.runs_per_inference
        if is_per_item and profile.batch:
            repeats = subgraph.calls_per_inference * profile.batch
        for layer in subgraph.layers_in_model_order:
            if layer.type not in layer_types.NEVER_TIMED:
                estimates.append((_estimate(layer, subgraph.layers_by_id), repeats))
    plausible_mb = round(sum((estimate.ddr_mb or 0) * times for estimate, times in estimates), 6)
    implausible_mb = round(sum((estimate.ddr_implausible_mb or 0) * times for estimate, times in estimates), 6)
    each_has_an_estimate = all(estimate != Traffic() for estimate, _ in estimates)
    if plausible_mb and _layers_make_the_whole(profile) and each_has_an_estimate:
        return Traffic(plausible_mb, "estimate", implausible_mb or None)
    total_mb = model.compiler_ddr_mb
    # The compiler's total covers all the subgraphs, and in throughput mode only one item of the batch.
    total_covers_the_same = not (is_per_item or profile.conditions.subgraph_chosen)
    if total_mb and total_mb > implausible_mb and total_covers_the_same:
        return Traffic(round(total_mb - implausible_mb, 6), "estimate", implausible_mb or None)
    return Traffic()
