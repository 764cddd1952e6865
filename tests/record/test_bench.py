"""`bench`, on stand-ins for TI's runtimes, here and through an ssh server on loopback. No board was used."""

import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import ROOT, cli, write
from loopback import SSHD, serving, wait_for
from onnx import helper, numpy_helper
from recording import OLDEST, board_pyz
from stand_in.stand_in_c7x import compiled
from synthetic import chain

import tidlperf
from tidlperf.board import log_file
from tidlperf.board.bench import passes
from tidlperf.board.bench.compiled import find_model
from tidlperf.board.job import BenchJob, CannotRun

pytestmark = pytest.mark.skipif(not (SSHD and sys.platform == "linux"), reason="it needs OpenSSH's server")
STAND_IN = ROOT / "scripts/stand_in"
DISABLED, DEFAULT = 0, 99  # ONNX Runtime's levels of optimization


def onnx_file(path, operators=("Mul",), shape=(1, 3, 8, 8), external=False):
    names = ["x", *(f"t{number}" for number in range(len(operators)))]
    nodes = [
        helper.make_node(operator, [source, *(["w"] if operator == "Mul" else [])], [target])
        for operator, source, target in zip(operators, names, names[1:], strict=False)
    ]
    ends = [[helper.make_tensor_value_info(name, 1, shape)] for name in ("x", names[-1])]
    graph = helper.make_graph(nodes, "g", *ends, [numpy_helper.from_array(np.full(8, 2, np.float32), "w")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, str(path), save_as_external_data=external, location="weights.data", size_threshold=0)
    return path


def work(folder, runtime="onnx", **behaviour):
    """A work folder. What the stand-in does with it is noted in its `events`."""
    compiled(folder / "artifacts", events=str(folder / "events"), **behaviour)
    if runtime == "onnx":
        onnx_file(folder / "model/net.onnx")
    else:
        write(folder / "model/net.tflite", "not read")
        (folder / "artifacts/onnxrtMetaData.txt").unlink()
    return folder


def events(folder, kind):
    lines = (folder / "events").read_text().splitlines() if (folder / "events").exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """As on TI's image, only a login shell has SOC and the runtime."""
    folder = tmp_path_factory.mktemp("board")
    shell = f'#!/bin/sh\nexport SOC=am68pa PYTHONPATH={STAND_IN}\nshift\nexec /bin/sh "$@"\n'
    write(folder / "login-shell", shell).chmod(0o755)
    yield from serving(folder, sys.executable, f"SHELL={folder}/login-shell; . {folder}/limits")


@pytest.fixture
def board(server, tmp_path, monkeypatch):
    write(server / "limits", "")
    monkeypatch.setenv("PATH", f"{server}/client:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    yield server
    wait_for(lambda: not list((server / "tmp").glob("tidlperf*")))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """This machine is the board."""
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN))
    monkeypatch.setenv("SOC", "am68pa")
    monkeypatch.setenv("SHELL", "/bin/false")
    monkeypatch.chdir(tmp_path)


def bench(*arguments, calls=30):
    done = cli("bench", *arguments, "--soc", "tda4vm", "--format", "json", *(["--calls", calls] if calls else []))
    return done.exit_code, json.loads(done.stdout)


@pytest.mark.parametrize("runtime", ["onnx", "tflite"])
def test_one_command_gives_a_verdict_and_a_recording_with_the_same_figures(board, tmp_path, runtime):
    folder = work(tmp_path / "yolo", runtime, call_ms=20)
    write(folder / "artifacts/tempDir/bulk.raw", "not needed")
    status, data = bench(folder, "--ssh", "board", "--fps", 10, "--fail-over-budget")
    (network,), (recording,) = data["networks"], tmp_path.glob("yolo-*-*.txt")
    assert (status, data["warnings"], data["application"], data["threads"]) == (0, [], None, None)
    assert (network["latency_basis"], network["ddr_mb"], data["budget"]["frames"]) == ("call", 12, 30)
    # The stand-in never takes less than its time. How much more is the machine's affair: see scripts/bench_accuracy.py.
    assert network["latency_ms"] >= 20 and network["first_call_ms"] >= 60 and network["load_ms"] >= 50
    assert (data["environment"]["tools_release"], data["environment"]["bench_inputs"]) == ("10.01.04", "random")
    again = tidlperf.load(recording, soc="tda4vm", fps=10).to_dict()
    for key in ("latency_ms", "load_ms", "first_call_ms", "ddr_mb", "total_cycles"):
        assert again["networks"][0][key] == network[key]
    assert (again["budget"], again["environment"]) == (data["budget"], data["environment"])
    untraced, traced = events(folder, "load")
    assert (untraced["level"], traced["level"], untraced["pid"] != traced["pid"]) == (0, 1, True)
    assert "bulk.raw" not in untraced["files"]
    assert [event["calls"] for event in events(folder, "release")] == [40, 21]


