"""A plan's sums and its last resorts, in round figures that can be checked by hand. All timings are synthetic."""

import pytest
from helpers import findings, lasting, looped, ort_profile, report, write
from synthetic import Net, chain, loaded, start_up, table

import tidlperf

MHZ = {"clock_mhz": 1000}


def trace(cycles, frames=6):
    """Frames with no set-up, so that all of a layer's time can be saved or scaled."""
    return table(cycles, counters={layer: {"LayerSetupCycles": 0} for layer in cycles}) * frames


EIGHT_MS = trace(dict.fromkeys(range(1, 5), 2_000_000))


def in_16_bits(folder):
    """The model of `EIGHT_MS`, all on chip. In 8 bits it saves from 4 to 6 ms."""
    net = chain(4)
    for layer in net.layers:
        layer.bits = 16
    return net.write_estimates(folder, dict.fromkeys(range(1, 5), 2_000_000))


def budget_of(*traces, **options):
    return report(*traces, **MHZ, **options)["budget"]


@pytest.mark.parametrize(
    ("announced", "budget_ms", "may_fit", "should_fit"),
    [(True, 4.5, 1, 1), (True, 3, 1, None), (True, 1.5, None, None), (False, 4.5, 1, None)],
)
def test_a_fit_is_likely_only_by_the_low_end_and_with_a_bound_on_the_call(
    announced, budget_ms, may_fit, should_fit, tmp_path
):
    budget = budget_of(start_up() * announced + EIGHT_MS, model=in_16_bits(tmp_path), budget_ms=budget_ms)
    assert (budget["findings_min_ms"], budget["findings_ms"]) == pytest.approx((4, 6))
    assert (budget["changes_needed"], budget["changes_to_be_sure"]) == (may_fit, should_fit)


@pytest.mark.parametrize(("period_ms", "enough"), [(3.5, True), (2.5, False)])
def test_changes_are_enough_only_if_the_call_then_ends_within_its_period(period_ms, enough, tmp_path):
    budget = budget_of(EIGHT_MS, model=in_16_bits(tmp_path), wall_ms=9, rates={"": 1000 / period_ms}, budget_ms=100)
    assert (budget["met"], budget["findings_suffice"]) == (False, enough)


def beside_another(folder, other_hz, **options):
    """`EIGHT_MS` takes 40% of the core, and another network takes 4 ms a call."""
    logs = [
        write(folder / "a.txt", loaded("a") + EIGHT_MS),
        write(folder / "b.txt", loaded("b") + trace(lasting(4, 9))),
    ]
    return budget_of(*logs, rates={"a": 50, "b": other_hz}, **options)


@pytest.mark.parametrize(("other_hz", "enough"), [(200, True), (240, False)])
def test_changes_are_enough_only_if_they_free_enough_of_a_shared_core(other_hz, enough, tmp_path):
    budget = beside_another(tmp_path, other_hz, model=in_16_bits(tmp_path / "a"), budget_ms=100)
    assert (budget["met"], budget["findings_suffice"]) == (False, enough)


def test_a_smaller_input_must_also_end_the_call_within_its_period():
    budget = budget_of(EIGHT_MS, wall_ms=10, rates={"": 200}, budget_ms=9)
    assert budget["smaller_input"]["pixel_share"] == pytest.approx(3 / 8)


def test_a_smaller_input_must_also_take_the_overload_off_the_core(tmp_path):
    budget = beside_another(tmp_path, 200, budget_ms=7)  # 5 ms over the budget with its wait, and 4 ms for the core
    assert budget["smaller_input"]["pixel_share"] == pytest.approx(3 / 8)
    budget = beside_another(tmp_path, 240, budget_ms=7)  # 36% of 20 ms for the core
    assert budget["smaller_input"]["pixel_share"] == pytest.approx(1 - 7.2 / 8)


def test_every_network_must_fit_for_the_changes_to_be_enough(tmp_path):
    logs = [write(tmp_path / "a.txt", loaded("a") + EIGHT_MS), loaded("b") + trace(lasting(6, 9))]
    assert budget_of(*logs, model=in_16_bits(tmp_path / "a"), budget_ms=5)["findings_suffice"] is False


@pytest.mark.parametrize(("budget_ms", "is_cut"), [(10, False), (7, True)])
def test_the_model_is_cut_only_when_its_usual_frame_is_too_slow(budget_ms, is_cut):
    late = table({1: 6_000_000, 2: 2_000_000, 3: 2_000_000, 4: 2_000_000})
    budget = budget_of(start_up() + EIGHT_MS + late + EIGHT_MS, budget_ms=budget_ms)
    assert (budget["met"], budget["smaller_input"] is not None) == (False, is_cut)


