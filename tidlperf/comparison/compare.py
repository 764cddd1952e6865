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
_MOST_LAYERS, _FEW_RUNS = 12, 3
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
        """What may have changed along with its time."""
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
        """Its latency, at the budget's percentile if there is one."""
        return self.budget.judged_ms if self.budget and self.profile.latency else self.profile.latency_ms

    @property
    def usual_range_ms(self) -> tuple[float, float] | None:
        """From its fastest frame to the 95th percentile. A latency that is one figure varies as the layers do."""
        latency, layers = self.profile.latency, self.profile.totals.get("layers")
        frames = latency.frames if latency else ()
        if latency and layers and not frames:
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
        """One subgraph against something else has a verdict, which is unknown, and no figure."""
        return self.judgement if self.judgement and "parts-differ" not in self.judgement.doubts else None

    @property
    def totals(self) -> list[TotalChange]:
        return self._comparable.times if self._comparable else []

    @property
    def change(self) -> float | None:
        return self.judgement.on_c7x.change if self.judgement and self.judgement.on_c7x in self.totals else None

    @property
    def verdict(self) -> Verdict | None:
        return self.judgement.verdict if self.judgement else None

    @property
    def latency_change(self) -> float | None:
        return self._comparable.latency.change if self._comparable and self._comparable.timed else None

    @property
    def latency_verdict(self) -> Verdict | None:
        return self.judgement.latency.verdict if self.judgement and self.judgement.timed else None

    @property
    def throughput_change(self) -> float | None:
        return self._comparable.throughput_change if self._comparable else None

    @property
    def work_change(self) -> float | None:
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
        base, last = self.wanted_baseline, self.runs[-1]
        alone = message("no run comes after the baseline, {label}.", label=base.label) if base is last else None
        obstacle = self.order_doubt or base.unreadable or last.unreadable or alone
        if not (obstacle or last.judgement):
            obstacle = nothing_shared({run.label: run.profile for run in (base, last)}).message
        judgements = [last.judgement] if last.judgement and not obstacle else []
        return GateInput(judgements, (base.label, last.label), obstacle=obstacle)


def nothing_shared(sides: Mapping[str, Profile]) -> Notice:
    """The warning for two runs, given by their names, that have no total in common."""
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
    """Each item of `given` is a result of one network, or else why that run cannot be read.

    Without `in_time`, it is not known when the baseline ran, so it is no part of the history.
    """
    results = [result if isinstance(result, Result) else _NO_RESULT for result in given]
    read = [run for run, result in enumerate(given) if isinstance(result, Result)]
    base = baseline if baseline in read else read[0]
    anchor, paired = _best_pairing([result.profiles[0] for result in results], read)
    # Two runs are a diff, and so of one board. Among more, another network may be of another.
    lenders = read if len(read) == 2 else paired
    clocked = dict(zip(lenders, on_one_known_clock([results[run] for run in lenders]), strict=True))
    results = [clocked.get(run, result) for run, result in enumerate(results)]
    profiles = [result.profiles[0] for result in results]
    options_varied = varied_options(profiles)
    metric = leading_metric(profiles)
    ranks = {}
    if metric and (options_varied or len({profiles[run].accuracy.get(metric) for run in read} - {None}) > 1):
        ranks = unbeaten(profiles, metric)

    def compared(run: int, why: Result | Message) -> ComparedRun:
        if isinstance(why, Message):
            return _run(labels[run], results[run], None, why)
        judgement = None
        if run != base and share_a_total(profiles[base], profiles[run]):
            judgement = judge_totals(profiles[base], profiles[run])
        return replace(_run(labels[run], judged(results[run], goal), judgement, None), unbeaten=ranks.get(run))

    runs = tuple(compared(run, why) for run, why in enumerate(given))
    # Layers and sections are the first paired run's, and are followed where their times are of the same origin.
    first = min(paired, default=base)
    origin = profiles[first].origin
    timed = {run for run in read if profiles[run].origin is origin and origin is not FLOORS}
    aligned = {run: partners for run, partners in paired.items() if run in timed}
    alike = divided_alike(profiles, first, paired if first == anchor else None)
    alike = {run: profile for run, profile in alike.items() if run in timed}
    layers = _followed(profiles, aligned)
    sections = side_by_side(alike) if len(alike) > 1 else []
    comparable = {run: profiles[run] for run in read if not _is_apart(runs[run]) and (in_time or run != baseline)}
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


def _is_apart(run: ComparedRun) -> bool:
    return bool(run.judgement and {"parts-differ", "clocks-unknown"} & set(run.judgement.doubts))


def _is_a_series(profiles: Mapping[int, Profile], paired: Paired) -> bool:
    """Half of the runs or more are of the same network as the one before. Calls alone cannot gainsay that."""
    kin = sum(
        (old in paired and new in paired)
        or profiles[old].has_only_calls
        or profiles[new].has_only_calls
        or bool(partners_of(profiles[old], profiles[new]))
        for old, new in pairwise(profiles)
    )
    return 2 * kin >= len(profiles) - 1


