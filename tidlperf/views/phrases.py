"""The sentences that the terminal, the page and the graph share."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import PurePath

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.kinds import DENSE, DEPTHWISE, POINTWISE
from tidlperf.analysis.plan import pool_of
from tidlperf.files import Input
from tidlperf.levels import level_named
from tidlperf.messages import Audience
from tidlperf.notices import Notice
from tidlperf.profile.doubts import TERMS
from tidlperf.profile.network import BASIS_NAMES, Basis, Profile, Total, narrowest
from tidlperf.profile.result import Finding, Needs, Result, Round
from tidlperf.profile.types import BREAKDOWN_PARTS, Breakdown, Clock, Layer, Subgraph, Threads
from tidlperf.units import count, layer_list, listing, millis, per_second, percent, plural, shape, short_millis, size
from tidlperf.views.document import Alert

REFERENCES = {
    "network-cycles": "Network Cycles",
    "subgraph-stats": "Sub Graph Stats",
    "tsc": "TSC Mega Cycles",
    "execution-time": "NETWORK_EXECUTION_TIME",
}
CALL_PART_NAMES = {
    "layers": "C7x layers",
    "other-c7x": "Other C7x time",
    "copy-in": "Copy in",
    "copy-out": "Copy out",
    "copy-out-and-printing": "Copy out and printing",
    "arm-nodes": "Arm nodes",
    "remainder": "Remainder",
}
_CONVOLUTIONS = {DENSE: "Conv", POINTWISE: "Conv", DEPTHWISE: "Depthwise", layer_types.CONVOLUTION: "Conv"}
_NEEDS: dict[Needs, str] = {
    "setting": "a setting",
    "recompile": "a recompile",
    "graph-edit": "a graph edit",
    "retrain": "retraining",
}
_GAP_HOLDS = {
    "network-cycles": "activation, scheduling and pre-emption",
    "tsc": "activation, scheduling and printing",
    "subgraph-stats": "signalling, activation and cache upkeep",
    "execution-time": "signalling, activation and cache upkeep",
}
_WALL_SOURCES = {
    "option": "from {--wall-ms}",
    "arm-profile": "from the profile",
    "example-line": "TI's example's mean",
    "application": "as the application timed it",
    "untraced-application": "timed with tracing off",
    "result-yaml": "the mean in result.yaml",
}
_CLOCK_SOURCES = {
    "option": "from {--clock-mhz}",
    "log": "from the log",
    "soc": "default for {soc}",
    "assumed": "assumed",
}
_TRAFFIC_SOURCES: dict[str | None, str] = {"measured": "measured", "estimate": "estimated", None: "source unknown"}
_MOST_ALERTS = 6


def ms(cycles: float | None, profile: Profile) -> str:
    return millis(None if cycles is None else profile.ms(cycles))


def input_names(inputs: tuple[Input, ...], parts: int = 1) -> str:
    traces = ["/".join(PurePath(item.name).parts[-parts:]) for item in inputs if item.kind == "trace"]
    return listing(traces, 1) if traces else ""


def title(result: Result) -> str:
    if not result.origin.measured and result.only and result.only.call_is_from_result:
        return result.label or result.only.name
    if result.origin.measured:
        return result.label or input_names(result.inputs) or "Arm profile"
    what = "Compiler's estimates for" if result.origin.has_times else "The work in"
    return f"{what} {result.label or listing((profile.name for profile in result.profiles), 1)}"


def clock_source(clock: Clock, soc: str | None, audience: Audience) -> str:
    return audience.advise(_CLOCK_SOURCES[clock.source], soc=soc or "the SoC") or "given"


def clock(result: Result, audience: Audience) -> str:
    source = clock_source(result.clock, result.soc.name if result.soc else None, audience)
    advice = audience.advise(": set {--soc} or {--clock-mhz}") if result.clock.source == "assumed" else ""
    return f"{result.clock.mhz:g} MHz ({source}{advice})"


def times(calls: float) -> str:
    """How often an inference calls a subgraph."""
    return f"x{calls:,.2f}".rstrip("0").rstrip(".")


def _frames(result: Result) -> str | None:
    if not result.only:
        return f"{len(result.profiles):,} networks"
    if (inputs := result.environment.bench_inputs) and result.only.untraced_calls_ms:
        return f"{plural(len(result.only.untraced_calls_ms), 'call')} on {inputs} input"
    if not (result.origin.measured and result.subgraphs):
        return None
    subgraph = min(result.subgraphs, key=lambda subgraph: subgraph.frames_used)
    if subgraph.frames_used + subgraph.frames_warmup < subgraph.frames:
        return f"median of {subgraph.frames_used:,} of {subgraph.frames:,} frames"
    return f"median of {subgraph.frames_used:,} frames" if subgraph.frames_used > 1 else "1 frame"


def frames_left_out(subgraph: Subgraph) -> str:
    damaged = subgraph.frames - subgraph.frames_used - subgraph.frames_warmup
    reasons = [f"{n:,} {why}" for n, why in ((subgraph.frames_warmup, "warm-up"), (damaged, "damaged")) if n]
    text = f"{subgraph.frames_used:,} of {subgraph.frames:,} used"
    if reasons:
        text += f"; left out {' and '.join(reasons)}"
    return text


def heading(result: Result, audience: Audience) -> list[str]:
    timed = result.budget or not all(profile.only_floors for profile in result.profiles)
    stated_clock = clock(result, audience) if result.subgraphs and timed else None
    # A default clock names its SoC.
    soc = result.soc.name if result.soc and not (stated_clock and result.clock.source == "soc") else None
    return list(filter(None, (title(result), scope(result), _frames(result), release(result), soc, stated_clock)))


def release(result: Result) -> str | None:
    name = result.environment.tools_release
    return f"TIDL {name}" if name else None


def stored_call(profile: Profile) -> str | None:
    """A note for a call whose time was not measured in this run."""
    if not profile.call_is_from_result:
        return None
    return "The call's time is the mean in result.yaml, from an earlier run on a board."


def cycles_checked(subgraph: Subgraph, profile: Profile) -> str:
    whole = subgraph.reconciliation.reference_cycles
    text = f"{count(subgraph.call_cycles)} in the layers"
    if whole:
        text += f", of the network's {count(whole)}"
    return f"{text}. {reconciliation(subgraph)}" if profile.origin.measured else text


def start_up(profile: Profile) -> str | None:
    if profile.load_ms is None or profile.first_call_ms is None:
        return None
    return f"loading takes {profile.load_ms:,.0f} ms, and the first call {short_millis(profile.first_call_ms)} ms"


def scope(result: Result) -> str | None:
    place = result.only and result.only.conditions.chosen_place
    return "only subgraph {} of {}".format(*place) if place else None


def timed_as(ms: float, basis: Basis) -> str:
    """A latency always names its basis."""
    return f"{millis(ms)} ms {'by' if basis == 'estimate' else 'for'} {BASIS_NAMES[basis]}"


def latency(total: Total) -> str:
    causes = [TERMS[doubt].cause for doubt in total.doubts if doubt != "estimate"]
    return timed_as(total.ms, total.basis) + (f" ({causes[0]})" if causes else "")


def in_turns(turns: Round, result: Result) -> str:
    members = result.members(turns)
    names = listing(profile.name if calls == 1 else f"{profile.name} {times(calls)}" for profile, calls in members)
    basis = narrowest(profile.latency_basis or "layers" for profile, _ in members)
    whole = f". The whole turn takes {millis(result.turn_ms)} ms." if result.turn_ms else ""
    return f"{timed_as(result.added_up(turns, attrgetter('latency_ms')) or 0, basis)}, in one turn of {names}{whole}"


def alerts(notices: Iterable[Notice], audience: Audience, most: int | None = _MOST_ALERTS) -> list[Alert]:
    """Reports get passed on, so they name files without their folders."""
    briefly = (replace(item, file=item.file and PurePath(item.file).name) for item in notices)
    every = [Alert(audience.say(item.located), item.severity, item.code) for item in briefly]
    if most is None or len(every) <= most:
        return every
    return [*every[:most], Alert(f"And {plural(len(every) - most, 'more warning')}: see the HTML or JSON.", "warning")]


def invalid_and_others(notices: Sequence[Notice]) -> tuple[list[Notice], list[Notice]]:
    """The first stand above the figures, and the others below. A budget's own verdict counts its late frames."""
    invalid = [item for item in notices if item.severity == "invalid"]
    return invalid, [item for item in notices if item not in invalid and item.code != "frames-over-budget"]


