"""Writes the files that follow from the code: schemas, reference pages and a word list. Tests hold them current."""

import json
import string
from pathlib import Path

import msgspec
from printed_words import printed_words

from tidlperf.analysis.findings import RULES, experiments, thread_use
from tidlperf.messages import Audience
from tidlperf.notices import Warn
from tidlperf.profile.doubts import DOUBT_DETAILS
from tidlperf.store.comparisons import StoredComparison, StoredDiff
from tidlperf.store.report import StoredReport
from tidlperf.views import columns, comparison, diff, history

SCHEMAS = {"report": StoredReport, "diff": StoredDiff, "comparison": StoredComparison}
TABLES = {
    "Report.layers": columns.LAYERS,
    "Report.edges": columns.EDGES,
    "Report.frames": columns.FRAMES,
    "Report.sections": columns.SECTIONS,
    "Report.subgraphs": columns.SUBGRAPHS,
    "Report.networks": columns.NETWORKS,
    "Report.cores": columns.CORES,
    "Report.by_type": columns.KINDS,
    "Report.findings": columns.FINDINGS,
    "Report.warnings": columns.WARNINGS,
    "Diff.layers": diff.LAYER_CHANGES,
    "Diff.sections": diff.SECTION_CHANGES,
    "Diff.networks": diff.NETWORK_CHANGES,
    "Comparison.runs": comparison.RUNS,
    "Comparison.change_points": history.CHANGE_POINTS,
    "Comparison.moved_layers": comparison.MOVED_LAYERS,
    "Comparison.sections": comparison.MOVED_SECTIONS,
}
ROOT = Path(__file__).parents[1]
_PLACEHOLDERS = {
    "cores": "the core count",
    "settings": "see the settings below",
    "first": "",
    "step": "Start with the largest stage.",
    "fallback": "",
}
_COLUMNS_HEAD = """\
# Columns

<!-- Written by scripts/generate.py from tidlperf/views. -->

These are the columns of the [DataFrames](python.md). A report's CSV is its `layers`, with the parts of the call on each
row. A diff's is its `layers`, and a comparison's its `runs`. A report's `layers` end with TI's counters, under their
own names. [Reading a report](reading.md) says how each figure is worked out.

An id alone does not name a layer, since each subgraph counts its own. Join on `key`, and on `subgraph_index` and
`network_name`.
"""
_FINDINGS_HEAD = """\
# Findings

<!-- Written by scripts/generate.py from tidlperf/analysis/findings. -->

A finding is something that costs time: a [change](planning.md) if we know what to do, and otherwise a question for TI.
Findings that one change answers are one. A change with no known saving is ranked by what may be at stake; for nodes on
Arm that nothing timed, that is a guess that Arm is ten times slower than the C7x.

- **A saving is no promise.** Unless a rule gives a range, it is the most that could be gained: the layers' cycles above
  their floor, or above the reference that the rule names.
- **The thresholds are ours**: TI gives none. "The time" is the layers' total, or the network's where rows are
  missing. A rule about layers needs 10,000 cycles and 3% of the time at stake, unless it states another share.
- **Documented** advice is from TI's documents or importer. **Inferred** advice is our reasoning.
- Once a rule has named a layer's own cause, the weaker rules after it leave that layer alone. A cause that the whole
  network shares, such as 16 bits, does not hide a layer that is slow beside its like.
- **With no trace**, the rules run on the compiler's estimates, and say so. Without those, the rules that need only the
  model's structure fire whenever their layers are there, with no saving.
- Option and pass names move between releases. A pass belongs to TI's `tidl_onnx_model_optimizer`, which ignores
  a name that it lacks. Where the artifacts show that a pass would fail, the advice is to make the edit by hand.
- Sources go by their names in release 11.2. Before it, the options are in `examples/osrt_python/README.md`, the
  operators in `supported_ops_rts_versions.md`, and the other documents' names begin with `tidl_fsg_`.
"""
_WARNINGS_HEAD = """\
# Warnings

<!-- Written by scripts/generate.py from tidlperf/notices.py and tidlperf/profile/doubts.py. -->

A warning says what happened and what to do. Its code is stable, so a script can look for it in the JSON's `warnings`.
**Invalid** means that the figures must not be used as they stand, **warning** that part of the input was left out or
guessed, and **note** is for information.

| Code | Level | What it says |
|---|---|---|
"""
_DOUBTS_HEAD = """
## Doubts

A doubt is a reason why a figure may not be the true one, and the JSON lists them under `doubts`. It takes away a bound,
or widens it, and [the verdict follows from the bounds](deadlines.md). `--fail-above` overlooks what both sides lack
alike: `arm-untimed`, `subgraph-chosen` and `one-round`, and `unlike-timers` within its limit.

| Doubt | Cause | The figure | What to do |
|---|---|---|---|
"""
_EFFECTS = {
    "too-low": "may be too low",
    "too-high": "may be too high",
    "uneven": "is not typical",
    "unknown": "may be either",
}


