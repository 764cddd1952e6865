import re
import zipfile

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, base, ort_profile, recorded, without_row, write
from synthetic import Net, chain, loaded, log, pyramid, start_up

import tidlperf
from tidlperf.ticket.places import cleaned_prose
from tidlperf.ticket.privacy import searchable_text
from tidlperf.ticket.vocabulary import printed_words

LEVELS = ("paths", "names", "all")


def text_of(path):
    with zipfile.ZipFile(path) as archive:
        return "\n".join(f"{name}\n{archive.read(name).decode()}" for name in archive.namelist()).lower()


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("on fe80::1%eth0, ::1 and [2001:db8::5]:22.", "on _, _ and [_]:22."),
        ("at 2001:db8:0:0:0:0:2:1 or ::ffff:10.1.2.3", "at _ or _"),
        ("on build7.acme.com, rig.lab and ci.eu-west.acme.", "on _, _ and _."),
        ("see ~jdoe/models/x.onnx and ~jdoe", "see _ and _"),
        ("in /home/j/My Secret Project/net v2.onnx it is slow", "in _ it is slow"),
        (r"in C:\Users\Jane Doe\night run\a.txt it is slow", "in _ it is slow"),
        ("in '/data/secret plan' and /opt/x/Blue Falcon today", "in _ and _ today"),
        (r"in /proj/x/blue\ falcon today", "in _ today"),
        (r"in $HOME/falcon, falcon/build/out, falcon\build\out, falcon/m.onnx.", "in _, _, _, _."),
        ("from buildsrv:/srv/falcon. See https://wiki.acme.com/x.", "from _. See _."),
        ("/home/j/a.onnx is slower in/out", "_ is slower in/out"),
    ],
)
def test_places_leave_prose_whole(text, left):
    assert cleaned_prose(text, set().__contains__).replace("(removed)", "_") == left


@pytest.mark.parametrize(
    "text",
    [
        "Layer 2:7 takes ~5 ms at 12:30:05, e.g. since 10.01.00.04, i.e. 1.5x.",
        "SDK 9.2.0.5 gave 640x640@30fps with torch.nn.SiLU and onnxruntime.InferenceSession, at 8/16/32 bits.",
        "See https://e2e.ti.com/support/processors/f/791/t/1 for min/median/max.",
        "Is np.float32 in sess.run slow with model.onnx, or ort.InferenceSession()?",
        "Why are /head/cv2.0/Conv, backbone.stem.conv and model.22.dfl slow? See std::vector.",
    ],
)
def test_an_ordinary_question_stays(text):
    assert cleaned_prose(text, {"/head/cv2.0/Conv", "backbone.stem.conv"}.__contains__) == text


@pytest.mark.parametrize(("user", "host"), [("cairo", "viterbi"), ("max", "glibc")])
def test_a_name_is_private_even_if_our_source_has_the_word(user, host, tmp_path):
    text = f"{user}@{host}:~# ./run\n" + log(base(3))
    made = tidlperf.load(text).ticket(tmp_path / "t.zip", note=f"Ask {user} about {host}.")
    assert "Ask (removed) about (removed)." in made.summary.replace("\\", "")


def test_a_model_named_like_a_word_of_our_source_is_aliased_in_the_note(tmp_path):
    net = chain(3, "viterbi")
    sent = tidlperf.load(log(net.cycles()), model=net.write(tmp_path / "m"))
    assert "viterbi" not in text_of(sent.ticket(tmp_path / "t.zip", redact="names", note="Is viterbi slow?").path)


@pytest.mark.parametrize("level", LEVELS)
def test_no_marker_leaves_from_networks_sections_logs_or_settings(level, tmp_path):
    nets = {"qdetector": pyramid("qnet"), "qsegmenter": chain(5, "qchain", prefix="/qblock/conv")}
    text = "".join(
        loaded(name)
        + recorded(command=["python3", "app.py"], variables={"TIDL_RT_QVARIABLE": "1", "TIDL_RT_PERFSTATS": "1"})
        + log(net.cycles(), announce=False).replace("RestoreCycles", "QcolumnCycles")
        for name, net in nets.items()
    )
    models = [net.write(tmp_path / name) for name, net in nets.items()]
    write(
        models[1] / "run.log",
        "quser@qprompt:/srv/qwork$ python3 compile.py\nartifacts_folder = /srv/qwork/out\n"
        "SUGGESTION: [TIDL_PoolingLayer] qfarm.qcorp.com: is slow on qprompt and qrig.qsite.lan\n"
        "| Node | Node Name | Reason |\n---\n| Qoperator | /qarm/a | Not supported, see qwiki.qcorp.com |\n",
    )
    sent = tidlperf.load(text, model=models, sections={"qsection": "1-2"}, label="qlabel", budget_ms=1)
    note = "qdetector at ~qhome/x, qssh@qboard, qboard.qcorp.com, fd00::abcd:beef, /home/j/a qspace/b; qsection"
    held = text_of(sent.ticket(tmp_path / "t.zip", redact=level, note=note, sdk="11.1 from /opt/qsdk/x").path)
    names = {"qnet", "qchain", "qblock", "qsection", "qcolumncycles", "qvariable", "qoperator", "qarm"}
    markers = {
        word for word in re.findall(r"(?<![a-z])q[a-z]{3,}|beef\b(?![\da-f])", held) if not word.startswith("que")
    }
    assert markers - {"quarter", "quot"} == (names if level == "paths" else set())
    assert "tidl_rt_perfstats" in held


