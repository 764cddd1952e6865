"""Words that may leave in a ticket whose names are redacted, because they are TI's, a standard's or our own."""

import functools
import re
from importlib import resources

from tidlperf.layer_types import TYPE_NAMES


def _words(text: str) -> frozenset[str]:
    return frozenset(text.lower().split())


LAYER_TYPES = frozenset(name.lower() for name in TYPE_NAMES)
ACTIVATIONS = _words("ReLU ReLU6 PReLU LeakyReLU Clip Sigmoid HardSigmoid HardSwish Tanh ELU GELU SiLU Swish Mish")
OPERATORS = ACTIVATIONS | _words(
    """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Concat Constant ConstantOfShape Conv
    ConvTranspose Cos CumSum DeformConv DepthToSpace DequantizeLinear Div Dropout Einsum Equal Erf Exp Expand Flatten
    Floor FusedConv Gather GatherElements GatherND Gemm GlobalAveragePool GlobalMaxPool Greater GridSample GRU Identity
    If InstanceNormalization LayerNormalization Less Log LogSoftmax Loop LRN LSTM MatMul Max MaxPool Mean Min Mod Mul
    Neg NonMaxSuppression NonZero Not Or Pad Pow QuantizeLinear Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReorderInput ReorderOutput Reshape Resize RNN RoiAlign Round ScatterElements ScatterND Shape
    Sign Sin Slice Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum Tile TopK Transpose Unsqueeze Upsample Where
    CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MAX_POOL_2D AVERAGE_POOL_2D CONCATENATION LOGISTIC QUANTIZE DEQUANTIZE
    RESIZE_BILINEAR STRIDED_SLICE TRANSPOSE_CONV PACK UNPACK TFLite_Detection_PostProcess
    """
)
RUNTIME_OPERATORS = _words(
    """
    QGemm QLinearAveragePool QLinearConcat QLinearGlobalAveragePool QLinearLeakyRelu QLinearSigmoid QLinearSoftmax
    DynamicQuantizeLSTM DynamicQuantizeMatMul MatMulIntegerToFloat Attention BiasGelu FastGelu QuickGelu
    FusedGemm FusedMatMul QLinearAdd QLinearMul SkipLayerNormalization
    """
)
RUNTIME_ATTRIBUTES = _words("activation activation_params channels_last transBatchA transBatchB num_heads opset")
ATTRIBUTE_VALUES = _words(
    """
    NOTSET SAME_UPPER SAME_LOWER VALID constant reflect edge wrap nearest linear cubic bilinear bicubic DCR CRD avg max
    half_pixel half_pixel_symmetric pytorch_half_pixel output_half_pixel align_corners asymmetric tf_crop_and_resize
    tf_half_pixel_for_nn round_prefer_floor round_prefer_ceil stretch not_larger not_smaller none zeros border
    reflection forward reverse bidirectional LEFT RIGHT up down
    """
)
# What the errors of runtimes are made of.
ERROR_WORDS = _words(
    """
    aborted ack alginit alloc allocate allocation app assert attributeerror buffer bus c7x call calling cannot
    command compute config context core could cpu create delegate descriptor device disk dumped enough error
    exceeded exception execute fail failed failure fault file filenotfounderror firmware found function graph handle
    heap import importerror init initialize invalid invoke ipc kernel left library load loading map mem memory
    memoryerror module modulenotfounderror named network no node not null object onnxruntime onnxruntimeerror open
    oserror out parameter parameters permission process remote returned rpmsg run runtimeerror segmentation service
    shared signal space state status subgraph such target tidl timeout tvmerror typeerror unable unknown valueerror
    verify version
    """
)
# What the importer's reasons and suggestions are made of.
DIAGNOSTIC_WORDS = (
    OPERATORS
    | LAYER_TYPES
    | _words(
        """
        a above across after all allowed allowlisting along an any are arm as at attribute axes axis batch be because
        before below between bit bits both broadcast but by can cannot case channel channels check consider constant
        constraint convolution could currently data denied deny depthwise dilation dimension dimensions dims does dsp
        dynamic each efficient efficiently element equal even expected failed filter float followed for found from
        greater group groups has have height in indices inefficient information input inputs instead int8 int16 int32
        int64 invalid is it kernel large larger layer layers length less limit list may memory missing mode model more
        must no node nodes non number odd of offload offloaded on one only operation operator optimal optimized or
        output outputs padding pads performance please pooling power ratio replaced required same scale scales shape
        shapes should size sizes slow small smaller stride strides subgraph support supported tensor tensors than that
        the this tidl to too two type types unknown unsupported up use used using value values variable very weights
        when which width will with without
        """
    )
)
THREAD_NAMES = _words("python python2 python3 sh bash env taskset sudo timeout gst-launch-1.0")
LIBRARY_NAME_PARTS = (
    *("onnxruntime", "tflite", "tensorflowlite", "litert", "tensorflow_", "torch", "openblas", "mkl", "blis"),
    *("gomp", "libomp", "iomp", "tidl", "tivision", "tvm", "dlr", "opencv"),
)

ENVIRONMENT_VARIABLES = _words(
    """
    SOC TIDL_RT_DEBUG TIDL_RT_PERFSTATS OMP_NUM_THREADS OPENBLAS_NUM_THREADS GOTO_NUM_THREADS MKL_NUM_THREADS
    BLIS_NUM_THREADS NUMEXPR_NUM_THREADS TVM_NUM_THREADS TF_NUM_INTRAOP_THREADS TF_NUM_INTEROP_THREADS OMP_WAIT_POLICY
    GOMP_SPINCOUNT KMP_BLOCKTIME
    """
)
COMMON_ACCOUNTS = _words("admin board build localhost root test user")
COMMON_FOLDERS = _words(
    "cases code desktop documents downloads examples experiments home projects real results samples shared src users "
    "workspace"
)
FILE_ENDINGS = _words(
    "bin c cfg cpp csv gz h html ipynb jpg json log md npy npz onnx png prototxt pt pth py sh so svg tflite txt yaml "
    "yml zip"
)
DOMAIN_ENDINGS = _words(
    "ai app at cloud cn co com corp de dev edu eu example gov home in info int internal intranet io it jp lab lan "
    "local localdomain net no org private test uk us"
)


@functools.cache
def printed_terms() -> tuple[str, ...]:
    """Each word that tidlperf itself may write in a ticket, and each compound such as `output_shape`."""
    lines = resources.files(__package__).joinpath("printed_words.txt").read_text(encoding="utf-8").splitlines()
    return tuple(term for line in lines if not line.startswith("#") for term in line.split())


@functools.cache
def printed_words() -> frozenset[str]:
    """Each single word that tidlperf may write in a ticket, with those of TI's diagnostics."""
    return frozenset(word for term in printed_terms() for word in re.findall(r"[^\W_]+", term)) | DIAGNOSTIC_WORDS
