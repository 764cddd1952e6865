"""The explorer's two subjects: a report's time, and a diff's change."""

from collections.abc import Sequence

from tidlperf.comparison.types import Difference
from tidlperf.model.names import best_name
from tidlperf.render.content import diff_blocks, phrases
from tidlperf.render.content.layer_facts import Fact, table_facts
from tidlperf.render.content.naming import Names
from tidlperf.render.graph import changed, timed
from tidlperf.render.page.explorer import Facts, Lens
from tidlperf.result.types import Layer, Result
from tidlperf.units import UNKNOWN, count, giga, millis, percent, shape, signed_ms, signed_percent


def by_time(result: Result) -> Lens:
    layers, names = result.ranked(), Names(map(best_name, result.layers))
    if not result.has_times:
        layers.sort(key=lambda layer: -(layer.macs or 0))
    counters = list(dict.fromkeys(name for layer in layers for name in layer.counters))
    by_id = [subgraph.by_id() for subgraph in result.subgraphs]

    def total_of(own: Sequence[Layer]) -> str:
        if not result.has_times:
            return f"{giga(sum((layer.macs or 0) * layer.calls_per_inference for layer in own))} GMACs"
        if len({result.network_of(layer) for layer in own}) > 1:
            return "of several networks"
        ms, share = sum(layer.ms * layer.calls_per_inference for layer in own), sum(layer.share for layer in own)
        network = result.network_of(own[0])
        whole = result.name_if_several(network) or "the time"
        whole = whole if result.networks[network].complete else "the surviving rows"
        return f"{millis(ms)} ms{'' if result.source == 'measured' else ' (estimated)'}, {percent(share)} of {whole}"

    def section_facts(place: int) -> Facts:
        section = result.sections[place]
        known = {"GMACs": giga(section.macs), "MMA use": percent(section.mma_use, 0), "Main kind": section.kind}
        return [(label, text) for label, text in known.items() if text and text != UNKNOWN]

    return Lens(
        result=result,
        layers=layers,
        label_of=lambda layer: result.label(layer.key),
        facts_of=lambda layer: table_facts(
            result, layer, by_id[layer.subgraph], names.alone(best_name(layer)), counters
        ),
        total_of=total_of,
        section_facts=section_facts,
        look_of=timed.look_by_time(result),
        legend=timed.timing_legend(on_arm=bool(result.arm_nodes)),
        notes=list(filter(None, [phrases.share_note(result)])),
        first=sorted(layers, key=lambda layer: -layer.cycles_per_inference) if result.has_times else layers,
        first_heading="Slowest layers" if result.has_times else "Layers with most work",
    )


def by_change(difference: Difference) -> Lens:
    merged = changed.merged(difference)
    result, changes = merged.result, merged.changes
    layers = sorted(
        (layer for layer in result.layers if layer.key in changes), key=lambda own: -abs(changes[own.key].delta_ms)
    )
    names, sections = Names(map(best_name, layers)), {section.name: section for section in difference.sections}
    moved = [layer for layer in layers if changes[layer.key].verdict != "same"]
    places = {subgraph.after_index: place for place, subgraph in enumerate(difference.subgraphs)}

    def facts_of(layer: Layer) -> list[Fact | None]:
        change = changes[layer.key]
        said = {"Kind": layer.kind, "Name": names.alone(best_name(layer)), "Verdict": change.verdict}
        more = {
            "Section": layer.section,
            "Output shape": layer.output_shape and shape(layer.output_shape),
            "Aligned by": change.aligned_by,
        }
        cycles = {"Cycles before": change.before_cycles, "Cycles after": change.after_cycles}
        return [
            *(Fact(label, text) if text else None for label, text in said.items()),
            Fact("Change ms", signed_ms(change.delta_ms), change.delta_ms),
            None if change.change is None else Fact("Change", signed_percent(change.change), change.change),
            *(None if number is None else Fact(label, count(number), number) for label, number in cycles.items()),
            *(Fact(label, text, minor=True) if text else None for label, text in more.items()),
        ]

    def section_facts(place: int) -> Facts:
        if not (own := sections.get(result.sections[place].name)):
            return []
        return [
            ("Before", f"{millis(own.before_ms)} ms"),
            ("After", f"{millis(own.after_ms)} ms"),
            ("Verdict", own.verdict),
        ]

    return Lens(
        result=result,
        layers=layers,
        label_of=lambda layer: diff_blocks.layer_label(difference, places[layer.subgraph], changes[layer.key]),
        facts_of=facts_of,
        total_of=lambda own: f"change {signed_ms(sum(changes[layer.key].delta_ms for layer in own))} ms",
        section_facts=section_facts,
        look_of=merged.look_of,
        legend=changed.change_legend(),
        notes=["The widths and the graph are of the newer build, with the layers that were removed drawn in."],
        first=moved,
        first_heading="Largest changes" if moved else "No layer changed",
        featured=merged.featured(),
        with_findings=False,
    )
