"""What to change: the table, whether it is enough, each change ready to paste, and the questions for TI."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from tidlperf.analysis.budget import judged_at
from tidlperf.analysis.findings.rule import BY_ESTIMATES
from tidlperf.analysis.plan import pool_of
from tidlperf.messages import Message, Voice
from tidlperf.profile.result import MEDIAN, Budget, Finding, Result, SmallerInput
from tidlperf.units import budget_name, layer_list, listing, millis, percent
from tidlperf.views import phrases
from tidlperf.views.budget import is_too_low
from tidlperf.views.columns import FINDINGS, FindingRow
from tidlperf.views.document import CONTINUED, Code, Grid, Line, View

EXPLAINED = 3  # changes, on a screen
_MOST_NAMED = 3
_WIDTH = 78
_LAYER_FILES = ("layer_info", "netlog", "graph")
_NO_FILES = ("standard input", "pasted text", "open file")


def change_grid(result: Result, most: int | None = None) -> Grid:
    changes, budget = result.changes, result.budget
    needed = budget.changes_needed if budget else None
    shown = changes[: most and max(most, needed or 0)]
    rows = [FindingRow(change, result) for change in shown]
    grid = FINDINGS.grid(rows, ("number", "change", "needs", "max_saving_ms", "added_saving_ms", "left_ms"))
    grid.links = [f"finding-{number}" for number in range(1, len(shown) + 1)]
    if budget and needed:
        name = budget_name(budget.budget_ms, budget.fps)
        grid.dividers = {needed: f"{name} may fit here, in the best case"}
        if sure := budget.changes_to_be_sure:
            grid.dividers[sure] = f"{name} should fit here"
    notes = []
    if any(change.added_saving_ms == 0 and change.left_ms is change.instead_of is None for change in shown[:1]):
        notes.append("That of 1 is in the application, and no part of the latency.")
    if (
        budget
        and budget.percentile != MEDIAN
        and any(change.left_ms for change in shown)
        and (rank := judged_at(result, budget))
    ):
        notes.append(f"What is left is{rank}.")
    notes += [
        f'"or {change.instead_of + 1}": the compiler refuses both.' for change in shown if change.instead_of is not None
    ][:1]
    if rest := changes[len(shown) :]:
        notes.append(f"{len(rest)} more in the HTML or JSON.")
    elif most and len(shown) > EXPLAINED:
        notes.append(f"The HTML and JSON explain those after {EXPLAINED}.")
    return replace(grid, footer=" ".join(notes) or None)


def outlook(result: Result) -> list[Line]:
    """For a budget that no known change meets. One that they may meet has its line in the table."""
    budget = result.budget
    if result.hides_architecture and budget and budget.met is False and not budget.findings_suffice:
        return [Line("Whether any change is enough cannot be told without the shapes and kinds.", label="Plan")]
    if not (budget and budget.network_to_cut is not None) or result.profiles[budget.network_to_cut].latency is None:
        return []
    return [Line(" ".join(_last_resorts(result, budget, result.profiles[budget.network_to_cut].title)), label="Plan")]


def _last_resorts(result: Result, budget: Budget, network: str | None) -> Iterator[str]:
    untold = any(change.max_saving_ms is None for change in result.changes)
    if budget.findings_ms is not None:
        short = (budget.needed_ms or 0) - budget.findings_ms
        more = f": {millis(short)} ms more must go" if budget.findings_ms and short > 0 else ""
        if budget.findings_suffice is None:
            yield "These changes may fit, but only if 8 bits save more than the range shown."
        else:
            yield f"No change with a known saving is enough{more}." if untold else f"Nothing known is enough{more}."
    if smaller := budget.smaller_input:
        yield _smaller_input(smaller, network, "With no change, an" if budget.findings_ms else "An")
    if budget.sections and budget.sections_ms:
        names = listing(budget.sections, _MOST_NAMED)
        of = f" of {network}" if network else ""
        yield f"The least part that holds what must go is {names}{of} ({millis(budget.sections_ms)} ms)."
    if is_too_low(budget):
        yield "This leaves out the time that was not measured, so more may have to go."
    lowers_floors = any(pool_of(change) == "share-of-layers" for change in result.changes)
    if budget.reachable is False and budget.best_ms and not lowers_floors:
        ideal = "at the hardware's peak rates" if budget.floors_known else "at no cost at all"
        yield f"Faster layers alone cannot meet it: with each {ideal}, {millis(budget.best_ms)} ms would remain."


def _smaller_input(smaller: SmallerInput, network: str | None, an: str) -> str:
    what = f"with {percent(smaller.pixel_share, 0)} of its pixels"
    if smaller.size and smaller.fitting_size:
        what = "of {}x{} instead of {}x{}".format(*smaller.fitting_size, *smaller.size)
    return (
        f"{an} input {what}{f' for {network}' if network else ''} may fit, if the time follows the pixels (inferred)."
    )


def how_to(result: Result, finding: Finding, voice: Voice) -> Iterator[Line | Code]:
    """Its evidence, and then what to do, in one paragraph that ends where the code begins."""
    said = finding.action if finding.needs and not finding.paste else Message(finding.action.fact)
    evidence = finding.message.removeprefix(BY_ESTIMATES)  # the report's heading says so
    if finding.basis == "inferred":
        evidence = f"{evidence.removesuffix('.')} (inferred)."
    number = result.findings.index(finding) + 1
    action = voice.say(said)
    yield Line(f"{evidence} {'' if action == f'{finding.change}.' else action}".rstrip(), label=f"{number}.")
    yield from [Code(finding.paste)] if finding.paste else []


def experiment_lines(result: Result, voice: Voice, most: int | None = None) -> Iterator[Line | Code]:
    shown = result.experiments[:most]
    for number, experiment in enumerate(shown):
        title = result.profiles[experiment.network].title
        unless = " Try it if it is not on already." if experiment.may_be_on else ""
        text = f"{title}: {experiment.why}{unless}" if title else f"{experiment.why}{unless}"
        yield Line(text, label=CONTINUED if number else "Try")
        yield Code(experiment.paste)
    if shown and voice is not Voice.TICKET:
        yield Line("Compile into a new folder, and measure both:", label=CONTINUED)
        yield Code("\n".join(dict.fromkeys(experiment.command for experiment in shown)))


def question_lines(result: Result, view: View, most: int) -> Iterator[Line | Code]:
    questions = result.questions
    for number, finding in enumerate(questions[:most]):
        text = phrases.of_network(finding, result, finding.message.removeprefix(BY_ESTIMATES))
        text += f" At stake: {millis(finding.max_saving_ms)} ms ({finding.basis})." if finding.max_saving_ms else ""
        text += f" {len(questions) - most} more in the HTML or JSON." if number + 1 == most < len(questions) else ""
        yield Line(text, label=CONTINUED if number else "Ask TI")
    yield from ticket_command(result, questions, view)


def ticket_command(result: Result, questions: Sequence[Finding], view: View) -> list[Code]:
    if not (asked := [finding for finding in questions if finding.is_to_be_asked]):
        return []
    labels = list(dict.fromkeys(result.label_of(key) for finding in asked for key in finding.keys[:_MOST_NAMED]))
    note = (
        f"Why {'is' if len(labels) == 1 else 'are'} {layer_list(labels[:6])} slow?" if labels else f"{asked[0].title}?"
    )
    if view.voice is Voice.PYTHON:
        return [Code(f"report.ticket(note={note!r})")]
    lines = ["tidlperf ticket"]
    for words in (*_arguments(result, with_folders=view.stays_here), ["--note", note]):
        text = shlex.join(words)
        lines[-1:] = [f"{lines[-1]} {text}"] if len(lines[-1] + text) < _WIDTH else [f"{lines[-1]} \\", f"  {text}"]
    return [Code("\n".join(lines))]


def _arguments(result: Result, *, with_folders: bool) -> Iterator[list[str]]:
    """Those that give this report again. Reports get passed on, so elsewhere they name files without their folders."""

    def named(path: PurePath) -> str:
        text = str(path) if with_folders else path.name or "."
        return f"./{text}" if text.startswith("-") else text

    traces = [PurePath(file.name) for file in result.inputs if file.kind == "trace" and file.name not in _NO_FILES]
    yield from [[named(trace)] for trace in traces] or [["TRACE"]] * result.origin.measured
    parents = (PurePath(file.name).parent for file in result.inputs if file.kind in _LAYER_FILES)
    models = list(dict.fromkeys(folder.parent if folder.name == "tempDir" else folder for folder in parents))
    yield from (["--model", named(folder)] for folder in models)
    around = {
        folder
        for model in models
        for folder in (model, model / "tempDir", model.parent if model.name == "artifacts" else model)
    }
    configs = (PurePath(file.name) for file in result.inputs if file.kind == "config")
    yield from (["--config", named(config)] for config in configs if config.parent not in around)
    files = {file.kind: named(PurePath(file.name)) for file in result.inputs}
    yield from ([f"--{kind}", files[kind]] for kind in ("onnx", "arm-profile") if kind in files)
    if (call := result.only and result.only.call) and call.wall_source == "option":
        yield ["--wall-ms", f"{call.wall_ms:g}"]
    goal = result.goal
    if goal.fps:
        yield ["--fps", f"{goal.fps:g}"]
    elif goal.budget_ms:
        yield ["--budget-ms", f"{goal.budget_ms:g}"]
    if goal.budget_ms and (goal.percentile_named or goal.percentile == MEDIAN):
        yield ["--percentile", f"{goal.percentile:g}"]
    if result.soc and result.soc.source == "option":
        yield ["--soc", result.soc.name]
    if result.clock.source == "option":
        yield ["--clock-mhz", f"{result.clock.mhz:g}"]
