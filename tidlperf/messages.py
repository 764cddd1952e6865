"""What is said to users: a fact, and apart from it a remedy, with any option in either as data.

A template is filled from evidence, which holds data and no wording, and is never read as a template itself. Beyond
Python's own formats, a field may be one of these:

    {--soc}              an option, which is worded for each audience
    {--by stage}         an option with a value
    {--split:sizes}      an option with the values that the evidence has under that name
    {name:option}        the option that the evidence names
    {tidlperf record}    a command of ours
    {tables:#table}      3 tables
    {layers:layers}      layers 4, 5
    {sizes:networks}     2 networks, of 2 and 1 subgraphs
    {names:list}         a, b
    {names:or}           a or b
    {texts:slashes}      a / b
    {stated_bytes:size}  256 KB
    {subgraph:of}        " of subgraph sg1", or nothing when the evidence names none
    {error:aside}        " (text)", or nothing when there is none
    {damage:clause}      the clause for that value, itself filled in
"""

import string
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

from msgspec import Struct

from tidlperf.units import layer_list, listing, plural, size

Datum = int | float | str | tuple[int | str, ...]
Evidence = dict[str, Datum]

# Options whose form in Python is not the keyword of the same name.
_IN_PYTHON = {
    "section": "sections=",
    "rate": "rates=",
    "core": "cores=",
    "all": "fold=False",
    "force": "force=True",
    "layer": "layers=",
    "fail-above": "slower_by_more_than()",
}


class Option(Struct, frozen=True, tag="option"):
    """One of ours, by its name on the command line. With several values, it is given once for each."""

    name: str
    values: tuple[int | str, ...] = ()


class Command(Struct, frozen=True, tag="command"):
    """What to type after `tidlperf`."""

    line: str


Piece = str | Option | Command
Words = tuple[Piece, ...]


class Message(Struct, frozen=True):
    fact: Words
    remedy: Words = ()

    def about(self, *places: str | None) -> "Message":
        """The message with the known places before it, as in `trace.txt:3: `."""
        return Message((*(f"{place}: " for place in places if place), *self.fact), self.remedy)

    def then(self, *others: "Message") -> "Message":
        """All their facts, and then all their remedies."""
        facts = [self.fact, *(other.fact for other in others)]
        return Message(_spaced(facts), _spaced([self.remedy, *(other.remedy for other in others)]))


def _spaced(sentences: Iterable[Words]) -> Words:
    return tuple(piece for sentence in sentences if sentence for piece in (" ", *sentence))[1:]


class Audience(Enum):
    """Who is addressed. The reader of a ticket cannot run tidlperf on the sender's files, and is not told to."""

    COMMAND_LINE = "command line"
    PYTHON = "Python"
    TICKET = "ticket"

    def say(self, message: Message) -> str:
        return " ".join(filter(None, (self._worded(message.fact), self._advised(message.remedy))))

    def state(self, template: str, **evidence: Any) -> str:
        """A fact alone."""
        return self._worded(words(template, evidence))

    def advise(self, template: str, **evidence: Any) -> str:
        """A remedy alone; or nothing, if the reader cannot follow it."""
        return self._advised(words(template, evidence))

    def _advised(self, remedy: Words) -> str:
        needs_tidlperf = not all(isinstance(piece, str) for piece in remedy)
        return "" if needs_tidlperf and self is Audience.TICKET else self._worded(remedy)

    def _worded(self, pieces: Words) -> str:
        return "".join(map(self._piece, pieces))

    def _piece(self, piece: Piece) -> str:
        if isinstance(piece, Option):
            return _as_keyword(piece) if self is Audience.PYTHON else _as_flag(piece)
        return f"'tidlperf {piece.line}'" if isinstance(piece, Command) else piece


def _as_flag(option: Option) -> str:
    return " ".join(f"--{option.name} {value}" for value in option.values) or f"--{option.name}"


def _as_keyword(option: Option) -> str:
    # Capitals stand for a value, as in NAME.
    values = [str(value) if isinstance(value, int) or value.isupper() else f'"{value}"' for value in option.values]
    given = f"[{', '.join(values)}]" if len(values) > 1 else "".join(values)
    return _IN_PYTHON.get(option.name) or f"{option.name.replace('-', '_')}={given}"


def message(fact: str, remedy: str = "", /, **evidence: Any) -> Message:
    """A message from two templates."""
    return Message(words(fact, evidence), words(remedy, evidence))


def fill(template: str, evidence: Mapping[str, Any]) -> str:
    """The text of a template that names no option."""
    return Audience.COMMAND_LINE.say(Message(words(template, evidence)))


def words(template: str, evidence: Mapping[str, Any], clauses: Mapping[str, str] | None = None) -> Words:
    joined: list[Piece] = []
    for piece in filter(None, _pieces(template, evidence, clauses or {})):
        if joined and isinstance(piece, str) and isinstance(joined[-1], str):
            joined[-1] += piece
        else:
            joined.append(piece)
    return tuple(joined)


def _pieces(template: str, evidence: Mapping[str, Any], clauses: Mapping[str, str]) -> Iterator[Piece]:
    for text, name, form, _ in string.Formatter().parse(template):
        yield text
        if not name:
            continue
        if name.startswith("--"):
            option, *values = name.removeprefix("--").split()
            given = evidence[form] if form else tuple(values)
            yield Option(option, given if isinstance(given, tuple) else (given,))
        elif name.startswith("tidlperf "):
            yield Command(name.removeprefix("tidlperf "))
        elif form == "clause":
            yield from _pieces(clauses[evidence[name]], evidence, clauses)
        elif form in _OPTIONAL:
            yield _OPTIONAL[form].format(evidence[name]) if name in evidence else ""
        else:
            yield _formatted(evidence[name], form or "")


def _formatted(datum: Any, form: str) -> str | Option:
    if form == "option":
        return Option(datum)
    if form.startswith("#"):
        return plural(datum, form[1:])
    return _WORDINGS[form](datum) if form in _WORDINGS else format(datum, form)


def _as_networks(sizes: Sequence[int]) -> str:
    if len(sizes) == 1:
        return f"one network of {plural(sizes[0], 'subgraph')}"
    if set(sizes) == {1}:
        return f"{len(sizes)} networks of one subgraph each"
    return f"{len(sizes)} networks, of {listing(sizes[:-1], 12)} and {sizes[-1]} subgraphs"


_WORDINGS: dict[str, Callable[[Any], str]] = {
    "layers": layer_list,
    "list": listing,
    "or": " or ".join,
    "slashes": " / ".join,
    "size": size,
    "networks": _as_networks,
}
_OPTIONAL = {"of": " of subgraph {}", "aside": " ({})"}
