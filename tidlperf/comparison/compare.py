"""Many runs in one table, each judged against a baseline. They need not be of one network.

A run is known by its index. To follow layers through the runs, each run's layers are paired with those of one run, the
anchor. `paired` holds that pairing for every run where it succeeded. A part is a layer or a section.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.assumptions import on_one_known_clock
from tidlperf.analysis.budget import with_budget_verdict
from tidlperf.comparison.align import partners_of
from tidlperf.comparison.builds import leading_metric, on_pareto_front, varied_options
from tidlperf.comparison.gate import GateInput
from tidlperf.comparison.history import ChangePoint, PartsAcrossRuns, RunHistory, history_of
from tidlperf.comparison.judge import (
    LEAST_LAYER_CHANGE,
    Judgement,
    TotalChange,
    Verdict,
    judge_totals,
    pair_warnings,
    share_a_total,
)
from tidlperf.comparison.sections import PartnersByRun, divided_alike, pair_layers_with_anchor, sections_across_runs
from tidlperf.comparison.trends import MoveKind, moves_in
from tidlperf.messages import Message, message
from tidlperf.notices import Notice, Warn, notice, sort_by_severity
from tidlperf.profile.network import Profile, Timing
from tidlperf.profile.result import Budget, Goal, Result, nearest_rank
from tidlperf.profile.types import FLOORS, MEASURED, Clock, Layer, Section, sum_per_inference
from tidlperf.records import Number
from tidlperf.units import comma_list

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
    judgement: Judgement | None  # against the baseline. None for the baseline, or with no total in common
    unreadable: Message | None  # why it has no figures
    budget: Budget | None
    precision: str | None
    input_size: str | None
    spread: float | None  # from the fastest frame to the 95th percentile, as a fraction of the typical one
    unbeaten: bool | None = None  # no other run beats it on time and accuracy. None where it cannot be ranked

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
        """The latency of the fastest frame and of the 95th percentile. None where no frames are known.

        If the latency was not measured for each frame, the layers' frames stand in, shifted by the time outside the
        layers.
        """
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
        """The judgement, if its figures may be shown. They may not if the runs cover different parts of the network."""
        if self.judgement and "parts-differ" not in self.judgement.doubts:
            return self.judgement
        return None

    @property
    def totals(self) -> list[TotalChange]:
        return self._comparable.listed_times if self._comparable else []

    @property
    def change(self) -> float | None:
        """The change in the C7x's time, as a fraction. None where that time cannot be compared."""
        if self.judgement and self.judgement.c7x_total in self.totals:
            return self.judgement.c7x_total.change
        return None

    @property
    def verdict(self) -> Verdict | None:
        return self.judgement.verdict if self.judgement else None

    @property
    def latency_change(self) -> float | None:
        if self._comparable and self._comparable.has_real_times:
            return self._comparable.latency.change
        return None

    @property
    def latency_verdict(self) -> Verdict | None:
        if self.judgement and self.judgement.has_real_times:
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
            warning = no_shared_total_warning({run.label: run.profile for run in (base, last)})
            return GateInput([], sides, obstacle=warning.message)
        return GateInput([last.judgement], sides)


