import struct

import pytest
from helpers import DEMO, DEMO_TRACE, GUIDE, base, error_of, layers_of, only, partition, report, warnings, write
from synthetic import Net, chain, device_config, frame, log, table

KINDS = ("layer_info", "netlog", "graph", "buffers")


def crossed():
    """As in release 8: layers 2 and 3 have each other's data ids, so netLog lists them the other way round."""
    net = Net()
    stem = net.conv("stem", net.input("image", (3, 16, 16)), 8, 3)
    small, large = net.conv("small", stem, 4, memory="DDR"), net.conv("large;fused|op", stem, 64, 3, groups=8)
    net.layers[small].data_id, net.layers[large].data_id = large, small
    net.output(net.add("Concat", "joined", [large, small], (68, 16, 16)))
    return net


TABLE = table(crossed().cycles())


@pytest.mark.parametrize("kinds", [KINDS, ("layer_info", "netlog"), ("graph",), ("graph", "netlog")])
def test_joins_go_by_data_id(kinds, tmp_path):
    data = report(TABLE, model=crossed().write(tmp_path, kinds))
    layers = layers_of(data)
    assert [(layers[n]["name"], layers[n]["macs"]) for n in (2, 3)] == [("small", 8192), ("large;fused|op", 147_456)]
    assert (layers[2]["output_shape"], set(layers[4]["inputs"]), layers[4]["type"]) == (
        [1, 4, 16, 16],
        {2, 3},
        "Concat",
    )
    assert (only(data)["model_match"], warnings(data)) == ("ids-match", [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_artifacts_in_any_unicode_encoding(encoding, tmp_path):
    text = chain(2, prefix="größe").layer_info().replace("\n", "\r\n")
    model = write(tmp_path / "net_tidl_net.bin.layer_info.txt", text.encode(encoding))
    assert layers_of(report(table(base(2)), model=model))[2]["name"] == "größe2/out"


def test_a_netlog_alone_says_that_ids_are_unchecked(tmp_path):
    data = report(TABLE, model=crossed().write(tmp_path, ["netlog"]))
    assert (only(data)["model_match"], warnings(data)) == ("unconfirmed", ["model-unconfirmed"])


@pytest.mark.parametrize("numbers", [(2, 3), (3, 2)], ids=["by layer id", "by data id"])
def test_estimates_are_joined_by_whichever_id_fits(numbers, tmp_path):
    rows = f"1,Conv,8,16,16,10\n{numbers[0]},Conv,4,16,16,20.4\n{numbers[1]},Conv,64,16,16,30\n4,Concat,68,16,16,40\n"
    write(
        tmp_path / "net_tidl_net/tempDir_net_tidl_net_x.csv",
        f" lyrNum , LyrType,No,outW,outH, procCycle\n{rows}Total = 1\n",
    )
    layers = layers_of(report(TABLE, model=crossed().write(tmp_path)))
    assert [layers[n]["estimate"]["cycles"] for n in (1, 2, 3, 4)] == [10, 20, 30, 40]


def test_the_newer_estimates(tmp_path):
    text = "executionId, lyrNum, LyrType, LayerCycles, kernelOnlyCycles, srcMem-OUT, dstMem-OUT\n"
    path = write(
        tmp_path / "any.csv",
        text + "1, 2, TIDL_PoolingLayer, 900, 1, MSMC, NONE\n2, 1, TIDL_ConvolutionLayer, 70, 1, MSMC, [DDR]\n",
    )
    data = report(model=path)
    assert (data["source"], data["estimate_basis"]) == ("estimate", "compiler")
    assert [(x["id"], x["type"], x["cycles"], x["memory"], x["position"]) for x in only(data)["layers"]] == [
        (2, "Pooling", 900, "MSMC", 1),
        (1, "Convolution", 70, "DDR", 2),
    ]
    assert error_of(path).code == "no-table"


def test_the_graph_gives_kinds_precision_and_placement():
    data = report(DEMO_TRACE, model=DEMO)
    kinds = {total["kind"]: total["layers"] for total in data["by_type"]}
    assert (kinds["Conv depthwise"], kinds["Conv pointwise"], kinds["Conv dense"]) == (5, 8, 5)
    layer = layers_of(data)[4]
    assert [layer[key] for key in ("kernel", "stride", "bits", "activation", "memory")] == [
        [3, 3],
        [2, 2],
        8,
        "ReLU",
        "MSMC",
    ]


def test_a_graph_inside_html_in_several_drawings(tmp_path):
    lines = crossed().graph().replace("\xa0", "&nbsp;").split("\n<g ")
    proxy = 'class="node"><title>Layer 1: TIDL_ConvolutionLayer</title></g>'
    first, second = "\n<g ".join(lines[:5]) + "</g></svg>", "\n<g ".join([lines[0], proxy, *lines[5:]])
    write(
        tmp_path / "net_tidl_net.bin.html",
        f'<html><svg><path/></svg><br><div id="mainSvg">{first}{second}</div></html>',
    )
    layers = layers_of(report(TABLE, model=tmp_path))
    assert (layers[1]["macs"], set(layers[4]["inputs"])) == (55_296, {2, 3})


def test_legacy_titles_and_arrows_in_names(tmp_path):
    net = chain(3, prefix="a->Layer 0: b")
    text = net.graph()
    for layer in net.layers:
        text = text.replace(f"Layer {layer.id}: TIDL", f"Layer {layer.id} Data ID: {layer.data_id}: TIDL")
    layers = layers_of(report(table(net.cycles()), model=write(tmp_path / "renamed.svg", text)))
    assert [layers[n]["inputs"] for n in (1, 2, 3)] == [[0], [1], [2]]


def test_layer_info_alone_knows_inputs_and_outputs(tmp_path):
    text = "0 0 a \n1 1 7 \n2 2 a_netFormat \n3 3 7_netFormat \n4 0 a \n5 5 9 \n6 0 a \n"
    data = report(table({2: 10, 3: 20, 5: 30}), model=write(tmp_path / "x_tidl_net.bin.layer_info.txt", text))
    assert (layers_of(data)[5]["name"], only(data)["name"], warnings(data)) == ("9", "x", [])


def test_a_four_field_layer_info_means_several_cores(tmp_path):
    data = report(table({1: 10}), model=write(tmp_path / "x_net.bin.layer_info.txt", "0 0 0 in\n1 1 2 353\n2 0 0 in\n"))
    assert (layers_of(data)[1]["name"], warnings(data)) == ("353", ["multi-core"])


@pytest.mark.parametrize("place", ["", "model", "model/artifacts", "model/artifacts/tempDir"])
def test_any_folder_of_a_package_finds_all_of_it(place, tmp_path):
    inner = crossed().write(tmp_path / "model/artifacts/tempDir")
    chain(2, "net_calib").write(inner, ["layer_info"])
    (inner / "net_calib_tidl_net.bin.layer_info.txt").rename(inner / "net_calib.layer_info.txt")
    write(
        tmp_path / "model/param.yaml", "target_device: pc\nsession:\n  target_device: AM62A\n  x: !!python/tuple [1]\n"
    )
    data = report(TABLE, model=tmp_path / place)
    assert (layers_of(data)[2]["name"], data["clock"], warnings(data)) == ("small", {"mhz": 850, "source": "soc"}, [])


def test_a_folder_of_several_models_is_not_guessed_at(tmp_path):
    for name in "ab":
        crossed().write(tmp_path / name)
    assert "several models (a, b)" in error_of(TABLE, model=tmp_path).message


@pytest.mark.parametrize(
    ("cycles", "said"),
    [(base(7), "lacks the trace's layer 7"), (base(6), "Data layer 6"), (base(3), "no row for its layers 4, 5")],
)
@pytest.mark.parametrize("kinds", [KINDS, ["layer_info"]])
def test_another_models_artifacts_are_refused(cycles, said, kinds, tmp_path):
    error = error_of(table(cycles), model=chain(5).write(tmp_path, kinds))
    assert error.code == "model-mismatch"
    assert said in error.message


def test_a_cut_table_cannot_confirm_the_match(tmp_path):
    data = report(frame(base(3), 17), model=chain(5).write(tmp_path))
    assert (only(data)["reconciliation"]["status"], only(data)["model_match"]) == ("incomplete", "unconfirmed")
    assert [layer["id"] for layer in only(data)["untimed"]] == [0, 4, 5, 6]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("net_tidl_net.bin.svg", crossed().graph()[:900]),
        ("net_tidl_net.bin.svg", '<!DOCTYPE s [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><svg>&b;</svg>'),
        ("net_tidl_net.bin.svg", chain(4).graph()),
        ("net_tidl_net.bin_netLog.txt", chain(4).netlog()),
        ("net_tidl_net.bin_netLog.txt", crossed().netlog()[:700]),
        ("param.yaml", "session: " + "[" * 5000),
        ("allowedNode.txt", "2\n9\n1\n"),
    ],
    ids=["cut graph", "entities", "another graph", "another netLog", "cut netLog", "deep YAML", "cut node list"],
)
def test_one_bad_artifact_among_good_ones_is_a_warning(name, content, tmp_path):
    path = write(crossed().write(tmp_path) / name, content)
    data = report(TABLE, model=tmp_path)
    assert [(item["code"], item["file"]) for item in data["warnings"]] == [("artifact-unreadable", str(path))]
    assert layers_of(data)[2]["macs"] == 8192


