"""Writes sample_traces/: the eight rows of TI's guide, and a demo network whose timings are synthetic."""

import json
import random
import sys
from pathlib import Path

import synthetic

SLOW_TWIN = "encoder/stage1/block2/project"
GUIDE_NETWORK_CYCLES = 6294273
GUIDE_ROWS = {
    1: (81811, 48850, 49277, 7779, 14969, 18, 1007, 16),
    2: (71051, 52722, 53246, 1473, 3290, 16, 0, 0),
    3: (34063, 16700, 17307, 7379, 3952, 18, 17, 16),
    4: (60926, 45133, 45431, 6625, 4176, 18, 777, 9),
    5: (29990, 5996, 6040, 871, 3432, 9, 0, 0),
    6: (30806, 14975, 15275, 6575, 4114, 61, 10, 9),
    7: (20355, 5508, 5810, 6360, 3480, 11, 10, 9),
    8: (34670, 20921, 21031, 6222, 2291, 18, 727, 9),
}


def guide():
    counters = {layer: dict(zip(synthetic.LAYOUTS[9], row, strict=True)) for layer, row in GUIDE_ROWS.items()}
    cycles = {layer: row[0] for layer, row in GUIDE_ROWS.items()}
    credit = "# Figures from TI's Deep Learning Library User Guide, 'Steps to Analyze Performance'.\n"
    return credit + synthetic.table(cycles, 9, counters=counters, network=GUIDE_NETWORK_CYCLES)


def demo_net(fixed):
    """A small segmentation network. The fix replaces its deconvolution by a pointwise convolution and a resize."""
    net = synthetic.Net("demo")
    image = net.add("DataConvert", "image_netFormat", [net.input("image", (3, 256, 256))])
    fine = net.conv("encoder/stem/conv2", net.conv("encoder/stem/conv1", image, 16, 3, 2), 32, 3)
    middle = encoder_stage(net, "encoder/stage1", fine, 96, blocks=3)
    coarse = encoder_stage(net, "encoder/stage2", middle, 128, blocks=2)
    up = net.add("Resize", "decoder/up1/resize", [net.conv("decoder/up1/reduce", coarse, 96)], (96, 64, 64))
    last = net.conv("decoder/up1/conv", net.add("EltWise", "decoder/up1/add", [up, middle]), 96)
    if fixed:
        up = net.add("Resize", "decoder/up2/resize", [net.conv("decoder/up2/reduce", last, 32)], (32, 128, 128))
    else:
        up = net.add("Deconv2D", "decoder/up2/deconv", [last], (32, 128, 128), kernel=4, stride=2)
    joined = net.add("Concat", "decoder/up2/concat", [up, fine], (64, 128, 128))
    logits = net.conv("head/logits", net.conv("head/conv", joined, 32, 3), 8, activation="NoAct")
    net.output(net.add("ArgMax", "head/labels", [logits], (1, 128, 128), memory="DDR"))
    return net


def encoder_stage(net, name, source, channels, blocks):
    last = net.conv(f"{name}/down", source, channels, 3, 2)
    for block in (f"{name}/block{number}" for number in range(1, blocks + 1)):
        depthwise = net.conv(f"{block}/depthwise", last, channels, 3, groups=channels)
        last = net.add("EltWise", f"{block}/add", [last, net.conv(f"{block}/project", depthwise, channels)])
    return last


def write_demo(folder, fixed):
    net = demo_net(fixed)
    net.write(folder / "artifacts", ("layer_info", "netlog", "graph", "buffers"))
    (folder / "artifacts/demo_tidl_io_.perf_sim_config.txt").write_text(synthetic.device_config(), newline="\n")
    base = net.cycles()
    by_name = {layer.name: layer.id for layer in net.timed()}
    base[by_name[SLOW_TWIN]] *= 3
    if not fixed:
        base[by_name["decoder/up2/deconv"]] = 1_210_000
    text = "# Synthetic timings: no board ran this network.\n" + synthetic.start_up(1, 46, 46)
    for cycles in synthetic.noisy_frames(random.Random(int(fixed)), base, 12, noise=0.008, warm_up=1.3):
        slow = cycles[by_name[SLOW_TWIN]]
        waiting = {"kernelOnlyCycles": slow * 7 // 30, "coreLoopCycles": slow * 4 // 5}
        text += synthetic.frame(cycles, counters={by_name[SLOW_TWIN]: waiting})
    (folder / "synthetic-trace.txt").write_text(text, newline="\n")


def loop():
    """As `record --profile-loop` would note it, for an application around the fixed network."""
    stages = {"cv2.resize in prepare, app.py:18": 2.1, "numpy.where in recolour, app.py:41": 21.4}
    call = {"name": None, "ms": 2.4, "ms_a_frame": 2.4, "count": 1}
    noted = {"source": "profile-loop", "frame_ms": 25.9, "frames": 380, "overlapping": False, "calls": [call]}
    noted["stages"] = [{"name": name, "ms": ms, "waiting": False} for name, ms in stages.items()]
    facts = {"command": ["python3", "app.py"], "cores": 2, "seconds": 10.0, "loops": [noted]}
    return f"# Synthetic timings: no board ran this application.\n# tidlperf-record 1 {json.dumps(facts)}\n"


def main(folder):
    write_demo(folder / "demo", fixed=False)
    write_demo(folder / "demo-fixed", fixed=True)
    (folder / "synthetic-loop.txt").write_text(loop(), newline="\n")
    (folder / "guide.txt").write_text(guide(), newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "sample_traces")
