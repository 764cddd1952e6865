"""Sections as stages: spans of layers, in the model's order, with one feature-map size."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import TypeVar

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import Members, Outline
from tidlperf.model.types import ModelLayer
from tidlperf.profile.types import Layer, LayerKey, SectionPath

Size = tuple[int, ...]  # height and width
_Span = list[ModelLayer]

# A span with so few layers, and under this share of the time, is no stage of its own.
_SHORT_LAYERS = 2
_CHEAP_SHARE = 0.02
_LONGEST_DETOUR = 8  # layers with no feature map, as in a squeeze-and-excite block, that stay in their stage
_MOST_STAGES = 20
_LONG_LAYERS, _LONG_SHARE = 16, 0.6  # a span with this many layers, and this share of all, is cut
_PIECES, _LAYERS_IN_A_PIECE = 8, 6
L = TypeVar("L", bound=ModelLayer)


def by_stage(members: Members) -> Outline | None:
    """The outline by stage, or None when neither shapes nor edges are known."""
    if not any(layer.output_shape or layer.inputs for layer in members.values()):
        return None
    paths: dict[LayerKey, SectionPath] = {}
    previous: Size | None = None
    for subgraph, keys in groupby(members, key=lambda key: key.subgraph):
        layers: _Span = [members[key] for key in keys]
        sizes = _sizes(layers)
        for stage in _stages(layers, sizes):
            size = _usual_size(stage, sizes)
            ids = members[LayerKey(subgraph, stage[0].id)].label
            if len(stage) > 1:
                ids += f"-{stage[-1].id}"
            if size:
                name = f"{_size_text(size, previous)} ({ids})"
            elif len(stage) > 1:
                name = f"layers {ids}"
            else:
                name = f"layer {ids}"
            paths |= {LayerKey(subgraph, layer.id): (name,) for layer in stage}
            previous = size or previous
    return Outline("stage", paths)


def _sizes(layers: Sequence[ModelLayer]) -> dict[int, Size]:
    """The size of each layer's feature map, if any. A transformer's last two dimensions are no height and width."""
    planes = {
        layer.id: layer.output_shape[-2:]
        for layer in layers
        if layer.output_shape and layer.type not in layer_types.ADDED_BY_TIDL
    }
    # Only a size that a layer on feature maps gives is a height and a width.
    map_sizes = {planes.get(layer.id) for layer in layers if layer.type in layer_types.ON_FEATURE_MAPS}
    vectors = {layer.id for layer in layers if sum(size > 1 for size in layer.output_shape or ()) < 2}
    return {layer: plane for layer, plane in planes.items() if plane in map_sizes and layer not in vectors}


def _stages(layers: list[ModelLayer], sizes: dict[int, Size]) -> Iterator[Sequence[ModelLayer]]:
    """The layers, divided into stages: spans of one size, with small ones joined and a very long one cut."""
    spans = _with_small_spans_joined(_spans(layers, sizes), sizes)
    if len(spans) > _MOST_STAGES:
        spans = _joined_to_share(spans, _share(layers) / _MOST_STAGES)
    for span in spans:
        is_long = len(span) >= max(_LONG_LAYERS, _LONG_SHARE * len(layers))
        if is_long and any(layer.inputs for layer in span):
            # By count, and not by time, so that every run of a build is cut at the same places.
            yield from cut(span, [1] * len(span), min(_PIECES, len(span) // _LAYERS_IN_A_PIECE))
        else:
            yield span


def _spans(layers: list[ModelLayer], sizes: dict[int, Size]) -> list[_Span]:
    """The layers, divided wherever the size of the feature map changes.

    A few layers with no size go with the span before them, or at the start with the one after.
    """
    runs = [(size, list(run)) for size, run in groupby(layers, key=lambda layer: sizes.get(layer.id))]
    spans: list[_Span] = []
    last_size = None
    for place, (own_size, run) in enumerate(runs):
        size = own_size
        if own_size is None and len(run) <= _LONGEST_DETOUR and place < len(runs) - 1:
            neighbour = place - 1 if place else 1
            size, _ = runs[neighbour]
        if not spans or size != last_size:
            spans.append([])
        spans[-1] += run
        last_size = size
    return spans


def _share(span: _Span) -> float:
    """The span's share of the network's time."""
    return sum(layer.share for layer in span if isinstance(layer, Layer))


def _with_small_spans_joined(spans: list[_Span], sizes: dict[int, Size]) -> list[_Span]:
    """The spans, with each short, cheap one joined to the one before it, and then neighbours of one size joined."""
    kept: list[_Span] = []
    leading: _Span = []  # the layers of small spans at the very start, which join the first that is kept
    last_size = None
    for span in spans:
        size = _usual_size(span, sizes)
        operators = sum(layer.type not in layer_types.ADDED_BY_TIDL for layer in span)
        is_small = operators <= _SHORT_LAYERS and _share(span) < _CHEAP_SHARE
        if kept and (is_small or size == last_size):
            kept[-1].extend(span)
        elif is_small:
            leading.extend(span)
        else:
            kept.append(span if kept else leading + span)
            last_size = size
    return kept or [leading]


def _joined_to_share(spans: list[_Span], least_share: float) -> list[_Span]:
    """The spans, with neighbours joined until each has `least_share` of the time.

    Branches of several sizes that run side by side, as in HRNet, would otherwise give a stage for each turn.
    """
    joined: list[_Span] = []
    share = math.inf
    for span in spans:
        if share >= least_share:
            joined.append([])
            share = 0
        joined[-1] += span
        share += _share(span)
    return joined


def _usual_size(stage: Sequence[ModelLayer], sizes: dict[int, Size]) -> Size | None:
    """The size of half or more of the stage's layers that have one, if a quarter of them have."""
    size_counts = Counter(sizes[layer.id] for layer in stage if layer.id in sizes)
    if 4 * size_counts.total() < len(stage):
        return None
    size, count = size_counts.most_common(1)[0]
    return size if 2 * count >= size_counts.total() else None