def reconciliation(subgraph: Subgraph) -> str:
    found = subgraph.reconciliation
    if not found.reference or not found.reference_cycles or found.gap_cycles is None:
        missing = "Rows are missing, and the" if found.status == "incomplete" else "The"
        return f"{missing} log has no network total to check the layers' sum against."
    share = percent(abs(found.gap_cycles) / found.reference_cycles)
    mean = " on average" if found.reference == "execution-time" else ""
    if found.status == "incomplete":
        return f"Incomplete: the rows cover {percent(1 - found.gap_cycles / found.reference_cycles)} of the network."
    if found.status == "exceeds":
        return f"The layers exceed the network's total by {share}{mean}."
    if found.status == "agrees":
        if found.gap_cycles >= 0:
            return f"The totals agree: {share} lies outside the layers{mean}."
        return "The totals agree."
    lost = "" if subgraph.checksummed or subgraph.model_match == "ids-match" else "; or rows were lost"
    return f"{share} of the C7x's time lies outside the layers{mean}, in {_GAP_HOLDS[found.reference]}{lost}."


def totals_checked(subgraph: Subgraph) -> str:
    found = subgraph.reconciliation
    whole = ""
    if found.reference:
        whole = f", and the network {count(found.reference_cycles)} by {REFERENCES[found.reference]}"
    match = {"ids-match": " Their ids match the model.", "unconfirmed": " Their match is unconfirmed.", None: ""}
    layers = f"Its {plural(len(subgraph.layers), 'layer')} take {count(subgraph.call_cycles)} cycles"
    return f"{layers}{whole}.{match[subgraph.model_match]}"


