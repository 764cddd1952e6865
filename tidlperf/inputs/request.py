"""What a user asks to have read."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf.analysis.options import Options, SectionChoice, SectionMethod
from tidlperf.errors import usage_error
from tidlperf.files import path_text

FilePath = str | os.PathLike[str]
Paths = FilePath | Sequence[FilePath]
Source = FilePath | IO[Any]  # or pasted text
Progress = Callable[[int, int | None], None]  # the bytes read since the last call, and the total if it is known
# A number, which may be followed by Hz or fps. The group is the number alone.
_NUMBER_OR_RATE = re.compile(r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)\s*(?:hz|fps)?\s*", re.IGNORECASE)
_NUMBER_AND_UNIT = re.compile(r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?)\s*(\S*)\s*")
_TIME_UNITS = {"ms": 1, "msec": 1, "s": 1000, "us": 0.001, "\u00b5s": 0.001, "\u03bcs": 0.001}
# For each option that takes a unit, the factor from each accepted unit to the option's own, which is listed first.
_UNITS: dict[str, Mapping[str, float]] = {
    "budget_ms": _TIME_UNITS,
    "wall_ms": _TIME_UNITS,
    "fps": {"fps": 1, "hz": 1},
    "clock_mhz": {"mhz": 1, "ghz": 1000},
    "percentile": {"%": 1},
}
# The options that judge a run, and have no part in reading it.
JUDGING_OPTIONS = {"budget_ms", "fps", "percentile", "rates", "cores"}


class Request(Struct, frozen=True, kw_only=True):
    """The files of one run, and the options for reading and judging it."""

    traces: Sequence[Source] = ()
    options: Options = Options()
    models: Sequence[Path] = ()
    configs: Sequence[Path] = ()
    arm_profile: Path | None = None
    onnx: Path | None = None
    input_shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # each with the name of its input
    calls_per_frame: tuple[tuple[str, float], ...] = ()  # each with the name of its model
    sections: SectionChoice = SectionChoice()
    label: str | None = None
    table_required: bool = True
    is_shared_by_runs: bool = False  # the options serve other runs too, and need not all suit this one
    skips_findings_and_counters: bool = False  # for one run of many, since a comparison shows neither
    model_option: str = "model"  # the keyword of the option that gave `models`

    @property
    def options_given(self) -> set[str]:
        """The keywords of the options that the user gave, for warning later of those that had no effect.

        A budget, rates, sections and a label apply to any run, so those are left out.
        """
        input_options = {
            self.model_option: self.models,
            "config": self.configs,
            "arm_profile": self.arm_profile,
            "onnx": self.onnx,
            "input_shape": self.input_shapes,
            "calls_per_frame": self.calls_per_frame,
        }
        keywords = {name for name, value in asdict(self.options).items() if value is not None}
        keywords -= JUDGING_OPTIONS
        return keywords | {name for name, value in input_options.items() if value}

    def shared_without_budget(self) -> "Request":
        """The request with which to load each run of a diff or a comparison.

        It has no budget. The budget is judged later, since a run may first take its clock from another run.
        """
        self.options.check()
        return replace(
            self, is_shared_by_runs=True, options=replace(self.options, budget_ms=None, fps=None, percentile=None)
        )

    def with_model_after(self, model: Paths | None) -> "Request":
        """The request for a diff's after side: with the model of --model-after, if that was given."""
        if not model:
            return self
        return replace(self, models=_paths(model), model_option="model_after")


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
    by: SectionMethod | None = None,
    sections: Iterable[tuple[str, str]] = (),
    rates: Mapping[str, float] | Iterable[str] | None = None,
    cores: Mapping[str, int] | Iterable[str] | None = None,
    calls_per_frame: Mapping[str, float] | Iterable[str] | float | None = None,
    **options: Any,
) -> Request:
    """A request from the keywords of `load`, which are the command line's options too."""
    if isinstance(calls_per_frame, (int, float)):
        calls_per_frame = {"": calls_per_frame}  # a bare number has no model's name
    counts = _named_numbers("calls-per-frame", calls_per_frame) or ()
    if not all(0.001 <= count <= 10**6 for _, count in counts):
        raise usage_error("{--calls-per-frame} must be from 0.001 to 1,000,000.")
    splits = () if split is None else tuple(as_list(split))
    return Request(
        options=Options(
            subgraph=None if subgraph is None else str(subgraph),
            split=splits or None,
            rates=_named_numbers("rate", rates),
            cores=_named_numbers("core", cores),
            **{name: _as_number(name, value) for name, value in options.items()},
        ),
        models=_paths(model),
        configs=_paths(config),
        arm_profile=None if arm_profile is None else as_path(arm_profile),
        onnx=None if onnx is None else as_path(onnx),
        input_shapes=_input_shapes(input_shape),
        calls_per_frame=counts,
        table_required=require_table,
        label=label,
        sections=SectionChoice(by, tuple(sections)),
    )


