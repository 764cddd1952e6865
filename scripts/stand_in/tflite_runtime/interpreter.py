"""The part of TFLite's interpreter that TI's examples use."""

import os
import time

import numpy as np
from stand_in_c7x import Network


def load_delegate(library, options=None):
    if library != "libtidl_tfl_delegate.so" or os.environ.get("STAND_IN_HAS_NO_DELEGATE"):
        raise OSError(f"{library}: cannot open shared object file: No such file or directory")
    return dict(options)


class Interpreter:
    def __init__(self, model_path, experimental_delegates):
        os.stat(model_path)  # noqa: PTH116
        self._input = None
        self._network = Network(
            experimental_delegates[0],
            lambda subgraphs, nodes: (
                f" Number of subgraphs:{subgraphs} , {nodes} nodes delegated out of {nodes or 1} nodes"
            ),
        )

    def allocate_tensors(self):
        self._tensors = {7: np.zeros((1, 8, 8, 3), np.uint8)}

    def get_input_details(self):
        return [{"name": "input", "index": 7, "shape": np.array([1, 8, 8, 3], np.int32), "dtype": np.uint8}]

    def set_tensor(self, index, value):
        if (value.shape, value.dtype) != (self._tensors[index].shape, self._tensors[index].dtype):
            raise ValueError("Cannot set tensor: its shape or type differs")
        self._input = value

    def invoke(self):
        assert self._input is not None
        self._network.call(time.perf_counter())

    def get_TI_benchmark_data(self):
        return self._network.stamps if os.environ.get("TIDL_RT_PERFSTATS") == "1" else {}
