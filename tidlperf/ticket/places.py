"""Takes paths, addresses and host names out of text by their form alone, for those that no input revealed."""

import ipaddress
import re

from tidlperf.ticket.vocabulary import DOMAIN_ENDINGS, FILE_ENDINGS, printed_words

REMOVED = "(removed)"
PROSE_WORD = re.compile(r"[^\s,()'\"`]*[^\s,()'\"`.?!:]")  # a word or a name, without the punctuation around it
_ROOTS = "home|Users|root|data|mnt|media|opt|srv|tmp|var|usr|etc|work|workspace"
_PATH_START = (
    rf"\b[A-Za-z]:[\\/]|\\\\\w|~/|(?<![\w~])~[^\W\d][\w.-]{{0,63}}(?![\w.-])|(?<![\w./])/(?:{_ROOTS})/|/(?:home|Users)/"
)
_PATH = re.compile(rf"(?:{_PATH_START})[^\s\"',;]*")
_ANY_PATH = re.compile(rf"{_PATH.pattern}|(?<![\w./])(?:\.{{0,2}}/[\w.@-]+){{2,}}/?")
_QUOTED_PATH = re.compile(rf"([\"'`])(?:{_PATH_START})[^\"'`\n]{{0,500}}\1")
# After a space, a path may go on: up to a word with a slash or a file's ending, or through capitalized words.
_PATH_GOES_ON = re.compile(
    rf"(?:(?: [\w()&+-]+){{0,3}}? [\w()&+-]+(?:[/\\][^\s\"',;]*|\.(?i:{'|'.join(sorted(FILE_ENDINGS))})\b))"
    r"|(?: [A-Z][\w-]+)+|(?:(?<=\\)|\\) [^\s\"',;]+"
)
_ADDRESS = re.compile(
    r"\b[a-z]{2,8}://\S+|(?<![\w.-])[\w.-]{1,64}@[\w.-]+|\b(?:(?:0|[1-9]\d{0,2})\.){3}(?:0|[1-9]\d{0,2})\b"
    r"|\b(?:[0-9A-Fa-f]{1,4}:){3,7}[0-9A-Fa-f]{1,4}\b"
)
_MAYBE_IPV6 = re.compile(r"(?<![\w:])(?:[0-9A-Fa-f]{0,4}:){2,8}(?:[0-9A-Fa-f]{1,4}(?:\.\d{1,3}){0,3})?(?:%\w+)?(?!\w)")
_DOTTED = re.compile(r"(?<![\w./-])[\w-]{1,63}(?:\.[\w-]{1,63}){1,16}(?![\w(-])")
_HOMES = re.compile(r"(?:\b[a-z]{2,8}://|\b[A-Za-z]:\\|~/|/(?:home|Users)/)[^\s\"',;]*")


def without_places(name: str) -> str:
    """A name without URLs, addresses and paths under the usual roots. ONNX names only look like paths."""
    return _PATH.sub(REMOVED, _ADDRESS.sub(REMOVED, name))


def without_homes(name: str) -> str:
    """For a layer's or a node's name, which may well start with `/data/`."""
    return _HOMES.sub(REMOVED, name)


def cleaned_prose(text: str, names: frozenset[str]) -> str:
    """In prose, whatever looks like a path or a host is one, unless it is among the model's `names`."""
    text = _MAYBE_IPV6.sub(lambda found: REMOVED if _is_ipv6(found[0]) else found[0], text)
    text = _without_paths(_QUOTED_PATH.sub(REMOVED, _ADDRESS.sub(REMOVED, text)), names)
    return _DOTTED.sub(lambda found: REMOVED if found[0] not in names and _is_host(found[0]) else found[0], text)


def _without_paths(text: str, names: frozenset[str]) -> str:
    kept, done = [], 0
    while path := _ANY_PATH.search(text, done):
        end = path.end()
        if path[0] in names:
            kept.append(text[done:end])
        else:
            while not _ends_path(text[path.start() : end]) and (more := _PATH_GOES_ON.match(text, end)):
                end = more.end()
            kept += [text[done : path.start()], REMOVED]
        done = end
    return "".join([*kept, text[done:]])


def _ends_path(path: str) -> bool:
    return path[-1] in ".?!:" or path.rpartition(".")[2].lower() in FILE_ENDINGS


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text if text.endswith("::") else text.removesuffix(":"))
    except ValueError:
        return False
    return text != "::"


def _is_host(text: str) -> bool:
    """`build7.acme.lan` is. `model.onnx`, `10.01`, `model.22.conv`, `np.float32` and `e.g` are not."""
    *first, last = labels = text.lower().split(".")
    if last in DOMAIN_ENDINGS:
        return True
    if last in FILE_ENDINGS or len(last) < 2 or not last.isalpha() or any(map(str.isdigit, labels)):
        return False
    return len(first) > 1 or last not in printed_words()
