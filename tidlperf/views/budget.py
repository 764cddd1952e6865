"""The budget's verdict, and what made frames late."""

from collections.abc import Iterable, Iterator, Sequence

from tidlperf.analysis.budget import deciding_bound, frames_over, judged_at
from tidlperf.messages import Voice
from tidlperf.profile.doubts import explained, with_effect
from tidlperf.profile.result import MEDIAN, Budget, LateFrames, Lateness, Result
from tidlperf.units import budget_name, layer_list, listing, millis, percent, plural
from tidlperf.views import phrases
from tidlperf.views.document import CONTINUED, Line
from tidlperf.views.sharing import load_line, ways_to_fit

_MOST_NAMED = 3


def budget_lines(result: Result, voice: Voice) -> list[Line]:
    budget, sharing = result.budget, result.sharing
    lines = [load_line(result, sharing, voice)] if sharing else []
    if budget:
        lines.append(
            Line(
                " ".join(filter(None, (_verdict(result, budget, voice), *_coverage(result, budget, voice)))),
                label="Budget",
            )
        )
        lines += _labelled("Late", (_lateness(result, late) for late in late_frames(result)[:_MOST_NAMED]))
    if sharing:
        lines += _labelled("Try", ways_to_fit(result, sharing))
    return lines


def _labelled(label: str, texts: Iterable[str]) -> list[Line]:
    return [Line(text, label=CONTINUED if number else label) for number, text in enumerate(texts)]


def late_frames(result: Result) -> Sequence[LateFrames]:
    """None where the typical frame is late itself."""
    budget = result.budget
    if not (budget and frames_over(budget)) or budget.frame_ms > budget.budget_ms:
        return ()
    return budget.late


def _lateness(result: Result, late: LateFrames) -> str:
    profile, more = result.profiles[late.network], late.count - len(late.frames)
    frames = f"frame{'s' * (late.count > 1)} {listing(late.frames)}" + (f" and {more:,} more" if more else "")
    of = f" of {profile.title}" if profile.title else ""
    ms = f"{'up to ' * (late.count > 1)}{millis(late.most_ms)} ms"
    causes: dict[Lateness, str] = {
        "layers": f"{layer_list(late.layers) if late.layers else 'many layers'}{of} grew by {ms}",
        "waiting": f"the layers{of} were steady, and the call waited {ms} for the C7x (inferred)",
        "copy-in": f"copy-in{of} grew by {ms}",
        "calls": f"{late.subgraph or profile.name} ran more often than on average, which added {ms}",
    }
    if late.cause == "calls" and not late.subgraph:
        return f"In {frames}, {profile.name} ran too. The typical frame counts only a share of it."
    return f"In {frames}, {causes[late.cause]}."


def _coverage(result: Result, budget: Budget, voice: Voice) -> Iterator[str]:
    """What follows the verdict: the frames that are over, and what it could not count."""
    if (over := frames_over(budget)) and (budget.frames or 0) > 1:
        yield voice.say(over.message)
    if budget.met is None or not result.origin.measured:
        return
    if budget.frames_from_one_figure and (over or (budget.percentile_named and budget.percentile != MEDIAN)):
        yield "The latency is one figure, so each frame is that plus its own difference from the median."
    if budget.met and budget.frames_lost:
        yield f"Not known: {plural(budget.frames_lost, 'frame')}, damaged or not saved."
    elif budget.met and any(
        not len(times.ms) and result.profiles[times.of.networks[0]].frames_used > 1 for times in result.round_times
    ):
        yield "Whether any frame is over is not known."
    judged = result.judged_round
    if judged and budget.percentile != MEDIAN and min(judged.calls) < 1:
        yield f"A frame is from one call of {result.profiles[judged.networks[judged.calls.index(1)]].name} to its next."
    if not result.sharing and any(turns not in result.rounds for turns in result.in_turns):
        yield "Networks on other cores are taken to run at the same time."
    if budget.met and not result.sharing and len(result.rounds) > 1 and not result.in_turns:
        yield "It fits even if it must wait for the other models on its core."
    if budget.met and budget.basis != "call":
        yield "That leaves a quarter or more for the rest of the call, which was not timed."


def _by_floors(result: Result, budget: Budget) -> bool:
    return any(result.profiles[number].latency is None for number in budget.networks)


def is_too_low(budget: Budget) -> bool:
    """Then the miss is larger than it shows."""
    return bool(with_effect((doubt for doubt in budget.doubts if doubt != "estimate"), "too-low"))


def _verdict(result: Result, budget: Budget, voice: Voice) -> str:
    limit, rank = budget_name(budget.budget_ms, budget.fps), judged_at(result, budget)
    names = listing(filter(None, (result.profiles[number].title for number in budget.networks)))
    whose = f" ({names}{' in turns' if len(budget.networks) > 1 else ''})" if names else ""
    if budget.application_met is False and budget.network_met is not False:
        return f"{limit} is missed: the application takes {millis(result.application_ms)} ms a frame."
    if _by_floors(result, budget):
        if budget.met is None:
            return f"{limit} cannot be judged: there is no trace, and no estimate from the compiler."
        floor = millis(budget.frame_ms)
        return f"{limit} is missed: even at the hardware's peak rates, the layers take {floor} ms{whose}."
    wait = f", with a wait of {millis(budget.wait_ms)} ms" if budget.wait_ms and budget.judged_ms else ""
    took = (deciding_bound(budget) or _measured(result, budget)) + whose + wait
    if budget.met is None:
        why = voice.say(explained(budget.doubts[0], of_several=not result.only))
        if budget.network_met and budget.fps and budget.application_met is None and result.application_ms:
            return f"{limit} cannot be judged: the application takes {millis(result.application_ms)} ms, but {why}"
        return f"{limit} cannot be judged{rank}: {took}, but {why}"
    if budget.met:
        return f"{limit} is met{rank or (' in the typical frame' if budget.frames_over else '')}: {took}."
    if not budget.needed_ms:
        return f"{limit} is missed, since the calls cannot keep up with their rate."
    return f"{limit} is missed{rank}: {took}.{_how_much(budget)}"


def _measured(result: Result, budget: Budget) -> str:
    ms = budget.judged_ms or budget.frame_ms
    if result.round_times or not result.application:
        return phrases.timed_as(ms, budget.basis)
    what = "all the models' calls in a frame" if result.application.calls else "the application's frame"
    return f"{millis(ms)} ms for {what}"


def _how_much(budget: Budget) -> str:
    if not (needed := budget.needed_ms):
        return ""
    judged_ms = budget.judged_ms or budget.frame_ms
    if "estimate" in budget.doubts and judged_ms - budget.budget_ms - needed > 1e-6:
        return f" Even without the implausible estimate, {millis(needed)} ms must go."
    at_least = "At least " if is_too_low(budget) or deciding_bound(budget) else ""
    return f" {at_least}{millis(needed)} ms must go, which is {percent(needed / (budget.budget_ms + needed), 0)}."
