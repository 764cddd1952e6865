"""A ticket says what was left out of it, and concludes nothing that needs that."""

import json
import zipfile

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, cli
from synthetic import chain

import tidlperf


def texts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: " ".join(archive.read(name).decode().split()) for name in archive.namelist()}


@pytest.mark.parametrize("level", ["paths", "names", "all"])
def test_every_output_says_what_was_left_out(level, tmp_path):
    made = tidlperf.load(DEMO_TRACE, model=DEMO).ticket(tmp_path / "t.zip", redact=level)
    held, opened = texts(made.path), tidlperf.load(made.path)
    shown = [held["report.html"], held["graph.svg"], repr(opened), repr(tidlperf.diff(made.path, DEMO_TRACE))]
    shown.append(repr(tidlperf.load(opened.save(tmp_path / "r.json"))))
    assert ["Redacted:" in text for text in shown] == [True] * 5
    assert (json.loads(held["report.json"])["redaction"], held["summary.md"].count("are removed")) == (level, 1)
    assert ("Privacy" in made._repr_html_(), "### Question" in made._repr_html_()) == (True, True)


def test_without_the_architecture_nothing_is_called_not_enough(tmp_path):
    sent = tidlperf.load(DEMO_TRACE, model=DEMO, budget_ms=2.3)
    received = tidlperf.load(sent.ticket(tmp_path / "t.zip", redact="all").path)
    assert (sent.budget.findings_suffice, received.budget.findings_suffice, received.budget.met) == (True, None, False)
    assert ("no plan can be made" in " ".join(repr(received).split()), "No change is known" in repr(received)) == (
        True,
        False,
    )


def test_the_diff_of_two_runs_has_the_question_and_each_sides_own_trace(tmp_path):
    traces = [folder / DEMO_TRACE.name for folder in (DEMO, FIXED)]
    page = texts(tidlperf.load(traces, model=[DEMO, FIXED]).ticket(tmp_path / "t.zip", note="Why so?").path)[
        "diff.html"
    ]
    before, after = page.partition("Before:")[2].split("After:")
    assert [[name in side for name in ("trace-1", "trace-2")] for side in (before, after)] == [
        [True, False],
        [False, True],
    ]
    assert "Why so?" in page


@pytest.mark.parametrize("level", ["paths", "names"])
def test_a_ticket_of_estimates(level, tmp_path):
    net = chain(8)
    model = net.write_estimates(tmp_path / "m", net.cycles())
    done = cli("ticket", "--model", model, "--redact", level, "-o", tmp_path / "t.zip")
    assert (done.exit_code, "A trace from the board" in done.stdout) == (0, True)
    assert tidlperf.load(tmp_path / "t.zip").latency_ms == tidlperf.load(model=model).latency_ms
    assert "the board (inferred" not in texts(tmp_path / "t.zip")["summary.md"]
