"""A report's graph, coloured by time on one scale for boxes and layers alike; and which layers `--open` means."""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from tidlperf.analysis.sections.by_user import id_range, near_names
from tidlperf.errors import UsageError, refusal, usage
from tidlperf.messages import Message, Voice, message
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import Layer, LayerKey, Section
from tidlperf.units import listing
from tidlperf.views import palette, phrases
from tidlperf.views.document import View
from tidlperf.views.drawing import Drawing, Legend, Swatch
from tidlperf.views.graph.labels import Labeller, is_an_end
from tidlperf.views.graph.selection import PartViews, every_layer, overview
from tidlperf.views.graph.types import GraphView, Look, LookOf

_MOST_LATENCIES = 4
_MOST_HOT = 10
_HOT_SHARE = 0.03
_HOT_TIMES_MEAN = 2.5


def timed_graph(result: Result, view: View) -> Drawing:
    if not result.subgraphs:
        raise refusal("no-table", "There is no cycle table to draw.", "Run {tidlperf report} on this input to see why.")
    if view.opened is None:
        shown = every_layer(result) if view.whole_graph else overview(result)
    elif view.whole_graph:
        raise usage("{--open} draws every layer of one section, and {--all} of the whole model.", "Give one of them.")
    else:
        shown = PartViews(result).layers(*_part_named(result, view.opened))
    latencies = (
        phrases.titled(profile, phrases.latency(profile.latency)) for profile in result.profiles if profile.latency
    )
    heading = [
        " · ".join(phrases.heading(result, Voice.COMMAND_LINE)),
        *islice(latencies, _MOST_LATENCIES),
        *_notes(result, shown),
    ]
    drawing = Labeller(result, look_by_time(result)).drawing(shown)
    return replace(drawing, heading=heading, legend=timing_legend(on_arm=bool(shown.arm_groups)))


def hot_layers(result: Result) -> set[LayerKey]:
    """Layers with 3% of the time and 2.5 times the mean. In a small network, 20% and twice the mean will do."""
    return {layer.key for profile in result.profiles for layer in _hot_among(profile.layers)}


def _hot_among(ranked: list[Layer]) -> list[Layer]:
    mean = 1 / max(1, len(ranked))
    least = max(_HOT_SHARE, min(0.6, 2 * mean), min(0.2, _HOT_TIMES_MEAN * mean))
    return [layer for layer in ranked[:_MOST_HOT] if layer.share >= least]


def look_by_time(result: Result) -> LookOf:
    hot = hot_layers(result) if result.origin.has_times else set()

    def look_of(layers: Sequence[Layer]) -> Look:
        share = sum(result.profiles[layer.network].share_of(layer) for layer in layers)
        return Look(palette.fill_for(share), share if len(layers) == 1 and layers[0].key in hot else 0)

    return look_of


def timing_legend(*, on_arm: bool) -> Legend:
    palest, *darker = palette.HEAT
    swatches = [Swatch(palest.fill, f"under {darker[0].least_share:.0%}")]
    swatches += (Swatch(shade.fill, f"{shade.least_share:.0%}+") for shade in darker)
    return Legend("Share", [*swatches, *([Swatch(palette.ARM, "on Arm")] if on_arm else [])])


def _notes(result: Result, view: GraphView) -> list[str]:
    notes = []
    if not result.origin.measured:
        notes.append(
            "Not measured." if result.origin.has_times else "Not measured: this is work, which is a poor guide to time."
        )
    elif codes := list(dict.fromkeys(item.code for item in result.warnings if item.severity == "invalid")):
        notes.append(f"Read the report's warnings first: {', '.join(codes)}.")
    notes += filter(None, [phrases.share_note(result.profiles)])
    if view.opened:
        notes.append(f"Only {view.opened}. Shares are of the whole network.")
    if view.without_topology:
        which = (
            "" if len(view.without_topology) == len({node.subgraph for node in view.nodes}) else " in some subgraphs"
        )
        notes.append(f"The edges are unknown{which}: dotted lines show the rows' order, which is not the topology.")
    if any(node.featured for node in view.nodes):
        notes.append(f"The {'slowest' if result.origin.has_times else 'largest'} layers are listed inside their boxes.")
    if view.stubs and not view.opened:
        notes.append("A long edge is written as 'from layer N' beside its reader.")
    if any(not node.timed and not is_an_end(node) for node in view.nodes):
        notes.append("A dashed outline has no timing.")
    return notes


def _layers_in(profile: Profile, section: Section) -> set[LayerKey]:
    """Those with no timing too."""
    return {key for key, layer in profile.operators.items() if section.name in profile.paths[layer.section]}


def _part_named(result: Result, wanted: str) -> tuple[str, set[LayerKey]]:
    """Its title and its layers. `wanted` is a section's name or a unique piece of it, a layer in it, or a range."""
    exact = [section for section in result.sections if section.name == wanted]
    if not exact and (ids := id_range(wanted)):
        held = {key: layer for profile in result.profiles for key, layer in profile.operators.items() if ids.holds(key)}
        if not held:
            raise UsageError(
                "usage", message("{--open}: there is no layer {wanted}.", wanted=wanted).then(_choices(result))
            )
        homes = {(result.profile_of(key).number, layer.section) for key, layer in held.items()}
        exact = [
            section for section in result.sections if (section.network, section.name) in homes and ids.first == ids.last
        ]
        if not exact:
            return f"layers {wanted}", set(held)
    bare = wanted.strip().removesuffix("*").strip("/")
    ending = [section for section in result.sections if f"/{section.name}".endswith(f"/{bare}")]
    found = exact or ending or [section for section in result.sections if bare and bare.lower() in section.name.lower()]
    if len(found) == 1:
        return found[0].name, _layers_in(result.profiles[found[0].network], found[0])
    if len({section.network for section in found}) > 1:
        raise usage(
            "{--open}: several networks have a section {wanted}.", "Pick one with {--subgraph NAME}.", wanted=wanted
        )
    if found:
        raise usage(
            "{--open}: {wanted} could be {names}.",
            "Give one of them.",
            wanted=wanted,
            names=_quoted([section.name for section in found]),
        )
    near = near_names(bare, [section.name for section in result.sections]) if bare else []
    hint = message("Near names: {names}.", names=_quoted(near)) if near else _choices(result)
    raise UsageError("usage", message("{--open}: there is no section {wanted}.", wanted=wanted).then(hint))


def _quoted(names: list[str]) -> str:
    return listing((f"'{name}'" for name in names), 12)


def _choices(result: Result) -> Message:
    if names := [section.name for section in result.sections if section.parent is None]:
        return message("The sections are {names}.", names=_quoted(names))
    return message("", "Give a range of ids, such as 1-20, or add {--model}.")
