"""A plan's sums and its last resorts, in round figures that can be checked by hand. All timings are synthetic."""

import pytest
from helpers import lasting, report, write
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
