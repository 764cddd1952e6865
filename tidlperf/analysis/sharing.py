"""Networks that share the C7x cores at given rates: each core's load, each network's worst latency, and ways to fit.

At equal priority an inference runs to its end, so at worst a call waits for one of every other network on its core.

A "gap" is a large difference between a subgraph's whole time on the C7x and the sum of its layers. It may be the C7x's
own work, or a wait for another network.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.builds import are_builds_of_one_model
from tidlperf.analysis.call_bounds import on_any_clock
from tidlperf.analysis.options import Options
from tidlperf.analysis.reconcile import GAP_LIMIT
from tidlperf.analysis.rounds import bounds_at, time_round
from tidlperf.errors import input_error, usage_error
from tidlperf.profile.bounds import Bounds, combine_rulings, sum_bounds
from tidlperf.profile.doubts import Doubt, gravest_first
from tidlperf.profile.network import CoreUse, Profile, Total
from tidlperf.profile.result import (
    MEDIAN,
    CoreLoad,
    Goal,
    PreEmption,
    Result,
    Round,
    RoundTimes,
    Sharing,
    at_percentile,
)
from tidlperf.socs import MOST_CORES, SOCS
from tidlperf.trace.types import Array
from tidlperf.units import comma_list

_MOST_SWAPPED = 5  # networks whose names are guessed; with more, the orders are too many to try
_MOST_MOVED = 12  # networks; with more, no moves to other cores are searched for
_MOST_LISTED = 16  # names in an error message
_FULL = math.nextafter(1, 0)  # the most load that fits: at 100%, calls queue up


def with_rates_and_cores(result: Result, options: Options) -> Result:
    """The result, with the rates and cores that the user gave."""
    rates = _by_network(result, "rate", options.rates)
    cores = _by_network(result, "core", options.cores)
    profiles = list(result.profiles)
    for number, rate in rates.items():
        if profiles[number].latency is None or not profiles[number].subgraphs:
            raise input_error(
                "no-table", "{--rate} needs the network's time on the C7x.", "Give a trace with its tables."
            )
        profiles[number] = replace(profiles[number], rate_hz=rate)
    for number, core in cores.items():
        _require_core(result, profiles[number], core, given=True)
        profiles[number] = replace(profiles[number], core=int(core))
    # Check the cores that the log gave too, but only where a verdict depends on which networks share a core.
    has_budget = options.budget_ms or options.fps or result.goal.budget_ms
    judging = has_budget or any(profile.rate_hz for profile in profiles)
    for profile in profiles:
        if judging and (profile.rate_hz or len(profiles) != 1):
            _require_core(result, profile, profile.core or 1, given=False)
    return replace(result, profiles=tuple(profiles))


def _require_core(result: Result, profile: Profile, core: float, *, given: bool) -> None:
    """Raises a usage error if the SoC has no such core for the network.

    `given` says that the user named the core. Otherwise the log did, and it is the SoC that is wrong.
    """
    count = _soc_cores(result) or MOST_CORES
    last_start = count - profile.cores_used + 1  # a network's cores are consecutive, and count from 1
    possible = range(1, last_start + 1)
    if core in possible:
        return
    where = f"core {core:g}"
    if profile.cores_used != 1:
        where = f"{profile.cores_used} cores from {where}"
    evidence = {
        "name": profile.name,
        "where": where,
        "soc": f"the {result.soc.name}" if result.soc and _soc_cores(result) else "the largest SoC",
        "count": count,
        "possible": list(map(str, possible)),
    }
    if given and possible:
        raise usage_error(
            "{name} cannot run on {where}: {soc} has {count:#C7x core}.", "{--core} can be {possible:or}.", **evidence
        )
    raise usage_error(
        "{name} ran on {where}, but {soc} has {count:#C7x core}.", "Set {--soc} to the SoC that it ran on.", **evidence
    )


def _by_network(result: Result, option: str, given: Sequence[tuple[str, float]] | None) -> dict[int, float]:
    """An option's values, by the number of their network. A lone network needs no name."""
    numbers = {profile.name: profile.number for profile in result.profiles}
    values: dict[int, float] = {}
    for name, value in given or ():
        number = 0 if result.sole_profile and not name else numbers.get(name)
        if number is None:
            raise usage_error(
                "{option:option}: there is no network {name}." if name else "{option:option} needs a network's name.",
                "Give one of these names: {known}.",
                option=option,
                name=repr(name),
                known=comma_list(numbers, _MOST_LISTED),
            )
        if values.setdefault(number, value) != value:
            raise usage_error(
                "{option:option} is given twice for {name}.", "Give one value.", option=option, name=repr(name)
            )
    return values


