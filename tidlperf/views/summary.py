"""What a report says first, worded once for the terminal and the page: its time, its verdict, and its parts."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec import Struct

from tidlperf.messages import Audience
from tidlperf.profile.doubts import DOUBT_DETAILS
from tidlperf.profile.network import BASIS_NAMES, Profile, Total
from tidlperf.profile.result import MEDIAN, Question, Result, at_percentile
from tidlperf.units import gmacs_text, layer_list, per_second, plural, short_millis
from tidlperf.views import grids, phrases
from tidlperf.views.application import frame_line
from tidlperf.views.budget import BudgetVerdict, late_frames_by_cause, lateness_lines, verdict_of
from tidlperf.views.builds import accuracies
from tidlperf.views.document import BLANK_LABEL, Alert, Grid, Line
from tidlperf.views.sharing import sharing_grid

TimeKind = Literal["layers", "other-c7x", "copies", "printing", "arm-nodes", "rest"]
_MOST_GAPS = 3
_LEAST_SHARE = 0.005  # a part with less of the latency than this is not named


class Latency(Struct, frozen=True, kw_only=True):
    ms: str  # with its unit
    basis: str  # what it covers, as in "a call"
    rate: str | None
    spread: str | None
    caveat: str | None

    @property
    def text(self) -> str:
        text = f"{self.ms} {self.basis}"
        if self.rate:
            text += f" ({self.rate})"
        if self.caveat:
            text += f", but {self.caveat}"
        return f"{text} · {self.spread}" if self.spread else text


class TimePart(Struct, frozen=True):
    kind: TimeKind
    name: str
    ms: float

    @property
    def text(self) -> str:
        return f"{self.name} {short_millis(self.ms)} ms"


class Summary(Struct, frozen=True, kw_only=True):
    """What a report says first, in the order in which it is shown."""

    title: str
    subtitle: list[str]
    invalid_alerts: list[Alert]  # the warnings that the figures cannot be taken at face value
    from_the_sender: list[Line]  # what the sender wrote, in a report from a ticket
    application: list[Line]
    latency: Latency | None  # in a report of one network
    networks: Grid | None  # in a report of several networks
    figures: list[Line]  # the MACs where there is no latency, or the notes under the table of networks
    sharing: Grid | None  # each network's load on its core
    verdict: BudgetVerdict | None
    lateness: list[Line]  # why frames are late, and the load on each core
    latency_parts: list[TimePart]
    facts: list[Line]  # only those that bear on the figures above
    warnings: list[Alert]


def summary_of(result: Result, audience: Audience, most_alerts: int | None) -> Summary:
    invalid, others = phrases.invalid_and_others(result.warnings)
    is_missed = result.budget is not None and result.budget.met is False
    if not is_missed:
        # An assumed SoC affects only the floors (times at peak rates). Floors can prove a miss, but never a pass.
        others = [notice for notice in others if notice.code != "soc-assumed"]
    title, *subtitle = phrases.heading(result, audience)
    only = result.sole_profile
    return Summary(
        title=title,
        subtitle=subtitle,
        invalid_alerts=phrases.alerts(invalid, audience, most_alerts),
        from_the_sender=sender_lines(result),
        application=frame_line(result, audience),
        latency=_latency(result, only, only.latency) if only and only.latency else None,
        networks=None if only else grids.networks(result),
        figures=list(_work_lines(only)) if only else _latency_notes(result),
        sharing=sharing_grid(result) if result.sharing else None,
        verdict=verdict_of(result, audience, latency_is_shown=True),
        lateness=lateness_lines(result, audience),
        latency_parts=_latency_parts(only) if only else [],
        facts=list(_facts(result)),
        warnings=phrases.alerts(others, audience, most_alerts),
    )


def sender_lines(result: Result) -> list[Line]:
    """The lines on what the sender of a ticket wrote and left out. Empty for any other report."""
    asked = result.question or Question()
    written = [line.strip() for line in (asked.note or "").splitlines() if line.strip()]
    if asked.layers:
        written.append(f"It is about {layer_list(asked.layers)}.")
    lines = [Line(text, label=BLANK_LABEL if number else "Question") for number, text in enumerate(written)]
    if asked.sdk:
        lines.append(Line(asked.sdk, label="SDK"))
    if left_out := phrases.redaction(result):
        lines.append(Line(left_out, label="Ticket"))
    return lines


def _latency(result: Result, profile: Profile, total: Total) -> Latency:
    """A network's latency in words, with the gravest doubt about it. A doubtful latency is given no rate."""
    # The doubts come gravest first. That it is an estimate is said by the basis, so it is no caveat.
    causes = [DOUBT_DETAILS[doubt].cause for doubt in total.doubts if doubt != "estimate"]
    # "exceeds" means that the layers' sum is more than the network's own total in the log.
    if total.level != "call" and any(subgraph.reconciliation.status == "exceeds" for subgraph in profile.subgraphs):
        causes.insert(0, "the layers add up to more than that")
    bases = {"call": "a call", "estimate": "by the compiler's estimate"}
    return Latency(
        ms=f"{short_millis(total.ms)} ms",
        basis=bases.get(total.basis, f"for {BASIS_NAMES[total.basis]}"),
        rate=None if causes else _rate(profile, total),
        spread=None if "call-too-short" in total.doubts else _spread(result, profile),
        caveat=causes[0] if causes else None,
    )


