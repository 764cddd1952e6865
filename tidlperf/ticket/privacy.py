"""The strings that must not leave in a ticket: finding them in the inputs, replacing them, and searching for them."""

import functools
import html
import re
from collections.abc import Iterable, Iterator, Mapping

from tidlperf.analysis.inputs import Inputs
from tidlperf.files import model_name
from tidlperf.model.config import lists_names
from tidlperf.ticket.places import REMOVED
from tidlperf.ticket.vocabulary import COMMON_FOLDERS, printed_terms, printed_words

_HOME = re.compile(r"[/\\](?:home|Users)[/\\]([^/\\]+)")
_TOKEN = re.compile(r"[^\W_]+")
_LETTERS = re.compile(r"[^\W\d_]{3,}")
_CODE = re.compile(r"<(script|style)\b.*?</\1>", re.DOTALL)
_TAG = re.compile(r"<[^>]*>")
_TEXT_ATTRIBUTE = re.compile(r'(?:title|label|data-name)="([^"]*)"')
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})|\\(?=\W|_)")


def _tokens(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text.lower()))


def _words(text: str) -> str:
    return " ".join(token for token in _tokens(text) if not token.isdigit())


@functools.cache
def _printed_compounds() -> str:
    return "|".join(f" {_words(term)} " for term in printed_terms())


def _is_printed(text: str) -> bool:
    """Whether any report may hold the text. A layer called `input` is no leak, and could not be told from one."""
    parts = filter(None, map(_words, text.split()))
    return all(part in printed_words() or f" {part} " in _printed_compounds() for part in parts)


def searchable_text(name: str, content: bytes) -> str:
    """A member of the zip without its markup and its escaping."""
    text = content.decode(errors="replace")
    if name.endswith((".html", ".svg")):
        # Scripts, styles and tags are our own and Graphviz's. Users' text is between tags, or in a few attributes.
        text = _TAG.sub(lambda tag: " ".join(["", *_TEXT_ATTRIBUTE.findall(tag[0]), ""]), _CODE.sub(" ", text))
    elif name.endswith(".json"):
        text = re.sub(r"\\\\|\\[nrt]", " ", text)
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", html.unescape(text))


class Secrets:
    """Strings matched by their words, so that no escaping or change of case hides one."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._exact: set[str] = set()  # made of our own words, which a report may put side by side by chance
        self._by_first: dict[str, dict[tuple[str, ...], str]] = {}
        for text in sorted(texts):
            if sum(map(str.isalpha, text)) >= 3 and not _is_printed(text):
                tokens = _tokens(text)
                self._by_first.setdefault(tokens[0], {})[tokens] = text
                if printed_words().issuperset(_words(text).split()):
                    self._exact.add(text)

    def without(self, texts: Iterable[str]) -> set[str]:
        """The secrets that occur in none of `texts`."""
        present = {secret for text in texts for _, _, secret in self.spans(text)}
        return {secret for known in self._by_first.values() for secret in known.values()} - present

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        matches = list(_TOKEN.finditer(text)) if self._by_first.keys() & set(_tokens(text)) else []
        tokens = [match[0].lower() for match in matches]
        index = 0
        while index < len(tokens):
            known = self._by_first.get(tokens[index], {})
            lengths = sorted({len(secret) for secret in known}, reverse=True)
            candidates = (tuple(tokens[index : index + length]) for length in lengths)
            secret = next((candidate for candidate in candidates if candidate in known), None)
            if secret:
                start, end = matches[index].start(), matches[index + len(secret) - 1].end()
                if known[secret] not in self._exact or text[start:end].lower() in known[secret].lower():
                    yield start, end, known[secret]
                    index += len(secret) - 1
            index += 1

    def replaced(self, text: str, aliases: Mapping[str, str]) -> str:
        for start, end, secret in reversed(list(self.spans(text))):
            text = text[:start] + aliases.get(secret, REMOVED) + text[end:]
        return text

    def found_in(self, name: str, content: bytes) -> str | None:
        text = searchable_text(name, content)
        return next((secret for part in (name, text) for _, _, secret in self.spans(part)), None)


class NamePieces:
    """Reports shorten names, so a user quotes `block2/expand` of `/net/block2/expand/Conv`, or one word of it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._whole = "\n".join(names).lower()
        self._words = {word for word in _LETTERS.findall(self._whole) if word not in printed_words()}

    def is_piece(self, word: str) -> bool:
        """Whether the word has punctuation in it and is part of some name. A report may have cut off its beginning."""
        bare = word.lower().lstrip(".…")
        return len(bare) > 3 and not bare.isalnum() and any(map(str.isalpha, bare)) and bare in self._whole

    def shares_a_word(self, word: str) -> bool:
        return not self._words.isdisjoint(_LETTERS.findall(word.lower()))


def model_names(inputs: Inputs) -> frozenset[str]:
    names: set[str] = set()
    for model in (*inputs.models, inputs.config):
        subgraphs = (*model.subgraphs, *model.spare)
        names.update((subgraph.name for subgraph in subgraphs), model.partition.names)
        for layer in (layer for subgraph in subgraphs for layer in subgraph.layers):
            names.update([layer.name or "", *(layer.name or "").split(";"), *(layer.onnx_nodes or ())])
        names.update(node.name or "" for node in (*model.partition.nodes, *model.partition.on_arm))
        names.update(part.strip() for s in model.settings if lists_names(s.key) for part in s.value.split(","))
    if inputs.arm_profile:
        names.update(node.name for node in inputs.arm_profile.nodes)
    names.update(table.label.subgraph for log in inputs.logs for table in log.tables if table.label)
    return frozenset(names - {""})


def people_and_folders(inputs: Inputs, paths: Iterable[str]) -> tuple[set[str], set[str]]:
    """Users and hosts, which must go wherever they are; and folders and command lines, with their parts."""
    noted = {text for model in (*inputs.models, inputs.config) for text in model.private}
    noted.update(text for log in inputs.logs for text in log.private)
    texts = {*paths, *noted}
    segments = [segment for log in inputs.logs for segment in log.segments]
    texts.update(model_name(load.folder or "") or "" for segment in segments for load in segment.loads)
    every = [log.facts for log in inputs.logs] + [segment.facts for segment in segments]
    for recording in filter(None, (facts.recording for facts in every)):
        texts.update(word for word in recording.command[1:] if not word.startswith("-") or "=" in word)
        texts.update(value for value in recording.variables.values() if "/" in value)
    people = {text for text in noted if not re.search(r"[/\\~]", text)}
    people.update(user for text in texts for user in _HOME.findall(text))
    parts = {part for text in texts for part in re.split(r"[/\\]", text)[:-1]}
    return people, texts | {part for part in parts if part.lower() not in COMMON_FOLDERS}
