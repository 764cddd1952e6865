"""Whether a frame fits its budget, and whether faster layers alone could make it fit."""

from typing import NamedTuple, get_args

from tidlperf.result.types import Budget, BudgetBasis, Figures, Network
from tidlperf.units import to_ms


class _Turn(NamedTuple):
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
    frame_ms = spare_ms = 0.0
    bases: list[BudgetBasis] = []
    partial = inflated = floors_known = False
    for number, calls in turns:
        network = figures.networks[number]
        layers = [layer for subgraph in figures.subgraphs_of(number) for layer in subgraph.layers]
        basis, own_ms = _frame_time(figures, network)
        above_floors = sum(
            max(0, layer.cycles - (layer.floor_cycles or 0)) * layer.calls_per_inference for layer in layers
        )
        bases.append(basis)
        frame_ms += own_ms * calls
        spare_ms += to_ms(above_floors, figures.clock.mhz) * calls
        left_out = network.conditions.partial or any(node.network == number for node in figures.arm_nodes)
        partial |= basis != "call" and (left_out or (basis == "layers" and not network.complete))
        inflated |= network.conditions.inflated
        floors_known |= any(layer.floor_cycles for layer in layers)
    # A figure that is too low can still show a miss, and one that is inflated can still show a fit.
    fits = frame_ms <= budget_ms
    unsure = (partial or figures.estimate_basis == "floor") if fits else inflated
    complete = all(figures.networks[turn.number].complete for turn in turns)
    best_ms = max(0.0, frame_ms - spare_ms) if complete else None
    return Budget(
        budget_ms=budget_ms,
        frame_ms=frame_ms,
        basis=max(bases, key=get_args(BudgetBasis).index),
        met=None if unsure else fits,
        best_ms=best_ms,
        reachable=None if best_ms is None else best_ms <= budget_ms,
        floors_known=floors_known,
        networks=tuple(turn.number for turn in turns),
    )


def _frame_time(figures: Figures, network: Network) -> tuple[BudgetBasis, float]:
    """As much of a frame as was measured."""
    call, mhz = network.call, figures.clock.mhz
    if call and call.wall_ms:
        return "call", call.wall_ms - (call.ms_of("copy-out-and-printing") or 0)
    if call:
        return "parts", sum(part.ms or 0 for part in call.parts)
    if network.reference_cycles:
        return "network", to_ms(network.reference_cycles, mhz)
    return "layers" if figures.source == "measured" else "estimate", to_ms(network.total_cycles, mhz)
