"""What a rule is, and what it can look at.

A rule's check looks at one network's `Context`. If it sees its problem it returns a `Hit`, which `Rule.apply` words as
a finding. A layer's floor is the fewest cycles in which the hardware could run it.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, field

from tidlperf import layer_types
from tidlperf.analysis.findings.fixes import Fix, conflicting_options, write_fix_for_tools
from tidlperf.analysis.kinds import kind_of
from tidlperf.messages import Datum, Evidence, Message, fill_template, template_pieces
from tidlperf.model.types import Model, ModelLayer, Release
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Application, Finding
from tidlperf.profile.types import Layer, LayerKey
from tidlperf.records import recast
from tidlperf.units import layer_list, millis, percent

_ASK_TI = "To ask TI, send the output of {tidlperf ticket}."
BY_ESTIMATES_PREFIX = "By the compiler's estimates: "
LEAST_SHARE = 0.03  # the share of a network's time that a finding must concern, unless its rule says otherwise
LEAST_CYCLES = 10_000  # and the cycles, however small the network
# The part of the time that a saving comes out of. Savings from one pool overlap, so they cannot simply be added up.
# A "slow-frames" saving does not move the median. A "share-of-layers" saving applies to what the other savings leave.
Pool = Literal["layers", "share-of-layers", "overhead", "arm", "slow-frames", "application"]
SavingOf = Callable[[Layer], float]  # in one call of that layer


class Hit(Struct, frozen=True, kw_only=True):
    """What a rule's check found. The rule makes a finding of it."""

    layers: Sequence[Layer] = ()
    saving_of: SavingOf | None = None
    least_saving_of: SavingOf | None = None  # where a lower bound can be derived
    may_save_more: bool = False  # the saving is no upper bound
    saving: float | None = None  # in one inference, for a hit with no layers
    evidence: Evidence = field(default_factory=dict)
    template_words: dict[str, str] = field(default_factory=dict)  # not stored as evidence
    fix: Fix | None = None  # replaces the rule's own fix, for this model
    since: Release | None = None  # the first release with the fix, if that is later than its options alone need
    of_several_networks: bool = False
    ranking_cycles: float = 0  # cycles that may be at stake, by which a hit with no saving is ranked


class Context:
    """What a rule may know of one network."""

    def __init__(
        self,
        profile: Profile,
        model: Model,
        *,
        other_networks_on_board: Sequence[Profile],
        application: Application | None,
        networks_in_log: int,
        has_arm_profile: bool,
    ) -> None:
        self.profile = profile
        self.model = model
        self.other_networks_on_board = other_networks_on_board
        self.application = application
        self.networks_in_log = networks_in_log
        self.has_arm_profile = has_arm_profile
        # `layers` holds the layers with a believable time, slowest first. It is for rules that call a layer slow.
        # `layers_timed_or_not` is for rules that only look at types and shapes.
        self.layers: list[Layer] = []
        if profile.origin.has_times:
            self.layers = [
                layer for layer in profile.layers if profile.origin.measured or not layer.estimate_implausible
            ]
            self.layers_timed_or_not = self.layers
        else:
            self.layers_timed_or_not = _every_operator(profile)
        self.total_cycles = profile.total_cycles
        if not profile.complete:  # the table lacks rows, but the runtime's own timer still includes their cycles
            self.total_cycles = max(self.total_cycles, profile.reference_cycles or 0)
        self.explained_layer_keys: set[LayerKey] = set()  # the layers whose cause an earlier finding has named
        self.earlier_finding_codes: set[str] = set()

    def unexplained_layers(self, layers: Iterable[Layer] | None = None) -> list[Layer]:
        """The layers, by default the timed ones, whose cause no earlier finding has named."""
        if layers is None:
            layers = self.layers
        return [layer for layer in layers if layer.key not in self.explained_layer_keys]

    def layers_feeding(self, layer: Layer) -> list[ModelLayer]:
        """The layers that feed this one."""
        by_id = self.profile.subgraph_of(layer.key).layers_by_id
        return [by_id[source] for source in layer.inputs or () if source in by_id]

    @cached_property
    def readers_by_layer(self) -> dict[LayerKey, list[Layer]]:
        """For each layer, the layers that read its output.

        Layers that TIDL adds do not count as readers. So a layer that only gives an output of the model has no entry.
        """
        readers: dict[LayerKey, list[Layer]] = {}
        for layer in self.layers_timed_or_not:
            if layer.type in layer_types.ADDED_BY_TIDL:
                continue
            for source in layer.inputs or ():
                readers.setdefault(LayerKey(layer.key.subgraph, source), []).append(layer)
        return readers

    def is_worth_a_finding(self, cycles: float, least_share: float = LEAST_SHARE) -> bool:
        """Whether so many cycles are worth a finding: at least that share of the network's time."""
        return cycles >= max(LEAST_CYCLES, least_share * self.total_cycles)

    def hit(
        self,
        layers: Sequence[Layer],
        saving_of: SavingOf,
        least_share: float = LEAST_SHARE,
        fix: Fix | None = None,
        **evidence: Datum,
    ) -> Hit | None:
        """A hit on these layers, or None if it would save under `least_share` of the network's time.

        If the profile has no times, no saving can be worked out. Any layer then makes a hit, and hits are ranked by
        their number of layers.
        """
        if not self.profile.origin.has_times:
            if not layers:
                return None
            return Hit(layers=layers, evidence=evidence, fix=fix, ranking_cycles=len(layers))
        saving = sum(saving_of(layer) * layer.calls_per_inference for layer in layers)
        if not self.is_worth_a_finding(saving, least_share):
            return None
        return Hit(layers=layers, saving_of=saving_of, evidence=evidence, fix=fix)


