"""A diff as a document: the answer, then the sections and layers that explain it. With its tables' columns.

A diff compares MACs where a side has no times for its layers. It has only floors, which are times at the
hardware's peak rates. A step is one bar of the waterfall, which divides the change among layers or kinds.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from tidlperf.comparison.diff import (
    DiffResult,
    GoneFinding,
    KindChange,
    LayerChange,
    NetworkDiff,
    SectionChange,
    SubgraphChange,
    WaterfallStep,
)
from tidlperf.comparison.judge import LEAST_TOTAL_CHANGE, TotalChange, doubts_spoiling_comparison
from tidlperf.comparison.significance import frames_needed
from tidlperf.messages import Audience
from tidlperf.model.names import familiar_name
from tidlperf.model.options import OptionChange
from tidlperf.notices import merge_across_runs
from tidlperf.profile.doubts import doubt_message
from tidlperf.profile.network import LEVEL_NAMES, Profile, TimeLevel
from tidlperf.units import comma_list, count, gmacs_text, millis, percent, plural, shape, signed_ms, signed_percent
from tidlperf.views import phrases
from tidlperf.views.budget import budget_lines
from tidlperf.views.builds import accuracies, option_change
from tidlperf.views.document import (
    CHANGE,
    COUNT,
    GMACS,
    INTEGER,
    KEY,
    LIST,
    MS,
    NAME,
    REAL,
    SIGNED_MS,
    TEXT,
    Block,
    Column,
    Columns,
    Document,
    Grid,
    Line,
    Sheet,
    View,
)
from tidlperf.views.grids import indented_section_names, largest_with_parents, section_anchors
from tidlperf.views.summary import sender_lines
from tidlperf.views.text import ShortNames, printable, truncate_start

_SECTIONS_ON_SCREEN = 6
_CHANGES_IN_THE_LEAD = 3  # the lead is a network's first line, which says what was changed in the build
_ALIGNED_BY = {"name": "by name", "shape": "by kind and shape in order", "id": "by id"}
LEVEL_LABELS: dict[TimeLevel, str] = {"layers": "Layers", "network": "Network", "parts": "With copy-in", "call": "Call"}


def layer_label(change: LayerChange) -> str:
    """A layer's id in a diff: `6 to 7` where it shifted, and `6 old` or `7 new` where one side lacks it."""
    first, last = change.sides[0], change.sides[-1]  # the layer before and after; the same if one side lacks it
    if change.verdict == "added":
        return f"{first.label} new"
    if change.verdict == "removed":
        return f"{first.label} old"
    return first.label if first.id == last.id else f"{first.label} to {last.id}"


def _work_change(section: SectionChange) -> str:
    if section.verdict in ("added", "removed"):
        return section.verdict
    if not (section.before_macs and section.after_macs):
        return ""
    return signed_percent(section.after_macs / section.before_macs - 1)


def _output_shape(change: LayerChange) -> str | None:
    dimensions = change.sides[-1].output_shape
    return shape(dimensions) if dimensions else None


_TIMES: list[Column[Any]] = [
    Column("before_ms", "Before ms", MS, "In one inference; missing where that side lacks it"),
    Column("after_ms", "After ms", MS, "The same, after"),
]
_DELTA: Column[Any] = Column("delta_ms", "Change ms", SIGNED_MS, "The change in one inference")
_CHANGE: Column[Any] = Column("change", "Change", CHANGE, "As a fraction: 0.1 is 10% slower")
_P_VALUE: Column[Any] = Column("p_value", None, REAL, "The test's p-value, if there are enough frames")
_VERDICT: Column[Any] = Column(
    "verdict", "Verdict", TEXT, "`slower`, `faster`, `same`, `unknown`, `added` or `removed`"
)
_NETWORK: Column[Any] = Column("network_name", None, TEXT, "The name of its network, on the after side")
_FIGURES = ("before_ms", "after_ms", "delta_ms", "change", "verdict")

