"""The markers of a log: the phrases that mean something, as patterns over lower-cased text."""

import re

from tidlperf.trace.rows import GROUPED_NUMBER, whole_number
from tidlperf.trace.types import CallTimes, IndicatorKind

_GAP = r"[\s:=;|,\"*]{0,80}"
# Another writer can land inside a number, so a total counts only when it ends cleanly.
_TOTAL = rf"(?:{_GAP}({GROUPED_NUMBER}|\d{{1,19}})(?:[.,]0{{1,2}})?(?![\w\[]|[.,]\d))?"
_DASH = r"[-\u2013\u2014, ]{1,9}"  # a word processor lengthens it
_REAL = r"(\d{1,12}(?:\.\d{1,12})?)"
_SETTING = r"[\"']?\s{0,80}[=:][\s\"']{0,8}(\d{1,3})\b"
# A space is part of the path where a slash follows within a few words.
_PATH = r"\s{0,80}= *[\"']?([^\s\"'<]{1,400}(?:(?: [^\s/=\"']{1,60}){1,4}/[^\s\"'<]{0,400}){0,8})"

_OFFLOADED_NODES = rf"{_DASH}offloaded +nodes{_DASH}(\d{{1,9}})"
_TOTAL_NODES = rf"{_DASH}total +nodes{_DASH}(\d{{1,9}})"
_AVERAGE = r"avg *= *(\d{1,12}) *usecs.{0,80}?#executions *= *(\d{1,12})"
# What follows the test application's time: MB read, MB written and their sum.
_TRAFFIC = rf"[^=]{{0,40}}ddr_bandwidth[^=]{{0,30}}= *{_REAL}, *{_REAL}, *{_REAL} *\(in +mega"

# Each marker is its opening words, which are searched for, and the pattern of what follows them.
_MARKERS = {
    "sum": (r"sum +of +layer +cycles", _TOTAL),
    "header": (r"layer[ _]{0,4}cycles", ""),
    "tvm_begin": (r"tidl +per-layer", r" +cycle +trace"),
    "tvm_header": (r"idx", rf"({_GAP})layertype{_GAP}totalcycles{_GAP}kernelcycles{_GAP}dmapipeup"),
    "tvm_end": (r"end +tidl", r" +layer +trace"),
    "network_cycles": (r"network +cycles", _TOTAL),
    "call": (r"sub +graph +stats", rf"(?:{_GAP}(\d[\d\s.,;|\"'’]{{0,120}}))?"),
    "tsc": (r"tsc +mega +cycles", rf"(?:{_GAP}(\d{{1,9}}\.\d\d)(?![\d])([ .]{{0,40}}with +over +flow)?)?"),
    "mean": (r"network_execution_time", rf"(?:{_GAP}(\d{{1,9}}\.\d+) *\(in +ms(, +c7x +@1\.5)?(?:{_TRAFFIC})?)?"),
    "invoke": (r"tidl_subgraphrtinvoke", r"( +done)?"),
    "onnx_start": (
        r"final +number +of +subgraphs",
        rf"[a-z :]{{0,30}}(\d{{1,6}})(?:{_OFFLOADED_NODES}(?:{_TOTAL_NODES})?)?",
    ),
    "tflite_start": (
        r"number +of +subgraphs",
        r" *: *(\d{1,6})[, ]{1,9}(\d{1,9}) +nodes +delegated(?: +out +of +(\d{1,9}))?",
    ),
    "restart": (r"processing +config +file|network_init_time|app: +init +\.\.\. +!", ""),
    "flow": (r"tidl +process +with", r" +(ref_only|target)"),
    "machine": (r"platform\.machine", rf"{_GAP}(\w{{1,20}})"),
    "utils": (
        r"\[utils\]",
        rf"(?: *(?:\[(.{{0,300}}?)\])? *(time for .dl-inference|metric .total time).? *: *{_REAL} *ms)?",
    ),
    "screen": (r"dl-inference|total time(?= *: *[\d.]+ *ms +from)", rf" *: *{_REAL} *ms +from +\d+ +samples"),
    "screen_model": (r"\| model name:", r" *([^|]{1,300}?) *\|"),
    "tracers": (r"out-lat[ae]ncy", r" +out-fps"),
    "graph": (r"graph:", r" *(\S.{0,100}?) *\(#nodes"),
    "node": (r"node:", rf" *([^\s:]{{1,40}}): *([^:]{{1,100}}?): *(?:[\d. ]{{1,12}}fps *\()?{_AVERAGE}"),
    "point": (r"perf:", rf" *([^:]{{1,100}}?): *(?:(?:[\d. ]{{1,12}}fps *\()?{_AVERAGE}|(\d{{1,6}})\. ?(\d\d?) *fps)"),
    "example": (r"total +time +:", rf" *{_REAL}[, ]+offload +time +: *{_REAL}"),
    "averages": (r"average +performance +metrics", r" +for +(.{1,300}?) +across +\d{1,9} +frames"),
    "average": (r"total_time", rf"\s{{0,40}}:\s{{0,40}}{_REAL} *ms"),
    "latency": (r"inference +latency +\(wall +clock\)", rf"\s{{0,40}}:\s{{0,40}}{_REAL} *ms"),
    "note": (r"# tidlperf-", r"(record|table|run) (\d{1,6}) (?=\{)"),
    "prompt": (r"@[a-z0-9]", r"[\w.-]{0,64}:[~/][^\s#$]{0,400}[#$]"),
    "tvm": (r"tvm_rt_(?!ovx: *error)|tvmgen_|libtvm|libdlr", ""),
    "folder": (r"artifacts_folder(?! not)", _PATH),
    "core": (r"core_number|core_start_idx", _SETTING),
    "tools": (r"tidl_tools_path", _PATH),
}

