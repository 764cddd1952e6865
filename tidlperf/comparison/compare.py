"""Many runs in one table, each judged against the first. They need not be of one network."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import judged
from tidlperf.analysis.rework import on_one_known_clock
from tidlperf.comparison.gate import Watch
from tidlperf.comparison.judge import LEAST_LAYER_CHANGE, Judgement, TotalChange, Verdict, judge_totals, pair_warnings
from tidlperf.comparison.sections import Paired, divided_alike, paired_with, side_by_side
from tidlperf.messages import Message
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Budget, Goal, Result
from tidlperf.profile.types import FLOORS, Layer, per_inference
from tidlperf.records import Number
from tidlperf.units import listing

_PRECISION_KEYS = ("tensor_bits", "numFeatureBits")
_MOST_LAYERS = 12


class ComparedRun(Struct, frozen=True, kw_only=True):
    label: str
    result: Result
    profile: Profile
    judgement: Judgement | None  # the first run has none
    budget: Budget | None
    precision: str | None
    input_size: str | None
    spread: float | None  # from the fastest frame to the 95th percentile, as a fraction of the layers' total

    @property
    def soc(self) -> str | None:
        return self.result.soc.name if self.result.soc else None

    @property
    def release(self) -> str | None:
        return self.result.environment.tools_release or self.result.environment.sdk

    @property
    def judged_ms(self) -> float | None:
        """Its latency, at the budget's percentile if there is one."""
        return self.budget.judged_ms if self.budget and self.profile.latency else self.profile.latency_ms

    @property
    def frames_per_second(self) -> float | None:
        return 1000 / ms if (ms := self.profile.latency_ms) else None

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
        return (
            self.judgement.on_c7x.verdict if self.judgement and self.judgement.on_c7x in self.judgement.times else None
        )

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
        before, after = self._comparable and self._comparable.before.macs, self.profile.macs
        return after / before - 1 if before and after else None


class MovedLayer(Struct, frozen=True, kw_only=True):
    """A layer through the series, by its id in the first run that has it."""

    layer: str
    name: str | None
    kind: str | None
    ms: tuple[float | None, ...]  # in one inference of each run; None where the run has no such layer
    range_ms: float


class MovedSection(Struct, frozen=True, kw_only=True):
    name: str
    parent: str | None
    ms: tuple[float | None, ...]  # in one inference of each run; None where the run has no such section
    range_ms: float


class CompareResult(Struct, frozen=True, kw_only=True):
    kind: Literal["comparison"] = "comparison"
    runs: tuple[ComparedRun, ...]
    budget_ms: float | None
    percentile: Number
    aligned_runs: tuple[int, ...]  # those whose layers could be followed
    moved_layers: tuple[MovedLayer, ...]  # largest range first
    sections: tuple[MovedSection, ...]  # in the model's order
    warnings: tuple[Notice, ...]

    @property
    def watch(self) -> Watch:
        first, last = self.runs[0], self.runs[-1]
        return Watch([last.judgement] if last.judgement else [], (first.label, last.label))


def compare_results(
    results: Sequence[Result], labels: Sequence[str], goal: Goal, notes: Sequence[Notice] = ()
) -> CompareResult:
    """Each result is of one network."""
    anchor, paired = _best_pairing([result.profiles[0] for result in results])
    # Two runs are a diff, and so of one board. Among more, another network may be of another.
    lenders = range(2) if len(results) == 2 else paired
    clocked = dict(zip(lenders, on_one_known_clock([results[run] for run in lenders]), strict=True))
    results = [clocked.get(run, result) for run, result in enumerate(results)]
    profiles = [result.profiles[0] for result in results]
    runs = tuple(
        _run(label, judged(result, goal), judge_totals(profiles[0], profiles[run]) if run else None)
        for run, (label, result) in enumerate(zip(labels, results, strict=True))
    )
    # Layers and sections are the first paired run's, and are followed where their times are of the same origin.
    first = min(paired, default=0)
    timed = {run for run, profile in enumerate(profiles) if profile.origin is profiles[first].origin is not FLOORS}
    followed = {run: partners for run, partners in paired.items() if run in timed}
    alike = divided_alike(profiles, first, paired if first == anchor else None)
    return CompareResult(
        runs=runs,
        budget_ms=goal.budget_ms,
        percentile=goal.percentile,
        aligned_runs=tuple(followed) if len(followed) > 1 else (),
        moved_layers=_moved_layers(profiles, followed),
        sections=tuple(_moved_sections({run: profile for run, profile in alike.items() if run in timed}, len(runs))),
        warnings=ordered([*_warnings(runs, paired), *notes]),
    )


