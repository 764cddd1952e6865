"""Has each runtime patched as the application imports it."""

from __future__ import annotations

import sys

from . import runtimes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _PatchingLoader:
    """Wraps a runtime's real loader, to run our steps before and after the import."""

    def __init__(self, loader: Any, name: str) -> None:
        self._loader, self._name = loader, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        runtimes.before_import(self._name)
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        """Runs the module and then patches it. The module is given its real loader, and not this wrapper."""
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        runtimes.after_import(self._name, module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """For a runtime that we patch, the spec that the other finders give, with its loader wrapped."""
        if name not in runtimes.PATCHES:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            if spec := finder.find_spec(name, path, target):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _PatchingLoader(spec.loader, name)  # type: ignore[assignment]
                return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, _Finder())
