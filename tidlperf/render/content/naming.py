"""Layers' names, cut down to the part that tells one from the others."""

from collections import Counter
from collections.abc import Iterable

from tidlperf.model.names import shared_root
from tidlperf.render.content.text import printable

Parts = tuple[str, ...]
_SHORT_ENOUGH = 22


class Names:
    """Of one network's layers. `MobilenetV2/expanded_conv_4/project/BatchNorm/FusedBatchNormV3` is `project` in a
    box for its section, and `expanded_conv_4/project` in a table."""

    def __init__(self, names: Iterable[str]) -> None:
        whole = set(map(_parts, names))
        self._root = shared_root(parts[:-1] for parts in whole if len(parts) > 1)
        beginnings = Counter(parts[:length] for parts in whole for length in range(1, len(parts) + 1))
        # What follows the first part that is a layer's alone is the operator, which its kind says.
        self._telling = {
            parts: next((parts[:n] for n in range(1, len(parts)) if beginnings[parts[:n]] == 1), parts)
            for parts in whole
        }
        self._endings = Counter(parts[start:] for parts in self._telling.values() for start in range(len(parts)))

    def alone(self, name: str) -> str:
        """For a row among layers of any section."""
        if len(name) <= _SHORT_ENOUGH:
            return printable(name)
        parts = self._told(name)
        start = max(0, len(parts) - 2)
        while start and self._endings[parts[start:]] > 1:
            start -= 1
        if start < len(self._root) < len(parts) or len("/".join(parts[start:])) > _SHORT_ENOUGH:
            start = len(parts) - 1 if self._endings[parts[-1:]] == 1 else start
        return printable("/".join(parts[start:]))

    def inside(self, name: str, section: str | None) -> str:
        """For a place that already shows the section's name."""
        parts, said = self._told(name), _parts(section or "")
        for start in range(len(self._root) + 1) if said else ():
            if parts[start : start + len(said)] == said:
                return printable("/".join(parts[start + len(said) :] or _parts(name)[-1:]))
        return self.alone(name)

    def _told(self, name: str) -> Parts:
        return self._telling.get(_parts(name), _parts(name))


def _parts(name: str) -> Parts:
    return tuple(filter(None, name.split("/")))


def own_name(name: str, parent: str | None) -> str:
    """A section's name, without what its parent's says."""
    return name.removeprefix(f"{parent}/") if parent else name
