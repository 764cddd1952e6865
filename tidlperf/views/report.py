"""A report as a document. A screen has room only for what says something, so much here is about what to leave out."""

import re
from collections.abc import Iterator

from tidlperf.errors import usage
from tidlperf.messages import Voice
from tidlperf.model.names import best_name, first_name
from tidlperf.model.types import tensor_name
from tidlperf.profile.network import BASIS_NAMES, Profile
from tidlperf.profile.result import Question, Result
from tidlperf.profile.types import Call, Layer
from tidlperf.units import count, giga, layer_list, listing, millis, plural
from tidlperf.views import grids, phrases
from tidlperf.views.application import frame_line, stage_grid
from tidlperf.views.budget import budget_lines, late_frames
from tidlperf.views.builds import accuracies
from tidlperf.views.changes import EXPLAINED, change_grid, experiment_lines, how_to, outlook, question_lines
from tidlperf.views.columns import in_order, layer_rows, with_counters
from tidlperf.views.document import CONTINUED, TOP, Block, Document, Grid, Line, View
from tidlperf.views.sharing import sharing_grid

_CHANGES, _QUESTIONS = 5, 2
_ON_SCREEN = ("Accuracy", "Compiler", "Batch", "DDR", "Outliers", "Start-up")  # the page has the other facts
_FEW_LAYERS = 5
_SECTIONS = 5
_NETWORKS = 6
_MUCH_OUTSIDE = 0.25
_FLAT_SHARE = 0.5
_LOW_KERNEL_SHARE = 0.5


def report_document(result: Result, view: View) -> Document:
    """Whether the figures can be trusted, then the answer, then the detail."""
    if view.layer is not None:
        return _layer_document(result, view.layer, view.voice)
    invalid, others = phrases.invalid_and_others(result.warnings)
    floors_shown = view.top or view.order == "execution" or (result.budget and result.budget.met is False)
    others = [item for item in others if floors_shown or item.code != "soc-assumed"]
    hint = phrases.hint(result, view.voice)
    in_full = view.voice is Voice.TICKET or not result.origin.has_times  # for TI; or where little else is known
    judged: Block = [*budget_lines(result, view.voice), *phrases.alerts(others, view.voice)]
    blocks: Document = [
        [_title(result, view.voice), *phrases.alerts(invalid, view.voice)],
        [*question(result)],
        [
            *frame_line(result, view.voice),
            *_totals(result),
            *(line for line in facts(result) if line.label in _ON_SCREEN or in_full),
            *([] if result.sharing else judged),
        ],
        [sharing_grid(result), *judged] if result.sharing else [],
        *_what_to_change(result, view),
        [*stage_grid(result.application, _SECTIONS)],
        *_where_the_time_goes(result, view),
        *_arm_side(result, view.voice),
        [Line(hint, "dim")] if hint else [],
    ]
    return [block for block in blocks if block]


def _title(result: Result, voice: Voice) -> Line:
    return Line(" · ".join(phrases.heading(result, voice)), "title")


def question(result: Result) -> list[Line]:
    """What the sender of a ticket wrote, and left out."""
    asked = result.question or Question()
    written = [*filter(None, map(str.strip, (asked.note or "").splitlines()))]
    written += [f"It is about {layer_list(asked.layers)}."] if asked.layers else []
    lines = [Line(text, label=CONTINUED if number else "Question") for number, text in enumerate(written)]
    lines += [Line(asked.sdk, label="SDK")] if asked.sdk else []
    return [*lines, Line(left_out, label="Ticket")] if (left_out := phrases.redaction(result)) else lines


def _totals(result: Result) -> Iterator[Line | Grid]:
    """The latency, and then the rungs below it."""
    if not (profile := result.only):
        yield grids.networks(result)
        yield from latency_notes(result)
        yield from map(Line, verdicts(result))
        return
    if profile.latency:
        yield Line(phrases.latency(profile.latency), "heading", "Latency")
    if not profile.origin.has_times:
        yield work_line(profile)
        yield from _floor_line(profile)
    elif len(profile.subgraphs) > 1:
        yield grids.subgraphs(profile)
        yield from map(Line, verdicts(result))
    elif profile.subgraphs:
        (subgraph,) = profile.subgraphs
        cycles, whole = subgraph.call_cycles, subgraph.reconciliation.reference_cycles
        took = f"{phrases.ms(cycles, profile)} ms ({count(cycles)} cycles)"
        took += f" of the network's {phrases.ms(whole, profile)} ms ({count(whole)})." if whole else "."
        yield Line(" ".join([took, *verdicts(result)]), label="Layers")


def work_line(profile: Profile) -> Line:
    work = "unknown" if profile.macs is None else f"{giga(profile.macs)} GMACs"
    return Line(f"{work}, in {plural(len(profile.operators), 'layer')}", label="Work")


