"""How a file shows that tidlperf wrote it: the marks that outputs get, and a check for each format.

The checks decide whether tidlperf may overwrite an existing file. In doubt they say no, since a refusal loses nothing.
Files outlive releases, so what is looked for is spelt out here, and not taken from the code that writes them.
"""

import contextlib
import csv
import hashlib
import io
import json
import re
import struct
import zlib
from typing import Any

from tidlperf.errors import InputError
from tidlperf.files import decode_text

# Text and Markdown. People add to these, so the mark holds a checksum of what stands above it.

_SIGNATURE = "Written by tidlperf, checksum "
_TEXT_MARK = _SIGNATURE + "{}"
_MARKDOWN_MARK = f"[//]: # ({_TEXT_MARK})"  # a link's definition, which is not shown and needs no HTML


def text_with_our_mark(content: bytes) -> bytes:
    return _with_last_line(content, _TEXT_MARK)


def markdown_with_our_mark(content: bytes) -> bytes:
    return _with_last_line(content, _MARKDOWN_MARK)


def _with_last_line(content: bytes, mark: str) -> bytes:
    return content + f"\n{mark.format(_checksum(content.decode()))}\n".encode()


def _checksum(text: str) -> str:
    """A checksum of the words alone, since git and editors change line ends and trailing spaces."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:8]


def _ends_with_mark(text: str, mark: str) -> bool:
    above, _, last_line = text.rstrip().rpartition("\n")
    return last_line == mark.format(_checksum(above))


def is_our_text(content: bytes) -> bool:
    """Whether the content is a text report of ours that nobody changed: by its mark, or else by its form."""
    text = decode_text(content)
    if _SIGNATURE in text:
        return _ends_with_mark(text, _TEXT_MARK)
    is_markdown_file = text.startswith("#")
    return not is_markdown_file and _is_screen(text) and not _holds_a_log(content)


def is_our_markdown(content: bytes) -> bool:
    """Whether the content is a Markdown report of ours that nobody changed: by its mark, or else by its form."""
    text = decode_text(content)
    if _SIGNATURE in text:
        return _ends_with_mark(text, _MARKDOWN_MARK)
    plain = text.removeprefix("### ").replace("\\", "")  # without the title's marker and Markdown's escapes
    return text.startswith("### ") and _is_screen(plain) and not _holds_a_log(content)


# A "screen" is what a command prints in the terminal. Redirected to a file, it has no mark, so it is known by its form.
# `_SCREENS` has two patterns for each kind of screen: one for its start, and one for something further down.
_CLOCK = r"[\d.e+]+ MHz \((?:assumed|default for|from the log|from --clock-mhz|given)[^()]*\)"
_FRAMES = r"(?:only subgraph \d+ of \d+|median of [\d,]+(?: of [\d,]+)? frames|1 frame|[\d,]+ networks)"
_NO_TABLE = r"\[(?:no-table|estimate-only)\]$"
_CALLS = r"[\d,]+ calls? on (?:real|random|real and random) input"
_BUILD = r"(?:(?: [·|])? TIDL [^·|\n]+?)?(?:(?: [·|])? [A-Z0-9]+(?: or [A-Z0-9]+)*)?"
_SCREENS = (
    (rf".+(?:(?: [·|])? (?:{_FRAMES}|{_CALLS}))*{_BUILD}(?: [·|])? {_CLOCK}\n", r"\n\n"),
    (r"(?:The work in|Compiler's estimates for) .+\n", _NO_TABLE),
    (r".+\n\n?(?:!|> \*\*|(?:- \*\*)?(?:App|Latency|Threads)(?::\*\*|   ))", _NO_TABLE),
    (r".+ against .+\n", r"Before (?:ms|GMACs)[ |]+After (?:ms|GMACs)|^[*]*(?:Less|More|The same) work\b"),
    (r"(?:1 run|[\d,]+ runs, each against .+)\n", r"^[| ]*Run(?:  | \|)"),
)


def _is_screen(text: str) -> bool:
    """Whether the text has the form of what one of our commands prints in the terminal."""
    if not text.replace("\n", "").replace("\xa0", "").isprintable():  # we print no tabs or other control characters
        return False
    for start, later in _SCREENS:
        # The first lines may be wrapped, so any space in their pattern may also be a line break.
        if re.match(start.replace(" ", r"\s"), text) and re.search(later, text, re.MULTILINE):
            return True
    return False


def _holds_a_log(content: bytes) -> bool:
    """Whether the content holds a log's measurements, which overwriting it would destroy.

    If the content cannot be read as a log, the answer is yes, to be safe.
    """
    from tidlperf.trace.reader import read_log

    try:
        log = read_log("", io.BytesIO(content), hashed=False)
    except InputError:
        return True
    return bool(log.tables or log.facts.recording or log.facts.loops or log.facts.example_total_ms)


# Pages, tables and JSON.

_PAGE_HEAD = re.compile(
    rb'<meta name="generator" content="tidlperf">|<link rel="icon" href="data:,">\s+<title>[^<]* \xc2\xb7 tidlperf<'
)
_CSV_HEADERS = (
    "subgraph,id,name,type,kind,cycles,ms,share,cumulative_share,",
    "subgraph,before_id,after_id,name,kind,before_cycles,after_cycles,delta_ms,",
    "name,parent,before_ms,after_ms,delta_ms,change,p_value,verdict,",
    "label,soc,release,precision,input_size,clock_mhz,total_ms,network_ms,",
)
_HEAT_ENDS = ("#fffdf7", "#7f0000")  # the first and the last colour of the gradient that we give Model Explorer


def is_our_page(content: bytes) -> bool:
    if not (content.startswith(b"<!DOCTYPE html>") and content.rstrip().endswith(b"</html>")):
        return False
    head = content.partition(b"</head>")[0]
    return _PAGE_HEAD.search(head) is not None


def is_our_csv(content: bytes) -> bool:
    """Whether the content starts with one of our CSV headers, and all its rows have the same number of cells."""
    text = decode_text(content)
    if not text.startswith(_CSV_HEADERS):
        return False
    try:
        widths = {len(row) for row in csv.reader(io.StringIO(text))}
    except csv.Error:
        return False
    return len(widths) == 1


def _json_object(content: bytes) -> dict[str, Any]:
    """The content as a JSON object, or an empty one when it is anything else."""
    with contextlib.suppress(ValueError, RecursionError):
        data = json.loads(decode_text(content))
        if isinstance(data, dict):
            return data
    return {}


def json_kind(content: bytes) -> str | None:
    """The kind of our JSON: `report`, `diff`, `comparison`, or a failed command's `error`. None for any other."""
    match _json_object(content):
        case {"schema": int(), "kind": "report" | "diff" | "comparison" as kind, "tool_version": str()}:
            return str(kind)
        case {"schema": int(), "error": {"code": str(), "message": str()}, **others} if not others:
            return "error"
    return None