# An indicator is only noted, so a new release's line is a new row. A number in the first group is its value.
# An error's value is its own words, which go into tickets: its pattern must take no name and no path.
_INDICATORS: tuple[tuple[IndicatorKind, str, str], ...] = (
    ("debug-level", r"debug_level", _SETTING),
    ("trace-level", r"debugtracelevel|traceloglevel", _SETTING),
    ("rt-debug", r"tidl_rt_debug", _SETTING),
    ("perf-traces", r"enablelayerperftraces", _SETTING),
    ("write-trace-level", r"writetracelevel", _SETTING),
    ("layer-prints", r"processing +layer +#|starting +layer +#|end +of +layer +#|alg +process +for +layer +#", ""),
    ("emulation", r"\.\. +t ", r" *\d+\.\d\d"),
    ("no-nodes-offloaded", r"0 +nodes +delegated", r"(?<!\d0 nodes delegated)"),
    ("no-allowed-nodes", r"allowednode\.txt", ""),
    ("no-provider", r"tidlexecutionprovider", r"['\" ]{0,3}(?:is +)?not "),
    ("wrong-release", r"network version - ", r"0x([0-9a-f]{8}), expected version - 0x(?!\1)[0-9a-f]{8}"),
    ("no-memory", r"failed to allocate memory record", r"(?: \d{1,4} @ space = \d{1,4} and size = \d{1,12})?"),
    ("no-file", r"unable to open (?=network|io c)", r"(?:network|io config) file"),
    ("no-file", r"artifacts_folder not", r" a directory"),
    ("named-error", r"error type ", r"[a-z0-9_]{1,80} in group [a-z0-9_]{1,80} occurr?ed"),
    (
        "kernel-refused",
        r"mmalib_(?=cnn_|linalg_)",
        r"[a-z0-9_]{1,80}_init(?:_checkparams)?[ :=]{1,4}(?:status[ :=]{1,4})?-?[1-9]\d{0,8}\b",
    ),
    ("no-channel", r"unable to create tx channels", r"(?: for cpu \[c7x_\d\])?"),
    ("leaked", r"exceeded max object descriptors|alloc failed with status = 12\b", ""),
    ("no-transpose", r"output transpose is not supported on this device", ""),
    ("call-failed", r"tidl compute invoke failed", ""),
    ("no-state", r"create state function failed", ""),
    ("not-loaded", r"failed to initialize tidlrt", r"(?: for subgraph)?"),
    ("runtime-failed", r"graph verify failed|tivx_cmd_node_create failed|tidlrt_create failed", ""),
    ("runtime-failed", r"verify(?= openvx)|create(?= openvx)", r" openvx graph failed"),
    ("runtime-failed", r"verifying tidl graph", r" \.\.\. failed"),
    ("runtime-failed", r"node kernel init failed", ""),
    ("runtime-failed", r"command ack message", r" returned failure cmd_status: -?\d{1,6}"),
    ("compile-log", r"tidl tools version|\[tidl import\]|import completed|running calibration|running tidl in pc", ""),
    ("compile-log", r"preliminary subgraphs created", ""),
    ("no-soc", r"soc env var not specified", ""),
    ("profile", r"model_loading_uri|model_loading_array|ts:run_start", ""),
    ("artifact", r"lyrnum|num of layer detected|out-write-memspace", ""),
)

