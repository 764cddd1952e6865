"""The sentences that the terminal, the page and the graph share.

A subgraph's reconciliation compares its layers' sum with a reference, which is the network's own total in
the log. The gap is the reference less that sum.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import PurePath

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.kinds import DENSE, DEPTHWISE, POINTWISE
from tidlperf.analysis.plan import pool_of
from tidlperf.files import Input
from tidlperf.levels import redaction_level_named
from tidlperf.messages import Audience
from tidlperf.notices import Notice
from tidlperf.profile.doubts import DOUBT_DETAILS
from tidlperf.profile.network import BASIS_NAMES, Basis, Profile, Total, narrowest_basis
from tidlperf.profile.result import Finding, FixEffort, Result, Round
from tidlperf.profile.types import BREAKDOWN_PARTS, Breakdown, Clock, Layer, Subgraph, Threads
from tidlperf.units import comma_list, count, layer_list, millis, per_second, percent, plural, shape, short_millis, size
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
_NEEDS: dict[FixEffort, str] = {
    "setting": "a setting",
    "recompile": "a recompile",
    "graph-edit": "a graph edit",
    "retrain": "retraining",
}
# For each kind of reference, what it times besides the layers.
_GAP_CAUSES = {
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
    """Cycles as text in ms, at the network's clock."""
    return millis(None if cycles is None else profile.ms(cycles))


def input_names(inputs: tuple[Input, ...], parts: int = 1) -> str:
    """The traces' names, each as the last `parts` parts of its path. Of three or more, one is named."""
    traces = ["/".join(PurePath(item.name).parts[-parts:]) for item in inputs if item.kind == "trace"]
    return comma_list(traces, 1) if traces else ""


def title(result: Result) -> str:
    """What a report is called: by its label, its traces, or its networks. A title says if nothing was measured."""
    if not result.origin.measured and result.sole_profile and result.sole_profile.call_is_from_result:
        # There is no trace, but result.yaml has a measured call. So the report is not titled as an estimate.
        return result.label or result.sole_profile.name
    if result.origin.measured:
        return result.label or input_names(result.inputs) or "Arm profile"
    what = "Compiler's estimates for" if result.origin.has_times else "The work in"
    return f"{what} {result.label or comma_list((profile.name for profile in result.profiles), 1)}"


def clock_source(clock: Clock, soc: str | None, audience: Audience) -> str:
    """Where the clock's rate came from. A ticket names no option, and says "given" instead."""
    return audience.advise(_CLOCK_SOURCES[clock.source], soc=soc or "the SoC") or "given"


def clock(result: Result, audience: Audience) -> str:
    """The clock and its source, as in `850 MHz (default for AM62A)`."""
    source = clock_source(result.clock, result.soc.name if result.soc else None, audience)
    advice = audience.advise(": set {--soc} or {--clock-mhz}") if result.clock.source == "assumed" else ""
    return f"{result.clock.mhz:g} MHz ({source}{advice})"


def call_count(calls: float) -> str:
    """A count of calls, as in `x2` or `x1.25`."""
    return f"x{calls:,.2f}".rstrip("0").rstrip(".")


def _what_was_counted(result: Result) -> str | None:
    """The heading's count of networks, calls or frames. None where nothing was measured."""
    if not result.sole_profile:
        return f"{len(result.profiles):,} networks"
    # Only a report from `tidlperf bench` has this. It says what the model was fed.
    bench_input_kind = result.environment.bench_inputs
    if bench_input_kind and result.sole_profile.untraced_calls_ms:
        return f"{plural(len(result.sole_profile.untraced_calls_ms), 'call')} on {bench_input_kind} input"
    if not (result.origin.measured and result.subgraphs):
        return None
    subgraph = min(result.subgraphs, key=lambda subgraph: subgraph.frames_used)
    has_damaged_frames = subgraph.frames_used + subgraph.frames_warmup < subgraph.frames
    if has_damaged_frames:
        return f"median of {subgraph.frames_used:,} of {subgraph.frames:,} frames"
    return f"median of {subgraph.frames_used:,} frames" if subgraph.frames_used > 1 else "1 frame"


