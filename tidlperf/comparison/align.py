"""Pairs the networks, subgraphs and layers of one run with those of another. Ids shift when a model is recompiled.

A ticket may hide names behind aliases such as `tensor#3`. Those are numbered anew in each ticket, so they pair nothing.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.model.types import original_tensor_name
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer, LayerKey, Subgraph

Alignment = Literal["name", "shape", "id"]
Partners = dict[LayerKey, LayerKey]  # from each layer of the first run to the same layer in the second
Pairs = dict[int, tuple[int, Alignment]]  # by id before: the id after, and how that is known
TICKET_ALIAS = re.compile(r"(?:tensor|subgraph|node|section|network)#\d+")
_REPEATED = re.compile(r" \(\d+\)$")  # the suffix of a repeated name, as in `net (2)`
_NUMBERED_SUBGRAPH = re.compile(r"sg\d+|subgraph_\d+")  # such a name gives only a position, and identifies nothing
_LEAST_ALIGNED = 0.5  # of the smaller subgraph's layers
_MOST_FOR_EXACT_MATCHING = 5000  # layers; with more, difflib may pass over the commonest to save time


class SubgraphPair(Struct, frozen=True):
    """A subgraph on each side, or on one alone; with their layers, if those could be paired."""

    before: Subgraph | None
    after: Subgraph | None
    pairs: Pairs | None = None


class NetworkPair(Struct, frozen=True):
    before: Profile
    after: Profile
    rests_on_guessed_name: bool = (
        False  # the pairing rests on a name that was guessed from the order in which models loaded
    )


def _real_name(layer: Layer) -> str | None:
    """The layer's name, or None for a ticket's alias. Aliases are numbered anew each time, so they are no evidence."""
    if not layer.name or TICKET_ALIAS.match(layer.name):
        return None
    return layer.name


def _is_numeric(name: str) -> bool:
    """Whether the name is only a tensor's number. An exporter numbers tensors anew after any change."""
    return original_tensor_name(name).isdigit()


def _has_stable_name(layer: Layer) -> bool:
    """Whether the layer has a tensor's name from the user's model, which another build would keep.

    The names of conversion layers do not count, since TIDL adds those. Nor does a name with one of TIDL's suffixes.
    """
    name = _real_name(layer)
    if name is None or _is_numeric(name) or layer.type == layer_types.DATA_CONVERT:
        return False
    return name == original_tensor_name(name)


def _types_differ(first: Layer, second: Layer) -> bool:
    return bool(first.type and second.type and not layer_types.same_type(first.type, second.type))


def of_the_same_part(before: Profile, after: Profile) -> bool:
    """Whether both profiles cover the same part of the network.

    Only --subgraph can make them differ: it may leave one subgraph on one side, and on the other side the whole
    network or a different subgraph.
    """
    sides = [side.conditions for side in (before, after)]
    if not any(side.subgraph_chosen for side in sides):
        return True
    if len(before.subgraphs) != len(after.subgraphs):
        return False
    name = before.subgraphs[0].name
    is_only_a_number = TICKET_ALIAS.match(name) or _NUMBERED_SUBGRAPH.fullmatch(name)
    if name == after.subgraphs[0].name and not is_only_a_number:
        return True
    # The names do not settle it, so use the position of the chosen subgraph: `chosen_place` is (2, 3) for 2 of 3.
    positions = {side.chosen_place[0] for side in sides if side.chosen_place}
    if all(side.subgraph_chosen for side in sides):
        return len(positions) <= 1
    # The other side is a whole network. They differ if the chosen subgraph is known to be one of several.
    return not positions


def pair_networks(before: Sequence[Profile], after: Sequence[Profile]) -> list[NetworkPair]:
    """The networks that are the same in two runs, paired by the strongest evidence first.

    Matching layers count for more than a name that was guessed from the load order, since an application may load its
    models in any order. If each run has a single network, those two are paired whatever they are.
    """
    if len(before) == len(after) == 1:
        return [NetworkPair(before[0], after[0])]
    pairs: list[NetworkPair] = []

    def pair_where(alike: Callable[[Profile, Profile], bool], *, by_layers: bool) -> None:
        """Pairs the unpaired networks that are `alike`, unless one of the two has another candidate as well.

        `by_layers` says that `alike` compares the networks' layers.
        """
        old = [profile for profile in before if not any(profile is pair.before for pair in pairs)]
        new = [profile for profile in after if not any(profile is pair.after for pair in pairs)]
        candidates = [(first, second) for first in old for second in new if alike(first, second)]
        for first, second in candidates:
            candidates_with_either = sum(
                first is other_old or second is other_new for other_old, other_new in candidates
            )
            if candidates_with_either != 1:
                continue
            by_guess = first.conditions.name_guessed or second.conditions.name_guessed
            if by_guess and by_layers:  # equal layers remove the guess, unless another network has them too
                by_guess = _has_double(first, before) or _has_double(second, after)
            pairs.append(NetworkPair(first, second, rests_on_guessed_name=by_guess))

    def same_layers(first: Profile, second: Profile) -> bool:
        return bool(partners_of(first, second))

    def same_sure_name(first: Profile, second: Profile) -> bool:
        return first.name == second.name and _is_sure_of_name(first, before) and _is_sure_of_name(second, after)

    pair_where(lambda first, second: first.name == second.name and same_layers(first, second), by_layers=True)
    pair_where(same_sure_name, by_layers=False)
    pair_where(same_layers, by_layers=True)
    pair_where(lambda first, second: first.name == second.name and not TICKET_ALIAS.match(first.name), by_layers=False)
    return sorted(pairs, key=lambda pair: pair.after.number)


