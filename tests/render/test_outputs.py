import csv
import html
import io
import json
import re
from importlib.resources import files

import jsonschema
import pandas as pd
import pytest
from defusedxml import ElementTree
from helpers import DEMO, DEMO_TRACE, FIXED, GUIDE, ROOT, base, cli, recorded, write
from matplotlib.figure import Figure
from matplotlib.text import Text
from synthetic import Net, chain, frame, loaded, log, scaled, table

import tidlperf
from tidlperf.render import layout, terminal
from tidlperf.views import palette
from tidlperf.views.document import Screen, View
from tidlperf.views.pages import explorer_of
from tidlperf.views.report import report_document

HOSTILE = ["=1+1", '<b>"x"</b>&amp;', "</script><i>", "a\\N\\", "$x^$ $", "[red]a|b`c", "e\x1b[31m\u202e", "{{7*7}}"]
PLOTS = ("plot_layers", "plot_by_type", "plot_order", "plot_frames", "plot_expected", "plot_roofline", "plot_sections")


@pytest.fixture(scope="module")
def demo():
    return tidlperf.load(DEMO_TRACE, model=DEMO)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    net = Net("<u>&$")
    last = net.input("x", (8, 8, 8))
    for name in HOSTILE:
        last = net.conv(name.replace(";", ""), last, 8)
    net.output(last)
    folder = tmp_path_factory.mktemp("hostile")
    net.name = "&$[u]"
    return tidlperf.load(
        write(folder / "a&$b$.txt", log(net.cycles())), model=net.write(folder, ["layer_info", "netlog"])
    )


def saved(source, path):
    return source.save(path).read_text(encoding="utf-8")


def test_the_terminal_report_starts_with_the_answer():
    assert cli("report", GUIDE, "--top", 2).stdout == (
        "guide.txt · 1 frame · 1000 MHz (assumed: set --soc or --clock-mhz)\n"
        "! guide.txt:3: The table looks cut off: 94% of the network's cycles have no row.\n"
        "  Capture the whole log. [incomplete-table]\n\n"
        "Latency   6.29 ms for the C7x alone, but rows of the table are missing\n\n"
        "Layer     ms  Share\n"
        "    1  0.082  22.5%  ████████████████████\n"
        "    2  0.071  19.5%  █████████████████▍\n"
        "6 other layers: 0.211 ms, 58.0%. Rows are missing, so shares count only the rows\n"
        "that were found\n\n"
        "For layer names, advice and the graph, add the model's folder with --model.\n"
        "More with -v or -o report.html: all layers.\n"
    )


@pytest.mark.parametrize("unicode", [True, False])
def test_long_names_fit_80_columns(unicode, tmp_path):
    nets = [chain(count, "s" * 90 + str(count), prefix="very/long/名前/" * 26) for count in (4, 6)]
    for net in nets:
        net.write(tmp_path, ["layer_info"])
    result = tidlperf.load(log(*(net.cycles() for net in nets)), model=tmp_path, wall_ms=9)._result
    text = terminal.render(report_document(result, View()), Screen(80, False, unicode))
    assert max(map(terminal.width_of, text.splitlines())) <= 80
    assert text.isascii() != unicode
    assert re.search(r"2:6 +6 ", text)


def test_one_layer_and_execution_order():
    text = cli("report", DEMO_TRACE, "--model", DEMO, "--layer", 9).stdout
    assert all(
        part in text for part in ("block2/project", "Twins' median", "MMA use", "LayerSetupCycles", "(inferred)")
    )
    assert "RestoreCycles" not in text  # it is 0
    assert cli("report", DEMO_TRACE, "--model", DEMO, "--layer", 0).exit_code == 2
    ordered = cli("report", DEMO_TRACE, "--model", DEMO, "--order", "execution").stdout
    assert re.findall(r"(?m)^ +(\d+) +\1 ", ordered) == [str(n) for n in range(1, 30)]


def test_csv_has_every_counter_and_leaves_unknowns_empty():
    rows = list(csv.DictReader(io.StringIO(cli("report", GUIDE, "--format", "csv").stdout)))
    assert [(row["id"], row["copyKerCoeffCycles"], row["macs"]) for row in rows[:2]] == [
        ("1", "16", ""),
        ("2", "0", ""),
    ]
    assert {row["reconciliation"] for row in rows} == {"incomplete"}


