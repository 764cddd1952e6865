"""What a user asks to have read."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.choice import Choice

Source = str | os.PathLike[str]
Progress = Callable[[int, int | None], None]  # the bytes read since the last call, and the total if it is known


@dataclass(frozen=True, kw_only=True)
class Request:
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
