"""Turns a run's best interpretation into its networks, and says where another interpretation comes close."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidlperf.files import joined_name, model_name
from tidlperf.notices import Notice, Warn, notice
from tidlperf.sorting.interpretations import Block, Counts, Interpretation, idle_models, interpret
from tidlperf.sorting.runs import Run
from tidlperf.sorting.types import Group, KnownModel, NetworkFrames
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import CallSummary, Load

_SAME_TOTAL = 0.02


def rival_of(interpretations: Sequence[Interpretation], split: Counts = ()) -> Interpretation | None:
    """An interpretation with other totals than the best; if possible one with other sizes, which --split can name.

    Once `split` is given, the user has confirmed the best among those of its sizes.
    """
    best, *others = interpretations
    totals = _totals(best) if others else []
    rivals = [interpretation for interpretation in others if not _agree(totals, _totals(interpretation))]
    other_sizes = [interpretation for interpretation in rivals if interpretation.sizes != best.sizes]
    if other_sizes:
        return other_sizes[0]
    if rivals and not split:
        return rivals[0]
    return None


def _agree(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and all(abs(a / b - 1) <= _SAME_TOTAL for a, b in zip(first, second, strict=True))


def _totals(interpretation: Interpretation) -> list[float]:
    return sorted(_total(interpretation, block) for block in interpretation.blocks)


def _total(interpretation: Interpretation, block: Block) -> float:
    """The cycles of the usual tables in one inference."""
    cycles = 0.0
    for member, calls in zip(block.pattern.members, block.pattern.calls_per_inference, strict=True):
        totals = sorted(frame.total for frame in interpretation.order.subgraphs[member].frames)
        cycles += totals[(len(totals) - 1) // 2] * calls
    return cycles


def networks_of(
    run: Run, interpretations: Sequence[Interpretation], models: Sequence[KnownModel], split: Counts
) -> list[Group]:
    best = interpretations[0]
    rival = rival_of(interpretations, split)
    guess = _guess(run, best, rival, models) if rival else None
    spans = [_span(best, block) for block in best.blocks]
    groups = _in_turns(best, spans)
    mixed_ids = {
        id_set.whole.ids
        for id_set, count in zip(run.id_sets, best.counts, strict=True)
        if count < id_set.found and id_set.unlike
    }
    networks = []
    for index, block in enumerate(best.blocks):
        loads = [run.loads[number].load for number in block.loads]
        load = _as_one(loads)
        alone = [index] in groups
        # TI's examples time each model's call, which is only a part of a joined network's.
        summary = _summary_of(run, load, spans, index, alone) if len(loads) < 2 else None
        members = [best.order.subgraphs[member] for member in block.pattern.members]
        subgraphs = [
            replace(subgraph, calls_per_inference=calls, mixed=subgraph.ids in mixed_ids)
            for subgraph, calls in zip(members, block.pattern.calls_per_inference, strict=True)
        ]
        rival_names = _names_it_may_have(run, best, block, models)
        largest_factor = 1.0
        if guess or rival_names:
            largest = max(sum(_totals(interpretation)) for interpretation in interpretations)
            largest_factor = largest / (_total(best, block) or 1)
        doubts = [guess] if guess else []
        doubts += _doubts(run, best, block, rival_names)
        recorded = (run.facts.recording or Recording()).placement_of(loads[0].folder if loads else None)
        networks.append(
            NetworkFrames(
                subgraphs=subgraphs,
                calls=block.pattern.inferences,
                facts=replace(
                    run.facts,
                    offloaded_nodes=load.offloaded_nodes,
                    total_nodes=load.total_nodes,
                    core=load.core or recorded.core,
                    first_core=load.first_core or recorded.first_core,
                    example_total_ms=summary.total_ms if summary else None,
                    example_offload_ms=summary.offload_ms if summary else None,
                    example_with_copies=bool(summary and summary.with_copies),
                ),
                folder=load.folder,
                announced=None if split else load.subgraphs,
                split_given=index < len(split),
                parts=tuple(loads) if len(loads) > 1 else (),
                order_seen=block.load is not None,
                guessed=guess is not None or (block.pattern.varies and block.pattern.unsure),
                largest_factor=largest_factor,
                slipped=block.pattern.unsure or run.has_two_writers,
                name_guessed=bool(rival_names),
                beside_idle_model=idle_models(run, best.blocks) > sum(other.load is None for other in best.blocks),
                doubts=doubts,
            )
        )
    return [[networks[index] for index in group] for group in groups]


def _as_one(loads: Sequence[Load]) -> Load:
    """The start-up lines of a network. Where it is made of several models, their nodes add up."""
    if len(loads) < 2:
        return loads[0] if loads else Load()

    def added(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(filter(None, counts))

    return replace(
        loads[0],
        folder=joined_name(model_name(load.folder or "") for load in loads),
        subgraphs=added([load.subgraphs for load in loads]),
        offloaded_nodes=added([load.offloaded_nodes for load in loads]),
        total_nodes=added([load.total_nodes for load in loads]),
    )


def _span(interpretation: Interpretation, block: Block) -> range:
    places = [interpretation.order.places[member] for member in block.pattern.members]
    return range(
        min(member_places[0] for member_places in places), max(member_places[-1] for member_places in places) + 1
    )


def _in_turns(interpretation: Interpretation, spans: list[range]) -> list[list[int]]:
    """Networks share the C7x unless one was over before the next began. A single call of each shows no such thing."""
    groups = [[0]]
    for index in range(1, len(spans)):
        overlaps = spans[index].start < max(spans[other].stop for other in groups[-1])
        once = all(interpretation.blocks[other].pattern.inferences == 1 for other in (index, groups[-1][-1]))
        if overlaps or once:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _summary_of(run: Run, load: Load, spans: list[range], index: int, alone: bool) -> CallSummary | None:
    """The network's `Total time` line, by name; or else, if it ran alone, the next one that names no other model."""
    name = model_name(load.folder or "")
    others = {model_name(placed.load.folder or "") for placed in run.loads} - {name, None}
    named = [summary for summary in run.summaries if name and summary.name == name]
    if named:
        return named[-1]
    if not alone:
        return None
    until = min((span.start for span in spans if span.start > spans[index].start), default=None)
    candidates = [
        summary
        for summary in run.summaries
        if summary.name not in others and spans[index].start < summary.after_tables
        if until is None or summary.after_tables <= until
    ]
    following = [summary for summary in candidates if summary.after_tables >= spans[index].stop]
    if following:
        return following[0]
    return candidates[-1] if candidates else None


