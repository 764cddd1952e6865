"""Dataclasses to plain JSON values and back, with every value checked against its annotation.

Unknown keys are ignored and absent ones take their default, so a stored format can grow.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, TypeVar

T = TypeVar("T")
_Decoder = Callable[[Any], Any]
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
    return typing.cast(T, _decoder(typing.cast(Any, cls), "$")(value))


@functools.cache
def _decoder(hint: Any, where: str) -> _Decoder:
    """Annotations are slow to inspect and a report has tens of thousands of values, so each is inspected once."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in (int, float, str, bool, type(None)):
        return functools.partial(_scalar, hint, where)
    if origin in (typing.Union, types.UnionType):
        return functools.partial(_one_of, [_decoder(own, where) for own in arguments], type(None) in arguments)
    if origin is Literal:
        return functools.partial(_choice, arguments, where)
    if origin is tuple and arguments[-1] is Ellipsis:
        return functools.partial(_list, _decoder(arguments[0], f"{where}[]"), arguments[0] is int, where)
    if origin is tuple:
        return functools.partial(_fixed_list, [_decoder(own, f"{where}[]") for own in arguments], where)
    if origin is dict:
        return functools.partial(_mapping, _decoder(arguments[1], f"{where}.*"), arguments[1] is int, where)
    fields = [(field, _decoder(field.hint, f"{where}.{field.key}")) for field in stored_fields(hint)]
    return functools.partial(_dataclass, hint, fields, where)


def _wrong_kind(where: str) -> ShapeError:
    return ShapeError(f"{where} has the wrong kind of value")


def _choice(choices: tuple[str, ...], where: str, value: Any) -> Any:
    if value not in choices:
        raise _wrong_kind(where)
    return value


def _list(decode_item: _Decoder, of_integers: bool, where: str, value: Any) -> Any:
    if not isinstance(value, list):
        raise _wrong_kind(where)
    if of_integers and _are_integers(value):
        return tuple(value)  # most of a report's values are its frames' cycles
    return tuple(map(decode_item, value))


def _are_integers(values: Collection[Any]) -> bool:
    return set(map(type, values)) == {int} and max(map(abs, values)) < _LARGEST


def _fixed_list(decoders: list[_Decoder], where: str, value: Any) -> Any:
    if not isinstance(value, list) or len(value) != len(decoders):
        raise _wrong_kind(where)
    return tuple(decode_item(item) for decode_item, item in zip(decoders, value, strict=True))


def _mapping(decode_item: _Decoder, of_integers: bool, where: str, value: Any) -> Any:
    if not isinstance(value, dict):
        raise _wrong_kind(where)
    if of_integers and _are_integers(value.values()) and "".join(value).isascii():
        return value  # each layer's counters
    return {_scalar(str, where, key): decode_item(item) for key, item in value.items()}


def _dataclass(cls: type, fields: list[tuple[StoredField, _Decoder]], where: str, stored: Any) -> Any:
    if not isinstance(stored, dict):
        raise _wrong_kind(where)
    values = {}
    for (name, key, _, required), decode_field in fields:
        if key in stored:
            values[name] = decode_field(stored[key])
        elif required:
            raise ShapeError(f"{where}.{key} is missing")
    return cls(**values)


def _one_of(decoders: list[_Decoder], optional: bool, value: Any) -> Any:
    if value is None and optional:
        return None
    failures = []
    for decode_as in decoders:
        try:
            return decode_as(value)
        except ShapeError as error:
            failures.append(error)
    raise failures[0]


def _scalar(hint: type, where: str, value: Any) -> Any:
    kind = type(value)
    if kind is not hint and not (hint is float and kind is int):
        raise _wrong_kind(where)
    if kind is str:
        # JSON can spell half a surrogate pair, which no output could encode.
        return value if value.isascii() else value.encode("utf-8", "replace").decode()
    if value is not None and not -_LARGEST < value < _LARGEST:  # false of NaN too
        raise ShapeError(f"{where} is out of range")
    return value