TOTAL_CHANGES = Columns[TotalChange](
    Column(
        "level",
        "Total",
        TEXT,
        text=lambda total: "Estimate" if "estimate" in total.doubts else LEVEL_LABELS[total.level],
    ),
    *_TIMES,
    _DELTA,
    _CHANGE,
    replace(_VERDICT, text=lambda total: total.verdict if total.measured_alike else "unlike timers"),
)
NETWORK_CHANGES = Columns[NetworkDiff](
    Column("name", "Network", NAME, "Its name on the after side", lambda diff: diff.after.name),
    Column(
        "before_ms",
        "Before ms",
        MS,
        "Its latency, over as much of the call as both runs measured",
        lambda diff: diff.latency and diff.latency.before_ms,
    ),
    Column("after_ms", "After ms", MS, "The same, after", lambda diff: diff.latency and diff.latency.after_ms),
    Column(
        "latency_change",
        "Change",
        CHANGE,
        "The change in latency, as a fraction",
        lambda diff: diff.latency and diff.latency.change,
    ),
    Column(
        "latency_verdict",
        "Verdict",
        TEXT,
        "The verdict on that change",
        lambda diff: diff.latency and diff.latency.verdict,
    ),
    Column("change", None, CHANGE, "The change in its layers' total", lambda diff: diff.overall.change),
    Column("verdict", None, TEXT, "The verdict on that change", lambda diff: diff.overall.verdict),
)
SUBGRAPH_CHANGES = Columns[SubgraphChange](
    Column("name", "Subgraph", NAME),
    Column("before_cycles", "Old cycles", COUNT, value=lambda change: change.before and change.before.total_cycles),
    Column("after_cycles", "New cycles", COUNT, value=lambda change: change.after and change.after.total_cycles),
    _CHANGE,
    _VERDICT,
)
SECTION_CHANGES = Columns[SectionChange](
    Column("name", "Section", NAME, "As in a report"),
    Column("parent", None, TEXT, "Its parent section"),
    *_TIMES,
    replace(_DELTA, value=lambda section: section.comparable_delta_ms),
    _CHANGE,
    _P_VALUE,
    _VERDICT,
    Column("before_macs", "Before GMACs", GMACS, "Its multiply-accumulates"),
    Column("after_macs", "After GMACs", GMACS, "The same, after"),
    Column("work_change", "Change", CHANGE, text=_work_change),
    _NETWORK,
)
LAYER_CHANGES = Columns[LayerChange](
    Column("label", "Layer", KEY, value=layer_label),
    Column("subgraph", None, TEXT, "The name of its subgraph"),
    Column("before_id", None, INTEGER, "Missing where it was added", lambda change: change.before and change.before.id),
    Column("after_id", None, INTEGER, "Missing where it was removed", lambda change: change.after and change.after.id),
    Column("name", "Name", NAME, "Its name in the artifacts"),
    Column("kind", "Kind", TEXT, "As in a report"),
    Column(
        "before_cycles",
        "Old cycles",
        COUNT,
        "Its cycles in one call of its subgraph",
        lambda change: change.before and change.before.cycles,
    ),
    Column("after_cycles", "New cycles", COUNT, "The same, after", lambda change: change.after and change.after.cycles),
    _DELTA,
    _CHANGE,
    _P_VALUE,
    _VERDICT,
    Column("aligned_by", "Aligned by", TEXT, "`name`, `shape` or `id`"),
    Column("section", "Section", TEXT, value=lambda change: change.sides[-1].section),
    Column(
        "output_shape",
        "Output shape",
        TEXT,
        text=_output_shape,
    ),
    _NETWORK,
)
KIND_CHANGES = Columns[KindChange](Column("kind", "Kind", NAME), *_TIMES, _DELTA)
OPTION_CHANGES = Columns[OptionChange](
    Column("name", None, TEXT, "As ONNX Runtime's provider spells it"),
    Column("before", None, LIST, "A number or text; missing where it was not set"),
    Column("after", None, LIST, "The same, after"),
)


