"""Which findings came or went between two runs of a network.

A finding's subject is the layers, the time or the setting that it is about. A rule fires once its subject takes some
share of the total, or some multiple of other layers' time. So a finding can appear, or vanish, while its subject stays
as it was. Such a finding is not reported as new or gone.
"""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from tidlperf.analysis.plan import pool_of
from tidlperf.comparison.judge import LEAST_LAYER_CHANGE
from tidlperf.comparison.significance import FAR_APART_RATIO
from tidlperf.model.options import changes_between
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Finding, Result
from tidlperf.profile.types import Layer

_WORK = ("kind", "bits", "weight_bits", "activation", "input_shape", "output_shape", "kernel", "stride", "groups")
_PLACES = ("memory", "weight_memory")


class DiffSide(Struct, frozen=True):
    result: Result
    profile: Profile

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.result.findings if finding.network == self.profile.number]


class Partners(Struct, frozen=True):
    """A layer on the side that has a finding, and the same layer on the other."""

    own: Layer
    other: Layer
    is_the_same: bool  # the verdict on their times is "same"


def _differ_in(names: Sequence[str], one: Layer, other: Layer) -> bool:
    """Whether the layers differ in any of the named attributes. One that is unknown on either side is skipped."""
    for name in names:
        first = getattr(one, name)
        second = getattr(other, name)
        if first is not None and second is not None and first != second:
            return True
    return False


def compiled_differently(one: Layer, other: Layer) -> bool:
    """Whether two layers differ in their work, or in the memory that they use."""
    return _differ_in((*_WORK, *_PLACES), one, other)


def findings_only_in(side: DiffSide, other: DiffSide, partners: Sequence[Partners]) -> tuple[Finding, ...]:
    """The findings that `side` has and `other` lacks, and whose subject really changed.

    Empty if `other` lacks a kind of input that `side` has, such as shapes. A finding may then be missing only because
    its rule had nothing to look at.
    """
    if not _available_inputs(side) <= _available_inputs(other):
        return ()
    codes = {finding.code for finding in other.findings}
    unmatched = (finding for finding in side.findings if finding.code not in codes)
    return tuple(finding for finding in unmatched if _subject_changed(finding, side, other, partners))


def _available_inputs(side: DiffSide) -> set[str]:
    """The kinds of facts that this side has for the rules to work from."""
    profile = side.profile
    facts = {
        "times": profile.origin.has_times,
        "types": any(layer.type for layer in profile.layers),
        "shapes": any(layer.output_shape for layer in profile.layers),
        "precisions": any(layer.bits for layer in profile.layers),
        "settings": bool(side.result.settings),
        "call": "call" in profile.totals,
        "threads": bool(side.result.threads),
    }
    return {name for name, has in facts.items() if has}


def _subject_changed(finding: Finding, side: DiffSide, other: DiffSide, partners: Sequence[Partners]) -> bool:
    """Whether what the finding is about differs between the sides: its layers, the time around them, or a setting."""
    least_factor = _least_factor(side.profile, other.profile)
    if finding.keys:  # the keys of the layers that it names
        return _layers_changed(finding, partners, least_factor)
    saves_outside_layers = finding.max_saving_ms and pool_of(finding) in ("overhead", "arm", "application")
    if saves_outside_layers:
        return _runs_differently(side.profile, other.profile) or _outside_changed(finding, side, other, least_factor)
    return True  # the finding is about a setting, and no time decides it


def _least_factor(profile: Profile, other: Profile) -> float:
    """How many times longer than in `other` a subject must take to count as changed.

    A smaller total alone raises a subject's share. So the factor is the ratio of the totals, kept between the least
    change that counts in a layer and `FAR_APART_RATIO`, a change so large that it always counts.
    """
    total_ratio = other.ms(other.total_cycles) / (profile.ms(profile.total_cycles) or 1)
    return min(max(total_ratio, 1 + LEAST_LAYER_CHANGE), FAR_APART_RATIO)


def _layers_changed(finding: Finding, partners: Sequence[Partners], factor: float) -> bool:
    """Whether the finding's layers are new, do other work, or take `factor` times as long as their partners."""
    keys = set(finding.keys)
    pairs = [pair for pair in partners if pair.own.key in keys]
    has_unpaired_layer = len(pairs) < len(keys)
    if has_unpaired_layer or any(_differ_in(_WORK, pair.own, pair.other) for pair in pairs):
        return True
    if pool_of(finding) == "slow-frames":  # a few slow frames do not move the median, so compare the spreads
        own_spread = sum(_spread_cycles(pair.own) for pair in pairs)
        other_spread = sum(_spread_cycles(pair.other) for pair in pairs)
        return own_spread > factor * other_spread
    if all(pair.is_the_same for pair in pairs):
        return False
    return sum(pair.own.ms for pair in pairs) >= factor * sum(pair.other.ms for pair in pairs)


def _spread_cycles(layer: Layer) -> int:
    return layer.spread.p95 - layer.spread.min if layer.spread else 0


def _runs_differently(one: Profile, other: Profile) -> bool:
    """Whether the options differ, or the division between Arm and the C7x."""
    if changes_between(one.options, other.options):
        return True
    return one.nodes_on_arm != other.nodes_on_arm or len(one.subgraphs) != len(other.subgraphs)


def _outside_changed(finding: Finding, side: DiffSide, other: DiffSide, factor: float) -> bool:
    """Whether any time outside the layers is `factor` times the other side's, and by enough ms to bear on the finding.

    If the sides did not measure the same times, nothing shows that they stayed equal, so the finding is reported.
    """
    times = _times_outside(side)
    other_times = _times_outside(other)
    if not times or times.keys() != other_times.keys():
        return True
    least_ms = LEAST_LAYER_CHANGE * (finding.max_saving_ms or 0)
    return any(ms >= factor * other_times[level] and ms - other_times[level] >= least_ms for level, ms in times.items())


def _times_outside(side: DiffSide) -> dict[str, float]:
    """The ms that each level of time adds to the level inside it, such as the network's time beyond its layers.

    The totals are ordered from the innermost level out. The application's frame is the outermost.
    """
    levels: dict[str, float] = {level: total.ms for level, total in side.profile.totals.items()}
    if frame_ms := side.result.application_ms:
        levels["frame"] = frame_ms
    return {outer: levels[outer] - levels[inner] for inner, outer in pairwise(levels)}
