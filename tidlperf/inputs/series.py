"""Tells the runs of a series apart: which there are, in what order, and what each is called."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from tidlperf.analysis.measure.naming import distinct_names
from tidlperf.files import cannot_read, decode_text, path_text
from tidlperf.inputs.loading import Loaded
from tidlperf.inputs.opening import MOST_NAMED, SNIFFED_BYTES, is_log_name, path_of
from tidlperf.inputs.request import Source
from tidlperf.model.discover import is_build
from tidlperf.result.notice import Notice
from tidlperf.result.warnings import Warn, notice

_OTHER_OUTPUT = re.compile(r'\s*\{\s*"schema":\s*\d+,\s*"kind":\s*"(?:diff|comparison)"')


class Listed(Struct, frozen=True):
    sources: list[Source]
    notes: list[Notice]


def list_runs(source: Source) -> Listed:
    """A folder of saved reports, tickets or builds gives a run for each. Anything else is one run."""
    if not (folder := path_of(source)):
        return Listed([source], [])
    try:
        files = [file for file in folder.iterdir() if file.name[0] != "."] if folder.is_dir() else []
        stored = sorted(filter(_is_stored_run, files), key=_numbers_in_order)
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(getattr(error, "filename", None) or folder)[:200], error) from None
    if not stored and (builds := _builds_in(folder, files)):
        return Listed(list(builds), [])
    # One report beside logs was saved from them.
    if not stored or (len(stored) == 1 and any(map(is_log_name, files))):
        return Listed([source], [])
    others = tuple(sorted(path_text(file.name) for file in files if file not in stored))
    notes = [notice(Warn.FILES_SKIPPED_REPORTS, path_text(folder), names=others[:MOST_NAMED])] if others else []
    return Listed(list(stored), notes)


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


def labels_for(runs: Sequence[Loaded]) -> list[str]:
    """The stored label, or the file's stem. Equal stems get their folders, and what is still equal gets a number."""
    stems = [
        run.result.networks[0].name if run.result.source == "estimate" and run.inputs else _stem(run.origin)
        for run in runs
    ]
    counts = Counter(stem for stem, run in zip(stems, runs, strict=True) if not run.result.run_label)
    labels = []
    for run, stem in zip(runs, stems, strict=True):
        folder = path_text(run.origin.parent.name) if counts[stem] > 1 else ""
        labels.append(run.result.run_label or (f"{folder}/{stem}" if folder else stem))
    return distinct_names(labels)


def _stem(origin: Path) -> str:
    return path_text(origin.absolute().name if origin.is_dir() else Path(origin.name.removesuffix(".gz")).stem)