def share_note(profiles: Iterable[Profile]) -> str | None:
    complete = all(profile.complete for profile in profiles)
    return None if complete else "Rows are missing, so shares count only the rows that were found."


def spread(subgraph: Subgraph, profile: Profile) -> str | None:
    parts = []
    if found := subgraph.spread:
        times = (ms(cycles * subgraph.batch_rounds, profile) for cycles in (found.min, found.p95, found.max))
        parts.append("min {}, p95 {}, max {} ms".format(*times))
    if subgraph.first_frame_cycles is not None:
        parts.append(f"first frame {ms(subgraph.first_frame_cycles * subgraph.batch_rounds, profile)} ms")
    return "; ".join(parts) or None


def outliers(subgraph: Subgraph, profile: Profile, most: int = 3) -> str | None:
    named = [
        f"frame {item.frame:,} ({ms(item.total_cycles * subgraph.batch_rounds, profile)} ms, "
        f"{layer_list(item.layers) if item.layers else 'spread over many layers'})"
        for item in subgraph.outliers[:most]
    ]
    if not named:
        return None
    more = subgraph.outlier_count - len(named)
    return ", ".join(named) + (f" and {more:,} more" if more else "")


def breakdown(parts: Breakdown, cycles: int, least: float = 0.005) -> str:
    shares = ((label, (getattr(parts, name) or 0) / (cycles or 1)) for name, label in BREAKDOWN_PARTS.items())
    return ", ".join(f"{label} {percent(share, 0)}" for label, share in shares if share >= least)


def first_frame_gap(subgraph: Subgraph, profile: Profile) -> str | None:
    found = subgraph.reconciliation
    if (
        found.first_frame_gap_cycles is None
        or found.gap_cycles is None
        or found.first_frame_gap_cycles <= 2 * found.gap_cycles
    ):
        return None
    return (
        f"The first frame spends {ms(found.first_frame_gap_cycles, profile)} ms outside the layers, against "
        f"{ms(found.gap_cycles, profile)} ms later. That is normal: activation copies the weights once."
    )