def _soc_cores(result: Result) -> int | None:
    """The most C7x cores that the result's SoC may have. None where that is not known."""
    if not result.soc:
        return None
    counts = [soc.cores or 0 for soc in SOCS if soc.name in result.soc.candidates]
    if not counts or 0 in counts:
        return None
    return max(counts)


class _Demand(Struct, frozen=True, kw_only=True):
    """What one network asks of its cores."""

    profile: Profile
    cores: range
    rate_hz: float
    times: RoundTimes
    mean_ms: float  # its mean time on the C7x
    holds_ms: float | None  # its time on the C7x at the percentile
    queued_ms: float | None  # the wait in its typical call, where it was captured beside others

    @property
    def load(self) -> float:
        return self.rate_hz * self.mean_ms / 1000

    @property
    def on_c7x(self) -> Total:
        """The total that is nearest to the time for which the network holds its core."""
        return self.profile.totals.get("network") or self.profile.totals["layers"]

    def time_on_c7x(self, ms: float) -> Bounds:
        """Bounds on `ms`, a time for which the network occupies its core. Untimed nodes on Arm do not widen them."""
        total = self.on_c7x
        # The clock's uncertainty is known for the total, and is scaled from there to `ms`.
        bounds = on_any_clock(self.profile, total).scaled_by(ms / (total.ms or 1))
        # The C7x also works between the layers. That was not timed, so allow up to `GAP_LIMIT` of its time for it.
        if total.level == "layers":
            bounds = replace(
                bounds, high=bounds.high / (1 - GAP_LIMIT), doubts_on_high=(*bounds.doubts_on_high, "call-untimed")
            )
        return bounds.widened_by(doubt for doubt in total.doubts if doubt != "arm-untimed")

    def after_waiting(self, wait_ms: float, bounds: Bounds | None = None) -> RoundTimes:
        """The network's times if each call waits `wait_ms` for its core. `bounds` are on that wait.

        Any wait that the capture includes already is part of `wait_ms`, and is not added again.
        """
        times, typical_queued_ms = self.times, self.queued_ms
        bounds = bounds or Bounds(wait_ms, wait_ms)

        def added_to_each(ms: float) -> Array | float:
            """What a wait of `ms` adds to each frame, beyond what that frame waited already."""
            if typical_queued_ms is None:
                return ms
            return np.clip(ms - typical_queued_ms - times.queued_ms, 0, None)

        def added_to_typical(ms: float) -> float:
            return max(0, ms - (typical_queued_ms or 0))

        return replace(
            times,
            typical_ms=times.typical_ms + added_to_typical(wait_ms),
            ms=times.ms + added_to_each(wait_ms),
            bounds=sum_bounds(
                [times.bounds, replace(bounds, low=added_to_typical(bounds.low), high=added_to_typical(bounds.high))]
            ),
            low_ms=times.low_ms + added_to_each(bounds.low),
            high_ms=times.high_ms + added_to_each(bounds.high),
            wait_ms=wait_ms or None,
        )


class _Board:
    """The networks that have rates, each on its cores."""

    def __init__(self, demands: Sequence[_Demand], goal: Goal) -> None:
        self.demands = demands
        self._goal = goal
        cores = sorted({core for demand in demands for core in demand.cores})
        self.loads = {core: sum(demand.load for demand in demands if core in demand.cores) for core in cores}

    def beside(self, demand: _Demand) -> list[_Demand]:
        """The other networks that share a core with this one."""
        return [other for other in self.demands if other is not demand and set(other.cores) & set(demand.cores)]

    def wait_ms(self, demand: _Demand) -> float | None:
        """The network's worst wait: one call of each other network on its cores. None where one of those is unknown."""
        held = [other.holds_ms for other in self.beside(demand)]
        if None in held:
            return None
        return sum(ms for ms in held if ms)

    def worst_ms(self, demand: _Demand) -> float | None:
        """The network's call at the goal's percentile, with its worst wait."""
        wait_ms = self.wait_ms(demand)
        return None if wait_ms is None else demand.after_waiting(wait_ms).ms_at_percentile(self._goal)

    def call_ms(self, demand: _Demand) -> float:
        """The network's call with no wait: at the goal's percentile, or else the typical one."""
        return demand.times.ms_at_percentile(self._goal) or demand.times.typical_ms

    def is_late(self, demand: _Demand) -> bool:
        return (self.worst_ms(demand) or 0) > (self._goal.budget_ms or math.inf)

    @property
    def misfit(self) -> float:
        """A score for how far the board is from fitting, which is 0 when all fits.

        It adds the load of each overloaded core, and each late network's latency as a multiple of the budget.
        """
        overloads = (load for load in self.loads.values() if load >= 1)
        budget_ms = self._goal.budget_ms or 1
        late = ((self.worst_ms(demand) or 0) / budget_ms for demand in self.demands if self.is_late(demand))
        return sum(overloads) + sum(late)

    def with_changed(self, changed: Mapping[int, _Demand]) -> "_Board":
        """The board with some demands replaced, by the number of their network."""
        return _Board([changed.get(demand.profile.number, demand) for demand in self.demands], self._goal)


