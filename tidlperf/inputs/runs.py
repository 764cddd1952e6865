"""Several runs for a diff or a comparison: which there are, what each is called, and which options suited them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import OF_A_BUDGET, goal_for, judged
from tidlperf.analysis.naming import distinct_names
from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.dividing import require_met
from tidlperf.comparison.compare import CompareResult, compare_results, nothing_shared
from tidlperf.comparison.diff import DiffResult, diff_results
from tidlperf.errors import InputError, TidlperfError, refusal, usage
from tidlperf.files import cannot_read, decode_text, numbers_in_order, path_text
from tidlperf.inputs.kinds import is_build
from tidlperf.inputs.loading import Loaded, unused_options
from tidlperf.inputs.opening import MOST_NAMED, SNIFFED_BYTES, is_log_name, logs_apart, name_of, path_of
from tidlperf.inputs.order import RunOrder, order_in_time
from tidlperf.inputs.request import Source
from tidlperf.model.package import without_suffix
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.result import Goal

_OTHER_OUTPUT = re.compile(r'\s*\{\s*"schema":\s*\d+,\s*"kind":\s*"(?:diff|comparison)"')


class Unread(Struct, frozen=True):
    """A run of a comparison that cannot be read."""

    origin: Path
    error: InputError
    paths: tuple[Path, ...]


Run = Loaded | Unread
Load = Callable[[Sequence[Source]], Loaded]


def diff_of(before: Loaded, after: Loaded | None = None, limits: Options | None = None) -> DiffResult:
    """With no `after`, `before` must be a ticket of two runs. A budget that is not given is the one that was stored."""
    diff = _own_diff(before) if after is None else _diff_between(before, after)
    with_a_goal = diff.after if diff.after.goal.budget_ms else diff.before
    after_side = judged(diff.after, goal_for(with_a_goal, limits or Options()))
    on_the_budget = [item for item in after_side.warnings if item.code in OF_A_BUDGET]
    others = [item for item in diff.warnings if item.code not in OF_A_BUDGET]
    return replace(diff, after=after_side, warnings=ordered([*others, *on_the_budget]))


def _diff_between(*runs: Loaded) -> DiffResult:
    for run in runs:
        _require_times(run)
    if diff := diff_results(runs[0].result, runs[1].result, _unused_by_all(runs)):
        return diff
    for run in runs:
        if not run.result.only:
            raise _several_networks(run)
    sides = {label: run.result.profiles[0] for label, run in zip(_labels_for(runs), runs, strict=True)}
    raise InputError("no-table", nothing_shared(sides).message)


def _own_diff(ticket: Loaded) -> DiffResult:
    unused = _unused_by_all([ticket])
    if ticket.inputs and ticket.inputs.options.subgraph:
        raise usage(
            "{--subgraph} needs a second run. A ticket's own two runs are compared whole, subgraph by subgraph."
        )
    if not (diff := ticket.two_runs):
        raise usage(
            "diff needs a second run, since {name} is not a ticket with two runs of one model.",
            name=path_text(ticket.origin),
        )
    return replace(diff, warnings=ordered([*diff.warnings, *unused]))


def comparison_of(
    runs: Sequence[Run],
    goal: Goal,
    notes: Sequence[Notice] = (),
    baseline: str | None = None,
    *,
    as_given: bool = False,
) -> CompareResult:
    """Unless they are to stay `as_given`, runs whose names show their order in time are put in that."""
    first = None if baseline is None else _place_of(baseline, runs)
    order = RunOrder(list(range(len(runs))))
    if not as_given:
        order = order_in_time([path_text(run.origin) for run in runs], baseline=first)
    runs = [_if_comparable(runs[place]) for place in order.places]
    notes = [*notes, *order.notices]
    if not (read := [run for run in runs if isinstance(run, Loaded)]):
        raise next(run.error for run in runs if isinstance(run, Unread))
    labels = _labels_for(runs)
    place = 0 if baseline is None else _place_of(baseline, runs)
    if place is None:
        raise usage("{--baseline} {name} is none of these runs: {labels:list}.", name=repr(baseline), labels=labels)
    in_time = len(runs) < 3 or not _is_out_of_time(runs, place, is_baseline=baseline is not None)
    given = [run.result if isinstance(run, Loaded) else run.error.said for run in runs]
    comparison = compare_results(given, labels, goal, [*notes, *_unused_by_all(read)], place, in_time=in_time)
    return replace(comparison, order_doubt=order.doubt)


def _if_comparable(run: Run) -> Run:
    try:
        if isinstance(run, Loaded):
            _require_times(run)
            if not run.result.only:
                raise _several_networks(run)
    except InputError as error:
        return Unread(run.origin, error, run.paths)
    return run


def _place_of(wanted: str, runs: Sequence[Run]) -> int | None:
    """The place of the wanted run, found by its label, its path, or its file's name."""
    ways = (
        [label == wanted for label in _labels_for(runs)],
        [os.path.realpath(run.origin) == os.path.realpath(wanted) for run in runs],
        [wanted in (run.origin.name, _stem(run.origin)) for run in runs],
    )
    for matches in ways:
        if any(matches):
            return matches.index(True)
    return None


