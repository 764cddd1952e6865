"""Two runs in detail: each network's totals, subgraphs, sections and layers, as the judge finds them.

A build with no trace and no estimates has only floors: the fewest cycles in which the hardware could run each layer.
Floors are not times, so such a diff is "by work", and compares MACs.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import median
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.assumptions import on_one_known_clock, with_floors_for_estimates
from tidlperf.analysis.budget import BUDGET_WARNING_CODES
from tidlperf.comparison.align import Alignment, NetworkPair, SubgraphPair, match_subgraphs, pair_networks
from tidlperf.comparison.builds import Difference, other_differences, unlike_inputs
from tidlperf.comparison.findings import DiffSide, Partners, compiled_differently, findings_only_in
from tidlperf.comparison.gate import GateInput
from tidlperf.comparison.judge import (
    LEAST_LAYER_CHANGE,
    LEAST_TOTAL_CHANGE,
    Change,
    Judgement,
    TotalChange,
    Verdict,
    doubts_spoiling_comparison,
    judge,
    judge_totals,
    pair_warnings,
    share_a_total,
)
from tidlperf.comparison.sections import divided_alike, sections_across_runs
from tidlperf.comparison.significance import ALPHA, far_apart, scatter
from tidlperf.model.options import OptionChange, changes_between
from tidlperf.notices import Notice, Warn, notice, sort_by_severity
from tidlperf.profile.doubts import Doubt, doubts_affecting
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Finding, Result
from tidlperf.profile.types import FLOORS, MEASURED, Layer, Subgraph
from tidlperf.records import recast

_BEFORE, _AFTER = 0, 1  # the sides' numbers, for the functions that take any number of runs
_MOST_STEPS = 8  # in the waterfall
_NOTABLE_CHANGE = 0.05  # of the network's time, for a change outside the layers to be warned of
_WORST_LAST: tuple[Verdict, ...] = ("same", "faster", "unknown", "slower")


class LayerChange(Change, frozen=True, kw_only=True):
    """A layer's change. Its times are of one inference, with the after side's calls."""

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
    def is_worth_showing(self) -> bool:
        """Whether the layer is worth showing: it changed, or its verdict is unknown but the difference is large."""
        if self.verdict == "unknown":
            return self.change is None or abs(self.change) >= LEAST_LAYER_CHANGE
        return self.verdict != "same"


class SubgraphChange(Change, frozen=True, kw_only=True):
    """A subgraph's change. Its times are of one call."""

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
    sets_a_time_beside_a_floor: bool = False

    @property
    def comparable_delta_ms(self) -> float | None:
        """The change in ms. None between a time and a floor, whose difference means nothing."""
        return None if self.sets_a_time_beside_a_floor else self.delta_ms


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
    layer_or_kind: LayerChange | KindChange | None = None
    count: int | None = None

    @property
    def names_a_cause(self) -> bool:
        """Whether the step names a cause, and is not just what is left over."""
        return self.what not in ("others", "residue")


class GoneFinding(Struct, frozen=True):
    finding: Finding
    saved_ms: float | None  # None where the sides cannot be compared
    is_saving_in_layers: bool  # `saved_ms` is of its own layers, and not of the latency, which other changes move


class NetworkDiff(Struct, frozen=True, kw_only=True):
    judgement: Judgement
    before: Profile  # both sides are divided into the same sections. By work, floors replace any estimates
    after: Profile
    compares_macs: bool  # a side's layers have only floors, so MACs are compared in place of their times
    overall: Change  # the change in the C7x's time. By work, it is the change in MACs, and its ms are floors
    subgraphs: tuple[SubgraphChange, ...]
    sections: tuple[SectionChange, ...]
    layer_tests: int  # how many layers were tested at once, for Bonferroni's correction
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
    def covers_same_subgraphs(self) -> bool:
        """Whether both sides cover the same part of the network, and not one subgraph against something else."""
        return "parts-differ" not in self.judgement.doubts

    @property
    def sets_a_time_beside_a_floor(self) -> bool:
        """Whether one side's layers were measured, and the other's have only floors."""
        return self.compares_macs and MEASURED in (self.before.origin, self.after.origin)

    @property
    def totals(self) -> list[TotalChange]:
        return self.judgement.listed_times if self.compares_macs else self.judgement.listed_totals

    @property
    def latency(self) -> TotalChange | None:
        return self.judgement.latency if self.judgement.has_real_times else None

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
    def worst_network(self) -> NetworkDiff:
        """The network with the worst verdict, and then the largest change. Its verdict is the whole diff's."""

        def badness(network: NetworkDiff) -> tuple[int, float]:
            change = network.latency or network.overall
            return _WORST_LAST.index(change.verdict), abs(change.change or 0)

        return max(self.networks, key=badness)

    @property
    def gate_input(self) -> GateInput:
        unpaired = [profile.name for profile in (*self.removed, *self.added)]
        judgements = [network.judgement for network in self.networks]
        return GateInput(judgements, ("the before side", "the after side"), unpaired)


