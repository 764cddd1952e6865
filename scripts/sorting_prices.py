"""Which of sorting's prices the benchmark can feel: each is halved and doubled, and the changed outcomes are counted.

python scripts/sorting_prices.py [LOGS] [FIRST SEED]
"""

import sys

import mixtures
from sorting_benchmark import outcome

from tidlperf.sorting import costs


def main(logs=400, first=20000):
    made = [mixtures.mixture(seed)[1] for seed in range(first, first + logs)]
    usual = list(map(outcome, made))
    for name, price in [(name, price) for name, price in vars(costs).items() if name.isupper()]:
        changed = []
        for factor in (0.5, 2):
            setattr(costs, name, price * factor)
            changed.append(sum(outcome(log) != found for log, found in zip(made, usual, strict=True)))
        setattr(costs, name, price)
        print(f"{name:20} halved: {changed[0]:3}  doubled: {changed[1]:3}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
