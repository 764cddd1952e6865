"""Chooses the part of an analysis's inputs that a ticket holds. Nothing is redacted yet.

A short log is sent whole. A long log is *thinned*: only a representative sample of its tables is sent. Each table is
labelled with its network and subgraph, so that the receiver need not work those out from the sample.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.analyze import Analysis
from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.analysis.measure import SubgraphMeasurement
from tidlperf.analysis.sections.dividing import sections_for_ticket
from tidlperf.model.types import Model
from tidlperf.profile.types import evenly_spaced_indices
from tidlperf.sorting.frames import Frame
from tidlperf.store.ticket import HeldFrames
from tidlperf.ticket.runs import is_same_model
from tidlperf.trace.types import Indicator, Label, Log, LogSegment, Table

_MOST_FRAMES = 200
_MOST_TEXT_BYTES = 40 << 20  # this text compresses at least threefold, which keeps the zip well under its limit
_MOST_OUTLIERS = 3
_CELL_BYTES = 20  # of one counter as TI prints it, with its padding


class Contents(Struct, frozen=True):
    inputs: Inputs
    frames: list[HeldFrames]


def contents_of(inputs: Inputs, analysis: Analysis) -> Contents:
    """The inputs, cut down to the chosen tables, with what the analysis found out about each network written down."""
    tables, held_frames = _choose_tables(inputs, analysis)
    options = inputs.options
    is_thinned = any(len(held.frames) < held.of for held in held_frames)
    if is_thinned:
        if options.warmup:  # only the first of a run's warm-up frames is sent
            options = replace(options, warmup=1)
        # A mean that the log printed also covers tables that are not sent, so it is dropped.
        tables = {frame: replace(table, mean_time=None) for frame, table in tables.items()}
    models = []
    for network in analysis.networks:
        # A network without artifacts has `inputs.config` for its model, and that is sent separately.
        if network.model is not inputs.config and network.model not in models:
            models.append(network.model)
    # The inputs may themselves be a ticket. It has timelines only if its tables were thinned.
    was_thinned_before = any(network.timelines is not None for network in inputs.ticket_networks or ())
    kept = replace(
        inputs,
        logs=tuple(_logs_of_tables(inputs.logs, tables)),
        models=tuple(replace(model, name=_model_name(model, models)) for model in models),
        options=options,
        ticket_networks=_ticket_networks(inputs, analysis, models, is_sample=is_thinned or was_thinned_before),
    )
    return Contents(kept, held_frames)


def _model_name(model: Model, models: list[Model]) -> str | None:
    """The model's name in the ticket, or None if the model is not among `models`.

    It is named by its index, since the models' own names may be equal or absent.
    """
    if model not in models:
        return None
    return f"model {models.index(model)}"


def _choose_tables(inputs: Inputs, analysis: Analysis) -> tuple[dict[Frame, Table], list[HeldFrames]]:
    """The tables to send, each labelled with its network and subgraph; and the manifest's list of them."""
    networks = [network for network in analysis.networks if network.measured_subgraphs]
    subgraphs = [
        (network_number, measured)
        for network_number, network in enumerate(networks)
        for measured in network.measured_subgraphs
    ]
    chosen = _choose_frames([measured for _, measured in subgraphs])
    # This is empty unless the inputs are themselves a ticket.
    from_earlier_ticket = {network.name: network for network in inputs.ticket_networks or ()}
    tables: dict[Frame, Table] = {}
    held_frames = []
    for (network_number, measured), frames in zip(subgraphs, chosen, strict=True):
        subgraph = measured.subgraph
        logged_count = _frames_logged(measured, from_earlier_ticket.get(networks[network_number].name))
        held_frames.append(HeldFrames(subgraph.name, logged_count, tuple(frames), network_number))
        earlier_counts = _frames_in_earlier_logs(measured)
        has_mixed_timings = bool(measured.first_unlike_frame or measured.step)  # a step is a lasting change
        for frame_number, frame in frames.items():
            table = frame.table
            label = Label(
                subgraph=subgraph.name,
                network=network_number,
                calls_per_inference=subgraph.calls_per_inference,
                mixed=has_mixed_timings,
                frame=frame_number,
                frames_in_earlier_logs=earlier_counts[frame.log_index],
                last_frame=bool(table.label and table.label.last_frame),
                broken=bool(table.broken_line),
            )
            tables[frame] = replace(table, label=label)
    return tables, held_frames


def _ticket_networks(
    inputs: Inputs, analysis: Analysis, models: list[Model], *, is_sample: bool
) -> tuple[TicketNetwork, ...]:
    """The ticket's record of each network that has tables.

    `is_sample` says that the tables were thinned. Each record then gets timelines, which hold every frame's total.
    """
    networks = [network for network in analysis.networks if network.measured_subgraphs]
    records = []
    for network, profile in zip(networks, analysis.result.profiles, strict=False):
        timelines = None
        if is_sample:
            timelines = {subgraph.name: subgraph.timeline for subgraph in profile.subgraphs if subgraph.timeline}
        record = TicketNetwork(
            name=network.name,
            group=network.group,
            folder=network.folder,
            model=_model_name(network.model, models),
            calls=network.calls,
            facts=replace(network.facts, core=profile.core, first_core=profile.core),
            conditions=network.conditions,
            warnings=tuple(network.warnings),
            sections_by=profile.sections_by,
            sections=sections_for_ticket(profile),
            rate_hz=profile.rate_hz,
            timelines=timelines,
        )
        records.append(record)
    if len(records) == 2:
        # Two networks may be two runs of one model. Decide that now, since redaction may hide the names that show it.
        # For the same reason, a ticket that is made from a ticket keeps the first sender's answer.
        earlier_verdicts = {network.name: network.same_model for network in inputs.ticket_networks or ()}
        same_model = earlier_verdicts.get(records[1].name)
        if same_model is None:
            same_model = is_same_model(records, analysis.result)
        records[1] = replace(records[1], same_model=same_model)
    return tuple(records)