def diff_results(before: Result, after: Result, notes: Sequence[Notice] = ()) -> DiffResult | None:
    """The diff of two results. None when no network of one side is a network of the other."""
    before, after = on_one_known_clock([before, after])
    pairs = [pair for pair in pair_networks(before.profiles, after.profiles) if share_a_total(pair.before, pair.after)]
    networks = tuple(_network_diff(before, after, pair) for pair in pairs)
    if not networks:
        return None
    paired_before = {pair.before.number for pair in pairs}
    paired_after = {pair.after.number for pair in pairs}
    added = tuple(profile for profile in after.profiles if profile.number not in paired_after)
    removed = tuple(profile for profile in before.profiles if profile.number not in paired_before)
    diff = DiffResult(before=before, after=after, networks=networks, added=added, removed=removed, warnings=())
    return replace(diff, warnings=sort_by_severity([*_warnings(diff), *notes]))


def _network_diff(before: Result, after: Result, pair: NetworkPair) -> NetworkDiff:
    """One network's diff: its totals, and whichever of its subgraphs, sections, layers and findings can be compared."""
    judgement = judge_totals(pair.before, pair.after, ["name-guessed"] if pair.rests_on_guessed_name else [])
    old, new = pair.before, pair.after
    if not judgement.has_layers:  # a side ran with tracing off, so only the calls compare
        return NetworkDiff(
            judgement=judgement,
            before=old,
            after=new,
            compares_macs=False,
            overall=judgement.latency,
            subgraphs=(),
            sections=(),
            layer_tests=1,
        )

    origins = {old.origin, new.origin}
    by_work = FLOORS in origins
    if by_work and MEASURED not in origins:  # an estimate cannot be compared with a floor, so use floors on both sides
        old = with_floors_for_estimates(old, before)
        new = with_floors_for_estimates(new, after)
    with_same_sections = divided_alike([old, new])
    old = with_same_sections.get(_BEFORE, old)
    new = with_same_sections.get(_AFTER, new)
    if by_work:
        overall = replace(_work_change(old, new), verdict=judgement.verdict)
    else:
        overall = judgement.c7x_total
    matches = match_subgraphs(old, new)
    paired_layer_count = max(1, sum(len(match.pairs or ()) for match in matches))
    layer_tests = None if by_work else paired_layer_count  # None leaves the layers out
    subgraphs = tuple(_subgraph_change(old, new, match, judgement.doubts, layer_tests) for match in matches)
    diff = NetworkDiff(
        judgement=judgement,
        before=old,
        after=new,
        compares_macs=by_work,
        overall=overall,
        subgraphs=subgraphs,
        sections=tuple(
            _section_changes(with_same_sections, overall.verdict, doubts_affecting("sum", judgement.doubts))
        ),
        layer_tests=paired_layer_count,
    )

    if diff.sets_a_time_beside_a_floor:  # the ratio of a time to a floor means nothing. Only that of the MACs is kept
        diff = replace(
            diff,
            overall=overall if old.macs and new.macs else replace(overall, change=None),
            subgraphs=tuple(replace(subgraph, change=None) for subgraph in subgraphs),
            sections=tuple(replace(section, change=None, sets_a_time_beside_a_floor=True) for section in diff.sections),
        )
    if not diff.covers_same_subgraphs:  # the sides show different subgraphs, so none may be called added or removed
        return replace(diff, subgraphs=tuple(replace(subgraph, verdict="unknown") for subgraph in subgraphs))
    if not by_work:
        kinds = _kind_changes(old, new)
        diff = replace(diff, kinds=kinds, steps=tuple(_waterfall(old, subgraphs, kinds, overall.delta_ms)))
    return _with_findings(diff, DiffSide(before, pair.before), DiffSide(after, pair.after))


