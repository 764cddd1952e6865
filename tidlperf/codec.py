"""Dataclasses to plain JSON values and back, with every value checked against its annotation.

Unknown keys are ignored and absent ones take their default, so a stored format can grow.
"""

import dataclasses
import functools
import math
import types
import typing
from typing import Any, Literal, NamedTuple, TypeVar

T = TypeVar("T")
_LARGEST = 2**128

# Metadata for a dataclass's fields.
NOT_STORED = {"stored": False}
OPEN_SET = {"open": True}  # a Literal to which later releases add, so any text is read


def stored_as(key: str) -> dict[str, str]:
    """For a field whose released key is not its name."""
    return {"key": key}


class ShapeError(ValueError):
    """A value that does not fit its annotation; the text says where."""


class StoredField(NamedTuple):
    name: str
    key: str
    hint: Any
    required: bool


@functools.cache
def stored_fields(cls: type) -> tuple[StoredField, ...]:
    hints = typing.get_type_hints(cls)
    return tuple(
        StoredField(
            name=field.name,
            key=field.metadata.get("key", field.name),
            hint=str if field.metadata.get("open") else hints[field.name],
            required=field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING,
        )
        for field in dataclasses.fields(cls)
        if field.metadata.get("stored", True)
    )


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, (tuple, list)):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return {field.key: encode(getattr(value, field.name)) for field in stored_fields(value.__class__)}


def decode(cls: type[T], value: Any) -> T:
    return typing.cast(T, _decode(cls, value, "$"))


def _decode(hint: Any, value: Any, where: str) -> Any:
    if hint in (int, float, str, bool, type(None)):
        return _scalar(hint, value, where)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return _one_of(arguments, value, where)
    if origin is Literal and isinstance(value, str) and value in arguments:
        return value
    if origin is tuple and isinstance(value, list):
        hints = arguments[:1] * len(value) if arguments[-1] is Ellipsis else arguments
        if len(hints) == len(value):
            return tuple(_decode(inner, item, f"{where}[]") for inner, item in zip(hints, value, strict=True))
    if origin is dict and isinstance(value, dict):
        return {_scalar(str, key, where): _decode(arguments[1], item, f"{where}.*") for key, item in value.items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return _dataclass(hint, value, where)
    raise ShapeError(f"{where} has the wrong kind of value")


def _dataclass(cls: type, stored: dict[str, Any], where: str) -> Any:
    values = {}
    for field in stored_fields(cls):
        if field.key in stored:
            values[field.name] = _decode(field.hint, stored[field.key], f"{where}.{field.key}")
        elif field.required:
            raise ShapeError(f"{where}.{field.key} is missing")
    return cls(**values)


def _one_of(hints: tuple[Any, ...], value: Any, where: str) -> Any:
    if value is None and type(None) in hints:
        return None
    failures = []
    for hint in hints:
        try:
            return _decode(hint, value, where)
        except ShapeError as error:
            failures.append(error)
    raise failures[0]


def _scalar(hint: type, value: Any, where: str) -> Any:
    if type(value) is not hint and not (hint is float and type(value) is int):
        raise ShapeError(f"{where} has the wrong kind of value")
    if isinstance(value, (int, float)) and not (abs(value) < _LARGEST and math.isfinite(value)):
        raise ShapeError(f"{where} is out of range")
    # JSON can spell half a surrogate pair, which no output could encode.
    return value.encode("utf-8", "replace").decode() if isinstance(value, str) else value