class Shared(Struct, frozen=True):
    sharing: Sharing
    core_uses: dict[int, CoreUse]  # by network
    times: dict[int, RoundTimes]  # each network's times, with its wait


def assess_core_sharing(result: Result) -> Shared | None:
    """How the networks with rates share the cores, and what would make them fit. None where no network has a rate."""
    goal = result.goal
    demands = list(_demands(result))
    if not demands:
        return None
    board = _Board(demands, goal)
    # These doubts apply to every network and core of the board.
    shared_doubts: tuple[Doubt, ...] = ()
    if _rests_on_guessed_names(board):
        shared_doubts += ("name-guessed",)
    if _rests_on_a_gap(board):
        shared_doubts += ("queued",)
    core_uses = {
        demand.profile.number: CoreUse(
            rate_hz=demand.rate_hz,
            load=demand.load,
            wait_ms=board.wait_ms(demand),
            worst_latency_ms=board.worst_ms(demand),
            call_ms=demand.times.ms_at_percentile(goal),
        )
        for demand in demands
    }
    sharing = Sharing(
        percentile=goal.percentile,
        percentile_named=goal.percentile_named,
        cores=tuple(_core_load(result, board, core, shared_doubts) for core in board.loads),
        moves=_moves(board, _soc_cores(result) or max(board.loads)),
        lower_rates=tuple(_lower_rates(board)),
        pre_emption=_pre_emption(board, goal),
    )
    times = {demand.profile.number: _with_its_wait(board, demand, shared_doubts) for demand in demands}
    return Shared(sharing, core_uses, times)


def _with_its_wait(board: _Board, demand: _Demand, shared_doubts: tuple[Doubt, ...]) -> RoundTimes:
    """The network's times with its worst wait added, and their bounds widened by the whole board's `shared_doubts`."""
    waits = []
    for other in board.beside(demand):
        if other.holds_ms is None:  # its time at the percentile is unknown, so the wait has no upper bound
            waits.append(other.time_on_c7x(other.mean_ms).widened_by(["no-frames"]))
        else:
            waits.append(other.time_on_c7x(other.holds_ms))
    times = demand.after_waiting(board.wait_ms(demand) or 0, sum_bounds(waits))
    bounds = times.bounds.widened_by(shared_doubts)
    if not bounds.low:  # then no single frame has a lower bound either
        times = replace(times, low_ms=np.zeros(len(times.ms)))
    return replace(times, bounds=bounds)


def _rates(result: Result) -> dict[int, float]:
    """Each network's calls a second, by its number.

    A network with no given rate gets one if it took turns with a network that has: the log shows the ratio of their
    calls.
    """
    rates = {profile.number: profile.rate_hz for profile in result.profiles if profile.rate_hz}
    for turns in result.in_turns:
        members = result.profiles_with_calls(turns)
        rounds_per_second = [rates[profile.number] / calls for profile, calls in members if profile.rate_hz]
        if rounds_per_second:
            for profile, calls in members:
                rates.setdefault(profile.number, max(rounds_per_second) * calls)
    return rates


def _demands(result: Result) -> Iterator[_Demand]:
    """The demand of each network that has a rate and a time."""
    captured_in_turns = {
        number for a_round in result.rounds if len(a_round.networks) > 1 for number in a_round.networks
    }
    for number, rate_hz in sorted(_rates(result).items()):
        profile = result.profiles[number]
        times = time_round(result, Round((number,), (1,)), result.goal.budget_ms)
        if not times:
            continue
        # Only a network that was captured in turns with others can have waited for them.
        queued_ms = _queued_ms(profile) if number in captured_in_turns else None
        layers_ms = profile.totals["layers"].ms
        network_ms = profile.total_ms("network") or layers_ms
        outside_ms = network_ms - layers_ms - (queued_ms or 0)  # the C7x's own work around the layers
        # The time for which a call holds the core: at the percentile if the frames show it, and otherwise the typical
        # one. It is unknown where the user named a percentile and there are no frames.
        holds_ms: float | None = layers_ms + outside_ms
        if result.goal.percentile != MEDIAN and len(times.ms) > 1:
            holds_ms = at_percentile(times.layers_ms, result.goal.percentile) + outside_ms
        elif times.ms_at_percentile(result.goal) is None:
            holds_ms = None
        mean_layers_ms = float(times.layers_ms.mean()) if len(times.ms) else layers_ms
        yield _Demand(
            profile=profile,
            cores=profile.cores,
            rate_hz=rate_hz,
            times=times,
            mean_ms=max(0.0, mean_layers_ms + outside_ms),
            holds_ms=holds_ms,
            queued_ms=queued_ms,
        )