def _with_findings(diff: NetworkDiff, old_side: DiffSide, new_side: DiffSide) -> NetworkDiff:
    """The diff, with the findings that came and those that went."""
    old_to_new = []
    new_to_old = []
    for layer in diff.layers:
        if layer.before and layer.after:
            is_the_same = layer.verdict == "same"
            old_to_new.append(Partners(layer.before, layer.after, is_the_same))
            new_to_old.append(Partners(layer.after, layer.before, is_the_same))
    added = findings_only_in(new_side, old_side, new_to_old)
    removed = findings_only_in(old_side, new_side, old_to_new)
    return replace(
        diff, findings_added=added, findings_removed=tuple(_gone_finding(finding, diff) for finding in removed)
    )


def _work_change(before: Profile, after: Profile) -> Change:
    """The change in MACs, or in the floors where MACs are unknown. Its ms are the floors, and it has no verdict yet."""
    before_ms = before.ms(before.total_cycles)
    after_ms = after.ms(after.total_cycles)
    if before.macs and after.macs:
        change = after.macs / before.macs - 1
    else:
        change = after_ms / before_ms - 1
    return Change(before_ms=before_ms, after_ms=after_ms, change=change, verdict="unknown")


def _subgraph_change(
    before: Profile, after: Profile, match: SubgraphPair, doubts: Sequence[Doubt], layer_tests: int | None
) -> SubgraphChange:
    """The change in one call of a subgraph, and in each of its layers.

    `layer_tests` is the number of paired layers in the network, which are all tested at once. A diff by work passes
    None to leave the layers out, because which layers have a floor depends on the files that were given.
    """
    old, new = match.before, match.after
    change = judge(
        before.timing_of(old.layers, old.total_cycles, calls=1) if old else None,
        after.timing_of(new.layers, new.total_cycles, calls=1) if new else None,
        LEAST_TOTAL_CHANGE,
        tests=len(before.subgraphs),
        doubts=doubts_affecting("sum", doubts),  # only those that spoil a sum of layers
    )
    layers = []
    if layer_tests:
        layers = list(_layer_changes(before, after, match, layer_tests, doubts_affecting("layer", doubts)))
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
    before: Profile, after: Profile, match: SubgraphPair, tests: int, doubts: Sequence[Doubt]
) -> Iterator[LayerChange]:
    """The change in each layer of the subgraph, those that came or went included. Nothing if it is not aligned."""
    if not (match.before and match.after and match.pairs):
        return
    name = match.after.name
    # Both sides use the after side's number of calls, so that more calls do not look like slower layers.
    calls = match.after.runs_per_inference
    # A few frames of one layer may agree by chance, so the typical layer's scatter is the least noise assumed.
    usual_scatter = max(
        median(scatter(layer.samples) for layer in match.before.layers),
        median(scatter(layer.samples) for layer in match.after.layers),
    )

    def layer_change(old: Layer | None, new: Layer | None, how: Alignment | None = None) -> LayerChange:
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
            yield layer_change(layer, unpaired.pop(partner_id), how)
        else:
            yield layer_change(layer, None)
    for layer in unpaired.values():
        yield layer_change(None, layer)


def _section_changes(
    sides: Mapping[int, Profile], total_verdict: Verdict, doubts: Sequence[Doubt]
) -> Iterator[SectionChange]:
    """The change in each section. `sides` holds both profiles, or is empty where they share no sections."""
    sections = sections_across_runs(sides)
    layers_by_key = {run: {layer.key: layer for layer in profile.layers} for run, profile in sides.items()}
    # If the total did not change, one of many sections could pass the test by chance, so Bonferroni's correction
    # applies. If it did change, the question is only where, and no correction is made.
    tests = 1 if total_verdict in ("slower", "faster") else len(sections)
    for by_side in sections:
        timings = {}
        for run, section in by_side.items():
            layers = [layers_by_key[run][key] for key in section.keys]
            timings[run] = sides[run].timing_of(layers, section.cycles)
        either_side = next(iter(by_side.values()))
        old = by_side.get(_BEFORE)
        new = by_side.get(_AFTER)
        # A large section can move the total by a change too small to count in one layer, so its threshold is lower.
        least_change = min(LEAST_LAYER_CHANGE, LEAST_TOTAL_CHANGE / (either_side.share or 1))
        change = judge(timings.get(_BEFORE), timings.get(_AFTER), least_change, doubts=doubts)
        fails_correction = change.verdict in ("slower", "faster") and (change.p_value or 0) > ALPHA / tests
        if fails_correction and not far_apart(timings[_BEFORE].frames, timings[_AFTER].frames):
            change = replace(change, verdict="unknown")
        yield recast(
            change,
            SectionChange,
            network_name=sides[_AFTER].name,
            name=either_side.name,
            parent=either_side.parent,
            before_macs=old.macs if old else None,
            after_macs=new.macs if new else None,
        )


