"""From a missed budget to a plan, with a trace and without. All timings are synthetic."""

import json

import pytest
from helpers import DEMO, DEMO_TRACE, base, cli, report, write
from msgspec.structs import replace
from synthetic import Net, chain, frame, loaded, log, pyramid, start_up, table

import tidlperf
from tidlperf.analysis.plan import with_budget


def said(*traces, **options):
    return " ".join(repr(tidlperf.load(*traces, **options)).split())


def result_yaml(folder, total):
    text = f"result:\n  infer_time_core_ms: 132.82\n  perfsim_time_ms: {total}\nsession:\n  target_machine: pc\n"
    return write(folder / "result.yaml", text).parent


def test_findings_that_fall_short_are_followed_by_what_would_be_enough():
    budget = report(DEMO_TRACE, model=DEMO, budget_ms=2.1, percentile=50)["budget"]
    assert budget["needed_ms"] == pytest.approx(3.487 - 2.1)
    assert (budget["findings_ms"], budget["findings_suffice"]) == (pytest.approx(1.209, abs=0.002), False)
    assert (budget["sections"], budget["sections_ms"]) == (["decoder"], pytest.approx(1.496, abs=0.001))
    text = said(DEMO_TRACE, model=DEMO, budget_ms=2.1, percentile=50)
    assert all(
        part in text for part in ("1.39 ms too slow", "still be 0.178 ms too slow", "decoder (1.50 ms)", "inferred")
    )


def test_findings_that_may_be_enough_end_the_plan():
    budget = report(DEMO_TRACE, model=DEMO, budget_ms=2.5)["budget"]
    assert (budget["findings_suffice"], budget["sections"], budget["smaller_input"]) == (True, [], None)
    met = report(DEMO_TRACE, model=DEMO, budget_ms=9)["budget"]
    assert (met["needed_ms"], met["findings_suffice"]) == (0, None)
    assert "Plan" not in said(DEMO_TRACE, model=DEMO, budget_ms=9)


def test_no_layer_counts_twice(tmp_path):
    net = Net()
    first = net.conv("a", net.input("x", (8, 32, 32)), 8)
    net.output(net.add("Deconv2D", "up", [first], (8, 64, 64), kernel=4, bits=16))
    data = report(table({1: 2_000_000, 2: 4_000_000}), model=net.write(tmp_path), budget_ms=1.5)
    assert sum(finding["max_saving_cycles"] for finding in data["findings"]) == 4_000_000 + 0.75 * (4_000_000 - 5200)
    assert [data["budget"][key] for key in ("needed_ms", "findings_ms", "findings_suffice")] == [
        4.5,
        pytest.approx(4),
        False,
    ]


def test_a_saving_outside_the_judged_figure_or_on_slow_frames_does_not_count():
    frames = [base(6) | ({2: 3_000_000} if number % 3 == 0 else {}) for number in range(30)]
    data = report(start_up() + "".join(map(table, frames)), budget_ms=1)
    assert [finding["code"] for finding in data["findings"]] == ["varies-between-frames"]
    assert (data["budget"]["findings_ms"], data["budget"]["findings_suffice"]) == (0, False)


def test_the_input_size_leaves_fixed_costs_unscaled(tmp_path):
    net = pyramid()
    trace = table(dict.fromkeys(net.cycles(), 250_000), counters={n: {"LayerSetupCycles": 0} for n in net.cycles()})
    options = {"model": net.write(tmp_path), "budget_ms": 7, "wall_ms": 12}
    smaller = report(trace, **options)["budget"]["smaller_input"]
    assert (smaller["fixed_ms"], smaller["pixel_share"]) == (pytest.approx(5), pytest.approx(2 / 7))
    assert (smaller["size"], smaller["fitting_size"]) == ([128, 128], [64, 64])  # 68 does not halve four times
    assert "64x64 instead of 128x128" in said(trace, **options)
    hopeless = options | {"budget_ms": 4}
    assert report(trace, **hopeless)["budget"]["smaller_input"] is None
    assert "Faster layers alone cannot do it" in said(trace, **hopeless)


def fitting_size(net, folder, pixels):
    trace = table(dict.fromkeys(net.cycles(), 10**6), counters={n: {"LayerSetupCycles": 0} for n in net.cycles()})
    data = report(trace, model=net.write(folder), budget_ms=pixels * len(net.cycles()))
    return data["budget"]["smaller_input"]["fitting_size"]


