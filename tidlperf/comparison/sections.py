"""Gives several runs the same sections, so that those can be compared.

Layer ids and stages shift in a new build. So one run leads, and its sections are carried over to the layers that are
paired with its own. An outline says which sections each layer lies in.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from tidlperf.analysis.sections.dividing import with_outline
from tidlperf.analysis.sections.outline import OTHER_SECTION, Outline, in_tree_order, outline_of
from tidlperf.comparison.align import TICKET_ALIAS, Partners, of_the_same_part, partners_of
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Section, SectionPath

PartnersByRun = dict[int, Partners]  # by run: which of its layers is each layer of one chosen run, the anchor


def pair_layers_with_anchor(profiles: Sequence[Profile], anchor: int) -> PartnersByRun:
    """The partners of the anchor run's layers in each run. A run whose layers cannot be paired is left out."""
    partners_by_run = (partners_of(profiles[anchor], profile) for profile in profiles)
    return {run: partners for run, partners in enumerate(partners_by_run) if partners}


def divided_alike(
    profiles: Sequence[Profile], anchor: int = 0, paired: PartnersByRun | None = None
) -> dict[int, Profile]:
    """The profiles, by run, divided into the same sections. Empty unless two or more can be.

    The sections are those of the run `anchor`, unless only another run has sections that the user named, or has any at
    all. `paired` is the runs' pairing with the anchor, where the caller has it already.
    """

    def preference(run: int) -> tuple[bool, bool, bool]:
        """A sort key: the user's sections come before any others, and then the anchor's."""
        sections_by = profiles[run].sections_by
        return sections_by == "user", sections_by is not None, run == anchor

    leader = max(range(len(profiles)), key=preference)
    lead_outline = outline_of(profiles[leader])
    if not lead_outline:
        return {}
    if paired is None or leader != anchor:
        paired = pair_layers_with_anchor(profiles, leader)
    alike = {}
    for run, profile in enumerate(profiles):
        own_outline = outline_of(profile)
        if own_outline == lead_outline and (run == leader or _keeps_ids(paired.get(run))):
            alike[run] = profile  # it has these sections already
        elif run in paired:
            alike[run] = with_outline(profile, _carried_outline(lead_outline, profile, own_outline, paired[run]))
        elif own_outline and _named_alike(lead_outline, own_outline) and of_the_same_part(profiles[leader], profile):
            alike[run] = profile  # its layers cannot be paired, but its own sections compare by name
    return alike if len(alike) > 1 else {}


def _keeps_ids(partners: Partners | None) -> bool:
    """Whether every layer's partner has the same key."""
    return partners is not None and list(partners) == list(partners.values())


def _named_alike(first: Outline, second: Outline) -> bool:
    """Whether two outlines share an outermost section whose name means the same in both.

    A stage's name does not count, and nor does an alias from a ticket, since both are numbered anew in each run.
    """
    shared = {path[0] for path in first.paths.values()} & {path[0] for path in second.paths.values()}
    if first.by != second.by or first.by == "stage":
        return False
    return any(name != OTHER_SECTION and not TICKET_ALIAS.match(name) for name in shared)


def _carried_outline(
    lead_outline: Outline, profile: Profile, own_outline: Outline | None, partners: Partners
) -> Outline:
    """The leading run's sections, carried over to `profile`.

    A paired layer takes its partner's section. A new layer keeps its section from `own_outline` if both runs name their
    sections alike. Otherwise it takes the section of a neighbouring layer.
    """
    paths = {key: lead_outline.paths[lead_key] for lead_key, key in partners.items() if lead_key in lead_outline.paths}
    own_paths = own_outline.paths if own_outline else {}
    if own_outline and _named_alike(lead_outline, own_outline):
        paths = own_paths | paths
    order = list(profile.operator_layers)
    # Spread the sections to the remaining layers, forwards and then backwards. The first round stays inside the
    # profile's own sections, so that a new layer at the start of a stage joins the layers after it.
    for within_own_section in (True, False):
        for keys in (order, order[::-1]):
            for neighbour, key in pairwise(keys):
                may_inherit = not within_own_section or own_paths.get(neighbour) == own_paths.get(key)
                if key not in paths and neighbour in paths and may_inherit:
                    paths[key] = paths[neighbour]
    return Outline(lead_outline.by, {key: paths.get(key, (OTHER_SECTION,)) for key in order})


def sections_across_runs(profiles: Mapping[int, Profile]) -> list[dict[int, Section]]:
    """One mapping for each section, from run to that section's figures. Parents come before their children."""
    by_path: dict[SectionPath, dict[int, Section]] = {}
    for run, profile in profiles.items():
        for section in profile.sections:
            by_path.setdefault(profile.section_paths[section.name], {})[run] = section
    return [by_path[path] for path in in_tree_order(by_path)]
