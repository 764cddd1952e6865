"""The graph: the overview by sections, one opened section, and every layer of a large network."""

import html
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import DEMO, DEMO_TRACE, base, cli, write
from synthetic import Net, pyramid, table, transformer

import tidlperf
from tidlperf import limits
from tidlperf.views import palette
from tidlperf.views.graph import selection
from tidlperf.views.graph.boxes import drawing_order


def nodes_of(graph):
    """Each node's words, and its fill."""
    found = re.findall(r'(?m)^\s*"((?:layer|box|stub)-[\d-]+)" \[label=<(.*)>(.*)\]$', graph.source)
    return {
        key: (html.unescape(" ".join(re.sub("<[^>]*>", " ", label).split())), *re.findall('fillcolor="(.*?)"', rest))
        for key, label, rest in found
    }


def edges_of(graph):
    return set(re.findall(r'"([\w-]+)" -> "([\w-]+)"', graph.source))


@pytest.fixture(scope="module")
def demo():
    return tidlperf.load(DEMO_TRACE, model=DEMO)


def test_the_overview_has_the_sections_their_real_edges_and_the_slowest_layers(demo):
    graph = demo.graph()
    nodes = nodes_of(graph)
    assert re.fullmatch(
        r"block2 · 0.351 ms · 10.9% 3 layers.* 9 Conv pointwise · project · 0.228 ms · 7.1%", nodes["box-0-8"][0]
    )
    assert nodes["layer-0-25"][0] == "25 Deconv2D deconv 1.209 ms · 37.4%"
    assert (nodes["box-0-8"][1], nodes["layer-0-25"][1]) == (palette.heat_fill(0.109), palette.heat_fill(0.374))
    assert {("box-0-2", "layer-0-26"), ("box-0-11", "box-0-21")} < edges_of(graph)
    assert "decoder · 1.496 ms · 46.2%" in graph.source


def test_a_stage_that_holds_too_much_is_opened(tmp_path):
    net = pyramid()
    cycles = net.cycles() | dict.fromkeys(range(6, 10), 2_000_000)
    view = selection.overview(tidlperf.load(table(cycles), model=net.write(tmp_path))._result)
    assert [len(node.layers) for node in view.nodes if node.outlined_sections == ("32x32 down (6-9)",)] == [1, 1, 1, 1]


def test_with_no_model_the_boxes_are_spans_of_rows():
    nodes = nodes_of(tidlperf.load(table(base(200) | {77: 30_000_000})).graph())
    assert 8 <= len(nodes) <= 30
    assert nodes["layer-0-77"][0].startswith("Layer 77")


@pytest.mark.parametrize("wanted", ["decoder/up2", "up2", "/decoder/up2/*", "25", "25-26"])
def test_open_draws_one_section_with_stubs_for_its_neighbours(wanted, demo):
    graph = demo.graph(open=wanted)
    words = {key: own[0] for key, own in nodes_of(graph).items()}
    assert [key for key in words if key.startswith("layer")] == ["layer-0-25", "layer-0-26"]
    assert {(words[a].split()[-1], b) for a, b in edges_of(graph) if a.startswith("stub")} == {
        ("decoder/up1", "layer-0-25"),
        ("encoder/stem", "layer-0-26"),
    }
    assert "to head" in words.values()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["decodr"], "Near names: 'decoder'"),
        (["block1"], "could be 'encoder/stage1/block1', 'encoder/stage2/block1'"),
        (["400"], "no layer 400. The sections are 'other', 'encoder'"),
        (["head", "--all"], "one of them"),
    ],
)
def test_open_says_what_it_could_not_find(options, said, tmp_path):
    done = cli("graph", DEMO_TRACE, "--model", DEMO, "-o", tmp_path / "g.svg", "--open", *options)
    assert (done.exit_code, said in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_step_is_drawn_only_where_it_differs_from_the_id():
    graph = tidlperf.load(table([(1, 900), (3, 900), (2, 900), (4, 900)])).graph()
    assert {key for key, own in nodes_of(graph).items() if "step" in own[0]} == {"layer-0-2", "layer-0-3"}


def transformer_run(folder, count):
    net = transformer(count)
    return write(folder / "t.txt", table(net.cycles())), "--model", net.write(folder / "m", ["layer_info", "netlog"])


def test_a_tensor_that_feeds_very_many_layers_gets_stubs(tmp_path):
    trace, _, model = transformer_run(tmp_path, 300)
    graph = tidlperf.load(trace, model=model).graph(fold=False)
    nodes = nodes_of(graph)
    assert sum(key.startswith("layer") for key in nodes) == 299
    assert (
        sum(own[0] == "from layer 1" for own in nodes.values()) + sum(a == "layer-0-1" for a, _ in edges_of(graph))
        == 37
    )
    assert graph.layout_size < limits.LAYOUT_SIZE / 3
    assert graph.pipe("svg").startswith(b"<?xml")


def test_a_graph_too_large_to_lay_out_is_refused_before_graphviz_starts(tmp_path, monkeypatch):
    run = transformer_run(tmp_path, 3000)
    monkeypatch.setattr(subprocess, "run", None)
    done = cli("graph", *run, "--all", "-o", tmp_path / "g.svg")
    assert (done.exit_code, "--open" in done.stderr) == (3, True)
    assert cli("graph", *run, "--all", "-o", tmp_path / "g.dot").exit_code == 0


def wait_for(condition):
    for _ in range(1200):
        if found := condition():
            return found
        time.sleep(0.05)
    raise AssertionError("it did not happen in a minute")


def command_of(process):
    try:
        return Path(f"/proc/{process}/cmdline").read_bytes()
    except OSError:
        return b""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_child_is_left_behind(number, tmp_path):
    slow = "import tidlperf.render.layout as layout, tidlperf.cli as cli\n"
    slow += "layout._CHILD = layout._CHILD.replace('import pygraphviz', 'import time; time.sleep(300)')\ncli.main()"
    command = [sys.executable, "-c", slow, "graph", DEMO_TRACE, "-o", tmp_path / "g.svg"]
    with subprocess.Popen(command) as parent:
        marker = f"\0svg\0{parent.pid}\0".encode()
        (child,) = wait_for(
            lambda: [own.name for own in Path("/proc").glob("[0-9]*") if marker in command_of(own.name)]
        )
        parent.send_signal(number)
    assert wait_for(lambda: marker not in command_of(child))


def test_a_head_that_runs_early_is_drawn_with_the_other_heads(tmp_path):
    net = Net()
    first = net.conv("body/a/conv", net.input("x", (8, 16, 16)), 8)
    early = net.conv("head/a/conv", first, 8)
    late = net.conv("head/b/conv", net.conv("body/b/conv", first, 8), 8)
    net.output(net.add("Concat", "head/c/concat", [early, late]))
    result = tidlperf.load(table(net.cycles()), model=net.write(tmp_path), by="name")._result
    paths = {None: (), "other": ("other",), "body": ("body",), "head": ("head",)}
    assert [layer.id for layer in drawing_order(result.subgraphs[0], paths)][1:6] == [1, 3, 2, 4, 5]
