"""Sections: by name, by stage and by the user's own ranges. All timings are synthetic."""

import json
import random
import re
import zipfile

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, ROOT, base, cli, error_of, layers_of, report, write
from synthetic import Net, chain, frame, loaded, log, pyramid, scaled, table, transformer

import tidlperf
from tidlperf import formats
from tidlperf.views.document import View
from tidlperf.views.graph import boxes, selection


def sections(data):
    return {section["name"]: section for section in data["sections"]}


def members(data):
    return {section["name"]: section["layers"] for section in data["sections"]}


def of_net(net, folder, cycles=None, **options):
    return report(table(cycles or net.cycles()), model=net.write(folder), **options)


def named(names):
    net = Net()
    last = net.input("x", (8, 16, 16))
    for name in names:
        last = net.conv(name, last, 8)
    net.output(last)
    return net


def numbered(net):
    for layer in net.layers:
        layer.name = str(500 + layer.id)
    return net


def test_names_give_a_tree():
    data = report(DEMO_TRACE, model=DEMO)
    found, layers = sections(data), layers_of(data)
    assert data["sections_by"] == "name"
    assert [name for name, own in found.items() if not own["parent"]] == ["other", "encoder", "decoder", "head"]
    block = found["encoder/stage1/block2"]
    assert (block["parent"], block["layers"], block["kind"]) == ("encoder/stage1", [8, 9, 10], "Conv pointwise")
    assert block["cycles"] == sum(layers[n]["cycles"] for n in (8, 9, 10))
    assert block["macs"] == sum(layers[n]["macs"] for n in (8, 9, 10))
    assert block["mma_use"] == pytest.approx((layers[8]["macs"] + layers[9]["macs"]) / 4096 / block["cycles"])
    assert (layers[9]["section"], layers[4]["section"]) == ("encoder/stage1/block2", "encoder/stage1")


def test_a_root_that_all_share_goes_and_fused_names_count_by_their_first(tmp_path):
    names = [f"/net/{part}/c{n}/Relu;/net/elsewhere/Conv" for part in ("a", "b") for n in range(3)]
    assert members(of_net(named(names), tmp_path)) == {"a": [1, 2, 3], "b": [4, 5, 6]}
    for spec in ("a", "a/*", "/net/a/*", "net/a/"):
        assert members(of_net(named(names), tmp_path, sections={"own": spec}))["own"] == [1, 2, 3]
    assert error_of(table(named(names).cycles()), model=tmp_path, sections={"own": "*elsewhere*"}).code == "usage"


@pytest.mark.parametrize("pattern", ["{}", "model/conv2d_{}/Relu", "Net/Net/Conv2d_{}_pointwise/Relu6", "conv_{}"])
def test_names_with_no_hierarchy_are_no_better_than_numbers(pattern, tmp_path):
    assert of_net(named([pattern.format(n) for n in range(12)]), tmp_path)["sections_by"] == "stage"


def test_stages_follow_the_feature_map_and_cheap_heads_join_a_neighbour(tmp_path):
    data = of_net(pyramid(), tmp_path)
    assert data["sections_by"] == "stage"
    assert list(members(data)) == [
        "64x64 (1-5)",
        "32x32 down (6-9)",
        "16x16 down (10-13)",
        "8x8 down (14-17)",
        "16x16 up (18-21)",
        "32x32 up (22-28)",
    ]
    slow_head = of_net(pyramid(), tmp_path, pyramid().cycles() | {27: 900_000})
    assert members(slow_head)["16x16 down (27-28)"] == [27, 28]


def test_squeeze_and_excite_blocks_do_not_break_a_stage(tmp_path):
    net = Net()
    last = net.input("x", (16, 64, 64))
    for stride in (1, 1, 2, 1):
        wide = net.conv("", last, 16, 3, stride)
        gate = net.conv("", net.conv("", net.add("Pooling", "", [wide], (16, 1, 1)), 4), 16)
        last = net.add("EltWise", "", [wide, gate])
    net.output(last)
    assert list(members(of_net(numbered(net), tmp_path))) == ["64x64 (1-10)", "32x32 down (11-20)"]


def test_where_the_size_never_changes_the_cuts_fall_between_blocks(tmp_path):
    net = transformer(96)
    starts = {layer.id for layer in net.layers if layer.type == "LayerNorm"}
    found = members(of_net(numbered(net), tmp_path))
    assert len(found) == 8
    assert {ids[0] for ids in list(found.values())[1:]} <= starts


