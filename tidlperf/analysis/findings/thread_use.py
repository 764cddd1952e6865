"""How the Arm side uses its threads."""

from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.fixes import Fix
from tidlperf.analysis.findings.rule import Context, Hit, Rules
from tidlperf.messages import Evidence
from tidlperf.profile.types import Threads

RULES = Rules()
# For each thread pool: the parts of its libraries' names, and the setting that sizes it.
SETTINGS = (
    (("onnxruntime",), "ONNX Runtime: SessionOptions.intra_op_num_threads (OMP_NUM_THREADS does not limit it)"),
    (("tflite", "tensorflowlite", "litert"), "TFLite: Interpreter(num_threads=...)"),
    (("tensorflow_",), "TensorFlow: tf.config.threading.set_intra_op_parallelism_threads"),
    (("torch",), "PyTorch: torch.set_num_threads"),
    (("openblas",), "OpenBLAS: OPENBLAS_NUM_THREADS"),
    (("mkl",), "MKL: MKL_NUM_THREADS"),
    (("blis",), "BLIS: BLIS_NUM_THREADS"),
    (("gomp", "libomp", "iomp"), "OpenMP: OMP_NUM_THREADS"),
)


def _has_library(threads: Threads, *name_parts: str) -> bool:
    """Whether the name of any loaded library contains one of the `name_parts`."""
    return any(part in library.lower() for part in name_parts for library in threads.libraries)


def _hit(threads: Threads, evidence: Evidence, **words: str) -> Hit:
    """A hit whose action names the thread settings of the libraries that were loaded."""
    named = [setting for name_parts, setting in SETTINGS if _has_library(threads, *name_parts)]
    settings = "; ".join(named) or "no known thread pool was loaded, so these are the application's own threads"
    return Hit(evidence=evidence, template_words={"settings": settings, **words})


def _offloaded_share(context: Context) -> float | None:
    """The share of the model that runs on the C7x: by time where an Arm profile shows it, and otherwise by nodes.

    With neither figure, it is 0 if no subgraph ran, and otherwise unknown.
    """
    call, environment = context.profile.call, context.profile.environment
    arm_ms = call.part_ms("arm-nodes") if call else None
    if call and call.wall_ms and arm_ms is not None:
        return 1 - arm_ms / call.wall_ms
    if environment.total_nodes and environment.offloaded_nodes is not None:
        return environment.offloaded_nodes / environment.total_nodes
    return None if context.profile.subgraphs else 0.0


@RULES.add(
    "more-threads-than-cores",
    "More busy threads than cores",
    when="For a quarter of a recording, more threads want a core half the time than there are cores",
    message="{busy:#thread} were busy at once on {cores:#core}, and waited a total of {waited:.1f} s for a free core.",
    fix=Fix("setting", "Use fewer threads", "Keep all pools together at or under the core count ({settings})."),
    source=sources.OWN_COMPARISON,
    basis="inferred",
)
def _oversubscribed(context: Context) -> Hit | None:
    threads = context.profile.threads
    if not threads or not threads.cores or (threads.busy or 0) <= threads.cores:
        return None
    waited = sum(thread.wait_seconds or 0 for thread in threads.work)
    return _hit(threads, {"busy": threads.busy or 0, "cores": threads.cores, "waited": waited})


@RULES.add(
    "one-saturated-thread",
    "One thread does the Arm work while cores idle",
    when="In a recording of a second or more, one thread takes 80% of a core and all others under 30% of one, there "
    "are several cores, and under 90% of the model is offloaded or the C7x has under half the call",
    message="Thread {thread} used {load:.0%} of a core, and the other {idle} stayed nearly idle.",
    fix=Fix(
        "setting",
        "Use more threads on Arm",
        "Spread the work over more threads, up to {cores} ({settings}). TI's Python wrapper fixes ONNX Runtime at one.",
    ),
    source=sources.OWN_COMPARISON,
    basis="inferred",
)
def _saturated(context: Context) -> Hit | None:
    threads, call = context.profile.threads, context.profile.call
    if not threads or not threads.work or (threads.cores or 1) < 2 or (threads.seconds or 0) < 1:
        return None
    busiest_load, *other_loads = (thread.core_share or 0 for thread in threads.work)  # sorted by CPU time
    if busiest_load < 0.8 or sum(other_loads) >= 0.3:
        return None
    offloaded = _offloaded_share(context)
    much_stays_on_arm = offloaded is not None and offloaded < 0.9
    call_is_mostly_on_arm = False
    if call and call.wall_ms:
        # The remainder is the part of the call that no timer covers, which is spent outside TIDL.
        on_arm_ms = (call.part_ms("arm-nodes") or 0) + (call.part_ms("remainder") or 0)
        call_is_mostly_on_arm = on_arm_ms > call.wall_ms / 2
    if not (much_stays_on_arm or call_is_mostly_on_arm):
        return None
    cores = threads.cores or 0
    idle = "core" if cores == 2 else f"{cores - 1} cores"
    return _hit(threads, {"thread": threads.work[0].name, "load": busiest_load, "cores": cores}, idle=idle)


@RULES.add(
    "spinning-pool",
    "Threads use the CPU although nearly everything is offloaded",
    when="90% of the model is offloaded, a thread pool is loaded, and threads other than the main one take half a core",
    message="{offloaded:.0%} of the model runs on the C7x, yet worker threads used {load:.0%} of a core: idle workers "
    "may be spinning.",
    fix=Fix(
        "setting",
        "Stop idle threads from spinning",
        "Use one thread ({settings}). In ONNX Runtime, also set session.intra_op.allow_spinning to 0.",
    ),
    source=sources.OWN_COMPARISON,
    basis="inferred",
)
def _spinning(context: Context) -> Hit | None:
    threads = context.profile.threads
    offloaded = _offloaded_share(context)
    if not threads or offloaded is None or offloaded < 0.9:
        return None
    load = sum(thread.core_share or 0 for thread in threads.work if not thread.main)
    has_thread_pool = any(_has_library(threads, *name_parts) for name_parts, _ in SETTINGS)
    if load < 0.5 or not has_thread_pool:
        return None
    return _hit(threads, {"offloaded": offloaded, "load": load})


@RULES.add(
    "thread-variable-too-high",
    "A thread variable exceeds the cores",
    when="A recorded variable such as `OMP_NUM_THREADS` is above the number of usable cores",
    message="{stated}, and the process may use {cores:#core}.",
    fix=Fix("setting", "Lower the thread variable", "Lower it to {cores} or less ({settings})."),
    source=sources.OWN_COMPARISON,
    basis="inferred",
)
def _variable(context: Context) -> Hit | None:
    threads = context.profile.threads
    if not threads or not threads.cores:
        return None
    high = {name: value for name, value in threads.variables.items() if _thread_count(name, value) > threads.cores}
    if not high:
        return None
    stated = ", ".join(f"{name} is {value}" for name, value in high.items())
    return _hit(threads, {"variables": tuple(high), "cores": threads.cores}, stated=stated)


def _thread_count(name: str, value: str) -> int:
    """The number of threads that an environment variable asks for, or 0 if it is not such a variable.

    OpenMP allows a list such as "4,2", with a count for each level of nesting. The first, outermost count is taken.
    """
    first = value.partition(",")[0].strip()[:9]  # cut short, since int() refuses a very long number
    return int(first) if name.endswith("THREADS") and first.isdecimal() else 0
