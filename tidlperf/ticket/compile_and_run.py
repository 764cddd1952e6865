"""Compiles model.onnx with the options in options.json, and runs it. It has not been run on TI's compiler.

python3 compile_and_run.py compile   # on a PC with TI's tools, and TIDL_TOOLS_PATH and SOC set
python3 compile_and_run.py run       # on the board, with this whole folder: prints the layers' cycles
python3 compile_and_run.py cpu       # with any ONNX Runtime
"""

import json
import os
import sys
from pathlib import Path

import numpy
import onnxruntime

HERE = Path(__file__).resolve().parent
TRACED_FRAMES = 20


def main(step: str) -> None:
    samples = sorted((HERE / "calibration").iterdir())
    options = {**json.loads((HERE / "options.json").read_text()), "artifacts_folder": str(HERE / "artifacts")}
    if step == "compile":
        (HERE / "artifacts").mkdir()  # an earlier build's files would be taken for this one's
        options["tidl_tools_path"] = os.environ["TIDL_TOOLS_PATH"]
        options["advanced_options:calibration_frames"] = len(samples)
    tidl = {
        "compile": {"TIDLCompilationProvider": options},
        "run": {"TIDLExecutionProvider": {**options, "debug_level": 1}},
    }
    providers = {**tidl.get(step, {}), "CPUExecutionProvider": {}}
    session = onnxruntime.InferenceSession(
        str(HERE / "model.onnx"), providers=list(providers), provider_options=list(providers.values())
    )
    for frame in range(TRACED_FRAMES if step == "run" else len(samples)):
        sample = samples[frame % len(samples)]
        feeds = {each.name: numpy.load(sample / f"{place}.npy") for place, each in enumerate(session.get_inputs())}
        print("shapes of the outputs:", [numpy.shape(output) for output in session.run(None, feeds)])


if __name__ == "__main__":
    if sys.argv[1:] not in (["compile"], ["run"], ["cpu"]):
        sys.exit(__doc__)
    main(sys.argv[1])