def _every_operator(profile: Profile) -> list[Layer]:
    """Every operator as a `Layer`, for a profile with no times.

    An operator with no floor has no figures at all. It gets zeros as placeholders, which no rule reads.
    """
    no_figures = dict.fromkeys(("cycles", "ms", "table_ms", "share", "cumulative_share"), 0)
    layers = []
    for layer in profile.operator_layers.values():
        if isinstance(layer, Layer):
            layers.append(layer)
        else:
            layers.append(recast(layer, Layer, **no_figures, network=profile.number, kind=kind_of(layer)))
    return layers


def all_cycles(layer: Layer) -> int:
    """All of the layer's cycles, as a saving."""
    return layer.cycles


def cycles_above_floor(layer: Layer) -> int:
    """The layer's cycles above its floor, or all of them where the floor is unknown."""
    return max(0, layer.cycles - (layer.floor_cycles or 0))


def cycles_outside_kernel(layer: Layer) -> int:
    """The layer's cycles outside its kernel. 0 where it has no breakdown."""
    return layer.cycles - layer.breakdown.kernel if layer.breakdown else 0


def _savings_by_layer(layers: Sequence[Layer], saving_of: SavingOf | None) -> tuple[int, ...]:
    """Each layer's saving in one inference."""
    if saving_of is None:
        return ()
    return tuple(round(saving_of(layer) * layer.calls_per_inference) for layer in layers)


Check = Callable[[Context], Hit | None]


class RankedFinding(Struct, frozen=True):
    """A finding, with what it takes to rank it and to merge it with others."""

    finding: Finding
    ranking_cycles: float  # what it is ranked by: its saving in cycles, or else the hit's guess
    pool: Pool


