import json
import re
import zipfile

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, base, cli, findings, recorded, report, warnings, write
from synthetic import chain, loaded, log, scaled

import tidlperf


def post_of(sent, tmp_path, **options):
    return sent.ticket(tmp_path / "t.zip", **options).summary.replace("\\", "")


def test_the_question_and_the_sdk_reach_whoever_opens_it(tmp_path):
    path, note = tmp_path / "t.zip", "Why is <b>it</b> slow?\nIt was fast."
    assert (
        cli("ticket", DEMO_TRACE, "--note", note, "--sdk", "10.01.00.04", "--budget-ms", "2", "-o", path).exit_code == 0
    )
    with zipfile.ZipFile(path) as archive:
        page, data, post = (archive.read(name).decode() for name in ("report.html", "report.json", "summary.md"))
    assert all(text in page for text in ("Why is &lt;b&gt;it", "It was fast.", "10.01.00.04"))
    assert json.loads(data)["question"] == {"note": note, "sdk": "10.01.00.04", "layers": []}
    assert (post.count("It was fast."), "MISSED: 2 ms" in post) == (1, True)
    assert all(text in cli("report", path).stdout for text in ("Why is <b>it</b>", "10.01.00.04", "MISSED: 2 ms"))
    assert "It was fast." in tidlperf.load(path).ticket(tmp_path / "again.zip").summary


def test_the_post_describes_the_layers_that_it_asks_about(tmp_path):
    sent = tidlperf.load(DEMO_TRACE, model=DEMO)
    post = post_of(sent, tmp_path, note="Are layers 4-5 and 25 normal, at 3 ms?")
    lines = {line.split(":")[0].removeprefix("- **Layer "): line for line in post.splitlines() if "- **Layer " in line}
    assert list(lines) == ["25", "4", "5"]
    said = ("Input shape 96x64x64", "Output shape 32x128x128", "Kernel 4x4", "8-bit", "kernelOnlyCycles 846,590")
    assert all(text in lines["25"] for text in said)


def test_a_ticket_does_not_tell_ti_to_ask_ti(tmp_path):
    sent = tidlperf.load(DEMO_TRACE, model=DEMO)
    assert "tidlperf ticket" in findings(sent.to_dict())["slower-than-twins"]["action"]
    assert "tidlperf ticket" not in post_of(sent, tmp_path)
    assert findings(report(tmp_path / "t.zip"))["slower-than-twins"]["action"] == "There is no known fix for this."


@pytest.mark.parametrize("level", ["paths", "all"])
@pytest.mark.parametrize(("factor", "verdict"), [(1.2, "Slower: +18."), (1.025, "Slower: +2."), (1, "Same")])
def test_two_runs_of_one_model_lead_with_their_diff(factor, verdict, level, tmp_path):
    old, new = log(base(6), frames=12), log(scaled(base(6), factor), frames=12, seed=1)
    post = post_of(tidlperf.load(old, new), tmp_path, redact=level)
    assert post.index("Run 2 against run 1") < post.index(verdict) < post.index("Set-up")


