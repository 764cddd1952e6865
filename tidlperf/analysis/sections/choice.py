"""How a user wants a model divided."""

from typing import Literal, get_args

from msgspec import Struct

from tidlperf.errors import usage

Way = Literal["name", "stage"]


class Choice(Struct, frozen=True):
    by: Way | None = None
    sections: tuple[tuple[str, str], ...] = ()  # each a NAME and its SPEC

    def __bool__(self) -> bool:
        return bool(self.by or self.sections)

    def check(self) -> None:
        if self.by not in (None, *get_args(Way)):
            raise usage(f"--by is name or stage, and not {self.by}.")
        if self.by and self.sections:
            raise usage("--by and --section are two ways to divide the model. Give one of them.")
