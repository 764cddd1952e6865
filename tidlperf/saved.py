"""The JSON report. Every later release must open what this one writes."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, cast, get_args

import msgspec
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.analysis.sections.choice import Choice
from tidlperf.analysis.sections.dividing import divide
from tidlperf.comparison.types import Difference, Series
from tidlperf.errors import InputError, unreadable
from tidlperf.files import parse_json
from tidlperf.records import from_json, to_json
from tidlperf.result.notice import Notice
from tidlperf.result.types import Conditions, Diagnosis, Result

SCHEMA = 1
KINDS = {Result: "report", Difference: "diff", Series: "comparison"}
# The first release wrote none of these. They are worked out on opening, so no report needs them.
RECOVERED_KEYS = ("subgraph_index",)


def to_data(value: Result | Difference | Series) -> dict[str, Any]:
    if isinstance(value, Result):
        bare: Any = replace(value, subgraphs=tuple(replace(subgraph, history=None) for subgraph in value.subgraphs))
    else:
        bare = replace(value, results=()) if isinstance(value, Difference) else replace(value, ends=())
    data = json.loads(json.dumps(msgspec.to_builtins(bare)))
    for holder in (data, *data.get("subgraphs", ())):
        for key in ("history", "results", "ends", "same_part"):
            holder.pop(key, None)
    if isinstance(value, Result):  # a person who opens the file meets these first
        data = dict.fromkeys(("label", "source", "clock", "warnings", "findings")) | data
    return {"schema": SCHEMA, "kind": KINDS[type(value)], **data}


def error_json(code: str, message: str) -> str:
    return to_json({"schema": SCHEMA, "error": {"code": code, "message": message}})


def require_known_version(name: str, version: Any, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise unreadable(name, "has no format version, so tidlperf did not write it")
    if version > newest:
        raise InputError(
            "newer-format", f"{name}: is format {version}, and this tidlperf reads up to {newest}. Upgrade it."
        )


def read_report(name: str, content: bytes) -> Result:
    data = parse_json(name, content)
    require_known_version(name, data.get("schema") if isinstance(data, dict) else None, SCHEMA)
    if "error" in data or data.get("kind") in ("diff", "comparison"):
        what = "an error" if "error" in data else f"a {data['kind']}"
        raise unreadable(name, f"holds {what}, not a report", "Save one with: tidlperf report TRACE -o report.json")
    try:
        result = from_json(Result, json.dumps(_completed(data)))
        _check(result)
    except msgspec.DecodeError as error:
        raise unreadable(name, f"is a damaged report ({error})", "Make it again from the trace.") from None
    if "diagnosis" not in data:
        result = _with_recovered_facts(result)
    return result if "sections" in data else divide(result, Choice())


def conditions_shown_by(warnings: Iterable[Notice]) -> Conditions:
    """The first release stored these facts only as warnings. No other code reads a fact from a warning."""
    codes = {item.code for item in warnings}
    return Conditions(
        subgraph_missing="subgraph-missing" in codes,
        inflated="debug-level" in codes,
        multi_core="multi-core" in codes,
        mixed="unlike-frames" in codes,
        guessed="split-guessed" in codes,
        last_run_failed="failed-run" in codes,  # it did not say which run, so this may have been the last
    )


def _with_recovered_facts(result: Result) -> Result:
    # Nothing said that --subgraph was given, but only then were a lone subgraph's call times left out of a call, and
    # only then was it numbered above 1.
    lone = result.subgraphs[0] if len(result.subgraphs) == 1 else None
    chosen = lone is not None and (
        (lone.process_ms is not None and result.call is None) or bool(re.fullmatch(r"sg(?!1$)\d+", lone.name))
    )
    shown = conditions_shown_by(result.warnings)
    # Nor did it say which networks took turns, so what they add up to is as unknown as after a guess.
    conditions = replace(shown, subgraph_chosen=chosen, guessed=shown.guessed or len(result.networks) > 1)
    networks = tuple(
        replace(
            network,
            name=f"network {number + 1}",
            calls=min(subgraph.frames for subgraph in result.subgraphs_of(number)) or None,
            conditions=conditions,
        )
        for number, network in enumerate(result.networks)
    )
    if len(networks) == 1:
        own = {name: getattr(result, name) for name in ("breakdown", "weights", "call", "environment")}
        networks = (replace(networks[0], **own),)
    causes = (item.code for item in result.warnings if item.severity == "invalid" and item.code in get_args(Diagnosis))
    return replace(result, networks=networks, diagnosis=cast(Diagnosis | None, next(causes, None)))


def _completed(data: dict[str, Any]) -> dict[str, Any]:
    """A report with the keys that later releases added, worked out from those that it has."""
    for index, subgraph in enumerate(_objects(data.get("subgraphs"))):
        for layer in _objects(subgraph.get("layers")):
            layer["subgraph_index"] = index
    return data


def _objects(listed: Any) -> list[dict[str, Any]]:
    """Whatever else stands there is left for the decoder to refuse."""
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def _network_numbers(result: Result) -> Iterator[int]:
    yield from (finding.network or 0 for finding in result.findings)
    yield from (total.network for total in result.by_type)
    yield from (section.network for section in result.sections)
    yield from (node.network for node in result.arm_nodes)
    yield from (number for load in result.combined for number in load.networks)
    if budget := result.budget:
        yield from (*budget.networks, *filter(None, [budget.network_to_cut]))


def _sections_hold(result: Result) -> bool:
    """Each comes after its parent and lists timed layers of its network, and each layer's section is listed."""
    networks = {layer.key: result.network_of(layer) for layer in result.layers}
    listed: set[tuple[int, str | None]] = {(number, None) for number in range(len(result.networks))}
    for section in result.sections:
        if (section.network, section.parent) not in listed or (section.network, section.name) in listed:
            return False
        if len(section.layers) != len(section.layer_subgraphs) or not 0 <= section.share <= 1:
            return False
        if any(networks.get(key) != section.network for key in section.keys):
            return False
        listed.add((section.network, section.name))
    return all((own.network, layer.section) in listed for own in result.subgraphs for layer in own.placed_layers)


