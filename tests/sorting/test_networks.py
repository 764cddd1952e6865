"""Several networks in one run, and subgraphs that are not called once each."""

import csv
import io
import json
import re
import zipfile

import pytest
from helpers import base, cli, error_of, near, only, report, totals, warnings, write
from synthetic import chain, device_config, frame, loaded, log, merged_call, scaled, start_up

import tidlperf

A, B, C = base(7, 1), base(5, 2), base(3, 3)
SMALL = scaled(A, 0.6)


def cycles(*subgraphs):
    return near(sum(sum(subgraph.values()) for subgraph in subgraphs))


def calls(*subgraphs, turns=8):
    return log(*subgraphs, frames=turns, announce=False)


TWO = loaded("detector") + loaded("depth") + calls(A, B)
TWO_RATES = loaded("detector") + loaded("depth") + (frame(A) * 3 + frame(B)) * 6
RUN_ORDER = loaded("depth", 2) + loaded("detector") + calls(A, B, C)


def model(folder, *subgraphs):
    for number, subgraph in enumerate(subgraphs):
        chain(len(subgraph), f"subgraph_{number}", prefix=folder.name).write(folder / "artifacts")
    return folder


@pytest.mark.parametrize(
    ("text", "expected", "doubts"),
    [
        (TWO, {"detector": [A], "depth": [B]}, ["names-guessed"]),
        (TWO_RATES, {"detector": [A], "depth": [B]}, ["names-guessed"]),
        (
            loaded("large") + loaded("small") + (frame(A) * 2 + frame(SMALL)) * 6,
            {"large": [A], "small": [SMALL]},
            ["names-guessed"],
        ),
        (loaded("a") + frame(A) + loaded("b", 2) + calls(B, C, A), {"a": [A], "b": [B, C]}, []),
        (
            loaded("a") + frame(A) + loaded("b") + frame(B) + loaded("c") + calls(C, B, A),
            {"a": [A], "b": [B], "c": [C]},
            [],
        ),
        (loaded("b", 2) + loaded("a") + (frame(A) * 2 + frame(B) + frame(C)) * 6, {"a": [A], "b": [B, C]}, []),
        (loaded("a") + start_up() + calls(A), {"a": [A]}, []),
        (loaded("b", 2) + loaded("idle", 3) + calls(B, C), {"b": [B, C]}, ["network-missing"]),
    ],
    ids=["in turns", "two rates", "two sizes", "warmed", "three warmed", "rates tell", "announced twice", "one idle"],
)
def test_networks_in_one_run(text, expected, doubts):
    data = report(text)
    assert totals(data) == {name: cycles(*subgraphs) for name, subgraphs in expected.items()}
    assert [code for code in warnings(data) if code != "several-networks"] == doubts
    for number in range(len(expected)):
        own = [layer for subgraph in data["subgraphs"] if subgraph["network"] == number for layer in subgraph["layers"]]
        assert sum(layer["share"] for layer in own) == pytest.approx(1)


@pytest.mark.parametrize(
    "text",
    [
        RUN_ORDER,
        (frame(A) * 3 + frame(B)) * 6,
        loaded("net", 2) + calls(A, B, C),
        calls(A, scaled(A, 0.9)),
        loaded("a") + loaded("b") + calls(A),
        loaded("a", 2) + loaded("b", 2) + loaded("c") + calls(A, B, C, base(4), base(9)),
    ],
    ids=["run order", "unannounced rates", "three of two", "near twins", "idle or twins", "three models"],
)
def test_a_guess_names_options_that_settle_it_each_way(text):
    (guess,) = (item for item in report(text)["warnings"] if item["code"] == "split-guessed")
    options = [
        list(map(int, re.findall(r"\d+", words))) for words in re.findall(r"(?:--split \d+ ?)+", guess["message"])
    ]
    first, second = (report(text, split=split) for split in options)
    assert "split-guessed" not in warnings(first) + warnings(second)
    assert totals(first) == totals(report(text)) != totals(second)
    assert [network["conditions"]["guessed"] for network in first["networks"]] == [False] * len(first["networks"])


