"""Takes *places* out of text: paths, URLs, mail and IP addresses, and host names.

They are recognized by their form alone. That catches the ones that appear in no input, and so are not known as private.
In prose, the callback `is_name` says whether a text is a name in the model, which stays even if it looks like a place.
"""

import ipaddress
import re
from collections.abc import Callable

from tidlperf.ticket.vocabulary import DOMAIN_ENDINGS, FILE_ENDINGS, printed_words

REMOVED_PLACEHOLDER = "(removed)"
PROSE_WORD = re.compile(r"[^\s,()'\"`]*[^\s,()'\"`.?!:;]")  # a word or a name, without the punctuation around it
_ROOTS = "home|Users|root|data|mnt|media|opt|srv|tmp|var|usr|etc|work|workspace"
_ENDINGS = "|".join(sorted(FILE_ENDINGS))
_PATH_START = (
    rf"\b[A-Za-z]:[\\/]|\\\\\w|~/|(?<![\w~])~[^\W\d][\w.-]{{0,63}}(?![\w.-])|(?<![\w./])/(?:{_ROOTS})/|/(?:home|Users)/"
)
_PATH = re.compile(rf"(?:{_PATH_START})[^\s\"',;]*")
_ANY_PATH = re.compile(
    rf"(?:(?<![\w.-])[\w.-]{{2,64}}:(?=[/~]))?(?:{_PATH.pattern}|(?<![\w./])(?:\.{{0,2}}/[\w.@-]+){{2,}}/?)"
    r"|(?:\$\{?\w+\}?|%\w+%)[/\\][^\s\"',;]*"
    rf"|(?P<relative>(?<![\w./\\-])[\w.-]+(?:(?:[/\\][\w.-]+){{2,}}|[/\\][\w.-]+\.(?:{_ENDINGS})\b))"
)
# TI's own pages, releases that look like addresses, and Python's names that look like hosts.
_PUBLIC = re.compile(
    r"(https://(?:(?:e2e|www|software-dl)\.ti\.com|github\.com/TexasInstruments)/[\w./#%+-]*"
    r"|\b(?i:sdk|tidl|tools|release|version|firmware) \d{1,2}(?:\.\d{1,2}){3}\b(?!\.\d)"
    r"|(?<![\w./@-])(?:onnx|onnxruntime|ort|torch|nn|tf|np|numpy|cv2|tvm)(?:\.[a-z_]+)?\.[A-Z]\w*\b(?![./@-]\w))"
)
_QUOTED_PATH = re.compile(rf"([\"'`])(?:{_PATH_START})[^\"'`\n]{{0,500}}\1")
# After a space, a path may go on: up to a word with a slash or a file's ending, or through capitalized words.
_PATH_GOES_ON = re.compile(
    rf"(?:(?: [\w()&+-]+){{0,3}}? [\w()&+-]+(?:[/\\][^\s\"',;]*|\.(?i:{_ENDINGS})\b))"
    r"|(?: [A-Z][\w-]+)+|(?:(?<=\\)|\\) [^\s\"',;]+"
)
_ADDRESS = re.compile(
    r"\b[a-z]{2,8}://\S+|(?<![\w.-])[\w.-]{1,64}@(?!\d+ ?(?i:fps|[gmk]?hz|ms|bits?)\b)[\w.-]+"
    r"|\b(?:(?:0|[1-9]\d{0,2})\.){3}(?:0|[1-9]\d{0,2})\b"
    r"|\b(?:[0-9A-Fa-f]{1,4}:){3,7}[0-9A-Fa-f]{1,4}\b"
)
_MAYBE_IPV6 = re.compile(r"(?<![\w:])(?:[0-9A-Fa-f]{0,4}:){2,8}(?:[0-9A-Fa-f]{1,4}(?:\.\d{1,3}){0,3})?(?:%\w+)?(?!\w)")
_DOTTED = re.compile(r"(?<![\w./-])[\w-]{1,63}(?:\.[\w-]{1,63}){1,16}(?![\w(-])")

