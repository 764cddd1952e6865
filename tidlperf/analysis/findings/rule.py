"""What a rule is, and what it can look at."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tidlperf.model.types import Model
from tidlperf.result.types import Evidence, Finding, Layer, Result
from tidlperf.units import layer_list, millis, percent, to_ms

Located = tuple[int, Layer]
STAKE = 0.03
LEAST_CYCLES = 10_000


@dataclass(frozen=True)
class Hit:
    layers: Sequence[Located] = ()
    saving: float | None = None
    evidence: Evidence = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)  # pieces of its sentences, which are no evidence


class Context:
    def __init__(self, result: Result, model: Model) -> None:
        self.result, self.model = result, model
        # A floor is no cost, so with floors alone no layer is slow.
        usable = result.estimate_basis != "floor"
        located = result.ranked() if usable else []
        self.layers = [item for item in located if result.source == "measured" or not item[1].estimate_implausible]
        self.total = sum(
            network.total_cycles if network.complete else max(network.total_cycles, network.reference_cycles or 0)
            for network in result.networks
        )
        self.explained: set[tuple[int, int]] = set()

    def unexplained(self) -> list[Located]:
        return [(index, layer) for index, layer in self.layers if (index, layer.id) not in self.explained]

    def matters(self, cycles: float, stake: float = STAKE) -> bool:
        return cycles >= max(LEAST_CYCLES, stake * self.total)

    def hit(
        self, layers: Sequence[Located], saving: float, stake: float = STAKE, **evidence: float | str
    ) -> Hit | None:
        """A hit, if enough time is at stake."""
        return Hit(layers, saving, evidence) if layers and self.matters(saving, stake) else None

    def label(self, located: Located) -> str:
        return self.result.layer_label(located[0], located[1].id)


def above_floor(layers: Iterable[Located]) -> int:
    return sum(max(0, layer.cycles - (layer.floor_cycles or 0)) for _, layer in layers)


Check = Callable[[Context], Hit | None]


@dataclass(frozen=True)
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
        cycles = sum(layer.cycles for _, layer in hit.layers)
        evidence = hit.evidence | ({"cycles": cycles} if hit.layers else {})
        words = (
            evidence
            | hit.words
            | {
                "layers": layer_list([context.label(item) for item in hit.layers]),
                "ms": f"{millis(to_ms(cycles, context.result.clock.mhz))} ms",
                "share": percent(cycles / (context.total or 1), 0),
            }
        )
        if self.explains:
            context.explained.update((index, layer.id) for index, layer in hit.layers)
        message = self.message.format(**words)
        return Finding(
            self.code,
            self.title,
            message[0].upper() + message[1:] if self.message.startswith("{layers}") else message,
            self.action.format(**words),
            self.source,
            self.basis,
            tuple(layer.id for _, layer in hit.layers),
            tuple(index for index, _ in hit.layers),
            None if hit.saving is None else round(hit.saving),
            evidence,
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
            self.append(Rule(code, title, when, message, action, source, basis, check, explains))
            return check

        return register
