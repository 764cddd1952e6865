"""Every warning: its stable code, how much it matters, its fact and its remedy. `messages.py` explains the fields."""

from collections.abc import Hashable, Iterable
from enum import Enum
from pathlib import PurePath
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from tidlperf.messages import Datum, Evidence, Message, template_pieces
from tidlperf.units import comma_list

Severity = Literal["invalid", "warning", "note"]
_GRAVEST_FIRST: tuple[Severity, ...] = ("invalid", "warning", "note")

_INJECT = "or capture with {tidlperf record --enable-tracing}"
CLAUSES = {
    # How each runtime is told to trace.
    "onnxrt": f"set debug_level = 1 in TIDLExecutionProvider's provider_options, {_INJECT}",
    "tflitert": f"set debug_level = 1 in the options of load_delegate, {_INJECT}",
    "tvm": "set TIDL_RT_DEBUG=1 in the environment",
    "test-application": "set enableLayerPerfTraces = 1 in the inference config",
    "tidlrt": "set traceLogLevel = 1 in sTIDLRT_Params_t",
    "any": "for a Python application, capture with {tidlperf record --enable-tracing}. Otherwise set debug_level = 1 "
    "(ONNX Runtime, TFLite), TIDL_RT_DEBUG=1 (TVM), traceLogLevel = 1 (TIDL-RT), or enableLayerPerfTraces = 1 (TI's "
    "test application)",
    # Why a table is damaged.
    "sum-differs": "its rows add up to {rows_total:,}, but its sum line says {printed_sum:,}",
    "row-twice": "a row was captured twice",
    "tangled": "it has rows from another table",
    "rows-lost": "it lacks {layers:layers}",
    "stray-rows": "it has stray {layers:layers}",
    "cut": "it is cut, or a row is broken",
    "other-repeats": "its repeated rows differ from the other tables'",
    # What shows that the cycles are inflated, and by what.
    "setting": "{key} is {level}",
    "layer-prints": "the log prints a line for each layer",
    "ddr-columns": "the DDRBW columns are filled, which takes log level 2 or more",
    "dumps": "tensor dumps",
    "prints": "prints",
    # What shows that several cores ran a network.
    "copy-cycles": "Multic7xContextCopyCycles is above 0",
    "device-config": "NUMCORES is {cores}",
    "layer-modes": "layer_info has a mode for each layer",
    "compile-options": "it was compiled for {cores:#core}",
    # What states a number of subgraphs.
    "start-up": "The start-up line",
    "model": "The model",
    # The option that takes a file of the compiler's.
    "--config": "{--config}",
    "--model": "{--model}",
    "--arm-profile": "{--arm-profile}",
}


class Notice(Struct, frozen=True, kw_only=True):
    """A warning. `invalid` means that the figures cannot be taken at face value."""

    code: str
    message: Message
    severity: Severity = "warning"
    file: str | None = None
    line: int | None = None
    network: str | None = None  # its name, where there are several and this is about one
    side: str | None = None  # in a diff
    evidence: Evidence = field(default_factory=dict)

    @property
    def message_with_side(self) -> Message:
        """The message, with its side of the diff before it if it has one."""
        return self.message.prefixed_with(self.side)

    @property
    def message_with_location(self) -> Message:
        """The message with its file, line, network and side before it, as far as it has them."""
        place = f"{self.file}:{self.line}" if self.line else self.file
        return self.message_with_side.prefixed_with(place, self.network)


class _Entry(Struct, frozen=True):
    code: str
    severity: Severity
    fact: str
    remedy: str = ""


