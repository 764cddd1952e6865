"""What a release wrote, or offered, keeps working. The files in stored/ are synthetic, and are never rewritten."""

import json
import re
import zipfile

import pytest
from helpers import DEMO, DEMO_TRACE, GUIDE, ROOT, base, cli, error_of, findings, partition, report, write
from synthetic import chain, device_config, frame, loaded, log, pyramid, scaled, start_up, table

import tidlperf

STORED = ROOT / "tests/stored/1"


def assert_holds(old, new, where="$", within=0):
    """Later releases may add keys, and nothing else."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(value, new[key], f"{where}.{key}", within)
    elif isinstance(old, list):
        for index, pair in enumerate(zip(old, new, strict=True)):
            assert_holds(*pair, f"{where}[{index}]", within)
    else:
        assert new == (pytest.approx(old, rel=within) if within and type(old) in (int, float) else old), where


def test_a_stored_report_opens_whole(tmp_path):
    opened = tidlperf.load(STORED / "report.json")
    data = opened.to_dict()
    assert data["warnings"].pop()["code"] == "frames-over-budget"  # its budget is judged again
    stored = json.loads((STORED / "report.json").read_text())
    for code, finding in findings(stored).items():  # and its findings are made again, in today's words
        assert_holds({key: finding[key] for key in ("layers", "max_saving_cycles")}, findings(data)[code], code)
    assert all(item["needs"] for item in data["findings"][:2])
    del stored["findings"]
    assert_holds(stored, data)
    assert "conv2/out" in opened.save(tmp_path / "r.html").read_text(encoding="utf-8")
    assert len(opened.frames) == 15


def test_a_stored_ticket_opens_whole():
    with zipfile.ZipFile(STORED / "ticket.zip") as archive:
        sent = json.loads(archive.read("report.json"))
    received = report(STORED / "ticket.zip")
    for key in ("clock", "subgraphs", "call", "arm_nodes", "threads", "environment", "settings"):
        assert_holds(sent[key], received[key], key)
    assert tidlperf.diff(STORED / "ticket.zip", STORED / "report.json").verdict == "same"


def test_a_stored_ticket_of_two_networks_opens_whole():
    path = ROOT / "tests/stored/2/ticket.zip"
    with zipfile.ZipFile(path) as archive:
        sent = json.loads(archive.read("report.json"))
    received = report(path)
    assert [network["calls"] for network in received["networks"]] == [18, 6]
    for key in ("clock", "networks", "subgraphs", "combined"):
        assert_holds(sent[key], received[key], key)


def test_a_stored_recording_opens_whole():
    stored, data = json.loads((STORED / "report.json").read_text()), report(STORED / "recording.txt")
    assert (data["clock"], data["warnings"]) == ({"mhz": 850, "source": "log"}, [])
    for key in ("threads", "environment"):
        assert_holds(stored[key], data[key], key)


def as_first_released(data):
    for network in data["networks"]:
        del network["conditions"]
    del data["diagnosis"], data["measurements"]
    return json.dumps(data)


def as_second_released(data):
    """Its networks had no settings of their own, and no count of their nodes on Arm."""
    for network in data["networks"]:
        del network["settings"], network["nodes_on_arm"], network["options"]
    del data["measurements"]
    return json.dumps(data)


def with_a_suggestion(folder, layers):
    """A chain of layers that is all offloaded, whose compile log says that its second layer is slow."""
    partition(chain(layers).write(folder), [[0]], [("conv", "Conv", "")])
    write(folder / "run.log", "SUGGESTION: [TIDL_ConvolutionLayer] conv2/out Try another kernel\n")
    return folder


@pytest.mark.parametrize("stored_as", [json.dumps, as_second_released], ids=["today", "second-release"])
def test_each_saved_network_is_analyzed_with_its_own_artifacts(stored_as, tmp_path):
    plain, suggested = chain(4).write(tmp_path / "plain"), with_a_suggestion(tmp_path / "suggested", 3)
    write(plain / "net_tidl_io_.perf_sim_config.txt", device_config(persist=0))
    cycles = [dict.fromkeys(range(1, count + 1), 90_000) for count in (4, 3)]
    text = loaded("plain") + loaded("suggested") + log(*cycles, announce=False)
    direct = report(text, model=[plain, suggested])
    owners = {code: finding["network"] for code, finding in findings(direct).items()}
    assert (owners["weights-not-persistent"], owners["compiler-suggestion"]) == (0, 1)
    reopened = report(write(tmp_path / "r.json", stored_as(json.loads(json.dumps(direct)))))
    for key in ("findings", "experiments", "networks", "subgraphs", "warnings"):
        assert reopened[key] == direct[key], key


def test_what_a_saved_report_worked_out_is_worked_out_again(tmp_path):
    """So a baseline of an earlier release, with other rules, differs from a new run only by what was measured."""
    direct = report(DEMO_TRACE, model=DEMO)
    stale = json.loads(json.dumps(direct)) | {"findings": [], "by_type": []}
    for layer in stale["subgraphs"][0]["layers"]:
        layer.update(share=0, ms=0, floor_cycles=1)
    saved = write(tmp_path / "r.json", json.dumps(stale))
    assert direct["findings"] and report(saved) == direct
    assert tidlperf.diff(saved, DEMO_TRACE, model=DEMO).to_dict()["findings_added"] == []


def test_the_first_releases_count_of_nodes_is_given_to_none_of_several_networks(tmp_path):
    data = report(loaded("a") + loaded("b") + log(base(3), base(4), announce=False))
    data["environment"] |= {"offloaded_nodes": 40, "total_nodes": 40}
    for network in data["networks"]:
        del network["nodes_on_arm"]
    reopened = report(write(tmp_path / "r.json", as_first_released(data)))
    assert [network["nodes_on_arm"] for network in reopened["networks"]] == [None, None]
    assert reopened["environment"]["total_nodes"] == 40


@pytest.mark.parametrize(
    ("text", "options", "fact"),
    [
        (start_up(level=3) + frame(base(3)), {}, "inflated"),
        (frame(base(3), counters={2: {"Multic7xContextCopyCycles": 9}}), {}, "multi_core"),
        (start_up(3) + log(base(3), base(4), announce=False), {}, "subgraph_missing"),
        (log(base(3), base(4)), {"subgraph": 2}, "subgraph_chosen"),
        (log(base(3)), {}, None),
    ],
    ids=["inflated", "multi-core", "missing", "chosen", "plain"],
)
def test_the_first_releases_facts_are_recovered_from_its_warnings(text, options, fact, tmp_path):
    (network,) = report(write(tmp_path / "r.json", as_first_released(report(text, **options))))["networks"]
    assert [name for name, holds in network["conditions"].items() if holds is True] == ([fact] if fact else [])
    assert network["conditions"] == report(text, **options)["networks"][0]["conditions"] | {"chosen_place": None}


def test_a_warning_of_a_later_release_is_kept(tmp_path):
    data = report(GUIDE)
    data["warnings"][0]["code"] = "not-yet-invented"
    assert report(write(tmp_path / "r.json", json.dumps(data))) == data


@pytest.mark.parametrize("before", ["```json\n", "// night 3\r\n", "warning: The clock is assumed. [clock-assumed]\n"])
def test_text_before_a_saved_report_is_named_as_the_cause(before, tmp_path):
    path = write(tmp_path / "r.json", before + (STORED / "report.json").read_text())
    assert str(error_of(path)).endswith("is a saved report with other text before it. Keep only the JSON.")


def test_a_report_saved_by_powershell_opens(tmp_path):
    text = cli("report", DEMO_TRACE, "--model", DEMO, "--format", "json").stdout
    assert report(write(tmp_path / "r", text.replace("\n", "\r\n").encode("utf-16"))) == json.loads(text)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"schema": 2}, "newer-format"),
        ({"kind": "diff"}, "unreadable"),
        ({"networks": []}, "unreadable"),
        ({"clock": 1}, "unreadable"),
    ],
)
def test_other_json_is_refused(change, code, tmp_path):
    text = json.dumps(json.loads((STORED / "report.json").read_text()) | change)
    assert error_of(write(tmp_path / "r.json", text)).code == code


@pytest.mark.parametrize("layout", [17, 18])
@pytest.mark.parametrize(
    "options", [{"soc": "am62a"}, {"clock_mhz": 850}, {"soc": "am62a", "clock_mhz": 500}, {"wall_ms": 30}], ids=str
)
def test_an_option_sets_what_a_saved_report_only_assumed(options, layout, tmp_path):
    net = pyramid()
    cycles = net.cycles() | {7: 900_000}
    trace = write(tmp_path / "t.txt", log(cycles, layout=layout, mhz=850))
    model = net.write(tmp_path / "m", ["layer_info", "netlog"])
    saved = tidlperf.load(trace, model=model, budget_ms=2).save(tmp_path / "r.json")
    assert report(saved)["clock"]["source"] == "assumed"
    direct, reopened = report(trace, model=model, budget_ms=2, **options), report(saved, **options)
    assert direct["findings"]
    for key in ("clock", "soc", "warnings", "findings", "sections", "by_type", "networks", "budget"):
        assert_holds(direct[key], reopened[key], key, within=1e-3)


@pytest.mark.parametrize("command", ["report", "diff", "compare"])
def test_every_command_sets_an_assumed_clock_and_names_an_option_that_it_cannot_use(command, tmp_path):
    assumed = tidlperf.load(table(base(5))).save(tmp_path / "assumed.json")
    known = tidlperf.load(table(base(5)), soc="tda4vm").save(tmp_path / "known.json")

    def outcome(path, *options):
        done = cli(command, *[path] * (1 if command == "report" else 2), *options, "--format", "json")
        data = json.loads(done.stdout)
        clock = data.get("clock") or data.get("after", data.get("runs", [{}])[0])["clock"]
        return clock["mhz"], [
            item["evidence"]["option"] for item in data["warnings"] if item["code"] == "option-unused"
        ]

    assert outcome(assumed, "--soc", "am62a") == (850, [])
    assert outcome(assumed, "--warmup", 2, "--model", DEMO) == (1000, ["model", "warmup"])
    assert outcome(known, "--soc", "am62a") == (1000, ["soc"])
    assert outcome(known, "--soc", "tda4vm", "--clock-mhz", 1000) == (1000, [])


def test_an_option_that_one_side_takes_is_used(tmp_path):
    saved = tidlperf.load(DEMO_TRACE, model=DEMO).save(tmp_path / "r.json")
    assert tidlperf.diff(saved, DEMO_TRACE, model=DEMO, warmup=2).warnings.empty
    assert "model= had no effect" in tidlperf.diff(saved, DEMO_TRACE, model=DEMO, model_after=DEMO).warnings.message[0]
    assert "warmup= had no effect on any input" in tidlperf.load(model=DEMO, warmup=2).warnings.message[1]


def test_saved_floors_follow_the_soc_that_is_given(tmp_path):
    model = pyramid().write(tmp_path / "m", ["layer_info", "netlog"])
    saved = tidlperf.load(model=model).save(tmp_path / "r.json")
    direct, reopened = report(model=model, soc="am62a"), report(saved, soc="am62a")
    assert direct["networks"] != report(saved)["networks"]
    assert_holds([direct["networks"], direct["warnings"]], [reopened["networks"], reopened["warnings"]])


def test_a_saved_mean_with_a_warm_up_gives_the_logs_latency_at_another_clock(tmp_path):
    cycles = dict.fromkeys(range(1, 5), 500_000)
    text = table(scaled(cycles, 3)) + table(cycles) * 3 + "# NETWORK_EXECUTION_TIME =     4.00 (in ms, c7x @1GHz)\n"
    saved = tidlperf.load(text).save(tmp_path / "r.json")
    # At 800 MHz the mean is 3.2 million cycles, and its tables' is 3 million: so 2 million and a gap of 0.2.
    assert [tidlperf.load(source, clock_mhz=800).latency_ms for source in (text, saved)] == [pytest.approx(2.75)] * 2


def test_a_saved_network_on_every_core_follows_the_soc_that_is_given(tmp_path):
    saved = tidlperf.load(frame(base(3), counters={2: {"Multic7xContextCopyCycles": 9}})).save(tmp_path / "r.json")
    assert [report(saved, **soc)["networks"][0]["cores_used"] for soc in ({}, {"soc": "am67a"})] == [4, 2]


def test_a_saved_step_is_told_at_the_new_clock(tmp_path):
    text = frame(base(5)) * 12 + frame(scaled(base(5), 1.3)) * 4
    saved = tidlperf.load(text).save(tmp_path / "r.json")
    (direct,), (reopened,) = (
        [item["message"] for item in report(source, clock_mhz=1010)["warnings"]] for source in (text, saved)
    )
    assert reopened == direct != report(saved)["warnings"][0]["message"]


@pytest.mark.parametrize("number", ["1e300", "1" + "0" * 400, "NaN"], ids=["float", "whole", "nan"])
def test_a_number_that_no_sum_could_hold_is_refused(number, tmp_path):
    text = json.dumps(report(DEMO_TRACE, model=DEMO))
    key = "macs" if number.isdigit() else "copy_in_ms"
    assert (
        error_of(write(tmp_path / "r.json", re.sub(rf'"{key}": [\d.]+', f'"{key}": {number}', text))).code
        == "unreadable"
    )


def test_half_a_surrogate_pair_in_a_saved_name_does_not_stop_it_opening(tmp_path):
    data = report(GUIDE) | {"label": "a\ud800 \U0001f600 \\ud800 " + "9" * 40}
    assert report(write(tmp_path / "r.json", json.dumps(data)))["label"] == "a? \U0001f600 \\ud800 " + "9" * 40


def test_little_is_exported():
    assert all(getattr(tidlperf, name) for name in tidlperf.__all__)
    assert dir(tidlperf) == [
        "Comparison",
        "Diff",
        "InputError",
        "Report",
        "TidlperfError",
        "UsageError",
        "__version__",
        "bench",
        "compare",
        "diff",
        "load",
    ]
