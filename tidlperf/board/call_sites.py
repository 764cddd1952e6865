"""Reads from the application's source which loops surround a model's call, and whether an iteration may skip it."""

from __future__ import annotations

import ast
import linecache
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

_CALLEE = re.compile(
    r"(?<![\w.])(?<!def )(?!(?:if|elif|while|for|in|not|and|or|return|with|range|len)\b)([A-Za-z_][\w.]*)\("
)
_STANDARD_LIBRARY = re.compile(r"/lib(?:64)?/python3\.\d+/(?!(?:site|dist)-packages/)|^<frozen")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_MOST_CALLEES, _LONGEST_CALLEE = 3, 60


class SourceFiles:
    """The application's source files, as the recorded stacks name them. No line of them goes into the recording."""

    def __init__(self, command: Sequence[str]) -> None:
        self._inline_source = ""  # the program of `python -c`
        if "-c" in command[:-1]:
            self._inline_source = command[command.index("-c") + 1]
        self._trees: dict[str, ast.AST | None] = {}
        self._loop_ids: dict[tuple[Any, ...], int] = {}

    def callees(self, file: str, line: int) -> list[str]:
        """The names of the first few functions that a line calls."""
        code = linecache.getline(file, line).partition("#")[0]
        names = list(dict.fromkeys(_CALLEE.findall(code)))
        return [name[:_LONGEST_CALLEE] for name in names[:_MOST_CALLEES]]

    def loops_around(self, stack: Sequence[Sequence[Any]]) -> dict[str, Any]:
        """The loops around a call, under the key "loops". They are None where a source file cannot be read.

        `stack` has a file, a function and a line for each level. Levels and loops go from the outermost in.
        """
        loops: list[dict[str, Any]] = []
        has_all_sources = True
        for depth, (file, function, line) in enumerate(stack):
            # A comprehension or a lambda is passed over, since the function around it shows its loop too.
            is_anonymous = function.startswith("<") and function != "<module>"
            # Loops in the standard library, such as a thread pool's, are not the application's.
            if is_anonymous or _STANDARD_LIBRARY.search(file):
                continue
            tree = self._tree(file)
            if tree is None:
                has_all_sources = False
                continue
            for parent, node in _path_to(tree, line):
                if _is_repeated(node, parent):
                    # The callers are part of the key, so a loop that is reached from two places gets two ids.
                    key = (*map(tuple, stack[:depth]), file, _line_range(parent))
                    loop_id = self._loop_ids.setdefault(key, len(self._loop_ids))
                    loops.append({"id": loop_id, "endless": _is_endless(parent), "may_skip": False})
                # A branch on the way to the call belongs to the innermost loop that was found so far.
                if loops and _may_skip(parent, node):
                    loops[-1]["may_skip"] = True
        return {"loops": loops if has_all_sources else None}

    def _tree(self, file: str) -> ast.AST | None:
        """A file's syntax tree, parsed once. None where it cannot be read or parsed."""
        if file not in self._trees:
            # Python names the program of `python -c` "<string>".
            text = self._inline_source if file == "<string>" else "".join(linecache.getlines(file))
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # warnings about the application's syntax are not ours to print
                    self._trees[file] = ast.parse(text) if text else None
            except (SyntaxError, ValueError, RecursionError):
                self._trees[file] = None
        return self._trees[file]


def _line_range(node: ast.AST) -> range:
    first = getattr(node, "lineno", 0)
    return range(first, (getattr(node, "end_lineno", None) or first) + 1)


def _children(node: ast.AST) -> Iterator[ast.AST]:
    """A node's children. One that has no line of its own is replaced by its children."""
    for child in ast.iter_child_nodes(node):
        if hasattr(child, "lineno"):
            yield child
        else:
            yield from _children(child)


