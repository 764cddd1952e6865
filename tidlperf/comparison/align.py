"""Which network, subgraph and layer of one run is which of another. Ids shift when a model is recompiled."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.model.types import tensor_name
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer, LayerKey, Subgraph

Alignment = Literal["name", "shape", "id"]
Partners = dict[LayerKey, LayerKey]  # which layer of the second run each of the first's is
Pairs = dict[int, tuple[int, Alignment]]  # by id before: the id after, and how that is known
ALIAS = re.compile(r"(?:tensor|subgraph|node|section|network)#\d+")
_REPEATED = re.compile(r" \(\d+\)$")
_NUMBERED_SUBGRAPH = re.compile(r"sg\d+|subgraph_\d+")  # named for its place, which another build may fill otherwise
_LEAST_ALIGNED = 0.5
_MOST_FOR_EXACT_MATCHING = 5000


class Match(Struct, frozen=True):
    """A subgraph on each side, or on one alone; with their layers, if those could be paired."""

    before: Subgraph | None
    after: Subgraph | None
    pairs: Pairs | None = None


class NetworkPair(Struct, frozen=True):
    before: Profile
    after: Profile
    by_guess: bool = False  # it rests on a name that only the order of loading gave


def _name(layer: Layer) -> str | None:
    """A ticket's aliases are numbered anew each time, so they are no evidence."""
    return None if not layer.name or ALIAS.match(layer.name) else layer.name


def _is_weak(name: str) -> bool:
    """An exporter numbers tensors anew after any change."""
    return tensor_name(name).isdigit()


def _has_telling_name(layer: Layer) -> bool:
    name = _name(layer)
    return (
        name is not None and not _is_weak(name) and layer.type != layer_types.DATA_CONVERT and name == tensor_name(name)
    )


def _types_differ(first: Layer, second: Layer) -> bool:
    return bool(first.type and second.type and not layer_types.same_type(first.type, second.type))


def of_the_same_part(before: Profile, after: Profile) -> bool:
    """False where --subgraph left one subgraph on one side, and the whole network or another subgraph on the other."""
    sides = [side.conditions for side in (before, after)]
    if not any(side.subgraph_chosen for side in sides):
        return True
    if len(before.subgraphs) != len(after.subgraphs):
        return False
    name = before.subgraphs[0].name
    if name == after.subgraphs[0].name and not (ALIAS.match(name) or _NUMBERED_SUBGRAPH.fullmatch(name)):
        return True
    numbers = {side.chosen_place[0] for side in sides if side.chosen_place}
    if all(side.subgraph_chosen for side in sides):
        return len(numbers) <= 1
    return not numbers


def pair_networks(before: Sequence[Profile], after: Sequence[Profile]) -> list[NetworkPair]:
    """Networks pair by name. Layers overrule an unsure name, since an application may load its models in any order."""
    if len(before) == len(after) == 1:
        return [NetworkPair(before[0], after[0])]
    pairs: list[NetworkPair] = []

    def pair_where(alike: Callable[[Profile, Profile], bool], *, by_layers: bool) -> None:
        old = [profile for profile in before if not any(profile is pair.before for pair in pairs)]
        new = [profile for profile in after if not any(profile is pair.after for pair in pairs)]
        fitting = [(first, second) for first in old for second in new if alike(first, second)]
        for first, second in fitting:
            if sum(first is ours or second is theirs for ours, theirs in fitting) == 1:
                guessed = first.conditions.name_guessed or second.conditions.name_guessed
                told_apart = by_layers and not (guessed and (_has_double(first, before) or _has_double(second, after)))
                pairs.append(NetworkPair(first, second, by_guess=guessed and not told_apart))

    pair_where(lambda first, second: first.name == second.name and bool(partners_of(first, second)), by_layers=True)
    pair_where(
        lambda first, second: (
            first.name == second.name and _is_sure_of_name(first, before) and _is_sure_of_name(second, after)
        ),
        by_layers=False,
    )
    pair_where(lambda first, second: bool(partners_of(first, second)), by_layers=True)
    pair_where(lambda first, second: first.name == second.name and not ALIAS.match(first.name), by_layers=False)
    return sorted(pairs, key=lambda pair: pair.after.number)


