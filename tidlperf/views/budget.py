"""The budget's verdict, and what made frames late.

A late frame is one that took longer than the budget. The judged time is the time that is held against the budget: the
frame at its percentile, or else the typical frame. A round is one turn of the networks on a core.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from tidlperf.analysis.budget import deciding_bound_phrase, frames_over_warning, judged_frame_phrase
from tidlperf.messages import Audience
from tidlperf.profile.doubts import doubt_message, with_effect
from tidlperf.profile.result import MEDIAN, Budget, LateFrameCause, LateFrames, Result
from tidlperf.units import budget_name, comma_list, layer_list, millis, plural, short_millis
from tidlperf.views import phrases
from tidlperf.views.document import BLANK_LABEL, Line
from tidlperf.views.sharing import load_line, ways_to_fit

_MOST_NAMED = 3
_ROUNDING_MS = 1e-6


class BudgetVerdict(Struct, frozen=True):
    state: Literal["met", "missed", "unjudged"]
    limit: str
    reason: str

    @property
    def word(self) -> str:
        return {"met": "MET", "missed": "MISSED", "unjudged": "CANNOT JUDGE"}[self.state]

    @property
    def line(self) -> Line:
        return Line(f"{self.word}: {self.limit}. {self.reason}".rstrip(), self.state, "Budget")


def verdict_of(result: Result, audience: Audience, *, latency_is_shown: bool = False) -> BudgetVerdict | None:
    """The budget's verdict in words, or None with no budget.

    `latency_is_shown` says that the screen has a line with the latency, which the verdict then need not repeat.
    """
    budget = result.budget
    if not budget:
        return None
    limit = budget_name(budget.budget_ms, budget.fps)
    # Only a report of one network has a latency line. That line differs from the judged time if the verdict rests
    # on a bound instead, or includes a wait for other networks.
    has_latency_line = latency_is_shown and result.sole_profile is not None and result.sole_profile.latency is not None
    time_is_shown = has_latency_line and not (deciding_bound_phrase(budget) or budget.wait_ms)
    time_sentence = ""
    if not (time_is_shown or _rests_on_floors(result, budget)):
        time_sentence = _time_judged(result, budget)
    state: Literal["met", "missed", "unjudged"]
    if budget.met is None:
        state = "unjudged"
        sentences = [time_sentence, _why_unjudged(result, budget, audience)]
    elif budget.met:
        state = "met"
        sentences = [time_sentence, _time_to_spare(budget)]
    else:
        state = "missed"
        sentences = _how_it_missed(result, budget, time_sentence)
    sentences += _caveats(result, budget, audience)
    return BudgetVerdict(state, limit, " ".join(filter(None, sentences)))


def lateness_lines(result: Result, audience: Audience) -> list[Line]:
    """Why frames are late; and for networks with rates, the load on each core and what would make them fit."""
    reasons = (_why_late(result, group) for group in late_frames_by_cause(result)[:_MOST_NAMED])
    lines = _under_one_label("Late", reasons)
    if sharing := result.sharing:
        lines += [load_line(result, sharing, audience), *_under_one_label("Try", ways_to_fit(result, sharing))]
    return lines


def budget_lines(result: Result, audience: Audience) -> list[Line]:
    verdict = verdict_of(result, audience)
    lines = [verdict.line] if verdict else []
    return lines + lateness_lines(result, audience)


def _under_one_label(label: str, texts: Iterable[str]) -> list[Line]:
    return [Line(text, label=BLANK_LABEL if number else label) for number, text in enumerate(texts)]


def late_frames_by_cause(result: Result) -> Sequence[LateFrames]:
    """The late frames, grouped by their cause. Empty if the typical frame is late too, since then none stands out."""
    budget = result.budget
    if not (budget and frames_over_warning(budget)) or budget.frame_ms > budget.budget_ms:
        return ()
    return budget.late


def _why_late(result: Result, late: LateFrames) -> str:
    """A sentence that names the frames that were late for one cause, and that cause."""
    profile = result.profiles[late.network]
    if late.count > 1:
        frames = f"frames {comma_list(late.frames)}"
        ms = f"up to {millis(late.most_ms)} ms"
    else:
        frames = f"frame {comma_list(late.frames)}"
        ms = f"{millis(late.most_ms)} ms"
    if more := late.count - len(late.frames):  # `frames` lists only the worst ones
        frames += f" and {more:,} more"
    if late.cause == "calls" and not late.subgraph:  # the extra call is of the whole network
        return f"In {frames}, {profile.name} ran too. It runs in only some frames, so those take longer."
    of_network = f" of {profile.title}" if profile.title else ""
    layers = layer_list(late.layers) if late.layers else "many layers"
    causes: dict[LateFrameCause, str] = {
        "layers": f"{layers}{of_network} grew by {ms}",
        "waiting": f"the layers{of_network} were steady, and the call waited {ms} for the C7x (inferred)",
        "copy-in": f"copy-in{of_network} grew by {ms}",
        "calls": f"{late.subgraph} ran more often than on average, which added {ms}",
    }
    return f"In {frames}, {causes[late.cause]}."


def _caveats(result: Result, budget: Budget, audience: Audience) -> Iterator[str]:
    """The sentences that follow the verdict: the frames that are over, what it could not count, and what it assumes."""
    late_warning = frames_over_warning(budget)
    if late_warning and (budget.frames or 0) > 1 and budget.frames_over != budget.frames:  # some are late, but not all
        yield audience.say(late_warning.message)
    if budget.met is None or not result.origin.measured:
        return  # the other caveats qualify a verdict on measured times
    spread_matters = late_warning or (budget.percentile_named and budget.percentile != MEDIAN)
    if budget.frames_from_one_figure and spread_matters:
        yield "The call was timed only as an average, so its spread is taken from the trace."
    if budget.met and budget.frames_lost:
        yield f"This leaves out {plural(budget.frames_lost, 'damaged or unsaved frame')}."
    elif budget.met and _lacks_frame_times(result):
        yield "The times of single frames are unknown, so some may be over."
    yield from _assumptions(result, budget)


def _assumptions(result: Result, budget: Budget) -> Iterator[str]:
    """The sentences on what a verdict assumes: where a frame starts, how cores are shared, and the untimed part."""
    judged = result.budget_round
    # A round counts 1 call of its most frequent network. A count under 1 is a network that skips some frames.
    if judged and budget.percentile != MEDIAN and min(judged.calls) < 1:
        most_frequent = result.profiles[judged.networks[judged.calls.index(1)]]
        yield f"A frame runs from one call of {most_frequent.name} to the next."
    has_rates = result.sharing is not None  # then the table of loads says how the cores are shared
    # Networks that take turns make one round, unless they were split into a round for each core.
    is_split_by_core = any(turns not in result.rounds for turns in result.in_turns)
    if not has_rates and is_split_by_core:
        yield "Networks on other cores are taken to run at the same time."
    are_independent_networks = len(result.rounds) > 1 and not result.in_turns
    if budget.met and not has_rates and are_independent_networks:
        yield "It fits even if it must wait for the other models on its core."
    if budget.met and budget.basis != "call":
        yield "The rest of the call was not timed, and is taken to fit in that."


def _lacks_frame_times(result: Result) -> bool:
    """Whether some network ran for several frames, whose separate times are not known."""
    for times in result.round_times:
        first_network = result.profiles[times.round.networks[0]]
        if len(times.ms) == 0 and first_network.frames_used > 1:
            return True
    return False


def _rests_on_floors(result: Result, budget: Budget) -> bool:
    """Whether a judged network has no latency, so that only its floor (its time at peak rates) is known."""
    return any(result.profiles[number].latency is None for number in budget.networks)


def may_understate_time(budget: Budget) -> bool:
    """Whether the judged time may leave out part of the call, so that a miss is larger than it shows.

    The doubt "estimate" does not count here, since the verdict names an estimate in words of its own.
    """
    return bool(with_effect((doubt for doubt in budget.doubts if doubt != "estimate"), "too-low"))


def _time_judged(result: Result, budget: Budget) -> str:
    """A sentence that gives the time that was held against the budget, and what that time covers."""
    titles = [result.profiles[number].title for number in budget.networks]
    names = [title for title in titles if title]
    ms = budget.judged_ms or budget.frame_ms
    if bound := deciding_bound_phrase(budget):
        took = bound  # such as "at least 12.000 ms"
    elif result.round_times or not result.application:
        took = phrases.time_with_basis(ms, budget.basis)
    elif result.application.calls:  # no network was timed by itself, so the application's own timings were judged
        took = f"{millis(ms)} ms for all the models' calls in a frame"
    else:
        took = f"{millis(ms)} ms for the application's frame"
    if len(names) > 1:
        subject = f"One turn of {comma_list(names)}"
    else:
        subject = names[0] if names else "It"
    wait = f", with a wait of {millis(budget.wait_ms)} ms" if budget.wait_ms and budget.judged_ms else ""
    return f"{subject} takes {took}{judged_frame_phrase(result, budget)}{wait}."


def _why_unjudged(result: Result, budget: Budget, audience: Audience) -> str:
    """The sentence on why there is no verdict. `budget.doubts` starts with the doubt that blocks one."""
    if _rests_on_floors(result, budget):
        return "There is no trace, and no estimate from the compiler."
    why = audience.say(doubt_message(budget.doubts[0], of_several=not result.sole_profile))
    only_application_is_unjudged = budget.network_met and budget.fps and budget.application_met is None
    if only_application_is_unjudged and result.application_ms:
        return f"The application takes {millis(result.application_ms)} ms, but {why}"
    return why[:1].upper() + why[1:]


def _time_to_spare(budget: Budget) -> str:
    """A sentence on the time that the networks leave of the budget. Empty if they leave none.

    It is empty too if the application's whole frame was judged, since the figure counts only the networks.
    """
    spare_ms = budget.budget_ms - (budget.judged_ms or budget.frame_ms)
    if spare_ms <= 0 or budget.application_met is not None:
        return ""
    return f"{short_millis(spare_ms)} ms to spare."


def _how_it_missed(result: Result, budget: Budget, time_sentence: str) -> list[str]:
    """The sentences that explain a miss. `time_sentence` gives the judged time, and is empty if a line above does."""
    if budget.application_met is False and budget.network_met is not False:
        return [f"The application takes {millis(result.application_ms)} ms a frame."]
    if _rests_on_floors(result, budget):
        return [f"Even at the hardware's peak rates, the layers take {short_millis(budget.frame_ms)} ms."]
    if not budget.needed_ms:  # the time fits, so the miss comes from a network's rate
        return ["The calls cannot keep up with their rate."]
    too_slow = f"{short_millis(budget.needed_ms)} ms too slow"
    if not time_sentence:
        too_slow += judged_frame_phrase(result, budget)
        if budget.basis == "estimate":
            too_slow += ", by the estimate"
    # `needed_ms` is the proven part of the excess. For an estimate, it leaves out the implausible layers.
    excess_ms = (budget.judged_ms or budget.frame_ms) - budget.budget_ms
    if "estimate" in budget.doubts and excess_ms - budget.needed_ms > _ROUNDING_MS:
        return [time_sentence, f"Even without the implausible estimate, it is {too_slow}."]
    if may_understate_time(budget) or deciding_bound_phrase(budget):
        return [time_sentence, f"At least {too_slow}."]
    return [time_sentence, f"{too_slow}."]
