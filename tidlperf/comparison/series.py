"""Many runs in one table, each against the first. They need not be of one network."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.call.budget import judge_budget
from tidlperf.comparison.align import of_the_same_part
from tidlperf.comparison.caveats import calls_differ, parts_differ
from tidlperf.comparison.movers import Paired, moved_layers, paired_with
from tidlperf.comparison.sections import moved_sections
from tidlperf.comparison.sides import at_known_clock, nodes_on_arm
from tidlperf.comparison.totals import Total, times_of, total_changes
from tidlperf.comparison.types import Run, Series, TotalName
from tidlperf.result.doubts import doubts_about
from tidlperf.result.notice import Notice, ordered
from tidlperf.result.types import Result, per_inference
from tidlperf.result.warnings import Warn, notice
from tidlperf.units import listing, shape
from tidlperf.version import __version__

_WIDEST_FIRST: tuple[TotalName, ...] = ("call", "network", "layers")
_PRECISION_KEYS = ("tensor_bits", "numFeatureBits")


def compare_results(
    results: Sequence[Result], labels: Sequence[str], budget_ms: float | None, notes: Sequence[Notice] = ()
) -> Series:
    """Each result is of one network."""
    anchor, paired = _best_pairing(results)
    results = _on_their_networks_clock(results, paired)
    totals = list(map(times_of, results))
    timed = list(filter(None, totals))
    rate_basis = next(
        (name for name in _WIDEST_FIRST if timed and all(name in own for own in timed)), _WIDEST_FIRST[-1]
    )
    first = min(paired, default=0)
    basis = results[first].estimate_basis
    followed = {run: own for run, own in paired.items() if results[run].estimate_basis == basis != "floor"}
    runs = [_run(*own, rate_basis, budget_ms) for own in zip(results, labels, totals, strict=True)]
    runs[1:] = [
        _against(runs[0], totals[0], run, own, same_part=of_the_same_part(results[0], result))
        for run, own, result in zip(runs[1:], totals[1:], results[1:], strict=True)
    ]
    # Sections are the first paired run's. The pairing serves them too, unless it was made from the last run.
    sections = moved_sections(results, first, paired if first == anchor else None)
    return Series(
        runs=tuple(runs),
        rate_basis=rate_basis,
        budget_ms=budget_ms,
        aligned_runs=tuple(followed) if len(followed) > 1 else (),
        moved_layers=moved_layers(results, followed),
        warnings=ordered([*_warnings(results, labels, paired), *notes]),
        tool_version=__version__,
        sections=tuple(sections),
        ends=(results[0], results[-1]),
    )


def _best_pairing(results: Sequence[Result]) -> tuple[int, Paired]:
    """With the first run; or with the last, where an early rebuild leaves more runs like it."""
    from_first = paired_with(results, 0)
    from_last = paired_with(results, len(results) - 1) if len(from_first) * 2 <= len(results) else {}
    return (0, from_first) if len(from_first) >= len(from_last) else (len(results) - 1, from_last)


def _on_their_networks_clock(results: Sequence[Result], paired: Paired) -> list[Result]:
    """Runs of one network lend a clock, as in a diff, if those that know theirs agree. Another network lends none."""
    known = {clock.mhz: clock for index in paired if (clock := results[index].clock).source != "assumed"}
    if len(known) != 1:
        return list(results)
    (clock,) = known.values()
    return [at_known_clock(result, clock) if index in paired else result for index, result in enumerate(results)]


def _run(
    result: Result, label: str, totals: dict[TotalName, Total], rate_basis: TotalName, budget_ms: float | None
) -> Run:
    network = result.networks[0]
    spread = per_inference(result.subgraphs, lambda own: own.spread.p95 - own.spread.min if own.spread else None)
    return Run(
        label=label,
        soc=result.soc.name if result.soc else None,
        release=result.environment.tools_release or result.environment.sdk,
        precision=_precision(result),
        input_size=_input_size(result),
        clock=result.clock,
        total_ms=totals["layers"].ms if totals else None,
        network_ms=totals["network"].ms if "network" in totals else None,
        call_ms=totals["call"].ms if "call" in totals else None,
        frames_per_second=1000 / totals[rate_basis].ms if totals else None,
        macs=network.macs,
        frames=min(subgraph.frames_used for subgraph in result.subgraphs),
        spread=None if spread is None else spread / network.total_cycles,
        arm_nodes=nodes_on_arm(result),
        budget=judge_budget(result, budget_ms) if budget_ms else None,
        doubts=tuple(doubts_about(result, network)),
        inputs=result.inputs,
    )


def _against(
    first: Run, first_totals: dict[TotalName, Total], run: Run, totals: dict[TotalName, Total], *, same_part: bool
) -> Run:
    """The change gets a verdict only between whole, valid figures on clocks that are known."""
    if not same_part:
        return replace(run, verdict="unknown")
    run = replace(run, work_change=run.macs / first.macs - 1 if run.macs and first.macs else None)
    if not (changes := tuple(total_changes(first_totals, totals))):
        return run
    # Two estimates compare as what they are, and so do two runs of one subgraph.
    doubts = {*first.doubts, *run.doubts} - (set(first.doubts) & set(run.doubts) & {"subgraph-chosen", "estimate"})
    if doubts or (first.clock.mhz != run.clock.mhz and "assumed" in (first.clock.source, run.clock.source)):
        changes = tuple(replace(change, verdict="unknown") for change in changes)
    return replace(run, change=changes[0].change, verdict=changes[0].verdict, totals=changes)


def _precision(result: Result) -> str | None:
    """Of the layers with weights: a softmax or a conversion gives floats in any build."""
    bits = {layer.bits or 0 for layer in result.layers if layer.bits in (8, 16) and (layer.kernel or layer.in_channels)}
    stated = [setting.value for setting in result.settings if setting.key in _PRECISION_KEYS]
    widths = "+".join(map(str, sorted(bits))) or next(iter(stated), None)
    return f"{widths}-bit" if widths else None


def _input_size(result: Result) -> str | None:
    """Of the first subgraph, which is the model's input unless nodes on Arm come before it."""
    if result.networks[0].conditions.partial:
        return None
    subgraph = result.subgraphs[0]
    fed = [own.output_shape for own in subgraph.untimed if own.type == layer_types.DATA and not own.inputs]
    shapes = list(filter(None, fed)) or [min(subgraph.layers, key=lambda layer: layer.id).input_shape or ()]
    return ", ".join(dict.fromkeys(map(shape, shapes))) if all(shapes) else None


def _warnings(results: Sequence[Result], labels: Sequence[str], paired: Paired) -> Iterator[Notice]:
    """A warning that several runs have is given once, with their labels."""
    alike: dict[str, dict[str, Notice]] = {}
    for index, (result, label) in enumerate(zip(results, labels, strict=True)):
        calls = calls_differ(results[0], result) if index in paired and 0 in paired else ()
        parts = () if of_the_same_part(results[0], result) else [parts_differ(results[0], result)]
        for item in (*result.warnings, *calls, *parts):
            if item.severity != "note" and item.code != "soc-assumed":
                alike.setdefault(item.message, {}).setdefault(label, item)
    for by_label in alike.values():
        first = next(iter(by_label.values()))
        placed = first if len(by_label) == 1 else replace(first, file=None, line=None)
        yield replace(placed, network=listing(by_label, 3))
    clocks = {label: result.clock for result, label in zip(results, labels, strict=True)}
    assumed = tuple(label for label, clock in clocks.items() if clock.source == "assumed")
    if assumed and len({clock.mhz for clock in clocks.values()}) > 1:
        yield notice(Warn.CLOCK_ASSUMED_AMONG_OTHERS, labels=assumed)