def test_split_is_for_the_run_that_is_in_doubt():
    data = report(loaded("clear", 2) + calls(base(4), base(9)) + RUN_ORDER, split=1)
    assert totals(data) == {"clear": cycles(base(4), base(9)), "detector": cycles(A), "depth": cycles(B, C)}


def test_split_still_counts_the_tables_of_one_inference():
    assert list(totals(report((frame(A) * 3 + frame(B)) * 6, split=4)).values()) == [cycles(A, A, A, B)]


def test_identical_subgraphs_are_as_many_as_announced():
    data = report(log(A, A, A))
    assert (len(data["subgraphs"]), list(totals(data).values()), warnings(data)) == (3, [cycles(A, A, A)], [])


def test_models_settle_the_guess_in_any_order(tmp_path):
    models = [model(tmp_path / "depth", B, C), model(tmp_path / "detector", A)]
    for text in (RUN_ORDER, calls(A, B, C)):
        data = report(text, model=models)
        assert (totals(data), warnings(data)) == ({"detector": cycles(A), "depth": cycles(B, C)}, ["several-networks"])
        assert [subgraph["layers"][0]["name"][:5] for subgraph in data["subgraphs"]] == ["detec", "depth", "depth"]
    done = cli(
        "report", write(tmp_path / "log", RUN_ORDER), "--model", models[1], "--model", models[0], "--format", "json"
    )
    assert json.loads(done.stdout)["subgraphs"] == data["subgraphs"]


INTERRUPTED = loaded("a", 2) + loaded("b") + (frame(A) + frame(B) * 2 + frame(C)) * 6


@pytest.mark.parametrize("split", [None, [2, 1]])
def test_a_network_inside_each_call_of_another_is_a_guess(split):
    (guess,) = (item for item in report(INTERRUPTED, split=split)["warnings"] if item["code"] == "split-guessed")
    assert guess["message"].endswith("Give each network's artifacts folder.")


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [((A, B), (C,), {"a": [A, B, B], "b": [C]}), ((A, C), (B,), {"a": [A, C], "b": [B]})],
    ids=["one subgraph twice", "threads"],
)
def test_models_settle_which_network_runs_inside_another(tmp_path, a, b, expected):
    data = report(INTERRUPTED, model=[model(tmp_path / "a", *a), model(tmp_path / "b", *b)])
    assert totals(data) == {name: cycles(*subgraphs) for name, subgraphs in expected.items()}
    assert "split-guessed" not in warnings(data)


def test_a_model_goes_only_to_the_build_of_its_name(tmp_path):
    int8, int16 = model(tmp_path / "int8", A), model(tmp_path / "int16", A)
    text = loaded("int8") + calls(A) + loaded("int16") + calls(scaled(A, 2))

    def described(data):
        return [(subgraph["layers"][0]["name"] or "")[:4] for subgraph in data["subgraphs"]]

    assert described(report(text, model=[int16, int8])) == ["int8", "int1"]
    assert described(report(text, model=int16)) == ["", "int1"]
    assert "model-unconfirmed" in warnings(report(text, model=model(tmp_path / "either", A)))


def test_a_model_that_did_not_run_is_said_to_be_left_out(tmp_path):
    models = [model(tmp_path / "ran", A), model(tmp_path / "other", B)]
    (warning,) = report(calls(A), model=models)["warnings"]
    assert (warning["code"], warning["evidence"]) == ("model-partial", {"name": "other"})
    assert error_of(calls(C), model=models).code == "model-mismatch"
    assert warnings(report(calls(A), model=[models[0], models[0] / "artifacts"])) == []


def test_models_of_two_socs_are_not_put_on_one_clock(tmp_path):
    models = [model(tmp_path / "detector", A), model(tmp_path / "depth", B)]
    for folder, config in zip(models, (device_config(), device_config(224, 1024, 4)), strict=True):
        write(folder / "artifacts/subgraph_0_tidl_io_.perf_sim_config.txt", config)
    assert error_of(TWO, model=models).code == "clocks-differ"


