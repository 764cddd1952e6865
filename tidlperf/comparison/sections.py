"""The same sections in several runs. Ids and stages shift in a new build, so one run's are carried to the others."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from tidlperf.analysis.sections.dividing import with_outline
from tidlperf.analysis.sections.outline import OTHER, Outline, in_tree_order, outline_of
from tidlperf.comparison.align import ALIAS, Partners, of_the_same_part, partners_of
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Section, SectionPath

Paired = dict[int, Partners]  # by run, for those whose layers could be paired with one run's


def paired_with(profiles: Sequence[Profile], anchor: int) -> Paired:
    every = (partners_of(profiles[anchor], profile) for profile in profiles)
    return {run: partners for run, partners in enumerate(every) if partners}


def divided_alike(profiles: Sequence[Profile], anchor: int = 0, paired: Paired | None = None) -> dict[int, Profile]:
    """The runs that can take the sections of the anchor, or of the first run for which the user named some.

    `paired` is their pairing with the anchor, where that is known already.
    """

    def fitness(run: int) -> tuple[bool, bool, bool]:
        return profiles[run].sections_by == "user", profiles[run].sections_by is not None, run == anchor

    leader = max(range(len(profiles)), key=fitness)
    if not (lead := outline_of(profiles[leader])):
        return {}
    if paired is None or leader != anchor:
        paired = paired_with(profiles, leader)
    alike = {}
    for run, profile in enumerate(profiles):
        found = outline_of(profile)
        if found == lead and (run == leader or _keeps_ids(paired.get(run))):
            alike[run] = profile
        elif run in paired:
            alike[run] = with_outline(profile, _carried(lead, profile, found, paired[run]))
        elif found and _named_alike(lead, found) and of_the_same_part(profiles[leader], profile):
            alike[run] = profile
    return alike if len(alike) > 1 else {}


def _keeps_ids(partners: Partners | None) -> bool:
    return partners is not None and list(partners) == list(partners.values())


def _named_alike(first: Outline, second: Outline) -> bool:
    """Whether they share a name that means the same in both. A ticket's aliases are numbered anew each time."""
    shared = {path[0] for path in first.paths.values()} & {path[0] for path in second.paths.values()}
    if first.by != second.by or first.by == "stage":
        return False
    return any(name != OTHER and not ALIAS.match(name) for name in shared)


def _carried(lead: Outline, profile: Profile, found: Outline | None, partners: Partners) -> Outline:
    """A layer takes its partner's section. A new one keeps its own name's, or else goes with its neighbours."""
    paths = {theirs: lead.paths[ours] for ours, theirs in partners.items() if ours in lead.paths}
    found_paths = found.paths if found else {}
    if found and _named_alike(lead, found):
        paths = found_paths | paths
    order = list(profile.operators)
    # Neighbours in its own stage come first: a new layer at a stage's start belongs with what follows it.
    for within_stage in (True, False):
        for keys in (order, order[::-1]):
            for neighbour, key in pairwise(keys):
                together = not within_stage or found_paths.get(neighbour) == found_paths.get(key)
                if key not in paths and neighbour in paths and together:
                    paths[key] = paths[neighbour]
    return Outline(lead.by, {key: paths.get(key, (OTHER,)) for key in order})


def side_by_side(profiles: Mapping[int, Profile]) -> list[dict[int, Section]]:
    """Each section with its figures by run, in the model's order and before those inside it."""
    by_path: dict[SectionPath, dict[int, Section]] = {}
    for run, profile in profiles.items():
        for section in profile.sections:
            by_path.setdefault(profile.paths[section.name], {})[run] = section
    return [by_path[path] for path in in_tree_order(by_path)]
