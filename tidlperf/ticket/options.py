"""Which of the user's compile options are safe to send in a ticket, and their values for the stand-in model.

The stand-in is the copy of the user's model that a ticket holds, with random weights and cleaned names.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.model import config
from tidlperf.model.types import Model, ModelLayer, Setting, original_tensor_name
from tidlperf.ticket import vocabulary
from tidlperf.ticket.text import TextCleaner

Value = int | float | str
Names = Mapping[str, Mapping[str, str]]  # by kind: each name in the user's model, and the stand-in's for it
# Why an option is left out of the ticket's script: its value may be private ("text"); the stand-in has none of the
# names that it lists ("no-names"); its key may be private ("unknown"); ONNX Runtime has no such option ("importer") or
# no such value ("value"); or lists of 16-bit tensors replace it ("listed").
Reason = Literal["text", "no-names", "unknown", "importer", "value", "listed"]

_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_:]{0,80}")
_KEY_OF_A_PLACE = re.compile(r"(?<![a-z])(?:name|path|dir|file|folder|host|server|user)(?![a-z])")
_INTEGER = re.compile(r"-?[0-9]{1,12}")
_DECIMAL = re.compile(r"-?[0-9]{1,12}(?:\.[0-9]{1,20})?(?:[eE]-?[0-9]{1,2})?")
_RELEASE = re.compile(r"[0-9]{1,2}(?:[._][0-9]{1,2}){1,3}")
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,40}")
_ITEM = re.compile(r"[^\s,()]+")
_TI_VALUES = ("od", "j7")  # of model_type and platform


def is_key_safe(key: str, cleaner: TextCleaner) -> bool:
    """Whether a ticket may hold the option's key.

    An unknown key may be a name of the user's. Where names are hidden, it must therefore start with one of TI's group
    prefixes, such as `advanced_options:`.
    """
    if key in config.KNOWN_OPTIONS:
        return True
    if not _KEY.fullmatch(key) or cleaner.secrets.occur_in(key):
        return False
    return cleaner.level.keeps_names or config.has_group_prefix(key)


def is_value_safe(key: str, value: str, cleaner: TextCleaner) -> bool:
    """Whether an option's value is safe to send: it is numbers, a release, or one word that names nothing private."""
    if all(map(_DECIMAL.fullmatch, _ITEM.findall(value))):
        return True
    if "version" in key and _RELEASE.fullmatch(value):
        return True
    names_a_file_or_host = _KEY_OF_A_PLACE.search(key) or key == config.PROTOTXT  # then even one word may be private
    if not _WORD.fullmatch(value) or names_a_file_or_host:
        return False
    if value.lower() in _TI_VALUES or value.lower() in vocabulary.printed_words():
        return True
    # Any other word is sent only where names are kept, and only if the cleaner finds nothing private in it.
    return cleaner.level.keeps_names and cleaner.prose(value) == value


def are_stated_in_files(model: Model) -> bool:
    """Whether any file states the model's compile options.

    The artifacts' `*_tidl_io_1.bin` does not count. Every build has one, and it gives only a few settings.
    """
    io_files = {file.name for file in model.inputs if file.kind == "io"}
    return any(config.onnxrt_option_name(setting) for setting in model.settings if setting.file not in io_files)


class ScriptOptions(Struct):
    """The compile options for a ticket's script: those that it sets, and why it leaves out the others."""

    values: dict[str, Value]
    left_out: dict[str, Reason]

    def leave_out(self, key: str, reason: Reason) -> None:
        self.values.pop(key, None)
        self.left_out[key] = reason


def for_stand_in(model: Model, names: Names, cleaner: TextCleaner) -> ScriptOptions:
    """The user's compile options, for the stand-in model. Each gets a value, or is left out with a reason."""
    options = ScriptOptions({}, {})
    for key, setting in _in_force(model).items():
        value = _value_of(key, setting, model, names, cleaner)
        is_runtime_option = key in config.KNOWN_OPTIONS or config.has_group_prefix(key)
        if setting.kind == "import" and not is_runtime_option:  # it is from the config of TI's standalone importer
            options.leave_out(key, "importer")
        elif not is_key_safe(key, cleaner):
            options.leave_out(key, "unknown")
        elif value is not None:
            options.values[key] = value
        # From here on the option has no value that can be sent, and only the reason differs.
        elif setting.key == config.QUANTIZATION_STYLE:
            options.leave_out(setting.key, "value")
        elif config.takes_name_list(key):
            options.leave_out(key, "no-names")
        else:
            options.leave_out(key, "text")
    return options


def _in_force(model: Model) -> dict[str, Setting]:
    """The compile options, by ONNX Runtime's name for each. The later setting wins."""
    settings = {}
    for setting in model.settings:
        if key := config.onnxrt_option_name(setting):
            settings[key] = setting
    return settings


