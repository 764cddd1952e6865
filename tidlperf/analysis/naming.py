"""Gives each sorted network its name and its artifacts, and picks those that --subgraph asks for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.analysis.pairing import (
    Pairing,
    deployed_misfit,
    in_run_order,
    is_deployed_confirmed,
    mismatch_error,
    pair,
)
from tidlperf.errors import usage_error
from tidlperf.files import model_name
from tidlperf.model.types import Model
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.types import Conditions
from tidlperf.sorting.types import NetworkFrames, NetworkGroup, SubgraphFrames
from tidlperf.units import comma_list

_MOST_LISTED = 16  # names in an error message


class NamedNetwork(Struct, frozen=True, kw_only=True):
    name: str
    group: int
    frames: NetworkFrames
    subgraphs: dict[SubgraphFrames, str]  # with their names, in run order
    model: Model  # its own, or the settings alone
    pairing: Pairing | None
    warnings: list[Notice]
    from_ticket: TicketNetwork | None = None
    subgraph_chosen: bool = False
    chosen_place: tuple[int, int] | None = None
    chosen_by_name: bool = False


def name_networks(groups: Sequence[NetworkGroup], inputs: Inputs) -> list[NamedNetwork]:
    """Every network of the groups, in order, with its name, its subgraphs' names and its artifacts."""
    networks = [network for group in groups for network in group]
    group_numbers = [number for number, group in enumerate(groups) for _ in group]
    ticket_networks = inputs.ticket_networks or ()
    # A ticket lists its networks in the same order as they are sorted here. Without a ticket, this changes nothing.
    with_ticket_facts = list(map(_as_in_ticket, networks, ticket_networks))
    networks = with_ticket_facts + networks[len(ticket_networks) :]
    from_ticket = dict(zip(networks, ticket_networks, strict=False))
    # The name of each network's model, where the log or the ticket states it.
    stated_names: dict[NetworkFrames, str | None] = {}
    for network in networks:
        if network in from_ticket:
            stated_names[network] = from_ticket[network].model
        else:
            stated_names[network] = model_name(network.folder or "")
    pairings, warnings = _pair_all(stated_names, inputs)

    names = []
    for network in networks:
        if network in from_ticket:
            names.append(from_ticket[network].name)
        else:
            names.append(stated_names[network] or _unstated_name(network, pairings, inputs))
    names = distinct_names(names)

    named: list[NamedNetwork] = []
    for network, group, name in zip(networks, group_numbers, names, strict=True):
        pairing = pairings.get(network)
        fits = pairing.fits if pairing else {}
        first_number = 1 + sum(len(earlier.subgraphs) for earlier in named)  # subgraphs are numbered across networks
        subgraphs = _subgraph_names(network, pairing, first_number)
        undescribed = tuple(name for subgraph, name in subgraphs.items() if subgraph not in fits)
        if pairings and undescribed:  # artifacts were given, but not for these subgraphs
            warnings[network].append(notice(Warn.MODEL_PARTIAL, subgraphs=undescribed))
        with_same_model = _sharing_a_model(network, pairings)
        if len(with_same_model) > 1:
            their_names = tuple(names[networks.index(other)] for other in with_same_model)
            warnings[network].append(notice(Warn.MODEL_UNCONFIRMED_SHARED, names=their_names))
        if pairing:
            model = pairing.model
        else:
            model = _settings_model(stated_names[network], set(stated_names.values()), inputs)
            if network not in from_ticket:  # a ticket's sender has checked it
                model = _checked_against_log(model, network, inputs, warnings[network])
        named.append(
            NamedNetwork(
                name=name,
                group=from_ticket[network].group if network in from_ticket else group,
                frames=network,
                subgraphs=subgraphs,
                model=model,
                pairing=pairing,
                warnings=warnings[network],
                from_ticket=from_ticket.get(network),
            )
        )
    return named


def _subgraph_names(network: NetworkFrames, pairing: Pairing | None, first_number: int) -> dict[SubgraphFrames, str]:
    """The subgraphs in run order, each with its name: from the artifacts, else the log, else `sg` and its number."""
    names = {}
    for number, subgraph in enumerate(in_run_order(network, pairing), first_number):
        if pairing and subgraph in pairing.fits:
            names[subgraph] = pairing.fits[subgraph].model.name
        else:
            names[subgraph] = subgraph.name or f"sg{number}"
    return names


def distinct_names(names: Sequence[str]) -> list[str]:
    """The names, with repeats numbered: a second `net` becomes `net (2)`."""
    seen: Counter[str] = Counter()
    distinct: dict[str, None] = {}
    for name in names:
        candidate = name
        while candidate in distinct:
            seen[name] += 1
            candidate = f"{name} ({seen[name] + 1})"
        distinct[candidate] = None
    return list(distinct)


