"""What a rule is, and what it can look at."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, field

from tidlperf import layer_types
from tidlperf.analysis.findings.fixes import Fix, refused_with, spelt
from tidlperf.analysis.kinds import kind_of
from tidlperf.messages import Datum, Evidence, Message, fill, words
from tidlperf.model.types import Model, ModelLayer, Release
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Application, Finding
from tidlperf.profile.types import Layer, LayerKey
from tidlperf.records import recast
from tidlperf.units import layer_list, millis, percent

_ASK_TI = "To ask TI, send the output of {tidlperf ticket}."
BY_ESTIMATES = "By the compiler's estimates: "
STAKE = 0.03
LEAST_CYCLES = 10_000
# Which time a saving comes out of. Savings from the same time overlap, and those of slow frames leave the median alone.
# One that is a share of each layer is taken from whatever the others leave of it.
Pool = Literal["layers", "share-of-layers", "overhead", "arm", "slow-frames", "application"]
SavingOf = Callable[[Layer], float]  # in one call of that layer


class Hit(Struct, frozen=True, kw_only=True):
    layers: Sequence[Layer] = ()
    saving_of: SavingOf | None = None
    least_saving_of: SavingOf | None = None  # where a lower bound can be derived
    may_save_more: bool = False
    saving: float | None = None  # in one inference, for a hit with no layers
    evidence: Evidence = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)  # pieces of its sentences, which are no evidence
    fix: Fix | None = None  # where this model needs another than its rule's, or its own values
    since: Release | None = None  # where that needs a later release than its options do
    of_several_networks: bool = False
    stake: float = 0  # cycles that may be at stake, by which a hit with no saving is ranked


class Context:
    """What a rule may know of one network."""

    def __init__(
        self,
        profile: Profile,
        model: Model,
        *,
        beside: Sequence[Profile],
        application: Application | None,
        networks_in_log: int,
        has_arm_profile: bool,
    ) -> None:
        """`beside` are the other networks that are known to run on its board."""
        self.profile, self.model, self.beside, self.application = profile, model, beside, application
        self.networks_in_log, self.has_arm_profile = networks_in_log, has_arm_profile
        sound = [layer for layer in profile.layers if profile.origin.measured or not layer.estimate_implausible]
        # For rules that call a layer slow, and for rules that only need to know what it is.
        self.layers = sound if profile.origin.has_times else []
        self.structure = sound if profile.origin.has_times else _every_operator(profile)
        self.total = max(profile.total_cycles, 0 if profile.complete else profile.reference_cycles or 0)
        self.explained: set[LayerKey] = set()
        self.fired: set[str] = set()  # the codes of earlier findings

    def unexplained(self, layers: Iterable[Layer] | None = None) -> list[Layer]:
        return [layer for layer in (self.layers if layers is None else layers) if layer.key not in self.explained]

    def sources_of(self, layer: Layer) -> list[ModelLayer]:
        known = self.profile.subgraph_of(layer.key).by_id
        return [known[source] for source in layer.inputs or () if source in known]

    @cached_property
    def readers(self) -> dict[LayerKey, list[Layer]]:
        """The model's own layers that read each layer's output. One that gives an output, such as a score, has none."""
        readers: dict[LayerKey, list[Layer]] = {}
        for layer in self.structure:
            if layer.type in layer_types.ADDED_BY_TIDL:
                continue
            for source in layer.inputs or ():
                readers.setdefault(LayerKey(layer.key.subgraph, source), []).append(layer)
        return readers

    def matters(self, cycles: float, stake: float = STAKE) -> bool:
        return cycles >= max(LEAST_CYCLES, stake * self.total)

    def hit(
        self,
        layers: Sequence[Layer],
        saving_of: SavingOf,
        stake: float = STAKE,
        fix: Fix | None = None,
        **evidence: Datum,
    ) -> Hit | None:
        """A hit, if enough time is at stake. Where no layer has a time, a hit with no saving."""
        if not self.profile.origin.has_times:
            return Hit(layers=layers, evidence=evidence, fix=fix, stake=len(layers)) if layers else None
        saving = sum(saving_of(layer) * layer.calls_per_inference for layer in layers)
        if not self.matters(saving, stake):
            return None
        return Hit(layers=layers, saving_of=saving_of, evidence=evidence, fix=fix)


def _every_operator(profile: Profile) -> list[Layer]:
    """Every operator, even one with no floor, as layers whose figures are never read."""
    unread = dict.fromkeys(("cycles", "ms", "table_ms", "share", "cumulative_share"), 0)
    layers = []
    for layer in profile.operators.values():
        if isinstance(layer, Layer):
            layers.append(layer)
        else:
            layers.append(recast(layer, Layer, **unread, network=profile.number, kind=kind_of(layer)))
    return layers


def all_of(layer: Layer) -> int:
    return layer.cycles


def above_floor(layer: Layer) -> int:
    return max(0, layer.cycles - (layer.floor_cycles or 0))


def outside_kernel(layer: Layer) -> int:
    return layer.cycles - layer.breakdown.kernel if layer.breakdown else 0


def _by_layer(layers: Sequence[Layer], saving_of: SavingOf | None) -> tuple[int, ...]:
    """Each layer's saving in one inference."""
    if saving_of is None:
        return ()
    return tuple(round(saving_of(layer) * layer.calls_per_inference) for layer in layers)