def test_json_fits_the_schemas_that_ship(demo):
    schemas = {
        kind: json.loads((files("tidlperf") / f"schemas/{kind}.json").read_text()) for kind in ("report", "diff")
    }
    for source in (demo, tidlperf.load(GUIDE, budget_ms=1), tidlperf.load(model=DEMO), tidlperf.load(recorded([9]))):
        jsonschema.validate(source.to_dict(), schemas["report"])
    jsonschema.validate(tidlperf.diff(demo, FIXED / DEMO_TRACE.name).to_dict(), schemas["diff"])
    jsonschema.validate(json.loads((ROOT / "tests/stored/1/report.json").read_text()), schemas["report"])
    broken = demo.to_dict()
    broken["subgraphs"][0]["layers"][0]["cycles"] = "many"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(broken, schemas["report"])


def test_dataframes_have_nullable_dtypes(demo):
    bare = tidlperf.load(GUIDE)
    assert (str(bare.layers.macs.dtype), bare.layers.macs.isna().all(), bare.layers.name[0] is pd.NA) == (
        "Int64",
        True,
        True,
    )
    assert list(bare.findings.columns) == list(demo.findings.columns)
    assert demo.by_type.share.sum() == pytest.approx(1)
    used = demo.frames.query("used")
    assert (len(demo.frames), len(used)) == (12 * 29, 11 * 29)
    assert used.groupby("id").cycles.median().to_dict() == demo.layers.set_index("id").cycles.to_dict()


@pytest.mark.parametrize("plot", PLOTS)
def test_plots_take_and_return_axes(plot, demo):
    axes = Figure().add_subplot()
    assert getattr(demo, plot)(axes) is axes
    assert axes.has_data()
    getattr(tidlperf.load(GUIDE), plot)(Figure().add_subplot()).figure.savefig(io.BytesIO())


