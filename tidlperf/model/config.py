"""Reads settings from configs, `param.yaml`, compile logs and the io file's header.

A known key is one that the analysis reads, and is stored under one spelling. Every other compile option is kept too,
under the name that TIDL's execution provider for ONNX Runtime has for it.
"""

import json
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from tidlperf import limits
from tidlperf.model import compile_log, evaluation
from tidlperf.model.types import (
    DEVICE_KEYS,
    LATENCY_MODE,
    MOST_BATCH,
    THROUGHPUT_MODE,
    ConfigKind,
    FormatError,
    Node,
    Setting,
    Suggestion,
)
from tidlperf.socs import MOST_CORES

QUANTIZATION_STYLE = "quantizationStyle"
SCALE_TYPES = {"2": "0", "3": "1", "5": "3", "6": "4"}  # quantization_scale_type, by quantizationStyle
IMPORTER_BITS = ("numParamBits", "numFeatureBits")
OUTPUTS_IN_16_BITS = "advanced_options:output_feature_16bit_names_list"
WEIGHTS_IN_16_BITS = "advanced_options:params_16bit_names_list"
MIXED_PRECISION = "advanced_options:mixed_precision_factor"
PREQUANTIZED = "advanced_options:prequantized_model"
PROTOTXT = "object_detection:meta_layers_names_list"  # a path, despite its name
OPERATOR_LISTS = ("deny_list", "deny_list:layer_type")
# Of ONNX Runtime's session. TIDL's advanced_options:graph_optimization_level is another thing.
SESSION_LEVEL = "onnxruntime:graph_optimization_level"
OPTIMIZATION_LEVELS = {
    "0": "ORT_DISABLE_ALL",
    "1": "ORT_ENABLE_BASIC",
    "2": "ORT_ENABLE_EXTENDED",
    "99": "ORT_ENABLE_ALL",
}