def test_several_models_without_a_trace(tmp_path):
    models = [model(tmp_path / "a", A), model(tmp_path / "b", B)]
    alone = {folder.name: report(model=folder)["networks"][0]["total_cycles"] for folder in models}
    assert totals(report(model=models)) == alone
    assert totals(report(model=models, subgraph="b")) == {"b": alone["b"]}


def test_networks_in_turns_share_the_budget():
    first, second = sum(A.values()) / 0.97e6 + 0.15, sum(B.values()) / 0.97e6 + 0.15
    data = report(TWO_RATES, budget_ms=first + 0.01, percentile=50)
    assert [network["calls"] for network in data["networks"]] == [18, 6]
    assert data["combined"][0]["total_cycles"] == near(sum(A.values()) + sum(B.values()) / 3)
    assert (data["budget"]["met"], data["budget"]["frame_ms"]) == (False, near(first + second / 3))
    assert report(TWO_RATES, budget_ms=(first + second / 2) / 0.75, percentile=50)["budget"]["met"] is True


def test_a_log_that_ends_in_mid_turn_has_no_lower_rate():
    assert report(TWO + frame(A))["combined"][0]["calls"] == [1, 1]


def test_separate_runs_miss_alone_and_pass_only_together():
    text, slower = loaded("a") + calls(B) + loaded("b") + calls(A), sum(A.values()) / 0.97e6 + 0.15
    budgets = [report(text, budget_ms=slower * factor)["budget"] for factor in (0.95, 1.4, 2.7)]
    assert [(budget["met"], budget["networks"]) for budget in budgets] == [(False, [1]), (None, [1]), (True, [1])]


def test_picking_a_network_leaves_out_the_others_warnings():
    text = loaded("a") + frame(A) + loaded("b") + calls(B, A) + frame(A, counters={2: {"Layer Cycles": 1}})
    assert [item["network"] for item in report(text)["warnings"] if item["code"] == "damaged-table"] == ["a"]
    data = report(text, subgraph="b", wall_ms=9, budget_ms=10)
    assert (totals(data), warnings(data), data["budget"]["met"]) == ({"b": cycles(B)}, [], True)
    assert "a, b" in error_of(text, subgraph="c").message
    assert report(text, wall_ms=9)["warnings"][1]["message"].startswith("The call's time or profile was not used")


def test_every_output_names_the_networks(tmp_path):
    made = tidlperf.load(loaded("qfirst") + loaded("qsecond") + calls(A, B), model=[model(tmp_path / "qfirst", A)])
    for form in ("txt", "md", "html", "csv", "json", "dot"):
        text = made.save(tmp_path / f"r.{form}").read_text(encoding="utf-8")
        assert "qfirst" in text and "qsecond" in text, form
    rows = csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text()))
    assert {(row["network_name"], round(float(row["call_layers_ms"]), 1)) for row in rows} == {
        (name, round(sum(own.values()) / 1e6, 1)) for name, own in (("qfirst", A), ("qsecond", B))
    }
    assert made.networks[["name", "calls"]].values.tolist() == [["qfirst", 8], ["qsecond", 8]]
    assert set(made.frames.network_name) == {"qfirst", "qsecond"}
    assert "qsecond" in made.plot_layers(top=2).get_yticklabels()[-1].get_text()
    assert report(tmp_path / "r.json") == made.to_dict()


def test_a_finding_is_of_its_own_network(tmp_path):
    slow = frame(B, counters={3: {"kernelOnlyCycles": 900}})
    data = report(loaded("a") + loaded("b") + (frame(scaled(A, 50)) + slow) * 4)
    (finding,) = (item for item in data["findings"] if item["code"] == "outside-kernel")
    assert (finding["network"], finding["layer_subgraphs"], finding["message"][:9]) == (1, [1], "Layer 2:3")


CROPS = loaded("net", 2) + "".join(frame(B) + frame(C) * objects for objects in (5, 2, 0, 7, 3, 1, 4, 2))


def test_a_subgraph_counts_as_often_as_it_is_called():
    data = report(CROPS)
    assert (totals(data), warnings(data)) == ({"net": cycles(B, C, C, C)}, [])
    assert [subgraph["calls_per_inference"] for subgraph in data["subgraphs"]] == [1, 3]
    total = data["networks"][0]["total_cycles"]
    assert data["subgraphs"][1]["layers"][0]["share"] == pytest.approx(3 * max(C.values()) / total)
    assert data["call"]["parts"][2] == {"part": "copy-in", "ms": pytest.approx(0.6), "share": None, "note": None}


