"""Whether two networks are builds of one model, which are rivals and do not run side by side."""

import numpy as np

from tidlperf.profile.network import Profile

_FEWEST_LAYERS, _LEAST_CORRELATION = 5, 0.9


def are_builds_of_one_model(first: Profile, second: Profile) -> bool:
    """Two builds share most layer names. Without names, they have the same ids and the same slow layers."""
    ours = {layer.name for layer in first.layers if layer.name}
    theirs = {layer.name for layer in second.layers if layer.name}
    if ours and theirs:
        return 2 * len(ours & theirs) > max(len(ours), len(theirs))
    old, new = _cycles_by_place(first), _cycles_by_place(second)
    if old.keys() != new.keys() or len(old) < _FEWEST_LAYERS:
        return False
    logarithms = np.log1p([[float(cycles[place]) for place in old] for cycles in (old, new)])
    if not logarithms.std(axis=1).all():
        return False
    return bool(np.corrcoef(logarithms)[0, 1] >= _LEAST_CORRELATION)


def _cycles_by_place(profile: Profile) -> dict[tuple[int, int], int]:
    subgraphs = enumerate(profile.subgraphs)
    return {(number, layer.id): layer.cycles for number, subgraph in subgraphs for layer in subgraph.layers}
