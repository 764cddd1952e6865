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
    places: list[int]  # in the order given, the oldest first
    notices: tuple[Notice, ...] = ()
    doubt: Message | None = None  # why no gate can tell which run is the last


def order_in_time(paths: Sequence[str], baseline: int | None = None) -> RunOrder:
    """Only a series that stands sorted by name is moved: any other order is the user's own."""
    given = list(range(len(paths)))
    patterns = [re.sub(r"[0-9]+", "#", _DATE.sub("#", _without_suffix(path))) for path in paths]
    pattern, _ = Counter(patterns).most_common(1)[0]
    series = [place for place in given if patterns[place] == pattern]
    if not _is_sorted_by_name([paths[place] for place in series]):
        return RunOrder(given)
    orders = _possible_orders({place: _without_suffix(paths[place]) for place in series})
    if len(orders) > 1 and len(series) == 2 and baseline in series:  # the other is then the one to judge
        return RunOrder(given)
    if len(orders) > 1:
        warning = notice(Warn.ORDER_UNKNOWN)
        return RunOrder(given, (warning,), warning.message)
    (order,) = orders
    if order[-1] == baseline == series[0]:  # the baseline was put first on purpose
        return RunOrder(given)
    in_time = iter(order)
    return RunOrder([next(in_time) if place in series else place for place in given])


def _without_suffix(path: str) -> str:
    return re.sub(r"(?:\.[a-z]{2,4}){1,2}$", "", path.lower())


def _is_sorted_by_name(paths: Sequence[str]) -> bool:
    """Whether the paths are sorted as by a shell, whose locale may pass over punctuation, or as we list a folder."""
    keys = (str, lambda path: re.sub(r"[\W_]", "", path.lower()), lambda path: numbers_in_order(_without_suffix(path)))
    return any(list(paths) == sorted(paths, key=key) for key in keys)


def _possible_orders(names: dict[int, str]) -> set[tuple[int, ...]]:
    """An order for each way to read all the names' dates; or else the orders that their numbers may mean."""
    orders = set()
    for form in (*_FORMS, *_COMPACT_FORMS):
        dates = {place: _date_in(name, form) for place, name in names.items()}
        known = {place: date for place, date in dates.items() if date}
        if len(known) == len(names) and len(set(known.values())) > 1:
            orders.add(tuple(sorted(names, key=lambda place: (known[place], numbers_in_order(names[place])))))
    if orders:
        return orders
    numbers = zip(*(map(int, re.findall(r"[0-9]{1,18}", name)) for name in names.values()), strict=False)
    varying = [number for column in numbers if len(set(column)) > 1 for number in column]
    if all(number % _SIZE_STEP == 0 for number in varying):
        return {tuple(names)}
    by_number = tuple(sorted(names, key=lambda place: numbers_in_order(names[place])))
    # Two runs whose numbers are far apart may have been given in this order on purpose.
    if len(names) == 2 and abs(varying[0] - varying[1]) > 1:
        return {by_number, tuple(names)}
    return {by_number}


def _date_in(name: str, form: str) -> datetime | None:
    """The last date in the name, since a folder above may have a date too."""
    if not (found := list(_DATE.finditer(name))):
        return None
    text = " ".join(_DATE_PART.findall(found[-1][0]))
    if "y" not in form.lower():  # any leap year keeps the order within one
        text, form = f"{text} 2024", f"{form} %Y"
    try:
        date = datetime.strptime(text, form)
    except ValueError:
        return None
    return date if date.year in _YEARS else None
