"""The Arm side of a call: an ONNX Runtime profile, a dump of `get_TI_benchmark_data()`, or TVM's node trace."""

import re
from bisect import bisect_right
from statistics import median
from typing import Any

from msgspec import Struct

from tidlperf.errors import unreadable
from tidlperf.files import Input, decode_text, describe_input, parse_json
from tidlperf.trace.types import ArmProfile, ProfiledNode

_REMEDY = "{--arm-profile} takes ONNX Runtime's profile, get_TI_benchmark_data() as JSON, or TVM's node trace as text."
_TVM_HEADING = re.compile(r"Trace size:.{0,200}?core: *(\w+)")
_TVM_NODE = re.compile(r"node +\d{1,10}: +(\S{1,500}) +([0-9]{1,12}(?:\.[0-9]{1,12})?) +microseconds")
_SUBGRAPH_STAMP = re.compile(r"ts:subgraph_(.+)_proc_start")
_KERNEL = "_kernel_time"


class _Event(Struct, frozen=True):
    """An event of ONNX Runtime's profile. Times are in microseconds."""

    start: float
    end: float
    name: str
    args: dict[str, Any]

    @property
    def offloaded(self) -> bool:
        return "TIDL" in str(self.args.get("provider")) or self.name.startswith("TIDLExecutionProvider")


def read_arm_profile(name: str, content: bytes) -> ArmProfile:
    """Reads any of the three forms, which it tells apart by the content."""
    source = describe_input(name, "arm-profile", content)
    text = decode_text(content)
    if _TVM_NODE.search(text):
        return _read_tvm_trace(source, text)
    records = _records_in(parse_json(name, content))
    dumps = [record for record in records if "ts:run_start" in record]
    if dumps:
        return _read_benchmark_data(source, dumps)
    return _read_onnx_profile(source, records)


def _records_in(data: Any) -> list[dict[str, Any]]:
    """The objects in a JSON list, or under "traceEvents"; or the one object that `data` is."""
    if isinstance(data, dict):
        data = data.get("traceEvents", [data])
    if not isinstance(data, list):
        return []
    return [record for record in data if isinstance(record, dict)]


