"""Puts runs in chronological order, by the dates or numbers in their names.

A shell's glob sorts names alphabetically, which puts `night-10` before `night-9`. A *series* is a set of runs whose
paths differ only in their dates and numbers. A run's *place* is its index in the order that the user gave.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from tidlperf.files import natural_sort_key
from tidlperf.messages import Message
from tidlperf.notices import Notice, Warn, notice

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# A date in digits, as in 20261231 or 2026-12-31, or with the month's name, as in 31-dec-2026.
_DATE = re.compile(
    rf"(?<![0-9])(?:[0-9]{{8}}|(?:[0-9]{{4}}|[0-9]{{1,2}})([-_.])[0-9]{{1,2}}\1(?:[0-9]{{4}}|[0-9]{{1,2}})"
    rf"|(?:[0-9]{{1,4}}[-_. ]?)?(?<![a-z]){_MONTH}[a-z]{{0,6}}(?:[-_., ]{{0,2}}[0-9]{{1,4}}){{0,2}})(?![0-9])"
)
_DATE_PART = re.compile(rf"[0-9]+|{_MONTH}")
_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%y %m %d", "%d %m %y", "%m %d %y"),
    *("%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d", "%d %b", "%Y %b", "%b %Y"),
)
_COMPACT_DATE_FORMATS = ("%Y%m%d", "%d%m%Y", "%m%d%Y")
_PLAUSIBLE_YEARS = range(2015, 2100)
_SIZE_STEP = 8


class RunOrder(Struct, frozen=True):
    indices_oldest_first: list[int]  # each run's index in the order given, the oldest run first
    notices: tuple[Notice, ...] = ()
    why_ambiguous: Message | None = None  # why no gate can tell which run is the last


def order_in_time(paths: Sequence[str], baseline: int | None = None) -> RunOrder:
    """The chronological order of the runs at these paths. `baseline` is the index of the baseline, if there is one.

    A series is reordered only if it arrives sorted by name, as from a glob. Any other order was chosen by the user.
    """
    given = list(range(len(paths)))
    series = _largest_series(paths)
    if not _is_sorted_by_name([paths[place] for place in series]):
        return RunOrder(given)
    orders = _possible_orders({place: _without_suffix(paths[place]) for place in series})
    if len(orders) > 1:  # the names are ambiguous, as 01-02-2026 and 02-01-2026 are
        if len(series) == 2 and baseline in series:  # the other run is the one to judge, whichever came first
            return RunOrder(given)
        warning = notice(Warn.ORDER_UNKNOWN)
        return RunOrder(given, (warning,), warning.message)
    (order,) = orders
    if order[-1] == baseline == series[0]:  # the newest run is the baseline, and was put first on purpose
        return RunOrder(given)
    # The runs of the series swap places among themselves. The runs outside it keep their places.
    new_run_at = dict(zip(series, order, strict=True))
    return RunOrder([new_run_at.get(place, place) for place in given])


def _largest_series(paths: Sequence[str]) -> list[int]:
    """The indices of the largest group of paths that differ only in their dates and numbers."""
    patterns = []
    for path in paths:
        without_dates = _DATE.sub("#", _without_suffix(path))
        patterns.append(re.sub(r"[0-9]+", "#", without_dates))
    commonest, _ = Counter(patterns).most_common(1)[0]
    return [place for place, pattern in enumerate(patterns) if pattern == commonest]


def _without_suffix(path: str) -> str:
    """The path in lower case, without one suffix or two, such as `.txt.gz`."""
    return re.sub(r"(?:\.[a-z]{2,4}){1,2}$", "", path.lower())


def _is_sorted_by_name(paths: Sequence[str]) -> bool:
    """Whether the paths are in an order that a shell's glob, or our own listing of a folder, would give."""
    by_characters = sorted(paths)
    by_locale = sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path.lower()))  # a locale may ignore punctuation
    by_numbers = sorted(paths, key=lambda path: natural_sort_key(_without_suffix(path)))
    return list(paths) in (by_characters, by_locale, by_numbers)


def _possible_orders(names: dict[int, str]) -> set[tuple[int, ...]]:
    """Each order that the runs' names may imply. `names` maps places to names, and an order is a tuple of places."""
    return _orders_by_date(names) or _orders_by_number(names)


def _orders_by_date(names: dict[int, str]) -> set[tuple[int, ...]]:
    """Each order of the places that the dates in `names` may imply. Runs of one day are ordered by their numbers.

    Every date format is tried. A format gives an order if every name parses in it, and the dates are not all equal.
    """
    orders = set()
    for date_format in (*_DATE_FORMATS, *_COMPACT_DATE_FORMATS):
        dates = {}
        for place, name in names.items():
            if date := _date_in(name, date_format):
                dates[place] = date
        if len(dates) == len(names) and len(set(dates.values())) > 1:
            orders.add(tuple(sorted(names, key=lambda place: (dates[place], natural_sort_key(names[place])))))
    return orders


def _orders_by_number(names: dict[int, str]) -> set[tuple[int, ...]]:
    """Each order of the places that the numbers in `names` may imply: numerical order, the given order, or both."""
    as_given = tuple(names)
    numbers_by_name = [list(map(int, re.findall(r"[0-9]{1,18}", name))) for name in names.values()]
    varying_numbers: list[int] = []
    for column in zip(*numbers_by_name, strict=False):  # each name's first number, then each one's second
        if len(set(column)) > 1:
            varying_numbers += column
    # Multiples of 8 are bit widths or input sizes, as in int8 and int16. They do not number the runs.
    if all(number % _SIZE_STEP == 0 for number in varying_numbers):
        return {as_given}
    by_number = tuple(sorted(names, key=lambda place: natural_sort_key(names[place])))
    # Two runs whose numbers are far apart may have been given in this order on purpose.
    if len(names) == 2 and abs(varying_numbers[0] - varying_numbers[1]) > 1:
        return {by_number, as_given}
    return {by_number}


def _date_in(name: str, date_format: str) -> datetime | None:
    """The date in a path, if it parses in that `strptime` format and its year is plausible.

    A folder's name may have a date too, so the last date in the path is used.
    """
    date_texts = [match[0] for match in _DATE.finditer(name)]
    if not date_texts:
        return None
    text = " ".join(_DATE_PART.findall(date_texts[-1]))  # the formats have spaces between the parts
    if "y" not in date_format.lower():  # a date with no year gets a leap year, so that 29 February parses
        text += " 2024"
        date_format += " %Y"
    try:
        date = datetime.strptime(text, date_format)
    except ValueError:
        return None
    return date if date.year in _PLAUSIBLE_YEARS else None
