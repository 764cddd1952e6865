"""The part of an analysis's inputs that a ticket holds, with what sorting found written down. None is redacted yet.

It holds all the tables of a short log, and a representative choice of a long one.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.analyze import Analysis
from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.analysis.measure import Measured
from tidlperf.analysis.sections.dividing import sections_to_send
from tidlperf.profile.types import evenly_spaced
from tidlperf.sorting.frames import Frame
from tidlperf.ticket.archive import HeldFrames
from tidlperf.ticket.runs import is_same_model
from tidlperf.trace.types import Indicator, Label, Log, LogSegment, Table

_MOST_FRAMES = 200
_MOST_TEXT_BYTES = 40 << 20  # padded digits pack at least three times, which keeps the zip well under its limit
_MOST_OUTLIERS = 3


class Contents(Struct, frozen=True):
    inputs: Inputs
    frames: list[HeldFrames]


def contents_of(inputs: Inputs, analysis: Analysis) -> Contents:
    analyzed = analysis.networks
    result = analysis.result
    networks = [network for network in analyzed if network.measured]
    measured = [(number, item) for number, network in enumerate(networks) for item in network.measured]
    chosen = _choose_frames([item for _, item in measured])
    as_received = {network.name: network for network in inputs.ticket_networks or ()}
    held = []
    tables: dict[Frame, Table] = {}
    for (number, item), frames in zip(measured, chosen, strict=True):
        subgraph = item.subgraph
        logged = _frames_logged(item, as_received.get(networks[number].name))
        held.append(HeldFrames(subgraph.name, logged, tuple(frames), number))
        label = Label(
            subgraph=subgraph.name,
            network=number,
            calls_per_inference=subgraph.calls_per_inference,
            mixed=bool(item.unlike or item.step),
        )
        earlier = _frames_in_earlier_logs(item)
        for place, frame in frames.items():
            tables[frame] = _labelled(
                frame.table, replace(label, frame=place, frames_in_earlier_logs=earlier[frame.log])
            )
    options = inputs.options
    thinned = any(len(item.frames) < item.of for item in held)
    if thinned:
        # Only each run's first warm-up frame goes, and a mean covers tables that do not.
        options = replace(options, warmup=1 if options.warmup else options.warmup)
        tables = {frame: replace(table, mean=None) for frame, table in tables.items()}
    models = []
    for network in analyzed:
        if network.model is not inputs.config and network.model not in models:
            models.append(network.model)
    is_sample = thinned or any(network.timelines is not None for network in inputs.ticket_networks or ())
    names = {index: f"model {index}" for index in range(len(models))}  # their own may be equal, or absent
    ticket_networks = tuple(
        TicketNetwork(
            name=network.name,
            group=network.group,
            folder=network.folder,
            model=names[models.index(network.model)] if network.model in models else None,
            calls=network.calls,
            facts=replace(network.facts, core=profile.core, first_core=profile.core),
            conditions=network.conditions,
            warnings=tuple(network.warnings),
            sections_by=profile.sections_by,
            sections=sections_to_send(profile),
            rate_hz=profile.rate_hz,
            timelines={part.name: part.timeline for part in profile.subgraphs if part.timeline} if is_sample else None,
        )
        for network, profile in zip(networks, result.profiles, strict=False)
    )
    if len(ticket_networks) == 2:
        same_model = as_received.get(ticket_networks[1].name, ticket_networks[1]).same_model
        if same_model is None:
            same_model = is_same_model(ticket_networks, result)
        ticket_networks = (ticket_networks[0], replace(ticket_networks[1], same_model=same_model))
    kept = replace(
        inputs,
        logs=tuple(_logs(inputs.logs, tables)),
        models=tuple(replace(model, name=names[index]) for index, model in enumerate(models)),
        options=options,
        ticket_networks=ticket_networks,
    )
    return Contents(kept, held)


def _frames_logged(item: Measured, from_ticket: TicketNetwork | None) -> int:
    """A ticket that is made from a ticket counts the frames of the original log."""
    timelines = from_ticket.timelines if from_ticket else None
    timeline = (timelines or {}).get(item.subgraph.name)
    return len(timeline.cycles) if timeline else item.selection.numbers[-1]


def _frames_in_earlier_logs(item: Measured) -> dict[int, int]:
    """For each log, the count of frames before it, so that a run that is shown alone counts its frames from 1."""
    earlier: dict[int, int] = {}
    for number, frame in zip(item.selection.numbers, item.selection.frames, strict=True):
        label = frame.table.label
        earlier.setdefault(frame.log, label.frames_in_earlier_logs if label and label.frame else number - 1)
    return earlier


def _labelled(table: Table, label: Label) -> Table:
    last_frame = bool(table.label and table.label.last_frame)
    return replace(table, label=replace(label, last_frame=last_frame, broken=bool(table.broken_line)))


def _logs(logs: Sequence[Log], tables: dict[Frame, Table]) -> Iterator[Log]:
    """A segment for each run, in the log where the run begins."""
    printed = {table: place for place, table in enumerate(table for log in logs for table in log.tables)}
    runs: dict[int, list[Frame]] = {}
    for frame in sorted(tables, key=lambda frame: printed[frame.table]):
        runs.setdefault(frame.run, []).append(frame)
    for index, log in enumerate(logs):
        segments = tuple(
            LogSegment(tuple(tables[frame] for frame in run)) for run in runs.values() if run[0].log == index
        )
        if segments or not log.tables:
            yield Log(log.source, segments, log.facts)
        elif not runs:  # its tables measured nothing
            yield Log(log.source, (), replace(log.facts, indicators=(*log.facts.indicators, Indicator("emulation", 0))))


def _choose_frames(measured: Sequence[Measured]) -> list[dict[int, Frame]]:
    """For each subgraph, the chosen frames by their number in the log."""
    inference_bytes = sum(20 * item.selection.used[0].table.cells.size for item in measured)
    most = max(1, min(_MOST_FRAMES, _MOST_TEXT_BYTES // max(1, inference_bytes)))
    everything = all(len(item.selection.frames) <= most for item in measured)
    chosen = []
    for item in measured:
        selection = item.selection
        numbered = dict(zip(selection.numbers, selection.frames, strict=True))
        wanted = set(selection.frames) if everything else _representative(item, numbered, most)
        chosen.append({number: frame for number, frame in numbered.items() if frame in wanted})
    return chosen


def _representative(item: Measured, numbered: dict[int, Frame], most: int) -> set[Frame]:
    """Evenly spaced frames, the worst outliers, and each run's first frame, so that it is warm-up again."""
    selection = item.selection
    outliers = {numbered[outlier.frame] for outlier in item.subgraph.outliers[: min(_MOST_OUTLIERS, most // 20)]}
    spaced = {selection.used[index] for index in evenly_spaced(len(selection.used), max(1, most - len(outliers) - 1))}
    runs = {frame.run for frame in spaced | outliers}
    firsts = {frame.run: frame for frame in reversed(selection.frames) if frame.run in runs}
    return spaced | outliers | (set(firsts.values()) & selection.warmup)
