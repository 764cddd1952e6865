"""A `Result`: the profile of each network that was given, with the findings and the budget's verdict.

Networks run *in turns* when one loop calls them one after another. A *round* is the calls that one C7x core runs for
one frame. Networks are referred to by their index in `profiles`, which is also their `number`.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct, field

from tidlperf.files import Input
from tidlperf.levels import LevelName, redaction_level_named
from tidlperf.messages import Command, Evidence, Message
from tidlperf.model.types import Setting
from tidlperf.notices import Notice
from tidlperf.profile.bounds import Bounds
from tidlperf.profile.doubts import Doubt
from tidlperf.profile.network import Basis, MeasuredNetwork, Profile
from tidlperf.profile.types import (
    ArmNode,
    Clock,
    CycleOrigin,
    Diagnosis,
    Environment,
    Hardware,
    Layer,
    LayerKey,
    Section,
    Subgraph,
    Threads,
)
from tidlperf.records import Number
from tidlperf.trace.loops import LoopSource, Stage, TimedCall
from tidlperf.trace.types import Array

MEDIAN = 50
DEFAULT_PERCENTILE = 95
OTHER_STAGES = "other"  # the name of the stage that holds the rest of the frame
_FRAMES_NEEDED_FOR_P100 = 100


class Goal(Struct, frozen=True):
    budget_ms: float | None = None
    percentile: Number = DEFAULT_PERCENTILE
    percentile_named: bool = False  # the user asked for it, so there must be frames enough to show it
    fps: float | None = None  # the budget was given as this, and so holds the application's frame too

    @property
    def frames_needed(self) -> int:
        """How many frames must be measured before the budget can count as met.

        With fewer than 100 frames, p99 is simply the worst frame, and a rare late one could be missed.
        """
        if not self.percentile_named:  # only a percentile that the user asked for needs a minimum
            return 1
        if self.percentile == 100:
            return _FRAMES_NEEDED_FOR_P100
        return math.ceil(round(100 / (100 - self.percentile), 6))  # rounded first, or float error would add a frame


FixEffort = Literal["setting", "recompile", "graph-edit", "retrain"]  # the cheapest first
OptionValue = bool | int | float | str | dict[str, tuple[float, ...]]


class FindingFigures(Struct, frozen=True, kw_only=True):
    code: str
    title: str
    message: str
    source: str
    basis: Literal["documented", "inferred"]
    max_saving_cycles: int | None = None  # in one inference
    layer_savings: tuple[int, ...] = ()  # how that divides among its layers
    min_saving_cycles: int | None = None  # None where no lower bound is known
    layer_min_savings: tuple[int, ...] = ()
    may_save_more: bool = False  # than `max_saving_cycles`, which then holds only while each tensor stays where it is
    network: int | None = 0  # None when it is about several
    evidence: Evidence = field(default_factory=dict)
    needs: FixEffort | None = None  # None for a question: nothing is known to help
    change: str | None = None  # what to do, in a few words
    options: dict[str, OptionValue] = field(default_factory=dict)  # in the spelling of the user's tool
    paste: str | None = None  # those, as code
    since: str | None = None  # the first release that has them
    refused_with: tuple[str, ...] = ()  # options that the compiler refuses beside these
    # These follow from its place in the table, and from the budget.
    max_saving_ms: float | None = None
    min_saving_ms: float | None = None
    added_saving_ms: float | None = None  # beyond the changes before it
    left_ms: float | None = None  # the frame, with those and this
    most_left_ms: float | None = None  # the same, if each saves only its least
    instead_of: int | None = None  # the index of an earlier change that it cannot be combined with


class Finding(FindingFigures, frozen=True, kw_only=True):
    """Something that costs time."""

    action: Message  # what to try, and any step to take with tidlperf
    keys: tuple[LayerKey, ...] = ()

    @property
    def advises_ticket(self) -> bool:
        """Whether the finding has no known fix, and advises sending TI a ticket. Never true inside a ticket."""
        return not self.needs and Command("ticket") in self.action.remedy


class Experiment(Struct, frozen=True, kw_only=True):
    """A compile option that applies to a model and is off. Only a measurement can give its effect."""

    code: str
    title: str
    why: str
    options: dict[str, OptionValue]  # in the spelling of the user's tool
    paste: str  # those, as code
    since: str | None = None  # the first release that has them
    may_be_on: bool = False  # the compile's options are not known
    network: int = 0


class Round(Struct, frozen=True):
    """What the C7x does for one frame: one call of the most frequent network, and the others' calls in proportion."""

    networks: tuple[int, ...]
    calls: tuple[Number, ...]  # of each, for one of the most frequent


