"""Medians, warm-up and damage."""

import gzip
import io
import random
import statistics

import pytest
from helpers import base, cycles_of, error_of, layers_of, near, only, report, warnings, without_row, write
from synthetic import frame, log, start_up, table

from tidlperf.trace.reader import read_log

CYCLES = base(12)


def test_medians_leave_out_the_first_frame_and_name_outliers():
    values = [900_000, 100_000, 104_000, 5_000_000, 101_000, 102_000]
    data = report("".join(table({1: 50_000, 2: value}) for value in values))
    subgraph, layer = only(data), layers_of(data)[2]
    assert (subgraph["frames"], subgraph["frames_used"], subgraph["total_cycles"]) == (6, 5, 152_000)
    assert (layer["cycles"], layer["first_frame_cycles"], layer["counters"]["kernelOnlyCycles"]) == (
        102_000,
        900_000,
        71_400,
    )
    assert layer["spread"] == {"min": 100_000, "p95": 5_000_000, "max": 5_000_000}
    assert [(item["frame"], item["layers"], item["line"]) for item in subgraph["outliers"]] == [(4, [2], 13)]


def test_an_even_count_takes_the_middle():
    assert cycles_of(only(report(table({1: 900}) + table({1: 100}) + table({1: 300})))) == {1: 200}


@pytest.mark.parametrize("frames", [2, 700, 701])
def test_each_counter_is_its_own_median(frames):
    waits = random.Random(frames).sample(range(0, 10_000, 2), frames)
    text = "".join(table({1: 50_000}, counters={1: {"paddingWait": wait}}) for wait in waits)
    assert layers_of(report(text, warmup=0))[1]["counters"]["paddingWait"] == statistics.median(waits)


def test_warm_up_counts_damaged_frames_too():
    subgraph = only(report(without_row(log(CYCLES), 3), warmup=2))
    assert (subgraph["frames_used"], subgraph["sample_frames"]) == (4, [3, 4, 5, 6])
    assert only(report(log(CYCLES), warmup=0))["frames_used"] == 6


def test_the_sample_of_a_long_log_is_bounded():
    subgraph = only(report(log(base(3), frames=400)))
    assert len(subgraph["layers"][0]["samples"]) == 60
    assert subgraph["sample_frames"][0::59] == [2, 400]


@pytest.mark.parametrize("layout", [17, 18])
def test_lost_rows_are_counted_once_with_the_first_line(layout):
    data = report(without_row(without_row(log(CYCLES, frames=8, layout=layout), 12, 5), 4, 2))
    assert (only(data)["frames"], only(data)["frames_used"]) == (8, 5)
    assert cycles_of(only(data)) == near(CYCLES)
    (warning,) = data["warnings"]
    assert (warning["code"], warning["evidence"]["count"], warning["file"]) == ("damaged-table", 2, "pasted text")
    assert warning["line"] == {17: 32, 18: 38}[layout]


def test_the_same_row_lost_at_a_steady_pace_is_still_damage():
    text = log(CYCLES, frames=8, layout=17)
    for occurrence in (7, 5, 3, 1):
        text = without_row(text, 6, occurrence)
    assert only(report(text.partition("Nodes - 40 \n")[2]))["frames_damaged"] == 4


def test_with_no_intact_table_each_layer_has_the_rows_seen():
    text = "".join(table({i: c for i, c in CYCLES.items() if i != lost}, 17) for lost in (2, 5, 7, 11))
    subgraph = only(report(text))
    assert (cycles_of(subgraph), subgraph["reconciliation"]["status"]) == (CYCLES, "incomplete")


@pytest.mark.parametrize("summed", [True, False])
def test_a_row_split_anywhere_is_never_misread(summed):
    text = table(CYCLES, summed=summed)
    start = text.index("    12,")
    for at in range(start, text.index("\n", start) + 1):
        data = report(f"{text[:at]}[MCU2_0]  62.114008 s: 1, 2, 3\n{text[at:]}")
        whole = cycles_of(only(data)) == CYCLES
        assert whole or (only(data)["reconciliation"]["status"], cycles_of(only(data))[2]) == (
            "incomplete",
            CYCLES[2],
        ), at


def test_a_lost_digit_is_seen_without_a_sum():
    data = report(table(CYCLES, 17).replace(f" {CYCLES[5]},", f" {CYCLES[5] // 10},", 1))
    assert 5 not in cycles_of(only(data))
    assert warnings(data) == ["incomplete-table"]


def test_a_garbled_id_is_no_new_subgraph():
    head, _, tail = log(CYCLES).rpartition("     7,")
    data = report(f"{head}    77,{tail}")
    assert (cycles_of(only(data)), warnings(data)) == (near(CYCLES), ["damaged-table"])


def test_cut_ends(tmp_path):
    text = log(CYCLES)
    for cut in (text[1500:], text[:-1500], gzip.compress(text.encode())[:-90]):
        data = report(write(tmp_path / "log", cut))
        assert cycles_of(only(data)) == near(CYCLES)
        assert set(warnings(data)) == {"damaged-table"}


def test_a_lost_header_loses_nothing_where_totals_part_the_tables():
    lines = log(CYCLES).splitlines(keepends=True)
    del lines[[n for n, line in enumerate(lines) if "Layer," in line][3]]
    assert only(report("".join(lines)))["frames_used"] == 5


