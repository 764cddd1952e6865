"""Sections that the user names: `--section NAME=SPEC`."""

import difflib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.sections.by_name import root_of
from tidlperf.analysis.sections.outline import OTHER, Members, Outline, id_ranges
from tidlperf.errors import UsageError, usage
from tidlperf.messages import Message, message
from tidlperf.model.names import first_name
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer, LayerKey
from tidlperf.units import listing

# Word processors and chat programs turn a hyphen into a dash.
_IDS = re.compile(r"(?:([0-9]{1,9}) *: *)?([0-9]{1,9})(?: *[-\u2010-\u2015] *(?:\1:)?([0-9]{1,9}))?")


class IdRange(Struct, frozen=True):
    subgraph: int | None  # its index; None for every subgraph
    first: int
    last: int

    def holds(self, key: LayerKey) -> bool:
        return self.subgraph in (None, key.subgraph) and self.first <= key.id <= self.last


def id_range(text: str) -> IdRange | None:
    """`7`, `1-61` or `2:1-9`."""
    if not (ids := _IDS.fullmatch(text.strip())):
        return None
    return IdRange(int(ids[1]) - 1 if ids[1] else None, int(ids[2]), int(ids[3] or ids[2]))


class Selector(Struct, frozen=True):
    """One item of a SPEC: a range of ids, or else a pattern on names."""

    section: str
    text: str
    ids: IdRange | None
    inner: bool = False  # the pattern may begin at any part of a name

    def matches(self, key: LayerKey, spellings: Iterable[str]) -> bool:
        if self.ids:
            return self.ids.holds(key)
        pattern = self.text.strip("/").replace("[", "[[]")  # only * and ? are special
        return any(fnmatchcase(name, f"*/{pattern}" if self.inner else pattern) for name in spellings)


def read_selectors(sections: Iterable[tuple[str, str]]) -> list[Selector]:
    selectors = []
    for name, spec in sections:
        items = list(filter(None, map(str.strip, spec.split(","))))
        if not name.strip() or not items:
            raise usage(
                "{--section} takes NAME=SPEC, such as backbone=1-61 or tail='decoder/*', but got {name}={spec}.",
                name=name,
                spec=spec,
            )
        if name.strip() == OTHER:
            raise usage(
                "{--section}: {other} is reserved for the layers that are in no section.",
                "Choose another.",
                other=OTHER,
            )
        selectors += [Selector(name.strip(), item, id_range(item)) for item in items]
    return selectors


def _spellings(members: Members) -> dict[LayerKey, list[str]]:
    """What a pattern may match: each layer's names and the modules that they lie in, with and without the root."""
    root = "".join(f"{module}/" for module in root_of(members))
    spellings = {}
    for key, layer in members.items():
        names = [name.strip("/").split("/") for name in (first_name(layer.name), *(layer.onnx_nodes or ())) if name]
        paths = ["/".join(parts[:depth]) for parts in names for depth in range(1, len(parts) + 1)]
        spellings[key] = list(dict.fromkeys([*(path.removeprefix(root) for path in paths), *paths]))
    return spellings


def _reaching(selectors: Sequence[Selector], layers: Sequence[tuple[LayerKey, list[str]]]) -> list[Selector]:
    """Tables show names without their beginnings, so a pattern that fits no whole name is tried further in."""
    return [
        selector if selector.ids or any(selector.matches(*layer) for layer in layers) else replace(selector, inner=True)
        for selector in selectors
    ]


def by_user(members: Members, selectors: Sequence[Selector]) -> Outline | None:
    """The user's outline, or None when no selector is about this network."""
    layers = list(_spellings(members).items()) if selectors else []
    selectors = _reaching(selectors, layers)
    taken = {
        key: next((selector.section for selector in selectors if selector.matches(key, names)), None)
        for key, names in layers
    }
    return Outline("user", {key: (name or OTHER,) for key, name in taken.items()}) if any(taken.values()) else None


def require_matches(selectors: Sequence[Selector], profiles: Sequence[Profile]) -> None:
    """A mistyped item would otherwise move its layers to `other` without a word."""
    layers = [
        (key, spellings)
        for profile in profiles
        for key, spellings in _spellings(profile.operators).items()
        if isinstance(profile.operators[key], Layer) or not profile.origin.has_times
    ]
    taken: set[int] = set()
    filled = set()
    for selector in _reaching(selectors, layers):
        places = {place for place, (key, spellings) in enumerate(layers) if selector.matches(key, spellings)}
        if not places:
            known = list(dict.fromkeys(name for _, spellings in layers for name in spellings))
            missed = message(
                "{--section} {name}: {text} matches no timed layer.", name=selector.section, text=selector.text
            )
            raise UsageError("usage", missed.then(_hint(selector, profiles, known)))
        if places - taken:
            filled.add(selector.section)
        taken |= places
    if empty := [selector.section for selector in selectors if selector.section not in filled]:
        raise usage(
            "{--section} {name}: earlier sections took all its layers.",
            "The first match wins: put it first.",
            name=empty[0],
        )


def _hint(selector: Selector, profiles: Sequence[Profile], known: list[str]) -> Message:
    ids = (
        listing(dict.fromkeys(text for profile in profiles for text in id_ranges(profile, profile.layers))) or "unknown"
    )
    if selector.ids:
        named = [layer for profile in profiles for layer in profile.layers if first_name(layer.name) == selector.text]
        if named:
            return message("The layer of that name has the id {id}.", id=named[0].label)
        return message("The ids are {ids}.", ids=ids)
    if not known:
        return message("The ids are {ids}.", "A pattern needs layer names: add {--model}.", ids=ids)
    if near := near_names(selector.text.strip("/*"), known):
        return message("Similar names: {near:list}.", near=near)
    return message("Names look like {names:list}. The ids are {ids}.", names=known[:3], ids=ids)


def near_names(wanted: str, known: Sequence[str]) -> list[str]:
    """Up to three names: the shortest that hold `wanted`, or else the most alike, whole or in their last part."""
    wanted = wanted.lower()
    if holding := sorted((name for name in known if wanted in name.lower()), key=len):
        return holding[:3]
    spelt = {form.lower(): name for name in reversed(known) for form in (name.rpartition("/")[2], name)}
    return list(dict.fromkeys(spelt[form] for form in difflib.get_close_matches(wanted, spelt)))
