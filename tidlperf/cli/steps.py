"""The steps of every command: read with a progress bar, and write what was asked for."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import typer
from msgspec.structs import replace

from tidlperf.cli import console
from tidlperf.inputs.request import Request
from tidlperf.render.formats import Format
from tidlperf.render.view import View

if TYPE_CHECKING:
    from tidlperf.api.results import Report, Shown
    from tidlperf.comparison.gate import Outcome

_MOST_WARNINGS = 6


def read(request: Request, form: Format | None = None) -> Report:
    from tidlperf.api import commands

    with console.Progress("Reading") as progress:
        return commands.read(request, progress, hashed=form is None or form.shows_hashes)


def write(shown: Shown, form: Format, output: Path | None, view: View | None = None) -> None:
    from tidlperf.api import commands

    with console.Progress("Drawing"):
        drawn = commands.draw(shown, form, replace(view or View(), screen=console.screen(output)))
    if output or not form.shows_warnings:
        echo_warnings(shown)
    if drawn.note:
        console.say(drawn.note)
    console.emit(drawn.content, output, drawn.inputs)


def end_with(outcome: Outcome | None) -> None:
    """A gate's verdict comes last, where a CI log shows it."""
    if outcome:
        console.say(outcome.message)
        if not outcome.passed:
            raise typer.Exit(1)


def echo_warnings(shown: Shown) -> None:
    """Where the report itself is not on the screen, or has no room for them, warnings must still be seen."""
    from tidlperf.api import commands
    from tidlperf.result.notice import located

    grave = [item for item in commands.warnings_of(shown) if item.severity != "note"]
    for item in grave[:_MOST_WARNINGS]:
        console.say(f"warning: {located(item)} [{item.code}]")