def _check(result: Result) -> None:
    """What the types cannot say, and the renderers rely on."""
    layers = result.layers
    ids = [{layer.id for layer in subgraph.layers} for subgraph in result.subgraphs]
    totals = [n.total_cycles for n in result.networks] + [s.total_cycles for s in result.subgraphs]
    largest = limits.LAYER_CYCLES * limits.ROWS
    rules = {
        "the clock": 1 <= result.clock.mhz <= 100_000,
        "the networks": {s.network for s in result.subgraphs} == set(range(len(result.networks))),
        "the layer ids": all(0 < len(own) == len(s.layers) for own, s in zip(ids, result.subgraphs, strict=True)),
        "the cycles": all(
            0 <= value < largest for layer in layers for value in (layer.cycles, layer.ms, *layer.samples)
        ),
        "the totals": all(0 <= total < largest for total in totals),
        "the shares": all(0 <= layer.share <= 1 for layer in layers),
        "the frame samples": all(
            len(layer.samples) == len(s.sample_frames) <= 200 and len(s.sample_references) <= 200
            for s in result.subgraphs
            for layer in s.layers
        ),
        "the reconciliations": all(
            None not in (s.reconciliation.reference_cycles, s.reconciliation.gap_cycles)
            for s in result.subgraphs
            if s.reconciliation.reference
        ),
        "the findings": all(
            len(f.layers) == len(f.layer_subgraphs) and all(0 <= index < len(ids) for index in f.layer_subgraphs)
            for f in result.findings
        ),
        "the calls": all(0 < own.calls_per_inference <= limits.TABLES for own in result.subgraphs)
        and all(0 < layer.calls_per_inference <= limits.TABLES for layer in layers),
        "the networks' numbers": all(0 <= number < max(1, len(result.networks)) for number in _network_numbers(result)),
        "the combined loads": all(
            0 < len(load.networks) == len(load.calls) and result.networks for load in result.combined
        ),
        "the sections": _sections_hold(result),
        "the SoC": not result.soc or bool(result.soc.candidates),
    }
    if broken := [what for what, holds in rules.items() if not holds]:
        raise msgspec.DecodeError(f"{broken[0]} cannot be right")
