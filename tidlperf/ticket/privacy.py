"""The *secrets*, which are the strings that a ticket must not hold: finding them, replacing them, searching for them.

The *printed* words and terms are those that tidlperf itself may write in any ticket. They cannot count as secrets.
"""

import functools
import html
import re
from collections.abc import Iterable, Iterator, Mapping

from tidlperf.analysis.inputs import Inputs
from tidlperf.files import model_name
from tidlperf.model.config import takes_name_list
from tidlperf.ticket.places import REMOVED_PLACEHOLDER
from tidlperf.ticket.vocabulary import COMMON_FOLDERS, printed_terms, printed_words

_HOME = re.compile(r"[/\\](?:home|Users)[/\\]([^/\\]+)")
_FEWEST_LETTERS = 3  # a text with fewer letters is not searched for
_TOKEN = re.compile(r"[^\W_]+")
_LETTERS = re.compile(r"[^\W\d_]{3,}")
_CODE = re.compile(r"<(script|style)\b.*?</\1>", re.DOTALL)
_TAG = re.compile(r"<[^>]*>")
_TEXT_ATTRIBUTE = re.compile(r'(?:title|label|data-name)="([^"]*)"')
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})|\\(?=\W|_)")


def _tokens(text: str) -> tuple[str, ...]:
    """The text's runs of letters and digits, in lower case."""
    return tuple(_TOKEN.findall(text.lower()))


def _words(text: str) -> str:
    """The text's tokens without the bare numbers, with spaces between them."""
    return " ".join(token for token in _tokens(text) if not token.isdigit())


@functools.cache
def _printed_compounds() -> str:
    """Every printed term as its words, in one string that can be searched for a phrase: ` output shape | data id `."""
    return "|".join(f" {_words(term)} " for term in printed_terms())


def _is_printed(text: str) -> bool:
    """Whether the text has only words and terms that tidlperf prints itself.

    Such a text cannot be searched for. If a layer is called `input`, every report would seem to leak its name.
    """
    parts = filter(None, map(_words, text.split()))
    return all(part in printed_words() or f" {part} " in _printed_compounds() for part in parts)


def searchable_text(name: str, content: bytes) -> str:
    """A member of the zip without its markup and its escaping."""
    text = content.decode(errors="replace")
    if name.endswith((".html", ".svg")):
        # Scripts, styles and tags are our own and Graphviz's. Users' text is between tags, or in a few attributes.
        text = _CODE.sub(" ", text)
        text = _TAG.sub(lambda tag: " ".join(["", *_TEXT_ATTRIBUTE.findall(tag[0]), ""]), text)
    elif name.endswith(".json"):
        text = re.sub(r"\\\\|\\[nrt]", " ", text)  # or the `n` of an escaped newline would join the next word
    return _ESCAPE.sub(_unescape, html.unescape(text))


def _unescape(escape: re.Match[str]) -> str:
    """The character of a JSON escape; or nothing, for a backslash that only protects the mark after it."""
    code_point = escape[1]
    return chr(int(code_point, 16)) if code_point else ""


