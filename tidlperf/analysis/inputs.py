"""All that an analysis takes."""

from msgspec import Struct, field

from tidlperf.analysis.options import Options
from tidlperf.levels import LevelName
from tidlperf.model.types import Model
from tidlperf.notices import Notice
from tidlperf.profile.result import DEFAULT_PERCENTILE, Question
from tidlperf.profile.types import Conditions, SectionLayers, SectionsBy, Timeline
from tidlperf.records import Number
from tidlperf.trace.types import ArmProfile, Facts, Log


class TicketNetwork(Struct, frozen=True, kw_only=True):
    """What the sender's logs showed of a network, and a ticket's chosen tables no longer do."""

    name: str
    group: int  # networks that took turns share it
    folder: str | None = None
    model: str | None = None  # the name of its artifacts
    calls: int | None = None
    facts: Facts | None = None
    conditions: Conditions = field(default_factory=Conditions)
    warnings: tuple[Notice, ...] = ()
    sections_by: SectionsBy | None = None
    sections: tuple[SectionLayers, ...] = ()
    rate_hz: float | None = None
    timelines: dict[str, Timeline] | None = None  # by subgraph; None where the ticket holds every table
    same_model: bool | None = None  # as the network before it. The sender decides, since redaction hides the evidence


class Inputs(Struct, frozen=True, kw_only=True):
    logs: tuple[Log, ...] = ()
    models: tuple[Model, ...] = ()  # each with the settings of --config
    config: Model = field(default_factory=Model)  # those settings alone, for a network with no model
    arm_profile: ArmProfile | None = None
    options: Options = field(default_factory=Options)
    ticket_networks: tuple[TicketNetwork, ...] | None = None  # None unless the logs are a ticket's
    question: Question | None = None  # a ticket's
    redaction: LevelName | None = None  # a ticket's
    default_percentile: Number = DEFAULT_PERCENTILE  # a ticket keeps the one that it was made with
    skipped: tuple[Notice, ...] = ()  # files of a folder that were not read

    @property
    def log_names(self) -> list[str]:
        return [log.source.name for log in self.logs]
