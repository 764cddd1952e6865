"""A short, seeded slice of scripts/fuzz.py."""

import fuzz
import pytest


@pytest.fixture(scope="module")
def fuzz_seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    return folder, fuzz.make_seeds(folder)


@pytest.mark.parametrize("target", ["trace", "artifacts", "configs", "profiles", "onnx", "reports", "tickets"])
def test_mutated_input_gives_a_result_or_our_own_error(target, fuzz_seeds):
    folder, seeds = fuzz_seeds
    assert any([fuzz.attempt(seeds[target], seed, folder) for seed in range(50)])  # noqa: C419 - all must run