def _kind_changes(before: Profile, after: Profile) -> tuple[KindChange, ...]:
    """The change in each kind of layer, the largest first. Empty unless both sides know their kinds."""
    old = {total.kind: total.ms for total in before.kinds}
    new = {total.kind: total.ms for total in after.kinds}
    if not old or not new:
        return ()
    changes = (
        KindChange(kind, old.get(kind), new.get(kind), new.get(kind, 0) - old.get(kind, 0)) for kind in old | new
    )
    return tuple(sorted(changes, key=lambda change: -abs(change.delta_ms)))


def _waterfall(
    before: Profile, subgraphs: Sequence[SubgraphChange], kinds: Sequence[KindChange], delta_ms: float
) -> Iterator[WaterfallStep]:
    """The steps of a waterfall chart, which add up to `delta_ms`.

    The largest changes get a step each: by layer, or by kind of layer where the layers could not be paired. Then come
    the other changes together, the effect of more or fewer calls, and the residue that nothing explains.
    """
    by_layer = all(subgraph.aligned for subgraph in subgraphs)
    if by_layer:
        layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
        candidates = [WaterfallStep(what="layer", delta_ms=layer.delta_ms, layer_or_kind=layer) for layer in layers]
    else:
        candidates = [WaterfallStep(what="kind", delta_ms=kind.delta_ms, layer_or_kind=kind) for kind in kinds]
    if not candidates:
        return
    candidates.sort(key=lambda step: (not _deserves_a_bar(step), -abs(step.delta_ms)))
    steps = list(filter(_deserves_a_bar, candidates[:_MOST_STEPS]))
    if others := candidates[len(steps) :]:
        steps.append(WaterfallStep(what="others", delta_ms=sum(step.delta_ms for step in others), count=len(others)))
    # The layers' changes assume equally many calls on both sides, so a change in the number of calls needs its own
    # step. The changes by kind already include it.
    sides = [(subgraph.before, subgraph.after) for subgraph in subgraphs if subgraph.before and subgraph.after]
    cycles_from_calls = sum(old.total_cycles * (new.runs_per_inference - old.runs_per_inference) for old, new in sides)
    if by_layer and cycles_from_calls:
        steps.append(WaterfallStep(what="calls", delta_ms=before.ms(cycles_from_calls)))
    steps.append(WaterfallStep(what="residue", delta_ms=delta_ms - sum(step.delta_ms for step in steps)))
    starts = accumulate((step.delta_ms for step in steps), initial=0.0)
    yield from (replace(step, start_ms=start) for step, start in zip(steps, starts, strict=False))


def _deserves_a_bar(step: WaterfallStep) -> bool:
    if isinstance(step.layer_or_kind, LayerChange):
        return step.layer_or_kind.is_worth_showing and step.delta_ms != 0
    return True


def _gone_finding(finding: Finding, diff: NetworkDiff) -> GoneFinding:
    """A finding that the after side no longer has, with the time that was saved.

    The saving is measured in the finding's own layers, if all of them remain and no layer was added. Otherwise their
    work may have moved to new layers, so the change in the latency is taken. If no layers could be paired at all, the
    sides may be different models, and a finding about layers gets no saving.
    """
    kept = [layer for layer in diff.layers if layer.before and layer.after and layer.before.key in finding.keys]
    latency = diff.latency
    pairing_failed = not (diff.layers or diff.compares_macs)  # a diff by work does not try to pair layers
    if not latency or doubts_spoiling_comparison(latency.doubts) or (finding.keys and pairing_failed):
        return GoneFinding(finding, saved_ms=None, is_saving_in_layers=False)
    all_kept = kept and len(kept) == len(finding.keys)
    if all_kept and not any(layer.verdict == "added" for layer in diff.layers):
        return GoneFinding(finding, saved_ms=-sum(layer.delta_ms for layer in kept), is_saving_in_layers=True)
    return GoneFinding(finding, saved_ms=-latency.delta_ms, is_saving_in_layers=False)


