"""The library as a notebook uses it."""

import io
import re
import subprocess
import sys

import generate
import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, GUIDE, ROOT, base, cli, error_of, write
from matplotlib import pyplot
from synthetic import loaded, log, scaled

import tidlperf


@pytest.fixture(scope="module")
def demo():
    return tidlperf.load(DEMO_TRACE, model=DEMO)


@pytest.fixture(scope="module")
def restarted():
    """Two networks whose subgraphs and layers have the same names and ids."""
    slow = {14: {"kernelOnlyCycles": 900}}
    cycles = base(16) | {14: 4_000_000}
    return tidlperf.load(
        loaded("a", 1)
        + log(cycles, announce=False, counters=slow)
        + loaded("b", 1)
        + log(scaled(cycles, 2), announce=False, counters=slow)
    )


def test_a_plot_with_no_axes_is_a_new_figure_of_pyplots(demo):
    first, second = demo.plot_layers(), demo.plot_sections()
    assert (first.figure is not second.figure, pyplot.gca() is second, len(pyplot.get_fignums())) == (True, True, 2)


def test_saving_leaves_pyplot_alone(tmp_path):
    script = f"import sys, tidlperf; tidlperf.load({str(DEMO_TRACE)!r}, model={str(DEMO)!r})"
    script += f".save({str(tmp_path / 'r.html')!r})\n"
    script += "print('matplotlib' in sys.modules, 'matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True False\n"


def test_totals_layers_and_warnings_have_names(demo, restarted):
    assert (demo.total_ms, demo.subgraphs.total_ms[0], demo.layer(25)["kind"]) == (3.236763, 3.236763, "Deconv2D")
    assert (list(tidlperf.load(GUIDE).warnings.severity), demo.warnings.empty) == (["invalid"], True)
    assert tidlperf.load(model=DEMO).total_ms is None
    assert restarted.layer("2:14")["network_name"] == "b"
    for ask, said in (
        (lambda: restarted.total_ms, "networks.total_ms"),
        (lambda: restarted.layer(14), "'1:14', '2:14'"),
        (lambda: demo.layer(99), "not in this report"),
    ):
        with pytest.raises(tidlperf.UsageError, match=said):
            ask()


def test_tables_join_on_their_key(restarted):
    frames, layers = restarted.frames, restarted.layers
    assert len(frames.merge(layers, on="key", validate="many_to_one")) == len(frames)
    named = restarted.findings.explode("layer_keys").merge(layers, left_on="layer_keys", right_on="key")
    assert sorted(named.key) == ["1:14", "2:14"]
    assert len(layers.merge(restarted.subgraphs, on="subgraph_index")) == len(layers)


def test_diff_and_compare_take_loads_keywords(demo):
    after = FIXED / DEMO_TRACE.name
    change = tidlperf.diff(DEMO_TRACE, after, model=DEMO, model_after=FIXED, clock_mhz=500)
    assert (change.change, change.warnings.empty, change.to_dict()["after"]["clock"]["mhz"]) == (
        pytest.approx(-0.347, abs=0.001),
        False,
        500,
    )
    assert list(tidlperf.compare([DEMO_TRACE, after], soc="am62a").runs.clock_mhz) == [850, 850]
    with pytest.raises(tidlperf.UsageError, match="already loaded"):
        tidlperf.diff(demo, demo, soc="am62a")
    with pytest.raises(TypeError, match="colour"):
        tidlperf.diff(DEMO_TRACE, after, colour="red")


def test_a_home_folder_and_open_files(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = write(tmp_path / "t.txt", DEMO_TRACE.read_text())
    (tmp_path / "m").symlink_to(DEMO)
    with path.open() as text, path.open("rb") as binary:
        for source in ("~/t.txt", text, binary, io.StringIO(path.read_text()), io.BytesIO(path.read_bytes())):
            assert tidlperf.load(source, model="~/m").total_ms == demo.total_ms
    assert demo.save("~/r.md") == tmp_path / "r.md"
    with path.open() as text, pytest.raises(tidlperf.InputError):
        tidlperf.load(text).save(path)
    assert "an open file" in error_of(7).message


def test_messages_name_keywords_in_python_and_options_in_commands():
    assert error_of(GUIDE, clock_mhz=0).message.startswith("clock_mhz= must be")
    assert "--clock-mhz must be" in cli("report", GUIDE, "--clock-mhz", 0).stderr
    report = tidlperf.load(DEMO_TRACE, budget_ms=4)
    for text in (repr(report), report._repr_html_(), *report.warnings.message, *report.findings.action):
        assert not re.search(r"--[a-z]", text)
    assert "wall_ms=" in repr(report)


def test_the_graph_fits_its_cell(demo):
    assert '<svg style="max-width:100%' in demo.graph(fold=False)._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("table", generate.TABLES)
def test_the_manual_names_every_column(table, demo):
    owner, name = table.split(".")
    owners = {"Report": demo, "Diff": tidlperf.diff(demo, demo), "Comparison": tidlperf.compare([demo, demo])}
    (rows,) = re.findall(rf"## `{table}`\n\n(.*?)(?:\n\n|$)", (ROOT / "docs/columns.md").read_text(), re.DOTALL)
    ours = [column for column in getattr(owners[owner], name) if column.islower()]
    assert ours == re.findall(r"(?m)^\| `(\w+)`", rows)
