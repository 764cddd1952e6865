"""What a compile log says beside its options. Each release's wording is a row in one of these tables."""

import re

from tidlperf.layer_types import short_type
from tidlperf.model.types import Node, Suggestion

_COLOURS = re.compile(r"\x1b\[[0-9;]{0,32}[A-Za-z]")
_COUNTS = (
    r"Final number of subgraphs created are *: *\d+[-, ]+Offloaded Nodes[- ]+(?P<on>\d{1,9})"
    r"[, ]+Total Nodes[- ]+(?P<all>\d{1,9})",
    r"(?P<on>\d{1,9}) nodes delegated out of (?P<all>\d{1,9}) nodes",
    r"\| *C7x *\| *(?P<on>\d{1,9}) *\|[^|\n]*\| *\n[^|\n]{0,80}\| *CPU *\| *(?P<off>\d{1,9}) *\|",
)
_SUGGESTIONS = (
    r"SUGGESTION ?(?::|--)\s{0,9}\[(?P<type>TIDL_\w{1,60})\](?P<name>)(?P<text>.*)",
    r"SUGGESTION ?: {0,9}(?P<type>TIDL_\w{1,60})(?: (?P<name>\S{1,2000}?))? ?: (?P<text>.*)",
)
# Lines that only compiling prints, which make a text a compile log even when it says nothing else.
_ONLY_COMPILING = re.compile(
    r"TIDL Tools Version|\[TIDL Import\]|Preliminary subgraphs created|import completed|[Rr]unning [Cc]alibration"
    r"|Running TIDL in PC|\[Parsing Started\]|SUGGESTION ?(?::|--)|\| *Node *\| *Node Name *\|"
    r"|TIDL_E_DATAFLOW_INFO_NULL"
)
_BANNER = "[Model Compilation Started]"
_ECHO = re.compile(r"tidl_tensor_bits *=")  # stands before any other option that a compile echoes
_UNDER_WAY = re.compile(r"\[Model Compilation Started\]|Preliminary subgraphs created|import completed|SUGGESTION")
_ARM_TABLE = re.compile(r"\| *Node *\| *Node Name *\| *Reason *\|")
_ARM_ROW = re.compile(r"[^|]{0,80}\|([^|]*)\|([^|]*)\|(.*)\|\s*")
_SOURCE_LINE = re.compile(r" ?-- \[[\w.]+, ?\d+\]\s*$")


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


def shows_compiling(text: str) -> bool:
    return _ONLY_COMPILING.search(text) is not None


def last_compile(text: str) -> str:
    """TI's tools append each run to one log. A compile begins with a banner, or with the echo of its options."""
    echoes = [found.start() for found in _ECHO.finditer(text)]
    start = text.rfind(_BANNER)
    if start < 0:  # older releases have none
        return text[echoes[-1] :] if len(echoes) > 1 else text
    if not _UNDER_WAY.search(text, 0, start):
        return text
    echoes_lead = len(echoes) >= text.count(_BANNER) and echoes[-1] < start
    if echoes_lead and not _UNDER_WAY.search(text, echoes[-1], start):
        start = echoes[-1]
    return text[start:]


def _last_pass(text: str) -> str:
    """A float pass plans no memory, so what it says of that is no failure."""
    _, float_pass, rest = text.rpartition("Running float import")
    return rest.partition("Running fixed point")[2] if float_pass else rest


def facts_in(text: str) -> dict[str, str]:
    """The facts of one compile, as settings. Of several node counts, the last is that of the final graph."""
    facts = {"planning_failed": "1"} if "TIDL_E_DATAFLOW_INFO_NULL" in _last_pass(text) else {}
    started = text.rfind("Calibration for ")
    calibrates = started >= 0 and "Started]" in text[started : started + 300]
    if calibrates and "Calibration Completed" not in text[started:]:
        facts["calibration_unfinished"] = "1"
    if counts := [found for pattern in _COUNTS for found in re.finditer(pattern, text)]:
        last = max(counts, key=lambda found: found.start()).groupdict()
        facts |= {
            "offloaded_nodes": last["on"],
            "total_nodes": last.get("all") or str(int(last["on"]) + int(last["off"])),
        }
    return facts


def suggestions_in(text: str) -> list[Suggestion]:
    suggestions = []
    for pattern in _SUGGESTIONS:
        for found in re.finditer(pattern, text):
            name = found["name"] or ""
            words = _SOURCE_LINE.sub("", found["text"]).strip()
            suggestions.append(Suggestion(short_type(found["type"]), f"{name} {words}".strip()))
    return suggestions


def arm_nodes_in(text: str) -> list[Node]:
    """The rows of the last table of nodes that stay on Arm. Their `index` is only their place in it."""
    headings = list(_ARM_TABLE.finditer(text))
    if not headings:
        return []
    nodes: list[Node] = []
    for line in text[headings[-1].end() :].split("\n")[1:]:
        if row := _ARM_ROW.fullmatch(line):
            op, name, reason = (cell.strip() or None for cell in row.groups())
            nodes.append(Node(len(nodes), name, op, note=reason))
        elif nodes or "---" not in line:
            break
    return nodes
