"""What a rule is, and what it can look at."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import asdict

from tidlperf import layer_types
from tidlperf.analysis.layers.kinds import kind_of
from tidlperf.model.types import Model, ModelLayer
from tidlperf.result.notice import Datum, Evidence
from tidlperf.result.sentences import fill
from tidlperf.result.types import Figures, Finding, Layer, LayerKey
from tidlperf.units import layer_list, millis, percent, to_ms

STAKE = 0.03
LEAST_CYCLES = 10_000
# Which time a saving comes out of. Savings from the same time overlap, and those of slow frames leave the median alone.
Pool = Literal["layers", "overhead", "arm", "slow-frames"]
SavingOf = Callable[[Layer], float]  # in one call of that layer


class Hit(Struct, frozen=True, kw_only=True):
    layers: Sequence[Layer] = ()
    saving_of: SavingOf | None = None
    saving: float | None = None  # in one inference, for a hit with no layers
    evidence: Evidence = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)  # pieces of its sentences, which are no evidence
    of_several_networks: bool = False
    stake: float = 0  # cycles that may be at stake, by which a hit with no saving is ranked


class Context:
    """One network. `label` gives a layer's label in the whole report."""

    def __init__(self, figures: Figures, model: Model, label: Callable[[LayerKey], str], networks_in_log: int) -> None:
        self.figures, self.model, self.label, self.networks_in_log = figures, model, label, networks_in_log
        sound = [own for own in figures.ranked() if figures.source == "measured" or not own.estimate_implausible]
        # For rules that call a layer slow, and for rules that only need to know what it is.
        self.layers = sound if figures.has_times else []
        self.structure = sound if figures.has_times else _every_operator(figures)
        self.total = sum(
            network.total_cycles if network.complete else max(network.total_cycles, network.reference_cycles or 0)
            for network in figures.networks
        )
        self.explained: set[LayerKey] = set()
        self._by_id = [subgraph.by_id() for subgraph in figures.subgraphs]

    def unexplained(self, layers: Iterable[Layer] | None = None) -> list[Layer]:
        explained = self.explained
        return [own for own in (self.layers if layers is None else layers) if not (explained and own.key in explained)]

    def sources_of(self, layer: Layer) -> list[ModelLayer]:
        known = self._by_id[layer.subgraph]
        return [known[source] for source in layer.inputs or () if source in known]

    def matters(self, cycles: float, stake: float = STAKE) -> bool:
        return cycles >= max(LEAST_CYCLES, stake * self.total)

    def hit(self, layers: Sequence[Layer], saving_of: SavingOf, stake: float = STAKE, **evidence: Datum) -> Hit | None:
        """A hit, if enough time is at stake. Where no layer has a time, a hit with no saving."""
        if not self.figures.has_times:
            return Hit(layers=layers, evidence=evidence, stake=len(layers)) if layers else None
        saving = sum(saving_of(layer) * layer.calls_per_inference for layer in layers)
        return Hit(layers=layers, saving_of=saving_of, evidence=evidence) if self.matters(saving, stake) else None


def _every_operator(figures: Figures) -> list[Layer]:
    """Those with no floor too, as layers whose figures are never read."""
    return [
        layer
        if isinstance(layer, Layer)
        else Layer(**asdict(layer), cycles=0, ms=0, share=0, cumulative_share=0, subgraph=index, kind=kind_of(layer))
        for index, subgraph in enumerate(figures.subgraphs)
        for layer in subgraph.placed_layers
        if layer.type not in layer_types.NEVER_TIMED
    ]


def all_of(layer: Layer) -> int:
    return layer.cycles


def above_floor(layer: Layer) -> int:
    return max(0, layer.cycles - (layer.floor_cycles or 0))


def outside_kernel(layer: Layer) -> int:
    return layer.cycles - layer.breakdown.kernel if layer.breakdown else 0


Check = Callable[[Context], Hit | None]


class Found(Struct, frozen=True):
    finding: Finding
    stake: float


class Rule(Struct, frozen=True, kw_only=True):
    """`message` and `action` are filled from a hit's evidence, and from `layers`, `ms` and `share` of its layers.

    `cost` is both figures after a colon, or nothing where the layers have no time.
    """

    code: str
    title: str
    when: str
    message: str
    action: str
    source: str
    basis: Literal["documented", "inferred"]
    check: Check
    explains: bool = False  # it names a layer's own cause, so later rules skip that layer
    pool: Pool = "layers"

    def apply(self, context: Context) -> Found | None:
        hit = self.check(context)
        if hit is None:
            return None
        cycles = round(sum(layer.cycles_per_inference for layer in hit.layers))
        timed = bool(hit.layers) and context.figures.has_times
        evidence = hit.evidence | ({"cycles": cycles} if timed else {})
        ms, share = f"{millis(to_ms(cycles, context.figures.clock.mhz))} ms", percent(cycles / (context.total or 1), 0)
        words = (
            evidence | hit.words | {"ms": ms, "share": share, "cost": f": {ms}, {share} of the time" if timed else ""}
        )
        words["layers"] = layer_list([context.label(layer.key) for layer in hit.layers])
        if self.explains:
            context.explained.update(layer.key for layer in hit.layers)
        message = fill(self.message, words)
        message = message[0].upper() + message[1:] if self.message.startswith("{layers}") else message
        savings = [round(hit.saving_of(own) * own.calls_per_inference) for own in hit.layers] if hit.saving_of else []
        saving = sum(savings) if savings else None if hit.saving is None else round(hit.saving)
        finding = Finding(
            code=self.code,
            title=self.title,
            message=f"By the compiler's estimates: {message}" if timed and context.figures.estimate_basis else message,
            action=fill(self.action, words),
            source=self.source,
            basis=self.basis,
            layers=tuple(layer.id for layer in hit.layers),
            layer_subgraphs=tuple(layer.subgraph for layer in hit.layers),
            max_saving_cycles=saving,
            layer_savings=tuple(savings),
            network=None if hit.of_several_networks else 0,
            evidence=evidence,
        )
        return Found(finding, hit.stake if saving is None else saving)


class Rules(list[Rule]):
    def add(
        self,
        code: str,
        title: str,
        *,
        when: str,
        message: str,
        action: str,
        source: str,
        basis: Literal["documented", "inferred"] = "documented",
        explains: bool = False,
        pool: Pool = "layers",
    ) -> Callable[[Check], Check]:
        def register(check: Check) -> Check:
            self.append(
                Rule(
                    code=code,
                    title=title,
                    when=when,
                    message=message,
                    action=action,
                    source=source,
                    basis=basis,
                    check=check,
                    explains=explains,
                    pool=pool,
                )
            )
            return check

        return register
