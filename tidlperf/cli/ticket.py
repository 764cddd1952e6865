"""`tidlperf ticket`."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidlperf.cli import console
from tidlperf.cli.options import InputOptions, Traces, path_option, with_inputs
from tidlperf.files import path_text

if TYPE_CHECKING:
    from tidlperf.store.ticket import Ticket


class Redaction(str, Enum):
    paths = "paths"
    names = "names"
    all = "all"


@with_inputs()
def ticket(
    *,
    traces: Traces = None,
    inputs: InputOptions,
    redact: Annotated[
        Redaction, typer.Option(help="Remove paths; also alias names; or also drop shapes, kinds and edges.")
    ] = Redaction.paths,
    sdk: Annotated[str | None, typer.Option(metavar="RELEASE", help="The board's SDK release.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Your question, for the post.")] = None,
    attach: Annotated[list[Path] | None, path_option("Add a file as it is, NOT redacted. Repeatable.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing ticket.")] = False,
    output: Annotated[Path, path_option("Write here. [default: ticket.zip]", "--output", "-o")] = Path("ticket.zip"),
) -> None:
    """Make one redacted zip for TI's support. Nothing is uploaded.

    \b
    Examples:
      tidlperf ticket trace.txt --model artifacts --soc tda4vm --sdk 10.01
      tidlperf ticket trace.txt --model artifacts --redact names
    """
    with console.reporting_errors():
        request = inputs.request(traces)
        from tidlperf.api import Report
        from tidlperf.store.loading import load_request

        with console.Progress("Reading") as progress:
            loaded = load_request(request, progress, table_required=False)
        with console.Progress("Packing"):
            made = Report(loaded).ticket(
                output, redact=redact.value, sdk=sdk, note=note, attach=attach or (), force=force
            )
        console.echo_warnings(loaded.result.warnings, "zip", output)
        console.emit(_receipt(made, redact).encode())


def _receipt(made: "Ticket", redact: Redaction) -> str:
    from tidlperf.render import terminal
    from tidlperf.render.blocks import Block, Line
    from tidlperf.store.ticket_text import REDACTED
    from tidlperf.units import listing

    contents: Block = [
        Line(f"Wrote {path_text(made.path)}. Paste its summary.md as the post, and attach the zip.", "title"),
        Line(listing((name for name in made.members if "/" not in name), 12), label="Holds"),
        Line(made.frames, label="Frames"),
        Line(REDACTED[redact.value], label="Privacy"),
        *(
            Line(f"{name} is as you gave it, and tickets are public.", "warning", "!")
            for name in made.members
            if "/" in name
        ),
    ]
    if made.key_path:
        contents.append(
            Line(f"{path_text(made.key_path)} maps the aliases back. Keep it; do not attach it.", label="Aliases")
        )
    missing: Block = [Line("TI also asks for", "heading"), *(Line(item, label="-") for item in made.missing)]
    return terminal.render([contents, missing] if made.missing else [contents], console.screen(None))
