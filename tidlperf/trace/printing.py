"""Writes tables in TI's own format, so that they read back as they were."""

from collections.abc import Iterable, Iterator

from tidlperf.trace.rows import CELL_WIDTH, ID_WIDTH
from tidlperf.trace.types import ID_COLUMN, MeanTime, Table

_WIDE = 18  # the characters in a cell of a wide column
_WIDE_COLUMNS = ("dmaPipeDownCycles", "copyKerCoeffCycles")


def table_lines(table: Table) -> Iterator[str]:
    """The lines of a table, and of the totals that were printed around it."""
    if "DDRBWReadInBytes" in table.columns:  # this column came with release 11.2, in which every column is wide
        widths = [_WIDE] * (len(table.columns) + 1)
    else:
        widths = [ID_WIDTH, *(_WIDE if name in _WIDE_COLUMNS else CELL_WIDTH for name in table.columns)]

    def line(cells: Iterable[object]) -> str:
        return "".join(f"{cell:>{width}}," for cell, width in zip(cells, widths, strict=True))

    # The spaces before and after each total are as TI prints them.
    if table.network_cycles is not None:
        yield f"Network Cycles {table.network_cycles} "
    yield line([ID_COLUMN, *table.columns])
    for layer, cells in zip(table.ids.tolist(), table.cells.T.tolist(), strict=True):
        yield line([layer, *cells])
    if table.printed_sum is not None:
        yield f" Sum of Layer Cycles {table.printed_sum} "
    if call := table.call_times:
        yield f"Sub Graph Stats {call.copy_in:f} {call.process:f} {call.copy_out:f} "
    if table.tsc_cycles is not None:
        yield f" TSC Mega Cycles = {table.tsc_cycles / 1e6:8.2f} "


def mean_line(mean: MeanTime) -> str:
    """The `NETWORK_EXECUTION_TIME` line, with the DDR traffic where that is known."""
    line = f"# NETWORK_EXECUTION_TIME = {mean.ms:8.2f} (in ms, c7x @1GHz)"
    if mean.traffic is None:
        return line
    figures = ", ".join(f"{megabytes:8.2f}" for megabytes in mean.traffic)
    return f"{line} with DDR_BANDWIDTH (Read + Write) = {figures} (in Mega Bytes/frame)"