Check = Callable[[Context], Hit | None]


class Found(Struct, frozen=True):
    finding: Finding
    stake: float
    pool: Pool


class Rule(Struct, frozen=True, kw_only=True):
    """A rule's sentences are filled from a hit's evidence, and from `layers`, `ms` and `share` of its layers.

    `cost` is both figures after a colon, or nothing where the layers have no time.
    """

    code: str
    title: str
    when: str
    message: str
    fix: Fix
    source: str
    check: Check
    remedy: str = ""  # a step to take with tidlperf itself
    basis: Literal["documented", "inferred"] = "documented"
    explains: bool = False  # it names a layer's own cause, so later rules skip that layer
    pool: Pool = "layers"
    leads: bool = False  # it stands first in the table, whatever it saves

    def advice(self, fix: Fix, evidence: Mapping[str, Any], *, in_ticket: bool, note: str) -> Message:
        """A ticket is the question to TI, and so does not advise asking."""
        steps = [self.remedy, "" if fix.needs or in_ticket else _ASK_TI]
        action = fix.action
        if not action and not note:
            action = f"{fix.change}." if fix.change else "There is no known fix for this."
        advice = Message(words(action, evidence), words(" ".join(filter(None, steps)), evidence))
        return advice.then(Message((note,) if note else ()))

    def apply(self, context: Context, *, in_ticket: bool) -> Found | None:
        if (hit := self.check(context)) is None:
            return None
        profile = context.profile
        cycles = round(sum(layer.cycles_per_inference for layer in hit.layers))
        timed = bool(hit.layers) and profile.origin.has_times
        evidence = hit.evidence | ({"cycles": cycles} if timed else {})
        ms = f"{millis(profile.ms(cycles))} ms"
        share = percent(cycles / (context.total or 1), 0)
        cost = f": {ms}, {share} of the time" if timed else ""
        known = evidence | hit.words | {"ms": ms, "share": share, "cost": cost}
        known["layers"] = layer_list([layer.label for layer in hit.layers])
        context.fired.add(self.code)
        if self.explains:
            context.explained.update(layer.key for layer in hit.layers)
        text = re.sub(r"(?<=\.)  +", " ", fill(self.message, known)).strip()  # a piece may be empty
        if self.message.startswith("{layers}"):
            text = text[0].upper() + text[1:]
        savings = _by_layer(hit.layers, hit.saving_of)
        least_savings = _by_layer(hit.layers, hit.least_saving_of)
        saving = None
        if savings:
            saving = sum(savings)
        elif hit.saving is not None:
            saving = round(hit.saving)
        fix = hit.fix or self.fix
        ready = spelt(fix, context.model, hit.since)
        finding = Finding(
            code=self.code,
            title=self.title,
            message=BY_ESTIMATES + text if timed and not profile.origin.measured else text,
            action=self.advice(fix, known, in_ticket=in_ticket, note=ready.note),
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
            options=ready.options,
            paste=ready.paste,
            since=ready.since,
            refused_with=refused_with(fix, context.model),
        )
        return Found(finding, hit.stake if saving is None else saving, self.pool)


class Rules(list[Rule]):
    def add(self, code: str, title: str, **fields: Any) -> Callable[[Check], Check]:
        """Makes a rule of the function below it. The fields are those of `Rule`."""

        def register(check: Check) -> Check:
            self.append(Rule(code=code, title=title, check=check, **fields))
            return check

        return register
