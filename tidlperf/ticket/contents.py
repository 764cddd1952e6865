"""The part of an analysis's inputs that a ticket holds, with what sorting found written down. None is redacted yet."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.analyze import Analysis
from tidlperf.analysis.inputs import Inputs, SentNetwork
from tidlperf.analysis.sections.sent import sent_sections
from tidlperf.sorting.frames import Frame
from tidlperf.ticket.archive import HeldFrames
from tidlperf.ticket.frames import choose_frames
from tidlperf.trace.types import Label, Log, Sign, Stretch, Table


class Contents(Struct, frozen=True):
    inputs: Inputs
    frames: list[HeldFrames]


def contents_of(inputs: Inputs, analysis: Analysis) -> Contents:
    analyzed, result = analysis.networks, analysis.result
    networks = [network for network in analyzed if network.measured]
    measured = [(number, item) for number, network in enumerate(networks) for item in network.measured]
    chosen = choose_frames([item for _, item in measured])
    held = []
    tables: dict[Frame, Table] = {}
    for (number, item), frames in zip(measured, chosen, strict=True):
        subgraph = item.subgraph
        held.append(HeldFrames(subgraph.name, subgraph.frames, tuple(frames), number))
        label = Label(
            subgraph=subgraph.name,
            network=number,
            calls_per_inference=subgraph.calls_per_inference,
            mixed=bool(item.unlike or item.step),
        )
        tables |= {frame: _labelled(frame.table, label) for frame in frames.values()}
    options = inputs.options
    if any(len(item.frames) < item.of for item in held):
        # Only each run's first warm-up frame goes, and a mean covers tables that do not.
        options = replace(options, warmup=options.warmup and 1)
        tables = {frame: replace(table, mean=None) for frame, table in tables.items()}
    models = []
    for network in analyzed:
        if network.model is not inputs.config and network.model not in models:
            models.append(network.model)
    names = {index: f"model {index}" for index in range(len(models))}  # their own may be equal, or absent
    sent = tuple(
        SentNetwork(
            name=network.name,
            group=network.group,
            folder=network.folder,
            model=names[models.index(network.model)] if network.model in models else None,
            calls=network.calls,
            facts=network.facts,
            conditions=network.conditions,
            warnings=tuple(network.warnings),
            sections_by=result.networks[number].sections_by,
            sections=sent_sections(result, number),
        )
        for number, network in enumerate(networks)
    )
    kept = replace(
        inputs,
        logs=tuple(_logs(inputs.logs, tables)),
        models=tuple(replace(model, name=names[index]) for index, model in enumerate(models)),
        options=options,
        sent=sent,
    )
    return Contents(kept, held)


def _labelled(table: Table, label: Label) -> Table:
    last_frame = bool(table.label and table.label.last_frame)
    return replace(table, label=replace(label, last_frame=last_frame, broken=bool(table.broken_line)))


def _logs(logs: Sequence[Log], tables: dict[Frame, Table]) -> Iterator[Log]:
    """A stretch for each run, in the log where the run begins."""
    printed = {table: place for place, table in enumerate(table for log in logs for table in log.tables)}
    runs: dict[int, list[Frame]] = {}
    for frame in sorted(tables, key=lambda frame: printed[frame.table]):
        runs.setdefault(frame.run, []).append(frame)
    for index, log in enumerate(logs):
        stretches = tuple(
            Stretch(tuple(tables[frame] for frame in run)) for run in runs.values() if run[0].log == index
        )
        if stretches or not log.tables:
            yield Log(log.source, stretches, log.facts)
        elif not runs:  # its tables measured nothing
            yield Log(log.source, (), replace(log.facts, signs=(*log.facts.signs, Sign("emulation", 0))))