@pytest.mark.parametrize(("pixels", "size"), [(0.5, [32, 68]), (0.2, None)])
def test_no_side_gets_too_short_for_its_halvings(pixels, size, tmp_path):
    net = Net()
    last = net.input("x", (3, 64, 100))
    for number, plane in enumerate([(32, 50), (16, 25), (8, 25), (4, 25), (2, 25)]):
        last = net.add("Pooling", f"p{number}", [last], (3, *plane))
    assert fitting_size(net, tmp_path, pixels) == size


def test_a_global_pooling_and_its_resize_are_no_halvings(tmp_path):
    net = Net()
    pooled = net.add("Pooling", "p", [net.conv("a", net.input("x", (3, 256, 256)), 8, stride=4)], (8, 1, 1))
    net.add("Resize", "r", [pooled], (8, 4, 4))
    assert fitting_size(net, tmp_path, 0.99) == [252, 252]


def test_with_no_model_the_plan_speaks_of_pixels():
    assert "% of the pixels may be enough" in said(frame(base(8)), budget_ms=1.5)


def test_networks_in_turns_share_one_plan():
    slow = frame(base(6), copy_in=2000)
    data = report(loaded("a") + loaded("b") + (slow + frame(base(9, 1))) * 8, budget_ms=1, soc="tda4vm")
    (saving,) = (own["max_saving_cycles"] for own in data["findings"])
    assert (data["budget"]["networks"], data["budget"]["findings_ms"]) == ([0, 1], saving / 1e6)


def test_a_saved_report_gets_a_plan_for_a_new_budget(tmp_path):
    path = tidlperf.load(DEMO_TRACE, model=DEMO).save(tmp_path / "r.json")
    expected = report(DEMO_TRACE, model=DEMO, budget_ms=2)["budget"]
    assert report(path, budget_ms=2)["budget"] == expected
    older = json.loads(path.read_text())
    for finding in older["findings"]:
        del finding["layer_savings"]
    assert report(write(path, json.dumps(older)), budget_ms=2)["budget"]["findings_ms"] == pytest.approx(
        expected["findings_ms"]
    )


@pytest.mark.parametrize(("budget_ms", "met", "needed"), [(8, None, None), (5, None, None), (2, False, 1)])
def test_no_verdict_rests_on_an_estimate_that_is_implausible(budget_ms, met, needed, tmp_path):
    net = chain(4)
    model = net.write_estimates(tmp_path, {1: 4_000_000, 2: 10**6, 3: 10**6, 4: 10**6}, input_kb={1: 90_000})
    budget = report(model=model, soc="tda4vm", budget_ms=budget_ms)["budget"]
    assert (budget["met"], budget["needed_ms"]) == (met, needed)


def test_floors_that_a_layer_is_under_decide_nothing(tmp_path):
    net = pyramid()
    budget = report(table(dict.fromkeys(net.cycles(), 2000)), model=net.write(tmp_path), soc="tda4vm", budget_ms=0.01)[
        "budget"
    ]
    assert (budget["floors_known"], budget["reachable"]) == (False, True)


def test_the_compilers_total_is_shown_and_judged_and_a_pcs_time_is_not(tmp_path):
    net = pyramid()
    model = result_yaml(net.write(tmp_path), 8.5)
    data = report(model=model, soc="am62a", budget_ms=9)
    assert (data["compiler_total_cycles"], data["budget"]["frame_ms"], data["budget"]["met"]) == (8_500_000, 10, False)
    assert "CANNOT JUDGE: 11 ms. Nothing was measured" in said(model=model, soc="am62a", budget_ms=11)
    assert "132" not in json.dumps(data["settings"])
    assert cli("report", "--model", model, "--budget-ms", 99, "--fail-over-budget").exit_code == 3
    trace = write(tmp_path / "t.txt", table(dict.fromkeys(net.cycles(), 607_143)))
    measured = cli(trace, "--model", model, "-v").stdout
    assert "estimates 8.500 ms in result.yaml; the layers took 2.00 times that" in measured


@pytest.mark.parametrize("total", ["0.0", "null", ".nan", "-3", "soon"])
def test_a_total_that_is_none_is_unknown(total, tmp_path):
    assert report(model=result_yaml(chain(3).write(tmp_path), total))["compiler_total_cycles"] is None


