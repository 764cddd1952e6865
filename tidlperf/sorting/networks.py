"""Sorts every table of every log into subgraphs, and subgraphs into networks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from tidlperf import limits
from tidlperf.errors import too_large, usage
from tidlperf.result.notice import Notice
from tidlperf.result.warnings import Warn, notice
from tidlperf.sorting.cycle import find_pattern, hidden_repeats, place_frames
from tidlperf.sorting.families import Family, find_families, whole_ids
from tidlperf.sorting.frames import ALIKE, Frame, Judge, distance, plainly_unlike
from tidlperf.trace.types import Log


@dataclass(eq=False)
class SubgraphFrames:
    """One subgraph's tables, in the order printed."""

    frames: list[Frame]
    ids: frozenset[int]
    vouched: bool
    name: str | None = None

    @property
    def sample(self) -> Frame:
        whole = [frame for frame in self.frames[:50] if frame.layout.ids == self.ids] or self.frames
        return whole[len(whole) // 2]


@dataclass(eq=False)
class NetworkFrames:
    """The subgraphs of one network, in run order."""

    subgraphs: list[SubgraphFrames]
    announced: int | None = None
    order_seen: bool = False  # the log shows which subgraph runs first
    logs: set[int] = field(default_factory=set)


@dataclass
class Sorting:
    networks: list[NetworkFrames] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    unmeasured: Counter[int] = field(default_factory=Counter)  # tables of zeros or of an emulator, by log


def sort_tables(logs: Sequence[Log], model_ids: Sequence[frozenset[int]], split: int | None) -> Sorting:
    sorting, judge = Sorting(), Judge()
    labelled: dict[int, dict[str, list[Frame]]] = {}
    for index, log in enumerate(logs):
        for run in log.runs:
            frames = []
            for table in run.tables:
                if (frame := judge.frame(table, index)) is None:
                    sorting.unmeasured[index] += 1
                elif label := table.label:
                    labelled.setdefault(label.network, {}).setdefault(label.subgraph, []).append(frame)
                else:
                    frames.append(frame)
            if frames:
                splitter = _RunSplitter(log.source.name, run.announced, model_ids, split, sorting.notices)
                for network in splitter.split(frames):
                    _pool(sorting.networks, network, log.source.name)
    for number in sorted(labelled):
        for network in _named_networks(labelled[number]):
            _pool(sorting.networks, network, logs[0].source.name)
    return sorting


class _RunSplitter:
    def __init__(
        self,
        name: str,
        announced: tuple[int, ...],
        model_ids: Sequence[frozenset[int]],
        split: int | None,
        notices: list[Notice],
    ) -> None:
        self.name, self.announced, self.model_ids, self.option, self.notices = (
            name,
            announced,
            model_ids,
            split,
            notices,
        )
        # Several start-up lines may be several networks, or one that announced itself twice.
        agreed = len(announced) == 1 or (len(set(announced)) == 1 and announced[0] > 1)
        self.stated = split or (announced[0] if agreed else None)

    def split(self, frames: list[Frame]) -> list[NetworkFrames]:
        most = self.option or sum(self.announced) or None
        families = find_families(frames, most, self.name)
        label_of = {frame: label for label, family in enumerate(families) for frame in family.frames}
        labels = [label_of[frame] for frame in frames]
        blocks = [(0, len(frames))] if self.stated == len(frames) else _blocks(labels)
        return [
            network
            for start, end in blocks
            for network in self._split_block(frames[start:end], labels[start:end], families, len(blocks) == 1)
        ]

    def _split_block(
        self, frames: list[Frame], labels: list[int], families: list[Family], alone: bool
    ) -> list[NetworkFrames]:
        present = list(dict.fromkeys(labels))
        in_model = sum(max(1, self.model_ids.count(families[label].ids)) for label in present)
        stated = self.stated if alone or self.option else None
        if not stated and alone and _holds_several(frames, labels, self.announced):
            stated = sum(self.announced)
        expected = stated or (in_model if any(families[label].ids in self.model_ids for label in present) else None)
        pattern = find_pattern(labels, expected)
        guess = "overlapping-ids" if any(families[n].guessed for n in present) else None
        if pattern is None:
            pattern, slots = tuple(present), [present.index(label) for label in labels]
            guess = "no-order"
        else:
            if len(pattern) != stated and (times := hidden_repeats(frames, len(pattern))) > 1:
                pattern, guess = pattern * times, "equal-ids"
            elif len(pattern) > len(present):
                guess = "ids-twice"
            slots, slipped = place_frames(frames, labels, pattern, families)
            if slipped:
                self.notices.append(notice(Warn.SPLIT_SLIPPED, self.name, frames[0].table.line))
        if self.option and alone and len(pattern) != self.option:
            raise usage(f"{self.name}: --split {self.option} does not fit: the layer ids repeat every {len(pattern)}.")
        if guess and len(pattern) not in (expected, sum(self.announced)):
            self.notices.append(
                notice(Warn.SPLIT_GUESSED, self.name, frames[0].table.line, subgraphs=len(pattern), reason=guess)
            )
        subgraphs = [SubgraphFrames([], families[label].ids, families[label].vouched) for label in pattern]
        for frame, slot in zip(frames, slots, strict=True):
            subgraphs[slot].frames.append(frame)
        return self._networks([subgraph for subgraph in subgraphs if subgraph.frames], alone, {frames[0].log})

    def _networks(self, subgraphs: list[SubgraphFrames], alone: bool, logs: set[int]) -> list[NetworkFrames]:
        counts = self.announced if alone and not self.option else ()
        if len(counts) > 1 and sum(counts) == len(subgraphs):
            starts = [sum(counts[:index]) for index in range(len(counts))]
            return [
                NetworkFrames(subgraphs[s : s + n], n, True, set(logs)) for s, n in zip(starts, counts, strict=True)
            ]
        if counts and max(counts) == 1:
            return [NetworkFrames([subgraph], 1, True, set(logs)) for subgraph in subgraphs]
        return [NetworkFrames(subgraphs, counts[-1] if counts else None, bool(counts), logs)]


def _holds_several(frames: list[Frame], labels: list[int], announced: tuple[int, ...]) -> bool:
    """Whether the first cycle has as many unlike tables as the start-up lines announced together."""
    first = list(zip(frames, labels, strict=True))[: sum(announced)]
    pairs = combinations(first[: limits.SUBGRAPHS], 2)
    return len(announced) > 1 and all(a != b or distance(x, y) > ALIKE for (x, a), (y, b) in pairs)


def _blocks(labels: list[int]) -> list[tuple[int, int]]:
    """Stretches that share no family. `A A A B B B` is two networks, and `A B` is one."""
    last = {label: place for place, label in enumerate(labels)}
    counts = Counter(labels)
    blocks: list[tuple[int, int]] = []
    start = reach = earlier_repeats = 0
    for place, label in enumerate(labels):
        reach = max(reach, last[label])
        if place == reach:
            repeats = max(counts[label] for label in labels[start : place + 1])
            if blocks and min(repeats, earlier_repeats) < 2 and max(repeats, earlier_repeats) < 3:
                start = blocks.pop()[0]
                repeats = max(repeats, earlier_repeats)
            blocks.append((start, place + 1))
            start, earlier_repeats = place + 1, repeats
    return blocks


def _named_networks(by_name: dict[str, list[Frame]]) -> list[NetworkFrames]:
    """Files of one name whose ids differ are of different builds."""
    networks: list[NetworkFrames] = []
    for name, frames in by_name.items():
        vouched = Counter(frame.layout.ids for frame in frames if frame.vouched)
        builds = {vouched.most_common(1)[0][0] if vouched else whole_ids(frames): list[Frame]()}
        usual = next(iter(builds))
        for frame in frames:
            rebuilt = frame.vouched and frame.table.label and frame.table.label.last_frame
            builds.setdefault(frame.layout.ids if rebuilt else usual, []).append(frame)
        for index, (ids, own) in enumerate(builds.items()):
            if index == len(networks):
                networks.append(
                    NetworkFrames([], order_seen=not (own[0].table.label and own[0].table.label.last_frame))
                )
            networks[index].subgraphs.append(SubgraphFrames(own, ids, bool(vouched), name))
            networks[index].logs.update(frame.log for frame in own)
    return networks


def _pool(networks: list[NetworkFrames], new: NetworkFrames, name: str) -> None:
    """Several logs of one network pool their frames. Runs within one log, and a ticket's networks, stay apart."""
    for place, known in enumerate(networks):
        if not known.logs.isdisjoint(new.logs) or all(subgraph.name for subgraph in (*known.subgraphs, *new.subgraphs)):
            continue
        larger, smaller = (new, known) if len(new.subgraphs) > len(known.subgraphs) else (known, new)
        if pairs := _same_subgraphs(larger, smaller):
            for ours, theirs in pairs:
                ours.frames = sorted(ours.frames + theirs.frames, key=lambda frame: frame.log)
                ours.ids, ours.vouched = ours.ids | theirs.ids, ours.vouched or theirs.vouched
                ours.name = ours.name or theirs.name
            larger.logs |= smaller.logs
            networks[place] = larger
            return
    networks.append(new)
    if len(networks) > limits.NETWORKS:
        raise too_large(name, "networks and restarts", limits.NETWORKS)


def _same_subgraphs(known: NetworkFrames, new: NetworkFrames) -> list[tuple[SubgraphFrames, SubgraphFrames]] | None:
    free, pairs = list(known.subgraphs), []
    for subgraph in new.subgraphs:
        fitting = [other for other in free if _may_be_same(other, subgraph)]
        nearest = min(fitting, key=lambda other: distance(other.sample, subgraph.sample), default=None)
        if nearest is None or plainly_unlike(nearest.sample, subgraph.sample):
            return None
        free.remove(nearest)
        pairs.append((nearest, subgraph))
    return pairs


def _may_be_same(first: SubgraphFrames, second: SubgraphFrames) -> bool:
    smaller, larger = sorted((first, second), key=lambda subgraph: len(subgraph.ids))
    return smaller.ids == larger.ids or (smaller.ids < larger.ids and not smaller.vouched)
