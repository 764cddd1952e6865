"""Two runs in detail: each network's totals, subgraphs, sections and layers, as the judge finds them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import median
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.assumptions import as_floors, on_one_known_clock
from tidlperf.analysis.budget import OF_A_BUDGET
from tidlperf.comparison.align import Alignment, Match, NetworkPair, match_subgraphs, pair_networks
from tidlperf.comparison.builds import Difference, other_differences, unlike_inputs
from tidlperf.comparison.findings import Partners, Side, compiled_differently, findings_only_in
from tidlperf.comparison.gate import GateInput
from tidlperf.comparison.judge import (
    LEAST_LAYER_CHANGE,
    LEAST_TOTAL_CHANGE,
    Change,
    Judgement,
    TotalChange,
    Verdict,
    judge,
    judge_totals,
    on_the_change,
    pair_warnings,
    share_a_total,
)
from tidlperf.comparison.sections import divided_alike, side_by_side
from tidlperf.comparison.significance import ALPHA, far_apart, scatter
from tidlperf.model.options import OptionChange, changes_between
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.doubts import Doubt, reaching
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Finding, Result
from tidlperf.profile.types import FLOORS, MEASURED, Layer, Subgraph
from tidlperf.records import recast

_MOST_STEPS = 8
_NOTABLE_CHANGE = 0.05
_WORST_LAST: tuple[Verdict, ...] = ("same", "faster", "unknown", "slower")


class LayerChange(Change, frozen=True, kw_only=True):
    """Its times are of one inference, with the after side's calls."""

    before: Layer | None
    after: Layer | None
    network_name: str
    subgraph: str
    aligned_by: Alignment | None = None

    @property
    def sides(self) -> list[Layer]:
        return [layer for layer in (self.before, self.after) if layer]

    @property
    def name(self) -> str | None:
        return self.sides[-1].name or self.sides[0].name

    @property
    def kind(self) -> str | None:
        return self.sides[-1].kind or self.sides[0].kind

    @property
    def stands_out(self) -> bool:
        """It changed; or it has no verdict, and differs by as much as would count if that were proven."""
        if self.verdict == "unknown":
            return self.change is None or abs(self.change) >= LEAST_LAYER_CHANGE
        return self.verdict != "same"


class SubgraphChange(Change, frozen=True, kw_only=True):
    """Its times are of one call."""

    name: str
    before: Subgraph | None
    after: Subgraph | None
    aligned: bool = False
    layers: tuple[LayerChange, ...] = ()  # largest change first


class SectionChange(Change, frozen=True, kw_only=True):
    network_name: str
    name: str
    parent: str | None
    before_macs: int | None
    after_macs: int | None


class KindChange(Struct, frozen=True):
    kind: str
    before_ms: float | None  # None where that side has no layer of the kind
    after_ms: float | None
    delta_ms: float


class WaterfallStep(Struct, frozen=True, kw_only=True):
    """One bar of the waterfall. The steps add up to the change on the C7x."""

    what: Literal["layer", "kind", "others", "calls", "residue"]
    delta_ms: float
    start_ms: float = 0  # the sum of the steps before it
    of: LayerChange | KindChange | None = None
    count: int | None = None

    @property
    def explains(self) -> bool:
        return self.what not in ("others", "residue")


class GoneFinding(Struct, frozen=True):
    finding: Finding
    saved_ms: float | None  # None where the sides cannot be compared
    in_its_layers: bool  # and otherwise in the latency, which other changes move too


class NetworkDiff(Struct, frozen=True, kw_only=True):
    judgement: Judgement
    before: Profile  # with the same sections; and by work, with floors for cycles
    after: Profile
    by_work: bool  # nothing was measured, and a side lacks the compiler's estimates
    overall: Change  # on the C7x; or by work of the MACs, with the floors for ms
    subgraphs: tuple[SubgraphChange, ...]
    sections: tuple[SectionChange, ...]
    layer_tests: int
    kinds: tuple[KindChange, ...] = ()
    steps: tuple[WaterfallStep, ...] = ()
    findings_added: tuple[Finding, ...] = ()
    findings_removed: tuple[GoneFinding, ...] = ()

    @property
    def options_changed(self) -> list[OptionChange]:
        return changes_between(self.before.options, self.after.options)

    @property
    def also_changed(self) -> list[Difference]:
        return list(other_differences(self.before, self.after))

    @property
    def same_part(self) -> bool:
        """False sets one subgraph against something else."""
        return "parts-differ" not in self.judgement.doubts

    @property
    def totals(self) -> list[TotalChange]:
        return self.judgement.times if self.by_work else self.judgement.listed

    @property
    def latency(self) -> TotalChange | None:
        return self.judgement.latency if self.judgement.timed else None

    @property
    def layers(self) -> list[LayerChange]:
        return [layer for subgraph in self.subgraphs for layer in subgraph.layers]


