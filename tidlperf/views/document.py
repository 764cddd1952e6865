"""What every format draws: lines and tables. A table's columns are stated once, for screens, CSV and DataFrames."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from tidlperf.messages import Audience
from tidlperf.units import UNKNOWN, count, gmacs_text, millis, per_second, percent, signed_ms, signed_percent, size
from tidlperf.views.text import bar, spark

if TYPE_CHECKING:
    from tidlperf.comparison.gate import Check

LayerOrder = Literal["cycles", "execution"]
DEFAULT_TOP_LAYERS = 10
FIRST_SCREEN_LINES = 36
BLANK_LABEL = " " * 9  # the blank label of a line that continues the one above
_CHART_WIDTH, _SPARK_WIDTH = 40, 12
R = TypeVar("R")
PLACEHOLDER_SSH_HOST = "root@board"


class Screen(Struct, frozen=True):
    width: int = 80
    colour: bool = False
    unicode: bool = True


class View(Struct, frozen=True, kw_only=True):
    """How a user wants a result shown. None of it changes a figure."""

    audience: Audience = Audience.COMMAND_LINE
    top: int | None = None
    order: LayerOrder = "cycles"
    layer: str | None = None
    verbose: bool = False
    with_sections: bool = False
    brevity_level: int = 0  # an index into `report.FIRST_SCREENS`; a higher one shows less, so that it fits
    whole_graph: bool = False
    opened_part: str | None = None  # the part of the model whose layers a graph shows
    screen: Screen = Screen()
    may_name_local_paths: bool = False  # the output goes to the user's own terminal, so it may name their folders
    ssh_host: str | None = PLACEHOLDER_SSH_HOST  # for a command that runs on the board; None where this is the board
    checks: Sequence["Check"] = ()  # what the command's gates checked


class Link(Struct, frozen=True):
    text: str
    target: str


class Line(Struct, frozen=True):
    """A line of text, with `label` hanging to its left. Only a page shows `links`, which stand before the text."""

    text: str
    style: Literal["plain", "title", "heading", "dim", "met", "missed", "unjudged"] = "plain"
    label: str = ""
    links: Sequence[Link] = ()


class Code(Struct, frozen=True):
    """Text to be pasted, so no format wraps or indents it."""

    text: str


class Alert(Struct, frozen=True):
    text: str
    severity: Literal["invalid", "warning", "note"]
    code: str = ""

    @property
    def text_with_code(self) -> str:
        return f"{self.text} [{self.code}]" if self.code else self.text


class Grid(Struct, kw_only=True):
    """A table of text.

    `align` has a letter a column: `r`, `l`, or `n` for a name, which loses its beginning when room is short.
    """

    headers: list[str]
    align: str
    rows: list[list[str]]
    bars: list[float] = field(default_factory=list)  # the length of a bar, from 0 to 1, for each of the first rows
    footer: str | None = None
    links: Sequence[str | None] = ()  # on a page, what each of the first rows selects
    is_chart: bool = False  # the bars are its main content, so every format draws them
    bar_marker_at: float | None = None  # where a line crosses the bars, from 0 to 1
    wrappable_headers: Sequence[str] = ()  # the headers of columns that go below the rest on a narrow screen
    sparklines: Sequence[Sequence[float | None]] = ()  # each row's times, drawn after it as a sparkline
    sparkline_labels: Sequence[str] = ()

    def with_sparklines_as_text(self, *, unicode: bool = True) -> "Grid":
        """The table with its sparklines as a last column of text, for formats that cannot draw them."""
        if not self.sparklines:
            return self
        rows = [
            [*row, spark(series, _SPARK_WIDTH, unicode=unicode)]
            for row, series in zip(self.rows, self.sparklines, strict=True)
        ]
        return replace(self, headers=[*self.headers, "Runs"], align=self.align + "l", rows=rows, sparklines=())

    def with_columns(self, kept: list[int]) -> "Grid":
        """The table with only the columns at these indices."""
        headers = [self.headers[index] for index in kept]
        align = "".join(self.align[index] for index in kept)
        rows = [[row[index] for index in kept] for row in self.rows]
        return replace(self, headers=headers, align=align, rows=rows)

    def text_bars(self) -> list[str]:
        """A chart's bars as text, for formats that draw no other bars. No-break spaces keep the mark in line."""
        if not self.is_chart:
            return []
        return [bar(length, _CHART_WIDTH, self.bar_marker_at).replace(" ", "\xa0") for length in self.bars]