def test_the_end_of_a_layers_name_stays_only_with_the_names(tmp_path):
    sent, note = tidlperf.load(DEMO_TRACE, model=DEMO), "Is stage1/block2/project slow?"
    assert sent.ticket(tmp_path / "a.zip", note=note).note == note
    assert re.fullmatch(r"Is tensor#\d+ slow\?", sent.ticket(tmp_path / "b.zip", note=note, redact="names").note)


@pytest.mark.parametrize("level", ["names", "all"])
@pytest.mark.parametrize(
    "piece", ["qfalcon_2/qexpand", "qfalcon_2_qmix", "cnn.8", "qfalcon7", "Qexpand", "…con_2/conv"]
)
def test_a_piece_of_a_name_leaves_the_note(piece, level, tmp_path):
    net = chain(4)
    for layer, end in zip(net.timed(), ("/qexpand/Relu", "/conv", "_qmix/a", "/cnn.8/Conv"), strict=True):
        layer.name = f"/net/qfalcon_2{end}"
    sent = tidlperf.load(log(net.cycles()), model=net.write(tmp_path / "m"))
    note = sent.ticket(tmp_path / "t.zip", redact=level, note=f"Is the 3x3 conv in {piece} slow, e.g. at 8-bit?").note
    assert re.fullmatch(r"Is the 3x3 conv in (\(removed\)|\w+#\d) slow, e.g. at 8-bit\?", note)


def test_a_layers_short_name_still_asks_about_that_layer(tmp_path):
    sent = tidlperf.load(DEMO_TRACE, model=DEMO)
    one, two = (
        sent.ticket(tmp_path / "t.zip", note=f"Why {piece}?", redact="names", force=True)
        for piece in ("block3/depthwise", "block1/depthwise")
    )
    assert ("**Layer 11:**" in one.summary, two.note) == (True, "Why (removed)?")


def test_a_short_name_means_what_a_report_shows_under_it(tmp_path):
    net = Net()
    last = net.input("x", (8, 16, 16))
    for name in ("body/unit_1/a/Relu;head/mix_1/weights", "body/unit_1/b/Relu", "head/mix_1/Relu", "head/cnn.8/Relu"):
        last = net.conv(name, last, 8)
    net.output(net.add("DataConvert", "head/cnn.8/Relu_netFormat", [last]))
    by_name, by_stage = (
        tidlperf.load(log(net.cycles()), model=net.write(tmp_path / "m"), by=by).ticket(
            tmp_path / f"{by}.zip", note="unit_1, mix_1 or cnn.8; why?", redact="names"
        )
        for by in ("name", "stage")
    )
    assert by_name.note == "section#2, tensor#4 or section#4; why?"
    assert by_stage.note == "(removed), tensor#4 or tensor#5; why?"
    assert sorted(own.split()[0] for own in by_stage.named_layers) == ["3", "4"]


def test_an_alias_from_an_earlier_ticket_never_passes_to_another_network(tmp_path):
    first = tidlperf.load(log(base(5)), log(base(9))).ticket(tmp_path / "a.zip").path
    again = tidlperf.load(first, subgraph="network#2").ticket(tmp_path / "b.zip", note="network#1 slows network#2.")
    assert again.note == "(removed) slows network#1."


def varied_reports(folder):
    yield tidlperf.load(DEMO_TRACE, model=DEMO, budget_ms=1, wall_ms=9, soc="tda4vm")
    yield tidlperf.load(DEMO_TRACE, FIXED / "synthetic-trace.txt", model=[DEMO, FIXED])
    yield tidlperf.load(start_up(3) + without_row(log(base(5), base(7), announce=False), 4, 2) + recorded([5, 4]))
    profile = ort_profile(folder / "p.json", [("TIDL_0", None, 400), ("n", "MaxPool", 900)], 2000)
    yield tidlperf.load(log(pyramid().cycles()), model=pyramid().write(folder / "m"), arm_profile=profile)


def test_the_list_has_every_word_that_a_ticket_without_names_holds(tmp_path):
    held = set()
    for sent in varied_reports(tmp_path):
        with zipfile.ZipFile(sent.ticket(tmp_path / "t.zip", redact="names", force=True).path) as archive:
            for name in archive.namelist():
                held.update(re.findall(r"[^\W_]+", searchable_text(name, archive.read(name)).lower()))
    assert {word for word in held if word.isalpha() and len(word) > 2} - printed_words() == set()


def test_the_search_sees_a_name_that_only_an_attribute_holds():
    assert "qname" in searchable_text("report.html", b'<tr data-name="qname"><td>1</td></tr>')