def test_a_bad_artifact_alone_is_an_error(tmp_path):
    assert error_of(TABLE, model=write(tmp_path / "runtimes_visualization.svg", "<svg/>")).code == "unreadable"
    assert error_of(TABLE, model=tmp_path / "absent").code == "unreadable"
    assert error_of(TABLE, config=write(tmp_path / "notes.txt", "a = 1")).code == "unreadable"


@pytest.mark.parametrize(
    ("config", "candidates", "mhz", "cores"),
    [
        (device_config(), ["J721E"], 1000, 1),
        (device_config(224, 1024, 257), ["AM62A"], 850, 1),
        (device_config(224, 2048, 4), ["J722S"], 1000, 2),
        (device_config(448, 2944, 1), ["J721S2", "J784S4"], 1000, None),
        (device_config(448, 2944, 0), ["J721E"], 1000, 1),
        ("MSMCSIZE_KB = 1 # old\nL2MEMSIZE_KB=224\nMSMCSIZE_KB = '1024'\n", ["AM62A"], 850, 1),
    ],
)
def test_the_soc_from_a_device_config(config, candidates, mhz, cores, tmp_path):
    data = report(GUIDE, config=write(tmp_path / "any", config))
    assert (data["soc"]["candidates"], data["soc"]["cores"], data["clock"]) == (
        candidates,
        cores,
        {"mhz": mhz, "source": "soc"},
    )


