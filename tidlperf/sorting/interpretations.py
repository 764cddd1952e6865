"""Proposes interpretations of a run, and prices each.

An interpretation says which tables are one subgraph, and which subgraphs are one network.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.files import model_name
from tidlperf.sorting import costs
from tidlperf.sorting.equal_ids import EqualIds
from tidlperf.sorting.order import CallPattern, Order
from tidlperf.sorting.runs import Run
from tidlperf.sorting.types import KnownModel

_BEAM = 16  # partial interpretations kept for each number of subgraphs that they leave
_ALL_SIZES_UP_TO = 12
_MOST_JOINED = 32  # start-up lines among which the parts of one network are sought
Counts = tuple[int, ...]  # of subgraphs: in each set of ids, or in each network


class Block(Struct, frozen=True):
    """One network of an interpretation."""

    pattern: CallPattern
    size: int  # as a start-up line counts subgraphs
    loads: tuple[int, ...]  # indices in the run's loads; several where --split joins models
    model: int | None

    @property
    def load(self) -> int | None:
        return self.loads[0] if self.loads else None


class Interpretation(Struct, frozen=True):
    cost: float
    blocks: tuple[Block, ...]  # in order of first appearance
    order: Order
    counts: Counts  # for each of the run's sets of ids

    @property
    def sizes(self) -> Counts:
        """Each network's number of subgraphs, as --split would give them."""
        return tuple(block.size for block in self.blocks)


def interpret(run: Run, models: Sequence[KnownModel], split: Counts = ()) -> list[Interpretation]:
    """The best interpretation and those that come close, cheapest first. There is none when `split` does not fit."""
    interpretations = [
        interpretation
        for counts in _ways_to_count(run, models, split)
        for interpretation in _Search(run, counts, models, split).run()
    ]
    interpretations.sort(key=lambda interpretation: interpretation.cost)
    return [
        interpretation
        for interpretation in interpretations
        if interpretation.cost < interpretations[0].cost + costs.CLOSE
    ]


def _ways_to_count(run: Run, models: Sequence[KnownModel], split: Counts) -> list[Counts]:
    """How many subgraphs share each set of ids: as the timings say, or as many as make up a stated number."""
    found = tuple(id_set.found for id_set in run.id_sets)
    seen = run.seen
    by_loads = [placed.load.subgraphs or 1 for placed in run.loads]
    by_models = [model.subgraphs for model in models]
    distinct_loads = {placed.load for placed in run.loads}
    stated = {seen - 1, *by_loads, *by_models, sum(by_loads), sum(by_models), sum(split)}
    stated |= {sum(load.subgraphs or 1 for load in distinct_loads)}
    ways = [found, (1,) * len(found)]
    for total in sorted(stated - {0, seen}):
        if total <= limits.SUBGRAPHS and (counts := _adjusted(run.id_sets, total - seen)):
            ways.append(counts)
    return list(dict.fromkeys(ways))


def _adjusted(sets: list[EqualIds], change: int) -> Counts | None:
    """Add each subgraph where there are most tables to each, or take it where there are fewest."""
    counts = [id_set.found for id_set in sets]
    step = 1 if change > 0 else -1
    for _ in range(abs(change)):
        possible = [index for index, id_set in enumerate(sets) if 1 <= counts[index] + step <= id_set.most]
        if not possible:
            return None
        counts[max(possible, key=lambda index: step * len(sets[index].whole.frames) / counts[index])] += step
    return tuple(counts)


def _timing_cost(id_set: EqualIds, count: int) -> float:
    if count < id_set.found:
        return costs.MIXTURE * (id_set.found - count)
    if count == id_set.found:
        return 0
    return costs.TOLD_APART if id_set.division(count).distinct else costs.TWINS * (count - id_set.found)


class _Partial(Struct, frozen=True):
    cost: float
    blocks: tuple[Block, ...]
    left: tuple[int, ...]


