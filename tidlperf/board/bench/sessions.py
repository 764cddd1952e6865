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
    """Why a bench failed. `cause` is one of those that `trace/bench.py` lists."""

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
    """The module of ONNX Runtime or of TFLite. A Python without numpy counts as having neither."""
    errors = []
    names = ("onnxruntime",) if is_onnx else _TFLITE_MODULES
    for name in names:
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
        inputs = []
        for tensor in self.runtime.get_inputs():
            element_type = tensor.type.partition("(")[2].rstrip(")")  # as in "tensor(float)"
            shape = [size if isinstance(size, int) and size > 0 else None for size in tensor.shape]
            inputs.append(Input(tensor.name, shape, _NUMPY_TYPES.get(element_type, element_type)))
        return inputs

    def call(self, feed: Feed) -> None:
        self.runtime.run(None, feed)

    def require_tidl(self) -> None:
        """Fails if ONNX Runtime has dropped TIDL, which it does with only a warning: at load, or after a failure."""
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
        self._details = {details["name"]: details for details in self.runtime.get_input_details()}

    def inputs(self) -> list[Input]:
        import numpy as np

        return [
            Input(name, [int(size) for size in details["shape"]], np.dtype(details["dtype"]).name)
            for name, details in self._details.items()
        ]

    def call(self, feed: Feed) -> None:
        """Sets the inputs and runs the model. Both are part of a call, as they are under ONNX Runtime."""
        for name, array in feed.items():
            self.runtime.set_tensor(self._details[name]["index"], array)
        self.runtime.invoke()

    def require_tidl(self) -> None:
        """Does nothing, since TFLite cannot be asked. The recorder reads what it prints as it loads."""


def feeds_for(inputs: Sequence[Input], files: Mapping[str, str]) -> list[Feed]:
    """The feeds that the calls cycle through. A feed has one array for each of the model's inputs.

    `files` maps an input's name to its .npy file, and the name "" stands for a model's only input. An input without a
    file gets one random sample.
    """
    names = [model_input.name for model_input in inputs]
    if "" in files and len(inputs) == 1:
        files = {names[0]: files[""]}
    for name in files:
        if name not in names:
            problem = f"it has no input {name!r}" if name else "it has several inputs, so give each as NAME=FILE.npy"
            raise Failure("input", f"{problem}. Its inputs are {', '.join(names)}")
    samples = {}
    for model_input in inputs:
        if model_input.name in files:
            samples[model_input.name] = _real_samples(model_input, files[model_input.name])
        else:
            samples[model_input.name] = [_random_sample(model_input)]
    # The input with the most samples sets the number of feeds. Inputs with fewer samples repeat theirs.
    count = max(map(len, samples.values()), default=1)
    return [{name: arrays[index % len(arrays)] for name, arrays in samples.items()} for index in range(count)]


def _shape_text(shape: Sequence[int | None]) -> str:
    return "x".join(str(size or "?") for size in shape) or "a scalar"


def _random_sample(model_input: Input) -> Any:
    """A random array for an input, the same in every run: floats from 0 to 1, any 8-bit integers, or else 0s and 1s."""
    import numpy as np

    # Only the first axis, the batch, may have an open size. Any other size cannot be guessed.
    if None in model_input.shape[1:]:
        raise Failure(
            "input", f"the model leaves the size of {model_input.name} open ({_shape_text(model_input.shape)})"
        )
    shape = [size or 1 for size in model_input.shape]  # an open batch is of one item
    generator = np.random.RandomState(_SEED)
    dtype = np.dtype(model_input.dtype)
    if dtype.kind == "f":
        return np.asarray(generator.random_sample(shape), dtype)
    if dtype.kind in "iu" and dtype.itemsize == 1:  # int8 or uint8
        return np.asarray(generator.randint(0, 256, shape) + np.iinfo(dtype).min, dtype)
    return np.asarray(generator.randint(0, 2, shape), dtype)  # wider integers are often indices, so they stay small


def _fits(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    """Whether an array's shape is the wanted one, in which None stands for any size."""
    return len(shape) == len(wanted) and all(wanted_size in (None, size) for size, wanted_size in zip(shape, wanted))


def _real_samples(model_input: Input, file: str) -> list[Any]:
    """The samples in an input's .npy file: one, with or without a batch of 1, or several along its first axis."""
    import numpy as np

    try:
        with open(file, "rb") as stream:  # noqa: PTH123
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise Failure("input", f"the file for {model_input.name} is not a .npy array ({error})") from None
    if not np.can_cast(array.dtype, model_input.dtype, "same_kind"):
        raise Failure("input", f"{model_input.name} takes {model_input.dtype}, but its file holds {array.dtype}")
    array = np.ascontiguousarray(array, model_input.dtype)
    # The ways to read the array, each with the samples along its first axis. The first that fits the input is taken.
    layouts = (
        array[None],  # one sample
        array[None, None],  # one sample that lacks its batch axis
        array,  # several samples
        array[:, None],  # several samples that lack their batch axis
    )
    for samples in layouts:
        if len(samples) and _fits(samples.shape[1:], model_input.shape):
            return list(samples)
    raise Failure(
        "input",
        f"{model_input.name} takes {_shape_text(model_input.shape)}, but its file holds {_shape_text(array.shape)}",
    )
