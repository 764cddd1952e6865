"""The budget's verdict, and the plan that follows a miss."""

import math
from collections.abc import Iterable, Iterator, Sequence

from tidlperf.analysis.budget import frames_over
from tidlperf.messages import Voice
from tidlperf.profile.doubts import TERMS, explained
from tidlperf.profile.result import MEDIAN, Budget, LateFrames, Lateness, Result, SmallerInput
from tidlperf.units import at_rank, layer_list, listing, millis, percent, plural
from tidlperf.views import phrases
from tidlperf.views.document import CONTINUED, Line
from tidlperf.views.sharing import load_line, ways_to_fit

_MOST_NAMED = 3


def budget_lines(result: Result, voice: Voice) -> list[Line]:
    budget, sharing = result.budget, result.sharing
    lines = [load_line(sharing, voice)] if sharing else []
    if budget:
        lines.append(
            Line(" ".join((_verdict(result, budget, voice), *_coverage(result, budget, voice))), label="Budget")
        )
        lines += _labelled("Late", (_lateness(result, late) for late in late_frames(result)[:_MOST_NAMED]))
    if sharing:
        lines += _labelled("Try", ways_to_fit(result, sharing))
    return [*lines, *_labelled("Plan", _plan(result))]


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
    if not result.sharing and any(turns not in result.rounds for turns in result.in_turns):
        yield "Networks on other cores are taken to run at the same time."
    if budget.met and budget.basis != "call":
        rest = "The rest of each call is not counted."
        yield (result.only and voice.advise("Add {--wall-ms} to judge the whole call.")) or rest


def _by_floors(result: Result, budget: Budget) -> bool:
    return any(result.profiles[number].latency is None for number in budget.networks)


def _is_too_low(budget: Budget) -> bool:
    """Then the miss is larger than it shows."""
    return any(TERMS[doubt].too_low for doubt in budget.doubts)


def _verdict(result: Result, budget: Budget, voice: Voice) -> str:
    limit = f"{budget.budget_ms:g} ms"
    rank = "" if budget.percentile == MEDIAN else f" {at_rank(budget.percentile)}"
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
        return f"{limit} cannot be judged{rank}: {took}, but {voice.say(explained(budget.doubts[0]))}"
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
    at_least = "At least " if _is_too_low(budget) else ""
    return f" {at_least}{millis(needed)} ms must go, which is {percent(needed / judged_ms, 0)}."


def _plan(result: Result) -> Iterator[str]:
    """A sentence or two for each step."""
    budget = result.budget
    if not (budget and budget.network_to_cut is not None) or _by_floors(result, budget):
        return
    if budget.findings_ms is not None:
        yield _findings(result, budget)
    name = None if budget.network_to_cut is None else result.profiles[budget.network_to_cut].title
    if budget.sections and budget.sections_ms:
        yield _sections(budget, budget.sections_ms, name)
    if smaller := budget.smaller_input:
        yield _smaller_input(smaller, name)
    if _is_too_low(budget) and (budget.findings_suffice or smaller):
        yield "This leaves out the time that was not measured, so more may have to go."
    if budget.findings_suffice is False and not (budget.sections or smaller) and budget.reachable is not False:
        yield "No section takes that long, so the time outside the layers must shrink too, or the whole model."
    if budget.reachable is False and budget.best_ms:
        ideal = "at the hardware's peak rates for its present precision" if budget.floors_known else "at no cost at all"
        change = (
            "Do less work, or use fewer bits"
            if budget.basis in ("layers", "estimate")
            else "Cut the work, or the time outside the layers"
        )
        best = millis(budget.best_ms)
        yield f"Faster layers alone cannot meet it: with each {ideal}, at least {best} ms would remain. {change}."


def _sections(budget: Budget, ms: float, network: str | None) -> str:
    *others, last = budget.sections
    taking = f"{', '.join(others)} and {last} take" if others else f"{last} takes"
    if len(budget.sections) > _MOST_NAMED:
        taking = f"{'the' if network else 'The'} {len(budget.sections):,} slowest sections take"
    cut = math.ceil(round(100 * (budget.needed_ms or 0) / ms, 6))  # rounded down, it would not be enough
    if cut >= 100:
        step = "Nearly all of that would have to go."
    elif _is_too_low(budget):
        step = f"That would have to be cut by {cut}% or more."
    else:
        step = f"Cutting that by {cut}% would be enough."
    return f"{f'In {network}, ' if network else ''}{taking} {millis(ms)} ms. {step}"


def _smaller_input(smaller: SmallerInput, network: str | None) -> str:
    what = f"with {percent(smaller.pixel_share, 0)} of its pixels"
    if smaller.size and smaller.fitting_size:
        what = "of {}x{} instead of {}x{}".format(*smaller.fitting_size, *smaller.size)
    rule = "the time falls with the number of pixels"
    if smaller.fixed_ms >= 0.0005:
        rule = f"{millis(smaller.fixed_ms)} ms is fixed, and the rest falls with the number of pixels"
    return f"An input {what}{f' for {network}' if network else ''} may fit (inferred). This assumes that {rule}."


def _findings(result: Result, budget: Budget) -> str:
    unknown = sum(
        finding.max_saving_cycles is None and finding.network in budget.networks for finding in result.findings
    )
    untold = f" The saving of {plural(unknown, 'finding')} is unknown." if unknown else ""
    if not budget.findings_ms:
        return "No finding has a known saving." if unknown else "There is no finding that would save time."
    most = f"The findings could give {millis(budget.findings_ms)} ms at most"
    if budget.findings_suffice:
        return f"{most}, which may be enough. Start with the first, and measure the change."
    short = millis((budget.needed_ms or 0) - budget.findings_ms)
    return f"{most}, which is not enough: {short} ms more must go.{untold}"
