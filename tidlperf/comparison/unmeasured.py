"""Two builds with no trace. Estimates are held against estimates, and otherwise work against work."""

from collections.abc import Sequence

from msgspec.structs import fields, replace

from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.dividing import with_outlines
from tidlperf.analysis.sections.outline import outline_of
from tidlperf.comparison.significance import verdict_by_size
from tidlperf.comparison.types import Verdict
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph
from tidlperf.result.types import Layer, Result


def are_estimates(*results: Result) -> bool:
    """Estimates have no noise, so a change between them needs no test."""
    return all(result.estimate_basis == "compiler" for result in results)


def estimated_verdict(old: Sequence[Layer], new: Sequence[Layer], change: float | None, least: float) -> Verdict:
    """A change must also show without the implausible estimates."""
    verdict = verdict_by_size(change, least)
    before, after = (sum(layer.ms for layer in side if not layer.estimate_implausible) for side in (old, new))
    disowned = any(layer.estimate_implausible for layer in (*old, *new))
    if verdict == "same" or not disowned:
        return verdict
    return verdict if before and after and verdict_by_size(after / before - 1, least) == verdict else "unknown"


def by_work(*results: Result) -> bool:
    return all(result.source == "estimate" for result in results) and not are_estimates(*results)


def without_estimates(result: Result) -> Result:
    """As if its artifacts had no estimate for each layer, so that none is ever set beside the other side's floor."""
    if not result.has_times:
        return result

    def bare(layer: ModelLayer) -> ModelLayer:
        return replace(ModelLayer(**{own.name: getattr(layer, own.name) for own in fields(ModelLayer)}), estimate=None)

    network = result.networks[0]
    subgraphs = tuple(ModelSubgraph(own.name, tuple(map(bare, own.placed_layers))) for own in result.subgraphs)
    model = Model(name=network.name, subgraphs=subgraphs, settings=result.settings, inputs=result.inputs)
    options = Options(soc=result.soc.candidates[0] if result.soc else None)
    floors = analyze(Inputs(models=(model,), options=options)).result
    sound = not any(layer.estimate_implausible for layer in result.layers)
    total = (network.compiler_total_cycles or network.total_cycles) if sound else None
    floors = replace(
        floors,
        clock=result.clock,
        arm_nodes=result.arm_nodes,
        run_label=result.run_label,
        networks=(replace(floors.networks[0], compiler_total_cycles=total),),
    )
    return with_outlines(floors, [outline_of(result, 0)])
