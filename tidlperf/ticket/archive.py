"""A ticket's zip, written and read back. Every later release must open what this one writes."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import DecodeError
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.errors import InputError, UsageError, too_large, unreadable
from tidlperf.files import parse_json
from tidlperf.levels import LevelName
from tidlperf.messages import Audience
from tidlperf.profile.result import DEFAULT_PERCENTILE
from tidlperf.records import from_json, recast, to_json, to_line
from tidlperf.socs import MOST_CORES
from tidlperf.store.common import (
    read_notices,
    require_known_version,
    stored_notices,
)
from tidlperf.store.ticket import HeldFrames, Manifest, Member, StoredInputs, StoredLog, StoredTicketNetwork
from tidlperf.store.upgrade import ticket_inputs_type, upgraded_ticket_inputs, with_samples_marked
from tidlperf.trace.printing import mean_line, table_lines
from tidlperf.trace.reader import read_log
from tidlperf.trace.types import Log
from tidlperf.version import __version__

FORMAT = 2
MANIFEST = "manifest.json"
INPUTS = "inputs.json"
_AGAIN = "Ask the sender for the original zip."


def input_members(inputs: Inputs) -> dict[str, bytes]:
    """The zip's members that hold the inputs, by name: a trace for each log, and inputs.json for the rest."""
    members = {log.source.name: "".join(f"{line}\n" for line in _log_lines(log)).encode() for log in inputs.logs}
    logs = tuple(StoredLog(log.source.name, log.facts) for log in inputs.logs)
    stored = StoredInputs(
        logs=logs,
        networks=tuple(
            recast(network, StoredTicketNetwork, warnings=stored_notices(network.warnings))
            for network in inputs.ticket_networks or ()
        ),
        models=inputs.models,
        config=inputs.config,
        profile=inputs.arm_profile,
        options=inputs.options,
        question=inputs.question,
        default_percentile=inputs.default_percentile,
    )
    return members | {INPUTS: to_json(stored).encode()}


def _log_lines(log: Log) -> Iterator[str]:
    """The log's tables in TI's format, with comment lines that mark its runs and label each table."""
    for number, run in enumerate(log.segments):
        if number > 0:  # the comment separates two runs, so the first run has none
            yield f"# tidlperf-run {FORMAT} {{}}"
        for table, following in zip(run.tables, (*run.tables[1:], None), strict=True):
            yield f"# tidlperf-table {FORMAT} {to_line(table.label)}"
            yield from table_lines(table)
            # Consecutive tables share one mean, which is printed once, after the last of them.
            is_last_with_its_mean = following is None or following.mean_time != table.mean_time
            if table.mean_time and is_last_with_its_mean:
                yield mean_line(table.mean_time)


def read_inputs(name: str, members: Mapping[str, bytes], version: int = FORMAT) -> Inputs:
    """The inputs in a ticket's members, checked for damage. `name` is the ticket's, for errors."""
    data = parse_json(name, _member(name, members, INPUTS))
    stored = _decode_record(name, ticket_inputs_type(version), data)
    try:
        stored.options.check()
    except UsageError as error:
        raise _damaged(name, Audience.COMMAND_LINE.say(error.said).rstrip(".")) from None
    if len({log.member for log in stored.logs}) < len(stored.logs):
        raise _damaged(name, "it lists a trace twice")
    logs = tuple(
        replace(read_log(log.member, io.BytesIO(_member(name, members, log.member))), facts=log.facts)
        for log in stored.logs
    )
    labels = [table.label for log in logs for table in log.tables]
    network_count = len({label.network for label in labels if label})
    stored = upgraded_ticket_inputs(stored, network_count)
    has_negative_calls = any((network.calls or 0) < 0 for network in stored.networks)
    if None in labels or network_count != len(stored.networks) or has_negative_calls:
        raise _damaged(name, "its tables do not match its list of networks")
    if not all(map(_is_sound, stored.networks)):
        raise _damaged(name, "a network's frames, rate or core are out of range")
    if not 1 <= stored.default_percentile <= 100:
        raise _damaged(name, "its percentile is out of range")
    # A ticket with a budget or a rate keeps its sender's default percentile, so that its verdict does not change.
    was_judged = stored.options.budget_ms or any(network.rate_hz for network in stored.networks)
    return Inputs(
        logs=logs,
        models=stored.models,
        config=stored.config,
        arm_profile=stored.profile,
        options=stored.options,
        ticket_networks=tuple(map(_read_network, stored.networks)),
        question=stored.question,
        default_percentile=stored.default_percentile if was_judged else DEFAULT_PERCENTILE,
    )


