"""Tables that say whose they are: the board's perf.csv files, and a ticket's. They need no guess."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from tidlperf.sorting.frames import Frame
from tidlperf.sorting.id_sets import whole_ids
from tidlperf.sorting.types import Group, KnownModel, NetworkFrames, SubgraphFrames
from tidlperf.trace.types import Facts, Label, Log


def ticket_networks(logs: Sequence[Log], frames: Sequence[Frame]) -> list[NetworkFrames]:
    by_number: dict[int, list[Frame]] = {}
    for frame in frames:
        by_number.setdefault(frame.table.label.network if frame.table.label else 0, []).append(frame)
    return [
        _network(_by_name(network_frames), _last_facts(logs, network_frames))
        for _, network_frames in sorted(by_number.items())
    ]


def perf_file_groups(logs: Sequence[Log], frames: Sequence[Frame], models: Sequence[KnownModel]) -> Iterator[Group]:
    """The files are of one run, unless a subgraph has several: then each folder is a run."""
    names = Counter(name for name, _ in {(_name(frame), frame.log) for frame in frames})
    by_folder = max(names.values(), default=0) > 1
    runs: dict[object, list[Frame]] = {}
    for frame in frames:
        folder = PurePath(logs[frame.log].source.name).parent if by_folder else None
        runs.setdefault(folder, []).append(frame)
    for run_frames in runs.values():
        by_model: dict[int | None, list[SubgraphFrames]] = {}
        for subgraph in _by_name(run_frames):
            owner = next((index for index, model in enumerate(models) if model.places_for(subgraph)), None)
            by_model.setdefault(owner if len(models) > 1 else None, []).append(subgraph)
        yield [_network(subgraphs, Facts()) for subgraphs in by_model.values()]


def _name(frame: Frame) -> str:
    return frame.table.label.subgraph if frame.table.label else ""


def _by_name(frames: Sequence[Frame]) -> list[SubgraphFrames]:
    by_name: dict[str, list[Frame]] = {}
    for frame in frames:
        by_name.setdefault(_name(frame), []).append(frame)
    subgraphs = []
    for name, subgraph_frames in by_name.items():
        vouched = Counter(frame.layout.ids for frame in subgraph_frames if frame.vouched)
        ids = vouched.most_common(1)[0][0] if vouched else whole_ids(subgraph_frames)
        label = subgraph_frames[0].table.label or Label(subgraph=name)
        subgraphs.append(
            SubgraphFrames(
                frames=subgraph_frames,
                ids=ids,
                vouched=bool(vouched),
                name=name,
                calls_per_inference=label.calls_per_inference,
                mixed=label.mixed,
            )
        )
    return subgraphs


def _network(subgraphs: list[SubgraphFrames], facts: Facts) -> NetworkFrames:
    label = subgraphs[0].frames[0].table.label
    calls = max(round(len(subgraph.frames) / subgraph.calls_per_inference) for subgraph in subgraphs)
    return NetworkFrames(subgraphs=subgraphs, calls=calls, facts=facts, order_seen=not (label and label.last_frame))


def _last_facts(logs: Sequence[Log], frames: Sequence[Frame]) -> Facts:
    """The first ticket format kept facts by log. A network has all its logs' indicators, and the last one's figures."""
    log_facts = [logs[index].facts for index in sorted({frame.log for frame in frames})]
    return replace(log_facts[-1], indicators=tuple(indicator for facts in log_facts for indicator in facts.indicators))