LateFrameCause = Literal["layers", "waiting", "copy-in", "calls"]


class LateFrames(Struct, frozen=True, kw_only=True):
    """Those over the budget that have one main cause."""

    cause: LateFrameCause
    network: int  # in which it lies
    count: int
    frames: tuple[int, ...]  # the numbers of the worst, with the warm-up counted
    most_ms: float  # that the cause added to one of them
    layers: tuple[str, ...] = ()  # the keys of those that grew, if a few did
    subgraph: str | None = None  # the one that was called more, unless the whole network was


class RoundTimes(Struct, frozen=True, eq=False, kw_only=True):
    """A round's typical time, and that of each real one after the warm-up. To users, each is a frame."""

    round: Round
    typical_ms: float
    ms: Array  # empty where the frames are not known
    frame_numbers: Array  # of each, from 1 with the warm-up
    layers_ms: Array
    queued_ms: Array  # the part of `ms` in which the call seems to have waited
    bounds: Bounds  # on the typical round's whole calls
    low_ms: Array  # the same, of each
    high_ms: Array
    frames_lost: int = 0  # frames whose time is not known
    from_one_figure: bool = False  # the latency was not measured for each, so they vary as the level below it does
    is_timed_by_caller: bool = False  # each was timed by its caller, in another run than the tables
    late: tuple[LateFrames, ...] = ()
    wait_ms: float | None = None  # for other networks on its core. It is inferred, and part of the times

    def ms_at_percentile(self, goal: Goal) -> float | None:
        """The frame time at the goal's percentile.

        Without the individual frames, the typical time stands in for the default percentile. It does not stand in for
        a percentile that the user asked for, so the result is then None.
        """
        if goal.percentile == MEDIAN:
            return self.typical_ms
        if len(self.ms) > 1:
            return at_percentile(self.ms, goal.percentile)
        return None if goal.percentile_named else self.typical_ms


def nearest_rank(count: int, percentile: float) -> int:
    """The percentile's position among `count` sorted values, from 1. It never interpolates between measurements."""
    return max(1, math.ceil(round(count * percentile / 100, 9)))  # rounded first, or float error could add a rank


def at_percentile(values: Array, percentile: float) -> float:
    """The value at the percentile's nearest rank."""
    return float(np.sort(values)[nearest_rank(len(values), percentile) - 1])


class SmallerInput(Struct, frozen=True, kw_only=True):
    """A rule of thumb, and so inferred: where a frame would fit if its layers' time followed the input's pixels."""

    pixel_share: float
    fixed_ms: float  # the part of the frame that is not scaled
    size: tuple[int, int] | None = None  # the input's height and width, where they are known
    fitting_size: tuple[int, int] | None = None


class Budget(Struct, frozen=True, kw_only=True):
    budget_ms: float
    frame_ms: float  # the typical one
    percentile: Number = MEDIAN
    percentile_named: bool | None = None  # None in reports of the releases whose default was the median
    fps: float | None = None
    judged_ms: float | None = None  # the frame at that percentile, with any wait
    # What the evidence proves of that frame's whole calls. The verdict follows from these.
    at_least_ms: float | None = None
    at_most_ms: float | None = None
    network_met: bool | None = None  # the verdict on those alone
    application_met: bool | None = None  # with `fps`, the verdict on the application's frame
    wait_ms: float | None = None  # for the other networks on its core (inferred)
    # Of all networks, where the frames are known.
    frames: int | None = None
    frames_over: int | None = None
    frames_lost: int = 0
    worst_ms: float | None = None
    frames_from_one_figure: bool = False
    late: tuple[LateFrames, ...] = ()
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
    findings_ms: float | None = None  # the most that the changes could give, counting no time twice
    findings_suffice: bool | None = None  # None too where they fall short, but one may save more than is known
    changes_needed: int | None = None  # how many of them, from the first, may be enough
    findings_min_ms: float | None = None  # the least that they should give
    changes_to_be_sure: int | None = None  # how many should be enough, by the low end of each saving
    cheapest: FixEffort | None = None  # the least cost at which they may be
    network_to_cut: int | None = None  # the slowest of `networks`, which the sections and the input are of
    sections: tuple[str, ...] = ()  # the fewest that hold `needed_ms`
    sections_ms: float | None = None
    smaller_input: SmallerInput | None = None


