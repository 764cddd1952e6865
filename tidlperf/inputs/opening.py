"""Opens what a user passes: logs, folders of them, pasted text, standard input, a saved report or a ticket."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from msgspec import Struct, field
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.analysis.inputs import Inputs
from tidlperf.errors import too_large, unreadable, usage
from tidlperf.files import cannot_read, decode_text, path_text, resumed
from tidlperf.inputs.request import Progress, Request, Source, as_path
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.result import Measurements
from tidlperf.trace.reader import read_log, refuse_too_many_tables
from tidlperf.trace.types import Log

_LOG_SUFFIXES = (".txt", ".log", ".csv", ".tsv", ".gz", ".out", ".cap", "")
_SAVED_REPORT = re.compile(r'\s*\{.*?"(?:schema|arm_nodes)"\s*:', re.DOTALL)
_ROTATED = re.compile(r"([^.].*)\.([0-9]{1,3})(?:\.gz)?")
SNIFFED_BYTES = 4096
MOST_NAMED = 1000


class Opened(Struct):
    logs: list[Log] = field(default_factory=list)
    saved: list[tuple[str, Measurements]] = field(default_factory=list)  # each with its name
    ticket: Inputs | None = None
    paths: list[Path] = field(default_factory=list)
    skipped: list[Notice] = field(default_factory=list)


def open_sources(request: Request, progress: Progress | None, *, hashed: bool) -> Opened:
    opened = Opened()
    expanded = [item for source in request.traces for item in _expand(source, opened.skipped)]
    items = _oldest_part_first(list(dict.fromkeys(expanded)))
    opened.paths = [item for item in items if isinstance(item, Path)]
    for item in items:
        file_name = getattr(item, "name", None)  # an open file has its path here
        if isinstance(file_name, str) and not isinstance(item, Path):
            opened.paths.append(Path(file_name))
    total = _total_bytes(items)
    on_progress = (lambda done: progress(done, total)) if progress else None
    for index, item in enumerate(items):
        name = name_of(item)
        try:
            with _stream(item) as stream:
                _read(name, stream, opened, on_progress, request, hashed=hashed)
        except (OSError, ValueError) as error:
            raise cannot_read(name, error) from None
        if (opened.ticket or (opened.saved and not request.options.rates)) and len(items) > 1:
            raise usage(
                "{name}: a saved report or a ticket must be the only trace.",
                "Use diff for two, or compare for more. With {--rate}, saved networks can share a board.",
                name=name,
            )
        if index and opened.logs and _follows(items[index - 1], item):
            opened.logs[-1] = replace(opened.logs[-1], rotated=True)
    return opened


def path_of(source: Source) -> Path | None:
    """The source's path. None for pasted text, standard input and an open file."""
    if isinstance(source, str) and (source == "-" or "\n" in source or "\r" in source or _is_one_line_table(source)):
        return None
    if isinstance(source, (str, os.PathLike)):
        return as_path(source)
    if not hasattr(source, "read"):
        raise usage("A trace is a path, text or an open file, not {kind}.", kind=type(source).__name__)
    return None


def is_log_name(file: Path) -> bool:
    return _rotation(file).base.suffix.lower() in _LOG_SUFFIXES


def name_of(source: Source) -> str:
    if path := path_of(source):
        return path_text(path)
    if isinstance(source, str):
        return "standard input" if source == "-" else "pasted text"
    name = getattr(source, "name", None)
    return path_text(name) if isinstance(name, str) else "open file"


def _expand(source: Source, skipped: list[Notice]) -> Iterator[Source]:
    if not (path := path_of(source)):
        yield source
        return
    try:
        listed = sorted(file for file in path.iterdir() if file.name[0] != ".") if path.is_dir() else None
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(path)[:200], error) from None
    if listed is None:
        yield path
        return
    files = [file for file in listed if is_log_name(file) and file.is_file()]
    if not files:
        raise unreadable(path_text(path), "holds no .txt, .log, .csv or .gz file", "Pass the log itself.")
    if others := tuple(path_text(file.name) for file in listed if file not in files):
        skipped.append(notice(Warn.FILES_SKIPPED, path_text(path), names=others[:MOST_NAMED]))
    yield from files


