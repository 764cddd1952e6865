"""A ticket of two runs, and the frames of a long log. All runs are synthetic."""

import zipfile

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, base, only, report
from synthetic import chain, loaded, log, scaled, table

import tidlperf
from tidlperf.ticket import contents


def two_runs():
    return tidlperf.load(log(base(5), base(7), frames=12), log(base(5), scaled(base(7), 2), frames=12))


@pytest.mark.parametrize("layer", ["2:6", "6", "4:6"])
def test_a_layer_is_the_newer_runs_as_its_own_report_labels_it(layer, tmp_path):
    made = two_runs().ticket(tmp_path / "t.zip", layers=[layer])
    (named,) = made.named_layers
    label, ms = named.removesuffix(" ms)").split(" (")
    assert (label, float(ms)) == ("2:6", pytest.approx(2 * base(7)[6] / 1e6, rel=0.02))
    assert ("About layer 2:6." in made.summary, "**Layer 2:6:**" in made.summary) == (True, True)
    assert report(made.path)["question"]["layers"] == ["4:6"]


def test_an_id_in_several_subgraphs_offers_the_labels_of_one_run(tmp_path):
    with pytest.raises(tidlperf.UsageError, match="1:3, 2:3"):
        two_runs().ticket(tmp_path / "t.zip", layers=["3"])


def test_redacting_all_keeps_the_diff_of_two_builds(tmp_path):
    sent = tidlperf.load(FIXED / "synthetic-trace.txt", DEMO_TRACE, model=[DEMO, FIXED])
    made = sent.ticket(tmp_path / "t.zip", redact="all", note="Why?")
    assert ("Slower: +49.8%" in made.summary.replace("\\", ""), "diff.html" in made.members) == (True, True)
    assert (made.diff.startswith("totals only"), "totals only" in made.summary) == (True, True)
    again = tidlperf.load(made.path).ticket(tmp_path / "again.zip", redact="all")
    assert [tidlperf.diff(each.path).verdict for each in (made, again)] == ["slower"] * 2


def test_redacting_all_does_not_make_two_models_one(tmp_path):
    nets = {"det": chain(5, prefix="a"), "seg": chain(5, prefix="b")}
    logs = [loaded(name) + log(net.cycles(), announce=False) for name, net in nets.items()]
    sent = tidlperf.load(*logs, model=[net.write(tmp_path / name) for name, net in nets.items()])
    made = sent.ticket(tmp_path / "t.zip", redact="all")
    assert ("diff.html" in made.members, made.diff.startswith("none, because")) == (False, True)


def slow_in(frame, frames=90):
    return table(base(3)) * (frame - 1) + table(scaled(base(3), 9)) + table(base(3)) * (frames - frame)


def test_a_frame_keeps_its_number_in_the_senders_log(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_MOST_FRAMES", 20)
    made = tidlperf.load(slow_in(77)).ticket(tmp_path / "t.zip")
    again = tidlperf.load(made.path).ticket(tmp_path / "again.zip")
    for each in (made, again):
        assert (each.frames[:9], "20 of 90" in each.summary, "frame 77 " in each.summary) == ("20 of 90:", True, True)
        assert [outlier["frame"] for outlier in only(report(each.path))["outliers"]] == [77]
    with zipfile.ZipFile(made.path) as archive:
        assert "frame 77" in archive.read("report.html").decode()
        assert tidlperf.load(archive.extract("report.json", tmp_path)).frames.frame.max() == 90


def test_the_second_of_two_like_runs_counts_its_own_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_MOST_FRAMES", 40)
    assert "frame 77 " in tidlperf.load(table(base(3)) * 50, slow_in(77)).ticket(tmp_path / "t.zip").summary
