"""What the compiler's files say of a model. A ticket stores these types, so their fields are a stored format."""

import math
import re
from collections.abc import Collection
from typing import Literal

from msgspec import Struct, field

from tidlperf.board.releases import known_release
from tidlperf.files import Input
from tidlperf.socs import MOST_CORES

Shape = tuple[int, ...]
Release = tuple[int, ...]
# What describes the layers: the compiler's files; or ONNX nodes, of a compiled model or of one that is not.
LayerSource = Literal["artifacts", "deployed-onnx", "onnx"]
ConfigKind = Literal["device", "import", "inference", "compile"]
OptionValue = int | float | str

DEVICE_KEYS = (
    "L2MEMSIZE_KB",
    "MSMCSIZE_KB",
    "DEVICE_NAME",
    "ENABLE_PERSIT_WT_ALLOC",
    "DDRFREQ_MHZ",
    "MATPANELSIZE",
    "NUMCORES",
    "DATATYPE",
)
THROUGHPUT_MODE = 1  # each core runs the whole network on one item, in as many rounds as the batch needs
LATENCY_MODE = 2  # the cores divide each layer
MOST_BATCH = 1024
_DECIMAL = re.compile(r"-?[0-9]{1,12}(?:\.[0-9]*)?(?:[eE]-[0-9]{1,2})?")
_ADDED_SUFFIX = re.compile(
    r"(?:_netFormat|_original|_TIDL_\d+|_det|_flatten|_pad_\d+|_cropLayer|_crop_layer_\d+"
    r"|_multicore_intermediate_layer)$"
)


class FormatError(ValueError):
    """An artifact that is not what its name says. The text is the cause, and quotes nothing from the file."""


class Estimate(Struct, frozen=True, kw_only=True):
    cycles: int | None = None
    input_bytes: int | None = None
    output_bytes: int | None = None
    weight_bytes: int | None = None
    weight_memory: str | None = None  # where the weights are while the layer runs
    ddr_mb: float | None = None  # read and written
    transfer_cycles: int | None = None  # of its DMA, which runs beside its kernel


class ModelLayer(Struct, frozen=True, kw_only=True):
    id: int
    data_id: int | None = None  # the id of its output buffer
    name: str | None = None
    type: str | None = None
    activation: str | None = None
    inputs: tuple[int, ...] | None = None
    input_shape: Shape | None = None
    output_shape: Shape | None = None
    kernel: tuple[int, int] | None = None
    stride: tuple[int, int] | None = None
    dilation: tuple[int, int] | None = None
    groups: int | None = None
    in_channels: int | None = None  # of an inner product: its input nodes
    out_channels: int | None = None
    pooling: str | None = None
    bits: int | None = None  # of an output element
    weight_bits: int | None = None
    macs: int | None = None
    position: int | None = None  # in execution order
    memory: str | None = None  # where the output lives
    estimate: Estimate | None = None
    onnx_nodes: tuple[str, ...] | None = None
    onnx_node: str | None = None  # the one of them that does the layer's work


class ModelSubgraph(Struct, frozen=True):
    name: str
    layers: tuple[ModelLayer, ...]
    ids_checked: bool = True  # False when data ids had to stand in for layer ids
    multi_core: bool = False


class Node(Struct, frozen=True):
    """An operator of the original model."""

    index: int
    name: str | None = None
    op: str | None = None
    inputs: tuple[int, ...] = ()
    note: str | None = None


class Partition(Struct, frozen=True, kw_only=True):
    """Which original nodes went to which subgraph."""

    offloaded: tuple[tuple[int, ...], ...] | None = None
    names: tuple[str, ...] = ()  # of the subgraphs, in the order of `offloaded`
    node_count: int | None = None
    nodes: tuple[Node, ...] = ()
    on_arm: tuple[Node, ...] = ()  # as a compile log lists them, with no indices
    input_tensors: tuple[tuple[str, ...], ...] = ()  # of each of `names`, as are the outputs
    output_tensors: tuple[tuple[str, ...], ...] = ()


class Setting(Struct, frozen=True, omit_defaults=True):
    kind: ConfigKind
    key: str
    value: str
    file: str
    listed: bool = False  # its file lists every option that the compiler was given


class CompileOptions(Struct, frozen=True):
    """Those of one build, under ONNX Runtime's names."""

    values: dict[str, OptionValue | None] = field(default_factory=dict)  # None is set, to a value that is not known
    listed: tuple[str, ...] = ()  # those that the user gave, where all of them are known. A log adds its defaults
    listed_for: ConfigKind | None = None  # the runtime or the importer, which take different options


class Suggestion(Struct, frozen=True):
    """A `SUGGESTION:` line of a compile log. `text` may start with the layer's name."""

    type: str
    text: str


class Problem(Struct, frozen=True):
    """An artifact that was left out."""

    file: str
    cause: str


class OnnxGraph(Struct, frozen=True):
    """What other viewers need to find the original model's nodes."""

    name: str
    unnamed: dict[str, int] = field(default_factory=dict)  # nodes with no name, by their output: counted from 0


