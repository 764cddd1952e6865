"""Cycles to time, and figures to text. An unknown figure is a dash, never 0."""

from collections.abc import Iterable, Sequence

UNKNOWN = "-"


def to_ms(cycles: float, mhz: float) -> float:
    return cycles / mhz / 1000


def to_cycles(milliseconds: float, mhz: float) -> int:
    return round(milliseconds * mhz * 1000)


def count(value: float | None) -> str:
    """The value as a whole number with commas, such as `1,234`."""
    return UNKNOWN if value is None else f"{round(value):,}"


def short_millis(ms: float) -> str:
    """A time with about three digits, for a figure that is no measurement or is only a summary."""
    # The thresholds lie just under 100, 10 and 1, so that a value which rounds up to one of those gains no digit.
    if abs(ms) >= 99.95:
        return f"{ms:,.0f}"
    if abs(ms) >= 9.995:
        return f"{ms:.1f}"
    if abs(ms) >= 0.9995:
        return f"{ms:.2f}"
    return millis(ms)


def millis(value: float | None) -> str:
    """The value with three decimals. One that would round to 0 is `<0.001`."""
    if value is None:
        return UNKNOWN
    return "<0.001" if 0 < value < 0.0005 else f"{value:,.3f}"


def per_second(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:,.1f}"


def percent(share: float | None, digits: int = 1) -> str:
    """A share from 0 to 1 as a percentage. One that would round to 0 is shown as in `<0.1%`."""
    if share is None:
        return UNKNOWN
    least = 10.0**-digits
    if 0 < share * 100 < least / 2:
        return f"<{least:.{digits}f}%"
    return f"{share:.{digits}%}"


def percentile_phrase(percentile: float) -> str:
    """The phrase for a percentile, such as `at p95`."""
    return "in the worst frame" if percentile == 100 else f"at p{percentile:g}"


def budget_name(budget_ms: float, fps: float | None) -> str:
    return f"{fps:g} fps ({budget_ms:,.1f} ms)" if fps else f"{budget_ms:g} ms"


def size(byte_count: float | None) -> str:
    if byte_count is None:
        return UNKNOWN
    kilobytes = byte_count / 1024
    return f"{kilobytes:,.0f} KB" if kilobytes >= 10 else f"{kilobytes:.1f} KB"


def shape(dimensions: Sequence[int] | None) -> str:
    """A shape as in `3x224x224`. Leading ones are dropped, but never from the last three dimensions."""
    if not dimensions:
        return UNKNOWN
    start = 0
    while len(dimensions) - start > 3 and dimensions[start] == 1:
        start += 1
    return "x".join(map(str, dimensions[start:]))


def plural(number: int, noun: str) -> str:
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def comma_list(items: Iterable[object], most: int = 6) -> str:
    """The items with commas between them. A long list is cut to `most` items, and ends as in `and 4 more`."""
    words = [str(item) for item in items]
    if len(words) > most + 1:  # a single extra item is shown, rather than "and 1 more"
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return ", ".join(words)


def layer_list(ids: Sequence[object]) -> str:
    noun = "layer" if len(ids) == 1 else "layers"
    return f"{noun} {comma_list(ids)}"


def gmacs_text(macs: float | None) -> str:
    """A count of MACs in billions, with three decimals."""
    return millis(None if macs is None else macs / 1e9)  # not a time, but formatted like one


def signed_ms(value: float) -> str:
    """A change in ms with its sign. One that rounds to 0 has none."""
    return f"{value:+,.3f}" if abs(value) >= 0.0005 else "0.000"


def signed_percent(change: float | None) -> str:
    """A relative change as a percentage with its sign; or nothing, if it is unknown."""
    if change is None:
        return ""
    return f"{change:+.1%}" if abs(change) >= 0.0005 else "0.0%"