def _as_in_ticket(network: NetworkFrames, from_ticket: TicketNetwork) -> NetworkFrames:
    """The network, with the facts that its ticket states in place of those read from the ticket's tables."""
    return replace(
        network,
        folder=from_ticket.folder,
        calls=from_ticket.calls or network.calls,
        facts=from_ticket.facts or network.facts,
        warnings=list(from_ticket.warnings),
    )


def _unstated_name(network: NetworkFrames, pairings: dict[NetworkFrames, Pairing], inputs: Inputs) -> str:
    """A name for a network that the log does not name.

    It is its model's name, unless another network has that model too. Otherwise it comes from its log's file name.
    """
    name = pairings[network].model.name if network in pairings else None
    if name and sum(pairing.model.name == name for pairing in pairings.values()) == 1:
        return name
    path = PurePath(inputs.log_names[network.first_frame.log_index])
    # A perf.csv file is named after one subgraph, so its folder's name is the better one for the network.
    is_perf_file = network.first_frame.table.label is not None
    if is_perf_file and path.parent.name:
        return path.parent.name
    return PurePath(path.name.removesuffix(".gz")).stem or path.name


def _pair_all(
    stated_names: dict[NetworkFrames, str | None], inputs: Inputs
) -> tuple[dict[NetworkFrames, Pairing], dict[NetworkFrames, list[Notice]]]:
    """Each network's pairing with a model, if it has one, and each network's warnings about that.

    `stated_names` has the model's name that the log gives for each network. A model goes to the network with its name,
    if it fits that one. Otherwise it may go to any network that it fits.
    """
    models = [model for model in inputs.models if model.subgraphs]
    fitting: dict[NetworkFrames, list[Pairing]] = {}
    for network in stated_names:
        tried = [pair(network, model) for model in models]
        fitting[network] = [pairing for pairing in tried if pairing]
    claimed = set()  # the names of the models that fit the network of their name
    for network, name in stated_names.items():
        if name and any(pairing.model.name == name for pairing in fitting[network]):
            claimed.add(name)
    pairings: dict[NetworkFrames, Pairing] = {}
    warnings: dict[NetworkFrames, list[Notice]] = {network: [] for network in stated_names}
    for network, name in stated_names.items():
        by_name = [pairing for pairing in fitting[network] if name and pairing.model.name == name]
        choices = by_name or [pairing for pairing in fitting[network] if pairing.model.name not in claimed]
        if not choices:
            continue
        closest = min(map(_misfit, choices))
        choices = [pairing for pairing in choices if _misfit(pairing) == closest]
        # Of models that fit equally well, the least used is taken.
        uses = Counter(id(pairing.model) for pairing in pairings.values())
        pairings[network] = min(choices, key=lambda pairing: uses[id(pairing.model)])
        if len(choices) > 1:
            names = tuple(pairing.model.name or "a model" for pairing in choices)
            warnings[network].append(notice(Warn.MODEL_UNCONFIRMED_SEVERAL, models=names))
        if pairings[network].ambiguous:
            warnings[network].append(notice(Warn.MODEL_UNCONFIRMED_ORDER))
    if models and not pairings:  # no model fits any network: explain why for the first of each
        raise mismatch_error(next(iter(stated_names)), models[0], inputs.log_names)
    return pairings, warnings


def _misfit(pairing: Pairing) -> tuple[int, int]:
    """A sort key that puts the closest pairing first.

    That is the one that describes the most subgraphs, and then the one with the fewest unmatched layers and subgraphs.
    """
    layers_without_rows = sum(len(fit.missing) + len(fit.possible_constants) for fit in pairing.fits.values())
    return -len(pairing.fits), layers_without_rows + len(pairing.model.subgraphs) - len(pairing.fits)


def _sharing_a_model(network: NetworkFrames, pairings: dict[NetworkFrames, Pairing]) -> list[NetworkFrames]:
    """The networks that were paired with the same artifacts as this one, itself included.

    Empty if the log says that they all loaded the same folder, since sharing the artifacts is then right.
    """
    if network not in pairings:
        return []
    model = pairings[network].model
    sharing = [
        other
        for other, pairing in pairings.items()
        if pairing.model.inputs == model.inputs and pairing.model.name == model.name
    ]
    folders = {other.folder for other in sharing}
    loaded_one_folder = len(folders) == 1 and None not in folders
    return [] if loaded_one_folder else sharing


def _settings_model(name: str | None, all_names: set[str | None], inputs: Inputs) -> Model:
    """The model for a network whose tables were paired with no artifacts: a folder without layers, or else --config.

    Such a folder, as a deployed one, still has settings and nodes. It is taken if it has the network's `name`, or if it
    is the only model given and its name is not among `all_names`, those of all the networks.
    """
    without_layers = [model for model in inputs.models if not model.subgraphs]
    if named := [model for model in without_layers if name and model.name == name]:
        return named[0]
    if len(inputs.models) != 1 or not without_layers:
        return inputs.config
    is_another_networks = without_layers[0].name and without_layers[0].name in all_names
    return inputs.config if is_another_networks else without_layers[0]


