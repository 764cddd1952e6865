"""Wraps each runtime's methods that load and call a model, to time them and to turn tracing on.

`TRACING` is true under --enable-tracing. `note` writes an event for the recorder.
"""

from __future__ import annotations

import os

from . import calls
from .events import TRACING, note, now_us

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Options = dict[str, Any]
    Arguments = tuple[Any, ...]
    # Takes a loading method's arguments and keywords. Returns them as they should be with tracing on, and TIDL's
    # options among them. The options are None for a model that is not given to TIDL.
    Prepare = Callable[[Arguments, Options], tuple[Arguments, Options, "Options | None"]]

_TIDL = "TIDLExecutionProvider"
_DELEGATES: dict[int, Options | None] = {}  # TIDL's options, by the id of each delegate


def _note_level_change(key: str, before: object, runtime: str) -> None:
    """Notes that the option `key` is set to 1, and what it was before."""
    if before is None:
        was = ""
    elif str(before) == "1":
        was = " (it already was)"
    else:
        was = f" (it was {before})"
    note("change", f"{key} = 1 for {runtime}{was}")


def _core_option(options: Options, key: str) -> int | None:
    """The core that the option `key` names, which is 1 by default. None unless it is from 1 to 9."""
    text = str(options.get(key, 1)).strip()
    return int(text) if text in tuple("123456789") else None


def _artifacts_folder(options: Options) -> str:
    return str(options.get("artifacts_folder", ""))[:400]


def _note_and_trace(options: Options | None, runtime: str, key: str = "debug_level") -> Options:
    """Notes a model's folder and cores, and returns a copy of its TIDL options.

    Under --enable-tracing, the copy has the debug level set to 1. `key` is the runtime's name for that option.
    """
    options = dict(options or {})
    note(
        "placement",
        _artifacts_folder(options) or None,
        _core_option(options, "core_number"),
        _core_option(options, "core_start_idx"),
    )
    if TRACING:
        _note_level_change(key, options.get(key), runtime)
        options[key] = 1
    return options


def _is_traced(options: Options) -> bool:
    return any(str(options.get(key, 0)).strip() != "0" for key in ("debug_level", "debugLevel"))


