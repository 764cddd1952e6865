"""Layers that are slow beside a yardstick: their twins, their kind, their estimate, or their own other frames."""

from statistics import median

from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.rule import Context, Hit, Rules
from tidlperf.analysis.layers.peers import work_of
from tidlperf.result.notice import Evidence
from tidlperf.result.types import Layer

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
    def excess(layer: Layer) -> int:
        return layer.cycles - (layer.twin_cycles or 0)

    slow = [layer for layer in context.layers if layer.twin_cycles and layer.cycles >= 1.5 * layer.twin_cycles]
    slow = sorted((layer for layer in slow if context.matters(excess(layer), 0.01)), key=excess, reverse=True)
    if not slow:
        return None
    worst = slow[0]
    expected = worst.twin_cycles or 1
    words = {
        "worst": context.label(worst.key),
        "twins": "twin" if worst.twins == 1 else f"{worst.twins} twins",
        "more": f" It is the worst of {len(slow)} such layers." if len(slow) > 1 else "",
    }
    evidence: Evidence = {"own": worst.cycles, "expected": expected, "ratio": worst.cycles / expected}
    return Hit(slow, sum(map(excess, slow)), evidence, words)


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
    def estimate(layer: Layer) -> int:
        return (layer.estimate.cycles or 0) if layer.estimate and not layer.estimate_implausible else 0

    slow = [
        layer
        for layer in context.unexplained()
        if 0 < 2 * estimate(layer) <= layer.cycles and context.matters(layer.cycles - estimate(layer))
    ]
    measured, expected = sum(layer.cycles for layer in slow), sum(map(estimate, slow))
    return context.hit(slow, measured - expected, ratio=measured / (expected or 1))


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
    for layer in context.layers:
        work.setdefault(layer.kind, []).append(work_of(layer) or 0)
    usual = {kind: median(values) for kind, values in work.items()}
    slow = [
        layer
        for layer in context.unexplained()
        # Fixed costs alone make a small layer look slow.
        if layer.peer_cycles and layer.cycles >= 3 * layer.peer_cycles and (work_of(layer) or 0) >= usual[layer.kind]
        if context.matters(layer.cycles - layer.peer_cycles)
    ]
    measured, expected = sum(layer.cycles for layer in slow), sum(layer.peer_cycles or 0 for layer in slow)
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
    slow, outside = [], 0
    for layer in context.unexplained():
        rest = layer.cycles - layer.breakdown.kernel if layer.breakdown else 0
        if rest > 0.7 * layer.cycles and context.matters(rest, 0.05):
            slow.append(layer)
            outside += rest
    return context.hit(slow, outside, kernel=1 - outside / (sum(layer.cycles for layer in slow) or 1))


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
    varying, low, high = [], 0, 0
    for layer in context.layers:
        if len(ordered := sorted(layer.samples)) >= 10:
            fast, slow = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
            if slow >= 1.25 * fast and context.matters(slow - fast):
                varying.append(layer)
                low, high = low + fast, high + slow
    return context.hit(varying, high - low, low=low, high=high)