def test_the_budget_is_judged_on_the_untraced_calls(here, tmp_path):
    bench(work(tmp_path / "m"), "--trace", "r.txt", calls=3)
    lines = Path("r.txt").read_text().splitlines()
    calls = '# tidlperf-record 1 {"bench_calls": ' + json.dumps([[4000]] * 18 + [[9000]] * 2) + "}"
    text = "\n".join(calls if "bench_calls" in line else line for line in lines)
    verdicts = [tidlperf.load(text, soc="tda4vm", budget_ms=5, percentile=p).budget["met"] for p in (90, 95)]
    assert verdicts == [True, False]
    assert tidlperf.compare([text, text]).runs["spread"][1] == (9 - 4) / 4
    ticket = tidlperf.load(text, soc="tda4vm", budget_ms=5).ticket(tmp_path / "t.zip", redact="all")
    assert tidlperf.load(tmp_path / "t.zip").budget["judged_ms"] == 9, ticket


@pytest.mark.any_version
def test_two_models_give_a_diff_and_more_a_comparison_in_the_order_given(here, tmp_path):
    night_10, night_11, night_9 = (work(tmp_path / f"m-{n}", call_ms=ms) for n, ms in ((10, 5), (11, 5), (9, 15)))
    status, data = bench(night_10, night_9, "--fail-above", 5, "--trace", "runs")
    assert (status, data["kind"], data["verdict"], len(list(Path("runs").iterdir()))) == (1, "diff", "slower", 2)
    assert events(night_10, "call") and [e["sums"] for e in events(night_10, "call")] == [
        e["sums"] for e in events(night_9, "call")
    ]
    status, data = bench(night_10, night_11, night_9, "--fail-above", 50)
    assert (status, [run["label"] for run in data["runs"]]) == (1, ["m-10", "m-11", "m-9"])
    (earlier,) = Path("runs").glob("m-9-*")
    status, data = bench(night_10, "--baseline", earlier, "--fail-above", 5)
    assert (status, data["verdict"]) == (0, "faster")


def test_the_command_that_a_bench_offers_runs_as_it_is_pasted(board, tmp_path):
    net = chain(4, "out")
    for layer in net.layers:
        layer.bits = 16
    for name in ("yolo", "yolo-new"):
        net.write(work(tmp_path / "work" / name, "tflite") / "artifacts/tempDir")
    screen = cli("bench", "work/yolo", "--ssh", "board", "--fps", 10, "--calls", 20).stdout
    (command,) = [line for line in screen.splitlines() if line.startswith("tidlperf bench")]
    assert command == "tidlperf bench work/yolo work/yolo-new --ssh board --fps 10"
    status, data = bench(*command.split()[2:], calls=20)
    assert (status, data["kind"], data["budget"]["fps"]) == (0, "diff", 10)


FAULTS = [
    ({"fault": "on-arm"}, "not-offloaded", "ran on Arm"),
    ({"fault": "silently-on-arm"}, "not-offloaded", "ran on Arm"),
    ({"fault": "dropped-provider"}, "not-offloaded", "TIDLExecutionProvider"),
    ({"fault": "load"}, "runtime-failed", "Create state function failed"),
    ({"fault": "printed-error"}, "runtime-failed", "kernel returned failure"),
    ({"fault": "printed-error", "fault_level": 1}, "runtime-failed", "kernel returned failure"),
    ({"fault": "raised-error"}, "runtime-failed", "Invoke Failed"),
    ({"fault": "crash", "fault_level": 1}, "runtime-failed", "signal 11"),
    ({"fault": "emulation"}, "host-emulation", "emulation"),
    ({"fault": "on-arm", "runtime": "tflite"}, "not-offloaded", "ran on Arm"),
    ({"fault": "printed-error", "runtime": "tflite"}, "runtime-failed", "kernel returned failure"),
]


def assert_failed(outcome, code, words):
    """In the command, in its recording, and in a ticket of that."""
    status, data = outcome
    assert (status, data["error"]["code"]) == (3, code) and words in data["error"]["message"]
    with pytest.raises(tidlperf.InputError, match=words):
        tidlperf.load("r.txt")
    assert cli("ticket", "r.txt", "--force").exit_code == 0
    sent = tidlperf.load("ticket.zip").to_dict()
    assert (sent["subgraphs"], sent["call"]) == ([], None)
    assert any(words in warning["message"] for warning in sent["warnings"])