def _queued_ms(profile: Profile) -> float:
    """The time that the network's typical call seems to have waited for other networks, when it was captured.

    The smallest gap of any frame is taken for the C7x's own work. What the typical gap has beyond that is the wait.
    """
    cycles = []
    for subgraph in profile.subgraphs:
        reconciliation = subgraph.reconciliation
        if reconciliation.status == "gap" and reconciliation.least_gap_cycles is not None:
            beyond_the_least = (reconciliation.gap_cycles or 0) - max(0, reconciliation.least_gap_cycles)
            cycles.append(beyond_the_least * subgraph.calls_per_inference)
    return profile.ms(sum(cycles))


def _core_load(result: Result, board: _Board, core: int, shared_doubts: tuple[Doubt, ...]) -> CoreLoad:
    """One core's load, and whether that is under 100% with each call ending within its period."""
    demands = [demand for demand in board.demands if core in demand.cores]
    load = board.loads[core]
    load_bounds = sum_bounds(demand.time_on_c7x(demand.mean_ms).scaled_by(demand.rate_hz / 1000) for demand in demands)
    load_bounds = load_bounds.widened_by(shared_doubts)
    if _has_an_unrated_network(result, board, core):
        load_bounds = load_bounds.widened_by(["core-shared"])
    # A call must end within its period. That check depends on which network has which rate, so only that doubt applies.
    name_doubts = [doubt for doubt in shared_doubts if doubt == "name-guessed"]
    period_rulings = {}
    for demand in demands:
        call_bounds = bounds_at(result, demand.times).widened_by(name_doubts)
        period_rulings[demand.profile.number] = call_bounds.check_limit(1000 / demand.rate_hz, board.call_ms(demand))
    ruling = combine_rulings([load_bounds.check_limit(_FULL, load), *period_rulings.values()])
    total_doubts = gravest_first(
        doubt for demand in demands for doubt in demand.on_c7x.doubts if doubt != "arm-untimed"
    )
    return CoreLoad(
        core=core,
        load=load,
        networks=tuple(period_rulings),
        fits=ruling.fits,
        too_slow=tuple(number for number, period_ruling in period_rulings.items() if period_ruling.fits is False),
        doubts=tuple(dict.fromkeys([*ruling.doubts, *total_doubts])),
    )


def _has_an_unrated_network(result: Result, board: _Board, core: int) -> bool:
    """Whether a network with no rate, and so with an unknown load, shares the core.

    Another build of a model that has a rate does not count, since only one build of a model runs.
    """
    rated = [demand.profile for demand in board.demands]
    rated_numbers = {profile.number for profile in rated}
    for profile in result.networks:
        if profile.number in rated_numbers or core not in profile.cores:
            continue
        if not any(are_builds_of_one_model(profile, other) for other in rated):
            return True
    return False


def _rests_on_guessed_names(board: _Board) -> bool:
    """Whether the verdict would change if the networks whose names were guessed swapped those names.

    The user gives rates and cores by name, so swapping names swaps those.
    """
    guessed = [demand for demand in board.demands if demand.profile.conditions.name_guessed]
    if len(guessed) > _MOST_SWAPPED:  # too many orders to try, so assume that it would
        return True
    verdicts = set()
    for order in permutations(guessed):
        swapped = {
            demand.profile.number: replace(demand, rate_hz=other.rate_hz, cores=other.cores)
            for demand, other in zip(guessed, order, strict=True)
        }
        verdicts.add(board.with_changed(swapped).misfit == 0)
    return len(verdicts) > 1


