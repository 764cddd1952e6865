"""A difference as blocks: the answer, then the layers that explain it."""

from collections import Counter
from collections.abc import Iterator

from tidlperf.comparison.significance import LEAST_TOTAL_CHANGE
from tidlperf.comparison.totals import leading
from tidlperf.comparison.types import Difference, LayerChange, Side, Step, TotalChange
from tidlperf.model.names import first_name
from tidlperf.render.content import phrases
from tidlperf.render.content.blocks import Block, Line, warning_lines
from tidlperf.render.content.grids import Grid
from tidlperf.render.content.naming import Names
from tidlperf.render.content.section_changes import section_changes
from tidlperf.render.content.text import keep_end, short_name
from tidlperf.result.doubts import TOTAL_NAMES
from tidlperf.units import count, giga, listing, millis, plural, signed_ms, signed_percent

_SECTIONS_ON_SCREEN = 6
_CLOCKS = {"option": "given", "log": "from the log", "soc": "the SoC's default", "assumed": "assumed"}
TOTAL_LABELS = {"layers": "Layers", "network": "Network", "parts": "With copy-in", "call": "Call"}
_ALIGNED_BY = {"name": "by name", "shape": "by kind and shape in order", "id": "by id"}


def title(difference: Difference) -> str:
    both = difference.after.inputs, difference.before.inputs
    parts = 2 if phrases.input_names(both[0]) == phrases.input_names(both[1]) else 1
    sides = difference.after, difference.before
    return " against ".join(side.label or phrases.input_names(side.inputs, parts) or "estimates" for side in sides)


def lead(difference: Difference) -> TotalChange:
    return leading(difference.totals, "network" if difference.basis == "network" else "layers")


def _work_verdict(difference: Difference) -> str:
    before, after = difference.before.macs, difference.after.macs
    if not (before and after):
        return "Unknown: a build lacks a subgraph's netLog, so its MACs are not all known."
    if before == after:
        return f"The same MACs: {giga(after)} GMACs."
    direction = "More" if after > before else "Less"
    return f"{direction} work: {signed_percent(difference.change)}, from {giga(before)} to {giga(after)} GMACs."


def verdict(difference: Difference) -> str:
    if not difference.same_part:
        return "Unknown: the two sides are not of the same subgraphs."
    if difference.basis == "work":
        return _work_verdict(difference)
    total = lead(difference)
    change = f"{signed_percent(total.change)} ({signed_ms(total.after_ms - total.before_ms)} ms)"
    said = f"{total.verdict.capitalize()}: {change} in {TOTAL_NAMES[total.total]}"
    if not (difference.before.frames or difference.after.frames):
        said += ", by the compiler's estimates"
        return f"{said}, but that rests on an implausible one." if total.verdict == "unknown" else f"{said}."
    if total.verdict == "same":
        small = abs(total.change) < LEAST_TOTAL_CHANGE
        return f"{said} is " + ("under the 1% that counts." if small else "within the noise of these frames.")
    return f"{said}, but {_why_unknown(total, difference)}" if total.verdict == "unknown" else f"{said}."


def _why_unknown(total: TotalChange, difference: Difference) -> str:
    if not total.measured_alike:
        return "the two sides were measured by different timers."
    if not (difference.before.frames and difference.after.frames):
        return "one side is an estimate, and the other a measurement."
    if total.p_value is not None:
        return "the frames vary too much to prove it. Capture more."
    if total.total != "call" and min(difference.before.frames, difference.after.frames) < difference.frames_needed:
        return f"the frames are too few to tell it from noise. {difference.frames_needed} a side would do."
    return "each side has only one figure for it, so it may be noise."


def totals(difference: Difference) -> Grid:
    grid = Grid(headers=["Total", "Before ms", "After ms", "Change ms", "Change", "Verdict"], align="lrrrrl")
    for total in difference.totals:
        grid.rows.append(
            [
                TOTAL_LABELS[total.total] if difference.before.frames or difference.after.frames else "Estimate",
                millis(total.before_ms),
                millis(total.after_ms),
                signed_ms(total.after_ms - total.before_ms),
                signed_percent(total.change),
                total.verdict if total.measured_alike else "unlike timers",
            ]
        )
    return grid


