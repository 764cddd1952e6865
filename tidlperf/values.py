"""The base of our frozen dataclasses.

`@dataclass(frozen=True)` compiles six methods for each class, which took a fifth of a short report's time. Here only
`__init__` is compiled, and it is mypy that refuses an assignment to a field.
"""

import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

if sys.version_info >= (3, 11):
    from typing import dataclass_transform
else:
    from typing_extensions import dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value:
    def __init_subclass__(cls, *, kw_only: bool = False) -> None:
        dataclass(cls, eq=False, repr=False, kw_only=kw_only)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self is other or all(map(operator.eq, _compared(self), _compared(other)))

    def __hash__(self) -> int:
        return hash(tuple(_compared(self)))

    def __repr__(self: Any) -> str:
        shown = (f"{own.name}={getattr(self, own.name)!r}" for own in fields(self) if own.repr)
        return f"{type(self).__name__}({', '.join(shown)})"


def _compared(value: Any) -> Iterator[Any]:
    return (getattr(value, own.name) for own in fields(value) if own.compare)