def test_the_model_is_not_cut_when_only_a_wait_makes_it_late(tmp_path):
    budget = beside_another(tmp_path, 10, budget_ms=10)
    assert (budget["met"], budget["smaller_input"]) == (False, None)


@pytest.mark.parametrize(("rare_ms", "network", "pixels"), [(3, 0, 1 - 0.5 / 2), (9, 1, 1 - 0.5 / 3)])
def test_the_network_to_cut_is_the_one_that_takes_most_of_a_frame(rare_ms, network, pixels):
    often, rare = trace(lasting(2, 9, 1), frames=1), trace(lasting(rare_ms, 6, 2), frames=1)
    text = loaded("often") + loaded("rare") + (often * 3 + rare) * 8
    budget = budget_of(text, budget_ms=2 + rare_ms / 3 - 0.5, percentile=50)
    assert (budget["network_to_cut"], budget["smaller_input"]["pixel_share"]) == (network, pytest.approx(pixels))


def test_an_implausible_estimate_is_no_time_to_cut_but_that_layers_measured_time_is(tmp_path):
    cycles = {1: 4_000_000, 2: 10**6, 3: 10**6, 4: 10**6}
    options = {"model": chain(4).write_estimates(tmp_path, cycles, input_kb={1: 90_000}), "soc": "tda4vm"}
    options["sections"] = {"a": "1", "b": "2-3", "c": "4"}
    assert budget_of(budget_ms=0.5, **options)["sections"] == ["b", "c"]
    assert budget_of(trace(cycles), budget_ms=4.5, **options)["sections"] == ["a"]


def test_a_smaller_input_follows_from_the_compilers_total_and_never_from_floors(tmp_path):
    model = chain(4).write(tmp_path)
    by_floors = budget_of(model=model, soc="tda4vm", budget_ms=0.001)
    assert (by_floors["met"], by_floors["smaller_input"]) == (False, None)
    write(model / "result.yaml", "result:\n  perfsim_time_ms: 8\n")
    assert budget_of(model=model, soc="tda4vm", budget_ms=6)["smaller_input"]["pixel_share"] == pytest.approx(0.75)


@pytest.mark.parametrize(("last", "shape"), [("InnerProduct", (10, 1, 1)), ("DetectionOutput", (8, 32, 32))])
def test_a_classifier_or_a_detection_layer_takes_as_long_on_a_smaller_input(last, shape, tmp_path):
    net = Net()
    pooled = net.add("Pooling", "p", [net.conv("a", net.input("x", (8, 32, 32)), 8)], shape)
    net.output(net.add(last, "last", [pooled]))
    budget = budget_of(trace({1: 4_000_000, 2: 2_000_000, 3: 500_000}), model=net.write(tmp_path), budget_ms=3.5)
    assert (budget["smaller_input"]["fixed_ms"], budget["smaller_input"]["pixel_share"]) == pytest.approx((0.5, 0.5))


def test_a_ticket_that_hides_the_model_does_not_say_that_no_change_is_enough(tmp_path):
    made = tidlperf.load(EIGHT_MS, model=in_16_bits(tmp_path / "m"), budget_ms=4.5, **MHZ)
    budget = report(made.ticket(tmp_path / "t.zip", redact="all").path)["budget"]
    assert (budget["met"], budget["findings_suffice"], budget["smaller_input"]) == (False, None, None)


def test_a_second_core_and_8_bits_each_save_a_share_of_what_the_other_leaves(tmp_path):
    data = report(EIGHT_MS, model=in_16_bits(tmp_path), soc="am67a", budget_ms=0.5, **MHZ)
    assert {"idle-cores", "16-bit-layers"} == {change["code"] for change in data["findings"] if change["needs"]}
    assert data["budget"]["findings_ms"] == pytest.approx(8 - 8 / 4 / 2)


def test_there_is_no_plan_without_a_proven_miss(tmp_path):
    inflated = start_up(level=3) + EIGHT_MS
    budget = budget_of(inflated, model=in_16_bits(tmp_path), rates={"": 200}, budget_ms=100)
    assert (budget["met"], budget["findings_ms"]) == (None, None)


def test_an_applications_miss_gets_no_plan_for_the_network_and_its_saving_is_not_the_networks(tmp_path):
    loop = write(tmp_path / "loop.txt", looped(10, {"draw": 40}))
    data = report(EIGHT_MS, loop, model=in_16_bits(tmp_path / "m"), fps=30, **MHZ)
    assert (data["budget"]["met"], data["budget"]["findings_suffice"]) == (False, None)
    change = findings(data)["outside-the-network"]
    assert (change["added_saving_ms"], change["left_ms"]) == (0, None)


