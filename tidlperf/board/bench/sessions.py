"""Loads a compiled model into ONNX Runtime or TFLite, and makes its inputs. It runs in the runtime's own Python."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

TIDL_PROVIDER = "TIDLExecutionProvider"
_DELEGATE = "libtidl_tfl_delegate.so"
_TFLITE_MODULES = ("tflite_runtime.interpreter", "ai_edge_litert.interpreter")
_NUMPY_TYPES = {"float": "float32", "double": "float64"}  # ONNX's other names are numpy's too
_SEED = 0

if TYPE_CHECKING:  # Python 3.8 cannot run this
    Feed = Mapping[str, Any]  # an array for each input


class Failure(Exception):
    """`cause` is one of those that `trace/bench.py` lists."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(detail)
        self.cause, self.detail = cause, detail


class Input(NamedTuple):
    name: str
    shape: Sequence[int | None]  # None for a size that the model leaves open
    dtype: str


class Session(Protocol):
    runtime: Any  # the runtime's own object

    def inputs(self) -> list[Input]: ...
    def call(self, feed: Feed) -> None: ...
    def require_tidl(self) -> None: ...


def import_runtime(*, is_onnx: bool) -> Any:
    errors = []
    for name in ("onnxruntime",) if is_onnx else _TFLITE_MODULES:
        try:
            importlib.import_module("numpy")
            return importlib.import_module(name)
        except ImportError as error:
            errors.append(str(error))
    raise Failure("no-runtime", errors[0])


class OnnxSession:
    def __init__(self, module: Any, file: str, options: Mapping[str, Any], *, optimized: bool) -> None:
        session_options = module.SessionOptions()
        session_options.intra_op_num_threads = 1  # as TI's own wrapper has it
        if not optimized:
            session_options.graph_optimization_level = module.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.runtime = module.InferenceSession(
            file,
            sess_options=session_options,
            providers=[TIDL_PROVIDER, "CPUExecutionProvider"],
            provider_options=[dict(options), {}],
        )

    def inputs(self) -> list[Input]:
        found = []
        for item in self.runtime.get_inputs():
            kind = item.type.partition("(")[2].rstrip(")")
            shape = [size if isinstance(size, int) and size > 0 else None for size in item.shape]
            found.append(Input(item.name, shape, _NUMPY_TYPES.get(kind, kind)))
        return found

    def call(self, feed: Feed) -> None:
        self.runtime.run(None, feed)

    def require_tidl(self) -> None:
        """ONNX Runtime only warns when it drops a provider, as it loads or after a call has failed."""
        if TIDL_PROVIDER not in self.runtime.get_providers():
            raise Failure("no-provider")


class TfliteSession:
    def __init__(self, module: Any, file: str, options: Mapping[str, Any]) -> None:
        try:
            delegate = module.load_delegate(_DELEGATE, dict(options))
        except (OSError, ValueError) as error:
            raise Failure("no-delegate", str(error)) from None
        self.runtime = module.Interpreter(model_path=file, experimental_delegates=[delegate])
        self.runtime.allocate_tensors()
        self._details = {item["name"]: item for item in self.runtime.get_input_details()}

    def inputs(self) -> list[Input]:
        import numpy as np

        return [
            Input(name, [int(size) for size in item["shape"]], np.dtype(item["dtype"]).name)
            for name, item in self._details.items()
        ]

    def call(self, feed: Feed) -> None:
        """Setting the inputs is part of a call, as it is under ONNX Runtime."""
        for name, array in feed.items():
            self.runtime.set_tensor(self._details[name]["index"], array)
        self.runtime.invoke()

    def require_tidl(self) -> None:
        """TFLite has no way to ask. What it prints as it loads tells."""


def feeds_for(inputs: Sequence[Input], files: Mapping[str, str]) -> list[Feed]:
    """The calls take these in turn. A file under no name is for a model's only input."""
    names = [item.name for item in inputs]
    if "" in files and len(inputs) == 1:
        files = {names[0]: files[""]}
    if unknown := [name for name in files if name not in names]:
        problem = (
            f"it has no input {unknown[0]!r}" if unknown[0] else "it has several inputs, so give each as NAME=FILE.npy"
        )
        raise Failure("input", f"{problem}. Its inputs are {', '.join(names)}")
    samples = {}
    for item in inputs:
        samples[item.name] = _real_samples(item, files[item.name]) if item.name in files else [_random_sample(item)]
    count = max(map(len, samples.values()), default=1)
    return [{name: arrays[index % len(arrays)] for name, arrays in samples.items()} for index in range(count)]


def _shape_text(shape: Sequence[int | None]) -> str:
    return "x".join(str(size or "?") for size in shape) or "a scalar"


def _random_sample(item: Input) -> Any:
    import numpy as np

    if None in item.shape[1:]:
        raise Failure("input", f"the model leaves the size of {item.name} open ({_shape_text(item.shape)})")
    shape = [size or 1 for size in item.shape]  # an open batch is of one item
    generator, dtype = np.random.RandomState(_SEED), np.dtype(item.dtype)
    if dtype.kind == "f":
        return np.asarray(generator.random_sample(shape), dtype)
    if dtype.kind in "iu" and dtype.itemsize == 1:
        return np.asarray(generator.randint(0, 256, shape) + np.iinfo(dtype).min, dtype)
    return np.asarray(generator.randint(0, 2, shape), dtype)  # wider integers are often indices


def _real_samples(item: Input, file: str) -> list[Any]:
    """The file holds one sample, with or without a batch of 1, or several along its first axis."""
    import numpy as np

    try:
        with open(file, "rb") as stream:  # noqa: PTH123
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise Failure("input", f"the file for {item.name} is not a .npy array ({error})") from None
    if not np.can_cast(array.dtype, item.dtype, "same_kind"):
        raise Failure("input", f"{item.name} takes {item.dtype}, but its file holds {array.dtype}")
    array = np.ascontiguousarray(array, item.dtype)
    for samples in (array[None], array[None, None], array, array[:, None]):
        sizes = samples.shape[1:]
        fits = len(sizes) == len(item.shape) and all(want in (None, size) for want, size in zip(item.shape, sizes))
        if fits and len(samples):
            return list(samples)
    raise Failure(
        "input", f"{item.name} takes {_shape_text(item.shape)}, but its file holds {_shape_text(array.shape)}"
    )
