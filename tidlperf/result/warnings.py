"""Every warning: its code, how much it matters, and its sentence. Evidence fills the sentence in."""

from collections.abc import Iterable

from tidlperf.result.types import Notice, Severity

_CAPTURE = "Capture over ssh or with 'tidlperf record'."

# A key is a code, with a variant after the slash where one code has several causes.
CATALOGUE: dict[str, tuple[Severity, str]] = {
    "no-table": (
        "invalid",
        "No TIDL cycle table was found. Turn tracing on: debug_level = 1 (ONNX Runtime, TFLite), TIDL_RT_DEBUG=1 "
        "(TVM), or enableLayerPerfTraces = 1 and debugTraceLevel = 1 (TIDL-RT); and first run "
        "'source /opt/vision_apps/vision_apps_init.sh'.",
    ),
    "no-table/unread": (
        "invalid",
        "There are parts of a cycle table, but no header with whole rows under it. Capture from the line "
        "'Layer, Layer Cycles, ...' on, and keep every counter a plain whole number.",
    ),
    "no-table/wrapped": (
        "invalid",
        "The table's lines were wrapped, so its rows cannot be told apart. Pass the log as a file, or paste it "
        "without line wrapping.",
    ),
    "no-table/level": (
        "invalid",
        "No TIDL cycle table was found, and the log is of debug level 2 or more, whose prints inflate the cycles. "
        "Set debug_level = 1 (TVM: TIDL_RT_DEBUG=1; TIDL-RT: enableLayerPerfTraces = 1 and debugTraceLevel = 1), "
        "and capture to the end of a frame.",
    ),
    "host-emulation": (
        "invalid",
        "This ran in PC emulation, where no cycles are measured. Run the same artifacts on the board.",
    ),
    "host-emulation/part": ("warning", "Part of this log is from PC emulation; {tables} left out."),
    "not-offloaded": (
        "invalid",
        "No node was offloaded, so the whole model ran on Arm. Check that the artifacts folder is this model's and "
        "has allowedNode.txt, and that SOC is set (it often is not, over ssh).",
    ),
    "not-offloaded/allowed": (
        "invalid",
        "allowedNode.txt could not be opened, so the whole model ran on Arm. Point artifacts_folder at the folder "
        "that compiling wrote.",
    ),
    "not-offloaded/provider": (
        "invalid",
        "TIDLExecutionProvider is not available, so the whole model ran on Arm. Use TI's build of ONNX Runtime, and "
        "list that provider first.",
    ),
    "not-offloaded/profile": (
        "invalid",
        "The profile has no TIDL node, so in that run the whole model ran on Arm. List TIDLExecutionProvider first, "
        "and check artifacts_folder and SOC.",
    ),
    "runtime-failed": (
        "invalid",
        "TIDL reported an error, so the network never ran{detail}. Check that the artifacts were compiled for this "
        "SoC with the tools of this SDK and firmware, and read the C7x's own messages above this line.",
    ),
    "failed-run": ("warning", "A run in this log failed or offloaded nothing. The figures are of the other runs."),
    "debug-level": (
        "invalid",
        "The cycles are inflated: {cause}, so {what} run inside the layer timers. Measure again with debug level 1 "
        "and writeTraceLevel = 0.",
    ),
    "tracing-off": (
        "warning",
        "This inference config has {setting}, which prints no table, so it is not the one that made this trace.",
    ),
    "multi-core": (
        "invalid",
        "Several C7x cores ran this network ({sign}). Each cell is the maximum over the cores, so the layers' sum "
        "is not the latency. Take that from the network total, or compile for one core to study layers.",
    ),
    "incomplete-table/short": (
        "invalid",
        "The table{of} looks cut off: {missing:.0%} of the network's cycles have no row. Capture the whole log.",
    ),
    "incomplete-table/model": (
        "invalid",
        "The table{of} has no row for the model's {layers}, so the total is too low and the match with the model "
        "is unconfirmed. Capture the whole log.",
    ),
    "incomplete-table/damaged": (
        "invalid",
        "No table{of} is intact ({cause}). Each layer has the median of the rows that were seen, and layers may be "
        "missing. " + _CAPTURE,
    ),
    "damaged-table": ("warning", "Left out {count} of {frames} tables{of} as damaged (first: {cause}). " + _CAPTURE),
    "damaged-table/unread": (
        "warning",
        "Left out {tables} whose header or rows could not be read: the log is cut there, or another writer broke in.",
    ),
    "repeated-ids": (
        "warning",
        "The rows of {layers}{of} repeat, and were added up as tiles of one layer. No sum line confirms that.",
    ),
    "repeated-ids/frames": (
        "warning",
        "The layer ids start over with no header between, so the rows were read as several frames.",
    ),
    "unlike-frames": (
        "warning",
        "The frames{of} have the same layer ids but plainly different timings, so their median may fit none of them. "
        "If they are different subgraphs, give --split; if different networks, cut the log.",
    ),
    "no-checksum": (
        "note",
        "Nothing shows that the table{of} is whole: it has no sum line, network total or model to check against.",
    ),
    "clock-assumed": (
        "warning",
        "The gap may come from the assumed 1000 MHz clock: an AM62A runs at 850 MHz and shows a false gap of 15%. "
        "Set --soc or --clock-mhz.",
    ),
    "layers-exceed": (
        "warning",
        "The layers{of} take {excess:.1%} more than the network's total. The clock is higher than {mhz:g} MHz (set "
        "--clock-mhz), or several cores ran them.",
    ),
    "split-guessed": (
        "warning",
        "The tables were split into {subgraphs} by a guess: {reason}. To settle it, give --split with the number "
        "of tables in one inference.",
    ),
    "split-slipped": (
        "warning",
        "Whole tables are missing from the cycle of subgraphs, so tables with equal ids were told apart by their "
        "timings. " + _CAPTURE,
    ),
    "several-networks": (
        "warning",
        "The input holds {count} networks or separate runs. Each has its own total, and shares are of all together; "
        "pick one with --subgraph.",
    ),
    "subgraph-missing": (
        "invalid",
        "{source} has {expected} subgraphs, and tables came from {found}, so the total is not a whole inference.",
    ),
    "subgraph-missing/estimate": (
        "invalid",
        "The artifacts give no figure for {subgraphs}, so the total is not a whole inference.",
    ),
    "empty-log": ("warning", "It has no cycle table, and adds nothing to this report."),
    "model-unconfirmed/ids": (
        "warning",
        "Without layer_info.txt or the graph, rows{of} were joined to the model by data id. In release 8 that can "
        "attach the wrong layer. Pass the whole artifacts folder.",
    ),
    "model-unconfirmed/constants": (
        "warning",
        "The model's {layers} have no row{of}, and are taken to be inputs or constants. layer_info.txt alone cannot "
        "confirm that: pass the whole artifacts folder.",
    ),
    "model-unconfirmed/types": (
        "warning",
        "The table's LayerType differs from the model's for {layers}{of}. The artifacts may be of another build; "
        "or this release numbers types anew.",
    ),
    "model-unconfirmed/order": (
        "warning",
        "Several of the model's subgraphs fit the same layer ids, and were paired in the model's order, which may "
        "not be the run's. To be sure, pass the board's /tmp/tidl_trace_*_perf.csv files.",
    ),
    "model-partial": ("warning", "The artifacts describe none of {subgraphs}, whose layers stay unnamed."),
    "artifact-unreadable": ("warning", "Left out, because {cause}."),
    "config-conflict": (
        "warning",
        "{key} is {value} here, and {other} in {other_file}. The first was used; the config in the artifacts is the "
        "one that the compiler saw.",
    ),
    "soc-conflict": ("warning", "The SoC is taken as {chosen}, but the artifacts were compiled for {compiled}."),
    "soc-assumed": ("warning", "The SoC is unknown, so the floors are for the fastest MMA known. Set --soc."),
    "under-floor": (
        "warning",
        "The hardware cannot run {layers} as fast as measured. The SoC or the model is not the one that ran.",
    ),
    "implausible-estimate": (
        "warning",
        "The compiler's estimate for {layers} contradicts the layer's own shapes ({stated} of {part} where the "
        "tensor has {actual}), and is {share:.0%} of the estimated total. Do not rely on it.",
    ),
    "estimate-only/compiler": (
        "invalid",
        "Nothing was measured: these are the compiler's estimates. Add a trace from the board for real cycles.",
    ),
    "estimate-only/floor": (
        "invalid",
        "Nothing was measured: these are the hardware's floors, which real layers exceed, often several times. "
        "There is none for {missing}. Add a trace from the board for real cycles.",
    ),
    "call-exceeds": (
        "warning",
        "The parts of the call add up to {parts_ms:.3f} ms, more than its {wall_ms:.3f} ms. They are of different "
        "runs, or the clock is wrong.",
    ),
    "recording-unreadable": (
        "warning",
        "The recorded facts are damaged or from a newer tidlperf, and were left out, the clock included.",
    ),
    "clocks-differ": ("warning", "The clocks differ ({before:g} and {after:g} MHz), so time is compared, not cycles."),
    "clock-borrowed": ("warning", "This side's clock is unknown, and is taken to be the other's {mhz:g} MHz."),
    "offload-fell": (
        "invalid",
        "The nodes on Arm went from {before} to {after}. Their time is in neither total, so the inference may be "
        "slower whatever the layers show. Compare --wall-ms reports.",
    ),
    "socs-differ": ("warning", "The SoCs differ: {before} before, and {after} after."),
    "debug-levels-differ": (
        "warning",
        "The debug levels differ ({before} and {after}), which alone changes the cycles.",
    ),
    "not-aligned": (
        "warning",
        "Layers could not be aligned, because their ids, names and shapes differ or the subgraphs are cut elsewhere. "
        "Only totals and kinds are compared; each side's artifacts would help (--model, --model-after).",
    ),
    "not-aligned/cut": (
        "warning",
        "The model is cut differently (subgraphs: {before} before, {after} after), so only totals and kinds are "
        "compared. Time that moved to or from Arm is in neither total.",
    ),
    "outside-layers-changed": (
        "warning",
        "The C7x's time outside the layers changed by {delta_ms:+.3f} ms, which the verdict does not count and "
        "--fail-above does.",
    ),
    "command-failed": ("warning", "The recorded command ended with status {status}, so the log may be cut short."),
}
_ORDER = {"invalid": 0, "warning": 1, "note": 2}


def notice(key: str, /, file: str | None = None, line: int | None = None, **evidence: float | str) -> Notice:
    severity, sentence = CATALOGUE[key]
    return Notice(
        code=key.partition("/")[0],
        message=sentence.format(**evidence),
        severity=severity,
        file=file,
        line=line or None,
        evidence=evidence,
    )


def ordered(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """The gravest first, and nothing twice."""
    distinct: dict[tuple[str, str | None], Notice] = {}
    for item in notices:
        distinct.setdefault((item.message, item.file), item)
    return tuple(sorted(distinct.values(), key=lambda item: _ORDER[item.severity]))


def located(item: Notice) -> str:
    place = f"{item.file}:{item.line}" if item.line else item.file
    return f"{place}: {item.message}" if place else item.message
