"""Writes the files that follow from the code: schemas, reference pages and a word list. Tests hold them current."""

import json
from pathlib import Path

import msgspec
from printed_words import printed_words
from warnings_page import warnings_page

from tidlperf.analysis.findings import RULES, thread_use
from tidlperf.analysis.findings.referral import ASK_TI
from tidlperf.result.sentences import fill
from tidlperf.saved import KINDS

ROOT = Path(__file__).parents[1]
_PLACEHOLDERS = {
    "advice": "If its tensors are in DDR and the twins' are not, set "
    "advanced_options:high_resolution_optimization = 1, or make them smaller. " + ASK_TI,
    "cores": "the core count",
    "passes": ["the pass that fits"],
    "settings": "see the settings below",
}
_FINDINGS_HEAD = """\
# Findings

<!-- Written by scripts/generate.py from tidlperf/analysis/findings. -->

A finding has a code, its evidence, its layers, the most that it could save, an action and a source. The one with
most at stake comes first. That is its saving; for many nodes on Arm that nothing timed, it is a guess that Arm is ten
times slower than the C7x. The terminal shows three, and HTML and JSON show all.

- **A saving is a bound, not a promise.** Unless a rule says otherwise, it is the layers' cycles above their floor, or
  above the yardstick that the rule names. Savings may overlap. Confirm a change with [`tidlperf diff`](comparing.md).
- **The thresholds are ours**: TI gives none. "The time" is the layers' total, or the network's where rows are
  missing. A rule about layers needs 10,000 cycles and 3% of the time at stake, unless it states another share.
- **Documented** advice is from TI's documents or importer. **Inferred** advice is our reasoning.
- Once a rule has named a layer's own cause, the weaker rules after it leave that layer alone. A cause that the whole
  network shares, such as 16 bits, does not hide a layer that is slow beside its like.
- **With no trace**, the rules run on the compiler's estimates, and say so. Without those, the rules that need only the
  model's structure fire whenever their layers are there, with no saving.
- Option and pass names move between releases. A pass belongs to TI's `tidl_onnx_model_optimizer`.
- Sources go by their names in release 11.2. Before it, the options are in `examples/osrt_python/README.md`, the
  operators in `supported_ops_rts_versions.md`, and the other documents' names begin with `tidl_fsg_`.
"""


def schema(cls, kind):
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"tidlperf {kind}"}
    generated = msgspec.json.schema(cls)
    generated["$defs"].get("Layer", {"required": ["subgraph_index"]})["required"].remove("subgraph_index")
    return json.dumps(head | generated, indent=1) + "\n"


def findings_page():
    sections = [
        f"\n## `{rule.code}`\n\n- **When:** {rule.when}.\n- **Try:** {fill(rule.action, _PLACEHOLDERS)}\n"
        f"- **Source:** {rule.source} ({rule.basis}).\n"
        for rule in RULES
    ]
    settings = "".join(f"- {setting}\n" for _, setting in thread_use.SETTINGS)
    tail = f"\n## Thread settings\n\nA finding on threads names those of the libraries that were loaded:\n\n{settings}"
    return _FINDINGS_HEAD + "".join(sections) + tail


def generated():
    return {
        **{ROOT / f"tidlperf/schemas/{kind}.json": schema(cls, kind) for cls, kind in KINDS.items()},
        ROOT / "docs/findings.md": findings_page(),
        ROOT / "docs/warnings.md": warnings_page(),
        ROOT / "tidlperf/ticket/printed_words.txt": printed_words(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
