"""Every command, every stored form and Python give the same figure and the same verdict for the same input."""

import csv
import io
import json
import random
import re
from collections import Counter

import pytest
from helpers import cli, without_row, write
from synthetic import frame, loaded, noisy_frames, random_cycles, scaled, start_up

import tidlperf
from tidlperf.units import short_millis

SEEDS = range(40)
TROUBLES = ("cut", "inflated", "failed", "step", "on Arm", "idle model", "several cores")
FAILURE = "TIDL_RT_OVX: ERROR: Verify OpenVX graph failed\n"


class Board:
    """What two runs of a pair have in common."""

    def __init__(self, rng):
        self.subgraphs = [random_cycles(rng, count) for count in rng.sample(range(6, 15), rng.choice((1, 1, 2)))]
        self.calls = [1, rng.choice((1, 3))]
        self.layout, self.mhz = rng.choice((17, 18, 18)), rng.choice((850, 1000))
        self.timed_by = rng.choice((None, None, "option", "example"))

    def run(self, rng, factor):
        """A log, and the options that go with it."""
        trouble = rng.choice(TROUBLES) if rng.random() < 0.3 else None
        count = rng.choice((1, 3, 12, 12))
        each = [noisy_frames(rng, scaled(cycles, factor), count) for cycles in self.subgraphs]
        if trouble == "step":
            each = [[*frames, *noisy_frames(rng, scaled(frames[-1], 1.3), 4, warm_up=1)] for frames in each]
        counters = {2: {"Multic7xContextCopyCycles": 9}} if trouble == "several cores" else None
        tables = [
            frame(cycles, self.layout, mhz=self.mhz, counters=counters) * calls
            for inference in zip(*each, strict=True)
            for cycles, calls in zip(inference, self.calls, strict=False)
        ]
        if trouble == "cut":
            tables = [without_row(without_row(table, 1), 2) for table in tables]
        level, offloaded = 3 if trouble == "inflated" else 1, 30 if trouble == "on Arm" else 40
        text = (loaded("idle", 5) if trouble == "idle model" else "") + start_up(len(each), offloaded, 40, level)
        text += "".join(tables) + (FAILURE if trouble == "failed" else "")
        call_ms = 60 * factor
        if self.timed_by == "example":
            text += (
                f"Completed_Model : 1, Name : net, Total time : {call_ms:.2f}, Offload Time : 6.00 , DDR RW MBs : 0\n"
            )
        return text, {"clock_mhz": self.mhz} | ({"wall_ms": call_ms} if self.timed_by == "option" else {})


def pair(seed):
    rng = random.Random(seed)
    board = Board(rng)
    return board.run(rng, 1), board.run(rng, rng.choice((0.8, 1, 1, 1.03, 1.3))), rng.uniform(0.8, 1.3)


def flags(options):
    return [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]


def printed(*arguments):
    return json.loads(cli(*arguments, "--format", "json").stdout)


def python_gate(shown):
    try:
        return int(shown.slower_by_more_than(2))
    except tidlperf.InputError:
        return 3


@pytest.mark.parametrize("seed", SEEDS)
def test_one_run_has_one_latency_and_one_budget_verdict(seed, tmp_path):
    _, (text, options), slack = pair(seed)
    trace = write(tmp_path / "trace.txt", text)
    if len(tidlperf.load(trace, **options).networks) > 1:
        options["subgraph"] = tidlperf.load(trace).networks.name[0]
    options["budget_ms"] = slack * tidlperf.load(trace, **options).latency_ms
    live = tidlperf.load(trace, **options)
    saved, ticket = live.save(tmp_path / "r.json"), live.ticket(tmp_path / "t.zip", redact="all")
    latency, budget = live.latency_ms, live.to_dict()["budget"]
    assert budget["frame_ms"] == latency == live.networks.latency_ms[0]
    status = {True: 0, False: 1, None: 3}[budget["met"]]
    for source in ([trace, *flags(options)], [saved], [ticket.path]):
        data = printed("report", *source)
        assert (data["networks"][0]["latency_ms"], data["budget"]) == (latency, budget)
        assert data["networks"][0]["latency_basis"] == budget["basis"]
        done = cli("report", *source, "--fail-over-budget")
        assert done.exit_code == status
    assert f"Latency   {short_millis(latency)} ms" in cli("report", saved).stdout
    assert f"**Latency:** {short_millis(latency)} ms" in ticket.summary
    change, table = (
        printed("diff", saved, ticket.path),
        printed("compare", saved, ticket.path, "--budget-ms", budget["budget_ms"]),
    )
    for side in (change["before"], change["after"], *table["runs"]):
        assert (side["latency_ms"], side["latency_basis"]) == (latency, budget["basis"])
    assert [(run["budget"]["met"], run["frames_per_second"]) for run in table["runs"]] == [
        (budget["met"], 1000 / latency)
    ] * 2
    row = next(csv.DictReader(io.StringIO(cli("report", saved, "--format", "csv").stdout)))
    calls = [
        change["before"]["call_ms"],
        table["runs"][0]["call_ms"],
        float(row["call_ms"]) if row.get("call_ms") else None,
    ]
    known = live.networks.call_ms.notna()[0]
    assert calls == [pytest.approx(live.networks.call_ms[0]) if known else None] * 3
    assert known == (budget["basis"] == "call")


def verdicts_of(seed, folder):
    """What each way of asking says of one pair."""
    runs = [
        tidlperf.load(write(folder / f"{n}.txt", text), **options) for n, (text, options) in enumerate(pair(seed)[:2])
    ]
    if any(len(run.networks) > 1 for run in runs):
        return None
    saved = [run.save(folder / f"{n}.json") for n, run in enumerate(runs)]
    keys = ("verdict", "change", "latency_verdict", "latency_change", "totals")
    change, table = tidlperf.diff(*runs), tidlperf.compare(runs)
    told = [
        change.to_dict(),
        table.to_dict()["runs"][1],
        printed("diff", *saved),
        printed("compare", *saved)["runs"][1],
    ]
    gates = [
        python_gate(change),
        python_gate(table),
        *(cli(name, *saved, "--fail-above", 2).exit_code for name in ("diff", "compare")),
    ]
    heading = re.search(r"(?m)^(Slower|Faster|Same|Unknown):", repr(change))[1].lower()
    named = [heading, change.latency_verdict, table.runs.latency_verdict[1], told[0]["latency_verdict"]]
    return [{key: data[key] for key in keys} for data in told], gates, named


@pytest.mark.any_version
def test_two_runs_have_one_verdict_and_one_gate(tmp_path):
    seen = Counter()
    for seed in range(150):
        if not (found := verdicts_of(seed, tmp_path)):
            continue
        told, gates, named = found
        assert (told, gates, named) == ([told[0]] * 4, [gates[0]] * 4, [named[0]] * 4), seed
        seen.update([named[0], gates[0]])
        assert gates[0] != 0 or not any(set(total["doubts"]) - {"multi-core"} for total in told[0]["totals"]), seed
    assert min(seen[outcome] for outcome in ("slower", "faster", "same", "unknown", 0, 1, 3)) >= 5, seen
