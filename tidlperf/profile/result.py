"""A `Result`: the profiles of all that was given, with what they mean for the user."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from tidlperf.files import Input
from tidlperf.messages import Evidence, Message
from tidlperf.model.types import Setting
from tidlperf.notices import Notice
from tidlperf.profile.doubts import Doubt
from tidlperf.profile.network import Basis, Profile
from tidlperf.profile.types import (
    ArmNode,
    Clock,
    Diagnosis,
    Environment,
    Hardware,
    Layer,
    LayerKey,
    Origin,
    Section,
    Subgraph,
    Threads,
)
from tidlperf.records import Number


class FindingFigures(Struct, frozen=True, kw_only=True):
    code: str
    title: str
    message: str
    source: str
    basis: Literal["documented", "inferred"]
    max_saving_cycles: int | None = None  # in one inference
    layer_savings: tuple[int, ...] = ()  # how that divides among its layers
    network: int | None = 0  # None when it is about several
    evidence: Evidence = field(default_factory=dict)


class Finding(FindingFigures, frozen=True, kw_only=True):
    """Something that costs time."""

    action: Message  # what to try, and any step to take with tidlperf
    keys: tuple[LayerKey, ...] = ()


class Round(Struct, frozen=True):
    """What the C7x does for one frame: one call of the most frequent network, and the others' calls in proportion."""

    networks: tuple[int, ...]
    calls: tuple[Number, ...]  # of each, for one of the most frequent


class SmallerInput(Struct, frozen=True, kw_only=True):
    """A rule of thumb, and so inferred: where a frame would fit if its layers' time followed the input's pixels."""

    pixel_share: float
    fixed_ms: float  # the part of the frame that is not scaled
    size: tuple[int, int] | None = None  # the input's height and width, where they are known
    fitting_size: tuple[int, int] | None = None


class Budget(Struct, frozen=True, kw_only=True):
    budget_ms: float
    frame_ms: float
    basis: Basis
    met: bool | None  # None when it cannot be judged
    best_ms: float | None  # with every layer at its floor, or at 0 where that is unknown
    reachable: bool | None
    floors_known: bool
    networks: tuple[int, ...] = ()  # those that the figures are of: the slowest, with any that it takes turns with
    # What keeps the figure from being whole and valid. Any that blocks a verdict comes first.
    doubts: tuple[Doubt, ...] = ()
    needed_ms: float | None = None  # how much must go
    # The plan, for a budget that is missed.
    findings_ms: float | None = None  # the most that the findings could give, counting no layer twice
    findings_suffice: bool | None = None
    network_to_cut: int | None = None  # the slowest of `networks`, which the sections and the input are of
    sections: tuple[str, ...] = ()  # the fewest that hold `needed_ms`
    sections_ms: float | None = None
    smaller_input: SmallerInput | None = None


class Question(Struct, frozen=True, kw_only=True):
    """What the sender of a ticket wrote."""

    note: str | None = None
    sdk: str | None = None


class Result(Struct, frozen=True, kw_only=True, dict=True):
    kind: Literal["report"] = "report"
    profiles: tuple[Profile, ...]  # one at least; they share their clock and their origin
    in_turns: tuple[Round, ...] = ()  # of the networks that take turns
    warnings: tuple[Notice, ...] = ()
    findings: tuple[Finding, ...] = ()
    budget: Budget | None = None
    soc: Hardware | None = None  # this and the next: as far as the networks agree
    environment: Environment = Environment()
    settings: tuple[Setting, ...] = ()
    inputs: tuple[Input, ...] = ()
    question: Question | None = None
    label: str | None = None
    tool_version: str = ""

    @property
    def clock(self) -> Clock:
        return self.profiles[0].clock

    @property
    def origin(self) -> Origin:
        return self.profiles[0].origin

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.profiles[0].diagnosis

    @property
    def only(self) -> Profile | None:
        """None where there are several."""
        return self.profiles[0] if len(self.profiles) == 1 else None

    @property
    def networks(self) -> list[Profile]:
        """The profiles that have layers."""
        return [profile for profile in self.profiles if profile.subgraphs]

    @cached_property
    def subgraphs(self) -> list[Subgraph]:
        return [subgraph for profile in self.profiles for subgraph in profile.subgraphs]

    @cached_property
    def layers(self) -> list[Layer]:
        """Each network's in turn, the slowest first."""
        return [layer for profile in self.profiles for layer in profile.layers]

    @cached_property
    def sections(self) -> list[Section]:
        return [section for profile in self.profiles for section in profile.sections]

    @property
    def arm_nodes(self) -> list[ArmNode]:
        return [node for profile in self.profiles for node in profile.arm_nodes]

    @property
    def threads(self) -> Threads | None:
        return next((profile.threads for profile in reversed(self.profiles) if profile.threads), None)

    @property
    def rounds(self) -> list[Round]:
        """Networks in turns share one, and any other has its own."""
        shared = {number for turns in self.in_turns for number in turns.networks}
        alone = (Round((profile.number,), (1,)) for profile in self.profiles if profile.number not in shared)
        return [*self.in_turns, *alone]

    def members(self, of: Round) -> list[tuple[Profile, float]]:
        return [(self.profiles[number], calls) for number, calls in zip(of.networks, of.calls, strict=True)]

    def added_up(self, of: Round, figure: Callable[[Profile], float | None]) -> float | None:
        """None when one of its networks lacks the figure."""
        figures = [(figure(profile), calls) for profile, calls in self.members(of)]
        return sum((value or 0) * calls for value, calls in figures) if all(value for value, _ in figures) else None

    def profile_of(self, part: LayerKey | Subgraph) -> Profile:
        return self.profiles[(self.subgraphs[part.subgraph] if isinstance(part, LayerKey) else part).network]

    def label_of(self, key: LayerKey) -> str:
        return key.label(numbered=len(self.subgraphs) > 1)