def total_breakdown(profile: Profile) -> str | None:
    if not profile.breakdown:
        return None
    withheld = len(profile.layers) - profile.breakdown.layers
    note = f" (withheld for {plural(withheld, 'layer')})" if withheld else ""
    return breakdown(profile.breakdown.parts, profile.breakdown.cycles) + note


def weights(profile: Profile) -> str | None:
    found = profile.weights
    if not found or found.bytes is None:
        return None
    if found.max_on_chip_bytes is None:
        return size(found.bytes)
    memory = f"{size(found.msmc_bytes)} MSMC and {size(found.l2_bytes)} L2"
    return f"{size(found.bytes)}, with {memory}; at most {size(found.max_on_chip_bytes)} could stay on chip"


def ddr_traffic(profile: Profile) -> str | None:
    """An inference's traffic, against what the SoC can carry."""
    if profile.ddr_mb is None:
        return None
    text = f"{_megabytes(profile.ddr_mb)} a call ({_TRAFFIC_SOURCES[profile.ddr_source]})"
    peak = profile.soc.ddr_gb_per_s if profile.soc else None
    if peak and (use := profile.ddr_use):
        text += f", {_of_the_peak(use, f'the {peak:g} GB/s peak')}"
    elif rate := profile.ddr_gb_per_s:
        text += f", or {rate:,.2f} GB/s"
    if profile.ddr_implausible_mb:
        text += f"; leaves out an implausible {_megabytes(profile.ddr_implausible_mb)}"
    return titled(profile, text)


def layer_traffic(layer: Layer) -> str | None:
    if layer.ddr_implausible_mb:
        return f"unknown: the compiler's {_megabytes(layer.ddr_implausible_mb)} is implausible"
    if layer.ddr_mb is None:
        return None
    text = f"{_megabytes(layer.ddr_mb)} ({_TRAFFIC_SOURCES[layer.ddr_source]})"
    if layer.ddr_use:
        text += f", {_of_the_peak(layer.ddr_use, 'the peak')}"
    return text


def _megabytes(megabytes: float) -> str:
    if megabytes < 0.005:
        return "under 0.01 MB"
    return f"{megabytes:,.{2 if megabytes < 10 else 1}f} MB"


def _of_the_peak(use: float, peak: str) -> str:
    if use > 1:
        return f"which is doubtful: it would need {use:,.1f} times {peak}"
    return f"{percent(use, 0)} of {peak}"


def compiler_total(profile: Profile) -> str | None:
    """The compiler's total beside the layers' total, unless it is that very figure."""
    cycles = profile.compiler_total_cycles
    if not cycles or (
        not profile.origin.measured and abs(profile.ms(cycles) / profile.totals["layers"].ms - 1) < 0.001
    ):
        return None
    comparable = profile.origin.measured and profile.complete
    against = f"; the layers took {profile.total_cycles / cycles:.2f} times that" if comparable else ""
    return titled(profile, f"estimates {ms(cycles, profile)} ms in result.yaml{against}")


def batch(profile: Profile) -> str | None:
    """How a batch runs, for a call that has several items."""
    if profile.conditions.rounds_unknown:
        missing = "Without *_tidl_io_1.bin, which has the batch size, the other items count as outside the layers"
        return titled(profile, f"each core runs one item at a time, and the trace times only one item. {missing}.")
    if (profile.batch or 1) == 1:
        return None
    rate = f": {per_second(profile.items_per_second)} items a second" if profile.items_per_second else ""
    rounds = profile.subgraphs[0].batch_rounds
    each_item_apart = (profile.cores_used > 1 and not profile.conditions.multi_core) or rounds > 1
    cores = plural(profile.cores_used, "core")
    how = f". They run on {cores} in {plural(rounds, 'round')}, and the trace times one item."
    return titled(profile, f"{profile.batch} items a call{rate}{how if each_item_apart else ''}")


def titled(profile: Profile, text: str) -> str:
    return f"{profile.title}: {text}" if profile.title else text


