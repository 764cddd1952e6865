"""How often `compare` finds the run at which a seeded, synthetic history moved.

python scripts/simulate_history.py [HISTORIES]

A history has 6 to 120 runs of 5 to 40 frames. Runs scatter by 0.1% to 1%, and frames by up to 2%, with spikes in 2% of
them. One run in 30, never the first or the last, is a bad night, 5% to 40% slow.
"""

import random
import statistics
import sys

from tidlperf.comparison.judge import LEAST_TOTAL_CHANGE
from tidlperf.comparison.trends import moves_in
from tidlperf.profile.network import Timing


def history(rng, levels, spared):
    scatter, noise, frames = rng.uniform(0.001, 0.01), rng.uniform(0, 0.02), rng.randint(5, 40)
    for run, level in enumerate(levels):
        is_bad = rng.random() < 1 / 30 and run not in (0, len(levels) - 1, spared)
        ms = level * rng.gauss(1, scatter) * (rng.uniform(1.05, 1.4) if is_bad else 1)
        times = [ms * rng.gauss(1, noise) * (rng.uniform(1.5, 3) if rng.random() < 0.02 else 1) for _ in range(frames)]
        yield Timing(ms=statistics.median(times), frames=times)


def found(rng, levels, kind, spared=None):
    moves = moves_in(list(history(rng, levels, spared)), LEAST_TOTAL_CHANGE)
    return [move.first for move in moves if move.kind in kind]


def outcomes(seed):
    rng = random.Random(seed)
    runs = round(6 * 20 ** rng.random())
    at, step, creep = rng.randrange(1, runs), 1.05 * (1.5 / 1.05) ** rng.random() ** 2, rng.uniform(0.08, 0.2)
    step **= rng.choice((1, 1, -1))
    stepped = [1] * at + [step] * (runs - at)
    return {
        "A step of 5% to 50%, placed on its run": at in found(rng, stepped, ["step"]),
        "The same, where the night before it is never bad": at in found(rng, stepped, ["step"], at - 1),
        "A step of exactly 5%, on the same terms": at in found(rng, [1] * at + [1.05] * (runs - at), ["step"], at - 1),
        "A quiet history, with a false step or creep": bool(found(rng, [1] * runs, ["step", "creep"])),
        "A creep of 8% to 20% in all, called a creep": bool(
            found(rng, [1 + creep * run / runs for run in range(runs)], ["creep"])
        ),
    }


def shares(count):
    every = [outcomes(seed) for seed in range(count)]
    return {name: sum(each[name] for each in every) / count for name in every[0]}


if __name__ == "__main__":
    for name, share in shares(int(sys.argv[1]) if sys.argv[1:] else 2000).items():
        print(f"| {name} | {share:.1%} |")
