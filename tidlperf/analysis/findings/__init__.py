"""What to try. Each module holds rules; adding one means writing one function or one row there."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import get_args

from msgspec.structs import replace

from tidlperf.analysis.findings import arm_side, around, layer_advice, memory, network, thread_use, unusually_slow
from tidlperf.analysis.findings.experiments import experiments_for
from tidlperf.analysis.findings.optimizer_calls import is_optimizer_call, is_qdq, optimizer_call
from tidlperf.analysis.findings.rule import Context, Found, Rule
from tidlperf.board.releases import version_named
from tidlperf.model.types import Model, Release
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Finding, Needs, OptionValue, Result
from tidlperf.profile.types import LayerKey

# A rule leaves alone the layers that an earlier one explains, so the specific come before the general.
RULES: tuple[Rule, ...] = (
    *around.RULES,
    *layer_advice.RULES,
    *memory.ON_CHIP,
    *unusually_slow.RULES,
    *memory.RULES,
    *network.RULES,
    *unusually_slow.HINTS,
    *arm_side.RULES,
    *thread_use.RULES,
)
BY_CODE = {rule.code: rule for rule in RULES}
_LEADING = [rule.code for rule in RULES if rule.leads]
_SMALL = 0.1  # of the largest saving


def with_advice(result: Result, models: Sequence[Model], *, in_ticket: bool) -> Result:
    """The result with the findings and the experiments of every network, each with its model."""
    kinds = Counter(file.kind for file in result.inputs)
    shapes = {tuple(frozenset(subgraph.by_id) for subgraph in profile.subgraphs) for profile in result.profiles}
    found: list[Found] = []
    contexts = []
    for profile, model in zip(result.profiles, models, strict=True):
        # What is true of a whole run is said once, with its first network.
        if any(profile.threads == earlier.threads for earlier in result.profiles[: profile.number]):
            profile = replace(profile, threads=None)
        context = Context(
            profile,
            _with_version(model, profile),
            beside=_beside(result, profile),
            application=result.application if profile.diagnosis in (None, "no-table") else None,
            networks_in_log=len(shapes) if kinds["trace"] == 1 and profile.number == 0 else 1,
            has_arm_profile="arm-profile" in kinds,
        )
        contexts.append(context)
        applied = [rule.apply(context, in_ticket=in_ticket) for rule in _rules_for(profile)]
        found += _one_for_each_change(item for item in applied if item)
    findings = tuple(_with_whole_calls(in_table_order([(item.finding, item.stake) for item in found]), contexts))
    experiments = tuple(experiment for context in contexts for experiment in experiments_for(context, findings))
    return replace(result, findings=findings, experiments=experiments)


def _rules_for(profile: Profile) -> Iterable[Rule]:
    """ONNX nodes do not show what TIDL makes of them, so nothing is said of those."""
    if profile.conditions.layer_source == "onnx":
        return ()
    return arm_side.RULES if profile.conditions.layer_source == "deployed-onnx" else RULES


def _with_version(model: Model, profile: Profile) -> Model:
    """A bench's recording and a saved report name the release without the network's file."""
    return replace(model, net_version=model.net_version or version_named(profile.environment.tools_release))


def _with_whole_calls(findings: Iterable[Finding], contexts: Sequence[Context]) -> Iterator[Finding]:
    """Each call of the optimizer starts from the original file, so it repeats the passes of the rows above."""
    passes: list[dict[str, OptionValue]] = [{} for _ in contexts]
    since: list[Release] = [() for _ in contexts]
    in_qdq = [is_qdq(context.model) for context in contexts]
    for finding in findings:
        number = finding.network
        if number is not None and finding.since and is_optimizer_call(finding.paste):
            passes[number] |= finding.options
            since[number] = max(since[number], tuple(map(int, finding.since.split("."))))
            finding = replace(finding, paste=optimizer_call(passes[number], contexts[number].model, since[number]))
        if number is not None and in_qdq[number]:  # a saved report lacks the nodes that show it
            finding = replace(finding, evidence=finding.evidence | {"model_form": "QDQ"})
        yield finding


def _beside(result: Result, profile: Profile) -> list[Profile]:
    in_turns = {number for turns in result.in_turns if profile.number in turns.networks for number in turns.networks}
    placed = (
        other
        for other in result.profiles
        if other.number in in_turns or (other.rate_hz and profile.rate_hz) or other.cores != profile.cores
    )
    return [other for other in placed if other.number != profile.number]


def _one_for_each_change(found: Iterable[Found]) -> Iterator[Found]:
    """Findings that one change answers are one. The finding with the most layers supplies the title and the fix."""
    alike: dict[Hashable, list[Found]] = {}
    for item in found:
        alike.setdefault((item.finding.change or item.finding.code, item.finding.paste, item.pool), []).append(item)
    for items in alike.values():
        main, *others = sorted(items, key=lambda item: -len(item.finding.keys))
        if not others:
            yield main
            continue
        savings: dict[LayerKey, int] = {}
        for finding in (item.finding for item in (main, *others)):
            for key, saving in zip(finding.keys, finding.layer_savings or repeat(0), strict=False):
                savings[key] = max(savings.get(key, 0), saving)
        more = (item.finding.message for item in others if not set(item.finding.keys) <= set(main.finding.keys))
        finding = replace(main.finding, keys=tuple(savings), message=" ".join([main.finding.message, *more]))
        if finding.layer_savings:
            finding = replace(finding, layer_savings=tuple(savings.values()), max_saving_cycles=sum(savings.values()))
        if finding.layer_min_savings:  # the layers that were added come last
            added = len(savings) - len(finding.layer_min_savings)
            finding = replace(finding, layer_min_savings=finding.layer_min_savings + (0,) * added)
        yield replace(main, finding=finding, stake=finding.max_saving_cycles or main.stake)


def in_table_order(staked: Sequence[tuple[Finding, float]]) -> tuple[Finding, ...]:
    """Changes go by their cost, and then by what is at stake. A small one waits for the large, however cheap it is."""
    largest = max((stake for finding, stake in staked if finding.needs), default=0)

    def place(entry: tuple[Finding, float]) -> tuple[bool, bool, int, float]:
        finding, stake = entry
        if finding.code in _LEADING:
            return False, False, -1, _LEADING.index(finding.code)
        if not finding.needs:
            return True, False, 0, -stake
        return False, stake < _SMALL * largest, get_args(Needs).index(finding.needs), -stake

    return tuple(finding for finding, _ in sorted(staked, key=place))
