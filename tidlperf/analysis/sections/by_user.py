"""Sections that the user names: `--section NAME=SPEC`."""

import difflib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.sections.by_name import root_of
from tidlperf.analysis.sections.outline import OTHER_SECTION, OperatorsByKey, Outline, id_ranges
from tidlperf.errors import UsageError, usage_error
from tidlperf.messages import Message, message
from tidlperf.model.names import familiar_name
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer, LayerKey
from tidlperf.units import comma_list

# `[SUBGRAPH:]FIRST[-LAST]`. Any dash will do, since word processors and chat programs turn a hyphen into one.
_IDS = re.compile(r"(?:([0-9]{1,9}) *: *)?([0-9]{1,9})(?: *[-\u2010-\u2015] *(?:\1:)?([0-9]{1,9}))?")


class IdRange(Struct, frozen=True):
    subgraph: int | None  # its index; None for every subgraph
    first: int
    last: int

    def holds(self, key: LayerKey) -> bool:
        return self.subgraph in (None, key.subgraph) and self.first <= key.id <= self.last


def id_range(text: str) -> IdRange | None:
    """The range that `7`, `1-61` or `2:1-9` stands for. None for any other text."""
    match = _IDS.fullmatch(text.strip())
    if not match:
        return None
    subgraph_number, first, last = match.groups()
    subgraph = int(subgraph_number) - 1 if subgraph_number else None  # users count subgraphs from 1
    return IdRange(subgraph, int(first), int(last or first))


class Selector(Struct, frozen=True):
    """One item of a SPEC: a range of ids, or else a pattern on names."""

    section: str  # the NAME
    text: str  # the item, as the user wrote it
    ids: IdRange | None
    inner: bool = False  # the pattern may begin at any part of a name

    def matches(self, key: LayerKey, spellings: Iterable[str]) -> bool:
        """Whether this selects the layer. `spellings` are all the names by which a pattern may refer to that layer."""
        if self.ids:
            return self.ids.holds(key)
        pattern = self.text.strip("/").replace("[", "[[]")  # escapes "[" for fnmatch: only * and ? are wildcards
        if self.inner:
            pattern = f"*/{pattern}"
        return any(fnmatchcase(name, pattern) for name in spellings)


def read_selectors(sections: Iterable[tuple[str, str]]) -> list[Selector]:
    """A selector for each comma-separated item of each NAME and SPEC. Raises a usage error for a bad one."""
    selectors = []
    for name, spec in sections:
        items = [item.strip() for item in spec.split(",") if item.strip()]
        if not name.strip() or not items:
            raise usage_error(
                "{--section} takes NAME=SPEC, such as backbone=1-61 or tail='decoder/*', but got {name}={spec}.",
                name=name,
                spec=spec,
            )
        if name.strip() == OTHER_SECTION:
            raise usage_error(
                "{--section}: {other} is reserved for the layers that are in no section.",
                "Choose another.",
                other=OTHER_SECTION,
            )
        selectors += [Selector(name.strip(), item, id_range(item)) for item in items]
    return selectors


def _spellings(members: OperatorsByKey) -> dict[LayerKey, list[str]]:
    """For each layer, the names that a pattern may match: `a/b/Conv` gives `a`, `a/b` and `a/b/Conv`.

    The names of its ONNX nodes count too. Each is also given without the root: the modules that hold the whole model.
    """
    root = "".join(f"{module}/" for module in root_of(members))
    spellings = {}
    for key, layer in members.items():
        paths = []
        for name in (familiar_name(layer.name), *(layer.onnx_nodes or ())):
            if name:
                parts = name.strip("/").split("/")
                paths += ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
        without_root = [path.removeprefix(root) for path in paths]
        spellings[key] = list(dict.fromkeys([*without_root, *paths]))
    return spellings


