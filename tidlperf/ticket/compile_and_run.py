"""Compiles model.onnx with the options in options.json, and runs it. It has not been run on TI's compiler.

python3 compile_and_run.py compile   # on a PC with TI's tools, and TIDL_TOOLS_PATH and SOC set
python3 compile_and_run.py run       # on the board, with this whole folder: prints the layers' cycles
python3 compile_and_run.py cpu       # with any ONNX Runtime

script.json has ONNX Runtime's graph optimization level, and the sender's options that are left out.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy
import onnxruntime

HERE = Path(__file__).resolve().parent
ARTIFACTS = HERE / "artifacts"
PROVIDERS = {"compile": "TIDLCompilationProvider", "run": "TIDLExecutionProvider"}
TRACED_FRAMES = 20


def main(step: str) -> None:
    samples = sorted((HERE / "calibration").iterdir())
    settings = json.loads((HERE / "script.json").read_text())
    for line in settings["left_out"]:
        print("left out:", line)
    providers: dict[str, dict[str, Any]] = {}
    if step in PROVIDERS:
        if PROVIDERS[step] not in onnxruntime.get_available_providers():
            sys.exit(f"This ONNX Runtime has no {PROVIDERS[step]}. Install TI's build, or use the step 'cpu'.")
        providers[PROVIDERS[step]] = tidl_options(step, len(samples))
    providers["CPUExecutionProvider"] = {}
    # The artifacts number the nodes that are left after optimization, so both steps must use one level.
    session_options = onnxruntime.SessionOptions()
    level = settings["graph_optimization_level"]
    session_options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    session = onnxruntime.InferenceSession(
        str(HERE / "model.onnx"),
        sess_options=session_options,
        providers=list(providers),
        provider_options=list(providers.values()),
    )
    require_tidl(session, step)
    for frame in range(TRACED_FRAMES if step == "run" else len(samples)):
        sample = samples[frame % len(samples)]
        feeds = {each.name: numpy.load(sample / f"{place}.npy") for place, each in enumerate(session.get_inputs())}
        outputs = session.run(None, feeds)
        require_tidl(session, step)
        print("shapes of the outputs:", [numpy.shape(output) for output in outputs])


def tidl_options(step: str, frames: int) -> dict[str, Any]:
    options = {**json.loads((HERE / "options.json").read_text()), "artifacts_folder": str(ARTIFACTS)}
    has_artifacts = any(ARTIFACTS.glob("*"))
    if step == "run":
        if not has_artifacts:
            sys.exit(f"There is nothing in {ARTIFACTS}. Run the step 'compile' first, and copy this whole folder.")
        return {**options, "debug_level": 1}
    if not os.environ.get("TIDL_TOOLS_PATH"):
        sys.exit("TIDL_TOOLS_PATH is not set. Set it to the folder of TI's tools for your SoC.")
    if has_artifacts:
        sys.exit(f"{ARTIFACTS} has an earlier build, whose files would be taken for this one's. Delete it.")
    ARTIFACTS.mkdir(exist_ok=True)
    return {**options, "tidl_tools_path": os.environ["TIDL_TOOLS_PATH"], "advanced_options:calibration_frames": frames}


def require_tidl(session: Any, step: str) -> None:
    """When a provider fails, ONNX Runtime only warns, and goes on with the CPU."""
    if step in PROVIDERS and not any(name.startswith("TIDL") for name in session.get_providers()):
        sys.exit(f"{PROVIDERS[step]} failed, and ONNX Runtime fell back to the CPU. Its messages above say why.")


def restart_with_libraries() -> None:
    """TI's libraries are in its tools' folder, and the loader reads LD_LIBRARY_PATH only when a process starts."""
    tools = os.environ.get("TIDL_TOOLS_PATH")
    searched = os.environ.get("LD_LIBRARY_PATH", "")
    if tools and f":{tools}:" not in f":{searched}:":
        environment = {**os.environ, "LD_LIBRARY_PATH": f"{tools}:{searched}" if searched else tools}
        sys.exit(subprocess.call([sys.executable, __file__, *sys.argv[1:]], env=environment))


if __name__ == "__main__":
    if sys.argv[1:] not in (["compile"], ["run"], ["cpu"]):
        sys.exit(__doc__)
    if sys.argv[1] in PROVIDERS:
        restart_with_libraries()
    main(sys.argv[1])
