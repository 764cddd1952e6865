"""What to try. Each module holds rules; adding one means writing one function or one row there."""

from tidlperf.analysis.findings import arm_side, layer_advice, network, on_chip, thread_use, yardsticks
from tidlperf.analysis.findings.rule import Context, Rule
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


def find(figures: Figures, model: Model) -> tuple[Finding, ...]:
    """Largest possible saving first; those whose saving is unknown follow."""
    context = Context(figures, model)
    findings = [finding for rule in RULES if (finding := rule.apply(context))]
    return tuple(sorted(findings, key=lambda finding: -(finding.max_saving_cycles or 0)))