def _rate(profile: Profile, total: Total) -> str | None:
    """The rate that a latency allows. It is "at most" where the latency covers only a part of the call."""
    if not total.ms:
        return None
    unit = "calls a second" if (profile.batch or 1) > 1 else "fps"  # a call of a batch holds several frames
    rate = f"{per_second(1000 / total.ms)} {unit}"
    return rate if total.basis in ("call", "estimate") else f"at most {rate}"


def _spread(result: Result, profile: Profile) -> str | None:
    """The time at the budget's percentile, as in `95% within 62.0 ms`. None where that is the median, or unknown."""
    percentile, budget = result.goal.percentile, result.budget
    # The budget has this time already, unless it added a wait for other networks to it.
    if budget and (budget.frames or 0) > 1 and not budget.wait_ms:
        ms = budget.judged_ms
    elif len(profile.untraced_calls_ms) > 1:
        ms = at_percentile(np.array(profile.untraced_calls_ms), percentile)
    else:
        return None
    if ms is None or percentile == MEDIAN:
        return None
    share = "all" if percentile == 100 else f"{percentile:g}%"
    return f"{share} within {short_millis(ms)} ms"


def _work_lines(profile: Profile) -> Iterator[Line]:
    """For a network with no times, the lines that stand in for a latency: its MACs, and its floor.

    The floor is its time at the SoC's peak rate. It is given only for layers that were read from an ONNX file.
    """
    if profile.origin.has_times:
        return
    work = "unknown" if profile.macs is None else f"{gmacs_text(profile.macs)} GMACs"
    yield Line(f"{work}, in {plural(len(profile.operator_layers), 'layer')}", label="Work")
    if profile.conditions.layer_source == "artifacts" or not profile.soc:
        return
    # A model that is not compiled yet may still be compiled for every core, so its floor assumes them all.
    cores = profile.soc.cores if profile.conditions.layer_source == "onnx" else profile.cores_used
    on_cores = f" with {cores} cores" if cores and cores > 1 else ""
    floor = f"{short_millis(profile.ms(profile.total_cycles))} ms on {profile.soc.name}{on_cores}"
    yield Line(f"{floor}, at its peak rate in 8 bits. This is no forecast: real networks take longer.", label="Floor")


def _latency_notes(result: Result) -> list[Line]:
    """The lines under a table of networks: what the latencies cover, and the sum of networks that take turns."""
    bases = dict.fromkeys(BASIS_NAMES[profile.latency_basis] for profile in result.profiles if profile.latency_basis)
    covered = [Line(f"Each latency covers {' or '.join(bases)}.", "dim")] if bases else []
    # Where the networks have rates, the table of loads (`sharing`) is shown instead of these sums.
    together = [turns for turns in result.rounds if len(turns.networks) > 1 and not result.sharing]
    return [*covered, *(Line(phrases.round_latency(turns, result), label="Together") for turns in together)]