class CoreLoad(Struct, frozen=True, kw_only=True):
    core: int  # from 1
    load: float  # the share of its time that its networks need
    networks: tuple[int, ...]
    fits: bool | None  # the load is under 100%, and each call ends within its period. None when it cannot be judged
    too_slow: tuple[int, ...] = ()  # the networks whose call takes longer than their rate allows
    doubts: tuple[Doubt, ...] = ()


class PreEmption(Struct, frozen=True, kw_only=True):
    """If one network could interrupt the others on its core."""

    urgent: int
    others: tuple[int, ...]
    layer: str  # the key of their longest, which cannot be interrupted
    wait_ms: float
    latency_ms: float
    fits: bool
    others_fit: bool


class Sharing(Struct, frozen=True, kw_only=True):
    """How networks with rates share the cores, and what would make them fit. It is arithmetic, and so inferred."""

    percentile: Number = MEDIAN
    percentile_named: bool = False
    cores: tuple[CoreLoad, ...]
    moves: tuple[tuple[int, int], ...] = ()  # each a network and its new core; together they are enough
    lower_rates: tuple[tuple[int, float], ...] = ()  # each a network and a rate; one of them is enough for its core
    pre_emption: PreEmption | None = None


class Application(Struct, frozen=True, kw_only=True):
    """The top level: one turn of the user's loop, without the printing of tables."""

    source: LoopSource
    frame_ms: float | None
    frames: int | None = None
    frame_given: bool = False  # the user said how many calls make one
    loops: int = 1  # that the logs have; this is the slowest
    network_ms: float | None  # all its calls in one frame
    network_share: float | None
    networks: tuple[int, ...] = ()  # those of the report that it calls
    calls: tuple[TimedCall, ...] = ()  # of each model, in all its loops
    traced: bool = False  # it printed tables
    printing_ms: float | None = None  # what that added to each frame
    waiting_ms: float | None = None  # known only where the stages add up
    at_a_cameras_rate: bool = False
    overlapping: bool  # its stages run side by side, and so do not add up
    stages: tuple[Stage, ...] = ()  # the largest first

    @property
    def has_ambiguous_frame(self) -> bool:
        """Whether the calls were timed, but it is ambiguous how many of them make one frame."""
        return self.frame_ms is None and any(call.per_second for call in self.calls)

    @property
    def largest_work_stage(self) -> Stage | None:
        """The largest single stage of work outside the network. `stages` is sorted, so that is the first to qualify."""
        for stage in self.stages:
            if not (stage.waiting or stage.is_network or stage.name == OTHER_STAGES):
                return stage
        return None


class Question(Struct, frozen=True, kw_only=True):
    """What the sender of a ticket wrote."""

    note: str | None = None
    sdk: str | None = None
    layers: tuple[str, ...] = ()  # the keys of those that it is about


class Measurements(Struct, frozen=True, kw_only=True, dict=True):
    """All that a report is worked out from, whether it comes from logs and artifacts or from a saved report."""

    profiles: tuple[MeasuredNetwork, ...]  # one at least; they share their clock and their origin
    in_turns: tuple[Round, ...] = ()  # of the networks that take turns
    turn_ms: float | None = None  # a call of each of them, as the user timed it
    warnings: tuple[Notice, ...] = ()
    application: Application | None = None
    goal: Goal = Goal()
    environment: Environment = Environment()  # as far as the networks agree
    settings: tuple[Setting, ...] = ()
    inputs: tuple[Input, ...] = ()
    question: Question | None = None
    redaction: LevelName | None = None  # of the ticket that it was read from
    label: str | None = None
    tool_version: str = ""

    @property
    def clock(self) -> Clock:
        return self.profiles[0].clock

    @property
    def origin(self) -> CycleOrigin:
        return self.profiles[0].origin

    @property
    def soc(self) -> Hardware | None:
        """The SoC, unless the networks name different ones."""
        known = [profile.soc for profile in self.profiles if profile.soc]
        return known[0] if len({soc.candidates for soc in known}) == 1 else None