def no_shared_total_warning(sides: Mapping[str, Profile]) -> Notice:
    """The warning for two runs that have no total in common: one has only its calls, and the other only its layers.

    `sides` holds the two runs by their names.
    """
    # The side with no subgraphs, and so with only its calls, sorts first.
    with_calls, with_layers = sorted(sides, key=lambda name: bool(sides[name].subgraphs))
    return notice(Warn.NO_SHARED_TOTAL, calls=with_calls, layers=with_layers)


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

    Each item of `given` is a result of one network, or else the reason why that run cannot be read. `in_time` is False
    when the baseline's date is unknown, which keeps it out of the history.
    """
    results = [result if isinstance(result, Result) else _NO_RESULT for result in given]
    readable = [run for run, result in enumerate(given) if isinstance(result, Result)]
    base = baseline if baseline in readable else readable[0]
    anchor, paired = _best_pairing([result.profiles[0] for result in results], readable)
    results = _with_clock_shared(results, readable, paired)
    profiles = [result.profiles[0] for result in results]
    options_varied = varied_options(profiles)
    metric = leading_metric(profiles)
    is_unbeaten = {}
    if metric and (options_varied or _accuracy_varies(profiles, metric)):  # repeats of one build are not ranked
        is_unbeaten = on_pareto_front(profiles, metric)

    def compared_run(run: int, outcome: Result | Message) -> ComparedRun:
        if isinstance(outcome, Message):
            return _compared_run(labels[run], results[run], judgement=None, unreadable=outcome)
        judgement = None
        if run != base and share_a_total(profiles[base], profiles[run]):
            judgement = judge_totals(profiles[base], profiles[run])
        compared = _compared_run(labels[run], with_budget_verdict(results[run], goal), judgement, unreadable=None)
        return replace(compared, unbeaten=is_unbeaten.get(run))

    runs = tuple(compared_run(run, outcome) for run, outcome in enumerate(given))
    layer_runs, section_runs = _runs_to_follow(
        profiles, readable, paired, first=min(paired, default=base), anchor=anchor
    )
    layers = _followed_layers(profiles, layer_runs)
    sections = sections_across_runs(section_runs) if len(section_runs) > 1 else []

    dated = [run for run in readable if in_time or run != baseline]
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
        aligned_runs=tuple(layer_runs) if len(layer_runs) > 1 else (),
        moved_layers=_moved_layers(runs, layers, len(layer_runs), history),
        sections=tuple(_moved_section(runs, by_run, len(section_runs), history) for by_run in sections),
        history=history,
        options_varied=options_varied,
        metric=metric,
        warnings=sort_by_severity([*_warnings(runs, paired, base), *notes]),
    )


def _with_clock_shared(results: Sequence[Result], readable: Sequence[int], paired: PartnersByRun) -> list[Result]:
    """The results, where one run's known clock replaces the assumed clock of the other runs on its board.

    If just two runs are readable, they are assumed to share a board. Among more, that is assumed only of the paired
    runs, since those are of one network.
    """
    on_one_board = readable if len(readable) == 2 else list(paired)
    on_one_clock = on_one_known_clock([results[run] for run in on_one_board])
    by_run = dict(zip(on_one_board, on_one_clock, strict=True))
    return [by_run.get(run, result) for run, result in enumerate(results)]


def _runs_to_follow(
    profiles: Sequence[Profile], readable: Sequence[int], paired: PartnersByRun, *, first: int, anchor: int
) -> tuple[PartnersByRun, dict[int, Profile]]:
    """Two mappings by run: the pairing of layers, and the profiles divided into the `first` paired run's sections.

    Both keep only the runs whose times have the same origin as that run's: all measured, or all estimated. Floors are
    not times, so they are never followed.
    """
    origin = profiles[first].origin
    with_like_times = {run for run in readable if profiles[run].origin is origin and origin is not FLOORS}
    aligned = {run: partners for run, partners in paired.items() if run in with_like_times}
    # `paired` refers to the anchor's layers, so it can be reused only if `first` is the anchor.
    divided = divided_alike(profiles, first, paired if first == anchor else None)
    return aligned, {run: profile for run, profile in divided.items() if run in with_like_times}


def _accuracy_varies(profiles: Sequence[Profile], metric: str) -> bool:
    scores = {profile.accuracy[metric] for profile in profiles if metric in profile.accuracy}
    return len(scores) > 1


def _is_incomparable(run: ComparedRun) -> bool:
    """Whether the run covers another part of the network than the baseline, or may be on another clock."""
    doubts = run.judgement.doubts if run.judgement else ()
    return "parts-differ" in doubts or "clocks-unknown" in doubts


def _is_a_series(profiles: Mapping[int, Profile], paired: PartnersByRun) -> bool:
    """Whether the runs make a history of one network: at least half of the neighbouring pairs may be the same one."""

    def may_be_one_network(old: int, new: int) -> bool:
        if old in paired and new in paired:
            return True
        if profiles[old].has_only_calls or profiles[new].has_only_calls:  # with no layers, nothing tells them apart
            return True
        return bool(partners_of(profiles[old], profiles[new]))

    alike_neighbours = sum(may_be_one_network(old, new) for old, new in pairwise(profiles))
    return 2 * alike_neighbours >= len(profiles) - 1


def _best_pairing(profiles: Sequence[Profile], readable: Sequence[int]) -> tuple[int, PartnersByRun]:
    """The anchor run, and every run's pairing with it.

    The anchor is normally the first readable run. After a rebuild, the last run may no longer pair with it. The last
    run then becomes the anchor if it pairs with more runs than the first does, or with more than a few.
    """
    from_first = pair_layers_with_anchor(profiles, readable[0])
    from_last = {} if readable[-1] in from_first else pair_layers_with_anchor(profiles, readable[-1])
    if len(from_last) > min(len(from_first), _FEW_RUNS):
        return readable[-1], from_last
    return readable[0], from_first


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


def _followed_layers(profiles: Sequence[Profile], paired: PartnersByRun) -> PartsAcrossRuns[Layer]:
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
    """A part's least and greatest time in ms. The least is 0 if any of the `run_count` followed runs lacks the part."""
    times = [part.ms for part in by_run.values()]
    least = min(times) if len(times) == run_count else 0
    return least, max(times)


def _moved_layers(
    runs: Sequence[ComparedRun], layers: PartsAcrossRuns[Layer], run_count: int, history: RunHistory | None
) -> tuple[MovedLayer, ...]:
    """The layers whose time varies through the series. `run_count` is the number of runs whose layers were followed.

    Layers that the history names as the cause of a change come first. After that, the widest range comes first.
    """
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


def _warnings(runs: Sequence[ComparedRun], paired: PartnersByRun, base: int) -> Iterator[Notice]:
    """The warnings of all runs. One that several runs have is given once, with their labels."""
    by_message: dict[Message, dict[str, Notice]] = {}
    for number, run in enumerate(runs):
        if run.unreadable:
            yield replace(notice(Warn.RUN_UNREADABLE), message=run.unreadable)
        elif number != base and not run.judgement:
            yield no_shared_total_warning({side.label: side.profile for side in (runs[base], run)})
        # Warnings about the pair are given only for runs of one network, or to explain a doubt. Different networks are
        # expected to differ, as in how often they call their subgraphs.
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
        yield replace(warning, network=comma_list(by_label, 3))  # the runs' labels stand where a network's name would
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
    cycles = sum_per_inference(
        profile.subgraphs,
        lambda subgraph: subgraph.spread.p95 - subgraph.spread.min if subgraph.spread else None,
        of_table=True,
    )
    return None if cycles is None else cycles / profile.total_cycles