class Model(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str | None = None  # of its folder
    subgraphs: tuple[ModelSubgraph, ...] = ()
    # Left out of `subgraphs` by the runtime's own list: an earlier build's, or the later parts of a merged model.
    spare: tuple[ModelSubgraph, ...] = ()
    partition: Partition = Partition()
    layer_source: LayerSource = "artifacts"
    layer_counts: tuple[int, ...] = ()  # of each subgraph, by its *_net.bin
    net_version: int | None = None  # from the same file
    settings: tuple[Setting, ...] = ()  # the later wins
    suggestions: tuple[Suggestion, ...] = ()
    problems: tuple[Problem, ...] = ()
    inputs: tuple[Input, ...] = ()
    onnx: OnnxGraph | None = None
    onnx_misfits: tuple[str, ...] = ()  # how the few layers differ that were given no nodes
    onnx_surplus: int = 0  # its convolutions with no layer, if they are many
    onnx_unchecked: int = 0  # the layers whose nodes have no known shape
    private: frozenset[str] = frozenset()  # the files' paths, users and hosts, which redaction leaves behind

    @property
    def layers(self) -> list[ModelLayer]:
        return [layer for subgraph in self.subgraphs for layer in subgraph.layers]

    @property
    def stated_subgraphs(self) -> int:
        """The number of subgraphs in the runtime's files on the whole model; 0 without them."""
        return len(self.partition.offloaded or self.partition.names)

    @property
    def compiler_total_cycles(self) -> int | None:
        """The compiler's estimate of one inference's cycles, or None.

        `result.yaml` gives it in ms at 1000 MHz, whatever the SoC, so one ms is a million cycles. It writes 0 for none.
        """
        stated = self.setting("perfsim_time_ms")
        if stated is None or not re.fullmatch(r"[0-9]{1,7}(?:\.[0-9]*)?", stated.value):
            return None
        return round(float(stated.value) * 10**6) or None

    @property
    def compiler_ddr_mb(self) -> float | None:
        """An inference's DDR traffic, as `result.yaml` repeats it from the compiler. None where that gives 0."""
        stated = self.setting("perfsim_ddr_transfer_mb")
        if stated is None or not re.fullmatch(r"[0-9]{1,7}(?:\.[0-9]*)?", stated.value):
            return None
        return float(stated.value) or None

    @property
    def release(self) -> Release | None:
        """The release of the tools that compiled the model, as its first two numbers. None if it is unknown.

        It comes from a setting, or else from the format version in the compiled network.
        """
        stated = self.setting("version")
        name = stated.value if stated else known_release(self.net_version)
        numbers = re.match(r"([0-9]{1,2})[._]([0-9]{1,2})", name or "")
        return tuple(map(int, numbers.groups())) if numbers else None

    @property
    def inference_mode(self) -> int | None:
        """The inference mode: 0 for one core, `THROUGHPUT_MODE` or `LATENCY_MODE`. None if no setting gives it."""
        return self.int_setting("inference_mode", "inferenceMode")

    @property
    def stated_cores(self) -> int | None:
        cores = self.int_setting("num_cores", "numCores")
        return cores if cores and 1 <= cores <= MOST_CORES else None

    @property
    def stated_batch(self) -> int | None:
        batch = self.int_setting("numBatches")
        return batch if batch and 1 <= batch <= MOST_BATCH else None

    @property
    def batch_rounds(self) -> int | None:
        """How many times one call runs the layers that a table shows. None if that is unknown.

        In throughput mode each core takes one item at a time, so a batch may need several rounds. A table shows only
        one.
        """
        if self.inference_mode != THROUGHPUT_MODE:
            return 1
        if not (self.stated_batch and self.stated_cores):
            return None
        return math.ceil(self.stated_batch / self.stated_cores)

    def names_in_setting(self, key: str) -> list[str]:
        """The names in a setting that lists tensors or nodes."""
        stated = self.setting(key)
        if not stated:
            return []
        names = (name.strip(" \"'") for name in stated.value.split(","))
        return [name for name in names if name]

    def numbers_in_setting(self, key: str) -> tuple[float, ...]:
        """The numbers in a setting that lists some. Empty if it is absent, or holds anything else."""
        parts = self.names_in_setting(key)
        if not all(_DECIMAL.fullmatch(part) for part in parts):
            return ()
        return tuple(map(float, parts))

    def setting(self, *keys: str, kind: ConfigKind | None = None) -> Setting | None:
        """The last setting with any of these keys. With a `kind`, only configs of that kind count."""
        for setting in reversed(self.settings):
            if setting.key in keys and kind in (None, setting.kind):
                return setting
        return None

    def int_setting(self, *keys: str, kind: ConfigKind | None = None) -> int | None:
        """The value of the last setting with any of these keys, if that is an integer."""
        setting = self.setting(*keys, kind=kind)
        if setting and re.fullmatch(r"-?[0-9]{1,12}", setting.value):
            return int(setting.value)
        return None


def original_tensor_name(layer_name: str) -> str:
    """The original tensor's name, without the suffixes that TIDL adds."""
    for _ in range(4):  # suffixes can be stacked, and each pass removes one
        layer_name = _ADDED_SUFFIX.sub("", layer_name)
    return layer_name


def has_name_in(layer: ModelLayer, names: Collection[str]) -> bool:
    """Whether `names` has the layer's name, with or without the suffixes that TIDL adds."""
    return layer.name is not None and (layer.name in names or original_tensor_name(layer.name) in names)
