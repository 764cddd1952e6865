"""Whether two networks are builds of one model. Such builds are alternatives, and do not run side by side."""

import numpy as np

from tidlperf.profile.network import Profile

_FEWEST_LAYERS, _LEAST_CORRELATION = 5, 0.9


def are_builds_of_one_model(first: Profile, second: Profile) -> bool:
    """Whether the two share over half of their layer names.

    Without names, they must have the same layer ids, and their layers' cycles must correlate.
    """
    first_names = {layer.name for layer in first.layers if layer.name}
    second_names = {layer.name for layer in second.layers if layer.name}
    if first_names and second_names:
        return 2 * len(first_names & second_names) > max(len(first_names), len(second_names))
    first_cycles = _cycles_by_place(first)
    second_cycles = _cycles_by_place(second)
    if first_cycles.keys() != second_cycles.keys() or len(first_cycles) < _FEWEST_LAYERS:
        return False
    first_row = [float(cycles) for cycles in first_cycles.values()]
    second_row = [float(second_cycles[place]) for place in first_cycles]
    # On a log scale, the few slowest layers do not decide the correlation alone.
    logarithms = np.log1p([first_row, second_row])
    if not logarithms.std(axis=1).all():  # equal cycles in every layer have no correlation
        return False
    return bool(np.corrcoef(logarithms)[0, 1] >= _LEAST_CORRELATION)


def _cycles_by_place(profile: Profile) -> dict[tuple[int, int], int]:
    """Each layer's cycles, by its subgraph's place in the network and its id."""
    subgraphs = enumerate(profile.subgraphs)
    return {(number, layer.id): layer.cycles for number, subgraph in subgraphs for layer in subgraph.layers}