def layer_changes(diff: DiffResult) -> Sheet:
    layers = (layer for network in diff.networks for layer in network.layers)
    return LAYER_CHANGES.sheet(sorted(layers, key=lambda layer: -abs(layer.delta_ms)))


def accuracy_changes(diff: NetworkDiff) -> Sheet:
    before, after = diff.before.accuracy, diff.after.accuracy
    return Columns[str](
        Column("metric", None, TEXT, "Such as `top1`", str),
        Column("before", None, REAL, "Missing where that side lacks it", before.get),
        Column("after", None, REAL, "The same, after", after.get),
    ).sheet(list(before | after))


def section_changes(diff: DiffResult) -> Sheet:
    return SECTION_CHANGES.sheet([section for network in diff.networks for section in network.sections])


def change_columns_with_names(layers: Iterable[LayerChange]) -> Columns[LayerChange]:
    """The columns of layers' changes, and one more with the shortest names that tell these layers apart."""
    names = ShortNames(familiar_name(layer.name) for layer in layers)
    return LAYER_CHANGES.plus(
        Column("short_name", "Name", NAME, text=lambda layer: names.short_name(familiar_name(layer.name)) or layer.kind)
    )


def diff_document(diff: DiffResult, view: View) -> Document:
    """The diff's blocks. Of several networks, one that did not change gets only a row in the table of networks."""
    invalid, others = phrases.invalid_and_others(merge_across_runs(diff.warnings))
    blocks: Document = [
        [Line(diff_title(diff), "title"), *_senders_notes(diff), *phrases.alerts([*invalid, *others], view.audience)]
    ]
    several = has_several_networks(diff)
    if several:
        blocks.append([network_grid(diff)])
    detailed = [network for network in diff.networks if not (several and _is_the_same(network))]
    step_grid_by_network = step_grids(detailed)
    for network in detailed:
        first, *rest = answer(network, view.audience)
        lead: Block = [Line(first, "heading"), *map(Line, rest)]
        if network.totals:
            lead.append(total_grid(network))
        blocks.append(lead)
        blocks.append([*subgraph_grid(network)])
        by_section = section_grid(diff, network, _SECTIONS_ON_SCREEN)
        if by_section.rows and len(network.sections) > 1:
            blocks.append([by_section])
        if network.after.number in step_grid_by_network:
            blocks.append([step_grid_by_network[network.after.number]])
        blocks.append([*diff_facts(network)])
    blocks.insert(2, [*frame_lines(diff, view.audience)])  # after the title and the block that follows it
    return [block for block in blocks if block]


def _is_the_same(diff: NetworkDiff) -> bool:
    if _build_changes(diff):
        return False
    return diff.overall.verdict == "same" and diff.latency is not None and diff.latency.verdict == "same"


def _senders_notes(diff: DiffResult) -> list[Line]:
    """The lines on what the sender wrote and left out, for each side that is a ticket."""
    return list(dict.fromkeys(line for side in (diff.after, diff.before) for line in sender_lines(side)))


def frame_lines(diff: DiffResult, audience: Audience) -> list[Line]:
    """The application's frame, where both sides timed it, and the newer side's budget."""
    lines = budget_lines(diff.after, audience) if diff.after.budget else []
    lines = [replace(line, text=f"After: {line.text}") if line.label == "Budget" else line for line in lines]
    before, after = diff.before.application_ms, diff.after.application_ms
    if before and after:
        text = f"Its frame went from {before:,.1f} to {after:,.1f} ms. The comparison covers only the network."
        lines.insert(0, Line(text, label="App"))
    return lines


def has_several_networks(diff: DiffResult) -> bool:
    return not (diff.before.sole_profile and diff.after.sole_profile)


def diff_title(diff: DiffResult) -> str:
    """`AFTER against BEFORE`. Traces with the same file name are told apart by their folders."""
    same_file_names = phrases.input_names(diff.after.inputs) == phrases.input_names(diff.before.inputs)
    path_parts = 2 if same_file_names else 1
    names = []
    for side in (diff.after, diff.before):
        networks = comma_list(profile.name for profile in side.profiles)
        names.append(side.label or phrases.input_names(side.inputs, path_parts) or networks)
    return " against ".join(names)