_TRACE_KEYS = ("enableLayerPerfTraces", "debugTraceLevel", "writeTraceLevel", "numFrames")
_IMPORT_KEYS = (
    *(*IMPORTER_BITS, QUANTIZATION_STYLE, "metaArchType"),
    *("inferenceMode", "numCores", "numBatches"),
)
_COMPILE_KEYS = (
    "tensor_bits",
    "accuracy_level",
    "calibration_frames",
    "max_num_subgraphs",
    "add_data_convert_ops",
    "high_resolution_optimization",
    "mixed_precision_factor",
    "quantization_scale_type",
    "inference_mode",
    "batch_mode",
    "input_mean",
    "input_scale",
    "num_cores",
    "meta_arch_type",
    "confidence_threshold",
    "top_k",
    "keep_top_k",
    "target_device",
    "session_name",
    "version",
    "perfsim_time_ms",  # the compiler's total. `evaluation.py` reads the measured times beside it
    "perfsim_ddr_transfer_mb",
)
# These hold the user's own names.
_NAME_LIST_KEYS = (
    "deny_list",
    "deny_list:layer_type",
    "deny_list:layer_name",
    "output_feature_16bit_names_list",
    "params_16bit_names_list",
)
# The names under which a compile log echoes them. Its tidl_calibration_accuracy_level is another thing, a bit mask.
_ALIASES = {
    "tidl_tensor_bits": "tensor_bits",
    "max_num_tidl_subgraphs": "max_num_subgraphs",
    "num_tidl_subgraphs": "max_num_subgraphs",
    "inference mode": "inference_mode",
    "number of cores": "num_cores",
    "m_inference_mode": "inference_mode",
    "m_params_16bit_names_list": "params_16bit_names_list",
    "m_output_feature_16bit_names_list": "output_feature_16bit_names_list",
    "tidl_denylist": "deny_list",
    "tidl_denylist_layer_type": "deny_list:layer_type",
    "tidl_denylist_layer_name": "deny_list:layer_name",
    "high_resolution_optimization_": "high_resolution_optimization",
    "enable_high_resolution_optimization": "high_resolution_optimization",
    "m_num_cores": "num_cores",
    "power_of_2_quantization": QUANTIZATION_STYLE,
    # And those of an import config.
    "outputfeature16bitnameslist": "output_feature_16bit_names_list",
    "params16bitnameslist": "params_16bit_names_list",
    "mixedprecisionfactor": "mixed_precision_factor",
    "enablehighresoptimization": "high_resolution_optimization",
    "adddataconverttonet": "add_data_convert_ops",
    "batchmode": "batch_mode",
}
_WRITTEN_KEYS = (*DEVICE_KEYS, *_TRACE_KEYS, *_IMPORT_KEYS, *_COMPILE_KEYS, *_NAME_LIST_KEYS)
_COMPILE_LOG_KEYS = ("offloaded_nodes", "total_nodes", "planning_failed", "calibration_unfinished")
KNOWN_KEYS = (*_WRITTEN_KEYS, *_COMPILE_LOG_KEYS, *evaluation.BOARD_KEYS)
_SPELLING = {key.lower(): key for key in _WRITTEN_KEYS} | _ALIASES
# The names that ONNX Runtime's provider has for those of these keys that are compile options.
_RUNTIME_NAMES = {
    **{
        key: key
        for key in ("tensor_bits", "accuracy_level", "max_num_subgraphs", "deny_list:layer_name", *OPERATOR_LISTS)
    },
    **{
        key: f"advanced_options:{key}"
        for key in (
            *("add_data_convert_ops", "high_resolution_optimization", "mixed_precision_factor", "batch_mode"),
            *("quantization_scale_type", "inference_mode", "num_cores"),
            *("output_feature_16bit_names_list", "params_16bit_names_list"),
        )
    },
    **{key: f"object_detection:{key}" for key in ("meta_arch_type", "confidence_threshold", "top_k", "keep_top_k")},
    **dict.fromkeys(IMPORTER_BITS, "tensor_bits"),
    QUANTIZATION_STYLE: "advanced_options:quantization_scale_type",
    "metaArchType": "object_detection:meta_arch_type",
    "inferenceMode": "advanced_options:inference_mode",
    "numCores": "advanced_options:num_cores",
}
# Any other option is kept under the provider's name. These have other names in import configs and compile logs.
_OTHER_NAMES = {
    "allow_list:layer_name": ("tidl_allowlist_layer_name",),
    "ti_internal_nc_flag": ("compileConstraintsFlag", "reserved_compile_constraints_flag"),
    PROTOTXT: ("metaLayersNamesList",),
    PREQUANTIZED: ("ONNX QDQ Enabled",),
    "advanced_options:pre_batchnorm_fold": ("foldPreBnConv2D",),
    "advanced_options:c7x_firmware_version": ("c7xFirmwareVersion",),
    "advanced_options:max_num_subgraph_nodes": ("num_tidl_subgraph_max_node",),
    "advanced_options:single_core_layers_names_list": ("singleCoreLayersNames", "m_single_core_layers_names_list"),
    "advanced_options:m_spatial_split_layers_names_list": ("spatialSplitLayersNames",),
    "advanced_options:m_channel_split_layers_names_list": ("channelSplitLayersNames",),
    "advanced_options:native_layer_names_list": ("nativeLayerNamesList", "m_native_layer_names_list"),
    "advanced_options:calibration_iterations": ("tidl_calibration_options:bias_calibration_iterations",),
    "advanced_options:quant_params_proto_path": ("quantParamsPrototxtFile",),
    "advanced_options:graph_optimization_level": ("graphOptimizationLevel",),
    "advanced_options:enable_rt_multi_subgraph_support": (),
    "advanced_options:enable_shape_folding": ("enableShapeFolding",),
    "advanced_options:optimize_batchnorm_higherdims": ("optimizeBatchNormHigherDims",),
    "advanced_options:enable_concat_no_op": ("enableConcatNoOp",),
    "advanced_options:packetize_mode": ("packetizeMode",),
    "advanced_options:partial_init_during_compile": ("partialInitDuringCompile",),
}
_OTHER_SPELLING = {
    spelling.lower(): option
    for option, others in _OTHER_NAMES.items()
    for spelling in (option, option.removeprefix("advanced_options:"), *others)
} | dict.fromkeys((SESSION_LEVEL, "graph_optimization_level"), SESSION_LEVEL)
# TI's too, but too common as words to show that a file holds TIDL's options.
_OPTIONS_WITHOUT_GROUP = (
    "model_type",
    "platform",
    "priority",
    "max_pre_empt_delay",
    "core_number",
    "core_start_idx",
    "c7x_codegen",
)
KNOWN_OPTIONS = frozenset(
    (*_RUNTIME_NAMES.values(), *_OTHER_NAMES, *_OPTIONS_WITHOUT_GROUP, QUANTIZATION_STYLE, SESSION_LEVEL)
)
# Where one compile's files were, and how much it printed. Whoever compiles again has their own.
_LOCAL_TO_ONE_COMPILE = {
    *("artifacts_folder", "tidl_tools_path", "debug_level", "import", "compiled_on"),
    *("modeltype", "inputnetfile", "outputnetfile", "outputparamsfile", "indata"),
}
_NOT_KEPT = "(not kept)"
_IMPORT_ONLY_KEYS = {
    *("modeltype", "inputnetfile", "outputnetfile", "perfsimconfig", "numparambits", "numfeaturebits"),
    *("outputfeature16bitnameslist", "params16bitnameslist", "enablehighresoptimization", "adddataconverttonet"),
}
_INFERENCE_ONLY_KEYS = {"netbinfile", "ioconfigfile", "enablelayerperftraces", "writetracelevel", "debugtracelevel"}

