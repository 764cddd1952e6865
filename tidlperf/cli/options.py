"""The options that commands share, defined once."""

import difflib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
import typer.core

from tidlperf import formats
from tidlperf.analysis.options import SectionMethod
from tidlperf.cli import console
from tidlperf.files import path_text
from tidlperf.inputs.request import make_request
from tidlperf.socs import SOCS
from tidlperf.views.document import LayerOrder

# The parser does not check paths. Opening one gives a clearer error, with the exit status of bad input.
_UNCHECKED: dict[str, Any] = {"readable": False, "allow_dash": True}


def _soc_names(incomplete: str) -> list[str]:
    """The SoC names that tab completion offers for what has been typed so far."""
    names = (name.lower() for soc in SOCS for name in (soc.name, *soc.aliases))
    one_word_names = [name for name in names if " " not in name]
    return [name for name in one_word_names if name.startswith(incomplete.lower())]


def _percentage(text: str) -> float:
    return float(text.strip().removesuffix("%"))


def single_output_path(paths: list[Path] | None, default: str) -> Path:
    """The path that `-o` gave, or else `default`, for a command that writes one file."""
    if paths and len(set(paths)) > 1:
        raise typer.BadParameter("this command writes one file.", param_hint="'-o'")
    return paths[0] if paths else Path(default)


def path_argument() -> Any:
    """A command's positional paths. They are hidden from the help, whose text says what they are."""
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
        "A compiled model: its folder, its package, or one of its files. Repeatable.", "--model", "-m", metavar="PATH"
    ),
]
Configs = Annotated[
    list[Path] | None, path_option("A config of TI's, param.yaml, your options as JSON, or a compile log. Repeatable.")
]
SocName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as TDA4VM, AM68A or AM62A.", autocompletion=_soc_names)
]
ClockMhz = Annotated[str | None, typer.Option(metavar="N", help="The C7x clock, if it is not the SoC's default.")]
Warmup = Annotated[
    int | None,
    typer.Option(metavar="N", help="Leave out each run's first N frames. Default: 1, if there are two or more."),
]
Chosen = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this network, by name; or this subgraph, by name or number.")
]
Split = Annotated[
    list[int] | None,
    typer.Option(
        metavar="N",
        help="How many subgraphs a network has, if tidlperf had to guess. Give it once per network, in the "
        "order they first ran.",
    ),
]
CallsPerFrame = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]N",
        help="How often the application calls a model in one frame, if the recording does not show it.",
    ),
]
BudgetMs = Annotated[str | None, typer.Option(metavar="X", help="Say whether a frame fits this time.")]
Fps = Annotated[
    str | None, typer.Option(metavar="N", help="The budget as a frame rate. The application's frame must fit it too.")
]
Percentile = Annotated[
    str | None,
    typer.Option(metavar="P", help="The share of frames that must fit, in percent. 100 is all. Default: 95."),
]
Rates = Annotated[
    list[str] | None,
    typer.Option(
        "--rate", metavar="NAME=HZ", help="A network's calls per second, to see whether they share a C7x. Repeatable."
    ),
]
Cores = Annotated[
    list[str] | None,
    typer.Option("--core", metavar="NAME=N", help="A network's C7x core. Default: as in the log, or 1. Repeatable."),
]
WallMs = Annotated[str | None, typer.Option(metavar="X", help="A whole call's time, measured with tracing off.")]
ArmProfilePath = Annotated[
    Path | None, path_option("An ONNX Runtime profile, get_TI_benchmark_data() as JSON, or TVM's node trace.")
]
Onnx = Annotated[Path | None, path_option("The original model, if it is not in the model's folder.")]
InputShapes = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]1x3xHxW", help="The size of an ONNX file's dynamic input. Repeatable."),
]
By = Annotated[
    SectionMethod | None,
    typer.Option(help="Make sections from the layers' names, or from stages of one feature-map size."),
]
Sections = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=SPEC", help="A section of your own, by ids or names: backbone=1-61, tail='decoder/*'. Repeatable."
    ),
]
Top = Annotated[int | None, typer.Option(metavar="N", min=1, help="How many layers to list. Default: up to 10.")]
Order = Annotated[LayerOrder, typer.Option(help="List the slowest layers first, or all of them in execution order.")]
OneLayer = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Show everything about one layer, by name or id; 2:7 is layer 7 of subgraph 2."),
]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show all of a report: every change, question, section and layer.")
]
RunLabel = Annotated[str | None, typer.Option(metavar="TEXT", help="A name for this run, which compare shows.")]
DocumentFormat = Annotated[formats.DocumentName | None, format_option("text")]
DocumentOutputs = Annotated[list[Path] | None, output_option("Write to this file instead of the screen. Repeatable.")]
FailAbove = Annotated[
    float | None,
    typer.Option(
        metavar="PERCENT",
        parser=_percentage,
        help="Exit 1 when it got slower by more than this; 3 when it cannot judge.",
    ),
]
FailOverBudget = Annotated[
    bool,
    typer.Option(
        "--fail-over-budget", help="Exit 1 when the budget is missed or a core is overloaded; 3 when it cannot judge."
    ),
]


