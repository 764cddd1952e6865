"""One layer, as `--layer` finds and shows it."""

import re

from tidlperf.errors import usage
from tidlperf.messages import Audience
from tidlperf.model.names import best_name, first_name
from tidlperf.model.types import tensor_name
from tidlperf.profile.result import Result
from tidlperf.profile.types import Layer
from tidlperf.units import listing
from tidlperf.views import phrases
from tidlperf.views.changes import how_to
from tidlperf.views.columns import in_order, layer_rows, with_counters
from tidlperf.views.document import Document, Line


def layers_called(result: Result, wanted: str, among: list[Layer] | None = None) -> list[Layer]:
    """`wanted` is an id, `2:7` for layer 7 of the second subgraph, a name, or a piece of only one layer's name."""
    every = in_order(result.layers if among is None else among)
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


def layer_document(result: Result, wanted: str, audience: Audience) -> Document:
    blocks: Document = [
        [Line(" · ".join(phrases.heading(result, audience)), "title"), *phrases.alerts(result.warnings, audience)]
    ]
    for row in layer_rows(result, layers_called(result, wanted)):
        columns = with_counters([row.layer])
        keys = columns.shown("network_name", "kind", "section", "name", "cycles", "calls_per_inference", "inference_ms")
        facts = columns.facts(row, keys, name="Name", cycles=result.origin.cycles)
        known = [(label, text) for label, text in facts if text != "0" or label not in row.layer.counters]
        width = max(len(label) for label, _ in known)
        heading = Line(f"Layer {row.layer.id} of subgraph {phrases.subgraph_name(row.subgraph, result)}", "heading")
        blocks.append([heading, *(Line(text, label=label.ljust(width + 1)) for label, text in known)])
        findings = [finding for finding in result.findings if row.layer.key in finding.keys]
        blocks += (
            [Line(f"{finding.title} ({phrases.saving(finding)})", "heading"), *how_to(result, finding, audience)]
            for finding in findings
        )
    return [block for block in blocks if block]