def _as_number(option: str, value: Any) -> Any:
    """Converts a numpy scalar, or text such as `33ms`, to a plain number in the option's own unit.

    Any other value is returned unchanged.
    """
    if hasattr(value, "item"):  # a numpy scalar
        return value.item()
    if not (isinstance(value, str) and option in _UNITS):
        return value
    units = {"": 1, **_UNITS[option]}  # the unit may be left out
    text = value.lower()
    if option == "percentile":
        text = text.removeprefix("p")  # as in p95
    match = _NUMBER_AND_UNIT.fullmatch(text)
    if not match or match[2] not in units:
        raise usage_error(
            "{option:option} takes a number, such as 33.3 or 33.3{unit}, not {given}.",
            option=option.replace("_", "-"),
            unit=next(iter(_UNITS[option])),
            given=repr(value),
        )
    number, unit = match.groups()
    return float(Decimal(number) * Decimal(str(units[unit])))  # in decimals, so that 0.033 s is exactly 33 ms


def _input_shapes(given: Any) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Input names and shapes, from a mapping, from one shape, or from texts such as `image=1x3x224x224`."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif given and not isinstance(given[0], str):  # one shape with no name, such as (1, 3, 224, 224)
        pairs = [("", given)]
    else:
        pairs = [_name_and_value(text) for text in as_list(given or ())]
    shapes = []
    for name, shape in pairs:
        text = shape if isinstance(shape, str) else "x".join(map(str, shape))
        # Sizes are separated by an x, a comma or a multiplication sign, and may stand in brackets.
        sizes = re.split(r" *[x,\u00d7] *", text.lower().strip("[]() "))
        if not all(re.fullmatch("[1-9][0-9]{0,8}", size) for size in sizes):
            raise usage_error("{--input-shape} takes sizes such as image=1x3x224x224, not {given}.", given=repr(text))
        shapes.append((str(name).strip(), tuple(map(int, sizes))))
    return tuple(shapes)


def _named_numbers(
    option: str, given: Mapping[str, float] | Iterable[str] | None
) -> tuple[tuple[str, float], ...] | None:
    """Names and their numbers, from a mapping or from texts such as `detector=30`. None where there are none."""
    if isinstance(given, Mapping):
        pairs = [(str(name), str(value)) for name, value in given.items()]
    else:
        pairs = [_name_and_value(path_text(str(text))) for text in as_list(given or ())]
    for _, value in pairs:
        if not _NUMBER_OR_RATE.fullmatch(value):
            raise usage_error(
                "{option:option} takes a network's name and a number, but {given} is not a number.",
                "For example: {example}.",
                option=option,
                given=repr(value),
                example={"detector": 2} if isinstance(given, Mapping) else "detector=2",
            )
    without_units = [(name, _NUMBER_OR_RATE.sub(r"\1", value)) for name, value in pairs]
    return tuple((name.strip(), float(number)) for name, number in without_units) or None


def _name_and_value(text: str) -> tuple[str, str]:
    """The two sides of `NAME=VALUE`. Without a `=`, the name is empty."""
    name, _, value = text.rpartition("=")
    return name, value


def _paths(given: Paths | None) -> list[Path]:
    return [] if given is None else list(map(as_path, as_list(given)))


def as_path(path: FilePath) -> Path:
    """The path, with `~` expanded, since no shell has done that for a notebook."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for a user that does not exist


def as_list(value: Any) -> list[Any]:
    """The items of a sequence, or else a list of the one value. A string is one value."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(value)
    return [value]
