"""Gathers rows into tables, and gives each table the totals that are printed around it."""

from collections.abc import Callable

from tidlperf import layer_types, limits
from tidlperf.errors import InputError, too_large
from tidlperf.trace.draft import Draft
from tidlperf.trace.header import Header, continues_header
from tidlperf.trace.headless import HeadlessRows
from tidlperf.trace.rows import Form, is_oversized_row, read_rows
from tidlperf.trace.tvm import read_tvm_line
from tidlperf.trace.types import Array, CallTimes, IndicatorKind, Label, Table

_FEWEST_COLUMNS = 9  # in any layout of TI's


class TableBuilder:
    """`keep` gets each finished table, and `note` the line of each that could not be read."""

    def __init__(self, name: str, keep: Callable[[Table], None], note: Callable[[IndicatorKind, int], None]) -> None:
        self.header: Header | None = None
        self._name, self._keep, self._note = name, keep, note
        self._draft: Draft | None = None
        self._last: Table | None = None  # the table that a total printed now would belong to
        self._headless = HeadlessRows()
        self._wrapped: int | None = None  # the line of a header that went on in the next
        self._summed: set[tuple[str, ...]] = set()  # layouts that have had a sum line
        self._oversized_line: int | None = None  # of the first layer with too many cycles
        self._any_intact = False
        self._place_in_call = 0
        self._in_call = False  # between a subgraph call's opening line and its totals
        self._in_tvm_table = False  # its closing banner is still to come
        # These are printed before the table that they belong to.
        self._network_cycles: int | None = None
        self._label: Label | None = None

    def open(self, header: Header, line: int) -> Draft:
        self.close()
        self._read_headless(header)
        self.header, self._last = header, None
        self._draft = Draft(header, line)
        self._in_tvm_table = header.of_tvm
        return self._draft

    def open_tvm(self, header: Header, line: int, *, by_banner: bool) -> None:
        if not by_banner and self._draft and self._draft.header.of_tvm and not self._draft.rows:
            self._draft = None  # its banner opened it
        self.open(header, line)

    def end_tvm(self, line: int) -> None:
        if not self._in_tvm_table:
            self._note("unread-table", line)
        self._in_tvm_table = False
        self.close()

    @property
    def is_open(self) -> bool:
        return self._draft is not None

    def accepts_bulk(self, header: Header, form: Form) -> bool:
        """Whether rows decoded for `header` would be read in the same way here."""
        current = self.header
        if current is None or self._wrapped:
            return False
        if not form.width:  # such rows count only inside a table
            return self.is_open and current == header
        return (current.names, current.offset) == (header.names, header.offset)

    def add_bulk(self, values: Array, form: Form, line: int) -> None:
        assert self.header
        draft = self._draft or self.open(self.header, line)
        draft.add_bulk(values, form, line)
        self._check_rows(draft)

    def add_text(self, text: str, line: int) -> None:
        """Any line that is no marker: rows, a piece of one, or another writer's text."""
        if not text or text.isspace():
            return
        draft, header = self._draft, self.header
        if header and header.of_tvm:
            self._add_tvm_text(text, header, line)
            return
        if draft and not draft.rows and line <= draft.line + 1 and continues_header(text):
            self._draft, self._wrapped = None, draft.line
        if self._wrapped or header is None:
            self._headless.offer(text, line)  # a later header may yet explain it
        elif header.delimiter != " " and header.delimiter not in text:
            self.note_stray_line()
        elif draft or "    " in text:  # outside a table, the application's chatter is spared a closer look
            self._add_rows(text, header, line)

    def _add_tvm_text(self, text: str, header: Header, line: int) -> None:
        found = read_tvm_line(text, header)
        for row in found.rows:
            # Outside a table, only a type's name tells a row from the application's words and numbers.
            if self._draft or row.values[1] != layer_types.UNKNOWN_NUMBER:
                draft = self._draft or self.open(header, line)
                draft.add_row(row, line)
                self._check_rows(draft)
        if self._draft and found.total is not None:
            self.close(found.total)

    def _add_rows(self, text: str, header: Header, line: int) -> None:
        draft = self._draft
        rows, broken = read_rows(text, header, joined=bool(draft and draft.line == line))
        for row in rows:
            # Outside a table, only TI's own padding tells a row from the application's numbers.
            if self._draft or row.form.width:
                draft = self._draft or self.open(header, line)
                draft.add_row(row, line)
                self._check_rows(draft)
        if draft and broken:
            draft.mark_broken(line)
            if is_oversized_row(text, header):
                draft.oversized_line = line
            if not draft.rows:  # it may be the header that is damaged
                self._headless.offer(text, line)
        if not rows:
            self.note_stray_line()

    def add_text_before_marker(self, text: str, line: int) -> None:
        """Where line ends were lost, rows stand before a marker. A mere prefix is too short to hold one."""
        draft, header = self._draft, self.header
        if draft and header and header.of_tvm:
            self._add_tvm_text(text, header, line)
        elif draft and header and text.count(header.delimiter) >= header.offset + len(header.names) - 1:
            rows, broken = read_rows(text, header, joined=draft.line == line)
            for row in rows:
                draft.add_row(row, line)
            self._check_rows(draft)
            if broken:
                draft.mark_broken(line)

    def note_stray_line(self) -> None:
        if self._draft:
            self._draft.after_stray = True

    def end_with_sum(self, printed_sum: int | None, line: int) -> None:
        was_open = self._draft is not None
        self.close(printed_sum)
        if self._headless.lines:
            self._headless.printed_sum = printed_sum
        elif not was_open and not self._wrapped:
            self._note("unread-table", line)
            self._last = None

    def expect_network_cycles(self, cycles: int | None) -> None:
        self.close()
        self._last, self._network_cycles = None, cycles

    def expect_label(self, label: Label) -> None:
        self._label = label

    def add_call_times(self, call: CallTimes | None, line: int) -> None:
        whole_call, self._in_call = self._in_call, False
        self.close()
        if call and whole_call and not (self._last or self._headless.lines):
            self._note("lost-table", line)
        if self._last and not self._last.call:
            self._last.call = call
        if self._headless.lines and not self._headless.call:
            self._headless.call = call

    def add_tsc_cycles(self, cycles: int | None) -> None:
        self.close()
        if self._last and not self._last.tsc_cycles:
            self._last.tsc_cycles = cycles

    def begin_call(self) -> None:
        self.close()
        self._in_call, self._place_in_call, self._last = True, 0, None

    def end_call(self) -> None:
        self._in_call = False
        self.close()
        self._last = None

    def end_run(self) -> None:
        self.close()
        self._read_headless(None)
        self._last, self._network_cycles, self._in_call = None, None, False

    def close(self, printed_sum: int | None = None) -> None:
        draft, self._draft = self._draft, None
        if draft is None:
            return
        self._oversized_line = self._oversized_line or draft.oversized_line
        if draft.oversized_line and (printed_sum or 0) > limits.LAYER_CYCLES:
            raise self._oversized(draft.oversized_line)
        table = self._last = draft.finish(printed_sum)
        label, network_cycles = self._label, self._network_cycles
        self._label, self._network_cycles = None, None
        # The tail of a broken row can read as a row of zeros. Only a sound table of zeros is an emulator's.
        if table is None or (not table.cycles.any() and (table.broken_line or printed_sum)):
            self._last = None
            if not self._headless.lines:
                self._note("unread-table", draft.broken_line or draft.line)
            return
        if self._headless.lines:
            self._headless = HeadlessRows()  # the header was sound after all
        table.network_cycles, table.label = network_cycles, label
        if self._in_call:
            table.place_in_call = self._place_in_call
            self._place_in_call += 1
        if printed_sum is not None:
            self._summed.add(table.columns)
        unfinished = printed_sum is None and (self._in_call or self._in_tvm_table or table.columns in self._summed)
        if unfinished or (label and label.broken):
            table.broken_line = table.broken_line or table.line
        if not table.broken_line:
            self._any_intact = True
        self._keep(table)

    def refuse_oversized_layer(self) -> None:
        """Among intact tables, one huge number that no sum line confirms is only damage."""
        if self._oversized_line and not self._any_intact:
            raise self._oversized(self._oversized_line)

    def _oversized(self, line: int) -> InputError:
        return too_large(self._name, f"cycles for the layer at line {line}", limits.LAYER_CYCLES)

    def _read_headless(self, header: Header | None) -> None:
        """Read rows that had no usable header with the next one. They are a frame too, often the warm-up."""
        if not (self._headless.lines or self._wrapped):
            return
        headless, self._headless = self._headless, HeadlessRows()
        wrapped, self._wrapped = self._wrapped, None
        if wrapped and header and self.header and len(header.names) < max(_FEWEST_COLUMNS, len(self.header.names) + 1):
            header = None  # it is wrapped as well
        if header and headless.lines and (table := headless.table(header)):
            self._keep(table)
        elif wrapped:
            self._note("wrapped-table", wrapped)
        else:
            self._note("unread-table", headless.lines[0][1])

    def _check_rows(self, draft: Draft) -> None:
        if draft.rows > limits.ROWS:
            raise too_large(self._name, f"rows in the table at line {draft.line}", limits.ROWS)
