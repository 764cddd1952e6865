"""Opens what a user passes: logs, folders of them, pasted text, standard input, a saved report or a ticket.

A *rotated* log is one that logrotate has cut into *parts*: `app.log` is the newest, then `app.log.1`, `app.log.2.gz`.
"""

import contextlib
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from msgspec import Struct, field
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.analysis.inputs import Inputs
from tidlperf.errors import too_large, unreadable, usage_error
from tidlperf.files import cannot_read, decode_text, path_text, with_bytes_put_back
from tidlperf.inputs.request import Progress, Request, Source, as_path
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.result import Measurements
from tidlperf.trace.reader import read_log, refuse_too_many_tables
from tidlperf.trace.types import Log

_LOG_SUFFIXES = (".txt", ".log", ".csv", ".tsv", ".gz", ".out", ".cap", "")
_SAVED_REPORT = re.compile(r'\s*\{.*?"(?:schema|arm_nodes)"\s*:', re.DOTALL)
_REPORT_AFTER_TEXT = re.compile(r'^\{\s*"schema": \d+,\s*"kind": "report"', re.MULTILINE)
_ROTATED = re.compile(r"([^.].*)\.([0-9]{1,3})(?:\.gz)?")  # its groups are the log's name and the part's number
_MOST_PATH_CHARACTERS = 200  # in an error message
SNIFFED_BYTES = 4096
MOST_SKIPPED_FILES_NAMED = 1000  # in one warning
_FEWEST_COMMAS_IN_A_TABLE = 9
_MOST_TICKET_BYTES_READ = 2 * limits.TICKET_BYTES  # twice what tidlperf itself will write


class OpenedSources(Struct):
    """What a request's traces turned out to hold."""

    logs: list[Log] = field(default_factory=list)
    saved_reports: list[tuple[str, Measurements]] = field(default_factory=list)  # each with its name
    ticket: Inputs | None = None
    paths: list[Path] = field(default_factory=list)
    skipped_warnings: list[Notice] = field(default_factory=list)  # the warnings on files of a folder that were not read


def open_sources(request: Request, progress: Progress | None, *, hashed: bool) -> OpenedSources:
    """Reads each of the request's traces, and each log in those that are folders. `hashed` gives each log a hash."""
    opened = OpenedSources()
    expanded = [source for trace in request.traces for source in _expand_folder(trace, opened.skipped_warnings)]
    sources = _oldest_part_first(list(dict.fromkeys(expanded)))
    opened.paths = _paths_of(sources)
    total_bytes = _total_bytes(sources)

    def on_progress(bytes_read: int) -> None:
        if progress:
            progress(bytes_read, total_bytes)

    for index, source in enumerate(sources):
        name = name_of(source)
        try:
            with _binary_stream(source) as stream:
                _read_into(opened, name, stream, on_progress, request, hashed=hashed)
        except (OSError, ValueError) as error:
            raise cannot_read(name, error) from None
        # With --rate, saved reports may be combined, as networks that share one board.
        must_be_alone = opened.ticket or (opened.saved_reports and not request.options.rates)
        if must_be_alone and len(sources) > 1:
            raise usage_error(
                "{name}: a saved report or a ticket must be the only trace.",
                "Use diff for two, or compare for more. With {--rate}, saved networks can share a board.",
                name=name,
            )
        if index > 0 and opened.logs and _is_next_part(sources[index - 1], source):
            opened.logs[-1] = replace(opened.logs[-1], continues_previous_log=True)
    return opened


def _paths_of(sources: Sequence[Source]) -> list[Path]:
    """The sources that are paths, and then the paths of those that are open files."""
    paths = [source for source in sources if isinstance(source, Path)]
    for source in sources:
        file_name = getattr(source, "name", None)  # an open file has its path here
        if isinstance(file_name, str) and not isinstance(source, Path):
            paths.append(Path(file_name))
    return paths


def path_of(source: Source) -> Path | None:
    """The source's path. None for pasted text, standard input and an open file."""
    if isinstance(source, str) and (source == "-" or _is_pasted_text(source)):
        return None
    if isinstance(source, (str, os.PathLike)):
        return as_path(source)
    if not hasattr(source, "read"):
        raise usage_error("A trace is a path, text or an open file, not {kind}.", kind=type(source).__name__)
    return None


def is_log_name(file: Path) -> bool:
    return _rotation(file).base.suffix.lower() in _LOG_SUFFIXES


def name_of(source: Source) -> str:
    """What messages call the source."""
    if path := path_of(source):
        return path_text(path)
    if isinstance(source, str):
        return "standard input" if source == "-" else "pasted text"
    name = getattr(source, "name", None)
    return path_text(name) if isinstance(name, str) else "open file"


def _expand_folder(source: Source, skipped: list[Notice]) -> list[Source]:
    """A folder's logs, or else the source alone. A warning on a folder's other files is added to `skipped`."""
    path = path_of(source)
    if not path:
        return [source]
    try:
        if not path.is_dir():
            return [path]
        entries = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(path)[:_MOST_PATH_CHARACTERS], error) from None
    logs: list[Source] = [file for file in entries if is_log_name(file) and file.is_file()]
    if not logs:
        raise unreadable(path_text(path), "holds no .txt, .log, .csv or .gz file", "Pass the log itself.")
    if others := tuple(path_text(file.name) for file in entries if file not in logs):
        skipped.append(notice(Warn.FILES_SKIPPED, path_text(path), names=others[:MOST_SKIPPED_FILES_NAMED]))
    return logs