def network_grid(diff: DiffResult) -> Grid:
    """The table of networks: those that both sides have, and then those that were added or removed."""
    grid = NETWORK_CHANGES.grid(diff.networks, NETWORK_CHANGES.screen_keys())
    for verdict, ms_header, profiles in (("added", "After ms", diff.added), ("removed", "Before ms", diff.removed)):
        for profile in profiles:
            cells = {"Network": profile.name, ms_header: millis(profile.latency_ms), "Verdict": verdict}
            grid.rows.append([cells.get(header, "") for header in grid.headers])
    levels = dict.fromkeys(LEVEL_NAMES[network.latency.level] for network in diff.networks if network.latency)
    return replace(grid, footer=f"The times cover {' or '.join(levels)}." if levels else None)


def answer(diff: NetworkDiff, audience: Audience) -> list[str]:
    """A network's first lines. The last is the headline on its latency.

    Before it stands the lead, if the build changed or accuracy is known, as in `tensor_bits 16 to 8: 40% faster`.
    """
    changes = _build_changes(diff)
    accuracy = accuracies(diff.before.accuracy, diff.after.accuracy)
    if not (changes or accuracy):
        return [headline(diff, audience)]
    effects = ", ".join([_effect_on_time(diff), *accuracy[:1]])
    if changes:
        # `comma_list` names one item over its limit rather than say "and 1 more", hence the - 1.
        lead = f"{comma_list(changes, _CHANGES_IN_THE_LEAD - 1)}: {effects}"
    else:
        lead = effects[0].upper() + effects[1:]
    return [phrases.with_network_name(diff.after, lead), headline(diff, audience)]


def _build_changes(diff: NetworkDiff) -> list[str]:
    """A text for each compile option, and each other fact about the build, that differs between the sides."""
    others = (f"{difference.what} {difference.before} to {difference.after}" for difference in diff.also_changed)
    return [*map(option_change, diff.options_changed), *others]


def _effect_on_time(diff: NetworkDiff) -> str:
    total = diff.latency
    if not (total and diff.covers_same_subgraphs) or total.verdict == "unknown" or total.change is None:
        return "change in time unknown"
    estimated = " by the compiler's estimates" if "estimate" in total.doubts else ""
    if total.verdict == "same":
        return f"the same time{estimated}"
    return f"{percent(abs(total.change), 0)} {total.verdict}{estimated}"


def headline(diff: NetworkDiff, audience: Audience) -> str:
    """The verdict on the latency, with any caveats.

    If a part of the latency got slower, such as the layers, that is named too, since a gate checks each part.
    """
    if not diff.covers_same_subgraphs:
        return phrases.with_network_name(diff.after, "Unknown: the two runs do not cover the same subgraphs.")
    if diff.compares_macs and not diff.latency:
        text = _work_headline(diff)
        if diff.sets_a_time_beside_a_floor:  # one side was measured, and the other has only floors
            text = f"{_measurement_and_floor(diff)} {text}"
        return phrases.with_network_name(diff.after, text)
    total = diff.judgement.latency
    times = f"from {millis(total.before_ms)} to {millis(total.after_ms)} ms"
    text = f"{total.verdict.capitalize()}: {signed_percent(total.change)} in {LEVEL_NAMES[total.level]}, {times}"
    text += _verdict_ending(total, min(diff.before.frames_used, diff.after.frames_used), audience)
    slower_parts = [part for part in diff.totals if part.verdict == "slower"]
    if slower_parts and total.verdict != "slower":
        text += f" But there is {signed_percent(slower_parts[0].change)} in {LEVEL_NAMES[slower_parts[0].level]}."
    # The verdict is on the median. A mean that grew clearly more than the median reveals some very slow frames.
    mean = total.mean
    if mean and not mean.is_noise and mean.growth >= (total.change or 0) + LEAST_TOTAL_CHANGE:
        text += f" But some frames are much slower, and the mean changed by {signed_percent(mean.growth)}."
    if (gain := diff.judgement.throughput_change) is not None:  # the batch size changed
        batches = f"a batch of {diff.after.batch}, not {diff.before.batch}"
        text += f" With {batches}, that is {signed_percent(gain)} in items per second."
    if diff.compares_macs:
        text += f" {_work_headline(diff)}"
    return phrases.with_network_name(diff.after, text)


