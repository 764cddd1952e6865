"""What to try. Each module holds rules; adding one means writing one function or one row there."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import get_args

from msgspec.structs import replace

from tidlperf.analysis.findings import arm_side, around, layer_advice, memory, network, thread_use, unusually_slow
from tidlperf.analysis.findings.experiments import experiments_for
from tidlperf.analysis.findings.optimizer_calls import is_optimizer_call, optimizer_call
from tidlperf.analysis.findings.rule import Context, RankedFinding, Rule
from tidlperf.board.releases import version_of_release
from tidlperf.model.types import Model, Release
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Finding, FixEffort, OptionValue, Result
from tidlperf.profile.types import LayerKey

# A rule leaves alone the layers that an earlier one explains, so the specific come before the general.
RULES: tuple[Rule, ...] = (
    *around.RULES,
    *layer_advice.RULES,
    *memory.ON_CHIP_RULES,
    *unusually_slow.RULES,
    *memory.RULES,
    *network.RULES,
    *unusually_slow.HINT_RULES,
    *arm_side.RULES,
    *thread_use.RULES,
)
RULES_BY_CODE = {rule.code: rule for rule in RULES}
_LEADING = [rule.code for rule in RULES if rule.is_listed_first]
_SMALL_CHANGE = 0.1  # a change is small if its stake is under this share of the largest one


def with_advice(result: Result) -> Result:
    """The result with the findings and the experiments of every network."""
    in_ticket = result.redaction is not None
    contexts = [_context_of(profile, result) for profile in result.profiles]
    found: list[RankedFinding] = []
    for context in contexts:
        applied = [rule.apply(context, in_ticket=in_ticket) for rule in _rules_for(context.profile)]
        found += _one_for_each_change(item for item in applied if item)
    findings = tuple(_with_earlier_passes(_in_table_order(found), contexts))
    experiments = tuple(experiment for context in contexts for experiment in experiments_for(context, findings))
    return replace(result, findings=findings, experiments=experiments)


def _context_of(profile: Profile, result: Result) -> Context:
    """What the rules may know of one network.

    Facts about a whole run, such as its threads, go only to its first network, so that their findings appear once.
    """
    file_kinds = Counter(file.kind for file in result.inputs)
    if any(profile.threads == earlier.threads for earlier in result.profiles[: profile.number]):
        profile = replace(profile, threads=None)
    networks_in_log = 1
    if file_kinds["trace"] == 1 and profile.number == 0:
        # Networks count as different only if the ids of their layers differ.
        layer_ids = {
            tuple(frozenset(subgraph.layers_by_id) for subgraph in other.subgraphs) for other in result.profiles
        }
        networks_in_log = len(layer_ids)
    has_run = profile.diagnosis in (None, "no-table")  # any other diagnosis says that it did not run on the C7x
    return Context(
        profile,
        _with_version(profile.model, profile),
        other_networks_on_board=_networks_beside(result, profile),
        application=result.application if has_run else None,
        networks_in_log=networks_in_log,
        has_arm_profile="arm-profile" in file_kinds,
    )


def _rules_for(profile: Profile) -> Iterable[Rule]:
    """The rules that apply, which depends on what describes the network's layers.

    ONNX nodes do not show which layers TIDL makes of them, so no rule on layers applies. A deployed model still shows
    which nodes run on Arm, and an uncompiled one does not.
    """
    if profile.conditions.layer_source == "onnx":
        return ()
    return arm_side.RULES if profile.conditions.layer_source == "deployed-onnx" else RULES


def _with_version(model: Model, profile: Profile) -> Model:
    """The model with its release filled in from the recording, for when no *_net.bin file gave it."""
    return replace(model, net_version=model.net_version or version_of_release(profile.environment.tools_release))


def _with_earlier_passes(findings: Iterable[Finding], contexts: Sequence[Context]) -> Iterator[Finding]:
    """The findings, where each call of TI's optimizer also runs the passes of the findings before it.

    Each call starts from the original ONNX file, so it would otherwise lose the earlier findings' edits.
    """
    # Both lists are indexed by the network's number.
    passes: list[dict[str, OptionValue]] = [{} for _ in contexts]
    releases_needed: list[Release] = [() for _ in contexts]
    for finding in findings:
        network = finding.network
        if network is None or not (finding.since and is_optimizer_call(finding.paste)):
            yield finding
            continue
        passes[network] |= finding.options
        release = tuple(map(int, finding.since.split(".")))
        releases_needed[network] = max(releases_needed[network], release)
        yield replace(finding, paste=optimizer_call(passes[network], contexts[network].model, releases_needed[network]))


def _networks_beside(result: Result, profile: Profile) -> list[Profile]:
    """The other networks that are known to run on this one's board.

    Any of three signs will do: the two take turns in a run, both have a rate of calls, or they are on different cores.
    """
    taking_turns_with_it = {
        number for turns in result.in_turns if profile.number in turns.networks for number in turns.networks
    }
    beside = []
    for other in result.profiles:
        both_have_rates = other.rate_hz and profile.rate_hz
        shares_the_board = other.number in taking_turns_with_it or both_have_rates or other.cores != profile.cores
        if shares_the_board and other.number != profile.number:
            beside.append(other)
    return beside


def _one_for_each_change(found: Iterable[RankedFinding]) -> Iterator[RankedFinding]:
    """The findings, with those that advise the same change merged into the one that has the most layers."""
    by_change: dict[Hashable, list[RankedFinding]] = {}
    for item in found:
        # A finding with no known fix has no `change`, so its own code keeps it apart from the others.
        change = (item.finding.change or item.finding.code, item.finding.paste, item.pool)
        by_change.setdefault(change, []).append(item)
    for items in by_change.values():
        main, *others = sorted(items, key=lambda item: -len(item.finding.keys))
        if not others:
            yield main
            continue
        finding = _merged(main.finding, [item.finding for item in others])
        yield replace(main, finding=finding, ranking_cycles=finding.max_saving_cycles or main.ranking_cycles)


def _merged(main: Finding, others: Sequence[Finding]) -> Finding:
    """`main` with the others' layers and sentences. A layer that several name keeps its largest saving."""
    savings: dict[LayerKey, int] = {}
    for finding in (main, *others):
        for key, saving in zip(finding.keys, finding.layer_savings or repeat(0), strict=False):
            savings[key] = max(savings.get(key, 0), saving)
    messages_on_more_layers = [finding.message for finding in others if not set(finding.keys) <= set(main.keys)]
    merged = replace(main, keys=tuple(savings), message=" ".join([main.message, *messages_on_more_layers]))
    if main.layer_savings:
        merged = replace(merged, layer_savings=tuple(savings.values()), max_saving_cycles=sum(savings.values()))
    if main.layer_min_savings:  # the layers that were added come last, and have no known least saving
        added = len(savings) - len(main.layer_min_savings)
        merged = replace(merged, layer_min_savings=main.layer_min_savings + (0,) * added)
    return merged


def _in_table_order(found: Sequence[RankedFinding]) -> list[Finding]:
    """The findings in the report's order: those whose rule leads, large changes, small changes, and then questions.

    A change is a finding with a fix, and a question is one without. Among the large changes, and among the small, the
    least effort comes first, and then the most cycles at stake.
    """
    leading = [item for item in found if item.finding.code in _LEADING]
    leading.sort(key=lambda item: _LEADING.index(item.finding.code))
    by_stake = sorted(
        (item for item in found if item.finding.code not in _LEADING), key=lambda item: -item.ranking_cycles
    )
    questions = [item for item in by_stake if not item.finding.needs]
    changes = [item for item in by_stake if item.finding.needs]
    # `FixEffort` lists the efforts from the least up. The sort is stable, so equal efforts stay ordered by stake.
    changes.sort(key=lambda item: get_args(FixEffort).index(item.finding.needs))
    largest_stake = max((item.ranking_cycles for item in found if item.finding.needs), default=0)
    large = [item for item in changes if item.ranking_cycles >= _SMALL_CHANGE * largest_stake]
    small = [item for item in changes if item.ranking_cycles < _SMALL_CHANGE * largest_stake]
    return [item.finding for item in (*leading, *large, *small, *questions)]