Block = list[Line | Code | Alert | Grid]
Document = list[Block]


class Sheet(Struct, frozen=True):
    """A table of values, by column. The dtypes are pandas' nullable ones, so that an unknown stays missing."""

    dtypes: dict[str, str]
    values: dict[str, Sequence[Any]]


class Unit(Struct, frozen=True):
    """A kind of value: its pandas dtype, and how a screen writes it, aligns it and marks it as unknown."""

    dtype: str
    show: Callable[[Any], str] = str
    align: str = "r"
    unknown: str = UNKNOWN


TEXT = Unit("string", align="l", unknown="")
WORD = Unit("string", align="l")
NAME = Unit("string", align="n", unknown="")
KEY = Unit("string", unknown="")
INTEGER = Unit("Int64")
COUNT = Unit("Int64", count)
BYTES = Unit("Int64", size)
GMACS = Unit("Int64", gmacs_text)
REAL = Unit("Float64", "{:,.1f}".format)
MS = Unit("Float64", millis)
RATE = Unit("Float64", per_second)
SIGNED_MS = Unit("Float64", signed_ms)
SHARE = Unit("Float64", percent)
CHANGE = Unit("Float64", signed_percent, unknown="")
BOOLEAN = Unit("boolean")
LIST = Unit("object")


class Column(Struct, Generic[R], frozen=True):
    """One column of a table.

    `meaning` is its description in the manual. A column with one is released: it is in the CSV and DataFrames. A column
    without one is only for screens.
    """

    key: str
    heading: str | None  # None keeps it off screens
    unit: Unit
    meaning: str | None = None
    value: Callable[[R], Any] | None = None  # by default, the attribute that the key names
    text: Callable[[R], str | None] | None = None  # the cell on a screen, where that is not just the value


class Columns(Generic[R]):
    """The columns of one kind of row.

    A column's value is by default the row's attribute named by its key. With `within="layer"`, it is that attribute of
    `row.layer` instead.
    """

    def __init__(self, *columns: Column[R], within: str = "") -> None:
        self.by_key = {column.key: column for column in columns}
        self._within = within

    def plus(self, *columns: Column[R]) -> "Columns[R]":
        """These columns and more. One with the key of an earlier one replaces it."""
        return Columns(*self.by_key.values(), *columns, within=self._within)

    def value(self, key: str, row: R) -> Any:
        if compute := self.by_key[key].value:
            return compute(row)
        record = getattr(row, self._within) if self._within else row
        return getattr(record, key)

    def text(self, key: str, row: R) -> str | None:
        """A cell's text, or None when it is unknown."""
        column = self.by_key[key]
        if column.text:
            return column.text(row) or None
        value = self.value(key, row)
        if value is None:
            return None
        return column.unit.show(value) or None

    def screen_keys(self, *first: str) -> list[str]:
        """The keys in `first`, and then those of all other columns that a screen can show."""
        with_headings = [key for key, column in self.by_key.items() if column.heading]
        return list(dict.fromkeys([*first, *with_headings]))

    def headings_and_texts(self, row: R, keys: Iterable[str], **headings: str) -> list[tuple[str, str]]:
        """One row as (heading, text) pairs, without the unknown cells. `headings` replace the columns' own, by key."""
        facts = []
        for key in keys:
            if text := self.text(key, row):
                heading = headings.get(key) or self.by_key[key].heading or key
                facts.append((heading, text))
        return facts

    def grid(self, rows: Sequence[R], keys: Iterable[str], **headings: str) -> Grid:
        """The rows as a table of text, without the empty columns. `headings` replace the columns' own, by key."""
        texts = {key: [self.text(key, row) for row in rows] for key in keys}
        filled = [self.by_key[key] for key, cells in texts.items() if any(cells)]
        return Grid(
            headers=[headings.get(column.key, column.heading or "") for column in filled],
            align="".join(column.unit.align for column in filled),
            rows=[[texts[column.key][index] or column.unit.unknown for column in filled] for index in range(len(rows))],
        )

    def sheet(self, rows: Sequence[R]) -> Sheet:
        """The rows' values for a CSV or a DataFrame, in the released columns, which are those with a `meaning`."""
        released = [column for column in self.by_key.values() if column.meaning]
        values: dict[str, Sequence[Any]] = {
            column.key: [self.value(column.key, row) for row in rows] for column in released
        }
        return Sheet({column.key: column.unit.dtype for column in released}, values)
