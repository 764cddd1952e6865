"""What the commands call. Their errors name options, and their output may go to the screen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.choice import Choice
from tidlperf.analysis.sections.dividing import require_met
from tidlperf.api.results import Comparison, Diff, Report, Shown
from tidlperf.errors import TidlperfError, usage
from tidlperf.files import path_text
from tidlperf.inputs.loading import Loaded, load_request
from tidlperf.inputs.opening import name_of
from tidlperf.inputs.request import Progress, Request, Source
from tidlperf.render import formats
from tidlperf.render.view import View

if TYPE_CHECKING:
    from tidlperf.comparison.gate import Outcome
    from tidlperf.result.notice import Notice

write_ticket = Report._ticket


def diff(before: Report, after: Report | None = None) -> Diff:
    """With no `after`, `before` must be a ticket of two runs."""
    _require_picked([before, after] if after else [before])
    if after:
        return Diff(before, after)
    loaded = before._loaded
    if loaded.inputs and loaded.inputs.options.subgraph:
        raise usage("--subgraph needs a second run. A ticket's own two runs are compared whole, subgraph by subgraph.")
    if not loaded.two_runs:
        raise usage(
            f"diff needs a second run, since {path_text(loaded.origin)} is not a ticket with two runs of one model."
        )
    return Diff(*(Report(Loaded(result, loaded.paths, loaded.origin)) for result in loaded.two_runs))


def read_series(
    runs: Sequence[Report | Source], read_run: Callable[[Source], Report], budget_ms: float | None
) -> Comparison:
    """Each run that is no report yet is read with `read_run`."""
    from tidlperf.inputs.series import list_runs

    Options(budget_ms=budget_ms).check()
    listed: list[Report | Source] = []
    notes: list[Notice] = []
    for run in runs:
        if isinstance(run, Report):
            listed.append(run)
            continue
        found = list_runs(run)
        listed += found.sources
        notes += found.notes
    if len(listed) < 2:
        raise usage(
            "compare needs two runs or more: logs, saved reports, tickets or artifact folders. A folder of logs counts "
            "as one run, so name each log to compare them."
        )
    reports = [run if isinstance(run, Report) else _named_on_error(read_run, run) for run in listed]
    _require_picked(reports)
    return Comparison(reports, budget_ms, notes)


def _require_picked(reports: Sequence[Report]) -> None:
    if all(wanted := [report._loaded.passed_on for report in reports]):
        raise usage(f"None of these runs has a subgraph or a network {wanted[0]!r}.")


def _named_on_error(read_run: Callable[[Source], Report], source: Source) -> Report:
    try:
        return read_run(source)
    except TidlperfError as error:
        name = name_of(source)
        raise error if name in error.message else type(error)(error.code, f"{name}: {error.message}") from None


def gate(shown: Diff | Comparison, percent: float) -> Outcome:
    return shown._gate(percent)


def require_sections(choice: Choice, shown: Diff | Comparison) -> None:
    """The commands give one choice to every run, and it must suit one of them."""
    require_met(choice, shown._results)


def budget_gate(report: Report) -> Outcome:
    from tidlperf.comparison.gate import gate_budget

    return gate_budget(report._result)


def read(request: Request, progress: Progress | None = None, *, hashed: bool = True) -> Report:
    return Report(load_request(request, progress, hashed=hashed))


class Output(Struct, frozen=True):
    content: bytes
    inputs: tuple[Path, ...]  # the files that it came from, none of which it may replace
    note: str | None


def draw(shown: Shown, form: formats.Format, view: View) -> Output:
    return Output(
        formats.render(shown._subject, form, view), shown._paths, form.note(shown._subject) if form.note else None
    )


def warnings_of(shown: Shown) -> tuple[Notice, ...]:
    return shown._subject.warnings
