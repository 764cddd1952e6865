"""Gathers rows into tables, and gives each table the totals that are printed around it.

A "draft" is the open table, whose rows are still arriving. "Headless" rows came without a usable header, and wait for
the next one. A header is "wrapped" when a terminal broke it over two lines. A "stray" line is other output that landed
inside a table. A "marker" is a phrase that `markers.py` knows, such as `Sum of Layer Cycles`.
"""

from collections.abc import Callable

from tidlperf import layer_types, limits
from tidlperf.errors import InputError, too_large
from tidlperf.trace.draft import TableDraft
from tidlperf.trace.header import Header, continues_header
from tidlperf.trace.headless import HeadlessRows
from tidlperf.trace.rows import RowForm, is_oversized_row, read_rows
from tidlperf.trace.tvm import read_tvm_line
from tidlperf.trace.types import Array, CallTimes, IndicatorKind, Label, Table

_FEWEST_COLUMNS = 9  # in any layout of TI's


class TableBuilder:
    """Builds tables from a log's lines. `keep` gets each finished one, and `note` the line of each unreadable one."""

    def __init__(self, name: str, keep: Callable[[Table], None], note: Callable[[IndicatorKind, int], None]) -> None:
        self.header: Header | None = None
        self._name, self._keep, self._note = name, keep, note
        self._draft: TableDraft | None = None  # the table that is open
        self._last_table: Table | None = None  # the table that a total printed now would belong to
        self._headless = HeadlessRows()
        self._wrapped_line: int | None = None  # the line of a header that went on in the next
        self._layouts_with_sum: set[tuple[str, ...]] = set()  # the columns of tables that have had a sum line
        self._oversized_line: int | None = None  # of the first layer with too many cycles
        self._any_intact = False  # some table has been read with no damage
        self._index_in_call = 0  # how many tables the current subgraph call has printed
        self._in_call = False  # between a subgraph call's opening line and its totals
        self._in_tvm_table = False  # its closing banner is still to come
        # These are printed before the table that they belong to.
        self._network_cycles: int | None = None
        self._label: Label | None = None

    def open(self, header: Header, line: int) -> TableDraft:
        """Closes any open table, and opens a new one under `header`."""
        self.close()
        self._read_headless(header)
        self.header = header
        self._last_table = None
        self._draft = TableDraft(header, line)
        self._in_tvm_table = header.is_tvm
        return self._draft

    def open_tvm(self, header: Header, line: int, *, by_banner: bool) -> None:
        """Opens TVM's table, either at its opening banner or at its header line.

        The header normally follows the banner. It then replaces the empty table that the banner opened.
        """
        if not by_banner and self._draft and self._draft.header.is_tvm and not self._draft.rows:
            self._draft = None
        self.open(header, line)

    def end_tvm(self, line: int) -> None:
        """Closes TVM's table at its closing banner. If none was opened, a table is noted as unread."""
        if not self._in_tvm_table:
            self._note("unread-table", line)
        self._in_tvm_table = False
        self.close()

    @property
    def is_open(self) -> bool:
        return self._draft is not None

    def accepts_bulk(self, header: Header, form: RowForm) -> bool:
        """Whether rows that were decoded ahead for `header` would get the same values if they were read now.

        They cannot if the current header has other columns, or if the last header was wrapped.
        """
        current = self.header
        if current is None or self._wrapped_line:
            return False
        if not form.padded_width:  # rows without TI's padding count only inside an open table
            return self.is_open and current == header
        return (current.names, current.prefix_delimiters) == (header.names, header.prefix_delimiters)

    def add_bulk(self, values: Array, form: RowForm, line: int) -> None:
        """Adds decoded rows to the open table. If none is open, their header was lost, and the last one is used."""
        assert self.header
        draft = self._draft or self.open(self.header, line)
        draft.add_bulk(values, form, line)
        self._refuse_too_many_rows(draft)

    def add_text(self, text: str, line: int) -> None:
        """Takes text that has no marker: rows, a piece of a row, or other output such as the application's."""
        if not text or text.isspace():
            return
        draft, header = self._draft, self.header
        if header and header.is_tvm:
            self._add_tvm_text(text, header, line)
            return
        # Column names right after a header show that it was wrapped. Its table is dropped, since it lacks columns.
        if draft and not draft.rows and line <= draft.line + 1 and continues_header(text):
            self._draft = None
            self._wrapped_line = draft.line
        if self._wrapped_line or header is None:
            self._headless.keep_if_row_like(text, line)  # a later header may yet explain it
        elif header.delimiter != " " and header.delimiter not in text:
            self.note_stray_line()
        elif draft or "    " in text:  # outside a table, only a line with padding can be a row
            self._add_rows(text, header, line)

    def _add_tvm_text(self, text: str, header: Header, line: int) -> None:
        """Adds the rows in a line of TVM's table, and closes the table at its TOTAL."""
        tvm_line = read_tvm_line(text, header)
        for row in tvm_line.rows:
            # Outside a table, only a known layer type tells a row from the application's own words and numbers.
            _, layer_type, *_ = row.values
            if self._draft or layer_type != layer_types.UNKNOWN_NUMBER:
                draft = self._draft or self.open(header, line)
                draft.add_row(row, line)
                self._refuse_too_many_rows(draft)
        if self._draft and tvm_line.total is not None:
            self.close(tvm_line.total)

    def _add_rows(self, text: str, header: Header, line: int) -> None:
        """Adds the rows in a line, and marks the open table as broken if the line has a piece of one."""
        draft = self._draft
        rows, broken = read_rows(text, header, on_header_line=bool(draft and draft.line == line))
        for row in rows:
            # Outside a table, only TI's own padding tells a row from the application's numbers.
            is_padded = bool(row.form.padded_width)
            if self._draft or is_padded:
                draft = self._draft or self.open(header, line)
                draft.add_row(row, line)
                self._refuse_too_many_rows(draft)
        if draft and broken:
            draft.mark_broken(line)
            if is_oversized_row(text, header):
                draft.oversized_line = line
            if not draft.rows:  # the header may be what is damaged, so the next header gets to read this line
                self._headless.keep_if_row_like(text, line)
        if not rows:
            self.note_stray_line()

    def add_text_before_marker(self, text: str, line: int) -> None:
        """Adds any rows that stand before a marker in the same line, which happens where line ends were lost.

        Text with fewer delimiters than a row needs is only the line's prefix, such as a timestamp, and is ignored.
        """
        draft, header = self._draft, self.header
        if draft and header and header.is_tvm:
            self._add_tvm_text(text, header, line)
        elif draft and header and text.count(header.delimiter) >= header.prefix_delimiters + len(header.names) - 1:
            rows, broken = read_rows(text, header, on_header_line=draft.line == line)
            for row in rows:
                draft.add_row(row, line)
            self._refuse_too_many_rows(draft)
            if broken:
                draft.mark_broken(line)

    def note_stray_line(self) -> None:
        """Notes that another writer's line has landed in the open table, and may have cut the next row."""
        if self._draft:
            self._draft.follows_stray_line = True

    def end_with_sum(self, printed_sum: int | None, line: int) -> None:
        """Closes the table at its sum line. With no table and no rows before that line, a table is noted as unread."""
        was_open = self._draft is not None
        self.close(printed_sum)
        if self._headless.lines:
            self._headless.printed_sum = printed_sum
        elif not was_open and not self._wrapped_line:  # a wrapped table is noted later, by `_read_headless`
            self._note("unread-table", line)
            self._last_table = None

    def expect_network_cycles(self, cycles: int | None) -> None:
        """Keeps a `Network Cycles` figure for the table that follows it."""
        self.close()
        self._last_table = None
        self._network_cycles = cycles

    def expect_label(self, label: Label) -> None:
        self._label = label

    def add_call_times(self, call: CallTimes | None, line: int) -> None:
        """Gives the times of a `Sub Graph Stats` line to the table before it, or to the rows that await a header.

        Every subgraph call prints a table. So if a call's opening line was seen but no table, one is noted as lost.
        """
        saw_call_begin = self._in_call
        self._in_call = False
        self.close()
        if call and saw_call_begin and not (self._last_table or self._headless.lines):
            self._note("lost-table", line)
        if self._last_table and not self._last_table.call_times:
            self._last_table.call_times = call
        if self._headless.lines and not self._headless.call_times:
            self._headless.call_times = call

    def add_tsc_cycles(self, cycles: int | None) -> None:
        self.close()
        if self._last_table and not self._last_table.tsc_cycles:
            self._last_table.tsc_cycles = cycles

    def begin_call(self) -> None:
        self.close()
        self._in_call = True
        self._index_in_call = 0
        self._last_table = None

    def end_call(self) -> None:
        self._in_call = False
        self.close()
        self._last_table = None

    def end_run(self) -> None:
        self.close()
        self._read_headless(None)
        self._last_table = None
        self._network_cycles = None
        self._in_call = False

    def close(self, printed_sum: int | None = None) -> None:
        """Finishes the open table, if there is one, and hands it to `keep`; or notes that it could not be read."""
        draft, self._draft = self._draft, None
        if draft is None:
            return
        self._oversized_line = self._oversized_line or draft.oversized_line
        # A layer over the cycle limit may be just a garbled number. It is real if the printed sum is over the limit
        # too.
        if draft.oversized_line and (printed_sum or 0) > limits.LAYER_CYCLES:
            raise self._oversized_error(draft.oversized_line)
        table = self._last_table = draft.finish(printed_sum)
        label, network_cycles = self._label, self._network_cycles
        self._label, self._network_cycles = None, None
        # The tail of a broken row can read as a row of zeros. Only a sound table of zeros is an emulator's.
        if table is None or (not table.cycles.any() and (table.broken_line or printed_sum)):
            self._last_table = None
            if not self._headless.lines:  # otherwise the next header may still make a table of its lines
                self._note("unread-table", draft.broken_line or draft.line)
            return
        if self._headless.lines:
            self._headless = HeadlessRows()  # the header was sound after all
        table.network_cycles, table.label = network_cycles, label
        if self._in_call:
            table.index_in_call = self._index_in_call
            self._index_in_call += 1
        if printed_sum is not None:
            self._layouts_with_sum.add(table.columns)
        # Older releases print no sum line. Where one is expected and missing, the table was cut short.
        expects_sum = self._in_call or self._in_tvm_table or table.columns in self._layouts_with_sum
        unfinished = expects_sum and printed_sum is None
        if unfinished or (label and label.broken):  # a ticket's label says if the original table was damaged
            table.broken_line = table.broken_line or table.line
        if not table.broken_line:
            self._any_intact = True
        self._keep(table)

    def refuse_oversized_layer(self) -> None:
        """Refuses a log with a layer over the limit and no intact table. Among intact ones, that is only damage."""
        if self._oversized_line and not self._any_intact:
            raise self._oversized_error(self._oversized_line)

    def _oversized_error(self, line: int) -> InputError:
        return too_large(self._name, f"cycles for the layer at line {line}", limits.LAYER_CYCLES)

    def _read_headless(self, header: Header | None) -> None:
        """Reads the rows that had no usable header with the next `header`. If that fails, notes them as unread.

        Such rows are worth reading because they are a frame too, and often the warm-up frame.
        """
        headless, wrapped_line = self._headless, self._wrapped_line
        if not (headless.lines or wrapped_line):
            return
        self._headless = HeadlessRows()
        self._wrapped_line = None
        if wrapped_line and header and self.header:
            # `self.header` is the first line of the wrapped header, so a whole header has more columns than it.
            columns_if_whole = max(_FEWEST_COLUMNS, len(self.header.names) + 1)
            if len(header.names) < columns_if_whole:
                header = None  # the next header is wrapped as well
        table = headless.table(header) if header and headless.lines else None
        if table:
            self._keep(table)
        elif wrapped_line:
            self._note("wrapped-table", wrapped_line)
        else:
            _, first_line = headless.lines[0]
            self._note("unread-table", first_line)

    def _refuse_too_many_rows(self, draft: TableDraft) -> None:
        if draft.rows > limits.ROWS:
            raise too_large(self._name, f"rows in the table at line {draft.line}", limits.ROWS)