def _best_pairing(profiles: Sequence[Profile]) -> tuple[int, Paired]:
    """With the first run; or with the last, where an early rebuild leaves more runs like it."""
    from_first = paired_with(profiles, 0)
    from_last = paired_with(profiles, len(profiles) - 1) if len(from_first) * 2 <= len(profiles) else {}
    return (0, from_first) if len(from_first) >= len(from_last) else (len(profiles) - 1, from_last)


def _run(label: str, result: Result, judgement: Judgement | None) -> ComparedRun:
    (profile,) = result.profiles
    spread = per_inference(
        profile.subgraphs,
        lambda subgraph: subgraph.spread.p95 - subgraph.spread.min if subgraph.spread else None,
        of_table=True,
    )
    return ComparedRun(
        label=label,
        result=result,
        profile=profile,
        judgement=judgement,
        budget=result.budget,
        precision=_precision(result),
        input_size=profile.input_size,
        spread=None if spread is None else spread / profile.total_cycles,
    )


def _precision(result: Result) -> str | None:
    """Of the layers with weights: a softmax or a conversion gives floats in any build."""
    bits = {layer.bits or 0 for layer in result.layers if layer.bits in (8, 16) and (layer.kernel or layer.in_channels)}
    stated = [setting.value for setting in result.settings if setting.key in _PRECISION_KEYS]
    widths = "+".join(map(str, sorted(bits))) or next(iter(stated), None)
    return f"{widths}-bit" if widths else None


def _moved_layers(profiles: Sequence[Profile], paired: Paired) -> tuple[MovedLayer, ...]:
    """Ranked by the range of their medians, with no test: a series is read for its trend.

    A layer that some of the aligned runs lack has moved by its whole time.
    """
    followed: dict[Hashable, dict[int, Layer]] = {}
    for run, partners in paired.items():
        in_anchor = {theirs: ours for ours, theirs in partners.items()}
        for layer in profiles[run].layers:
            followed.setdefault(in_anchor.get(layer.key) or (layer.key, layer.name, layer.type), {})[run] = layer
    moved = []
    for by_run in followed.values():
        times = {run: layer.ms for run, layer in by_run.items()}
        least, most = min(times.values()) if len(times) == len(paired) else 0, max(times.values())
        if most > least * (1 + LEAST_LAYER_CHANGE):
            moved.append(
                MovedLayer(
                    layer=next(iter(by_run.values())).label,
                    name=next((layer.name for layer in by_run.values() if layer.name), None),
                    kind=next((layer.kind for layer in by_run.values() if layer.kind), None),
                    ms=tuple(map(times.get, range(len(profiles)))),
                    range_ms=most - least,
                )
            )
    return tuple(sorted(moved, key=lambda layer: -layer.range_ms)[:_MOST_LAYERS])


def _moved_sections(alike: Mapping[int, Profile], runs: int) -> Iterator[MovedSection]:
    for row in side_by_side(alike) if len(alike) > 1 else ():
        named, times = next(iter(row.values())), {run: section.ms for run, section in row.items()}
        least = min(times.values()) if len(times) == len(alike) else 0
        ms = tuple(map(times.get, range(runs)))
        yield MovedSection(name=named.name, parent=named.parent, ms=ms, range_ms=max(times.values()) - least)


def _warnings(runs: Sequence[ComparedRun], paired: Paired) -> Iterator[Notice]:
    """A warning that several runs have is given once, with their labels."""
    alike: dict[Message, dict[str, Notice]] = {}
    for number, run in enumerate(runs):
        # Unlike networks differ in their calls as a matter of course.
        related = (number in paired and 0 in paired) or (run.judgement and run.judgement.doubts)
        for item in (*run.result.warnings, *(pair_warnings(run.judgement) if run.judgement and related else ())):
            if item.severity != "note" and item.code != "soc-assumed":
                alike.setdefault(item.message, {}).setdefault(run.label, item)
    for by_label in alike.values():
        first = next(iter(by_label.values()))
        placed = first if len(by_label) == 1 else replace(first, file=None, line=None)
        yield replace(placed, network=listing(by_label, 3))
    assumed = tuple(run.label for run in runs if run.profile.clock.source == "assumed")
    if assumed and len({run.profile.clock.mhz for run in runs}) > 1:
        yield notice(Warn.CLOCK_ASSUMED_AMONG_OTHERS, labels=assumed)
