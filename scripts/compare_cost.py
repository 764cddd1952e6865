"""The time and peak memory of `tidlperf compare` on many saved reports, against plain JSON parsing. Linux only.

python scripts/compare_cost.py [REPORTS] [OTHER TIDLPERF]

With the path of another release's `tidlperf`, that one is the baseline.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import synthetic

import tidlperf

LAYERS, FRAMES, DISTINCT = 300, 20, 20
PARSE_ALL = "import json, pathlib, sys; [json.loads(p.read_bytes()) for p in pathlib.Path(sys.argv[1]).iterdir()]"


def write_reports(folder, count):
    """Their timings repeat after twenty, since analyzing each would take longer than what is measured."""
    net = synthetic.transformer(LAYERS)
    model, reports = net.write(folder / "model"), folder / "reports"
    reports.mkdir()
    for night in range(count):
        path = reports / f"night-{night}.json"
        if night < DISTINCT:
            text = synthetic.log(synthetic.scaled(net.cycles(), 1.005**night), frames=FRAMES, seed=night)
            tidlperf.load(text, model=model, soc="tda4vm").save(path)
        else:
            path.write_bytes((reports / f"night-{night % DISTINCT}.json").read_bytes())
    return reports


def cost(command):
    """Seconds, and MB at the peak."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main(count="1000", other=None):
    with tempfile.TemporaryDirectory() as folder:
        reports = write_reports(Path(folder), int(count))
        baseline = [other, "compare", reports] if other else [sys.executable, "-c", PARSE_ALL, reports]
        pairs = [(cost([sys.executable, "-m", "tidlperf", "compare", reports]), cost(baseline)) for _ in range(3)]
    for place, unit in enumerate(("s", "MB")):
        ours, theirs = (statistics.median(pair[side][place] for pair in pairs) for side in (0, 1))
        print(f"{ours:,.1f} {unit} against {theirs:,.1f}: ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