# Any other error is quoted from where one of these starts. The runtime's own make a run's times mean nothing.
ERROR_WORD = re.compile(r"error|exception|segmentation fault|aborted")
_RUNTIME_ERROR = re.compile(
    r"VX_ZONE_ERROR *:(?! *(?:Enabled|$)|.*Expected version)"
    r"|\b(?:TIDL\w*|TVM_RT\w*|IPC|MEM|APP|REMOTE_SERVICE|RPMSG) *: *ERROR\b"
    r"|\[C7x_\d *\][^A-Za-z]{0,40}s:.{0,200}?\b(?:ERROR|Error)\b|\[ONNXRuntimeError\]|\bTVMError:|\bERROR *: *TIDL"
)
_OTHER_ERROR = re.compile(
    r"(?<![\w.])(?:[a-z_][\w.]{0,80}\.)?\w{0,60}(?:Error|Exception): \S|\bERROR\]? *: *\S|\[ERROR\]"
    r"|Segmentation fault|Bus error|Aborted \(core dumped\)"
)
_LONGEST_QUOTE = 200
_MOST_CACHED = 1000

_ENTRIES = [(name, opening, rest) for name, (opening, rest) in _MARKERS.items()]
_ENTRIES += [(f"indicator:{kind}", opening, rest) for kind, opening, rest in _INDICATORS]
# Without groups the search skips quickly to the letters that can open a marker.
_ANY_OPENING = re.compile("|".join(opening for _, opening, _ in _ENTRIES))
# A number with exactly three decimals is left out, since `1.234` may be 1234 with a thousands separator.
_PLAIN_REAL = re.compile(r"[0-9]{1,12}(?:\.[0-9]{1,2}|\.[0-9]{4,12})?")
_PLAIN_CALL = re.compile(" +".join([f"({_PLAIN_REAL.pattern})"] * 3) + r"(?![\d.,])")
_markers_by_opening: dict[str, tuple[str, re.Pattern[str]]] = {}  # a cache for `_identify`


def error_in(text: str) -> tuple[IndicatorKind, str] | None:
    """The kind of error that a line reports, and its words without any prefix. None if it reports none."""
    text = text[: 10 * _LONGEST_QUOTE]
    # An "unknown-error" is the runtime's own, and an "other-error" is anyone's. The runtime's is looked for first.
    patterns: dict[IndicatorKind, re.Pattern[str]] = {"unknown-error": _RUNTIME_ERROR, "other-error": _OTHER_ERROR}
    for kind, pattern in patterns.items():
        if match := pattern.search(text):
            return kind, " ".join(text[match.start() :].split())[:_LONGEST_QUOTE]
    return None


def has_marker(lowered: str) -> bool:
    return next_marker(lowered, 0) is not None


def next_marker(lowered: str, position: int) -> tuple[str, re.Match[str]] | None:
    """The name of the first marker in a lower-cased line from `position` on, and its match. None if there is none.

    One search finds any marker's opening words. Only then is that marker's whole pattern tried.
    """
    while opening := _ANY_OPENING.search(lowered, position):
        name, pattern = _markers_by_opening.get(opening[0]) or _identify(opening)
        if match := pattern.match(lowered, opening.start()):
            return name, match
        position = opening.end()
    return None


def _identify(opening_match: re.Match[str]) -> tuple[str, re.Pattern[str]]:
    """The name and the whole pattern of the marker whose opening words were found. It is cached by those words."""
    line = opening_match.string
    for name, opening, rest in _ENTRIES:
        if re.compile(opening).match(line, opening_match.start()):
            marker = name, re.compile(f"(?:{opening}){rest}", re.ASCII)
            if len(_markers_by_opening) < _MOST_CACHED:
                _markers_by_opening[opening_match[0]] = marker
            return marker
    raise AssertionError("every opening is some marker's")


def call_times(text: str) -> CallTimes | None:
    """The three times after `Sub Graph Stats`, in microseconds. None unless all three can be read."""
    if plain := _PLAIN_CALL.match(text):
        return CallTimes(*map(float, plain.groups()))
    # The line is not as TI prints it. A spreadsheet may have added delimiters, quotes or thousands separators.
    cells = [cell.strip(' ",;|\t') for cell in _call_cells(text)]
    filled = [cell for cell in cells if cell]
    figures = []
    for cell in filled[:3]:
        figure = float(cell) if _PLAIN_REAL.fullmatch(cell) else whole_number(cell)
        if figure is not None and figure < 10**12:
            figures.append(float(figure))
    return CallTimes(*figures) if len(figures) == 3 else None


def _call_cells(text: str) -> list[str]:
    """Splits the text after `Sub Graph Stats` into cells. A comma is tried last, since it may also group digits."""
    inner = text.strip(' ";|\t,')
    for delimiter in '";|\t':
        if delimiter in inner:
            return text.split(delimiter)
    words = text.split()
    return words if len(words) >= 3 else text.split(",")
