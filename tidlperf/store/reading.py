"""Reads a saved report's measurements back. Its findings, shares and verdicts are worked out again from those.

`recast(record, cls, **others)` copies a record's fields into a `cls` by name, and `others` add or replace fields.
"""

from array import array
from typing import Any

from msgspec import DecodeError, Struct, field

from tidlperf import limits
from tidlperf.errors import input_error, unreadable
from tidlperf.files import decode_text
from tidlperf.model.options import options_in
from tidlperf.model.types import MOST_BATCH, Model, ModelLayer
from tidlperf.profile.network import MeasuredNetwork
from tidlperf.profile.result import Goal, Measurements, Round
from tidlperf.profile.types import (
    ESTIMATED,
    FLOORS,
    MEASURED,
    Breakdown,
    CycleOrigin,
    SectionLayers,
    SectionPath,
    Spread,
    TimedLayer,
    TimedSubgraph,
)
from tidlperf.records import from_json, recast
from tidlperf.socs import MOST_CORES
from tidlperf.store.common import SCHEMA, read_notices, require_known_version
from tidlperf.store.report import StoredLayer, StoredNetwork, StoredReport, StoredSubgraph
from tidlperf.store.upgrade import upgraded_report

_MOST_SAMPLES = 200


class _LayerInBrief(StoredLayer, frozen=True, kw_only=True):
    """A layer without its largest fields. They get keys that no report has, so the decoder skips the real ones."""

    counters: dict[str, int] = field(name="-counters", default_factory=dict)
    spread: Spread | None = field(name="-spread", default=None)
    inferred_split: Breakdown | None = field(name="-inferred_split", default=None)


class _SubgraphInBrief(StoredSubgraph, frozen=True, kw_only=True):
    layers: tuple[_LayerInBrief, ...]


class _ReportInBrief(StoredReport, frozen=True, kw_only=True):
    subgraphs: tuple[_SubgraphInBrief, ...]


class _Head(Struct, frozen=True):
    """Enough of any JSON of ours to tell what it is."""

    schema: Any = None
    kind: Any = None
    error: Any = None


def read_report(name: str, content: bytes, *, in_brief: bool = False) -> Measurements:
    """The measurements in a saved report of any release. `name` is its file's, for errors.

    `in_brief` leaves out each layer's counters, for a caller that reads hundreds of reports and shows none.
    """
    text = decode_text(content)
    try:
        stored = from_json(_ReportInBrief if in_brief else StoredReport, text)
        require_known_version(name, stored.schema, SCHEMA)
        _check(stored)
    except DecodeError as error:
        _require_a_report(name, text)  # gives a more exact error, if the file is something other than a report
        raise unreadable(name, f"is a damaged report ({error})", "Make it again from the trace.") from None
    return _measurements_in(upgraded_report(stored))


def _require_a_report(name: str, text: str) -> None:
    """Refuses, with the cause, JSON that is no report at all: broken, an error, a diff or a comparison."""
    try:
        head = from_json(_Head, text)
    except DecodeError as error:
        raise unreadable(name, f"is not valid JSON ({str(error)[:80]})") from None
    require_known_version(name, head.schema, SCHEMA)
    if head.error:
        said = head.error.get("message") if isinstance(head.error, dict) else None
        raise input_error(
            "unreadable", "{name}: holds an error, not a report. {said}", name=name, said=str(said or "")[:500]
        )
    if head.kind in ("diff", "comparison"):
        raise unreadable(
            name, f"holds a {head.kind}, not a report", "Save one with: tidlperf report TRACE -o report.json"
        )


