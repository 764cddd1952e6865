"""The sentences that every format shares."""

from collections.abc import Iterator
from pathlib import PurePath

from tidlperf.files import Input
from tidlperf.render.content import budget_lines, emphasis
from tidlperf.result.types import BREAKDOWN_PARTS, Breakdown, Call, Clock, CombinedLoad, Finding, Result, Subgraph
from tidlperf.units import layer_list, listing, millis, percent, plural, size, to_ms

REFERENCES = {
    "network-cycles": "Network Cycles",
    "subgraph-stats": "Sub Graph Stats",
    "tsc": "TSC Mega Cycles",
    "execution-time": "NETWORK_EXECUTION_TIME",
}
CALL_PARTS = {
    "layers": "C7x layers",
    "other-c7x": "Other C7x time",
    "copy-in": "Copy in",
    "copy-out": "Copy out",
    "copy-out-and-printing": "Copy out and printing",
    "arm-nodes": "Arm nodes",
    "remainder": "Remainder",
}
_WALL_SOURCES = {"option": "from --wall-ms", "arm-profile": "from the profile", "example-line": "TI's example's mean"}
_GAP_HOLDS = {
    "network-cycles": "activation, scheduling and pre-emption",
    "tsc": "activation, scheduling and printing",
    "subgraph-stats": "signalling, activation and cache upkeep",
    "execution-time": "signalling, activation and cache upkeep",
}


def ms(cycles: float | None, result: Result) -> str:
    return millis(None if cycles is None else to_ms(cycles, result.clock.mhz))


def input_names(inputs: tuple[Input, ...], parts: int = 1) -> str:
    traces = ["/".join(PurePath(item.name).parts[-parts:]) for item in inputs if item.kind == "trace"]
    return listing(traces, 1) if traces else ""


def title(result: Result) -> str:
    if result.run_label and result.source == "measured":
        return result.run_label
    if result.source == "estimate":
        what = "Compiler's estimates for" if result.has_times else "The work in"
        return f"{what} {result.run_label or listing((own.name for own in result.networks), 1)}"
    return input_names(result.inputs) or "Arm profile"


def clock(value: Clock, soc: str | None = None) -> str:
    origin = {
        "option": "from --clock-mhz",
        "log": "from the log",
        "soc": f"default for {soc or 'the SoC'}",
        "assumed": "assumed: set --soc or --clock-mhz",
    }[value.source]
    return f"{value.mhz:g} MHz ({origin})"


def clock_of(result: Result) -> str:
    return clock(result.clock, result.soc.name if result.soc else None)


def times(calls: float) -> str:
    """How often an inference calls a subgraph."""
    return f"x{calls:,.2f}".rstrip("0").rstrip(".")


def frames(result: Result) -> str | None:
    if len(result.networks) > 1:
        return f"{len(result.networks):,} networks"
    if result.source != "measured" or not result.subgraphs:
        return None
    subgraph = min(result.subgraphs, key=lambda subgraph: subgraph.frames_used)
    if subgraph.frames_used == subgraph.frames:
        return f"median of {subgraph.frames:,} frames" if subgraph.frames > 1 else "1 frame"
    return f"median of {subgraph.frames_used:,} of {subgraph.frames:,} frames"


def frames_left_out(subgraph: Subgraph) -> str:
    damaged = subgraph.frames - subgraph.frames_used - subgraph.frames_warmup
    reasons = [f"{n:,} {why}" for n, why in ((subgraph.frames_warmup, "warm-up"), (damaged, "damaged")) if n]
    return f"{subgraph.frames_used:,} of {subgraph.frames:,} used" + (
        f"; left out {' and '.join(reasons)}" if reasons else ""
    )


def heading(result: Result) -> list[str]:
    timed = result.has_times or result.budget or any(own.compiler_total_cycles for own in result.networks)
    stated_clock = clock_of(result) if result.subgraphs and timed else None
    return list(filter(None, (title(result), scope(result), frames(result), stated_clock)))


