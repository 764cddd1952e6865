"""`tidlperf ticket`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidlperf.cli import console, options, steps
from tidlperf.files import path_text
from tidlperf.ticket.levels import Level, LevelName, level_named
from tidlperf.units import layer_list, listing

if TYPE_CHECKING:
    from tidlperf.ticket.writing import Ticket


def ticket(
    traces: options.Traces = None,
    model: options.Models = None,
    config: options.Configs = None,
    soc: options.Soc = None,
    clock_mhz: options.ClockMhz = None,
    warmup: options.Warmup = None,
    subgraph: options.Subgraph = None,
    split: options.Split = None,
    budget_ms: options.BudgetMs = None,
    wall_ms: options.WallMs = None,
    arm_profile: options.ArmProfile = None,
    onnx: options.Onnx = None,
    by: options.By = None,
    section: options.Sections = None,
    redact: Annotated[
        LevelName, typer.Option(help="Remove paths; also alias names; or also drop shapes, kinds and edges.")
    ] = "paths",
    sdk: Annotated[str | None, typer.Option(metavar="RELEASE", help="The board's SDK release.")] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your question. The post and the report show it.")
    ] = None,
    attach: Annotated[list[Path] | None, options.path_option("Add a file, NOT redacted. Repeatable.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing ticket.")] = False,
    output: Annotated[Path, options.output_option("Write here.")] = Path("ticket.zip"),
) -> None:
    """Make one redacted zip for TI's support. Nothing is uploaded.

    \b
    Examples:
      tidlperf ticket trace.txt --model artifacts --soc tda4vm --sdk 10.01
      tidlperf ticket trace.txt --model artifacts --redact names
      tidlperf ticket old-sdk.txt new-sdk.txt --note "Slower since the upgrade"
    """
    from tidlperf.api import commands
    from tidlperf.ticket.places import REMOVED

    given = options.gathered(soc, clock_mhz, warmup, subgraph, split, budget_ms=budget_ms, wall_ms=wall_ms)
    request = options.request(
        traces,
        model,
        config,
        given,
        arm_profile=arm_profile,
        onnx=onnx,
        sections=options.divided(by, section),
        table_required=False,
    )
    with console.reporting_errors():
        report, level = steps.read(request), level_named(redact)
        with console.Progress("Packing"):
            made = commands.write_ticket(report, output, redact, sdk, note, attach or (), force)
        steps.echo_warnings(report)
        console.emit(_receipt(made, level).encode())
    if note and made.note != note.strip():
        console.say(f"Redaction changed your note. It now reads: {' '.join((made.note or '').split())}")
        if not level.keeps_names and REMOVED in (made.note or ""):
            console.say("To point at a layer, give its id, as in 'layer 9'.")
    if made.unknown_layers:
        console.say(f"warning: your note names {layer_list(made.unknown_layers)}, but the trace has no such layer.")


def _receipt(made: "Ticket", level: Level) -> str:
    from tidlperf.render import terminal
    from tidlperf.render.content.blocks import Block, Line

    contents: Block = [
        Line(f"Wrote {path_text(made.path)}. Paste its summary.md as the post, and attach the zip.", "title"),
        Line(listing((name for name in made.members if "/" not in name), 12), label="Holds"),
        Line(made.frames, label="Frames"),
        *([Line(f"names layer {listing(made.named_layers, 4)}", label="Note")] if made.named_layers else []),
        Line(level.description, label="Privacy"),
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