def test_candidates_with_different_clocks_give_none(tmp_path):
    assert report(GUIDE, config=write(tmp_path / "any", "DEVICE_NAME = 260"))["clock"]["source"] == "assumed"


def test_conflicts_are_said(tmp_path):
    assert warnings(report(DEMO_TRACE, model=DEMO, soc="am68a")) == ["soc-conflict"]
    assert warnings(report(DEMO_TRACE, model=DEMO, config=write(tmp_path / "c", device_config(persist=0)))) == [
        "config-conflict"
    ]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("netBinFile = a\ndebugTraceLevel = 1\nwriteTraceLevel = 3\n", ["debug-level"]),
        ("debugTraceLevel = 2\n", ["debug-level"]),
        ("enableLayerPerfTraces = 0\n", ["tracing-off"]),
        ("enableLayerPerfTraces = 1\ndebugTraceLevel = 1\nwriteTraceLevel = 0\n", []),
        ("modelType = 2\ndebugTraceLevel = 2\n", []),
        ("tidl_tensor_bits = 8\ndebug_level = 3\n", []),
        ("NUMCORES = 4\n", ["multi-core"]),
    ],
)
def test_only_the_inference_config_speaks_of_the_trace(config, expected, tmp_path):
    assert warnings(report(TABLE, config=write(tmp_path / "any", config))) == expected


def deployed(folder, nodes, layers=None):
    partition(folder, [range(nodes)], [(f"n{index}", "Conv", "") for index in range(nodes)])
    if layers:
        write(folder / "a_tidl_net.bin", struct.pack("<3I", 0x20241120, 0, layers))
    return folder


@pytest.mark.parametrize(
    ("start", "nodes", "layers", "codes"),
    [
        (True, 40, None, []),
        (True, 39, None, ["model-mismatch"]),
        (False, 40, 11, []),
        (False, 40, 9, ["model-mismatch"]),
        (False, 40, 34, ["model-mismatch"]),
        (False, 40, None, ["model-unconfirmed"]),
    ],
)
def test_a_deployed_folder_is_held_against_the_trace(start, nodes, layers, codes, tmp_path):
    data = report(log(base(9), announce=start), model=deployed(tmp_path / "m", nodes, layers))
    assert warnings(data) == codes
    assert any(file["kind"] == "allowed" for file in data["inputs"]) == ("model-mismatch" not in codes)
