"""What `tidlperf bench` notes in its recording. Times are in microseconds."""

from statistics import median
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tidlperf.trace.hooked_loops import median_in_unit
from tidlperf.trace.loops import Loop, TimedCall

_Us = Annotated[int, Meta(ge=-(2**49), le=2**49)]
_Duration = Annotated[int, Meta(ge=0, le=2**49)]
_Version = Annotated[int, Meta(ge=0, lt=2**32)]
BenchCause = Literal[
    "no-runtime",
    "no-provider",
    "no-delegate",
    "on-arm",
    "emulation",
    "input",
    "load",
    "call",
    "error-printed",
    "crashed",
    "hung",
    "no-room",
    "connection",
    "stopped",
    "unfinished",
]
BenchInputs = Literal["random", "real", "real and random"]


class BenchFailure(Struct, frozen=True):
    cause: BenchCause
    detail: str = ""  # the runtime's own words, which may hold a path


class Bench(Struct, frozen=True, kw_only=True):
    net_version: _Version | None = None
    board_versions: tuple[_Version, ...] = ()  # of the models that came with the board
    detector: bool = False
    real_inputs: int = 0
    random_inputs: int = 0
    load_us: _Duration | None = None
    first_call_us: _Duration | None = None
    failure: BenchFailure | None = None

    @property
    def inputs(self) -> BenchInputs:
        if not self.real_inputs:
            return "random"
        return "real and random" if self.random_inputs else "real"


class BenchCall(Struct, frozen=True, array_like=True):
    """One untraced call after the warm-up, with the runtime's own figures where it has them."""

    took: _Duration
    copy_in: _Us | None = None
    on_c7x: _Us | None = None
    copy_out: _Us | None = None
    ddr_bytes: _Us | None = None


def bench_loop(bench: Bench, calls: tuple[BenchCall, ...]) -> Loop:
    """A bench's calls as a loop. It has no frame and no rate, which only a real application would have."""
    each_ms = tuple(call.took / 1000 for call in calls)
    # The runtime's own figures count only for calls in which it measured a time on the C7x.
    with_figures = [call for call in calls if (call.on_c7x or 0) > 0]
    typical_ms = round(median(each_ms), 4)
    timed = TimedCall(
        name=None,
        ms=typical_ms,
        ms_a_frame=typical_ms,
        each_ms=each_ms,
        load_ms=None if bench.load_us is None else bench.load_us / 1000,
        first_ms=None if bench.first_call_us is None else bench.first_call_us / 1000,
        copy_in_ms=median_in_unit([call.copy_in for call in with_figures], 1e3),
        on_c7x_ms=median_in_unit([call.on_c7x for call in with_figures], 1e3),
        copy_out_ms=median_in_unit([call.copy_out for call in with_figures], 1e3),
        ddr_mb=median_in_unit([call.ddr_bytes for call in with_figures], 1e6) or None,  # 0 means not measured
    )
    return Loop(source="bench", traced=False, calls=(timed,))
