"""Times each stage on a synthetic transformer-like network, at the usual size and at ten times it.

python scripts/benchmark.py
"""

import io
import random
import re
import statistics
import tempfile
import time
from pathlib import Path

import synthetic

from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.options import Options
from tidlperf.comparison.compare import compare_results
from tidlperf.comparison.diff import diff_results
from tidlperf.formats import FORMATS
from tidlperf.model.reader import read_model
from tidlperf.profile.result import Goal
from tidlperf.trace.reader import read_log
from tidlperf.views.document import View

USUAL_LAYERS, FRAMES = 300, 20


def long_log(net, frames):
    """Frames repeat after twenty, since printing each would take longer than what is measured."""
    distinct = [
        synthetic.frame(cycles) for cycles in synthetic.noisy_frames(random.Random(0), net.cycles(), 20, warm_up=1)
    ]
    return "".join(distinct[index % 20] for index in range(frames)).encode()


def timed(work):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), value


def stages(layers, frames):
    net = synthetic.transformer(layers)
    text, times = long_log(net, frames), {}
    with tempfile.TemporaryDirectory() as folder:
        net.write(folder)
        times["read artifacts"], (model, _) = timed(lambda: read_model(Path(folder)))
    times["read log"], log = timed(lambda: read_log("trace.txt", io.BytesIO(text)))
    times["analysis"], analysis = timed(
        lambda: analyze(Inputs(logs=(log,), models=(model,), options=Options(soc="TDA4VM")))
    )
    times["graph"], _ = timed(lambda: FORMATS["svg"].write(analysis.result, View()))
    times["HTML"], page = timed(lambda: FORMATS["html"].write(analysis.result, View()))
    times["diff"], _ = timed(lambda: diff_results(analysis.result, analysis.result))
    times["compare"], _ = timed(lambda: compare_results([analysis.result] * 10, list("abcdefghij"), Goal()))
    return times, len(page)


def reading_ratios():
    """Other forms of one log, against TI's own."""
    plain = long_log(synthetic.transformer(USUAL_LAYERS), 1000)
    prefixed = b"".join(
        b"[C7x_1 ] %6d.%06d s: %s\r\n" % (n // 300, n * 37 % 10**6, line) for n, line in enumerate(plain.splitlines())
    )
    forms = {"with the C7x's prefix": prefixed, "that lost its padding": re.sub(b" +", b" ", plain)}

    def seconds(text):
        return timed(lambda: read_log("", io.BytesIO(text), hashed=False))[0]

    return {form: seconds(text) / seconds(plain) for form, text in forms.items()}


def main():
    sizes = [(USUAL_LAYERS, FRAMES), (USUAL_LAYERS * 10, FRAMES), (USUAL_LAYERS, FRAMES * 10), (2000, 1000)]
    measured = [stages(*size) for size in sizes]
    usual = measured[0][0]
    print(f"{'':15} {'usual, s':>9} {'10x layers':>11} {'10x frames':>11}")
    for stage, seconds in usual.items():
        print(f"{stage:15} {seconds:9.3f}" + "".join(f" {times[stage] / seconds:10.1f}x" for times, _ in measured[1:3]))
    times, page_bytes = measured[3]
    to_page = sum(times[stage] for stage in ("read artifacts", "read log", "analysis", "HTML"))
    print(f"2,000 layers and 1,000 frames to HTML: {to_page:.1f} s, {page_bytes / 1e6:.1f} MB")
    for form, ratio in reading_ratios().items():
        print(f"a log {form} against a plain one: {ratio:.2f}")


if __name__ == "__main__":
    main()
