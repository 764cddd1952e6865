"""A sheet as CSV, where an unknown figure is an empty cell; or as a DataFrame, where it is missing."""

import csv
import io
from typing import TYPE_CHECKING

from tidlperf.views.document import Sheet
from tidlperf.views.text import printable

if TYPE_CHECKING:
    from pandas import DataFrame


def to_csv(sheet: Sheet) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, sheet.values))  # `values` maps each column's header to its cells
    writer.writerows(map(_cell, row) for row in zip(*sheet.values.values(), strict=True))
    return text.getvalue()


def _cell(value: object) -> object:
    """The value as it is written in CSV: a float to nine digits, and text made safe for a spreadsheet."""
    if isinstance(value, float):
        return f"{value:.9g}"
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
        return "'" + printable(value)
    return printable(value)


def to_dataframe(sheet: Sheet) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame({key: pd.Series(sheet.values[key], dtype=dtype) for key, dtype in sheet.dtypes.items()})
