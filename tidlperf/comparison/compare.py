"""Many runs in one table, each judged against a baseline. They need not be of one network."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.assumptions import on_one_known_clock
from tidlperf.analysis.budget import judged
from tidlperf.comparison.align import partners_of
from tidlperf.comparison.builds import leading_metric, unbeaten, varied_options
from tidlperf.comparison.gate import GateInput
from tidlperf.comparison.history import ChangePoint, Followed, RunHistory, history_of
from tidlperf.comparison.judge import (
    LEAST_LAYER_CHANGE,
    Judgement,
    TotalChange,
    Verdict,
    judge_totals,
    pair_warnings,
    share_a_total,
)
from tidlperf.comparison.sections import Paired, divided_alike, paired_with, side_by_side
from tidlperf.comparison.trends import MoveKind, moves_in
from tidlperf.messages import Message, message
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.network import Profile, Timing
from tidlperf.profile.result import Budget, Goal, Result, nearest_rank
from tidlperf.profile.types import FLOORS, MEASURED, Clock, Layer, Section, per_inference
from tidlperf.records import Number
from tidlperf.units import listing

_PRECISION_KEYS = ("tensor_bits", "numFeatureBits")
_MOST_LAYERS = 12  # that are listed as having moved
_FEW_RUNS = 3
# What stands in for a run that cannot be read.
_NO_RESULT = Result(
    profiles=(
        Profile(
            name="",
            number=0,
            title=None,
            origin=MEASURED,
            clock=Clock(1000, "assumed"),
            soc=None,
            subgraphs=(),
            diagnosis="no-table",
        ),
    )
)


class ComparedRun(Struct, frozen=True, kw_only=True):
    label: str
    result: Result
    profile: Profile
    judgement: Judgement | None  # the baseline has none, and nor has a run with no total in common with it
    unreadable: Message | None  # why it has no figures
    budget: Budget | None
    precision: str | None
    input_size: str | None
    spread: float | None  # from the fastest frame to the 95th percentile, as a fraction of the typical one
    unbeaten: bool | None = None  # by any other run, on both time and accuracy. None where it cannot be ranked

    @property
    def soc(self) -> str | None:
        return self.result.soc.name if self.result.soc else None

    @property
    def release(self) -> str | None:
        return self.result.environment.tools_release or self.result.environment.sdk

    @property
    def facts(self) -> dict[str, str | None]:
        """The facts of the run's build and board that may have changed along with its time. None for an unknown one."""
        clock, on_arm = self.profile.clock, self.profile.nodes_on_arm
        return {
            "release": self.release,
            "SoC": self.soc,
            "clock": None if clock.source == "assumed" else f"{clock.mhz:g} MHz",
            "precision": self.precision,
            "input": self.input_size,
            "nodes on Arm": None if on_arm is None else str(on_arm),
        }

    @property
    def judged_ms(self) -> float | None:
        """The run's latency, at the budget's percentile if there is one."""
        if self.budget and self.profile.latency:
            return self.budget.judged_ms
        return self.profile.latency_ms

    @property
    def usual_range_ms(self) -> tuple[float, float] | None:
        """The fastest frame and the 95th percentile. A latency that is one figure varies as the layers do."""
        latency = self.profile.latency
        if not latency:
            return None
        layers = self.profile.totals.get("layers")
        frames = latency.frames
        if layers and not frames:
            frames = [ms + latency.ms - layers.ms for ms in layers.frames]
        if not frames:
            return None
        return min(frames), sorted(frames)[nearest_rank(len(frames), 95) - 1]

    @property
    def clock(self) -> Clock | None:
        return self.profile.clock if self.profile.subgraphs else None

    @property
    def frames_per_second(self) -> float | None:
        ms = self.profile.latency_ms
        return 1000 / ms if ms else None

    @property
    def _comparable(self) -> Judgement | None:
        """The judgement, unless it sets one subgraph against something else, which has a verdict but no figures."""
        if self.judgement and "parts-differ" not in self.judgement.doubts:
            return self.judgement
        return None

    @property
    def totals(self) -> list[TotalChange]:
        return self._comparable.times if self._comparable else []

    @property
    def change(self) -> float | None:
        """The change in the C7x's time, as a fraction. None where that time cannot be compared."""
        if self.judgement and self.judgement.on_c7x in self.totals:
            return self.judgement.on_c7x.change
        return None

    @property
    def verdict(self) -> Verdict | None:
        return self.judgement.verdict if self.judgement else None

    @property
    def latency_change(self) -> float | None:
        if self._comparable and self._comparable.timed:
            return self._comparable.latency.change
        return None

    @property
    def latency_verdict(self) -> Verdict | None:
        if self.judgement and self.judgement.timed:
            return self.judgement.latency.verdict
        return None

    @property
    def throughput_change(self) -> float | None:
        return self._comparable.throughput_change if self._comparable else None

    @property
    def work_change(self) -> float | None:
        """The change in MACs from the baseline, as a fraction."""
        if not self._comparable:
            return None
        before, after = self._comparable.before.macs, self.profile.macs
        return after / before - 1 if before and after else None