_LONGEST_KEY = 81  # that `_KEY` matches
_KEY = re.compile(r"(?i)(?:inference mode|number of cores|onnx qdq enabled|[A-Z_][\w:]{0,80})$")
_OPTION_GROUP = re.compile(r"^(?:advanced_options|object_detection):")
_TI_GROUP = re.compile(r"(?:advanced_options|object_detection|deny_list|allow_list):|ti_internal_")
_NAME_LIST = re.compile(r"(?:names_list|list_name|:layer_name)$")
_NUMBERS = re.compile(r"[-+0-9.eE, ]*")
_RELEASE = re.compile(
    r"(?:TI_NETWORK_COMPILER_|TIDL Tools Version[ |:]{1,80})([0-9]{2}[._][0-9]{2}(?:[._][0-9]{2}){0,2})"
)
_YAML_KEY = re.compile(
    r"^(?:result|session|preprocess|postprocess|task_type|target_device|runtime_options):", re.MULTILINE
)
_PATH = re.compile(
    r"(?:[A-Za-z]:\\|(?<![\w.])(?:/[\w.-]{1,40}(?=/home/))?/(?:home|Users|data|mnt|media|opt|work|srv|root)\b)[^\s\"',]{2,300}"
)

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_YAML_GROUPS = ("result", "session", "preprocess", "runtime_options", "advanced_options", "object_detection")
_PREPROCESSING_KEYS = {"mean": "input_mean", "scale": "input_scale"}
_TFLITE_MODEL = "3"  # as an import config's modelType
_LONGEST_VALUE = 100_000  # a list of tensors
_MOST_PRIVATE = 1000  # paths, or prompts, that are noted of one file
_MOST_DEPTH = 4  # of the maps in JSON or YAML that are read
_IO_HEADER = struct.Struct("<6i")
_MOST_TENSORS = 32  # inputs or outputs, for one item
_PROMPT = re.compile(r"(?<![\w.-])([\w.-]{1,64})@([\w.-]{1,64}):[~/]")


class Config(Struct, frozen=True):
    settings: list[Setting]
    suggestions: list[Suggestion]
    private: set[str]
    arm_nodes: Sequence[Node] = ()


class _Entry(Struct, frozen=True):
    """A key and its value, as a file states them."""

    key: str  # as written, with its group
    value: str
    among_options: bool = False  # it stands among compile options, so it is one, whatever its key
    parent: str = ""  # the key of the map that holds it

    @property
    def short_key(self) -> str:
        """The key in lower case, without its group."""
        key = _OPTION_GROUP.sub("", self.key).lower()
        # `target_device: pc` only says where the model was compiled. It gets another key, so that it cannot override a
        # real device that is named elsewhere.
        if key == "target_device" and self.value == "pc":
            return "compiled_on"
        return key