def _is_sure_of_name(profile: Profile, among: Sequence[Profile]) -> bool:
    """Whether the name identifies the network. Only their order tells `net` and `net (2)` apart."""
    namesakes = sum(_REPEATED.sub("", other.name) == _REPEATED.sub("", profile.name) for other in among)
    return namesakes == 1 and not (profile.conditions.name_guessed or ALIAS.match(profile.name))


def _has_double(profile: Profile, among: Sequence[Profile]) -> bool:
    return any(other is not profile and partners_of(profile, other) for other in among)


def partners_of(before: Profile, after: Profile) -> Partners | None:
    """Each layer's partner in `after`. None unless the layers of every subgraph could be paired."""
    if not before.subgraphs:
        return None
    partners: Partners = {}
    for match in match_subgraphs(before, after):
        if not (match.before and match.after and match.pairs):
            return None
        keys = {layer.id: layer.key for layer in match.after.layers}
        partners |= {
            layer.key: keys[match.pairs[layer.id][0]] for layer in match.before.layers if layer.id in match.pairs
        }
    return partners


def match_subgraphs(before: Profile, after: Profile) -> list[Match]:
    old, new = before.subgraphs, after.subgraphs
    if len(old) != len(new) or not of_the_same_part(before, after):
        return [*(Match(subgraph, None) for subgraph in old), *(Match(None, subgraph) for subgraph in new)]
    places = subgraph_partners(before, after)
    cut_elsewhere = len(old) > 1 and _layers_moved(old, new, places)
    return [
        Match(subgraph, new[place], None if cut_elsewhere else _align(subgraph, new[place]))
        for subgraph, place in zip(old, places, strict=True)
    ]


def subgraph_partners(before: Profile, after: Profile) -> list[int]:
    """Each subgraph's place in `after`, which has as many: by name if the names are the same, and else in order."""
    old, new = ([subgraph.name for subgraph in side.subgraphs] for side in (before, after))
    by_name = len(set(old)) == len(old) and set(old) == set(new)
    return [new.index(name) for name in old] if by_name else list(range(len(old)))


def _layers_moved(old: Sequence[Subgraph], new: Sequence[Subgraph], partners: list[int]) -> bool:
    """Whether the same number of subgraphs is cut at other places. Conversions follow the cuts, and are no sign."""
    homes = [
        {layer.name: index for index, s in enumerate(side) for layer in s.layers if _has_telling_name(layer)}
        for side in (old, new)
    ]
    return any(name in homes[1] and homes[1][name] != partners[index] for name, index in homes[0].items())


def _align(before: Subgraph, after: Subgraph) -> Pairs | None:
    """The pairs of the two subgraphs' layers. None when too few layers can be told to be the same."""
    old, new = (sorted(subgraph.layers, key=lambda layer: layer.id) for subgraph in (before, after))
    same_ids = [layer.id for layer in old] == [layer.id for layer in new]
    same_names = same_ids and all(a.name == b.name and not _types_differ(a, b) for a, b in zip(old, new, strict=True))
    if same_names and (how := _plainly_by(old)):
        return {layer.id: (layer.id, how) for layer in old}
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


def _plainly_by(layers: Sequence[Layer]) -> Alignment | None:
    """What pairs all the layers of an unchanged build, as most in a long series are. None where several ways must."""
    if not any(layer.name or layer.type for layer in layers):
        return "id"
    return "name" if len(set(map(_name, layers)) - {None}) == len(layers) else None


def _by_name(
    old: Sequence[Layer], new: Sequence[Layer], pairs: Pairs, accept: Callable[[str, Layer, Layer], bool]
) -> None:
    if len(pairs) == min(len(old), len(new)):
        return
    counts = Counter(map(_name, old)) | Counter(map(_name, new))
    taken = {after for after, _ in pairs.values()}
    by_name = {_name(layer): layer for layer in new if layer.id not in taken}
    for layer in [layer for layer in old if layer.id not in pairs]:
        name = _name(layer)
        if name and counts[name] == 1 and name in by_name and accept(name, layer, by_name[name]):
            pairs[layer.id] = (by_name[name].id, "name")


def _by_shape(old: Sequence[Layer], new: Sequence[Layer], pairs: Pairs) -> None:
    """Pairs layers of equal type and shape in order, with the layers that are already paired as anchors."""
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
        if detailed:
            return layer.type, layer.input_shape, layer.output_shape, layer.kernel, layer.groups
        return layer.type, layer.output_shape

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
