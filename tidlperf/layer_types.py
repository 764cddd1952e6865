"""TIDL's layer types, and their traits. No other module spells a type's name."""

import functools
import re

# The LayerType column's numbers, as the releases after 11.2 print them. Unsupported has no fixed number.
_NUMBERED = (  # noqa: SIM905 - a table reads better as words
    "Data Convolution Pooling ReLU PReLU EltWise InnerProduct SoftMax BatchNorm Bias Scale Deconv2D Concat Split "
    "Slice Crop Flatten DropOut ArgOp DetectionOutput ShuffleChannel Resize RoiPooling OdPostProcessing "
    "DepthToSpace Sigmoid Pad ColorConversion OdOutputReformat DataConvert Custom BatchReshape Reduce "
    "ScatterElements Squeeze Tanh HardSigmoid ELU Reshape ConstData Gather Transpose LayerNorm GridSample TopK "
    "DeformableConv Tile LogicalOp RMSNormalization LSTM GRU RNN GatherND Cast GatherElements Shape Size Attention "
    "NonZero"
).split()

UNKNOWN_NUMBER = 9999  # ours, for a type that a table gives by a name which is not known

LAYER_NORM = "LayerNorm"
BATCH_NORM = "BatchNorm"
CONVOLUTION = "Convolution"
DATA = "Data"  # an input or an output
DATA_CONVERT = "DataConvert"
DECONVOLUTION = "Deconv2D"
DEPTH_TO_SPACE = "DepthToSpace"
DETECTION_OUTPUT = "DetectionOutput"
ELEMENTWISE = "EltWise"
FLATTEN = "Flatten"
INNER_PRODUCT = "InnerProduct"
POOLING = "Pooling"
RESIZE = "Resize"
SHUFFLE_CHANNEL = "ShuffleChannel"
SOFTMAX = "SoftMax"

# These have no row in a table.
NEVER_TIMED = frozenset({DATA, "ConstData"})
# These stand for no operator of the user's model.
ADDED_BY_TIDL = frozenset({DATA, DATA_CONVERT})
# These have a kernel, and channels in and out.
CONVOLVING = frozenset({CONVOLUTION, DECONVOLUTION})
# Their output is a feature map, whose last two dimensions are its height and width.
ON_FEATURE_MAPS = CONVOLVING | {POOLING, RESIZE, DEPTH_TO_SPACE, "DeformableConv"}
# Their MACs run on the matrix accelerator.
ON_MMA = frozenset({CONVOLUTION, INNER_PRODUCT})
WEIGHTED = ON_MMA | {DECONVOLUTION}
_DETECTING = frozenset({DETECTION_OUTPUT, "OdPostProcessing", "OdOutputReformat"})
_RESHAPING = frozenset({"Reshape", FLATTEN, "BatchReshape"})
# Their time depends on the values in a tensor, and not only on its shape.
DATA_DEPENDENT = _DETECTING | {"Custom", "TopK", "NonZero"}
# These convert or rearrange data, and do no arithmetic.
REARRANGING = _RESHAPING | {DATA_CONVERT, "Transpose", "ColorConversion", "Cast"}
# These read part of their input, or may work in place, so their tensors' sizes are no bound on their traffic.
MOVING_PART = (
    _DETECTING
    | _RESHAPING
    | {"Slice", "Split", "Crop", "Concat", "Squeeze", "Gather", "GridSample", "ScatterElements", "RoiPooling", "Custom"}
    | {"GatherND", "GatherElements", "Shape", "Size"}
)

# The ONNX operators that a type can be made from. TIDL also makes convolutions from others, to run them on the MMA.
_POOLS = ("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean")
ONNX_OPERATORS = {
    CONVOLUTION: ("Conv", "ConvTranspose", "SpaceToDepth", "DepthToSpace", "Gemm", "MatMul"),
    DECONVOLUTION: ("ConvTranspose",),
    POOLING: _POOLS,
    RESIZE: ("Resize", "Upsample"),
    INNER_PRODUCT: ("Gemm", "MatMul", "Einsum", "Conv", *_POOLS),
    SOFTMAX: ("Softmax",),
    "Concat": ("Concat",),
    ELEMENTWISE: ("Add", "Sum", "Mul", "Sub", "Div", "Max", "Min", "HardSwish", "Mish", "Swish", "Pow"),
}

_SPELLINGS = {name.lower(): name for name in _NUMBERED} | {
    "conv": CONVOLUTION,
    "pool": POOLING,
    "deconv": DECONVOLUTION,
    "fc": INNER_PRODUCT,
    "argmax": "ArgMax",
    "unsupported": "Unsupported",
}
TYPE_NAMES = frozenset(_SPELLINGS.values())


def type_numbered(number: int) -> str:
    return _NUMBERED[number] if number < len(_NUMBERED) else f"Type{number}"


@functools.lru_cache(maxsize=256)
def number_of_short_name(name: str) -> int:
    """TVM shortens a type's words, as in `DataConv`. A name that could be of several types, or of none, is unknown."""
    found = [known for known in _NUMBERED if same_type(known, short_type(name))]
    if not found and name.isalnum():
        shortened = re.compile("[a-z]*".join(re.split(r"(?<=.)(?=[A-Z])", name)))
        found = [known for known in _NUMBERED if shortened.match(known)]
    return _NUMBERED.index(found[0]) if len(found) == 1 else UNKNOWN_NUMBER


def short_type(name: str) -> str:
    """`TIDL_ConvolutionLayer` and `Conv` are both `Convolution`."""
    bare = re.sub(r"^TIDL_|Layer$", "", name.strip())
    return _SPELLINGS.get(bare.lower(), bare)


def same_type(first: str, second: str) -> bool:
    return first == second or {first, second} == {"ArgMax", "ArgOp"}