class Rule(Struct, frozen=True, kw_only=True):
    """One kind of finding: how to detect it, how to word it, and what to do about it.

    `message` and the fix's action are templates, filled from the hit's evidence and words. They may also use {layers},
    {ms} and {share} for the hit's layers. {cost} reads ": 2 ms, 10% of the time", or is empty if they have no time.
    """

    code: str  # stable, since scripts and the manual look it up
    title: str  # the problem, in a few words
    when: str  # the condition in words, for the manual
    message: str  # the evidence, as a report gives it
    fix: Fix
    source: str  # a constant of `sources`: the TI document behind the rule, or OWN_COMPARISON if there is none
    check: Check
    remedy: str = ""  # a step to take with tidlperf itself
    basis: Literal["documented", "inferred"] = "documented"
    explains_its_layers: bool = False  # it names a layer's own cause, so later rules skip that layer
    pool: Pool = "layers"
    is_listed_first: bool = False  # it stands first in the table, whatever it saves

    def advice(self, fix: Fix, evidence: Mapping[str, Any], *, in_ticket: bool, note: str) -> Message:
        """What to do: the fix's action, then any step to take with tidlperf, then the `note`.

        With no known fix, the advice is to ask TI. A ticket leaves that out, since it is already the question to TI.
        """
        steps = [self.remedy] if self.remedy else []
        has_known_fix = bool(fix.needs)
        if not (has_known_fix or in_ticket):
            steps.append(_ASK_TI)
        action = fix.action
        if not action and not note:
            action = f"{fix.change}." if fix.change else "There is no known fix for this."
        advice = Message(template_pieces(action, evidence), template_pieces(" ".join(steps), evidence))
        return advice.followed_by(Message((note,) if note else ()))

    def _text(self, values: Mapping[str, Any], *, by_estimates: bool) -> str:
        """The rule's message, filled in with the values."""
        # An empty value between two sentences leaves two spaces.
        text = re.sub(r"(?<=\.)  +", " ", fill_template(self.message, values)).strip()
        if self.message.startswith("{layers}"):  # that list begins with "layer" in lower case
            text = text[0].upper() + text[1:]
        return BY_ESTIMATES_PREFIX + text if by_estimates else text

    def apply(self, context: Context, *, in_ticket: bool) -> RankedFinding | None:
        """The rule's finding on this network, if it has one. Later rules learn of it through the context."""
        hit = self.check(context)
        if hit is None:
            return None
        context.earlier_finding_codes.add(self.code)
        if self.explains_its_layers:
            context.explained_layer_keys.update(layer.key for layer in hit.layers)
        profile = context.profile
        cycles = round(sum(layer.cycles_per_inference for layer in hit.layers))
        has_timed_layers = bool(hit.layers) and profile.origin.has_times
        ms = f"{millis(profile.ms(cycles))} ms"
        share = percent(cycles / (context.total_cycles or 1), 0)
        evidence = dict(hit.evidence)
        cost = ""
        if has_timed_layers:
            evidence["cycles"] = cycles
            cost = f": {ms}, {share} of the time"
        labels = layer_list([layer.label for layer in hit.layers])
        values = evidence | hit.template_words | {"ms": ms, "share": share, "cost": cost, "layers": labels}

        savings = _savings_by_layer(hit.layers, hit.saving_of)
        least_savings = _savings_by_layer(hit.layers, hit.least_saving_of)
        saving = None
        if savings:
            saving = sum(savings)
        elif hit.saving is not None:
            saving = round(hit.saving)
        fix = hit.fix or self.fix
        fix_for_tools = write_fix_for_tools(fix, context.model, hit.since)
        finding = Finding(
            code=self.code,
            title=self.title,
            message=self._text(values, by_estimates=has_timed_layers and not profile.origin.measured),
            action=self.advice(fix, values, in_ticket=in_ticket, note=fix_for_tools.note),
            source=self.source,
            basis=self.basis,
            keys=tuple(layer.key for layer in hit.layers),
            max_saving_cycles=saving,
            layer_savings=savings,
            min_saving_cycles=sum(least_savings) if least_savings else None,
            layer_min_savings=least_savings,
            may_save_more=hit.may_save_more,
            network=None if hit.of_several_networks else profile.number,
            evidence=evidence,
            needs=fix.needs,
            change=fix.change,
            options=fix_for_tools.options,
            paste=fix_for_tools.paste,
            since=fix_for_tools.since,
            refused_with=conflicting_options(fix, context.model),
        )
        return RankedFinding(finding, hit.ranking_cycles if saving is None else saving, self.pool)


class Rules(list[Rule]):
    def add(self, code: str, title: str, **fields: Any) -> Callable[[Check], Check]:
        """Makes a rule of the function below it. The fields are those of `Rule`."""

        def register(check: Check) -> Check:
            self.append(Rule(code=code, title=title, check=check, **fields))
            return check

        return register
