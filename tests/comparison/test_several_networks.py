"""A diff of logs that each hold several networks."""

import json
from importlib.resources import files

import jsonschema
import pytest
from helpers import base, cli, warnings, write
from synthetic import chain, loaded, log, scaled

import tidlperf

DETECTOR, DEPTH, POSE = base(12), base(5, 1), base(8, 2)


def in_turns(*order, seed=0, **networks):
    """They are loaded in the order of the keywords, and run in `order`."""
    return "".join(map(loaded, networks)) + log(
        *(networks[name] for name in order or networks), frames=12, seed=seed, announce=False
    )


BEFORE = in_turns(detector=DETECTOR, depth=DEPTH)
AFTER = in_turns(detector=DETECTOR, depth=scaled(DEPTH, 1.15), seed=1)


def verdicts(before, after):
    return {network["name"]: network["verdict"] for network in tidlperf.diff(before, after).to_dict()["networks"]}


def gate(before, after, folder):
    return cli("diff", write(folder / "a.txt", before), write(folder / "b.txt", after), "--fail-above", 10)


def test_each_network_gets_the_verdict_that_it_would_get_alone():
    change = tidlperf.diff(BEFORE, AFTER)
    assert verdicts(BEFORE, AFTER) == {"detector": "same", "depth": "slower"}
    alone = tidlperf.diff(log(DEPTH, frames=12), log(scaled(DEPTH, 1.15), frames=12, seed=1))
    assert (change.verdict, change.change) == ("slower", pytest.approx(alone.change, abs=0.005))
    assert change.latency_change == change.networks.set_index("name").latency_change["depth"]
    assert change.layers.network_name.value_counts().to_dict() == {"detector": len(DETECTOR), "depth": len(DEPTH)}
    jsonschema.validate(change.to_dict(), json.loads((files("tidlperf") / "schemas/diff.json").read_text()))


def test_the_gate_checks_each_though_their_sum_keeps_to_the_limit(tmp_path):
    done = gate(BEFORE, AFTER, tmp_path)
    assert (done.exit_code, "in depth, the layers +15." in done.stderr, "in detector" in done.stderr) == (
        1,
        True,
        False,
    )
    done = gate(BEFORE, in_turns(detector=DETECTOR, depth=DEPTH, seed=1), tmp_path)
    assert (done.exit_code, "in detector" in done.stderr, "in depth" in done.stderr) == (0, True, True)


def test_layers_overrule_names_that_only_the_order_of_loading_gave():
    swapped = in_turns("depth", "detector", detector=DETECTOR, depth=DEPTH, seed=1)
    assert set(verdicts(BEFORE, swapped).values()) == {"same"}


def test_a_name_that_the_log_states_overrules_the_layers():
    def one_by_one(**networks):
        return "".join(loaded(name) + log(cycles, frames=12, announce=False) for name, cycles in networks.items())

    exchanged = verdicts(one_by_one(detector=DETECTOR, depth=DEPTH), one_by_one(detector=DEPTH, depth=DETECTOR))
    assert exchanged == {"detector": "faster", "depth": "slower"}


def test_two_builds_with_guessed_names_cannot_be_told_apart(tmp_path):
    builds = in_turns(int8=DETECTOR, int16=scaled(DETECTOR, 2))
    assert set(verdicts(builds, builds).values()) == {"unknown"}
    assert gate(builds, builds, tmp_path).exit_code == 3


def test_numbered_namesakes_are_paired_by_their_layers():
    def builds(*networks):
        return "".join(loaded("net") + log(cycles, frames=12, announce=False) for cycles in networks)

    assert verdicts(builds(DETECTOR, DEPTH), builds(DEPTH, DETECTOR)) == {"net": "same", "net (2)": "same"}


@pytest.mark.parametrize("word", ["added", "removed"])
def test_a_network_that_came_or_went_is_named_and_stops_a_pass(word, tmp_path):
    more = in_turns(detector=DETECTOR, depth=DEPTH, pose=POSE)
    sides = (BEFORE, more) if word == "added" else (more, BEFORE)
    assert verdicts(*sides) == {"detector": "same", "depth": "same", "pose": word}
    assert "networks-differ" in warnings(tidlperf.diff(*sides).to_dict())
    assert gate(*sides, tmp_path).exit_code == 3


def test_logs_with_no_network_in_common_are_refused():
    with pytest.raises(tidlperf.InputError, match="holds 2 networks"):
        tidlperf.diff(BEFORE, in_turns(a=base(3), b=base(4)))


@pytest.mark.parametrize("form", ["txt", "md", "html", "csv", "json"])
def test_every_format_shows_the_layer_that_grew_in_the_second_network(form, tmp_path):
    nets = {"detector": chain(20, prefix="det/a"), "depth": chain(6, prefix="dep/b")}
    models = [net.write(tmp_path / name) for name, net in nets.items()]
    cycles = {name: net.cycles() for name, net in nets.items()}
    grown = cycles | {"depth": cycles["depth"] | {3: 7_777_777}}
    change = tidlperf.diff(in_turns(**cycles), in_turns(**grown), model=models)
    name = change.layers.name[0]
    assert (name.startswith("dep/b"), change.layers.after_id[0]) == (True, 3)
    assert name in change.save(tmp_path / f"d.{form}").read_text(encoding="utf-8")