def has_group_prefix(key: str) -> bool:
    """Whether the key starts with a group such as `advanced_options:`, which makes even an unknown option TI's."""
    return _TI_GROUP.match(key) is not None


def onnxrt_option_name(setting: Setting) -> str | None:
    """The name under which ONNX Runtime's TIDL provider takes this setting. None if it is no compile option."""
    if setting.key in KNOWN_KEYS or setting.key == SESSION_LEVEL or evaluation.metric_of(setting.key):
        return _RUNTIME_NAMES.get(setting.key)
    return setting.key  # any other option was stored under the provider's name already


def takes_name_list(key: str) -> bool:
    """Whether the key's value is a list of the user's own names."""
    if key in _NAME_LIST_KEYS:
        return True
    # The prototxt option's name ends in `names_list` too, but its value is a path.
    return key != PROTOTXT and has_group_prefix(key) and bool(_NAME_LIST.search(key))


def kind_of_names(key: str) -> str:
    """What the key's list names: `node` or `tensor`."""
    return "node" if key.startswith(("deny_list", "allow_list")) else "tensor"


def read_config(name: str, text: str) -> Config:
    """The settings in a config, a JSON or YAML file of options, or a compile log.

    The content tells which of these it is. The name counts only where it ends as a YAML file's does.
    """
    text = compile_log.without_colours(text)
    is_json = bool(_JSON_START.match(text))
    looks_like_yaml = bool(_YAML_KEY.search(text)) or name.lower().endswith((".yaml", ".yml"))
    is_yaml = looks_like_yaml and not is_json
    is_nested = is_json or is_yaml
    is_compile_log = compile_log.shows_compiling(text)
    private = _private_texts(text)
    if is_json:
        entries = list(_json_entries(text))
    elif is_yaml:
        entries = list(_yaml_entries(text))
    else:
        text = compile_log.last_compile(text)
        entries = list(_assignments(text))
    values = {entry.short_key: entry.value for entry in entries}
    # An import config shows a TFLite model by its modelType. Record that as param.yaml does.
    if values.get("modeltype") == _TFLITE_MODEL:
        values["session_name"] = "tflitert"

    kind = "compile" if is_nested or is_compile_log else _config_kind(entries)
    # An import config or a map of options has exactly what the user gave the compiler. A log adds defaults.
    lists_every_option = kind == "import" or (is_nested and any(entry.among_options for entry in entries))
    settings = _known_settings(name, kind, values, listed=lists_every_option)
    if kind in ("compile", "import"):
        # In a user's plain list of options, every assignment is an option. That does not hold for a log, or for text
        # copied from one, which `tidl_tensor_bits` gives away.
        is_plain_list = not (is_nested or is_compile_log or "tidl_tensor_bits" in values)
        all_are_options = kind == "import" or (is_plain_list and _has_an_option(entry.key for entry in entries))
        for key, value in _other_options(entries, all_are_options=all_are_options).items():
            if value:
                settings.append(Setting(kind, key, value[:_LONGEST_VALUE], name, lists_every_option))

    # Add what the file says beside its options: the release, a compile's outcome, and a benchmark's results.
    settings += release_in(name, text)
    facts = compile_log.facts_in(text)
    result = {entry.key: entry.value for entry in entries if entry.parent == "result"}
    if result:
        facts |= evaluation.facts_in(result, values)
    settings += [Setting("compile", key, value, name) for key, value in facts.items()]

    # A file with no settings is still accepted if it is plainly a compile log, YAML or one of TI's configs.
    has_config_keys = set(values) & (_IMPORT_ONLY_KEYS | _INFERENCE_ONLY_KEYS)
    if not (settings or is_compile_log or (is_yaml and values) or has_config_keys):
        raise FormatError("it has none of TIDL's settings")
    return Config(settings, compile_log.suggestions_in(text), private, compile_log.arm_nodes_in(text))


