"""The measuring stage: the networks of the logs, or of the models alone, or the reason that there are none."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf.analysis import validity
from tidlperf.analysis.diagnosis import diagnose
from tidlperf.analysis.hardware import identify, on_one_clock
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.measure.estimated import estimate_all
from tidlperf.analysis.measure.naming import choose, name_networks, unused_models
from tidlperf.analysis.measure.timings import Timings
from tidlperf.analysis.measure.traced import measure_network
from tidlperf.errors import InputError
from tidlperf.model.types import Model
from tidlperf.result.notice import Notice, located
from tidlperf.result.types import Diagnosis
from tidlperf.result.warnings import Warn, notice
from tidlperf.sorting.types import Sorting
from tidlperf.trace.types import Facts


class Measurement(Struct, frozen=True):
    networks: list[Timings]
    warnings: list[Notice]  # about the inputs, and not about one network


def time_layers(inputs: Inputs, sorting: Sorting, *, table_required: bool) -> Measurement:
    if sorting.groups:
        return _from_tables(inputs, sorting)
    if not inputs.logs and (models := [model for model in inputs.models if model.subgraphs]):
        return Measurement(estimate_all(models, inputs.options), [])
    if inputs.models and not (inputs.logs or inputs.profile):
        raise InputError("no-table", _no_layer_files(inputs.models[0]))
    warnings = [*validity.recording_warnings(inputs.logs), *inputs.skipped]
    return Measurement([_without_tables(inputs, sorting, table_required)], warnings)


def _no_layer_files(model: Model) -> str:
    total = model.compiler_total_cycles
    return (
        f"{model.name or 'The model'}: no trace was given, and this folder has no files on its layers. They are in "
        "artifacts/tempDir, which is often left out when a model is deployed. Pass the folder that compiling wrote, or "
        "add a trace." + (f" Its result.yaml has the compiler's estimate: {total:,} cycles." if total else "")
    )


def _from_tables(inputs: Inputs, sorting: Sorting) -> Measurement:
    every = name_networks(sorting.groups, inputs)
    chosen = choose(every, inputs.options.subgraph)
    recordings = [network.frames.facts.recording for network in chosen]
    if not any(network.frames.facts.recording for network in every):
        # A recording of its own, with tracing off, still shows the board and the threads.
        recordings = [_facts_of_all_logs(inputs).recording] * len(chosen)
    targets = [
        identify(inputs.options, recording, own.model) for own, recording in zip(chosen, recordings, strict=True)
    ]
    targets = on_one_clock(targets, [network.name for network in chosen], recordings)
    narrowed = len(chosen) < len(every)
    used = {index for network in chosen for index in network.frames.logs}
    logs = {index: log for index, log in enumerate(inputs.logs) if index in used or not narrowed}
    failed = inputs.sent is None and validity.last_run_failed(logs)
    networks = []
    for network, target, recording in zip(chosen, targets, recordings, strict=True):
        timings = measure_network(network, inputs, target, last_run_failed=failed)
        networks.append(replace(timings, facts=replace(timings.facts, recording=recording)))
    warnings = [
        *validity.recording_warnings(logs.values()),
        *validity.log_warnings(logs, sorting.unmeasured),
        *([] if narrowed else unused_models(every, inputs)),
        *inputs.skipped,
        *_left_out_by_number(inputs, used),
    ]
    return Measurement(networks, warnings)


def _left_out_by_number(inputs: Inputs, used: set[int]) -> Iterator[Notice]:
    """Whoever gives two runs and `--subgraph 2` may well mean the second subgraph of each."""
    wanted = inputs.options.subgraph or ""
    names = {index: PurePath(log.source.name).name for index, log in enumerate(inputs.logs) if log.tables}
    if wanted.isdigit() and (others := tuple(name for index, name in names.items() if index not in used)):
        kept = tuple(name for index, name in names.items() if index in used)
        yield notice(Warn.FILES_SKIPPED_BY_NUMBER, number=wanted, used=kept, names=others)


def _without_tables(inputs: Inputs, sorting: Sorting, table_required: bool) -> Timings:
    model, facts = inputs.models[0] if inputs.models else inputs.config, _facts_of_all_logs(inputs)
    cause = diagnose(inputs.logs, sorting.unmeasured, facts, model)
    diagnosis, warnings = cast(Diagnosis, cause.code), [cause]
    if table_required and not (facts.recording or inputs.profile):
        off = validity.tracing_off(model) if diagnosis == "no-table" else None
        hints = [f"{off.file} has {off.evidence['key']} = 0."] if off else []
        raise InputError(diagnosis, " ".join([located(cause), *hints, *map(located, inputs.skipped)]))
    if diagnosis == "no-table" and validity.nothing_offloaded(inputs.profile):
        diagnosis, warnings = "not-offloaded", []  # the profile's own warning says it
    target = identify(inputs.options, facts.recording, model)
    return Timings(model=model, target=target, facts=facts, warnings=warnings, diagnosis=diagnosis)


def _facts_of_all_logs(inputs: Inputs) -> Facts:
    """Each from the last log that states it."""
    facts = Facts()
    for log in inputs.logs:
        stated: dict[str, Any] = {name: value for name, value in asdict(log.facts).items() if value is not None}
        stated["signs"] = facts.signs + log.facts.signs
        facts = replace(facts, **stated)
    return facts
