"""One layer, as `--layer` finds and shows it."""

import re

from tidlperf.errors import usage_error
from tidlperf.messages import Audience
from tidlperf.model.names import best_name, familiar_name
from tidlperf.model.types import original_tensor_name
from tidlperf.profile.result import Result
from tidlperf.profile.types import Layer
from tidlperf.units import comma_list
from tidlperf.views import phrases
from tidlperf.views.changes import evidence_and_advice
from tidlperf.views.columns import in_execution_order, layer_columns_with_counters, layer_rows
from tidlperf.views.document import Document, Line


def find_layers(result: Result, wanted: str, among: list[Layer] | None = None) -> list[Layer]:
    """The layers that `wanted` names, or a usage error if there is none.

    `wanted` is an id, `2:7` for layer 7 of the second subgraph, a name, or a piece of only one layer's name.
    """
    layers = in_execution_order(result.layers if among is None else among)
    if matches := [layer for layer in layers if wanted in (str(layer.id), layer.key.label())]:
        return matches
    if matches := [layer for layer in layers if wanted in _names_of(layer)]:
        return matches
    is_an_id = re.fullmatch(r"[0-9:]*", wanted)
    if not is_an_id:
        return [_only_layer_like(wanted, layers)]
    # No timed layer has this id. If an untimed layer has it, the error says so.
    untimed = [layer for subgraph in result.subgraphs for layer in subgraph.untimed if str(layer.id) == wanted]
    why = f"is a {untimed[0].type or 'model'} layer with no timing" if untimed else "is not in this report"
    ids = comma_list((layer.label for layer in layers), 12) or "none"
    raise usage_error("Layer {wanted} {why}. The timed layers are: {ids}.", wanted=wanted, why=why, ids=ids)


def _names_of(layer: Layer) -> set[str]:
    """Every name by which a user may know the layer: whole, its first fused name, its tensor's, its ONNX nodes'."""
    names = {layer.name, familiar_name(layer.name), original_tensor_name(layer.name or ""), *(layer.onnx_nodes or ())}
    return set(filter(None, names))


def _only_layer_like(wanted: str, layers: list[Layer]) -> Layer:
    """The one layer whose name contains `wanted`, or a usage error.

    If several names contain it, the one that ends with it is taken.
    """
    # Screens shorten a name by an ellipsis at its start, and a user may paste that.
    piece = wanted.removeprefix("\u2026").removeprefix("...").lower()
    matches = [layer for layer in layers if any(piece in name.lower() for name in _names_of(layer))]
    at_the_end = [layer for layer in matches if any(name.lower().endswith(piece) for name in _names_of(layer))]
    for candidates in (matches, at_the_end):
        if len(candidates) == 1:
            return candidates[0]
    if matches:
        choices = comma_list((f"{layer.label} ({best_name(layer)})" for layer in matches), 6)
        raise usage_error(
            "Several layers have {wanted} in their names: {choices}.", wanted=repr(wanted), choices=choices
        )
    remedy = "{--order execution} lists them." if any(map(_names_of, layers)) else "Names come with the model's folder."
    raise usage_error("No layer is called {wanted}.", remedy, wanted=repr(wanted))


def layer_document(result: Result, wanted: str, audience: Audience) -> Document:
    """The document for `--layer`: every known figure of each layer that `wanted` names, and the findings on it."""
    blocks: Document = [
        [Line(" · ".join(phrases.heading(result, audience)), "title"), *phrases.alerts(result.warnings, audience)]
    ]
    for row in layer_rows(result, find_layers(result, wanted)):
        columns = layer_columns_with_counters([row.layer])
        keys = columns.screen_keys(
            "network_name", "kind", "section", "name", "cycles", "calls_per_inference", "inference_ms"
        )
        facts = columns.headings_and_texts(row, keys, name="Name", cycles=result.origin.cycles)
        # A counter that is 0 is left out.
        shown = [(label, text) for label, text in facts if not (text == "0" and label in row.layer.counters)]
        width = max(len(label) for label, _ in shown)
        heading = Line(f"Layer {row.layer.id} of subgraph {phrases.subgraph_name(row.subgraph, result)}", "heading")
        blocks.append([heading, *(Line(text, label=label.ljust(width + 1)) for label, text in shown)])
        for finding in result.findings:
            if row.layer.key in finding.keys:
                title = Line(f"{finding.title} ({phrases.saving(finding)})", "heading")
                blocks.append([title, *evidence_and_advice(result, finding, audience)])
    return [block for block in blocks if block]