def _private_texts(text: str) -> set[str]:
    """The paths in the text, and the users and hosts in its shell prompts. A ticket must hold none of them."""
    private = set(_PATH.findall(text)[:_MOST_PRIVATE])
    for user, host in _PROMPT.findall(text)[:_MOST_PRIVATE]:
        private.update((user, host))
    return private


def _known_settings(file: str, kind: ConfigKind, values: dict[str, str], *, listed: bool) -> list[Setting]:
    """The values whose keys the analysis reads, as settings under one spelling of each key.

    `listed` says that the file lists every option that the compiler was given.
    """
    settings = []
    for short_key, value in values.items():
        key = _SPELLING.get(short_key)
        if not (key and value):
            continue
        # Keys were matched in lower case, where the device's NUMCORES and the importer's numCores are the same.
        if key == "numCores" and kind == "device":
            key = "NUMCORES"
        # A device's key describes the device, whatever kind of file it stands in.
        if key in DEVICE_KEYS:
            settings.append(Setting("device", key, value[:_LONGEST_VALUE], file))
        else:
            settings.append(Setting(kind, key, value[:_LONGEST_VALUE], file, listed))
    return settings


def read_io_header(name: str, content: bytes) -> list[Setting]:
    """The inference mode, cores and batch in the header of `*_tidl_io_1.bin`, as settings.

    Before release 9.0 other figures stand in those places. So it returns no settings unless all the values are
    possible.
    """
    if len(content) < _IO_HEADER.size:
        return []
    inputs, outputs, cores, copies_at_once, rounds, mode = _IO_HEADER.unpack_from(content)
    # In throughput mode, several cores each run a copy of the network on one item, for some rounds.
    batch = copies_at_once * rounds
    if not (1 <= copies_at_once <= cores <= MOST_CORES and 1 <= batch <= MOST_BATCH):
        return []
    # In that mode, the counts of inputs and outputs have each tensor once for each item of the batch.
    listings_per_tensor = batch if mode == THROUGHPUT_MODE else 1
    counts_fit = all(
        count % listings_per_tensor == 0 and 1 <= count // listings_per_tensor <= _MOST_TENSORS
        for count in (inputs, outputs)
    )
    # Mode 0 runs on one core, and latency mode needs several.
    mode_fits = (mode == 0 and cores == 1) or mode == THROUGHPUT_MODE or (mode == LATENCY_MODE and cores > 1)
    if not (counts_fit and mode_fits):
        return []
    stated = {"inference_mode": mode, "num_cores": cores}
    if mode == THROUGHPUT_MODE:
        stated["numBatches"] = batch
    return [Setting("compile", key, str(value), name) for key, value in stated.items()]


def release_in(name: str, text: str) -> list[Setting]:
    """The release of TI's tools that the text names, as a list of one setting or of none."""
    release = _RELEASE.search(text)
    return [Setting("compile", "version", release[1].replace("_", "."), name)] if release else []


def _config_kind(entries: Sequence[_Entry]) -> ConfigKind:
    """The kind of a plain-text config, told by keys that only one kind has. With none of those, it is a device's."""
    keys = {entry.short_key for entry in entries}
    if keys & _IMPORT_ONLY_KEYS:
        return "import"
    has_compile_key = any(_SPELLING.get(key) in _COMPILE_KEYS for key in keys)
    if has_compile_key or any(has_group_prefix(entry.key) for entry in entries):
        return "compile"
    if keys & _INFERENCE_ONLY_KEYS:
        return "inference"
    return "device"


def _other_options(entries: Sequence[_Entry], *, all_are_options: bool) -> dict[str, str]:
    """The compile options that the analysis does not read, by name. A ticket hands them on to TI.

    `all_are_options` says that every entry is an option, even if its key is unknown.
    """
    options = {}
    for entry in entries:
        key = _OTHER_SPELLING.get(entry.key.lower(), entry.key)
        if entry.short_key in _SPELLING or entry.short_key in _LOCAL_TO_ONE_COMPILE:
            continue  # it is a known key, or only a path or a debug level
        if key in _OTHER_SPELLING or has_group_prefix(key):
            options[key] = entry.value
        elif entry.among_options or all_are_options:
            # An unknown key may be the user's own and hold private text, which a report would show. So its value is
            # kept only if it is numbers.
            is_safe = key in _OPTIONS_WITHOUT_GROUP or _NUMBERS.fullmatch(entry.value)
            options[key] = entry.value if is_safe else _NOT_KEPT
    return options