class Warn(Enum):
    """The warnings. Several members share a code where it has several causes."""

    NO_TABLE = _Entry("no-table", "invalid", "No TIDL cycle table was found.", "Turn tracing on: {runtime:clause}.")
    NO_TABLE_TRACING_ON = _Entry(
        "no-table",
        "invalid",
        "Tracing is on, but no cycle table follows. The application may have ended before its first inference; or the"
        " table, or an error, came from the C7x, whose text goes to the shell that sourced vision_apps_init.sh.",
        "Look there, or stop that shell's logger and capture with {tidlperf record}.",
    )
    NO_TABLE_NEVER_CALLED = _Entry(
        "no-table",
        "invalid",
        "Tracing is on and nodes were offloaded, but no cycle table follows. If frames did run, "
        "CPUExecutionProvider may be listed before TIDL's provider and take every node (inferred). Or the table, or an "
        "error, came from the C7x, whose text goes to the shell that sourced vision_apps_init.sh.",
        "List TIDLExecutionProvider first. {tidlperf record} sees that order, and captures the C7x's text.",
    )
    NO_TABLE_PROFILE = _Entry(
        "no-table",
        "invalid",
        "This is an ONNX Runtime profile or TI's benchmark data, not a trace.",
        "Pass it with {--arm-profile}.",
    )
    NO_TABLE_NOT_REACHED = _Entry(
        "no-table",
        "invalid",
        "No TIDL cycle table was found, and the recorder found nothing to change to turn tracing on.",
        "Check that the application asks for TIDL. If it is C++, or runs Python with -E, -I or -S, set TIDL's debug "
        "level to 1 in it. If a login script starts it, use {tidlperf record --login}.",
    )
    NO_TABLE_APPLICATION = _Entry(
        "no-table",
        "note",
        "This has the application's times, and no layer table.",
        "For the layers, add a log from {tidlperf record --enable-tracing}, or from tidlinferer with debug-level=1.",
    )
    NO_TABLE_OPENVX = _Entry(
        "no-table",
        "note",
        "An OpenVX application has no switch that prints a layer table.",
        "For the layers, run the same model from Python under {tidlperf record --enable-tracing}, or in TI's test "
        "application with enableLayerPerfTraces = 1, and add that log.",
    )
    NOT_OFFLOADED_ORDER = _Entry(
        "not-offloaded",
        "invalid",
        "CPUExecutionProvider is listed before TIDL's provider, so it took every node (inferred).",
        "List TIDLExecutionProvider first.",
    )
    NOT_OFFLOADED_SOC = _Entry(
        "not-offloaded",
        "invalid",
        "SOC is not set, so the application ran the whole model on Arm.",
        "Start it from a login shell, or with {tidlperf record --login}.",
    )
    COMPILE_LOG_DIFFERS = _Entry(
        "config-conflict",
        "warning",
        "This compile log leaves {logged:#node} on Arm, but the artifacts leave {listed:,}, so it comes from "
        "another build.",
    )
    NO_TABLE_COMPILE_LOG = _Entry(
        "no-table",
        "invalid",
        "This is a compile log, which has no measurements.",
        "Pass it with {--config}, along with {--model} or a trace from the board.",
    )
    HOST_EMULATION_COMPILE_LOG = _Entry(
        "host-emulation",
        "invalid",
        "This is a compile log, which has no measurements.",
        "Pass it with {--config}, along with {--model} or a trace from the board.",
    )
    NO_TABLE_ARTIFACT = _Entry(
        "no-table",
        "invalid",
        "This is one of the compiler's files, not a trace.",
        "Pass it, or better its artifacts folder, with {--model}.",
    )
    NO_TABLE_UNREAD = _Entry(
        "no-table",
        "invalid",
        "There are parts of a cycle table, but no header with whole rows under it.",
        "Capture from the line 'Layer, Layer Cycles, ...' on, and keep every counter a plain whole number.",
    )
    NO_TABLE_WRAPPED = _Entry(
        "no-table",
        "invalid",
        "The table's lines were wrapped, so its rows cannot be told apart.",
        "Pass the log as a file, or paste it without line wrapping.",
    )
    NO_TABLE_LEVEL = _Entry(
        "no-table",
        "invalid",
        "No TIDL cycle table was found, and the log was captured at debug level 2 or more, whose prints "
        "inflate the cycles.",
        "Use level 1, and capture to the end of a frame: {runtime:clause}.",
    )
    HOST_EMULATION = _Entry(
        "host-emulation",
        "invalid",
        "This ran in PC emulation, where no cycles are measured.",
        "Run the same artifacts on the board.",
    )
    HOST_EMULATION_PART = _Entry(
        "host-emulation", "warning", "Part of this log is from PC emulation; {tables:#table} left out."
    )
    NOT_OFFLOADED = _Entry(
        "not-offloaded",
        "invalid",
        "No node was offloaded, so the whole model ran on Arm.",
        "Check that the artifacts folder is this model's and has allowedNode.txt, and that SOC is set (it often is "
        "not, over ssh).",
    )
    NOT_OFFLOADED_ALLOWED = _Entry(
        "not-offloaded",
        "invalid",
        "allowedNode.txt could not be opened, so the whole model ran on Arm.",
        "Point artifacts_folder at the folder that the compiler wrote.",
    )
    NOT_OFFLOADED_PROVIDER = _Entry(
        "not-offloaded",
        "invalid",
        "TIDLExecutionProvider is not available, so the whole model ran on Arm.",
        "Use TI's build of ONNX Runtime, and list that provider first.",
    )
    NOT_OFFLOADED_PROFILE = _Entry(
        "not-offloaded",
        "invalid",
        "The profile has no TIDL node, so in that run the whole model ran on Arm.",
        "List TIDLExecutionProvider first, and check artifacts_folder and SOC.",
    )
    RUNTIME_FAILED = _Entry(
        "runtime-failed",
        "invalid",
        "TIDL reported an error, so the network never ran{error:aside}.",
        "Check that the artifacts were compiled for this SoC with the tools of this SDK and firmware. The C7x prints "
        "the cause: {tidlperf record} captures that.",
    )
    RUNTIME_FAILED_STATE = _Entry(
        "runtime-failed",
        "invalid",
        "ONNX Runtime could not start TIDL, so the network never ran{error:aside}.",
        "Check that the tools and the firmware come from the same release, that the artifacts are for this SoC, and "
        "that it runs as root with the SDK's environment. {tidlperf record} captures the C7x's own message.",
    )
    RUNTIME_FAILED_KERNEL = _Entry(
        "runtime-failed",
        "invalid",
        "The network never ran, because one layer's kernel refused its shapes{error:aside}.",
        "Keep that kind of layer on Arm with a deny list. Send TI the output of {tidlperf ticket}.",
    )
    RUNTIME_FAILED_RELEASE = _Entry(
        "runtime-failed",
        "invalid",
        "The network never ran: it was compiled by {compiled}, and the board's firmware is from {expected}.",
        "Compile with the tools of the board's release, or update its firmware and libraries.",
    )
    RUNTIME_FAILED_MEMORY = _Entry(
        "runtime-failed",
        "invalid",
        "The network never ran, because the C7x ran out of memory{error:aside}.",
        "Stop other networks, or reboot if an earlier run was killed. Otherwise use a smaller input or model, or give"
        " the C7x more in the firmware's memory map.",
    )
    RUNTIME_FAILED_FILE = _Entry(
        "runtime-failed",
        "invalid",
        "The network never ran, because a file is missing on the board{error:aside}.",
        "Copy the whole artifacts folder there, with its .bin files, and check the path in artifacts_folder.",
    )
    RUNTIME_FAILED_NAMED = _Entry(
        "runtime-failed",
        "invalid",
        "The network never ran, because TIDL reported an error{error:aside}.",
        "Look its name up in docs/tidlrt.md of TI's edgeai-tidl-tools.",
    )
    RUNTIME_FAILED_CHANNEL = _Entry(
        "runtime-failed",
        "invalid",
        "The network never ran, because the C7x does not answer{error:aside}. That happens after a run was killed, or "
        "when the boot firmware is old.",
        "Reboot the board. If it comes back, update the boot firmware.",
    )
    RUNTIME_FAILED_LEAK = _Entry(
        "runtime-failed",
        "invalid",
        "The network never ran{error:aside}. Runs that were killed leave their objects and memory in use.",
        "Reboot the board, and stop applications with Ctrl-C and never with kill -9.",
    )
    RUNTIME_FAILED_SOFTMAX = _Entry(
        "runtime-failed",
        "invalid",
        "The network never ran{error:aside}. Users have traced this to a Softmax that compiles and runs in emulation, "
        "but not on this C7x.",
        "Keep Softmax on Arm with deny_list, and compile again.",
    )
    RUNTIME_FAILED_CALL = _Entry(
        "runtime-failed",
        "invalid",
        "The network loaded, and a call failed{error:aside}.",
        "The C7x prints the cause, and {tidlperf record} captures that.",
    )
    RUNTIME_FAILED_UNKNOWN = _Entry(
        "runtime-failed",
        "invalid",
        "The runtime reported an error, and its outputs and times mean nothing after that{error:aside}.",
        "To ask TI about it, use {tidlperf ticket}.",
    )
    NO_TABLE_ERROR = _Entry(
        "no-table",
        "invalid",
        "No TIDL cycle table was found, and the log has an error{error:aside}.",
        "Fix that first, and run it again.",
    )
    NO_TABLE_BENCH = _Entry(
        "no-table",
        "note",
        "The calls were timed, but no layer table was printed. In older releases the C7x prints it, to the "
        "shell that sourced "
        "vision_apps_init.sh.",
        "For the layers, stop that shell's vx_app_arm_remote_log.out and run it again.",
    )
    BENCH_NO_RUNTIME = _Entry(
        "runtime-failed",
        "invalid",
        "The model's runtime cannot be imported{error:aside}.",
        "Run it on the board or with {--ssh}, and name the Python that has TI's runtime with {--python}.",
    )
    BENCH_NO_PROVIDER = _Entry(
        "not-offloaded",
        "invalid",
        "ONNX Runtime has no TIDLExecutionProvider, or dropped it, so the model would run on the CPU.",
        "Run it on the board or with {--ssh}, and name the Python that has TI's runtime with {--python}.",
    )
    BENCH_NO_DELEGATE = _Entry(
        "not-offloaded",
        "invalid",
        "TFLite could not load TIDL's delegate{error:aside}.",
        "Run it on the board or with {--ssh}. If it was there, try {--login}.",
    )
    BENCH_ON_ARM = _Entry(
        "not-offloaded",
        "invalid",
        "Nothing shows that the C7x ran any of the model, so it ran on Arm (inferred).",
        "Check that the artifacts were compiled from this model file, and that a login shell on the board sets SOC.",
    )
    BENCH_INPUT = _Entry(
        "runtime-failed",
        "invalid",
        "The model could not be given its input{error:aside}.",
        "Give an array that fits, with {--input NAME=FILE.npy}.",
    )
    BENCH_LOAD = _Entry(
        "runtime-failed",
        "invalid",
        "The model did not load{error:aside}.",
        "To ask TI about it, use {tidlperf ticket}.",
    )
    BENCH_CALL = _Entry(
        "runtime-failed",
        "invalid",
        "The model loaded, and a call failed{error:aside}.",
        "To ask TI about it, use {tidlperf ticket}.",
    )
    BENCH_CRASHED = _Entry(
        "runtime-failed",
        "invalid",
        "The runtime crashed{error:aside}.",
        "If nothing loads now, reboot the board. To ask TI about it, use {tidlperf ticket}.",
    )
    BENCH_HUNG = _Entry(
        "runtime-failed",
        "invalid",
        "The runtime hung: loading the model, or a call, did not return.",
        "Reboot the board, and run it again.",
    )
    BENCH_NO_ROOM = _Entry(
        "runtime-failed",
        "invalid",
        "The files could not be written to the board's temporary folder{error:aside}.",
        "Make room on that disk, or set TMPDIR there.",
    )
    BENCH_CONNECTION = _Entry(
        "runtime-failed", "invalid", "The connection to the board was lost before the bench ended.", "Run it again."
    )
    BENCH_STOPPED = _Entry("runtime-failed", "invalid", "The bench was stopped before it ended.", "Run it again.")
    BENCH_UNFINISHED = _Entry(
        "runtime-failed",
        "invalid",
        "This recording of a bench is cut short or damaged, so it does not show that the run ended well.",
        "Pass the whole file, or run it again.",
    )
    RANDOM_INPUT = _Entry(
        "random-input",
        "warning",
        "This detector ran on random input. The time of its last layers depends on how many objects they find, so a "
        "real scene may be slower or faster.",
        "Give real frames with {--input NAME=FILE.npy}.",
    )
    FAILED_RUN_AMONG_TABLES = _Entry(
        "failed-run",
        "warning",
        "The runtime reported an error in this run{error:aside}. A call can fail and return, so its times may mean "
        "nothing.",
    )
    FAILED_RUN = _Entry("failed-run", "warning", "The figures leave out a run that failed or offloaded nothing.")
    FAILED_RUN_NO_TABLE = _Entry(
        "failed-run", "warning", "The last run in this log printed no table. The figures come from the earlier runs."
    )
    DEBUG_LEVEL = _Entry(
        "debug-level",
        "invalid",
        "The cycles are inflated: {sign:clause}, so {intruder:clause} run inside the layer timers.",
        "Measure again with debug level 1 and writeTraceLevel = 0.",
    )
    TRACING_OFF = _Entry(
        "tracing-off",
        "warning",
        "This inference config has {key} = 0, which prints no table, so it is not the one that made this trace.",
    )
    MULTI_CORE = _Entry(
        "multi-core",
        "invalid",
        "Several C7x cores ran this network ({sign:clause}). Each cell is the maximum over the cores, so the layers' "
        "sum is not the latency.",
        "Read the latency from the network total, or compile for one core to study layers.",
    )
    INCOMPLETE_TABLE_SHORT = _Entry(
        "incomplete-table",
        "invalid",
        "The table{subgraph:of} looks cut off: {missing:.0%} of the network's cycles have no row.",
        "Capture the whole log.",
    )
    INCOMPLETE_TABLE_MODEL = _Entry(
        "incomplete-table",
        "invalid",
        "The table{subgraph:of} has no row for the model's {layers:layers}, so the total is too low and the match "
        "with the model is unconfirmed.",
        "Capture the whole log.",
    )
    INCOMPLETE_TABLE_DAMAGED = _Entry(
        "incomplete-table",
        "invalid",
        "No table{subgraph:of} is intact ({damage:clause}). Each layer shows the median of the rows that were seen, and"
        " layers may be missing.",
        "Capture over ssh or with {tidlperf record}.",
    )
    DAMAGED_TABLE = _Entry(
        "damaged-table",
        "warning",
        "Left out {count} of {frames:#table}{subgraph:of} as damaged (first: {damage:clause}).",
        "Capture over ssh or with {tidlperf record}.",
    )
    DAMAGED_TABLE_UNREAD = _Entry(
        "damaged-table",
        "warning",
        "Left out {tables:#table} whose header or rows could not be read: the log is cut there, or other "
        "output is mixed in.",
    )
    REPEATED_IDS = _Entry(
        "repeated-ids",
        "warning",
        "There are several rows for {layers:layers}{subgraph:of}. They were added up as tiles of one layer, but no "
        "sum line confirms that.",
    )
    REPEATED_IDS_FRAMES = _Entry(
        "repeated-ids",
        "warning",
        "The layer ids start over with no header between, so the rows were read as several frames.",
    )
    UNLIKE_FRAMES = _Entry(
        "unlike-frames",
        "warning",
        "The frames{subgraph:of} have the same layer ids but plainly different timings, so their median may describe "
        "none of them.",
        "If they come from different subgraphs, give {--split}. If they come from different runs, cut the log.",
    )
    NO_CHECKSUM = _Entry(
        "no-checksum",
        "note",
        "Nothing shows that the table{subgraph:of} is complete: it has no sum line, network total or model to check "
        "against.",
    )
    CLOCK_ASSUMED = _Entry(
        "clock-assumed",
        "warning",
        "The gap may come from the assumed 1000 MHz clock: an AM62A runs at 850 MHz and shows a false gap of 15%.",
        "Set {--soc} or {--clock-mhz}.",
    )
    LAYERS_EXCEED = _Entry(
        "layers-exceed",
        "warning",
        "The layers{subgraph:of} take {excess:.1%} more than the network's total. Either the clock is higher than "
        "{mhz:g} MHz, or several cores ran them.",
        "If it is the clock, set {--clock-mhz}.",
    )
    TIMING_STEP = _Entry(
        "timing-step",
        "warning",
        "From this line on, the frames{subgraph:of} take {after_ms:.3f} ms instead of {before_ms:.3f} ms, so one "
        "median cannot describe them all.",
        "Cut the log at this line, or leave out the earlier frames with {--warmup}.",
    )
    SPLIT_GUESSED = _Entry(
        "split-guessed",
        "warning",
        "The tables were read as {subgraphs:networks}, which is a guess. They also fit {other_subgraphs:networks}, "
        "and then each network's total, and maybe its name, would differ.",
        "Give {--split:split} for the first reading, or {--split:other_split} for the second.",
    )
    SPLIT_GUESSED_CALLS = _Entry(
        "split-guessed",
        "warning",
        "The tables were read as {subgraphs:networks}. The log does not show which tables make one inference, and "
        "another choice gives other totals.",
        "If the calls shown for each subgraph are right, give {--split:split}.",
    )
    SPLIT_GUESSED_INTERRUPTED = _Entry(
        "split-guessed",
        "warning",
        "The tables were read as {subgraphs:networks}, of which one runs in the middle of each call of another. "
        "That is a guess: the subgraphs can be grouped in another way, which gives other totals.",
        "Give each network's artifacts folder.",
    )
    SPLIT_SLIPPED = _Entry(
        "split-slipped",
        "warning",
        "Some inferences lack a subgraph's table. Those tables are assumed lost, so the total counts each "
        "subgraph once.",
        "Capture over ssh or with {tidlperf record}.",
    )
    SPLIT_SLIPPED_COUNTED = _Entry(
        "split-slipped",
        "warning",
        "The subgraphs are not called equally often, and the log is damaged. If it lost whole tables, the "
        "call counts are wrong.",
        "Capture over ssh or with {tidlperf record}.",
    )
    SPLIT_SLIPPED_MIXED = _Entry(
        "split-slipped",
        "warning",
        "Many tables contain rows from other tables, as when two processes print at once. A network may be "
        "missing, or have "
        "another's rows.",
        "Capture each process alone.",
    )
    NAMES_GUESSED = _Entry(
        "names-guessed",
        "warning",
        "Only the load order ties {names:list} to their tables, so the names may be swapped.",
        "Give each one's {--model}, or capture each alone.",
    )
    SEVERAL_NETWORKS = _Entry(
        "several-networks",
        "note",
        "Percentages are relative to each network's own time.",
        "{--subgraph NAME} picks one.",
    )
    SEVERAL_NETWORKS_APART = _Entry(
        "several-networks",
        "note",
        "Percentages are relative to each network's own time.",
        "{--subgraph NAME} picks one. To compare separate runs, give each one's log to {tidlperf compare}.",
    )
    TWO_RUNS = _Entry(
        "two-runs",
        "note",
        "These are two runs of one model (inferred). From the first to the second, the latency changed by "
        "{change:+.1%} "
        "(verdict: {verdict}).",
        "To see where, open the ticket's diff.html, or give the ticket alone to {tidlperf diff}.",
    )
    TWO_RUNS_NUMBERED = _Entry(
        "two-runs",
        "note",
        "This report numbers the subgraphs of both runs in one sequence. For example, the second run's layer {alone}, "
        "as the post and the sender call it, is {here} here.",
    )
    CALL_UNUSED = _Entry(
        "several-networks",
        "warning",
        "The call's time or profile was not used, since it covers one network and there are several.",
        "Pick its network with {--subgraph NAME}.",
    )
    CALL_UNUSED_RUNS = _Entry(
        "two-runs", "warning", "The whole call's time is left out, since it could belong to either run."
    )
    FILES_SKIPPED = _Entry("files-skipped", "note", "Only its logs were read. Left out: {names:list}.")
    FILES_SKIPPED_REPORTS = _Entry("files-skipped", "warning", "These were not treated as runs: {names:list}.")
    ORDER_UNKNOWN = _Entry(
        "order-unknown",
        "warning",
        "The runs' names do not show which is the last.",
        "Write each date as 2026-12-31, and pad numbers to the same length; or, with two runs, give {--baseline}.",
    )
    RUN_UNREADABLE = _Entry("run-unreadable", "warning", "This run cannot be read.")
    FILES_SKIPPED_BY_NUMBER = _Entry(
        "files-skipped",
        "warning",
        "Subgraphs are numbered through all the logs, and number {number} is in {used:list}. Left out: {names:list}.",
    )
    SUBGRAPH_MISSING = _Entry(
        "subgraph-missing",
        "invalid",
        "{stated_by:clause} has {expected:#subgraph}, but only {found} printed tables, so the total is not a whole "
        "inference.",
    )
    SUBGRAPH_MISSING_ESTIMATE = _Entry(
        "subgraph-missing",
        "invalid",
        "The artifacts give no figure for {subgraphs:list}, so the total is not a whole inference.",
    )
    NETWORK_MISSING = _Entry(
        "network-missing",
        "warning",
        "Some loaded models printed no table, so these figures may miss some of the C7x's work.",
        "Capture each process alone; or, if the others never ran, pick this one with {--subgraph:name}.",
    )
    EMPTY_LOG_OTHER = _Entry(
        "empty-log",
        "warning",
        "It is a compiler file or a profile, not a trace.",
        "Pass it with {option:clause}.",
    )
    COMPILE_FAILED = _Entry(
        "compile-failed",
        "warning",
        "The compile log shows that memory planning failed (TIDL_E_DATAFLOW_INFO_NULL), so that build runs only in "
        "emulation.",
        "Compile again, and read the errors above that line.",
    )
    COMPILE_FAILED_CALIBRATION = _Entry(
        "compile-failed",
        "warning",
        "The compile log starts a calibration and never completes it, so that build cannot run; or the log is "
        "cut short.",
        "Feed the compiler as many frames as calibration_frames says.",
    )
    FLOAT_BUILD = _Entry(
        "float-build",
        "warning",
        "Every layer in these artifacts is 32-bit, which no board can run.",
        "Give the artifacts of the 8-bit or 16-bit build.",
    )
    EMPTY_LOG = _Entry("empty-log", "warning", "It has no cycle table, and adds nothing to this report.")
    APPLICATION_UNUSED = _Entry(
        "application-unused",
        "warning",
        "The application's times belong to {names:list}, not to this network, so they are left out.",
    )
    MODEL_UNCONFIRMED_IDS = _Entry(
        "model-unconfirmed",
        "warning",
        "Without layer_info.txt or the graph, rows{subgraph:of} were joined to the model by data id. In release 8 "
        "that can attach the wrong layer.",
        "Pass the whole artifacts folder.",
    )
    MODEL_UNCONFIRMED_CONSTANTS = _Entry(
        "model-unconfirmed",
        "warning",
        "There is no row{subgraph:of} for the model's {layers:layers}. A layer with no row is assumed to be "
        "an input or a constant. "
        "layer_info.txt alone cannot confirm that: pass the whole artifacts folder.",
    )
    MODEL_UNCONFIRMED_TYPES = _Entry(
        "model-unconfirmed",
        "warning",
        "The table's LayerType differs from the model's for {layers:layers}{subgraph:of}. The artifacts may "
        "come from another build, or this TIDL release may number the types differently.",
    )
    MODEL_UNCONFIRMED_INDEX = _Entry(
        "model-unconfirmed",
        "warning",
        "Rows{subgraph:of} were joined to the model by TVM's Idx, and the layers' types cannot confirm that it is "
        "their id. A row may have another layer's name.",
    )
    MODEL_UNCONFIRMED_ORDER = _Entry(
        "model-unconfirmed",
        "warning",
        "Several of the model's subgraphs have the same layer ids. They are assumed to have run in the "
        "model's order. If they did not, their names are swapped.",
        "To be sure, pass the board's /tmp/tidl_trace_*_perf.csv files.",
    )
    MODEL_UNCONFIRMED_SHARED = _Entry(
        "model-unconfirmed",
        "warning",
        "One set of artifacts was used for {names:list}. If those are different builds, some layers' names and shapes"
        " may be wrong.",
        "Give each build its own {--model}.",
    )
    MODEL_UNCONFIRMED_SEVERAL = _Entry(
        "model-unconfirmed",
        "warning",
        "The artifacts of {models:list} all fit these layer ids. They were paired with the networks in the order "
        "given, so the layers' names may be another model's.",
    )
    MODEL_UNCONFIRMED_DEPLOYED = _Entry(
        "model-unconfirmed",
        "warning",
        "Nothing shows that the model's folder belongs to the model that ran: it has no layer files, and the "
        "log has no "
        "start-up line.",
        "Pass the whole artifacts folder, or capture from the application's start.",
    )
    MODEL_OF_ANOTHER = _Entry(
        "model-mismatch",
        "warning",
        "The model's folder belongs to another model, and was left out: {cause}.",
        "Give {--model} the folder used for this run.",
    )
    MODEL_PARTIAL = _Entry(
        "model-partial", "warning", "The artifacts do not describe {subgraphs:list}, whose layers stay unnamed."
    )
    MODEL_UNUSED = _Entry("model-partial", "warning", "The artifacts of {name} fit no table, and were left out.")
    MODEL_SPARE = _Entry(
        "model-partial",
        "warning",
        "The artifacts also hold {subgraphs:list}, which looks like a leftover of an earlier build, and was left out."
        " If you compiled with enable_rt_multi_subgraph_support, it belongs to this model, and the total is too low. "
        "A trace will tell.",
    )
    ONNX_DIFFERS = _Entry(
        "onnx-differs",
        "warning",
        "The ONNX file does not fit {count:#layer}, for which no node is shown. For example, {first}.",
        "Check that it is the file that was compiled.",
    )
    ONNX_DIFFERS_SURPLUS = _Entry(
        "onnx-differs",
        "warning",
        "No layer matches {count:,} of the ONNX file's convolutions.",
        "Check that it is the file that was compiled.",
    )
    ONNX_UNCHECKED = _Entry(
        "onnx-unchecked",
        "warning",
        "The ONNX file's shapes could not be inferred for {count:#layer}, so no size was checked there.",
        "Make sure that it is the file that was compiled.",
    )
    ARTIFACT_UNREADABLE = _Entry("artifact-unreadable", "warning", "Left out, because {error}.")
    CONFIG_CONFLICT = _Entry(
        "config-conflict",
        "warning",
        "{key} is {value} here, but {other} in {other_file}. The first was used; the config in the artifacts is the "
        "one that the compiler saw.",
    )
    SOC_CONFLICT = _Entry(
        "soc-conflict",
        "warning",
        "The SoC is assumed to be {chosen}, but the artifacts were compiled for {compiled:or}.",
        "Check {--soc}, or compile again.",
    )
    SOC_ASSUMED = _Entry(
        "soc-assumed",
        "warning",
        "The SoC is unknown, so the minimum cycles assume the fastest known MMA.",
        "Set {--soc}.",
    )
    UNDER_FLOOR = _Entry(
        "under-floor",
        "warning",
        "According to the trace, {layers:layers} ran faster than this SoC's peak rate allows.",
        "Check that {--soc} and {--model} match this run.",
    )
    IMPLAUSIBLE_ESTIMATE = _Entry(
        "implausible-estimate",
        "warning",
        "The compiler's estimate for {layers:layers} contradicts the layer's own shapes ({stated_bytes:size} of "
        "{tensor} where the tensor has {actual_bytes:size}), and is {share:.0%} of the estimated total.",
        "Do not rely on it.",
    )
    ESTIMATE_ONLY_COMPILER = _Entry(
        "estimate-only",
        "invalid",
        "Nothing was measured: these are the compiler's estimates.",
        "For real times, run {tidlperf bench}.",
    )
    ESTIMATE_ONLY_WORK = _Entry(
        "estimate-only",
        "invalid",
        "Nothing was measured, and one build or both lack the compiler's estimates, so only their work (MACs) is "
        "compared. Work is a poor guide to time.",
        "Add traces from the board.",
    )
    ESTIMATE_ONLY_FLOOR = _Entry(
        "estimate-only",
        "invalid",
        "Nothing was measured or estimated, so this shows work (MACs), which is a poor guide to time.",
        "For the time, run {tidlperf bench} on the model, or add a trace.",
    )
    ESTIMATE_ONLY_DEPLOYED = _Entry(
        "estimate-only",
        "invalid",
        "Nothing was measured, and the artifacts do not list their layers, so this shows the work (MACs) of the ONNX "
        "file's nodes. Work is a poor guide to time.",
        "For the time, run {tidlperf bench} on this folder.",
    )
    ESTIMATE_ONLY_ONNX = _Entry(
        "estimate-only",
        "invalid",
        "Nothing was compiled or measured, so this shows the work (MACs) of the file's nodes. Work is a poor guide to "
        "time, and says nothing of which nodes TIDL supports.",
        "For the time, compile it and run {tidlperf bench}.",
    )
    ESTIMATE_ONLY_CALL = _Entry(
        "estimate-only",
        "warning",
        "Only the whole call was measured. The layers' figures are the compiler's estimates, or their work.",
        "Add a trace from the board for real cycles.",
    )
    ESTIMATE_ONLY_ONE_CALL = _Entry(
        "estimate-only",
        "invalid",
        "Only one side was timed on a board, so no measured time is compared.",
        "Time both with {tidlperf bench}.",
    )
    RESULT_DIFFERS = _Entry(
        "result-differs",
        "warning",
        "This gives {stated_ms:.3f} ms for the {what}, but in the trace the C7x takes {traced_ms:.3f} ms. It "
        "comes from another build or clock, so its times and accuracy are left out.",
    )
    RESULT_OF_OTHER_SOC = _Entry(
        "result-differs",
        "warning",
        "This was measured on {board}, not {soc}, so its times and accuracy are left out.",
    )
    NO_SHARED_TOTAL = _Entry(
        "no-shared-total",
        "warning",
        "{calls} has only the call's time and {layers} lacks it, so they have no time in common.",
        "Capture both the same way.",
    )
    CALL_EXCEEDS = _Entry(
        "call-exceeds",
        "warning",
        "The parts of the call add up to {parts_ms:.3f} ms, more than its {wall_ms:.3f} ms. They come from "
        "different runs, or the clock is wrong.",
    )
    CALL_EXCEEDS_TURN = _Entry(
        "call-exceeds",
        "warning",
        "The networks add up to {parts_ms:.3f} ms, more than the {wall_ms:.3f} ms given for all of them. "
        "That time comes from another run or covers only one network, or the clock is wrong.",
    )
    FRAMES_OVER_BUDGET = _Entry(
        "frames-over-budget",
        "warning",
        "Frames over {budget_ms:g} ms: {over:,} of {frames:,}, and the worst takes {worst_ms:,.3f} ms.",
    )
    FRAMES_OVER_BUDGET_WAITING = _Entry(
        "frames-over-budget",
        "warning",
        "Frames over {budget_ms:g} ms if they wait: {over:,} of {frames:,}, and the worst takes {worst_ms:,.3f} ms.",
    )
    APPLICATION_OVER_BUDGET = _Entry(
        "application-over-budget",
        "warning",
        "The application takes {frame_ms:,.1f} ms a frame, which is over {budget_ms:g} ms. The budget's verdict is on "
        "the network's call alone.",
        "To judge the frame too, give {--fps}.",
    )
    FEW_FRAMES = _Entry(
        "few-frames",
        "warning",
        "With only {frames:#frame}, p{percentile:g} means little: a rare late frame could be missed.",
        "Capture {needed:,} or more.",
    )
    OPTION_UNUSED = _Entry(
        "option-unused",
        "warning",
        "{option:option} had no effect on any input. A saved run keeps the settings that it was made with.",
        "Give it with the trace itself.",
    )
    RECORDING_UNREADABLE = _Entry(
        "recording-unreadable",
        "warning",
        "The recorded facts are damaged or from a newer tidlperf, and were left out, the clock included.",
        "Upgrade tidlperf, or set {--soc} or {--clock-mhz}.",
    )
    CLOCKS_DIFFER = _Entry(
        "clocks-differ",
        "warning",
        "The clocks differ ({before:g} and {after:g} MHz), so times are compared instead of cycles.",
    )
    CLOCK_BORROWED = _Entry(
        "clock-borrowed", "warning", "The clock is unknown, and is assumed to be the other run's {mhz:g} MHz."
    )
    CLOCK_BORROWED_RUN = _Entry(
        "clock-borrowed",
        "warning",
        "This run's clock was not recorded, and is assumed to be another run's {mhz:g} MHz.",
    )
    CLOCK_ASSUMED_AMONG_OTHERS = _Entry(
        "clock-assumed",
        "warning",
        "The clock of {labels:list} is only assumed, and the runs' clocks differ.",
        "Save each run's report with its own {--soc} or {--clock-mhz}.",
    )
    OFFLOAD_FELL = _Entry(
        "offload-fell",
        "invalid",
        "The number of nodes on Arm went from {before} to {after}. Their time is not counted in any layer, "
        "so the inference may be slower "
        "even if the layers are faster.",
        "To see it, save both reports with {--wall-ms}.",
    )
    OFFLOAD_MAY_HAVE_FALLEN = _Entry(
        "offload-fell",
        "invalid",
        "The number of subgraphs went from {before} to {after}, and nothing shows that the rest stayed off Arm.",
        "Capture the start-up lines too, or save both reports with {--wall-ms}.",
    )
    NETWORKS_DIFFER = _Entry(
        "networks-differ",
        "invalid",
        "Only this run has {names:list}, so there is no verdict there.",
        "To compare one network alone, pick it with {--subgraph NAME}.",
    )
    CALLS_DIFFER = _Entry(
        "calls-differ",
        "warning",
        "The subgraphs are not called as often as in the other run, and the totals count that. With the same "
        "call counts, the layers change by {change:+.1%}.",
    )
    INPUT_CHANGED = _Entry(
        "input-changed", "warning", "The input changed from {before} to {after}, so a call does different work."
    )
    SOCS_DIFFER = _Entry("socs-differ", "warning", "The SoCs differ: {before} before, and {after} after.")
    DEBUG_LEVELS_DIFFER = _Entry(
        "debug-levels-differ",
        "warning",
        "The debug levels differ ({before} and {after}), which alone changes the cycles.",
        "Measure both at level 1.",
    )
    SUBGRAPHS_DIFFER = _Entry(
        "subgraphs-differ",
        "invalid",
        "This compares {after} with {before}, so the change means nothing.",
        "Pick the same subgraph on both sides with {--subgraph}, or none on either.",
    )
    NOT_ALIGNED = _Entry(
        "not-aligned",
        "warning",
        "The two runs' layers could not be paired, so only totals and kinds are compared. Either their ids, names and"
        " shapes differ, or the subgraphs are cut at different places.",
        "Each side's artifacts would help ({--model}, {--model-after}).",
    )
    NOT_ALIGNED_WITH_ARTIFACTS = _Entry(
        "not-aligned",
        "warning",
        "Most layers of one side match none of the other, so only totals and kinds are compared.",
        "Check that both are builds of one model.",
    )
    NOT_ALIGNED_CUT = _Entry(
        "not-aligned",
        "warning",
        "The model is cut differently (subgraphs: {before} before, {after} after), so only totals and kinds are "
        "compared. Time that moved to or from Arm is in neither total.",
    )
    OUTSIDE_LAYERS_CHANGED = _Entry(
        "outside-layers-changed",
        "warning",
        "The C7x's time outside the layers changed by {delta_ms:+.3f} ms, which the layers' total does not show.",
    )
    COMMAND_FAILED_AFTER_TABLES = _Entry(
        "command-failed", "warning", "An error follows the last table{error:aside}, so the run may have been cut short."
    )
    COMMAND_FAILED = _Entry(
        "command-failed", "warning", "The recorded command ended with status {status}, so the log may be cut short."
    )


