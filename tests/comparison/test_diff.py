import itertools
import re

import pytest
import simulate_diff
from helpers import DEMO, DEMO_TRACE, FIXED, base
from synthetic import Net, chain, log, scaled, table

import tidlperf
from tidlperf.comparison.significance import p_value

CYCLES = base(20)


def compared(before, after):
    return tidlperf.diff(before, after).to_dict()


def run(cycles, frames=12, seed=0, **options):
    return tidlperf.load(log(cycles, frames=frames, seed=seed), **options)


def pairs(data):
    return {(x["before_id"], x["after_id"]): x["aligned_by"] or x["verdict"] for x in data["subgraphs"][0]["layers"]}


def test_the_p_value_is_exact():
    ranks = range(9)
    sums = [sum(chosen) for chosen in itertools.combinations(ranks, 4)]
    for chosen in itertools.combinations(ranks, 4):
        tail = min(sum(s <= sum(chosen) for s in sums), sum(s >= sum(chosen) for s in sums))
        assert p_value([r for r in ranks if r not in chosen], chosen) == pytest.approx(min(1, 2 * tail / len(sums)))
    assert p_value([5] * 10, [5] * 10) == 1


def test_false_alarms_are_rare_and_a_tenth_is_found():
    false_layers, _, found = simulate_diff.simulate(40)
    assert false_layers <= 0.05
    assert found >= 0.95


def test_a_change_needs_both_the_test_and_the_minimum():
    data = compared(run(CYCLES), run(CYCLES | {3: CYCLES[3] * 2, 4: round(CYCLES[4] * 1.03)}, seed=1))
    assert data["verdict"] == "slower"
    assert [x["before_id"] for x in data["subgraphs"][0]["layers"] if x["verdict"] != "same"] == [3]
    assert [step["what"] for step in data["steps"]] == ["layer", "others", "residue"]
    assert sum(step["delta_ms"] for step in data["steps"]) == pytest.approx(data["delta_ms"])
    assert compared(run(CYCLES), run(CYCLES, seed=1))["verdict"] == "same"


def test_a_large_change_that_is_unproven_is_never_the_same():
    old = "".join(table(scaled(CYCLES, factor)) for factor in (1.5, 1, 1, 1, 1, 2))
    change = tidlperf.diff(old, "".join(table(scaled(CYCLES, factor)) for factor in (2, 1.2, 1.3, 1.45, 1.6, 1.7)))
    data = change.to_dict()
    assert (data["verdict"], data["change"]) == ("unknown", pytest.approx(0.45, abs=0.001))
    assert {layer["verdict"] for layer in data["subgraphs"][0]["layers"]} == {"unknown"}
    assert "Unknown: +45.0%" in repr(change)


@pytest.mark.parametrize(
    ("after", "heading"),
    [
        (run(CYCLES, wall_ms=90), "Slower: +900.0% in the whole call, from 9.000 to 90.000 ms."),
        (run(scaled(CYCLES, 1.1), wall_ms=9), "under the 1% threshold. But there is +10.0% in the layers."),
        (run(scaled(CYCLES, 1.1), wall_ms=9.6), "Slower: +6.7% in the whole call"),
        (run(scaled(CYCLES, 0.9), wall_ms=9.5), "Unknown: +5.6% in the whole call"),
        (run(CYCLES, wall_ms=8.6), "Unknown: -4.4% in the whole call"),
        (run(scaled(CYCLES, 0.9), wall_ms=8.6), "Faster: -4.4% in the whole call"),
    ],
    ids=["call", "layers alone", "borne out", "faster layers in a longer call", "not borne out", "faster"],
)
def test_the_heading_leads_with_the_latency(after, heading, tmp_path):
    change = tidlperf.diff(run(CYCLES, wall_ms=9), after)
    assert [total["total"] for total in change.to_dict()["totals"]] == ["layers", "network", "call"]
    assert change.to_dict()["call_change"] == change.latency_change == pytest.approx(after.latency_ms / 9 - 1)
    assert re.search(rf"{re.escape(heading)}.* Total .* Layers .* Network .* Call ", " ".join(repr(change).split()))
    assert heading in change.save(tmp_path / "d.html").read_text(encoding="utf-8")


def test_a_layer_must_pass_a_stricter_test_the_more_layers_there_are():
    """Seven of eight new frames are above all the old ones: p is 0.01, enough for one layer and not for twenty."""

    def verdict(others):
        old = [1000 + step for step in range(9)]
        new = [1200, 900, *(1200 + step for step in range(7))]
        sides = ("".join(table(others | {1: cycles}) for cycles in side) for side in (old, new))
        (layer,) = (x for x in compared(*sides)["subgraphs"][0]["layers"] if x["before_id"] == 1)
        assert 0.05 / 20 < layer["p_value"] < 0.05
        return layer["verdict"]

    assert verdict({}) == "slower"
    assert verdict(CYCLES) != "slower"


