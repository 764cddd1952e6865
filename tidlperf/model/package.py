"""A model zoo's package: a work folder as a `.tar.gz`. A path may lead into one, as in `yolox.tar.gz/artifacts`."""

import contextlib
import gzip
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, cast

from msgspec import Struct

from tidlperf import limits
from tidlperf.errors import InputError, too_large, unreadable
from tidlperf.files import path_text, read_bytes
from tidlperf.messages import Message

_SUFFIX = re.compile(r"\.(?:tar\.gz|tgz|tar)$", re.IGNORECASE)
_GZIP_START = b"\x1f\x8b"
_TAR_MARK = slice(257, 262)  # where a tar header has the word `ustar`
_DAMAGE = (OSError, EOFError, ValueError, zlib.error, tarfile.TarError)


class Unpacked(Struct, frozen=True):
    """Where a user's path can be read. Outside a package, that is the path itself and the other fields are None."""

    path: Path
    folder: Path | None = None  # the temporary folder that the package was unpacked into
    package: Path | None = None

    def with_package_path(self, text: str) -> str:
        """The text, with the package's own path in place of the temporary folder's."""
        if not (self.folder and self.package):
            return text
        return text.replace(path_text(self.folder), path_text(self.package))


def is_package(path: Path) -> bool:
    """Whether the file is a tar archive, gzipped or not."""
    try:
        with _open_decompressed(path) as stream:
            return stream.read(_TAR_MARK.stop)[_TAR_MARK] == b"ustar"
    except _DAMAGE:
        return False


def package_of(path: Path) -> Path | None:
    """The package that the path is, or leads into."""
    with contextlib.suppress(OSError, ValueError):
        file = next((candidate for candidate in (path, *path.parents) if candidate.is_file()), None)
        return file if file and is_package(file) else None
    return None


def without_package_suffix(name: str) -> str:
    return _SUFFIX.sub("", name)


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Unpacked]:
    """Gives a place where the path can be read, by unpacking its package, if any, into a temporary folder.

    Errors that are raised meanwhile name the package, and not the temporary folder.
    """
    if not (package := package_of(path)):
        yield Unpacked(path)
        return
    with tempfile.TemporaryDirectory(prefix="tidlperf-") as temporary:
        # The search for artifacts looks in parent folders too. The extra level keeps it out of the shared temporary
        # folder.
        folder = Path(temporary).resolve() / "package" / (without_package_suffix(package.name).strip(".") or "model")
        folder.mkdir(parents=True)
        _unpack(package, folder)
        place = Unpacked(folder / path.relative_to(package), folder, package)
        try:
            yield place
        except InputError as error:
            # A message's fact is a sequence of pieces, and only its plain strings can hold a path.
            fact = tuple(
                place.with_package_path(piece) if isinstance(piece, str) else piece for piece in error.said.fact
            )
            raise InputError(error.code, Message(fact, error.said.remedy)) from None


def read_unpacked(path: Path, limit: int) -> bytes:
    """The content of a file, which may be inside a package."""
    with unpacked(path) as place:
        return read_bytes(place.path, limit)


@contextlib.contextmanager
def _open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        if file.peek(2).startswith(_GZIP_START):
            yield cast(IO[bytes], gzip.open(file))  # noqa: SIM115 - it holds only that file
        else:
            yield file


class _LimitedStream:
    """A stream that refuses to give more than `limit` bytes.

    Limiting the members' sizes is not enough, because tarfile reads a member's name whole, however long it is.
    """

    def __init__(self, stream: IO[bytes], name: str, limit: int) -> None:
        self._stream = stream
        self._name = name
        self._limit = limit
        self._total = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._total += len(data)
        if self._total > self._limit:
            raise too_large(self._name, "unpacked bytes", self._limit)
        return data


def _unpack(package: Path, folder: Path) -> None:
    """Unpacks the package into the folder. Only plain files are written, so no link can lead out of it."""
    name = path_text(package)
    # Guard against a decompression bomb: a large package may unpack only to a plausible multiple of its size.
    limit_for_its_size = max(limits.PACKED_LOG_FREE_BYTES, limits.PACKING_RATIO * package.stat().st_size)
    limit = min(limits.PACKAGE_BYTES, limit_for_its_size)
    links: set[PurePosixPath] = set()
    total = 0
    try:
        with (
            _open_decompressed(package) as stream,
            tarfile.open(fileobj=cast(IO[bytes], _LimitedStream(stream, name, limit)), mode="r|") as archive,
        ):
            for count, member in enumerate(archive, 1):
                total += member.size
                if count > limits.PACKAGE_MEMBERS:
                    raise too_large(name, "members", limits.PACKAGE_MEMBERS)
                if total > limit:
                    raise too_large(name, "unpacked bytes", limit)
                member_path = PurePosixPath(member.name.replace("\\", "/"))
                # Refuse a path that could lead out of the folder: absolute, through `..`, or through a symbolic link.
                if member_path.is_absolute() or ".." in member_path.parts or not links.isdisjoint(member_path.parents):
                    raise _escaping_member_error(name, member)
                if member.issym():
                    links.add(member_path)
                elif member.isfile() and (content := archive.extractfile(member)):
                    target = folder / member_path
                    if not target.is_relative_to(folder):  # on Windows, a path may start with a drive letter
                        raise _escaping_member_error(name, member)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file)
            stream.read(limits.MIB)  # read past the archive's end, so that gzip verifies its checksum
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise unreadable(name, f"cannot be unpacked ({cause})", "Check that the download is complete.") from None


def _escaping_member_error(name: str, member: tarfile.TarInfo) -> InputError:
    cause = f"has a member whose path leads out of it ({path_text(member.name)[:100]})"
    return unreadable(name, cause, "A model package should never have one: check where it came from.")
