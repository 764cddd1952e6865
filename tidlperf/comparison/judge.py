"""The one judge: whether a time changed, how surely, and how far the evidence can be trusted.

A total is a network's time at one level. From the lowest up, the levels are "layers", "network", "parts" (the network
with copy-in) and "call". A doubt is a reason why a figure may be wrong. A build with no trace and no estimates has only
floors: the fewest cycles that the hardware allows, which are not times.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.frames import MAD_TO_DEVIATION
from tidlperf.comparison.align import of_the_same_part, subgraph_partners
from tidlperf.comparison.means import MeanChange, mean_change
from tidlperf.comparison.significance import ALPHA, can_be_significant, far_apart, p_value
from tidlperf.model.options import changes_between
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.doubts import Doubt, doubts_affecting, gravest_first, may_be_too_high, with_effect
from tidlperf.profile.network import Profile, TimeLevel, Timing, Total
from tidlperf.records import recast

Verdict = Literal["slower", "faster", "same", "added", "removed", "unknown"]

LEAST_LAYER_CHANGE = 0.05
LEAST_TOTAL_CHANGE = 0.01
SPIKE_MARGIN = 0.05  # a frame that is this much slower than the fastest is a spike
_LARGE_CHANGE_FACTOR = 2  # a change is large at this many times the least change that counts
_OBVIOUS_CALL_CHANGE = 0.1  # a call's change of this size counts without other evidence
_FEWEST_FOR_A_MEDIAN = 8  # of fewer frames, half may be spikes
_NOISE_P = 0.01  # a growth is noise only with a p-value above this
_NOISE_DEVIATIONS = 3  # and only within so many deviations of the old frames
MEDIAN_ERROR = 1.2533  # a median's standard error over a mean's, for normal noise
# If both runs have one of these doubts, both lack the same part, and the rest can be compared.
_HARMLESS_IF_SHARED: tuple[Doubt, ...] = ("subgraph-chosen", "one-round")
# Untimed nodes on Arm do not spoil a comparison, because `fallen_to_arm` checks whether there are more of them.
_HARMLESS: tuple[Doubt, ...] = ("arm-untimed",)


class Change(Struct, frozen=True, kw_only=True):
    """The change in a total, a subgraph, a section or a layer. A side that lacks it has no time."""

    before_ms: float | None
    after_ms: float | None
    verdict: Verdict
    change: float | None = None  # 0.1 is 10% slower; None where it came, went, or grew from 0
    p_value: float | None = None
    doubts: tuple[Doubt, ...] = ()

    @property
    def delta_ms(self) -> float:
        return (self.after_ms or 0) - (self.before_ms or 0)


class TotalChange(Change, frozen=True, kw_only=True):
    """A total's change, with the figures that a gate holds against its limit, as fractions of the old side's time."""

    level: TimeLevel
    growth: float  # the median's change; or the change without the spikes, where they hid some of it
    most_growth_within_noise: float  # the largest growth that the noise allows
    is_noise: bool
    spikes_left_out: bool
    overstating_doubts: tuple[Doubt, ...]  # the doubts under which the true growth may be less
    mean: MeanChange | None  # where both sides have the frames for it

    @property
    def measured_alike(self) -> bool:
        return "unlike-timers" not in self.doubts


class Judgement(Struct, frozen=True, kw_only=True):
    """The verdicts on one network's totals in two runs. `diff`, `compare` and the gate all show this."""

    before: Profile
    after: Profile
    totals: dict[TimeLevel, TotalChange]  # at each level that both runs have, from the lowest up. Never empty
    # The totals if each subgraph had been called as often as before. Empty if it was.
    totals_at_same_calls: dict[TimeLevel, TotalChange]
    doubts: tuple[Doubt, ...]  # on the lowest total

    @property
    def has_real_times(self) -> bool:
        """Whether the sides share a real time, and not only a sum of floors. A call is always a real time."""
        return self.latency.level == "call" or not self._has_floors

    @property
    def _has_floors(self) -> bool:
        return self.has_layers and (self.before.has_only_floors or self.after.has_only_floors)

    @property
    def has_layers(self) -> bool:
        """Whether both sides have layers. One that ran with tracing off has only its calls."""
        return "layers" in self.totals

    @property
    def doubts_on_one_side(self) -> tuple[Doubt, ...]:
        """The doubts on either side's call that count even if the other side has no call to compare it with.

        There is one: a call that is shorter than its own layers. Either the call or the layers' time is then wrong.
        """
        calls = [side.totals["call"] for side in (self.before, self.after) if "call" in side.totals]
        if any("call-too-short" in call.doubts for call in calls):
            return ("call-too-short",)
        return ()

    @property
    def latency(self) -> TotalChange:
        """The change at the highest level that both sides measured with the same timers.

        If there is no such level, it is the change at the highest level, whose verdict is unknown.
        """
        highest_first = list(reversed(self.totals.values()))
        return next((total for total in highest_first if total.measured_alike), highest_first[0])

    @property
    def throughput_change(self) -> float | None:
        """The change in items a second, where the batch changed and so the latency does not tell it."""
        old_batch, new_batch = self.before.batch, self.after.batch
        if not (old_batch and new_batch) or old_batch == new_batch or not self.has_real_times:
            return None
        change = self.latency.change
        # A change of -1 means that the new latency is 0, which the formula would divide by.
        if change is None or change <= -1 or doubts_spoiling_comparison(self.latency.doubts):
            return None
        return new_batch / old_batch / (1 + change) - 1

    @property
    def c7x_total(self) -> TotalChange:
        """The change in the C7x's time, which is normally the layers' total.

        On several cores the layers' sum is not the latency, so the network's total is taken. Without layers, the call
        is.
        """
        if not self.has_layers:
            return self.totals["call"]
        if "multi-core" in self.doubts and "network" in self.totals:
            return self.totals["network"]
        return self.totals["layers"]

    @property
    def verdict(self) -> Verdict:
        """The verdict on the C7x's time.

        With only floors it is never "faster" or "slower", since less work may take longer. It is "same" if nothing
        shows a difference between two untraced builds, and otherwise "unknown".
        """
        if not self._has_floors:
            return self.c7x_total.verdict
        before, after = self.before, self.after
        if changes_between(before.options, after.options):
            return "unknown"  # an option such as the precision changes the time of the same work
        if self.has_real_times and self.latency.verdict != "same":
            return "unknown"
        if before.origin.measured or after.origin.measured or before.macs != after.macs:
            return "unknown"
        floors_differ = before.has_only_floors and after.has_only_floors and self.totals["layers"].delta_ms != 0
        return "unknown" if floors_differ else "same"

    @property
    def listed_totals(self) -> list[TotalChange]:
        """The totals that are worth a row in a table.

        The "parts" total is the network's plus copy-in, so it mostly repeats the network's. It is listed only if it is
        the latency, or if copy-in itself changed.
        """
        totals = list(self.totals.values())
        parts = self.totals.get("parts")
        if parts and parts is not self.latency:
            copy_in_change = parts.delta_ms - self.totals["network"].delta_ms
            if abs(copy_in_change) < LEAST_TOTAL_CHANGE * (parts.before_ms or 0):
                return [total for total in totals if total is not parts]
        return totals

    @property
    def listed_times(self) -> list[TotalChange]:
        """The listed totals that are times. Floors are not."""
        return [total for total in self.listed_totals if total.level == "call" or not self._has_floors]


