"""Which layer of one build is which layer of another. Ids shift when a model is recompiled."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher

from tidlperf import layer_types
from tidlperf.comparison.types import Alignment
from tidlperf.model.types import tensor_name
from tidlperf.result.types import Layer, Result, Subgraph

Pairs = dict[int, tuple[int, Alignment]]  # by id before: the id after, and how that is known
Match = tuple[int | None, int | None, Pairs | None]  # a subgraph's index before and after, and its layers
ALIAS = re.compile(r"(?:tensor|subgraph|node|section)#\d+")
_NUMBERED_SUBGRAPH = re.compile(r"sg\d+|subgraph_\d+")  # named for its place, which another build may fill otherwise
_LEAST_ALIGNED = 0.5
_MOST_FOR_EXACT_MATCHING = 5000


def _name(layer: Layer) -> str | None:
    """A ticket's aliases are numbered anew each time, so they are no evidence."""
    return None if not layer.name or ALIAS.match(layer.name) else layer.name


def _is_weak(name: str) -> bool:
    """An exporter numbers tensors anew after any change."""
    return tensor_name(name).isdigit()


def has_telling_name(layer: Layer) -> bool:
    name = _name(layer)
    return (
        name is not None and not _is_weak(name) and layer.type != layer_types.DATA_CONVERT and name == tensor_name(name)
    )


def _types_differ(first: Layer, second: Layer) -> bool:
    return bool(first.type and second.type and not layer_types.same_type(first.type, second.type))


def _signature(layer: Layer) -> Hashable | None:
    return (layer.type, layer.input_shape, layer.output_shape, layer.kernel, layer.groups) if layer.type else None


def of_the_same_part(before: Result, after: Result) -> bool:
    """False where --subgraph left one subgraph on one side, and the whole network or another subgraph on the other."""
    sides = [side.networks[0].conditions for side in (before, after)]
    if not any(side.subgraph_chosen for side in sides):
        return True
    if len(before.subgraphs) != len(after.subgraphs):
        return False
    name = before.subgraphs[0].name
    if name == after.subgraphs[0].name and not (ALIAS.match(name) or _NUMBERED_SUBGRAPH.fullmatch(name)):
        return True
    numbers = {side.chosen_place[0] for side in sides if side.chosen_place}
    return len(numbers) <= (1 if all(side.subgraph_chosen for side in sides) else 0)


def match_subgraphs(before: Result, after: Result) -> list[Match]:
    old, new = before.subgraphs, after.subgraphs
    if len(old) != len(new) or not of_the_same_part(before, after):
        return [(i, None, None) for i in range(len(old))] + [(None, j, None) for j in range(len(new))]
    partners = subgraph_partners(before, after)
    matched: list[Match] = [(i, j, align(old[i], new[j])) for i, j in enumerate(partners)]
    if len(old) > 1 and _layers_moved(old, new, partners):
        return [(i, j, None) for i, j, _ in matched]
    return matched


def subgraph_partners(before: Result, after: Result) -> list[int]:
    """Of equally many: by name where the names are the same, and otherwise in order."""
    old, new = ([subgraph.name for subgraph in side.subgraphs] for side in (before, after))
    by_name = len(set(old)) == len(old) and set(old) == set(new)
    return [new.index(name) for name in old] if by_name else list(range(len(old)))


def _layers_moved(old: Sequence[Subgraph], new: Sequence[Subgraph], partners: list[int]) -> bool:
    """Whether the same number of subgraphs is cut at other places. Conversions follow the cuts, and are no sign."""
    homes = [
        {layer.name: index for index, s in enumerate(side) for layer in s.layers if has_telling_name(layer)}
        for side in (old, new)
    ]
    return any(name in homes[1] and homes[1][name] != partners[index] for name, index in homes[0].items())