class MovedLayer(Struct, frozen=True, kw_only=True):
    """A layer through the series, by its id in the first run that has it."""

    layer: str
    name: str | None
    kind: str | None
    ms: tuple[float | None, ...]  # in one inference of each run; None where the run has no such layer
    range_ms: float
    moved_at: str | None = None  # the run of its own largest lasting step


class MovedSection(Struct, frozen=True, kw_only=True):
    name: str
    parent: str | None
    ms: tuple[float | None, ...]  # in one inference of each run; None where the run has no such section
    range_ms: float
    moved_at: str | None = None  # the run of its own largest lasting step


class CompareResult(Struct, frozen=True, kw_only=True):
    kind: Literal["comparison"] = "comparison"
    runs: tuple[ComparedRun, ...]
    baseline: ComparedRun  # the one asked for; or, if that cannot be read, the first that can
    wanted_baseline: ComparedRun
    budget_ms: float | None
    percentile: Number
    fps: float | None
    aligned_runs: tuple[int, ...]  # those whose layers could be followed
    moved_layers: tuple[MovedLayer, ...]  # those behind a change point, and then by their range
    sections: tuple[MovedSection, ...]  # in the model's order
    history: RunHistory | None  # None for runs of unlike networks
    warnings: tuple[Notice, ...]
    options_varied: tuple[str, ...] = ()
    metric: str | None = None  # the accuracy by which the runs are ranked
    order_doubt: Message | None = None  # why it is not known which run is the last

    def moves(self, kind: MoveKind) -> tuple[ChangePoint, ...]:
        return self.history.moves[kind] if self.history else ()

    @property
    def gate_input(self) -> GateInput:
        """The last run's judgement against the baseline, or why there is none."""
        base, last = self.wanted_baseline, self.runs[-1]
        sides = (base.label, last.label)
        if obstacle := self.order_doubt or base.unreadable or last.unreadable:
            return GateInput([], sides, obstacle=obstacle)
        if base is last:
            return GateInput([], sides, obstacle=message("no run comes after the baseline, {label}.", label=base.label))
        if not last.judgement:
            warning = nothing_shared({run.label: run.profile for run in (base, last)})
            return GateInput([], sides, obstacle=warning.message)
        return GateInput([last.judgement], sides)


def nothing_shared(sides: Mapping[str, Profile]) -> Notice:
    """The warning for two runs, given by their names, that have no total in common."""
    # The side with no subgraphs, and so with only its calls, sorts first.
    calls, layers = sorted(sides, key=lambda name: bool(sides[name].subgraphs))
    return notice(Warn.NO_SHARED_TOTAL, calls=calls, layers=layers)


