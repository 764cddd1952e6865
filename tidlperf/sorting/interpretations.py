"""Proposes interpretations of a run, and prices each.

An interpretation says which tables are one subgraph, and which subgraphs are one network. It pays a cost for each thing
that it must assume, and the cheapest one wins.

A member is a subgraph's number, in order of first appearance. A merged model prints several subgraphs in one call, but
start-up lines count only its first. A leader is a subgraph that they do count, and a network's size is its number of
leaders. A load is one model's start-up lines. `split` has the sizes that the user gave with --split.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.files import model_name
from tidlperf.sorting import costs
from tidlperf.sorting.equal_ids import EqualIds
from tidlperf.sorting.order import CallPattern, SubgraphOrder
from tidlperf.sorting.runs import Run
from tidlperf.sorting.types import KnownModel

_BEAM = 16  # partial interpretations kept for each number of subgraphs that they leave
_ALL_SIZES_BELOW = 12  # a larger network is tried only at a size that something suggests
_MOST_JOINED = 32  # start-up lines among which the parts of one network are sought
SubgraphCounts = tuple[int, ...]  # in each set of ids, or in each network


class ProposedNetwork(Struct, frozen=True):
    """One network of an interpretation."""

    pattern: CallPattern
    size: int  # as a start-up line counts subgraphs
    load_indices: tuple[int, ...]  # in the run's loads; several where --split joins models
    model_index: int | None  # of the --model that it matches

    @property
    def first_load_index(self) -> int | None:
        return self.load_indices[0] if self.load_indices else None


class Interpretation(Struct, frozen=True):
    cost: float
    networks: tuple[ProposedNetwork, ...]  # in order of first appearance
    order: SubgraphOrder
    subgraphs_per_id_set: SubgraphCounts

    @property
    def network_sizes(self) -> SubgraphCounts:
        """Each network's number of subgraphs, as --split would give them."""
        return tuple(network.size for network in self.networks)

    @property
    def has_interrupted_network(self) -> bool:
        """Whether it has one network run in the middle of every call of another."""
        return any(self.order.is_always_interrupted(network.pattern) for network in self.networks)


def interpret(run: Run, models: Sequence[KnownModel], split: SubgraphCounts = ()) -> list[Interpretation]:
    """The best interpretation and those that come close, cheapest first. There is none when `split` does not fit."""
    interpretations: list[Interpretation] = []
    for counts in _ways_to_count(run, models, split):
        interpretations += _Search(run, counts, models, split).interpretations()
    if not interpretations:
        return []
    interpretations.sort(key=lambda interpretation: interpretation.cost)
    best = interpretations[0]
    margin = costs.RIVAL_MARGIN_IF_INTERRUPTED if best.has_interrupted_network else costs.RIVAL_MARGIN
    limit = best.cost + margin
    return [interpretation for interpretation in interpretations if interpretation.cost < limit]


def _ways_to_count(run: Run, models: Sequence[KnownModel], split: SubgraphCounts) -> list[SubgraphCounts]:
    """Guesses at how many subgraphs share each set of layer ids. Each guess has one count for each set.

    The first follows the timings, and the second has one subgraph a set. The others adjust the first to reach a total
    that the start-up lines, the --model options or --split suggest.
    """
    by_timings = tuple(id_set.subgraph_count for id_set in run.id_sets)
    seen = run.seen_subgraphs
    by_loads = [placed.load.subgraphs or 1 for placed in run.loads]
    by_models = [model.subgraphs for model in models]
    distinct_loads = {placed.load for placed in run.loads}  # a repeated load may be the same model again
    # Any one model may have run alone, or all of them together. The timings may also show one subgraph too many.
    totals = {seen - 1, *by_loads, *by_models, sum(by_loads), sum(by_models), sum(split)}
    totals.add(sum(load.subgraphs or 1 for load in distinct_loads))
    ways = [by_timings, (1,) * len(by_timings)]
    for total in sorted(totals - {0, seen}):
        if total > limits.SUBGRAPHS:
            continue
        if counts := _adjusted_counts(run.id_sets, total - seen):
            ways.append(counts)
    return list(dict.fromkeys(ways))


def _adjusted_counts(sets: list[EqualIds], change: int) -> SubgraphCounts | None:
    """Each set's count of subgraphs, so that their sum is `change` more than the timings show. None if impossible.

    Subgraphs are added to the set with the most tables per subgraph, or taken from the set with the fewest.
    """
    counts = [id_set.subgraph_count for id_set in sets]
    increment = 1 if change > 0 else -1

    def tables_per_subgraph(index: int) -> float:
        return len(sets[index].undivided.frames) / counts[index]

    for _ in range(abs(change)):
        possible = [
            index for index, id_set in enumerate(sets) if 1 <= counts[index] + increment <= id_set.most_subgraphs
        ]
        if not possible:
            return None
        chosen = max(possible, key=tables_per_subgraph) if change > 0 else min(possible, key=tables_per_subgraph)
        counts[chosen] += increment
    return tuple(counts)