def frames_left_out(subgraph: Subgraph) -> str:
    damaged = subgraph.frames - subgraph.frames_used - subgraph.frames_warmup
    reasons = []
    if subgraph.frames_warmup:
        reasons.append(f"{subgraph.frames_warmup:,} warm-up")
    if damaged:
        reasons.append(f"{damaged:,} damaged")
    text = f"{subgraph.frames_used:,} of {subgraph.frames:,} used"
    if reasons:
        text += f"; left out {' and '.join(reasons)}"
    return text


def heading(result: Result, audience: Audience) -> list[str]:
    """The parts of a report's first line, starting with its title."""
    # The clock matters only where cycles are shown as time. With only floors and no budget, the report counts MACs.
    shows_times = result.budget or not all(profile.has_only_floors for profile in result.profiles)
    stated_clock = clock(result, audience) if result.subgraphs and shows_times else None
    clock_names_the_soc = stated_clock and result.clock.source == "soc"
    soc = result.soc.name if result.soc and not clock_names_the_soc else None
    parts = (title(result), chosen_subgraph_note(result), _what_was_counted(result), release(result), soc, stated_clock)
    return [part for part in parts if part]


def release(result: Result) -> str | None:
    name = result.environment.tools_release
    return f"TIDL {name}" if name else None


def earlier_call_time_note(profile: Profile) -> str | None:
    """A note for a call whose time was not measured in this run."""
    if not profile.call_is_from_result:
        return None
    return "The call's time is the mean in result.yaml, from an earlier run on a board."


def cycles_against_total(subgraph: Subgraph, profile: Profile) -> str:
    """The layers' cycles beside the network's own total, and how well the two agree."""
    network_cycles = subgraph.reconciliation.reference_cycles
    text = f"{count(subgraph.call_cycles)} in the layers"
    if network_cycles:
        text += f", of the network's {count(network_cycles)}"
    if not profile.origin.measured or subgraph.reconciliation.status == "gap":  # a large gap gets its own line
        return text
    return f"{text}. {reconciliation(subgraph)}"


def start_up(profile: Profile) -> str | None:
    if profile.load_ms is None or profile.first_call_ms is None:
        return None
    return f"loading takes {profile.load_ms:,.0f} ms, and the first call {short_millis(profile.first_call_ms)} ms"


def chosen_subgraph_note(result: Result) -> str | None:
    """Which subgraph the report is limited to. None where it covers the whole network."""
    if not (result.sole_profile and result.sole_profile.conditions.chosen_place):
        return None
    number, total = result.sole_profile.conditions.chosen_place
    return f"only subgraph {number} of {total}"


def time_with_basis(ms: float, basis: Basis) -> str:
    """A time with what it covers, as in `4.200 ms for the call`."""
    preposition = "by" if basis == "estimate" else "for"
    return f"{millis(ms)} ms {preposition} {BASIS_NAMES[basis]}"


def latency(total: Total) -> str:
    """A latency with what it covers, and the gravest doubt about it."""
    text = time_with_basis(total.ms, total.basis)
    causes = [DOUBT_DETAILS[doubt].cause for doubt in total.doubts if doubt != "estimate"]
    return f"{text} ({causes[0]})" if causes else text


def round_latency(turns: Round, result: Result) -> str:
    """The summed latency of networks that take turns on a core, and their names."""
    members = result.profiles_with_calls(turns)
    names = comma_list(
        profile.name if calls == 1 else f"{profile.name} {call_count(calls)}" for profile, calls in members
    )
    # The latencies may cover different parts of a call. The sum is named for the one that covers least.
    basis = narrowest_basis(profile.latency_basis or "layers" for profile, _ in members)
    total_ms = result.sum_over_round(turns, attrgetter("latency_ms")) or 0
    text = f"{time_with_basis(total_ms, basis)}, in one turn of {names}"
    if result.turn_ms:  # the user timed the whole turn
        text += f". The whole turn takes {millis(result.turn_ms)} ms."
    return text


