"""Sections from the tree of `/`-separated names."""

from collections import Counter

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import OTHER, Members, Outline
from tidlperf.model.names import best_name, modules_in, shared_root
from tidlperf.profile.types import LayerKey, SectionPath

_DEEPEST = 12
_LARGEST_USEFUL_SHARE = 0.8  # of the layers: a section with more is the model under another name
_FEW_SECTIONS = 30
_LAYERS_IN_A_BLOCK = 4


def by_name(members: Members) -> Outline | None:
    """The outline by module, or None when no name has a module in it."""
    modules = {key: modules_in(best_name(layer)) for key, layer in members.items()}
    if not any(modules.values()):
        return None
    root = root_of(members)
    paths = {
        key: _path(nesting[len(root) :] if nesting[: len(root)] == root else ()) for key, nesting in modules.items()
    }
    sizes = Counter(name for path in paths.values() for name in path)
    # An inner module of one layer is only that layer.
    return Outline("name", {key: path[:1] + tuple(n for n in path[1:] if sizes[n] > 1) for key, path in paths.items()})


def root_of(members: Members) -> tuple[str, ...]:
    """The modules that hold the whole model, and so say nothing."""
    return shared_root(modules_in(best_name(members[key])) for key in _operators(members))


def _path(modules: tuple[str, ...]) -> SectionPath:
    return tuple("/".join(modules[:depth]) for depth in range(1, min(len(modules), _DEEPEST) + 1)) or (OTHER,)


def _operators(members: Members) -> list[LayerKey]:
    """The conversions that TIDL adds are named for the model's inputs and outputs, which lie in no module."""
    return [key for key, layer in members.items() if layer.type not in layer_types.ADDED_BY_TIDL] or list(members)


def groups_usefully(outline: Outline, members: Members) -> bool:
    """Whether most layers share a module with others. Keras, for one, gives each layer a module to itself."""
    paths = [outline.paths[key] for key in _operators(members)]
    sizes = Counter(name for path in paths for name in path if name != OTHER)
    groups = {name for name, size in sizes.items() if 1 < size <= _LARGEST_USEFUL_SHARE * len(paths)}
    outermost = []
    for path in paths:
        if group := next((name for name in path if name in groups), None):
            outermost.append(group)
    count = len(set(outermost))
    few_or_large = count <= _FEW_SECTIONS or len(outermost) >= _LAYERS_IN_A_BLOCK * count
    return 2 * len(outermost) >= len(paths) and few_or_large
