"""Evidence and options are data, and are worded for each audience."""

import ast
import pickle
import re
from pathlib import Path

import pytest
from helpers import GUIDE, base, cli, error_of, report, without_row, write
from synthetic import log

import tidlperf
from tidlperf.messages import Audience, message
from tidlperf.notices import CLAUSES, Warn, notice


def test_evidence_holds_data():
    (warning,) = report(without_row(log(base(5), base(7), layout=17), 6, 2))["warnings"]
    assert "Left out 1 of 6 tables of subgraph sg2 as damaged (first: it lacks layer 6)" in warning["message"]
    expected = {"subgraph": "sg2", "count": 1, "frames": 6, "damage": "rows-lost", "layers": [6]}
    assert expected.items() <= warning["evidence"].items()


def test_a_users_braces_stay_text():
    assert "of subgraph {layers} {--soc}" in notice(Warn.NO_CHECKSUM, subgraph="{layers} {--soc}").message.fact[0]


def test_missing_evidence_is_an_error():
    with pytest.raises(KeyError):
        notice(Warn.UNDER_FLOOR)


@pytest.mark.parametrize("entry", Warn, ids=lambda entry: entry.name)
def test_every_sentence_can_be_filled_in(entry):
    by_format = {
        "clause": next(iter(CLAUSES)),
        "layers": (1,),
        "list": ("a",),
        "or": ("a",),
        "networks": (1,),
        "option": "soc",
    }
    fields = re.findall(r"\{(\w+):?([^}]*)\}", entry.value.fact + entry.value.remedy + "".join(CLAUSES.values()))
    evidence = {name: by_format.get(spec, 2) for name, spec in reversed(fields)}
    evidence |= {"split": (1,), "other_split": (2, 1), "name": "net"}
    assert re.fullmatch(r"[^{}]+\.", Audience.COMMAND_LINE.say(notice(entry, **evidence).message))


@pytest.mark.parametrize(
    ("remedy", "command_line", "python", "ticket"),
    [
        ("Give {--split:sizes}.", "Give --split 2 --split 1.", "Give split=[2, 1].", ""),
        ("Try {--by stage}, or {--section}.", "Try --by stage, or --section.", 'Try by="stage", or sections=.', ""),
        ("Pick {--subgraph NAME}.", "Pick --subgraph NAME.", "Pick subgraph=NAME.", ""),
        ("Run {tidlperf diff --model A}.", *["Run 'tidlperf diff --model A'."] * 2, ""),
        ("Capture it all.", *["Capture it all."] * 3),
    ],
)
def test_each_audience_gets_its_own_remedy_and_the_same_fact(remedy, command_line, python, ticket):
    said = message("{file} is cut.", remedy, file="run --soc old.txt", sizes=(2, 1))
    expected = [f"run --soc old.txt is cut. {text}".strip() for text in (command_line, python, ticket)]
    assert [audience.say(said) for audience in (Audience.COMMAND_LINE, Audience.PYTHON, Audience.TICKET)] == expected


def test_a_files_name_is_never_reworded(tmp_path):
    path = write(tmp_path / "run --soc {old}.txt", GUIDE.read_text())
    assert "run --soc {old}.txt · 1 frame" in repr(tidlperf.load(path))
    assert "run --soc {old}.txt" in error_of(path.with_name("absent") / path.name).message
    assert "run --soc {old}.txt" in cli("compare", path, path.with_name("no") / path.name).stderr


def test_a_saved_remedy_is_still_data(tmp_path):
    live = tidlperf.load(log(base(5), mhz=850))
    saved = tidlperf.load(live.save(tmp_path / "r.json"))
    assert saved.warnings.message[0] == live.warnings.message[0]
    assert saved.warnings.message[0].endswith("Set soc= or clock_mhz=.")
    assert saved.to_dict()["warnings"][0]["message"].endswith("Set --soc or --clock-mhz.")


def test_an_error_survives_being_sent_between_processes():
    error = pickle.loads(pickle.dumps(error_of(GUIDE, clock_mhz=0)))
    assert (error.code, str(error)) == ("usage", "clock_mhz= must be from 1 to 100,000, but is 0.")


def bare_counts(template):
    """A field that is followed by a plural noun, as in "{count} subgraphs", reads wrongly when it is 1."""
    nouns = "subgraph|layer|node|frame|table|core|thread|network|run|call|model|row|file|activation|section"
    return re.findall(rf"\{{\w+(?::,)?\}} (?:small |different |more |other |C7x )?(?:{nouns})s\b(?! on)", template)


def test_no_template_puts_a_bare_count_before_a_plural():
    assert bare_counts("It has {count:,} subgraphs.")
    assert not bare_counts("It has {count:#subgraph}.")
    found = [
        (path.name, phrase)
        for path in Path(tidlperf.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for phrase in bare_counts(node.value)
    ]
    assert found == []


@pytest.mark.parametrize(("command", "runs"), [("diff", "Both runs"), ("compare", "a, b")])
def test_a_warning_on_several_runs_is_shown_once(tmp_path, command, runs):
    damaged = without_row(log(base(5), base(7), layout=17), 6, 2)
    paths = [write(tmp_path / name, damaged) for name in ("a.txt", "b.txt")]
    screen = " ".join(cli(command, *paths).stdout.split())
    assert screen.count("Left out 1 of 6 tables") == 1
    assert f"{runs}: Left out 1 of 6 tables" in screen
    if command == "diff":
        assert cli(command, *paths, "--format", "json").stdout.count("Left out 1 of 6 tables") == 2
