"""A path or an address inside a name leaves the ticket, and the name stays the same in each member."""

import json

import pytest
from helpers import DEMO, DEMO_TRACE, cli, write
from onnx import helper
from synthetic import Net, log
from test_model import loaded, members, model_in, outputs_of, value, weight

import tidlperf
from tidlperf.ticket.places import REMOVED_PLACEHOLDER, cleaned_name


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("/head/jane.doe+ml@acme.com/Conv", "/head/*/Conv"),
        ("conv_10.20.30.40_out", "conv_*_out"),
        ("/a/8.8.8.8:8080/Relu", "/a/*:8080/Relu"),
        ("rig.192.168.001.005.weight", "rig.*.weight"),
        ("node_fe80::1%eth0_out", "node_*_out"),
        ("peer:2001:db8:0:0:0:0:2:1/Conv", "peer:*/Conv"),
        ("ipfd00::beef/a/[::ffff:10.1.2.3]", "ip*/a/[*]"),
        ("mac_00:1b:44:11:3a:b7", "mac_*"),
        ("/build7.acme.com_output_0", "/*_output_0"),
        ("/rig.acme.de/Conv", "/*/Conv"),
        ("from_/mnt/acme/falcon/Conv", "from_*"),
        ("/home/Jane Doe/net;relu", "*;relu"),
        ("/data/acme/falcon", "*"),
        ("falcon/src/net.py:12", "*:12"),
        (r"D:/acme/falcon;\\rig\share;s3://acme/x", "*;*;*"),
    ],
)
def test_a_place_leaves_a_name(name, left):
    assert cleaned_name(name)[0] == left.replace("*", REMOVED_PLACEHOLDER)


@pytest.mark.parametrize(
    "name",
    [
        *("/data/stem/Conv_1_output_0", "/root/conv/Conv", "/enc/var/a/Mul", "/transformer/h.0/attn/MatMul"),
        *("onnx::Add_12", "aten::add", "StatefulPartitionedCall:0", "model/conv2d/Relu;model/conv2d/BiasAdd"),
        *("blocks.1.0.2.1.weight", "/body/body.0.1.0.0/Conv", "model.22.cv2.0.2.bias", "input.12"),
        *("encoder.self_attn.in_proj_weight", "layers.0.fn.net.3.weight", "blocks.0.net", "model.net"),
    ],
)
def test_an_exporters_name_stays(name):
    assert cleaned_name(name) == (name, [])


PLACES = ["qjane@qacme.com", "qjohn@qacme.com", "172.31.200.77", "fd00::beef", "qrig.qacme.lan"]
PLACES += ["/mnt/qcustomer/qfalcon"]
MARKS = (b"qjane", b"qjohn", b"qacme", b"172.31", b"200.77", b"fd00::", b"::beef", b"qrig", b"qcustomer", b"qfalcon")


def named_for_places():
    """The first two tensors differ only in their addresses, and the last one is converted on its way out."""
    net, nodes, weights, last = Net(), [], [], "in_172.31.200.77"
    layer = net.input(last, (3, 16, 24))
    for number, place in enumerate([*PLACES, *PLACES]):
        module = f"/{place.lstrip('/')}/part{number // len(PLACES)}"
        weights.append(weight(f"{place}.weight{number}", 3, 3, 1, 1))
        nodes.append(helper.make_node("Conv", [last, weights[-1].name], [f"{module}/out"], f"{module}/Conv"))
        last = f"{module}/out"
        layer = net.conv(last, layer, 3, 1)
    net.timed()[-1].name += "_netFormat"
    net.output(net.add("DataConvert", last, [layer]))
    ends = [value("in_172.31.200.77", (1, 3, 16, 24))], [value(last, None)]
    graph = helper.make_graph(nodes, PLACES[0], *ends, weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), net


@pytest.mark.parametrize("level", ["paths", "names", "all"])
def test_no_member_holds_a_place_from_a_name(level, tmp_path):
    model, net = named_for_places()
    nodes = model.graph.node
    options = {"deny_list:layer_name": nodes[2].name, "advanced_options:params_16bit_names_list": nodes[0].output[0]}
    report = loaded(tmp_path, model, net, config=write(tmp_path / "o.json", json.dumps(options)), by="name")
    note = f"Are {nodes[4].name}, {nodes[5].output[0]} and in_172.31.200.77 slow? Or qrig.qacme.lan/part1/out?"
    held = members(report.ticket(tmp_path / "t.zip", with_model=level != "all", redact=level, note=note))
    assert [(name, mark) for name, content in held.items() for mark in MARKS if mark in content] == []


def test_the_report_the_options_and_the_model_agree_on_what_is_left(tmp_path):
    model, net = named_for_places()
    nodes = model.graph.node
    options = {"deny_list:layer_name": nodes[2].name, "advanced_options:params_16bit_names_list": nodes[1].output[0]}
    report = loaded(tmp_path, model, net, config=write(tmp_path / "o.json", json.dumps(options)))
    held = members(report.ticket(tmp_path / "t.zip", with_model=True))
    sent = model_in(held).graph.node
    layers = json.loads(held["report.json"])["subgraphs"][0]["layers"]
    layers = sorted(layers, key=lambda layer: layer["id"])[: len(sent)]
    assert [layer["name"].removesuffix("_netFormat") for layer in layers] == [each.output[0] for each in sent]
    assert [layer["onnx_nodes"] for layer in layers] == [[each.name] for each in sent]
    assert set(json.loads(held["model/options.json"]).values()) == {sent[2].name, sent[1].output[0]}
    assert all(name.encode() in held["settings.txt"] for name in (sent[2].name, sent[1].output[0]))
    assert ("/part0/" in sent[0].name, outputs_of(held)[0].shape) == (True, (1, 3, 16, 24))


def test_a_place_leaves_a_subgraphs_name_and_its_files(tmp_path):
    net = named_for_places()[1]
    folder = net.write(tmp_path / "m")
    for file in list(folder.rglob("*_tidl_*")):
        file.rename(file.with_name(f"out_172.31.200.77{file.name[file.name.index('_tidl_') :]}"))
    held = members(tidlperf.load(log(net.cycles()), model=folder).ticket(tmp_path / "t.zip"))
    assert [name for name, content in held.items() if b"172.31" in content] == []


@pytest.mark.parametrize(
    ("level", "said"), [("paths", "Your layer names are included"), ("names", "replaced by aliases")]
)
def test_the_receipt_says_whether_names_go_in(level, said, tmp_path):
    done = cli("ticket", DEMO_TRACE, "--model", DEMO, "--redact", level, "-o", tmp_path / "t.zip")
    assert said in " ".join(done.stdout.split())