def _timing_cost(id_set: EqualIds, count: int) -> float:
    """The cost of taking a set of ids as `count` subgraphs, where its timings may show another number."""
    by_timings = id_set.subgraph_count
    if count < by_timings:
        return costs.MIXED_TIMINGS * (by_timings - count)  # tables with unlike timings would be one subgraph
    if count == by_timings:
        return 0
    if id_set.division(count).has_distinct_timings:
        return costs.TIMINGS_AGREE  # the timings do support this many, once the number is suggested
    return costs.TWINS * (count - by_timings)  # subgraphs that neither ids nor timings tell apart


class _Partial(Struct, frozen=True):
    """An interpretation's first networks."""

    cost: float
    networks: tuple[ProposedNetwork, ...]
    left: tuple[int, ...]  # the leaders that are in no network yet


class _Search:
    """Groups subgraphs into networks, for one guess at the `counts` of subgraphs in each set of ids.

    The earliest subgraph that is in no network yet always starts the next network.
    """

    def __init__(self, run: Run, counts: SubgraphCounts, models: Sequence[KnownModel], split: SubgraphCounts) -> None:
        self._run, self._counts, self._models, self._split = run, counts, models, split
        # Divide each set of ids into its subgraphs. Twins are subgraphs that neither ids nor timings tell apart.
        divided = []
        twin_ids = set()
        timing_costs = list(map(_timing_cost, run.id_sets, counts))
        for id_set, count, cost in zip(run.id_sets, counts, timing_costs, strict=True):
            divided += id_set.subgraphs(count)
            if cost > 0 and count > id_set.subgraph_count:  # more subgraphs than the timings support
                twin_ids.add(id_set.undivided.ids)
        self._timing_cost = sum(timing_costs)
        self._order = SubgraphOrder(run.frames, divided, run.unread_table_positions)
        subgraphs = self._order.subgraphs
        self._twins = {member for member, subgraph in enumerate(subgraphs) if subgraph.ids in twin_ids}
        self._repeats_ids = set()  # the subgraphs that have the ids of an earlier one
        earlier_ids = set()
        for member, subgraph in enumerate(subgraphs):
            if subgraph.ids in earlier_ids:
                self._repeats_ids.add(member)
            earlier_ids.add(subgraph.ids)
        self._parts = self._parts_by_leader()
        # `_fits_by_model[model][member]` is how many of that --model's subgraphs fit the member's tables.
        self._fits_by_model = [[model.count_fitting_subgraphs(subgraph) for subgraph in subgraphs] for model in models]
        # `_fits_by_load[load]` is that list for the --model with the load's name, or None if there is no such model.
        by_name = {model.name: fits for model, fits in zip(models, self._fits_by_model, strict=True) if model.name}
        self._fits_by_load = [by_name.get(model_name(placed.load.folder or "") or "") for placed in run.loads]
        self._patterns: dict[tuple[int, ...], list[CallPattern]] = {}

    def _parts_by_leader(self) -> dict[int, list[int]]:
        """Each leader's subgraphs: itself, and the later parts of a merged model that follow it."""
        parts: dict[int, list[int]] = {}
        for member, subgraph in enumerate(self._order.subgraphs):
            # A later part belongs to the most recent leader, which has the highest number so far.
            leader = max(parts) if parts and subgraph.is_later_merged_part else member
            parts.setdefault(leader, []).append(member)
        return parts

    def interpretations(self) -> Iterator[Interpretation]:
        """The interpretations that a beam search finds, which adds one network at a time."""
        leaders = tuple(self._parts)
        # The partial interpretations, by the number of leaders that they have not put in a network yet.
        by_left: dict[int, list[_Partial]] = {len(leaders): [_Partial(self._timing_cost, networks=(), left=leaders)]}
        for left in range(len(leaders), 0, -1):
            cheapest_first = sorted(by_left.pop(left, ()), key=lambda partial: partial.cost)
            for partial in cheapest_first[:_BEAM]:
                for longer in self._with_next_network(partial):
                    by_left.setdefault(len(longer.left), []).append(longer)
        for complete in by_left.get(0, ()):
            if len(complete.networks) >= len(self._split):  # it has every network that --split names
                cost = complete.cost + costs.IDLE_MODEL * count_idle_models(self._run, complete.networks)
                yield Interpretation(cost, complete.networks, self._order, self._counts)

    def _with_next_network(self, partial: _Partial) -> Iterator[_Partial]:
        """Every way to add one network to `partial`: each choice of its subgraphs, its loads and its call pattern."""
        number = len(partial.networks)
        split_size = self._split[number] if number < len(self._split) else None
        for leaders in self._possible_networks(partial.left, split_size):
            left = tuple(leader for leader in partial.left if leader not in leaders)
            model = self._matching_model(leaders, partial.networks)
            for loads, load_cost in self._loads_for(leaders, model, partial.networks):
                cost = partial.cost + load_cost
                if model is not None:
                    cost += costs.MATCHED_MODEL  # negative, so a reward
                if split_size is None:  # --split does not cover this network
                    if self._split:
                        cost += costs.BEYOND_SPLIT
                    # A load accounts for a network. So does a --model, but only in a run that has no loads at all.
                    is_stated = loads or (model is not None and not self._run.loads)
                    if not is_stated:
                        cost += self._unstated_cost(leaders)
                for pattern in self._patterns_of(leaders):
                    network = ProposedNetwork(pattern, len(leaders), loads, model)
                    yield _Partial(cost + pattern.cost, (*partial.networks, network), left)

    def _possible_networks(self, left: tuple[int, ...], split_size: int | None) -> list[tuple[int, ...]]:
        """Sets of leaders that may make the next network. `left` has the leaders that are in no network yet.

        Trying every subset would take too long. So the leaders are listed in a few likely orders, and each candidate is
        the start of such a list. It must include `left[0]`. `split_size` is the network's size, if --split gives that.
        """
        places, first = self._order.table_positions, left[0]
        # The likely companions of the first leader: those that appear next, those with as many tables (give or take
        # one), those that ran over the same time, and those that fit the same --model.
        same_rate_first = sorted(left, key=lambda leader: abs(len(places[leader]) - len(places[first])) > 1)
        together = [leader for leader in left if not self._order.never_ran_together((first, leader))]
        by_model = [[leader for leader in left if fits[leader]] for fits in self._fits_by_model if fits[first]]
        orderings = (list(left), same_rate_first, together, *by_model, *self._order.possible_rotations(left))
        if split_size is None:
            sizes = {*range(1, _ALL_SIZES_BELOW), len(left), len(together)}
            sizes |= {model.subgraphs for model in self._models}
            sizes |= {placed.load.subgraphs or 1 for placed in self._run.loads}
        else:
            sizes = {split_size}
        networks = []
        for size in sorted(sizes):
            networks += [tuple(sorted(ordering[:size])) for ordering in orderings if size <= len(ordering)]
        return [network for network in dict.fromkeys(networks) if first in network]

    def _patterns_of(self, leaders: tuple[int, ...]) -> list[CallPattern]:
        """The cheapest way to count the inferences of a network of these leaders, and those that come close."""
        if leaders not in self._patterns:
            members = [member for leader in leaders for member in self._parts[leader]]
            patterns = sorted(self._order.patterns(members, start_seen=bool(self._run.loads)))
            # Twins can be told apart only by their fixed turns. So a network with twins cannot have varying calls.
            if patterns[0].has_varying_calls and not self._twins.isdisjoint(members):
                self._patterns[leaders] = []
            else:
                limit = patterns[0].cost + costs.RIVAL_MARGIN
                self._patterns[leaders] = [pattern for pattern in patterns if pattern.cost < limit]
        return self._patterns[leaders]

    def _matching_model(self, leaders: tuple[int, ...], earlier: tuple[ProposedNetwork, ...]) -> int | None:
        """The index of the first --model that has exactly these subgraphs and is not taken by an `earlier` network."""
        taken = {network.model_index for network in earlier}
        ids = [self._order.subgraphs[leader].ids for leader in leaders]
        twin_leaders_outside = self._twins.difference(leaders) & self._parts.keys()
        if any(self._order.subgraphs[twin].ids in ids for twin in twin_leaders_outside):
            # A twin of these leaders would be in another network. Matching both to models would reward that division,
            # although giving two models does not show that both ran.
            return None
        for index, (model, fits) in enumerate(zip(self._models, self._fits_by_model, strict=True)):
            if index in taken or model.subgraphs != len(leaders):
                continue
            # Leaders with equal ids each need one of the model's subgraphs.
            if all(fits[leader] >= ids.count(leader_ids) for leader, leader_ids in zip(leaders, ids, strict=True)):
                return index
        return None

    def _loads_for(
        self, leaders: tuple[int, ...], model: int | None, earlier: tuple[ProposedNetwork, ...]
    ) -> Iterator[tuple[tuple[int, ...], float]]:
        """The choices of loads for a network of these leaders, each as the loads' indices and a cost.

        The choices are: the cheapest free load for each number of subgraphs that a load states, several loads that
        --split joins, and no load at all. A load is free if it came before the network began and no `earlier` network
        has it.
        """
        taken = {index for network in earlier for index in network.load_indices}
        first_place = self._order.table_positions[leaders[0]][0]
        free = [
            index
            for index, placed in enumerate(self._run.loads)
            if index not in taken and placed.frames_before <= first_place
        ]
        remaining_split = self._split[len(earlier) :]
        best_by_size: dict[int | None, tuple[int, float]] = {}  # a load and its cost
        for index in free:
            stated_size = self._run.loads[index].load.subgraphs
            cost = self._name_cost(index, leaders)
            if index != free[0]:
                cost += costs.OUT_OF_LOAD_ORDER
            if stated_size is None:
                # The load announces a network, but not its size. Unless a --model gives that, the network pays as
                # an unstated one does, less the price of being unannounced.
                if model is None:
                    cost += self._unstated_cost(leaders) - costs.UNANNOUNCED_NETWORK
            elif remaining_split:
                # --split overrules the stated size. A small cost remains, to prefer a load of the right size.
                if stated_size != len(leaders):
                    cost += costs.IDLE_MODEL
            elif len(leaders) > stated_size:
                cost += costs.SURPLUS_SUBGRAPH * (len(leaders) - stated_size)
            else:
                cost += costs.MISSING_SUBGRAPH * (stated_size - len(leaders))
            if stated_size not in best_by_size or cost < best_by_size[stated_size][1]:
                best_by_size[stated_size] = (index, cost)
        for index, cost in best_by_size.values():
            yield (index,), cost
        # Join several models only if --split asks for more networks of this size than single loads can supply.
        loads_of_this_size = sum(self._run.loads[index].load.subgraphs == len(leaders) for index in free)
        if loads_of_this_size < remaining_split.count(len(leaders)):
            yield from self._joined_loads(leaders, taken)
        yield (), 0

    def _joined_loads(self, leaders: tuple[int, ...], taken: set[int]) -> Iterator[tuple[tuple[int, ...], float]]:
        """Sets of loads that together have as many subgraphs as `leaders`, each with its cost.

        It tries every pair of loads that are not `taken`, and every longer series of consecutive ones.
        """
        # A later model may be loaded after the first one has run, but not after the last subgraph began.
        last_began = self._order.table_positions[leaders[-1]][0]
        free = {
            index: placed.load
            for index, placed in enumerate(self._run.loads)
            if index not in taken and placed.frames_before <= last_began and placed.load.subgraphs
        }
        indices = list(free)[:_MOST_JOINED]
        in_a_row = (tuple(indices[start:end]) for start, end in combinations(range(len(indices) + 1), 2))
        for joined in sorted({*in_a_row, *combinations(indices, 2)}):
            folders = [free[index].folder for index in joined if free[index].folder]
            is_loaded_twice = len(set(folders)) < len(folders)
            subgraphs = sum(free[index].subgraphs or 0 for index in joined)
            if len(joined) < 2 or subgraphs != len(leaders) or is_loaded_twice:
                continue
            # The earliest free loads are the likeliest.
            cost = 0 if list(joined) == indices[: len(joined)] else costs.OUT_OF_LOAD_ORDER
            for index in joined:
                fits = self._fits_by_load[index]
                if fits is not None:
                    # The load names a --model. MATCHED_MODEL is negative: a reward if that fits, and else a penalty.
                    has_its_tables = sum(fits[leader] > 0 for leader in leaders) >= (free[index].subgraphs or 0)
                    cost += costs.MATCHED_MODEL if has_its_tables else -costs.MATCHED_MODEL
            yield joined, cost

    def _name_cost(self, load: int, leaders: tuple[int, ...]) -> float:
        """The cost of giving a load to these leaders: a reward if they fit the --model with its name, or a penalty."""
        fits = self._fits_by_load[load]
        if fits is None:  # it names no --model
            return 0
        return costs.MATCHED_MODEL if all(fits[leader] for leader in leaders) else -costs.MATCHED_MODEL

    def _unstated_cost(self, leaders: tuple[int, ...]) -> float:
        """The cost of a network whose size is stated by no load, --model or --split."""
        cost = costs.UNANNOUNCED_NETWORK if self._run.loads else costs.UNSTATED_NETWORK
        # A subgraph with the ids of an earlier one rests on timings alone, so each costs extra.
        cost += costs.EQUAL_IDS * len(self._repeats_ids.intersection(leaders))
        if self._order.never_ran_together(leaders):
            cost += costs.NEVER_TOGETHER
        return cost


def count_idle_models(run: Run, networks: tuple[ProposedNetwork, ...]) -> int:
    """How many distinct models were loaded, but belong to none of these networks.

    A load that repeats a used one, with or without its folder, may be the same model again and does not count.
    """
    loads = [placed.load for placed in run.loads]
    used = [loads[index] for network in networks for index in network.load_indices]
    repeats_without_folder = [replace(load, folder=None) for load in used]
    return len(set(loads).difference(used, repeats_without_folder))
