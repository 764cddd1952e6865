"""Times the whole `tidlperf report` command against a plain script, in turns.

python scripts/reading_speed.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import synthetic
from benchmark import USUAL_LAYERS, long_log

PAIRS = 5
# What an engineer would write instead: two columns, and no checks.
PLAIN_SCRIPT = r"""
import re, sys
first_two = re.compile(r" *(\d+), *(\d+),").match
totals = {}
with open(sys.argv[1]) as log:
    for found in filter(None, map(first_two, log)):
        layer, cycles = map(int, found.groups())
        totals[layer] = totals.get(layer, 0) + cycles
print(max(totals, key=totals.get))
"""


def seconds(*arguments):
    start = time.perf_counter()
    # -I runs the installed package, and not a clone in the working folder, whose bytecode may not be cached.
    subprocess.run([sys.executable, "-I", *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "trace.txt")
        for frames in (1, 1000, 10_000):
            log.write_bytes(long_log(synthetic.transformer(USUAL_LAYERS), frames))
            baseline = ("import pandas",) if frames == 1 else (PLAIN_SCRIPT, log)
            pairs = [(seconds("-m", "tidlperf", "report", log), seconds("-c", *baseline)) for _ in range(PAIRS)]
            ratio = statistics.median(ours / theirs for ours, theirs in pairs)
            ours = statistics.median(ours for ours, _ in pairs)
            print(f"{frames:6} frames, {log.stat().st_size / 1e6:4.0f} MB: ratio {ratio:.2f}, {ours:.2f} s")


if __name__ == "__main__":
    main()