def _rests_on_a_gap(board: _Board) -> bool:
    """Whether the board misses, but would fit if the gaps outside the layers were waits.

    A network that waited for another in every frame looks like one with much time outside its layers.
    """

    def without_gap(demand: _Demand) -> _Demand:
        """The demand, if the gap outside its layers were a wait for another network and not its own work."""
        subgraphs, queued_ms = demand.profile.subgraphs, demand.queued_ms
        if queued_ms is None or all(subgraph.reconciliation.status != "gap" for subgraph in subgraphs):
            return demand
        gap_ms = demand.on_c7x.ms - demand.profile.totals["layers"].ms - queued_ms
        holds_ms = demand.holds_ms
        if holds_ms:
            holds_ms -= gap_ms
        times = replace(demand.times, typical_ms=demand.times.typical_ms - gap_ms, ms=demand.times.ms - gap_ms)
        return replace(demand, mean_ms=demand.mean_ms - gap_ms, holds_ms=holds_ms, times=times)

    if_gaps_are_waits = board.with_changed({demand.profile.number: without_gap(demand) for demand in board.demands})
    return board.misfit > 0 and if_gaps_are_waits.misfit == 0


def _moves(board: _Board, core_count: int) -> tuple[tuple[int, int], ...]:
    """The moves to other cores that make all the networks fit, each as a network's number and its new first core.

    Empty if none are needed, or none are enough. `core_count` is the SoC's. The search is greedy: it makes the single
    move that helps most, until all fit or no move helps.
    """
    if any(demand.rate_hz * board.call_ms(demand) > 1000 for demand in board.demands):
        return ()  # some call is longer than its own period, which no move can mend
    moved = board
    while moved.misfit and len(board.demands) <= _MOST_MOVED:
        tried = []
        for demand in reversed(moved.demands):  # so that in a tie the later network moves
            width = len(demand.cores)
            last_start = core_count - width + 1  # cores count from 1
            for first in range(1, last_start + 1):
                elsewhere = replace(demand, cores=range(first, first + width))
                tried.append(moved.with_changed({demand.profile.number: elsewhere}))
        best = min(tried, key=lambda other: (other.misfit, max(other.loads.values())), default=moved)
        if best.misfit >= moved.misfit:
            return ()
        moved = best
    changed = zip(board.demands, moved.demands, strict=True)
    return tuple((new.profile.number, new.cores.start) for old, new in changed if new.cores != old.cores)


def _lower_rates(board: _Board) -> Iterator[tuple[int, float]]:
    """Each network whose rate is too high for its cores or its own call, with a rate at which it would fit."""
    for demand in board.demands:
        others = board.beside(demand)
        others_loads = [sum(other.load for other in others if core in other.cores) for core in demand.cores]
        free_share = 1 - max(others_loads)
        by_load_hz = free_share * 1000 / (demand.mean_ms or math.inf)
        by_call_hz = 1000 / board.call_ms(demand)
        most_hz = min(by_load_hz, by_call_hz)
        if 0 < most_hz <= demand.rate_hz:
            # Round down to a whole number, or below 10 Hz to two significant digits.
            rounding_unit = 10 ** min(0, math.floor(math.log10(most_hz)) - 1)
            units_below = math.ceil(most_hz / rounding_unit) - 1  # the rate must be under the limit, and not at it
            yield demand.profile.number, round(units_below * rounding_unit, 12)  # without float error


def _pre_emption(board: _Board, goal: Goal) -> PreEmption | None:
    """What pre-emption would gain for one network that is late only because it waits for others. None if there is none.

    Of several such networks, the one with the highest rate is chosen, and then the shortest.
    """
    late_by_waiting = []
    for demand in board.demands:
        if not board.is_late(demand):
            continue
        fits_alone = (demand.after_waiting(0).ms_at_percentile(goal) or math.inf) <= (goal.budget_ms or 0)
        # Pre-emption only changes the order of work, so it cannot help on an overloaded core.
        if fits_alone and all(board.loads[core] < 1 for core in demand.cores):
            late_by_waiting.append(demand)
    if not late_by_waiting:
        return None
    urgent = max(late_by_waiting, key=lambda demand: (demand.rate_hz, -demand.mean_ms))
    others = board.beside(urgent)
    if not all(other.profile.origin.has_times for other in others):  # their layers' times are unknown
        return None
    # Pre-emption happens only between layers, so the worst wait is the others' longest layer.
    longest_layer = max((layer for other in others for layer in other.profile.layers), key=lambda layer: layer.table_ms)
    latency_ms = urgent.after_waiting(longest_layer.table_ms).ms_at_percentile(goal) or 0
    return PreEmption(
        urgent=urgent.profile.number,
        others=tuple(other.profile.number for other in others),
        layer=longest_layer.label,
        wait_ms=longest_layer.table_ms,
        latency_ms=latency_ms,
        fits=latency_ms <= (goal.budget_ms or 0),
        others_fit=not any(map(board.is_late, others)),
    )
