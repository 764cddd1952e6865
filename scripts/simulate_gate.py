"""How often `--fail-above 2` passes a regression, and stops an unchanged build, on seeded synthetic runs.

python scripts/simulate_gate.py [PAIRS] [SEED]
"""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs
from tidlperf.comparison.gate import GateInput, gate_change
from tidlperf.comparison.judge import judge_totals
from tidlperf.errors import InputError
from tidlperf.files import Input
from tidlperf.trace.types import Log, LogSegment, Table

PERCENT, OUTSIDE, DRIFT = 2, 0.05, 0.003
OUTCOMES = ("pass", "fail", "cannot judge")


class Board(NamedTuple):
    layer_noise: float
    frame_noise: float
    warm_up: float
    spikes: str  # none; in 2% of the cells; or one whole frame


def random_board(rng):
    return Board(
        layer_noise=rng.choice((0.004, 0.02)),
        frame_noise=rng.choice((0, 0.005, 0.01)),
        warm_up=rng.choice((1, 1.3, 1.6)),
        spikes=rng.choice(("none", "cells", "frame")),
    )


def run(rng, board, layers, outside, frames):
    """The time outside the layers is one more column, so that it has noise and spikes of its own."""
    base = np.append(layers, outside) * rng.normal(1, DRIFT)
    cycles = (
        base * rng.normal(1, board.layer_noise, (frames, len(base))) * rng.normal(1, board.frame_noise, (frames, 1))
    )
    cycles[0] *= board.warm_up
    # With two frames there is only one to go by, and a spike that is no slower than the warm-up leaves no sign.
    if board.spikes == "cells" and frames > 2:
        cycles *= np.where(rng.random(cycles.shape) < 0.02, rng.uniform(1.5, 3, cycles.shape), 1)
    if board.spikes == "frame":
        cycles[rng.integers(1, frames)] *= rng.uniform(1.2 if frames > 2 else board.warm_up + 0.2, 3)
    ids = np.arange(1, len(layers) + 1, dtype=np.uint32)
    tables = tuple(
        Table(
            line=1,
            columns=("Layer Cycles",),
            ids=ids,
            cells=row[None, :-1],
            printed_sum=int(row[:-1].sum()),
            network_cycles=int(row.sum()),
        )
        for row in cycles.astype(np.uint32)
    )
    return analyze(Inputs(logs=(Log(Input("synthetic", "trace", 0, None), (LogSegment(tables),)),))).result


def outcome(before, after):
    gate_input = GateInput([judge_totals(before.sole_profile, after.sole_profile)], ("before", "after"))
    try:
        return "pass" if gate_change(gate_input, PERCENT).passed else "fail"
    except InputError:
        return "cannot judge"


def grown(rng, layers, outside):
    """The network 10% to 50% slower: in all layers, in one, or outside them. Half are at 10% exactly."""
    extra = rng.choice((0.1, rng.uniform(0.1, 0.5))) * (layers.sum() + outside)
    where = rng.choice(("all", "one", "outside"))
    if where == "outside":
        return layers, outside + extra
    shares = layers / layers.sum() if where == "all" else np.arange(len(layers)) == rng.integers(len(layers))
    return layers + extra * shares, outside


def simulate(pairs, seed=1):
    """The outcomes of regressions, with 2 to 20 frames a side, and of unchanged pairs, with 20."""
    rng = np.random.default_rng(seed)
    regressions, unchanged = Counter(), Counter()
    for _ in range(pairs):
        board, layers = random_board(rng), rng.uniform(20_000, 900_000, rng.choice((8, 20, 60)))
        build = layers, OUTSIDE * layers.sum()
        old_frames, new_frames = rng.choice((2, 3, 4, 5, 6, 8, 12, 20), 2)
        before, after = run(rng, board, *build, old_frames), run(rng, board, *grown(rng, *build), new_frames)
        regressions[outcome(before, after)] += 1
        unchanged[outcome(run(rng, board, *build, 20), run(rng, board, *build, 20))] += 1
    return regressions, unchanged


def main(pairs=2000, seed=1):
    print(f"{'':12}" + "".join(f"{name:>14}" for name in OUTCOMES))
    for label, counts in zip(("regressions", "unchanged"), simulate(pairs, seed), strict=True):
        print(f"{label:12}" + "".join(f"{counts[name]:14}" for name in OUTCOMES))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
