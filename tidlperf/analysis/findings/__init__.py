"""What to try. Each module holds rules; adding one means writing one function or one row there."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.findings import arm_side, layer_advice, memory, network, thread_use, unusually_slow
from tidlperf.analysis.findings.rule import Context, Found, Rule
from tidlperf.model.types import Model
from tidlperf.profile.result import Finding, Result

# A rule leaves alone the layers that an earlier one explains, so the specific come before the general.
RULES: tuple[Rule, ...] = (
    *layer_advice.RULES,
    *memory.ON_CHIP,
    *unusually_slow.RULES,
    *memory.RULES,
    *network.RULES,
    *unusually_slow.HINTS,
    *arm_side.RULES,
    *thread_use.RULES,
)


def find(result: Result, models: Sequence[Model], *, in_ticket: bool) -> tuple[Finding, ...]:
    """Of every network, each with its model. The one with most at stake is first."""
    kinds = Counter(file.kind for file in result.inputs)
    shapes = {tuple(frozenset(subgraph.by_id) for subgraph in profile.subgraphs) for profile in result.profiles}
    found: list[Found] = []
    for profile, model in zip(result.profiles, models, strict=True):
        # What is true of a whole run is said once, with its first network.
        if any(profile.threads == earlier.threads for earlier in result.profiles[: profile.number]):
            profile = replace(profile, threads=None)
        in_log = len(shapes) if kinds["trace"] == 1 and profile.number == 0 else 1
        context = Context(profile, model, networks_in_log=in_log, has_arm_profile="arm-profile" in kinds)
        found += filter(None, (rule.apply(context, in_ticket=in_ticket) for rule in RULES))
    return tuple(item.finding for item in sorted(found, key=lambda item: -item.stake))
