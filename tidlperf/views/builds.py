"""How options and accuracy are worded, in a diff and in a comparison."""

from collections.abc import Sequence

from tidlperf.model.config import takes_name_list
from tidlperf.model.evaluation import METRIC_NAMES, Accuracy, sort_metrics
from tidlperf.model.options import OptionChange
from tidlperf.model.types import OptionValue
from tidlperf.units import plural

UNSET = "unset"
_LONGEST_VALUE = 24
_MOST_DIGITS = 4


def option_name(name: str) -> str:
    return name.removeprefix("advanced_options:").removeprefix("object_detection:")


def option_values(name: str, values: Sequence[OptionValue | None]) -> list[str]:
    """Each value of one option as short text.

    Different values may shorten to the same text. Those are numbered, as in `12 names (1)` and `12 names (2)`.
    """
    distinct = list(dict.fromkeys(values))
    texts = [_option_value(name, value) for value in distinct]
    shown = {}
    for place, (value, text) in enumerate(zip(distinct, texts, strict=True)):
        if texts.count(text) == 1:
            shown[value] = text
        else:
            ordinal = texts[: place + 1].count(text)
            shown[value] = f"{text} ({ordinal})"
    return [shown[value] for value in values]


def _option_value(name: str, value: OptionValue | None) -> str:
    """A value as short text: a long list of names is counted, and any other long value is cut."""
    text = UNSET if value is None else str(value)
    if len(text) <= _LONGEST_VALUE:
        return text
    if takes_name_list(name):
        return plural(len(text.split(", ")), "name")
    return f"{text[:_LONGEST_VALUE]}..."


def _names_in(value: OptionValue | None) -> set[str]:
    return set(str(value).split(", ")) if value else set()


def option_change(change: OptionChange) -> str:
    """One option's change, as in `tensor_bits 16 to 8` or `deny_list gains Resize`."""
    name = option_name(change.name)
    if takes_name_list(change.name):  # show only those that came or went
        old = _names_in(change.before)
        new = _names_in(change.after)
        clauses = []
        for verb, names in (("gains", new - old), ("loses", old - new)):
            if names:
                listed = _option_value(change.name, ", ".join(sorted(names)))
                clauses.append(f"{verb} {listed}")
        return f"{name} {' and '.join(clauses)}"
    before, after = option_values(change.name, [change.before, change.after])
    return f"{name} {before} to {after}"


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric)


def scores(values: Sequence[float]) -> list[str]:
    """The scores as text, with the fewest decimals that tell them apart."""
    digits = 1 if max(values) >= 10 else 3  # as in 71.9, or 0.719
    while digits < _MOST_DIGITS and len({round(value, digits) for value in values}) < len(set(values)):
        digits += 1
    return [f"{value:.{digits}f}" for value in values]


def accuracies(*sides: Accuracy) -> list[str]:
    """A text for each metric that all sides have, as in `top-1 71.9 to 71.2`."""
    shared = [metric for metric in sides[0] if all(metric in side for side in sides)]
    texts = []
    for metric in sort_metrics(shared):
        figures = scores([side[metric] for side in sides])
        texts.append(f"{metric_name(metric)} {' to '.join(figures)}")
    return texts