def test_with_no_estimates_the_report_gives_work_and_no_time(tmp_path):
    text = said(model=DEMO, budget_ms=5)
    assert "Work 1.030 GMACs, in 29 layers" in text
    assert "CANNOT JUDGE" in text
    assert text.count(" ms") == 1  # the budget itself
    up = next(own for own in report(model=DEMO)["sections"] if own["name"] == "decoder/up2")
    assert up["macs"] > 2 * 10**8  # its deconvolution has work, although it has no floor
    assert " ms" not in tidlperf.load(model=DEMO).graph().source
    assert "Floor" in cli("report", "--model", DEMO, "--top", 3).stdout


def test_a_later_subgraphs_input_is_not_taken_for_the_models(tmp_path):
    first, second = chain(3, "a"), pyramid("b")
    first.write(tmp_path, ["layer_info"])
    smaller = report(log(first.cycles(), second.cycles()), model=second.write(tmp_path), budget_ms=1)["budget"][
        "smaller_input"
    ]
    assert (smaller["size"], smaller["pixel_share"] < 1) == (None, True)


def test_a_plan_for_two_networks_says_which_to_change(tmp_path):
    nets = {"det": pyramid(), "seg": chain(3)}
    text = "".join(map(loaded, nets)) + log(*(net.cycles() for net in nets.values()), announce=False)
    models = [net.write(tmp_path / name) for name, net in nets.items()]
    whole = report(text, model=models, budget_ms=100)["budget"]["frame_ms"]
    plan = said(text, model=models, budget_ms=whole * 0.8)
    assert ("To make det smaller" in plan, "for det may be enough" in plan) == (True, True)


def test_a_plan_names_up_to_three_sections():
    trace, sections = table(dict.fromkeys(range(1, 7), 1_000_000)), {f"s{n}": str(n) for n in range(1, 7)}
    assert "into s1, s2, s3 (3.00 ms)" in said(trace, sections=sections, budget_ms=3.3)
    assert "s3 and 2 more (5.00 ms)" in said(trace, sections=sections, budget_ms=1.9)


@pytest.mark.parametrize(
    ("budget_ms", "step"),
    [(5.499, "into b (1.00 ms)"), (4.5, "into c (2.00 ms)")],
)
def test_a_plan_names_the_smallest_section_that_is_enough(budget_ms, step):
    trace = table({1: 3_000_000, 2: 1_000_000, 3: 2_000_000})
    assert step in said(trace, sections={"a": "1", "b": "2", "c": "3"}, budget_ms=budget_ms)


def test_a_plan_promises_nothing_where_time_was_not_measured():
    text = said(log(base(5), base(7)), subgraph=2, sections={"a": "1-4"}, budget_ms=2)
    assert ("At least" in text, "may need to save more" in text) == (True, True)


def test_a_layers_set_up_does_not_shrink_with_the_input():
    setup = {"LayerSetupCycles": 100_000, "kernelOnlyCycles": 500_000}
    trace = table(dict.fromkeys(range(1, 5), 1_000_000), counters=dict.fromkeys(range(1, 5), setup))
    assert report(trace, budget_ms=3)["budget"]["smaller_input"]["fixed_ms"] == pytest.approx(0.4)


def test_the_saving_of_a_network_that_runs_less_often_counts_less():
    slow = frame(base(6), copy_in=2000)
    data = report(loaded("a") + loaded("b") + (slow + frame(base(9, 1)) * 3) * 8, budget_ms=1, soc="tda4vm")
    (saving,) = (own["max_saving_cycles"] for own in data["findings"])
    assert data["budget"]["findings_ms"] == pytest.approx(saving / 3e6)


def test_of_two_savings_in_one_layer_only_the_larger_counts():
    result = tidlperf.load(DEMO_TRACE, model=DEMO)._result
    (change,) = result.fixable_findings
    parts = [
        replace(change, max_saving_cycles=cycles, layer_savings=(cycles,)) for cycles in (300_000, 500_000, 200_000)
    ]
    planned = with_budget(replace(result, findings=tuple(parts)), result.goal)
    assert [finding.added_saving_ms for finding in planned.findings] == pytest.approx([0.3, 0.2, 0])


def test_a_call_that_is_shorter_than_its_layers_is_no_start_for_a_plan():
    """Its parts take 3.5 ms, of which the deconvolution's change may save 1.2."""
    shown = tidlperf.load(DEMO_TRACE, model=DEMO, wall_ms=1.9, budget_ms=2)
    budget = shown.to_dict()["budget"]
    assert (budget["met"], budget["findings_suffice"], budget["changes_needed"]) == (False, False, None)
    assert "95% within" not in repr(shown)