def _checked_against_log(model: Model, network: NetworkFrames, inputs: Inputs, warnings: list[Notice]) -> Model:
    """The model, or only the settings of --config if the log shows that the model is another one. Adds to `warnings`.

    Otherwise the network would be reported with another model's Arm nodes, SoC and options.
    """
    if cause := deployed_misfit(network, model):
        warnings.append(notice(Warn.MODEL_OF_ANOTHER, cause=cause))
        return inputs.config
    if not is_deployed_confirmed(network, model):
        warnings.append(notice(Warn.MODEL_UNCONFIRMED_DEPLOYED))
    return model


def unused_models(networks: Sequence[NamedNetwork], inputs: Inputs) -> Iterator[Notice]:
    """A warning for each model that no network took, where several were given."""
    if len(inputs.models) <= 1:
        return
    used = [network.model.inputs for network in networks]  # a model is identified by the files that it was read from
    for model in inputs.models:
        if model.inputs not in used:
            yield notice(Warn.MODEL_UNUSED, name=model.name or "a model")


def choose_networks(networks: Sequence[NamedNetwork], wanted: str | None) -> list[NamedNetwork]:
    """The networks that --subgraph asks for, each cut down to the subgraphs asked for. With None, all of them."""
    # A ticket that was cut down to this very subgraph has nothing more to leave out.
    if (
        len(networks) == 1
        and networks[0].from_ticket
        and is_stored_subgraph_number(wanted, networks[0].from_ticket.conditions)
    ):
        return list(networks)
    chosen = []
    names = [(network.name, list(network.subgraphs.values())) for network in networks]
    for number, indices in resolve_subgraph_option(names, wanted).items():
        network = networks[number]
        if indices is not None:  # None stands for the whole network
            entries = list(network.subgraphs.items())
            kept = dict(entries[index] for index in indices)
            place = chosen_subgraph_place(indices, len(entries))
            network = replace(network, subgraphs=kept, subgraph_chosen=True, chosen_place=place)
        elif wanted is not None:
            network = replace(network, chosen_by_name=True)
        chosen.append(network)
    return chosen


def resolve_subgraph_option(
    names: Sequence[tuple[str, Sequence[str]]], wanted: str | None
) -> dict[int, list[int] | None]:
    """Resolves --subgraph: a network's name, a subgraph's name, or a subgraph's number from 1 across all the networks.

    `names` has each network's name with its subgraphs' names. Returns the indices of the picked subgraphs, by the index
    of their network. None in place of the indices stands for the whole network.
    """
    if wanted is None:
        return dict.fromkeys(range(len(names)))
    subgraphs = [
        (network, index, name)
        for network, (_, subgraph_names) in enumerate(names)
        for index, name in enumerate(subgraph_names)
    ]
    named_networks = [network for network, (name, _) in enumerate(names) if name == wanted]
    matches = [(network, index) for network, index, name in subgraphs if name == wanted]
    if not matches:
        matches = [(network, index) for number, (network, index, _) in enumerate(subgraphs, 1) if str(number) == wanted]
    # `wanted` may fit both a network and a subgraph. The network wins if there are several, unless `wanted` is a
    # number.
    network_goes_first = len(names) > 1 and not wanted.isdigit()
    if named_networks and (network_goes_first or not matches):
        return dict.fromkeys(named_networks)
    picked: dict[int, list[int] | None] = {}
    for network, index in matches:
        earlier = picked.get(network) or []
        picked[network] = [*earlier, index]
    if picked:
        return picked
    known = comma_list((f"{number} ({name})" for number, (_, _, name) in enumerate(subgraphs, 1)), _MOST_LISTED)
    networks = ""
    if len(names) > 1:
        networks = f"; or a network's name: {comma_list((name for name, _ in names), _MOST_LISTED)}"
    raise usage_error(
        "There is no subgraph {wanted}.",
        "Give a number or a name: {known}{networks}.",
        wanted=repr(wanted),
        known=known,
        networks=networks,
    )


def chosen_subgraph_place(indices: Sequence[int], count: int) -> tuple[int, int] | None:
    """Which of a network's subgraphs was picked, counted from 1, and of how many. None unless it is one of several."""
    if len(indices) == 1 and count > 1:
        return indices[0] + 1, count
    return None


def is_stored_subgraph_number(wanted: str | None, stored: Conditions) -> bool:
    """Whether `wanted` is the number that a stored subgraph had.

    A ticket or a saved report of "only subgraph 2 of 3" still answers to that number.
    """
    return stored.chosen_place is not None and wanted == str(stored.chosen_place[0])
