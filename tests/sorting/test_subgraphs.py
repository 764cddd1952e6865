import random

import pytest
from helpers import base, cycles_of, error_of, near, only, report, warnings, without_row, write
from synthetic import chain, frame, log, noisy_frames, start_up, table

A, B, C, SHORT = base(9, 1), base(9, 2), base(5, 3), base(4, 4)


def sorted_cycles(data):
    return [cycles_of(subgraph) for subgraph in data["subgraphs"]]


@pytest.mark.parametrize("layout", [17, 18])
@pytest.mark.parametrize("announce", [True, False])
@pytest.mark.parametrize("bases", [(A, SHORT), (SHORT, A), (A, B), (C, A, B), (A, C, B, SHORT)])
def test_subgraphs_are_never_averaged(bases, announce, layout):
    data = report(log(*bases, announce=announce, layout=layout))
    assert sorted_cycles(data) == [near(cycles) for cycles in bases]
    assert [subgraph["frames_used"] for subgraph in data["subgraphs"]] == [5] * len(bases)
    # Beside another subgraph, A and B as one that is called twice would give the same total.
    assert warnings(data) == (["split-guessed"] if bases == (A, B) and not announce else [])
    assert sum(layer["share"] for s in data["subgraphs"] for layer in s["layers"]) == pytest.approx(1)
    assert [network["total_cycles"] for network in data["networks"]] == [near(sum(sum(b.values()) for b in bases))]


def test_the_option_settles_a_guess():
    text = log(A, B, announce=False)
    assert (len(report(text, split=2)["subgraphs"]), warnings(report(text, split=2))) == (2, [])
    assert only(report(text, split=1))["frames"] == 12
    assert error_of(log(A, C), split=3).code == "usage"


def test_a_lost_table_does_not_swap_subgraphs_with_equal_ids():
    parts = log(A, B, frames=10).split("*******   In")
    del parts[8]
    data = report("*******   In".join(parts))
    assert sorted_cycles(data) == [near(A), near(B)]
    assert [subgraph["spread"]["max"] for subgraph in data["subgraphs"]] == [near(sum(b.values())) for b in (A, B)]
    assert warnings(data) == ["split-slipped"]


@pytest.mark.parametrize("layout", [17, 18])
def test_a_table_cut_to_another_subgraphs_ids_stays_with_its_own(layout):
    text = log(A, SHORT, layout=layout) + frame(A, layout).partition("     5,")[0]
    data = report(text)
    assert [(subgraph["frames"], subgraph["frames_damaged"]) for subgraph in data["subgraphs"]] == [(7, 1), (6, 0)]


def test_a_subgraph_that_is_always_damaged_is_still_its_own():
    text = log(SHORT, A, announce=False)
    for occurrence, layer in zip(range(5, -1, -1), (5, 6, 7, 8, 9, 5), strict=True):
        text = without_row(text, layer, occurrence)
    data = report(text)
    assert [subgraph["reconciliation"]["status"] for subgraph in data["subgraphs"]] == ["agrees", "incomplete"]
    assert sorted_cycles(data)[1] == near(A)


@pytest.mark.parametrize(
    "text",
    [
        log(A) + log(B),
        log(A, announce=False) + log(C, announce=False),
        start_up() + start_up() + log(A, B, announce=False),
        "".join(f"Processing config file #{n} : x\n" + log(b, announce=False, layout=17) for n, b in enumerate((A, B))),
    ],
    ids=["restart", "one after the other", "two sessions in turn", "test application"],
)
def test_networks_and_restarts_stay_apart(text):
    data = report(text)
    assert [subgraph["network"] for subgraph in data["subgraphs"]] == [0, 1]
    assert sorted_cycles(data)[0] == near(A)
    assert "several-networks" in warnings(data)
    assert cycles_of(only(report(text, subgraph=1))) == near(A)


def test_calls_in_no_fixed_order_are_said_to_be_so():
    rng = random.Random(3)
    text = "".join(
        frame(A) + "".join(map(frame, noisy_frames(rng, C, rng.randrange(1, 9), warm_up=1))) for _ in range(12)
    )
    assert (sorted_cycles(report(text)), warnings(report(text))) == ([A, near(C)], ["split-guessed"])


def test_logs_of_one_network_pool_and_others_do_not(tmp_path):
    first, second = (write(tmp_path / f"{seed}.txt", log(A, C, seed=seed)) for seed in (1, 2))
    assert [subgraph["frames_used"] for subgraph in report(tmp_path)["subgraphs"]] == [10, 10]
    assert report(first, first)["subgraphs"][0]["frames"] == 6
    assert len(report(first, write(second, log(B, C)))["networks"]) == 2