def align(before: Subgraph, after: Subgraph) -> Pairs | None:
    """None when too few layers can be told to be the same."""
    old, new = (sorted(subgraph.layers, key=lambda layer: layer.id) for subgraph in (before, after))
    same_ids = [layer.id for layer in old] == [layer.id for layer in new]
    same_names = same_ids and all(a.name == b.name and not _types_differ(a, b) for a, b in zip(old, new, strict=True))
    pairs: Pairs = {}
    _by_name(old, new, pairs, lambda name, a, b: not _types_differ(a, b) and (same_names or not _is_weak(name)))
    _by_shape(old, new, pairs)
    # A number that stayed on a layer of the same known type is worth something, where nothing else is.
    _by_name(old, new, pairs, lambda name, a, b: bool(a.type) and a.type == b.type and a.kernel == b.kernel)
    if same_ids and all(ours == theirs for ours, (theirs, _) in pairs.items()):
        for first, second in zip(old, new, strict=True):
            names = _name(first), _name(second)
            renamed = all(names) and names[0] != names[1] and not _is_weak(names[0] or "")
            if first.id not in pairs and not renamed and not _types_differ(first, second):
                pairs[first.id] = (second.id, "id")
    return pairs if pairs and len(pairs) >= _LEAST_ALIGNED * min(len(old), len(new)) else None


def _free(old: Sequence[Layer], new: Sequence[Layer], pairs: Pairs) -> tuple[list[Layer], list[Layer]]:
    taken = {after for after, _ in pairs.values()}
    return [layer for layer in old if layer.id not in pairs], [layer for layer in new if layer.id not in taken]


def _by_name(
    old: Sequence[Layer], new: Sequence[Layer], pairs: Pairs, accept: Callable[[str, Layer, Layer], bool]
) -> None:
    if len(pairs) == min(len(old), len(new)):
        return
    counts = Counter(map(_name, old)) | Counter(map(_name, new))
    free_old, free_new = _free(old, new, pairs)
    by_name = {_name(layer): layer for layer in free_new}
    for layer in free_old:
        name = _name(layer)
        if name and counts[name] == 1 and name in by_name and accept(name, layer, by_name[name]):
            pairs[layer.id] = (by_name[name].id, "name")


def _by_shape(old: Sequence[Layer], new: Sequence[Layer], pairs: Pairs) -> None:
    """In order, with the layers that are already paired as anchors."""
    shaped = any(layer.output_shape for layer in old) and any(layer.output_shape for layer in new)
    if len(pairs) == min(len(old), len(new)):
        return
    detailed = shaped and any(layer.kernel for layer in old) == any(layer.kernel for layer in new)
    partner = {after: before for before, (after, _) in pairs.items()}

    def token(layer: Layer, anchor: int | None, side: str) -> Hashable:
        if anchor is not None:
            return anchor
        if not (shaped and layer.type):
            return side, layer.id
        return _signature(layer) if detailed else (layer.type, layer.output_shape)

    first = [token(layer, layer.id if layer.id in pairs else None, "before") for layer in old]
    second = [token(layer, partner.get(layer.id), "after") for layer in new]
    for i, j in _matches(first, second):
        pairs.setdefault(old[i].id, (new[j].id, "shape"))


def _matches(first: list[Hashable], second: list[Hashable]) -> list[tuple[int, int]]:
    """Equal ends match as they stand: among repeated blocks, the longest match may be a shifted one."""
    shortest = min(len(first), len(second))
    head = next((i for i in range(shortest) if first[i] != second[i]), shortest)
    tail = next((i for i in range(shortest - head) if first[-1 - i] != second[-1 - i]), shortest - head)
    middle = first[head : len(first) - tail], second[head : len(second) - tail]
    matcher = SequenceMatcher(None, *middle, autojunk=len(middle[1]) > _MOST_FOR_EXACT_MATCHING)
    return [
        *((i, i) for i in range(head)),
        *((head + i + k, head + j + k) for i, j, size in matcher.get_matching_blocks() for k in range(size)),
        *((len(first) - 1 - i, len(second) - 1 - i) for i in range(tail)),
    ]
