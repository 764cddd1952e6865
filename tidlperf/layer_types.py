"""TIDL's layer types."""

import re

# The LayerType column's numbers, as of release 12.0.
_NUMBERED = (  # noqa: SIM905 - a table reads better as words
    "Data Convolution Pooling ReLU PReLU EltWise InnerProduct SoftMax BatchNorm Bias Scale Deconv2D Concat Split "
    "Slice Crop Flatten DropOut ArgOp DetectionOutput ShuffleChannel Resize RoiPooling OdPostProcessing "
    "DepthToSpace Sigmoid Pad ColorConversion OdOutputReformat DataConvert Custom BatchReshape Reduce "
    "ScatterElements Squeeze Tanh HardSigmoid ELU Reshape ConstData Gather Transpose LayerNorm GridSample TopK "
    "DeformableConv Unsupported"
).split()
_SPELLINGS = {name.lower(): name for name in _NUMBERED} | {
    "conv": "Convolution",
    "pool": "Pooling",
    "deconv": "Deconv2D",
    "fc": "InnerProduct",
    "argmax": "ArgMax",
}
TYPE_NAMES = frozenset(_SPELLINGS.values())


def type_numbered(number: int) -> str:
    return _NUMBERED[number] if number < len(_NUMBERED) else f"Type{number}"


def short_type(name: str) -> str:
    """`TIDL_ConvolutionLayer` and `Conv` are both `Convolution`."""
    bare = re.sub(r"^TIDL_|Layer$", "", name.strip())
    return _SPELLINGS.get(bare.lower(), bare)


def same_type(first: str, second: str) -> bool:
    return first == second or {first, second} == {"ArgMax", "ArgOp"}