class Result(Measurements, frozen=True, kw_only=True):
    """The measurements, with a whole profile of each network, the advice and the verdict."""

    kind: Literal["report"] = "report"
    profiles: tuple[Profile, ...]
    findings: tuple[Finding, ...] = ()
    experiments: tuple[Experiment, ...] = ()
    # These follow from the goal, and from the networks' rates.
    budget: Budget | None = None
    sharing: Sharing | None = None
    round_times: tuple[RoundTimes, ...] = ()

    @property
    def hides_architecture(self) -> bool:
        """Whether this comes from a ticket whose redaction removed the model's shapes, kinds and edges.

        The sender may then have seen findings that this report lacks.
        """
        # There was a model if a trace was matched with one, or if there is no trace and the figures are estimates.
        had_a_model = any(subgraph.model_match for subgraph in self.subgraphs) or not self.origin.measured
        return bool(self.redaction and had_a_model and not redaction_level_named(self.redaction).keeps_architecture)

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.profiles[0].diagnosis

    @property
    def application_ms(self) -> float | None:
        return self.application.frame_ms if self.application else None

    @property
    def sole_profile(self) -> Profile | None:
        """The only profile. None where there are several."""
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
        """Each network's layers in turn, the slowest first."""
        return [layer for profile in self.profiles for layer in profile.layers]

    @cached_property
    def sections(self) -> list[Section]:
        return [section for profile in self.profiles for section in profile.sections]

    @property
    def fixable_findings(self) -> list[Finding]:
        """The findings that have a fix. They stand first among the findings, and the questions for TI after them."""
        return [finding for finding in self.findings if finding.needs]

    @property
    def findings_without_fix(self) -> list[Finding]:
        """The findings with no known fix, which are for TI."""
        return [finding for finding in self.findings if not finding.needs]

    @property
    def arm_nodes(self) -> list[ArmNode]:
        return [node for profile in self.profiles for node in profile.arm_nodes]

    @property
    def threads(self) -> Threads | None:
        """The application's threads, from the last profile that has them."""
        return next((profile.threads for profile in reversed(self.profiles) if profile.threads), None)

    @property
    def rounds(self) -> list[Round]:
        """Every round of the report. Networks that take turns on one core share a round; any other has its own."""
        networks_in_turns = {number for turns in self.in_turns for number in turns.networks}
        rounds = [on_one_core for turns in self.in_turns for on_one_core in self._split_by_core(turns)]
        for profile in self.profiles:
            if profile.number not in networks_in_turns:
                rounds.append(Round(networks=(profile.number,), calls=(1,)))
        return rounds

    @property
    def budget_round(self) -> Round | None:
        """The round that the budget's figures are of."""
        networks = self.budget.networks if self.budget else None
        return next((times.round for times in self.round_times if times.round.networks == networks), None)

    def _split_by_core(self, turns: Round) -> Iterator[Round]:
        """Splits networks that take turns into one round for each group that has a core in common."""
        groups: list[list[tuple[Profile, float]]] = []
        # A network uses a range of cores. In order of first core, it can only overlap the group just before it.
        for profile, calls in sorted(self.profiles_with_calls(turns), key=lambda member: member[0].cores.start):
            joins_last_group = groups and any(profile.cores.start in other.cores for other, _ in groups[-1])
            if not joins_last_group:
                groups.append([])
            groups[-1].append((profile, calls))
        for group in groups:
            calls_by_network = {profile.number: calls for profile, calls in group}
            most_calls = max(calls_by_network.values())
            if most_calls != 1:  # rescale, since a round is defined as one call of its most frequent network
                calls_by_network = {number: calls / most_calls for number, calls in calls_by_network.items()}
            networks = tuple(sorted(calls_by_network))
            yield Round(networks, tuple(calls_by_network[number] for number in networks))

    def profiles_with_calls(self, of: Round) -> list[tuple[Profile, float]]:
        """Each network of the round, with its calls in one round."""
        return [(self.profiles[number], calls) for number, calls in zip(of.networks, of.calls, strict=True)]

    def sum_over_round(self, of: Round, figure: Callable[[Profile], float | None]) -> float | None:
        """The sum of each network's `figure` times its calls in the round. None if any figure is unknown or 0."""
        figures = [(figure(profile), calls) for profile, calls in self.profiles_with_calls(of)]
        if not all(value for value, _ in figures):
            return None
        return sum((value or 0) * calls for value, calls in figures)

    def names_of(self, networks: Iterable[int]) -> list[str]:
        return [self.profiles[number].name for number in networks]

    def profile_of(self, part: LayerKey | Subgraph) -> Profile:
        subgraph = self.subgraphs[part.subgraph] if isinstance(part, LayerKey) else part
        return self.profiles[subgraph.network]

    def label_of(self, key: LayerKey) -> str:
        return key.label(numbered=len(self.subgraphs) > 1)
