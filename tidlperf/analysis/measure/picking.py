"""What --subgraph asks for."""

from collections.abc import Sequence

from tidlperf.errors import usage
from tidlperf.result.types import Conditions
from tidlperf.units import listing


def pick(names: Sequence[tuple[str, Sequence[str]]], wanted: str | None) -> dict[int, list[int] | None]:
    """A network by name, or a subgraph by name or by number in run order.

    `names` has each network's name and its subgraphs' names. Returns the subgraphs by network, with None for all.
    """
    if wanted is None:
        return dict.fromkeys(range(len(names)))
    flat = [(network, index, name) for network, (_, own) in enumerate(names) for index, name in enumerate(own)]
    whole = [network for network, (name, own) in enumerate(names) if name == wanted]
    found = [(network, index) for network, index, name in flat if name == wanted]
    found = found or [(network, index) for number, (network, index, _) in enumerate(flat, 1) if str(number) == wanted]
    if whole and (not found or (len(names) > 1 and not wanted.isdigit())):
        return dict.fromkeys(whole)
    picked: dict[int, list[int] | None] = {}
    for network, index in found:
        picked[network] = [*(picked.get(network) or ()), index]
    if picked:
        return picked
    known = listing((f"{number} ({name})" for number, (_, _, name) in enumerate(flat, 1)), 16)
    networks = f"; or a network's name: {listing((name for name, _ in names), 16)}" if len(names) > 1 else ""
    raise usage(f"There is no subgraph {wanted!r}. Give a number or a name: {known}{networks}.")


def place_of(indices: Sequence[int], count: int) -> tuple[int, int] | None:
    """Which of a network's subgraphs was picked, counted from 1, and of how many."""
    return (indices[0] + 1, count) if len(indices) == 1 < count else None


def is_place(wanted: str | None, stored: Conditions) -> bool:
    """A ticket or a saved report of "only subgraph 2 of 3" still answers to that number."""
    return stored.chosen_place is not None and wanted == str(stored.chosen_place[0])
