"""The order in time that the names of runs mean. A shell and a folder sort them by their letters instead."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from tidlperf.files import numbers_in_order
from tidlperf.messages import Message
from tidlperf.notices import Notice, Warn, notice

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"(?<![0-9])(?:[0-9]{{8}}|(?:[0-9]{{4}}|[0-9]{{1,2}})([-_.])[0-9]{{1,2}}\1(?:[0-9]{{4}}|[0-9]{{1,2}})"
    rf"|(?:[0-9]{{1,4}}[-_. ]?)?(?<![a-z]){_MONTH}[a-z]{{0,6}}(?:[-_., ]{{0,2}}[0-9]{{1,4}}){{0,2}})(?![0-9])"
)
_DATE_PART = re.compile(rf"[0-9]+|{_MONTH}")
_FORMS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%y %m %d", "%d %m %y", "%m %d %y"),
    *("%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d", "%d %b", "%Y %b", "%b %Y"),
)
_COMPACT_FORMS = ("%Y%m%d", "%d%m%Y", "%m%d%Y")
_YEARS = range(2015, 2100)
_SIZE_STEP = 8  # numbers that are all multiples of this are bits or sizes, and count nothing


class RunOrder(Struct, frozen=True):
    places: list[int]  # each run's index in the order given, the oldest run first
    notices: tuple[Notice, ...] = ()
    doubt: Message | None = None  # why no gate can tell which run is the last


def order_in_time(paths: Sequence[str], baseline: int | None = None) -> RunOrder:
    """The order of the runs at these paths, by the dates or numbers in their names. `baseline` is an index of one.

    Only a series that stands sorted by name is moved: any other order is the user's own.
    """
    given = list(range(len(paths)))
    series = _largest_series(paths)
    if not _is_sorted_by_name([paths[place] for place in series]):
        return RunOrder(given)
    orders = _possible_orders({place: _without_suffix(paths[place]) for place in series})
    if len(orders) > 1:
        if len(series) == 2 and baseline in series:  # the other run is the one to judge, whichever came first
            return RunOrder(given)
        warning = notice(Warn.ORDER_UNKNOWN)
        return RunOrder(given, (warning,), warning.message)
    (order,) = orders
    if order[-1] == baseline == series[0]:  # the newest run is the baseline, and was put first on purpose
        return RunOrder(given)
    # The series' runs change places among themselves, and the others stay.
    new_run_at = dict(zip(series, order, strict=True))
    return RunOrder([new_run_at.get(place, place) for place in given])


def _largest_series(paths: Sequence[str]) -> list[int]:
    """The indices of the most paths that differ in nothing but their dates and numbers."""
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
    """Whether the paths are sorted as by a shell, whose locale may pass over punctuation, or as we list a folder."""
    by_characters = sorted(paths)
    by_locale = sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path.lower()))
    by_numbers = sorted(paths, key=lambda path: numbers_in_order(_without_suffix(path)))
    return list(paths) in (by_characters, by_locale, by_numbers)


def _possible_orders(names: dict[int, str]) -> set[tuple[int, ...]]:
    """Each order of the runs that their names may mean. `names` are by index, and an order is of those indices."""
    return _orders_by_date(names) or _orders_by_number(names)


def _orders_by_date(names: dict[int, str]) -> set[tuple[int, ...]]:
    """The indices in order of date, for each form in which all the names have dates, and not all the same one."""
    orders = set()
    for form in (*_FORMS, *_COMPACT_FORMS):
        dates = {}
        for place, name in names.items():
            if date := _date_in(name, form):
                dates[place] = date
        if len(dates) == len(names) and len(set(dates.values())) > 1:
            orders.add(tuple(sorted(names, key=lambda place: (dates[place], numbers_in_order(names[place])))))
    return orders


def _orders_by_number(names: dict[int, str]) -> set[tuple[int, ...]]:
    """The indices in order of the names' numbers, or as given where those count nothing. Both, where it is unclear."""
    as_given = tuple(names)
    numbers_by_name = [list(map(int, re.findall(r"[0-9]{1,18}", name))) for name in names.values()]
    varying: list[int] = []
    for column in zip(*numbers_by_name, strict=False):  # each name's first number, then each one's second
        if len(set(column)) > 1:
            varying += column
    if all(number % _SIZE_STEP == 0 for number in varying):
        return {as_given}
    by_number = tuple(sorted(names, key=lambda place: numbers_in_order(names[place])))
    # Two runs whose numbers are far apart may have been given in this order on purpose.
    if len(names) == 2 and abs(varying[0] - varying[1]) > 1:
        return {by_number, as_given}
    return {by_number}


def _date_in(name: str, form: str) -> datetime | None:
    """The name's date, if it reads in that `strptime` form. It is the last one, since a folder may have a date too."""
    date_texts = [match[0] for match in _DATE.finditer(name)]
    if not date_texts:
        return None
    text = " ".join(_DATE_PART.findall(date_texts[-1]))
    if "y" not in form.lower():  # a date with no year gets a leap year, in which any day exists
        text += " 2024"
        form += " %Y"
    try:
        date = datetime.strptime(text, form)
    except ValueError:
        return None
    return date if date.year in _YEARS else None
