"""All that an analysis takes."""

from dataclasses import dataclass, field

from tidlperf.analysis.options import Options
from tidlperf.model.types import Model
from tidlperf.result.notice import Notice
from tidlperf.result.types import Conditions
from tidlperf.trace.arm_profile import ArmProfile
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import Log


@dataclass(frozen=True, kw_only=True)
class Inputs:
    logs: tuple[Log, ...] = ()
    model: Model = field(default_factory=Model)
    profile: ArmProfile | None = None
    options: Options = field(default_factory=Options)
    # What the original logs showed, and a ticket's tables no longer do.
    carried: tuple[Notice, ...] = ()
    carried_conditions: Conditions = field(default_factory=Conditions)

    @property
    def recording(self) -> Recording | None:
        return next((log.facts.recording for log in reversed(self.logs) if log.facts.recording), None)