def _measurements_in(stored: StoredReport) -> Measurements:
    return Measurements(
        profiles=tuple(_network(stored, number) for number in range(len(stored.measurements))),
        # `combined` lists the groups of networks that take turns on the C7x. All of them have the same wall_ms.
        in_turns=tuple(recast(turns, Round) for turns in stored.combined),
        turn_ms=stored.combined[0].wall_ms if stored.combined else None,
        warnings=read_notices(stored.warnings),
        application=stored.application,
        goal=_goal(stored),
        environment=stored.environment,
        settings=stored.settings,
        inputs=stored.inputs,
        question=stored.question,
        redaction=stored.redaction,
        label=stored.label,
        tool_version=stored.tool_version,
    )


def _goal(stored: StoredReport) -> Goal:
    """The budget and the percentile that the report was judged by."""
    if budget := stored.budget:
        return Goal(budget.budget_ms, budget.percentile, bool(budget.percentile_named), budget.fps)
    if sharing := stored.sharing:  # networks that share a core are judged at a percentile even without a budget
        return Goal(None, sharing.percentile, bool(sharing.percentile_named))
    return Goal()


def _network(stored: StoredReport, number: int) -> MeasuredNetwork:
    """The measurements of the report's network of that number."""
    # A lone network's settings and threads are stored only at the top level of the report.
    is_alone = len(stored.measurements) == 1
    if stored.networks:
        network = stored.networks[number]
    else:  # a run that timed no layer lists no network, so make one from the report's top-level keys, such as `call`
        network = recast(stored, StoredNetwork, total_cycles=0, cores_used=1, nodes_on_arm=None)
    measured = stored.measurements[number]
    settings = stored.settings if is_alone else network.settings
    return recast(
        network,
        MeasuredNetwork,
        origin=_origin(stored),
        clock=stored.clock,
        soc=measured.soc or stored.soc,
        subgraphs=tuple(_subgraph(subgraph) for subgraph in stored.subgraphs if subgraph.network == number),
        model=recast(measured.model, Model, settings=settings),
        diagnosis=stored.diagnosis or None,
        cores_used=network.cores_used or 1,
        rate_hz=None if network.rate_inferred else network.rate_hz,  # the analysis will infer it again
        section_layers=_section_layers(stored, number),
        runtime_ddr_mb=measured.runtime_ddr_mb,
        evaluation=measured.evaluation,
        arm_nodes=tuple(node for node in stored.arm_nodes if node.network == number),
        threads=stored.threads if is_alone else measured.threads,
        options=network.options or options_in(settings),
    )


def _origin(stored: StoredReport) -> CycleOrigin:
    if stored.source == "measured":
        return MEASURED
    return FLOORS if stored.estimate_basis == "floor" else ESTIMATED


def _subgraph(stored: StoredSubgraph) -> TimedSubgraph:
    # An array of samples takes a quarter of a tuple's memory.
    layers = (recast(layer, TimedLayer, samples=array("q", layer.samples)) for layer in stored.layers)
    untimed = (recast(layer, ModelLayer) for layer in stored.untimed)
    return recast(stored, TimedSubgraph, layers=tuple(layers), untimed=tuple(untimed))


def _section_layers(stored: StoredReport, number: int) -> tuple[SectionLayers, ...]:
    """Which section each layer of that network lies in."""
    # Each section's path of names from the root. A report lists a section after its parent, and None is the root.
    paths: dict[str | None, SectionPath] = {None: ()}
    for section in stored.sections:
        if section.network == number:
            paths[section.name] = (*paths[section.parent], section.name)
    ids: dict[tuple[SectionPath, str], list[int]] = {}  # the layer ids, by section path and subgraph name
    for subgraph in stored.subgraphs:
        for layer in subgraph.every_layer:
            if subgraph.network == number and layer.section:
                ids.setdefault((paths[layer.section], subgraph.name), []).append(layer.id)
    return tuple(SectionLayers(path, subgraph, tuple(layers)) for (path, subgraph), layers in ids.items())