def _latency_parts(profile: Profile) -> list[TimePart]:
    """The parts of the latency. Empty where it has only one, or where they do not add up."""
    latency, call = profile.latency, profile.call
    if not (latency and profile.origin.measured and profile.complete) or (call and call.is_too_short):
        return []
    if any(subgraph.reconciliation.status == "exceeds" for subgraph in profile.subgraphs):
        return []
    if call:
        layers_ms = call.part_ms("layers")
        other_ms = call.part_ms("other-c7x")
        copies_ms = (call.part_ms("copy-in") or 0) + (call.part_ms("copy-out") or 0)
        arm_ms = call.part_ms("arm-nodes")
        rest_ms = call.part_ms("remainder")
    else:
        layers_ms = profile.total_ms("layers")
        other_ms = max(0.0, latency.ms - (layers_ms or 0))
        copies_ms = 0
        arm_ms = rest_ms = None
    has_copy_out = call is not None and call.part_ms("copy-out") is not None
    # If no node on Arm was timed, the remainder may hold their time, unless there are known to be none.
    rest_may_include_arm = arm_ms is None and profile.nodes_on_arm != 0
    parts: list[tuple[TimeKind, str, float | None]] = [
        ("layers", "C7x layers", layers_ms),
        ("other-c7x", "other C7x time" if layers_ms else "C7x", other_ms),
        ("copies", "copies" if has_copy_out else "copy-in", copies_ms),
        ("arm-nodes", "nodes on Arm", arm_ms),
        ("rest", "Arm and the rest" if rest_may_include_arm else "the rest", rest_ms),
    ]
    named = [TimePart(kind, name, ms) for kind, name, ms in parts if ms and ms >= _LEAST_SHARE * latency.ms]
    return named if len(named) > 1 else []


def _facts(result: Result) -> Iterator[Line]:
    for label, text in _fact_texts(result):
        if text:
            yield Line(text, label=label)


def _fact_texts(result: Result) -> Iterator[tuple[str, str | None]]:
    """The label and text of each fact that bears on the first screen's figures. An unknown has no text."""
    yield from (("Totals", text) for text in _totals_that_differ(result))
    if only := result.sole_profile:
        yield "DDR", phrases.ddr_traffic(only)
        if only.environment.bench_inputs:
            yield "Start-up", phrases.start_up(only)
        yield "Measured", phrases.earlier_call_time_note(only)
    for profile in result.profiles:
        if profile.accuracy:
            yield (
                "Accuracy",
                phrases.with_network_name(profile, f"{', '.join(accuracies(profile.accuracy))} (from result.yaml)"),
            )
    yield from (("Batch", phrases.batch(profile)) for profile in result.networks)
    if late_frames_by_cause(result):  # the lines on late frames already name the outliers
        return
    for subgraph in result.subgraphs:
        outliers = phrases.outliers(subgraph, result.profile_of(subgraph))
        if outliers and len(result.subgraphs) > 1:
            outliers = f"subgraph {subgraph.index + 1}: {outliers}"
        yield "Outliers", outliers


def _totals_that_differ(result: Result) -> list[str]:
    """A sentence for each subgraph with much time outside its layers. Other mismatches have their own warnings."""
    gaps = [subgraph for subgraph in result.subgraphs if subgraph.reconciliation.status == "gap"]
    if len(result.subgraphs) == 1:
        return list(map(phrases.reconciliation, gaps))
    return [f"Subgraph {subgraph.index + 1}: {phrases.reconciliation(subgraph)}" for subgraph in gaps[:_MOST_GAPS]]


def detail_lines(result: Result) -> list[Line]:
    """The facts that a first screen has no room for."""
    lines: list[tuple[str, str | None]] = []
    if len(result.subgraphs) == 1 and result.origin.has_times:
        (subgraph,) = result.subgraphs
        (profile,) = result.networks
        lines += [
            ("Cycles", phrases.cycles_against_total(subgraph, profile)),
            ("Frames", phrases.spread(subgraph, profile)),
        ]
    estimates = [phrases.compiler_total(profile) for profile in result.networks]
    lines.append(("Compiler", ". ".join(text for text in estimates if text)))
    if only := result.sole_profile:
        if breakdown := phrases.total_breakdown(only):
            lines.append(("Breakdown", f"{breakdown} (inferred)"))
        lines.append(("Weights", phrases.weights(only)))
    else:
        lines += (("DDR", phrases.ddr_traffic(profile)) for profile in result.profiles)
    return [Line(text, label=label) for label, text in lines if text]
