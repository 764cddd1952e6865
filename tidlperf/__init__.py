"""Time a model on TI's TIDL runtime, and find its slow layers.

    report = tidlperf.load("trace.txt", model="artifacts")
    report.layers.head()
    report.save("report.html")

The names here are the whole public interface; the modules below them may change.
"""

from typing import TYPE_CHECKING, Any

from tidlperf.errors import InputError, TidlperfError, UsageError
from tidlperf.version import __version__

if TYPE_CHECKING:
    from tidlperf.api.functions import bench, compare, diff, load
    from tidlperf.api.results import Comparison, Diff, Report

__all__ = [
    "Comparison",
    "Diff",
    "InputError",
    "Report",
    "TidlperfError",
    "UsageError",
    "__version__",
    "bench",
    "compare",
    "diff",
    "load",
]


def __getattr__(name: str) -> Any:
    # The public functions and classes are imported on first use, so that `--help` and `record` do not load numpy.
    if name in __all__:
        from tidlperf.api import functions

        return getattr(functions, name)
    raise AttributeError(f"module 'tidlperf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
