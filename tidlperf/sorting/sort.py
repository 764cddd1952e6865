"""Sorts every table of every log: into runs, then into each run's networks, and then into pools of like runs.

A segment is a log's start-up lines and the tables after them. `split` has each network's number of subgraphs, as the
user gave it with --split. An interpretation is one way to sort a run's tables into networks.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

from tidlperf import limits
from tidlperf.errors import too_large, usage_error
from tidlperf.sorting.interpretations import SubgraphCounts, interpret
from tidlperf.sorting.labelled import perf_file_groups, ticket_networks
from tidlperf.sorting.networks import networks_of, rival_interpretation
from tidlperf.sorting.pooling import pool_like_runs
from tidlperf.sorting.runs import Run, find_runs, measured_frames
from tidlperf.sorting.types import KnownModel, NetworkGroup, Sorting
from tidlperf.trace.types import Log


def sort_tables(
    logs: Sequence[Log], models: Sequence[KnownModel] = (), split: SubgraphCounts = (), *, in_ticket: bool = False
) -> Sorting:
    """The networks that the logs' tables belong to, in groups that share the C7x.

    Tables in a ticket (`in_ticket`) or in perf.csv files carry a label that names their subgraph. All the others are
    sorted by their ids, order and timings.
    """
    by_segment, unmeasured = measured_frames(logs)
    segments = [frames for log_segments in by_segment.values() for frames in log_segments if frames]
    if len(segments) > limits.NETWORKS:
        raise too_large(logs[0].source.name, "networks and restarts", limits.NETWORKS)
    _refuse_too_many_subgraphs(logs)
    # Number the frames over all the logs. For now each segment counts as a run.
    places = count()
    for number, frames in enumerate(segments):
        for frame in frames:
            frame.run_number = number
            frame.index_in_all_logs = next(places)
    labelled = [frame for frames in segments for frame in frames if frame.table.label]
    # `last_frame` marks a table from a perf.csv. In a ticket, such a table has been sorted by the sender already.
    from_perf_files = [
        frame for frame in labelled if not in_ticket and frame.table.label and frame.table.label.last_frame
    ]
    groups = [
        *_groups_of_runs(list(find_runs(logs, by_segment)), models, split),
        *perf_file_groups(logs, from_perf_files, models),
    ]
    groups.sort(key=lambda group: group[0].first_frame.log_index)
    if len(groups) > 1:
        groups = pool_like_runs(groups)
    # A ticket's networks are added after the pooling, so that they stay as their sender sorted them.
    taken = set(from_perf_files)
    from_tickets = [frame for frame in labelled if frame not in taken]
    groups += [[network] for network in ticket_networks(logs, from_tickets)]
    if any(sum(len(network.subgraphs) for network in group) > limits.SUBGRAPHS for group in groups):
        raise too_large(logs[0].source.name, "subgraphs in a run", limits.SUBGRAPHS)
    return Sorting(groups, unmeasured)


def _refuse_too_many_subgraphs(logs: Sequence[Log]) -> None:
    """Refuses logs that plainly have too many subgraphs, before any costly sorting.

    Three things show a number of subgraphs: a start-up line, the tables of one call, and the names in the labels.
    """
    names = set()
    for log in logs:
        announced = [load.subgraphs or 0 for segment in log.segments if segment.tables for load in segment.loads]
        most_in_one_call = max((table.index_in_call + 1 for table in log.tables), default=0)
        names |= {(table.label.network, table.label.subgraph) for table in log.tables if table.label}
        names_by_network = Counter(network for network, _ in names)
        if max([*announced, most_in_one_call, *names_by_network.values()]) > limits.SUBGRAPHS:
            raise too_large(log.source.name, "subgraphs in a run", limits.SUBGRAPHS)


def _groups_of_runs(runs: list[Run], models: Sequence[KnownModel], split: SubgraphCounts) -> Iterator[NetworkGroup]:
    """The networks of each run, in groups that share the C7x.

    --split applies to the runs that have a close rival interpretation, or to all runs if none has. It is an error if it
    fits none of those runs.
    """
    interpretations = {run: interpret(run, models) for run in runs}
    interpretations_with_split = {}
    if split and runs:
        in_doubt = [run for run in runs if rival_interpretation(interpretations[run])]
        runs_to_split = in_doubt or runs
        for run in runs_to_split:
            if fitting := interpret(run, models, split):
                interpretations_with_split[run] = fitting
        if not interpretations_with_split:
            first = runs_to_split[0]
            raise usage_error(
                "{log}: {--split:split} does not fit these tables. Without it, they read as {sizes:networks}.",
                log=first.log_name,
                split=split,
                sizes=interpretations[first][0].network_sizes,
            )
    for run in runs:
        for frame in run.frames:
            # A run that spans several segments takes the first one's number.
            frame.run_number = run.frames[0].run_number
        if run in interpretations_with_split:
            yield from networks_of(run, interpretations_with_split[run], models, split)
        else:
            yield from networks_of(run, interpretations[run], models, split=())
