"""What all the stored formats share: the version, warnings and findings."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, field

from tidlperf.errors import InputError, unreadable
from tidlperf.messages import Audience, Evidence, Message, Pieces
from tidlperf.notices import Notice, Severity
from tidlperf.profile.result import Finding, FindingFigures
from tidlperf.profile.types import LayerKey
from tidlperf.records import recast, to_json

SCHEMA = 1


class StoredNotice(Struct, frozen=True, kw_only=True):
    """A warning. `message` is worded for the command line, and ends with what `remedy` holds as data."""

    code: str
    message: str
    severity: Severity = "warning"
    file: str | None = None
    line: int | None = None
    network: str | None = None
    evidence: Evidence = field(default_factory=dict)
    remedy: Pieces = ()


class StoredFinding(FindingFigures, frozen=True, kw_only=True):
    """`action` is worded for the command line, and ends with what `remedy` holds as data."""

    action: str
    remedy: Pieces = ()
    layers: tuple[int, ...] = ()
    layer_subgraphs: tuple[int, ...] = ()  # for each of `layers`, its index in the report's subgraphs


class _Error(Struct, frozen=True):
    code: str
    message: str


def error_json(code: str, text: str) -> str:
    return to_json({"schema": SCHEMA, "error": _Error(code, text)})


def require_known_version(name: str, version: Any, newest: int) -> None:
    """Refuses the file of that `name` unless its format `version` is a whole number from 1 to `newest`."""
    if type(version) is not int or version < 1:
        raise unreadable(name, "has no format version, so tidlperf did not write it")
    if version > newest:
        raise InputError(
            "newer-format", f"{name}: is format {version}, and this tidlperf reads up to {newest}. Upgrade it."
        )


def stored_notices(notices: Iterable[Notice]) -> tuple[StoredNotice, ...]:
    return tuple(
        recast(
            warning,
            StoredNotice,
            message=Audience.COMMAND_LINE.say(warning.message_with_side),
            remedy=warning.message.remedy,
        )
        for warning in notices
    )


def read_notices(stored: Iterable[StoredNotice]) -> tuple[Notice, ...]:
    return tuple(recast(warning, Notice, message=_split_message(warning.message, warning.remedy)) for warning in stored)


def stored_findings(findings: Iterable[Finding]) -> tuple[StoredFinding, ...]:
    return tuple(
        recast(
            finding,
            StoredFinding,
            action=Audience.COMMAND_LINE.say(finding.action),
            remedy=finding.action.remedy,
            **layer_key_fields(finding.keys),
        )
        for finding in findings
    )


def layer_key_fields(keys: Sequence[LayerKey]) -> dict[str, tuple[int, ...]]:
    """The two JSON fields that stand for these layers: their ids, and the index of each one's subgraph."""
    return {"layers": tuple(key.id for key in keys), "layer_subgraphs": tuple(key.subgraph for key in keys)}


def _split_message(whole: str, remedy: Pieces) -> Message:
    """A stored text, split back into a message's two parts: the fact and the remedy.

    `whole` was stored as the fact followed by the remedy. If it does not end with the remedy, all of it is the fact.
    """
    ending = " " + Audience.COMMAND_LINE.say(Message((), remedy))
    if remedy and whole.endswith(ending):
        return Message((whole.removesuffix(ending),), remedy)
    return Message((whole,))
