"""Sorts every table of every log: into runs, then by each run's best interpretation, and then into pools."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

from tidlperf import limits
from tidlperf.errors import too_large, usage
from tidlperf.sorting.interpretations import Counts, interpret
from tidlperf.sorting.labelled import perf_file_groups, ticket_networks
from tidlperf.sorting.networks import networks_of, rival_of
from tidlperf.sorting.pooling import pool
from tidlperf.sorting.runs import Run, find_runs, measured_frames
from tidlperf.sorting.types import Group, KnownModel, Sorting
from tidlperf.trace.types import Log


def sort_tables(
    logs: Sequence[Log], models: Sequence[KnownModel] = (), split: Counts = (), *, in_ticket: bool = False
) -> Sorting:
    """The networks that the logs' tables belong to, in groups that share the C7x.

    `in_ticket` says that the logs are a ticket's, whose sender has sorted them.
    """
    by_segment, unmeasured = measured_frames(logs)
    segments = [frames for log_segments in by_segment.values() for frames in log_segments if frames]
    if len(segments) > limits.NETWORKS:
        raise too_large(logs[0].source.name, "networks and restarts", limits.NETWORKS)
    _refuse_too_many_subgraphs(logs)
    places = count()
    for number, frames in enumerate(segments):
        for frame in frames:
            frame.run = number
            frame.place = next(places)
    labelled = [frame for frames in segments for frame in frames if frame.table.label]
    from_perf_files = [
        frame for frame in labelled if not in_ticket and frame.table.label and frame.table.label.last_frame
    ]
    groups = [
        *_groups_of_runs(list(find_runs(logs, by_segment)), models, split),
        *perf_file_groups(logs, from_perf_files, models),
    ]
    groups.sort(key=lambda group: group[0].first_frame.log)
    if len(groups) > 1:
        groups = pool(groups)
    taken = set(from_perf_files)
    from_tickets = [frame for frame in labelled if frame not in taken]
    groups += [[network] for network in ticket_networks(logs, from_tickets)]
    if any(sum(len(network.subgraphs) for network in group) > limits.SUBGRAPHS for group in groups):
        raise too_large(logs[0].source.name, "subgraphs in a run", limits.SUBGRAPHS)
    return Sorting(groups, unmeasured)


def _refuse_too_many_subgraphs(logs: Sequence[Log]) -> None:
    """Refuse before any costly sorting, where a start-up line, one call's tables or the tables' names show too many."""
    names = set()
    for log in logs:
        counts = [load.subgraphs or 0 for segment in log.segments if segment.tables for load in segment.loads]
        counts.append(max((table.place_in_call + 1 for table in log.tables), default=0))
        names |= {(table.label.network, table.label.subgraph) for table in log.tables if table.label}
        names_by_network = Counter(network for network, _ in names)
        counts += names_by_network.values()
        if max(counts) > limits.SUBGRAPHS:
            raise too_large(log.source.name, "subgraphs in a run", limits.SUBGRAPHS)


def _groups_of_runs(runs: list[Run], models: Sequence[KnownModel], split: Counts) -> Iterator[Group]:
    """The networks of each run. --split applies to the runs that are in doubt, or to all when none is."""
    interpretations = {run: interpret(run, models) for run in runs}
    under_split = {}
    if split and runs:
        in_doubt = [run for run in runs if rival_of(interpretations[run])]
        runs_to_split = in_doubt or runs
        for run in runs_to_split:
            if fitting := interpret(run, models, split):
                under_split[run] = fitting
        if not under_split:
            first = runs_to_split[0]
            raise usage(
                "{log}: {--split:split} does not fit these tables. Without it, they read as {sizes:networks}.",
                log=first.log_name,
                split=split,
                sizes=interpretations[first][0].sizes,
            )
    for run in runs:
        for frame in run.frames:
            frame.run = run.frames[0].run  # its segments were one run after all
        if run in under_split:
            yield from networks_of(run, under_split[run], models, split)
        else:
            yield from networks_of(run, interpretations[run], models, split=())
