"""The budget's verdict, and the plan that follows a miss."""

import math
from collections.abc import Iterator

from tidlperf.messages import Voice
from tidlperf.profile.doubts import TERMS, explained
from tidlperf.profile.result import Budget, Result, SmallerInput
from tidlperf.units import listing, millis, percent, plural
from tidlperf.views import phrases
from tidlperf.views.document import CONTINUED, Line

_MOST_NAMED = 3


def budget_lines(result: Result, voice: Voice) -> list[Line]:
    if not (budget := result.budget):
        return []
    steps = (Line(text, label=CONTINUED if step else "Plan") for step, text in enumerate(_plan(result)))
    return [Line(_verdict(result, budget, voice), label="Budget"), *steps]


def _by_floors(result: Result, budget: Budget) -> bool:
    return any(result.profiles[number].latency is None for number in budget.networks)


def _is_too_low(budget: Budget) -> bool:
    """Then the miss is larger than it shows."""
    return any(TERMS[doubt].too_low for doubt in budget.doubts)


def _verdict(result: Result, budget: Budget, voice: Voice) -> str:
    limit = f"{budget.budget_ms:g} ms"
    names = listing(filter(None, (result.profiles[number].title for number in budget.networks)))
    whose = f" ({names}{' in turns' if len(budget.networks) > 1 else ''})" if names else ""
    if _by_floors(result, budget):
        if budget.met is None:
            return f"{limit} cannot be judged: there is no trace, and no estimate from the compiler."
        floor = millis(budget.frame_ms)
        return f"{limit} is missed: even at the hardware's peak rates, the layers take {floor} ms{whose}."
    took = phrases.timed_as(budget.frame_ms, budget.basis) + whose
    if budget.met is None:
        return f"{limit} cannot be judged: {took}, but {voice.say(explained(budget.doubts[0]))}"
    if not budget.met:
        return f"{limit} is missed: {took}.{_how_much(budget)}"
    if budget.basis == "estimate":
        return f"{limit} may be met: {took}, which covers the layers alone."
    if budget.basis != "call":
        rest = (
            "The rest of each call is not counted."
            if names
            else voice.advise("Add {--wall-ms} to judge the whole call.")
        )
        return f"{limit} is met by the part that was measured: {took}. {rest}".rstrip()
    return f"{limit} is met: {took}."


def _how_much(budget: Budget) -> str:
    if not (needed := budget.needed_ms):
        return ""
    if budget.frame_ms - budget.budget_ms - needed > 1e-6:
        return f" Even without the implausible estimate, {millis(needed)} ms must go."
    at_least = "At least " if _is_too_low(budget) else ""
    return f" {at_least}{millis(needed)} ms must go, which is {percent(needed / budget.frame_ms, 0)}."


def _plan(result: Result) -> Iterator[str]:
    """A sentence or two for each step."""
    budget = result.budget
    if not (budget and budget.met is False and budget.needed_ms) or _by_floors(result, budget):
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
