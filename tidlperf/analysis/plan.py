"""What the changes add up to, whether that is enough for the budget, and what else would be.

A change is a finding that has a fix, which its `needs` names. Its saving comes out of one "pool" of time, such as the
layers or the nodes on Arm. A round is what one core runs for a frame: a call of each network that takes turns on it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.budget import implausible_ms, with_budget_verdict
from tidlperf.analysis.expectations import SLOWDOWN_AT_16_BITS
from tidlperf.analysis.findings import RULES_BY_CODE
from tidlperf.analysis.findings.rule import Pool
from tidlperf.profile.network import Basis, Profile
from tidlperf.profile.result import Budget, Finding, FixEffort, Goal, Result, Round, SmallerInput
from tidlperf.profile.types import Layer, LayerKey, Section
from tidlperf.units import to_ms

# The pools outside the layers that a latency includes, by what that latency covers.
_POOLS_IN: dict[Basis | None, tuple[Pool, ...]] = {
    "call": ("overhead", "arm"),
    "parts": ("overhead",),
    "network": ("overhead",),
}
_LEAST_PIXELS = 0.1  # below this share, the rule of thumb says nothing about the same model
_COARSEST_STEP = 64  # in pixels, by which a side of the input is shortened


def with_budget(result: Result, goal: Goal) -> Result:
    """The result with its verdict and, where the budget is missed, a plan to meet it.

    Even with no budget, each change is given the saving that it adds to the changes before it.
    """
    result = with_budget_verdict(result, goal)
    starting_ms = _frames_to_shorten(result)
    result = replace(result, findings=tuple(_with_saving_ranges(result, starting_ms)))
    budget = result.budget
    if not budget or budget.met is not False:
        return result
    # There is nothing to plan where no network has layers, or where the networks fit and only the application misses.
    if not (budget.networks and _must_go_ms(result, budget)):
        return result
    if result.origin.has_times:
        budget = _with_savings(result, budget, starting_ms)
    # A ticket that hides the model lacks some findings. The rest may be enough, but cannot be said to fall short.
    if result.hides_architecture:
        if not budget.findings_suffice:
            budget = replace(budget, findings_suffice=None, findings_ms=None)
        return replace(result, budget=budget)
    # Where the typical frame fits, and only late frames or a wait miss the budget, cutting the model is not the remedy.
    typical_frame_fits_but_late = budget.frame_ms <= budget.budget_ms and (budget.late or budget.wait_ms)
    if budget.findings_suffice or typical_frame_fits_but_late or not budget.needed_ms:
        return replace(result, budget=budget)
    return replace(result, budget=_with_model_cuts(result, budget))


def _must_go_ms(result: Result, budget: Budget) -> float:
    """The time that must be saved in the round that the budget reports on.

    It is the largest of: the excess over the budget, a call's excess over its period, and a core's overload per period.
    """
    excesses_ms = [budget.needed_ms or 0]
    cores = result.sharing.cores if result.sharing else ()
    for number in budget.networks:
        if core_use := result.profiles[number].core_use:
            excesses_ms.append((core_use.call_ms or 0) - core_use.period_ms)
            excesses_ms += [(core.load - 1) * core_use.period_ms for core in cores if number in core.networks]
    return max(excesses_ms)


def _keep_their_rates(result: Result, changes: Sequence[Finding]) -> bool:
    """Whether, with these changes, each call would end within its period and no core would be overloaded."""
    freed: dict[int, float] = {}  # the share of its core that each network frees
    for profile in result.profiles:
        if not (core_use := profile.core_use):
            continue
        its_changes = [change for change in changes if change.network == profile.number]
        saved_ms = sum(change.added_saving_ms or 0 for change in its_changes)
        if (core_use.call_ms or 0) - saved_ms > core_use.period_ms:
            return False
        # A saving on Arm shortens the call, but takes no load off the C7x.
        on_c7x_ms = sum(change.added_saving_ms or 0 for change in its_changes if pool_of(change) != "arm")
        freed[profile.number] = on_c7x_ms / core_use.period_ms
    cores = result.sharing.cores if result.sharing else ()
    return all(core.load - sum(freed[number] for number in core.networks) < 1 for core in cores)


def _frames_to_shorten(result: Result) -> dict[Round, float]:
    """Each round's time before any change: at the goal's percentile, less any implausible estimates.

    With no budget, it is the sum of its networks' latencies.
    """
    if not result.round_times:
        return {a_round: result.sum_over_round(a_round, attrgetter("latency_ms")) or 0 for a_round in result.rounds}
    starts = {}
    for times in result.round_times:
        judged_ms = times.ms_at_percentile(result.goal) or times.typical_ms
        starts[times.round] = judged_ms - implausible_ms(result.profiles_with_calls(times.round))
    # A timed call can be shorter than its own measured parts. The miss then rests on the lower bound, so start there.
    if result.budget_round and result.budget and result.budget.at_least_ms:
        starts[result.budget_round] = max(starts[result.budget_round], result.budget.at_least_ms)
    return starts


class _TimeLeft:
    """What the changes so far leave of one network, in cycles."""

    def __init__(self, profile: Profile, findings: Sequence[Finding]) -> None:
        self._layers = {layer.key: layer for layer in profile.layers}
        self._saved: dict[LayerKey, float] = {}  # the largest share of each layer that one change saves
        self._scales: dict[LayerKey, float] = {}  # what the changes that take a share of each layer leave of it
        self._pools: dict[Pool, int] = {}  # the cycles left in each part of the call beside the layers
        for pool in _POOLS_IN.get(profile.latency_basis, ()):
            # The largest saving from a part of the call is the whole of that part.
            savings = [finding.max_saving_cycles or 0 for finding in findings if pool_of(finding) == pool]
            self._pools[pool] = max(savings, default=0)

    def take(self, finding: Finding) -> float:
        """Applies a change, and returns the cycles that it saves beyond the earlier changes.

        Of two savings in one layer, only the larger counts. But a "share-of-layers" change, such as 8 bits in place of
        16, saves its share of whatever the others leave.
        """
        pool = pool_of(finding)
        if pool not in ("layers", "share-of-layers"):
            added = min(finding.max_saving_cycles or 0, self._pools.get(pool, 0))
            self._pools[pool] = self._pools.get(pool, 0) - added
            return added
        savings = {
            key: saving for key, saving in _savings_by_layer(finding, self._layers).items() if key in self._layers
        }
        before = sum(map(self._cycles_left, savings))
        for key, saving in savings.items():
            share = min(1, saving / (self._layers[key].cycles_per_inference or 1))
            if pool == "layers":
                self._saved[key] = max(self._saved.get(key, 0), share)
            else:
                self._scales[key] = self._scales.get(key, 1) * (1 - share)
        after = sum(map(self._cycles_left, savings))
        return min(finding.max_saving_cycles or 0, before - after)

    def _cycles_left(self, key: LayerKey) -> float:
        return self._layers[key].cycles_per_inference * (1 - self._saved.get(key, 0)) * self._scales.get(key, 1)


def pool_of(finding: Finding) -> Pool:
    """Which time the finding's saving comes out of."""
    return RULES_BY_CODE[finding.code].pool


