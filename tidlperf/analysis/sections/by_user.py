"""Sections that the user names: `--section NAME=SPEC`."""

import difflib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.sections.by_name import root_of
from tidlperf.analysis.sections.outline import OTHER, Members, Outline, id_ranges, members_of
from tidlperf.errors import usage
from tidlperf.model.names import first_name
from tidlperf.result.types import Figures, Layer, LayerKey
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


class Rule(Struct, frozen=True):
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


def read_rules(sections: Iterable[tuple[str, str]]) -> list[Rule]:
    rules = []
    for name, spec in sections:
        items = list(filter(None, map(str.strip, spec.split(","))))
        if not name.strip() or not items:
            raise usage(f"--section takes NAME=SPEC, such as backbone=1-61 or tail='decoder/*', and got {name}={spec}.")
        if name.strip() == OTHER:
            raise usage(f"--section: {OTHER} is the name for the layers that no section takes. Choose another.")
        rules += [Rule(name.strip(), item, id_range(item)) for item in items]
    return rules


def _spellings(members: Members) -> dict[LayerKey, list[str]]:
    """What a pattern may match: each layer's names and the modules that they lie in, with and without the root."""
    root = "".join(f"{module}/" for module in root_of(members))
    spellings = {}
    for key, layer in members.items():
        names = [name.strip("/").split("/") for name in (first_name(layer.name), *(layer.onnx_nodes or ())) if name]
        paths = ["/".join(parts[:depth]) for parts in names for depth in range(1, len(parts) + 1)]
        spellings[key] = list(dict.fromkeys([*(path.removeprefix(root) for path in paths), *paths]))
    return spellings


def _reaching(rules: Sequence[Rule], layers: Sequence[tuple[LayerKey, list[str]]]) -> list[Rule]:
    """Tables show names without their beginnings, so a pattern that fits no whole name is tried further in."""
    return [
        rule if rule.ids or any(rule.matches(*layer) for layer in layers) else replace(rule, inner=True)
        for rule in rules
    ]


def by_user(members: Members, rules: Sequence[Rule]) -> Outline | None:
    """None when no rule is about this network."""
    layers = list(_spellings(members).items()) if rules else []
    rules = _reaching(rules, layers)
    taken = {key: next((rule.section for rule in rules if rule.matches(key, names)), None) for key, names in layers}
    return Outline("user", {key: (name or OTHER,) for key, name in taken.items()}) if any(taken.values()) else None


def require_matches(rules: Sequence[Rule], reports: Sequence[Figures]) -> None:
    """A mistyped item would otherwise move its layers to `other` without a word."""
    networks = ((report, members_of(report, number)) for report in reports for number in range(len(report.networks)))
    layers = [
        (key, spellings)
        for report, members in networks
        for key, spellings in _spellings(members).items()
        if isinstance(members[key], Layer) or not report.has_times
    ]
    taken: set[int] = set()
    filled = set()
    for rule in _reaching(rules, layers):
        if not (places := {place for place, (key, spellings) in enumerate(layers) if rule.matches(key, spellings)}):
            hint = _hint(rule, reports[0], list(dict.fromkeys(name for _, spellings in layers for name in spellings)))
            raise usage(f"--section {rule.section}: {rule.text} matches no timed layer. {hint}")
        if places - taken:
            filled.add(rule.section)
        taken |= places
    if empty := [rule.section for rule in rules if rule.section not in filled]:
        raise usage(f"--section {empty[0]}: earlier sections took all its layers. The first match wins: put it first.")


def _hint(rule: Rule, report: Figures, known: list[str]) -> str:
    ids = f"The ids are {listing(id_ranges(report, (layer.key for layer in report.layers))) or 'unknown'}."
    if rule.ids:
        named = next((layer for layer in report.layers if first_name(layer.name) == rule.text), None)
        return f"The layer of that name has the id {report.label(named.key)}." if named else ids
    if not known:
        return f"A pattern needs layer names: add --model. {ids}"
    near = near_names(rule.text.strip("/*"), known)
    return f"Near names: {', '.join(near)}." if near else f"The names are like {', '.join(known[:3])}. {ids}"


def near_names(wanted: str, known: Sequence[str]) -> list[str]:
    """Up to three: the shortest that hold it, or else those spelt most alike, whole or in their last part."""
    wanted = wanted.lower()
    if holding := sorted((name for name in known if wanted in name.lower()), key=len):
        return holding[:3]
    spelt = {form.lower(): name for name in reversed(known) for form in (name.rpartition("/")[2], name)}
    return list(dict.fromkeys(spelt[form] for form in difflib.get_close_matches(wanted, spelt)))
