"""The options that a build was compiled with, in one spelling, so that two builds' can be compared."""

import re
from collections.abc import Sequence

from msgspec import Struct

from tidlperf.model import config
from tidlperf.model.types import CompileOptions, OptionValue, Setting

# The option names of settings for which `config.onnxrt_option_name` gives none.
_EXTRA_OPTION_NAMES = {
    "calibration_frames": "advanced_options:calibration_frames",
    "MSMCSIZE_KB": "MSMCSIZE_KB",
    "ENABLE_PERSIT_WT_ALLOC": "ENABLE_PERSIT_WT_ALLOC",
    config.SESSION_LEVEL: config.SESSION_LEVEL,
}
# TI's defaults. To spell one out changes nothing.
_DEFAULTS: dict[str, OptionValue] = {
    "tensor_bits": 8,
    "advanced_options:high_resolution_optimization": 0,
    "advanced_options:add_data_convert_ops": 0,
    "advanced_options:pre_batchnorm_fold": 1,
    "advanced_options:inference_mode": 0,
    "advanced_options:num_cores": 1,
    "advanced_options:batch_mode": 0,
    "advanced_options:enable_shape_folding": 0,
    "advanced_options:optimize_batchnorm_higherdims": 0,
    "advanced_options:enable_concat_no_op": 1,
    config.MIXED_PRECISION: -1,
    config.PREQUANTIZED: 0,
}
_PATH_OR_DEBUG_OPTION = re.compile(r"(?i)(?<![a-z])(?:path|dir|file|folder|debug|trace|log|verbose)(?![a-z])")
# A value that was removed, or replaced by a ticket's numbered alias. Each ticket numbers those anew.
_HIDDEN = re.compile(r"#[0-9]|\(removed\)|\(not kept\)")
_DECIMAL = re.compile(r"[-+]?[0-9]{1,12}(?:\.[0-9]{0,20})?(?:[eE][-+]?[0-9])?")
_BOOLEANS = {"true": 1, "false": 0}


class OptionChange(Struct, frozen=True):
    """An option that differs between two builds. None is a side that did not set it."""

    name: str
    before: OptionValue | None
    after: OptionValue | None


def options_in(settings: Sequence[Setting]) -> CompileOptions:
    """The compile options among the settings. Of two settings of one option, the later wins.

    A setting is `listed` if its file has every option that the compiler was given. The result notes those options, and
    the tool (the runtime or the importer) that their file is for.
    """
    values: dict[str, OptionValue | None] = {}
    listed: dict[str, None] = {}  # the keys serve as an ordered set
    importer_bits: dict[str, int] = {}
    for setting in settings:
        name = option_name(setting)
        if not name:
            continue
        value = _value_of(name, setting)
        values[name] = value
        # The importer has bits for weights and bits for features. Both map to `tensor_bits`, as the larger one.
        if setting.key in config.IMPORTER_BITS and isinstance(value, int):
            importer_bits[setting.key] = value
            values[name] = max(importer_bits.values())
        if setting.listed:
            listed[name] = None
    tool = next((setting.kind for setting in reversed(settings) if setting.listed), None)
    return CompileOptions(values, tuple(listed), tool)


def option_name(setting: Setting) -> str | None:
    """The option's name, or None for what is no option: a path, a debug level, or a fact of a log or a result."""
    name = _EXTRA_OPTION_NAMES.get(setting.key) or config.onnxrt_option_name(setting)
    if not name or name == config.PROTOTXT or _PATH_OR_DEBUG_OPTION.search(name):
        return None
    if not config.takes_name_list(name) and re.search(r"[/\\]", setting.value):
        return None  # a slash marks a path, except in tensor and node names
    return name


def _value_of(name: str, setting: Setting) -> OptionValue | None:
    """The option's value in one spelling, so that equal values compare equal. None if it is hidden or unknown."""
    text = setting.value.strip()
    if _HIDDEN.search(text):
        return None
    if config.takes_name_list(name):  # their order means nothing
        names = {part.strip(" \"'") for part in text.split(",")}
        return ", ".join(sorted(names - {""}))
    # The importer's quantizationStyle is the runtime's quantization_scale_type, with other numbers.
    if setting.key == config.QUANTIZATION_STYLE:
        return int(config.SCALE_TYPES[text]) if text in config.SCALE_TYPES else None
    # The level may be a number, or a name such as `GraphOptimizationLevel.ORT_ENABLE_ALL`.
    if name == config.SESSION_LEVEL:
        return config.OPTIMIZATION_LEVELS.get(text, text.rpartition(".")[2].upper())
    # A version stays text, since 11.10 is not 11.1.
    if "version" in name or not _DECIMAL.fullmatch(text):
        return _BOOLEANS.get(text.lower(), text)
    number = float(text)
    return int(number) if number.is_integer() else number


def changes_between(before: CompileOptions, after: CompileOptions) -> list[OptionChange]:
    """The options that differ between two builds: in their values, or in that only one build was given them."""
    changes = []
    for name in before.values | after.values:
        old = before.values.get(name)
        new = after.values.get(name)
        if old is not None and new is not None:
            is_changed = old != new
        else:
            is_changed = _only_sets(name, before, after) or _only_sets(name, after, before)
        if is_changed:
            changes.append(OptionChange(name, old, new))
    return changes


def _only_sets(name: str, side: CompileOptions, other: CompileOptions) -> bool:
    """Whether `side` was given the option with a value other than the default, while `other` was not given it.

    A missing option proves that only if both builds have a complete list of options for the same tool (`listed_for`).
    """
    if name not in side.listed or name in other.values or side.listed_for != other.listed_for:
        return False
    return side.values.get(name) not in (None, _DEFAULTS.get(name))
