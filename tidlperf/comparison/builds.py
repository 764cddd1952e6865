"""What differs between builds, and which of them are worth choosing."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from msgspec import Struct

from tidlperf.comparison.judge import LEAST_TOTAL_CHANGE, doubts_spoiling_comparison
from tidlperf.model.evaluation import lower_is_better, sort_metrics
from tidlperf.model.options import changes_between
from tidlperf.model.types import CompileOptions
from tidlperf.profile.network import Profile, Total
from tidlperf.units import plural


class Difference(Struct, frozen=True):
    what: str
    before: str
    after: str


def other_differences(before: Profile, after: Profile) -> Iterator[Difference]:
    """The differences other than options: the releases and the input, where both sides know them."""
    old, new = before.environment, after.environment
    releases = {"release": (old.tools_release, new.tools_release), "SDK": (old.sdk, new.sdk)}
    for what, (first, second) in releases.items():
        if first and second and not _is_one_release(first, second):
            yield Difference(what, first, second)
    if inputs := unlike_inputs(before, after):
        yield Difference("input", *inputs)


def _is_one_release(first: str, second: str) -> bool:
    """Whether two version strings name the same release.

    If both are written in the same style, all their numbers must agree. Different styles, such as `10.0.2` and
    `10.00.08.00`, may share only the first two numbers, so only those are compared.
    """
    first_numbers = re.findall(r"[0-9]+", first)
    second_numbers = re.findall(r"[0-9]+", second)
    same_style = list(map(len, first_numbers)) == list(map(len, second_numbers))
    if same_style:
        return first_numbers == second_numbers
    return [number.lstrip("0") for number in first_numbers[:2]] == [number.lstrip("0") for number in second_numbers[:2]]


def unlike_inputs(before: Profile, after: Profile) -> tuple[str, str] | None:
    """The two sides' inputs as text, if they are known to differ.

    Without both input shapes, the batch sizes are compared. A deployed model's folder gives only its batch size.
    """
    if before.input_size and after.input_size:
        if before.input_size == after.input_size:
            return None
        return before.input_size, after.input_size
    if before.batch and after.batch and before.batch != after.batch:
        return plural(before.batch, "item"), plural(after.batch, "item")
    return None


def varied_options(profiles: Sequence[Profile]) -> tuple[str, ...]:
    """The names of the compile options that differ between any two of the profiles."""
    distinct: list[CompileOptions] = []
    for profile in profiles:
        if profile.options not in distinct:
            distinct.append(profile.options)
    changes = (change for pair in combinations(distinct, 2) for change in changes_between(*pair))
    return tuple(dict.fromkeys(change.name for change in changes))


def leading_metric(profiles: Sequence[Profile]) -> str | None:
    """The accuracy metric that most of the profiles have. In a tie, the more important metric wins."""
    counts = Counter(metric for profile in profiles for metric in profile.accuracy)
    return max(sort_metrics(list(counts)), key=counts.__getitem__, default=None)


def on_pareto_front(profiles: Sequence[Profile], metric: str) -> dict[int, bool]:
    """For each profile, by its index: whether it is on the Pareto front of time and accuracy.

    A profile without the metric, or without a comparable time, has no entry. Empty unless two can be ranked.
    """
    sign = -1 if lower_is_better(metric) else 1  # so that a higher score is always better
    scored = {place: profile for place, profile in enumerate(profiles) if metric in profile.accuracy}
    times = _comparable_times(scored)
    if len(times) < 2:
        return {}
    scores = {place: sign * profiles[place].accuracy[metric] for place in times}

    def beats(one: int, other: int) -> bool:
        """Whether `one` is clearly faster at equal accuracy, or more accurate without being clearly slower."""
        change = times[one] / times[other] - 1
        if scores[one] == scores[other]:
            return change <= -LEAST_TOTAL_CHANGE
        return scores[one] > scores[other] and change < LEAST_TOTAL_CHANGE

    return {place: not any(beats(rival, place) for rival in times) for place in times}


def _comparable_times(profiles: dict[int, Profile]) -> dict[int, float]:
    """The times in ms of the largest group of profiles whose totals can be compared, by the profile's index.

    Totals compare if they cover the same level, such as the layers or the whole call, and come from the same timers.
    """
    same_on_arm = len({profile.nodes_on_arm for profile in profiles.values()}) == 1

    def is_sound(total: Total) -> bool:
        """Whether no doubt spoils the total. Untimed nodes on Arm are harmless if every profile has equally many."""
        doubts = set(doubts_spoiling_comparison(total.doubts))
        return total.ms > 0 and (not doubts or (same_on_arm and doubts == {"arm-untimed"}))

    groups: dict[object, dict[int, float]] = {}
    for place, profile in profiles.items():
        # The highest level goes in first, so that `max` prefers it among groups of equal size.
        for total in reversed(profile.totals.values()):
            if profile.total_ms(total.level) and is_sound(total):
                groups.setdefault((total.basis, total.timers), {})[place] = total.ms
    return max(groups.values(), key=len, default={})
