"""How often `diff` cries wolf, and how often it finds a real change, on seeded synthetic runs.

python scripts/simulate_diff.py [PAIRS]
"""

import sys

import numpy as np

from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs
from tidlperf.comparison.diff import diff_results
from tidlperf.files import Input
from tidlperf.trace.types import Log, LogSegment, Table

LAYERS, FRAMES, NOISE, DRIFT, SPIKES, CHANGE = 300, 20, 0.02, 0.005, 0.02, 0.10


def run(rng, base, frames=FRAMES, noise=NOISE):
    """The first of the frames is left out as warm-up, as it would be of a real log."""
    cycles = base * rng.normal(1, DRIFT, LAYERS) * rng.normal(1, noise, (frames, LAYERS))
    cycles *= np.where(rng.random(cycles.shape) < SPIKES, rng.uniform(1.5, 3, cycles.shape), 1)
    ids = np.arange(1, LAYERS + 1, dtype=np.uint32)
    tables = tuple(
        Table(line=1, columns=("Layer Cycles",), ids=ids, cells=row[None], printed_sum=int(row.sum()))
        for row in cycles.astype(np.uint32)
    )
    return analyze(Inputs(logs=(Log(Input("synthetic", "trace", 0, None), (LogSegment(tables),)),))).result


def simulate(pairs, seed=1):
    """The shares of unchanged pairs with a flagged layer, and with a flagged total; and of changes found."""
    rng = np.random.default_rng(seed)
    false_layers = false_totals = found = 0
    for _ in range(pairs):
        base = rng.uniform(20_000, 900_000, LAYERS)
        before, target = run(rng, base), int(rng.integers(LAYERS))
        unchanged = diff_results(before, run(rng, base)).worst_network
        false_layers += any(layer.verdict != "same" for layer in unchanged.subgraphs[0].layers)
        false_totals += unchanged.latency.verdict != "same"
        base[target] *= 1 + CHANGE
        changed = diff_results(before, run(rng, base)).worst_network.subgraphs[0].layers
        found += any(layer.before.id == target + 1 and layer.verdict == "slower" for layer in changed)
    return false_layers / pairs, false_totals / pairs, found / pairs


def simulate_short(pairs, frames, noise=NOISE, seed=1):
    """Of runs with few `frames` after the warm-up: the shares of unchanged pairs with a layer called changed,
    and of halved layers found."""
    rng = np.random.default_rng(seed)
    false = found = 0
    for _ in range(pairs):
        base = rng.uniform(20_000, 900_000, LAYERS)
        before, target = run(rng, base, frames + 1, noise), int(rng.integers(LAYERS))
        unchanged = diff_results(before, run(rng, base, frames + 1, noise)).worst_network
        false += any(layer.verdict in ("slower", "faster") for layer in unchanged.layers)
        base[target] /= 2
        changed = diff_results(before, run(rng, base, frames + 1, noise)).worst_network.layers
        found += any(layer.before.id == target + 1 and layer.verdict == "faster" for layer in changed)
    return false / pairs, found / pairs


if __name__ == "__main__":
    labels = ("unchanged pairs with a flagged layer", "unchanged pairs with a flagged total", "10% changes found")
    pairs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for label, share in zip(labels, simulate(pairs), strict=True):
        print(f"{label}: {share:.1%}")
    for frames in (1, 2, 3, 5, 8):
        false, found = simulate_short(pairs, frames)
        print(f"{frames} frames: unchanged pairs with a flagged layer {false:.1%}, halved layers found {found:.1%}")
