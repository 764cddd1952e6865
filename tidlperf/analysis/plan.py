"""What the changes add up to, whether that is enough for the budget, and what else would be."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import get_args

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.budget import implausible_ms, judged
from tidlperf.analysis.findings import BY_CODE
from tidlperf.analysis.findings.rule import Pool
from tidlperf.profile.network import Basis, Profile
from tidlperf.profile.result import Budget, Finding, Goal, Needs, Result, Round, SmallerInput
from tidlperf.profile.types import Layer, LayerKey, Section
from tidlperf.units import to_ms

# The time beside the layers that each latency holds.
_POOLS_IN: dict[Basis | None, tuple[Pool, ...]] = {
    "call": ("overhead", "arm"),
    "parts": ("overhead",),
    "network": ("overhead",),
}
_LEAST_PIXELS = 0.1  # below this share, the rule of thumb says nothing about the same model
_COARSEST_STEP = 64


def with_budget(result: Result, goal: Goal) -> Result:
    """The result with its verdict and plan. Even with no budget, each change gets what it adds to earlier ones."""
    result = judged(result, goal)
    starts = _frames_to_shorten(result)
    result = replace(result, findings=tuple(_with_both_ends(result, starts)))
    budget = result.budget
    if not (budget and budget.met is False and budget.networks and _must_go_ms(result, budget)):
        return result
    if result.origin.has_times:
        budget = _with_changes(result, budget, starts)
    if result.hides_architecture:  # the changes that are left may be enough, but cannot be said to fall short
        if not budget.findings_suffice:
            budget = replace(budget, findings_suffice=None, findings_ms=None)
        return replace(result, budget=budget)
    # Where only late frames or a wait make it miss, their cause is what to change.
    has_own_cause = budget.frame_ms <= budget.budget_ms and (budget.late or budget.wait_ms)
    if budget.findings_suffice or has_own_cause or not budget.needed_ms:
        return replace(result, budget=budget)
    return replace(result, budget=_with_last_resorts(result, budget))


def _must_go_ms(result: Result, budget: Budget) -> float:
    """The time that the judged round must lose, to meet its budget and its rate."""
    needs = [budget.needed_ms or 0]
    cores = result.sharing.cores if result.sharing else ()
    for number in budget.networks:
        if core_use := result.profiles[number].core_use:
            needs.append((core_use.call_ms or 0) - core_use.period_ms)
            needs += [(core.load - 1) * core_use.period_ms for core in cores if number in core.networks]
    return max(needs)


def _keep_their_rates(result: Result, changes: Sequence[Finding]) -> bool:
    """Whether, with these changes, each call would end within its period and no core would be overloaded."""
    freed: dict[int, float] = {}  # the share of its core that each network frees
    for profile in result.profiles:
        if not (core_use := profile.core_use):
            continue
        own = [change for change in changes if change.network == profile.number]
        if (core_use.call_ms or 0) - sum(change.added_saving_ms or 0 for change in own) > core_use.period_ms:
            return False
        on_c7x_ms = sum(change.added_saving_ms or 0 for change in own if pool_of(change) != "arm")
        freed[profile.number] = on_c7x_ms / core_use.period_ms
    cores = result.sharing.cores if result.sharing else ()
    return all(core.load - sum(freed[number] for number in core.networks) < 1 for core in cores)


def _frames_to_shorten(result: Result) -> dict[Round, float]:
    """Each round's time as the budget judges it, but for implausible estimates."""
    if not result.round_times:
        return {each: result.added_up(each, attrgetter("latency_ms")) or 0 for each in result.rounds}
    return {
        times.of: (times.at(result.goal) or times.typical_ms) - implausible_ms(result.members(times.of))
        for times in result.round_times
    }


class _TimeLeft:
    """What the changes so far leave of one network, in cycles."""

    def __init__(self, profile: Profile, findings: Sequence[Finding]) -> None:
        self._layers = {layer.key: layer for layer in profile.layers}
        self._saved: dict[LayerKey, float] = {}
        self._scales: dict[LayerKey, float] = {}
        # The largest saving from a part of the call is the whole of that part.
        self._pools = {
            pool: max((finding.max_saving_cycles or 0 for finding in findings if pool_of(finding) == pool), default=0)
            for pool in _POOLS_IN.get(profile.latency_basis, ())
        }

    def take(self, finding: Finding) -> float:
        """Applies a change, and returns the cycles that it adds to the saving.

        Savings from one layer overlap, but a share is taken of whatever is left.
        """
        pool = pool_of(finding)
        if pool not in ("layers", "share-of-layers"):
            added = min(finding.max_saving_cycles or 0, self._pools.get(pool, 0))
            self._pools[pool] = self._pools.get(pool, 0) - added
            return added
        savings = {key: saving for key, saving in _by_layer(finding, self._layers).items() if key in self._layers}
        before = sum(map(self._left_of, savings))
        for key, saving in savings.items():
            share = min(1, saving / (self._layers[key].cycles_per_inference or 1))
            if pool == "layers":
                self._saved[key] = max(self._saved.get(key, 0), share)
            else:
                self._scales[key] = self._scales.get(key, 1) * (1 - share)
        return min(finding.max_saving_cycles or 0, before - sum(map(self._left_of, savings)))

    def _left_of(self, key: LayerKey) -> float:
        return self._layers[key].cycles_per_inference * (1 - self._saved.get(key, 0)) * self._scales.get(key, 1)


