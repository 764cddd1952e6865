"""The facts that `tidlperf record` adds to a log, as `# tidlperf-record <version> <JSON>` lines."""

from typing import Any

import msgspec
from msgspec import DecodeError, Struct, field
from msgspec.structs import replace

from tidlperf.records import Number, from_json, to_line
from tidlperf.socs import MOST_CORES
from tidlperf.trace.bench import Bench, BenchCall, BenchFailure, bench_loop
from tidlperf.trace.calls import HookedProcess
from tidlperf.trace.hooked_loops import CallsPerFrame, hooked_loops
from tidlperf.trace.loops import Loop

FORMAT_VERSION = 1


class ThreadSample(Struct, frozen=True, kw_only=True):
    pid: int
    tid: int
    name: str
    cpu_seconds: float
    wait_seconds: float | None = None  # runnable, but waiting for a core
    switches: int | None = None


class Placement(Struct, frozen=True):
    """The cores in the options that an application gave for one model."""

    folder: str | None = None
    core: int | None = None
    first_core: int | None = None


class Recording(Struct, frozen=True, kw_only=True):
    command: tuple[str, ...] = ()
    machine: str | None = None
    architecture: str | None = None
    soc: str | None = None
    c7x_mhz: Number | None = None
    sdk: str | None = None
    cores: int | None = None
    variables: dict[str, str] = field(default_factory=dict)
    libraries: tuple[str, ...] = ()
    threads: tuple[ThreadSample, ...] = ()
    busy_threads: int | None = None  # wanting a core at one time
    seconds: float | None = None
    exit_status: int | None = None
    tracing_enabled: bool | None = None  # whether --enable-tracing found something to change, if it was given
    stopped: bool = False  # --seconds ended it, so its status is no failure
    placements: tuple[Placement, ...] = ()
    cpu_provider_first: bool = False
    loops: tuple[Loop, ...] = ()
    bench: Bench | None = None

    @property
    def bench_failure(self) -> BenchFailure | None:
        return self.bench.failure if self.bench else None

    def placement_of(self, folder: str | None) -> Placement:
        """The C7x cores that the application chose for the model in `folder`.

        If no placement names that folder, all models' placements are used. If they disagree, the result is empty.
        """
        named = [placement for placement in self.placements if folder and placement.folder == folder]
        cores = {(placement.core, placement.first_core) for placement in named or self.placements}
        return Placement(folder, *cores.pop()) if len(cores) == 1 else Placement()


def failed_bench(recording: Recording, failure: BenchFailure) -> Recording:
    """The recording of a failed bench. It keeps no time, so that none can be shown."""
    assert recording.bench
    bench = replace(recording.bench, failure=failure, load_us=None, first_call_us=None)
    return replace(recording, bench=bench, loops=())


def _with_bench_outcome(recording: Recording, bench: Bench, fields: dict[str, Any]) -> Recording:
    """The recording with the bench's calls as its loop, or as a failed bench if it did not finish."""
    calls = msgspec.convert(fields.get("bench_calls", ()), tuple[BenchCall, ...])
    # A failure that the bench itself noted is the most specific cause, so it comes first.
    if "bench_failure" in fields:
        return failed_bench(recording, msgspec.convert(fields["bench_failure"], BenchFailure))
    if fields.get("connection_lost"):
        return failed_bench(recording, BenchFailure("connection"))
    if recording.exit_status != 0 or not calls:
        return failed_bench(recording, BenchFailure("unfinished"))
    return replace(recording, loops=(bench_loop(bench, calls),))


def read_recording(fields: dict[str, Any], calls_per_frame: CallsPerFrame = ()) -> Recording:
    """A recording from the fields of its lines. The hook's `processes` and a bench's calls become loops."""
    processes = msgspec.convert(list(fields.get("processes", {}).values()), tuple[HookedProcess, ...])
    other_fields = {key: value for key, value in fields.items() if key != "processes"}
    recording = from_json(Recording, to_line(other_fields))
    recording = replace(recording, loops=(*recording.loops, *hooked_loops(processes, calls_per_frame)))
    if recording.bench:
        recording = _with_bench_outcome(recording, recording.bench, fields)
    if recording.c7x_mhz is not None and not 1 <= recording.c7x_mhz <= 100_000:
        raise DecodeError("the clock is out of range")
    # One impossible core number discards all placements. The rest of the recording is kept.
    cores = (core for placement in recording.placements for core in (placement.core, placement.first_core))
    if any(core and not 1 <= core <= MOST_CORES for core in cores):
        return replace(recording, placements=())
    return recording
