"""Several runs for a diff or a comparison: which there are, what each is called, and which options suited them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import OF_A_BUDGET, judged
from tidlperf.analysis.naming import distinct_names
from tidlperf.analysis.sections.dividing import require_met
from tidlperf.comparison.compare import CompareResult, compare_results
from tidlperf.comparison.diff import DiffResult, diff_results
from tidlperf.errors import InputError, TidlperfError, refusal, usage
from tidlperf.files import cannot_read, decode_text, path_text
from tidlperf.inputs.loading import Loaded, unused_options
from tidlperf.inputs.opening import MOST_NAMED, SNIFFED_BYTES, is_log_name, logs_apart, name_of, path_of
from tidlperf.inputs.request import Source
from tidlperf.model.discover import is_build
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


def diff_of(before: Loaded, after: Loaded | None = None, goal: Goal | None = None) -> DiffResult:
    """With no `after`, `before` must be a ticket of two runs."""
    diff = _own_diff(before) if after is None else _diff_between(before, after)
    after_side = judged(diff.after, goal or Goal())
    on_the_budget = [item for item in after_side.warnings if item.code in OF_A_BUDGET]
    others = [item for item in diff.warnings if item.code not in OF_A_BUDGET]
    return replace(diff, after=after_side, warnings=ordered([*others, *on_the_budget]))


def _diff_between(*runs: Loaded) -> DiffResult:
    for run in runs:
        _require_layers(run)
    if not (diff := diff_results(runs[0].result, runs[1].result, _unused_by_all(runs))):
        raise _several_networks(next(run for run in runs if not run.result.only))
    return diff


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
    runs: Sequence[Run], goal: Goal, notes: Sequence[Notice] = (), baseline: str | None = None
) -> CompareResult:
    runs = [_with_layers(run) for run in runs]
    if not (read := [run for run in runs if isinstance(run, Loaded)]):
        raise next(run.error for run in runs if isinstance(run, Unread))
    if several := next((run for run in read if not run.result.only), None):
        raise _several_networks(several)
    labels = _labels_for(runs)
    place = 0 if baseline is None else _place_of(baseline, runs)
    if place is None:
        raise usage("{--baseline} {name} is none of these runs: {labels:list}.", name=repr(baseline), labels=labels)
    given = [run.result if isinstance(run, Loaded) else run.error.said for run in runs]
    return compare_results(given, labels, goal, [*notes, *_unused_by_all(read)], place)


def _with_layers(run: Run) -> Run:
    try:
        if isinstance(run, Loaded):
            _require_layers(run)
    except InputError as error:
        return Unread(run.origin, error, run.paths)
    return run


def _place_of(wanted: str, runs: Sequence[Run]) -> int | None:
    """By its label, its path, or its file's name."""
    ways = (
        [label == wanted for label in _labels_for(runs)],
        [os.path.realpath(run.origin) == os.path.realpath(wanted) for run in runs],
        [wanted in (run.origin.name, _stem(run.origin)) for run in runs],
    )
    return next((way.index(True) for way in ways if any(way)), None)


def _require_layers(run: Loaded) -> None:
    if not all(profile.total_cycles for profile in run.result.profiles):
        raise refusal(
            "no-table",
            "{name}: has no cycle table to compare.",
            "Capture it with tracing on.",
            name=path_text(run.origin),
        )


