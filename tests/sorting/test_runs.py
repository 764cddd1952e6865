"""Runs, builds and copies: what pools, and what each run keeps to itself."""

import gzip
import itertools
import random

import mixtures
import pytest
import sorting_benchmark
from helpers import base, error_of, near, only, recorded, report, totals, warnings, without_row, write
from synthetic import frame, loaded, log, scaled, start_up, table

A, B = base(7, 1), base(5, 2)
TOTAL = sum(A.values())


def run(name=None, factor=1, seed=0, **options):
    return (loaded(name) if name else "") + log(scaled(A, factor), seed=seed, announce=False, **options)


def files(folder, *texts):
    return [write(folder / f"{number}.txt", text) for number, text in enumerate(texts, 1)]


@pytest.mark.any_version
def test_a_slice_of_the_benchmark():
    counts, wrong = sorting_benchmark.measure(range(200))
    settled = counts["settled by the log"]
    assert wrong == []
    assert settled["right"] >= 0.95 * settled.total() > 100


def test_the_benchmark_can_tell_a_wrong_total():
    made = mixtures.Mixture([run("net")], [("net", TOTAL)], settled=True)
    assert sorting_benchmark.outcome(made) == "right"
    made.truth = [(name, cycles * 1.05) for name, cycles in made.truth]
    assert sorting_benchmark.outcome(made) == "silently wrong"


@pytest.mark.parametrize("in_one_file", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("int8", 1), ("int16", 2.2), {"int8": 1, "int16": 2.2}),
        (("int8", 1), ("other", 1), {"int8": 1, "other": 1}),
        (("net", 1), ("net", 1.06), {"net": 1, "net (2)": 1.06}),
        (("net", 1), ("net", 1.01), {"net": 1.005}),
    ],
    ids=["two builds", "two folders, timed alike", "one folder, rebuilt", "two captures"],
)
def test_runs_pool_only_on_evidence(first, second, expected, in_one_file, tmp_path):
    texts = run(*first), run(*second, seed=1)
    data = report("".join(texts)) if in_one_file else report(files(tmp_path, *texts))
    assert totals(data) == {name: near(TOTAL * factor) for name, factor in expected.items()}
    assert sum(subgraph["frames_used"] for subgraph in data["subgraphs"]) == 10
    assert data["combined"] == []


def test_equal_totals_spent_in_other_layers_do_not_pool(tmp_path):
    moved = A | {1: A[5], 5: A[1]}
    assert len(report(files(tmp_path, run(), log(moved, announce=False)))["networks"]) == 2


def test_equal_layers_in_a_slower_call_do_not_pool(tmp_path):
    assert len(report(files(tmp_path, run(), run(seed=1, outside=0.5)))["networks"]) == 2


def test_a_network_with_no_folder_is_named_by_its_file(tmp_path):
    assert list(totals(report(files(tmp_path, run(), run(factor=1.3))))) == ["1", "2"]


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("/opt/zoo/yolo/artifacts/", "yolo"),
        ("../yolo/artifacts/tempDir", "yolo"),
        ("/home/a/my best model/artifacts", "my best model"),
        ('"/opt/yolo"', "yolo"),
        ("./artifacts", "pasted text"),
    ],
)
def test_the_name_in_a_folder(folder, name):
    assert list(totals(report(f"artifacts_folder = {folder} \n" + log(A)))) == [name]


