"""Wraps each runtime's way to load a model, and to call it."""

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
    # From a loading method's arguments: those to pass on, and TIDL's options if the model is given to TIDL.
    Prepare = Callable[[Arguments, Options], tuple[Arguments, Options, "Options | None"]]

_TIDL = "TIDLExecutionProvider"
_DELEGATES: dict[int, Options | None] = {}  # TIDL's options, by the id of each delegate


def _note_level(key: str, before: object, runtime: str) -> None:
    if before is None:
        was = ""
    elif str(before) == "1":
        was = " (it already was)"
    else:
        was = f" (it was {before})"
    note("change", f"{key} = 1 for {runtime}{was}")


def _core(options: Options, key: str) -> int | None:
    text = str(options.get(key, 1)).strip()
    return int(text) if text in tuple("123456789") else None


def _folder(options: Options) -> str:
    return str(options.get("artifacts_folder", ""))[:400]


def _for_tidl(options: Options | None, runtime: str, key: str = "debug_level") -> Options:
    """A copy, so that the application's own options stay as they are."""
    options = dict(options or {})
    note("placement", _folder(options) or None, _core(options, "core_number"), _core(options, "core_start_idx"))
    if TRACING:
        _note_level(key, options.get(key), runtime)
        options[key] = 1
    return options


def _is_traced(options: Options) -> bool:
    return any(str(options.get(key, 0)).strip() != "0" for key in ("debug_level", "debugLevel"))


def _time_loads(owner: type, name: str, prepare: Prepare) -> None:
    import functools

    if (method := getattr(owner, name, None)) is None:
        return

    @functools.wraps(method)
    def load(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            passed, named, options = prepare(arguments, keywords)
        except Exception:  # what cannot be read is the runtime's to refuse
            passed, named, options = arguments, keywords, None
        if TRACING:
            arguments, keywords = passed, named
        start = now_us()
        result = method(self, *arguments, **keywords)
        end = now_us()
        paths = [value for value in (*arguments[:1], *keywords.values()) if isinstance(value, (str, os.PathLike))]
        file = str(paths[0])[:400] if paths else None
        if options is None:
            calls.note_load(self, None, file, False, start, end)
        else:
            calls.note_load(self, _folder(options), file, _is_traced(options), start, end)
        return result

    setattr(owner, name, load)


def _with_providers(place: int) -> Prepare:
    """`place` is that of `providers` among the method's arguments."""

    def prepare(arguments: Arguments, keywords: Options) -> tuple[Arguments, Options, Options | None]:
        given = dict(zip(("providers", "provider_options"), arguments[place:]), **keywords)
        providers, listed = given.get("providers"), given.get("provider_options")
        if len(arguments) > place + 2 or not isinstance(providers, (list, tuple)):
            return arguments, keywords, None
        pairs = [entry if isinstance(entry, tuple) else (entry, {}) for entry in providers]
        if listed is not None:
            if len(listed) != len(providers):
                return arguments, keywords, None
            pairs = [(name, options) for (name, _), options in zip(pairs, listed)]
        names = [name for name, _ in pairs]
        if _TIDL not in names:
            return arguments, keywords, None
        index = names.index(_TIDL)
        if "CPUExecutionProvider" in names[:index]:
            note("cpu-first")
        pairs[index] = (_TIDL, _for_tidl(pairs[index][1], "ONNX Runtime"))
        if listed is None and not all(isinstance(entry, str) for entry in providers):
            given.update(providers=pairs, provider_options=None)
        else:
            given.update(provider_options=[options for _, options in pairs])
        return arguments[:place], given, pairs[index][1]

    return prepare


def _patch_onnx_runtime(module: Any) -> None:
    session = module.InferenceSession
    _time_loads(session, "__init__", _with_providers(2))
    _time_loads(session, "set_providers", _with_providers(0))
    for name in ("run", "run_with_iobinding", "run_with_ort_values"):
        calls.time_calls(session, name)


def _with_delegates(arguments: Arguments, keywords: Options) -> tuple[Arguments, Options, Options | None]:
    delegates = arguments[2] if len(arguments) > 2 else keywords.get("experimental_delegates")
    listed = delegates if isinstance(delegates, (list, tuple)) else ()  # an iterator would be used up
    each = (_DELEGATES.get(id(delegate)) for delegate in listed)
    return arguments, keywords, next((options for options in each if options is not None), None)


def _patch_tflite(module: Any) -> None:
    import functools

    load = module.load_delegate

    @functools.wraps(load)
    def load_delegate(library: Any, options: Any = None) -> Any:
        is_tidl = "tidl_tfl_delegate" in str(library) and isinstance(options or {}, dict)
        for_tidl = _for_tidl(options, "TFLite") if is_tidl else None
        delegate = load(library, for_tidl if is_tidl and TRACING else options)
        # Only text is kept, so that none of the application's objects is.
        _DELEGATES[id(delegate)] = for_tidl and {key: str(value) for key, value in for_tidl.items()}
        return delegate

    module.load_delegate = load_delegate
    _time_loads(module.Interpreter, "__init__", _with_delegates)
    calls.time_calls(module.Interpreter, "invoke")


def _with_tidlrt_options(arguments: Arguments, keywords: Options) -> tuple[Arguments, Options, Options | None]:
    options = _for_tidl(arguments[0], "tidlruntime", "debugLevel")
    return (options, *arguments[1:]), keywords, options


def _patch_tidlruntime(module: Any) -> None:
    _time_loads(module.InferenceSession, "__init__", _with_tidlrt_options)
    calls.time_calls(module.InferenceSession, "run")


def _with_tvm_level(arguments: Arguments, keywords: Options) -> tuple[Arguments, Options, Options | None]:
    return arguments, keywords, {"debug_level": os.environ.get("TIDL_RT_DEBUG") or 0}


def _patch_tvm_class(name: str) -> Callable[[Any], None]:
    def patch(module: Any) -> None:
        _time_loads(getattr(module, name), "__init__", _with_tvm_level)
        calls.time_calls(getattr(module, name), "run")

    return patch


PATCHES: dict[str, Callable[[Any], None] | None] = {
    "onnxruntime": _patch_onnx_runtime,
    "tflite_runtime.interpreter": _patch_tflite,
    "ai_edge_litert.interpreter": _patch_tflite,
    "tensorflow.lite.python.interpreter": _patch_tflite,
    "tidlruntime": _patch_tidlruntime,
    "tvm": None,
    "tvm.contrib.graph_executor": _patch_tvm_class("GraphModule"),
    "dlr": _patch_tvm_class("DLRModel"),
}


def before_import(name: str) -> None:
    """TVM's library reads its level as it is loaded."""
    if TRACING and name in ("tvm", "dlr"):
        _note_level("TIDL_RT_DEBUG", os.environ.get("TIDL_RT_DEBUG"), "TVM")
        os.environ["TIDL_RT_DEBUG"] = "1"


def after_import(name: str, module: Any) -> None:
    try:
        if patch := PATCHES[name]:
            patch(module)
    except Exception:  # another release may lack what is patched, and must still be imported
        pass