def _is_sure_of_name(profile: Profile, among: Sequence[Profile]) -> bool:
    """Whether the name identifies the network among those of its run.

    A guessed name or an alias does not. Nor do `net` and `net (2)`, which only their order tells apart.
    """
    namesakes = sum(_REPEATED.sub("", other.name) == _REPEATED.sub("", profile.name) for other in among)
    return namesakes == 1 and not (profile.conditions.name_guessed or TICKET_ALIAS.match(profile.name))


def _has_double(profile: Profile, among: Sequence[Profile]) -> bool:
    """Whether another network of the same run has layers that pair with this one's."""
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
        for layer in match.before.layers:
            if layer.id in match.pairs:
                partner_id, _ = match.pairs[layer.id]
                partners[layer.key] = keys[partner_id]
    return partners


def match_subgraphs(before: Profile, after: Profile) -> list[SubgraphPair]:
    """Each subgraph with its partner, and the pairs of their layers.

    No subgraph has a partner if the sides have different numbers of them, or cover different parts of the network. No
    layers are paired if the model is cut into subgraphs at other places.
    """
    old, new = before.subgraphs, after.subgraphs
    if len(old) != len(new) or not of_the_same_part(before, after):
        return [
            *(SubgraphPair(subgraph, None) for subgraph in old),
            *(SubgraphPair(None, subgraph) for subgraph in new),
        ]
    places = subgraph_partners(before, after)
    cut_elsewhere = len(old) > 1 and _layers_moved(old, new, places)
    matches = []
    for subgraph, place in zip(old, places, strict=True):
        pairs = None if cut_elsewhere else _align(subgraph, new[place])
        matches.append(SubgraphPair(subgraph, new[place], pairs))
    return matches


def subgraph_partners(before: Profile, after: Profile) -> list[int]:
    """For each subgraph of `before`, the index of its partner in `after`. Both must have equally many subgraphs.

    They are paired by name if both sides have the same distinct names, and otherwise in order.
    """
    old = [subgraph.name for subgraph in before.subgraphs]
    new = [subgraph.name for subgraph in after.subgraphs]
    are_unique = len(set(old)) == len(old)
    if are_unique and set(old) == set(new):
        return [new.index(name) for name in old]
    return list(range(len(old)))


def _layers_moved(old: Sequence[Subgraph], new: Sequence[Subgraph], partners: list[int]) -> bool:
    """Whether any layer now lies in another subgraph. `partners` gives each old subgraph's index in `new`."""

    def places_by_layer_name(subgraphs: Sequence[Subgraph]) -> dict[str | None, int]:
        return {
            layer.name: place
            for place, subgraph in enumerate(subgraphs)
            for layer in subgraph.layers
            if _has_stable_name(layer)
        }

    old_places = places_by_layer_name(old)
    new_places = places_by_layer_name(new)
    return any(name in new_places and new_places[name] != partners[place] for name, place in old_places.items())


def _align(before: Subgraph, after: Subgraph) -> Pairs | None:
    """The pairs of the two subgraphs' layers: by name, then by shape, then by id. None if too few can be paired."""
    old = sorted(before.layers, key=lambda layer: layer.id)
    new = sorted(after.layers, key=lambda layer: layer.id)
    same_ids = [layer.id for layer in old] == [layer.id for layer in new]
    same_names = same_ids and all(a.name == b.name and not _types_differ(a, b) for a, b in zip(old, new, strict=True))
    if same_names and (how := _sole_alignment(old)):
        return {layer.id: (layer.id, how) for layer in old}

    def name_is_enough(first: Layer, second: Layer) -> bool:
        """A name that is only a number may have moved to another tensor, unless no name changed at all."""
        return not _types_differ(first, second) and (same_names or not _is_numeric(first.name or ""))

    def same_type_and_kernel(first: Layer, second: Layer) -> bool:
        return bool(first.type) and first.type == second.type and first.kernel == second.kernel

    pairs: Pairs = {}
    _pair_by_name(old, new, pairs, name_is_enough)
    _pair_by_shape(old, new, pairs)
    # For the layers that are left, even a numeric name will do, if the type and the kernel agree too.
    _pair_by_name(old, new, pairs, same_type_and_kernel)
    # Ids are evidence only if no pair so far shows that they shifted.
    if same_ids and all(old_id == new_id for old_id, (new_id, _) in pairs.items()):
        _pair_by_id(old, new, pairs)
    if not pairs or len(pairs) < _LEAST_ALIGNED * min(len(old), len(new)):
        return None
    return pairs


