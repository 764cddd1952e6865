"""The levels of a ticket's redaction, and what each lets through."""

from typing import Literal

from msgspec import Struct

from tidlperf.errors import usage_error

LevelName = Literal["paths", "names", "all"]


class RedactionLevel(Struct, frozen=True):
    name: LevelName
    keeps_names: bool
    keeps_architecture: bool  # shapes, kinds and edges
    description: str


LEVELS = (
    RedactionLevel(
        name="paths",
        keeps_names=True,
        keeps_architecture=True,
        description="user names, hosts, folders, addresses and command lines are removed",
    ),
    RedactionLevel(
        name="names",
        keeps_names=False,
        keeps_architecture=True,
        description="paths are removed, and names are numbered aliases",
    ),
    RedactionLevel(
        name="all",
        keeps_names=False,
        keeps_architecture=False,
        description="paths, names, shapes, kinds and edges are removed, with the findings and reasons that need them",
    ),
)


def redaction_level_named(name: str) -> RedactionLevel:
    for level in LEVELS:
        if level.name == name:
            return level
    raise usage_error("{--redact} must be paths, names or all, but is {name}.", name=repr(name))