def _with_saving_ranges(result: Result, starting_ms: Mapping[Round, float]) -> Iterator[Finding]:
    """The findings, each with the range of its saving and of the time that is left after it.

    They are added up twice: once with the most that each could save, and once with the least.
    """
    at_most = _added_up(result, result.findings, starting_ms)
    at_least = _added_up(result, list(map(_at_its_least, result.findings)), starting_ms)
    for finding, low_end in zip(at_most, at_least, strict=True):
        # In `low_end`, the fields for the most saving hold the least one.
        least_ms = None if finding.min_saving_cycles is None else low_end.max_saving_ms
        yield replace(finding, min_saving_ms=least_ms, most_left_ms=low_end.left_ms)


def _at_its_least(finding: Finding) -> Finding:
    """The finding, with its least saving in place of its most."""
    if finding.max_saving_cycles is None:
        return finding
    return replace(finding, max_saving_cycles=finding.min_saving_cycles or 0, layer_savings=finding.layer_min_savings)


def _added_up(result: Result, findings: Sequence[Finding], starting_ms: Mapping[Round, float]) -> Iterator[Finding]:
    """The findings, each with what it adds to the saving of those before it, and the round's time that is left.

    `starting_ms` has each round's time with no change.
    """
    ms_left = dict(starting_ms)
    round_of = {number: a_round for a_round in starting_ms for number in a_round.networks}
    time_left: dict[int, _TimeLeft] = {}  # by network
    applied: dict[int, Finding] = {}  # by index
    for index, original in enumerate(findings):
        number, cycles = original.network, original.max_saving_cycles
        most_ms = None if cycles is None else to_ms(cycles, result.clock.mhz)
        finding = replace(original, max_saving_ms=most_ms, added_saving_ms=None, left_ms=None, instead_of=None)
        if not finding.needs or number is None or number not in round_of:  # no fix, or not about one timed network
            yield finding
            continue
        conflicting_index = _conflicting_change(finding, applied)
        no_saving_ms = None if most_ms is None else 0.0  # an unknown saving stays unknown
        if conflicting_index is not None:
            yield replace(finding, added_saving_ms=no_saving_ms, instead_of=conflicting_index)
            continue
        applied[index] = finding
        if most_ms is None or pool_of(finding) == "application":  # the application is not part of the latency
            yield replace(finding, added_saving_ms=no_saving_ms)
            continue
        if number not in time_left:
            of_this_network = [other for other in findings if other.network == number]
            time_left[number] = _TimeLeft(result.profiles[number], of_this_network)
        added_ms = to_ms(time_left[number].take(finding), result.clock.mhz)
        its_round = round_of[number]
        calls = its_round.calls[its_round.networks.index(number)]
        ms_left[its_round] = max(0.0, ms_left[its_round] - added_ms * calls)
        yield replace(finding, added_saving_ms=added_ms, left_ms=ms_left[its_round] if starting_ms[its_round] else None)