# The options, by their Python keywords. Every command that reads traces has the standard ones, and may ask for extras.
_STANDARD_OPTIONS = {
    "model": Models,
    "config": Configs,
    "input_shape": InputShapes,
    "soc": SocName,
    "clock_mhz": ClockMhz,
    "warmup": Warmup,
    "subgraph": Chosen,
    "split": Split,
    "calls_per_frame": CallsPerFrame,
    "by": By,
    "section": Sections,
}
_EXTRA_OPTIONS = {
    "wall_ms": WallMs,
    "arm_profile": ArmProfilePath,
    "onnx": Onnx,
    "budget_ms": BudgetMs,
    "fps": Fps,
    "percentile": Percentile,
    "rates": Rates,
    "cores": Cores,
    "label": RunLabel,
}


def with_input_options(*extra_options: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Decorate a command with the options for reading traces, and report its errors.

    The command gets those options as a `Request`, in its first argument. `extra_options` are keys of `_EXTRA_OPTIONS`.
    """
    shared: dict[str, Any] = _STANDARD_OPTIONS | {name: _EXTRA_OPTIONS[name] for name in extra_options}

    def with_options(command: Callable[..., None]) -> Callable[..., None]:
        def run(**arguments: Any) -> None:
            keywords = {name: arguments.pop(name) for name in shared}
            sections = []  # each --section NAME=SPEC, as a pair
            for text in keywords.pop("section") or ():
                name, _, spec = path_text(text).partition("=")
                sections.append((name, spec))
            with console.reporting_errors(as_json=arguments.get("format_name") == "json"):
                command(make_request(**keywords, sections=sections), **arguments)

        # Give `run` the command's signature, with the shared options in place of its first parameter, the request.
        _request, *own_parameters = inspect.signature(command).parameters.values()
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(name, kind, default=None, annotation=hint) for name, hint in shared.items()]
        parameters += own_parameters
        # Typer reads a command's name, help and options from these attributes.
        run.__name__ = command.__name__
        run.__doc__ = command.__doc__
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return run

    return with_options


_BY_PURPOSE = {
    "How to run it": ("ssh", "calls", "inputs", "model_file", "python", "login", "trace"),
    "What else is known": (
        "model",
        "model_after",
        "config",
        "soc",
        "clock_mhz",
        "onnx",
        "input_shape",
        "wall_ms",
        "arm_profile",
    ),
    "Which part of the log": ("warmup", "subgraph", "split", "calls_per_frame"),
    "Deadlines and gates": (
        "budget_ms",
        "fps",
        "percentile",
        "rates",
        "cores",
        "fail_over_budget",
        "fail_above",
        "baseline",
    ),
    "What to show": ("verbose", "by", "section", "top", "order", "layer", "opened", "whole"),
    "What to send": ("note", "layers", "with_model", "sdk", "redact", "attach"),
}


class ReportByDefault(typer.core.TyperGroup):
    """The group of commands, in which `tidlperf trace.txt` is `tidlperf report trace.txt`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments, after putting `report` before them if they start with a path or one of its options."""
        first = args[0] if args else ""
        top_level_options = [name for parameter in self.get_params(ctx) for name in parameter.opts]  # such as --help
        if not first or first in self.commands:
            is_report = False
        elif first.startswith("-") and first != "-":
            # An option comes first, as in `tidlperf --fps 30 trace.txt`. A report needs at least a path after it.
            names_no_command = self.commands.keys().isdisjoint(args)
            is_report = names_no_command and len(args) > 1 and first.partition("=")[0] not in top_level_options
        else:
            looks_like_a_path = any(mark in first for mark in "./\\")
            is_report = first == "-" or os.path.lexists(first) or looks_like_a_path
            if not is_report and not ctx.resilient_parsing:  # tab completion parses words that are half typed
                ctx.fail(self._unknown_word(first))
        if is_report:
            args = ["report", *args]
        return super().parse_args(ctx, args)

    def _unknown_word(self, word: str) -> str:
        """The error for a first word that may be a mistyped command or a mistyped folder."""
        text = f"{word!r} is neither a command nor a file or folder here."
        if near := difflib.get_close_matches(word, list(self.commands)):
            text += f" Did you mean {' or '.join(map(repr, near))}?"
        return text


class GroupedHelpCommand(typer.core.TyperCommand):
    """A command whose help has a heading for each kind of option."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {parameter.name: parameter.get_help_record(ctx) for parameter in self.get_params(ctx)}
        groups = {}
        for heading, names in _BY_PURPOSE.items():
            groups[heading] = [records.pop(name, None) for name in names]
        groups["Output"] = list(records.values())  # all that no heading took
        for heading, group in groups.items():
            shown = [record for record in group if record]
            if shown:
                with formatter.section(heading):
                    formatter.write_dl(shown)
