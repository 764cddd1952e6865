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

from tidlperf.units import comma_list, layer_list, plural, size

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
Pieces = tuple[Piece, ...]


class Message(Struct, frozen=True):
    fact: Pieces
    remedy: Pieces = ()

    def prefixed_with(self, *places: str | None) -> "Message":
        """The message with the known places before it, as in `trace.txt:3: `."""
        return Message((*(f"{place}: " for place in places if place), *self.fact), self.remedy)

    def followed_by(self, *others: "Message") -> "Message":
        """This message and the others as one: all their facts, and then all their remedies."""
        messages = (self, *others)
        facts = _join_sentences(part.fact for part in messages)
        remedies = _join_sentences(part.remedy for part in messages)
        return Message(facts, remedies)


def _join_sentences(sentences: Iterable[Pieces]) -> Pieces:
    """The sentences' pieces in one sequence, with a space between two sentences."""
    pieces: list[Piece] = []
    for sentence in sentences:
        if pieces and sentence:
            pieces.append(" ")
        pieces += sentence
    return tuple(pieces)


class Audience(Enum):
    """Who is addressed. The reader of a ticket cannot run tidlperf on the sender's files, and is not told to."""

    COMMAND_LINE = "command line"
    PYTHON = "Python"
    TICKET = "ticket"

    def say(self, message: Message) -> str:
        """The message's fact and remedy as text for this audience."""
        sentences = (self._text(message.fact), self._remedy_text(message.remedy))
        return " ".join(sentence for sentence in sentences if sentence)

    def state(self, template: str, **evidence: Any) -> str:
        """The text of a fact alone, from its template."""
        return self._text(template_pieces(template, evidence))

    def advise(self, template: str, **evidence: Any) -> str:
        """The text of a remedy alone, from its template. It is empty if this audience cannot follow it."""
        return self._remedy_text(template_pieces(template, evidence))

    def _remedy_text(self, remedy: Pieces) -> str:
        """The remedy as text. A ticket's reader gets none if it names one of our options or commands."""
        needs_tidlperf = not all(isinstance(piece, str) for piece in remedy)
        if needs_tidlperf and self is Audience.TICKET:
            return ""
        return self._text(remedy)

    def _text(self, pieces: Pieces) -> str:
        return "".join(map(self._piece_text, pieces))

    def _piece_text(self, piece: Piece) -> str:
        if isinstance(piece, Command):
            return f"'tidlperf {piece.line}'"
        if not isinstance(piece, Option):
            return piece
        if self is Audience.PYTHON:
            return _as_keyword(piece)
        return _as_flag(piece)


def _as_flag(option: Option) -> str:
    """The option as it is typed on the command line, such as `--by stage`."""
    if not option.values:
        return f"--{option.name}"
    return " ".join(f"--{option.name} {value}" for value in option.values)


def _as_keyword(option: Option) -> str:
    """The option as a keyword argument in Python, such as `by="stage"`."""
    if option.name in _IN_PYTHON:
        return _IN_PYTHON[option.name]
    literals = []
    for value in option.values:
        if isinstance(value, int) or value.isupper():  # a word in capitals, such as NAME, is a placeholder
            literals.append(str(value))
        else:
            literals.append(f'"{value}"')
    argument = ", ".join(literals)
    if len(literals) > 1:
        argument = f"[{argument}]"
    return f"{option.name.replace('-', '_')}={argument}"


def message(fact: str, remedy: str = "", /, **evidence: Any) -> Message:
    """A message from two templates."""
    return Message(template_pieces(fact, evidence), template_pieces(remedy, evidence))


def fill_template(template: str, evidence: Mapping[str, Any]) -> str:
    """The text of a template that names no option."""
    return Audience.COMMAND_LINE.say(Message(template_pieces(template, evidence)))


def template_pieces(template: str, evidence: Mapping[str, Any], clauses: Mapping[str, str] | None = None) -> Pieces:
    """The filled template, as options, commands and the text between them. Adjacent texts become one piece."""
    joined: list[Piece] = []
    for piece in filter(None, _fill_fields(template, evidence, clauses or {})):
        if joined and isinstance(piece, str) and isinstance(joined[-1], str):
            joined[-1] += piece
        else:
            joined.append(piece)
    return tuple(joined)


def _fill_fields(template: str, evidence: Mapping[str, Any], clauses: Mapping[str, str]) -> Iterator[Piece]:
    """The template's own text and its fields' values, in order. The module's docstring lists the fields."""
    for text, name, form, _ in string.Formatter().parse(template):  # a field is {name:form}
        yield text
        if not name:
            continue
        if name.startswith("--"):  # {--by stage} has its value in the name, and {--split:sizes} in the evidence
            option, *values = name.removeprefix("--").split()
            arguments = evidence[form] if form else tuple(values)
            if not isinstance(arguments, tuple):
                arguments = (arguments,)
            yield Option(option, arguments)
        elif name.startswith("tidlperf "):
            yield Command(name.removeprefix("tidlperf "))
        elif form == "clause":  # the evidence gives the key of a clause, which is a template itself
            yield from _fill_fields(clauses[evidence[name]], evidence, clauses)
        elif form in _OPTIONAL:  # these fields vanish if the evidence lacks them
            if name in evidence:
                yield _OPTIONAL[form].format(evidence[name])
        else:
            yield _format_field(evidence[name], form or "")


def _format_field(datum: Any, form: str) -> str | Option:
    """One field's value in the given `form`: one that the module's docstring lists, or else a Python format spec."""
    if form == "option":
        return Option(datum)
    if form.startswith("#"):  # {tables:#table} gives "3 tables"
        return plural(datum, form[1:])
    if form in _WORDINGS:
        return _WORDINGS[form](datum)
    return format(datum, form)


def _as_networks(sizes: Sequence[int]) -> str:
    """A phrase such as `2 networks, of 2 and 1 subgraphs`, from each network's count of subgraphs."""
    if len(sizes) == 1:
        return f"one network of {plural(sizes[0], 'subgraph')}"
    if set(sizes) == {1}:
        return f"{len(sizes)} networks of one subgraph each"
    return f"{len(sizes)} networks, of {comma_list(sizes[:-1], most=12)} and {sizes[-1]} subgraphs"


_WORDINGS: dict[str, Callable[[Any], str]] = {
    "layers": layer_list,
    "list": comma_list,
    "or": " or ".join,
    "slashes": " / ".join,
    "size": size,
    "networks": _as_networks,
}
_OPTIONAL = {"of": " of subgraph {}", "aside": " ({})"}
