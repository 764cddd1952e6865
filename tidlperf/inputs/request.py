"""What a user asks to have read."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf.analysis.options import Choice, Options, Way
from tidlperf.errors import usage
from tidlperf.files import path_text

FilePath = str | os.PathLike[str]
Paths = FilePath | Sequence[FilePath]
Source = FilePath | IO[Any]  # or pasted text
Progress = Callable[[int, int | None], None]  # the bytes read since the last call, and the total if it is known
_FIGURE = re.compile(r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)\s*(?:hz|fps)?\s*", re.IGNORECASE)
_WITH_UNIT = re.compile(r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?)\s*(\S*)\s*")
_TIME_UNITS = {"ms": 1, "msec": 1, "s": 1000, "us": 0.001, "\u00b5s": 0.001, "\u03bcs": 0.001}
_UNITS: dict[str, Mapping[str, float]] = {
    "budget_ms": _TIME_UNITS,
    "wall_ms": _TIME_UNITS,
    "fps": {"fps": 1, "hz": 1},
    "clock_mhz": {"mhz": 1, "ghz": 1000},
    "percentile": {"%": 1},
}
OF_ANY_RUN = {"budget_ms", "fps", "percentile", "rates", "cores"}


class Request(Struct, frozen=True, kw_only=True):
    traces: Sequence[Source] = ()
    options: Options = Options()
    models: Sequence[Path] = ()
    configs: Sequence[Path] = ()
    arm_profile: Path | None = None
    onnx: Path | None = None
    input_shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # each with the name of its input
    calls_per_frame: tuple[tuple[str, float], ...] = ()  # each with the name of its model
    sections: Choice = Choice()
    label: str | None = None
    table_required: bool = True
    shared: bool = False  # the options serve other runs too, and need not all suit this one
    in_brief: bool = False  # it is one run of many, whose findings and layers' counters nobody will see
    model_option: str = "model"  # the one that gave `models`

    @property
    def given(self) -> set[str]:
        """The keywords that say how a run is to be read. Any run can take a budget, rates, sections and a label."""
        files = {
            self.model_option: self.models,
            "config": self.configs,
            "arm_profile": self.arm_profile,
            "onnx": self.onnx,
            "input_shape": self.input_shapes,
            "calls_per_frame": self.calls_per_frame,
        }
        named = {name for name, value in asdict(self.options).items() if value is not None}
        return named - OF_ANY_RUN | {name for name, paths in files.items() if paths}

    def for_every_run(self) -> "Request":
        """The request for each run of a diff or a comparison. The budget is judged once the runs are on one clock."""
        self.options.check()
        return replace(self, shared=True, options=replace(self.options, budget_ms=None, fps=None, percentile=None))

    def with_model_after(self, model: Paths | None) -> "Request":
        return replace(self, models=_paths(model), model_option="model_after") if model else self


def make_request(
    *,
    model: Paths | None = None,
    config: Paths | None = None,
    subgraph: str | int | None = None,
    split: int | Sequence[int] | None = None,
    arm_profile: FilePath | None = None,
    onnx: FilePath | None = None,
    input_shape: Mapping[str, Sequence[int] | str] | Sequence[int] | Sequence[str] | None = None,
    require_table: bool = True,
    label: str | None = None,
    by: Way | None = None,
    sections: Iterable[tuple[str, str]] = (),
    rates: Mapping[str, float] | Iterable[str] | None = None,
    cores: Mapping[str, int] | Iterable[str] | None = None,
    calls_per_frame: Mapping[str, float] | Iterable[str] | float | None = None,
    **options: Any,
) -> Request:
    """A request from the keywords of `load`, which are the command line's options too."""
    if isinstance(calls_per_frame, (int, float)):
        calls_per_frame = {"": calls_per_frame}
    counts = _by_name("calls-per-frame", calls_per_frame) or ()
    if not all(0.001 <= count <= 10**6 for _, count in counts):
        raise usage("{--calls-per-frame} must be from 0.001 to 1,000,000.")
    splits = () if split is None else tuple(listed(split))
    return Request(
        options=Options(
            subgraph=None if subgraph is None else str(subgraph),
            split=splits or None,
            rates=_by_name("rate", rates),
            cores=_by_name("core", cores),
            **{name: _plain(name, value) for name, value in options.items()},
        ),
        models=_paths(model),
        configs=_paths(config),
        arm_profile=None if arm_profile is None else as_path(arm_profile),
        onnx=None if onnx is None else as_path(onnx),
        input_shapes=_shapes(input_shape),
        calls_per_frame=counts,
        table_required=require_table,
        label=label,
        sections=Choice(by, tuple(sections)),
    )


def _plain(option: str, value: Any) -> Any:
    """Python's own number, for one of numpy's or for text such as `33ms`."""
    if hasattr(value, "item"):
        return value.item()
    if not (isinstance(value, str) and option in _UNITS):
        return value
    units = {"": 1, **_UNITS[option]}
    found = _WITH_UNIT.fullmatch(value.lower().removeprefix("p") if option == "percentile" else value.lower())
    if not found or found[2] not in units:
        raise usage(
            "{option:option} takes a number, such as 33.3 or 33.3{unit}, not {given}.",
            option=option.replace("_", "-"),
            unit=next(iter(_UNITS[option])),
            given=repr(value),
        )
    return float(Decimal(found[1]) * Decimal(str(units[found[2]])))  # so that 0.033 s is exactly 33 ms


def _shapes(given: Any) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Input names and shapes, from a mapping, from one shape, or from texts such as `image=1x3x224x224`."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif given and not isinstance(given[0], str):
        pairs = [("", given)]
    else:
        pairs = [text.rpartition("=")[::2] for text in listed(given or ())]
    shapes = []
    for name, shape in pairs:
        text = shape if isinstance(shape, str) else "x".join(map(str, shape))
        sizes = re.split(r" *[x,\u00d7] *", text.lower().strip("[]() "))
        if not all(re.fullmatch("[1-9][0-9]{0,8}", size) for size in sizes):
            raise usage("{--input-shape} takes sizes such as image=1x3x224x224, not {given}.", given=repr(text))
        shapes.append((str(name).strip(), tuple(map(int, sizes))))
    return tuple(shapes)


def _by_name(option: str, given: Mapping[str, float] | Iterable[str] | None) -> tuple[tuple[str, float], ...] | None:
    """Names and their numbers, from a mapping or from texts such as `detector=30`."""
    if isinstance(given, Mapping):
        pairs = [(str(name), str(value)) for name, value in given.items()]
    else:
        pairs = [path_text(str(text)).rpartition("=")[::2] for text in listed(given or ())]
    for _, value in pairs:
        if not _FIGURE.fullmatch(value):
            raise usage(
                "{option:option} takes a network's name and a number, but {given} is not a number.",
                "For example: {example}.",
                option=option,
                given=repr(value),
                example={"detector": 2} if isinstance(given, Mapping) else "detector=2",
            )
    return tuple((name.strip(), float(_FIGURE.sub(r"\1", value))) for name, value in pairs) or None


def _paths(given: Paths | None) -> list[Path]:
    return [] if given is None else list(map(as_path, listed(given)))


def as_path(path: FilePath) -> Path:
    """No shell stands between a notebook and a `~`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for a user that does not exist


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
