"""From a missed budget to a plan: what the findings could give, and what else would be enough."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.budget import judged
from tidlperf.analysis.findings import RULES
from tidlperf.analysis.findings.rule import Pool
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Budget, Finding, Goal, Result, SmallerInput
from tidlperf.profile.types import Layer, LayerKey, Section

_POOLS: dict[str, Pool] = {rule.code: rule.pool for rule in RULES}
_POOLS_IN = {"call": ("overhead", "arm"), "parts": ("overhead", "arm"), "network": ("overhead",)}  # beside the layers
_LEAST_PIXELS = 0.1  # below this share, the rule of thumb says nothing about the same model
_COARSEST_STEP = 64


def with_budget(result: Result, goal: Goal) -> Result:
    result = judged(result, goal)
    budget = result.budget
    if not (budget and budget.met is False and budget.needed_ms and budget.networks):
        return result
    # Where only late frames or a wait make it miss, their cause is what to change.
    has_own_cause = budget.frame_ms <= budget.budget_ms and (budget.late or budget.wait_ms)
    return result if has_own_cause else replace(result, budget=_with_plan(result, budget))


def _with_plan(result: Result, budget: Budget) -> Budget:
    members = result.members(next(times.of for times in result.round_times if times.of.networks == budget.networks))
    slowest, calls = max(members, key=lambda member: member[0].total_cycles * member[1])
    budget = replace(budget, network_to_cut=slowest.number)
    if result.origin.has_times:
        findings_ms = slowest.ms(
            sum(_most_saved(profile, result.findings, budget) * times for profile, times in members)
        )
        budget = replace(budget, findings_ms=findings_ms, findings_suffice=findings_ms >= (budget.needed_ms or 0))
        if budget.findings_suffice:
            return budget
        sections = _holding(_section_times(slowest, calls), budget.needed_ms or 0)
        budget = replace(budget, sections=tuple(sections), sections_ms=sum(sections.values()) or None)
    elif slowest.only_floors:
        return budget  # a miss by the floors says that it is too slow, and not by how much
    return replace(budget, smaller_input=_smaller_input(slowest, calls, budget))


def _most_saved(profile: Profile, findings: Sequence[Finding], budget: Budget) -> float:
    """In cycles. Each layer counts with its largest saving, and so does each part of the call outside the layers."""
    layers = {layer.key: layer for layer in profile.layers}
    saved: dict[LayerKey | Pool, float] = {}
    for finding in (finding for finding in findings if finding.network == profile.number and finding.max_saving_cycles):
        pool, cycles = _POOLS.get(finding.code, "layers"), finding.max_saving_cycles or 0
        if pool == "layers":
            for key, layer_saving in _by_layer(finding, layers).items():
                saved[key] = max(saved.get(key, 0), layer_saving)
        elif pool in _POOLS_IN.get(budget.basis, ()):
            saved[pool] = max(saved.get(pool, 0), cycles)
    return sum(saved.values())


def _by_layer(finding: Finding, layers: dict[LayerKey, Layer]) -> dict[LayerKey, float]:
    """A saving that names no layers, or is of a report from before they were stored, is spread by their time."""
    if len(finding.layer_savings) == len(finding.keys) > 0:
        return dict(zip(finding.keys, finding.layer_savings, strict=True))
    affected = [layers[key] for key in finding.keys if key in layers] or list(layers.values())
    share = min(1, (finding.max_saving_cycles or 0) / (sum(layer.cycles_per_inference for layer in affected) or 1))
    return {layer.key: share * layer.cycles_per_inference for layer in affected}


def _sound_ms(profile: Profile, layer: Layer) -> float:
    disowned = not profile.origin.measured and layer.estimate_implausible
    return 0 if disowned else layer.ms


def _section_times(profile: Profile, calls: float) -> dict[Section, float]:
    times = {layer.key: _sound_ms(profile, layer) * calls for layer in profile.layers}
    return {section: sum(times[key] for key in section.keys) for section in profile.sections}


def _holding(times: dict[Section, float], needed_ms: float) -> dict[str, float]:
    """The smallest section that holds that much; or else the largest outermost ones, until together they do."""
    outermost = sorted((section for section in times if section.parent is None), key=times.__getitem__, reverse=True)
    if len(times) > 1 and (enough := [section for section, ms in times.items() if ms >= needed_ms]):
        smallest = min(enough, key=times.__getitem__)
        return {smallest.name: times[smallest]}
    chosen: dict[str, float] = {}
    for section in outermost if len(outermost) > 1 else ():
        chosen[section.name] = times[section]
        if sum(chosen.values()) >= needed_ms:
            return chosen
    return {}


def _smaller_input(profile: Profile, calls: float, budget: Budget) -> SmallerInput | None:
    layers = sorted(profile.layers, key=lambda layer: layer.key)
    needed_ms = budget.needed_ms or 0
    frame_ms = budget.budget_ms + needed_ms
    if profile.origin.has_times:
        scaled_ms = min(
            frame_ms, calls * sum(_sound_ms(profile, layer) * _share_that_scales(layer) for layer in layers)
        )
    else:
        scaled_ms = profile.ms(profile.compiler_total_cycles or 0)
    if not scaled_ms or (pixels := 1 - needed_ms / scaled_ms) < _LEAST_PIXELS:
        return None
    smaller = SmallerInput(pixel_share=pixels, fixed_ms=frame_ms - scaled_ms)
    maps = [layer for layer in layers if layer.type in layer_types.ON_FEATURE_MAPS and _has_pixels(layer)]
    # A later subgraph's input is some feature map.
    is_first = maps and maps[0].key.subgraph == layers[0].key.subgraph and not profile.conditions.partial
    if not is_first or len(maps[0].input_shape or ()) < 2:
        return smaller
    height, width = (maps[0].input_shape or ())[-2:]
    shapes = [layer.output_shape for layer in maps if layer.output_shape and _keeps_a_map(layer)]
    fitting_height = _shorter_side(height, math.sqrt(pixels), [shape[-2] for shape in shapes])
    fitting_width = _shorter_side(width, math.sqrt(pixels), [shape[-1] for shape in shapes])
    fitting = (
        (fitting_height, fitting_width) if fitting_height * fitting_width >= _LEAST_PIXELS * height * width else None
    )
    return replace(smaller, size=(height, width), fitting_size=fitting)


def _shorter_side(side: int, scale: float, in_maps: list[int]) -> int:
    """Each halving of the feature maps needs an even size, so the new side keeps the old one's power of two."""
    coarsest = max(1, min(in_maps, default=side))
    step = math.gcd(side, _COARSEST_STEP, 2 ** round(math.log2(max(1, side / coarsest))))
    return int(side * scale) // step * step


def _keeps_a_map(layer: Layer) -> bool:
    """A global pooling gives one pixel from any input, and what is resized from that says nothing of the input."""
    shape = layer.output_shape or ()
    return len(shape) > 1 and math.prod(shape[-2:]) > 1 and layer.type != layer_types.RESIZE


def _has_pixels(layer: Layer) -> bool:
    """Taken to be so where the shapes are unknown."""
    shapes = [shape for shape in (layer.input_shape, layer.output_shape) if shape]
    return not shapes or any(sum(size > 1 for size in shape) > 1 for shape in shapes)


def _share_that_scales(layer: Layer) -> float:
    """A classifier's last layers and a layer's set-up take as long on any input."""
    if not (_has_pixels(layer) and layer.cycles) or layer.type in layer_types.DATA_DEPENDENT:
        return 0
    return 1 - (layer.breakdown.setup if layer.breakdown else 0) / layer.cycles
