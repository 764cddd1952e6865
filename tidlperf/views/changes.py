"""What to change: the table, whether it is enough, each change ready to paste, and the questions for TI.

A change is a finding with a known fix, and a question is a finding without one. An experiment is a compile option whose
gain is unknown. The plan says how many changes, from the first, would meet a missed budget.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidlperf.analysis.budget import judged_frame_phrase
from tidlperf.analysis.findings.rule import BY_ESTIMATES_PREFIX
from tidlperf.analysis.plan import pool_of
from tidlperf.messages import Audience, Message
from tidlperf.profile.result import Budget, Experiment, Finding, Result, SmallerInput
from tidlperf.units import comma_list, percent, plural, short_millis
from tidlperf.views import phrases
from tidlperf.views.budget import may_understate_time
from tidlperf.views.columns import FINDINGS, FindingRow
from tidlperf.views.commands import bench_command
from tidlperf.views.document import BLANK_LABEL, Code, Grid, Line, View

MOST_CHANGES_EXPLAINED = 3  # how many changes a ticket's post explains
_MOST_NAMED = 3


def change_grid(result: Result, most: int | None = None) -> Grid:
    """The table of the first `most` changes. It shows more if the plan needs more, since the plan refers to them."""
    changes, budget = result.fixable_findings, result.budget
    if most and budget:
        changes_in_plan = budget.changes_to_be_sure or budget.changes_needed or 0
        most = max(most, changes_in_plan)
    shown = changes[:most]
    rows = [FindingRow(change, result) for change in shown]
    grid = FINDINGS.grid(rows, ("number", "change", "max_saving_ms", "needs"))
    grid.links = [f"finding-{number}" for number in range(1, len(shown) + 1)]
    notes = []
    for number, change in enumerate(shown, 1):
        if change.instead_of is not None:  # the index of an earlier change that it conflicts with
            notes.append(f"The compiler takes change {change.instead_of + 1} or change {number}, but not both.")
    with_savings = [change for change in shown if change.added_saving_ms]
    if len(with_savings) > 1 and _savings_overlap(shown):
        notes.append("These savings overlap, so together they save less than their sum.")
    if rest := changes[len(shown) :]:
        notes.append(f"And {plural(len(rest), 'smaller change')}.")
    return replace(grid, footer=" ".join(notes) or None)


def _savings_overlap(changes: Sequence[Finding]) -> bool:
    """Whether some change, made after the earlier ones, saves over 1% less than it would alone."""
    # Only the changes that were added up against the latency have a `left_ms`.
    counted = [change for change in changes if change.left_ms is not None]
    return any((change.added_saving_ms or 0) < 0.99 * (change.max_saving_ms or 0) for change in counted)


def no_advice_lines(result: Result) -> list[Line]:
    """The line that says there is no advice.

    It is left out unless the compiled model's layer types were known, since otherwise little could be checked.
    """
    layer_types_are_known = any(layer.type for layer in result.layers) and not result.hides_architecture
    is_compiled = all(profile.conditions.layer_source == "artifacts" for profile in result.profiles)
    if not (layer_types_are_known and is_compiled):
        return []
    return [Line("tidlperf knows no change that would speed this up.", label="Advice")]


def budget_plan_lines(result: Result) -> list[Line]:
    """The plan for a missed budget, as a line or none: whether the changes are enough, or else what would be."""
    budget = result.budget
    if not budget or budget.met is not False:
        return []
    if budget.changes_needed:
        return [Line(_plan_that_fits(result, budget, budget.changes_needed), label="Plan")]
    if result.hides_architecture:
        return [Line("This ticket hides the layers' shapes and kinds, so no plan can be made.", label="Plan")]
    # A smaller model or input can be suggested only for a network that the plan chose, and whose time is known.
    if budget.network_to_cut is None or result.profiles[budget.network_to_cut].latency is None:
        return []
    text = " ".join(_last_resorts(result, budget, result.profiles[budget.network_to_cut].title))
    return [Line(text, label="Plan")] if text else []


def _first_changes(count: int) -> str:
    return {1: "change 1", 2: "changes 1 and 2"}.get(count, f"changes 1 to {count}")


def _plan_that_fits(result: Result, budget: Budget, count_if_each_saves_most: int) -> str:
    """A sentence on how many changes would meet the budget, and the latency that they would leave.

    Each saving is a range. The network "should" fit if the low ends of the ranges are enough. Otherwise it only "may"
    fit, by the high ends.
    """
    count_if_each_saves_least = budget.changes_to_be_sure  # None if no count is sure to be enough
    count = count_if_each_saves_least or count_if_each_saves_most
    counted = result.fixable_findings[:count]
    # These figures are cumulative, so the last change has the latency after all of them.
    best_case_ms = counted[-1].left_ms
    worst_case_ms = counted[-1].most_left_ms
    certainty = "should" if count_if_each_saves_least else "may"
    text = f"With {_first_changes(count)} it {certainty} fit"
    percentile_suffix = judged_frame_phrase(result, budget)  # such as " at p95"
    # If no saving has a lower bound, the worst case is just today's latency, so no range is given.
    has_lower_bound = any(change.min_saving_ms for change in counted)
    if best_case_ms and worst_case_ms and has_lower_bound:
        ms_range = f"{short_millis(best_case_ms)}-{short_millis(worst_case_ms)}"
        return f"{text}: that would leave about {ms_range} ms{percentile_suffix}."
    if best_case_ms:
        return f"{text}: in the best case that would leave {short_millis(best_case_ms)} ms{percentile_suffix}."
    return f"{text}."


def _last_resorts(result: Result, budget: Budget, network: str | None) -> Iterator[str]:
    """The sentences for a budget that the changes do not reach. They suggest a smaller input, or a smaller model.

    `network` is the name of the network to shrink, or None in a report of one network.
    """
    if budget.findings_ms is not None:
        yield _why_changes_fall_short(result, budget, budget.findings_ms)
    if smaller := budget.smaller_input:
        yield _smaller_input(smaller, network, alone=bool(budget.findings_ms))
    if budget.sections and budget.sections_ms:
        names = comma_list(budget.sections, _MOST_NAMED)
        model = network or "the model"
        yield f"To make {model} smaller, cut into {names} ({short_millis(budget.sections_ms)} ms)."
    if may_understate_time(budget):
        yield "Part of the call was not measured, so you may need to save more."
    # A layer's floor is its time at the hardware's peak rate, and `best_ms` has every layer at its floor. A change that
    # scales all layers (8 bits, or more cores) lowers the floors, so `best_ms` is then no limit.
    lowers_floors = any(pool_of(change) == "share-of-layers" for change in result.fixable_findings)
    if budget.reachable is False and budget.best_ms and not lowers_floors:
        ideal = "ran at the hardware's peak rate" if budget.floors_known else "took no time"
        left = short_millis(budget.best_ms)
        yield f"Faster layers alone cannot do it: even if each {ideal}, {left} ms would be left."


def _why_changes_fall_short(result: Result, budget: Budget, saved_ms: float) -> str:
    if budget.findings_suffice is None:
        # The known savings fall short, but one has no upper bound. Only the change to 8 bits can be like that.
        return "It may fit, but only if 8 bits save more than the range shown."
    shortfall_ms = (budget.needed_ms or 0) - saved_ms
    if saved_ms and shortfall_ms > 0:
        return f"The known savings are not enough: it would still be {short_millis(shortfall_ms)} ms too slow."
    if result.fixable_findings:
        return "No change has a known saving that would make it fit."
    return "No change is known to make it fit."


def _smaller_input(smaller: SmallerInput, network: str | None, *, alone: bool) -> str:
    """A sentence on the input size that may fit. `alone` adds that it would do so without the changes."""
    what = f"with {percent(smaller.pixel_share, 0)} of the pixels"
    if smaller.size and smaller.fitting_size:
        what = "of {}x{} instead of {}x{}".format(*smaller.fitting_size, *smaller.size)
    whose = f" for {network}" if network else ""
    by_itself = " by itself" if alone else ""
    return f"An input {what}{whose} may be enough{by_itself} (inferred: time follows the pixel count)."


def evidence_and_advice(result: Result, finding: Finding, audience: Audience) -> Iterator[Line | Code]:
    """A finding's evidence and advice as one numbered paragraph, and then its code to paste, if it has any."""
    advice = finding.action
    is_a_question = not finding.needs
    if finding.paste or is_a_question:
        # Drop the message's remedy. The code to paste, or a question's ticket command, is shown instead.
        advice = Message(advice.fact)
    evidence = finding.message.removeprefix(BY_ESTIMATES_PREFIX)  # the report's heading already says so
    if finding.basis == "inferred":
        evidence = f"{evidence.removesuffix('.')} (inferred)."
    number = result.findings.index(finding) + 1
    action = audience.say(advice)
    if action == f"{finding.change}.":  # it would only repeat the change's name
        action = ""
    yield Line(f"{evidence} {action}".rstrip(), label=f"{number}.")
    if finding.paste:
        yield Code(finding.paste)


