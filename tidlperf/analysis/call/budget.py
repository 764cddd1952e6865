"""Whether a frame fits its budget, and whether faster layers alone could make it fit."""

from typing import get_args

from msgspec import Struct

from tidlperf.analysis.layers.ranking import is_under_floor
from tidlperf.result.doubts import doubts_about
from tidlperf.result.types import TIME_REFERENCES, Budget, BudgetBasis, Doubt, Figures, Network
from tidlperf.socs import SOCS
from tidlperf.units import to_cycles, to_ms

_SLOWEST_MHZ = min(soc.mhz for soc in SOCS)
# A figure that is too low still shows a miss, and so does a median of mixed frames.
_LEAVE_A_MISS = {"estimate", "rows-missing", "subgraph-missing", "subgraph-chosen", "arm-untimed", "mixed"}
_REACH_THE_CALL = {"last-run-failed", "inflated", "mixed"}


class _Turn(Struct, frozen=True):
    """What one network adds to a frame."""

    number: int
    calls: float


def judge_budget(figures: Figures, budget_ms: float) -> Budget | None:
    """Networks in turns share it, and those of separate runs each have all of it. The worst verdict stands for all."""
    if not figures.networks:
        wall = figures.call.wall_ms if figures.call else None
        if not wall:
            return None
        return Budget(
            budget_ms=budget_ms,
            frame_ms=wall,
            basis="call",
            met=wall <= budget_ms,
            needed_ms=max(0.0, wall - budget_ms),
            best_ms=None,
            reachable=None,
            floors_known=False,
        )
    frames = [list(map(_Turn, load.networks, load.calls)) for load in figures.combined]
    in_turns = {turn.number for turns in frames for turn in turns}
    frames += [[_Turn(number, 1)] for number in range(len(figures.networks)) if number not in in_turns]
    budgets = [_judge_frame(figures, turns, budget_ms) for turns in frames]
    return max(budgets, key=lambda budget: ((True, None, False).index(budget.met), budget.frame_ms))


def _judge_frame(figures: Figures, turns: list[_Turn], budget_ms: float) -> Budget:
    mhz = figures.clock.mhz
    frame_ms = spare_ms = clocked_ms = disowned_ms = 0.0
    bases: list[BudgetBasis] = []
    doubts: list[Doubt] = []
    floors_known = False
    for turn in turns:
        number, calls = turn.number, turn.calls
        layers = [layer for subgraph in figures.subgraphs_of(number) for layer in subgraph.layers]
        basis, own_ms = _frame_time(figures, figures.networks[number])
        # Floors that a measured layer is under are not this board's.
        has_floors = any(own.floor_cycles for own in layers) and not any(map(is_under_floor, layers))
        floors = sum((layer.floor_cycles or 0) * layer.calls_per_inference for layer in layers) if has_floors else 0
        in_layers = sum(layer.cycles_per_inference for layer in layers) if figures.has_times else to_cycles(own_ms, mhz)
        disowned = (own for own in layers if own.estimate_implausible and figures.estimate_basis == "compiler")
        disowned_ms += sum(layer.ms for layer in disowned) * calls
        bases.append(basis)
        doubts += _doubts(figures, number, basis)
        frame_ms += own_ms * calls
        clocked_ms += own_ms * calls if _counted_in_cycles(figures, number, basis) else 0
        spare_ms += to_ms(max(0, in_layers - floors), mhz) * calls
        floors_known |= has_floors
    fits = frame_ms <= budget_ms
    at_slowest_clock = frame_ms + clocked_ms * (figures.clock.mhz / _SLOWEST_MHZ - 1)
    if fits and figures.clock.source == "assumed" and at_slowest_clock > budget_ms:
        doubts.append("clock-assumed")
    if not fits and frame_ms - disowned_ms <= budget_ms:
        doubts.append("implausible-estimate")
    # An estimate is judged as what it is, and says so. Floors are no estimate of a fit.
    estimated = all(is_estimated(figures, figures.networks[turn.number]) for turn in turns)
    excused = ({"estimate"} if estimated else set()) if fits else _LEAVE_A_MISS
    met = fits if excused.issuperset(doubts) else None
    complete = all(figures.networks[turn.number].complete for turn in turns)
    best_ms = max(0.0, frame_ms - spare_ms) if complete else None
    return Budget(
        budget_ms=budget_ms,
        frame_ms=frame_ms,
        basis=max(bases, key=get_args(BudgetBasis).index),
        met=met,
        needed_ms=None if met is None else max(0.0, frame_ms - disowned_ms - budget_ms),
        best_ms=best_ms,
        reachable=None if best_ms is None else best_ms <= budget_ms,
        floors_known=floors_known,
        networks=tuple(turn.number for turn in turns),
        doubts=tuple(sorted(dict.fromkeys(doubts), key=lambda doubt: doubt in excused)),
    )


def is_estimated(figures: Figures, network: Network) -> bool:
    """Whether its time is the compiler's estimate, and so neither measured nor a mere floor."""
    return figures.source == "estimate" and (figures.has_times or network.compiler_total_cycles is not None)


def _doubts(figures: Figures, number: int, basis: BudgetBasis) -> list[Doubt]:
    network = figures.networks[number]
    if network.call and network.call.wall_source == "option":
        return []  # --wall-ms was measured apart from the trace
    found = doubts_about(figures, network)
    if basis == "call":
        return [doubt for doubt in found if doubt in _REACH_THE_CALL]
    if any(node.network == number for node in figures.arm_nodes):
        found.append("arm-untimed")
    return [doubt for doubt in found if doubt != "multi-core" or basis == "layers"]


def _counted_in_cycles(figures: Figures, number: int, basis: BudgetBasis) -> bool:
    timed = all(own.reconciliation.reference in TIME_REFERENCES for own in figures.subgraphs_of(number))
    return basis == "layers" or (basis == "network" and not timed)


def _frame_time(figures: Figures, network: Network) -> tuple[BudgetBasis, float]:
    """As much of a frame as was measured."""
    call, mhz = network.call, figures.clock.mhz
    if call and call.wall_ms:
        return "call", call.ms_without_printing or 0
    if call and figures.source == "measured":
        return "parts", sum(part.ms or 0 for part in call.parts)
    if network.reference_cycles:
        return "network", to_ms(network.reference_cycles, mhz)
    if figures.source == "measured":
        return "layers", to_ms(network.total_cycles, mhz)
    return "estimate", to_ms((not figures.has_times and network.compiler_total_cycles) or network.total_cycles, mhz)