def _is_time(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 2**64


def _without_warm_up(calls: list[Any]) -> list[Any]:
    """The calls without the first, where there are three or more."""
    return calls[1:] if len(calls) >= 3 else calls


def _read_benchmark_data(source: Input, dumps: list[dict[str, Any]]) -> ArmProfile:
    """Reads dumps of `get_TI_benchmark_data()`, one for each call. Their time stamps are in nanoseconds."""

    def span_ms(dump: dict[str, Any], stamp: str) -> float:
        start = dump.get(f"ts:{stamp}_start")
        end = dump.get(f"ts:{stamp}_end")
        if not (_is_time(start) and _is_time(end) and end and start <= end):  # a stamp of 0 was never set
            cause = "has time stamps that are missing, zero or out of order"
            raise unreadable(source.name, cause, "Run with TIDL_RT_PERFSTATS=1, and dump the data after a call.")
        return float(end - start) / 1e6

    def phase_ms(phase: str) -> float | None:
        """The median time of a phase, added over the subgraphs. None if any call has no subgraph."""
        spans_by_call = []
        for dump in _without_warm_up(dumps):
            subgraphs = [match[1] for match in map(_SUBGRAPH_STAMP.fullmatch, dump) if match]
            spans_by_call.append([span_ms(dump, f"subgraph_{subgraph}_{phase}") for subgraph in subgraphs])
        return median(map(sum, spans_by_call)) if all(spans_by_call) else None

    wall = median(span_ms(dump, "run") for dump in _without_warm_up(dumps))
    copy_in, process, copy_out = map(phase_ms, ("copy_in", "proc", "copy_out"))
    return ArmProfile(
        source=source, calls=len(dumps), wall_ms=wall, copy_in_ms=copy_in, process_ms=process, copy_out_ms=copy_out
    )


def _read_tvm_trace(source: Input, text: str) -> ArmProfile:
    """Reads TVM's node traces, one for each call. `Graph` is the whole call, and `tidl_<n>` a subgraph."""
    before_any_heading, *parts = _TVM_HEADING.split(text)  # in `parts`, a core's name and its trace alternate
    traces = [before_any_heading]  # a trace without a heading is taken to be of the Arm core
    for core, trace in zip(parts[::2], parts[1::2], strict=True):
        if core.lower() == "arm":
            traces.append(trace)
    calls: list[dict[str, float]] = []
    for trace in traces:
        ms_by_node: dict[str, float] = {}
        for name, microseconds in _TVM_NODE.findall(trace):  # an operator that is used twice has one name
            ms_by_node[name] = ms_by_node.get(name, 0) + float(microseconds) / 1000
        if ms_by_node.get("Graph"):
            calls.append(ms_by_node)
    if not calls:
        raise unreadable(
            source.name, "has no complete TVM trace of the Arm core, with its Graph line", "Run with TVM_RT_DEBUG=1."
        )
    after_warm_up = _without_warm_up(calls)
    nodes = tuple(
        ProfiledNode(
            name, None, median(call.get(name, 0) for call in after_warm_up), bool(re.fullmatch(r"tidl_\d+", name))
        )
        for name in after_warm_up[0]
        if name != "Graph"
    )
    return ArmProfile(
        source=source,
        calls=len(calls),
        wall_ms=median(call["Graph"] for call in after_warm_up),
        nodes=nodes,
        arm_ms=sum(node.ms for node in nodes if not node.offloaded) if nodes else None,
        offloaded_ms=sum(node.ms for node in nodes if node.offloaded) or None,
    )


def _read_onnx_profile(source: Input, records: list[dict[str, Any]]) -> ArmProfile:
    """Reads ONNX Runtime's profile, in which a `model_run` event is a call and a kernel event is a node."""
    events = _events_by_start(records)
    runs = [event for event in events if event.name == "model_run"]
    if not runs:
        raise unreadable(source.name, "has no model_run event and no ts:run_start", _REMEDY)
    calls = _without_warm_up(_kernel_events_by_run(events, runs))  # each call is a list of its nodes' events
    nodes = _median_nodes(calls)
    offloaded = [_covered_ms([event for event in call if event.offloaded]) for call in calls]
    # The time on Arm is the time in which some node was running, but no node that is offloaded to TIDL.
    on_arm = [_covered_ms(call) - offloaded_ms for call, offloaded_ms in zip(calls, offloaded, strict=True)]
    threads, working = _thread_counts([event for call in calls for event in call])
    return ArmProfile(
        source=source,
        calls=len(runs),
        wall_ms=median(run.end - run.start for run in _without_warm_up(runs)) / 1000,
        nodes=nodes,
        arm_ms=median(on_arm) if nodes else None,
        offloaded_ms=median(offloaded) if any(offloaded) else None,
        threads=threads,
        working_threads=working,
    )


def _events_by_start(records: list[dict[str, Any]]) -> list[_Event]:
    events = []
    for record in records:
        if _is_time(record.get("ts")) and _is_time(record.get("dur")):
            end = record["ts"] + record["dur"]
            events.append(_Event(record["ts"], end, _as_text(record.get("name")), _as_dict(record.get("args"))))
    return sorted(events, key=lambda event: event.start)


def _kernel_events_by_run(events: list[_Event], runs: list[_Event]) -> list[list[_Event]]:
    """For each `model_run` event in `runs`, the kernel events that start within it. `runs` are sorted by start."""
    starts = [run.start for run in runs]
    by_run: list[list[_Event]] = [[] for _ in runs]
    for event in events:
        index = bisect_right(starts, event.start) - 1
        if event.name.endswith(_KERNEL) and index >= 0 and event.start <= runs[index].end:
            by_run[index].append(event)
    return by_run


def _median_nodes(calls: list[list[_Event]]) -> tuple[ProfiledNode, ...]:
    """Each node in run order, with its median time over the calls in which it ran."""
    times_ms: dict[str, list[float]] = {}
    first_events: dict[str, _Event] = {}
    for call in calls:
        spent: dict[str, float] = {}
        for event in call:
            first_events.setdefault(event.name, event)
            spent[event.name] = spent.get(event.name, 0) + event.end - event.start
        for name, microseconds in spent.items():
            times_ms.setdefault(name, []).append(microseconds / 1000)
    nodes = []
    for name, event in first_events.items():
        operator = _as_text(event.args.get("op_name")) or None
        nodes.append(ProfiledNode(name.removesuffix(_KERNEL), operator, median(times_ms[name]), event.offloaded))
    return tuple(nodes)


def _as_text(value: Any) -> str:
    """A JSON value as valid Unicode, or "" if it is no string."""
    return value.encode("utf-8", "replace").decode() if isinstance(value, str) else ""


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _covered_ms(events: list[_Event]) -> float:
    """The time in which any of the events, sorted by start, was running. Nodes that run in parallel count once."""
    total = latest_end = 0.0
    for event in events:
        total += max(0.0, event.end - max(latest_end, event.start))
        latest_end = max(latest_end, event.end)
    return total / 1000


def _thread_counts(events: list[_Event]) -> tuple[int | None, int | None]:
    """How many intra-op threads exist and how many ran a task, the calling thread included. None if not recorded."""
    stats = [event.args["thread_scheduling_stats"] for event in events if "thread_scheduling_stats" in event.args]
    if not stats:
        return None, None
    pools = [_as_dict(_as_dict(entry).get("sub_threads")) for entry in stats]
    working = {worker for pool in pools for worker, work in pool.items() if _as_dict(work).get("num_run")}
    # A worker that has not started yet is listed under a different id, so distinct ids would count it twice.
    # The largest pool gives the true number of workers.
    workers = max(map(len, pools))
    return 1 + workers, 1 + min(workers, len(working))