class _Search:
    """Groups subgraphs into networks. The earliest subgraph that is left always opens the next network."""

    def __init__(self, run: Run, counts: Counts, models: Sequence[KnownModel], split: Counts) -> None:
        self._run, self._counts, self._models, self._split = run, counts, models, split
        divided = [id_set.subgraphs(count) for id_set, count in zip(run.id_sets, counts, strict=True)]
        self._order = Order(
            run.frames, [subgraph for sharing_ids in divided for subgraph in sharing_ids], run.unread_places
        )
        subgraphs = self._order.subgraphs
        timing_costs = list(map(_timing_cost, run.id_sets, counts))
        self._cost = sum(timing_costs)
        twin_ids = {
            id_set.whole.ids
            for id_set, count, cost in zip(run.id_sets, counts, timing_costs, strict=True)
            if cost > 0 and count > id_set.found
        }
        self._twins = {member for member, subgraph in enumerate(subgraphs) if subgraph.ids in twin_ids}
        firsts = {subgraph.ids: member for member, subgraph in reversed(list(enumerate(subgraphs)))}
        self._repeats_ids = set(range(len(subgraphs))) - set(firsts.values())
        self._parts = self._parts_by_leader()
        self._places_in = [[model.places_for(subgraph) for subgraph in subgraphs] for model in models]
        by_name = {model.name: fits for model, fits in zip(models, self._places_in, strict=True) if model.name}
        self._places_by_load = [by_name.get(model_name(placed.load.folder or "") or "") for placed in run.loads]
        self._patterns: dict[tuple[int, ...], list[CallPattern]] = {}

    def _parts_by_leader(self) -> dict[int, list[int]]:
        """A merged model's later parts go wherever the part before them goes."""
        parts: dict[int, list[int]] = {}
        for member, subgraph in enumerate(self._order.subgraphs):
            leader = max(parts) if parts and subgraph.is_later_part else member
            parts.setdefault(leader, []).append(member)
        return parts

    def run(self) -> Iterator[Interpretation]:
        by_left: dict[int, list[_Partial]] = {len(self._parts): [_Partial(self._cost, (), tuple(self._parts))]}
        for left in range(len(self._parts), 0, -1):
            for partial in sorted(by_left.pop(left, ()), key=lambda partial: partial.cost)[:_BEAM]:
                for longer in self._extended(partial):
                    by_left.setdefault(len(longer.left), []).append(longer)
        for whole in by_left.get(0, ()):
            if len(whole.blocks) >= len(self._split):
                yield Interpretation(
                    whole.cost + costs.IDLE_MODEL * idle_models(self._run, whole.blocks),
                    whole.blocks,
                    self._order,
                    self._counts,
                )

    def _extended(self, partial: _Partial) -> Iterator[_Partial]:
        told = self._split[len(partial.blocks) : len(partial.blocks) + 1]
        for leaders in self._candidates(partial.left, told):
            left = tuple(leader for leader in partial.left if leader not in leaders)
            model = self._model_of(leaders, partial.blocks)
            for loads, load_cost in self._loads_for(leaders, model, partial.blocks):
                cost = partial.cost + load_cost + (0 if model is None else costs.MATCHED_MODEL)
                if self._split and not told:
                    cost += costs.BEYOND_SPLIT
                if not loads and (model is None or self._run.loads) and not told:
                    cost += self._unstated_cost(leaders)
                for pattern in self._patterns_of(leaders):
                    yield _Partial(
                        cost + pattern.cost, (*partial.blocks, Block(pattern, len(leaders), loads, model)), left
                    )

    def _candidates(self, left: tuple[int, ...], told: Counts) -> list[tuple[int, ...]]:
        """The first subgraph with those that came next, those called as often, or those of a model that it fits."""
        places, first = self._order.places, left[0]
        by_rate = sorted(left, key=lambda leader: abs(len(places[leader]) - len(places[first])) > 1)
        together = [leader for leader in left if not self._order.never_together((first, leader))]
        by_model = [[leader for leader in left if fits[leader]] for fits in self._places_in if fits[first]]
        sizes = {*range(1, _ALL_SIZES_UP_TO), len(left), len(together), *(model.subgraphs for model in self._models)}
        sizes |= {placed.load.subgraphs or 1 for placed in self._run.loads}
        lists = (list(left), by_rate, together, *by_model, *self._order.other_orders(left))
        blocks = (
            tuple(sorted(ordering[:size]))
            for size in told or sorted(sizes)
            for ordering in lists
            if size <= len(ordering)
        )
        return [block for block in dict.fromkeys(blocks) if first in block]

    def _patterns_of(self, leaders: tuple[int, ...]) -> list[CallPattern]:
        if leaders not in self._patterns:
            members = [member for leader in leaders for member in self._parts[leader]]
            patterns = sorted(self._order.patterns(members, start_seen=bool(self._run.loads)))
            # Only their fixed places tell twins apart, so there are none where the calls vary.
            nonsense = patterns[0].varies and not self._twins.isdisjoint(members)
            if nonsense:
                self._patterns[leaders] = []
            else:
                limit = patterns[0].cost + costs.CLOSE
                self._patterns[leaders] = [pattern for pattern in patterns if pattern.cost < limit]
        return self._patterns[leaders]

    def _model_of(self, leaders: tuple[int, ...], earlier: tuple[Block, ...]) -> int | None:
        taken = {block.model for block in earlier}
        ids = [self._order.subgraphs[leader].ids for leader in leaders]
        if any(self._order.subgraphs[twin].ids in ids for twin in self._twins.difference(leaders) & self._parts.keys()):
            return None  # that two models were given does not show that both ran
        for index, (model, fits) in enumerate(zip(self._models, self._places_in, strict=True)):
            has_room = all(
                fits[leader] >= ids.count(leader_ids) for leader, leader_ids in zip(leaders, ids, strict=True)
            )
            if index not in taken and model.subgraphs == len(leaders) and has_room:
                return index
        return None

    def _loads_for(
        self, leaders: tuple[int, ...], model: int | None, earlier: tuple[Block, ...]
    ) -> Iterator[tuple[tuple[int, ...], float]]:
        """The start-up lines that the network may take, with costs: the best free one of each size, or none."""
        taken = {index for block in earlier for index in block.loads}
        began = self._order.places[leaders[0]][0]
        free = [
            index for index, placed in enumerate(self._run.loads) if index not in taken and placed.after_frames <= began
        ]
        best: dict[int | None, tuple[tuple[int, ...], float]] = {}
        for index in free:
            stated = self._run.loads[index].load.subgraphs
            cost = self._name_cost(index, leaders) + (0 if index == free[0] else costs.OUT_OF_LOAD_ORDER)
            if stated is None:
                if model is None:
                    cost += self._unstated_cost(leaders) - costs.UNANNOUNCED_NETWORK
            elif not self._split[len(earlier) :]:
                surplus = len(leaders) - stated
                cost += costs.SURPLUS_SUBGRAPH * surplus if surplus > 0 else costs.MISSING_SUBGRAPH * -surplus
            elif stated != len(leaders):
                cost += costs.IDLE_MODEL  # --split overrules the count, which now only helps to choose the name
            if stated not in best or cost < best[stated][1]:
                best[stated] = (index,), cost
        yield from best.values()
        # --split joins models only where too few of them have that many subgraphs alone.
        alone = sum(self._run.loads[index].load.subgraphs == len(leaders) for index in free)
        told = self._split[len(earlier) :]
        if told and alone < told.count(len(leaders)):
            yield from self._joined_loads(leaders, taken)
        yield (), 0

    def _joined_loads(self, leaders: tuple[int, ...], taken: set[int]) -> Iterator[tuple[tuple[int, ...], float]]:
        """Models whose subgraphs add up to these: any two, or more that were loaded one after the other."""
        last_began = self._order.places[leaders[-1]][0]
        free = {
            index: placed.load
            for index, placed in enumerate(self._run.loads)
            if index not in taken and placed.after_frames <= last_began and placed.load.subgraphs
        }
        indices = list(free)[:_MOST_JOINED]
        in_a_row = (tuple(indices[start:end]) for start, end in combinations(range(len(indices) + 1), 2))
        for joined in sorted({*in_a_row, *combinations(indices, 2)}):
            folders = [free[index].folder for index in joined if free[index].folder]
            is_loaded_twice = len(set(folders)) < len(folders)
            subgraphs = sum(free[index].subgraphs or 0 for index in joined)
            if len(joined) < 2 or subgraphs != len(leaders) or is_loaded_twice:
                continue
            cost = 0 if list(joined) == indices[: len(joined)] else costs.OUT_OF_LOAD_ORDER
            for index in joined:
                if (fits := self._places_by_load[index]) is not None:
                    has_its_tables = sum(fits[leader] > 0 for leader in leaders) >= (free[index].subgraphs or 0)
                    cost += costs.MATCHED_MODEL if has_its_tables else -costs.MATCHED_MODEL
            yield joined, cost

    def _name_cost(self, load: int, leaders: tuple[int, ...]) -> float:
        """A start-up line that names a --model belongs with the tables that fit that model."""
        if (fits := self._places_by_load[load]) is None:
            return 0
        return costs.MATCHED_MODEL if all(fits[leader] for leader in leaders) else -costs.MATCHED_MODEL

    def _unstated_cost(self, leaders: tuple[int, ...]) -> float:
        cost = costs.UNANNOUNCED_NETWORK if self._run.loads else costs.UNSTATED_NETWORK
        cost += costs.EQUAL_IDS * len(self._repeats_ids.intersection(leaders))
        return cost + (costs.NEVER_TOGETHER if self._order.never_together(leaders) else 0)


def idle_models(run: Run, blocks: tuple[Block, ...]) -> int:
    """How many models were loaded and got no tables. A repeated start-up line may be the same model again."""
    loads = [placed.load for placed in run.loads]
    used = [loads[index] for block in blocks for index in block.loads]
    return len(set(loads) - {*used, *(replace(load, folder=None) for load in used)})
