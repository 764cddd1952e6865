"""What a compile log says beside its options. The patterns below cover the wording of each release."""

import re

from tidlperf.layer_types import canonical_type
from tidlperf.model.types import Node, Suggestion

_COLOURS = re.compile(r"\x1b\[[0-9;]{0,32}[A-Za-z]")
# The nodes that are offloaded (`on`), with either the total (`all`) or those left on Arm (`off`).
_COUNTS = (
    (
        r"Final number of subgraphs created are *: *\d+[-, ]+Offloaded Nodes[- ]+(?P<on>\d{1,9})"
        r"[, ]+Total Nodes[- ]+(?P<all>\d{1,9})"
    ),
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
_LONGEST_BANNER = 300  # characters
_ECHO = re.compile(r"tidl_tensor_bits *=")  # stands before any other option that a compile echoes
_COMPILE_ACTIVITY = re.compile(
    r"\[Model Compilation Started\]|Preliminary subgraphs created|import completed|SUGGESTION"
)
_ARM_TABLE = re.compile(r"\| *Node *\| *Node Name *\| *Reason *\|")
_ARM_ROW = re.compile(r"[^|]{0,80}\|([^|]*)\|([^|]*)\|(.*)\|\s*")
_SOURCE_LINE = re.compile(r" ?-- \[[\w.]+, ?\d+\]\s*$")


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


def shows_compiling(text: str) -> bool:
    return _ONLY_COMPILING.search(text) is not None


def last_compile(text: str) -> str:
    """The part of the log that belongs to its last compile, since TI's tools append each run to one log.

    A compile begins with a banner, or with the echo of its options, which may come before the banner.
    """
    echo_starts = [echo.start() for echo in _ECHO.finditer(text)]
    last_banner = text.rfind(_BANNER)
    if last_banner < 0:  # older releases print no banner
        if len(echo_starts) > 1:
            return text[echo_starts[-1] :]
        return text
    has_earlier_compile = _COMPILE_ACTIVITY.search(text, 0, last_banner)
    if not has_earlier_compile:
        return text
    # Start at the last echo if it belongs to the last banner: every compile has an echo, and no compiling happened
    # between those two.
    echoes_precede_banners = len(echo_starts) >= text.count(_BANNER) and echo_starts[-1] < last_banner
    if echoes_precede_banners and not _COMPILE_ACTIVITY.search(text, echo_starts[-1], last_banner):
        return text[echo_starts[-1] :]
    return text[last_banner:]


def _after_float_pass(text: str) -> str:
    """The log from the fixed-point pass that follows its last float pass. With no float pass, the whole log.

    The float pass plans no memory, so its message about failed planning is normal and must be ignored.
    """
    _, float_pass, rest = text.rpartition("Running float import")
    if not float_pass:
        return text
    return rest.partition("Running fixed point")[2]


def facts_in(text: str) -> dict[str, str]:
    """What one compile's log says of its outcome and its node counts, as the keys and values of settings."""
    facts = {}
    # This error means that memory planning failed, so the model runs only in emulation.
    if "TIDL_E_DATAFLOW_INFO_NULL" in _after_float_pass(text):
        facts["planning_failed"] = "1"
    # Calibration announces itself with a banner, `Calibration for ... Started]`.
    calibration_start = text.rfind("Calibration for ")
    has_begun_calibration = (
        calibration_start >= 0 and "Started]" in text[calibration_start : calibration_start + _LONGEST_BANNER]
    )
    if has_begun_calibration and "Calibration Completed" not in text[calibration_start:]:
        facts["calibration_unfinished"] = "1"
    counts = [match for pattern in _COUNTS for match in re.finditer(pattern, text)]
    if counts:
        # A log may count the nodes several times. The last count is that of the final graph.
        last_count = max(counts, key=lambda match: match.start()).groupdict()
        facts["offloaded_nodes"] = last_count["on"]
        facts["total_nodes"] = last_count.get("all") or str(int(last_count["on"]) + int(last_count["off"]))
    return facts


def suggestions_in(text: str) -> list[Suggestion]:
    """The log's SUGGESTION lines, each without the reference to TI's source file at its end."""
    suggestions = []
    for pattern in _SUGGESTIONS:
        for match in re.finditer(pattern, text):
            name = match["name"] or ""
            words = _SOURCE_LINE.sub("", match["text"]).strip()
            suggestions.append(Suggestion(canonical_type(match["type"]), f"{name} {words}".strip()))
    return suggestions


def arm_nodes_in(text: str) -> list[Node]:
    """The nodes in the log's last table of nodes that stay on Arm. A node's `index` is only its row in that table."""
    headings = list(_ARM_TABLE.finditer(text))
    if not headings:
        return []
    nodes: list[Node] = []
    for line in text[headings[-1].end() :].split("\n")[1:]:
        if row := _ARM_ROW.fullmatch(line):
            op, name, reason = (cell.strip() or None for cell in row.groups())
            nodes.append(Node(len(nodes), name, op, note=reason))
        elif nodes or "---" not in line:  # the table is over; only dashes may come before its first row
            break
    return nodes
