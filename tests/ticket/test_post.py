import json
import zipfile

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, base, cli, findings, report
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
    assert json.loads(data)["question"] == {"note": note, "sdk": "10.01.00.04"}
    assert (post.count("It was fast."), "2 ms is missed" in post) == (1, True)
    assert all(text in cli("report", path).stdout for text in ("Why is <b>it</b>", "10.01.00.04", "2 ms is missed"))
    assert "It was fast." in tidlperf.load(path).ticket(tmp_path / "again.zip").summary


def test_the_post_describes_the_layers_that_it_asks_about(tmp_path):
    sent = tidlperf.load(DEMO_TRACE, model=DEMO)
    post = post_of(sent, tmp_path, note="Are layers 4-5 and 14 normal, at 3 ms?")
    lines = {line.split(":")[0].removeprefix("- **Layer "): line for line in post.splitlines() if "- **Layer " in line}
    assert list(lines) == ["4", "14", "5", "25", "9"]
    said = ("Input shape 96x64x64", "Output shape 32x128x128", "Kernel 4x4", "8-bit", "kernelOnlyCycles 846,590")
    assert all(text in lines["25"] for text in said)


def test_a_ticket_does_not_tell_ti_to_ask_ti(tmp_path):
    sent = tidlperf.load(DEMO_TRACE, model=DEMO)
    assert "tidlperf ticket" in findings(sent.to_dict())["slower-than-twins"]["action"]
    assert "tidlperf ticket" not in post_of(sent, tmp_path)
    assert findings(report(tmp_path / "t.zip"))["slower-than-twins"]["action"] == "No option is known for this."


@pytest.mark.parametrize("level", ["paths", "all"])
@pytest.mark.parametrize(("factor", "verdict"), [(1.2, "Slower: +20."), (1.025, "Slower: +2."), (1, "Same")])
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
    assert ("is met" in made.summary, "is missed" in made.summary, "diff.html" in made.members) == (True, False, True)
    assert made.summary.partition("The layers in question\n\n")[2].startswith(f"- **Layer {least}:**")


def test_two_builds_are_compared_by_their_layers_names(tmp_path):
    sent = tidlperf.load(FIXED / "synthetic-trace.txt", DEMO_TRACE, model=[DEMO, FIXED])
    assert "Slower: +53.2%" in post_of(sent, tmp_path, redact="names")


def test_two_different_models_are_not_compared(tmp_path):
    nets = {"det": chain(5, prefix="a"), "seg": chain(5, prefix="b")}
    logs = [loaded(name) + log(net.cycles(), announce=False) for name, net in nets.items()]
    sent = tidlperf.load(*logs, model=[net.write(tmp_path / name) for name, net in nets.items()])
    assert "against" not in post_of(sent, tmp_path)
    assert "against" not in post_of(tidlperf.load(log(base(5)), log(base(9))), tmp_path, force=True)


def test_a_ticket_of_one_subgraph_does_not_divide_the_whole_call(tmp_path):
    text = log(base(5), base(7))
    assert "Copy in" in post_of(tidlperf.load(text), tmp_path)
    assert "Copy in" not in post_of(tidlperf.load(text, subgraph="1"), tmp_path, force=True)
    assert report(tmp_path / "t.zip")["call"] is None
