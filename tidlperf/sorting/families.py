"""Groups a run's tables by their layer ids, telling another subgraph from a table that lost rows.

A sum line settles it. Without one, the evidence is the place in the cycle, the timings and the network totals.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from tidlperf import limits
from tidlperf.errors import too_large
from tidlperf.sorting.frames import ALIKE, Frame, distance

_MOST_TENTATIVE = 24
_SHORT_RUN = 16
_LONGEST_CYCLE = 32
_MOST_IN_CYCLE = 8


@dataclass(eq=False, kw_only=True)
class Family:
    """Tables with the same ids when whole. Several subgraphs may share one family."""

    ids: frozenset[int]
    vouched: bool
    sample: Frame
    frames: list[Frame] = field(default_factory=list)
    guessed: bool = False
    tentative: bool = False


def find_families(frames: Sequence[Frame], most: int | None, name: str) -> list[Family]:
    """`most` is the number of subgraphs, where something states it."""
    places: dict[frozenset[int], list[int]] = {}
    for place, frame in enumerate(frames):
        places.setdefault(frame.layout.ids, []).append(place)
    has_sums = any(frame.table.printed_sum is not None for frame in frames)
    vouched = {frame.layout.ids for frame in frames if frame.vouched}
    families: list[Family] = []
    leftovers: list[Frame] = []
    for ids in sorted(places, key=lambda ids: (0, -len(places[ids])) if ids in vouched else (1, -len(ids))):
        members = [frames[place] for place in places[ids]]
        typical = [frame for frame in members if frame.vouched] or members
        new = Family(ids=ids, vouched=ids in vouched, sample=typical[len(typical) // 2], frames=members)
        overlapping = [family for family in families if not ids.isdisjoint(family.sample.layout.ids)]
        if not overlapping or (new.vouched and not _has_garbled_id(new, overlapping)):
            families.append(new)
        elif new.vouched:
            leftovers += members
        else:
            closest, home = min((distance(new.sample, f.sample), index) for index, f in enumerate(overlapping))
            clean = not has_sums and not any(frame.fault or frame.table.broken_line for frame in members)
            period = _fixed_period(places[ids], len(frames)) if clean else None
            if period and (closest >= ALIKE or _stands_alone(new, overlapping[home], period, len(families))):
                new.guessed = closest < ALIKE and not new.sample.reference
                families.append(new)
            elif closest < ALIKE:
                overlapping[home].frames += members
            elif sum(family.tentative for family in families) < _MOST_TENTATIVE:
                new.tentative = True
                families.append(new)
            else:
                leftovers += members
        if len(families) > limits.SUBGRAPHS:
            raise too_large(name, "different sets of layer ids", limits.SUBGRAPHS)
    families, dissolved = _dissolve_weak(families, len(frames), most)
    for frame in leftovers + dissolved:
        max(families, key=lambda family: _overlap(frame, family)).frames.append(frame)
    for family in families:
        family.ids = family.ids if family.vouched else whole_ids(family.frames)
    return families


def _has_garbled_id(new: Family, others: list[Family]) -> bool:
    """A sum covers the cycles, and not the ids: a one-off that differs in one id is a known table, garbled."""
    return len(new.frames) == 1 and any(
        len(other.frames) >= 2
        and len(other.ids - new.ids) <= 1
        and len(new.ids - other.ids) <= 1
        and distance(new.sample, other.sample) < ALIKE
        for other in others
    )


def _fixed_period(places: list[int], count: int) -> int | None:
    """The period with which an id set recurs, once or a few times, from one end of the run to the other."""
    for times in range(1, min(len(places), _MOST_IN_CYCLE + 1)):
        steps = Counter(later - earlier for earlier, later in zip(places, places[times:], strict=False))
        period, agreeing = steps.most_common(1)[0]
        regular = agreeing * 3 >= steps.total() * 2 and len(places) * 4 >= count // period * times * 3
        if regular and times < period <= _LONGEST_CYCLE and len(places) >= 2 * times:
            return period
    return None


def _recurs_alike(frames: list[Frame]) -> bool:
    return any(distance(frames[-1], earlier) < ALIKE for earlier in frames[-1 - _MOST_IN_CYCLE : -1])


def _stands_alone(new: Family, home: Family, period: int, family_count: int) -> bool:
    """For a table timed like the start of another: a table that lost rows still has the other's network total."""
    ours, theirs = new.sample.reference, home.sample.reference
    if ours and theirs:
        expected = theirs * new.sample.total / home.sample.total
        return abs(ours - expected) < abs(ours - theirs) and abs(ours - theirs) > 0.05 * theirs
    return period <= family_count + 1 and len(new.frames) >= 3


def _dissolve_weak(families: list[Family], count: int, most: int | None) -> tuple[list[Family], list[Frame]]:
    largest = max(len(family.frames) for family in families)
    one_cycle = largest == 1 and count <= _SHORT_RUN
    kept: list[Family] = []
    dissolved: list[Frame] = []
    for family in families:
        frames = family.frames
        recurs = len(frames) >= max(largest / 5, count / (4 * _LONGEST_CYCLE)) and _recurs_alike(frames)
        crowded = most is not None and len(kept) >= most and not family.vouched
        announced = most == count
        unlike = one_cycle and (announced or len(family.ids) > 2)
        if crowded or (family.tentative and not recurs and not unlike):
            dissolved += frames
        else:
            family.guessed |= family.tentative and not recurs and not announced
            kept.append(family)
    return kept, dissolved


def _overlap(frame: Frame, family: Family) -> tuple[int, int]:
    return len(frame.layout.ids & family.ids), -len(family.ids)


def whole_ids(frames: Sequence[Frame]) -> frozenset[int]:
    """The ids of a whole table, where no sum line says: all that were seen, less one-offs that replaced another."""
    sets = Counter(frame.layout.ids for frame in frames)
    seen: Counter[int] = Counter()
    for ids, times in sets.items():
        seen.update(dict.fromkeys(ids, times))
    usual, times = sets.most_common(1)[0]
    if times < 3:
        return frozenset(seen)
    additions = {layer for ids in sets if ids > usual for layer in ids}
    return frozenset(layer for layer, times in seen.items() if times > 1 or layer in additions)
