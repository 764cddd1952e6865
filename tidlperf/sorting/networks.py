"""Turns a run's best interpretation into its networks, and says where another interpretation comes close."""

import math
from collections.abc import Iterator, Sequence
from statistics import median_low

from msgspec.structs import replace

from tidlperf.files import joined_name, model_name
from tidlperf.notices import Notice, Warn, notice
from tidlperf.sorting.interpretations import Block, Counts, Interpretation, idle_models, interpret
from tidlperf.sorting.runs import Run
from tidlperf.sorting.types import Group, KnownModel, NetworkFrames, SubgraphFrames
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import CallSummary, Facts, Load

_SAME_TOTAL = 0.02  # totals that differ by no more than this share are the same


def rival_of(interpretations: Sequence[Interpretation], split: Counts = ()) -> Interpretation | None:
    """An interpretation with other totals than the best; if possible one with other sizes, which --split can name.

    Once `split` is given, the user has confirmed the best among those of its sizes.
    """
    best, *others = interpretations
    totals = _totals(best) if others else []
    rivals = [interpretation for interpretation in others if not _totals_agree(totals, _totals(interpretation))]
    other_sizes = [interpretation for interpretation in rivals if interpretation.sizes != best.sizes]
    if other_sizes:
        return other_sizes[0]
    if rivals and not split:
        return rivals[0]
    return None


