"""The options that commands share, defined once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.choice import Choice, Way
from tidlperf.files import path_text
from tidlperf.inputs.request import Request, Source
from tidlperf.render.formats import Document
from tidlperf.socs import SOCS

# Reading gives a clearer error than the parser would, with the exit status of bad input.
_UNCHECKED: dict[str, Any] = {"readable": False, "allow_dash": True}


def _soc_names(incomplete: str) -> list[str]:
    names = (name.lower() for soc in SOCS for name in (soc.name, *soc.aliases))
    return [name for name in names if name.startswith(incomplete.lower()) and " " not in name]


def path_argument() -> Any:
    """The command's own help says what it is."""
    return typer.Argument(hidden=True, **_UNCHECKED)


def path_option(text: str, *flags: str, metavar: str = "FILE") -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, **_UNCHECKED)


def output_option(text: str) -> Any:
    return path_option(text, "-o", "--output")


def format_option(default: str) -> Any:
    return typer.Option("--format", case_sensitive=False, help=f"Default: by -o's extension, or {default}.")


Traces = Annotated[list[Path] | None, path_argument()]
Models = Annotated[
    list[Path] | None,
    path_option(
        "The artifacts folder, its parent, tempDir, or one file of it. Repeat it for each network.", metavar="PATH"
    ),
]
Configs = Annotated[
    list[Path] | None, path_option("A device, import or inference config, param.yaml or a compile log. Repeatable.")
]
Soc = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as TDA4VM, AM68A or AM62A.", autocompletion=_soc_names)
]
ClockMhz = Annotated[float | None, typer.Option(metavar="N", help="The C7x clock, if it is not the SoC's default.")]
Warmup = Annotated[
    int | None, typer.Option(metavar="N", help="Leave out each run's first N frames. Default: 1, of two or more.")
]
Subgraph = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this network, by name; or this subgraph, by name or number.")
]
Split = Annotated[
    list[int] | None,
    typer.Option(
        metavar="N",
        help="The subgraphs in a network, where that was guessed. Repeat it for each network, as they first ran.",
    ),
]
BudgetMs = Annotated[float | None, typer.Option(metavar="X", help="Say whether a frame fits this time.")]
WallMs = Annotated[float | None, typer.Option(metavar="X", help="A whole call's time, measured with tracing off.")]
ArmProfile = Annotated[
    Path | None, path_option("An ONNX Runtime profile, get_TI_benchmark_data() as JSON, or TVM's node trace.")
]
Onnx = Annotated[Path | None, path_option("The original model, for its nodes' names.")]
By = Annotated[
    Way | None,
    typer.Option(help="Make sections from the layers' names, or from stages of one feature-map size."),
]
Sections = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=SPEC", help="A section of your own, by ids or names: backbone=1-61, tail='decoder/*'. Repeatable."
    ),
]
DocumentFormat = Annotated[Document | None, format_option("text")]
DocumentOutput = Annotated[Path | None, output_option("Write here, and not to the screen.")]


def gathered(
    soc: Soc, clock_mhz: ClockMhz, warmup: Warmup, subgraph: Subgraph, split: Split, **times: float | None
) -> Options:
    """The options that every command has, in the order of their help, and any of its own."""
    counts = tuple(split) if split else None
    return Options(soc=soc, clock_mhz=clock_mhz, warmup=warmup, subgraph=subgraph, split=counts, **times)


def divided(by: By, sections: Sections) -> Choice:
    pairs = (text.partition("=") for text in map(path_text, sections or ()))
    return Choice(by, tuple((name, spec) for name, _, spec in pairs))


def request(
    traces: Sequence[Source] | None,
    models: Sequence[Path] | None,
    configs: Sequence[Path] | None,
    options: Options,
    **more: Any,
) -> Request:
    sources = ["-" if str(trace) == "-" else trace for trace in traces or ()]
    return Request(traces=sources, models=models or (), configs=configs or (), options=options, **more)
