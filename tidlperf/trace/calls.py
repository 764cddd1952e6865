"""What the recorder's hook saw in one process: its models, their calls, and samples of its stacks.

Times are in microseconds, on one clock for all processes.
"""

from typing import Annotated

from msgspec import Meta, Struct

_Us = Annotated[int, Meta(ge=-(2**62), le=2**62)]


class LoadedModel(Struct, frozen=True, array_like=True, kw_only=True):
    number: int
    folder: str | None  # None for a model that was not given to TIDL
    file: str | None
    traced: bool
    load_start: _Us | None
    load_end: _Us | None


class SourceLoop(Struct, frozen=True):
    """A loop in the application's source."""

    id: int
    endless: bool  # as `while True` is
    may_skip: bool  # some iterations may leave the call out


class CallSite(Struct, frozen=True):
    """One stack from which a model is called."""

    number: int
    loops: tuple[SourceLoop, ...] | None  # from the outermost in; None where the source could not be read


class HookedCall(Struct, frozen=True, array_like=True, kw_only=True):
    thread: int
    model: int
    site: int | None
    start: _Us
    end: _Us
    cpu_at_start: _Us  # of its thread
    cpu_at_end: _Us
    # The runtime's own figures, where it has them.
    copy_in: _Us | None = None
    on_c7x: _Us | None = None
    copy_out: _Us | None = None
    ddr_bytes: _Us | None = None


class SampledPlace(Struct, frozen=True, array_like=True, kw_only=True):
    number: int
    file: str
    function: str
    line: int
    in_library: bool
    caller: str
    callees: tuple[str, ...]  # the functions that its line calls


class StackSample(Struct, frozen=True, array_like=True):
    thread: int
    taken: _Us
    late: _Us  # how long after its due time it was taken, mostly from waiting for the GIL
    cpu: _Us
    place: int | None  # None within a model's call


class HookedProcess(Struct, frozen=True, kw_only=True):
    models: tuple[LoadedModel, ...] = ()
    sites: tuple[CallSite, ...] = ()
    calls: tuple[HookedCall, ...] = ()
    places: tuple[SampledPlace, ...] = ()
    samples: tuple[StackSample, ...] = ()
    switch_us: _Us = 5000  # Python's switch interval: how long plain Python holds the GIL while another waits
