"""What a path is shows in it: logs, work folders, packages and configs, in every command and in Python."""

import gzip
import io
import json
import shutil
import tarfile
import tempfile

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, base, cli, error_of, ort_profile, report, write
from synthetic import chain, log

import tidlperf
from tidlperf import limits


def as_json(*arguments):
    done = cli(*arguments, "--format", "json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def names(data):
    return [layer["name"] for subgraph in data["subgraphs"] for layer in subgraph["layers"]]


def package(path, folder=DEMO / "artifacts", inside="artifacts"):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(folder, inside)
    return path


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where packages are unpacked. Nothing may stay there."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


def test_every_way_to_name_a_trace_and_its_model_gives_one_report(tmp_path, temporary):
    expected = as_json("report", DEMO_TRACE, "--model", DEMO / "artifacts")
    packed = package(tmp_path / "demo.tar.gz")
    for arguments in (
        (DEMO_TRACE, DEMO / "artifacts"),
        ("report", DEMO / "artifacts", DEMO_TRACE),
        ("-m", DEMO, DEMO_TRACE),
        (DEMO,),
        (DEMO_TRACE, packed),
        (DEMO_TRACE, "--model", packed / "artifacts"),
        (DEMO_TRACE, package(tmp_path / "download", inside="demo/artifacts")),
    ):
        data = as_json(*arguments)
        assert [data[key] for key in ("subgraphs", "findings", "warnings")] == [
            expected[key] for key in ("subgraphs", "findings", "warnings")
        ]
        assert str(temporary) not in json.dumps(data)
    assert report(DEMO_TRACE, packed)["networks"][0]["name"] == "demo"
    assert names(report(DEMO_TRACE, DEMO)) == names(report([DEMO_TRACE, packed])) == names(expected)
    assert report(DEMO / "artifacts")["source"] == "estimate"


def test_an_unknown_word_may_be_a_mistyped_command_or_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("wrok")
    assert done.exit_code == 2
    assert done.stderr.endswith("'wrok' is neither a command nor a file or folder here.\n")
    done = cli("reprot", DEMO_TRACE)
    assert done.exit_code == 2
    assert "'reprot' is neither a command nor a file or folder here. Did you mean 'report'?" in done.stderr
    shutil.copytree(DEMO, "wrok")
    assert cli("wrok").exit_code == 0


def test_a_mistyped_option_is_no_path(tmp_path):
    for arguments in (("--verison",), ("--soc", "am62a", "report", DEMO_TRACE)):
        done = cli(*arguments)
        assert (done.exit_code, "No such" in done.stderr) == (2, True)
    done = cli(tmp_path / "absent.txt")
    assert (done.exit_code, "absent.txt: cannot be read" in done.stderr) == (3, True)


def test_configs_and_profiles_need_no_option_either(tmp_path):
    trace = write(tmp_path / "t.txt", log(base(4)))
    config = write(tmp_path / "p", "session:\n  target_device: AM62A\n")
    compiled = write(tmp_path / "c", "| TIDL Tools Version | 10_01_04_00 |\n")
    data = report(trace, config, compiled, ort_profile(tmp_path / "o", [("n", None, 9000)], 9500))
    assert (data["clock"]["mhz"], data["environment"]["tools_release"]) == (850, "10.01.04.00")
    assert data["call"]["wall_source"] == "arm-profile"
    assert "compile log" in error_of(compiled).message


def test_a_diff_and_a_comparison_take_models_as_they_come(tmp_path, temporary):
    old, new = DEMO_TRACE, FIXED / DEMO_TRACE.name
    expected = as_json("diff", old, new, "--model", DEMO / "artifacts", "--model-after", FIXED / "artifacts")[
        "subgraphs"
    ]
    for paths in ((old, DEMO, new, FIXED), (old, new, DEMO, FIXED), (DEMO, FIXED)):
        assert as_json("diff", *paths)["subgraphs"] == expected
    assert tidlperf.diff([old, DEMO], [new, FIXED]).to_dict()["subgraphs"] == expected
    assert as_json("diff", old, old, DEMO)["subgraphs"][0]["layers"][0]["name"]
    assert cli("diff", old, old, old).exit_code == cli("diff", old).exit_code == 2
    (tmp_path / "zoo").mkdir()
    builds = [
        package(tmp_path / "zoo" / name, folder / "artifacts")
        for name, folder in (("a.tar.gz", DEMO), ("b.tar.gz", FIXED))
    ]
    assert as_json("diff", *builds)["basis"] == "work"
    for paths in (builds, [tmp_path / "zoo"]):
        assert [run["label"] for run in as_json("compare", *paths)["runs"]] == ["a", "b"]


def test_a_work_folder_is_taken_whole_and_its_float_build_never(tmp_path):
    folder, trace = tmp_path / "work", log(base(4))
    chain(4).write(folder)
    shutil.copytree(DEMO / "artifacts", folder / "tidl32")
    (folder / "tidl").symlink_to(folder)
    write(folder / "classes.txt", "cat\ndog\n")
    write(folder / "config.yaml", "session:\n  target_device: AM62A\n")
    assert (len(names(report(folder))), report(trace, folder)["soc"]["candidates"]) == (4, ["AM62A"])
    write(folder / "config.yaml", "target_device: TDA54\ntop_k: 5\n")
    assert "config.yaml" not in json.dumps(report(trace, folder)["inputs"])
    for file in [*folder.glob("**/*_net*")]:
        if file.is_file() and "tidl32" not in file.parts:
            file.unlink()
    write(folder / "artifacts/allowedNode.txt", "1\n1\n0\n")
    assert names(report(trace, folder)) == [None] * 4


def archive_of(path, *members):
    """Each member is its name, and its size or its link's target."""
    with gzip.open(path, "wb") as file:
        for name, what in members:
            member = tarfile.TarInfo(name)
            if isinstance(what, str):
                member.type, member.linkname = tarfile.SYMTYPE, what
            else:
                member.size = what
            file.write(member.tobuf())  # and no content, so a large one can only be refused by its header
    return path


@pytest.mark.parametrize(
    ("members", "code", "words"),
    [
        ([("../../../escaped", 0)], "unreadable", "leads out of it"),
        ([("{tmp_path}/escaped", 0)], "unreadable", "leads out of it"),
        ([("artifacts", "{tmp_path}"), ("artifacts/escaped", 0)], "unreadable", "leads out of it"),
        ([("model/a.onnx", limits.PACKED_LOG_FREE_BYTES + 1)], "too-large", "unpacked bytes"),
        ([("a", "b")] * (limits.PACKAGE_MEMBERS + 1), "too-large", "members"),
        ([("artifacts/allowedNode.txt", 5000)], "unreadable", "cannot be unpacked"),
        ([("notes.txt", 0)], "unreadable", "p.tar.gz: holds no TIDL artifacts"),
    ],
)
def test_a_bad_package_is_refused_and_writes_nothing(members, code, words, tmp_path, temporary):
    filled = [
        [part.format(tmp_path=tmp_path) if isinstance(part, str) else part for part in member] for member in members
    ]
    error = error_of(archive_of(tmp_path / "p.tar.gz", *filled))
    assert (error.code, words in error.message, list(tmp_path.rglob("escaped"))) == (code, True, [])


def test_a_damaged_download_is_refused(tmp_path, temporary):
    content = package(tmp_path / "p.tar.gz").read_bytes()
    for damaged in (content[: len(content) // 2], content[:-8] + bytes(8)):
        assert "download is complete" in error_of(DEMO_TRACE, write(tmp_path / "q.tar.gz", damaged)).message
    assert report(write(tmp_path / "log.gz", gzip.compress(log(base(4)).encode())))["source"] == "measured"
    assert report(io.BytesIO(log(base(4)).encode()))["source"] == "measured"


def test_figures_may_have_their_units():
    data = as_json(
        DEMO_TRACE, "--budget-ms", "0.033 s", "--clock-mhz", "0.85GHz", "--percentile", "p90", "--wall-ms", "9ms"
    )
    figures = data["budget"]["budget_ms"], data["clock"]["mhz"], data["budget"]["percentile"], data["call"]["wall_ms"]
    assert figures == (33, 850, 90, 9)
    assert report(DEMO_TRACE, fps="30fps")["budget"]["fps"] == 30
    for wrong in ("33fps", "33,3", "soon"):
        done = cli(DEMO_TRACE, "--budget-ms", wrong)
        assert (done.exit_code, "--budget-ms takes a number" in done.stderr) == (2, True)


def test_a_layer_may_be_asked_for_by_name():
    for wanted in ("25", "decoder/up2/deconv", "DECONV", "\u2026up2/deconv"):
        assert "Layer 25 " in cli(DEMO, "--layer", wanted).stdout
    assert tidlperf.load(DEMO).layer("head/conv")["id"] == 27
    assert "Several layers" in cli(DEMO, "--layer", "project").stderr
    assert "No layer is called" in cli(DEMO, "--layer", "absent").stderr


def test_tvms_graph_says_what_runs_outside_tidl(tmp_path):
    def node(name, *inputs):
        return {"op": "tvm_op", "name": name, "attrs": {"func_name": name}, "inputs": [[each, 0, 0] for each in inputs]}

    image = {"op": "null", "name": "image", "inputs": []}
    nodes = [
        image,
        node("tidl_0", 0),
        node("tvmgen_default_fused_split_1", 1),
        node("tidl_1", 2),
        node("fused_nn_softmax", 3),
    ]
    trace, graph = log(base(4), base(3, 2), announce=False), tmp_path / "m/artifacts/deploy_graph.json"
    write(graph, json.dumps({"nodes": nodes}))
    data = report(trace, tmp_path / "m", soc="am62a", budget_ms=1000)
    assert [(each["op"], each["breaks"]) for each in data["arm_nodes"]] == [("split", True), ("nn_softmax", False)]
    assert data["budget"]["met"] is None
    write(graph, json.dumps({"nodes": nodes[:2]}))
    data = report(log(base(4), announce=False), tmp_path / "m", soc="tda4vm", budget_ms=1000)
    assert (data["budget"]["met"], data["arm_nodes"]) == (True, [])
