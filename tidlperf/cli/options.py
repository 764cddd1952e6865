"""The options that commands share, defined once."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tidlperf.socs import SOCS

if TYPE_CHECKING:
    from tidlperf.inputs.loading import Request

Command = TypeVar("Command", bound=Callable[..., Any])
# Reading gives the clearer error, with the exit status of bad input.
PATH = click.Path(path_type=Path, readable=False, allow_dash=True)


def _soc_names(_: click.Context, __: click.Parameter, incomplete: str) -> list[str]:
    names = (name.lower() for soc in SOCS for name in (soc.name, *soc.aliases))
    return [name for name in names if name.startswith(incomplete.lower()) and " " not in name]


_INPUTS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "--model": ("PATH", "The artifacts folder, its parent, tempDir, or one file of it.", {"type": PATH}),
    "--config": (
        "FILE",
        "A device, import or inference config, param.yaml or a compile log. Repeatable.",
        {"type": PATH, "multiple": True},
    ),
    "--soc": ("NAME", "Such as TDA4VM, AM68A or AM62A.", {"shell_complete": _soc_names}),
    "--clock-mhz": ("N", "The C7x clock, if it is not the SoC's default.", {"type": float}),
    "--warmup": ("N", "Leave out each log's first N frames. Default: 1, of three or more.", {"type": int}),
    "--subgraph": ("NAME", "Only this subgraph, by name or number.", {}),
    "--split": ("N", "The number of tables in one inference, where that was guessed.", {"type": int}),
    "--wall-ms": ("X", "A whole call's time, measured with tracing off.", {"type": float}),
    "--arm-profile": ("FILE", "An ONNX Runtime profile, or get_TI_benchmark_data() as JSON.", {"type": PATH}),
    "--onnx": ("FILE", "The original model, to name the nodes fused into each layer.", {"type": PATH}),
}

traces_argument = click.argument("traces", metavar="[TRACE]...", nargs=-1, type=PATH)


def input_options(*left_out: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for flag, (metavar, text, settings) in reversed(_INPUTS.items()):
            if flag not in left_out:
                command = click.option(flag, metavar=metavar, help=text, **settings)(command)
        return command

    return decorate


def output_option(text: str, default: str | None = None) -> Callable[[Command], Command]:
    return click.option("-o", "--output", metavar="FILE", type=PATH, default=default, show_default=True, help=text)


def format_option(*formats: str) -> Callable[[Command], Command]:
    choice = click.Choice(formats, case_sensitive=False)
    return click.option("--format", "form", type=choice, help=f"Default: by -o's extension, or {formats[0]}.")


def request(
    traces: Sequence[Path],
    *,
    model: Path | None,
    config: Sequence[Path],
    arm_profile: Path | None = None,
    onnx: Path | None = None,
    **options: Any,
) -> "Request":
    # No BLAS is used, and starting its threads takes as long as a short report.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tidlperf.analysis.options import Options
    from tidlperf.inputs.loading import Request

    sources = ["-" if str(trace) == "-" else trace for trace in traces]
    return Request(
        traces=sources, options=Options(**options), model=model, configs=config, arm_profile=arm_profile, onnx=onnx
    )
