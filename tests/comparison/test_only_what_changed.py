"""A diff gives a verdict on what plainly changed, and says nothing of what did not. All timings are synthetic."""

import pytest
import simulate_diff
from helpers import base, findings
from synthetic import Net, chain, log, scaled, table

import tidlperf

MANY = base(300)


def moved(before, after):
    layers = tidlperf.diff(before, after).to_dict()["subgraphs"][0]["layers"]
    return {layer["before_id"]: layer["verdict"] for layer in layers if layer["verdict"] in ("slower", "faster")}


@pytest.mark.parametrize("frames", [3, 4, 6, 8])
def test_a_halved_layer_needs_no_more_frames_for_being_one_of_many(frames):
    changed = MANY | {7: MANY[7] // 2, 9: MANY[9] * 2}
    assert moved(log(MANY, frames=frames), log(changed, frames=frames, seed=1)) == {7: "faster", 9: "slower"}


def test_a_spike_neither_hides_a_halving_nor_is_one():
    halved = MANY | {7: MANY[7] // 2}
    spiked = table(MANY | {7: MANY[7] * 2})
    assert moved(table(MANY) * 9, table(halved) * 8 + spiked) == {7: "faster"}
    assert moved(table(MANY) * 2 + spiked, table(MANY) * 3) == {}
    assert moved(spiked, table(MANY)) == {}


def test_a_total_that_halved_needs_two_frames():
    change = tidlperf.diff(log(MANY, frames=3), log(scaled(MANY, 0.5), frames=3, seed=1))
    assert change.verdict == "faster"


def test_one_frame_will_do_for_a_layer_that_was_compiled_differently(tmp_path):
    sides = []
    for bits, cycles in ((16, 800_000), (8, 400_000)):
        net = chain(6)
        net.layers[3].bits = bits
        trace = table(net.cycles() | {3: cycles, 5: cycles})
        sides.append(tidlperf.load(trace, model=net.write(tmp_path / str(bits))))
    assert moved(*sides) == {3: "faster"}


@pytest.mark.parametrize(("frames", "noise"), [(3, 0.02), (2, 0.15)])
def test_short_unchanged_runs_raise_few_false_verdicts(frames, noise):
    false, _ = simulate_diff.simulate_short(10, frames, noise)
    assert false <= 0.1


def twins(folder, slow_twin, large):
    net = Net()
    last = net.input("x", (32, 32, 32))
    for name in "abc":
        last = net.conv(name, last, 32, 3)
    net.output(net.conv("large", last, 512, 3))
    cycles = {1: 100_000, 2: 100_000, 3: slow_twin, 4: large}
    return tidlperf.load(model=net.write_estimates(folder, cycles))


def came_and_went(before, after):
    data = tidlperf.diff(before, after).to_dict()
    return [[finding["code"] for finding in data[key]] for key in ("findings_added", "findings_removed")]


@pytest.mark.parametrize("slow_twin", [300_000, 250_000, 320_000])
def test_a_finding_that_only_crossed_a_share_of_the_total_has_neither_come_nor_gone(slow_twin, tmp_path):
    hidden, shown = twins(tmp_path / "a", 300_000, 90_000_000), twins(tmp_path / "b", slow_twin, 2_000_000)
    assert ["slower-than-twins" in findings(side.to_dict()) for side in (hidden, shown)] == [False, True]
    assert came_and_went(hidden, shown) == came_and_went(shown, hidden) == [[], []]
    assert "\nNew " not in repr(tidlperf.diff(hidden, shown))


def test_a_layer_that_did_change_brings_its_finding_whatever_the_total_did(tmp_path):
    healthy, slow = twins(tmp_path / "a", 100_000, 90_000_000), twins(tmp_path / "b", 300_000, 2_000_000)
    assert came_and_went(healthy, slow) == [["slower-than-twins"], []]
    assert came_and_went(slow, healthy) == [[], ["slower-than-twins"]]
    assert moved(slow, healthy) == {3: "faster", 4: "slower"}


def test_time_outside_the_layers_is_new_only_if_it_grew():
    def run(layer_cycles, gap):
        cycles = dict.fromkeys(range(1, 11), layer_cycles)
        return tidlperf.load(table(cycles, 17, network=10 * layer_cycles + gap) * 6)

    shown = run(100_000, 500_000)
    assert "activation-every-frame" in findings(shown.to_dict())
    assert came_and_went(run(2_000_000, 500_000), shown) == [[], []]
    assert "activation-every-frame" in came_and_went(run(100_000, 10_000), shown)[0]