def schema(cls, kind):
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"tidlperf {kind}"}
    body = json.loads(json.dumps(msgspec.json.schema(cls)), object_hook=_with_sorted_choices)
    return json.dumps(head | body, indent=1) + "\n"


def _with_sorted_choices(node):
    """Their order means nothing, and differs between releases of msgspec."""
    return node | {"anyOf": sorted(node["anyOf"], key=json.dumps)} if "anyOf" in node else node


def what_to_do(rule):
    fix = rule.fix
    action = Audience.COMMAND_LINE.state(fix.action, **_PLACEHOLDERS)
    options = ", ".join(f"`{name}` = {value}" for name, value in fix.options.items())
    head = (
        f"**Change** (`{fix.needs}`): {fix.change}{options and f', with {options}'}."
        if fix.needs
        else "**Question for TI.**"
    )
    return f"{head} {action}".rstrip()


def findings_page():
    sections = [
        f"\n## `{rule.code}`\n\n- **When:** {rule.when}.\n- {what_to_do(rule)}\n"
        f"- **Source:** {rule.source} ({rule.basis}).\n"
        for rule in RULES
    ]
    settings = "".join(f"- {setting}\n" for _, setting in thread_use.SETTINGS)
    tail = f"\n## Thread settings\n\nA finding on threads names those of the libraries that were loaded:\n\n{settings}"
    kinds = "".join(f"| `{kind.code}` | {kind.when} |\n" for kind in experiments.KINDS)
    tail += f"\n## Experiments\n\n| Code | Offered when its option is off, and |\n|---|---|\n{kinds}"
    return _FINDINGS_HEAD + "".join(sections) + tail


def columns_page():
    tables = (
        f"\n## `{name}`\n\n| Column | Meaning |\n|---|---|\n"
        + "".join(f"| `{column.key}` | {column.meaning} |\n" for column in table.by_key.values() if column.meaning)
        for name, table in TABLES.items()
    )
    return _COLUMNS_HEAD + "".join(tables)


def blanked(template):
    """A message, with dots for what only a run can fill in."""

    def field(name, form):
        if name is None or form in ("of", "aside"):
            return ""
        if name.startswith(("--", "tidlperf ")):
            return f"`{name}`"
        return f"… {form[1:]}s" if form.startswith("#") else "layers …" if form == "layers" else "…"

    parts = (text.replace("*", r"\*") + field(name, form) for text, name, form, _ in string.Formatter().parse(template))
    return "".join(parts).replace("….", "…")


def warnings_page():
    entries = sorted(dict.fromkeys(member.value for member in Warn), key=lambda entry: entry.code)
    warnings = (
        f"| `{own.code}` | {own.severity} | {blanked(f'{own.fact} {own.remedy}'.strip())} |\n" for own in entries
    )
    doubts = (
        f"| `{doubt}` | {terms.cause} | {_EFFECTS[terms.effect]} | {blanked(terms.remedy)} |\n"
        for doubt, terms in DOUBT_DETAILS.items()
    )
    return _WARNINGS_HEAD + "".join(warnings) + _DOUBTS_HEAD + "".join(doubts)


def generated():
    return {
        **{ROOT / f"tidlperf/schemas/{kind}.json": schema(cls, kind) for kind, cls in SCHEMAS.items()},
        ROOT / "docs/findings.md": findings_page(),
        ROOT / "docs/warnings.md": warnings_page(),
        ROOT / "docs/columns.md": columns_page(),
        ROOT / "tidlperf/ticket/printed_words.txt": printed_words(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
