"""The strings that must not leave in a ticket: finding them, taking them out of text, and searching for them."""

import functools
import html
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tidlperf.analysis.inputs import Inputs
from tidlperf.files import model_name
from tidlperf.model.config import NAME_LIST_KEYS
from tidlperf.ticket.vocabulary import DIAGNOSTICS

REMOVED = "(removed)"
_ROOTS = "home|Users|root|data|mnt|media|opt|srv|tmp|var|usr|etc|work|workspace"
_PLACES = re.compile(
    rf"\b[a-z]{{2,8}}://\S+|(?:\b[A-Za-z]:\\|\\\\\w|~/|(?<![\w./])/(?:{_ROOTS})/|/(?:home|Users)/)[^\s\"',;]*"
    r"|(?<![\w.-])[\w.-]{1,64}@[\w.-]+|\b(?:(?:0|[1-9]\d{0,2})\.){3}(?:0|[1-9]\d{0,2})\b"
    r"|\b(?:[0-9A-Fa-f]{1,4}::?){3,7}[0-9A-Fa-f]{1,4}\b"
)
_HOMES = re.compile(r"(?:\b[a-z]{2,8}://|\b[A-Za-z]:\\|~/|/(?:home|Users)/)[^\s\"',;]*")
_ANY_PATH = re.compile(r"(?<![\w./])(?:\.{0,2}/[\w.@-]+){2,}/?")
_HOME = re.compile(r"[/\\](?:home|Users)[/\\]([^/\\]+)")
_TOKEN = re.compile(r"[^\W_]+")
_TAG = re.compile(r"<[^>]*>")
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})|\\(?=\W|_)")


def without_places(text: str) -> str:
    """Text without URLs, addresses, `user@host` and paths under the usual roots. ONNX names only look like paths."""
    return _PLACES.sub(REMOVED, text)


def without_homes(name: str) -> str:
    """For a layer's or a node's name, which may well start with `/data/`."""
    return _HOMES.sub(REMOVED, name)


def without_paths(text: str, names: frozenset[str]) -> str:
    """For prose, where anything like a path is one, unless it is a known name."""
    return _ANY_PATH.sub(lambda path: path[0] if path[0] in names else REMOVED, without_places(text))


def _tokens(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text.lower()))


@functools.cache
def _own_text() -> tuple[frozenset[str], str]:
    """What tidlperf itself writes. A layer called `input` is no leak, and could not be told from one."""
    files = (path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".html", ".css", ".js"))
    tokens = [token for path in sorted(files) for token in _tokens(path.read_text(encoding="utf-8"))]
    return frozenset(tokens) | DIAGNOSTICS, f" {' '.join(tokens)} "


class Secrets:
    """Strings matched by their words, so that no escaping or change of case hides one."""

    def __init__(self, texts: Iterable[str]) -> None:
        own_words, own_text = _own_text()
        self._exact: set[str] = set()  # made of our own words, which a report may put side by side by chance
        self._by_first: dict[str, dict[tuple[str, ...], str]] = {}
        for text in sorted(texts):
            tokens = _tokens(text)
            words = tuple(token for token in tokens if not token.isdigit())
            # Numbers, and ordinary words with a number on them, are all over any report.
            ordinary = all(word in own_words for word in words) and (
                len(words) < 2 or f" {' '.join(words)} " in own_text
            )
            if sum(map(str.isalpha, text)) >= 3 and not ordinary:
                self._by_first.setdefault(tokens[0], {})[tokens] = text
                if own_words.issuperset(words):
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
            secret = next((key for n in lengths if (key := tuple(tokens[index : index + n])) in known), None)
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
        text = content.decode(errors="replace")
        if name.endswith((".html", ".svg")):
            # Tags are our own and Graphviz's words; users' text can only be between them, or in a title.
            text = _TAG.sub(lambda tag: " ".join(["", *re.findall(r'(?:title|label)="([^"]*)"', tag[0]), ""]), text)
        text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", html.unescape(text))
        return next((secret for part in (name, text) for _, _, secret in self.spans(part)), None)


def model_names(inputs: Inputs) -> frozenset[str]:
    names: set[str] = set()
    for model in (*inputs.models, inputs.config):
        subgraphs = (*model.subgraphs, *model.spare)
        names.update((subgraph.name for subgraph in subgraphs), model.partition.names)
        for layer in (layer for subgraph in subgraphs for layer in subgraph.layers):
            names.update([layer.name or "", *(layer.name or "").split(";"), *(layer.onnx_nodes or ())])
        names.update(node.name or "" for node in (*model.partition.nodes, *model.partition.on_arm))
        names.update(part.strip() for s in model.settings if s.key in NAME_LIST_KEYS for part in s.value.split(","))
    names.update(node.name for node in (inputs.profile.nodes if inputs.profile else ()))
    names.update(table.label.subgraph for log in inputs.logs for table in log.tables if table.label)
    return frozenset(names - {""})


def places(inputs: Inputs, paths: Iterable[str]) -> tuple[set[str], set[str]]:
    """Users and hosts, which must go wherever they are; and folders and command lines, with their parts."""
    texts = {*paths, *(text for model in (*inputs.models, inputs.config) for text in model.private)}
    texts.update(text for log in inputs.logs for text in log.private)
    stretches = [stretch for log in inputs.logs for stretch in log.stretches]
    texts.update(model_name(load.folder or "") or "" for stretch in stretches for load in stretch.loads)
    every = [log.facts for log in inputs.logs] + [stretch.facts for stretch in stretches]
    for recording in filter(None, (facts.recording for facts in every)):
        texts.update(word for word in recording.command[1:] if not word.startswith("-") or "=" in word)
        texts.update(value for value in recording.variables.values() if "/" in value)
    people = {text for log in inputs.logs for text in log.private if not re.search(r"[/\\~]", text)}
    people.update(user for text in texts for user in _HOME.findall(text))
    return people, texts | {part for text in texts for part in re.split(r"[/\\]", text)[:-1]}
