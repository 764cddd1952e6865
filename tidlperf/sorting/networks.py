"""Turns a run's best interpretation into its networks, and says where another interpretation comes close.

An interpretation is one way to sort a run's tables, and lists of them have the best first. A member is a subgraph's
number. A load is one model's start-up lines. A place is a table's index in the run. A network's size is its number of
subgraphs, and `split` holds the sizes that the user gave with --split.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import median_low

from msgspec.structs import replace

from tidlperf.files import joined_model_name, model_name
from tidlperf.notices import Notice, Warn, notice
from tidlperf.sorting.interpretations import (
    Interpretation,
    ProposedNetwork,
    SubgraphCounts,
    count_idle_models,
    interpret,
)
from tidlperf.sorting.runs import Run
from tidlperf.sorting.types import KnownModel, NetworkFrames, NetworkGroup, SubgraphFrames
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import CallSummary, Facts, ModelLoad

_SAME_TOTAL = 0.02  # totals that differ by no more than this share are the same


def rival_interpretation(
    interpretations: Sequence[Interpretation], split: SubgraphCounts = ()
) -> Interpretation | None:
    """The best other interpretation whose totals differ from those of the first one, or None.

    A rival with other network sizes is preferred, because the user can choose it with --split. A rival with the same
    sizes no longer counts once `split` is given, because that confirms the best interpretation of those sizes.
    It cannot confirm one in which a network runs inside another's calls, since --split says nothing of the order.
    """
    best, *others = interpretations
    totals = _totals(best) if others else []
    rivals = [interpretation for interpretation in others if not _totals_agree(totals, _totals(interpretation))]
    other_sizes = [interpretation for interpretation in rivals if interpretation.network_sizes != best.network_sizes]
    if other_sizes:
        return other_sizes[0]
    if rivals and (not split or best.has_interrupted_network):
        return rivals[0]
    return None


def _totals_agree(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and all(abs(a / b - 1) <= _SAME_TOTAL for a, b in zip(first, second, strict=True))


def _totals(interpretation: Interpretation) -> list[float]:
    """Each network's total, from the smallest up."""
    return sorted(_total(interpretation, network) for network in interpretation.networks)


def _total(interpretation: Interpretation, network: ProposedNetwork) -> float:
    """A network's cycles in one inference: the sum of each subgraph's median table, times its calls per inference."""
    cycles = 0.0
    for member, calls in zip(network.pattern.members, network.pattern.calls_per_inference, strict=True):
        totals = [frame.total for frame in interpretation.order.subgraphs[member].frames]
        cycles += median_low(totals) * calls
    return cycles


def networks_of(
    run: Run, interpretations: Sequence[Interpretation], models: Sequence[KnownModel], split: SubgraphCounts
) -> list[NetworkGroup]:
    """The networks of a run's best interpretation, in groups that share the C7x. Each has the warnings about it."""
    best = interpretations[0]
    rival = rival_interpretation(interpretations, split)
    guess_warning = _guess_notice(run, best, rival, models) if rival else None
    spans = [_span(best, network) for network in best.networks]
    groups = _groups_sharing_c7x(best, spans)
    # An idle model was loaded but got no tables. Each network that got no load may really be such a model, so only the
    # idle models beyond that number count.
    networks_without_load = sum(network.first_load_index is None for network in best.networks)
    run_has_idle_model = count_idle_models(run, best.networks) > networks_without_load
    network_frames = []
    for index, network in enumerate(best.networks):
        loads = [run.loads[number].load for number in network.load_indices]
        load = _joined_load(loads)
        summary = None
        # TI's examples time each model alone, so their time does not cover a network made of several models.
        if len(loads) < 2:
            summary = _summary_of(run, load, spans, index, ran_alone=[index] in groups)
        possible_names = _names_it_may_have(run, best, network, models)
        # If the sorting or the name is a guess, the network could at worst be all the run's networks together. The
        # factor says how many times its total that would be.
        largest_factor = 1.0
        if guess_warning or possible_names:
            largest_sum_of_totals = max(sum(_totals(interpretation)) for interpretation in interpretations)
            largest_factor = largest_sum_of_totals / (_total(best, network) or 1)
        warnings = [guess_warning] if guess_warning else []
        warnings += _order_and_name_warnings(run, best, network, possible_names)
        call_counts_vary = network.pattern.has_varying_calls
        may_lack_tables = network.pattern.may_lack_tables
        network_frames.append(
            NetworkFrames(
                subgraphs=_subgraphs_of(run, best, network),
                calls=network.pattern.inferences,
                facts=_network_facts(run, loads, summary),
                folder=load.folder,
                announced_subgraphs=None if split else load.subgraphs,  # --split overrules the start-up line's count
                is_set_by_split=index < len(split),
                part_loads=tuple(loads) if len(loads) > 1 else (),
                # Start-up lines show that the log has the run's start.
                is_order_known=network.first_load_index is not None,
                is_sorting_guessed=guess_warning is not None or (call_counts_vary and may_lack_tables),
                largest_factor=largest_factor,
                may_lack_tables=may_lack_tables or run.has_two_writers,
                name_guessed=bool(possible_names),
                run_has_idle_model=run_has_idle_model,
                warnings=warnings,
            )
        )
    return [[network_frames[index] for index in group] for group in groups]