@pytest.mark.parametrize(("planted", "code", "words"), FAULTS)
@pytest.mark.any_version
def test_a_run_that_did_not_happen_gives_its_cause_and_no_time(board, tmp_path, planted, code, words):
    folder = work(tmp_path / "m", **planted)
    assert_failed(bench(folder, "--ssh", "board", "--trace", "r.txt"), code, words)
    assert len(events(folder, "release")) == len(events(folder, "load")) - (planted["fault"] == "crash")


def test_a_runtime_without_tidl_is_refused(here, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_HAS_NO_DELEGATE", "1")
    assert_failed(bench(work(tmp_path / "t", "tflite"), "--trace", "r.txt"), "not-offloaded", "delegate")
    monkeypatch.delenv("PYTHONPATH")
    Path("r.txt").unlink()
    assert_failed(bench(work(tmp_path / "m"), "--trace", "r.txt"), "not-offloaded", "TIDLExecutionProvider")
    Path("r.txt").unlink()
    assert_failed(bench(tmp_path / "t", "--trace", "r.txt"), "runtime-failed", "cannot be imported")


def test_a_full_disk_is_named(board, tmp_path):
    folder = work(tmp_path / "m", "tflite")
    write(folder / "model/net.tflite", bytes(3 << 20))
    write(board / "limits", "ulimit -f 1000")
    assert_failed(bench(folder, "--ssh", "board", "--trace", "r.txt"), "runtime-failed", "Make room")
    write(board / "limits", "")
    status, data = bench(work(tmp_path / "n"), "--ssh", "board", "--trace", "/dev/full", calls=1)
    assert status == 3 and "No space left" in data["error"]["message"]


def running(folder, *arguments):
    command = [sys.executable, "-m", "tidlperf", "bench", folder, "--calls", "90000", "--trace", "r.txt", *arguments]
    process = subprocess.Popen([*command, "--format", "json"], stdout=subprocess.PIPE, start_new_session=True)
    wait_for(lambda: events(folder, "call"))
    return process


@pytest.mark.parametrize("where", [(), ("--ssh", "board")])
def test_ctrl_c_lets_go_of_the_c7x_and_leaves_nothing(board, here, tmp_path, monkeypatch, where):
    monkeypatch.setenv("TMPDIR", str(board / "tmp"))
    folder = work(tmp_path / "m")
    with running(folder, *where) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(60), process.stdout.read()) == (130, b"")
    assert (len(events(folder, "load")), len(events(folder, "release")), list((board / "tmp").glob("tidlperf*"))) == (
        1,
        1,
        [],
    )
    with pytest.raises(tidlperf.InputError, match="was stopped"):
        tidlperf.load("r.txt")


def test_a_lost_connection_gives_no_time_and_the_board_cleans_up(board, tmp_path):
    folder = work(tmp_path / "m")
    with running(folder, "--ssh", "board") as process:
        (ssh,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(ssh), signal.SIGKILL)
        assert_failed((process.wait(60), json.load(process.stdout)), "runtime-failed", "connection")
    wait_for(lambda: events(folder, "release"))


@pytest.mark.any_version
def test_a_call_that_hangs_ends_the_bench(here, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "_SILENT_SECONDS", 3)
    status, data = bench(work(tmp_path / "m", fault="hang", hang_seconds=5))
    assert status == 3 and "hung" in data["error"]["message"]


def test_a_recording_that_is_cut_short_gives_no_time_and_a_failure_keeps_a_good_one(here, tmp_path):
    bench(work(tmp_path / "m"), "--trace", "r.txt", calls=3)
    whole = Path("r.txt").read_text()
    with pytest.raises(tidlperf.InputError, match="cut short"):
        tidlperf.load(whole[: whole.rindex("# tidlperf-record")])
    status, data = bench(work(tmp_path / "n", fault="load"), "--trace", "r.txt")
    assert (status, Path("r.txt").read_text(), "r.txt.new" in data["error"]["message"]) == (3, whole, True)


def test_with_no_table_the_calls_still_give_a_verdict(here, tmp_path):
    status, data = bench(work(tmp_path / "m", fault="no-table"), "--fps", 5, "--fail-over-budget")
    assert (status, data["subgraphs"], [item["severity"] for item in data["warnings"]]) == (0, [], ["note"])


def test_builds_with_no_table_are_compared_by_their_calls(here, tmp_path):
    builds = [work(tmp_path / name, fault="no-table", call_ms=ms) for name, ms in (("a", 1), ("b", 60))]
    status, data = bench(*builds, "--fail-above", 5, calls=10)
    assert (status, data["basis"], data["verdict"]) == (1, "call", "slower")