def pool_of(finding: Finding) -> Pool:
    return BY_CODE[finding.code].pool if finding.code in BY_CODE else "layers"


def _with_both_ends(result: Result, starts: Mapping[Round, float]) -> Iterator[Finding]:
    """The changes are added up twice: with the most that each could save, and with the least."""
    at_most = _added_up(result, result.findings, starts)
    at_least = _added_up(result, list(map(_at_its_least, result.findings)), starts)
    for finding, low_end in zip(at_most, at_least, strict=True):
        least_ms = None if finding.min_saving_cycles is None else low_end.max_saving_ms
        yield replace(finding, min_saving_ms=least_ms, most_left_ms=low_end.left_ms)


def _at_its_least(finding: Finding) -> Finding:
    if finding.max_saving_cycles is None:
        return finding
    return replace(finding, max_saving_cycles=finding.min_saving_cycles or 0, layer_savings=finding.layer_min_savings)


def _added_up(result: Result, findings: Sequence[Finding], starts: Mapping[Round, float]) -> Iterator[Finding]:
    left = dict(starts)
    rounds = {number: each for each in starts for number in each.networks}
    networks: dict[int, _TimeLeft] = {}
    taken: dict[int, Finding] = {}
    for index, finding in enumerate(findings):
        number, cycles = finding.network, finding.max_saving_cycles
        most_ms = None if cycles is None else to_ms(cycles, result.clock.mhz)
        finding = replace(finding, max_saving_ms=most_ms, added_saving_ms=None, left_ms=None, instead_of=None)
        if not finding.needs or number is None or number not in rounds:
            yield finding
            continue
        rivals = (
            place
            for place, other in taken.items()
            if other.network == number and any(map(other.options.get, finding.refused_with))
        )
        rival = next(rivals, None)
        nothing_ms = None if most_ms is None else 0.0  # an unknown saving stays unknown
        if rival is not None:
            yield replace(finding, added_saving_ms=nothing_ms, instead_of=rival)
            continue
        taken[index] = finding
        if most_ms is None or pool_of(finding) == "application":  # the application is not part of the latency
            yield replace(finding, added_saving_ms=nothing_ms)
            continue
        if number not in networks:
            networks[number] = _TimeLeft(
                result.profiles[number], [other for other in findings if other.network == number]
            )
        added_ms = to_ms(networks[number].take(finding), result.clock.mhz)
        of = rounds[number]
        left[of] = max(0.0, left[of] - added_ms * of.calls[of.networks.index(number)])
        yield replace(finding, added_saving_ms=added_ms, left_ms=left[of] if starts[of] else None)


def _with_changes(result: Result, budget: Budget, starts: Mapping[Round, float]) -> Budget:
    def left_by(changes: Iterable[Finding]) -> dict[Round, float]:
        counted = [change for change in changes if change.left_ms is not None]
        return {
            of: min([ms, *(change.left_ms or 0 for change in counted if change.network in of.networks)])
            for of, ms in starts.items()
        }

    def suffice(changes: Iterable[Finding]) -> bool:
        changes = list(changes)
        return max(left_by(changes).values()) <= budget.budget_ms and _keep_their_rates(result, changes)

    changes = result.changes
    costs = get_args(Needs)
    up_to = {
        cost: [change for change in changes if change.needs in costs[:place]] for place, cost in enumerate(costs, 1)
    }

    def fewest_of(changes: Sequence[Finding]) -> int | None:
        for count in range(1, len(changes) + 1):
            if suffice(changes[:count]):
                return count
        return None

    judged_round = next(of for of in starts if of.networks == budget.networks)
    low_ends = list(_added_up(result, list(map(_at_its_least, changes)), starts))
    # Where part of the call was not measured and has no bound, no saving makes a fit likely.
    is_bounded = budget.at_most_ms is not None or not result.origin.measured
    are_enough: bool | None = suffice(changes)
    cheapest = None
    if are_enough:
        cheapest = next((cost for cost in costs if suffice(_added_up(result, up_to[cost], starts))), None)
    elif _may_save_enough(result, budget):
        are_enough = None
    return replace(
        budget,
        findings_ms=starts[judged_round] - left_by(changes)[judged_round],
        findings_min_ms=(starts[judged_round] - left_by(low_ends)[judged_round]) or None,
        findings_suffice=are_enough,
        changes_needed=fewest_of(changes),
        changes_to_be_sure=fewest_of(low_ends) if is_bounded else None,
        cheapest=cheapest,
    )


