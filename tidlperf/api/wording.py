"""Messages name the command line's options. In Python they name the keyword instead."""

import functools
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tidlperf.errors import TidlperfError

P = ParamSpec("P")
T = TypeVar("T")

_KEYWORDS = "model-after|model|config|soc|clock-mhz|warmup|subgraph|split"
_KEYWORDS += "|budget-ms|wall-ms|arm-profile|onnx|by|open|redact|attach|sdk|note"
_OTHERS = {
    "section": "sections=",
    "all": "fold=False",
    "force": "force=True",
    "layer": "layer()",
    "fail-above": "slower_by_more_than()",
}
# A command in quotes is one to type, and stays as it is.
_OPTION = re.compile(
    rf"'tidlperf [^']*'|(?P<splits>(?:--split \d+ )+--split \d+)"
    rf"|(?<![^\s(])--(?P<name>{_KEYWORDS}|{'|'.join(_OTHERS)})(?![\w/=-]|\.\w)"
    r"(?: (?P<value>[0-9][0-9.-]*(?<![.-])|NAME|SECTION|stage\b|name(?= needs)))?"
)


def in_python(text: str) -> str:
    return _OPTION.sub(_keyword, text)


def _keyword(found: re.Match[str]) -> str:
    if found["splits"]:
        return f"split=[{', '.join(re.findall(r'[0-9]+', found['splits']))}]"
    if not (name := found["name"]):
        return found[0]
    value = found["value"] or ""
    if name in _OTHERS:
        return f"{_OTHERS[name]} {value}".rstrip()
    is_text = value.islower() or "-" in value
    return f"{name.replace('-', '_')}=" + (f'"{value}"' if is_text else value)


def worded_for_python(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def wrapper(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except TidlperfError as error:
            raise type(error)(error.code, in_python(error.message)) from None

    return wrapper
