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
WITH_WEIGHTS = ON_MMA | {DECONVOLUTION}
_DETECTING = frozenset({DETECTION_OUTPUT, "OdPostProcessing", "OdOutputReformat"})
_RESHAPING = frozenset({"Reshape", FLATTEN, "BatchReshape"})
# Their time depends on the values in a tensor, and not only on its shape.
DATA_DEPENDENT = _DETECTING | {"Custom", "TopK", "NonZero"}
# These convert or rearrange data, and do no arithmetic.
REARRANGING = _RESHAPING | {DATA_CONVERT, "Transpose", "ColorConversion", "Cast"}
# These read part of their input, or may work in place, so their tensors' sizes are no bound on their traffic.
PARTIAL_OR_IN_PLACE = (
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
    """The name of the type with this number in the LayerType column; for an unknown number, such as `Type77`."""
    if number < len(_NUMBERED):
        return _NUMBERED[number]
    return f"Type{number}"


@functools.lru_cache(maxsize=256)
def number_of_short_name(name: str) -> int:
    """The number of a type whose words TVM may have shortened, as in `DataConv`.

    A name that could be of several types, or of none, gets `UNKNOWN_NUMBER`.
    """
    matching = [full_name for full_name in _NUMBERED if same_type(full_name, canonical_type(name))]
    if not matching and name.isalnum():
        # Treat each capitalized word as a prefix: `DataConv` becomes the pattern `Data[a-z]*Conv`.
        word_starts = re.split(r"(?<=.)(?=[A-Z])", name)
        pattern = re.compile("[a-z]*".join(word_starts))
        matching = [full_name for full_name in _NUMBERED if pattern.match(full_name)]
    if len(matching) != 1:
        return UNKNOWN_NUMBER
    return _NUMBERED.index(matching[0])


def canonical_type(name: str) -> str:
    """A type's name in our spelling: `TIDL_ConvolutionLayer` and `Conv` are both `Convolution`."""
    bare = re.sub(r"^TIDL_|Layer$", "", name.strip())
    return _SPELLINGS.get(bare.lower(), bare)


def same_type(first: str, second: str) -> bool:
    """Whether two names mean one type. The ArgMax layer has two names."""
    return first == second or {first, second} == {"ArgMax", "ArgOp"}
