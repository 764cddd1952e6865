"""How options and accuracy are worded, in a diff and in a comparison."""

from collections.abc import Sequence

from tidlperf.model.config import lists_names
from tidlperf.model.evaluation import METRIC_NAMES, Accuracy, by_importance
from tidlperf.model.options import OptionChange
from tidlperf.model.types import OptionValue
from tidlperf.units import plural

UNSET = "unset"
_LONGEST_VALUE = 24
_MOST_DIGITS = 4


def option_name(name: str) -> str:
    return name.removeprefix("advanced_options:").removeprefix("object_detection:")


def option_values(name: str, values: Sequence[OptionValue | None]) -> list[str]:
    """A long list of names is counted, and lists that would then look alike are numbered."""
    distinct = list(dict.fromkeys(values))
    texts = [_option_value(name, value) for value in distinct]
    shown = {}
    for place, (value, text) in enumerate(zip(distinct, texts, strict=True)):
        shown[value] = text if texts.count(text) == 1 else f"{text} ({texts[: place + 1].count(text)})"
    return [shown[value] for value in values]


def _option_value(name: str, value: OptionValue | None) -> str:
    text = UNSET if value is None else str(value)
    if len(text) <= _LONGEST_VALUE:
        return text
    return plural(len(text.split(", ")), "name") if lists_names(name) else f"{text[:_LONGEST_VALUE]}..."


def _names_in(value: OptionValue | None) -> set[str]:
    return set(str(value).split(", ")) if value else set()


def option_change(change: OptionChange) -> str:
    name = option_name(change.name)
    if lists_names(change.name):
        old, new = _names_in(change.before), _names_in(change.after)
        told = []
        for verb, names in (("gains", new - old), ("loses", old - new)):
            if names:
                listed = _option_value(change.name, ", ".join(sorted(names)))
                told.append(f"{verb} {listed}")
        return f"{name} {' and '.join(told)}"
    before, after = option_values(change.name, [change.before, change.after])
    return f"{name} {before} to {after}"


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric)


def scores(values: Sequence[float]) -> list[str]:
    """The scores as text, with the fewest decimals that tell them apart."""
    digits = 1 if max(values) >= 10 else 3
    while digits < _MOST_DIGITS and len({round(value, digits) for value in values}) < len(set(values)):
        digits += 1
    return [f"{value:.{digits}f}" for value in values]


def accuracies(*sides: Accuracy) -> list[str]:
    """Each metric that all sides have: `top-1 71.9 to 71.2`."""
    shared = by_importance([metric for metric in sides[0] if all(metric in side for side in sides)])
    return [f"{metric_name(metric)} {' to '.join(scores([side[metric] for side in sides]))}" for metric in shared]