def notice(which: Warn, /, file: str | None = None, line: int | None = None, **evidence: Datum | None) -> Notice:
    """The warning, with its sentences filled in from the evidence. Evidence that is None is left out."""
    entry = which.value
    stated = {name: datum for name, datum in evidence.items() if datum is not None}
    message = Message(template_pieces(entry.fact, stated, CLAUSES), template_pieces(entry.remedy, stated, CLAUSES))
    return Notice(
        code=entry.code, message=message, severity=entry.severity, file=file, line=line or None, evidence=stated
    )


def merge_across_runs(notices: Iterable[Notice]) -> list[Notice]:
    """The warnings of a diff or a comparison. A warning that several runs have is merged into one that names them."""
    alike: dict[Hashable, list[Notice]] = {}
    for warning in notices:
        # In a diff, `side` names the run, and warnings about different networks must stay apart.
        # In a comparison, `network` holds the run's name instead, so it must not be part of the key.
        network = warning.network if warning.side else None
        alike.setdefault((warning.code, warning.message, bool(warning.side), network), []).append(warning)
    return [warning for group in alike.values() for warning in _merge_runs(group)]


def _merge_runs(alike: list[Notice]) -> list[Notice]:
    """Merges several runs' copies of one warning into a single warning that names the runs.

    The copies are returned unchanged if merging would hide where each comes from.
    """
    first = alike[0]
    if first.side:  # the warnings are from a diff
        if len({warning.side for warning in alike}) == 1:
            return alike
        if (
            len({warning.file for warning in alike}) > 2
        ):  # a side has several files, and "Both runs" would not say which
            return alike
        return [replace(first, side="Both runs", file=None, line=None)]
    # In a comparison, a warning's `network` holds the name of its run.
    run_names = [warning.network or PurePath(warning.file or "").name for warning in alike]
    if len(alike) == 1 or not all(run_names):
        return alike
    return [replace(first, network=comma_list(dict.fromkeys(run_names), most=3), file=None, line=None)]


def sort_by_severity(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """The notices with the gravest first, and none twice."""
    distinct: dict[Hashable, Notice] = {}
    for warning in notices:
        distinct.setdefault((warning.message_with_side, warning.file, warning.network), warning)
    return tuple(sorted(distinct.values(), key=lambda warning: _GRAVEST_FIRST.index(warning.severity)))
