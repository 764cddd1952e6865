"""Gives each sorted network its name and its artifacts, and picks those that --subgraph asks for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.analysis.pairing import Pairing, deployed_misfit, in_run_order, is_deployed_confirmed, mismatch, pair
from tidlperf.errors import usage
from tidlperf.files import model_name
from tidlperf.model.types import Model
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.types import Conditions
from tidlperf.sorting.types import Group, NetworkFrames, SubgraphFrames
from tidlperf.units import listing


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


def name_networks(groups: Sequence[Group], inputs: Inputs) -> list[NamedNetwork]:
    in_order = [network for group in groups for network in group]
    networks = [
        *map(_as_in_ticket, in_order, inputs.ticket_networks or ()),
        *in_order[len(inputs.ticket_networks or ()) :],
    ]
    numbers = [number for number, group in enumerate(groups) for _ in group]
    from_ticket = dict(zip(networks, inputs.ticket_networks or (), strict=False))
    stated: dict[NetworkFrames, str | None] = {}
    for network in networks:
        if network in from_ticket:
            stated[network] = from_ticket[network].model
        else:
            stated[network] = model_name(network.folder or "")
    pairings, warnings = _pair_all(stated, inputs)
    names = []
    for network in networks:
        if network in from_ticket:
            names.append(from_ticket[network].name)
        else:
            names.append(stated[network] or _unstated_name(network, pairings, inputs))
    names = distinct_names(names)
    named: list[NamedNetwork] = []
    for network, group, name in zip(networks, numbers, names, strict=True):
        pairing = pairings.get(network)
        fits = pairing.fits if pairing else {}
        first_number = 1 + sum(len(earlier.subgraphs) for earlier in named)
        subgraphs = {}
        for number, subgraph in enumerate(in_run_order(network, pairing), first_number):
            if subgraph in fits:
                subgraphs[subgraph] = fits[subgraph].model.name
            else:
                subgraphs[subgraph] = subgraph.name or f"sg{number}"
        undescribed = tuple(name for subgraph, name in subgraphs.items() if subgraph not in fits)
        if pairings and undescribed:
            warnings[network].append(notice(Warn.MODEL_PARTIAL, subgraphs=undescribed))
        sharing = _sharing_a_model(network, pairings)
        if len(sharing) > 1:
            shared = tuple(names[networks.index(other)] for other in sharing)
            warnings[network].append(notice(Warn.MODEL_UNCONFIRMED_SHARED, names=shared))
        model = pairing.model if pairing else _settings_for(stated[network], set(stated.values()), inputs)
        if not pairing and network not in from_ticket:  # a ticket's sender has checked it
            model = _if_of_this_network(model, network, inputs, warnings[network])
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


def distinct_names(names: Sequence[str]) -> list[str]:
    """A second `net` becomes `net (2)`."""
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
    return replace(
        network,
        folder=from_ticket.folder,
        calls=from_ticket.calls or network.calls,
        facts=from_ticket.facts or network.facts,
        doubts=list(from_ticket.warnings),
    )


def _unstated_name(network: NetworkFrames, pairings: dict[NetworkFrames, Pairing], inputs: Inputs) -> str:
    """A name for a network that the log does not name: its model's, if no other has that model, or its file's."""
    name = pairings[network].model.name if network in pairings else None
    if name and sum(pairing.model.name == name for pairing in pairings.values()) == 1:
        return name
    path = PurePath(inputs.log_names[network.first_frame.log])
    is_perf_file = network.first_frame.table.label is not None
    if is_perf_file and path.parent.name:
        return path.parent.name
    return PurePath(path.name.removesuffix(".gz")).stem or path.name


def _pair_all(
    stated: dict[NetworkFrames, str | None], inputs: Inputs
) -> tuple[dict[NetworkFrames, Pairing], dict[NetworkFrames, list[Notice]]]:
    """A model goes to the network that the log calls by its name. Failing that, to any that it fits."""
    models = [model for model in inputs.models if model.subgraphs]
    fitting: dict[NetworkFrames, list[Pairing]] = {}
    for network in stated:
        tried = [pair(network, model) for model in models]
        fitting[network] = [pairing for pairing in tried if pairing]
    claimed = {
        name
        for network, name in stated.items()
        if name and any(pairing.model.name == name for pairing in fitting[network])
    }
    pairings: dict[NetworkFrames, Pairing] = {}
    warnings: dict[NetworkFrames, list[Notice]] = {network: [] for network in stated}
    for network, name in stated.items():
        by_name = [pairing for pairing in fitting[network] if name and pairing.model.name == name]
        choices = by_name or [pairing for pairing in fitting[network] if pairing.model.name not in claimed]
        if not choices:
            continue
        fewest = min(map(_unexplained, choices))
        choices = [pairing for pairing in choices if _unexplained(pairing) == fewest]
        used = [pairing.model for pairing in pairings.values()]
        pairings[network] = min(choices, key=lambda pairing: sum(pairing.model is model for model in used))
        if len(choices) > 1:
            names = tuple(pairing.model.name or "a model" for pairing in choices)
            warnings[network].append(notice(Warn.MODEL_UNCONFIRMED_SEVERAL, models=names))
        if pairings[network].ambiguous:
            warnings[network].append(notice(Warn.MODEL_UNCONFIRMED_ORDER))
    if models and not pairings:
        raise mismatch(next(iter(stated)), models[0], inputs.log_names)
    return pairings, warnings


def _unexplained(pairing: Pairing) -> tuple[int, int]:
    """Sorts the closest fit first: the most tables described, and then the least of the model left without rows."""
    rowless = sum(len(fit.missing) + len(fit.excused) for fit in pairing.fits.values())
    return -len(pairing.fits), rowless + len(pairing.model.subgraphs) - len(pairing.fits)


def _sharing_a_model(network: NetworkFrames, pairings: dict[NetworkFrames, Pairing]) -> list[NetworkFrames]:
    """The networks with its artifacts, unless the log says that they all loaded one folder."""
    model = pairings[network].model if network in pairings else None
    sharing = [
        other
        for other, pairing in pairings.items()
        if model and pairing.model.inputs == model.inputs and pairing.model.name == model.name
    ]
    folders = {other.folder for other in sharing}
    return [] if len(folders) == 1 and None not in folders else sharing


def _settings_for(name: str | None, all_names: set[str | None], inputs: Inputs) -> Model:
    """A folder without layers, such as a deployed one, still has settings and nodes. Only its name can tie it."""
    bare = [model for model in inputs.models if not model.subgraphs]
    if named := [model for model in bare if name and model.name == name]:
        return named[0]
    if len(inputs.models) != 1 or not bare:
        return inputs.config
    is_another_networks = bare[0].name and bare[0].name in all_names
    return inputs.config if is_another_networks else bare[0]


def _if_of_this_network(model: Model, network: NetworkFrames, inputs: Inputs, warnings: list[Notice]) -> Model:
    """The model, unless the log contradicts it. Another model's folder would lend its Arm nodes, SoC and options."""
    if cause := deployed_misfit(network, model):
        warnings.append(notice(Warn.MODEL_OF_ANOTHER, cause=cause))
        return inputs.config
    if not is_deployed_confirmed(network, model):
        warnings.append(notice(Warn.MODEL_UNCONFIRMED_DEPLOYED))
    return model


