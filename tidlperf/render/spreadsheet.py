"""Records as CSV. An unknown figure is an empty cell."""

import csv
import io

from tidlperf.render.content.records import Records
from tidlperf.render.content.text import printable


def render(records: Records) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, records.dtypes))
    writer.writerows([_cell(row[column]) for column in records.dtypes] for row in records.rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9g}"
    if not isinstance(value, str):
        return value
    # A spreadsheet would run these as formulas.
    return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(value)