def call(profile: Profile, audience: Audience) -> str:
    heading = f"Where a call of {profile.title} went" if profile.title else "Where the call went"
    if not (profile.call and profile.call.wall_source):
        return heading
    printing = ""
    if profile.call.ms != profile.call.wall_ms:
        printing = f", or {millis(profile.call.wall_ms)} with the printing"
    source = audience.advise(_WALL_SOURCES[profile.call.wall_source]) or "given"
    return f"{heading} ({millis(profile.call.ms)} ms{printing}, {source})"


def threads(found: Threads) -> str:
    parts = [f"{found.working:,} of {plural(found.existing, 'thread')} used the CPU"]
    if found.cores:
        parts.append(f"on {plural(found.cores, 'core')}")
    if found.seconds:
        parts.append(f"over {found.seconds:.1f} s")
    loaded = f"; loaded: {listing(found.libraries)}" if found.libraries else ""
    variables = "; " + listing(f"{name}={value}" for name, value in found.variables.items()) if found.variables else ""
    return " ".join(parts) + loaded + variables


def saving(finding: Finding) -> str:
    if finding.max_saving_ms is None:
        return "saving unknown"
    if not finding.needs:
        return f"costs up to {short_millis(finding.max_saving_ms)} ms"
    return f"saves {saving_in_ms(finding)}"


def saving_in_ms(finding: Finding) -> str | None:
    if finding.max_saving_ms is None:
        return None
    most = f"{short_millis(finding.max_saving_ms)} ms"
    if pool_of(finding) == "application":  # it is no part of the network's latency
        return f"up to {most} in the app"
    if not finding.min_saving_ms:
        return f"about {most}" if finding.may_save_more else f"up to {most}"
    both = f"{short_millis(finding.min_saving_ms)}-{most}"
    return f"{both} or more" if finding.may_save_more else both


def needs(finding: Finding) -> str | None:
    """A change in the application counts as a setting, since no model is rebuilt."""
    if not finding.needs:
        return None
    return "app code" if pool_of(finding) == "application" else _NEEDS[finding.needs]


def operation(layer: Layer) -> str | None:
    """As in `Conv 3x3, 128>256, 20x20`: its kernel, its channels in and out, and the size of its output."""
    if not (layer.kind and layer.output_shape):
        return layer.kind
    if layer.type == layer_types.INNER_PRODUCT and layer.in_channels and layer.out_channels:
        return f"{layer.kind}, {layer.in_channels}>{layer.out_channels}"
    if layer.type not in layer_types.CONVOLVING or not (layer.in_channels and layer.out_channels):
        function = layer.activation if layer.type == layer_types.BATCH_NORM else None
        return f"{function or layer.kind}, {shape(layer.output_shape)}"
    name = _CONVOLUTIONS.get(layer.kind, layer.kind)
    if layer.kernel:
        name += " {}x{}".format(*layer.kernel)
    if layer.stride and max(layer.stride) > 1:
        name += f" s{max(layer.stride)}"
    sides = "x".join(map(str, layer.output_shape[-2:]))
    return f"{name}, {layer.in_channels}>{layer.out_channels}, {sides}"


def finding_title(finding: Finding, result: Result) -> str:
    return of_network(finding, result, finding.title)


def of_network(finding: Finding, result: Result, text: str) -> str:
    return text if finding.network is None else titled(result.profiles[finding.network], text)


def subgraph_name(subgraph: Subgraph, result: Result) -> str:
    return ", ".join(filter(None, (result.profile_of(subgraph).title, subgraph.name)))


def redaction(result: Result) -> str | None:
    return result.redaction and f"Redacted: {level_named(result.redaction).description}."


def hint(result: Result, audience: Audience) -> str | None:
    """The one input that would add most."""
    if not (result.layers and result.origin.measured) or result.hides_architecture:
        return None
    if not any(subgraph.model_match for subgraph in result.subgraphs):
        if any(item.kind in ("allowed", "metadata") for item in result.inputs):
            return audience.advise(
                "This folder lacks the layers' names and types. Give {--model} the one that has tempDir."
            )
        return audience.advise("For layer names, advice and the graph, add the model's folder with {--model}.")
    if any(layer.macs for layer in result.layers) and not (result.soc and result.soc.macs_per_cycle):
        return audience.advise("Add {--soc} for each layer's hardware floor and MMA use.")
    return None