def test_real_inputs_are_sent_and_taken_in_turn(board, tmp_path):
    folder = work(tmp_path / "m")
    write(folder / "param.yaml", "task_type: detection\n")
    _, data = bench(folder, "--ssh", "board", calls=1)
    assert [item["code"] for item in data["warnings"]] == ["random-input"]
    np.save("frames.npy", np.stack([np.full((3, 8, 8), value, np.float64) for value in (1, 2)]))
    _, data = bench(folder, "--ssh", "board", "--input", "x=frames.npy", calls=1)
    assert (data["warnings"], data["environment"]["bench_inputs"]) == ([], "real")
    assert [event["sums"]["x"] for event in events(folder, "call")[-4:]] == [192, 384, 192, 384]


@pytest.mark.parametrize(
    ("given", "array", "words"),
    [
        ("y=a.npy", np.zeros((1, 3, 8, 8)), "no input 'y'. Its inputs are x"),
        ("a.npy", np.zeros((1, 8, 8, 3)), "takes 1x3x8x8, but its file holds 1x8x8x3"),
        ("a.npy", np.array([{}]), "not a .npy array"),
        ("x=absent.npy", np.zeros(1), "absent.npy: cannot be read"),
    ],
)
def test_an_input_that_does_not_fit_is_named(here, tmp_path, given, array, words):
    np.save("a.npy", array)
    status, data = bench(work(tmp_path / "m"), "--input", given)
    assert status == 3 and words in data["error"]["message"]


def test_an_open_size_is_asked_for_and_weights_in_another_file_are_sent(board, tmp_path):
    folder = work(tmp_path / "m")
    onnx_file(folder / "model/net.onnx", shape=("batch", 3, "height", 8), external=True)
    status, data = bench(folder, "--ssh", "board")
    assert status == 3 and "leaves the size of x open (?x3x?x8)" in data["error"]["message"]


@pytest.mark.parametrize(
    ("operators", "nodes", "level"),
    [
        (("Mul", "Identity", "Sigmoid"), 3, DISABLED),
        (("Mul", "Identity", "Sigmoid"), 2, DEFAULT),
        (("Mul", "Sigmoid"), 2, DEFAULT),
    ],
)
def test_the_graph_is_optimized_as_it_was_when_it_was_compiled(here, tmp_path, operators, nodes, level):
    folder = work(tmp_path / "m", nodes=nodes, on_arm=1)
    onnx_file(folder / "model/net.onnx", operators)
    bench(folder, calls=1)
    assert [event["optimization"] for event in events(folder, "session")] == [level, level]


def test_a_path_on_the_board_is_run_there(board, tmp_path):
    work(board / "zoo/m")
    write(board / "limits", f"cd {board}")
    status, data = bench("zoo/m", "--ssh", "board", calls=1)
    assert (status, data["environment"]["tools_release"]) == (0, "10.01.04")
    status, data = bench("zoo/absent", "--ssh", "board")
    assert (status, "zoo/absent: is neither on your PC nor on the board" in data["error"]["message"]) == (3, True)
    assert len(list(tmp_path.iterdir())) == 1


def test_the_default_count_of_calls_serves_the_percentile(here, tmp_path):
    _, data = bench(work(tmp_path / "m", call_ms=0.5), "--fps", 1, "--percentile", 99.9, calls=None)
    assert (data["budget"]["frames"], data["budget"]["met"]) == (1000, True)


def test_another_release_than_the_boards_is_warned_of_and_blamed(here, tmp_path, capfd):
    write(tmp_path / "opt/model_zoo/a/artifacts/a_net.bin", struct.pack("<3I", 0x20260102, 0, 9))
    job = BenchJob(str(work(tmp_path / "m", fault="load")))
    log_file.record_bench("m", Path("r.txt"), lambda log: passes.bench(job, log, tmp_path))
    assert "release 10.01.04 compiled this model, and release dated 2026-01-02" in capfd.readouterr().err
    with pytest.raises(tidlperf.InputError, match=r"Create state .* dated 2026-01-02 .* likely cause"):
        tidlperf.load("r.txt")