def _is_sound(network: TicketNetwork) -> bool:
    """Whether the network's rate, cores and timelines are within their ranges."""
    cores = (network.facts.core, network.facts.first_core) if network.facts else ()
    timelines = (network.timelines or {}).values()
    return (
        (network.rate_hz or 0) >= 0
        and all(1 <= (core or 1) <= MOST_CORES for core in cores)
        and all(timeline.is_well_formed for timeline in timelines)
    )


def _read_network(stored: StoredTicketNetwork) -> TicketNetwork:
    return recast(stored, TicketNetwork, warnings=read_notices(stored.warnings))


def _damaged(name: str, cause: object) -> InputError:
    return unreadable(name, f"is a damaged ticket ({cause})", _AGAIN)


def pack(members: Mapping[str, bytes], unredacted: set[str], level: LevelName, frames: tuple[HeldFrames, ...]) -> bytes:
    """The zip of these members and their manifest. `unredacted` names the user's own attachments."""
    listed = tuple(
        Member(name, len(content), hashlib.sha256(content).hexdigest(), redacted=name not in unredacted)
        for name, content in members.items()
    )
    manifest = to_json(Manifest(FORMAT, __version__, level, frames, listed)).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in {**members, MANIFEST: manifest}.items():
            entry = zipfile.ZipInfo(name)  # its default date is fixed, so the same inputs give the same zip
            entry.external_attr = 0o644 << 16  # the Unix permissions rw-r--r--, which go in the upper 16 bits
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def unpack(name: str, content: bytes) -> dict[str, bytes]:
    """Every member of the zip, in memory. Nothing is extracted, so a member's name is only ever a key."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = archive.infolist()
            if len(entries) > limits.TICKET_MEMBERS:
                raise too_large(name, "members", limits.TICKET_MEMBERS)
            if sum(entry.file_size for entry in entries) > limits.TICKET_UNPACKED_BYTES:
                raise too_large(name, "bytes when unpacked", limits.TICKET_UNPACKED_BYTES)
            members = {}
            for entry in entries:
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise NotImplementedError("unsupported compression method")
                with archive.open(entry) as member:
                    # Limit the read, since a member may unpack to far more than the size that the zip states.
                    members[entry.filename] = member.read(entry.file_size + 1)
            return members
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OverflowError) as error:
        raise unreadable(name, f"is a zip that cannot be read ({str(error)[:80]})", _AGAIN) from None


def read_ticket(name: str, content: bytes) -> Inputs:
    """The inputs in a ticket's zip, once its members are shown to be unchanged."""
    members = unpack(name, content)
    if MANIFEST not in members:
        raise unreadable(name, "is a zip, but not a tidlperf ticket", "Unpack it, and pass the log inside.")
    data = parse_json(name, members[MANIFEST])
    require_known_version(name, data.get("format") if isinstance(data, dict) else None, FORMAT)
    manifest: Manifest = _decode_record(name, Manifest, data)
    # Only the user's attachments are unredacted. The analysis does not read them, so they may be changed or removed.
    hash_by_member = {member.name: member.sha256 for member in manifest.members if member.redacted}
    for member, sha256 in hash_by_member.items():
        if hashlib.sha256(_member(name, members, member)).hexdigest() != sha256:
            raise unreadable(name, f"was changed after it was made ({member} does not match its hash)", _AGAIN)
    inputs = read_inputs(name, {member: members[member] for member in hash_by_member}, manifest.format)
    return with_samples_marked(replace(inputs, redaction=manifest.redaction), manifest.frames)


def _member(name: str, members: Mapping[str, bytes], member: str) -> bytes:
    if member not in members:
        raise unreadable(name, f"is a ticket, but {member} is missing from it", _AGAIN)
    return members[member]


def _decode_record(name: str, cls: type, data: Any) -> Any:
    """The parsed JSON as a `cls`. JSON that does not fit means that the ticket called `name` is damaged."""
    try:
        return from_json(cls, to_line(data))
    except DecodeError as error:
        raise _damaged(name, error) from None
