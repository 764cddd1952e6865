"""What to try. Each module holds rules; adding one means writing one function or one row there."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.findings import arm_side, layer_advice, memory, network, on_chip, thread_use, yardsticks
from tidlperf.analysis.findings.rule import Context, Found, Rule
from tidlperf.analysis.joining import Place
from tidlperf.model.types import Model
from tidlperf.result.types import Figures, Finding

# A rule leaves alone the layers that an earlier one explains, so the specific come before the general.
RULES: tuple[Rule, ...] = (
    *layer_advice.RULES,
    *on_chip.RULES,
    *yardsticks.RULES,
    *memory.RULES,
    *network.RULES,
    *yardsticks.HINTS,
    *arm_side.RULES,
    *thread_use.RULES,
)


def find(
    each: Sequence[Figures], models: Sequence[Model], places: Sequence[Place], *, one_log: bool
) -> tuple[Finding, ...]:
    """Of every network. The one with most at stake is first."""
    shapes = {tuple(frozenset(subgraph.by_id()) for subgraph in figures.subgraphs) for figures in each}
    found: list[Found] = []
    for figures, model, place in zip(each, models, places, strict=True):
        # What is true of a whole run is said once, with its first network.
        if any(figures.threads == earlier.threads for earlier in each[: place.network]):
            figures = replace(figures, threads=None)
        context = Context(
            figures, model, place.label, networks_in_log=len(shapes) if one_log and not place.network else 1
        )
        found += [Found(place.moved(own.finding), own.stake) for rule in RULES if (own := rule.apply(context))]
    return tuple(own.finding for own in sorted(found, key=lambda own: -own.stake))
