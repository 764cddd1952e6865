"""What all the stored formats share: the version, warnings and findings."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import replace

from tidlperf.errors import InputError, unreadable
from tidlperf.messages import Audience, Evidence, Message, Words
from tidlperf.notices import Notice, Severity
from tidlperf.profile.result import Finding, FindingFigures, Needs
from tidlperf.profile.types import Conditions, LayerKey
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
    remedy: Words = ()


class StoredFinding(FindingFigures, frozen=True, kw_only=True):
    """`action` is worded for the command line, and ends with what `remedy` holds as data."""

    needs: Needs | UnsetType | None = UNSET  # type: ignore[assignment]
    action: str
    remedy: Words = ()
    layers: tuple[int, ...] = ()
    layer_subgraphs: tuple[int, ...] = ()  # for each of `layers`, its index in the report's subgraphs


class _Error(Struct, frozen=True):
    code: str
    message: str


def error_json(code: str, text: str) -> str:
    return to_json({"schema": SCHEMA, "error": _Error(code, text)})


def require_known_version(name: str, version: Any, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise unreadable(name, "has no format version, so tidlperf did not write it")
    if version > newest:
        raise InputError(
            "newer-format", f"{name}: is format {version}, and this tidlperf reads up to {newest}. Upgrade it."
        )


def stored_notices(notices: Iterable[Notice]) -> tuple[StoredNotice, ...]:
    return tuple(
        recast(item, StoredNotice, message=Audience.COMMAND_LINE.say(item.sided), remedy=item.message.remedy)
        for item in notices
    )


def read_notices(stored: Iterable[StoredNotice]) -> tuple[Notice, ...]:
    return tuple(recast(item, Notice, message=_parted(item.message, item.remedy)) for item in stored)


def stored_findings(findings: Iterable[Finding]) -> tuple[StoredFinding, ...]:
    return tuple(
        recast(
            finding,
            StoredFinding,
            action=Audience.COMMAND_LINE.say(finding.action),
            remedy=finding.action.remedy,
            **stored_keys(finding.keys),
        )
        for finding in findings
    )


def read_findings(stored: Iterable[StoredFinding]) -> tuple[Finding, ...]:
    return tuple(
        recast(
            finding,
            Finding,
            action=_parted(finding.action, finding.remedy),
            keys=tuple(map(LayerKey, finding.layer_subgraphs, finding.layers)),
        )
        for finding in stored
    )


def stored_keys(keys: Sequence[LayerKey]) -> dict[str, tuple[int, ...]]:
    return {"layers": tuple(key.id for key in keys), "layer_subgraphs": tuple(key.subgraph for key in keys)}


def _parted(whole: str, remedy: Words) -> Message:
    """Releases that stored no remedy leave all of it as the fact."""
    ending = " " + Audience.COMMAND_LINE.say(Message((), remedy))
    return Message((whole[: -len(ending)],), remedy) if remedy and whole.endswith(ending) else Message((whole,))


def with_later_conditions(conditions: Conditions, warnings: Iterable[Notice], *, alone: bool) -> Conditions:
    """The conditions, with the facts that a release stored only as warnings. No other code reads a fact from a warning.

    `alone` says that the network was stored without the others of its log.
    """
    codes = {item.code for item in warnings}
    named_by_guess = "names-guessed" in codes
    # Nothing said whether the network was asked for by name, which is the usual way to part it from the others.
    likely_by_name = named_by_guess and not conditions.name_guessed and alone and not conditions.subgraph_chosen
    return replace(
        conditions,
        slipped=conditions.slipped or "split-slipped" in codes,
        name_guessed=conditions.name_guessed or named_by_guess,
        chosen_by_name=conditions.chosen_by_name or likely_by_name,
    )


def first_conditions(warnings: Iterable[Notice], networks: int) -> Conditions:
    """The first release stored no conditions at all."""
    codes = {item.code for item in warnings}
    return Conditions(
        subgraph_missing="subgraph-missing" in codes,
        inflated="debug-level" in codes,
        multi_core="multi-core" in codes,
        mixed="unlike-frames" in codes,
        # It did not say which networks took turns, so what they add up to is as unknown as after a guess.
        guessed="split-guessed" in codes or networks > 1,
        last_run_failed="failed-run" in codes,  # it did not say which run, so this may have been the last
    )
