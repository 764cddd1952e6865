"""Several runs for a diff or a comparison: which there are, what each is called, and which options applied to them.

A *stored* run is a saved JSON report or a ticket. A *build* is a compiled model with no trace. A *series* is a set of
numbered runs with one prefix, such as night-1 and night-2.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import BUDGET_WARNING_CODES, goal_for, with_budget_verdict
from tidlperf.analysis.naming import distinct_names
from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.dividing import check_section_choice
from tidlperf.comparison.compare import CompareResult, compare_results, no_shared_total_warning
from tidlperf.comparison.diff import DiffResult, diff_results
from tidlperf.errors import InputError, TidlperfError, input_error, usage_error
from tidlperf.files import cannot_read, decode_text, natural_sort_key, path_text
from tidlperf.inputs.kinds import is_model_without_trace
from tidlperf.inputs.loading import LoadedRun, unused_option_warnings
from tidlperf.inputs.opening import (
    MOST_SKIPPED_FILES_NAMED,
    SNIFFED_BYTES,
    grouped_by_log,
    is_log_name,
    name_of,
    path_of,
)
from tidlperf.inputs.order import RunOrder, order_in_time
from tidlperf.inputs.request import Source
from tidlperf.model.package import without_package_suffix
from tidlperf.notices import Notice, Warn, notice, sort_by_severity
from tidlperf.profile.result import Goal

_MOST_PATH_CHARACTERS = 200  # in an error message
_DIFF_OR_COMPARISON = re.compile(r'\s*\{\s*"schema":\s*\d+,\s*"kind":\s*"(?:diff|comparison)"')


class UnreadableRun(Struct, frozen=True):
    """A run of a comparison that cannot be read."""

    first_source: Path
    error: InputError
    paths: tuple[Path, ...]


Run = LoadedRun | UnreadableRun
Load = Callable[[Sequence[Source]], LoadedRun]


def diff_of(before: LoadedRun, after: LoadedRun | None = None, limits: Options | None = None) -> DiffResult:
    """The diff of two runs, with the after run judged against a budget. With no `after`, `before` must hold both runs.

    The budget is the one in `limits`, or else the one saved with the after run, or else that of the before run.
    """
    diff = _diff_within_ticket(before) if after is None else _diff_between(before, after)
    side_with_budget = diff.after if diff.after.goal.budget_ms else diff.before
    after_side = with_budget_verdict(diff.after, goal_for(side_with_budget, limits or Options()))
    # Replace the diff's warnings about a budget with those of the judgement that was just made.
    budget_warnings = [warning for warning in after_side.warnings if warning.code in BUDGET_WARNING_CODES]
    other_warnings = [warning for warning in diff.warnings if warning.code not in BUDGET_WARNING_CODES]
    return replace(diff, after=after_side, warnings=sort_by_severity([*other_warnings, *budget_warnings]))


def _diff_between(before: LoadedRun, after: LoadedRun) -> DiffResult:
    """The diff of two runs. Where they have nothing to compare, it raises an error that says why."""
    runs = (before, after)
    for run in runs:
        _require_times(run)
    if diff := diff_results(before.result, after.result, _check_shared_options(runs)):
        return diff
    # No networks could be paired. Either a side has several, or the two networks have no kind of time in common.
    for run in runs:
        _require_one_network(run)
    sides = {label: run.result.profiles[0] for label, run in zip(_labels_for(runs), runs, strict=True)}
    raise InputError("no-table", no_shared_total_warning(sides).message)


def _diff_within_ticket(ticket: LoadedRun) -> DiffResult:
    """The diff of the two runs that one ticket holds. Any other lone input is a usage error."""
    option_warnings = _check_shared_options([ticket])
    if ticket.inputs and ticket.inputs.options.subgraph:
        raise usage_error(
            "{--subgraph} needs a second run. A ticket's own two runs are compared whole, subgraph by subgraph."
        )
    if not (diff := ticket.diff_within_ticket):
        raise usage_error(
            "diff needs a second run, since {name} is not a ticket with two runs of one model.",
            name=path_text(ticket.first_source),
        )
    return replace(diff, warnings=sort_by_severity([*diff.warnings, *option_warnings]))


def comparison_of(
    runs: Sequence[Run],
    goal: Goal,
    notes: Sequence[Notice] = (),
    baseline: str | None = None,
    *,
    as_given: bool = False,
) -> CompareResult:
    """Compares each run with the one that `baseline` names, or else with the first. `notes` are extra warnings.

    The runs are first put in chronological order by their names, unless `as_given` is set.
    """
    order = RunOrder(list(range(len(runs))))
    if not as_given:
        given_index = None if baseline is None else _index_of_run(baseline, runs)
        order = order_in_time([path_text(run.first_source) for run in runs], baseline=given_index)
    runs = [_unread_unless_comparable(runs[place]) for place in order.indices_oldest_first]
    readable = [run for run in runs if isinstance(run, LoadedRun)]
    if not readable:
        raise next(run.error for run in runs if isinstance(run, UnreadableRun))
    labels = _labels_for(runs)
    baseline_index = 0 if baseline is None else _index_of_run(baseline, runs)
    if baseline_index is None:
        raise usage_error(
            "{--baseline} {name} is none of these runs: {labels:list}.", name=repr(baseline), labels=labels
        )
    # If it is not known when the baseline ran, it is left out of the history that the two or more other runs make.
    is_undated = len(runs) > 2 and _is_undated_baseline(runs, baseline_index, chosen_by_user=baseline is not None)
    results_or_errors = [run.result if isinstance(run, LoadedRun) else run.error.said for run in runs]
    notes = [*notes, *order.notices, *_check_shared_options(readable)]
    comparison = compare_results(results_or_errors, labels, goal, notes, baseline_index, in_time=not is_undated)
    return replace(comparison, order_doubt=order.why_ambiguous)


def _unread_unless_comparable(run: Run) -> Run:
    """The run itself if it can be compared. With no times, or several networks, an `UnreadableRun` that says so."""
    if isinstance(run, UnreadableRun):
        return run
    try:
        _require_times(run)
        _require_one_network(run)
    except InputError as error:
        return UnreadableRun(run.first_source, error, run.paths)
    return run


def _index_of_run(wanted: str, runs: Sequence[Run]) -> int | None:
    """The index of the wanted run, found by its label, or else its path, or else its file's name."""
    by_label = [label == wanted for label in _labels_for(runs)]
    by_path = [os.path.realpath(run.first_source) == os.path.realpath(wanted) for run in runs]
    by_file_name = [wanted in (run.first_source.name, _stem(run.first_source)) for run in runs]
    for matches in (by_label, by_path, by_file_name):
        if any(matches):
            return matches.index(True)
    return None


