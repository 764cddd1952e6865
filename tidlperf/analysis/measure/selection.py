"""Which of a subgraph's tables count: damaged ones and warm-up are left out."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from tidlperf.errors import usage
from tidlperf.sorting.frames import Frame
from tidlperf.sorting.types import SubgraphFrames
from tidlperf.units import plural

Damage = Literal["sum-differs", "row-twice", "rows-lost", "stray-rows", "cut", "other-repeats"]


class Selection(Struct, frozen=True, kw_only=True):
    ids: frozenset[int]  # of a whole table
    frames: list[Frame]
    damaged: dict[Frame, Damage]
    warmup: frozenset[Frame]
    used: list[Frame]
    intact: bool  # False when no table is, and `used` are the damaged ones


def select(subgraph: SubgraphFrames, warmup: int | None, ids_confirmed: bool) -> Selection:
    frames = subgraph.frames
    damaged = _damaged(subgraph, ids_confirmed)
    intact = [frame for frame in frames if frame not in damaged]
    by_run: dict[int, list[Frame]] = {}
    for frame in frames:
        by_run.setdefault(frame.run, []).append(frame)
    if warmup is None:
        firsts = {own[0] for own in by_run.values() if not (own[0].table.label and own[0].table.label.last_frame)}
        left_out = frozenset(() if firsts.issuperset(intact) else firsts)
    else:
        left_out = frozenset(frame for own in by_run.values() for frame in own[:warmup])
    remaining = [frame for frame in frames if frame not in left_out]
    if not remaining:
        longest = max(map(len, by_run.values()))
        raise usage(f"--warmup {warmup} leaves nothing of a subgraph with {plural(longest, 'frame')}. Lower it.")
    used = [frame for frame in remaining if frame not in damaged]
    return Selection(
        ids=subgraph.ids, frames=frames, damaged=damaged, warmup=left_out, used=used or remaining, intact=bool(used)
    )


def _damaged(subgraph: SubgraphFrames, ids_confirmed: bool) -> dict[Frame, Damage]:
    whole = [frame for frame in subgraph.frames if not frame.fault and frame.layout.ids == subgraph.ids]
    # A stray piece of a row harms nothing, if something else shows that no row is missing.
    confirmed = ids_confirmed or subgraph.vouched or any(not frame.table.broken_line for frame in whole)
    row_counts = Counter(frame.layout.rows for frame in [f for f in whole if f.vouched] or whole)
    usual_rows = max(row_counts, key=lambda rows: (row_counts[rows], -rows), default=0)
    damaged: dict[Frame, Damage] = {}
    for frame in subgraph.frames:
        ids = frame.layout.ids
        if frame.fault:
            damaged[frame] = frame.fault
        elif ids is not subgraph.ids and ids != subgraph.ids:
            damaged[frame] = "rows-lost" if subgraph.ids - ids else "stray-rows"
        elif frame.vouched:
            continue
        elif frame.table.broken_line and not confirmed:
            damaged[frame] = "cut"
        elif frame.layout.rows != usual_rows:
            damaged[frame] = "other-repeats"
    return damaged
