"""Settings: from configs, `param.yaml`, compile logs and the io file's header. Only keys that matter are kept."""

import json
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from tidlperf import limits
from tidlperf.model import compile_log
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

_TRACE_KEYS = ("enableLayerPerfTraces", "debugTraceLevel", "writeTraceLevel", "numFrames")
_IMPORT_KEYS = (
    *("numParamBits", "numFeatureBits", "quantizationStyle", "metaArchType"),
    *("inferenceMode", "numCores", "numBatches"),
)
_COMPILE_KEYS = (
    "tensor_bits",
    "accuracy_level",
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
    "perfsim_time_ms",  # the compiler's total. The other times beside it are mostly a PC's, and are never read
)
# These hold the user's own names.
NAME_LIST_KEYS = (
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
    # And those of an import config.
    "outputfeature16bitnameslist": "output_feature_16bit_names_list",
    "params16bitnameslist": "params_16bit_names_list",
    "mixedprecisionfactor": "mixed_precision_factor",
    "enablehighresoptimization": "high_resolution_optimization",
    "adddataconverttonet": "add_data_convert_ops",
    "batchmode": "batch_mode",
}
_WRITTEN_KEYS = (*DEVICE_KEYS, *_TRACE_KEYS, *_IMPORT_KEYS, *_COMPILE_KEYS, *NAME_LIST_KEYS)
_FACTS_OF_A_LOG = ("offloaded_nodes", "total_nodes", "planning_failed", "calibration_unfinished")
KNOWN_KEYS = (*_WRITTEN_KEYS, *_FACTS_OF_A_LOG)
_SPELLING = {key.lower(): key for key in _WRITTEN_KEYS} | _ALIASES
_IMPORT_SIGNS = {
    *("modeltype", "inputnetfile", "outputnetfile", "perfsimconfig", "numparambits", "numfeaturebits"),
    *("outputfeature16bitnameslist", "params16bitnameslist", "enablehighresoptimization", "adddataconverttonet"),
}
_INFERENCE_SIGNS = {"netbinfile", "ioconfigfile", "enablelayerperftraces", "writetracelevel", "debugtracelevel"}

_KEY = re.compile(r"(?i)(?:inference mode|number of cores|[A-Z_][\w:]{0,80})$")
_OPTION_GROUP = re.compile(r"^(?:advanced_options|object_detection):")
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
_OF_PREPROCESSING = {"mean": "input_mean", "scale": "input_scale"}
_TFLITE_MODEL = "3"  # as an import config's modelType
_LONGEST_VALUE = 100_000  # a list of tensors
_IO_HEADER = struct.Struct("<6i")
_MOST_TENSORS = 32  # inputs or outputs, for one item
_PROMPT = re.compile(r"(?<![\w.-])([\w.-]{1,64})@([\w.-]{1,64}):[~/]")


class Config(Struct, frozen=True):
    settings: list[Setting]
    suggestions: list[Suggestion]
    private: set[str]
    arm_nodes: Sequence[Node] = ()


def read_config(name: str, text: str) -> Config:
    """The kind is told by the content. The name counts only where it ends as a YAML file's does."""
    text = compile_log.without_colours(text)
    is_json = bool(_JSON_START.match(text))
    is_yaml = not is_json and (bool(_YAML_KEY.search(text)) or name.lower().endswith((".yaml", ".yml")))
    pairs = dict(_json_pairs(text) if is_json else _yaml_pairs(text) if is_yaml else _assignments(text))
    pairs |= {"session_name": "tflitert"} if pairs.get("modeltype") == _TFLITE_MODEL else {}
    facts, suggestions = compile_log.facts_in(text), compile_log.suggestions_in(text)
    compiling = compile_log.shows_compiling(text)
    kind = "compile" if is_json or is_yaml or compiling else _kind(set(pairs))
    settings = []
    for lowered, value in pairs.items():
        if value and (key := _SPELLING.get(lowered)):
            # The importer spells the device's NUMCORES as numCores.
            key = "NUMCORES" if key == "numCores" and kind == "device" else key
            settings.append(Setting("device" if key in DEVICE_KEYS else kind, key, value[:_LONGEST_VALUE], name))
    settings += [*release_in(name, text), *(Setting("compile", key, value, name) for key, value in facts.items())]
    if not (settings or compiling or (is_yaml and pairs) or set(pairs) & (_IMPORT_SIGNS | _INFERENCE_SIGNS)):
        raise FormatError("it has none of TIDL's settings")
    private = {*_PATH.findall(text)[:1000], *(name for found in _PROMPT.findall(text)[:1000] for name in found)}
    return Config(settings, suggestions, private, compile_log.arm_nodes_in(text))


