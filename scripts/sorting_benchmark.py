"""How often tables are sorted into the right networks, on the seeded logs of mixtures.py.

python scripts/sorting_benchmark.py [LOGS] [FIRST SEED]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import mixtures
import synthetic

import tidlperf

TOLERANCE = 0.03
# A damaged table that was left out is no doubt about the figures, so that warning excuses nothing.
DOUBTS = {"split-guessed", "split-slipped", "timing-step", "unlike-frames"}
OUTCOMES = ("right", "doubted", "silently wrong")


def load(made, folder):
    paths = [folder / f"log-{number}.txt" for number in range(len(made.files))]
    for path, text in zip(paths, made.files, strict=True):
        path.write_text(text, newline="\n")
    for name, sizes in made.models.items():
        for number, size in enumerate(sizes):
            synthetic.chain(size, f"subgraph_{number}").write(folder / name, ["layer_info"])
    return tidlperf.load(paths, model=[folder / name for name in made.models] or None).to_dict()


def is_right(data, truth):
    """The true networks and no others, each with its total; and its name, unless names are said to be guessed."""
    if truth is None or len(truth) != len(data["networks"]):
        return False
    guessed = any(item["code"] == "names-guessed" for item in data["warnings"])
    found = list(data["networks"])
    for name, cycles in sorted(truth, key=lambda network: network[1]):
        named = [network for network in found if guessed or name in (None, network.get("name"))]
        nearest = min(named, key=lambda network: network["total_cycles"], default=None)
        if nearest is None or abs(nearest["total_cycles"] / cycles - 1) > TOLERANCE:
            return False
        found.remove(nearest)
    return True


def report_of(made):
    """None if the logs were refused."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            return load(made, Path(folder))
        except tidlperf.TidlperfError:
            return None


def outcome(made):
    if (data := report_of(made)) is None:
        return "doubted"
    if any(item["code"] == "host-emulation" for item in data["warnings"]):  # no log here is an emulator's
        return "silently wrong"
    if any(item["code"] in DOUBTS or item["severity"] == "invalid" for item in data["warnings"]):
        return "doubted"
    return "right" if is_right(data, made.truth) else "silently wrong"


def measure(seeds):
    """The outcomes by kind and among the logs that settle the matter; and the seeds that were silently wrong."""
    counts, wrong = {}, []
    for seed in seeds:
        kind, made = mixtures.mixture(seed)
        found = outcome(made)
        for group in (kind, "all", *(["settled by the log"] if made.settled else [])):
            counts.setdefault(group, Counter())[found] += 1
        if found == "silently wrong":
            wrong.append(seed)
    return counts, wrong


def inventions(seeds):
    """The seeds of logs that lost rows throughout, and were read with more parts or a larger total than they have."""
    for seed in seeds:
        made, parts = mixtures.lossy(seed)
        data, ((_, cycles),) = tidlperf.load(made.files[0]).to_dict(), made.truth
        if len(data["subgraphs"]) > parts or sum(each["total_cycles"] for each in data["networks"]) > cycles * (
            1 + TOLERANCE
        ):
            yield seed


def main(logs=2000, first=0):
    counts, wrong = measure(range(first, first + logs))
    print(f"{'':22}{'logs':>6}" + "".join(f"{name:>16}" for name in OUTCOMES))
    for group in (*(kind.__name__ for kind in mixtures.KINDS), "all", "settled by the log"):
        own = counts.get(group, Counter())
        print(f"{group:22}{own.total():6}" + "".join(f"{own[name]:16}" for name in OUTCOMES))
    invented = list(inventions(range(first, first + logs // 10)))
    print(f"Of {logs // 10} logs whose tables all lost rows, {len(invented)} got more parts or time: {invented[:10]}")
    if wrong:
        sys.exit(f"Silently wrong, by seed: {wrong[:40]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