def compare_results(
    given: Sequence[Result | Message],
    labels: Sequence[str],
    goal: Goal,
    notes: Sequence[Notice] = (),
    baseline: int = 0,
    *,
    in_time: bool = True,
) -> CompareResult:
    """Every run judged against the baseline, with the history of the series and the parts that moved.

    Each item of `given` is a result of one network, or else why that run cannot be read. Without `in_time`, it is not
    known when the baseline ran, so it is no part of the history.
    """
    results = [result if isinstance(result, Result) else _NO_RESULT for result in given]
    read = [run for run, result in enumerate(given) if isinstance(result, Result)]
    base = baseline if baseline in read else read[0]  # `read` are the runs that could be read
    anchor, paired = _best_pairing([result.profiles[0] for result in results], read)
    results = _with_clock_shared(results, read, paired)
    profiles = [result.profiles[0] for result in results]
    options_varied = varied_options(profiles)
    metric = leading_metric(profiles)
    ranks = {}
    if metric and (options_varied or _accuracy_varies(profiles, metric)):
        ranks = unbeaten(profiles, metric)

    def compared_run(run: int, outcome: Result | Message) -> ComparedRun:
        if isinstance(outcome, Message):
            return _compared_run(labels[run], results[run], judgement=None, unreadable=outcome)
        judgement = None
        if run != base and share_a_total(profiles[base], profiles[run]):
            judgement = judge_totals(profiles[base], profiles[run])
        compared = _compared_run(labels[run], judged(results[run], goal), judgement, unreadable=None)
        return replace(compared, unbeaten=ranks.get(run))

    runs = tuple(compared_run(run, outcome) for run, outcome in enumerate(given))
    aligned, alike = _runs_to_follow(profiles, read, paired, first=min(paired, default=base), anchor=anchor)
    layers = _followed_layers(profiles, aligned)
    sections = side_by_side(alike) if len(alike) > 1 else []

    dated = [run for run in read if in_time or run != baseline]
    comparable = {run: profiles[run] for run in dated if not _is_incomparable(runs[run])}
    budgets = {number: run.budget for number, run in enumerate(runs) if run.budget}
    history = None
    if _is_a_series(comparable, paired):
        history = history_of(comparable, labels, [run.facts for run in runs], layers, sections, budgets)
    return CompareResult(
        runs=runs,
        baseline=runs[base],
        wanted_baseline=runs[baseline],
        budget_ms=goal.budget_ms,
        percentile=goal.percentile,
        fps=goal.fps,
        aligned_runs=tuple(aligned) if len(aligned) > 1 else (),
        moved_layers=_moved_layers(runs, layers, len(aligned), history),
        sections=tuple(_moved_section(runs, by_run, len(alike), history) for by_run in sections),
        history=history,
        options_varied=options_varied,
        metric=metric,
        warnings=ordered([*_warnings(runs, paired, base), *notes]),
    )


def _with_clock_shared(results: Sequence[Result], read: Sequence[int], paired: Paired) -> list[Result]:
    """The results, where a known clock also holds for the other runs of its board.

    Two runs that could be `read` are taken to be of one board. Among more, only the `paired` ones are, since they
    are of one network.
    """
    on_one_board = read if len(read) == 2 else list(paired)
    on_one_clock = on_one_known_clock([results[run] for run in on_one_board])
    by_run = dict(zip(on_one_board, on_one_clock, strict=True))
    return [by_run.get(run, result) for run, result in enumerate(results)]


def _runs_to_follow(
    profiles: Sequence[Profile], read: Sequence[int], paired: Paired, *, first: int, anchor: int
) -> tuple[Paired, dict[int, Profile]]:
    """The runs whose layers can be followed, with their pairing; and those whose sections can, divided alike.

    Layers and sections are the `first` paired run's. They are followed only where times are of the same origin as
    its own, and never through floors. `anchor` is the run that the others were paired with.
    """
    origin = profiles[first].origin
    timed = {run for run in read if profiles[run].origin is origin and origin is not FLOORS}
    aligned = {run: partners for run, partners in paired.items() if run in timed}
    divided = divided_alike(profiles, first, paired if first == anchor else None)
    return aligned, {run: profile for run, profile in divided.items() if run in timed}