def _floor_line(profile: Profile) -> Iterator[Line]:
    if profile.conditions.layer_source == "artifacts" or not profile.soc:
        return
    cores = profile.soc.cores if profile.conditions.layer_source == "onnx" else profile.cores_used
    on_cores = f" with {cores} cores" if cores and cores > 1 else ""
    floor = f"{millis(profile.ms(profile.total_cycles))} ms on {profile.soc.name}{on_cores}"
    yield Line(f"{floor}, at its peak rate in 8 bits. This is no forecast: real networks take longer.", label="Floor")


def latency_notes(result: Result) -> list[Line]:
    """Under a table of networks: what their latencies cover, and what those in turns add up to."""
    bases = dict.fromkeys(BASIS_NAMES[profile.latency_basis] for profile in result.profiles if profile.latency_basis)
    covered = [Line(f"is of {' or '.join(bases)}", label="Latency")] if bases else []
    together = [turns for turns in result.rounds if len(turns.networks) > 1 and not result.sharing]
    return [*covered, *(Line(phrases.in_turns(turns, result), label="Together") for turns in together)]


def verdicts(result: Result) -> list[str]:
    """What the reconciliation means. Among several subgraphs, only those that do not simply agree."""
    if not (result.origin.measured and result.subgraphs):
        return []
    if len(result.subgraphs) == 1:
        return [phrases.reconciliation(result.subgraphs[0])]
    if all(subgraph.reconciliation.status == "agrees" for subgraph in result.subgraphs):
        return ["The totals agree in every subgraph."] if result.only else []
    gaps = [subgraph for subgraph in result.subgraphs if subgraph.reconciliation.status == "gap"]
    return [f"Subgraph {subgraph.index + 1}: {phrases.reconciliation(subgraph)}" for subgraph in gaps[:3]]


def facts(result: Result) -> list[Line]:
    """The lines under the totals. Those that would say nothing unusual are left out."""
    lone = len(result.subgraphs) == 1
    lines: list[tuple[str, str | None]] = [
        *(
            ("Accuracy", phrases.titled(each, ", ".join(accuracies(each.accuracy))))
            for each in result.profiles
            if each.accuracy
        ),
        ("Compiler", ". ".join(filter(None, map(phrases.compiler_total, result.networks)))),
        *(("DDR", phrases.ddr_traffic(profile)) for profile in result.profiles),
        *(("Batch", phrases.batch(profile)) for profile in result.networks),
    ]
    for subgraph in result.subgraphs:
        profile = result.profile_of(subgraph)
        outliers = None if late_frames(result) else phrases.outliers(subgraph, profile)
        lines += [("Frames", phrases.spread(subgraph, profile))] if lone else []
        lines += [("Outliers", outliers if lone else outliers and f"subgraph {subgraph.index + 1}: {outliers}")]
    if only := result.only:
        lines.append(("Start-up", phrases.start_up(only) if only.environment.bench_inputs else None))
        if only.breakdown and only.breakdown.parts.kernel < _LOW_KERNEL_SHARE * only.breakdown.cycles:
            lines.append(("Breakdown", f"{phrases.total_breakdown(only)} (inferred)"))
        fetched = only.weights and only.weights.persistent is False
        if (
            fetched
            or not only.origin.has_times
            or any(finding.code == "msmc-undersized" for finding in result.findings)
        ):
            lines.append(("Weights", phrases.weights(only)))
    return [Line(text, label=label) for label, text in lines if text]


def _what_to_change(result: Result, view: View) -> Iterator[Block]:
    changes = result.changes
    yield [*([change_grid(result, _CHANGES)] if changes else []), *outlook(result)]
    yield [item for change in changes[:EXPLAINED] for item in how_to(result, change, view.voice)]
    yield [*experiment_lines(result, view.voice)]
    yield [*question_lines(result, view, 1 if changes else _QUESTIONS)]


def _where_the_time_goes(result: Result, view: View) -> Iterator[Block]:
    for profile in result.networks[:_NETWORKS]:
        tables = _sections_and_layers(result, profile, view, _FEW_LAYERS if profile.title else TOP)
        if profile.title and len(profile.subgraphs) > 1 and profile.origin.has_times:
            tables.insert(0, grids.subgraphs(profile))
        yield [Line(profile.title, "heading"), tables[0]] if profile.title else [tables[0]]
        for grid in tables[1:]:
            yield [grid]
    if more := result.profiles[_NETWORKS:]:
        yield [Line(f"The layers of {plural(len(more), 'more network')} are in the HTML, CSV and JSON.", "dim")]


