"""What to try. Each module holds rules; adding one means writing one function or one row there."""

from collections.abc import Sequence
from dataclasses import replace

from tidlperf.analysis.findings import arm_side, layer_advice, network, on_chip, thread_use, yardsticks
from tidlperf.analysis.findings.rule import Context, Rule
from tidlperf.analysis.joining import Place
from tidlperf.model.types import Model
from tidlperf.result.types import Figures, Finding

# A rule leaves alone the layers that an earlier one explains, so the specific come before the general.
RULES: tuple[Rule, ...] = (
    *layer_advice.RULES,
    *on_chip.RULES,
    *yardsticks.RULES,
    *network.RULES,
    *yardsticks.HINTS,
    *arm_side.RULES,
    *thread_use.RULES,
)


def find(
    each: Sequence[Figures], models: Sequence[Model], places: Sequence[Place], *, one_log: bool
) -> tuple[Finding, ...]:
    """Of every network. The largest possible saving is first, and those whose saving is unknown follow."""
    shapes = {tuple(frozenset(subgraph.by_id()) for subgraph in figures.subgraphs) for figures in each}
    findings: list[Finding] = []
    for figures, model, place in zip(each, models, places, strict=True):
        # What is true of a whole run is said once, with its first network.
        if any(figures.threads == earlier.threads for earlier in each[: place.network]):
            figures = replace(figures, threads=None)
        context = Context(
            figures, model, place.label, networks_in_log=len(shapes) if one_log and not place.network else 1
        )
        findings += [place.moved(finding) for rule in RULES if (finding := rule.apply(context))]
    return tuple(sorted(findings, key=lambda finding: -(finding.max_saving_cycles or 0)))