def _verdict_ending(total: TotalChange, frames: int, audience: Audience) -> str:
    """The end of the headline's first sentence: why the verdict is "same" or "unknown", or just a full stop.

    `frames` is the number of traced frames on the side that has fewer.
    """
    if total.verdict != "unknown":
        if "estimate" in total.doubts:
            return ", by the compiler's estimates."
        if total.verdict != "same":
            return "."
        if abs(total.change or 0) < LEAST_TOTAL_CHANGE:
            return ", which is under the 1% threshold."
        return ", which is within the noise of these frames."
    if doubts := doubts_spoiling_comparison(total.doubts):  # the doubts that bear on a comparison, the gravest first
        return f", but {audience.say(doubt_message(doubts[0]))}"
    if total.p_value is not None:  # there were frames enough for the significance test, and it failed
        return ", but the frames vary too much to prove it. Capture more."
    # More traced frames would not help a whole call, whose times do not come from the trace's tables.
    if total.level != "call" and frames < frames_needed(tests=1):
        return (
            f", but there are too few frames to tell it from noise. {plural(frames_needed(tests=1), 'frame')} in "
            "each run would be enough."
        )
    return ", but each run has only one figure for it, so it may be noise."


def _measurement_and_floor(diff: NetworkDiff) -> str:
    """Both sides' figures, where one was measured and the other has only a floor. No percentage relates those."""
    layers = diff.judgement.totals["layers"]
    if diff.before.origin.measured:
        measured_side, measured_ms = "before", layers.before_ms
        floor_side, floor_ms = "after", layers.after_ms
    else:
        measured_side, measured_ms = "after", layers.after_ms
        floor_side, floor_ms = "before", layers.before_ms
    return (
        f"Unknown: only the {measured_side} side's layers were measured, at {millis(measured_ms)} ms. "
        f"The {floor_side} side has only a floor: {millis(floor_ms)} ms at the hardware's peak rates."
    )


def _work_headline(diff: NetworkDiff) -> str:
    """The sentence on the change in MACs, or on why that is unknown."""
    before, after = diff.before.macs, diff.after.macs
    if not (before and after) and diff.sets_a_time_beside_a_floor:
        return "To compare their MACs, both sides need their model's files."
    if not (before and after):
        return "Unknown: a build lacks a subgraph's netLog, so its MACs are not all known."
    if before == after:
        return f"The same MACs: {gmacs_text(after)} GMACs."
    direction = "More" if after > before else "Less"
    change = signed_percent(diff.overall.change)
    return f"{direction} work: {change}, from {gmacs_text(before)} to {gmacs_text(after)} GMACs."


def total_grid(diff: NetworkDiff) -> Grid:
    return TOTAL_CHANGES.grid(diff.totals, ("level", *_FIGURES))


def subgraph_grid(diff: NetworkDiff) -> list[Grid]:
    """The table of subgraphs, or no table for a lone subgraph, whose change is the total's."""
    if len(diff.subgraphs) <= 1 or not diff.covers_same_subgraphs or diff.compares_macs:
        return []
    return [SUBGRAPH_CHANGES.grid(diff.subgraphs, SUBGRAPH_CHANGES.by_key)]


