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
from tidlperf.files import resumed

BLOCK_BYTES = 4 * limits.MIB

_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-B]|[=>78])")
_ODD_SPACES = re.compile(
    rb"\xc2\xa0|(?<![\x80-\xff])\xa0+|\xe2\x80[\x80-\x8a\xaf]|\xe3\x80\x80|&nbsp;|&#160;|&#x[Aa]0;"
)
_BARS = re.compile(rb"\|\||\xe2\x94[\x82\x83]|\xe2\x95\x91|</t[dh]>\s*<t[dh][^<>]{0,200}>")
_CELL_TAGS = re.compile(rb"</?t[rdh](?: [^<>]{0,200})?>")
_INVISIBLE = re.compile(rb"\xef\xbb\xbf|\xe2\x80[\x8b-\x8f]")
_OTHER_PACKING = {b"\xfd7zXZ": "xz", b"BZh91AY": "bzip2", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}


class Source:
    """Reads a stream once. Its size and hash are known when `blocks` is exhausted."""

    def __init__(self, name: str, stream: IO[bytes], on_progress: Callable[[int], None] | None, hashed: bool) -> None:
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
        start = self.read(BLOCK_BYTES)
        chunks: Iterator[bytes] = chain([start], iter(lambda: self.read(BLOCK_BYTES), b""))
        if start.startswith(b"\x1f\x8b"):
            unpacked = self._unzip(resumed(start, self))
            start = next(unpacked, b"")
            chunks = chain([start], unpacked)
        for magic, packing in _OTHER_PACKING.items():
            if start.startswith(magic):
                raise unreadable(self.name, f"is a {packing} archive", "Unpack it, and pass the log inside.")
        # Only a byte-order mark is believed, since a serial line's noise looks like UTF-16 too. Without a mark,
        # dropping the zero bytes gives the text.
        if (encoding := json.detect_encoding(start)) in ("utf-16", "utf-32"):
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
        block, unpacked = bytearray(), 0
        try:
            with gzip.open(packed) as file:
                while piece := file.read1(BLOCK_BYTES):  # `read` would lose what came just before a cut
                    block += piece
                    unpacked += len(piece)
                    plausible = self.size * limits.PACKING_RATIO
                    allowed = min(limits.LOG_BYTES, max(limits.PACKED_LOG_FREE_BYTES, plausible))
                    if unpacked > allowed:
                        raise too_large(self.name, "bytes when unpacked", allowed)
                    # Past what is plausible it may be a bomb, and parsing it would only delay saying so.
                    if len(block) >= BLOCK_BYTES and unpacked <= plausible:
                        yield from _drained(block)
        except EOFError:
            self.cut_short = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise unreadable(self.name, f"is a damaged gzip file ({error})", "Copy it again.") from None
        yield from _drained(block)

    def _whole_lines(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        held: list[bytes | memoryview] = []
        held_bytes = 0
        for chunk in chunks:
            # A last CR may be half of a CR LF, so it waits for the next chunk.
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
            if end:
                yield b"".join([*held, memoryview(chunk)[:end]])
                held, held_bytes = [], 0
            held.append(chunk[end:])
            held_bytes += len(chunk) - end
            if held_bytes > limits.LINE_BYTES:
                raise too_large(self.name, "bytes in one line", limits.LINE_BYTES)
        if held_bytes:
            yield b"".join(held)


def _drained(block: bytearray) -> Iterator[bytes]:
    while block:
        yield bytes(block[:BLOCK_BYTES])
        del block[:BLOCK_BYTES]


def _clean(block: bytes) -> bytes:
    if b"\0" in block:
        block = block.replace(b"\0", b"")
    if b"\x1b" in block:
        block = _ESCAPES.sub(b"", block)
    wide = not block.isascii()
    if wide or (b"&" in block and (b"&nbsp;" in block or b"&#" in block)):
        block = _INVISIBLE.sub(b"", _ODD_SPACES.sub(b" ", block))
    # Tables drawn by a wiki, a terminal program or a web page.
    if (wide and b"\xe2" in block) or (b"|" in block and b"||" in block) or (b"<" in block and b"</t" in block):
        block = _CELL_TAGS.sub(b"", _BARS.sub(b"|", block))
    if b"\n" not in block:
        block = block.replace(b"\r", b"\n")
    return block