def _size_text(size: Size, previous: Size | None) -> str:
    """The size as text, with `up` or `down` where it differs from the previous stage's: `40x40 down`."""
    growth = math.prod(size) - math.prod(previous or size)
    text = "x".join(map(str, size))
    if growth > 0:
        return f"{text} up"
    if growth < 0:
        return f"{text} down"
    return text


def cut(layers: Sequence[L], weights: Sequence[float], pieces: int) -> list[Sequence[L]]:
    """The layers, cut where few tensors cross, which is between one block and the next.

    There are at most `pieces` of about equal weight, and two at least. `layers` are two or more, in order.
    """
    crossing = _tensors_crossing(layers)
    if not sum(weights):
        weights = [1] * len(layers)
    weight_before = list(accumulate(weights, initial=0))
    piece = weight_before[-1] / pieces
    places = set()
    for number in range(1, pieces):
        # Of the places near the even cut, the one that the fewest tensors cross is taken.
        distance = {place: abs(weight_before[place] - piece * number) for place in range(1, len(layers))}
        reach = max(piece / 2, min(distance.values()))
        near = [place for place in distance if distance[place] <= reach]
        places.add(min(near, key=lambda place: (crossing[place], distance[place])))
    return [layers[start:end] for start, end in pairwise([0, *sorted(places), len(layers)])]


def _tensors_crossing(layers: Sequence[ModelLayer]) -> list[int]:
    """For each layer, how many tensors from before it are read by it or after it."""
    places = {layer.id: place for place, layer in enumerate(layers)}
    last_read = {source: place for place, layer in enumerate(layers) for source in layer.inputs or ()}
    changes = [0] * (len(layers) + 1)
    for source, read in last_read.items():
        made = places.get(source, -1)  # -1 for a tensor from before these layers
        if made < read:
            changes[made + 1] += 1
            changes[read + 1] -= 1
    return list(accumulate(changes))