def _frames_logged(measured: SubgraphMeasurement, from_ticket: TicketNetwork | None) -> int:
    """How many frames the subgraph has in the original log, even if this ticket is made from a ticket."""
    timelines = from_ticket.timelines if from_ticket else None
    if timelines and (timeline := timelines.get(measured.subgraph.name)):
        return len(timeline.cycles)
    return measured.selection.numbers[-1]  # frames are numbered from 1, so the last number is their count


def _frames_in_earlier_logs(measured: SubgraphMeasurement) -> dict[int, int]:
    """By the index of each log: how many of the subgraph's frames are in the logs before it.

    The receiver subtracts this when it shows one log alone, so that the frames are numbered from 1 again.
    """
    earlier: dict[int, int] = {}
    # The frames are in order, so `setdefault` keeps the value from each log's first frame.
    for number, frame in zip(measured.selection.numbers, measured.selection.frames, strict=True):
        label = frame.table.label
        if label and label.frame:  # the table comes from a ticket, which has counted them already
            earlier.setdefault(frame.log_index, label.frames_in_earlier_logs)
        else:
            earlier.setdefault(frame.log_index, number - 1)
    return earlier


def _logs_of_tables(logs: Sequence[Log], tables: dict[Frame, Table]) -> Iterator[Log]:
    """The logs with only these tables. Each run is one segment, in the log where the run begins."""
    all_tables = [table for log in logs for table in log.tables]
    print_order = {table: place for place, table in enumerate(all_tables)}
    runs: dict[int, list[Frame]] = {}
    for frame in sorted(tables, key=lambda frame: print_order[frame.table]):
        runs.setdefault(frame.run_number, []).append(frame)
    for index, log in enumerate(logs):
        runs_begun_here = [run for run in runs.values() if run[0].log_index == index]
        segments = tuple(LogSegment(tuple(tables[frame] for frame in run)) for run in runs_begun_here)
        if segments or not log.tables:  # a log with no table is sent for its other facts, such as errors
            yield Log(log.source, segments, log.facts)
        elif not runs:
            # The log has tables, but none measured anything, which is the sign of host emulation. Those tables are not
            # sent, so an indicator (with no line number) lets the receiver reach the same diagnosis.
            indicators = (*log.facts.indicators, Indicator("emulation", 0))
            yield Log(log.source, (), replace(log.facts, indicators=indicators))


def _choose_frames(subgraphs: Sequence[SubgraphMeasurement]) -> list[dict[int, Frame]]:
    """For each subgraph, the frames to send, by their number in the log. If one has too many, all are thinned."""
    # The size of one inference as text, which is one table of each subgraph.
    inference_bytes = sum(_CELL_BYTES * measured.selection.used_frames[0].table.cells.size for measured in subgraphs)
    frames_that_fit = _MOST_TEXT_BYTES // max(1, inference_bytes)
    most_frames = max(1, min(_MOST_FRAMES, frames_that_fit))
    all_fit = all(len(measured.selection.frames) <= most_frames for measured in subgraphs)
    chosen = []
    for measured in subgraphs:
        selection = measured.selection
        numbered = dict(zip(selection.numbers, selection.frames, strict=True))
        wanted = set(selection.frames) if all_fit else _sample_frames(measured, numbered, most_frames)
        chosen.append({number: frame for number, frame in numbered.items() if frame in wanted})
    return chosen


def _sample_frames(measured: SubgraphMeasurement, numbered: dict[int, Frame], most: int) -> set[Frame]:
    """A sample of about `most` frames: evenly spaced ones, the worst outliers, and each run's first warm-up frame.

    The receiver discards a run's first frame as warm-up. Sending the real one keeps it from discarding a good frame.
    """
    selection = measured.selection
    most_outliers = min(_MOST_OUTLIERS, most // 20)  # no more than 5% of the sample
    slowest_first = measured.subgraph.outliers
    outliers = {numbered[outlier.frame] for outlier in slowest_first[:most_outliers]}
    spaced_count = max(1, most - len(outliers) - 1)  # one place is left for a warm-up frame
    spaced = {selection.used_frames[index] for index in evenly_spaced_indices(len(selection.used_frames), spaced_count)}
    runs = {frame.run_number for frame in spaced | outliers}
    # In reverse order, each run's first frame is written last, and so stays.
    first_of_run = {frame.run_number: frame for frame in reversed(selection.frames) if frame.run_number in runs}
    warmup = set(first_of_run.values()) & selection.warmup
    return spaced | outliers | warmup