def test_the_post_of_two_runs_is_about_the_second(tmp_path):
    old = base(9)
    least = min(old, key=old.get)
    new = {layer: cycles * 2 if layer == least else cycles // 2 for layer, cycles in old.items()}
    sent = tidlperf.load(log(old, frames=12), log(new, frames=12), budget_ms=sum(old.values()) / 1e6)
    made = sent.ticket(tmp_path / "t.zip")
    assert ("MET: " in made.summary, "MISSED" in made.summary, "diff.html" in made.members) == (True, False, True)
    assert made.summary.partition("The layers in question\n\n")[2].startswith(f"- **Layer {least}:**")


def test_two_builds_are_compared_by_their_layers_names(tmp_path):
    sent = tidlperf.load(FIXED / "synthetic-trace.txt", DEMO_TRACE, model=[DEMO, FIXED])
    assert "Slower: +49.8%" in post_of(sent, tmp_path, redact="names")


def test_two_different_models_are_not_compared(tmp_path):
    nets = {"det": chain(5, prefix="a"), "seg": chain(5, prefix="b")}
    logs = [loaded(name) + log(net.cycles(), announce=False) for name, net in nets.items()]
    sent = tidlperf.load(*logs, model=[net.write(tmp_path / name) for name, net in nets.items()])
    assert "against" not in post_of(sent, tmp_path)
    assert "against" not in post_of(tidlperf.load(log(base(5)), log(base(9))), tmp_path, force=True)


def test_a_ticket_of_one_subgraph_does_not_divide_the_whole_call(tmp_path):
    text = log(base(5), base(7))
    post_of(tidlperf.load(text), tmp_path)
    assert report(tmp_path / "t.zip")["call"]
    post_of(tidlperf.load(text, subgraph="1"), tmp_path, force=True)
    assert report(tmp_path / "t.zip")["call"] is None


def test_a_ticket_of_one_subgraph_says_which_and_gives_its_reader_no_options(tmp_path):
    sent = tidlperf.load(log(base(5), base(7), base(4)), subgraph="2", budget_ms=100)
    assert all(text in repr(sent) for text in ("only subgraph 2 of 3", "without subgraph=", "set soc="))
    post = post_of(sent, tmp_path, note="It is slow with --model x.")
    assert all(text in post for text in ("**Scope:** only subgraph 2 of 3", "(assumed)", "covers one subgraph only."))
    assert re.findall(r" --[a-z]+", post) == [" --model"]
    assert "only subgraph 2 of 3" in cli("report", tmp_path / "t.zip").stdout


def test_the_post_keeps_a_warnings_fact_and_drops_a_remedy_that_needs_the_senders_files(tmp_path):
    post = post_of(tidlperf.load(log(base(5), mhz=850)), tmp_path)
    assert "shows a false gap of 15%. [clock-assumed]" in post


def test_a_notebook_shows_the_question_as_it_was_written(tmp_path):
    post_of(tidlperf.load(log(base(4))), tmp_path, note="I ran it with --soc and --model")
    assert "I ran it with --soc and --model" in repr(tidlperf.load(tmp_path / "t.zip"))


@pytest.mark.parametrize(
    ("note", "unknown"),
    [("layers 3, 99 and 2:7", ("99",)), ("layer 3:1 or 50-60", ("3:1", "50-60")), ("layers 5-90, 2 frames", ())],
)
def test_a_note_that_names_a_layer_that_is_not_there_is_pointed_out(note, unknown, tmp_path):
    trace = write(tmp_path / "trace.txt", log(base(5), base(7)))
    assert tidlperf.load(trace).ticket(tmp_path / "a.zip", note=note).unknown_layers == unknown
    assert ("no such layer" in cli("ticket", trace, "--note", note, "-o", tmp_path / "b.zip").stderr) == bool(unknown)


def test_a_ticket_of_two_runs_is_a_diff_by_itself(tmp_path):
    path = (
        tidlperf.load(log(base(6), frames=12), log(scaled(base(6), 1.2), frames=12, seed=1))
        .ticket(tmp_path / "t.zip")
        .path
    )
    note, several = report(path)["warnings"]
    assert (several["code"], "compare" in several["message"]) == ("several-networks", False)
    assert (note["code"], note["evidence"]["change"]) == ("two-runs", tidlperf.diff(path).latency_change)
    change = tidlperf.diff(path, sections={"front": "1-3"})
    assert (change.verdict, list(change.sections.name)) == ("slower", ["front", "other"])
    assert cli("diff", path, "--fail-above", "10").exit_code == 1
    assert warnings(report(path, subgraph="network#2")) == []


def test_any_other_lone_run_is_no_diff(tmp_path):
    path = tidlperf.load(log(base(6))).ticket(tmp_path / "t.zip").path
    assert [cli("diff", own).exit_code for own in (path, tmp_path / "absent.txt")] == [2, 2]
    with pytest.raises(tidlperf.UsageError, match="needs a second run"):
        tidlperf.diff(DEMO_TRACE)


@pytest.mark.parametrize(("soc", "asked"), [(None, True), ("j721e", True), ("tda4vm", False)])
def test_a_family_is_not_taken_for_a_part_number(soc, asked, tmp_path):
    made = tidlperf.load(DEMO_TRACE, model=DEMO, soc=soc).ticket(tmp_path / "t.zip")
    assert ("such as TDA4VM" in made.summary, "exact part number" in "".join(made.missing)) == (asked, asked)


def test_a_ticket_of_one_subgraph_has_no_layer_of_another(tmp_path):
    sent = tidlperf.load(log(base(5), base(7)), subgraph=2)
    assert sent.ticket(tmp_path / "t.zip", note="layers 1:3, 2:4 and 5").unknown_layers == ("1:3",)


def test_the_post_of_two_runs_says_what_it_knows_of_each(tmp_path):
    old, new = log(base(6), frames=12), log(scaled(base(6), 1.2), frames=12, seed=1)
    post = post_of(tidlperf.load(old, new, wall_ms=30, budget_ms=20), tmp_path, sdk="10.1")
    said = ("firmware, run 1:** (unknown", "firmware, run 2:** 10.1", "The whole call's time is left out")
    assert [post.count(text) for text in said] == [1, 1, 1]
    post = post_of(tidlperf.load(recorded(sdk="8.6") + old, recorded(sdk="11.0") + new), tmp_path, force=True)
    assert ("run 1:** 8.6" in post, "run 2:** 11.0" in post, "left out" in post) == (True, True, False)


def test_one_run_of_a_ticket_compares_with_the_receivers_own(tmp_path):
    new = write(tmp_path / "new.txt", log(scaled(base(6), 1.2), frames=12, seed=1))
    path = tidlperf.load(log(base(6), frames=12), new).ticket(tmp_path / "t.zip").path
    assert "t.zip: holds 2 networks" in cli("diff", path, new).stderr
    assert [tidlperf.diff(path, new, subgraph=f"network#{n}").verdict for n in (1, 2)] == ["slower", "same"]


def test_a_warning_on_both_runs_is_given_once(tmp_path):
    net = chain(5)
    runs = (log(scaled(net.cycles(), factor), frames=12) for factor in (1, 1.2))
    path = tidlperf.load(*runs, model=net.write(tmp_path / "m")).ticket(tmp_path / "t.zip").path
    (message,) = tidlperf.diff(path).warnings.message
    assert message.startswith("Both runs: One set of artifacts")


def test_the_sender_sees_which_layers_the_note_was_taken_to_name(tmp_path):
    note = "Is layer 25 like block1/depthwise?"
    done = cli("ticket", DEMO_TRACE, "--model", DEMO, "--note", note, "--redact", "names", "-o", tmp_path / "t.zip")
    assert ("names layer 25 (Deconv2D, 1.209 ms)\n" in done.stdout, "give its id" in done.stderr) == (True, True)


def test_a_subgraphs_number_says_which_run_it_leaves_out(tmp_path):
    old, new = (write(tmp_path / f"{n}.txt", log(base(5), scaled(base(7), n), frames=12)) for n in (1, 2))
    done = cli("ticket", old, new, "--subgraph", 2, "-o", tmp_path / "one.zip")
    assert "number 2 is in 1.txt. Left out: 2.txt" in done.stderr
    path = tidlperf.load(old, new).ticket(tmp_path / "t.zip").path
    assert "Left out: trace-2.txt" in tidlperf.diff(path, old, subgraph=2).warnings.message[0]
    assert "compared whole" in cli("diff", path, "--subgraph", 2).stderr


def test_a_note_that_names_a_layer_gets_the_details_of_no_other(tmp_path):
    run = tidlperf.load(DEMO_TRACE, model=DEMO)
    named, unnamed = (
        re.findall(
            r"(?m)^\W*Layer (\d+)\W",
            run.ticket(tmp_path / f"{name}.zip", note=note).summary.partition("in question")[2],
        )
        for name, note in (("named", "Why is layer 9 slow?"), ("unnamed", "Why is it slow?"))
    )
    assert (named, sorted(unnamed)) == (["9"], ["25", "9"])
