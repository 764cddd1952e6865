"""The options that commands share, defined once."""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidlperf.socs import SOCS

if TYPE_CHECKING:
    from tidlperf.store.loading import Request


class Document(str, Enum):
    text = "text"
    md = "md"
    html = "html"
    json = "json"
    csv = "csv"


def _soc_names(incomplete: str) -> list[str]:
    names = (name.lower() for soc in SOCS for name in (soc.name, *soc.aliases))
    return [name for name in names if name.startswith(incomplete.lower()) and " " not in name]


def path_option(help: str, *flags: str, metavar: str = "FILE") -> Any:
    # Reading gives the clearer error, with the exit status of bad input.
    return typer.Option(*flags, help=help, metavar=metavar, readable=False, show_default=False)


Traces = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[TRACE]...",
        readable=False,
        show_default=False,
        help="Logs, a folder of them, a saved JSON report, a ticket, or - for standard input.",
    ),
]
Output = Annotated[Path | None, path_option("Write here; the extension picks the format.", "--output", "-o")]
Format = Annotated[Document | None, typer.Option("--format", case_sensitive=False, help="[default: text, or by -o]")]


@dataclass(frozen=True)
class InputOptions:
    model: Annotated[
        Path | None, path_option("The artifacts folder, its parent, tempDir, or one file of it.", metavar="PATH")
    ] = None
    config: Annotated[
        list[Path] | None, path_option("A device, import or inference config, param.yaml or compile log. Repeatable.")
    ] = None
    soc: Annotated[
        str | None, typer.Option(metavar="NAME", autocompletion=_soc_names, help="Such as TDA4VM, AM68A or AM62A.")
    ] = None
    clock_mhz: Annotated[
        float | None, typer.Option(metavar="N", help="The C7x clock, if it is not the SoC's default.")
    ] = None
    warmup: Annotated[
        int | None,
        typer.Option(metavar="N", help="Leave out each log's first N frames. [default: 1, of three or more]"),
    ] = None
    subgraph: Annotated[str | None, typer.Option(metavar="NAME", help="Only this subgraph, by name or number.")] = None
    split: Annotated[int | None, typer.Option(metavar="N", help="The number of tables in one inference.")] = None
    wall_ms: Annotated[
        float | None, typer.Option(metavar="X", help="A whole call's time, measured with tracing off.")
    ] = None
    arm_profile: Annotated[
        Path | None, path_option("An ONNX Runtime profile, or get_TI_benchmark_data() dumped as JSON.")
    ] = None
    onnx: Annotated[Path | None, path_option("The original model, to name the nodes fused into each layer.")] = None

    def request(self, traces: Sequence[Path] | None, budget_ms: float | None = None) -> "Request":
        # No BLAS is used, and starting its threads takes longer than a short report.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        from tidlperf.analysis.options import Options
        from tidlperf.store.loading import Request

        options = Options(self.soc, self.clock_mhz, self.warmup, self.subgraph, self.split, budget_ms, self.wall_ms)
        sources = ["-" if str(trace) == "-" else trace for trace in traces or ()]
        return Request(sources, options, self.model, self.config or (), self.arm_profile, self.onnx)


def with_inputs(*left_out: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show Typer the fields of `InputOptions` in the place of a command's `inputs` parameter."""
    shared = [p for p in inspect.signature(InputOptions).parameters.values() if p.name not in left_out]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            command(
                inputs=InputOptions(**{parameter.name: values.pop(parameter.name) for parameter in shared}), **values
            )

        own = inspect.signature(command).parameters.values()
        listed = [inner for parameter in own for inner in (shared if parameter.name == "inputs" else [parameter])]
        parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in listed]
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gathered

    return decorate
