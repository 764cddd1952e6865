"""What a user asks to have read."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from msgspec import Struct, field

from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.choice import Choice

FilePath = str | os.PathLike[str]
Source = FilePath | IO[Any]  # or pasted text
Progress = Callable[[int, int | None], None]  # the bytes read since the last call, and the total if it is known


class Request(Struct, frozen=True, kw_only=True):
    traces: Sequence[Source]
    options: Options
    models: Sequence[Path] = ()
    configs: Sequence[Path] = ()
    arm_profile: Path | None = None
    onnx: Path | None = None
    sections: Choice = field(default_factory=Choice)
    label: str | None = None
    table_required: bool = True
    shared: bool = False  # the options serve other runs too, so a stored run keeps its own


def as_path(path: FilePath) -> Path:
    """No shell stands between a notebook and a `~`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for a user that does not exist


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
