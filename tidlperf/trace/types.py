"""What a log or a profile holds, as printed. Judging it is the analysis's job."""

from typing import Any, Literal

from msgspec import Struct, field
from numpy.typing import NDArray

from tidlperf.files import Input
from tidlperf.records import Number
from tidlperf.trace.loops import Loop
from tidlperf.trace.recording import Recording

Array = NDArray[Any]

ID_COLUMN = "Layer"
CYCLES_COLUMN = "Layer Cycles"
DDR_COLUMNS = ("DDRBWReadInBytes", "DDRBWWriteInBytes")
# What TVM's own table calls LayerType, TotalCycles, KernelCycles and DMAPipeup. No layout of TIDL's has just these.
TVM_COLUMNS = ("LayerType", CYCLES_COLUMN, "kernelOnlyCycles", "dmaPipeupCycles")

IndicatorKind = Literal[
    "debug-level",
    "trace-level",  # debugTraceLevel
    "rt-debug",  # TIDL_RT_DEBUG
    "perf-traces",  # enableLayerPerfTraces
    "write-trace-level",
    "layer-prints",
    "emulation",
    "no-nodes-offloaded",
    "no-allowed-nodes",
    "no-provider",
    "no-soc",
    "runtime-failed",
    "wrong-release",
    "no-memory",
    "no-file",
    "named-error",
    "kernel-refused",
    "no-channel",
    "leaked",
    "no-transpose",
    "call-failed",
    "not-loaded",
    "no-state",
    "unknown-error",  # the runtime's
    "other-error",  # anyone's
    "profile",
    "error-line",  # only in stored tickets, beside runtime-failed
    "runtime",
    "gst-apps",
    "compile-log",
    "artifact",
    "wrapped-table",
    "unread-table",
    "lost-table",
    "joined-tables",
    "unread-recording",
]
DEBUG_LEVEL_INDICATORS: tuple[IndicatorKind, ...] = (
    "debug-level",
    "trace-level",
    "rt-debug",
    "perf-traces",
    "write-trace-level",
)
ERROR_INDICATORS: tuple[IndicatorKind, ...] = (
    "wrong-release",
    "no-memory",
    "no-file",
    "named-error",
    "kernel-refused",
    "no-channel",
    "leaked",
    "no-transpose",
    "call-failed",
    "not-loaded",
    "runtime-failed",
    "no-state",
    "unknown-error",
)
# Their values are whole lines, which may hold a name or a path.
QUOTED_INDICATORS: tuple[IndicatorKind, ...] = ("unknown-error", "other-error")
FAILURE_INDICATORS: tuple[IndicatorKind, ...] = (
    *ERROR_INDICATORS,
    "no-provider",
    "no-soc",
    "no-allowed-nodes",
    "no-nodes-offloaded",
)
# These are about the file as a whole, and belong to no run in it.
WHOLE_LOG_INDICATORS: tuple[IndicatorKind, ...] = ("runtime", "compile-log", "artifact", "profile")


class CallTimes(Struct, frozen=True):
    """A `Sub Graph Stats` line, in microseconds."""

    copy_in: float
    process: float
    copy_out: float


class MeanTime(Struct, frozen=True):
    """A `NETWORK_EXECUTION_TIME` line. Every table that it covers holds the same one."""

    line: int
    ms: float
    traffic: tuple[float, ...] | None = None  # MB in one frame: read, written and their sum

    @property
    def ddr_mb(self) -> float | None:
        """The DDR traffic of one frame. A sum of 0 was not measured."""
        if not self.traffic:
            return None
        return self.traffic[-1] or None


class Label(Struct, frozen=True, kw_only=True):
    """Whose a table is. No log says; only a file's name or a ticket can."""

    subgraph: str
    network: int = 0
    last_frame: bool = False  # a perf.csv holds the last frame, which is no warm-up
    broken: bool = False
    calls_per_inference: Number = 1
    mixed: bool = False
    frame: int | None = None  # its number among its subgraph's tables, in all of the sender's logs
    frames_in_earlier_logs: int = 0