def _require_times(run: LoadedRun) -> None:
    """Refuses a run in which some network has neither cycles nor timed calls."""
    result = run.result
    if all(profile.total_cycles or profile.has_only_calls for profile in result.profiles):
        return
    cause = "has no cycle table to compare"
    remedy = "Capture it with tracing on."
    timed_several_models = result.application and len(result.application.calls) > 1  # it has one entry for each model
    if timed_several_models and result.diagnosis == "no-table":
        cause = "has the calls of several models, and no cycle table to compare"
        remedy = "Capture it with tracing on, or time one model alone."
    raise input_error("no-table", "{name}: {cause}.", remedy, name=path_text(run.first_source), cause=cause)


def _require_one_network(run: LoadedRun) -> None:
    if run.result.sole_profile:
        return
    names = [profile.name for profile in run.result.profiles]
    remedy = "Pick one with {--subgraph NAME}. For a saved report, use that option when you save the report."
    raise input_error(
        "several-networks",
        "{name}: holds {count:#network} ({names:list}).",
        remedy,
        name=path_text(run.first_source),
        count=len(names),
        names=names,
    )


def options_unused(runs: Sequence[Run]) -> set[str]:
    """The keywords of the options that the runs share, and that none of them used."""
    given: set[str] = set()
    used: set[str] = set()
    for run in runs:
        if isinstance(run, LoadedRun) and run.request:
            given.update(run.request.options_given)
            used.update(run.options_used)
    return given - used


def _check_shared_options(runs: Sequence[LoadedRun]) -> list[Notice]:
    """Warns of each option that applied to none of the runs. For --subgraph, --section and --by, it raises instead."""
    requests = [run.request for run in runs if run.request]  # only runs loaded with shared options keep their request
    if not requests:
        return []
    unused = options_unused(runs)
    if "subgraph" in unused:
        raise usage_error(
            "None of these runs has a subgraph or a network {name}.", name=repr(requests[0].options.subgraph)
        )
    check_section_choice(requests[0].sections, [run.result for run in runs])
    return unused_option_warnings(unused)


