"""The change by section. Ids and stages shift in a new build, so one run's sections are carried to the others."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from tidlperf.analysis.sections.dividing import with_outlines
from tidlperf.analysis.sections.outline import OTHER, Outline, Path, in_tree_order, members_of, outline_of, paths_of
from tidlperf.comparison.align import ALIAS, of_the_same_part
from tidlperf.comparison.movers import Paired, paired_with
from tidlperf.comparison.significance import ALPHA, LEAST_LAYER_CHANGE, LEAST_TOTAL_CHANGE, verdict_of
from tidlperf.comparison.types import MovedSection, SectionChange, Verdict
from tidlperf.comparison.unmeasured import are_estimates, estimated_verdict
from tidlperf.result.types import Layer, LayerKey, Result, Section
from tidlperf.units import to_ms


def divided_alike(results: Sequence[Result], anchor: int = 0, paired: Paired | None = None) -> dict[int, Result]:
    """The runs that can take the sections of the anchor, or of the first run for which the user named some.

    `paired` is their pairing with the anchor, where that is known already.
    """
    ranks = {"user": 0, "name": 1, "stage": 1, None: 2}
    leader = min(range(len(results)), key=lambda run: (ranks[results[run].sections_by], run != anchor))
    if not (lead := outline_of(results[leader], 0)):
        return {}
    if paired is None or leader != anchor:
        paired = paired_with(results, leader)
    alike = {}
    for index, result in enumerate(results):
        own = outline_of(result, 0)
        by_names = index not in paired and own and _named_alike(lead, own) and of_the_same_part(results[leader], result)
        if index == leader or by_names:
            alike[index] = result
        elif index in paired:
            alike[index] = with_outlines(result, [_carried(lead, result, own, paired[index])])
    return alike if len(alike) > 1 else {}


def _named_alike(first: Outline, second: Outline) -> bool:
    """Whether they share a name that means the same in both. A ticket's aliases are numbered anew each time."""
    shared = {path[0] for path in first.paths.values()} & {path[0] for path in second.paths.values()}
    return first.by == second.by != "stage" and any(name != OTHER and not ALIAS.match(name) for name in shared)


def _carried(lead: Outline, result: Result, own: Outline | None, partners: Mapping[LayerKey, LayerKey]) -> Outline:
    """A layer takes its partner's section. A new one keeps its own name's, or else goes with its neighbours."""
    paths = {theirs: lead.paths[ours] for ours, theirs in partners.items() if ours in lead.paths}
    own_paths = own.paths if own else {}
    if own and _named_alike(lead, own):
        paths = own_paths | paths
    order = list(members_of(result, 0))
    # Neighbours in its own stage come first: a new layer at a stage's start belongs with what follows it.
    for within_stage in (True, False):
        for keys in (order, order[::-1]):
            for neighbour, key in pairwise(keys):
                together = not within_stage or own_paths.get(neighbour) == own_paths.get(key)
                if key not in paths and neighbour in paths and together:
                    paths[key] = paths[neighbour]
    return Outline(lead.by, {key: paths.get(key, (OTHER,)) for key in order})


def _side_by_side(results: Mapping[int, Result]) -> list[dict[int, Section]]:
    """Each section with its figures by run, in the model's order and before those inside it."""
    by_path: dict[Path, dict[int, Section]] = {}
    for index, result in results.items():
        paths = paths_of(result.sections)
        for section in result.sections:
            by_path.setdefault(paths[section.name], {})[index] = section
    return [by_path[path] for path in in_tree_order(by_path)]


def section_changes(sides: Mapping[int, Result], total: Verdict) -> Iterator[SectionChange]:
    """`sides` are from `divided_alike`: before and after, or neither."""
    rows = _side_by_side(sides)
    timed = [{layer.key: layer for layer in side.layers} for side in sides.values()]
    for row in rows:
        named, old, new = next(iter(row.values())), row.get(0), row.get(1)
        delta_ms = (new.ms if new else 0) - (old.ms if old else 0)
        change = p = None
        verdict: Verdict = "added" if new else "removed"
        if old and new:
            change = new.ms / old.ms - 1 if old.ms else None if new.ms else 0.0
            # A large section moves the total with a change that would not count in one layer.
            least = min(LEAST_LAYER_CHANGE, LEAST_TOTAL_CHANGE / (old.share or 1))
            layers = [[timed[run][key] for key in row[run].keys] for run in (0, 1)]
            verdict, p = verdict_of(_frames(layers[0], sides[0]), _frames(layers[1], sides[1]), change, least)
            if are_estimates(*sides.values()):
                verdict = estimated_verdict(layers[0], layers[1], change, least)
            # Once the total has changed, the question is only where. Otherwise one of many would pass by chance.
            elif verdict != "same" and total not in ("slower", "faster") and (p or 0) > ALPHA / len(rows):
                verdict = "unknown"
        yield SectionChange(
            name=named.name,
            parent=named.parent,
            before_ms=old.ms if old else None,
            after_ms=new.ms if new else None,
            delta_ms=delta_ms,
            verdict=verdict,
            change=change,
            p_value=p,
            before_macs=old.macs if old else None,
            after_macs=new.macs if new else None,
        )


def _frames(layers: Sequence[Layer], result: Result) -> list[float]:
    weighted = ([cycles * layer.calls_per_inference for cycles in layer.samples] for layer in layers)
    return [to_ms(sum(frame), result.clock.mhz) for frame in zip(*weighted, strict=False)]


def moved_sections(results: Sequence[Result], anchor: int, paired: Paired | None) -> Iterator[MovedSection]:
    basis = results[anchor].estimate_basis
    alike = {
        run: own
        for run, own in divided_alike(results, anchor, paired).items()
        if own.estimate_basis == basis != "floor"
    }
    for row in _side_by_side(alike) if len(alike) > 1 else ():
        named, times = next(iter(row.values())), {run: section.ms for run, section in row.items()}
        least = min(times.values()) if len(times) == len(alike) else 0
        ms = tuple(map(times.get, range(len(results))))
        yield MovedSection(name=named.name, parent=named.parent, ms=ms, range_ms=max(times.values()) - least)