def _conflicting_change(finding: Finding, applied: Mapping[int, Finding]) -> int | None:
    """The index of the first change in `applied` that the compiler refuses to combine with this finding's change."""
    for index, other in applied.items():
        if other.network == finding.network and any(other.options.get(option) for option in finding.refused_with):
            return index
    return None


def _with_savings(result: Result, budget: Budget, starting_ms: Mapping[Round, float]) -> Budget:
    """The missed budget, with what the changes could save, whether that is enough, and how many it would take."""
    shortfall = _Shortfall(result, budget, starting_ms)
    changes = result.fixable_findings
    low_ends = list(_added_up(result, list(map(_at_its_least, changes)), starting_ms))
    are_enough: bool | None = shortfall.is_closed_by(changes)
    cheapest = None
    if are_enough:
        cheapest = shortfall.least_effort(changes)
    elif _may_save_enough(result, budget):
        are_enough = None
    changes_to_be_sure = shortfall.fewest_needed(low_ends)
    has_untimed_rest = result.origin.measured and budget.at_most_ms is None
    if has_untimed_rest:  # the rest of the call may take any time, so no saving is sure to be enough
        changes_to_be_sure = None
    return replace(
        budget,
        findings_ms=shortfall.ms_saved_by(changes),
        findings_min_ms=shortfall.ms_saved_by(low_ends) or None,
        findings_suffice=are_enough,
        changes_needed=shortfall.fewest_needed(changes),
        changes_to_be_sure=changes_to_be_sure,
        cheapest=cheapest,
    )