def _require_times(run: Loaded) -> None:
    result = run.result
    if all(profile.total_cycles or profile.has_only_calls for profile in result.profiles):
        return
    cause, remedy = "has no cycle table to compare", "Capture it with tracing on."
    if result.application and len(result.application.calls) > 1 and result.diagnosis == "no-table":
        cause = "has the calls of several models, and no cycle table to compare"
        remedy = "Capture it with tracing on, or time one model alone."
    raise refusal("no-table", "{name}: {cause}.", remedy, name=path_text(run.origin), cause=cause)


def _several_networks(run: Loaded) -> InputError:
    names = [profile.name for profile in run.result.profiles]
    remedy = "Pick one with {--subgraph NAME}. For a saved report, use that option when you save the report."
    return refusal(
        "several-networks",
        "{name}: holds {count:#network} ({names:list}).",
        remedy,
        name=path_text(run.origin),
        count=len(names),
        names=names,
    )


def options_unused(runs: Sequence[Run]) -> set[str]:
    shared = [(run.request, run.taken) for run in runs if isinstance(run, Loaded) and run.request]
    return {name for request, _ in shared for name in request.given}.difference(*(taken for _, taken in shared))


def _unused_by_all(runs: Sequence[Loaded]) -> list[Notice]:
    """Options serve every run, and each must suit one. Sections and a subgraph that suit none are errors."""
    requests = [run.request for run in runs if run.request]
    if not requests:
        return []
    unused = options_unused(runs)
    if "subgraph" in unused:
        raise usage("None of these runs has a subgraph or a network {name}.", name=repr(requests[0].options.subgraph))
    require_met(requests[0].sections, [run.result for run in runs])
    return unused_options(unused)


def load_runs(
    given: Sequence[Loaded | Source], load: Load, baseline: str | None = None
) -> tuple[list[Run], list[Notice]]:
    """The runs of a comparison, with the warnings on files that were left out."""
    if not given:
        raise usage(
            "compare needs runs: logs, saved reports, tickets, artifact folders, or one folder of any of those."
        )
    runs: list[Run] = []
    notes: list[Notice] = []
    for item in given:
        if isinstance(item, Loaded):
            runs.append(item)
        else:
            runs += _runs_in(item, load, notes, alone=len(given) == 1)
    place = None if baseline is None else _place_of(baseline, runs)
    if baseline is not None and place is None:
        folders = filter(None, (path_of(item) for item in given if not isinstance(item, Loaded)))
        files = [file for file in (Path(baseline), *(folder / baseline for folder in folders)) if os.path.lexists(file)]
        if files:
            runs.insert(0, _loaded(load, [files[0]]))
    elif _is_out_of_time(runs, len(runs) - 1, is_baseline=place == len(runs) - 1):
        runs.insert(0, runs.pop())
    return runs, notes


def _is_out_of_time(runs: Sequence[Run], place: int, *, is_baseline: bool) -> bool:
    """A name such as baseline.json, among those of nights, says nothing of when it ran."""
    name = _stem(runs[place].origin).lower()
    others = [_stem(run.origin) for run in runs if run is not runs[place]]
    is_apart = name.startswith("baseline") or (is_baseline and _series_of(name) is None)
    return is_apart and all(_series_of(other) not in (None, _series_of(name)) for other in others)


def _series_of(name: str) -> str | None:
    """What stands before its first number: `night-` of `night-9`."""
    found = re.match(r"(\D*)\d", name)
    return found[1] if found else None


def _loaded(load: Load, sources: Sequence[Source]) -> Run:
    """A path that is not there was mistyped, and is no lost night."""
    try:
        return load(sources)
    except TidlperfError as error:
        name = name_of(sources[-1])
        paths = tuple(filter(None, map(path_of, sources)))
        named = error if name in error.message else type(error)(error.code, error.said.about(name))
        if isinstance(named, InputError) and all(map(os.path.lexists, paths)):
            return Unread(Path(name), named, paths)
        raise named from None


