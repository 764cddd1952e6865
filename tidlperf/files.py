"""Bounded reads, and writes that happen whole or not at all."""

import contextlib
import hashlib
import io
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Protocol, cast

from msgspec import Struct

from tidlperf.errors import InputError, too_large, unreadable


class Input(Struct, frozen=True):
    """A file that went into a result."""

    name: str
    kind: str
    bytes: int
    sha256: str | None


def describe_input(name: str, kind: str, content: bytes) -> Input:
    """The record of an input file: its name, kind, size and hash."""
    return Input(name, kind, len(content), hashlib.sha256(content).hexdigest())


def path_text(path: Path | str) -> str:
    """A path as text that can be encoded, whatever bytes its name holds."""
    return str(path).encode("utf-8", "replace").decode()


def natural_sort_key(name: str) -> list[int | str]:
    """A sort key by which `night-9` comes before `night-10`."""
    parts = re.split("([0-9]+)", name)  # the numbers are at the odd indices
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def model_name(folder: str) -> str | None:
    """A model's name from its artifacts folder's path, skipping generic parts: `work/yolox/artifacts` gives `yolox`."""
    for part in reversed(re.split(r"[/\\]", folder)):
        if part not in ("", ".", "..", "artifacts", "tempDir"):
            return part
    return None


def joined_model_name(names: Iterable[str | None]) -> str | None:
    """The name of a network that is made of several models. None unless each has a name."""
    parts = []
    for name in names:
        if not name:
            return None
        parts.append(name)
    return "+".join(parts)


def cannot_read(name: str, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or str(error)
    return unreadable(name, f"cannot be read ({cause})", "Check the path and its permissions.")


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's content. A file of more than `limit` bytes is refused."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise cannot_read(path_text(path), error) from None
    if len(content) > limit:
        raise too_large(path_text(path), "bytes", limit)
    return content


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class _Resumed:
    def __init__(self, start: bytes, rest: _Readable) -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def read(self, size: int) -> bytes:
        start = self._start.read(size)
        return start + self._rest.read(size - len(start))


def with_bytes_put_back(start: bytes, rest: _Readable) -> IO[bytes]:
    """A stream of `start` and then `rest`. It puts back bytes that were read, since a pipe cannot be wound back."""
    return cast(IO[bytes], _Resumed(start, rest))


def decode_text(content: bytes) -> str:
    """The text of UTF-8, UTF-16 or UTF-32 bytes, with any line ends."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), "replace").read()


def parse_json(name: str, content: bytes) -> Any:
    try:
        return json.loads(decode_text(content))
    except (ValueError, RecursionError) as error:
        raise unreadable(name, f"is not valid JSON ({str(error)[:80]})") from None


def is_same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    try:
        first = first.resolve()
        second = second.resolve()
        return first == second or first.samefile(second)
    except (OSError, ValueError, RuntimeError):
        return False


def refuse_overwriting(path: Path, inputs: Iterable[Path]) -> None:
    if any(is_same_file(path, source) for source in inputs):
        raise InputError("unwritable", f"{path_text(path)}: is one of the inputs. Choose another output name.")


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe or a device, which is written to and never replaced."""
    try:
        mode = path.stat().st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def has_content(path: Path) -> bool:
    try:
        return path.is_file() and path.stat().st_size > 0
    except OSError:
        return False


def content_at_risk(path: Path, limit: int) -> bytes:
    """The bytes that writing to the path would destroy: none for a stream, or for a file that does not exist.

    A file of more than `limit` bytes is refused, since it is too long to be an earlier output of ours.
    """
    if is_stream(path):
        return b""
    try:
        # Resolve the path as `staged_write` will. Otherwise `missing-folder/../name` would seem not to exist.
        with path.resolve().open("rb") as file:
            content = file.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except (OSError, ValueError, RuntimeError) as error:
        raise _cannot_write(path, error) from None
    if len(content) > limit:
        raise InputError(
            "unwritable", f"{path_text(path)}: already exists, and is too long to be an output. Choose another name."
        )
    return content


def _cannot_write(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(
        "unwritable", f"{path_text(path)}: cannot be written ({cause}). Choose another place, or make room."
    )


def write_all_or_none(contents: Sequence[tuple[Path, bytes]]) -> None:
    """Writes several files, all or none.

    No file is replaced until each one has been written beside its target, and each stream has taken its content.
    """
    streams_first = sorted(contents, key=lambda output: not is_stream(output[0]))
    # `staged_write` completes each write on exit, and the stack exits in reverse. So the streams are entered last.
    with contextlib.ExitStack() as stack:
        for path, content in reversed(streams_first):
            stack.enter_context(staged_write(path, content))


def write_or_discard(path: Path, content: bytes) -> None:
    """Writes a file, or empties it if that fails. It is for a file whose old content must not stay."""
    try:
        write_atomically(path, content)
    except InputError:
        with contextlib.suppress(OSError, ValueError):
            os.truncate(path, 0)
        raise


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file. A failure leaves the old file as it was."""
    with staged_write(path, content):
        pass


@contextlib.contextmanager
def staged_write(path: Path, content: bytes, *, private: bool = False) -> Iterator[None]:
    """Writes `content` to a temporary file beside `path`, and renames it to `path` once the `with` block has succeeded.

    A failure leaves the old file as it was. Only its owner can read a `private` file.
    """
    try:
        if path.exists() and not path.is_file():
            yield
            path.write_bytes(content)  # a pipe or a device cannot be replaced
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = target.with_name(f".tidlperf-{os.urandom(6).hex()}.part")
        if private:
            mode = 0o600
        elif target.exists():
            mode = target.stat().st_mode & 0o777  # keep the old file's permissions
        else:
            mode = 0o666  # the usual default, which the umask then narrows
        try:
            with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield
            scratch.replace(target)
        finally:
            if scratch.exists():
                scratch.unlink()
    except (OSError, ValueError) as error:
        raise _cannot_write(path, error) from None