def _accuracy_varies(profiles: Sequence[Profile], metric: str) -> bool:
    scores = {profile.accuracy[metric] for profile in profiles if metric in profile.accuracy}
    return len(scores) > 1


def _is_incomparable(run: ComparedRun) -> bool:
    """Whether the run covers another part of the network than the baseline, or may be on another clock."""
    doubts = run.judgement.doubts if run.judgement else ()
    return "parts-differ" in doubts or "clocks-unknown" in doubts


def _is_a_series(profiles: Mapping[int, Profile], paired: Paired) -> bool:
    """Whether half of the runs or more are of the same network as the run before."""

    def may_be_one_network(old: int, new: int) -> bool:
        if old in paired and new in paired:
            return True
        if profiles[old].has_only_calls or profiles[new].has_only_calls:  # calls alone cannot show another network
            return True
        return bool(partners_of(profiles[old], profiles[new]))

    alike_neighbours = sum(may_be_one_network(old, new) for old, new in pairwise(profiles))
    return 2 * alike_neighbours >= len(profiles) - 1


def _best_pairing(profiles: Sequence[Profile], read: Sequence[int]) -> tuple[int, Paired]:
    """The anchor run, and the other runs' pairing with it. `read` are the runs that could be read.

    The anchor is the first run. If the last run does not pair with that one, it is the anchor instead where it pairs
    with more runs than the first does, or with more than a few.
    """
    from_first = paired_with(profiles, read[0])
    from_last = {} if read[-1] in from_first else paired_with(profiles, read[-1])
    if len(from_last) > min(len(from_first), _FEW_RUNS):
        return read[-1], from_last
    return read[0], from_first


def _compared_run(label: str, result: Result, judgement: Judgement | None, unreadable: Message | None) -> ComparedRun:
    (profile,) = result.profiles
    return ComparedRun(
        label=label,
        result=result,
        profile=profile,
        judgement=judgement,
        unreadable=unreadable,
        budget=result.budget,
        precision=_precision(result),
        input_size=profile.input_size,
        spread=_spread(profile),
    )


def _precision(result: Result) -> str | None:
    """The precision as text, such as `8+16-bit`: from the layers, or else from the compile's settings."""
    stated = [setting.value for setting in result.settings if setting.key in _PRECISION_KEYS]
    widths = "+".join(map(str, result.profiles[0].precisions))
    if not widths and stated:
        widths = stated[0]
    return f"{widths}-bit" if widths else None


def _followed_layers(profiles: Sequence[Profile], paired: Paired) -> Followed[Layer]:
    """Each layer through the series, with its figures by run."""
    followed: dict[Hashable, dict[int, Layer]] = {}
    for run, partners in paired.items():
        anchor_keys = {key: anchor_key for anchor_key, key in partners.items()}
        for layer in profiles[run].layers:
            # A layer that the anchor lacks is the same only in runs that give it the same key, name and type.
            identity = anchor_keys.get(layer.key) or (layer.key, layer.name, layer.type)
            followed.setdefault(identity, {})[run] = layer
    return list(followed.values())


def _extremes(by_run: Mapping[int, Layer | Section], run_count: int) -> tuple[float, float]:
    """A part's least and greatest time. A part that some of the `run_count` runs lack has moved by its whole time."""
    times = [part.ms for part in by_run.values()]
    least = min(times) if len(times) == run_count else 0
    return least, max(times)