def _runs_in(source: Source, load: Load, notes: list[Notice], *, alone: bool) -> list[Run]:
    folder = path_of(source)
    if not (folder and os.path.isdir(folder)):  # noqa: PTH112 - it never raises
        return [_loaded(load, [source])]
    try:
        files = sorted(
            (file for file in folder.iterdir() if file.name[0] != "."), key=lambda file: numbers_in_order(file.stem)
        )
        stored = list(filter(_is_stored_run, files))
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(getattr(error, "filename", None) or folder)[:200], error) from None
    if not stored and (builds := _builds_in(folder, files)):
        return [_loaded(load, [build]) for build in builds]
    chosen = _run_files(files, stored, alone=alone and not is_build(folder))
    if not chosen:
        return [_loaded(load, [source])]
    runs = [_loaded(load, sources) for sources in logs_apart(chosen)]
    # Among numbered nights, a file with no number and no table is somebody's notes.
    if any(_series_of(_stem(run.origin)) is not None for run in runs):
        runs = [
            run
            for run in runs
            if isinstance(run, Loaded) or run.origin in stored or _series_of(_stem(run.origin)) is not None
        ]
    used = {path for run in runs for path in (run.origin, *run.paths)}
    if others := tuple(path_text(file.name) for file in files if file not in used):
        notes.append(notice(Warn.FILES_SKIPPED_REPORTS, path_text(folder), names=others[:MOST_NAMED]))
    # What was passed over must not be written over either.
    spared = (file for file in files if file in stored or (is_log_name(file) and _stem(file) in map(_stem, stored)))
    return [replace(runs[0], paths=(*runs[0].paths, *spared)), *runs[1:]]


def _run_files(files: Sequence[Path], stored: Sequence[Path], *, alone: bool) -> list[Path]:
    """A folder's runs, in order. Empty where it is one run: a folder of logs that is given beside other runs."""
    saved = set(map(_stem, stored))
    logs = [file for file in files if is_log_name(file) and file.is_file() and _stem(file) not in saved]
    if len(stored) > 1 or (stored and not any(is_log_name(file) and file.is_file() for file in files)):
        # A night that crashed has left only its log.
        series = set(map(_series_of, saved)) - {None}
        chosen = {*stored, *(log for log in logs if _series_of(_stem(log)) in series)}
    elif alone:
        nights = [file for file in files if file.is_dir() and (not logs or _series_of(file.name) is not None)]
        # Any other lone report was saved from these logs.
        reports = (file for file in stored if _series_of(_stem(file)) is not None or "baseline" in file.name.lower())
        chosen = {*logs, *nights, *reports} or set(stored)
    else:
        return []
    return [file for file in files if file in chosen]


def _builds_in(folder: Path, files: Sequence[Path]) -> list[Path]:
    if is_build(folder) or any(file.is_file() and is_log_name(file) and not is_build(file) for file in files):
        return []
    return sorted(filter(is_build, files), key=lambda file: numbers_in_order(file.stem))


def _is_stored_run(file: Path) -> bool:
    """A damaged report counts, so that it is an error and not a night that went missing."""
    if file.suffix.lower() not in (".json", ".zip") or file.name.endswith(".key.json") or file.is_dir():
        return False
    with file.open("rb") as stream:
        return not _OTHER_OUTPUT.match(decode_text(stream.read(SNIFFED_BYTES)))


def _labels_for(runs: Sequence[Run]) -> list[str]:
    """The stored label, or the file's stem. Equal stems get their folders, and what is still equal gets a number."""
    stated = [run.result.label if isinstance(run, Loaded) else None for run in runs]
    stems = []
    for run in runs:
        if isinstance(run, Loaded) and run.inputs and not run.result.origin.measured:
            stems.append(run.result.profiles[0].name)
        else:
            stems.append(_stem(run.origin))
    counts = Counter(stem for stem, label in zip(stems, stated, strict=True) if not label)
    labels = []
    for run, stem, label in zip(runs, stems, stated, strict=True):
        folder = path_text(run.origin.parent.name) if counts[stem] > 1 else ""
        from_path = f"{folder}/{stem}" if folder else stem
        labels.append(label or from_path)
    return distinct_names(labels)


def _stem(origin: Path) -> str:
    if origin.is_dir():
        return path_text(origin.absolute().name)
    if (name := without_suffix(origin.name)) != origin.name:
        return path_text(name)
    return path_text(Path(origin.name.removesuffix(".gz")).stem)
