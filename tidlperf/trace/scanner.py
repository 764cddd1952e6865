"""Follows a log line by line: which table a row or a total belongs to, and where a run begins."""

import contextlib
import json
import re
from typing import cast

from tidlperf import codec, limits
from tidlperf.errors import too_large
from tidlperf.trace.draft import Draft
from tidlperf.trace.facts import FactSheet
from tidlperf.trace.header import Header, continues_header, find_header
from tidlperf.trace.headless import Orphan, part_joined
from tidlperf.trace.markers import call_times, next_marker
from tidlperf.trace.rows import Form, read_rows, whole_number
from tidlperf.trace.types import Array, Label, MeanTime, Run, SignKind, Table

_Match = re.Match[str]
_DIGITS = b"0123456789"
_LONGEST_NOTE = 1 << 16
_USER = re.compile(r"[\w.-]{1,64}$")


class Scanner:
    def __init__(self, name: str) -> None:
        self.name = name
        self.sheet = FactSheet()
        self.header: Header | None = None
        self.runs: list[Run] = []
        self._tables: list[Table] = []
        self._table_count = 0
        self._announced: list[int] = []
        self._draft: Draft | None = None
        self._last: Table | None = None  # the table that a total printed now would belong to
        self._unmeaned = 0  # tables of this run before this index have had their mean
        self._network_cycles: int | None = None
        self._label: Label | None = None
        self._orphan = Orphan()
        self._in_call = False  # between a subgraph call's opening line and its totals
        self._summed: set[tuple[str, ...]] = set()  # layouts that have had a sum line
        self._emulator: str | None = None
        self._wrapped: int | None = None  # the line of a header that went on in the next
        self._header_lines: dict[bytes, Header] = {}
        self._text = ""
        self._line = 0
        self._since = 0

    def feed_line(self, raw: bytes, line: int) -> None:
        if b"\r" in raw:
            for part in raw.split(b"\r"):
                if part:
                    self.feed_line(part, line)
            return
        self._line = line
        # Headers repeat, and differ only in their prefix's digits.
        key = raw.translate(None, _DIGITS) if 30 < len(raw) < 4096 else b""
        if header := self._header_lines.get(key):
            self._open(header)
            return
        text = self._text = raw.decode("utf-8", "replace")
        lowered = raw.lower().decode("utf-8", "replace")
        position = self._since = markers = mentions = 0
        while found := next_marker(lowered, position):
            name, match = found
            markers += 1
            end = self._on_header(match) if name == "header" else self._on_marker(name, match)
            if name == "header" and end and markers == 1 and key and not text[end:].strip(' ,;|\t"'):
                if self.header and len(self._header_lines) < 1000:
                    self._header_lines[key] = self.header
                return
            # Each look for a header is costly, and no log mentions its words this often in one line of prose.
            if end is None and (mentions := mentions + 1) > limits.COLUMNS:
                raise too_large(self.name, f"stray 'Layer Cycles' in line {line}", limits.COLUMNS)
            position = end or match.end()
            self._since = end or self._since
        self._read_rows(text[self._since :])

    def accepts_bulk(self, header: Header) -> bool:
        """Whether rows decoded for `header` would be read in the same way here."""
        own = self.header
        return own is not None and not self._wrapped and (own.names, own.offset) == (header.names, header.offset)

    def feed_bulk(self, values: Array, form: Form, line: int) -> None:
        self._line = line
        assert self.header
        draft = self._draft or self._open(self.header)
        draft.add_bulk(values, form, line)
        self._check_rows(draft)

    def finish(self) -> None:
        self._end_run()

    def _read_rows(self, text: str) -> None:
        if not text or text.isspace():
            return
        draft, header = self._draft, self.header
        if draft and not draft.rows and self._line == draft.line + 1 and continues_header(text):
            self._draft, self._wrapped = None, draft.line
        if self._wrapped:
            self._orphan.offer(text, self._line)  # another writer may have split the header alone
            return
        if header is None or (header.delimiter != " " and header.delimiter not in text):
            if header is None:
                self._orphan.offer(text, self._line)
            if draft:
                draft.after_stray = True
            return
        if draft is None and "    " not in text:
            return  # no padded row, which spares the application's chatter a closer look
        rows, broken = read_rows(text, header, joined=bool(draft and draft.line == self._line))
        for row in rows:
            # Outside a table, only TI's own padding tells a row from the application's numbers.
            if self._draft or row.form.width:
                draft = self._draft or self._open(header)
                draft.add_row(row, self._line)
                self._check_rows(draft)
        if draft and broken:
            draft.mark_broken(self._line)
            if not draft.rows:  # it may be the header that is damaged
                self._orphan.offer(text, self._line)
        if draft and not rows:
            draft.after_stray = True

    def _adopt_orphan(self, header: Header | None) -> None:
        """Read rows that had no usable header with the next one. They are a frame too, often the warm-up."""
        orphan, self._orphan = self._orphan, Orphan()
        wrapped, self._wrapped = self._wrapped, None
        if wrapped and header and self.header and len(header.names) < max(9, len(self.header.names) + 1):
            header = None  # it is wrapped as well
        if header and orphan.lines and (table := orphan.table(header)):
            self._keep(table)
        elif wrapped:
            self.sheet.note("wrapped-table", wrapped)
        else:
            self.sheet.note("unread-table", orphan.lines[0][1])

    def _check_rows(self, draft: Draft) -> None:
        if draft.rows > limits.ROWS:
            raise too_large(self.name, f"rows in the table at line {draft.line}", limits.ROWS)

    def _open(self, header: Header) -> Draft:
        self._close(None)
        if self._orphan.lines or self._wrapped:
            self._adopt_orphan(header)
        self.header, self._last = header, None
        self._draft = Draft(header, self._line)
        return self._draft

    def _close(self, printed_sum: int | None) -> None:
        draft, self._draft = self._draft, None
        if draft is None:
            return
        table = self._last = draft.finish(printed_sum)
        label, network_cycles = self._label, self._network_cycles
        self._label, self._network_cycles = None, None
        if table is None:
            if not self._orphan.lines:
                self.sheet.note("unread-table", draft.broken_line or draft.line)
            return
        if self._orphan.lines:
            self._orphan = Orphan()  # the header was sound after all
        table.network_cycles, table.label = network_cycles, label
        if printed_sum is not None:
            self._summed.add(table.columns)
        unfinished = printed_sum is None and (self._in_call or table.columns in self._summed)
        if unfinished or (label and label.broken):
            table.broken_line = table.broken_line or table.line
        self._keep(table)

    def _keep(self, table: Table) -> None:
        if self._emulator:
            table.modelled = True
            if not table.cycles.any():
                self._emulator = None  # this emulator prints zeros, so later figures are not its own
        self._tables.append(table)
        self._table_count += 1
        if self._table_count > limits.TABLES:
            raise too_large(self.name, "tables", limits.TABLES)

    def _end_run(self) -> None:
        self._close(None)
        if self._orphan.lines or self._wrapped:
            self._adopt_orphan(None)
        if self._tables:
            tables = part_joined(self._tables, lambda line: self.sheet.note("joined-tables", line))
            self.runs.append(Run(tuple(tables), tuple(self._announced)))
            self._tables, self._announced = [], []
        self._last, self._network_cycles, self._unmeaned, self._in_call = None, None, 0, False

    def _on_header(self, match: _Match) -> int | None:
        found = find_header(self._text, self._since, match.start(), match.end())
        if found is None:
            return None
        header, end = found
        if len(header.names) > limits.COLUMNS:
            raise too_large(self.name, f"columns in the table at line {self._line}", limits.COLUMNS)
        self._read_rows_before(match)
        self._open(header)
        return end

    def _read_rows_before(self, match: _Match) -> None:
        """Where line ends were lost, rows stand before a marker. A mere prefix is too short to hold one."""
        if not (self._draft and (header := self.header)):
            return
        before = self._text[self._since : match.start()]
        if before.count(header.delimiter) >= header.offset + len(header.names) - 1:
            rows, broken = read_rows(before, header, joined=self._draft.line == self._line)
            for row in rows:
                self._draft.add_row(row, self._line)
            self._check_rows(self._draft)
            if broken:
                self._draft.mark_broken(self._line)

    def _on_marker(self, name: str, match: _Match) -> int:
        self._read_rows_before(match)
        if name.startswith("sign:"):
            self.sheet.note_match(cast(SignKind, name[5:]), match, self._text, self._line)
            if self._draft:
                self._draft.after_stray = True
            return match.end()
        end: int | None = getattr(self, f"_on_{name}")(match)
        return end or match.end()

    def _on_sum(self, match: _Match) -> None:
        printed_sum, opened = whole_number(match[1]) if match[1] else None, self._draft is not None
        self._close(printed_sum)
        if self._orphan.lines:
            self._orphan.printed_sum = printed_sum
        elif not opened and not self._wrapped:
            self.sheet.note("unread-table", self._line)
            self._last = None

    def _on_network_cycles(self, match: _Match) -> None:
        if match[1]:
            self._close(None)
            self._last, self._network_cycles = None, whole_number(match[1])

    def _on_call(self, match: _Match) -> None:
        self._in_call = False
        self._close(None)
        call = call_times(match[1] or "")
        if self._last and not self._last.call:
            self._last.call = call
        self._orphan.call = self._orphan.call or (call if self._orphan.lines else None)

    def _on_tsc(self, match: _Match) -> None:
        self._close(None)
        if self._last and match[1] and not match[2] and not self._last.tsc_cycles:
            self._last.tsc_cycles = round(float(match[1]) * 1e6)

    def _on_mean(self, match: _Match) -> None:
        self._close(None)
        # On the TDA54 the line is only the sum over the clock, so it is no reference.
        if match[1] and not match[2]:
            mean = MeanTime(self._line, float(match[1]))
            for table in self._tables[self._unmeaned :]:
                table.mean = mean
        self._unmeaned = len(self._tables)

    def _on_invoke(self, match: _Match) -> None:
        self._in_call &= not match[1]
        self._close(None)
        self._in_call = not match[1]
        self._last = None

    def _on_onnx_start(self, match: _Match) -> None:
        self._on_restart(match)
        offloaded, total = (int(number) if number else None for number in match.group(2, 3))
        self.sheet.update(offloaded_nodes=offloaded, total_nodes=total)
        if offloaded == 0 or int(match[1]) == 0:
            self.sheet.note("no-nodes-offloaded", self._line)
        else:
            self._announced.append(int(match[1]))

    _on_tflite_start = _on_onnx_start

    def _on_restart(self, match: _Match) -> None:
        self._end_run()
        if self._emulator == "banner":
            self._emulator = None

    def _on_flow(self, match: _Match) -> None:
        self._close(None)
        self._set_emulator("banner" if match[1] == "ref_only" else None)

    def _on_machine(self, match: _Match) -> None:
        self._close(None)
        self._set_emulator("machine" if match[1] in ("x86_64", "amd64") else None)

    def _set_emulator(self, sign: str | None) -> None:
        self._emulator = sign
        if sign:
            self.sheet.note("emulation", self._line)

    def _on_example(self, match: _Match) -> None:
        self.sheet.update(example_total_ms=float(match[1]), example_offload_ms=float(match[2]))

    def _on_prompt(self, match: _Match) -> None:
        if user := _USER.search(self._text[max(0, match.start() - 64) : match.start()]):
            host, _, folder = self._text[match.start() + 1 : match.end() - 1].partition(":")
            self.sheet.keep_private(user[0], host, folder)
            self._emulator = None

    def _on_folder(self, match: _Match) -> None:
        self.sheet.keep_private(self._text[match.start(1) : match.end(1)])
        self._end_run()

    def _on_note(self, match: _Match) -> int:
        """A line that `tidlperf record` or a ticket wrote. Its text is data, so no marker in it counts."""
        try:
            fields, end = json.JSONDecoder().raw_decode(self._text[match.end() : match.end() + _LONGEST_NOTE])
        except (ValueError, RecursionError):
            fields, end = None, len(self._text)
        self._close(None)
        if match[1] == "record":
            if fields and "command" in fields:
                self._end_run()
            self.sheet.add_recorded(int(match[2]), fields, self._line)
        elif match[1] == "run":
            self._end_run()
        else:
            with contextlib.suppress(codec.ShapeError):
                self._label = codec.decode(Label, fields)
        return match.end() + end