def test_calls_counted_across_a_gap_are_doubted():
    lines = CROPS.splitlines(keepends=True)
    assert "split-slipped" in warnings(report("".join(lines[:58] + lines[75:])))


@pytest.mark.parametrize("second", [B, A], ids=["other ids", "an identical part"])
def test_a_merged_model_is_one_network(second, tmp_path):
    folder = model(tmp_path / "net", A, second)
    write(folder / "artifacts/onnxrtMetaData.txt", "0:subGraphName=subgraph_0\n")
    data = report(loaded("net") + merged_call([A, second]) * 6, model=folder)
    assert totals(data) == {"net": cycles(A, second)}
    assert [(own["name"], own["reconciliation"]["status"]) for own in data["subgraphs"]] == [
        ("subgraph_0", "no-reference"),
        ("subgraph_1", "agrees"),
    ]
    assert (data["networks"][0]["reference_cycles"], data["call"]) == (None, None)
    assert warnings(report(loaded("net") + calls(A), model=folder)) == []
    assert "model-partial" in warnings(report(model=folder))


@pytest.mark.parametrize("level", ["paths", "names", "all"])
@pytest.mark.parametrize(
    "text",
    [
        TWO_RATES,
        RUN_ORDER,
        loaded("net", 2) + (frame(B) + frame(C) * 3) * 90,
        loaded("detector") + calls(A) + loaded("depth") + calls(SMALL),
    ],
    ids=["in turns", "guessed", "long, with varying calls", "two builds"],
)
def test_a_ticket_keeps_the_networks_apart_and_hides_their_names(text, level, tmp_path):
    text = text.replace("detector", "qdetector").replace("depth", "qdepth")
    sent = tidlperf.load(text, budget_ms=3)
    made = sent.ticket(tmp_path / "t.zip", redact=level, note="Why is qdepth slow?" if "qdepth" in text else None)
    received, data = report(made.path), sent.to_dict()
    assert list(totals(received)) == [f"network#{number}" for number in range(1, len(data["networks"]) + 1)]
    for key in ("total_cycles", "calls", "conditions"):
        assert [own[key] for own in received["networks"]] == [own[key] for own in data["networks"]]
    codes = [code for code in warnings(received) if code != "two-runs"]  # only a ticket has that one
    assert (received["combined"], received["budget"], codes) == (
        data["combined"],
        data["budget"],
        warnings(data),
    )
    with zipfile.ZipFile(made.path) as archive:
        assert not any(re.search(b"qdetector|qdepth", archive.read(name)) for name in archive.namelist())


def test_a_ticket_has_each_networks_model_and_no_other(tmp_path):
    models = [model(tmp_path / "a" / "qone", A), model(tmp_path / "b" / "qtwo", A)]
    text = loaded("qone") + calls(A) + loaded("qtwo") + calls(SMALL)
    received = report(tidlperf.load(text, model=models[::-1]).ticket(tmp_path / "both.zip").path)
    assert [subgraph["layers"][0]["name"][:4] for subgraph in received["subgraphs"]] == ["qone", "qtwo"]
    path = tidlperf.load(text, model=models, subgraph="qtwo").ticket(tmp_path / "one.zip").path
    with zipfile.ZipFile(path) as archive:
        assert b"qone" not in archive.read("inputs.json")
    assert only(report(path))["total_cycles"] == cycles(SMALL)


def test_tables_lost_in_the_first_turn_leave_the_grouping_in_doubt():
    first, second, third = base(4, 4), base(6, 5), base(8, 6)
    start = loaded("detector", 2) + loaded("depth") + loaded("pose", 2)
    spliced = frame(A) + frame(B)[:-400] + frame(second)[-900:] + frame(third)
    data = report(start + spliced + calls(A, B, first, second, third))
    assert totals(data)["detector"] == cycles(A, B) and "split-guessed" in warnings(data)
