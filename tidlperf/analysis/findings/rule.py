"""What a rule is, and what it can look at."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tidlperf.model.types import Model
from tidlperf.result.notice import Datum, Evidence
from tidlperf.result.sentences import fill
from tidlperf.result.types import Figures, Finding, Layer, LayerKey
from tidlperf.units import layer_list, millis, percent, to_ms

STAKE = 0.03
LEAST_CYCLES = 10_000


@dataclass(frozen=True)
class Hit:
    layers: Sequence[Layer] = ()
    saving: float | None = None  # in one call of each of `layers`; without layers, in one inference
    evidence: Evidence = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)  # pieces of its sentences, which are no evidence
    of_several_networks: bool = False


class Context:
    """One network. `label` gives a layer's label in the whole report."""

    def __init__(self, figures: Figures, model: Model, label: Callable[[LayerKey], str], networks_in_log: int) -> None:
        self.figures, self.model, self.label, self.networks_in_log = figures, model, label, networks_in_log
        # Floors say what the hardware could do, not what a layer takes, so no rule may call a layer slow by them.
        layers = [] if figures.estimate_basis == "floor" else figures.ranked()
        self.layers = [layer for layer in layers if figures.source == "measured" or not layer.estimate_implausible]
        self.total = sum(
            network.total_cycles if network.complete else max(network.total_cycles, network.reference_cycles or 0)
            for network in figures.networks
        )
        self.explained: set[LayerKey] = set()

    def unexplained(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.key not in self.explained]

    def matters(self, cycles: float, stake: float = STAKE) -> bool:
        return cycles >= max(LEAST_CYCLES, stake * self.total)

    def hit(self, layers: Sequence[Layer], saving: float, stake: float = STAKE, **evidence: Datum) -> Hit | None:
        """A hit, if enough time is at stake."""
        return Hit(layers, saving, evidence) if layers and self.matters(saving * calls_of(layers), stake) else None


def calls_of(layers: Sequence[Layer]) -> float:
    """How often an inference calls these layers, on average by their time."""
    cycles = sum(layer.cycles for layer in layers)
    return sum(layer.cycles_per_inference for layer in layers) / cycles if cycles else 1


def above_floor(layers: Iterable[Layer]) -> int:
    return sum(max(0, layer.cycles - (layer.floor_cycles or 0)) for layer in layers)


Check = Callable[[Context], Hit | None]


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`message` and `action` are filled from a hit's evidence, and from `layers`, `ms` and `share` of its layers."""

    code: str
    title: str
    when: str
    message: str
    action: str
    source: str
    basis: Literal["documented", "inferred"]
    check: Check
    explains: bool = False  # it names the cause, so later rules skip its layers

    def apply(self, context: Context) -> Finding | None:
        hit = self.check(context)
        if hit is None:
            return None
        cycles = round(sum(layer.cycles_per_inference for layer in hit.layers))
        evidence = hit.evidence | ({"cycles": cycles} if hit.layers else {})
        words = (
            evidence
            | hit.words
            | {
                "layers": layer_list([context.label(layer.key) for layer in hit.layers]),
                "ms": f"{millis(to_ms(cycles, context.figures.clock.mhz))} ms",
                "share": percent(cycles / (context.total or 1), 0),
            }
        )
        if self.explains:
            context.explained.update(layer.key for layer in hit.layers)
        message = fill(self.message, words)
        return Finding(
            code=self.code,
            title=self.title,
            message=message[0].upper() + message[1:] if self.message.startswith("{layers}") else message,
            action=fill(self.action, words),
            source=self.source,
            basis=self.basis,
            layers=tuple(layer.id for layer in hit.layers),
            layer_subgraphs=tuple(layer.subgraph for layer in hit.layers),
            max_saving_cycles=None if hit.saving is None else round(hit.saving * calls_of(hit.layers)),
            network=None if hit.of_several_networks else 0,
            evidence=evidence,
        )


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
                )
            )
            return check

        return register