def test_the_packed_file_benches_under_python_3_8(here, tmp_path):
    command = [OLDEST, "-I", "-S", board_pyz(), "bench", "--python", sys.executable, "--calls", "5"]
    done = subprocess.run([*command, work(tmp_path / "m"), "--trace", "r.txt"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "tidlperf: Next, on a PC: tidlperf report r.txt")
    assert tidlperf.load("r.txt").networks["latency_basis"][0] == "call"
    for fault in ("on-arm", "printed-error"):
        folder = work(tmp_path / fault, fault=fault)
        done = subprocess.run([*command, folder], capture_output=True, text=True)
        assert (done.returncode, " ms" in done.stderr, len(events(folder, "load"))) == (3, False, 1)


def test_a_package_is_run_as_downloaded(board, tmp_path):
    shutil.make_archive("zoo", "gztar", work(tmp_path / "m"))
    status, data = bench("zoo.tar.gz", "--ssh", "board", calls=1)
    assert (status, data["networks"][0]["name"], len(list(tmp_path.glob("zoo-*.txt")))) == (0, "zoo", 1)
    assert "zoo.tar.gz/artifacts/allowedNode.txt" in [file["name"] for file in data["inputs"]]


def test_python_has_it_too(here, tmp_path):
    old, new = work(tmp_path / "old/yolo"), work(tmp_path / "new/yolo")
    assert tidlperf.bench(old, calls=2, fps=1).budget["met"]
    change = tidlperf.bench(old, new, calls=2).to_dict()
    assert (change["before"]["label"], change["after"]["label"]) == ("old/yolo", "new/yolo")
    with pytest.raises(tidlperf.UsageError):
        tidlperf.bench(old, calls=0)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--fail-over-budget"], 2),
        (["--fail-above", "5"], 2),
        (["--baseline", "absent.json"], 2),
        (["--percentile", "99"], 2),
        (["-o", "mine.html"], 3),
        (["--trace", "mine.html"], 3),
        (["absent"], 3),
    ],
)
def test_what_would_be_refused_is_refused_before_any_run(here, tmp_path, arguments, status):
    write(tmp_path / "mine.html", "mine")
    done = cli("bench", work(tmp_path / "m"), *arguments)
    assert (done.exit_code, events(tmp_path / "m", "load"), Path("mine.html").read_text()) == (status, [], "mine")


def test_the_model_is_found_from_any_path_that_a_user_would_name(tmp_path):
    folder = work(tmp_path / "m")
    onnx_file(folder / "original.onnx")
    compiled(folder / "tidl32")
    (folder / "artifacts/tempDir").mkdir()
    for named in ("", "artifacts", "artifacts/tempDir", "model/net.onnx"):
        assert find_model(folder / named) == (folder / "model/net.onnx", folder / "artifacts")
    assert find_model(tmp_path).file == folder / "model/net.onnx"
    shutil.rmtree(folder / "model")
    assert find_model(folder).file == folder / "original.onnx"
    onnx_file(folder / "other.onnx")
    with pytest.raises(CannotRun, match="several model files"):
        find_model(folder)
    write(folder / "config.yaml", 'model_path: "./other.onnx"')
    assert find_model(folder).file == folder / "other.onnx"
    (folder / "artifacts/allowedNode.txt").unlink()
    with pytest.raises(CannotRun, match=r"no allowedNode\.txt"):
        find_model(folder)
    write(folder / "artifacts/deploy_lib.so", "")
    with pytest.raises(CannotRun, match="TVM"):
        find_model(folder)


def test_a_failures_words_are_redacted_in_a_ticket(here, tmp_path):
    error = "VX_ZONE_ERROR: [load] cannot map /home/maria/secret_project/net.bin from 10.1.2.3"
    assert cli("ticket", write(tmp_path / "log.txt", error)).exit_code == 0
    with zipfile.ZipFile("ticket.zip") as ticket:
        text = b"".join(map(ticket.read, ticket.namelist()))
    assert [
        word in text for word in (b"VX_ZONE_ERROR: [load] cannot map", b"maria", b"secret_project", b"10.1.2.3")
    ] == [True, *[False] * 3]


def test_a_folders_own_recording_counts_only_until_it_is_compiled_again(here, tmp_path):
    folder = work(tmp_path / "m")
    assert bench(folder, "--trace", f"{folder}/", calls=2)[0] == 0
    assert cli(folder, "--fps", 1, "--fail-over-budget").exit_code == 0
    (network,) = folder.glob("artifacts/*_net.bin")
    os.utime(network, (network.stat().st_mtime + 600,) * 2)
    done = cli(folder, "--fps", 1, "--fail-over-budget")
    assert (done.exit_code, "older than the artifacts" in done.stderr) == (3, True)
    bench(folder, "--trace", "new/", calls=2)
    assert len(list(Path("new").glob("m-*.txt"))) == 1


def test_a_model_file_never_takes_the_artifacts_of_another_folder(tmp_path):
    work(tmp_path / "old")
    with pytest.raises(CannotRun, match="no artifacts beside it"):
        find_model(onnx_file(tmp_path / "new.onnx"))