def test_a_copy_adds_nothing(tmp_path):
    text = run("net", frames=12)
    copies = files(tmp_path, text[: len(text) * 2 // 3], text, gzip.compress(text.encode()))
    data = report(copies)
    assert (only(data)["frames_used"], only(data)["total_cycles"]) == (11, only(report(text))["total_cycles"])
    assert report(copies[1:])["networks"][0]["calls"] == 12


def test_the_order_of_files_changes_no_figure(tmp_path):
    paths = files(tmp_path, *(run(factor=factor, seed=seed) for seed, factor in enumerate((1, 1.02, 1.04))))
    found = {tuple(sorted(totals(report(list(order))).values())) for order in itertools.permutations(paths)}
    assert [len(own) for own in found] == [2]


@pytest.mark.parametrize("factor", [1.3, 0.7, 1.08])
@pytest.mark.parametrize("start", ["", start_up()])
def test_a_lasting_step_is_said_with_its_line(start, factor):
    earlier = start + log(A, frames=12, announce=False)
    data = report(earlier + frame(scaled(A, factor)) * 4)
    (warning,) = data["warnings"]
    assert (warning["code"], warning["line"]) == ("timing-step", earlier.count("\n") + 2)
    assert warning["evidence"]["after_ms"] == near(TOTAL * factor / 1e6)
    assert data["networks"][0]["conditions"]["mixed"]


def test_spikes_are_no_step():
    assert warnings(report(log(A, frames=9) + frame(scaled(A, 2)) * 2 + frame(A) * 9)) == []


@pytest.mark.parametrize("every", [2, 3, 6])
def test_a_mixture_is_said_where_the_start_up_line_allows_one_subgraph(every):
    data = report(start_up() + (frame(A) * (every - 1) + frame(scaled(A, 1.4))) * 8)
    assert (len(data["subgraphs"]), warnings(data)) == (1, ["unlike-frames"])


def test_the_debug_level_belongs_to_its_run():
    text = start_up(level=3) + log(scaled(A, 2), announce=False) + start_up(level=1) + log(A, announce=False)
    data = report(text)
    assert [network["conditions"]["inflated"] for network in data["networks"]] == [True, False]
    assert [network["environment"]["debug_level"] for network in data["networks"]] == [3, 1]
    assert [item["network"] for item in data["warnings"] if item["code"] == "debug-level"] == ["pasted text"]
    assert warnings(report(text, subgraph="pasted text (2)")) == []


def test_an_inflated_run_never_pools():
    assert len(report(start_up(level=2) + log(A, announce=False) + log(A, seed=1))["networks"]) == 2


def test_a_run_that_printed_no_table_leaves_its_level_behind():
    assert warnings(report("a@b:~# app\n" + start_up(level=3) + "a@b:~# app\n" + log(A))) == []


def test_a_prompt_parts_runs_that_print_no_start_up_lines():
    text = "".join("root@board:~# ./app\n" + run(factor=factor) for factor in (1, 1.5))
    assert list(totals(report(text)).values()) == [near(TOTAL), near(TOTAL * 1.5)]


def summary(name, ms):
    return f"Completed_Model :     1, Name : {name:20}, Total time : {ms:10.2f}, Offload Time : 1.00 , DDR RW MBs : 0\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (run("a") + summary("a", 9) + run("b", 2), [9, None]),
        (run("a") + run("b", 2) + summary("b", 9), [None, 9]),
        (run("a") + loaded("untraced") + summary("untraced", 9), [None]),
        (run() + summary("x", 9) + log(B, announce=False) + summary("y", 7), [9, 7]),
        (loaded("a") + loaded("b") + log(A, B, announce=False) + summary("b", 7), [None, 7]),
        (loaded("a") + loaded("b") + log(A, B, announce=False) + summary("x", 7), [None, None]),
    ],
    ids=["first", "second", "neither", "by place", "by name", "unknown"],
)
def test_a_total_time_belongs_to_its_own_model(text, expected):
    walls = [network["call"]["wall_ms"] for network in report(text)["networks"]]
    assert walls == [ms and ms + 0.15 for ms in expected]


def test_one_report_has_one_clock():
    text = recorded(c7x_mhz=500) + run("slow", mhz=500) + recorded(c7x_mhz=1000) + run("fast")
    error = error_of(text)
    assert (error.code, "tidlperf compare" in error.message) == ("clocks-differ", True)
    assert [report(text, subgraph=name)["clock"]["mhz"] for name in ("slow", "fast")] == [500, 1000]


def test_a_run_without_a_recording_is_told_whose_clock_it_has(tmp_path):
    paths = files(tmp_path, recorded(c7x_mhz=850) + run("a", mhz=850), run("b", 2, mhz=850))
    assert [item["network"] for item in report(paths)["warnings"] if item["code"] == "clock-borrowed"] == ["b"]
    assert report(paths, subgraph="b")["clock"]["source"] == "assumed"


def test_rotated_logs_are_one_run_and_other_files_are_mentioned(tmp_path):
    turn = frame(A) + frame(B)
    write(tmp_path / "app.log.2.gz", gzip.compress((loaded("a") + loaded("b") + turn * 3).encode()))
    write(tmp_path / "app.log.1", turn * 3 + frame(A))
    write(tmp_path / "app.log", frame(B) + turn * 2)
    write(tmp_path / "notes.docx", "")
    data = report(tmp_path)
    assert [(network["name"], network["calls"]) for network in data["networks"]] == [("a", 9), ("b", 9)]
    assert [item["evidence"]["names"] for item in data["warnings"] if item["code"] == "files-skipped"] == [
        ["notes.docx"]
    ]


