"""Threads that exist against threads that worked."""

from tidlperf.result.types import Threads, ThreadWork
from tidlperf.trace.arm_profile import ArmProfile
from tidlperf.trace.recording import Recording

_WORKING_SHARE = 0.02
_LEAST_CPU_SECONDS = 0.03  # the kernel counts in hundredths


def summarize_threads(recording: Recording | None, profile: ArmProfile | None) -> Threads | None:
    if recording and recording.threads:
        seconds = recording.seconds or 0
        work = tuple(
            ThreadWork(
                thread.name,
                thread.tid,
                thread.cpu_seconds,
                min(1.0, thread.cpu_seconds / seconds) if seconds > 0 else None,
                thread.wait_seconds,
                thread.switches,
                thread.pid == thread.tid,
            )
            for thread in sorted(recording.threads, key=lambda thread: -thread.cpu_seconds)
            if thread.cpu_seconds >= max(_LEAST_CPU_SECONDS, _WORKING_SHARE * seconds)
        )
        return Threads(
            len(recording.threads),
            len(work),
            recording.busy_threads,
            recording.cores,
            seconds or None,
            work,
            recording.libraries,
            recording.variables,
        )
    if profile and profile.threads and profile.working_threads:
        return Threads(profile.threads, profile.working_threads, libraries=("libonnxruntime",))
    return None