def is_our_json(content: bytes) -> bool:
    return json_kind(content) is not None


def is_our_netron_file(content: bytes) -> bool:
    """Whether the content is our attachment for Netron, which has one `TIDL layer` metadata entry for each metric."""
    match _json_object(content):
        case {"signature": "netron:attachment", "metrics": list(metrics), "metadata": list(metadata)}:
            names = [entry.get("name") for entry in metadata if isinstance(entry, dict)]
            return names == ["TIDL layer"] * len(metrics)
    return False


def is_our_model_explorer_file(content: bytes) -> bool:
    """Whether the content is our data for Model Explorer: a single entry, whose gradient has our end colours."""
    match list(_json_object(content).values()):
        case [{"name": str(), "results": dict(), "gradient": [{"bgColor": first}, *_, {"bgColor": last}]}]:
            return (first, last) == _HEAT_ENDS
    return False


def is_our_junit(content: bytes) -> bool:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError):
        return False
    suites = [suite.get("name") for suite in root]
    classes = [case.get("classname", "") for case in root.iter("testcase")]
    return root.tag == "testsuites" and suites == ["tidlperf"] and all(name.startswith("tidlperf.") for name in classes)


# Graphs. Graphviz copies the graph's name into SVG, but not into PNG or PDF, which get a mark.

_SVG_START = re.compile(
    rb"<\?xml[^>]*>\s*<!DOCTYPE svg[^>]*>\s*<!-- Generated by graphviz[^>]*>\s*<!-- Title: tidlperf Pages"
)
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"IEND\xaeB`\x82"
_AFTER_PNG_HEADER = 33
_PNG_MARK = b"tEXtSoftware\0tidlperf"
_PDF_MARK = b"% tidlperf\n"
_PDF_END = re.compile(rb"startxref\s+\d+\s+%%EOF\s*\Z")


def is_our_dot(content: bytes) -> bool:
    graph, end, rest = content.partition(b"\n}")  # every inner line is indented
    return graph.startswith(b"digraph tidlperf {") and bool(end) and not rest.strip()


def is_our_svg(content: bytes) -> bool:
    return _SVG_START.match(content) is not None and content.rstrip().endswith(b"</svg>")


def png_with_our_mark(content: bytes) -> bytes:
    """The PNG with a text chunk that names tidlperf, directly after its header."""
    # A chunk is its data's length, then its type and data, then a CRC of those two. `_PNG_MARK` is the type and data.
    length = struct.pack(">I", len(_PNG_MARK) - len(b"tEXt"))
    chunk = length + _PNG_MARK + struct.pack(">I", zlib.crc32(_PNG_MARK))
    return content[:_AFTER_PNG_HEADER] + chunk + content[_AFTER_PNG_HEADER:]


def is_our_png(content: bytes) -> bool:
    mark_offset = _AFTER_PNG_HEADER + 4  # the mark follows the chunk's 4-byte length field
    is_whole = content.startswith(_PNG_SIGNATURE) and content.endswith(_PNG_END)
    return is_whole and content.startswith(_PNG_MARK, mark_offset)


def pdf_with_our_mark(content: bytes) -> bytes:
    """The PDF with a comment that names tidlperf. It goes after the last object, so the file's offsets stay valid."""
    objects, keyword, end = content.rpartition(b"startxref")
    return objects + _PDF_MARK + keyword + end


def is_our_pdf(content: bytes) -> bool:
    # A viewer appends the user's annotations with a second %%EOF. Such a file is no longer only ours.
    if not (content.startswith(b"%PDF") and _PDF_END.search(content) and content.count(b"%%EOF") == 1):
        return False
    return _PDF_MARK + b"startxref" in content