def _warnings(diff: DiffResult) -> Iterator[Notice]:
    """The diff's warnings: each side's own, and those on what makes the sides less comparable."""
    before, after = diff.before, diff.after
    for network in diff.networks:
        if inputs := unlike_inputs(network.before, network.after):
            old_input, new_input = inputs
            yield replace(notice(Warn.INPUT_CHANGED, before=old_input, after=new_input), network=network.after.title)
    # These codes are dropped from each side's warnings, because the diff gives its own warnings on them.
    replaced_codes = list(BUDGET_WARNING_CODES)
    if not (before.origin.measured or after.origin.measured):
        yield _estimate_warning(diff.worst_network)
        replaced_codes += ["estimate-only", "soc-assumed"]
    yield from _side_warnings("Before", before, after, diff.removed, replaced_codes)
    yield from _side_warnings("After", after, before, diff.added, replaced_codes)
    if before.clock.mhz != after.clock.mhz and all(network.judgement.has_layers for network in diff.networks):
        yield notice(Warn.CLOCKS_DIFFER, before=before.clock.mhz, after=after.clock.mhz)
    if before.soc and after.soc and set(before.soc.candidates).isdisjoint(after.soc.candidates):
        yield notice(Warn.SOCS_DIFFER, before=before.soc.candidates[0], after=after.soc.candidates[0])
    for network in diff.networks:
        warnings = list(pair_warnings(network.judgement))
        if network.covers_same_subgraphs:
            warnings += _detail_warnings(network)
        for warning in warnings:
            yield replace(warning, network=network.after.title)


def _estimate_warning(diff: NetworkDiff) -> Notice:
    """The warning that says what is compared, when neither side has a trace.

    That is the calls' times in the artifacts' result.yaml, else the compiler's estimates, else the amount of work.
    """
    if diff.before.call_is_from_result and diff.after.call_is_from_result:
        return notice(Warn.ESTIMATE_ONLY_CALL)
    if diff.before.call_is_from_result or diff.after.call_is_from_result:
        return notice(Warn.ESTIMATE_ONLY_ONE_CALL)
    if any(total.level == "layers" for total in diff.totals):
        return notice(Warn.ESTIMATE_ONLY_COMPILER)
    return notice(Warn.ESTIMATE_ONLY_WORK)


def _side_warnings(
    side: str, result: Result, other: Result, unpaired: Sequence[Profile], left_out_codes: Sequence[str]
) -> Iterator[Notice]:
    """One side's own warnings, and one for its `unpaired` networks, each marked with the side."""
    for warning in result.warnings:
        # This note explains the layers' shares of the time, which a report shows and a diff does not.
        is_about_shares = warning.code == "several-networks" and warning.severity == "note"
        if warning.code not in left_out_codes and not is_about_shares:
            yield replace(warning, side="Both runs" if warning in other.warnings else side)
    if unpaired:
        names = tuple(profile.name for profile in unpaired)
        yield replace(notice(Warn.NETWORKS_DIFFER, names=names), side=side)


def _detail_warnings(diff: NetworkDiff) -> Iterator[Notice]:
    """The warnings that bear on a network's subgraphs and layers, and not on its totals."""
    before, after = diff.before, diff.after
    if not diff.judgement.has_layers:
        return
    old_level = before.environment.debug_level
    new_level = after.environment.debug_level
    if old_level is not None and new_level is not None and old_level != new_level:
        yield notice(Warn.DEBUG_LEVELS_DIFFER, before=old_level, after=new_level)
    if diff.compares_macs:  # the other warnings are about layers' times, which such a diff does not compare
        return
    if len(before.subgraphs) != len(after.subgraphs):
        yield notice(Warn.NOT_ALIGNED_CUT, before=len(before.subgraphs), after=len(after.subgraphs))
    elif not all(subgraph.aligned for subgraph in diff.subgraphs):
        both_have_artifacts = all(any(layer.type for layer in side.layers) for side in (before, after))
        yield notice(Warn.NOT_ALIGNED_WITH_ARTIFACTS if both_have_artifacts else Warn.NOT_ALIGNED)
    network = diff.judgement.totals.get("network")
    if network and before.complete and after.complete:  # a missing row would look like time outside the layers
        outside_ms = network.delta_ms - diff.overall.delta_ms
        if abs(outside_ms) > _NOTABLE_CHANGE * (network.before_ms or 0):
            yield notice(Warn.OUTSIDE_LAYERS_CHANGED, delta_ms=outside_ms)