class _Shortfall(Struct, frozen=True):
    """A missed budget, against which lists of changes are tried. Each list must have been added up already."""

    result: Result
    budget: Budget
    starting_ms: Mapping[Round, float]  # each round's time with no change

    def ms_saved_by(self, changes: Sequence[Finding]) -> float:
        """What the changes save in the round that the budget judged."""
        judged_round = next(a_round for a_round in self.starting_ms if a_round.networks == self.budget.networks)
        return self.starting_ms[judged_round] - self._ms_left(judged_round, changes)

    def is_closed_by(self, changes: Sequence[Finding]) -> bool:
        """Whether every round fits the budget after these changes, and every network keeps its rate."""
        slowest_ms = max(self._ms_left(a_round, changes) for a_round in self.starting_ms)
        return slowest_ms <= self.budget.budget_ms and _keep_their_rates(self.result, changes)

    def fewest_needed(self, changes: Sequence[Finding]) -> int | None:
        """How many of the changes, from the first, are enough. None if all of them are not."""
        for count in range(1, len(changes) + 1):
            if self.is_closed_by(changes[:count]):
                return count
        return None

    def least_effort(self, changes: Sequence[Finding]) -> FixEffort | None:
        """The cheapest kind of change, from a setting up to retraining, that is enough with the cheaper kinds."""
        efforts: tuple[FixEffort, ...] = get_args(FixEffort)
        for count, effort in enumerate(efforts, 1):
            affordable = [change for change in changes if change.needs in efforts[:count]]
            if self.is_closed_by(list(_added_up(self.result, affordable, self.starting_ms))):
                return effort
        return None

    def _ms_left(self, its_round: Round, changes: Sequence[Finding]) -> float:
        """A round's time after these changes. `left_ms` is a running total that only falls, so it is the smallest."""
        of_this_round = [change for change in changes if change.network in its_round.networks]
        after_each = [change.left_ms for change in of_this_round if change.left_ms is not None]
        return min([self.starting_ms[its_round], *after_each])


def _may_save_enough(result: Result, budget: Budget) -> bool:
    """Whether the changes marked `may_save_more` could be enough, if their layers came down to their floors."""
    layer_keys = {key for change in result.fixable_findings if change.may_save_more for key in change.keys}
    layers = [layer for layer in result.layers if layer.key in layer_keys]
    # The only such change is from 16 bits to 8, so the floors that count are those at 8 bits.
    spare_cycles = sum(
        (layer.cycles - (layer.floor_cycles or 0) / SLOWDOWN_AT_16_BITS) * layer.calls_per_inference for layer in layers
    )
    return to_ms(spare_cycles, result.clock.mhz) >= _must_go_ms(result, budget)


def _with_model_cuts(result: Result, budget: Budget) -> Budget:
    """The missed budget, with the last resorts: the sections to cut in the slowest network, and a smaller input."""
    judged_round = next(times.round for times in result.round_times if times.round.networks == budget.networks)
    slowest, calls = max(result.profiles_with_calls(judged_round), key=_cycles_in_round)
    needed_ms = _must_go_ms(result, budget)
    budget = replace(budget, network_to_cut=slowest.number)
    if result.origin.has_times:
        sections = _sections_holding(_section_times(slowest, calls), needed_ms)
        budget = replace(budget, sections=tuple(sections), sections_ms=sum(sections.values()) or None)
    return replace(budget, smaller_input=_smaller_input(slowest, calls, budget, needed_ms))


def _cycles_in_round(member: tuple[Profile, float]) -> float:
    profile, calls = member
    return profile.total_cycles * calls


def _savings_by_layer(finding: Finding, layers: dict[LayerKey, Layer]) -> dict[LayerKey, float]:
    """The cycles that the finding saves in each layer.

    A saving that is not divided among layers is spread by their time: over those that it names, or else over all.
    """
    if finding.keys and len(finding.layer_savings) == len(finding.keys):
        return dict(zip(finding.keys, finding.layer_savings, strict=True))
    affected = [layers[key] for key in finding.keys if key in layers] or list(layers.values())
    affected_cycles = sum(layer.cycles_per_inference for layer in affected)
    share = min(1, (finding.max_saving_cycles or 0) / (affected_cycles or 1))
    return {layer.key: share * layer.cycles_per_inference for layer in affected}


def _plausible_ms(profile: Profile, layer: Layer) -> float:
    """The layer's time, or 0 if that is an implausible estimate."""
    is_implausible = not profile.origin.measured and layer.estimate_implausible
    return 0 if is_implausible else layer.ms


def _section_times(profile: Profile, calls: float) -> dict[Section, float]:
    times = {layer.key: _plausible_ms(profile, layer) * calls for layer in profile.layers}
    return {section: sum(times[key] for key in section.keys) for section in profile.sections}


