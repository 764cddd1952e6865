"""Records to and from JSON. Every record in tidlperf is a `msgspec.Struct`.

Unknown keys are ignored and absent ones take their default, so a stored format can grow.
"""

import functools
import json
import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")
S = TypeVar("S", bound=Struct)

# For a figure that is usually whole, so that 1000 is not written back as 1000.0.
Number = int | float

_LARGEST = 2**128  # the limit on a number in JSON, so that a product of a few numbers cannot overflow a float
_NUMBER_LIST = re.compile(r"\[\n[-\d,\s]+\]")
# Its group matches only half a surrogate pair. An escaped backslash and a whole pair are matched to step over them.
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..))")
# Turns every digit into 0, and whatever ends a number into a space. A plain search can then find long numbers.
_TO_NUMBER_SHAPES = bytes.maketrans(b"123456789E,]}\n\t", b"000000000e     ")
_MANY_DIGITS = b"0" * 39  # as many as `_LARGEST` has
_LARGE_EXPONENT = re.compile(rb"e00+ ")


def recast(record: Struct, cls: type[S], **others: Any) -> S:
    """A `cls` made of the record's fields of the same names. `others` add fields, or replace them."""
    fields = msgspec.structs.asdict(record)
    for name in _fields_only_in(type(record), cls):
        del fields[name]
    fields.update(others)
    return cls(**fields)


@functools.cache
def _fields_only_in(first: type[Struct], second: type[Struct]) -> set[str]:
    return set(first.__struct_fields__) - set(second.__struct_fields__)


def to_json(value: Any) -> str:
    """The value as JSON: indented, so that a baseline diffs well, with each list of numbers on one line."""
    text = json.dumps(msgspec.to_builtins(value), indent=1, allow_nan=False)
    return _NUMBER_LIST.sub(_on_one_line, text) + "\n"


def _on_one_line(number_list: re.Match[str]) -> str:
    without_whitespace = "".join(number_list[0].split())
    return without_whitespace.replace(",", ", ")


def to_line(value: Any) -> str:
    """The value as JSON on one line."""
    return json.dumps(msgspec.to_builtins(value))


def from_json(cls: type[T], text: str) -> T:
    """The JSON as a `cls`. Raises `msgspec.DecodeError`, whose text says where the JSON does not fit."""
    # A JSON escape can spell half a surrogate pair, which no output could encode. Replace each with a question mark.
    content = _ESCAPE.sub(lambda escape: "?" if escape[1] else escape[0], text).encode()
    try:
        record = msgspec.json.decode(content, type=cls)
        # Checking the range of every number is slow, so do it only if a quick search finds one that may be too large.
        number_shapes = content.translate(_TO_NUMBER_SHAPES, b"+")
        if _MANY_DIGITS in number_shapes or _LARGE_EXPONENT.search(number_shapes):
            json.loads(content, parse_int=_require_in_range, parse_float=_require_in_range)
    except RecursionError:
        raise msgspec.DecodeError("it is nested too deeply") from None
    return record


def _require_in_range(number: str) -> None:
    if not abs(float(number)) < _LARGEST:
        raise msgspec.DecodeError("a number is out of range")
