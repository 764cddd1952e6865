"""Shapes and edges as values that can be filtered and joined."""

from helpers import base
from synthetic import Net, chain, log

import tidlperf


def test_layers_can_be_filtered_by_their_sizes_and_joined_on_edges(tmp_path):
    net = Net()
    first = net.conv("a", net.input("x", (3, 16, 24)), 8, 3)
    net.output(net.add("EltWise", "sum", [first, net.conv("b", first, 8)]))
    report = tidlperf.load(log(net.cycles()), model=net.write(tmp_path))
    (row,) = report.layers.query("in_channels == 3").itertuples()
    assert (row.name, row.out_channels, row.height, row.width) == ("a", 8, 16, 24)
    names = report.layers.set_index("key").name
    edges = report.edges.assign(source=report.edges.source.map(names), target=report.edges.target.map(names)).dropna(
        subset=["source", "target"]
    )
    assert sorted(zip(edges.source, edges.target, strict=True)) == [("a", "b"), ("a", "sum"), ("b", "sum")]


def test_with_no_model_they_are_missing():
    report = tidlperf.load(log(base(4)))
    assert (report.layers[["height", "ddr_bytes", "estimate_basis"]].isna().all(axis=None), len(report.edges)) == (
        True,
        0,
    )


def test_a_floor_is_told_from_an_estimate(tmp_path):
    net = chain(4)
    models = (net.write(tmp_path / "a"), net.write_estimates(tmp_path / "b", net.cycles()))
    assert [set(tidlperf.load(model=model).layers.estimate_basis) for model in models] == [{"floor"}, {"compiler"}]
