"""A log's bytes as blocks of whole, clean UTF-8 lines, whatever packing and encoding it came in."""

import codecs
import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO

from tidlperf import limits
from tidlperf.errors import too_large, unreadable
from tidlperf.files import with_bytes_put_back

BLOCK_BYTES = 4 * limits.MIB

_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-B]|[=>78])")
_ODD_SPACES = re.compile(
    rb"\xc2\xa0|(?<![\x80-\xff])\xa0+|\xe2\x80[\x80-\x8a\xaf]|\xe3\x80\x80|&nbsp;|&#160;|&#x[Aa]0;"
)
_BARS = re.compile(rb"\|\||\xe2\x94[\x82\x83]|\xe2\x95\x91|</t[dh]>\s*<t[dh][^<>]{0,200}>")
_CELL_TAGS = re.compile(rb"</?t[rdh](?: [^<>]{0,200})?>")
_INVISIBLE = re.compile(rb"\xef\xbb\xbf|\xe2\x80[\x8b-\x8f]")
_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_PACKING = {b"\xfd7zXZ": "xz", b"BZh91AY": "bzip2", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}


class Source:
    """Reads a stream once. Its size and hash are known when `blocks` is exhausted."""

    def __init__(
        self, name: str, stream: IO[bytes], on_progress: Callable[[int], None] | None, *, hashed: bool
    ) -> None:
        self.name = name
        self.size = 0
        self.cut_short = False  # a gzip stream that ends early
        self._digest = hashlib.sha256() if hashed else None
        self._stream = stream
        self._on_progress = on_progress

    @property
    def sha256(self) -> str | None:
        return self._digest.hexdigest() if self._digest else None

    def blocks(self) -> Iterator[bytes]:
        """The log's text, unpacked and as UTF-8, in blocks that end at a line's end."""
        start = self.read(BLOCK_BYTES)
        chunks: Iterator[bytes] = chain([start], iter(lambda: self.read(BLOCK_BYTES), b""))
        if start.startswith(_GZIP_MAGIC):
            unpacked = self._unzip(with_bytes_put_back(start, self))
            start = next(unpacked, b"")
            chunks = chain([start], unpacked)
        for magic, packing in _OTHER_PACKING.items():
            if start.startswith(magic):
                raise unreadable(self.name, f"is a {packing} archive", "Unpack it, and pass the log inside.")
        # `detect_encoding` gives these two names only for a byte-order mark. Its guesses without a mark are ignored,
        # since a serial line's noise looks like UTF-16 too. `_clean` then drops the zero bytes, which gives the text.
        encoding = json.detect_encoding(start)
        if encoding in ("utf-16", "utf-32"):
            chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
        return map(_clean, self._whole_lines(chunks))

    def read(self, size: int, /) -> bytes:
        """The stream's own bytes, counted and hashed."""
        chunk = self._stream.read(size)
        self.size += len(chunk)
        if self.size > limits.LOG_BYTES:
            raise too_large(self.name, "bytes", limits.LOG_BYTES)
        if self._digest:
            self._digest.update(chunk)
        if self._on_progress:
            self._on_progress(len(chunk))
        return chunk

    def _unzip(self, packed: IO[bytes]) -> Iterator[bytes]:
        """The unpacked bytes of a gzip stream, in blocks. It refuses one that unpacks to too much."""
        pending = bytearray()
        unpacked_bytes = 0
        try:
            with gzip.open(packed) as file:
                while piece := file.read1(BLOCK_BYTES):  # `read` would lose what came just before a cut
                    pending += piece
                    unpacked_bytes += len(piece)
                    plausible_bytes = self.size * limits.PACKING_RATIO
                    allowed = min(limits.LOG_BYTES, max(limits.PACKED_LOG_FREE_BYTES, plausible_bytes))
                    if unpacked_bytes > allowed:
                        raise too_large(self.name, "bytes when unpacked", allowed)
                    # Data that unpacks to an implausible size may be a zip bomb. It is held back, since parsing it
                    # would only delay the refusal.
                    if len(pending) >= BLOCK_BYTES and unpacked_bytes <= plausible_bytes:
                        yield from _take_blocks(pending)
        except EOFError:
            self.cut_short = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise unreadable(self.name, f"is a damaged gzip file ({error})", "Copy it again.") from None
        yield from _take_blocks(pending)

    def _whole_lines(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The chunks, cut again so that each ends with a whole line."""
        held: list[bytes | memoryview] = []  # the pieces of a line whose end has not come yet
        held_bytes = 0
        for chunk in chunks:
            end = chunk.rfind(b"\n") + 1  # 0 where there is none
            if not end:
                # Lines may end in CR alone. A CR in the last byte does not count, since it may be half of a CR LF.
                end = chunk.rfind(b"\r", 0, -1) + 1
            if end:
                yield b"".join([*held, memoryview(chunk)[:end]])
                held, held_bytes = [], 0
            held.append(chunk[end:])
            held_bytes += len(chunk) - end
            if held_bytes > limits.LINE_BYTES:
                raise too_large(self.name, "bytes in one line", limits.LINE_BYTES)
        if held_bytes:
            yield b"".join(held)


def _take_blocks(pending: bytearray) -> Iterator[bytes]:
    """Yields the bytes of `pending` in blocks, and empties it."""
    while pending:
        yield bytes(pending[:BLOCK_BYTES])
        del pending[:BLOCK_BYTES]


def _clean(block: bytes) -> bytes:
    """A block without terminal escapes and odd spaces, and with `|` for the rules of a drawn table.

    A quick test comes before each pattern, since most logs need none.
    """
    if b"\0" in block:
        block = block.replace(b"\0", b"")
    if b"\x1b" in block:
        block = _ESCAPES.sub(b"", block)
    has_non_ascii = not block.isascii()
    if has_non_ascii or _has(block, b"&nbsp;") or _has(block, b"&#"):
        block = _INVISIBLE.sub(b"", _ODD_SPACES.sub(b" ", block))
    # Tables drawn by a wiki, a terminal program or a web page.
    may_have_box_drawing = has_non_ascii and b"\xe2" in block
    if may_have_box_drawing or _has(block, b"||") or _has(block, b"</t"):
        block = _CELL_TAGS.sub(b"", _BARS.sub(b"|", block))
    if b"\n" not in block:  # its lines end in CR alone
        block = block.replace(b"\r", b"\n")
    return block


def _has(block: bytes, text: bytes) -> bool:
    """As `text in block`, but far quicker where the first byte of `text` is absent."""
    return text[:1] in block and text in block
