"""The Arm side of a call: an ONNX Runtime profile, a dump of `get_TI_benchmark_data()`, or TVM's node trace."""

import re
from bisect import bisect_right
from statistics import median
from typing import Any

from msgspec import Struct

from tidlperf.errors import unreadable
from tidlperf.files import Input, decode_text, describe, parse_json
from tidlperf.trace.types import ArmProfile, ProfiledNode

_STEP = "{--arm-profile} takes ONNX Runtime's profile, get_TI_benchmark_data() as JSON, or TVM's node trace as text."
_TVM_HEADING = re.compile(r"Trace size:.{0,200}?core: *(\w+)")
_TVM_NODE = re.compile(r"node +\d{1,10}: +(\S{1,500}) +([0-9]{1,12}(?:\.[0-9]{1,12})?) +microseconds")
_SUBGRAPH_STAMP = re.compile(r"ts:subgraph_(.+)_proc_start")
_KERNEL = "_kernel_time"


class _Event(Struct, frozen=True):
    start: float
    end: float
    name: str
    args: dict[str, Any]

    @property
    def offloaded(self) -> bool:
        return "TIDL" in str(self.args.get("provider")) or self.name.startswith("TIDLExecutionProvider")


def read_arm_profile(name: str, content: bytes) -> ArmProfile:
    source = describe(name, "arm-profile", content)
    text = decode_text(content)
    if _TVM_NODE.search(text):
        return _tvm(source, text)
    data = parse_json(name, content)
    items = data.get("traceEvents", [data]) if isinstance(data, dict) else data
    items = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    if dumps := [item for item in items if "ts:run_start" in item]:
        return _benchmark(source, dumps)
    return _onnx_runtime(source, items)


def _is_time(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 2**64


def _steady(calls: list[Any]) -> list[Any]:
    return calls[1:] if len(calls) >= 3 else calls


def _benchmark(source: Input, dumps: list[dict[str, Any]]) -> ArmProfile:
    def span(dump: dict[str, Any], stamp: str) -> float:
        start, end = dump.get(f"ts:{stamp}_start"), dump.get(f"ts:{stamp}_end")
        if not (_is_time(start) and _is_time(end) and end and start <= end):
            cause = "has time stamps that are missing, zero or out of order"
            raise unreadable(source.name, cause, "Run with TIDL_RT_PERFSTATS=1, and dump the data after a call.")
        return float(end - start) / 1e6

    def phase(name: str) -> float | None:
        spans = [
            [span(dump, f"subgraph_{match[1]}_{name}") for match in map(_SUBGRAPH_STAMP.fullmatch, dump) if match]
            for dump in _steady(dumps)
        ]
        return median(map(sum, spans)) if all(spans) else None

    wall = median(span(dump, "run") for dump in _steady(dumps))
    copy_in, process, copy_out = map(phase, ("copy_in", "proc", "copy_out"))
    return ArmProfile(
        source=source, calls=len(dumps), wall_ms=wall, copy_in_ms=copy_in, process_ms=process, copy_out_ms=copy_out
    )


def _tvm(source: Input, text: str) -> ArmProfile:
    """One trace for each call. `Graph` is the whole call, and `tidl_<n>` a subgraph."""
    before, *parts = _TVM_HEADING.split(text)
    traces = [before, *(trace for core, trace in zip(parts[::2], parts[1::2], strict=True) if core.lower() == "arm")]
    calls: list[dict[str, float]] = []
    for trace in traces:
        spent: dict[str, float] = {}
        for name, microseconds in _TVM_NODE.findall(trace):  # an operator that is used twice has one name
            spent[name] = spent.get(name, 0) + float(microseconds) / 1000
        if spent.get("Graph"):
            calls.append(spent)
    if not calls:
        raise unreadable(
            source.name, "has no complete TVM trace of the Arm core, with its Graph line", "Run with TVM_RT_DEBUG=1."
        )
    steady = _steady(calls)
    nodes = tuple(
        ProfiledNode(name, None, median(call.get(name, 0) for call in steady), bool(re.fullmatch(r"tidl_\d+", name)))
        for name in steady[0]
        if name != "Graph"
    )
    return ArmProfile(
        source=source,
        calls=len(calls),
        wall_ms=median(call["Graph"] for call in steady),
        nodes=nodes,
        arm_ms=sum(node.ms for node in nodes if not node.offloaded) if nodes else None,
        offloaded_ms=sum(node.ms for node in nodes if node.offloaded) or None,
    )


def _onnx_runtime(source: Input, items: list[dict[str, Any]]) -> ArmProfile:
    events = [
        _Event(item["ts"], item["ts"] + item["dur"], _text(item.get("name")), _table(item.get("args")))
        for item in items
        if _is_time(item.get("ts")) and _is_time(item.get("dur"))
    ]
    events.sort(key=lambda event: event.start)
    runs = [event for event in events if event.name == "model_run"]
    if not runs:
        raise unreadable(source.name, "has no model_run event and no ts:run_start", _STEP)
    starts = [run.start for run in runs]
    calls: list[list[_Event]] = [[] for _ in runs]
    for event in events:
        index = bisect_right(starts, event.start) - 1
        if event.name.endswith(_KERNEL) and index >= 0 and event.start <= runs[index].end:
            calls[index].append(event)
    calls = _steady(calls)
    times: dict[str, list[float]] = {}
    firsts: dict[str, _Event] = {}
    for call in calls:
        spent: dict[str, float] = {}
        for event in call:
            firsts.setdefault(event.name, event)
            spent[event.name] = spent.get(event.name, 0) + event.end - event.start
        for name, microseconds in spent.items():
            times.setdefault(name, []).append(microseconds / 1000)
    nodes = tuple(
        ProfiledNode(
            name.removesuffix(_KERNEL), _text(event.args.get("op_name")) or None, median(times[name]), event.offloaded
        )
        for name, event in firsts.items()
    )
    offloaded = [_covered([event for event in call if event.offloaded]) for call in calls]
    # Nodes may run in parallel, and a moment counts once.
    on_arm = [_covered(call) - offloaded_ms for call, offloaded_ms in zip(calls, offloaded, strict=True)]
    threads, working = _pool([event for call in calls for event in call])
    return ArmProfile(
        source=source,
        calls=len(runs),
        wall_ms=median(run.end - run.start for run in _steady(runs)) / 1000,
        nodes=nodes,
        arm_ms=median(on_arm) if nodes else None,
        offloaded_ms=median(offloaded) if any(offloaded) else None,
        threads=threads,
        working_threads=working,
    )


def _text(value: Any) -> str:
    return value.encode("utf-8", "replace").decode() if isinstance(value, str) else ""


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _covered(events: list[_Event]) -> float:
    total = reach = 0.0
    for event in events:
        total += max(0.0, event.end - max(reach, event.start))
        reach = max(reach, event.end)
    return total / 1000


def _pool(events: list[_Event]) -> tuple[int | None, int | None]:
    """The intra-op threads that exist and those that ran a task, the calling thread included."""
    stats = [event.args["thread_scheduling_stats"] for event in events if "thread_scheduling_stats" in event.args]
    pools = [_table(_table(entry).get("sub_threads")) for entry in stats]
    working = {worker for pool in pools for worker, work in pool.items() if _table(work).get("num_run")}
    # A worker that has not started yet is listed under another id.
    count = max(map(len, pools), default=0)
    return (1 + count, 1 + min(count, len(working))) if stats else (None, None)