def alerts(notices: Iterable[Notice], audience: Audience, most: int | None = _MOST_ALERTS) -> list[Alert]:
    """The first `most` warnings in words, and a count of the rest."""
    worded = []
    for notice in notices:
        file_name = notice.file and PurePath(notice.file).name  # reports get passed on, so they name no folders
        text = audience.say(replace(notice, file=file_name).message_with_location)
        worded.append(Alert(text, notice.severity, notice.code))
    if most is None or len(worded) <= most:
        return worded
    more = plural(len(worded) - most, "more warning")
    return [*worded[:most], Alert(f"And {more}: see the HTML or JSON.", "warning")]


def invalid_and_others(notices: Sequence[Notice]) -> tuple[list[Notice], list[Notice]]:
    """The warnings that make the figures invalid, which stand above them; and the others, which stand below.

    The warning about late frames is in neither list, since the budget's verdict counts those frames.
    """
    invalid = [notice for notice in notices if notice.severity == "invalid"]
    others = [notice for notice in notices if notice not in invalid and notice.code != "frames-over-budget"]
    return invalid, others


def reconciliation(subgraph: Subgraph) -> str:
    """A sentence on how the layers' sum compares with the network's own total in the log."""
    check = subgraph.reconciliation
    if not check.reference or not check.reference_cycles or check.gap_cycles is None:
        missing = "Rows are missing, and the" if check.status == "incomplete" else "The"
        return f"{missing} log has no network total to check the layers' sum against."
    share = percent(abs(check.gap_cycles) / check.reference_cycles)
    # NETWORK_EXECUTION_TIME is a mean over the frames. The other references are printed for each frame.
    mean = " on average" if check.reference == "execution-time" else ""
    if check.status == "incomplete":
        return f"Incomplete: the rows cover {percent(1 - check.gap_cycles / check.reference_cycles)} of the network."
    if check.status == "exceeds":
        return f"The layers exceed the network's total by {share}{mean}."
    if check.status == "agrees":
        if check.gap_cycles >= 0:
            return f"The totals agree: {share} lies outside the layers{mean}."
        return "The totals agree."
    # The gap is large. Lost rows could cause it, unless the log's sum line or the model's ids show that none is lost.
    has_every_row = subgraph.checksummed or subgraph.model_match == "ids-match"
    lost = "" if has_every_row else "; or rows were lost"
    return f"{share} of the C7x's time lies outside the layers{mean}, in {_GAP_CAUSES[check.reference]}{lost}."


def totals_and_id_check(subgraph: Subgraph) -> str:
    """The layers' cycles, the network's cycles with their source, and whether the ids match the model."""
    check = subgraph.reconciliation
    network_total = ""
    if check.reference:
        network_total = f", and the network {count(check.reference_cycles)} by {REFERENCES[check.reference]}"
    match = {"ids-match": " Their ids match the model.", "unconfirmed": " Their match is unconfirmed.", None: ""}
    layers = f"Its {plural(len(subgraph.layers), 'layer')} take {count(subgraph.call_cycles)} cycles"
    return f"{layers}{network_total}.{match[subgraph.model_match]}"


def missing_rows_note(profiles: Iterable[Profile]) -> str | None:
    complete = all(profile.complete for profile in profiles)
    return None if complete else "Rows are missing, so shares count only the rows that were found."


def spread(subgraph: Subgraph, profile: Profile) -> str | None:
    """The layers' total in the fastest, 95th-percentile, slowest and first frames, as far as those are known."""

    def call_ms(cycles: float) -> str:
        # A batch may run the layers several times in a call, and a table shows only one of those rounds.
        return ms(cycles * subgraph.batch_rounds, profile)

    parts = []
    if totals := subgraph.spread:
        parts.append(f"min {call_ms(totals.min)}, p95 {call_ms(totals.p95)}, max {call_ms(totals.max)} ms")
    if subgraph.first_frame_cycles is not None:
        parts.append(f"{call_ms(subgraph.first_frame_cycles)} ms in the first frame")
    return f"the layers took {'; '.join(parts)}" if parts else None