def test_too_few_frames_give_unknown_and_how_many_would_do():
    data = compared(table(CYCLES), table({i: c * 2 for i, c in CYCLES.items()}))
    assert (data["verdict"], data["change"], data["frames_needed"], data["frames_needed_for_layers"]) == (
        "unknown",
        1,
        4,
        6,
    )


def build(folder, names, widths):
    net = Net()
    last = net.input("x", (8, 16, 16))
    for name, width in zip(names, widths, strict=True):
        last = net.add("Pooling", name, [last], (width, 16, 16)) if width < 8 else net.conv(name, last, width)
    net.output(last)
    return run(net.cycles(), model=net.write(folder))


def test_alignment_by_name(tmp_path):
    data = compared(build(tmp_path / "a", "abc", (8, 16, 24)), build(tmp_path / "b", "azbc", (8, 4, 16, 24)))
    assert pairs(data) == {(1, 1): "name", (None, 2): "added", (2, 3): "name", (3, 4): "name"}


def test_bare_numbers_give_way_to_shapes(tmp_path):
    before = build(tmp_path / "a", ["11", "12", "13", "14"], (8, 16, 24, 32))
    after = build(tmp_path / "b", ["11", "12", "13", "14", "15"], (8, 8, 16, 24, 32))
    assert pairs(compared(before, after)) == {
        (1, 1): "shape",
        (None, 2): "added",
        (2, 3): "shape",
        (3, 4): "shape",
        (4, 5): "shape",
    }


def test_ids_align_only_when_the_sets_are_equal_and_nothing_contradicts_it(tmp_path):
    assert set(pairs(compared(run(CYCLES), run(CYCLES))).values()) == {"id"}
    named = [run(base(4), model=chain(4, prefix=p).write(tmp_path / p, ["layer_info"])) for p in ("one", "two")]
    for data in (compared(run(CYCLES), run(base(21))), compared(*named)):
        assert (data["subgraphs"][0]["layers"], [item["code"] for item in data["warnings"]]) == ([], ["not-aligned"])


def test_a_tickets_aliases_are_no_evidence(tmp_path):
    sides = build(tmp_path / "a", "abc", (8, 16, 24)), build(tmp_path / "b", "zabc", (8, 8, 16, 24))
    tickets = [side.ticket(tmp_path / f"{n}.zip", redact="names").path for n, side in enumerate(sides)]
    assert pairs(compared(*tickets))[3, 4] == "shape"


def test_subgraphs_cut_differently_compare_totals():
    data = compared(log(base(4), base(6, 1), frames=12), log(base(10), frames=12))
    assert [subgraph["verdict"] for subgraph in data["subgraphs"]] == ["removed", "removed", "added"]
    assert "not-aligned" in [item["code"] for item in data["warnings"]]


def test_different_clocks_compare_time_and_an_assumed_one_is_not_different():
    slow = tidlperf.load(log(CYCLES, frames=12, mhz=850), soc="am62a")
    data = compared(run(CYCLES, soc="tda4vm"), slow)
    assert data["change"] == pytest.approx(1000 / 850 - 1)
    assert {"clocks-differ", "socs-differ"} <= {item["code"] for item in data["warnings"]}
    assert compared(log(CYCLES, frames=12, mhz=850), slow)["verdict"] == "same"


def test_a_saved_report_is_as_good_as_its_trace(tmp_path):
    before, after = tidlperf.load(DEMO_TRACE, model=DEMO), tidlperf.load(FIXED / DEMO_TRACE.name, model=FIXED)
    data = compared(before.save(tmp_path / "before.json"), after)
    assert data == compared(before, after)
    assert (data["verdict"], [item["code"] for item in data["findings_removed"]]) == ("faster", ["deconvolution"])


def test_added_layers_are_listed_in_the_order_of_their_ids():
    before, after = tidlperf.load(DEMO_TRACE, model=DEMO), tidlperf.load(FIXED / DEMO_TRACE.name, model=FIXED)
    assert "Added     25, 26" in repr(tidlperf.diff(before, after))


def test_a_finding_is_not_gone_because_the_model_is():
    assert compared(tidlperf.load(DEMO_TRACE, model=DEMO), DEMO_TRACE)["findings_removed"] == []
