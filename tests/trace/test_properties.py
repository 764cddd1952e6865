"""Seeded random runs: the true figures, or a warning."""

import io
import random
import re
import statistics

import pytest
from helpers import cycles_of, report
from synthetic import LAYOUTS, frame, noisy_frames, random_cycles, start_up

from tidlperf.trace import reader, source
from tidlperf.trace.draft import TableDraft
from tidlperf.trace.printing import table_lines
from tidlperf.trace.tables import TableBuilder

PREFIXES = [
    lambda n: "",
    lambda n: f"[C7x_1 ] {n * 7}.{n:06} s: ",
    lambda n: f"10:15:{n % 60:02},{n % 1000:03} ",
    lambda n: f"{n},{n * 3},",
]


def random_run(rng, layers=range(5, 14)):
    layout = rng.choice(list(LAYOUTS))
    bases = [random_cycles(rng, rng.choice(layers)) for _ in range(rng.choice((1, 1, 2, 3)))]
    count = rng.randrange(5, 12)
    truth = [noisy_frames(rng, cycles, count) for cycles in bases]
    text = start_up(len(bases)) + "".join(frame(cycles, layout) for call in zip(*truth, strict=True) for cycles in call)
    prefix, ending = rng.choice(PREFIXES), rng.choice(["\n", "\r\n"])
    return "".join(f"{prefix(n)}{line}{ending}" for n, line in enumerate(text.splitlines())), truth


