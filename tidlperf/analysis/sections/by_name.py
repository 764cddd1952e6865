"""Sections from layer names such as `/decoder/up1/Conv`, in which all parts but the last name nested modules."""

from collections import Counter

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import OTHER_SECTION, OperatorsByKey, Outline
from tidlperf.model.names import best_name, common_path_prefix, modules_in
from tidlperf.profile.types import LayerKey, SectionPath

_DEEPEST = 12  # levels of nesting
_LARGEST_USEFUL_SHARE = 0.8  # of the layers: a section with more is the model under another name
_FEW_SECTIONS = 30
_LAYERS_IN_A_BLOCK = 4  # with more than a few sections, they must average this many layers


def by_name(members: OperatorsByKey) -> Outline | None:
    """The outline by module, or None when no name has a module in it."""
    modules = {key: modules_in(best_name(layer)) for key, layer in members.items()}
    if not any(modules.values()):
        return None
    root = root_of(members)
    paths = {}
    for key, nesting in modules.items():
        is_under_root = nesting[: len(root)] == root
        paths[key] = _path(nesting[len(root) :]) if is_under_root else (OTHER_SECTION,)
    layer_counts = Counter(name for path in paths.values() for name in path)
    for key, (outermost, *inner) in paths.items():
        # An inner module with a single layer adds nothing to that layer's own row, so it gets no section.
        paths[key] = (outermost, *(name for name in inner if layer_counts[name] > 1))
    return Outline("name", paths)


def root_of(members: OperatorsByKey) -> tuple[str, ...]:
    """The outer modules that all the model's layers lie in. They divide nothing, so sections leave them out."""
    return common_path_prefix(modules_in(best_name(members[key])) for key in _own_layers(members))


def _path(modules: tuple[str, ...]) -> SectionPath:
    """The sections of a layer in these nested modules: `a`, `a/b` and so on. With no module, it is in `other`."""
    if not modules:
        return (OTHER_SECTION,)
    deepest = min(len(modules), _DEEPEST)
    return tuple("/".join(modules[:depth]) for depth in range(1, deepest + 1))


def _own_layers(members: OperatorsByKey) -> list[LayerKey]:
    """The layers that came from the user's model, or all if none did.

    The conversions that TIDL adds are named for the model's inputs and outputs, which lie in no module.
    """
    return [key for key, layer in members.items() if layer.type not in layer_types.ADDED_BY_TIDL] or list(members)


def groups_usefully(outline: Outline, members: OperatorsByKey) -> bool:
    """Whether the modules make a useful outline. Keras, for one, gives each layer a module to itself.

    A group is a module with several layers, but not nearly all. At least half of the layers must lie in a group, and
    the outermost groups must be either few or large.
    """
    paths = [outline.paths[key] for key in _own_layers(members)]
    layer_counts = Counter(name for path in paths for name in path if name != OTHER_SECTION)
    groups = {name for name, size in layer_counts.items() if 1 < size <= _LARGEST_USEFUL_SHARE * len(paths)}
    outermost_groups = []  # for each layer that lies in a group, the outermost one
    for path in paths:
        if group := next((name for name in path if name in groups), None):
            outermost_groups.append(group)
    group_count = len(set(outermost_groups))
    few_or_large = group_count <= _FEW_SECTIONS or len(outermost_groups) >= _LAYERS_IN_A_BLOCK * group_count
    return 2 * len(outermost_groups) >= len(paths) and few_or_large
