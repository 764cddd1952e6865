"""What --subgraph means for a saved report or a ticket, which may be of one network or subgraph already."""

import re

from tidlperf.analysis.measure.picking import is_place
from tidlperf.inputs.opening import Opened
from tidlperf.result.types import Result

_TICKETS_NETWORK = re.compile(r"network#\d+")


def is_for_another_run(wanted: str, opened: Opened) -> bool:
    """A diff gives one --subgraph to both sides, though only one may have that name, or anything left to pick.

    The comparison then checks that the sides are of the same part.
    """
    if opened.ticket:
        if len(networks := opened.ticket.sent or ()) != 1:
            return False
        (network,) = networks
        names = {table.label.subgraph for log in opened.ticket.logs for table in log.tables if table.label}
        if wanted in (network.name, *names) or is_place(wanted, network.conditions):
            return False
        return bool(network.conditions.chosen_place) or not wanted.isdigit()
    if opened.saved and [bool(own.conditions.chosen_place) for own in opened.saved.networks] == [True]:
        return not is_all_of(opened.saved, wanted)
    return bool(_TICKETS_NETWORK.fullmatch(wanted))


def is_all_of(result: Result, wanted: str | None) -> bool:
    """Whether the report is already of what --subgraph asks for."""
    if len(result.networks) != 1:
        return False
    if any(subgraph.name == wanted for subgraph in result.subgraphs):
        return len(result.subgraphs) == 1
    network = result.networks[0]
    return is_place(wanted, network.conditions) or (wanted == network.name and not network.name.isdigit())