def test_a_missing_subgraph_is_said():
    assert "subgraph-missing" in warnings(report(start_up(3) + log(A, C, announce=False)))


def two_part_model(folder, counts=(9, 5)):
    for name, count in zip(("zeta", "alpha"), counts, strict=True):
        chain(count, name, prefix=name).write(folder)
    write(folder / "onnxrtMetaData.txt", "0:subGraphName=old\n0:subGraphName=zeta\n1:subGraphName=alpha\n")
    return folder


def test_subgraphs_pair_with_their_artifacts_in_run_order(tmp_path):
    data = report(log(C, A), model=two_part_model(tmp_path))
    assert [(s["name"], s["layers"][0]["name"][:4]) for s in data["subgraphs"]] == [("alpha", "alph"), ("zeta", "zeta")]
    assert only(report(log(C, A), model=tmp_path, subgraph="zeta"))["total_cycles"] == near(sum(A.values()))
    assert "alpha" in error_of(log(C, A), model=tmp_path, subgraph="beta").message


def test_the_model_gives_the_count_of_subgraphs_with_equal_ids(tmp_path):
    data = report(frame(A) + frame(B), model=two_part_model(tmp_path, (9, 9)))
    assert (sorted_cycles(data), warnings(data)) == ([A, B], ["model-unconfirmed"])


def test_perf_files_pair_by_name_and_follow_the_models_order(tmp_path):
    for name, cycles in (("alpha", A), ("zeta", B)):
        write(tmp_path / f"board/tidl_trace_{name}_perf.csv", table(cycles))
    data = report(tmp_path / "board", model=two_part_model(tmp_path / "model", (9, 9)))
    assert ([subgraph["name"] for subgraph in data["subgraphs"]], sorted_cycles(data)) == (["zeta", "alpha"], [B, A])
    assert warnings(data) == []


def test_one_subgraphs_file_leaves_the_others_unnamed(tmp_path):
    data = report(log(C, A), model=two_part_model(tmp_path) / "zeta_tidl_net.bin.svg")
    assert ([subgraph["name"] for subgraph in data["subgraphs"]], warnings(data)) == (
        ["sg1", "zeta"],
        ["model-partial"],
    )


@pytest.mark.parametrize(
    "other", [A | {5: A[5] * 9}, {i: c * 4 for i, c in A.items()}], ids=["one layer", "in proportion"]
)
def test_tables_that_take_turns_are_not_merged_in_silence(other):
    data = report(log(A, other, announce=False))
    assert (sorted_cycles(data), warnings(data)) == ([near(A), near(other)], ["split-guessed"])


def test_a_short_log_with_equal_ids_around_another_subgraph():
    assert sorted_cycles(report(log(A, C, B, frames=3, announce=False))) == [near(A), near(C), near(B)]


def test_unlike_tables_with_equal_ids_are_parted_or_said_to_be_unlike(tmp_path):
    first, second = (log(cycles, announce=False) for cycles in (A, B))
    assert warnings(report(first + second)) == ["timing-step"]
    assert warnings(report(frame(A) + frame(B))) == ["unlike-frames"]
    assert sorted_cycles(report(f"{first}artifacts_folder = /b\n{second}")) == [near(A), near(B)]
    assert sorted_cycles(report(start_up() * 2 + frame(A) + frame(B))) == [A, B]
    slow = write(tmp_path / "slow", log({i: c * 4 for i, c in A.items()}))
    assert len(report(write(tmp_path / "fast", first), slow)["networks"]) == 2


def test_a_log_that_starts_in_mid_cycle_takes_the_models_order(tmp_path):
    text = log(C, A, announce=False).split("\n", 4)[4]
    assert [s["name"] for s in report(text, model=two_part_model(tmp_path))["subgraphs"]] == ["zeta", "alpha"]


def test_an_id_garbled_into_another_makes_no_subgraph():
    garbled = frame(A).replace("\n     8,", "\n     1,")
    subgraph = only(report(log(A, frames=6) + garbled))
    assert (subgraph["frames_damaged"], cycles_of(subgraph)) == (1, cycles_of(only(report(log(A, frames=6)))))


def test_a_recurring_table_that_only_resembles_a_cut_one_is_a_subgraph():
    like = {layer: A[layer] * (2 if layer == 5 else 1) for layer in range(1, 6)}
    assert sorted_cycles(report((table(A, 9) + table(like, 9)) * 6)) == [A, like]