def experiment_lines(result: Result, view: View, most: int | None, *, with_reasons: bool) -> Iterator[Line | Code]:
    """The first `most` experiments, each with its options to paste; and the commands that measure a new build.

    If `tidlperf bench` made the report, its user can run it again. So the changes then get such a command too.
    """
    shown = result.experiments[:most]
    label = "Also try" if result.fixable_findings else "Try"
    for experiment in shown:
        yield Line(experiment_text(result, experiment, with_reason=with_reasons), label=label)
        yield Code(experiment.paste)
    networks_to_rebuild = [experiment.network for experiment in shown]
    was_made_by_bench = result.environment.bench_inputs is not None
    if was_made_by_bench:
        # A change of a setting needs no new build.
        networks_to_rebuild += [change.network or 0 for change in result.fixable_findings if change.needs != "setting"]
    if networks_to_rebuild and view.audience is not Audience.TICKET:
        yield Line("Compile into a new folder, and measure both builds:", label="Then")
        yield Code("\n".join(bench_command(result, network, view) for network in dict.fromkeys(networks_to_rebuild)))


def experiment_text(result: Result, experiment: Experiment, *, with_reason: bool) -> str:
    text = phrases.with_network_name(result.profiles[experiment.network], experiment.title)
    if experiment.may_be_on:
        text += ", if it is not on already"
    text += " (gain unknown)"
    return f"{text}. {experiment.why}" if with_reason else f"{text}:"


def question_lines(result: Result, most: int | None) -> Iterator[Line]:
    for number, finding in enumerate(result.findings_without_fix[:most]):
        text = phrases.with_network_of_finding(finding, result, finding.message.removeprefix(BY_ESTIMATES_PREFIX))
        if finding.max_saving_ms:
            inferred = " (inferred)" if finding.basis == "inferred" else ""
            text += f" That costs up to {short_millis(finding.max_saving_ms)} ms{inferred}."
        yield Line(text, label=BLANK_LABEL if number else "Ask TI")