def _totals_agree(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and all(abs(a / b - 1) <= _SAME_TOTAL for a, b in zip(first, second, strict=True))


def _totals(interpretation: Interpretation) -> list[float]:
    """Each network's total, from the smallest up."""
    return sorted(_total(interpretation, block) for block in interpretation.blocks)


def _total(interpretation: Interpretation, block: Block) -> float:
    """The cycles of the usual tables in one inference."""
    cycles = 0.0
    for member, calls in zip(block.pattern.members, block.pattern.calls_per_inference, strict=True):
        totals = [frame.total for frame in interpretation.order.subgraphs[member].frames]
        cycles += median_low(totals) * calls
    return cycles


def networks_of(
    run: Run, interpretations: Sequence[Interpretation], models: Sequence[KnownModel], split: Counts
) -> list[Group]:
    """The networks of a run's best interpretation, in groups that share the C7x, each with what is in doubt."""
    best = interpretations[0]
    rival = rival_of(interpretations, split)
    guess = _guess_notice(run, best, rival, models) if rival else None
    spans = [_span(best, block) for block in best.blocks]
    groups = _groups_sharing_c7x(best, spans)
    # A network that took no start-up line may be one of the models that seem idle.
    blocks_without_load = sum(block.load is None for block in best.blocks)
    beside_idle_model = idle_models(run, best.blocks) > blocks_without_load
    networks = []
    for index, block in enumerate(best.blocks):
        loads = [run.loads[number].load for number in block.loads]
        load = _joined_load(loads)
        summary = None
        if len(loads) < 2:  # TI's examples time each model's call, which is only a part of a joined network's
            summary = _summary_of(run, load, spans, index, ran_alone=[index] in groups)
        rival_names = _names_it_may_have(run, best, block, models)
        largest_factor = 1.0
        if guess or rival_names:
            largest = max(sum(_totals(interpretation)) for interpretation in interpretations)
            largest_factor = largest / (_total(best, block) or 1)
        doubts = [guess] if guess else []
        doubts += _order_and_name_doubts(run, best, block, rival_names)
        networks.append(
            NetworkFrames(
                subgraphs=_subgraphs_of(run, best, block),
                calls=block.pattern.inferences,
                facts=_network_facts(run, loads, summary),
                folder=load.folder,
                announced=None if split else load.subgraphs,
                split_given=index < len(split),
                parts=tuple(loads) if len(loads) > 1 else (),
                order_seen=block.load is not None,
                guessed=guess is not None or (block.pattern.varies and block.pattern.unsure),
                largest_factor=largest_factor,
                slipped=block.pattern.unsure or run.has_two_writers,
                name_guessed=bool(rival_names),
                beside_idle_model=beside_idle_model,
                doubts=doubts,
            )
        )
    return [[networks[index] for index in group] for group in groups]


def _subgraphs_of(run: Run, best: Interpretation, block: Block) -> list[SubgraphFrames]:
    """A network's subgraphs in run order. One is mixed where its timings show more subgraphs than `best` counts."""
    mixed_ids = {
        id_set.whole.ids
        for id_set, count in zip(run.id_sets, best.counts, strict=True)
        if count < id_set.subgraph_count and id_set.differ_in_several_layers
    }
    subgraphs = []
    for member, calls in zip(block.pattern.members, block.pattern.calls_per_inference, strict=True):
        subgraph = best.order.subgraphs[member]
        subgraphs.append(replace(subgraph, calls_per_inference=calls, mixed=subgraph.ids in mixed_ids))
    return subgraphs


def _network_facts(run: Run, loads: Sequence[Load], summary: CallSummary | None) -> Facts:
    """The run's facts, with one network's own node counts, cores and time of a call."""
    load = _joined_load(loads)
    first_folder = loads[0].folder if loads else None
    recorded = (run.facts.recording or Recording()).placement_of(first_folder)
    return replace(
        run.facts,
        offloaded_nodes=load.offloaded_nodes,
        total_nodes=load.total_nodes,
        core=load.core or recorded.core,
        first_core=load.first_core or recorded.first_core,
        example_total_ms=summary.total_ms if summary else None,
        example_offload_ms=summary.offload_ms if summary else None,
        example_with_copies=bool(summary and summary.with_copies),
    )


def _joined_load(loads: Sequence[Load]) -> Load:
    """A network's start-up lines as one. Where it is made of several models, their counts add up."""
    if len(loads) < 2:
        return loads[0] if loads else Load()

    def sum_if_all_known(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(filter(None, counts))

    return replace(
        loads[0],
        folder=joined_name(model_name(load.folder or "") for load in loads),
        subgraphs=sum_if_all_known([load.subgraphs for load in loads]),
        offloaded_nodes=sum_if_all_known([load.offloaded_nodes for load in loads]),
        total_nodes=sum_if_all_known([load.total_nodes for load in loads]),
    )


def _span(interpretation: Interpretation, block: Block) -> range:
    """The places in the run from a network's first table to its last."""
    places = [interpretation.order.places[member] for member in block.pattern.members]
    first = min(member_places[0] for member_places in places)
    last = max(member_places[-1] for member_places in places)
    return range(first, last + 1)


def _groups_sharing_c7x(interpretation: Interpretation, spans: list[range]) -> list[list[int]]:
    """The networks' indices, in groups that take turns on the C7x.

    A network starts a new group if the earlier ones were over before it began. One call of each does not show that.
    """
    groups = [[0]]
    for index in range(1, len(spans)):
        overlaps = spans[index].start < max(spans[other].stop for other in groups[-1])
        both_called_once = all(
            interpretation.blocks[other].pattern.inferences == 1 for other in (index, groups[-1][-1])
        )
        if overlaps or both_called_once:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _summary_of(run: Run, load: Load, spans: list[range], index: int, *, ran_alone: bool) -> CallSummary | None:
    """The `Total time` line of the network at `index` in `spans`, or None.

    That is the last one with its name; or else, if it ran alone, the next one that names no other model.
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
        if summary.name not in other_names and span.start < summary.after_tables <= next_start
    ]
    following = [summary for summary in candidates if summary.after_tables >= span.stop]
    if following:
        return following[0]
    return candidates[-1] if candidates else None


def _guess_notice(run: Run, best: Interpretation, rival: Interpretation, models: Sequence[KnownModel]) -> Notice:
    """The warning that `best` is a guess, with the --split that confirms it, and any that chooses its rival."""
    sizes_differ = rival.sizes != best.sizes
    return notice(
        Warn.SPLIT_GUESSED if sizes_differ else Warn.SPLIT_GUESSED_CALLS,
        run.log_name,
        run.frames[0].table.line,
        subgraphs=best.sizes,
        split=_split_that_chooses(run, best, models),
        other_subgraphs=rival.sizes if sizes_differ else None,
        other_split=_split_that_chooses(run, rival, models) if sizes_differ else None,
    )


def _split_that_chooses(run: Run, wanted: Interpretation, models: Sequence[KnownModel]) -> Counts:
    """The --split that chooses `wanted`: its first size alone where that leaves no doubt, and otherwise all sizes."""
    first = wanted.sizes[:1]
    interpretations = interpret(run, models, first)
    if interpretations and interpretations[0].sizes == wanted.sizes and not rival_of(interpretations, first):
        return first
    return wanted.sizes


def _order_and_name_doubts(
    run: Run, best: Interpretation, block: Block, rival_names: tuple[str, ...]
) -> Iterator[Notice]:
    """The warnings that a network's tables came out of their order, or that its name is a guess."""
    line = run.frames[_span(best, block).start].table.line
    if run.has_two_writers:
        yield notice(Warn.SPLIT_SLIPPED_MIXED, run.log_name)
    elif block.pattern.unsure:
        yield notice(Warn.SPLIT_SLIPPED_COUNTED if block.pattern.varies else Warn.SPLIT_SLIPPED, run.log_name, line)
    if rival_names:
        yield notice(Warn.NAMES_GUESSED, run.log_name, names=rival_names)


def _names_it_may_have(run: Run, best: Interpretation, block: Block, models: Sequence[KnownModel]) -> tuple[str, ...]:
    """The network's name and those that it could swap with. Empty when the log or a model ties name to tables."""
    if block.load is None:
        return ()
    load = run.loads[block.load].load
    if not load.folder:
        return ()
    if len(block.loads) > 1:
        return _names_its_parts_may_have(run, block, models)
    subgraphs = [best.order.subgraphs[member] for member in block.pattern.members]
    # A warm-up that shares its ids with another network may have been given to the wrong one.
    shares_ids = any(other.ids == subgraphs[0].ids and other not in subgraphs for other in best.order.subgraphs)
    network_by_load = {other.load: other for other in best.blocks}

    def could_take(network: Block, index: int) -> bool:
        """Whether a network's tables may belong to the start-up line at `index`."""
        placed = run.loads[index]
        name = model_name(placed.load.folder or "")
        first = best.order.subgraphs[network.pattern.members[0]]
        if any(name and model.name == name and not model.places_for(first) for model in models):
            return False
        return shares_ids or placed.after_frames <= _span(best, network).start

    folders = []
    for index, placed in enumerate(run.loads):
        if not placed.load.folder or placed.load.subgraphs != load.subgraphs or not could_take(block, index):
            continue
        # A network that has that line now must be able to take this one's in exchange.
        if index not in network_by_load or could_take(network_by_load[index], block.load):
            folders.append(placed.load.folder)
    names = _distinct_names(folders)
    unannounced_could_take_it = any(
        len(other.loads) != 1 and other.size == block.size and could_take(other, block.load) for other in best.blocks
    )
    return names if len(names) > 1 or unannounced_could_take_it else ()


def _names_its_parts_may_have(run: Run, block: Block, models: Sequence[KnownModel]) -> tuple[str, ...]:
    """The names that joined models may have: one that no --model ties to its tables could swap with any of its size."""
    parts = [run.loads[index].load for index in block.loads]
    model_names = {model.name for model in models} - {None}
    untied = [load for load in parts if model_name(load.folder or "") not in model_names]
    if not untied:
        return ()
    sizes = {block.size, *(load.subgraphs for load in untied)}
    others = [placed.load for placed in run.loads if placed.load not in parts and placed.load.subgraphs in sizes]
    if not others:
        return ()
    return _distinct_names([load.folder or "" for load in (*untied, *others)])


def _distinct_names(folders: Sequence[str]) -> tuple[str, ...]:
    """The names of the models in these folders, as far as they have any, without repeats."""
    names = [model_name(folder) for folder in folders]
    return tuple(dict.fromkeys(name for name in names if name))
