"""What a report shows first, and what it leaves behind -v. All timings are synthetic."""

import json
import re

import pytest
from helpers import DEMO, FIXED, base, cli, looped, write
from synthetic import chain, frame, loaded, log


def screen(*arguments):
    return cli(*arguments, env={"COLUMNS": "100"}).stdout


def test_each_figure_stands_once_with_the_frame_rate():
    shown = screen(DEMO, "--wall-ms", 4, "--fps", 400)
    assert re.search(r"(?m)^Latency   4\.00 ms a call \(250 fps\) · 95% within 4\.01 ms$", shown)
    assert "Budget    MISSED: 400 fps (2.5 ms). 1.51 ms too slow at p95." in shown
    assert re.search(r"(?m)^Where     C7x layers 3\.24 ms · .* the rest 0\.513 ms$", shown)
    assert (shown.count("4.00 ms"), shown.count("3.24 ms")) == (1, 1)
    assert re.search(r"9  Conv 1x1, 96>96, 64x64 +stage1/block2/project", shown)


def test_what_leaves_the_first_screen_is_one_flag_away():
    brief, full = screen(DEMO), screen(DEMO, "-v")
    assert brief.splitlines()[-1] == "More with -v or -o report.html: 1 question for TI, sections and all layers."
    for part in ("tidlperf ticket", "Ask TI", "Section", "3,236,763", "Weights", "Breakdown"):
        assert (part in brief, part in full) == (False, True), part
    assert len(re.findall(r"(?m)^ +\d+  \D.*%", full)) == 29


@pytest.mark.parametrize("columns", [80, 100])
def test_a_report_with_much_to_say_still_fits(tmp_path, columns, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = chain(40, side=512)
    for layer in net.layers:
        layer.bits = 16
    config = write(tmp_path / "options.json", json.dumps({"tensor_bits": 16}))
    trace = write(tmp_path / "t.txt", log({layer: 10**6 + cycles for layer, cycles in base(40).items()}))
    arguments = (trace, net.write("work/m"), config, "--soc", "am69a", "--fps", 500, "--wall-ms", 90)
    lines = cli(*arguments, env={"COLUMNS": str(columns)}).stdout.splitlines()
    assert len(lines) <= 36 and max(map(len, lines)) <= columns
    assert any(line.startswith("Layer  Operation") for line in lines)


def test_several_networks_fit_too(tmp_path):
    networks = {f"net{number}": base(12 + number, number) for number in range(5)}
    trace = write(tmp_path / "t.txt", "".join(map(loaded, networks)) + log(*networks.values(), announce=False))
    shown = screen(trace, "--soc", "tda4vm", "--budget-ms", 5)
    assert len(shown.splitlines()) <= 36 and all(name in shown for name in networks)
    assert "One turn of net0" in shown


def test_with_no_advice_it_says_so_in_one_line(tmp_path):
    net = chain(4)
    trace = write(tmp_path / "t.txt", log(dict.fromkeys(net.cycles(), 200_000)))
    shown = screen(trace, net.write(tmp_path / "m"), "--soc", "tda4vm")
    assert "\n\nAdvice    tidlperf knows no change that would speed this up.\n\n" in shown
    assert "Advice" not in screen(trace)


def test_a_latency_that_the_log_contradicts_has_its_caveat_and_no_rate(tmp_path):
    trace = write(tmp_path / "t.txt", log(base(4)))
    for arguments in (("--soc", "tda4vm", "--wall-ms", 0.5), ("--clock-mhz", 500)):
        (line,) = (line for line in screen(trace, *arguments).splitlines() if line.startswith("Latency"))
        assert (", but " in line, "fps" in line) == (True, False)


def test_the_last_line_does_not_offer_a_question_that_the_screen_has():
    screen = " ".join(cli(FIXED, "--soc", "tda4vm").stdout.split())
    assert "Ask TI Layer 9" in screen and "the command to ask TI" in screen and "question for TI" not in screen


def test_all_of_a_report_says_a_gap_once_and_lists_no_stage_of_nothing(tmp_path):
    trace = write(tmp_path / "t.txt", frame(base(4), outside=0.6) + looped(50, {"resize": 10}))
    text = " ".join(cli(trace, "--soc", "tda4vm", "-v").stdout.split())
    assert text.count("60.0% of the C7x's time lies outside the layers") == 1
    assert "resize 10.000" in text and "other 0.000" not in text