def _assignments(text: str) -> Iterator[_Entry]:
    """An entry for each `key = value` line. A log's prefix may stand before the key, and `#` starts a comment."""
    for line in text.split("\n"):
        left, equals, value = line.partition("#")[0].partition("=")
        if not equals:
            continue
        left = left.rstrip(" \t\xa0\"'")
        if key := _KEY.search(left[-_LONGEST_KEY:]):  # the cut keeps the search fast on a long line
            yield _Entry(key[0], value.strip().strip("\"'"), among_options=key[0] in _OPTIONS_WITHOUT_GROUP)


def _json_entries(text: str) -> Iterator[_Entry]:
    """The entries in a JSON file, which may have the provider's options at its top or inside other maps."""
    try:
        tree = json.loads(text, parse_int=str, parse_float=str)  # numbers stay as written
        return _nested_entries(tree, is_group=lambda _: True)
    except (ValueError, RecursionError):
        raise FormatError("it is not valid JSON") from None


def _yaml_entries(text: str) -> Iterator[_Entry]:
    import yaml

    if len(text) > limits.YAML_BYTES:
        raise FormatError(f"it is over {limits.YAML_BYTES:,} bytes of YAML")
    try:
        # The base loader builds only text, lists and maps: `11.10` stays as written, and no tag runs code.
        return _nested_entries(yaml.load(text, yaml.BaseLoader), is_group=lambda key: key in _YAML_GROUPS)
    except (yaml.YAMLError, RecursionError, ValueError):
        raise FormatError("it is not valid YAML") from None


def _nested_entries(tree: Any, is_group: Callable[[str], bool]) -> Iterator[_Entry]:
    """The entries in nested maps, breadth first. An inner map is read only if `is_group` accepts its key.

    A list of plain values becomes one comma-separated value.
    """
    roots = tree if isinstance(tree, list) else [tree]
    level: list[tuple[str, Any]] = [("", root) for root in roots]  # each node with the key that holds it
    for _ in range(_MOST_DEPTH):
        # YAML's aliases can repeat a map endlessly, so each is read once.
        maps = {id(node): (parent, node) for parent, node in level if isinstance(node, dict)}
        level = []
        for parent, node in maps.values():
            among_options = _holds_options(parent, node)
            # A key inside a map such as `advanced_options` is the option `advanced_options:<key>`.
            prefix = f"{parent}:" if _OPTION_GROUP.match(f"{parent}:") else ""
            for key, value in node.items():
                lowered = str(key).lower()
                items = _as_list(value)
                has_only_plain_values = all(isinstance(item, str | int) for item in items)
                if not has_only_plain_values:
                    if is_group(lowered):
                        level += [(lowered, item) for item in items]
                    continue
                text = ", ".join(map(str, items))
                if text in ("null", "None", "~"):  # the key is not set
                    continue
                whole_key = _PREPROCESSING_KEYS.get(lowered, str(key))
                if not whole_key.startswith(prefix):
                    whole_key = prefix + whole_key
                yield _Entry(whole_key, text, among_options, parent)


def _as_list(value: Any) -> list[Any]:
    """A JSON or YAML value as a list of items. A lone true or false becomes 1 or 0."""
    if isinstance(value, list):
        return value
    if isinstance(value, bool):
        return [int(value)]
    return [value]


def _holds_options(parent: str, node: dict[Any, Any]) -> bool:
    """Whether every key in the map `node`, which stands under the key `parent`, is a compile option.

    TI's benchmark has its options under `runtime_options`. The `session` around them repeats a few among other keys.
    """
    if parent == "runtime_options":
        return True
    if parent == "session" or "runtime_options" in node:
        return False
    return _has_an_option(map(str, node))


def _has_an_option(keys: Iterable[str]) -> bool:
    return any(key in _RUNTIME_NAMES.values() or key == "advanced_options" or has_group_prefix(key) for key in keys)