def load_runs(
    given: Sequence[LoadedRun | Source], load: Load, baseline: str | None = None
) -> tuple[list[Run], list[Notice]]:
    """The runs of a comparison, with the warnings on files that were left out.

    If `baseline` names a file that is not among the runs, that file is loaded too, and becomes the first run.
    """
    if not given:
        raise usage_error(
            "compare needs runs: logs, saved reports, tickets, artifact folders, or one folder of any of those."
        )
    runs: list[Run] = []
    notes: list[Notice] = []
    for argument in given:
        if isinstance(argument, LoadedRun):
            runs.append(argument)
        else:
            runs += _runs_in(argument, load, notes, alone=len(given) == 1)
    baseline_index = None if baseline is None else _index_of_run(baseline, runs)
    last_index = len(runs) - 1
    if baseline is not None and baseline_index is None:
        if file := _baseline_file(baseline, given):
            runs.insert(0, _load_run(load, [file]))
    elif _is_undated_baseline(runs, last_index, chosen_by_user=baseline_index == last_index):
        # The baseline came last, but a gate judges the last run. So move the baseline to the front.
        runs.insert(0, runs.pop())
    return runs, notes


def _baseline_file(baseline: str, arguments: Sequence[LoadedRun | Source]) -> Path | None:
    """The file that --baseline names: by its own path, or by its name in a folder among the arguments."""
    candidates = [Path(baseline)]
    for argument in arguments:
        folder = None if isinstance(argument, LoadedRun) else path_of(argument)
        if folder:
            candidates.append(folder / baseline)
    return next((file for file in candidates if os.path.lexists(file)), None)


def _is_undated_baseline(runs: Sequence[Run], index: int, *, chosen_by_user: bool) -> bool:
    """Whether the run at `index` is a baseline outside the series of the others, so that its time is not known.

    An example is baseline.json among night-1 and night-2. `chosen_by_user` says that --baseline names this run.
    """
    name = _stem(runs[index].first_source).lower()
    prefix = _series_prefix(name)
    is_baseline = name.startswith("baseline") or (chosen_by_user and prefix is None)
    other_prefixes = [_series_prefix(_stem(run.first_source)) for run in runs if run is not runs[index]]
    others_are_numbered = None not in other_prefixes
    return is_baseline and others_are_numbered and prefix not in other_prefixes


def _series_prefix(name: str) -> str | None:
    """What stands before a name's first number: `night-` of `night-9`. None for a name with no number."""
    match = re.match(r"(\D*)\d", name)
    return match[1] if match else None


def _is_numbered(path: Path) -> bool:
    return _series_prefix(_stem(path)) is not None


def _load_run(load: Load, sources: Sequence[Source]) -> Run:
    """Loads one run. If its files exist but cannot be used, it returns an `UnreadableRun`, and the comparison goes on.

    A missing file or a usage error is still raised. Either way, the error's message is made to name the run.
    """
    try:
        return load(sources)
    except TidlperfError as error:
        name = name_of(sources[-1])
        paths = tuple(filter(None, map(path_of, sources)))
        named_error = error
        if name not in error.message:
            named_error = type(error)(error.code, error.said.prefixed_with(name))
        if isinstance(named_error, InputError) and all(map(os.path.lexists, paths)):
            return UnreadableRun(Path(name), named_error, paths)
        raise named_error from None


def _runs_in(source: Source, load: Load, notes: list[Notice], *, alone: bool) -> list[Run]:
    """The runs of one argument. A file is one run, and a folder may hold many. `alone` means it is the only argument.

    If some of a folder's files are not runs, a warning that lists them is appended to `notes`.
    """
    folder = path_of(source)
    if not (folder and os.path.isdir(folder)):  # noqa: PTH112 - it never raises
        return [_load_run(load, [source])]
    try:
        files = [file for file in folder.iterdir() if not file.name.startswith(".")]
        files.sort(key=lambda file: natural_sort_key(file.stem))
        stored = list(filter(_is_stored_run, files))
    except (OSError, ValueError) as error:
        failed_path = getattr(error, "filename", None) or folder
        raise cannot_read(path_text(failed_path)[:_MOST_PATH_CHARACTERS], error) from None
    if not stored and (builds := _builds_in(folder, files)):
        return [_load_run(load, [build]) for build in builds]
    run_files = _run_files(files, stored, alone=alone and not is_model_without_trace(folder))
    if not run_files:  # the folder is one run
        return [_load_run(load, [source])]
    runs = [_load_run(load, parts) for parts in grouped_by_log(run_files)]
    # Among numbered runs, an unreadable text file with no number is taken for notes, and not for a broken run.
    if any(_is_numbered(run.first_source) for run in runs):
        runs = [
            run
            for run in runs
            if isinstance(run, LoadedRun) or run.first_source in stored or _is_numbered(run.first_source)
        ]
    used = {path for run in runs for path in (run.first_source, *run.paths)}
    if others := tuple(path_text(file.name) for file in files if file not in used):
        notes.append(notice(Warn.FILES_SKIPPED_REPORTS, path_text(folder), names=others[:MOST_SKIPPED_FILES_NAMED]))
    # An output may not overwrite any file in a run's `paths`. The folder's stored runs and their logs need that
    # protection even if they were not read, so add them to the first run's paths.
    stored_stems = set(map(_stem, stored))
    protected = [file for file in files if file in stored or (is_log_name(file) and _stem(file) in stored_stems)]
    runs[0] = replace(runs[0], paths=(*runs[0].paths, *protected))
    return runs