def _sections_holding(times: dict[Section, float], needed_ms: float) -> dict[str, float]:
    """The sections that take at least `needed_ms`, each with its time, by name.

    That is the smallest single section that does, or else the largest top-level sections until they add up to it. Empty
    where the network has no parts to choose from, or all together are too small.
    """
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
    """How much smaller the input must be to save `needed_ms`, if the layers' time is proportional to its pixels.

    `calls` are the network's in one frame. None where no time would scale, or the input would have to be too small.
    """
    layers = sorted(profile.layers, key=lambda layer: layer.key)
    frame_ms = budget.budget_ms + (budget.needed_ms or 0)
    if profile.origin.has_times:
        scalable_per_call_ms = sum(_plausible_ms(profile, layer) * _share_that_scales(layer) for layer in layers)
        scalable_ms = min(frame_ms, calls * scalable_per_call_ms)
    else:  # all of the compiler's total is taken to scale. Floors alone do not say how much too slow it is
        scalable_ms = profile.ms(profile.compiler_total_cycles or 0)
    if not scalable_ms:
        return None
    pixel_share = 1 - needed_ms / scalable_ms
    if pixel_share < _LEAST_PIXELS:
        return None
    smaller = SmallerInput(pixel_share=pixel_share, fixed_ms=frame_ms - scalable_ms)

    # Give a height and width too, if the first layer that works on a feature map shows the size of the input.
    map_layers = [layer for layer in layers if layer.type in layer_types.ON_FEATURE_MAPS and _has_pixels(layer)]
    # In a later subgraph, that layer's input would be an inner feature map and not the model's input.
    in_first_subgraph = (
        map_layers and map_layers[0].key.subgraph == layers[0].key.subgraph and not profile.conditions.omits_a_subgraph
    )
    if not in_first_subgraph:
        return smaller
    input_shape = map_layers[0].input_shape or ()
    if len(input_shape) < 2:
        return smaller
    height, width = input_shape[-2:]
    shapes = [layer.output_shape for layer in map_layers if layer.output_shape and _keeps_a_map(layer)]
    fitting_height = _shorter_side(height, math.sqrt(pixel_share), [shape[-2] for shape in shapes])
    fitting_width = _shorter_side(width, math.sqrt(pixel_share), [shape[-1] for shape in shapes])
    fitting = None
    if fitting_height * fitting_width >= _LEAST_PIXELS * height * width:
        fitting = (fitting_height, fitting_width)
    return replace(smaller, size=(height, width), fitting_size=fitting)


def _shorter_side(side: int, scale: float, map_sides: list[int]) -> int:
    """The input's height or width, scaled and rounded down to a length that the model can take.

    `map_sides` are that side's lengths in the feature maps. Each halving of a feature map needs an even length, so the
    new side stays a multiple of the power of two by which the model divides it.
    """
    smallest_map_side = max(1, min(map_sides, default=side))
    halvings = round(math.log2(max(1, side / smallest_map_side)))
    multiple = math.gcd(side, _COARSEST_STEP, 2**halvings)
    return int(side * scale) // multiple * multiple


def _keeps_a_map(layer: Layer) -> bool:
    """Whether the size of the layer's output follows that of the model's input.

    A global pooling gives one pixel from any input, and what is resized from that says nothing of the input.
    """
    shape = layer.output_shape or ()
    return len(shape) > 1 and math.prod(shape[-2:]) > 1 and layer.type != layer_types.RESIZE


def _has_pixels(layer: Layer) -> bool:
    """Whether the layer works on a feature map, and not on a vector. Unknown shapes are taken for a feature map."""
    shapes = [shape for shape in (layer.input_shape, layer.output_shape) if shape]
    if not shapes:
        return True
    for shape in shapes:
        long_axes = [size for size in shape if size > 1]
        if len(long_axes) > 1:
            return True
    return False


def _share_that_scales(layer: Layer) -> float:
    """The share of the layer's time that follows the input's pixels.

    A classifier's last layers and a layer's set-up take as long on any input.
    """
    if not (_has_pixels(layer) and layer.cycles) or layer.type in layer_types.DATA_DEPENDENT:
        return 0
    setup_cycles = layer.breakdown.setup if layer.breakdown else 0
    return 1 - setup_cycles / layer.cycles