def _path_to(tree: ast.AST, line: int) -> list[tuple[ast.AST, ast.AST]]:
    """The (parent, child) pairs of syntax nodes that lead down to a line, from the innermost function around it.

    If several children span the line, one with a loop or a conditional is preferred, since the call may be inside it.
    """
    path: list[tuple[ast.AST, ast.AST]] = []
    parent = tree
    while spanning_children := [child for child in _children(parent) if line in _line_range(child)]:
        node = max(
            spanning_children, key=lambda child: (_holds_loop_or_conditional(child), isinstance(child, ast.stmt))
        )
        if isinstance(parent, _FUNCTIONS):
            path.clear()  # loops around a function's definition do not repeat the function's body
        path.append((parent, node))
        parent = node
    return path


def _holds_loop_or_conditional(node: ast.AST) -> bool:
    return any(isinstance(inner, (*_LOOPS, *_COMPREHENSIONS, ast.IfExp)) for inner in ast.walk(node))


def _is_repeated(node: ast.AST, parent: ast.AST) -> bool:
    """Whether `parent` is a loop that runs its child `node` in each iteration.

    The iterable of a `for` and any `else` branch run only once. The condition of a `while` runs each time.
    """
    if isinstance(parent, (ast.For, ast.AsyncFor)):
        return node in parent.body and not _calls_loop_variable(parent, node)
    if isinstance(parent, ast.While):
        return node not in parent.orelse
    return isinstance(parent, _COMPREHENSIONS)


def _calls_loop_variable(loop: ast.For | ast.AsyncFor, statement: ast.AST) -> bool:
    """Whether a loop is like `for step in steps: step()`, which runs different code in each iteration."""
    variables = {node.id for node in ast.walk(loop.target) if isinstance(node, ast.Name)}
    called = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(isinstance(function, ast.Name) and function.id in variables for function in called)


def _is_endless(loop: ast.AST) -> bool:
    """Whether a loop runs until it is stopped: `while True`, `while camera.isOpened()` or `while not stop.is_set()`."""
    if not isinstance(loop, ast.While):
        return False
    test = loop.test
    if isinstance(test, ast.UnaryOp) and isinstance(test.operand, ast.Call):  # `not stop.is_set()`
        return getattr(test.operand.func, "attr", "") == "is_set"
    if isinstance(test, ast.Call):  # any method call, such as `camera.isOpened()`
        return isinstance(test.func, ast.Attribute)
    return isinstance(test, ast.Constant)


def _may_skip(parent: ast.AST, node: ast.AST) -> bool:
    """Whether an iteration may skip `node`: it is in a branch, or follows an `if` that ends in `continue` or `return`.

    A condition that only checks whether a frame was read does not count, since every real frame passes it.
    """
    if isinstance(parent, (ast.If, ast.IfExp)) and node is not parent.test and not _asks_if_a_frame_came(parent.test):
        return True
    for earlier in _earlier_siblings(parent, node):
        if isinstance(earlier, ast.If) and not _asks_if_a_frame_came(earlier.test):
            last_statements = (branch[-1] for branch in (earlier.body, earlier.orelse) if branch)
            if any(isinstance(statement, (ast.Continue, ast.Return)) for statement in last_statements):
                return True
    return False


def _earlier_siblings(parent: ast.AST, node: ast.AST) -> list[ast.AST]:
    """The nodes that come before `node` in its block."""
    for _, block in ast.iter_fields(parent):
        if isinstance(block, list) and node in block:
            return block[: block.index(node)]
    return []


def _asks_if_a_frame_came(test: ast.AST) -> bool:
    """Whether a condition only checks that reading a frame succeeded, as `not ok` or `image is None` does."""
    if isinstance(test, ast.UnaryOp):
        return _asks_if_a_frame_came(test.operand)
    if isinstance(test, ast.BoolOp):
        return all(map(_asks_if_a_frame_came, test.values))
    if isinstance(test, ast.Compare):
        return isinstance(test.ops[0], (ast.Is, ast.IsNot))
    # These are the usual names for the flag in `ok, image = camera.read()`.
    return isinstance(test, ast.Name) and test.id.lower() in ("ok", "ret", "retval", "success", "grabbed", "status")
