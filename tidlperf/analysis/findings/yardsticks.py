"""Layers that are slow beside a yardstick: their twins, their kind, their estimate, or their own other frames."""

from statistics import median

from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.rule import Context, Hit, Rules
from tidlperf.analysis.layers.ranking import work_of
from tidlperf.result.types import Evidence

RULES = Rules()
HINTS = Rules()  # weaker evidence, which gives way to a known cause
_ASK_TI = "If nothing explains it, send TI the output of 'tidlperf ticket'."


@RULES.add(
    "slower-than-twins",
    "Slower than identical layers",
    when="A layer takes 1.5 times its twins' median, and the excess is 1% of the time",
    message="Layer {worst} takes {ratio:.1f} times as long as its {twins} of the same kind, shapes, kernel and "
    "precision ({own:,} against {expected:,} cycles).{more}",
    action="Compare them with --layer: where their tensors live, and where their cycles go. " + _ASK_TI,
    source=sources.OURS,
    basis="inferred",
    explains=True,
)
def _twins(context: Context) -> Hit | None:
    excess = [
        (layer.cycles - layer.twin_cycles, (index, layer))
        for index, layer in context.layers
        if layer.twin_cycles and layer.cycles >= 1.5 * layer.twin_cycles
    ]
    slow = sorted((pair for pair in excess if context.matters(pair[0], 0.01)), key=lambda pair: -pair[0])
    if not slow:
        return None
    worst = slow[0][1][1]
    expected = worst.twin_cycles or 1
    words = {
        "worst": context.label(slow[0][1]),
        "twins": "twin" if worst.twins == 1 else f"{worst.twins} twins",
        "more": f" It is the worst of {len(slow)} such layers." if len(slow) > 1 else "",
    }
    evidence: Evidence = {"own": worst.cycles, "expected": expected, "ratio": worst.cycles / expected}
    return Hit([item for _, item in slow], sum(cycles for cycles, _ in slow), evidence, words)


@HINTS.add(
    "slower-than-estimate",
    "Slower than the compiler expected",
    when="A layer takes twice a plausible estimate, and the excess is 3% of the time",
    message="{layers}: {ms}, which is {ratio:.1f} times the compiler's estimate.",
    action="Check that the device config describes this board (MSMCSIZE_KB, DDRFREQ_MHZ), and that nothing else loads "
    "DDR or pre-empts the C7x. " + _ASK_TI,
    source=sources.OURS,
    basis="inferred",
    explains=True,
)
def _estimates(context: Context) -> Hit | None:
    slow = [
        ((index, layer), layer.estimate.cycles)
        for index, layer in context.unexplained()
        if layer.estimate and layer.estimate.cycles and not layer.estimate_implausible
        if layer.cycles >= 2 * layer.estimate.cycles and context.matters(layer.cycles - layer.estimate.cycles)
    ]
    measured, expected = sum(item[1].cycles for item, _ in slow), sum(cycles for _, cycles in slow)
    return context.hit([item for item, _ in slow], measured - expected, ratio=measured / (expected or 1))


@HINTS.add(
    "slow-for-its-kind",
    "Slow for its kind of layer",
    when="A layer with at least the median work of five or more of its kind takes three times their cycles for a MAC "
    "and for an element, and the excess is 3% of the time",
    message="{layers}: {ms}, which is {ratio:.1f} times what this much work takes other layers of the same kind here.",
    action="Shapes differ, so this is a hint only. See with --layer where the cycles go. " + _ASK_TI,
    source=sources.OURS,
    basis="inferred",
    explains=True,
)
def _peers(context: Context) -> Hit | None:
    work: dict[str | None, list[int]] = {}
    for _, layer in context.layers:
        work.setdefault(layer.kind, []).append(work_of(layer) or 0)
    usual = {kind: median(values) for kind, values in work.items()}
    slow = [
        (index, layer)
        for index, layer in context.unexplained()
        # Fixed costs alone make a small layer look slow.
        if layer.peer_cycles and layer.cycles >= 3 * layer.peer_cycles and (work_of(layer) or 0) >= usual[layer.kind]
        if context.matters(layer.cycles - layer.peer_cycles)
    ]
    measured, expected = sum(layer.cycles for _, layer in slow), sum(layer.peer_cycles or 0 for _, layer in slow)
    return context.hit(slow, measured - expected, ratio=measured / (expected or 1))


@HINTS.add(
    "outside-kernel",
    "Layers spend most of their time outside their kernels",
    when="A layer spends under 30% in its kernel, and the rest is 5% of the time",
    message="{layers}: {ms}, {share} of the time, of which {kernel:.0%} is in the kernel.",
    action="See with --layer whether it waits for data or for set-up. " + _ASK_TI,
    source=sources.OURS,
    basis="inferred",
)
def _outside_kernel(context: Context) -> Hit | None:
    slow = [
        ((index, layer), layer.cycles - parts.kernel)
        for index, layer in context.unexplained()
        if (parts := layer.breakdown) and parts.kernel < 0.3 * layer.cycles
        if context.matters(layer.cycles - parts.kernel, 0.05)
    ]
    outside, cycles = sum(rest for _, rest in slow), sum(item[1].cycles for item, _ in slow)
    return context.hit([item for item, _ in slow], outside, kernel=1 - outside / (cycles or 1))


@RULES.add(
    "varies-between-frames",
    "Layers vary from frame to frame",
    when="Over ten frames or more, a layer's 90th percentile is 1.25 times its 10th, and the difference is 3% of the "
    "time. The saving is on the slow frames",
    message="{layers}: from {low:,} cycles on fast frames to {high:,} on slow ones.",
    action="Look for other users of DDR or of the C7x, such as capture, display or a network of higher priority. A "
    "detection layer varies with the scene: see object_detection:confidence_threshold.",
    source=sources.OURS,
    basis="inferred",
)
def _variation(context: Context) -> Hit | None:
    varying = []
    for index, layer in context.layers:
        if len(ordered := sorted(layer.samples)) >= 10:
            low, high = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
            if high >= 1.25 * low and context.matters(high - low):
                varying.append(((index, layer), low, high))
    low, high = sum(item[1] for item in varying), sum(item[2] for item in varying)
    return context.hit([item[0] for item in varying], high - low, low=low, high=high)
