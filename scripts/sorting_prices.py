"""Which of sorting's prices the benchmark can feel: each is set to nothing, and the logs that change are counted.

python scripts/sorting_prices.py [LOGS] [FIRST SEED]
"""

import sys

import mixtures
from sorting_benchmark import DOUBTS, report_of

from tidlperf.sorting import costs


def interpretation(made):
    data = report_of(made) or {"networks": [], "warnings": []}
    totals = [(network.get("name"), network["total_cycles"]) for network in data["networks"]]
    return totals, DOUBTS.intersection(item["code"] for item in data["warnings"])


def main(logs=600, first=0):
    made = [mixtures.mixture(seed)[1] for seed in range(first, first + logs)]
    usual = list(map(interpretation, made))
    # With no RIVAL_MARGIN, not even the best interpretation would be kept.
    for name, price in [
        (name, price) for name, price in vars(costs).items() if name.isupper() and not name.startswith("RIVAL_MARGIN")
    ]:
        setattr(costs, name, 0)
        print(
            f"{name:20} {sum(interpretation(log) != found for log, found in zip(made, usual, strict=True)):4}",
            flush=True,
        )
        setattr(costs, name, price)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
