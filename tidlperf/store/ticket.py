"""The JSON inside a ticket: the inputs that its receiver analyzes, and its manifest."""

from msgspec import Struct

from tidlperf.analysis.inputs import TicketNetwork
from tidlperf.analysis.options import Options
from tidlperf.levels import LevelName
from tidlperf.model.types import Model
from tidlperf.profile.result import MEDIAN, Question
from tidlperf.records import Number
from tidlperf.store.common import StoredNotice
from tidlperf.trace.types import ArmProfile, Facts


class StoredLog(Struct, frozen=True):
    member: str
    facts: Facts


class StoredTicketNetwork(TicketNetwork, frozen=True, kw_only=True):
    warnings: tuple[StoredNotice, ...] = ()  # type: ignore[assignment]


class StoredInputs(Struct, frozen=True, kw_only=True):
    """All that the analysis takes, but for the tables, which are in TI's format beside it."""

    logs: tuple[StoredLog, ...]
    networks: tuple[StoredTicketNetwork, ...]
    models: tuple[Model, ...]
    config: Model
    profile: ArmProfile | None
    options: Options
    question: Question | None = None
    default_percentile: Number = MEDIAN  # as it was when the ticket was made


class Member(Struct, frozen=True):
    name: str
    bytes: int
    sha256: str
    redacted: bool = True


class HeldFrames(Struct, frozen=True):
    subgraph: str
    of: int  # how many frames the original log has
    frames: tuple[int, ...]  # numbered as in the original log
    network: int = 0


class Manifest(Struct, frozen=True):
    format: int
    tool_version: str
    redaction: LevelName
    frames: tuple[HeldFrames, ...]
    members: tuple[Member, ...]
