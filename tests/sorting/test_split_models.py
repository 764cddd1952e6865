"""A model that was split into two files, which the application calls one after the other. Timings are synthetic."""

import zipfile

import pytest
from helpers import base, cli, error_of, near, partition, report, totals, warnings, write
from synthetic import chain, frame, loaded, log

A, B, C, D = base(7, 1), base(5, 2), base(3, 3), base(9, 4)
WHOLE = sum(sum(cycles.values()) for cycles in (A, B, C))
BACKBONE, HEAD = loaded("backbone", 2, offloaded=12, nodes=13), loaded("head", offloaded=3, nodes=5)
CALLS = log(A, B, C, frames=8, announce=False)
LOG = BACKBONE + HEAD + CALLS


@pytest.fixture
def models(tmp_path):
    chain(7, "subgraph_0", "stem").write(tmp_path / "backbone")
    chain(5, "subgraph_1", "body").write(tmp_path / "backbone")
    chain(3, "subgraph_0", "box").write(tmp_path / "head")
    nodes = [(f"b{index}", "Conv", "") for index in range(13)]
    partition(tmp_path / "backbone", [range(7), range(8, 13)], nodes)
    partition(tmp_path / "head", [range(3)], [(f"h{index}", "Conv", "") for index in range(5)])
    return [tmp_path / "backbone", tmp_path / "head"]


def first_layers(data):
    return [next(layer["name"] for layer in part["layers"] if layer["id"] == 1) for part in data["subgraphs"]]


LOGS = {
    "in order": LOG,
    "head first": HEAD + BACKBONE + CALLS,
    "head on first use": BACKBONE + frame(A) + frame(B) + HEAD + frame(C) + (frame(A) + frame(B) + frame(C)) * 7,
}


@pytest.mark.parametrize("text", LOGS.values(), ids=LOGS)
def test_split_makes_one_network(text):
    data = report(text, split=[3], wall_ms=9, budget_ms=10)
    (network,) = data["networks"]
    assert (network["total_cycles"], network["latency_ms"], network["nodes_on_arm"]) == (near(WHOLE), 9, 3)
    assert (data["budget"]["met"], data["budget"]["doubts"]) == (True, [])
    assert not {"network-missing", "subgraph-missing", "several-networks", "names-guessed"} & set(warnings(data))


@pytest.mark.parametrize("text", [*LOGS.values(), CALLS], ids=[*LOGS, "no start-up lines"])
def test_each_folder_is_joined_to_its_subgraphs(models, text):
    data = report(text, split=[3], model=models[::-1])
    assert first_layers(data) == ["stem1/out", "body1/out", "box1/out"]
    assert [node["name"] for node in data["arm_nodes"]] == ["b7", "h3", "h4"]
    assert not [code for code in warnings(data) if code.startswith(("model", "subgraph", "network"))]


def test_one_folder_names_its_part_and_does_not_count_the_others_nodes(models):
    data = report(LOG, split=[3], model=models[0])
    assert first_layers(data) == ["stem1/out", "body1/out", None]
    assert data["networks"][0]["nodes_on_arm"] == 3
    assert "model-partial" in warnings(data)


def test_a_folder_of_another_build_is_refused(models, tmp_path):
    other = chain(4, "subgraph_0").write(tmp_path / "old/head")
    assert error_of(LOG, split=[3], model=[models[0], other]).code == "model-mismatch"


def test_a_further_model_stays_apart_or_missing():
    data = report(BACKBONE + HEAD + loaded("depth") + log(A, B, C, D, announce=False), split=[3, 1])
    assert totals(data) == {"backbone+head": near(WHOLE), "depth": near(sum(D.values()))}
    assert "names-guessed" in warnings(data)
    assert "network-missing" in warnings(report(BACKBONE + HEAD + loaded("depth", 4) + CALLS, split=[3]))


@pytest.mark.parametrize("split", [("--split", 3), ()])
@pytest.mark.parametrize("command", [("report", "saved.json"), ("ticket", "ticket.zip")])
def test_it_survives_being_stored(models, tmp_path, command, split):
    trace, stored = write(tmp_path / "trace.txt", LOG), tmp_path / command[1]
    options = [*split, "--model", models[0], "--model", models[1], "--wall-ms", 9]
    assert cli(command[0], trace, *options, "-o", stored).exit_code == 0
    data = report(stored, budget_ms=10)
    assert first_layers(data) == ["stem1/out", "body1/out", "box1/out"]
    assert sum(network["nodes_on_arm"] for network in data["networks"]) == 3
    assert (data["budget"]["met"], data["budget"]["frame_ms"]) == (True, pytest.approx(9))
    if command[0] == "ticket":
        with zipfile.ZipFile(stored) as archive:
            assert not any(b"backbone" in archive.read(name) for name in archive.namelist())


def test_wall_ms_is_the_time_of_a_turn():
    assert report(LOG, budget_ms=10)["budget"]["met"] is None
    data = report(LOG, wall_ms=9, budget_ms=10)
    assert (data["budget"]["met"], data["budget"]["basis"], data["combined"][0]["wall_ms"]) == (True, "call", 9)
    assert data["networks"] == report(LOG, budget_ms=10)["networks"]
    assert warnings(data).count("several-networks") == 1
    missed = report(LOG, wall_ms=12, budget_ms=10, percentile=50)["budget"]
    assert (missed["met"], missed["needed_ms"]) == (False, pytest.approx(2))


def test_a_saved_report_takes_the_time_of_its_turn(tmp_path):
    cli("report", write(tmp_path / "trace.txt", LOG), "-o", tmp_path / "saved.json")
    assert report(tmp_path / "saved.json", wall_ms=9, budget_ms=10)["budget"]["met"] is True


@pytest.mark.parametrize("budget_ms", [WHOLE / 1e6 * 0.9, 100])
def test_a_turn_under_its_networks_sum_is_a_contradiction_as_for_one_network(budget_ms):
    options = {"wall_ms": WHOLE / 1e6 * 0.8, "budget_ms": budget_ms}
    in_turns, as_one = report(LOG, **options), report(LOG, split=[3], **options)
    (warning,) = (item for item in in_turns["warnings"] if item["code"] == "call-exceeds")
    assert warning["evidence"]["parts_ms"] == pytest.approx(in_turns["combined"][0]["latency_ms"])
    assert in_turns["budget"]["met"] is not True
    assert as_one["budget"]["met"] is not True


@pytest.mark.parametrize(
    "text",
    [
        loaded("a") + frame(A) * 6 + loaded("b") + frame(B) * 6,
        loaded("a") + loaded("b") + (frame(A) * 3 + frame(B)) * 6,
    ],
)
def test_without_even_turns_it_stays_unused(text):
    data = report(text, wall_ms=50, budget_ms=40)
    assert data["budget"] == report(text, budget_ms=40)["budget"]
    assert any("was not used" in item["message"] for item in data["warnings"])
