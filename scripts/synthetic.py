"""Synthetic logs and artifacts in TI's formats, for the demo, the tests and the benchmarks. None is measured."""

import html
import math
import random
from dataclasses import dataclass
from pathlib import Path

_OLD = "kernelOnlyCycles coreLoopCycles LayerSetupCycles dmaPipeupCycles".split()  # noqa: SIM905
_NINE = ["Layer Cycles", *_OLD, "dmaPipeDownCycles", "PrefetchCycles", "copyKerCoeffCycles"]
_SEVENTEEN = [*_NINE, "LayerDeinitCycles", "LastBlockCycles", "paddingTrigger", "paddingWait", "LayerWithoutPad"]
_SEVENTEEN += ["LayerHandleCopy", "BackupCycles", "RestoreCycles"]
_ELEVEN = ["Layer Cycles", *_OLD, "LayerHandleCopy", "RestoreCycles", "Multic7xContextCopyCycles"]
_ELEVEN += ["DDRBWReadInBytes", "DDRBWWriteInBytes"]
LAYOUTS = {
    9: _NINE,
    17: _SEVENTEEN,
    18: [*_SEVENTEEN, "Multic7xContextCopyCycles"],
    11: _ELEVEN,
    13: ["LayerType", *_ELEVEN, "ShapeInferCycles"],
}