# In a layer's name, slashes and dots also divide modules, and a place may be joined to the rest by an underscore.
_NO_LETTER_BEFORE = r"(?<![^\W_])"
_TO_THE_END = r"[^\"',;]*"
_SYSTEM_ROOTS = "mnt|media|opt|srv|tmp|var|usr|etc|nfs|scratch|Volumes"
_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_LONG_ENDINGS = "|".join(sorted(ending for ending in FILE_ENDINGS if len(ending) > 1))
_SURE_DOMAINS = "com|org|edu|gov|lan|corp|internal|intranet|localdomain"
_DOMAIN = r"(?<![\w.-])(?:[\w-]{1,63}\.){1,16}"
_CERTAIN_IN_NAME = re.compile(
    rf"(?:[a-z][a-z0-9]{{1,7}}://|{_NO_LETTER_BEFORE}[A-Za-z]:[\\/]|\\\\\w|~[\w.-]{{0,64}}/|/(?:home|Users)/"
    rf"|{_NO_LETTER_BEFORE}/(?:{_SYSTEM_ROOTS})/[^/]{{1,255}}/){_TO_THE_END}"
    rf"|(?<![^\s\"',;])[^\s\"',;]{{0,500}}[/\\][\w.-]{{1,255}}\.(?:{_LONG_ENDINGS})(?![^\W_]|\.\d)"
    r"|(?<![\w.+%-])[\w.+%-]{1,255}@(?!\d+ ?(?i:fps|[gmk]?hz|ms|bits?)\b)[\w.-]+"
    rf"|{_DOMAIN}(?i:{_SURE_DOMAINS})(?![^\W_])(?:\.[A-Za-z]{{2}}\b)?"
    rf"|{_NO_LETTER_BEFORE}(?:[0-9A-Fa-f]{{2}}:){{5}}[0-9A-Fa-f]{{2}}(?![^\W_]|:)"
)
_IPV6_IN_NAME = re.compile(
    rf"(?:{_NO_LETTER_BEFORE}|(?=[23Ff][0-9A-Fa-f]{{3}}:))(?:[0-9A-Fa-f]{{0,4}}:){{2,7}}"
    r"(?:[0-9A-Fa-f]{1,4}(?:(?:\.\d{1,3}){3})?)?(?:%[^\W_]+)?(?![^\W_])"
)
# `blocks.1.0.2.1` counts modules, so after a dot an address must start with two digits.
_IPV4_IN_NAME = re.compile(rf"(?<!\d)(?:(?<!\.)(?!0\.)|(?=\d\d))(?:{_OCTET}\.){{3}}{_OCTET}(?!\d)")
_HOST_IN_NAME = re.compile(rf"{_DOMAIN}(?i:{'|'.join(sorted(DOMAIN_ENDINGS))})(?=_output_|$|[^\w.-])")
_ROOTED_IN_NAME = re.compile(rf"{_NO_LETTER_BEFORE}/(?:{_ROOTS})/{_TO_THE_END}")
_LAST_WORD = re.compile(r"/([A-Za-z]+)[\w.:]*$")


def without_paths_or_addresses(name: str) -> str:
    """The name with its URLs and addresses removed, and its paths that start at a usual root such as `/home/`.

    Other text with slashes stays, since an ONNX name such as `/head/Conv` only looks like a path.
    """
    return _PATH.sub(REMOVED_PLACEHOLDER, _ADDRESS.sub(REMOVED_PLACEHOLDER, cleaned_name(name)[0]))


def cleaned_name(name: str) -> tuple[str, list[str]]:
    """A layer's, node's or tensor's name without its paths, addresses and hosts; and the parts that were removed."""
    # Each pattern comes with a test that confirms a match. `bool` accepts every match.
    forms: list[tuple[re.Pattern[str], Callable[[str], bool]]] = [
        (_CERTAIN_IN_NAME, bool),
        (_IPV6_IN_NAME, _is_ipv6),
        (_IPV4_IN_NAME, bool),
        (_HOST_IN_NAME, _is_host_in_name),
        (_ROOTED_IN_NAME, _is_path_in_name),
    ]
    removed = []
    for pattern, is_place in forms:
        for match in reversed(list(pattern.finditer(name))):  # from the end, so that earlier offsets stay valid
            if is_place(match[0]):
                removed.append(match[0])
                name = name[: match.start()] + REMOVED_PLACEHOLDER + name[match.end() :]
    return name, removed


def _is_host_in_name(text: str) -> bool:
    """Whether a dotted part of a name is a host. `rig.lab` is; `model.net` and `blocks.0.net` are modules."""
    labels = text.lower().split(".")
    has_module_index = labels[-2].isdigit()
    has_only_common_words = printed_words().issuperset(labels)  # words that tidlperf prints itself
    return not (has_module_index or has_only_common_words)