def judge(
    before: Timing | None,
    after: Timing | None,
    least: float,
    tests: int = 1,
    doubts: Sequence[Doubt] = (),
    *,
    usual_scatter: float = 0,
    has_cause: bool = False,
) -> Change:
    """The change from one time to another, with its verdict.

    A change counts if it is at least the fraction `least`, and the frames prove it. They do so by the Mann-Whitney
    test, with Bonferroni's correction for `tests` made at once, or else by being `far_apart`. The last two arguments
    are passed on to `far_apart`.
    """
    if before is None or after is None:
        return Change(
            before_ms=before.ms if before else None,
            after_ms=after.ms if after else None,
            verdict="added" if after else "removed",
        )
    change = _relative_change(before.ms, after.ms)
    verdict = _verdict_by_size(change, least)
    p = None
    if before.plausible_ms is not None and after.plausible_ms is not None:
        # Both sides are estimates, which have no noise to test. But a change must also show in `plausible_ms`, the
        # time without the layers whose estimate is implausible.
        has_implausible = before.plausible_ms != before.ms or after.plausible_ms != after.ms
        plausible_verdict = None
        if before.plausible_ms and after.plausible_ms:
            plausible_verdict = _verdict_by_size(after.plausible_ms / before.plausible_ms - 1, least)
        if verdict != "same" and has_implausible and plausible_verdict != verdict:
            doubts = [*doubts, "implausible-estimate"]
    else:
        if can_be_significant(len(before.frames), len(after.frames), tests):
            p = p_value(before.frames, after.frames)
        is_significant = p is not None and p <= ALPHA / tests
        if not (is_significant or far_apart(before.frames, after.frames, usual_scatter, has_cause=has_cause)):
            # The frames prove no change. That means "same" only if there were enough to test, and the change is small.
            is_small = _verdict_by_size(change, _LARGE_CHANGE_FACTOR * least) == "same"
            verdict = "same" if is_small and p is not None else "unknown"
    return Change(
        before_ms=before.ms,
        after_ms=after.ms,
        verdict="unknown" if doubts_spoiling_comparison(doubts) else verdict,
        change=change,
        p_value=p,
        doubts=tuple(doubts),
    )