def test_two_tables_run_together_are_not_added_up():
    one = table(CYCLES, 17)
    data = report(one + one.partition("\n")[2])
    assert (cycles_of(only(data)), warnings(data)) == (CYCLES, ["repeated-ids"])
    assert only(data)["frames"] == 2


def test_ids_that_start_over_are_tiles_where_something_shows_it():
    rows = [(1, 100), (2, 200), (1, 110), (2, 210)]
    for text in (table(rows), table(rows, 17, network=630), table(rows, 17) * 3):
        assert cycles_of(only(report(text))) == {1: 210, 2: 410}


@pytest.mark.parametrize("lost", ["start", "header"])
def test_a_first_table_without_its_header_is_still_the_warm_up(lost):
    text = "".join(table({1: n, 2: n, 3: n}) for n in (900, 200, 220, 300))
    text = text.split("\n", 2)[2] if lost == "start" else text.replace("kernelOnly", "kern[MCU2_0] hello\nelOnly", 1)
    subgraph = only(report(text))
    assert (subgraph["frames"], subgraph["frames_used"], subgraph["total_cycles"]) == (4, 3, 660)


@pytest.mark.parametrize("after", ["^M", "#015", "'", "<br>"])
def test_a_sum_counts_whatever_ends_its_line(after):
    text = without_row(table(CYCLES), 3).replace(" \n", f"{after}\n")
    assert warnings(report(text)) == ["incomplete-table"]


def test_a_table_that_never_reached_its_sum_is_cut():
    data = report(frame(base(3, 1)) + frame(CYCLES).partition("     6,")[0])
    assert [subgraph["reconciliation"]["status"] for subgraph in data["subgraphs"]] == ["agrees", "incomplete"]


def test_one_warm_up_beside_damaged_tables_is_no_second_subgraph():
    text = without_row(without_row(log(CYCLES, layout=17, announce=False), 3, 4), 3, 2)
    assert only(report(text))["frames_used"] == 3


def test_repeated_ids_are_added_and_empty_slots_ignored():
    rows = [(1, 500), (2, 700), (1, 501), (2, 702), (3, 50), (0, 0), (0, 0)]
    counters = {0: {"LayerType": 0}}
    assert warnings(report(table(rows, counters=counters))) == []
    data = report(table(rows, 17))
    assert cycles_of(only(data)) == {1: 1001, 2: 1402, 3: 50}
    assert "repeated-ids" in warnings(data)


ZEROS = table(dict.fromkeys(CYCLES, 0), 17, network=0)
BANNER = " ---- TIDL Process with REF_ONLY FLOW ----\n"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (ZEROS, "host-emulation"),
        (BANNER + "#    0 . .. T    1453.22  ....\n", "host-emulation"),
        (BANNER + table(CYCLES), "host-emulation"),
        ("platform.machine : x86_64\n" + start_up(), "host-emulation"),
        ("#    0 . .. T    1453.22  .... ..... ...\n", "host-emulation"),
        (start_up(1, 0, 0), "not-offloaded"),
        (" Number of subgraphs:0 , 0 nodes delegated out of 31 nodes \n", "not-offloaded"),
        ("******** WARNING ******* : Could not open /a/allowedNode.txt for reading...\n", "not-offloaded"),
        (
            "UserWarning: Specified provider 'TIDLExecutionProvider' is not in available provider names\n",
            "not-offloaded",
        ),
        (start_up() + "TIDL_RT_OVX: ERROR: Verify OpenVX graph failed\n", "runtime-failed"),
        (
            " Number of subgraphs:1 , 30 nodes delegated out of 30 nodes \nproviders: TIDLExecutionProvider\n",
            "no-table",
        ),
        ("Processing Layer # -    1\n", "no-table"),
        (table(CYCLES).partition("\n")[2], "no-table"),
    ],
)
def test_a_log_with_nothing_measured_gets_its_diagnosis(text, code):
    assert error_of(text).code == code


@pytest.mark.parametrize(
    ("before", "code"),
    [
        (BANNER + ZEROS, "host-emulation"),
        (start_up(1, 0, 0), "failed-run"),
        ("TIDL_RT_OVX: ERROR: Verify OpenVX graph failed\n", "failed-run"),
        (start_up(level=2), "debug-level"),
        (start_up(level=4), "debug-level"),
        ("{'debug_level': '3'}\n", "debug-level"),
        ("writeTraceLevel = 1\n", "debug-level"),
        ("[C7x_1 ] 1.0 s: End of Layer # -    1 with outPtrs[0] = 7002001e\n", "debug-level"),
    ],
)
def test_beside_a_measured_table_it_is_a_warning(before, code):
    data = report(before + frame(CYCLES))
    assert (cycles_of(only(data)), warnings(data)) == (CYCLES, [code])


@pytest.mark.parametrize(
    ("column", "code"), [("DDRBWReadInBytes", "debug-level"), ("Multic7xContextCopyCycles", "multi-core")]
)
def test_columns_that_show_an_invalid_trace(column, code):
    data = report(frame(CYCLES, 11, counters={4: {column: 900}}))
    assert [(item["code"], item["severity"]) for item in data["warnings"]] == [(code, "invalid")]


def test_a_table_that_lost_its_sum_line_is_marked_as_cut():
    def marked(text):
        return [bool(item.broken_line) for item in read_log("trace.txt", io.BytesIO(text.encode())).tables]

    sumless = table(CYCLES, summed=False)
    assert marked(table(CYCLES) + sumless) == [False, True]
    assert marked(sumless * 2) == [False, False]
