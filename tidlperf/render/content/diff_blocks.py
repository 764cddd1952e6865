"""A difference as blocks: the answer, then the layers that explain it."""

from collections import Counter
from collections.abc import Iterator

from tidlperf.comparison.diff import LEAST_TOTAL_CHANGE
from tidlperf.comparison.types import Difference, LayerChange, Side, Step
from tidlperf.render.content import phrases
from tidlperf.render.content.blocks import Block, Line, warning_lines
from tidlperf.render.content.grids import Grid
from tidlperf.render.content.text import keep_end, short_name
from tidlperf.units import UNKNOWN, count, listing, millis, plural

_CLOCKS = {"option": "given", "log": "from the log", "soc": "the SoC's default", "assumed": "assumed"}
_ALIGNED_BY = {"name": "by name", "shape": "by kind and shape in order", "id": "by id"}


def signed_ms(value: float) -> str:
    return f"{value:+,.3f}" if abs(value) >= 0.0005 else "0.000"


def signed_percent(change: float | None) -> str:
    return "" if change is None else f"{change:+.1%}" if abs(change) >= 0.0005 else "0.0%"


def title(difference: Difference) -> str:
    both = difference.after.inputs, difference.before.inputs
    parts = 2 if phrases.input_names(both[0]) == phrases.input_names(both[1]) else 1
    return " against ".join(phrases.input_names(inputs, parts) or "estimates" for inputs in both)


def verdict(difference: Difference) -> str:
    change = f"{signed_percent(difference.change)} ({signed_ms(difference.delta_ms)} ms)"
    if difference.verdict == "unknown":
        enough = f"{difference.frames_needed} a side would do"
        return f"Unknown: {change}, but the frames are too few to tell it from noise. {enough}."
    if difference.verdict == "same":
        small = abs(difference.change) < LEAST_TOTAL_CHANGE
        return f"Same: {change} is " + (
            "under the 1% that counts." if small else "not told from noise by these frames."
        )
    return f"{difference.verdict.capitalize()}: {change}."


def sides(difference: Difference) -> Grid:
    def row(label: str, side: Side) -> list[str]:
        frames = plural(side.frames, "frame") if side.frames else "estimate"
        return [
            label,
            f"{millis(side.total_ms)} ms",
            f"{count(side.total_cycles)} cycles",
            f"{frames}, {side.clock.mhz:g} MHz ({_CLOCKS[side.clock.source]})",
        ]

    return Grid([""] * 4, "lrrl", [row("Before", difference.before), row("After", difference.after)])


def layer_label(difference: Difference, subgraph: int, layer: LayerChange) -> str:
    ids = " to ".join(str(value) for value in dict.fromkeys((layer.before_id, layer.after_id)) if value is not None)
    ids += {"added": " new", "removed": " old"}.get(layer.verdict, "")
    return f"{subgraph + 1}:{ids}" if len(difference.subgraphs) > 1 else ids


def layer_cells(difference: Difference, subgraph: int, layer: LayerChange) -> list[str]:
    return [
        layer_label(difference, subgraph, layer),
        short_name(layer.name) or layer.kind or "",
        count(layer.before_cycles),
        count(layer.after_cycles),
        signed_ms(layer.delta_ms),
        signed_percent(layer.change),
        layer.verdict,
    ]


def step_label(difference: Difference, step: Step) -> str:
    if step.what == "layer" and step.subgraph is not None and step.index is not None:
        layer = difference.subgraphs[step.subgraph].layers[step.index]
        label = layer_label(difference, step.subgraph, layer)
        return f"{keep_end(short_name(layer.name), 28)} ({label})" if layer.name else f"layer {label}"
    if step.what == "kind" and step.index is not None:
        return difference.by_type[step.index].kind
    return f"all others ({step.count:,})" if step.what == "others" else "residue"


def steps(difference: Difference) -> Grid:
    """The rows add up to the change in the total."""
    by_kind = any(step.what == "kind" for step in difference.steps)
    headers = ["Layer", "Kind" if by_kind else "Name", "Before", "After", "Change ms", "Change", "Verdict"]
    grid = Grid(headers, "rnrrrrl")
    for step in difference.steps:
        row = ["", step_label(difference, step), "", "", signed_ms(step.delta_ms), "", ""]
        if step.what == "layer" and step.subgraph is not None and step.index is not None:
            row = layer_cells(difference, step.subgraph, difference.subgraphs[step.subgraph].layers[step.index])
        elif step.what == "kind" and step.index is not None:
            kind = difference.by_type[step.index]
            row[2:4] = (
                UNKNOWN if value is None else f"{millis(value)} ms" for value in (kind.before_ms, kind.after_ms)
            )
        grid.rows.append(row)
    return grid.without_empty_columns()


def subgraphs(difference: Difference) -> Grid:
    rows = [
        [item.name, count(item.before_cycles), count(item.after_cycles), signed_percent(item.change), item.verdict]
        for item in difference.subgraphs
    ]
    return Grid(["Subgraph", "Before", "After", "Change", "Verdict"], "nrrrl", rows).without_empty_columns()


def facts(difference: Difference) -> Iterator[tuple[str, str]]:
    layers = [layer for subgraph in difference.subgraphs for layer in subgraph.layers]
    if difference.basis == "network":
        yield "Totals", "of the network, not of the layers, because several cores ran them"
    if layers:
        verdicts = Counter(layer.verdict for layer in layers)
        needed = (
            f"; {difference.frames_needed_for_layers} frames a side would settle them" if verdicts["unknown"] else ""
        )
        yield "Layers", ", ".join(f"{number:,} {name}" for name, number in verdicts.most_common()) + needed
        ways = Counter(layer.aligned_by for layer in layers if layer.aligned_by)
        yield "Aligned", ", ".join(f"{number:,} {_ALIGNED_BY[way]}" for way, number in ways.most_common())
    for word in ("added", "removed"):
        located = ((i, layer) for i, subgraph in enumerate(difference.subgraphs) for layer in subgraph.layers)
        if labels := [layer_label(difference, i, layer).split()[0] for i, layer in located if layer.verdict == word]:
            yield word.capitalize(), listing(labels, 12)
    for label, findings in (("New", difference.findings_added), ("Gone", difference.findings_removed)):
        yield from ((label, f"finding: {finding.title}. {finding.message}") for finding in findings)


def diff_blocks(difference: Difference) -> list[Block]:
    blocks: list[Block] = [
        [Line(title(difference), "title"), *warning_lines(list(difference.warnings))],
        [Line(verdict(difference), "heading"), sides(difference)],
        [subgraphs(difference)] if len(difference.subgraphs) > 1 else [],
        [steps(difference)] if difference.steps else [],
        [Line(text, label=label) for label, text in facts(difference)],
    ]
    return [block for block in blocks if block]
