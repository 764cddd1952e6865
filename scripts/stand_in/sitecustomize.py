"""Gives the stock ONNX Runtime a stand-in for TIDLExecutionProvider. The model really runs, on the CPU."""

import re
import time

import onnxruntime
from stand_in_c7x import Network

_TIDL = "TIDLExecutionProvider"
_stock_providers = onnxruntime.get_available_providers()


class InferenceSession(onnxruntime.InferenceSession):
    def __init__(self, path, sess_options=None, providers=(), provider_options=None):
        self.network = None
        super().__init__(path, sess_options, providers=["CPUExecutionProvider"])
        if providers[0] == _TIDL:
            self.network = Network(provider_options[0], lambda *counts: self._start_up(provider_options[0], *counts))
            self.network.event("session", optimization=int(self.get_session_options().graph_optimization_level))

    def _start_up(self, options, subgraphs, offloaded):
        with open(f"{options['artifacts_folder']}/onnxrtMetaData.txt") as file:  # noqa: PTH123
            nodes = re.search("numGraphNodes=([0-9]+)", file.read())[1]
        counts = f"{subgraphs}, - Offloaded Nodes - {offloaded}, Total Nodes - {nodes}"
        return f"Final number of subgraphs created are : {counts} "

    def get_providers(self):
        is_dropped = not self.network or (self.network.has_fault("dropped-provider") and self.network.on_arm)
        return ["CPUExecutionProvider"] if is_dropped else [_TIDL, "CPUExecutionProvider"]

    def run(self, names, feed):
        start = time.perf_counter()
        if self.network and self.network.calls < 4:
            self.network.event("call", sums={name: float(array.sum()) for name, array in feed.items()})
        outputs = super().run(names, feed)
        if self.network:
            self.network.call(start)
        return outputs

    def get_TI_benchmark_data(self):
        return self.network.stamps


onnxruntime.InferenceSession = InferenceSession
onnxruntime.get_available_providers = lambda: [_TIDL, *_stock_providers]