def test_a_frame_that_is_slightly_over_with_no_cause_is_cut_like_any_other():
    over = table({1: 2_080_000, 2: 2_000_000, 3: 2_000_000, 4: 2_000_000})
    budget = budget_of(start_up() + EIGHT_MS + over + EIGHT_MS, budget_ms=8)
    assert budget["smaller_input"]["pixel_share"] == pytest.approx(1 - 0.08 / 8)


def test_the_model_is_not_cut_when_only_its_rate_is_missed():
    budget = budget_of(start_up() + EIGHT_MS, rates={"": 200}, budget_ms=100)
    assert (budget["met"], budget["smaller_input"]) == (False, None)


def test_with_no_budget_a_change_still_says_what_it_leaves(tmp_path):
    change = findings(report(EIGHT_MS, model=in_16_bits(tmp_path), **MHZ))["16-bit-layers"]
    assert change["left_ms"] == pytest.approx(2)


def test_a_saving_that_is_unknown_is_not_0():
    text = start_up(5) + "".join(trace(lasting(1, count), frames=1) for count in range(5, 10)) * 4
    data = report(text, budget_ms=1, **MHZ)
    change = findings(data)["many-subgraphs"]
    assert (change["added_saving_ms"], change["left_ms"], data["budget"]["findings_min_ms"]) == (None, None, None)


def test_two_changes_on_arm_together_save_the_larger_of_their_savings(tmp_path):
    nodes = [("TIDL_0", None, 9000), ("erf", "Erf", 6000), ("TIDL_1", None, 1000), ("nms", "NonMaxSuppression", 4000)]
    text = start_up(2, offloaded=38) + (trace(lasting(8, 9), frames=1) + trace(lasting(0.5, 6), frames=1)) * 4
    data = report(text, arm_profile=ort_profile(tmp_path / "p.json", nodes, 20_000), budget_ms=1, **MHZ)
    assert data["budget"]["findings_ms"] == pytest.approx(10)


def test_a_plan_from_estimates_starts_without_the_implausible_ones(tmp_path):
    net = chain(4)
    for layer in net.layers[2:]:
        layer.bits = 16
    model = net.write_estimates(tmp_path / "a", dict.fromkeys(range(1, 5), 2_000_000), input_kb={1: 90_000})
    slower = chain(2, prefix="other").write_estimates(tmp_path / "b", {1: 10**7, 2: 10**7})
    change = findings(report(model=[model, slower], soc="tda4vm", budget_ms=5))["16-bit-layers"]
    assert change["left_ms"] == pytest.approx(6 / 4)


def test_by_estimates_a_fit_is_likely_although_the_call_has_no_upper_bound(tmp_path):
    budget = budget_of(model=in_16_bits(tmp_path), budget_ms=4.5)
    assert (budget["at_most_ms"], budget["changes_to_be_sure"]) == (None, 1)


def test_a_saving_that_overlaps_another_is_taken_layer_by_layer(tmp_path):
    """Replacing the deconvolution saves all its 4 ms. 8 bits then save 3/4 of the other layer's 1 ms beyond set-up."""
    net = Net()
    first = net.conv("a", net.input("x", (8, 32, 32)), 8, bits=16)
    net.output(net.add("Deconv2D", "up", [first], (8, 64, 64), kernel=4, bits=16))
    setups = {1: {"LayerSetupCycles": 1_000_000, "kernelOnlyCycles": 500_000, "coreLoopCycles": 600_000}}
    text = table({1: 2_000_000, 2: 4_000_000}, counters=setups | {2: {"LayerSetupCycles": 0}})
    data = report(text, model=net.write(tmp_path), budget_ms=0.1, **MHZ)
    assert data["budget"]["findings_ms"] == pytest.approx(4.75)


def called_twice(folder):
    """Options for a call of 1 ms and then twice 4 ms in 16 bits. Those have a floor of 1 ms each, and 0.25 in 8."""
    first, second = chain(5, "a"), Net("b")
    second.output(second.conv("wide", second.input("x", (640, 100, 100)), 160, bits=16))
    first.write(folder, ["layer_info"])
    text = start_up(2) + (trace(lasting(1, 5), frames=1) + trace({1: 4_000_000}, frames=2)) * 6
    return text, {"model": second.write(folder), "soc": "tda4vm"}


