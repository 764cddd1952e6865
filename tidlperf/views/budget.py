"""The budget's verdict, and what made frames late."""

from collections.abc import Iterable, Iterator, Sequence

from tidlperf.analysis.budget import frames_over, judged_at
from tidlperf.messages import Voice
from tidlperf.profile.doubts import TERMS, explained
from tidlperf.profile.result import MEDIAN, Budget, LateFrames, Lateness, Result
from tidlperf.units import layer_list, listing, millis, percent, plural
from tidlperf.views import phrases
from tidlperf.views.document import CONTINUED, Line
from tidlperf.views.sharing import load_line, ways_to_fit

_MOST_NAMED = 3


def budget_lines(result: Result, voice: Voice) -> list[Line]:
    budget, sharing = result.budget, result.sharing
    lines = [load_line(sharing, voice)] if sharing else []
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
    """None where the typical frame is judged, and is late itself."""
    budget = result.budget
    if not (budget and frames_over(budget)) or (budget.percentile == MEDIAN and budget.frame_ms > budget.budget_ms):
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
    if budget.frames_from_one_figure and (over or budget.percentile != MEDIAN):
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
    if budget.met and not result.sharing and len(result.rounds) > 1 and not result.in_turns:
        yield voice.advise("Each has the C7x to itself here: if they share it, give each one's {--rate}.")
    if not result.sharing and any(turns not in result.rounds for turns in result.in_turns):
        yield "Networks on other cores are taken to run at the same time."
    if budget.met and budget.basis != "call":
        rest = "The rest of each call is not counted."
        yield (result.only and voice.advise("Add {--wall-ms} to judge the whole call.")) or rest


def _by_floors(result: Result, budget: Budget) -> bool:
    return any(result.profiles[number].latency is None for number in budget.networks)


def is_too_low(budget: Budget) -> bool:
    """Then the miss is larger than it shows."""
    return any(TERMS[doubt].too_low for doubt in budget.doubts)


def _verdict(result: Result, budget: Budget, voice: Voice) -> str:
    limit = f"{budget.budget_ms:g} ms"
    rank = judged_at(result, budget)
    names = listing(filter(None, (result.profiles[number].title for number in budget.networks)))
    whose = f" ({names}{' in turns' if len(budget.networks) > 1 else ''})" if names else ""
    if _by_floors(result, budget):
        if budget.met is None:
            return f"{limit} cannot be judged: there is no trace, and no estimate from the compiler."
        floor = millis(budget.frame_ms)
        return f"{limit} is missed: even at the hardware's peak rates, the layers take {floor} ms{whose}."
    wait = f", with a wait of {millis(budget.wait_ms)} ms" if budget.wait_ms and budget.judged_ms else ""
    took = phrases.timed_as(budget.judged_ms or budget.frame_ms, budget.basis) + whose + wait
    if budget.met is None:
        why = voice.say(explained(budget.doubts[0], of_several=not result.only))
        return f"{limit} cannot be judged{rank}: {took}, but {why}"
    if not (budget.met or budget.needed_ms):
        return f"{limit} is missed, since calls queue up without end on an overloaded core."
    if not budget.met:
        return f"{limit} is missed{rank}: {took}.{_how_much(budget)}"
    if budget.basis == "estimate":
        return f"{limit} may be met: {took}, which covers the layers alone."
    where = rank or (" in the typical frame" if budget.frames_over else "")
    return f"{limit} is met{where}{'' if budget.basis == 'call' else ' by the part that was measured'}: {took}."


def _how_much(budget: Budget) -> str:
    if not (needed := budget.needed_ms):
        return ""
    judged_ms = budget.judged_ms or budget.frame_ms
    if judged_ms - budget.budget_ms - needed > 1e-6:
        return f" Even without the implausible estimate, {millis(needed)} ms must go."
    at_least = "At least " if is_too_low(budget) else ""
    return f" {at_least}{millis(needed)} ms must go, which is {percent(needed / judged_ms, 0)}."