def outliers(subgraph: Subgraph, profile: Profile, most: int = 3) -> str | None:
    """The first `most` outlying frames, each with its time and the layers that caused it."""
    named = []
    for outlier in subgraph.outliers[:most]:
        # A batch may run the layers several times in a call, and a table shows only one of those rounds.
        time = ms(outlier.total_cycles * subgraph.batch_rounds, profile)
        where = layer_list(outlier.layers) if outlier.layers else "spread over many layers"
        named.append(f"frame {outlier.frame:,} ({time} ms, {where})")
    if not named:
        return None
    text = ", ".join(named)
    if more := subgraph.outlier_count - len(named):
        text += f" and {more:,} more"
    return text


def breakdown(parts: Breakdown, cycles: int, least: float = 0.005) -> str:
    """Each part's share of `cycles`, leaving out shares under `least`."""
    texts = []
    for name, label in BREAKDOWN_PARTS.items():
        share = (getattr(parts, name) or 0) / (cycles or 1)
        if share >= least:
            texts.append(f"{label} {percent(share, 0)}")
    return ", ".join(texts)


def first_frame_gap(subgraph: Subgraph, profile: Profile) -> str | None:
    """A note for a first frame that spends over twice the usual time outside the layers."""
    first_gap = subgraph.reconciliation.first_frame_gap_cycles
    usual_gap = subgraph.reconciliation.gap_cycles
    if first_gap is None or usual_gap is None or first_gap <= 2 * usual_gap:
        return None
    return (
        f"The first frame spends {ms(first_gap, profile)} ms outside the layers, against "
        f"{ms(usual_gap, profile)} ms later. That is normal: activation copies the weights once."
    )


def total_breakdown(profile: Profile) -> str | None:
    """Where the layers' cycles went, as shares. A layer whose timers do not add up is withheld from it."""
    if not profile.breakdown:
        return None
    withheld = len(profile.layers) - profile.breakdown.layers
    note = f" (withheld for {plural(withheld, 'layer')})" if withheld else ""
    return breakdown(profile.breakdown.parts, profile.breakdown.cycles) + note


def weights(profile: Profile) -> str | None:
    """The size of the weights, and how much of them could stay on chip."""
    sizes = profile.weights
    if not sizes or sizes.bytes is None:
        return None
    if sizes.max_on_chip_bytes is None:
        return size(sizes.bytes)
    memory = f"{size(sizes.msmc_bytes)} MSMC and {size(sizes.l2_bytes)} L2"
    return f"{size(sizes.bytes)}, with {memory}; at most {size(sizes.max_on_chip_bytes)} could stay on chip"


def ddr_traffic(profile: Profile) -> str | None:
    """An inference's traffic, against what the SoC can carry."""
    if profile.ddr_mb is None:
        return None
    text = f"{_megabytes(profile.ddr_mb)} a call ({_TRAFFIC_SOURCES[profile.ddr_source]})"
    peak = profile.soc.ddr_gb_per_s if profile.soc else None
    if peak and profile.ddr_use:
        text += ", " + _share_of_peak(profile.ddr_use, f"the {peak:g} GB/s peak")
    elif rate := profile.ddr_gb_per_s:
        text += f", or {rate:,.2f} GB/s"
    if profile.ddr_implausible_mb:  # the part of the compiler's estimate that the layers' shapes contradict
        text += f"; leaves out an implausible {_megabytes(profile.ddr_implausible_mb)}"
    return with_network_name(profile, text)