def read_io_header(name: str, content: bytes) -> list[Setting]:
    """Of `*_tidl_io_1.bin`. Before release 9.0 other figures stand there, so values that cannot be give nothing."""
    if len(content) < _IO_HEADER.size:
        return []
    inputs, outputs, cores, copies, rounds, mode = _IO_HEADER.unpack_from(content)
    batch = copies * rounds
    if not (1 <= copies <= cores <= MOST_CORES and 1 <= batch <= MOST_BATCH):
        return []
    # In throughput mode, the file lists each tensor once for each item.
    items = batch if mode == THROUGHPUT_MODE else 1
    counts_fit = all(count % items == 0 and 1 <= count // items <= _MOST_TENSORS for count in (inputs, outputs))
    if not counts_fit or not {0: cores == 1, THROUGHPUT_MODE: True, LATENCY_MODE: cores > 1}.get(mode):
        return []
    stated = {"inference_mode": mode, "num_cores": cores} | ({"numBatches": batch} if mode == THROUGHPUT_MODE else {})
    return [Setting("compile", key, str(value), name) for key, value in stated.items()]


def release_in(name: str, text: str) -> list[Setting]:
    release = _RELEASE.search(text)
    return [Setting("compile", "version", release[1].replace("_", "."), name)] if release else []


def _kind(keys: set[str]) -> ConfigKind:
    if keys & _IMPORT_SIGNS:
        return "import"
    if {_SPELLING.get(key) for key in keys} & set(_COMPILE_KEYS):
        return "compile"
    return "inference" if keys & _INFERENCE_SIGNS else "device"


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    for line in text.split("\n"):
        left, equals, value = line.partition("#")[0].partition("=")
        if equals and (key := _KEY.search(left.rstrip(" \t\xa0\"'")[-81:])):
            yield _OPTION_GROUP.sub("", key[0]).lower(), value.strip().strip("\"'")


def _json_pairs(text: str) -> Iterator[tuple[str, str]]:
    """A provider's options, alone or inside whatever the user saved them with."""
    try:
        return _nested_pairs(json.loads(text, parse_int=str, parse_float=str), lambda _: True)
    except (ValueError, RecursionError):
        raise FormatError("it is not valid JSON") from None


def _yaml_pairs(text: str) -> Iterator[tuple[str, str]]:
    import yaml

    if len(text) > limits.YAML_BYTES:
        raise FormatError(f"it is over {limits.YAML_BYTES:,} bytes of YAML")
    try:
        # The base loader builds only text, lists and maps: `11.10` stays as written, and no tag runs code.
        return _nested_pairs(yaml.load(text, yaml.BaseLoader), _YAML_GROUPS.__contains__)
    except (yaml.YAMLError, RecursionError, ValueError):
        raise FormatError("it is not valid YAML") from None


def _nested_pairs(tree: Any, is_group: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    level: list[Any] = tree if isinstance(tree, list) else [tree]
    for _ in range(4):
        maps = {id(node): node for node in level if isinstance(node, dict)}  # aliases can repeat one endlessly
        level = []
        for key, value in (item for node in maps.values() for item in node.items()):
            lowered = _OPTION_GROUP.sub("", str(key)).lower()
            items = value if isinstance(value, list) else [int(value) if isinstance(value, bool) else value]
            if not all(isinstance(item, str | int) for item in items):
                level += items if is_group(lowered) else []
            elif (text := ", ".join(map(str, items))) not in ("null", "None", "~"):
                # `pc` says where it was compiled, and must not hide a real device named elsewhere.
                yield (
                    "compiled_on"
                    if (lowered, text) == ("target_device", "pc")
                    else _OF_PREPROCESSING.get(lowered, lowered),
                    text,
                )