class DiffResult(Struct, frozen=True, kw_only=True):
    kind: Literal["diff"] = "diff"
    before: Result
    after: Result
    networks: tuple[NetworkDiff, ...]
    added: tuple[Profile, ...]  # the networks that only one side has
    removed: tuple[Profile, ...]
    warnings: tuple[Notice, ...]

    @property
    def worst(self) -> NetworkDiff:
        """The network that speaks for the whole diff."""

        def badness(network: NetworkDiff) -> tuple[int, float]:
            change = network.latency or network.overall
            return _WORST_LAST.index(change.verdict), abs(change.change or 0)

        return max(self.networks, key=badness)

    @property
    def gate_input(self) -> GateInput:
        unpaired = [profile.name for profile in (*self.removed, *self.added)]
        return GateInput(
            [network.judgement for network in self.networks], ("the before side", "the after side"), unpaired
        )


def diff_results(before: Result, after: Result, notes: Sequence[Notice] = ()) -> DiffResult | None:
    """None when no network of one side is a network of the other."""
    before, after = on_one_known_clock([before, after])
    pairs = [pair for pair in pair_networks(before.profiles, after.profiles) if share_a_total(pair.before, pair.after)]
    networks = tuple(_network_diff(before, after, pair) for pair in pairs)
    if not networks:
        return None
    added = tuple(profile for profile in after.profiles if profile.number not in {pair.after.number for pair in pairs})
    removed = tuple(
        profile for profile in before.profiles if profile.number not in {pair.before.number for pair in pairs}
    )
    diff = DiffResult(before=before, after=after, networks=networks, added=added, removed=removed, warnings=())
    return replace(diff, warnings=ordered([*_warnings(diff), *notes]))


def _network_diff(before: Result, after: Result, pair: NetworkPair) -> NetworkDiff:
    judgement = judge_totals(pair.before, pair.after, ["name-guessed"] if pair.by_guess else [])
    old, new = pair.before, pair.after
    if not judgement.has_layers:
        return NetworkDiff(
            judgement=judgement,
            before=old,
            after=new,
            by_work=False,
            overall=judgement.latency,
            subgraphs=(),
            sections=(),
            layer_tests=1,
        )
    origins = {old.origin, new.origin}
    by_work = FLOORS in origins and MEASURED not in origins
    if by_work:
        old, new = as_floors(old, before), as_floors(new, after)
    alike = divided_alike([old, new])
    old, new = alike.get(0, old), alike.get(1, new)
    overall = replace(_work_change(old, new), verdict=judgement.verdict) if by_work else judgement.on_c7x
    matches = match_subgraphs(old, new)
    tests = max(1, sum(len(match.pairs or ()) for match in matches))
    subgraphs = tuple(
        _subgraph_change(old, new, match, judgement.doubts, None if by_work else tests) for match in matches
    )
    diff = NetworkDiff(
        judgement=judgement,
        before=old,
        after=new,
        by_work=by_work,
        overall=overall,
        subgraphs=subgraphs,
        sections=tuple(_section_changes(alike, overall.verdict, reaching("sum", judgement.doubts))),
        layer_tests=tests,
    )
    if not diff.same_part:  # nothing came or went: each side just lacks what the other shows
        return replace(diff, subgraphs=tuple(replace(subgraph, verdict="unknown") for subgraph in subgraphs))
    kinds = () if by_work else _kind_changes(old, new)
    old_side, new_side = Side(before, pair.before), Side(after, pair.after)
    paired = [(each.before, each.after, each.verdict == "same") for each in diff.layers if each.before and each.after]
    added = findings_only_in(new_side, old_side, [Partners(now, then, same) for then, now, same in paired])
    removed = findings_only_in(old_side, new_side, [Partners(then, now, same) for then, now, same in paired])
    return replace(
        diff,
        kinds=kinds,
        steps=() if by_work else tuple(_waterfall(old, subgraphs, kinds, overall.delta_ms)),
        findings_added=added,
        findings_removed=tuple(_gone(finding, diff) for finding in removed),
    )


def _work_change(before: Profile, after: Profile) -> Change:
    before_ms, after_ms = before.ms(before.total_cycles), after.ms(after.total_cycles)
    change = after.macs / before.macs - 1 if before.macs and after.macs else after_ms / before_ms - 1
    return Change(before_ms=before_ms, after_ms=after_ms, change=change, verdict="unknown")


