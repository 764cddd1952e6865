"""Whether a frame fits its budget, and whether faster layers alone could make it fit."""

from tidlperf.result.types import Budget, BudgetBasis, Figures, Network
from tidlperf.units import to_ms


def judge_budget(figures: Figures, budget_ms: float) -> Budget | None:
    if not figures.networks:
        wall = figures.call.wall_ms if figures.call else None
        return (
            Budget(
                budget_ms=budget_ms,
                frame_ms=wall,
                basis="call",
                met=wall <= budget_ms,
                best_ms=None,
                reachable=None,
                floors_known=False,
            )
            if wall
            else None
        )
    index, network = max(enumerate(figures.networks), key=lambda item: item[1].reference_cycles or item[1].total_cycles)
    mhz = figures.clock.mhz
    basis, frame_ms = _frame_time(figures, network)
    left_out = network.conditions.partial or bool(figures.arm_nodes)
    partial = basis != "call" and (left_out or (basis == "layers" and not network.complete))
    # A figure that is too low can still show a miss, and one that is inflated can still show a fit.
    fits = frame_ms <= budget_ms
    unsure = (partial or figures.estimate_basis == "floor") if fits else network.conditions.inflated
    met = None if unsure else fits
    layers = [layer for subgraph in figures.subgraphs if subgraph.network == index for layer in subgraph.layers]
    floors_known = any(layer.floor_cycles for layer in layers)
    if not network.complete:
        return Budget(
            budget_ms=budget_ms,
            frame_ms=frame_ms,
            basis=basis,
            met=met,
            best_ms=None,
            reachable=None,
            floors_known=floors_known,
        )
    spare = sum(max(0, layer.cycles - (layer.floor_cycles or 0)) for layer in layers)
    best_ms = max(0.0, frame_ms - to_ms(spare, mhz))
    return Budget(
        budget_ms=budget_ms,
        frame_ms=frame_ms,
        basis=basis,
        met=met,
        best_ms=best_ms,
        reachable=best_ms <= budget_ms,
        floors_known=floors_known,
    )


def _frame_time(figures: Figures, network: Network) -> tuple[BudgetBasis, float]:
    """As much of a frame as was measured."""
    call = figures.call
    if call and call.wall_ms:
        return "call", call.wall_ms - (call.ms_of("copy-out-and-printing") or 0)
    if call:
        return "parts", sum(part.ms or 0 for part in call.parts)
    if network.reference_cycles:
        return "network", to_ms(network.reference_cycles, figures.clock.mhz)
    return "layers" if figures.source == "measured" else "estimate", to_ms(network.total_cycles, figures.clock.mhz)