def _best_pairing(profiles: Sequence[Profile], read: Sequence[int]) -> tuple[int, Paired]:
    """The anchor run and its pairing. It is the last run if that pairs with more than the first, or than a few."""
    from_first = paired_with(profiles, read[0])
    from_last = {} if read[-1] in from_first else paired_with(profiles, read[-1])
    if len(from_last) > min(len(from_first), _FEW_RUNS):
        return read[-1], from_last
    return read[0], from_first


def _run(label: str, result: Result, judgement: Judgement | None, unreadable: Message | None) -> ComparedRun:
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
    stated = [setting.value for setting in result.settings if setting.key in _PRECISION_KEYS]
    widths = "+".join(map(str, result.profiles[0].precisions)) or next(iter(stated), None)
    return f"{widths}-bit" if widths else None


def _followed(profiles: Sequence[Profile], paired: Paired) -> Followed[Layer]:
    followed: dict[Hashable, dict[int, Layer]] = {}
    for run, partners in paired.items():
        in_anchor = {theirs: ours for ours, theirs in partners.items()}
        for layer in profiles[run].layers:
            followed.setdefault(in_anchor.get(layer.key) or (layer.key, layer.name, layer.type), {})[run] = layer
    return list(followed.values())


def _extremes(by_run: Mapping[int, Layer | Section], aligned: int) -> tuple[float, float]:
    """A part's least and greatest time. A part that some of the aligned runs lack has moved by its whole time."""
    times = [part.ms for part in by_run.values()]
    least = min(times) if len(times) == aligned else 0
    return least, max(times)


def _moved_layers(
    runs: Sequence[ComparedRun], layers: Followed[Layer], aligned: int, history: RunHistory | None
) -> tuple[MovedLayer, ...]:
    named = history.named_layers if history else ()
    ranges = {}
    for place, by_run in enumerate(layers):
        least, most = _extremes(by_run, aligned)
        if most > least * (1 + LEAST_LAYER_CHANGE):
            ranges[place] = most - least
    moved = []
    for place in sorted(ranges, key=lambda place: (place not in named, -ranges[place]))[:_MOST_LAYERS]:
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
    runs: Sequence[ComparedRun], by_run: Mapping[int, Section], aligned: int, history: RunHistory | None
) -> MovedSection:
    named = next(iter(by_run.values()))
    least, most = _extremes(by_run, aligned)
    return MovedSection(
        name=named.name,
        parent=named.parent,
        ms=tuple(by_run[run].ms if run in by_run else None for run in range(len(runs))),
        range_ms=most - least,
        moved_at=_moved_at(runs, {run: Timing(ms=section.ms) for run, section in by_run.items()}, history),
    )


def _moved_at(runs: Sequence[ComparedRun], timings: Mapping[int, Timing], history: RunHistory | None) -> str | None:
    judged_runs = set(history.runs if history else ())
    moves = moves_in([timings.get(run) if run in judged_runs else None for run in range(len(runs))], LEAST_LAYER_CHANGE)
    steps = [move for move in moves if move.kind == "step"]
    if not steps:
        return None
    largest = max(steps, key=lambda step: abs(step.after_ms - step.before_ms))
    return runs[largest.first].label


def _warnings(runs: Sequence[ComparedRun], paired: Paired, base: int) -> Iterator[Notice]:
    """A warning that several runs have is given once, with their labels."""
    alike: dict[Message, dict[str, Notice]] = {}
    for number, run in enumerate(runs):
        if run.unreadable:
            yield replace(notice(Warn.RUN_UNREADABLE), message=run.unreadable)
        elif number != base and not run.judgement:
            yield nothing_shared({each.label: each.profile for each in (runs[base], run)})
        # Unlike networks differ in their calls as a matter of course.
        related = (number in paired and base in paired) or (run.judgement and run.judgement.doubts)
        warnings = list(run.result.warnings)
        if run.judgement and related:
            warnings += pair_warnings(run.judgement)
        for item in warnings:
            if item.severity != "note" and item.code != "soc-assumed":
                alike.setdefault(item.message, {}).setdefault(run.label, item)
    for by_label in alike.values():
        first = next(iter(by_label.values()))
        placed = first if len(by_label) == 1 else replace(first, file=None, line=None)
        yield replace(placed, network=listing(by_label, 3))
    assumed = tuple(run.label for run in runs if run.clock and run.clock.source == "assumed")
    if assumed and len({run.clock.mhz for run in runs if run.clock}) > 1:
        yield notice(Warn.CLOCK_ASSUMED_AMONG_OTHERS, labels=assumed)


def _spread(profile: Profile) -> float | None:
    """The spread of the calls where each was timed, and otherwise of the layers' total."""
    calls_ms = sorted(profile.untraced_calls_ms)
    if len(calls_ms) > 1 and profile.latency_ms:
        return (calls_ms[nearest_rank(len(calls_ms), 95) - 1] - calls_ms[0]) / profile.latency_ms
    cycles = per_inference(
        profile.subgraphs,
        lambda subgraph: subgraph.spread.p95 - subgraph.spread.min if subgraph.spread else None,
        of_table=True,
    )
    return None if cycles is None else cycles / profile.total_cycles