def layer_traffic(layer: Layer) -> str | None:
    if layer.ddr_implausible_mb:
        return f"unknown: the compiler's {_megabytes(layer.ddr_implausible_mb)} is implausible"
    if layer.ddr_mb is None:
        return None
    text = f"{_megabytes(layer.ddr_mb)} ({_TRAFFIC_SOURCES[layer.ddr_source]})"
    if layer.ddr_use:
        text += f", {_share_of_peak(layer.ddr_use, 'the peak')}"
    return text


def _megabytes(megabytes: float) -> str:
    if megabytes < 0.005:
        return "under 0.01 MB"
    digits = 2 if megabytes < 10 else 1
    return f"{megabytes:,.{digits}f} MB"


def _share_of_peak(use: float, peak: str) -> str:
    if use > 1:
        return f"which is doubtful: it would need {use:,.1f} times {peak}"
    return f"{percent(use, 0)} of {peak}"


def compiler_total(profile: Profile) -> str | None:
    """The compiler's estimated total from result.yaml.

    None if there is none, or if the report's own total is that same estimate.
    """
    cycles = profile.compiler_total_cycles
    if not cycles:
        return None
    if not profile.origin.measured:
        relative_difference = abs(profile.ms(cycles) / profile.totals["layers"].ms - 1)
        if relative_difference < 0.001:
            return None
    text = f"estimates {ms(cycles, profile)} ms in result.yaml"
    if profile.origin.measured and profile.complete:
        text += f"; the layers took {profile.total_cycles / cycles:.2f} times that"
    return with_network_name(profile, text)


def batch(profile: Profile) -> str | None:
    """How a batch runs, for a call that has several items."""
    if profile.conditions.rounds_unknown:  # the batch runs in several rounds, but its size is unknown
        missing = "Without *_tidl_io_1.bin, which has the batch size, the other items count as outside the layers"
        return with_network_name(
            profile, f"each core runs one item at a time, and the trace times only one item. {missing}."
        )
    if (profile.batch or 1) == 1:
        return None
    text = f"{profile.batch} items a call"
    if profile.items_per_second:
        text += f": {per_second(profile.items_per_second)} items a second"
    rounds = profile.subgraphs[0].batch_rounds
    # With `multi_core`, each layer is divided among the cores. Without it, each core takes an item of its own.
    one_item_a_core = profile.cores_used > 1 and not profile.conditions.multi_core
    if one_item_a_core or rounds > 1:
        cores = plural(profile.cores_used, "core")
        text += f". They run on {cores} in {plural(rounds, 'round')}, and the trace times one item."
    return with_network_name(profile, text)


def with_network_name(profile: Profile, text: str) -> str:
    """The text after its network's name, in a report of several networks; otherwise the text alone."""
    return f"{profile.title}: {text}" if profile.title else text


def call_heading(profile: Profile, audience: Audience) -> str:
    """The heading over the parts of a call, with the call's time and its source where it was timed."""
    heading = f"Where a call of {profile.title} went" if profile.title else "Where the call went"
    if not (profile.call and profile.call.wall_source):
        return heading
    printing = ""
    # `wall_ms` is the call as it was timed. `ms` leaves out the time spent printing the trace.
    if profile.call.ms != profile.call.wall_ms:
        printing = f", or {millis(profile.call.wall_ms)} with the printing"
    # A ticket names no option, so `advise` returns nothing for it, and the source is just "given".
    source = audience.advise(_WALL_SOURCES[profile.call.wall_source]) or "given"
    return f"{heading} ({millis(profile.call.ms)} ms{printing}, {source})"


def threads(usage: Threads) -> str:
    """How many threads worked, with the libraries and environment variables that bear on that."""
    text = f"{usage.working:,} of {plural(usage.existing, 'thread')} used the CPU"
    if usage.cores:
        text += f" on {plural(usage.cores, 'core')}"
    if usage.seconds:
        text += f" over {usage.seconds:.1f} s"
    if usage.libraries:
        text += f"; loaded: {comma_list(usage.libraries)}"
    if usage.variables:
        text += "; " + comma_list(f"{name}={value}" for name, value in usage.variables.items())
    return text


