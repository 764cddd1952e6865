"""What TI's runtimes have measured of their last call."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PHASES = ("copy_in", "proc", "copy_out")


def runtimes_figures(session: Any) -> tuple[int, ...]:
    """The last call's copy-in, C7x time and copy-out in microseconds, and its DDR bytes. Empty if it has none."""
    try:
        stamps = (getattr(session, "get_TI_benchmark_data", None) or session.get_performance)()
        spans = []
        for phase in _PHASES:
            starts = [key for key in stamps if key.startswith("ts:") and key.endswith(f"{phase}_start")]
            spans.append(sum(int(stamps[key[: -len("start")] + "end"]) - int(stamps[key]) for key in starts) // 1000)
        ddr = sum(
            int(stamps.get(f"ddr:{way}_end", 0)) - int(stamps.get(f"ddr:{way}_start", 0)) for way in ("read", "write")
        )
    except Exception:
        return ()
    return (*spans, ddr)
