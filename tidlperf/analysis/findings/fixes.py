"""What to do about a finding, and how that is spelt for the user's own tools."""

import json
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field

from tidlperf.analysis.findings.optimizer_calls import FIRST_OPTIMIZER, optimizer_call, optimizers_for, skips_as_qdq
from tidlperf.model.config import OUTPUTS_IN_16_BITS, PREQUANTIZED, WEIGHTS_IN_16_BITS
from tidlperf.model.types import Model, Release
from tidlperf.profile.result import FixEffort, OptionValue

HIGH_RESOLUTION = "advanced_options:high_resolution_optimization"
BATCH_MODE = "advanced_options:batch_mode"
INFERENCE_MODE = "advanced_options:inference_mode"
# The keys that stand for each of the Python runtimes' options in the config file of TI's importer.
_IN_IMPORT_CONFIG = {
    "tensor_bits": ("numParamBits", "numFeatureBits"),
    OUTPUTS_IN_16_BITS: ("outputFeature16bitNamesList",),
    WEIGHTS_IN_16_BITS: ("params16bitNamesList",),
    HIGH_RESOLUTION: ("enableHighResOptimization",),
    INFERENCE_MODE: ("inferenceMode",),
    "advanced_options:num_cores": ("numCores",),
    "advanced_options:mixed_precision_factor": ("mixedPrecisionFactor",),
    "advanced_options:add_data_convert_ops": ("addDataConvertToNet",),
    BATCH_MODE: ("batchMode",),
}
# Pairs of options that the compiler refuses when both are on.
_REFUSED_TOGETHER = ((INFERENCE_MODE, HIGH_RESOLUTION), (INFERENCE_MODE, BATCH_MODE))
_WIDTH = 80  # of a line to paste


class Fix(Struct, frozen=True):
    """What to do about a finding.

    `action` is a template, as its rule's message is. Options have the names that the Python runtimes give them.
    """

    needs: FixEffort | None  # the effort that it takes, such as a recompile. None if no fix is known
    change: str | None  # what to do, in a few words
    action: str = ""
    options: dict[str, OptionValue] = field(default_factory=dict)
    goes_in: Literal["options", "optimizer", "device config"] = "options"


class _OptimizerFix(Fix, frozen=True, kw_only=True):
    condition: str  # what its passes need of the model, which the artifacts do not show


def no_known_fix(action: str = "") -> Fix:
    """The fix of a finding for which none is known, which makes it a question for TI."""
    return Fix(None, None, action)


def optimizer_fix(change: str, action: str = "", condition: str = "", **passes: OptionValue) -> Fix:
    """A fix that runs these passes of TI's ONNX optimizer."""
    return _OptimizerFix("graph-edit", change, action, passes, "optimizer", condition=condition)


# For each option or optimizer pass that came after 8.6, the first release of TI's tools that has it.
_SINCE: dict[str, Release] = {
    "core_number": (9, 1),
    INFERENCE_MODE: (9, 0),
    BATCH_MODE: (10, 0),
    "convert_resize_params_size_to_scale": (9, 2),
    "convert_large_global_avg_pooling_to_matmul": (9, 2),
    "push_large_channel_dim_to_height_for_width_wise_softmax": (10, 1),  # earlier ones fail on four dimensions
    "convert_maxpool_to_cascaded_maxpool": (9, 2),
    "convert_reducemean_to_matmul": (9, 2),
    "insert_1x1_conv_before_depthtospace": (11, 0),
    "convert_conv_even_filter_to_odd": (11, 0),
    "add_input_normalization": (11, 2),
}
_OLDEST: Release = (8, 6)  # the oldest release whose options are known


class WrittenFix(Struct, frozen=True):
    """A fix as it is written for one model's tools and release."""

    options: dict[str, OptionValue]
    paste: str | None  # the options, as code to paste
    since: str | None  # the first release that has them
    note: str  # says where the code goes. It is printed after the action