def unused_models(networks: Sequence[NamedNetwork], inputs: Inputs) -> Iterator[Notice]:
    if len(inputs.models) <= 1:
        return
    used = [network.model.inputs for network in networks]
    for model in inputs.models:
        if model.inputs not in used:
            yield notice(Warn.MODEL_UNUSED, name=model.name or "a model")


def choose(networks: Sequence[NamedNetwork], wanted: str | None) -> list[NamedNetwork]:
    if len(networks) == 1 and networks[0].from_ticket and is_place(wanted, networks[0].from_ticket.conditions):
        return list(networks)
    chosen = []
    names = [(network.name, list(network.subgraphs.values())) for network in networks]
    for number, indices in pick(names, wanted).items():
        network = networks[number]
        if indices is not None:
            entries = list(network.subgraphs.items())
            kept = dict(entries[index] for index in indices)
            place = place_of(indices, len(entries))
            network = replace(network, subgraphs=kept, subgraph_chosen=True, chosen_place=place)
        elif wanted is not None:
            network = replace(network, chosen_by_name=True)
        chosen.append(network)
    return chosen


def pick(names: Sequence[tuple[str, Sequence[str]]], wanted: str | None) -> dict[int, list[int] | None]:
    """A network by name, or a subgraph by name or by number in run order.

    `names` has each network's name and its subgraphs' names. Returns the subgraphs by network, with None for all.
    """
    if wanted is None:
        return dict.fromkeys(range(len(names)))
    flat = [
        (network, index, name)
        for network, (_, subgraph_names) in enumerate(names)
        for index, name in enumerate(subgraph_names)
    ]
    whole = [network for network, (name, _) in enumerate(names) if name == wanted]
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
    raise usage(
        "There is no subgraph {wanted}.",
        "Give a number or a name: {known}{networks}.",
        wanted=repr(wanted),
        known=known,
        networks=networks,
    )


def place_of(indices: Sequence[int], count: int) -> tuple[int, int] | None:
    """Which of a network's subgraphs was picked, counted from 1, and of how many."""
    return (indices[0] + 1, count) if len(indices) == 1 and count > 1 else None


def is_place(wanted: str | None, stored: Conditions) -> bool:
    """A ticket or a saved report of "only subgraph 2 of 3" still answers to that number."""
    return stored.chosen_place is not None and wanted == str(stored.chosen_place[0])
