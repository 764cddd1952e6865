"""Networks that share the C7x cores at given rates: each core's load, each network's worst latency, and ways to fit.

At equal priority an inference runs to its end, so at worst a call waits for one of every other network on its core.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.hardware import slowdown_if_assumed
from tidlperf.analysis.options import Options
from tidlperf.analysis.rounds import time_round
from tidlperf.errors import refusal, usage
from tidlperf.profile.doubts import Doubt, concluded
from tidlperf.profile.network import Profile, Tenancy, Total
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
from tidlperf.units import listing

_MOST_SWAPPED = 5  # networks whose names are guessed; with more, the orders are too many to try
_MOST_MOVED = 12


def placed(result: Result, options: Options) -> Result:
    """With the rates and cores that the user gave."""
    rates, cores = _by_network(result, "rate", options.rates), _by_network(result, "core", options.cores)
    profiles = list(result.profiles)
    for number, rate in rates.items():
        if profiles[number].latency is None or not profiles[number].subgraphs:
            raise refusal("no-table", "{--rate} needs the network's time on the C7x.", "Give a trace with its tables.")
        profiles[number] = replace(profiles[number], rate_hz=rate)
    count = _cores_on(result) or MOST_CORES
    # A core from the log matters as soon as it keeps networks apart.
    judging = options.budget_ms or result.goal.budget_ms or any(profile.rate_hz for profile in profiles)
    stated = {
        profile.number: profile.core or 1 for profile in profiles if judging and (profile.rate_hz or result.in_turns)
    }
    for number, core in {**stated, **cores}.items():
        profile = profiles[number]
        if core not in (possible := range(1, count - profile.cores_used + 2)):
            raise usage(
                "{name} cannot run on {where}: {soc} has {count:#C7x core}.",
                "{--core} can be {possible:or}." if possible else "Check {--soc}.",
                name=profile.name,
                where=f"core {core:g}" if profile.cores_used == 1 else f"{profile.cores_used} cores from core {core:g}",
                soc=f"the {result.soc.name}" if result.soc and _cores_on(result) else "the largest SoC",
                count=count,
                possible=list(map(str, possible)),
            )
        profiles[number] = replace(profile, core=int(core)) if number in cores else profile
    return replace(result, profiles=tuple(profiles))


def _by_network(result: Result, option: str, given: Sequence[tuple[str, float]] | None) -> dict[int, float]:
    """A lone network needs no name."""
    numbers = {profile.name: profile.number for profile in result.profiles}
    values: dict[int, float] = {}
    for name, value in given or ():
        if (number := 0 if result.only and not name else numbers.get(name)) is None:
            raise usage(
                "{option:option}: there is no network {name}." if name else "{option:option} needs a network's name.",
                "Give one of these names: {known}.",
                option=option,
                name=repr(name),
                known=listing(numbers, 16),
            )
        if values.setdefault(number, value) != value:
            raise usage("{option:option} is given twice for {name}.", "Give one value.", option=option, name=repr(name))
    return values


def _cores_on(result: Result) -> int | None:
    """The most that its SoC may have."""
    counts = [soc.cores for soc in SOCS if result.soc and soc.name in result.soc.candidates]
    return max(filter(None, counts)) if counts and all(counts) else None


class _Demand(Struct, frozen=True, kw_only=True):
    """What one network asks of its cores."""

    profile: Profile
    cores: range
    rate_hz: float
    times: RoundTimes
    mean_ms: float  # on the C7x
    holds_ms: float | None  # the same, at the percentile
    queued_ms: float | None  # the wait in its typical call, where it was captured beside others

    @property
    def load(self) -> float:
        return self.rate_hz * self.mean_ms / 1000

    @property
    def on_c7x(self) -> Total:
        return self.profile.totals.get("network") or self.profile.totals["layers"]

    def after_waiting(self, wait_ms: float) -> RoundTimes:
        """A wait that was measured is not counted twice."""
        times, queued = self.times, self.queued_ms
        more = wait_ms if queued is None else np.clip(wait_ms - queued - times.queued_ms, 0, None)
        typical_ms = times.typical_ms + max(0, wait_ms - (queued or 0))
        return replace(times, typical_ms=typical_ms, ms=times.ms + more, wait_ms=wait_ms)


class _Board:
    """The networks that have rates, each on its cores."""

    def __init__(self, demands: Sequence[_Demand], goal: Goal) -> None:
        self.demands, self._goal = demands, goal
        cores = sorted({core for demand in demands for core in demand.cores})
        self.loads = {core: sum(demand.load for demand in demands if core in demand.cores) for core in cores}

    def beside(self, demand: _Demand) -> list[_Demand]:
        return [other for other in self.demands if other is not demand and set(other.cores) & set(demand.cores)]

    def wait_ms(self, demand: _Demand) -> float | None:
        held = [other.holds_ms for other in self.beside(demand)]
        return None if None in held else sum(filter(None, held))

    def worst_ms(self, demand: _Demand) -> float | None:
        wait_ms = self.wait_ms(demand)
        return None if wait_ms is None else demand.after_waiting(wait_ms).at(self._goal.percentile)

    def is_late(self, demand: _Demand) -> bool:
        return (self.worst_ms(demand) or 0) > (self._goal.budget_ms or math.inf)

    @property
    def misfit(self) -> float:
        """0 when all fits; and otherwise the larger, the further it is from that."""
        overloads = (load for load in self.loads.values() if load >= 1)
        late = (
            (self.worst_ms(demand) or 0) / (self._goal.budget_ms or 1) for demand in filter(self.is_late, self.demands)
        )
        return sum(overloads) + sum(late)

    def with_changed(self, changed: Mapping[int, _Demand]) -> "_Board":
        return _Board([changed.get(demand.profile.number, demand) for demand in self.demands], self._goal)


class Shared(Struct, frozen=True):
    sharing: Sharing
    tenancies: dict[int, Tenancy]  # by network, as the next two
    times: dict[int, RoundTimes]  # with its wait
    doubts: dict[int, tuple[Doubt, ...]]  # on each one's wait


def share(result: Result) -> Shared | None:
    goal = result.goal
    if not (demands := list(_demands(result))):
        return None
    board = _Board(demands, goal)
    facts: dict[Doubt, bool] = {"name-guessed": _rests_on_guessed_names(board), "queued": _rests_on_a_gap(board)}
    of_all = tuple(doubt for doubt, holds in facts.items() if holds)
    tenancies = {
        demand.profile.number: Tenancy(
            rate_hz=demand.rate_hz,
            load=demand.load,
            wait_ms=board.wait_ms(demand),
            worst_latency_ms=board.worst_ms(demand),
        )
        for demand in demands
    }
    sharing = Sharing(
        percentile=goal.percentile,
        cores=tuple(_core_load(result, board, core, of_all) for core in board.loads),
        moves=_moves(board, _cores_on(result) or max(board.loads)),
        lower_rates=tuple(_lower_rates(board)),
        pre_emption=_pre_emption(board, goal),
    )
    times, doubts = {}, {}
    for demand in demands:
        wait_ms, number = board.wait_ms(demand), demand.profile.number
        times[number] = demand.after_waiting(wait_ms) if wait_ms else demand.times
        doubts[number] = (*of_all, *_doubts(board.beside(demand)), *(("no-frames",) if wait_ms is None else ()))
    return Shared(sharing, tenancies, times, doubts)


def _demands(result: Result) -> Iterator[_Demand]:
    rates = {profile.number: profile.rate_hz for profile in result.profiles if profile.rate_hz}
    for turns in result.in_turns:  # the log shows how often the others are called
        if given := [rates[profile.number] / calls for profile, calls in result.members(turns) if profile.rate_hz]:
            rates = {profile.number: max(given) * calls for profile, calls in result.members(turns)} | rates
    together = {number for each in result.rounds if len(each.networks) > 1 for number in each.networks}
    for number, rate_hz in sorted(rates.items()):
        profile = result.profiles[number]
        if not (times := time_round(result, Round((number,), (1,)), result.goal.budget_ms)):
            continue
        queued_ms = _queued_ms(profile) if number in together else None
        layers_ms = profile.totals["layers"].ms
        outside_ms = (profile.total_ms("network") or layers_ms) - layers_ms - (queued_ms or 0)
        if result.goal.percentile == MEDIAN:
            holds_ms: float | None = layers_ms + outside_ms
        else:
            holds_ms = (
                at_percentile(times.layers_ms, result.goal.percentile) + outside_ms if len(times.ms) > 1 else None
            )
        yield _Demand(
            profile=profile,
            cores=profile.cores,
            rate_hz=rate_hz,
            times=times,
            mean_ms=max(0.0, (float(times.layers_ms.mean()) if len(times.ms) else layers_ms) + outside_ms),
            holds_ms=holds_ms,
            queued_ms=queued_ms,
        )


def _queued_ms(profile: Profile) -> float:
    """Where a large gap is smaller in some frames, the rest of it is taken for a wait."""
    gaps = ((subgraph.reconciliation, subgraph.calls_per_inference) for subgraph in profile.subgraphs)
    return profile.ms(
        sum(
            ((found.gap_cycles or 0) - max(0, found.least_gap_cycles)) * calls
            for found, calls in gaps
            if found.status == "gap" and found.least_gap_cycles is not None
        )
    )


def _doubts(demands: Sequence[_Demand]) -> list[Doubt]:
    """On their time on the C7x, which nodes on Arm are no part of."""
    return [doubt for demand in demands for doubt in demand.on_c7x.doubts if doubt != "arm-untimed"]


def _core_load(result: Result, board: _Board, core: int, of_all: tuple[Doubt, ...]) -> CoreLoad:
    demands, load = [demand for demand in board.demands if core in demand.cores], board.loads[core]
    counted = sum(demand.load for demand in demands if demand.on_c7x.from_cycles)
    doubts = [*of_all, *_doubts(demands)]
    if load < 1 <= load + counted * slowdown_if_assumed(result.clock):
        doubts.append("clock-assumed")
    fits, doubts = concluded(load < 1, doubts)
    networks = tuple(demand.profile.number for demand in demands)
    return CoreLoad(core=core, load=load, networks=networks, fits=fits, doubts=tuple(doubts))


def _rests_on_guessed_names(board: _Board) -> bool:
    """Rates and cores go by name. That matters only if other names for the same tables would give another verdict."""
    guessed = [demand for demand in board.demands if demand.profile.conditions.name_guessed]
    if len(guessed) > _MOST_SWAPPED:
        return True
    swaps = (
        {
            ours.profile.number: replace(ours, rate_hz=theirs.rate_hz, cores=theirs.cores)
            for ours, theirs in zip(guessed, order, strict=True)
        }
        for order in permutations(guessed)
    )
    return len({board.with_changed(swap).misfit == 0 for swap in swaps}) > 1


def _rests_on_a_gap(board: _Board) -> bool:
    """A network that waited for another in every frame looks like one with much time outside its layers."""

    def unqueued(demand: _Demand) -> _Demand:
        subgraphs, queued_ms = demand.profile.subgraphs, demand.queued_ms
        if queued_ms is None or all(subgraph.reconciliation.status != "gap" for subgraph in subgraphs):
            return demand
        gap_ms = demand.on_c7x.ms - demand.profile.totals["layers"].ms - queued_ms
        holds_ms = demand.holds_ms and demand.holds_ms - gap_ms
        times = replace(demand.times, typical_ms=demand.times.typical_ms - gap_ms, ms=demand.times.ms - gap_ms)
        return replace(demand, mean_ms=demand.mean_ms - gap_ms, holds_ms=holds_ms, times=times)

    hopeful = board.with_changed({demand.profile.number: unqueued(demand) for demand in board.demands})
    return board.misfit > 0 == hopeful.misfit


def _moves(board: _Board, cores: int) -> tuple[tuple[int, int], ...]:
    """One network at a time goes where it helps most. Nothing, unless all then fits."""
    moved = board
    while moved.misfit and len(board.demands) <= _MOST_MOVED:
        tried = (
            moved.with_changed({demand.profile.number: replace(demand, cores=range(first, first + len(demand.cores)))})
            for demand in reversed(moved.demands)
            for first in range(1, cores - len(demand.cores) + 2)
        )
        best = min(tried, key=lambda other: (other.misfit, max(other.loads.values())), default=moved)
        if best.misfit >= moved.misfit:
            return ()
        moved = best
    changed = zip(board.demands, moved.demands, strict=True)
    return tuple((new.profile.number, new.cores.start) for old, new in changed if new.cores != old.cores)


def _lower_rates(board: _Board) -> Iterator[tuple[int, float]]:
    for demand in board.demands:
        others = board.beside(demand)
        left = 1 - max(sum(other.load for other in others if core in other.cores) for core in demand.cores)
        if 0 < left <= demand.load:
            most_hz = left * 1000 / demand.mean_ms
            step = 10 ** min(0, math.floor(math.log10(most_hz)) - 1)  # two digits or more, rounded down
            yield demand.profile.number, round((math.ceil(most_hz / step) - 1) * step, 12)


def _pre_emption(board: _Board, goal: Goal) -> PreEmption | None:
    """For the most frequent network that only its wait makes late. It takes no load off a core."""
    late = (
        demand
        for demand in board.demands
        if board.is_late(demand) and (demand.after_waiting(0).at(goal.percentile) or math.inf) <= (goal.budget_ms or 0)
        if all(board.loads[core] < 1 for core in demand.cores)
    )
    if not (urgent := max(late, key=lambda demand: (demand.rate_hz, -demand.mean_ms), default=None)):
        return None
    others = board.beside(urgent)
    if not all(other.profile.origin.has_times for other in others):
        return None
    longest = max((layer for other in others for layer in other.profile.layers), key=lambda layer: layer.table_ms)
    latency_ms = urgent.after_waiting(longest.table_ms).at(goal.percentile) or 0
    return PreEmption(
        urgent=urgent.profile.number,
        others=tuple(other.profile.number for other in others),
        layer=longest.label,
        wait_ms=longest.table_ms,
        latency_ms=latency_ms,
        fits=latency_ms <= (goal.budget_ms or 0),
        others_fit=not any(map(board.is_late, others)),
    )
