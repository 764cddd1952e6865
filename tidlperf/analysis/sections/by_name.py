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
    paths = {}
    for key, nesting in modules.items():
        is_under_root = nesting[: len(root)] == root
        paths[key] = _path(nesting[len(root) :]) if is_under_root else (OTHER,)
    sizes = Counter(name for path in paths.values() for name in path)
    for key, (outermost, *inner) in paths.items():
        # An inner module of one layer is only that layer.
        paths[key] = (outermost, *(name for name in inner if sizes[name] > 1))
    return Outline("name", paths)


def root_of(members: Members) -> tuple[str, ...]:
    """The modules that hold the whole model, and so say nothing."""
    return shared_root(modules_in(best_name(members[key])) for key in _own_layers(members))


def _path(modules: tuple[str, ...]) -> SectionPath:
    """The sections of a layer in these nested modules: `a`, `a/b` and so on. With no module, it is in `other`."""
    if not modules:
        return (OTHER,)
    deepest = min(len(modules), _DEEPEST)
    return tuple("/".join(modules[:depth]) for depth in range(1, deepest + 1))


def _own_layers(members: Members) -> list[LayerKey]:
    """The layers that came from the user's model, or all if none did.

    The conversions that TIDL adds are named for the model's inputs and outputs, which lie in no module.
    """
    return [key for key, layer in members.items() if layer.type not in layer_types.ADDED_BY_TIDL] or list(members)


def groups_usefully(outline: Outline, members: Members) -> bool:
    """Whether most layers share a module with others. Keras, for one, gives each layer a module to itself."""
    paths = [outline.paths[key] for key in _own_layers(members)]
    sizes = Counter(name for path in paths for name in path if name != OTHER)
    groups = {name for name, size in sizes.items() if 1 < size <= _LARGEST_USEFUL_SHARE * len(paths)}
    outermost = []  # for each layer that lies in a group, the outermost one
    for path in paths:
        if group := next((name for name in path if name in groups), None):
            outermost.append(group)
    count = len(set(outermost))
    few_or_large = count <= _FEW_SECTIONS or len(outermost) >= _LAYERS_IN_A_BLOCK * count
    return 2 * len(outermost) >= len(paths) and few_or_large
