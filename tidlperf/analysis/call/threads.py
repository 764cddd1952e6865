"""Threads that exist against threads that worked."""

from tidlperf.result.types import Threads, ThreadWork
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import ArmProfile

_WORKING_SHARE = 0.02
_LEAST_CPU_SECONDS = 0.03  # the kernel counts in hundredths


def summarize_threads(recording: Recording | None, profile: ArmProfile | None) -> Threads | None:
    if recording and recording.threads:
        seconds = recording.seconds or 0
        work = tuple(
            ThreadWork(
                name=thread.name,
                tid=thread.tid,
                cpu_seconds=thread.cpu_seconds,
                core_share=min(1.0, thread.cpu_seconds / seconds) if seconds > 0 else None,
                wait_seconds=thread.wait_seconds,
                switches=thread.switches,
                main=thread.pid == thread.tid,
            )
            for thread in sorted(recording.threads, key=lambda thread: -thread.cpu_seconds)
            if thread.cpu_seconds >= max(_LEAST_CPU_SECONDS, _WORKING_SHARE * seconds)
        )
        return Threads(
            existing=len(recording.threads),
            working=len(work),
            busy=recording.busy_threads,
            cores=recording.cores,
            seconds=seconds or None,
            work=work,
            libraries=recording.libraries,
            variables=recording.variables,
        )
    if profile and profile.threads and profile.working_threads:
        return Threads(existing=profile.threads, working=profile.working_threads, libraries=("libonnxruntime",))
    return None
