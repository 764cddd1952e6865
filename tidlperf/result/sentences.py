"""Fills a sentence in from evidence, which holds data and no wording.

Beyond Python's own formats, a field may ask for one of these:

    {tables:#table}      3 tables
    {layers:layers}      layers 4, 5
    {sizes:networks}     2 networks, of 2 and 1 subgraphs
    {sizes:split}        --split 2 --split 1
    {names:list}         a, b
    {names:or}           a or b
    {texts:slashes}      a / b
    {stated_bytes:size}  256 KB
    {subgraph:of}        " of subgraph sg1", or nothing when the evidence names none
    {error:aside}        " (text)", or nothing when there is none
    {damage:clause}      the clause for that value, itself filled in
"""

import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tidlperf.result.notice import Evidence
from tidlperf.units import layer_list, listing, plural, size


def as_networks(sizes: Sequence[int]) -> str:
    if len(sizes) == 1:
        return f"one network of {plural(sizes[0], 'subgraph')}"
    if set(sizes) == {1}:
        return f"{len(sizes)} networks of one subgraph each"
    return f"{len(sizes)} networks, of {listing(sizes[:-1], 12)} and {sizes[-1]} subgraphs"


def as_options(sizes: Sequence[int]) -> str:
    return " ".join(f"--split {size}" for size in sizes)


_WORDINGS: dict[str, Callable[[Any], str]] = {
    "layers": layer_list,
    "list": listing,
    "or": " or ".join,
    "slashes": " / ".join,
    "size": size,
    "networks": as_networks,
    "split": as_options,
}
_OPTIONAL = {"of": " of subgraph {}", "aside": " ({})"}


def fill(sentence: str, evidence: Evidence, clauses: Mapping[str, str] | None = None) -> str:
    return _Filler(evidence, clauses or {}).format(sentence)


class _Filler(string.Formatter):
    def __init__(self, evidence: Evidence, clauses: Mapping[str, str]) -> None:
        self._evidence, self._clauses = evidence, clauses

    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        return str(key)  # looked up below, where the format says whether it may be absent

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec in _OPTIONAL:
            return _OPTIONAL[format_spec].format(self._evidence[value]) if value in self._evidence else ""
        datum: Any = self._evidence[value]
        if format_spec == "clause":
            return self.format(self._clauses[datum])
        if format_spec.startswith("#"):
            return plural(datum, format_spec[1:])
        return _WORDINGS[format_spec](datum) if format_spec in _WORDINGS else format(datum, format_spec)