def section_grid(whole: DiffResult, diff: NetworkDiff, most: int | None = None) -> Grid:
    """One network's table of sections. With `most`, only the largest changes, each with its parent sections.

    `whole` is the diff of all the networks, which gives the sections their links.
    """
    least_ms = LEAST_TOTAL_CHANGE * (diff.overall.before_ms or 0)

    def size_of_change(section: SectionChange) -> float:
        """The size of its change, in MACs or ms; 0 for one that is not worth showing."""
        if diff.compares_macs:
            return abs((section.after_macs or 0) - (section.before_macs or 0))
        is_small_and_unproven = section.verdict == "unknown" and abs(section.delta_ms) < least_ms
        if section.verdict == "same" or is_small_and_unproven:
            return 0
        return abs(section.delta_ms)

    if most:
        changed = [section for section in diff.sections if size_of_change(section)]
        most = min(most, len(changed))
    shown = largest_with_parents(diff.sections, size_of_change, most)
    rows = [replace(section, name=name) for section, name in zip(shown, indented_section_names(shown), strict=True)]
    if diff.compares_macs:
        return SECTION_CHANGES.grid(rows, ("name", "before_macs", "after_macs", "work_change"))
    grid = SECTION_CHANGES.grid(rows, ("name", *_FIGURES))
    anchors = section_anchors(whole.after)
    grid.links = [anchors.get((diff.after.number, section.name)) for section in shown]
    if rest := [section for section in diff.sections if section.parent is None and section not in shown]:
        same = ", the same" if all(section.verdict == "same" for section in rest) else ""
        rest_ms = sum(section.delta_ms for section in rest)
        grid.footer = f"{plural(len(rest), 'more section')}{same}: {signed_ms(rest_ms)} ms"
    return grid


def step_label(step: WaterfallStep) -> str:
    """The name of a waterfall's step: a layer, a kind of layer, a change in the calls, or what remains."""
    if isinstance(step.layer_or_kind, LayerChange):
        if not step.layer_or_kind.name:
            return f"layer {layer_label(step.layer_or_kind)}"
        name = printable(familiar_name(step.layer_or_kind.name))
        return f"{truncate_start(name, 28)} ({layer_label(step.layer_or_kind)})"
    if step.layer_or_kind:
        return step.layer_or_kind.kind
    if step.what == "calls":
        return "more calls" if step.delta_ms > 0 else "fewer calls"
    return f"all others ({step.count:,})" if step.what == "others" else "left over"


def shown_steps(diff: NetworkDiff) -> list[WaterfallStep]:
    """The waterfall's steps. The residue, which makes them add up to the total, is left out if it would show as 0."""
    return [step for step in diff.steps if step.what != "residue" or signed_ms(step.delta_ms) != signed_ms(0)]


def step_grids(networks: Iterable[NetworkDiff]) -> dict[int, Grid]:
    """A table for each network whose steps name a cause of the change, by the network's number on the newer side."""
    with_steps = [diff for diff in networks if any(step.names_a_cause for step in diff.steps)]
    grids = {diff.after.number: _step_grid(diff) for diff in with_steps}
    for diff in with_steps:
        if shown_steps(diff)[-1].what == "residue":
            grid = grids[diff.after.number]
            grid.footer = "Left over: the layers' medians do not add up exactly to the median of the total."
            break  # the footer is needed only once
    return grids


def _step_grid(diff: NetworkDiff) -> Grid:
    """The table of the kinds or layers that explain the change. Its rows add up to the change in the layers' total."""
    layers = [step.layer_or_kind for step in diff.steps if isinstance(step.layer_or_kind, LayerChange)]
    if kinds := [step.layer_or_kind for step in diff.steps if isinstance(step.layer_or_kind, KindChange)]:
        grid = KIND_CHANGES.grid(kinds, KIND_CHANGES.by_key)
    elif layers:
        keys = ("label", "short_name", "before_cycles", "after_cycles", "delta_ms", "change", "verdict")
        grid = change_columns_with_names(diff.layers).grid(layers, keys)
    else:
        grid = Grid(headers=["Layer", "Change ms"], align="rr", rows=[])
    # The alignment "n" marks the column of names.
    name_column = grid.align.index("n") if "n" in grid.align else 0
    for step in shown_steps(diff):
        if step.layer_or_kind is None:  # a step such as "all others" is no layer or kind, so it has no row yet
            cells = {grid.headers[name_column]: step_label(step), "Change ms": signed_ms(step.delta_ms)}
            grid.rows.append([cells.get(header, "") for header in grid.headers])
    return grid