@pytest.mark.parametrize(("budget_ms", "enough"), [(1.6, None), (1.4, False)])
def test_8_bits_may_save_more_than_their_estimate_but_not_go_under_the_floors(budget_ms, enough, tmp_path):
    text, options = called_twice(tmp_path)
    budget = budget_of(text, budget_ms=budget_ms, **options)
    assert budget["findings_suffice"] is enough


def test_the_best_case_keeps_each_known_floor_as_often_as_its_layer_runs(tmp_path):
    text, options = called_twice(tmp_path)
    budget = budget_of(text, budget_ms=1.5, **options)
    assert (budget["best_ms"], budget["reachable"], budget["floors_known"]) == (pytest.approx(2), False, True)
    assert budget_of(text, budget_ms=1.5)["floors_known"] is False


def test_a_rare_networks_sections_count_by_its_share_of_the_frames():
    often, rare = trace(lasting(2, 9, 1), frames=1), trace({1: 3_000_000, 2: 6_000_000}, frames=1)
    text = loaded("often") + loaded("rare") + (often * 3 + rare) * 8
    budget = budget_of(text, sections={"a": "2:1", "b": "2:2"}, budget_ms=3.5, percentile=50)
    assert (budget["sections"], budget["sections_ms"]) == (["b"], pytest.approx(6 / 3))


def test_the_whole_network_is_no_section_to_cut():
    budget = budget_of(EIGHT_MS, sections={"all": "1-4"}, budget_ms=6)
    assert (budget["sections"], budget["sections_ms"]) == ([], None)


def smaller_input(net, folder, pixels, **options):
    """The input that the plan offers when each layer takes 1 ms, and the budget is that share of their sum."""
    cycles = dict.fromkeys(net.cycles(), 10**6)
    return budget_of(trace(cycles), model=net.write(folder), budget_ms=pixels * len(cycles), **options)["smaller_input"]


def test_no_smaller_input_is_offered_where_no_layer_has_pixels(tmp_path):
    net = Net()
    net.output(net.add("InnerProduct", "fc", [net.input("x", (64, 1, 1))]))
    assert smaller_input(net, tmp_path, 0.5) is None


@pytest.mark.parametrize(("first", "shape"), [("BatchNorm", (64, 64, 3)), ("Convolution", (12288, 1, 1))])
def test_the_inputs_size_is_that_of_the_first_feature_map(first, shape, tmp_path):
    net = Net()
    before = net.add(first, "before", [net.input("x", shape)], kernel=1)
    net.output(net.conv("a", net.add("Reshape", "r", [before], (3, 64, 64)), 8))
    assert smaller_input(net, tmp_path, 0.5)["size"] == [64, 64]


def test_no_size_is_offered_that_has_under_a_tenth_of_the_pixels(tmp_path):
    net = Net()
    net.output(net.conv("a", net.input("x", (3, 64, 64)), 8, stride=16))
    assert smaller_input(net, tmp_path, 0.2)["fitting_size"] is None  # 28x28 would round down to 16x16


def test_no_size_is_offered_for_one_subgraph_of_several(tmp_path):
    model = chain(4, "b").write(tmp_path)
    text = start_up(2) + (trace(lasting(1, 9), frames=1) + trace(dict.fromkeys(range(1, 5), 10**6), frames=1)) * 6
    assert budget_of(text, model=model, subgraph=2, budget_ms=2)["smaller_input"]["size"] is None


def test_layers_with_no_shapes_or_no_cycles_still_give_a_share_of_the_pixels():
    cycles = {1: 4_000_000, 2: 0, 3: 4_000_000}
    text = table(cycles, 13, counters={layer: {"LayerSetupCycles": 0} for layer in cycles})
    smaller = budget_of(text, budget_ms=4)["smaller_input"]
    assert (smaller["pixel_share"], smaller["size"]) == (pytest.approx(0.5), None)


def test_options_that_the_compiler_refuses_together_exclude_each_other_only_in_one_network(tmp_path):
    net = Net()
    net.output(net.conv("b", net.conv("a", net.input("x", (8, 512, 512)), 8, memory="DDR"), 8, memory="DDR"))
    slow = table({1: 4_000_000, 2: 4_000_000}, counters={n: {"kernelOnlyCycles": 500_000} for n in (1, 2)}) * 6
    logs = [write(tmp_path / "a.txt", loaded("a") + slow), loaded("b") + trace(lasting(20, 9))]
    found = report(*logs, model=net.write(tmp_path / "a"), soc="am67a", **MHZ)["findings"]
    (on_chip,) = (change for change in found if change["code"] == "tensors-in-ddr")
    rival = found[on_chip["instead_of"]]
    assert (rival["code"], rival["network"], on_chip["added_saving_ms"]) == ("idle-cores", 0, 0)
