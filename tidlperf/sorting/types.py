"""What sorting is told, and what it gives."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct, field

from tidlperf.notices import Notice
from tidlperf.sorting.frames import Frame
from tidlperf.trace.types import Facts, ModelLoad


class SubgraphFrames(Struct, eq=False, kw_only=True):
    """One subgraph's tables, in the order printed."""

    frames: list[Frame]
    ids: frozenset[int]  # of a whole table
    has_confirmed_ids: bool  # a table with those ids agrees with its printed sum, so no row is missing
    name: str | None = None
    calls_per_inference: float = 1
    has_mixed_timings: bool = False  # its tables are of several clearly unlike timings

    @property
    def is_later_merged_part(self) -> bool:
        """Whether this is the second or a later part of a merged model.

        TIDL may cut a large model into parts. One call prints a table for each, but start-up lines count one subgraph.
        """
        later_in_call = sum(frame.table.index_in_call > 0 for frame in self.frames)
        return later_in_call > len(self.frames) / 2

    def is_whole(self, frame: Frame) -> bool:
        """Whether a frame has no fault, and just the ids of a whole table."""
        return not frame.fault and (frame.layout.ids is self.ids or frame.layout.ids == self.ids)


class NetworkFrames(Struct, eq=False, kw_only=True):
    subgraphs: list[SubgraphFrames]  # in run order
    calls: int  # inferences, warm-up included
    facts: Facts = field(default_factory=Facts)  # what its own run printed
    folder: str | None = None
    announced_subgraphs: int | None = None  # by its start-up line
    is_set_by_split: bool = False  # --split says which subgraphs it has
    part_loads: tuple[ModelLoad, ...] = ()  # the start-up lines of each file, where --split made one network of several
    is_order_known: bool = False  # the log shows which subgraph runs first
    is_sorting_guessed: bool = False  # another interpretation of the log gives it another total
    largest_factor: float = 1  # how many times larger its total could be under another interpretation
    may_lack_tables: bool = False  # some of its tables may be lost, or mixed with another process's
    name_guessed: bool = False  # only the order of loading gave its folder
    run_has_idle_model: bool = False  # its run loaded a model that has no tables
    warnings: list[Notice] = field(default_factory=list)

    @property
    def first_frame(self) -> Frame:
        return self.subgraphs[0].frames[0]

    @property
    def log_indices(self) -> set[int]:
        """The indices of the logs that its frames are in."""
        return {frame.log_index for subgraph in self.subgraphs for frame in subgraph.frames}


NetworkGroup = list[NetworkFrames]  # networks that take turns on the C7x, or one that ran alone


class KnownModel(Struct, frozen=True):
    """A model that the user gave, where its number of subgraphs can be believed."""

    name: str | None
    subgraphs: int
    count_fitting_subgraphs: Callable[[SubgraphFrames], int]  # how many of its subgraphs these tables could be


class Sorting(Struct, frozen=True):
    groups: list[NetworkGroup]
    unmeasured_tables: Counter[int]  # tables of zeros or of an emulator, by log