def _run_files(files: Sequence[Path], stored: Sequence[Path], *, alone: bool) -> list[Path]:
    """Those of a folder's `files` that are separate runs, in order. `stored` are its saved reports and tickets.

    A folder of logs is divided into runs only if it is given `alone`. Beside other arguments the whole folder is
    one run, and the result is empty.
    """
    stored_stems = set(map(_stem, stored))
    logs = [file for file in files if is_log_name(file) and file.is_file()]
    unsaved_logs = [log for log in logs if _stem(log) not in stored_stems]  # no report of the same name exists
    is_folder_of_stored_runs = len(stored) > 1 or (stored and not logs)
    if is_folder_of_stored_runs:
        # A run that crashed leaves a log but no report. Include the log if its name belongs to the reports' series.
        prefixes = set(map(_series_prefix, stored_stems)) - {None}
        crashed = [log for log in unsaved_logs if _series_prefix(_stem(log)) in prefixes]
        chosen = {*stored, *crashed}
    elif alone:
        subfolders = [file for file in files if file.is_dir()]
        if unsaved_logs:  # beside logs, only a numbered subfolder is a run
            subfolders = [folder for folder in subfolders if _series_prefix(folder.name) is not None]
        # There is at most one report here. Unless it is numbered or a baseline, assume that it only repeats these logs.
        reports = [file for file in stored if _is_numbered(file) or "baseline" in file.name.lower()]
        chosen = {*unsaved_logs, *subfolders, *reports} or set(stored)
    else:
        return []
    return [file for file in files if file in chosen]


def _builds_in(folder: Path, files: Sequence[Path]) -> list[Path]:
    """The models among a folder's `files`, in order. Empty where the folder is itself one model, or has logs."""
    if is_model_without_trace(folder) or any(
        file.is_file() and is_log_name(file) and not is_model_without_trace(file) for file in files
    ):
        return []
    return sorted(filter(is_model_without_trace, files), key=lambda file: natural_sort_key(file.stem))


def _is_stored_run(file: Path) -> bool:
    """Whether a file is a saved report or a ticket: any .json or .zip file but a saved diff, comparison or ticket key.

    The content is not checked further, so that a damaged report shows as an error and is not silently skipped.
    """
    is_ticket_key = file.name.endswith(".key.json")  # it maps a ticket's aliases back to the real names
    if file.suffix.lower() not in (".json", ".zip") or is_ticket_key or file.is_dir():
        return False
    with file.open("rb") as stream:
        return not _DIFF_OR_COMPARISON.match(decode_text(stream.read(SNIFFED_BYTES)))


def _labels_for(runs: Sequence[Run]) -> list[str]:
    """A distinct label for each run: the one from --label, or else the run's name.

    Runs that share a name get their folder as a prefix. Labels that are still equal get a number.
    """
    own_labels = [run.result.label if isinstance(run, LoadedRun) else None for run in runs]
    names = list(map(_run_name, runs))
    name_counts = Counter(name for name, label in zip(names, own_labels, strict=True) if not label)
    labels = []
    for run, name, own_label in zip(runs, names, own_labels, strict=True):
        folder = path_text(run.first_source.parent.name)
        if own_label:
            labels.append(own_label)
        elif name_counts[name] > 1 and folder:
            labels.append(f"{folder}/{name}")
        else:
            labels.append(name)
    return distinct_names(labels)


def _run_name(run: Run) -> str:
    """The model's name for a build with no trace, and otherwise the stem of the run's file."""
    if isinstance(run, LoadedRun) and run.inputs and not run.result.origin.measured:
        return run.result.profiles[0].name
    return _stem(run.first_source)


def _stem(path: Path) -> str:
    """A folder's name, or a file's name without its suffix. A double suffix such as `.tar.gz` or `.txt.gz` goes too."""
    if path.is_dir():
        return path_text(path.absolute().name)
    package_name = without_package_suffix(path.name)
    if package_name != path.name:
        return path_text(package_name)
    return path_text(Path(path.name.removesuffix(".gz")).stem)