class Secrets:
    """Private strings. They are matched by their words, so that no escaping or change of case hides one."""

    def __init__(self, texts: Iterable[str]) -> None:
        # Secrets that consist of printed words only. A report may put those words side by side by chance, so for these
        # secrets the punctuation must match too.
        self._exact: set[str] = set()
        # Each secret, looked up by its first token and then by all its tokens.
        self._by_first_token: dict[str, dict[tuple[str, ...], str]] = {}
        for text in sorted(texts):
            letter_count = sum(map(str.isalpha, text))
            if letter_count < _FEWEST_LETTERS or _is_printed(text):
                continue
            tokens = _tokens(text)
            self._by_first_token.setdefault(tokens[0], {})[tokens] = text
            if printed_words().issuperset(_words(text).split()):
                self._exact.add(text)

    def absent_from(self, texts: Iterable[str]) -> set[str]:
        """The secrets that occur in none of `texts`."""
        present = {secret for text in texts for _, _, secret in self.spans(text)}
        return {secret for by_tokens in self._by_first_token.values() for secret in by_tokens.values()} - present

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Each secret in the text, as its start, its end and the secret. At any one start, the longest wins."""
        if self._by_first_token.keys().isdisjoint(_tokens(text)):  # a quick exit: no secret starts anywhere in the text
            return
        matches = list(_TOKEN.finditer(text))
        tokens = [match[0].lower() for match in matches]
        index = 0
        while index < len(tokens):
            # Try the secrets that start with this token, the longest first.
            by_tokens = self._by_first_token.get(tokens[index], {})
            lengths = sorted(set(map(len, by_tokens)), reverse=True)
            candidates = (tuple(tokens[index : index + length]) for length in lengths)
            longest = next((candidate for candidate in candidates if candidate in by_tokens), None)
            if longest:
                secret = by_tokens[longest]
                start = matches[index].start()
                end = matches[index + len(longest) - 1].end()
                needs_same_punctuation = secret in self._exact
                if not needs_same_punctuation or text[start:end].lower() in secret.lower():
                    yield start, end, secret
                    index += len(longest)
                    continue
            index += 1

    def occur_in(self, text: str) -> bool:
        return next(self.spans(text), None) is not None

    def replaced(self, text: str, aliases: Mapping[str, str]) -> str:
        """The text with each secret replaced by its alias, or by the mark for removed text if it has none."""
        for start, end, secret in reversed(list(self.spans(text))):
            text = text[:start] + aliases.get(secret, REMOVED_PLACEHOLDER) + text[end:]
        return text

    def first_in_member(self, name: str, content: bytes) -> str | None:
        """The first secret in the name or the content of a member of the zip, or None."""
        for text in (name, searchable_text(name, content)):
            for _, _, secret in self.spans(text):
                return secret
        return None


class NamePieces:
    """Recognizes parts of private names.

    Reports shorten names, so a user quotes `block2/expand` of `/net/block2/expand/Conv`, or one word of it.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._all_names = "\n".join(names).lower()
        self._words = {word for word in _LETTERS.findall(self._all_names) if word not in printed_words()}

    def is_piece(self, word: str) -> bool:
        """Whether the word has punctuation in it and is part of some name. A report may have cut off its beginning."""
        bare = word.lower().lstrip(".…")
        return len(bare) > 3 and not bare.isalnum() and any(map(str.isalpha, bare)) and bare in self._all_names

    def shares_a_word(self, word: str) -> bool:
        """Whether the word has a run of letters that some name has too, and that tidlperf does not print itself."""
        return not self._words.isdisjoint(_LETTERS.findall(word.lower()))


def model_names(inputs: Inputs) -> frozenset[str]:
    """Every name of a subgraph, layer, tensor or node in the inputs."""
    names: set[str] = set()
    for model in (*inputs.models, inputs.config):
        # Spare subgraphs are in the artifacts, but not in the runtime's list, such as those of an earlier build.
        subgraphs = (*model.subgraphs, *model.spare)
        names.update((subgraph.name for subgraph in subgraphs), model.partition.names)
        for layer in (layer for subgraph in subgraphs for layer in subgraph.layers):
            # A TFLite layer's name is a list of names, joined by semicolons.
            names.update([layer.name or "", *(layer.name or "").split(";"), *(layer.onnx_nodes or ())])
        names.update(node.name or "" for node in (*model.partition.nodes, *model.partition.on_arm))
        for setting in model.settings:
            if takes_name_list(setting.key):
                names.update(part.strip() for part in setting.value.split(","))
    if inputs.arm_profile:
        names.update(node.name for node in inputs.arm_profile.nodes)
    names.update(table.label.subgraph for log in inputs.logs for table in log.tables if table.label)
    return frozenset(names - {""})


def people_and_folders(inputs: Inputs, paths: Iterable[str]) -> tuple[set[str], set[str]]:
    """The private texts in the inputs and paths, as two sets.

    The first set has the names of users and hosts. The second has paths and command arguments, and each folder name in
    them that is not a common one such as `src`.
    """
    # The paths, users and hosts that the readers of logs and configs came across.
    noted = {text for model in (*inputs.models, inputs.config) for text in model.private}
    noted.update(text for log in inputs.logs for text in log.private_texts)
    texts = {*paths, *noted}
    segments = [segment for log in inputs.logs for segment in log.segments]
    texts.update(model_name(load.folder or "") or "" for segment in segments for load in segment.loads)
    all_facts = [log.facts for log in inputs.logs] + [segment.facts for segment in segments]
    for recording in filter(None, (facts.recording for facts in all_facts)):
        # The recorded command's arguments, but not bare flags such as `-v`; and environment variables that hold a path.
        texts.update(word for word in recording.command[1:] if not word.startswith("-") or "=" in word)
        texts.update(value for value in recording.variables.values() if "/" in value)
    people = {text for text in noted if not re.search(r"[/\\~]", text)}  # what is no path is a user or a host
    people.update(user for text in texts for user in _HOME.findall(text))
    folder_names = {part for text in texts for part in re.split(r"[/\\]", text)[:-1]}
    return people, texts | {name for name in folder_names if name.lower() not in COMMON_FOLDERS}
