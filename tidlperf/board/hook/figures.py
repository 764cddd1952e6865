"""What TI's runtimes have measured of their last call."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PHASES = ("copy_in", "proc", "copy_out")


def last_call_figures(session: Any) -> tuple[int, ...]:
    """The last call's copy-in, C7x time and copy-out in microseconds, and its DDR bytes. Empty if it has none."""
    try:
        # TI's runtimes give these figures under one of two method names.
        get_stamps = getattr(session, "get_TI_benchmark_data", None) or session.get_performance
        stamps = get_stamps()
        phases_us = [_phase_us(stamps, phase) for phase in _PHASES]
        ddr_bytes = 0
        for direction in ("read", "write"):
            ddr_bytes += int(stamps.get(f"ddr:{direction}_end", 0)) - int(stamps.get(f"ddr:{direction}_start", 0))
    except Exception:  # such as a runtime that has neither method
        return ()
    return (*phases_us, ddr_bytes)


def _phase_us(stamps: Any, phase: str) -> int:
    """The time of one phase, added over the subgraphs. Each has stamps in ns, such as `ts:subgraph_0_proc_start`."""
    nanoseconds = 0
    for key in stamps:
        if key.startswith("ts:") and key.endswith(f"{phase}_start"):
            end_key = key[: -len("start")] + "end"
            nanoseconds += int(stamps[end_key]) - int(stamps[key])
    return nanoseconds // 1000
