"""A diff's sections as a table."""

from tidlperf.comparison.significance import LEAST_TOTAL_CHANGE
from tidlperf.comparison.types import Difference, SectionChange
from tidlperf.render.content.grids import Grid
from tidlperf.render.content.section_grids import indented, largest
from tidlperf.units import giga, millis, plural, signed_ms, signed_percent


def section_changes(difference: Difference, most: int | None = None) -> Grid:
    """With `most`, only sections that changed, and those around them."""
    if difference.basis == "work":
        return _work_changes(difference, most)
    every = list(difference.sections)
    anchors = {section.name: f"section-{place}" for place, section in enumerate(difference.results[1].sections)}
    least_ms = LEAST_TOTAL_CHANGE * difference.before.total_ms
    changed = {
        own.name
        for own in every
        if own.verdict != "same" and (own.verdict != "unknown" or abs(own.delta_ms) >= least_ms)
    }
    shown = largest(every, lambda own: abs(own.delta_ms) * (own.name in changed), most and min(most, len(changed)))
    grid = Grid(headers=["Section", "Before ms", "After ms", "Change ms", "Change", "Verdict"], align="nrrrrl")
    for section, name in zip(shown, indented(shown), strict=True):
        times = millis(section.before_ms), millis(section.after_ms), signed_ms(section.delta_ms)
        grid.rows.append([name, *times, signed_percent(section.change), section.verdict])
        grid.links.append(anchors.get(section.name))
    if rest := [section for section in every if section.parent is None and section not in shown]:
        delta = signed_ms(sum(section.delta_ms for section in rest))
        same = ", the same" if all(section.verdict == "same" for section in rest) else ""
        grid.footer = f"{plural(len(rest), 'more section')}{same}: {delta} ms"
    return grid


def _work_changes(difference: Difference, most: int | None) -> Grid:
    def moved(section: SectionChange) -> int:
        return abs((section.after_macs or 0) - (section.before_macs or 0))

    shown = largest(difference.sections, moved, most and min(most, sum(map(bool, map(moved, difference.sections)))))
    grid = Grid(headers=["Section", "Before GMACs", "After GMACs", "Change"], align="nrrr")
    for section, name in zip(shown, indented(shown), strict=True):
        old, new = section.before_macs, section.after_macs
        change = (
            section.verdict
            if section.verdict in ("added", "removed")
            else signed_percent(new / old - 1)
            if old and new
            else ""
        )
        grid.rows.append([name, giga(old), giga(new), change])
    return grid
