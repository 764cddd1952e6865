"""Cleans text for a ticket: a name becomes its alias, and prose loses what is private.

A *secret* is a string that the inputs show to be private. A *place* is a path, an address or a host name, recognized
by its form. A name's *kind* is what it names, such as `tensor`, `node` or `section`.
"""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePath

from tidlperf import layer_types
from tidlperf.analysis.inputs import Inputs
from tidlperf.levels import RedactionLevel
from tidlperf.model.names import best_name
from tidlperf.model.types import ModelLayer, original_tensor_name
from tidlperf.ticket import places, privacy, vocabulary

_WORD = re.compile(r"[^\s,:;()\[\]'\"=]+")
_TI_IDENTIFIER = re.compile(r"(?:VX|TIVX|TIDL|MMALIB)_[A-Z0-9_]+|(?:own|tivx|vx)[A-Z][A-Za-z0-9]+")
_PLAIN_FIGURE = re.compile(r"[-<>]*|[0-9]{1,3}(?:x[0-9]{1,3})*")
_LONGEST_MESSAGE = 1000  # characters of an error or a diagnostic; the rest is not sent


class TextCleaner:
    """Cleans names and prose for one ticket. Aliases are given out as names are met, so the note is cleaned last."""

    def __init__(
        self,
        inputs: Inputs,
        level: RedactionLevel,
        paths: Iterable[str],
        people: Iterable[str],
        sections: Iterable[str],
    ) -> None:
        """Collects what is private: from the inputs, and from the sender's `paths`, `people` and section names.

        `people` are the names of users and hosts.
        """
        self.level = level
        self.original_by_alias: dict[str, str] = {}
        self._aliases: dict[str, dict[str, str]] = {}  # by kind, then by the original text
        self._names = privacy.model_names(inputs) | frozenset(sections)
        self._shortened: dict[str, dict[str, str]] = {}  # by kind: the names that lost a private part, and what is left
        places_in_names: set[str] = set()  # the paths, addresses and hosts inside names
        for name in self._names:
            _, removed = places.cleaned_name(original_tensor_name(name))
            places_in_names.update(removed)
        # The longest come first, so that a place is removed before any shorter one inside it.
        self._places = sorted(places_in_names, key=lambda place: (-len(place), place))
        self._folders_in_names = {part for place in places_in_names for part in place.split("/") if part}
        self._shown_names: dict[str, str] = {}  # the model's own layers as reports name them, with their aliases
        # If the inputs are themselves a ticket, these are its aliases, such as `network#2`.
        self._earlier_networks = {network.name for network in inputs.ticket_networks or ()}
        self._pieces = privacy.NamePieces(() if level.keeps_names else self._names)
        found_people, folders = privacy.people_and_folders(inputs, paths)
        self._people = {*people, *found_people} - vocabulary.COMMON_ACCOUNTS
        if level.keeps_names:
            # Layer names are sent at this level. A folder name that also occurs in one of them cannot be a secret.
            folders = privacy.Secrets(folders).absent_from(map(places.without_paths_or_addresses, self._names))
            self.secrets = privacy.Secrets({*people, *found_people, *folders, *places_in_names})
        else:
            stems = {PurePath(path).stem for path in folders}
            self.secrets = privacy.Secrets({*people, *found_people, *folders, *stems, *self._names})

    def name(self, kind: str, text: str) -> str:
        """A name's form in the ticket. It is the same wherever the ticket has it, and no other name shares it.

        Where names are hidden, it is an alias. Where they are kept, a layer's or a tensor's name loses only its private
        parts, and a subgraph's or a section's name that has any becomes an alias.
        """
        if not self.level.keeps_names:
            return self.alias(kind, text)
        # TIDL names a layer after its tensor, plus a suffix. Clean only the tensor's part, so that the two still match.
        stem = original_tensor_name(text)
        without_places, _ = places.cleaned_name(stem)
        clean = self.secrets.replaced(without_places, aliases={})
        # A section's name is a fragment of its layers' names. A fragment of a path no longer looks like a path, so
        # compare it with the folders that were found in the whole names.
        names_a_private_folder = kind == "section" and not self._folders_in_names.isdisjoint(text.split("/"))
        if clean == stem and not names_a_private_folder:
            return text
        if kind in ("subgraph", "section"):
            return self.alias(kind, text)
        shortened = self._shortened.setdefault(kind, {})
        if stem not in shortened:
            shortened[stem] = f"{clean}#{len(shortened) + 1}"  # the number keeps apart names that now read the same
        return shortened[stem] + text.removeprefix(stem)

    def alias(self, kind: str, text: str) -> str:
        """The text's alias, such as `tensor#3`.

        Aliases are numbered in the order of first use. A hash would not do, since a common name's could be guessed.
        """
        aliases = self._aliases.setdefault(kind, {})
        if text not in aliases:
            aliases[text] = f"{kind}#{len(aliases) + 1}"
            self.original_by_alias[aliases[text]] = text
        return aliases[text]

    def prose(self, text: str) -> str:
        """The user's own words, less what is known to be private."""
        # Each original name with its form in the ticket. If names of two kinds are equal, a tensor's form wins.
        aliases = {original: alias for alias, original in self.original_by_alias.items()} | self._aliases.get(
            "tensor", {}
        )
        aliases |= self._shortened.get("node", {}) | self._shortened.get("tensor", {})
        # Replace whole names first. The search for secrets ignores punctuation, so it would confuse `a/b` with `a_b`.
        text = places.PROSE_WORD.sub(lambda word: self._alias_of_quoted(word[0], aliases), text)
        for place in self._places:
            text = text.replace(place, places.REMOVED_PLACEHOLDER)
        text = self.secrets.replaced(places.cleaned_prose(text, self._is_name), aliases)
        return places.PROSE_WORD.sub(
            lambda word: places.REMOVED_PLACEHOLDER if self._is_private(word[0]) else word[0], text
        )

    def layer_name(self, layer: ModelLayer) -> str | None:
        """The layer's name in the ticket. It is remembered, in case the user's note quotes a piece of it."""
        name = layer.name and self.name("tensor", layer.name)
        if name and layer.type not in layer_types.ADDED_BY_TIDL:
            self._shown_names[best_name(layer)] = name
        return name

    def _alias_of_quoted(self, word: str, aliases: dict[str, str]) -> str:
        """What stands for one word of a note: a name's alias, the mark for removed text, or the word itself.

        A piece of a name gets an alias too, if only one section or layer can be meant.
        """
        if word in aliases and not word.isalnum():  # a plain word may be ordinary prose, so `prose` decides on it later
            return aliases[word]
        if word in self._earlier_networks:  # an earlier ticket's alias may stand for another network in this one
            return places.REMOVED_PLACEHOLDER
        if not self._pieces.is_piece(word):
            return word
        sections = {alias for name, alias in self._aliases.get("section", {}).items() if name.endswith(f"/{word}")}
        # If no section ends in the word, look for layers that have it as whole parts between slashes.
        candidates = sections or {alias for name, alias in self._shown_names.items() if f"/{word}/" in f"/{name}/"}
        return candidates.pop() if len(candidates) == 1 else places.REMOVED_PLACEHOLDER

    def _is_private(self, word: str) -> bool:
        """Whether a word of a note is a user, a host or part of a hidden name.

        A user name such as `max` cannot be searched for in reports, which print that word too. A note still loses it.
        """
        return word in self._people or self._pieces.shares_a_word(word)

    def _is_name(self, text: str) -> bool:
        """Whether the text is a name in the model.

        Where names are kept, the end of a name counts too, since reports cut off the beginning of a long name.
        """
        return text in self._names or (self.level.keeps_names and any(name.endswith(text) for name in self._names))

    def diagnostic(self, text: str) -> str:
        """TI's words about a layer, cleaned. They quote names, so where those are hidden only known words stay."""
        if self.level.keeps_names:
            return self.prose(text)
        return self._only_known_words(text, vocabulary.DIAGNOSTIC_WORDS)

    def error(self, text: str) -> str:
        """An error's text, cleaned. It could hold anything, so at every level only known words and TI's names stay."""
        words = _WORD.findall(text)
        # TI's identifiers, such as VX_ZONE_ERROR, in the form that `_only_known_words` looks up.
        ti_identifiers = {word.lower().removeprefix("tidl_") for word in words if _TI_IDENTIFIER.fullmatch(word)}
        safe = {word for word in ti_identifiers if not self.secrets.occur_in(word)}
        return self._only_known_words(text, vocabulary.DIAGNOSTIC_WORDS | vocabulary.ERROR_WORDS | safe)

    def _only_known_words(self, text: str, known_words: Collection[str]) -> str:
        """The text with known words and small figures kept, an alias for each name, and `...` for any other word."""

        def clean_word(match: re.Match[str]) -> str:
            bare = match[0].rstrip(".")
            # `TIDL_ConvolutionLayer` is looked up as `convolution`, and `input/output` as two words.
            parts = re.sub(r"^TIDL_|(?<=\w)Layer$", "", bare).lower().split("/")
            if all(part in known_words for part in parts):
                return match[0]
            is_name = bare in self._names
            # A figure stays unless it is also a name, as a tensor may be called `210`. A single digit always stays.
            if _PLAIN_FIGURE.fullmatch(bare) and (not is_name or len(bare) < 2):
                return match[0]
            return self.alias("tensor", bare) if is_name else "..."

        return _WORD.sub(clean_word, text[:_LONGEST_MESSAGE])

    def suggestion(self, text: str) -> str:
        """A suggestion of the compiler's, cleaned. Its first word may be the name of its layer."""
        first, _, rest = text.partition(" ")
        # A layer that was fused away is not among the known names. So treat anything but a plain word as a name.
        may_be_hidden_name = not self.level.keeps_names and not first.isalpha()
        if first in self._names or may_be_hidden_name:
            return f"{self.name('tensor', first)} {self.diagnostic(rest)}"
        return self.diagnostic(text)