def _check(stored: StoredReport) -> None:
    """Raises `DecodeError` where the report breaks a rule that its types cannot state, and the analysis relies on."""
    # Each key names a part of the report for the error message, and its value says whether that part is valid.
    rules = {
        "the clock": 1 <= stored.clock.mhz <= 100_000,
        "the networks": _lists_its_networks(stored),
        "the subgraphs": all(map(_is_sound_subgraph, stored.subgraphs)),
        "the rates, cores and batches": all(map(_is_sound_network, stored.networks)),
        "the percentile": all(1 <= part.percentile <= 100 for part in (stored.budget, stored.sharing) if part),
        "the sections": _lists_its_sections(stored),
        "the budget": not stored.budget or (stored.budget.budget_ms > 0 and (stored.budget.fps or 1) > 0),
        "the SoC": all(
            soc.candidates for soc in (stored.soc, *(measured.soc for measured in stored.measurements)) if soc
        ),
    }
    if broken := [what for what, holds in rules.items() if not holds]:
        raise DecodeError(f"{broken[0]} cannot be right")


def _lists_its_networks(stored: StoredReport) -> bool:
    """Whether every network has subgraphs, listed in the networks' order, and every reference to a network is valid."""
    network_count = len(stored.networks)
    network_of_each_subgraph = [subgraph.network for subgraph in stored.subgraphs]
    if set(network_of_each_subgraph) != set(range(network_count)) or network_of_each_subgraph != sorted(
        network_of_each_subgraph
    ):
        return False
    # Each group of networks that take turns must have members, and a count of calls for each member.
    if not all(
        network_count and turns.networks and len(turns.networks) == len(turns.calls) for turns in stored.combined
    ):
        return False
    referenced = [node.network for node in stored.arm_nodes]
    for turns in stored.combined:
        referenced += turns.networks
    if stored.application:
        referenced += stored.application.networks
    profile_count = max(1, network_count)  # a run that timed no layer lists no network
    measurements_fit = len(stored.measurements) in (0, profile_count)  # earlier releases stored none
    return measurements_fit and all(0 <= number < profile_count for number in referenced)


def _is_sound_subgraph(subgraph: StoredSubgraph) -> bool:
    """Whether the subgraph has distinct layer ids, samples that match its frames, and counts within limits."""
    layers = subgraph.layers
    reconciliation = subgraph.reconciliation
    if not layers or len({layer.id for layer in layers}) < len(layers):
        return False
    if {len(layer.samples) for layer in layers} != {len(subgraph.sample_frames)}:
        return False
    if max(len(subgraph.sample_frames), len(subgraph.sample_references)) > _MOST_SAMPLES:
        return False
    # The reference is the runtime's own total. If one is named, its cycles and its gap to the layers must be there too.
    if reconciliation.reference and None in (reconciliation.reference_cycles, reconciliation.gap_cycles):
        return False
    if not (0 < subgraph.calls_per_inference <= limits.TABLES and 1 <= subgraph.batch_rounds <= MOST_BATCH):
        return False
    return subgraph.timeline.is_well_formed if subgraph.timeline else 0 <= subgraph.frames <= limits.TABLES


def _is_sound_network(network: StoredNetwork) -> bool:
    """Whether the network's rate, batch size and cores are within limits, where it has them."""
    cores = (network.core or 1, network.cores_used or 1)
    return (
        (network.rate_hz or 0) >= 0 and (network.batch or 1) >= 1 and all(1 <= number <= MOST_CORES for number in cores)
    )


def _lists_its_sections(stored: StoredReport) -> bool:
    """Whether each section is listed once and after its parent, and each layer's section is among them."""
    # Pairs of a network's number and a section's name. None is the parent of top sections, and also means no section.
    listed: set[tuple[int, str | None]] = {(number, None) for number in range(len(stored.networks))}
    for section in stored.sections:
        if (section.network, section.parent) not in listed or (section.network, section.name) in listed:
            return False
        listed.add((section.network, section.name))
    sections_of_layers = {
        (subgraph.network, layer.section) for subgraph in stored.subgraphs for layer in subgraph.every_layer
    }
    return sections_of_layers <= listed
