"""What `record` does with a file that is already there."""

import itertools
import sys

import pytest
from helpers import base, looped, only, recorded, report, write
from recording import record
from synthetic import log

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="record needs Linux")
TRACE = recorded() + log(base(9))
LOOP = recorded() + looped(2.0, {"resize": 1.0})
TABLES = log(base(5))
HEADER = next(line for line in TABLES.splitlines(keepends=True) if "Layer Cycles" in line)


def run(path, printed, status=0, **options):
    return record(["sh", "-c", f'printf %s "$0"; exit {status}', printed], path, **options)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("content", ["print('app')\n", log(base(9)), "notes\n" + TRACE])
def test_another_file_is_refused_before_the_application_starts(content, tmp_path, capsys):
    path = write(tmp_path / "app.py", content)
    assert record(["touch", str(tmp_path / "started")], path) == 3
    assert contents(tmp_path) == {"app.py": content}
    assert "is not a recording" in capsys.readouterr().err


@pytest.mark.parametrize("earlier", ["", recorded(), TRACE])
def test_a_good_run_replaces_an_empty_file_or_a_recording_through_a_link(earlier, tmp_path):
    path, link = write(tmp_path / "t.txt", earlier), tmp_path / "link.txt"
    link.symlink_to(path)
    assert run(link, TABLES) == 0
    assert (link.is_symlink(), len(only(report(path))["layers"])) == (True, 5)
    assert contents(tmp_path).keys() == {"link.txt", "t.txt"}


def test_crashed_runs_leave_the_trace_and_each_keeps_its_log(tmp_path, capsys):
    path = write(tmp_path / "t.txt", TRACE)
    for name in ("t.txt.new", "t.txt.new-2"):
        assert run(path, TABLES + name, 139) == 139
        assert f"in {tmp_path / name}. {path} is unchanged." in capsys.readouterr().err.splitlines()[-1]
        assert TABLES + name in contents(tmp_path)[name]
    assert path.read_text() == TRACE


@pytest.mark.parametrize(
    ("earlier", "printed", "status"),
    [
        (TRACE, "nothing", 0),
        (TRACE, HEADER, 0),
        (TRACE, TABLES.partition("Sum of")[0], 0),
        (TRACE, TABLES, 130),
        (LOOP, "nothing", 0),
        (LOOP, TABLES, 0),
    ],
    ids=["empty", "header", "cut", "ctrl-c", "no-loop", "tables-for-loop"],
)
def test_a_run_that_may_hold_less_takes_the_name_and_keeps_the_earlier_one(earlier, printed, status, tmp_path, capsys):
    path = write(tmp_path / "t.txt", earlier)
    assert run(path, printed, status, profile_loop=earlier == LOOP) == status
    assert printed in path.read_text()
    assert contents(tmp_path)["t.txt.previous"] == earlier
    assert "The earlier one is now t.txt.previous." in capsys.readouterr().err.splitlines()[-1]


def test_no_sequence_of_bad_runs_loses_a_recording_or_a_file_of_the_users(tmp_path):
    kept = {"t.txt": TRACE + LOOP, "t.txt.new": "my draft", "t.txt.previous": "my notes"}
    for name, content in kept.items():
        write(tmp_path / name, content)
    for status, printed in list(itertools.product((1, 130, 0), (TABLES, "nothing"))) * 2:
        run(tmp_path / "t.txt", printed, status)
    after = contents(tmp_path)
    assert (after["t.txt.new"], after["t.txt.previous"]) == ("my draft", "my notes")
    assert after["t.txt.previous-2"] == kept["t.txt"]


def test_a_file_that_the_application_put_in_its_place_is_kept(tmp_path):
    path = write(tmp_path / "t.txt", TRACE)
    assert record(["sh", "-c", f'printf %s "$0"; echo results >{path}', TABLES], path) == 0
    assert (path.read_text(), TABLES in contents(tmp_path)["t.txt.new"]) == ("results\n", True)