def _relative_change(before: float, after: float) -> float | None:
    """The change as a fraction. None for a time that grew from 0."""
    if before:
        return after / before - 1
    return None if after else 0.0


def _verdict_by_size(change: float | None, least: float) -> Verdict:
    """The verdict if only the change's size counted. A `change` of None is a time that grew from 0."""
    if change is None or change >= least:
        return "slower"
    return "faster" if change <= -least else "same"


def doubts_spoiling_comparison(doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    """The doubts that spoil the comparison of one network's time in two runs.

    That leaves out those that only concern what a board really does. Two estimates, for one, can still be compared.
    """
    return doubts_affecting("inference", doubts)


def share_a_total(before: Profile, after: Profile) -> bool:
    return not before.totals.keys().isdisjoint(after.totals)


def _repeat_one_call(before: Profile, after: Profile) -> bool:
    """Whether two traced runs both took their call's time from the same result.yaml.

    The calls are then one figure and not two measurements, so comparing them would hide any change.
    """
    if not all(side.call_is_from_result and side.origin.measured for side in (before, after)):
        return False
    return before.total_ms("call") == after.total_ms("call")


def judge_totals(before: Profile, after: Profile, doubts: Sequence[Doubt] = ()) -> Judgement:
    """The change at each level that both profiles have. They must share one. `doubts` are on their pairing."""
    pair_doubts = [*doubts, *_pair_doubts(before, after)]
    totals = _total_changes(before, after, pair_doubts)
    same_calls = _with_calls_of(before, after)
    return Judgement(
        before=before,
        after=after,
        totals=totals,
        totals_at_same_calls=_total_changes(before, same_calls, pair_doubts) if same_calls else {},
        doubts=next(iter(totals.values())).doubts,
    )


def _pair_doubts(before: Profile, after: Profile) -> Iterator[Doubt]:
    """The doubts that come from setting these two runs against each other."""
    if not of_the_same_part(before, after):
        yield "parts-differ"
        return
    if before.origin.measured != after.origin.measured:
        yield "unlike-origins"
    # Without layers, only the calls are compared. Their times need no clock, and include the work on Arm.
    if not (before.subgraphs and after.subgraphs):
        return
    if before.clock.mhz != after.clock.mhz and "assumed" in (before.clock.source, after.clock.source):
        yield "clocks-unknown"
    old_call = before.totals.get("call")
    new_call = after.totals.get("call")
    calls_compare = old_call and new_call and old_call.timers == new_call.timers and not _repeat_one_call(before, after)
    if not calls_compare:  # then no total would show the time of work that moved to Arm
        yield from fallen_to_arm(before, after)


def fallen_to_arm(before: Profile, after: Profile) -> Iterator[Doubt]:
    """The doubt, if any, that work moved from the C7x to Arm, where the layers' total does not show it.

    The counts of nodes on Arm decide, if both are known. Otherwise a lost subgraph is suspect unless the new run is
    known to have nothing on Arm, and lost layers are suspect if it is known to have something there.
    """
    old_on_arm, new_on_arm = before.nodes_on_arm, after.nodes_on_arm
    if old_on_arm is not None and new_on_arm is not None:
        if new_on_arm > old_on_arm:
            yield "more-on-arm"
    elif len(after.subgraphs) < len(before.subgraphs) and new_on_arm != 0:
        yield "subgraph-gone"
    elif new_on_arm and len(after.layers) < len(before.layers):
        yield "layers-gone"


def _total_changes(before: Profile, after: Profile, pair_doubts: Sequence[Doubt]) -> dict[TimeLevel, TotalChange]:
    """The change at each level that both sides have.

    A doubt makes the verdict unknown. The exception is "slower", which stands if no doubt could overstate the growth.
    """
    changes: dict[TimeLevel, TotalChange] = {}
    for level, old in before.totals.items():
        new = after.totals.get(level)
        if new is None or (level == "call" and _repeat_one_call(before, after)):
            continue
        shared_doubts = set(old.doubts) & set(new.doubts)
        harmless = {*_HARMLESS, *shared_doubts.intersection(_HARMLESS_IF_SHARED)}
        doubts = {*old.doubts, *new.doubts, *pair_doubts} - harmless
        if old.timers != new.timers:
            doubts.add("unlike-timers")
        change = judge(old, new, LEAST_TOTAL_CHANGE)
        doubts.update(change.doubts)
        verdict = change.verdict
        if level == "call" and change.p_value is None:  # too few timed calls for a test
            measured = [total for total in changes.values() if total.measured_alike and "estimate" not in total.doubts]
            level_below = measured[-1] if measured else None
            verdict = _call_verdict(change, level_below)
        # The true growth may be less under a doubt that can make a time too high, or that makes the old time too low.
        old_too_low = with_effect((doubt for doubt in old.doubts if doubt in doubts), "too-low")
        may_be_less = gravest_first(doubts_spoiling_comparison([*may_be_too_high(doubts), *old_too_low]))
        is_proven_slower = verdict == "slower" and not may_be_less
        if doubts_spoiling_comparison(doubts) and not is_proven_slower:
            verdict = "unknown"
        change = replace(change, verdict=verdict, doubts=gravest_first(doubts))
        changes[level] = _with_growth(change, old, new, may_be_less, mean_change(before, after, level))
    return changes


def _call_verdict(call: Change, below: Change | None) -> Verdict:
    """The verdict on a call that has no frames to test. `below` is the change at the next lower measured level.

    A large change counts on its own. A small one counts if that level moved the same way, by at least half as many ms.
    """
    verdict = _verdict_by_size(call.change, LEAST_TOTAL_CHANGE)
    # True for an obvious change, and also for "same".
    needs_no_support = verdict == _verdict_by_size(call.change, _OBVIOUS_CALL_CHANGE)
    half_shows_below = below and below.verdict == verdict and 2 * abs(below.delta_ms) >= abs(call.delta_ms)
    return verdict if needs_no_support or half_shows_below else "unknown"


def _with_growth(
    change: Change, old: Total, new: Total, may_be_less: tuple[Doubt, ...], mean: MeanChange | None
) -> TotalChange:
    """The change, with the figures that a gate needs: its growth, how large that could be, and whether it is noise.

    A growth is noise only if there were enough frames to test, the test found no shift, and the growth lies within the
    old frames' own scatter.
    """
    median_growth = change.change or 0
    without_spikes = _relative_change(_ms_without_spikes(old), _ms_without_spikes(new)) or 0
    # Spikes in a short old capture can raise its median and hide a growth. The growth without spikes then counts.
    spikes_left_out = without_spikes > median_growth + LEAST_TOTAL_CHANGE
    growth = without_spikes if spikes_left_out else median_growth
    standard_error = 0.0
    is_noise = False
    if change.p_value is not None and old.ms and not spikes_left_out:
        centre = median(old.frames)
        # A standard deviation that spikes do not disturb, from the median absolute deviation, as a fraction of the
        # time.
        deviation = MAD_TO_DEVIATION * median(abs(ms - centre) for ms in old.frames) / old.ms
        standard_error = MEDIAN_ERROR * deviation * math.sqrt(1 / len(old.frames) + 1 / len(new.frames))
        is_noise = growth <= _NOISE_DEVIATIONS * deviation and change.p_value > _NOISE_P
    return recast(
        change,
        TotalChange,
        level=old.level,
        growth=growth,
        most_growth_within_noise=growth + 2 * standard_error,
        is_noise=is_noise,
        spikes_left_out=spikes_left_out,
        overstating_doubts=may_be_less,
        mean=mean,
    )


def _ms_without_spikes(total: Total) -> float:
    """The total's median without its spikes. A long capture's median is not moved by spikes, so it is kept as it is.

    A disturbance only ever slows a frame. So the fastest frame is the reference for spikes, even if it is the warm-up.
    """
    fastest = min([*total.frames, total.first_frame_ms or total.ms])
    steady = [ms for ms in total.frames if ms <= fastest * (1 + SPIKE_MARGIN)]
    if len(total.frames) >= _FEWEST_FOR_A_MEDIAN or len(steady) == len(total.frames) or fastest <= 0:
        return total.ms
    return median(steady or [fastest])


def _with_calls_of(before: Profile, after: Profile) -> Profile | None:
    """The after side as if it had called each subgraph as often as the before side did.

    None if it already did, or has another number of subgraphs. A subgraph may be called once for each object in view,
    so a scene with fewer objects can hide a slower build.
    """
    if len(before.subgraphs) != len(after.subgraphs):
        return None
    places = subgraph_partners(before, after)
    calls = {place: old.calls_per_inference for old, place in zip(before.subgraphs, places, strict=True)}
    subgraphs = tuple(replace(new, calls_per_inference=calls[place]) for place, new in enumerate(after.subgraphs))
    if subgraphs == after.subgraphs:
        return None
    # The measured call is dropped, since it belongs to the real number of calls.
    return replace(after, subgraphs=subgraphs, call=None)


def pair_warnings(judgement: Judgement) -> Iterator[Notice]:
    """What makes two runs' totals less comparable than they look."""
    before, after = judgement.before, judgement.after
    if "parts-differ" in judgement.doubts:
        yield notice(Warn.SUBGRAPHS_DIFFER, before=_covered_part(before), after=_covered_part(after))
        return
    if "more-on-arm" in fallen_to_arm(before, after):
        yield notice(Warn.OFFLOAD_FELL, before=before.nodes_on_arm, after=after.nodes_on_arm)
    if not judgement.has_layers:
        return
    if "subgraph-gone" in judgement.doubts:
        yield notice(Warn.OFFLOAD_MAY_HAVE_FALLEN, before=len(before.subgraphs), after=len(after.subgraphs))
    layers = judgement.totals["layers"]
    at_same_calls = judgement.totals_at_same_calls.get("layers")
    # Warn if a noticeable part of the change comes only from calling the subgraphs more or less often.
    if at_same_calls and abs(layers.delta_ms - at_same_calls.delta_ms) >= LEAST_TOTAL_CHANGE * (layers.before_ms or 0):
        yield notice(Warn.CALLS_DIFFER, change=at_same_calls.change)


def _covered_part(profile: Profile) -> str:
    """The words for how much of its network the profile covers."""
    if place := profile.conditions.chosen_place:
        number, count = place
        return f"subgraph {number} of {count}"
    return "one subgraph" if profile.conditions.subgraph_chosen else "a whole network"