def _value_of(key: str, setting: Setting, model: Model, names: Names, cleaner: TextCleaner) -> Value | None:
    """The option's value for the stand-in, with the stand-in's names in it. None if no value is safe to send.

    `key` is ONNX Runtime's name for the option, and `setting.key` is its name in the user's file.
    """
    text = setting.value
    if config.takes_name_list(key):
        renamed = (_renamed(name, key, names) for name in model.names_in_setting(setting.key))
        return ", ".join(filter(None, renamed)) or None
    if setting.key in config.IMPORTER_BITS:
        # The importer has one key for the weights' bits and one for the features'. The larger value applies to both.
        return max(model.int_setting(bits_key) or 0 for bits_key in config.IMPORTER_BITS) or None
    if setting.key == config.QUANTIZATION_STYLE:  # ONNX Runtime numbers the same styles differently
        return int(config.SCALE_TYPES[text]) if text in config.SCALE_TYPES else None
    items = _ITEM.findall(text)
    are_numbers = all(map(_DECIMAL.fullmatch, items))
    if not are_numbers and all(_renamed(item, key, names) for item in items):
        # The option is not known to list names, but every item is a name in the model. So rename each of them.
        return _ITEM.sub(lambda item: _renamed(item[0], key, names) or "", text)
    if not is_value_safe(key, text, cleaner):
        return None
    if "version" in key or not _DECIMAL.fullmatch(text):  # a version such as 10.10 is no number
        return text
    return int(text) if _INTEGER.fullmatch(text) else float(text)


def _renamed(name: str, key: str, names: Names) -> str | None:
    """The stand-in's form of a name that the option `key` lists, or None if the stand-in lacks it."""
    if key in config.OPERATOR_LISTS and (name.isdigit() or name.lower() in vocabulary.OPERATORS):
        return name  # a standard operator's name or number is not private
    # Look first among the kind of names that this option usually lists.
    for kind in (config.kind_of_names(key), "node", "tensor", "op"):
        if name in names[kind]:
            return names[kind][name]
    stem = original_tensor_name(name)  # without the suffixes that TIDL adds, such as `_netFormat`
    return names["tensor"][stem] + name.removeprefix(stem) if stem in names["tensor"] else None


def precision_is_known(model: Model) -> bool:
    """Whether the artifacts show each layer's bits.

    Only the compiled graph ever says 8 bits, so one such layer proves that the graph was read. A 16-bit layer may be
    known from an option's list alone, so without an 8-bit layer every convolution must have its bits.
    """
    if any(layer.bits == 8 for layer in model.layers):
        return True
    convolutions = [layer for layer in model.layers if layer.type in layer_types.CONVOLVING]
    return bool(convolutions) and all(layer.bits for layer in convolutions)


def list_16_bit_tensors(options: ScriptOptions, model: Model, tensors: Mapping[str, str]) -> list[ModelLayer]:
    """Adds the build's 16-bit layers to the two options that list 16-bit outputs and 16-bit weights.

    `tensors` maps the user's tensor names to the stand-in's. Returns the 16-bit layers whose tensor is not among them.
    """
    layers = [layer for layer in model.layers if layer.type not in layer_types.ADDED_BY_TIDL]
    with_16_bit_output = [layer for layer in layers if layer.bits == 16]
    with_only_16_bit_weights = [layer for layer in layers if layer.weight_bits == 16 and layer.bits == 8]
    lacking = []
    for key, layers_to_list in (
        (config.OUTPUTS_IN_16_BITS, with_16_bit_output),
        (config.WEIGHTS_IN_16_BITS, with_only_16_bit_weights),
    ):
        their_tensors = [_tensor_of(layer, tensors) for layer in layers_to_list]
        lacking += [layer for layer, tensor in zip(layers_to_list, their_tensors, strict=True) if tensor is None]
        _add_to_list(options, key, (tensors[tensor] for tensor in their_tensors if tensor))
    return lacking


def _tensor_of(layer: ModelLayer, tensors: Collection[str]) -> str | None:
    """The one of `tensors` that the layer is named for, with or without TIDL's suffixes."""
    name = layer.name or ""
    for candidate in (name, original_tensor_name(name)):
        if candidate in tensors:
            return candidate
    return None


def _add_to_list(options: ScriptOptions, key: str, names: Iterable[str]) -> None:
    """Adds the names to an option that lists some, each once. The option then no longer counts as left out."""
    stated = str(options.values.get(key, "")).split(", ")
    distinct = dict.fromkeys(name for name in (*stated, *names) if name)
    if distinct:
        options.values[key] = ", ".join(distinct)
        options.left_out.pop(key, None)


def stated_optimization(model: Model) -> str | None:
    """The name of ONNX Runtime's graph optimization level, if the user gave it by its name or its number."""
    stated = model.setting(config.SESSION_LEVEL)
    text = stated.value.upper() if stated else ""
    for number, name in config.OPTIMIZATION_LEVELS.items():
        if text == number or name.removeprefix("ORT_") in text:
            return name
    return None