def _subgraph_change(
    before: Profile, after: Profile, match: Match, doubts: Sequence[Doubt], layer_tests: int | None
) -> SubgraphChange:
    """With no `layer_tests` its layers are left out: by work, the files at hand decide which have a floor."""
    old, new = match.before, match.after
    change = judge(
        before.timing_of(old.layers, old.total_cycles, calls=1) if old else None,
        after.timing_of(new.layers, new.total_cycles, calls=1) if new else None,
        LEAST_TOTAL_CHANGE,
        len(before.subgraphs),
        reaching("sum", doubts),
    )
    layers = _layer_changes(before, after, match, layer_tests, reaching("layer", doubts)) if layer_tests else ()
    return recast(
        change,
        SubgraphChange,
        name=next(subgraph.name for subgraph in (new, old) if subgraph),
        before=old,
        after=new,
        aligned=bool(match.pairs),
        layers=tuple(sorted(layers, key=lambda layer: -abs(layer.delta_ms))),
    )


def _layer_changes(
    before: Profile, after: Profile, match: Match, tests: int, doubts: Sequence[Doubt]
) -> Iterator[LayerChange]:
    if not (match.before and match.after and match.pairs):
        return
    name, calls = match.after.name, match.after.passes
    usual_scatter = max(median(scatter(layer.samples) for layer in side.layers) for side in (match.before, match.after))

    def changed(old: Layer | None, new: Layer | None, how: Alignment | None = None) -> LayerChange:
        timings = (
            before.timing_of([old], calls=calls) if old else None,
            after.timing_of([new], calls=calls) if new else None,
        )
        has_cause = bool(old and new and compiled_differently(old, new))
        change = judge(*timings, LEAST_LAYER_CHANGE, tests, doubts, usual_scatter=usual_scatter, has_cause=has_cause)
        return recast(
            change, LayerChange, before=old, after=new, network_name=after.name, subgraph=name, aligned_by=how
        )

    unpaired = {layer.id: layer for layer in match.after.layers}
    for layer in match.before.layers:
        partner = match.pairs.get(layer.id)
        if partner:
            partner_id, how = partner
            yield changed(layer, unpaired.pop(partner_id), how)
        else:
            yield changed(layer, None)
    for layer in unpaired.values():
        yield changed(None, layer)


def _section_changes(sides: Mapping[int, Profile], total: Verdict, doubts: Sequence[Doubt]) -> Iterator[SectionChange]:
    """`sides` are before and after, or neither."""
    rows = side_by_side(sides)
    timed = {run: {layer.key: layer for layer in profile.layers} for run, profile in sides.items()}
    # Once the total has changed, the question is only where. Otherwise one of many would pass by chance.
    tests = 1 if total in ("slower", "faster") else len(rows)
    for row in rows:
        timings = {
            run: sides[run].timing_of([timed[run][key] for key in section.keys], section.cycles)
            for run, section in row.items()
        }
        named = next(iter(row.values()))
        old, new = row.get(0), row.get(1)
        # A large section moves the total with a change that would not count in one layer.
        least = min(LEAST_LAYER_CHANGE, LEAST_TOTAL_CHANGE / (named.share or 1))
        change = judge(timings.get(0), timings.get(1), least, doubts=doubts)
        is_weak = change.verdict in ("slower", "faster") and (change.p_value or 0) > ALPHA / tests
        if is_weak and not far_apart(timings[0].frames, timings[1].frames):
            change = replace(change, verdict="unknown")
        yield recast(
            change,
            SectionChange,
            network_name=sides[1].name,
            name=named.name,
            parent=named.parent,
            before_macs=old.macs if old else None,
            after_macs=new.macs if new else None,
        )


def _kind_changes(before: Profile, after: Profile) -> tuple[KindChange, ...]:
    old, new = ({total.kind: total.ms for total in profile.kinds} for profile in (before, after))
    if not old or not new:
        return ()
    changes = (
        KindChange(kind, old.get(kind), new.get(kind), new.get(kind, 0) - old.get(kind, 0)) for kind in old | new
    )
    return tuple(sorted(changes, key=lambda change: -abs(change.delta_ms)))


def _waterfall(
    before: Profile, subgraphs: Sequence[SubgraphChange], kinds: Sequence[KindChange], delta_ms: float
) -> Iterator[WaterfallStep]:
    by_layer = all(subgraph.aligned for subgraph in subgraphs)
    if by_layer:
        layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
        candidates = [WaterfallStep(what="layer", delta_ms=layer.delta_ms, of=layer) for layer in layers]
    else:
        candidates = [WaterfallStep(what="kind", delta_ms=kind.delta_ms, of=kind) for kind in kinds]
    if not candidates:
        return
    candidates.sort(key=lambda step: (not _moved(step), -abs(step.delta_ms)))
    steps = list(filter(_moved, candidates[:_MOST_STEPS]))
    if others := candidates[len(steps) :]:
        steps.append(WaterfallStep(what="others", delta_ms=sum(step.delta_ms for step in others), count=len(others)))
    # What the old subgraphs would have added, had they been called as often as the new. The kinds count that already.
    sides = [(subgraph.before, subgraph.after) for subgraph in subgraphs if subgraph.before and subgraph.after]
    by_calls = sum(old.total_cycles * (new.passes - old.passes) for old, new in sides)
    if by_layer and by_calls:
        steps.append(WaterfallStep(what="calls", delta_ms=before.ms(by_calls)))
    steps.append(WaterfallStep(what="residue", delta_ms=delta_ms - sum(step.delta_ms for step in steps)))
    starts = accumulate((step.delta_ms for step in steps), initial=0.0)
    yield from (replace(step, start_ms=start) for step, start in zip(steps, starts, strict=False))