def _moved_layers(
    runs: Sequence[ComparedRun], layers: Followed[Layer], run_count: int, history: RunHistory | None
) -> tuple[MovedLayer, ...]:
    """The layers whose time varies through the series: those behind a change point, and then by their range."""
    in_history = history.named_layers if history else ()
    ranges = {}
    for place, by_run in enumerate(layers):
        least, most = _extremes(by_run, run_count)
        if most > least * (1 + LEAST_LAYER_CHANGE):
            ranges[place] = most - least
    in_order = sorted(ranges, key=lambda place: (place not in in_history, -ranges[place]))
    moved = []
    for place in in_order[:_MOST_LAYERS]:
        by_run = layers[place]
        timings = {run: runs[run].profile.timing_of([layer]) for run, layer in by_run.items()}
        moved.append(
            MovedLayer(
                layer=next(iter(by_run.values())).label,
                name=next((layer.name for layer in by_run.values() if layer.name), None),
                kind=next((layer.kind for layer in by_run.values() if layer.kind), None),
                ms=tuple(by_run[run].ms if run in by_run else None for run in range(len(runs))),
                range_ms=ranges[place],
                moved_at=_moved_at(runs, timings, history),
            )
        )
    return tuple(moved)


def _moved_section(
    runs: Sequence[ComparedRun], by_run: Mapping[int, Section], run_count: int, history: RunHistory | None
) -> MovedSection:
    first = next(iter(by_run.values()))
    least, most = _extremes(by_run, run_count)
    return MovedSection(
        name=first.name,
        parent=first.parent,
        ms=tuple(by_run[run].ms if run in by_run else None for run in range(len(runs))),
        range_ms=most - least,
        moved_at=_moved_at(runs, {run: Timing(ms=section.ms) for run, section in by_run.items()}, history),
    )


def _moved_at(runs: Sequence[ComparedRun], timings: Mapping[int, Timing], history: RunHistory | None) -> str | None:
    """The label of the run at which these times took their largest lasting step. None if they took none."""
    judged_runs = set(history.runs if history else ())
    series = [timings.get(run) if run in judged_runs else None for run in range(len(runs))]
    steps = [move for move in moves_in(series, LEAST_LAYER_CHANGE) if move.kind == "step"]
    if not steps:
        return None
    largest = max(steps, key=lambda step: abs(step.after_ms - step.before_ms))
    return runs[largest.first].label


def _warnings(runs: Sequence[ComparedRun], paired: Paired, base: int) -> Iterator[Notice]:
    """The warnings of all runs. One that several runs have is given once, with their labels."""
    by_message: dict[Message, dict[str, Notice]] = {}
    for number, run in enumerate(runs):
        if run.unreadable:
            yield replace(notice(Warn.RUN_UNREADABLE), message=run.unreadable)
        elif number != base and not run.judgement:
            yield nothing_shared({side.label: side.profile for side in (runs[base], run)})
        # Unlike networks differ in their calls as a matter of course.
        related = (number in paired and base in paired) or (run.judgement and run.judgement.doubts)
        warnings = list(run.result.warnings)
        if run.judgement and related:
            warnings += pair_warnings(run.judgement)
        for warning in warnings:
            if warning.severity != "note" and warning.code != "soc-assumed":
                by_message.setdefault(warning.message, {}).setdefault(run.label, warning)
    for by_label in by_message.values():
        warning = next(iter(by_label.values()))
        if len(by_label) > 1:  # a file and a line would be right for only one of the runs
            warning = replace(warning, file=None, line=None)
        yield replace(warning, network=listing(by_label, 3))
    assumed = tuple(run.label for run in runs if run.clock and run.clock.source == "assumed")
    clocks_mhz = {run.clock.mhz for run in runs if run.clock}
    if assumed and len(clocks_mhz) > 1:
        yield notice(Warn.CLOCK_ASSUMED_AMONG_OTHERS, labels=assumed)


def _spread(profile: Profile) -> float | None:
    """The 95th percentile less the fastest frame, as a fraction of the typical time.

    It is that of the calls where each was timed, and otherwise that of the layers' total.
    """
    calls_ms = sorted(profile.untraced_calls_ms)
    if len(calls_ms) > 1 and profile.latency_ms:
        return (calls_ms[nearest_rank(len(calls_ms), 95) - 1] - calls_ms[0]) / profile.latency_ms
    cycles = per_inference(
        profile.subgraphs,
        lambda subgraph: subgraph.spread.p95 - subgraph.spread.min if subgraph.spread else None,
        of_table=True,
    )
    return None if cycles is None else cycles / profile.total_cycles
