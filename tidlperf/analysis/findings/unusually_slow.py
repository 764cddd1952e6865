"""Layers that are slower than expected from their twins, their peers, their estimate, or their own other frames.

A layer's twins do exactly the same work, and `twin_cycles` is their median. Its peers only share its kind and
precision, and `peer_cycles` is what it would take at their median rate. Its excess is its cycles beyond those expected.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.expectations import elements_of, tensor_bytes, work_of
from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.fixes import Fix, no_known_fix
from tidlperf.analysis.findings.layer_advice import fewer_detections
from tidlperf.analysis.findings.memory import KEEP_ON_CHIP, may_keep_on_chip, most_ddr_cycles, weight_memory
from tidlperf.analysis.findings.rule import Context, Hit, Rules, cycles_outside_kernel
from tidlperf.messages import Evidence
from tidlperf.profile.types import BREAKDOWN_PARTS, Layer
from tidlperf.units import comma_list, percent

RULES = Rules()
HINT_RULES = Rules()  # weaker evidence, which gives way to a known cause
_SLOWER_TWIN = 1.5  # times the twins' median
_SLOWER_PEER = 3  # times what the peers lead one to expect
_FEWEST_FRAMES = 10  # for a 10th and a 90th percentile
_EXPLAINS = 0.25  # the least share of an excess that a cause must be able to account for


@RULES.add(
    "slower-than-twins",
    "Slower than identical layers",
    when="A layer takes 1.5 times the median of its twins, which have the same kind, shapes, kernel and precision; and "
    "the excess is 1% of the time. Where a large enough tensor in DDR explains that, the change is that of "
    "`tensors-in-ddr`",
    message="Layer {worst} takes {ratio:.1f} times as long as its {twin_names}. {differences}{more}",
    fix=no_known_fix(),
    source=sources.OWN_COMPARISON,
    basis="inferred",
    explains_its_layers=True,
)
def _twins(context: Context) -> Hit | None:
    def excess(layer: Layer) -> int:
        return layer.cycles - (layer.twin_cycles or 0)

    slow = [layer for layer in context.layers if layer.twin_cycles and layer.cycles >= _SLOWER_TWIN * layer.twin_cycles]
    slow = [layer for layer in slow if context.is_worth_a_finding(excess(layer), least_share=0.01)]
    slow.sort(key=excess, reverse=True)
    if not slow:
        return None

    def contrast(layer: Layer) -> _Contrast:
        """How the layer differs from its twins that are not slow."""
        limit = _SLOWER_TWIN * (layer.twin_cycles or 0)
        return _contrast(context, layer, [twin for twin in _twins_of(context, layer) if twin.cycles < limit])

    worst = slow[0]
    expected = worst.twin_cycles or 1
    worst_contrast = contrast(worst)
    # A finding has only one fix, so keep the layers that need the same fix as the worst. Later rules see the others.
    slow = [layer for layer in slow if contrast(layer).fix == worst_contrast.fix]
    labels = tuple(twin.label for twin in _twins_of(context, worst))
    twin_names = f"{len(labels)} twins, layers {comma_list(labels, 3)}"
    if len(labels) == 1:
        twin_names = f"twin, layer {labels[0]}"
    more = ""
    if len(slow) > 1:
        more = f" Also slow: {comma_list(layer.label for layer in slow[1:])}."
    words = {"worst": worst.label, "twin_names": twin_names, "differences": worst_contrast.sentences, "more": more}
    evidence: Evidence = {"own": worst.cycles, "expected": expected, "ratio": worst.cycles / expected, "twins": labels}
    return Hit(layers=slow, saving_of=excess, evidence=evidence, template_words=words, fix=worst_contrast.fix)


def _twins_of(context: Context, layer: Layer) -> list[Layer]:
    twins = (other for other in context.layers if other.twin_group == layer.twin_group and other is not layer)
    return sorted(twins, key=attrgetter("key"))


@HINT_RULES.add(
    "slower-than-estimate",
    "Slower than the compiler expected",
    when="A layer takes twice a plausible estimate, and the excess is 3% of the time",
    message="{layers}: {ms}, which is {ratio:.1f} times the compiler's estimate.",
    fix=no_known_fix(
        "Check that the device config describes this board (MSMCSIZE_KB, DDRFREQ_MHZ), and that nothing else loads "
        "DDR or pre-empts the C7x."
    ),
    source=sources.OWN_COMPARISON,
    basis="inferred",
    explains_its_layers=True,
)
def _estimates(context: Context) -> Hit | None:
    def estimate(layer: Layer) -> int:
        """The compiler's estimate of the layer's cycles. 0 where it is missing or implausible."""
        if not layer.estimate or layer.estimate_implausible:
            return 0
        return layer.estimate.cycles or 0

    slow = [
        layer
        for layer in context.unexplained_layers()
        if 0 < 2 * estimate(layer) <= layer.cycles and context.is_worth_a_finding(layer.cycles - estimate(layer))
    ]
    measured = sum(layer.cycles for layer in slow)
    expected = sum(map(estimate, slow))
    return context.hit(slow, lambda layer: layer.cycles - estimate(layer), ratio=measured / (expected or 1))


@HINT_RULES.add(
    "slow-for-its-kind",
    "Slow for its kind of layer",
    when="A layer takes three times the cycles, for a MAC and for an element, of five or more of its kind and "
    "precision, and the excess is 3% of the time. It must have their median work, or take three times "
    "their median cycles",
    message="{layers}: {ms}, {ratio:.1f} times the usual for this kind. Layer {worst} takes {times:.0f} "
    "times as long as layer {peer}, for {work}. {differences}",
    fix=no_known_fix("The shapes differ, so this is only a hint."),
    source=sources.OWN_COMPARISON,
    basis="inferred",
    explains_its_layers=True,
)
def _peers(context: Context) -> Hit | None:
    kinds: dict[tuple[str | None, int | None], list[Layer]] = {}
    for layer in context.layers:
        kinds.setdefault((layer.kind, layer.bits), []).append(layer)
    median_work = {kind: median(work_of(peer) or 0 for peer in peers) for kind, peers in kinds.items()}
    median_cycles = {kind: median(peer.cycles for peer in peers) for kind, peers in kinds.items()}

    def is_slow(layer: Layer) -> bool:
        if not layer.peer_cycles or layer.cycles < _SLOWER_PEER * layer.peer_cycles:
            return False
        # Fixed costs alone give a small layer a poor rate. So it must do the usual work, or take long all the same.
        kind = (layer.kind, layer.bits)
        has_usual_work = (work_of(layer) or 0) >= median_work[kind]
        takes_long = layer.cycles >= _SLOWER_PEER * median_cycles[kind]
        return (has_usual_work or takes_long) and context.is_worth_a_finding(excess(layer))

    def excess(layer: Layer) -> int:
        return layer.cycles - (layer.peer_cycles or 0)

    def peer_of(layer: Layer) -> Layer:
        alike = kinds[layer.kind, layer.bits]
        return _most_alike(layer, [other for other in alike if other.peer_cycles and not is_slow(other)])

    slow = list(filter(is_slow, context.unexplained_layers()))
    contrasts = [_contrast(context, layer, [peer_of(layer)]) for layer in slow]
    # A finding has only one fix, so keep the layers that need the same fix as the slowest. That layer is the first,
    # since the context lists layers slowest first.
    slow = [layer for layer, contrast in zip(slow, contrasts, strict=True) if contrast.fix == contrasts[0].fix]
    ratio = sum(layer.cycles for layer in slow) / (sum(layer.peer_cycles or 0 for layer in slow) or 1)
    hit = context.hit(slow, excess, ratio=ratio)
    if not hit:
        return None
    worst = slow[0]
    peer = peer_of(worst)
    work_ratio = (work_of(worst) or 1) / (work_of(peer) or 1)
    words = {
        "worst": worst.label,
        "work": "the same work" if 0.95 <= work_ratio <= 1.05 else f"{work_ratio:.2g} times the work",
        "differences": contrasts[0].sentences,
    }
    peer_evidence: Evidence = {"peer": peer.label, "times": worst.cycles / (peer.cycles or 1)}
    return replace(hit, evidence=hit.evidence | peer_evidence, template_words=words, fix=contrasts[0].fix)


def _most_alike(layer: Layer, others: list[Layer]) -> Layer:
    """The one of `others` that is best to compare the slow `layer` with.

    A layer of ordinary speed is preferred. After that come the nearest work, the same kernel, and the nearest size.
    """

    def distance(other: Layer) -> tuple[bool, float, bool, float]:
        ordinary = other.cycles < _SLOWER_PEER * (other.peer_cycles or 0) and other.cycles < layer.cycles
        work_ratio = (work_of(other) or 1) / (work_of(layer) or 1)
        work_distance = round(abs(math.log(work_ratio)), 1)  # rounded, so that nearly equal work is a tie
        same_kernel = (other.kernel, other.stride) == (layer.kernel, layer.stride)
        size_distance = abs(math.log(elements_of(other) / elements_of(layer)))
        return not ordinary, work_distance, not same_kernel, size_distance

    return min(others, key=distance)


@HINT_RULES.add(
    "outside-kernel",
    "Layers spend most of their time outside their kernels",
    when="A layer spends under 30% in its kernel, and the rest is 5% of the time",
    message="{layers}: {ms}, {share} of the time, of which {kernel:.0%} is in the kernel. The rest is mainly '{part}'.",
    fix=no_known_fix(),
    source=sources.OWN_COMPARISON,
    basis="inferred",
)
def _outside_kernel(context: Context) -> Hit | None:
    slow = [
        layer
        for layer in context.unexplained_layers()
        if cycles_outside_kernel(layer) > 0.7 * layer.cycles
        and context.is_worth_a_finding(cycles_outside_kernel(layer), least_share=0.05)
    ]
    kernel_share = 1 - sum(map(cycles_outside_kernel, slow)) / (sum(layer.cycles for layer in slow) or 1)
    cycles_by_part = {
        label: sum(getattr(layer.breakdown, part) or 0 for layer in slow)
        for part, label in BREAKDOWN_PARTS.items()
        if part != "kernel"
    }
    largest_part = max(cycles_by_part, key=cycles_by_part.__getitem__)
    return context.hit(slow, cycles_outside_kernel, kernel=kernel_share, part=largest_part)


@RULES.add(
    "varies-between-frames",
    "Layers vary from frame to frame",
    when="Over ten frames or more, a layer's 90th percentile is 1.25 times its 10th, and the difference is 3% of the "
    "time. The saving is on the slow frames",
    message="{layers}: from {low:,} cycles on fast frames to {high:,} on slow ones.",
    fix=Fix(
        "setting",
        "Take other load off DDR and the C7x",
        "Look at capture, display and other networks, unless it varies with the scene.",
    ),
    source=sources.OWN_COMPARISON,
    basis="inferred",
    pool="slow-frames",
)
def _variation(context: Context) -> Hit | None:
    fast_cycles = {}
    slow_cycles = {}
    for layer in context.layers:
        if len(layer.samples) < _FEWEST_FRAMES:
            continue
        ordered = sorted(layer.samples)
        tenth = len(ordered) // 10
        fast, slow = ordered[tenth], ordered[-1 - tenth]  # the 10th and the 90th percentile
        if slow >= 1.25 * fast and context.is_worth_a_finding(slow - fast):
            fast_cycles[layer.key] = fast
            slow_cycles[layer.key] = slow
    varying = [layer for layer in context.layers if layer.key in slow_cycles]
    all_depend_on_data = all(layer.type in layer_types.DATA_DEPENDENT for layer in varying)
    if all_depend_on_data and "slow-detection" in context.earlier_finding_codes:
        # That finding already gives the advice.
        return None
    has_detection = any(layer.type == layer_types.DETECTION_OUTPUT for layer in varying)
    fix = fewer_detections(context.model) if has_detection else None
    return context.hit(
        varying,
        lambda layer: slow_cycles[layer.key] - fast_cycles[layer.key],
        fix=fix,
        low=sum(fast_cycles.values()),
        high=sum(slow_cycles.values()),
    )


class _Contrast(Struct, frozen=True):
    """How a slow layer differs from the faster ones that it is held against."""

    sentences: str
    fix: Fix | None  # where a tensor in DDR explains it, and an option can keep that on chip


def _contrast(context: Context, slow: Layer, others: Sequence[Layer]) -> _Contrast:
    """How the slow layer differs from the `others`: which of its tensors are in DDR, and where its extra cycles go.

    A tensor is named only if the others keep theirs elsewhere, and it is large enough to explain part of the excess.
    """

    def input_memory(layer: Layer) -> str | None:
        memories = {source.memory for source in context.layers_feeding(layer) if source.memory}
        return " and ".join(sorted(memories)) or None

    input_bytes = sum(tensor_bytes(source) or 0 for source in context.layers_feeding(slow) if source.memory == "DDR")
    # For each tensor: the words for it, a function that gives its memory in any layer, and its bytes in the slow layer.
    places: dict[str, tuple[Callable[[Layer], str | None], int]] = {
        "input is": (input_memory, input_bytes),
        "output is": (lambda layer: layer.memory, tensor_bytes(slow) or 0),
        "weights are": (weight_memory, slow.weight_bytes or 0),
    }
    theirs = "the others'" if len(others) > 1 else "the other's"
    excess = slow.cycles - median([other.cycles for other in others] or [0])
    differences = []
    feature_map_in_ddr = False  # an option may keep inputs and outputs on chip, but not weights
    for what, (place_of, byte_count) in places.items():
        place = place_of(slow)
        others_places = sorted(set(filter(None, map(place_of, others))))
        only_this_is_in_ddr = place and "DDR" in place and others_places and place not in others_places
        if only_this_is_in_ddr and most_ddr_cycles(byte_count, context.profile) >= _EXPLAINS * excess:
            differences.append(f"Its {what} in {place}, and {theirs} in {' or '.join(others_places)}.")
            if what != "weights are":
                feature_map_in_ddr = True
    fix = KEEP_ON_CHIP if feature_map_in_ddr and may_keep_on_chip(context) else None
    return _Contrast(" ".join([*differences, *_extra_cycles(slow, others)]), fix)


def _extra_cycles(slow: Layer, others: Sequence[Layer]) -> Iterator[str]:
    """A sentence on the part of the breakdown that holds most of the slow layer's extra cycles, if that is known."""
    breakdowns = [other.breakdown for other in others if other.breakdown]
    if not slow.breakdown or not breakdowns:
        return
    extra = {
        label: (getattr(slow.breakdown, part) or 0) - median(getattr(breakdown, part) or 0 for breakdown in breakdowns)
        for part, label in BREAKDOWN_PARTS.items()
    }
    label = max(extra, key=extra.__getitem__)
    if all_extra_cycles := sum(cycles for cycles in extra.values() if cycles > 0):
        yield f"Of its extra cycles, {percent(extra[label] / all_extra_cycles, 0)} are '{label}'."