def diff_facts(diff: NetworkDiff) -> Iterator[Line]:
    """The labelled lines under a network's tables."""
    changes = _build_changes(diff)
    if len(changes) > _CHANGES_IN_THE_LEAD:  # the network's first line could not name them all
        yield Line("; ".join(changes), label="Changed")
    accuracy = accuracies(diff.before.accuracy, diff.after.accuracy)
    if len(accuracy) > 1:  # the network's first line already has the first metric
        yield Line(", ".join(accuracy), label="Accuracy")
    has_call_from_result_yaml = diff.before.call_is_from_result or diff.after.call_is_from_result
    # These lines say what each side's time rests on, so they need a time on at least one side.
    if not diff.compares_macs or has_call_from_result_yaml or diff.sets_a_time_beside_a_floor:
        yield Line(_what_was_captured(diff.before), label="Before")
        yield Line(_what_was_captured(diff.after), label="After")
    layers = diff.layers
    if layers:
        verdicts = Counter(layer.verdict for layer in layers)
        # An unknown verdict with neither a p-value nor a doubt means that there were too few frames for the test.
        has_too_few_frames = any(
            layer.verdict == "unknown" and layer.p_value is None and not layer.doubts for layer in layers
        )
        text = ", ".join(f"{number:,} {name}" for name, number in verdicts.most_common())
        if has_too_few_frames:
            text += f"; {plural(frames_needed(diff.layer_tests), 'frame')} in each run would be enough to tell"
        yield Line(text, label="Layers")
        match_methods = Counter(layer.aligned_by for layer in layers if layer.aligned_by)
        yield Line(
            ", ".join(f"{number:,} {_ALIGNED_BY[method]}" for method, number in match_methods.most_common()),
            label="Matched",
        )
    for word in ("added", "removed"):
        on_one_side = [layer.sides[0] for layer in layers if layer.verdict == word]
        on_one_side.sort(key=lambda layer: layer.key)
        if on_one_side:
            yield Line(comma_list([layer.label for layer in on_one_side], 12), label=word.capitalize())
    yield from (Line(f"{finding.title}. {finding.message}", label="New") for finding in diff.findings_added)
    yield from (Line(_gone_finding(gone, diff), label="Gone") for gone in diff.findings_removed)


def _gone_finding(gone: GoneFinding, diff: NetworkDiff) -> str:
    """A finding that is gone, with the saving that was expected and the one that was seen."""
    saving = phrases.saving_in_ms(gone.finding)
    saved = gone.saved_ms
    expected = f"The expected saving was {saving}" if saving else "No saving was known"
    title = f"Was: {gone.finding.title}"
    if saved is None:
        return f"{title}. {expected}, and these runs cannot show what it saved."
    where = "its layers" if gone.is_saving_in_layers else "the latency"
    how = "measured" if diff.after.origin.measured else "by the estimates"
    direction = "fell" if saved >= 0 else "rose"
    return f"{title}. {expected}; {how}, {where} {direction} by {millis(abs(saved))} ms."


def _what_was_captured(profile: Profile) -> str:
    """What one side's figures rest on: its cycles, frames and clock, or what it has instead."""
    if not profile.subgraphs:
        calls = plural(profile.frames_timed, "call") if profile.frames_timed else "one figure for the call"
        return f"{calls}, and no cycle table"
    if not profile.origin.has_times:
        return "the call's mean in result.yaml" if profile.call_is_from_result else "no trace"
    frames = plural(profile.frames_used, "frame") if profile.origin.measured else "estimate"
    # A ticket's wording names no option. That suits a diff, since each side may have had options of its own.
    source = phrases.clock_source(profile.clock, None, Audience.TICKET)
    call = f"; {millis(profile.latency_ms)} ms a call by result.yaml" if profile.call_is_from_result else ""
    return f"{count(profile.total_cycles)} cycles, {frames}, {profile.clock.mhz:g} MHz ({source}){call}"