class _Rotation(Struct, frozen=True):
    """A file's place among the parts of a rotated log."""

    base: Path
    age: int  # 0 for the newest


def _rotation(path: Path) -> _Rotation:
    """The rotated log that a file belongs to, and the file's age: `app.log.2.gz` gives `app.log` and 2."""
    match = _ROTATED.fullmatch(path.name)
    if not match:
        return _Rotation(path, 0)
    return _Rotation(path.with_name(match[1]), int(match[2]))


def grouped_by_log(files: Sequence[Path]) -> list[list[Path]]:
    """The files, grouped so that the parts of a rotated log are together. Any other file is a group of its own."""
    parts_by_log: dict[Path, list[Path]] = {}
    for file in files:
        parts_by_log.setdefault(_rotation(file).base, []).append(file)
    return list(parts_by_log.values())


def _oldest_part_first(sources: list[Source]) -> list[Source]:
    """The sources, with the parts of each rotated log together and in the order in which they were written."""

    def age(source: Source) -> int:
        return _rotation(source).age if isinstance(source, Path) else 0

    parts_by_log: dict[Source, list[Source]] = {}
    for source in sources:
        log = _rotation(source).base if isinstance(source, Path) else source
        parts_by_log.setdefault(log, []).append(source)
    return [part for parts in parts_by_log.values() for part in sorted(parts, key=age, reverse=True)]


def _is_next_part(earlier: Source, later: Source) -> bool:
    """Whether `later` is the part of a rotated log that was written straight after `earlier`."""
    if not (isinstance(earlier, Path) and isinstance(later, Path)):
        return False
    previous = _rotation(earlier)
    return _rotation(later) == _Rotation(previous.base, previous.age - 1)


def _is_pasted_text(text: str) -> bool:
    """Whether a string is a log and not a path: it has several lines, or is a table that lost its line ends."""
    if "\n" in text or "\r" in text:
        return True
    return "layer cycles" in text.lower() and text.count(",") >= _FEWEST_COMMAS_IN_A_TABLE


def _total_bytes(sources: list[Source]) -> int | None:
    """The size of the sources' files together, for a progress bar. None where it is not known."""
    if "-" in sources:
        return None
    try:
        return sum(source.stat().st_size for source in sources if isinstance(source, Path)) or None
    except (OSError, ValueError):
        return None  # the error is reported later, when the file is opened


def _binary_stream(source: Source) -> contextlib.AbstractContextManager[Any]:
    """The source's bytes, to be read in a `with`. A file that the caller opened is left open."""
    if isinstance(source, Path):
        return source.open("rb")
    if isinstance(source, io.TextIOBase):
        return io.BytesIO(source.read().encode("utf-8", "replace"))
    if not isinstance(source, str):  # an open binary file
        return contextlib.nullcontext(source)
    if source != "-":  # pasted text
        return io.BytesIO(source.encode("utf-8", "replace"))
    if not hasattr(sys.stdin, "buffer"):
        raise OSError("it is closed")
    return contextlib.nullcontext(sys.stdin.buffer)


def _read_into(
    opened: OpenedSources,
    name: str,
    stream: IO[bytes],
    on_progress: Callable[[int], None],
    request: Request,
    *,
    hashed: bool,
) -> None:
    """Reads a ticket, a saved report or a log, whichever the stream's start shows, and adds it to `opened`."""
    start = stream.read(SNIFFED_BYTES)

    def read_all(limit: int) -> bytes:
        content = start + stream.read(limit)
        if len(content) > limit:
            raise too_large(name, "bytes", limit)
        return content

    if start.startswith(b"PK\x03\x04"):  # a zip file
        from tidlperf.ticket.archive import read_ticket

        opened.ticket = read_ticket(name, read_all(_MOST_TICKET_BYTES_READ))
    elif _SAVED_REPORT.match(decode_text(start)):
        from tidlperf.store.reading import read_report

        opened.saved_reports.append(
            (name, read_report(name, read_all(limits.JSON_BYTES), in_brief=request.skips_findings_and_counters))
        )
    elif _REPORT_AFTER_TEXT.search(decode_text(start)):  # as when standard error was saved with it
        raise unreadable(name, "is a saved report with other text before it", "Keep only the JSON.")
    else:
        stream = _with_table_count_checked(name, start, stream)
        opened.logs.append(read_log(name, stream, on_progress, calls_per_frame=request.calls_per_frame, hashed=hashed))


def _with_table_count_checked(name: str, start: bytes, rest: IO[bytes]) -> IO[bytes]:
    """Refuses a log that has too many tables, and otherwise returns a stream of the whole log from its first byte.

    `start` was already read from `rest`. Counting the tables reads further, so a file is rewound afterwards. A pipe
    cannot be rewound, so the bytes that the count reads from it are kept in memory.
    """
    if isinstance(rest, io.IOBase) and rest.seekable():
        position = rest.tell()
        refuse_too_many_tables(name, with_bytes_put_back(start, rest))
        rest.seek(position)
        return with_bytes_put_back(start, rest)
    chunks = [start]

    def read_and_keep(size: int) -> bytes:
        chunks.append(rest.read(size))
        return chunks[-1]

    refuse_too_many_tables(name, with_bytes_put_back(start, SimpleNamespace(read=read_and_keep)))
    return with_bytes_put_back(b"".join(chunks), rest)