def _subgraphs_of(run: Run, best: Interpretation, network: ProposedNetwork) -> list[SubgraphFrames]:
    """A network's subgraphs in run order, each with its calls per inference.

    A subgraph is marked as mixed if the timings of the tables with its ids show more subgraphs than `best` counts.
    """
    mixed_ids = {
        id_set.undivided.ids
        for id_set, count in zip(run.id_sets, best.subgraphs_per_id_set, strict=True)
        if count < id_set.subgraph_count and id_set.differ_in_several_layers
    }
    subgraphs = []
    for member, calls in zip(network.pattern.members, network.pattern.calls_per_inference, strict=True):
        subgraph = best.order.subgraphs[member]
        subgraphs.append(replace(subgraph, calls_per_inference=calls, has_mixed_timings=subgraph.ids in mixed_ids))
    return subgraphs


def _network_facts(run: Run, loads: Sequence[ModelLoad], summary: CallSummary | None) -> Facts:
    """The run's facts, with one network's own node counts, cores and time of a call."""
    load = _joined_load(loads)
    first_folder = loads[0].folder if loads else None
    # The recorder's note of the cores serves where the start-up lines name none.
    recorded_placement = (run.facts.recording or Recording()).placement_of(first_folder)
    return replace(
        run.facts,
        offloaded_nodes=load.offloaded_nodes,
        total_nodes=load.total_nodes,
        core=load.core or recorded_placement.core,
        first_core=load.first_core or recorded_placement.first_core,
        example_total_ms=summary.total_ms if summary else None,
        example_offload_ms=summary.offload_ms if summary else None,
        example_with_copies=bool(summary and summary.with_copies),
    )