def _may_save_enough(result: Result, budget: Budget) -> bool:
    """Whether a change with no upper bound covers layers whose time above their floors is all that must go."""
    open_keys = {key for change in result.changes if change.may_save_more for key in change.keys}
    layers = [layer for layer in result.layers if layer.key in open_keys]
    # The floors are those of 16 bits, which are four times those of 8.
    spare_cycles = sum((layer.cycles - (layer.floor_cycles or 0) / 4) * layer.calls_per_inference for layer in layers)
    return to_ms(spare_cycles, result.clock.mhz) >= _must_go_ms(result, budget)


def _with_last_resorts(result: Result, budget: Budget) -> Budget:
    members = result.members(next(times.of for times in result.round_times if times.of.networks == budget.networks))
    slowest, calls = max(members, key=lambda member: member[0].total_cycles * member[1])
    needed_ms = _must_go_ms(result, budget)
    budget = replace(budget, network_to_cut=slowest.number)
    if result.origin.has_times:
        sections = _holding(_section_times(slowest, calls), needed_ms)
        budget = replace(budget, sections=tuple(sections), sections_ms=sum(sections.values()) or None)
    elif slowest.only_floors:
        return budget  # a miss by the floors says that it is too slow, and not by how much
    return replace(budget, smaller_input=_smaller_input(slowest, calls, budget, needed_ms))


def _by_layer(finding: Finding, layers: dict[LayerKey, Layer]) -> dict[LayerKey, float]:
    """A saving that names no layers, or is of a report from before they were stored, is spread by their time."""
    if finding.keys and len(finding.layer_savings) == len(finding.keys):
        return dict(zip(finding.keys, finding.layer_savings, strict=True))
    affected = [layers[key] for key in finding.keys if key in layers] or list(layers.values())
    share = min(1, (finding.max_saving_cycles or 0) / (sum(layer.cycles_per_inference for layer in affected) or 1))
    return {layer.key: share * layer.cycles_per_inference for layer in affected}


def _sound_ms(profile: Profile, layer: Layer) -> float:
    is_implausible = not profile.origin.measured and layer.estimate_implausible
    return 0 if is_implausible else layer.ms


def _section_times(profile: Profile, calls: float) -> dict[Section, float]:
    times = {layer.key: _sound_ms(profile, layer) * calls for layer in profile.layers}
    return {section: sum(times[key] for key in section.keys) for section in profile.sections}


def _holding(times: dict[Section, float], needed_ms: float) -> dict[str, float]:
    """The smallest section that holds that much; or else the largest outermost ones, until together they do."""
    outermost = sorted((section for section in times if section.parent is None), key=times.__getitem__, reverse=True)
    enough = [section for section, ms in times.items() if ms >= needed_ms]
    if len(times) > 1 and enough:
        smallest = min(enough, key=times.__getitem__)
        return {smallest.name: times[smallest]}
    if len(outermost) <= 1:
        return {}
    chosen: dict[str, float] = {}
    for section in outermost:
        chosen[section.name] = times[section]
        if sum(chosen.values()) >= needed_ms:
            return chosen
    return {}


def _smaller_input(profile: Profile, calls: float, budget: Budget, needed_ms: float) -> SmallerInput | None:
    layers = sorted(profile.layers, key=lambda layer: layer.key)
    frame_ms = budget.budget_ms + (budget.needed_ms or 0)
    if profile.origin.has_times:
        scaled_ms = min(
            frame_ms, calls * sum(_sound_ms(profile, layer) * _share_that_scales(layer) for layer in layers)
        )
    else:
        scaled_ms = profile.ms(profile.compiler_total_cycles or 0)
    if not scaled_ms:
        return None
    pixels = 1 - needed_ms / scaled_ms
    if pixels < _LEAST_PIXELS:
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
    fitting = None
    if fitting_height * fitting_width >= _LEAST_PIXELS * height * width:
        fitting = (fitting_height, fitting_width)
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
    """Whether the layer works on a feature map. It is taken to, where its shapes are unknown."""
    shapes = [shape for shape in (layer.input_shape, layer.output_shape) if shape]
    return not shapes or any(sum(size > 1 for size in shape) > 1 for shape in shapes)


def _share_that_scales(layer: Layer) -> float:
    """A classifier's last layers and a layer's set-up take as long on any input."""
    if not (_has_pixels(layer) and layer.cycles) or layer.type in layer_types.DATA_DEPENDENT:
        return 0
    return 1 - (layer.breakdown.setup if layer.breakdown else 0) / layer.cycles