def _time_loads(owner: type, name: str, prepare: Prepare) -> None:
    """Wraps the method `name` of the class `owner`, which loads a model, so that each load is timed and noted.

    Under --enable-tracing, the method gets the arguments that `prepare` returns.
    """
    import functools

    method = getattr(owner, name, None)
    if method is None:
        return

    @functools.wraps(method)
    def load(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            traced_arguments, traced_keywords, options = prepare(arguments, keywords)
        except Exception:  # arguments that we cannot read are passed on unchanged, for the runtime to judge
            traced_arguments, traced_keywords, options = arguments, keywords, None
        if TRACING:
            arguments, keywords = traced_arguments, traced_keywords
        start = now_us()
        result = method(self, *arguments, **keywords)
        end = now_us()
        # The model's file is the first positional argument or a keyword, unless the model was given as bytes.
        paths = [value for value in (*arguments[:1], *keywords.values()) if isinstance(value, (str, os.PathLike))]
        file = str(paths[0])[:400] if paths else None
        if options is None:
            calls.note_load(self, folder=None, file=file, start=start, end=end, traced=False)
        else:
            calls.note_load(self, _artifacts_folder(options), file, start, end, traced=_is_traced(options))
        return result

    setattr(owner, name, load)


def _prepare_providers(position: int) -> Prepare:
    """The `Prepare` for a method of ONNX Runtime that has `providers` at that position among its arguments."""

    def prepare(arguments: Arguments, keywords: Options) -> tuple[Arguments, Options, Options | None]:
        not_for_tidl = (arguments, keywords, None)
        by_name = dict(zip(("providers", "provider_options"), arguments[position:]), **keywords)
        providers = by_name.get("providers")
        provider_options = by_name.get("provider_options")
        # The two arguments are passed on as keywords, which would lose any positional argument after them.
        if len(arguments) > position + 2 or not isinstance(providers, (list, tuple)):
            return not_for_tidl
        # A provider's options come either in a pair with its name, or in a list of their own.
        pairs = [entry if isinstance(entry, tuple) else (entry, {}) for entry in providers]
        if provider_options is not None:
            if len(provider_options) != len(providers):
                return not_for_tidl
            pairs = [(name, options) for (name, _), options in zip(pairs, provider_options)]
        names = [name for name, _ in pairs]
        if _TIDL not in names:
            return not_for_tidl
        index = names.index(_TIDL)
        if "CPUExecutionProvider" in names[:index]:
            note("cpu-first")  # the CPU provider then takes every node, and the recorder warns of that
        tidl_options = _note_and_trace(pairs[index][1], "ONNX Runtime")
        pairs[index] = (_TIDL, tidl_options)
        # The options go back in the same style in which the application gave them.
        came_in_pairs = provider_options is None and not all(isinstance(entry, str) for entry in providers)
        if came_in_pairs:
            by_name.update(providers=pairs, provider_options=None)
        else:
            by_name.update(provider_options=[options for _, options in pairs])
        return arguments[:position], by_name, tidl_options

    return prepare


def _patch_onnx_runtime(module: Any) -> None:
    session = module.InferenceSession
    _time_loads(session, "__init__", _prepare_providers(position=2))
    _time_loads(session, "set_providers", _prepare_providers(position=0))
    for name in ("run", "run_with_iobinding", "run_with_ort_values"):
        calls.time_calls(session, name)


def _prepare_delegates(arguments: Arguments, keywords: Options) -> tuple[Arguments, Options, Options | None]:
    """The `Prepare` for TFLite's Interpreter. The arguments stay, since TIDL got its options with the delegate."""
    # `experimental_delegates` is the Interpreter's third parameter.
    delegates = arguments[2] if len(arguments) > 2 else keywords.get("experimental_delegates")
    if isinstance(delegates, (list, tuple)):  # an iterator would be used up
        for delegate in delegates:
            options = _DELEGATES.get(id(delegate))
            if options is not None:
                return arguments, keywords, options
    return arguments, keywords, None


def _patch_tflite(module: Any) -> None:
    """Wraps `load_delegate`, where TFLite takes TIDL's options, and the Interpreter that later uses the delegate."""
    import functools

    load = module.load_delegate

    @functools.wraps(load)
    def load_delegate(library: Any, options: Any = None) -> Any:
        is_tidl = "tidl_tfl_delegate" in str(library) and isinstance(options or {}, dict)
        if not is_tidl:
            delegate = load(library, options)
            _DELEGATES[id(delegate)] = None  # an earlier delegate may have had this id
            return delegate
        tidl_options = _note_and_trace(options, "TFLite")
        delegate = load(library, tidl_options if TRACING else options)
        # The values are stored as text, so that the hook keeps none of the application's objects alive.
        _DELEGATES[id(delegate)] = {key: str(value) for key, value in tidl_options.items()}
        return delegate

    module.load_delegate = load_delegate
    _time_loads(module.Interpreter, "__init__", _prepare_delegates)
    calls.time_calls(module.Interpreter, "invoke")


def _prepare_tidlruntime(arguments: Arguments, keywords: Options) -> tuple[Arguments, Options, Options | None]:
    """The `Prepare` for tidlruntime's session, whose first argument is TIDL's options."""
    options = _note_and_trace(arguments[0], "tidlruntime", "debugLevel")
    return (options, *arguments[1:]), keywords, options


def _patch_tidlruntime(module: Any) -> None:
    _time_loads(module.InferenceSession, "__init__", _prepare_tidlruntime)
    calls.time_calls(module.InferenceSession, "run")


def _prepare_tvm(arguments: Arguments, keywords: Options) -> tuple[Arguments, Options, Options | None]:
    """The `Prepare` for TVM. The arguments stay, since TVM takes its level from the environment."""
    return arguments, keywords, {"debug_level": os.environ.get("TIDL_RT_DEBUG") or 0}


def _tvm_patch(name: str) -> Callable[[Any], None]:
    """The patch for a module of TVM whose class `name` loads and runs a model."""

    def patch(module: Any) -> None:
        _time_loads(getattr(module, name), "__init__", _prepare_tvm)
        calls.time_calls(getattr(module, name), "run")

    return patch


PATCHES: dict[str, Callable[[Any], None] | None] = {
    "onnxruntime": _patch_onnx_runtime,
    "tflite_runtime.interpreter": _patch_tflite,
    "ai_edge_litert.interpreter": _patch_tflite,
    "tensorflow.lite.python.interpreter": _patch_tflite,
    "tidlruntime": _patch_tidlruntime,
    "tvm": None,
    "tvm.contrib.graph_executor": _tvm_patch("GraphModule"),
    "dlr": _tvm_patch("DLRModel"),
}


def before_import(name: str) -> None:
    """Turns TVM's tracing on before the import, since its library reads the level as it is loaded."""
    if TRACING and name in ("tvm", "dlr"):
        _note_level_change("TIDL_RT_DEBUG", os.environ.get("TIDL_RT_DEBUG"), "TVM")
        os.environ["TIDL_RT_DEBUG"] = "1"


def after_import(name: str, module: Any) -> None:
    """Patches a runtime's module, which has just been imported."""
    try:
        if patch := PATCHES[name]:
            patch(module)
    except Exception:  # another release may lack what is patched, and must still be imported
        pass