def scope(result: Result) -> str | None:
    place = result.networks[0].conditions.chosen_place if len(result.networks) == 1 else None
    return "only subgraph {} of {}".format(*place) if place else None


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
        return (
            f"The totals agree: {share} lies outside the layers{mean}."
            if found.gap_cycles >= 0
            else "The totals agree."
        )
    lost = "" if subgraph.checksummed or subgraph.model_match == "ids-match" else "; or rows were lost"
    return f"Gap: {share} lies outside the layers{mean}, in {_GAP_HOLDS[found.reference]}{lost}."


def share_note(result: Result, network: int | None = None) -> str | None:
    incomplete = [
        number for number, own in enumerate(result.networks) if not own.complete and network in (None, number)
    ]
    return "Shares are of the rows that survive, and not of the whole network." if incomplete else None


def spread(subgraph: Subgraph, result: Result) -> str | None:
    parts = []
    if found := subgraph.spread:
        parts.append(f"min {ms(found.min, result)}, p95 {ms(found.p95, result)}, max {ms(found.max, result)} ms")
    if subgraph.first_frame_cycles is not None:
        parts.append(f"first frame {ms(subgraph.first_frame_cycles, result)} ms")
    return "; ".join(parts) or None


def outliers(subgraph: Subgraph, result: Result, most: int = 3) -> str | None:
    named = [
        f"frame {item.frame:,} ({ms(item.total_cycles, result)} ms, "
        f"{layer_list(item.layers) if item.layers else 'no one layer'})"
        for item in subgraph.outliers[:most]
    ]
    more = subgraph.outlier_count - len(named)
    return ", ".join(named) + (f" and {more:,} more" if more else "") if named else None


def breakdown(parts: Breakdown, cycles: int, least: float = 0.005) -> str:
    shares = ((label, (getattr(parts, name) or 0) / (cycles or 1)) for name, label in BREAKDOWN_PARTS.items())
    return ", ".join(f"{label} {percent(share, 0)}" for label, share in shares if share >= least)


def total_breakdown(result: Result) -> str | None:
    if not result.breakdown:
        return None
    withheld = sum(len(subgraph.layers) for subgraph in result.subgraphs) - result.breakdown.layers
    note = f" (withheld for {plural(withheld, 'layer')})" if withheld else ""
    return breakdown(result.breakdown.parts, result.breakdown.cycles) + note


def weights(result: Result) -> str | None:
    found = result.weights
    if not found or found.bytes is None:
        return None
    if found.max_on_chip_bytes is None:
        return size(found.bytes)
    memory = f"{size(found.msmc_bytes)} MSMC and {size(found.l2_bytes)} L2"
    return f"{size(found.bytes)}, with {memory}; at most {size(found.max_on_chip_bytes)} could stay on chip"


def first_frame_gap(subgraph: Subgraph, result: Result) -> str | None:
    found = subgraph.reconciliation
    if (
        found.first_frame_gap_cycles is None
        or found.gap_cycles is None
        or found.first_frame_gap_cycles <= 2 * found.gap_cycles
    ):
        return None
    return (
        f"The first frame spends {ms(found.first_frame_gap_cycles, result)} ms outside the layers, against "
        f"{ms(found.gap_cycles, result)} ms later. That is normal: activation copies the weights once."
    )


def compiler_total(result: Result) -> str | None:
    """Beside the layers' total, unless it is that very figure."""
    stated = []
    for number, network in enumerate(result.networks):
        cycles = network.compiler_total_cycles
        if not cycles or (
            result.estimate_basis == "compiler" and abs(cycles / (network.total_cycles or 1) - 1) < 0.001
        ):
            continue
        name, comparable = result.name_if_several(number), result.source == "measured" and network.complete
        against = f"; the layers took {network.total_cycles / cycles:.2f} times that" if comparable else ""
        stated.append(f"{f'{name}: ' if name else ''}estimates {ms(cycles, result)} ms in result.yaml{against}")
    return ". ".join(stated) or None


def combined_load(load: CombinedLoad, result: Result) -> str:
    names = [result.networks[number].name for number in load.networks]
    calls = listing(
        name if calls == 1 else f"{name} {times(calls)}" for name, calls in zip(names, load.calls, strict=True)
    )
    network = f"{ms(load.reference_cycles, result)} ms on the C7x, " if load.reference_cycles else ""
    return f"{network}{ms(load.total_cycles, result)} ms in layers, for one turn of {calls}"


