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
            ids = members[LayerKey(subgraph, stage[0].id)].label + (f"-{stage[-1].id}" if len(stage) > 1 else "")
            if size:
                name = f"{_described(size, previous)} ({ids})"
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
    maps = {planes.get(layer.id) for layer in layers if layer.type in layer_types.ON_FEATURE_MAPS}
    vectors = {layer.id for layer in layers if sum(size > 1 for size in layer.output_shape or ()) < 2}
    return {layer: plane for layer, plane in planes.items() if plane in maps and layer not in vectors}


def _stages(layers: list[ModelLayer], sizes: dict[int, Size]) -> Iterator[Sequence[ModelLayer]]:
    spans = _without_scraps(_spans(layers, sizes), sizes)
    if len(spans) > _MOST_STAGES:
        spans = _gathered(spans, _share(layers) / _MOST_STAGES)
    for span in spans:
        long = len(span) >= max(_LONG_LAYERS, _LONG_SHARE * len(layers))
        if long and any(layer.inputs for layer in span):
            # By count, and not by time, so that every run of a build is cut at the same places.
            yield from cut(span, [1] * len(span), min(_PIECES, len(span) // _LAYERS_IN_A_PIECE))
        else:
            yield span


def _spans(layers: list[ModelLayer], sizes: dict[int, Size]) -> list[_Span]:
    """A few layers with no size go with the span before them, or at the start with the one after."""
    runs = [(size, list(run)) for size, run in groupby(layers, key=lambda layer: sizes.get(layer.id))]
    sized: list[tuple[Size | None, _Span]] = []
    for place, (size, run) in enumerate(runs):
        if size is None and len(run) <= _LONGEST_DETOUR and place < len(runs) - 1:
            size = runs[place - 1 if place else 1][0]
        sized.append((size, run))
    return [
        [layer for _, run in alike for layer in run] for _, alike in groupby(sized, key=lambda sized_run: sized_run[0])
    ]


def _share(span: _Span) -> float:
    return sum(layer.share for layer in span if isinstance(layer, Layer))


def _without_scraps(spans: list[_Span], sizes: dict[int, Size]) -> list[_Span]:
    """A short, cheap span joins the one before it, which may then join the next if their sizes are the same."""
    kept: list[_Span] = []
    waiting: _Span = []  # scraps at the very start
    last_size = None
    for span in spans:
        size = _usual_size(span, sizes)
        operators = sum(layer.type not in layer_types.ADDED_BY_TIDL for layer in span)
        if (operators <= _SHORT_LAYERS and _share(span) < _CHEAP_SHARE) or (kept and size == last_size):
            joined = kept[-1] if kept else waiting
            joined.extend(span)
        else:
            kept.append(span if kept else waiting + span)
            last_size = size
    return kept or [waiting]


def _gathered(spans: list[_Span], least_share: float) -> list[_Span]:
    """Branches of several sizes that run side by side, as in HRNet, would give a stage for each turn."""
    gathered: list[_Span] = []
    share = math.inf
    for span in spans:
        if share >= least_share:
            gathered.append([])
            share = 0
        gathered[-1] += span
        share += _share(span)
    return gathered


def _usual_size(stage: Sequence[ModelLayer], sizes: dict[int, Size]) -> Size | None:
    """The size of half or more of the stage's layers that have one, if a quarter of them have."""
    size_counts = Counter(sizes[layer.id] for layer in stage if layer.id in sizes)
    if 4 * size_counts.total() < len(stage):
        return None
    size, count = size_counts.most_common(1)[0]
    return size if 2 * count >= size_counts.total() else None


def _described(size: Size, previous: Size | None) -> str:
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
    before = list(accumulate(weights if sum(weights) else [1] * len(layers), initial=0))
    piece = before[-1] / pieces
    places = set()
    for target in (piece * number for number in range(1, pieces)):
        distance = {place: abs(before[place] - target) for place in range(1, len(layers))}
        reach = max(piece / 2, min(distance.values()))
        near = [place for place, far in distance.items() if far <= reach]
        places.add(min(near, key=lambda place: (crossing[place], distance[place])))
    return [layers[start:end] for start, end in pairwise([0, *sorted(places), len(layers)])]


def _tensors_crossing(layers: Sequence[ModelLayer]) -> list[int]:
    """For each layer, how many tensors from before it are read by it or after it."""
    places = {layer.id: place for place, layer in enumerate(layers)}
    last_read = {source: place for place, layer in enumerate(layers) for source in layer.inputs or ()}
    changes = [0] * (len(layers) + 1)
    for source, read in last_read.items():
        if (made := places.get(source, -1)) < read:
            changes[made + 1] += 1
            changes[read + 1] -= 1
    return list(accumulate(changes))