def captures(difference: Difference) -> list[tuple[str, str]]:
    def described(side: Side) -> str:
        frames = plural(side.frames, "frame") if side.frames else "estimate"
        return f"{count(side.total_cycles)} cycles, {frames}, {side.clock.mhz:g} MHz ({_CLOCKS[side.clock.source]})"

    return [("Before", described(difference.before)), ("After", described(difference.after))]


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
    if step.what == "calls":
        return "more calls" if step.delta_ms > 0 else "fewer calls"
    return f"all others ({step.count:,})" if step.what == "others" else "left over"


def steps(difference: Difference) -> Grid:
    """The rows add up to the change in the total."""
    by_kind = any(step.what == "kind" for step in difference.steps)
    named = ["Kind", "Before ms", "After ms"] if by_kind else ["Name", "Old cycles", "New cycles"]
    grid = Grid(headers=["Layer", *named, "Change ms", "Change", "Verdict"], align="rnrrrrl")
    names = Names(first_name(layer.name) for subgraph in difference.subgraphs for layer in subgraph.layers)
    for step in difference.steps:
        if step.what == "residue":
            if signed_ms(step.delta_ms) == signed_ms(0):
                continue
            grid.footer = "Left over: the layers' medians do not add up exactly to the total's."
        row = ["", step_label(difference, step), "", "", signed_ms(step.delta_ms), "", ""]
        if step.what == "layer" and step.subgraph is not None and step.index is not None:
            layer = difference.subgraphs[step.subgraph].layers[step.index]
            row = layer_cells(difference, step.subgraph, layer)
            row[1] = names.alone(first_name(layer.name)) or row[1]
        elif step.what == "kind" and step.index is not None:
            kind = difference.by_type[step.index]
            row[2:4] = millis(kind.before_ms), millis(kind.after_ms)
        grid.rows.append(row)
    if not any(row[0] and row[1] for row in grid.rows) and not by_kind:  # no layer has a name
        grid.rows = [[row[0] or row[1], "", *row[2:]] for row in grid.rows]
    return grid.without_empty_columns()


def shows_subgraphs(difference: Difference) -> bool:
    return len(difference.subgraphs) > 1 and difference.basis != "work" and difference.same_part


def subgraphs(difference: Difference) -> Grid:
    rows = [
        [item.name, count(item.before_cycles), count(item.after_cycles), signed_percent(item.change), item.verdict]
        for item in difference.subgraphs
    ]
    return Grid(
        headers=["Subgraph", "Old cycles", "New cycles", "Change", "Verdict"], align="nrrrl", rows=rows
    ).without_empty_columns()


def facts(difference: Difference) -> Iterator[tuple[str, str]]:
    layers = [layer for subgraph in difference.subgraphs for layer in subgraph.layers]
    yield from () if difference.basis == "work" else captures(difference)
    if difference.basis == "network":
        yield "Verdict", "of the network's total, since the layers' sum on several cores is not the latency"
    if layers:
        verdicts = Counter(layer.verdict for layer in layers)
        untested = any(layer.verdict == "unknown" and layer.p_value is None for layer in layers)
        untested &= bool(difference.before.frames and difference.after.frames)
        needed = f"; {difference.frames_needed_for_layers} frames a side would settle them" if untested else ""
        yield "Layers", ", ".join(f"{number:,} {name}" for name, number in verdicts.most_common()) + needed
        ways = Counter(layer.aligned_by for layer in layers if layer.aligned_by)
        yield "Aligned", ", ".join(f"{number:,} {_ALIGNED_BY[way]}" for way, number in ways.most_common())
    for word in ("added", "removed"):
        located = ((i, layer) for i, subgraph in enumerate(difference.subgraphs) for layer in subgraph.layers)
        if labels := [layer_label(difference, i, layer).split()[0] for i, layer in located if layer.verdict == word]:
            yield word.capitalize(), listing(labels, 12)
    for label, findings in (("Found now", difference.findings_added), ("Gone now", difference.findings_removed)):
        yield from ((label, f"{finding.title}. {finding.message}") for finding in findings)


def diff_blocks(difference: Difference) -> list[Block]:
    by_section = section_changes(difference, _SECTIONS_ON_SCREEN)
    blocks: list[Block] = [
        [Line(title(difference), "title"), *warning_lines(list(difference.warnings))],
        [Line(verdict(difference), "heading"), *([totals(difference)] if difference.totals else [])],
        [subgraphs(difference)] if shows_subgraphs(difference) else [],
        [by_section] if by_section.rows and len(difference.sections) > 1 else [],
        [steps(difference)] if any(step.explains for step in difference.steps) else [],
        [Line(text, label=label) for label, text in facts(difference)],
    ]
    return [block for block in blocks if block]