def _moved(step: WaterfallStep) -> bool:
    return not isinstance(step.of, LayerChange) or (step.of.stands_out and step.delta_ms != 0)


def _gone(finding: Finding, diff: NetworkDiff) -> GoneFinding:
    """Layers that were replaced cannot tell what their successors cost."""
    kept = [layer for layer in diff.layers if layer.before and layer.after and layer.before.key in finding.keys]
    latency = diff.latency
    if not latency or on_the_change(latency.doubts):
        return GoneFinding(finding, None, False)
    if kept and len(kept) == len(finding.keys) and not any(layer.verdict == "added" for layer in diff.layers):
        return GoneFinding(finding, -sum(layer.delta_ms for layer in kept), True)
    return GoneFinding(finding, -latency.delta_ms, False)


def _warnings(diff: DiffResult) -> Iterator[Notice]:
    before, after = diff.before, diff.after
    for network in diff.networks:
        if inputs := unlike_inputs(network.before, network.after):
            yield replace(notice(Warn.INPUT_CHANGED, before=inputs[0], after=inputs[1]), network=network.after.title)
    unmeasured = not (before.origin.measured or after.origin.measured)
    from_results = [side.call_is_from_result for side in (diff.worst.before, diff.worst.after)]
    if unmeasured and any(from_results):
        yield notice(Warn.ESTIMATE_ONLY_CALL if all(from_results) else Warn.ESTIMATE_ONLY_ONE_CALL)
    elif unmeasured:
        estimated = any(total.level == "layers" for total in diff.worst.totals)
        yield notice(Warn.ESTIMATE_ONLY_COMPILER if estimated else Warn.ESTIMATE_ONLY_WORK)
    left_out = list(OF_A_BUDGET)  # the diff gives its own warnings in place of these
    if unmeasured:
        left_out += ["estimate-only", "soc-assumed"]
    for side, result, other, unpaired in (
        ("Before", before, after, diff.removed),
        ("After", after, before, diff.added),
    ):
        for item in result.warnings:
            is_about_shares = item.code == "several-networks" and item.severity == "note"  # only a report has shares
            if item.code not in left_out and not is_about_shares:
                yield replace(item, side="Both runs" if item in other.warnings else side)
        if unpaired:
            yield replace(notice(Warn.NETWORKS_DIFFER, names=tuple(profile.name for profile in unpaired)), side=side)
    if before.clock.mhz != after.clock.mhz and all(network.judgement.has_layers for network in diff.networks):
        yield notice(Warn.CLOCKS_DIFFER, before=before.clock.mhz, after=after.clock.mhz)
    if before.soc and after.soc and set(before.soc.candidates).isdisjoint(after.soc.candidates):
        yield notice(Warn.SOCS_DIFFER, before=before.soc.candidates[0], after=after.soc.candidates[0])
    for network in diff.networks:
        warnings = list(pair_warnings(network.judgement))
        if network.same_part:
            warnings += _detail_warnings(network)
        for item in warnings:
            yield replace(item, network=network.after.title)


def _detail_warnings(diff: NetworkDiff) -> Iterator[Notice]:
    before, after = diff.before, diff.after
    if not diff.judgement.has_layers:
        return
    levels = before.environment.debug_level, after.environment.debug_level
    if None not in levels and levels[0] != levels[1]:
        yield notice(Warn.DEBUG_LEVELS_DIFFER, before=levels[0], after=levels[1])
    if diff.by_work:
        return
    if len(before.subgraphs) != len(after.subgraphs):
        yield notice(Warn.NOT_ALIGNED_CUT, before=len(before.subgraphs), after=len(after.subgraphs))
    elif not all(subgraph.aligned for subgraph in diff.subgraphs):
        yield notice(Warn.NOT_ALIGNED)
    network = diff.judgement.totals.get("network")
    if network and before.complete and after.complete:
        outside = network.delta_ms - diff.overall.delta_ms
        if abs(outside) > _NOTABLE_CHANGE * (network.before_ms or 0):
            yield notice(Warn.OUTSIDE_LAYERS_CHANGED, delta_ms=outside)
