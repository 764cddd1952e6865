"""Sorts tables that carry a label, which names their subgraph. They need no guess.

A table from one of the board's perf.csv files is labelled by the file's name. A ticket stores each table's label.
"""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from statistics import mode

from msgspec.structs import replace

from tidlperf.sorting.frames import Frame
from tidlperf.sorting.id_sets import ids_of_whole_table
from tidlperf.sorting.types import KnownModel, NetworkFrames, NetworkGroup, SubgraphFrames
from tidlperf.trace.types import Facts, Label, Log


def ticket_networks(logs: Sequence[Log], frames: Sequence[Frame]) -> list[NetworkFrames]:
    """A ticket's networks, in the order of their numbers. Each frame's label gives its network's number."""
    by_number: dict[int, list[Frame]] = {}
    for frame in frames:
        number = frame.table.label.network if frame.table.label else 0
        by_number.setdefault(number, []).append(frame)
    return [
        _network(_subgraphs_by_label(network_frames), _facts_of_logs(logs, network_frames))
        for _, network_frames in sorted(by_number.items())
    ]


def perf_file_groups(
    logs: Sequence[Log], frames: Sequence[Frame], models: Sequence[KnownModel]
) -> Iterator[NetworkGroup]:
    """A group of networks for each run that the perf.csv files come from.

    A run leaves one file for each subgraph. So if any subgraph has several files, each folder is taken as a run. A
    run's subgraphs are one network, unless there are several --model: then they are divided by the model that they fit.
    """
    logs_by_subgraph: dict[str, set[int]] = {}
    for frame in frames:
        logs_by_subgraph.setdefault(_subgraph_name(frame), set()).add(frame.log_index)
    has_several_runs = any(len(files) > 1 for files in logs_by_subgraph.values())
    runs: dict[object, list[Frame]] = {}
    for frame in frames:
        folder = PurePath(logs[frame.log_index].source.name).parent if has_several_runs else None
        runs.setdefault(folder, []).append(frame)
    for run_frames in runs.values():
        by_model: dict[int | None, list[SubgraphFrames]] = {}
        for subgraph in _subgraphs_by_label(run_frames):
            model_index = None
            if len(models) > 1:
                model_index = next(
                    (index for index, model in enumerate(models) if model.count_fitting_subgraphs(subgraph)), None
                )
            by_model.setdefault(model_index, []).append(subgraph)
        yield [_network(subgraphs, Facts()) for subgraphs in by_model.values()]


def _subgraph_name(frame: Frame) -> str:
    return frame.table.label.subgraph if frame.table.label else ""


def _subgraphs_by_label(frames: Sequence[Frame]) -> list[SubgraphFrames]:
    """A subgraph for each name in the frames' labels."""
    by_name: dict[str, list[Frame]] = {}
    for frame in frames:
        by_name.setdefault(_subgraph_name(frame), []).append(frame)
    subgraphs = []
    for name, subgraph_frames in by_name.items():
        # A frame that matches its printed sum lost no rows.
        confirmed_ids = [frame.layout.ids for frame in subgraph_frames if frame.matches_printed_sum]
        ids = mode(confirmed_ids) if confirmed_ids else ids_of_whole_table(subgraph_frames)
        label = subgraph_frames[0].table.label or Label(subgraph=name)
        subgraphs.append(
            SubgraphFrames(
                frames=subgraph_frames,
                ids=ids,
                has_confirmed_ids=bool(confirmed_ids),
                name=name,
                calls_per_inference=label.calls_per_inference,
                has_mixed_timings=label.mixed,
            )
        )
    return subgraphs


def _network(subgraphs: list[SubgraphFrames], facts: Facts) -> NetworkFrames:
    """A network made of these labelled subgraphs.

    A ticket keeps the order in which the subgraphs ran. Separate perf.csv files do not show that order.
    """
    label = subgraphs[0].frames[0].table.label
    # A subgraph may have lost tables, so the one that shows the most inferences counts.
    calls = max(round(len(subgraph.frames) / subgraph.calls_per_inference) for subgraph in subgraphs)
    is_from_perf_files = bool(label and label.last_frame)  # only a perf.csv is marked as a last frame
    return NetworkFrames(subgraphs=subgraphs, calls=calls, facts=facts, is_order_known=not is_from_perf_files)


def _facts_of_logs(logs: Sequence[Log], frames: Sequence[Frame]) -> Facts:
    """The facts of the logs that the frames are in: the last log's facts, with the indicators of all the logs.

    The first ticket format stored facts for each log, and not for each network.
    """
    log_facts = [logs[index].facts for index in sorted({frame.log_index for frame in frames})]
    return replace(log_facts[-1], indicators=tuple(indicator for facts in log_facts for indicator in facts.indicators))