def test_own_sections_take_the_first_match_and_leave_the_rest_to_other():
    data = report(DEMO_TRACE, model=DEMO, sections={"slow": "9, 25", "front": "1 \u2013 13", "tail": "decoder/*,head"})
    assert data["sections_by"] == "user"
    assert members(data) == {
        "front": [*range(1, 9), *range(10, 14)],
        "slow": [9, 25],
        "other": list(range(14, 21)),
        "tail": [21, 22, 23, 24, 26, 27, 28, 29],
    }


def test_a_name_as_a_table_shows_it_is_a_pattern_too():
    assert members(report(DEMO_TRACE, model=DEMO, sections={"own": "up2, block3/project"}))["own"] == [12, 25, 26]


def test_a_section_that_lost_rows_says_so(tmp_path):
    net = pyramid()
    cut = tidlperf.load(table(dict(list(net.cycles().items())[:15]), 17), model=net.write(tmp_path))
    assert list(cut.sections.complete) == [True, True, True, False]
    assert re.search(r"\(14-\d+\) \(part\)", in_full(cut))


def test_ranges_need_no_model_and_can_name_a_subgraph():
    text = log(base(4), base(6, 1))
    assert report(text)["sections"] == []
    found = sections(report(text, sections={"second": "2:1-3", "firsts": "1"}))
    assert (found["second"]["layers"], found["second"]["layer_subgraphs"]) == ([1, 2, 3], [1, 1, 1])
    assert (found["firsts"]["layer_subgraphs"], found["firsts"]["macs"]) == ([0], None)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--section", "a=decodr/*"], "Similar names: decoder"),
        (["--section", "a=head,blok2"], "Similar names: encoder/stage1/block2"),
        (["--section", "other=1-3"], "Choose another"),
        (["--section", "a=90-99"], "The ids are 1-29"),
        (["--section", "a=1-29", "--section", "b=head"], "earlier sections took all"),
        (["--section", "backbone"], "NAME=SPEC"),
        (["--section", "=1-3"], "NAME=SPEC"),
        (["--section", "a=1-3", "--by", "stage"], "one of them"),
    ],
)
@pytest.mark.parametrize("command", [["report"], ["diff", DEMO_TRACE], ["compare", DEMO_TRACE]])
def test_a_spec_that_matches_nothing_is_a_usage_error(options, said, command):
    done = cli(*command, DEMO_TRACE, "--model", DEMO, *options)
    assert (done.exit_code, done.stdout) == (2, "")
    assert said in done.stderr


def test_a_way_that_the_inputs_cannot_give_says_what_it_needs(tmp_path):
    net = pyramid()
    assert "model=" in error_of(table(net.cycles()), by="stage").message
    assert "onnx=" in error_of(table(net.cycles()), model=net.write(tmp_path), by="name").message
    assert "has the id 2" in error_of(table(net.cycles()), model=tmp_path, sections={"a": "102"}).message
    assert error_of(DEMO_TRACE, sections=["a=1"]).code == error_of(DEMO_TRACE, by="size").code == "usage"


def test_each_network_has_its_own_sections(tmp_path):
    nets = {"det": pyramid(), "seg": named([f"{part}/c{n}" for part in "ab" for n in range(3)])}
    text = "".join(loaded(name) + log(net.cycles(), announce=False) for name, net in nets.items())
    data = report(text, model=[net.write(tmp_path / name) for name, net in nets.items()])
    assert (data["sections_by"], [own["sections_by"] for own in data["networks"]]) == (None, ["stage", "name"])
    for network in (0, 1):
        assert sum(own["share"] for own in data["sections"] if own["network"] == network) == pytest.approx(1)


def test_saved_reports_keep_their_sections_and_can_take_others(tmp_path):
    path = tidlperf.load(DEMO_TRACE, model=DEMO, sections={"mine": "1-5"}).save(tmp_path / "r.json")
    assert list(members(report(path))) == ["mine", "other"]
    assert report(path, by="name")["sections"] == report(DEMO_TRACE, model=DEMO)["sections"]
    assert report(ROOT / "tests/stored/1/report.json")["sections_by"] is not None
    damaged = json.loads(path.read_text())
    damaged["sections"][0]["parent"] = "nowhere"
    assert "the sections" in error_of(write(path, json.dumps(damaged))).message


def in_full(loaded, **view):
    return formats.screen_text(loaded._result, View(**(view or {"verbose": True})))


def test_sections_are_one_flag_away(tmp_path):
    flat = tidlperf.load(table(pyramid().cycles()), model=pyramid().write(tmp_path), soc="tda4vm")
    assert "Stage (layers)" not in repr(flat)
    assert re.search(r"8x8 down \(14-17\) +[\d.]+ +[\d.]+% +0\.132 +\d+% +Conv dense", in_full(flat))
    assert "Stage (layers)" in cli(DEMO, "--by", "stage").stdout
    assert re.search(r"\nencoder .*\n(?:  .*\n)*  stage1 ", cli(DEMO, "-v").stdout)


def test_rows_that_a_tree_leaves_out_are_added_up(tmp_path):
    net = transformer(160)
    text = in_full(tidlperf.load(table(net.cycles()), model=net.write(tmp_path)), with_sections=True)
    shares = re.findall(r"(?m)^(?:b\d+|11 more) +[\d.]+ +([\d.]+)%", text)
    assert (len(shares), sum(map(float, shares))) == (11, pytest.approx(100, abs=0.5))


def test_with_no_trace_and_no_estimates_sections_show_work(tmp_path):
    text = repr(tidlperf.load(model=pyramid().write(tmp_path)))
    assert re.search(r"Stage \(layers\) +Share +GMACs", text)
    assert "MACs, not time" in text


def test_long_names_lose_what_they_share_and_stay_distinct(tmp_path):
    names = [f"Net/block_{n}/{part}/BatchNorm/FusedBatchNormV3" for n in range(4) for part in ("expand", "project")]
    text = repr(tidlperf.load(table(named(names).cycles()), model=named(names).write(tmp_path)))
    assert re.findall(r"Conv 1x1, \S+ \S+ +(\S+) +[\d.]{5} ", text)[:3] == [
        "block_0/expand",
        "block_0/project",
        "block_1/expand",
    ]


def test_tables_and_the_icicle():
    loaded_demo = tidlperf.load(DEMO_TRACE, model=DEMO)
    by_name = loaded_demo.sections.set_index("name")
    assert by_name.cycles["head"] == loaded_demo.layers.query("section == 'head'").cycles.sum()
    axes = loaded_demo.plot_sections()
    top_row = [bar for bar in axes.patches if bar.get_y() < 0]
    assert [bar.get_width() for bar in top_row] == pytest.approx(list(by_name[by_name.parent.isna()].ms), rel=0.01)
    assert any(text.get_text().startswith("decoder") for text in axes.texts)


def changes(difference):
    return dict(zip(difference.sections.name, difference.sections.verdict, strict=True))


def test_a_diff_says_which_section_changed():
    difference = tidlperf.diff(*(tidlperf.load(own / DEMO_TRACE.name, model=own) for own in (DEMO, FIXED)))
    assert {name: verdict for name, verdict in changes(difference).items() if verdict != "same"} == {
        "decoder": "faster",
        "decoder/up2": "faster",
    }
    assert difference.sections.query("parent.isna()").delta_ms.sum() == pytest.approx(-1.124, abs=0.01)
    assert re.search(r"decoder .*faster\n  up2 .*faster\n3 more sections, the same", repr(difference))


@pytest.mark.parametrize("own", [None, {"front": "1-9", "back": "10-28"}])
def test_sections_follow_their_layers_when_ids_shift(own, tmp_path):
    old, new = pyramid(), pyramid(widen=2)
    before = tidlperf.load(log(old.cycles(), frames=9), model=old.write(tmp_path / "a"), sections=own)
    after = tidlperf.load(log(new.cycles(), frames=9, seed=1), model=new.write(tmp_path / "b"))
    slower = [name for name, verdict in changes(tidlperf.diff(before, after)).items() if verdict != "same"]
    assert slower == ["front" if own else "32x32 down (6-9)"]


def test_sections_of_unlike_networks_are_not_compared(tmp_path):
    sides = (tidlperf.load(log(net.cycles()), model=net.write(tmp_path / net.name)) for net in (pyramid("a"), chain(9)))
    assert tidlperf.diff(*sides).sections.empty


def test_one_of_many_sections_needs_more_proof_while_the_total_is_the_same():
    own = {f"s{n}": str(n) for n in range(1, 21)}
    old = dict.fromkeys(range(1, 21), 100_000)
    verdicts = [
        changes(tidlperf.diff(log(old, frames=5), log(old | new, frames=5, seed=1), sections=own))["s1"]
        for new in ({1: 110_000}, {1: 110_000, 2: 200_000})
    ]
    assert verdicts == ["unknown", "slower"]


def test_branches_that_take_turns_make_few_stages(tmp_path):
    net = Net()
    last = net.input("x", (8, 32, 32))
    for number in range(180):
        size = (32, 16)[number // 3 % 2]
        last = net.add("Convolution", str(100 + number), [last], (8, size, size), kernel=1)
    net.output(last)
    assert 10 <= len(of_net(net, tmp_path, dict.fromkeys(net.cycles(), 50_000))["sections"]) <= 20


def test_a_subgraph_counts_in_its_section_as_often_as_it_is_called():
    text = loaded("net", 2) + (frame(base(5)) + frame(base(3, 1)) * 3) * 8
    found = sections(report(text, sections={"each": "2:1-3"}))["each"]
    assert (found["cycles"], found["ms"]) == (3 * sum(base(3, 1).values()), pytest.approx(found["cycles"] / 1e6))


@pytest.mark.parametrize(("level", "named"), [("names", True), ("all", False)])
def test_a_tickets_stages_come_from_its_shapes_and_go_with_them(level, named, tmp_path):
    net = pyramid()
    sender = tidlperf.load(log(net.cycles()), model=net.write(tmp_path / "m"))
    received = report(sender.ticket(tmp_path / "t.zip", redact=level).path)
    assert members(received) == (members(sender.to_dict()) if named else {})


def test_compare_follows_sections_through_the_runs(tmp_path):
    net = pyramid()
    runs = [net.cycles() | scaled({n: net.cycles()[n] for n in range(14, 18)}, factor) for factor in (1, 1.5, 1.2)]
    series = tidlperf.compare(
        [tidlperf.load(log(run), model=net.write(tmp_path), label=f"r{n}") for n, run in enumerate(runs)]
    )
    widest = series.sections.nlargest(3, "range_ms")
    assert set(widest.name) == {"8x8 down (14-17)"}
    assert list(widest.ms / widest.ms.iloc[0]) == pytest.approx([1, 1.5, 1.2], rel=0.01)
    assert re.search(r"r0 ms +r1 ms +r2 ms +Change\n8x8 down \(14-17\) .*\+20\.0%", repr(series))


@pytest.mark.parametrize("own", [None, {"qsecretpart": "1-13"}])
@pytest.mark.parametrize("level", ["paths", "names", "all"])
def test_a_ticket_keeps_the_sections_and_aliases_their_names(level, own, tmp_path):
    sender = tidlperf.load(DEMO_TRACE, model=DEMO, sections=own)
    path = sender.ticket(tmp_path / "t.zip", redact=level).path
    sent, received = members(sender.to_dict()), members(report(path))
    with zipfile.ZipFile(path) as archive:
        text = b"".join(map(archive.read, archive.namelist())).decode()
    if level == "paths":
        assert received == sent
        return
    assert not re.search("qsecretpart|stage1|block2", text)
    assert list(received.values()) == (list(sent.values()) if own or level == "names" else [])
    assert all(re.fullmatch(r"section#\d+|other", name) for name in received)


def random_net(rng):
    net = Net()
    net.input("x", (4, 64, 64))
    for number in range(rng.randint(1, 70)):
        modules = [rng.choice("abc") for _ in range(rng.choice((0, 1, 2, 2, 3)))]
        name, recent = "/".join([*modules, f"n{number}"]), range(max(0, number - 5), number + 1)
        size = rng.choice((1, 8, 16, 16, 16, 32))
        kind = rng.choice(("Convolution", "Convolution", "EltWise", "Resize", "DataConvert"))
        net.add(kind, name, sorted({number, rng.choice(recent)}), (8, size, size), kernel=1)
    net.output(len(net.layers) - 1)
    return net


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("way", ["usual", "stage", "user"])
def test_sections_partition_the_layers_and_add_up_and_so_do_the_graphs_boxes(seed, way, tmp_path):
    rng = random.Random(seed)
    net = random_net(rng)
    cycles = {layer: round(rng.paretovariate(0.9) * 1000) % 10**9 + 1 for layer in net.cycles()}
    options = {"usual": {}, "stage": {"by": "stage"}, "user": {"sections": {"own": f"1-{rng.randint(1, 40)}"}}}[way]
    made = tidlperf.load(table(cycles), model=net.write(tmp_path), **options)
    data = made.to_dict()
    outermost = [own for own in data["sections"] if own["parent"] is None]
    assert sorted(layer for own in outermost for layer in own["layers"]) == sorted(cycles)
    assert sum(own["cycles"] for own in outermost) == sum(cycles.values())
    for name, own in sections(data).items():
        inner = [layer for child in data["sections"] if child["parent"] == name for layer in child["layers"]]
        direct = [layer["id"] for layer in layers_of(data).values() if layer["section"] == name]
        assert sorted(inner + direct) == own["layers"]
        assert own["cycles"] == sum(cycles[layer] for layer in own["layers"])

    view = selection.overview(made._result)
    assert sorted(layer.id for node in view.nodes for layer in node.timed_layers) == sorted(cycles)
    assert min(len(cycles), boxes.FEWEST_BOXES) <= len(view.nodes) <= 30
    assert all(node.share <= boxes.LARGEST_SHARE for node in view.nodes if len(node.layers) > 1)
    place = {node.key: index for index, node in enumerate(view.nodes)}
    assert all(place[edge.source] < place[edge.target] for edge in view.edges)
