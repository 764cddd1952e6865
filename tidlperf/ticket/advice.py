"""A report tells its maker which option to add. The reader of a post can add none, so the post leaves that out."""

import re

_OPTION = re.compile(r"(?<![^\s(])(?<!from )--[a-z]|'tidlperf ")
_ASIDE = re.compile(r": set --[^()]*(?=\))")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z]|--|\[[a-z-]+\]$)")


def without_advice(text: str) -> str:
    """Less each sentence that names an option or a command of ours. Such a sentence must state no fact."""
    return " ".join(own for own in _SENTENCE_END.split(_ASIDE.sub("", text)) if not _OPTION.search(own))