def _pair_by_id(old: Sequence[Layer], new: Sequence[Layer], pairs: Pairs) -> None:
    """Adds to `pairs` the remaining layers, except those that were renamed or changed type.

    `old` and `new` must have the same ids in the same order. A change in a numeric name is not a renaming.
    """
    for first, second in zip(old, new, strict=True):
        old_name = _real_name(first)
        new_name = _real_name(second)
        renamed = old_name and new_name and old_name != new_name and not _is_numeric(old_name)
        if first.id not in pairs and not renamed and not _types_differ(first, second):
            pairs[first.id] = (second.id, "id")


def _sole_alignment(layers: Sequence[Layer]) -> Alignment | None:
    """For a build whose ids and names did not change: the method that pairs all its layers, or None if no one does.

    That is "id" if the layers have neither names nor types, and "name" if each has a name of its own. This is only a
    shortcut for speed, since most builds in a long series are unchanged.
    """
    if not any(layer.name or layer.type for layer in layers):
        return "id"
    distinct_names = set(map(_real_name, layers)) - {None}
    return "name" if len(distinct_names) == len(layers) else None


def _pair_by_name(
    old: Sequence[Layer], new: Sequence[Layer], pairs: Pairs, accept: Callable[[Layer, Layer], bool]
) -> None:
    """Adds to `pairs` the unpaired layers whose name occurs once on each side, and that `accept` agrees to."""
    if len(pairs) == min(len(old), len(new)):  # one side has no layer left
        return
    counts = Counter(map(_real_name, old)) | Counter(map(_real_name, new))  # the larger of the two sides' counts
    taken = {after for after, _ in pairs.values()}
    by_name = {_real_name(layer): layer for layer in new if layer.id not in taken}
    for layer in [layer for layer in old if layer.id not in pairs]:
        name = _real_name(layer)
        if name and counts[name] == 1 and name in by_name and accept(layer, by_name[name]):
            pairs[layer.id] = (by_name[name].id, "name")


def _pair_by_shape(old: Sequence[Layer], new: Sequence[Layer], pairs: Pairs) -> None:
    """Adds to `pairs` the layers of equal type and shape, by matching the two sequences as a text diff would.

    The layers that are already paired serve as fixed points in that match.
    """
    if len(pairs) == min(len(old), len(new)):  # one side has no layer left
        return
    have_shapes = any(layer.output_shape for layer in old) and any(layer.output_shape for layer in new)
    # Kernels and the like are compared only where both sides know them, or neither does.
    detailed = have_shapes and any(layer.kernel for layer in old) == any(layer.kernel for layer in new)
    old_id_of = {after: before for before, (after, _) in pairs.items()}

    def token(layer: Layer, paired_old_id: int | None, side: str) -> Hashable:
        """A value that is equal for layers that may be paired.

        Both layers of an existing pair get the old layer's id. A layer with no type or shape gets a unique value.
        """
        if paired_old_id is not None:
            return paired_old_id
        if not (have_shapes and layer.type):
            return side, layer.id
        if detailed:
            return layer.type, layer.input_shape, layer.output_shape, layer.kernel, layer.groups
        return layer.type, layer.output_shape

    first = [token(layer, layer.id if layer.id in pairs else None, "before") for layer in old]
    second = [token(layer, old_id_of.get(layer.id), "after") for layer in new]
    for i, j in _matching_indices(first, second):
        pairs.setdefault(old[i].id, (new[j].id, "shape"))


def _matching_indices(first: list[Hashable], second: list[Hashable]) -> list[tuple[int, int]]:
    """The index pairs at which two sequences match.

    The common prefix and suffix are matched directly, and difflib gets only the middle. It looks for the longest match,
    which in a network of repeated blocks may be shifted by a block.
    """
    shortest = min(len(first), len(second))
    head = next((i for i in range(shortest) if first[i] != second[i]), shortest)
    tail = next((i for i in range(shortest - head) if first[-1 - i] != second[-1 - i]), shortest - head)
    first_middle = first[head : len(first) - tail]
    second_middle = second[head : len(second) - tail]
    matcher = SequenceMatcher(None, first_middle, second_middle, autojunk=len(second_middle) > _MOST_FOR_EXACT_MATCHING)
    matches = [(i, i) for i in range(head)]
    for i, j, size in matcher.get_matching_blocks():
        matches += [(head + i + offset, head + j + offset) for offset in range(size)]
    matches += [(len(first) - 1 - i, len(second) - 1 - i) for i in range(tail)]
    return matches