def _is_path_in_name(text: str) -> bool:
    """Whether a part of a name that starts like a path, as in `/data/`, is one.

    A model may have a module called `data` or `root`. Its names then end in a word such as `Conv` or `out`.
    """
    if text.rpartition(".")[2].lower() in FILE_ENDINGS:
        return True
    match = _LAST_WORD.search(text)
    last_word = match[1].lower() if match else None
    return last_word not in printed_words()  # the words that tidlperf prints itself, which include operators' names


def cleaned_prose(text: str, is_name: Callable[[str], bool]) -> str:
    """The text without whatever looks like a path, an address or a host, unless that is a name in the model."""
    pieces = _PUBLIC.split(text)  # the matches, such as TI's own URLs, land at the odd indices and stay as they are
    pieces[::2] = (_remove_places(piece, is_name) for piece in pieces[::2])
    return "".join(pieces)


def _remove_places(text: str, is_name: Callable[[str], bool]) -> str:
    """The text with `REMOVED_PLACEHOLDER` in place of each address, then each path, and last each host name."""
    text = _MAYBE_IPV6.sub(lambda match: REMOVED_PLACEHOLDER if _is_ipv6(match[0]) else match[0], text)
    text = _ADDRESS.sub(lambda match: _removal_mark(match[0]), text)
    text = _without_paths(_QUOTED_PATH.sub(REMOVED_PLACEHOLDER, text), is_name)

    def without_host(match: re.Match[str]) -> str:
        if _is_host(match[0]) and not is_name(match[0]):
            return REMOVED_PLACEHOLDER
        return match[0]

    return _DOTTED.sub(without_host, text)


def _removal_mark(place: str) -> str:
    """The mark for a removed place, with the punctuation after it, which belongs to the sentence."""
    return REMOVED_PLACEHOLDER + place[len(place.rstrip(".,?!")) :]


def _without_paths(text: str, is_name: Callable[[str], bool]) -> str:
    """The text with a mark in place of each path, including one that has spaces in it."""
    kept = []
    done = 0  # how much of the text has been handled
    while path := _ANY_PATH.search(text, done):
        end = path.end()
        bare = path[0].rstrip(".?!")  # without the punctuation that ends the sentence
        only_looks_like_a_path = is_name(bare) or (path["relative"] and _is_choice(bare))
        if only_looks_like_a_path:
            kept.append(text[done:end])
        else:
            # The match stops at a space. Extend it for as long as the next words look like more of the path.
            while not _ends_path(text[path.start() : end]):
                more = _PATH_GOES_ON.match(text, end)
                if not more:
                    break
                end = more.end()
            kept += [text[done : path.start()], _removal_mark(text[path.start() : end])]
        done = end
    return "".join([*kept, text[done:]])


def _is_choice(text: str) -> bool:
    """Whether the slashes only divide choices, as in `min/median/max` or `8/16/32`.

    Each part must be a word that tidlperf prints itself, or else hold no word at all.
    """
    return all(part in printed_words() or not re.search("[a-z]{2}", part) for part in text.lower().split("/"))


def _ends_path(path: str) -> bool:
    """Whether the path cannot go on after a space: it ends a sentence, or has a file's ending."""
    return path[-1] in ".?!:" or path.rpartition(".")[2].lower() in FILE_ENDINGS


def _is_ipv6(text: str) -> bool:
    """Whether the text is an IPv6 address. One trailing colon counts as punctuation, and so does a bare `::`."""
    try:
        ipaddress.IPv6Address(text if text.endswith("::") else text.removesuffix(":"))
    except ValueError:
        return False
    return text != "::"


def _is_host(text: str) -> bool:
    """Whether a dotted word is a host's name.

    `build7.acme.lan` is one. `model.onnx`, `10.01`, `model.22.conv`, `np.float32` and `e.g` are not.
    """
    labels = text.lower().split(".")
    last = labels[-1]
    if last in DOMAIN_ENDINGS:
        return True
    if last in FILE_ENDINGS or len(last) < 2 or not last.isalpha() or any(map(str.isdigit, labels)):
        return False
    # The ending is unknown. Take it for a host, unless it has only two labels and ends in a word that tidlperf prints.
    return len(labels) > 2 or last not in printed_words()