class _Rotation(Struct, frozen=True):
    base: Path
    age: int  # 0 for the newest


def _rotation(path: Path) -> _Rotation:
    """`app.log.2.gz` is an older part of `app.log`."""
    found = _ROTATED.fullmatch(path.name)
    return _Rotation(path.with_name(found[1]), int(found[2])) if found else _Rotation(path, 0)


def logs_apart(files: Sequence[Path]) -> list[list[Path]]:
    """The parts of a rotated log stay together."""
    bases = [_rotation(file).base for file in files]
    return [[file for file, own in zip(files, bases, strict=True) if own == base] for base in dict.fromkeys(bases)]


def _oldest_part_first(items: list[Source]) -> list[Source]:
    by_base: dict[Source, list[Source]] = {}
    for item in items:
        by_base.setdefault(_rotation(item).base if isinstance(item, Path) else item, []).append(item)
    for parts in by_base.values():
        parts.sort(key=lambda part: -_rotation(part).age if isinstance(part, Path) else 0)
    return [part for parts in by_base.values() for part in parts]


def _follows(earlier: Source, later: Source) -> bool:
    if not (isinstance(earlier, Path) and isinstance(later, Path)):
        return False
    return _rotation(later) == _Rotation(_rotation(earlier).base, _rotation(earlier).age - 1)


def _is_one_line_table(text: str) -> bool:
    return "layer cycles" in text.lower() and text.count(",") > 8


def _total_bytes(items: list[Source]) -> int | None:
    if "-" in items:
        return None
    try:
        return sum(item.stat().st_size for item in items if isinstance(item, Path)) or None
    except (OSError, ValueError):
        return None  # opening it will say what is wrong


def _stream(item: Source) -> contextlib.AbstractContextManager[Any]:
    if isinstance(item, Path):
        return item.open("rb")
    if isinstance(item, io.TextIOBase):
        return io.BytesIO(item.read().encode("utf-8", "replace"))
    if not isinstance(item, str):
        return contextlib.nullcontext(item)
    if item != "-":
        return io.BytesIO(item.encode("utf-8", "replace"))
    if not hasattr(sys.stdin, "buffer"):
        raise OSError("it is closed")
    return contextlib.nullcontext(sys.stdin.buffer)


def _read(
    name: str,
    stream: IO[bytes],
    opened: Opened,
    on_progress: Callable[[int], None] | None,
    request: Request,
    *,
    hashed: bool,
) -> None:
    start = stream.read(SNIFFED_BYTES)

    def whole(limit: int) -> bytes:
        content = start + stream.read(limit)
        if len(content) > limit:
            raise too_large(name, "bytes", limit)
        return content

    if start.startswith(b"PK\x03\x04"):
        from tidlperf.ticket.archive import read_ticket

        opened.ticket = read_ticket(name, whole(2 * limits.TICKET_BYTES))
    elif _SAVED_REPORT.match(decode_text(start)):
        from tidlperf.store.reading import read_report

        opened.saved.append((name, read_report(name, whole(limits.JSON_BYTES), in_brief=request.in_brief)))
    else:
        stream = _counted_first(name, start, stream)
        opened.logs.append(read_log(name, stream, on_progress, calls_per_frame=request.calls_per_frame, hashed=hashed))


def _counted_first(name: str, start: bytes, rest: IO[bytes]) -> IO[bytes]:
    """The whole stream, once its tables are seen not to be too many. What that took from a pipe is kept."""
    if isinstance(rest, io.IOBase) and rest.seekable():
        position = rest.tell()
        refuse_too_many_tables(name, resumed(start, rest))
        rest.seek(position)
        return resumed(start, rest)
    taken = [start]

    def take(size: int) -> bytes:
        taken.append(rest.read(size))
        return taken[-1]

    refuse_too_many_tables(name, resumed(start, SimpleNamespace(read=take)))
    return resumed(b"".join(taken), rest)
