"""`tidlperf ticket`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from tidlperf.cli import console, options
from tidlperf.files import path_text

if TYPE_CHECKING:
    from tidlperf.ticket.writing import Ticket

_Level = Literal["paths", "names", "all"]


@click.command()
@options.traces_argument
@options.input_options()
@click.option(
    "--redact",
    type=click.Choice(["paths", "names", "all"]),
    default="paths",
    help="Remove paths (the default); also alias names; or also drop shapes, kinds and edges.",
)
@click.option("--sdk", metavar="RELEASE", help="The board's SDK release.")
@click.option("--note", metavar="TEXT", help="Your question, for the post.")
@click.option(
    "--attach", metavar="FILE", type=options.PATH, multiple=True, help="Add a file, NOT redacted. Repeatable."
)
@click.option("--force", is_flag=True, help="Replace an existing ticket.")
@options.output_option("Write here.", "ticket.zip")
def ticket(
    traces: tuple[Path, ...],
    redact: _Level,
    sdk: str | None,
    note: str | None,
    attach: tuple[Path, ...],
    force: bool,
    output: Path,
    **inputs: Any,
) -> None:
    """Make one redacted zip for TI's support. Nothing is uploaded.

    \b
    Examples:
      tidlperf ticket trace.txt --model artifacts --soc tda4vm --sdk 10.01
      tidlperf ticket trace.txt --model artifacts --redact names
    """
    with console.reporting_errors():
        request = options.request(traces, **inputs)
        from tidlperf.api import Report
        from tidlperf.inputs.loading import load_request

        with console.Progress("Reading") as progress:
            loaded = load_request(request, progress, table_required=False)
        with console.Progress("Packing"):
            made = Report(loaded).ticket(output, redact=redact, sdk=sdk, note=note, attach=attach, force=force)
        console.echo_warnings(loaded.result.warnings, "zip", output)
        console.emit(_receipt(made, redact).encode())
        if note and (made.summary.count("(removed)") or redact != "paths"):
            console.say("Redaction applies to --note too: read it in summary.md before you post.")


def _receipt(made: "Ticket", redact: _Level) -> str:
    from tidlperf.render import terminal
    from tidlperf.render.content.blocks import Block, Line
    from tidlperf.ticket.post import REDACTED
    from tidlperf.units import listing

    contents: Block = [
        Line(f"Wrote {path_text(made.path)}. Paste its summary.md as the post, and attach the zip.", "title"),
        Line(listing((name for name in made.members if "/" not in name), 12), label="Holds"),
        Line(made.frames, label="Frames"),
        Line(REDACTED[redact], label="Privacy"),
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
