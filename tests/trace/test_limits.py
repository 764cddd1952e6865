import gzip
import io

import pytest
from helpers import base, error_of, report, warnings, write
from synthetic import frame, log, merged_call, start_up, table

from tidlperf import limits
from tidlperf.trace.scanner import Scanner

HUGE = {1: 500, 2: limits.LAYER_CYCLES + 1, 3: 700}


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("given", [str, lambda path: Pipe(path.read_bytes())], ids=["file", "pipe"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_too_many_tables_are_refused_before_any_is_read(pack, given, tmp_path, monkeypatch):
    path = tmp_path / "trace.txt"
    path.write_bytes(pack(b"Layer, Layer Cycles,\n1, 50,\n Sum of Layer Cycles 50\n" * 2001))
    monkeypatch.setattr(limits, "TABLES", 2001)
    assert report(given(path))["subgraphs"][0]["frames"] == 2001
    monkeypatch.setattr(limits, "TABLES", 2000)
    monkeypatch.delattr(Scanner, "feed_line")
    assert "more than 2,000 tables" in error_of(given(path)).message


@pytest.mark.parametrize(
    "text",
    [
        frame(HUGE),
        log(base(3)) + frame(HUGE),
        "Layer,Layer Cycles\n1,500\n2,10000000000001\n",
        table(HUGE, summed=False) * 3,
    ],
    ids=["alone", "among intact tables", "a sheet", "no sum line"],
)
def test_a_layer_over_the_limit_is_refused_as_such(text):
    error = error_of(text)
    assert (error.code, "cycles for the layer at line" in error.message) == ("too-large", True)


def test_a_huge_number_that_its_sum_line_contradicts_is_damage():
    garbled = frame({1: 500, 2: 123_456, 3: 700}).replace("         123456,", "123456123456123,", 1)
    assert warnings(report(garbled + log({1: 500, 2: 123_456, 3: 700}, announce=False))) == ["damaged-table"]


def test_subgraphs_with_equal_ids_count_towards_the_limit(tmp_path):
    bases = [base(3, seed) for seed in range(300)]
    files = [write(tmp_path / f"tidl_trace_s{n}_perf.csv", table(own)) for n, own in enumerate(bases)]
    for traces in ([start_up(300) + log(*bases, frames=2, announce=False)], [merged_call(bases) * 2], files):
        assert "more than 256 subgraphs" in error_of(*traces).message
    assert error_of(log(base(3)), split=[150, 150]).code == "usage"


@pytest.mark.parametrize("count", [20, 300])
def test_more_subgraphs_than_timings_can_sort_are_not_taken_for_noise(count):
    assert "unlike-frames" in warnings(report(log(*(base(5, seed) for seed in range(count)), announce=False)))
