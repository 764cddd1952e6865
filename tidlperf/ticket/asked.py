"""Which layers a ticket asks about."""

import re
from collections.abc import Iterator

from tidlperf.analysis.sections.by_user import id_range
from tidlperf.comparison.types import Difference, LayerChange
from tidlperf.render.content.blocks import SHOWN_FINDINGS
from tidlperf.result.types import Layer, Result
from tidlperf.ticket.places import PROSE_WORD
from tidlperf.units import millis

_IDS = r"(?:\d{1,6}:)?\d{1,6}(?:-\d{1,6})?"
_LAYERS_NAMED = re.compile(rf"\blayers?(?: ids?)? ((?:#?{_IDS}(?:, and |, | and | or )?)+)", re.IGNORECASE)
_LAYERS_OF_EACH, _MOST_LAYERS = 3, 12


def layers_asked_about(result: Result, note: str, change: Difference | None) -> list[Layer]:
    """Those that the note names, then those that moved most, then those of the findings; or else the slowest."""
    moved = []
    if change:
        changes = [own for subgraph in change.subgraphs for own in subgraph.layers if _may_be_slower(own)]
        worst = sorted(changes, key=lambda own: -own.delta_ms)[:_LAYERS_OF_EACH]
        wanted = {(own.after_id, own.after_cycles) for own in worst}
        moved = [layer for layer in result.ranked() if (layer.id, layer.cycles) in wanted]
    found = []
    for finding in result.findings[:SHOWN_FINDINGS]:
        keys = set(finding.keys)
        found += [layer for layer in result.ranked() if layer.key in keys][:_LAYERS_OF_EACH]
    chosen = {layer.key: layer for layer in (*layers_named(result, note), *moved, *found)}
    return list(chosen.values())[:_MOST_LAYERS] or result.ranked()[:_LAYERS_OF_EACH]


def layers_named(result: Result, note: str) -> list[Layer]:
    by_id = {layer.key for text in _ids_in(note) for layer in _layers_with(result, text)}
    names = {word for word in PROSE_WORD.findall(note) if not word.isalnum()}
    return [layer for layer in result.layers if layer.key in by_id or names & {layer.name, layer.key.full_label}]


def described(result: Result, layer: Layer) -> str:
    """Enough for the sender to see that it is the layer that was meant: --subgraph may have changed its number."""
    return f"{result.label(layer.key)} ({', '.join(filter(None, (layer.kind, f'{millis(layer.ms)} ms')))})"


def unknown_layers(result: Result, note: str) -> list[str]:
    """The ids in a note that no timed layer has. With no table at all, there is nothing to check them against."""
    return [text for text in dict.fromkeys(_ids_in(note)) if result.subgraphs and not _layers_with(result, text)]


def _ids_in(note: str) -> Iterator[str]:
    """`layers 2:3 and 7-9` gives `2:3` and `7-9`."""
    return (text for found in _LAYERS_NAMED.findall(note) for text in re.findall(_IDS, found))


def _layers_with(result: Result, text: str) -> list[Layer]:
    """A report of one subgraph does not number it, though its sender may have."""
    if len(result.subgraphs) == 1:
        number, _, text = text.rpartition(":")
        place = result.networks[0].conditions.chosen_place
        if number and place and int(number) != place[0]:
            return []
    ids = id_range(text)
    return [layer for layer in result.layers if ids and ids.holds(layer.key)]


def _may_be_slower(change: LayerChange) -> bool:
    return change.delta_ms > 0 and change.verdict != "same"