def _guess(run: Run, best: Interpretation, rival: Interpretation, models: Sequence[KnownModel]) -> Notice:
    other_sizes = rival.sizes != best.sizes
    return notice(
        Warn.SPLIT_GUESSED if other_sizes else Warn.SPLIT_GUESSED_CALLS,
        run.log_name,
        run.frames[0].table.line,
        subgraphs=best.sizes,
        split=_settling(run, best, models),
        other_subgraphs=rival.sizes if other_sizes else None,
        other_split=_settling(run, rival, models) if other_sizes else None,
    )


def _settling(run: Run, wanted: Interpretation, models: Sequence[KnownModel]) -> Counts:
    """The --split that chooses `wanted`: its first size alone where that leaves no doubt, and otherwise all sizes."""
    first = wanted.sizes[:1]
    interpretations = interpret(run, models, first)
    if interpretations and interpretations[0].sizes == wanted.sizes and not rival_of(interpretations, first):
        return first
    return wanted.sizes


def _doubts(run: Run, best: Interpretation, block: Block, rival_names: tuple[str, ...]) -> Iterator[Notice]:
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
    holders = {other.load: other for other in best.blocks}

    def ruled_out(holder: Block, index: int) -> bool:
        """Whether the holder's tables cannot belong to the start-up line at `index`."""
        placed = run.loads[index]
        name = model_name(placed.load.folder or "")
        first = best.order.subgraphs[holder.pattern.members[0]]
        misfit = any(name and model.name == name and not model.places_for(first) for model in models)
        return misfit or (placed.after_frames > _span(best, holder).start and not shares_ids)

    folders = [
        other.folder
        for index, other in enumerate(placed.load for placed in run.loads)
        if other.subgraphs == load.subgraphs and other.folder and not ruled_out(block, index)
        if index not in holders or not ruled_out(holders[index], block.load)
    ]
    names = tuple(dict.fromkeys(filter(None, map(model_name, folders))))
    unannounced = any(
        len(other.loads) != 1 and other.size == block.size and not ruled_out(other, block.load) for other in best.blocks
    )
    return names if len(names) > 1 or unannounced else ()


def _names_its_parts_may_have(run: Run, block: Block, models: Sequence[KnownModel]) -> tuple[str, ...]:
    """The names that joined models may have: one that no --model ties to its tables could swap with any of its size."""
    own = [run.loads[index].load for index in block.loads]
    given = {model.name for model in models} - {None}
    untied = [load for load in own if model_name(load.folder or "") not in given]
    sizes = {block.size, *(load.subgraphs for load in untied)} if untied else set()
    others = [placed.load for placed in run.loads if placed.load not in own and placed.load.subgraphs in sizes]
    names = (model_name(load.folder or "") for load in (*untied, *others))
    return tuple(dict.fromkeys(filter(None, names))) if others else ()