def test_names_stay_text(hostile, tmp_path):
    shown = [name.replace(";", "").replace("\x1b", "\\x1b").replace("\u202e", "\\u202e") for name in HOSTILE]
    texts = {form: saved(hostile, tmp_path / f"r.{form}") for form in ("txt", "md", "csv", "html", "svg")}
    assert not any(char in text for text in texts.values() for char in "\x1b\u202e")
    assert all(name in texts["txt"] for name in shown)
    assert {row["name"] for row in csv.DictReader(io.StringIO(texts["csv"]))} == {"'=1+1", *shown[1:]}
    assert set(shown) <= {
        node.text for node in ElementTree.fromstring(texts["svg"]).iter("{http://www.w3.org/2000/svg}text")
    }
    for page in (texts["html"], hostile._repr_html_()):
        assert '<b>"x"' not in page and "</script><i>" not in page
    assert all(name in html.unescape(texts["html"]) for name in shown)
    assert "&lt;/script&gt;" in hostile._repr_html_()
    assert r"\[red\]a\|b\`c" in texts["md"]
    assert "<" not in texts["md"]
    for plot in (hostile.plot_layers, hostile.plot_sections):
        plot(Figure().add_subplot()).figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("form", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph"), ("svg", b"<?xml")]
)
def test_graphs_need_no_system_graphviz(form, start, demo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert demo.save(tmp_path / f"g.{form}").read_bytes().startswith(start)


def test_the_digraph_can_be_edited_and_shows_itself(demo):
    graph = demo.graph()
    graph.node("mine")
    assert "mine" in graph._repr_mimebundle_()["image/svg+xml"]


def test_a_graph_says_what_it_does_not_know(tmp_path):
    assert "only show the order" in tidlperf.load(GUIDE).graph().source
    source = tidlperf.load(table(base(3), 17), model=chain(4).write(tmp_path)).graph().source
    assert re.search(r'"layer-0-4" \[.*no timing.*dashed', source)
    assert "Not measured" in tidlperf.load(model=DEMO).graph().source


def test_layout_has_a_deadline(demo):
    with pytest.raises(tidlperf.InputError, match="to lay out"):
        layout.lay_out(demo.graph().source, "svg", seconds=0.001)


def test_a_page_says_what_would_fill_an_absent_section(tmp_path):
    page = saved(tidlperf.load(GUIDE), tmp_path / "r.html")
    assert "Time by kind" not in page
    assert "folder with --model" in page
    assert "Threads" in saved(tidlperf.load(recorded([9])), tmp_path / "r.html")


@pytest.mark.parametrize("form", ["txt", "md", "csv", "html", "json"])
def test_a_diff_in_every_format(form, demo, tmp_path):
    change = tidlperf.diff(demo, tidlperf.load(FIXED / DEMO_TRACE.name, model=FIXED))
    assert re.search(r"(?s)up2/deconv.*removed|removed.*up2/deconv", saved(change, tmp_path / f"d.{form}"))
    assert change.layers.verdict.value_counts().to_dict() == {"same": 28, "added": 2, "removed": 1}
    assert change.plot_waterfall().has_data()


def test_a_layer_shows_the_shape_of_each_input(tmp_path):
    net = Net()
    first = net.conv("a", net.input("x", (8, 32, 32)), 8)
    net.output(net.add("Concat", "both", [first, net.conv("b", first, 24)], (32, 32, 32)))
    shown = cli(
        "report", write(tmp_path / "t.txt", table(net.cycles())), "--model", net.write(tmp_path / "m"), "--layer", 3
    )
    assert "8x32x32, 24x32x32" in shown.stdout


def page_of(shown, tmp_path):
    return html.unescape(shown.save(tmp_path / "page.html").read_text(encoding="utf-8"))


def test_a_pages_table_names_the_counters_that_it_leaves_out(tmp_path):
    page = page_of(tidlperf.load(table(base(4), counters={n: {"RestoreCycles": 0} for n in range(1, 5)})), tmp_path)
    assert "RestoreCycles" in re.search("0 for every layer: (.*)</p>", page)[1]
    assert (">RestoreCycles</th>" in page, ">kernelOnlyCycles</th>" in page) == (False, True)


def test_a_page_and_a_viewer_count_each_call_of_a_subgraph(tmp_path):
    once, each = chain(5, "a", prefix="a;"), chain(3, "b", prefix="b;")
    once.write(tmp_path / "net")
    text = loaded("net", 2) + (frame(once.cycles()) + frame(each.cycles()) * 3) * 8
    shown = tidlperf.load(text, model=each.write(tmp_path / "net"))
    whole = (sum(once.cycles().values()) + 3 * sum(each.cycles().values())) / 1e6
    assert f'[8,"{whole:.3f} ms, 100.0% of the time"]' in page_of(shown, tmp_path)
    metrics = json.loads(shown.save(tmp_path / "n.json", format="netron").read_text())["metrics"]
    assert sum(own["value"] for own in metrics) == pytest.approx(whole, abs=1e-4)


def test_a_pages_slowest_layers_are_of_every_network(tmp_path):
    text = loaded("det") + loaded("seg") + (frame(base(20)) + frame({1: 5_000_000, 2: 900})) * 6
    first = re.search('id="details-first"><li>(.*?)</li>', page_of(tidlperf.load(text), tmp_path))[1]
    assert "5.000 ms, 100.0% of seg" in first


def test_a_diffs_page_colours_a_section_whose_layers_have_too_few_frames(tmp_path):
    old = base(30)
    new = old | scaled({n: old[n] for n in range(1, 6)}, 1.2)
    change = tidlperf.diff(log(old, frames=5), log(new, frames=5, seed=1), sections={"front": "1-5"})
    assert "slower" not in set(change.layers.verdict)
    fills = dict(re.findall(r'title="(front|other): [^>]*background:var\(--\w+,(#\w+)', page_of(change, tmp_path)))
    assert fills == {"front": palette.PALE_VERMILION, "other": palette.PLAIN}


def listed_changes(page):
    return re.findall(r'<li><a href="#layer[^>]*>(.*?)</a> <span class="dim">(.*?)<', page)


def test_a_moderate_change_with_too_few_frames_shows_as_unproven(tmp_path):
    old = base(30)
    change = tidlperf.diff(log(old, frames=5), log(old | {7: old[7] * 6 // 5, 20: old[20] * 5 // 6}, frames=5, seed=1))
    page = page_of(change, tmp_path)
    assert set(change.layers.verdict) == {"unknown"}
    assert {label: said[:12] for label, said in listed_changes(page)} == {
        "Layer 7": "maybe slower",
        "Layer 20": "maybe faster",
    }
    fills = dict(re.findall(r'title="(\d+): [^>]*background:var\(--\w+,(#\w+)', page))
    assert (fills.pop("7"), fills.pop("20"), set(fills.values())) == (palette.YELLOW, palette.SKY, {palette.PLAIN})
    assert [bool(bar.get_hatch()) for bar in change.plot_waterfall().patches[:3]] == [True, True, False]


@pytest.mark.parametrize("seed", [0, 1], ids=["itself", "noise"])
def test_a_run_with_no_change_lists_none(seed, tmp_path):
    page = page_of(tidlperf.diff(log(base(12), frames=5), log(base(12), frames=5, seed=seed)), tmp_path)
    assert (listed_changes(page), "No change seen in any layer" in page, "What explains" in page) == ([], True, False)


def test_a_waterfalls_figures_are_clear_of_its_axes_and_names(demo):
    axes = Figure(figsize=(5.2, 3), layout="constrained").add_subplot()
    tidlperf.diff(demo, tidlperf.load(FIXED / DEMO_TRACE.name, model=FIXED)).plot_waterfall(axes)
    axes.figure.draw_without_rendering()
    box = next(own for own in axes.findobj(Text) if own.get_visible() and own.get_text() == "-1.209").get_tightbbox()
    assert axes.get_window_extent().x1 < box.x0 < box.x1 <= axes.figure.bbox.x1


def test_what_is_left_over_is_explained_once(tmp_path):
    def run(factor, seed):
        networks = [cycles | {2: cycles[2] * factor} for cycles in (scaled(base(9), 20), scaled(base(6, 1), 20))]
        return loaded("det") + loaded("seg") + log(*networks, frames=9, seed=seed, announce=False)

    change = tidlperf.diff(run(1, 0), run(3, 1))
    for text in (repr(change), page_of(change, tmp_path)):
        assert (text.count("left over") >= 2, text.count("do not add up exactly")) == (True, 1)


@pytest.mark.parametrize(
    "files", [(["layer_info"],) * 2, (["layer_info", "netlog"], ["layer_info"]), (["layer_info"], ["netlog"])], ids=str
)
def test_a_removed_layer_is_drawn_where_it_ran_though_edges_are_unknown(files, tmp_path):
    sides = []
    for names, kinds in zip(("yabzwcd", "abcd"), files, strict=True):
        net = Net()
        last = net.input("x", (8, 16, 16))
        for name in names:
            last = net.conv(name, last, 8)
        net.output(last)
        sides.append(tidlperf.load(table(net.cycles()), model=net.write(tmp_path / names, kinds)))
    view = explorer_of(tidlperf.diff(*sides)._diff, 1).diagram_set.diagrams[0].view
    names = {node.key: node.timed_layers[0].name for node in view.nodes if node.timed_layers}
    assert "".join(names.values()) == "yabzwcd"
    assert {"bz", "zw", "ab", "cd"} <= {names.get(edge.source, "") + names.get(edge.target, "") for edge in view.edges}


def test_a_networks_frames_are_not_added_up_over_its_subgraphs():
    text = loaded("det", 2) + loaded("seg") + (frame(base(5)) + frame(base(7)) + frame(base(9))) * 6
    assert re.search(r"det +[\d.]+ +6 +5/6 ", repr(tidlperf.load(text)))


def test_a_diff_of_unnamed_layers_has_no_column_for_names():
    said = repr(tidlperf.diff(log(base(6), frames=12), log(base(6) | {2: 3_000_000}, frames=12)))
    assert re.search(r"Layer +Old cycles +New cycles .*\n +2 .*\nall others", said)


def test_the_other_layers_count_all_their_calls(tmp_path):
    text = loaded("net", 2) + (frame({1: 9_000_000, 2: 100_000}) + frame({1: 200_000, 2: 300_000, 3: 400_000}) * 3) * 8
    assert "4 other layers: 2.800 ms" in cli("report", write(tmp_path / "t.txt", text), "--top", 1).stdout