def test_perf_files_of_two_builds_stay_apart(tmp_path):
    paths = [
        write(tmp_path / build / f"tidl_trace_{name}_perf.csv", table(scaled(cycles, factor)))
        for build, factor in (("int8", 1), ("int16", 2))
        for name, cycles in (("a", A), ("b", B))
    ]
    whole = TOTAL + sum(B.values())
    assert totals(report(paths)) == {"int8": whole, "int16": whole * 2}


def test_runs_on_different_socs_are_not_pooled():
    def networks(second_soc):
        return report(recorded(soc="J721E") + log(A), recorded(soc=second_soc) + log(A, seed=1))["networks"]

    assert (len(networks("J721E")), len(networks("J721S2"))) == (1, 2)


def test_rows_lost_from_every_table_seldom_invent_anything():
    assert len(list(sorting_benchmark.inventions(range(100)))) <= 2


def test_the_warm_up_is_the_whole_first_inference():
    stem, block, head = base(9), base(7, 1), base(5, 2)
    inference = [stem, *[block] * 6, head]
    text = start_up(8) + "".join(frame(scaled(cycles, 1 if n else 1.3)) for n in range(8) for cycles in inference)
    data = report(text)
    assert (warnings(data), [subgraph["frames_used"] for subgraph in data["subgraphs"]]) == ([], [7, 42, 7])


def test_tables_that_two_processes_mixed_are_doubted_and_are_no_emulators():
    for seed in range(12):
        rng = random.Random(seed)
        assert sorting_benchmark.outcome(mixtures.two_processes(mixtures.Board(rng), rng)) != "silently wrong"
    lines = zip(*(log(cycles, announce=False).splitlines(keepends=True) for cycles in (A, base(9, 2))), strict=False)
    mixed = "".join(first + second for first, second in lines)
    assert any("two processes" in item["message"] for item in report(mixed)["warnings"])


def test_the_tail_of_a_broken_row_is_no_emulators_table():
    scrap = table({7400: 0}, summed=False) + " Sum of Layer Cycles 5278305 \n"
    assert warnings(report(run() + scrap + run(seed=1))) == ["damaged-table"]
    assert warnings(report(table({1: 0, 2: 0}) + run())) == ["host-emulation"]


def test_two_tables_spliced_by_a_loss_leave_the_count_of_calls_in_doubt():
    stem, block, head = base(12), base(9, 1), base(4, 2)
    inference = "".join(table(cycles, 9) for cycles in (stem, block, block, block, head))
    spliced = table([*list(block.items())[:6], *block.items()], 9)
    lossy = table(stem, 9) + table(block, 9) * 2 + spliced + table(block, 9) * 2 + table(head, 9)
    assert "split-slipped" in warnings(report(start_up(5) + inference * 5 + lossy + inference * 5))


def test_a_table_with_another_ones_rows_does_not_stand_for_the_rest():
    rows = [*list(A.items())[:2], (16, 900_000), (17, 900_000), *list(A.items())[2:]]
    data = report(run(layout=9) + table(rows, 9, network=round(TOTAL * 1.03)))
    assert (only(data)["total_cycles"], only(data)["frames_damaged"]) == (near(TOTAL), 1)


def test_models_with_equal_ids_that_run_in_no_order_never_pass_for_one():
    made = [mixtures.on_demand(mixtures.Board(rng), rng) for rng in map(random.Random, (17, 27, 55, 81, 87, 104))]
    assert "silently wrong" not in map(sorting_benchmark.outcome, made)


def test_an_unreadable_table_in_the_first_turn_leaves_the_grouping_in_doubt():
    first, second, other = base(7, 1), base(6, 2), base(23, 3)
    unreadable = " Sum of Layer Cycles 3714120\n"
    start = loaded("detector", 2) + frame(first) + unreadable + loaded("depth") + frame(other)
    data = report(start + (frame(other) + frame(first) + frame(second)) * 9)
    sizes = sorted(network["total_cycles"] for network in data["networks"])
    assert "split-guessed" in warnings(data) or sizes == [sum([*first.values(), *second.values()]), sum(other.values())]


@pytest.mark.parametrize(("factor", "doubted"), [(1, False), (1.4, True)])
def test_a_lone_whole_frame_is_held_against_the_rows_that_survived(factor, doubted):
    damaged = "".join(without_row(frame(A), layer) for layer in (1, 2, 3, 4, 5))
    assert ("unlike-frames" in warnings(report(damaged + frame(scaled(A, factor))))) == doubted
