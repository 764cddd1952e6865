"""Tables that say whose they are: the board's perf.csv files, and a ticket's. They need no guess."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from statistics import mode

from msgspec.structs import replace

from tidlperf.sorting.frames import Frame
from tidlperf.sorting.id_sets import whole_ids
from tidlperf.sorting.types import Group, KnownModel, NetworkFrames, SubgraphFrames
from tidlperf.trace.types import Facts, Label, Log


def ticket_networks(logs: Sequence[Log], frames: Sequence[Frame]) -> list[NetworkFrames]:
    """The networks that a ticket's labels put its frames in, in the order of their numbers."""
    by_number: dict[int, list[Frame]] = {}
    for frame in frames:
        number = frame.table.label.network if frame.table.label else 0
        by_number.setdefault(number, []).append(frame)
    return [
        _network(_subgraphs_by_label(network_frames), _facts_of_logs(logs, network_frames))
        for _, network_frames in sorted(by_number.items())
    ]


def perf_file_groups(logs: Sequence[Log], frames: Sequence[Frame], models: Sequence[KnownModel]) -> Iterator[Group]:
    """A group for each run that perf.csv files are from. With several --model, each has a network of its own.

    The files are of one run, unless a subgraph has several: then each folder is a run.
    """
    logs_by_subgraph: dict[str, set[int]] = {}
    for frame in frames:
        logs_by_subgraph.setdefault(_subgraph_name(frame), set()).add(frame.log)
    by_folder = any(len(files) > 1 for files in logs_by_subgraph.values())
    runs: dict[object, list[Frame]] = {}
    for frame in frames:
        folder = PurePath(logs[frame.log].source.name).parent if by_folder else None
        runs.setdefault(folder, []).append(frame)
    for run_frames in runs.values():
        by_model: dict[int | None, list[SubgraphFrames]] = {}
        for subgraph in _subgraphs_by_label(run_frames):
            owner = None
            if len(models) > 1:
                owner = next((index for index, model in enumerate(models) if model.places_for(subgraph)), None)
            by_model.setdefault(owner, []).append(subgraph)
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
        vouched_ids = [frame.layout.ids for frame in subgraph_frames if frame.vouched]
        ids = mode(vouched_ids) if vouched_ids else whole_ids(subgraph_frames)
        label = subgraph_frames[0].table.label or Label(subgraph=name)
        subgraphs.append(
            SubgraphFrames(
                frames=subgraph_frames,
                ids=ids,
                vouched=bool(vouched_ids),
                name=name,
                calls_per_inference=label.calls_per_inference,
                mixed=label.mixed,
            )
        )
    return subgraphs


def _network(subgraphs: list[SubgraphFrames], facts: Facts) -> NetworkFrames:
    """A network of labelled subgraphs. A ticket shows their order, and perf.csv files do not."""
    label = subgraphs[0].frames[0].table.label
    calls = max(round(len(subgraph.frames) / subgraph.calls_per_inference) for subgraph in subgraphs)
    is_from_perf_files = bool(label and label.last_frame)
    return NetworkFrames(subgraphs=subgraphs, calls=calls, facts=facts, order_seen=not is_from_perf_files)


def _facts_of_logs(logs: Sequence[Log], frames: Sequence[Frame]) -> Facts:
    """The facts of the logs that the frames are in: the indicators of all, and the figures of the last.

    The first ticket format kept facts by log, and not by network.
    """
    log_facts = [logs[index].facts for index in sorted({frame.log for frame in frames})]
    return replace(log_facts[-1], indicators=tuple(indicator for facts in log_facts for indicator in facts.indicators))