def saving(finding: Finding) -> str:
    """What a change saves. A question for TI, which has no `needs`, says instead what the slowness costs."""
    if finding.max_saving_ms is None:
        return "saving unknown"
    if not finding.needs:
        return f"costs up to {short_millis(finding.max_saving_ms)} ms"
    return f"saves {saving_in_ms(finding)}"


def saving_in_ms(finding: Finding) -> str | None:
    """A finding's saving as a bound or a range, as in `up to 3.1 ms` or `24-41 ms`. None if it is unknown."""
    if finding.max_saving_ms is None:
        return None
    most = f"{short_millis(finding.max_saving_ms)} ms"
    if pool_of(finding) == "application":  # the saving is in the application, and not in the network's latency
        return f"up to {most} in the app"
    if not finding.min_saving_ms:
        return f"about {most}" if finding.may_save_more else f"up to {most}"
    span = f"{short_millis(finding.min_saving_ms)}-{most}"
    return f"{span}, maybe more" if finding.may_save_more else span


def effort_needed(finding: Finding) -> str | None:
    """What it takes to make a change, as in `a recompile`. None for a question."""
    if not finding.needs:
        return None
    if pool_of(finding) == "application":  # its `needs` is "setting", since no model is rebuilt
        return "app code"
    return _NEEDS[finding.needs]


def operation(layer: Layer) -> str | None:
    """What a layer does, as in `Conv 3x3, 128>256, 20x20`: its kernel, channels in and out, and output size."""
    if not (layer.kind and layer.output_shape):
        return layer.kind
    if layer.type == layer_types.INNER_PRODUCT and layer.in_channels and layer.out_channels:
        return f"{layer.kind}, {layer.in_channels}>{layer.out_channels}"
    if layer.type not in layer_types.CONVOLVING or not (layer.in_channels and layer.out_channels):
        # A BatchNorm layer with an activation is named for that activation.
        function = layer.activation if layer.type == layer_types.BATCH_NORM else None
        return f"{function or layer.kind}, {shape(layer.output_shape)}"
    name = _CONVOLUTIONS.get(layer.kind, layer.kind)
    if layer.kernel:
        name += " {}x{}".format(*layer.kernel)
    if layer.stride and max(layer.stride) > 1:
        name += f" s{max(layer.stride)}"
    height_and_width = "x".join(map(str, layer.output_shape[-2:]))
    return f"{name}, {layer.in_channels}>{layer.out_channels}, {height_and_width}"


def finding_title(finding: Finding, result: Result) -> str:
    return with_network_of_finding(finding, result, finding.title)


def with_network_of_finding(finding: Finding, result: Result, text: str) -> str:
    """The text after the name of the finding's network, where the report has several."""
    return text if finding.network is None else with_network_name(result.profiles[finding.network], text)


def subgraph_name(subgraph: Subgraph, result: Result) -> str:
    return ", ".join(filter(None, (result.profile_of(subgraph).title, subgraph.name)))


def redaction(result: Result) -> str | None:
    """What the ticket that this report came from leaves out. None for any other report."""
    if not result.redaction:
        return None
    return f"Redacted: {redaction_level_named(result.redaction).description}."


def missing_input_hint(result: Result, audience: Audience) -> str | None:
    """Advice on the one input that would add most to the report."""
    if not (result.layers and result.origin.measured) or result.hides_architecture:
        return None
    if not any(subgraph.model_match for subgraph in result.subgraphs):
        # These are allowedNode.txt and onnxrtMetaData.txt. So a model's folder was given, but without its layers.
        if any(file.kind in ("allowed", "metadata") for file in result.inputs):
            return audience.advise(
                "This folder lacks the layers' names and types. Give {--model} the one that has tempDir."
            )
        return audience.advise("For layer names, advice and the graph, add the model's folder with {--model}.")
    if any(layer.macs for layer in result.layers) and not (result.soc and result.soc.macs_per_cycle):
        return audience.advise("Add {--soc} for each layer's hardware floor and MMA use.")
    return None