def write_fix_for_tools(fix: Fix, model: Model, min_release: Release | None) -> WrittenFix:
    """The fix's options as this model's tools take them, with the code to paste and a note on where it goes.

    The fix needs `min_release` or later, even if its options exist in an earlier release.
    """
    if not fix.options:
        return WrittenFix({}, None, None, "")
    since = first_release(fix, min_release)
    release = "{}.{}".format(*since)
    releases_text = _releases_text(since, model.release)
    if isinstance(fix, _OptimizerFix):
        return _for_optimizer(fix, model, since, releases_text)
    release_note = f" ({releases_text})" if releases_text else ""
    if fix.goes_in == "device config":
        return WrittenFix(fix.options, _config_lines(fix.options), release, f"In the perfSimConfig file{release_note}:")
    if _uses_importer(model) and all(name in _IN_IMPORT_CONFIG for name in fix.options):
        options = {key: value for name, value in fix.options.items() for key in _IN_IMPORT_CONFIG[name]}
        return WrittenFix(options, _config_lines(options), release, f"In the import config{release_note}:")
    # The importer's config has no keys for the detection options. They are set in the model's prototxt file.
    if _uses_importer(model) and all(name.startswith("object_detection:") for name in fix.options):
        values = ", ".join(f"{name.partition(':')[2]} to {value}" for name, value in fix.options.items())
        return WrittenFix({}, None, release, f"In the model's prototxt, set {values}.")
    which_options = "run-time" if fix.needs == "setting" else "compile"
    items = [f"{json.dumps(name)}: {_literal(value)}" for name, value in fix.options.items()]
    return WrittenFix(
        fix.options, _bracketed("{", items, "}"), release, f"Add to your {which_options} options{release_note}:"
    )


def _releases_text(since: Release, built_with: Release | None) -> str:
    """Which releases have a fix, such as "10.1 or later", and whether the model's is too old. Empty if unknown."""
    text = "{}.{} or later".format(*since)
    if not built_with or built_with >= since:
        return text
    if since == _OLDEST:
        return ""  # the model's release is older than any that is known, and may have the fix too
    return text + ", but this was built with {}.{}".format(*built_with)


def first_release(fix: Fix, min_release: Release | None = None) -> Release:
    """The first release that has all the fix's options, and is no older than `min_release`."""
    oldest = FIRST_OPTIMIZER if fix.goes_in == "optimizer" else _OLDEST
    return max(min_release or oldest, *(_SINCE.get(name, oldest) for name in fix.options))


def _for_optimizer(fix: _OptimizerFix, model: Model, since: Release, releases_text: str) -> WrittenFix:
    """The fix as a call of TI's ONNX optimizer, or else a note on why the optimizer cannot edit this model.

    `releases_text` reads like "10.1 or later". A QDQ model is one that was quantized before it was compiled.
    """
    session = model.setting("session_name")
    if session and session.value == "tflitert":
        return WrittenFix(
            {}, None, None, "TI's optimizer makes this edit only in ONNX files, so make it in your own model."
        )
    if skips_as_qdq(model, since):
        note = "TI's optimizer skips a QDQ model in 10.1 and 11.0, so make this edit before you quantize."
        return WrittenFix({}, None, None, note)
    sentences = [fix.condition] if fix.condition else []
    may_be_qdq = model.int_setting(PREQUANTIZED) is None  # no setting says either way
    if optimizers_for(model, since).may_skip_qdq and may_be_qdq:
        sentences.append("The model must not be QDQ.")
    sentences.append(f"Run this in the ONNX file's folder ({releases_text}).")
    sentences.append("Then compile the new file, and load that one on the board:")
    return WrittenFix(
        fix.options, optimizer_call(fix.options, model, since), "{}.{}".format(*since), " ".join(sentences)
    )


def conflicting_options(fix: Fix, model: Model) -> tuple[str, ...]:
    """The options that the compiler refuses together with those that the fix turns on."""
    refused = []
    for first, second in _REFUSED_TOGETHER:
        if fix.options.get(first):
            refused.append(second)
        if fix.options.get(second):
            refused.append(first)
    return tuple(option_name_for(option, model) for option in refused)


def turned_off_for(option: str, model: Model) -> dict[str, OptionValue]:
    """The options that are on in this model and conflict with `option`, each set to 0."""
    others = (second for first, second in _REFUSED_TOGETHER if first == option)
    # The model's settings are keyed without the "advanced_options:" prefix.
    return {other: 0 for other in others if model.int_setting(other.partition(":")[2])}


def option_name_for(option: str, model: Model) -> str:
    """The option's name in the user's tool: TI's importer, or else the Python runtimes."""
    return _IN_IMPORT_CONFIG[option][0] if _uses_importer(model) else option


def _uses_importer(model: Model) -> bool:
    return any(setting.kind == "import" for setting in model.settings)


def _bracketed(opening: str, items: list[str], closing: str) -> str:
    """The items between the brackets: all on one line if they fit, and otherwise one item on each line."""
    one_line = opening + ", ".join(items) + closing
    if len(one_line) <= _WIDTH:
        return one_line
    indent = " " * min(4, len(opening))
    return opening + f",\n{indent}".join(items) + closing


def _literal(value: OptionValue) -> str:
    """The value as Python source."""
    return repr(value) if isinstance(value, bool) else json.dumps(value)


def _config_lines(options: Mapping[str, OptionValue]) -> str:
    return "\n".join(f"{name} = {json.dumps(value)}" for name, value in options.items())
