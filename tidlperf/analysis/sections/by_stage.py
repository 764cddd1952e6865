"""Sections as stages: spans of consecutive layers whose feature maps have the same height and width.

Throughout, `sizes` maps a layer's id to that height and width, and lacks the layers that give no feature map.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import TypeVar

from tidlperf import layer_types
from tidlperf.analysis.sections.outline import OperatorsByKey, Outline
from tidlperf.model.types import ModelLayer
from tidlperf.profile.types import Layer, LayerKey, SectionPath

Size = tuple[int, ...]  # height and width
_Span = list[ModelLayer]

# A span with so few layers, and under this share of the time, is no stage of its own.
_SHORT_LAYERS = 2
_CHEAP_SHARE = 0.02
# Up to this many layers in a row with no feature map, as in a squeeze-and-excite block, stay in their stage.
_LONGEST_DETOUR = 8
_MOST_STAGES = 20
_LONG_LAYERS, _LONG_SHARE = 16, 0.6  # a span with this many layers, and this share of all, is cut
_PIECES, _LAYERS_IN_A_PIECE = 8, 6  # it is cut into at most 8 pieces, which average at least 6 layers
L = TypeVar("L", bound=ModelLayer)


def by_stage(members: OperatorsByKey) -> Outline | None:
    """The outline by stage, with names such as `40x40 down (12-30)`. None when no layer's shape or inputs are known."""
    if not any(layer.output_shape or layer.inputs for layer in members.values()):
        return None
    paths: dict[LayerKey, SectionPath] = {}
    previous_size: Size | None = None
    for subgraph, keys in groupby(members, key=lambda key: key.subgraph):
        layers: _Span = [members[key] for key in keys]
        sizes = _sizes(layers)
        for stage in _stages(layers, sizes):
            size = _usual_size(stage, sizes)
            ids = members[LayerKey(subgraph, stage[0].id)].label
            if len(stage) > 1:
                ids += f"-{stage[-1].id}"
            if size:
                name = f"{_size_text(size, previous_size)} ({ids})"
            elif len(stage) > 1:
                name = f"layers {ids}"
            else:
                name = f"layer {ids}"
            paths |= {LayerKey(subgraph, layer.id): (name,) for layer in stage}
            previous_size = size or previous_size
    return Outline("stage", paths)


def _sizes(layers: Sequence[ModelLayer]) -> dict[int, Size]:
    """The height and width of each layer's feature map, by the layer's id. A layer with no feature map is left out."""
    planes = {
        layer.id: layer.output_shape[-2:]
        for layer in layers
        if layer.output_shape and layer.type not in layer_types.ADDED_BY_TIDL
    }
    # In a transformer, the last two dimensions are not a height and a width. So a pair counts only if a layer that
    # works on feature maps, such as a convolution, gives it too.
    map_sizes = {planes.get(layer.id) for layer in layers if layer.type in layer_types.ON_FEATURE_MAPS}
    # An output with at most one dimension over 1, such as 64x1x1, is a vector.
    vectors = {layer.id for layer in layers if sum(size > 1 for size in layer.output_shape or ()) < 2}
    return {layer_id: plane for layer_id, plane in planes.items() if plane in map_sizes and layer_id not in vectors}


def _stages(layers: list[ModelLayer], sizes: dict[int, Size]) -> Iterator[Sequence[ModelLayer]]:
    """The layers, divided into stages: spans of one size, with small ones joined and a very long one cut."""
    spans = _with_small_spans_joined(_spans(layers, sizes), sizes)
    if len(spans) > _MOST_STAGES:
        spans = _joined_to_share(spans, _share(layers) / _MOST_STAGES)
    for span in spans:
        is_long = len(span) >= max(_LONG_LAYERS, _LONG_SHARE * len(layers))
        if is_long and any(layer.inputs for layer in span):  # cutting needs the graph's edges
            # Every layer gets the same weight, and not its time, so that all runs of a build are cut at the same
            # places.
            yield from cut_by_weight(span, [1] * len(span), min(_PIECES, len(span) // _LAYERS_IN_A_PIECE))
        else:
            yield span


def _spans(layers: list[ModelLayer], sizes: dict[int, Size]) -> list[_Span]:
    """The layers, divided wherever the size of the feature map changes.

    A short run of layers with no feature map joins the span before it, or the one after it if it is the first. A run at
    the very end stays on its own.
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
    """The spans, with each small one joined to the span before it. Neighbours of the same size are joined too.

    A span is small if it has few operators and little of the time.
    """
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
    return kept or [leading]  # if every span was small, they make one


def _joined_to_share(spans: list[_Span], least_share: float) -> list[_Span]:
    """The spans, with neighbours joined until each has `least_share` of the time.

    Parallel branches of several sizes, as in HRNet, alternate in the layers' order. Each switch would be a stage.
    """
    joined: list[_Span] = []
    share = math.inf  # of the group that is being filled. Infinity makes the first span start a group
    for span in spans:
        if share >= least_share:
            joined.append([])
            share = 0
        joined[-1] += span
        share += _share(span)
    return joined


def _usual_size(stage: Sequence[ModelLayer], sizes: dict[int, Size]) -> Size | None:
    """The commonest feature-map size among the stage's layers.

    None if under a quarter of the layers have a feature map, or if under half of those have that size.
    """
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


def cut_by_weight(layers: Sequence[L], weights: Sequence[float], pieces: int) -> list[Sequence[L]]:
    """The layers, cut into at most `pieces` pieces of about equal weight, and into two at least.

    Each cut is moved to where few tensors cross it, which is usually between two blocks. `layers` must be two or more,
    in the model's order. A cut at place i falls just before layer i.
    """
    crossing = _tensors_crossing(layers)
    if not sum(weights):
        weights = [1] * len(layers)
    weight_before = list(accumulate(weights, initial=0))
    piece_weight = weight_before[-1] / pieces
    places = set()
    for number in range(1, pieces):
        # Of the places near the even cut, the one that the fewest tensors cross is taken.
        distance = {place: abs(weight_before[place] - piece_weight * number) for place in range(1, len(layers))}
        reach = max(piece_weight / 2, min(distance.values()))  # always far enough to include the nearest place
        near = [place for place in distance if distance[place] <= reach]
        places.add(min(near, key=lambda place: (crossing[place], distance[place])))
    return [layers[start:end] for start, end in pairwise([0, *sorted(places), len(layers)])]


def _tensors_crossing(layers: Sequence[ModelLayer]) -> list[int]:
    """For each place i, how many tensors would cross a cut just before layer i: made before it, and read after it."""
    places = {layer.id: place for place, layer in enumerate(layers)}
    last_read = {source: place for place, layer in enumerate(layers) for source in layer.inputs or ()}
    # A tensor adds 1 just after the layer that makes it, and takes it away after its last reader. A running sum then
    # gives the counts.
    changes = [0] * (len(layers) + 1)
    for source, last_read_at in last_read.items():
        made_at = places.get(source, -1)  # -1 for a tensor from before these layers
        if made_at < last_read_at:
            changes[made_at + 1] += 1
            changes[last_read_at + 1] -= 1
    return list(accumulate(changes))
