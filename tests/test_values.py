from dataclasses import field, replace

import pytest

from tidlperf.values import Value


class Point(Value):
    x: int
    y: int = 0
    scratch: list = field(default_factory=list, compare=False, repr=False)


class Named(Point, kw_only=True):
    name: str = ""


def test_values_are_equal_by_their_class_and_their_compared_fields():
    assert len({Point(1, 2), Point(1, 2, ["other"]), Point(2, 1)}) == 2
    assert replace(Point(1), y=2) == Point(1, 2) != (1, 2)
    assert Point(1) != Named(1) != Named(1, name="a")


def test_a_value_shows_its_fields_and_keeps_keywords_apart():
    assert repr(Named(1, name="a")) == "Named(x=1, y=0, name='a')"
    with pytest.raises(TypeError):
        Named(1, 2, [], "a")
