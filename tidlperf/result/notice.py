"""A warning as a value: its stable code, its evidence, and the sentence that it had when it was raised."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

Datum = int | float | str | tuple[int | str, ...]
Evidence = dict[str, Datum]
Severity = Literal["invalid", "warning", "note"]
Code = Literal[
    "artifact-unreadable",
    "call-exceeds",
    "calls-differ",
    "clock-assumed",
    "clock-borrowed",
    "clocks-differ",
    "command-failed",
    "compile-failed",
    "config-conflict",
    "damaged-table",
    "debug-level",
    "debug-levels-differ",
    "empty-log",
    "estimate-only",
    "failed-run",
    "files-skipped",
    "host-emulation",
    "implausible-estimate",
    "incomplete-table",
    "layers-exceed",
    "model-partial",
    "model-unconfirmed",
    "multi-core",
    "names-guessed",
    "no-checksum",
    "no-table",
    "not-aligned",
    "not-offloaded",
    "offload-fell",
    "onnx-differs",
    "outside-layers-changed",
    "recording-unreadable",
    "repeated-ids",
    "runtime-failed",
    "several-networks",
    "soc-assumed",
    "soc-conflict",
    "socs-differ",
    "split-guessed",
    "split-slipped",
    "subgraph-missing",
    "subgraphs-differ",
    "timing-step",
    "tracing-off",
    "two-runs",
    "under-floor",
    "unlike-frames",
]
_GRAVEST_FIRST: tuple[Severity, ...] = ("invalid", "warning", "note")


class Notice(Struct, frozen=True, kw_only=True):
    """A warning. `invalid` means that the figures cannot be taken at face value."""

    code: str
    message: str
    severity: Severity = "warning"
    file: str | None = None
    line: int | None = None
    network: str | None = None  # its name, where there are several and this is about one
    evidence: Evidence = field(default_factory=dict)


def ordered(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """The gravest first, and nothing twice."""
    distinct: dict[tuple[str, str | None, str | None], Notice] = {}
    for item in notices:
        distinct.setdefault((item.message, item.file, item.network), item)
    return tuple(sorted(distinct.values(), key=lambda item: _GRAVEST_FIRST.index(item.severity)))


def located(item: Notice) -> str:
    place = f"{item.file}:{item.line}" if item.line else item.file
    return ": ".join(filter(None, (place, item.network, item.message)))