def counters_for(cycles):
    kernel = cycles * 7 // 10
    return {
        "Layer Cycles": cycles,
        "kernelOnlyCycles": kernel,
        "coreLoopCycles": kernel + cycles // 25,
        "LayerSetupCycles": min(5200, cycles // 10),
        "dmaPipeupCycles": min(7400, cycles // 12),
        "LayerHandleCopy": min(1800, cycles // 20),
        "LayerType": 1,
    }


def table(cycles, layout=18, *, counters=None, network=None, stats=None, summed=None):
    """One frame. `cycles` maps ids to cycles, or lists (id, cycles) rows; `counters` overrides cells by id."""
    columns = LAYOUTS[layout]
    wide = layout in (11, 13)
    widths = [18 if wide else 6, *(18 if wide or len(name) in (17, 18) else 15 for name in columns)]

    def line(cells):
        return "".join(f"{cell:>{width}}," for cell, width in zip(cells, widths, strict=True))

    rows = list(cycles.items()) if isinstance(cycles, dict) else cycles
    lines = [] if network is None else [f"Network Cycles {network} "]
    lines.append(line(["Layer", *columns]))
    for layer, value in rows:
        cells = counters_for(value) | (counters or {}).get(layer, {})
        lines.append(line([layer, *(cells.get(name, 0) for name in columns)]))
    if layout not in (9, 17) if summed is None else summed:
        lines.append(f" Sum of Layer Cycles {sum(value for _, value in rows)} ")
    if stats:
        lines.append("Sub Graph Stats " + " ".join(f"{value:f}" for value in stats) + " ")
    return "\n".join(lines) + "\n"


def frame(cycles, layout=18, *, outside=0.03, mhz=1000, copy_in=150, **options):
    """A table with the total that its release prints around it."""
    whole = sum(cycles.values()) / (1 - outside)
    if layout in (9, 17):
        return table(cycles, layout, network=round(whole), **options)
    body = table(cycles, layout, stats=(copy_in, round(whole / mhz), 3900), **options)
    return _as_one_call(body)


def tvm_table(cycles, types=None):
    """One frame as TI's newer TVM prints it. `types` gives short names by id, for the layers that are no `Conv`."""
    lines = ["===== TIDL Per-Layer Cycle Trace =====", " Idx  LayerType   TotalCycles  KernelCycles  DMAPipeup"]
    for layer, value in {0: 0, **cycles, max(cycles) + 1: 0}.items():
        name = (types or {}).get(layer, "Conv" if layer in cycles else "Data")
        lines.append(f"{layer:>4}  {name:<12}{value:>12}{value * 6 // 10:>14}{value // 30:>12}")
    lines += [f"      TOTAL       {sum(cycles.values()):>12}", "===== End TIDL Layer Trace ====="]
    return "\n".join(lines) + "\n"


def merged_call(parts, layout=18):
    """A model that TIDL cut and merged again: a table for each part, and the call's times of the last alone."""
    stats = (150, round(sum(parts[-1].values()) / 970), 3900)
    return _as_one_call("".join(table(part, layout) for part in parts[:-1]) + table(parts[-1], layout, stats=stats))


def _as_one_call(body):
    return f"*******   In TIDL_subgraphRtInvoke  ******** \n{body}*******  TIDL_subgraphRtInvoke done  ******** \n"


def start_up(subgraphs=1, offloaded=40, nodes=40, level=1):
    return (
        f"debug_level                                     = {level} \n"
        f"Final number of subgraphs created are : {subgraphs}, "
        f"- Offloaded Nodes - {offloaded}, Total Nodes - {nodes} \n"
    )


def loaded(name, subgraphs=1, **counts):
    return f"artifacts_folder = /opt/zoo/{name}/artifacts \n" + start_up(subgraphs, **counts)


def scaled(cycles, factor):
    return {layer: round(value * factor) for layer, value in cycles.items()}


def random_cycles(rng, count, first=1):
    return {layer: rng.randrange(20_000, 600_000) for layer in range(first, first + count)}


def noisy_frames(rng, base, count, noise=0.004, warm_up=1.5):
    return [
        {layer: round(value * rng.gauss(warm_up if index == 0 else 1, noise)) for layer, value in base.items()}
        for index in range(count)
    ]


def log(*bases, frames=6, layout=18, seed=0, announce=True, **options):
    """A run of one network: each of `bases` is a subgraph."""
    rng = random.Random(seed)
    calls = zip(*(noisy_frames(rng, base, frames) for base in bases), strict=True)
    body = "".join(frame(cycles, layout, **options) for call in calls for cycles in call)
    return (start_up(len(bases)) if announce else "") + body


@dataclass
class Spec:
    id: int
    type: str
    name: str
    inputs: tuple
    shape: tuple | None  # channels, height, width; None for an output
    data_id: int
    kernel: int | None = None
    stride: int = 1
    groups: int = 1
    activation: str = "NoAct"
    bits: int = 8
    memory: str = "MSMC"
    detail: str = ""


class Net:
    """A network under construction. Each method adds a layer and returns its id."""

    def __init__(self, name="net"):
        self.name = name
        self.layers = []

    def add(self, layer_type, name, inputs=(), shape=None, **fields):
        layer = len(self.layers)
        shape = shape or self.layers[inputs[0]].shape
        self.layers.append(Spec(layer, layer_type, name, tuple(inputs), shape, layer, **fields))
        return layer

    def input(self, name, shape):
        return self.add("Data", name, (), shape, memory="DDR")

    def output(self, source):
        self.layers.append(Spec(len(self.layers), "Data", self.layers[source].name, (source,), None, 0, memory="DDR"))

    def conv(self, name, source, channels, kernel=1, stride=1, **fields):
        _, height, width = self.layers[source].shape
        shape = (channels, height // stride, width // stride)
        return self.add(
            "Convolution", name, [source], shape, kernel=kernel, stride=stride, **{"activation": "RelU"} | fields
        )

    def macs(self, layer):
        if layer.type == "Deconv2D":
            return math.prod(self.layers[layer.inputs[0]].shape) * (layer.kernel or 1) ** 2 * layer.shape[0]
        if layer.type != "Convolution":
            return math.prod(layer.shape or (0,))
        return math.prod(layer.shape) * layer.kernel**2 * self.layers[layer.inputs[0]].shape[0] // layer.groups

    def timed(self):
        return [layer for layer in self.layers if layer.type != "Data"]

    def cycles(self):
        """Invented, but in proportion to the work, so that a healthy network looks healthy."""
        return {
            layer.id: 9000 + math.prod(layer.shape) // 12 + self.macs(layer) // (90 if layer.groups > 1 else 1100)
            for layer in self.timed()
        }

    def write(self, folder, kinds=("layer_info", "netlog", "graph")):
        folder = Path(folder)
        stem = f"{self.name}_tidl_net"
        files = {
            "layer_info": (f"{stem}.bin.layer_info.txt", self.layer_info),
            "netlog": (f"{stem}.bin_netLog.txt", self.netlog),
            "graph": (f"{stem}.bin.svg", self.graph),
            "buffers": (f"{stem}/bufinfolog.csv", self.buffers),
        }
        for kind in kinds:
            path = folder / files[kind][0]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files[kind][1](), encoding="utf-8", newline="\n")
        return folder

    def _shown_name(self, layer):
        return layer.name if layer.shape else self.layers[0].name  # TI's files give an output the input's name

    def layer_info(self):
        return "".join(f"{layer.id} {layer.data_id} {self._shown_name(layer)} \n" for layer in self.layers)

    def netlog(self):
        def dimensions(shape):
            return "".join(f"{size:>9}" for size in ((1, *shape) if shape else (0, 0, 0, 0)))

        lines = [f"Num of Layer Detected : {len(self.layers):>3} ", "-" * 120]
        lines.append(
            "  Num|TIDL Layer Name|Out Data Name|Group |#Ins  |#Outs |Inbuf Ids|Outbuf Id |In NCHW|Out NCHW|MACS|"
        )
        for number, layer in enumerate(sorted(self.layers, key=lambda layer: layer.data_id if layer.shape else 1e9)):
            inputs = [str(self.layers[source].data_id) for source in layer.inputs]
            source = self.layers[layer.inputs[0]].shape if inputs else None
            cells = [f"{number:>5}", f"TIDL_{layer.type}Layer".ljust(30), layer.name[-50:].ljust(50), "     0"]
            cells += [
                f"{len(inputs) or -1:>6}",
                f"{1 if layer.shape else -1:>6}",
                " ".join((inputs + ["x"] * 8)[: max(8, len(inputs))]),
            ]
            cells += [f"{layer.data_id:>3} ", dimensions(source), dimensions(layer.shape), f"{self.macs(layer):>10} "]
            lines.append("|".join(cells) + "|")
        total = sum(self.macs(layer) for layer in self.timed())
        return "\n".join([*lines, "-" * 120, f"Total Giga Macs : {total / 1e9:.4f}", ""])

    def _title(self, layer):
        lines = [f"weightsElementSizeInBits={layer.bits}", layer.detail]
        if layer.type in ("Convolution", "Deconv2D"):
            channels = self.layers[layer.inputs[0]].shape[0]
            lines.append(f"numInChannels={channels} numOutChannels={layer.shape[0]} numGroups={layer.groups}")
        if layer.kernel is not None:
            lines.append(f"kernelH/W=[{layer.kernel},{layer.kernel}] strideH/W=[{layer.stride},{layer.stride}]")
        lines += [
            f"actType=TIDL_{layer.activation}",
            f"Space: {('L2', 'MSMC', 'DDR').index(layer.memory)}, PadR/C: [0,0] -> [1,1]",
        ]
        if layer.shape:
            element = {8: "UnsignedChar", 16: "SignedShort", 32: "SinglePrecFloat"}[layer.bits]
            shape = ",".join(map(str, (1, *layer.shape)))
            lines += ["Outputs:", f"[{layer.data_id}] numDim=4 dims=[{shape}] \xa0elementType=TIDL_{element}"]
        head = f'Layer {layer.id}: TIDL_{layer.type}Layer "{self._shown_name(layer)[:128]}"\n'
        return html.escape(head + "".join(f" \xa0\xa0{line}\n" for line in lines if line))

    def graph(self):
        titles = [self._title(layer) for layer in self.layers]
        parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="260" height="{20 * len(titles) + 10}"><g class="graph">'
        ]
        for layer in self.layers:
            label = f'<text x="10" y="{20 * layer.id + 20}">{layer.type} [{layer.id} {layer.data_id}]</text>'
            parts.append(f'<g class="node"><title>{titles[layer.id]}</title>{label}</g>')
            parts += [
                f'<g class="edge"><title>{titles[s]}&#45;&gt;{titles[layer.id]}</title></g>' for s in layer.inputs
            ]
        return "\n".join([*parts, "</g></svg>\n"])

    def write_estimates(self, folder, cycles, weights_in_ddr=(), input_kb=None):
        """The compiler's table. `input_kb` overrides the size that it takes some layers' inputs to have."""
        rows = (
            f"{layer.id}, TIDL_{layer.type}Layer, {cycles[layer.id]}, {(input_kb or {}).get(layer.id, 1)}, "
            f"{'DDR' if layer.id in weights_in_ddr else 'MSMC'},\n"
            for layer in self.timed()
        )
        path = Path(self.write(folder)) / f"{self.name}_tidl_net/tempDir_{self.name}_tidl_net_x.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_text("lyrNum, LyrType, LayerCycles, inVol(KB), dstMem-WT,\n" + "".join(rows))
        return folder

    def buffers(self):
        rows = (
            f"{layer.id}, {layer.type}, {c}, {w}, {h}, {layer.memory},\n"
            for layer in self.layers
            for c, h, w in [layer.shape or (0, 0, 0)]
        )
        return "Layer, Type, No, outW, outH, Out-Write-memSpace,\n" + "".join(rows)


def chain(count, name="net", prefix="conv", side=32):
    """`count` convolutions in a row, no two alike."""
    net = Net(name)
    last = net.input("image", (8, side, side))
    for index in range(1, count + 1):
        last = net.conv(f"{prefix}{index}/out", last, 16 + 8 * index, 3)
    net.output(last)
    return net


def transformer(count, name="net"):
    """About `count` layers, with residuals, long skips and one mask that every block reads."""
    net = Net(name)
    last = first = net.input("tokens", (64, 16, 16))
    mask = net.add("BatchNorm", "mask", [first])
    earlier = []
    for block in range(count // 8):
        norm = net.add("LayerNorm", f"b{block}/norm", [last])
        heads = [net.conv(f"b{block}/{part}", norm, 64) for part in "qkv"]
        score = net.add("EltWise", f"b{block}/score", [heads[0], heads[1], mask])
        mixed = net.add("EltWise", f"b{block}/mix", [net.add("SoftMax", f"b{block}/softmax", [score]), heads[2]])
        last = net.add("EltWise", f"b{block}/add", [mixed, last, *earlier[-20:-19]])
        earlier.append(last)
    net.output(last)
    return net


def pyramid(name="net", widen=0):
    """Like a YOLO with numbers for names: down from 64x64 to 8x8, up to 32x32, and a one-layer head at each size."""
    net = Net(name)
    last = net.add("DataConvert", "x_netFormat", [net.input("x", (3, 128, 128))], memory="DDR")
    taps = {}

    def conv(source, channels, kernel=3, stride=1):
        return net.conv(str(100 + len(net.layers)), source, channels, kernel, stride)

    for size, channels in ((64, 32), (32, 64), (16, 128), (8, 256)):
        last = conv(last, channels, stride=2)
        for _ in range(3 + (widen if size == 32 else 0)):
            last = conv(last, channels)
        taps[size] = last
    heads = [last]
    for size in (16, 32):
        channels = net.layers[taps[size]].shape[0]
        up = net.add("Resize", str(100 + len(net.layers)), [last], (net.layers[last].shape[0], size, size))
        joined = net.add("Concat", str(100 + len(net.layers)), [up, taps[size]], (3 * channels, size, size))
        last = conv(conv(joined, channels, 1), channels)
        heads.append(last)
    for head in [conv(source, 4, 1) for source in reversed(heads)]:
        net.output(head)
    return net


def device_config(l2=448, msmc=7968, device=0, persist=1):
    return f"L2MEMSIZE_KB = {l2}\nMSMCSIZE_KB = {msmc}\nDEVICE_NAME = {device}\nENABLE_PERSIT_WT_ALLOC = {persist}\n"