def _joined_load(loads: Sequence[ModelLoad]) -> ModelLoad:
    """A network's loads, combined into one. If it is made of several models, their names and counts are joined."""
    if len(loads) < 2:
        return loads[0] if loads else ModelLoad()

    def sum_if_all_known(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(filter(None, counts))

    return replace(
        loads[0],
        folder=joined_model_name(model_name(load.folder or "") for load in loads),
        subgraphs=sum_if_all_known([load.subgraphs for load in loads]),
        offloaded_nodes=sum_if_all_known([load.offloaded_nodes for load in loads]),
        total_nodes=sum_if_all_known([load.total_nodes for load in loads]),
    )


def _span(interpretation: Interpretation, network: ProposedNetwork) -> range:
    """The places in the run from a network's first table to its last."""
    places = [interpretation.order.table_positions[member] for member in network.pattern.members]
    first = min(member_places[0] for member_places in places)
    last = max(member_places[-1] for member_places in places)
    return range(first, last + 1)


def _groups_sharing_c7x(interpretation: Interpretation, spans: list[range]) -> list[list[int]]:
    """The networks' indices, in groups that take turns on the C7x. `spans` has their places, ordered by start.

    A network starts a new group if the earlier ones were over before it began. Two networks that were each called once
    cannot overlap even if they do take turns, so they stay in one group.
    """
    groups = [[0]]
    for index in range(1, len(spans)):
        overlaps = spans[index].start < max(spans[other].stop for other in groups[-1])
        both_called_once = all(
            interpretation.networks[other].pattern.inferences == 1 for other in (index, groups[-1][-1])
        )
        if overlaps or both_called_once:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _summary_of(run: Run, load: ModelLoad, spans: list[range], index: int, *, ran_alone: bool) -> CallSummary | None:
    """The `Total time` line that TI's examples printed for the network at `index` in `spans`, or None.

    The last line that has the network's name is taken. Failing that, a line's position can tie it to a network that ran
    alone: it must come after that network's start and before the next network's, and name no other model.
    """
    name = model_name(load.folder or "")
    named = [summary for summary in run.summaries if name and summary.name == name]
    if named:
        return named[-1]
    if not ran_alone:
        return None
    span = spans[index]
    other_names = {model_name(placed.load.folder or "") for placed in run.loads} - {name, None}
    next_start = min((other.start for other in spans if other.start > span.start), default=math.inf)
    candidates = [
        summary
        for summary in run.summaries
        if summary.name not in other_names and span.start < summary.tables_before <= next_start
    ]
    after_last_table = [summary for summary in candidates if summary.tables_before >= span.stop]
    if after_last_table:
        return after_last_table[0]
    # Every candidate stands among the network's tables, so take the one that is nearest to their end.
    return candidates[-1] if candidates else None


def _guess_notice(run: Run, best: Interpretation, rival: Interpretation, models: Sequence[KnownModel]) -> Notice:
    """The warning that `best` is a guess. It offers the --split that confirms `best`, where one can.

    If the rival has other network sizes, the warning also offers the --split that chooses the rival.
    """
    first_line = run.frames[0].table.line
    if best.has_interrupted_network:
        return notice(Warn.SPLIT_GUESSED_INTERRUPTED, run.log_name, first_line, subgraphs=best.network_sizes)
    sizes_differ = rival.network_sizes != best.network_sizes
    return notice(
        Warn.SPLIT_GUESSED if sizes_differ else Warn.SPLIT_GUESSED_CALLS,
        run.log_name,
        first_line,
        subgraphs=best.network_sizes,
        split=_split_that_chooses(run, best, models),
        other_subgraphs=rival.network_sizes if sizes_differ else None,
        other_split=_split_that_chooses(run, rival, models) if sizes_differ else None,
    )


def _split_that_chooses(run: Run, wanted: Interpretation, models: Sequence[KnownModel]) -> SubgraphCounts:
    """The --split that chooses `wanted`: only the first network's size if that is enough, or else all the sizes."""
    first_size = wanted.network_sizes[:1]
    interpretations = interpret(run, models, first_size)
    if (
        interpretations
        and interpretations[0].network_sizes == wanted.network_sizes
        and not rival_interpretation(interpretations, first_size)
    ):
        return first_size
    return wanted.network_sizes


def _order_and_name_warnings(
    run: Run, best: Interpretation, network: ProposedNetwork, possible_names: tuple[str, ...]
) -> Iterator[Notice]:
    """The warnings that a network's tables may be lost or mixed up, and that its name is a guess.

    `possible_names` has the model names that the network could have. It is empty if the name is certain.
    """
    first_line = run.frames[_span(best, network).start].table.line
    may_lack_tables = network.pattern.may_lack_tables
    call_counts_vary = network.pattern.has_varying_calls
    if run.has_two_writers:
        # Two processes printed at once, so tables hold each other's rows throughout the run.
        yield notice(Warn.SPLIT_SLIPPED_MIXED, run.log_name)
    elif may_lack_tables and call_counts_vary:
        # Each subgraph's calls were counted from its tables, so a lost table makes that count wrong.
        yield notice(Warn.SPLIT_SLIPPED_COUNTED, run.log_name, first_line)
    elif may_lack_tables:
        # Each subgraph counts once an inference, on the assumption that the missing tables were lost.
        yield notice(Warn.SPLIT_SLIPPED, run.log_name, first_line)
    if possible_names:
        yield notice(Warn.NAMES_GUESSED, run.log_name, names=possible_names)


def _names_it_may_have(
    run: Run, best: Interpretation, network: ProposedNetwork, models: Sequence[KnownModel]
) -> tuple[str, ...]:
    """The model names that a network could have. Empty if it has no name, or if its name is certain.

    A network gets its name from a load, often only by the order of loading. Another load of the same size may then be
    the right one, unless a --model or the load's position in the log rules that out.
    """
    if network.first_load_index is None:
        return ()
    load = run.loads[network.first_load_index].load
    if not load.folder:
        return ()
    if len(network.load_indices) > 1:
        return _names_its_parts_may_have(run, network, models)
    subgraphs = [best.order.subgraphs[member] for member in network.pattern.members]
    # If another network has the same layer ids, a warm-up table may have been given to the wrong one. The place where a
    # network seems to begin then rules out no load.
    shares_ids = any(other.ids == subgraphs[0].ids and other not in subgraphs for other in best.order.subgraphs)
    network_by_load = {other.first_load_index: other for other in best.networks}

    def could_take(candidate: ProposedNetwork, index: int) -> bool:
        """Whether a network's tables may belong to the load at `index`."""
        placed = run.loads[index]
        name = model_name(placed.load.folder or "")
        first_subgraph = best.order.subgraphs[candidate.pattern.members[0]]
        if any(name and model.name == name and not model.count_fitting_subgraphs(first_subgraph) for model in models):
            return False  # the --model of that name has no subgraph that fits these tables
        was_loaded_in_time = placed.frames_before <= _span(best, candidate).start
        return shares_ids or was_loaded_in_time

    folders = []
    for index, placed in enumerate(run.loads):
        if not placed.load.folder or placed.load.subgraphs != load.subgraphs or not could_take(network, index):
            continue
        # If another network has that load now, it must be able to take this network's load in exchange.
        if index not in network_by_load or could_take(network_by_load[index], network.first_load_index):
            folders.append(placed.load.folder)
    names = _distinct_names(folders)
    # Even a lone name is in doubt if it could go to a network of the same size that has no single load of its own.
    unannounced_could_take_it = any(
        len(other.load_indices) != 1 and other.size == network.size and could_take(other, network.first_load_index)
        for other in best.networks
    )
    return names if len(names) > 1 or unannounced_could_take_it else ()


def _names_its_parts_may_have(run: Run, network: ProposedNetwork, models: Sequence[KnownModel]) -> tuple[str, ...]:
    """The names in doubt for a network that --split made of several models. Empty if there are none.

    A part's name is certain if a --model has that name. Otherwise the right load may be another one, which has the size
    of that part or of the whole network.
    """
    parts = [run.loads[index].load for index in network.load_indices]
    model_names = {model.name for model in models} - {None}
    unconfirmed_parts = [load for load in parts if model_name(load.folder or "") not in model_names]
    if not unconfirmed_parts:
        return ()
    sizes = {network.size, *(load.subgraphs for load in unconfirmed_parts)}
    other_loads = [placed.load for placed in run.loads if placed.load not in parts and placed.load.subgraphs in sizes]
    if not other_loads:
        return ()
    return _distinct_names([load.folder or "" for load in (*unconfirmed_parts, *other_loads)])


def _distinct_names(folders: Sequence[str]) -> tuple[str, ...]:
    """The names of the models in these folders, as far as they have any, without repeats."""
    names = [model_name(folder) for folder in folders]
    return tuple(dict.fromkeys(name for name in names if name))
