"""The project's own promises: the direction of imports, and docs that are true."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys

import generate
import make_samples
import pytest
import yaml
from helpers import DEMO, DEMO_TRACE, FIXED, ROOT, base, cli, write
from synthetic import chain, loaded, log

from tidlperf import limits
from tidlperf.layer_types import TYPE_NAMES
from tidlperf.socs import SOCS

PACKAGE = ROOT / "tidlperf"
# From the bottom up. A room may import those of a lower level, and the small modules beside them.
ROOMS = [
    ("board",),
    ("trace", "model", "remote"),
    ("sorting",),
    ("profile",),
    ("analysis",),
    ("comparison",),
    ("views",),
    ("render",),
    ("store",),
    ("formats",),
    ("ticket",),
    ("inputs",),
    ("api",),
    ("cli", "__init__"),
    ("__main__",),
]
LEVELS = {room: level for level, rooms in enumerate(ROOMS, 1) for room in rooms}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(path):
    return path.read_text(encoding="utf-8")


def imports(path):
    for node in ast.walk(ast.parse(read(path))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level:
            assert path.parent.name == "hook"  # which runs under another name
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_one_way():
    wrong = [
        (str(path), name)
        for path in PACKAGE.rglob("*.py")
        for own in [path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for name in imports(path)
        if name.startswith("tidlperf.") and (other := name.split(".")[1]) != own
        if other in LEVELS and LEVELS[other] >= LEVELS.get(own, 0)
    ]
    assert wrong == []
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= LEVELS.keys()


def source_nodes(*, leaving_out=()):
    paths = [
        path
        for path in PACKAGE.rglob("*.py")
        if path.name not in leaving_out and "board" not in path.relative_to(PACKAGE).parts
    ]
    return [(path.name, node) for path in paths for node in ast.walk(ast.parse(read(path)))]


def test_wide_records_take_keywords_only():
    wide = {
        node.name: " ".join(map(ast.unparse, [*node.decorator_list, *node.keywords]))
        for name, node in source_nodes()
        if isinstance(node, ast.ClassDef) and name not in ("socs.py", "order.py", "document.py")
        if sum(isinstance(item, ast.AnnAssign) for item in node.body) > 5
    }
    assert "Layer" in wide
    assert [name for name, options in wide.items() if "kw_only=True" not in options] == []


def test_no_class_has_the_name_of_another():
    names = [node.name for _, node in source_nodes() if isinstance(node, ast.ClassDef)]
    assert [name for name in set(names) if names.count(name) > 1 and name[0] != "_"] == []


def test_users_text_is_never_part_of_a_template():
    """It goes in as evidence. In a template, its braces would be read as fields."""
    calls = [node for _, node in source_nodes() if isinstance(node, ast.Call)]
    first_template = {"usage_error": 0, "message": 0, "state": 0, "advise": 0, "input_error": 1, "unreadable": 2}
    templates = [
        argument
        for call in calls
        if (first := first_template.get(ast.unparse(call.func).rpartition(".")[2])) is not None
        for argument in call.args[first:]
    ]
    assert len(templates) > 100
    assert [ast.unparse(template) for template in templates if isinstance(template, ast.JoinedStr)] == []


def test_layer_types_are_spelt_in_one_place():
    spelt = [
        (name, node.value)
        for name, node in source_nodes(leaving_out=["layer_types.py"])
        if isinstance(node, ast.Constant) and node.value in TYPE_NAMES
    ]
    # Some ONNX operators and an activation share their names with types.
    of_onnx = {
        "cutting.py": "Shape Size",
        "onnx_operators.py": "Attention GRU LSTM RNN Resize Shape Size",
        "onnx_shapes.py": "Cast Concat Gather Reshape Shape Slice Split Squeeze Transpose",
        "weights.py": "Cast Concat GRU Gather GatherElements GatherND LSTM Pad RNN Reduce "
        "Reshape Resize ScatterElements Sigmoid Slice Split Squeeze Tile TopK Transpose",
    }
    others = [(name, word) for name, word in spelt if word not in of_onnx.get(name, "").split()]
    allowed = [("arm_side.py", "Resize"), ("graph_file.py", "ReLU")]
    assert sorted(others) == allowed, "use a constant of layer_types.py, and add one if there is none"


def test_the_board_needs_only_python_3_8():
    paths = list((PACKAGE / "board").rglob("*.py"))
    on_any_board = {"numpy"}  # TI's runtimes need it, and only a bench's runner imports it
    outside = {name.split(".")[0] for path in paths for name in imports(path) if not name.startswith("tidlperf.board")}
    assert len(paths) > 10 and outside <= sys.stdlib_module_names | on_any_board
    for path in paths:
        ast.parse(read(path), feature_version=(3, 8))


def test_generated_files_are_current(tmp_path):
    stale = [path.name for path, text in generate.generated().items() if read(path) != text]
    assert stale == [], "run python scripts/generate.py"
    make_samples.main(tmp_path)
    made = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    assert made and all(read(tmp_path / name) == read(ROOT / "sample_traces" / name) for name in made)


def test_the_docs_name_every_limit_and_soc():
    formats = read(ROOT / "docs/formats.md")
    for name, value in vars(limits).items():
        if name.isupper() and name != "MIB":
            stated = f"{value // limits.MIB:,} MiB" if value % limits.MIB == 0 else f"{value:,}"
            assert f" {stated} " in formats.partition("## Limits")[2].replace(", ", " "), name
    for soc in SOCS:
        figures = (soc.cores, soc.mhz, soc.macs_per_cycle, soc.l2_kb, soc.msmc_kb, soc.ddr_gb_per_s)
        assert (
            f"| {soc.name} | {', '.join(soc.aliases)} | {' | '.join(str(n or 'unknown') for n in figures)} |".replace(
                "  ", " "
            )
            in formats
        )


def commands_of(recipe):
    """Of a job for GitHub Actions or GitLab."""
    jobs = yaml.safe_load(recipe)
    job = jobs.get("jobs", jobs)["speed"]
    return "\n".join(job.get("script") or [step.get("run", "") for step in job["steps"]])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_run(page, tmp_path, monkeypatch):
    assert [link for link in re.findall(r"\]\(([^)#]+)", read(page)) if not (page.parent / link).exists()] == []
    for folder, prefix in ((DEMO, ""), (FIXED, "new-")):
        shutil.copytree(folder / "artifacts", tmp_path / f"{prefix}artifacts")
        shutil.copy(folder / DEMO_TRACE.name, tmp_path / f"{prefix}trace.txt")
    shutil.copytree(ROOT / "sample_traces", tmp_path / "sample_traces")
    networks = {"detector": base(7, 1), "depth": base(5, 2)}
    for name, cycles in networks.items():
        chain(len(cycles)).write(tmp_path / name)
    write(tmp_path / "app.log", "".join(map(loaded, networks)) + log(*networks.values(), announce=False))
    write(tmp_path / "app.py", "print(open('new-trace.txt').read())")
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]  # noqa: PTH120
    monkeypatch.chdir(tmp_path)
    # There is no board, and a bench's output is that of a report on its recording.
    text = re.sub(r"bench work/yolox --ssh root@board --trace \S+", "report new-trace.txt new-artifacts", read(page))
    for language, code in re.findall(r"```(sh|python|yaml)\n(.*?)```", text, re.DOTALL):
        if all(line.startswith("tidlperf ") for line in code.splitlines()):  # a process for each would mostly import
            for line in code.splitlines():
                assert cli(*shlex.split(line, comments=True)[1:]).exit_code == 0, line
            continue
        if language == "yaml":
            language, code = "sh", f"GITHUB_STEP_SUMMARY=summary\n{commands_of(code)}\ntest -s out/junit.xml\nrm -r out"
        code = re.sub(r"pip install \S+ && (?:pytest.*)?", "", code)  # installing and testing are CI's own steps
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        assert done.returncode == 0, (code, done.stderr)


def test_the_readme_shows_the_demos_first_screen(monkeypatch):
    monkeypatch.chdir(ROOT)
    shown = "".join(re.findall(r"```report\n(.*?)```", read(ROOT / "README.md"), re.DOTALL)).splitlines()
    printed = cli(DEMO.relative_to(ROOT), "--budget-ms", 2.5, env={"COLUMNS": "100"}).stdout.splitlines()
    assert len(shown) > 10
    assert shown == printed[: len(shown)]


def test_links_to_headings_lead_somewhere():
    def anchors(page):
        return {
            re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in re.findall(r"(?m)^#+ (.*)", read(page))
        }

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#]*)#([^)]+)", read(page))]
    assert [link for page, *link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(r"(?m)^pip install .* && pytest.*", read(ROOT / "README.md"))
    assert command in read(ROOT / ".ci/run")


def test_the_tour_runs_and_meets_its_budget():
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "notebooks/tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(ROOT / "notebooks"))
    shown = [output["data"] for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]
    assert {"text/html", "image/png", "image/svg+xml"} <= {kind for data in shown for kind in data}
    assert shown[-1]["text/plain"] == "True"
    assert [data for data in shown if "...</td>" in data.get("text/html", "")] == []  # as pandas cuts a long cell