def _sections_and_layers(result: Result, profile: Profile, view: View, usual_top: int) -> list[Grid]:
    """Whichever gives the answer comes first: sections on a flat profile, and where the user named them."""
    of_artifacts = profile.conditions.layer_source == "artifacts"
    if of_artifacts and profile.work and profile.sections and not view.top and view.order == "cycles":
        return [grids.sections(result, profile, TOP)]  # floors would rank the layers wrongly
    named = profile.sections_by == "user"
    is_divided = len(profile.sections) > 1 or named
    top = view.top or (None if view.order == "execution" else _FEW_LAYERS if is_divided else usual_top)
    layers = grids.layers(result, profile, top, view.order)
    if not is_divided:
        return [layers]
    sections = grids.sections(result, profile, min(usual_top, _SECTIONS))
    flat = sum(layer.share for layer in profile.layers[:_FEW_LAYERS]) < _FLAT_SHARE
    return [sections, layers] if flat or named or not profile.origin.has_times else [layers, sections]


def _has_much_outside(call: Call) -> bool:
    """The user gave its time; or else the application timed it, and the C7x leaves much of it unexplained."""
    if call.wall_source not in ("application", "untraced-application"):
        return bool(call.wall_ms)
    return bool(call.ms and call.ms_of("layers") and (call.ms_of("remainder") or 0) >= _MUCH_OUTSIDE * call.ms)


def _arm_side(result: Result, voice: Voice) -> Iterator[Block]:
    for profile in result.profiles[:_NETWORKS]:
        if profile.call and _has_much_outside(profile.call):
            yield [Line(phrases.call(profile, voice), "heading"), grids.call(profile.call)]
    if any(node.ms is not None for node in result.arm_nodes):
        yield [grids.arm_nodes(result, 5)]
    if result.threads:
        work = result.threads.work
        yield [Line(phrases.threads(result.threads), label="Threads"), *([grids.threads(work, 4)] if work else [])]


def layers_called(result: Result, wanted: str) -> list[Layer]:
    """`wanted` is an id, `2:7` for layer 7 of the second subgraph, a name, or a piece of only one layer's name."""
    every = in_order(result.layers)
    if matches := [layer for layer in every if wanted in (str(layer.id), layer.key.label())]:
        return matches
    if matches := [layer for layer in every if wanted in _names_of(layer)]:
        return matches
    if not re.fullmatch(r"[0-9:]*", wanted):
        return [_only_layer_like(wanted, every)]
    untimed = [layer for subgraph in result.subgraphs for layer in subgraph.untimed if str(layer.id) == wanted]
    why = f"is a {untimed[0].type or 'model'} layer with no timing" if untimed else "is not in this report"
    ids = listing((layer.label for layer in every), 12) or "none"
    raise usage("Layer {wanted} {why}. The timed layers are: {ids}.", wanted=wanted, why=why, ids=ids)


def _names_of(layer: Layer) -> set[str]:
    names = {layer.name, first_name(layer.name), tensor_name(layer.name or ""), *(layer.onnx_nodes or ())}
    return set(filter(None, names))


def _only_layer_like(wanted: str, every: list[Layer]) -> Layer:
    piece = wanted.removeprefix("\u2026").removeprefix("...").lower()  # screens shorten a name from its start
    matches = [layer for layer in every if any(piece in name.lower() for name in _names_of(layer))]
    ending_so = [layer for layer in matches if any(name.lower().endswith(piece) for name in _names_of(layer))]
    for found in (matches, ending_so):
        if len(found) == 1:
            return found[0]
    if matches:
        choices = listing((f"{layer.label} ({best_name(layer)})" for layer in matches), 6)
        raise usage("Several layers have {wanted} in their names: {choices}.", wanted=repr(wanted), choices=choices)
    remedy = "{--order execution} lists them." if any(map(_names_of, every)) else "Names come with the model's folder."
    raise usage("No layer is called {wanted}.", remedy, wanted=repr(wanted))


def _layer_document(result: Result, wanted: str, voice: Voice) -> Document:
    blocks: Document = [[_title(result, voice), *phrases.alerts(result.warnings, voice)]]
    for row in layer_rows(result, layers_called(result, wanted)):
        columns = with_counters([row.layer])
        keys = columns.shown("network_name", "kind", "section", "name", "cycles", "calls_per_inference", "inference_ms")
        known = columns.facts(row, keys, name="Name", cycles=result.origin.cycles)
        width = max(len(label) for label, _ in known)
        heading = Line(f"Layer {row.layer.id} of subgraph {phrases.subgraph_name(row.subgraph, result)}", "heading")
        blocks.append([heading, *(Line(text, label=label.ljust(width + 1)) for label, text in known)])
        findings = [finding for finding in result.findings if row.layer.key in finding.keys]
        blocks += (
            [Line(f"{finding.title} ({phrases.saving(finding)})", "heading"), *how_to(result, finding, voice)]
            for finding in findings
        )
    return [block for block in blocks if block]