class Table(Struct, eq=False, kw_only=True):
    """One printed table. The reader fills in the totals that follow it; nothing changes it afterwards."""

    line: int
    columns: tuple[str, ...]
    ids: Array
    cells: Array  # one row for each of `columns`, one column for each of `ids`
    printed_sum: int | None = None
    network_cycles: int | None = None
    call_times: CallTimes | None = None
    tsc_cycles: int | None = None
    mean_time: MeanTime | None = None
    broken_line: int | None = None  # the first piece of a row that could not be read
    is_emulated: bool = False  # printed under an emulator's banner
    label: Label | None = None
    index_in_call: int = 0  # a merged model prints several tables in one call

    @property
    def cycles(self) -> Array:
        row: Array = self.cells[self.columns.index(CYCLES_COLUMN)]
        return row


class ModelLoad(Struct, frozen=True, kw_only=True):
    """The start-up lines of one model."""

    folder: str | None = None
    subgraphs: int | None = None
    offloaded_nodes: int | None = None
    total_nodes: int | None = None
    core: int | None = None
    first_core: int | None = None  # of a network that runs on several


class CallSummary(Struct, frozen=True):
    """The mean time of a call, as TI's examples print it."""

    tables_before: int  # in its segment
    name: str | None
    total_ms: float
    offload_ms: float | None
    with_copies: bool = False  # the older `Total time` leaves them out


class Indicator(Struct, frozen=True):
    """A line that bears on whether the tables can be trusted. `value` is a number, a fixed phrase or a quote."""

    kind: IndicatorKind
    line: int
    value: str = ""
    count: int = 1


class Facts(Struct, frozen=True, kw_only=True):
    """What a log says beside its tables: about all of it, or about one run or network."""

    indicators: tuple[Indicator, ...] = field(default=(), name="signs")  # tickets store it as "signs"
    offloaded_nodes: int | None = None
    total_nodes: int | None = None
    example_total_ms: float | None = None
    example_offload_ms: float | None = None
    example_with_copies: bool = False
    core: int | None = None  # `core` and `first_core` are as in `ModelLoad`
    first_core: int | None = None
    loops: tuple[Loop, ...] = ()  # those that it printed
    recording: Recording | None = None

    @property
    def every_loop(self) -> tuple[Loop, ...]:
        """The loops that the recorder timed, and then those that the application printed."""
        if not self.recording:
            return self.loops
        return (*self.recording.loops, *self.loops)

    def indicators_of(self, *kinds: IndicatorKind) -> list[Indicator]:
        return [indicator for indicator in self.indicators if indicator.kind in kinds]


class LogSegment(Struct, frozen=True):
    """Start-up lines and the tables that follow them. It is a run, unless its tables show an earlier one going on."""

    tables: tuple[Table, ...]
    loads: tuple[ModelLoad, ...] = ()
    summaries: tuple[CallSummary, ...] = ()
    facts: Facts = Facts()
    ends_in_failure: bool = False  # no table came after its last failure


class Log(Struct, frozen=True):
    source: Input
    segments: tuple[LogSegment, ...]
    facts: Facts = field(default_factory=Facts)
    private_texts: frozenset[str] = frozenset()  # users, hosts and paths: what a ticket is searched for
    continues_previous_log: bool = False  # as a rotated app.log continues app.log.1

    @property
    def tables(self) -> list[Table]:
        return [table for segment in self.segments for table in segment.tables]


class ProfiledNode(Struct, frozen=True):
    name: str
    op: str | None
    ms: float
    offloaded: bool


class ArmProfile(Struct, frozen=True, kw_only=True):
    """Each time is the median over the calls; of three or more, the first is left out as warm-up."""

    source: Input
    calls: int
    wall_ms: float
    nodes: tuple[ProfiledNode, ...] = ()  # in run order
    arm_ms: float | None = None
    offloaded_ms: float | None = None  # whole TIDL nodes, with their copies
    copy_in_ms: float | None = None
    process_ms: float | None = None
    copy_out_ms: float | None = None
    threads: int | None = None
    working_threads: int | None = None