def _several_networks(run: Loaded) -> InputError:
    names = [profile.name for profile in run.result.profiles]
    remedy = "Pick one with {--subgraph NAME}. For a saved report, give that when you save it."
    return refusal(
        "several-networks",
        "{name}: holds {count} networks ({names:list}).",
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
    """For a comparison, with the warnings on files that were left out."""
    if not given:
        raise usage(
            "compare needs runs: logs, saved reports, tickets, artifact folders, or one folder of any of those."
        )
    runs: list[Run] = []
    notes: list[Notice] = []
    for item in given:
        each = [] if isinstance(item, Loaded) else _runs_in(item, notes, alone=len(given) == 1)
        runs += [item] if isinstance(item, Loaded) else [_loaded(load, sources) for sources in each]
    if baseline is None:
        return runs, notes
    if (place := _place_of(baseline, runs)) is None:
        files = (
            Path(baseline),
            *(folder / baseline for item in given if not isinstance(item, Loaded) and (folder := path_of(item))),
        )
        return [*(_loaded(load, [file]) for file in [file for file in files if os.path.exists(file)][:1]), *runs], notes  # noqa: PTH110
    # A name of another pattern than the nights', such as baseline.json, says nothing of its place in time.
    patterns = [re.sub("[0-9]+", "", _stem(run.origin)) for run in runs]
    if place == len(runs) - 1 and patterns.count(patterns[place]) == 1:
        runs.insert(0, runs.pop())
    return runs, notes


def _loaded(load: Load, sources: Sequence[Source]) -> Run:
    """A path that is not there was mistyped, and is no lost night."""
    try:
        return load(sources)
    except TidlperfError as error:
        name, paths = name_of(sources[-1]), tuple(filter(None, map(path_of, sources)))
        named = error if name in error.message else type(error)(error.code, error.said.about(name))
        if isinstance(named, InputError) and all(map(os.path.lexists, paths)):
            return Unread(Path(name), named, paths)
        raise named from None


def _runs_in(source: Source, notes: list[Notice], *, alone: bool) -> Sequence[Sequence[Source]]:
    """A folder of saved reports, tickets or builds gives a run for each, and so does one of logs that stands alone."""
    if not (folder := path_of(source)):
        return [[source]]
    try:
        files = [file for file in folder.iterdir() if file.name[0] != "."] if folder.is_dir() else []
        stored = sorted(filter(_is_stored_run, files), key=_numbers_in_order)
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(getattr(error, "filename", None) or folder)[:200], error) from None
    if not stored and (builds := _builds_in(folder, files)):
        return [[build] for build in builds]
    # One report beside logs was saved from them.
    if not stored or (len(stored) == 1 and any(map(is_log_name, files))):
        logs = [file for file in files if file.is_file() and is_log_name(file)] or [
            file for file in files if file.is_dir()
        ]
        if not (alone and logs) or is_build(folder):
            return [[source]]
        runs, skipped = logs_apart(sorted(logs, key=_numbers_in_order)), Warn.FILES_SKIPPED_LOGS
    else:
        runs, skipped = [[file] for file in stored], Warn.FILES_SKIPPED_REPORTS
    used = {file for run in runs for file in run}
    if others := tuple(sorted(path_text(file.name) for file in files if file not in used)):
        notes.append(notice(skipped, path_text(folder), names=others[:MOST_NAMED]))
    return runs


def _builds_in(folder: Path, files: Sequence[Path]) -> list[Path]:
    if is_build(folder) or any(file.is_file() and is_log_name(file) for file in files):
        return []
    return sorted(filter(is_build, files), key=_numbers_in_order)


def _is_stored_run(file: Path) -> bool:
    """A damaged report counts, so that it is an error and not a night that went missing."""
    if file.suffix.lower() not in (".json", ".zip") or file.name.endswith(".key.json") or file.is_dir():
        return False
    with file.open("rb") as stream:
        return not _OTHER_OUTPUT.match(decode_text(stream.read(SNIFFED_BYTES)))


def _numbers_in_order(file: Path) -> list[int | str]:
    """`night-9` comes before `night-10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", file.stem))]


def _labels_for(runs: Sequence[Run]) -> list[str]:
    """The stored label, or the file's stem. Equal stems get their folders, and what is still equal gets a number."""
    stated = [run.result.label if isinstance(run, Loaded) else None for run in runs]
    stems = [
        run.result.profiles[0].name
        if isinstance(run, Loaded) and run.inputs and not run.result.origin.measured
        else _stem(run.origin)
        for run in runs
    ]
    counts = Counter(stem for stem, label in zip(stems, stated, strict=True) if not label)
    labels = []
    for run, stem, label in zip(runs, stems, stated, strict=True):
        folder = path_text(run.origin.parent.name) if counts[stem] > 1 else ""
        labels.append(label or (f"{folder}/{stem}" if folder else stem))
    return distinct_names(labels)


def _stem(origin: Path) -> str:
    return path_text(origin.absolute().name if origin.is_dir() else Path(origin.name.removesuffix(".gz")).stem)