def calls(result: Result) -> list[tuple[str | None, Call]]:
    """Each call that is known, with its network's name where there are several."""
    if len(result.networks) > 1:
        return [(network.name, network.call) for network in result.networks if network.call]
    return [(None, result.call)] if result.call else []


def call(found: Call | None, name: str | None = None) -> str:
    heading = f"Where a call of {name} went" if name else "Where the call went"
    if not found or not found.wall_source:
        return heading
    return f"{heading} ({millis(found.wall_ms)} ms, {_WALL_SOURCES[found.wall_source]})"


def threads(result: Result) -> str | None:
    found = result.threads
    if not found:
        return None
    parts = [f"{found.existing:,} existed and {found.working:,} worked"]
    parts += [f"on {plural(found.cores, 'core')}"] if found.cores else []
    parts += [f"over {found.seconds:.1f} s"] if found.seconds else []
    loaded = f"; loaded: {listing(found.libraries)}" if found.libraries else ""
    variables = "; " + listing(f"{name}={value}" for name, value in found.variables.items()) if found.variables else ""
    return " ".join(parts) + loaded + variables


def saving(finding: Finding, result: Result) -> str:
    cycles = finding.max_saving_cycles
    return "saving unknown" if cycles is None else f"saves at most {ms(cycles, result)} ms"


def finding_title(finding: Finding, result: Result) -> str:
    name = None if finding.network is None else result.name_if_several(finding.network)
    return f"{name}: {finding.title}" if name else finding.title


def subgraph_name(subgraph: Subgraph, result: Result) -> str:
    return ", ".join(filter(None, (result.name_if_several(subgraph.network), subgraph.name)))


def question(result: Result) -> list[tuple[str, str]]:
    """What the sender of a ticket wrote, each line with its label."""
    if not (asked := result.question):
        return []
    written = filter(None, map(str.strip, (asked.note or "").splitlines()))
    lines = [("" if number else "Question", text) for number, text in enumerate(written)]
    return [*lines, ("SDK", asked.sdk)] if asked.sdk else lines


def facts(result: Result, *, brief: bool = False) -> Iterator[tuple[str, str]]:
    """The lines under the totals, each with its label. `brief` leaves out those that say nothing unusual."""
    only = result.subgraphs[0] if len(result.subgraphs) == 1 else None
    lines: list[tuple[str, str | None]] = []
    lines += [("Together", combined_load(load, result)) for load in result.combined]
    lines += [("Compiler", compiler_total(result)), ("Frames", spread(only, result) if only else None)]
    lines += [
        ("Outliers", text and (text if only else f"subgraph {number}: {text}"))
        for number, subgraph in enumerate(result.subgraphs, 1)
        for text in [outliers(subgraph, result)]
    ]
    if (inferred := total_breakdown(result)) and (not brief or emphasis.breakdown_says_something(result)):
        lines.append(("Breakdown", f"{inferred} (inferred)"))
    if not (brief and result.has_times) or emphasis.weights_say_something(result):
        lines.append(("Weights", weights(result)))
    lines += [("Budget", budget_lines.verdict(result))]
    lines += [("" if step else "Plan", text) for step, text in enumerate(budget_lines.plan(result))]
    return ((label, text) for label, text in lines if text)


def hint(result: Result) -> str | None:
    """The one input that would add most."""
    layers = result.layers
    if layers and not any(subgraph.model_match for subgraph in result.subgraphs) and result.source == "measured":
        if any(item.kind in ("allowed", "metadata") for item in result.inputs):
            return "The model's folder has no layer files. For names, types and the graph, pass the one with tempDir."
        return "For layer names, types and the graph, give the artifacts folder with --model."
    if (
        any(layer.macs for layer in layers)
        and not (result.soc and result.soc.macs_per_cycle)
        and result.source == "measured"
    ):
        return "Add --soc for each layer's hardware floor and MMA use."
    return None