def damage(rng, text):
    lines = text.splitlines(keepends=True)
    at, line = rng.randrange(200, len(text)), rng.randrange(2, len(lines))
    return rng.choice(
        [
            lambda: "".join(lines[:line] + lines[line + rng.choice((1, 1, 3, 20)) :]),
            lambda: "".join(lines[: line + 1] + lines[line:]),
            lambda: f"{text[:at]}[MCU2_0]  62.114008 s: 1, 2, 3\n{text[at:]}",
            lambda: text[:at] + text[at + rng.choice((1, 2, 16, 100)) :],
            lambda: text[:at] + rng.choice("x\x85,7 ") + text[at:],
            lambda: text[: max(at, len(text) * 3 // 4)],
        ]
    )()


@pytest.mark.parametrize("seed", range(40))
def test_a_clean_run_gives_the_exact_medians(seed):
    text, truth = random_run(random.Random(seed))
    data = report(text)
    medians = [{i: round(statistics.median(f[i] for f in frames[1:])) for i in frames[0]} for frames in truth]
    assert [cycles_of(subgraph) for subgraph in data["subgraphs"]] == medians
    assert data["warnings"] == []


@pytest.mark.parametrize("seed", range(300))
def test_a_damaged_run_gives_the_truth_or_says_that_it_cannot(seed):
    rng = random.Random(seed)
    text, truth = random_run(rng)
    for _ in range(rng.randrange(1, 4)):
        text = damage(rng, text)
    data = report(text)
    if any(item["severity"] == "invalid" for item in data["warnings"]):
        return
    # Leaving frames out moves a median within the noise. A misread number or a mixed subgraph moves it far more.
    assert len(data["subgraphs"]) == len(truth)
    for subgraph in data["subgraphs"]:
        # Where the first table is lost, nothing shows which subgraph runs first.
        (frames,) = (
            own for own in truth if subgraph["layers"][0]["samples"][-1] in {v for f in own for v in f.values()}
        )
        if subgraph["frames_used"] > 2:  # of fewer, one may be the warm-up
            assert cycles_of(subgraph) == pytest.approx(frames[-1], rel=0.03)
        for layer in subgraph["layers"]:
            assert set(layer["samples"]) <= {cycles[layer["id"]] for cycles in frames}


def printed(log):
    return [(t.line, t.broken_line, list(table_lines(t))) for t in log.tables], log.facts


@pytest.mark.parametrize("seed", range(80))
def test_the_bulk_and_the_careful_reader_agree(seed, monkeypatch):
    rng = random.Random(seed)
    text, _ = random_run(rng, range(30, 60))
    text = text.replace(" 5200,", f"{rng.choice((5200, 123_456_789))},", rng.randrange(3))
    for _ in range(rng.randrange(12)):
        text = damage(rng, text)
    careful = reader.read_log("log", io.BytesIO(text.encode()), bulk=False)
    decoded = []
    feed = TableBuilder.add_bulk
    monkeypatch.setattr(TableBuilder, "add_bulk", lambda *arguments: (decoded.append(1), feed(*arguments)))
    monkeypatch.setattr(source, "BLOCK_BYTES", rng.choice((20_000, 1 << 20)))
    monkeypatch.setattr(reader, "_SMALLEST_BULK", 0)
    assert printed(reader.read_log("log", io.BytesIO(text.encode()))) == printed(careful)
    assert decoded or len(text) < 12_000


UNPADDED = {
    "collapsed": lambda text: re.sub(" +", " ", text),
    "bare": lambda text: re.sub(" *, *", ",", text),
    "semicolons": lambda text: re.sub(r"(?m) *,(?=\r?$)|^ +", "", text).replace(" ", "").replace(",", ";"),
    "tabs": lambda text: re.sub(" *, *", "\t", text),
}


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("form", UNPADDED)
def test_the_readers_agree_on_rows_that_lost_their_padding(form, seed, monkeypatch):
    rng = random.Random(seed)
    text = UNPADDED[form](random_run(rng, range(30, 60))[0].replace(" 5200,", " 123456789,", rng.randrange(3)))
    for _ in range(rng.randrange(12)):
        text = damage(rng, text)
    careful = reader.read_log("log", io.BytesIO(text.encode()), bulk=False)
    monkeypatch.setattr(source, "BLOCK_BYTES", rng.choice((8000, 1 << 20)))
    monkeypatch.setattr(reader, "_SMALLEST_BULK", 0)
    assert printed(reader.read_log("log", io.BytesIO(text.encode()))) == printed(careful)


@pytest.mark.parametrize(
    "odd", ["70,123456789,5,", "70;600,5,", "70,600x5,", "70,,6 5,", "7 0,,600,", "1000070,600,5,"]
)
def test_an_unpadded_line_that_only_resembles_a_row_is_left_to_the_careful_reader(odd, monkeypatch):
    monkeypatch.setattr(reader, "_SMALLEST_BULK", 0)
    for space in ("", " "):
        rows = [f"{layer},600,{space}5," for layer in range(1, 100)]
        rows[69] = odd
        text = "\n".join(["Layer,Layer Cycles,kernelOnlyCycles,", *rows]).encode()
        assert printed(reader.read_log("", io.BytesIO(text))) == printed(
            reader.read_log("", io.BytesIO(text), bulk=False)
        )


@pytest.mark.parametrize("form", UNPADDED)
def test_rows_that_lost_their_padding_are_read_in_bulk(form, monkeypatch):
    rng, singly = random.Random(0), []
    text = UNPADDED[form]("".join(frame(cycles) for cycles in noisy_frames(rng, random_cycles(rng, 200), 10)))
    add_row = TableDraft.add_row
    monkeypatch.setattr(TableDraft, "add_row", lambda *arguments: (singly.append(1), add_row(*arguments)))
    assert sum(len(own.ids) for own in reader.read_log("log", io.BytesIO(text.encode())).tables) == 2000
    assert len(singly) < 20


def test_thousands_of_different_damaged_tables_are_one_subgraph():
    rng = random.Random(0)
    tables = (dict(rng.sample(sorted(random_cycles(rng, 30).items()), 25)) for _ in range(2000))
    (subgraph,) = report("".join(frame(cycles, 9) for cycles in tables))["subgraphs"]
    assert (len(subgraph["layers"]), subgraph["reconciliation"]["status"]) == (30, "incomplete")
