"""The manual's table of warnings. Their codes and levels come from tidlperf/result/warnings.py."""

from tidlperf.result.warnings import Warn

_HEAD = """\
# Warnings

<!-- Written by scripts/generate.py from scripts/warnings_page.py. -->

A report marks a warning with `!`, says what happened in this run, and ends with the code to look up here.

An **invalid** warning stands above the figures: do not use them until it is gone. A **warning** says that part of the
input was left out or guessed. A **note** is for information. Some codes have several causes, and so several levels.
"""
_CAPTURE = "Capture again over ssh, or with [`tidlperf record`](capturing.md)"
_SET_CLOCK = "Give `--soc` or `--clock-mhz`"

# By topic: each code's meaning, and the next step.
GUIDE = {
    "Nothing was measured": {
        "no-table": (
            "The log has no cycle table",
            "[Turn tracing on](capturing.md), as the message says for your runtime",
        ),
        "host-emulation": ("The run, or part of the log, is from PC emulation", "Run the same artifacts on the board"),
        "not-offloaded": (
            "The whole model ran on Arm",
            "Check `artifacts_folder`, the provider and the `SOC` variable",
        ),
        "runtime-failed": (
            "TIDL reported an error before the first inference",
            "Mend the cause that the message names: releases that differ, a missing file, or too little memory",
        ),
        "estimate-only": ("There is no trace, so the figures are the compiler's, or counts of work", "Add a trace"),
    },
    "The cycles are not the real ones": {
        "debug-level": ("Prints or tensor dumps ran inside the layers' timers", "Measure again at debug level 1"),
        "multi-core": (
            "Several C7x cores ran the network. Each row is the slowest core's, so their sum is not the latency",
            "Take the latency from the network's total, or compile for one core",
        ),
        "clock-assumed": ("The clock is unknown. 1000 MHz was assumed, and that may explain a gap", _SET_CLOCK),
        "layers-exceed": ("The layers add up to more than the network's total", "Give the real `--clock-mhz`"),
        "call-exceeds": (
            "The parts of the call add up to more than the call",
            "Take `--wall-ms` or the profile from the same build as the trace, and check the clock",
        ),
        "implausible-estimate": (
            "The compiler estimated a layer from a tensor size that the layer does not have",
            "Ignore that layer's estimate, and measure it",
        ),
    },
    "Part of the input is missing": {
        "incomplete-table": ("No table has all its rows, so the total is too low", _CAPTURE),
        "damaged-table": (
            "Some tables were cut or garbled, and were left out",
            "Nothing, if enough are left. Otherwise capture again over ssh",
        ),
        "subgraph-missing": ("The model has more subgraphs than have figures", "Capture whole inferences"),
        "repeated-ids": (
            "A layer id comes twice under one header. The rows were read as tiles of a layer, or as several frames",
            "Keep the headers and the `Sum of Layer Cycles` lines",
        ),
        "no-checksum": ("Nothing shows whether rows are missing", "Add `--model`, or keep the sum line"),
        "failed-run": ("One run in the log failed, and the figures are of the others", "Look at that run's error"),
        "command-failed": ("The recorded application ended with an error", "Read the end of the log"),
        "empty-log": ("One of the files has no table", "Check that it is the file that you meant"),
        "files-skipped": (
            "Some files of a folder were not read, or `--subgraph` with a number left out a whole log",
            "Name the files, if you want them read. Subgraphs are numbered through all the logs",
        ),
        "recording-unreadable": (
            "The facts that `record` added are damaged, or from a newer tidlperf",
            "Upgrade tidlperf, or give `--soc` or `--clock-mhz`",
        ),
    },
    "Which table belongs to which network": {
        "split-guessed": (
            "The tables can be sorted in two ways that give different totals",
            "Give the `--split` that the message offers, or each network's `--model`",
        ),
        "split-slipped": ("Whole tables seem to be lost", _CAPTURE),
        "timing-step": (
            "The frames change by 5% or more at some line, and stay so",
            "Cut the log at that line, or leave out the earlier frames with `--warmup`",
        ),
        "unlike-frames": (
            "Frames with the same layer ids are timed too differently for one median",
            "Give `--split` if they are different subgraphs. Cut the log if they are different runs",
        ),
        "names-guessed": (
            "Only the order of loading says which network has which name",
            "Give each network's `--model`, or capture each alone",
        ),
        "several-networks": (
            "The log holds several networks. `--wall-ms` and `--arm-profile` are then not used",
            "Pick one with `--subgraph NAME`, or set runs side by side with `compare`",
        ),
        "two-runs": (
            "A ticket holds two runs of one model, as before and after an upgrade. `--wall-ms` is then not used",
            "See what changed with `tidlperf diff ticket.zip`",
        ),
    },
    "The artifacts may not be those that ran": {
        "model-unconfirmed": (
            "The rows may have got the wrong layers' names",
            "Pass each build's whole artifacts folder",
        ),
        "model-partial": (
            "A subgraph has no artifacts, or some artifacts fit no table",
            "Pass the folder of the build that ran",
        ),
        "artifact-unreadable": (
            "A file of the artifacts is damaged, or of another build",
            "Compile into an empty folder",
        ),
        "onnx-differs": ("Some layers do not fit the `--onnx` file", "Pass the file that was compiled"),
        "under-floor": ("A layer ran faster than this SoC could run it", "Check `--soc` and `--model`"),
        "soc-conflict": (
            "The artifacts were compiled for another SoC than the one given",
            "Check `--soc`, or recompile",
        ),
        "soc-assumed": ("The SoC is unknown, so the floors are those of the fastest one", "Give `--soc`"),
        "config-conflict": ("A config or a compile log contradicts the artifacts", "Pass the one that made this build"),
        "compile-failed": (
            "Memory planning failed while compiling, so that build cannot run on a board",
            "Read the errors in the compile log, and compile again",
        ),
        "tracing-off": (
            "The inference config has tracing off, so it did not make this trace",
            "Pass the config that ran",
        ),
    },
    "In a diff or a comparison": {
        "offload-fell": (
            "More nodes run on Arm than before, and no layer's cycles include them",
            "Save both reports with `--wall-ms`, and compare those",
        ),
        "calls-differ": ("A subgraph is called more or less often than before", "Run both builds on the same input"),
        "clocks-differ": (
            "The runs had different clocks, so time is compared and not cycles",
            "Check that you meant it",
        ),
        "clock-borrowed": (
            "One run's clock is unknown, and is taken from another",
            "Save each report with its own `--soc`",
        ),
        "socs-differ": ("The runs were on different SoCs", "To judge the build alone, measure both on one SoC"),
        "debug-levels-differ": ("The debug levels differ, which alone changes the cycles", "Measure both at level 1"),
        "subgraphs-differ": (
            "One run is of a single subgraph, and the other is of the whole network or of another subgraph",
            "Pick the same subgraph in the other run, with `--subgraph`",
        ),
        "not-aligned": (
            "The layers could not be paired, so only totals and kinds are compared",
            "Give `--model` and `--model-after`",
        ),
        "outside-layers-changed": (
            "The C7x's time outside the layers changed",
            "Read the network's total, and not the layers'",
        ),
    },
}


def _levels(code):
    return ", ".join(sorted({entry.value.severity for entry in Warn if entry.value.code == code}))


def warnings_page():
    topics = (
        f"\n## {topic}\n\n| Code | Level | What it means | What to do |\n|---|---|---|---|\n"
        + "".join(f"| `{code}` | {_levels(code)} | {meaning} | {step} |\n" for code, (meaning, step) in rows.items())
        for topic, rows in GUIDE.items()
    )
    return _HEAD + "".join(topics)