def _widened_if_unmatched(
    selectors: Sequence[Selector], layers: Sequence[tuple[LayerKey, list[str]]]
) -> list[Selector]:
    """The selectors, where a pattern that fits no whole name may now begin at any part of a name.

    Tables show names without their beginnings, and users copy them from there.
    """
    widened = []
    for selector in selectors:
        if selector.ids or any(selector.matches(key, spellings) for key, spellings in layers):
            widened.append(selector)
        else:
            widened.append(replace(selector, inner=True))
    return widened


def by_user(members: OperatorsByKey, selectors: Sequence[Selector]) -> Outline | None:
    """The user's outline, or None when no selector is about this network."""
    if not selectors:
        return None
    layers = list(_spellings(members).items())
    selectors = _widened_if_unmatched(selectors, layers)
    sections = {}
    for key, spellings in layers:
        for selector in selectors:
            if selector.matches(key, spellings):
                sections[key] = selector.section
                break
    if not sections:
        return None
    return Outline("user", {key: (sections.get(key, OTHER_SECTION),) for key in members})


def require_matches(selectors: Sequence[Selector], profiles: Sequence[Profile]) -> None:
    """Raises a usage error if an item matches no timed layer, or a section is left with none.

    A mistyped item would otherwise silently move its layers to `other`. In a profile with no times, any layer counts.
    """
    layers = [
        (key, spellings)
        for profile in profiles
        for key, spellings in _spellings(profile.operator_layers).items()
        if isinstance(profile.operator_layers[key], Layer) or not profile.origin.has_times
    ]
    taken: set[int] = set()  # the places in `layers` that earlier selectors matched. The first match wins
    filled = set()  # the sections that got a layer
    for selector in _widened_if_unmatched(selectors, layers):
        places = {place for place, (key, spellings) in enumerate(layers) if selector.matches(key, spellings)}
        if not places:
            names = list(dict.fromkeys(name for _, spellings in layers for name in spellings))
            missed = message(
                "{--section} {name}: {text} matches no timed layer.", name=selector.section, text=selector.text
            )
            raise UsageError("usage", missed.followed_by(_hint(selector, profiles, names)))
        if places - taken:
            filled.add(selector.section)
        taken |= places
    if empty := [selector.section for selector in selectors if selector.section not in filled]:
        raise usage_error(
            "{--section} {name}: earlier sections took all its layers.",
            "The first match wins: put it first.",
            name=empty[0],
        )


def _hint(selector: Selector, profiles: Sequence[Profile], known_names: list[str]) -> Message:
    """What to tell the user whose selector matched nothing: the ids, or the names that come close."""
    ranges = [text for profile in profiles for text in id_ranges(profile, profile.layers)]
    ids = comma_list(dict.fromkeys(ranges)) or "unknown"
    if selector.ids:
        # Exporters name some layers with a bare number. The user may have meant such a name, which was read as an id.
        named = [
            layer for profile in profiles for layer in profile.layers if familiar_name(layer.name) == selector.text
        ]
        if named:
            return message("The layer of that name has the id {id}.", id=named[0].label)
        return message("The ids are {ids}.", ids=ids)
    if not known_names:
        return message("The ids are {ids}.", "A pattern needs layer names: add {--model}.", ids=ids)
    if near := near_names(selector.text.strip("/*"), known_names):
        return message("Similar names: {near:list}.", near=near)
    return message("Names look like {names:list}. The ids are {ids}.", names=known_names[:3], ids=ids)


def near_names(wanted: str, known: Sequence[str]) -> list[str]:
    """Up to three known names that resemble `wanted`, whatever their case.

    The shortest names that contain it are preferred. With none, it is matched fuzzily against each whole name and
    against the part after its last slash.
    """
    wanted = wanted.lower()
    holding = [name for name in known if wanted in name.lower()]
    if holding:
        return sorted(holding, key=len)[:3]
    name_by_form = {}
    for name in reversed(known):  # reversed, so that the first name wins where several end alike
        last_part = name.rpartition("/")[2]
        name_by_form[last_part.lower()] = name
        name_by_form[name.lower()] = name
    return list(dict.fromkeys(name_by_form[form] for form in difflib.get_close_matches(wanted, name_by_form)))
