"""Several runs for a diff or a comparison: which there are, what each is called, and which options suited them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from tidlperf.analysis.naming import distinct_names
from tidlperf.analysis.sections.dividing import require_met
from tidlperf.comparison.compare import CompareResult, compare_results
from tidlperf.comparison.diff import DiffResult, diff_results
from tidlperf.errors import InputError, TidlperfError, refusal, usage
from tidlperf.files import cannot_read, decode_text, path_text
from tidlperf.inputs.loading import Loaded, unused_options
from tidlperf.inputs.opening import MOST_NAMED, SNIFFED_BYTES, is_log_name, name_of, path_of
from tidlperf.inputs.request import Source
from tidlperf.model.discover import is_build
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.result import Goal

_OTHER_OUTPUT = re.compile(r'\s*\{\s*"schema":\s*\d+,\s*"kind":\s*"(?:diff|comparison)"')


def diff_of(before: Loaded, after: Loaded | None = None) -> DiffResult:
    """With no `after`, `before` must be a ticket of two runs."""
    if after is None:
        return _own_diff(before)
    runs = [before, after]
    for run in runs:
        _require_layers(run)
    if not (diff := diff_results(before.result, after.result, _unused_by_all(runs))):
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


def comparison_of(runs: Sequence[Loaded], goal: Goal, notes: Sequence[Notice] = ()) -> CompareResult:
    for run in runs:
        _require_layers(run)
        if not run.result.only:
            raise _several_networks(run)
    return compare_results([run.result for run in runs], _labels_for(runs), goal, [*notes, *_unused_by_all(runs)])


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


def _unused_by_all(runs: Sequence[Loaded]) -> list[Notice]:
    """Options serve every run, and each must suit one. Sections and a subgraph that suit none are errors."""
    requests = [run.request for run in runs if run.request]
    if not requests:
        return []
    unused = set.union(*(request.given for request in requests)).difference(*(run.taken for run in runs if run.request))
    if "subgraph" in unused:
        raise usage("None of these runs has a subgraph or a network {name}.", name=repr(requests[0].options.subgraph))
    require_met(requests[0].sections, [run.result for run in runs])
    return unused_options(unused)


def load_runs(given: Sequence[Loaded | Source], load: Callable[[Source], Loaded]) -> tuple[list[Loaded], list[Notice]]:
    """For a comparison, with the warnings on files that were left out."""
    every: list[Loaded | Source] = []
    notes: list[Notice] = []
    for run in given:
        every += [run] if isinstance(run, Loaded) else _runs_in(run, notes)
    if len(every) < 2:
        raise usage(
            "compare needs two runs or more: logs, saved reports, tickets or artifact folders.",
            "A folder of logs counts as one run, so name each log to compare them.",
        )
    return [run if isinstance(run, Loaded) else _named_on_error(load, run) for run in every], notes


def _named_on_error(load: Callable[[Source], Loaded], source: Source) -> Loaded:
    try:
        return load(source)
    except TidlperfError as error:
        name = name_of(source)
        raise error if name in error.message else type(error)(error.code, error.said.about(name)) from None


def _runs_in(source: Source, notes: list[Notice]) -> Sequence[Source]:
    """A folder of saved reports, tickets or builds gives a run for each. Anything else is one run."""
    if not (folder := path_of(source)):
        return [source]
    try:
        files = [file for file in folder.iterdir() if file.name[0] != "."] if folder.is_dir() else []
        stored = sorted(filter(_is_stored_run, files), key=_numbers_in_order)
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(getattr(error, "filename", None) or folder)[:200], error) from None
    if not stored and (builds := _builds_in(folder, files)):
        return builds
    # One report beside logs was saved from them.
    if not stored or (len(stored) == 1 and any(map(is_log_name, files))):
        return [source]
    others = tuple(sorted(path_text(file.name) for file in files if file not in stored))
    if others:
        notes.append(notice(Warn.FILES_SKIPPED_REPORTS, path_text(folder), names=others[:MOST_NAMED]))
    return stored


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


def _labels_for(runs: Sequence[Loaded]) -> list[str]:
    """The stored label, or the file's stem. Equal stems get their folders, and what is still equal gets a number."""
    stems = [
        run.result.profiles[0].name if run.inputs and not run.result.origin.measured else _stem(run.origin)
        for run in runs
    ]
    counts = Counter(stem for stem, run in zip(stems, runs, strict=True) if not run.result.label)
    labels = []
    for run, stem in zip(runs, stems, strict=True):
        folder = path_text(run.origin.parent.name) if counts[stem] > 1 else ""
        labels.append(run.result.label or (f"{folder}/{stem}" if folder else stem))
    return distinct_names(labels)


def _stem(origin: Path) -> str:
    return path_text(origin.absolute().name if origin.is_dir() else Path(origin.name.removesuffix(".gz")).stem)
