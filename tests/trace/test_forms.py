"""However a log was captured, pasted or saved, it gives the same figures, or a reason."""

import gzip
import re
import textwrap

import pytest
from helpers import base, cycles_of, error_of, only, report, warnings, write
from synthetic import log, table

from tidlperf import InputError

LOG = log(base(12), frames=8)
SUMLESS = log(base(12), frames=8, layout=9)
CYCLES = {1: 283_775, 2: 1_192_929, 3: 900, 4: 18_000}


def prefixed(make):
    return lambda text: "".join(f"{make(n)}{line}\n" for n, line in enumerate(text.splitlines()))


def collapsed(text):
    return re.sub(r"(?m)^ ", "", re.sub(" +", " ", text))


PREFIXES = {
    "c7x": lambda n: f"[C7x_1 ] {n + 90:6}.{n * 37 % 1000:06} s: ",
    "python logging": lambda n: f"2026-03-04 10:15:{n % 60:02},{n * 7 % 1000:03} INFO ",
    "ends in digits": lambda n: f"10:15:{n % 60:02},{n * 7 % 1000:03} ",
    "csv logger": lambda n: f"{1_700_000_000 + n},{n},",
    "line numbers": lambda n: f"{n}\t",
    "grep": lambda n: f"boot.log:{n}:",
    "mail": lambda n: "> > ",
    "compose": lambda n: "app_1  | ",
    "varying commas": lambda n: ["[a] ", "[a, b] ", "[main, 7, x]: "][n % 3],
}
FORMS = {name: prefixed(make) for name, make in PREFIXES.items()}
FORMS |= {
    f"{name}, collapsed": lambda text, make=make: prefixed(make)(collapsed(text))
    for name, make in PREFIXES.items()
    if name != "varying commas"
}
FORMS |= {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "cr cr lf": lambda text: text.replace("\n", "\r\r\n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "escapes": lambda text: text.replace("\n", "\x1b[K\n\x1b]0;title\x07\x1b[1;32m"),
    "progress bar": lambda text: text.replace("\n", "\n 40%|##  | 2/5 [00:01<00:02,  1.5it/s]\r"),
    "binary noise": lambda text: b"\xff\x00\x93\x01" + text.encode().replace(b",\n", b",\n\x00\xfe\x81\n"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-16 without a mark, with no-break spaces": lambda text: text.replace(" ", "\xa0").encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "a serial line's zero byte": lambda text: "\0" + text,
    "zeros left by rotating the log": lambda text: "\0" * 50_000 + text,
    "gzip padded with zeros": lambda text: gzip.compress(text.encode()) + bytes(512),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of utf-16, in two parts": lambda t: (
        gzip.compress(t.encode("utf-16")[:5001]) + gzip.compress(t.encode("utf-16")[5001:])
    ),
    "collapsed": collapsed,
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "one line": lambda text: " ".join(text.split()),
    "one line with prefixes": lambda text: " ".join(prefixed(PREFIXES["c7x"])(text).split()),
    "upper case": str.upper,
    "no last comma": lambda text: text.replace(",\n", "\n"),
    "json lines": lambda text: "".join(f'{{"log":"{line}\\n","n":{n}}}\n' for n, line in enumerate(text.splitlines())),
    "html": lambda text: "<pre>" + text.replace("\n", "<br>\n"),
    "other cores": lambda text: text.replace(",\n", ",\n[MCU2_0]  62.114008 s: IPC: 1, 2, 3\n"),
}


@pytest.mark.parametrize("text", [LOG, SUMLESS], ids=["summed", "sumless"])
@pytest.mark.parametrize("form", FORMS)
def test_form_changes_nothing(form, text, tmp_path):
    data = report(write(tmp_path / "log", FORMS[form](text)))
    assert data["subgraphs"] == report(text)["subgraphs"]
    assert warnings(data) == []


def test_a_damaged_gzip_file_is_refused(tmp_path):
    packed = gzip.compress(LOG.encode())
    for content in (packed[:-8] + bytes(8), packed[:40] + bytes(60) + packed[100:], packed + b"text"):
        assert "damaged gzip" in error_of(write(tmp_path / "log", content)).message


def sheet(delimiter, number=str, edge=""):
    rows = [
        ["Layer", "Layer Cycles", "kernelOnlyCycles"],
        *([str(i), number(c), number(c // 2)] for i, c in CYCLES.items()),
    ]
    return "".join(f"{edge}{delimiter.join(row)}{edge}\n" for row in rows)


SHEETS = {
    "semicolons under a title": "\ufeffsep=;\nMessung März;;\n;;\n" + sheet(";", lambda n: f"{n:,}".replace(",", ".")),
    "tabs and spaces": sheet("\t", lambda n: f"{n:,}".replace(",", "\u202f")),
    "quoted thousands": sheet(",", lambda n: f'"{n:,}"'),
    "all quoted": sheet('","', edge='"'),
    "swiss": sheet(";", lambda n: f"{n:,}".replace(",", "'")),
    "decimals": sheet(";", lambda n: f"{n},00"),
    "floats": sheet(",", lambda n: f"{n}.0"),
    "markdown": sheet(" | ", edge="|").replace("|\n", "|\n|---|---|---|\n", 1),
    "wiki": sheet("|", edge="|").replace(
        "|Layer|Layer Cycles|kernelOnlyCycles|", "||Layer||Layer Cycles||kernelOnlyCycles||"
    ),
    "box": sheet(" │ ", edge="│"),
    "html": "".join(f"<tr><td>{line}</td></tr>\n" for line in sheet("</td><td class='n'>").splitlines()),
    "a row of totals": sheet(";") + "Total;1495604;747801\n",
    "spaces": sheet("   "),
    "pandas index": "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(sheet(",").splitlines())),
    "moved columns": "".join(",".join(line.split(",")[::-1]) + "\n" for line in sheet(",").splitlines()),
    "snake case": sheet(",").replace("Layer Cycles", "layer_cycles"),
}


@pytest.mark.parametrize("form", SHEETS)
def test_spreadsheets(form):
    subgraph = only(report(SHEETS[form]))
    assert cycles_of(subgraph) == CYCLES
    assert subgraph["layers"][0]["counters"] == {"kernelOnlyCycles": 596_464}
    assert subgraph["reconciliation"]["status"] == "no-reference"


@pytest.mark.parametrize("cell", ["2.8E+05", "283775.5", "#VALUE!", "", "-5"])
def test_a_cell_that_is_no_counter_is_never_guessed(cell):
    data = report(sheet(";").replace("283775", cell))
    assert 1 not in cycles_of(only(data))
    assert (warnings(data), data["warnings"][0]["line"]) == (["incomplete-table"], 2)


def test_an_exponent_is_no_layer_id():
    assert error_of("Layer;Layer Cycles\n1.0E+00;500\n2.0E+00;700\n").code == "no-table"


def test_a_blanked_column_is_absent_and_not_zero():
    subgraph = only(report("Layer;Layer Cycles;kernelOnlyCycles;paddingWait\n1;500;;7\n2;700;;8\n"))
    assert subgraph["layers"][0]["counters"] == {"paddingWait": 8}


def test_unquoted_thousands_are_refused():
    text = sheet(",", lambda n: f"{n + 2000:,}")
    assert "whole number" in error_of(text).message


@pytest.mark.parametrize("width", [72, 80, 132])
def test_wrapped_lines_are_refused_with_the_reason(width):
    lines = table(base(5)).splitlines()
    hard = "".join(f"{line[at : at + width]}\n" for line in lines for at in range(0, len(line), width))
    soft = "".join(textwrap.fill(line, width) + "\n" for line in lines)
    assert "wrapped" in error_of(hard).message
    assert "wrapped" in error_of(soft).message


@pytest.mark.parametrize("width", [72, 80, 100, 132, 160])
@pytest.mark.parametrize("text", [LOG, SUMLESS], ids=["summed", "sumless"])
def test_a_terminals_own_wrapping_is_undone(text, width):
    def wrapped(mark):
        pieces = ([line[at : at + width] for at in range(0, len(line), width)] for line in text.splitlines())
        return "".join(mark.join(own) + "\r\n" for own in pieces)

    assert report(wrapped(" \r"))["subgraphs"] == report(text)["subgraphs"]
    try:
        assert cycles_of(only(report(wrapped("\r")))) == cycles_of(only(report(text)))
    except InputError as error:
        assert "wrapped" in error.message


@pytest.mark.parametrize(
    "figures", ["\t180\t3,050\t4,100", ";180;3.050;4.100", ',"180","3,050","4,100"', ",180,3050,4100"]
)
def test_call_times_in_a_spreadsheet(figures):
    assert only(report(f"{table(CYCLES)}Sub Graph Stats{figures}\n"))["reconciliation"]["reference_cycles"] == 3_050_000
