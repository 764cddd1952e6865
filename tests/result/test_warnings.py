"""Evidence is data, and the catalogue words it."""

import re

import pytest
from helpers import base, report, without_row
from synthetic import log

from tidlperf.result.warnings import CLAUSES, Warn, notice


def test_evidence_holds_data():
    (warning,) = report(without_row(log(base(5), base(7), layout=17), 6, 2))["warnings"]
    assert "Left out 1 of 6 tables of subgraph sg2 as damaged (first: it lacks layer 6)" in warning["message"]
    expected = {"subgraph": "sg2", "count": 1, "frames": 6, "damage": "rows-lost", "layers": [6]}
    assert expected.items() <= warning["evidence"].items()


def test_a_users_braces_stay_text():
    assert "of subgraph {layers}" in notice(Warn.NO_CHECKSUM, subgraph="{layers}").message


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
        "split": (1,),
    }
    fields = re.findall(r"\{(\w+):?([^}]*)\}", entry.value.sentence + "".join(CLAUSES.values()))
    evidence = {name: by_format.get(spec, 2) for name, spec in reversed(fields)}
    assert re.fullmatch(r"[^{}]+\.", notice(entry, **evidence).message)
